"""A column that no step has typed, as it goes out: to CSV as it came, to Parquet in its saved type."""

import re
from typing import Literal

import numpy as np
import polars as pl
from msgspec.structs import replace

from prepcli.core.arrays import Mask, blanked, floats, mask, surely_finite
from prepcli.core.settings import Output
from prepcli.core.values import dates
from prepcli.core.values.meaning import Meaning
from prepcli.core.values.numbers import EXACT_INTEGERS, Mark, currencies, fits_a_mark, plain_numbers
from prepcli.core.values.reading import (
    Reading,
    as_text,
    declared_gaps,
    in_one_currency,
    is_marker,
    mark_doubt,
    read_dates,
    read_flags,
    read_instants,
    read_numbers,
    with_bad,
)

_SIMPLE_TYPES: dict[str, pl.DataType] = {
    "text": pl.String(),
    "boolean": pl.Boolean(),
    "date": pl.Date(),
    **{f"float{bits}": getattr(pl, f"Float{bits}")() for bits in (16, 32, 64)},
    **{f"int{bits}": getattr(pl, f"Int{bits}")() for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": getattr(pl, f"UInt{bits}")() for bits in (8, 16, 32, 64)},
}
_INFINITY = "(?i)^[-+]?inf(?:inity)?$"
_MARKER_HINT = (
    "name it under `read: missing` if it marks a missing value, or fit the column as text with `read: types`"
)
_SIMPLE_NAMES = {dtype: name for name, dtype in _SIMPLE_TYPES.items()}


def type_name(dtype: pl.DataType) -> str | None:
    """The name that a state saves. Binary and nested types have none: they go out as they came in."""
    if isinstance(dtype, pl.Decimal):
        return f"decimal({dtype.precision}, {dtype.scale})"
    if isinstance(dtype, pl.Datetime):
        return f"time({', '.join(filter(None, [dtype.time_unit, dtype.time_zone]))})"
    return _SIMPLE_NAMES.get(dtype)


def named_type(name: str) -> pl.DataType:
    found = re.fullmatch(r"decimal\(([1-9]\d?), (\d\d?)\)", name)
    if found and int(found[2]) <= int(found[1]) <= 38:
        return pl.Decimal(int(found[1]), int(found[2]))
    if found := re.fullmatch(r"time\((ms|us|ns)(?:, (.+))?\)", name):
        if found[2]:
            dates.check_zone(found[2])
        return pl.Datetime(found[1], found[2])  # type: ignore[arg-type]
    if name not in _SIMPLE_TYPES:
        raise ValueError(f"{name} is not a type")
    return _SIMPLE_TYPES[name]


def for_output(cells: pl.Series, meaning: Meaning, mark: Mark, format: Output | Literal["cells"]) -> Reading:
    """ "cells" is as "csv", for a step that passes cells on and may yet replace the words among them."""
    if meaning.type == "other":
        return Reading(cells)
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    if meaning.missing:
        cells = blanked(cells, declared_gaps(cells, meaning, mark))
    if (
        meaning.type == "number"
        and (cells.dtype.is_temporal() or cells.dtype == pl.Boolean)
        and format != "parquet"
    ):
        cells = as_text(cells)  # They are no numbers, as they would be none in a CSV file.
    as_it_came = format in ("csv", "cells") or meaning.stored is None
    if as_it_came and cells.dtype == pl.String:
        return _plain(cells, meaning, mark, allows_words=format != "csv" or meaning.words)
    if format == "csv" and (cells.dtype == pl.Date or isinstance(cells.dtype, pl.Datetime)):
        return with_bad(Reading(cells), dates.out_of_range(cells), "is not a finite date", None)
    if meaning.stored is None or as_it_came or (format == "frame" and cells.dtype != pl.String):
        return Reading(cells)
    dtype = named_type(meaning.stored)
    if cells.dtype == dtype:
        return Reading(cells)
    if dtype == pl.String:
        return Reading(as_text(cells))
    if dtype == pl.Boolean:
        typed = read_flags(cells, meaning, mark)
        typed = typed._replace(values=typed.values.cast(dtype))
    elif dtype.is_temporal():
        typed = _stored_dates(cells, dtype, meaning, mark)
    else:
        typed = _without_codes(_stored_numbers(cells, dtype, meaning, mark), cells, meaning)
    if typed.hint:
        return typed
    reason = f"cannot be written as {meaning.stored}, this column's saved type"
    return typed._replace(reason=reason, hint=_MARKER_HINT)


def _without_codes(typed: Reading, cells: pl.Series, meaning: Meaning) -> Reading:
    """As a number, 00501 would lose its zeros."""
    if cells.dtype != pl.String or meaning.padded:
        return typed
    codes = mask((cells >= "00") & (cells < "0:"))  # The colon follows 9, and comparing is quick.
    if not codes.any():
        return typed
    return typed._replace(
        values=blanked(typed.values, codes), bad=codes if typed.bad is None else codes | typed.bad
    )


def _plain(text: pl.Series, meaning: Meaning, mark: Mark, allows_words: bool) -> Reading:
    """Blank the gap markers of a typed column, and make local numbers plain. All else stays as typed."""
    if meaning.type == "text":
        return Reading(text)
    if meaning.type != "number":
        found = Reading(text.set(is_marker(text, meaning), None))
        words = None if allows_words or meaning.type != "flag" else read_flags(text, meaning, mark).bad
        return found if words is None else with_bad(found, words, "is not true or false", _MARKER_HINT)
    # Whole numbers are plain under any decimal mark.
    numbers = text.cast(pl.Float64 if mark == "point" else pl.Int64, strict=False).cast(pl.Float64)
    if numbers.null_count() == text.null_count() and surely_finite(numbers):
        return Reading(text)
    odd = np.flatnonzero(np.isnan(floats(numbers)))
    cells = text.gather(odd).str.strip_chars()
    digits = plain_numbers(cells, mark)
    plain = digits.fill_null(cells).set(is_marker(cells, meaning), None)
    unread = mask(digits.is_null() & plain.is_not_null() & ~cells.str.contains(_INFINITY))

    def spread(rows: Mask) -> Mask:
        every = np.zeros(len(text), bool)
        every[odd] = rows
        return every

    doubt = mark_doubt(cells, digits, mark)
    found = Reading(text.clone().scatter(odd, plain), doubt=doubt and doubt._replace(rows=spread(doubt.rows)))
    if mark == "comma" and unread.any():  # If this is the column's true mark, others have been misread.
        hint = "the column's decimal mark is the comma; `read: decimal` or --decimal can change that"
        found = with_bad(found, spread(unread & mask(fits_a_mark(cells))), "has a decimal point", hint)
    if not allows_words:
        found = with_bad(found, spread(unread), "is not a number, as all of train's were", _MARKER_HINT)
    signs = currencies(cells, digits)
    return in_one_currency(
        found, None if signs is None else text.clear(len(text)).scatter(odd, signs), meaning
    )


def _stored_numbers(cells: pl.Series, dtype: pl.DataType, meaning: Meaning, mark: Mark) -> Reading:
    if dtype.is_integer() and cells.dtype == pl.String:
        whole = cells.cast(dtype, strict=False)
        if whole.null_count() == cells.null_count():
            return Reading(whole)
    typed = read_numbers(cells, meaning, mark)
    if dtype.is_float() and typed.bad is not None and typed.bad.any():
        typed = _with_infinities(typed, as_text(cells), typed.bad)
    numbers = floats(typed.values)
    long = np.abs(numbers) >= EXACT_INTEGERS
    values = typed.values.cast(dtype, strict=False)
    changed = np.zeros(len(cells), bool)
    if dtype.is_decimal() or long.any():  # Floats would lose digits that the text has.
        digits = plain_numbers(as_text(cells), mark if cells.dtype == pl.String else "point")
        if dtype.is_float():
            exact = digits.cast(pl.Int128, strict=False)
            changed = mask(exact != values.cast(pl.Int128, strict=False))
        else:
            values = digits.cast(dtype, strict=False).fill_null(values)
    if dtype != pl.Float64:
        # A short float holds a value if it equals it, or is spelt like it.
        spelt = values.cast(pl.String).cast(pl.Float64)
        changed = changed | (
            ~np.isnan(numbers) & (floats(values.cast(pl.Float64)) != numbers) & (floats(spelt) != numbers)
        )
    return typed._replace(
        values=blanked(values, changed), bad=changed if typed.bad is None else changed | typed.bad
    )


def _with_infinities(typed: Reading, text: pl.Series, bad: Mask) -> Reading:
    """No step can take one, but a float column holds it."""
    spelt = bad & mask(text.str.contains(_INFINITY))
    values = text.cast(pl.Float64, strict=False).zip_with(pl.Series(spelt), typed.values)
    return typed._replace(values=values, bad=bad & ~spelt)


def _stored_dates(cells: pl.Series, dtype: pl.DataType, meaning: Meaning, mark: Mark) -> Reading:
    zone = getattr(dtype, "time_zone", None)
    if zone:  # The instant is what is kept, so any offset will do.
        meaning = replace(meaning, timezone=meaning.timezone or "UTC", same_offset=False)
    typed = (read_instants if zone else read_dates)(cells, meaning, mark)
    values = typed.values.cast(
        pl.Datetime(dtype.time_unit) if isinstance(dtype, pl.Datetime) else dtype, strict=False
    )
    changed = mask(values.cast(dates.TIME, strict=False).ne_missing(typed.values))
    if cells.dtype == pl.String:
        changed = changed | mask(cells.str.contains(dates.FINER))
    elif getattr(cells.dtype, "time_unit", None) == "ns":
        changed = changed | mask(cells.to_physical() % 1000 != 0)
    if zone:
        values = values.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
        if meaning.naive_times is None:
            changed = changed | (mask(values.is_not_null()) & ~_zoned(cells, meaning))
    return typed._replace(
        values=blanked(values, changed), bad=changed if typed.bad is None else changed | typed.bad
    )


def _zoned(cells: pl.Series, meaning: Meaning) -> Mask:
    if cells.dtype == pl.String:
        return mask(dates.parse_dates(cells, meaning.dates).offset.is_not_null())
    return np.full(len(cells), getattr(cells.dtype, "time_zone", None) is not None)
