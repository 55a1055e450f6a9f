"""The groups of a step's `by` column, and parameters that are fitted for each group."""

from collections.abc import Callable, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any, Generic, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.data.arrays import Floats, Integers
from prepcli.data.batch import Batch, Event
from prepcli.data.categories import UNSEEN, Categories
from prepcli.data.column_data import ColumnData, RowSelection
from prepcli.stats.aggregation import Fitting, Params
from prepcli.stats.counts import value_counts

T = TypeVar("T")


class Groups:
    """The categories of `by` that have values. A statistic has an entry for each, then an overall one."""

    def __init__(self, categories: Categories | None = None, sizes: Integers | None = None) -> None:
        self.categories = categories
        self.sizes = np.zeros(0, np.int64) if sizes is None else sizes

    def __len__(self) -> int:
        return len(self.sizes)

    def codes(self, batch: Batch) -> Integers:
        """The group of each of `Batch.numbers`, or a negative code if it is in none."""
        assert self.categories is not None and batch.by is not None
        return np.tile(self.categories.exact_codes(batch.by), len(batch.data))

    def spread(self, values: Floats, batch: Batch) -> Floats:
        """Each row's value: its group's, or else the overall one."""
        return values[np.maximum(self.codes(batch), -1)] if len(self) else values[-1]

    def params(self, make: Callable[..., T], *arrays: Sequence[Any] | NDArray[Any]) -> "PerGroup[T]":
        """Make the parameters of each group, by calling `make` with its entry of each array."""
        lists = (array.tolist() if isinstance(array, np.ndarray) else array for array in arrays)
        *each, overall = map(make, *lists)
        names = self.categories.names.to_list() if self.categories else []
        found = PerGroup(overall, dict(zip(names, each, strict=True)))
        if self.categories:
            vars(found)["groups"] = self.categories  # With the index that it has built.
        return found


def groups(by: str | None) -> Fitting[Groups]:
    if by is None:
        return Groups()

    def groups_with_values(batch: Batch) -> ColumnData:
        assert batch.by is not None
        present = (RowSelection(0, len(batch), ~column.null_mask()) for column in batch.data)
        parts = list(map(batch.by.take, present))
        return parts[0].concat(parts)

    found = yield from value_counts(groups_with_values, "text")
    return Groups(Categories(found.values), found.counts)


class PerGroup(Params, Generic[T], frozen=True):
    """Parameters for each group, and overall ones for rows whose group is missing or unseen."""

    overall: T
    by: dict[str, T] = {}  # noqa: RUF012  # msgspec copies an empty default.

    def codes(self, batch: Batch, used: Any = True) -> Integers:
        """Each row's index into `entries`. Unseen groups are counted where the entry is `used`."""
        assert batch.by is not None
        codes = self.groups.codes(batch.by, batch)
        batch.count(Event.UNSEEN, (codes == UNSEEN) & used)
        return np.maximum(codes, -1)

    def entries(self) -> list[T]:
        return [*self.by.values(), self.overall]

    def numbers(self, batch: Batch) -> Floats:
        """The fields of each row's entry, as numbers: one scalar or one array a field, NaN for None."""
        return self._table.take(self.codes(batch), axis=1) if batch.by is not None else self._table[:, -1]

    @cached_property
    def series(self) -> pl.Series:
        """The entries, if they are plain values."""
        return pl.Series(self.entries(), strict=False)

    @cached_property
    def groups(self) -> Categories:
        return Categories(self.by)

    @cached_property
    def _table(self) -> Floats:
        return _fields(self.entries())


class StackedParams:
    """The ungrouped `PerGroup` of each column of a `ColumnBlock`, stacked so that it acts as one."""

    def __init__(self, each: Sequence[PerGroup[Any]]) -> None:
        self._table = _fields([params.overall for params in each])[:, :, None]

    def numbers(self, batch: Batch) -> Floats:
        return self._table


def _fields(entries: Sequence[Any]) -> Floats:
    if not isinstance(entries[0], Params):
        return np.array([entries], np.float64)
    return np.array(
        [list(map(attrgetter(name), entries)) for name in entries[0].__struct_fields__], np.float64
    )
