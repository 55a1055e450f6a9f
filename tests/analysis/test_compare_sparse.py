"""`compare` on matrices."""

import numpy as np
import pytest

from prepcli.analysis import reference_models
from prepcli.engine import unpacking
from tests.analysis.test_compare_weights import compare, means
from tests.engine.test_matrices import HASHED, ROLES, table


@pytest.mark.parametrize(
    ("more", "metric", "best"),
    [("$rest: [drop]}", "accuracy", 1), ("c: [category]}\nweight: w\ntask: number", "r2", 1)],
)
def test_a_matrix_too_wide_for_a_table_is_scored(project, monkeypatch, more, metric, best):
    """The word decides the target, and no other column says anything about it."""
    monkeypatch.setattr(reference_models, "SPARSE_FOR_TREES", 3)
    rows = np.arange(400)
    data = {
        "t": [f"w{n % 4}" for n in rows],
        "y": rows % 2,
        "w": 1 + rows % 3,
        "c": "a",
        "x": [None] + [1] * 399,
    }
    result = compare(project, "target: y\nsplit: none\ncolumns: {t: [hash: 60000], " + more, data)
    assert result.summary["recipes"][0]["features"] >= 60_000
    assert list(means(result, metric).values()) == pytest.approx([best] * 3, abs=0.01)
    assert any("the trees got at most" in text for text in result.summary["warnings"])


def test_narrow_matrices_score_as_their_single_columns_do(project, monkeypatch):
    recipe = ROLES + "split: none\nwrite: {float: 32}\n" + HASHED
    singles = compare(project, recipe, table()).summary["recipes"]
    monkeypatch.setattr(unpacking, "MOST_SINGLE_OUTPUTS", 0)
    assert compare(project, recipe, table()).summary["recipes"] == singles
