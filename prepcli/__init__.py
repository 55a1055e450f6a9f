"""Prepare tables for machine learning: split, fit on train alone, apply anywhere.

`fit` fits a recipe and returns the transformed splits with their `State`. `load` opens a saved state, whose
`apply` transforms new data. `prepcli.sklearn` has the same as a scikit-learn transformer. `clean` runs a
recipe on all rows, with no split and no state. `diff` compares two states.
"""

from typing import TYPE_CHECKING, Any

from prepcli.data.errors import DataError, MachineError, PrepcliError, RecipeError, StateError, UsageError
from prepcli.version import __version__

if TYPE_CHECKING:
    from prepcli.api.cleaning import clean
    from prepcli.api.fitting import diff, fit
    from prepcli.api.frames import Applied, Fitted, Fold, State, load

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
    "diff",
    "fit",
    "load",
]


def __getattr__(name: str) -> Any:
    """The API loads on first use, so that `prepcli --help` does not wait for Polars."""
    from importlib import import_module

    if name in __all__:
        module = {"clean": "cleaning", "diff": "fitting", "fit": "fitting"}.get(name, "frames")
        return getattr(import_module(f"prepcli.api.{module}"), name)
    if name == "sklearn":
        return import_module("prepcli.sklearn")
    raise AttributeError(f"module 'prepcli' has no attribute {name!r}")
