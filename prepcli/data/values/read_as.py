"""Convert a column to what a step or an output file needs. `READERS` has a function for each `ReadAs`."""

import re
from functools import lru_cache, partial
from typing import Literal

import numpy as np
import polars as pl
from msgspec.structs import replace

from prepcli.data.arrays import Mask, floats, mask, out_of_calendar, set_missing, sum_is_finite
from prepcli.data.column_data import ColumnData, DictionaryEncoded, FloatData
from prepcli.data.schema import ColumnSchema
from prepcli.data.settings import Output
from prepcli.data.values import dates, parse
from prepcli.data.values.numbers import EXACT_INTEGERS, Mark, currencies, fits_a_mark, plain_numbers
from prepcli.data.values.parse import ParsedColumn, with_bad
from prepcli.data.values.text import as_text, is_marker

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
    cells: pl.Series, schema: ColumnSchema, mark: Mark, format: Output | Literal["cells"]
) -> ParsedColumn:
    """Convert cells for an output format. A cell that its saved type would change is a bad value.

    "cells" is like "csv", but allows text in a typed column, because a later step may still replace it.
    """
    if schema.type == "other":
        return ParsedColumn(cells)
    if cells.dtype.is_float():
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
        return with_bad(ParsedColumn(cells), out_of_calendar(cells), "is not a finite date", None)
    if schema.stored is None or keeps_input_type or (format == "frame" and cells.dtype != pl.String):
        return ParsedColumn(cells)
    dtype = named_type(schema.stored)
    if cells.dtype == dtype:
        return ParsedColumn(cells)
    if dtype == pl.String:
        return ParsedColumn(as_text(cells))
    if dtype == pl.Boolean:
        typed = parse.read_booleans(cells, schema, mark)
        typed = typed._replace(values=typed.values.cast(dtype))
    elif dtype.is_temporal():
        typed = _stored_dates(cells, dtype, schema, mark)
    else:
        typed = _reject_leading_zeros(_stored_numbers(cells, dtype, schema, mark), cells, schema)
    if typed.hint:
        return typed
    reason = f"cannot be written as {schema.stored}, this column's saved type"
    return typed._replace(reason=reason, hint=_MARKER_HINT)


def _reject_leading_zeros(typed: ParsedColumn, cells: pl.Series, schema: ColumnSchema) -> ParsedColumn:
    """Mark cells such as 00501 as bad, because a number would lose their zeros."""
    if cells.dtype != pl.String or schema.padded:
        return typed
    return with_bad(typed, mask((cells >= "00") & (cells < "0:")))  # ":" follows "9", and comparing is fast.


def _for_csv(text: pl.Series, schema: ColumnSchema, mark: Mark, allows_words: bool) -> ParsedColumn:
    """Set a typed column's markers to missing, and make formatted numbers plain. Keep all else."""
    if schema.type == "text":
        return ParsedColumn(text)
    if schema.type != "number":
        found = ParsedColumn(text.set(is_marker(text, schema), None))
        words = None if allows_words or schema.type != "flag" else parse.read_booleans(text, schema, mark).bad
        return found if words is None else with_bad(found, words, "is not true or false", _MARKER_HINT)
    # Whole numbers are plain under any decimal mark.
    numbers = text.cast(pl.Float64 if mark == "point" else pl.Int64, strict=False).cast(pl.Float64)
    if numbers.null_count() == text.null_count() and sum_is_finite(numbers):
        return ParsedColumn(text)
    formatted = np.flatnonzero(np.isnan(floats(numbers)))
    cells = text.gather(formatted).str.strip_chars()
    digits = plain_numbers(cells, mark)
    plain = digits.fill_null(cells).set(is_marker(cells, schema), None)
    unparsed = mask(digits.is_null() & plain.is_not_null() & ~cells.str.contains(_INFINITY))

    def in_all_rows(rows: Mask) -> Mask:
        every = np.zeros(len(text), bool)
        every[formatted] = rows
        return every

    ambiguity = parse.mark_ambiguity(cells, digits, mark)
    found = ParsedColumn(
        text.clone().scatter(formatted, plain),
        ambiguity=ambiguity and ambiguity._replace(rows=in_all_rows(ambiguity.rows)),
    )
    if mark == "comma" and unparsed.any():  # If this is the column's true mark, others have been misread.
        hint = "the column's decimal mark is the comma; `read: decimal` or --decimal can change that"
        found = with_bad(found, in_all_rows(unparsed & mask(fits_a_mark(cells))), "has a decimal point", hint)
    if not allows_words:
        found = with_bad(
            found, in_all_rows(unparsed), "is not a number, as all of train's were", _MARKER_HINT
        )
    signs = currencies(cells, digits)
    signs = None if signs is None else text.clear(len(text)).scatter(formatted, signs)
    return parse.in_one_currency(found, signs, schema)


def _stored_numbers(cells: pl.Series, dtype: pl.DataType, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    if dtype.is_integer() and cells.dtype == pl.String:
        whole = cells.cast(dtype, strict=False)
        if whole.null_count() == cells.null_count():
            return ParsedColumn(whole)
    typed = parse.read_numbers(cells, schema, mark)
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
        # A narrower type can store a value if the result equals it, or prints as it.
        printed = values.cast(pl.String).cast(pl.Float64)
        changed = changed | (
            ~np.isnan(numbers) & (floats(values.cast(pl.Float64)) != numbers) & (floats(printed) != numbers)
        )
    return with_bad(typed._replace(values=values), changed)


def _with_infinities(typed: ParsedColumn, text: pl.Series, bad: Mask) -> ParsedColumn:
    """Accept infinities: no step can take one, but a float column can store it."""
    infinite = bad & mask(text.str.contains(_INFINITY))
    values = text.cast(pl.Float64, strict=False).zip_with(pl.Series(infinite), typed.values)
    return typed._replace(values=values, bad=bad & ~infinite)


def _stored_dates(cells: pl.Series, dtype: pl.DataType, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    zone = getattr(dtype, "time_zone", None)
    if zone:  # The instant is what is kept, so any offset will do.
        schema = replace(schema, timezone=schema.timezone or "UTC", same_offset=False)
    typed = (parse.read_instants if zone else parse.read_dates)(cells, schema, mark)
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
    return with_bad(typed._replace(values=values), changed)


def _zoned(cells: pl.Series, schema: ColumnSchema) -> Mask:
    if cells.dtype == pl.String:
        return mask(dates.parse_dates(cells, schema.dates).offset.is_not_null())
    return np.full(len(cells), getattr(cells.dtype, "time_zone", None) is not None)


# What a column is converted to. The less obvious ones:
# "code" is "category", dictionary-encoded if that pays, for a step that only counts or looks up categories.
# "string" is "category" for a step that wants each value as text, and does not treat it as a category.
# "exact" is a number column in its saved type, and "remainder" what "number" rounds off its whole numbers.
ReadAs = (
    Literal["number", "exact", "remainder", "date", "nanoseconds", "instant", "flag"]
    | Literal["text", "string", "category", "code", "key", "cells"]
    | Output
)
AS_CATEGORIES: frozenset[ReadAs] = frozenset({"category", "code"})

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


_FEW_CATEGORIES = 256


def read_column(
    cells: ColumnData, read_as: ReadAs, schema: ColumnSchema, mark: Mark
) -> tuple[ColumnData, ParsedColumn | None]:
    """Convert a column. Also returns the reader's result, with its bad cells, unless parsing was skipped."""
    if read_as == "number" and are_numbers(cells, schema):
        return cells, None
    if read_as == "code" and (cells.dtype == pl.String or schema.type == "number"):
        cells = cells.encoded()
    if isinstance(cells, DictionaryEncoded) and (read := _read_dictionary(cells, read_as, schema, mark)):
        return read
    found = READERS[read_as](cells.series(), schema, mark)
    return ColumnData.of(floats(found.values) if read_as == "number" else found.values), found


def are_numbers(cells: ColumnData, schema: ColumnSchema) -> bool:
    """Whether the cells are floats already, which `read_numbers` would not change."""
    return isinstance(cells, FloatData) and schema.type == "number" and not schema.missing


def _read_dictionary(
    cells: DictionaryEncoded, read_as: ReadAs, schema: ColumnSchema, mark: Mark
) -> tuple[ColumnData, ParsedColumn | None] | None:
    """Parse each distinct value once. Returns None if a message would have to describe the rows."""
    entries = cells.dictionary
    is_small = entries.dtype == pl.String and len(entries) <= _FEW_CATEGORIES
    if read_as == "code" and is_small and _are_clean(frozenset(entries.to_list()), schema, mark):
        return cells, None
    found = READERS[read_as](entries, schema, mark)
    if found.ambiguity or found.currencies or (found.hint and found.bad is not None and found.bad.any()):
        return None
    values: ColumnData = cells.with_dictionary(found.values)
    if read_as == "number":
        values = FloatData(cells.per_row(floats(found.values)))
    elif read_as != "code":
        values = ColumnData(values.series())
    return values, found._replace(bad=None if found.bad is None else cells.per_row(found.bad))


@lru_cache(maxsize=256)  # Most blocks have the same few categories, and call overhead would dominate.
def _are_clean(categories: frozenset[str | None], schema: ColumnSchema, mark: Mark) -> bool:
    text = pl.Series(list(categories), dtype=pl.String)
    return parse.read_categories(text, schema, mark).values.equals(text)
