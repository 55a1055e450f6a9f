"""The first four laws, as checks of a `Trial`. The fifth is in hostile.py."""

import os
from unittest import mock

import polars as pl
import polars.selectors as cs

from prepcli.api import Options
from prepcli.recipe.loading import parse_recipe
from tests.conformance.trial import (
    OTHER_TABLE,
    TOLERANT,
    assert_same_cells,
    assert_same_json,
    assert_same_values,
    cells,
    contents,
)

PARTS = ("train", "validation", "test")


# 1. No leak.


def held_out_rows_teach_nothing(trial):
    other = OTHER_TABLE.select(trial.table.columns).with_columns(cs.numeric().exclude("id") * 50)
    is_train = pl.col("part") == "train"
    changed = pl.concat([trial.table.filter(is_train), other.filter(~is_train)]).sort("id")
    before, after = contents(trial.fitted.out), contents(trial.fit(changed, *TOLERANT).out)
    assert after["test.csv"] != before["test.csv"]
    assert after["state.json"] == before["state.json"]
    assert after["train.csv"] == before["train.csv"]


def own_target_reaches_no_feature(trial):
    case, target = trial.case, pl.col(trial.case.target)
    if case.learns_from_encoded:
        return
    uses_target = any(
        step.traits.uses_target
        for step in parse_recipe(case.whole_recipe(), "case").steps()
        if step.name == case.step
    )
    # Stratified folds must not move with the change: a number keeps its rank, and classes are folded in time.
    number, table = case.target == "price", trial.table
    time = case.time or (uses_target and not number)
    table = table.with_columns(OTHER_TABLE["clock"]) if time else table
    before = trial.fitted if time == case.time else trial.fit(table, time=time)
    classes = table[case.target].unique().sort().to_list()
    other = target + 0.004 if number else target.replace(classes, classes[1:] + classes[:1])
    for row in (1, 26, 59) if uses_target else (26,):
        own = pl.col("id") == row
        after = trial.fit(table.with_columns(pl.when(own).then(other).otherwise(target)), time=time)
        # The target may choose among columns and rows; it may not shape a value.
        features = [name for name in before.summary["features"] if name in after.summary["features"]]
        rows = [fit.train.filter(own).select(features).head(1) for fit in (before, after)]
        if all(map(len, rows)):
            assert_same_values(*rows, 1e-12)


# 2. No skew.


def apply_is_row_wise(trial):
    home, new, tolerance = trial.home, trial.new, 1e-12 * trial.case.matrix
    whole = trial.applied.table
    shuffled = new.sample(fraction=1, shuffle=True, seed=0).select(reversed(new.columns))
    assert_same_values(home.apply(shuffled, out="out.parquet").table.sort("id"), whole, tolerance)
    assert_same_values(home.apply(new, name="new.parquet", out="out.parquet").table, whole, tolerance)
    rows = (1, 2, 3, 6)  # With a gap or an unseen level in one column or another.
    names = [home.write(f"row-{row}.csv", new[row]) for row in rows]
    home.run("apply", "fitted/state.json", *names, "-o", "alone/", "--format", "parquet")
    for row in rows:
        assert_same_values(pl.read_parquet(home.folder / f"alone/row-{row}.parquet"), whole[row], tolerance)


def fit_writes_held_out_rows_as_apply_does(trial):
    applied = cells(trial.home.apply(trial.new).out)
    for part in PARTS[1:]:
        written = cells(trial.fitted.out / f"{part}.csv")
        wanted = applied.filter(pl.col("id").is_in(written["id"].implode()))
        assert len(written)
        assert_same_cells(written, wanted, 1e-12 * trial.case.matrix)


# 3. No silent loss.


def every_row_is_written_or_counted(trial):
    summary, parts = trial.fitted.summary, {part: trial.fitted.part(part) for part in PARTS}
    assert summary["rows_read"] == len(trial.table)
    assert summary["rows"] == {part: len(table) for part, table in parts.items()}
    written = {row for table in parts.values() for row in table["id"] if row is not None}
    assert len(trial.table) - len(written) == sum(summary["left_out"].values())
    made = sum(summary["rows"].values()) - len(written)
    assert bool(made) == trial.case.makes_rows
    assert not made or made in {trial.fitted.count(change["event"]) for change in summary["changes"]}
    if "prepare:" not in trial.case.recipe:
        assert len(parts["validation"]) == len(parts["test"]) == len(trial.table) // 6
    assert trial.applied.table.select("id", "memo").equals(trial.new.select("id", "memo"))


def every_change_is_counted(trial):
    _assert_accounted(trial.new, trial.applied)
    both = trial.new.hstack(trial.applied.table.select(pl.all().name.prefix("new_")))
    for event, condition in trial.case.counts.items():
        assert trial.applied.count(event) == len(both.filter(pl.sql_expr(condition))) > 0, event


def extreme_numbers_are_kept_or_counted(trial):
    numbers = trial.new.select(cs.numeric().exclude("id")).columns
    extremes = pl.Series([1.7e308, -1.7e308, 1e200, -1.0, 0.0, 5e-324])
    new = trial.new.head(len(extremes)).with_columns(extremes.alias(name) for name in numbers)
    _assert_accounted(new, trial.home.apply(new, *TOLERANT))


def a_failed_run_changes_nothing(trial):
    home = trial.home
    home.write("cut.csv", trial.new.write_csv() + '1,"never closed')
    home.write("data-2.csv", trial.table.filter(pl.col("part") != "test"))
    home.write("out.csv", "earlier")
    before = contents(home.folder)
    home.run("apply", "fitted/state.json", "data.csv", "cut.csv", "-o", "out.csv", status=1)
    assert "cut.csv" in home.run(*_REFIT, "--test", "cut.csv", status=1).stderr
    assert contents(home.folder) == before


_REFIT = "fit", "recipe.yaml", "data-2.csv", "-o", "fitted"


def _assert_accounted(new, applied):
    table, summary = applied.table, applied.summary
    assert all(column.is_finite().all() for column in table.select(cs.float()))
    counted = sum(sum(change["rows"].values()) for change in summary["changes"])
    counted += sum(bad["count"] for bad in summary["bad_values"])
    has_gap = pl.any_horizontal(pl.all().is_null())
    blanked = table.select(has_gap).to_series() & ~new.select(has_gap).to_series()
    assert blanked.sum() <= counted
    in_place = set(new.columns) & set(table.columns)
    assert sum((new[name].is_null() != table[name].is_null()).sum() for name in in_place) <= counted


# 4. Same in, same out.


def the_bytes_are_the_same_on_any_cores(trial):
    runs = []
    for cores in ({0}, {0, 1, 2}):
        with mock.patch.object(os, "sched_getaffinity", lambda _, cores=cores: cores, create=True):
            fitted = trial.fit(options=Options(partition_rows=16))
        runs.append((contents(fitted.out), fitted.stdout))
    assert runs[0] == runs[1]


def the_values_are_the_same(trial, options):
    """However the fit is run."""
    fitted, tolerance = trial.fit(options=options), trial.case.tolerance
    assert_same_json(fitted.state, trial.fitted.state, tolerance)
    assert fitted.summary == trial.fitted.summary
    for part in PARTS:
        assert_same_cells(*(cells(fit.out / f"{part}.csv") for fit in (fitted, trial.fitted)), tolerance)


# And what `invert` promises.


def invert_brings_the_inputs_back(trial):
    names, train = trial.case.inverts, trial.table.filter(pl.col("part") == "train")
    undone = trial.home.invert(trial.fitted.out / "train.csv").table
    assert_same_values(undone.select(names), train.select(names), trial.case.invert_tolerance)
