"""Read a column, as text from CSV or typed from Parquet, in the form that a step needs.

Every function here works row by row, from the cell, the column's meaning and its file's decimal mark alone.
"""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from prepcli.core.arrays import Floats, Mask, blanked, floats, mask, per_distinct, surely_finite
from prepcli.core.errors import DataError
from prepcli.core.values import dates
from prepcli.core.values.meaning import MARKERS, Meaning
from prepcli.core.values.numbers import Mark, fits_both_marks, parse_numbers, plain_numbers

EXACT_INTEGERS = 2.0**53
_ANY_CASE_MARKERS = sorted({marker.lower() for marker in MARKERS})
_FLAGS = {"true": 1, "false": 0, "1": 1, "0": 0, "1.0": 1, "0.0": 0}


class Doubt(NamedTuple):
    """Cells that can be read in two ways. Only the user can settle them, so they are never blanked."""

    rows: Mask
    reason: str
    hint: str


class Reading(NamedTuple):
    values: pl.Series  # Null for gaps, and for bad and doubtful cells.
    bad: Mask | None = None
    reason: str = ""
    doubt: Doubt | None = None
    hint: str | None = None  # For the bad cells.


def read_numbers(cells: pl.Series, meaning: Meaning, mark: Mark) -> Reading:
    """Float64."""
    if meaning.type == "flag":
        flags = read_flags(cells, meaning, mark)
        return flags._replace(values=flags.values.cast(pl.Float64))
    native = cells.dtype.is_float() or cells.dtype.is_integer() or cells.dtype == pl.Boolean
    text = None if native else as_text(cells)
    values = cells.cast(pl.Float64) if text is None else parse_numbers(text, mark)
    bad, doubt = None, None
    if text is not None and values.null_count() > text.null_count():
        text = text.str.strip_chars()  # Only Parquet text can need this, so the clean path is spared.
        values = values.fill_null(parse_numbers(text.set(values.is_not_null(), None), mark))
        bad = _unread(text, values, meaning)
        doubt = mark_doubt(text, values, mark)
    declared = _declared(cells, values, meaning.missing) if meaning.missing else None  # It may name infinity.
    if not surely_finite(values):
        numbers = floats(values)
        infinite = np.isinf(numbers)
        values = pl.Series(np.where(infinite, np.nan, numbers), nan_to_null=True)
        bad = infinite if bad is None else bad | infinite
    if declared is not None:
        values, bad = blanked(values, declared), None if bad is None else bad & ~declared
    return Reading(values, bad, "is not a finite number", doubt)


def are_exact(values: Floats) -> bool:
    """Whether all are finite, and so small that no whole number was rounded to give one."""
    ends = np.fmax.reduce(values, None, initial=0), -np.fmin.reduce(values, None, initial=0)
    return bool(max(ends) < EXACT_INTEGERS)


def read_dates(cells: pl.Series, meaning: Meaning, mark: Mark) -> Reading:
    """Clock times without a zone, to the microsecond."""
    reason = f"is not a {meaning.dates} date" if meaning.dates else "is not a date"
    if cells.dtype == pl.Date or isinstance(cells.dtype, pl.Datetime):
        doubt = None
        if own_zone := getattr(cells.dtype, "time_zone", None):
            doubt = _zone_doubt(cells.is_not_null(), meaning)
            utc = cells.dt.convert_time_zone("UTC").dt.replace_time_zone(None).cast(dates.TIME)
            cells = dates.in_zone(utc, meaning.timezone or own_zone)
        values = cells.cast(dates.TIME, strict=False)
        if meaning.missing:
            values = blanked(values, mask(dates.iso_text(values).is_in(meaning.missing)))
        return Reading(values, doubt=doubt)
    text = as_text(cells)
    found = dates.parse_dates(text, meaning.dates)
    if found.day_first.null_count() > text.null_count():
        trimmed = text.str.strip_chars()
        if not trimmed.equals(text):
            return read_dates(trimmed, meaning, mark)
    values, doubt = found.month_first if meaning.dates == "month-first" else found.day_first, None
    if meaning.dates is None and found.month_first is not found.day_first:
        hint = "say which, with `read: {dates: day-first}` or --dates month-first"
        doubt = _doubt(mask(found.ambiguous()), "may be day-first or month-first", hint)
        values = values.fill_null(found.month_first).set(found.ambiguous(), None)
    if found.offset.null_count() < len(text):
        zoned = found.offset.is_not_null()
        doubt = doubt or _zone_doubt(zoned, meaning)
        local = dates.in_zone(dates.shifted(values, -found.offset), meaning.timezone or "UTC")
        values = local.zip_with(zoned, values)
    bad = _unread(text, values, meaning) if values.null_count() > text.null_count() else None
    if meaning.missing:
        values = blanked(values, mask(text.is_in(meaning.missing)))
    return Reading(values, bad, reason, doubt)


def read_flags(cells: pl.Series, meaning: Meaning, mark: Mark) -> Reading:
    """Int8, 0 or 1."""
    if cells.dtype == pl.Boolean:
        return Reading(cells.cast(pl.Int8))
    text = per_distinct(as_text(cells), lambda text: text.str.strip_chars())
    values = per_distinct(
        text, lambda text: text.str.to_lowercase().replace_strict(_FLAGS, default=None, return_dtype=pl.Int8)
    )
    if meaning.missing:
        values = blanked(values, mask(text.is_in(meaning.missing)))
    return Reading(values, _unread(text, values, meaning), "is not true or false")


def read_text(cells: pl.Series, meaning: Meaning, mark: Mark) -> Reading:
    """Text as it was typed, but trimmed and in NFC."""
    if cells.dtype != pl.String and meaning.type != "text":
        return read_levels(cells, meaning, mark)
    return Reading(_tidy_text(as_text(cells), meaning))


def read_levels(cells: pl.Series, meaning: Meaning, mark: Mark) -> Reading:
    """Text that is the same for the same value: 1 and 1.0 are "1". A word in a typed column stays a word."""
    if meaning.type == "text":
        return read_text(cells, meaning, mark)
    reader, doubtful = _TYPED_READERS.get(meaning.type, read_numbers), []

    def spell(distinct: pl.Series) -> pl.Series:
        typed = reader(distinct, meaning, mark)
        doubtful.append(typed.doubt is not None)
        if meaning.type == "date":
            levels = dates.iso_text(typed.values)
        elif meaning.type == "flag":
            levels = typed.values.cast(pl.Boolean).cast(pl.String)
        else:
            levels = _number_levels(distinct, typed.values, mark)
        if typed.bad is None:
            return levels
        return _tidy_text(as_text(distinct), meaning).zip_with(pl.Series(typed.bad), levels)

    levels = per_distinct(cells, spell)
    return Reading(levels, doubt=reader(cells, meaning, mark).doubt if any(doubtful) else None)


def read_keys(cells: pl.Series, meaning: Meaning, mark: Mark) -> Reading:
    """Values that are equal for equal cells and null for gaps, to compare rows by. No cell is bad."""
    if meaning.type == "other":
        return Reading(cells)
    if meaning.type == "text":
        return read_text(cells, meaning, mark)
    typed = _TYPED_READERS[meaning.type](cells, meaning, mark)
    keys, odd = (
        typed.values,
        [rows for rows in (typed.bad, typed.doubt and typed.doubt.rows) if rows is not None],
    )
    if meaning.type != "number":
        keys = keys.to_physical().cast(pl.Int64)
    elif max(cast(float, keys.max() or 0), -cast(float, keys.min() or 0)) >= EXACT_INTEGERS:
        odd.append(np.abs(floats(keys)) >= EXACT_INTEGERS)
    if any(rows.any() for rows in odd):  # Less two bits, a hash is also the bits of some finite float.
        hashes = (as_text(cells).hash().to_numpy() >> np.uint64(2)).view(
            "f8" if meaning.type == "number" else "i8"
        )
        keys = pl.Series(hashes).zip_with(pl.Series(np.logical_or.reduce(odd)), keys)
    return Reading(keys)


def mark_doubt(text: pl.Series, numbers: pl.Series, mark: Mark) -> Doubt | None:
    if mark != "either" or numbers.null_count() == text.null_count():
        return None
    hint = "say which is the decimal mark, with `read: {decimal: comma}` or --decimal point"
    return _doubt(
        mask(numbers.is_null() & fits_both_marks(text)), "may have a decimal or a thousands mark", hint
    )


def _zone_doubt(zoned: pl.Series, meaning: Meaning) -> Doubt | None:
    if meaning.timezone is not None:
        return None
    hint = "say which clock to use, with `read: {timezone: UTC}` or --timezone Europe/Paris"
    return _doubt(mask(zoned), "has an offset, and train has none or several", hint)


def is_marker(text: pl.Series, meaning: Meaning) -> pl.Series:
    """The cells that are gaps in a number, date or flag column."""
    return text.str.to_lowercase().is_in(["", *_ANY_CASE_MARKERS]) | text.is_in(meaning.missing or ())


def declared_gaps(cells: pl.Series, meaning: Meaning, mark: Mark) -> Mask:
    """The cells that `read: missing` names."""
    text = as_text(cells).str.strip_chars()
    if meaning.type != "number":  # The code 000 is not the marker 0.
        return mask(text.is_in(meaning.missing or ()))
    return _declared(text, parse_numbers(text, mark), meaning.missing or ())


def _declared(cells: pl.Series, numbers: pl.Series, markers: tuple[str, ...]) -> Mask:
    spelt = pl.Series(markers, dtype=pl.String)
    found = np.isin(
        floats(numbers), floats(parse_numbers(spelt, "point").fill_null(parse_numbers(spelt, "comma")))
    )
    return found | mask(cells.is_in(markers)) if cells.dtype == pl.String else found


def _unread(text: pl.Series, values: pl.Series, meaning: Meaning) -> Mask:
    """The cells that gave no value and are no gap either."""
    unread = mask(values.is_null() & text.is_not_null()).copy()
    unread[unread] = ~mask(is_marker(text.filter(unread), meaning))
    return unread


def _doubt(rows: Mask, reason: str, hint: str) -> Doubt | None:
    return Doubt(rows, reason, hint) if rows.any() else None


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        return cells
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone is None:
        return dates.iso_text(cells)
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration):
        raise DataError(f"holds {cells.dtype} values, which no step can read")
    return cells.cast(pl.String)


def _tidy_text(text: pl.Series, meaning: Meaning) -> pl.Series:
    # Only trimmed ASCII has as many characters as it came with bytes, and a pattern is far slower on prose.
    if (text.str.strip_chars().str.len_chars() != text.str.len_bytes()).any():
        text = per_distinct(text, lambda text: text.str.strip_chars().str.normalize("NFC"))
    if meaning.type != "text":
        return per_distinct(text, lambda text: text.set(is_marker(text, meaning), None))
    gaps = ["", *(marker for marker in MARKERS if marker not in meaning.levels), *(meaning.missing or ())]
    return blanked(text, mask(text.is_in(gaps)))


def _number_levels(cells: pl.Series, numbers: pl.Series, mark: Mark) -> pl.Series:
    if cells.dtype == pl.Float32:  # Its own shortest spelling is what a CSV file of it would hold.
        return as_text(cells + 0.0).set(numbers.is_null(), None)
    levels = as_text(pl.Series(floats(numbers) + 0.0))
    long = numbers.abs() >= 1e15
    # Floats would merge long codes that differ in the last digit.
    if long.any() and not cells.dtype.is_float():
        digits = plain_numbers(as_text(cells).str.strip_chars(), mark)
        levels = digits.zip_with((long & digits.str.contains("^-?[0-9]+$")).fill_null(False), levels)
    return levels


Reader = Callable[[pl.Series, Meaning, Mark], Reading]
_TYPED_READERS: dict[str, Reader] = {"number": read_numbers, "date": read_dates, "flag": read_flags}
