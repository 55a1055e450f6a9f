"""Frames as one Parquet file.

Polars' sink encodes on every core, but it loses the errno of a failed write and does not return for a
signal. So it runs on a thread of its own and does no I/O: it asks the calling thread for each frame, and
hands it the bytes to write.
"""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from queue import SimpleQueue
from typing import IO, BinaryIO, cast

import polars as pl
from polars.io.plugins import register_io_source

from prepcli.data.errors import DataError
from prepcli.data.messages import quoted
from prepcli.data.settings import WriteOptions
from prepcli.io.categorical import parquet_metadata

_GROUP_ROWS = 2**17
_GROUP_BYTES = 2**26
_SAMPLE_ROWS = 128


def encode(frame: pl.DataFrame, name: str) -> pl.DataFrame:
    if pl.Object in (types := list(map(type, frame.dtypes))):
        column = quoted(frame.columns[types.index(pl.Object)])
        raise DataError(f"column {column} holds objects, which Parquet cannot hold", hint="`drop` it")
    return frame


def write(
    file: BinaryIO,
    name: str,
    options: WriteOptions,
    columns: Sequence[str],
    pieces: Iterable[pl.DataFrame],
    metadata: dict[str, str],
) -> None:
    frames = iter(pieces)
    first = next(frames)
    while first.height < _SAMPLE_ROWS and (more := next(frames, None)) is not None:
        first = first.vstack(more)
    relay = _Relay()
    table = register_io_source(relay.source, schema=first.schema)
    group_rows = _group_rows(first.head(_SAMPLE_ROWS))
    schema = parquet_metadata(first)
    frames = chain(iter([first]), frames)
    del first
    with ThreadPoolExecutor(1, "parquet") as thread:
        try:
            thread.submit(
                table.sink_parquet,
                cast(IO[bytes], relay),
                compression="uncompressed" if options.compression == "none" else options.compression,
                row_group_size=group_rows,
                engine="streaming",
                metadata=lambda _: schema | metadata,
            ).add_done_callback(relay.requests.put)
            while not isinstance(request := relay.requests.get(), Future):
                if request is None:
                    relay.frames.put(next(frames, None))
                else:
                    file.write(request)
            request.result()
        finally:
            relay.frames.put(None)


def _group_rows(sample: pl.DataFrame) -> int:
    """Few enough rows to bound memory, and the same however the rows were cut into pieces."""
    row_bytes = 0
    for column in sample:
        row_bytes += 1 if column.dtype in (pl.Int8, pl.UInt8, pl.Boolean) else 8
        if column.dtype in (pl.String, pl.Binary):
            row_bytes += int(column.alias("").cast(pl.Binary).bin.size().sum()) // _SAMPLE_ROWS
    return max(1, min(_GROUP_ROWS, _GROUP_BYTES // row_bytes))


class _Relay:
    """The sink's source and its file. A request is bytes to write, None for a frame, or the sink's result."""

    def __init__(self) -> None:
        self.requests: SimpleQueue[bytes | Future[None] | None] = SimpleQueue()
        self.frames: SimpleQueue[pl.DataFrame | None] = SimpleQueue()

    def source(self, *_: object) -> Iterator[pl.DataFrame]:
        self.requests.put(None)
        while (frame := self.frames.get()) is not None:
            self.requests.put(None)
            yield frame

    def write(self, data: bytes) -> int:
        self.requests.put(data)
        return len(data)

    def flush(self) -> None:
        """Polars calls this, but nothing is buffered here."""
