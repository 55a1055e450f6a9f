"""Join columns from a side table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from prepcli.data.arrays import Integers
from prepcli.data.batch import Batch, Context, Event, OutputColumn, SideColumn, SideTable
from prepcli.data.column_data import MISSING, ColumnData
from prepcli.data.errors import DataError
from prepcli.data.messages import quoted
from prepcli.data.schema import without_markers
from prepcli.data.values.text import as_text
from prepcli.stats.timeline import Timeline, without_missing
from prepcli.stats.windows import take
from prepcli.steps.base import TextList, Values, require
from prepcli.steps.history.search import ALL, Clock, Search, check_spans
from prepcli.steps.history.side_table import KeyedTable, Periods, SideTimes


class _JoinIndex(NamedTuple):
    timeline: Timeline
    taken: list[ColumnData]  # In its order, as is the next.
    last_instants: list[Integers]  # If a timestamp at midnight is only that, and if it is a date.
    midnights: tuple[int, int]


class Join(KeyedTable, frozen=True):
    """Left-join the columns of another table, from the row that has the same `key`.

    `key` is a name, a list of names, or a mapping from the data's names to the table's: `{shop: shop_id}`.
    Every row stays; one with no match gets missing values, and is counted. Keys are compared as categories of
    the data's type, so 1 matches 1.0, and a missing key matches nothing. A duplicate key is an error, as is a
    column name that is taken; `as` puts a prefix on the new names. `take` defaults to every other column. The
    recipe's `read` may name the table's columns, but its layout is detected separately, or given in the
    step's `read`, as in `read: {skip_rows: 2}`.

    `as_of` names the table's time column, for a point-in-time join. Each row then gets the latest row of its
    key that is strictly before the recipe's `time`, so that nothing leaks from the future. A date with no
    time of day is known only once that day is over, and a month such as 2024-03 once that month is: an order
    at 09:00 gets yesterday's total. If at least 90% of the column is at midnight at `fit`, as when pandas
    saves dates, a timestamp at midnight counts as a date too. `delay: 1d` is for rows that arrive late: they
    are known only that much after their time. `within: 30d` leaves out a match that is older than that.

    The path is relative to the recipe. The state holds the table's types and its path relative to the state,
    and `apply` reads it again: `--table NAME=FILE` points elsewhere, where NAME is its name without folder or
    extension. The table may be larger than memory.
    """

    example = "prepare:\n  - join: {file: plans.csv, key: plan, take: [list_price]}"

    take: TextList | None = None
    within: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        names = [*self.table_keys, *(self.take or [])]  # How old the match is may well be a feature.
        require(len(set(names)) == len(names), "a column is listed twice in `key` and `take`")
        require(self.time_column or self.within is None, "`within` needs `as_of`, the table's time column")
        check_spans("within", [self.within])

    def prepared(self, context: Context) -> Clock | None:
        if clock := super().prepared(context):
            clock.check(context, "within", self.within)
        return clock

    def side_columns(self, context: Context, names: Sequence[str]) -> list[SideColumn]:
        taken = self._taken(names)
        require(taken, "the table has no column to take")
        return [*self._keys_and_times(context), *(SideColumn(name, "cells") for name in taken)]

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
        keys, clock, timeline = len(self.key), context.prepared, Timeline()
        *columns, lines = without_missing(
            [*table.columns, ColumnData(table.lines)], keys + (clock is not None)
        )
        periods = None if clock is None else Periods.of(columns[keys], columns[keys + 1], clock)
        order = timeline.sort(columns[:keys], periods and periods.starts, len(lines))
        if (repeats := timeline.repeats()).any():
            raise self._repeated(SideTable(table.file, columns, lines.series()), order, np.cumsum(~repeats))
        taken = [
            ColumnData(each.series().gather(order)) for each in columns[keys + 2 * (clock is not None) :]
        ]
        if periods is None:
            return _JoinIndex(timeline, taken, [], (0, 0))
        known = [periods.last_instants(midnight_is_date)[order] for midnight_is_date in (False, True)]
        return _JoinIndex(timeline, taken, known, (len(periods.whole), len(lines)))

    def transform(self, params: SideTimes | None, batch: Batch) -> list[Values]:
        index: _JoinIndex = batch.index
        search, clock = Search(index.timeline, batch, len(self.key), batch.prepared), batch.prepared
        end = None if clock is None else clock.earlier(search.now, self.delay)
        start, stop, _ = search.window(ALL, end)
        if end is not None and len(last := index.last_instants[bool(params and params.midnight_is_date)]):
            pending = np.flatnonzero(start < stop)
            while len(pending):  # Step back over the days and months that have begun but are not over.
                pending = pending[last[stop[pending] - 1] >= end[pending]]
                stop[pending] -= 1
                pending = pending[start[pending] < stop[pending]]
            if self.within is not None:
                stop = np.where(last[stop - 1] < clock.earlier(search.now, self.within), start, stop)
        batch.count(Event.UNMATCHED, start == stop)
        positions = np.where(start < stop, stop - 1, MISSING)
        return [take(column, positions) for column in index.taken]

    def _taken(self, names: Sequence[str]) -> list[str]:
        return self.take or [name for name in names if name not in (*self.table_keys, self.time_column)]

    def _repeated(self, table: SideTable, order: Integers, groups: Integers) -> DataError:
        """The error for the first line that repeats a key. `groups` numbers the keys, in `order`."""
        lines = table.lines.to_numpy()[order]
        by_line = np.lexsort((lines, groups))
        later = np.flatnonzero(np.diff(groups) == 0) + 1
        place = later[lines[by_line[later]].argmin()]
        first, second = (int(order[by_line[each]]) for each in (place - 1, place))
        names = [*self.table_keys, *filter(None, [self.time_column])]
        values = (as_text(column.series()[first : first + 1])[0] for column in table.columns)
        key = ", ".join(f"{name} {quoted(value)}" for name, value in zip(names, values, strict=False))
        return DataError(
            f"join: {key} is repeated, after {table.file}:{table.lines[first]}",
            at=f"{table.file}:{table.lines[second]}",
            hint="a row can match only one: remove the other, or add to `key`"
            + ("" if self.time_column else ", or name the table's time with `as_of`")
            + "; to summarize several, use `aggregate`",
        )
