"""Dates and times as people spell them: ISO, either day order, month names, AM and PM, offsets."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from prepcli.core.arrays import Mask, blanked, mask, only_gaps

ORDERS = ("day-first", "month-first")
TIME = pl.Datetime("us")
FINER = r":[0-9]{2}[.,][0-9]{6}0*[1-9]"  # Seconds with digits that `TIME` has no place for.

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:n]: f"{i:02}" for i, name in enumerate(_MONTHS, 1) for n in (3, len(name))}
_MONTH_NUMBERS["sept"] = "09"
_MONTH = "|".join(_MONTH_NUMBERS)
_OFFSET = r"z|(?:utc|gmt)?[-+][01][0-9](?::?[0-5][0-9])?|utc|gmt"

# Each spelling names its groups y, m and d, or a and b where the day order decides which is which.
_SPELLINGS = (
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
_WEEKDAYS = "mon|tue|wed|thu|fri|sat|sun"
_WEEKDAY = rf"(?:(?:{_WEEKDAYS})[a-z]*\.?,?\s+)?"
FIRST_WORD = f"(?:{_WEEKDAYS}|{_MONTH})"  # How a date starts if it does with a letter, in any letter case.
_CLOCK = (
    r"(?:(?:t|[\s,]+)(?<hour>[0-9]{1,2})[:.](?<minute>[0-9]{2})"
    r"(?:[:.](?<second>[0-9]{2})(?:[.,](?<fraction>[0-9]+))?)?"
    rf"\s*(?:(?<half>[ap])\.?m\.?)?\s*(?<offset>{_OFFSET})?)?"
)
_PATTERNS = [f"(?i)^{_WEEKDAY}{spelling}{_CLOCK}$" for spelling in _SPELLINGS]
_PATTERNS.append(  # ISO's basic form: 20240102T101112Z.
    r"(?i)^(?<y>[0-9]{4})(?<m>[0-9]{2})(?<d>[0-9]{2})t(?<hour>[0-9]{2})(?<minute>[0-9]{2})"
    rf"(?:(?<second>[0-9]{{2}})(?:[.,](?<fraction>[0-9]{{1,6}}))?)?(?:(?<half>[ap])m)?(?<offset>{_OFFSET})?$"
)
_ANY_PATTERN = "|".join(re.sub(r"\?<\w+>", "?:", pattern) for pattern in _PATTERNS)
_FIXED_WIDTH = re.compile(
    r"(?:(\d{4}-\d\d-\d\d)|\d\d([-/.])\d\d\2\d{4})(?:([ T])\d\d:\d\d(:\d\d)?)?", re.ASCII
)


class Dates(NamedTuple):
    """Each cell's clock time under either day order (null if it has none), and its offset in minutes."""

    day_first: pl.Series
    month_first: pl.Series
    offset: pl.Series

    def ambiguous(self) -> pl.Series:
        return (self.day_first != self.month_first).fill_null(False)


def parse_dates(text: pl.Series, spelling: str | None = None) -> Dates:
    """Trimmed text as dates. `spelling` is a day order, a strptime format or neither."""
    if spelling is None or spelling in ORDERS:
        return _any_spelling(text)
    usual, own = _any_spelling(text), _formatted(text, spelling)
    # Beside a format, only the spellings that leave no doubt are accepted.
    plain = usual.day_first.set(usual.day_first.ne_missing(usual.month_first), None)
    clock = own.day_first.fill_null(plain)
    return Dates(clock, clock, own.offset.fill_null(usual.offset))


def is_fixed_width(cell: str) -> bool:
    """Whether cells spelt like this one are quick to read."""
    return _FIXED_WIDTH.fullmatch(cell) is not None


def check_spelling(spelling: str) -> None:
    """Raise ValueError unless this is a day order or a format that can be read."""
    if spelling in ORDERS:
        return
    try:
        _formatted(pl.Series(["0"]), spelling)
        usable = "%" in spelling
    except pl.exceptions.PolarsError:
        usable = False
    if not usable:
        raise ValueError("must be day-first, month-first or a format such as '%d/%m/%Y'")


def check_zone(zone: str) -> None:
    try:
        in_zone(pl.Series([0], dtype=TIME), zone)
    except pl.exceptions.PolarsError:
        raise ValueError("must be a zone such as Europe/Paris or UTC, or an offset such as +01:00") from None


def in_zone(utc: pl.Series, zone: str) -> pl.Series:
    """The clock times in a named zone or at a fixed offset."""
    if re.fullmatch(r"[-+][01]\d:[0-5]\d", zone, re.ASCII):
        return shifted(utc, _minutes(pl.Series([zone])))
    return utc.dt.replace_time_zone("UTC").dt.convert_time_zone(zone).dt.replace_time_zone(None)


def shifted(clock: pl.Series, minutes: pl.Series) -> pl.Series:
    return (clock.to_physical() + minutes.cast(pl.Int64) * 60_000_000).cast(TIME)


def offset_name(minutes: int) -> str:
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def iso_text(dates: pl.Series) -> pl.Series:
    return dates.dt.to_string("%Y-%m-%dT%H:%M:%S%.f").str.strip_suffix("T00:00:00")


def _any_spelling(text: pl.Series) -> Dates:
    found = _fixed_width(text)
    if found.day_first.null_count() == text.null_count():
        return found
    unread = found.day_first.is_null() & found.month_first.is_null()
    rest = text.filter(unread)
    rest = rest.filter(rest.str.contains(_ANY_PATTERN)).unique()
    readings = []
    for pattern in _PATTERNS:
        if rest.is_empty():
            break
        fits = rest.str.contains(pattern)
        if fits.any():
            readings.append(_from_groups(rest.filter(fits), pattern))
            rest = rest.filter(~fits)
    if not readings:
        return found
    joined = text.to_frame("text").join(pl.concat(readings), on="text", how="left", maintain_order="left")
    return Dates(*(quick.fill_null(joined[name]) for name, quick in found._asdict().items()))


def _fixed_width(text: pl.Series) -> Dates:
    """Read the cells that are spelt like the first, if Polars has a fast parser for that."""
    no_offset = only_gaps(pl.Int32(), len(text))
    first = text.drop_nulls()[0] if text.null_count() < len(text) else ""
    if not (shape := _FIXED_WIDTH.fullmatch(first)):
        nothing = only_gaps(TIME, len(text))
        return Dates(nothing, nothing, no_offset)
    iso, mark, gap, seconds = shape.groups()
    clock = f"{gap}%H:%M{':%S' if seconds else ''}" if gap else ""
    # That parser also takes signs, padding and short years, and the first cell must not decide on those.
    cells = blanked(text, ~_spelt_like(first, text))
    orders = ["%Y-%m-%d"] if iso else [f"%d{mark}%m{mark}%Y", f"%m{mark}%d{mark}%Y"]
    read = [_strptime(cells, order + clock) for order in orders]
    return Dates(read[0], read[-1], no_offset)


def _spelt_like(model: str, text: pl.Series) -> Mask:
    """The cells that differ from it in their digits alone. A pattern takes four times as long."""
    alike = mask(text.str.len_bytes() == len(model)).copy()
    chosen = text if alike.all() else text.filter(alike)
    codes = np.frombuffer(chosen.str.join("").cast(pl.Binary).item(), np.uint8)
    lowest = np.frombuffer(re.sub(r"\d", "0", model).encode() * len(chosen), np.uint8)
    odd = codes - lowest > (lowest == ord("0")) * np.uint8(9)
    if odd.any():
        alike[alike] = ~odd.reshape(-1, len(model)).any(axis=1)
    return alike


def _from_groups(text: pl.Series, pattern: str) -> pl.DataFrame:
    groups = text.str.extract_groups(pattern).struct.unnest()

    def two_digits(name: str, absent: str = "00") -> pl.Expr:
        return pl.col(name).str.zfill(2).fill_null(absent) if name in groups.columns else pl.lit(absent)

    year = pl.col("y").cast(pl.Int32)
    century = pl.when(pl.col("y").str.len_bytes() > 2).then(0).when(year < 69).then(2000).otherwise(1900)
    hour, half = pl.col("hour").cast(pl.Int32).fill_null(0), pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).when(hour <= 12).then(hour % 12 + (half == "p") * 12)
    fraction = pl.col("fraction").fill_null("").str.slice(0, 6).str.pad_end(6, "0").cast(pl.Int64)

    def moment(month: pl.Expr, day: pl.Expr) -> pl.Series:
        parts = [(year + century).cast(pl.String).str.zfill(4), month, day, hour.cast(pl.String).str.zfill(2)]
        stamp = pl.concat_str(*parts, two_digits("minute"), two_digits("second"), separator="-")
        whole, micros = groups.select(stamp, fraction)
        return (_strptime(whole, "%Y-%m-%d-%H-%M-%S").to_physical() + micros).cast(TIME)

    if "a" in groups.columns:
        read = [moment(two_digits("b"), two_digits("a")), moment(two_digits("a"), two_digits("b"))]
    else:
        read = [moment(two_digits("m").str.to_lowercase().replace(_MONTH_NUMBERS), two_digits("d", "01"))]
    return pl.DataFrame({"text": text, **Dates(read[0], read[-1], _minutes(groups["offset"]))._asdict()})


def _formatted(text: pl.Series, spelling: str) -> Dates:
    clock, offset = _strptime(text, spelling), only_gaps(pl.Int32(), len(text))
    if clock.dtype != TIME:  # The format has an offset, and Polars has gone to UTC.
        offset = _minutes(text.str.extract(f"(?i)({_OFFSET})$")).fill_null(0)
        clock = shifted(clock.dt.replace_time_zone(None), offset)
    clock = clock.set(clock.dt.year() < 100, None)  # %Y takes "24" for the year 24.
    return Dates(clock, clock, offset)


def _strptime(text: pl.Series, spelling: str) -> pl.Series:
    return text.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)


def _minutes(offset: pl.Series) -> pl.Series:
    digits = pl.first().str.replace_all("[^0-9]", "").str.pad_end(4, "0").cast(pl.Int32)
    sign = 1 - 2 * pl.first().str.contains("-", literal=True).cast(pl.Int32)
    return offset.to_frame().select(sign * (digits // 100 * 60 + digits % 100)).to_series()
