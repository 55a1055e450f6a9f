"""Statistics of windows: runs of a column's rows, each given by its start and stop position.

The time that a window takes does not grow with its length, and its result depends on its own values alone.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.data.arrays import Floats, Integers, Mask, set_missing
from prepcli.data.column_data import MISSING, ColumnData, FloatData, RowSelection
from prepcli.stats.timeline import KeyCodes, Timeline, ticks

Statistic = Literal["count", "sum", "mean", "min", "max", "std", "first", "last", "distinct"]

_DIGIT_BITS = 32  # Leaves room in 64 bits to add up two billion digits.
_LARGEST_TO_SQUARE = 1e140
_BLOCK_BITS = 4


class PrefixSums:
    """Running sums with no rounding, so that a huge value does not spoil the windows after it.

    Each float is split into integer digits at fixed powers of two, and each digit has its own running sum.
    """

    def __init__(self, values: Floats) -> None:
        self._digits: list[tuple[int, Integers]] = []
        rest, digit = values.copy(), np.empty(len(values))
        while largest := max(rest.max(initial=0), -rest.min(initial=0)):
            power = (int(np.frexp(largest)[1]) - 1) // _DIGIT_BITS * _DIGIT_BITS
            self._digits.append((power, _running(np.trunc(_scaled(rest, -power, digit), out=digit))))
            rest -= _scaled(digit, power, out=digit)

    def sums(self, start: Integers, stop: Integers) -> Floats:
        total = np.zeros(len(start))
        for power, sums in self._digits:  # From the top, so that digits cancel before they are rounded.
            total += _scaled(sums.take(stop) - sums.take(start), power)
        return total

    def terms(self, start: Integers, stop: Integers) -> Iterator[Floats]:
        """Floats that add up to the exact sums."""
        for power, sums in self._digits:
            digit = sums.take(stop) - sums.take(start)
            low = digit & 2**_DIGIT_BITS - 1
            yield from (_scaled(digit - low, power), _scaled(low, power))


def _scaled(values: NDArray[Any], power: int, out: Floats | None = None) -> Floats:
    """The values times a power of two. A product is faster than `ldexp`, if the power is itself a float."""
    found: Floats = (
        np.multiply(values, 2.0**power, out) if abs(power) < 1000 else np.ldexp(values, power, out)
    )
    return found


def _running(values: NDArray[Any]) -> Integers:
    sums = np.zeros(len(values) + 1, np.int64)
    sums[1:] = values
    return np.cumsum(sums, out=sums)


class Deviations:
    """Sample standard deviations, from exact sums in twice the precision of a float."""

    def __init__(self, values: Floats) -> None:
        is_huge = np.abs(values) > _LARGEST_TO_SQUARE
        self._huge, values = _running(is_huge), np.where(is_huge, 0, values)
        self._squares = [PrefixSums(part) for part in _exact_product(values, values)]

    def of(self, sums: PrefixSums, start: Integers, stop: Integers) -> Floats:
        count = (stop - start).astype(np.float64)
        total, total_error = _long_sum([sums], start, stop)
        squares, squares_error = _long_sum(self._squares, start, stop)
        (left, left_error), (right, right_error) = (
            _exact_product(count, squares),
            _exact_product(total, total),
        )
        errors = (left_error + count * squares_error) - (right_error + 2 * total * total_error)
        spread = (left - right) + errors
        spread[spread <= left * 2.0**-98] = 0  # All that equal values leave is rounding.
        spread[self._huge.take(stop) > self._huge.take(start)] = np.inf
        return np.where(count > 1, np.sqrt(spread / (count * (count - 1))), np.nan)


def _long_sum(parts: list[PrefixSums], start: Integers, stop: Integers) -> tuple[Floats, Floats]:
    """The rounded sums, and what the rounding lost."""
    total, error = np.zeros(len(start)), np.zeros(len(start))
    for term in (term for part in parts for term in part.terms(start, stop)):
        rounded = total + term
        taken = rounded - total
        error += (total - (rounded - taken)) + (term - taken)
        total = rounded
    return total + error, error - ((total + error) - total)


def _exact_product(left: Floats, right: Floats) -> tuple[Floats, Floats]:
    """The rounded products and what the rounding lost, by Dekker's method."""
    a, c = (x * (2**27 + 1) - (x * (2**27 + 1) - x) for x in (left, right))
    b, d, product = left - a, right - c, left * right
    return product, ((a * c - product) + a * d + b * c) + b * d


class Extremes:
    """Minimums or maximums. Two runs of 1, 2, 4, 8 or 16 rows cover a short window, or the ends of a long
    one, whose middle is a window of blocks of 16 rows.
    """

    def __init__(self, values: NDArray[Any], pick: np.ufunc) -> None:
        self._pick, self._runs = pick, np.empty((_BLOCK_BITS + 1, len(values)), values.dtype)
        self._runs[0] = values
        for level in range(_BLOCK_BITS):
            shorter, half = self._runs[level], 2**level
            pick(shorter[:-half], shorter[half:], out=self._runs[level + 1, :-half])
            self._runs[level + 1, -half:] = shorter[-half:]
        is_long = len(values) > 2 << _BLOCK_BITS
        self._blocks = Extremes(self._runs[-1, :: 2**_BLOCK_BITS], pick) if is_long else None

    def of(self, start: Integers, stop: Integers) -> NDArray[Any]:
        """An empty window gives an arbitrary value."""
        if not self._runs.size:
            return np.zeros(len(start), self._runs.dtype)
        level = _LEVELS.take(stop - start, mode="clip")
        runs, row = self._runs.reshape(-1), level * self._runs.shape[1]
        found: NDArray[Any] = self._pick(
            runs.take(row + start, mode="clip"), runs.take(row + stop - (1 << level), mode="clip")
        )
        if self._blocks and len(long := np.flatnonzero(stop - start > 2 << _BLOCK_BITS)):
            middle = self._blocks.of(-(-start[long] >> _BLOCK_BITS), stop[long] >> _BLOCK_BITS)
            found[long] = self._pick(found[long], middle)
        return found


_LEVELS = np.array([max(length.bit_length() - 1, 0) for length in range(2**_BLOCK_BITS + 1)])


class DistinctCounts:
    """A window has a distinct value for each row whose value was last seen before the window.

    Those rows are counted in a wavelet matrix, one bit of that last position at a time.
    """

    def __init__(self, codes: Integers) -> None:
        order = np.argsort(codes, kind="stable")
        repeats = np.flatnonzero(codes[order[1:]] == codes[order[:-1]])
        seen = np.zeros(len(codes), np.int64)  # The position after the last equal value, or 0.
        seen[order[repeats + 1]] = order[repeats] + 1
        self._zeros: list[NDArray[Any]] = []
        for bit in reversed(range((len(codes) + 1).bit_length())):
            is_zero = (seen >> bit) & 1 == 0
            self._zeros.append(_running(is_zero).astype(np.min_scalar_type(-len(codes) - 1)))
            seen = np.concatenate([seen[is_zero], seen[~is_zero]])

    def of(self, start: Integers, stop: Integers) -> Integers:
        bound, count = start + 1, np.zeros(len(start), np.int64)
        for bit, zeros in zip(reversed(range(len(self._zeros))), self._zeros, strict=True):
            is_set, low, high = (bound >> bit) & 1 == 1, zeros.take(start), zeros.take(stop)
            count += is_set * (high - low)
            start = np.where(is_set, start - low + zeros[-1], low)
            stop = np.where(is_set, stop - high + zeros[-1], high)
        return count


class Windows:
    """One column in the order of a timeline, ready for some statistics. They skip missing values."""

    def __init__(self, column: ColumnData, statistics: Collection[str], tied: Mask | None = None) -> None:
        """`tied` marks the rows whose order among those of their time is arbitrary; see `in_time_order`."""
        missing = column.null_mask()
        self._counts = _running(~missing) if missing.any() else None
        if self._counts is not None:
            column = column.take(RowSelection(0, len(column), ~missing))
        self._values, self._tied = column, None if tied is None or not tied.any() else tied[~missing]
        wanted = set(statistics)
        self._sums = PrefixSums(column.numbers()) if wanted & {"sum", "mean", "std"} else None
        self._deviations = Deviations(column.numbers()) if "std" in wanted else None
        self._extremes = {
            name: Extremes(column.numbers() + 0.0 if column.dtype.is_float() else ticks(column), pick)
            for name, pick in (("min", np.minimum), ("max", np.maximum))
            if name in wanted
        }
        if "distinct" in wanted:
            self._distinct = DistinctCounts(KeyCodes().fit([column], len(column)))

    def known(self, start: Integers, stop: Integers) -> tuple[Integers, Integers]:
        """The same windows among the values that are not missing, which is how the others take them."""
        return (start, stop) if self._counts is None else (self._counts.take(start), self._counts.take(stop))

    def compute(
        self, statistics: Sequence[Statistic], start: Integers, stop: Integers
    ) -> list[Floats | pl.Series]:
        found: dict[Statistic, Floats | pl.Series] = {}
        if self._sums and not {"sum", "mean"}.isdisjoint(statistics):
            found["sum"] = sums = self._sums.sums(start, stop)
            if "mean" in statistics:
                found["mean"] = sums / (stop - start)
        return [found[name] if name in found else self._compute(name, start, stop) for name in statistics]

    def _compute(self, statistic: Statistic, start: Integers, stop: Integers) -> Floats | pl.Series:
        if statistic == "count":
            return pl.Series(stop - start)
        if statistic == "distinct":
            return pl.Series(self._distinct.of(start, stop))
        if statistic in ("first", "last"):
            return take(
                self._values, np.where(start < stop, start if statistic == "first" else stop - 1, MISSING)
            )
        if statistic in self._extremes:
            found, dtype = self._extremes[statistic].of(start, stop), self._values.dtype
            if dtype.is_float():
                return np.where(start < stop, found, np.nan)
            return set_missing(pl.Series(found).cast(dtype), start == stop)
        assert self._sums is not None and self._deviations is not None
        return self._deviations.of(self._sums, start, stop)

    @property
    def has_ties(self) -> bool:
        return self._tied is not None

    def is_tied(self, positions: Integers) -> Mask:
        """Whether each value is one of several that share a time, in an order that nothing else decides."""
        assert self._tied is not None
        return self._tied.take(positions, mode="clip")


def take(column: ColumnData, positions: Integers) -> Floats | pl.Series:
    """The values at some positions, and a missing value for `MISSING`."""
    if isinstance(column, FloatData) and len(column):
        found = column.numbers().take(positions)
        if positions.min(initial=0) < 0:
            found[positions < 0] = np.nan
        return found
    return column.series().gather(set_missing(pl.Series(positions), positions < 0))


def in_time_order(
    column: ColumnData, timeline: Timeline, order: Integers, ids: list[ColumnData] | None = None
) -> tuple[ColumnData, Mask | None]:
    """A column in the order of a timeline.

    Unless `ids` is None, rows that share a key and time are ordered by those and then by value, so that the
    order of the file has no effect. The mask marks the rows that only their values could order.
    """
    tied = None
    if ids is not None and (repeats := timeline.repeats()).any():
        places = np.flatnonzero(repeats | np.roll(repeats, -1))
        rows = order[places]
        ties = pl.DataFrame(
            {"time": np.cumsum(~repeats[places])}
            | {f"id{number}": each.series().gather(rows) for number, each in enumerate(ids)}
        )
        same = ties.columns
        ties = ties.with_columns(value=column.series().gather(rows), row=rows).sort(*same, "value")
        order, tied = order.copy(), np.zeros(len(order), bool)
        order[places] = ties["row"].to_numpy()
        tied[places] = ties.select(pl.col("value").n_unique().over(same) > 1).to_series().to_numpy()
    return ColumnData.of(take(column, order)), tied
