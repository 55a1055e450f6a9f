import sys
from unittest import mock

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score

from tests.support import read


def table(rows=150):
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, rows))
    return pl.DataFrame(
        {
            "key": range(rows),
            "a": a / 1000,
            "b": b * 1000,
            "kind": random.choice(list("pqr"), rows),
            "y": np.exp(2 + a + random.normal(0, 0.1, rows)),
        }
    )


def classes(*edges):
    return table().with_columns(y=pl.Series(np.array(list("uvw"))[np.digitize(table()["y"], edges)]))


HEAD = "target: y\nid: key\nsplit: {test: 0.2, seed: 3}\n"
SCALED = HEAD + "columns:\n  a, b: [scale]\n  kind: [one_hot]\n"


def run(project, recipes, data, *flags, status=0):
    names = [project.write(f"r{index}.yaml", recipe) for index, recipe in enumerate(recipes)]
    return project.run(
        "compare", *names, "--data", project.write("data.csv", data), "--folds", 3, *flags, status=status
    )


def compare(project, recipes, data, *flags):
    return run(project, recipes, data, "--json", *flags).summary


def folds_of_fit(project, recipe, data):
    out = project.fit(recipe, data, "--folds", "3").out
    for fold in (1, 2, 3):
        train, held = (read(out / f"fold-{fold}/{part}.csv") for part in ("train", "validation"))
        yield train.drop("key", "y").to_numpy(), train["y"], held.drop("key", "y").to_numpy(), held


def test_a_transformed_target_is_scored_in_its_own_units(project):
    recipe, expected = SCALED + "  y: [log]", []
    for train, target, rows, held in folds_of_fit(project, recipe, table()):
        predicted = np.exp(Ridge().fit(train, target).predict(rows))
        expected.append(np.sqrt(np.mean((table()["y"].to_numpy()[held["key"]] - predicted) ** 2)))
    in_prepare = SCALED + "prepare: [log: {columns: y}]"
    found = compare(project, [SCALED, recipe, in_prepare], table())
    plain, logged, early = (each["scores"]["linear"]["rmse"] for each in found["recipes"])
    assert logged["folds"] == pytest.approx(expected) and early["folds"] == pytest.approx(expected)
    assert (logged["mean"], logged["spread"]) == pytest.approx((np.mean(expected), np.std(expected, ddof=1)))
    assert (plain["verdict"], logged["verdict"]) == (None, "better")
    assert (found["rows_scored"], found["test_rows"]) == (120, 30)


def test_two_classes_are_scored_as_by_hand_however_they_are_coded(project):
    expected = [
        roc_auc_score(held["y"] == "v", LogisticRegression().fit(train, target).predict_proba(rows)[:, 1])
        for train, target, rows, held in folds_of_fit(project, SCALED, classes(7))
    ]
    found = compare(
        project, [SCALED, SCALED + "  y: [ordinal: [v, u]]", SCALED + "  y: [one_hot]"], classes(7)
    )
    assert found["metrics"] == ["roc_auc", "balanced_accuracy", "accuracy"]
    for each in found["recipes"]:
        assert each["scores"]["linear"]["roc_auc"]["folds"] == pytest.approx(expected)


def test_scaling_helps_neighbours_and_not_trees(project):
    found = compare(project, [SCALED, HEAD + "columns:\n  kind: [one_hot]"], classes(5, 11))
    verdicts = {model: own["macro_f1"]["verdict"] for model, own in found["recipes"][1]["scores"].items()}
    assert (verdicts["neighbors"], verdicts["trees"]) == ("worse", None)


def test_the_first_recipe_gives_the_folds_and_the_rest_follow(project):
    first, other = compare(project, [SCALED, SCALED.replace("0.2, seed: 3", "0.5, seed: 8")], table())[
        "recipes"
    ]
    assert first["scores"]["linear"] == other["scores"]["linear"]


def test_the_test_rows_are_untouched_and_runs_repeat(project):
    recipe = "target: y\nid: key\nsplit: {column: part}\ncolumns:\n  a, b: [scale]\n  kind: [target_encode]"
    data = table().with_columns(
        part=pl.when(pl.col("key") < 40).then(pl.lit("test")).otherwise(pl.lit("train"))
    )
    spoilt = data.with_columns(pl.when(pl.col("key") < 40).then(pl.col(c) * -50).otherwise(c) for c in "aby")
    assert compare(project, [recipe], data) == compare(project, [recipe], spoilt)


def test_a_recipe_gains_nothing_by_dropping_hard_rows(project):
    found = compare(project, [SCALED, SCALED + "prepare: [filter: y < 15]"], table())
    train = project.fit(SCALED, table()).train
    assert found["rows_scored"] == (train["y"] < 15).sum() < 120
    assert f"no recipe is scored on {120 - found['rows_scored']} rows" in found["notices"][0]


def test_folds_in_time_roll_forward(project):
    found = compare(project, ["target: y\ntime: key\nsplit: {test: 0.2}\nfinish: [drop: kind]"], table())
    y = table()["y"].to_numpy()
    expected = [np.abs(y[end : end + 30] - y[:end].mean()).mean() for end in (30, 60, 90)]
    assert found["guess"]["mae"]["folds"] == pytest.approx(expected)


def test_text_and_missing_values_are_reported(project):
    data = table().with_columns(b=pl.when(pl.col("key") % 5 > 0).then("b"))
    found = run(project, [HEAD], data, "--quiet")
    assert 'warning: r0.yaml: the models did not get "kind"' in found.stderr
    assert 'still missing values in "b"' in found.stderr
    assert "RMSE" in found.stdout and max(map(len, found.stdout.splitlines())) <= 80


def test_a_long_table_is_sampled(project):
    found = compare(project, [SCALED], table(), "--max-rows", 45)
    assert (found["rows_available"], found["rows_used"], found["rows_scored"]) == (120, 45, 45)
    assert "sample of 45 of the 120 rows" in found["notices"][0]


@pytest.mark.parametrize(
    ("other", "said"),
    [
        ("id: key", "needs a `target`"),
        (SCALED + "  y: [bin: 3]", "cannot be undone"),
        (SCALED + "prepare: [derive: {y: LN(y)}]", "its target is not that of r0.yaml"),
        ("target: kind", "its task is classes"),
        (SCALED + "read: {skip_footer: 2}", "it reads 148 rows"),
        (HEAD + "finish: [drop: [a, b]]", "no feature is a number"),
    ],
)
def test_recipes_that_cannot_be_compared_are_refused(project, other, said):
    assert said in run(project, [SCALED, other], table(), status=2).stderr


def test_without_scikit_learn_it_names_the_extra(project):
    with mock.patch.dict(sys.modules, {"sklearn": None}):
        for name in [
            name
            for name in sys.modules
            if name.endswith((".evaluate", ".cross_validation")) and name.startswith("prepcli.")
        ]:
            del sys.modules[name]
        assert "needs the extra `sklearn`" in run(project, [SCALED], table(), status=2).stderr


def test_values_too_large_for_the_models_are_named(project):
    found = run(project, [HEAD], table().with_columns(pl.col("b") * 1e200), status=1)
    assert 'the values of "b" are too large' in found.stderr
