"""Choosing columns, chains, `as`, `by`, and the order and names of the output."""

import pytest

TABLE = 'id,n1,n2,word,day,ok,"a, b",y\n1,1,10,p,2024-01-31,true,5,1\n2,3,30,q,2024-02-01,false,7,0\n'
COLUMNS = ["id", "n1", "n2", "word", "day", "ok", "a, b", "y"]
ROLES = "id: id\ntarget: y\n"


@pytest.mark.parametrize(
    ("choice", "chosen"),
    [
        ("n1", ["n1"]),
        ("a, b", ["a, b"]),
        ("n2,word", ["n2", "word"]),
        ("n*", ["n1", "n2"]),
        ("*", ["n1", "n2", "word", "day", "ok", "a, b"]),
        ("$all", ["n1", "n2", "word", "day", "ok", "a, b"]),
        ("$number", ["n1", "n2", "a, b"]),
        ("$text", ["word"]),
        ("$date", ["day"]),
        ("$flag", ["ok"]),
        ("$number, -n1", ["n2", "a, b"]),
        ("$all, -n*, -$date", ["word", "ok", "a, b"]),
        ("-$number", ["word", "day", "ok"]),
        ("$text, id", ["id", "word"]),
    ],
)
@pytest.mark.parametrize("recipe", ["columns: {'CHOICE': [drop]}", "finish: [drop: 'CHOICE']"])
def test_choices(project, recipe, choice, chosen):
    train = project.fit(ROLES + recipe.replace("CHOICE", choice), TABLE).train
    assert train.columns == [name for name in COLUMNS if name not in chosen]


@pytest.mark.parametrize(
    ("recipe", "columns"),
    [
        ("columns: {c: [one_hot]}", "a c_p c_q b"),
        ("columns: {a: [impute: {indicator: true}, scale]}", "a a_missing c b"),
        ("columns: {a: [log: {as: l}]}", "a l c b"),
        ("columns: {'a, b': [log: {as: ln_$column}]}", "a ln_a c b ln_b"),
        ("columns: {a: [log: {as: l}, drop]}", "a c b"),
        ("columns: {a: [outliers: {action: flag}, drop]}", "a_outlier c b"),
        ("columns: {c: [one_hot], c_q: [drop]}", "a c_p b"),
        ("columns: {c: [one_hot], $flag: [drop]}", "a b"),
        ("columns: {c: [one_hot], $number: [drop]}", "c_p c_q"),
        ("columns: {c: [label], $number: [drop], a: []}", None),
        ("columns: {c: [label], a: [], $rest: [drop]}", "a c"),
        ("columns: {a: [impute: {indicator: true}], $rest: [drop]}", "a a_missing"),
        ("prepare: [derive: {d: a + b}]\ncolumns: {a: [], $rest: [drop]}", "a"),
        ("columns: {'a, b': [pca: 1]}", "c pc1"),
        ("finish: [one_hot, pca: {components: 1, columns: [a, b]}]", "c_p c_q pc1"),
        ("finish: [drop: a]\ncolumns: {a: [log: {as: l}]}", "l c b"),
        ("columns: {c: [one_hot], a: [log: {as: c_z}]}", "a c_z c_p c_q b"),
    ],
)
def test_the_order_of_the_output(project, recipe, columns):
    fitted = project.fit(recipe, "a,c,b\n1,p,10\n3,q,20\n", status=0 if columns else 2)
    assert fitted.train.columns == columns.split() if columns else '"a"' in fitted.stderr


@pytest.mark.parametrize(
    ("recipe", "name"),
    [
        ("columns: {a: [log: {as: b}]}", "b"),
        ("columns: {'a, b': [log: {as: l}]}", "l"),
        ("columns: {a: [impute: {indicator: true}]}", "a_missing"),
        ("prepare: [rename: {a: b}]", "b"),
        ("prepare: [derive: {b: a + 1}]", "b"),
        ("finish: [pca: {components: 1, columns: [a, b]}]", "pc1"),
    ],
)
def test_a_collision_is_an_error(project, recipe, name):
    error = project.fit(recipe, "a,b,a_missing,pc1\n1,2,0,0\n3,5,0,0\n", status=2).stderr
    assert f'"{name}"' in error
    assert "recipe.yaml:1" in error


def test_a_name_from_a_level_gives_way(project):
    train = project.fit("columns: {c: [one_hot]}", "c,c_p,c_p_2\np,7,8\n").train
    assert train.to_dicts() == [{"c_p_3": 1, "c_p": 7, "c_p_2": 8}]


@pytest.mark.parametrize("choice", ["z*", "$date"])
def test_a_pattern_or_type_that_matches_nothing_gets_a_notice(project, choice):
    assert choice in project.fit(f"columns: {{{choice}: [drop]}}", "a\n1\n").summary["notices"][0]


def test_a_choice_is_saved_at_fit(project):
    project.fit("columns: {n*: [scale]}", "n1\n1\n3\n")
    applied = project.apply("n2,n1\n5,5\n")
    assert applied.table.to_dicts() == [{"n1": 3}]
    assert "n2" in applied.summary["notices"][0]


def test_a_step_takes_the_features_of_its_type_by_default(project):
    train = project.fit(ROLES + "finish: [scale, label]", TABLE).train
    assert train.row(0) == (1, -1, -1, 0, "2024-01-31", True, -1, 1)


def test_a_chain_goes_on_with_what_was_made_and_as_keeps_the_source(project):
    train = project.fit("columns: {x: [log: {base: 10, as: l}, scale: minmax]}", "x\n1\n10\n100\n").train
    assert train.rows() == [(1, 0), (10, 0.5), (100, 1)]


def test_by_sees_its_column_as_prepare_left_it(project):
    recipe = """
prepare: [replace: {shop: {c: a}}]
columns:
  shop: [replace: {b: a}, drop]
  x: [impute: {method: mean, by: shop}]
"""
    assert project.fit(recipe, "shop,x\na,1\nc,3\nb,50\na,\n").train["x"].to_list() == [1, 3, 50, 2]
    assert project.apply("shop,x\nc,\nb,\n").table["x"].to_list() == [2, 50]
    assert '"shop"' in project.apply("x\n1\n", status=1).stderr


def test_apply_needs_only_the_inputs_that_reach_the_output(project):
    project.fit("prepare: [filter: c > 0]\nfinish: [scale, drop: [b, c]]", "a,b,c\n1,2,1\n3,4,1\n")
    assert project.apply(" A \n5\n").table.to_dicts() == [{"a": 3}]


def test_apply_does_not_guess_between_names_that_differ_by_case(project):
    project.fit("columns: {age: [scale]}", "age\n1\n3\n")
    assert project.apply("AGE,age\n9,5\n").table["age"].to_list() == [3]
    assert '"age"' in project.apply("AGE,Age\n9,5\n", status=1).stderr


@pytest.mark.parametrize(
    ("recipe", "name"),
    [
        ("columns: {word: [one_hot, pca: 1]}", "pc1"),
        ("columns: {word: [one_hot], word_*: [pca: {components: 1, as: mix}]}", "mix1"),
        ("columns: {word: [one_hot, scale: {as: z_$column}]}", "z_word_p"),
        ("columns: {word: [one_hot], 'n1, word_*': [polynomial]}", "n1_x_word_p"),
        ("columns: {word: [target_encode, scale: {as: z}]}", "z"),
        ("columns: {word: [target_encode, scale: {as: $column2}]}", "word2"),
    ],
)
def test_what_is_made_from_columns_that_the_data_names_can_be_named(project, recipe, name):
    table = {"word": ["p", "q"] * 5, "n1": range(10), "y": [1, 2, 4, 3, 5] * 2}
    fitted = project.fit(f"target: y\n{recipe}\nfinish: [keep: {name}]", table)
    assert fitted.summary["features"] == [name]


def test_columns_that_wait_for_names_keep_their_place_when_their_source_goes(project):
    recipe = "target: y\ncolumns:\n  c: [target_encode: {as: rate}]\nfinish:\n  - one_hot: {columns: c}"
    fitted = project.fit(recipe, {"c": list("ab") * 15, "y": list("pqr") * 10})
    assert fitted.train.columns == ["c_a", "c_b", "rate_p", "rate_q", "rate_r", "y"]
