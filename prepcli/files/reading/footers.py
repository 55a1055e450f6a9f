"""Tells the notes and totals under a table from its last rows."""

import re
from collections.abc import Sequence
from statistics import median_low

from prepcli.core.words import Note, counted, quoted
from prepcli.files.reading import bits
from prepcli.files.reading.faults import option
from prepcli.files.reading.looks import shape
from prepcli.files.reading.plan import Plan
from prepcli.files.reading.rows import Row
from prepcli.files.reading.scan import line_breaks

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
    start = len(rows)
    while start and _is_slight(rows[start - 1], rows, plan):
        start -= 1
    for at in range(start, len(rows)):
        if rows[at].after_blank and _stands_apart(rows[at:], rows[:at], plan):
            notes.append(_footer_note(rows[at:], rows[:at], plan))
            _doubt_last_row(rows[:at], plan, notes)
            return list(rows[at:])
    _doubt_last_row(rows, plan, notes)
    return []


def _is_slight(row: Row, rows: Sequence[Row], plan: Plan) -> bool:
    if 2 * row.filled < len(plan.columns) - len(plan.unnamed) or row.fields == 1:
        return True
    # A sentence is one cell, whatever commas it has.
    return row.is_prose and row.fields != plan.fields and not rows[0].is_prose


def _stands_apart(footer: Sequence[Row], body: Sequence[Row], plan: Plan) -> bool:
    """In a sparse or double-spaced table, a slight row after a blank one is a row like any other."""
    fields = median_low(row.fields for row in body) if body else plan.fields
    alike = [row for row in footer if row.fields == fields]
    if not alike:
        return True
    if not body or (len(body) > 2 and all(row.after_blank for row in body[1:])):
        return False
    return max(row.filled for row in alike) < median_low(row.filled for row in body)


def _footer_note(footer: Sequence[Row], body: Sequence[Row], plan: Plan) -> Note:
    text = f"{plan.name}: skipped a footer of {counted(len(footer), 'row')} from line {footer[0].line}"
    for row in footer:
        if body and _may_be_data(row, body[-1]):
            doubt = f"{quoted(row.text)} may be data; {option('skip_footer', 0)} keeps it"
            return Note(f"{text}, but {doubt}", warning=True)
    return Note(f"{text}: {quoted(footer[0].text.strip(plan.separator + ' '))}")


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
    if shape(model.cells[first]) != "text" or _TOTAL.fullmatch(cell) or ":" in cell:
        return False
    return len(cell.split()) <= len(model.cells[first].split()) + 1 or (row.filled > 1 and not row.is_prose)


def _doubt_last_row(rows: Sequence[Row], plan: Plan, notes: list[Note]) -> None:
    if len(rows) < 2:
        return
    last = rows[-1]
    label = next(cell for cell in last.cells if cell)
    is_total = _TOTAL.fullmatch(label) and not any(label in row.cells for row in rows[:-1])
    set_off = (
        last.after_blank and not rows[-2].after_blank and last.filled < min(row.filled for row in rows[:-1])
    )
    if is_total or set_off:
        text = f"{plan.name}: line {last.line} is read as data, but may be a footer: {quoted(last.text)}"
        notes.append(Note(f"{text}; {option('skip_footer')} settles that", warning=True))
