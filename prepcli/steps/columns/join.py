"""Join columns from a side table."""

from collections.abc import Sequence
from datetime import time
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace
from numpy.typing import NDArray

from prepcli.data.arrays import Integers, Mask, map_unique, mask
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


class Periods(NamedTuple):
    """The period that each row's time covers, in microseconds."""

    starts: Integers
    ends: Integers  # Of the day or month that begins then.
    is_date: Mask  # The value has no time of day.
    at_midnight: Mask

    def mostly_midnight(self) -> bool:
        return len(self.starts) > 0 and bool(self.at_midnight.mean() >= _MOSTLY)

    def known_from(self, rows: Integers, midnight_is_date: bool) -> Integers:
        whole = (self.at_midnight if midnight_is_date else self.is_date)[rows]
        found: Integers = self.starts[rows]
        found[whole] = self.ends[rows[whole]]
        return found


def periods(times: pl.Series, raw: pl.Series) -> Periods:
    """Find the periods. `times` are in the data's time zone, and `raw` are the same values unparsed."""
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
    return Periods(times.to_physical().to_numpy(), ends.to_physical().to_numpy(), is_date, at_midnight)


class _JoinIndex(NamedTuple):
    """A side table, ready to be searched. Several keys become one code, a key at a time."""

    categories: list[Categories]  # Of each key.
    pairs: list[Integers]  # For each key but the first, its pairs with the code so far, sorted.
    times: NDArray[Any] | None  # The distinct times, sorted.
    row_keys: Integers  # Each row's code and time as one number, sorted.
    rows: Integers  # The row of each of those.
    taken: list[pl.Series]  # Each ends with a missing value, for the rows that match none.
    periods: Periods | None  # In the same order, if the times are dates or timestamps.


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

    name = "join"
    example = "prepare:\n  - join: {file: plans.csv, key: plan, take: [list_price]}"
    params_type = SideTimes | None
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
        count = len(self.key) + self.traits.uses_time
        categories = [Categories(key.unique().drop_nulls()) for key in table.columns[: len(self.key)]]
        rows = np.flatnonzero(complete_rows(table.columns[:count]))
        codes, pairs, times = categories[0].exact_codes(table.columns[0])[rows], [], None
        for known, key in zip(categories[1:], table.columns[1:], strict=False):
            distinct, codes = np.unique(
                codes * len(known) + known.exact_codes(key)[rows], return_inverse=True
            )
            pairs.append(distinct)
        if self.as_of:
            times, ranks = np.unique(_physical(table.columns[count - 1])[rows], return_inverse=True)
            codes = codes * len(times) + ranks
        order = np.argsort(codes, kind="stable")
        row_keys, rows = codes[order], rows[order]
        if len(repeats := np.flatnonzero(row_keys[1:] == row_keys[:-1])):
            first = repeats[rows[repeats + 1].argmin()]
            raise self._repeated(table, int(rows[first]), int(rows[first + 1]))
        spans = None
        if self.as_of and table.columns[count - 1].dtype.is_temporal():
            spans = periods(table.columns[count - 1].gather(rows), table.columns[count].gather(rows))
        first_taken = count + self.traits.uses_time
        taken = [column.extend_constant(None, 1).rechunk() for column in table.columns[first_taken:]]
        return _JoinIndex(categories, pairs, times, row_keys, rows, taken, spans)

    def fit(self, context: Context) -> Fitting[SideTimes | None]:
        yield from ()
        index: _JoinIndex | None = context.prepared  # A draft has none.
        return SideTimes(True) if index and index.periods and index.periods.mostly_midnight() else None

    def transform(self, params: SideTimes | None, batch: Batch) -> list[Values]:
        index: _JoinIndex = batch.prepared
        rows = np.full(len(batch), len(index.taken[0]) - 1)
        found = np.zeros(len(batch), bool)
        if len(index.rows):
            positions, found = _search(index, batch.columns, bool(params and params.midnight_is_date))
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


def _search(index: _JoinIndex, columns: list[pl.Series], midnight_is_date: bool) -> tuple[Integers, Mask]:
    """Each row's position in `row_keys`, and whether it has a match."""
    codes = index.categories[0].exact_codes(columns[0])
    found = codes >= 0
    for known, pairs, key in zip(index.categories[1:], index.pairs, columns[1:], strict=False):
        own = known.exact_codes(key)
        codes, there = _positions(pairs, codes * len(known) + own)
        found &= there & (own >= 0)
    if index.times is None:  # Then each code is one row's, and so is its own position.
        return codes, found
    start, now = codes * len(index.times), _physical(columns[-1])
    positions = np.searchsorted(index.row_keys, start + np.searchsorted(index.times, now)) - 1
    found &= complete_rows(columns[-1:])
    pending = np.flatnonzero(found)
    while len(pending):  # Step back over the days and months that have begun but are not over.
        own = positions[pending]
        found[pending] = exists = (own >= 0) & (index.row_keys[own] >= start[pending])
        if index.periods is None:
            break
        pending = pending[exists & (index.periods.known_from(own, midnight_is_date) > now[pending])]
        positions[pending] -= 1
    return positions, found


def _positions(known: Integers, values: Integers) -> tuple[Integers, Mask]:
    positions = np.searchsorted(known, values).clip(max=len(known) - 1)
    return positions, known[positions] == values


def _physical(times: pl.Series) -> NDArray[Any]:
    return times.to_physical().fill_null(0).to_numpy()


def _time_type(time: Column) -> Literal["number", "date"]:
    return "number" if time.kind == "number" else "date"
