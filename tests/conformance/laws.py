"""The checks that need the command line, or what a case declares. `prepcli.testing` has the others."""

import os
from unittest import mock

import polars as pl

from prepcli.api import Options
from prepcli.testing import assert_same_values
from tests.conformance.trial import contents


def only_the_declared_rows_change(trial):
    rows = trial.fitted.summary["rows"]
    assert trial.fitted.summary["rows_read"] == len(trial.table)
    assert bool(trial.fitted.summary["rows_made"]) == trial.case.makes_rows
    if "prepare:" not in trial.case.recipe:
        assert rows["validation"] == rows["test"] == len(trial.table) // 6
    assert trial.applied.table.select("id", "memo").equals(trial.new.select("id", "memo"))


def the_counts_are_as_declared(trial):
    both = trial.new.hstack(trial.applied.table.select(pl.all().name.prefix("new_")))
    for event, condition in trial.case.counts.items():
        assert trial.applied.count(event) == len(both.filter(pl.sql_expr(condition))) > 0, event


def a_failed_run_changes_nothing(trial):
    home = trial.home
    home.write("cut.csv", trial.new.write_csv() + '1,"never closed')
    home.write("data-2.csv", trial.table.filter(pl.col("part") != "test"))
    home.write("out.csv", "earlier")
    before = contents(home.folder)
    apply = "apply", "fitted/state.json", "data.csv", "cut.csv", "-o", "out.csv", *trial.case.apply_flags
    assert "cut.csv" in home.run(*apply, status=1).stderr
    refit = "fit", "recipe.yaml", "data-2.csv", "-o", "fitted"
    assert "cut.csv" in home.run(*refit, "--test", "cut.csv", status=1).stderr
    assert contents(home.folder) == before


def the_bytes_are_the_same_on_any_cores(trial):
    runs = []
    for cores in ({0}, {0, 1, 2}):
        with mock.patch.object(os, "sched_getaffinity", lambda _, cores=cores: cores, create=True):
            fitted = trial.fit(options=Options(partition_rows=16))
        runs.append((contents(fitted.out), fitted.stdout))
    assert runs[0] == runs[1]


def invert_restores_the_inputs(trial):
    names, train = trial.case.inverts, trial.table.filter(pl.col("part") == "train")
    undone = trial.home.invert(trial.fitted.out / "train.csv").table
    assert_same_values(undone.select(names), train.select(names), trial.case.invert_tolerance)
