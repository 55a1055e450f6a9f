"""Counting distinct values, on each of its paths, and looking them up among many categories."""

from collections import Counter

import numpy as np
import polars as pl
import pytest

from prepcli.data.batch import Batch
from prepcli.data.categories import UNSEEN, Categories
from prepcli.data.column_data import MISSING, ColumnData
from prepcli.stats import counts
from prepcli.stats.counts import MostFrequent, value_counts


def count(values, kind, prune, buckets=3, rows=500):
    """Drive the aggregations as the engine does. Returns the counts, and the most rows that were held."""
    column = pl.Series(values, dtype=pl.String)
    parts = [ColumnData(column[start : start + rows]).encoded() for start in range(0, len(column), rows)]
    batches = [Batch([part], np.arange(len(part))) for part in parts]
    fitting, result, held = value_counts(lambda batch: batch.column_data, kind, prune), None, 0
    try:
        while True:
            request = fitting.send(result)
            measured = list(map(request.measure, batches))
            if request.per_bucket:
                every = pl.concat(measured)
                measured = [
                    request.per_bucket(every.filter(pl.col("bucket") % buckets == n)) for n in range(buckets)
                ]
                held = len(every)
            result = request.merge([request.merge(measured[:2]), *measured[2:]])
    except StopIteration as end:
        found = end.value
    return dict(zip(found.values, found.counts.tolist(), strict=True)), found.missing, held


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(counts, "MOST_AT_ONCE", 200)
    monkeypatch.setattr(counts, "_SAMPLE_ROWS", 25)


def column(shape, seed):
    rng = np.random.default_rng(seed)
    numbers = {
        "unique": rng.permutation(3000),
        "even": rng.integers(0, 1000, 3000),
        "skewed": rng.zipf(1.2, 3000),
        "sorted": np.sort(rng.zipf(1.2, 3000)),
        "late": np.append(np.arange(2900), [7] * 100),
    }[shape]
    prefixes = rng.choice(["é", "É", "", None], 3000, p=[0.5, 0.02, 0.43, 0.05])
    return [None if prefix is None else f"{prefix}{n}" for prefix, n in zip(prefixes, numbers, strict=True)]


@pytest.mark.parametrize("shape", ["unique", "even", "skewed", "sorted", "late"])
@pytest.mark.parametrize(
    ("kind", "top", "min_count"), [("text", 1, 0), ("number", 7, 0), ("text", None, 4), ("text", 40, 2)]
)
def test_most_frequent_is_exact(small_limits, shape, kind, top, min_count):
    values = column(shape, seed=top or 0)
    every = Counter(filter(None, values))

    def rank(value):
        return -every[value], float(value) if kind == "number" and value.isdigit() else np.inf, value

    common = {value.lower() for value in sorted(every, key=rank)[:top] if every[value] >= min_count}
    for buckets in (1, 5):
        found, missing, _ = count(values, kind, MostFrequent(kind, top, min_count), buckets)
        assert missing == values.count(None)
        if common:
            assert found == {value: n for value, n in every.items() if value.lower() in common}
        else:
            assert len(found) == 1 and found.items() <= every.items()


def test_rare_values_stay_out_of_the_buckets(small_limits):
    values = [f"u{n}" if n % 10 else f"common{n % 3}" for n in range(5000)]
    found, _, held = count(values, "text", MostFrequent("text", None, 20))
    assert found == {"common0": 167, "common1": 167, "common2": 166}
    assert held == 0


def test_a_value_that_the_samples_miss(small_limits):
    values = [f"u{n}" if n % 100 != 1 else "hidden" for n in range(5000)]
    found, _, held = count(values, "text", MostFrequent("text", None, 20))
    assert found == {"hidden": 50}
    assert 0 < held < 100


def test_a_refusal_needs_no_buckets(small_limits):
    found, _, held = count(list(map(str, range(5000))), "text", MostFrequent("text", 11, refuses=True))
    assert (len(found), held) == (11, 0)


def test_long_values_are_counted_in_buckets(monkeypatch):
    monkeypatch.setattr(counts, "_MOST_BYTES", 10_000)
    values = [f"{n % 99}" * 200 for n in range(100)]
    found, missing, in_buckets = count(values, "text", MostFrequent("text", 1), rows=25)
    assert (found, missing) == ({"0" * 200: 2}, 0)
    assert in_buckets


@pytest.mark.parametrize("collides", [False, True])
def test_many_categories(monkeypatch, collides):
    names = [f"name {n}" * (1 + n % 3) for n in range(10_000)]
    if (
        collides
    ):  # With the first seed all names share a hash, and with any a name shares that of its capitals.
        real = pl.Series.hash
        monkeypatch.setattr(
            pl.Series, "hash", lambda text, seed: real(text.str.to_lowercase(), seed) * min(seed, 1)
        )
    values = [*names[::-7], None, "", "name 10000", "NAME 3"]
    expected = [*range(9999, -1, -7), MISSING, UNSEEN, UNSEEN, UNSEEN]
    assert Categories(names).exact_codes(pl.Series(values)).tolist() == expected
