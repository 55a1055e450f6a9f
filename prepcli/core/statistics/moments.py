"""Counts, means, deviations and ranges."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from prepcli.core.arrays import Floats, Integers, Mask, present
from prepcli.core.asking import Learning, ask
from prepcli.core.batch import Batch
from prepcli.core.context import Context
from prepcli.core.statistics.groups import Groups

Pick = Callable[[Batch], Floats]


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


def merge_moments(parts: list[Moments]) -> Moments:
    return reduce(Moments.merged, parts)


def moments_of(values: Floats) -> Moments:
    """Of one set of values, with no gaps."""
    if not len(values):
        return Moments(*np.array([[0], [0], [0], [np.inf], [-np.inf]]))
    low, high = values.min(), values.max()
    mean = low if low == high else values.mean()
    centred = values - mean
    return Moments(*np.array([[len(values)], [mean], [np.square(centred, out=centred).sum()], [low], [high]]))


def moments_per_code(values: Floats, codes: Integers, count: int, ranges: bool = True) -> Moments:
    size = np.bincount(codes, minlength=count).astype(np.float64)
    mean = np.bincount(codes, values, count) / np.maximum(size, 1)
    squares = np.bincount(codes, np.square(values - mean[codes]), count).astype(np.float64)
    low, high = np.full(count, np.inf), np.full(count, -np.inf)
    if ranges:
        np.minimum.at(low, codes, values)
        np.maximum.at(high, codes, values)
    return Moments(size, mean, squares, low, high)


def moments(context: Context, groups: Groups | None = None, pick: Pick = Batch.numbers) -> Learning[Moments]:
    """Of each group, and last of all values; there must be some."""

    def measure(batch: Batch) -> Moments:
        values = pick(batch)
        overall = moments_of(present(values))
        if not groups:
            return overall
        codes = groups.codes(batch)
        counted = (codes >= 0) & ~np.isnan(values)
        each = moments_per_code(values[counted], codes[counted], len(groups))
        return Moments(*map(np.append, each, overall))

    found = yield from ask(measure, merge_moments)
    if not found.size[-1]:
        raise context.empty()
    if not np.isfinite(found.squares).all():
        raise context.error("the values are too large to square", "take their log first")
    return found


def is_flat(spread: Floats, size: Floats) -> Mask:
    """Whether a spread is no more than the rounding error in values of this size."""
    return spread <= 16 * np.finfo(np.float64).eps * np.abs(size)
