"""Raises an error where the start of a file can be read in two ways, naming the options that decide it."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import compress, pairwise
from operator import eq

from prepcli.data.errors import DataError
from prepcli.data.messages import counted
from prepcli.data.settings import FileLayout, SavedLayout, is_inherited
from prepcli.io.csv.header_detection import MOST_PREAMBLE_ROWS, Head, is_table, subheadings, upper_rows
from prepcli.io.csv.layout import ambiguous_line, layout_error, saved_option_drops_data
from prepcli.io.csv.rows import FIGURES, NUMBERS, CellProfile, Row, classify_row, is_number

Ambiguity = tuple[Row, str, str]  # A row, what it may be, and the hint.

_SHORT_PREAMBLE = 10
_MOST_UNLIKE, _FEWEST_UNLIKE, _FEWEST_BELOW = 9, 3, 4
_ADDRESS = re.compile(r"\w+://\S+|[\w.+-]+@\w[\w.-]*\.\w+")
_SECOND_ROW = "data, or units or a second row of the header"


class SecondHeaderRowError(DataError):
    """The row under the header may belong to it, and no other row may."""


def check_head(head: Head, options: FileLayout, height: int) -> None:
    """Raises if the preamble or the header of `height` rows is ambiguous, and no option decides it."""
    for ambiguity in _ambiguities(head, options, height):
        error = ambiguous_line(head.name, *ambiguity)
        if ambiguity[1] == _SECOND_ROW and _header_height(head) == 2:
            raise SecondHeaderRowError(error.message, at=error.at, hint=error.hint)
        raise error


def _ambiguities(head: Head, options: FileLayout, height: int) -> Iterator[Ambiguity]:
    first, names = head.header, options.names
    # A state looks its columns up by name, so a wrong header is already an error there.
    is_guess = not names and height > 0 and not isinstance(options, SavedLayout)
    if head.top:
        yield from _in_preamble(head, len(names or first.cells), is_guess)
    if names and options.short_rows != "pad" and all(row.fields < len(names) for row in head.rows):
        message = (
            f"`names` has {len(names)} names, but line {first.line} has {counted(first.fields, 'field')}"
        )
        hint = "correct `names`; `short_rows: pad` leaves the last columns empty"
        raise layout_error(head.name, first.line, message, hint)
    if not height and (options.header_rows is None or is_inherited(options, "header_rows")):
        are_names = set(first.types) == {"text"} and len(set(first.cells)) == first.fields
        if are_names and classify_row(first, head.body) == "header":
            drop = "header_rows: 1" if names else f"skip_rows: {first.next_line - 1}"
            yield first, "a header, or data", f"`{drop}` drops it, and `header_rows: 0` reads it as data"
    if height and options.header_rows is None:
        if is_guess and _may_be_data(first, head.body):
            hint = "if there is none, give `names`, or `header_rows: 0` for column_1, column_2 ..."
            yield first, "the header, or data", f"`header_rows: 1` reads it as the header; {hint}"
        yield from _in_header_rows(head, bool(names), is_guess)
    if is_guess and options.skip_rows is None and height == 1:
        for row in _other_headers(first, head.body, options.header_rows is None):
            hint = f"`skip_rows: {first.line - 1}` reads it as the header, and {_starts_at(row)}"
            yield first, "the header, or a title", hint
    if is_guess and options.header_rows is None and (rows := _rows_unlike_data(head)):
        hint = f"{_starts_at(rows[-1])}; `header_rows: {len(rows) + 1}` joins the lines into the column names"
        hint += f"; `header_rows: 1` takes line {first.line} alone"
        yield rows[-1], "data, or the last row of the titles and the header", hint


def _starts_at(row: Row) -> str:
    return f"`skip_rows: {row.line - 1}` starts the table at line {row.line}"


def _in_preamble(head: Head, columns: int, is_guess: bool) -> Iterator[Ambiguity]:
    preamble, header = head.rows[: head.top], head.header
    listed = [row for row in preamble if not (row.is_comment or row.is_prose or row.is_key_and_value)]
    listed = listed[-MOST_PREAMBLE_ROWS:]
    either = f"{_starts_at(header)}, and "
    if is_table(rows := [row for row in listed if row.filled > 1]):
        yield rows[0], "a title, or the header of another table", either + _starts_at(rows[0])
    if len(listed) > _SHORT_PREAMBLE and not header.after_blank and (is_guess or listed[0].fields > 1):
        yield listed[0], f"the first of {len(listed)} titles, or the header", either + _starts_at(listed[0])
    above = preamble[-1]
    may_be_header = is_guess and not header.after_blank
    if may_be_header and listed == [above] == preamble and _may_head_lists(above, head):
        hint = f"{either}`names: {above.content}` reads one column"
        yield above, "a title, or the name of a single column", hint
    # Names with runs of spaces between them, right above numbers that are laid out alike.
    is_aligned = all(len(re.findall(r"\S {2,}(?=\S)", row.text)) > 2 for row in (header, above))
    if may_be_header and is_aligned and above in listed and header.fields < 3:
        hint = f"`separator: space` splits the lines at spaces, and {_starts_at(header)}"
        yield above, "a title, or the header of columns that are separated by spaces", hint
    for row in listed:
        if may_be_header and row.fields == columns == row.filled:
            is_inside = row not in upper_rows(head.rows, head.top)
        else:
            is_inside = 2 * row.filled > columns and classify_row(row, head.body) == "data"
        if is_inside:
            yield row, "a title, or part of the table", either + _starts_at(preamble[0])


def _may_head_lists(title: Row, head: Head) -> bool:
    """Whether a one-word title may be the header of one column of lists, such as tags.

    The cells of the row under it then recur further down, which column names do not.
    """
    below = {cell for row in head.body if not row.repeats(head.header) for cell in row.cells}
    recurs = 2 * sum(cell in below for cell in head.header.cells if cell) >= head.header.filled
    return recurs and title.fields == len(title.text.split()) == 1


def _may_be_data(header: Row, body: list[Row]) -> bool:
    """Whether a row has the numbers, dates, codes or categories of the rows under it."""
    below = [row for row in body if not row.repeats(header) or row.has_figures]
    seen, profile = classify_row(header, below), CellProfile(below[:30])
    if seen != "header" and [row.cells for row in body[:3]] == [header.cells] * 3:
        return True
    if not below or (seen == "header" and not header.has_figures):
        return seen == "data"
    types = [(own, profile.column(at).cell_type) for at, own in enumerate(header.types)]
    if not header.has_figures:
        # A heading can be empty, but is hardly ever a missing-value marker.
        has_marker = ("missing", "number") in compress(types, header.cells)
        return _recurs(header, below) or (len(below) > 2 and (has_marker or _has_codes(header, below[:30])))
    worded = sum(own == "text" and usual in FIGURES for own, usual in types)
    figures = [(own, usual) for own, usual in types if own in FIGURES]
    alike = sum(own == usual or {own, usual} == set(NUMBERS) for own, usual in figures)
    if worded >= alike or (worded and types[0][0] == "text" != types[0][1]):
        return False
    if all(own == "year" for own, _ in figures):
        years = [cell for cell in header.cells if is_number(cell)]
        is_ordered = len(years) > 1 and sorted(set(years)) in (years, years[::-1])
        return seen != "header" and not (is_ordered and ("year", "year") not in figures)
    return not _is_numbering(header, below)


def _is_numbering(header: Row, below: list[Row]) -> bool:
    """Whether the numbers of a row count its columns: 0, 1, 2 as pandas has it, or ages, hours or sizes.

    They must rise. Since a row of data can do that by chance, it takes another sign too.
    """
    places = [at for at, own in enumerate(header.types) if own in NUMBERS]

    def steps(row: Row) -> set[float]:
        numbers = [float(row.cell(at)) for at in places if re.fullmatch(r"-?\d+(?:\.\d+)?", row.cell(at))]
        return {round(b - a, 6) for a, b in pairwise(numbers)} if len(numbers) == len(places) else {0}

    rises, names, has_words = steps(header), [header.cells[at] for at in places], "text" in header.types
    if min(rises, default=1) <= 0:
        return False
    cells = [(row.cell(at), header.cells[at]) for row in below for at in places if is_number(row.cell(at))]
    fractions = sum(not cell.lstrip("-").isdecimal() for cell, _ in cells)
    are_whole, rows = all(map(str.isdecimal, names)), list(map(steps, below[:3]))
    is_even = len(rises) == 1 and not all(len(row) == 1 and min(row) > 0 for row in rows)
    has_index = are_whole and bool(places) and header.is_indexed and all(row.cells[0] for row in below)
    if names[:1] == ["0"] and rises <= {1} and not has_words:
        again = {name for cell, name in cells if cell == name}
        return has_index or fractions > 0 or (bool(rises) and len(again) < 2 and rows != [rises] * len(rows))
    if len(places) < 3:
        return has_index and len(below) > 2
    is_long = are_whole and len(places) > 4 and (fractions > 0 or all(min(row) <= 0 for row in rows))
    return has_index or (are_whole and 2 * fractions > len(cells)) or (is_even and (has_words or is_long))


def _has_codes(header: Row, below: list[Row]) -> bool:
    """Whether a cell is an address or a code, like all of those under it."""

    def pattern_of(cell: str) -> str | None:
        if _ADDRESS.fullmatch(cell):
            return "@"
        return re.sub(r"\d", "0", cell) if re.search(r"\d\d", cell) else None

    return any(
        (own := pattern_of(cell)) and all(pattern_of(row.cell(at)) == own for row in below)
        for at, cell in enumerate(header.cells[: len(header.types)])
    )


def _recurs(header: Row, below: list[Row]) -> bool:
    """Whether words of a row come again in their columns, as categories do and names do not."""
    if not any(any(map(eq, header.cells, row.cells)) for row in below):
        return False
    again, absent = [], 0
    for at, cell in enumerate(header.cells[: len(header.types)]):
        counts = Counter(row.cell(at) for row in below)
        is_category = len(below) < 10 or 2 * len(counts) <= len(below)
        again.append(counts[cell] if cell and is_category else 0)
        # Where few cells are unique, a row of data would hardly have one.
        is_rare = len(below) > 5 and 20 * list(counts.values()).count(1) <= len(below)
        absent += is_rare and bool(cell) and not counts[cell]
    count = sum(map(bool, again))
    return count > absent and (max(again) > 2 or 2 * count >= len(again))


def _rows_unlike_data(head: Head) -> list[Row]:
    """The rows right under a header that have none of the categories, codes or figures of those below.

    Where all cells are text, nothing else tells a block of titles and headings from the table.
    """
    header, body, found, cells = head.header, head.body, list[Row](), 0
    for at, row in enumerate(body[:-_FEWEST_BELOW][:_MOST_UNLIKE], 1):
        below = body[at:] if classify_row(row, body[at:]) != "data" else []
        if not below or row.repeats(header) or (unlike := _unlike_cells(row, below)) is None:
            break
        cells += unlike
        is_unlike = unlike > 1 and not row.has_figures
        is_unlike &= cells + any(each.after_blank for each in body[: at + 1]) >= _FEWEST_UNLIKE
        # With no categories either, all that is left is a title above, and one blank row before the table.
        is_set_off = head.top and at > 1 and row.after_blank and len(below) > 2 * at
        if is_unlike or (is_set_off and not any(each.after_blank or each.has_figures for each in below)):
            found = body[:at]
    return found


def _unlike_cells(row: Row, below: list[Row]) -> int | None:
    """How many cells differ from all that their columns have. None if any is like those in its column."""
    count, later = 0, below[min(_MOST_UNLIKE, len(below) // 3) :]  # The next rows may be headings too.
    for at, (own, cell) in enumerate(zip(row.types, row.cells, strict=False)):
        if own == "missing":
            continue
        values = Counter(filter(None, (other.cell(at) for other in later)))
        marks = set(map(_mark_of, values))
        if cell in values or (_mark_of(cell) and _mark_of(cell) in marks):
            return None
        if any(other.cell(at) == cell for other in below) or values.total() < _FEWEST_BELOW:
            continue
        is_categorical = 5 * list(values.values()).count(1) <= values.total() >= 2 * len(values)
        count += is_categorical or "" not in marks
    return count


def _mark_of(cell: str) -> str:
    """What a column of addresses, codes or figures has in every cell. It is empty for plain words."""
    return "@" if _ADDRESS.fullmatch(cell) else "0" * any(map(str.isdigit, cell))


def _header_height(head: Head) -> int:
    return len(upper_rows(head.rows, head.top)) + 1 + len(subheadings(head.rows[head.top :]))


def _in_header_rows(head: Head, has_names: bool, is_guess: bool) -> Iterator[Ambiguity]:
    upper = upper_rows(head.rows, head.top) if is_guess else []
    lower = subheadings(head.rows[head.top :], fewest=1 if is_guess else 3)
    height = len(upper) + 1 + len(lower)
    joins = "replaces them with the names" if has_names else "joins them into the column names"
    hint = f"`header_rows: {height}` takes {height} rows as the header and {joins}; "
    hint += f"`header_rows: 1` takes line {head.header.line} alone"
    yield from ((row, _SECOND_ROW, hint) for row in lower)
    yield from ((row, "a title, or the first row of the header", hint) for row in upper)


def _other_headers(first: Row, below: list[Row], may_be_next: bool) -> Iterator[Row]:
    """The rows that may be the header, if the row that was taken for it is a title."""
    if may_be_next and below:
        names_few = 2 * sum(row.filled >= 2 * first.filled for row in below) > len(below)
        names_few &= below[0].fields == first.fields and not first.is_indexed
        is_sentence = first.is_prose and any(" " in cell for cell in first.cells[1:])
        is_sentence &= not any(row.is_prose for row in below[:3])
        if (names_few or is_sentence) and classify_row(below[0], below[1:]) != "data":
            yield below[0]
    for at, row in enumerate(below[:MOST_PREAMBLE_ROWS], 1):
        is_fuller = row.after_blank and row.filled > first.filled and not first.is_indexed
        if is_fuller and not (row.is_prose or row.has_figures) and classify_row(row, below[at:]) != "data":
            yield row


def check_skipped(skipped: list[Row], head: Head, options: FileLayout) -> None:
    """Raises if a state's `skip_rows` or `header_rows` would drop a row that looks like data.

    It is for files with no header, where no check of the column names would show the mistake.
    """
    end = head.top + (options.header_rows or 0)
    body = head.rows[end:]
    for key, rows in (("skip_rows", skipped), ("header_rows", head.rows[head.top : end])):
        for at, row in enumerate(rows if is_inherited(options, key) else []):
            is_whole = row.fields == (body[0].fields if body else len(options.names or row.cells))
            seen = classify_row(row, body)
            if is_whole and (
                seen == "data" or (seen == "unclear" and not row.has_figures and _recurs(row, body))
            ):
                kept = at if key == "header_rows" else row.line - 1
                raise saved_option_drops_data(head.name, row, key, getattr(options, key), kept)
