import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import prepcli

rng = np.random.default_rng(0)
X, KIND, FLAG = rng.integers(0, 4, 300) * 1.0, rng.choice(["a", "b", "c"], 300), rng.random(300) < 0.5
X[:30] = np.nan
MEDIAN = np.nanquantile(X, 0.5, method="lower")
TERMS = np.column_stack([np.isnan(X), np.where(np.isnan(X), MEDIAN, X), KIND == "b", FLAG])
Y = TERMS @ [3, 3, -2, 2]
TABLE = {"x": X, "kind": KIND, "flag": FLAG, "idle": rng.normal(size=300), "y": Y}
RECIPE = "target: y\nfinish: [linear_score: 4]"


def scores(project, table):
    return pl.read_csv(project.apply(table, out="scores.csv").out)["linear_score"]


def test_a_number_target_gets_ridge_regression_on_the_true_terms(project):
    fitted = project.fit(RECIPE, TABLE)
    theirs = make_pipeline(StandardScaler(), Ridge(10)).fit(TERMS, Y)
    assert sorted(fitted.train.columns) == ["linear_score", "y"]
    assert_allclose(scores(project, TABLE), theirs.predict(TERMS), atol=1e-9)
    assert "kind = b" in project.run("explain", "fitted/state.json", "linear_score").stdout

    new = project.apply("x,kind,flag,idle\n1e9,new,true,0\n,,false,0\n-1e9,B,false,\n", "--allow", "unseen")
    rows = [[0, np.nanmax(X), 0, 1], [1, MEDIAN, 0, 0], [0, np.nanmin(X), 1, 0]]
    assert_allclose(pl.read_csv(new.out)["linear_score"], theirs.predict(rows), atol=1e-9)


def test_two_classes_get_the_log_odds_of_logistic_regression(project):
    y = np.random.default_rng(1).random(300) < np.where(FLAG, 0.8, 0.3)
    project.fit(RECIPE, {"flag": FLAG, "y": np.where(y, "yes", "no")})
    theirs = make_pipeline(StandardScaler(), LogisticRegression(C=1 / 2.5)).fit(FLAG[:, None], y)
    assert_allclose(scores(project, {"flag": FLAG}), theirs.decision_function(FLAG[:, None]), atol=2e-3)


def test_held_out_targets_change_no_score():
    recipe = {"target": "y", "time": "day", "split": {"method": "time"}, "finish": ["linear_score"]}
    table = pl.DataFrame(TABLE | {"day": np.arange(300)}, nan_to_null=True)
    before = prepcli.fit(recipe, table)
    flipped = np.where(np.arange(300) < len(before.train), Y, -Y)
    after = prepcli.fit(recipe, table.with_columns(y=flipped))
    assert before.test["linear_score"].equals(after.test["linear_score"])
    assert not before.test["y"].equals(after.test["y"])


def test_without_a_useful_column_it_is_the_mean_and_warns(project):
    fitted = project.fit(f"task: number\n{RECIPE}", "x,kind,y\n1e300,a,1\n-1e300,b,2\n,c,6\n")
    assert fitted.train["linear_score"].to_list() == [4, 3.5, 1.5]  # The means of the other rows.
    assert scores(project, "x,kind\n1,a\n").to_list() == [3]
    assert "the score is constant" in fitted.stdout + fitted.stderr


@pytest.mark.parametrize(
    ("recipe", "table", "status", "words"),
    [
        (RECIPE, "x,y\n1,a\n2,b\n3,c\n", 1, "3 classes"),
        (f"task: number\n{RECIPE}", "x,y\n1,2\n2,2\n", 1, "does not vary"),
        (f"task: number\n{RECIPE}", "x,y\n1,1e300\n2,-1e300\n", 1, "too large"),
        ("finish: [linear_score]", "x,y\n1,2\n2,3\n", 2, "target"),
        ("target: y\nfinish: [linear_score: {columns: [x, y]}]", "x,y\n1,2\n2,3\n", 2, "target"),
    ],
)
def test_errors(project, recipe, table, status, words):
    assert words in project.fit(recipe, table, status=status).stderr


def test_a_state_whose_term_names_no_input_is_refused(project):
    path = project.fit(RECIPE, TABLE).out / "state.json"
    state = json.loads(path.read_text())
    state["steps"][0]["learned"]["terms"]["x is missing"]["column"] = "other"
    path.write_text(json.dumps(state))
    assert "terms do not fit" in project.apply(TABLE, status=2).stderr
