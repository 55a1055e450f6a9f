"""Names for the NumPy arrays that kernels pass around, and the ways between them and Polars."""

import math
from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

Floats = NDArray[np.float64]  # NaN is a gap.
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]

# From an array, so that Polars meets NumPy here: its lazy import of it breaks if two threads race for it.
_NAN = pl.Series(np.array([math.nan]))
_SHORT = 4096  # Below this many rows, a call costs more than its work.
_CACHED_BITS = 16  # A table of this many bits stays in the processor's cache.


def floats(column: pl.Series) -> Floats:
    # `to_numpy` would put in the NaNs itself, but takes ten times as long.
    if column.has_nulls() and (len(column) > _SHORT or not column.dtype.is_float()):
        column = column.cast(pl.Float64)
        column = column.zip_with(column == column, _NAN)
    return column.to_numpy().astype(np.float64, copy=False)


def mask(column: pl.Series) -> Mask:
    """Gaps are false.

    Most Series methods plan a query, at some 50 microseconds; casts and comparisons do not.
    """
    return column.cast(pl.UInt8).to_numpy() == 1 if column.has_nulls() else column.to_numpy()


def present(values: Floats) -> Floats:
    gaps = np.isnan(values)
    return values[~gaps] if gaps.any() else values


def count_each(rows: Mask) -> Integers:
    """Along the last axis, which `count_nonzero` is slow at."""
    if rows.size == rows.shape[-1] and rows.size:
        return np.full(rows.shape[:-1], np.count_nonzero(rows))
    return np.bitwise_count(np.packbits(rows, axis=-1)).sum(axis=-1, dtype=np.int64)  # type: ignore[no-any-return]


def count_missing(values: Floats) -> Integers:
    return count_each(np.isnan(values))


def surely_finite(column: pl.Series) -> bool:
    """A quick test that holds for nearly every float column without NaN or infinity."""
    return math.isfinite(column.sum())


def all_missing(dtype: pl.DataType, size: int) -> pl.Series:
    """`Series.clear` would wait for one of Polars' threads."""
    return pl.Series([None], dtype=dtype).new_from_index(0, size)


def set_missing(column: pl.Series, where: Mask) -> pl.Series:
    if not where.any():
        return column
    return all_missing(column.dtype, 1).zip_with(pl.Series(where), column)


def distinct(keys: Integers) -> tuple[Integers, Integers]:
    """As np.unique with the inverse, but by a table where that is cheaper than a sort."""
    size = keys.max(initial=0) + 1
    if size > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    seen = np.zeros(size, bool)
    seen[keys] = True
    return np.flatnonzero(seen), (np.cumsum(seen) - 1)[keys]


def distinct_cells(column: pl.Series) -> tuple[pl.Series, Integers]:
    """The distinct cells, a gap among them, in no fixed order, and the place of each cell among those.

    The last cell with a hash leads it, and those that differ from their leader try again with another. A cast
    to categories is slower.
    """
    rest, found = column.rechunk().alias(""), list[pl.Series]()
    codes, places = np.empty(0, np.int64), np.arange(len(column))
    while len(rest) or not found:
        bits = min(len(rest).bit_length() + 1, _CACHED_BITS + 2 * len(found))
        hashes = (rest.hash(len(found)).to_numpy() >> np.uint64(64 - bits)).view(np.int64)
        leaders = np.full(2**bits, -1)
        leaders[hashes] = np.arange(len(rest))
        taken = np.flatnonzero(leaders >= 0)
        cells = rest[leaders[taken]]
        leaders[taken] = np.arange(len(taken))
        own = leaders.take(hashes)
        differs = np.flatnonzero(cells[own].ne_missing(rest).to_numpy())
        if found:
            codes[places] = own + sum(map(len, found))
        else:
            codes = own
        rest, places, found = rest[differs], places[differs], [*found, cells]
    return pl.concat(found, rechunk=True), codes


def per_distinct(column: pl.Series, change: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`change(column)`, worked out once for each distinct value. Gaps stay gaps."""
    before = column.unique().drop_nulls()
    after = change(before)
    if after.dtype == before.dtype and after.equals(before):
        return column
    if before.is_empty():
        return all_missing(after.dtype, len(column))
    return column.replace_strict(before, after, default=None, return_dtype=after.dtype)
