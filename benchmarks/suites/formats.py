"""Every input format through the command line and the Python API, at two sizes, beside a plain script.

The job is the same for all: `recipes/formats.yaml` on ten columns, written as Parquet or kept in memory.
"""

import bz2
import functools
import gzip
import lzma
import multiprocessing
import time
import zipfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from unittest.mock import patch

import polars as pl
import pyarrow as pa

import prepcli
from benchmarks import tables, warm
from benchmarks.reports import table
from benchmarks.rivals import formats as script
from benchmarks.rivals.polars_files import write
from benchmarks.timing import RECIPES, BenchmarkError, fewest_seconds, ratio

RUNS = 3
ROWS = 300_000
FEWER_ROWS = {"bzip2": 100_000, "xz": 100_000, "xlsx": 20_000}
START_ROWS = 100  # The time for these is the start-up.
FILE_ROWS = 300  # Of each of many files.
RECIPE = RECIPES / "formats.yaml"
COLUMNS = ["id", "ts", *script.NUMBERS, *script.CATEGORIES, "merchant", "y"]
TIMES = "%Y-%m-%d %H:%M:%S"


def _csv(frame, **options):
    return frame.write_csv(datetime_format=TIMES, **options).encode()


def _bytes(encode):
    return lambda frame, path: path.write_bytes(encode(frame))


def _many(ending):
    def write_files(frame, path):
        path.mkdir()
        for number, piece in enumerate(frame.iter_slices(FILE_ROWS)):
            tables.write(piece, path / f"{number:04}{ending}")

    return write_files


def _arff(frame):
    kinds = {name: "numeric" if kind.is_numeric() else "string" for name, kind in frame.schema.items()}
    header = "".join(f"@attribute {name} {kind}\n" for name, kind in kinds.items())
    rows = frame.write_csv(include_header=False, null_value="?", datetime_format=TIMES.replace(" ", "T"))
    return f"@relation orders\n{header}@data\n{rows}".encode()


def _zip(frame, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("data.csv", _csv(frame))


def _stata(frame, path):
    frame.to_pandas().to_stata(path, write_index=False, version=118)


# Each format's file, and the function that writes it.
FILES = {
    "csv": ("data.csv", _bytes(_csv)),
    "tsv": ("data.tsv", _bytes(lambda frame: _csv(frame, separator="\t"))),
    "gzip": ("data.csv.gz", _bytes(lambda frame: gzip.compress(_csv(frame), 1))),
    "zstd": ("data.csv.zst", _bytes(lambda frame: pa.compress(_csv(frame), "zstd", asbytes=True))),
    "bzip2": ("data.csv.bz2", _bytes(lambda frame: bz2.compress(_csv(frame)))),
    "xz": ("data.csv.xz", _bytes(lambda frame: lzma.compress(_csv(frame), preset=1))),
    "zip": ("data.zip", _zip),
    "stdin": ("data.csv", _bytes(_csv)),
    "csv-files": ("data", _many(".csv")),
    "arff": ("data.arff", _bytes(_arff)),
    "parquet": ("data.parquet", tables.write),
    "parquet-folder": ("data", _many(".parquet")),
    "feather": ("data.feather", lambda frame, path: frame.write_ipc(path, compression="lz4")),
    "json": ("data.json", pl.DataFrame.write_json),
    "jsonl": ("data.jsonl", pl.DataFrame.write_ndjson),
    "xlsx": ("data.xlsx", lambda frame, path: frame.to_pandas().to_excel(path, index=False)),
    "stata": ("data.dta", _stata),
}
# Tables in memory, each made from a Parquet file before the clock starts.
FRAMES = {
    "pandas-object": lambda frame: frame.to_pandas().astype(dict.fromkeys(["c0", "c1", "merchant"], object)),
    "pandas-string": pl.DataFrame.to_pandas,
    "polars": pl.DataFrame.rechunk,
    "arrow": lambda frame: frame.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest()),
}
SCRIPT_OF = {"command": "files", "api": "frames"}


def run(settings):
    rows, spawn = [], multiprocessing.get_context("spawn")
    with (
        ProcessPoolExecutor(1, spawn, warm.start, [True]) as commands,
        ProcessPoolExecutor(1, spawn, warm.start, [False]) as python,
    ):
        for name, folder in settings.jobs([*FILES, *FRAMES]):
            tools = [(commands, _command)] * (name in FILES) + [(python, _api)] * (name != "stdin")
            tools += [] if settings.alone else [(python, _script)]
            rows.append(_row(name, tools, folder, settings))
    return table(rows)


def _row(name, tools, folder, settings):
    most = max(settings.rows(FEWER_ROWS.get(name, ROWS)), 20 * START_ROWS)
    times = []
    for size in (START_ROWS, most // 10, most):
        file, save = FILES.get(name, FILES["parquet"])
        (path := folder / str(size) / file).parent.mkdir()
        save(_made(size, settings.seed), path)
        calls = [(process, functools.partial(tool, name, path)) for process, tool in tools]
        if size == START_ROWS:
            fewest_seconds(calls, 1)  # This pays for the imports.
        seconds, counts = fewest_seconds(calls, settings.runs)
        if set(counts) != {(size, size)}:
            raise BenchmarkError(f"{name} gave these rows for {size}, at fit and at apply: {counts}")
        times.append(seconds)
    small, large = ({key: each[key] - times[0][key] for key in each} for each in times[1:])
    row = {"format": name, "rows": f"{most:,}"}
    for ours, theirs in SCRIPT_OF.items():
        for verb in ("fit", "apply"):
            own, other = (ours, verb), (theirs, verb)
            cell = f"{large[own] * 1000:,.0f} ms" if own in large else ""
            if own in large and other in large:
                cell += f" ({ratio(small[own], small[other])}, {ratio(large[own], large[other])})"
            row[f"{ours} `{verb}`"] = cell
    ours = [key for key in large if key[0] in SCRIPT_OF]
    return row | {"growth": ratio(*(sum(each[key] for key in ours) for each in (large, small)), 0)}


@functools.cache
def _made(rows, seed):
    return tables.make("orders", rows, seed).select(COLUMNS)


# The tools below run in the processes that stay alive. Each returns CPU seconds, and the rows that it made.


@contextmanager
def _timed(seconds, key, name, path):
    with path.open() if name == "stdin" else StringIO() as stdin, patch("sys.stdin", stdin):
        began = time.process_time()
        yield
        seconds[key] = time.process_time() - began


def _paths(name, path):
    return ["-"] if name == "stdin" else sorted(path.iterdir()) if name == "csv-files" else [path]


def _command(name, path):
    from prepcli.cli.main import run

    seconds, out = {}, path.with_name("prepcli")
    for arguments in (
        ["fit", RECIPE, *_paths(name, path), "-o", out, "--format", "parquet"],
        ["apply", out / "state.json", *_paths(name, path), "-o", new := path.with_name("new.parquet")],
    ):
        with redirect_stderr(StringIO()) as messages, _timed(seconds, ("command", arguments[0]), name, path):
            if run(list(map(str, arguments))):
                raise RuntimeError(messages.getvalue())
    written = map(pl.scan_parquet, (out / "*.parquet", new))
    return seconds, tuple(each.select(pl.len()).collect().item() for each in written)


def _api(name, path):
    seconds, data = {}, FRAMES[name](pl.read_parquet(path)) if name in FRAMES else path
    with _timed(seconds, ("api", "fit"), name, path):
        fitted = prepcli.fit(RECIPE, _paths(name, path) if name in FILES else data)
    rows = len(fitted.train) + len(fitted.validation) + len(fitted.test)
    if name == "csv-files":  # `State.apply` takes one table.
        return seconds, (rows, rows)
    with _timed(seconds, ("api", "apply"), name, path):
        new = fitted.state.apply(data)
    return seconds, (rows, len(new))


def _script(name, path):
    """It is timed up to its frames, and then up to its files."""
    seconds, data = {}, FRAMES[name](pl.read_parquet(path)) if name in FRAMES else None
    read = script.READERS.get(name, lambda _: data)
    with _timed(seconds, ("frames", "fit"), name, path):
        apply, parts = script.fit(read(path))
    with _timed(seconds, ("frames", "apply"), name, path):
        new = apply(read(path))
    for verb, made in {"fit": parts, "apply": [new]}.items() if name in FILES else ():
        with _timed(seconds, ("files", verb), name, path):
            for number, part in enumerate(made):
                write(part, path.with_name(f"{verb}-{number}.parquet"))
        seconds["files", verb] += seconds["frames", verb]
    return seconds, (sum(map(len, parts)), len(new))
