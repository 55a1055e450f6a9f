"""How numbers are spread, as a few cuts and the count up to each. Every row of a matrix is one column."""

import numpy as np

from prepcli.core.arrays import Floats, Integers, count_each

_SHARES = np.array([0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99])
_DIGITS = 4
_MANY_ZEROS = 0.2


def cuts_of(numbers: Floats) -> Floats:
    """Rounded quantiles, in order and with repeats. NaN for a column with no values."""
    ordered = np.sort(numbers, axis=1)
    values, zeros = count_each(numbers == numbers), count_each(numbers == 0)
    # Zeros would take up most of the cuts and hide the other values, so they get just one.
    skipped = np.where((zeros > _MANY_ZEROS * values) & (zeros < values), zeros, 0)[:, None]
    ranks = (_SHARES * (values[:, None] - skipped)).astype(np.int64)
    if skipped.any():
        ranks += skipped * (ranks >= count_each(numbers < 0)[:, None])
    cuts = _rounded(np.take_along_axis(ordered, ranks, axis=1))
    return np.sort(np.hstack([cuts, np.where(skipped, 0.0, cuts[:, :1])]) + 0.0, axis=1)


def up_to(numbers: Floats, cuts: Floats) -> Integers:
    """How many values are at most each cut."""
    edges = cuts + leeway(cuts)
    return np.stack([count_each(numbers <= edge[:, None]) for edge in edges.T], axis=1)


def leeway(cuts: Floats) -> Floats:
    """0.1 as a short float is a little more than 0.1, and must not fall on the other side of it."""
    return np.minimum(np.abs(cuts) * 2**-23, _span(cuts) * 1e-4)


def extremes(numbers: Floats) -> Floats:
    """The least and the greatest value, or NaN."""
    ends = [end.reduce(numbers, axis=1, initial=np.nan) for end in (np.fmin, np.fmax)]
    return np.stack([end + 0.0 for end in ends], axis=1)


def _span(cuts: Floats) -> Floats:
    with np.errstate(over="ignore"):
        span = np.diff(extremes(cuts), axis=1)
    return np.where(span > 0, span, np.inf)


def _rounded(cuts: Floats) -> Floats:
    """To a few digits, and more where the values lie close together far from zero."""
    with np.errstate(all="ignore"):
        places = _DIGITS - 1 - np.floor(np.log10(np.minimum(np.abs(cuts), _span(cuts))))
        power = 10.0 ** np.abs(places)
        rounded = np.where(places >= 0, np.round(cuts * power) / power, np.round(cuts / power) * power)
    return np.where(np.isfinite(rounded), rounded, cuts)
