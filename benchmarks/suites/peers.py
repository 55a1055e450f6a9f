"""Nine jobs beside the tools that may be fastest at them, and beside the floor."""

import statistics

from benchmarks import tables
from benchmarks.reports import table
from benchmarks.timing import RECIPES, Command, in_turns, measure, module, prepcli

RUNS = 3
POLARS = ["polars-ds", "gators"]
SKLEARN = ["sklearn-polars", "sklearn-pandas"]
# Job: recipe, command, table, rows, file ending, and the peers that may be fastest.
# scikit-learn on pandas runs in every job, but only once where it is not among them.
JOBS = {
    "fit-csv": ("orders", "fit", "orders", 2_000_000, ".csv", POLARS),
    "apply-csv": ("orders", "apply", "orders", 2_000_000, ".csv", POLARS),
    "fit-parquet": ("orders", "fit", "orders", 2_000_000, ".parquet", POLARS),
    "apply-parquet": ("orders", "apply", "orders", 2_000_000, ".parquet", POLARS),
    "small": ("orders", "apply", "orders", 1_000, ".csv", POLARS),
    "wide": ("wide", "fit", "wide", 10_000, ".csv", ["gators", "sklearn-polars"]),  # polars-ds needs minutes.
    "skewed": ("skewed", "fit", "skewed", 1_000_000, ".parquet", SKLEARN),
    "text": ("reviews", "fit", "reviews", 200_000, ".parquet", SKLEARN),
    "knn": ("knn", "fit", "skewed", 30_000, ".parquet", SKLEARN),
}


def run(settings):
    rows, leads = [], []
    for job, folder in settings.jobs(JOBS):
        size, found = _time(job, folder, settings)
        ours = found.pop("prepcli")
        rows.append({"job": job, "rows": f"{size:,}", "prepcli": ours})
        if found:
            floor = found.pop("floor")
            (peer, theirs), *others = sorted(found.items(), key=lambda each: each[1].seconds)
            leads.append(theirs.seconds / ours.seconds)
            rows[-1] |= {
                "fastest peer": f"{peer} {theirs}",
                "times as fast": f"{leads[-1]:.2f}",
                "floor": f"{floor.seconds:.2f} s",
                "other peers": "; ".join(f"{name} {each.seconds:.2f} s" for name, each in others),
            }
    if leads:
        rows.append({"job": "geometric mean", "times as fast": f"**{statistics.geometric_mean(leads):.2f}**"})
    return table(rows)


def _time(job, folder, settings):
    recipe, mode, name, rows, ending, peers = JOBS[job]
    rows = rows if job == "small" else settings.rows(rows)
    data = tables.write(tables.make(name, rows, settings.seed), folder / f"data{ending}")
    tools = (
        ["prepcli"] if settings.alone else list(dict.fromkeys([*peers, "sklearn-pandas", "floor", "prepcli"]))
    )

    def command(tool, mode):
        out = folder / tool
        if tool != "prepcli":
            argv = module("benchmarks.rivals.jobs", tool, recipe, mode, data, out)
            return Command(argv, out, rows, once=tool not in [*peers, "floor"])
        if mode == "fit":
            return Command(prepcli("fit", RECIPES / f"{recipe}.yaml", data, "-o", out), out, rows)
        return Command(prepcli("apply", out / "state.json", data, "-o", out / f"new{ending}"), out, rows)

    if mode == "apply":
        for tool in tools:
            measure(command(tool, "fit"))
    return rows, in_turns({tool: command(tool, mode) for tool in tools}, settings.runs)
