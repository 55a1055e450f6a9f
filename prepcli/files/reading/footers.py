"""Tells the notes and totals under a table from its last rows."""

import re
from collections.abc import Sequence
from itertools import takewhile
from statistics import median_low

from prepcli.core.words import Note, counted, quoted
from prepcli.files.reading import bits
from prepcli.files.reading.faults import option
from prepcli.files.reading.looks import shape
from prepcli.files.reading.plan import Plan
from prepcli.files.reading.rows import Row, first_block
from prepcli.files.reading.scan import line_breaks

_NOTE = re.compile(r"[^\W\d][\w ()]{0,30}:(?: |$)|[*†©]")  # "Source: ...", "* Provisional".
_TOTAL = re.compile(r"(?:grand |sub)?(?:total[es]?|totaal|sum|summe|gesamt|gesamtsumme)\W*", re.IGNORECASE)


def drop_lines(data: bytes, plan: Plan, notes: list[Note]) -> bytes:
    """`skip_footer` counts lines as an editor shows them, up to the last one that is not empty."""
    assert plan.skip_footer
    text = data.rstrip(b"\r\n\x1a")
    breaks = bits.positions(line_breaks(text))
    dropped = min(plan.skip_footer, len(breaks) + bool(text))
    if dropped:
        notes.append(Note(f"{plan.name}: skipped {counted(dropped, 'line')} at the end"))
    return text[: breaks[-dropped] + 1] if 0 < dropped <= len(breaks) else b""


def find_footer(rows: Sequence[Row], plan: Plan, notes: list[Note]) -> list[Row]:
    """The footer among the closing rows of a file."""
    spaced = 2 * sum(row.is_prose for row in first_block(rows)) > len(first_block(rows))
    named = len(plan.columns) - len(plan.unnamed)
    start = len(rows)
    for at in reversed(range(len(rows))):
        row = rows[at]
        # A sentence is one cell, whatever commas it has.
        is_sentence = row.is_prose and not spaced and (row.fields != plan.fields or _is_note(row))
        if not (2 * row.filled < named or row.filled == 1 or is_sentence):
            break
        if row.after_blank and _stands_apart(rows[at:], rows[:at], plan):
            start = at
    if start < len(rows):
        notes.append(_footer_note(rows[start:], rows[:start], plan))
    _doubt_last_rows(rows[:start], plan, notes)
    return list(rows[start:])


def _is_note(row: Row) -> bool:
    return bool(_NOTE.match(row.gist))


def _stands_apart(footer: Sequence[Row], body: Sequence[Row], plan: Plan) -> bool:
    """In a narrow, sparse or double-spaced table, a slight row after a blank one is like any other."""
    fields = median_low(row.fields for row in body) if body else plan.fields
    alike = [row for row in footer if row.fields == fields]
    if not alike or (_is_note(footer[0]) and 2 * sum(map(_is_note, body)) <= len(body)):
        return True
    if not body or (len(body) > 2 and all(row.after_blank for row in body[1:])):
        return False
    filled = max(row.filled for row in alike)
    return 2 * filled < len(plan.columns) - len(plan.unnamed) and filled < median_low(
        row.filled for row in body
    )


def _footer_note(footer: Sequence[Row], body: Sequence[Row], plan: Plan) -> Note:
    text = f"{plan.name}: skipped a footer of {counted(len(footer), 'row')} from line {footer[0].line}"
    for row in takewhile(lambda row: not _is_note(row), footer):
        if body and _may_be_data(row, body[-1]):
            doubt = f"{quoted(row.gist)} may be data; {option('skip_footer', 0)} keeps it"
            return Note(f"{text}, but {doubt}", warning=True)
    return Note(f"{text}: {quoted(footer[0].gist)}")


def _may_be_data(row: Row, model: Row) -> bool:
    """Totals leave the first column empty or say what they are, and notes are phrases."""
    first = next(at for at, cell in enumerate(model.cells) if cell)
    cell = row.cells[first] if first < row.fields else ""
    if not cell:
        return row.fields == model.fields and any(
            shape(cell) == "text" and not _TOTAL.fullmatch(cell) for cell in row.cells
        )
    if shape(cell) != "text":
        return True
    if shape(model.cells[first]) != "text" or _TOTAL.fullmatch(cell):
        return False
    return len(cell.split()) <= len(model.cells[first].split()) + 1 or (row.filled > 1 and not row.is_prose)


def _doubt_last_rows(rows: Sequence[Row], plan: Plan, notes: list[Note]) -> None:
    """Warns of closing rows that the rule keeps, though they look like a total or are set off."""
    if len(rows) < 2:
        return
    label = next(cell for cell in rows[-1].cells if cell)
    body = first_block(rows)
    rest = rows[len(body) :]
    if _TOTAL.fullmatch(label) and not any(label in row.cells for row in rows[:-1]):
        doubtful = rows[-1]
    elif 0 < len(rest) <= 5 and max(row.filled for row in rest) < median_low(row.filled for row in body):
        doubtful = rest[0]
    else:
        return
    text = f"{plan.name}: line {doubtful.line} is read as data, but may be a footer: {quoted(doubtful.gist)}"
    notes.append(Note(f"{text}; {option('skip_footer')} settles that", warning=True))
