"""A suite's figures as Markdown, and their place in the manual."""

import os
import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from benchmarks.timing import BenchmarkError

PACKAGES = [
    "prepcli",
    "polars",
    "pyarrow",
    "numpy",
    "pandas",
    "scikit-learn",
    "polars-ds",
    "gators",
    "dask",
    "duckdb",
]


def table(rows):
    """From dicts of heading to cell. A cell that a row lacks is empty."""
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    lines = [headings, ["---"] * len(headings), *([row.get(each, "") for each in headings] for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def provenance(suite, settings):
    flags = f"--seed {settings.seed} --runs {settings.runs}"
    flags += f" --scale {settings.scale:g}" * (settings.scale != 1)
    flags += f" --only {','.join(settings.only)}" * bool(settings.only) + " --alone" * settings.alone
    return f"`python -m benchmarks {suite} {flags}` on {_machine()}; {_versions()}."


def publish(page, suite, report):
    text, start = page.read_text() if page.exists() else "", f"<!-- benchmarks: {suite} -->"
    place = re.compile(f"{start}.*?<!-- end -->", re.DOTALL)
    if not place.search(text):
        raise BenchmarkError(f"{page} has no {start} ... <!-- end -->")
    page.write_text(place.sub(lambda _: f"{start}\n{report}\n<!-- end -->", text))


def _machine():
    processor = platform.machine()
    with suppress(OSError, TypeError):
        processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return f"{cores} cores ({processor}), {memory:.0f} GiB, {platform.system()}"


def _versions():
    found = [f"Python {platform.python_version()}"]
    for name in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found.append(f"{name} {metadata.version(name)}")
    return ", ".join(found)
