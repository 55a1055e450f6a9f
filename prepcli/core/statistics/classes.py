"""Each train row's place among the rows of its class, so that exact numbers of them can be chosen."""

from typing import NamedTuple

import numpy as np

from prepcli.core.arrays import Integers, Mask
from prepcli.core.asking import Learning, ask, joined
from prepcli.core.batch import Batch
from prepcli.core.context import Context
from prepcli.core.levels import Levels
from prepcli.core.mixing import branch, draws
from prepcli.core.statistics.counts import sorts_as, value_counts

_MOST_CLASSES = 10_000


class Classes(NamedTuple):
    """Good for the partitions that it was measured on, so until rows are dropped or made."""

    levels: Levels
    sizes: Integers
    before: dict[int, Integers]  # By a partition's first row: how many rows of each class precede it.

    def codes(self, batch: Batch) -> Integers:
        """Negative for a row with no class."""
        return self.levels.exact_codes(batch.target)

    def chosen(self, batch: Batch, codes: Integers, wanted: Integers, seed: int) -> Mask:
        """Whether each row is among so many of its class, all rows of which have the same chance.

        The class is cut into that many runs from a random start, and one row is drawn from each. Unlike a
        shuffle, that needs nothing of the other rows.
        """
        found = np.zeros(len(codes), bool)
        rows = np.flatnonzero((codes >= 0) & (wanted[codes.clip(0)] > 0))
        if not len(rows):
            return found
        own = codes[rows]
        size, runs = self.sizes[own], wanted[own]
        starts = self.before[int(batch.rows[0])] + _below(seed, np.arange(len(self.sizes)), self.sizes)
        place = (starts[own] + _ranks(own, len(self.sizes))) % size
        run = place * runs // size
        low, high = -(-run * size // runs), -(-(run + 1) * size // runs)
        found[rows] = place == low + _below(branch(seed, 1), run * len(self.sizes) + own, high - low)
        return found


def classes(context: Context) -> Learning[Classes]:
    assert context.target is not None
    counts = yield from value_counts(lambda batch: batch.target, sorts_as(context.target))
    levels = Levels(counts.values)
    if not len(levels):
        raise context.empty()
    if len(levels) > _MOST_CLASSES:
        raise context.error(f"the target has more than {_MOST_CLASSES:,} classes", "put `rare` on it first")

    def measure(batch: Batch) -> list[tuple[int, Integers]]:
        codes = levels.exact_codes(batch.target)
        return (
            [(int(batch.rows[0]), np.bincount(codes[codes >= 0], minlength=len(levels)))]
            if len(batch)
            else []
        )

    firsts, each = zip(*(yield from ask(measure, joined)), strict=True)
    return Classes(levels, counts.counts, dict(zip(firsts, np.cumsum(each, axis=0) - each, strict=True)))


def _ranks(codes: Integers, count: int) -> Integers:
    """How many equal codes precede each."""
    order, sizes = np.argsort(codes.astype(np.uint16), kind="stable"), np.bincount(codes, minlength=count)
    ranks = np.empty(len(codes), np.int64)
    ranks[order] = np.arange(len(codes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return ranks


def _below(seed: int, places: Integers, limits: Integers) -> Integers:
    return (draws(seed, places) % limits.astype(np.uint64)).astype(np.int64)
