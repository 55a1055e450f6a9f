"""How many bytes of long values each row holds. Counting cells alone says nothing of those."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from prepcli.data.arrays import Integers
from prepcli.data.column_data import ColumnData, DictionaryEncoded, FloatData

# Text up to this length counts for nothing, so a number or a time has one size however it is stored.
_SHORT_BYTES = 32
_CELLS_AT_ONCE = 2**18
_ZERO = pl.Series([0], dtype=pl.UInt32)  # `fill_null` would wait for one of Polars' threads.


def may_be_long(dtype: pl.DataType) -> bool:
    is_nested = isinstance(dtype, pl.DataType) and dtype.is_nested()  # A matrix has a NumPy type.
    return is_nested or isinstance(dtype, pl.String | pl.Binary)


def long_bytes(columns: Iterable[ColumnData], rows: int) -> Integers:
    """For each row, the bytes of its long text, binary and nested values, as if no dictionary shared them."""
    total, plain = np.zeros(rows, np.int64), []
    for column in columns:
        if type(column) is FloatData or not may_be_long(column.dtype):
            continue
        if isinstance(column, DictionaryEncoded):
            if (sizes := _long(column.dictionary)).any():
                total += column.per_row(sizes)
        elif column.dtype == pl.String:
            plain.append(column)
        else:
            total += _long(column.series())
    step = max(_CELLS_AT_ONCE // max(rows, 1), 1)
    for some in (plain[start : start + step] for start in range(0, len(plain), step)):
        if (sizes := _sizes(ColumnData.concat(some).series())).max(initial=0) > _SHORT_BYTES:
            total += (sizes * (sizes > _SHORT_BYTES)).reshape(len(some), rows).sum(axis=0, dtype=np.int64)
    return total


def copied(values: pl.Series) -> pl.Series:
    """Values that were taken from a column share its memory, and so keep all of it. Their copy does not."""
    if values.dtype == pl.String:
        return values + ""
    stream = values.to_frame("").write_ipc_stream(None).getvalue()
    return pl.read_ipc_stream(stream).to_series().alias(values.name)


def _long(values: pl.Series) -> Integers:
    sizes = _sizes(values)
    return sizes * (sizes > _SHORT_BYTES)


def _sizes(values: pl.Series) -> Integers:
    if values.dtype in (pl.String, pl.Binary):
        sizes = values.str.len_bytes() if values.dtype == pl.String else values.bin.size()
        return (sizes.zip_with(sizes == sizes, _ZERO) if sizes.has_nulls() else sizes).to_numpy()
    if values.dtype == pl.Struct:
        total = np.zeros(len(values), np.int64)
        for field in values.struct.unnest():
            total += _sizes(field.alias(""))
        return total
    if not values.dtype.is_nested():
        return np.full(len(values), 8)
    lists = values.cast(pl.List(values.dtype.inner)) if isinstance(values.dtype, pl.Array) else values
    if not isinstance(lists.dtype, pl.List):
        return np.full(len(values), lists.estimated_size() // max(len(values), 1), np.int64)
    lengths = lists.list.len().fill_null(0).to_numpy().astype(np.int64)
    if lists.dtype.inner.is_numeric():
        return 8 * lengths
    items = _sizes(lists.explode(empty_as_null=False, keep_nulls=False))
    ends: Integers = np.append(0, items.cumsum(dtype=np.int64))[lengths.cumsum()]
    return np.diff(ends, prepend=0)
