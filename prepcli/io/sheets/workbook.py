"""Opens a workbook with fastexcel, chooses a sheet, and reads all of its cells without loss."""

import io
import logging
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError
from zipfile import ZipFile

import fastexcel
import polars as pl

from prepcli.data.errors import DataError
from prepcli.data.messages import quoted
from prepcli.data.schema import MARKERS
from prepcli.data.settings import FileLayout
from prepcli.data.values.text import as_text
from prepcli.io.csv.rows import cell_type
from prepcli.io.inputs import Input
from prepcli.io.sheets import xlsx
from prepcli.io.zips import ZIP_ERRORS, ZIP_START, chosen, which_of

MAX_WORKBOOK_BYTES = 2**30  # Unpacked.
MAX_SHEET_CELLS = 50_000_000

# By the name that fastexcel gives each.
FORMULA_ERRORS = {
    "Div0": "#DIV/0!",
    "NA": "#N/A",
    "Name": "#NAME?",
    "Null": "#NULL!",
    "Num": "#NUM!",
    "Ref": "#REF!",
    "Value": "#VALUE!",
    "GettingData": "#GETTING_DATA",
}
_EXPORT = "save the sheet as CSV"
_REPEAT = "\x1f"  # fastexcel puts this and a number after a repeated heading.

# The streams of an encrypted .xlsx file, or the record that follows the first in an encrypted .xls file.
_ENCRYPTED = re.compile(
    "EncryptedPackage".encode("utf-16-le") + rb"|(?s:\x09\x08\x10\0\0\x06\x05\0.{12})(?:\x86\0\0\0)?/\0"
)

# They log each empty column and each chart, which Python would print if nothing handled it.
for _library in ("fastexcel", "calamine"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


class Sheet(NamedTuple):
    """All the rows of a sheet, from row 1."""

    headings: list[str] | None  # Row 1, if it is not in `columns`.
    columns: list[pl.Series]  # Text, unless all the cells of one have the same type.
    uncalculated: list[xlsx.Cell]
    stored_as_text: set[int]  # The columns whose numbers are all text cells, if others have number cells.


def read_sheet(file: Input, layout: FileLayout) -> Sheet:
    content = _content(file)
    with _as_data_error(file.name, content):
        archive = ZipFile(io.BytesIO(content)) if content.startswith(ZIP_START) else None
        if archive and sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise _too_large(file.name)
        book = fastexcel.read_excel(content)

        def inspect(sheet: str) -> tuple[list[xlsx.Cell], bool, set[int]]:
            xml = xlsx.sheet_xml(archive, sheet) if archive else b""
            if xlsx.spans_more_than(xml, MAX_SHEET_CELLS):
                message = f"sheet {quoted(sheet)} spans more than the limit of {MAX_SHEET_CELLS:,} cells"
                raise DataError(message, at=file.name, hint=f"delete any stray cells, or {_EXPORT}")
            return xlsx.uncalculated(xml), xlsx.starts_with_title(xml), xlsx.early_number_columns(xml)

        def is_filled(sheet: str) -> bool:
            has_formulas = bool(inspect(sheet)[0])
            loaded = _load(book, sheet, dtypes="string")
            return loaded.visible == "visible" and (has_formulas or loaded.width > 0)

        first, *others = names = book.sheet_names
        if layout.sheet is not None:
            first = chosen(layout.sheet, names, "sheet", file.name)
        elif filled := list(filter(is_filled, others)):  # Alone, the first need not be parsed for this.
            first, *others = filled = [first] * is_filled(first) + filled
            if others:
                raise which_of(filled, "filled sheet", file.name)
        uncalculated, has_title, with_numbers = inspect(first)
        typed = None if has_title else _as_typed(book, first)
        headings, columns = typed or (None, _as_text(book, content, first, file.name))
        stored_as_text = _stored_as_text(book, first, columns, None if typed else with_numbers)
        if not headings and layout.decimal == "comma":
            columns = _with_decimal_commas(book, first, columns)
        if not columns and not uncalculated:
            raise DataError(f"sheet {quoted(first)} is empty", at=file.name)
        return Sheet(headings, columns, uncalculated, stored_as_text)


def _content(file: Input) -> bytes:
    content = io.BytesIO()
    for chunk in file.chunks(final=True):
        content.write(chunk)
        if content.tell() > MAX_WORKBOOK_BYTES:
            raise _too_large(file.name)
    return content.getvalue()


def _too_large(name: str) -> DataError:
    message = f"the workbook unpacks to more than the limit of {MAX_WORKBOOK_BYTES // 2**30} GiB"
    return DataError(message, at=name, hint=_EXPORT)


@contextmanager
def _as_data_error(name: str, content: bytes) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        damage = (fastexcel.FastExcelError, ParseError, KeyError, StopIteration, *ZIP_ERRORS)
        # A panic in Rust is no `Exception`, and its class cannot be imported.
        if not isinstance(error, damage) and type(error).__name__ != "PanicException":
            raise
        if _ENCRYPTED.search(content) or _is_locked(content):
            hint = "save a copy without the password"
            raise DataError("the workbook is password-protected", at=name, hint=hint) from error
        message = "the file is cut short or damaged, or is a document other than a workbook"
        hint = f"copy or download it again; if a spreadsheet program opens it, {_EXPORT}"
        raise DataError(message, at=name, hint=hint) from error


def _is_locked(content: bytes) -> bool:
    """Whether it is an OpenDocument file with a password."""
    with suppress(KeyError, *ZIP_ERRORS), ZipFile(io.BytesIO(content)).open("META-INF/manifest.xml") as part:
        return b"encryption-data" in part.read(2**20)
    return False


def _load(book: Any, sheet: str, header_row: int | None = None, **options: Any) -> Any:
    """Without `skip_rows`, fastexcel would drop the empty rows at the top, and so change row numbers."""
    return book.load_sheet(sheet, header_row=header_row, skip_rows=0, **options)


def _as_typed(book: Any, sheet: str) -> tuple[list[str], list[pl.Series]] | None:
    """Row 1 and the columns under it, if that row is all words and each column has cells of one type.

    Such a sheet, as most large ones are, is parsed only once.
    """
    options = {"schema_sample_rows": None, "dtype_coercion": "strict", "duplicate_column_separator": _REPEAT}
    try:
        loaded = _load(book, sheet, 0, **options)
        found = loaded.selected_columns
        headings = [column.name.partition(_REPEAT)[0] for column in found]
        are_words = all(cell_type(heading) == "text" for heading in headings)
        if not found or not are_words or any(column.column_name_from != "looked_up" for column in found):
            return None
        batch, errors = loaded.to_arrow_with_errors()
    except (fastexcel.UnsupportedColumnTypeCombinationError, fastexcel.CalamineCellError):
        return None
    columns = list(map(pl.Series, batch.columns))
    if errors:
        # Markers such as n/a have become missing values. That loses nothing, unless it empties a row.
        details = {error.detail.partition(" got ")[2] for error in errors.errors}
        is_filled = pl.select(pl.any_horizontal(column.is_not_null() for column in columns)).to_series()
        if not (details <= {f"'String(\"{marker}\")'" for marker in MARKERS} and is_filled.all()):
            return None
    return headings, columns


def _as_text(book: Any, content: bytes, sheet: str, name: str) -> list[pl.Series]:
    """Every cell as text. fastexcel rounds numbers in text to 9 decimals, so they are also read as floats."""
    with ThreadPoolExecutor(1, "sheet") as thread:
        floats = thread.submit(lambda: _load(fastexcel.read_excel(content), sheet, dtypes="float").to_arrow())
        batch, errors = _load(book, sheet, dtypes="string").to_arrow_with_errors()
    columns = []
    for text, numbers in zip(*(map(pl.Series, b.columns) for b in (batch, floats.result())), strict=True):
        rounded = (text.cast(pl.Float64, strict=False) != numbers).arg_true()
        columns.append(text.scatter(rounded, as_text(numbers.gather(rounded))) if len(rounded) else text)
    unread: dict[int, dict[int, str]] = {}
    for error in errors.errors if errors else ():
        row, at = error.offset_position
        unread.setdefault(at, {})[row] = _unread_cell(error.detail, f"{name}:{row + 1}")
    for at, cells in unread.items():
        columns[at].scatter(list(cells), list(cells.values()))
    return [_with_durations(book, sheet, at, column) for at, column in enumerate(columns)]


def _stored_as_text(
    book: Any, sheet: str, columns: list[pl.Series], with_numbers: set[int] | None
) -> set[int]:
    """`with_numbers` has columns that are known to have number cells. It is None if `columns` have types.

    Some programs write every cell as text. That says nothing of a column, so none is returned.
    """
    numeric = {
        at
        for at, cells in enumerate(columns)
        if cells.dtype == pl.String and 2 * cells.cast(pl.Float64, strict=False).count() >= cells.count() > 0
        if not cells.str.contains("^0[0-9]+$").any()  # Such a code makes the column text in any case.
    }
    if with_numbers is None:
        return numeric if any(cells.dtype.is_numeric() for cells in columns) else set()
    if numeric <= with_numbers:  # As in most sheets, which are then not parsed again.
        return set()
    booleans = _load(book, sheet, dtypes="boolean").to_arrow().columns  # Text has no boolean value.
    found = {at for at in numeric if booleans[at].null_count == len(booleans[at])}
    return found if found < numeric else set()


def _with_decimal_commas(book: Any, sheet: str, columns: list[pl.Series]) -> list[pl.Series]:
    """Writes numbers as text cells have them, where 1.125 is over a thousand. Text has no boolean value."""
    booleans = map(pl.Series, _load(book, sheet, dtypes="boolean").to_arrow().columns)
    return [
        text.zip_with(values.is_null(), text.str.replace(".", ",", literal=True))
        for text, values in zip(columns, booleans, strict=True)
    ]


def _unread_cell(detail: str, at: str) -> str:
    """The text of a formula's error or an OpenDocument time. fastexcel gives these only in a message."""
    if error := re.search(r"Error\((\w+)\)", detail):
        return FORMULA_ERRORS.get(error[1], f"#{error[1]}")
    if time := re.search(r'"(-?)PT(\d+)H(\d+)M([\d.]+)S"', detail):
        return "{}{}:{}:{}".format(*time.groups())
    raise DataError(f"a cell cannot be read: {detail}", at=at, hint=_EXPORT)


def _with_durations(book: Any, sheet: str, at: int, text: pl.Series) -> pl.Series:
    """Corrects durations, which fastexcel writes as dates soon after the workbook's day zero."""
    early = text.str.contains(r"^(?:1899|190\d)-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d+)?$").arg_true()
    if not len(early):
        return text
    last = early[text.gather(early).arg_max() or 0]
    if text[last].startswith("1899-12-31"):  # Times of day, or durations that read the same.
        return text
    one = book.load_sheet(
        sheet, header_row=None, skip_rows=last, n_rows=1, use_columns=lambda column: column.index == at
    )
    if one.selected_columns[0].dtype != "duration":
        return text
    durations = pl.Series(_load(book, sheet, dtypes="duration").to_arrow().column(at))
    return text.scatter(early, clock_text(durations.gather(early)))


def clock_text(durations: pl.Series) -> pl.Series:
    """Durations as hours, minutes and seconds, such as 30:00:00."""
    ticks = durations.dt.total_milliseconds()
    hours = (ticks.abs() // 3_600_000).cast(pl.String).str.zfill(2)
    rest = (ticks.abs() % 3_600_000).cast(pl.Datetime("ms")).dt.to_string(":%M:%S%.f")
    return (ticks < 0).replace_strict({True: "-", False: ""}, return_dtype=pl.String) + hours + rest
