"""Exact nearest neighbours for imputation. A donor is a train row, and a query is a row to be filled.

A distance is the mean squared difference over the standardized columns that both rows have. Matrix products
in float32 give every distance approximately, and only the minimum of each group of donors is kept. Their
error has a known bound, so the few groups that may contain a neighbour are known, and only those are measured
again in float64. The result therefore depends neither on the products' rounding nor on the other rows of a
batch.
"""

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


class _Slab(NamedTuple):
    """One donor of each group."""

    terms: Floats32  # By the queries' [q, has, q²], these give the sums of squared differences.
    has: Floats32 | None  # None if these donors have no missing values.
    penalties: Floats32  # NaN where a donor lacks a column, and else zero.


class Donors:
    def __init__(self, values: Floats, centers: Floats, scales: Floats, neighbors: int) -> None:
        """`values` has a row for each column."""
        width, size = values.shape
        self._centers, self._scales, self._neighbors = centers, scales, min(neighbors, size)
        # More groups cost more to rank, and larger ones more to measure again.
        groups = max(min(isqrt(size * self._neighbors * width), _MAX_GROUPS), 4 * self._neighbors)
        members = max(-(-size // groups), 2)
        self._groups = groups = max(-(-size // members), self._neighbors)
        # Complete rows come first, as their slabs are faster. Rows of NaN pad the last slab.
        padded = np.hstack([values, np.full((width, members * groups - size), np.nan)])
        order = np.argsort(np.isnan(padded).any(axis=0), kind="stable").reshape(members, groups)
        self._rows: Integers = np.ascontiguousarray(order.T)
        self._values: Floats = np.ascontiguousarray(padded[:, self._rows])
        self._slabs = [self._slab(padded[:, rows]) for rows in order]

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

    def _slab(self, values: Floats) -> _Slab:
        standardized, has = (each.T for each in self._standardize(values.T))
        terms = np.vstack([-2 * standardized, standardized**2, has]).astype(np.float32, order="C")
        penalties = np.where(has, 0, np.nan).astype(np.float32, order="C")
        return _Slab(terms, None if has.all() else terms[-len(has) :], penalties)

    def _near_groups(self, queries: Floats, owners: Integers, columns: Integers) -> tuple[Mask, Floats]:
        """For each missing value, the groups that may contain a neighbour, and a bound on their distance."""
        standardized, has = self._standardize(queries)
        terms, shared = (
            np.hstack([standardized, has, standardized**2]).astype(np.float32),
            has.astype(np.float32),
        )
        sums, counts, whole = np.full((3, len(queries), self._groups), np.nan, np.float32)
        least = np.full((len(owners), self._groups), np.nan, np.float32)
        varying = 2 * queries.shape[1]
        for slab in self._slabs:
            if slab.has is None:  # Each of these adds the same q², so that waits until the least is known.
                np.fmin(whole, np.matmul(terms[:, :varying], slab.terms[:varying], out=sums), out=whole)
                continue
            np.matmul(terms, slab.terms, out=sums)
            sums /= np.matmul(shared, slab.has, out=counts)  # NaN if no column is shared.
            each = sums[owners]
            each += slab.penalties[columns]
            np.fmin(least, each, out=least)
        whole += terms[:, varying:].sum(axis=1, keepdims=True)
        whole /= shared.sum(axis=1, keepdims=True)
        np.fmin(least, whole[owners], out=least)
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
