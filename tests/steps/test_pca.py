import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

from prepcli.api import Options
from tests.support import Project

rng = np.random.default_rng(2)
MIXED = rng.normal(size=(90, 6)) @ rng.normal(size=(6, 6)) + 10
TRAIN, NEW = MIXED[:80], MIXED[80:]


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("components", [None, 1, 4, 0.5, 0.95])
def test_as_scikit_learn(project, components, whiten):
    theirs = PCA(components, whiten=whiten, svd_solver="full").fit(TRAIN)
    fitted = project.fit(f"finish: [pca: {{components: {components or 'null'}, whiten: {whiten}}}]", TRAIN)
    assert fitted.train.columns == [f"pc{number + 1}" for number in range(theirs.n_components_)]
    assert_allclose(fitted.train.to_numpy(), theirs.transform(TRAIN), atol=1e-9)
    shares = [component["explained"] for component in fitted.learned("pca")["components"]]
    assert_allclose(shares, theirs.explained_variance_ratio_)
    made = project.apply(NEW).table
    assert_allclose(made.to_numpy(), theirs.transform(NEW), atol=1e-9)
    assert_allclose(project.invert(made).table.to_numpy(), theirs.inverse_transform(made.to_numpy()))


@pytest.mark.parametrize("partition_rows", [None, 7])
def test_small_components_are_right_beside_timestamps(tmp_path, partition_rows):
    stamps = 1.7e9 + np.random.default_rng(3).uniform(0, 1e8, 80)
    table = np.column_stack([stamps, TRAIN[:, :3] / 100])
    fitted = Project(tmp_path, Options(partition_rows=partition_rows)).fit("finish: [pca]", table[:, ::-1])
    wanted = PCA(svd_solver="full").fit_transform(table)
    assert_allclose(fitted.train.to_numpy() / wanted.std(axis=0), wanted / wanted.std(axis=0), atol=1e-7)


@pytest.mark.parametrize("rows", [2 * 4096, 3 * 4096 + 5])
def test_a_table_of_several_panels_with_a_missing_value(project, rows):
    table = np.random.default_rng(4).normal(size=(rows + 1, 8)) * np.arange(1, 9) + 50
    table[7, 3] = np.nan
    recipe = "finish: [pca: 3]"
    fitted = project.fit(recipe, table, "--on-bad-value", "missing", name="data.parquet").train.to_numpy()
    assert np.isnan(fitted[7]).all()
    wanted = PCA(3, svd_solver="full").fit_transform(np.delete(table, 7, axis=0))
    assert_allclose(np.delete(fitted, 7, axis=0), wanted, atol=1e-9)


def test_more_columns_than_rows(project):
    fitted = project.fit("finish: [pca: 3]", TRAIN[:4])
    assert_allclose(fitted.train.to_numpy(), PCA(3, svd_solver="full").fit_transform(TRAIN[:4]), atol=1e-9)


def test_whitening_does_not_blow_up_a_component_with_no_spread(project):
    table = pl.DataFrame({"a": TRAIN[:, 0], "twice": TRAIN[:, 0] * 2})
    fitted = project.fit("finish: [pca: {whiten: true, prefix: z}]", table)
    assert_allclose(fitted.train["z2"], 0, atol=1e-9)
    assert "no spread" in fitted.summary["notices"][0]


@pytest.mark.parametrize(
    ("step", "table", "status", "words"),
    [
        ("pca: 3", "a,b\n1,2\n3,5\n4,4\n", 2, "2 columns"),
        ("pca: 3", "a,b,c\n1,2,3\n3,5,1\n", 1, "2 rows"),
        ("pca", "a,b\n1,2\n3,\n4,4\n", 1, "impute"),
        ("pca", "a,b\n1,2\n1,2\n", 1, "constant"),
        ("pca: 1.0", "a,b\n1,2\n3,5\n", 2, "components"),
    ],
)
def test_errors(project, step, table, status, words):
    assert words in project.fit(f"finish: [{step}]", table, status=status).stderr
