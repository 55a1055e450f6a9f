"""What the steps that take several number columns together share."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from prepcli.data.arrays import Floats, Mask
from prepcli.data.batch import Batch, Context, Event, OutputColumn
from prepcli.data.messages import listed, quoted
from prepcli.data.schema import Column
from prepcli.data.values.read_as import ReadAs
from prepcli.stats.aggregation import Fitting, sample
from prepcli.stats.moments import PickColumns, deviations, moments_of_each, own_columns
from prepcli.steps.base import ColumnStep, Step, Traits, Values, require

_SAMPLE_CELLS, _FEWEST_ROWS = 2**22, 2_000


class MultiColumnStep(Step, frozen=True):
    """Takes numbers, and flags as 0 and 1."""

    @property
    def traits(self) -> Traits:
        return Traits(multivariate=True)

    def read_as(self, column: Column) -> ReadAs:
        return "flag" if column.kind == "flag" else "number"


class Filling(MultiColumnStep, ColumnStep, frozen=True):
    """Fills each gap from the rest of its row."""

    @property
    def traits(self) -> Traits:
        return Traits(
            multivariate=True, target_train_only=True, keeps_role=True, preserves_units=True, imputes=True
        )

    def prepared(self, context: Context) -> int:
        """How many of a batch's columns are its own."""
        return len(context.columns)

    def outputs(self, context: Context) -> list[OutputColumn]:
        return one_for_each(context)

    def fills(self, params: Any, rows: Floats, wanted: Mask) -> Floats:
        """The rows, with a value at least where one is wanted. Each wants some."""
        raise NotImplementedError

    def transform(self, params: Any, batch: Batch) -> list[Values]:
        values, own = batch.matrix(), batch.prepared
        gaps = np.isnan(values)
        gaps[own:] = False
        batch.count(Event.FILLED, gaps)
        if len(lacking := np.flatnonzero(gaps.any(axis=0))):
            wanted = gaps.T[lacking]
            filled = self.fills(params, np.ascontiguousarray(values.T[lacking]), wanted)
            rows, columns = np.nonzero(wanted)
            # NaN comes of overflow here, and the engine refuses infinity where it would take NaN for a gap.
            found = filled[rows, columns]
            values[columns, lacking[rows]] = np.where(np.isnan(found), np.inf, found)
        return list(values[:own])


def one_for_each(context: Context) -> list[OutputColumn]:
    return [OutputColumn(name, "number", index) for index, name in enumerate(context.names)]


def input_names(context: Context) -> list[str]:
    return [column.name for column in (*context.columns, *context.using)]


def limit_columns(context: Context, most: int) -> None:
    width = len(context.columns) + len(context.using)
    require(width <= most, f"it takes at most {most:,} columns, not {width:,}")


def check_names(context: Context, saved: Iterable[str]) -> None:
    if list(saved) != input_names(context):
        raise ValueError("it is about other columns")


def affordable_rows(context: Context, most: int) -> int:
    """Fewer rows of a wide table, so that a sample of it stays small."""
    return min(most, max(_SAMPLE_CELLS // len(input_names(context)), _FEWEST_ROWS))


def noted_sample(context: Context, most: int, pick: PickColumns = own_columns) -> Fitting[list[pl.Series]]:
    if context.rows > most:
        context.notice(f"it learns from a seeded sample of {most:,} of train's {context.rows:,} rows")
    return (yield from sample(context, most, pick))


def standards(context: Context, columns: Sequence[pl.Series]) -> tuple[Floats, Floats]:
    """The centre and the scale of each sampled column."""
    found, names = moments_of_each(columns), np.array(input_names(context), object)
    if len(empty := names[found.size == 0]):
        where = "train" if len(columns[0]) == context.rows else "the sample of train"
        raise context.error(
            f"there are no values of {listed(map(quoted, empty), 3)} in {where} to learn from",
            "drop the column, or fill it with a constant",
        )
    scales = deviations(context, found, list(names))
    if len(flat := names[scales == 0]):
        context.notice(f"the spread of {listed(map(quoted, flat), 3)} in train is zero, so the scale is 1")
    return found.mean, np.where(scales == 0, 1.0, scales)
