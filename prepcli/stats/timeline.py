"""Rows sorted once by key and time, and the search for a key's rows before a given time."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from prepcli.data.arrays import Floats, Integers, Mask
from prepcli.data.categories import Categories
from prepcli.data.column_data import MISSING, ColumnData, RowSelection

_SEARCH_BITS = 5
_TABLE_ENTRIES_PER_VALUE = 4


class SortedIntegers:
    """Integers in ascending order, with a table of where each of many equal ranges starts among them.

    If they are dense, a range is one integer, and a search is one lookup.
    """

    def __init__(self, values: Integers) -> None:
        self.values, self._shift = values, 0
        if len(values) and not _is_dense(values[:1], values[-1:], len(values)):
            span = int(values[-1]) - int(values[0])
            self._shift = max(span.bit_length() - (len(values) // 4).bit_length(), 1)
        sizes = np.bincount(self._ranges(values)) if len(values) else values
        self._table = np.zeros(len(sizes) + 1, np.int64)
        np.cumsum(sizes, out=self._table[1:])

    def _ranges(self, values: Integers) -> Integers:
        offsets: Integers = values - self.values[0]
        if self._shift:  # As unsigned integers, differences that overflowed are right.
            unsigned = offsets.view(np.uint64)
            unsigned >>= np.uint64(min(self._shift, 63))
        return offsets

    @classmethod
    def factorize(cls, values: Integers) -> tuple["SortedIntegers", Integers]:
        """The distinct values, and each value's position among them."""
        if len(values) and _is_dense(
            low := values.min(keepdims=True), values.max(keepdims=True), len(values)
        ):
            is_present = np.bincount(offsets := values - low) > 0
            return cls(np.flatnonzero(is_present) + low), (is_present.cumsum() - 1).take(
                offsets, out=offsets, mode="clip"
            )
        found, codes = np.unique(values, return_inverse=True)
        return cls(found), codes

    def __len__(self) -> int:
        return len(self.values)

    def count_below(self, wanted: Integers) -> Integers:
        if not len(values := self.values):
            return np.zeros(len(wanted), np.int64)
        if not self._shift:
            return self._table.take(self._ranges(wanted.clip(values[0], values[-1] + 1)))
        ranges = self._ranges(wanted.clip(values[0], values[-1]))
        counts = self._table.take(ranges)
        sizes = self._table.take(ranges + 1) - counts
        # All the binary searches go on together, which is quicker than `searchsorted` in short ranges.
        for bit in reversed(range(min(int(sizes.max(initial=0)).bit_length(), _SEARCH_BITS))):
            counts += (values.take(counts + (2**bit - 1), mode="clip") < wanted) * 2**bit
        long = np.flatnonzero(sizes >= 2**_SEARCH_BITS)
        long = long[np.argsort(wanted[long])]  # In order, searches share the cache.
        counts[long] = values.searchsorted(wanted[long])
        return counts.clip(max=len(values), out=counts)

    def positions(self, wanted: Integers) -> Integers:
        """The position of each value, or `MISSING` for one that is not here."""
        if not len(self):
            return np.full(len(wanted), MISSING)
        found = self.count_below(wanted)
        return np.where(self.values.take(found, mode="clip") == wanted, found, MISSING)


def _is_dense(low: Integers, high: Integers, count: int) -> bool:
    return count > 0 and int(high[0]) - int(low[0]) < _TABLE_ENTRIES_PER_VALUE * count


def _sorted(values: Integers) -> tuple[Integers, Integers]:
    """The stable order of some integers that are not negative, and the integers in that order.

    A plain sort is several times as fast as `argsort`, so each value carries its position in its low bits.
    """
    position_bits = len(values).bit_length()
    dropped = max(int(values.max(initial=0)).bit_length() + position_bits - 63, 0)
    packed = (values >> dropped if dropped else values) << position_bits
    order = np.arange(len(values))
    packed |= order
    packed.sort()
    np.bitwise_and(packed, 2**position_bits - 1, out=order)
    packed >>= position_bits
    if not dropped:
        return order, packed
    ordered, is_tied = values.take(order), np.append(packed[1:] == packed[:-1], False)
    tied = np.flatnonzero(is_tied | np.roll(is_tied, 1))  # Only the dropped bits can order these.
    moved = tied[np.argsort(ordered[tied], kind="stable")]
    order[tied], ordered[tied] = order[moved], ordered[moved]
    return order, ordered


class KeyCodes:
    """Numbers the distinct keys of some rows. A key is the values of any number of columns."""

    def __init__(self) -> None:
        self.count = 1
        self._columns: list[Categories | SortedIntegers] = []
        self._pairs: list[SortedIntegers] = []  # Of each column but the first, with the code so far.

    def fit(self, columns: Sequence[ColumnData], size: int) -> Integers:
        """The code of each row. No value may be missing."""
        codes = np.zeros(size, np.int64)
        for column in columns:
            known: Categories | SortedIntegers
            if column.dtype == pl.String:
                names, own = column.codes()
                known = Categories(names)
            else:
                known, own = SortedIntegers.factorize(_integers(column))
            if self._columns:
                pairs, codes = SortedIntegers.factorize(codes * len(known) + own)
                self._pairs.append(pairs)
            else:
                codes = own
            self._columns.append(known)
            self.count = len(self._pairs[-1] if self._pairs else known)
        return codes

    def transform(self, columns: Sequence[ColumnData], size: int) -> Integers:
        """The code of each row, or `MISSING` if its key is incomplete or unknown."""
        codes = np.zeros(size, np.int64)
        for number, (known, column) in enumerate(zip(self._columns, columns, strict=True)):
            if isinstance(known, Categories):
                own = known.exact_codes(column).clip(min=MISSING)
            else:
                own = np.where(column.null_mask(), MISSING, known.positions(_integers(column)))
            if number:
                pairs = np.where((codes < 0) | (own < 0), MISSING, codes * len(known) + own)
                own = self._pairs[number - 1].positions(pairs)
            codes = own
        return codes


def _integers(column: ColumnData) -> Integers:
    """Integers that are equal for equal values. Whole numbers stay as they are, so their range is small."""
    if not column.dtype.is_float():
        return ticks(column)
    numbers = column.numbers()
    whole = numbers.astype(np.int64)
    others = np.flatnonzero((whole != numbers) | (whole >= 2**53) | (whole <= -(2**53)))
    whole[others] = numbers[others].view(np.int64)
    return whole


def ticks(times: ColumnData) -> Integers:
    """Times as integers in the same order: microseconds for dates. A missing one is arbitrary."""
    if times.dtype.is_float():
        return number_ticks(times.numbers())
    physical = times.series().to_physical().cast(pl.Int64)
    return (physical.fill_null(0) if physical.has_nulls() else physical).to_numpy()


def number_ticks(numbers: Floats) -> Integers:
    """Floats as integers in the same order, with neighboring floats one apart."""
    bits = np.abs(np.nan_to_num(numbers)).view(np.int64)
    return np.where(numbers < 0, -bits, bits)


def tick_numbers(times: Integers) -> Floats:
    """The inverse of `number_ticks`."""
    numbers: Floats = np.abs(times).view(np.float64) * np.sign(times)
    return numbers


class Timeline:
    """The order of some rows by key and then by time. A position is a place in that order.

    Each row's key and time are coded as one integer, so one search finds both. Rows that share them keep
    their order.
    """

    def __init__(self) -> None:
        self._keys = KeyCodes()
        self._first, self._unit, self._width = 0, 1, 1
        self._distinct_times: SortedIntegers | None = None

    def sort(self, keys: Sequence[ColumnData], times: Integers | None, size: int) -> Integers:
        """Take the rows, none of which lacks a key or a time. Returns the row at each position."""
        cells = self._keys.fit(keys, size)
        if times is not None and size:
            steps = self._fit_steps(times)
            steps += cells * self._width
            cells = steps
        order, cells = _sorted(cells)
        self._cells = SortedIntegers(cells)
        # One more entry at the end is for `MISSING`.
        self._starts = np.append(
            self._cells.values.searchsorted(np.arange(self._keys.count + 1) * self._width), 0
        )
        return order

    def codes(self, keys: Sequence[ColumnData], size: int) -> Integers:
        return self._keys.transform(keys, size)

    def starts(self, codes: Integers) -> Integers:
        """The position of each key's first row."""
        return self._starts.take(codes)

    def stops(self, codes: Integers) -> Integers:
        """The position after each key's last row. An unknown key starts and stops at 0."""
        return self._starts.take(codes + 1)

    def before(self, codes: Integers, times: Integers) -> Integers:
        """The position after each key's last row that is strictly before the time."""
        if self._distinct_times is not None:
            steps = self._distinct_times.count_below(times)
        else:
            last = self._first + (self._width - 1) * self._unit
            steps = (times.clip(self._first, last + 1) + (self._unit - 1 - self._first)) // self._unit
        return self._cells.count_below(codes * self._width + steps)

    def repeats(self, positions: Integers | None = None) -> Mask:
        """Whether the row at each position, or at every one, has the key and time of the row before it."""
        cells = self._cells.values
        if positions is None:
            return np.append(np.zeros(min(len(cells), 1), bool), cells[1:] == cells[:-1])
        inside = (positions > 0) & (positions < len(cells))
        inside[inside] = cells[positions[inside]] == cells[positions[inside] - 1]
        return inside

    def _fit_steps(self, times: Integers) -> Integers:
        """Count time in the largest unit that all rows allow or, if that takes too many bits, by rank."""
        first, last = int(times.min()), int(times.max())
        if last - first < 2**62 and max(-first, last) < 2**62:
            elapsed = times - first
            unit = int(np.gcd.reduce(elapsed[:: len(times) // 1024 + 1])) or 1
            steps = elapsed // unit
            if (steps * unit != elapsed).any():  # The sample misled.
                steps = elapsed // (unit := int(np.gcd.reduce(elapsed)))
            if (width := (last - first) // unit + 1) * (self._keys.count + 1) < 2**62:
                self._first, self._unit, self._width = first, unit, width
                return steps
        self._distinct_times, steps = SortedIntegers.factorize(times)
        self._width = len(self._distinct_times)
        return steps


def without_missing(columns: Sequence[ColumnData], required: int) -> list[ColumnData]:
    """The rows that have a value in each of the first `required` columns."""
    if not (incomplete := [column.null_mask() for column in columns[:required] if column.null_count()]):
        return list(columns)
    rows = RowSelection(0, len(columns[0]), ~np.logical_or.reduce(incomplete))
    return [column.take(rows) for column in columns]
