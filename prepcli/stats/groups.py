"""The levels of a `by` column, and values learned for each of them."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
import polars as pl
from msgspec.structs import astuple
from numpy.typing import NDArray

from prepcli.data.arrays import Floats, Integers
from prepcli.data.batch import Batch, Event
from prepcli.data.categories import UNSEEN, Categories
from prepcli.data.column_data import (
    ColumnData,
    RowSelection,
)
from prepcli.stats.aggregation import Fitting, Params
from prepcli.stats.counts import value_counts

T = TypeVar("T")


class Groups:
    """Statistics give one value for each level of `by` that has any, and then one for all of train."""

    def __init__(self, levels: Categories | None = None, sizes: Integers | None = None) -> None:
        self.levels = levels
        self.sizes = np.zeros(0, np.int64) if sizes is None else sizes

    def __len__(self) -> int:
        return len(self.sizes)

    def codes(self, batch: Batch) -> Integers:
        """One for each of `Batch.numbers`; negative for those that are in no group."""
        assert self.levels is not None and batch.by is not None
        return np.tile(self.levels.exact_codes(batch.by), len(batch.data))

    def spread(self, values: Floats, batch: Batch) -> Floats:
        """Each row's value: its group's, or else the overall one."""
        return values[np.maximum(self.codes(batch), -1)] if len(self) else values[-1]

    def params(self, make: Callable[..., T], *arrays: Sequence[Any] | NDArray[Any]) -> "PerGroup[T]":
        lists = (array.tolist() if isinstance(array, np.ndarray) else array for array in arrays)
        *each, overall = map(make, *lists)
        return PerGroup(overall, dict(zip(self.levels.names if self.levels else [], each, strict=True)))


def groups(by: str | None) -> Fitting[Groups]:
    if by is None:
        return Groups()

    def levels_with_values(batch: Batch) -> ColumnData:
        assert batch.by is not None
        present = (RowSelection(0, len(batch), ~column.null_mask()) for column in batch.data)
        parts = list(map(batch.by.take, present))
        return parts[0].concat(parts)

    found = yield from value_counts(levels_with_values, "text")
    return Groups(Categories(found.values), found.counts)


class PerGroup(Params, Generic[T], frozen=True):
    overall: T
    by: dict[str, T] = {}  # noqa: RUF012  # msgspec copies an empty default.

    def codes(self, batch: Batch, used: Any = True) -> Integers:
        """Indexes into `entries`. Unseen levels are counted in the rows where a value is `used`."""
        assert batch.by is not None
        codes = self._levels.codes(batch.by, batch)
        batch.count(Event.UNSEEN, (codes == UNSEEN) & used)
        return np.maximum(codes, -1)

    def entries(self) -> list[T]:
        return [*self.by.values(), self.overall]

    def numbers(self, batch: Batch) -> Floats:
        """The fields of each row's entry, as numbers: one scalar or one array a field, NaN for None."""
        return self._table[:, self.codes(batch)] if batch.by is not None else self._table[:, -1]

    @cached_property
    def series(self) -> pl.Series:
        """The entries, if they are plain values."""
        return pl.Series(self.entries(), strict=False)

    @cached_property
    def _levels(self) -> Categories:
        return Categories(self.by)

    @cached_property
    def _table(self) -> Floats:
        return _fields(self.entries())


class StackedParams:
    """Stands in for the `PerGroup` of each column of a `ColumnBlock`. They have no `by`."""

    def __init__(self, each: Sequence[PerGroup[Any]]) -> None:
        self._table = _fields([params.overall for params in each])[:, :, None]

    def numbers(self, batch: Batch) -> Floats:
        return self._table


def _fields(entries: Sequence[Any]) -> Floats:
    rows = map(astuple, entries) if isinstance(entries[0], Params) else zip(entries)
    return np.array(list(rows), dtype=np.float64).T
