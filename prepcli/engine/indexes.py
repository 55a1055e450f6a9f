"""Builds what a step searches: the rows of a side table or of the history, sorted by key.

Rows that do not fit in memory are divided into buckets by their key. Each bucket is then indexed alone and
saved, and a search maps one file into memory at a time.
"""

import copyreg
import io
import mmap
import pickle
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from prepcli.data.arrays import Mask
from prepcli.data.batch import Batch
from prepcli.data.column_data import ColumnData, RowSelection
from prepcli.engine.partitions import joined
from prepcli.engine.store import Buckets, Stored, new_file
from prepcli.engine.workspace import Workspace
from prepcli.io.streams import opened
from prepcli.stats.duplicate_rows import row_hashes
from prepcli.steps.base import Results

# Makes what each of several steps searches from the columns of one bucket. The keys are the first columns.
Build = Callable[[list[ColumnData]], Mapping[Hashable, Any]]

_ALIGNMENT = 64


class SavedBucket(NamedTuple):
    """A pickle in the run's own folder, whose arrays are mapped from the file and not read."""

    path: Path
    spans: list[tuple[int, int]]

    @classmethod
    def save(cls, folder: Path, value: object) -> "SavedBucket":
        head, buffers, path, spans = io.BytesIO(), list[pickle.PickleBuffer](), new_file(folder), []
        pickler = pickle.Pickler(head, 5, buffer_callback=buffers.append)
        pickler.dispatch_table = {**copyreg.dispatch_table, pl.Series: _as_arrow}
        pickler.dump(value)
        with opened(path, "x", str(folder.parent)) as file:
            for data in (head.getbuffer(), *(buffer.raw() for buffer in buffers)):
                file.write(bytes(-file.tell() % _ALIGNMENT))
                spans.append((file.tell(), file.tell() + file.write(data)))
        return cls(path, spans)

    def open(self) -> Any:
        with self.path.open("rb") as file:
            mapped = memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
        head, *buffers = (mapped[start:stop] for start, stop in self.spans)
        return pickle.loads(head, buffers=buffers)


def _as_arrow(series: pl.Series) -> tuple[Any, ...]:
    """Polars' own pickle would copy the values."""
    return pl.Series, (series.name, series.to_arrow(compat_level=pl.CompatLevel.newest()))


class Index(NamedTuple):
    """What one step searches. Steps that sort the same rows alike share the `buckets`."""

    keys: int  # How many of a batch's first columns are keys.
    buckets: Sequence[Any]
    entry: Hashable = None

    def each(self) -> Any:
        """What the step made of each bucket."""
        for bucket in self.buckets:
            yield (bucket.open() if isinstance(bucket, SavedBucket) else bucket)[self.entry]

    def search(self, batch: Batch, transform: Callable[[Batch], Results]) -> Results:
        """Transform the rows of each bucket, with that bucket as their batch's `index`."""
        if len(self.buckets) == 1 or not len(batch):
            batch.index = next(self.each())
            return transform(batch)
        codes = row_hashes(batch.data[: self.keys]) % np.uint64(len(self.buckets))
        found = [
            self._replace(buckets=[self.buckets[code]])._search_rows(batch, codes == code, transform)
            for code in np.unique(codes)
        ]
        places = np.empty(len(batch), np.int64)
        places[np.argsort(codes, kind="stable")] = np.arange(len(batch))
        return [pl.concat(parts).gather(places) for parts in zip(*found, strict=True)]

    def _search_rows(
        self, whole: Batch, rows: Mask, transform: Callable[[Batch], Results]
    ) -> list[pl.Series]:
        chosen = RowSelection(0, len(whole), rows)
        batch = Batch([column.take(chosen) for column in whole.data], whole.rows[rows], whole.prepared)
        results = self.search(batch, transform)
        for event, count in batch.counts.items():
            whole.count(event, count)
        for bad in batch.bad_values:
            every = np.zeros(len(whole), bool)
            every[rows] = bad.rows
            whole.bad_values.append(bad._replace(rows=every))
        return [ColumnData.of(values).series() for values in results]


class IndexBuilder:
    """`gather` takes the rows, piece by piece and on any worker, and `finish` indexes them."""

    def __init__(self, keys: int, rows: int, columns: int, workspace: Workspace) -> None:
        self._keys, self._store = keys, workspace.store
        # Without keys, all rows are one series, which cannot be divided.
        size = rows * max(columns, 4) // 4 if keys and not workspace.in_memory else 0
        self._buckets = Buckets(workspace.store, size, workspace.max_values)

    def gather(self, columns: Sequence[ColumnData]) -> Stored:
        if self._buckets.count == 1:
            return self._store.put(dict(enumerate(columns)))
        rows = {str(place): column.series() for place, column in enumerate(columns)}
        return self._buckets.scatter(pl.DataFrame({"bucket": row_hashes(columns[: self._keys]), **rows}))

    def finish(self, pieces: Sequence[Stored], build: Build, workspace: Workspace) -> Index:
        if self._buckets.count > 1:
            work = partial(_save_bucket, build, self._store.folder())
            return Index(self._keys, self._buckets.reduce(work, pieces, workspace.map))
        parts = [piece.data(list(piece.slots)) for piece in pieces]
        for piece in pieces:
            self._store.free(piece)
        columns = [joined([part.pop(place) for part in parts]) for place in sorted(parts[0])]
        with np.errstate(all="ignore"):
            return Index(self._keys, [build(columns)])


def _save_bucket(build: Build, folder: Path, rows: pl.DataFrame) -> SavedBucket:
    with np.errstate(all="ignore"):
        return SavedBucket.save(folder, build([ColumnData.of(column) for column in rows.drop("bucket")]))
