"""linear, round, scale_rows, quantile, bin, polynomial and autoencode."""

import json
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing as sk
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA


def frame(values):
    return pl.DataFrame(values, list("abcde")[: values.shape[1]], orient="row")


def normal(rows, width, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, width))


def test_linear_changes_units_and_back(project):
    fitted = project.fit("columns: {c: [linear: {multiply: 1.8, add: 32}]}", "k,c\n1,100\n2,-40\n3,\n")
    assert fitted.train["c"].to_list() == [212, -40, None]
    assert project.invert("c\n32\n212\n").table["c"].to_list() == [0, 100]


@pytest.mark.parametrize(
    ("digits", "before", "after", "changed"),
    [
        (0, [0.5, 1.5, -0.2, 3.0, None], [0, 2, 0, 3, None], 3),
        (2, [1.234, 1.7e308, 1e15 + 0.125], [1.23, 1.7e308, 1e15 + 0.125], 1),
        (-3, [12_600.0, 499.0], [13_000, 0], 2),
    ],
)
def test_round(project, digits, before, after, changed):
    fitted = project.fit(f"columns: {{x: [round: {digits}]}}", {"k": range(len(before)), "x": before})
    assert fitted.train["x"].to_list() == after
    assert fitted.count("rounded") == changed
    assert "-0" not in (fitted.out / "train.csv").read_text()


@pytest.mark.parametrize("method", ["l2", "l1", "max", "minmax", "standard"])
def test_scale_rows_is_as_scikit_learn_at_any_size(project, method):
    values = np.vstack([normal(20, 4), np.zeros(4), np.full(4, 0.1)])
    by_row = {"minmax": sk.minmax_scale, "standard": sk.scale}.get(method)
    wanted = by_row(values, axis=1) if by_row else sk.Normalizer(method).fit_transform(values)
    table = frame(np.vstack([values, values * 1e300, values * 1e-300]))
    found = project.fit(f"finish: [scale_rows: {method}]", table).train
    assert_allclose(found.to_numpy(), np.tile(wanted, (3, 1)), atol=1e-9)


def test_scale_rows_skips_missing_values(project):
    found = project.fit("id: k\nfinish: [scale_rows]", "k,a,b,c\n1,3,,4\n2,,,\n3,0,2,0\n").train
    assert found.rows() == [(1, 0.6, None, 0.8), (2, None, None, None), (3, 0, 1, 0)]


@pytest.mark.parametrize("to", ["uniform", "normal"])
@pytest.mark.parametrize(("rows", "knots"), [(1500, 1000), (97, 1000), (500, 11)])
def test_quantile_is_as_scikit_learn_with_ties_and_missing_values(project, to, rows, knots):
    def table(seed, reach):
        values = normal(rows, 4, seed) * reach
        values[:, 1], values[:, 2], values[:, 3] = values[:, 1].round(), values[:, 2].clip(0, 1), 3 * reach
        values[::9, 0] = np.nan
        return values

    train, new = table(0, 1), table(1, 2)
    reference = sk.QuantileTransformer(n_quantiles=min(rows, knots), output_distribution=to, subsample=None)
    # Up to 1.9, these are the knots that scikit-learn finds. Later ones no longer interpolate.
    reference.quantiles_ = np.nanpercentile(train, 100 * reference.fit(train).references_, axis=0)
    fitted = project.fit(f"finish: [quantile: {{to: {to}, knots: {knots}}}]", frame(train))
    assert_allclose(fitted.train.to_numpy(), reference.transform(train), atol=1e-9)
    applied = project.apply(frame(new), "--allow", "clipped")
    assert_allclose(applied.table.to_numpy(), reference.transform(new), atol=1e-9)
    assert applied.count("clipped") == ((new < np.nanmin(train, 0)) | (new > np.nanmax(train, 0))).sum()
    assert_allclose(project.invert(frame(new)).table.to_numpy(), reference.inverse_transform(new), atol=1e-9)


@pytest.mark.parametrize("method", ["quantile", "uniform"])
@pytest.mark.parametrize("bins", [4, 50])
def test_bin_is_as_scikit_learn(project, method, bins):
    train, new = normal(300, 2), normal(100, 2, 1) * 3
    reference = sk.KBinsDiscretizer(bins, encode="ordinal", strategy=method, quantile_method="linear")
    fitted = project.fit(f"finish: [bin: {{bins: {bins}, method: {method}}}]", frame(train))
    assert_array_equal(fitted.train.to_numpy(), reference.fit_transform(train))
    assert_array_equal(project.apply(frame(new)).table.to_numpy(), reference.transform(new))


@pytest.mark.parametrize(("rows", "tolerance"), [(500, 1e-9), (30_000, 0.02)])
def test_kmeans_edges_lie_between_the_means_of_scikit_learn(project, rows, tolerance):
    values = normal(rows, 1)
    ends = np.linspace(values.min(), values.max(), 5)
    means = KMeans(4, init=(ends[1:] + ends[:-1])[:, None] / 2, tol=0).fit(values).cluster_centers_[:, 0]
    fitted = project.fit("finish: [bin: {bins: 4, method: kmeans}]", frame(values))
    assert_allclose(fitted.learned("bin")["edges"], (means[1:] + means[:-1]) / 2, atol=tolerance)


@pytest.mark.parametrize(
    ("options", "train", "new", "codes"),
    [
        ("4", [0] * 8 + [5, 40], [-1, 0, 0.1, 99, None], [0, 0, 1, 1, None]),
        ("2", [1, 2, 3], [1.9, 2], [0, 1]),
        ("{method: uniform}", [7, 7], [6, 7, 8], [0, 0, 1]),
        ("{method: kmeans}", [7, 7], [6, 7, 8], [0, 0, 1]),
        ("{method: kmeans}", [0, 0, 1, 1], [0, 1], [0, 1]),
        ("{bins: 3, method: kmeans}", [0, 1, 10, 11, 1000], [1, 10, 1000], [0, 1, 2]),
        (
            "{edges: [0, 10], labels: [low, no, high]}",
            [0, 20],
            [-1, 0, 10, None],
            ["low", "no", "high", None],
        ),
    ],
)
def test_bin_at_its_edges(project, options, train, new, codes):
    project.fit(f"columns: {{x: [bin: {options}]}}", {"x": train})
    assert project.apply({"k": range(len(new)), "x": new}).table["x"].to_list() == codes


def test_given_edges_need_no_fit_so_may_be_in_prepare(project):
    assert project.fit("prepare: [bin: {edges: [2]}]", "x\n1\n2\n").train["x"].to_list() == [0, 1]


@pytest.mark.parametrize("interactions", [False, True])
def test_polynomial_is_as_scikit_learn(project, interactions):
    values = normal(10, 4)
    reference = sk.PolynomialFeatures(3, interaction_only=interactions, include_bias=False).fit(values)
    recipe = f"finish: [polynomial: {{degree: 3, interactions_only: {interactions}}}]"
    found = project.fit(recipe, frame(values)).train
    assert_allclose(found.to_numpy(), reference.transform(values), rtol=1e-12)
    assert found.columns == ["_x_".join(np.repeat(list("abcd"), powers)) for powers in reference.powers_]


def test_a_product_keeps_missing_values_and_refuses_overflow(project):
    found = project.fit("columns: {'a, b': [polynomial]}", "a,b,z\n2,,x\n1,3,y\n").train
    assert found.rows() == [(2, None, "x", 4, None, None), (1, 3, "y", 1, 3, 9)]
    assert "too large" in project.apply("a,b,z\n1e200,1,x\n", status=1).stderr


def test_autoencode_follows_a_curve_that_pca_cannot_and_applies_without_scikit_learn(project, monkeypatch):
    along = np.linspace(-1, 1, 200)
    values = np.column_stack([along, 100 * along**2, np.sin(2 * along)])
    fitted = project.fit("finish: [autoencode: 1]", frame(values))
    for name in [name for name in sys.modules if name.startswith(("sklearn", "scipy"))]:
        monkeypatch.setitem(sys.modules, name, None)
    codes = project.apply(frame(values)).table
    lost = np.square((project.invert(codes).table.to_numpy() - values) / values.std(axis=0)).mean()
    assert "[sklearn]" in project.fit("finish: [autoencode: 1]", frame(values), out="other", status=2).stderr
    monkeypatch.undo()
    assert codes.columns == ["ae1"]
    assert fitted.learned("autoencode")["explained"] == pytest.approx(1 - lost)
    assert 1 - lost > 0.98 > 0.7 > PCA(1).fit(sk.scale(values)).explained_variance_ratio_[0]
    assert "is a missing value" in project.apply("a,b,c\n1,,1\n", status=1).stderr


@pytest.mark.parametrize(
    ("item", "status", "words"),
    [
        ("linear: 0", 2, "cannot be 0"),
        ("linear", 2, "give `multiply`"),
        ("bin: {edges: [2, 1]}", 2, "low to high"),
        ("bin: {edges: [1], method: kmeans}", 2, "no use with `edges`"),
        ("bin: {edges: [1, 2], labels: [a, b]}", 2, "3 bins need 3 labels"),
        ("bin: {bins: 3, labels: [a, b, c]}", 1, "give 2 bins, not 3"),
        ("polynomial: 20", 2, "would make 53,124 columns"),
        ("polynomial: {interactions_only: true, columns: a}", 2, "two columns or more"),
        ("autoencode: 6", 2, "5 columns cannot give 6"),
    ],
)
def test_errors(project, item, status, words):
    assert words in project.fit(f"finish: [{item}]", frame(np.ones((4, 5))), status=status).stderr


@pytest.mark.parametrize(
    ("item", "field"), [("quantile", "quantiles"), ("bin", "edges"), ("autoencode: 1", "means")]
)
def test_a_damaged_state_is_refused(project, item, field):
    fitted = project.fit(f"finish: [{item}]", "x\n1\n2\n4\n8\n")
    fitted.state["steps"][0]["learned"][field].append(0)
    project.write("fitted/state.json", json.dumps(fitted.state))
    assert "damaged" in project.apply("x\n1\n", status=2).stderr
