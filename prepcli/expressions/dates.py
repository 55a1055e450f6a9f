"""Dates and intervals: their literals, and kernels that give null outside the years 1 to 9999."""

import math
import re
from datetime import datetime, timedelta

import polars as pl

from prepcli.data.errors import RecipeError
from prepcli.data.messages import listed, quoted
from prepcli.data.values.dates import parse_dates
from prepcli.expressions import numbers
from prepcli.expressions.terms import DTYPES, Constant, TermKind, keep
from prepcli.expressions.tokens import NUMBER

DAY = 86_400e6

_FIRST, _LAST = (
    (end - datetime(1970, 1, 1)) // timedelta(microseconds=1) for end in (datetime.min, datetime.max)
)
# Each unit's kind of interval, its length, and its name in Polars.
_UNITS: dict[str, tuple[TermKind, float, str]] = {
    "year": ("months", 12, "1y"),
    "quarter": ("months", 3, "1q"),
    "month": ("months", 1, "1mo"),
    "week": ("interval", 7 * DAY, "1w"),
    "day": ("interval", DAY, "1d"),
    "hour": ("interval", 3_600e6, "1h"),
    "minute": ("interval", 60e6, "1m"),
    "second": ("interval", 1e6, "1s"),
}
_AMOUNT = re.compile(rf"\s*+([-+]?{NUMBER})\s*+([a-zA-Z]++)\s*+")


def date_literal(text: str) -> Constant:
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        hint = "write it as '2024-01-31' or '2024-01-31 18:30:00'"
        raise RecipeError(f"{quoted(text)} is not an ISO date", hint=hint) from None
    if moment.tzinfo:
        raise RecipeError(f"{quoted(text)} has an offset", hint="write the time in the data's own zone")
    return Constant("date", moment)


def interval_literal(text: str) -> Constant:
    lengths: dict[TermKind, float] = {}
    position = 0
    while match := _AMOUNT.match(text, position):
        kind, length, _ = _unit(match[2])
        lengths[kind] = lengths.get(kind, 0.0) + float(match[1]) * length
        position = match.end()
    if not lengths or position < len(text) or not all(map(math.isfinite, lengths.values())):
        raise RecipeError(f"{quoted(text)} is not an interval", hint="write it as INTERVAL '3 hours'")
    if len(lengths) > 1:
        hint = "add them one by one: d + INTERVAL '1 month' + INTERVAL '2 days'"
        raise RecipeError(f"the interval {quoted(text)} mixes months with fixed lengths", hint=hint)
    if lengths.get("months", 0) % 1:
        raise RecipeError(f"the interval {quoted(text)} is not a whole number of months", hint="use days")
    return Constant(*lengths.popitem())


def _unit(word: str) -> tuple[TermKind, float, str]:
    name = word.lower().removesuffix("s")
    if name not in _UNITS:
        raise RecipeError(f"{quoted(word)} is not a unit of time", hint=f"the units are {listed(_UNITS)}")
    return _UNITS[name]


def in_range(date: pl.Series) -> pl.Series:
    ticks = date.to_physical()
    return keep(date, (ticks >= _FIRST) & (ticks <= _LAST))


def shift(date: pl.Series, microseconds: pl.Series) -> pl.Series:
    ticks = keep(microseconds, microseconds.abs() <= float(_LAST - _FIRST)).round().cast(pl.Int64)
    return in_range((date.to_physical() + ticks).cast(DTYPES["date"]))


def shift_months(date: pl.Series, months: pl.Series) -> pl.Series:
    count = numbers.whole(keep(months, months.abs() <= 120_000))
    return in_range(date.dt.offset_by(count.cast(pl.String) + "mo"))


def days_between(later: pl.Series, earlier: pl.Series) -> pl.Series:
    return pl.Series((later.to_physical() - earlier.to_physical()).to_numpy() / DAY, nan_to_null=True)


def epoch(date: pl.Series) -> pl.Series:
    return pl.Series(date.to_physical().to_numpy() / 1e6, nan_to_null=True)


def truncate(unit: str, date: pl.Series) -> pl.Series:
    return date.dt.truncate(_unit(unit)[2])


def make(year: pl.Series, month: pl.Series, day: pl.Series) -> pl.Series:
    # Through text, since Polars' own constructor raises at the first impossible day.
    year, month, day = (p.cast(pl.String).str.zfill(n) for p, n in ((year, 4), (month, 2), (day, 2)))
    return from_text(year + "-" + month + "-" + day)


def from_text(text: pl.Series) -> pl.Series:
    """The reader's spellings, but for those that need an order, a century or a zone to settle them."""
    found = parse_dates(text.str.strip_chars())
    certain = ~found.needs_order() & found.offset.is_null() & found.no_century.is_null()
    return in_range(keep(found.day_first.fill_null(found.month_first), certain))
