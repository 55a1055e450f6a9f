"""The job of the `formats` suite as a user would write it, in Polars unless the input is a pandas frame."""

import bz2
import lzma
import sys
import zipfile

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.rivals.polars_files import split

NUMBERS, CATEGORIES = ["x0", "x1", "x6", "x8"], ["c0", "c1"]


def read_csv(source, times="%Y-%m-%d %H:%M:%S", **options):
    """Naming the format is quicker than `try_parse_dates`."""
    parsed = pl.col("ts").str.to_datetime(times, cache=False)
    return pl.scan_csv(source, **options).with_columns(parsed).collect()


def read_arff(path):
    """SciPy's reader takes no text attributes, and is far slower."""
    header, data = path.read_bytes().split(b"@data\n", 1)
    names = [line.split()[1] for line in header.decode().splitlines() if line.startswith("@attribute")]
    return read_csv(data, "%Y-%m-%dT%H:%M:%S", has_header=False, new_columns=names, null_values="?")


def read_zip(path):
    with zipfile.ZipFile(path) as archive:
        return read_csv(archive.read("data.csv"))


READERS = {
    "csv": read_csv,
    "tsv": lambda path: read_csv(path, separator="\t"),
    "gzip": read_csv,
    "zstd": read_csv,
    "bzip2": lambda path: read_csv(bz2.decompress(path.read_bytes())),
    "xz": lambda path: read_csv(lzma.decompress(path.read_bytes())),
    "zip": read_zip,
    "stdin": lambda _: read_csv(sys.stdin.buffer.read()),
    "csv-files": lambda path: read_csv(path / "*.csv"),
    "arff": read_arff,
    "parquet": pl.read_parquet,
    "parquet-folder": pl.read_parquet,
    "feather": pl.read_ipc,
    "json": pl.read_json,
    "jsonl": pl.read_ndjson,
    "xlsx": pl.read_excel,
    "stata": lambda path: pl.from_pandas(pd.read_stata(path)),
}


def fit(table):
    """The function that applies the fit, and the three splits, in the library of the table."""
    if isinstance(table, pd.DataFrame):
        return _fit_pandas(table)
    is_arrow = not isinstance(table, pl.DataFrame)
    parts = split(pl.DataFrame(table))
    train, expressions = parts["train"], []
    for name in NUMBERS:
        mean = train[name].mean()
        expressions.append((pl.col(name).fill_null(mean) - mean) / train[name].fill_null(mean).std(ddof=0))
    for name in CATEGORIES:
        for level in train[name].drop_nulls().unique().sort():
            expressions.append(pl.col(name).eq_missing(level).cast(pl.Int8).alias(f"{name}_{level}"))

    def apply(new):
        result = pl.DataFrame(new).with_columns(expressions).drop(CATEGORIES)
        return result.to_arrow() if is_arrow else result

    return apply, [apply(part) for part in parts.values()]


def _fit_pandas(frame):
    lot = np.random.default_rng(0).random(len(frame))
    parts = [frame[lot < 0.7], frame[(lot >= 0.7) & (lot < 0.85)], frame[lot >= 0.85]]
    mean = parts[0][NUMBERS].mean()
    scale = parts[0][NUMBERS].fillna(mean).std(ddof=0)
    types = {name: pd.CategoricalDtype(sorted(parts[0][name].dropna().unique())) for name in CATEGORIES}

    def apply(new):
        result = pd.get_dummies(new.astype(types), columns=CATEGORIES, dtype="int8")
        result[NUMBERS] = (new[NUMBERS].fillna(mean) - mean) / scale
        return result

    return apply, [apply(part) for part in parts]
