"""Repeat prepcli's published figures, and print each suite as a Markdown table."""

import argparse
import sys
from importlib import import_module

from benchmarks.reports import provenance, publish
from benchmarks.settings import Settings
from benchmarks.timing import HERE, BenchmarkError

PERFORMANCE = HERE.parent / "docs" / "performance.md"
PAGES = {
    "peers": PERFORMANCE,
    "history": PERFORMANCE,
    "others": PERFORMANCE,
    "steps": HERE / "README.md",
    "formats": PERFORMANCE,
    "scale": PERFORMANCE,
    "memory": PERFORMANCE,
    "python": PERFORMANCE,
    "suggestions": PERFORMANCE,
    "audit": PERFORMANCE,
}
UNTIMED = {"suggestions", "audit"}  # They run only when named.


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suite", nargs="?", choices=PAGES, help="without it, every timed suite runs")
    parser.add_argument("--seed", type=int, default=0, help="changes shapes, categories and values")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows")
    parser.add_argument("--runs", type=int, help="of each command; the median is shown")
    parser.add_argument("--only", metavar="JOB,...", help="only these jobs of the suite")
    parser.add_argument("--alone", action="store_true", help="time prepcli without its peers")
    parser.add_argument("--write", action="store_true", help="also put each table into its page")
    asked = parser.parse_args(arguments)
    if asked.only and not asked.suite:
        parser.error("--only needs a suite")
    only = asked.only.split(",") if asked.only else []
    for name in [asked.suite] if asked.suite else [name for name in PAGES if name not in UNTIMED]:
        suite = import_module(f"benchmarks.suites.{name}")
        settings = Settings(asked.seed, asked.scale, asked.runs or suite.RUNS, only, asked.alone)
        report = f"{suite.run(settings)}\n\n{provenance(name, settings)}"
        print(f"## {name}\n\n{report}\n", flush=True)
        if asked.write:
            publish(PAGES[name], name, report)


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(f"error: {error}")
