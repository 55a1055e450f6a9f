"""Cells that repeat are held as codes.

That must change no result, and show train no level of another part.
"""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from prepcli import api
from prepcli.data import column_data as held
from tests.support import Project

ROWS = 3000
RECIPE = """
target: y
split: {method: column, column: part}
columns:
  amount: [impute: {by: shop}, scale: {by: size}]
  shop, size: [target_encode: {as: $column_rate}]
  size, shop: [frequency: {as: $column_share}]
  shop: [hash: 3]
  size: [one_hot]
  colour: [rare: 50, label]
"""


def table(classes):
    rng = np.random.default_rng(3)
    part = np.where(np.arange(ROWS) % 5, "train", "test")

    def cells(*levels, unseen):
        drawn = pl.Series(levels)[rng.integers(0, len(levels), ROWS)]
        return drawn.scatter(np.arange(0, ROWS, 35), unseen)

    return pl.DataFrame(
        {
            "part": part,
            "amount": pl.Series(rng.normal(size=ROWS)).scatter(np.arange(1, ROWS, 7), None),
            "shop": cells("a", " a", "b", "é", "e\u0301", None, unseen="NA"),
            "size": cells(-1, 0, 3, None, unseen=2),
            "colour": cells("red", "green", "blue", None, unseen="RED"),
            "y": pl.Series(classes)[rng.integers(0, len(classes), ROWS)],
        }
    )


@pytest.mark.parametrize("classes", [[0, 1, None], ["p", "q", "r", None], [0.5, 1.5, 7.0]])
@pytest.mark.parametrize("rows", [None, 700])
@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
def test_codes_give_the_bytes_that_plain_cells_give(tmp_path, monkeypatch, name, rows, classes):
    project = Project(tmp_path, api.Options(partition_rows=rows))

    def outcome():
        fitted = project.fit(RECIPE, table(classes), name=name)
        return fitted.summary, [path.read_bytes() for path in sorted(fitted.out.iterdir())]

    coded = outcome()
    monkeypatch.setattr(held, "_MIN_ROWS_TO_ENCODE", ROWS + 1)
    monkeypatch.setattr("prepcli.io.parquet.file.RowReader._coded", lambda *_: [])
    assert coded == outcome()


def test_a_level_that_only_the_dictionary_or_test_has_is_not_learned(project):
    codes = pa.array([0, 1, 1, 0, 2] * 100, pa.int32())
    shops = pa.DictionaryArray.from_arrays(codes, ["a", "b", "held out", "NA", "unused"])
    path = project.folder / "data.parquet"
    pq.write_table(pa.table({"shop": shops, "part": (["train"] * 4 + ["test"]) * 100}), path)
    fitted = project.fit("split: {method: column, column: part}\ncolumns: {shop: [one_hot]}", path)
    assert fitted.learned("one_hot") == {"levels": ["a", "b"]}
    assert "levels" not in fitted.state["inputs"]["shop"]
    assert fitted.count("unseen", "test") == 100


def test_a_bad_level_is_told_at_its_first_row(project):
    project.fit("columns: {plan: [ordinal: [basic, plus]]}", {"plan": ["basic", "plus"]})
    cells = ["basic", "plus"] * 400 + ["gold", "basic", "gold"]
    stopped = project.apply({"plan": cells}, status=1).stderr
    assert '"gold" is not a known category' in stopped
    assert "new.csv:802" in stopped


@pytest.mark.parametrize(
    "values", [[0.0, 1.5], [0.0, 255.0], [-(2.0**60), -(2.0**60)], [np.nan, np.nan], [-3, np.nan, 251]]
)
def test_numbers_as_codes_read_back_the_same(values):
    numbers = np.tile(np.array(values, float), 200)
    np.testing.assert_array_equal(held.ColumnData.of(numbers).encoded().numbers(), numbers)


@pytest.mark.parametrize(("rows", "levels"), [(0, 1), (1, 1), (50, 3), (5000, 5000), (300_000, 10**9)])
def test_each_distinct_cell_has_one_code(rows, levels):
    rng = np.random.default_rng(rows)
    numbers = pl.Series(rng.integers(0, levels, rows)).scatter(np.arange(0, rows, 7), None)
    text = "a long enough start " + numbers.cast(pl.String)
    found, codes = held.ColumnData(text).codes()
    assert sorted(found) == sorted(set(text) - {None})
    assert found.extend_constant(None, 1).gather(codes).to_list() == text.to_list()


def test_the_doubt_of_an_unused_level_hides_no_other(project):
    levels = ["2020-01-01T00:00:00+02:00", "2020-01-02T00:00:00+01:00", "03/04/2020"]
    path = project.folder / "data.parquet"
    pq.write_table(pa.table({"c": pa.DictionaryArray.from_arrays([0, 1] * 200, levels)}), path)
    assert "has an offset" in project.fit("columns: {c: [date_parts: [hour]]}", path, status=1).stderr
