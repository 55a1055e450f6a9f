"""impute_knn and impute_iterative."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from prepcli.stats.nearest import Donors


def holed(rows, width, share, seed):
    rng = np.random.default_rng(seed)
    values = (rng.normal(size=(rows, 1)) + rng.normal(size=(rows, width))) * 10.0 ** np.arange(width) + 50
    values[rng.random(values.shape) < share] = np.nan
    return values


def frame(values):
    return pl.DataFrame(values, [f"x{i}" for i in range(values.shape[1])], orient="row").with_row_index("k")


def filled(table):
    return table.drop("k").to_numpy()


@pytest.mark.parametrize(("neighbors", "share"), [(5, 0.05), (1, 0.5), (400, 0.3)])
def test_knn_is_as_scikit_learn(project, neighbors, share):
    train, new = holed(300, 5, share, 0), holed(100, 5, 0.4, 1)
    scaler = StandardScaler().fit(train)
    imputer = KNNImputer(n_neighbors=neighbors).fit(scaler.transform(train))
    fitted = project.fit(f"columns: {{x*: [impute_knn: {neighbors}]}}", frame(train))
    for found, values in ((fitted.train, train), (project.apply(frame(new)).table, new)):
        assert_allclose(
            scaler.transform(filled(found)), imputer.transform(scaler.transform(values)), atol=1e-9
        )
    assert fitted.count("filled") == np.isnan(train).sum()
    assert "the state holds these values of 300 training rows" in " ".join(fitted.summary["notices"])


@pytest.mark.parametrize("kind", ["ties", "closer than 32 bits", "far from the centre"])
def test_the_search_finds_what_a_plain_sort_does(kind):
    rng = np.random.default_rng(2)
    values = rng.integers(0, 3, (1500, 4)).astype(float)
    if kind != "ties":
        values += rng.normal(0, 1e-9, values.shape) + 1000 * (kind == "far from the centre")
    values[rng.random(values.shape) < 0.15] = np.nan
    donors, queries = values[:1300], values[1300:][np.isnan(values[1300:]).any(axis=1)]
    owners, columns = np.nonzero(np.isnan(queries))
    wanted = []
    with np.errstate(all="ignore"):
        for owner, column in zip(owners, columns, strict=True):
            squares = (donors - queries[owner]) ** 2
            distances = np.nansum(squares, axis=1) / (~np.isnan(squares)).sum(axis=1)
            distances[np.isnan(donors[:, column])] = np.nan
            nearest = np.argsort(distances, kind="stable")[:3]
            wanted.append(donors[nearest, column].mean() if np.isfinite(distances).any() else 0)
        found = Donors(donors.T, np.zeros(4), np.ones(4), 3).means(queries, owners, columns)
    assert_allclose(found, wanted, rtol=1e-15, atol=1e-20)


def test_knn_ties_go_to_the_earliest_row_and_using_columns_stay(project):
    project.fit("columns: {x: [impute_knn: {neighbors: 1, using: u}]}", "x,u\n10,3\n20,1\n30,3\n,2\n")
    found = project.apply("k,x,u\n1,,2\n2,,3\n3,,0\n4,,\n5,7,\n6,,1e300\n").table
    assert found["x"].to_list() == [10, 10, 20, 20, 7, 10]
    assert found["u"].null_count() == 2


def test_knn_holds_a_seeded_sample(project):
    def held(seed):
        recipe = f"split: {{column: part, seed: {seed}}}\nfinish: [impute_knn: {{max_rows: 20}}]"
        fitted = project.fit(recipe, {"x0": range(100), "x1": range(100), "part": ["train"] * 99 + ["test"]})
        assert "sample of 20 of the 99 training rows" in " ".join(fitted.summary["notices"])
        return fitted.learned("impute_knn")["columns"][0]["values"]

    first = held(0)
    assert len(set(first)) == 20
    assert sorted(first) == held(0) != held(1)


def test_invert_passes_through_a_filling_of_several_columns(project):
    project.fit("columns: {'a, b': [scale, impute_knn: 1]}", "a,b\n0,10\n4,30\n,30\n")
    assert project.invert("a\n-1\n1\n").table["a"].to_list() == [0, 4]


def test_iterative_is_as_scikit_learn(project):
    train, new = holed(400, 4, 0.15, 3), holed(100, 4, 0.3, 4)
    train[:, 0] = np.nan_to_num(train[:, 0], nan=50)  # New rows may have missing values, unlike train.
    scaler = StandardScaler().fit(train)
    imputer = IterativeImputer(Ridge(), max_iter=100, tol=1e-12).fit(scaler.transform(train))
    fitted = project.fit("columns: {x*: [impute_iterative: 30]}", frame(train))
    for found, values in ((fitted.train, train), (project.apply(frame(new)).table, new)):
        assert_allclose(
            scaler.transform(filled(found)), imputer.transform(scaler.transform(values)), atol=1e-4
        )
        assert (filled(found) == values)[~np.isnan(values)].all()


def test_iterative_copes_with_duplicates_constants_and_overflow(project):
    x = np.arange(200.0)
    table = {"a": np.where(x == 150, np.nan, 1e9 * x), "b": x, "copy": x, "flat": [7] * 200}
    fitted = project.fit("finish: [impute_iterative]", table)
    assert fitted.train["a"][150] == pytest.approx(150e9, rel=0.002)
    assert "too large" in project.apply("a,b,copy,flat\n,1e308,1e308,7\n", status=1).stderr


@pytest.mark.parametrize("step", ["impute_knn", "impute_iterative"])
def test_errors(project, step):
    table = "a,b,none,y\n1,2,,1.5\n,3,,2.5\n4,5,,4\n"
    assert 'no values of "none"' in project.fit(f"columns: {{'a, none': [{step}]}}", table, status=1).stderr
    assert "leak" in project.fit(f"target: y\ncolumns: {{a: [{step}: {{using: y}}]}}", table, status=2).stderr
    fitted = project.fit(f"columns: {{'a, b': [{step}]}}", table)
    del fitted.learned(step)["columns"][1]
    project.write("fitted/state.json", json.dumps(fitted.state))
    assert "damaged" in project.apply(table, status=2).stderr
