"""Parse dates and times: ISO, either day order, month names, AM and PM, offsets, strptime formats."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from prepcli.data.arrays import Mask, all_missing, mask, set_missing
from prepcli.data.values.month_names import MONTH_NUMBERS, in_english
from prepcli.data.values.text import without_invisibles

_DAY = "3[01]|[12][0-9]|0[1-9]|[1-9]| [1-9]"
_HOUR = "2[0-3]|[01][0-9]|[0-9]| [0-9]|24"
_TO_TWELVE = "1[0-2]|0[1-9]|[1-9]| [1-9]"
_TO_SIXTY = "[0-5][0-9]|[0-9]"
_WEEK = "5[0-3]|[0-4][0-9]|[0-9]"
_MONTH_NAME = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WEEKDAY_NAME = "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_NUMERIC_OFFSET = "z|[-+][01][0-9](?::?[0-5][0-9])?"

# The regex group and the pattern of each strptime directive.
_DIRECTIVES = {
    "Y": ("y", "[0-9]{4}"),
    "y": ("y", "[0-9]{2}"),
    "m": ("m", _TO_TWELVE),
    **dict.fromkeys("bBh", ("m", _MONTH_NAME)),
    **dict.fromkeys("de", ("d", _DAY)),
    "j": ("j", "36[0-6]|3[0-5][0-9]|[12][0-9]{2}|0[0-9]{2}|[0-9]{1,2}"),
    "G": ("G", "[0-9]{4}"),
    **{week: (week, _WEEK) for week in "UVW"},
    **dict.fromkeys("aA", ("A", _WEEKDAY_NAME)),
    "u": ("u", "[1-7]"),
    "w": ("w", "[0-6]"),
    **dict.fromkeys("Hk", ("hour", _HOUR)),
    **dict.fromkeys("Il", ("hour", _TO_TWELVE)),
    **dict.fromkeys("pP", ("half", "[ap]")),
    "M": ("minute", _TO_SIXTY),
    "S": ("second", _TO_SIXTY),
    "f": ("fraction", "[0-9]{1,9}"),
    "s": ("epoch", "-?[0-9]{1,11}"),
    "z": ("offset", _NUMERIC_OFFSET),
    "Z": ("offset", "utc|gmt|z"),
}
_SHORTHANDS = {
    "F": "%Y-%m-%d",
    **dict.fromkeys("Dx", "%m/%d/%y"),
    **dict.fromkeys("TX", "%H:%M:%S"),
    "R": "%H:%M",
    "r": "%I:%M:%S %p",
    "v": "%d-%b-%Y",
    "c": "%a %b %d %H:%M:%S %Y",
    "+": "%Y-%m-%dT%H:%M:%S%.f%z",
}
# A directive may have a flag for padding or a number of digits, which reading does not need.
_TOKEN = re.compile(r"%(?P<flags>[-_0:#.369]{0,3})(?P<letter>.?)|(?P<space>\s+)|.", re.DOTALL)


@lru_cache(maxsize=64)
def format_pattern(format: str) -> str:
    """The regular expression for a strptime format. Raises ValueError if the format is not supported."""
    format = _TOKEN.sub(lambda token: _SHORTHANDS.get(token["letter"], token[0]), format)
    tokens = list(_TOKEN.finditer(format))
    letters = {token["letter"] for token in tokens} - {None, "%"}
    if not letters:
        raise ValueError("must be day-first, month-first, year-first or a format such as '%d/%m/%Y'")
    if unknown := letters - _DIRECTIVES.keys() - set("nt"):
        raise ValueError(f"must be a format without %{min(unknown)}, such as '%d/%m/%Y'")
    if letters.isdisjoint("YyGs"):
        raise ValueError("must be a format with a year, such as '%d/%m/%Y'")
    if letters & set("GUVW") and not (letters & set("aAuw") and ("G" in letters) == ("V" in letters)):
        raise ValueError("must give a week with its weekday and year, as '%G-W%V-%u' does")
    groups: set[str] = set()
    return "(?i)^" + "".join(_pattern(token, letters, groups) for token in tokens) + "$"


def _pattern(token: re.Match[str], letters: set[str], groups: set[str]) -> str:
    letter = token["letter"]
    if token["space"] or letter in ("n", "t"):
        return r"\s+"
    if letter in (None, "%"):
        return token[0] if token[0].isalnum() else rf"\x{{{ord(token[0][0]):x}}}"
    group, pattern = _DIRECTIVES[letter]
    if letter == "Z" and "z" in letters:
        return "[a-z]+"  # The offset says it all.
    # AM and PM count only beside %I, which alone is in the morning.
    is_used = group not in groups and (group != "half" or not letters.isdisjoint("Il"))
    groups.add(group)
    pattern = f"(?<{group}>{pattern})" if is_used else f"(?:{pattern})"
    if letter in "Il" and letters.isdisjoint("pP") and is_used:
        return pattern + "(?<half>)"
    if group == "fraction" and "." in token["flags"]:
        return rf"(?:\.{pattern})?"
    return pattern + "m" * (group == "half") + r"\.?" * (letter in "bh")


ORDERS = ("day-first", "month-first", "year-first")
UNKNOWN_ORDER = "unknown"  # Of a column whose dates fit year-first better than the usual order.
TIME = pl.Datetime("us")
UTC_ZONES = ("UTC", "Etc/UTC", "GMT", "Etc/GMT", "+00:00")

_YEARS_FROM = 1969  # As in strptime.
_AMBIGUOUS_YEARS = 40, 68  # Without `years_from`, these are as likely births as expiry dates.
_MONTH = "|".join(MONTH_NUMBERS)
_OFFSET = r"z|(?:utc|gmt)?[-+][01][0-9](?::?[0-5][0-9])?|utc|gmt"

# Each format names its groups y, m and d, or a and b where the order decides which is which.
_FORMATS = (
    r"(?<y>[0-9]{4})[-/.](?<m>[0-9]{1,2})[-/.](?<d>[0-9]{1,2})",
    r"(?<a>[0-9]{1,2})[-/](?<b>[0-9]{1,2})[-/](?<y>[0-9]{4}|[0-9]{2})",
    r"(?<a>[0-9]{1,2})\.\s?(?<b>[0-9]{1,2})\.\s?(?<y>[0-9]{4})",
    r"(?<a>[0-9]{2})\.(?<b>[0-9]{2})\.(?<y>[0-9]{2})",
    rf"(?<d>[0-9]{{1,2}})(?:st|nd|rd|th)?[-\s./]*(?<m>{_MONTH})[-\s.,/]*(?<y>[0-9]{{4}}|[0-9]{{2}})",
    rf"(?<m>{_MONTH})[-\s./]*(?<d>[0-9]{{1,2}})(?:st|nd|rd|th)?[-\s,/]+(?<y>[0-9]{{4}}|[0-9]{{2}})",
    rf"(?<y>[0-9]{{4}})[-\s/](?<m>{_MONTH})[-\s/](?<d>[0-9]{{1,2}})",
    r"(?<y>[12][0-9]{3})(?<m>[0-9]{2})(?<d>[0-9]{2})",
    r"(?<y>[0-9]{4})-(?<m>[0-9]{2})",
    rf"(?<m>{_MONTH})[-\s.,]+(?<y>[0-9]{{4}})",
)
_DAY_MONTH_YEAR = 4
_WEEKDAYS = "mon|tue|wed|thu|fri|sat|sun"
_WEEKDAY = rf"(?:(?:{_WEEKDAYS})[a-z]*\.?,?\s+)?"
FIRST_WORD = f"(?:{_WEEKDAYS}|{_MONTH})"  # How a date starts if it does with a letter, in any letter case.
ENGLISH_MONTH = f"(?i)(?:^|[^a-z])(?:{_MONTH})[^a-z]"
MONTH_AND_NUMBER = r"^[^\x00-\x40]{3,}\.?( '|[-/' ])[0-9]{2}$"  # Jan-87. The group is what stands between.
_CLOCK = (
    r"(?:(?:t|[\s,]+)(?<hour>[0-9]{1,2})[:.](?<minute>[0-9]{2})"
    r"(?:[:.](?<second>[0-9]{2})(?:[.,](?<fraction>[0-9]+))?)?"
    rf"\s*(?:(?<half>[ap])\.?m\.?)?\s*(?<offset>{_OFFSET})?)?"
)
_PATTERNS = [f"(?i)^{_WEEKDAY}{format}{_CLOCK}$" for format in _FORMATS]
_PATTERNS.append(  # ISO's basic form: 20240102T101112Z.
    r"(?i)^(?<y>[0-9]{4})(?<m>[0-9]{2})(?<d>[0-9]{2})t(?<hour>[0-9]{2})(?<minute>[0-9]{2})"
    rf"(?:(?<second>[0-9]{{2}})(?:[.,](?<fraction>[0-9]{{1,6}}))?)?(?:(?<half>[ap])m)?(?<offset>{_OFFSET})?$"
)
_ANY_PATTERN = "|".join(re.sub(r"\?<\w+>", "?:", pattern) for pattern in _PATTERNS)
_FIXED_WIDTH = re.compile(
    r"(?:(\d{4}-\d\d-\d\d)|\d\d([-/.])\d\d\2\d{4})(?:([ T])\d\d:\d\d(?:(:\d\d)(\.\d{3}|\.\d{6})?)?(Z)?)?",
    re.ASCII,
)


class ParsedDates(NamedTuple):
    """Each cell's clock time in each order (null if it has none), and its offset in minutes."""

    day_first: pl.Series
    month_first: pl.Series
    year_first: pl.Series  # Only of cells such as 23-11-29.
    offset: pl.Series
    no_century: pl.Series  # True where the year has two digits that fit either century, and else null.

    def ambiguous(self) -> pl.Series:
        """The cells that are different dates day-first and month-first."""
        return (self.day_first != self.month_first).fill_null(False)

    def needs_order(self) -> pl.Series:
        """The cells that cannot be read without knowing the order."""
        if self.year_first.null_count() == len(self.year_first):
            return self.ambiguous()
        # 05/05/24 does not count: no order could be inferred from a column of such cells alone.
        has_alternative = self.day_first.ne_missing(self.month_first) | self.day_first.is_null()
        return self.ambiguous() | (self.year_first.is_not_null() & has_alternative)


def parse_dates(
    text: pl.Series, format: str | None = None, years_from: int | None = None, locale: str | None = None
) -> ParsedDates:
    """Parse trimmed text as dates. `format` is one of `ORDERS`, a strptime format or None.

    With a strptime format or year-first, `day_first` and `month_first` are the same series.
    """
    if locale:
        text = in_english(text, locale, has_format="%" in (format or ""))
    usual = _in_any_format(text, years_from)
    if format in (None, UNKNOWN_ORDER, "day-first", "month-first"):
        return usual
    own = usual._replace(day_first=usual.year_first)
    if format and format != "year-first":
        own = _matched(text, text.unique(), [format_pattern(format)], _no_dates(len(text)), years_from)
    # Other cells are accepted only if their format is unambiguous.
    is_own = own.day_first.is_not_null()
    plain = usual.day_first.set(usual.day_first.ne_missing(usual.month_first), None)
    clock = own.day_first.fill_null(plain)
    offset, no_century = (
        own.offset.zip_with(is_own, usual.offset),
        own.no_century.zip_with(is_own, usual.no_century),
    )
    return ParsedDates(
        clock, clock, all_missing(TIME, len(text)), offset, no_century.set(clock.is_null(), None)
    )


def nanoseconds(cells: pl.Series) -> pl.Series | None:
    """The digits after the microsecond, without trailing zeros; or None if no cell has any."""
    if cells.dtype == pl.String and (cells.str.len_bytes() > 21).any():
        nanos = cells.str.extract(r":[0-9]{2}[.,][0-9]{6}([0-9]*[1-9])")
    elif getattr(cells.dtype, "time_unit", None) == "ns":
        nanos = (cells.to_physical() % 1000).cast(pl.String).str.zfill(3).str.extract("([0-9]*[1-9])")
    else:
        return None
    return nanos if nanos.count() else None


def is_fixed_width(cell: str) -> bool:
    """Whether cells formatted like this one can take the fast parser."""
    return _FIXED_WIDTH.fullmatch(cell) is not None


def check_format(format: str) -> None:
    """Raise ValueError unless this is an order or a format that can be read."""
    if format not in (*ORDERS, UNKNOWN_ORDER):
        format_pattern(format)


def check_zone(zone: str) -> None:
    try:
        in_zone(pl.Series([0], dtype=TIME), zone)
    except pl.exceptions.PolarsError:
        raise ValueError("must be a zone such as Europe/Paris or UTC, or an offset such as +01:00") from None


def is_fixed_offset(zone: str) -> bool:
    return re.fullmatch(r"[-+][01]\d:[0-5]\d|Etc/GMT[-+]\d+", zone, re.ASCII) is not None


def in_zone(utc: pl.Series, zone: str) -> pl.Series:
    """The clock times in a named zone or at a fixed offset."""
    if zone[:1] in "+-" and is_fixed_offset(zone):
        return shifted(utc, _minutes(pl.Series([zone])))
    return utc.dt.replace_time_zone("UTC").dt.convert_time_zone(zone).dt.replace_time_zone(None)


def in_utc(clock: pl.Series, zone: str) -> pl.Series:
    """The inverse of `in_zone`. An hour that clocks skip or repeat has the earlier offset."""
    before = shifted(clock, pl.Series([-24 * 60]))
    early = clock - (in_zone(before, zone) - before)
    late = clock - (in_zone(early, zone) - early)
    return late.zip_with((in_zone(late, zone) == clock).fill_null(False), early)


def shifted(clock: pl.Series, minutes: pl.Series) -> pl.Series:
    return (clock.to_physical() + minutes.cast(pl.Int64) * 60_000_000).cast(TIME)


def offset_name(minutes: int) -> str:
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def _no_dates(size: int) -> ParsedDates:
    nothing = all_missing(TIME, size)
    return ParsedDates(
        nothing, nothing, nothing, all_missing(pl.Int32(), size), all_missing(pl.Boolean(), size)
    )


_NO_DATE = _no_dates(1)


def _in_any_format(text: pl.Series, years_from: int | None) -> ParsedDates:
    found = _fixed_width(text)
    if found.day_first.null_count() == text.null_count():
        return found
    text = without_invisibles(text)
    rest = text.filter(found.day_first.is_null() & found.month_first.is_null())
    return _matched(text, rest.filter(rest.str.contains(_ANY_PATTERN)).unique(), _PATTERNS, found, years_from)


def _matched(
    text: pl.Series, rest: pl.Series, patterns: list[str], found: ParsedDates, years_from: int | None
) -> ParsedDates:
    """Add the dates of the distinct cells `rest` to `found`, each by the first pattern that matches."""
    parsed = []
    for pattern in patterns:
        if rest.is_empty():
            break
        fits = rest.str.contains(pattern)
        if fits.any():
            parsed.append(_from_groups(rest.filter(fits), pattern, years_from))
            rest = rest.filter(~fits)
    if not parsed:
        return found
    joined = text.to_frame("text").join(pl.concat(parsed), on="text", how="left", maintain_order="left")
    return ParsedDates(*(quick.fill_null(joined[name]) for name, quick in found._asdict().items()))


def _fixed_width(text: pl.Series) -> ParsedDates:
    """Parse the cells that are formatted like the first, if Polars has a fast parser for that format."""
    nothing = _NO_DATE if len(text) == 1 else _no_dates(len(text))
    filled = text.drop_nulls() if text.has_nulls() else text
    first = filled[0] if len(filled) else ""
    if not (shape := _FIXED_WIDTH.fullmatch(first)):
        return nothing
    iso, mark, separator, seconds, fraction, utc = shape.groups("")
    clock = f"{separator}%H:%M{':%S' if seconds else ''}" if separator else ""
    clock += f"%.{len(fraction) - 1}f{utc}" if fraction else utc
    # That parser also takes signs, padding and short years, so it gets only cells of exactly this shape.
    cells = set_missing(text, ~_has_shape(text, first)) if len(text) > 1 else text
    orders = ["%Y-%m-%d"] if iso else [f"%d{mark}%m{mark}%Y", f"%m{mark}%d{mark}%Y"]
    read = [_strptime(cells, order + clock) for order in orders]
    offset = nothing.offset
    if utc:
        offset = set_missing(pl.Series(np.zeros(len(text), np.int32)), mask(cells.is_null()))
    return ParsedDates(read[0], read[-1], nothing.year_first, offset, nothing.no_century)


def _has_shape(text: pl.Series, example: str) -> Mask:
    """The cells that differ from an ASCII example only in their digits. A pattern is far slower."""
    codes = np.frombuffer(example.encode(), np.uint8)
    is_digit = (codes >= ord("0")) & (codes <= ord("9"))
    lowest, span = np.where(is_digit, np.uint8(ord("0")), codes), is_digit * np.uint8(9)
    # A cell of another length becomes null.
    arrays = text.cast(pl.Binary).bin.reinterpret(dtype=pl.Array(pl.UInt8, len(codes)))
    fits = ~mask(arrays.is_null())
    cells = (arrays.drop_nulls() if arrays.has_nulls() else arrays).to_numpy()
    if (wrong := cells - lowest > span).any():
        fits[fits] = ~wrong.any(axis=1)
    return fits


def _from_groups(text: pl.Series, pattern: str, years_from: int | None) -> pl.DataFrame:
    groups = text.str.extract_groups(pattern).struct.unnest()

    def group(name: str) -> pl.Expr:
        return pl.col(name).str.strip_chars() if name in groups.columns else pl.lit(None, pl.String)

    def two_digits(name: str, absent: str = "00") -> pl.Expr:
        return group(name).str.zfill(2).fill_null(absent)

    def is_short(name: str) -> pl.Expr:
        return group(name).str.len_bytes() == 2

    def year(name: str) -> pl.Expr:
        digits, first = group(name).cast(pl.Int32), years_from or _YEARS_FROM
        whole = pl.when(is_short(name)).then(first + (digits - first) % 100).otherwise(digits)
        return whole.fill_null(1900).cast(pl.String).str.zfill(4)

    hour, half = group("hour").cast(pl.Int32).fill_null(0), group("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).when(hour <= 12).then(hour % 12 + (half == "p") * 12)
    fraction = group("fraction").fill_null("").str.slice(0, 6).str.pad_end(6, "0").cast(pl.Int64)
    # 24:00 is the midnight that ends the day.
    ends_day = (
        (hour == 24) & (two_digits("minute") == "00") & (two_digits("second") == "00") & (fraction == 0)
    )
    hour, micros = (
        pl.when(ends_day).then(0).otherwise(hour),
        fraction + ends_day.cast(pl.Int64) * UNITS["days"],
    )

    def moment(*day: pl.Expr, format: str = "%Y-%m-%d") -> pl.Series:
        clock = hour.cast(pl.String).str.zfill(2), two_digits("minute"), two_digits("second")
        parts = groups.with_columns(stamp=pl.concat_str(*day, *clock, separator="-"), micros=micros)
        return (_strptime(parts["stamp"], f"{format}-%H-%M-%S").to_physical() + parts["micros"]).cast(TIME)

    found, years = _no_dates(len(text)), group("y")
    if "a" in groups.columns:
        a, b = two_digits("a"), two_digits("b")
        day = pl.when(is_short("a") & is_short("y")).then(group("y"))
        read = [moment(year("y"), b, a), moment(year("y"), a, b)]
        found = found._replace(year_first=moment(year("a"), b, day))
        years = pl.when(pl.lit(found.year_first).is_not_null()).then(a).otherwise(years)
    elif "epoch" in groups.columns:
        read = [groups.select((group("epoch").cast(pl.Int64) * 10**6 + fraction).cast(TIME)).to_series()]
    elif "j" in groups.columns:
        read = [moment(year("y"), group("j").str.zfill(3), format="%Y-%j")]
    elif week := next((name for name in "VUW" if name in groups.columns), None):
        weekday = next(name for name in "uwA" if name in groups.columns)
        format = f"%{'G' if week == 'V' else 'Y'}-%{week}-%{weekday}"
        read = [moment(year("G" if week == "V" else "y"), two_digits(week), group(weekday), format=format)]
    else:
        month = two_digits("m", "01").str.to_lowercase().replace(MONTH_NUMBERS)
        read = [moment(year("y"), month, two_digits("d", "01"))]
        if pattern == _PATTERNS[_DAY_MONTH_YEAR]:  # 24-Mar-01
            day = pl.when(is_short("d") & is_short("y") & pl.lit(~text.str.contains(r"^\d+\s"))).then(
                group("y")
            )
            found = found._replace(year_first=moment(year("d"), month, day))
    no_century = (years.str.len_bytes() == 2) & years.cast(pl.Int32).is_between(*_AMBIGUOUS_YEARS)
    more = groups.with_columns(
        offset=group("offset"), no_century=pl.when(no_century & (years_from is None)).then(True)
    )
    found = ParsedDates(read[0], read[-1], found.year_first, _minutes(more["offset"]), more["no_century"])
    return pl.DataFrame({"text": text, **found._asdict()})


def _strptime(text: pl.Series, format: str) -> pl.Series:
    return text.to_frame().select_seq(_parser(format)).to_series()


@lru_cache(maxsize=64)
def _parser(format: str) -> pl.Expr:
    return pl.first().str.to_datetime(format, time_unit="us", strict=False, cache=False)


def _minutes(offset: pl.Series) -> pl.Series:
    digits = pl.first().str.replace_all("[^0-9]", "").str.pad_end(4, "0").cast(pl.Int32)
    sign = 1 - 2 * pl.first().str.contains("-", literal=True).cast(pl.Int32)
    return offset.to_frame().select(sign * (digits // 100 * 60 + digits % 100)).to_series()


_SECOND = 1_000_000
UNITS = {
    "weeks": 604_800 * _SECOND,
    "days": 86_400 * _SECOND,
    "hours": 3_600 * _SECOND,
    "minutes": 60 * _SECOND,
    "seconds": _SECOND,
}


def microseconds(span: str, bare: int | None = None) -> float | None:
    """The length of "7d" or "90 min", or None. A number alone counts in units of `bare`, if that is given."""
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) *([a-z]*)", span.strip().lower())
    if not found:
        return None
    unit = (
        next((size for name, size in UNITS.items() if name.startswith(found[2])), None) if found[2] else bare
    )
    return None if unit is None else float(found[1]) * unit


def span_text(length: float) -> str:
    """A number of microseconds in words, in the largest unit that is whole, weeks aside."""
    name, size = next(
        (unit for unit in list(UNITS.items())[1:] if not length % unit[1]), ("seconds", _SECOND)
    )
    return f"{length / size:,g} {name.removesuffix('s') if length == size else name}"
