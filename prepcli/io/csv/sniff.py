"""Reads the head of a CSV file and settles its layout."""

import re
from collections.abc import Callable, Sequence
from itertools import islice, takewhile

from prepcli.data.errors import DataError
from prepcli.data.limits import MAX_COLUMNS, MAX_ROW_BYTES
from prepcli.data.messages import Note, counted, quoted
from prepcli.data.settings import Layout, SavedLayout, is_inherited
from prepcli.io.csv import layout as faults
from prepcli.io.csv import scan as bits
from prepcli.io.csv.ambiguity import check_head, check_skipped
from prepcli.io.csv.header_detection import (
    SeparatorTrial,
    find_header,
    header_start,
    joined_names,
    look,
    shape,
    usual_fields,
)
from prepcli.io.csv.layout import NO_SEPARATOR, SEPARATORS, CsvLayout, option
from prepcli.io.csv.records import TITLE_ROWS, TextBuffer
from prepcli.io.csv.rows import Row, first_block, split_rows
from prepcli.io.csv.scan import ByteScan, line_breaks
from prepcli.io.csv.totals import is_leading_total, question
from prepcli.io.source import many_columns, name_columns, tidy

_HEAD_BYTES = 2**16
_HEAD_ROWS = 200
_FEWEST_LINES = 30
_MOST_LINES = 20_000
_FEW_ROWS = 26  # Enough for the doubts about a header that is in its place.
_SAMPLE_CELLS = 10_000
_HEAD_CELLS = 200_000
_SOUND_SHARE = 0.9
_ADDRESS = re.compile(r"\w+://\S+")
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
        raise many_columns(f"{name}:{top_line}")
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


def choose_separator(
    head: bytes, attempt: Callable[[str], SeparatorTrial], width: int | None
) -> tuple[SeparatorTrial, str | None]:
    """The best trial, and any other separator that fits as well. `width` is the number of `names`."""
    trials = [attempt(mark) for mark in SEPARATORS.values() if width != 1 and mark.encode() in head]
    if blank := next((trial for trial in trials if not trial.rows), None):
        return blank, None
    trials = [trial for trial in trials if any(row.fields > 1 for row in trial.rows)]
    if width and trials:
        fitting = [sum(row.reach <= width <= row.fields for row in trial.rows) for trial in trials]
        return trials[fitting.index(max(fitting))], None
    scored = [(_score(trial), trial) for trial in trials if _is_table(trial)]
    if not scored:
        return attempt(NO_SEPARATOR), None
    top_score = max(score for score, _ in scored)
    tied = [trial for score, trial in scored if score == top_score]
    tied = [trial for trial in tied if not trial.header.is_prose] or tied[:1]
    # The rarer character wins, unless another gives clearly more columns.
    widest = max(tied, key=lambda trial: trial.header.fields)
    best = widest if widest.header.fields > tied[0].header.fields + 1 else tied[0]
    return best, next((trial.separator for trial in tied if trial is not best), None)


def _is_table(trial: SeparatorTrial) -> bool:
    """Whether the separator parts columns, and does not merely turn up in the cells of a single one."""
    header, body, first = trial.header, trial.body, trial.rows[0]
    if header.fields == 1:
        return False
    unsplit = all(row.fields == 1 or _is_number(row, trial.separator) for row in body)
    if trial.top == 0:
        # A heading such as "Price, EUR" may stand over a single column.
        return not (header.is_prose and unsplit and any(row.fields == 1 for row in body))
    if first.fields == 1 and _ADDRESS.fullmatch(header.text):
        return False
    block = first_block(body)
    if 2 * sum(row.fields > 1 for row in block) < len(block):
        return False
    if unsplit and _is_number(header, trial.separator):
        return False
    if first.fields > 1 or look(header, body) == "labels":
        return True
    if header.is_prose and trial.separator in ",;":
        return all(row.is_comment for row in trial.rows[: trial.top])
    if not body:
        return header.after_blank or header.fields > 2 or trial.top == 1
    return header.after_blank or _share(_fits(trial)[: len(block)]) >= _SOUND_SHARE


def _is_number(row: Row, separator: str) -> bool:
    """Whether the whole line is one number, with a decimal comma or with commas for thousands."""
    if separator != "," or row.is_prose or shape(row.text.strip()) not in ("number", "year"):
        return False
    return row.fields == 2 or all(len(cell.partition(".")[0]) == 3 for cell in row.cells[1:])


def _fits(trial: SeparatorTrial) -> list[bool]:
    """For each row of the body, whether it agrees with the header."""
    width, body = trial.header.fields, trial.body
    usual = usual_fields(body) if body else width
    fits = [
        not row.flawed and (row.fields == width or (1 < row.fields == usual and row.reach <= width))
        for row in body
    ]
    # Closing rows that a blank row sets off may be notes, and say nothing.
    for at in range(len(body) - 1, 0, -1):
        if fits[at]:
            break
        if body[at].after_blank and not _splits_otherwise(body[at:], trial.separator):
            del fits[at:]
    return fits


def _splits_otherwise(rows: list[Row], separator: str) -> bool:
    """Whether rows are a table with another separator, which makes those above them its titles."""
    others = (mark for mark in SEPARATORS.values() if mark != separator)
    return len(rows) > 1 and any(
        all(row.text.count(mark) > row.text.count(mark + " ") for row in rows[:2]) for mark in others
    )


def _share(fits: list[bool]) -> float:
    return sum(fits) / max(len(fits), 1)


def _score(trial: SeparatorTrial) -> tuple[float, ...]:
    fits = _fits(trial)
    share = _share(fits) if fits else float(trial.top == 0 or trial.header.after_blank)
    if share < _SOUND_SHARE or not all(fits[:1]) or trial.header.flawed:
        return 0, share
    return 1, bool(fits), trial.header.reach > 1, -trial.top, share
