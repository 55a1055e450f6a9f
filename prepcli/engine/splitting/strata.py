"""The kinds of row that each part should get its share of, and how many rows that is."""

import numpy as np
from numpy.typing import NDArray

from prepcli.core.mixing import chunks, draws
from prepcli.engine.splitting.keys import Codes, Counts
from prepcli.engine.splitting.units import Units


def tally(strata: Codes, parts: Codes | None = None, width: int = 1) -> Counts:
    """Rows by stratum and part. In chunks, because the cells take 8 bytes a row."""
    counts = np.zeros((int(strata.max()) + 1) * width, np.int64)
    for chunk in chunks(len(strata)):
        cells = strata[chunk].astype(np.intp)
        if parts is not None:
            cells = cells * width + parts[chunk]
        np.add.at(counts, cells, 1)
    return counts.reshape(-1, width)


def quantile_bins(numbers: NDArray[np.float64], smallest_part: int) -> Codes:
    """Up to 20 bins, but few enough that the smallest part gets a row of each."""
    count = next(count for count in (20, 10, 5, 4, 2, 1) if count <= max(smallest_part, 1))
    edges, repeats = np.unique(
        np.sort(numbers)[np.arange(1, count) * len(numbers) // count], return_counts=True
    )
    # A value common enough to be several edges, such as 0, gets a bin to itself.
    edges = np.concatenate([edges, np.nextafter(edges[repeats > 1], np.inf)])
    bins = np.zeros(len(numbers), np.uint8)
    for chunk in chunks(len(numbers)):
        for edge in edges:
            bins[chunk] += (numbers[chunk] >= edge).view(np.uint8)
    return bins


def blends(classes: Codes, units: Units, counts: Counts) -> Codes:
    """For each row, a code for its unit's blend of classes: the one lowest in `counts`, and its share."""
    by_rarity = np.argsort(counts, kind="stable")
    places = np.argsort(by_rarity).astype(np.min_scalar_type(9 * len(by_rarity)))
    codes: Codes = np.empty(units.rows, places.dtype)
    for chunk in chunks(units.rows):
        codes[chunk] = places[classes[chunk]]
        rows, leaders = units.followers_in(chunk)
        np.minimum.at(codes, leaders, codes[rows])
    rare_rows = np.zeros_like(units.links)
    for chunk in chunks(units.rows):
        leaders = units.leaders_of(chunk)
        np.add.at(rare_rows, leaders, (places[classes[chunk]] == codes[leaders]).astype(rare_rows.dtype))
    for chunk in chunks(units.rows):
        leaders = units.leaders_in(chunk)
        eighths = 8 * rare_rows[leaders].astype(np.int64) // units.sizes(leaders)
        codes[leaders] = 9 * codes[leaders] + eighths
    units.spread(codes)
    without_gaps = np.cumsum(tally(codes)[:, 0] > 0) - 1
    for chunk in chunks(units.rows):
        codes[chunk] = without_gaps[codes[chunk]]
    return codes


def apportion(total: int, weights: Counts, caps: Counts, seed: int) -> Counts:
    """Whole numbers in proportion to `weights` and within `caps`, which sum to `total` if the caps allow."""
    shares = np.zeros(len(weights), np.int64)
    free = np.flatnonzero((weights > 0) & (caps > 0))
    while len(free):
        whole, remainders = np.divmod(total * weights[free], weights[free].sum())
        full = whole >= caps[free]
        if not full.any():
            largest = np.lexsort((draws(seed, free), -remainders))[: total - whole.sum()]
            whole[largest] += 1
            shares[free] = whole
            break
        shares[free[full]] = caps[free[full]]
        total -= int(caps[free[full]].sum())
        free = free[~full]
    return shares
