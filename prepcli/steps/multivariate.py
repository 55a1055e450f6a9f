"""Helpers for the steps that take several numeric columns together."""

import numpy as np

from prepcli.data.arrays import Floats, floats
from prepcli.data.batch import Context
from prepcli.data.messages import listed, quoted
from prepcli.data.schema import Column
from prepcli.data.values.read_as import ReadAs
from prepcli.stats.aggregation import Fitting, sample
from prepcli.stats.moments import PickColumns, deviations, moments_of, own_columns
from prepcli.steps.base import Step, Traits, require

_SAMPLE_CELLS, _FEWEST_ROWS = 2**22, 2_000


class MultiColumnStep(Step, frozen=True):
    """A step that takes its columns together: numbers, and booleans as 0 and 1."""

    @property
    def traits(self) -> Traits:
        return Traits(multivariate=True)

    def read_as(self, column: Column) -> ReadAs:
        return "flag" if column.kind == "flag" else "number"


def input_names(context: Context) -> list[str]:
    return [column.name for column in (*context.columns, *context.using)]


def limit_columns(context: Context, most: int) -> None:
    width = len(context.columns) + len(context.using)
    require(width <= most, f"it takes at most {most:,} columns, not {width:,}")


def sample_size(context: Context, most: int) -> int:
    """At most `most` rows, and fewer of a wide table, so that the sample stays small."""
    return min(most, max(_SAMPLE_CELLS // len(input_names(context)), _FEWEST_ROWS))


def training_sample(context: Context, most: int, pick: PickColumns = own_columns) -> Fitting[Floats]:
    """Sample at most `most` training rows as a matrix, with a notice if that leaves some out."""
    if context.rows > most:
        context.notice(f"fitted on a seeded sample of {most:,} of the {context.rows:,} training rows")
    return np.column_stack([floats(column) for column in (yield from sample(context, most, pick))])


def means_and_scales(context: Context, rows: Floats) -> tuple[Floats, Floats]:
    """The mean and standard deviation of each sampled column; a constant column gets the scale 1."""
    found, names = moments_of(np.ascontiguousarray(rows.T)), np.array(input_names(context), object)
    if len(empty := names[found.size == 0]):
        where = "the training set" if len(rows) == context.rows else "the training sample"
        raise context.error(
            f"there are no values of {listed(map(quoted, empty), 3)} in {where} to fit on",
            "drop the column, or fill it with a constant",
        )
    scales = deviations(context, found, list(names))
    if len(constant := names[scales == 0]):
        context.notice(
            f"the training spread of {listed(map(quoted, constant), 3)} is zero, so the scale is 1"
        )
    return found.mean, np.where(scales == 0, 1.0, scales)
