"""Finds the lines within a table that are not data: the header again, its titles, and rules of dashes."""

import codecs
from collections.abc import Iterator
from functools import cache

import numpy as np

from prepcli.core.arrays import Mask
from prepcli.core.errors import DataError
from prepcli.core.words import quoted
from prepcli.files.reading.bits import Positions
from prepcli.files.reading.cutter import TITLE_ROWS, Piece
from prepcli.files.reading.faults import option
from prepcli.files.reading.labels import NOTE_WORD, ROW_COUNT, meaning
from prepcli.files.reading.looks import Profile, has_figures, shape
from prepcli.files.reading.plan import Plan
from prepcli.files.reading.records import Records
from prepcli.files.reading.rows import Row, split_rows

_PADDING = b' \t"\0\r\n' + codecs.BOM_UTF8
_RULE_BYTES = b"-=_+|: "
_DASHES = np.isin(np.arange(256), list(b"-=_"))
_MOST_BREAKS = 20  # More blank rows than this in a piece do not stand between tables.


def repeated_headers(records: Records, plan: Plan) -> Positions:
    """The records that are a row of the header again, whatever their quotes, padding or letter case."""
    found = [_copies(records, plan, header) for header in plan.header]
    return np.unique(np.concatenate(found)) if found else np.arange(0)


def _copies(records: Records, plan: Plan, header: Row) -> Positions:
    names, separator = header.as_names, plan.separator.encode()
    text = "".join(header.cells).encode()
    starts = bytes(cell.encode()[0] for cell in set(header.cells) if cell) + separator * (not header.cells[0])
    allowed = text.lower() + text.upper() + separator + _PADDING
    found: Positions
    if all(shape(cell) in ("number", "gap") for cell in header.cells) and _may_be_data(header, plan):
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
    may_be_data = _may_be_data(header, plan)
    is_copy: dict[bytes, bool] = {}
    for at in found.tolist():
        if (line := records.text(at, at)) in is_copy:
            continue
        is_marked = line.startswith(codecs.BOM_UTF8)
        row = next(split_rows(line.removeprefix(codecs.BOM_UTF8), plan.separator, 0), None)
        cells = row.as_names if row and (is_marked or not may_be_data) else []
        is_copy[line] = cells == names
        if cells != names and sorted(cells) == sorted(names) and _typed_columns(header, plan):
            raise DataError(
                f"line {records.lines[at]} repeats the header with its columns in another order",
                at=f"{plan.name}:{records.lines[at]}",
                hint="if files were joined, give them one by one, so that columns are matched by name",
            )
    return found.compress([is_copy[records.text(at, at)] for at in found.tolist()])


def _typed_columns(header: Row, plan: Plan) -> list[int]:
    """The columns that have a word over numbers or dates."""
    profile = Profile([row for row in plan.first_rows if not row.repeats(header)])
    named = (at for at, cell in enumerate(header.cells[:60]) if shape(cell) == "text")
    return [at for at in named if profile.column(at).shape in ("number", "year", "date")]


def _may_be_data(header: Row, plan: Plan) -> bool:
    """Whether a row of data can equal the header, as "0,1" can, or the word "word" in a list of words."""
    if _typed_columns(header, plan):
        return False
    rows = [row for row in plan.first_rows if not row.repeats(header)]
    if all(shape(cell) in ("number", "gap") for cell in header.cells):
        return not rows or any(row.cell(header.reach - 1).isdecimal() for row in rows)
    recurs = any(row.cell(at) == cell for row in rows for at, cell in enumerate(header.cells) if cell)
    return header.filled == 1 or recurs


def rules(records: Records, plan: Plan, headers: Positions) -> Positions:
    """The records that are lines of dashes. Right under a header, short dashes can be one too."""
    found = records.made_of(_RULE_BYTES + b'"' + plan.separator.encode(), _RULE_BYTES)
    if not len(found):
        return found
    # If the first header is underlined, the piece before this one may have ended with another.
    is_underlined = any(row.line > plan.first_line and not row.after_blank for row in plan.first_rows[:1])
    is_under = np.isin(found - 1, headers) | (
        (found == 0) & (is_underlined or records.lines[0] == plan.first_line)
    )
    is_long = records.weights(found, _DASHES) >= 3
    if len(plan.columns) == 1:  # Dashes further down are a value.
        is_long[:] = False

    @cache
    def is_rule(text: bytes, is_under: bool) -> bool:
        row = next(split_rows(text, plan.separator, plan.first_line))
        return row.is_rule or (is_under and bool(plan.header) and row.underlines(plan.header[-1]))

    found, is_under = found.compress(is_long | is_under), is_under[is_long | is_under]
    return found.compress(
        [is_rule(records.text(n, n), under) for n, under in zip(found, is_under, strict=True)]
    )


def titles(records: Records, plan: Plan, piece: Piece, headers: Positions) -> Positions:
    """The records between tables that were joined: the notes under one, and the titles above the next."""
    count = len(records.reach)
    if len(plan.columns) == 1 or not count:
        return headers[:0]
    is_slight = 2 * records.reach <= max(len(plan.columns), 2)
    ends = [(end, list[Row]()) for end in headers[(headers > 0) & is_slight[headers - 1]].tolist()]
    if is_slight[-1] and plan.header:
        ahead = list(split_rows(piece.following, plan.separator, int(records.lines[-1]) + 1))
        if (at := next((n for n, row in enumerate(ahead) if row.repeats(plan.header[0])), None)) is not None:
            ends.append((count, ahead[:at]))
    if not ends:
        return headers[:0]
    profile = Profile([row for row in plan.first_rows if row.filled > 1] or plan.first_rows)
    lines = [
        row.line
        for end, ahead in ends
        for row in _titles_among(records.rows(max(end - TITLE_ROWS - 1, 0), end - 1) + ahead, plan, profile)
        if row not in ahead
    ]
    return np.searchsorted(records.lines, lines)


def _titles_among(rows: list[Row], plan: Plan, profile: Profile) -> Iterator[Row]:
    for row in reversed(rows):
        text, cell = row.gist.lstrip("\ufeff"), row.cells[row.start]
        is_phrase = (row.filled == 1 or row.is_prose) and shape(cell) == "text"
        is_known = text in plan.titles or NOTE_WORD.match(text) or ROW_COUNT.fullmatch(text)
        is_apart = row.fields == 1 and not plan.pad
        is_apart |= profile.column(row.start).is_typed or (row.after_blank and bool(plan.titles))
        if not (is_known or (is_phrase and is_apart)):
            return
        yield row


def refuse_inner_totals(records: Records, plan: Plan, kept: Mask, headers: Positions) -> None:
    """Stops at a row that is labelled as a total, and closes one of several tables that were joined."""
    rows = np.flatnonzero(kept)
    for at in rows[np.unique(np.searchsorted(rows, headers[headers > rows[0]]) - 1)] if len(rows) else ():
        (row,) = records.rows(at, at)
        if has_figures(row) and meaning(row.cells[row.start]) == "total":
            raise DataError(
                f"line {row.line} may be data, or the total of the table that it closes: {quoted(row.gist)}",
                at=f"{plan.name}:{row.line}",
                hint=f"{option('totals', 'skip')} drops totals, and {option('totals', 'keep')} keeps them",
            )


def refuse_second_table(records: Records, plan: Plan, kept: Mask) -> None:
    """Stops at a row of other names under a blank row."""
    is_blank = records.reach == 0
    if not (plan.may_be_stacked and plan.header and len(plan.columns) > 1 and is_blank.any()):
        return
    starts = np.flatnonzero(is_blank[:-1] & ~is_blank[1:]) + 1
    if len(starts) > _MOST_BREAKS or not (typed := _typed_columns(plan.header[-1], plan)):
        return
    for start in starts[kept[starts]].tolist():
        rows = records.rows(start, min(start + 2, len(is_blank) - 1))
        rows = rows[1:] if rows and rows[0].filled == 1 else rows  # A title.
        if len(rows) < 2 or has_figures(rows[0]) or not has_figures(rows[1]) or rows[0].is_prose:
            continue
        row = rows[0]
        is_names = row.filled == len(set(filter(None, row.cells))) == rows[1].filled > 1
        is_new = not row.repeats(plan.header[0])
        if is_names and is_new and all(shape(row.cell(at)) == "text" for at in typed):
            raise DataError(
                f"line {row.line} may be data, or the header of a second table: {quoted(row.gist)}",
                at=f"{plan.name}:{row.line}",
                hint=f"{option('skip_rows', row.line - 1)} reads the second table, "
                f"{option('skip_footer')} drops it, and {option('skip_rows', plan.header[0].line - 1)} "
                "reads all as one table",
            )
