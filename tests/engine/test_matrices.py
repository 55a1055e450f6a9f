"""Wide outputs that stay together as a matrix, and the sparse format."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy.sparse import load_npz
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import prepcli
from prepcli.api import Options
from prepcli.engine import output, unpacking
from prepcli.sklearn import RecipeTransformer
from tests.steps import small_model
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
    HASHED + "finish: [scale: maxabs, scale_rows: max, select: {method: mutual_info, top: 12}]",
    HASHED + "finish: [drop_constant: {share: 0.9}, scale_rows: l1, select: {min: 0.05}]",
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
    monkeypatch.setattr(unpacking, "MOST_SINGLE_OUTPUTS", 0)
    matrices = outputs("matrices", "--memory", "1MB", partition_rows=40)
    assert "_…" in (tmp_path / "matrices/fitted/state.json").read_text()
    assert (
        all(a.equals(b) for a, b in zip(singles[:3], matrices, strict=False)) and singles[3:] == matrices[3:]
    )


@pytest.mark.parametrize(
    ("method", "target"),
    [*product(["f_score", "mutual_info"], ["x", "city"]), ("iv", "y"), ("correlation", "y")],
)
def test_matrices_get_the_scores_of_single_columns(monkeypatch, method, target):
    steps = {"t": [{"ngrams": {"weight": "tfidf"}}], "tags": [{"hash": 4}], "$rest": ["drop"]}
    select = {"select": {"method": method, "top": 3, "columns": ["t_*", "w", "tags_*"]}}
    recipe = {"target": target, "split": "none", "finish": [select]}
    recipe["columns"] = {"w": ["sqrt"], **steps}
    rows = table(200).drop_nulls(target)

    def scores():
        learned = prepcli.fit(recipe, rows).state.explain().steps[-1].learned
        return learned["kept"] | learned["dropped"]

    singles = scores()
    monkeypatch.setattr(unpacking, "MOST_SINGLE_OUTPUTS", 0)
    assert len(singles) == 30 and scores() == pytest.approx(singles, rel=1e-9)


def test_matrices_give_the_same_bytes_in_folds_on_a_cluster(tmp_path, monkeypatch, cluster):
    monkeypatch.setattr(unpacking, "MOST_SINGLE_OUTPUTS", 0)
    finish = "finish: [scale: maxabs, drop_constant: {share: 0.9}, select: {top: 20}, scale_rows]"

    def files(folder, *flags):
        project = Project(tmp_path / folder, Options(partition_rows=40))
        project.fit(ROLES + HASHED + finish, table(), "--folds", "2", "--format", "npz", *flags)
        return {path.relative_to(project.folder): path.read_bytes() for path in project.folder.rglob("*.npz")}

    here = files("here")
    assert len(here) > 4 and here == files("there", "--cluster", cluster)


def test_a_dense_matrix_among_plain_columns(project, monkeypatch):
    for module in ("onnx", "onnxruntime", "tokenizers"):
        pytest.importorskip(module)
    small_model.write(project.folder)
    finish = "finish: [scale: maxabs, scale_rows, drop_constant: {share: 0.9}, select: {top: 4}]"
    recipe, rows = ROLES + "columns: {t: [embed: ./model], tags: [multi_hot]}\n" + finish, table()
    rows = rows.with_columns(pl.col("t").str.replace_many({"w1": "late ", "w2": "parcel ", "w3": "thanks "}))
    singles = project.fit(recipe, rows, out="singles").train
    monkeypatch.setattr(unpacking, "MOST_SINGLE_OUTPUTS", 0)
    assert project.fit(recipe, rows).train.equals(singles)


def test_a_matrix_is_inverted(project, monkeypatch):
    monkeypatch.setattr(unpacking, "MOST_SINGLE_OUTPUTS", 0)
    rows = table().select("city", "t", "x")
    fitted = project.fit(
        "columns: {city: [one_hot], t: [ngrams, drop_constant: 0.12, scale: maxabs], x: [scale]}", rows
    )
    undone = project.invert(fitted.train).table
    assert undone["city"].equals(rows["city"])
    words = [name for name in undone.columns if name.startswith("t_")]
    assert 1 < len(words) < 25
    for name in words:
        assert undone[name].to_list() == [(text or "").split().count(name[2:]) for text in rows["t"]]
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
    assert "--format npz" in project.fit(recipe, rows, status=2).stderr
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


def test_new_data_need_not_have_the_weight(project):
    project.fit("target: y\nweight: w\nsplit: none", "x,w,y\n1,2,0\n3,4,1\n")
    assert project.apply("x\n5\n").table.rows() == [(5,)]
    project.run("check", "fitted", project.write("bare.csv", "x\n1\n"))
    assert project.apply("x,w\n5,6\n", out="weighted.csv").table.rows() == [(5, 6)]
    assert 'no column "x"' in project.apply("w\n5\n", out="none.csv", status=1).stderr
    transformer = RecipeTransformer({"weight": "w"}).fit(pl.DataFrame({"x": [1, 3], "w": [2, 4]}))
    assert transformer.transform(pl.DataFrame({"x": [5]})).tolist() == [[5]]


def test_npz_is_refused_as_an_input(project):
    project.fit("columns: {x: [scale]}", "x\n1\n2\n", "--format", "npz")
    refused = project.run("invert", "fitted", "fitted/train.npz", "-o", "back.csv", status=1)
    assert "NumPy arrays, not a table" in refused.stderr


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


@pytest.mark.parametrize("buckets", [3, 300])
@pytest.mark.parametrize("finish", ["", "finish: [scale: maxabs, drop_constant, derive: {z: x + 1}]"])
def test_a_missing_hash_input_is_zeros_in_npz_and_is_reported(project, buckets, finish):
    rows = {
        "city": ["Oslo", None, None, "Bern", "Rome", "Riga"],
        "x": [1, 2, None, 4, 4, 4],
        "n": [*range(6)],
    }
    fitted = project.fit(f"columns: {{city: [hash: {buckets}]}}\n{finish}", rows, "--format", "npz")
    for run in fitted, project.apply(rows, out="new.npz"):
        assert any('zeros in the sparse matrix: "city_…" (2)' in text for text in run.summary["warnings"])
    names = np.load(project.folder / "new.npz")["feature_names"]
    matrix = load_npz(project.folder / "new.npz").toarray()
    assert matrix[:, np.char.startswith(names, "city_")].sum(axis=1).tolist() == [1, 0, 0, 1, 1, 1]
    assert np.isnan(matrix[2, names == "x"]).all()


def test_a_matrix_that_was_taken_apart_is_refused_as_a_table_too(project, monkeypatch):
    monkeypatch.setattr(output, "WIDE_MATRICES", 299)
    monkeypatch.setattr(output, "MAX_DENSE_CELLS", 599)
    recipe, rows = "columns: {city: [hash: 300, sqrt]}", "city\nOslo\nBern\n"
    assert "2 rows of 300 columns are too many" in project.fit(recipe, rows, status=1).stderr
    assert project.fit(recipe + "\nfinish: [keep: 'city_1*']", rows).train.width == 111
