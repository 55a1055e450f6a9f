"""What a split may know about the rows."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.core.mixing import GOLDEN, chunks, draws, mix

Codes: TypeAlias = NDArray[np.unsignedinteger[Any]]
Counts: TypeAlias = NDArray[np.int64]
Times: TypeAlias = NDArray[np.int64 | np.float64]


class Keys(NamedTuple):
    """Each array has one value a row, and no gaps."""

    rows: int
    classes: Codes | None = None  # Small codes, in the sorted order of the classes.
    numbers: NDArray[np.float64] | None = None  # A number target.
    units: NDArray[np.uint64] | None = None  # Rows with equal values stay together.
    times: Times | None = None
    # These two are for units that are duplicate rows, not groups.
    keep_duplicates: bool = False  # Even natural repeats stay together.
    possible_rows: float = 0  # The product of the features' numbers of distinct values, if it was measured.

    def take(self, mask: NDArray[np.bool_]) -> Self:
        fields: list[Any] = [picked(f, mask) if isinstance(f, np.ndarray) else f for f in self[1:]]
        return type(self)(int(np.count_nonzero(mask)), *fields)


def picked(values: NDArray[Any], chosen: NDArray[np.bool_]) -> NDArray[Any]:
    """`values[chosen]`, which is several times slower for a mask with no pattern."""
    found = np.empty(np.count_nonzero(chosen), values.dtype)
    for chunk, places, own in _places(chosen):
        found[own] = values[chunk][places]
    return found


def placed(values: NDArray[Any], chosen: NDArray[np.bool_]) -> NDArray[Any]:
    """The values at the chosen places, and zeros between."""
    found = np.zeros(len(chosen), values.dtype)
    for chunk, places, own in _places(chosen):
        found[chunk][places] = values[own]
    return found


def _places(chosen: NDArray[np.bool_]) -> Iterator[tuple[slice, NDArray[np.intp], slice]]:
    """Chunk by chunk, the chosen places in it, and where those stand among all that are chosen."""
    start = 0
    for chunk in chunks(len(chosen)):
        places = np.flatnonzero(chosen[chunk])
        yield chunk, places, slice(start, start := start + len(places))


def stable_hash(text: pl.Series) -> NDArray[np.uint64]:
    """A hash of each string that will never change. A null counts as an empty string.

    The n UTF-8 bytes are padded with zeros and read as little-endian 64-bit words w[0], w[1] ... With `mix`
    the output function of splitmix64 and G = 0x9E3779B97F4A7C15, the hash is, modulo 2**64,

        mix((n + 1) * G + sum(mix(w[i] ^ mix((i + 1) * G)) for each i))

    No term waits for another, so many short strings and one long one cost the same.
    """
    hashes = np.empty(len(text), np.uint64)
    for chunk in chunks(len(text)):
        hashes[chunk] = _hashes(text[chunk].cast(pl.String).fill_null(""))
    return hashes


def _hashes(text: pl.Series) -> NDArray[np.uint64]:
    lengths = text.str.len_bytes().to_numpy().astype(np.int64)
    data = text.str.join("").cast(pl.Binary).item() + bytes(8)
    word_at = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))

    counts = (lengths + 7) // 8
    ends = np.cumsum(counts)
    places = np.arange(ends[-1]) - np.repeat(ends - counts, counts)
    words = word_at[np.repeat(np.cumsum(lengths) - lengths, counts) + 8 * places]
    ragged = np.flatnonzero(lengths % 8)
    words[ends[ragged] - 1] &= ~np.uint64(0) >> (64 - 8 * (lengths[ragged] % 8)).astype(np.uint64)

    sums = np.zeros(len(words) + 1, np.uint64)
    np.cumsum(mix(words ^ draws(0, places)), out=sums[1:])
    return mix(sums[ends] - sums[ends - counts] + (lengths + 1).astype(np.uint64) * GOLDEN)
