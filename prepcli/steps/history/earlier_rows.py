"""Features from earlier rows of the same table: lags, rolling windows and forward filling."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace

from prepcli.data.batch import Batch, Context, Event, OutputColumn
from prepcli.data.column_data import ColumnData
from prepcli.data.messages import quoted
from prepcli.data.schema import Column
from prepcli.data.values.dates import microseconds
from prepcli.data.values.read_as import ReadAs
from prepcli.steps.base import EVERY_TYPE, HistoryStep, Reach, Step, TextList, Traits, Values, require
from prepcli.steps.history.search import (
    ALL,
    Clock,
    Search,
    Spans,
    Statistics,
    Window,
    check_spans,
    key_type,
    label,
    row_count,
    statistic_output,
    value_type,
)


class _Prepared(NamedTuple):
    clock: Clock
    horizon: str | None


class _EarlierRows(HistoryStep, frozen=True):
    takes = EVERY_TYPE

    @property
    def traits(self) -> Traits:
        return Traits(
            keys=getattr(self, "by", None) or (),
            uses_time=True,
            needs_times=True,
            needs_columns=True,
            keeps_sources=True,
            adds_information=True,
        )

    def prepared(self, context: Context) -> _Prepared:
        clock = Clock.of(context.time)
        clock.check(context, "horizon", context.horizon)
        return _Prepared(clock, context.horizon)

    def read_as(self, column: Column) -> ReadAs:
        return value_type(column, self.statistics)

    def inputs(self, context: Context) -> list[tuple[Column, ReadAs]]:
        assert context.time is not None
        return [
            *((key, key_type(key)) for key in context.keys),
            (context.time, context.prepared.clock.read_as),
        ]

    def _search(self, batch: Batch) -> Search:
        return Search(batch.index.timeline, batch, len(self.traits.keys), batch.prepared.clock)

    def _output(self, context: Context, name: str, statistic: str = "last") -> OutputColumn:
        return statistic_output(name, context.column, self.read_as(context.column), statistic, 0)


def _known_window(search: Search, over: str, prepared: _Prepared) -> Window:
    """A window that ends before each row's time or, for the target, at its horizon."""
    return search.window(over, prepared.clock.earlier(search.now, prepared.horizon), bool(prepared.horizon))


def _reach(over: str, horizon: str | None) -> Reach:
    lead = microseconds(horizon or "0", bare=1) or 0
    if rows := row_count(over):
        return Reach(lead, rows)
    return Reach(lead + (microseconds(over) or np.inf), 0)


class Lag(_EarlierRows, frozen=True):
    """Add the value of an earlier row, as `sales_lag_7d` or `sales_lag_1`. It goes in `prepare`.

    A period such as `7d` or `12h` takes the row exactly that long before the recipe's `time`, and is missing
    if there is none; two rows at that time are an error. A whole number counts rows that are strictly
    earlier. With `by`, only rows that have the same values in those columns count.

    A lag of the target is a feature. It cannot be shorter than the recipe's `horizon`, and rows are counted
    back from there. [Features from earlier rows](history.md) has the rules that these steps share.
    """

    example = "time: signed_up\nprepare:\n  - lag: {columns: monthly_spend, periods: [1], by: city}"

    periods: Spans = ("1",)
    by: TextList | None = None

    def __post_init__(self) -> None:
        check_spans("periods", self.periods, counts_rows=True)

    @property
    def uses_order(self) -> bool:
        return row_count(self.periods[0]) is not None

    def expanded(self) -> Sequence[Step]:
        return [replace(self, periods=(period,)) for period in self.periods]

    def reach(self, horizon: str | None) -> Reach:
        return _reach(self.periods[0], horizon if self.uses_order else None)

    def respects_horizon(self, horizon: str) -> bool:
        return (microseconds(self.periods[0]) or 0) >= (microseconds(horizon) or np.inf)

    def prepared(self, context: Context) -> _Prepared:
        search, period = super().prepared(context), self.periods[0]
        search.clock.check(context, "periods", period, counts_rows=True)
        if search.horizon and not self.uses_order:
            require(
                self.respects_horizon(search.horizon),
                f"a lag of {period} on the target {quoted(context.column.name)} is shorter than the "
                f"`horizon`, {search.horizon}",
                "that value would not be known yet; use a longer period",
            )
        return search

    def outputs(self, context: Context) -> list[OutputColumn]:
        return [self._output(context, f"{context.name}_lag_{label(self.periods[0])}")]

    def transform(self, params: None, batch: Batch) -> list[Values]:
        search, period = self._search(batch), self.periods[0]
        if rows := row_count(period):
            start, stop, _ = _known_window(search, period, batch.prepared)
            stop = start + (stop - start == rows)
        else:
            then = batch.prepared.clock.earlier(search.now, period)
            start, stop = search.before(then), search.before(then + 1)
            batch.report_bad_values(
                stop - start > 1,
                f"several rows are {period} before this one, and a lag can take only one",
                None,
                "if they are separate series, name those with `by`; or put `dedupe` above, or use `rolling`",
                ambiguity=True,
            )
        (values,) = search.statistics(Window(start, stop), batch.index.column, ["last"])
        batch.count(Event.UNMATCHED, ColumnData.of(values).null_count())
        return [values]


class Rolling(_EarlierRows, frozen=True):
    """Add statistics of a window of earlier rows, as `sales_mean_7d` or `sales_max_3`. It goes in `prepare`.

    A window of `7d` is `[t - 7d, t)`, so it never holds its own row or any other of that time. A whole number
    counts earlier rows, and `all` takes every one. With `by`, only rows that have the same values in those
    columns count. For the target under a `horizon`, the window is `(t - horizon - 7d, t - horizon]`.

    Missing values are skipped. An empty window gives 0 for `count`, `sum` and `distinct`, and a missing value
    for the others. `std` is the sample standard deviation, as in pandas, so it needs two values.
    [Features from earlier rows](history.md) has the rules that these steps share.
    """

    example = (
        "time: signed_up\nprepare:\n  - rolling: {columns: monthly_spend, over: [30d], stats: [mean, max]}"
    )
    takes = ("number",)

    over: Spans
    stats: Statistics = ("mean",)
    by: TextList | None = None

    def __post_init__(self) -> None:
        check_spans("over", [span for span in self.over if span != ALL], counts_rows=True)
        require(len(set(self.stats)) == len(self.stats), "`stats` lists a value twice")

    @property
    def statistics(self) -> Sequence[str]:
        return self.stats

    @property
    def uses_order(self) -> bool:
        return row_count(self.over[0]) is not None or not {"first", "last"}.isdisjoint(self.stats)

    def expanded(self) -> Sequence[Step]:
        return [replace(self, over=(span,)) for span in self.over]

    def reach(self, horizon: str | None) -> Reach:
        return _reach(self.over[0], horizon)

    def prepared(self, context: Context) -> _Prepared:
        search = super().prepared(context)
        search.clock.check(context, "over", self.over[0], counts_rows=True)
        return search

    def outputs(self, context: Context) -> list[OutputColumn]:
        return [
            self._output(context, f"{context.name}_{name}_{label(self.over[0])}", name) for name in self.stats
        ]

    def transform(self, params: None, batch: Batch) -> list[Values]:
        search, column = self._search(batch), batch.index.column
        window = _known_window(search, self.over[0], batch.prepared)
        batch.count(Event.UNMATCHED, np.equal(*column.known(window.start, window.stop)))
        return search.statistics(window, column, self.stats)


class FillForward(_EarlierRows, frozen=True):
    """Fill each missing value with the latest value that is strictly earlier. It goes in `prepare`.

    With `by`, that value comes from a row that has the same values in those columns. With `within`, it is at
    most that much earlier; a value that was itself filled does not count. What has no such value stays
    missing. [Features from earlier rows](history.md) has the rules that these steps share.
    """

    example = "time: signed_up\nprepare:\n  - fill_forward: {columns: income, by: city, within: 90d}"

    within: str | None = None
    by: TextList | None = None

    def __post_init__(self) -> None:
        check_spans("within", [self.within])

    @property
    def traits(self) -> Traits:
        return replace(
            super().traits,
            keeps_sources=False,
            adds_information=False,
            keeps_values=True,
            preserves_units=True,
            imputes=True,
        )

    def reach(self, horizon: str | None) -> Reach:
        return Reach(np.inf if self.within is None else microseconds(self.within, bare=1) or 0, 0)

    def prepared(self, context: Context) -> _Prepared:
        require(
            context.column.role != "target",
            f"it would make up values of the target {quoted(context.column.name)}",
            "rows with no target are dropped from `fit`; for its latest value as a feature, use "
            "`rolling: {over: all, stats: last}`",
        )
        search = super().prepared(context)
        search.clock.check(context, "within", self.within)
        return search

    def inputs(self, context: Context) -> list[tuple[Column, ReadAs]]:
        return [*super().inputs(context), (context.column, self.read_as(context.column))]

    def outputs(self, context: Context) -> list[OutputColumn]:
        return [self._output(context, context.name)]

    def transform(self, params: None, batch: Batch) -> list[Values]:
        search, own = self._search(batch), batch.data[-1]
        start, stop, _ = _known_window(search, ALL, batch.prepared)
        if self.within is not None:
            start = np.minimum(search.before(batch.prepared.clock.earlier(search.now, self.within)), stop)
        missing = own.null_mask()
        (found,) = search.statistics(
            Window(np.where(missing, start, stop), stop), batch.index.column, ["last"]
        )
        unfilled = ColumnData.of(found).null_mask()
        batch.count(Event.FILLED, ~unfilled)
        batch.count(Event.UNMATCHED, missing & unfilled)
        if isinstance(found, pl.Series):
            return [found.cast(own.dtype).zip_with(pl.Series(missing), own.series())]
        return [np.where(missing, found, own.numbers())]
