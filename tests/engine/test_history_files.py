"""`apply --history`, and the other commands on recipes that look at earlier rows."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import prepcli
from prepcli.engine import store
from prepcli.sklearn import RecipeTransformer
from tests.steps.panels import panel

STEPS = """
prepare:
  - filter: x IS NULL OR x > -0.8
  - fill_forward: {columns: x, by: shop, within: 3d}
  - lag: {columns: [x, y], periods: [2], by: shop}
  - rolling: {columns: [x, y], over: [5d], stats: [sum, std, max, distinct], by: shop}
"""
RECIPE = "time: t\ntarget: y\nid: id\nhorizon: 1d\n" + STEPS
LAGS = "time: day\ntarget: y\nprepare: [lag: {columns: y, periods: [1d, 7d], by: shop}]"


def daily(days, shops=120):
    rows = [
        (f"s{shop}", date(2024, 1, 1) + timedelta(day), float(day + shop))
        for day in days
        for shop in range(shops)
    ]
    return pl.DataFrame(rows, schema=["shop", "day", "y"], orient="row")


@pytest.mark.parametrize("seed", range(2))
def test_test_rows_equal_apply_on_each_day_alone(project, seed):
    table = panel(seed)
    test = project.fit(RECIPE + "split: {test: 0.08}", table, name="data.parquet").test
    state = prepcli.load(project.folder / "fitted")
    for (day,), expected in test.group_by("t"):
        new = table.filter(pl.col("id").is_in(expected["id"].implode())).drop("y")
        history = table.filter(pl.col("t").is_between(day - timedelta(40), day, closed="left"))
        assert_frame_equal(state.apply(new, history=history), expected.drop("y"), check_exact=True)


@pytest.mark.parametrize("roles", ["", "id: id\n"])
@pytest.mark.parametrize("target", ["given", "absent", "empty"])
def test_a_row_in_both_counts_once(project, roles, target):
    table = panel(5).sort("t").with_columns(id=pl.int_range(pl.len()) if roles else 0)
    table = pl.concat(
        [table, table.tail(9).with_columns(pl.col("id") + 500 * bool(roles))]
    )  # True duplicates.
    recipe = f"time: t\ntarget: y\n{roles}prepare: [rolling: {{columns: [x, y], over: [9, all], stats: sum}}]"
    expected = project.fit(recipe, table).train.tail(40).select("^.*_sum_.*$")
    new = {"given": table, "absent": table.drop("y"), "empty": table.with_columns(y=None)}[target].tail(40)
    found = project.apply(new, "--history", "data.csv").table
    assert_frame_equal(found.select(expected.columns), expected, check_dtypes=False)


def test_the_new_version_of_a_row_with_an_id_wins(project):
    project.fit(
        "time: t\nid: id\nprepare: [rolling: {columns: x, over: all, stats: sum}]", "id,t,x\n1,1,5\n2,2,6\n"
    )
    assert project.apply("id,t,x\n2,2,60\n3,3,0\n", "--history", "data.csv").table["x_sum_all"].to_list() == [
        5,
        65,
    ]


def test_duplicates_are_dropped_from_the_history_as_at_fit(project):
    recipe = "time: t\nprepare: [dedupe, rolling: {columns: x, over: all, stats: sum}]"
    assert project.fit(recipe, "t,x\n1,5\n1,5\n2,6\n").train["x_sum_all"].to_list() == [0, 5]
    found = project.apply("t,x\n3,1\n3,1\n4,0\n", "--history", "data.csv")
    assert found.table["x_sum_all"].to_list() == [11, 11, 12]


def test_several_files_and_pipes_see_each_other(project):
    project.fit("time: t\nprepare: [lag: {columns: x}]", "t,x\n1,5\n2,6\n")
    files = project.write("a.csv", "t,x\n5,9\n"), project.write("b.parquet", {"t": [4], "x": [8]})
    project.run(
        "apply", "fitted", *files, "--history", "data.csv", "--history", "-", "-o", "o/", stdin="t,x\n3,7\n"
    )
    assert pl.read_csv(project.folder / "o/a.csv")["x_lag_1"].to_list() == [8]
    assert pl.read_parquet(project.folder / "o/b.parquet")["x_lag_1"].to_list() == [7]
    assert (
        "input"
        in project.run("apply", "fitted", "a.csv", "--history", "data.csv", "-o", "data.csv", status=2).stderr
    )


def test_history_that_is_stale_short_or_lacks_a_column_stops_the_run(project):
    project.fit(LAGS, daily(range(100)))
    new = daily([100]).drop("y")
    for days, name in (range(98), "y_lag_1d"), (range(97, 100), "y_lag_7d"):
        stopped = project.apply(new, "--history", project.write("old.csv", daily(days)), status=1)
        assert name in stopped.stderr and "stale" in stopped.stderr and not stopped.out.exists()
        assert name in project.run("check", "fitted", "new.csv", "--history", "old.csv", status=1).stdout
    assert project.apply(new, "--history", "old.csv", "--allow", "unmatched").summary["warnings"]
    project.write("old.csv", daily(range(100)).drop("y"))
    assert 'old.csv has no column "y"' in project.apply(new, "--history", "old.csv", status=1).stderr
    assert 'new.csv has no column "y"' in project.apply(new, "--history", "none", status=1).stderr
    assert not project.apply(new, "--history", "data.csv").summary["warnings"]
    project.run("check", "fitted", "new.csv", "--history", "data.csv")
    assert "--history" in project.run("check", "fitted", "new.csv", status=2).stderr


def test_explain_says_how_much_history_is_needed(project):
    project.fit(RECIPE, panel(0))
    explained = project.run("explain", "fitted", "--json").summary
    assert explained["history"].startswith(
        'the 8 days before the first new row, and 2 earlier rows for each "shop"'
    )
    assert next(each for each in explained["outputs"] if each["name"] == "y_lag_2")["inputs"] == [
        "id",
        "shop",
        "t",
        "y",
    ]
    assert "8 days" in project.run("explain", "fitted").stdout


def test_folds_and_supplied_sets_see_the_true_earlier_rows(project):
    table = daily(range(30), shops=2)
    expected = pl.col("y_lag_1d") == pl.col("y") - 1
    fitted = project.fit(LAGS + "\nsplit: {test: 0.2}", table, "--folds", 3)
    assert fitted.part("fold-3/validation").select(expected.all(ignore_nulls=False)).item()
    sets = [project.write(f"{name}.csv", daily([day], shops=2)) for name, day in (("v", 30), ("w", 31))]
    fitted = project.fit(LAGS + "\nsplit: time", table, "--validation", sets[0], "--test", sets[1])
    assert pl.concat([fitted.validation, fitted.test]).select(expected.all(ignore_nulls=False)).item()


def test_the_reviewing_commands_take_such_a_recipe(project):
    table = daily(range(60), shops=4).with_columns(y=np.random.default_rng(0).normal(size=240))
    project.fit(
        LAGS + "\nsplit: time\ncolumns: {'y_*': [impute], shop: [one_hot]}", table, "--report", "fit.html"
    )
    assert not project.run("lint", "recipe.yaml", "--json").summary["mistakes"]
    assert not project.run("lint", "recipe.yaml", "data.csv", "--json").summary["mistakes"]
    assert project.run("audit", "recipe.yaml", "data.csv", "--json").summary["passed"]
    assert "recipe.yaml" in project.run("compare", "recipe.yaml", "--data", "data.csv", "--folds", 2).stdout
    with pytest.raises(prepcli.RecipeError, match="lag looks at earlier rows"):
        RecipeTransformer(project.folder / "recipe.yaml").fit(table.drop("y"), table["y"])


def test_threads_with_other_histories_share_a_state():
    def series(x):
        return pl.DataFrame({"t": [1], "x": [x]})

    state = prepcli.fit(
        {"time": "t", "split": "none", "prepare": [{"lag": {"columns": "x"}}]}, series(0)
    ).state
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(
            lambda x: state.apply(pl.DataFrame({"t": [2], "x": [0]}), history=series(x)), range(12)
        )
    assert [each["x_lag_1"].item() for each in found] == list(range(12))
    with pytest.raises(prepcli.UsageError, match='history="none"'):
        state.apply(series(1))


def test_rows_that_do_not_fit_in_memory_give_the_same_bytes(project, monkeypatch):
    project.write(
        "orders.csv", panel(1, ties=False).select("shop", "x", at="t", note=pl.format("order {}", "id"))
    )
    tables = """
  - aggregate: {file: orders.csv, key: shop, as_of: at, over: [4d], take: {x: [mean, min], note: last}}
  - join: {file: orders.csv, key: shop, as_of: at, take: note}
"""
    whole = project.fit(RECIPE + tables, panel(2), out="whole")
    monkeypatch.setattr(store, "_FEWEST_ROWS", 40)
    spilled = project.fit(RECIPE + tables, panel(2), "--memory", "1MB")
    assert (spilled.out / "train.csv").read_bytes() == (whole.out / "train.csv").read_bytes()
    assert spilled.summary["changes"] == whole.summary["changes"]


def test_a_few_rows_stop_too_if_the_history_ends_early_or_starts_late(project):
    project.fit(LAGS, daily(range(100), shops=1))
    new = daily([100], shops=1).drop("y")
    for days, words in (range(99), "ends at 2024-04-08"), (range(97, 100), "look back to 2024-04-03"):
        assert (
            words
            in project.apply(new, "--history", project.write("old.csv", daily(days, 1)), status=1).stderr
        )
    project.write("old.csv", daily(range(93, 100), shops=1))
    assert not project.apply(new, "--history", "old.csv").summary["warnings"]
    # A new shop has no lags, though nothing is wrong with the history.
    assert (
        project.apply(new.with_columns(shop=pl.lit("new")), "--history", "old.csv").table["y_lag_1d"][0]
        is None
    )


def test_a_window_that_is_partly_covered_is_a_warning(project):
    project.fit("time: day\nprepare: [rolling: {columns: y, over: 7d}]", daily(range(50), shops=1))
    (warning,) = project.apply(daily([52], shops=1), "--history", "data.csv").summary["warnings"]
    assert "the history ends at 2024-02-19" in warning


def test_history_files_may_overlap(project):
    project.fit("time: t\nprepare: [rolling: {columns: x, over: all, stats: sum}]", "t,x\n1,1\n2,10\n")
    found = project.apply(
        "t,x\n4,0\n", "--history", "data.csv", "--history", project.write("b.csv", "t,x\n2,10\n3,100\n")
    )
    assert found.table["x_sum_all"].to_list() == [111]


def test_audit_takes_earlier_values_of_a_smooth_target_for_no_leak(project):
    table = daily(range(60), shops=4).with_columns(pl.col("y") ** 1.1, echo=pl.col("y") * 2)
    project.fit(LAGS + "\ngroup: shop\nsplit: time", table)
    found = project.run("audit", "recipe.yaml", "data.csv", status=1).stdout
    assert "echo" in found and "y_lag" not in found
    project.write("recipe.yaml", LAGS.replace(", by: shop", "") + "\ngroup: shop\nsplit: time")
    assert "history-across-groups" in project.run("lint", "recipe.yaml", "--json").stdout
