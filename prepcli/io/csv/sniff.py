"""Reads the head of a CSV file and settles its layout."""

import re
from collections.abc import Sequence
from itertools import islice, takewhile

from prepcli.data.errors import DataError
from prepcli.data.limits import MAX_COLUMNS, MAX_ROW_BYTES
from prepcli.data.messages import Note, counted, quoted
from prepcli.data.settings import Layout, SavedLayout, is_inherited
from prepcli.io.csv import layout as faults
from prepcli.io.csv import scan as bits
from prepcli.io.csv.ambiguity import check_head, check_skipped
from prepcli.io.csv.header_detection import find_header, header_start, joined_names, usual_fields
from prepcli.io.csv.layout import SEPARATORS, CsvLayout, name_columns, option, tidy
from prepcli.io.csv.records import TITLE_ROWS, TextBuffer
from prepcli.io.csv.rows import Row, first_block, split_rows
from prepcli.io.csv.scan import ByteScan, line_breaks
from prepcli.io.csv.separators import SeparatorTrial, choose_separator
from prepcli.io.csv.totals import is_leading_total, question

_HEAD_BYTES = 2**16
_HEAD_ROWS = 200
_FEWEST_LINES = 30
_MOST_LINES = 20_000
_FEW_ROWS = 26  # Enough for the doubts about a header that is in its place.
_SAMPLE_CELLS = 10_000
_HEAD_CELLS = 200_000
_SEP_LINE = re.compile(rb'"?sep=([^\r\n"\w\x80-\xff])"?[,;\t ]*(?:[\r\n]|\Z)', re.IGNORECASE)
_BLANK_LINE = re.compile(rb"\n[^\w\n]*\n")
_CONTENT = re.compile(rb'(?:\A|[\r\n])(?!#)[\t ,;|"]*+[^\r\n]')


def read_head(
    text: TextBuffer, layout: Layout, notes: list[Note], like: CsvLayout | None = None
) -> CsvLayout:
    """`like` is the plan of another file of the same table."""
    name = text.name
    separator = _declared_separator(text, layout)
    start = text.line
    # A state checks the names in a header, which shows a wrong number of lines above it.
    is_unchecked = isinstance(layout, SavedLayout) and (bool(layout.names) or layout.header_rows == 0)
    opening = _head(text) if is_unchecked and layout.skip_rows else b""
    text.skip_to((layout.skip_rows or 0) + 1)
    head = _head(text)

    def attempt(separator: str) -> SeparatorTrial:
        rows = _first_rows(head, separator, text.line)
        return SeparatorTrial(
            separator, rows, _first_row(rows, layout) if rows and layout.skip_rows is None else 0
        )

    width = len(layout.names) if layout.names else None
    rival = None
    if (
        like
        and not layout.names
        and layout.header_rows in (None, 1)
        and separator in (None, like.separator)
        and (few := _same_start(head, like, text.line))
    ):
        separator, trial = like.separator, few
    elif separator:
        trial = attempt(separator)
    else:
        trial, rival = choose_separator(head, attempt, width)
    rows = trial.rows[trial.top :]
    if is_unchecked:
        mark = (
            trial.separator if rows else next((m for m in SEPARATORS.values() if m.encode() in opening), ",")
        )
        skipped = takewhile(lambda row: row.line < text.line, split_rows(opening, mark, start))
        check_skipped(name, list(skipped), trial, layout)
    if not rows and not layout.names:
        if layout.skip_rows:
            raise DataError(
                f"no rows are left after line {layout.skip_rows}",
                at=name,
                hint=f"lower {option('skip_rows')}",
            )
        raise DataError("the file is empty", at=name, hint="a table needs at least a header row")

    height = layout.header_rows
    if height is None:
        height = int(not layout.names or (bool(rows) and _equals(rows[0], layout.names)))
    header, body = rows[:height], rows[height:]
    if len(header) < height and not layout.names:
        fault = f"the file has {counted(len(header), 'row')}, which is fewer than its header should have"
        raise DataError(fault, at=name, hint=f"lower {option('header_rows')}")
    headings = layout.names or (joined_names(header) if header else [""] * usual_fields(rows))
    top_line = rows[0].line if rows and (header or trial.top) else text.line
    if len(headings) > MAX_COLUMNS:
        raise faults.many_columns(f"{name}:{top_line}")
    may_be_unquoted = layout.quote is None and trial.separator in "\t|;"
    for row in header:
        _check_header(row, trial.separator, text)
        if may_be_unquoted and row.next_line > row.line + 1:
            _check_quotes(row, trial.separator, name)
    if rows:
        check_head(name, trial, rival, layout, height)
    titles = trial.rows[: trial.top]
    if top_line > start:
        shown = f": {quoted(titles[0].gist)}" if titles else ""
        notes.append(Note(f"{name}: skipped {counted(top_line - start, 'line')} above the table{shown}"))
    if not layout.names and height == 1 and _has_row_names(rows[0], body):
        headings = ["", *headings]
        notes.append(Note(f"{name}: the header is one name short, so the first column is R's row names"))
    if layout.totals is None and is_leading_total(body, text.ended and len(trial.rows) < _HEAD_ROWS):
        raise question(name, body[0], "the total of the rows below")

    columns, unnamed = name_columns(headings, name, notes)
    return CsvLayout(
        name=name,
        separator=trial.separator,
        columns=columns,
        unnamed=unnamed if header or layout.names else set(),
        fields=_whole_row(body, len(columns)),
        first_line=header[-1].next_line if header else top_line,
        row_bytes=sum(len(row.text) + 1 for row in body) // max(len(body), 1),
        pad=layout.short_rows == "pad",
        blank_rows=layout.blank_rows,
        skip_footer=layout.skip_footer,
        inherits_footer=is_inherited(layout, "skip_footer"),
        totals=layout.totals,
        may_be_unquoted=may_be_unquoted,
        may_be_stacked=layout.skip_rows is None,
        titles=[row.gist for row in titles[-TITLE_ROWS:]],
        header=header,
        first_rows=body[: max(2, min(_FEW_ROWS, _SAMPLE_CELLS // len(columns)))],
    )


def _first_row(rows: list[Row], layout: Layout) -> int:
    """The index of the first row that is no title."""
    if layout.header_rows:
        top = find_header(rows)
        return header_start(rows, top, layout.header_rows) if layout.header_rows > 1 else top
    if layout.names and layout.header_rows is None and _equals(rows[top := find_header(rows)], layout.names):
        return top
    if layout.names or layout.header_rows == 0:
        return _first_of_width(rows, len(layout.names or ()) or usual_fields(rows))
    return find_header(rows)


def _same_start(head: bytes, like: CsvLayout, line: int) -> SeparatorTrial | None:
    """Under the same whole header, with no blank line to set another off, a few rows tell what all would.

    Judging the usual number takes longer than reading a small file.
    """
    rows = list(islice(split_rows(head, like.separator, line), _FEW_ROWS))
    if any(row.is_rule or row.underlines(rows[0]) for row in rows[1:2]):
        return None
    if len(rows) < 2 or [rows[0].cells] != [row.cells for row in like.header]:
        return None
    if b"\n" not in head or _BLANK_LINE.search(head):
        return None
    header = rows[0]
    is_plain = 1 < header.filled == header.fields and not (header.is_prose or header.is_comment)
    return (
        SeparatorTrial(like.separator, rows, 0)
        if is_plain and all(row.fields == header.fields for row in rows)
        else None
    )


def _declared_separator(text: TextBuffer, layout: Layout) -> str | None:
    text.fill(_HEAD_BYTES)
    found = _SEP_LINE.match(text.data)
    if found:
        text.skip_to(2)
    if layout.separator:
        return SEPARATORS[layout.separator]
    return found[1].decode() if found else None


def _head(text: TextBuffer) -> bytes:
    """Enough whole lines to judge by, however long they are and whatever comments or blanks come first."""
    size = _HEAD_BYTES
    while True:
        text.fill(size)
        breaks = bits.positions(line_breaks(text.data))
        end = int(breaks[-1]) + 1 if len(breaks) else 0
        if len(text.data) - end > MAX_ROW_BYTES:
            raise faults.long_row(text.name, text.line + len(breaks))
        if len(breaks) > _MOST_LINES:
            head = text.data[: breaks[_MOST_LINES - 1] + 1]
            if not head.strip(b'\r\n\t ,;|"'):
                fault = f"the first {_MOST_LINES:,} lines are all blank"
                raise DataError(fault, at=text.name, hint=f"if a table follows, set {option('skip_rows')}")
            return head
        if text.ended:
            return text.data
        lines = sum(1 for _ in zip(_CONTENT.finditer(text.data, 0, end), range(_FEWEST_LINES), strict=False))
        if lines >= (_FEWEST_LINES if size < 2**22 else 2) or size > 2 * MAX_ROW_BYTES:
            return text.data[:end]
        size = len(text.data) + min(len(text.data), 2**22)


def _first_rows(head: bytes, separator: str, line: int) -> list[Row]:
    rows: list[Row] = []
    comments = cells = 0
    for row in split_rows(head, separator, line):
        if row.is_rule or (rows and row.underlines(rows[-1])):
            continue
        comments += row.is_comment and comments == len(rows)
        cells += row.fields
        rows.append(row)
        if len(rows) - comments >= _HEAD_ROWS or (cells > _HEAD_CELLS and len(rows) >= 10):
            break
    return rows


def _equals(row: Row, names: Sequence[str]) -> bool:
    def plain(cells: Sequence[str]) -> list[str]:
        return [tidy(cell).casefold() for cell in cells]

    return row.reach <= len(names) and plain(row.cells[: len(names)]) == plain(names)


def _first_of_width(rows: list[Row], width: int) -> int:
    """With no header, leading lines of another width are titles."""
    usual = usual_fields(rows)
    fitting = (
        at for at, row in enumerate(rows) if row.fields == width or row.reach <= width < row.fields == usual
    )
    first = next(fitting, 0)
    # If the rows above are the many, it is the names that do not fit, and the first row will say so.
    many = sum(row.fields == usual > 1 for row in rows[:first])
    return 0 if many > max(2, len(rows) - first) else first


def _check_header(header: Row, separator: str, text: TextBuffer) -> None:
    if len(header.text) > MAX_ROW_BYTES:
        raise faults.long_row(text.name, header.line)
    if header.flawed:
        fault = faults.text_after_quote(text.name, header.line, header.line)
        if ByteScan(header.text.encode(), separator).unclosed_quote() is not None:
            fault = faults.unclosed_quote(text.name, header.line)
        hint = f"{fault.hint}; if this is not the header, set {option('skip_rows')} or {option('separator')}"
        raise DataError(fault.message, at=fault.at, hint=hint)


def _check_quotes(header: Row, separator: str, name: str) -> None:
    """A quoted name that holds line breaks and separators may be rows between two stray quotes."""
    if sum(cell.count(separator) for cell in header.cells if "\n" in cell or "\r" in cell) >= max(
        header.fields - 1, 1
    ):
        raise faults.stray_quotes(name, header.line, header.next_line - 1)


def _whole_row(body: list[Row], columns: int) -> int:
    """Spare separators must be on every row: on a few, they mean that cells have shifted."""
    rows = first_block(body)
    if len(rows) > 2 and rows[-1].fields <= columns:
        rows.pop()  # Some writers leave it off the last row.
    if rows and all(row.reach <= columns < row.fields == rows[0].fields for row in rows):
        return rows[0].fields
    return columns


def _has_row_names(header: Row, body: list[Row]) -> bool:
    """R's `write.table` quotes its header and its row names, and gives the latter no heading."""
    rows = first_block(body)
    return (
        header.text.count('"') == 2 * header.fields
        and all(row.fields == header.fields + 1 and row.text.startswith('"') for row in rows)
        and len({row.cells[0] for row in rows}) == len(rows) > 1
        and any(row.cells[-1] for row in rows)
    )
