"""Parquet files and folders."""

import gzip
import io
import json
import pickle
import sys
from copy import copy
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from prepcli.data.errors import DataError
from prepcli.data.settings import FileLayout
from prepcli.io.formats import open_tables
from prepcli.io.parquet import file as parquet_file
from tests.io.reading_helpers import read, read_path, refusal


def parquet(columns, **options):
    data = io.BytesIO()
    pq.write_table(pa.table(columns), data, **options)
    return data.getvalue()


def folder(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else parquet(content))
    return root


ARRAYS = [
    pa.array(["x", None, "y"]).dictionary_encode(),
    pa.array([None, None], pa.string()).dictionary_encode(),
    pa.array(["x"] * 100 + [None]),
    pa.array(["x", None], pa.string_view()),
    pa.array([b"\xff", None]),
    pa.array([Decimal("1.10"), None], pa.decimal256(20, 2)),
    pa.array([[1, None], None]),
    pa.array([["x"], None], pa.list_(pa.dictionary(pa.int8(), pa.string()))),
    pa.array([{"x": 1, "y": ["z"]}, None]),
    pa.array([2**64 - 1], pa.uint64()),
    pa.array(["{}"], pa.json_()),
    pa.array([datetime(2024, 1, 1)], pa.timestamp("s")),
    pa.array([datetime(2024, 1, 1, tzinfo=UTC)], pa.timestamp("us", "+05:30")),
    pa.nulls(2),
    pa.array([], pa.int8()),
]


@pytest.mark.parametrize("array", ARRAYS, ids=lambda array: str(array.type))
def test_values_are_kept(tmp_path, array):
    table = read(tmp_path, parquet({"a": array, "b": pa.array(range(len(array)), pa.int64())}))
    assert table.column("a") == array.to_pylist()
    assert table.column("b") == list(range(len(array)))
    assert table.blocks[0].series()["a"].dtype != pl.Categorical


@pytest.mark.parametrize(
    ("zone", "year", "hour", "is_asked"),
    [
        ("+05:30", 2024, 5, False),
        ("+05:45", 2024, 5, False),
        ("+05:30", 1943, 5, True),
        ("-03:30", 2024, 20, True),
    ],
)
def test_an_offset_that_is_no_whole_hour(project, zone, year, hour, is_asked):
    data = parquet({"t": pa.array([datetime(year, 7, 1, tzinfo=UTC), None], pa.timestamp("us", zone))})
    recipe, options = "columns: {t: [date_parts: [hour]]}", ["--timezone", zone] * is_asked
    if is_asked:
        assert "--timezone" in project.fit(recipe, data, name="t.parquet", status=1).stderr
    assert project.fit(recipe, data, *options, name="t.parquet").train["t_hour"].to_list() == [hour, None]
    assert project.apply(data, name="t.parquet").table["t_hour"][0] == hour


def test_a_long_decimal_is_refused_only_if_it_is_needed(tmp_path):
    data = parquet({"a": pa.array([Decimal(10**45)], pa.decimal256(50, 0)), "b": [1]})
    assert "38 digits" in refusal(tmp_path, data).hint
    assert read(tmp_path, data, columns=["b"]).rows == [[1]]


@pytest.mark.parametrize("group", [3, 15, 100])
def test_blocks_are_bounded_whatever_the_row_groups(tmp_path, monkeypatch, group):
    monkeypatch.setattr(parquet_file, "BLOCK_CELLS", 30)
    monkeypatch.setattr(parquet_file, "FEWEST_ROWS", 1)
    rows = [[n, {"x": n, "y": "z"}, str(n % 3)] for n in range(100)]
    data = parquet(dict(zip("abc", zip(*rows, strict=True), strict=True)), row_group_size=group)
    table = read(tmp_path, data)
    assert (table.rows, table.lines) == (rows, list(range(1, 101)))
    assert all(len(block.lines) <= 20 for block in table.blocks)
    assert len(table.blocks) <= 12
    assert read(tmp_path, data, columns=["c"]).rows == [row[2:] for row in rows]
    assert read(tmp_path, data, columns=[]).lines == table.lines
    assert table.source.sample().series()["a"].dtype == pl.Int64


def test_pieces_can_be_sent_to_another_process(tmp_path):
    def remote(work, pieces):
        return (pickle.loads(pickle.dumps(work))(pickle.loads(pickle.dumps(piece))) for piece in pieces)

    source = read(tmp_path, parquet({"a": ["x"]})).source
    assert [block.series()["a"].to_list() for block in source.read(copy, remote, ["a"])] == [["x"]]


@pytest.mark.parametrize("store_schema", [True, False])
def test_int96_keeps_nanoseconds_and_far_dates(tmp_path, store_schema):
    far = [datetime(2024, 1, 1), None, datetime(9999, 12, 31, 1, 2, 3, 4), datetime(1, 1, 1)]
    columns = {
        "far": far,
        "fine": pa.array([1, 2, None, 4], pa.timestamp("ns")),
        "nested": [[t] for t in far],
    }
    options = {"use_deprecated_int96_timestamps": True, "row_group_size": 2, "store_schema": store_schema}
    (tmp_path / "t.parquet").write_bytes(parquet(columns, **options))
    table = read_path(tmp_path / "t.parquet")
    assert (table.column("far"), table.column("nested")) == (far, columns["nested"])
    assert table.blocks[0].series()["fine"].to_physical().to_list() == [1, 2, None, 4]


def test_int96_that_no_unit_holds_is_refused(tmp_path):
    arrays = {"a.parquet": pa.array([1], pa.timestamp("ns")), "b.parquet": pa.array([datetime(9999, 1, 1)])}
    files = {
        name: parquet({"t": times}, use_deprecated_int96_timestamps=True) for name, times in arrays.items()
    }
    with pytest.raises(DataError, match="nanoseconds"):
        read_path(folder(tmp_path, files))


def test_names(tmp_path):
    names = ["x", "x", "x.y", "*", "__index_level_0__"]
    table = read(tmp_path, parquet(pa.table([[n] for n in range(5)], names=names)))
    assert (table.columns, table.rows) == (["x_1", "x_2", "x.y", "*"], [[0, 1, 2, 3]])
    assert "__index_level_0__" in table.notes


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_stdin(monkeypatch, pack):
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(pack(parquet({"a": [1, 2]})))))
    table = read_path("-")
    assert (table.source.output_format, table.rows) == ("parquet", [[1], [2]])


def test_damage_is_a_clear_error(tmp_path):
    data = parquet({"a": ["abcd", "efgh"]}, compression="none", write_statistics=False)
    for damaged in (data[:-1], data[:20], data[:4] + b"\x15" + bytes(30) + data[35:]):
        assert "damaged" in refusal(tmp_path, damaged).message
    assert 'column "a"' in refusal(tmp_path, data.replace(b"abcd", b"ab\xff\xff")).message
    nested = parquet({"a": [{"inner": 1}]}, store_schema=False)
    assert "damaged" in refusal(tmp_path, nested.replace(b"inner", b"inn\xffr")).message
    with pytest.raises(DataError, match="not Parquet"):
        read_path(folder(tmp_path, {"t.parquet": b"a,b\n"}) / "t.parquet")


def test_a_partitioned_folder(tmp_path):
    files = {
        "year=2024/zip=01/part-1.parquet": {"b": [None], "a": [2.5]},
        "year=2023/zip=a%2Fb/000000_0": {"a": [1], "b": ["x"]},
        "year=__HIVE_DEFAULT_PARTITION__/zip=2/part-0.parquet": {"a": [3], "b": ["y"]},
        "_SUCCESS": b"",
        "_temporary/0/part-9.parquet": b"",
        "year=2024/zip=01/.part-1.parquet.crc": b"",
        "README.md": b"hello",
    }
    table = read_path(folder(tmp_path, files))
    assert table.columns == ["a", "b", "year", "zip"]
    assert table.rows == [[1, "x", 2023, "a/b"], [2.5, None, 2024, "01"], [3, "y", None, "2"]]
    assert table.lines == [1, 2, 3]
    assert len({tuple(cells.dtype for cells in block.cells.values()) for block in table.blocks}) == 1
    assert "README.md" in table.notes


FOLDERS = {
    "columns differ": {"1.parquet": {"a": [1]}, "2.parquet": {"b": [1]}},
    "is string here": {"1.parquet": {"a": [1]}, "2.parquet": {"a": ["x"]}},
    "cannot be read": {"1.parquet": {"a": [2**60 + 1]}, "2.parquet": {"a": [0.5]}},
    "key=value": {"k=1/1.parquet": {"a": [1]}, "2.parquet": {"a": [1]}},
    "no Parquet file": {"t.csv": b"a\n1\n"},
    "Delta Lake": {"1.parquet": {"a": [1]}, "_delta_log/0.json": b"{}"},
    "Spark stream": {"1.parquet": {"a": [1]}, "_spark_metadata/0": b"v1"},
    "Hudi": {"inner/1.parquet": {"a": [1]}, "inner/.hoodie/hoodie.properties": b""},
    "unfinished": {"1.parquet": {"a": [1]}, "_temporary/0/task/2.parquet": b""},
    "left out: 2.csv": {"1.parquet": {"a": [1]}, "2.csv": b"a\n2\n"},
    "left out: 2.parquet.gz": {"1.parquet": {"a": [1]}, "2.parquet.gz": gzip.compress(parquet({"a": [2]}))},
    "in the files before": {"1.parquet": {"a": [[Decimal(1)]]}, "2.parquet": {"a": [[0.5]]}},
    "damaged": {"1.parquet": {"a": [1]}, "2.parquet": b""},
}


@pytest.mark.parametrize("message", FOLDERS)
def test_folders_that_are_no_table(tmp_path, message):
    with pytest.raises(DataError) as caught:
        read_path(folder(tmp_path, FOLDERS[message]))
    assert message in caught.value.message


@pytest.mark.parametrize(
    "log", ["_delta_log/0.json", ".hoodie/1.commit", "metadata/v1.gz.metadata.json", "_spark_metadata/0"]
)
def test_files_of_a_table_with_a_log_are_refused(tmp_path, log):
    files = {f"t/data/year=2024/{n}.parquet": {"a": [n]} for n in (1, 2)}
    part = folder(tmp_path, {**files, f"t/{log}": b"{}"}) / "t/data/year=2024"
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked/part").symlink_to(part)
    for paths in ([part], [part.parent], [tmp_path / "linked"], list(part.iterdir())):
        with pytest.raises(DataError, match="deleted"):
            open_tables(map(str, paths), FileLayout())
    assert read_path(part / "1.parquet").rows == [[1]]


def test_files_come_in_natural_order(tmp_path):
    rows = [[part, month] for month in (2, 10) for part in (1, 2, 10)]
    files = {f"month={month}/part.{part}.parquet": {"a": [part]} for part, month in rows}
    assert read_path(folder(tmp_path, files)).rows == rows


@pytest.mark.parametrize("floats", [pa.float32(), pa.float64()])
def test_decimals_among_floats_are_exact_or_refused(tmp_path, floats):
    def table(*decimals):
        columns = [pa.array(map(Decimal, decimals), pa.decimal128(30, 10)), [7], pa.array([0.5], floats)]
        return read_path(folder(tmp_path, {f"{n}.parquet": {"a": own} for n, own in enumerate(columns)}))

    assert table("1234567.89", "-0.07", "1e18").column("a") == [1234567.89, -0.07, 1e18, 7, 0.5]
    with pytest.raises(DataError, match=r"round the decimal 12345678901234567\.89"):
        table("12345678901234567.89")


def test_decimals_and_integers_stay_exact(tmp_path):
    files = {"1.parquet": {"a": [2**63 - 1]}, "2.parquet": {"a": [Decimal("0.25")]}}
    assert read_path(folder(tmp_path, files)).column("a") == [2**63 - 1, Decimal("0.25")]


@pytest.mark.parametrize("group", [3, 100])
def test_a_named_range_index_is_a_column(tmp_path, monkeypatch, group):
    monkeypatch.setattr(parquet_file, "BLOCK_CELLS", 10)
    monkeypatch.setattr(parquet_file, "FEWEST_ROWS", 1)
    indexes = [pd.RangeIndex(100, 40, -3), pd.Index([5, 1, 2]), pd.RangeIndex(7, 30)]
    frames = [pd.DataFrame({"x": index * 2}, index.rename("id")) for index in indexes]
    files = {f"{n}.parquet": frame.to_parquet(row_group_size=group) for n, frame in enumerate(frames)}
    expected = pd.concat(frames).reset_index()
    assert read_path(folder(tmp_path, files)).rows == expected[["x", "id"]].to_numpy().tolist()
    assert read_path(tmp_path, ["id"]).column("id") == expected["id"].tolist()


def test_a_range_index_of_other_rows_is_ignored(tmp_path):
    table = pa.Table.from_pandas(pd.DataFrame({"x": [1, 2, 3]}).rename_axis("id"))
    assert read(tmp_path, parquet(table.slice(1))).columns == ["x"]


def test_an_unnamed_index_of_labels_is_kept(tmp_path):
    table = read(tmp_path, pd.DataFrame({"x": [1, 2]}, ["a", "b"]).to_parquet())
    assert (table.columns, table.rows) == (["x", "index"], [[1, "a"], [2, "b"]])


@pytest.mark.parametrize("int96", [False, True])
def test_a_zone_and_durations_as_fastparquet_saves_them(tmp_path, int96):
    columns = [
        {"name": "t", "pandas_type": "datetimetz", "metadata": {"timezone": "Europe/Berlin"}},
        {"name": "d", "pandas_type": "timedelta64", "metadata": None},
    ]
    hours = pa.array([30 * 3600 * 10**6]).view(pa.time64("us"))
    table = pa.table({"t": [datetime(2024, 6, 30, 22, 30, tzinfo=UTC)], "d": hours})
    options = {"store_schema": False, "use_deprecated_int96_timestamps": int96}
    with pq.ParquetWriter(tmp_path / "t.parquet", table.schema, **options) as writer:
        writer.write(table)
        writer.add_key_value_metadata({"pandas": json.dumps({"columns": columns})})
    ((time, duration),) = read_path(tmp_path / "t.parquet").rows
    assert (time.isoformat(), duration) == ("2024-07-01T00:30:00+02:00", timedelta(hours=30))


@pytest.mark.parametrize("frequency", ["Y", "Y-JUN", "Q", "Q-FEB", "M", "2M", "W", "W-WED", "D", "h", "min"])
def test_long_periods_are_text_and_short_ones_their_starts(tmp_path, frequency):
    periods = pd.PeriodIndex(["2024-03-15 10:20", None, "1901-12-31"], freq=frequency)
    found = read(tmp_path, pd.DataFrame({"p": periods}).to_parquet()).column("p")
    if frequency.lstrip("2")[0] in "YQMW":
        assert found == [None if pd.isna(period) else str(period) for period in periods]
    else:
        assert pd.to_datetime(found).tolist() == periods.to_timestamp().tolist()


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_a_delta_encoding_after_a_dictionary(tmp_path, encoding):
    """PyArrow keeps to one encoding, so one file is laid over another's padding and the footers joined."""
    first = parquet({"pad": [""] * 500, "a": ["x"] * 500})
    columns = {"pad": ["." * 10_000], "a": ["y"]}
    second = parquet(columns, use_dictionary=False, column_encoding={"a": encoding}, compression="none")
    footer, joined = pq.read_metadata(io.BytesIO(first)), io.BytesIO()
    footer.append_row_groups(pq.read_metadata(io.BytesIO(second)))
    footer.write_metadata_file(joined)
    data = first + second[len(first) :] + joined.getvalue()[4:]
    assert read(tmp_path, data, columns=["a"]).column("a") == ["x"] * 500 + ["y"]
