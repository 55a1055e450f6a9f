"""What a command imports is most of what a small job costs."""

import json
import subprocess
import sys

from tests.support import ROOT, SAMPLES

SCRIPT = """
import json, sys
from prepcli.cli.main import run
statuses = [run(command) for command in json.loads(sys.argv[1])]
print(json.dumps([statuses, sorted({name.partition(".")[0] for name in sys.modules})]))
"""


def imported(folder, *commands):
    command = [sys.executable, "-c", SCRIPT, json.dumps(commands, default=str)]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=True)
    statuses, modules = json.loads(done.stdout.splitlines()[-1])
    assert statuses == [0] * len(commands), done.stderr.decode()
    return set(modules)


def test_help_imports_nothing_heavy(tmp_path):
    helps = [["--help"], ["--version"], *([name, "--help"] for name in ("fit", "apply", "invert", "steps"))]
    assert not imported(tmp_path, *helps) & {"polars", "pandas", "numpy", "pyarrow", "rich"}


def test_no_command_imports_pandas_or_scikit_learn(tmp_path):
    fit = "fit", ROOT / "recipes/customers.yaml", SAMPLES / "customers.csv"
    modules = imported(
        tmp_path,
        [*fit, "-o", "csv", "--folds", "2", "--rejects", "bad.csv"],
        [*fit, "-o", "parquet", "--format", "parquet"],
        ["apply", "csv/state.json", SAMPLES / "customers_next_month.csv", "-o", "new.parquet"],
        ["invert", "csv/state.json", "new.parquet", "-o", "undone.csv"],
        ["explain", "csv/state.json"],
        ["check", "csv/state.json", SAMPLES / "customers_next_month.csv"],
        ["profile", SAMPLES / "customers.csv"],
        ["lint", *fit[1:]],
        ["steps"],
        ["schema"],
    )
    assert "polars" in modules
    assert not modules & {"pandas", "sklearn", "scipy", "dask"}


def test_polars_has_met_numpy_before_any_thread_starts():
    """Its lazy import fails, now and then, when two threads race for it."""
    code = "import polars._dependencies as lazy, prepcli.api, numpy; assert lazy.numpy is numpy"
    subprocess.run([sys.executable, "-c", code], check=True)
