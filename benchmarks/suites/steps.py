"""Every step through the command line and the Python API, at two sizes, beside a plain script."""

import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatchcase
from typing import NamedTuple

import yaml

from benchmarks import tables, warm
from benchmarks.reports import table
from benchmarks.timing import HERE, BenchmarkError, fewest_seconds, ratio
from prepcli.steps.registry import MODULES

RUNS = 3
ROWS = 500_000
START_ROWS = 100  # The time for these is the start-up.
CHANGE_ROWS = {"filter", "dedupe", "drop_missing", "balance", "augment"}
SCRIPT_OF = {"command": "files", "api": "frames"}


class Job(NamedTuple):
    name: str  # A step's, and then any words for its variant.
    module: str
    recipe: str
    columns: list[str]
    table: str = "mixed"
    rows: int = ROWS

    @property
    def step(self):
        return self.name.split()[0]


def entries():
    """The jobs of each step."""
    found = {step: [] for step in MODULES}
    for path in sorted((HERE / "steps").glob("*.yaml")):
        for name, fields in yaml.safe_load(path.read_text()).items():
            job = Job(name, path.stem, **fields)
            found[job.step].append(job)
    return {step: sorted(jobs) for step, jobs in found.items()}


def run(settings):
    listed, rows, spawn = entries(), [], multiprocessing.get_context("spawn")
    if missing := [step for step in settings.only or listed if listed.get(step) == []]:
        raise BenchmarkError(f"benchmarks/steps/ has no entry for {', '.join(missing)}")
    with (
        ProcessPoolExecutor(1, spawn, warm.start, [True]) as commands,
        ProcessPoolExecutor(1, spawn, warm.start, [False]) as python,
    ):
        for step, folder in settings.jobs(listed):
            for job in listed[step]:
                tools = [(commands, warm.command), (python, warm.api)]
                if not settings.alone:
                    tools.append((python, functools.partial(warm.script, job.module, job.name)))
                rows.append(_row(job, tools, folder, settings))
    return table(rows)


def _row(job, tools, folder, settings):
    most = max(settings.rows(job.rows), 200)
    sizes = [min(START_ROWS, most // 20), most // 10, most]
    folders = {size: _prepare(job, size, settings.seed, folder / f"{job.name} {size}") for size in sizes}
    _time(job, tools, folders[sizes[0]], sizes[0], 1)  # This pays for the imports.
    start = _time(job, tools, folders[sizes[0]], sizes[0], settings.runs)

    def without_start(size):
        found, share = _time(job, tools, folders[size], size, settings.runs), 1 - sizes[0] / size
        return {name: (seconds - start[name]) / share for name, seconds in found.items()}

    small, large = map(without_start, sizes[1:])
    row = {"job": f"`{job.step}`{job.name.removeprefix(job.step)}", "rows": f"{most:,}"}
    for ours, theirs in SCRIPT_OF.items():
        row[f"{ours}, ms"] = f"{large[ours] * 1000:,.0f}"
        if theirs in large:
            row[f"{ours} / script"] = ", ".join(ratio(each[ours], each[theirs]) for each in (small, large))
    row["growth"] = ", ".join(ratio(large[name], small[name], 0) for name in large)
    return row


def _time(job, tools, folder, size, runs):
    """The fewest CPU seconds by name. The tools must give tables of one shape."""
    calls = [(process, functools.partial(tool, folder)) for process, tool in tools]
    seconds, made = fewest_seconds(calls, runs)
    shapes = {(size if job.step in CHANGE_ROWS else sum(rows for rows, _ in own), own[0][1]) for own in made}
    # In few rows, two splits can give train different categories.
    if any(rows != size for rows, _ in shapes) or (len(shapes) > 1 and size >= 10_000):
        raise BenchmarkError(f"{job.name} gave these shapes for {size} rows: {sorted(shapes)}")
    return seconds


_made = functools.cache(tables.make)


def _prepare(job, size, seed, folder):
    frame = _made(job.table, size, seed)
    patterns = [*job.columns, yaml.safe_load(job.recipe).get("target", "")]
    folder.mkdir()
    (folder / "recipe.yaml").write_text(job.recipe)
    used = [name for name in frame.columns if any(fnmatchcase(name, each) for each in patterns)]
    tables.write(frame.select(used), folder / "data.parquet")
    if job.step == "join":
        customers = frame.unique("customer", maintain_order=True).select("customer", "city", "price")
        tables.write(customers, folder / "customers.parquet")
    if job.step == "aggregate":
        tables.write(frame.select("customer", amount="price").reverse(), folder / "orders.parquet")
    if job.step == "image":
        from PIL import Image

        (folder / "photos").mkdir()
        photo = Image.radial_gradient("L").convert("RGB")
        for name in frame["photo"]:
            photo.save(folder / "photos" / name)
    return folder
