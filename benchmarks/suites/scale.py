"""The `orders` recipe on big tables: in memory, under a budget, and on a cluster."""

import numpy as np
import polars as pl

from benchmarks import tables
from benchmarks.reports import table
from benchmarks.timing import RECIPES, Command, in_turns, measure, prepcli

RUNS = 1
PIECE_ROWS = 1_000_000
# Millions of rows, and the budgets that they are fitted under. The least and the most share one.
BUDGETS = {2: ["500MB"], 8: ["500MB"], 20: ["1GB", "500MB"]}
APPLIED = (2, 20)


def run(settings):
    rows = []
    for job, folder in settings.jobs(["csv", "parquet", "cluster"]):
        rows += _cluster(folder, settings) if job == "cluster" else _sizes(f".{job}", folder, settings)
    return table(rows)


def _sizes(ending, folder, settings):
    pieces, out, least = _pieces(max(BUDGETS), folder, settings), folder / "out", {}
    for millions, budgets in BUDGETS.items():
        data = tables.write(pl.scan_parquet(pieces[:millions]), folder / f"data{ending}")
        rows = millions * settings.rows(PIECE_ROWS)
        commands = {"`fit`": _fit(data, out, rows)}
        commands |= {f"`fit --memory {each}`": _fit(data, out, rows, "--memory", each) for each in budgets}
        if millions in APPLIED:
            argv = prepcli("apply", out / "state.json", data, "-o", out / f"new{ending}")
            commands["`apply`"] = Command(argv, out, rows)
        found = in_turns(commands, settings.runs)
        for name, each in found.items():
            notes = []
            if "--memory" in name:
                notes.append(f"{each.seconds / found['`fit`'].seconds:.2f} times the run in memory")
            if name in least and millions == max(BUDGETS):
                notes.append(f"{each.seconds / least[name].seconds:.1f} times a tenth of the rows")
            yield _row(name, data, rows, each, "; ".join(notes))
        least = least or found


def _cluster(folder, settings):
    import psutil

    from tests.dask_cluster import dask_cluster

    def cluster_cpu():
        return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())

    rows = min(BUDGETS) * settings.rows(PIECE_ROWS)
    data = tables.write(pl.scan_parquet(_pieces(min(BUDGETS), folder, settings)), folder / "data.csv")
    with dask_cluster(folder) as (address, _):
        runs = []
        for _ in range(settings.runs):
            before = cluster_cpu()
            client = measure(_fit(data, folder / "out", rows, "--cluster", address))
            runs.append((client.cpu / (client.cpu + cluster_cpu() - before), client))
    share, client = sorted(runs, key=lambda each: each[0])[len(runs) // 2]
    note = f"two workers on this machine; the client's peak, and {share:.0%} of all CPU seconds are its own"
    return [_row("`fit --cluster`", data, rows, client, note)]


def _pieces(count, folder, settings):
    paths, rows = [], settings.rows(PIECE_ROWS)
    for i in range(count):
        piece = tables.make("orders", rows, [settings.seed, i], shape=np.random.default_rng(settings.seed))
        paths.append(folder / f"piece-{i}.parquet")
        piece.with_columns(pl.col("id") + i * rows).write_parquet(paths[-1], compression="lz4")
    return paths


def _fit(data, out, rows, *flags):
    return Command(prepcli("fit", RECIPES / "orders.yaml", data, "-o", out, *flags), out, rows)


def _row(command, data, rows, found, note):
    file = f"{data.stat().st_size / 1e6:,.0f} MB of {'CSV' if data.suffix == '.csv' else 'Parquet'}"
    return {"command": command, "rows": f"{rows:,}", "file": file, "time and peak": found, "note": note}
