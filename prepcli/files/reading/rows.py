"""The few records at either end of a file, parsed one by one so that they can be judged."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from prepcli.core.limits import MAX_COLUMNS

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
        self.flawed = False  # Its quotes make no sense, so it was split as if it had none.
        self.fields = len(raw)
        self.filled = self.fields - self.cells.count("")
        self._raw = raw

    @property
    def reach(self) -> int:
        """The number of fields up to the last one that is filled."""
        return next((at for at in range(self.fields, 0, -1) if self.cells[at - 1]), 0)

    @property
    def is_prose(self) -> bool:
        """Whether a space follows every separator, as in a sentence."""
        later = self._raw[1 : self.reach]
        return bool(later) and all(cell.startswith(" ") for cell in later)

    @property
    def gist(self) -> str:
        """The filled cells, for a message."""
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
    """The records of `data` that hold anything. One past the column limit is not split further."""
    pad = b"[ ]*+" if separator == "\t" else b"[ \t]*+"
    mark = re.escape(separator.encode())
    field = re.compile(
        rb'(?:%b"((?:[^"]++|"")*+)"%b|(?!%b")([^%b\r\n]*+))(?:(%b)|\r?\r?\n|\r|\Z)'
        % (pad, pad, pad, mark, mark)
    )
    start, after_blank = 0, False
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
        row = Row(raw, text, line)
        row.next_line, row.after_blank, row.flawed = line + lines, after_blank, '"' in text and not record
        after_blank = not row.filled or text == "\x1a"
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
