"""Convert a column to what a step or an output file needs. `READERS` has a function for each `ReadAs`."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np
import polars as pl
from msgspec.structs import replace

from prepcli.data.arrays import FEW_ROWS, Mask, floats, mask, out_of_calendar, set_missing, sum_is_finite
from prepcli.data.column_data import ColumnData, DictionaryEncoded, FloatData
from prepcli.data.schema import ColumnSchema
from prepcli.data.values import dates, parse
from prepcli.data.values.numbers import Mark, are_exact, currencies, plain_numbers
from prepcli.data.values.parse import ParsedColumn
from prepcli.data.values.text import as_text, is_marker, without_formulas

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
_DECIMALS_HINT = (
    "train had only whole numbers; to keep decimals, give the column `cast: number` and fit again"
)
_SIMPLE_NAMES = {dtype: name for name, dtype in _SIMPLE_TYPES.items()}


def type_name(dtype: pl.DataType) -> str | None:
    """The name under which a state saves a type. Binary and nested types have none: they pass through."""
    if isinstance(dtype, pl.Decimal):
        return f"decimal({dtype.precision}, {dtype.scale})"
    if isinstance(dtype, pl.Datetime):
        return f"time({', '.join(filter(None, [dtype.time_unit, dtype.time_zone]))})"
    return _SIMPLE_NAMES.get(dtype)


def named_type(name: str) -> pl.DataType:
    """The inverse of `type_name`."""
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
    cells: pl.Series, schema: ColumnSchema, mark: Mark, format: Literal["csv", "parquet", "frame", "cells"]
) -> ParsedColumn:
    """Convert cells for an output format. A cell that its saved type would change is a bad value.

    "cells" is like "csv", but allows text in a typed column, because a later step may still replace it.
    """
    if schema.type == "other":
        return ParsedColumn(cells)
    if cells.dtype.is_float() and not sum_is_finite(cells):
        cells = cells.fill_nan(None)
    if schema.missing:
        cells = set_missing(cells, parse.declared_missing(cells, schema, mark))
    is_other_type = cells.dtype.is_temporal() or cells.dtype == pl.Boolean
    if schema.type == "number" and is_other_type and format != "parquet":
        cells = as_text(cells)  # They are no numbers, as they would be none in a CSV file.
    keeps_input_type = format in ("csv", "cells") or schema.stored is None
    if keeps_input_type and cells.dtype == pl.String:
        return _for_csv(cells, schema, mark, allows_words=format != "csv" or schema.words)
    if format == "csv" and cells.dtype in (pl.Date, pl.Datetime):
        return ParsedColumn(cells).with_bad(out_of_calendar(cells), "is not a finite date")
    if schema.stored is None or keeps_input_type or (format == "frame" and cells.dtype != pl.String):
        return ParsedColumn(cells)
    dtype = named_type(schema.stored)
    if cells.dtype == dtype:
        return ParsedColumn(cells)
    if dtype == pl.String:
        return ParsedColumn(as_text(cells))
    if dtype == pl.Boolean:
        typed = parse.read_booleans(cells, schema, mark)
        values, lost = typed.values.cast(dtype), typed.bad_rows()
    elif dtype.is_temporal():
        typed, values, lost = _stored_dates(cells, dtype, schema, mark)
    else:
        typed, values, lost = _stored_numbers(cells, dtype, schema, mark)
    explained = ParsedColumn(values, [bad for bad in typed.bad_values if bad.hint], typed.currencies)
    reason = f"cannot be written as {schema.stored}, this column's saved type"
    if dtype.is_integer() and (decimals := lost & (floats(typed.values) % 1 > 0)).any():
        explained, lost = explained.with_bad(decimals, reason, _DECIMALS_HINT), lost & ~decimals
    return explained.with_bad(lost, reason, _MARKER_HINT)


def _for_csv(text: pl.Series, schema: ColumnSchema, mark: Mark, allows_words: bool) -> ParsedColumn:
    """Set a typed column's markers to missing, and make formatted numbers plain. Keep all else."""
    if schema.type == "text":
        return ParsedColumn(text)
    if schema.type != "number":
        found = ParsedColumn(text.set(is_marker(text, schema), None))
        if allows_words or schema.type != "flag":
            return found
        words = parse.read_booleans(text, schema, mark).bad_rows()
        return found.with_bad(words, "is not true or false", _MARKER_HINT)
    # Whole numbers are plain under any decimal mark.
    numbers = text.cast(pl.Float64 if mark == "point" else pl.Int64, strict=False).cast(pl.Float64)
    if numbers.null_count() == text.null_count() and sum_is_finite(numbers):
        return ParsedColumn(text)
    formatted = np.flatnonzero(np.isnan(floats(numbers)))
    cells = text.gather(formatted).str.strip_chars()
    digits = plain_numbers(cells, mark)
    if digits.has_nulls() and (schema.durations or not schema.words):
        others = parse.with_other_numbers(digits.cast(pl.Float64, strict=False), cells, schema)
        digits = digits.fill_null(as_text(others)) if others.count() > digits.count() else digits
    found = ParsedColumn(digits.fill_null(cells).set(is_marker(cells, schema), None))
    if mark != "point":  # If the point is the column's true mark, other cells have been misread.
        found = parse.with_other_marks(found, cells, digits, mark)
    if not allows_words:
        words = mask(digits.is_null() & found.values.is_not_null() & ~cells.str.contains(_INFINITY))
        found = found.with_bad(words, "is not a number, which is this column's type", _MARKER_HINT)
    values, bad_values, signs = found.with_currencies(currencies(cells, digits), schema)
    in_all_rows = [
        bad._replace(rows=np.isin(np.arange(len(text)), formatted[bad.rows])) for bad in bad_values
    ]
    return ParsedColumn(text.clone().scatter(formatted, values), in_all_rows, signs)


# The cells as they were parsed, their values in the saved type, and the rows that this type cannot store.
_Stored = tuple[ParsedColumn, pl.Series, Mask]


def _stored_numbers(cells: pl.Series, dtype: pl.DataType, schema: ColumnSchema, mark: Mark) -> _Stored:
    lost = np.zeros(len(cells), bool)
    if cells.dtype == pl.String:
        if not schema.padded:  # 00501 would lose its zeros. ":" follows "9", and comparing is fast.
            lost = mask((cells >= "00") & (cells < "0:"))
        if dtype.is_integer() and (whole := cells.cast(dtype, strict=False)).count() == cells.count():
            return ParsedColumn(whole), whole, lost
    typed = parse.read_numbers(cells, schema, mark)
    values, bad = typed.values, typed.bad_rows()
    if schema.words and cells.dtype == pl.String:
        lost = lost | mask(cells.str.contains(parse.TRAILING_MINUS))
    if dtype.is_float() and bad.any():  # No step can take an infinity, but a float column can store it.
        text = as_text(cells)
        infinite = bad & mask(text.str.contains(_INFINITY))
        values, bad = (
            text.cast(pl.Float64, strict=False).zip_with(pl.Series(infinite), values),
            bad & ~infinite,
        )
    numbers, values = floats(values), values.cast(dtype, strict=False)
    if dtype.is_decimal() or not are_exact(numbers):  # Floats would lose digits that the text has.
        digits = plain_numbers(as_text(cells), mark if cells.dtype == pl.String else "point")
        if dtype.is_float():
            lost = lost | mask(digits.cast(pl.Int128, strict=False) != values.cast(pl.Int128, strict=False))
        else:
            values = set_missing(digits.cast(dtype, strict=False), bad).fill_null(values)
    if dtype != pl.Float64:
        # A narrower type can store a value if the result equals it, or prints as it.
        printed = floats(values.cast(pl.String).cast(pl.Float64))
        lost = lost | (
            ~np.isnan(numbers) & (floats(values.cast(pl.Float64)) != numbers) & (printed != numbers)
        )
    return typed, values, lost | bad


def _stored_dates(cells: pl.Series, dtype: pl.DataType, schema: ColumnSchema, mark: Mark) -> _Stored:
    zone = getattr(dtype, "time_zone", None)
    if zone:  # The instant is what is kept, so any offset will do.
        schema = replace(schema, timezone=schema.timezone or "UTC", same_offset=False)
    typed = parse.read_dates(cells, schema, mark, in_utc=bool(zone))
    values = typed.values.cast(
        pl.Datetime(dtype.time_unit) if isinstance(dtype, pl.Datetime) else dtype, strict=False
    )
    lost = typed.bad_rows() | mask(values.cast(dates.TIME, strict=False).ne_missing(typed.values))
    if (nanos := dates.nanoseconds(cells)) is not None:
        lost |= mask(nanos.is_not_null())
    if zone:
        values = values.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
        if schema.naive_times is None and not getattr(cells.dtype, "time_zone", None):
            offsets = dates.parse_dates(as_text(cells), schema.dates, locale=schema.locale).offset
            lost |= mask(values.is_not_null() & offsets.is_null())
    return typed, values, lost


# What a column is converted to. The less obvious ones:
# "code" is "category", dictionary-encoded if that pays, for a step that only counts or looks up categories.
# "string" is "category" for a step that wants each value as text, and does not treat it as a category.
# "words" is "text" split into `Words`.
# "exact" is a number column in its saved type, and "remainder" what "number" rounds off its whole numbers.
# "instant" is "date" in UTC, and "nanoseconds" what "date" drops after the microseconds. "flag" is a boolean.
# "key" is for comparing rows: equal values get equal keys, and no value is bad.
# "cells" is the values as they came; "csv", "parquet" and "frame" are as each output has an untouched column.
ReadAs = (
    Literal["number", "exact", "remainder", "date", "nanoseconds", "instant", "flag"]
    | Literal["text", "words", "string", "category", "code", "key", "cells"]
    | Literal["csv", "parquet", "frame"]
)
AS_CATEGORIES: frozenset[ReadAs] = frozenset({"category", "code"})
_TAKE_ANY_TEXT = AS_CATEGORIES | {"text", "string", "key", "cells", "remainder"}

READERS: dict[ReadAs, parse.Reader] = {
    "number": parse.read_numbers,
    "exact": partial(for_output, format="parquet"),
    "remainder": parse.read_remainders,
    "date": parse.read_dates,
    "nanoseconds": parse.read_nanoseconds,
    "instant": parse.read_instants,
    "flag": parse.read_booleans,
    "text": parse.read_text,
    "string": parse.read_categories,
    "category": parse.read_categories,
    "code": parse.read_categories,
    "key": parse.read_keys,
    "cells": partial(for_output, format="cells"),
    "csv": partial(for_output, format="csv"),
    "parquet": partial(for_output, format="parquet"),
    "frame": partial(for_output, format="frame"),
}


# A converted column, its bad values, and its currencies if it has none saved.
_Converted = tuple[ColumnData, Sequence[parse.BadValue], frozenset[str]]


def read_column(cells: ColumnData, read_as: ReadAs, schema: ColumnSchema, mark: Mark) -> _Converted:
    are_numbers = schema.type == "number" and isinstance(cells, FloatData) and not schema.missing
    if are_numbers and read_as in ("number", "key"):
        return cells, (), frozenset()  # The reader would not change them.
    if read_as == "words":
        from prepcli.data.words import Words

        text, bad, signs = read_column(cells, "text", schema, mark)
        return Words.of_text(text.series()), bad, signs
    if read_as == "code" and len(cells) > FEW_ROWS and (cells.dtype == pl.String or schema.type == "number"):
        cells = cells.encoded()
    if isinstance(cells, DictionaryEncoded) and (read := _read_dictionary(cells, read_as, schema, mark)):
        return read
    values, bad_values, signs = _read(cells.series(), read_as, schema, mark)
    return ColumnData.of(floats(values) if read_as == "number" else values), bad_values, signs


def _read(cells: pl.Series, read_as: ReadAs, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    """Where a cell such as ="00501" would be a bad value, it is looked for only once there is one."""
    reader, is_text = READERS[read_as], cells.dtype == pl.String
    if is_text and (schema.type == "text" or schema.words or read_as in _TAKE_ANY_TEXT):
        return reader(without_formulas(cells), schema, mark)
    found = reader(cells, schema, mark)
    if is_text and found.bad_values and (plain := without_formulas(cells)) is not cells:
        return reader(plain, schema, mark)
    return found


def _read_dictionary(
    cells: DictionaryEncoded, read_as: ReadAs, schema: ColumnSchema, mark: Mark
) -> _Converted | None:
    """Parse each distinct value once. Returns None if a message would have to describe the rows."""
    found = _read(cells.dictionary, read_as, schema, mark)
    if found.ambiguities() or found.currencies:
        return None
    values: ColumnData = cells.with_dictionary(found.values)
    if read_as == "number":
        values = FloatData(cells.per_row(floats(found.values)))
    elif read_as != "code":
        values = ColumnData(values.series())
    bad_values = [bad._replace(rows=cells.per_row(bad.rows)) for bad in found.bad_values]
    return values, [bad for bad in bad_values if bad.rows.any()], frozenset()
