"""Rewrites text in another dialect as standard CSV, piece by piece. Every row stays on its line."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np

from prepcli.data.errors import DataError
from prepcli.data.limits import MAX_ROW_BYTES
from prepcli.io.csv import scan as bits
from prepcli.io.csv.scan import QUOTE_STAND_IN, ByteScan

LINE_BREAK = re.compile(rb"(\r?\r?\n|\r)")
_PLAIN_QUOTE = QUOTE_STAND_IN.encode()
# UTF-8 never has these bytes, so they can stand for escaped characters while the fields are found.
_BACKSLASH, _APOSTROPHE, _SEPARATOR, _SPACE, _RETURN, _FEED = (bytes([code]) for code in range(0xFA, 0x100))
_STAND_INS = _BACKSLASH + _APOSTROPHE + _SEPARATOR + _SPACE + _RETURN + _FEED
_QUOTING = b"'\"\\" + _STAND_INS  # Text with none of these is the same in any dialect but the spaced one.
_PIECE_BYTES = 2**18


class Dialect(NamedTuple):
    """How a file differs from standard CSV."""

    separator: str = ","  # A space stands for runs of spaces and tabs, which become single tabs.
    quote: str = "double"
    escape: bool = False
    comment: str = ""
    lines: Mapping[int, bytes] = {}  # The text that replaces some of the first lines, by their index.


def rewritten(chunks: Iterator[bytes], dialect: Dialect) -> Iterator[bytes]:
    rest, waiting = b"", list[bytes]()
    replaced, wanted = dialect.lines, _PIECE_BYTES
    try:
        for chunk in chunks:
            waiting.append(chunk)
            if sum(map(len, waiting)) < wanted:
                continue
            rest, waiting = b"".join([rest, *waiting]), []
            if replaced and not any(islice(LINE_BREAK.finditer(rest.rstrip(b"\r")), max(replaced), None)):
                continue
            rest, replaced = _with_lines(rest, replaced), {}
            done, rest = _rewrite(rest, dialect, is_last=len(rest) > 2 * MAX_ROW_BYTES)
            wanted = max(_PIECE_BYTES, len(rest))
            yield done
    except DataError:
        yield b"".join([rest, *waiting])  # The reader counts these lines to place the error.
        raise
    yield standard(_with_lines(b"".join([rest, *waiting]), replaced), dialect)


def standard(data: bytes, dialect: Dialect) -> bytes:
    """Some whole records as standard CSV."""
    return _rewrite(data, dialect, is_last=True)[0]


def _with_lines(data: bytes, lines: Mapping[int, bytes]) -> bytes:
    if not lines:
        return data
    parts = LINE_BREAK.split(data, max(lines) + 1)
    parts[::2] = [lines.get(at, line) for at, line in enumerate(parts[::2])]
    return b"".join(parts)


def _rewrite(data: bytes, dialect: Dialect, is_last: bool) -> tuple[bytes, bytes]:
    """The whole records of `data`, rewritten, and the text after them, which can be passed in again."""
    is_spaced = dialect.separator == " "
    separator = "\t" if is_spaced else dialect.separator
    # What follows the last line ending may stop in the middle of an escape, a comment or a CRLF.
    end = len(data) if is_last else data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -2) + 1
    data, rest = data[:end], data[end:]
    if not is_spaced and not any(code in data for code in _QUOTING):
        return data, rest
    if dialect.comment:
        data = _with_plain_comments(data, dialect)
    if dialect.escape and b"\\" in data:
        data = _hide_escapes(data, separator.encode(), is_spaced)
    if dialect.quote != "double":
        data = data.replace(b'"', _PLAIN_QUOTE)
    seen = data.replace(b"'", b'"') if dialect.quote == "single" else data
    scan = ByteScan(seen.replace(b" ", b"\t") if is_spaced else seen, separator)
    if not is_last:
        end = int(bits.last_before(scan.ends, np.array([len(data)]))[0]) + 1
    codes, dropped = np.frombuffer(data, np.uint8).copy(), bits.empty(len(data))
    if dialect.quote == "single":
        doubling = scan.quotes & ~scan.inside & bits.before(scan.quotes)
        codes[bits.positions(scan.quotes & ~bits.after(doubling))] = ord('"')
        dropped |= doubling
    if is_spaced:
        dropped |= _spare_spaces(scan)
        codes[bits.positions(scan.separators & ~dropped)] = ord("\t")
    done = (codes[:end][bits.to_mask(~dropped, end)] if dropped.any() else codes[:end]).tobytes()
    return _show_escapes(done, separator) if dialect.escape else done, data[end:] + rest


def _spare_spaces(scan: ByteScan) -> bits.Bits:
    """The spaces at both ends of each line, and all but the last of every other run."""
    spaces, starts = scan.separators, bits.after(scan.breaks)
    starts[0] |= np.uint64(1)
    stops = scan.breaks | bits.find(scan.data, "\r") | bits.of(np.array([len(scan.data)]), len(scan.data))
    return (spaces & bits.before(spaces | stops)) | bits.runs_from(starts, spaces)


def _with_plain_comments(data: bytes, dialect: Dialect) -> bytes:
    """Replaces the quotes and backslashes in comments. A line inside a quoted cell is no comment."""
    quote, mark = b"'" if dialect.quote == "single" else b'"', re.escape(dialect.comment.encode())
    if not re.search(rb"%b(?<![^\r\n]%b)[^\r\n]*?[%b\\]" % (mark, mark, quote), data):
        return data
    content = (rb"\\.|[^\\Q]++|QQ" if dialect.escape else rb"[^Q]++|QQ").replace(b"Q", quote)
    cell = rb"(?<![^\r\n%b])[ \t]*+%b(?:%b)*+" % (dialect.separator.encode(), quote, content)
    pattern = rb"(?s)(?<![^\r\n])(%b[^\r\n]*+)" % mark
    pattern += rb"|%b%b?" % (cell, quote) if dialect.quote != "none" else b""
    pattern += rb"|\\(?:\r?\n(?:%b)?|.)" % mark if dialect.escape else b""
    plain = bytes.maketrans(quote + b"\\", b"`/")
    return re.sub(pattern, lambda found: found[0].translate(plain) if found[1] else found[0], data)


def _hide_escapes(data: bytes, separator: bytes, is_spaced: bool) -> bytes:
    """Replaces each escape with one byte. Before any other character, as in `\\N`, a backslash stays."""
    hidden = {b"\\": _BACKSLASH, b'"': _PLAIN_QUOTE, b"'": _APOSTROPHE, separator: _SEPARATOR}
    hidden |= {b"\r\n": _RETURN + _FEED, b"\n": _FEED} | ({b" ": _SPACE} if is_spaced else {})
    for character, stand_in in hidden.items():
        data = data.replace(b"\\" + character, stand_in)
    return data


def _show_escapes(data: bytes, separator: str) -> bytes:
    """Puts the escaped characters back, and quotes around the fields that then need them."""
    codes = np.frombuffer(data, np.uint8)
    if _SEPARATOR in data or _FEED in data:
        scan = ByteScan(data, separator)
        hidden = bits.find(data, chr(_SEPARATOR[0])) | bits.find(data, chr(_FEED[0]))
        borders = bits.positions(scan.separators | scan.ends | bits.find(data, "\r"))
        borders = np.concatenate([[-1], borders, [len(data)]])
        fields = np.unique(np.searchsorted(borders, bits.positions(hidden & ~scan.inside)))
        codes = codes.copy()
        codes[bits.positions(scan.literal)] = _PLAIN_QUOTE[0]
        data = np.insert(
            codes, np.concatenate([borders[fields - 1] + 1, borders[fields]]), ord('"')
        ).tobytes()
    if not any(code in data for code in _STAND_INS):
        return data
    return data.translate(bytes.maketrans(_STAND_INS, f"\\'{separator} \r\n".encode()))
