import numpy as np
import pytest

from tests.support import ROOT, SAMPLES, SHARED, needs_shared


def table():
    random = np.random.default_rng(0)
    return {
        "key": range(60),
        "x": [
            None if row % 7 == 0 else round(value, 3) for row, value in enumerate(random.uniform(1, 9, 60))
        ],
        "w": random.uniform(100, 900, 60).round(1),
        "city": random.choice(["Oslo", "Rome", "Lima"], 60),
        "sex": random.choice(["f", "m"], 60),
        "y": random.integers(0, 2, 60),
    }


def lint(project, recipe, data=None, *flags, status=0):
    files = [project.write("recipe.yaml", recipe), *([project.write("data.csv", data)] if data else [])]
    return project.run("lint", *files, *flags, status=status)


def places(found):
    return [int(each["at"].rpartition(":")[2]) for each in found]


# The step at fault is on the last line.
UNWISE = [
    ("indicator-after-impute", "columns:\n  x:\n  - impute\n  - scale\n  - impute: {indicator: true}"),
    ("gaps-already-filled", "columns:\n  x: [impute]\nfinish:\n- drop_sparse"),
    ("gaps-already-filled", "columns:\n  x: [impute]\nfinish:\n- drop_missing: x"),
    ("late-as-missing", "columns:\n  x:\n  - impute\n  - as_missing: 999"),
    ("late-as-missing", "columns:\n  x:\n  - round\n  - as_missing: 999"),
    ("pooling-after-encoding", "columns:\n  city:\n  - frequency\n  - rare: 5"),
    ("impute-after-encoding", "columns:\n  city:\n  - one_hot\n  - impute"),
    ("pooling-after-encoding", "columns:\n  city:\n  - target_encode\n  - rare: 5"),
    ("scaled-flags", "columns:\n  city:\n  - one_hot\n  - scale"),
    ("scaled-flags", "columns:\n  city: [one_hot]\nfinish:\n- scale: {columns: city_*}"),
    ("scaled-flags", "columns:\n  city:\n  - multi_hot\n  - quantile"),
    ("outliers-after-scale", "columns:\n  x: [scale, impute]\nfinish:\n- outliers"),
    ("curve-after-centring", "columns:\n  x:\n  - scale\n  - log"),
    ("edges-after-scale", "columns:\n  x:\n  - scale\n  - bin: {edges: [2, 5]}"),
    ("edges-after-scale", "columns:\n  x:\n  - quantile\n  - bin: {edges: [2, 5]}"),
    ("edges-after-scale", "columns:\n  x, w: [scale_rows]\nfinish:\n- bin: {edges: [2, 5], columns: x}"),
    ("scaled-twice", "columns:\n  x:\n  - scale\n  - scale: minmax"),
    ("variance-after-scale", "columns:\n  x: [scale]\nfinish:\n- drop_constant: 0.1"),
    ("stop-words-after-stem", "columns:\n  city:\n  - stem\n  - stop_words"),
    ("impute-after-encoding", "columns:\n  y: [label, impute: mean]"),
    ("label-on-feature", "columns:\n  city: [label]"),
    ("pca-on-unscaled", "columns:\n  x: [impute, scale]\nfinish:\n- pca: {components: 1, columns: [x, w]}"),
    ("encoded-key", "id: key\ncolumns:\n  key: [target_encode]"),
    ("target-encode-after-balance", "finish:\n- balance\n- target_encode: {columns: city}"),
    ("dedupe-after-balance", "finish:\n- balance: oversample\n- dedupe"),
    ("filter-on-target", "prepare:\n- filter: y < 100"),
    ("filter-on-target", "prepare:\n- filter: y < 100 AND x IS NOT NULL"),
    ("target-without-inverse", "task: number\ncolumns:\n  y:\n  - log1p\n  - bin: 2"),
    ("random-split-of-dated-rows", "time: key\nsplit: {method: random}"),
]
WISE = [
    "columns:\n  x: [impute: {indicator: true}, outliers, log, scale]\n  city: [impute, rare: 5, one_hot]",
    "columns:\n  x: [impute, outliers: {action: missing}, impute: {indicator: true}]",
    "columns:\n  x: [impute]\n  city: [one_hot]\nfinish: [impute, scale, pca: 1]",
    "columns:\n  x: [scale: robust, outliers]\n  w: [scale: minmax, log1p]\n  y: [label]",
    "columns:\n  city: [label, one_hot]\n  sex: [target_encode]\nfinish: [balance]",
    "prepare:\n- filter: (`y` is not null) AND w > 0",
    "columns:\n  x, w: [impute, scale: {shared: true}, pca: 1]",
    "task: number\nprepare: [filter: y IS NOT NULL]\ncolumns:\n  y: [outliers, log1p, scale]",
]


@pytest.mark.parametrize("data", [None, table()], ids=["alone", "with data"])
@pytest.mark.parametrize(("rule", "recipe"), UNWISE, ids=[rule for rule, _ in UNWISE])
def test_advice_names_the_line_and_is_no_failure(project, rule, recipe, data):
    found = lint(project, "target: y\n" + recipe, data, "--json").summary
    assert [each["rule"] for each in found["advice"]] == [rule]
    assert places(found["advice"]) == [recipe.count("\n") + 2]


@pytest.mark.parametrize("data", [None, table()], ids=["alone", "with data"])
@pytest.mark.parametrize("recipe", WISE)
def test_a_sound_order_gets_no_advice(project, recipe, data):
    found = lint(project, "target: y\n" + recipe, data, "--json").summary
    assert found["advice"] == found["warnings"] == []


@pytest.mark.parametrize("recipe", sorted((ROOT / "recipes").glob("*.yaml")), ids=lambda path: path.stem)
def test_the_example_recipes_are_clean(project, recipe):
    assert project.run("lint", recipe, "--json").summary["advice"] == []


@pytest.mark.parametrize(
    ("recipe", "data"),
    [
        ("customers", SAMPLES / "customers.csv"),
        ("pixels", SAMPLES / "shapes.csv"),
        ("point_in_time", SAMPLES / "loans.csv"),
        pytest.param("titanic", SHARED / "data/real/titanic_train.csv", marks=needs_shared),
        pytest.param("house_prices", SHARED / "data/real/ames_train.csv", marks=needs_shared),
    ],
)
def test_the_example_recipes_are_clean_on_their_data(project, recipe, data):
    found = project.run("lint", ROOT / f"recipes/{recipe}.yaml", data, "--json").summary
    assert found["advice"] == found["warnings"] == []


BROKEN = """target: y
columns:
  x: [imput]
  incme: [scale]
  city: [one_hot]
  w: [scale: biggest]
finish:
  - rare: {columns: city, min_count: 2}
  - pca: {components: 1, columns: [y, key]}
"""


@pytest.mark.parametrize(("data", "lines"), [(None, [3, 6, 8, 9]), (table(), [3, 4, 6, 8, 9])])
def test_every_mistake_is_reported_at_once(project, data, lines):
    found = lint(project, BROKEN, data, "--json", status=2)
    assert places(found.summary["mistakes"]) == lines
    assert found.stderr.count("error: ") == len(lines)
    assert 'hint: did you mean "impute"?' in found.stderr


def test_names_that_steps_make_are_not_taken_for_inputs(project):
    recipe = """target: late
time: at
prepare:
  - rename: {Label: late}
  - derive: {at: day + hour * INTERVAL '1 hour', tag: UPPER(code)}
columns:
  name: [extract: {pattern: '(a+)', as: title}]
  title, tag: [one_hot]
  $date: [date_parts]
  title_a, at_year: [impute: {by: region}]
"""
    assert lint(project, recipe, None, "--json").summary["mistakes"] == []


def test_a_name_that_only_fitting_decides_is_checked(project):
    found = lint(project, "columns:\n  city: [one_hot]\nfinish:\n  - drop: city_Olso", table(), status=2)
    assert 'at recipe.yaml:4\n  hint: did you mean "city_Oslo"?' in found.stderr


def test_broken_yaml_is_a_mistake_in_json_too(project):
    assert len(lint(project, "columns: [a\n", None, "--json", status=2).summary["mistakes"]) == 1


def test_untouched_features_are_named(project):
    recipe = "target: y\nid: key\ncolumns:\n  x: [impute]\nfinish: [drop: sex]"
    assert lint(project, recipe, table(), "--json").summary["untouched"] == {"w": "number", "city": "text"}
    assert "  number: w\n  text: city\n" in lint(project, recipe, table()).stdout
    assert lint(project, recipe, table(), "--quiet").stdout == ""


def test_label_on_two_categories_invents_no_order(project):
    assert lint(project, "columns:\n  sex: [label]", table(), "--json").summary["advice"] == []


@pytest.mark.parametrize(
    ("name", "more", "advised"),
    [("orderDate", "", True), ("orderDate", "time: orderDate", False), ("date_of_birth", "", False)],
)
def test_a_random_split_of_dated_rows(project, name, more, advised):
    data = {**table(), name: [f"2024-{1 + row // 20:02}-{1 + row % 20:02}" for row in range(60)]}
    found = lint(project, f"target: y\n{more}", data, "--json").summary
    assert [each["columns"] for each in found["advice"]] == [[name]] * advised


@pytest.mark.parametrize(("more", "count"), [("", 1), ("\n- drop: w", 0)])
def test_the_source_of_the_target_left_among_the_features(project, more, count):
    found = lint(
        project, "target: dear\nprepare:\n- derive: {dear: w > 500}" + more, table(), "--json"
    ).summary
    assert [each["rule"] for each in found["advice"]] == ["target-source-is-feature"] * count


def test_advice_is_given_where_the_data_would_stop_a_fit(project):
    found = lint(project, "columns:\n  w: [scale, log, scale]", table())
    assert "advice: log comes after scale" in found.stdout
    assert "`fit` would stop" in found.stdout


def test_read_flags_apply(project):
    assert lint(project, "columns:\n  b: [scale]", "1,2\n3,4\n5,7\n7,8\n", "--names", "a,b").status == 0
    assert (
        "no mistakes"
        not in lint(project, "columns:\n  b: [scale]", "1,2\n3,4\n", "--names", "a,c", status=2).stdout
    )


@pytest.mark.parametrize(
    "recipe", ["columns:\n  w: [scale, log, scale]", "columns:\n  w: [scale, log]", "expect: {unique: city}"]
)
def test_the_verdict_says_that_fit_would_stop(project, recipe):
    found = lint(project, recipe, table())
    assert "recipe.yaml: `fit` would stop on this data" in found.stdout and "no mistakes" not in found.stdout


@pytest.mark.parametrize(("recipe", "advised"), [("columns: {w: [round]}", False), ("split: random", True)])
def test_a_recipe_with_no_target_gets_advice_only_on_a_split_that_it_asks_for(project, recipe, advised):
    data = {**table(), "paid": [f"2024-{1 + row // 20:02}-{1 + row % 20:02}" for row in range(60)]}
    assert len(lint(project, recipe, data, "--json").summary["advice"]) == advised


def panel(years=8, months=12):
    rows = [(f"c{c}", 2000 + y, 1 + m) for c in range(10) for y in range(years) for m in range(months)]
    city, year, month = map(list, zip(*rows, strict=True))
    return {"city": city, "year": year, "month": month, "y": np.random.default_rng(0).normal(size=len(rows))}


def test_a_shuffled_panel_and_the_suggested_fix(project):
    (advice,) = lint(project, "target: y", panel(), "--json").summary["advice"]
    assert advice["columns"] == ["year", "month"] and 'each "city"' in advice["message"]
    derive, time = advice["hint"].split("`")[1::4][:2]
    fixed = f"target: y\nprepare: [{derive}]\n{time}"
    assert lint(project, fixed, panel(), "--json").summary["advice"] == []
    splits = project.fit(fixed + "\nsplit: {}", panel())
    assert splits.train["year"].max() < splits.test["year"].min()


@pytest.mark.parametrize(("cities", "repeated"), [(3, 0), (30, 2)])
def test_lint_and_init_agree_on_a_small_panel_and_on_one_with_a_repeated_row(project, cities, repeated):
    rows = [(f"c{city}", year) for city in range(cities) for year in range(2000, 2012)]
    city, year = map(list, zip(*rows, *rows[:repeated], strict=True))
    data = {"city": city, "year": year, "y": np.random.default_rng(0).normal(size=len(year))}
    (advice,) = lint(project, "target: y", data, "--json").summary["advice"]
    assert 'each "city"' in advice["message"]
    assert "time: year" in project.run("init", project.write("p.csv", data), "--target", "y").stdout


def test_a_year_dates_a_panel_but_not_a_table_of_cars(project):
    yearly = {name: values for name, values in panel(20, 1).items() if name != "month"}
    assert [each["columns"] for each in lint(project, "target: y", yearly, "--json").summary["advice"]] == [
        ["year"]
    ]
    assert lint(project, "target: y\ngroup: city", yearly, "--json").summary["advice"] == []
    cars = {**yearly, "year": np.random.default_rng(1).integers(2000, 2020, 200)}
    assert lint(project, "target: y", cars, "--json").summary["advice"] == []


@pytest.mark.parametrize(("years", "advised"), [(1, True), (4, False)])
def test_months_that_only_the_test_set_has(project, years, advised):
    data = panel(years)
    data["day"] = [
        f"{year}-{month:02}-01" for year, month in zip(data["year"], data.pop("month"), strict=True)
    ]
    recipe = "target: y\ntime: day\ncolumns:\n  city: [one_hot]\n  day: [date_parts: month, one_hot]"
    found = lint(project, recipe, data, "--json").summary["advice"]
    assert [(each["rule"], each["columns"]) for each in found] == [
        ("categories-only-later", ["day_month"])
    ] * advised


@pytest.mark.parametrize("more", ["", "\n  fence: [one_hot]"], ids=["all columns", "some columns"])
@pytest.mark.parametrize(("line", "alleys"), [(1, {"paved"}), (3, {"paved", "NA"})])
def test_the_na_error_names_every_column_and_one_line_settles_them(project, more, line, alleys):
    data = {"Alley": ["paved", "NA"] * 10, "pool, size": ["None", "big", "big", "NA"] * 5}
    data |= {"fence": ["NA", "wood"] * 10} if more else {}
    recipe = "split: none\nprepare: [rename: {Alley: alley}]\ncolumns:\n  alley: [impute]"
    recipe += '\n  "pool, size": [impute]'
    error = lint(project, recipe + more, data, "--json").summary["fit_error"]
    assert '2 columns ("Alley", "pool, size")' in error["message"]
    assert ("Alley" in error["hint"]) == bool(more)
    train = project.fit(f"{error['hint'].split('`')[line]}\n{recipe}{more}", data).train
    assert set(train["alley"]) == alleys


@pytest.mark.parametrize(("command", "out"), [("fit", "out"), ("clean", "out.csv")])
def test_the_na_error_names_every_column_in_prepare_too(project, command, out):
    recipe = project.write("recipe.yaml", "split: none\nprepare: [impute: {value: z, columns: [a, b]}]")
    found = project.run(command, recipe, project.write("d.csv", "a,b\nx,NA\nNA,y\n"), "-o", out, status=1)
    assert '2 columns ("a", "b")' in found.stderr and 'read: {missing: ["NA"]}' in found.stderr
