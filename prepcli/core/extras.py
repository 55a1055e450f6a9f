"""Libraries that only some features need."""

from collections.abc import Iterator
from contextlib import contextmanager

from prepcli.core.errors import UsageError


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Around the imports that an extra provides."""
    try:
        yield
    except ImportError as error:
        raise UsageError(
            f"{feature} needs the extra `{extra}`, and {error.name or 'its library'} is not installed",
            hint=f'in a checkout of prepcli, run: pip install ".[{extra}]"',
        ) from None
