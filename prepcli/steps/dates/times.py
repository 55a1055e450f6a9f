"""Time as a circle, and as a distance."""

import math
from typing import Literal

import numpy as np
import polars as pl

from prepcli.core.arrays import Floats, floats
from prepcli.core.batch import Batch
from prepcli.core.columns import Column, Cycle
from prepcli.core.context import Context, Made
from prepcli.core.contract import ColumnStep, Invertible, Values
from prepcli.core.errors import RecipeError
from prepcli.core.values.dates import TIME, in_utc
from prepcli.core.values.durations import UNITS
from prepcli.core.values.forms import Form
from prepcli.core.words import quoted
from prepcli.steps.options import Positive, declared_date, require


class Cyclical(Invertible, frozen=True):
    """`c_sin` and `c_cos` of a value that comes round again, so that hours 23 and 0 are neighbours.

    The `period` is known for what `date_parts` makes: quarter 4, month 12, week 53, day_of_year 366, day 31,
    weekday 7, hour 24 and minute 60. `invert` gives values from `start` up to one period more; it is 0, or
    the first value of a date part.
    """

    name = "cyclical"
    example = "columns:\n  signed_up: [date_parts: [month, weekday], cyclical]"

    period: Positive | None = None
    start: float | None = None

    def prepared(self, context: Context) -> Cycle:
        known = context.column.cycle
        if (period := self.period or (known and known.period)) is None and context.is_sure:
            raise RecipeError(
                f"{quoted(context.column.name)} has no known period",
                hint="give one, as in `cyclical: 24`; of the date parts, year and weekend have none",
            )
        return Cycle(period or 1, self.start if self.start is not None else known.start if known else 0)

    def outputs(self, context: Context) -> list[Made]:
        return [Made(f"{context.name}_{wave}", "number") for wave in ("sin", "cos")]

    def apply(self, learned: None, batch: Batch) -> list[Values]:
        period, column = batch.prepared.period, batch.column
        if column.dtype.is_integer() and period == int(period) <= len(column) and not column.has_nulls():
            places = column.to_numpy().astype(np.int64) % int(period)
            return [wave[places] for wave in _waves(np.arange(period), period)]
        return list(_waves(batch.numbers() % period, period))

    def invert(self, learned: None, batch: Batch) -> list[Values]:
        (period, start), (sin, cos) = batch.prepared, batch.matrix()
        centre = (sin == 0) & (cos == 0)
        batch.refuse(centre, "and its cosine are both 0, which is no angle")
        # Rounding keeps whole numbers whole, and the start from coming back as the end.
        digits = min(12 - math.ceil(math.log10(period)), 308)
        values = ((np.arctan2(sin, cos) / math.tau * period - start) % period).round(digits)
        return [np.where(centre, np.nan, np.where(values >= period * (1 - 1e-7), 0, values) + start)]


class Elapsed(ColumnStep, frozen=True):
    """The time from `since` to each date, as a number of `unit`s with a fraction; negative if it is earlier.

    `since` is a date, or else a column. Days and weeks are those of the calendar. In a column with a time
    zone, hours, minutes and seconds are those that really passed, also across a change to summer time.
    """

    name = "elapsed"
    example = "columns:\n  signed_up: [elapsed: {since: '2021-01-01', unit: weeks}]"
    reads = "date"
    takes = ("date",)

    since: str
    unit: Literal["days", "weeks", "hours", "minutes", "seconds"] = "days"

    def __post_init__(self) -> None:
        declared_date(self.since)

    def also_reads(self) -> list[str] | None:
        return [self.since] if declared_date(self.since) is None else None

    def inputs(self, context: Context) -> list[tuple[Column, Form]]:
        form: Form = "instant" if self._zone(context) else "date"
        return [(column, form) for column in (*context.columns, *context.using)]

    def prepared(self, context: Context) -> int | None:
        moment = declared_date(self.since)
        if moment is not None and (zone := self._zone(context)):
            return int(in_utc(pl.Series([moment], dtype=TIME), zone).to_physical()[0])
        if moment is not None or not context.is_sure:
            return moment
        require(len(context.using) == 1, "`since` must be a date or one column")
        column, since = context.column, context.using[0]
        hint = f"leave it out of the columns, with -{since.name}"
        require(column.slot != since.slot, f"{quoted(since.name)} is `since` itself", hint)
        require(
            len({column.meaning.timezone, since.meaning.timezone} - {None}) < 2,
            f"{quoted(column.name)} and {quoted(since.name)} have different offsets",
            "put them on one clock, with `read: {timezone: UTC}`",
        )
        return None

    def apply(self, learned: None, batch: Batch) -> list[Values]:
        # Subtracted as integers, since a float cannot hold every microsecond of a date.
        since = batch.columns[1].to_physical() if batch.prepared is None else batch.prepared
        return [floats(batch.column.to_physical() - since) / UNITS[self.unit]]

    def _zone(self, context: Context) -> str | None:
        """The zone of all its columns, if the times must be compared in UTC."""
        zones = {column.meaning.timezone for column in (*context.columns, *context.using)}
        return zones.pop() if len(zones) == 1 and self.unit not in ("days", "weeks") else None


def _waves(places: Floats, period: float) -> tuple[Floats, Floats]:
    """Rounded, so that a quarter turn gives 0 and not 6e-17."""
    angles = places / period * math.tau
    return np.sin(angles).round(15) + 0.0, np.cos(angles).round(15) + 0.0
