"""Summarize the rows of a child table."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace

from prepcli.data.arrays import Floats, Integers, Mask, mask
from prepcli.data.batch import Batch, Context, Event, OutputColumn, SideColumn, SideTable
from prepcli.data.column_data import RowSelection
from prepcli.data.errors import DataError
from prepcli.data.messages import quoted
from prepcli.data.schema import Column, ColumnSchema
from prepcli.data.values.read_as import ReadAs
from prepcli.stats.timeline import Timeline, tick_numbers, without_missing
from prepcli.stats.windows import Windows, in_time_order
from prepcli.steps.base import Step, TableStep, Traits, Values, require
from prepcli.steps.history.search import (
    ALL,
    Clock,
    Search,
    Spans,
    Statistics,
    check_spans,
    key_type,
    label,
    row_count,
    statistic_output,
    value_type,
)
from prepcli.steps.history.side_table import DAY, KeyedTable, Periods, SideTimes

if TYPE_CHECKING:
    from prepcli.expressions.formula import Formula


class _AggregateIndex(NamedTuple):
    timeline: Timeline
    taken: list[Windows]
    order: Integers  # The row at each position.
    times: Integers | None  # By row. A date is its start here.
    midnights: tuple[int, int]


class Aggregate(KeyedTable, frozen=True):
    """Summarize the rows of another table that have the same `key`, such as a customer's orders.

    It always counts them, as `orders_count`. `take` maps more columns to their statistics, which are those of
    `rolling`: `take: {amount: [sum]}` gives `orders_amount_sum`. The prefix is `as`, or else the file's name.
    `where` is an expression that chooses the table's rows.

    With `as_of`, the table's time column, a row sees only those that are strictly before the recipe's `time`.
    `over` then lists windows, as in `rolling`: `[30d, all]` gives `orders_count_30d` and `orders_count`. It
    also makes `orders_days_since_last`, unless `recency` is false. `delay: 1d` moves the windows back, for
    rows that arrive late. A recipe with a `time` must give `as_of`, or say `as_of: none` if the whole table
    is known in advance.

    Keys, dates with no time of day, `read` and the path are as in `join`. It may be larger than memory.
    """

    example = "prepare:\n  - aggregate: {file: plans.csv, key: plan, take: {list_price: [max]}}"

    take: dict[str, Statistics] | None = None
    over: Spans = (ALL,)
    where: str | None = None
    recency: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_spans("over", [span for span in self.over if span != ALL], counts_rows=True)
        needs_time = self.over != (ALL,) or any(map(self._uses_order, self.take or ()))
        require(
            self.time_column or not needs_time,
            "`over`, `first` and `last` need `as_of`, the table's time column",
        )
        _ = self._where_columns()  # The expression must parse.

    @property
    def traits(self) -> Traits:
        return replace(super().traits, needs_times=self.time_column is not None)

    def expanded(self) -> Sequence[Step]:
        return [
            replace(self, over=(span,), recency=self.recency and span == self.over[-1]) for span in self.over
        ]

    def indexed_alike(self) -> TableStep:
        return replace(self, over=("1" if row_count(self.over[0]) else ALL,), delay=None, recency=True)

    def read_as(self, column: Column) -> ReadAs:
        return key_type(column)

    def prepared(self, context: Context) -> Clock | None:
        require(
            self.as_of or not context.has_time,
            "the recipe has a `time`, so it needs `as_of`, or rows from the future would be counted",
            "name the table's time column with `as_of`; if all of it is known in advance, say `as_of: none`",
        )
        if self.where is not None:
            self._condition(context)
        if clock := super().prepared(context):
            clock.check(context, "over", self.over[0], counts_rows=True)
        return clock

    def side_columns(self, context: Context, names: Sequence[str]) -> list[SideColumn]:
        wanted = list(self._keys_and_times(context))
        if not context.table:  # Only their names matter yet.
            return wanted + [
                SideColumn(name, "cells") for name in (*(self.take or ()), *self._where_columns())
            ]
        wanted += [SideColumn(column.name, read_as) for column, read_as in self._taken(context)]
        return wanted + [SideColumn(*read) for read in (self._condition(context).reads if self.where else ())]

    def outputs(self, context: Context) -> list[OutputColumn]:
        prefix = context.name if context.alias else context.table_name
        end = "" if self.over[0] == ALL else f"_{label(self.over[0])}"
        outputs = [OutputColumn(f"{prefix}_count{end}", "number", None)]
        for column, read_as in self._taken(context):
            for name in (self.take or {})[column.name]:
                outputs.append(
                    statistic_output(f"{prefix}_{column.name}_{name}{end}", column, read_as, name, None)
                )
        if self.recency and (clock := context.prepared):
            unit = "time" if clock.is_number else "days"
            outputs.append(OutputColumn(f"{prefix}_{unit}_since_last", "number", None))
        return outputs

    def index(self, context: Context, table: SideTable) -> _AggregateIndex:
        keys, clock, timeline, taken = len(self.key), context.prepared, Timeline(), self.take or {}
        first = keys + 2 * (clock is not None)
        columns, chosen = table.columns[: first + len(taken)], np.ones(len(table.lines), bool)
        if self.where is not None:
            read = [column.series() for column in table.columns[len(columns) :]]
            condition, bad = self._condition(context).evaluate(read, len(chosen))
            _refuse(table, bad, f"`{self.where}` has no value", "guard it, as in `a / nullif(b, 0)`")
            chosen = mask(condition == 1)
        if clock is not None and columns[keys].null_count():
            name = self.time_column
            hint = f"fill it in, or leave such rows out with `where: {name} IS NOT NULL`"
            _refuse(table, columns[keys].null_mask() & chosen, f"the time {quoted(name)} is missing", hint)
        if not chosen.all():
            rows = RowSelection(0, len(chosen), chosen)
            columns = [column.take(rows) for column in columns]
        columns = without_missing(columns, keys)
        periods = None if clock is None else Periods.of(columns[keys], columns[keys + 1], clock)
        order = timeline.sort(columns[:keys], periods and periods.last_instants(False), len(columns[0]))
        windows = []
        for column, (name, statistics) in zip(columns[first:], taken.items(), strict=True):
            ordered, tied = in_time_order(column, timeline, order, [] if self._uses_order(name) else None)
            windows.append(Windows(ordered, statistics, tied))
        if periods is None:
            return _AggregateIndex(timeline, windows, order[:0], None, (0, 0))
        return _AggregateIndex(timeline, windows, order, periods.starts, (len(periods.whole), len(order)))

    def transform(self, params: SideTimes | None, batch: Batch) -> list[Values]:
        index: _AggregateIndex = batch.index
        search, clock = Search(index.timeline, batch, len(self.key), batch.prepared), batch.prepared
        end = None if clock is None else clock.earlier(search.now, self.delay)
        if end is not None and params and params.midnight_is_date:  # Today's rows are not known yet.
            end = clock.instants(clock.local(end) // DAY * DAY)
        window = search.window(self.over[0], end)
        if self.where is None:  # Otherwise no rows is an ordinary result.
            batch.count(Event.UNMATCHED, window.start == window.stop)
        elif (self.recency and clock) or set().union(*(self.take or {}).values()) - {
            "count",
            "sum",
            "distinct",
        }:
            batch.count(Event.SET_MISSING, window.start == window.stop)
        results = [search.timed(pl.Series(window.stop - window.start))]
        for column, statistics in zip(index.taken, (self.take or {}).values(), strict=True):
            results += search.statistics(window, column, statistics)
        if self.recency and index.times is not None:
            has_rows = index.timeline.starts(search.codes) < window.stop
            last = index.times.take(index.order.take(window.stop[has_rows] - 1))
            results.append(_elapsed(last, search.now, has_rows, clock))
        return results

    def _taken(self, context: Context) -> Iterator[tuple[Column, ReadAs]]:
        for name, statistics in (self.take or {}).items():
            column = Column(name, context.table[name], -1, ())
            read_as = value_type(column, statistics)
            require(
                column.kind != "date" or read_as != "number",
                f"{quoted(name)} holds dates, which cannot be added up",
            )
            yield column, read_as

    def _uses_order(self, name: str) -> bool:
        return row_count(self.over[0]) is not None or not {"first", "last"}.isdisjoint(
            (self.take or {})[name]
        )

    def _where_columns(self) -> list[str]:
        if self.where is None:
            return []
        from prepcli.expressions.formula import parse

        return parse(self.where).columns

    def _condition(self, context: Context) -> "Formula":
        from prepcli.expressions.formula import bind, parse

        schemas: dict[str, ColumnSchema] = dict(context.table)
        return bind(parse(self.where or ""), schemas, as_condition=True)


def _refuse(table: SideTable, rows: Mask | None, message: str, hint: str) -> None:
    if rows is not None and rows.any():
        raise DataError(
            f"aggregate: {message}", at=f"{table.file}:{table.lines.to_numpy()[rows].min()}", hint=hint
        )


def _elapsed(last: Integers, now: Integers, has_rows: Mask, clock: Clock) -> Floats:
    """The time since `last`, which has an entry for each row that `has_rows`."""
    found = np.full(len(now), np.nan)
    if clock.is_number:
        found[has_rows] = tick_numbers(now[has_rows]) - tick_numbers(last)
    else:
        found[has_rows] = (clock.local(now[has_rows]) - clock.local(last)) / DAY
    return found
