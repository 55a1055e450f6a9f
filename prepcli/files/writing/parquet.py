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

from prepcli.core.errors import DataError
from prepcli.core.settings import WriteOptions
from prepcli.core.words import quoted

_GROUP_CELLS = 2**23
_GROUP_ROWS = 2**17


def encode(columns: Sequence[pl.Series]) -> pl.DataFrame:
    for column in columns:
        if column.dtype == pl.Object:
            raise DataError(
                f"column {quoted(column.name)} holds objects, which Parquet cannot hold", hint="`drop` it"
            )
    return pl.DataFrame({column.name: column for column in columns})


def write(file: BinaryIO, options: WriteOptions, pieces: Iterable[pl.DataFrame]) -> None:
    frames = iter(pieces)
    first = next(frames)
    sink = _Sink(first.schema, options, min(_GROUP_ROWS, _GROUP_CELLS // first.width))
    frames = chain([first], frames)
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
        """The caller flushes the file that it owns."""
