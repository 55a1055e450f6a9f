"""Whether a row looks like labels or like data. These rough guesses place the header; they type nothing."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from prepcli.files.reading.rows import Row

Shape = Literal["gap", "year", "number", "date", "text"]
Look = Literal["labels", "data", "unclear"]

_ROWS = 12
_COLUMNS = 60
_GAPS = {"", "na", "n/a", "nan", "null", "none", "#n/a", "?", "-", "--", ".", "..", "...", ":", "\\n"}
_YEAR = re.compile(r"(?:1[89]|20)\d\d")
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d+(?:[ T].*)?|\d{4}-\d\d|\d+:\d\d.*|\d\d?[ -]\w{3,9}[ -]+\d{2,4}")
_NUMBER = re.compile(r"[-+−($€£¥\s]*[.,]?\d[\d.,'’\s]*+(?:[eE][-+]?\d+)?[)%$€£¥\s]*")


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


def recurs(row: Row, below: Sequence[Row]) -> bool:
    """Whether half of a row's cells come again in their columns, as levels do and names do not."""
    others = [other for other in below if other.fields == row.fields and other.cells != row.cells]
    cells = row.cells[:_COLUMNS]
    again = sum(any(other.cells[at] == cell for other in others) for at, cell in enumerate(cells) if cell)
    return row.fields > 1 and 2 * again >= len(cells)


def _usual_shape(column: list[str]) -> Shape:
    shapes = Counter(map(shape, column))
    filled = len(column) - shapes["gap"]
    if not filled:
        return "text"
    if shapes["year"] == filled:
        return "year"
    if 3 * (shapes["number"] + shapes["year"]) >= 2 * filled:
        return "number"
    return "date" if 3 * shapes["date"] >= 2 * filled else "text"
