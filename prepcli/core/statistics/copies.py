"""Rows that are copies of earlier ones, found from their hashes at 8 bytes a row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.core.arrays import Mask, mask
from prepcli.core.batch import Batch
from prepcli.core.contract import Context, Learning, ask
from prepcli.core.statistics.quantiles import all_sorted

Hashes = NDArray[np.uint64]


def row_hashes(columns: Sequence[pl.Series], seed: int = 0) -> Hashes:
    """Equal for equal rows. The values change with the Polars version, so nothing may hang on their order."""
    return (
        pl.DataFrame({str(index): column for index, column in enumerate(columns)}).hash_rows(seed).to_numpy()
    )


class Firsts(NamedTuple):
    repeated: Hashes  # Sorted.
    rows: pl.DataFrame  # The first `row` with each repeated `hash` and `check`.

    def later_copies(self, batch: Batch) -> Mask:
        suspects, found = _suspects(batch, self.repeated)
        if suspects.any():
            firsts = found.join(self.rows, on=["hash", "check"], how="left", maintain_order="left")
            suspects[suspects] = mask(firsts["row"] != firsts["row_right"])
        return suspects


def first_copies(context: Context) -> Learning[Firsts]:
    every = yield from all_sorted(lambda batch: row_hashes(batch.columns))
    repeated = np.unique(every[1:][every[1:] == every[:-1]])
    del every
    if not len(repeated):
        return Firsts(repeated, pl.DataFrame())

    def merge(parts: list[pl.DataFrame]) -> pl.DataFrame:
        return pl.concat(parts).group_by("hash", "check").agg(pl.col("row").min())

    return Firsts(repeated, (yield from ask(lambda batch: merge([_suspects(batch, repeated)[1]]), merge)))


def _suspects(batch: Batch, repeated: Hashes) -> tuple[Mask, pl.DataFrame]:
    """The rows with a repeated hash. A second hash makes 128 bits, so that no row is dropped by chance."""
    if not len(repeated):
        return np.zeros(len(batch), bool), pl.DataFrame()
    hashes = row_hashes(batch.columns)
    suspects: Mask = repeated[np.searchsorted(repeated, hashes) % len(repeated)] == hashes
    chosen = pl.Series(suspects)
    check = row_hashes([column.filter(chosen) for column in batch.columns], seed=1)
    return suspects, pl.DataFrame({"hash": hashes[suspects], "check": check, "row": batch.rows[suspects]})
