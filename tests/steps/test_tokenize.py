from collections import Counter
from textwrap import dedent

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import CountVectorizer

from prepcli.data import words


def test_ids_pads_and_counts(project):
    project.fit("columns: {t: [tokenize: 3]}", "t\nred fox\nRed hen\n")
    applied = project.apply({"t": ["hen owl red fox", "fox", None, "a owl"]}, out="out.parquet")
    assert applied.table.rows() == [(4, 1, 2), (3, 0, 0), (0, 0, 0), (1, 0, 0)]
    assert applied.table.schema == dict.fromkeys(["t_0", "t_1", "t_2"], pl.Int32)
    events = "clipped", "replaced", "not matched", "gaps as zeros"
    assert [applied.count(event) for event in events] == [1, 2, 1, 1]


def test_long_rows_equal_a_plain_loop(project, monkeypatch):
    monkeypatch.setitem(words._CHUNK_BYTES, "word", 4000)
    monkeypatch.setattr(words, "_CHUNK_WORDS", 1500)
    rng = np.random.default_rng(0)
    texts = [" ".join(f"W{n}," for n in rng.zipf(1.3, size)) for size in rng.integers(1, 400, 30)]
    rows = list(map(CountVectorizer().build_analyzer(), texts))
    counts = Counter(word for row in rows for word in row)
    ids = {word: n for n, word in enumerate(sorted(counts, key=lambda w: (-counts[w], w))[:198], 2)}
    fitted = project.fit("columns: {t: [tokenize: {length: 300, max_tokens: 200}]}", {"t": texts})
    assert fitted.train.to_numpy().tolist() == [([ids.get(w, 1) for w in r] + [0] * 300)[:300] for r in rows]


def test_words_of_dropped_rows_get_no_id(project):
    """The first step has split the column into words before the second row is dropped."""
    recipe = """
        columns: {t: [ngrams: {as: n}]}
        finish:
          - filter: k != 2
          - tokenize: {columns: [t], length: 2}
    """
    fitted = project.fit(dedent(recipe), {"k": [1, 2, 3], "t": ["red fox", "owl", "red hen"]})
    assert fitted.learned("tokenize") == {"words": ["red", "fox", "hen"]}
    assert fitted.train.select("t_0", "t_1", "n_owl").rows() == [(2, 3, 0), (2, 4, 0)]


def test_a_column_with_no_word_is_refused(project):
    assert "no word" in project.fit("columns: {t: [tokenize]}", "t\na\n!\n", status=1).stderr
