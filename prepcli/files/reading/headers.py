"""Headers of several rows: which rows may belong to one, and the names that they give."""

import re
from collections.abc import Sequence
from itertools import takewhile

from prepcli.files.reading.looks import Profile, has_figures, look, shape
from prepcli.files.reading.rows import Row
from prepcli.files.reading.titles import is_indexed

_MOST_ROWS = 4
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
        names_groups = row.filled > 1 or (
            row.start > 0 and (has_duplicates or (1 < row.start < header.fields - 1 and row.gist.isalpha()))
        )
        is_title = row.is_comment or row.is_prose or row.cells[row.start].endswith(":")
        if (
            is_title
            or not names_groups
            or not (row.fields == header.fields or 2 < row.fields < header.fields)
        ):
            break
        start -= 1
    return list(rows[start:top])


def subheadings(rows: Sequence[Row], fewest: int = 1) -> list[Row]:
    """The rows under the first that may be units or more of the header. It takes `fewest` rows of data."""
    header = rows[0]
    count = sum(1 for _ in takewhile(lambda row: not has_figures(row), rows[1 : _MOST_ROWS + 2]))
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
    profile, places = Profile(data), range(min(row.fields, 60))
    # A word that comes again in its column is a category, or marks a missing value.
    new = [
        at
        for at in places
        if shape(row.cells[at]) != "gap" and all(o.cell(at) != row.cells[at] for o in data)
    ]
    if set(row.cells) <= {
        "",
        "-",
    }:  # A dash stands for "no unit", unless the table has it for missing values.
        return len(data) > 2 and all(has_figures(other) and "-" not in other.cells for other in data)
    if not new or row.repeats(header):
        return False
    named = header.cells[header.start : header.reach]
    has_groups = len(set(named) | {""}) <= len(named) or (
        header.reach < min(row.reach, data[0].reach) and not is_indexed(header)
    )
    lacks_label = any(not row.cells[at] and profile.column(at).is_full for at in places)
    if has_figures(row):
        are_years = all(shape(row.cells[at]) in ("year", "text") for at in new)
        return has_groups and are_years and look(row, data) == "labels"
    typed = [at for at in places if profile.column(at).shape in ("number", "year", "date")]
    words = [row.cells[at] for at in new if at in typed]
    if not words:
        fills_gaps = any(
            not header.cell(at) and at > header.start and profile.column(at).is_full for at in new
        )
        return not typed and fills_gaps and len(new) == row.filled and len(data) > 1 and header.filled > 1
    if any(map(_UNIT.fullmatch, words)) or has_groups:
        return True
    # One word among numbers is as likely a bad value.
    return len(set(words)) > 1 or (
        lacks_label and len(data) > 1 and row.filled == len(words) and row.fields > 2
    )


def header_start(rows: Sequence[Row], top: int, height: int) -> int:
    """Where a header of `height` rows starts, of which the row at `top` is one."""
    lacking = height - 1 - len(subheadings(rows[top:]))
    start = top - min(max(lacking, 0), len(upper_rows(rows, top)))
    is_last = top + 1 < len(rows) and look(rows[top + 1], rows[top + 2 :]) == "data"
    if is_last and top - start < lacking:  # A row that names one group looks like a title.
        start = max(top - lacking, 0)
    return start


def joined_names(rows: Sequence[Row]) -> list[str]:
    """An empty cell continues the one on its left, within the group that the rows above it give."""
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
