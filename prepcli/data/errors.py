"""The one family of errors. Each names its cause, where it lies and, if there is one, the cure."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar


class PrepcliError(Exception):
    """Something that the user can put right. `status` is the command line's exit status."""

    status: ClassVar[int]

    def __init__(self, message: str, *, at: str | None = None, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.at = at
        self.hint = hint

    def __str__(self) -> str:
        lines = [self.message, self.at and f"  at {self.at}", self.hint and f"  hint: {self.hint}"]
        return "\n".join(filter(None, lines))


class DataError(PrepcliError):
    """The data is at fault."""

    status = 1


class UsageError(PrepcliError):
    """The command line is at fault."""

    status = 2


class RecipeError(UsageError):
    """The recipe is at fault."""


class RecipeErrors(RecipeError):
    """Every mistake found in a recipe, so that one edit can mend them all."""

    def __init__(self, errors: Sequence[RecipeError]) -> None:
        super().__init__(errors[0].message, at=errors[0].at, hint=errors[0].hint)
        self.errors = errors

    def __reduce__(self) -> tuple[type["RecipeErrors"], tuple[Sequence[RecipeError]]]:
        return RecipeErrors, (self.errors,)  # So that it can come back from a parallel grid search.

    def __str__(self) -> str:
        return "\n".join(map(str, self.errors))


class StateError(UsageError):
    """The state file is at fault."""


class MachineError(PrepcliError):
    """The machine failed: a full disk, a permission, memory."""

    status = 3

    @classmethod
    def of(cls, error: OSError) -> "MachineError":
        return cls(error.strerror or str(error), at=None if error.filename is None else str(error.filename))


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
