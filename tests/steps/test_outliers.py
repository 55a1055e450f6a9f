import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

VALUES = np.random.default_rng(5).standard_t(1.5, 201)
SHOP = np.resize(["a", "b", "b"], 201)


def around(low, high, reach):
    return low - reach, high + reach


BOUNDS = {
    "method: iqr": lambda x: around(*np.percentile(x, [25, 75]), 1.5 * stats.iqr(x)),
    "method: iqr, factor: 3": lambda x: around(*np.percentile(x, [25, 75]), 3 * stats.iqr(x)),
    "method: zscore": lambda x: around(x.mean(), x.mean(), 3 * x.std()),
    "method: mad": lambda x: around(*[np.median(x)] * 2, 3.5 * stats.median_abs_deviation(x, scale="normal")),
    "method: percentile": lambda x: np.percentile(x, [1, 99]),
    "method: percentile, percentiles: [0, 90]": lambda x: np.percentile(x, [0, 90]),
}


@pytest.mark.parametrize("options", BOUNDS)
def test_bounds_per_category_and_overall(project, options):
    project.fit(f"columns: {{x: [outliers: {{{options}, by: shop}}]}}", {"x": VALUES, "shop": SHOP})
    made = project.apply({"x": [-1e9, 1e9] * 3, "shop": list("aabbzz")}).table["x"]
    wanted = [BOUNDS[options](values) for values in (VALUES[SHOP == "a"], VALUES[SHOP == "b"], VALUES)]
    assert_allclose(made, np.ravel(wanted))


@pytest.mark.parametrize("options", BOUNDS)
def test_clipping(project, options):
    wanted = np.clip(VALUES, *BOUNDS[options](VALUES))
    fitted = project.fit(f"columns: {{x: [outliers: {{{options}}}]}}", {"x": VALUES})
    assert_allclose(fitted.train["x"], wanted)
    assert fitted.count("clipped") == np.count_nonzero(wanted != VALUES)


@pytest.mark.parametrize(
    ("action", "wanted"),
    [
        ("clip", {"x": [1, 2, 3, 4, 7, None]}),
        ("missing", {"x": [1, 2, 3, 4, None, None]}),
        ("flag", {"x": [1, 2, 3, 4, 40, None], "x_outlier": [0, 0, 0, 0, 1, None]}),
        ("drop", {"x": [1, 2, 3, 4, None]}),
    ],
)
def test_actions(project, action, wanted):
    table = {"k": list("abcdef"), "x": [1, 2, 3, 4, 40, None]}
    fitted = project.fit(f"columns: {{x: [outliers: {{action: {action}}}]}}", table)
    assert fitted.train.drop("k").to_dict(as_series=False) == wanted


def test_every_bound_is_fitted_before_any_row_goes(project):
    table = {"a": VALUES, "b": VALUES[::-1] + VALUES}
    fitted = project.fit("finish: [outliers: {method: zscore, factor: 1, action: drop}]", table)
    kept = np.all([np.abs(stats.zscore(values)) <= 1 for values in table.values()], axis=0)
    assert_allclose(fitted.train["a"], VALUES[kept])
    assert fitted.summary["left_out"] == {"outliers": np.count_nonzero(~kept)}


@pytest.mark.parametrize("method", ["iqr", "mad"])
def test_a_category_with_no_spread_has_no_outliers(project, method):
    table = {"x": [0, 0, 0, 0, 9, 1, 2, 3, 4, 400], "shop": list("aaaaabbbbb")}
    fitted = project.fit(f"columns: {{x: [outliers: {{method: {method}, by: shop}}]}}", table)
    assert fitted.train["x"][4] == 9
    assert fitted.count("clipped") == 1
    assert "spread" in fitted.summary["notices"][0]


@pytest.mark.parametrize(("options", "wanted"), [("0", [0, 1, 9]), ("{max: 2.5}", [-3, 1, 2.5])])
def test_clip_with_one_bound(project, options, wanted):
    assert project.fit(f"columns: {{x: [clip: {options}]}}", {"x": [-3, 1, 9]}).train["x"].to_list() == wanted
