"""From Arrow's columns to Polars', with every value kept or else refused."""

from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from prepcli.core.errors import DataError
from prepcli.core.held import Coded, Held, joined_codes
from prepcli.core.words import quoted
from prepcli.files.reading.parquet_files import ParquetFile

_NANOSECOND_RANGE = 2**63 // 10**6 - 1  # In milliseconds, either side of 1970.
_CALENDAR_RANGE = 260_000 * 365 * 86_400_000  # Polars has no dates beyond.
_SCAN_ROWS = 2**18
_FLOAT_DIGITS = 15  # Any decimal with no more comes back the same from a Float64.


def held_type(kind: Any) -> Any:
    """The nearest type that Polars takes."""
    if isinstance(kind, pa.BaseExtensionType):
        return held_type(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return held_type(kind.value_type)
    if pa.types.is_string_view(kind) or pa.types.is_large_string(kind):
        return pa.string()
    if pa.types.is_decimal256(kind) and kind.precision <= 38:
        return pa.decimal128(kind.precision, kind.scale)
    if pa.types.is_timestamp(kind) and kind.tz and not _is_known_zone(kind.tz):
        return pa.timestamp(kind.unit, "UTC")
    return kind


def common_type(kind: Any, other: Any) -> Any:
    """The type for a column that two files hold differently, or None. Values are checked as they are cast."""
    try:
        schemas = [pa.schema([("", each)]) for each in (kind, other)]
        common = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return None
    if pa.types.is_decimal(common) and any(map(pa.types.is_integer, (kind, other))):
        return pa.decimal128(38, common.scale)  # Arrow's own choice is a digit short.
    if any(_has_type(each, pa.types.is_decimal) for each in (kind, other)):
        if pa.types.is_floating(common):
            return pa.float64()
        if _has_type(common, pa.types.is_floating):  # Nested decimals would be rounded with no check.
            return None
    return common


def _is_known_zone(zone: str) -> bool:
    try:
        _shared(pa.nulls(0, pa.timestamp("us", zone)))
    except pl.exceptions.PolarsError:
        return False
    return True


def is_text(kind: Any) -> bool:
    return bool(held_type(kind) == pa.string())


def to_cells(chunks: Sequence[Any], kind: Any) -> Held:
    """One chunk of the type `kind`, which `held_type` gave, or codes if it is text with a dictionary."""
    if _has_type(kind, pa.types.is_decimal256):
        raise ValueError("decimals of more than 38 digits are not supported")
    if (
        chunks
        and pa.types.is_dictionary(chunks[0].type)
        and is_text(chunks[0].type)
        and all(len(chunk.dictionary) < len(chunk) for chunk in chunks)
    ):
        return joined_codes(list(map(_as_codes, chunks)))
    parts = [_convert(chunk, kind) for chunk in chunks or [pa.nulls(0, kind)]]
    return parts[0] if len(parts) == 1 else pl.concat(parts, rechunk=True)


def _as_codes(chunk: Any) -> Coded:
    chunk.validate(full=True)  # Its codes, too.
    return Coded.of(_shared(chunk.dictionary), _shared(chunk.indices))


def _convert(array: Any, kind: Any) -> pl.Series:
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if pa.types.is_dictionary(array.type):
        return _convert(array.dictionary, kind).gather(_shared(array.indices))
    # Polars trusts what Arrow hands it, and Arrow does not check text as it reads.
    if is_text(array.type) or array.type.num_fields:
        array.validate(full=True)
    if pa.types.is_float64(kind) and pa.types.is_decimal(array.type):
        return _as_floats(array)
    if pa.types.is_float64(kind) and pa.types.is_float32(array.type):
        return _shared(array).cast(pl.String).cast(pl.Float64)  # So that its 1.1 is the other files' 1.1.
    if array.type != kind and not (is_text(array.type) and is_text(kind)):
        array = array.cast(kind)
    return _shared(array)


def _shared(array: Any) -> pl.Series:
    """Given the array itself, Polars would import `pyarrow.compute`, which takes longer than a small file."""
    return pl.Series(SimpleNamespace(__arrow_c_array__=array.__arrow_c_array__))


def _has_type(kind: Any, test: Callable[[Any], bool]) -> bool:
    """Whether the type, or one nested in it, passes the test."""
    return test(kind) or any(_has_type(kind.field(at).type, test) for at in range(kind.num_fields))


def _as_floats(array: Any) -> pl.Series:
    """Decimals, in a column that other files hold as floats. By way of text, each gets the nearest float."""
    text = _shared(array.cast(pa.decimal128(38, array.type.scale))).cast(pl.String)
    digits = text.str.replace_all(r"[-.]", "").str.strip_chars("0").str.len_bytes()
    if len(long := text.filter(digits > _FLOAT_DIGITS)):
        raise ValueError(f"other files hold it as floats, which would round the decimal {long[0]}")
    return text.cast(pl.Float64)


def int96_unit(files: Sequence[ParquetFile], name: str) -> str:
    """The unit that holds every time of an INT96 column. Arrow wraps those that its unit cannot hold."""
    files = [file for file in files if file.columns[name].int96]
    furthest = 0
    for file in files:
        for times in _all_times(file, name, "ms"):
            furthest = max(furthest, int(times.max(initial=0)), -int(times.min(initial=0)))
        if furthest > _CALENDAR_RANGE:
            fault = f"column {quoted(name)} holds a time past the year 260,000, which cannot be held"
            raise DataError(fault, at=file.name, hint="correct or drop it where the file is written")
    if furthest <= _NANOSECOND_RANGE:
        return "ns"
    for file in files:
        readings = zip(_all_times(file, name, "us"), _all_times(file, name, "ns"), strict=True)
        # Both sides wrap alike, so they differ only by true nanoseconds.
        if any((micro * 1000 != nano).any() for micro, nano in readings):
            fault = f"column {quoted(name)} has both nanoseconds and times outside the years 1678 to 2261"
            raise DataError(fault, at=file.name, hint="no one unit holds both; write them as microseconds")
    return "us"


def _all_times(file: ParquetFile, name: str, unit: str) -> Iterator[NDArray[np.int64]]:
    for (array,) in file.batches([name], range(len(file.groups)), _SCAN_ROWS, unit):
        yield from _times(array)


def _times(array: Any) -> Iterator[NDArray[np.int64]]:
    if pa.types.is_timestamp(array.type):
        yield _shared(array.view(pa.int64())).drop_nulls().to_numpy()
    elif pa.types.is_struct(array.type):
        for field in array.flatten():
            yield from _times(field)
    elif array.type.num_fields:
        yield from _times(array.values)
