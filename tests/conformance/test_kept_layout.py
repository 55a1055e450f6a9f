"""`fit --keep-layout`, over every step that is fitted."""

import numpy as np
import polars as pl
import pytest

import prepcli
from prepcli.stats.aggregation import Params
from prepcli.steps.registry import MODULES, step_type
from tests.conformance.case import CASES
from tests.conformance.table import TARGETS
from tests.conformance.trial import Trial

# What they keep comes from the recipe or from a model, not from train.
SAME_IN_ANY_FIT = {"ordinal", "embed"}
KEPT = {"id", "part", "clock", "memo", "grade"}


def has_layout(step):
    kind = step_type(step).params_type
    return isinstance(kind, type) and issubclass(kind, Params) and kind.is_layout


def a_year_later(table):
    """Other categories, words and correlations, in a table that the same recipe takes."""
    rng, changed = np.random.default_rng(1), []
    for column in table.drop(*KEPT, *TARGETS, strict=False):
        if column.name in ("colour", "town", "remark", "tags"):
            column = column.str.replace_many(
                ["red", "Bergen", "ml", "the", "late"], ["amber", "Aachen", "ai", "an", "soon"]
            )
        elif column.name == "steady":
            column = column + pl.Series(rng.random(len(column)))
        elif column.dtype.is_numeric():
            column = column.shuffle(int(rng.integers(1000))) * 2
        changed.append(column)
    return table.with_columns(changed)


def refitted(case, folder, monkeypatch, keep):
    for module in case.needs:
        pytest.importorskip(module)
    trial = Trial(case, folder)
    project = trial.project()
    monkeypatch.chdir(project.folder)
    recipe, tolerant = (
        project.write("recipe.yaml", case.whole_recipe()),
        {"on_bad_value": "missing", "max_bad": "100%"},
    )
    old = prepcli.fit(recipe, trial.table, **tolerant)
    return old, prepcli.fit(
        recipe, a_year_later(trial.table), keep_layout=old.state if keep else None, **tolerant
    )


def learned(fitted, step):
    return [each.learned for each in fitted.state.explain().steps if each.step == step]


@pytest.mark.parametrize("case", [case for case in CASES if step_type(case.step).params_type], ids=str)
def test_the_columns_and_codes_stay(case, tmp_path, monkeypatch):
    old, new = refitted(case, tmp_path, monkeypatch, keep=True)
    assert new.train.schema == old.train.schema
    assert prepcli.diff(old.state, new.state).same_layout
    if has_layout(case.step) and case.step != "ngrams":
        assert learned(new, case.step) == learned(old, case.step)


@pytest.mark.parametrize(
    "step", [step for step in MODULES if has_layout(step) and step not in SAME_IN_ANY_FIT]
)
def test_a_plain_refit_would_have_changed_them(step, tmp_path, monkeypatch):
    def changes(case):
        old, new = refitted(case, tmp_path / case.name, monkeypatch, keep=False)
        return learned(new, step) != learned(old, step)

    assert any(changes(case) for case in CASES if case.step == step)
