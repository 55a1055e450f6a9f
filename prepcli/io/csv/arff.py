"""Reads the header of an ARFF file, whose data section is CSV."""

import re

from prepcli.data.errors import DataError
from prepcli.io.csv.records import TextBuffer
from prepcli.io.csv.rewrite import LINE_BREAK, Dialect

ARFF_START = re.compile(rb"(?i)(?:\s*+%[^\r\n]*+)*+\s*+@relation\s")
_DATA = re.compile(rb"(?i)[\r\n][ \t]*@data\b[^\r\n]*")
_ATTRIBUTE = re.compile(rb"""(?i)\s*@attribute\s+(?:(['"])((?:\\.|(?!\1).)*)\1|([^\s{]+))\s*(\S.*)""")
_MOST_HEADER_BYTES = 2**25
_SAMPLE_BYTES = 2**16
_HINT = "save the table as CSV or Parquet"


def arff_dialect(text: TextBuffer) -> Dialect:
    """The dialect of the data section. The attributes' names take the place of the `@data` line."""
    while not (found := _DATA.search(text.data)):
        if text.ended or len(text.data) > _MOST_HEADER_BYTES:
            raise DataError("the ARFF file has no @data line", at=text.name, hint="it may be cut short")
        text.fill(2 * len(text.data))
    text.fill(found.end() + _SAMPLE_BYTES)
    header = LINE_BREAK.split(text.data[: found.end()])[::2]
    sample = re.sub(rb"(?m)^%.*", b"", text.data[found.end() : found.end() + _SAMPLE_BYTES])
    if re.match(rb"\s*\{", sample):
        raise DataError("the file is sparse ARFF, which is not read", at=text.name, hint=_HINT)
    names = []
    for number, line in enumerate(header, 1):
        if line.lstrip().lower().startswith(b"@attribute"):
            attribute = _ATTRIBUTE.match(line)
            if not attribute or attribute[4].lower().startswith(b"relational"):
                message = "the ARFF attribute is relational, or has no type"
                raise DataError(message, at=f"{text.name}:{number}", hint=_HINT)
            names.append(attribute[3] or re.sub(rb"\\(.)", rb"\1", attribute[2]))
    if not names:
        raise DataError("the ARFF file has no @attribute line", at=text.name)
    first = re.search(rb"""(?<![^\s,])['"]""", sample)
    mark = b'"' if first and first[0] == b'"' else b"'"
    separator = "," if b"," in sample or not sample.strip() else " "
    cells = (mark + re.sub(rb"""[\\'"]""", rb"\\\g<0>", name) + mark for name in names)
    lines = dict(enumerate([b""] * (len(header) - 1) + [separator.encode().join(cells)]))
    return Dialect(separator, "double" if mark == b'"' else "single", True, "%", lines)
