"""The shares of unmatched, unseen, filled and clipped rows, in train and in new files."""

import json
import os
import warnings

import numpy as np
import polars as pl
import pytest

import prepcli
from prepcli import api
from tests.support import Project

JOIN = "prepare: [join: {file: stores.csv, key: store}]"
STORES = {"store": [f"{n:03}" for n in range(1, 21)], "sqm": [100 + 7 * n for n in range(20)]}
ORDERS = {"store": STORES["store"] * 10}
KILOS = [1 + n % 50 / 10 for n in range(200)]
GRAMS = [1000 * each for each in KILOS]
COLOURS = ["red", "green", "blue", "grey"] * 50
CODES = ["R", "GN", "B", "GY"] * 50
EMPTY = [None] * 200

CHANGES = {
    "clipped": ("[outliers]", KILOS, GRAMS),
    "clipped by rank": ("[quantile]", KILOS, GRAMS),
    "clipped to missing": ("[outliers: {action: missing}]", KILOS, GRAMS),
    "filled": ("[impute]", KILOS, EMPTY),
    "unseen": ("[one_hot]", COLOURS, CODES),
    "unseen and pooled": ("[rare: 5, one_hot]", COLOURS, CODES),
    "unseen tags": ("[multi_hot]", [f"{c},t{n % 26}" for n, c in enumerate(COLOURS)], CODES),
    "unmatched terms": ("[ngrams]", COLOURS, ["rot", "blau"] * 100),
    "unmatched pattern": ("[extract: '([a-z]+)']", COLOURS, CODES),
}


def table(values):
    return {"x": values, "n": range(len(values))}


def guard_warnings(messages):
    return [text for text in messages if "expected from train" in text]


@pytest.mark.parametrize("case", CHANGES)
def test_most_rows_changed_stops_apply_and_check_until_allowed(project, case):
    (steps, train, new), outcome = CHANGES[case], case.split()[0]
    project.fit(f"columns: {{x: {steps}}}", table(train))
    assert project.apply(table(train)).summary["warnings"] == []
    stopped = project.apply(table(new), out="stopped.csv", status=1)
    assert "200 of 200 rows of new.csv" in stopped.stderr
    assert f"--allow {outcome}\n" in stopped.stderr
    assert not stopped.out.exists()
    problem = project.run("check", "fitted", "new.csv", "--json", status=1).summary["problems"][0]
    assert (problem["column"], problem["rows"]) == ("x", 200)
    project.apply(table(new), "--allow", "filled" if outcome != "filled" else "unseen", status=1)
    allowed = project.apply(table(new), "--allow", f"{outcome},{outcome}")
    assert allowed.table.height == 200
    assert guard_warnings(allowed.summary["warnings"])
    assert "200 of 200 rows" in project.run("check", "fitted", "new.csv", "--allow", outcome).stdout


@pytest.mark.parametrize(
    ("train_missing", "missing", "rows", "status"),
    [(19, 51, 100, 1), (19, 50, 100, 0), (19, 99, 99, 0), (20, 100, 100, 0)],
)
def test_the_limits(project, train_missing, missing, rows, status):
    fitted = project.fit("columns: {x: [impute]}", table([None] * train_missing + KILOS[train_missing:]))
    assert fitted.state["train"]["shares"] == {"0": {"filled": train_missing / 200}}
    found = project.apply(table([None] * missing + KILOS[missing:rows]), status=status)
    assert f"{missing} of {rows} rows" in found.stderr


def test_an_unknown_outcome_is_refused(project):
    project.fit("", table(KILOS))
    assert '"unsene" is not' in project.apply(table(KILOS), "--allow", "unsene", status=2).stderr


def test_one_empty_column_among_those_imputed_together(project):
    train = {name: np.roll(KILOS, n) for n, name in enumerate("abcd")}
    project.fit("finish: [impute_knn]", train)
    project.apply(train | {"a": EMPTY}, status=1)
    project.apply({name: [None] * 30 + list(values[30:]) for name, values in train.items()})


@pytest.mark.parametrize(
    ("stores", "status", "unmatched"),
    [
        ({"store": range(1, 21), "sqm": STORES["sqm"]}, 1, 200),
        ("store,sqm\n", 1, 200),
        ({name: values[:10] for name, values in STORES.items()}, 0, 100),
    ],
)
def test_a_changed_side_table(project, stores, status, unmatched):
    project.write("stores.csv", STORES)
    project.fit(JOIN, ORDERS)
    project.write("stores.csv", stores)
    words = f"{unmatched} of 200 rows of new.csv"
    assert words in project.apply(ORDERS, "--quiet", status=status).stderr
    assert words in project.run("check", "fitted", "new.csv", "--quiet", status=status).stdout


def test_check_tests_joined_columns_for_drift(project):
    project.write("stores.csv", STORES)
    project.fit(JOIN, ORDERS)
    arguments = "check", "fitted", "data.csv", "--fail-on", "drift", "--json"
    assert [column["name"] for column in project.run(*arguments).summary["columns"]] == ["store", "sqm"]
    project.write("stores.csv", STORES | {"sqm": [10.76 * area for area in STORES["sqm"]]})
    assert project.run(*arguments, status=1).summary["drifted"] == ["sqm"]
    project.run(*arguments, "--ignore", "sqm")


def test_a_join_or_a_step_for_the_target_alone_is_not_guarded(project):
    project.write("labels.csv", {"n": range(200), "y": KILOS})
    recipe = "target: y\nprepare: [join: {file: labels.csv, key: n}]\ncolumns: {y: [outliers]}"
    project.fit(recipe, table(KILOS))
    assert project.apply({"x": KILOS, "n": range(200, 400)}).summary["warnings"] == []


@pytest.mark.parametrize("out", ["out.csv", "outs/", "-"])
def test_one_bad_file_among_good_ones(project, out):
    project.fit("columns: {x: [outliers]}", table(KILOS))
    files = [project.write(f"{n}.csv", table(GRAMS if n == 2 else KILOS)) for n in range(5)]
    assert "200 of 200 rows of 2.csv" in project.run("apply", "fitted", *files, "-o", out, status=1).stderr
    assert not (project.folder / out).exists()
    project.write("2.csv", table(GRAMS[:20]))
    assert 'warning: outliers on "x": 20 of 20 rows of 2.csv' in project.run("apply", "fitted", *files).stderr


def test_small_files_are_also_judged_together(project):
    project.fit("columns: {x: [outliers]}", table(KILOS))
    files = [project.write(f"{n}.csv", table(GRAMS[:30])) for n in range(4)]
    found = project.run("apply", "fitted", *files, status=1)
    assert "120 of 120 rows of all the files" in found.stderr
    assert found.stdout == ""


def test_standard_output_gets_no_rows_while_they_are_over_the_limits(tmp_path):
    project = Project(tmp_path, api.Options(partition_rows=100))
    project.fit("columns: {x: [clip: {max: 10}]}", table(KILOS))
    assert project.run("apply", "fitted", project.write("a.csv", table(GRAMS)), status=1).stdout == ""
    written = project.run("apply", "fitted", project.write("b.csv", table(GRAMS + KILOS * 2)))
    assert pl.read_csv(written.stdout.encode(), schema_overrides={"x": pl.Float64}).to_dict(
        as_series=False
    ) == {
        "x": [10] * 200 + KILOS * 2,
        "n": list(range(600)),
    }
    assert "200 of 600 rows" in written.stderr


def test_new_categories_are_estimated_by_the_share_of_singletons(project):
    values = [f"a{n}" for n in range(60)] + [f"b{n % 20}" for n in range(40)] + ["c"] * 100
    fitted = project.fit("columns: {x: [frequency], z: [rare: 2]}", {"x": values, "z": values})
    assert fitted.state["train"]["shares"] == {
        "0": {"new_categories": 60 / 200},
        "1": {"unseen": 60 / 200, "new_categories": 40 / 200},
    }


def test_categories_that_come_one_after_another_are_expected_to_be_new(project):
    project.fit("columns: {x: [frequency]}", table([f"order{n // 3}" for n in range(600)]))
    later = project.apply(table([f"order{n // 3}" for n in range(600, 1200)]))
    assert not guard_warnings(later.summary["warnings"])


def test_categories_that_belong_to_one_group_are_expected_to_be_new(project):
    def rows(first):
        return {"g": [first + n // 50 for n in range(500)], "x": [f"s{first + n // 50}" for n in range(500)]}

    project.fit("group: g\ncolumns: {x: [frequency]}", rows(0))
    assert not guard_warnings(project.apply(rows(10)).summary["warnings"])


@pytest.mark.parametrize("step", ["balance: undersample", "balance: oversample", "drop_missing: x"])
def test_row_steps_do_not_change_trains_shares(project, step):
    train = {"x": [None] * 40 + KILOS[40:], "y": ["a"] * 180 + ["b"] * 20}
    fitted = project.fit(f"target: y\nfinish: [{step}, impute]", train)
    assert list(fitted.state["train"]["shares"].values()) == [{"filled": 0.2}]


@pytest.mark.parametrize("size", [60, 400, 5000])
def test_ordinary_batches_get_no_warning(size):
    rng = np.random.default_rng(size)

    def draw(rows):
        numbers = rng.lognormal(size=rows)
        columns = {name: rng.zipf(1.1, rows).astype(str) for name in "abcd"}
        columns |= {name: rng.integers(size, size=rows).astype(str) for name in "ef"}
        gaps = np.where(rng.random(rows) < 0.08, np.nan, numbers)
        return pl.DataFrame({**columns, "u": numbers, "v": gaps, "w": -numbers, "y": rng.random(rows)})

    steps = {
        "a": ["target_encode"],
        "b": ["frequency", "quantile"],
        "c": [{"rare": 2}, "label"],
        "d": [{"rare": {"top": 20}}, "one_hot"],
        "e": [{"label": {"unseen": "missing"}}, "impute"],
        "f": [{"rare": 1}, "label"],
        "u": ["outliers"],
        "v": ["impute", "quantile"],
        "w": [{"scale": {"by": "f"}}],
    }
    state = prepcli.fit({"target": "y", "split": "none", "columns": steps}, draw(size)).state
    with warnings.catch_warnings(action="error"):
        for rows in [1, 2, 5, 30, 100, 500, 10_000] * 2:
            assert state.apply(draw(rows)).height == rows


def test_a_state_with_unknown_shares_warns_and_never_stops(project):
    project.write("stores.csv", STORES)
    fitted = project.fit(JOIN + "\ncolumns: {x: [outliers]}", ORDERS | {"x": KILOS})
    del fitted.state["train"]["shares"]
    project.write("fitted/state.json", json.dumps(fitted.state))
    assert project.apply(ORDERS | {"x": KILOS}).summary["warnings"] == []
    project.write("stores.csv", "store,sqm\n")
    unmatched, clipped = project.apply(ORDERS | {"x": GRAMS}).summary["warnings"]
    assert 'had no match in the table "stores"' in unmatched
    assert "had a value out of bounds" in clipped


def test_a_split_only_warns_and_a_supplied_set_stops():
    recipe = {"columns": {"x": ["outliers"]}, "split": {"column": "set"}}
    data = pl.DataFrame({"x": KILOS + GRAMS, "set": ["train"] * 200 + ["test"] * 200})
    (warning,) = guard_warnings(prepcli.fit(recipe, data).summary.warnings)
    assert "200 of 200 rows of the test set" in warning
    del recipe["split"]
    train, test = pl.DataFrame({"x": KILOS}), pl.DataFrame({"x": GRAMS})
    with pytest.raises(prepcli.DataError, match="200 of 200 rows of test"):
        prepcli.fit(recipe, train, test=test)
    assert prepcli.fit(recipe, train, test=test, allow="clipped").test.height == 200


def test_python_stops_or_warns():
    state = prepcli.fit({"columns": {"x": ["outliers"]}}, pl.DataFrame({"x": KILOS})).state
    grams = pl.DataFrame({"x": GRAMS})
    with pytest.raises(prepcli.DataError, match='allow="clipped"'):
        state.apply(grams)
    with pytest.warns(UserWarning, match="200 of 200 rows"):
        state.apply(grams, allow=["clipped"])
    assert guard_warnings(state.run(grams.head(20)).summary.warnings)


def test_rows_of_empty_cells(project):
    project.fit("finish: [scale: maxabs]", "a,b\n5,1\n10,2\n")
    made = "a,b\n,\n1,0.5\n,\n"
    assert project.invert(made).table.rows() == [(None, None), (10, 1), (None, None)]
    assert prepcli.load(project.folder / "fitted").invert(project.folder / "made.csv").height == 3
    assert project.invert(made, "--blank-rows", "skip").table.rows() == [(10, 1)]
    (warning,) = project.apply(made).summary["warnings"]
    assert "skipped 2 rows" in warning and "blank_rows" in warning
    assert project.apply(made, "--blank-rows", "skip").summary["warnings"] == []
    assert project.apply(made, "--blank-rows", "keep").table.height == 3
    project.fit("id: a\nfinish: [scale: maxabs]", "a,b\n5,1\n10,2\n")
    assert project.apply(made).summary["warnings"] == []


def test_fit_takes_allow_for_a_supplied_file(project):
    arguments = "columns: {x: [outliers]}", table(KILOS), "--test", project.write("test.csv", table(GRAMS))
    assert not project.fit(*arguments, status=1).out.exists()
    assert project.fit(*arguments, "--allow", "clipped").test.height == 200


def test_rejected_rows_do_not_count_as_filled_among_several_files(project):
    project.fit("columns: {x: [impute]}", table(KILOS))
    project.write("a.csv", table(["oops"] * 120 + [None] + list(map(str, KILOS[:79]))))
    project.write("b.csv", table(KILOS))
    options = "--rejects", "r.csv", "--max-bad", "100%", "--json"
    summary = project.run("apply", "fitted", "a.csv", "b.csv", "-o", "o.csv", *options).summary
    assert (summary["rows"], summary["left_out"]) == ({"output": 280}, {"rejected": 120})
    assert not guard_warnings(summary["warnings"])


def test_any_descriptor_gets_no_rows_that_the_guard_stops(project):
    project.fit("columns: {x: [one_hot]}", table(COLOURS))
    project.write("new.csv", table(CODES))
    with (project.folder / "out.csv").open("wb") as file:
        os.set_inheritable(file.fileno(), True)
        project.run("apply", "fitted", "new.csv", "-o", f"/proc/self/fd/{file.fileno()}", status=1)
    assert (project.folder / "out.csv").read_bytes() == b""


def test_json_and_a_table_cannot_share_standard_output_under_another_name(project):
    project.fit("columns: {x: [one_hot]}", table(COLOURS))
    project.write("new.csv", table(COLOURS))
    refused = project.run("apply", "fitted", "new.csv", "-o", "/dev/stdout", "--json", status=2)
    assert "--json takes standard output" in refused.stderr


def test_the_encoding_of_a_new_file_is_not_that_of_the_joined_table(project):
    project.write("stores.csv", "store,sqm\nZürich,100\nGenève,200\n")
    project.fit(JOIN, {"store": ["Zürich", "Genève"] * 10})
    (project.folder / "new.csv").write_bytes("store\nGenève\nZürich\n".encode("cp1252"))
    applied = project.run("apply", "fitted", "new.csv", "--encoding", "cp1252")
    assert applied.stdout.splitlines() == ["store,sqm", "Genève,200", "Zürich,100"]


def test_an_unseen_category_is_named_with_what_became_of_it(project):
    project.fit("columns: {x: [one_hot]}", table(COLOURS))
    few = project.apply(table([*COLOURS[:9], "pink"])).summary["warnings"]
    assert few == [
        'one_hot on "x": 1 value is a category not seen in training ("pink"); encoded as all zeros'
    ]
    many = table(["red", "pink", "teal", "pink"] * 25)
    text = "75 of 100 rows of new.csv (75%) had a category that was rare or not seen in training"
    text += ' ("pink", "teal")'
    (warning,) = project.apply(many, "--allow", "unseen").summary["warnings"]
    assert warning == f'one_hot on "x": {text}, against 0.0% expected from train; encoded as all zeros'
    assert text in project.apply(many, status=1).stderr
    assert project.run("check", "fitted", "new.csv", status=1).stdout.count('"pink"') == 1


@pytest.mark.parametrize("step", ["one_hot", "multi_hot", "ngrams"])
def test_a_column_that_goes_missing_stops_an_encoder_that_would_write_zeros(project, step):
    project.fit(f"columns: {{x: [{step}]}}", table(COLOURS))
    gone = table(["red"] * 10 + [None] * 90)
    assert "90 of 100 rows of new.csv (90%) had a missing value," in project.apply(gone, status=1).stderr
    assert len(project.apply(gone, "--allow", "filled").table) == 100


@pytest.mark.parametrize("step", ["impute", "scale", "outliers"])
def test_a_group_with_no_values_in_train_is_not_unseen(project, step):
    train = {"g": ["a", "b", "calm"] * 40, "x": [1, 10, None, 3, 30, None] * 20}
    fitted = project.fit(f"columns: {{x: [{step}: {{by: g}}]}}", train)
    assert 'no values where "g" is "calm"' in fitted.summary["notices"][0]
    made = project.apply({"g": ["calm"] * 150 + ["new"] * 2, "x": [None, 99.0] * 76})
    assert made.count("unseen") == (1 if step == "impute" else 2)
    assert made.table["x"][:2].equals(made.table["x"][-2:])  # Both get the overall fit.
