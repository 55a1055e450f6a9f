"""Whatever only moves or compares values keeps all their digits, and one value has one text."""

from decimal import Decimal

import polars as pl
import pytest

BIG = 2**60 + 1
FORMATS = pytest.mark.parametrize("name", ["data.csv", "data.parquet"])


@FORMATS
@pytest.mark.parametrize(
    ("step", "fill"),
    [
        ("impute: {value: -1}", -1),
        (f"impute: {{value: {BIG + 8}}}", BIG + 8),
        ("impute: mode", BIG + 2),
        ("impute: {method: mode, by: k}", BIG),
        ("impute", BIG + 2),
        ("impute: mean", BIG + 1),
        ("cast: integer, as_missing: 7, impute: mode", BIG + 2),
    ],
)
def test_impute_keeps_long_integers(project, name, step, fill):
    table = {"k": list("abba"), "n": [BIG, BIG + 2, BIG + 2, None]}
    found = project.fit(f"columns: {{n: [{step}]}}", table, name=name).train["n"]
    assert (found.to_list(), found.dtype) == ([BIG, BIG + 2, BIG + 2, fill], pl.Int64)
    assert project.apply({"k": ["a"], "n": [BIG + 4]}).table["n"].to_list() == [BIG + 4]


@pytest.mark.parametrize(
    "values",
    [
        pl.Series([2**64 - 1, 2**64 - 1, 5, None], dtype=pl.UInt64),
        pl.Series([Decimal("1.000000000000000001")] * 2 + [Decimal(5), None], dtype=pl.Decimal(38, 18)),
    ],
)
def test_impute_keeps_other_exact_types(project, values):
    found = project.fit("columns: {n: [impute: mode]}", {"n": values}, name="data.parquet").train["n"]
    assert found.equals(values.fill_null(values[0]), check_dtypes=True)


def test_a_fill_that_the_integers_cannot_hold_stops(project):
    table = f"k,n\na,1\nb,2\nc,3\nd,{BIG}\ne,\n"
    assert "2.5" in project.fit("columns: {n: [impute]}", table, status=1).stderr
    assert project.fit("columns: {n: [cast: number, impute]}", table).train["n"][-1] == 2.5
    for recipe in (
        f"read: {{missing: [{BIG}]}}\ncolumns: {{n: [impute: {{value: 0.5}}]}}",
        f"columns: {{n: [as_missing: {BIG}, impute: {{value: 0.5}}]}}",
    ):
        assert project.fit(recipe, table).train["n"].to_list() == [1, 2, 3, 0.5, 0.5]


@pytest.mark.parametrize("recipe", ["finish: [impute]", "prepare: [derive: {n: 'coalesce(n, 0)'}]"])
def test_a_long_integer_after_short_ones_is_not_rounded(project, recipe):
    project.fit(recipe, "m,n\n1,1\n")
    assert "training set had" in project.apply(f"m,n\n1,{BIG}\n", status=1).stderr
    project.fit(recipe, "m,n\n1,1.5\n")
    assert project.apply("m,n\n1,1e20\n").table["n"].to_list() == [1e20]


@FORMATS
@pytest.mark.parametrize("recipe", ["read: {{missing: [{}]}}", "columns: {{n: [as_missing: {}]}}"])
def test_a_marker_leaves_its_neighbours(project, name, recipe):
    table = {"k": list("abc"), "n": [BIG - 1, BIG, BIG + 1]}
    assert project.fit(recipe.format(BIG), table, name=name).train["n"].to_list() == [BIG - 1, None, BIG + 1]
    counted = f"{recipe.format(BIG)}\nfinish: [scale: maxabs]"
    assert project.fit(counted, table, name=name).train["n"].to_list() == [1, None, 1]


A, B = [BIG, BIG + 1, -BIG, None, 5], [BIG + 1, BIG + 1, -BIG - 1, BIG, 5]
EXPRESSIONS = {
    "a = b": [0, 1, 0, None, 1],
    "a < b": [1, 0, 0, None, 0],
    f"a IN (5, {BIG})": [1, 0, 0, None, 1],
    f"a = '{BIG}' OR a = -{BIG}": [1, 0, 1, None, 0],
    f"b BETWEEN 6 AND {BIG}": [0, 0, 0, 1, 0],
    "CAST(CAST(a AS TEXT) AS BIGINT) = b": [0, 1, 0, None, 1],
    "coalesce(a, b)": [BIG, BIG + 1, -BIG, BIG, 5],
    "coalesce(a, 0) = b": [0, 1, 0, 0, 1],
    "nullif(a, b)": [BIG, None, -BIG, None, None],
    "greatest(a, b)": [BIG + 1, BIG + 1, -BIG, BIG, 5],
    "if(a = b, 0, b)": [BIG + 1, 0, -BIG - 1, BIG, 0],
    "'#' || coalesce(a, b)": [f"#{each}" for each in (BIG, BIG + 1, -BIG, BIG, 5)],
}


@FORMATS
def test_expressions_compare_and_choose_exactly(project, name):
    derived = "".join(f'      r{at}: "{text}"\n' for at, text in enumerate(EXPRESSIONS))
    train = project.fit(f"prepare:\n  - derive:\n{derived}", {"a": A, "b": B}, name=name).train
    assert {text: train[f"r{at}"].to_list() for at, text in enumerate(EXPRESSIONS)} == EXPRESSIONS


def test_expressions_compare_exactly_after_a_train_of_short_numbers(project):
    project.fit("prepare: [derive: {same: a = b}, keep: same]", "a,b\n1,2\n")
    assert project.apply({"a": A[:3], "b": B[:3]}).table["same"].to_list() == [0, 1, 0]


@FORMATS
@pytest.mark.parametrize(
    "values",
    [
        pl.Series([BIG, BIG + 1, BIG]),
        pl.Series([Decimal(f"12345.00000000000000000{last}") for last in "121"], dtype=pl.Decimal(38, 18)),
        pl.Series([10**18 + 1, 10**18 + 2, 10**18 + 1]).cast(pl.Datetime("ns")),
        pl.Series([10**18 + 1, 10**18 + 2, 10**18 + 1]).cast(pl.Datetime("ns", "UTC")),
    ],
    ids=["integers", "decimals", "nanoseconds", "zoned"],
)
def test_dedupe_tells_values_apart_by_their_last_digit(project, name, values):
    assert project.fit("prepare: [dedupe]", {"v": values}, name=name).train.height == 2


@FORMATS
def test_equal_numbers_give_equal_text(project, name):
    table = "shop,floor\nA,1.0\nB,2.50\n" if name == "data.csv" else {"shop": ["A", "B"], "floor": [1.0, 2.5]}
    recipe = """prepare:
      - derive: {a: shop || floor, b: "concat(floor, shop)", c: length(floor), d: floor LIKE '%0'}
      - text_stats: {columns: floor, stats: [characters]}
      - drop: shop"""
    found = project.fit(recipe, table, name=name).train.select("a", "b", "c", "d", "floor_characters")
    assert found.rows() == [("A1", "1A", 1, 0, 1), ("B2.5", "2.5B", 3, 0, 3)]


@pytest.mark.parametrize("recipe", ["", "finish: [scale: maxabs]"])
def test_a_marker_matches_a_float32(project, recipe):
    table = {"x": pl.Series([-99.9, 1], dtype=pl.Float32)}
    found = project.fit(f"read: {{missing: [-99.9]}}\n{recipe}", table, name="data.parquet")
    assert found.train["x"].to_list() == [None, 1]


@pytest.mark.parametrize(("cell", "word"), [("1.5", "#REF!"), ("7", "about 5"), ("true", "maybe")])
def test_a_word_in_an_untouched_feature_is_bad_if_train_had_none(project, cell, word):
    project.fit("id: k", f"k,x\n1,{cell}\n")
    assert word in project.apply(f"k,x\n1,{word}\n", status=1).stderr
    lenient = project.apply(f"k,x\nA1,{word}\n", "--on-bad-value", "missing", "--max-bad", "1")
    assert lenient.table.rows() == [("A1", None)]
    assert project.fit("", "x\n" + f"{cell}\n" * 30 + f"{word}\n").summary["text_features"] == ["x"]
    applied = project.apply(f"x\n{word}\n")
    assert (applied.table.rows(), applied.summary["text_features"]) == ([(word,)], ["x"])


def test_a_step_may_still_set_such_a_word_to_missing(project):
    project.fit("columns: {x: [as_missing: unknown]}", "k,x\na,1\n")
    assert project.apply("k,x\na,unknown\n").table.rows() == [("a", None)]
    assert "other" in project.apply("k,x\na,other\n", status=1).stderr


@pytest.mark.parametrize("step", ["one_hot", "frequency", "label"])
def test_codes_that_are_equal_as_numbers_are_ambiguous(project, step):
    recipe, table = f"columns: {{v: [{step}]}}", "v\n" + "3.1\n3.9\n" * 200 + "3.10\n"
    assert all(text in project.fit(recipe, table, status=1).stderr for text in ('"3.1" and "3.10"', "types"))
    apart, merged = (project.fit(recipe, table, "--types", f"v={kind}").train for kind in ("text", "number"))
    assert (apart.row(0) == apart.row(-1), merged.row(0) == merged.row(-1)) == (False, True)


def test_a_databases_null_is_a_marker(project):
    assert project.fit("columns: {x: [impute]}", "k\tx\na\t1\nb\t\\N\n").train["x"].to_list() == [1, 1]
    project.fit("columns: {c: [impute: mode]}", "c\nred\n")
    assert project.apply("c\n\\N\n").table["c"].to_list() == ["red"]


@pytest.mark.parametrize(
    "cell",
    [
        "New\xa0York",
        "New York\u200b",
        "\ufeffNew York",
        "New Yo\xadrk",
        "\u202aNew\u202fYork\u202c",
        "New York\u200d ",
    ],
    ids=ascii,
)
def test_invisible_characters_make_no_category(project, cell):
    fitted = project.fit("columns: {c: [one_hot]}", f"k,c\na,New York\nb,{cell}\n")
    assert fitted.train.to_dict(as_series=False) == {"k": ["a", "b"], "c_New York": [1, 1]}


def test_joiners_that_shape_a_word_stay(project):
    words = ["می\u200cروم", "میروم", "👩\u200d💻"]
    assert project.fit("columns: {c: [label]}", {"c": words}).train["c"].n_unique() == 3


def test_invisible_characters_do_not_hide_a_number_or_a_date(project):
    fitted = project.fit("", "x,d\n\u200e-5,\u200e25/\u200e03/\u200e2024\n", "--format", "parquet")
    assert list(map(str, fitted.train.row(0))) == ["-5", "2024-03-25"]
