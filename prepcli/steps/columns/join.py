"""Join columns from a side table."""

from collections.abc import Sequence
from datetime import time
from functools import reduce
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace
from numpy.typing import NDArray

from prepcli.data.arrays import Integers, map_unique, mask
from prepcli.data.batch import Batch, Context, Event, OutputColumn, SideColumn, SideTable
from prepcli.data.categories import Categories
from prepcli.data.errors import DataError
from prepcli.data.messages import quoted
from prepcli.data.schema import Column, without_markers
from prepcli.data.settings import Layout
from prepcli.data.values.read_as import ReadAs
from prepcli.data.values.text import as_text
from prepcli.stats.aggregation import Fitting, Params
from prepcli.steps.base import Syntax, TableStep, TextList, Traits, Values, complete_rows, require

_MOSTLY = 0.9
_MONTH = r"^(?:[0-9]{4}-[0-9]{2}|\p{L}+[-\s.,]+[0-9]{4})$"
_TIME_OF_DAY = r":|(?:[0-9][^0-9]*){9}"  # A date has at most eight digits.
_ZONED_MIDNIGHT = r"(?i)[t\s]00:?00(?::?00(?:[.,]0+)?)?\s*(?:[-+z]|utc|gmt)"


def _known_from(times: pl.Series, raw: pl.Series) -> tuple[list[NDArray[Any]], bool]:
    """When each row is known: if only a date lasts all day, and if a timestamp at midnight does too.

    Also returns whether most times are at midnight. `times` are in the data's time zone, and `raw` are the
    same values unparsed.
    """
    if not times.dtype.is_temporal():
        return [_physical(times)] * 2, False
    at_midnight, ends = mask(times.dt.time() == time()), times.dt.offset_by("1d")
    if raw.dtype.is_temporal():
        is_date = at_midnight & (raw.dtype == pl.Date)
        if getattr(raw.dtype, "time_zone", None):
            at_midnight = at_midnight | mask(raw.dt.time() == time())
    else:
        text = raw.cast(pl.String)

        def matches(pattern: str) -> pl.Series:
            return map_unique(text, lambda distinct: distinct.str.strip_chars().str.contains(pattern))

        is_date = at_midnight & ~mask(matches(_TIME_OF_DAY))
        at_midnight = at_midnight | mask(matches(_ZONED_MIDNIGHT))
        if (is_month := matches(_MONTH)).any():
            ends = times.dt.offset_by("1mo").zip_with(is_month, ends)
    known = [np.where(whole, _physical(ends), _physical(times)) for whole in (is_date, at_midnight)]
    return known, len(times) > 0 and bool(at_midnight.mean() >= _MOSTLY)


class _Timeline(NamedTuple):
    """The times of a side table's rows."""

    distinct: NDArray[Any]  # Sorted.
    row_keys: Integers  # Each row's key and time as one number, sorted.
    firsts: Integers  # Where the rows of each key start. A negative code has none.
    known_from: list[NDArray[Any]]
    mostly_midnight: bool

    def latest(self, codes: Integers, times: pl.Series, midnight_is_date: bool) -> Integers:
        """The position of each key's latest row that is known at its time, or -1."""
        first, now = self.firsts[np.where(complete_rows([times]), codes, -1)], _physical(times)
        wanted = codes * len(self.distinct) + np.searchsorted(self.distinct, now)
        positions = np.searchsorted(self.row_keys, wanted) - 1
        pending = np.flatnonzero(positions >= first)
        while len(pending):  # Step back over the days and months that have begun but are not over.
            pending = pending[self.known_from[midnight_is_date][positions[pending]] > now[pending]]
            positions[pending] -= 1
            pending = pending[positions[pending] >= first[pending]]
        return np.where(positions >= first, positions, -1)


class _JoinIndex(NamedTuple):
    """A side table, ready to be searched."""

    keys: Categories
    rows: Integers  # Those that have a key, sorted by it and then by time.
    taken: list[pl.Series]  # Each ends with a missing value, for the rows that match none.
    timeline: _Timeline | None = None


class SideTimes(Params, frozen=True):
    """Decided at fit, since a later table may be too short to show it."""

    midnight_is_date: bool


class Join(TableStep, frozen=True):
    """Left-join the columns of another table, from the row that has the same `key`.

    Every row stays; one with no match gets missing values, and is counted. Keys are compared as categories of
    the data's type, so 1 matches 1.0, and a missing key matches nothing. A duplicate key is an error, as is a
    column name that is taken; `as` puts a prefix on the new names. `take` defaults to every other column. The
    recipe's `read` may name the table's columns, but its layout is detected separately, or given in the
    step's `read`, as in `read: {skip_rows: 2}`.

    `as_of` names the table's time column, for a point-in-time join. Each row then gets the latest row of its
    key that is strictly before the recipe's `time`, so that nothing leaks from the future. A date with no
    time of day is known only once that day is over, and a month such as 2024-03 once that month is: an order
    at 09:00 gets yesterday's total. If at least 90% of the column is at midnight at `fit`, as when pandas
    saves dates, a timestamp at midnight counts as a date too.

    The path is relative to the recipe. The state holds the table's types and its path relative to the state,
    and `apply` reads it again: `--table NAME=FILE` points elsewhere, where NAME is its name without folder or
    extension. It is loaded into memory, up to 20 million values and 1,000 MB in the columns that are used.
    """

    example = "prepare:\n  - join: {file: plans.csv, key: plan, take: [list_price]}"
    reads = "category"
    syntax = Syntax.OWN_COLUMNS

    key: TextList
    take: TextList | None = None
    as_of: str | None = None
    read: Layout | None = None

    def __post_init__(self) -> None:
        names = [*self.key, *(self.take or []), *filter(None, [self.as_of])]
        if self.as_of in (self.take or []):  # How old the match is may well be a feature.
            names.pop()
        require(len(set(names)) == len(names), "a column is listed twice in `key`, `take` and `as_of`")
        require(self.file, "`file` is empty")

    @property
    def traits(self) -> Traits:
        return Traits(
            multivariate=True,
            own_columns=self.key,
            uses_time=self.as_of is not None,
            paths=("file",),
            fixed=True,
            keeps_sources=True,
            adds_information=True,
        )

    @property
    def layout(self) -> Layout | None:
        return self.read

    def inputs(self, context: Context) -> list[tuple[Column, ReadAs]]:
        times = [(context.time, _time_type(context.time))] if context.time else []
        return [*super().inputs(context), *times]

    def side_columns(self, context: Context, names: Sequence[str]) -> list[SideColumn]:
        for column in context.columns:
            message = f"the target {quoted(column.name)} cannot be a key"
            require(column.role != "target", message, "that would leak it, and new data has none")
        wanted = [SideColumn(column.name, "category", column) for column in context.columns]
        if self.as_of and (time := context.time):
            like = time._replace(schema=replace(time.schema, type=_time_type(time)))
            wanted.append(SideColumn(self.as_of, _time_type(time), like))
            wanted.append(SideColumn(self.as_of, "cells"))  # Shows whether a value has a time of day.
        taken = self._taken(names)
        require(taken, "the table has no column to take")
        return wanted + [SideColumn(name, "cells") for name in taken]

    def outputs(self, context: Context) -> list[OutputColumn]:
        outputs = []
        for name in self._taken(list(context.table)):
            schema = without_markers(context.table[name])
            outputs.append(
                OutputColumn(
                    f"{context.name}_{name}" if context.alias else name, schema.type, None, schema=schema
                )
            )
        return outputs

    def index(self, context: Context, table: SideTable) -> _JoinIndex:
        count = len(self.key)
        key = _one_key(table.columns[:count])
        keys = Categories(key.unique().drop_nulls())
        rows = np.flatnonzero(complete_rows(table.columns[: count + self.traits.uses_time]))
        codes = keys.exact_codes(key)[rows]
        if self.as_of:
            times, ranks = np.unique(_physical(table.columns[count])[rows], return_inverse=True)
            codes = codes * len(times) + ranks
        order = np.argsort(codes, kind="stable")
        row_keys, rows = codes[order], rows[order]
        if len(repeats := np.flatnonzero(row_keys[1:] == row_keys[:-1])):
            first = repeats[rows[repeats + 1].argmin()]
            raise self._repeated(table, int(rows[first]), int(rows[first + 1]))
        first_taken = count + 2 * self.traits.uses_time
        taken = [column.extend_constant(None, 1).rechunk() for column in table.columns[first_taken:]]
        if not self.as_of:
            return _JoinIndex(keys, rows, taken)
        known = _known_from(*(column.gather(rows) for column in table.columns[count:first_taken]))
        firsts = np.searchsorted(row_keys, np.arange(len(keys) + 2) * len(times))
        return _JoinIndex(keys, rows, taken, _Timeline(times, row_keys, firsts, *known))

    def fit(self, context: Context) -> Fitting[SideTimes | None]:
        yield from ()
        index: _JoinIndex | None = context.prepared  # A draft has none.
        return SideTimes(True) if index and index.timeline and index.timeline.mostly_midnight else None

    def transform(self, params: SideTimes | None, batch: Batch) -> list[Values]:
        index: _JoinIndex = batch.prepared
        # Without times, each key is one row's, and so its code is its position.
        positions = index.keys.exact_codes(_one_key(batch.columns[: len(self.key)]))
        if index.timeline:
            midnight_is_date = bool(params and params.midnight_is_date)
            positions = index.timeline.latest(positions, batch.columns[-1], midnight_is_date)
        found, rows = positions >= 0, np.full(len(batch), len(index.taken[0]) - 1)
        rows[found] = index.rows[positions[found]]
        batch.count(Event.UNMATCHED, ~found)
        picks = pl.Series(rows).cast(pl.get_index_type())
        return [column.gather(picks) for column in index.taken]

    def _taken(self, names: Sequence[str]) -> list[str]:
        return self.take or [name for name in names if name not in (*self.key, self.as_of)]

    def _repeated(self, table: SideTable, first: int, second: int) -> DataError:
        names = [*self.key, *filter(None, [self.as_of])]
        values = (as_text(column[first : first + 1])[0] for column in table.columns)
        key = ", ".join(f"{name} {quoted(value)}" for name, value in zip(names, values, strict=False))
        return DataError(
            f"join: {key} is repeated, after {table.file}:{table.lines[first]}",
            at=f"{table.file}:{table.lines[second]}",
            hint="a row can match only one: remove the other, or add to `key`"
            + ("" if self.as_of else ", or name the table's time with `as_of`"),
        )


def _one_key(keys: Sequence[pl.Series]) -> pl.Series:
    """Several keys as one, which is missing if any is. The lengths keep "a", "bc" apart from "ab", "c"."""
    return reduce(lambda left, right: left.str.len_bytes().cast(pl.String) + ":" + left + right, keys)


def _physical(times: pl.Series) -> NDArray[Any]:
    return times.to_physical().fill_null(0).to_numpy()


def _time_type(time: Column) -> Literal["number", "date"]:
    return "number" if time.kind == "number" else "date"
