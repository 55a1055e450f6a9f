"""Reads a column in the form that a step or an output file needs."""

import re
from functools import lru_cache, partial
from typing import Literal

import numpy as np
import polars as pl
from msgspec.structs import replace

from prepcli.data.arrays import Mask, floats, mask, set_missing, surely_finite
from prepcli.data.column_data import (
    ColumnData,
    DictionaryEncoded,
    FloatData,
)
from prepcli.data.schema import ColumnSchema
from prepcli.data.settings import Output
from prepcli.data.values import dates
from prepcli.data.values import parse as reading
from prepcli.data.values.numbers import EXACT_INTEGERS, Mark, currencies, fits_a_mark, plain_numbers
from prepcli.data.values.parse import (
    ParsedColumn,
    as_text,
    declared_missing,
    in_one_currency,
    is_marker,
    mark_ambiguity,
    read_booleans,
    read_dates,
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


def for_output(
    cells: pl.Series, schema: ColumnSchema, mark: Mark, format: Output | Literal["cells"]
) -> ParsedColumn:
    """ "cells" is as "csv", for a step that passes cells on and may yet replace the words among them."""
    if schema.type == "other":
        return ParsedColumn(cells)
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    if schema.missing:
        cells = set_missing(cells, declared_missing(cells, schema, mark))
    if (
        schema.type == "number"
        and (cells.dtype.is_temporal() or cells.dtype == pl.Boolean)
        and format != "parquet"
    ):
        cells = as_text(cells)  # They are no numbers, as they would be none in a CSV file.
    as_it_came = format in ("csv", "cells") or schema.stored is None
    if as_it_came and cells.dtype == pl.String:
        return _plain(cells, schema, mark, allows_words=format != "csv" or schema.words)
    if format == "csv" and (cells.dtype == pl.Date or isinstance(cells.dtype, pl.Datetime)):
        return with_bad(ParsedColumn(cells), dates.out_of_range(cells), "is not a finite date", None)
    if schema.stored is None or as_it_came or (format == "frame" and cells.dtype != pl.String):
        return ParsedColumn(cells)
    dtype = named_type(schema.stored)
    if cells.dtype == dtype:
        return ParsedColumn(cells)
    if dtype == pl.String:
        return ParsedColumn(as_text(cells))
    if dtype == pl.Boolean:
        typed = read_booleans(cells, schema, mark)
        typed = typed._replace(values=typed.values.cast(dtype))
    elif dtype.is_temporal():
        typed = _stored_dates(cells, dtype, schema, mark)
    else:
        typed = _without_codes(_stored_numbers(cells, dtype, schema, mark), cells, schema)
    if typed.hint:
        return typed
    reason = f"cannot be written as {schema.stored}, this column's saved type"
    return typed._replace(reason=reason, hint=_MARKER_HINT)


def _without_codes(typed: ParsedColumn, cells: pl.Series, schema: ColumnSchema) -> ParsedColumn:
    """As a number, 00501 would lose its zeros."""
    if cells.dtype != pl.String or schema.padded:
        return typed
    codes = mask((cells >= "00") & (cells < "0:"))  # The colon follows 9, and comparing is quick.
    if not codes.any():
        return typed
    return typed._replace(
        values=set_missing(typed.values, codes), bad=codes if typed.bad is None else codes | typed.bad
    )


def _plain(text: pl.Series, schema: ColumnSchema, mark: Mark, allows_words: bool) -> ParsedColumn:
    """Blank the gap markers of a typed column, and make local numbers plain. All else stays as typed."""
    if schema.type == "text":
        return ParsedColumn(text)
    if schema.type != "number":
        found = ParsedColumn(text.set(is_marker(text, schema), None))
        words = None if allows_words or schema.type != "flag" else read_booleans(text, schema, mark).bad
        return found if words is None else with_bad(found, words, "is not true or false", _MARKER_HINT)
    # Whole numbers are plain under any decimal mark.
    numbers = text.cast(pl.Float64 if mark == "point" else pl.Int64, strict=False).cast(pl.Float64)
    if numbers.null_count() == text.null_count() and surely_finite(numbers):
        return ParsedColumn(text)
    odd = np.flatnonzero(np.isnan(floats(numbers)))
    cells = text.gather(odd).str.strip_chars()
    digits = plain_numbers(cells, mark)
    plain = digits.fill_null(cells).set(is_marker(cells, schema), None)
    unread = mask(digits.is_null() & plain.is_not_null() & ~cells.str.contains(_INFINITY))

    def spread(rows: Mask) -> Mask:
        every = np.zeros(len(text), bool)
        every[odd] = rows
        return every

    ambiguity = mark_ambiguity(cells, digits, mark)
    found = ParsedColumn(
        text.clone().scatter(odd, plain),
        ambiguity=ambiguity and ambiguity._replace(rows=spread(ambiguity.rows)),
    )
    if mark == "comma" and unread.any():  # If this is the column's true mark, others have been misread.
        hint = "the column's decimal mark is the comma; `read: decimal` or --decimal can change that"
        found = with_bad(found, spread(unread & mask(fits_a_mark(cells))), "has a decimal point", hint)
    if not allows_words:
        found = with_bad(found, spread(unread), "is not a number, as all of train's were", _MARKER_HINT)
    signs = currencies(cells, digits)
    return in_one_currency(
        found, None if signs is None else text.clear(len(text)).scatter(odd, signs), schema
    )


def _stored_numbers(cells: pl.Series, dtype: pl.DataType, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    if dtype.is_integer() and cells.dtype == pl.String:
        whole = cells.cast(dtype, strict=False)
        if whole.null_count() == cells.null_count():
            return ParsedColumn(whole)
    typed = read_numbers(cells, schema, mark)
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
        values=set_missing(values, changed), bad=changed if typed.bad is None else changed | typed.bad
    )


def _with_infinities(typed: ParsedColumn, text: pl.Series, bad: Mask) -> ParsedColumn:
    """No step can take one, but a float column holds it."""
    spelt = bad & mask(text.str.contains(_INFINITY))
    values = text.cast(pl.Float64, strict=False).zip_with(pl.Series(spelt), typed.values)
    return typed._replace(values=values, bad=bad & ~spelt)


def _stored_dates(cells: pl.Series, dtype: pl.DataType, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    zone = getattr(dtype, "time_zone", None)
    if zone:  # The instant is what is kept, so any offset will do.
        schema = replace(schema, timezone=schema.timezone or "UTC", same_offset=False)
    typed = (read_instants if zone else read_dates)(cells, schema, mark)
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
        if schema.naive_times is None:
            changed = changed | (mask(values.is_not_null()) & ~_zoned(cells, schema))
    return typed._replace(
        values=set_missing(values, changed), bad=changed if typed.bad is None else changed | typed.bad
    )


def _zoned(cells: pl.Series, schema: ColumnSchema) -> Mask:
    if cells.dtype == pl.String:
        return mask(dates.parse_dates(cells, schema.dates).offset.is_not_null())
    return np.full(len(cells), getattr(cells.dtype, "time_zone", None) is not None)


# "code" is "level" for a step that only counts levels or looks them up, and so can take codes too.
# "string" is "level" for a step that wants each value as text, and does not treat the values as categories.
# "exact" is a number column in its saved type, and "remainder" what "number" rounds off its whole numbers.
ReadAs = (
    Literal[
        "number",
        "exact",
        "remainder",
        "date",
        "nanoseconds",
        "instant",
        "flag",
        "text",
        "string",
        "level",
        "code",
    ]
    | Literal["key", "cells", "csv", "parquet", "frame"]
)
AS_CATEGORIES: frozenset[ReadAs] = frozenset({"level", "code"})

READERS: dict[ReadAs, reading.Reader] = {
    "number": reading.read_numbers,
    "exact": partial(for_output, format="parquet"),
    "remainder": reading.read_remainders,
    "date": reading.read_dates,
    "nanoseconds": reading.read_nanoseconds,
    "instant": reading.read_instants,
    "flag": reading.read_booleans,
    "text": reading.read_text,
    "string": reading.read_categories,
    "level": reading.read_categories,
    "code": reading.read_categories,
    "key": reading.read_keys,
    "cells": partial(for_output, format="cells"),
    "csv": partial(for_output, format="csv"),
    "parquet": partial(for_output, format="parquet"),
    "frame": partial(for_output, format="frame"),
}


_FEW_LEVELS = 256


def read_column(
    cells: ColumnData, read_as: ReadAs, schema: ColumnSchema, mark: Mark
) -> tuple[ColumnData, ParsedColumn | None]:
    """A column in a form, and the reading that tells of its bad cells, if it may have any."""
    if read_as == "number" and are_numbers(cells, schema):
        return cells, None
    if read_as == "code" and (cells.dtype == pl.String or schema.type == "number"):
        cells = cells.encoded()
    if isinstance(cells, DictionaryEncoded) and (read := _read_dictionary(cells, read_as, schema, mark)):
        return read
    found = READERS[read_as](cells.series(), schema, mark)
    return ColumnData.of(floats(found.values) if read_as == "number" else found.values), found


def are_numbers(cells: ColumnData, schema: ColumnSchema) -> bool:
    """Whether reading them as numbers would change nothing."""
    return isinstance(cells, FloatData) and schema.type == "number" and not schema.missing


def _read_dictionary(
    cells: DictionaryEncoded, read_as: ReadAs, schema: ColumnSchema, mark: Mark
) -> tuple[ColumnData, ParsedColumn | None] | None:
    """Parses each distinct value once. It gives None if a message would have to describe the rows."""
    entries = cells.dictionary
    is_few_words = entries.dtype == pl.String and len(entries) <= _FEW_LEVELS
    if read_as == "code" and is_few_words and _are_tidy(frozenset(entries.to_list()), schema, mark):
        return cells, None
    found = READERS[read_as](entries, schema, mark)
    if found.ambiguity or found.currencies or (found.hint and found.bad is not None and found.bad.any()):
        return None
    values: ColumnData = cells.with_dictionary(found.values)
    if read_as != "code":
        values = ColumnData.of(
            cells.per_row(floats(found.values)) if read_as == "number" else values.series()
        )
    return values, found._replace(bad=None if found.bad is None else cells.per_row(found.bad))


@lru_cache(maxsize=256)  # Block after block has the same few levels, and the calls cost more than its cells.
def _are_tidy(levels: frozenset[str | None], schema: ColumnSchema, mark: Mark) -> bool:
    text = pl.Series(list(levels), dtype=pl.String)
    return reading.read_categories(text, schema, mark).values.equals(text)
