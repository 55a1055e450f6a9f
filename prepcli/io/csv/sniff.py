"""Infers a CSV file's layout from its first lines: the separator, the preamble and the header."""

import re
from collections.abc import Callable, Sequence
from itertools import islice, takewhile

from prepcli.data.errors import DataError
from prepcli.data.limits import MAX_COLUMNS, MAX_ROW_BYTES
from prepcli.data.messages import Note, counted, quoted
from prepcli.data.settings import Layout, SavedLayout, is_inherited
from prepcli.io.csv import scan as bits
from prepcli.io.csv.ambiguity import check_head, check_skipped
from prepcli.io.csv.header_detection import (
    SeparatorTrial,
    cell_type,
    classify_row,
    find_header,
    header_start,
    joined_names,
    usual_fields,
)
from prepcli.io.csv.layout import (
    NO_SEPARATOR,
    SEPARATORS,
    CsvLayout,
    long_row,
    option,
    stray_quotes,
    text_after_quote,
    unclosed_quote,
)
from prepcli.io.csv.records import PREAMBLE_ROWS, TextBuffer
from prepcli.io.csv.rows import Row, first_block, split_rows
from prepcli.io.csv.scan import ByteScan, line_breaks
from prepcli.io.csv.totals import ambiguous_total, is_leading_total
from prepcli.io.source import name_columns, normalize_name, too_many_columns

_HEAD_BYTES = 2**16
_HEAD_ROWS = 200
_FEWEST_LINES = 30
_MOST_LINES = 20_000
_FEW_ROWS = 26  # Enough to check a header that is on the first line.
_SAMPLE_CELLS = 10_000
_HEAD_CELLS = 200_000
_MIN_FITTING_SHARE = 0.9
_ADDRESS = re.compile(r"\w+://\S+")
_SEP_LINE = re.compile(rb'"?sep=([^\r\n"\w\x80-\xff])"?[,;\t ]*(?:[\r\n]|\Z)', re.IGNORECASE)
_BLANK_LINE = re.compile(rb"\n[^\w\n]*\n")
_CONTENT = re.compile(rb'(?:\A|[\r\n])(?!#)[\t ,;|"]*+[^\r\n]')


def sniff(text: TextBuffer, options: Layout, notes: list[Note], like: CsvLayout | None = None) -> CsvLayout:
    """Infers the layout of the file that `text` reads. `like` is that of an earlier file of the table."""
    name = text.name
    separator = _declared_separator(text, options)
    start = text.line
    # A state checks the names in a header, which shows a wrong number of lines above it.
    is_unchecked = isinstance(options, SavedLayout) and (bool(options.names) or options.header_rows == 0)
    opening = _head(text) if is_unchecked and options.skip_rows else b""
    text.skip_to((options.skip_rows or 0) + 1)
    head = _head(text)

    def attempt(separator: str) -> SeparatorTrial:
        rows = _first_rows(head, separator, text.line)
        return SeparatorTrial(
            separator, rows, _first_row(rows, options) if rows and options.skip_rows is None else 0
        )

    width = len(options.names) if options.names else None
    tied_separator = None
    if (
        like
        and not options.names
        and options.header_rows in (None, 1)
        and separator in (None, like.separator)
        and (few := _same_start(head, like, text.line))
    ):
        separator, trial = like.separator, few
    elif separator:
        trial = attempt(separator)
    else:
        trial, tied_separator = choose_separator(head, attempt, width)
    rows = trial.rows[trial.top :]
    if is_unchecked:
        mark = (
            trial.separator if rows else next((m for m in SEPARATORS.values() if m.encode() in opening), ",")
        )
        skipped = takewhile(lambda row: row.line < text.line, split_rows(opening, mark, start))
        check_skipped(name, list(skipped), trial, options)
    if not rows and not options.names:
        if options.skip_rows:
            raise DataError(
                f"no rows are left after line {options.skip_rows}",
                at=name,
                hint=f"lower {option('skip_rows')}",
            )
        raise DataError("the file is empty", at=name, hint="a table needs at least a header row")

    height = options.header_rows
    if height is None:
        height = int(not options.names or (bool(rows) and _equals(rows[0], options.names)))
    header, body = rows[:height], rows[height:]
    if len(header) < height and not options.names:
        error = f"the file has {counted(len(header), 'row')}, which is fewer than its header should have"
        raise DataError(error, at=name, hint=f"lower {option('header_rows')}")
    headings = options.names or (joined_names(header) if header else [""] * usual_fields(rows))
    top_line = rows[0].line if rows and (header or trial.top) else text.line
    if len(headings) > MAX_COLUMNS:
        raise too_many_columns(f"{name}:{top_line}")
    may_be_unquoted = options.quote is None and trial.separator in "\t|;"
    for row in header:
        _check_header(row, trial.separator, text)
        if may_be_unquoted and row.next_line > row.line + 1:
            _check_quotes(row, trial.separator, name)
    if rows:
        check_head(name, trial, tied_separator, options, height)
    preamble = trial.rows[: trial.top]
    if top_line > start:
        shown = f": {quoted(preamble[0].content)}" if preamble else ""
        notes.append(Note(f"{name}: skipped {counted(top_line - start, 'line')} above the table{shown}"))
    if not options.names and height == 1 and _has_row_names(rows[0], body):
        headings = ["", *headings]
        notes.append(Note(f"{name}: the header is one name short, so the first column is R's row names"))
    if options.totals is None and is_leading_total(body, text.ended and len(trial.rows) < _HEAD_ROWS):
        raise ambiguous_total(name, body[0], "the total of the rows below")

    columns, unnamed = name_columns(headings, name, notes)
    return CsvLayout(
        name=name,
        separator=trial.separator,
        columns=columns,
        unnamed=unnamed if header or options.names else set(),
        fields=_fields_per_row(body, len(columns)),
        first_line=header[-1].next_line if header else top_line,
        row_bytes=sum(len(row.text) + 1 for row in body) // max(len(body), 1),
        pad=options.short_rows == "pad",
        blank_rows=options.blank_rows,
        skip_footer=options.skip_footer,
        inherits_footer=is_inherited(options, "skip_footer"),
        totals=options.totals,
        may_be_unquoted=may_be_unquoted,
        may_be_stacked=options.skip_rows is None,
        preamble=[row.content for row in preamble[-PREAMBLE_ROWS:]],
        header=header,
        first_rows=body[: max(2, min(_FEW_ROWS, _SAMPLE_CELLS // len(columns)))],
    )


def _first_row(rows: list[Row], options: Layout) -> int:
    """The index of the first row after the preamble."""
    top = find_header(rows)
    if options.header_rows:
        return header_start(rows, top, options.header_rows) if options.header_rows > 1 else top
    if options.names and options.header_rows is None and _equals(rows[top], options.names):
        return top
    if options.names or options.header_rows == 0:
        return _first_of_width(rows, len(options.names or ()) or usual_fields(rows))
    return top


def _same_start(head: bytes, like: CsvLayout, line: int) -> SeparatorTrial | None:
    """A trial of only a few rows, if the file starts with the same plain header as `like`.

    Examining the usual number of rows takes longer than reading a small file.
    """
    rows = list(islice(split_rows(head, like.separator, line), _FEW_ROWS))
    if any(row.is_dashed_line or row.underlines(rows[0]) for row in rows[1:2]):
        return None
    if len(rows) < 2 or [rows[0].cells] != [row.cells for row in like.header]:
        return None
    if b"\n" not in head or _BLANK_LINE.search(head):
        return None
    header = rows[0]
    is_plain = 1 < header.filled == header.fields and not (header.is_prose or header.is_comment)
    is_regular = all(row.fields == header.fields for row in rows)
    return SeparatorTrial(like.separator, rows, 0) if is_plain and is_regular else None


def _declared_separator(text: TextBuffer, options: Layout) -> str | None:
    text.fill(_HEAD_BYTES)
    found = _SEP_LINE.match(text.data)
    if found:
        text.skip_to(2)
    if options.separator:
        return SEPARATORS[options.separator]
    return found[1].decode() if found else None


def _head(text: TextBuffer) -> bytes:
    """Enough whole lines to infer the layout, however long they are and whatever comments come first."""
    size = _HEAD_BYTES
    while True:
        text.fill(size)
        breaks = bits.positions(line_breaks(text.data))
        end = int(breaks[-1]) + 1 if len(breaks) else 0
        if len(text.data) - end > MAX_ROW_BYTES:
            raise long_row(text.name, text.line + len(breaks))
        if len(breaks) > _MOST_LINES:
            head = text.data[: breaks[_MOST_LINES - 1] + 1]
            if not head.strip(b'\r\n\t ,;|"'):
                error = f"the first {_MOST_LINES:,} lines are all blank"
                raise DataError(error, at=text.name, hint=f"if a table follows, set {option('skip_rows')}")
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
        if row.is_dashed_line or (rows and row.underlines(rows[-1])):
            continue
        comments += row.is_comment and comments == len(rows)
        cells += row.fields
        rows.append(row)
        if len(rows) - comments >= _HEAD_ROWS or (cells > _HEAD_CELLS and len(rows) >= 10):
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


def _check_header(header: Row, separator: str, text: TextBuffer) -> None:
    if len(header.text) > MAX_ROW_BYTES:
        raise long_row(text.name, header.line)
    if header.has_bad_quotes:
        error = text_after_quote(text.name, header.line, header.line)
        if ByteScan(header.text.encode(), separator).unclosed_quote() is not None:
            error = unclosed_quote(text.name, header.line)
        hint = f"{error.hint}; if this is not the header, set {option('skip_rows')} or {option('separator')}"
        raise DataError(error.message, at=error.at, hint=hint)


def _check_quotes(header: Row, separator: str, name: str) -> None:
    """Raises if a quoted name has line breaks and separators, and so may be rows between stray quotes."""
    inside = sum(cell.count(separator) for cell in header.cells if "\n" in cell or "\r" in cell)
    if inside >= max(header.fields - 1, 1):
        raise stray_quotes(name, header.line, header.next_line - 1)


def _fields_per_row(body: list[Row], columns: int) -> int:
    """The number of fields, with any trailing separators. Those count only if every row has them."""
    rows = first_block(body)
    if len(rows) > 2 and rows[-1].fields <= columns:
        rows.pop()  # Some writers leave it off the last row.
    if rows and all(row.filled_width <= columns < row.fields == rows[0].fields for row in rows):
        return rows[0].fields
    return columns


def _has_row_names(header: Row, body: list[Row]) -> bool:
    """Whether the file is from R's `write.table`, which quotes row names and gives them no heading."""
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
        fitting = [sum(row.filled_width <= width <= row.fields for row in trial.rows) for trial in trials]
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
    """Whether the separator divides columns, and does not merely occur in the cells of a single one."""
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
    if first.fields > 1 or classify_row(header, body) == "header":
        return True
    if header.is_prose and trial.separator in ",;":
        return all(row.is_comment for row in trial.rows[: trial.top])
    if not body:
        return header.after_blank or header.fields > 2 or trial.top == 1
    return header.after_blank or _share(_fits(trial)[: len(block)]) >= _MIN_FITTING_SHARE


def _is_number(row: Row, separator: str) -> bool:
    """Whether the whole line is one number, with a decimal comma or with commas for thousands."""
    if separator != "," or row.is_prose or cell_type(row.text.strip()) not in ("number", "year"):
        return False
    return row.fields == 2 or all(len(cell.partition(".")[0]) == 3 for cell in row.cells[1:])


def _fits(trial: SeparatorTrial) -> list[bool]:
    """For each row of the body, whether it agrees with the header."""
    width, body = trial.header.fields, trial.body
    usual = usual_fields(body) if body else width
    fits = [
        not row.has_bad_quotes
        and (row.fields == width or (1 < row.fields == usual and row.filled_width <= width))
        for row in body
    ]
    # Closing rows that follow a blank row may be a footer, and do not count.
    for at in range(len(body) - 1, 0, -1):
        if fits[at]:
            break
        if body[at].after_blank and not _splits_otherwise(body[at:], trial.separator):
            del fits[at:]
    return fits


def _splits_otherwise(rows: list[Row], separator: str) -> bool:
    """Whether rows are a table with another separator, which makes those above them its preamble."""

    def splits(mark: str) -> bool:
        if all(row.text.count(mark) > row.text.count(mark + " ") for row in rows[:2]):
            return True
        # With a space after each mark it may be prose, unless names stand over numbers.
        split = list(split_rows("\n".join(row.text for row in rows[:3]).encode(), mark, 1))
        is_regular = len(split) > 1 and 1 < split[0].fields == split[1].fields
        return is_regular and classify_row(split[0], split[1:]) == "header"

    return len(rows) > 1 and any(splits(mark) for mark in SEPARATORS.values() if mark != separator)


def _share(fits: list[bool]) -> float:
    return sum(fits) / max(len(fits), 1)


def _score(trial: SeparatorTrial) -> tuple[float, ...]:
    fits = _fits(trial)
    share = _share(fits) if fits else float(trial.top == 0 or trial.header.after_blank)
    if share < _MIN_FITTING_SHARE or not all(fits[:1]) or trial.header.has_bad_quotes:
        return 0, share
    return 1, bool(fits), trial.header.filled_width > 1, -trial.top, share
