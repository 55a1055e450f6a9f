"""Parse durations as seconds: 0:30:00, 2 days 00:00:00 and PT30M."""

import polars as pl

from prepcli.data.arrays import all_missing, floats

# As Python, pandas and PostgreSQL write them. 1:30 could be hours or minutes, and is no duration.
_DAYS = "-?[0-9]{1,6} days?"
_CLOCK = rf"^(?:{_DAYS}|(?:{_DAYS},? )?[-+]?[0-9]{{1,7}}:[0-5][0-9]:[0-5][0-9](?:\.[0-9]{{1,9}})?)$"
# Months and years have no fixed length.
_ISO = (
    r"^-?P(?:(?<weeks>[0-9]{1,5})W)?(?:(?<days>[0-9]{1,6})D)?"
    r"(?:T(?:(?<hours>[0-9]{1,7})H)?(?:(?<minutes>[0-9]{1,9})M)?"
    r"(?:(?<seconds>[0-9]{1,10})(?:[.,](?<fraction>[0-9]{1,9}))?S)?)?$"
)
START = r"^[-+]?(?:[0-9]+(?::[0-9]{2}:| day)|PT?[0-9]+[.,WDHMS])"  # Every duration starts like this.
_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}


def parse_durations(text: pl.Series) -> pl.Series:
    """Parse trimmed text as seconds, with null where it is not a duration."""
    seconds = all_missing(pl.Float64(), len(text))
    for pattern, parse in ((_CLOCK, _clock_seconds), ("^-?PT?[0-9]", _iso_seconds)):
        if len(rows := text.str.contains(pattern).arg_true()):
            seconds = seconds.scatter(rows, parse(text.gather(rows)))
    return seconds


def in_seconds(durations: pl.Series) -> pl.Series:
    """Typed durations as the seconds that their text would give."""
    assert isinstance(durations.dtype, pl.Duration)
    per_second, ticks = _PER_SECOND[durations.dtype.time_unit], durations.to_physical()
    return _joined(ticks // per_second, ticks % per_second * (10**9 // per_second))


def _clock_seconds(text: pl.Series) -> pl.Series:
    """Splitting is several times as fast as a pattern with groups."""
    first, unit, last = text.str.split_exact(" ", 2).struct.unnest()
    days, clock = first.set(unit.is_null(), None), last.zip_with(unit.is_not_null(), first)
    hours, minutes, rest = clock.str.split_exact(":", 2).struct.unnest()
    seconds, fraction = rest.str.split_exact(".", 1).struct.unnest()
    whole = _whole(hours).abs() * 3600 + _whole(minutes) * 60 + _whole(seconds)
    sign = _sign(clock)  # In "-1 days +23:00:00" only the days are negative.
    return _joined(_whole(days) * 86_400 + sign * whole, sign * _nanos(fraction))


def _iso_seconds(text: pl.Series) -> pl.Series:
    *parts, fraction = text.str.extract_groups(_ISO).struct.unnest()
    weeks, days, hours, minutes, seconds = map(_whole, parts)
    whole, sign = (weeks * 7 + days) * 86_400 + hours * 3600 + minutes * 60 + seconds, _sign(text)
    return _joined(sign * whole, sign * _nanos(fraction)).set(~text.str.contains(_ISO), None)


def _whole(digits: pl.Series) -> pl.Series:
    return digits.cast(pl.Int64).fill_null(0)


def _nanos(fraction: pl.Series) -> pl.Series:
    return _whole(fraction.str.pad_end(9, "0"))


def _sign(text: pl.Series) -> pl.Series:
    return 1 - 2 * _whole(text.str.starts_with("-"))


def _joined(whole: pl.Series, nanos: pl.Series) -> pl.Series:
    """Whole seconds plus nanoseconds. NumPy divides alike for one row and for many."""
    whole, nanos = whole + nanos // 10**9, nanos % 10**9  # Every spelling then rounds alike.
    seconds = (floats(whole) * 1e9 + floats(nanos)) / 1e9
    return pl.Series(seconds, nan_to_null=True)
