import json

import numpy as np
import polars as pl
import pytest

from prepcli.api import Options
from tests.support import Project

RECIPE = "columns: {x: [impute, scale], c: [one_hot]}"


def table(rows, seed=0):
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "x": pl.Series(
                np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows)), nan_to_null=True
            ),
            "passed": random.exponential(size=rows).round(2),
            "c": random.choice(["a", "b", "c"], rows),
            "on": random.random(rows) < 0.3,
        }
    )


def test_the_counts_are_those_of_train(project):
    data = table(500)
    train = project.fit(RECIPE, data).state["train"]
    x = train["columns"]["x"]
    assert (train["sample"], x["values"], x["range"]) == (
        500,
        data["x"].count(),
        [data["x"].min(), data["x"].max()],
    )
    assert x["up_to"] == [(data["x"] <= cut).sum() for cut in x["cuts"]]
    assert np.divide(x["up_to"][1:-1], x["values"]) == pytest.approx(np.arange(1, 10) / 10, abs=0.005)
    assert train["columns"]["c"]["levels"] == dict(data["c"].value_counts().rows())
    assert train["columns"]["on"]["levels"]["true"] == data["on"].sum()


def test_a_large_train_is_sampled_and_keeps_exact_missing_counts_and_ranges(project):
    data = table(40_000).sort("passed")
    train = project.fit(RECIPE, data, name="data.parquet").state["train"]
    x, passed = train["columns"]["x"], train["columns"]["passed"]
    assert (train["sample"], train["gaps"]) == (10_000, {"x": data["x"].null_count()})
    assert x["range"] == [data["x"].min(), data["x"].max()]
    assert "range_of_sample" not in x
    assert passed["range_of_sample"]
    assert passed["cuts"][5] == pytest.approx(np.log(2), abs=0.02)


def test_it_is_the_same_whatever_the_format_files_or_memory(tmp_path):
    data, recipe = table(16_000), RECIPE + "\nsplit: {test: 0.2}"
    first = Project(tmp_path / "csv").fit(recipe, data).state["train"]
    other = Project(tmp_path / "other", Options(partition_rows=3000, memory="1MB"))
    names = other.write("a.parquet", data[:5000]), other.write("b.csv", data[5000:])
    assert other.run("fit", other.write("r.yaml", recipe), *names, "-o", "fitted").state["train"] == first
    assert first["sample"] < first["rows"]


def test_held_out_rows_have_no_effect(project):
    train, recipe = table(11_000).with_columns(part=pl.lit("train")), "split: {method: column, column: part}"
    tests = [table(rows, rows).with_columns(part=pl.lit("test")) for rows in (10, 700)]
    one = project.fit(recipe, pl.concat([train, tests[0]])).state["train"]
    assert project.fit(recipe, pl.concat([tests[1], train])).state["train"] == one


def test_it_keeps_no_rare_category_free_text_id_or_dropped_column(project):
    rows = 400
    data = {
        "key": np.arange(rows) + 770_000,
        "serial": np.random.default_rng(0).permutation(rows) + 880_000,
        "account_id": ["A-secret", "B-secret"] * 200,
        "city": ["Oslo"] * 391 + ["Secretville"] * 9,
        "remark": ["my secret is that I am late", "this secret was told to me twice"] * 200,
        "dropped": ["secret"] * rows,
    }
    train = project.fit("id: key\nfinish: [drop: dropped]", data).state["train"]
    assert not any(word in json.dumps(train).lower() for word in ("secret", "770", "880"))
    assert train["columns"]["city"]["levels"] == {"Oslo": 391}
    assert train["columns"]["remark"] == {
        "values": 400,
        "free_text": True,
        "cuts": [27, 32],
        "up_to": [200, 400],
    }


def test_a_few_rows_leave_no_values(project):
    columns = project.fit("", table(15)).state["train"]["columns"]
    assert [list(summary) for summary in columns.values()] == [["values"]] * 4


def test_zeros_do_not_hide_the_other_values(project):
    x = project.fit("", {"x": [0] * 900 + list(range(-50, 0)) + list(range(1, 51))}).state["train"][
        "columns"
    ]["x"]
    assert x["cuts"] == [-49, -40, -30, -20, -10, 0, 1, 11, 21, 31, 41, 50]


def test_a_list_of_numbers_takes_one_line_and_categories_are_left_alone(project):
    odd = 'a,\n          "train": {[1'
    fitted = project.fit("", {"x": [1, 2] * 20, "train": [odd.replace(" " * 10, ""), "b"] * 20})
    assert '        "cuts": [1.0, 2.0],\n' in (fitted.out / "state.json").read_text()
    assert odd.replace(" " * 10, "") in fitted.state["train"]["columns"]["train"]["levels"]


@pytest.mark.parametrize(
    "values", [[-1.7e308, 1.7e308, 0.5], [5e-324, 1e-310, 3e-300], [1e15 + 0.25, 1e15 + 0.5, 1e15]]
)
def test_extreme_values_are_summarised_and_pass_their_own_check(project, values):
    x = project.fit("", {"x": values * 10}, name="data.parquet").state["train"]["columns"]["x"]
    assert x["range"] == [min(values), max(values)]
    assert project.run("check", "fitted", "data.parquet", "--quiet").stdout == ""
