"""Finds a CSV file's header among its first rows, between any preamble (titles, comments) and the data."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise, takewhile
from statistics import median_high
from typing import Literal, NamedTuple

from prepcli.data.schema import MARKERS
from prepcli.io.csv.rows import Row

CellType = Literal["missing", "year", "number", "date", "text"]
RowKind = Literal["header", "data", "unclear"]

_ROWS = 12
_COLUMNS = 60
_LABEL_COLUMNS = 12
# Statistical offices print dots, dashes or a colon for a number that they lack.
_MISSING = {"", "--", ".", "..", "...", ":", *(marker.lower() for marker in MARKERS)}
_YEAR = re.compile(r"(?:1[89]|20)\d\d")
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d+(?:[ T].*)?|\d{4}-\d\d|\d+:\d\d.*|\d\d?[ -]\w{3,9}[ -]+\d{2,4}")
_CURRENCIES = "$¢-¥֏؋৳฿៛₠-⃀﷼＄￠￡￥￦"
_NUMBER = re.compile(
    rf"(?:[A-Z]{{1,2}}(?=[{_CURRENCIES}]))?[-+−({_CURRENCIES}\s]*[.,]?\d[\d.,'’\s]*+"
    rf"(?:[eE][-+]?\d+)?[)%{_CURRENCIES}\s]*"
)


@lru_cache(2**12)
def cell_type(cell: str) -> CellType:
    """What a cell looks like, by a quick test that is more lenient than the value parsers."""
    if len(cell) > 40:
        return "text"
    if cell.lower() in _MISSING:
        return "missing"
    if _DATE.fullmatch(cell):
        return "date"
    if _NUMBER.fullmatch(cell):
        return "year" if _YEAR.fullmatch(cell) else "number"
    return "text"


def is_number(cell: str) -> bool:
    return cell_type(cell) in ("number", "year")


def has_numbers(row: Row) -> bool:
    """Whether any cell is a number or a date."""
    return any(cell_type(cell) in ("number", "year", "date") for cell in row.cells[:_COLUMNS])


class SeparatorTrial(NamedTuple):
    """The first rows of a file, as split by one candidate separator."""

    separator: str
    rows: list[Row]
    top: int  # The index of the table's first row.

    @property
    def header(self) -> Row:
        return self.rows[self.top]

    @property
    def body(self) -> list[Row]:
        return self.rows[self.top + 1 :]


class CellColumn:
    """Counts of the cell types in one column."""

    def __init__(self) -> None:
        self.types: Counter[CellType] = Counter()
        self.size = 0

    @property
    def cell_type(self) -> CellType:
        return _commonest(self.types) if self.size > self.types["missing"] else "missing"

    @property
    def is_full(self) -> bool:
        return not self.types["missing"]

    @property
    def is_typed(self) -> bool:
        """Whether it has numbers or dates, and no words."""
        return self.size > self.types["missing"] and not self.types["text"]


class CellProfile:
    """The cell types of some rows of data, by column. More rows can be added to `rows`."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = list(rows)
        self._columns: dict[int, CellColumn] = {}

    def column(self, at: int) -> CellColumn:
        column = self._columns.get(at) or self._columns.setdefault(at, CellColumn())
        if column.size < len(self.rows):
            column.types.update(cell_type(row.cell(at)) for row in self.rows[column.size :])
            column.size = len(self.rows)
        return column

    def label_columns(self, row: Row) -> range:
        """The columns in which a row's label is looked for."""
        return range(min(max(row.fields, self.rows[0].fields), _LABEL_COLUMNS))

    def is_label(self, at: int) -> bool:
        """Whether a column names its rows: words, dates, years, or rising whole numbers at the start."""
        column = self.column(at)
        if column.cell_type != "number":
            return 2 * column.types["missing"] < column.size and (column.cell_type != "year" or at == 0)
        if at or not column.is_full:
            return False
        cells = [row.cells[0] for row in self.rows[:_ROWS]]
        return all(map(str.isdecimal, cells)) and all(int(a) < int(b) for a, b in pairwise(cells))

    def sets_off(self, row: Row) -> bool:
        """Whether an empty line is above a row, in a table that is not double-spaced."""
        return row.after_empty_line and not self.is_spaced

    @property
    def is_spaced(self) -> bool:
        return len(self.rows) > 1 and all(row.after_blank for row in self.rows[1:])


def classify_row(row: Row, below: Sequence[Row]) -> RowKind:
    """Whether a row looks like a header or like data. A header differs from the numbers and dates below."""
    if row.filled > 1 and [cell for cell in row.cells if cell] == list(map(str, range(row.filled))):
        return "unclear"  # What pandas calls columns that have no names.
    body = [other for other in below[: 2 * _ROWS] if other.filled > 1 or row.filled == 1][:_ROWS]
    alike = unlike = 0
    for at, cell in enumerate(row.cells[:_COLUMNS]):
        own = cell_type(cell)
        column = [other.cells[at] for other in body if at < other.fields]
        usual = "text" if own == "missing" else _commonest(Counter(map(cell_type, column)))
        if usual == "text":
            continue
        if own == usual or (own, usual) == ("number", "year"):
            alike += 1
        elif (
            own == "year"
            and usual == "number"
            and any(len(other) == 4 and other.isdigit() for other in column)
        ):
            continue  # As likely one of the numbers as a year that heads them.
        else:
            unlike += 1
    if alike or unlike:
        return "header" if unlike > alike else "data" if alike > unlike else "unclear"
    types = {cell_type(cell) for cell in row.cells[:_COLUMNS]}
    return "data" if not body and types & {"number", "date"} else "unclear"


def _commonest(types: Counter[CellType]) -> CellType:
    filled = types.total() - types["missing"]
    if not filled:
        return "text"
    if types["year"] == filled:
        return "year"
    if 3 * (types["number"] + types["year"]) >= 2 * filled:
        return "number"
    return "date" if 3 * types["date"] >= 2 * filled else "text"


MOST_PREAMBLE_ROWS = 60  # Of rows that are as full as a header. Sparse ones are not limited.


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
    if above.fields == fields and is_indexed(above) and (seen != "header" or fields == 2):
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


def is_indexed(row: Row) -> bool:
    """Whether only the first names are lacking, as when pandas or R writes an index."""
    unnamed = row.fields - row.filled
    return 0 < unnamed <= 2 and not any(row.cells[:unnamed])


def _is_too_sparse(row: Row, fields: int, usual_fill: int) -> bool:
    if row.is_comment and (row.fields != fields or row.is_prose):
        return True
    return row.is_key_and_value or row.filled == 1 < usual_fill or 2 * row.filled < usual_fill


def _better_header(rows: Sequence[Row], top: int, fields: int) -> int | None:
    """The index of a row under `top` that differs from those above it as a header does from a preamble."""
    first = rows[top]
    fullest = first.fields if is_indexed(first) else first.filled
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
        signs += row.after_blank and (
            (fuller and len(above) > 1) or (_has_distinct_words(row) and _is_key_and_number(first))
        )
        if seen != "data" and signs >= 2 and (after_prose or (at + 1 < len(rows) and not is_table(above))):
            return at
    return None


def _has_distinct_words(row: Row) -> bool:
    """Whether the cells are different words, and not a data row's "unknown, unknown"."""
    cells = [cell for cell in row.cells if cell]
    return 3 * len(set(cells)) > 2 * len(cells) and "number" not in map(cell_type, cells[:60])


def _is_key_and_number(row: Row) -> bool:
    return row.filled == 2 and any(cell_type(cell) in ("number", "date") for cell in row.cells[:60])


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
            if cell_type(row.cells[0]) != "text":
                break
            heads = at + 1 < len(rows) and cell_type(rows[at + 1].cells[0]) != "text"
            set_off = row.after_blank or (rows[at - 1].is_comment and not row.is_comment)
            if at and set_off and heads and classify_row(row, rows[at + 1 :]) == "header":
                return at
    return 0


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
    count = sum(1 for _ in takewhile(lambda row: not has_numbers(row), rows[1 : _MOST_ROWS + 2]))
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
    profile, places = CellProfile(data), range(min(row.fields, 60))
    # A word that comes again in its column is a category, or marks a missing value.
    new = [
        at
        for at in places
        if cell_type(row.cells[at]) != "missing" and all(o.cell(at) != row.cells[at] for o in data)
    ]
    # A dash stands for "no unit", unless the table has it for missing values.
    if set(row.cells) <= {"", "-"}:
        return len(data) > 2 and all(has_numbers(other) and "-" not in other.cells for other in data)
    if not new or row.repeats(header):
        return False
    named = header.cells[header.start : header.filled_width]
    has_groups = len(set(named) | {""}) <= len(named) or (
        header.filled_width < min(row.filled_width, data[0].filled_width) and not is_indexed(header)
    )
    lacks_label = any(not row.cells[at] and profile.column(at).is_full for at in places)
    if has_numbers(row):
        are_years = all(cell_type(row.cells[at]) in ("year", "text") for at in new)
        return has_groups and are_years and classify_row(row, data) == "header"
    typed = [at for at in places if profile.column(at).cell_type in ("number", "year", "date")]
    words = [row.cells[at] for at in new if at in typed]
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
