"""Frames as one Parquet file.

Polars' sink encodes on every core, but it loses the errno of a failed write and does not return for a
signal. So it runs on a thread of its own and does no I/O: it asks the calling thread for each frame, and
hands it the bytes to write.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from queue import SimpleQueue
from threading import Thread
from typing import IO, BinaryIO, Literal, cast

import polars as pl
from polars.io.plugins import register_io_source

from prepcli.data.errors import DataError
from prepcli.data.messages import quoted
from prepcli.data.settings import WriteOptions

ENDINGS = (".parquet", ".pq")
_GROUP_ROWS = 2**17
_GROUP_BYTES = 2**26
_SAMPLE_ROWS = 128


def encode(frame: pl.DataFrame, name: str) -> pl.DataFrame:
    if pl.Object in (types := list(map(type, frame.dtypes))):
        column = quoted(frame.columns[types.index(pl.Object)])
        raise DataError(f"column {column} holds objects, which Parquet cannot hold", hint="`drop` it")
    return frame


def write(
    file: BinaryIO, name: str, options: WriteOptions, columns: Sequence[str], pieces: Iterable[pl.DataFrame]
) -> None:
    frames = iter(pieces)
    first = next(frames)
    while first.height < _SAMPLE_ROWS and (more := next(frames, None)) is not None:
        first = first.vstack(more)
    sink = _Sink(first.schema, options, _group_rows(first.head(_SAMPLE_ROWS)))
    frames = chain(iter([first]), frames)
    del first
    try:
        sink.start()
        while (request := sink.requests.get()) != "done":
            if isinstance(request, bytes):
                file.write(request)
            elif isinstance(request, BaseException):
                raise request
            else:
                sink.frames.put(next(frames, None))
    finally:
        sink.frames.put(None)
        if sink.is_alive():
            sink.join()


def _group_rows(sample: pl.DataFrame) -> int:
    """Few enough rows to bound memory, and the same however the rows were cut into pieces."""
    row_bytes = 0
    for column in sample:
        row_bytes += 1 if column.dtype in (pl.Int8, pl.UInt8, pl.Boolean) else 8
        if column.dtype in (pl.String, pl.Binary):
            row_bytes += int(column.alias("").cast(pl.Binary).bin.size().sum()) // _SAMPLE_ROWS
    return max(1, min(_GROUP_ROWS, _GROUP_BYTES // row_bytes))


class _Sink(Thread):
    def __init__(self, schema: pl.Schema, options: WriteOptions, group_rows: int) -> None:
        super().__init__(name="parquet")
        self.requests: SimpleQueue[bytes | BaseException | Literal["more", "done"]] = SimpleQueue()
        self.frames: SimpleQueue[pl.DataFrame | None] = SimpleQueue()
        self._schema = schema
        self._options = options
        self._group_rows = group_rows

    def run(self) -> None:
        compression = self._options.compression
        try:
            register_io_source(self._source, schema=self._schema).sink_parquet(
                cast(IO[bytes], self),
                compression="uncompressed" if compression == "none" else compression,
                row_group_size=self._group_rows,
                engine="streaming",
            )
        except BaseException as error:
            self.requests.put(error)
        else:
            self.requests.put("done")

    def _source(self, *_: object) -> Iterator[pl.DataFrame]:
        self.requests.put("more")
        while (frame := self.frames.get()) is not None:
            self.requests.put("more")
            yield frame

    def write(self, data: bytes) -> int:
        self.requests.put(data)
        return len(data)

    def flush(self) -> None:
        """Polars calls this, but nothing is buffered here."""
