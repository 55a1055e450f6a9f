"""Finds the rows inside a CSV table that are not data: repeated headers, dashed lines, titles and notes."""

from codecs import BOM_UTF8
from collections.abc import Callable
from functools import cache
from itertools import takewhile

import numpy as np

from prepcli.data.arrays import Mask
from prepcli.io.csv.footers import NOTE_WORD, ROW_COUNT
from prepcli.io.csv.layout import CsvLayout, ambiguous_line, ambiguous_total, comment_mark, layout_error
from prepcli.io.csv.records import PREAMBLE_ROWS, Piece, Records, byte_set, split_rows
from prepcli.io.csv.rows import FIGURES, CellProfile, Row, cell_type
from prepcli.io.csv.scan import Positions
from prepcli.io.csv.totals import summary_kind

_INDENTS = b' "' + BOM_UTF8  # What may come before a record's first cell.
_PADDING = _INDENTS + b"\t\0\r\n"
_DASHED_LINE_BYTES = b"-=_+|: "
# Equal sums of these mean the same bytes in some order, whatever their case.
_WEIGHTS = np.frombuffer(bytes(range(256)).lower(), np.uint8).astype(np.int64) ** 4
_MOST_BREAKS = 20  # More blank rows than this in a piece do not stand between tables.


def _where(records: Records, found: Positions, layout: CsvLayout, test: Callable[[Row], bool]) -> Positions:
    """Those of some records that pass a test. Each distinct one is parsed once."""

    @cache
    def passes(text: bytes) -> bool:
        return any(map(test, split_rows(text.removeprefix(BOM_UTF8), layout.separator, layout.first_line)))

    return found.compress([passes(records.text(at, at + 1)) for at in found.tolist()])


def repeats(records: Records, layout: CsvLayout, header: Row) -> Positions:
    """The records that repeat a row of the header, whatever their quotes, padding or letter case.

    Quick tests on their bytes leave few to be parsed.
    """
    text, separator = "".join(header.cells).encode(), layout.separator.encode()
    starts = bytes(cell.encode()[0] for cell in set(header.cells) if cell) + separator * (not header.cells[0])
    ignored = separator + _PADDING
    found = records.starting(
        starts.lower() + starts.upper() + _INDENTS, text.lower() + text.upper() + ignored
    )
    sizes = records.ends[found] - records.starts[found]
    longest = len(header.text.encode()) + len(text) + 4 * header.fields + 4
    found = found.compress((sizes >= len(text)) & (sizes <= longest))
    if not len(found):
        return found
    if _may_be_data(header, layout):  # Then only a byte-order mark shows that another file starts.
        found = found.compress(records.codes[records.starts[found]] == BOM_UTF8[0])
    weights = _WEIGHTS * ~byte_set(ignored)
    found = found.compress(records.weights(found, weights) == weights[list(text)].sum())
    found = _where(records, found, layout, lambda row: sorted(row.as_names) == sorted(header.as_names))
    reordered = _where(records, found, layout, lambda row: row.as_names != header.as_names)
    if len(reordered) and _typed_columns(header, layout):
        line = records.lines[reordered[0]]
        message = f"line {line} repeats the header with its columns in another order"
        hint = "if files were joined, give them one by one, so that columns are matched by name"
        raise layout_error(layout.name, line, message, hint)
    return np.setdiff1d(found, reordered)


def _typed_columns(header: Row, layout: CsvLayout) -> list[int]:
    """The columns that have a word over numbers or dates."""
    profile = CellProfile([row for row in layout.first_rows if not row.repeats(header)])
    named = (at for at, own in enumerate(header.types) if own == "text")
    return [at for at in named if profile.column(at).cell_type in FIGURES]


def _may_be_data(header: Row, layout: CsvLayout) -> bool:
    """Whether a row of data can equal the header, as "0,1" can, or the word "word" in a list of words."""
    if _typed_columns(header, layout):
        return False
    rows = [row for row in layout.first_rows if not row.repeats(header)]
    if set(header.types) <= {"number", "missing"}:
        return not rows or any(row.cell(header.filled_width - 1).isdecimal() for row in rows)
    recurs = any(row.cell(at) == cell for row in rows for at, cell in enumerate(header.cells) if cell)
    return header.filled == 1 or recurs


def comments(records: Records, layout: CsvLayout) -> Positions:
    """The records that are comments. Without the option, those that start with `#` and cannot be rows."""
    options = layout.options
    mark = (comment_mark(options) or "#").encode()
    found = np.flatnonzero(records.codes[records.starts] == mark[0])
    for step, code in enumerate(mark[1:], 1):
        found = found.compress(records.codes[records.starts[found] + step] == code)
    if options.comment is not None or not len(found):
        return found if comment_mark(options) else found[:0]
    others = [row for row in layout.first_rows if not row.is_comment]
    is_typed = CellProfile(others).column(0).is_typed
    if not is_typed and (len(others) < len(layout.first_rows) or options.short_rows == "pad"):
        return found[:0]
    second = records.codes[records.starts[found] + 1]
    is_phrase, is_whole = byte_set(b" \t\r\n")[second], records.fields[found] == layout.fields
    if not is_typed:
        return found.compress(~is_whole & (is_phrase | (records.fields[found] == 1)))
    unsure = _where(
        records, found[is_whole], layout, lambda row: cell_type(row.cells[0][1:].strip()) in FIGURES
    )
    if len(unsure) and len(layout.columns) > 1 and 2 * len(others) >= len(layout.first_rows):
        hint = "`comment: '#'` skips such lines, and `comment: none` reads them as data"
        raise ambiguous_line(
            layout.name, records.rows(unsure[0], unsure[0] + 1)[0], "data, or a comment", hint
        )
    return found.compress(~is_whole | (second == ord(" ")))  # A row can start with #N/A or ####.


def dashed_lines(records: Records, layout: CsvLayout, headers: Positions) -> Positions:
    """The records that are lines of dashes. Right under a header, short dashes can be one too."""
    allowed = _DASHED_LINE_BYTES + b'"\r\n' + layout.separator.encode()
    found = records.starting(_DASHED_LINE_BYTES + _INDENTS, allowed)
    if not len(found):
        return found
    found = found.compress(records.weights(found, ~byte_set(allowed)) == 0)
    # If the first header is underlined, the piece before this one may have ended with another.
    is_underlined = any(row.line > layout.first_line and not row.after_blank for row in layout.first_rows[:1])
    may_start = is_underlined or records.lines[0] == layout.first_line
    is_under = np.isin(found - 1, headers) | ((found == 0) & may_start)
    # In a single column, dashes further down are a value.
    is_long = (records.weights(found, byte_set(b"-=_")) >= 3) & (len(layout.columns) > 1)
    lines = _where(records, found[is_long | is_under], layout, _is_dashed_from_start)
    short = _where(records, found[is_under], layout, lambda row: any(map(row.underlines, layout.header[-1:])))
    return np.union1d(lines, short)


def _is_dashed_from_start(row: Row) -> bool:
    return row.is_dashed_line and (row.start == 0 or row.text.lstrip().startswith("|"))


def inner_preambles(records: Records, layout: CsvLayout, piece: Piece, headers: Positions) -> Positions:
    """The records between concatenated tables: the notes under one, and the preamble of the next."""
    count = len(records.filled_width)
    if len(layout.columns) == 1 or not count:
        return headers[:0]
    is_sparse = 2 * records.filled_width <= max(len(layout.columns), 2)
    ends = [(end, list[Row]()) for end in headers[(headers > 0) & is_sparse[headers - 1]].tolist()]
    if is_sparse[-1] and layout.header:
        ahead = list(split_rows(piece.following, layout.separator, int(records.lines[-1]) + 1))
        at = next((n for n, row in enumerate(ahead) if row.repeats(layout.header[0])), None)
        if at is not None:
            ends.append((count, ahead[:at]))
    profile = CellProfile([row for row in layout.first_rows if row.filled > 1] or layout.first_rows)

    def is_between(row: Row) -> bool:
        text = row.content.lstrip("\ufeff")
        is_phrase = (row.filled == 1 or row.is_prose) and cell_type(row.cells[row.start]) == "text"
        is_known = text in layout.preamble or NOTE_WORD.match(text) or ROW_COUNT.fullmatch(text)
        is_apart = row.fields == 1 and layout.options.short_rows != "pad"
        is_apart |= profile.column(row.start).is_typed or (row.after_blank and bool(layout.preamble))
        return bool(is_known) or (is_phrase and is_apart)

    lines: list[int] = []
    for end, ahead in ends:
        rows = records.rows(max(end - PREAMBLE_ROWS - 1, 0), end) + ahead
        lines += (row.line for row in takewhile(is_between, reversed(rows)) if row not in ahead)
    return np.searchsorted(records.lines, lines)


def check_inner_totals(records: Records, layout: CsvLayout, kept: Mask, headers: Positions) -> None:
    """Raises at a row that is labelled as a total, and ends one of several concatenated tables."""
    rows = np.flatnonzero(kept & (records.filled_width > 0))
    above = np.unique(np.searchsorted(rows, headers)) - 1
    for at in rows[above[above >= 0]]:
        (row,) = records.rows(at, at + 1)
        if row.has_figures and summary_kind(row.cells[row.start]) == "total":
            raise ambiguous_total(layout.name, row, "the total of the table that it closes")


def check_second_table(records: Records, layout: CsvLayout, kept: Mask) -> None:
    """Raises at a row under a blank row that may be the header of another table."""
    is_blank = records.filled_width == 0
    if layout.options.skip_rows is not None or len(layout.columns) == 1 or not is_blank.any():
        return
    starts = np.flatnonzero(is_blank[:-1] & ~is_blank[1:]) + 1
    typed = [at for header in layout.header[-1:] for at in _typed_columns(header, layout)]
    if len(starts) > _MOST_BREAKS or not typed:
        return
    for start in starts[kept[starts]].tolist():
        rows = records.rows(start, start + 3)
        rows = rows[1:] if rows and rows[0].filled == 1 else rows  # A title.
        if len(rows) < 2 or rows[0].has_figures or not rows[1].has_figures or rows[0].is_prose:
            continue
        row = rows[0]
        is_names = row.filled == len(set(filter(None, row.cells))) == rows[1].filled > 1
        is_new = not row.repeats(layout.header[0])
        if is_names and is_new and all(cell_type(row.cell(at)) == "text" for at in typed):
            hint = f"`skip_rows: {row.line - 1}` reads the second table, `skip_footer` drops it, "
            hint += f"and `skip_rows: {layout.header[0].line - 1}` reads all as one table"
            raise ambiguous_line(layout.name, row, "data, or the header of a second table", hint)
