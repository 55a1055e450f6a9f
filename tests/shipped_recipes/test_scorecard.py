import re
from math import log

import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from tests.support import ROOT, SAMPLES


@pytest.fixture
def fitted(project):
    return project.run(
        "fit", ROOT / "recipes/scorecard.yaml", SAMPLES / "customers.csv", "-o", "fitted", "--json"
    )


def test_the_weights_predict_and_noise_is_dropped(project, fitted):
    features, train, test = fitted.summary["features"], fitted.train, fitted.test
    assert list(fitted.learned("select")["dropped"]) == ["country"]
    model = LogisticRegression().fit(train[features], train["churned"])
    assert (model.coef_ > 0).all()
    assert roc_auc_score(test["churned"], model.decision_function(test[features])) > 0.7
    new = project.apply(SAMPLES / "customers_next_month.csv").table
    assert set(new["income"]) <= set(train["income"])
    assert not new[features].null_count().sum_horizontal().item()


def test_select_scores_what_woe_reports(fitted):
    reported = {s["columns"][0]: s["learned"]["iv"] for s in fitted.state["steps"] if s["step"] == "woe"}
    scores = fitted.learned("select")
    assert scores["kept"] | scores["dropped"] == pytest.approx(reported)


def test_explain_names_each_bin_by_its_range(project):
    table = {"x": [1, 1, 1, 7, 7, -9, None, None], "y": [0, 0, 1, 1, 1, 0, 0, 1]}
    project.fit("target: y\ncolumns: {x: [bin: {edges: [5], special: -9}, woe: false]}", table)
    rows = [re.split(" {2,}", line.strip()) for line in project.run("explain", "fitted").stdout.splitlines()]
    start = rows.index(["category", "rows", "events", "rate", "woe", "iv"])
    assert [row[0] for row in rows[start + 1 : start + 5]] == ["(-inf, 5)", "[5, inf)", "-9", "(missing)"]
    assert rows[start + 2][1:] == ["2", "2", "1.0000", f"{log(5):.4f}", f"{0.5 * log(5):.4f}"]
