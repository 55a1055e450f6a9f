"""Tables that are large in bytes, in distinct values or in columns, each under a small `--memory`.

Unless it runs `--alone`, each job runs with ample memory too, and must write the same bytes.
"""

import hashlib
import json
import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import tables
from benchmarks.reports import table
from benchmarks.timing import BenchmarkError, Command, measure, prepcli
from prepcli.recipe.manifest import MANIFEST_NAME

RUNS = 1
SCALE = {"x": ["scale"]}


def _texts(rng, rows, size):
    """Distinct texts of `size` bytes, cut from one long run of words."""
    words = tables.zipf(rng, "word", 30_000, size // 2 + 2**21).str.join(" ").item()
    starts = rng.choice(len(words) - size, rows, replace=False)
    return pl.Series([words[start : start + size] for start in starts])


def long_text(rows, size, folder, settings):
    rng, rows = np.random.default_rng(settings.seed), settings.rows(rows)
    frame = pl.DataFrame({"x": rng.normal(size=rows), "text": _texts(rng, rows, size)})
    return tables.write(frame, folder / "data.csv"), rows


def repeated_text(folder, settings):
    rng, rows = np.random.default_rng(settings.seed), settings.rows(200_000)
    text = pa.DictionaryArray.from_arrays(rng.integers(180, size=rows), _texts(rng, 180, 5000).to_list())
    path = folder / "data.parquet"
    pq.write_table(pa.table({"x": rng.normal(size=rows), "text": text}), path, store_schema=False)
    return path, rows


def distinct(folder, settings):
    rng, rows = np.random.default_rng(settings.seed), settings.rows(5_000_000)
    text = "user-" + pl.Series(rng.permutation(rows)).cast(pl.String)
    frame = pl.DataFrame({"x": rng.random(rows).round(3), "text": text})
    return tables.write(frame, folder / "data.csv"), rows


def compressed(folder, settings):
    rows, path = settings.rows(25_000), folder / "data.csv.zst"
    with pa.CompressedOutputStream(str(path), "zstd") as file:
        file.write(b"x,text\n")
        for row in range(rows):
            file.write(b"%d,%b\n" % (row % 2, b"a" * 100_000))
    return path, rows


def wide(columns, folder, settings):
    rows = settings.rows(50_000)
    frame = tables.make("wide", rows, settings.seed, columns=columns)
    return tables.write(frame, folder / "data.parquet"), rows


def fit(columns, data, out):
    recipe = data.with_name("recipe.yaml")
    recipe.write_text(json.dumps({"split": "random", "columns": columns}))
    return ["fit", recipe, data, "-o", out]


def apply(columns, data, out):
    fitted = data.with_name("fitted")
    measure(Command(prepcli(*fit(columns, data, fitted)), fitted, None))
    return ["apply", fitted / "state.json", data, "-o", out / f"new{data.suffix}"]


def profile(data, out):
    return ["profile", data, "--report", out / "report.html"]


def init(data, out):
    return ["init", data, "-o", out / "recipe.yaml"]


# Each input's description, and the function that makes it.
REPEATED = "200,000 rows that repeat 180 texts of 5 kB, in Parquet", repeated_text
DISTINCT = "5 million distinct values", distinct
LONG = "3,000 rows of 100 kB text", partial(long_text, 3000, 100_000)
LONGER = "9,000 rows of 100 kB text", partial(long_text, 9000, 100_000)
SHORT = "30,000 rows of 1 kB text", partial(long_text, 30_000, 1000)
HUGE = "100 rows of 10 MB text", partial(long_text, 100, 10**7)
COMPRESSED = "2.5 GB of CSV in zstd", compressed
WIDE = "50,000 rows of 1,000 floats, in Parquet", partial(wide, 1000)
WIDER = "50,000 rows of 3,072 floats, in Parquet", partial(wide, 3072)

CHARACTERS = {"text": [{"ngrams": {"unit": "char", "range": [2, 4]}}]}
SCALE_ALL = {"x*": ["scale"]}


class Job(NamedTuple):
    input: tuple[str, Callable]
    shown: str
    arguments: Callable
    megabytes: int = 500
    status: int = 0


JOBS = {
    "repeated": Job(REPEATED, "`apply`", partial(apply, SCALE)),
    "rare": Job(DISTINCT, "`fit` with `rare`", partial(fit, {"text": [{"rare": {"min_count": 2}}]})),
    "one-hot": Job(DISTINCT, "`fit` with `one_hot`", partial(fit, {"text": ["one_hot"]}), status=1),
    "init": Job(DISTINCT, "`init`", init),
    "long": Job(LONGER, "`fit`", partial(fit, SCALE)),
    "stem": Job(LONG, "`fit` with `stem`", partial(fit, {"text": ["stem"]})),
    "ngrams": Job(LONG, "`fit` with `ngrams`", partial(fit, {"text": ["ngrams"]})),
    "profile": Job(LONG, "`profile`", profile),
    "characters": Job(SHORT, "`fit` with character `ngrams`", partial(fit, CHARACTERS)),
    "zstd": Job(COMPRESSED, "`fit`", partial(fit, SCALE)),
    "cells": Job(HUGE, "`fit`", partial(fit, SCALE)),
    "wide": Job(WIDE, "`fit`", partial(fit, SCALE_ALL)),
    "wider": Job(WIDER, "`fit`", partial(fit, SCALE_ALL), megabytes=800),
}


def run(settings):
    rows = []
    for name, folder in settings.jobs(JOBS):
        job, out = JOBS[name], folder / "out"
        data, count = job.input[1](folder, settings)
        arguments = job.arguments(data, out)
        count *= arguments[0] in ("fit", "apply") and not job.status
        ample = Command(prepcli(*arguments, "--memory", "20GB"), out, count, status=job.status)
        limited = replace(ample, argv=prepcli(*arguments, "--memory", f"{job.megabytes}MB"))
        measures, digests = zip(*(_measured(limited) for _ in range(settings.runs)), strict=True)
        peak = max(each.megabytes for each in measures)
        row = {"job": name, "input": job.input[0], "file": _size(data)}
        row |= {"command": job.shown + ", which refuses" * bool(job.status), "budget": f"{job.megabytes} MB"}
        row |= {"peak": f"{peak:,.0f} MB", "times the budget": f"{peak / job.megabytes:.2f}"}
        if not settings.alone:
            found, digest = _measured(ample)
            if digests[0] != digest:
                raise BenchmarkError(f"{name} wrote other bytes under its budget")
            row["peak with 20 GB"] = f"{found.megabytes:,.0f} MB"
        rows.append(row)
    return table(rows)


def _measured(command):
    """Its measure, and the digest of each file that it wrote. A manifest has the time of the run."""
    found, digests = measure(command, keep=True), {}
    for path in set(command.out.iterdir()) - {command.out / MANIFEST_NAME}:
        with path.open("rb") as file:
            digests[path.name] = hashlib.file_digest(file, "sha256").digest()
    shutil.rmtree(command.out)
    return found, digests


def _size(path):
    size = path.stat().st_size
    return f"{size / 1e3:,.0f} kB" if size < 1e6 else f"{size / 1e6:,.0f} MB"
