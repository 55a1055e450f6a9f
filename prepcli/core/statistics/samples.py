"""A seeded sample of train rows, for what cannot be learned a partition at a time."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from prepcli.core.asking import Learning, ask
from prepcli.core.batch import Batch
from prepcli.core.context import Context
from prepcli.core.mixing import draws


def sample(
    context: Context, most: int, pick: Callable[[Batch], Sequence[pl.Series]] = lambda batch: batch.columns
) -> Learning[list[pl.Series]]:
    """Some columns of at most so many rows, in file order.

    Which rows depends on the seed and their numbers alone.
    """
    seed = context.seed

    def least(rows: pl.DataFrame) -> pl.DataFrame:
        if rows.height <= most:
            return rows
        return rows[np.sort(np.argsort(rows["draw"].to_numpy(), kind="stable")[:most])]

    def measure(batch: Batch) -> pl.DataFrame:
        columns = {str(index): column for index, column in enumerate(pick(batch))}
        return least(pl.DataFrame({"draw": draws(seed, batch.rows), **columns}))

    found = yield from ask(measure, lambda parts: least(pl.concat(parts, rechunk=True)))
    return [column.alias("") for column in found.drop("draw")]
