"""Tells the header from the titles above it."""

from collections import Counter
from collections.abc import Sequence
from statistics import median_high

from prepcli.files.reading.looks import look, shape
from prepcli.files.reading.rows import Row

MOST_TITLES = 60  # That are as full as a header. Thin ones are not limited.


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
    fills = [row.filled for row in rows if row.fields == fields]
    # Not the fullest row: a few may spill into columns that have no name.
    usual = max(median_high(fills), min(max(fills), 2))
    top = next((at for at, row in enumerate(rows) if not _is_thin(row, fields, usual)), 0)
    while (better := _better_header(rows, top, fields)) is not None:
        top = better
    return _reconsider(rows, top, fields) if top else top


def _reconsider(rows: Sequence[Row], top: int, fields: int) -> int:
    """If the row at `top` is a poor header, a thin row right above it may be all the header that there is."""
    if rows[top].after_blank:
        return top
    above, below = rows[top - 1], rows[top + 1 :]
    seen = look(rows[top], below)
    if above.fields == fields and is_indexed(above) and (seen != "labels" or fields == 2):
        return top - 1
    if above.fields == fields and above.is_comment and seen == "data":
        return top - 1 if len(above.text.split()) <= fields + 1 else top  # As NumPy writes it.
    if seen == "data" or not below:
        for at in range(top - 1, max(top - MOST_TITLES, -1), -1):
            row = rows[at]
            is_title = row.is_prose or (row.filled == 1 and (row.fields != fields or not below))
            if is_title or rows[at + 1].after_blank:
                break
            if look(row, rows[at + 1 :]) != "data":
                return at
    return top


def is_indexed(row: Row) -> bool:
    """Whether only the first names are lacking, as when pandas or R writes an index."""
    unnamed = row.fields - row.filled
    return 0 < unnamed <= 2 and not any(row.cells[:unnamed])


def _is_thin(row: Row, fields: int, usual_fill: int) -> bool:
    if row.is_comment and (row.fields != fields or row.is_prose):
        return True
    return row.is_key_and_value or row.filled == 1 < usual_fill or 2 * row.filled < usual_fill


def _better_header(rows: Sequence[Row], top: int, fields: int) -> int | None:
    """A row under `top` that differs from those above it as a header differs from titles."""
    first = rows[top]
    fullest = first.fields if is_indexed(first) else first.filled
    for at in range(top + 1, min(top + MOST_TITLES, len(rows))):
        row, above = rows[at], rows[top:at]
        fuller = row.filled > fullest
        fullest = max(fullest, row.filled)
        if row.flawed or row.filled < 2 or (row.fields != fields and (row.is_prose or not fuller)):
            continue
        after_prose = not row.is_prose and all(title.is_prose or title.filled == 1 for title in above)
        after_comments = first.is_comment and above[-1].is_comment and not row.is_comment
        first_to_fit = all(title.fields != fields and title.reach != row.reach for title in above)
        if not (fuller or first_to_fit or after_prose or after_comments or row.after_blank):
            continue
        seen = look(row, rows[at + 1 :])
        if seen == "labels" and _is_wordy(row) and (fuller or first_to_fit or not is_table(above)):
            return at
        # With no numbers to go by, it takes two signs.
        signs = row.after_blank + after_prose + (first_to_fit and (fuller or after_prose))
        signs += row.after_blank and ((fuller and len(above) > 1) or (_is_wordy(row) and _has_figures(first)))
        if seen != "data" and signs >= 2 and (after_prose or (at + 1 < len(rows) and not is_table(above))):
            return at
    return None


def _is_wordy(row: Row) -> bool:
    """Whether the cells are different words, and not a data row's "unknown, unknown"."""
    cells = [cell for cell in row.cells if cell]
    return 3 * len(set(cells)) > 2 * len(cells) and "number" not in map(shape, cells[:60])


def _has_figures(row: Row) -> bool:
    return row.filled == 2 and any(shape(cell) in ("number", "date") for cell in row.cells[:60])


def is_table(rows: Sequence[Row]) -> bool:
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
