"""Dates to numbers."""

from typing import Annotated, Literal

import numpy as np
import polars as pl
from msgspec import Meta

from prepcli.core.arrays import Integers, blanked, mask
from prepcli.core.batch import Batch
from prepcli.core.columns import Cycle
from prepcli.core.context import Context, Made
from prepcli.core.contract import ColumnStep, Values
from prepcli.core.values.durations import UNITS
from prepcli.steps.options import require

Part = Literal[
    "year", "month", "day", "weekday", "quarter", "week", "day_of_year", "hour", "minute", "weekend"
]

_date = pl.first().dt
_OF_DAYS = {
    "year": _date.year(),
    "month": _date.month(),
    "day": _date.day(),
    "weekday": _date.weekday() - 1,
    "quarter": _date.quarter(),
    "week": _date.week(),
    "day_of_year": _date.ordinal_day(),
    "weekend": _date.weekday() > 5,
}
_OF_CLOCKS = {"hour": (UNITS["hours"], 24), "minute": (UNITS["minutes"], 60)}
_CYCLES = {
    "quarter": Cycle(4, 1),
    "month": Cycle(12, 1),
    "week": Cycle(53, 1),
    "day_of_year": Cycle(366, 1),
    "day": Cycle(31, 1),
    "weekday": Cycle(7),
    "hour": Cycle(24),
    "minute": Cycle(60),
}


class DateParts(ColumnStep, frozen=True):
    """A column `c_part` for each part of a date. Monday is 0, and weeks are ISO weeks."""

    name = "date_parts"
    example = "columns:\n  signed_up: [date_parts: [year, month, weekend]]"
    reads = "date"
    takes = ("date",)

    parts: Annotated[tuple[Part, ...], Meta(min_length=1)] = ("year", "month", "day", "weekday")

    def __post_init__(self) -> None:
        require(len(set(self.parts)) == len(self.parts), "a part is listed twice")

    def outputs(self, context: Context) -> list[Made]:
        return [
            Made(f"{context.name}_{part}", "flag" if part == "weekend" else "number", cycle=_CYCLES.get(part))
            for part in self.parts
        ]

    def apply(self, learned: None, batch: Batch) -> list[Values]:
        column = batch.column.to_physical()
        ticks = column.fill_null(column.min() or 0).to_numpy()
        found = _calendar(ticks // UNITS["days"], [part for part in self.parts if part in _OF_DAYS])
        # NumPy divides far faster than it takes remainders.
        found |= {
            part: ticks // unit - ticks // (unit * size) * size
            for part, (unit, size) in _OF_CLOCKS.items()
            if part in self.parts
        }
        gaps = mask(column.is_null())
        # Bytes would overflow in whatever arithmetic the user goes on to do.
        typed = (found[part].astype(np.int8 if part == "weekend" else np.int32) for part in self.parts)
        return [blanked(pl.Series(values), gaps) for values in typed]


def _calendar(days: Integers, parts: list[Part]) -> dict[str, Integers]:
    """Worked out once for each day of the span, where that has fewer days than there are rows."""
    first, last = (days.min(), days.max()) if len(days) else (0, 0)
    asked, places = (
        (np.arange(first, last + 1), days - first) if last - first < len(days) else (days, slice(None))
    )
    dates = pl.Series(asked.astype(np.int32)).cast(pl.Date).to_frame()
    found = dates.select_seq(_OF_DAYS[part].cast(pl.Int32).alias(part) for part in parts)
    return {column.name: column.to_numpy()[places] for column in found}
