"""`balance` and `augment`."""

import json
from collections import Counter

import numpy as np
import polars as pl
import pytest
from scipy import ndimage
from sklearn.neighbors import NearestNeighbors

import prepcli
from prepcli.api import Options
from tests.support import Project

ROLES = "target: y\nid: id\n"
_rng = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "id": range(130),
        "a": _rng.normal(size=130),
        "b": _rng.normal(size=130) * 1000,
        "word": _rng.choice(list("pqrst"), 130),
        "y": _rng.permutation(["big"] * 90 + ["mid"] * 33 + ["few"] * 7),
    }
)


def balanced(project, options, table=TABLE, *arguments, **named):
    return project.fit(f"{ROLES}finish: [balance: {options}]", table, *arguments, **named)


def sources(train):
    return TABLE[train["id"]]


def test_undersampling_keeps_rows_in_order_and_counts_the_rest(project):
    fitted = balanced(project, "undersample")
    assert Counter(fitted.train["y"]) == {"big": 7, "mid": 7, "few": 7}
    assert fitted.train.equals(sources(fitted.train).unique("id").sort("id"))
    assert fitted.summary["left_out"] == {"balance": 109}
    assert fitted.learned("balance") == {"rows_before": {"big": 90, "few": 7, "mid": 33}, "rows_each": 7}


def test_every_row_has_the_same_chance():
    table, kept = pl.DataFrame({"id": range(5), "y": list("aaabb")}), Counter()
    for seed in range(60):
        split = {"seed": seed, "validation": 0, "test": 0}
        recipe = {"target": "y", "split": split, "finish": ["balance"]}
        kept.update(prepcli.fit(recipe, table).train["id"])
    assert kept[3] == kept[4] == 60
    assert all(30 <= kept[row] <= 50 for row in range(3))


def test_oversampling_repeats_rows_evenly(project):
    fitted = balanced(project, "oversample")
    assert Counter(fitted.train["y"]) == {"big": 90, "mid": 90, "few": 90}
    assert fitted.train.equals(sources(fitted.train).sort("id"))
    times = {(TABLE["y"][row], count) for row, count in Counter(fitted.train["id"]).items()}
    assert times == {("big", 1), ("mid", 2), ("mid", 3), ("few", 12), ("few", 13)}
    assert (fitted.summary["rows_read"], fitted.summary["rows_made"]) == (130, {"balance": 140})


def test_a_smote_row_lies_between_its_source_and_a_near_neighbour(project):
    train = balanced(project, "{method: smote, neighbors: 3}").train
    assert train.drop("a", "b").equals(sources(train).drop("a", "b"))
    assert train.unique("id", keep="first", maintain_order=True).equals(TABLE)
    shares, ranks = [], set()
    for label in ("mid", "few"):
        own = TABLE.filter(y=label)
        points = own.select("a", "b").to_numpy()
        nearest = NearestNeighbors(n_neighbors=3).fit(points / points.std(axis=0)).kneighbors()[1]
        for row, a, b, *_ in train.filter(~pl.col("id").is_first_distinct(), y=label).rows():
            source = own["id"].index_of(row)
            along = ((a, b) - points[source]) / (points[nearest[source]] - points[source])
            (rank,) = np.flatnonzero(np.isclose(along[:, 0], along[:, 1], atol=1e-9))
            shares.append(along[rank, 0])
            ranks.add(rank)
    assert (len(shares), ranks) == (140, {0, 1, 2})
    assert 0 < min(shares) < 0.1 and 0.9 < max(shares) < 1


def test_smote_keeps_missing_values_and_reports_samples_and_lone_rows(project):
    table = {"id": range(10), "a": [0] * 6 + [None, 5, 6, 9], "y": list("aaaaaabbbc")}
    fitted = balanced(project, "{method: smote, max_rows: 2}", table, "--format", "parquet")
    assert fitted.train.filter(id=6)["a"].to_list() == [None, None]
    assert fitted.train.filter(pl.col("id").is_in([7, 8]))["a"].is_between(5, 6).to_list() == [True] * 4
    assert fitted.train.filter(id=9)["a"].to_list() == [9] * 6
    assert "sample of 2 rows" in fitted.summary["notices"][0]
    assert 'only repeated: "c"' in fitted.stderr


def test_noise_is_a_share_of_each_deviation(project):
    train = project.fit(f"{ROLES}finish: [augment: {{copies: 30, noise: 0.2}}]", TABLE).train
    noise = (train.select("a", "b") - sources(train).select("a", "b")).to_numpy().reshape(130, 31, 2)
    assert not noise[:, 0].any()
    standard = noise[:, 1:].reshape(-1, 2) / (0.2 * TABLE.select("a", "b").to_numpy().std(axis=0))
    assert standard.mean(axis=0) == pytest.approx([0, 0], abs=0.05)
    assert np.cov(standard.T) == pytest.approx(np.eye(2), abs=0.07)
    assert (np.abs(standard) < 1).mean() == pytest.approx(0.683, abs=0.02)


IMAGE = np.random.default_rng(1).integers(0, 256, (4, 5)).astype(float)


def images(project, options):
    table = {f"p{place}": [value] for place, value in enumerate(IMAGE.ravel())}
    train = project.fit(f"finish: [augment: {{image: [4, 5], {options}}}]", table).train
    return train.to_numpy().astype(float).reshape(-1, 4, 5)[1:]


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ("flip: true", [IMAGE, IMAGE[:, ::-1]]),
        ("flip: vertical", [IMAGE, IMAGE[::-1]]),
        ("flip: both", [IMAGE, IMAGE[::-1], IMAGE[:, ::-1], IMAGE[::-1, ::-1]]),
        (
            "shift: 1",
            [ndimage.shift(IMAGE, (y - 1, x - 1), order=0, mode="nearest") for y, x in np.ndindex(3, 3)],
        ),
    ],
)
def test_every_flip_and_shift_is_made_and_no_other(project, options, wanted):
    assert {each.tobytes() for each in images(project, f"copies: 90, {options}")} == {
        w.tobytes() for w in wanted
    }


def test_rotation_is_scipys(project):
    angles = np.linspace(-30, 30, 601)
    turned = np.array([ndimage.rotate(IMAGE, a, reshape=False, order=1, mode="nearest") for a in angles])
    errors = np.abs(images(project, "copies: 20, rotate: 30")[:, None] - turned).max(axis=(2, 3))
    assert errors.min(axis=1).max() < 0.6  # What half a step between the angles can change.
    assert np.ptp(angles[errors.argmin(axis=1)]) > 40


def test_steps_above_count_each_row_once_and_steps_below_are_fitted_on_new_rows(project):
    recipe = "target: y\ncolumns: {x: [impute: mean]}\nfinish: [balance: oversample, scale: {by: g}]"
    fitted = project.fit(recipe, "x,g,y\n0,g,a\n0,g,a\n0,g,a\n8,g,b\n,g,b\n0,g,a\n")
    values = np.array([0, 0, 0, 8, 8, 1.6, 1.6, 0])
    assert fitted.count("filled") == 1
    assert fitted.train["x"].to_list() == pytest.approx((values - values.mean()) / values.std())


def test_a_synthetic_row_stays_in_its_sources_fold(project):
    # Each word is one row's, so only a copy in another fold could tell a row its own target.
    table = TABLE.with_columns(word=pl.format("w{}", "id"), y=pl.col("a") > 0)
    train = project.fit(f"{ROLES}finish: [augment: 3, target_encode]", table).train
    assert train.n_unique(["id", "word"]) == 130
    assert train["word"].is_between(0.3, 0.7).all()


def test_other_splits_and_apply_keep_their_rows_and_need_no_dropped_column(project):
    fitted = project.fit(f"{ROLES}split: {{test: 0.2}}\nfinish: [augment, balance: smote, drop: b]", TABLE)
    assert fitted.test.equals(sources(fitted.test).drop("b"))
    assert project.apply(TABLE.drop("b", "y")).table.equals(TABLE.drop("b", "y"))
    summary = fitted.summary
    assert summary["rows_read"] + sum(summary["rows_made"].values()) == sum(summary["rows"].values())


def test_invert_goes_past_with_any_of_the_columns(project):
    fitted = project.fit(f"{ROLES}split: {{test: 0.2}}\nfinish: [scale, augment]", TABLE)
    undone = project.invert(fitted.test.select("a")).table["a"]
    assert undone.to_list() == pytest.approx(sources(fitted.test)["a"].to_list())


def test_a_bad_value_in_a_synthetic_row_is_its_sources(project):
    recipe, second = "target: y\nfinish: [balance: oversample, log]", "x,y\n3,a\n4,b\n-1,b\n5,a\n"
    files = [
        project.write(*file) for file in (("r.yaml", f"split: none\n{recipe}"), ("1.csv", "x,y\n1,a\n2,a\n"))
    ]
    fit = "fit", *files, project.write("2.csv", second), "-o", "out", "--json"
    assert "2.csv:4" in project.run(*fit, status=1).stderr
    blanked = project.run(*fit, "--on-bad-value", "missing", "--max-bad", "1")
    assert [bad["count"] for bad in blanked.summary["bad_values"]] == [1]
    rejected = project.run(*fit, "--rejects", "bad.csv", "--max-bad", "1")
    assert pl.read_csv(project.folder / "bad.csv").select("x", "file", "line").rows() == [(-1, "2.csv", 4)]
    assert np.exp(rejected.train["x"]).round().to_list() == [1, 2, 3, 4, 4, 4, 4, 5]
    assert (rejected.summary["rows_made"], rejected.summary["left_out"]) == ({"balance": 3}, {"rejected": 1})


def test_a_synthetic_row_has_its_sources_index_in_pandas():
    table = TABLE.to_pandas().set_index(np.arange(130) * 10)
    train = prepcli.fit({"target": "y", "id": "id", "split": "none", "finish": ["augment"]}, table).train
    assert list(train.index) == list(np.repeat(table.index, 2))
    assert list(train["word"]) == list(np.repeat(table["word"], 2))


@pytest.mark.parametrize(
    "way", [{"partition_rows": 7, "memory": "1MB"}, {"partition_rows": 200, "cluster": True}]
)
def test_the_rows_are_the_same_spilled_or_on_a_cluster(project, way, request):
    if "cluster" in way:
        way = way | {"cluster": request.getfixturevalue("cluster")}
    project.write("words.csv", "word,size\np,1\nq,2\nr,3\n")
    recipe = f"""{ROLES}prepare: [join: {{file: words.csv, key: word}}]
finish: [balance: {{method: smote, max_rows: 20}}, augment, filter: a > 0, dedupe, balance]"""
    here, there = (
        project.fit(recipe, TABLE),
        Project(project.folder, Options(**way)).fit(recipe, TABLE, out="b"),
    )
    assert there.train.select("id", "word", "y").equals(here.train.select("id", "word", "y"))
    assert there.train["b"].to_list() == pytest.approx(here.train["b"].to_list(), rel=1e-12)
    assert there.summary["rows_made"] == {"balance": 140, "augment": 270}


@pytest.mark.parametrize(
    ("recipe", "words"),
    [
        (f"{ROLES}prepare: [augment]", "makes rows"),
        (f"{ROLES}prepare: [balance]", "`prepare`"),
        ("finish: [balance]", "needs a `target`"),
        ("target: a\nfinish: [balance]", "no classes"),
        (f"{ROLES}finish: [augment: {{columns: id}}]", 'cannot vary the id "id"'),
        ("target: a\ncolumns: {a: [augment]}", 'cannot vary the target "a"'),
        (f"{ROLES}finish: [drop: [a, b], balance: smote]", "no number column"),
        (f"{ROLES}finish: [augment: {{shift: 1}}]", "need `image"),
        (f"{ROLES}finish: [augment: {{noise: 0}}]", "all be the same"),
        (f"{ROLES}finish: [augment: {{image: [2, 2], flip: true}}]", "needs 4 columns, not 2"),
    ],
)
def test_mistakes(project, recipe, words):
    assert words in project.fit(recipe, TABLE, status=2).stderr


@pytest.mark.parametrize(("item", "damage"), [("balance", {"rows_each": 8}), ("augment", {"noise": [1.0]})])
def test_a_damaged_state(project, item, damage):
    state = project.fit(f"{ROLES}finish: [{item}]", TABLE).state
    state["steps"][0]["learned"] |= damage
    project.write("fitted/state.json", json.dumps(state))
    assert "damaged" in project.apply(TABLE, status=2).stderr
