from collections import Counter

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import CountVectorizer

from prepcli.steps.text import ngrams


def test_ids_pads_and_counts(project):
    project.fit("columns: {t: [tokenize: 3]}", "t\nred fox\nRed hen\n")
    applied = project.apply({"t": ["hen owl red fox", "fox", None, "a owl"]}, out="out.parquet")
    assert applied.table.rows() == [(4, 1, 2), (3, 0, 0), (0, 0, 0), (1, 0, 0)]
    assert applied.table.schema == dict.fromkeys(["t_0", "t_1", "t_2"], pl.Int32)
    events = "clipped", "replaced", "not matched", "gaps as zeros"
    assert [applied.count(event) for event in events] == [1, 2, 1, 1]


def test_long_rows_equal_a_plain_loop(project, monkeypatch):
    monkeypatch.setitem(ngrams._CHUNK_BYTES, "word", 4000)
    rng = np.random.default_rng(0)
    texts = [" ".join(f"W{n}," for n in rng.zipf(1.3, size)) for size in rng.integers(1, 400, 30)]
    rows = list(map(CountVectorizer().build_analyzer(), texts))
    counts = Counter(word for row in rows for word in row)
    ids = {word: n for n, word in enumerate(sorted(counts, key=lambda w: (-counts[w], w))[:198], 2)}
    fitted = project.fit("columns: {t: [tokenize: {length: 300, max_tokens: 200}]}", {"t": texts})
    assert fitted.train.to_numpy().tolist() == [([ids.get(w, 1) for w in r] + [0] * 300)[:300] for r in rows]


def test_a_column_with_no_word_is_refused(project):
    assert "no word" in project.fit("columns: {t: [tokenize]}", "t\na\n!\n", status=1).stderr
