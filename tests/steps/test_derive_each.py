"""`$column` in `derive`."""

import pytest

DATA = {"a": [1, 2], "b` + 1": [3, 4], "total": [4, 8]}


@pytest.mark.parametrize(
    "recipe",
    [
        "prepare: [derive: {columns: [a, 'b*'], $column_share: $column / total}]",
        "columns: {'a, b*': [derive: {$column_share: $column / total}]}",
    ],
)
def test_it_is_repeated_over_the_columns(project, recipe):
    fitted = project.fit(recipe, DATA).train
    assert fitted.select("a_share", "b` + 1_share").rows() == [(0.25, 0.75), (0.25, 0.5)]
    assert project.apply(DATA).table.equals(fitted)


def test_several_names_take_the_same_columns(project):
    recipe = "prepare: [derive: {columns: $number, sq_$column: $column ^ 2, $column: -$column}]"
    fitted = project.fit(recipe, {"a": [2], "b": [3]}).train
    assert fitted.row(0, named=True) == {"a": -2, "sq_a": 4, "b": -3, "sq_b": 9}
    assert project.apply({"a": [2], "b": [3]}).table.equals(fitted)


def test_quoted_text_and_a_column_named_columns_keep_their_meaning(project):
    recipe = """prepare: [derive: {columns: a + 1, t: "'$column' || a"}]"""
    assert project.fit(recipe, {"a": [2]}).train.select("columns", "t").rows() == [(3, "$column2")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("{$column_x: $column}", "needs `columns`"),
        ("{x: $column}", "in the name too"),
        ("{columns: [a], x: $column}", "each name needs"),
        ("{columns: [a], $column_x: $column, y: a}", "each name needs"),
        ("{columns: [a], $column: $column + 1, $column_x: $column}", "only the last"),
        ("{columns: [total, a], $column: $column / total}", "would replace"),
        ("{columns: [a], $column_x: $column / totl}", "total"),
    ],
)
def test_mistakes(project, options, message):
    assert message in project.fit(f"prepare: [derive: {options}]", DATA, status=2).stderr
