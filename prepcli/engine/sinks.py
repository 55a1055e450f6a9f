"""Where output tables go: to files, to frames in memory, or nowhere."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby
from operator import methodcaller
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import polars as pl

from prepcli.data.arrays import Integers
from prepcli.data.errors import UsageError
from prepcli.data.messages import listed, quoted
from prepcli.data.schema import Column
from prepcli.data.settings import Format, Output, WriteOptions, output_of
from prepcli.engine.executor import Executor
from prepcli.io.formats import downcast_floats, encoder, format_of, write_table
from prepcli.io.outputs import Outputs
from prepcli.io.streams import is_stream
from prepcli.recipe.manifest import MANIFEST_NAME, read_manifest
from prepcli.recipe.state_file import STATE_NAME

ROW_NUMBER = "\0row"  # No file can have a column of this name.
Encode = Callable[[Any], Any]  # Of a frame or, for the format "sparse", of `SparseRows`.
EncodedRows = tuple[str, Sequence[str], Any]  # A table's name and columns, and some of its rows, encoded.


class TableSink:
    """Takes the tables of a run. This base class discards them, for rows that are only checked and counted.

    Workers call `encode` on the frames that they make, so it can be pickled.
    """

    is_pipe = False  # What is written cannot be taken back.
    features_only = False

    def __init__(self, format: Output, encode: Encode | None = None) -> None:
        self.format, self.encode = format, encode
        self._metadata: dict[str, str] = {}

    def set_state_digest(self, digest: str) -> None:
        """Record which state made the table that is being written, and those that follow."""
        self._metadata["prepcli.state"] = digest

    def columns(self, outputs: Iterable[Column]) -> list[Column]:
        """The output columns that it writes."""
        return [column for column in outputs if not (self.features_only and column.role)]

    def write(self, pieces: Iterable[EncodedRows]) -> None:
        """Write one table after another. Each has at least one piece."""
        for (name, columns), own in groupby(pieces, lambda piece: piece[:2]):
            self._write_table(name, columns, (data for _, _, data in own))

    def _write_table(self, name: str, columns: Sequence[str], encoded: Iterable[Any]) -> None:
        deque(encoded, maxlen=0)


class NumberedFrame(NamedTuple):
    table: pl.DataFrame
    rows: Integers  # The number of each row among those that were read.


class FrameSink(TableSink):
    """Collects each table in `frames`."""

    def __init__(self, options: WriteOptions, frames: dict[str, NumberedFrame]) -> None:
        super().__init__("frame", partial(downcast_floats, options))
        self._frames = frames

    def _write_table(self, name: str, columns: Sequence[str], encoded: Iterable[Any]) -> None:
        table = pl.concat(list(encoded), how="vertical_relaxed")
        self._frames[name] = NumberedFrame(table, table.drop_in_place(ROW_NUMBER).to_numpy())


class MatrixSink(TableSink):
    """Collects each table in `matrices`, in pieces."""

    def __init__(self, options: WriteOptions, matrices: dict[str, tuple[Sequence[str], list[Any]]]) -> None:
        super().__init__("sparse", methodcaller("with_floats", options.float))
        self._matrices = matrices

    def _write_table(self, name: str, columns: Sequence[str], encoded: Iterable[Any]) -> None:
        self._matrices[name] = columns, list(encoded)


class FileSink(TableSink):
    """Writes each table to the file of its name, with the separator and compression of `example_path`."""

    def __init__(
        self, example_path: str, format: Format, options: WriteOptions, outputs: Outputs, executor: Executor
    ) -> None:
        super().__init__(output_of(format), executor.keep_remote(encoder(example_path, format, options)))
        self.is_pipe = is_stream(example_path)
        self._format, self._options = format, options
        self._outputs, self._executor = outputs, executor

    def _write_table(self, name: str, columns: Sequence[str], encoded: Iterable[Any]) -> None:
        with self._outputs.create(name) as file:
            self._executor.write(
                file,
                partial(write_table, name, self._format, self._options, columns, metadata=self._metadata),
                encoded,
            )


def write_rejects(path: str, frames: Iterable[pl.DataFrame], options: WriteOptions, outputs: Outputs) -> None:
    """Write rejected rows as they came: of the `options`, only the compression applies."""
    sink = FileSink(
        path, format_of(path), WriteOptions(compression=options.compression), outputs, Executor(1)
    )
    assert sink.encode is not None
    sink.write((path, frame.columns, sink.encode(frame)) for frame in frames)


# A state may come from anywhere, so only names that `fit` could have written are believed.
_OWN_NAME = (
    r"(?:fold-[0-9]+/)?(?:train|validation|test)\.(?:csv|parquet|jsonl|arrow|npz)|fold-[0-9]+/state\.json"
)


class _Listing(msgspec.Struct):
    format: int
    tables: list[str]


class FitFolder:
    """The output folder of `fit`. It replaces or removes only the files that the last fit there listed."""

    def __init__(self, path: str, outputs: Outputs, format: Format | None, force: bool) -> None:
        """Lock the folder. With no `format`, only states are written to it."""
        outputs.lock(path)
        self.path, self._outputs, self._format, self._force = Path(path), outputs, format, force
        self._own = self._last_written() | ({MANIFEST_NAME} if read_manifest(path) else set())
        self._reserved: set[str] = set()

    def table_path(self, table: str) -> str:
        """The file for a table such as "test" or "fold-1/train"."""
        return str(self.path / f"{table}.{self._format}")

    def reserve(self, tables: Sequence[str], folds: Sequence[str] = ()) -> list[str]:
        """Refuse now what could not be written later. Returns the files that the main state is to list."""
        files = [f"{table}.{self._format}" for table in tables if self._format]
        files += [prefix + STATE_NAME for prefix in folds]
        new = [name for name in (*files, MANIFEST_NAME, STATE_NAME) if name not in self._reserved]
        for name in new:
            self._outputs.reserve(str(self.path / name))
        self._reserved.update(new)
        others = [name for name in new if name not in self._own and os.path.lexists(self.path / name)]
        if others and not self._force:
            raise UsageError(
                f"{self.path} holds {listed(map(quoted, others))}, which no `fit` there wrote",
                hint="choose another folder, move the files, or replace them with --force",
            )
        return files

    def finish(self, state: bytes, manifest: bytes) -> list[str]:
        """Write the main state, last of all, and remove what only the last fit wrote. Returns the paths."""
        with self._outputs.create(beside := str(self.path / MANIFEST_NAME)) as file:
            file.write(manifest)
        path = self.write_state("", state)
        for name in sorted(self._own - self._reserved):
            self._outputs.remove(str(self.path / name))
        return [beside, path]

    def write_state(self, prefix: str, content: bytes) -> str:
        """Write a state and return its path. It replaces the old one in one step, for runs that read it."""
        path = str(self.path / prefix / STATE_NAME)
        with self._outputs.create(path, atomic=True) as file:
            file.write(content)
        return path

    def _last_written(self) -> set[str]:
        try:
            listing = msgspec.json.decode((self.path / STATE_NAME).read_bytes(), type=_Listing)
        except (FileNotFoundError, IsADirectoryError, ValueError, msgspec.DecodeError, RecursionError):
            return set()
        return {STATE_NAME, *(name for name in listing.tables if re.fullmatch(_OWN_NAME, name))}
