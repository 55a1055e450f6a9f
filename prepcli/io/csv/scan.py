"""Finds the quotes, separators and record ends of CSV text with bit sets, one bit for each byte."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Bits = NDArray[np.uint64]
Bytes = NDArray[np.uint8]
Positions = NDArray[np.int64]

_SLICE = 2**20  # Small enough that a test's result stays in the cache until it is packed.
_ONE = np.uint64(1)


def empty(size: int) -> Bits:
    """An empty bit set, with room for one position past the end."""
    return np.zeros(size // 64 + 1, "<u8")


def where(codes: Bytes, test: Callable[[Bytes], NDArray[np.bool_]]) -> Bits:
    bits = empty(len(codes))
    for start in range(0, len(codes), _SLICE):
        packed = np.packbits(test(codes[start : start + _SLICE]), bitorder="little")
        bits.view(np.uint8)[start // 8 : start // 8 + len(packed)] = packed
    return bits


def of(places: Positions, size: int) -> Bits:
    bits = empty(size)
    np.bitwise_or.at(bits, places >> 6, _ONE << (places & 63).astype(np.uint64))
    return bits


def after(bits: Bits) -> Bits:
    """The positions that follow one of `bits`."""
    moved = bits << _ONE
    moved[1:] |= bits[:-1] >> np.uint64(63)
    return moved


def before(bits: Bits) -> Bits:
    """The positions that precede one of `bits`."""
    moved = bits >> _ONE
    moved[:-1] |= bits[1:] << np.uint64(63)
    return moved


def between(bits: Bits) -> Bits:
    """From the first position up to the second, from the third up to the fourth, and so on."""
    spans = bits.copy()
    for step in (1, 2, 4, 8, 16, 32):
        spans ^= spans << np.uint64(step)
    spans[1:] ^= -np.bitwise_xor.accumulate(spans[:-1] >> np.uint64(63))
    return spans


def runs_from(starts: Bits, runs: Bits) -> Bits:
    """Those of the `runs` that begin at one of `starts`. Adding one to a run carries through all of it."""
    seeds = starts & runs & ~after(runs)
    if not seeds.any():
        return seeds
    total = int.from_bytes(runs.tobytes(), "little") + int.from_bytes(seeds.tobytes(), "little")
    carried: Bits = np.frombuffer(total.to_bytes(runs.nbytes, "little"), "<u8")
    return runs & ~carried


def count(bits: Bits) -> int:
    return int(np.bitwise_count(bits).sum(dtype=np.int64))


def _counts(words: Bits) -> NDArray[np.int8]:
    return np.asarray(np.bitwise_count(words)).view(np.int8)


def has(bits: Bits, places: Positions) -> NDArray[np.bool_]:
    return np.asarray(bits.view(np.uint8)[places >> 3] >> (places & 7).astype(np.uint8) & 1, np.bool_)


def to_mask(bits: Bits, size: int) -> NDArray[np.bool_]:
    return np.unpackbits(bits.view(np.uint8), count=size, bitorder="little").view(np.bool_)


def positions(bits: Bits) -> Positions:
    words = np.flatnonzero(bits != 0)
    selected = bits[words]
    rest = selected - _ONE
    if not (selected & rest).any():  # One to a word, as with the ends of all but short lines.
        return words * 64 + _counts(rest)
    if 4 * len(words) > len(bits):
        return np.flatnonzero(to_mask(bits, len(bits) * 64))
    inside = np.flatnonzero(to_mask(selected, len(selected) * 64))
    return np.asarray(words[inside >> 6] * 64 + (inside & 63))


def rank(bits: Bits, places: Positions) -> Positions:
    """How many positions lie before each place."""
    words = places >> 6
    onward = bits[words] >> (places & 63).astype(np.uint64)
    totals = np.cumsum(_counts(bits), dtype=np.int64)
    return np.asarray(totals[words] - _counts(onward))


def last_before(bits: Bits, places: Positions) -> Positions:
    """The last position before each place, or -1."""
    words: Positions = places >> 6
    selected = bits[words] & ((_ONE << (places & 63).astype(np.uint64)) - _ONE)
    earlier = np.flatnonzero((selected == 0) & (words > 0))
    if len(earlier):
        latest = np.maximum.accumulate(np.arange(len(bits)) * (bits != 0))
        words[earlier] = latest[words[earlier] - 1]
        selected[earlier] = bits[words[earlier]]
    for step in (1, 2, 4, 8, 16, 32):
        selected |= selected >> np.uint64(step)
    return words * 64 + _counts(selected) - 1


# Stands in for a quote that is a plain character, while Polars parses. Text with a NUL is refused earlier.
QUOTE_STAND_IN = "\0"


def find(data: bytes, character: str) -> Bits:
    code = ord(character)
    if code not in data:
        return empty(len(data))
    return where(np.frombuffer(data, np.uint8), lambda codes: codes == code)


def line_breaks(data: bytes, may_have_returns: bool = True) -> Bits:
    """The last byte of each line ending: LF, CR, CRLF, or the CRCRLF of text converted twice."""
    feeds = find(data, "\n")
    if not may_have_returns or b"\r" not in data:
        return feeds
    returns = find(data, "\r")
    paired = returns & before(feeds)
    return feeds | (returns & ~paired & ~before(paired))


class ByteScan:
    """The structure of UTF-8 text that starts at the start of a record."""

    def __init__(self, data: bytes, separator: str) -> None:
        self.data = data
        self.separator = separator
        self.quoted, self.has_returns = b'"' in data, b"\r" in data
        self.breaks = self.ends = line_breaks(data, self.has_returns)
        # Those that open, close or escape.
        self.quotes = find(data, '"') if self.quoted else empty(len(data))
        # `inside` holds a field's opening quote but not its closing one.
        self.inside = self.literal = self._indents = empty(len(data))
        if self.quoted:
            self._follow_quotes()
            self.ends = self.breaks & ~self.inside
            self.separators &= ~self.inside

    @cached_property
    def separators(self) -> Bits:
        """Found lazily, since cutting a file into pieces needs them only where there are quotes."""
        return find(self.data, self.separator)

    def _follow_quotes(self) -> None:
        starts = after(self.separators | self.breaks)
        starts[0] |= np.uint64(1)
        self.inside = between(self.quotes)
        # Taking the quotes in pairs is right if every pair opens a field or goes on from the last pair.
        misplaced = self.quotes & self.inside & ~starts & ~after(self.quotes)
        if not misplaced.any():
            return
        indents = runs_from(starts, self._padding())
        starts |= after(indents)
        if (misplaced & ~starts).any():
            self.literal = self._literal_quotes(starts)
            self.quotes &= ~self.literal
            self.inside = between(self.quotes)
        self._indents = indents & ~self.inside

    def _literal_quotes(self, starts: Bits) -> Bits:
        """The quotes inside unquoted cells, such as inch marks.

        A run of quotes of even length changes nothing. An odd run at the start of a field takes us in or
        out of quotes, and an odd run elsewhere leaves us outside, wherever we were.
        """
        firsts = positions(self.quotes & ~after(self.quotes))
        lasts = positions(self.quotes & ~before(self.quotes))
        odd = (lasts - firsts) & 1 == 0
        at_start = has(starts, firsts)
        turns = np.cumsum(odd & at_start)
        inside_after = (turns - np.maximum.accumulate(turns * (odd & ~at_start))) & 1 == 1
        literal = ~at_start
        literal[1:] &= ~inside_after[:-1]
        return runs_from(of(firsts[literal], len(self.data)), self.quotes)

    def _padding(self) -> Bits:
        spaces = find(self.data, " ")
        return spaces if self.separator == "\t" else spaces | find(self.data, "\t")

    def line_at(self, place: int) -> int:
        """The number of lines that end before a position."""
        return int(rank(self.breaks, np.array([place]))[0])

    def opening_before(self, place: int) -> int:
        openings = self.quotes & self.inside & ~after(self.quotes)
        return int(last_before(openings, np.array([place]))[0])

    def normalized(self) -> "ByteScan | int":
        """The same records on the same lines, with quotes and line endings that Polars reads correctly.

        If text follows a closing quote, the result is that text's position instead.
        """
        if not (self.quoted or self.has_returns):
            return self
        returns = find(self.data, "\r") & ~self.inside
        spare = self._indents | (returns & ~self.breaks & before(returns))
        if self.quoted:
            borders = self.separators | self.ends | returns
            following = after(self.quotes & ~self.inside) & ~self.quotes & ~borders
            if following.any():
                padding = runs_from(following, self._padding())
                text = (following | after(padding)) & ~padding & ~borders
                if text.any():
                    return int(positions(text)[0])
                spare |= padding
        lone_returns = returns & self.breaks
        if not (spare | lone_returns | self.literal).any():
            return self
        codes = np.frombuffer(self.data, np.uint8).copy()
        codes[positions(lone_returns)] = ord("\n")
        codes[positions(self.literal)] = ord(QUOTE_STAND_IN)
        if spare.any():
            codes = codes[to_mask(~spare, len(codes))]
        return ByteScan(codes.tobytes(), self.separator)
