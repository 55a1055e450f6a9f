"""Parse durations as seconds: 0:30:00, 2 days 00:00:00 and PT30M."""

import polars as pl

from prepcli.data.arrays import map_unique

_FRACTION = r"(?:[.,](?P<fraction>[0-9]{1,9}))?"
# As Python, pandas and PostgreSQL write them. 1:30 could be hours or minutes, and is no duration.
_CLOCK = (
    r"(?:(?P<days_sign>-)?(?P<days>[0-9]{1,6}) days?(?:,? |$))?"
    rf"(?:(?P<sign>[-+])?(?P<hours>[0-9]{{1,7}}):(?P<minutes>[0-5][0-9]):(?P<seconds>[0-5][0-9]){_FRACTION})?"
)
# Months and years have no fixed length.
_ISO = (
    r"(?P<minus>-)?P(?:(?P<weeks>[0-9]{1,5})W)?(?:(?P<days>[0-9]{1,6})D)?"
    r"(?:T(?:(?P<hours>[0-9]{1,7})H)?(?:(?P<minutes>[0-9]{1,9})M)?"
    rf"(?:(?P<seconds>[0-9]{{1,10}}){_FRACTION}S)?)?"
)
START = r"^[-+]?(?:[0-9]+(?::[0-9]{2}:| day)|PT?[0-9]+[.,WDHMS])"  # Every duration starts like this.
_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}


def parse_durations(text: pl.Series) -> pl.Series:
    """Parse trimmed text as seconds, with null where it is not a duration."""
    return map_unique(text, lambda distinct: _seconds(distinct, _CLOCK).fill_null(_seconds(distinct, _ISO)))


def in_seconds(durations: pl.Series) -> pl.Series:
    """Typed durations as the seconds that their text would give."""
    assert isinstance(durations.dtype, pl.Duration)
    per_second, ticks = _PER_SECOND[durations.dtype.time_unit], durations.to_physical()
    return _joined(ticks // per_second, ticks % per_second * (10**9 // per_second))


def _seconds(text: pl.Series, pattern: str) -> pl.Series:
    groups = text.str.extract_groups(f"^{pattern}$").struct.unnest()

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64).fill_null(0) if name in groups.columns else pl.lit(0, pl.Int64)

    def sign(name: str) -> pl.Expr:
        return 1 - 2 * pl.col(name).eq_missing("-").cast(pl.Int64) if name in groups.columns else pl.lit(1)

    # In "-1 days +23:00:00" only the days are negative.
    days = (number("weeks") * 7 + number("days")) * 86_400 * sign("days_sign")
    clock = number("hours") * 3600 + number("minutes") * 60 + number("seconds")
    nanos = pl.col("fraction").str.pad_end(9, "0").cast(pl.Int64).fill_null(0) * sign("sign") * sign("minus")
    whole = (days + clock * sign("sign")) * sign("minus") + nanos // 10**9
    parts = groups.select_seq(
        whole=pl.when(pl.any_horizontal(pl.all().is_not_null() & (pl.all() != "-"))).then(whole),
        nanos=nanos % 10**9,
    )
    return _joined(parts["whole"], parts["nanos"])


def _joined(whole: pl.Series, nanos: pl.Series) -> pl.Series:
    """Whole seconds, rounded down, plus nanoseconds. NumPy divides alike for one row and for many."""
    seconds = (whole.cast(pl.Float64).to_numpy() * 1e9 + nanos.cast(pl.Float64).to_numpy()) / 1e9
    return pl.Series(seconds, nan_to_null=True)
