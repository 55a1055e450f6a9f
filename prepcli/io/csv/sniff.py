"""Infers a CSV file's layout from its first lines: the separator, the preamble and the header."""

import re
from collections.abc import Sequence
from itertools import chain, islice, takewhile

from prepcli.data.errors import DataError
from prepcli.data.limits import MAX_COLUMNS, MAX_ROW_BYTES
from prepcli.data.messages import Note, counted, quoted
from prepcli.data.settings import FileLayout, SavedLayout
from prepcli.io.csv import scan as bits
from prepcli.io.csv.ambiguity import check_head, check_skipped
from prepcli.io.csv.header_detection import (
    Head,
    find_header,
    header_start,
    joined_names,
    usual_fields,
    without_comments,
)
from prepcli.io.csv.layout import (
    NO_SEPARATOR,
    SEPARATORS,
    CsvLayout,
    ambiguous_total,
    comment_mark,
    layout_error,
    long_row,
    stray_quotes,
)
from prepcli.io.csv.records import PREAMBLE_ROWS, Records, TextBuffer, split_rows
from prepcli.io.csv.rows import CellProfile, Row, cell_type
from prepcli.io.csv.separators import best_heads, check_separator, first_block
from prepcli.io.csv.totals import is_leading_total
from prepcli.io.source import name_columns, normalize_name, too_many_columns

_HEAD_BYTES = 2**16
_HEAD_ROWS = 200
_FEWEST_LINES = 30
_MOST_LINES = 20_000
_FEW_ROWS = 26  # Enough to check a header that is on the first line.
_SAMPLE_CELLS = 10_000
_HEAD_CELLS = 200_000
_SEP_LINE = re.compile(rb'"?sep=([^\r\n"\w\x80-\xff])"?[,;\t ]*(?:[\r\n]|\Z)', re.IGNORECASE)
_ROW_NUMBER = re.compile(r"(?i)(?:id|index|key|rank|row|number|^n[or]?\.?|#)$")
_BLANK_LINE = re.compile(rb"\n[^\w\n]*\n")
_CONTENT = re.compile(rb'(?:\A|[\r\n])(?!#)[\t ,;|"]*+[^\r\n]')


def sniff(
    text: TextBuffer, options: FileLayout, notes: list[Note], like: CsvLayout | None = None
) -> CsvLayout:
    """Infers the layout of the file that `text` reads. `like` is that of an earlier file of the table."""
    name, names, height = text.name, options.names, options.header_rows
    text.fill(_HEAD_BYTES)
    if declared := _SEP_LINE.match(text.data):
        text.skip_to(2)
    separator = (
        SEPARATORS[options.separator] if options.separator else declared[1].decode() if declared else None
    )
    start, is_saved = text.line, isinstance(options, SavedLayout)
    # A state checks the names in a header, which shows a wrong number of lines above it.
    is_unchecked = is_saved and (bool(names) or height == 0)
    opening = _first_lines(text) if is_unchecked and options.skip_rows else b""
    text.skip_to((options.skip_rows or 0) + 1)
    head, *tied = _heads(text, options, separator, like)
    rows = head.rows[head.top :]
    if is_unchecked:
        mark = (
            head.separator if rows else next((m for m in SEPARATORS.values() if m.encode() in opening), ",")
        )
        skipped = takewhile(lambda row: row.line < text.line, split_rows(opening, mark, start))
        check_skipped(list(skipped), head, options)
    if not rows and not names:
        if options.skip_rows:
            raise layout_error(
                name, None, f"no rows are left after line {options.skip_rows}", "lower `skip_rows`"
            )
        raise layout_error(name, None, "the file is empty", "a table needs at least a header row")

    if height is None:
        height = int(not names or (bool(rows) and _equals(rows[0], names)))
    header, body = rows[:height], without_comments(rows[height:], usual_fields(rows) if rows else 0)
    if len(header) < height and not names:
        error = f"the file has {counted(len(header), 'row')}, which is fewer than its header should have"
        raise layout_error(name, None, error, "lower `header_rows`")
    headings = names or (joined_names(header) if header else [""] * usual_fields(rows))
    top_line = rows[0].line if rows and (header or head.top) else text.line
    if len(headings) > MAX_COLUMNS:
        raise too_many_columns(f"{name}:{top_line}")
    may_be_unquoted = options.quote is None and head.separator in "\t|;"
    for row in header:
        _check_quotes(row, head, may_be_unquoted)
    if not names and not (is_saved and height):
        check_separator(head, tied)
    if rows:
        check_head(head, options, height)
    preamble = head.rows[: head.top]
    if top_line > start:
        shown = f": {quoted(preamble[0].content)}" if preamble else ""
        notes.append(Note(f"{name}: skipped {counted(top_line - start, 'line')} above the table{shown}"))
    if not names and height == 1 and _has_row_names(rows[0], body, head.separator):
        headings = ["", *headings]
        notes.append(Note(f"{name}: the header is one name short, so the first column is R's row names"))
    if options.totals is None and is_leading_total(body, text.ended and len(head.rows) < _HEAD_ROWS):
        raise ambiguous_total(name, body[0], "the total of the rows below")

    columns, unnamed = name_columns(headings, name, notes)
    return CsvLayout(
        name=name,
        options=options,
        separator=head.separator,
        columns=columns,
        unnamed=unnamed if header or names else set(),
        fields=_fields_per_row(body, len(columns)),
        first_line=header[-1].next_line if header else top_line,
        row_bytes=sum(len(row.text) + 1 for row in body) // max(len(body), 1),
        may_be_unquoted=may_be_unquoted,
        preamble=[row.content for row in preamble[-PREAMBLE_ROWS:]],
        header=header,
        first_rows=body[: max(2, min(_FEW_ROWS, _SAMPLE_CELLS // len(columns)))],
    )


def _heads(
    text: TextBuffer, options: FileLayout, separator: str | None, like: CsvLayout | None
) -> list[Head]:
    """The first rows as the best separator splits them, and then as any other that fits as well."""
    data, width = _first_lines(text), len(options.names or ())

    def attempt(separator: str) -> Head:
        rows = _first_rows(data, separator, text.line, _HEAD_ROWS, options)
        top = _first_row(rows, options) if rows and options.skip_rows is None else 0
        return Head(text.name, separator, rows, top)

    if like and not width and options.header_rows in (None, 1) and separator in (None, like.separator):
        # Examining the usual number of rows takes longer than reading a small file.
        rows = _first_rows(data, like.separator, text.line, _FEW_ROWS, options)
        if _starts_like(rows, like) and b"\n" in data and not _BLANK_LINE.search(data):
            return [Head(text.name, like.separator, rows, 0)]
    if separator:
        return [attempt(separator)]
    heads = [attempt(mark) for mark in SEPARATORS.values() if width != 1 and mark.encode() in data]
    return best_heads(heads, width) or [attempt(NO_SEPARATOR)]


def _starts_like(rows: list[Row], like: CsvLayout) -> bool:
    """Whether rows are regular, and have the same plain header as an earlier file."""
    if len(rows) < 2 or [rows[0].cells] != [row.cells for row in like.header]:
        return False
    return all(1 < rows[0].filled == row.fields for row in rows) and not (
        rows[0].is_prose or rows[0].is_comment
    )


def _first_row(rows: list[Row], options: FileLayout) -> int:
    """The index of the first row after the preamble."""
    top = find_header(rows)
    if options.header_rows:
        return header_start(rows, top, options.header_rows)
    if options.header_rows is None and (not options.names or _equals(rows[top], options.names)):
        return top
    return _first_of_width(rows, len(options.names or ()) or usual_fields(rows))


def _first_lines(text: TextBuffer) -> bytes:
    """Enough whole lines to infer the layout, however long they are and whatever comments come first."""
    size = _HEAD_BYTES
    while True:
        text.fill(size)
        if text.ended and len(text.data) <= _HEAD_BYTES and _most_lines(text.data) <= _MOST_LINES:
            return text.data
        breaks = bits.positions(bits.line_breaks(text.data))
        end = int(breaks[-1]) + 1 if len(breaks) else 0
        if len(text.data) - end > MAX_ROW_BYTES:
            raise long_row(text.name, text.line + len(breaks))
        if len(breaks) > _MOST_LINES:
            head = text.data[: breaks[_MOST_LINES - 1] + 1]
            if not head.strip(b'\r\n\t ,;|"'):
                error = f"the first {_MOST_LINES:,} lines are all blank"
                raise layout_error(text.name, None, error, "if a table follows, set `skip_rows`")
            return head
        if text.ended:
            return text.data
        filled = (at for at in chain([0], breaks[breaks > 0]) if _CONTENT.match(text.data, at, end))
        lines = len(list(islice(filled, _FEWEST_LINES)))
        if lines >= (_FEWEST_LINES if size < 2**22 else 2) or size > 2 * MAX_ROW_BYTES:
            return text.data[:end]
        size = len(text.data) + min(len(text.data), 2**22)


def _most_lines(data: bytes) -> int:
    return data.count(b"\n") + data.count(b"\r")


def _first_rows(head: bytes, separator: str, line: int, most: int, options: FileLayout) -> list[Row]:
    rows: list[Row] = []
    mark = comment_mark(options)
    comments = cells = 0
    for row in split_rows(head, separator, line):
        if mark and row.text.startswith(mark):
            continue
        if row.is_dashed_line or (rows and row.underlines(rows[-1])):
            continue
        comments += row.is_comment and comments == len(rows)
        cells += row.fields
        rows.append(row)
        if len(rows) - comments >= most or (cells > _HEAD_CELLS and len(rows) >= 10):
            break
    return rows


def _equals(row: Row, names: Sequence[str]) -> bool:
    def plain(cells: Sequence[str]) -> list[str]:
        return [normalize_name(cell).casefold() for cell in cells]

    return row.filled_width <= len(names) and plain(row.cells[: len(names)]) == plain(names)


def _first_of_width(rows: list[Row], width: int) -> int:
    """The index of the first row of a table with no header. Lines of another width are its preamble."""
    usual = usual_fields(rows)
    fitting = (
        at
        for at, row in enumerate(rows)
        if row.fields == width or row.filled_width <= width < row.fields == usual
    )
    first = next(fitting, 0)
    # If the rows above are the many, it is the names that do not fit, and the first row will say so.
    many = sum(row.fields == usual > 1 for row in rows[:first])
    return 0 if many > max(2, len(rows) - first) else first


def _check_quotes(header: Row, head: Head, may_be_unquoted: bool) -> None:
    """Raises if a header would be an error as a row of data, or may be several rows between stray quotes."""
    if header.has_bad_quotes or len(header.text) > MAX_ROW_BYTES:
        try:
            Records(f"{header.text}\n".encode(), head.separator, head.name, header.line)
        except DataError as error:
            hint = f"{error.hint}; if this is not the header, set --skip-rows or --separator"
            raise DataError(error.message, at=error.at, hint=hint) from None
    inside = sum(cell.count(head.separator) for cell in header.cells if "\n" in cell or "\r" in cell)
    if may_be_unquoted and inside >= max(header.fields - 1, 1):
        raise stray_quotes(head.name, header.line, header.next_line - 1)


def _fields_per_row(body: list[Row], columns: int) -> int:
    """The number of fields, with any trailing separators. Those count only if every row has them."""
    rows = first_block(body)
    if len(rows) > 2 and rows[-1].fields <= columns:
        rows.pop()  # Some writers leave it off the last row.
    if rows and all(row.filled_width <= columns < row.fields == rows[0].fields for row in rows):
        return rows[0].fields
    return columns


def _has_row_names(header: Row, body: list[Row], separator: str) -> bool:
    """Whether the file is from R's `write.table`, which gives row names no heading.

    Without R's quotes, the names must be words before numbers, or count the rows. Even then, a further comma
    or semicolon in every row could be part of a cell.
    """
    rows = first_block(body)
    if not all(row.fields == header.fields + 1 for row in rows) or not any(row.cells[-1] for row in rows):
        return False
    names = [row.cells[0] for row in rows]
    if header.text.count('"') == 2 * header.fields and all(row.text.startswith('"') for row in rows):
        return len(set(names)) == len(rows) > 1
    if separator != "\t" or not len(set(names)) == len(rows) > 1:
        return False
    if names in ([str(first + at) for at in range(len(rows))] for first in (0, 1)):
        return not _ROW_NUMBER.search(header.cells[0])
    profile = CellProfile(rows)
    return set(map(cell_type, names)) == {"text"} and all(
        profile.column(at).is_typed for at in (1, header.fields)
    )
