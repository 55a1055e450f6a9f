"""Brings the rows with one key together, a bucket at a time, where there are too many keys to merge."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from prepcli.engine.resources.store import Store, Stored
from prepcli.files.source import OrderedMap

_FEWEST_ROWS = 2**18
_VALUES_PER_ROW = 16  # What a row takes of the room, with the tables that reducing it needs.


class Buckets:
    def __init__(self, store: Store, rows: int, room: int) -> None:
        self._store = store
        self._count = max(-(-rows // max(room // _VALUES_PER_ROW, _FEWEST_ROWS)), 1)

    def deal(self, rows: pl.DataFrame) -> Stored:
        """One partition's rows, with a slot for each bucket."""
        codes = (rows["bucket"].to_numpy() % np.uint64(self._count)).astype(np.min_scalar_type(self._count))
        order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes, minlength=self._count)
        packed = rows.to_struct()
        parts = np.split(order, np.cumsum(sizes)[:-1])
        return self._store.put({bucket: packed.gather(part) for bucket, part in enumerate(parts)})

    def reduce(
        self, work: Callable[[pl.DataFrame], Any], dealt: Sequence[Stored], run: OrderedMap
    ) -> list[Any]:
        found = list(run(partial(_reduce, work, list(dealt)), range(self._count)))
        for stored in dealt:
            self._store.forget(stored)
        return found


def _reduce(work: Callable[[pl.DataFrame], Any], dealt: Sequence[Stored], bucket: int) -> Any:
    return work(pl.concat([stored.load([bucket])[bucket] for stored in dealt], rechunk=True).struct.unnest())
