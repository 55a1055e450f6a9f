"""Converts a stream of bytes to UTF-8. chardet names the encoding of a file that is not Unicode.

An error raised here has no line number. All the valid text is yielded first, so that the caller, which counts
lines, can add it.
"""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, filterfalse

from prepcli.data.errors import DataError, UsageError
from prepcli.data.messages import Note, quoted
from prepcli.data.settings import FileLayout, SavedLayout
from prepcli.io.inputs import Chunks

_WESTERN = "cp1252"
_LATIN = (_WESTERN, "cp1250", "cp1254", "cp1257", "mac-roman", "cp850")
_ALPHABETS = ("cp1251", "koi8-r", "cp866", "cp1253", "cp1255", "cp1256", "cp874")
_EAST_ASIAN = ("gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949")
_HINT = "name the file's encoding with `encoding` under `read:` (--encoding)"

_LOOK_BYTES = 2**20
_ASCII = bytes(range(128))
_MIN_CONFIDENCE = 0.03  # chardet's scores are low on table cells; a column of Russian names gets about 0.2.
_MIN_LEAD = 2  # As a multiple of the second best score.
_PUNCTUATION = "‘’“”–—\N{NO-BREAK SPACE}".encode(_WESTERN)  # The same in the Latin pages of Windows.
_SEPARATOR = re.compile(rb"[,;\t\r\n]|(?<![\x80-\xff])\|")  # A bar can be the second byte of a character.
# Text with none of these has only accents and signs, which chardet can take for Thai or Greek.
_NON_LATIN_WORD = re.compile(rb'(?m)[\x80-\xff]{3}|(?<![A-Za-z])[\x80-\xff]{2}(?![A-Za-z])|^"?[\xc0-\xff]"?$')
_BOX_IN_WORD = re.compile(r"[a-z][\u2500-\u259f][a-z]")  # CP850 has box drawing where Windows-1252 has ß.
# Less those that start with Windows-1252's É or ß, which may well stand before a sign.
_UTF8_CHARACTER = rb"(?:[\xc2-\xc8\xca-\xde]|[\xe0-\xef][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})[\x80-\xbf]"
_UTF8_LINE = rb"[\r\n](?:[^\r\n\x80-\xff]*+%b){%d,}+[^\r\n\x80-\xff]*+(?=[\r\n]|\Z)"


class _CodePageNote(Note):
    """A note that carries the detected code page. Notes are what comes back from a cluster's worker."""

    code_page: str


class Decoder:
    """Decodes one file, and remembers its encoding, which is unknown for as long as the text is ASCII."""

    def __init__(self, name: str, layout: FileLayout, notes: list[Note]) -> None:
        self._name, self._notes, self._encoding = name, notes, layout.encoding
        self._fit_code_page = layout.fit_code_page if isinstance(layout, SavedLayout) else None
        for encoding in {self._encoding, self._fit_code_page} - {None}:
            try:
                "".encode(str(encoding))
            except (LookupError, ValueError):
                hint = "common ones are utf-8, utf-16, windows-1252 and latin-1"
                raise UsageError(f"there is no encoding {quoted(encoding)}", hint=hint) from None

    @property
    def code_page(self) -> str | None:
        """The detected encoding, unless it is Unicode."""
        return next((note.code_page for note in self._notes if isinstance(note, _CodePageNote)), None)

    def to_utf8(self, chunks: Iterator[bytes]) -> Chunks:
        started = False
        for chunk in _transcode(chunks, self._encoding) if self._encoding else self._decode(chunks):
            while not started and chunk.startswith(codecs.BOM_UTF8):
                chunk = chunk[3:]
            started = started or bool(chunk)
            if 0 in chunk:
                yield chunk[: chunk.index(0)]
                hint = f"if it is UTF-16 with no byte-order mark (utf-16-le), {_HINT}"
                raise DataError("the file holds a NUL byte, so it is damaged or is not text", hint=hint)
            yield chunk

    def _decode(self, chunks: Iterator[bytes]) -> Chunks:
        """Passes ASCII on as it is, and chooses the encoding by the text from the first other byte on."""
        before = b""  # The end of the ASCII text, which may hold the start of a cell.
        for chunk in chunks:
            found = None if chunk.isascii() else re.search(rb"[\x80-\xff]", chunk)
            yield (plain := chunk[: found.start()] if found else chunk)
            before = (before + plain[-64:])[-64:]
            if found:
                break
        else:
            return
        parts = _whole_lines(chain([chunk[len(plain) :]], chunks))
        start = next(parts)
        if not before and start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            self._encoding = "UTF-16"
            self._notes.append(Note(f"{self._name}: read as UTF-16"))
        elif _is_mostly_utf8(start):
            self._encoding = "UTF-8"
        else:
            page = self.code_page or self._choose_code_page(before + start)
            yield from _transcode(_until_utf8(chain([start], parts), page), page)
            return
        yield from _transcode(chain([start], parts), self._encoding)

    def _choose_code_page(self, lines: bytes) -> str:
        cells = _non_ascii_cells(lines)
        page = self._fit_code_page or _detect_code_page(cells)
        why = ", like the file that was fitted" if self._fit_code_page else ""
        text = f"read as {_name(page)}{why}, which gives {_example(cells[0], page)}"
        note = _CodePageNote(f"{self._name}: {text}; if that is wrong, {_HINT}")
        note.code_page = page
        self._notes.append(note)
        return page


def _detect_code_page(cells: list[bytes]) -> str:
    """The code page that chardet finds for the cells, or an error if it is unsure.

    The Latin code pages differ in too few letters for a score to choose among them, so of those only
    Windows-1252 is accepted. One letter alone is no evidence of another script.
    """
    sample = b"\n".join([*cells, b""])  # Or a last lone byte passes for a character that was cut short.
    if sample.translate(None, _PUNCTUATION).isascii():
        return _WESTERN
    import chardet

    ranking = chardet.detect_all(
        sample,
        ignore_threshold=True,
        include_encodings=_LATIN + _ALPHABETS + _EAST_ASIAN if _NON_LATIN_WORD.search(sample) else _LATIN,
        compat_names=False,
        no_match_encoding=None,
    )
    if _BOX_IN_WORD.search(sample.decode("cp850")):
        ranking = [each for each in ranking if each["encoding"] != "cp850"] or ranking
    page, score = ranking[0]["encoding"], ranking[0]["confidence"]
    if page is None:
        raise DataError("the text is not UTF-8, UTF-16 or in a common code page", hint=_HINT)
    rivals = [str(each["encoding"]) for each in ranking[1:] if _MIN_LEAD * each["confidence"] > score]
    if page in _LATIN and _words(sample, page) <= _words(sample, _WESTERN):
        return _WESTERN
    is_likely = page not in _LATIN and score >= _MIN_CONFIDENCE and re.search(rb"[\x80-\xff]{2}", sample)
    if is_likely and not rivals:
        return page
    other = rivals[0] if is_likely else _WESTERN
    cell = next((cell for cell in cells if _words(cell, page) != _words(cell, other)), cells[0])
    readings = [f"{_example(cell, each)} in {_name(each)}" for each in (other, page)]
    raise DataError(
        f"the file is not UTF-8, and its encoding is ambiguous: a cell reads {' and '.join(readings)}",
        hint=f"{_HINT}: {_name(other).lower()}, {_name(page).lower()} or another",
    )


def _non_ascii_cells(lines: bytes) -> list[bytes]:
    """The distinct cells with a byte outside ASCII. In whole lines, English in other columns would decide."""
    return list(dict.fromkeys(filterfalse(bytes.isascii, _SEPARATOR.split(lines))))


def _words(text: bytes, page: str) -> set[str]:
    """The words that have a letter outside ASCII."""
    return set(filterfalse(str.isascii, re.findall(r"[^\W\d_]{2,}", text.decode(page, "replace"))))


def _name(page: str) -> str:
    return page.replace("cp125", "Windows-125")


def _example(cell: bytes, page: str) -> str:
    """The cell in quotes, from shortly before its first character that is not ASCII."""
    text = cell.decode(page, "replace").strip(' "')
    return quoted(re.sub(r"^[\0-\x7f]{20,}(?=[\0-\x7f]{20})", "...", text))


def _whole_lines(chunks: Iterator[bytes]) -> Chunks:
    """The same bytes in parts of about `_LOOK_BYTES` or more. Each ends at a line's end, if it has one."""
    data = b""
    for chunk in chunks:
        if len(data) >= _LOOK_BYTES:
            end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1 or len(data)
            yield data[:end]
            data = data[end:]
        data += chunk
    yield data


def _is_mostly_utf8(data: bytes) -> bool:
    """Whether most bytes outside ASCII are valid UTF-8. The rest are then errors on their own lines."""
    valid = data.decode(errors="ignore").encode()
    invalid = len(data) - len(valid)
    return not invalid or data.startswith(codecs.BOM_UTF8) or len(valid.translate(None, _ASCII)) > invalid


def _until_utf8(parts: Iterator[bytes], page: str) -> Chunks:
    """Raises at a line that is UTF-8. In other scripts than Latin, a short word can be that by chance."""
    pattern = _UTF8_LINE % (_UTF8_CHARACTER, 1 if page in _LATIN else 8)
    for lines in parts:
        if not lines.decode(errors="ignore").isascii() and (found := re.search(pattern, b"\n" + lines)):
            yield lines[: found.start()]
            cell = _non_ascii_cells(found[0])[0]
            raise DataError(
                f"the file mixes encodings: this line has {_example(cell, 'utf-8')} in UTF-8, and others "
                f"are in {_name(page)}, where that reads {_example(cell, page)}",
                hint=f"save the whole file in one encoding, or {_HINT}",
            )
        yield lines


def _transcode(chunks: Iterator[bytes], encoding: str) -> Chunks:
    decoder = codecs.getincrementaldecoder(encoding)()
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    for chunk in chain(chunks, [b""]):
        state = decoder.getstate()
        try:
            text = decoder.decode(chunk, final=not chunk)
            # UTF-8 is only checked. A character that is cut short waits for the next chunk.
            yield (state[0] + chunk).removesuffix(decoder.getstate()[0]) if is_utf8 else text.encode()
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                decoder.setstate(state)
                with suppress(UnicodeError):
                    yield decoder.decode(chunk[: error.start - len(error.object)]).encode()
            hint = f"correct this line or, if the whole file is in another encoding, {_HINT}"
            raise DataError(f"the text is not valid {_name(encoding)}", hint=hint) from None
