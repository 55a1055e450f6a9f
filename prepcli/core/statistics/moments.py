"""Counts, means, deviations and ranges."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from prepcli.core.arrays import Floats, Integers, Mask, count_each
from prepcli.core.asking import Learning, ask, for_each
from prepcli.core.batch import Batch
from prepcli.core.context import Context
from prepcli.core.statistics.groups import Groups

Pick = Callable[[Batch], Floats]

_ROUNDING = 16 * np.finfo(np.float64).eps


class Moments(NamedTuple):
    """Arrays of one shape, with an entry for each set of values."""

    size: Floats
    mean: Floats
    squares: (
        Floats  # The sum of squared deviations from the mean, which stays exact where raw squares do not.
    )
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
        share, gap = other.size / np.maximum(size, 1), other.mean - self.mean
        squares = self.squares + other.squares + gap * (self.size * share) * gap
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Moments(size, self.mean + gap * share, squares, low, high)


def numbers_of(batch: Batch) -> Floats:
    return batch.numbers()


def merge_moments(parts: list[Moments]) -> Moments:
    return reduce(Moments.merged, parts)


def moments_of(values: Floats) -> Moments:
    """Of each row of a matrix, or of one set of values. NaN is a gap."""
    values = np.atleast_2d(values)
    gaps = np.isnan(values)
    size = (values.shape[1] - count_each(gaps)).astype(np.float64)
    low, high = (
        np.fmin.reduce(values, axis=1, initial=np.inf),
        np.fmax.reduce(values, axis=1, initial=-np.inf),
    )
    has_gaps = size.min() < values.shape[1]
    total = (np.where(gaps, 0.0, values) if has_gaps else values).sum(axis=1)
    mean = np.where(low == high, low + 0.0, total / np.maximum(size, 1))
    centred = values - mean[:, None]
    if has_gaps:
        np.putmask(centred, gaps, 0.0)
    return Moments(size, mean, np.square(centred, out=centred).sum(axis=1), low, high)


def moments_per_code(values: Floats, codes: Integers, count: int, ranges: bool = True) -> Moments:
    size = np.bincount(codes, minlength=count).astype(np.float64)
    mean = np.bincount(codes, values, count) / np.maximum(size, 1)
    squares = np.bincount(codes, np.square(values - mean[codes]), count).astype(np.float64)
    low, high = np.full(count, np.inf), np.full(count, -np.inf)
    if ranges:
        np.minimum.at(low, codes, values)
        np.maximum.at(high, codes, values)
    return Moments(size, mean, squares, low, high)


def moments(context: Context, groups: Groups | None = None, pick: Pick = numbers_of) -> Learning[Moments]:
    """Of each group, and last of all values; there must be some."""

    def measure(batch: Batch) -> Moments:
        values = pick(batch)
        overall = moments_of(values)
        if not groups:
            return overall
        codes = groups.codes(batch)
        counted = (codes >= 0) & ~np.isnan(values)
        each = moments_per_code(values[counted], codes[counted], len(groups))
        return Moments(*map(np.append, each, overall))

    if groups:
        found = yield from ask(measure, merge_moments)
    else:
        found = yield from for_each(
            measure, merge_moments, _one_by_one, "moments" if pick is numbers_of else None
        )
    if not found.size[-1]:
        raise context.empty()
    if not np.isfinite(found.squares).all():
        raise context.error("the values are too large to square", "take their log first")
    return found


def _one_by_one(found: Moments) -> list[Moments]:
    return list(map(Moments, *(field[:, None] for field in found)))


def is_flat(spread: Floats, size: Floats) -> Mask:
    """Whether a spread is no more than the rounding error in values of this size."""
    return spread <= _ROUNDING * np.abs(size)
