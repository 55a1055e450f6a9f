"""Cuts a Parquet file into pieces, and decodes one."""

from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from prepcli.data.column_data import (
    ColumnData,
    DictionaryEncoded,
)
from prepcli.data.errors import DataError
from prepcli.data.messages import quoted
from prepcli.data.values.dates import offset_name
from prepcli.io.parquet.file import ArrowColumn, ParquetFile, guarded, period_cells
from prepcli.io.source import Block

_NANOSECOND_RANGE = 2**63 // 10**6 - 1  # In milliseconds, either side of 1970.
_CALENDAR_RANGE = 260_000 * 365 * 86_400_000  # Polars has no dates beyond.
_SCAN_ROWS = 2**18
_FLOAT_DIGITS = 15  # Any decimal with no more comes back the same from a Float64.


def held_type(kind: Any) -> Any:
    """The nearest type that Polars takes."""
    if isinstance(kind, pa.BaseExtensionType):
        return held_type(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return held_type(kind.value_type)
    if pa.types.is_string_view(kind) or pa.types.is_large_string(kind):
        return pa.string()
    if pa.types.is_decimal256(kind) and kind.precision <= 38:
        return pa.decimal128(kind.precision, kind.scale)
    if pa.types.is_timestamp(kind) and kind.tz and not _is_known_zone(kind.tz):
        return pa.timestamp(kind.unit, "UTC")
    return kind


def common_type(kind: Any, other: Any) -> Any:
    """The type for a column that two files hold differently, or None. Values are checked as they are cast."""
    try:
        schemas = [pa.schema([("", each)]) for each in (kind, other)]
        common = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return None
    if pa.types.is_decimal(common) and any(map(pa.types.is_integer, (kind, other))):
        return pa.decimal128(38, common.scale)  # Arrow's own choice is a digit short.
    if any(_has_type(each, pa.types.is_decimal) for each in (kind, other)):
        if pa.types.is_floating(common):
            return pa.float64()
        if _has_type(common, pa.types.is_floating):  # Nested decimals would be rounded with no check.
            return None
    return common


def _is_known_zone(zone: str) -> bool:
    try:
        _shared(pa.nulls(0, pa.timestamp("us", zone)))
    except pl.exceptions.PolarsError:
        return False
    return True


def is_text(kind: Any) -> bool:
    return bool(held_type(kind) == pa.string())


def to_cells(chunks: Sequence[Any], kind: Any) -> ColumnData:
    """One chunk of the type `kind`, which `held_type` gave, or codes if it is text with a dictionary."""
    if _has_type(kind, pa.types.is_decimal256):
        raise ValueError("decimals of more than 38 digits are not supported")
    if (
        chunks
        and pa.types.is_dictionary(chunks[0].type)
        and is_text(chunks[0].type)
        and all(len(chunk.dictionary) < len(chunk) for chunk in chunks)
    ):
        return DictionaryEncoded.concat(list(map(_as_codes, chunks)))
    parts = [_convert(chunk, kind) for chunk in chunks or [pa.nulls(0, kind)]]
    return ColumnData.of(parts[0] if len(parts) == 1 else pl.concat(parts, rechunk=True))


def _as_codes(chunk: Any) -> DictionaryEncoded:
    chunk.validate(full=True)  # Its codes, too.
    return DictionaryEncoded.from_codes(_shared(chunk.dictionary), _shared(chunk.indices))


def _convert(array: Any, kind: Any) -> pl.Series:
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if pa.types.is_dictionary(array.type):
        return _convert(array.dictionary, kind).gather(_shared(array.indices))
    # Polars trusts what Arrow hands it, and Arrow does not check text as it reads.
    if is_text(array.type) or array.type.num_fields:
        array.validate(full=True)
    if pa.types.is_float64(kind) and pa.types.is_decimal(array.type):
        return _as_floats(array)
    if pa.types.is_float64(kind) and pa.types.is_float32(array.type):
        return _shared(array).cast(pl.String).cast(pl.Float64)  # So that its 1.1 is the other files' 1.1.
    if array.type != kind and not (is_text(array.type) and is_text(kind)):
        array = array.cast(kind)
    return _shared(array)


def _shared(array: Any) -> pl.Series:
    """Given the array itself, Polars would import `pyarrow.compute`, which takes longer than a small file."""
    return pl.Series(SimpleNamespace(__arrow_c_array__=array.__arrow_c_array__))


def _has_type(kind: Any, test: Callable[[Any], bool]) -> bool:
    """Whether the type, or one nested in it, passes the test."""
    return test(kind) or any(_has_type(kind.field(at).type, test) for at in range(kind.num_fields))


def _as_floats(array: Any) -> pl.Series:
    """Decimals, in a column that other files hold as floats. By way of text, each gets the nearest float."""
    text = _shared(array.cast(pa.decimal128(38, array.type.scale))).cast(pl.String)
    digits = text.str.replace_all(r"[-.]", "").str.strip_chars("0").str.len_bytes()
    if len(long := text.filter(digits > _FLOAT_DIGITS)):
        raise ValueError(f"other files hold it as floats, which would round the decimal {long[0]}")
    return text.cast(pl.Float64)


def int96_unit(files: Sequence[ParquetFile], name: str) -> str:
    """The unit that holds every time of an INT96 column. Arrow wraps those that its unit cannot hold."""
    files = [file for file in files if file.columns[name].int96]
    furthest = 0
    for file in files:
        for times in _all_times(file, name, "ms"):
            furthest = max(furthest, int(times.max(initial=0)), -int(times.min(initial=0)))
        if furthest > _CALENDAR_RANGE:
            fault = f"column {quoted(name)} holds a time past the year 260,000, which cannot be held"
            raise DataError(fault, at=file.name, hint="correct or drop it where the file is written")
    if furthest <= _NANOSECOND_RANGE:
        return "ns"
    for file in files:
        readings = zip(_all_times(file, name, "us"), _all_times(file, name, "ns"), strict=True)
        # Both sides wrap alike, so they differ only by true nanoseconds.
        if any((micro * 1000 != nano).any() for micro, nano in readings):
            fault = f"column {quoted(name)} has both nanoseconds and times outside the years 1678 to 2261"
            raise DataError(fault, at=file.name, hint="no one unit holds both; write them as microseconds")
    return "us"


def _all_times(file: ParquetFile, name: str, unit: str) -> Iterator[NDArray[np.int64]]:
    for (array,) in file.batches([name], range(len(file.groups)), _SCAN_ROWS, unit):
        yield from _times(array)


def _times(array: Any) -> Iterator[NDArray[np.int64]]:
    if pa.types.is_timestamp(array.type):
        yield _shared(array.view(pa.int64())).drop_nulls().to_numpy()
    elif pa.types.is_struct(array.type):
        for field in array.flatten():
            yield from _times(field)
    elif array.type.num_fields:
        yield from _times(array.values)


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
    """`times` were stored in `zone` and are held in another, which must give each the same time of day."""
    offsets = (times.dt.base_utc_offset() + times.dt.dst_offset()).dt.total_minutes().drop_nulls().unique()
    if other := next((own for own in map(offset_name, offsets) if own != zone), None):
        raise DataError(
            f"column {quoted(name)} is in the time zone {zone}, and would be read at {other}",
            at=file,
            hint="name the zone or offset to use, with `timezone` under `read:` (--timezone)",
        )


BLOCK_CELLS = 2_000_000
FEWEST_ROWS = 2000
BLOCK_BYTES, MOST_BLOCK_BYTES = 16 * 2**20, 64 * 2**20
_DELTA = frozenset({"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"})


class Request(NamedTuple):
    """The columns to read."""

    order: list[str]
    types: dict[str, Any]  # Of those that the files store, as `held_type` gives them.
    units: dict[str, list[str]]  # Those again, by the unit for their INT96 times.
    keeps_zones: bool  # Each column's own time zone decides its times of day, so it must be held exactly.

    def stored_in(self, file: ParquetFile) -> dict[str, list[str]]:
        """`units`, less the columns that this file has only in its metadata."""
        stored = {unit: [n for n in names if file.columns[n].leaves] for unit, names in self.units.items()}
        return {unit: names for unit, names in stored.items() if names}


class ParquetPiece(NamedTuple):
    file: ParquetFile
    constants: dict[str, pl.Series]  # One cell each, from the folders above the file.
    row: int  # The number of its first row.
    rows: int
    rows_before: int  # In the folder's earlier files.
    groups: list[int]  # Yet to be decoded.
    footer: Any  # Parsed once, since a wide file's is large.
    decoded: dict[str, list[Any]]  # Part of a row group too large to take whole, which only goes in order.


def block_rows(file: ParquetFile) -> int:
    row_bytes = sum(size for _, size in file.groups) // max(file.rows, 1)
    rows = max(FEWEST_ROWS, min(BLOCK_CELLS // max(len(file.columns), 1), BLOCK_BYTES // max(row_bytes, 1)))
    return max(1, min(rows, MOST_BLOCK_BYTES // max(row_bytes, 1)))


def cut(start: ParquetPiece, request: Request, size: int) -> Iterator[ParquetPiece]:
    """The pieces, of about `size` rows, of the file that the empty piece `start` opens."""
    file, row = start.file, start.row
    with file.reader() as reader:
        footer = reader.metadata
    for groups in _gathered(file, size):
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


def _gathered(file: ParquetFile, size: int) -> Iterator[list[int]]:
    groups: list[int] = []
    held = 0
    for group, (rows, _) in enumerate(file.groups):
        if groups and held + rows > size:
            yield groups
            groups, held = [], 0
        if rows:
            groups.append(group)
            held += rows
    if groups:
        yield groups


def decode_piece(request: Request, piece: ParquetPiece) -> Block:
    file = piece.file
    arrays = _read_groups(request, piece) if piece.groups else piece.decoded
    with guarded(file.name):
        stored = (name for name in request.types if file.columns[name].leaves)
        if any(sum(map(len, arrays.get(name, []))) != piece.rows for name in stored):
            raise ValueError("a column does not have the rows that the footer gives")
    cells = {}
    for name in request.order:
        if name in request.types:
            with guarded(file.name, f"column {quoted(name)} cannot be read"):
                cells[name] = _cells(piece, file.columns[name], arrays.pop(name, []), request.types[name])
            zone = getattr(file.columns[name].type, "tz", None)
            if request.keeps_zones and zone and zone != request.types[name].tz:
                check_offsets(cells[name].series(), zone, name, file.name)
        else:
            cells[name] = ColumnData.of(piece.constants[name].new_from_index(0, piece.rows))
    return Block.of(cells, np.arange(piece.row, piece.row + piece.rows))


def _cells(piece: ParquetPiece, column: ArrowColumn, chunks: list[Any], kind: Any) -> ColumnData:
    if column.values is not None:
        own = column.values[piece.row - 1 - piece.rows_before :][: piece.rows]
        chunks = [pl.Series(np.arange(own.start, own.stop, own.step, dtype=np.int64)).to_arrow()]
    elif column.period:
        chunks = [period_cells(to_cells(chunks, pa.int64()).series(), column.period).to_arrow()]
    elif pa.types.is_duration(column.type):  # fastparquet stores them as times of day.
        chunks = [chunk.view(column.type) for chunk in chunks]
    return to_cells(chunks, kind)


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
    """The text columns with few levels for a block of so many rows. They are quickest to read as codes."""
    columns = (piece.file.columns[name] for name in names)
    leaves = [column.leaves[0] for column in columns if is_text(column.type)]
    with guarded(piece.file.name):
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
