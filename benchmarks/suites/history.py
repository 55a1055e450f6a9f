"""Features from earlier rows and from a child table, beside hand-written Polars and DuckDB."""

import shutil

import polars as pl
from polars.testing import assert_frame_equal

from benchmarks import tables
from benchmarks.reports import table
from benchmarks.timing import RECIPES, BenchmarkError, Command, in_turns, measure, module, prepcli

RUNS = 3
PEERS = ["polars", "duckdb"]
JOBS = {"panel": (2_000_000, ["shop", "day"]), "aggregate": (1_000_000, [])}  # Rows, and how to sort them.


def run(settings):
    rows = []
    for job, folder in settings.jobs(JOBS):
        size, order = settings.rows(JOBS[job][0]), JOBS[job][1]
        data, recipe = (
            _write_tables(job, size, folder, settings.seed),
            shutil.copy(RECIPES / f"{job}.yaml", folder),
        )
        out = folder / "prepcli"
        commands = {"prepcli": Command(prepcli("fit", recipe, data, "-o", out, "--force"), out, size)}
        for peer in [] if settings.alone else PEERS:
            argv = module("benchmarks.rivals.history", peer, job, data, folder / peer)
            commands[peer] = Command(argv, folder / peer, size)
        _compare_features(commands, order)
        found = in_turns(commands, settings.runs)
        rows.append({"job": job, "rows": f"{size:,}", **found})
        if theirs := [found[peer].seconds for peer in PEERS if peer in found]:
            rows[-1]["times as fast as the faster"] = f"{min(theirs) / found['prepcli'].seconds:.2f}"
    return table(rows)


def _write_tables(job, rows, folder, seed):
    if job == "panel":
        return tables.write(tables.make("panel", rows, seed), folder / "data.parquet")
    customers = rows // 5
    purchases = tables.make("purchases", 5 * rows, seed + 1, customers=customers)
    tables.write(purchases.drop("y"), folder / "purchases.parquet")
    return tables.write(tables.make("visits", rows, seed, customers=customers), folder / "data.parquet")


def _compare_features(commands, order):
    """In a run that is not timed. DuckDB's windows do not keep the order of the rows."""
    ours = None
    for tool, command in commands.items():
        measure(command, keep=True)
        found = pl.read_parquet(command.out / "train.parquet")
        found = (found.sort(order) if order else found).select(pl.selectors.matches("^(sales|purchases)_"))
        ours = found if ours is None else ours
        try:
            assert_frame_equal(found, ours, check_column_order=False, check_dtypes=False, abs_tol=1e-6)
        except AssertionError as error:
            raise BenchmarkError(f"{tool} and prepcli give different features: {error}") from None
