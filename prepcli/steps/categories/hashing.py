"""Levels to a fixed number of flags, with nothing to learn."""

from typing import Annotated

import numpy as np
import polars as pl
from msgspec import Meta

from prepcli.core.arrays import blanked
from prepcli.core.batch import Batch
from prepcli.core.context import Context, Made
from prepcli.core.contract import ColumnStep, Values
from prepcli.core.held import GAP, distinct_codes
from prepcli.core.limits import MAX_COLUMNS


class Hash(ColumnStep, frozen=True):
    """Flags `c_0`, `c_1` ..., of which a hash of the level sets one. None is unseen, but some share a flag.

    The flag is the size of the signed 32-bit MurmurHash3 of the level's UTF-8 text, with seed 0, modulo
    `buckets`, as in scikit-learn's FeatureHasher without alternating signs. A gap stays a gap, so put
    `impute` first if there may be any.
    """

    name = "hash"
    example = "columns:\n  city: [hash: 8]"
    reads = "code"
    takes = ("text",)

    buckets: Annotated[int, Meta(ge=1, le=MAX_COLUMNS)] = 32

    def outputs(self, context: Context) -> list[Made]:
        return [Made(f"{context.name}_{bucket}", "flag") for bucket in range(self.buckets)]

    def apply(self, learned: None, batch: Batch) -> list[Values]:
        import mmh3

        levels, codes = distinct_codes(batch.cells)
        hashes = np.array([*map(mmh3.hash, levels.to_list()), 0], np.int64)
        buckets = (np.abs(hashes) % self.buckets).astype(np.uint16)[codes]
        if codes.min(initial=0) != GAP:
            return [buckets == bucket for bucket in range(self.buckets)]
        with_gaps = blanked(pl.Series(buckets), codes == GAP)
        return [(with_gaps == bucket).cast(pl.Int8) for bucket in range(self.buckets)]
