"""Reads one Parquet file: its footer and pandas' metadata, and then its rows, piece by piece."""

import mmap
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow.parquet import ParquetReader

from prepcli.data.column_data import ColumnData
from prepcli.data.errors import DataError
from prepcli.data.limits import MAX_COLUMNS
from prepcli.data.messages import Note, quoted
from prepcli.data.values.dates import offset_name
from prepcli.io.arrow import as_data_error, is_text, to_column
from prepcli.io.inputs import FileSnapshot, Input, printable
from prepcli.io.source import Block, name_columns, normalize_name, too_many_columns

BLOCK_CELLS = 2_000_000
FEWEST_ROWS = 2000
BLOCK_BYTES, MOST_BLOCK_BYTES = 16 * 2**20, 64 * 2**20
_DELTA = frozenset({"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"})
UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
# For each frequency, period number n starts at n * length + offset, in one of NumPy's units from 1970.
_PERIODS = {
    **{name: ("M", 12, at - 11) for at, month in enumerate(_MONTHS) for name in (f"Y-{month}", f"A-{month}")},
    **{f"Q-{month}": ("M", 3, at - 11) for at, month in enumerate(_MONTHS)},
    **{f"W-{day}": ("D", 7, at - 10) for at, day in enumerate(_WEEKDAYS)},
    **{unit: (unit, 1, 0) for unit in ("M", "D", "h", "s", "ms", "us")},
    **{name: (unit, 1, 0) for name, unit in (("min", "m"), ("T", "m"), ("H", "h"), ("S", "s"))},
}
_MAX_PERIOD = {"M": 10**5, "D": 10**7, "h": 10**8, "m": 10**10, "s": 10**12, "ms": 10**15, "us": 10**18}


class _Range(msgspec.Struct):
    name: str | int | None
    start: int
    stop: int
    step: int


class _Column(msgspec.Struct):
    name: Any = None
    field_name: Any = None
    pandas_type: str | None = None
    metadata: dict[str, Any] | None = None


class _Period(msgspec.Struct):
    freq: str


class PandasMetadata(msgspec.Struct):
    index_columns: list[str | _Range] = []
    columns: list[_Column] = []

    @classmethod
    def of(cls, pairs: dict[bytes, bytes] | None) -> "PandasMetadata":
        """From a file's key-value metadata. It is empty if pandas did not write the file."""
        with suppress(KeyError, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return msgspec.json.decode((pairs or {})[b"pandas"], type=cls)
        return cls()

    def ranges(self, rows: int) -> dict[str, range]:
        """Each named RangeIndex. One of another length is ignored, as the table was filtered since."""
        found = {
            str(index.name): range(index.start, index.stop, index.step)
            for index in self.index_columns
            if isinstance(index, _Range) and index.name is not None and index.step
            if max(map(abs, (index.start, index.stop, index.step))) < 2**62
        }
        return {name: values for name, values in found.items() if len(values) == rows}

    def restored_types(self, schema: Any, has_arrow_schema: bool) -> list[Any]:
        """Each field's type. fastparquet stores zoned times as UTC, and durations as times of day."""
        by_name = {str(column.field_name or column.name): column for column in self.columns}
        types = []
        for field in schema:
            kind, column = field.type, by_name.get(field.name)
            if column and column.pandas_type == "datetimetz" and pa.types.is_timestamp(kind):
                zone = (column.metadata or {}).get("timezone")
                if isinstance(zone, str) and not (kind.tz and has_arrow_schema):
                    kind = pa.timestamp(kind.unit, zone)
            elif column and column.pandas_type == "timedelta64" and pa.types.is_time64(kind):
                kind = pa.duration(kind.unit)
            types.append(kind)
        return types


def headings(schema: Any) -> list[str]:
    """The column names. An unnamed index of dates or labels is named as `reset_index` would name it."""
    names: list[str] = schema.names
    indexes = [at for at, name in enumerate(names) if UNNAMED_INDEX.fullmatch(name)]
    if len(indexes) == 1:
        field = schema.field(indexes[0])
        if (pa.types.is_integer(field.type) and not period_frequency(field)) or pa.types.is_null(field.type):
            return names
    for number, at in enumerate(indexes):
        names[at] = "index" if len(indexes) == 1 and "index" not in names else f"level_{number}"
    return names


def period_frequency(field: Any) -> str | None:
    """The frequency of a column of pandas periods, such as "M" or "Q-DEC", or else None."""
    if getattr(field.type, "extension_name", None) == "pandas.period":
        described = field.type.__arrow_ext_serialize__()
    elif (field.metadata or {}).get(b"ARROW:extension:name") == b"pandas.period":
        described = field.metadata.get(b"ARROW:extension:metadata", b"")
    else:
        return None
    return msgspec.json.decode(described, type=_Period).freq.lstrip("0123456789")


def period_type(frequency: str) -> Any:
    if frequency[0] in "YAQMW":
        return pa.string()
    return pa.date32() if frequency == "D" else pa.timestamp("us")


def period_values(periods: pl.Series, frequency: str) -> pl.Series:
    """Converts period numbers: to their starts up to a day, and longer ones to text as pandas prints it."""
    if frequency not in _PERIODS:
        raise ValueError(f"pandas periods of the frequency {frequency} are not supported; use to_timestamp()")
    unit, length, offset = _PERIODS[frequency]
    numbers = periods.fill_null(0).to_numpy()
    if max(int(numbers.max(initial=0)), -int(numbers.min(initial=0))) > _MAX_PERIOD[unit]:
        raise ValueError("a pandas period lies thousands of years from now")
    starts = (numbers * length + offset).astype(f"M8[{unit}]")
    times = pl.Series(starts.astype("M8[D]" if unit in ("M", "D") else "M8[us]")).set(periods.is_null(), None)
    match frequency[0]:
        case "Y" | "A":
            return (periods + 1970).cast(pl.String)
        case "Q":
            return (periods // 4 + 1970).cast(pl.String) + "Q" + (periods % 4 + 1).cast(pl.String)
        case "M":
            return times.dt.to_string("%Y-%m")
        case "W":
            return times.cast(pl.String) + "/" + times.dt.offset_by("6d").cast(pl.String)
    return times


class ArrowColumn(NamedTuple):
    type: Any  # Arrow's.
    leaves: range  # The Parquet columns that store it: several, if it is nested.
    int96: bool = False
    period: str | None = None  # The frequency, if it holds pandas' periods.
    values: range | None = None  # Those of a pandas RangeIndex, which no leaf stores.


class ParquetFile:
    """The columns and row groups of one file. It keeps no open handle, and little of the footer."""

    def __init__(self, path: str, content: Any = None) -> None:
        self.name = name = printable(path)
        self.path = str(Path(path).absolute()) if content is None else None
        self.notes: list[Note] = []
        self._content = content  # An Arrow buffer, if the file is not at `path`.
        self._snapshot = None if self.path is None else FileSnapshot(self.path, name)
        with self.reader() as reader:
            schema, metadata = reader.schema_arrow, reader.metadata
            if len(schema) > MAX_COLUMNS:
                raise too_many_columns(name)
            names, self.unnamed = name_columns(headings(schema), name, self.notes)
            pairs = metadata.metadata or {}
            pandas = PandasMetadata.of(pairs)
            types = pandas.restored_types(schema, b"ARROW:schema" in pairs)
            stored = metadata.schema
            ends = accumulate(_leaf_count(field.type) for field in schema)
            self.columns: dict[str, ArrowColumn] = {}
            start = 0
            for column, field, kind, end in zip(names, schema, types, ends, strict=True):
                leaves = range(start, end)
                int96 = any(stored.column(leaf).physical_type == "INT96" for leaf in leaves)
                period = period_frequency(field)
                self.columns[column] = ArrowColumn(
                    period_type(period) if period else kind, leaves, int96, period
                )
                start = end
            for index, values in pandas.ranges(metadata.num_rows).items():
                self.columns.setdefault(
                    normalize_name(index) or "index", ArrowColumn(pa.int64(), range(0), values=values)
                )
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            self.groups: list[tuple[int, int]] = [(group.num_rows, group.total_byte_size) for group in groups]
            self.rows: int = metadata.num_rows
            if any(rows < 0 for rows, _ in self.groups) or self.rows != sum(rows for rows, _ in self.groups):
                raise ValueError("the row counts in the footer disagree")

    def check(self) -> None:
        """Raises if the file is no longer the one whose footer was read."""
        if self._snapshot:
            self._snapshot.check()

    def _open(self) -> Any:
        # Arrow would take a path for a URI, expand its "~", and hide the reason that it cannot be opened.
        return pa.BufferReader(self._content) if self.path is None else pa.OSFile(os.fsencode(self.path))

    @contextmanager
    def reader(self, **options: Any) -> Iterator[Any]:
        checked = self._snapshot.checked() if self._snapshot else nullcontext()
        with checked, self._open() as source, as_data_error(self.name):
            reader = ParquetReader()
            reader.open(
                source,
                pre_buffer=False,
                arrow_extensions_enabled=False,
                page_checksum_verification=True,
                **options,
            )
            yield reader

    def leaves(self, names: Sequence[str]) -> list[int]:
        return [leaf for name in names for leaf in self.columns[name].leaves]

    def batches(
        self, names: Sequence[str], groups: Sequence[int], rows: int, unit: str, **options: Any
    ) -> Iterator[list[Any]]:
        """The columns `names`, in that order, so many rows at a time. `unit` is that of INT96 times."""
        with self.reader(buffer_size=2**16, coerce_int96_timestamp_unit=unit, **options) as reader:
            for batch in reader.iter_batches(
                rows, groups, column_indices=self.leaves(names), use_threads=False
            ):
                self.check()
                yield batch.columns


def spool(file: Input) -> Any:
    """Copies a stream to an unnamed temporary file and maps it, because Parquet is read from its end."""
    with tempfile.TemporaryFile() as copy:
        try:
            copy.writelines(file.chunks(final=True))
        except DataError as error:
            raise DataError(error.message, at=file.name, hint=error.hint) from None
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


def check_offsets(times: pl.Series, zone: str, name: str, file: str) -> None:
    """Raises unless `times`, stored in `zone` and read in another, all keep their time of day."""
    offsets = (times.dt.base_utc_offset() + times.dt.dst_offset()).dt.total_minutes().drop_nulls().unique()
    if other := next((own for own in map(offset_name, offsets) if own != zone), None):
        raise DataError(
            f"column {quoted(name)} is in the time zone {zone}, and would be read at {other}",
            at=file,
            hint="name the zone or offset to use, with `timezone` under `read:` (--timezone)",
        )


class Request(NamedTuple):
    """The columns to read."""

    order: list[str]
    types: dict[str, Any]  # Of those that the files store, as `supported_type` gives them.
    units: dict[str, list[str]]  # Those again, by the unit for their INT96 times.
    keeps_zones: bool  # Each column's own time zone decides its times of day, so it must be kept exactly.

    def stored_in(self, file: ParquetFile) -> dict[str, list[str]]:
        """`units`, less the columns that this file has only in its metadata."""
        stored = {unit: [n for n in names if file.columns[n].leaves] for unit, names in self.units.items()}
        return {unit: names for unit, names in stored.items() if names}


class ParquetPiece(NamedTuple):
    """Consecutive rows of one file: whole row groups to decode, or a decoded slice of a large one."""

    file: ParquetFile
    constants: dict[str, pl.Series]  # One cell each, from the folders above the file.
    row: int  # The number of its first row.
    rows_before: int  # In the folder's earlier files.
    rows: int = 0
    groups: Sequence[int] = ()  # Yet to be decoded.
    footer: Any = None  # Parsed once, since a wide file's is large.
    decoded: dict[str, list[Any]] | None = None  # A slice of a large row group, which is decoded in order.


def block_rows(file: ParquetFile) -> int:
    row_bytes = sum(size for _, size in file.groups) // max(file.rows, 1)
    rows = max(FEWEST_ROWS, min(BLOCK_CELLS // max(len(file.columns), 1), BLOCK_BYTES // max(row_bytes, 1)))
    return max(1, min(rows, MOST_BLOCK_BYTES // max(row_bytes, 1)))


def cut(start: ParquetPiece, request: Request, size: int) -> Iterator[ParquetPiece]:
    """The pieces, of about `size` rows, of the file that the empty piece `start` opens."""
    file, row = start.file, start.row
    with file.reader() as reader:
        footer = reader.metadata
    for groups in _batched_groups(file, size):
        rows = sum(file.groups[group][0] for group in groups)
        if rows <= 2 * size:
            yield start._replace(row=row, rows=rows, groups=groups, footer=footer)
            row += rows
            continue
        whole, units = start._replace(groups=groups, footer=footer), request.stored_in(file)
        readers = [
            file.batches(names, groups, size, unit, read_dictionary=_coded_text(whole, names, size))
            for unit, names in units.items()
        ]
        names = [name for names in units.values() for name in names]
        for done in range(0, rows, size):
            arrays = [[array] for reader in readers for array in next(reader, [])]
            decoded = dict(zip(names, arrays, strict=False))  # A shortfall is caught with the row counts.
            yield start._replace(row=row + done, rows=min(size, rows - done), decoded=decoded)
        row += rows


def _batched_groups(file: ParquetFile, size: int) -> Iterator[list[int]]:
    groups: list[int] = []
    gathered = 0
    for group, (rows, _) in enumerate(file.groups):
        if groups and gathered + rows > size:
            yield groups
            groups, gathered = [], 0
        if rows:
            groups.append(group)
            gathered += rows
    if groups:
        yield groups


def decode_piece(request: Request, piece: ParquetPiece) -> Block:
    file = piece.file
    arrays = _read_groups(request, piece) if piece.groups else piece.decoded or {}
    with as_data_error(file.name):
        stored = (name for name in request.types if file.columns[name].leaves)
        if any(sum(map(len, arrays.get(name, []))) != piece.rows for name in stored):
            raise ValueError("a column does not have the rows that the footer gives")
    cells = {}
    for name in request.order:
        if name in request.types:
            with as_data_error(file.name, f"column {quoted(name)} cannot be read"):
                cells[name] = _column(piece, file.columns[name], arrays.pop(name, []), request.types[name])
            zone = getattr(file.columns[name].type, "tz", None)
            if request.keeps_zones and zone and zone != request.types[name].tz:
                check_offsets(cells[name].series(), zone, name, file.name)
        else:
            cells[name] = ColumnData.of(piece.constants[name].new_from_index(0, piece.rows))
    return Block(cells, np.arange(piece.row, piece.row + piece.rows))


def _column(piece: ParquetPiece, column: ArrowColumn, chunks: list[Any], kind: Any) -> ColumnData:
    if column.values is not None:
        own = column.values[piece.row - 1 - piece.rows_before :][: piece.rows]
        chunks = [pl.Series(np.arange(own.start, own.stop, own.step, dtype=np.int64)).to_arrow()]
    elif column.period:
        chunks = [period_values(to_column(chunks, pa.int64()).series(), column.period).to_arrow()]
    elif pa.types.is_duration(column.type):  # fastparquet stores them as times of day.
        chunks = [chunk.view(column.type) for chunk in chunks]
    return to_column(chunks, kind)


def _read_groups(request: Request, piece: ParquetPiece) -> dict[str, list[Any]]:
    file = piece.file
    arrays: dict[str, list[Any]] = {}
    for unit, names in request.stored_in(file).items():
        options = {"metadata": piece.footer, "read_dictionary": _coded_text(piece, names, piece.rows)}
        with file.reader(coerce_int96_timestamp_unit=unit, **options) as reader:
            table = reader.read_row_groups(piece.groups, column_indices=file.leaves(names), use_threads=False)
            arrays.update(zip(names, (column.chunks for column in table.columns), strict=True))
    return arrays


def _coded_text(piece: ParquetPiece, names: Sequence[str], rows: int) -> list[int]:
    """The text columns with few distinct values in a block of `rows`. They are quickest to read as codes."""
    columns = (piece.file.columns[name] for name in names)
    leaves = [column.leaves[0] for column in columns if is_text(column.type)]
    with as_data_error(piece.file.name):
        group = piece.footer.row_group(piece.groups[0])
        chunks = map(group.column, leaves)
        few = [
            leaf
            for leaf, chunk in zip(leaves, chunks, strict=True)
            if "RLE_DICTIONARY" in chunk.encodings or chunk.has_dictionary_page
            if chunk.total_uncompressed_size < 2 * group.num_rows + 2 * min(rows, group.num_rows)
        ]
        # Arrow cannot read DELTA encodings as codes, and a writer may change to one in any row group.
        groups = list(map(piece.footer.row_group, piece.groups))
        return [
            leaf for leaf in few if all(_DELTA.isdisjoint(each.column(leaf).encodings) for each in groups)
        ]
