"""Features from dates and times."""

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl
from msgspec import Meta

from prepcli.data.arrays import FEW_ROWS, Floats, Integers, floats, mask, set_missing
from prepcli.data.batch import Batch, Context, OutputColumn
from prepcli.data.errors import RecipeError
from prepcli.data.messages import quoted
from prepcli.data.schema import Column, Cycle
from prepcli.data.values.dates import TIME, UNITS, in_utc
from prepcli.data.values.read_as import ReadAs
from prepcli.steps.base import ColumnStep, Invertible, Positive, Traits, Values, declared_date, require

DatePart = Literal[
    "year", "month", "day", "weekday", "quarter", "week", "day_of_year", "hour", "minute", "weekend"
]

_CYCLES = {
    "month": Cycle(12, 1),
    "day": Cycle(31, 1),
    "weekday": Cycle(7),
    "quarter": Cycle(4, 1),
    "week": Cycle(53, 1),
    "day_of_year": Cycle(366, 1),
    "hour": Cycle(24),
    "minute": Cycle(60),
}


def _converted(counts: Integers, unit: str, to: str) -> Integers:
    """Days, months or years since 1970 in another of those units, rounded down."""
    return counts.view(f"M8[{unit}]").astype(f"M8[{to}]").view(np.int64)


def _days_into(days: Integers, unit: str) -> Integers:
    return days - _converted(_converted(days, "D", unit), unit, "D")


def _weekday(days: Integers) -> Integers:
    return (days + 3) % 7  # 1970 began on a Thursday.


# Each takes days since 1970. An ISO week is in the year of its Thursday.
_OF_DAYS: dict[str, Callable[[Integers], Any]] = {
    "year": lambda days: _converted(days, "D", "Y") + 1970,
    "month": lambda days: _converted(days, "D", "M") % 12 + 1,
    "day": lambda days: _days_into(days, "M") + 1,
    "weekday": _weekday,
    "quarter": lambda days: _converted(days, "D", "M") % 12 // 3 + 1,
    "week": lambda days: _days_into(days - _weekday(days) + 3, "Y") // 7 + 1,
    "day_of_year": lambda days: _days_into(days, "Y") + 1,
    "weekend": lambda days: _weekday(days) > 4,
}


class DateParts(ColumnStep, frozen=True):
    """Extract date and time features: a column `c_part` for each of `parts`.

    Monday is 0, and weeks are ISO weeks.
    """

    example = "columns:\n  signed_up: [date_parts: [year, month, weekend]]"
    reads = "date"
    takes = ("date",)

    parts: Annotated[tuple[DatePart, ...], Meta(min_length=1)] = ("year", "month", "day", "weekday")

    def __post_init__(self) -> None:
        require(len(set(self.parts)) == len(self.parts), "a part is listed twice")

    def outputs(self, context: Context) -> list[OutputColumn]:
        return [
            OutputColumn(
                f"{context.name}_{part}", "flag" if part == "weekend" else "number", cycle=_CYCLES.get(part)
            )
            for part in self.parts
        ]

    def transform(self, params: None, batch: Batch) -> list[Values]:
        ticks = batch.column.cast(TIME).cast(pl.Int64)
        missing = mask(ticks.is_null()) if ticks.has_nulls() else None
        times = (ticks if missing is None else ticks.zip_with(ticks == ticks, pl.Series([0]))).to_numpy()
        days, positions = times // UNITS["days"], None
        if len(days) > FEW_ROWS and (last := days.max()) - (first := days.min()) < len(days):
            days, positions = np.arange(first, last + 1), days - first  # Each day is computed once.

        def values(part: str) -> Any:
            # Bytes would overflow in whatever arithmetic the user goes on to do.
            if part in _OF_DAYS:
                found = _OF_DAYS[part](days).astype(np.int8 if part == "weekend" else np.int32)
                return found if positions is None else found.take(positions)
            count, period = times // UNITS[f"{part}s"], int(_CYCLES[part].period)
            return (count - count // period * period).astype(np.int32)  # NumPy's `%` is slower.

        parts = map(values, self.parts)
        return list(parts) if missing is None else [set_missing(pl.Series(part), missing) for part in parts]


class Cyclical(Invertible, frozen=True):
    """Encode a periodic value as its sine and cosine, `c_sin` and `c_cos`, so that hour 23 is next to 0.

    The `period` is known for the outputs of `date_parts`: quarter 4, month 12, week 53, day_of_year 366, day
    31, weekday 7, hour 24 and minute 60. `invert` returns values from `start` up to one period more. `start`
    defaults to 0, or to the first value of a date part.
    """

    example = "columns:\n  signed_up: [date_parts: [month, weekday], cyclical]"

    period: Positive | None = None
    start: float | None = None

    def prepared(self, context: Context) -> Cycle:
        known = context.column.cycle
        if (period := self.period or (known and known.period)) is None and context.columns_known:
            raise RecipeError(
                f"{quoted(context.column.name)} has no known period",
                hint="give one, as in `cyclical: 24`; of the date parts, year and weekend have none",
            )
        return Cycle(period or 1, self.start if self.start is not None else known.start if known else 0)

    def outputs(self, context: Context) -> list[OutputColumn]:
        return [OutputColumn(f"{context.name}_{wave}", "number") for wave in ("sin", "cos")]

    def transform(self, params: None, batch: Batch) -> list[Values]:
        period, column = batch.prepared.period, batch.column
        if column.dtype.is_integer() and period == int(period) <= len(column) and not column.has_nulls():
            positions = column.to_numpy().astype(np.int64) % int(period)
            return [wave[positions] for wave in _sin_cos(np.arange(period), period)]
        return list(_sin_cos(batch.numbers() % period, period))

    def inverse_transform(self, params: None, batch: Batch) -> list[Values]:
        (period, start), (sin, cos) = batch.prepared, batch.matrix()
        at_origin = (sin == 0) & (cos == 0)
        batch.report_bad_values(at_origin, "and its cosine are both 0, which is no angle")
        # Rounding keeps whole numbers whole, and the start from coming back as the end.
        digits = min(12 - math.ceil(math.log10(period)), 308)
        values = ((np.arctan2(sin, cos) / math.tau * period - start) % period).round(digits)
        return [np.where(at_origin, np.nan, np.where(values >= period * (1 - 1e-7), 0, values) + start)]


class Elapsed(ColumnStep, frozen=True):
    """Compute the time from `since` to each date, in fractional `unit`s; negative for an earlier date.

    `since` is a date or a column. Days and weeks are calendar days and weeks. In a column with a time zone,
    hours, minutes and seconds are those that really passed, also across a daylight saving change.
    """

    example = "columns:\n  signed_up: [elapsed: {since: '2021-01-01', unit: weeks}]"
    reads = "date"
    takes = ("date",)

    since: str
    unit: Literal["days", "weeks", "hours", "minutes", "seconds"] = "days"

    def __post_init__(self) -> None:
        declared_date(self.since)

    @property
    def traits(self) -> Traits:
        return Traits(using=[self.since] if declared_date(self.since) is None else None)

    def inputs(self, context: Context) -> list[tuple[Column, ReadAs]]:
        read_as: ReadAs = "instant" if self._zone(context) else "date"
        return [(column, read_as) for column in (*context.columns, *context.using)]

    def prepared(self, context: Context) -> int | None:
        moment = declared_date(self.since)
        if moment is not None and (zone := self._zone(context)):
            return int(in_utc(pl.Series([moment], dtype=TIME), zone).to_physical()[0])
        if moment is not None or not context.columns_known:
            return moment
        require(len(context.using) == 1, "`since` must be a date or one column")
        column, since = context.column, context.using[0]
        hint = f"leave it out of the columns, with -{since.name}"
        require(column.slot != since.slot, f"{quoted(since.name)} is `since` itself", hint)
        require(
            len({column.schema.timezone, since.schema.timezone} - {None}) < 2,
            f"{quoted(column.name)} and {quoted(since.name)} have different offsets",
            "convert them to one time zone, with `read: {timezone: UTC}`",
        )
        return None

    def transform(self, params: None, batch: Batch) -> list[Values]:
        # Subtracted as integers, since a float cannot hold every microsecond of a date.
        since = batch.columns[1].to_physical() if batch.prepared is None else batch.prepared
        return [floats(batch.column.to_physical() - since) / UNITS[self.unit]]

    def _zone(self, context: Context) -> str | None:
        """The zone of all its columns, if the times must be compared in UTC."""
        zones = {column.schema.timezone for column in (*context.columns, *context.using)}
        return zones.pop() if len(zones) == 1 and self.unit not in ("days", "weeks") else None


def _sin_cos(positions: Floats, period: float) -> tuple[Floats, Floats]:
    """Rounded, so that a quarter turn gives 0 and not 6e-17."""
    angles = positions / period * math.tau
    return np.sin(angles).round(15) + 0.0, np.cos(angles).round(15) + 0.0
