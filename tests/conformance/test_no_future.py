"""The sixth law over every step that looks back in time, and over steps that break it on purpose."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from prepcli.steps import registry
from prepcli.steps.base import HistoryStep
from prepcli.steps.history.aggregate import Aggregate
from prepcli.steps.history.earlier_rows import Rolling
from prepcli.steps.history.search import Clock
from tests.conformance.case import CASES, Case
from tests.conformance.no_future import features_ignore_the_future
from tests.conformance.trial import Trial

# The target's history needs a split by time or none, which the other laws' cases do not have.
ON_THE_TARGET = [
    Case(step, name, f"{horizon}prepare: [{step}: {{columns: price, {options}}}]", target="price", time=True)
    for step, options in [
        ("lag", "periods: [1, 3], by: grade"),
        ("rolling", "over: [9d, 4], stats: [mean, std, last]"),
    ]
    for name, horizon in [("the target", ""), ("a horizon", "horizon: 5d\n")]
]
TIMED = [case for case in CASES if case.needs_history or "as_of" in case.recipe]


def looks_back(step):
    return issubclass(step, HistoryStep) or "as_of" in step.__struct_fields__


@pytest.mark.parametrize("case", TIMED + ON_THE_TARGET, ids=str)
def test_no_future(case, tmp_path):
    features_ignore_the_future(Trial(case, tmp_path))


def test_every_step_that_looks_back_has_a_case():
    steps = {name for name in registry.MODULES if looks_back(registry.step_type(name))}
    assert {case.step for case in TIMED} == steps


class HoldsItsOwnRow(Rolling, frozen=True):
    name = "broken"

    def transform(self, params, batch):
        search = self._search(batch)
        window = search.window(self.over[0], search.now, inclusive=True)
        return search.statistics(window, batch.index.column, self.stats)


class LeaksATie(Rolling, frozen=True):
    """It subtracts its own row, but keeps the others of that time."""

    name = "broken"

    def inputs(self, context):
        return [*super().inputs(context), (context.column, "number")]

    def transform(self, params, batch):
        search = self._search(batch)
        window = search.window(self.over[0], search.now, inclusive=True)
        (count,) = search.statistics(window, batch.index.column, ["count"])
        return [count - ~np.isnan(batch.data[-1].numbers())]


class IgnoresTheHorizon(Rolling, frozen=True):
    name = "broken"

    def prepared(self, context):
        return super().prepared(context)._replace(horizon=None)


class _FastClock(Clock):
    def earlier(self, times, span):
        return super().earlier(times, span) + 86_400_000_000


class CountsTodaysRows(Aggregate, frozen=True):
    name = "broken"

    def prepared(self, context):
        return _FastClock(*super().prepared(context))


def _rolling(column, statistic, top=""):
    recipe = f"{top}prepare: [broken: {{columns: {column}, over: 9d, stats: {statistic}}}]"
    return Case("broken", "", recipe, target="price", time=True)


_ORDERS = next(case for case in TIMED if case.step == "aggregate")
BROKEN = [
    (HoldsItsOwnRow, _rolling("height", "mean")),
    (LeaksATie, _rolling("height", "count")),
    (IgnoresTheHorizon, _rolling("price", "mean", "horizon: 5d\n")),
    (CountsTodaysRows, replace(_ORDERS, step="broken", recipe=_ORDERS.recipe.replace("aggregate", "broken"))),
]


@pytest.mark.parametrize(("step", "case"), BROKEN, ids=[step.__name__ for step, _ in BROKEN])
def test_a_broken_step_fails(step, case, monkeypatch, tmp_path):
    monkeypatch.setitem(registry.MODULES, "broken", "numeric.scaling")
    monkeypatch.setattr("prepcli.steps.numeric.scaling.Broken", step, raising=False)
    with pytest.raises(AssertionError, match="the future") as failure:
        features_ignore_the_future(Trial(case, tmp_path))
    assert Path(failure.traceback[-1].path).name == "no_future.py"
