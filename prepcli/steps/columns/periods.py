"""When the rows of a side table become known: a timestamp at once, a day or a month when it is over."""

from datetime import time
from typing import NamedTuple

import polars as pl

from prepcli.core.arrays import Integers, Mask, mask, per_distinct

_MOSTLY = 0.9
_MONTH = r"^(?:[0-9]{4}-[0-9]{2}|\p{L}+[-\s.,]+[0-9]{4})$"
_TIME_OF_DAY = r":|(?:[0-9][^0-9]*){9}"  # A date has at most eight digits.
_ZONED_MIDNIGHT = r"(?i)[t\s]00:?00(?::?00(?:[.,]0+)?)?\s*(?:[-+z]|utc|gmt)"


class Periods(NamedTuple):
    """One entry for each row. Times are in microseconds."""

    starts: Integers
    ends: Integers  # Of the day or month that begins then.
    is_date: Mask  # The cell has no time of day.
    at_midnight: Mask

    def mostly_midnight(self) -> bool:
        return len(self.starts) > 0 and bool(self.at_midnight.mean() >= _MOSTLY)

    def known_from(self, rows: Integers, midnight_is_date: bool) -> Integers:
        whole = (self.at_midnight if midnight_is_date else self.is_date)[rows]
        found: Integers = self.starts[rows]
        found[whole] = self.ends[rows[whole]]
        return found


def periods(times: pl.Series, cells: pl.Series) -> Periods:
    """`times` are on the data's clock, and `cells` are the same as they stand in the file."""
    at_midnight, ends = mask(times.dt.time() == time()), times.dt.offset_by("1d")
    if cells.dtype.is_temporal():
        is_date = at_midnight & (cells.dtype == pl.Date)
        if getattr(cells.dtype, "time_zone", None):
            at_midnight = at_midnight | mask(cells.dt.time() == time())
    else:
        text = cells.cast(pl.String)

        def matches(pattern: str) -> pl.Series:
            return per_distinct(text, lambda distinct: distinct.str.strip_chars().str.contains(pattern))

        is_date = at_midnight & ~mask(matches(_TIME_OF_DAY))
        at_midnight = at_midnight | mask(matches(_ZONED_MIDNIGHT))
        if (is_month := matches(_MONTH)).any():
            ends = times.dt.offset_by("1mo").zip_with(is_month, ends)
    return Periods(times.to_physical().to_numpy(), ends.to_physical().to_numpy(), is_date, at_midnight)
