"""Converts a pandas, NumPy or Arrow column to one that the engine reads, with every value kept.

Where no Arrow or Polars type holds the values, they become the text that a CSV file of them would have.
"""

import re
from datetime import datetime
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from prepcli.files.reading.parquet_types import held_type, to_cells

_MISSING = {"None", "nan", "NaN", "NaT", "<NA>"}  # How Python, NumPy and pandas print a missing value.


class AsText(NamedTuple):
    """A column that was converted to text. Its type is inferred, as that of a CSV column is."""

    text: pl.Series


Converted: TypeAlias = "pl.Series | pa.ChunkedArray | AsText"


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
            return _taken(from_pandas(pd.Series(dtype.categories.take(distinct.codes))), codes)
        return _taken(_as_text(distinct.to_numpy(object)), codes)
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
        return _taken(from_arrow(whole.dictionary), whole.indices.cast(pa.int64()).fill_null(-1).to_numpy())
    if isinstance(kind, pa.UuidType):
        return _as_text(np.array(column.to_pylist(), object))
    if pa.types.is_run_end_encoded(kind):
        import pyarrow.compute as pc

        return from_arrow(pc.run_end_decode(column))
    if not pa.types.is_timestamp(values):
        return column
    # Polars has no unit of seconds, and its own conversion does not check for overflow.
    column = column.cast(pa.timestamp("ms", values.tz) if values.unit == "s" else values)
    return column if held_type(values).tz == values.tz else _with_offset(column)


def taken(column: Any, rows: Any) -> Any:
    """Some rows of an Arrow column. Its own `take` has no kernel for views, or for runs of equal values."""
    if pa.types.is_string_view(column.type):
        return column.cast(pa.large_string()).take(rows).cast(column.type)
    try:
        return column.take(rows)
    except pa.ArrowNotImplementedError:
        return pa.chunked_array([pa.array(np.array(column.to_pylist(), object)[rows], column.type)])


def _keeps_objects(array: Any, values: NDArray[Any]) -> bool:
    """Arrow converts all the objects to the type of the first: a time to a date, an integer to a time."""
    if pa.types.is_string(array.type) or array.type.num_fields or array.null_count == len(array):
        return True
    present = values[np.asarray(array.is_valid())] if array.null_count else values
    types = set(map(type, present))
    if pa.types.is_timestamp(array.type):  # Not pandas' subclass, whose nanoseconds would be lost.
        return types == {datetime} and len(set(map(str, map(attrgetter("tzinfo"), present)))) == 1
    are_numbers = pa.types.is_integer(array.type) or pa.types.is_floating(array.type)
    return len(types) == 1 or (are_numbers and types.isdisjoint({bool, np.bool_}))


def _with_offset(column: Any) -> AsText:
    """Polars has no zone for an offset such as +05:30."""
    zone, naive = column.type.tz, pa.timestamp(column.type.unit)
    if not (offset := re.fullmatch(r"([-+])(\d\d):?(\d\d)", zone)):
        raise ValueError(f"its time zone, {zone}, is not known")
    sign, hours, minutes = offset.groups()
    utc = to_cells(column.cast(naive).chunks, naive)
    assert isinstance(utc, pl.Series)
    local = utc.dt.offset_by(f"{sign.strip('+')}{hours}h{minutes}m")
    return AsText(local.dt.to_string(f"%Y-%m-%dT%H:%M:%S%.f{sign}{hours}:{minutes}"))


def _as_text(values: NDArray[Any]) -> AsText:
    cells = [
        None if text in _MISSING and not isinstance(value, str) else text.strip().encode()
        for value, text in zip(values, map(str, values), strict=True)
    ]
    return AsText(pl.Series(cells, dtype=pl.Binary).cast(pl.String))


def _taken(distinct: Converted, codes: NDArray[Any]) -> Converted:
    """A negative code is a missing value."""
    places = pa.array(codes, mask=codes < 0)
    if isinstance(distinct, AsText):
        return AsText(distinct.text.gather(pl.Series(places)))
    return distinct.gather(pl.Series(places)) if isinstance(distinct, pl.Series) else distinct.take(places)
