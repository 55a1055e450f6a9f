"""The values that decide each row's split, and the groups of rows that must stay together."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.data.arrays import selected
from prepcli.data.random import GOLDEN, chunks, mix, random_bits

Codes: TypeAlias = NDArray[np.unsignedinteger[Any]]
Counts: TypeAlias = NDArray[np.int64]
Times: TypeAlias = NDArray[np.int64 | np.float64]


class Keys(NamedTuple):
    """What splitting knows of the rows. Each array has one value a row, and no missing values."""

    rows: int
    classes: Codes | None = None  # Small codes, in the sorted order of the classes.
    numbers: NDArray[np.float64] | None = None  # A number target.
    group_ids: NDArray[np.uint64] | None = None  # Rows with equal values stay together.
    times: Times | None = None
    # These two are for when `group_ids` marks duplicate rows, and not a `group` column.
    keep_duplicates: bool = False  # Even rows that are equal by chance stay together.
    possible_rows: float = 0  # The product of the features' numbers of distinct values, if it was measured.

    def take(self, mask: NDArray[np.bool_]) -> Self:
        fields: list[Any] = [selected(f, mask) if isinstance(f, np.ndarray) else f for f in self[1:]]
        return type(self)(int(np.count_nonzero(mask)), *fields)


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
    np.cumsum(mix(words ^ random_bits(0, places)), out=sums[1:])
    return mix(sums[ends] - sums[ends - counts] + (lengths + 1).astype(np.uint64) * GOLDEN)


class RowGroups:
    """A division of the rows into groups that stay together: a `group` column's, or sets of duplicates.

    A group's first row is its leader, and the others are followers. `links` has one number a row: for a
    leader, minus the number of its followers; for a follower, its leader's position plus 1.
    """

    def __init__(self, rows: int) -> None:
        """Puts every row in a group of its own."""
        self.rows = rows
        self.count = rows
        self.links: NDArray[np.signedinteger[Any]] = np.zeros(rows, np.int32 if rows < 2**31 else np.int64)

    @classmethod
    def of(cls, values: NDArray[np.uint64]) -> Self:
        """Groups the rows that have equal values.

        A plain sort is several times faster than `argsort`, so the row number replaces each value's low bits.
        """
        groups = cls(len(values))
        low = np.uint64(2 ** groups.rows.bit_length() - 1)
        packed = values * GOLDEN  # The high bits now depend on all the others.
        for chunk in chunks(groups.rows):
            packed[chunk] &= ~low
            packed[chunk] |= np.arange(chunk.start, chunk.stop, dtype=np.uint64)
        packed.sort()

        collisions, leader = [], packed[:1]
        for chunk in chunks(groups.rows, start=1):
            here = packed[chunk]
            repeats = (here ^ packed[chunk.start - 1 : chunk.stop - 1]) <= low
            firsts = np.maximum.accumulate(np.where(repeats, leader, here))
            leader = firsts[-1:]
            rows, leaders = ((each[repeats] & low).astype(np.intp) for each in (here, firsts))
            equal = values[rows] == values[leaders]
            groups._join(rows[equal], leaders[equal])
            collisions.append(rows[~equal])
        del packed

        if collisions:  # The few rows that matched a leader in the high bits alone.
            rows = np.sort(np.concatenate(collisions))
            _, firsts, which = np.unique(values[rows], return_index=True, return_inverse=True)
            leaders = rows[firsts][which]
            groups._join(rows[rows != leaders], leaders[rows != leaders])
        return groups

    def _join(self, rows: NDArray[np.intp], leaders: NDArray[np.intp]) -> None:
        self.links[rows] = leaders + 1
        np.subtract.at(self.links, leaders, self.links.dtype.type(1))
        self.count -= len(rows)

    def mixed(self, values: NDArray[Any] | None) -> NDArray[np.bool_]:
        """True for the leader of each group whose rows differ in these values."""
        found = np.zeros(self.rows, np.bool_)
        if values is not None:
            for rows, leaders in self.followers():
                found[leaders[values[rows] != values[leaders]]] = True
        return found

    def divide_above(self, size: int) -> None:
        """Breaks each group of more than `size` rows into single rows."""
        self.links[self.spread(self.links <= -size)] = 0
        self.count = int(np.count_nonzero(self.links <= 0))

    def sizes(self, leaders: NDArray[np.intp]) -> NDArray[np.int64]:
        return 1 - self.links[leaders].astype(np.int64)

    def leaders_in(self, chunk: slice) -> NDArray[np.intp]:
        return np.flatnonzero(self.links[chunk] <= 0) + int(chunk.start)

    def leaders_of(self, rows: slice | NDArray[np.intp]) -> NDArray[np.intp]:
        links = self.links[rows]
        return np.where(links > 0, links - 1, np.r_[rows])

    def followers(self) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """The followers and the leader of each, a chunk at a time."""
        for chunk in chunks(self.rows if self.count < self.rows else 0):
            rows = np.flatnonzero(self.links[chunk] > 0) + chunk.start
            yield rows, self.links[rows].astype(np.intp) - 1

    def reduce(self, combine: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
        """Combines each group's values into its leader's, in place."""
        for rows, leaders in self.followers():
            combine.at(values, leaders, values[rows])
        return values

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """Gives each follower its leader's value, in place."""
        for rows, leaders in self.followers():
            values[rows] = values[leaders]
        return values


SMALL_SET = 10  # Rows. No set of this size is large, however small the table.
_FEWEST_DISTINCT = 20  # Fewer distinct rows are too few to split whole.
_SPARSE = 100  # With this many possible rows for each distinct one, chance repeats few of them.
_MANY_SETS = 10  # So many sets of equal rows, each with one target value, are no coincidence.
_FEW_MIXED = 0.02  # The share of sets of copies that may have several target values.
_LARGEST_COPIES = 0.02  # As a share of all rows. A larger set would not fit in a small split.


def are_copies(hashes: NDArray[np.uint64], target: NDArray[Any] | None) -> bool:
    """Whether rows with equal hashes seem to be copies. Rows that are equal by chance differ in target."""
    groups = RowGroups.of(hashes)
    sets = int(np.count_nonzero(groups.links < 0))
    return target is not None and sets >= _MANY_SETS and groups.mixed(target).sum() <= _FEW_MIXED * sets


def large_set_limit(rows: int) -> int:
    """The size above which a set of duplicates is large.

    Kept together, one such set would move a score more than sampling noise in all the other rows does.
    """
    return max(math.isqrt(rows), SMALL_SET)


def duplicate_sets(keys: Keys) -> tuple[RowGroups, int]:
    """The sets of duplicates that stay together, and the number of duplicate rows that are split freely.

    Rows are split freely if they seem equal by chance: their targets differ, their set is large, or the
    features have few possible values. Many large sets with one target value each are oversampled rows.
    """
    groups = RowGroups(keys.rows) if keys.group_ids is None else RowGroups.of(keys.group_ids)
    if keys.keep_duplicates or groups.count == keys.rows:
        return groups, 0
    leads = groups.links < 0
    sizes = 1 - groups.links[leads]
    target = keys.classes if keys.numbers is None else keys.numbers
    mixed, large = groups.mixed(target)[leads], sizes > large_set_limit(keys.rows)
    few_values = groups.count < _FEWEST_DISTINCT or keys.possible_rows < _SPARSE * groups.count
    if target is not None and not few_values and large.sum() >= _MANY_SETS and not mixed[large].any():
        large &= sizes > _LARGEST_COPIES * keys.rows
    natural, duplicated = mixed | large, int(sizes.sum())
    are_all_natural = 2 * duplicated > keys.rows and (few_values or 2 * sizes[natural].sum() > duplicated)
    limit = 1 if are_all_natural else int(sizes[~natural].max(initial=1))
    groups.divide_above(limit)
    return groups, int(sizes[sizes > limit].sum())
