"""Wide outputs that stay together as a matrix, and the sparse format."""

import numpy as np
import polars as pl
import pytest
from scipy.sparse import load_npz
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import prepcli
from prepcli.api import Options
from prepcli.engine import builder
from prepcli.sklearn import RecipeTransformer
from tests.support import Project


def table(rows=90, words=25):
    rng = np.random.default_rng(0)

    def texts(separator):
        some = (
            separator.join(f"w{n}" for n in rng.integers(0, words, rng.integers(1, 6))) for _ in range(rows)
        )
        return [None if rng.random() < 0.05 else text for text in some]

    cities = [None if n == 9 else f"c{n}" for n in rng.integers(0, 10, rows)]
    numbers = {
        "x": rng.normal(size=rows).round(2),
        "y": rng.integers(0, 2, rows),
        "w": rng.integers(1, 4, rows),
    }
    return pl.DataFrame(
        {"k": np.arange(rows), "t": texts(" "), "tags": texts(","), "city": cities, **numbers}
    )


ROLES = "target: y\nid: k\nweight: w\n"
ENCODED = "columns: {t: [ngrams: {weight: tfidf}], tags: [multi_hot], city: [one_hot]}\n"
HASHED = "columns: {t: [ngrams: {weight: tfidf}], tags: [multi_hot], city: [hash: 3]}\n"
RECIPES = [
    ENCODED,
    "columns: {t: [ngrams, log1p], tags: [multi_hot: {as: tag}], city: [hash: 5]}",
    "columns: {t: [ngrams], city: [one_hot: {drop: first}], 't_w1*': [sqrt], $rest: [drop]}",
    ENCODED + "finish: [drop: [t_w3, 'city_*'], rename: {tags_w2: two}, derive: {z: t_w4 + x}]",
    ENCODED + "finish: [keep: ['t_*', '-t_w5'], pca: 3]",
    ENCODED + "finish: [balance: oversample, scale_rows, augment]",
    ENCODED + "finish: [scale: maxabs, drop_constant: 0.07, select: {top: 30}, augment: {columns: x}]",
    ENCODED + "finish: [scale_rows: l1, select: {method: f_score, top: 20}, scale: maxabs]",
    HASHED + "finish: [scale: maxabs, scale_rows: max, select: {method: mutual_info, top: 12}]",
    HASHED + "finish: [drop_constant: {share: 0.9}, scale_rows, select: {min: 0.05}]",
    "task: number\n" + HASHED + "finish: [select: {method: mutual_info, top: 20}, select: {top: 9}]",
    "columns: {t: [ngrams, select: {top: 9}, scale: maxabs, sqrt], city: [one_hot, drop_constant: 1]}",
    "prepare: [derive: {t_w1: x}]\n" + ENCODED + "finish: [dedupe]",
]


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_matrix_gives_the_tables_that_single_columns_do(tmp_path, monkeypatch, recipe):
    def outputs(folder, *flags, **options):
        project = Project(tmp_path / folder, Options(**options))
        fitted = project.fit(ROLES + "split: {test: 0.2}\n" + recipe, table(), "--report", "fit.html", *flags)
        applied = project.apply(table(), out="new.parquet")
        project.run("check", "fitted", "data.csv", status=None)
        project.run("explain", "fitted")
        return fitted.train, fitted.test, applied.table, fitted.summary["columns"], applied.table.schema

    singles = outputs("singles", partition_rows=40)
    monkeypatch.setattr(builder, "MOST_SINGLE_OUTPUTS", 0)
    matrices = outputs("matrices", "--memory", "1MB", partition_rows=40)
    assert "_…" in (tmp_path / "matrices/fitted/state.json").read_text()
    assert (
        all(a.equals(b) for a, b in zip(singles[:3], matrices, strict=False)) and singles[3:] == matrices[3:]
    )


def test_a_matrix_is_inverted(project, monkeypatch):
    monkeypatch.setattr(builder, "MOST_SINGLE_OUTPUTS", 0)
    rows = table().select("city", "t", "x")
    fitted = project.fit("columns: {city: [one_hot], t: [ngrams, scale: maxabs], x: [scale]}", rows)
    undone = project.invert(fitted.train).table
    assert undone["city"].equals(rows["city"])
    assert undone["t_w1"].to_list() == [(text or "").split().count("w1") for text in rows["t"]]
    assert project.invert(fitted.train.select("x")).table["x"].to_list() == pytest.approx(rows["x"].to_list())


@pytest.mark.parametrize("words", [25, 400])
def test_npz_holds_the_table(project, words):
    rows, recipe = table(300, words).with_columns(pl.col("x").replace(0.36, None)), ROLES + ENCODED
    dense = project.fit(recipe, rows, out="dense").train
    project.fit(recipe, rows, "--format", "npz")
    matrix, arrays = (load(project.folder / "fitted/train.npz") for load in (load_npz, np.load))
    features = dense.drop("k", "y", "w")
    assert matrix.format == "csr" and matrix.has_canonical_format
    assert arrays["feature_names"].tolist() == features.columns
    np.testing.assert_array_equal(matrix.toarray(), features.to_numpy())
    assert [arrays[key].tolist() for key in ("ids", "y", "weight")] == [
        rows[name].to_list() for name in "kyw"
    ]
    applied = project.apply(rows.drop("y"), "--features-only", out="new.npz")
    assert set(np.load(applied.out)) == {"format", "shape", "indptr", "indices", "data", "feature_names"}
    np.testing.assert_array_equal(load_npz(applied.out).toarray(), matrix.toarray())


def test_sparse_tfidf_equals_scikit_learn():
    texts = table(500, 600)["t"].fill_null("").to_list()
    theirs = TfidfVectorizer(ngram_range=(1, 2))
    expected = theirs.fit_transform(texts)
    recipe = {
        "split": "none",
        "columns": {"t": [{"ngrams": {"max_features": 99_999, "range": [1, 2], "weight": "tfidf"}}]},
    }
    fitted = prepcli.fit(recipe, pl.DataFrame({"t": texts}), sparse=True)
    assert fitted.train.feature_names == [f"t_{term}" for term in theirs.get_feature_names_out()]
    assert abs(fitted.train - expected).max() < 1e-15
    assert abs(fitted.state.apply(pl.DataFrame({"t": texts[:7]}), sparse=True) - expected[:7]).max() < 1e-15


def test_the_transformer_feeds_a_pipeline_a_sparse_matrix():
    rows = table(200, 400)
    transformer = RecipeTransformer({"columns": {"t": ["ngrams"]}}, sparse_output=True)
    model = make_pipeline(transformer, LogisticRegression()).fit(rows.select("t", "x"), rows["y"])
    found = transformer.transform(rows.select("t", "x"))
    assert found.format == "csr" and not hasattr(found, "y")
    assert found.shape[1] == len(transformer.get_feature_names_out()) == model[-1].coef_.size


def test_a_million_buckets_stay_sparse_and_are_refused_as_a_table(project):
    recipe, rows = f"columns: {{city: [hash: {2**20}]}}", "city\nOslo\nBern\n"
    assert "--format npz" in project.fit(recipe, rows, status=1).stderr
    assert (
        "take a matrix whole"
        in project.fit(recipe + "\nfinish: [scale: {columns: 'city_*'}]", rows, status=2).stderr
    )
    project.run(
        "fit",
        project.write("recipe.yaml", recipe + "\nsplit: none"),
        "data.csv",
        "-o",
        "o",
        "--format",
        "npz",
    )
    matrix = load_npz(project.folder / "o/train.npz")
    assert (matrix.shape, matrix.nnz) == ((2, 2**20), 2)


def test_what_a_matrix_cannot_hold_is_refused(project):
    assert '"city" is not one' in project.fit("", "city\nOslo\n", "--format", "npz", status=2).stderr
    project.fit("", "x\n1\n")
    assert "npz cannot hold" in project.apply("x\n1\n", "--rejects", "bad.npz", status=2).stderr


def test_text_roles_need_no_pickle(project):
    project.fit(
        "target: y\nid: [a, b]\ntime: t",
        "a,b,t,x,y\nu,1,2024-01-01,0,yes\nv,2,2024-01-02,3,no\n",
        "--format",
        "npz",
    )
    arrays = np.load(project.folder / "fitted/train.npz", allow_pickle=False)
    assert (arrays["y"].tolist(), arrays["ids"].tolist()) == (["yes", "no"], [["u", "1"], ["v", "2"]])
    assert arrays["times"].astype(str).tolist() == ["2024-01-01", "2024-01-02"]
