"""Rows that are copies of earlier ones, found from their hashes."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.core.arrays import Integers
from prepcli.core.asking import Learning, bucketed
from prepcli.core.batch import Batch
from prepcli.core.held import Held, as_series


def row_hashes(columns: Sequence[Held], seed: int = 0) -> NDArray[np.uint64]:
    """Equal for equal rows. The values change with the Polars version, so nothing may hang on their order."""
    frame = pl.DataFrame({str(index): as_series(column) for index, column in enumerate(columns)})
    return frame.hash_rows(seed).to_numpy()


def later_copies() -> Learning[Integers]:
    """Their row numbers, sorted. Two hashes make 128 bits, so that no row is taken for a copy by chance."""

    def measure(batch: Batch) -> pl.DataFrame:
        hashes = {"bucket": row_hashes(batch.columns), "check": row_hashes(batch.columns, seed=1)}
        return pl.DataFrame({**hashes, "row": batch.rows})

    def copies(rows: pl.DataFrame) -> list[Integers]:
        ordered = np.sort(rows["bucket"].to_numpy())
        repeated = pl.Series(np.unique(ordered[1:][ordered[1:] == ordered[:-1]]))
        suspects = rows.filter(pl.col("bucket").is_in(repeated.implode()))
        return [suspects.filter(~pl.struct("bucket", "check").is_first_distinct())["row"].to_numpy()]

    found = yield from bucketed(measure, copies)
    return np.sort(np.concatenate(found))
