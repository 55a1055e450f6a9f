"""A Parquet file, or a folder of them, as a source of blocks."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from prepcli.data.errors import DataError
from prepcli.data.limits import MAX_COLUMNS
from prepcli.data.messages import Note, listed, quoted
from prepcli.data.settings import Format, Layout, ReadOptions
from prepcli.io.csv import layout as faults
from prepcli.io.folders import parquet_paths
from prepcli.io.inputs import changed
from prepcli.io.parquet.file import UNNAMED_INDEX, ParquetFile
from prepcli.io.parquet.pieces import (
    ParquetPiece,
    Request,
    block_rows,
    common_type,
    cut,
    decode_piece,
    held_type,
    int96_unit,
    with_named_zone,
)
from prepcli.io.source import NO_MARKS, NO_NUMBERS, Block, Feed, Numbers, OrderedMap, T

_SAME_COLUMNS = "every file of a folder must have the same columns"


class ParquetSource:
    def __init__(
        self,
        name: str,
        files: list[ParquetFile],
        partitions: dict[str, pl.Series],
        notes: list[Note],
        layout: Layout,
        folder: str | None = None,
    ) -> None:
        self.name = name
        self.format: Format = "parquet"
        self.typed = True
        self.marks = NO_MARKS
        self.code_page: str | None = None
        self.blank_rows = 0
        self.notes = [*notes, *files[0].notes]
        self.progress: float | None = 0.0
        self.unnamed = files[0].unnamed
        self._files, self._folder = files, folder and str(Path(folder).absolute())
        self._partitions = partitions
        # A state, like the `timezone` option, says which zone times are converted to.
        self._keeps_zones = isinstance(layout, ReadOptions) and layout.timezone is None
        self._units: dict[str, str] = {}
        self._types = {column: self._common_type(column) for column in _common_columns(files)}
        self.columns = list(dict.fromkeys([*self._types, *partitions]))
        if len(self.columns) > MAX_COLUMNS:
            raise faults.many_columns(name)
        if not self.columns:
            raise DataError("the table has no columns", at=name)
        for column in files[0].columns:
            if column not in self._types:
                text = f"{name}: left out {quoted(column)}, the row numbers that pandas saved"
                self.notes.append(Note(text))

    def sample(self, columns: Collection[str] | None = None) -> Block:
        """No rows: the footer has the types, and the first row would cost a page of every column."""
        return decode_piece(self._request(self.columns if columns is None else columns), self._start(0, 1))

    def read(
        self,
        work: Callable[[Block], T],
        run: OrderedMap,
        columns: Collection[str],
        numbers: Numbers = NO_NUMBERS,
    ) -> Iterator[T]:
        request = self._request(columns)
        total = sum(file.rows for file in self._files)
        pieces = Feed(partial(self._pieces, request), [file.path for file in self._files[:1] if file.path])
        for result, done in run(partial(_decode_and_work, work, request), pieces):
            self.progress = done / total if total else 1.0
            yield result
        self._check_unchanged()

    def _check_unchanged(self) -> None:
        for file in self._files:
            file.check()
        paths = [file.path for file in self._files]
        if self._folder and paths != list(map(str, parquet_paths(self._folder, []))):
            raise changed(self.name, "folder")

    def _pieces(self, request: Request) -> Iterator[ParquetPiece]:
        row = 1
        for at, file in enumerate(self._files):
            yield from cut(self._start(at, row), request, block_rows(file))
            row += file.rows
        if row == 1:
            yield self._start(0, row)

    def _start(self, at: int, row: int) -> ParquetPiece:
        constants = {key: values.slice(at, 1) for key, values in self._partitions.items()}
        return ParquetPiece(
            self._files[at], constants, row, rows=0, rows_before=row - 1, groups=[], footer=None, decoded={}
        )

    def _request(self, columns: Collection[str]) -> Request:
        chosen = set(columns)
        request = Request([name for name in self.columns if name in chosen], {}, {}, self._keeps_zones)
        for name, kind in self._types.items():
            if name not in chosen:
                continue
            if name not in self._units:
                self._units[name] = int96_unit(self._files, name)
            unit = self._units[name]
            request.types[name] = kind if unit == "ns" else self._type_in(name, unit)
            request.units.setdefault(unit, []).append(name)
        return request

    def _type_in(self, name: str, unit: str) -> Any:
        file = next(file for file in self._files if file.columns[name].int96)
        with file.reader(coerce_int96_timestamp_unit=unit) as reader:
            kind = held_type(reader.schema_arrow.field(list(file.columns).index(name)).type)
        return pa.timestamp(unit, self._types[name].tz) if pa.types.is_timestamp(kind) else kind

    def _common_type(self, column: str) -> Any:
        """Writers type each file by itself, so one may hold only gaps, or only whole numbers."""
        kind = held_type(with_named_zone(self._files[0].columns[column].type))
        for file in self._files[1:]:
            own = held_type(with_named_zone(file.columns[column].type))
            if own == kind:
                continue
            if (common := common_type(kind, own)) is None:
                fault = f"column {quoted(column)} is {own} here, but {kind} in the files before"
                raise DataError(fault, at=file.name, hint=_SAME_COLUMNS)
            kind = common
        return kind


def _common_columns(files: list[ParquetFile]) -> list[str]:
    def own(file: ParquetFile) -> list[str]:
        return [name for name in file.columns if not UNNAMED_INDEX.fullmatch(name)]

    columns = own(files[0])
    for file in files[1:]:
        if differing := sorted(set(columns).symmetric_difference(own(file))):
            fault = f"the columns differ from those of {files[0].name}: {listed(map(quoted, differing))}"
            raise DataError(fault, at=file.name, hint=_SAME_COLUMNS)
    return columns


def _decode_and_work(work: Callable[[Block], T], request: Request, piece: ParquetPiece) -> tuple[T, int]:
    return work(decode_piece(request, piece)), piece.row + piece.rows - 1
