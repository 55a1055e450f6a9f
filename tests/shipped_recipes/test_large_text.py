import numpy as np
from scipy.sparse import load_npz
from sklearn.linear_model import LogisticRegression

from tests.support import ROOT


def test_a_large_vocabulary_goes_to_a_model_as_it_is(project):
    rng = np.random.default_rng(0)
    churned, words = rng.integers(0, 2, 3000), rng.integers(0, 15_000, (3000, 20))
    texts = [
        " ".join([["Thanks!", "<b>Cancel</b>"][y], *(f"w{n}" for n in row)])
        for y, row in zip(churned, words, strict=True)
    ]
    table = {"customer_id": range(3000), "last_ticket": texts, "plan": ["a"] * 3000, "churned": churned}
    out = project.fit((ROOT / "recipes/large_text.yaml").read_text(), table, "--format", "npz").out
    train, test = (load_npz(out / f"{name}.npz") for name in ("train", "test"))
    assert train.shape[1] == test.shape[1] > 10_000 and train.dtype == np.float32
    model = LogisticRegression().fit(train, np.load(out / "train.npz")["y"])
    assert model.score(test, churned[np.load(out / "test.npz")["ids"]]) > 0.99
