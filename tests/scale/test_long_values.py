"""Tables whose rows are large in bytes, though not in cells."""

import io
import json
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from prepcli.data.column_data import ColumnData, DictionaryEncoded
from prepcli.data.row_sizes import long_bytes
from prepcli.data.settings import WriteOptions
from prepcli.engine import budget, partitions, subgraph
from prepcli.io.parquet import bands, writer
from prepcli.io.parquet import file as parquet_file
from tests.conformance.trial import contents

RECIPE = "id: row\nsplit: random\ncolumns: {x: [scale]}"
LIMIT = 2**16


def table(seed):
    """Text columns of random number, length and cardinality. Their long cells start at a random row."""
    random, rows = np.random.default_rng(seed), 200
    columns = {"row": np.arange(rows), "x": random.normal(size=rows)}
    for at in range(width := random.choice([1, 3, 6])):
        length, distinct = random.choice([2000, 4000]) // width, random.choice([3, 50, 10**6])
        start = random.choice([0, 120])
        codes = random.integers(distinct, size=rows)
        columns[f"t{at}"] = [f"w{c}" + "é" * (length // 2) * int(row >= start) for row, c in enumerate(codes)]
    return pl.DataFrame(columns)


FORMATS = {
    "csv": (pl.DataFrame.write_csv, pl.read_csv),
    "parquet": (lambda frame, path: pq.write_table(frame.to_arrow(), path), pl.read_parquet),
    "jsonl": (pl.DataFrame.write_ndjson, pl.read_ndjson),
    "arrow": (pl.DataFrame.write_ipc, pl.read_ipc),
}


@pytest.fixture
def task_bytes(monkeypatch):
    """Scales the limits down, and collects the bytes of text that each task starts with."""
    monkeypatch.setattr(partitions, "_MAX_SIZE", LIMIT // partitions.ROW_SIZE_UNIT)
    monkeypatch.setattr(writer, "_LONG_BYTES", 2 * LIMIT)
    monkeypatch.setattr(parquet_file, "BLOCK_BYTES", LIMIT)
    found, start = [], subgraph.PartitionColumns.__init__

    def measured(self, partition, values, training):
        texts = (column.series() for column in values.values() if column.dtype == pl.String)
        found.append(sum(text.str.len_bytes().sum() for text in texts))
        start(self, partition, values, training)

    monkeypatch.setattr(subgraph.PartitionColumns, "__init__", measured)
    return found


@pytest.mark.parametrize(("seed", "ending"), list(enumerate([*FORMATS, "parquet", "parquet"])))
def test_tasks_are_bounded_in_bytes_whatever_the_budget(project, task_bytes, seed, ending):
    frame, path, (write, read) = table(seed), project.folder / f"data.{ending}", FORMATS[ending]
    write(frame, path)
    spilled = project.fit(RECIPE, path, "--memory", "1MB", out="spilled")
    held = project.fit(RECIPE, path).out
    for name in (f"train.{ending}", f"test.{ending}", "state.json"):
        assert (held / name).read_bytes() == (spilled.out / name).read_bytes()
    splits = pl.concat(read(spilled.out / f"{name}.{ending}") for name in ("train", "validation", "test"))
    assert splits.sort("row").drop("x").equals(frame.drop("x"))
    assert read(project.apply(path, out=f"new.{ending}").out).drop("x").equals(frame.drop("x"))
    assert LIMIT // 2 < max(task_bytes) < 2 * LIMIT


@pytest.mark.parametrize("group_rows", [30, 200])
def test_a_wide_row_group_is_read_in_bands_under_a_small_budget(project, monkeypatch, group_rows):
    monkeypatch.setattr(parquet_file, "FEWEST_ROWS", 20)
    monkeypatch.setattr(parquet_file, "BLOCK_CELLS", 1)
    monkeypatch.setattr(budget, "_MIN_READER_BYTES", 3 * bands.BUFFER_BYTES)
    widths, batches = [], parquet_file.ParquetFile.batches
    monkeypatch.setattr(
        parquet_file.ParquetFile,
        "batches",
        lambda self, names, **options: widths.append(len(names)) or batches(self, names, **options),
    )
    frame = pl.DataFrame({"row": range(200), "x": np.sqrt(np.arange(200))}).with_columns(
        kind=pl.format("k{}", pl.col("row") % 3),
        day=pl.col("row").cast(pl.Date),
        nested=pl.struct("row", gaps=pl.when(pl.col("row") % 2 == 0).then("x")),
    )
    pq.write_table(frame.to_arrow(), path := project.folder / "data.parquet", row_group_size=group_rows)
    banded = project.fit(RECIPE, path, "--memory", "1MB", out="banded").out
    assert 0 < max(widths) <= 2
    whole = project.fit(RECIPE, path).out
    assert max(widths) == frame.width
    assert contents(banded) == contents(whole)
    assert pl.read_parquet(banded / "*.parquet").sort("row").drop("x").equals(frame.drop("x"))


def test_held_out_rows_do_not_move_the_bounds_of_train(project, task_bytes):
    frame = table(0)
    first = project.fit(RECIPE, frame, out="first").out
    in_train = pl.col("row").is_in(pl.read_csv(first / "train.csv")["row"].implode())
    other = frame.with_columns(pl.when(in_train).then("t0").otherwise(pl.lit("long" * 500)))
    assert (project.fit(RECIPE, other).out / "train.csv").read_bytes() == (first / "train.csv").read_bytes()


def test_a_dictionary_of_long_texts_keeps_the_budget(project):
    """Spelled out, the table is 500 MB."""
    random, path = np.random.default_rng(0), project.folder / "data.parquet"
    texts = pa.array([random.bytes(2500).hex() for _ in range(150)])
    column = pa.DictionaryArray.from_arrays(random.integers(150, size=100_000), texts)
    pq.write_table(pa.table({"x": random.normal(size=100_000), "t": column}), path, store_schema=False)
    recipe = project.write("recipe.yaml", "columns: {x: [scale]}")
    # A child starts with its parent's peak, so a small process goes between.
    code = "import os, subprocess, sys; print(*os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)[2][2:3])"
    command = [sys.executable, "-m", "prepcli", "fit", recipe, path, "-o", "out", "--memory", "300MB"]
    run = subprocess.run([sys.executable, "-c", code, *command], cwd=project.folder, capture_output=True)
    assert pq.read_metadata(project.folder / "out" / "train.parquet").num_rows == 70_000
    assert int(run.stdout.split()[-1]) * (1 if os.uname().sysname == "Darwin" else 1024) < 1.2 * 300e6


def test_long_values_end_a_row_group_however_the_rows_come(monkeypatch):
    monkeypatch.setattr(writer, "_LONG_BYTES", 1000)
    monkeypatch.setattr(writer, "_GROUP_ROWS", 20)
    lengths = [1] * 45 + [100] * 25 + [5000] + [1] * 30
    frame = pl.DataFrame({"t": ["a" * length for length in lengths], "n": range(101)}).with_columns(
        *(pl.col("n").alias(f"n{at}") for at in range(15)),
        nested=pl.struct("n", flag=pl.col("n") > 3),
        kind=pl.lit("b", pl.Enum(["a", "b"])),
    )
    files = set()
    for rows in (2, 7, 101):
        writer.write(
            file := io.BytesIO(), "", WriteOptions(), frame.columns, frame.iter_slices(rows), {"k": "v"}
        )
        files.add(file.getvalue())
    (data,) = files
    found = pq.ParquetFile(io.BytesIO(data))
    groups = [found.metadata.row_group(at).num_rows for at in range(found.num_row_groups)]
    assert found.metadata.metadata[b"k"] == b"v"
    assert groups == [20, 20, 15, 10, 5, 1, 20, 10]
    assert found.read().to_pylist() == frame.to_dicts()
    assert pl.read_parquet(data).equals(frame)
    assert pl.scan_parquet(data).filter(pl.col("n") == 80).collect().equals(frame[80])


def test_the_bytes_of_each_kind_of_long_value():
    long = "é" * 20
    for values, sizes in [
        ([long, "short", None], [40, 0, 0]),
        ([b"", long.encode(), None], [0, 40, 0]),
        ([[1.5] * 10, None, []], [80, 0, 0]),
        ([None, ["ab"] * 30, [long, None]], [0, 60, 40]),
        ([{"a": long, "b": 1}, None, {"a": "", "b": 2}], [48, 0, 0]),
    ]:
        assert long_bytes([ColumnData(pl.Series(values))] * 2, 3).tolist() == [2 * size for size in sizes]
    coded = DictionaryEncoded(pl.Series(["a", long]), np.array([1, 0, 1], np.uint8))
    assert long_bytes([coded], 3).tolist() == [40, 0, 40]


def test_the_summary_has_the_whole_length_of_long_text(project):
    texts = ["word " * count + "end" for count in range(100, 200)]
    state = (project.fit("split: none", {"t": texts}).out / "state.json").read_text()
    cuts = json.loads(state)["train"]["columns"]["t"]["cuts"]
    assert (cuts[0], cuts[-1]) == (len(texts[1]), len(texts[99]))


def test_profile_counts_long_texts_that_differ_only_at_the_end(project):
    path = project.write("data.csv", "n,t\n" + "".join(f"{n},{'word ' * 200}{n % 3}\n" for n in range(30)))
    _, column = project.run("profile", path, "--json").summary["columns"]
    assert column["distinct"] == 3
    assert len(str(column["top"])) < 3 * 600
