"""Finds the rows inside a CSV table that are not data: repeated headers, dashed lines, titles and notes."""

import codecs
from collections.abc import Iterator
from functools import cache

import numpy as np

from prepcli.data.arrays import Mask
from prepcli.data.errors import DataError
from prepcli.io.csv.footers import (
    NOTE_WORD,
    ROW_COUNT,
)
from prepcli.io.csv.header_detection import CellProfile, cell_type, has_numbers
from prepcli.io.csv.layout import (
    CsvLayout,
    ambiguous_line,
    option,
)
from prepcli.io.csv.records import PREAMBLE_ROWS, Piece, Records
from prepcli.io.csv.rows import Row, split_rows
from prepcli.io.csv.scan import Positions
from prepcli.io.csv.totals import summary_kind

_PADDING = b' \t"\0\r\n' + codecs.BOM_UTF8
_DASHED_LINE_BYTES = b"-=_+|: "
_DASHES = np.isin(np.arange(256), list(b"-=_"))
_MOST_BREAKS = 20  # More blank rows than this in a piece do not stand between tables.


def repeated_headers(records: Records, layout: CsvLayout) -> Positions:
    """The records that are a row of the header again, whatever their quotes, padding or letter case."""
    found = [_repeats(records, layout, header) for header in layout.header]
    return np.unique(np.concatenate(found)) if found else np.arange(0)


def _repeats(records: Records, layout: CsvLayout, header: Row) -> Positions:
    """The records that repeat one row of the header. Quick tests on their bytes leave few to be parsed."""
    names, separator = header.as_names, layout.separator.encode()
    text = "".join(header.cells).encode()
    starts = bytes(cell.encode()[0] for cell in set(header.cells) if cell) + separator * (not header.cells[0])
    allowed = text.lower() + text.upper() + separator + _PADDING
    found: Positions
    if _is_numeric(header) and _may_be_data(header, layout):
        found = records.marked()  # Many rows may be alike, so they are not parsed.
    else:
        found = records.made_of(allowed, starts.lower() + starts.upper())
    sizes = records.ends[found] - records.starts[found]
    longest = len(header.text.encode()) + len(text) + 4 * header.fields + 4
    found = found.compress((sizes >= len(text)) & (sizes <= longest))
    if not len(found):
        return found
    # Equal weights mean the same bytes in some order, which leaves few records to be parsed.
    weights = np.frombuffer(bytes(range(256)).lower(), np.uint8).astype(np.int64) ** 4
    weights[list(_PADDING + separator)] = 0
    found = found.compress(records.weights(found, weights) == weights[list(text)].sum())
    if not len(found):
        return found
    may_be_data = _may_be_data(header, layout)
    is_repeat: dict[bytes, bool] = {}
    for at in found.tolist():
        if (line := records.text(at, at)) in is_repeat:
            continue
        is_marked = line.startswith(codecs.BOM_UTF8)
        row = next(split_rows(line.removeprefix(codecs.BOM_UTF8), layout.separator, 0), None)
        cells = row.as_names if row and (is_marked or not may_be_data) else []
        is_repeat[line] = cells == names
        if cells != names and sorted(cells) == sorted(names) and _typed_columns(header, layout):
            raise DataError(
                f"line {records.lines[at]} repeats the header with its columns in another order",
                at=f"{layout.name}:{records.lines[at]}",
                hint="if files were joined, give them one by one, so that columns are matched by name",
            )
    return found.compress([is_repeat[records.text(at, at)] for at in found.tolist()])


def _typed_columns(header: Row, layout: CsvLayout) -> list[int]:
    """The columns that have a word over numbers or dates."""
    profile = CellProfile([row for row in layout.first_rows if not row.repeats(header)])
    named = (at for at, cell in enumerate(header.cells[:60]) if cell_type(cell) == "text")
    return [at for at in named if profile.column(at).cell_type in ("number", "year", "date")]


def _is_numeric(header: Row) -> bool:
    return all(cell_type(cell) in ("number", "missing") for cell in header.cells)


def _may_be_data(header: Row, layout: CsvLayout) -> bool:
    """Whether a row of data can equal the header, as "0,1" can, or the word "word" in a list of words."""
    if _typed_columns(header, layout):
        return False
    rows = [row for row in layout.first_rows if not row.repeats(header)]
    if _is_numeric(header):
        return not rows or any(row.cell(header.filled_width - 1).isdecimal() for row in rows)
    recurs = any(row.cell(at) == cell for row in rows for at, cell in enumerate(header.cells) if cell)
    return header.filled == 1 or recurs


def dashed_lines(records: Records, layout: CsvLayout, headers: Positions) -> Positions:
    """The records that are lines of dashes. Right under a header, short dashes can be one too."""
    found = records.made_of(_DASHED_LINE_BYTES + b'"' + layout.separator.encode(), _DASHED_LINE_BYTES)
    if not len(found):
        return found
    # If the first header is underlined, the piece before this one may have ended with another.
    is_underlined = any(row.line > layout.first_line and not row.after_blank for row in layout.first_rows[:1])
    is_under = np.isin(found - 1, headers) | (
        (found == 0) & (is_underlined or records.lines[0] == layout.first_line)
    )
    is_long = records.weights(found, _DASHES) >= 3
    if len(layout.columns) == 1:  # Dashes further down are a value.
        is_long[:] = False

    @cache
    def is_dashed_line(text: bytes, is_under: bool) -> bool:
        row = next(split_rows(text, layout.separator, layout.first_line))
        return row.is_dashed_line or (is_under and bool(layout.header) and row.underlines(layout.header[-1]))

    found, is_under = found.compress(is_long | is_under), is_under[is_long | is_under]
    return found.compress(
        [is_dashed_line(records.text(n, n), under) for n, under in zip(found, is_under, strict=True)]
    )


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
    if not ends:
        return headers[:0]
    profile = CellProfile([row for row in layout.first_rows if row.filled > 1] or layout.first_rows)
    lines: list[int] = []
    for end, ahead in ends:
        rows = records.rows(max(end - PREAMBLE_ROWS - 1, 0), end - 1) + ahead
        lines += (row.line for row in _preamble_among(rows, layout, profile) if row not in ahead)
    return np.searchsorted(records.lines, lines)


def _preamble_among(rows: list[Row], layout: CsvLayout, profile: CellProfile) -> Iterator[Row]:
    for row in reversed(rows):
        text, cell = row.content.lstrip("\ufeff"), row.cells[row.start]
        is_phrase = (row.filled == 1 or row.is_prose) and cell_type(cell) == "text"
        is_known = text in layout.preamble or NOTE_WORD.match(text) or ROW_COUNT.fullmatch(text)
        is_apart = row.fields == 1 and not layout.pad
        is_apart |= profile.column(row.start).is_typed or (row.after_blank and bool(layout.preamble))
        if not (is_known or (is_phrase and is_apart)):
            return
        yield row


def check_inner_totals(records: Records, layout: CsvLayout, kept: Mask, headers: Positions) -> None:
    """Raises at a row that is labelled as a total, and ends one of several concatenated tables."""
    rows = np.flatnonzero(kept)
    for at in rows[np.unique(np.searchsorted(rows, headers[headers > rows[0]]) - 1)] if len(rows) else ():
        (row,) = records.rows(at, at)
        if has_numbers(row) and summary_kind(row.cells[row.start]) == "total":
            hint = f"{option('totals', 'skip')} drops totals, and {option('totals', 'keep')} keeps them"
            raise ambiguous_line(layout.name, row, "data, or the total of the table that it closes", hint)


def check_second_table(records: Records, layout: CsvLayout, kept: Mask) -> None:
    """Raises at a row under a blank row that may be the header of another table."""
    is_blank = records.filled_width == 0
    if not (layout.may_be_stacked and layout.header and len(layout.columns) > 1 and is_blank.any()):
        return
    starts = np.flatnonzero(is_blank[:-1] & ~is_blank[1:]) + 1
    if len(starts) > _MOST_BREAKS or not (typed := _typed_columns(layout.header[-1], layout)):
        return
    for start in starts[kept[starts]].tolist():
        rows = records.rows(start, min(start + 2, len(is_blank) - 1))
        rows = rows[1:] if rows and rows[0].filled == 1 else rows  # A title.
        if len(rows) < 2 or has_numbers(rows[0]) or not has_numbers(rows[1]) or rows[0].is_prose:
            continue
        row = rows[0]
        is_names = row.filled == len(set(filter(None, row.cells))) == rows[1].filled > 1
        is_new = not row.repeats(layout.header[0])
        if is_names and is_new and all(cell_type(row.cell(at)) == "text" for at in typed):
            hint = (
                f"{option('skip_rows', row.line - 1)} reads the second table, "
                f"{option('skip_footer')} drops it, and {option('skip_rows', layout.header[0].line - 1)} "
                "reads all as one table"
            )
            raise ambiguous_line(layout.name, row, "data, or the header of a second table", hint)
