"""Frames as one Parquet file.

Polars' sink encodes on every core, but it loses the errno of a failed write and does not return for a
signal. So it runs on a thread of its own and does no I/O: it asks the calling thread for each frame, and
hands it the bytes to write.

All the row groups of one sink have the same number of rows, but the last. So where long values fill a group,
the sink ends and another goes on, and their footers are joined.
"""

from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from queue import SimpleQueue
from typing import IO, BinaryIO, cast

import polars as pl
from polars.io.plugins import register_io_source

from prepcli.data.column_data import ColumnData
from prepcli.data.errors import DataError
from prepcli.data.messages import quoted
from prepcli.data.row_sizes import long_bytes, may_be_long
from prepcli.data.settings import WriteOptions
from prepcli.io.categorical import parquet_metadata
from prepcli.io.parquet.footers import joined, pop_footer

_GROUP_ROWS = 2**17
_GROUP_BYTES = 2**26
_LONG_BYTES = 2**24  # Of long values in a row group, unless it is a single row.
_SHORT_TEXT_BYTES = 8
_ONE_BYTE = (pl.Int8, pl.UInt8, pl.Boolean)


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
    runs, footers, written = _Runs(pieces), list[tuple[int, bytes]](), 0
    with ThreadPoolExecutor(1, "parquet") as thread:
        while runs.rest is not None:
            start, end = written, list[bytes]()
            with closing(_sink(runs, options, metadata, thread)) as encoded:
                for data, may_be_footer in encoded:
                    if may_be_footer:
                        end.append(data)
                    else:
                        written += file.write(data)
            footers.append((start, pop_footer(end)))
            written += sum(map(file.write, end))
    file.write(joined(footers))


class _Runs:
    """Cuts the rows into runs. Each ends early in a row group that its long values have filled.

    Where they end does not depend on how the rows were cut into pieces.
    """

    def __init__(self, pieces: Iterable[pl.DataFrame]) -> None:
        self._frames = iter(pieces)
        self.rest: pl.DataFrame | None = next(self._frames)  # The start of the next run.
        self.schema, self.metadata = self.rest.schema, parquet_metadata(self.rest)
        self._may_be_long = [at for at, dtype in enumerate(self.schema.dtypes()) if may_be_long(dtype)]
        row_bytes = sum(1 if dtype in _ONE_BYTE else 8 for dtype in self.schema.dtypes())
        row_bytes += _SHORT_TEXT_BYTES * len(self._may_be_long)
        self.group_rows = max(1, min(_GROUP_ROWS, _GROUP_BYTES // row_bytes))

    def next_run(self) -> Iterator[pl.DataFrame]:
        frame, self.rest = self.rest, None
        rows = held = 0  # Of the current group.
        while frame is not None:
            unnamed = (ColumnData(frame.to_series(at).alias("")) for at in self._may_be_long)
            sizes = long_bytes(unnamed, frame.height)
            start = 0
            while start < frame.height:
                own = sizes[start : start + self.group_rows - rows]
                if held + own.sum() > _LONG_BYTES:
                    fitting = int(own.cumsum().searchsorted(_LONG_BYTES - held, "right"))
                    if (stop := start + max(fitting, rows == 0)) < frame.height:
                        self.rest = frame.slice(stop)
                        yield frame.head(stop)
                        return
                start, rows = start + len(own), (rows + len(own)) % self.group_rows
                held = held + int(own.sum()) if rows else 0
            yield frame
            frame = next(self._frames, None)


def _sink(
    runs: _Runs, options: WriteOptions, metadata: dict[str, str], thread: ThreadPoolExecutor
) -> Generator[tuple[bytes, bool], None, None]:
    """The next run as a Parquet file. Each part comes with whether the sink has had its last frame."""
    relay, frames, has_ended = _Relay(), runs.next_run(), False
    try:
        thread.submit(
            register_io_source(relay.source, schema=runs.schema).sink_parquet,
            cast(IO[bytes], relay),
            compression="uncompressed" if options.compression == "none" else options.compression,
            row_group_size=runs.group_rows,
            metadata=lambda _: runs.metadata | metadata,
            engine="streaming",
        ).add_done_callback(relay.requests.put)
        while not isinstance(request := relay.requests.get(), Future):
            if request is None:
                relay.frames.put(frame := next(frames, None))
                has_ended = frame is None
                del frame
            else:
                yield request, has_ended
        request.result()
    finally:
        relay.frames.put(None)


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
