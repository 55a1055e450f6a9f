"""Finds a CSV file's header among its first rows, between any preamble (titles, comments) and the data."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from statistics import median_high
from typing import NamedTuple

from prepcli.io.csv.rows import FIGURES, CellProfile, Row, classify_row

MOST_PREAMBLE_ROWS = 60  # Of rows that are as full as a header. Sparse ones are not limited.


class Head(NamedTuple):
    """The first rows of a file, as split by one separator."""

    name: str
    separator: str
    rows: list[Row]
    top: int  # The index of the table's first row.

    @property
    def header(self) -> Row:
        return self.rows[self.top]

    @property
    def body(self) -> list[Row]:
        below = self.rows[self.top + 1 :]
        return below if self.header.is_comment else without_comments(below, self.header.fields)


def without_comments(rows: list[Row], fields: int) -> list[Row]:
    """The rows of a table, less those that start with `#` and have another width."""
    return [row for row in rows if not row.is_comment or row.fields == fields]


def usual_fields(rows: Sequence[Row]) -> int:
    """The table's width. Weighting by fields lets a short table outweigh a long list of keys and values."""
    table = [row for row in rows if not row.is_comment] or rows
    counts = Counter(row.fields for row in table if row.fields > 1)
    if not counts:
        return max(row.fields for row in rows)
    return max(counts, key=lambda fields: (counts[fields] > 1, counts[fields] * fields))


def find_header(rows: Sequence[Row]) -> int:
    """The index of the header. A row is skipped only if one below it makes a better header."""
    fields = usual_fields(rows)
    if fields == 1:
        return _one_column_header(rows)
    fills = [row.filled for row in rows if row.fields == fields]
    # Not the fullest row: a few may spill into columns that have no name.
    usual = max(median_high(fills), min(max(fills), 2))
    top = next((at for at, row in enumerate(rows) if not _is_too_sparse(row, fields, usual)), 0)
    while (better := _better_header(rows, top, fields)) is not None:
        top = better
    return _reconsider(rows, top, fields) if top else top


def _reconsider(rows: Sequence[Row], top: int, fields: int) -> int:
    """`top`, or the index of a sparse row right above it, if the row at `top` makes a poor header."""
    if rows[top].after_blank:
        return top
    above, below = rows[top - 1], rows[top + 1 :]
    seen = classify_row(rows[top], below)
    if above.fields == fields and above.is_indexed and (seen != "header" or fields == 2):
        return top - 1
    if above.fields == fields and above.is_comment and seen == "data":
        return top - 1 if len(above.text.split()) <= fields + 1 else top  # As NumPy writes it.
    if seen == "data" or not below:
        for at in range(top - 1, max(top - MOST_PREAMBLE_ROWS, -1), -1):
            row = rows[at]
            is_title = row.is_prose or (row.filled == 1 and (row.fields != fields or not below))
            if is_title or rows[at + 1].after_blank:
                break
            if classify_row(row, rows[at + 1 :]) != "data":
                return at
    return top


def _is_too_sparse(row: Row, fields: int, usual_fill: int) -> bool:
    if row.is_comment and (row.fields != fields or row.is_prose):
        return True
    return row.is_key_and_value or row.filled == 1 < usual_fill or 2 * row.filled < usual_fill


def _better_header(rows: Sequence[Row], top: int, fields: int) -> int | None:
    """The index of a row under `top` that differs from those above it as a header does from a preamble."""
    first = rows[top]
    fullest = first.fields if first.is_indexed else first.filled
    is_key_and_number = first.filled == 2 and bool({"number", "date"} & set(first.types))
    for at in range(top + 1, min(top + MOST_PREAMBLE_ROWS, len(rows))):
        row, above = rows[at], rows[top:at]
        fuller = row.filled > fullest
        fullest = max(fullest, row.filled)
        if row.has_bad_quotes or row.filled < 2 or (row.fields != fields and (row.is_prose or not fuller)):
            continue
        after_prose = not row.is_prose and all(title.is_prose or title.filled == 1 for title in above)
        after_comments = first.is_comment and above[-1].is_comment and not row.is_comment
        first_to_fit = all(
            title.fields != fields and title.filled_width != row.filled_width for title in above
        )
        if not (fuller or first_to_fit or after_prose or after_comments or row.after_blank):
            continue
        seen = classify_row(row, rows[at + 1 :])
        if seen == "header" and _has_distinct_words(row) and (fuller or first_to_fit or not is_table(above)):
            return at
        # With no numbers to go by, it takes two signs.
        signs = row.after_blank + after_prose + (first_to_fit and (fuller or after_prose))
        after_key = is_key_and_number and _has_distinct_words(row)
        signs += row.after_blank and (after_key or (fuller and len(above) > 1))
        if seen != "data" and signs >= 2 and (after_prose or (at + 1 < len(rows) and not is_table(above))):
            return at
    return None


def _has_distinct_words(row: Row) -> bool:
    """Whether the cells are different words, and not a data row's "unknown, unknown"."""
    cells = [cell for cell in row.cells if cell]
    return 3 * len(set(cells)) > 2 * len(cells) and "number" not in row.types


def is_table(rows: Sequence[Row]) -> bool:
    """Whether rows are a header with data of its own, which must not be dropped for a second table."""
    return (
        len(rows) > 2 and classify_row(rows[0], rows[1:]) == "header" and not rows[0].cells[0].endswith(":")
    )


def _one_column_header(rows: Sequence[Row]) -> int:
    """The index of the header in a file of one column.

    With no width to go by, a title is a phrase that a blank line separates from a word above numbers.
    """
    if len(rows[0].text.split()) > 1:
        for at, row in enumerate(rows[:10]):
            if row.types[0] != "text":
                break
            heads = at + 1 < len(rows) and rows[at + 1].types[0] != "text"
            set_off = row.after_blank or (rows[at - 1].is_comment and not row.is_comment)
            if at and set_off and heads and classify_row(row, rows[at + 1 :]) == "header":
                return at
    return 0


_MOST_ROWS = 4
_BRACKETED = re.compile(r"[(\[].*[)\]]")
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[%‰°µ²³^$€£¥].{0,4}|\w{1,5}/\w{1,5}|deg ?\w|in \w+|[ymd]{2,4}([-/.][ymd]{2,4})+"
    r"|[kmcnu]?[gml]|[mnu]?s|[kM]?(?:Wh?|Hz|J|N|V)|[hk]?Pa|[CFKAht]|sec|min|hrs?|lbs?|ft|mph|pp[mb]|psi|bar|rpm"
    r"|USD|EUR|GBP|count|(?i:year|month|day|hour|minute|second|met(?:er|re)|degree|unit|dollar|euro)s|(?i:percent|celsius)"
)


def upper_rows(rows: Sequence[Row], top: int) -> list[Row]:
    """The rows right above `top` that may name groups of its columns."""
    header, start = rows[top], top
    has_duplicates = len(set(header.cells)) < header.fields
    while start and top - start < _MOST_ROWS and not rows[start].after_blank:
        row = rows[start - 1]
        is_inner_word = 1 < row.start < header.fields - 1 and row.content.isalpha()
        names_groups = row.filled > 1 or (row.start > 0 and has_duplicates) or is_inner_word
        is_title = row.is_comment or row.is_prose or row.cells[row.start].endswith(":")
        fits = row.fields == header.fields or 2 < row.fields < header.fields
        if is_title or not names_groups or not fits:
            break
        start -= 1
    return list(rows[start:top])


def subheadings(rows: Sequence[Row], fewest: int = 1) -> list[Row]:
    """The rows under the first that may be units or more of the header, given `fewest` rows of data."""
    header = rows[0]
    count = sum(1 for _ in takewhile(lambda row: not row.has_figures, rows[1 : _MOST_ROWS + 2]))
    if not 0 < count <= _MOST_ROWS or count + 1 == len(rows):
        count = 1
    if len(rows) <= count + fewest or (header.fields == 1 and not _UNIT.fullmatch(rows[1].cells[0])):
        return []
    data, found = rows[count + 1 : count + 21], list[Row]()
    for row in rows[1 : count + 1]:
        # pandas gives the name of the index a row of its own.
        names_index = bool(found) and row.filled == 1 and row.cells[0] and not header.cells[0]
        if row.after_blank or not (names_index or _is_subheading(row, header, data)):
            break
        found.append(row)
    return found


def _is_subheading(row: Row, header: Row, data: Sequence[Row]) -> bool:
    # A dash stands for "no unit", unless the table has it for missing values.
    if set(row.cells) <= {"", "-"}:
        return len(data) > 2 and all(other.has_figures and "-" not in other.cells for other in data)
    named = header.cells[header.start : header.filled_width]
    has_groups = len(set(named) | {""}) <= len(named) or (
        header.filled_width < min(row.filled_width, data[0].filled_width) and not header.is_indexed
    )
    if (row.has_figures and not has_groups) or row.repeats(header):
        return False
    profile, places = CellProfile(data), range(len(row.types))
    # A word that comes again in its column is a category, or marks a missing value.
    new = [at for at in places if all(other.cell(at) != row.cells[at] for other in data)]
    new = [at for at in new if row.types[at] != "missing"]
    lacks_label = any(not row.cells[at] and profile.column(at).is_full for at in places)
    if row.has_figures:
        are_years = bool(new) and all(row.types[at] in ("year", "text") for at in new)
        return are_years and classify_row(row, data) == "header"
    typed = [at for at in places if profile.column(at).cell_type in FIGURES]
    words = [row.cells[at] for at in new if at in typed]
    if not typed and len(data) > 2 and len(new) == row.filled > 1 and _has_own_brackets(row, data):
        return True
    if not words:
        fills_blanks = any(
            not header.cell(at) and at > header.start and profile.column(at).is_full for at in new
        )
        return not typed and fills_blanks and len(new) == row.filled and len(data) > 1 and header.filled > 1
    if any(map(_UNIT.fullmatch, words)) or has_groups:
        return True
    # One word among numbers is as likely a bad value.
    has_only_words = row.filled == len(words) and row.fields > 2
    return len(set(words)) > 1 or (lacks_label and len(data) > 1 and has_only_words)


def _has_own_brackets(row: Row, data: Sequence[Row]) -> bool:
    """Whether every filled cell is in brackets, as units are, and no cell below is."""
    below = (cell for other in data for cell in other.cells)
    own = filter(None, row.cells)
    return all(map(_BRACKETED.fullmatch, own)) and not any(map(_BRACKETED.fullmatch, below))


def header_start(rows: Sequence[Row], top: int, height: int) -> int:
    """Where a header of `height` rows starts, of which the row at `top` is one."""
    lacking = height - 1 - len(subheadings(rows[top:]))
    start = top - min(max(lacking, 0), len(upper_rows(rows, top)))
    is_last = top + 1 < len(rows) and classify_row(rows[top + 1], rows[top + 2 :]) == "data"
    if is_last and top - start < lacking:  # A row that names one group looks like a title.
        start = max(top - lacking, 0)
    return start


def joined_names(rows: Sequence[Row]) -> list[str]:
    """The column names from one or more header rows, joined with underscores.

    An empty cell continues the one on its left, within the group that the rows above it give.
    """
    if len(rows) == 1:
        return rows[0].cells
    # A last row that names only the first columns, as pandas writes it for an index, starts no groups.
    lowest = max((n for n, row in enumerate(rows) if row.filled > 1), default=len(rows) - 1)
    names, left = [], [""] * len(rows)
    for at in range(max(row.fields for row in rows)):
        cells = [row.cell(at) for row in rows]
        continued = min(next((n for n, cell in enumerate(cells) if cell and cell != left[n]), lowest), lowest)
        left = [*left[:continued], *cells[continued:]] if any(cells) else cells
        names.append("_".join(cell for cell in left if cell not in ("", "-")))
    return names
