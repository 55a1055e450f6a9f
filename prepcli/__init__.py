"""Prepare tables for machine learning: split, fit on train alone, apply anywhere.

`fit` fits a recipe and returns the transformed splits with their `State`. `load` opens a saved state, whose
`apply` transforms new data. `prepcli.sklearn` has the same as a scikit-learn transformer. `clean` runs a
recipe on all rows, with no split and no state.
"""

from typing import TYPE_CHECKING, Any

from prepcli.data.errors import DataError, MachineError, PrepcliError, RecipeError, StateError, UsageError
from prepcli.version import __version__

if TYPE_CHECKING:
    from prepcli.api.cleaning import clean
    from prepcli.api.frames import Applied, Fitted, Fold, State, fit, load

__all__ = [
    "Applied",
    "DataError",
    "Fitted",
    "Fold",
    "MachineError",
    "PrepcliError",
    "RecipeError",
    "State",
    "StateError",
    "UsageError",
    "__version__",
    "clean",
    "fit",
    "load",
]


def __getattr__(name: str) -> Any:
    """The API loads on first use, so that `prepcli --help` does not wait for Polars."""
    if name == "clean":
        from prepcli.api.cleaning import clean

        return clean
    if name in __all__:
        from prepcli.api import frames

        return getattr(frames, name)
    if name == "sklearn":
        from importlib import import_module

        return import_module("prepcli.sklearn")
    raise AttributeError(f"module 'prepcli' has no attribute {name!r}")
