"""The software that decides a run's values, which must be the same on the client and on every worker."""

import platform
import sys
from contextlib import suppress
from functools import cache
from importlib import metadata

import numpy as np
import polars as pl

from prepcli.core.errors import MachineError
from prepcli.core.version import __version__

# Loaded only by the steps or files that need them, so their installed versions are taken.
_LIBRARIES = (
    *("chardet", "mmh3", "msgspec", "onnxruntime", "pyarrow"),
    *("pystemmer", "rapidfuzz", "scipy", "simplemma", "tokenizers"),
)


@cache
def versions() -> dict[str, str]:
    found = {
        "prepcli": __version__,
        "Python": "{}.{}".format(*sys.version_info),
        "Polars": pl.__version__,
        "NumPy": np.__version__,
        # Rows are grouped by these hashes, which may also depend on the processor.
        "the Polars hash": str(pl.DataFrame({"text": ["a" * 99], "number": [0.5]}).hash_rows()[0]),
    }
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):  # A step that needs it says so itself.
            found[name] = metadata.version(name)
    return found


def check_versions(client: dict[str, str]) -> None:
    """Runs with each task, because a worker may join at any time."""
    for name, own in versions().items():
        if client.get(name, own) != own:
            message = f"the worker on {platform.node()} has {name} {own}, and the client has {client[name]}"
            raise MachineError(message, hint="install the same versions on machines of the same kind")
