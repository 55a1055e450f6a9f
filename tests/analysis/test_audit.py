import numpy as np
import polars as pl
import pytest

from prepcli import api
from prepcli.analysis.audit.duplicates import Rarity
from tests.support import ROOT, SAMPLES, SHARED, Project, needs_shared

REAL = SHARED / "data/real"


def noise(rows=600, seed=0):
    random = np.random.default_rng(seed)
    numbers = {f"x{index}": random.normal(size=rows).round(4) for index in range(8)}
    return pl.DataFrame(
        {**numbers, "kind": random.choice(list("abcd"), rows), "y": random.integers(0, 2, rows)}
    )


def audit(project, table, recipe="target: y", *flags, status=1, **supplied):
    files = project.write("recipe.yaml", recipe), project.write("data.csv", table)
    more = [
        word
        for split, rows in supplied.items()
        for word in (f"--{split}", project.write(f"{split}.csv", rows))
    ]
    return project.run("audit", *files, *more, *flags, "--json", status=status).summary


def checks(found, kind="findings"):
    return [(each["check"], *each.get("columns", [])) for each in found[kind]]


CLASS_LEAKS = {
    "identical": lambda y, random: y,
    "renamed": lambda y, random: np.where(y == 1, "closed", "open"),
    "scaled": lambda y, random: 3.5 - 1000 * y,
    "noisy": lambda y, random: y + random.normal(0, 0.2, len(y)),
    "flipped": lambda y, random: np.where(random.random(len(y)) < 0.03, 1 - y, y),
    "missing": lambda y, random: np.where(y == 1, random.normal(size=len(y)), np.nan),
    "zero": lambda y, random: y * random.lognormal(size=len(y)) * (random.random(len(y)) > 0.06),
    "middle": lambda y, random: random.choice([-1, 1], len(y)) * (random.random(len(y)) + y),
    "prefix": lambda y, random: [f"{'RQ'[own]}-{row}" for row, own in enumerate(y)],
}
NUMBER_LEAKS = {
    "scaled": lambda y, random: y * 0.92 + 7,
    "noisy": lambda y, random: y + random.normal(0, 0.25 * y.std(), len(y)),
    "missing": lambda y, random: pl.Series(np.where(y > 25, random.random(len(y)), np.nan)).fill_nan(None),
    "zero": lambda y, random: (y > 30) * random.random(len(y)),
    "two ranges": lambda y, random: np.where(y > 35, "high", "low"),
    "falling": lambda y, random: 1 / y,
    "two-sided": lambda y, random: random.choice([-1, 1], len(y)) * y,
}


@pytest.mark.parametrize("leak", CLASS_LEAKS)
def test_a_planted_leak_of_classes(project, leak):
    table = noise()
    planted = pl.Series("leak", CLASS_LEAKS[leak](table["y"].to_numpy(), np.random.default_rng(1)))
    found = audit(
        project, table.with_columns(planted.fill_nan(None) if planted.dtype.is_float() else planted)
    )
    assert checks(found) == [("giveaway", "leak")]
    assert 'drop: "leak"' in found["findings"][0]["hint"]


@pytest.mark.parametrize("leak", NUMBER_LEAKS)
def test_a_planted_leak_of_a_number(project, leak):
    random = np.random.default_rng(1)
    y = random.lognormal(3, 0.5, 600)
    table = noise().with_columns(y=y, leak=NUMBER_LEAKS[leak](y, random))
    assert checks(audit(project, table)) == [("giveaway", "leak")]


def test_words_that_restate_the_class_fail_beside_features_that_predict_it(project):
    table, random = noise(1000), np.random.default_rng(2)
    word = 2 * (table["y"].to_numpy() ^ (np.arange(1000) % 80 == 0)) + random.integers(0, 2, 1000)
    table = table.with_columns(pl.col("x0", "x1") + 2 * pl.col("y"), leak=np.array(list("pqrs"))[word])
    assert checks(audit(project, table)) == [("giveaway", "leak")]


def gems(rows=600):
    """The price follows from the weight, and less from the clarity."""
    table = noise(rows).rename({"x0": "clarity"}).with_columns(carat=(pl.col("x1") / 2).exp()).drop("x1")
    return table.with_columns(y=1000 * pl.col("carat") + 90 * pl.col("clarity") + 60 * pl.col("x2")).drop(
        "x2"
    )


def test_a_strong_feature_is_a_question(project):
    found = audit(project, gems(), status=0)
    assert checks(found, "questions") == [("giveaway", "carat")] and found["scores"]["carat"] > 0.9
    shown = project.run("audit", "recipe.yaml", "data.csv").stdout
    assert shown.endswith('  audit: {known: ["carat"]}\nPassed: found no leak, but has 1 question\n')


def test_a_noisy_copy_fails_beside_a_stronger_honest_feature(project):
    table = gems()
    table = table.with_columns(leak=3 * table["y"] + np.random.default_rng(2).normal(0, 450, 600))
    found = audit(project, table)
    assert checks(found) == [("giveaway", "leak")] and checks(found, "questions") == [("giveaway", "carat")]
    assert found["scores"]["leak"] < found["scores"]["carat"]


def test_a_trend_is_a_question(project):
    table = noise().with_columns(year=1900 + pl.int_range(600) // 5)
    found = audit(project, table.with_columns(y=1.02 ** (pl.col("year") - 1900) + 5), status=0)
    assert checks(found, "questions") == [("giveaway", "year")]


def test_what_began_in_some_year_is_no_leak_of_a_target_with_a_trend(project):
    year = pl.col("year")
    table = noise().with_columns(year=1900 + pl.int_range(600) // 5)
    table = table.with_columns(
        y=1.02 ** (year - 1900) + 5,
        law=year > 1990,
        radios=pl.when(year > 1920).then("x1"),
        x2=(year > 2000) * pl.col("x2"),
    )
    assert audit(project, table.drop("x1"), status=0)["passed"]


def test_a_noisy_copy_of_a_target_with_a_long_tail(project):
    random = np.random.default_rng(4)
    y = random.lognormal(0, 1.5, 600)
    found = audit(project, noise().with_columns(y=y, leak=y + random.normal(0, 0.2 * y.std(), 600)))
    assert checks(found) == [("giveaway", "leak")]


def test_an_amount_that_one_class_never_has_fails_though_other_columns_are_related(project):
    spent = pl.col("y") * (pl.col("x0") + pl.col("x1")).exp() * (pl.col("x2") < 1.6)
    (finding,) = audit(project, noise().with_columns(spent=spent))["findings"]
    assert finding["message"].startswith('whether "spent" is 0')


def test_known_accepts_only_what_it_names(project):
    table = gems().with_columns(echo=pl.col("y").log1p().fill_nan(0))
    found = audit(project, table, "target: y\naudit: {known: [carat, kind]}")
    assert checks(found, "known") == [("giveaway", "carat")] and checks(found) == [("giveaway", "echo")]
    assert any('"kind", with nothing to accept' in notice for notice in found["notices"])
    assert audit(project, table, "target: y\naudit: {known: [carat, echo]}", status=0)["questions"] == []


def test_known_accepts_a_formula_only_with_all_its_columns(project):
    table = noise().with_columns(y=pl.col("x1") + pl.col("x2"))
    assert checks(audit(project, table, "target: y\naudit: {known: x1}")) == [("formula", "x1", "x2")]
    assert audit(project, table, "target: y\naudit: {known: [x1, x2]}", status=0)["passed"]


@pytest.mark.parametrize("command", ["audit", "lint"])
def test_a_misspelled_known_name_is_a_mistake(project, command):
    files = (
        project.write("recipe.yaml", "target: y\naudit: {known: [carrat]}"),
        project.write("d.csv", gems()),
    )
    assert 'did you mean "carat"?' in project.run(command, *files, status=2).stderr


def test_the_score_is_that_of_leaving_each_row_out(project):
    table = pl.DataFrame({"kind": list("aabbb") * 8, "y": [0, 0, 1, 1, 0] * 8})
    y, kind = table["y"].to_numpy(), table["kind"].to_numpy()
    rest = [(kind == kind[row]) & (np.arange(40) != row) for row in range(40)]
    guesses = np.array([(y[rows].sum() + 0.1 * y.mean()) / (rows.sum() + 0.1) for rows in rest])
    found = audit(project, table, "target: y\nsplit: none", status=0)
    assert found["scores"]["kind"] == pytest.approx(1 - np.mean((y - guesses) ** 2) / y.var(), abs=1e-4)


def test_only_columns_that_reach_a_feature_can_leak(project):
    table = noise().with_columns(leak=pl.col("y"))
    assert audit(project, table, "target: y\nfinish: [drop: leak]", status=0)["passed"]
    recipe = "target: y\ncolumns:\n  leak: [scale: {as: other}]\nfinish: [drop: leak]"
    assert checks(audit(project, table, recipe)) == [("giveaway", "leak")]


def test_a_joined_column_can_leak(project):
    table = noise().with_row_index("key")
    project.write("side.csv", table.select("key", outcome="y"))
    found = audit(project, table, "target: y\nid: key\nfinish: [join: {file: side.csv, key: key}]")
    assert checks(found) == [("giveaway", "outcome")]


@pytest.mark.parametrize(("spread", "kind"), [(0.1, "findings"), (0.6, "questions")])
def test_an_id_that_follows_the_target(project, spread, kind):
    table = noise().sort(pl.col("y") + spread * pl.col("x0")).drop("x0").with_row_index("key")
    assert checks(audit(project, table, "target: y\nid: key", status=None), kind) == [("giveaway", "key")]


@pytest.mark.parametrize(
    ("target", "text"),
    [
        (pl.col("x1") + pl.col("x4") - 2 * pl.col("x6"), '"x1" + "x4" - 2 * "x6"'),
        (pl.col("x1") * pl.col("x4") / pl.col("x6"), '"x1" * "x4" * "x6"^-1'),
        (pl.col("x1") * pl.col("x4") ** 0.05, '"x1" * "x4"^0.05'),
    ],
)
def test_features_that_make_up_the_target(project, target, text):
    table = noise().with_columns(pl.col("x1", "x4", "x6") + 5).with_columns(y=target)
    (finding,) = audit(project, table)["findings"]
    assert finding["message"].endswith(text)


@needs_shared
def test_casual_and_registered_add_up_to_the_bike_count(project):
    found = audit(project, REAL / "bike_hour.csv", "target: cnt\nid: instant\ntime: dteday")
    assert checks(found) == [("formula", "casual", "registered")]


def visits(name, seed=0):
    random = np.random.default_rng(seed)
    who = random.integers(0, 150, 600)
    return noise().with_columns(pl.Series(name, [f"k{number:03}" for number in who])), who


@pytest.mark.parametrize("name", ["customer", "patientID"])
def test_a_shared_group_that_is_named_like_a_key(project, name):
    table, _ = visits(name)
    found = audit(project, table)
    splits = project.fit("target: y\nsplit: {}", table)
    train, validation, test = (set(split[name]) for split in (splits.train, splits.validation, splits.test))
    expected = sum(key in train for key in splits.validation[name])
    expected += sum(key in train | validation for key in splits.test[name])
    assert test and checks(found) == [("shared-group", name)]
    assert found["findings"][0]["rows"] == expected
    assert f'group: "{name}"' in found["findings"][0]["hint"]
    assert audit(project, table, f"target: y\ngroup: {name}", status=0)["passed"]


def test_a_number_that_starts_again_in_each_group_is_a_question(project):
    sizes = [*range(4, 35), 11]
    table = noise().with_columns(
        school=np.repeat(np.arange(len(sizes)), sizes), student=np.concatenate(list(map(np.arange, sizes)))
    )
    assert ("shared-group", "student") in checks(audit(project, table, status=0), "questions")
    assert checks(audit(project, table.drop("school"))) == [("shared-group", "student")]


def test_a_shared_group_is_recognized_by_the_columns_it_determines(project):
    table, who = visits("c7")
    table = table.with_columns(height=150 + who * 37 % 50, town=who % 9)
    assert ("shared-group", "c7") in checks(audit(project, table, status=0), "questions")


def test_a_shared_group_is_recognized_by_its_similar_targets(project):
    table, who = visits("c7")
    random = np.random.default_rng(5)
    table = table.with_columns(y=random.normal(0, 2, 150)[who] + random.normal(size=600))
    assert checks(audit(project, table)) == [("shared-group", "c7")]


def test_a_key_that_tells_little_more_than_a_feature_is_a_question(project):
    table, who = visits("model")
    level = np.random.default_rng(5).normal(0, 2, 150)[who]
    table = table.with_columns(y=level + table["x0"], size=level + table["x1"] / 4).drop("x0", "x1")
    assert checks(audit(project, table, status=0), "questions") == [("shared-group", "model")]


@pytest.mark.parametrize(("name", "values"), [("city", 150), ("maker", 30)])
def test_the_main_predictor_is_not_taken_for_a_group(project, name, values):
    who = np.arange(600) % values
    table = noise().with_columns(
        pl.Series(name, [f"k{number}" for number in who]), size=who * 37 % 11, on=who % 9
    )
    level = np.random.default_rng(5).normal(0, 4, values)[who]
    found = audit(project, table.with_columns(y=level + table["x0"] + table["x1"]).drop("x1"), status=0)
    assert next(iter(found["scores"])) == name and "group:" not in str(found)


def test_a_quantity_with_columns_computed_from_it_is_no_key(project):
    table = noise().with_columns(area=visits("c7")[1])
    table = table.with_columns(side=pl.col("area").sqrt(), volume=pl.col("area") ** 1.5)
    assert audit(project, table, status=0)["questions"] == []


def test_the_id_of_a_thing_fails_only_if_it_predicts_the_target(project):
    table, who = visits("shop_id")
    assert checks(audit(project, table, status=0), "questions") == [("shared-group", "shop_id")]
    assert checks(audit(project, table.with_columns(y=who * 37 % 11 + 3 * table["x0"]).drop("x0"))) == [
        ("shared-group", "shop_id")
    ]


def test_one_shared_row_among_natural_repeats_is_no_reason_to_dedupe(project):
    table = pl.concat([noise(), noise()[[0] * 300]])
    test = pl.concat([noise(100, seed=1), table[[0, 0, 7]]])
    found = audit(project, table, "target: y\nsplit: none", status=0, test=test)
    assert checks(found, "questions") == [("shared-rows",)] and "dedupe" not in str(found)


@pytest.mark.parametrize(("copies", "deduplicated"), [(0, False), (0, True), (40, False)])
def test_copies_among_rows_that_repeat_by_chance(project, copies, deduplicated):
    random = np.random.default_rng(0)
    table = pl.DataFrame({name: random.integers(0, 6, 1500) for name in ["a", "b", "c", "d", "e", "y"]})
    train, test = pl.concat([table[:1100], table[1100 : 1100 + copies]]), table[1100:]
    train = train.unique(maintain_order=True) if deduplicated else train
    found = audit(project, train, "target: y\nsplit: none", status=int(copies > 0), test=test)
    shared = len(test.join(train, train.columns, "semi"))
    assert [each["rows"] for each in found["findings"]] == [shared] * (copies > 0) and shared > copies


def test_near_duplicates_with_other_targets_are_a_question(project):
    table = noise().with_columns(y=pl.col("x7")).drop("x7")
    test = pl.concat([table[500:], table[:20].with_columns(x3=9.0, y=pl.col("y") + 2)])
    recipe = "target: y\nsplit: none"
    assert checks(audit(project, table[:500], recipe, status=0, test=test), "questions") == [("near-copies",)]
    found = audit(project, table[:500], recipe + "\naudit: {known: near-copies}", status=0, test=test)
    assert checks(found, "known") == [("near-copies",)]


def test_a_named_group_shared_with_a_supplied_split(project):
    table = noise().with_columns(ward=pl.int_range(600) // 7)
    found = audit(project, table[:500], "target: y\ngroup: ward", test=table[500:])
    assert checks(found) == [("shared-group", "ward")]
    assert found["findings"][0]["rows"] == 4  # Ward 71 has rows 497 to 503.


def test_a_group_of_zero_is_shared_and_a_missing_one_is_not(project):
    table = noise().with_columns(ward=pl.Series([0, None, *range(1, 595), 0, 0, None, None]))
    (finding,) = audit(project, table[:500], "target: y\ngroup: ward\nsplit: none", test=table[500:])[
        "findings"
    ]
    assert finding["rows"] == 2 and "share 1 value of it" in finding["message"]


def test_rows_shared_with_a_supplied_split_that_has_no_target(project):
    table = noise().with_row_index("key")
    test = pl.concat([table[500:], table[10:13].with_columns(pl.col("key") + 1000)]).drop("y")
    found = audit(project, table[:500], "target: y\nid: key\nsplit: none", test=test)
    assert checks(found) == [("shared-rows",)]
    assert found["findings"][0]["rows"] == 3
    assert found["findings"][0]["example"] == "test.csv:102 (test) and data.csv:12 (train)"


def test_a_file_that_was_appended_to_itself_and_the_suggested_fixes(project):
    table = pl.concat([noise(300), noise(300)])
    assert audit(project, table, status=0)["passed"]
    free = "target: y\nsplit: {duplicates: free}"
    found = audit(project, table, free)
    assert checks(found) == [("shared-rows",)] and "duplicates: together" in str(found["findings"])
    assert audit(project, table, f"{free}\nprepare: [dedupe: {{columns: $all}}]", status=0)["passed"]


@pytest.mark.parametrize("size", [15, 60])
def test_natural_repeats_that_the_split_divides_are_no_finding(project, size):
    table = noise()
    repeats = table[[0] * size].with_columns(y=pl.Series([0, 1] * size)[:size].cast(table["y"].dtype))
    found = audit(project, pl.concat([table, repeats]), status=0)
    assert any("occurred in another split" in notice for notice in found["notices"])


@pytest.mark.parametrize(
    "change",
    [
        pl.col("x3") + 9,
        pl.col("kind").str.to_uppercase(),
        pl.col("^x.$") + pl.Series(np.random.default_rng(3).normal(0, 0.005, 20)),
    ],
    ids=["one value", "letter case", "jitter"],
)
def test_near_duplicates(project, change):
    table = noise()
    test = pl.concat([table[500:], table[:20].with_columns(change)])
    found = audit(project, table[:500], "target: y\nsplit: none", test=test)
    assert checks(found) == [("near-copies",)]
    assert found["findings"][0]["rows"] == 20


def test_time_overlap(project):
    table = noise().with_columns(day=pl.date(2024, 1, 1) + pl.duration(days=pl.int_range(600)))
    recipe = "target: y\ntime: day"
    assert audit(project, table[:500], recipe, status=0, test=table[500:])["passed"]
    found = audit(
        project, table[:500], recipe, test=table[500:].with_columns(pl.col("day").dt.offset_by("-3d"))
    )
    assert "test starts at 2025-05-12 and validation ends at 2025-05-14" in found["findings"][0]["message"]
    assert checks(audit(project, table, recipe + "\nsplit: random")) == [("time-overlap", "day")]


def columns(count, make):
    return {f"c{index}": make(index) for index in range(count)}


def waves(cause):
    return columns(12, lambda index: np.sin(cause * (1 + index % 3) + index))


def multiples(own):
    return columns(20, lambda index: own[index % len(own)] * (index + 1))


SHAPES = {
    "tiny": lambda r: columns(5, lambda _: r.normal(size=30)),
    "wide": lambda r: columns(150, lambda _: r.normal(size=60).round(2)),
    "one column": lambda r: columns(1, lambda _: r.normal(size=800).round(3)),
    "few categories": lambda r: columns(4, lambda _: r.choice(list("abc"), 2000)),
    "booleans": lambda r: columns(22, lambda _: r.integers(0, 2, 2000)),
    "sparse booleans": lambda r: columns(40, lambda _: (r.random(1500) < 0.04).astype(int)),
    "ratings": lambda r: columns(9, lambda _: r.integers(1, 6, 2000)),
    "many categories": lambda r: columns(3, lambda _: np.char.add("v", r.integers(0, 200, 1500).astype(str))),
    "skewed": lambda r: columns(6, lambda _: np.where(r.random(1000) < 0.6, np.nan, r.lognormal(0, 3, 1000))),
    "one cause": lambda r: waves(r.normal(size=1000)),
    "redundant": lambda r: multiples(r.integers(0, 4, (5, 1500))),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("shape", SHAPES)
def test_noise_passes(project, shape, seed):
    random = np.random.default_rng(seed)
    table = SHAPES[shape](random)
    rows = len(table["c0"])
    y = random.normal(size=rows) if seed % 2 else random.integers(0, 2, rows)
    assert (
        audit(project, {"key": range(rows), **table, "y": y}, "target: y\nid: key", status=None)["findings"]
        == []
    )


@pytest.mark.parametrize(
    ("recipe", "data"),
    [
        ("customers", SAMPLES / "customers.csv"),
        ("point_in_time", SAMPLES / "loans.csv"),
        pytest.param("titanic", REAL / "titanic_train.csv", marks=needs_shared),
        pytest.param("churn", REAL / "telco_churn.csv", marks=needs_shared),
    ],
)
def test_the_example_recipes_pass(project, recipe, data):
    assert project.run("audit", ROOT / f"recipes/{recipe}.yaml", data).stdout.endswith(
        "Passed: found no leak\n"
    )


def test_spilled_partitions_give_the_same_findings(project, tmp_path):
    table, _ = visits("customer")
    table = pl.concat([table, table[:40].with_columns(y=1 - pl.col("y")), table[40:80].with_columns(x2=9.0)])
    whole = audit(project, table)
    assert [check for check, *_ in checks(whole)] == ["shared-rows", "near-copies", "shared-group"]
    small = Project(tmp_path / "small", api.Options(partition_rows=97, memory="1MB"))
    assert audit(small, table)["findings"] == whole["findings"]


def test_quiet_prints_the_findings_alone(project):
    files = project.write("recipe.yaml", "target: y"), project.write("data.csv", noise())
    passed = project.run("audit", *files, "--quiet")
    assert passed.stdout == passed.stderr == ""
    project.write("data.csv", noise().with_columns(pl.col("y").alias("\x1b[2Jleak")))
    assert project.run("audit", *files, "--quiet", status=1).stdout.startswith(
        'giveaway: "\\x1b[2Jleak" alone'
    )


def test_with_nothing_to_check_it_says_so(project):
    found = audit(project, noise(), "split: none", status=0)
    assert found["checks"] == [] and len(found["notices"]) == 2


def test_a_supplied_file_must_have_the_features(project):
    files = project.write("recipe.yaml", "target: y"), project.write("data.csv", noise())
    test = project.write("test.csv", noise(seed=1).drop("x1"))
    assert 'test.csv has no column "x1"' in project.run("audit", *files, "--test", test, status=1).stderr


def test_no_check_is_not_reported_as_no_leak(project):
    files = project.write("recipe.yaml", "target: y\nsplit: none"), project.write("data.csv", "x,y\n1,0\n")
    assert project.run("audit", *files).stdout.endswith("Passed, but nothing could be checked\n")


def test_a_long_tail_does_not_make_ordinary_amounts_alike():
    amounts = pl.Series([*range(500, 5000, 10), *range(10**6, 3 * 10**6, 10**5)], dtype=pl.Float64)
    points = Rarity([amounts], pairs=1).points([pl.Series([700.0, 701.0, 4700.0])])[:, 0]
    assert points[1] - points[0] < 1 < points[2] - points[0]
