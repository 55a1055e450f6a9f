"""Hash rows, and find those that equal an earlier row."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.data.arrays import Integers, repeated
from prepcli.data.batch import Batch
from prepcli.data.column_data import ColumnData, ColumnLike
from prepcli.stats.aggregation import Fitting, bucketed


def row_hashes(columns: Sequence[ColumnLike], seed: int = 0) -> NDArray[np.uint64]:
    """A hash of each row. Hashes change with the Polars version, so nothing may depend on their order."""
    # With NaN for null, floats need no copy. Polars gives every NaN the same hash.
    each = (
        pl.Series(c.numbers()) if c.dtype == pl.Float64 else c.series() for c in map(ColumnData.of, columns)
    )
    return pl.DataFrame({str(index): column for index, column in enumerate(each)}).hash_rows(seed).to_numpy()


def find_duplicate_rows() -> Fitting[Integers]:
    """The sorted numbers of the rows that equal an earlier row. Two hashes make collisions negligible."""

    def measure(batch: Batch) -> pl.DataFrame:
        hashes = {"bucket": row_hashes(batch.columns), "check": row_hashes(batch.columns, seed=1)}
        return pl.DataFrame({**hashes, "row": batch.rows})

    def duplicates(rows: pl.DataFrame) -> list[Integers]:
        shared = pl.Series(np.unique(repeated(rows["bucket"].to_numpy())))
        candidates = rows.filter(pl.col("bucket").is_in(shared.implode()))
        return [candidates.filter(~pl.struct("bucket", "check").is_first_distinct())["row"].to_numpy()]

    found = yield from bucketed(measure, duplicates)
    return np.sort(np.concatenate(found))
