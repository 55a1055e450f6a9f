"""The figures of each column, before any judgement of them."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from prepcli.core.asking import Learning, ask, joined, total
from prepcli.core.batch import Batch
from prepcli.core.columns import Column
from prepcli.core.context import Context
from prepcli.core.held import Held
from prepcli.core.values.dates import TIME, iso_text
from prepcli.core.values.forms import Form
from prepcli.core.values.judging import Evidence
from prepcli.core.values.numbers import EXACT_INTEGERS
from prepcli.core.values.reading import declared_gaps
from prepcli.insight.profile.frequencies import Frequencies, frequencies
from prepcli.insight.profile.result import ColumnProfile, Dates, Histogram, Level
from prepcli.insight.profile.spread import Spread, spread
from prepcli.insight.profile.words import look_of
from prepcli.insight.survey import Question, Survey

TOP = 10
_FEW_COLUMNS = 8
_KEPT_LEVELS, _KEPT_WORDS, _SAMPLE = 1000, 50, 1000
FORMS: dict[str, Form] = {"number": "number", "date": "date", "flag": "flag", "text": "code", "other": "key"}


@dataclass
class Measured:
    profile: ColumnProfile
    column: Column
    size: int = 0  # The cells that have a value.
    levels: list[Level] = field(default_factory=list)  # More of the commonest than the profile lists.
    spread: Spread | None = None
    words: Frequencies | None = None  # The cells that are not of its type, or that keep it from having one.


def measure(survey: Survey, names: Collection[str]) -> dict[str, Measured]:
    columns = [survey.inputs[name] for name in names]
    # As many at a time as can each be sorted whole. If not even one can, a few share their passes.
    every: dict[str, Measured] = {}
    step = survey.workspace.room // len(survey) or _FEW_COLUMNS
    for some in (columns[start : start + step] for start in range(0, len(columns), step)):
        found = survey.ask({(c.name, key): each for c in some for key, each in _questions(c).items()})
        every |= {c.name: _measured(c, found[c.name, "values"], found.get((c.name, "look"))) for c in some}

    # Few columns have words where values should be, so only those are read as text too.
    unread = {name for name, _ in survey.ledger.counts()}
    forms: dict[str, Form] = {c.name: FORMS[c.kind] for c in columns if c.name in unread}
    forms |= {
        c.name: form
        for c in columns
        if c.kind == "text" and (form := hidden_type(survey.loaded.evidence[c.name]))
    }
    words = survey.ask(
        {name: Question(_words, [(name, "text"), (name, form)]) for name, form in forms.items()}
    )
    # Floats merge long codes that differ in their last digits.
    long = [name for name, each in every.items() if _is_long(each)]
    for name, exact in survey.ask({name: Question(_levels, [(name, "level")]) for name in long}).items():
        every[name].profile.distinct = exact.distinct
        every[name].levels = _as_levels(exact)
    for name, each in every.items():
        each.words, profile = words.get(name), each.profile
        profile.bad = each.words.size if each.words and profile.type != "text" else 0
        profile.gaps, profile.top = len(survey) - each.size - profile.bad, each.levels[:TOP]
    return every


def hidden_type(evidence: Evidence) -> Form | None:
    """The type that a good share of a text column's cells have."""
    if evidence.numbers > 0.2 * evidence.cells and not evidence.codes:
        return "number"
    return "date" if evidence.dates > 0.2 * evidence.cells else None


def spelt(value: float) -> str:
    return repr(value).removesuffix(".0")


def _questions(column: Column) -> dict[str, Question]:
    learn: Any = {"number": spread, "date": spread, "other": _count}.get(column.kind, _levels)
    columns = [(column.name, FORMS[column.kind])]
    look = {"look": Question(_sample, columns)} if column.kind == "text" else {}
    return {"values": Question(learn, columns), **look}


def _measured(column: Column, found: Spread | Frequencies | int | None, cells: pl.Series | None) -> Measured:
    profile = ColumnProfile(column.name, column.kind, gaps=0, bad=0, distinct=0)
    if isinstance(found, int):
        profile.distinct = None
        return Measured(profile, column, found)
    if found is None:
        return Measured(profile, column)
    if isinstance(found, Frequencies):
        profile.distinct, profile.text = found.distinct, None if cells is None else look_of(cells)
        return Measured(profile, column, found.size, _as_levels(found))
    numbers, profile.distinct = found.numbers, found.frequencies.distinct
    values, counts = zip(*found.frequencies.commonest(_KEPT_LEVELS), strict=True)
    if column.kind == "date":
        first, last, *names = iso_text(
            pl.Series(np.array([numbers.min, numbers.max, *values], int)).cast(TIME)
        )
        histogram = Histogram([edge / 1e6 for edge in numbers.histogram.edges], numbers.histogram.counts)
        profile.dates = Dates(first, last, not numbers.whole, found.in_order, histogram)
    else:
        profile.numbers, names = numbers, list(map(spelt, values))
    return Measured(profile, column, found.frequencies.size, list(map(Level, names, counts)), found)


def _is_long(each: Measured) -> bool:
    numbers = each.profile.numbers
    is_float = (each.column.meaning.stored or "").startswith("float")
    return numbers is not None and not is_float and max(-numbers.min, numbers.max) >= EXACT_INTEGERS


def _as_levels(found: Frequencies) -> list[Level]:
    return [Level(value, count) for value, count in found.commonest(_KEPT_LEVELS)]


def _levels(context: Context) -> Learning[Frequencies]:
    def pick(batch: Batch) -> Held:
        is_flag = context.column.kind == "flag"
        return batch.column.cast(pl.Boolean).cast(pl.String) if is_flag else batch.cells

    return frequencies(pick, _KEPT_LEVELS)


def _count(context: Context) -> Learning[int]:
    return total(lambda batch: batch.column.count())


def _sample(context: Context) -> Learning[pl.Series]:
    """Cells at even steps among those with a value: a sample of rows may miss all of a sparse column's."""
    share = _SAMPLE / context.rows

    def measure(batch: Batch) -> list[pl.Series]:
        cells = batch.column.drop_nulls()
        return [cells.gather_every(max(int(len(cells) / max(share * len(batch), 1)), 1))]

    return pl.concat((yield from ask(measure, joined)))


def _words(context: Context) -> Learning[Frequencies]:
    meaning = context.column.meaning

    def pick(batch: Batch) -> pl.Series:
        text, values = batch.columns
        words = text.filter(values.is_null()).drop_nulls()
        if not meaning.missing:
            return words
        # A declared number is a gap however it is spelt.
        return words.filter(
            ~(declared_gaps(words, meaning, "point") | declared_gaps(words, meaning, "comma"))
        )

    return frequencies(pick, _KEPT_WORDS)
