"""Cuts CSV text into pieces of whole records, measures each record of a piece, and parses single ones."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prepcli.data.errors import DataError
from prepcli.data.limits import MAX_COLUMNS, MAX_ROW_BYTES
from prepcli.data.messages import Note
from prepcli.io.csv import scan as bits
from prepcli.io.csv.footers import QUICK_ROWS
from prepcli.io.csv.layout import ESCAPES, NO_QUOTES, CsvLayout, layout_error, long_row
from prepcli.io.csv.rows import Row
from prepcli.io.csv.scan import QUOTE_STAND_IN, ByteScan, Positions, find, line_breaks
from prepcli.io.csv.totals import Sums

_BREAK = re.compile(r"\r?\r?\n|\r")
_SHORT_LINE = re.compile(rb"[^\r\n]{,4096}+\r?\n")
_QUOTE_HINT = f'a quote inside a quoted cell is written twice (""); {NO_QUOTES}; {ESCAPES}'


class Records:
    """The position, line and width of each record in text that ends with a line ending.

    Bad quotes and rows over the size limit are errors.
    """

    def __init__(self, data: bytes, separator: str, name: str, line: int) -> None:
        self._scan = scan = _checked_scan(data, separator, name, line)
        self.data = scan.data
        self.quoted = scan.quoted
        self._ascii = data.isascii()
        self._separator = separator
        self.ends = bits.positions(scan.ends)
        self.starts = np.concatenate([[0], self.ends + 1])[:-1]
        self._has_inner_breaks = scan.quoted and (scan.breaks & scan.inside).any()
        self.lines: Positions = (
            line + bits.rank(scan.breaks, self.starts)
            if self._has_inner_breaks
            else np.arange(line, line + len(self.ends))
        )
        if len(data) > MAX_ROW_BYTES and (long := self.ends - self.starts > MAX_ROW_BYTES).any():
            raise long_row(name, self.lines[long.argmax()])
        self._passed = bits.rank(scan.separators, self.ends)  # The separators up to each record's end.
        self.fields: Positions = np.diff(self._passed, prepend=0) + 1
        self.codes = np.frombuffer(self.data, np.uint8)
        self._white = bits.where(self.codes, lambda codes: codes <= ord(" "))
        self.has_stand_ins = QUOTE_STAND_IN.encode() in self.data
        if self.has_stand_ins:
            self._white &= ~find(self.data, QUOTE_STAND_IN)
        self.filled_width = self._filled_width()

    def _filled_width(self) -> Positions:
        """The number of fields up to the last that is filled: 0 for a blank record."""
        scan = self._scan
        blank = self._white | scan.separators
        if scan.quoted:
            blank |= scan.quotes & ~(scan.inside & bits.after(scan.quotes))  # An escaped quote is content.
        if not self._ascii and 0xC2 in self.data:
            no_break = find(self.data, "\xc2") & bits.before(find(self.data, "\xa0"))
            blank |= no_break | bits.after(no_break)
        if not (scan.ends & ~bits.after(~blank)).any():  # Every record ends in a filled field.
            return self.fields
        last = bits.last_before(~blank, self.ends)
        spare = self._passed - bits.rank(scan.separators, np.maximum(last, 0))
        return np.where(last < self.starts, 0, self.fields - spare)

    def untrimmed(self, columns: int) -> set[int]:
        """The columns in which a cell may start or end with a space of any kind."""
        scan = self._scan
        borders = scan.separators | scan.ends
        if scan.has_returns:
            borders |= find(self.data, "\r") & ~scan.inside
        if scan.quoted:  # A space beside an escaped quote is within its cell.
            escaping = scan.quotes & ~scan.inside & bits.before(scan.quotes)
            borders |= scan.quotes & ~escaping & ~bits.after(escaping)
        spaces = self._white if self._ascii else self._white | self._wide_spaces()
        edges = bits.after(borders) | bits.before(borders)
        edges[0] |= np.uint64(1)
        return self._columns_of(spaces & ~borders & edges, columns)

    def with_leading_zeros(self, columns: int, signed: bool) -> set[int]:
        """The columns in which a cell starts with a plus sign, or with a zero and another digit.

        With `signed`, also those with a negative zero, whose text would be lost in an integer.
        """
        starts = bits.after(self._scan.separators | self._scan.ends | self._scan.quotes)
        starts[0] |= np.uint64(1)
        digits = bits.where(self.codes, lambda codes: codes - np.uint8(ord("0")) < 10)
        zeros = find(self.data, "0")
        found = (zeros & bits.before(digits)) | find(self.data, "+")
        if signed:
            places = bits.positions(starts & find(self.data, "-") & bits.before(zeros))
            found |= bits.of(places[self.codes[places + 2] != ord(".")], len(self.data))
        return self._columns_of(starts & found, columns)

    def _columns_of(self, found: bits.Bits, columns: int) -> set[int]:
        scan = self._scan
        count = bits.count(found)
        if count == 0:
            return set()
        if 2 * count > columns * len(self.ends):
            return set(range(columns))
        places = bits.positions(found)
        first_fields = (self._passed - self.fields + 1)[bits.rank(scan.ends, places)]
        return set(np.flatnonzero(np.bincount(bits.rank(scan.separators, places) - first_fields)).tolist())

    def _wide_spaces(self) -> bits.Bits:
        """The bytes of the characters that share a first byte with a space outside ASCII."""
        short = find(self.data, "\xc2")
        long = find(self.data, "\xe1") | find(self.data, "\xe2") | find(self.data, "\xe3")
        return short | long | bits.after(short | bits.after(long))

    def joined_by_quotes(self, fields: int) -> tuple[int, int] | None:
        """The first and last line of the first record whose lines would each be a whole row unquoted."""
        if not self._has_inner_breaks:
            return None
        breaks = bits.positions(self._scan.breaks)
        separators = np.diff(bits.rank(find(self.data, self._separator), breaks), prepend=0)
        is_empty = (np.diff(breaks, prepend=-1) <= 2) & (separators == 0) & (self.codes[breaks - 1] <= 13)
        firsts = self.lines - self.lines[0]
        counts = np.diff(firsts, append=len(breaks))
        found = (counts > 1) & np.logical_and.reduceat((separators == fields - 1) | is_empty, firsts)
        at = found.argmax()
        return (int(self.lines[at]), int(self.lines[at] + counts[at]) - 1) if found[at] else None

    def starting(self, first: bytes, allowed: bytes) -> Positions:
        """The records that start with one of `first`, and have only `allowed` bytes in their first few."""
        is_allowed = byte_set(allowed)
        found = np.flatnonzero(byte_set(first).take(self.codes.take(self.starts)))
        for step in range(1, 9):  # Nearly all rows of data are out after a byte or two.
            if not len(found):
                return found
            found = found[is_allowed[self.codes[np.minimum(self.starts[found] + step, self.ends[found])]]]
        return found.compress(self.filled_width[found] > 0)

    def weights(self, records: Positions, of_bytes: NDArray[Any]) -> Positions:
        """For each of some records, the sum of its bytes' weights."""
        sizes = self.ends[records] - self.starts[records] + 1
        offsets = np.cumsum(sizes) - sizes
        codes = self.codes[np.arange(sizes.sum()) + np.repeat(self.starts[records] - offsets, sizes)]
        return np.asarray(np.add.reduceat(of_bytes[codes], offsets, dtype=np.int64))

    def text(self, start: int, stop: int) -> bytes:
        return self.data[self.starts[start] : self.ends[stop - 1] + 1] if start < stop else b""

    def rows(self, start: int, stop: int) -> list[Row]:
        """The records from `start` up to `stop`, parsed, without the blank ones."""
        text = self.text(start, min(stop, len(self.ends)))
        return list(split_rows(text, self._separator, int(self.lines[start]))) if text else []

    def bytes_of(self, kept: NDArray[np.bool_]) -> bytes:
        count = int(kept.sum())
        if kept[:count].all():
            return self.text(0, count)
        return self.codes[np.repeat(kept, self.ends - self.starts + 1)].tobytes()


def byte_set(codes: bytes) -> NDArray[np.bool_]:
    """For each byte value, whether it is one of `codes`."""
    table = np.zeros(256, np.bool_)
    table[list(codes)] = True
    return table


def _checked_scan(data: bytes, separator: str, name: str, line: int) -> ByteScan:
    scan = ByteScan(data, separator)
    normalized = scan.normalized()
    if isinstance(normalized, int):
        opened, closed = line + scan.line_at(scan.opening_before(normalized)), line + scan.line_at(normalized)
        if opened == closed:
            raise layout_error(name, opened, "text follows a closing quote", _QUOTE_HINT)
        message = f"a quote is opened here, and text follows the quote that closes it on line {closed}"
        raise layout_error(name, opened, message, f"close the first quote; {_QUOTE_HINT}")
    _check_closed(scan, name, line)
    return normalized


def _check_closed(scan: ByteScan, name: str, line: int) -> None:
    if scan.quoted and bits.has(scan.inside, np.array([len(scan.data)]))[0]:
        line += scan.line_at(scan.opening_before(len(scan.data)))
        raise layout_error(name, line, "a quote is opened and never closed", f"close it; {_QUOTE_HINT}")


def split_rows(data: bytes, separator: str, line: int) -> Iterator[Row]:
    """Parses the records of `data` that are not blank. One past the column limit is not split further.

    The `csv` module cannot do it: it takes no spaces around quotes, and has one size limit for the process.
    """
    pad, mark = " *+" if separator == "\t" else "[ \t]*+", re.escape(separator)
    field = rf'(?:{pad}"((?:[^"]++|"")*+)"{pad}|(?!{pad}")([^{mark}\r\n]*+))'
    fields = rf"{field}(?:{mark}{field}){{,{MAX_COLUMNS}}}"
    record = rf'(?:(?P<plain>[^"\r\n]*+)|(?P<quoted>{fields})|(?P<bad>[^\r\n]*+))(?:{_BREAK.pattern}|\Z)'
    after_blank = after_empty_line = False
    for found in re.finditer(record, data.decode(errors="replace")):
        text, *later_lines = [found["plain"]] if found["plain"] else _BREAK.split(found[0])
        if found["quoted"]:
            cells = re.findall(field + mark, found["quoted"] + separator)
            raw = [plain or quoted.replace('""', '"') for quoted, plain in cells]
        else:
            raw = text.split(separator, MAX_COLUMNS)
        if QUOTE_STAND_IN in found[0]:
            raw = [cell.replace(QUOTE_STAND_IN, '"') for cell in raw]
        row = Row(raw, text, line)
        row.after_blank, row.after_empty_line = after_blank, after_empty_line
        row.has_bad_quotes = bool(found["bad"])
        row.next_line = line = line + max(len(later_lines), 1)
        after_blank = not row.filled or text == "\x1a"
        after_empty_line = after_blank and (after_empty_line or row.fields == 1)
        if not after_blank:
            yield row


BLOCK_BYTES = 8 * 2**20
MOST_BLOCK_BYTES = 64 * 2**20
FEWEST_ROWS = 2000  # Polars has a cost per column per block, which only rows can spread.
_CELL_BYTES = 32
MOST_CELLS = 16 * 2**20
_MOST_BUFFERED_ROWS = 2**21  # Twice what a spreadsheet has.
FOOTER_ROWS, _FOOTER_CELLS = 200, 200_000
_FOOTER_BYTES = 2**20  # Or, if the rows are long, at least among this many closing bytes.
PREAMBLE_ROWS = 10  # Titles are looked for among this many rows above a repeated header.


class Piece(NamedTuple):
    """Some whole records of a file, unparsed."""

    data: bytes
    line: int  # The line that it starts on.
    last: bool
    following: bytes = b""  # The next few records, in which a header may come again.
    earlier: Sums | None = None  # The sums of the pieces before it, once it has asked for them.
    # These are from the cutting, which may run on another machine.
    progress: float | None = None
    notes: Sequence[Note] = ()


class TextBuffer:
    """A window that moves forward over a stream and knows its line."""

    def __init__(self, chunks: Iterator[bytes], name: str) -> None:
        self.name = name
        self.data = b""
        self.line = 1
        self.ended = False
        self._chunks = chunks

    def fill(self, size: int) -> None:
        """Reads on until the window holds `size` bytes or the stream ends."""
        parts, buffered = [self.data], len(self.data)
        try:
            # A closing CR may be half of a line ending.
            while not self.ended and (
                buffered < size or (parts[-1].endswith(b"\r") and parts[-1][-3:] != b"\r\r\r")
            ):
                chunk = next(self._chunks, None)
                self.ended = chunk is None
                if chunk:
                    parts.append(chunk)
                    buffered += len(chunk)
        except DataError as error:
            line = self.line + bits.count(line_breaks(b"".join(parts)))
            raise DataError(error.message, at=f"{self.name}:{line}", hint=error.hint) from None
        self.data = b"".join(parts)

    def skip_to(self, line: int) -> None:
        while self.line < line and (self.data or not self.ended):
            self.fill(len(self.data) + 1)
            if line == self.line + 1 and (header := _SHORT_LINE.match(self.data)):
                self.data, self.line = self.data[header.end() :], line
                return
            breaks = bits.positions(line_breaks(self.data))[: line - self.line]
            if len(breaks):
                self.data, self.line = self.data[breaks[-1] + 1 :], self.line + len(breaks)
            elif len(self.data) > MAX_ROW_BYTES:
                raise long_row(self.name, self.line)
            elif self.ended:
                self.data, self.line = b"", self.line + 1


def cut(text: TextBuffer, layout: CsvLayout, size: int | None = None) -> Iterator[Piece]:
    """The body of a file, in pieces of about `size` bytes or else of a size that suits its rows."""
    text.skip_to(layout.first_line)
    waiting = FOOTER_ROWS
    if size is None:
        waiting = min(waiting, 2 * footer_rows(layout))  # Comment lines may follow a footer.
        row_bytes = min(layout.row_bytes, _CELL_BYTES * layout.fields)  # Long cells need no more rows.
        size = max(BLOCK_BYTES, min((FEWEST_ROWS + FOOTER_ROWS) * row_bytes, MOST_BLOCK_BYTES))
    most_rows = max(1, MOST_CELLS // layout.fields)
    wanted = size
    while True:
        text.fill(wanted)
        line = text.line
        if text.ended and len(text.data) < min(most_rows, MAX_ROW_BYTES):  # Too short to be over a limit.
            yield Piece(text.data, line, last=True)
            return
        scan = ByteScan(text.data, layout.separator)
        ends = bits.positions(scan.ends)
        rest = int(ends[-1]) + 1 if len(ends) else 0
        if len(text.data) - rest > MAX_ROW_BYTES:
            if len(ends):
                yield Piece(text.data[:rest], line, last=False)  # An earlier error is the likelier cause.
            _check_closed(scan, layout.name, line)
            raise long_row(layout.name, line + scan.line_at(rest))
        free = _rows_before_footer(text.data, ends, layout, waiting, max(size, BLOCK_BYTES))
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
            ahead = ends[min(int(np.searchsorted(ends, stop)) + PREAMBLE_ROWS, len(ends) - 1)] + 1
            yield Piece(window[start:stop], text.line, False, window[stop:ahead])
            start, text.line = stop, line + lines
        text.data, wanted = window[start:], size


def footer_rows(layout: CsvLayout) -> int:
    """A footer is looked for among this many closing rows."""
    return min(FOOTER_ROWS, max(_FOOTER_CELLS // layout.fields, QUICK_ROWS))


def _rows_before_footer(data: bytes, ends: bits.Positions, layout: CsvLayout, waiting: int, size: int) -> int:
    """How many records are too far from the end to be a footer, wherever the file turns out to end."""
    # A spreadsheet can have a million empty rows under its footer.
    blank = bytes(range(33)) + f'"\N{NO-BREAK SPACE}{layout.separator}'.encode()
    tail = max(len(data) - _FOOTER_BYTES, 0)  # Stripping makes a copy, so it starts with the end alone.
    filled_bytes = tail + kept if (kept := len(data[tail:].rstrip(blank))) else len(data.rstrip(blank))
    filled = int(np.searchsorted(ends, filled_bytes))
    free = filled - max(waiting, layout.options.skip_footer or 0)
    far = min(int(np.searchsorted(ends, filled_bytes - _FOOTER_BYTES)), (filled + 1) // 2)
    if free <= 0 < far and filled_bytes >= size and not layout.options.skip_footer:
        return far  # The rows are long, so fewer must wait.
    is_full = len(data) >= MOST_BLOCK_BYTES // 2 or len(ends) > _MOST_BUFFERED_ROWS
    if free <= 0 and is_full and not layout.options.skip_footer:
        return (len(ends) + 1) // 2  # Huge rows, or blank ones without end: memory comes first.
    return free
