"""Archives, pipes and files of other kinds."""

import bz2
import gzip
import io
import os
import subprocess
import sys
import threading
import zipfile
from types import SimpleNamespace

import pyarrow as pa
import pytest

from prepcli.data.errors import UsageError
from prepcli.data.settings import Layout
from prepcli.io.formats import open_table
from tests.io.reading_helpers import line_of, read, read_path, read_source, refusal

ASCII = "a,b\n" + "1,plain\n" * 20_000
PACKERS = {"gzip": gzip.compress, "zstd": lambda data: pa.compress(data, "zstd", asbytes=True)}


def test_a_nul_byte_gives_its_line(tmp_path):
    assert line_of(refusal(tmp_path, ASCII + "\0\0\0")) == 20_002


@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
def test_archives(tmp_path, pack):
    data = pack(ASCII.encode())
    assert read(tmp_path, data + pack(b"2,more\n")).rows[-2:] == [["1", "plain"], ["2", "more"]]
    for size in (5, len(data) // 2, len(data) - 1):
        assert "cut short" in refusal(tmp_path, data[:size]).message


def zipped(name):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr(name, "a,b\n")
    return data.getvalue()


OTHERS = {
    "spreadsheet": zipped("xl/workbook.xml"),
    "zip": zipped("t.csv"),
    "bzip2": bz2.compress(b"a,b\n"),
    "HTML": b"\n<!DOCTYPE html>\n<title>Not found</title>",
    "ARFF": b"% Iris\n\n@RELATION iris\n@ATTRIBUTE a NUMERIC\n@DATA\n1\n",
    "LFS": b"version https://git-lfs.github.com/spec/v1\n",
}


@pytest.mark.parametrize("kind", OTHERS)
def test_other_kinds_of_file_are_named(tmp_path, kind):
    assert kind in refusal(tmp_path, OTHERS[kind]).message


def test_a_path_is_literal(tmp_path):
    (tmp_path / "a[1]*.csv").write_text("a\n1\n")
    assert read_path(tmp_path / "a[1]*.csv").rows == [["1"]]
    with pytest.raises(UsageError, match="no file"):
        read_path(tmp_path / "*.csv")


@pytest.mark.parametrize("pack", [bytes, *PACKERS.values()])
def test_stdin_can_be_sampled_and_then_read_once(monkeypatch, pack):
    data = ("a;b\n" + "1,5;abcdefghijklmnopqrstuvwxyz\n" * 80_000).encode()
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(pack(data))))
    source = open_table("-", Layout())
    assert source.sample().series()["a"][0] == "1,5"
    assert (source.marks.counts()["a"].proven, source.progress) == ("comma", None)
    assert read_source(source, []).lines == list(range(2, 80_002))
    with pytest.raises(UsageError, match="only once"):
        read_source(source)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_a_named_pipe(tmp_path):
    path = tmp_path / "pipe"
    os.mkfifo(path)
    writer = threading.Thread(target=path.write_text, args=[ASCII], daemon=True)
    writer.start()
    assert len(read_path(path).rows) == 20_000
    writer.join()


@pytest.mark.skipif(sys.platform == "win32", reason="no limit on open files")
def test_opening_holds_no_handle_and_imports_only_what_it_needs(tmp_path):
    (tmp_path / "t.csv").write_text(ASCII + "2,café\n", "utf-8")
    script = """
import resource, sys
import polars as pl
from prepcli.data.settings import Layout
from prepcli.io.formats import open_table

def use(path):
    sources = [open_table(path, Layout()) for _ in range(80)]
    list(sources[0].read(len, map, sources[0].columns))
    print([name for name in ("pyarrow", "pandas", "chardet") if name in sys.modules])

resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
use(sys.argv[1] + "/t.csv")
pl.read_csv(sys.argv[1] + "/t.csv").write_parquet(sys.argv[1] + "/t.parquet")
use(sys.argv[1] + "/t.parquet")
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert done.stdout == "[]\n['pyarrow']\n", done.stderr
