"""Figures that can be checked on paper, and the examples in the manual."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from prepcli.steps.registry import MODULES, step_type
from tests.support import ROOT, SAMPLES, SHARED, needs_shared

TITANIC = SHARED / "data/real/titanic_train.csv"


@pytest.mark.parametrize(
    ("method", "new", "wanted"),
    [
        ("standard", 1, -0.599),
        ("minmax", 1, 0),
        ("robust", 1, -1),
        ("maxabs", 1, 0.025),
        ("minmax", 80, 2.026),
    ],
)
def test_scalers(project, method, new, wanted):
    project.fit(f"columns: {{x: [scale: {method}]}}", {"x": [1, 2, 3, 4, 40]})
    assert project.apply({"x": [new]}).table["x"][0] == pytest.approx(wanted, abs=5e-4)


def test_pca(project):
    fitted = project.fit("finish: [pca: 2]", "a,b,c\n-1,-1,3\n-2,-1,2\n-3,-2,1\n")
    shares = [component["explained"] for component in fitted.learned("pca")["components"]]
    assert_allclose(shares, [0.96839, 0.03161], atol=1e-5)
    first = fitted.train["pc1"].to_numpy()
    assert_allclose(first * np.sign(first[2]), [-1.44246, -0.11487, 1.55733], atol=1e-5)


@pytest.mark.parametrize("name", MODULES)
def test_the_example_in_the_manual_runs(project, name):
    example = step_type(name).example
    if name in ("embed", "image"):
        pytest.skip("the example names a model or images of its own")
    project.write("plans.csv", (SAMPLES / "plans.csv").read_bytes())
    fitted = project.fit(example, SAMPLES / "customers.csv")
    assert name in {step["step"] for step in fitted.state["steps"]}


@needs_shared
class TestTitanic:
    def test_twelve_complete_columns(self, project):
        recipe = """
target: Survived
split: {test: 0.2}
columns:
  Age, Fare, SibSp, Parch: [impute]
  Sex, Embarked, Pclass: [impute: mode, one_hot]
  $rest: [drop]
"""
        fitted = project.fit(recipe, TITANIC)
        assert fitted.summary["rows"] == {"train": 712, "test": 179}
        features = pl.concat([fitted.train, fitted.test]).drop("Survived").to_numpy()
        assert features.shape == (891, 12)
        assert np.isfinite(features).all()

    def test_titles(self, project):
        steps = r"extract: {pattern: ' ([A-Za-z]+)\.', as: Title}, rare: {min_count: 10, as: Kept}"
        train = project.fit(f"columns: {{Name: [{steps}]}}", TITANIC).train
        assert train["Title"].n_unique() == 17
        assert set(train["Kept"]) == {"Master", "Miss", "Mr", "Mrs", "other"}

    def test_tickets_do_not_give_the_label_away(self, project):
        fitted = project.fit("target: Survived\ncolumns: {Ticket: [target_encode]}", TITANIC)
        assert len(fitted.learned("target_encode")["means"][0]["levels"]) == 681
        tables = project.apply(TITANIC).table, fitted.train
        in_sample, out_of_fold = (table.select(pl.corr("Ticket", "Survived")).item() for table in tables)
        assert in_sample > 0.85
        assert out_of_fold < 0.4

    def test_the_recipe_applies_to_the_test_file(self, project):
        fitted = project.fit((ROOT / "recipes/titanic.yaml").read_text(), TITANIC)
        applied = project.apply(TITANIC.with_name("titanic_test.csv")).table
        assert applied.columns == fitted.train.drop("Survived").columns
        assert len(applied) == 418
        assert np.isfinite(applied.to_numpy()).all()
