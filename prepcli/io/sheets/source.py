"""A sheet as a source of blocks. The CSV reader finds the table in it, and the cells keep their types."""

from collections.abc import Collection
from functools import partial

import numpy as np
import polars as pl
from msgspec.structs import replace

from prepcli.data.arrays import Integers
from prepcli.data.errors import DataError
from prepcli.data.messages import Note, counted, listed, quoted
from prepcli.data.schema import MARKERS
from prepcli.data.settings import FileLayout
from prepcli.io.csv.source import CsvSource
from prepcli.io.inputs import Chunks, Input
from prepcli.io.sheets.scattered import check_has_table
from prepcli.io.sheets.workbook import FORMULA_ERRORS, Sheet, clock_text, read_sheet
from prepcli.io.source import Block, BlockReader, Source, TypedSource

_BLOCK_ROWS = 2**16
_SAMPLE_ROWS = 2_000
_LINE_BREAK = "\u2424"  # Stands for one inside a cell, so that line numbers are row numbers.
_INTEGER = r"^(?:0|-?[1-9][0-9]{0,17})$"
_NUMBER = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]*[1-9])?(?:e[-+][0-9]+)?$"
_DATE = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ T][0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]{1,6})?)?$"
_EXACT_INTEGERS = 2**53


def open_file(path: str, file: Input, layout: FileLayout, like: Source | None) -> Source:
    return SheetSource(file, read_sheet(file, layout), layout)


class SheetSource(TypedSource):
    def __init__(self, file: Input, sheet: Sheet, layout: FileLayout) -> None:
        columns = [_simplified(column.alias("")) for column in sheet.columns]
        first_line = 2 if sheet.headings else 1
        if not columns:
            _check_calculated(sheet, np.arange(0), file.name)
        cells = pl.DataFrame({str(at): column for at, column in enumerate(columns)})
        filled = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series().arg_true()
        cells = cells.head(filled[-1] + 1 if len(filled) else 0)
        if not sheet.headings:
            check_has_table(cells, layout, file.name)

        options = replace(layout, encoding="utf-8", separator="comma", quote="double", escape="none")
        table = CsvSource(_Text(file, _as_csv(sheet.headings, cells, layout)), options)
        self._lines = np.concatenate(list(table.read(lambda block: block.lines, map, [])))
        skipped = np.setdiff1d(filled.to_numpy().astype(np.int64) + first_line, self._lines, True)
        _check_calculated(sheet, skipped, file.name, layout.skip_rows or 0)

        names = [name.replace(_LINE_BREAK, "\n") for name in table.columns]
        super().__init__(file.name, names, table.unnamed, table.notes, len(self._lines))
        self.blank_rows = table.blank_rows
        kept = [column.alias("") for column in cells[self._lines - first_line]]
        kept += [pl.Series([None] * self.rows, dtype=pl.String)] * (len(names) - len(kept))
        self._text = [
            names[at] for at in sorted(sheet.stored_as_text) if at < len(names) and _are_digits(kept[at])
        ]
        self._cells = {
            name: column if name in self._text else _typed(column, layout)
            for name, column in zip(names, kept, strict=False)
        }
        if self._text:
            text = f"the digits in {listed(map(quoted, self._text))} are stored as text, and stay text"
            self.notes.append(Note(f"{self.name}: {text} unless a step or `types` asks for numbers"))
        self.marks = table.marks
        self._note_formula_errors()

    def converted_to_text(self) -> set[str]:
        """The columns of text or of mixed types. Their types are inferred, as in CSV."""
        return {name for name, cells in self._cells.items() if cells.dtype == pl.String} - {*self._text}

    def sample(self, columns: Collection[str] | None = None) -> Block:
        return self._piece(self.columns if columns is None else columns, 0, _SAMPLE_ROWS)()

    def _pieces(self, columns: Collection[str]) -> list[BlockReader]:
        return [self._piece(columns, start, _BLOCK_ROWS) for start in range(0, self.rows or 1, _BLOCK_ROWS)]

    def _piece(self, columns: Collection[str], start: int, size: int) -> BlockReader:
        cells = {name: self._cells[name].slice(start, size) for name in columns}
        return partial(Block.of, cells, self._lines[start : start + size])

    def _note_formula_errors(self) -> None:
        errors = [error for error in FORMULA_ERRORS.values() if error not in MARKERS]
        for name, cells in self._cells.items():
            if cells.dtype == pl.String and len(rows := cells.is_in(errors).arg_true()):
                text = f"column {quoted(name)} has {counted(len(rows), 'formula error')}"
                where = f"such as {cells[rows[0]]} in row {self._lines[rows[0]]}"
                self.notes.append(Note(f"{self.name}: {text}, {where}", warning=True))


class _Text(Input):
    """CSV text in memory, under a workbook's name."""

    def __init__(self, workbook: Input, text: bytes) -> None:
        self.name, self.path, self._text = workbook.name, workbook.path, text
        self.is_pipe, self.compressed, self._size = False, False, None
        self._start()

    def _read(self) -> Chunks:
        for start in range(0, len(self._text), 2**20):
            yield self._text[start : start + 2**20]


def _as_csv(headings: list[str] | None, cells: pl.DataFrame, layout: FileLayout) -> bytes:
    """One line for each row. Text is quoted, so that #REF! starts no comment unless an option says so."""
    text = pl.col(pl.String).str.replace_many(["\n", "\r", "\0"], [_LINE_BREAK, "", ""])
    parts = [pl.DataFrame([headings], orient="row"), cells] if headings else [cells]
    return "".join(
        part.with_columns(text).write_csv(
            include_header=False,
            quote_style="necessary" if layout.comment else "non_numeric",
            datetime_format="%Y-%m-%d %H:%M:%S%.f",
            time_format="%H:%M:%S%.f",
        )
        for part in parts
    ).encode()


def _check_calculated(sheet: Sheet, skipped: Integers, name: str, skip_rows: int = 0) -> None:
    """Raises at a formula with no value, unless it is in a title or a footer."""
    outside = set(skipped.tolist()) if sheet.uncalculated else set()
    if cell := next((c for c in sheet.uncalculated if c.row > skip_rows and c.row not in outside), None):
        hint = "open the workbook in Excel or LibreOffice and save it; --skip-footer drops rows of totals"
        message = f"cell {cell} has a formula that was never calculated"
        raise DataError(message, at=f"{name}:{cell.row}", hint=hint)


def _simplified(cells: pl.Series) -> pl.Series:
    """A column as a sheet shows it: whole numbers, dates with no time, and times with no date."""
    if cells.dtype == pl.Duration:
        return clock_text(cells)
    if cells.dtype == pl.Float64:
        cells = cells.fill_nan(None)
        are_whole = ((cells == cells.floor()) & (cells.abs() <= _EXACT_INTEGERS)).all()
        return cells.cast(pl.Int64) if are_whole else cells
    if cells.dtype == pl.Datetime:
        if not cells.dt.year().is_in([1899, 1904]).any():
            return cells.dt.date() if (cells.dt.date() == cells).all() else cells.dt.cast_time_unit("us")
        cells = cells.dt.to_string("%Y-%m-%d %H:%M:%S%.f")
    if cells.dtype not in (pl.String, pl.Null):
        return cells
    cells = cells.cast(pl.String).str.strip_chars().replace("", None)
    if cells.str.contains(":", literal=True).any():
        # A time of day comes with day zero as its date. Workbooks from old Macs count from 1904.
        dates = cells.filter(cells.str.contains(_DATE))
        if len(dates) and dates.str.starts_with("1904-01-01").all():
            cells = cells.str.replace("^1904-01-01 ", "")
        cells = cells.str.replace(r"^1899-12-31 ([0-9:.]{8,})$", "${1}")
        cells = cells.str.replace(r"^([0-9]{4}-[0-9]{2}-[0-9]{2})[ T]00:00:00$", "${1}")
    return cells


def _are_digits(cells: pl.Series) -> bool:
    """Whether all could be codes, such as 10001 or 1.10."""
    values = cells.cast(pl.String).drop_nulls()
    values = values.filter(~values.is_in(MARKERS))
    return len(values) > 0 and values.str.contains(r"^[0-9]+(?:\.[0-9]+)?$").all()


def _typed(cells: pl.Series, layout: FileLayout) -> pl.Series:
    """Text as numbers, dates or booleans, if every cell is one or marks a missing value."""
    if cells.dtype != pl.String:
        return _simplified(cells)
    values = cells.set(cells.is_in(MARKERS).fill_null(False), None)
    if values.null_count() == len(values):
        return cells

    def all_match(pattern: str) -> bool:
        return all(part.str.contains(pattern).all() for part in (values.head(100), values))

    if all_match(_INTEGER):
        return values.cast(pl.Int64)
    if layout.decimal != "comma" and all_match(_NUMBER) and not values.str.contains(r"^-?[0-9]{17,}$").any():
        return values.cast(pl.Float64)
    if all_match("^(?:true|false)$"):
        return values == "true"
    if all_match(_DATE):
        whole = values.str.replace(r"^(.{10})$", "${1} 00:00:00").str.replace("T", " ", literal=True)
        times = whole.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
        if times.null_count() == values.null_count():
            return times.dt.date() if (times.dt.date() == times).all() else times
    return cells
