"""The exact number of distinct values, and the few of them that are worth keeping, in bounded memory."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.core.arrays import Floats, Integers
from prepcli.core.asking import Learning
from prepcli.core.batch import Batch
from prepcli.core.held import Held
from prepcli.core.statistics.counts import row_counts

ENDS = 4  # Values kept at each end, where markers for gaps hide.


class Frequencies(NamedTuple):
    """The commonest values and those at the ends, sorted by value."""

    values: NDArray[Any]
    counts: Integers
    distinct: int
    size: int  # The cells that have a value.

    def commonest(self, most: int) -> list[tuple[Any, int]]:
        places = np.argsort(-self.counts, kind="stable")[:most]
        return list(zip(self.values[places].tolist(), self.counts[places].tolist(), strict=True))


def frequencies(pick: Callable[[Batch], Held], most: int) -> Learning[Frequencies]:
    def prune(found: pl.DataFrame) -> pl.DataFrame:
        """A gap stands for the values that go: it counts their cells, and `values` counts them."""
        found = found.drop_nulls().with_columns(values=pl.lit(1, pl.Int64))
        tops = found.top_k(most, by=["count", "value"], reverse=[False, True])
        kept = pl.concat([tops, found.top_k(ENDS, by="value"), found.bottom_k(ENDS, by="value")]).unique()
        rest = found.select("count", "values").sum() - kept.select("count", "values").sum()
        return pl.concat([kept, rest], how="diagonal")

    found = yield from row_counts(lambda batch: {"value": pick(batch)}, prune)
    if "values" not in found.columns:
        found = found.drop_nulls().with_columns(values=1)
    known = found.drop_nulls().sort("value")
    counts = known["count"].to_numpy()
    kept = _kept(counts, most)
    distinct, size = int(found["values"].sum()), int(found["count"].sum())
    return Frequencies(known["value"].gather(kept).to_numpy(), counts[kept], distinct, size)


def frequencies_of_sorted(values: Floats, most: int) -> Frequencies:
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    counts = np.diff(starts, append=len(values))
    kept = _kept(counts, most)
    return Frequencies(values[starts[kept]], counts[kept], len(starts), len(values))


def _kept(counts: Integers, most: int) -> Integers:
    """Ties go to the smallest value."""
    if len(counts) <= most:
        return np.arange(len(counts))
    least = np.sort(counts)[-most]
    above = np.flatnonzero(counts > least)
    tied = np.flatnonzero(counts == least)[: most - len(above)]
    ends = np.arange(-ENDS, ENDS) % len(counts)
    return np.unique(np.concatenate([above, tied, ends]))
