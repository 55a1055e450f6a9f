"""The job in recipes/nightly, run by Make through a year of deliveries."""

import contextlib
import io
import math
import os
import pickle
import runpy
import shutil
import subprocess
import sys
import threading
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from statistics import fmean, pstdev
from types import SimpleNamespace
from unittest import mock

import polars as pl
import pytest

from tests.support import ROOT, Project

sample = SimpleNamespace(**runpy.run_path(str(ROOT / "recipes/nightly/sample.py")))

# A year's commands would spend their time starting Python, so this script hands each to the test's process.
RELAY = """#!/bin/sh
printf '%s\\n' "$@" > request
read status < reply
cat printed
exit "$status"
"""


class Job:
    def __init__(self, folder):
        self.folder, self.project = folder, Project(folder)
        self.latest, self.live = folder / "out/latest", folder / "out/live"
        shutil.copytree(
            ROOT / "recipes/nightly", folder, ignore=shutil.ignore_patterns("data", "out"), dirs_exist_ok=True
        )
        (folder / "relay").write_text(RELAY)
        (folder / "relay").chmod(0o755)
        for name in ("request", "reply"):
            os.mkfifo(folder / name)
        self.write("shops", sample.SHOPS)
        self.areas = {row["shop"]: row["floor_area"] for row in sample.SHOPS}

    def write(self, name, rows):
        sample.write(self.folder / f"data/{name}.csv", rows)

    def edit(self, name, change):
        path = self.folder / name
        path.write_text(change(path.read_text()))

    def make(self, *arguments, fails=False):
        """What it printed."""
        command = ["make", "-s", "PREPCLI=./relay prepcli", "PYTHON=./relay python", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        make = subprocess.Popen(command, cwd=self.folder, env={"PATH": os.defpath}, text=True, **pipes)
        printed = []

        def wait():
            printed.append(make.communicate()[0])
            (self.folder / "request").write_text("")

        threading.Thread(target=wait, daemon=True).start()
        while request := (self.folder / "request").read_text().splitlines():
            status, text = 70, ""
            try:
                status, text = self._run(*request)
            finally:
                (self.folder / "printed").write_text(text)
                (self.folder / "reply").write_text(f"{status}\n")
        assert bool(make.returncode) == fails, printed[0]
        return " ".join(printed[0].split())

    def _run(self, program, *arguments):
        if program == "prepcli":
            done = self.project.run(*arguments, status=None)
            return done.status, done.stdout + done.stderr
        with (
            contextlib.chdir(self.folder),
            mock.patch("sys.argv", list(arguments)),
            contextlib.redirect_stdout(io.StringIO()) as printed,
        ):
            try:
                runpy.run_path(arguments[0], run_name="__main__")
            except SystemExit as stop:
                return 1, str(stop)
        return 0, printed.getvalue()

    def promote(self, history):
        """The first four fifths of the `history` are train."""
        self.make("promote")
        self.train = history[: len(history) * 4 // 5]
        self.train_areas = [self.areas[row["shop"]] for row in self.train]

    def night(self, day, flags="", fails=False):
        return self.make(f"FLAGS=--now {day + timedelta(1)}T04:30 {flags}", fails=fails)

    def stops(self, day, *words):
        before = self.outputs()
        mail = self.night(day, fails=True)
        assert all(word in mail for word in words), mail
        assert self.outputs() == before

    def scores(self, day, rows, flags=""):
        """Returns the mail. The outputs must be those of the `rows`."""
        mail = self.night(day, flags)
        expected = self.features(rows)
        found = pl.read_parquet(self.latest / "features.parquet")
        assert found["order_id"].to_list() == [row["order_id"] for row in rows]
        assert set(found.columns) == {"order_id", "ordered_at", *expected}
        for name, values in expected.items():
            assert found[name].to_list() == pytest.approx(values), name
        _, model = pickle.loads((self.live / "model.pickle").read_bytes())
        probabilities = model.predict_proba(pl.DataFrame(expected).select(*model.feature_names_in_))[:, 1]
        assert pl.read_csv(self.latest / "predictions.csv")["probability"].to_list() == pytest.approx(
            probabilities
        )
        return mail

    def features(self, rows):
        def scaled(values, train):
            mean, deviation = fmean(train), pstdev(train)
            return [(value - mean) / deviation for value in values]

        def logs(own):
            return [math.log(float(row["amount"])) for row in own]

        times = (datetime.fromisoformat(row["ordered_at"]) for row in rows)
        return {
            "ordered_at_hour": [time.astimezone(sample.ZONE).hour for time in times],
            "items": [float(row["items"]) for row in rows],
            "amount": scaled(logs(rows), logs(self.train)),
            "floor_area": scaled([self.areas[row["shop"]] for row in rows], self.train_areas),
        } | {
            f"channel_{name}": [int(row["channel"] == name) for row in rows]
            for name in {row["channel"] for row in self.train}
        }

    def outputs(self):
        return {path.name: path.read_bytes() for path in self.latest.iterdir()}


def changed(rows, name, change, every=1):
    return [row | {name: change(row[name])} if n % every == 0 else row for n, row in enumerate(rows)]


def test_a_year_of_deliveries(tmp_path):
    job, history = Job(tmp_path), sample.history(date(2025, 1, 10))
    job.write("train", history)

    def deliver(month, day, change=lambda rows: rows):
        when = date(2025, month, day)
        rows = change(sample.delivery(when, seed=100 * month + day))
        job.write("tonight", rows)
        return when, rows

    day, rows = deliver(1, 15)
    assert "nothing is live" in job.night(day, fails=True)
    assert "make refit" in job.make("promote", fails=True)
    job.make("refit")
    job.promote(history)
    assert job.scores(day, rows) == ""

    # A stale file: the next delivery never comes.
    job.stops(day + timedelta(1), "newest", "ordered_at")

    # A renamed column.
    day, rows = deliver(2, 3)
    job.edit("data/tonight.csv", lambda text: text.replace("amount", "total"))
    job.stops(day, '"amount"')
    assert job.scores(day, rows, "--rename total=amount") == ""

    # One bad value goes to the rejects, for that night only.
    day, rows = deliver(2, 20, lambda rows: changed(rows, "amount", lambda _: "waived", every=1000))
    assert "amount" in job.scores(day, rows[1:])
    assert pl.read_csv(job.latest / "rejects.csv")["line"].to_list() == [2]

    # Summer time, and then the same in UTC.
    day, rows = deliver(3, 30)
    assert rows[0]["ordered_at"].endswith("+02:00") and history[0]["ordered_at"].endswith("+01:00")
    assert job.scores(day, rows) == ""
    assert pl.read_csv(job.latest / "rejects.csv").is_empty()
    day, rows = deliver(4, 2)
    job.write("tonight", changed(rows, "ordered_at", lambda t: datetime.fromisoformat(t).astimezone(UTC)))
    assert job.scores(day, rows) == ""

    # A new unit.
    day, _ = deliver(4, 22, lambda rows: changed(rows, "amount", lambda euros: euros.replace(".", "")))
    job.stops(day, "drift", "amount")

    # An empty day, with a header and without.
    day, _ = deliver(5, 1)
    job.edit("data/tonight.csv", lambda text: text.splitlines(keepends=True)[0])
    job.stops(day, "rows", "100")
    job.edit("data/tonight.csv", lambda _: "")
    job.stops(day, "empty")

    # A doubled file.
    day, _ = deliver(6, 9, lambda rows: rows * 2)
    job.stops(day, "unique", "order_id")

    # Another locale, with semicolons and decimal commas.
    day, rows = deliver(7, 14)
    job.edit("data/tonight.csv", lambda text: text.replace(",", ";").replace(".", ","))
    assert job.scores(day, rows) == ""

    # A spreadsheet saves the side table again, with a new shop. That refits nothing.
    day, rows = deliver(8, 5, lambda rows: changed(rows, "shop", lambda _: "007", every=30))
    job.areas["007"] = 201.25
    job.write("shops", [{"shop": shop, "floor_area": area} for shop, area in reversed(job.areas.items())])
    job.edit("data/shops.csv", lambda text: "\ufeff" + text.replace(",", ";"))
    assert job.scores(day, rows) == ""
    # The next time, it drops the leading zeros.
    day, rows = deliver(8, 6)
    job.write("shops", [{"shop": int(shop), "floor_area": area} for shop, area in job.areas.items()])
    job.stops(day, "unmatched")
    job.write("shops", [{"shop": shop, "floor_area": area} for shop, area in job.areas.items()])

    # A new category, in a few rows and then in many.
    def with_app(every):
        return lambda rows: changed(rows, "channel", lambda _: "app", every)

    assert job.scores(*deliver(9, 8, with_app(30))) == ""
    job.stops(deliver(9, 29, with_app(4))[0], "unseen", "channel")

    # A refit, which changes no night until it is promoted.
    history = with_app(4)(sample.history(date(2025, 10, 5)))
    job.write("train", history)
    shown = job.make("refit")
    assert "added: channel_app" in shown and "Changed layout" in shown
    assert job.scores(*deliver(10, 6)) == ""
    first = job.live.resolve()
    job.promote(history)
    assert job.scores(*deliver(10, 26, with_app(4))) == ""

    # Integers turn to decimals. `check` knows that Parquet cannot take them, and its hint works.
    day, rows = deliver(11, 17, lambda rows: changed(with_app(4)(rows), "items", lambda n: n - 0.5, 25))
    job.stops(day, "Checked", "items", "cast: number")
    job.edit("recipe.yaml", lambda text: text + "  items: [cast: number]\n")
    assert "items" in job.make("refit")
    job.promote(history)
    assert job.scores(day, rows) == ""

    # A model from another state is refused.
    day, _ = deliver(12, 15, with_app(4))
    shutil.copy(first / "model.pickle", job.live)
    job.stops(day, "another state")


def test_a_candidate_is_promoted_only_with_its_own_model(tmp_path):
    job = Job(tmp_path)
    job.write("train", sample.history(date(2025, 1, 10)))
    job.make("refit")
    later = (tmp_path / "out/candidate/compared").stat().st_mtime + 1
    os.utime(tmp_path / "data/shops.csv", (later, later))
    job.edit("model.py", lambda _: "raise SystemExit('no memory')")
    manifest = tmp_path / "out/candidate/manifest.json"
    manifest.unlink()
    assert "no memory" in job.make("refit", fails=True)
    assert manifest.exists()  # The side table's change made it fit again.
    assert "no finished candidate" in job.make("promote", fails=True)


def test_the_crontab_line_prints_nothing_on_the_sample(tmp_path):
    job = Job(tmp_path / "prepcli/recipes/nightly")
    (tmp_path / "prepcli/.venv").symlink_to(Path(sys.executable).parent.parent)
    job.make("sample", "refit", "promote")
    line = (job.folder / "crontab").read_text().splitlines()[-1].split(maxsplit=5)[-1]
    bare = {"HOME": str(tmp_path), "PATH": os.defpath}
    done = subprocess.run(["sh", "-c", line], env=bare, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert pl.read_csv(job.latest / "predictions.csv").height == 300
