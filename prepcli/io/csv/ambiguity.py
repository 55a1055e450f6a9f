"""Raises an error where the start of a file can be read in two ways, naming the options that decide it."""

import re
from collections import Counter
from itertools import compress, pairwise

from prepcli.data.errors import DataError
from prepcli.data.messages import counted
from prepcli.data.settings import Layout, SavedLayout, is_inherited
from prepcli.io.csv.header_detection import (
    MOST_PREAMBLE_ROWS,
    CellProfile,
    SeparatorTrial,
    cell_type,
    classify_row,
    has_numbers,
    is_indexed,
    is_number,
    is_table,
    subheadings,
    upper_rows,
)
from prepcli.io.csv.layout import NO_SEPARATOR, SEPARATORS, ambiguous_line, option, saved_option_drops_data
from prepcli.io.csv.rows import Row

_SHORT_PREAMBLE = 10
_COLUMNS = 60
_NAMES = {mark: name for name, mark in SEPARATORS.items()}
_THOUSANDS = re.compile(r"-?\d{1,3}(?:\s\d{3})+(?:[.,]\d+)?")
_ADDRESS = re.compile(r"\w+://\S+|[\w.+-]+@\w[\w.-]*\.\w+")


def check_head(
    name: str, trial: SeparatorTrial, tied_separator: str | None, options: Layout, height: int
) -> None:
    """Raises if the separator, preamble or header is ambiguous, and no option decides it.

    `height` is the number of header rows. `tied_separator` fits the file as well as the trial's does.
    """
    is_named_by_header = not options.names and height > 0
    # A state looks its columns up by name, so a wrong header is already an error there.
    is_guess = is_named_by_header and not isinstance(options, SavedLayout)
    if not options.separator and not options.names and (is_guess or not height):
        _check_separator(name, trial, tied_separator)
    if options.skip_rows is None:
        _check_preamble(name, trial, options, is_guess)
    if options.names:
        _check_width(name, trial, options)
    if not height:
        _check_no_header(name, trial, options)
    elif options.header_rows is None:
        if is_guess:
            _check_header(name, trial)
        _check_height(name, trial, options, is_guess)
    if is_guess and options.skip_rows is None and height == 1:
        _check_no_title(name, trial, options)


def _check_separator(name: str, trial: SeparatorTrial, tied_separator: str | None) -> None:
    if tied_separator:
        own, other = _NAMES[trial.separator], _NAMES[tied_separator]
        hint = f"set {option('separator', own)} or {option('separator', other)}"
        raise ambiguous_line(name, trial.header, f"split at each {own}, or at each {other}", hint)
    if trial.separator == NO_SEPARATOR and (columns := _hidden_columns(trial)):
        absent = next(
            (n for n, mark in SEPARATORS.items() if not any(mark in r.text for r in trial.rows)), "tab"
        )
        hint = f"{columns}; {option('separator', absent)} reads it as one column"
        raise ambiguous_line(name, trial.header, "the name of one column, or of several", hint)


def _hidden_columns(trial: SeparatorTrial) -> str | None:
    """A hint for a file that was read as one column, if it may have more."""
    header, body = trial.header, trial.body
    if not body:
        return None
    # Whole lines in quotes, as a spreadsheet saves a file that it opened with the wrong separator.
    for mark in _NAMES:
        counts = {row.cells[0].count(mark) - row.cells[0].count(mark + " ") for row in [header, *body]}
        if len(counts) == 1 and counts != {0}:
            return "if it has several, save it again without the quotes around whole lines"
    lines = [row.text.strip() for row in body if not row.text.startswith('"')]
    texts = [line for line in lines if cell_type(line) == "text"]
    width = len(header.text.split())
    for mark, separator in _NAMES.items():
        split = sum(text.count(mark) > text.count(mark + " ") for text in texts)
        if (width > 1 or mark in header.text) and 10 * split >= 9 * len(body):
            return f"{option('separator', separator)} splits it, from the line that `skip_rows` gives"
    rows = [line.split() for line in lines if not _THOUSANDS.fullmatch(line)]
    if width > 1 and len(rows) == len(body) and all(len(row) == width for row in rows):
        numbers = [all(map(is_number, column)) for column in zip(*rows, strict=True)]
        if sum(numbers) > 1 or (any(numbers) and (len(rows) > 4 or not numbers[0])):
            return "if spaces stand between columns, save it with commas or tabs"
    return None


def _check_preamble(name: str, trial: SeparatorTrial, options: Layout, is_guess: bool) -> None:
    preamble, header = trial.rows[: trial.top], trial.header
    if not preamble:
        return
    listed = [row for row in preamble if not (row.is_comment or row.is_prose or row.is_key_and_value)]
    listed = listed[-MOST_PREAMBLE_ROWS:]

    def ambiguity(row: Row, readings: str, start: Row = preamble[0]) -> DataError:
        hint = (
            f"{option('skip_rows', header.line - 1)} starts the table at line {header.line}, "
            f"and {option('skip_rows', start.line - 1)} at line {start.line}"
        )
        return ambiguous_line(name, row, readings, hint)

    if is_table(rows := [row for row in listed if row.filled > 1]):
        raise ambiguity(rows[0], "a title, or the header of another table", rows[0])
    if len(listed) > _SHORT_PREAMBLE and not header.after_blank and (is_guess or listed[0].fields > 1):
        raise ambiguity(listed[0], f"the first of {len(listed)} titles, or the header", listed[0])
    if is_guess and len(preamble) == 1 and _may_head_lists(preamble[0], trial):
        hint = (
            f"{option('skip_rows', header.line - 1)} drops it, "
            f"and {option('names', preamble[0].content)} reads one column"
        )
        raise ambiguous_line(name, preamble[0], "a title, or the name of a single column", hint)
    columns = len(options.names or header.cells)
    for row in listed:
        as_full = row.fields == columns == row.filled and not header.after_blank and is_guess
        if as_full and row in upper_rows(trial.rows, trial.top):
            continue
        # Names with runs of spaces between them, right above numbers that are laid out alike.
        is_aligned = all(len(re.findall(r"\S {2,}(?=\S)", each.text)) > 2 for each in (header, row))
        if is_aligned and is_guess and row is preamble[-1] and not header.after_blank and header.fields < 3:
            hint = (
                f"save it with commas or tabs between columns; {option('skip_rows', row.line)} drops the line"
            )
            raise ambiguous_line(
                name, row, "a title, or the header of columns that are separated by spaces", hint
            )
        if as_full or (2 * row.filled > columns and classify_row(row, trial.body) == "data"):
            raise ambiguity(row, "a title, or part of the table")


def _may_head_lists(title: Row, trial: SeparatorTrial) -> bool:
    """Whether a one-word title may be the header of one column of lists, such as tags.

    The cells of the row under it then recur further down, which column names do not.
    """
    if title.fields > 1 or len(title.text.split()) > 1 or title.is_comment or trial.header.after_blank:
        return False
    below = {cell for row in trial.body if not row.repeats(trial.header) for cell in row.cells}
    return 2 * sum(cell in below for cell in trial.header.cells if cell) >= trial.header.filled


def _check_width(name: str, trial: SeparatorTrial, options: Layout) -> None:
    assert options.names
    first, count = trial.header, len(options.names)
    if options.short_rows != "pad" and all(row.fields < count for row in trial.rows):
        raise DataError(
            f"`names` has {count} names, but line {first.line} has {counted(first.fields, 'field')}",
            at=f"{name}:{first.line}",
            hint=f"correct {option('names')}; {option('short_rows', 'pad')} leaves the last columns empty",
        )


def _check_no_header(name: str, trial: SeparatorTrial, options: Layout) -> None:
    first = trial.header
    if options.header_rows == 0 and not is_inherited(options, "header_rows"):
        return
    cells = [cell for cell in first.cells if cell_type(cell) != "missing"]
    are_names = not has_numbers(first) and len(set(cells)) == first.fields
    if are_names and classify_row(first, trial.body) == "header":
        drop = option("header_rows", 1) if options.names else option("skip_rows", first.next_line - 1)
        hint = f"{drop} drops it, and {option('header_rows', 0)} reads it as data"
        raise ambiguous_line(name, first, "a header, or data", hint)


def _check_header(name: str, trial: SeparatorTrial) -> None:
    header = trial.header
    below = [row for row in trial.body if not row.repeats(header) or has_numbers(row)]
    is_repeated = [row.cells for row in trial.body[:3]] == [header.cells] * 3
    is_repeated = is_repeated and classify_row(header, below) != "header"
    if is_repeated or _has_values(header, below) or _recurs(header, below):
        hint = (
            f"{option('header_rows', 1)} reads it as the header; if there is none, "
            f"give {option('names')}, or {option('header_rows', 0)} for column_1, column_2 ..."
        )
        raise ambiguous_line(name, header, "the header, or data", hint)


def _has_values(header: Row, below: list[Row]) -> bool:
    """Whether a row has the numbers, dates or codes of its columns, and no word that heads numbers."""
    cells, profile = header.cells[:_COLUMNS], CellProfile(below[:30])
    types = [(cell_type(cell), profile.column(at).cell_type) for at, cell in enumerate(cells)]
    if not below:
        return classify_row(header, below) == "data"
    if not has_numbers(header):
        if classify_row(header, below) == "header" or len(below) < 3:
            return False
        # A heading can be empty, but is hardly ever a missing-value marker.
        has_marker = ("missing", "number") in compress(types, cells)
        return has_marker or _has_codes(cells, below[:30])
    worded = sum(own == "text" and usual not in ("text", "missing") for own, usual in types)
    figures = [(own, usual) for own, usual in types if own in ("number", "year", "date")]
    alike = sum(own == usual or {own, usual} == {"number", "year"} for own, usual in figures)
    if worded >= alike or (worded and types[0][0] == "text" and types[0][1] != "text"):
        return False
    if all(own == "year" for own, _ in figures):
        years = [int(cell) for cell in cells if cell_type(cell) == "year"]
        is_ordered = len(years) > 1 and sorted(set(years)) in (years, years[::-1])
        are_headings = is_ordered and ("year", "year") not in figures
        return not are_headings and classify_row(header, below) != "header"
    return not _is_numbering(header, below, has_words=any(own == "text" for own, _ in types))


def _is_numbering(header: Row, below: list[Row], has_words: bool) -> bool:
    """Whether the numbers of a row count its columns: 0, 1, 2 as pandas has it, or ages, hours or sizes."""

    def steps(row: Row) -> list[int]:
        numbers = [int(cell) if cell.isdecimal() else -1 for cell in row.cells[:_COLUMNS] if is_number(cell)]
        return [b - a for a, b in pairwise(numbers)] if min(numbers, default=-1) >= 0 else [0]

    rises, places = steps(header), [at for at, cell in enumerate(header.cells[:_COLUMNS]) if is_number(cell)]
    cells = [(row.cell(at), header.cells[at]) for row in below for at in places if is_number(row.cell(at))]
    is_whole = all(cell.lstrip("-").isdecimal() for cell, _ in cells)
    is_indexed_alone = is_indexed(header) and all(row.cells[0] for row in below)
    is_from_zero = header.cells[places[0]] == "0" and set(rises) <= {1} if places else False
    if has_words and _rises_evenly([header.cells[at] for at in places], below):
        return True
    if is_from_zero and not has_words:
        again = {name for cell, name in cells if cell == name}
        is_counting = rises and all(steps(row) == rises for row in below[:3])
        return is_indexed_alone or not is_whole or (len(places) > 1 and len(again) < 2 and not is_counting)
    if is_indexed_alone and min(rises, default=1) > 0 and (len(below) > 2 or len(rises) > 1):
        return True
    rows_rise = is_whole and any(min(steps(row), default=0) > 0 for row in below[:3])
    if len(rises) < 2 or min(rises) <= 0 or rows_rise:
        return False
    fractions = sum(not cell.lstrip("-").isdecimal() for cell, _ in cells)
    return 2 * fractions > len(cells) or (len(set(rises)) == 1 and (has_words or len(rises) > 3))


def _rises_evenly(cells: list[str], below: list[Row]) -> bool:
    """Whether numbers rise in equal steps, as wavelengths do, where those of the first rows below do not."""

    def steps(cells: list[str]) -> set[float]:
        plain = [float(cell) for cell in cells if re.fullmatch(r"-?\d+(?:\.\d+)?", cell)]
        return {round(b - a, 6) for a, b in pairwise(plain)} if len(plain) > 2 else {0}

    def is_even(found: set[float]) -> bool:
        return len(found) == 1 and min(found) > 0

    return is_even(steps(cells)) and not all(is_even(steps(row.cells[:_COLUMNS])) for row in below[:3])


def _has_codes(cells: list[str], below: list[Row]) -> bool:
    """Whether a cell is an address or a code, like all of those under it."""

    def pattern_of(cell: str) -> str | None:
        if _ADDRESS.fullmatch(cell):
            return "@"
        return re.sub(r"\d", "0", cell) if re.search(r"\d\d", cell) else None

    return any(
        (own := pattern_of(cell)) and all(pattern_of(row.cell(at)) == own for row in below)
        for at, cell in enumerate(cells)
    )


def _recurs(header: Row, below: list[Row]) -> bool:
    """Whether words of a row come again in their columns, as categories do and names do not."""
    if has_numbers(header) or classify_row(header, below) == "header":
        return False
    again, absent = [], 0
    for at, cell in enumerate(header.cells[:_COLUMNS]):
        counts = Counter(row.cell(at) for row in below)
        is_category = len(below) < 10 or 2 * len(counts) <= len(below)
        again.append(counts[cell] if cell and is_category else 0)
        # Where few cells are unique, a row of data would hardly have one.
        is_rare = len(below) > 5 and 20 * list(counts.values()).count(1) <= len(below)
        absent += is_rare and bool(cell) and not counts[cell]
    count = sum(map(bool, again))
    return count > absent and (max(again) > 2 or 2 * count >= len(again))


def _check_height(name: str, trial: SeparatorTrial, options: Layout, is_guess: bool) -> None:
    upper = upper_rows(trial.rows, trial.top) if is_guess and options.skip_rows is None else []
    lower = subheadings(trial.rows[trial.top :], fewest=1 if is_guess else 3)
    if not upper and not lower:
        return
    height = len(upper) + 1 + len(lower)
    joins = "replaces them with `names`" if options.names else "joins them into the column names"
    hint = f"{option('header_rows', height)} takes {height} rows as the header and {joins}; "
    hint += f"{option('header_rows', 1)} takes line {trial.header.line} alone"
    if lower:
        raise ambiguous_line(name, lower[0], "data, or units or a second row of the header", hint)
    raise ambiguous_line(name, upper[0], "a title, or the first row of the header", hint)


def _check_no_title(name: str, trial: SeparatorTrial, options: Layout) -> None:
    """Raises if the row that was taken for the header may be a title."""
    first, below = trial.header, trial.body

    def ambiguity(row: Row) -> DataError:
        hint = (
            f"{option('skip_rows', first.line - 1)} reads it as the header, "
            f"and {option('skip_rows', row.line - 1)} starts the table at line {row.line}"
        )
        return ambiguous_line(name, first, "the header, or a title", hint)

    if options.header_rows is None and below:
        names_few = 2 * sum(row.filled >= 2 * first.filled for row in below) > len(below)
        is_sentence = first.is_prose and any(" " in cell for cell in first.cells[1:])
        is_sentence &= not any(row.is_prose for row in below[:3])
        names_few &= below[0].fields == first.fields and not is_indexed(first)
        if (names_few or is_sentence) and classify_row(below[0], below[1:]) != "data":
            raise ambiguity(below[0])
    for at, row in enumerate(below[:MOST_PREAMBLE_ROWS]):
        if not row.after_blank or row.is_prose or not 1 < row.filled >= first.filled:
            continue
        if row.cells == first.cells or has_numbers(row) or row.filled == first.filled:
            continue
        if classify_row(row, below[at + 1 :]) != "data" and not is_indexed(first):
            raise ambiguity(row)


def check_skipped(name: str, skipped: list[Row], trial: SeparatorTrial, options: Layout) -> None:
    """Raises if a state's `skip_rows` or `header_rows` would drop a row that looks like data.

    It is for files with no header, where no check of the column names would show the mistake.
    """
    body = trial.rows[trial.top + (options.header_rows or 0) :]
    for kind, rows in (
        ("skip_rows", skipped),
        ("header_rows", trial.rows[trial.top :][: options.header_rows or 0]),
    ):
        for row in rows if is_inherited(options, kind) else []:
            is_whole = row.fields == (body[0].fields if body else len(options.names or row.cells))
            seen = classify_row(row, body)
            if is_whole and (seen == "data" or (seen == "unclear" and _recurs(row, body))):
                kept = rows.index(row) if kind == "header_rows" else row.line - 1
                raise saved_option_drops_data(name, row, kind, getattr(options, kind), kept)
