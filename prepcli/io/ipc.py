"""Reads and writes Arrow IPC: the file format, which is also Feather, and the stream format."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import polars as pl
import pyarrow as pa

from prepcli.data.column_data import ColumnData
from prepcli.data.errors import DataError
from prepcli.data.messages import Note, quoted
from prepcli.data.settings import FileLayout, Format, WriteOptions
from prepcli.io.arrow import AsText, as_data_error, from_arrow, supported_type, to_column
from prepcli.io.categorical import to_arrow
from prepcli.io.inputs import FileSnapshot, Input
from prepcli.io.pandas_metadata import (
    UNNAMED_INDEX,
    PandasMetadata,
    headings,
    period_frequency,
    period_values,
)
from prepcli.io.parquet.file import BLOCK_BYTES, BLOCK_CELLS, FEWEST_ROWS, spool
from prepcli.io.source import Block, BlockReader, Source, TypedSource, name_columns

_DAMAGED = "the Arrow file is damaged or cut short"


def open_file(path: str, file: Input, layout: FileLayout, like: Source | None) -> Source:
    return IpcSource(file)


class IpcSource(TypedSource):
    """It keeps no open handle, and holds one block or one of the file's batches at a time."""

    output_format: Format = "arrow"

    def __init__(self, file: Input) -> None:
        self.name, self._path = file.name, file.path
        self._content = spool(file) if file.is_pipe or file.compressed else None
        self._snapshot = FileSnapshot(file.path if self._content is None else None, file.name)
        notes: list[Note] = []
        with self._batches() as (schema, _):
            self._schema = schema
            names, unnamed = name_columns(headings(schema), self.name, notes)
        # One column is enough to count the rows, and shows before any output that a file is cut short.
        with self._batches([0] if names else []) as (_, batches):
            rows = sum(map(len, batches))
        self._places = {name: at for at, name in enumerate(names) if not UNNAMED_INDEX.fullmatch(name)}
        ranges = PandasMetadata.of(schema.metadata).ranges(rows)
        self._ranges = {name: values for name, values in ranges.items() if name not in names}
        notes += [
            Note(f"{self.name}: left out {quoted(name)}, the row numbers that pandas saved")
            for name in filter(UNNAMED_INDEX.fullmatch, names)
        ]
        super().__init__(self.name, [*self._places, *self._ranges], unnamed, notes, rows)

    def converted_to_text(self) -> set[str]:
        """Times with an offset that Polars has no zone for."""
        types = {name: self._schema.field(at).type for name, at in self._places.items()}
        return {
            name
            for name, kind in types.items()
            if pa.types.is_timestamp(kind) and supported_type(kind) != kind
        }

    def sample(self, columns: Collection[str] | None = None) -> Block:
        if not self.converted_to_text():
            return self._piece(self.columns if columns is None else columns, [], 0)()
        return next(self._pieces(self.columns if columns is None else columns))()

    def _pieces(self, columns: Collection[str]) -> Iterator[BlockReader]:
        size, start = max(BLOCK_CELLS // len(self.columns), FEWEST_ROWS), 0
        gathered: list[Any] = []
        rows = stored = 0
        with self._batches() as (_, batches):
            for batch in batches:
                step = min(max(len(batch) * BLOCK_BYTES // max(_row_bytes(batch), 1), 1), size)
                for first in range(0, len(batch), step):
                    gathered.append(part := batch.slice(first, step))
                    rows += len(part)
                    stored += _row_bytes(batch) * len(part) // len(batch)
                    if 2 * rows > size or 2 * stored > BLOCK_BYTES:
                        yield self._piece(columns, gathered, start)
                        gathered, start, rows, stored = [], start + rows, 0, 0
        if gathered or not start:
            yield self._piece(columns, gathered, start)

    def _piece(self, columns: Collection[str], batches: list[Any], start: int) -> BlockReader:
        table = pa.Table.from_batches(batches, self._schema)
        end = start + len(table)
        ranges = {name: self._ranges[name][start:end] for name in columns if name in self._ranges}
        stored = [name for name in columns if name not in ranges]
        table = table.select([self._places[name] for name in stored])
        return partial(_block, self.name, stored, table, ranges, range(start + 1, end + 1))

    @contextmanager
    def _batches(self, places: Sequence[int] = ()) -> Iterator[tuple[Any, Iterator[Any]]]:
        """The schema and the batches of the columns at these `places`, or else of all."""
        with self._snapshot.checked(), self._open() as source, as_data_error(self.name, _DAMAGED):
            if (start := source.read(6)).startswith(b"FEA1"):
                hint = "read it with pandas or R, and save it again"
                raise DataError("version 1 of Feather is not supported", at=self.name, hint=hint)
            is_file = start == b"ARROW1"
            source.seek(0)
            options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=list(places))
            reader = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(source, options=options)
            batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else iter(reader)
            yield reader.schema, batches if is_file else self._to_the_end(batches, source)

    def _to_the_end(self, batches: Iterator[Any], source: Any) -> Iterator[Any]:
        yield from batches
        if source.tell() < source.size():
            raise DataError("more data follows the end of the Arrow stream", at=self.name)

    def _open(self) -> Any:
        return pa.OSFile(os.fsencode(self._path)) if self._content is None else pa.BufferReader(self._content)


def _row_bytes(batch: Any) -> int:
    """The bytes of a batch without its dictionaries, which all of its rows share."""
    own = (each.indices if isinstance(each, pa.DictionaryArray) else each for each in batch.columns)
    return sum(each.get_total_buffer_size() for each in own)


def _block(file: str, names: list[str], table: Any, ranges: dict[str, range], rows: range) -> Block:
    cells = {
        name: ColumnData.of(pl.int_range(r.start, r.stop, r.step, eager=True)) for name, r in ranges.items()
    }
    for name, field, column in zip(names, table.schema, table.columns, strict=True):
        with as_data_error(file, f"column {quoted(name)} cannot be read"):
            column.validate(full=True)  # Arrow takes a file's buffers on trust.
            cells[name] = _column(field, column)
    return Block(cells, np.arange(rows.start, rows.stop))


def _column(field: Any, column: Any) -> ColumnData:
    if frequency := period_frequency(field):
        return ColumnData.of(period_values(to_column(column.chunks, pa.int64()).series(), frequency))
    found = from_arrow(column)
    if isinstance(found, AsText | pl.Series):
        return ColumnData.of(found.text if isinstance(found, AsText) else found)
    return to_column(found.chunks, supported_type(found.type))


def encode(frame: pl.DataFrame, name: str) -> Any:
    if objects := [column.name for column in frame if column.dtype == pl.Object]:
        raise DataError(
            f"column {quoted(objects[0])} holds objects, which Arrow cannot hold", hint="`drop` it"
        )
    return to_arrow(frame)


def write(
    file: BinaryIO, name: str, options: WriteOptions, columns: Sequence[str], pieces: Iterable[Any]
) -> None:
    """Arrow has no other codecs than LZ4 and zstd."""
    tables = iter(pieces)
    first = next(tables)
    codec = {"none": None, "snappy": "lz4"}.get(options.compression, "zstd")
    writer = pa.ipc.new_file(file, first.schema, options=pa.ipc.IpcWriteOptions(compression=codec))
    for table in chain([first], tables):
        writer.write_table(table.cast(first.schema) if table.schema != first.schema else table)
    writer.close()  # Not after a failure: what went down a pipe must not look whole.
