from functools import partial

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from prepcli.api import Options
from prepcli.data import words as chunks
from prepcli.engine import store as buckets
from tests.steps.texts import apply, error_of_damaged, fit
from tests.support import Project

WORDS = "a The the CAT cat's dog-eared x_1 42 3.14 Straße ΟΔΟΣ 東京 naïve ½² 😀 (well) Ёж".split()  # noqa: SIM905
PEERS = {"count": CountVectorizer, "binary": partial(CountVectorizer, binary=True), "tfidf": TfidfVectorizer}


def documents(seed, count=60):
    rng = np.random.default_rng(seed)
    spaces = [" ", " ", "  ", "\t", ", ", " \n"]
    return [
        "".join(rng.choice(WORDS) + rng.choice(spaces) for _ in range(rng.integers(12))).strip()
        for _ in range(count)
    ]


@pytest.mark.parametrize("weight", PEERS)
@pytest.mark.parametrize(("unit", "sizes"), [("word", (1, 1)), ("word", (2, 3)), ("char", (1, 4))])
def test_as_scikit_learn(project, unit, sizes, weight):
    train, new = documents(0), documents(1)
    peer = PEERS[weight](analyzer=unit, ngram_range=sizes, min_df=2).fit(train)
    step = f"ngrams: {{unit: {unit}, range: {list(sizes)}, min_count: 2, weight: {weight}}}"
    fitted = fit(project, step, train)
    assert fitted.learned("ngrams")["terms"] == peer.get_feature_names_out().tolist()
    for made, texts in ((fitted.train, train), (apply(project, new).table, new)):
        np.testing.assert_allclose(made.drop("k").to_numpy(), peer.transform(texts).toarray(), atol=1e-12)


@pytest.mark.parametrize(("weight", "wanted"), [("count", "t_zz"), ("tfidf", "t_zz"), ("binary", "t_bb")])
def test_the_commonest_stay_and_ties_go_to_the_smallest(project, weight, wanted):
    fitted = fit(project, f"ngrams: {{max_features: 1, weight: {weight}}}", ["zz zz zz", "cc bb", "bb cc aa"])
    assert fitted.summary["features"] == ["k", wanted]


@pytest.mark.parametrize("pattern", [r"(?u)\b\w+\b", r"[^,]+", r"\B(\w)\w", r"(?:cat|dog)(\S+)", "the"])
def test_a_token_pattern_as_scikit_learn(project, pattern):
    train, new = ([text.replace("½²", "12") for text in documents(seed)] for seed in (0, 1))
    peer = TfidfVectorizer(token_pattern=pattern, ngram_range=(1, 2)).fit(train)
    step = f"ngrams: {{token_pattern: '{pattern}', range: [1, 2], weight: tfidf}}"
    assert fit(project, step, train).learned("ngrams")["terms"] == peer.get_feature_names_out().tolist()
    np.testing.assert_allclose(apply(project, new).table.drop("k"), peer.transform(new).toarray(), atol=1e-12)


def test_worked_values(project):
    made = fit(project, "ngrams", ["acetyl acetone", "acetyl chloride", "chloride hydroxide"]).train.drop("k")
    assert made.columns == ["t_acetone", "t_acetyl", "t_chloride", "t_hydroxide"]
    assert made.rows() == [(1, 1, 0, 0), (0, 1, 1, 0), (0, 0, 1, 1)]


def test_marks_belong_to_words_and_rows_of_zeros_are_counted(project):
    fitted = fit(project, "ngrams: {weight: tfidf}", ["पानी ठंडा", None, "❤️❤️ a"])
    assert fitted.train.columns == ["k", "t_ठंडा", "t_पानी"]
    np.testing.assert_allclose(fitted.train.drop("k").to_numpy(), [[0.5**0.5] * 2, [0, 0], [0, 0]])
    assert (fitted.count("gaps as zeros"), fitted.count("not matched")) == (1, 1)


@pytest.mark.parametrize("unit", ["word", "char"])
def test_missing_values_short_rows_and_no_rows(project, unit):
    fit(project, f"ngrams: {{unit: {unit}, range: [3, 4], weight: tfidf}}", ["aa bb cc dd"])
    for cells in ([None], ["a"], ["aa", "bb", "cc"], []):
        made = apply(project, cells).table.drop("k")
        assert len(made) == len(cells)
        assert not made.to_numpy().any()


@pytest.mark.parametrize("unit", ["word", "char"])
def test_chunks_partitions_and_buckets_change_nothing(project, tmp_path, monkeypatch, unit):
    step = f"ngrams: {{max_features: 25, unit: {unit}, range: [1, 2], min_count: 3, weight: tfidf}}"
    whole = fit(project, step, documents(2))
    monkeypatch.setitem(chunks._CHUNK_BYTES, unit, 100)
    monkeypatch.setattr(chunks, "_CHUNK_WORDS", 17)  # So that a chunk spans several dictionaries.
    monkeypatch.setattr(buckets, "_FEWEST_ROWS", 50)
    monkeypatch.setattr(buckets, "_VALUES_PER_ROW", 2**60)
    pieces = fit(Project(tmp_path / "pieces", Options(partition_rows=13)), step, documents(2))
    assert pieces.learned("ngrams") == whole.learned("ngrams")
    assert pieces.train.equals(whole.train)


def test_a_very_long_value(project):
    made = fit(project, "ngrams: {range: [1, 2]}", ["up", "up down " * 300_000, "down"]).train.drop("k")
    assert made.rows() == [(0, 0, 1, 0), (300_000, 299_999, 300_000, 300_000), (1, 0, 0, 0)]


@pytest.mark.parametrize(
    ("step", "cells", "status", "words"),
    [
        ("ngrams", [None, None], 1, "no values in train"),
        ("ngrams", ["a b", "!"], 1, "unit: char"),
        ("ngrams: {min_count: 3}", ["aa aa aa", "aa"], 1, "no term occurs in 3 training rows"),
        ("ngrams: {range: [2, 1]}", ["aa"], 2, "smaller size first"),
        ("ngrams: {token_pattern: '(a)(b)'}", ["aa"], 2, "one capture group"),
        ("ngrams: {token_pattern: '(?<=a)b'}", ["aa"], 2, "look-around"),
        ("ngrams: {token_pattern: A}", ["AA"], 1, "lower case"),
        ("ngrams: {token_pattern: a, unit: char}", ["aa"], 2, "unit: word"),
    ],
)
def test_errors(project, step, cells, status, words):
    assert words in fit(project, step, cells, status).stderr


@pytest.mark.parametrize(
    ("damage", "words"),
    [({"idf": [1.0]}, "1 value, not 2"), ({"idf": [0, 0]}, "idf"), ({"terms": ["aa", "aa"]}, "twice")],
)
def test_a_damaged_state(project, damage, words):
    fit(project, "ngrams: {weight: tfidf}", ["aa bb"])
    assert words in error_of_damaged(project, **damage)
