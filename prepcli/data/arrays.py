"""Array type aliases, and fast operations on NumPy arrays and Polars series."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.data.random import chunks

Floats = NDArray[np.float64]  # NaN is a missing value.
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]

# Built from an array so that Polars imports NumPy here: its lazy import breaks if two threads race for it.
_NAN = pl.Series(np.array([math.nan]))
_SHORT = 4096  # Below this many rows, a call costs more than its work.
FEW_ROWS = 32  # Up to this many, looking at each value in Python is faster than one Polars query.
_CACHED_BITS = 16  # A table of this many bits stays in the processor's cache.
_LAST_TICK = 250_000 * 365 * 86_400 * 10**6  # Polars has no calendar for times much further from 1970.
_TICKS = {"ms": 1000, "us": 1}


def floats(column: pl.Series) -> Floats:
    """A series as a float array, with NaN for a missing value."""
    # `to_numpy` would put in the NaNs itself, but takes ten times as long.
    if column.has_nulls() and (len(column) > _SHORT or not column.dtype.is_float()):
        column = column.cast(pl.Float64)
        column = column.zip_with(column == column, _NAN)
    return column.to_numpy().astype(np.float64, copy=False)


def mask(column: pl.Series) -> Mask:
    """A boolean series as an array, with False for a missing value.

    It uses a cast, because most other Series methods plan a query, which takes some 50 microseconds.
    """
    return column.cast(pl.UInt8).to_numpy() == 1 if column.has_nulls() else column.to_numpy()


def present(values: Floats) -> Floats:
    """The values that are not missing."""
    missing = np.isnan(values)
    return values[~missing] if missing.any() else values


def selected(values: NDArray[Any], chosen: Mask) -> NDArray[Any]:
    """`values[chosen]`, which is five times slower for a random mask. Chunks keep the positions small."""
    parts = (values[chunk].compress(chosen[chunk]) for chunk in chunks(len(values)))
    return np.concatenate([values[:0], *parts])


def placed(values: NDArray[Any], chosen: Mask) -> NDArray[Any]:
    """The inverse of `selected`: the values where `chosen` is true, and zeros elsewhere."""
    found, start = np.zeros(len(chosen), values.dtype), 0
    for chunk in chunks(len(chosen)):
        places = np.flatnonzero(chosen[chunk])
        found[chunk][places] = values[start : start + len(places)]
        start += len(places)
    return found


def count_true(rows: Mask) -> Integers:
    """Count the true entries along the last axis, where `count_nonzero` is slow."""
    if rows.shape[-1] <= FEW_ROWS:
        return np.add.reduce(rows, axis=-1, dtype=np.int64)  # type: ignore[no-any-return]
    if rows.size == rows.shape[-1]:
        return np.full(rows.shape[:-1], np.count_nonzero(rows))
    return np.bitwise_count(np.packbits(rows, axis=-1)).sum(axis=-1, dtype=np.int64)  # type: ignore[no-any-return]


def count_missing(values: Floats) -> Integers:
    return count_true(np.isnan(values))


def repeated(values: NDArray[Any]) -> NDArray[Any]:
    """The values that equal an earlier one, sorted. One that occurs three times is there twice."""
    ordered = np.sort(values)
    found: NDArray[Any] = ordered[1:][ordered[1:] == ordered[:-1]]
    return found


def sum_is_finite(column: pl.Series) -> bool:
    """A quick test that a float column has no NaN or infinity. It is also False if the sum overflows."""
    return math.isfinite(column.sum())


def all_missing(dtype: pl.DataType, size: int) -> pl.Series:
    """A series of nulls. `Series.clear` would wait for one of Polars' threads."""
    return pl.Series([None], dtype=dtype).new_from_index(0, size)


def set_missing(column: pl.Series, where: Mask) -> pl.Series:
    if not where.any():
        return column
    return all_missing(column.dtype, 1).zip_with(pl.Series(where), column)


def factorize_integers(keys: Integers) -> tuple[Integers, Integers]:
    """The sorted distinct integers and each one's code, as `np.unique` gives them. None may be negative.

    Small integers are looked up in a table, which is many times faster than sorting or hashing them.
    """
    size = keys.max(initial=0) + 1
    if size > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    seen = np.zeros(size, bool)
    seen[keys] = True
    return np.flatnonzero(seen), (np.cumsum(seen) - 1)[keys]


def factorize(column: pl.Series) -> tuple[pl.Series, Integers]:
    """The distinct values, null among them, in no fixed order, and each row's code among them.

    Each row is compared with the last row that has the same hash, and those that differ are hashed again with
    another seed. A cast to `Categorical` is slower.
    """
    rest, found = column.rechunk().alias(""), list[pl.Series]()
    codes, rows = np.empty(0, np.int64), np.arange(len(column))
    while len(rest) or not found:
        bits = min(len(rest).bit_length() + 4, _CACHED_BITS + 2 * len(found))
        hashes = (rest.hash(len(found)).to_numpy() >> np.uint64(64 - bits)).view(np.int64)
        candidates = np.full(2**bits, -1)
        candidates[hashes] = np.arange(len(rest))
        taken = np.flatnonzero(candidates >= 0)
        values = rest[candidates[taken]]
        candidates[taken] = np.arange(len(taken))
        own = candidates.take(hashes)
        differs = np.flatnonzero(values[own].ne_missing(rest).to_numpy())
        if found:
            codes[rows] = own + sum(map(len, found))
        else:
            codes = own
        rest, rows, found = rest[differs], rows[differs], [*found, values]
    return pl.concat(found, rechunk=True), codes


def map_unique(column: pl.Series, change: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`change(column)`, computed once for each distinct value. Missing values stay missing."""
    values, codes = factorize(column)
    after = change(before := values.drop_nulls())
    if after.dtype == before.dtype and after.equals(before):
        return column
    if values.has_nulls():  # Its code takes a null at the end, and the later codes move up.
        filled = mask(values.is_not_null())
        after = pl.concat([after, all_missing(after.dtype, 1)], rechunk=True)
        codes = np.where(filled, np.cumsum(filled) - 1, len(before)).take(codes)
    return after[codes].alias(column.name)


def out_of_calendar(times: pl.Series) -> Mask:
    """The dates or times that no calendar can show, such as a database's `infinity`."""
    unit = getattr(times.dtype, "time_unit", None)
    last = 2**63 - 2 if unit == "ns" else _LAST_TICK // _TICKS.get(unit or "", 86_400 * 10**6)
    ticks = times.to_physical()
    return mask((ticks > last) | (ticks < -last))
