"""The target's balance, and how it differs in the rows where another column is missing."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import polars as pl

from prepcli.core.arrays import Floats, floats, mask
from prepcli.core.asking import Learning, ask
from prepcli.core.batch import Batch
from prepcli.core.context import Context
from prepcli.core.errors import UsageError
from prepcli.core.held import as_series
from prepcli.core.settings import Task
from prepcli.core.statistics.moments import Moments, merge_moments, moments_per_code
from prepcli.core.words import did_you_mean, listed, quoted
from prepcli.insight.profile.measuring import FORMS, Measured
from prepcli.insight.profile.result import Target, TargetByGap
from prepcli.insight.survey import Question, Survey

_MOST_CLASSES = 20  # That are listed.


def check_target(name: str | None, survey: Survey) -> None:
    if name is not None and name not in survey.inputs:
        hint = did_you_mean(name, survey.inputs) or f"its columns are {listed(map(quoted, survey.inputs))}"
        raise UsageError(f"--target: column {quoted(name)} is not in {survey.loaded.table}", hint=hint)
    if name is not None and survey.inputs[name].kind in ("date", "other"):
        raise UsageError(f"--target: column {quoted(name)} must hold numbers or classes")


def task_of(target: Measured) -> Task:
    """As `fit` settles it, but a few consecutive codes from 0 or 1 are classes too."""
    numbers, distinct = target.profile.numbers, target.profile.distinct or 0
    if target.profile.type != "number":
        return "classes"
    if not (numbers and numbers.whole):
        return "number"
    are_codes = numbers.min in (0, 1) and numbers.max - numbers.min + 1 == distinct
    return (
        "classes" if distinct == 2 or (are_codes and 2 < distinct <= min(10, target.size / 10)) else "number"
    )


def describe_target(survey: Survey, target: Measured, others: Iterable[Measured]) -> Target:
    """Also fills in the other columns' `target`."""
    found = Target(target.profile.name, task_of(target), target.profile.gaps)
    if found.task == "classes" and target.levels:
        found.classes = target.levels[:_MOST_CLASSES]
        found.rate_of = target.levels[target.profile.distinct == 2].value
    wanted = found.name, FORMS["number" if found.task == "number" else "text"]
    gapped = {each.profile.name: each.profile for each in others if each.profile.gaps and each is not target}
    learn = partial(_by_gap, found.rate_of)
    questions = {name: Question(learn, [(name, FORMS[each.type])], wanted) for name, each in gapped.items()}
    for name, rates in survey.ask(questions).items():
        gapped[name].target = rates
    return found


def _by_gap(level: str | None, context: Context) -> Learning[TargetByGap | None]:
    def measure(batch: Batch) -> Moments:
        values = _outcomes(as_series(batch.target), level)
        known = ~np.isnan(values)
        return moments_per_code(values[known], mask(batch.column.is_null())[known].astype(np.int64), 2, False)

    found = yield from ask(measure, merge_moments)
    if not (found.size.all() and np.isfinite(found.mean).all()):
        return None
    return TargetByGap(missing=float(found.mean[1]), present=float(found.mean[0]), rows=int(found.size[1]))


def _outcomes(target: pl.Series, level: str | None) -> Floats:
    if target.dtype.is_numeric():
        return floats(target)
    return floats((target.cast(pl.String) == (level or "")).cast(pl.Float64))
