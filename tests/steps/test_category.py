import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import prepcli
from prepcli.api import Options
from prepcli.io.parquet import writer
from prepcli.sklearn import RecipeTransformer
from tests.support import Project

RECIPE, TRAIN = "columns: {c: [category]}", {"c": ["m", "z", "a", None, "m"], "x": [1, 2, 3, 4, 5]}
NEW = {"c": ["z", "z", None, "q", "m"], "x": [1, 2, 3, 4, 5]}


def assert_categorical(column):
    """LightGBM takes an ordered one for a number."""
    assert (list(column.cat.categories), column.cat.ordered) == (["a", "m", "z"], False)
    assert column.cat.codes.tolist() == [2, 2, -1, -1, 1]


@pytest.mark.parametrize(("ending", "read"), [("parquet", pd.read_parquet), ("arrow", pd.read_feather)])
def test_every_file_has_all_of_trains_categories(tmp_path, monkeypatch, ending, read):
    monkeypatch.setattr(writer, "_GROUP_ROWS", 2)
    project = Project(tmp_path, Options(partition_rows=2))
    project.fit(RECIPE, TRAIN)
    applied = project.apply(NEW, out=f"out.{ending}")
    assert_categorical(read(applied.out)["c"])
    assert applied.count("unseen") == 1
    again = pl.read_parquet(applied.out) if ending == "parquet" else pl.read_ipc(applied.out)
    assert again["c"].dtype == pl.Enum(["a", "m", "z"])


def test_every_library_gets_its_own_type():
    state = prepcli.fit({"split": "none", "columns": {"c": ["category"]}}, pl.DataFrame(TRAIN)).state
    assert state.apply(pl.DataFrame(NEW))["c"].dtype == pl.Enum(["a", "m", "z"])
    assert_categorical(state.apply(pd.DataFrame(NEW))["c"])
    assert_categorical(state.apply(pl.DataFrame(NEW), to="pandas")["c"])
    assert_categorical(state.apply(pa.table(NEW)).to_pandas()["c"])


@pytest.mark.parametrize(("ending", "read"), [("csv", pl.read_csv), ("jsonl", pl.read_ndjson)])
def test_text_formats_hold_the_text(project, ending, read):
    project.fit(RECIPE, TRAIN)
    assert read(project.apply(NEW, out=f"out.{ending}").out)["c"].to_list() == ["z", "z", None, None, "m"]


def test_later_steps_take_it(project):
    recipe = (
        "target: y\n"
        + RECIPE
        + "\nfinish: [dedupe, balance: oversample, derive: {d: c || '!'}, rename: {c: e}]"
    )
    train = project.fit(recipe, TRAIN | {"y": list("ppqqq")}, "--format", "parquet").train
    assert train["e"].dtype == pl.Enum(["a", "m", "z"]) and len(train) == 6
    assert train["d"].equals(train["e"].cast(pl.String) + "!")


def test_it_is_no_text_feature_and_no_number(project):
    summary = project.fit(RECIPE, TRAIN).summary
    assert (summary["text_features"], summary["category_features"]) == ([], ["c"])
    assert "write Parquet" in project.apply(NEW, out="out.npz", status=2).stderr


def test_the_transformer_gives_categoricals():
    transformer = RecipeTransformer({"columns": {"c": ["category"]}}).set_output(transform="pandas")
    assert_categorical(transformer.fit(pd.DataFrame(TRAIN)).transform(pd.DataFrame(NEW))["c"])
