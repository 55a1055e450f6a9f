"""Columns in a temporary file, each to be read back on its own."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, BinaryIO, cast

import polars as pl

from prepcli.files.writing.streams import opened

Span = tuple[int, int]  # An offset and a length.


def new_file(folder: Path) -> Path:
    return folder / os.urandom(12).hex()


def write_columns(path: Path, columns: Mapping[int, pl.Series]) -> dict[int, Span]:
    spans = {}
    with opened(path, "x", str(path.parent.parent)) as file:
        sink = _Sink(file)
        for key, column in columns.items():
            start = sink.size
            try:
                column.to_frame("").write_ipc_stream(cast(IO[bytes], sink))
            finally:
                if sink.failure:  # Polars would hide what went wrong, such as a full disk.
                    raise sink.failure
            spans[key] = start, sink.size - start
    return spans


def read_columns(path: Path, spans: Iterable[tuple[int, Span]]) -> dict[int, pl.Series]:
    columns = {}
    with path.open("rb") as file:
        for key, (offset, length) in spans:
            file.seek(offset)
            columns[key] = pl.read_ipc_stream(file.read(length)).to_series().alias("")
    return columns


class _Sink:
    def __init__(self, file: BinaryIO) -> None:
        self.size = 0
        self.failure: BaseException | None = None
        self._file = file

    def write(self, data: bytes) -> int:
        try:
            self._file.write(data)
        except BaseException as error:
            self.failure = error
            raise
        self.size += len(data)
        return len(data)

    def flush(self) -> None:
        pass
