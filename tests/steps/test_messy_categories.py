"""frequency, hash, multi_hot, similarity and fix_typos."""

import json
from collections import Counter

import numpy as np
import pytest
from sklearn.feature_extraction import FeatureHasher
from sklearn.preprocessing import MultiLabelBinarizer

from prepcli.stats import counts
from tests.steps.texts import apply, error_of_damaged, fit

CATEGORIES = ["Oslo", "oslo fjord", "पानी", "東京", "👩\u200d💻", "Việt", "aaaaaa", "x" * 3000]
TOWNS = ["London"] * 20 + ["Ireland"] * 10 + ["Iceland"] * 3 + ["Room 101"] * 9
SLIPS = ["Londn", "Lodnon", "LONDON", "Room 102", "Rom 101", "Paris", None]


def test_frequency(project):
    assert fit(project, "frequency", ["a", "a", "b", None]).train["t"].to_list() == [0.5, 0.5, 0.25, None]
    applied = apply(project, ["B", "c", None])
    assert applied.table["t"].to_list() == [0.25, 0, None]
    assert applied.count("unseen") == applied.count("matched by letter case") == 1


def test_hash_known_answers(project):
    # MurmurHash3's published values: 0x248bfa47, 0xf6a5c420 (so -156908512) and 0x2e4ff723.
    made = fit(project, "hash: 100", ["hello", "foo", "The quick brown fox jumps over the lazy dog"]).train
    assert made.columns == ["k", *(f"t_{index}" for index in range(100))]
    assert np.argwhere(made.drop("k").to_numpy()).tolist() == [[0, 51], [1, 12], [2, 47]]


@pytest.mark.parametrize("more", [0, 300])
def test_hash_as_scikit_learn(project, more):
    cells = CATEGORIES * 2 + [f"level {number}" for number in range(more)]
    made = fit(project, "hash", [*cells, None]).train.drop("k")
    peer = FeatureHasher(32, input_type="string", alternate_sign=False).transform([[cell] for cell in cells])
    assert (made[:-1].to_numpy() == peer.toarray()).all()
    assert made.row(-1) == (None,) * 32


def test_hash_takes_a_number_by_its_value(project):
    assert project.fit("columns: {x: [hash]}", "x\n1\n1.0\n1e0\n").train.n_unique() == 1


def test_multi_hot_as_scikit_learn(project):
    rng = np.random.default_rng(0)
    tags = [rng.choice(CATEGORIES, rng.integers(5)).tolist() for _ in range(50)]
    fitted, peer = fit(project, "multi_hot: '|'", [" | ".join(row) for row in tags]), MultiLabelBinarizer()
    assert (fitted.train.drop("k").to_numpy() == peer.fit_transform(tags)).all()
    assert fitted.train.columns[1:] == [f"t_{tag}" for tag in peer.classes_]
    assert fitted.count("gaps as zeros") == tags.count([]) > 0
    assert apply(project, ["new|newer|Oslo", "Oslo"]).count("unseen") == 1


@pytest.mark.parametrize(
    "save",
    [
        str,
        json.dumps,
        lambda tags: json.dumps(tags, ensure_ascii=False, indent=1),
        lambda tags: str(tuple(tags)),
        lambda tags: str(set(tags)),
        lambda tags: str(np.array(tags)),
        lambda tags: str(list(np.array(tags))),
        lambda tags: str(np.array([*tags, None], object)),
        lambda tags: (
            "{" + ",".join(t if t.isalnum() else json.dumps(t, ensure_ascii=False) for t in tags) + "}"
        ),
    ],
)
def test_multi_hot_reads_saved_lists(project, save):
    items = ["red", "a, b", "it's", 'say "x"', "'\"", "c:\\dir", "[1] {2}", "café", "😀", "New York", "N A"]
    rng = np.random.default_rng(0)
    tags = [rng.choice(items, rng.integers(9)).tolist() for _ in range(40)]
    fitted, peer = fit(project, "multi_hot", list(map(save, tags))), MultiLabelBinarizer()
    assert (fitted.train.drop("k").to_numpy() == peer.fit_transform(tags)).all()
    assert fitted.learned("multi_hot")["levels"] == list(peer.classes_)


@pytest.mark.parametrize(
    ("cell", "tags"),
    [
        ("[1, 20]", ["1", "20"]),
        ("[ 1 20]", ["1", "20"]),
        ("[New York, O'Hare]", ["New York", "O'Hare"]),
        ('{a,NULL,"NULL",""}', ["NULL", "a"]),
        ("[urgent], [bug]", ["[bug]", "[urgent]"]),
        ("(none)", ["(none)"]),
    ],
)
def test_multi_hot_decides_for_each_value(project, cell, tags):
    fitted = fit(project, "multi_hot", [cell, "y, z", "['z']", "[]", None])
    assert fitted.learned("multi_hot")["levels"] == [*tags, "y", "z"]
    assert fitted.train.drop("k").sum_horizontal().to_list() == [len(tags), 2, 1, 0, 0]


@pytest.mark.parametrize("cell", ["['a', 'b", "[['a'], ['b']]", '{"a": 1}', "['a' 'b' ... 'z']"])
def test_multi_hot_stops_at_a_broken_list(project, cell):
    assert "lists: false" in fit(project, "multi_hot", ["['a']", cell], status=1).stderr
    assert (
        "['a']" in fit(project, "multi_hot: {lists: false}", ["['a']", cell]).learned("multi_hot")["levels"]
    )


def test_multi_hot_counts_rows_and_keeps_case_variants_apart(project):
    fitted = fit(project, "multi_hot: {min_count: 2}", ["a,b,b,,b", "a", "A", ","])
    assert fitted.train.drop("k").to_dict(as_series=False) == {"t_a": [1, 1, 0, 0]}
    assert fitted.count("not matched") == 2


def test_multi_hot_on_the_target_stops_at_an_unseen_tag(project):
    project.fit("target: t\ncolumns: {t: [multi_hot: ;]}", "k,t\n1,a;b\n2,b\n")
    assert project.apply("k,t\n1,a\n2,\n").table.rows() == [(1, 1, 0), (2, None, None)]
    assert "tag that is not known" in project.apply("k,t\n1,a;c\n", status=1).stderr


def test_similarity(project):
    def score(*pair):
        a, b = (
            Counter(text[at : at + n] for n in (2, 3, 4) for at in range(len(text) - n + 1))
            for text in (f" {each.lower()} " for each in pair)
        )
        return (a & b).total() / (a | b).total()

    fit(project, "similarity", CATEGORIES)
    new = [*CATEGORIES, "OSLO", "Olso", "a", "aaa", "東京都"]
    made = apply(project, [*new, None]).table.drop("k")
    wanted = [[score(cell, level) for level in sorted(CATEGORIES)] for cell in new]
    np.testing.assert_allclose(made[:-1].to_numpy(), wanted, atol=1e-15)
    assert made.row(-1) == (None,) * len(CATEGORIES)


def test_similarity_takes_the_commonest(project):
    assert fit(project, "similarity: 2", list("zzcba")).train.columns == ["k", "t_a", "t_z"]


@pytest.mark.parametrize("at_once", [2, 100_000])
def test_fix_typos(project, monkeypatch, at_once):
    monkeypatch.setattr(counts, "MOST_AT_ONCE", at_once)
    fitted = fit(project, "fix_typos", TOWNS + SLIPS)
    assert fitted.train["t"].to_list() == [*TOWNS, *["London"] * 3, "Room 102", "Room 101", "Paris", None]
    assert fitted.count("replaced") == 4
    applied = apply(project, ["Irelnad", "Iceland", "Lisbon", "Londn", "London" * 50])
    assert applied.table["t"].to_list() == ["Ireland", "Iceland", "Lisbon", "London", "London" * 50]


TYPOS = {
    "City of Westminstre": "CITY OF WESTMINSTER",
    "Nortampten General Hospital": "Northampton General Hospital",
    "New Yrok": "New York",
    "NewYork": "New York",
    "Acme Supplies Ltd.": "Acme Supplies Ltd",
    "Olndon": "London",
    "Санкт-Петербур": "Санкт-Петербург",
}
OTHERS = {
    "University of South Carolina": "University of North Carolina",
    "ACCO UK LIMITED": "ADECCO UK LIMITED",
    "ABC Holdings Group": "ABD Holdings Group",
    "Oak Hall Primary School": "Oak Hill Primary School",
    "Grants to non-registered providers": "Grants to registered providers",
    "Terminal Building A": "Terminal Building B",
    "Louis XIII furniture": "Louis XII furniture",
    "SKU12345X": "SKU12345Y",
    "Freezer at -18": "Freezer at 18",
    "Blood group A-": "Blood group A",
    "Premium+": "Premium",
    "unemployed": "employed",
    "Zambia": "Gambia",
    "Martin Brown Trading": "Marvin Brawn Trading",
    "東京都港区": "東京都北区",
    "#": "!",
}


def test_a_typo_lies_within_one_word_and_other_names_stay(project):
    common = sorted({*TYPOS.values(), *OTHERS.values()}) * 5
    expected = [*TYPOS.values(), *OTHERS]
    assert fit(project, "fix_typos", [*common, *TYPOS, *OTHERS]).train["t"].to_list() == common + expected
    fit(project, "fix_typos", common)
    assert apply(project, [*TYPOS, *OTHERS]).table["t"].to_list() == expected


def test_a_spelling_between_two_categories_stays(project):
    fit(project, "fix_typos: {levels: [Boston, Bolton, London, LONDON]}", ["Boston"])
    assert apply(project, ["Boxton", "Londn"]).table["t"].to_list() == ["Boxton", "London"]


def test_a_high_similarity_is_of_the_whole_spelling(project):
    fit(project, "fix_typos: {similarity: 0.95, levels: [London, Greater London Authority]}", ["London"])
    fixed = apply(project, ["Londn", "Greater Londn Authority"]).table["t"]
    assert fixed.to_list() == ["Londn", "Greater London Authority"]


def test_no_fix_leads_to_another(project):
    fitted = fit(project, "fix_typos", ["abcdefghij"] * 30 + ["abcdefghix"] * 6 + ["abcdefghxx"])
    assert set(fitted.train["t"]) == {"abcdefghij"}


def test_fix_typos_with_nothing_common(project):
    assert fit(project, "fix_typos", ["London", "Londn"]).train["t"].to_list() == ["London", "Londn"]


def test_fix_typos_with_declared_categories_and_a_threshold(project):
    cells = ["Rom", "Rom", "Ram", "東京部", "Rome"]
    fitted = fit(project, "fix_typos: {similarity: 0.6, levels: [Rome, 東京都]}", cells)
    assert fitted.train["t"].to_list() == ["Rome", "Rome", "Ram", "東京都", "Rome"]


def test_explain_lists_each_fix(project):
    slips = [f"London{letter}" for letter in "abcdefghijkl"]
    fit(project, "fix_typos", TOWNS + slips)
    lines = [line.strip() for line in project.run("explain", "fitted/state.json").stdout.splitlines()]
    assert {f"{slip} -> London" for slip in slips} <= set(lines)


@pytest.mark.parametrize("step", ["frequency", "multi_hot", "similarity", "fix_typos"])
def test_only_missing_values_cannot_be_fitted_but_can_be_applied(project, step):
    assert "no values in train" in fit(project, step, [None, None], status=1).stderr
    fit(project, step, TOWNS)
    assert set(apply(project, [None]).table.drop("k").row(0)) == {0 if step == "multi_hot" else None}
    assert apply(project, []).table.is_empty()


@pytest.mark.parametrize(
    ("step", "words"),
    [("multi_hot: {max_levels: 2}", "`max_levels`"), ("multi_hot: {min_count: 50}", "no tag")],
)
def test_too_many_tags_or_none(project, step, words):
    assert words in fit(project, step, TOWNS, status=1).stderr


@pytest.mark.parametrize(
    ("step", "damage", "words"),
    [
        ("frequency", {"shares": [0.5]}, "differ in length"),
        ("frequency", {"shares": [2, 2, 2, 2]}, "shares"),
        ("multi_hot", {"levels": ["a"] * 4}, "twice"),
        ("similarity", {"levels": []}, "levels"),
        ("fix_typos", {"fixes": {"a": "b"}}, "not among the categories"),
    ],
)
def test_a_damaged_state(project, step, damage, words):
    fit(project, step, TOWNS)
    assert words in error_of_damaged(project, **damage)
