"""The built-in steps, and the names that a step in another package imports. See docs/plugins.md."""

from prepcli.data.batch import Batch, Context, Event, OutputColumn, PendingOutputs
from prepcli.stats.aggregation import Fitting, Params, aggregate, sample
from prepcli.steps.base import ColumnStep, Invertible, RowStep, Step, Traits, Values, require

__all__ = [
    "Batch",
    "ColumnStep",
    "Context",
    "Event",
    "Fitting",
    "Invertible",
    "OutputColumn",
    "Params",
    "PendingOutputs",
    "RowStep",
    "Step",
    "Traits",
    "Values",
    "aggregate",
    "require",
    "sample",
]
