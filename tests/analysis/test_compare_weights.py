"""`compare` with a `weight`, and with `category` outputs."""

import numpy as np
import polars as pl
import pytest

WEIGHTED = "target: y\nweight: w\nsplit: none\n"


def compare(project, recipe, table, status=0):
    files = project.write("r.yaml", recipe), "--data", project.write("d.csv", table)
    return project.run("compare", *files, "--folds", "2", "--json", status=status)


def means(result, metric):
    return {model: own[metric]["mean"] for model, own in result.summary["recipes"][0]["scores"].items()}


@pytest.mark.parametrize(("task", "metric", "best"), [("classes", "accuracy", 1), ("number", "mae", 0)])
def test_heavy_rows_decide_the_fit_and_the_score(project, task, metric, best):
    """Most rows say y = 1 - x, but nearly all the weight says y = x."""
    rng = np.random.default_rng(0)
    x, heavy = rng.integers(0, 2, 400), rng.random(400) < 0.35
    table = {"x": x + rng.normal(0, 0.01, 400), "y": np.where(heavy, x, 1 - x), "w": np.where(heavy, 1e4, 1)}
    result = compare(project, f"{WEIGHTED}task: {task}", table)
    assert means(result, metric) == pytest.approx(
        dict.fromkeys(["linear", "neighbors", "trees"], best), abs=0.05
    )


@pytest.mark.parametrize(
    ("cell", "message"), [("", "is missing in 1 row"), ("-2", "is negative"), ("heavy", "is not a number")]
)
def test_a_bad_weight_is_refused(project, cell, message):
    table = "x,y,w\n" + "".join(f"{n},{n % 2},{cell if n == 7 else 1}\n" for n in range(30))
    assert f'the weight "w" {message}' in compare(project, WEIGHTED, table, status=1).stderr


def test_weights_of_zero(project):
    table = pl.DataFrame({"x": np.arange(40), "y": np.arange(40) // 20, "w": 0})
    assert "is 0 in every row" in compare(project, WEIGHTED, table, status=1).stderr
    one = table.with_columns(w=(pl.col("x") == 3).cast(int))
    assert "all have a weight of 0" in compare(project, WEIGHTED, one, status=1).stderr


def test_categories_are_features_however_many(project):
    common = np.arange(600) % 6
    table = {"c": [f"c{n}" for n in common] + [f"r{n}" for n in range(600)], "y": [*common % 2, *[0] * 600]}
    result = compare(project, "target: y\nsplit: none\ncolumns: {c: [category]}", table)
    assert result.summary["recipes"][0]["left_out_features"] == []
    assert min(means(result, "roc_auc").values()) > 0.95
