"""Gradient-boosted trees, to measure how well some features suit the usual libraries' default settings.

They take fewer and larger steps than those do, on coarser bins, and overfit about as much.
"""

import numpy as np

from prepcli.data.arrays import Floats, Integers

_BINS = 32
_TREES, _RATE, _DEPTH, _FEWEST_IN_LEAF = 40, 0.22, 6, 20


def boosted_predictions(features: Floats, target: Floats, is_binary: bool) -> Floats:
    """Fit on the first rows, for which there is a target, and predict the others. Classes get log odds."""
    size, mean = len(target), target.mean()
    codes = np.column_stack([_binned(column, size) for column in features.T])
    predicted = np.full(len(codes), np.log(mean / (1 - mean)) if is_binary else mean)
    for _ in range(_TREES):
        expected = 1 / (1 + np.exp(-predicted[:size])) if is_binary else predicted[:size]
        residuals, weights = target - expected, expected * (1 - expected) if is_binary else None
        leaves = _leaves(codes, residuals)
        steps = np.bincount(leaves[:size], residuals) / (np.bincount(leaves[:size], weights) + 0.1)
        predicted += _RATE * steps[leaves]
    return predicted[size:]


def _binned(values: Floats, size: int) -> Integers:
    """Quantile bins of the first `size` values. Missing values have the last bin."""
    ordered = np.sort(values[:size])
    edges = np.unique(ordered)
    if len(edges) >= _BINS:
        edges = ordered[np.arange(1, _BINS - 1) * size // (_BINS - 1)]
    codes = edges[~np.isnan(edges)].searchsorted(values).clip(max=_BINS - 2)
    return np.where(np.isnan(values), _BINS - 1, codes)


def _leaves(codes: Integers, residuals: Floats) -> Integers:
    """Grow a tree level by level on the rows that have residuals, and return the leaf of every row."""
    size, width = len(residuals), codes.shape[1]
    cells, repeated = codes[:size] + np.arange(width) * _BINS, residuals.repeat(width)
    rows, nodes, count = np.arange(len(codes)), np.zeros(len(codes), np.int64), 1
    for _ in range(_DEPTH):
        own = (cells + nodes[:size, None] * (width * _BINS)).ravel()
        sizes, sums = (
            np.bincount(own, each, count * width * _BINS).reshape(count, width, _BINS).cumsum(axis=2)
            for each in (None, repeated)
        )
        whole, total = sizes[:, :1, -1:], sums[:, :1, -1:]  # Of each node; the others are left of a cut.
        gains = (sums - sizes * (total / whole)) ** 2 / (sizes * (whole - sizes) + 1)
        gains *= (sizes >= _FEWEST_IN_LEAF) & (sizes <= whole - _FEWEST_IN_LEAF)
        gains = gains.reshape(count, -1)
        columns, cuts = np.divmod(gains.argmax(axis=1), _BINS)
        is_split = gains.max(axis=1) > 0
        goes_right = is_split[nodes] & (codes[rows, columns[nodes]] > cuts[nodes])
        nodes = nodes + (is_split.cumsum() - is_split)[nodes] + goes_right
        count += int(is_split.sum())
    return nodes
