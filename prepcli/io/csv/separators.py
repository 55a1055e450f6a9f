"""Chooses the separator of a CSV file, by how well each candidate splits its first rows."""

import re
from collections.abc import Sequence
from itertools import takewhile

from prepcli.io.csv.header_detection import Head, usual_fields
from prepcli.io.csv.layout import NO_SEPARATOR, SEPARATORS, ambiguous_line
from prepcli.io.csv.records import split_rows
from prepcli.io.csv.rows import Row, cell_type, classify_row, is_number

_NAMES = {mark: name for name, mark in SEPARATORS.items()}
_THOUSANDS = re.compile(r"-?\d{1,3}(?:\s\d{3})+(?:[.,]\d+)?")
_MIN_FITTING_SHARE = 0.9


def best_heads(heads: list[Head], width: int | None) -> list[Head]:
    """The best of some readings, then those that fit as well. `width` is the number of `names`."""
    if blank := [head for head in heads if not head.rows]:
        return blank[:1]
    heads = [head for head in heads if any(row.fields > 1 for row in head.rows)]
    if width and heads:
        return [max(heads, key=lambda head: sum(r.filled_width <= width <= r.fields for r in head.rows))]
    scored = [(_score(head), head) for head in heads if _is_table(head)]
    tied = [head for score, head in scored if all(score >= other for other, _ in scored)]
    tied = [head for head in tied if not head.header.is_prose] or tied[:1]
    # The rarer character wins, unless another gives clearly more columns.
    return sorted(tied, key=lambda head: -head.header.fields - (head is tied[0]))


def check_separator(head: Head, tied: list[Head]) -> None:
    """Raises if another separator fits as well, or if a file that was read as one column may have more."""
    if tied:
        own, other = _NAMES[head.separator], _NAMES[tied[0].separator]
        hint = f"set `separator: {own}` or `separator: {other}`"
        raise ambiguous_line(head.name, head.header, f"split at each {own}, or at each {other}", hint)
    if head.separator == NO_SEPARATOR and head.body and (columns := _hidden_columns(head.header, head.body)):
        absent = (name for mark, name in _NAMES.items() if not any(mark in row.text for row in head.rows))
        hint = f"{columns}; `separator: {next(absent, 'tab')}` reads it as one column"
        raise ambiguous_line(head.name, head.header, "the name of one column, or of several", hint)


def _unspaced(text: str, mark: str) -> int:
    """How often a mark occurs with no space after it, as it would not in a sentence."""
    return text.count(mark) - text.count(mark + " ")


def _hidden_columns(header: Row, body: list[Row]) -> str | None:
    """A hint for a file that was read as one column, if it may have more."""
    lines = [row.text.strip() for row in body if not row.text.startswith('"')]
    width = len(header.text.split())
    for mark, name in _NAMES.items():
        # Whole lines in quotes, as a spreadsheet saves a file that it opened with the wrong separator.
        if (count := _unspaced(header.cells[0], mark)) and all(
            _unspaced(r.cells[0], mark) == count for r in body
        ):
            return "if it has several, save it again without the quotes around whole lines"
        split = sum(_unspaced(line, mark) > 0 and cell_type(line) == "text" for line in lines)
        if (width > 1 or mark in header.text) and split >= _MIN_FITTING_SHARE * len(body):
            return f"`separator: {name}` splits it, from the line given by `skip_rows`"
    rows = [line.split() for line in lines if not _THOUSANDS.fullmatch(line)]
    if width > 1 and len(rows) == len(body) and all(len(row) == width for row in rows):
        numbers = [all(map(is_number, column)) for column in zip(*rows, strict=True)]
        if sum(numbers) > 1 or (any(numbers) and (len(rows) > 4 or not numbers[0])):
            return "`separator: space` splits it at spaces"
    return None


def first_block(rows: Sequence[Row]) -> list[Row]:
    """The rows up to the first blank one."""
    return [*rows[:1], *takewhile(lambda row: not row.after_blank, rows[1:])]


def _is_table(head: Head) -> bool:
    """Whether the separator divides columns, and does not merely occur in the cells of a single one."""
    header, body, first = head.header, head.body, head.rows[0]
    if header.fields == 1:
        return False
    unsplit = all(row.fields == 1 or _is_number(row, head.separator) for row in body)
    if head.top == 0:
        # A heading such as "Price, EUR" may stand over a single column.
        return not (header.is_prose and unsplit and any(row.fields == 1 for row in body))
    if first.fields == 1 and re.fullmatch(r"\w+://\S+", header.text):
        return False
    block = first_block(body)
    if 2 * sum(row.fields > 1 for row in block) < len(block):
        return False
    if unsplit and _is_number(header, head.separator):
        return False
    if first.fields > 1 or classify_row(header, body) == "header":
        return True
    if header.is_prose and head.separator in ",;":
        return all(row.is_comment for row in head.rows[: head.top])
    if not body:
        return header.after_blank or header.fields > 2 or head.top == 1
    return header.after_blank or _share(_fits(head)[: len(block)]) >= _MIN_FITTING_SHARE


def _is_number(row: Row, separator: str) -> bool:
    """Whether the whole line is one number, with a decimal comma or with commas for thousands."""
    if separator != "," or row.is_prose or not is_number(row.text.strip()):
        return False
    return row.fields == 2 or all(len(cell.partition(".")[0]) == 3 for cell in row.cells[1:])


def _fits(head: Head) -> list[bool]:
    """For each row of the body, whether it agrees with the header."""
    width, body = head.header.fields, head.body
    usual = usual_fields(body) if body else width
    fits = [
        not row.has_bad_quotes
        and (row.fields == width or (1 < row.fields == usual and row.filled_width <= width))
        for row in body
    ]
    # Closing rows that follow a blank row may be a footer, and do not count.
    for at in range(len(body) - 1, 0, -1):
        if fits[at]:
            break
        if body[at].after_blank and not _splits_otherwise(body[at:], head.separator):
            del fits[at:]
    return fits


def _splits_otherwise(rows: list[Row], separator: str) -> bool:
    """Whether rows are a table with another separator, which makes those above them its preamble."""

    def splits(mark: str) -> bool:
        if all(_unspaced(row.text, mark) for row in rows[:2]):
            return True
        # With a space after each mark it may be prose, unless names stand over numbers.
        split = list(split_rows("\n".join(row.text for row in rows[:3]).encode(), mark, 1))
        is_regular = len(split) > 1 and 1 < split[0].fields == split[1].fields
        return is_regular and classify_row(split[0], split[1:]) == "header"

    return len(rows) > 1 and any(splits(mark) for mark in SEPARATORS.values() if mark != separator)


def _share(fits: list[bool]) -> float:
    return sum(fits) / max(len(fits), 1)


def _score(head: Head) -> tuple[float, ...]:
    fits = _fits(head)
    share = _share(fits) if fits else float(head.top == 0 or head.header.after_blank)
    if share < _MIN_FITTING_SHARE or not all(fits[:1]) or head.header.has_bad_quotes:
        return 0, share
    return 1, bool(fits), head.header.filled_width > 1, -head.top, share
