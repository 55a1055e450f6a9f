"""Reads one Parquet file: its footer, and then its rows, piece by piece."""

import mmap
import os
import tempfile
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow.parquet import ParquetReader

from prepcli.data.column_data import ColumnData
from prepcli.data.errors import DataError
from prepcli.data.messages import Note, quoted
from prepcli.data.row_sizes import long_bytes
from prepcli.data.values.dates import offset_name
from prepcli.io.arrow import as_data_error, is_text, to_column, to_series
from prepcli.io.inputs import FileSnapshot, Input, printable
from prepcli.io.pandas_metadata import PandasMetadata, headings, period_frequency, period_type, period_values
from prepcli.io.parquet.bands import BUFFER_BYTES, bands_of, side_by_side
from prepcli.io.source import Block, BlockReader, name_columns, normalize_name

BLOCK_CELLS = 2_000_000
FEWEST_ROWS = 2000
BLOCK_BYTES, MOST_BLOCK_BYTES = 16 * 2**20, 64 * 2**20
_SHORT_BYTES = 16  # For each row. A column with no more cannot hold much of a block.
_STEP_BYTES = 2**16  # Of one column. Reading less at a time would cost more than the reading.
_SMALL_FILE_BYTES = 2**17
_BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())
DELTA = frozenset({"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"})

Arrays = dict[str, Any]  # An Arrow array for each column's name.


class ArrowColumn(NamedTuple):
    type: Any  # Arrow's.
    leaves: range  # The Parquet columns that store it: several, if it is nested.
    int96: bool = False
    period: str | None = None  # The frequency, if it holds pandas' periods.
    values: range | None = None  # Those of a pandas RangeIndex, which no leaf stores.


class ParquetFile:
    """The columns and row groups of one file. It keeps no open handle, and little of the footer."""

    def __init__(self, path: str, content: Any = None, last: list[Any] | None = None) -> None:
        """The files of a folder share one list `last`, so that a run of like footers is examined once."""
        self.name = name = printable(path)
        self.path = str(Path(path).absolute()) if content is None else None
        self.notes: list[Note] = []
        self.columns: dict[str, ArrowColumn] = {}
        self.unnamed: set[str] = set()
        self._content = content  # An Arrow buffer, if the file is not at `path`.
        self.snapshot = FileSnapshot(self.path, name)
        with self.reader() as reader:
            schema, metadata = reader.schema_arrow, reader.metadata
            pairs = metadata.metadata or {}
            # pandas' metadata may have a range of rows, which only a file of that length keeps.
            layout = (schema, metadata.schema, pairs, b"pandas" in pairs and metadata.num_rows)
            if last and last[0] == layout:
                self.columns, self.unnamed = last[1].columns, last[1].unnamed
            else:
                self._describe(schema, metadata)
            if last is not None:
                last[:] = layout, self
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            self.groups: list[tuple[int, int]] = [(group.num_rows, group.total_byte_size) for group in groups]
            self.rows: int = metadata.num_rows
            if any(rows < 0 for rows, _ in self.groups) or self.rows != sum(rows for rows, _ in self.groups):
                raise ValueError("the row counts in the footer disagree")

    def _describe(self, schema: Any, metadata: Any) -> None:
        names, self.unnamed = name_columns(headings(schema), self.name, self.notes)
        pairs = metadata.metadata or {}
        pandas = PandasMetadata.of(pairs)
        types = pandas.restored_types(schema, b"ARROW:schema" in pairs)
        stored = metadata.schema
        spans = pairwise(accumulate((_leaf_count(field.type) for field in schema), initial=0))
        for column, field, kind, span in zip(names, schema, types, spans, strict=True):
            leaves, period = range(*span), period_frequency(field)
            int96 = any(stored.column(leaf).physical_type == "INT96" for leaf in leaves)
            kind = period_type(period) if period else kind
            if kind == pa.binary(16) and stored.column(leaves[0]).logical_type.type == "UUID":
                kind = pa.uuid()
            self.columns[column] = ArrowColumn(kind, leaves, int96, period)
        for index, values in pandas.ranges(metadata.num_rows).items():
            unstored = ArrowColumn(pa.int64(), range(0), values=values)
            self.columns.setdefault(normalize_name(index) or "index", unstored)

    @contextmanager
    def reader(self, *, whole: bool = False, **options: Any) -> Iterator[Any]:
        """`whole` says that most of the file is wanted. A small one is then read with a single call."""
        with self.snapshot.checked(), self._open(whole) as source, as_data_error(self.name):
            reader = ParquetReader()
            options |= {"arrow_extensions_enabled": False, "page_checksum_verification": True}
            reader.open(source, pre_buffer=False, **options)
            yield reader

    def _open(self, whole: bool) -> Any:
        # Arrow would take a path for a URI, expand its "~", and hide the reason that it cannot be opened.
        if self.path is None:
            return pa.BufferReader(self._content)
        file, status = pa.OSFile(os.fsencode(self.path)), self.snapshot.status
        if not (whole and status and status.st_size <= _SMALL_FILE_BYTES):
            return file
        with file:
            return pa.BufferReader(file.read_buffer(status.st_size))

    def batches(
        self, names: Sequence[str], groups: Sequence[int], rows: int, unit: str, **options: Any
    ) -> Generator[Arrays, None, None]:
        """The columns `names`, at most so many rows at a time. `unit` is that of INT96 times."""
        leaves = [leaf for name in names for leaf in self.columns[name].leaves]
        with self.reader(buffer_size=BUFFER_BYTES, coerce_int96_timestamp_unit=unit, **options) as reader:
            for batch in reader.iter_batches(rows, groups, column_indices=leaves, use_threads=False):
                self.snapshot.check()
                yield dict(zip(names, batch.columns, strict=True))


def spool(file: Input) -> Any:
    """Copies a stream to an unnamed temporary file and maps it, because Parquet is read from its end."""
    with tempfile.TemporaryFile() as copy:
        copy.writelines(file.chunks(final=True))
        copy.flush()
        return pa.py_buffer(mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ))


def _leaf_count(kind: Any) -> int:
    if isinstance(kind, pa.BaseExtensionType):
        return _leaf_count(kind.storage_type)
    # Asking for a damaged name raises here, where Polars would panic on it later.
    inner = [(field.name, field.type) for field in map(kind.field, range(kind.num_fields))]
    return sum(_leaf_count(each) for _, each in inner) or 1


# The zones that keep one of these offsets all year.
_ZONES = {
    "-09:30": "Pacific/Marquesas",
    "+03:30": "Asia/Tehran",
    "+04:30": "Asia/Kabul",
    "+05:30": "Asia/Kolkata",
    "+05:45": "Asia/Kathmandu",
    "+06:30": "Asia/Yangon",
    "+08:45": "Australia/Eucla",
    "+09:30": "Australia/Darwin",
}


def with_named_zone(kind: Any) -> Any:
    zone = _ZONES.get(kind.tz) if pa.types.is_timestamp(kind) else None
    return pa.timestamp(kind.unit, zone) if zone else kind


def _check_offsets(times: pl.Series, zone: str, name: str, file: str) -> None:
    """Raises unless `times`, stored in `zone` and read in another, all keep their time of day."""
    offsets = (times.dt.base_utc_offset() + times.dt.dst_offset()).dt.total_minutes().drop_nulls().unique()
    if other := next((own for own in map(offset_name, offsets) if own != zone), None):
        raise DataError(
            f"column {quoted(name)} is in the time zone {zone}, and would be read at {other}",
            at=file,
            hint="name the zone or offset to use, with `timezone` under `read:` (--timezone)",
        )


class RowReader(NamedTuple):
    """Reads some columns of one file, with the types that they have in the whole table."""

    file: ParquetFile
    types: dict[str, Any]  # Of the file's columns, as `supported_type` gives them.
    units: dict[str, str]  # For the INT96 times of each.
    constants: dict[str, pl.Series]  # One cell each, from the folders above the file.
    keeps_zones: bool  # Each column's own time zone decides its times of day, so it must be kept exactly.
    rows_before: int  # In the folder's earlier files.

    def pieces(self, max_bytes: int) -> Iterator[BlockReader]:
        """Small row groups are left for their pieces to decode. A large one is decoded here, in order."""
        with self.file.reader() as reader:
            footer = reader.metadata  # Parsed once, since a wide file's is large.
        size, start = block_rows(self.file), 0
        for groups, rows in _batched_groups(self.file, size):
            span, start = range(start, start + rows), start + rows
            if long := self._long_columns(footer, groups):
                yield from self._by_bytes(footer, groups, span, size, long)
            elif rows <= 2 * size:
                yield partial(self._read_groups, footer, groups, span, max_bytes)
            else:
                readers = self._bands(footer, groups, size, max_bytes)
                if len(readers) > len(set(self.units.values())):
                    readers = [side_by_side(readers)]
                for first in range(0, rows, size):
                    yield partial(
                        self.block, [next(each, {}) for each in readers], span[first : first + size]
                    )

    def _bands(self, footer: Any, groups: list[int], size: int, max_bytes: int) -> list[Iterator[Arrays]]:
        """As `_batches`, with so few columns in each iterator that it can be read within `max_bytes`."""
        names, stored = list(self.types), self.file.groups[groups[0]][1] // max(len(self.file.columns), 1)
        return [
            each
            for band in bands_of(names, stored, max_bytes)
            for each in self._batches(footer, groups, size, band)
        ]

    def _long_columns(self, footer: Any, groups: list[int]) -> dict[str, int]:
        """The bytes of each column whose values vary in size, if together they are too many for a block."""
        if self.file.groups[groups[0]][1] <= 2 * BLOCK_BYTES:
            return {}
        with as_data_error(self.file.name):
            group = footer.row_group(groups[0])
            sizes = {
                name: sum(group.column(leaf).total_uncompressed_size for leaf in column.leaves)
                for name in self.types
                if (column := self.file.columns[name]).leaves
                if column.type.num_fields or group.column(column.leaves[0]).physical_type == "BYTE_ARRAY"
            }
        long = {name: size for name, size in sizes.items() if size > _SHORT_BYTES * group.num_rows}
        return long if sum(long.values()) > 2 * BLOCK_BYTES else {}

    def _by_bytes(
        self, footer: Any, groups: list[int], rows: range, size: int, long: dict[str, int]
    ) -> Iterator[BlockReader]:
        """The long values may be anywhere in the group, so their columns are read a few rows at a time."""
        step = min(max(_STEP_BYTES * len(long) * len(rows) // sum(long.values()), 1), size)
        size -= size % step
        steps = self._batches(footer, groups, step, long, may_code=False)
        others = self._batches(footer, groups, size, [name for name in self.types if name not in long])
        for span in (rows[first : first + size] for first in range(0, len(rows), size)):
            short = [next(each, {}) for each in others]
            batches: list[Arrays] = []
            start = held = 0
            for stop in range(step, len(span) + step, step):
                for each in steps:
                    batches.append(next(each, {}))
                    held += sum(array.get_total_buffer_size() for array in batches[-1].values())
                if 2 * held >= BLOCK_BYTES or stop >= len(span):
                    batches += ({name: array[start:stop] for name, array in own.items()} for own in short)
                    yield partial(self.block, batches, span[start:stop])
                    batches, start, held = [], stop, 0

    def block(self, batches: Sequence[Arrays], rows: range) -> Block:
        """These `rows` of the file, from the batches that hold them. Those are emptied, to save memory."""
        cells = {}
        for name, kind in self.types.items():
            column = self.file.columns[name]
            chunks = [batch.pop(name) for batch in batches if name in batch]
            with as_data_error(self.file.name, f"column {quoted(name)} cannot be read"):
                cells[name] = to_column(_restored(column, chunks, rows), kind)
            if self.keeps_zones and (zone := getattr(column.type, "tz", None)) and zone != kind.tz:
                _check_offsets(cells[name].series(), zone, name, self.file.name)
        constants = {name: cell.new_from_index(0, len(rows)) for name, cell in self.constants.items()}
        first = self.rows_before + rows.start + 1
        return Block.of({**cells, **constants}, np.arange(first, first + len(rows)))

    def _read_groups(self, footer: Any, groups: list[int], rows: range, max_bytes: int) -> Block:
        batches = [batch for band in self._bands(footer, groups, len(rows), max_bytes) for batch in band]
        return self.block(batches, rows)

    def _batches(
        self, footer: Any, groups: list[int], size: int, names: Iterable[str], may_code: bool = True
    ) -> list[Iterator[Arrays]]:
        """The batches of the columns of each INT96 unit, since Arrow reads with one unit at a time."""
        stored = {name: column for name in names if (column := self.file.columns[name]).leaves}
        with as_data_error(self.file.name):
            coded = self._coded(stored, footer, groups, size) if may_code else []
        read = partial(self.file.batches, groups=groups, rows=size, metadata=footer, read_dictionary=coded)
        units = {self.units[name] for name in stored}
        return [read([name for name in stored if self.units[name] == unit], unit=unit) for unit in units]

    def _coded(self, columns: dict[str, ArrowColumn], footer: Any, groups: list[int], rows: int) -> list[int]:
        """The leaves to read as codes, in blocks of `rows`.

        That is quickest for text with few distinct values, and keeps long values from being repeated.
        """
        found, described = [], list(map(footer.row_group, groups))
        few_bytes = 2 * described[0].num_rows + 2 * min(rows, described[0].num_rows)
        for name, column in columns.items():
            if not may_be_coded(column.type):
                continue
            chunks = [group.column(column.leaves[0]) for group in described]
            # Arrow cannot read DELTA encodings as codes, and a writer may change to one in any row group.
            if not all(DELTA.isdisjoint(chunk.encodings) for chunk in chunks):
                continue
            coded = {
                group: chunk.total_uncompressed_size
                for group, chunk in zip(groups, chunks, strict=True)
                if "RLE_DICTIONARY" in chunk.encodings or chunk.has_dictionary_page
            }
            if coded.get(groups[0], few_bytes) < few_bytes or any(
                size * rows > BLOCK_BYTES and self._longest(name, footer, group) * rows > 2 * BLOCK_BYTES
                for group, size in coded.items()
            ):
                found.append(column.leaves[0])
        return found

    def _longest(self, name: str, footer: Any, group: int) -> int:
        """The bytes of the longest value in a group's dictionary, which comes whole with its first row."""
        options = {"metadata": footer, "read_dictionary": list(self.file.columns[name].leaves)}
        with closing(self.file.batches([name], [group], 1, "ns", **options)) as batches:
            first = next(batches, {}).get(name)
        if not isinstance(first, pa.DictionaryArray):
            return 0
        # As bytes, since text that is not UTF-8 is reported when its rows are read.
        values = (
            first.dictionary.view(pa.binary()) if first.dictionary.type == pa.string() else first.dictionary
        )
        return int(long_bytes([ColumnData(to_series(values))], len(values)).max(initial=0))


def may_be_coded(kind: Any) -> bool:
    return kind != pa.uuid() and (is_text(kind) or kind in _BINARY)


def block_rows(file: ParquetFile) -> int:
    row_bytes = max(sum(size for _, size in file.groups) // max(file.rows, 1), 1)
    rows = max(FEWEST_ROWS, min(BLOCK_CELLS // max(len(file.columns), 1), BLOCK_BYTES // row_bytes))
    return max(1, min(rows, MOST_BLOCK_BYTES // row_bytes))


def _batched_groups(file: ParquetFile, size: int) -> Iterator[tuple[list[int], int]]:
    """Runs of row groups, each with its number of rows. Only a single group is too large for a block."""
    groups: list[int] = []
    gathered = held = 0
    for group, (rows, stored) in enumerate(file.groups):
        if groups and (gathered + rows > size or held + stored > 2 * BLOCK_BYTES):
            yield groups, gathered
            groups, gathered, held = [], 0, 0
        if rows:
            groups.append(group)
            gathered, held = gathered + rows, held + stored
    if groups:
        yield groups, gathered


def _restored(column: ArrowColumn, chunks: list[Any], rows: range) -> list[Any]:
    """A column's chunks, with the values that pandas' metadata gives them."""
    if column.values is not None:
        own = column.values[rows.start : rows.stop]
        return [pl.Series(np.arange(own.start, own.stop, own.step, dtype=np.int64)).to_arrow()]
    if sum(map(len, chunks)) != len(rows):
        raise ValueError("the file is damaged, as the column does not have the rows that the footer gives")
    if column.period:
        return [period_values(to_column(chunks, pa.int64()).series(), column.period).to_arrow()]
    if pa.types.is_duration(column.type):  # fastparquet stores them as times of day.
        return [chunk.view(column.type) for chunk in chunks]
    return chunks
