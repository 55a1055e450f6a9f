"""How the values of a number or date column are spread."""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from prepcli.core.arrays import Floats, Integers, floats, present
from prepcli.core.asking import Learning, ask, joined
from prepcli.core.batch import Batch
from prepcli.core.context import Context
from prepcli.core.statistics.moments import Moments, is_flat, moments_of
from prepcli.core.statistics.quantiles import quantiles
from prepcli.insight.profile.frequencies import Frequencies, frequencies, frequencies_of_sorted
from prepcli.insight.profile.result import Histogram, Numbers

DAY = 86_400_000_000
_BINS = 20
_KEPT = 50
_QUARTILES = [0.25, 0.5, 0.75]


class Spread(NamedTuple):
    """Dates are microseconds here, and are whole if they have no time of day."""

    numbers: Numbers
    frequencies: Frequencies
    in_order: bool


class _Sums(NamedTuple):
    moments: Moments
    cubes: float  # Of the deviations from the mean.
    whole: bool
    in_order: bool

    def merged(self, other: "_Sums") -> "_Sums":
        a, b = self.moments, other.moments
        size, gap = np.maximum(a.size + b.size, 1), b.mean - a.mean
        shift = gap**3 * a.size * b.size * (a.size - b.size) / size**2
        shift += 3 * gap * (a.size * b.squares - b.size * a.squares) / size
        in_order = self.in_order and other.in_order and bool(a.high[0] <= b.low[0])
        return _Sums(a.merged(b), self.cubes + other.cubes + shift[0], self.whole and other.whole, in_order)


def spread(context: Context) -> Learning[Spread | None]:
    """A column that fits is sorted once, in the first pass. The figures are the same if it does not."""
    unit, fits = DAY if context.column.kind == "date" else 1, context.rows <= context.room

    def measure(batch: Batch) -> list[tuple[_Sums, Floats]]:
        values = present(_values(batch))
        return [(_sums(values, unit), values if fits else np.zeros(0))]

    parts = yield from ask(measure, joined)
    sums, every = reduce(_Sums.merged, (part[0] for part in parts)), np.concatenate([p[1] for p in parts])
    parts.clear()
    size, mean, squares, low, high = (each[0] for each in sums.moments)
    if not size:
        return None
    if fits:
        every.sort()
        found, middle = frequencies_of_sorted(every, _KEPT), np.quantile(every, _QUARTILES)
    else:
        found = yield from frequencies(lambda batch: pl.Series(present(_values(batch))), _KEPT)
        middle = (yield from quantiles(context, _QUARTILES, pick=_values))[:, 0]
    q1, median, q3 = np.nan_to_num(middle).clip(low, high).tolist()
    edges = _edges(low, high, unit if sums.whole else None)
    # With no spread between the quartiles there are no outliers, as in the `outliers` step.
    reach = np.array([1.5, 3]) * (q3 - q1 or np.inf)
    above = np.nextafter(np.append(q3 + reach, 0), np.inf)
    pivots = np.concatenate([q1 - reach, [0], above, edges[1:-1]])
    below = np.searchsorted(every, pivots) if fits else (yield from _count_below(pivots))
    outliers, far_outliers = (below[:2] + int(size) - below[3:5]).tolist()
    deviation = np.sqrt(squares / size)
    skew = 0.0 if is_flat(deviation, mean) and np.isfinite(deviation) else sums.cubes / size / deviation**3
    numbers = Numbers(
        min=float(low),
        q1=q1,
        median=median,
        q3=q3,
        max=float(high),
        mean=_finite(mean),
        deviation=_finite(deviation),
        skew=_finite(skew),
        zeros=int(below[5] - below[2]),
        whole=sums.whole,
        outliers=outliers,
        far_outliers=far_outliers,
        histogram=Histogram(edges.tolist(), np.diff(below[6:], prepend=0, append=int(size)).tolist()),
    )
    return Spread(numbers, found, sums.in_order)


def _values(batch: Batch) -> Floats:
    column = batch.column
    return floats(column if column.dtype == pl.Float64 else column.to_physical()) + 0.0  # No -0.0.


def _sums(values: Floats, unit: int) -> _Sums:
    def is_whole(some: Floats) -> bool:
        return bool((np.floor(some / unit) * unit == some).all())

    moments = moments_of(values)
    centred = values - moments.mean[0]
    whole = is_whole(values[:32]) and is_whole(values)
    return _Sums(moments, float((centred * centred) @ centred), whole, not (values[1:] < values[:-1]).any())


def _edges(low: float, high: float, unit: int | None) -> Floats:
    """Whole values get bins of a whole width, or some bins would hold one value more than others."""
    if unit and max(-low, high) < 2**53:
        width = math.ceil(((high - low) / unit + 1) / _BINS) * unit
        return low + width * np.arange((high - low) // width + 2)
    shares = np.linspace(0, 1, _BINS + 1 if low < high else 2)
    return np.maximum.accumulate((low * (1 - shares) + high * shares).clip(low, high))


def _count_below(pivots: Floats) -> Learning[Integers]:
    def measure(batch: Batch) -> Integers:
        return np.searchsorted(np.sort(present(_values(batch))), pivots)

    return (yield from ask(measure, lambda parts: np.sum(parts, axis=0)))


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
