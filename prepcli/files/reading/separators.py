"""Finds the separator, by trying each on the head of the file."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import NamedTuple

from prepcli.files.reading.looks import look, shape
from prepcli.files.reading.plan import NO_SEPARATOR, SEPARATORS
from prepcli.files.reading.rows import Row
from prepcli.files.reading.titles import usual_fields


class Trial(NamedTuple):
    """The head of a file as one separator splits it."""

    separator: str
    rows: list[Row]
    top: int  # The index of the table's first row.


def choose_separator(
    head: bytes, attempt: Callable[[str], Trial], width: int | None
) -> tuple[Trial, str | None]:
    """The best trial, and a separator that fits as well, if there is one. `width` is the number of `names`."""
    trials = [attempt(mark) for mark in SEPARATORS.values() if width != 1 and mark.encode() in head]
    if width:
        trials = [trial for trial in trials if any(row.fields > 1 for row in trial.rows)]
        best = max(
            trials,
            key=lambda trial: sum(row.reach <= width <= row.fields for row in trial.rows),
            default=None,
        )
        return best or attempt(NO_SEPARATOR), None
    scored = [(_score(trial), trial) for trial in trials if _is_table(trial)]
    if not scored:
        return attempt(NO_SEPARATOR), None
    score, best = max(scored, key=lambda pair: pair[0])
    tied = [trial for other, trial in scored if other == score and not trial.rows[trial.top].is_prose]
    if len(tied) < 2:
        return tied[0] if tied else best, None
    # Decimal commas can add one field per cell; a separator that gives more than that is the real one.
    best = tied[0]
    widest = max(tied, key=lambda trial: trial.rows[trial.top].fields)
    if widest.rows[widest.top].fields > best.rows[best.top].fields + 1:
        best = widest
    return best, next(trial.separator for trial in tied if trial is not best)


def _is_table(trial: Trial) -> bool:
    """Whether the separator parts columns, and does not merely turn up in the cells of a single one."""
    rows, top = trial.rows, trial.top
    if not rows:
        return False
    header, body = rows[top], rows[top + 1 :]
    if header.fields == 1 or (header.flawed and header.text.count('"') % 2 == 0 and top > 0):
        return False
    if rows[0].fields > 1 and top == 0:
        # A heading such as "Price, EUR" over rows that never split.
        return not (
            header.is_prose
            and body
            and all(row.fields == 1 or _is_number(row, trial) for row in body)
            and any(row.fields == 1 for row in body)
        )
    if _is_number(header, trial) and all(row.fields == 1 or _is_number(row, trial) for row in body):
        return False
    if 2 * sum(row.fields > 1 for row in _first_block(body)) < len(_first_block(body)):
        return False
    if look(header, body) == "labels":
        return True
    if header.is_prose and trial.separator != "\t":
        return trial.separator == "|" or rows[0].fields > 1 or all(row.is_comment for row in rows[:top])
    return _share(trial) >= 0.9 or header.after_blank or rows[0].fields > 1


def _is_number(row: Row, trial: Trial) -> bool:
    return (
        trial.separator == ","
        and shape(row.text.strip()) == "number"
        and (row.fields == 2 or all(len(cell.partition(".")[0]) == 3 for cell in row.cells[1:]))
        and not row.is_prose
    )


def _first_block(body: Sequence[Row]) -> list[Row]:
    return [*body[:1], *takewhile(lambda row: not row.after_blank, body[1:])]


def _fits(trial: Trial) -> list[bool]:
    header, body = trial.rows[trial.top], trial.rows[trial.top + 1 :]
    if not body:
        return []
    usual = usual_fields(body)
    fits = [
        not row.flawed
        and (row.fields == header.fields or (1 < row.fields == usual and row.reach <= header.fields))
        for row in body
    ]
    # Closing rows that a blank row sets off may be notes, and say nothing.
    for at in range(len(body) - 1, 0, -1):
        if fits[at]:
            break
        if body[at].after_blank:
            del fits[at:]
    return fits


def _share(trial: Trial) -> float:
    fits = _fits(trial)
    return sum(fits) / len(fits) if fits else float(trial.top == 0 or trial.rows[trial.top].after_blank)


def _score(trial: Trial) -> tuple[bool, bool, bool, bool, float]:
    header = trial.rows[trial.top]
    share = _share(trial)
    sound = share >= 0.9 and all(_fits(trial)[:1]) and not header.flawed
    has_body = trial.top + 1 < len(trial.rows)
    return sound, sound and has_body, sound and header.reach > 1, sound and trial.top == 0, share
