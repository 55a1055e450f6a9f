"""Cuts a Parquet file into pieces, and decodes one."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from prepcli.core.held import Held, as_series
from prepcli.core.words import quoted
from prepcli.files.reading.parquet_files import Column, ParquetFile, guarded
from prepcli.files.reading.parquet_pandas import period_cells
from prepcli.files.reading.parquet_types import is_text, to_cells
from prepcli.files.reading.parquet_zones import check_offsets
from prepcli.files.source import Block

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


class Piece(NamedTuple):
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


def cut(start: Piece, request: Request, size: int) -> Iterator[Piece]:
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


def decode_piece(request: Request, piece: Piece) -> Block:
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
                check_offsets(as_series(cells[name]), zone, name, file.name)
        else:
            cells[name] = piece.constants[name].new_from_index(0, piece.rows)
    return Block(cells, np.arange(piece.row, piece.row + piece.rows))


def _cells(piece: Piece, column: Column, chunks: list[Any], kind: Any) -> Held:
    if column.values is not None:
        own = column.values[piece.row - 1 - piece.rows_before :][: piece.rows]
        chunks = [pl.Series(np.arange(own.start, own.stop, own.step, dtype=np.int64)).to_arrow()]
    elif column.period:
        chunks = [period_cells(as_series(to_cells(chunks, pa.int64())), column.period).to_arrow()]
    elif pa.types.is_duration(column.type):  # fastparquet stores them as times of day.
        chunks = [chunk.view(column.type) for chunk in chunks]
    return to_cells(chunks, kind)


def _read_groups(request: Request, piece: Piece) -> dict[str, list[Any]]:
    file = piece.file
    arrays: dict[str, list[Any]] = {}
    for unit, names in request.stored_in(file).items():
        options = {"metadata": piece.footer, "read_dictionary": _coded_text(piece, names, piece.rows)}
        with file.reader(coerce_int96_timestamp_unit=unit, **options) as reader:
            table = reader.read_row_groups(piece.groups, column_indices=file.leaves(names), use_threads=False)
            arrays.update(zip(names, (column.chunks for column in table.columns), strict=True))
    return arrays


def _coded_text(piece: Piece, names: Sequence[str], rows: int) -> list[int]:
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
