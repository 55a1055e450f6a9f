"""Tells the header from the titles above it."""

from collections import Counter
from collections.abc import Sequence

from prepcli.files.reading.looks import look, shape
from prepcli.files.reading.rows import Row

_MOST_TITLES = 60  # That are as full as a header. Thin ones are not limited.


def usual_fields(rows: Sequence[Row]) -> int:
    """The table's width. Weighing by fields lets a short table outvote a long list of keys and values."""
    table = [row for row in rows if not row.is_comment] or rows
    counts = Counter(row.fields for row in table if row.fields > 1)
    if not counts:
        return max(row.fields for row in rows)
    return max(counts, key=lambda fields: (counts[fields] > 1, counts[fields] * fields))


def find_header(rows: Sequence[Row]) -> int:
    """The index of the header. A row is passed over only if one below makes a better header."""
    fields = usual_fields(rows)
    if fields == 1:
        return _one_column_header(rows)
    fullest = max(row.filled for row in rows if row.fields == fields)
    top = next((at for at, row in enumerate(rows) if not _is_thin(row, fields, fullest)), 0)
    while (better := _better_header(rows, top, fields)) is not None:
        top = better
    if top == 0:
        return top
    seen = look(rows[top], rows[top + 1 :])
    above = rows[top - 1]
    if seen != "labels" and is_indexed(above) and above.fields == fields and not rows[top].after_blank:
        return top - 1
    if seen == "data":
        # Thin as it is, the row above may be all the header that there is.
        for at in range(top - 1, max(top - _MOST_TITLES, -1), -1):
            row = rows[at]
            if rows[at + 1].after_blank or row.is_prose or (row.filled == 1 and row.fields != fields):
                break
            if look(row, rows[at + 1 :]) != "data":
                return at
    return top


def is_indexed(row: Row) -> bool:
    """Whether only the first names are lacking, as when pandas or R writes an index."""
    unnamed = row.fields - row.filled
    return 0 < unnamed <= 2 and not any(row.cells[:unnamed])


def _is_thin(row: Row, fields: int, fullest: int) -> bool:
    if row.is_comment and (row.fields != fields or row.is_prose):
        return True
    return row.filled == 1 < fullest or 2 * row.filled < fullest


def _better_header(rows: Sequence[Row], top: int, fields: int) -> int | None:
    first = rows[top]
    fullest = first.fields if is_indexed(first) else first.filled
    for at in range(top + 1, min(top + _MOST_TITLES, len(rows))):
        row = rows[at]
        fuller = row.filled > fullest
        fullest = max(fullest, row.filled)
        if row.flawed or row.filled < 2 or (row.fields != fields and not fuller):
            continue
        after_prose = not row.is_prose and all(title.is_prose or title.filled == 1 for title in rows[top:at])
        after_comments = first.is_comment and rows[at - 1].is_comment and not row.is_comment
        first_to_fit = all(title.fields != fields and title.reach != row.reach for title in rows[top:at])
        if not (fuller or row.after_blank or after_prose or after_comments or first_to_fit):
            continue
        seen = look(row, rows[at + 1 :])
        if seen == "labels" and _is_wordy(row) and (fuller or first_to_fit or not _is_table(rows[top:at])):
            return at
        # With no numbers to go by, it takes two signs.
        if (
            seen != "data"
            and row.after_blank
            and (after_prose or (fuller and at - top > 1) or (fuller and first_to_fit))
        ):
            return at
        if seen == "unclear" and after_prose and first_to_fit:
            return at
    return None


def _is_wordy(row: Row) -> bool:
    """Whether the cells are different words, and not a data row's "unknown, unknown"."""
    cells = [cell for cell in row.cells if cell]
    return 3 * len(set(cells)) > 2 * len(cells) and sum(shape(cell) == "number" for cell in cells[:60]) == 0


def _is_table(rows: Sequence[Row]) -> bool:
    """Whether rows are a header with data of its own, which must not be dropped for a second table."""
    return len(rows) > 2 and look(rows[0], rows[1:]) == "labels" and not rows[0].cells[0].endswith(":")


def _one_column_header(rows: Sequence[Row]) -> int:
    """With no width to go by, a title is a phrase, set off by a blank line from a word that heads numbers."""
    if len(rows[0].text.split()) > 1:
        for at, row in enumerate(rows[:10]):
            if shape(row.cells[0]) != "text":
                break
            heads = at + 1 < len(rows) and shape(rows[at + 1].cells[0]) != "text"
            set_off = row.after_blank or (rows[at - 1].is_comment and not row.is_comment)
            if at and set_off and heads and look(row, rows[at + 1 :]) == "labels":
                return at
    return 0
