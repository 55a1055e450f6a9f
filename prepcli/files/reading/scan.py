"""Where the quotes, separators and record ends of some CSV text lie, with no loop over its rows."""

from functools import cached_property

import numpy as np

from prepcli.files.reading import bits
from prepcli.files.reading.bits import Bits

# Stands in for a quote that is a plain character, while Polars parses. Text with a NUL is refused earlier.
QUOTE_STAND_IN = "\0"


def find(data: bytes, character: str) -> Bits:
    code = ord(character)
    if code not in data:
        return bits.empty(len(data))
    return bits.where(np.frombuffer(data, np.uint8), lambda codes: codes == code)


def line_breaks(data: bytes) -> Bits:
    """The last byte of each line ending: LF, CR, CRLF, or the CRCRLF of text converted twice."""
    feeds = find(data, "\n")
    if b"\r" not in data:
        return feeds
    returns = find(data, "\r")
    paired = returns & bits.before(feeds)
    return feeds | (returns & ~paired & ~bits.before(paired))


class Scan:
    """The structure of UTF-8 text that starts at the start of a record."""

    def __init__(self, data: bytes, separator: str) -> None:
        self.data = data
        self.separator = separator
        self.breaks = self.ends = line_breaks(data)
        self.quotes = find(data, '"')  # Those that open, close or escape.
        self.quoted = b'"' in data
        # `inside` holds a field's opening quote but not its closing one.
        self.inside = self.literal = self._indents = bits.empty(len(data))
        if self.quoted:
            self._follow_quotes()
            self.ends = self.breaks & ~self.inside
            self.separators &= ~self.inside

    @cached_property
    def separators(self) -> Bits:
        """The cutter needs these only where there are quotes."""
        return find(self.data, self.separator)

    def _follow_quotes(self) -> None:
        starts = bits.after(self.separators | self.breaks)
        starts[0] |= np.uint64(1)
        self.inside = bits.between(self.quotes)
        # Taking the quotes in pairs is right if every pair opens a field or goes on from the last pair.
        astray = self.quotes & self.inside & ~starts & ~bits.after(self.quotes)
        if not astray.any():
            return
        indents = bits.runs_from(starts, self._padding())
        starts |= bits.after(indents)
        if (astray & ~starts).any():
            self.literal = self._literal_quotes(starts)
            self.quotes &= ~self.literal
            self.inside = bits.between(self.quotes)
        self._indents = indents & ~self.inside

    def _literal_quotes(self, starts: Bits) -> Bits:
        """The quotes inside unquoted cells, such as inch marks.

        A run of quotes of even length changes nothing. An odd run at the start of a field takes us in or
        out of quotes, and an odd run elsewhere leaves us outside, wherever we were.
        """
        firsts = bits.positions(self.quotes & ~bits.after(self.quotes))
        lasts = bits.positions(self.quotes & ~bits.before(self.quotes))
        odd = (lasts - firsts) & 1 == 0
        at_start = bits.has(starts, firsts)
        turns = np.cumsum(odd & at_start)
        inside_after = (turns - np.maximum.accumulate(turns * (odd & ~at_start))) & 1 == 1
        literal = ~at_start
        literal[1:] &= ~inside_after[:-1]
        return bits.runs_from(bits.of(firsts[literal], len(self.data)), self.quotes)

    def _padding(self) -> Bits:
        spaces = find(self.data, " ")
        return spaces if self.separator == "\t" else spaces | find(self.data, "\t")

    def line_at(self, place: int) -> int:
        """The number of lines that end before a position."""
        return int(bits.rank(self.breaks, np.array([place]))[0])

    def unclosed_quote(self) -> int | None:
        """Where the quote opens that the text ends within."""
        if self.quoted and bits.has(self.inside, np.array([len(self.data)]))[0]:
            return self.opening_before(len(self.data))
        return None

    def opening_before(self, place: int) -> int:
        openings = self.quotes & self.inside & ~bits.after(self.quotes)
        return int(bits.last_before(openings, np.array([place]))[0])

    def tidied(self) -> "Scan | int":
        """The same records in the one form that Polars reads rightly, or where text follows a closing quote.

        Lines keep their numbers.
        """
        if not self.quoted and b"\r" not in self.data:
            return self
        returns = find(self.data, "\r") & ~self.inside
        spare = self._indents | (returns & ~self.breaks & bits.before(returns))
        if self.quoted:
            borders = self.separators | self.ends | returns
            following = bits.after(self.quotes & ~self.inside) & ~self.quotes & ~borders
            if following.any():
                padding = bits.runs_from(following, self._padding())
                text = (following | bits.after(padding)) & ~padding & ~borders
                if text.any():
                    return int(bits.positions(text)[0])
                spare |= padding
        lone_returns = returns & self.breaks
        if not (spare | lone_returns | self.literal).any():
            return self
        codes = np.frombuffer(self.data, np.uint8).copy()
        codes[bits.positions(lone_returns)] = ord("\n")
        codes[bits.positions(self.literal)] = ord(QUOTE_STAND_IN)
        if spare.any():
            codes = codes[bits.flags(~spare, len(codes))]
        return Scan(codes.tobytes(), self.separator)
