"""Operations on many columns of one length, which take neighbouring float columns in one call."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import polars as pl

from prepcli.data.arrays import Floats, count_missing
from prepcli.data.batch import block_width
from prepcli.data.column_data import ColumnData, FloatData, float_block
from prepcli.data.matrix import MatrixData

FEWEST_IN_BLOCK = 8  # Fewer columns are as quick one by one.


def null_counts(columns: Iterable[ColumnData]) -> list[int]:
    """The number of missing values in each column. A matrix is counted by its column that has most."""
    found: list[int] = []
    for each in _blocks(columns):
        if isinstance(each, MatrixData):
            found.append(int(each.null_counts().max(initial=0)))
        else:
            found += [each.null_count()] if isinstance(each, ColumnData) else count_missing(each).tolist()
    return found


def named_series(columns: Iterable[ColumnData], names: Sequence[str]) -> list[pl.Series]:
    """Each column as a series. A slice of one long series takes a quarter of the time of a new one."""
    found: list[pl.Series] = []
    for each in _blocks(columns):
        if isinstance(each, ColumnData):
            found.append(each.series(names[len(found)]))
        else:
            long, (width, rows) = FloatData(each.ravel()).series(), each.shape
            own = names[len(found) : len(found) + width]
            found += (long.slice(at * rows, rows).alias(name) for at, name in enumerate(own))
    assert len(found) == len(names)
    return found


def _blocks(columns: Iterable[ColumnData]) -> Iterator[ColumnData | Floats]:
    """The columns in order, with a matrix in place of each block of float columns."""
    for kind, run in groupby(columns, type):
        alike = list(run)
        width = block_width(len(alike[0])) if kind is FloatData else 1
        for block in (alike[start : start + width] for start in range(0, len(alike), width)):
            yield from [float_block(block)] if len(block) >= FEWEST_IN_BLOCK else block
