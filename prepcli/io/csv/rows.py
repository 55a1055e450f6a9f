"""Parses single records in Python, for the few rows that header and footer detection look at."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from prepcli.data.limits import MAX_COLUMNS
from prepcli.io.csv.scan import QUOTE_STAND_IN

_DASHED_CELL = re.compile(r"[-=_+|: ]*")
_LINE = re.compile(rb"([^\r\n]*)(?:\r?\r?\n|\r|\Z)")
_BREAK = re.compile(rb"\r?\r?\n|\r")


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
        return self.filled == 2 and [cell.endswith(":") for cell in self.cells if cell] == [True, False]

    @property
    def is_comment(self) -> bool:
        return self.text.startswith("#")


def first_block(rows: Sequence[Row]) -> list[Row]:
    """The rows up to the first blank one."""
    return [*rows[:1], *takewhile(lambda row: not row.after_blank, rows[1:])]


def split_rows(data: bytes, separator: str, line: int) -> Iterator[Row]:
    """Parses the records of `data` that are not blank. One past the column limit is not split further."""
    pad = b"[ ]*+" if separator == "\t" else b"[ \t]*+"
    mark = re.escape(separator.encode())
    field = re.compile(
        rb'(?:%b"((?:[^"]++|"")*+)"%b|(?!%b")([^%b\r\n]*+))(?:(%b)|\r?\r?\n|\r|\Z)'
        % (pad, pad, pad, mark, mark)
    )
    start, after_blank, after_empty_line = 0, False, False
    while start < len(data):
        found = _LINE.match(data, start)
        assert found
        text, end, lines = found[1].decode(errors="replace"), found.end(), 1
        record = _quoted_record(data, start, field) if '"' in text else None
        if record:
            raw, end = record
            lines = max(1, len(_BREAK.findall(data, start, end)))
        else:
            raw = text.split(separator, MAX_COLUMNS)
        if QUOTE_STAND_IN.encode() in data[start:end]:
            raw = [cell.replace(QUOTE_STAND_IN, '"') for cell in raw]
        row = Row(raw, text, line)
        row.after_empty_line = after_empty_line
        row.next_line, row.after_blank = line + lines, after_blank
        row.has_bad_quotes = '"' in text and not record
        after_blank = not row.filled or text == "\x1a"
        after_empty_line = after_blank and (after_empty_line or row.fields == 1)
        if not after_blank:
            yield row
        start, line = end, line + lines


def _quoted_record(data: bytes, start: int, field: re.Pattern[bytes]) -> tuple[list[str], int] | None:
    cells: list[str] = []
    while found := field.match(data, start):
        cell = found[2] if found[1] is None else found[1].replace(b'""', b'"')
        cells.append(cell.decode(errors="replace"))
        start = found.end()
        if not found[3] or len(cells) > MAX_COLUMNS:
            return cells, start
    return None
