"""Rows of cells, and the types of their cells: all that header and footer detection look at."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Literal

from prepcli.data.schema import MARKERS

CellType = Literal["missing", "year", "number", "date", "text"]
NUMBERS = ("number", "year")
FIGURES = (*NUMBERS, "date")

_ROWS = 12
_COLUMNS = 60
_LABEL_COLUMNS = 12
_DASHED_CELL = re.compile(r"[-=_+|: ]*")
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
    return cell_type(cell) in NUMBERS


class Row:
    """One record that is not blank."""

    def __init__(self, raw: list[str], text: str, line: int) -> None:
        self.cells = list(map(str.strip, raw))
        self.text = text
        self.line = line
        self.next_line = line + 1
        self.after_blank = False
        self.after_empty_line = False  # The blank row above it has no separators either.
        self.has_bad_quotes = False  # Its quotes make no sense, so it was split as if it had none.
        self.fields = len(raw)
        self.filled = self.fields - self.cells.count("")
        self._raw = raw

    def cell(self, at: int) -> str:
        return self.cells[at] if at < self.fields else ""

    @cached_property
    def types(self) -> list[CellType]:
        """The types of the first cells, which are enough to judge a row by."""
        return list(map(cell_type, self.cells[:_COLUMNS]))

    @property
    def has_figures(self) -> bool:
        """Whether any cell is a number or a date."""
        return any(kind in self.types for kind in FIGURES)

    @property
    def is_indexed(self) -> bool:
        """Whether only the first names are lacking, as when pandas or R writes an index."""
        return 0 < self.start == self.fields - self.filled <= 2

    @property
    def start(self) -> int:
        """The position of the first cell that is filled."""
        return next(at for at, cell in enumerate(self.cells) if cell)

    @property
    def is_dashed_line(self) -> bool:
        """Whether it is a line of dashes across the table. Short dashes may be missing values."""
        if not _DASHED_CELL.fullmatch(self.cells[0]) or not all(map(_DASHED_CELL.fullmatch, self.cells)):
            return False
        is_across = self.filled > 1 or self.fields == 1 or len(self.content) >= 10
        return is_across and any(mark * 3 in self.text for mark in "-=_")

    @property
    def as_names(self) -> list[str]:
        """The cells without quotes, case and byte-order mark, which may differ in a repeated header."""
        return [cell.lstrip("\ufeff").strip('"').lower() for cell in self.cells[: self.filled_width]]

    def repeats(self, header: "Row") -> bool:
        last = header.filled_width - 1
        return (
            self.cell(last).lower().endswith(header.cells[last].lower()) and self.as_names == header.as_names
        )

    def underlines(self, above: "Row") -> bool:
        """Whether it is dashes under each cell of a row, of lengths that missing values would not have."""
        if self.cells[0].strip("-=") or self.line != above.next_line or self.filled != above.filled:
            return False
        lengths = [len(cell) for cell in self.cells if cell]
        is_fitted = lengths == [len(cell) for cell in above.cells if cell] and self.filled > 1
        return not any(cell.strip("-=") for cell in self.cells) and (is_fitted or len(set(lengths)) > 1)

    @property
    def filled_width(self) -> int:
        """The number of fields up to the last one that is filled."""
        return next((at for at in range(self.fields, 0, -1) if self.cells[at - 1]), 0)

    @property
    def is_prose(self) -> bool:
        """Whether a space follows every separator, as in a sentence."""
        later = self._raw[1 : self.filled_width]
        return bool(later) and all(cell.startswith(" ") for cell in later)

    @property
    def content(self) -> str:
        """The filled cells, joined with spaces."""
        return " ".join(filter(None, self.cells[:100]))

    @property
    def is_key_and_value(self) -> bool:
        """Whether it is one or more pairs such as `Author:` and a name."""
        pairs = [True, False] * (self.filled // 2)
        return ":" in self.text and [cell.endswith(":") for cell in self.cells if cell] == pairs

    @property
    def is_comment(self) -> bool:
        return self.text.startswith("#")


class CellColumn(Counter[CellType]):
    """Counts of the cell types in one column."""

    @property
    def cell_type(self) -> CellType:
        """The type of most filled cells."""
        filled = self.total() - self["missing"]
        if self["year"] == filled:
            return "year" if filled else "missing"
        if 3 * (self["number"] + self["year"]) >= 2 * filled:
            return "number"
        return "date" if 3 * self["date"] >= 2 * filled else "text"

    @property
    def is_full(self) -> bool:
        return "missing" not in self

    @property
    def is_typed(self) -> bool:
        """Whether it has numbers or dates, and no words."""
        return "text" not in self and self.total() > self["missing"]


class CellProfile:
    """The cell types of some rows of data, by column. More rows can be added to `rows`."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = list(rows)
        self._columns = defaultdict[int, CellColumn](CellColumn)

    def column(self, at: int) -> CellColumn:
        column = self._columns[at]
        if added := self.rows[column.total() :]:
            column.update([cell_type(row.cells[at]) if at < row.fields else "missing" for row in added])
        return column

    def label_range(self, row: Row) -> range:
        """The columns in which a row's label is looked for."""
        return range(min(max(row.fields, self.rows[0].fields), _LABEL_COLUMNS))

    def labels(self, row: Row) -> list[int]:
        return list(filter(self.is_label, self.label_range(row)))

    def is_label(self, at: int) -> bool:
        """Whether a column names its rows: words, dates, or years or rising whole numbers at the start."""
        column = self.column(at)
        if (usual := column.cell_type) != "number":
            return 2 * column["missing"] < len(self.rows) and (usual != "year" or at == 0)
        if at or not column.is_full:
            return False
        cells = [row.cells[0] for row in self.rows[:_ROWS]]
        return all(map(str.isdecimal, cells)) and all(int(a) < int(b) for a, b in pairwise(cells))

    def sets_off(self, row: Row) -> bool:
        """Whether a blank row is above a row, in a table that is not double-spaced."""
        return row.after_blank and (len(self.rows) < 2 or not all(r.after_blank for r in self.rows[1:]))


def classify_row(row: Row, below: Sequence[Row]) -> Literal["header", "data", "unclear"]:
    """Whether a row looks like a header or like data. A header differs from the numbers and dates below."""
    if row.filled > 1 and [cell for cell in row.cells if cell] == list(map(str, range(row.filled))):
        return "unclear"  # What pandas calls columns that have no names.
    body = [other for other in below[: 2 * _ROWS] if other.filled > 1 or row.filled == 1][:_ROWS]
    profile, votes = CellProfile(body), list[bool]()
    for at, own in enumerate(row.types):
        if own == "missing" or (usual := profile.column(at).cell_type) not in FIGURES:
            continue
        # Among numbers of four digits, a year is as likely one of them as their heading.
        if (own, usual) != ("year", "number") or not any(re.fullmatch(r"\d{4}", r.cell(at)) for r in body):
            votes.append(own == usual or (own, usual) == ("number", "year"))
    if 2 * sum(votes) != len(votes):
        return "data" if 2 * sum(votes) > len(votes) else "header"
    return "data" if not body and {"number", "date"} & set(row.types) else "unclear"
