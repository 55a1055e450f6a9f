"""Count the classes of the target, and choose rows of each at random."""

from typing import NamedTuple

import numpy as np
import polars as pl

from prepcli.data.arrays import Integers, Mask
from prepcli.data.batch import Batch, Context
from prepcli.data.categories import Categories
from prepcli.data.random import child_seed, random_bits
from prepcli.stats.aggregation import Fitting, aggregate, concat_lists
from prepcli.stats.counts import sort_type, value_counts

_MAX_CLASSES = 10_000


class Classes(NamedTuple):
    """The target's classes and their sizes. Valid until rows are dropped or added."""

    labels: Categories
    sizes: Integers
    before: dict[int, Integers]  # By a partition's first row: how many rows of each class precede it.

    def codes(self, batch: Batch) -> Integers:
        """Negative for a row with no class."""
        return self.labels.exact_codes(batch.target)

    def chosen(self, batch: Batch, codes: Integers, wanted: Integers, seed: int) -> Mask:
        """Choose `wanted` rows of each class at random, every row of a class being equally likely.

        The class is cut into that many runs from a random start, and one row is drawn from each. Unlike a
        shuffle, that does not need the other partitions.
        """
        found = np.zeros(len(codes), bool)
        rows = np.flatnonzero((codes >= 0) & (wanted[codes.clip(0)] > 0))
        if not len(rows):
            return found
        own = codes[rows]
        size, runs = self.sizes[own], wanted[own]
        starts = self.before[int(batch.rows[0])] + _random_below(seed, np.arange(len(self.sizes)), self.sizes)
        ranks = pl.DataFrame({"class": own}).select(pl.int_range(pl.len()).over("class")).to_series()
        place = (starts[own] + ranks.to_numpy()) % size
        run = place * runs // size
        low, high = -(-run * size // runs), -(-(run + 1) * size // runs)
        found[rows] = place == low + _random_below(
            child_seed(seed, 1), run * len(self.sizes) + own, high - low
        )
        return found


def classes(context: Context) -> Fitting[Classes]:
    assert context.target is not None
    counts = yield from value_counts(lambda batch: batch.target, sort_type(context.target))
    labels = Categories(counts.values)
    if not len(labels):
        raise context.empty()
    if len(labels) > _MAX_CLASSES:
        raise context.error(f"the target has more than {_MAX_CLASSES:,} classes", "put `rare` on it first")

    def measure(batch: Batch) -> list[tuple[int, Integers]]:
        codes = labels.exact_codes(batch.target)
        sizes = np.bincount(codes[codes >= 0], minlength=len(labels))
        return [(int(batch.rows[0]), sizes)] if len(batch) else []

    firsts, each = zip(*(yield from aggregate(measure, concat_lists)), strict=True)
    return Classes(labels, counts.counts, dict(zip(firsts, np.cumsum(each, axis=0) - each, strict=True)))


def _random_below(seed: int, places: Integers, limits: Integers) -> Integers:
    return (random_bits(seed, places) % limits.astype(np.uint64)).astype(np.int64)
