import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import preprocessing

rng = np.random.default_rng(0)
TRAIN = {
    "normal": rng.normal(5, 2, 101),
    "skewed": rng.lognormal(3, 2, 101),
    "negative": -rng.uniform(1, 9, 101),
    "gappy": np.where(rng.random(101) < 0.2, np.nan, rng.normal(size=101)),
    "tiny": rng.normal(0, 1e-6, 101),
}
NEW = {name: rng.normal(0, 10, 9) for name in TRAIN}
SCALERS = {
    "standard": preprocessing.StandardScaler(),
    "minmax": preprocessing.MinMaxScaler(),
    "{method: minmax, range: [-2, 3]}": preprocessing.MinMaxScaler((-2, 3)),
    "robust": preprocessing.RobustScaler(),
    "maxabs": preprocessing.MaxAbsScaler(),
}
CENTRE_AND_SPREAD = {
    "standard": lambda x: (x.mean(), x.std()),
    "minmax": lambda x: (x.min(), np.ptp(x)),
    "robust": lambda x: (np.median(x), np.subtract(*np.percentile(x, [75, 25]))),
    "maxabs": lambda x: (0, np.abs(x).max()),
}


def matrix(columns):
    return np.column_stack(list(columns.values()))


@pytest.mark.parametrize("options", SCALERS)
def test_as_scikit_learn(project, options):
    scaler = SCALERS[options].fit(matrix(TRAIN))
    fitted = project.fit(f"finish: [scale: {options}]", TRAIN)
    assert_allclose(fitted.train.to_numpy(), scaler.transform(matrix(TRAIN)), rtol=1e-9, atol=1e-9)
    assert_allclose(project.apply(NEW).table.to_numpy(), scaler.transform(matrix(NEW)), rtol=1e-9)
    assert_allclose(project.invert(NEW).table.to_numpy(), scaler.inverse_transform(matrix(NEW)), rtol=1e-9)


@pytest.mark.parametrize("method", CENTRE_AND_SPREAD)
def test_by_category_with_the_overall_value_as_fallback(project, method):
    x, shop = TRAIN["normal"], np.resize(["a", "b", "b"], 101)
    project.fit(f"columns: {{x: [scale: {{method: {method}, by: shop}}]}}", {"x": x, "shop": shop})
    applied = project.apply({"x": [7.0] * 4, "shop": ["a", "b", "new", None]})
    learned = map(CENTRE_AND_SPREAD[method], [x[shop == "a"], x[shop == "b"], x, x])
    assert_allclose(applied.table["x"], [(7 - centre) / spread for centre, spread in learned])
    assert applied.count("unseen") == 1


@pytest.mark.parametrize("method", CENTRE_AND_SPREAD)
def test_shared_is_fitted_on_all_the_columns(project, method):
    table = {name: TRAIN[name] for name in ("normal", "negative")}
    centre, spread = CENTRE_AND_SPREAD[method](matrix(table))
    fitted = project.fit(f"finish: [scale: {{method: {method}, shared: true}}]", table)
    assert_allclose(fitted.train.to_numpy(), (matrix(table) - centre) / spread)


@pytest.mark.parametrize("method", ["standard", "minmax", "robust"])
@pytest.mark.parametrize("values", [[0.3, 0.1 + 0.2, 0.3], [1e15] * 3, [0.0] * 3, [4.0]])
def test_no_spread_gives_scale_one_and_a_notice(project, method, values):
    fitted = project.fit(f"columns: {{x: [scale: {method}]}}", {"x": values})
    assert "spread" in fitted.summary["notices"][0]
    assert project.apply({"x": [values[0] + 2]}).table["x"][0] == pytest.approx(2)


@pytest.mark.parametrize(("centre", "step"), [(1.7e9, 1.0), (1.7e12, 1.0), (0, 1e-30), (0, 1e100)])
def test_a_real_spread_is_kept_at_any_size(project, centre, step):
    fitted = project.fit("columns: {x: [scale]}", {"x": centre + step * np.array([-1.0, 1.0])})
    assert_allclose(fitted.train["x"], [-1, 1])


def test_a_category_with_one_row_takes_the_overall_scale(project):
    project.fit("columns: {x: [scale: {by: shop}]}", "x,shop\n1,a\n3,a\n8,b\n")
    assert project.apply("x,shop\n9,b\n").table["x"][0] == pytest.approx(1 / np.std([1, 3, 8]))


CURVES = {
    "log": np.log,
    "log: 2": np.log2,
    "log: {base: 0.5, offset: 3}": lambda x: -np.log2(x + 3),
    "log1p": np.log1p,
    "sqrt": np.sqrt,
}


@pytest.mark.parametrize("step", CURVES)
def test_curves(project, step):
    fitted = project.fit(f"columns: {{skewed: [{step}]}}", pl.DataFrame(TRAIN).select("skewed"))
    assert_allclose(fitted.train["skewed"], CURVES[step](TRAIN["skewed"]), rtol=1e-12)


@pytest.mark.parametrize(("step", "value"), [("log", 0), ("log1p", -1), ("sqrt", -4), ("power: box-cox", 0)])
def test_a_value_outside_the_domain_is_a_bad_value(project, step, value):
    error = project.fit(f"columns: {{x: [{step}]}}", {"x": [1, 5, value, 2]}, status=1).stderr
    assert all(word in error for word in ("data.csv", "4", '"x"', str(value), "hint:"))


def test_each_column_is_fitted_on_the_groups_of_its_own_by_in_which_it_has_values(project):
    recipe = "columns: {x: [scale: {by: shop}], y: [scale: {by: shop}], z: [scale: {by: day}]}"
    project.fit(recipe, "x,y,z,shop,day\n1,,0,a,b\n3,,10,a,a\n10,4,2,b,b\n20,8,30,b,a\n")
    made = project.apply("x,y,z,shop,day\n4,10,40,a,a\n25,12,4,B,b\n")
    assert made.table.select("x", "y", "z").rows() == [(2, 2, 2), (2, 3, 3)]
    assert made.count("unseen") == 0
