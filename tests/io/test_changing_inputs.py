"""An input that changes while it is read stops the run."""

import bz2
import gzip
import io
import os
import pickle
import sys
from itertools import chain
from types import SimpleNamespace

import polars as pl
import pytest

from prepcli.data.errors import DataError
from prepcli.data.settings import FileLayout
from prepcli.io import inputs
from prepcli.io.formats import open_table
from prepcli.io.parquet import file as parquet_file
from tests.io.reading_helpers import read_source, tiny_pieces


def table(digit, kind):
    frame, data = pl.DataFrame({"a": [digit] * 400, "b": range(400)}), io.BytesIO()
    if kind.startswith("parquet"):
        frame.write_parquet(data, row_group_size=20 if kind == "parquet" else 400)
        return data.getvalue()
    text = frame.write_csv().encode()
    return gzip.compress(text) if kind == "gzip" else text


def lay(path, data):
    path.write_bytes(data)
    os.utime(path, (1e9, 1e9))  # So that the clock's step cannot hide a change.
    return path


def replace(path, data):
    lay(path.with_name("other"), data).replace(path)


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


CHANGES = {
    "overwritten": lambda path, data: path.write_bytes(data),
    "appended to": append,
    "replaced": replace,
    "cut": lambda path, data: os.truncate(path, len(data) // 2),
    "removed": lambda path, data: path.unlink(),
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(parquet_file, "BLOCK_CELLS", 40)
    monkeypatch.setattr(parquet_file, "FEWEST_ROWS", 1)
    with tiny_pieces(200):
        yield


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("kind", ["csv", "gzip", "parquet", "parquet in one group"])
@pytest.mark.parametrize("blocks_before", [0, 1])
def test_a_change_is_noticed(tmp_path, kind, change, blocks_before):
    path = lay(tmp_path / "t", table(1, kind))
    source = open_table(str(path), FileLayout())
    blocks = source.read(lambda block: block.series()["a"].cast(pl.Int64).max(), map, ["a"])
    seen = [next(blocks) for _ in range(blocks_before)]
    change(path, table(2, kind))
    with pytest.raises(DataError, match="changed while it was being read"):
        for largest in blocks:
            seen.append(largest)
    assert 2 not in seen


def test_a_file_on_standard_input(tmp_path, monkeypatch):
    path = lay(tmp_path / "t", table(1, "csv") * 100)
    with path.open("rb") as file:
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=file))
        source = open_table("-", FileLayout())
        path.write_bytes(table(2, "csv") * 100)
        with pytest.raises(DataError, match="changed"):
            read_source(source)


@pytest.mark.parametrize("name", ["0.parquet", "2.parquet"], ids=["read already", "new"])
def test_a_folder(tmp_path, name):
    for number in range(2):
        lay(tmp_path / f"{number}.parquet", table(1, "parquet"))
    blocks = open_table(str(tmp_path), FileLayout()).read(lambda block: block.lines[0], map, ["a"])
    while next(blocks) <= 400:
        pass
    (tmp_path / name).write_bytes(table(2, "parquet"))
    with pytest.raises(DataError, match="changed"):
        list(blocks)


def test_a_link_or_a_new_mode_is_no_change(tmp_path):
    path = lay(tmp_path / "t", table(1, "csv"))
    source = open_table(str(path), FileLayout())
    path.chmod(0o600)
    (tmp_path / "backup").hardlink_to(path)
    assert len(read_source(source).rows) == 400


def test_nothing_is_written(project, monkeypatch):
    from prepcli.io.csv.source import CsvSource

    def read(source, *arguments):
        lay(project.folder / source.name, table(2, "csv"))
        return real(source, *arguments)

    real = CsvSource.read
    monkeypatch.setattr(CsvSource, "read", read)
    assert "changed" in project.fit("", table(1, "csv"), status=1).stderr
    assert not (project.folder / "fitted").exists()


def test_a_compressed_file_is_decompressed_once(tmp_path, monkeypatch):
    calls, decompress = [], inputs._decompress
    monkeypatch.setattr(inputs, "_decompress", lambda *args: calls.append(1) or decompress(*args))
    source = open_table(str(lay(tmp_path / "t", bz2.compress(table(1, "csv")))), FileLayout())
    assert source.sample().lines[0] == 2
    copy = pickle.loads(pickle.dumps(source))  # As a cluster's worker gets it.

    def values(source):
        return list(chain(*source.read(lambda block: block.series()["b"], map, ["b"])))

    assert values(source) == list(map(str, range(400)))
    assert len(calls) == 1
    assert values(source) == values(copy) == list(map(str, range(400)))
