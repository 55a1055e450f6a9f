"""Whether a row looks like labels or like data. These rough guesses place the header; they type nothing."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Literal

from prepcli.files.reading.rows import Row

Shape = Literal["gap", "year", "number", "date", "text"]
Look = Literal["labels", "data", "unclear"]

_ROWS = 12
_COLUMNS = 60
_LABEL_COLUMNS = 12
_GAPS = {"", "na", "n/a", "nan", "null", "none", "#n/a", "?", "-", "--", ".", "..", "...", ":", "\\n"}
_YEAR = re.compile(r"(?:1[89]|20)\d\d")
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d+(?:[ T].*)?|\d{4}-\d\d|\d+:\d\d.*|\d\d?[ -]\w{3,9}[ -]+\d{2,4}")
_CURRENCIES = "$¢-¥֏؋৳฿៛₠-⃀﷼＄￠￡￥￦"
_NUMBER = re.compile(
    rf"(?:[A-Z]{{1,2}}(?=[{_CURRENCIES}]))?[-+−({_CURRENCIES}\s]*[.,]?\d[\d.,'’\s]*+"
    rf"(?:[eE][-+]?\d+)?[)%{_CURRENCIES}\s]*"
)


@lru_cache(2**12)
def shape(cell: str) -> Shape:
    if len(cell) > 40:
        return "text"
    if cell.lower() in _GAPS:
        return "gap"
    if _DATE.fullmatch(cell):
        return "date"
    if _NUMBER.fullmatch(cell):
        return "year" if _YEAR.fullmatch(cell) else "number"
    return "text"


def is_number(cell: str) -> bool:
    return shape(cell) in ("number", "year")


def has_figures(row: Row) -> bool:
    return any(shape(cell) in ("number", "year", "date") for cell in row.cells[:_COLUMNS])


class Column:
    """The shapes of some cells of one column."""

    def __init__(self) -> None:
        self.shapes: Counter[Shape] = Counter()
        self.size = 0

    @property
    def shape(self) -> Shape:
        return _commonest(self.shapes) if self.size > self.shapes["gap"] else "gap"

    @property
    def is_full(self) -> bool:
        return not self.shapes["gap"]

    @property
    def is_typed(self) -> bool:
        """Whether it has numbers or dates, and no words."""
        return self.size > self.shapes["gap"] and not self.shapes["text"]


class Profile:
    """What some rows of data are like. More can be added to `rows`."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = list(rows)
        self._columns: dict[int, Column] = {}

    def column(self, at: int) -> Column:
        column = self._columns.get(at) or self._columns.setdefault(at, Column())
        if column.size < len(self.rows):
            column.shapes.update(shape(row.cell(at)) for row in self.rows[column.size :])
            column.size = len(self.rows)
        return column

    def label_columns(self, row: Row) -> range:
        """Where a label is looked for."""
        return range(min(max(row.fields, self.rows[0].fields), _LABEL_COLUMNS))

    def is_label(self, at: int) -> bool:
        """Whether a column names its rows: words, dates, years, or rising whole numbers at the start."""
        column = self.column(at)
        if column.shape != "number":
            return 2 * column.shapes["gap"] < column.size and (column.shape != "year" or at == 0)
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


def look(row: Row, below: Sequence[Row]) -> Look:
    """Labels differ from the numbers and dates under them, and data does not."""
    if row.filled > 1 and [cell for cell in row.cells if cell] == list(map(str, range(row.filled))):
        return "unclear"  # What pandas calls columns that have no names.
    body = [other for other in below[: 2 * _ROWS] if other.filled > 1 or row.filled == 1][:_ROWS]
    alike = unlike = 0
    for at, cell in enumerate(row.cells[:_COLUMNS]):
        own = shape(cell)
        column = [other.cells[at] for other in body if at < other.fields]
        usual = "text" if own == "gap" else _usual_shape(column)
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
        return "labels" if unlike > alike else "data" if alike > unlike else "unclear"
    shapes = {shape(cell) for cell in row.cells[:_COLUMNS]}
    return "data" if not body and shapes & {"number", "date"} else "unclear"


def _usual_shape(column: list[str]) -> Shape:
    return _commonest(Counter(map(shape, column)))


def _commonest(shapes: Counter[Shape]) -> Shape:
    filled = shapes.total() - shapes["gap"]
    if not filled:
        return "text"
    if shapes["year"] == filled:
        return "year"
    if 3 * (shapes["number"] + shapes["year"]) >= 2 * filled:
        return "number"
    return "date" if 3 * shapes["date"] >= 2 * filled else "text"
