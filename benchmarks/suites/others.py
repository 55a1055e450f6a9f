"""Unusual files, shapes and commands, each against a plain counterpart, per cell of input and output."""

import gzip
import json
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import tables
from benchmarks.reports import table
from benchmarks.timing import RECIPES, Command, in_turns, measure, module, prepcli

RUNS = 3
ROWS = 1_000_000
ORDERS = RECIPES / "orders.yaml"
TEXT = pl.col(pl.String)
TEN_STEPS = [
    {"impute": "median"},
    {"outliers": "percentile"},
    {"scale": "minmax"},
    {"clip": {"min": 0.01, "max": 0.99}},
    "sqrt",
    {"linear": {"multiply": 3, "add": 1}},
    "log",
    {"scale": "robust"},
    {"round": 6},
    {"scale": "standard"},
]


@dataclass(frozen=True)
class Data:
    paths: list[Path]
    rows: int
    cells: int


@dataclass(frozen=True)
class Work:
    command: Command
    data: Data


class Bench:
    """Makes one job's files and commands."""

    def __init__(self, folder, settings):
        self.folder, self.settings, self.names = folder, settings, 0

    def path(self, ending=""):
        self.names += 1
        return self.folder / f"{self.names}{ending}"

    def orders(self, rows=ROWS):
        return tables.make("orders", self.settings.rows(rows), self.settings.seed)

    def saved(self, frame, ending=".csv", **options):
        path = tables.write(frame, self.path(ending), **options)
        return Data([path], frame.height, frame.height * frame.width)

    def recipe(self, columns):
        path = self.path(".yaml")
        path.write_text(json.dumps({"target": "y", "columns": columns}))
        return path

    def fit(self, data, recipe=ORDERS, *flags):
        out = self.path()
        return Work(Command(prepcli("fit", recipe, *data.paths, "-o", out, *flags), out, data.rows), data)

    def state(self, data, recipe=ORDERS):
        command = self.fit(data, recipe).command
        measure(command)
        return command.out / "state.json"

    def apply(self, data, state=None, verb="apply", name="new.csv"):
        out, state = self.path(), state or self.state(data)
        return Work(Command(prepcli(verb, state, *data.paths, "-o", f"{out}/{name}"), out, data.rows), data)

    def look(self, data, *arguments):
        return Work(Command(prepcli(*arguments, *data.paths), self.path(), 0), data)


def quoted(verb, bench):
    """The plain file's text is padded, so that both files have the same size."""
    frame = bench.orders()
    odd = frame.with_columns(TEXT + ', "Café" à Zürich')
    plain = frame.with_columns(TEXT + "_Cafe_a_Zurich_and_Geneva")
    return verb(bench, bench.saved(odd, line_terminator="\r\n")), verb(bench, bench.saved(plain))


def semicolons(verb, bench):
    frame = bench.orders()
    return verb(bench, bench.saved(frame, separator=";", decimal_comma=True)), verb(bench, bench.saved(frame))


def zipped(verb, bench):
    plain, path = bench.saved(bench.orders()), bench.path(".csv.gz")
    path.write_bytes(gzip.compress(plain.paths[0].read_bytes(), compresslevel=6))
    return verb(bench, replace(plain, paths=[path])), verb(bench, plain)


def columns(verb, bench):
    def work(rows, columns):
        data = bench.saved(
            tables.make("wide", bench.settings.rows(rows), bench.settings.seed, columns=columns)
        )
        recipe = RECIPES / "wide.yaml"
        return bench.fit(data, recipe) if verb is Bench.fit else bench.apply(data, bench.state(data, recipe))

    return work(1_000, 20_000), work(1_000_000, 20)


def categories(verb, bench):
    frame = bench.orders(2_000_000)
    codes = pl.Series(np.random.default_rng(bench.settings.seed).permutation(frame.height) // 2)
    odd = frame.with_columns(merchant="m" + codes.cast(pl.String))
    return verb(bench, bench.saved(odd)), verb(bench, bench.saved(frame))


def steps(chains, bench):
    """A hundred steps, in as many chains, against one step on each of the same columns."""
    data, names = bench.saved(bench.orders()), [f"x{i}" for i in range(chains)]
    long = bench.recipe(dict.fromkeys(names, TEN_STEPS * (10 // chains)))
    return bench.fit(data, long), bench.fit(data, bench.recipe(dict.fromkeys(names, TEN_STEPS[-1:])))


def files(name, bench):
    frame = bench.orders()
    whole, size = bench.saved(frame), min(1_000, frame.height)
    pieces = replace(whole, paths=[bench.saved(piece).paths[0] for piece in frame.iter_slices(size)])
    state = bench.state(whole)
    return bench.apply(pieces, state, name=name), bench.apply(whole, state)


def folds(bench):
    data = bench.saved(bench.orders(ROWS // 2))
    work = bench.fit(data, ORDERS, "--folds", 5)
    return replace(work, command=replace(work.command, rows=None)), bench.fit(data)


def invert(bench):
    plain = bench.apply(data := bench.saved(bench.orders()), state := bench.state(data))
    cells, path = measure(plain.command, keep=True).cells, bench.path(".csv")
    (plain.command.out / "new.csv").rename(path)
    return bench.apply(Data([path], data.rows, cells), state, "invert"), plain


def profile(bench):
    data = bench.saved(bench.orders())
    return bench.look(data, "profile"), bench.fit(data)


def check(bench):
    state = bench.state(data := bench.saved(bench.orders()))
    return bench.look(data, "check", state), bench.apply(data, state)


def python(bench):
    data, out = bench.saved(bench.orders(), ".parquet"), bench.path()
    command = Command(module("benchmarks.from_python", ORDERS, *data.paths, out), out, data.rows)
    return Work(command, data), bench.fit(data)


def fit_and_apply(name, what, plain, make):
    verbs = (Bench.fit, Bench.apply)
    return {f"{name}-{verb.__name__}": (what, plain, partial(make, verb)) for verb in verbs}


# Job: what it is, its plain counterpart, and the function that makes both.
JOBS = {
    **fit_and_apply("quoted", "quoted text, CRLF and accents", "plain, of the same size", quoted),
    **fit_and_apply("semicolons", "semicolons and decimal commas", "commas and points", semicolons),
    **fit_and_apply("gzip", "gzip", "not compressed", zipped),
    **fit_and_apply("columns", "20,000 columns", "20 columns, as many cells", columns),
    **fit_and_apply("categories", "a million categories", "15 to 30 thousand categories", categories),
    "steps": ("100 steps on 10 columns", "one step on each", partial(steps, 10)),
    "chain": ("100 steps on one column", "one step", partial(steps, 1)),
    "files": ("1,000 files into one", "one file of all the rows", partial(files, "new.csv")),
    "files-each": ("1,000 files into 1,000", "one file of all the rows", partial(files, "")),
    "folds": ("`--folds 5`", "`fit`", folds),
    "invert": ("`invert`", "`apply`", invert),
    "profile": ("`profile`", "`fit`", profile),
    "check": ("`check`", "`apply`", check),
    "python": ("`prepcli.fit` in a pandas script", "`fit`", python),
}


def run(settings):
    rows = []
    for job, folder in settings.jobs(JOBS):
        what, counterpart, make = JOBS[job]
        works = dict(zip(("odd", "plain"), make(Bench(folder, settings)), strict=True))
        found = in_turns({name: work.command for name, work in works.items()}, settings.runs)
        slower = found["odd"].seconds / found["plain"].seconds
        cells = {name: work.data.cells + found[name].cells for name, work in works.items()}
        row = {"job": job, "what": what, "time": found["odd"], "counterpart": counterpart}
        row |= {"its time": found["plain"], "cost per cell": f"{slower * cells['plain'] / cells['odd']:.2f}"}
        if job.startswith("quoted"):
            size = {name: work.data.paths[0].stat().st_size for name, work in works.items()}
            row["cost per byte"] = f"{slower * size['plain'] / size['odd']:.2f}"
        rows.append(row)
    return table(rows)
