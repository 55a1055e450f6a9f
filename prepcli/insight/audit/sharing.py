"""Which held-out rows have a key that an earlier part has too, over all rows and in bounded memory."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.core.arrays import Mask, mask
from prepcli.core.asking import Learning, bucketed
from prepcli.core.batch import Batch
from prepcli.core.statistics.copies import row_hashes
from prepcli.core.words import counted
from prepcli.engine.fitting.split_keys import PARTS
from prepcli.engine.splitting.parts import TRAIN

_KEY = ("bucket", "check")  # Two hashes make 128 bits, so that no keys are equal by chance.


class Sharing(NamedTuple):
    keys: int  # Distinct, in all parts.
    shared_keys: int
    rows: dict[tuple[str, str], int]  # By a part, and the earliest other that has the key.
    excused: int  # Further shared rows, which `counts` did not mark.
    example: tuple[int, int] | None  # The first such row, and an earlier part's.

    @property
    def total(self) -> int:
        return sum(self.rows.values())

    def spelt(self) -> str:
        return ", ".join(f"{counted(n, f'{own} row')} with {other}" for (own, other), n in self.rows.items())


def sharing(
    codes: NDArray[np.uint8],
    counts: Callable[[Sequence[pl.Series]], Mask] | None = None,
    most: float = math.inf,
) -> Learning[Sharing]:
    """`counts` marks the held-out rows that matter. Without it all do, but a row with no key has none.

    The rows of a key that has more than `most` in all are excused.
    """

    def measure(batch: Batch) -> pl.DataFrame:
        parts, marked = codes[batch.rows], np.ones(len(batch), bool)
        if counts and (held := parts != TRAIN).any():
            marked[held] = counts([column.filter(pl.Series(held)) for column in batch.columns])
        hashes = {name: row_hashes(batch.columns, seed) for seed, name in enumerate(_KEY)}
        rows = pl.DataFrame({**hashes, "part": parts, "marked": marked, "row": batch.rows})
        if not counts:
            rows = rows.filter(pl.Series(mask(batch.column.is_not_null())))
        return rows.group_by(*_KEY, "part", "marked").agg(pl.col("row").min(), count=pl.len().cast(pl.Int64))

    found = yield from bucketed(measure, partial(_reduce, most))
    keys, shared_keys, frames = zip(*found, strict=True)
    every = pl.concat(frames)
    marked = every.filter("marked")
    pairs = marked.group_by("part", "earlier").agg(pl.col("count").sum()).sort("part", "earlier")
    return Sharing(
        sum(keys),
        sum(shared_keys),
        {(PARTS[own], PARTS[other]): count for own, other, count in pairs.rows()},
        int(every["count"].sum() - marked["count"].sum()),
        min(marked.select("row", "twin").rows(), default=None),
    )


def _reduce(most: float, rows: pl.DataFrame) -> list[tuple[int, int, pl.DataFrame]]:
    if most < math.inf:
        rows = rows.with_columns(pl.col("marked") & (pl.col("count").sum().over(_KEY) <= most))
    first = rows.sort("part", "row").unique(_KEY, keep="first").select(*_KEY, earlier="part", twin="row")
    later = rows.join(first, on=_KEY).filter(pl.col("part") > pl.col("earlier")).sort("row")
    sums = later.group_by("part", "earlier", "marked").agg(pl.col("count").sum(), pl.first("row", "twin"))
    return [(first.height, later.select(_KEY).n_unique(), sums)]
