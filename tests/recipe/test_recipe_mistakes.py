"""A recipe's mistakes come with their lines and with hints, and YAML means what was typed."""

import re

import pytest

TABLE = "income,city,y\n1,a,0\n2,b,1\n"


@pytest.mark.parametrize(
    ("recipe", "line", "words"),
    [
        ("columns:\n  <<: [scale]", 2, "takes a mapping"),
        ("target: y\n<<: base.yaml", 2, "takes a mapping"),
        ("split:\n  <<: [{seed: 1}, oops]", 2, "takes a mapping"),
        ("columns:\n  income: [impute: 0]", 2, "impute: {value: 0}"),
        ("columns:\n  city: [rare: 0.01]", 2, "rare: {min_share: 0.01}"),
        ("columns:\n  income: [outliers: drop]", 2, "outliers: {action: drop}"),
        ("finish:\n  - outliers: {method: percentile, percentiles: [0.01, 0.99]}", 2, "[1, 99]"),
        ("columns:\n  *SF: [scale]", 2, "'*SF'"),
        ("finish:\n  - drop: *SF", 2, "'*SF'"),
        ("read:\n  dates: %d/%m/%Y", 2, "'%d/%m/%Y'"),
        ("columns:\n  income:\n    - impute: median\n    - indicator: true", 4, "option of impute"),
        ("columns:\n  income: [impute: median, by: city]", 2, "option of impute"),
        ("columns:\n  income:\n    - impute: median\n      indicator: true", 4, "option of impute"),
        ("columns:\n  income: [standard]", 2, "scale: standard"),
        ("columns:\n  city: [one-hot]", 2, '"one_hot"'),
        ("columns:\n  income: [scale: minmx]", 2, '"minmax"'),
        ("columns:\n  income: [scale: {metod: minmax}]", 2, '"method"'),
        ("columns:\n  income:\n    - scale:minmax", 3, "space"),
        ("columns:\n  income: impute, scale", 2, "brackets"),
        ("columns:\n  incme: [scale]", 2, '"income"'),
        ("columns:\n  $numbers: [scale]", 2, "$number"),
        ("columns:\n  income: [scale: {by: cty}]", 2, '"city"'),
        ("columns:\n  income: [log: {by: city}]", 2, '"by"'),
        ("columns:\n  city: [ordinal]", 2, "levels"),
        ("columns:\n  city: [ordinal: [a, null]]", 2, "quotes"),
        ("columns:\n  city: [ordinal: [a, a]]", 2, '"a"'),
        ("columns:\n  city: [extract: '(']", 2, "pattern"),
        ('columns:\n  city: [extract: "\\d"]', 2, "single quotes"),
        ("columns:\n  income: [clip: {min: .nan}]", 2, "number"),
        ("columns:\n\tincome: [scale]", 2, "tabs"),
        ("target: y\n\ntarget: city", 3, "lines 1 and 3"),
        ("colums:\n  income: [scale]", 1, '"columns"'),
        ("\ntarget: Y", 2, '"y"'),
        ("seed: 1", 1, "under `split:`"),
        ("prepare:\n  - dedupe\n  - impute", 3, "`columns` or `finish`"),
        ("prepare:\n  - derive:\n      a: `income` + 1", 3, "quotes"),
        ("prepare:\n  - derive:\n      a: 1\n      b: incom + 1", 4, '"income"'),
        ("finish:\n  - drop", 2, "columns"),
        ("finish:\n  - drop: income\n  - scale: {columns: income}", 3, "drop"),
        ("target: !!python/object/apply:print [1]", 1, "tags"),
        ("split:\n  test: 20", 2, "test"),
        ("split:\n  train: 0.5\n  test: 0.2", 2, "0.8"),
        ("split: {validation: 0.5, test: 0.5}", 1, "no rows"),
        ("split:\n  method: stratified", 2, "target"),
        ("split:\n  gap: 7d", 2, "time"),
        ("time: income\ngroup: city\nsplit: {}", 3, "method"),
        ("write: {float: 16}", 1, "32"),
    ],
)
def test_a_mistake_has_its_line_and_a_hint(project, recipe, line, words):
    error = project.fit(recipe, TABLE, status=2).stderr
    assert re.fullmatch(rf"error: .+\n  at recipe\.yaml:{line}\n(  hint: .+\n)?", error)
    assert words in error


def test_all_mistakes_come_at_once_in_order_and_before_the_long_read(project):
    recipe = """target: yy
prepare:
  - scale
columns:
  incme: [scale]
  city: [one_hot: all, lable]
finish:
  - drop: [twon, income]
  - filter: income >
"""
    table = TABLE + "3,c,0\n" * 600_000 + '4,"never closed'
    error = project.fit(recipe, table, status=2).stderr
    assert re.findall(r"at recipe\.yaml:(\d+)", error) == list("1356689")


def test_a_broken_step_does_not_make_its_later_columns_mistakes(project):
    recipe = "columns:\n  income: [log: {bass: 2, as: l}]\n  l: [scale]\n  city: [one_hot]\n  city_a: [scale]"
    assert project.fit(recipe, TABLE, status=2).stderr.count("error:") == 1


def test_a_made_name_that_train_does_not_give_is_an_error(project):
    error = project.fit("columns:\n  city: [one_hot]\n  city_z: [scale]", TABLE, status=2).stderr
    assert "recipe.yaml:3" in error


@pytest.mark.parametrize("name", ["no", "NO", "010", "1.10", "1e3", "true", "2024-01-01", "12:30", "0x1F"])
def test_names_stay_as_typed(project, name):
    table = f"k,{name}\n1,1\n2,3\n"
    assert project.fit(f"columns:\n  {name}: [scale]", table).train[name].to_list() == [
        -1,
        1,
    ]
    assert project.fit(f"target: {name}", table).summary["targets"] == [name]


@pytest.mark.parametrize(("typed", "value"), [("1e-3", 0.001), ("010", 10), ("1_000", 1000), ("+.5", 0.5)])
def test_numbers_are_numbers(project, typed, value):
    assert project.fit(f"finish: [clip: {{min: {typed}}}]", "x\n0\n").train["x"].to_list() == [value]


def test_a_bare_null_is_missing_and_a_quoted_one_is_a_word(project):
    train = project.fit("columns: {city: [replace: {a: null, b: 'null'}]}", TABLE).train
    assert train["city"].to_list() == [None, "null"]


def test_anchors_repeat_a_chain(project):
    assert project.fit("columns: {income: &usual [impute, scale], y: *usual}", TABLE).train.row(0) == (
        -1,
        "a",
        -1,
    )


@pytest.mark.parametrize(
    ("recipe", "words"),
    [
        pytest.param("#" * 2**20, "1 MiB", id="long"),
        pytest.param("finish: " + "[" * 5000, "32 levels", id="deep"),
        pytest.param(
            "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20)),
            "1 MiB",
            id="aliases",
        ),
    ],
)
def test_limits(project, recipe, words):
    assert words in project.fit(recipe, TABLE, status=2).stderr
