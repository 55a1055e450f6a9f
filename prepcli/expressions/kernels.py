"""The functions on series behind the operators and functions: for numbers, for text and for dates.

A kernel gives null where there is no answer: a number that is not finite, or a date outside the years 1 to
9999. Positions in text count characters from 1.
"""

import math
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from prepcli.data.arrays import Floats, floats, mask, set_missing
from prepcli.data.errors import RecipeError
from prepcli.data.limits import MAX_ROW_BYTES
from prepcli.data.messages import listed, quoted
from prepcli.data.schema import output_schema
from prepcli.data.values.dates import parse_dates
from prepcli.data.values.numbers import are_exact, parse_numbers, rounding_errors, whole_numbers
from prepcli.data.values.parse import BOOLEAN_WORDS, with_other_numbers
from prepcli.expressions.terms import DTYPES, NUMBER, Constant, Kernel, TermKind, Value, checked


def keep(series: pl.Series, valid: pl.Series) -> pl.Series:
    """The series, with null where it is not valid."""
    return series if valid.all(ignore_nulls=False) else set_missing(series, ~mask(valid))


def from_numpy(function: Callable[..., Any]) -> Kernel:
    """Make a kernel of a NumPy function. Polars' own arithmetic rounds differently: 49 / 49 is not 1."""

    def run(*operands: pl.Series) -> pl.Series:
        arrays = [operand.to_numpy() for operand in operands]
        with np.errstate(all="ignore"):
            result = function(*arrays) + 0.0  # Turns -0.0 into 0.0.
        result[np.isinf(result)] = np.nan
        return pl.Series(result, nan_to_null=True)

    return run


@from_numpy
def power(base: Floats, exponent: Floats) -> Floats:
    # A missing value stays missing, though C takes NaN ^ 0 and 1 ^ NaN for 1.
    return np.where(np.isnan(base) | np.isnan(exponent), np.nan, np.float_power(base, exponent))


@from_numpy
def round_half_away(x: Floats, digits: Floats | float = 0.0) -> Floats:
    scale = np.float_power(10.0, np.minimum(np.abs(digits), 308))
    scaled = np.where(digits < 0, x / scale, x * scale)
    whole = np.trunc(scaled)
    whole += np.sign(scaled) * (np.abs(scaled - whole) >= 0.5)
    rounded = np.where(digits < 0, whole * scale, whole / scale)
    return np.where(np.abs(scaled) >= 2**52, x, rounded)  # There, no fraction is left to round.


def finite(x: pl.Series) -> pl.Series:
    return keep(x, x.is_finite())


def whole(x: pl.Series) -> pl.Series:
    """Convert to an integer count or position. It is capped at 2^30, so that sums cannot overflow."""
    return keep(x, x == x.floor()).clip(-(2**30), 2**30).cast(pl.Int64)


def number_to_boolean(x: pl.Series) -> pl.Series:
    return keep(x == 1, (x == 0) | (x == 1))


def truncated(value: Value) -> Value:
    """Cut off the fraction. Long whole numbers stay exact."""
    return value._replace(series=from_numpy(np.trunc)(value.series))


def number_to_text(value: Value) -> Value:
    text = value.series.cast(pl.String).str.strip_suffix(".0")
    if value.remainder is not None:
        text = whole_numbers(value.series, value.remainder, pl.Int128).cast(pl.String).fill_null(text)
    return Value(text, value.bad)


def _numbers(text: pl.Series) -> pl.Series:
    return with_other_numbers(parse_numbers(text, "point"), text, output_schema("text"))


def text_to_number(text: Value) -> Value:
    value = checked(lambda cells: finite(_numbers(cells.str.strip_chars())), text)
    if are_exact(numbers := floats(value.series)):
        return value
    return value._replace(remainder=pl.Series(rounding_errors(text.series, numbers, "point")))


def str_method(name: str, **options: Any) -> Kernel:
    """Make a kernel of one of Polars' string methods."""
    return lambda text, *arguments: getattr(text.str, name)(*arguments, **options)


def join(*parts: pl.Series, skip_missing: bool) -> pl.Series:
    return pl.select(pl.concat_str(parts, ignore_nulls=skip_missing)).to_series()


def substring(text: pl.Series, start: pl.Series, length: pl.Series | None = None) -> pl.Series:
    size = text.str.len_chars().cast(pl.Int64)
    begin = (size + start).zip_with(start < 0, start - 1)
    end = size if length is None else begin + keep(length, length >= 0)
    begin = begin.clip(lower_bound=0)
    count = (end - begin).clip(lower_bound=0)
    return keep(text.str.slice(begin, count), count.is_not_null())


def pad_left(text: pl.Series, length: pl.Series, fill: str = " ") -> pl.Series:
    if len(fill) != 1:
        raise RecipeError(f"lpad fills with one character, not {quoted(fill)}")
    return text.str.pad_start(keep(length, (length >= 0) & (length <= 1000)), fill)


def replace(text: pl.Series, old: str, new: str) -> pl.Series:
    if not old:
        return text
    growth = len(new.encode()) - len(old.encode())
    if growth > 0:  # Nested calls could otherwise fill the memory.
        added = text.str.count_matches(old, literal=True).cast(pl.Int64) * growth
        text = keep(text, added + text.str.len_bytes() <= MAX_ROW_BYTES)
    return text.str.replace_all(old, new, literal=True)


def split_part(text: pl.Series, position: pl.Series, separator: str) -> pl.Series:
    if not separator:
        raise RecipeError("split_part needs a separator that is not empty")
    index = position - (position > 0).cast(pl.Int64)
    part = text.str.split(separator).list.get(index, null_on_oob=True).fill_null("")
    return keep(part, text.is_not_null() & (position != 0))


def matches(text: pl.Series, pattern: str) -> pl.Series:
    try:
        return text.str.contains(pattern)
    except pl.exceptions.ComputeError as error:
        reason = re.search(r"^error: (.*)", str(error), re.MULTILINE)
        raise RecipeError(
            f"the pattern {quoted(pattern)} cannot be used: {reason[1] if reason else 'it is too large'}"
        ) from None


def like(text: pl.Series, pattern: str, any_case: bool) -> pl.Series:
    body = pl.escape_regex(pattern).replace("%", ".*").replace("_", ".")
    return matches(text, f"(?s{'i' * any_case})^{body}$")


def text_to_boolean(text: pl.Series) -> pl.Series:
    words = text.str.strip_chars().str.to_lowercase()
    return words.replace_strict(BOOLEAN_WORDS, default=None, return_dtype=pl.Boolean)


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


def interval_literal(*words: str) -> Constant:
    text = " ".join(words)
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


def in_date_range(date: pl.Series) -> pl.Series:
    ticks = date.to_physical()
    return keep(date, (ticks >= _FIRST) & (ticks <= _LAST))


def shift_time(date: pl.Series, microseconds: pl.Series) -> pl.Series:
    ticks = keep(microseconds, microseconds.abs() <= float(_LAST - _FIRST)).round().cast(pl.Int64)
    return in_date_range((date.to_physical() + ticks).cast(DTYPES["date"]))


def shift_months(date: pl.Series, months: pl.Series) -> pl.Series:
    count = whole(keep(months, months.abs() <= 120_000))
    return in_date_range(date.dt.offset_by(count.cast(pl.String) + "mo"))


def days_between(later: pl.Series, earlier: pl.Series) -> pl.Series:
    return pl.Series((later.to_physical() - earlier.to_physical()).to_numpy() / DAY, nan_to_null=True)


def epoch(date: pl.Series) -> pl.Series:
    return pl.Series(date.to_physical().to_numpy() / 1e6, nan_to_null=True)


def truncate_date(date: pl.Series, unit: str = "day") -> pl.Series:
    return date.dt.truncate(_unit(unit)[2])


def make_date(year: pl.Series, month: pl.Series, day: pl.Series) -> pl.Series:
    # Through text, since Polars' own constructor raises at the first impossible day.
    year, month, day = (p.cast(pl.String).str.zfill(n) for p, n in ((year, 4), (month, 2), (day, 2)))
    return text_to_date(year + "-" + month + "-" + day)


def text_to_date(text: pl.Series) -> pl.Series:
    """Parse the reader's date formats, except where the order, the century or the zone would be a guess."""
    found = parse_dates(text.str.strip_chars())
    certain = ~found.needs_order() & found.offset.is_null() & found.no_century.is_null()
    return in_date_range(keep(found.day_first.fill_null(found.month_first), certain))
