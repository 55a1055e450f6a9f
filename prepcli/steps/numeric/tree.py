"""A decision tree on one column, grown on a histogram of the target. Its splits are the edges of bins."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from prepcli.data.arrays import Floats, Integers
from prepcli.data.batch import Batch, Context
from prepcli.data.categories import Categories
from prepcli.stats.aggregation import Fitting, aggregate
from prepcli.stats.counts import value_counts
from prepcli.stats.moments import Pick, moments
from prepcli.stats.quantiles import quantiles

Trend = Literal["auto", "increasing", "decreasing"]

PRIOR_COUNT = 0.5  # What a weight of evidence adds to each count.
_INTERVALS, _MOST_CLASSES = 256, 100
_TARGET_STEPS = 2**24  # A numeric target is rounded to whole steps, whose sums are exact in any order.


class TargetHistogram(NamedTuple):
    """Narrow intervals of the column that have rows with a target, from low to high."""

    starts: Floats  # The smallest value in each.
    sizes: Floats
    sums: Floats  # A row with the size of each class, or one row with the sum of a numeric target.


def tree_edges(
    context: Context, pick: Pick, bins: int, min_share: float, trend: Trend | None
) -> Fitting[tuple[float, float, Floats]]:
    """The training minimum and maximum, and the inner edges of at most `bins` bins."""
    width, targets = yield from _targets(context)
    if trend and width > 2:
        raise context.error(
            f"`monotonic` needs a target with two classes or a number, and this one has {width} classes",
            "for a number target, say `task: number`",
        )
    pivots = np.unique((yield from quantiles(context, np.linspace(0, 1, _INTERVALS + 1), pick=pick)))
    found, rows = yield from _histogram(pick, pivots, width, targets)
    least = max(np.ceil(round(min_share * rows, 6)), 1)
    signs = {None: [0], "auto": [1, -1], "increasing": [1], "decreasing": [-1]}[trend]
    _, cuts = max((_grow(found, bins, least, sign) for sign in signs), key=lambda tree: tree[0])
    return pivots[0], pivots[-1], found.starts[cuts]


def _targets(context: Context) -> Fitting[tuple[int, Callable[[Batch], Integers]]]:
    """The number of classes, or 1 for a number, and each row's class or number. Missing is negative."""
    assert context.target is not None
    if context.task == "number":
        found = yield from moments(context, pick=lambda batch: batch.target.numbers())
        low, span = found.low[0], found.high[0] - found.low[0] or 1.0

        def steps(batch: Batch) -> Integers:
            scaled: Floats = (batch.target.numbers() - low) / span * _TARGET_STEPS
            return np.fmax(np.rint(scaled), -1).astype(np.int64)

        return 1, steps
    classes = Categories((yield from value_counts(lambda batch: batch.target, context.target.kind)).values)
    if len(classes) > _MOST_CLASSES:
        raise context.error(
            f"the target has {len(classes):,} classes, and `tree` takes {_MOST_CLASSES}",
            "for a number target, say `task: number`",
        )
    return max(len(classes), 2), lambda batch: classes.exact_codes(batch.target)


def _histogram(
    pick: Pick, pivots: Floats, width: int, targets: Callable[[Batch], Integers]
) -> Fitting[tuple[TargetHistogram, int]]:
    """The histogram, and the number of rows with a target. Each pivot is an interval of its own."""
    count = 2 * len(pivots)

    def measure(batch: Batch) -> tuple[Floats, Integers, int]:
        values, target = pick(batch), targets(batch)
        rows = int(np.count_nonzero(known := target >= 0))
        if not (known := known & ~np.isnan(values)).all():
            values, target = values[known], target[known]
        cells = pivots.searchsorted(values)
        cells = 2 * cells + (pivots.take(cells) == values)
        starts = np.full(count, np.inf)
        np.minimum.at(starts, cells, values)
        if width > 1:
            return starts, np.bincount(target * count + cells, minlength=width * count), rows
        return starts, np.array([np.bincount(cells, each, count) for each in (None, target)], np.int64), rows

    def merge(parts: list[tuple[Floats, Integers, int]]) -> tuple[Floats, Integers, int]:
        starts, sums, rows = zip(*parts, strict=True)
        return np.min(starts, axis=0), np.sum(sums, axis=0), sum(rows)

    starts, totals, rows = yield from aggregate(measure, merge)
    filled = np.isfinite(starts)
    sums = totals.reshape(-1, count)[:, filled].astype(np.float64)
    sizes, sums = (sums.sum(axis=0), sums) if width > 1 else (sums[0], sums[1:])
    return TargetHistogram(starts[filled] + 0.0, sizes, sums), rows


def _grow(found: TargetHistogram, bins: int, least: float, sign: int) -> tuple[float, Integers]:
    """Make the best split until there are `bins` bins. Returns the gain, and the intervals that start a bin.

    A split leaves at least `least` rows on each side. With a `sign`, the target's mean must move that way
    from each bin to the next.
    """
    table: Floats = np.pad(np.vstack([found.sizes, found.sums]).cumsum(axis=1), ((0, 0), (1, 0)))
    prior = PRIOR_COUNT if len(found.sums) == 2 else 0.0  # So that weights of evidence keep the order too.

    def between(starts: Integers, stops: Integers) -> Floats:
        return table.take(stops, axis=1) - table.take(starts, axis=1)

    def level(totals: Floats) -> Floats:
        found: Floats = sign * (totals[-1] + prior) / (totals[0] + 2 * prior)
        return found

    bounds, total = np.array([0, len(found.sizes)]), 0.0
    while len(bounds) <= bins and len(cuts := np.setdiff1d(np.arange(1, bounds[-1]), bounds)):
        own = bounds.searchsorted(cuts) - 1
        left, right = between(bounds[own], cuts), between(cuts, bounds[own + 1])
        allowed = np.minimum(left[0], right[0]) >= least
        if sign:
            levels = np.concatenate([[-np.inf], level(between(bounds[:-1], bounds[1:])), [np.inf]])
            allowed &= (np.diff([levels[own], level(left), level(right), levels[own + 2]], axis=0) > 0).all(0)
            allowed &= sign * (right[-1] / right[0] - left[-1] / left[0]) > 0
        gains = np.where(allowed, _gains(left, right), 0.0)
        if gains[best := gains.argmax()] <= 1e-9:
            break
        bounds, total = np.insert(bounds, own[best] + 1, cuts[best]), total + gains[best]
    return total, bounds[1:-1]


def _gains(left: Floats, right: Floats) -> Floats:
    """The fall in entropy or squared error, from the size and then the sums on each side of each split."""
    both = left + right
    if len(both) == 2:
        gains: Floats = left[0] * right[0] / both[0] * (left[1] / left[0] - right[1] / right[0]) ** 2
        return gains
    sides = np.array([left, right])
    ratios = np.where(sides[:, 1:] > 0, sides[:, 1:] / sides[:, :1] / (both[1:] / both[0]), 1.0)
    return np.asarray((sides[:, 1:] * np.log(ratios)).sum(axis=(0, 1)))
