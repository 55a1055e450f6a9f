"""Counts, means, deviations and ranges."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from prepcli.data.arrays import Floats, Integers, Mask, count_true
from prepcli.data.batch import Batch, Context, block_width
from prepcli.data.categories import Categories
from prepcli.data.column_data import ColumnData, ColumnLike
from prepcli.data.matrix import MatrixData, SparseData
from prepcli.data.messages import quoted
from prepcli.stats.aggregation import Aggregation, Fitting, aggregate
from prepcli.stats.groups import Groups

Pick = Callable[[Batch], Floats]

_ROUNDING = 16 * np.finfo(np.float64).eps


class Moments(NamedTuple):
    """Arrays of one shape, with an entry for each set of values."""

    size: Floats
    mean: Floats
    squares: Floats  # The sum of squared deviations from the mean, which is more precise than raw squares.
    low: Floats
    high: Floats

    @property
    def variance(self) -> Floats:
        return self.squares / self.size

    @property
    def deviation(self) -> Floats:
        return np.sqrt(self.variance)

    def merged(self, other: "Moments") -> "Moments":
        size = self.size + other.size
        share, delta = other.size / np.maximum(size, 1), other.mean - self.mean
        squares = self.squares + other.squares + delta * (self.size * share) * delta
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Moments(size, self.mean + delta * share, squares, low, high)


def numbers_of(batch: Batch) -> Floats:
    return batch.numbers()


def merge_moments(parts: list[Moments]) -> Moments:
    return reduce(Moments.merged, parts)


def moments_of(values: Floats) -> Moments:
    """The moments of each row of a matrix, or of one array. NaN is skipped."""
    values = np.atleast_2d(values)
    missing = np.isnan(values)
    size = (values.shape[1] - count_true(missing)).astype(np.float64)
    low = np.fmin.reduce(values, axis=1, initial=np.inf)
    high = np.fmax.reduce(values, axis=1, initial=-np.inf)
    has_missing = size.min() < values.shape[1]
    total = (np.where(missing, 0.0, values) if has_missing else values).sum(axis=1)
    mean = np.where(low == high, low + 0.0, total / np.maximum(size, 1))
    centred = values - mean[:, None]
    if has_missing:
        np.putmask(centred, missing, 0.0)
    return Moments(size, mean, np.square(centred, out=centred).sum(axis=1), low, high)


def moments_per_code(values: Floats, codes: Integers, count: int, ranges: bool = True) -> Moments:
    """The moments of the values that have each code. None may be missing."""
    size = np.bincount(codes, minlength=count).astype(np.float64)
    mean = np.bincount(codes, values, count) / np.maximum(size, 1)
    centred = mean.take(codes)
    centred -= values
    squares = np.bincount(codes, np.square(centred, out=centred), count).astype(np.float64)
    low, high = np.full(count, np.inf), np.full(count, -np.inf)
    if ranges:
        np.minimum.at(low, codes, values)
        np.maximum.at(high, codes, values)
    return Moments(size, mean, squares, low, high)


def moments(context: Context, groups: Groups | None = None, pick: Pick = numbers_of) -> Fitting[Moments]:
    """The moments of each group, and last those of all values. There must be some values."""

    def measure(batch: Batch) -> Moments:
        values = pick(batch)
        overall = moments_of(values)
        if not groups:
            return overall
        codes = groups.codes(batch)
        counted = (codes >= 0) & ~np.isnan(values)
        each = moments_per_code(values[counted], codes[counted], len(groups))
        return Moments(*map(np.append, each, overall))

    if pick is numbers_of and not groups:
        request = Aggregation(measure, merge_moments, share_key="moments", per_column=_per_column)
    else:
        request = Aggregation(measure, merge_moments)
    found: Moments = yield request
    if not found.size[-1]:
        raise context.empty()
    if np.count_nonzero(np.isfinite(found.squares)) < len(found.squares):
        raise context.error("the values are too large to square", "take their log first")
    return found


def _per_column(found: Moments) -> list[Moments]:
    return list(map(Moments, *(field[:, None] for field in found)))


def is_rounding_error(spread: Floats, size: Floats) -> Mask:
    """Whether a spread is no more than the rounding error in values of this size."""
    return spread <= _ROUNDING * np.abs(size)


PickColumns = Callable[[Batch], Sequence[pl.Series]]
_PickData = Callable[[Batch], Sequence[ColumnLike]]


def own_columns(batch: Batch) -> Sequence[pl.Series]:
    return batch.columns


def _own_data(batch: Batch) -> Sequence[ColumnData]:
    return batch.data


def column_moments(pick: _PickData = _own_data) -> Fitting[Moments]:
    """The moments of each column, those of a matrix included. A column may have no values."""

    def measure(batch: Batch) -> Moments:
        each = [_moments_by_column(ColumnData.of(column)) for column in pick(batch)]
        return Moments(*map(np.concatenate, zip(*each, strict=True)))

    return aggregate(measure, merge_moments)


def _moments_by_column(data: ColumnData) -> Moments:
    if not isinstance(data, SparseData):
        return moments_of(np.asarray(data.values, float) if isinstance(data, MatrixData) else data.numbers())
    stored = moments_per_code(np.asarray(data.values, float), data.indices.astype(np.int64), data.width)
    zeros, size = np.zeros(data.width), np.count_nonzero(~data.missing) - stored.size
    return stored.merged(Moments(size, zeros, zeros, np.where(size, 0, np.inf), np.where(size, 0, -np.inf)))


def class_moments(classes: Categories) -> Fitting[tuple[Moments, Moments]]:
    """The moments of each column: in a row for each of the target's classes, and over all the classes."""

    def measure(batch: Batch) -> Moments:
        codes, each = classes.exact_codes(batch.target), []
        no_class = codes < 0
        for values in (column.numbers() for column in batch.data):
            unknown = no_class | np.isnan(values)
            known = np.flatnonzero(~unknown) if unknown.any() else slice(None)
            each.append(moments_per_code(values[known], codes[known], len(classes), ranges=False))
        return Moments(*map(np.column_stack, zip(*each, strict=True)))

    found = yield from aggregate(measure, merge_moments)
    return found, merge_moments([Moments(*fields) for fields in zip(*found, strict=True)])


def spreads(found: Moments) -> Floats:
    """Standard deviations, with zero for a column that has no values, or no spread beyond rounding."""
    return np.where((found.size == 0) | is_rounding_error(found.deviation, found.mean), 0.0, found.deviation)


def deviations(context: Context, found: Moments, names: Sequence[str]) -> Floats:
    """As `spreads`, but raises an error if one has overflowed."""
    if (huge := np.flatnonzero(~np.isfinite(found.squares))).size:
        raise context.error(
            f"the values of {quoted(names[huge[0]])} are too large to square", "take their log first"
        )
    return spreads(found)


def correlations(
    left: Sequence[int], right: Sequence[int], found: Moments, pick: _PickData = _own_data
) -> Fitting[tuple[Floats, Floats]]:
    """Pearson correlations, each over the rows in which both columns have a value, and the numbers of those.

    Both matrices have a row for each left column. A correlation is zero if either column has no spread.
    Values are standardized first, so that the sums of products keep their precision.
    """
    means, factors = found.mean, np.where(spreads(found) == 0, 0.0, 1 / found.deviation)

    def standardized(columns: Sequence[ColumnLike], chosen: Sequence[int]) -> tuple[Floats, Floats]:
        """The values, with 0 for a missing one, and 1 where there is one: in one row, if there always is."""
        values = np.empty((len(chosen), len(columns[0])))
        for row, index in zip(values, chosen, strict=True):
            np.subtract(ColumnData.of(columns[index]).numbers(), means[index], out=row)
            row *= factors[index]
        if not (missing := np.isnan(values)).any():
            return values, np.ones_like(values[:1])
        np.copyto(values, 0.0, where=missing)
        return values, (~missing).astype(np.float64)

    def measure(batch: Batch) -> list[Floats]:
        columns = pick(batch)
        b, has_b = standardized(columns, right)
        if left == right:  # Each table is then symmetric, or the transpose of another.
            products, sums = b @ b.T, b @ has_b.T
            squares = np.square(b, out=b) @ has_b.T
            return [has_b @ has_b.T, products, sums, sums.T, squares, squares.T]

        def tables(chosen: Sequence[int]) -> Sequence[Floats]:
            a, has_a = standardized(columns, chosen)
            own = [has_a @ has_b.T, a @ b.T, a @ has_b.T, has_a @ b.T, a**2 @ has_b.T, has_a @ b.T**2]
            return own if len(chosen) == len(left) else np.broadcast_arrays(*own)

        width = max(block_width(len(batch)), len(right))
        blocks = (tables(left[start : start + width]) for start in range(0, len(left), width))
        return list(map(np.concatenate, zip(*blocks, strict=True)))

    def merge(parts: list[list[Floats]]) -> list[Floats]:
        return [sum(tables[1:], tables[0]) for tables in zip(*parts, strict=True)]

    sizes, products, a_sum, b_sum, a_squares, b_squares = yield from aggregate(measure, merge)
    a_spread, b_spread = a_squares - a_sum**2 / sizes, b_squares - b_sum**2 / sizes
    # A column may be constant in just the rows that it shares with another.
    spread = (a_spread > 1e-11 * a_squares) & (b_spread > 1e-11 * b_squares)
    values = np.where(spread, (products - a_sum * b_sum / sizes) / np.sqrt(a_spread * b_spread), 0.0)
    return values.clip(-1, 1), np.broadcast_to(sizes, values.shape)
