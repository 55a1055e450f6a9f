"""Splits and folds, as `fit` writes them."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from tests.support import read

rng = np.random.default_rng(7)
TABLE = pl.DataFrame(
    {
        "id": np.arange(200),
        "x": rng.normal(size=200),
        "shop": rng.integers(0, 40, 200),
        "day": [date(2024, 1, 1) + timedelta(int(day)) for day in rng.integers(0, 100, 200)],
        "y": rng.permutation([1] * 40 + [0] * 160),
    }
)
SCALE = "\nid: id\ncolumns: {x: [scale]}"
METHODS = {
    "random": "split: {}",
    "stratified": "target: y\nsplit: {}",
    "group": "target: y\ngroup: shop\nsplit: {}",
    "time": "target: y\ntime: day\nsplit: {}",
    "hash": "split: {method: hash}",
}


def parts(fitted):
    return [fitted.part(name) for name in fitted.summary["rows"]]


def ids(*tables):
    return sorted(pl.concat([table["id"] for table in tables]))


@pytest.mark.parametrize("method", METHODS)
def test_every_row_lies_in_one_part_in_file_order_and_only_train_is_learned_from(project, method):
    fitted = project.fit(METHODS[method] + SCALE, TABLE)
    assert fitted.summary["split"] == method
    assert ids(*parts(fitted)) == list(range(200))
    assert all(part["id"].is_sorted() for part in parts(fitted))
    assert [len(part) for part in parts(fitted)] == pytest.approx(
        [140, 30, 30], abs=20 if method == "hash" else 4
    )
    x = TABLE["x"].to_numpy()
    train = x[fitted.train["id"]]
    np.testing.assert_allclose(fitted.test["x"], (x[fitted.test["id"]] - train.mean()) / train.std())


@pytest.mark.parametrize(
    ("split", "rows"),
    [
        ("{test: 0.07}", {"train": 186, "test": 14}),  # In floats, 0.07 * 200 is above 14.
        ("{validation: 0.101}", {"train": 179, "validation": 21}),
        ("{train: 0.7, validation: 0.1, test: 0.2}", {"train": 140, "validation": 20, "test": 40}),
        ("none", {"train": 200}),
    ],
)
def test_shares(project, split, rows):
    fitted = project.fit(f"split: {split}", TABLE)
    assert fitted.summary["rows"] == rows
    assert {path.stem for path in fitted.out.iterdir()} == {"manifest", "state", *rows}


def test_the_seed_is_zero_and_another_gives_another_split(project):
    unsaid, zero, one = (
        ids(project.fit(f"split: {{{seed}}}", TABLE).test) for seed in ("", "seed: 0", "seed: 1")
    )
    assert unsaid == zero != one


def test_classes_are_shared_evenly_and_a_lone_row_goes_to_train(project):
    assert [part["y"].sum() for part in parts(project.fit(METHODS["stratified"], TABLE))] == [28, 6, 6]
    table = TABLE.with_columns(y=pl.when(id=5).then(pl.lit("lone")).otherwise(pl.format("c{}", "y")))
    assert "lone" in project.fit(METHODS["stratified"], table).train["y"]


def test_a_number_is_shared_by_quantile(project):
    test = project.fit("target: id\nsplit: {test: 0.2}", TABLE).test
    assert np.bincount(test["id"] // 40).tolist() == pytest.approx([8] * 5, abs=1)


@pytest.mark.parametrize("split", ["{}", "{method: hash}"])
def test_a_group_lies_in_one_part(project, split):
    shops = [set(part["shop"]) for part in parts(project.fit(f"group: shop\nsplit: {split}", TABLE))]
    assert sum(map(len, shops)) == TABLE["shop"].n_unique()


@pytest.mark.parametrize(
    ("time", "gap", "least"), [("day", "", 1), ("day", "gap: 7d", 7), ("id", "gap: 9", 9)]
)
def test_time_runs_from_train_to_test(project, time, gap, least):
    fitted = project.fit(f"time: {time}\nsplit: {{{gap}}}", TABLE)
    train, validation, test = (TABLE[time].to_physical().gather(part["id"]) for part in parts(fitted))
    assert least <= validation.min() - train.max() <= least + 3
    assert least <= test.min() - validation.max() <= least + 3
    assert sum(fitted.summary["left_out"].values()) == 200 - len(train) - len(validation) - len(test)


def test_under_hash_a_row_keeps_its_part_as_the_file_grows_and_is_reordered(project):
    before = ids(project.fit(METHODS["hash"] + SCALE, TABLE.head(120)).test)
    after = ids(project.fit(METHODS["hash"] + SCALE, TABLE.reverse()).test)
    assert before == [row for row in after if row < 120]


def test_a_column_gives_the_parts_and_is_not_written_or_needed(project):
    fitted = project.fit("split: {column: part}", "x,part\n1,test\n2,train\n3,train\n")
    assert [part.to_dicts() for part in parts(fitted)] == [[{"x": 2}, {"x": 3}], [{"x": 1}]]
    assert project.apply("x\n1\n").table.columns == ["x"]
    assert "data.csv:3" in project.fit("split: {column: part}", "x,part\n1,train\n2,dev\n", status=1).stderr


@pytest.mark.parametrize("method", ["random", "stratified"])
@pytest.mark.parametrize("copies", [50, 200])
def test_duplicates_stay_together_even_if_every_row_has_one(project, method, copies):
    table = pl.concat([TABLE, TABLE.head(copies).with_columns(pl.col("id") + 200)])
    fitted = project.fit(METHODS[method] + "\nid: id", table)
    assert sum(part["x"].n_unique() for part in parts(fitted)) == 200
    assert fitted.summary["notices"] == []


def test_a_table_of_few_categories_is_split_freely(project):
    table = pl.DataFrame(np.random.default_rng(0).integers(0, 6, (600, 3)))
    fitted = project.fit("split: {}", table)
    assert "natural repeats" in fitted.summary["notices"][0]
    assert fitted.test.equals(project.fit("split: {duplicates: free}", table, out="free").test)


def test_duplicates_whose_targets_all_differ_get_the_notice(project):
    table = {"x": [*range(90), *range(10)], "y": [row + 0.5 for row in range(100)]}
    (notice,) = project.fit("target: y\nsplit: {}", table).summary["notices"]
    assert "20 of 100 rows have the same features" in notice


@pytest.mark.parametrize("method", ["random", "stratified"])
def test_equal_features_are_not_split_by_their_target(project, method):
    block = TABLE.head(60).with_columns(pl.col("id") + 200, x=-9.0, shop=0, day=date(2024, 1, 1))
    table = pl.concat([TABLE, block.with_columns(y=pl.col("id") % 2), TABLE.head(20)], how="vertical_relaxed")

    def fit(option):
        recipe = f"target: y\nid: id\nsplit: {{method: {method}, test: 0.4, {option}}}"
        fitted = project.fit(recipe, table, "--folds", 2)
        fold = [read(fitted.out / f"fold-1/{name}.csv") for name in ("train", "validation")]
        labels = [set(part.filter(x=-9)["y"]) for part in (fitted.test, *fold)]
        return labels, set(fitted.train["id"]) & set(fitted.test["id"])

    assert fit("") == ([{0, 1}] * 3, set())
    labels, shared = fit("duplicates: together")
    assert (sorted(map(len, labels)), shared) == ([0, 0, 2], set())
    assert fit("duplicates: free")[1]


def test_an_empty_part_is_an_error(project):
    assert "error" in project.fit("split: {}", "x\n1\n2\n", status=1).stderr
    assert not (project.folder / "fitted").exists()


@pytest.mark.parametrize(("given", "cut"), [("validation", "test"), ("test", "validation")])
def test_a_supplied_part_loses_no_rows_and_the_other_is_still_cut(project, given, cut):
    own = project.write("own.csv", "id,x,y\n900,-99,1\n900,-99,1\n901,5,\n")
    recipe = "target: y\nsplit: {}\nprepare: [dedupe, filter: x > -9]" + SCALE
    fitted = project.fit(recipe, TABLE.select("id", "x", "y"), f"--{given}", own)
    assert fitted.summary["rows"] == {"train": 170, cut: 30, given: 3}
    assert fitted.summary["rows_read"] == 203
    assert fitted.part(given).equals(project.apply(project.folder / own).table)


def test_a_supplied_test_file_may_lack_the_target(project):
    own = project.write("own.csv", "x\n5\n")
    assert project.fit("target: y\nfinish: [scale]", "x,y\n1,0\n3,1\n", "--test", own).test.rows() == [(3,)]


@pytest.mark.parametrize("method", METHODS)
def test_folds_are_fitted_apart_on_the_rows_that_are_not_test(project, method):
    fitted = project.fit(METHODS[method] + SCALE, TABLE, "--folds", 3)
    folds = [[read(fitted.out / f"fold-{k}/{n}.csv") for n in ("train", "validation")] for k in (1, 2, 3)]
    rest = ids(fitted.train, fitted.validation)
    for train, validation in folds:
        assert (train["x"].mean(), train["x"].std(ddof=0)) == pytest.approx((0, 1))
        if method == "time":
            assert train["day"].max() < validation["day"].min()
            assert set(ids(train, validation)) <= set(rest)
        else:
            assert ids(train, validation) == rest
        assert method != "group" or not set(train["shop"]) & set(validation["shop"])
    held = ids(*(validation for _, validation in folds))
    assert len(set(held)) == len(held) if method == "time" else held == rest
    own = project.write("own.csv", TABLE[folds[1][1]["id"]])
    assert project.run("apply", "fitted/fold-2/state.json", own, "-o", "out.csv").table.equals(folds[1][1])


def test_without_a_split_folds_follow_the_roles(project):
    fitted = project.fit("group: shop", TABLE, "--folds", 2)
    one, other = (set(read(fitted.out / f"fold-{k}/validation.csv")["shop"]) for k in (1, 2))
    assert one ^ other == set(TABLE["shop"])


def test_folds_in_time_leave_the_gap_too(project):
    recipe = "time: t\nsplit: {test: 0.2, gap: 3}"
    fold = project.fit(recipe, {"t": range(50)}, "--folds", "2").out / "fold-2"
    train, validation = (pl.read_csv(fold / f"{part}.csv")["t"] for part in ("train", "validation"))
    assert validation.min() - train.max() == 4


def shared_with_train(fitted):
    return len(set(fitted.train["x"]) & {*fitted.validation["x"], *fitted.test["x"]})


@pytest.mark.parametrize(
    "drop", ["columns: {batch: [drop]}", "finish: [drop: batch]", "finish: [keep: [x, shop, day]]"]
)
def test_copies_that_differ_only_in_a_dropped_column_stay_together(project, drop):
    table = pl.concat([TABLE, TABLE.head(80)]).drop("id").with_row_index("batch")
    fitted = project.fit(f"target: y\nsplit: {{}}\n{drop}", table)
    assert shared_with_train(fitted) == 0
    assert fitted.test.equals(
        project.fit("target: y\nsplit: {}\nprepare: [drop: batch]", table, out="early").test
    )


@pytest.mark.parametrize("option", ["", "duplicates: together"])
def test_a_column_that_a_step_reads_before_it_is_dropped_tells_rows_apart(project, option):
    table = pl.concat([TABLE, TABLE.head(80)]).drop("id").with_row_index("batch")
    steps = "columns: {batch: [scale: {as: scaled}]}\nfinish: [drop: batch]"
    assert shared_with_train(project.fit(f"target: y\nsplit: {{{option}}}\n{steps}", table)) > 10


def test_dropping_a_feature_leaves_the_split_if_rows_are_then_equal_by_chance(project):
    recipe = "target: y\nid: id\nsplit: {}\n"
    every = ids(project.fit(recipe, TABLE).test)
    assert ids(project.fit(recipe + "finish: [drop: [x, day]]", TABLE).test) == every
    together = project.fit(recipe.replace("{}", "{duplicates: together}") + "finish: [drop: [x, day]]", TABLE)
    assert set(together.train["shop"]).isdisjoint(together.test["shop"])


def test_rows_that_were_oversampled_beforehand_stay_together(project):
    random = np.random.default_rng(0)
    common, rare = (
        pl.DataFrame(random.normal(size=(rows, 3)), ["x", "u", "v"]).with_columns(y=label)
        for rows, label in ((3000, 0), (30, 1))
    )
    fitted = project.fit("target: y\nsplit: {}", pl.concat([common, *[rare] * 100]))
    assert shared_with_train(fitted) == 0
    assert abs(fitted.test["y"].mean() - 0.5) < 0.1
