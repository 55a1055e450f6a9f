"""Exact nearest neighbours for imputation. A donor is a train row, and a query is a row to be filled.

A distance is the mean squared difference over the standardized columns that both rows have. Matrix products
in float32 give every distance approximately, and only the minimum of each group of donors is kept. Their
error has a known bound, so the few groups that may contain a neighbour are known, and only those are measured
again in float64. The result therefore depends neither on the products' rounding nor on the other rows of a
batch.
"""

from collections.abc import Iterator
from math import isqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prepcli.data.arrays import Floats, Integers, Mask

Floats32 = NDArray[np.float32]

_MAX_GROUPS = 2048
_TILE_CELLS = 2**18  # A tile of distances and its scratch arrays stay in the processor's cache.
_EXACT_CELLS = 2**17
_FARTHEST = 1e15  # In deviations. From there all donors are alike, and a square still fits in 32 bits.


class _Stack(NamedTuple):
    """Some donors of each group. Those of one group lack the same columns, so only the nearest matters."""

    # For one donor of each group. By the queries' [q, has, q²], they give the sums of squared differences.
    # With several layers the last third is left out, as it adds the same to each.
    layers: Floats32
    has: Floats32
    penalties: Floats32  # NaN where the donors lack a column, and else zero.


def _stacked_rows(missing: Mask, groups: int) -> Iterator[Integers]:
    """The donors of each `_Stack`, in a row for each layer. Each is as deep as the donors left allow."""
    patterns = np.packbits(missing, axis=0)
    order = np.lexsort(patterns)
    starts = np.flatnonzero(np.append(True, np.diff(patterns[:, order]).any(axis=0)))
    counts, depth = np.diff(starts, append=len(order)), len(order) // groups
    while counts.any():
        while (counts // depth).sum() < groups:
            depth -= 1
        own = np.repeat(np.arange(len(counts)), counts // depth)[:groups]
        firsts = starts[own] + (np.arange(groups) - own.searchsorted(own)) * depth
        yield order[firsts + np.arange(depth)[:, None]]
        taken = np.bincount(own, minlength=len(counts)) * depth
        starts, counts = starts + taken, counts - taken


class Donors:
    def __init__(self, values: Floats, centers: Floats, scales: Floats, neighbors: int) -> None:
        """`values` has a row for each column."""
        width, size = values.shape
        self._centers, self._scales, self._neighbors = centers, scales, min(neighbors, size)
        # More groups cost more to rank, and larger ones more to measure again.
        groups = max(min(isqrt(size * self._neighbors * width), _MAX_GROUPS), 4 * self._neighbors)
        members = max(-(-size // groups), 2)
        self._groups = groups = max(-(-size // members), self._neighbors)
        padded = np.hstack([values, np.full((width, members * groups - size), np.nan)])
        stacks = list(_stacked_rows(np.isnan(padded), groups))
        self._rows: Integers = np.ascontiguousarray(np.vstack(stacks).T)
        self._values: Floats = padded.take(self._rows, axis=1)
        self._stacks = [self._stack(padded.T[rows]) for rows in stacks]

    def means(self, queries: Floats, owners: Integers, columns: Integers) -> Floats:
        """The neighbours' mean for each missing value, given by its row of `queries` (in order) and its
        column.

        It is the column's center where no donor that has the column shares another column with the row.
        """
        reach = _FARTHEST * self._scales
        queries = np.clip(queries, self._centers - reach, self._centers + reach)
        found = np.empty(len(owners))
        rows = max(_TILE_CELLS // self._groups, 64)
        most = min(rows * len(owners) // len(queries), 8 * _TILE_CELLS // self._groups + 1)
        for start in range(0, len(owners), most):
            own, wanted = owners[start : start + most], columns[start : start + most]
            near, bound = self._near_groups(queries[own[0] : own[-1] + 1], own - own[0], wanted)
            cells = np.cumsum(near.sum(axis=1)) * self._values[:, 0].size
            for part in np.split(np.arange(len(own)), np.flatnonzero(np.diff(cells // _EXACT_CELLS)) + 1):
                found[start + part] = self._exact_means(
                    queries[own[part]], wanted[part], near[part], bound[part]
                )
        return np.where(np.isnan(found), self._centers[columns], found)

    def _standardize(self, rows: Floats) -> tuple[Floats, Floats]:
        """Standardized values with zero where one is missing, and an indicator of those that are present."""
        has = ~np.isnan(rows)
        return np.where(has, (rows - self._centers) / self._scales, 0.0), has.astype(np.float64)

    def _stack(self, rows: Floats) -> _Stack:
        standardized, has = (each.swapaxes(1, 2) for each in self._standardize(rows))
        terms = [-2 * standardized, standardized**2, has][: 3 if len(rows) == 1 else 2]
        own = np.concatenate(terms, axis=1), has[0], np.where(has[0], 0, np.nan)
        return _Stack(*(each.astype(np.float32, order="C") for each in own))

    def _near_groups(self, queries: Floats, owners: Integers, columns: Integers) -> tuple[Mask, Floats]:
        """For each missing value, the groups that may contain a neighbour, and a bound on their distance."""
        standardized, has = self._standardize(queries)
        terms, shared = (
            np.hstack([standardized, has, standardized**2]).astype(np.float32),
            has.astype(np.float32),
        )
        sums, scratch = np.empty((2, len(queries), self._groups), np.float32)
        least = np.full((len(owners), self._groups), np.nan, np.float32)
        for layers, donors_have, penalties in self._stacks:
            used, rest = np.split(terms, [layers.shape[1]], axis=1)
            np.matmul(used, layers[0], out=sums)
            for layer in layers[1:]:
                np.minimum(sums, np.matmul(used, layer, out=scratch), out=sums)
            if rest.size:
                sums += np.matmul(rest, donors_have, out=scratch)
            sums /= np.matmul(shared, donors_have, out=scratch)  # NaN if no column is shared.
            each = sums[owners]
            each += penalties[columns]
            np.fmin(least, each, out=least)
        # The k-th nearest group has a donor at least as far as the k-th neighbour.
        bound = np.partition(least, self._neighbors - 1, axis=1)[:, self._neighbors - 1].astype(np.float64)
        # A sum is off by `error` times that of (|q| + |d|)², which is at most 8q² + 2(q - d)².
        error = (terms.shape[1] + 8) * 2.0**-23
        slack = 8 * error * np.square(standardized).max(axis=1)[owners] + 1e-30
        bound = np.where(np.isnan(bound), np.inf, (bound + slack) * (1 + 8 * error) + slack)
        return least <= bound.astype(np.float32)[:, None], bound

    def _exact_means(self, queries: Floats, columns: Integers, near: Mask, bound: Floats) -> Floats:
        """Measure the near groups exactly. Here each missing value has its own row of `queries`."""
        targets, groups = np.divmod(np.flatnonzero(near), self._groups)
        # Subtracting first makes donors on either side of a value tie exactly.
        squares = np.take(self._values, groups, axis=1)
        squares -= queries.T[:, targets, None]
        squares *= (1 / self._scales)[:, None, None]
        np.square(squares, out=squares)
        counts = (squares == squares).sum(axis=0, dtype=np.int32)
        distances = np.fmax(squares, 0.0, out=squares).sum(axis=0) / counts
        values = self._values[columns[targets], groups]
        pair, member = np.nonzero((distances <= bound[targets, None]) & ~np.isnan(values))
        order = np.lexsort((self._rows[groups[pair], member], distances[pair, member], targets[pair]))
        targets, values = targets[pair[order]], values[pair, member][order]
        nearest = np.arange(len(targets)) - np.searchsorted(targets, targets) < self._neighbors
        totals = np.bincount(targets[nearest], values[nearest], len(queries))
        return totals / np.bincount(targets[nearest], minlength=len(queries))
