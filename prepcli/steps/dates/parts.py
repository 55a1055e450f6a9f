"""Dates to numbers."""

from typing import Annotated, Literal

import polars as pl
from msgspec import Meta

from prepcli.core.batch import Batch
from prepcli.core.columns import Cycle
from prepcli.core.context import Context, Made
from prepcli.core.contract import ColumnStep, Values
from prepcli.steps.options import require

Part = Literal[
    "year", "month", "day", "weekday", "quarter", "week", "day_of_year", "hour", "minute", "weekend"
]

_date = pl.first().dt
_PARTS = {
    "year": _date.year(),
    "month": _date.month(),
    "day": _date.day(),
    "weekday": _date.weekday() - 1,
    "quarter": _date.quarter(),
    "week": _date.week(),
    "day_of_year": _date.ordinal_day(),
    "hour": _date.hour(),
    "minute": _date.minute(),
    "weekend": (_date.weekday() > 5).cast(pl.Int8),
}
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
        # Bytes would overflow in whatever arithmetic the user goes on to do.
        parts = (
            _PARTS[part].cast(pl.Int8 if part == "weekend" else pl.Int32).alias(part) for part in self.parts
        )
        return list(batch.column.to_frame().select(parts))
