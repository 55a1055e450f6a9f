"""The groups of a step's `by` column, and parameters that are fitted for each group."""

from collections.abc import Sequence
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import astuple
from numpy.typing import NDArray

from prepcli.data.arrays import Floats, Integers, factorize
from prepcli.data.batch import Batch, Context, Event
from prepcli.data.categories import UNSEEN, Categories
from prepcli.data.column_data import MISSING, ColumnData
from prepcli.data.messages import Note, listed, quoted
from prepcli.stats.aggregation import Aggregation, Fitting, Params

T = TypeVar("T")
Lists = TypeVar("Lists")


class Groups:
    """The categories of `by` that have values. A statistic has an entry for each, then an overall one."""

    def __init__(self, categories: Categories | None = None, counts: Integers | None = None) -> None:
        """`counts` has the number of values in each category. Columns may share their `categories`."""
        counts = np.ones(len(categories or ()), np.int64) if counts is None else counts
        self._categories, self._has_values = categories, counts > 0
        self.sizes = counts[self._has_values]

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def names(self) -> pl.Series:
        return self._own.names

    @property
    def case_variants(self) -> str:
        """As `Categories.case_variants`. Most have none, which is found once for all the columns."""
        assert self._categories is not None
        return self._categories.case_variants and self._own.case_variants

    @cached_property
    def _own(self) -> Categories:
        assert self._categories is not None
        is_all = len(self) == len(self._categories)
        return self._categories if is_all else Categories(self._categories.names.filter(self._has_values))

    @cached_property
    def _renumbered(self) -> Integers:
        own = np.where(self._has_values, np.cumsum(self._has_values) - 1, UNSEEN)
        return np.append(own, [UNSEEN, MISSING])

    def exact_codes(self, by: ColumnData, shared: dict[Any, Any]) -> Integers:
        """As `Categories.exact_codes`. The lookup is kept in `shared`, for the other columns."""
        assert self._categories is not None
        if (kept := shared.get(by)) is None or kept[0] is not self._categories:
            kept = shared[by] = self._categories, self._categories.exact_codes(by)
        codes: Integers = self._renumbered.take(kept[1])
        return codes

    def codes(self, batch: Batch) -> Integers:
        """The group of each of `Batch.numbers`, or a negative code if it is in none."""
        assert batch.by is not None
        return np.tile(self.exact_codes(batch.by, batch.shared), len(batch.data))

    def codes_in_any_case(self, batch: Batch) -> Integers:
        """The group of each row, as `Categories.codes` finds it."""
        assert batch.by is not None
        return self._own.match_case(self.exact_codes(batch.by, batch.shared), batch.by, batch)

    def spread(self, values: Floats, batch: Batch) -> Floats:
        """Each row's value: its group's, or else the overall one."""
        return values[np.maximum(self.codes(batch), -1)] if len(self) else values[-1]

    @cached_property
    def empty(self) -> list[str]:
        """The categories that have no values, unless they match one that has some by letter case."""
        if self._categories is None or len(self) in (0, len(self._categories)):
            return []
        names = self._categories.names.filter(~self._has_values)
        return names.filter(self._own.codes(names, Batch([], np.arange(len(names)))) < 0).to_list()

    def params(self, overall: T, by: Lists) -> "PerGroup[T, Lists]":
        """The `empty` categories get the overall parameters, so that they do not count as unseen."""
        if not len(self):
            return PerGroup(overall)
        if self.empty:
            return PerGroup(
                overall, self.names.to_list() + self.empty, _extended(by, overall, len(self.empty))
            )
        found = PerGroup(overall, self.names.to_list(), by)
        vars(found)["grouping"] = self  # With the index that it has built.
        return found


_NO_GROUPS = Groups()


def _extended(by: Any, overall: Any, count: int) -> Any:
    if not isinstance(by, Params):
        return by + [overall] * count
    return type(by)(*(_extended(*pair, count) for pair in zip(astuple(by), astuple(overall), strict=True)))


class _Counts(NamedTuple):
    names: pl.Series
    sizes: NDArray[Any]  # For each column: how many values each name has.


def groups(context: Context, by: str | None) -> Fitting[Groups]:
    """The groups of a step's column, or of all its columns together."""
    if by is None:
        return _NO_GROUPS
    measure = partial(_count_values, len(context.columns) > 1)
    found: Groups = yield Aggregation(
        measure, _merge_counts, share_key="groups", per_column=_of_each_column, per_group=True
    )
    if found.empty:
        where = f"{quoted(by)} is {listed(map(quoted, found.empty), 3)}"
        context.notice(f"train has no values where {where}, so the overall fit is used there")
    if names := found.case_variants:
        text = f"by {quoted(by)}: groups that differ only in letter case are fitted apart: {names}"
        context.notes.append(Note(text, warning=True))
    return found


def _count_values(together: bool, batch: Batch) -> _Counts:
    assert batch.by is not None
    names, codes = batch.by.codes()
    known = codes >= 0
    each = (np.bincount(codes[known & ~column.null_mask()], minlength=len(names)) for column in batch.data)
    return _Counts(names + "", np.array([sum(each)] if together else list(each), np.int32))


def _merge_counts(parts: list[_Counts]) -> _Counts:
    names, codes = factorize(pl.concat([part.names for part in parts]))
    columns = zip(*(part.sizes for part in parts), strict=True)
    sizes = [np.bincount(codes, np.concatenate(own), len(names)).astype(np.int64) for own in columns]
    return _Counts(names + "", np.array(sizes))


def _of_each_column(found: _Counts) -> list[Groups]:
    order = found.names.arg_sort().to_numpy()
    categories = Categories(found.names[order])
    return [Groups(categories, sizes[order]) for sizes in found.sizes]


class PerGroup(Params, Generic[T, Lists], frozen=True):
    """Parameters for each group, and overall ones for rows whose group is missing or unseen.

    `by` is like `overall`, with a list in place of each value. A list has a value for each of the `groups`.
    """

    overall: T
    groups: list[str] = []  # noqa: RUF012  # msgspec copies an empty default.
    by: Lists | None = None

    def check(self) -> None:
        if any(len(values) != len(self.groups) for values in self._lists()):
            raise ValueError("`by` does not have one value for each group")
        if self.groups and self.grouping.names.n_unique() < len(self.groups):
            raise ValueError("a group is listed twice")

    def codes(self, batch: Batch, used: Any = True) -> Integers:
        """Each row's index into `entries`. Unseen groups are counted where the entry is `used`."""
        assert batch.by is not None
        codes = self.grouping.codes_in_any_case(batch)
        batch.count(Event.UNSEEN, (codes == UNSEEN) & used)
        return np.maximum(codes, -1)

    def entries(self) -> list[Any]:
        """The value of each group and then the overall one, if they are plain values."""
        return [*self._lists()[0], self.overall]

    def numbers(self, batch: Batch) -> Floats:
        """The fields of each row's entry, as numbers: one scalar or one array a field, NaN for None."""
        return self._table.take(self.codes(batch), axis=1) if batch.by is not None else self._table[:, -1]

    @cached_property
    def series(self) -> pl.Series:
        return pl.Series(self.entries(), strict=False)

    @cached_property
    def grouping(self) -> Groups:
        return Groups(Categories(self.groups))

    @cached_property
    def _table(self) -> Floats:
        overall = _fields([self.overall])
        if not self.groups:
            return overall
        return np.hstack([[np.fromiter(each, np.float64) for each in self._lists()], overall])

    def _lists(self) -> Sequence[Any]:
        if self.by is None:
            return [[] for _ in getattr(self.overall, "__struct_fields__", [None])]
        return astuple(self.by) if isinstance(self.by, Params) else [self.by]


def readable_params(params: Any) -> Any:
    """Any step's parameters as plain Python values. Those of groups are under each group's name."""
    found = msgspec.to_builtins(params)
    if isinstance(params, PerGroup) and params.groups:
        if isinstance(each := found["by"], dict):
            rows = (zip(each, values, strict=True) for values in zip(*each.values(), strict=True))
            each = [{name: value for name, value in row if value is not None} for row in rows]
        found["by"] = dict(zip(found.pop("groups"), each, strict=True))
    return found


class StackedParams:
    """The ungrouped `PerGroup` of each column of a `ColumnBlock`, stacked so that it acts as one."""

    def __init__(self, each: Sequence[PerGroup[Any, Any]]) -> None:
        self._table = _fields([params.overall for params in each])[:, :, None]

    def numbers(self, batch: Batch) -> Floats:
        return self._table


def _fields(entries: Sequence[Any]) -> Floats:
    if not isinstance(entries[0], Params):
        return np.array([entries], np.float64)
    return np.array(
        [list(map(attrgetter(name), entries)) for name in entries[0].__struct_fields__], np.float64
    )
