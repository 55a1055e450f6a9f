"""What the steps that search by key and time share: spans such as `7d`, and the windows that they give."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, NamedTuple

import numpy as np
import polars as pl
from msgspec import Meta
from msgspec.structs import replace

from prepcli.data.arrays import Integers, Mask, set_missing
from prepcli.data.batch import Batch, Context, Event, OutputColumn
from prepcli.data.column_data import MISSING, ColumnData
from prepcli.data.messages import quoted
from prepcli.data.schema import LONG_INTEGERS, Column
from prepcli.data.values import dates
from prepcli.data.values.read_as import ReadAs
from prepcli.stats.timeline import Timeline, number_ticks, tick_numbers, ticks
from prepcli.stats.windows import Statistic, Windows
from prepcli.steps.base import Values, require

Spans = Annotated[tuple[str, ...], Meta(min_length=1)]
Statistics = Annotated[tuple[Statistic, ...], Meta(min_length=1)]

ALL = "all"
_LONGEST = 1000 * 366 * dates.UNITS["days"]


def row_count(span: str) -> int | None:
    """The number of rows that a period or window counts, or None if it is a span of time."""
    return int(span) if re.fullmatch(r"[0-9]{1,15}", span.strip()) else None


def label(span: str) -> str:
    """A span as the end of a column's name."""
    return span.replace(" ", "")


def check_spans(option: str, spans: Iterable[str | None], counts_rows: bool = False) -> None:
    """Raise unless each is a span of time or a number. Periods and windows are those that `counts_rows`."""
    given = [span for span in spans if span is not None]
    require(len(set(map(label, given))) == len(given), f"`{option}` lists a value twice")
    for span in given:
        length = dates.microseconds(span, bare=1 if row_count(span) is not None or not counts_rows else None)
        require(
            length is not None
            and length <= _LONGEST
            and not span.endswith("M"),  # That is a month in pandas.
            f"`{option}` must be a span such as 7d or 12h, or a number, not {quoted(span)}",
            "the units are w, d, h, min and s; for months or years, count rows with a whole number",
        )
        require(length or not counts_rows, f"`{option}` cannot be {span}: a row must not see its own time")


class Clock(NamedTuple):
    """Compares times as the recipe's `time` column holds them: as numbers, or as dates.

    Dates with a time zone are compared as instants, so that summer time neither repeats nor skips an hour.
    Days and weeks are those of that zone's calendar, so that a daily series stays daily.
    """

    is_number: bool = False
    zone: str | None = None

    @classmethod
    def of(cls, time: Column | None) -> "Clock":
        return cls() if time is None else cls(time.kind == "number", time.schema.timezone)

    @property
    def read_as(self) -> ReadAs:
        return "number" if self.is_number else "instant" if self.zone else "date"

    def check(self, context: Context, option: str, span: str | None, counts_rows: bool = False) -> None:
        """Raise if a span does not suit the type of the time."""
        time = context.time
        if span is None or span == ALL or time is None or time.kind == "other":
            return
        if dates.microseconds(span) is not None:
            require(
                not self.is_number,
                f"`{option}` is {span}, but the time {quoted(time.name)} is a number",
                f"write a number, or declare dates with `read: {{types: {{{quoted(time.name)}: date}}}}`",
            )
        elif not (counts_rows or self.is_number):
            require(
                not float(span), f"`{option}` needs a unit, as the time is a date", f"write {span}d for days"
            )

    def earlier(self, times: Integers, span: str | None) -> Integers:
        """Some times, as `ticks` gives them, less a span."""
        if not span or not (length := dates.microseconds(span, bare=1)):
            return times
        if self.is_number:
            return number_ticks(tick_numbers(times) - length)
        if re.match("[^a-z]*[dw]", span.lower()):
            return self.instants(self.local(times) - int(length))
        return times - int(length)

    def local(self, times: Integers) -> Integers:
        """What the zone's clocks show at some instants."""
        return self._converted(dates.in_zone, times)

    def instants(self, local: Integers) -> Integers:
        return self._converted(dates.in_utc, local)

    def _converted(self, convert: Callable[[pl.Series, str], pl.Series], times: Integers) -> Integers:
        if self.zone is None:
            return times
        return ticks(ColumnData(convert(pl.Series(times).cast(dates.TIME), self.zone)))


def key_type(column: Column) -> ReadAs:
    """How a key is read. Whole numbers are found fastest as numbers, and anything else as categories."""
    return "key" if column.schema.is_integer and not column.schema.words else "code"


def value_type(column: Column, statistics: Sequence[str]) -> ReadAs:
    """How a column is read for some statistics."""
    ordered = () if column.kind == "date" else ("min", "max")
    if not set(statistics).isdisjoint(("sum", "mean", "std", *ordered)):
        return "number"
    if column.schema.exact:
        return "string"
    return column.kind if column.kind in ("number", "flag", "date") else "string"


def statistic_output(
    name: str, column: Column, read_as: ReadAs, statistic: str, source: int | None
) -> OutputColumn:
    """The column that holds one statistic. Some are values of the column, and so have its type."""
    if statistic not in ("first", "last", "min", "max") or read_as == "number":
        return OutputColumn(name, "number", source)
    if column.schema.exact:  # Its digits came as text.
        return OutputColumn(
            name, "number", source, schema=replace(LONG_INTEGERS, stored=column.schema.stored)
        )
    return OutputColumn(name, "text" if read_as == "string" else column.kind, source, numeric=column.numeric)


class Window(NamedTuple):
    """The positions in a timeline that each row of a batch looks at."""

    start: Integers
    stop: Integers
    cuts_ties: Mask | None = None  # It counts rows, and starts among some that share a time.


class _Located(NamedTuple):
    """What all steps that search one timeline for the same rows have in common."""

    codes: Integers
    now: Integers
    no_time: Mask | None
    stops: dict[None, Integers]  # The result of `before(now)`, once it is known.


class Search:
    """Finds windows for the rows of a batch, whose first columns are the keys and then any time."""

    def __init__(self, timeline: Timeline, batch: Batch, keys: int, clock: Clock | None) -> None:
        self._timeline, self._batch, self._clock = timeline, batch, clock or Clock()
        searched = (timeline, *batch.data[: keys + (clock is not None)])
        if searched not in batch.shared:
            codes = timeline.codes(batch.data[:keys], len(batch))
            now = codes[:0] if clock is None else ticks(batch.data[keys])
            no_time = batch.data[keys].null_mask() if clock and batch.data[keys].null_count() else None
            codes = codes if no_time is None else np.where(no_time, MISSING, codes)
            batch.shared[searched] = _Located(codes, now, no_time, {})
        located: _Located = batch.shared[searched]
        self.codes, self.now, self._no_time, self._stops = located

    def before(self, times: Integers) -> Integers:
        """The position after the last row of each row's key that is strictly before these times."""
        if times is not self.now:
            return self._timeline.before(self.codes, times)
        if not self._stops:
            self._stops[None] = self._timeline.before(self.codes, times)
        return self._stops[None].copy()

    def window(self, over: str, end: Integers | None, inclusive: bool = False) -> Window:
        """The window `[end - over, end)` or, if it is `inclusive`, `(end - over, end]`.

        `over` may also be a number of rows, or "all". With no `end`, every row of the key is in it.
        """
        timeline = self._timeline
        stop = timeline.stops(self.codes) if end is None else self.before(end + 1 if inclusive else end)
        if over == ALL or end is None:
            return Window(timeline.starts(self.codes), stop)
        if rows := row_count(over):
            start = np.maximum(timeline.starts(self.codes), stop - rows)
            return Window(start, stop, timeline.repeats(start))
        return Window(self.before(self._clock.earlier(end, over) + inclusive), stop)

    def statistics(self, window: Window, column: Windows, names: Sequence[Statistic]) -> list[Values]:
        """Compute some statistics of a column, and count the rows whose result rests on a tie."""
        start, stop = column.known(window.start, window.stop)
        if "std" in names:
            self._batch.count(Event.SET_MISSING, stop - start == 1)
        if column.has_ties:
            tied = column.is_tied(start) & (
                "first" in names or (window.cuts_ties is not None and window.cuts_ties)
            )
            tied |= column.is_tied(stop - 1) & ("last" in names)
            self._batch.count(Event.TIED, tied & (start < stop))
        return list(map(self.timed, column.compute(names, start, stop)))

    def timed(self, values: Values) -> Values:
        """A count or a sum is missing, and not 0, for a row with no time."""
        if self._no_time is None:
            return values
        is_series = isinstance(values, pl.Series)
        return (
            set_missing(pl.Series(values), self._no_time)
            if is_series
            else np.where(self._no_time, np.nan, values)
        )
