"""Every step through the command line, beside scikit-learn or pandas where they have the step."""

import functools
import re
from fnmatch import fnmatchcase

import yaml

from benchmarks import tables
from benchmarks.reports import table
from benchmarks.timing import HERE, BenchmarkError, Command, Measure, in_turns, module, prepcli
from prepcli.steps.registry import MODULES

RUNS = 1
SIZES = {"10 thousand": 10_000, "1 million": 1_000_000}
PEER_LIMITS = {"most_seconds": 30, "most_gigabytes": 8}
CHANGE_ROWS = {"filter", "dedupe", "drop_missing", "balance", "augment", "outliers"}


def entries():
    found = {step: [] for step in MODULES}
    for path in sorted((HERE / "steps").glob("*.yaml")):
        for entry in yaml.safe_load(path.read_text()):
            found.setdefault(entry["step"], []).append(entry)
    return found


def run(settings):
    listed, rows = entries(), []
    if missing := [step for step in settings.only or listed if listed.get(step) == []]:
        raise BenchmarkError(f"benchmarks/steps/ has no entry for {', '.join(missing)}")
    whole = tables.make("mixed", settings.rows(max(SIZES.values())), settings.seed)
    for step, folder in settings.jobs(listed):
        for entry in listed[step]:
            row = {"step": f"`{step}`"}
            for label, size in SIZES.items():
                size = min(settings.rows(size), entry.get("most_rows") or size)
                found = _time(entry, whole.head(size), folder, settings)
                ours, theirs = found["prepcli"], found.get("peer", "")
                limited = f" ({size:,} rows)" if size == entry.get("most_rows") else ""
                row[f"{label} rows"] = f"{ours}{limited}"
                row[f"peer, {label}"] = f"pandas: {theirs}" if theirs and "pandas" in entry else str(theirs)
                if isinstance(theirs, Measure):
                    row[f"peer, {label}"] += f" ({theirs.seconds / ours.seconds:.1f}×)"
            rows.append(row)
    return table(rows)


def _time(entry, frame, folder, settings):
    patterns = [*entry["columns"], yaml.safe_load(entry["recipe"]).get("target", "")]
    used = [name for name in frame.columns if any(fnmatchcase(name, each) for each in patterns)]
    data, recipe = tables.write(frame.select(used), folder / "data.parquet"), folder / "recipe.yaml"
    recipe.write_text(entry["recipe"])
    cities = tables.CITIES.to_frame().with_columns(size=tables.CITIES.str.len_chars() * 1000)
    tables.write(cities, folder / "cities.csv")
    if entry["step"] == "aggregate":
        tables.write(frame.select("city", amount="price"), folder / "orders.parquet")
    if entry["step"] == "image":
        from PIL import Image

        (folder / "photos").mkdir(exist_ok=True)
        for name in frame["plan"].unique():
            Image.radial_gradient("L").convert("RGB").save(folder / "photos" / name, "JPEG")
    out, rows = folder / "prepcli", None if entry["step"] in CHANGE_ROWS else frame.height
    commands = {"prepcli": Command(prepcli("fit", recipe, data, "-o", out, "--force"), out, rows)}
    if (entry["sklearn"] or "pandas" in entry) and not settings.alone:
        peer = ("step", _code(entry["sklearn"])) if entry["sklearn"] else ("pandas_steps", entry["pandas"])
        argv = module(f"benchmarks.rivals.{peer[0]}", peer[1], data, out := folder / "peer")
        commands["peer"] = Command(argv, out, frame.height, **PEER_LIMITS)
    return in_turns(commands, settings.runs)


def _code(expression):
    """With just the imports that it needs, so that the peer pays for no others."""
    lines, homes = ["import numpy as np"], _homes()
    if "IterativeImputer" in expression:
        lines.append("import sklearn.experimental.enable_iterative_imputer")
    lines += [f"from {homes[name]} import {name}" for name in re.findall(r"\w+", expression) if name in homes]
    return "\n".join([*lines, f"model = {expression}"])


@functools.cache
def _homes():
    import sklearn.experimental.enable_iterative_imputer  # noqa: F401
    from sklearn.utils.discovery import all_estimators, all_functions

    return {name: each.__module__ for name, each in [*all_estimators(), *all_functions()]}
