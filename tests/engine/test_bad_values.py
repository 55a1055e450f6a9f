import polars as pl
import pytest

from tests.support import read

RECIPE = "columns: {x: [log: 10, scale: minmax], w: [scale: minmax]}"
TRAIN = "x,w\n1,0\n100,1\n"
NEW = 'x,w,note\n10,0,"two\nlines"\ncall us,1,as it came\n-1,0.50,b\n100,1,c\n'
ANY = "--max-bad", "100%"


@pytest.fixture
def fitted(project):
    return project.fit(RECIPE, TRAIN)


@pytest.mark.parametrize("cell", ["call us", "-1", "inf", "1e999"])
def test_a_bad_value_stops_the_run_by_file_line_column_and_value(project, fitted, cell):
    result = project.apply(f'note,x,w\n"two\nlines",1,1\n\nb,{cell},1\n', status=1)
    assert all(word in result.stderr for word in ("new.csv:5", '"x"', cell, "hint:"))
    assert not result.out.exists()


def test_or_is_blanked_and_counted(project, fitted):
    result = project.apply(NEW, "--on-bad-value", "missing", *ANY)
    assert result.table["x"].to_list() == [0.5, None, None, 1]
    assert [(bad["column"], bad["count"]) for bad in result.summary["bad_values"]] == [("x", 1), ("x", 1)]
    assert result.stderr.count("warning:") == 2


@pytest.mark.parametrize("name", ["bad.csv", "bad.parquet"])
def test_or_its_row_is_moved_as_it_came(project, fitted, name):
    result = project.apply(NEW, "--rejects", name, *ANY)
    assert result.table["x"].to_list() == [0.5, 1]
    assert result.summary["left_out"] == {"rejected": 2}
    rejects = read(project.folder / name, schema_overrides={"w": pl.String})
    assert rejects.select("x", "w", "note").rows() == [("call us", "1", "as it came"), ("-1", "0.50", "b")]
    (lines,), (reasons,) = (rejects.select(f"^.*{word}$") for word in ("line", "reason"))
    assert lines.to_list() == [4, 5]
    assert "number" in reasons[0]
    assert "log" in reasons[1]


def test_a_clean_run_leaves_no_earlier_rejects(project, fitted):
    project.apply(NEW, "--rejects", "bad.csv", *ANY)
    project.apply(TRAIN, "--rejects", "bad.csv")
    assert read(project.folder / "bad.csv").is_empty()


@pytest.mark.parametrize("action", [("--on-bad-value", "missing"), ("--rejects", "bad.csv")])
@pytest.mark.parametrize(
    ("bad", "limit", "status"),
    [(5, None, 0), (6, None, 1), (2, "2", 0), (3, "2", 1), (29, "29%", 0), (30, "29%", 1), (1, "0", 1)],
)
def test_the_limit_counts_rows(project, fitted, action, bad, limit, status):
    table = "x,w\n" + "no,no\n" * bad + "1,1\n" * (100 - bad)
    result = project.apply(table, *action, *(["--max-bad", limit] if limit else []), status=status)
    assert result.out.exists() == (status == 0)
    assert ("--max-bad" in result.stderr) == (status == 1)


@pytest.mark.parametrize("limit", ["-1", "many", "101%", "0.5", "%"])
def test_a_limit_that_makes_no_sense(project, fitted, limit):
    assert "--max-bad" in project.apply(TRAIN, "--rejects", "bad.csv", f"--max-bad={limit}", status=2).stderr


@pytest.mark.parametrize("recipe", [RECIPE, "columns: {w: [scale: minmax], x: [scale: maxabs, log]}"])
@pytest.mark.parametrize("cell", ["call us", "-1000"])
def test_a_state_does_not_learn_from_rejected_rows(project, recipe, cell):
    clean = project.fit(recipe, TRAIN, out="clean")
    fitted = project.fit(recipe, f"{TRAIN}{cell},900\n", "--rejects", "bad.csv", *ANY)
    assert fitted.state["steps"] == clean.state["steps"]
    assert fitted.train.equals(clean.train)
    assert (fitted.summary["rows_read"], fitted.summary["left_out"]) == (3, {"rejected": 1})
    assert len(read(project.folder / "bad.csv")) == 1


def test_each_bad_value_is_counted_once_in_any_part_and_with_folds(project):
    table = {"x": ["no", "1", "2", "3", "4", "no", "5"], "part": ["train"] * 5 + ["test"] * 2}
    recipe = "split: {column: part}\ncolumns: {x: [impute: median, scale, power]}"
    fitted = project.fit(recipe, table, "--on-bad-value", "missing", "--folds", 2, *ANY)
    assert [bad["count"] for bad in fitted.summary["bad_values"]] == [2]


def test_a_column_that_reaches_no_output_has_no_bad_values_in_apply(project):
    project.fit(RECIPE + "\nfinish: [drop: x]", TRAIN)
    assert project.apply("x,w\nno,1\n").table.rows() == [(1,)]


def test_a_rejected_row_is_not_counted_as_dropped_too(project):
    table = "a,b\n1,1\n2,0\nno,1\n-1,1\n,1\n"
    fitted = project.fit("prepare: [filter: a / b > 0]", table, "--rejects", "bad.csv", *ANY)
    assert fitted.summary["rows"] == {"train": 1}
    assert fitted.summary["left_out"] == {"filter": 2, "rejected": 2}


@pytest.mark.parametrize("section", ["prepare", "finish"])
def test_require_sees_the_rows_that_a_later_step_drops(project, section):
    recipe, table = (
        f"{section}: [require: {{max: 5, columns: x}}, dedupe: key]",
        "key,x\na,9\na,1\nb,2\nb,8\n",
    )
    fitted = project.fit(recipe, table, "--rejects", "bad.csv", *ANY)
    assert fitted.train.rows() == [("a", 1), ("b", 2)]
    assert fitted.summary["left_out"] == {"rejected": 2}
    assert "data.csv:3" in project.fit(recipe, "key,x\nb,2\nb,8\n", status=1).stderr


def test_a_value_that_is_bad_in_a_fold_alone(project):
    recipe, table = "columns: {c: [one_hot: {unseen: stop}]}", {"c": [*"ab" * 10, "z"]}
    assert "error: in fold-" in project.fit(recipe, table, "--folds", 2, status=1).stderr
    summary = project.fit(recipe, table, "--folds", 2, "--rejects", "bad.csv").summary
    assert (summary["rows"], summary["left_out"]) == ({"train": 21}, {})
    assert any("1 row was rejected in folds alone" in notice for notice in summary["notices"])


def test_steps_above_a_check_and_a_row_step_count_each_cell_once(project):
    recipe = "columns: {x: [impute: {value: 1}, require: {max: 5, otherwise: missing}, impute: {value: 2}]}"
    fitted = project.fit(recipe + "\nfinish: [dedupe: key]", "key,x\na,9\nb,\nc,3\n")
    assert (fitted.count("filled"), fitted.count("blanked")) == (2, 1)
