"""Which code page a file that is not Unicode was saved in. chardet ranks them; a close result is an error."""

import re
from itertools import filterfalse

from prepcli.core.errors import DataError
from prepcli.core.words import quoted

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


def non_ascii_cells(lines: bytes) -> list[bytes]:
    """The distinct ones. Whole lines would let the English in other columns decide."""
    return list(dict.fromkeys(filterfalse(bytes.isascii, _SEPARATOR.split(lines))))


def detect_code_page(cells: list[bytes]) -> str:
    """The Latin pages differ in too few letters for a score to choose, so only Windows-1252 is accepted."""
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
        raise ambiguous(cells, WESTERN, page)
    if best["confidence"] < _MIN_CONFIDENCE or not re.search(rb"[\x80-\xff]{2}", sample):  # Lone letters.
        raise ambiguous(cells, WESTERN, page)
    for other in others:
        if other["encoding"] and best["confidence"] < _MIN_LEAD * other["confidence"]:
            raise ambiguous(cells, page, other["encoding"])
    return page


def ambiguous(cells: list[bytes], page: str, other: str) -> DataError:
    """Shows a cell that the two code pages read differently."""
    differing = (cell for cell in cells if _words(cell, page) != _words(cell, other))
    cell = next(differing, cells[0])
    readings = [f"{example(cell, each)} in {NAMES[each]}" for each in (page, other)]
    return DataError(
        f"the file is not UTF-8, and its encoding is ambiguous: a cell reads {' and '.join(readings)}",
        hint=f"{HINT}: {NAMES[page].lower()}, {NAMES[other].lower()} or another",
    )


def example(cell: bytes, page: str) -> str:
    """The cell in quotes, from shortly before its first character that is not ASCII."""
    text = cell.decode(page, "replace").strip(' "')
    first = re.search(r"[^\0-\x7f]|$", text)
    assert first
    return quoted(text if first.start() < 40 else f"...{text[first.start() - 20 :]}")


def _words(text: bytes, page: str) -> set[str]:
    """Those with a letter that is not ASCII."""
    return set(filterfalse(str.isascii, _WORD.findall(text.decode(page, "replace"))))
