"""From bytes in any encoding to UTF-8.

The errors raised here have no place. They come after all the good text, so whoever counts lines adds it.
"""

import codecs
import re
from collections.abc import Iterator
from itertools import chain

from prepcli.core.errors import DataError, UsageError
from prepcli.core.settings import Layout
from prepcli.core.words import Note, quoted
from prepcli.files.reading.inputs import Chunks

_NAMES = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}
_HINT = "name the file's encoding with `encoding` under `read:` (--encoding)"
_LOOK_BYTES = 2048
# A UTF-16 mark says it all. A long line is cut, but not within a UTF-8 character.
_LINE = re.compile(rb"\xff\xfe|\xfe\xff|[^\r\n]{1,2000}[\x80-\xbf]{0,3}[\r\n]?")
_FOREIGN = re.compile(rb"[\x80-\xff]")


class Decoder:
    """Remembers a file's encoding, which is unknown for as long as the file is ASCII."""

    def __init__(self, name: str, layout: Layout, notes: list[Note]) -> None:
        self._notes = notes
        self._name = name
        self._encoding = encoding = layout.encoding
        self.code_page: str | None = None  # The detected encoding, unless it is Unicode.
        if encoding is not None:
            try:
                "".encode(encoding)
                codecs.getincrementaldecoder(encoding)
            except (LookupError, ValueError):
                hint = "common ones are utf-8, utf-16, windows-1252 and latin-1"
                raise UsageError(f"there is no encoding {quoted(encoding)}", hint=hint) from None

    def to_utf8(self, chunks: Iterator[bytes]) -> Chunks:
        started = False
        for chunk in self._decode(chunks):
            while not started and chunk.startswith(codecs.BOM_UTF8):
                chunk = chunk[3:]
            started = started or bool(chunk)
            if 0 in chunk:
                yield chunk[: chunk.index(0)]
                hint = f"if it is UTF-16 with no byte-order mark (utf-16-le), {_HINT}"
                raise DataError("the file holds a NUL byte, so it is damaged or is not text", hint=hint)
            yield chunk

    def _decode(self, chunks: Iterator[bytes]) -> Chunks:
        if self._encoding is None:
            for chunk in chunks:
                if chunk.isascii():
                    yield chunk
                    continue
                found = _FOREIGN.search(chunk)
                assert found
                yield chunk[: found.start()]
                rest = chunk[found.start() :]
                while len(rest) < _LOOK_BYTES and (more := next(chunks, b"")):
                    rest += more
                self._encoding = self._detect(_first_line(rest))
                chunks = chain([rest], chunks)
                break
        if self._encoding is not None:
            yield from _transcode(chunks, self._encoding)

    def _detect(self, line: bytes) -> str:
        from charset_normalizer import from_bytes

        # Rows of codes and symbols are no prose, so no reading is ruled out for looking messy.
        matches = from_bytes(line, cp_isolation=list(_NAMES), threshold=1e9, preemptive_behaviour=False)
        fitting = {encoding for match in matches for encoding in match.could_be_from_charset}
        encoding = next((encoding for encoding in _NAMES if encoding in fitting), None)
        if encoding is None:
            raise DataError("the text is not UTF-8, UTF-16 or Windows-1252", hint=_HINT)
        if encoding == "cp1252":  # Nearly any bytes fit it, so the user is shown what came out.
            self.code_page = encoding
            text = f"{self._name}: read as Windows-1252, which gives {quoted(line.decode(encoding).strip())}"
            self._notes.append(Note(f"{text}; if that is wrong, {_HINT}"))
        elif encoding == "utf_16":
            self._notes.append(Note(f"{self._name}: read as UTF-16"))
        return encoding


def _first_line(data: bytes) -> bytes:
    """One line alone, so that a bad byte further on is an error and cannot turn UTF-8 into Windows-1252."""
    found = _LINE.match(data)
    assert found
    return found[0]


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
                yield _good_part(decoder, chunk[: max(0, len(chunk) - len(error.object) + error.start)])
            raise DataError(f"the text is not valid {_NAMES.get(encoding, encoding)}", hint=_HINT) from None


def _good_part(decoder: codecs.IncrementalDecoder, data: bytes) -> bytes:
    try:
        return decoder.decode(data).encode()
    except UnicodeError:
        return b""
