import numpy as np
import pytest

from prepcli.api.opening import open_for_recipe
from prepcli.engine.survey import Query, Survey
from prepcli.engine.workspace import Workspace
from prepcli.recipe.loading import parse_recipe
from prepcli.stats.aggregation import sampled
from prepcli.stats.moments import moments


def test_train_is_what_fit_would_use_and_bad_values_are_counted(project):
    values = np.random.default_rng(0).normal(size=100)
    text = "split: {test: 0.3, seed: 5}\nprepare: [derive: {double: 2 * x}]\n"
    fit = project.fit(text, {"x": values, "messy": ["call us", *map(str, range(99))]})
    recipe = parse_recipe(text, "recipe.yaml")
    with Workspace(partition_rows=16) as workspace:
        whole = Survey.open(open_for_recipe(recipe, [str(project.folder / "data.csv")]), workspace, recipe)
        train = whole.train().ask({"mean": Query(moments, [("double", "number")])})["mean"]
        messy = whole.ask({0: Query(moments, [("messy", "number")])})[0]
    assert (train.size[0], train.mean[0]) == pytest.approx((70, 2 * fit.train["x"].mean()))
    assert (messy.mean[0], whole.bad_value_log.counts()) == (49, {("messy", "is not a finite number"): 1})


def test_a_sample_has_one_row_from_each_stretch_of_the_marked_rows():
    marked = np.arange(3000) % 3 == 0
    rows = np.flatnonzero(sampled(marked, 100, seed=1))
    assert marked[rows].all()
    assert (rows // 30).tolist() == list(range(100))
    assert not np.array_equal(rows, np.flatnonzero(sampled(marked, 100, seed=2)))
    assert np.array_equal(sampled(marked, 1000), marked)
