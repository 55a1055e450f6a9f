"""What to tell the user about the guesses made on the head of a file."""

from prepcli.core.settings import Layout
from prepcli.core.words import Note, counted, quoted
from prepcli.files.reading.faults import option
from prepcli.files.reading.looks import look, recurs, shape
from prepcli.files.reading.plan import NO_SEPARATOR, SEPARATORS
from prepcli.files.reading.rows import Row
from prepcli.files.reading.separators import Trial
from prepcli.files.reading.titles import MOST_TITLES, is_indexed, is_table

_FEW_TITLES = 10
_NAMES = {mark: name for name, mark in SEPARATORS.items()}


def titles_note(name: str, trial: Trial, lines: int, columns: int) -> Note:
    titles = trial.rows[: trial.top]
    text = f"{name}: skipped {counted(lines, 'line')} above the table"
    listed = [row for row in titles if not (row.is_comment or row.is_prose or row.is_key_and_value)][
        -MOST_TITLES:
    ]
    if is_table([row for row in listed if row.filled > 1]):
        return Note(f"{text}, which hold another table; {option('skip_rows')} settles that", warning=True)
    if len(listed) > _FEW_TITLES and not trial.header.after_blank:
        return Note(f"{text}, which are many for titles; {option('skip_rows')} settles that", warning=True)
    if len(titles) == 1 and _may_head_lists(titles[0], trial):
        doubt = f"{quoted(titles[0].gist)} may head a single column; {option('names')} settles that"
        return Note(f"{text}, but {doubt}", warning=True)
    for row in listed:
        as_full = row.fields == columns == row.filled
        if as_full or (2 * row.filled > columns and look(row, trial.body) == "data"):
            doubt = f"line {row.line} may be part of it: {quoted(row.gist)}"
            return Note(f"{text}, but {doubt}; {option('skip_rows')} settles that", warning=True)
    return Note(f"{text}: {quoted(titles[0].gist)}" if titles else text)


def _may_head_lists(title: Row, trial: Trial) -> bool:
    """One word, right above a row whose cells come again further down, as tags do and names do not."""
    if title.fields > 1 or len(title.text.split()) > 1 or title.is_comment or trial.header.after_blank:
        return False
    below = {cell for row in trial.body for cell in row.cells}
    return 2 * sum(cell in below for cell in trial.header.cells if cell) >= trial.header.filled


def separator_doubt(trial: Trial, rival: str | None) -> str | None:
    if rival:
        doubt = f"split at each {_NAMES[trial.separator]}, but {_NAMES[rival]} fits too"
        return f"{doubt}; {option('separator')} settles that"
    if trial.separator == NO_SEPARATOR and _may_have_columns(trial):
        return f"read as one column; if it has more, set {option('separator')}"
    return None


def _may_have_columns(trial: Trial) -> bool:
    # Whole lines in quotes, as a spreadsheet saves a file that it opened with the wrong separator.
    for mark in _NAMES:
        counts = {row.cells[0].count(mark) for row in trial.rows[trial.top :]}
        if len(counts) == 1 and counts != {0} and trial.body:
            return True
    lines = [row.text.strip() for row in trial.body if not row.text.startswith('"')]
    texts = [line for line in lines if shape(line) == "text"]
    if any(2 * sum(mark in text for text in texts) > len(lines) for mark in _NAMES):
        return True
    # Columns parted by spaces.
    width = len(trial.header.text.split())
    rows = [line.split() for line in lines]
    return width > 1 and bool(rows) and all(len(row) == width and "number" in map(shape, row) for row in rows)


def _is_subheading(row: Row, below: list[Row]) -> bool:
    """Words or dashes alone, where every other row has figures."""

    def figures(row: Row) -> int:
        return sum(shape(cell) in ("number", "year", "date") for cell in row.cells[:60])

    if row.fields < 2 or row.after_blank or figures(row) or not all(map(figures, below[:20])):
        return False
    if set(row.cells) <= {"", "-"}:
        return True
    # One word beside a label is as likely a bad value.
    return (row.filled == 1 or min(map(figures, below[:20])) > 1) and look(row, below) == "labels"


def header_doubt(trial: Trial, layout: Layout, has_header: bool) -> str | None:
    first, below = trial.header, trial.body
    seen = look(first, below)
    if layout.names:
        if all(row.fields < len(layout.names) for row in trial.rows):
            return f"`names` has {len(layout.names)} names, but line {first.line} has {first.fields} fields"
        if has_header or seen != "labels":
            return None
        doubt = f"line {first.line} looks like a header, but is read as data"
        return f"{doubt}; {option('skip_rows', first.line)} drops it"
    taken = f"line {first.line} is read as the header"
    if seen == "data" or (seen == "unclear" and recurs(first, below)):
        return f"{taken}, but looks like data; if there is no header, give {option('names')}"
    if len(below) > 2 and _is_subheading(below[0], below[1:]):
        doubt = f"line {below[0].line} is read as data, but looks like units or a second header"
        return f"{doubt}; {option('skip_rows', below[0].line)} with {option('names')} drops it"
    if layout.skip_rows is not None:
        return None
    if not is_indexed(first) and 2 * sum(row.filled >= 2 * first.filled for row in below) > len(below):
        return f"{taken}, but names few columns; if it is a title, set {option('skip_rows')}"
    is_sentence = first.is_prose and any(" " in cell for cell in first.cells[1:])
    if is_sentence and below and not any(row.is_prose for row in below[:3]):
        return f"{taken}, but reads like a title; {option('skip_rows')} settles that"
    for at, row in enumerate(below[:MOST_TITLES]):
        if not row.after_blank or row.is_prose or not 1 < row.filled >= first.filled:
            continue
        seen = look(row, below[at + 1 :])
        if seen == "labels" or (seen == "unclear" and row.filled > first.filled and not is_indexed(first)):
            return f"{taken}, but line {row.line} looks like one too; {option('skip_rows')} settles that"
    return None
