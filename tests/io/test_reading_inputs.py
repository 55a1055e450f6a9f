"""Archives, pipes and files of other kinds."""

import bz2
import gzip
import io
import lzma
import os
import subprocess
import sys
import threading
import zipfile
from functools import partial
from types import SimpleNamespace

import polars as pl
import pyarrow as pa
import pytest

from prepcli.data.errors import UsageError
from prepcli.data.settings import FileLayout
from prepcli.io import inputs
from prepcli.io.formats import open_table
from prepcli.recipe.paths import stem_of
from tests.io.reading_helpers import line_of, read, read_path, read_source, refusal

ASCII = "a,b\n" + "1,plain\n" * 20_000
PACKERS = {
    "gzip": gzip.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "bzip2": bz2.compress,
    "xz": partial(lzma.compress, preset=0),
}


def test_a_nul_byte_gives_its_line(tmp_path):
    assert line_of(refusal(tmp_path, ASCII + "\0\0\0")) == 20_002


@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
def test_archives(tmp_path, pack):
    data = pack(ASCII.encode())
    assert read(tmp_path, data + pack(b"2,more\n")).rows[-2:] == [["1", "plain"], ["2", "more"]]
    for size in (10, len(data) // 2, len(data) - 1):
        assert "cut short" in refusal(tmp_path, data[:size]).message


def zipped(files, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def zipped_table(data):
    return zipped({"t.csv": data})


@pytest.mark.parametrize("pack", [bz2.compress, lzma.compress])
def test_a_damaged_second_stream_is_not_taken_for_the_end(tmp_path, pack):
    assert "damaged" in refusal(tmp_path, pack(b"a,b\n1,2\n") + b"?" + pack(b"3,4\n")[1:]).message


@pytest.mark.parametrize("pack", [bz2.compress, lzma.compress, zipped_table])
def test_an_archive_may_not_expand_past_the_limit(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(inputs, "MAX_UNPACKED_BYTES", 2**16)
    monkeypatch.setattr(inputs, "MAX_EXPANSION", 50)
    assert "expands past the limit" in refusal(tmp_path, pack(ASCII.encode())).message
    varied = "a,b\n" + "".join(f"{n},{n * 7919 % 1009}\n" for n in range(10_000))
    assert len(read(tmp_path, pack(varied.encode())).rows) == 10_000


def test_a_zip_with_one_table(tmp_path):
    others = {"d/": "", "__MACOSX/d/._t.csv": "\0", "d/.DS_Store": "\0", "README.txt": "Hello"}
    assert read(tmp_path, zipped({**others, "d/t.csv": "a,b\n1,x\n"})).rows == [["1", "x"]]
    pl.DataFrame({"a": [1.5]}).write_parquet(parquet := io.BytesIO())
    assert read(tmp_path, zipped({"t.parquet": parquet.getvalue()})).rows == [[1.5]]
    assert "no file" in refusal(tmp_path, zipped({})).message


def test_a_zip_with_several_tables(tmp_path):
    data = zipped({"train.csv": "a\n1\n", "test.csv": "a\n2\n"})
    assert '2 tables: "train.csv", "test.csv"' in refusal(tmp_path, data).message
    assert read(tmp_path, data, sheet="test.csv").rows == read(tmp_path, data, sheet="2").rows == [["2"]]
    assert "train.csv" in refusal(tmp_path, data, sheet="trian.csv").hint


def test_a_damaged_or_encrypted_zip(tmp_path):
    data = zipped({"t.csv": ASCII}, zipfile.ZIP_STORED)
    assert "cut short" in refusal(tmp_path, data[:-30]).message
    assert "damaged" in refusal(tmp_path, data.replace(b"plain", b"plane", 1)).message
    locked = bytearray(data)
    locked[data.rindex(b"PK\x01\x02") + 8] |= 1  # The directory's flag for encryption.
    assert "password" in refusal(tmp_path, bytes(locked)).message


def test_a_table_is_named_without_its_endings():
    assert {stem_of(f"d/t.{end}") for end in ("csv.zip", "zip", "csv.bz2", "jsonl.xz", "xlsx")} == {"t"}


OTHERS = {
    "other than a workbook": zipped({"[Content_Types].xml": "", "word/document.xml": ""}),
    "twice": gzip.compress(bz2.compress(b"a,b\n")),
    "HTML": b"\n<!DOCTYPE html>\n<title>Not found</title>",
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


@pytest.mark.parametrize("pack", [bytes, zipped_table, PACKERS["gzip"], PACKERS["zstd"], PACKERS["xz"]])
def test_stdin_can_be_sampled_and_then_read_once(monkeypatch, pack):
    data = ("a;b\n" + "1,5;abcdefghijklmnopqrstuvwxyz\n" * 80_000).encode()
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(pack(data))))
    source = open_table("-", FileLayout())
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
from prepcli.data.settings import FileLayout
from prepcli.io.formats import open_table

def use(path):
    sources = [open_table(path, FileLayout()) for _ in range(80)]
    list(sources[0].read(len, map, sources[0].columns))
    print([name for name in ("pyarrow", "pandas", "chardet") if name in sys.modules])

resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
use(sys.argv[1] + "/t.csv")
pl.read_csv(sys.argv[1] + "/t.csv").write_parquet(sys.argv[1] + "/t.parquet")
use(sys.argv[1] + "/t.parquet")
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert done.stdout == "[]\n['pyarrow']\n", done.stderr
