"""Measures every record of a piece, so that Polars is given only what it is proved to read rightly."""

import codecs
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prepcli.core.limits import MAX_ROW_BYTES
from prepcli.files.reading import bits, faults
from prepcli.files.reading.bits import Positions
from prepcli.files.reading.rows import Row, split_rows
from prepcli.files.reading.scan import QUOTE_STAND_IN, Scan, find


class Records:
    """The records of text that ends with a line ending. Bad quotes and huge rows are refused."""

    def __init__(self, data: bytes, separator: str, name: str, line: int) -> None:
        self._scan = scan = _sound_scan(data, separator, name, line)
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
            raise faults.long_row(name, self.lines[long.argmax()])
        self._passed = bits.rank(scan.separators, self.ends)  # The separators up to each record's end.
        self.fields: Positions = np.diff(self._passed, prepend=0) + 1
        self._codes = np.frombuffer(self.data, np.uint8)
        self._white = bits.where(self._codes, lambda codes: codes <= ord(" "))
        if QUOTE_STAND_IN.encode() in self.data:
            self._white &= ~find(self.data, QUOTE_STAND_IN)
        self._line_ends = scan.ends
        if b"\r" in self.data:
            self._line_ends = scan.ends | (find(self.data, "\r") & ~scan.inside)
        self.reach = self._reach()

    def _reach(self) -> Positions:
        """The number of fields up to the last that is filled: 0 for a blank record."""
        scan = self._scan
        blank = self._white | scan.separators
        if scan.quoted:
            blank |= scan.quotes & ~(scan.inside & bits.after(scan.quotes))  # An escaped quote is content.
        if not self._ascii and 0xC2 in self.data:
            no_break = find(self.data, "\xc2") & bits.before(find(self.data, "\xa0"))
            blank |= no_break | bits.after(no_break)
        reach = self.fields.copy()
        # Most records show in their last byte that their last field is filled.
        closed = bits.after(~blank)
        if scan.quoted:
            closed |= bits.after(closed & scan.quotes)
        if b"\r" in self.data:
            closed |= bits.after(closed & self._line_ends & ~scan.ends)
        if (scan.ends & ~closed).any():
            rest = np.flatnonzero(~bits.has(closed, self.ends))
            last = bits.last_before(~blank, self.ends[rest])
            spare = self._passed[rest] - bits.rank(scan.separators, np.maximum(last, 0))
            reach[rest] = np.where(last < self.starts[rest], 0, reach[rest] - spare)
        return reach

    def untrimmed(self, columns: int) -> set[int]:
        """The columns in which a cell may start or end with a space of any kind."""
        scan = self._scan
        borders = scan.separators | self._line_ends
        if scan.quoted:  # A space beside an escaped quote is within its cell.
            escaping = scan.quotes & ~scan.inside & bits.before(scan.quotes)
            borders |= scan.quotes & ~escaping & ~bits.after(escaping)
        doubtful = self._white if self._ascii else self._white | self._wide_spaces()
        edges = bits.after(borders) | bits.before(borders)
        edges[0] |= np.uint64(1)
        return self._columns_of(doubtful & ~borders & edges, columns)

    def with_codes(self, columns: int, signed: bool) -> set[int]:
        """The columns in which a cell starts as no amount does: with a plus, or a zero and a digit.

        With `signed`, also those with a minus and a zero that no point follows, which an integer cannot
        spell.
        """
        starts = bits.after(self._scan.separators | self._scan.ends | self._scan.quotes)
        starts[0] |= np.uint64(1)
        digits = bits.where(self._codes, lambda codes: codes - np.uint8(ord("0")) < 10)
        zeros = find(self.data, "0")
        found = (zeros & bits.before(digits)) | find(self.data, "+")
        if signed:
            places = bits.positions(starts & find(self.data, "-") & bits.before(zeros))
            found |= bits.of(places[self._codes[places + 2] != ord(".")], len(self.data))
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
        is_empty = (np.diff(breaks, prepend=-1) <= 2) & (separators == 0) & (self._codes[breaks - 1] <= 13)
        firsts = self.lines - self.lines[0]
        counts = np.diff(firsts, append=len(breaks))
        found = (counts > 1) & np.logical_and.reduceat((separators == fields - 1) | is_empty, firsts)
        at = found.argmax()
        return (int(self.lines[at]), int(self.lines[at] + counts[at]) - 1) if found[at] else None

    def made_of(self, allowed: bytes, starting: bytes) -> Positions:
        """The records that are not blank, have only `allowed` bytes, and start with one of `starting`.

        A byte-order mark, a quote or spaces may come before that one.
        """
        is_allowed = _lookup(allowed + b"\r\n")
        found = np.flatnonzero(_lookup(starting + b" ").take(self._first_bytes))
        for step in range(1, 9):  # Nearly all rows of data are out after a byte or two.
            if not len(found):
                return found
            found = found[is_allowed[self._codes[np.minimum(self.starts[found] + step, self.ends[found])]]]
        found = found[self.reach[found] > 0]
        return found.compress(self.weights(found, ~is_allowed) == 0)

    @cached_property
    def _first_bytes(self) -> bits.Bytes:
        firsts = self._codes.take(self.starts)
        is_padding = _lookup(b' "' + codecs.BOM_UTF8)
        rest = np.flatnonzero(is_padding.take(firsts))
        for step in range(1, 6):
            firsts[rest] = self._codes[self.starts[rest] + step]
            rest = rest[is_padding[firsts[rest]]]
        firsts[rest] = ord(" ")
        return firsts

    def marked(self) -> Positions:
        """The records that may start with a byte-order mark."""
        return np.arange(0) if self._ascii else np.flatnonzero(self._codes[self.starts] == codecs.BOM_UTF8[0])

    def weights(self, records: Positions, of_bytes: NDArray[Any]) -> Positions:
        """For each of some records, the sum of its bytes' weights."""
        sizes = self.ends[records] - self.starts[records] + 1
        offsets = np.cumsum(sizes) - sizes
        codes = self._codes[np.arange(sizes.sum()) + np.repeat(self.starts[records] - offsets, sizes)]
        return np.asarray(np.add.reduceat(of_bytes[codes], offsets, dtype=np.int64))

    def text(self, first: int, last: int) -> bytes:
        return self.data[self.starts[first] : self.ends[last] + 1]

    def rows(self, first: int, last: int) -> list[Row]:
        """Those of some consecutive records that are not blank."""
        return list(split_rows(self.text(first, last), self._separator, int(self.lines[first])))

    def bytes_of(self, kept: NDArray[np.bool_]) -> bytes:
        count = int(kept.sum())
        if kept[:count].all():
            return self.data[: self.ends[count - 1] + 1] if count else b""
        return self._codes[np.repeat(kept, self.ends - self.starts + 1)].tobytes()


def _lookup(codes: bytes) -> NDArray[np.bool_]:
    table = np.zeros(256, np.bool_)
    table[list(codes)] = True
    return table


def _sound_scan(data: bytes, separator: str, name: str, line: int) -> Scan:
    scan = Scan(data, separator)
    tidied = scan.tidied()
    if isinstance(tidied, int):
        opened = scan.line_at(scan.opening_before(tidied))
        raise faults.text_after_quote(name, line + scan.line_at(tidied), line + opened)
    if (opening := scan.unclosed_quote()) is not None:
        raise faults.unclosed_quote(name, line + scan.line_at(opening))
    return tidied
