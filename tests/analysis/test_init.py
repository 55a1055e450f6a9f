import datetime

import jsonschema
import numpy as np
import polars as pl
import pytest
import yaml

from tests.support import SAMPLES, SHARED, needs_shared

ROWS = 300
REAL = {  # The target, the file that the state must apply to, and the model.
    "titanic_train": ("Survived", "titanic_test", "linear"),
    "ames_train": ("SalePrice", "ames_test", "neural"),
    "madewithml_dataset": ("tag", "madewithml_holdout", "neighbors"),
    "telco_churn": ("Churn", None, "tree"),
    "penguins_raw": ("Sex", None, "linear"),
    "bike_hour": ("cnt", None, "tree"),
    "air_quality_uci": ("CO(GT)", None, "linear"),
    "montreal_bikes_2012": (None, None, "neural"),
    "london_gla_payments": (None, None, "neighbors"),
    "nasa_giss_temperature": (None, None, "linear"),
    "special_elections": (None, None, "tree"),
}


def fitted(project, table, *arguments, name="data.csv"):
    """The suggestion, once its recipe has fitted as it stands and given what its model takes."""
    data = project.write(name, table)
    found = project.run("init", data, "-o", "recipe.yaml", "--force", "--json", *arguments).summary
    fit = project.run("fit", "recipe.yaml", data, "-o", "fitted", "--json")
    assert fit.summary["rows"]["train"] == found["train_rows"]
    steps = {
        name: [s["name"] for s in each["steps"]] for each in found["treatments"] for name in each["columns"]
    }
    if "tree" in arguments:
        assert all(steps[name][-1] == "category" for name in fit.summary["text_features"])
    else:
        assert (fit.summary["text_features"], fit.summary["gap_features"]) == ([], {})
    return yaml.safe_load(found["recipe"]), steps, fit


def planted(values, *others):
    return [*others, *map(str, values[len(others) :])]


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def customers(random):
    words = [f"word{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
    return {
        "customer_id": random.permutation(ROWS) + 1000,
        "height": random.normal(170, 9, ROWS).round(1),
        "wild": planted(random.normal(0, 1, ROWS).round(2), *["55"] * 5),
        "income": np.where(random.random(ROWS) < 0.2, np.nan, random.lognormal(9, 1.3, ROWS).round()),
        "member": random.choice(["true", "false"], ROWS),
        "plan": random.choice(["basic", "plus", "Plus"], ROWS, p=[0.5, 0.47, 0.03]),
        "region": [f"r{number}" for number in random.geometric(0.2, ROWS)],
        "city": planted([f"city {number}" for number in random.integers(0, 90, ROWS)], *[None] * 9),
        "zip": random.choice([10115, 20095, 80331], ROWS),
        "tags": ["|".join(random.choice(words[:8], random.integers(1, 4))) for _ in range(ROWS)],
        "review": [" ".join(random.choice(words, 9)) for _ in range(ROWS)],
        "born": (np.datetime64("1980-01-01") + random.integers(0, 9000, ROWS).astype("m8[D]")).astype(str),
        "clock": [f"{minute // 60:02}:{minute % 60:02}" for minute in random.integers(0, 1440, ROWS)],
        "country": ["fr"] * ROWS,
        "blank": [None] * ROWS,
        "churned": random.choice(["yes", "no"], ROWS),
    }


def test_each_kind_of_column_gets_its_steps(project, customers):
    recipe, steps, _ = fitted(project, customers, "--target", "churned")
    assert (recipe["target"], recipe["id"], recipe["split"]["method"]) == (
        "churned",
        "customer_id",
        "stratified",
    )
    assert steps == {
        "height": ["impute", "scale"],
        "wild": ["impute", "outliers", "scale"],
        "income": ["impute", "outliers", "scale"],
        "member": ["impute"],
        "plan": ["replace", "one_hot"],
        "region": ["rare", "one_hot"],
        "city": ["impute", "target_encode", "scale"],
        "zip": ["one_hot"],
        "tags": ["multi_hot"],
        "review": ["ngrams"],
        "born": ["impute", "date_parts"],
        "born_days": ["impute", "scale"],
        "born_day_of_year": ["cyclical"],
        "born_weekday": ["cyclical"],
        "clock": ["extract", "one_hot"],
        "country": ["drop"],
        "blank": ["drop"],
    }
    assert recipe["columns"]["country"] == ["drop"]
    jsonschema.validate(recipe, project.run("schema").summary)


@pytest.mark.parametrize(
    ("model", "scales"), [("tree", set()), ("neighbors", {"standard"}), ("neural", {"minmax"})]
)
def test_scaling_follows_the_model_and_accepts_new_missing_values_and_categories(
    project, customers, model, scales
):
    recipe, steps, fit = fitted(project, customers, "--model", model)
    items = [item for chain in recipe["columns"].values() for item in chain if isinstance(item, dict)]
    assert {item["scale"] for item in items if "scale" in item} == scales
    assert "target" not in recipe and "target_encode" not in steps["city"]
    features = [name for name in fit.summary["features"] if steps.get(name, [""])[-1] != "category"]
    new = {
        name: [None, "new" if name in ("plan", "city", "tags") else cells[-1]]
        for name, cells in customers.items()
    }
    new["customer_id"] = [1, 2]
    table = project.apply(new).table.select(features).to_numpy().astype(float)
    assert np.isfinite(table[model == "tree" :]).all()  # Trees get the first row's missing values.


def test_every_choice_has_a_reason(project, customers):
    lines = project.run(
        "init", project.write("data.csv", customers), "--target", "churned"
    ).stdout.splitlines()
    assert lines[0].startswith("# yaml-language-server: $schema=")
    choices = [at for at, line in enumerate(lines) if line.startswith(("    - ", "target", "id", "split"))]
    assert len(choices) > 25
    assert all("  # " in lines[at] or lines[at - 1].lstrip().startswith("# ") for at in choices)
    assert max(map(len, lines)) <= 80


def test_held_out_rows_change_no_choice(project, random):
    days = (np.datetime64("2020-01-01") + np.arange(ROWS).astype("m8[D]")).astype(str)
    table = {"day": days, "x": random.normal(size=ROWS), "kind": ["a", "b"] * 150, "late": [None] * ROWS}
    plain = project.run("init", project.write("data.csv", table)).stdout
    table["x"][210:] = [*[-999] * 10, *[np.nan] * 10, *random.lognormal(3, 3, 70)]
    table["kind"][210:] = [f"level {number}" for number in range(90)]
    table["late"][210:] = random.normal(size=90).tolist()
    recipe, steps, _ = fitted(project, table)
    assert (project.folder / "recipe.yaml").read_text() == plain
    assert (recipe["time"], steps["late"]) == ("day", ["drop"])


def test_missing_value_markers_and_bad_values_are_declared_in_read(project, random):
    def numbers(*others):
        return planted(random.normal(50, 9, ROWS).round(1), *others)

    table = {
        "sensor": numbers(*["-200"] * 20),
        "stars": numbers(*["****"] * 60),
        "stray": numbers("call us", "inf"),
        "pool": planted(["Gd", "Ex"] * 150, *["NA", "None"] * 10),
        "place": planted(["US", "DE"] * 150, *["NA"] * 20),
        "y": planted([0, 1] * 150, "?", "tbd", None, *["-999"] * 9),
    }
    recipe, _, fit = fitted(project, table, "--target", "y")
    assert recipe["read"] == {
        "types": {"stars": "number"},
        "missing": {
            "sensor": ["-200"],
            "stars": ["****"],
            "stray": ["call us", "inf"],
            "pool": ["NA"],
            "place": [],
            "y": ["-999", "tbd"],
        },
    }
    assert (recipe["task"], sum(fit.summary["rows"].values())) == ("classes", ROWS - 12)
    assert {"place_NA", "pool_None", "pool_missing", "sensor_missing"} <= set(fit.summary["features"])


def test_more_stray_words_than_can_be_listed(project, random):
    cells = planted(
        [f"${value:,.2f}" for value in random.normal(5000, 99, 2000)], *(f"note {n}" for n in range(60))
    )
    recipe, steps, fit = fitted(project, {"x": cells, "other": random.normal(size=2000)})
    assert "require" in recipe["prepare"][0] and steps["x"][0] == "impute"
    assert fit.count("blanked") == 60


@pytest.mark.parametrize(
    ("cells", "read"),
    [
        ([f"01/{1 + n % 12:02}/{2000 + n // 12}" for n in range(60)], {"dates": "day-first"}),
        ([f"03/{1 + n % 12:02}/2020" for n in range(60)], {"dates": "month-first"}),
        ([f"2020-01-{1 + n % 28:02}T10:00+0{1 + n % 2}:00" for n in range(60)], {"timezone": "UTC"}),
        ([20200101 + n % 28 for n in range(60)], {"types": {"when": "date"}}),
        (["13/01/2020", "01/13/2020", "01/02/2020"] * 20, {"types": {"when": "text"}}),
    ],
)
def test_ambiguous_dates(project, random, cells, read):
    recipe, _, _ = fitted(project, {"when": cells, "x": random.normal(size=60)})
    assert recipe["read"] == read


def test_groups_and_repeated_rows(project, random):
    table = pl.DataFrame(
        {"id": range(ROWS), "patient_id": np.arange(ROWS) // 5, "x": random.normal(size=ROWS)}
    )
    recipe, _, fit = fitted(project, pl.concat([table, table.head(3)]))
    assert (recipe["id"], recipe["group"], recipe["prepare"]) == ("id", "patient_id", ["dedupe"])
    assert set(fit.train["patient_id"]).isdisjoint(fit.test["patient_id"])


def test_any_name_or_category_is_safe(project, random):
    names = [
        "no",
        "null",
        "1.10",
        "a, b",
        "a",
        "b",
        "*x",
        "-a",
        "$number",
        "x: y",
        "#z",
        "it's",
        'q"',
        "{",
        "é",
    ]
    names += [
        "two\nlines",
        "\u202eflip",
        "n" * 1100,
        "<<",
        "~",
        "a_missing",
        "? x",
        "- x",
        "back\\slash",
        "^a$",
    ]
    table = {name: np.where(random.random(60) < 0.2, np.nan, random.random(60)) for name in names}
    table["&text"] = ["No: #1", "no: #1", "null", "[x], 'y'\t", "[X], 'y'", "~"] * 10
    _, steps, fit = fitted(project, table)
    assert set(steps) == {*names, "&text"} and steps["&text"][0] == "replace"
    assert set(names) <= set(fit.summary["features"])
    assert project.run("init", "data.csv").stdout == (project.folder / "recipe.yaml").read_text()


@pytest.mark.parametrize(
    "table",
    [
        "x,y\n1,a\n",
        "x,y\n1,a\n2,b\n,a\n",
        "x,y\n" + "1,a\n" * 30,
        "x,y\nsome few words here,1\nand more of them,2\n",
    ],
)
def test_tiny_and_constant_tables(project, table):
    _, _, fit = fitted(project, table, "--target", "y")
    assert sum(fit.summary["rows"].values()) == table.count("\n") - 1


def test_a_table_with_nothing_to_use_is_refused(project):
    assert "can be made a feature" in project.run("init", "-", stdin="x,y\n1,\n1,\n", status=1).stderr


def test_a_target_is_never_retyped_as_dates(project, random):
    table = {"x": random.random(60), "date": [20200101 + number % 28 for number in range(60)]}
    recipe, _, _ = fitted(project, table, "--target", "date")
    assert "read" not in recipe


def test_parquet(project, random):
    days = [datetime.date(2020, 1, 1) + datetime.timedelta(day) for day in range(100)]
    table = {
        "lists": [[1, 2]] * 100,
        "ratio": [np.inf, *random.random(99)],
        "spelt": [" ", *map(str, random.random(99).round(3))],
        "day": list(map(str, days)),
        "born": [None, *days[1:]],
        "flag": [None, *(random.random(99) < 0.5).tolist()],
    }
    recipe, steps, _ = fitted(project, table, name="data.parquet")
    assert recipe["read"] == {"types": {"spelt": "number", "day": "date"}, "missing": {"ratio": ["inf"]}}
    assert steps["lists"] == ["drop"]


def test_many_columns_share_an_entry(project, random):
    recipe, _, fit = fitted(
        project, {f"x{number}": random.random(30) for number in range(120)}, "--model", "tree"
    )
    assert list(recipe["columns"]) == ["$rest"] and len(fit.summary["features"]) == 120


def test_read_flags_go_into_the_recipe(project):
    table = "".join(f"{number % 7};{number % 3}.5;{number % 3 + 1}\n" for number in range(90))
    flags = "--names", "a,b,c", "--missing", "a=6", "--types", "c=number", "--decimal", "point"
    recipe, steps, _ = fitted(project, table, *flags)
    assert recipe["read"] == {
        "names": ["a", "b", "c"],
        "decimal": "point",
        "types": {"c": "number"},
        "missing": {"a": ["6"]},
    }
    assert steps["c"] == ["impute", "scale"]


def test_a_file_is_replaced_only_with_force(project):
    project.write("recipe.yaml", "mine")
    assert "--force" in project.run("init", "-", "-o", "recipe.yaml", stdin="x\n1\n2\n", status=2).stderr
    project.run("init", "-", "-o", "recipe.yaml", "--force", "--target", "y", stdin="x,y\n1,\n", status=1)
    assert (project.folder / "recipe.yaml").read_text() == "mine"
    project.run("init", project.write("data.csv", "x\n1\n2\n"), "-o", "data.csv", "--force", status=2)
    done = project.run("init", "-", "-o", "recipe.yaml", "--force", "--quiet", stdin="x\n1\n2\n")
    assert (done.stdout, done.stderr, yaml.safe_load(done.out.read_text())["split"]) == ("", "", "none")


def test_the_sample_table(project):
    recipe, _, _ = fitted(project, SAMPLES / "customers.csv", "--target", "churned")
    assert recipe["task"] == "classes"


@needs_shared
@pytest.mark.parametrize("name", REAL)
def test_real_files(project, name):
    target, new, model = REAL[name]
    arguments = "--model", model, *(["--target", target] if target else [])
    _, _, fit = fitted(project, SHARED / f"data/real/{name}.csv", *arguments)
    table = project.apply(SHARED / f"data/real/{new}.csv").table if new else fit.test
    if model != "tree":
        assert np.isfinite(table.select(fit.summary["features"]).to_numpy().astype(float)).all()


def test_a_recipe_with_no_feature_gets_a_warning(project):
    result = project.run("init", "-", "--target", "y", stdin="x,y\n" + "1,a\n1,b\n" * 15)
    assert "warning: no column of stdin can be made a feature" in result.stderr
