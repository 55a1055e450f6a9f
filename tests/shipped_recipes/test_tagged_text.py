import numpy as np
import polars as pl

from tests.support import ROOT, SHARED, needs_shared

RECIPE = (ROOT / "recipes/tagged_text.yaml").read_text()


def assert_complete(table):
    features = table.drop("id", "tag")
    assert all(name.startswith("text_") for name in features.columns)
    assert set(np.linalg.norm(features.to_numpy(), axis=1).round(9)) <= {0, 1}


def test_a_small_table_of_the_same_shape(project):
    topics = [("vision", "Detecting objects")] * 90 + [("language", "Parsing <b>sentences</b>")] * 90
    rows = [
        (row, "2020-02-20 06:43:18", f"{title} {row}", "See https://example.com" if row % 9 else None, tag)
        for row, (tag, title) in enumerate([*topics, *[("graphs", "Walking nodes")] * 20])
    ]
    table = pl.DataFrame(rows, ["id", "created_on", "title", "description", "tag"], orient="row")
    fitted = project.fit(RECIPE, table)
    assert fitted.learned("label")["levels"] == ["language", "other", "vision"]
    assert "text_detect object" in fitted.train.columns
    assert not any("http" in name for name in fitted.train.columns)
    applied = project.apply(table).table
    assert_complete(applied)
    assert applied["text_detect"].gt(0).to_list() == (table["tag"] == "vision").to_list()


@needs_shared
def test_the_real_files(project):
    fitted = project.fit(RECIPE, SHARED / "data/real/madewithml_dataset.csv")
    assert fitted.learned("label")["levels"] == ["computer-vision", "natural-language-processing", "other"]
    assert fitted.count("pooled")
    holdout = project.apply(SHARED / "data/real/madewithml_holdout.csv").table
    assert holdout.shape == (191, 502)
    for table in (fitted.train, fitted.validation, fitted.test, holdout):
        assert_complete(table)
