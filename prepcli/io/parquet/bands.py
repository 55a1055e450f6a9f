"""Reads a wide row group a few columns at a time, by way of a temporary file.

Arrow holds a page or two of every column that it is reading. With thousands of columns, that is more than the
whole group.
"""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

BUFFER_BYTES = 2**16  # Of each column.
_PAGE_BYTES = 2**20  # At most, from the usual writers.
_COPIES = 3  # Of each page: as it is stored, decompressed and decoded.


def bands_of(names: Sequence[str], column_bytes: int, max_bytes: int) -> list[Sequence[str]]:
    """The columns, in runs that can each be read within `max_bytes`. `column_bytes` is their mean size."""
    width = max(max_bytes // (BUFFER_BYTES + _COPIES * min(max(column_bytes, 0), _PAGE_BYTES)), 1)
    return [names[start : start + width] for start in range(0, len(names), width)]


def side_by_side(bands: Iterable[Iterable[dict[str, Any]]]) -> Iterator[dict[str, Any]]:
    """The first batch of every band as one batch, then the second, and so on. One band is read at a time."""
    with tempfile.TemporaryFile() as file:

        def put(arrays: dict[str, Any]) -> tuple[int, int]:
            batch, start = pa.record_batch(arrays), file.tell()
            with pa.ipc.new_stream(file, batch.schema) as stream:
                stream.write_batch(batch)
            return start, file.tell() - start

        def get(start: int, size: int) -> Iterable[tuple[str, Any]]:
            file.seek(start)
            batch = pa.ipc.open_stream(file.read(size)).read_next_batch()
            return zip(batch.schema.names, batch.columns, strict=True)

        # A band that ends early is damaged, which is reported where its rows are counted.
        for places in zip(*[list(map(put, band)) for band in bands], strict=False):
            yield {name: array for place in places for name, array in get(*place)}
