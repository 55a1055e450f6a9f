import json
import sys

import numpy as np
import polars as pl
import pytest
from sklearn.feature_selection import VarianceThreshold, f_classif, f_regression, r_regression
from sklearn.metrics import mutual_info_score

from prepcli.api import Options
from tests.support import Project


def scores(fitted):
    learned = fitted.learned("select")
    return learned["kept"] | learned["dropped"]


def test_drop_constant_is_as_variance_threshold(project):
    values = np.random.default_rng(0).normal(size=(50, 5)) * [0.1, 2, 0.5, 1, 0.6]
    values[::7, 1:3] = np.nan
    fitted = project.fit("finish: [drop_constant: 0.3]", dict(zip("abcde", values.T, strict=True)))
    assert fitted.train.columns == list(
        VarianceThreshold(0.3).fit(values).get_feature_names_out(list("abcde"))
    )
    assert fitted.learned("drop_constant")["dropped"]["c"] == {
        "variance": pytest.approx(np.nanvar(values[:, 2]))
    }


def test_drop_constant_takes_every_type_and_apply_needs_no_dropped_input(project):
    table = "k,same,word,words,yes,none,holed,huge\n1,0.1,a,a,true,,5,1e300\n1,0.1,a,b,true,,,2e300\n"
    assert project.fit("id: k\nfinish: [drop_constant]", table).train.columns == ["k", "words", "huge"]
    assert project.apply("k,words,huge\n7,c,1\n").table.rows() == [(7, "c", 1)]


def test_drop_sparse_keeps_a_share_at_the_limit(project):
    fitted = project.fit("finish: [drop_sparse]", "half,most,text\n1,NA,\n2,,\n,3,\n,,a\n")
    assert fitted.train.columns == ["half"]
    assert fitted.learned("drop_sparse")["dropped"] == {"most": {"missing": 0.75}, "text": {"missing": 0.75}}


@pytest.mark.parametrize("pairs", [2**20, 36])
def test_drop_correlated_is_a_greedy_walk_over_pairwise_correlations(tmp_path, monkeypatch, pairs):
    monkeypatch.setattr("prepcli.steps.selection._PAIRS_AT_ONCE", pairs)
    rng = np.random.default_rng(1)
    values = rng.normal(size=(200, 2)) @ rng.normal(size=(2, 12)) + rng.normal(0, 0.2, (200, 12))
    values[:, ::2][rng.random((200, 6)) < 0.2] = np.nan
    values[:, 3] += 1e6
    table = pl.DataFrame(values, list("lkjihgfedcba"), nan_to_null=True)
    wanted, kept, dropped = table.to_pandas().corr(), [], []
    for name in sorted(table.columns):
        nearest = max(kept, key=lambda other: abs(wanted[name][other]), default=None)
        if nearest and abs(wanted[name][nearest]) > 0.9:
            correlation = pytest.approx(wanted[name][nearest], abs=1e-9)
            dropped.append({"name": name, "kept": nearest, "correlation": correlation})
        else:
            kept.append(name)
    fitted = Project(tmp_path, Options(partition_rows=64)).fit("finish: [drop_correlated: 0.9]", table)
    assert len(dropped) > 3
    assert fitted.learned("drop_correlated")["dropped"] == dropped
    assert fitted.train.columns == kept[::-1]


def test_scores_of_many_columns_of_which_a_few_have_missing_values(project, monkeypatch):
    monkeypatch.setattr("prepcli.stats.moments.block_width", lambda rows: 3)
    rng = np.random.default_rng(2)
    values = rng.normal(size=(60, 1)) + rng.normal(size=(60, 8))
    values[::4, 4] = np.nan
    table = pl.DataFrame(values, list("abcdefgy"), nan_to_null=True)
    fitted = project.fit("target: y\nsplit: none\nfinish: [select: {top: 2}]", table)
    assert scores(fitted) == pytest.approx(table.to_pandas().corr()["y"].drop("y").abs().to_dict())


def test_columns_that_barely_overlap_or_are_flat_there_are_not_correlated(project):
    table = "a,two,flat\n1,5,\n2,7,\n3,,0.1\n4,,0.1\n5,,0.1\n,1,9\n"
    assert project.fit("finish: [drop_correlated: 0.1]", table).train.columns == ["a", "two", "flat"]


def test_explain_says_what_was_dropped_for_what(project):
    project.fit("finish: [drop_correlated]", "b,a\n-2,1\n-4,2\n-6,3\n")
    assert "dropped: {name: b, kept: a, correlation: -1}" in project.run("explain", "fitted").stdout


def test_a_state_may_not_drop_a_column_that_the_step_never_had(project):
    fitted = project.fit("columns: {a: [drop_constant]}", "a,b\n1,1\n1,2\n")
    fitted.learned("drop_constant")["dropped"]["b"] = {"variance": 0}
    project.write("fitted/state.json", json.dumps(fitted.state))
    assert "not given" in project.apply("a,b\n1,1\n", status=2).stderr


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(2)
    strong, weak, noise, curved = rng.normal(size=(4, 600))
    y = -3 * strong + weak + 2 * curved**2 + rng.normal(size=600)
    return pl.DataFrame({"noise": noise, "weak": weak, "strong": strong, "curved": curved, "y": y})


@pytest.mark.parametrize(
    ("method", "classes", "reference"),
    [
        ("correlation", 0, lambda x, y: np.abs(r_regression(x, y))),
        ("correlation", 2, lambda x, y: np.abs(r_regression(x, y))),
        ("f_score", 0, lambda x, y: f_regression(x, y)[0]),
        ("f_score", 3, lambda x, y: f_classif(x, y)[0]),
    ],
)
def test_linear_scores_are_those_of_scikit_learn_without_the_missing_values(
    project, table, method, classes, reference
):
    y = np.digitize(table["y"], [0, 4][: classes - 1]) if classes else table["y"].to_numpy()
    table = table.with_columns(y=y, weak=pl.when(pl.row_index() % 5 > 0).then("weak"))
    task = "classes" if classes else "number"
    fitted = project.fit(f"target: y\ntask: {task}\nfinish: [select: {{method: {method}, top: 2}}]", table)
    wanted = {}
    for name in table.columns[:-1]:
        known = table.select(name, "y").drop_nulls().to_numpy()
        wanted[name] = reference(known[:, :1], known[:, 1])[0]
    assert scores(fitted) == pytest.approx(wanted, rel=1e-9, abs=1e-9)
    assert set(fitted.summary["features"]) == set(sorted(wanted, key=wanted.get)[-2:])


def test_mutual_information_of_few_values_is_exact_less_chance(project):
    rng = np.random.default_rng(3)
    x = rng.integers(0, 4, 500)
    y = (x + (rng.random(500) < 0.2)) % 2
    table = {"x": np.where(x == 3, np.nan, x), "y": y}
    fitted = project.fit("target: y\nfinish: [select: {method: mutual_info, top: 1}]", table)
    assert scores(fitted)["x"] == pytest.approx(mutual_info_score(x, y) - 3 / (2 * 500))


@pytest.mark.parametrize("method", ["mutual_info", "importance"])
@pytest.mark.parametrize("cuts", [None, [2], [0, 4]])
def test_two_methods_find_a_curve(project, table, method, cuts):
    if cuts:
        table = table.with_columns(y=np.array(list("abc"))[np.digitize(table["y"], cuts)])
    fitted = project.fit(f"target: y\nfinish: [select: {{method: {method}, top: 2}}]", table)
    assert fitted.summary["features"] == ["strong", "curved"]
    assert scores(fitted)["noise"] < 0.03


def test_importance_is_what_no_other_column_can_give(project, table):
    table = table.select("strong", "curved", "y", copy="strong", none=pl.lit(None, pl.Float64))
    recipe = "target: y\nfinish: [select: {method: importance, min: 0.1, columns: $all}]"
    found = scores(project.fit(recipe, table))
    assert found["strong"] == found["copy"] == found["none"] == 0
    assert found["curved"] == pytest.approx(8 / 19, abs=0.15)  # Its share of the target's variance.


def test_a_perfect_column_scores_finite_and_ties_go_to_the_earlier(project):
    table = "z,a,flat,y\n1,1,7,2\n2,2,7,4\n3,3,7,6\n"
    fitted = project.fit("target: y\nfinish: [select: {method: f_score, top: 1}]", table)
    assert fitted.train.columns == ["z", "y"]
    assert scores(fitted) == {"z": pytest.approx(1e12), "a": pytest.approx(1e12), "flat": 0}


def test_importance_names_its_extra(project, table, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.ensemble", None)
    recipe = "target: y\nfinish: [select: {method: importance, top: 1}]"
    assert "[sklearn]" in project.fit(recipe, table, status=2).stderr


@pytest.mark.parametrize(
    ("recipe", "status", "words"),
    [
        ("finish: [select: {top: 1}]", 2, "needs a `target`"),
        ("target: y\nfinish: [select: f_score]", 2, "give `top`, `min` or both"),
        ("target: y\nfinish: [select: {top: 1, columns: [weak, y]}]", 2, "has a role"),
        ("target: y\nfinish: [drop_correlated: {columns: [weak, y]}]", 2, "has a role"),
        ("target: y\nfinish: [select: {min: 0.99}]", 1, "no column scores 0.99"),
        ("prepare: [drop_constant]", 2, "prepare"),
    ],
)
def test_errors(project, table, recipe, status, words):
    assert words in project.fit(recipe, table, status=status).stderr


def test_drop_correlated_refuses_too_many_columns(project, table, monkeypatch):
    monkeypatch.setattr("prepcli.steps.selection.MAX_PCA_COLUMNS", 4)
    assert "at most 4 columns, not 5" in project.fit("finish: [drop_correlated]", table, status=2).stderr


def test_drop_constant_by_share_takes_any_type_and_ignores_missing_values(tmp_path):
    rows = pl.DataFrame(
        {
            "number": [2.5, 1, 1, 1, 1, 1, 1, 3],
            "text": ["a", "a", "a", "b", None, None, None, None],
            "flag": [True] * 7 + [False],
            "date": ["2024-01-02"] + ["2024-01-01"] * 7,
            "halves": [1, 1, 1, 1, 2, 2, 2, 2],
            "most": ["a"] * 5 + ["b"] * 3,
        }
    )
    fitted = Project(tmp_path, Options(partition_rows=2)).fit("finish: [drop_constant: {share: 0.75}]", rows)
    shares = {name: reason["share"] for name, reason in fitted.learned("drop_constant")["dropped"].items()}
    assert shares == {"number": 6 / 8, "text": 3 / 4, "flag": 7 / 8, "date": 7 / 8}
