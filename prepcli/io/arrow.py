"""Converts Arrow columns to Polars, and pandas and NumPy columns by way of Arrow."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray
from polars.exceptions import PanicException, PolarsError

from prepcli.data.column_data import ColumnData, DictionaryEncoded
from prepcli.data.errors import DataError

_FLOAT_DIGITS = 15  # Any decimal with no more comes back the same from a Float64.
_NULL_TEXTS = {"None", "nan", "NaN", "NaT", "<NA>"}  # How Python, NumPy and pandas print a missing value.


@contextmanager
def as_data_error(name: str, message: str = "the Parquet file is damaged or cut short") -> Iterator[None]:
    """Turns any exception that the libraries raise for bad data into a `DataError`."""
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, PolarsError, PanicException, OSError, ValueError, IndexError) as error:
        if getattr(error, "errno", None):
            raise
        reason = str(error).strip().partition("\n")[0][:200]
        raise DataError(message, at=name, hint=f"the reader said: {reason}") from error


def supported_type(kind: Any) -> Any:
    """The nearest Arrow type that Polars supports."""
    if isinstance(kind, pa.UuidType):
        return pa.string()
    if isinstance(kind, pa.BaseExtensionType):
        return supported_type(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return supported_type(kind.value_type)
    if pa.types.is_string_view(kind) or pa.types.is_large_string(kind):
        return pa.string()
    if pa.types.is_decimal256(kind) and kind.precision <= 38:
        return pa.decimal128(kind.precision, kind.scale)
    if pa.types.is_timestamp(kind) and kind.tz and not _is_known_zone(kind.tz):
        return pa.timestamp(kind.unit, "UTC")
    return kind


def common_type(kind: Any, other: Any) -> Any:
    """The type for a column whose type differs between two files, or None. Casting checks the values."""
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
        to_series(pa.nulls(0, pa.timestamp("us", zone)))
    except PolarsError:
        return False
    return True


def is_text(kind: Any) -> bool:
    return bool(supported_type(kind) == pa.string())


def to_column(chunks: Sequence[Any], kind: Any) -> ColumnData:
    """Arrow chunks as one column of the type `kind`, from `supported_type`. Text keeps its dictionary."""
    if _has_type(kind, pa.types.is_decimal256):
        raise ValueError("decimals of more than 38 digits are not supported")
    if (
        chunks
        and all(pa.types.is_dictionary(chunk.type) for chunk in chunks)
        and is_text(chunks[0].type)
        and all(len(chunk.dictionary) < len(chunk) for chunk in chunks)
    ):
        return DictionaryEncoded.concat(list(map(_as_codes, chunks)))
    parts = [_convert(chunk, kind) for chunk in chunks or [pa.nulls(0, kind)]]
    return ColumnData.of(parts[0] if len(parts) == 1 else pl.concat(parts, rechunk=True))


def _as_codes(chunk: Any) -> DictionaryEncoded:
    chunk.validate(full=True)  # Its codes, too.
    return DictionaryEncoded.from_codes(to_series(chunk.dictionary), to_series(chunk.indices))


def _convert(array: Any, kind: Any) -> pl.Series:
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if pa.types.is_dictionary(array.type):
        return _convert(array.dictionary, kind).gather(to_series(array.indices))
    if array.type == pa.binary(16) and kind == pa.string():
        return uuid_text(to_series(array))
    # Polars trusts what Arrow hands it, and Arrow does not check text as it reads.
    if is_text(array.type) or array.type.num_fields:
        array.validate(full=True)
    if pa.types.is_float64(kind) and pa.types.is_decimal(array.type):
        return _as_floats(array)
    if pa.types.is_float64(kind) and pa.types.is_float32(array.type):
        return to_series(array).cast(pl.String).cast(pl.Float64)  # So that its 1.1 is the other files' 1.1.
    if array.type != kind and not (is_text(array.type) and is_text(kind)):
        array = array.cast(kind)
    return to_series(array)


def uuid_text(uuids: pl.Series) -> pl.Series:
    """UUIDs of 16 bytes each, in their usual form."""
    digits = uuids.bin.encode("hex").str
    parts = [digits.slice(start, size) for start, size in ((0, 8), (8, 4), (12, 4), (16, 4), (20, 12))]
    return pl.select(pl.concat_str(parts, separator="-")).to_series()


def to_series(array: Any) -> pl.Series:
    """An Arrow array as a series, with no copy. Given the array itself, Polars imports `pyarrow.compute`."""
    return pl.Series(SimpleNamespace(__arrow_c_array__=array.__arrow_c_array__))


def _has_type(kind: Any, test: Callable[[Any], bool]) -> bool:
    """Whether the type, or one nested in it, passes the test."""
    return test(kind) or any(_has_type(kind.field(at).type, test) for at in range(kind.num_fields))


def _as_floats(array: Any) -> pl.Series:
    """Decimals as the nearest floats, by way of text, for a column that other files store as floats."""
    text = to_series(array.cast(pa.decimal128(38, array.type.scale))).cast(pl.String)
    digits = text.str.replace_all(r"[-.]", "").str.strip_chars("0").str.len_bytes()
    if len(long := text.filter(digits > _FLOAT_DIGITS)):
        raise ValueError(f"other files hold it as floats, which would round the decimal {long[0]}")
    return text.cast(pl.Float64)


class AsText(NamedTuple):
    """A column that was converted to text. Its type is inferred, as that of a CSV column is."""

    text: pl.Series


Converted: TypeAlias = "pl.Series | pa.ChunkedArray | AsText"


def from_any(column: Any) -> Converted:
    """Converts a NumPy array, an Arrow chunked array or a pandas series."""
    if isinstance(column, np.ndarray):
        return from_numpy(column)
    return from_arrow(column) if isinstance(column, pa.ChunkedArray) else from_pandas(column)


def from_pandas(column: Any) -> Converted:
    import pandas as pd

    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype):
        return from_arrow(pa.array(column.array))
    if isinstance(dtype, pd.SparseDtype):
        return from_pandas(column.sparse.to_dense())
    if pd.api.types.is_object_dtype(dtype) and pd.api.types.infer_dtype(column) == "datetime":
        column = column.infer_objects()  # It stays as it is unless all have one zone.
        dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return from_numpy(column.to_numpy())
    if isinstance(dtype, pd.PeriodDtype | pd.IntervalDtype) or (
        isinstance(dtype, pd.CategoricalDtype) and dtype.categories.inferred_type != "string"
    ):
        codes, distinct = pd.factorize(column)
        if isinstance(dtype, pd.CategoricalDtype):
            return _gather(from_pandas(pd.Series(dtype.categories.take(distinct.codes))), codes)
        return _gather(_as_text(distinct.to_numpy(object)), codes)
    try:
        return from_arrow(pa.array(column, from_pandas=True))
    except (pa.ArrowException, TypeError):  # An extension type of another library, or an offset with seconds.
        return _as_text(column.to_numpy(object))


def from_numpy(values: NDArray[Any]) -> Converted:
    if values.dtype.kind in "biuf" and values.itemsize <= 8:
        return pl.Series(values.astype(values.dtype.newbyteorder("="), copy=False), nan_to_null=True)
    try:
        array = pa.array(values, from_pandas=True)
        if values.dtype != object or _keeps_objects(array, values):
            return from_arrow(array)
    except (pa.ArrowException, OverflowError, TypeError):
        pass
    return _as_text(values)


def from_arrow(column: Any) -> Converted:
    column = column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])
    kind = column.type
    values = kind.value_type if pa.types.is_dictionary(kind) else kind
    if getattr(values, "extension_name", None) in ("pandas.period", "pandas.interval"):
        if values == kind:
            return from_pandas(column.to_pandas())
        whole = column.combine_chunks()
        return _gather(from_arrow(whole.dictionary), whole.indices.cast(pa.int64()).fill_null(-1).to_numpy())
    if pa.types.is_run_end_encoded(kind):
        import pyarrow.compute as pc

        return from_arrow(pc.run_end_decode(column))
    if not pa.types.is_timestamp(values):
        return column
    # Polars has no unit of seconds, and its own conversion does not check for overflow.
    column = column.cast(pa.timestamp("ms", values.tz) if values.unit == "s" else values)
    return column if supported_type(values).tz == values.tz else _with_offset(column)


def _keeps_objects(array: Any, values: NDArray[Any]) -> bool:
    """Whether converting Python objects to `array` changed none of them.

    Arrow converts all the objects to the type of the first: a time to a date, an integer to a time.
    """
    if pa.types.is_string(array.type) or array.type.num_fields or array.null_count == len(array):
        return True
    present = values[np.asarray(array.is_valid())] if array.null_count else values
    types = set(map(type, present))
    if pa.types.is_timestamp(array.type):  # Not pandas' subclass, whose nanoseconds would be lost.
        return types == {datetime} and len(set(map(str, map(attrgetter("tzinfo"), present)))) == 1
    are_numbers = pa.types.is_integer(array.type) or pa.types.is_floating(array.type)
    return len(types) == 1 or (are_numbers and types.isdisjoint({bool, np.bool_}))


def _with_offset(column: Any) -> AsText:
    """Times as ISO text, since Polars has no time zone for an offset such as +05:30."""
    zone, naive = column.type.tz, pa.timestamp(column.type.unit)
    if not (offset := re.fullmatch(r"([-+])(\d\d):?(\d\d)", zone)):
        raise ValueError(f"its time zone, {zone}, is not known")
    sign, hours, minutes = offset.groups()
    utc = to_column(column.cast(naive).chunks, naive).series()
    local = utc.dt.offset_by(f"{sign.strip('+')}{hours}h{minutes}m")
    return AsText(local.dt.to_string(f"%Y-%m-%dT%H:%M:%S%.f{sign}{hours}:{minutes}"))


def _as_text(values: NDArray[Any]) -> AsText:
    cells = [
        None if text in _NULL_TEXTS and not isinstance(value, str) else text.strip().encode()
        for value, text in zip(values, map(str, values), strict=True)
    ]
    return AsText(pl.Series(cells, dtype=pl.Binary).cast(pl.String))


def _gather(distinct: Converted, codes: NDArray[Any]) -> Converted:
    """The value of `distinct` for each code. A negative code is a missing value."""
    places = pa.array(codes, mask=codes < 0)
    if isinstance(distinct, AsText):
        return AsText(distinct.text.gather(pl.Series(places)))
    return distinct.gather(pl.Series(places)) if isinstance(distinct, pl.Series) else distinct.take(places)
