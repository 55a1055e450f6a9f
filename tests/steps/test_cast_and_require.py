"""Changing types, and checking values."""

import json
from datetime import date, datetime

import polars as pl
import pytest

LENIENT = "--on-bad-value", "missing", "--max-bad", "100%"


def table(cells):
    return {"k": list(range(len(cells))), "x": cells}


@pytest.mark.parametrize(
    ("options", "cells", "wanted"),
    [
        ("number", ["$1,200", "12%", "007", "NA"], [1200.0, 0.12, 7.0, None]),
        ("integer", ["3.0", "9007199254740993", "-4", None], [3, 2**53 + 1, -4, None]),
        ("text", ["1.0", "1", "2.50"], ["1", "1", "2.5"]),
        ("date", ["25 Sep 2014", None], [date(2014, 9, 25), None]),
        ("flag", ["1", "0", None], [1, 0, None]),
        ("date", ["20240131", "20231201"], [datetime(2024, 1, 31), datetime(2023, 12, 1)]),
        ("{to: date, format: day-first}", ["01/02/2024"], [datetime(2024, 2, 1)]),
        ("{to: date, format: '%d%m%Y'}", ["01022024", None], [date(2024, 2, 1), None]),
        ("{to: text, format: '%m/%Y'}", ["2024-02-29", None], ["02/2024", None]),
    ],
)
def test_cast(project, options, cells, wanted):
    found = project.fit(f"columns: {{x: [cast: {options}]}}", table(cells), "--format", "parquet").train["x"]
    assert [(value, type(value)) for value in found] == [(value, type(value)) for value in wanted]


@pytest.mark.parametrize(
    ("options", "good", "bad"),
    [
        ("integer", "1", "1.5"),
        ("integer", "1", "1e19"),
        ("number", "1", "many"),
        ("flag", "true", "2"),
        ("{to: date, format: '%d.%m.%y'}", "01.02.24", "31.02.24"),
    ],
)
def test_a_value_that_cannot_be_cast_is_a_bad_value(project, options, good, bad):
    project.fit(f"columns: {{x: [cast: {options}]}}", table([good]))
    error = project.apply(table([good, bad]), status=1).stderr
    assert bad in error
    assert "new.csv:3" in error
    assert project.apply(table([good, bad]), *LENIENT).table["x"].is_null().to_list() == [False, True]


def test_an_offset_with_no_clock_is_never_set_to_missing(project):
    recipe, cells = (
        "columns: {x: [cast: {to: date, format: '%d|%m|%Y %H:%M %z'}]}",
        ["01|02|2024 10:00 +0200"],
    )
    assert "timezone" in project.fit(recipe, table(cells), *LENIENT, status=1).stderr
    fitted = project.fit(f"read: {{timezone: UTC}}\n{recipe}", table(cells), "--format", "parquet")
    assert fitted.train["x"].to_list() == [datetime(2024, 2, 1, 8)]


def test_a_cast_id_is_still_the_id(project):
    fitted = project.fit("id: x\ncolumns: {x: [cast: text]}", table([1, 2]))
    assert (fitted.summary["columns"], fitted.summary["features"]) == (["k", "x"], ["k"])


RULES = [
    ("min: 0", ["0", "1.10", None], "-1", "below the minimum 0"),
    ("max: 2.5", ["2.50"], "2.6", "above the maximum 2.5"),
    ("min: 2024-01-01", ["25 Sep 2024", "2024-01-01"], "2023-12-31", "below the minimum 2024-01-01"),
    ("levels: [1, 2]", ["1.0", "2"], "3", "not one of"),
    ("levels: [a, b]", ["a", None], "A", "not one of"),
    ("pattern: '\\d{5}|none'", ["00501", "none"], "005012", "does not match"),
]


@pytest.mark.parametrize(
    ("rule", "good", "bad", "reason"), [*RULES, ("present: true", ["a"], None, "required")]
)
def test_a_breach_stops_at_its_line_and_the_rest_stay_as_they_came(project, rule, good, bad, reason):
    fitted = project.fit(f"columns: {{x: [require: {{{rule}}}]}}", table(good))
    assert fitted.part("train", infer_schema=False)["x"].to_list() == good
    error = project.apply(table([*good, bad]), status=1).stderr
    assert reason in error
    assert f"new.csv:{len(good) + 2}" in error


@pytest.mark.parametrize(("rule", "good", "bad", "reason"), RULES)
def test_otherwise_missing_sets_to_missing_and_counts(project, rule, good, bad, reason):
    fitted = project.fit(f"columns: {{x: [require: {{{rule}, otherwise: missing}}]}}", table([*good, bad]))
    assert fitted.part("train", infer_schema=False)["x"].to_list() == [*good, None]
    assert fitted.count("blanked") == 1


def test_a_check_runs_on_a_dropped_column_and_can_reject_rows(project):
    project.fit("columns: {x: [require: {min: 0}, drop]}", table([1, 2]))
    applied = project.apply(table([1, -1, 3]), "--rejects", "bad.csv", "--max-bad", "1")
    assert applied.table.to_dict(as_series=False) == {"k": [0, 2]}
    assert pl.read_csv(project.folder / "bad.csv")["x"].to_list() == [-1]


def test_a_check_on_the_target_is_skipped_with_it(project):
    project.fit("target: x\ncolumns: {x: [require: {present: true}]}", table([1, 2]))
    assert project.apply({"k": [5]}).table.columns == ["k"]


def test_a_word_under_a_bound_is_set_to_missing_once(project):
    project.fit("columns: {x: [require: {min: 0, present: true}]}", table([1, 2]))
    applied = project.apply(table(["1", "many"]), *LENIENT)
    assert applied.table["x"].to_list() == [1, None]
    assert [bad["count"] for bad in applied.summary["bad_values"]] == [1]


@pytest.mark.parametrize(
    ("item", "words"),
    [
        ("cast: {to: number, format: '%Y'}", "`format` is for"),
        ("cast: {to: date, format: iso}", "must be day-first"),
        ("cast: {to: text, format: '%Q'}", "cannot be used"),
        ("require", "give `min`"),
        ("require: {min: 2, max: 1}", "above `max`"),
        ("require: {min: soon}", "neither a number nor a date"),
        ("require: {min: 1, max: 2024-01-01}", "one bound is a date"),
        ("require: {pattern: '('}", "cannot be read"),
        ("require: {present: true, otherwise: missing}", "cannot be used with"),
    ],
)
def test_mistakes(project, item, words):
    assert words in project.fit(f"columns: {{x: [{item}]}}", table([1]), status=2).stderr


SPANS = "start,end\n1,2\n5,4\n3,\n"


@pytest.mark.parametrize("section", ["prepare", "finish"])
def test_a_row_that_breaks_a_rule_across_columns_is_a_bad_value(project, section):
    recipe = f"{section}: [require: {{where: 'end >= start'}}]"
    error = project.fit(recipe, SPANS, status=1).stderr
    assert all(text in error for text in ("data.csv:3", '"end"', "end >= start"))
    fitted = project.fit(recipe, SPANS, "--rejects", "bad.csv", "--max-bad", "1")
    assert fitted.train.rows() == [(1, 2), (3, None)]
    assert pl.read_csv(project.folder / "bad.csv")["line"].to_list() == [3]
    assert "new.csv:3" in project.apply(SPANS, status=1).stderr
    assert project.apply(SPANS, *LENIENT).table.rows() == [(1, 2), (5, None), (3, None)]


def test_a_rule_is_checked_even_if_its_columns_are_dropped(project):
    project.fit("prepare: [require: {where: 'end >= start'}, drop: end]", "start,end\n1,2\n")
    assert "new.csv:3" in project.apply(SPANS, status=1).stderr


def test_later_steps_decide_the_type_of_the_column_that_a_rule_passes_on(project):
    rule = "require: {where: \"kind = 'a' OR y > 0\"}"
    recipe = f"target: y\ntask: number\nprepare: [{rule}]\ncolumns: {{y: [scale]}}"
    project.fit(recipe, "kind,y\na,1\nb,3\n")
    assert json.loads((project.folder / "fitted/state.json").read_text())["inputs"]["kind"]["type"] == "text"


def test_a_rule_that_names_the_target_changes_no_feature(project):
    recipe = "target: end\ntask: number\nprepare: [require: {where: 'start <= end', otherwise: missing}]"
    project.fit(recipe, "start,end\n1,2\n3,4\n")
    assert project.apply(SPANS).table.rows() == [(1, 2), (5, None), (3, None)]
    assert project.apply("start\n7\n").table.rows() == [(7,)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("{where: 'end >= start', min: 0}", "other rules"),
        ("{where: '1 = 1'}", "names no column"),
        ("{where: 'end - start'}", "true or false"),
        ("{where: 'end >= strat'}", "start"),
    ],
)
def test_mistakes_in_a_rule(project, options, message):
    assert message in project.fit(f"prepare: [require: {options}]", SPANS, status=2).stderr
