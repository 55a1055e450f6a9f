"""Arrow, Stata and SAS files, and the types that they share with Parquet and frames."""

import struct
from datetime import date, timedelta
from uuid import UUID

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from prepcli.io import ipc, statistical
from prepcli.io.frames import open_frame
from tests.io.reading_helpers import read, read_path, read_source, refusal


def arrow_bytes(table, new=pa.ipc.new_file, compression=None):
    sink = pa.BufferOutputStream()
    with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, max_chunksize=3)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize("compression", [None, "zstd"])
def test_arrow(tmp_path, monkeypatch, new, compression):
    monkeypatch.setattr(ipc, "BLOCK_CELLS", 1)
    monkeypatch.setattr(ipc, "FEWEST_ROWS", 2)
    table = pa.table({"n": range(7), "c": pa.array(list("abababa")).dictionary_encode()})
    content = arrow_bytes(table, new, compression)
    found = read(tmp_path, content)
    assert found.rows == [[n, "ab"[n % 2]] for n in range(7)]
    assert found.lines == list(range(1, 8))
    assert "cut short" in refusal(tmp_path, content[:-30]).message
    assert read(tmp_path, arrow_bytes(table[:0], new)).columns == ["n", "c"]


def test_feather_from_pandas(tmp_path):
    frame = pd.DataFrame({"month": pd.period_range("2024-01", periods=2, freq="M")}, index=[7, 3])
    frame["at"] = pd.Timestamp("2024-01-01T10:00+05:30")
    found = read(tmp_path, arrow_bytes(pa.table(frame)))
    assert found.rows == [[month, "2024-01-01T10:00:00+05:30"] for month in ("2024-01", "2024-02")]


def test_writing_arrow(project):
    done = project.run("clean", project.write("t.csv", "n,day\n1,2024-01-02\n,\n2,\n"), "-o", "t.feather")
    assert pl.read_ipc(done.out.read_bytes()).rows() == [(1, date(2024, 1, 2)), (2, None)]


def test_uuids_are_text_and_durations_stay(tmp_path):
    text, span = "123e4567-e89b-12d3-a456-426614174000", timedelta(seconds=90)
    table = pa.table(
        {
            "id": pa.array([UUID(text).bytes, None], pa.uuid()),
            "took": pa.array([span, None], pa.duration("s")),
        }
    )
    objects = pd.DataFrame({"id": [UUID(text), None], "took": pd.Series([span, None], dtype=object)})
    found = [read_source(open_frame(frame, "t")) for frame in (table, objects)]
    for store_schema in (True, False):
        pq.write_table(table, tmp_path / "t.parquet", store_schema=store_schema)
        assert read_path(tmp_path / "t.parquet").column("id") == [text, None]
    for each in [*found, read(tmp_path, arrow_bytes(table))]:
        assert each.rows == [[text, span], [None, None]]


@pytest.mark.parametrize("version", [114, 117, 118])
def test_stata(tmp_path, monkeypatch, version):
    path = tmp_path / "t.dta"
    frame = pd.DataFrame(
        {
            "sex": [1, 2],
            "twice": [1, 2],
            "age": [30, None],
            "day": pd.to_datetime(["2024-01-02", None]),
            "town": ["Málaga", ""],
        }
    )
    labels = {"sex": {1: "male", 2: "female"}, "twice": {1: "other", 2: "other"}}
    frame.to_stata(path, version=version, write_index=False, convert_dates={"day": "td"}, value_labels=labels)
    found = read_path(path)
    assert found.rows == [["male", 1, 30, date(2024, 1, 2), "Málaga"], ["female", 2, None, None, None]]
    assert '"twice"' in found.warnings
    assert "cut short" in refusal(tmp_path, path.read_bytes()[:-150]).message
    monkeypatch.setattr(statistical, "MAX_BYTES", 100)
    assert "limit" in refusal(tmp_path, path.read_bytes()).message


def transport_file(rows):
    """A version 5 file with a date and 16 bytes of text."""

    def header(kind, numbers="0" * 30):
        return f"HEADER RECORD*******{kind:8}HEADER RECORD!!!!!!!{numbers}  ".encode()

    def padded(data):
        return data + b" " * (-len(data) % 80)

    stamp = b"01JAN24:00:00:00"
    fields = [(1, 8, b"DAY", b"DATE"), (2, 16, b"TOWN", b"")]
    described = b"".join(
        struct.pack(">hhhh8s40s8s76x", kind, 0, size, 0, name.ljust(8), b"", format.ljust(8))
        for kind, size, name, format in fields
    )
    parts = [
        header("LIBRARY"),
        b"SAS     SAS     SASLIB".ljust(64) + stamp + stamp,
        header("MEMBER", "000000000000000001600000000140"),
        header("DSCRPTR"),
        b"SAS     T       SASDATA".ljust(64) + stamp + stamp,
        header("NAMESTR", "000000000200000000000000000000"),
        described,
        header("OBS"),
        b"".join(number.ljust(8, b"\0") + text.encode().ljust(16) for number, text in rows),
    ]
    return b"".join(map(padded, parts))


def test_sas_transport(tmp_path):
    content = transport_file([(b"\x41\x10", "Plzeň"), (b"", ""), (b".", "")])  # 1, 0 and missing.
    assert read(tmp_path, content).rows == [
        [date(1960, 1, 2), "Plzeň"],
        [date(1960, 1, 1), None],
        [None, None],
    ]
    assert "cut short" in refusal(tmp_path, content[:-20]).message
    assert "several tables" in refusal(tmp_path, content + content[240:]).message
