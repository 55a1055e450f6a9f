"""Detects how a file differs from standard CSV: spaces between columns, other quotes, escapes, comments."""

import re
from collections import Counter
from itertools import islice, repeat, takewhile

from msgspec.structs import replace

from prepcli.data.errors import UsageError
from prepcli.data.limits import MAX_ROW_BYTES
from prepcli.data.messages import Note, quoted
from prepcli.data.settings import FileLayout
from prepcli.io.csv.arff import ARFF_START, arff_dialect
from prepcli.io.csv.header_detection import usual_fields
from prepcli.io.csv.layout import SEPARATORS, ambiguous_line, comment_mark
from prepcli.io.csv.records import TextBuffer, split_rows
from prepcli.io.csv.rewrite import Dialect, standard
from prepcli.io.csv.rows import Row, cell_type, classify_row, is_number

_HEAD_BYTES = 2**16
_FEWEST_LINES = 30
_MOST_LINES = 200
_MARKS = {**SEPARATORS, "space": " "}
_QUOTED = re.compile(rb'"[^"\r\n]*"')
_WORD = re.compile(rb"""(?:"[^"]*"|'[^']*')(?!\S)|\S+""")
_RULE = re.compile(rb"[-=_\s]*")  # A blank line, or one of dashes.
_ALIGNED = re.compile(rb"\S(?: {2,}|\s*\t\s*)\S")
_ALIGNED_NUMBERS = re.compile(rb"\d\.? {2,}[-+.\d]")


def detect_dialect(
    text: TextBuffer, options: FileLayout, notes: list[Note]
) -> tuple[Dialect | None, FileLayout]:
    """The file's dialect, or None for standard CSV, and the options with which to read the rewritten text."""
    comment, skipped = comment_mark(options), options.skip_rows or 0
    if re.search(r"""[\s"',;|\\]""", comment):
        message = f"the comment mark {quoted(comment)} has a space, a quote, a backslash or a separator"
        raise UsageError(message, hint="give only what comments start with, such as # or //")
    head = _head(text, skipped, comment)
    if not skipped and ARFF_START.match(text.data):
        dialect = arff_dialect(text)
        options = replace(options, skip_rows=max(dialect.lines), header_rows=1, comment="%")
        options = replace(options, skip_footer=options.skip_footer or 0, totals=options.totals or "keep")
        options = replace(options, blank_rows="skip")
        return dialect, _options_after(dialect, options)
    lines = head[skipped:]
    if options.comment is None and re.match(rb"%(?:[ %].*)?\n%(?:[ %].*)?\n", b"\n".join(lines[:3])):
        comment = "%"
        options = replace(options, comment=comment)
    mark = (comment or "#").encode()
    filled = filter(bytes.strip, lines)
    if mark in text.data:
        filled = filter(lambda line: not line.startswith(mark), filled)
    content = list(islice(filled, _MOST_LINES))
    separator = _MARKS[options.separator] if options.separator else _likely_separator(content, options)
    given = Dialect(separator, options.quote or "double", options.escape == "backslash", comment)
    dialect = _with_quotes(text.name, lines, given, options) if content else given
    for is_found, how in (
        (separator == " " and not options.separator, "separator: space"),
        (dialect.quote != given.quote, f"quote: {dialect.quote}"),
        (dialect.escape != given.escape, "escape: backslash"),
    ):
        if is_found:
            notes.append(Note(f"{text.name}: read with `{how}`"))
    header = {} if options.names or options.header_rows == 0 else _header_line(lines, dialect, options)
    if dialect == Dialect(separator) and separator != " " and not header:
        return None, options
    if separator == " " and options.skip_rows is None:
        header = _titles(lines, mark, dialect.quote) | header
    if separator == " " and options.comment is None:
        dialect = dialect._replace(comment="#")  # Or a quoted word in a comment would be a field.
    # A stray quote in a skipped line must not open a field.
    replaced = {at: line.translate(None, b"'\"") for at, line in enumerate(head[:skipped])}
    dialect = dialect._replace(lines=replaced | {skipped + at: line for at, line in header.items()})
    return dialect, _options_after(dialect, options)


def _options_after(dialect: Dialect, options: FileLayout) -> FileLayout:
    if dialect.separator == " ":
        return replace(options, separator="tab", quote=options.quote or "double")
    return options


def _head(text: TextBuffer, skipped: int, comment: str) -> list[bytes]:
    """The first whole lines, up to some that are neither skipped nor comments."""
    size, marks = _HEAD_BYTES, (b"#", b"%", (comment or "#").encode())
    while True:
        text.fill(size)
        data = text.data[:size]
        lines = data.replace(b"\r\r\n", b"\n").splitlines()
        if text.ended and len(text.data) <= size:
            return lines
        content = (line for line in lines[skipped:-1] if line and not line.startswith(marks))
        if len(list(islice(content, _FEWEST_LINES))) >= (_FEWEST_LINES if size < 2**20 else 2):
            return lines[:-1]
        if size > MAX_ROW_BYTES:
            return lines[:-1]
        size *= 4


def _likely_separator(lines: list[bytes], options: FileLayout) -> str:
    """A space if runs of spaces clearly divide the columns, or else the mark that is most regular."""
    sample = [_QUOTED.sub(b"q", line) for line in lines[-_FEWEST_LINES:]]

    def regularity(mark: str) -> tuple[int, int]:
        counts = Counter(map(bytes.count, sample, repeat(mark.encode())))
        return max(((times, count) for count, times in counts.items() if count), default=(0, 0))

    best = max(reversed(SEPARATORS.values()), key=regularity)
    marked = sum(best.encode() in line for line in sample)
    if not lines or (best != "\t" and 2 * marked >= len(sample) and not _has_commas_in_cells(lines)):
        return best
    has_tabs = best == "\t" and 2 * marked >= len(sample)
    if has_tabs and not _has_loose_tabs(lines, regularity(best)[1]):
        return best
    return " " if _is_spaced(lines, len(options.names or ())) else best


def _has_commas_in_cells(lines: list[bytes]) -> bool:
    """Whether a header with no comma is aligned with rows whose commas all stand between digits."""
    width = len(lines[0].split())
    return (
        all(
            len(line.split()) == width > 1 and b"  " in line and not re.search(rb"[;|]|\D,|,\D", line)
            for line in lines[:_FEWEST_LINES]
        )
        and b"," not in lines[0]
    )


def _has_loose_tabs(lines: list[bytes], tabs: int) -> bool:
    """Whether tabs only align the columns: they come in runs, or spaces divide other columns."""
    if all(_ALIGNED_NUMBERS.search(line) for line in lines[1:_FEWEST_LINES]):
        is_tabbed_header = lines[0].count(b"\t") == tabs and not _ALIGNED_NUMBERS.search(lines[0])
        return len(lines) > 1 and not is_tabbed_header
    if len(lines[0].split()) != tabs + 1:
        return False
    has_runs = any(line.strip().count(b"\t") > max(tabs, lines[0].count(b"\t")) for line in lines)
    return has_runs and all(len(line.split()) == tabs + 1 and b" " not in line.strip() for line in lines)


def _is_spaced(lines: list[bytes], names: int) -> bool:
    """Whether lines have the same number of words, which cannot be one column of names, dates or codes."""
    words = [_WORD.findall(line) for line in lines]
    width = Counter(map(len, reversed(words))).most_common(1)[0][0]
    fitting = [at for at, row in enumerate(words) if len(row) == width]
    if width < 2 or names == 1 or 3 * len(fitting) < 2 * (len(lines) - fitting[0]):
        return False
    if names == width or (all(word.startswith(b'"') for word in words[0]) and len(words[0]) > 1):
        return names == width or width - len(words[0]) in (0, 1)
    if fitting[0] == 1 and len(words[0]) == 1 and cell_type(lines[0].decode(errors="replace")) == "text":
        return False  # One name over all of it.
    body = [at for at in fitting[1:] if re.search(rb"\d", lines[at])][-_FEWEST_LINES:]
    body = body if 2 * len(body) >= len(fitting) - 1 else fitting[1:][-_FEWEST_LINES:]
    rows = [[word.decode(errors="replace") for word in words[at][:60]] for at in body]
    columns = [
        [cell for cell in column if cell_type(cell) != "missing"] for column in zip(*rows, strict=True)
    ]
    numbers = [column for column in columns if column and 10 * sum(map(is_number, column)) >= 8 * len(column)]
    is_aligned = 2 * sum(bool(_ALIGNED.search(lines[at])) for at in fitting) > len(fitting)
    is_regular = len(fitting) == len(lines) > 1
    if is_aligned and (len(numbers) > 1 or (is_regular and _ALIGNED.search(lines[0]))):
        return True
    has_fractions = any("." in cell for column in numbers for cell in column)
    if width == 3 and len(set(columns[1])) == 1 and columns[1] not in numbers:
        return False  # A range, such as "1.5 to 2.5".
    if has_fractions and is_regular and set(map(cell_type, columns[0])) == {"date"}:
        return True
    has_digits = len(numbers) == width > 2 and any(
        len(cell) == 1 for column in numbers[1:] for cell in column
    )
    return len(numbers) > 1 and (has_fractions or has_digits or (width > 4 and len(numbers) > 2))


def _titles(lines: list[bytes], comment: bytes, quote: str) -> dict[int, bytes]:
    """The lines that are set off above a table with spaces between its columns, each as a single field."""
    words = [[] if line.startswith(comment) else _WORD.findall(line) for line in lines[:_MOST_LINES]]
    width = max(Counter(len(row) for row in words if row).most_common(1), default=(0, 0))[0]

    def is_data(row: list[bytes]) -> bool:
        return 2 * sum(is_number(word.decode(errors="replace")) for word in row) >= width > 0

    first = next((at for at, row in enumerate(words) if is_data(row) and len(row) == width), 0)
    last = max((at for at in range(first) if words[at] and not _RULE.fullmatch(lines[at])), default=0)
    end = max((at for at in range(last) if _RULE.fullmatch(lines[at])), default=0)
    is_header = bool(words) and len(words[last]) == width
    if quote != "double" or not is_header or sum(len(row) == width for row in words[:end]) > 2:
        return {}
    return {at: b'"%b"' % lines[at].replace(b'"', b"") for at in range(end) if len(words[at]) > 1}


def _rows(lines: list[bytes], dialect: Dialect) -> list[Row]:
    """The rows that a dialect gives, without comments."""
    data = standard(b"\n".join([*lines, b""]), dialect)
    rows = split_rows(data, dialect.separator.replace(" ", "\t"), 1)
    return [row for row in rows if not row.text.startswith(dialect.comment or "# ")]


def _with_quotes(name: str, lines: list[bytes], given: Dialect, options: FileLayout) -> Dialect:
    """The dialect with the quotes and escapes that the lines call for, unless the options name them."""
    data, mark = b"\n".join(lines), given.separator.encode()
    edge = rb"[^\n%b]" % mark
    quotes, escapes = [given.quote], [given.escape]
    if options.escape is None and b"\\" in data and re.search(rb"""\\["'%b]""" % mark, data):
        escapes.append(True)
    may_differ = options.quote is None and (b"'" in data or (b'"' in data and mark in b"\t|"))
    if may_differ and not re.search(rb'"(?<!%b")(?:[^"]|"")*+"(?!%b)' % (edge, edge), data):
        if re.search(rb"'(?:(?<!%b')|(?<=%b ')).*'(?!%b)" % (edge, re.escape(mark), edge), data):
            quotes.append("single")
        if mark in b"\t|" and re.search(rb'"(?<!%b")[^"\n%b]*"[^"\n%b]' % (edge, mark, mark), data):
            quotes.append("none")
    if len(quotes) == len(escapes) == 1:
        return given
    plain = _rows(lines, given)
    misfits = _misfits(plain)
    wrapped = _wrapped_cell(plain) if "single" in quotes else None
    if not misfits and not wrapped:
        return given
    for quote in quotes[1:] if wrapped else quotes:
        for escape in escapes:
            dialect = given._replace(quote=quote, escape=escape)
            left = _misfits(_rows(lines, dialect))
            # What is left must be titles and notes, which have nothing to do with quotes.
            is_explained = not any(re.search(rb"""['"\\]""", lines[line - 1]) for line in left)
            if (left < misfits or (quote == "single" and wrapped and left <= misfits)) and is_explained:
                return dialect
    if wrapped:
        wrapped.line += options.skip_rows or 0
        hint = "`quote: single` removes the apostrophes around cells, and `quote: double` keeps them"
        raise ambiguous_line(name, wrapped, "in single quotes, or have apostrophes as text", hint)
    return given


def _misfits(rows: list[Row]) -> set[int]:
    """The lines with bad quotes or another width than the table's, from its first row on."""
    sound = [row for row in rows if not row.has_bad_quotes]
    widths = Counter(row.fields for row in sound)
    width = usual_fields(sound) if sound else 0
    is_header = len(sound) < 5 or widths[sound[0].fields] > 1 or all("\\" in row.text for row in sound[1:])
    if sound and sound[0].fields > 1 and is_header:
        width = sound[0].fields
    first = next((row.line for row in sound if row.fields == width), 0)
    return {row.line for row in rows if row.line > first and (row.has_bad_quotes or row.fields != width)}


def _wrapped_cell(rows: list[Row]) -> Row | None:
    """The first row of data, if every filled cell of some column is in single quotes."""
    width = usual_fields(rows) if rows else 0
    body = [row for row in rows if row.fields == width][1:_MOST_LINES]
    for column in zip(*(row.cells for row in body), strict=True):
        cells = [cell for cell in column if cell_type(cell) != "missing"]
        if 2 * len(cells) > len(column) and all(len(c) > 1 and c[0] == c[-1] == "'" for c in cells):
            return body[0]
    return None


def _header_line(lines: list[bytes], dialect: Dialect, options: FileLayout) -> dict[int, bytes]:
    """The header as a plain line, by its index, if it is behind a comment mark or has spaces in its names."""
    mark, is_spaced = (dialect.comment or "#").encode(), dialect.separator == " "
    count = sum(1 for _ in takewhile(lambda line: line.startswith(mark) or not line.strip(), lines))
    filled = [at for at in range(count) if re.search(rb"[A-Za-z\x80-\xff]", lines[at])]
    if not is_spaced and not filled:
        return {}
    rows = _rows(lines[count : count + _FEWEST_LINES], dialect)
    if not rows:
        return {}
    width = usual_fields(rows)

    def as_header(line: bytes, body: list[Row]) -> bytes | None:
        readings = [line]
        if is_spaced and b'"' not in line and dialect.quote == "double":
            names = re.split(rb"\s{2,}|\t", line.strip())
            readings += [b" ".join(b'"%b"' % name for name in names)] * (len(names) > 1)
        for reading in readings:
            for row in _rows([reading], dialect):
                is_names = row.fields == row.filled == width and not row.has_bad_quotes
                is_names &= not any(cell.endswith((":", ".")) and " " in cell for cell in row.cells)
                if is_names and not row.has_figures and classify_row(row, body) == "header":
                    return reading
        return None

    if rows[0].fields > width and (header := as_header(lines[count], rows[1:])):
        return {count: header}
    if not filled or options.comment == "none" or rows[0].fields != width:
        return {}
    line = lines[filled[-1]]
    if (len(rows) > 1 and classify_row(rows[0], rows[1:]) != "data") or not rows[0].has_figures:
        return {}
    # A name can start with the mark too, as "# rooms" and "#id" do, so a short line is read as it stands.
    is_short = filled[-1] == count - 1 and len(line.split()) <= width + 1
    if not (dialect.comment or is_spaced) and (is_short or line.startswith(b"# of ")):
        return {}
    if width == 1 and len(line.split()) > 2:
        return {}
    found = {}
    # A line of units can stand between the names and the data. The reader then asks for `header_rows`.
    for at in range(filled[-1], -1, -1)[: options.header_rows or 1 + (width > 2)]:
        line = lines[at].lstrip(mark).strip(b" ")
        if not (names := as_header(line.replace(b", ", b" ") if is_spaced else line, rows)):
            break
        found[at] = names
    return found
