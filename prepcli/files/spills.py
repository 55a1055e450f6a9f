"""Columns in a temporary file, each to be read back on its own."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any, BinaryIO, NamedTuple, cast

import numpy as np
import polars as pl

from prepcli.core.held import Coded, Held
from prepcli.files.writing.streams import opened


class Span(NamedTuple):
    offset: int
    length: int
    dtype: str | None = None  # Given if the bytes are an array's, and not a series.
    levels: "Span | None" = None  # Given if that array is of codes.


def new_file(folder: Path) -> Path:
    return folder / os.urandom(12).hex()


def write_columns(path: Path, columns: Mapping[int, Held]) -> dict[int, Span]:
    with opened(path, "x", str(path.parent.parent)) as file:
        sink = _Sink(file)
        return {key: _write(sink, column) for key, column in columns.items()}


def read_columns(path: Path, spans: Iterable[tuple[int, Span]]) -> dict[int, Held]:
    with path.open("rb") as file:
        return {key: _read(file, span) for key, span in spans}


def _write(sink: "_Sink", column: Any) -> Span:
    if isinstance(column, Coded):
        return _write(sink, column.codes)._replace(levels=_write(sink, column.levels))
    start = sink.size
    if isinstance(column, np.ndarray):
        return Span(start, sink.write(np.ascontiguousarray(column).view(np.uint8).data), column.dtype.str)
    try:
        column.to_frame("").write_ipc_stream(cast(IO[bytes], sink))
    finally:
        if sink.failure:  # Polars would hide what went wrong, such as a full disk.
            raise sink.failure
    return Span(start, sink.size - start)


def _read(file: BinaryIO, span: Span) -> Any:
    file.seek(span.offset)
    data = file.read(span.length)
    if span.dtype is None:
        return pl.read_ipc_stream(data).to_series().alias("")
    values = np.frombuffer(data, span.dtype)
    return values if span.levels is None else Coded(_read(file, span.levels), values)


class _Sink:
    def __init__(self, file: BinaryIO) -> None:
        self.size = 0
        self.failure: BaseException | None = None
        self._file = file

    def write(self, data: bytes | memoryview) -> int:
        try:
            self._file.write(data)
        except BaseException as error:
            self.failure = error
            raise
        self.size += len(data)
        return len(data)

    def flush(self) -> None:
        pass
