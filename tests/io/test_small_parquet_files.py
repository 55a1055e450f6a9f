"""The small files of a folder, which are read as one block."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from prepcli.data.errors import DataError
from prepcli.data.settings import ReadOptions
from prepcli.io.formats import open_table


def read(folder):
    source = open_table(str(folder), ReadOptions())
    return list(source.read(lambda block: block, map, source.columns))


def test_they_keep_their_rows_keys_and_numbers(tmp_path):
    texts = [["a", None, "a"], [], ["b"], [None, None], ["c", "a"]]
    for day, own in enumerate(texts):
        (tmp_path / f"day={day}").mkdir()
        table = pa.table({"t": pa.array(own, pa.string()), "n": pa.array([day] * len(own), pa.int64())})
        delta = {"use_dictionary": False, "column_encoding": {"t": "DELTA_BYTE_ARRAY"}} if day == 2 else {}
        pq.write_table(table, tmp_path / f"day={day}" / "part.parquet", row_group_size=2, **delta)
    (block,) = read(tmp_path)
    days = [0, 0, 0, 2, 3, 3, 4, 4]
    expected = {"t": ["a", None, "a", "b", None, None, "c", "a"], "n": days, "day": days}
    assert pl.DataFrame(block.series()).to_dict(as_series=False) == expected
    assert block.lines.tolist() == list(range(1, 9))


def test_an_error_names_its_file(tmp_path):
    for name, value in {"a": b"x", "b": b"\xff", "c": b"y"}.items():
        pq.write_table(pa.table({"t": pa.array([value]).view(pa.string())}), tmp_path / f"{name}.parquet")
    with pytest.raises(DataError) as error:
        read(tmp_path)
    assert error.value.at.endswith("b.parquet")


def test_like_footers_do_not_share_a_range_index_that_one_file_has_lost(tmp_path):
    table = pa.Table.from_pandas(pd.DataFrame({"x": [5, 6, 7]}).rename_axis("n"))
    for name in "ab":
        pq.write_table(table, tmp_path / f"{name}.parquet")
    assert [block.series()["n"].to_list() for block in read(tmp_path)] == [[0, 1, 2]] * 2
    pq.write_table(table[:2], tmp_path / "c.parquet")
    with pytest.raises(DataError, match="the columns differ"):
        read(tmp_path)
