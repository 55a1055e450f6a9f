"""Finds the separator, by trying each on the head of the file."""

import re
from collections.abc import Callable
from typing import NamedTuple

from prepcli.io.csv.header_detection import look, shape, usual_fields
from prepcli.io.csv.layout import NO_SEPARATOR, SEPARATORS
from prepcli.io.csv.rows import Row, first_block

_SOUND_SHARE = 0.9
_ADDRESS = re.compile(r"\w+://\S+")


class SeparatorTrial(NamedTuple):
    """The head of a file as one separator splits it."""

    separator: str
    rows: list[Row]
    top: int  # The index of the table's first row.

    @property
    def header(self) -> Row:
        return self.rows[self.top]

    @property
    def body(self) -> list[Row]:
        return self.rows[self.top + 1 :]


def choose_separator(
    head: bytes, attempt: Callable[[str], SeparatorTrial], width: int | None
) -> tuple[SeparatorTrial, str | None]:
    """The best trial, and any other separator that fits as well. `width` is the number of `names`."""
    trials = [attempt(mark) for mark in SEPARATORS.values() if width != 1 and mark.encode() in head]
    if blank := next((trial for trial in trials if not trial.rows), None):
        return blank, None
    trials = [trial for trial in trials if any(row.fields > 1 for row in trial.rows)]
    if width and trials:
        fitting = [sum(row.reach <= width <= row.fields for row in trial.rows) for trial in trials]
        return trials[fitting.index(max(fitting))], None
    scored = [(_score(trial), trial) for trial in trials if _is_table(trial)]
    if not scored:
        return attempt(NO_SEPARATOR), None
    top_score = max(score for score, _ in scored)
    tied = [trial for score, trial in scored if score == top_score]
    tied = [trial for trial in tied if not trial.header.is_prose] or tied[:1]
    # The rarer character wins, unless another gives clearly more columns.
    widest = max(tied, key=lambda trial: trial.header.fields)
    best = widest if widest.header.fields > tied[0].header.fields + 1 else tied[0]
    return best, next((trial.separator for trial in tied if trial is not best), None)


def _is_table(trial: SeparatorTrial) -> bool:
    """Whether the separator parts columns, and does not merely turn up in the cells of a single one."""
    header, body, first = trial.header, trial.body, trial.rows[0]
    if header.fields == 1:
        return False
    unsplit = all(row.fields == 1 or _is_number(row, trial.separator) for row in body)
    if trial.top == 0:
        # A heading such as "Price, EUR" may stand over a single column.
        return not (header.is_prose and unsplit and any(row.fields == 1 for row in body))
    if first.fields == 1 and _ADDRESS.fullmatch(header.text):
        return False
    block = first_block(body)
    if 2 * sum(row.fields > 1 for row in block) < len(block):
        return False
    if unsplit and _is_number(header, trial.separator):
        return False
    if first.fields > 1 or look(header, body) == "labels":
        return True
    if header.is_prose and trial.separator in ",;":
        return all(row.is_comment for row in trial.rows[: trial.top])
    if not body:
        return header.after_blank or header.fields > 2 or trial.top == 1
    return header.after_blank or _share(_fits(trial)[: len(block)]) >= _SOUND_SHARE


def _is_number(row: Row, separator: str) -> bool:
    """Whether the whole line is one number, with a decimal comma or with commas for thousands."""
    if separator != "," or row.is_prose or shape(row.text.strip()) not in ("number", "year"):
        return False
    return row.fields == 2 or all(len(cell.partition(".")[0]) == 3 for cell in row.cells[1:])


def _fits(trial: SeparatorTrial) -> list[bool]:
    """For each row of the body, whether it agrees with the header."""
    width, body = trial.header.fields, trial.body
    usual = usual_fields(body) if body else width
    fits = [
        not row.flawed and (row.fields == width or (1 < row.fields == usual and row.reach <= width))
        for row in body
    ]
    # Closing rows that a blank row sets off may be notes, and say nothing.
    for at in range(len(body) - 1, 0, -1):
        if fits[at]:
            break
        if body[at].after_blank and not _splits_otherwise(body[at:], trial.separator):
            del fits[at:]
    return fits


def _splits_otherwise(rows: list[Row], separator: str) -> bool:
    """Whether rows are a table with another separator, which makes those above them its titles."""
    others = (mark for mark in SEPARATORS.values() if mark != separator)
    return len(rows) > 1 and any(
        all(row.text.count(mark) > row.text.count(mark + " ") for row in rows[:2]) for mark in others
    )


def _share(fits: list[bool]) -> float:
    return sum(fits) / max(len(fits), 1)


def _score(trial: SeparatorTrial) -> tuple[float, ...]:
    fits = _fits(trial)
    share = _share(fits) if fits else float(trial.top == 0 or trial.header.after_blank)
    if share < _SOUND_SHARE or not all(fits[:1]) or trial.header.flawed:
        return 0, share
    return 1, bool(fits), trial.header.reach > 1, -trial.top, share
