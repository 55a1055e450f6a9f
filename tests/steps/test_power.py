import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.preprocessing import PowerTransformer

rng = np.random.default_rng(1)
POSITIVE = {
    "skewed": rng.lognormal(0, 1, 500),
    "heavy": rng.lognormal(5, 3, 500),
    "pareto": rng.pareto(0.7, 500) + 0.01,
    "left": 20 - rng.gamma(2, 1, 500),
    "small": rng.exponential(0.01, 500),
    "few": np.array([1.0, 2, 3, 4, 40]),
}
SIGNED = {
    "normal": rng.normal(0, 3, 500),
    "negative": -rng.lognormal(1, 1, 500),
    "mixed": rng.lognormal(2, 1.5, 500) - 10,
    "both tails": rng.standard_cauchy(500),
    "counts": rng.poisson(2, 500).astype(float),
}
AWKWARD = {
    "years": np.round(2010 - rng.exponential(12, 500)),
    "recent years": np.round(2005 + rng.exponential(2, 500)),
    "timestamps": 1.7e9 + rng.exponential(1e6, 500),
    "negative years": -np.round(2010 - rng.exponential(12, 500)),
    "mostly zero": np.where(rng.random(500) < 0.98, 0, rng.uniform(100, 900, 500).round()),
    "mostly one": np.where(rng.random(500) < 0.98, 1, rng.uniform(100, 900, 500).round()),
}
BOTH = POSITIVE | SIGNED


@pytest.mark.parametrize(
    ("method", "name"), [*(("box-cox", name) for name in POSITIVE), *(("yeo-johnson", name) for name in BOTH)]
)
def test_as_scikit_learn(project, method, name):
    values, theirs = BOTH[name], PowerTransformer(method, standardize=False)
    wanted = theirs.fit_transform(values[:, None])[:, 0]
    fitted = project.fit(f"columns: {{x: [power: {method}]}}", {"x": values})
    assert fitted.learned("power") == {"lambda": pytest.approx(theirs.lambdas_[0], rel=1e-4, abs=1e-4)}
    assert_allclose(fitted.train["x"], wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("method", "name"),
    [(m, n) for m in ("yeo-johnson", "box-cox") for n in AWKWARD if m != "box-cox" or AWKWARD[n].min() > 0],
)
def test_awkward_columns_keep_their_values_apart(project, method, name):
    values = np.sort(AWKWARD[name])
    fitted = project.fit(f"columns: {{x: [power: {method}]}}", {"x": values})
    made = fitted.train["x"].to_numpy()
    assert np.array_equal(np.sign(np.diff(made)), np.sign(np.diff(values)))
    assert np.abs(made).max() < 1e20
    assert "lambda" in fitted.summary["notices"][0]
    assert_allclose(project.invert(fitted.train).table["x"], values, rtol=1e-5, atol=1e-9)


def test_years_get_the_likeliest_curve(project):
    """Box-Cox does not depend on the unit, and in thousands of years nothing overflows."""
    values = AWKWARD["years"]
    fitted = project.fit("columns: {x: [power: box-cox, scale]}", {"x": values})
    wanted = PowerTransformer("box-cox").fit_transform(values[:, None] / 2000)
    assert_allclose(fitted.train["x"], wanted[:, 0], atol=1e-4)


@pytest.mark.parametrize("value", [0.0, 5.0, -2.0])
def test_a_constant_column_is_left_as_it_is(project, value):
    fitted = project.fit("columns: {x: [power]}", {"x": [value] * 4})
    assert_allclose(fitted.train["x"], value)
    assert "spread" in fitted.summary["notices"][0]


def test_a_prediction_beyond_the_curve_is_a_bad_value(project):
    assert project.fit("columns: {x: [power]}", {"x": POSITIVE["skewed"]}).learned("power")["lambda"] < 0
    assert "1000" in project.invert("x\n1000\n", status=1).stderr


@pytest.mark.parametrize(
    ("method", "power"), [("yeo-johnson", 0.15), ("yeo-johnson", 2), ("box-cox", 0.15), ("box-cox", 0)]
)
def test_a_given_lambda_needs_no_fit_and_is_undone(project, method, power):
    values = np.array([0.5, 1, 40, 3 if method == "box-cox" else -3])
    wanted = (stats.boxcox if method == "box-cox" else stats.yeojohnson)(values, power)
    fitted = project.fit(f"prepare: [power: {{method: {method}, lambda: {power}}}]", {"x": values})
    assert fitted.train["x"].to_list() == pytest.approx(wanted)
    project.fit(f"columns: {{x: [power: {{method: {method}, lambda: {power}}}]}}", {"x": values})
    assert project.invert({"x": wanted}).table["x"].to_list() == pytest.approx(values)
