"""The worked Makefile, run by its crontab line in an environment as bare as cron's."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl

from tests.support import ROOT


def test_the_nightly_job(tmp_path):
    checkout = tmp_path / "prepcli"
    for name in ("recipes", "sample_data"):
        shutil.copytree(ROOT / name, checkout / name)
    (checkout / ".venv").symlink_to(Path(sys.executable).parent.parent)
    job, new = checkout / "recipes/nightly", checkout / "sample_data/customers_next_month.csv"
    line = (job / "crontab").read_text().splitlines()[-1].split(maxsplit=5)[-1]
    state, features = job / "out/fitted/state.json", job / "out/features.parquet"

    def night(status=0):
        bare = {"HOME": str(tmp_path), "PATH": os.defpath}
        done = subprocess.run(["sh", "-c", line], env=bare, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr, state.stat().st_mtime_ns, features.stat().st_mtime_ns

    _, fitted, applied = night()
    assert night() == ("", fitted, applied)

    table = pl.read_csv(new, infer_schema=False)
    table[7, "monthly_spend"] = "waived"
    table.write_csv(new)
    mail, still_fitted, applied = night()
    assert "monthly_spend" in mail
    assert still_fitted == fitted
    assert pl.read_csv(job / "out/rejects.csv")["line"].to_list() == [9]
    assert pl.read_parquet(features).height == table.height - 1

    table.with_columns(pl.col("monthly_spend").cast(pl.Float64, strict=False) * 100).write_csv(new)
    (checkout / "recipes/customers.yaml").touch()
    mail, refitted, still_applied = night(status=2)
    assert "drift" in mail
    assert refitted > fitted
    assert still_applied == applied
