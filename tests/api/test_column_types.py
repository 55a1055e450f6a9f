"""Columns of unusual pandas, NumPy and Arrow types give the values of their CSV file, or a clear error."""

from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import prepcli
from prepcli.sklearn import RecipeTransformer
from tests.support import SAMPLES

PARTS = {"split": "none", "columns": {"x": [{"date_parts": ["day", "hour"]}]}}
ONE_HOT = {"split": "none", "columns": {"x": ["one_hot"]}}
CLOCK = pd.Series(pd.to_datetime(["2024-01-09 00:30", "2024-07-02 23:10"]))


def zone(hours, minutes=0):
    return timezone(timedelta(hours=hours, minutes=minutes))


def objects(*values):
    return pd.DataFrame({"x": pd.Series(values, dtype=object)})


@pytest.mark.parametrize("offset", [zone(5, 45), zone(-3, -30), zone(2)])
@pytest.mark.parametrize("form", ["pandas", "category", "object", "arrow"])
def test_a_fixed_offset_keeps_its_clock(tmp_path, offset, form):
    frame = pd.DataFrame({"x": CLOCK.dt.tz_localize(offset)})
    frame.to_csv(tmp_path / "times.csv", index=False)
    given = pa.table(frame) if form == "arrow" else frame if form == "pandas" else frame.astype(form)
    fitted, from_file = prepcli.fit(PARTS, given), prepcli.fit(PARTS, tmp_path / "times.csv")
    for result in (fitted.train, from_file.state.apply(given), RecipeTransformer(PARTS).fit_transform(given)):
        assert np.asarray(result).tolist() == [[9, 0], [2, 23]]
    assert fitted.state.apply(tmp_path / "times.csv").rows() == [(9, 0), (2, 23)]


def test_an_untouched_fixed_offset_goes_out_as_it_came():
    frame = pd.DataFrame({"x": CLOCK.dt.tz_localize(zone(9, 30))})
    pd.testing.assert_frame_equal(prepcli.fit({"split": "none"}, frame).train, frame)


@pytest.mark.parametrize(
    "first", [date(2024, 1, 9), "2024-01-09", pd.Timestamp("2024-01-09"), np.datetime64("2024-01-09")]
)
def test_times_of_day_survive_another_type_in_the_first_row(first):
    frame = objects(first, datetime(2024, 7, 2, 23, 10))
    assert prepcli.fit(PARTS, frame).train.to_numpy().tolist() == [[9, 0], [2, 23]]
    step = RecipeTransformer({"columns": {"x0": PARTS["columns"]["x"]}})
    assert step.fit_transform(frame.to_numpy()).tolist() == [[9, 0], [2, 23]]


def test_mixed_offsets_need_a_time_zone():
    frame = objects(datetime(2024, 1, 9, 0, 30, tzinfo=zone(1)), datetime(2024, 7, 2, 0, 30, tzinfo=zone(2)))
    with pytest.raises(prepcli.DataError, match="timezone"):
        prepcli.fit(PARTS, frame)
    fitted = prepcli.fit(PARTS | {"read": {"timezone": "Europe/Paris"}}, frame)
    assert fitted.train.to_numpy().tolist() == [[9, 0], [2, 0]]


@pytest.mark.parametrize(
    ("values", "step", "words"),
    [
        ([datetime(2024, 1, 9), 7], "date_parts", '"7" is not'),
        ([date(2024, 1, 9), 7], "date_parts", '"7" is not'),
        ([Decimal(1), Decimal("-Infinity")], "scale", '"-Infinity" is not a finite number'),
        ([2.5, True], "scale", '"True" is not'),
        (["caf\udce9", "tea"], "one_hot", r"'caf\\udce9' is not valid Unicode"),
        ([1, "caf\udce9"], "one_hot", "is not valid Unicode"),
    ],
)
def test_an_object_that_does_not_fit_is_named(values, step, words):
    with pytest.raises(prepcli.DataError, match=words):
        prepcli.fit({"split": "none", "columns": {"x": [step]}}, objects(*values))


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (pd.DataFrame([[1]], columns=pd.Index(["caf\udce9"], dtype=object)), "is not valid Unicode"),
        (pa.table({"x": pa.array([0], pa.timestamp("s", "Mars/Base"))}), "Mars/Base, is not known"),
        (pa.table({"x": pa.array([2**62], pa.timestamp("s"))}), 'column "x" cannot be read'),
    ],
)
def test_what_cannot_be_held_is_refused(table, words):
    with pytest.raises(prepcli.DataError, match=words):
        prepcli.fit({"split": "none"}, table)


@pytest.mark.parametrize(
    ("column", "names"),
    [
        (pd.Series(pd.cut([1, 5], [0, 2, 9])), ["(0_ 2_", "(2_ 9_"]),
        (pd.Series([4, 0], dtype="Sparse[int]"), ["0", "4"]),
        (pd.Series([3, 1], dtype="category"), ["1", "3"]),
        (pd.Series(["b", "a"], dtype=pd.ArrowDtype(pa.string_view())), ["a", "b"]),
        (pd.Series([UUID(int=1)] * 2), [str(UUID(int=1))]),
        (pa.array(["b", "a"], pa.string_view()), ["a", "b"]),
        (pc.run_end_encode(pa.array(["b", "a"])), ["a", "b"]),
        (pa.array(pd.Series(pd.cut([1, 5, np.nan], [0, 2, 9]))), ["(0_ 2_", "(2_ 9_", "missing"]),
    ],
)
def test_categories_of_other_types(column, names):
    table = (pd.DataFrame if isinstance(column, pd.Series) else pa.table)({"x": column, "same": column})
    fitted = prepcli.fit(ONE_HOT, table)
    assert fitted.state.columns == [*(f"x_{name}" for name in names), "same"]
    assert fitted.train["same"].equals(table["same"])


def test_a_period_is_a_date_and_not_its_ordinal():
    frame = pd.DataFrame({"x": pd.period_range("2024-11", periods=3, freq="M")})
    recipe = {"split": "none", "columns": {"x": [{"date_parts": ["year", "month"]}]}}
    for table in (frame, pa.table(frame)):
        assert np.asarray(prepcli.fit(recipe, table).train).tolist() == [[2024, 11], [2024, 12], [2025, 1]]


@pytest.mark.parametrize(
    "frame", [pd.DataFrame({"x": CLOCK.dt.tz_localize(zone(5, 30))}), objects("2024-01-09 00:30", CLOCK[1])]
)
def test_a_column_that_became_text_is_chosen_by_its_type(frame):
    recipe = {"split": "none", "finish": [{"date_parts": ["day", "hour"]}]}
    for result in (prepcli.fit(recipe, frame).train, RecipeTransformer(recipe).fit_transform(frame)):
        assert np.asarray(result).tolist() == [[9, 0], [2, 23]]


def test_the_median_of_text_that_a_later_step_reads_as_dates():
    frame = pd.DataFrame({"x": ["2024-01-01", "2024-01-03", "2024-01-09", None]})
    recipe = {"split": "none", "columns": {"x": [{"impute": "median"}, {"date_parts": ["day"]}]}}
    assert prepcli.fit(recipe, frame).train["x_day"].tolist() == [1, 3, 9, 3]


@pytest.mark.parametrize("name", ["loans", "credit_scores"])
def test_the_recipe_from_init_gives_the_same_features_on_pandas_reading(project, name):
    path = SAMPLES / f"{name}.csv"
    recipe = project.run("init", path, "-o", "recipe.yaml").out
    wanted, found = prepcli.fit(recipe, path), prepcli.fit(recipe, pd.read_csv(path))
    features = wanted.state.features
    np.testing.assert_allclose(found.train[features].to_numpy(float), wanted.train[features].to_numpy())


def test_untouched_polars_columns_keep_nan_apart_from_null():
    frame = pl.DataFrame({"x": [1, 2, 3], "both": [np.nan, None, 1], "null": [None, 1.5, 2]})
    train = prepcli.fit({"split": "none", "columns": {"x": ["scale"]}}, frame).train
    assert train.drop("x").equals(frame.drop("x"))
