"""Cuts a stream of UTF-8 text into pieces of whole records. This is the one sequential part of reading."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from prepcli.core.errors import DataError
from prepcli.core.limits import MAX_ROW_BYTES
from prepcli.files.reading import bits, faults
from prepcli.files.reading.plan import Plan
from prepcli.files.reading.scan import Scan, line_breaks

BLOCK_BYTES = 8 * 2**20
MOST_BLOCK_BYTES = 64 * 2**20
FEWEST_ROWS = 2000  # Polars has a cost per column per block, which only rows can spread.
MOST_CELLS = 16 * 2**20
_MOST_HELD_ROWS = 2**21  # Twice what a spreadsheet has.
FOOTER_ROWS = 200  # A footer is looked for among this many closing rows.
TITLE_ROWS = 10  # Titles are looked for among this many rows above a repeated header.


class Piece(NamedTuple):
    data: bytes
    line: int  # The line that it starts on.
    last: bool
    following: bytes = b""  # The next few records, in which a header may come again.
    end: int | None = None  # The line from which it is a footer, if that is already known.


class Text:
    """A window that moves forward over a stream and knows its line."""

    def __init__(self, chunks: Iterator[bytes], name: str) -> None:
        self.name = name
        self.data = b""
        self.line = 1
        self.ended = False
        self._chunks = chunks

    def fill(self, size: int) -> None:
        """Reads on until the window holds `size` bytes or the stream ends."""
        parts, held = [self.data], len(self.data)
        try:
            # A closing CR may be half of a line ending.
            while not self.ended and (
                held < size or (parts[-1].endswith(b"\r") and parts[-1][-3:] != b"\r\r\r")
            ):
                chunk = next(self._chunks, None)
                self.ended = chunk is None
                if chunk:
                    parts.append(chunk)
                    held += len(chunk)
        except DataError as error:
            line = self.line + bits.count(line_breaks(b"".join(parts)))
            raise DataError(error.message, at=f"{self.name}:{line}", hint=error.hint) from None
        self.data = b"".join(parts)

    def skip_to(self, line: int) -> None:
        while self.line < line and (self.data or not self.ended):
            self.fill(len(self.data) + 1)
            breaks = bits.positions(line_breaks(self.data))[: line - self.line]
            if len(breaks):
                self.data, self.line = self.data[breaks[-1] + 1 :], self.line + len(breaks)
            elif len(self.data) > MAX_ROW_BYTES:
                raise faults.long_row(self.name, self.line)
            elif self.ended:
                self.data, self.line = b"", self.line + 1


def cut(text: Text, plan: Plan, size: int | None = None) -> Iterator[Piece]:
    """The body of a file, in pieces of about `size` bytes or else of a size that suits its rows."""
    text.skip_to(plan.first_line)
    if size is None:
        size = max(BLOCK_BYTES, min((FEWEST_ROWS + FOOTER_ROWS) * plan.row_bytes, MOST_BLOCK_BYTES))
    most_rows = max(1, MOST_CELLS // plan.fields)
    wanted = size
    while True:
        text.fill(wanted)
        line = text.line
        scan = Scan(text.data, plan.separator)
        ends = bits.positions(scan.ends)
        rest = int(ends[-1]) + 1 if len(ends) else 0
        if len(text.data) - rest > MAX_ROW_BYTES:
            if len(ends):
                yield Piece(text.data[:rest], line, last=False)  # An earlier fault is the likelier cause.
            if (opening := scan.unclosed_quote()) is not None:
                raise faults.unclosed_quote(plan.name, line + scan.line_at(opening))
            raise faults.long_row(plan.name, line + scan.line_at(rest))
        free = _free_rows(text.data, ends, plan)
        if text.ended and free < most_rows:
            yield Piece(text.data, line, last=True)
            return
        if free <= 0:
            wanted = 2 * len(text.data) + 1
            continue
        # Short rows become whole ones in memory, so their number is bounded as well as their bytes.
        stops = ends[[*range(most_rows - 1, free - 1, most_rows), free - 1]] + 1
        start, window = 0, text.data
        for stop, lines in zip(stops.tolist(), bits.rank(scan.breaks, stops).tolist(), strict=True):
            ahead = ends[min(int(np.searchsorted(ends, stop)) + TITLE_ROWS, len(ends) - 1)] + 1
            yield Piece(window[start:stop], text.line, False, window[stop:ahead])
            start, text.line = stop, line + lines
        text.data, wanted = window[start:], size


def _free_rows(data: bytes, ends: bits.Positions, plan: Plan) -> int:
    """How many records are too far from the end to be a footer, wherever the file turns out to end."""
    filled = int(np.searchsorted(ends, _end_of_content(data, plan.separator)))
    free = filled - max(FOOTER_ROWS, plan.skip_footer or 0)
    is_full = len(data) >= MOST_BLOCK_BYTES // 2 or len(ends) > _MOST_HELD_ROWS
    if free <= 0 and is_full and not plan.skip_footer:
        return (len(ends) + 1) // 2  # Huge rows, or blank ones without end: memory comes first.
    return free


def _end_of_content(data: bytes, separator: str) -> int:
    """Spreadsheets can close with a million empty rows, and the footer stands above those."""
    blank = bytes(range(33)) + f'"\N{NO-BREAK SPACE}{separator}'.encode()
    for end in range(len(data), 0, -4096):
        start = max(0, end - 4096)
        if kept := data[start:end].rstrip(blank):
            return start + len(kept)
    return 0
