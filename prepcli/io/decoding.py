"""Converts a stream of bytes to UTF-8, detecting its encoding if none is given.

An error raised here has no line number. All the valid text is yielded first, so that the caller, which counts
lines, can add it.
"""

import codecs
import re
from collections.abc import Iterator
from itertools import chain, filterfalse

from prepcli.data.errors import DataError, UsageError
from prepcli.data.limits import MAX_ROW_BYTES
from prepcli.data.messages import Note, quoted
from prepcli.data.settings import Layout, SavedLayout
from prepcli.io.inputs import Chunks

WESTERN = "cp1252"
# Python's name of each code page, and the usual one, which Python accepts too.
LATIN = {
    WESTERN: "Windows-1252",
    "cp1250": "Windows-1250",
    "cp1254": "Windows-1254",
    "cp1257": "Windows-1257",
    "mac-roman": "Mac-Roman",
    "cp850": "CP850",
}
NAMES = LATIN | {
    "cp1251": "Windows-1251",
    "koi8-r": "KOI8-R",
    "cp866": "CP866",
    "cp1253": "Windows-1253",
    "cp1255": "Windows-1255",
    "cp1256": "Windows-1256",
    "cp874": "CP874",
    "gb18030": "GB18030",
    "big5hkscs": "Big5-HKSCS",
    "cp932": "CP932",
    "euc_jis_2004": "EUC-JIS-2004",
    "cp949": "CP949",
}
HINT = "name the file's encoding with `encoding` under `read:` (--encoding)"

_MIN_CONFIDENCE = 0.03  # chardet's scores are low on table cells; a column of Russian names gets about 0.2.
_MIN_LEAD = 2  # As a multiple of the second best score.
_PUNCTUATION = "‘’“”–—\N{NO-BREAK SPACE}".encode(WESTERN)  # The same in the Latin pages of Windows.
_SEPARATOR = re.compile(rb"[,;\t\r\n]|(?<![\x80-\xff])\|")  # A bar can be the second byte of a character.
# Text with none of these has only accents and signs, which chardet can take for Thai or Greek.
_NON_LATIN_WORD = re.compile(rb'(?m)[\x80-\xff]{3}|(?<![A-Za-z])[\x80-\xff]{2}(?![A-Za-z])|^"?[\xc0-\xff]"?$')
_BOXES = re.compile("[\u2500-\u259f]")  # What CP850 makes of many Western letters.
_WORD = re.compile(r"[^\W\d_]{2,}")


def _non_ascii_cells(lines: bytes) -> list[bytes]:
    """The distinct cells with a byte outside ASCII. In whole lines, English in other columns would decide."""
    return list(dict.fromkeys(filterfalse(bytes.isascii, _SEPARATOR.split(lines))))


def _detect_code_page(cells: list[bytes]) -> str:
    """The code page that chardet finds for the cells, or an error if its result is ambiguous.

    The Latin code pages differ in too few letters for a score to choose among them, so of those only
    Windows-1252 is accepted.
    """
    sample = b"\n".join([*cells, b""])  # Or a last lone byte passes for a character that was cut short.
    if sample.translate(None, _PUNCTUATION).isascii():
        return WESTERN
    import chardet

    best, *others = chardet.detect_all(
        sample,
        ignore_threshold=True,
        include_encodings=NAMES if _NON_LATIN_WORD.search(sample) else LATIN,
        compat_names=False,
        no_match_encoding=None,
    )
    page = best["encoding"]
    if page is None:
        raise DataError("the text is not UTF-8, UTF-16 or in a common code page", hint=HINT)
    if page in LATIN:
        if _words(sample, page) <= _words(sample, WESTERN) or _BOXES.search(sample.decode(page, "replace")):
            return WESTERN
        raise _ambiguous(cells, WESTERN, page)
    if best["confidence"] < _MIN_CONFIDENCE or not re.search(rb"[\x80-\xff]{2}", sample):  # Lone letters.
        raise _ambiguous(cells, WESTERN, page)
    for other in others:
        if other["encoding"] and best["confidence"] < _MIN_LEAD * other["confidence"]:
            raise _ambiguous(cells, page, other["encoding"])
    return page


def _ambiguous(cells: list[bytes], page: str, other: str) -> DataError:
    """An error that shows a cell which the two code pages read differently."""
    differing = (cell for cell in cells if _words(cell, page) != _words(cell, other))
    cell = next(differing, cells[0])
    readings = [f"{_example(cell, each)} in {NAMES[each]}" for each in (page, other)]
    return DataError(
        f"the file is not UTF-8, and its encoding is ambiguous: a cell reads {' and '.join(readings)}",
        hint=f"{HINT}: {NAMES[page].lower()}, {NAMES[other].lower()} or another",
    )


def _example(cell: bytes, page: str) -> str:
    """The cell in quotes, from shortly before its first character that is not ASCII."""
    text = cell.decode(page, "replace").strip(' "')
    first = re.search(r"[^\0-\x7f]|$", text)
    assert first
    return quoted(text if first.start() < 40 else f"...{text[first.start() - 20 :]}")


def _words(text: bytes, page: str) -> set[str]:
    """The words that have a letter outside ASCII."""
    return set(filterfalse(str.isascii, _WORD.findall(text.decode(page, "replace"))))


_LOOK_BYTES = 2**20
_CONTEXT_BYTES = 64
_ASCII = bytes(range(128))
_NON_ASCII = re.compile(rb"[\x80-\xff]")
# Less those that start with Windows-1252's É or ß, which may well stand before a sign.
_UTF8_CHARACTER = rb"(?:[\xc2-\xc8\xca-\xde]|[\xe0-\xef][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})[\x80-\xbf]"
_UTF8_LINE = rb"[\r\n]%(ascii)b(?:%(character)b%(ascii)b){%(count)d,}+(?=[\r\n]|\Z)"


class _CodePageNote(Note):
    """A note that carries the detected code page. Notes are what comes back from a cluster's worker."""

    code_page: str


class Decoder:
    """Decodes one file, and remembers its encoding, which is unknown for as long as the text is ASCII."""

    def __init__(self, name: str, layout: Layout, notes: list[Note]) -> None:
        self._notes = notes
        self._name = name
        self._encoding = layout.encoding
        self._fit_code_page = layout.fit_code_page if isinstance(layout, SavedLayout) else None
        for encoding in {self._encoding, self._fit_code_page}:
            if encoding is not None:
                _check_name(encoding)

    @property
    def code_page(self) -> str | None:
        """The detected encoding, unless it is Unicode."""
        return next((note.code_page for note in self._notes if isinstance(note, _CodePageNote)), None)

    def to_utf8(self, chunks: Iterator[bytes]) -> Chunks:
        started = False
        for chunk in self._decode(chunks):
            while not started and chunk.startswith(codecs.BOM_UTF8):
                chunk = chunk[3:]
            started = started or bool(chunk)
            if 0 in chunk:
                yield chunk[: chunk.index(0)]
                hint = f"if it is UTF-16 with no byte-order mark (utf-16-le), {HINT}"
                raise DataError("the file holds a NUL byte, so it is damaged or is not text", hint=hint)
            yield chunk

    def _decode(self, chunks: Iterator[bytes]) -> Chunks:
        before = b""
        while self._encoding is None and (chunk := next(chunks, None)) is not None:
            found = None if chunk.isascii() else _NON_ASCII.search(chunk)
            plain = chunk[: found.start()] if found else chunk
            yield plain
            before = (before + plain[-_CONTEXT_BYTES:])[-_CONTEXT_BYTES:]
            if not found:
                continue
            start = _read_ahead(chunk[found.start() :], chunks)
            chunks = chain([start], chunks)
            if not before and start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                self._encoding = "UTF-16"
                self._notes.append(Note(f"{self._name}: read as UTF-16"))
            elif _is_mostly_utf8(start[:_LOOK_BYTES]):
                self._encoding = "UTF-8"
            else:
                yield from self._from_code_page(chunks, before)
                return
        if self._encoding is not None:
            yield from _transcode(chunks, self._encoding)

    def _from_code_page(self, chunks: Iterator[bytes], before: bytes) -> Chunks:
        """Decodes the rest of the file from a code page, and stops at a line that is UTF-8.

        `before` is the ASCII text ahead of `chunks`, which may hold the start of their first cell.
        """
        page = self._fit_code_page
        for lines in _whole_lines(chunks):
            page = page or _detect_code_page(_non_ascii_cells(before + lines))
            end = _first_utf8_line(lines, page)
            self._note(page, before + lines)
            before = b""
            yield from _transcode(iter([lines[:end]]), page)
            if end is not None:
                cell = _non_ascii_cells(lines[end:])[0]
                raise DataError(
                    f"the file mixes encodings: this line has {_example(cell, 'utf-8')} in UTF-8, and others "
                    f"are in {NAMES.get(page, page)}, where that reads {_example(cell, page)}",
                    hint=f"save the whole file in one encoding, or {HINT}",
                )

    def _note(self, page: str, lines: bytes) -> None:
        if self.code_page is None:
            why = ", like the file that was fitted" if self._fit_code_page else ""
            shown = _example(_non_ascii_cells(lines[: 2**12])[0], page)
            text = f"read as {NAMES.get(page, page)}{why}, which gives {shown}; if that is wrong, {HINT}"
            note = _CodePageNote(f"{self._name}: {text}")
            note.code_page = page
            self._notes.append(note)


def _check_name(encoding: str) -> None:
    try:
        "".encode(encoding)
        codecs.getincrementaldecoder(encoding)
    except (LookupError, ValueError):
        hint = "common ones are utf-8, utf-16, windows-1252 and latin-1"
        raise UsageError(f"there is no encoding {quoted(encoding)}", hint=hint) from None


def _read_ahead(start: bytes, chunks: Iterator[bytes]) -> bytes:
    """`start` and enough further chunks to make `_LOOK_BYTES`, if there are that many."""
    parts, size = [start], len(start)
    while size < _LOOK_BYTES and (chunk := next(chunks, None)) is not None:
        parts.append(chunk)
        size += len(chunk)
    return b"".join(parts)


def _whole_lines(chunks: Iterator[bytes]) -> Chunks:
    rest = b""
    while more := _read_ahead(b"", chunks):
        data = rest + more
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if len(more) < _LOOK_BYTES or len(data) - end > MAX_ROW_BYTES:
            end = len(data)
        if end:
            yield data[:end]
        rest = data[end:]
    if rest:
        yield rest


def _is_mostly_utf8(data: bytes) -> bool:
    """Whether most bytes outside ASCII are valid UTF-8. The rest are then errors on their own lines."""
    if data.startswith(codecs.BOM_UTF8):
        return True
    valid = data.decode(errors="ignore").encode()
    invalid = len(data) - len(valid)
    return not invalid or len(valid.translate(None, _ASCII)) > invalid


def _first_utf8_line(lines: bytes, page: str) -> int | None:
    """Where the first line starts that is UTF-8. In other scripts, a short word can be that by chance."""
    if lines.decode(errors="ignore").isascii():
        return None
    parts = {
        b"ascii": rb"[^\r\n\x80-\xff]*+",
        b"character": _UTF8_CHARACTER,
        b"count": 1 if page in LATIN else 8,
    }
    found = re.search(_UTF8_LINE % parts, b"\n" + lines)
    return found.start() if found else None


def _transcode(chunks: Iterator[bytes], encoding: str) -> Chunks:
    decoder = codecs.getincrementaldecoder(encoding)()
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    for chunk in chain(chunks, [b""]):
        state = decoder.getstate()
        if is_utf8 and not state[0] and chunk.isascii():
            yield chunk
            continue
        try:
            text = decoder.decode(chunk, final=not chunk)
            if is_utf8:
                whole = state[0] + chunk
                yield whole[: len(whole) - len(decoder.getstate()[0])]
            else:
                yield text.encode()
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                decoder.setstate(state)
                yield _valid_prefix(decoder, chunk[: max(0, len(chunk) - len(error.object) + error.start)])
            hint = f"correct this line or, if the whole file is in another encoding, {HINT}"
            raise DataError(f"the text is not valid {NAMES.get(encoding, encoding)}", hint=hint) from None


def _valid_prefix(decoder: codecs.IncrementalDecoder, data: bytes) -> bytes:
    try:
        return decoder.decode(data).encode()
    except UnicodeError:
        return b""
