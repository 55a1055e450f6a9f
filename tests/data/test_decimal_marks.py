"""Decimal marks and currencies: a number is read rightly, or the run stops and names the option."""

import pytest

KEEP = "columns: {x: [cast: number]}"
AMBIGUOUS = None


def numbers(result):
    if result.status:
        assert "decimal" in result.stderr
        return AMBIGUOUS
    return (result.train if result.out.is_dir() else result.table)["x"].to_list()


AT_FIT = {
    "commas and no quotes": ("x,y\n1.234,2\n", "", [1.234]),
    "quoted thousands": ('x,y\n"1,234",2\n', "", [1234]),
    "quoted decimal commas": ('x,y\n"1,05",1\n"1,234",2\n', "", [1.05, 1.234]),
    "a step says that they are numbers": ('x,y\n"1,5",1\n"2,5",2\n', "", [1.5, 2.5]),
    "one comma among points": ('x,y\n1.125,1\n"2,5",2\n', "", AMBIGUOUS),
    "commas against a comma-separated file": ('x,y\n1.125,"2,05"\n', "", AMBIGUOUS),
    "a text column is no evidence": ('x,y\n1.125,"2,05"\n', "read: {types: {y: text}}", [1.125]),
    "nor is a dropped one": ('x,y\n1.125,"2,05"\n', "prepare: [drop: y]", [1.125]),
    "nor are categories": ("x;y\n1.125;2,5\n", "finish: [one_hot: {columns: y}]", AMBIGUOUS),
    "nor is a number among words": ("x;y\n1.125;hello\n2;world\n3;1,5\n", "", AMBIGUOUS),
    "nor is one cell of many": ("x;y\n" + "1.125;7\n" * 30 + "1.125;2,5\n", "", AMBIGUOUS),
    "semicolons and no evidence": ("x;y\n1,234;2\n", "", AMBIGUOUS),
    "semicolons and decimal commas": ("x;y\n1.234;2,5\n", "", [1234]),
    "semicolons and decimal points": ("x;y\n1.234;2.5\n", "", [1.234]),
    "other columns disagree": ("x;y;z\n1.234;2.5;2,05\n", "", AMBIGUOUS),
    "tabs and no comma": ("x\ty\n1.234\ta,b\n", "", [1.234]),
    "tabs and a comma": ("x\ty\n1,234\t2\n", "", AMBIGUOUS),
    "tabs and lists of codes": ("x\ty\n1.755\t1,4\n1.620\t2,5\n", "", AMBIGUOUS),
    "tabs and decimal commas": ("x\ty\n1,755\t1,4\n1,620\t2,5\n", "", [1.755, 1.62]),
    "one column": ("x\n1,5\n2\n", "", [1.5, 2]),
    "mostly markers": ("x;y\n" + "1.250;NA\n" * 2 + "1.250;1,5\n", "", [1250] * 3),
    "the option wins": ("x,y\n1.250,2\n", "read: {decimal: comma}", [1250]),
}


@pytest.mark.parametrize(("table", "recipe", "expected"), AT_FIT.values(), ids=AT_FIT)
def test_at_fit(project, table, recipe, expected):
    assert numbers(project.fit(f"{KEEP}\n{recipe}", table, status=None)) == expected


POINTS, COMMAS, WHOLE = "x,y\n0.5,1\n", "x;y\n0,5;1\n", "x;y\n5;1\n"
LATER = {
    "a neighbour has no say": (POINTS, 'x,y\n1.125,"2,05"\n', [1.125]),
    "nor has an ignored column": (POINTS, 'x,y,z\n1.125,1,"2,05"\n', [1.125]),
    "a neighbour with the mark that it had": ("x;y\n1.250,5;0.5\n", "x;y\n2.500;0.5\n", [2500]),
    "a neighbour that has changed its mark": ("x;y\n1,5;0,5\n", "x;y\n1.250;0.5\n", AMBIGUOUS),
    "and the other way": ("x;y\n1.5;0.5\n", "x;y\n1,250;0,5\n", AMBIGUOUS),
    "others confirm a thousands comma": (POINTS, "x\ty\n$37,300\t0.5\n", [37300]),
    "another row does not change the mark": (POINTS, 'x,y\n1.125,1\n"2,05",1\n', AMBIGUOUS),
    "another separator": (POINTS, "x;y\n1.125;1\n", AMBIGUOUS),
    "others confirm the saved point": (POINTS, "x\ty\n1.125\t0.5\n", [1.125]),
    "commas after the comma": (COMMAS, "x,y\n1.125,1\n", AMBIGUOUS),
    "a new layout proves the comma": (POINTS, "x;y\n2.500;1\n980,25;1\n", [2500, 980.25]),
    "a new layout proves the point": (COMMAS, "x,y\n1.125,1\n2.375,1\n0.5,1\n", [1.125, 2.375, 0.5]),
    "one row is too little proof": (POINTS, "x;y\n1.125;1\n2.375;1\n2,5;1\n", AMBIGUOUS),
    "cells with one reading need none": (POINTS, 'x,y\n"2,5",1\n', [2.5]),
    "train had no evidence": (WHOLE, "x;y\n1.125;2,5\n", AMBIGUOUS),
    "others confirm a decimal mark": (WHOLE, "x;y\n1,125;2,5\n", [1.125]),
    "whole numbers between tabs": ("x\ty\n5\t1\n", "x\ty\n1,125\t1\n", AMBIGUOUS),
}


@pytest.mark.parametrize(("train", "new", "expected"), LATER.values(), ids=LATER)
def test_after_fit(project, train, new, expected):
    project.fit(KEEP, train)
    assert numbers(project.apply(new, status=None)) == expected


def test_an_ambiguity_shows_both_values_and_the_option_resolves_it(project):
    project.fit(KEEP, POINTS)
    error = project.apply("x;y\n1.125;1\n", "--on-bad-value", "missing", status=1).stderr
    assert all(
        text in error for text in ("new.csv:2", "1.125 with a decimal point", "1125 with a decimal comma")
    )
    assert numbers(project.apply("x;y\n1.125;1\n", "--decimal", "comma")) == [1125]


def test_the_option_at_fit_does_not_decide_for_another_layout(project):
    project.fit(KEEP, "x;y\n1.125;1\n", "--decimal", "comma")
    assert numbers(project.apply("x;y\n2.500;1\n")) == [2500]
    assert numbers(project.apply("x,y\n2.500,1\n", status=1)) is AMBIGUOUS
    assert numbers(project.apply({"x": ["2.500"], "y": [1]}, name="new.parquet", status=1)) is AMBIGUOUS


@pytest.mark.parametrize("separator", ",;\t")
def test_lists_of_codes_are_not_made_numbers(project, separator):
    table = 'picked|score\n3|0.5\n"1,4"|0.25\n"2,5"|0.75\n'.replace("|", separator)
    assert "list of codes" in project.fit("", table, status=1).stderr
    assert project.fit("", table, "--types", "picked=number").train["picked"].to_list() == [3, 1.4, 2.5]
    assert project.fit("columns: {picked: [multi_hot]}", table).train["picked_4"].to_list() == [0, 1, 0]


def test_a_late_point_in_a_column_of_commas_stops(project):
    table = "x;y\n" + f"1.125;2,5{'0' * 40}\n" * 30_000 + "0.5;1\n"
    assert "data.csv:30002" in project.fit("", table, status=1).stderr


def test_a_side_table_keeps_its_mark(project):
    project.write("side.csv", "k;x\na;1.250,5\n")
    project.fit("prepare: [join: {file: side.csv, key: k}]", "k\na\n")
    project.write("side.csv", "k;x\na;2.500\n")
    assert numbers(project.apply("k\na\n")) == [2500]


@pytest.mark.parametrize("recipe", ["", KEEP, "columns: {x: [as_missing: 0]}"])
@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
def test_a_column_has_one_currency(project, recipe, out):
    assert "€3" in project.fit(recipe, "x\n$1\n€3\n$2\n", status=1).stderr
    assert project.fit(recipe, "x\n$1\n2\n").state["inputs"]["x"]["currency"] == "$"
    assert project.apply("x\n5\n($6)\n", out=out).table["x"].to_list() == [5, -6]
    for cell in ("¥100", "A$100", "100 €"):
        assert all(
            text in project.apply(f"x\n{cell}\n", out=out, status=1).stderr for text in (cell, "currency")
        )


def test_a_late_currency_is_found_in_a_long_file(project):
    table = "x,pad\n" + f"$1,{'w' * 120}\n" * 70_000 + "£2,w\n"
    assert "data.csv:70002" in project.fit(KEEP, table, status=1).stderr


def test_text_in_parquet_has_one_currency_too(project):
    assert "currency" in project.fit(KEEP, {"x": ["$1", "$2", "€3"]}, name="data.parquet", status=1).stderr


def test_after_plain_numbers_any_one_currency_is_read(project):
    project.fit(KEEP, "x\n1\n")
    assert project.apply("x\n€5\n6\n").table["x"].to_list() == [5, 6]
    files = project.write("a.csv", "x\n€5\n"), project.write("b.parquet", {"x": ["¥5"]})
    assert "several currencies" in project.run("apply", "fitted", *files, "-o", "o.csv", status=1).stderr
