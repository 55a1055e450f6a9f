"""Settles the rows, folds and target that all recipes share, and sums their scores up."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from prepcli.analysis.evaluate import (
    LOWER_IS_BETTER,
    MODELS,
    Comparison,
    Contender,
    Score,
    Trial,
    Truth,
    original_target,
    scores,
)
from prepcli.data.arrays import Mask, floats
from prepcli.data.errors import DataError, RecipeError
from prepcli.data.messages import Note, counted, quoted
from prepcli.data.random import child_seed
from prepcli.engine.dataset import Dataset
from prepcli.engine.fitter import Fitter
from prepcli.engine.loading import schemas_before_split
from prepcli.engine.plan import Plan
from prepcli.engine.planner import Planner
from prepcli.engine.splitter import outer_folds
from prepcli.engine.survey import sampled, values_of
from prepcli.split.methods import LEFT_OUT, TEST, TRAIN, VALIDATION

_MOST_CLASSES = 100  # Boosting grows a set of trees for each.


def compare(datasets: Sequence[Dataset], folds: int, max_rows: int) -> Comparison:
    first = datasets[0]
    for data in datasets:
        data.bad_value_log.limit(data.loaded.rows)
        data.divide(folds=folds if data is first else 0, keep_keys=True)
        _check_alike(first, data)
    division, seed = first.division, first.recipe.split.seed if first.recipe.split else 0
    available = (division.parts == TRAIN) | (division.parts == VALIDATION)
    used = sampled(available, max_rows, child_seed(seed, 2))
    # A recipe learns from the rows that its `prepare` keeps, but all are scored on those that all keep.
    shared = np.logical_and.reduce([data.division.splittable for data in datasets])
    layouts = outer_folds(replace(division, parts=np.where(used, division.parts, LEFT_OUT)), folds, seed)
    for parts in layouts:
        parts[(parts == VALIDATION) & ~shared] = LEFT_OUT
    truth = _truth(datasets, used, used & shared)
    trials = [Trial(data, truth, seed) for data in datasets]
    with threadpool_limits(1):  # Sums in one order give the same scores on any number of cores.
        for data, trial in zip(datasets, trials, strict=True):
            for number, parts in enumerate(layouts, 1):
                trial.run(number, _kept_by(data, parts, number))
    guesses = [_guess(truth, parts) for parts in layouts]
    notes = [*first.loaded.notes, *division.notes, *(note for trial in trials for note in trial.notes())]
    notes += _row_notes(available, used, shared)
    metrics = [name for name in guesses[0] if not all(np.isnan(fold[name]) for fold in guesses)]
    notes += [
        Note(f"{name} is left out for {counted(count, 'fold')} whose held-out rows all have one target value")
        for name in guesses[0]
        if (count := sum(bool(np.isnan(fold[name])) for fold in guesses))
    ]
    assert first.recipe.roles.target and division.task
    return Comparison(
        target=first.recipe.roles.target,
        task=division.task,
        split=division.fold_method,
        folds=folds,
        seed=seed,
        rows_available=int(available.sum()),
        rows_used=int(used.sum()),
        rows_scored=sum(int((parts == VALIDATION).sum()) for parts in layouts),
        test_rows=int((division.parts == TEST).sum()),
        metrics=metrics,
        guess={name: _score(name, guesses) for name in metrics},
        recipes=[_contender(trial, trials[0], metrics) for trial in trials],
        notices=[note.text for note in notes if not note.warning],
        warnings=[note.text for note in notes if note.warning],
    )


def _check_alike(first: Dataset, data: Dataset) -> None:
    ours, theirs = first.recipe, data.recipe
    if data.loaded.rows != first.loaded.rows:
        raise RecipeError(
            f"it reads {counted(data.loaded.rows, 'row')}, and {ours.name} reads {first.loaded.rows:,}",
            at=theirs.at("read"),
            hint="give both the same `read` section",
        )
    if data.division.task != first.division.task:
        raise RecipeError(
            f"its task is {data.division.task}, and that of {ours.name} is {first.division.task}",
            at=theirs.at("target"),
            hint="give both the same `target` and `task`",
        )


def _truth(datasets: Sequence[Dataset], used: Mask, scored: Mask) -> Truth:
    """The first recipe's target. The others must agree with it, or their scores would not be comparable."""
    first = datasets[0]
    if not scored.any():
        raise DataError("no row is kept by the `prepare` of every recipe")
    values = _target_of(first, used)
    ours = values.filter(pl.Series(scored[used]))
    for data in datasets[1:]:
        if not _agree(ours, _target_of(data, scored)):
            raise RecipeError(
                f"its target is not that of {first.recipe.name}, so their scores cannot be compared",
                at=data.recipe.at("target"),
                hint="give both the same `target`, and transform it with steps that have an inverse",
            )
    if first.division.task == "number":
        return Truth(np.flatnonzero(used), floats(values), 0)
    if (classes := values.n_unique()) > _MOST_CLASSES:
        raise DataError(
            f"the target {quoted(first.recipe.roles.target)} has {classes:,} classes, "
            f"and `compare` takes at most {_MOST_CLASSES}",
            hint="if it is a number, say `task: number`; or merge classes in `prepare`",
        )
    return Truth(np.flatnonzero(used), values.rank("dense").to_numpy().astype(np.int64) - 1, classes)


def _target_of(data: Dataset, rows: Mask) -> pl.Series:
    partitions = data.cut(rows)
    teacher = Fitter(partitions, data.workspace, data.bad_value_log)
    plan = Plan(schemas_before_split(data.loaded), data.recipe.roles, teacher, data.loaded.table)
    plan.task = data.division.task
    Planner(data.recipe, plan).prepare()
    return values_of(
        plan, [(original_target(plan), "number" if plan.task == "number" else "level")], partitions
    )[0]


def _agree(ours: pl.Series, theirs: pl.Series) -> bool:
    """Classes may have other names."""
    if ours.dtype != pl.String:
        return bool(np.allclose(floats(ours), floats(theirs), rtol=1e-9, atol=0))
    return ours.n_unique() == theirs.n_unique() == pl.DataFrame({"a": ours, "b": theirs}).n_unique()


def _kept_by(data: Dataset, parts: NDArray[np.uint8], number: int) -> NDArray[np.uint8]:
    own = np.where(data.division.splittable, parts, LEFT_OUT).astype(np.uint8)
    if not ((own == TRAIN).any() and (own == VALIDATION).any()):
        raise DataError(
            f"the recipes' `prepare` steps leave too few rows for fold {number}", hint="ask for fewer"
        )
    return own


def _guess(truth: Truth, parts: NDArray[np.uint8]) -> dict[str, float]:
    train, held = (truth.values[parts[truth.rows] == part] for part in (TRAIN, VALIDATION))
    usual: Any = np.bincount(train, minlength=truth.classes) / len(train) if truth.classes else train.mean()
    return scores(held, np.repeat([usual], len(held), axis=0), truth.classes)


def _row_notes(available: Mask, used: Mask, shared: Mask) -> list[Note]:
    notes = []
    if used is not available:
        text = f"used a seeded sample of {used.sum():,} of the {available.sum():,} rows that are not test"
        notes.append(Note(f"{text}; --max-rows sets how many"))
    if dropped := int((used & ~shared).sum()):
        notes.append(
            Note(f"no recipe is scored on {counted(dropped, 'row')} that some recipe's `prepare` drops")
        )
    return notes


def _contender(trial: Trial, first: Trial, metrics: Sequence[str]) -> Contender:
    found = {
        model: {name: _score(name, trial.scores[model], first.scores[model]) for name in metrics}
        for model in MODELS
    }
    return Contender(trial.name, trial.features, found, list(trial.left_out), list(trial.with_gaps))


def _score(metric: str, folds: Sequence[dict[str, float]], rival: Sequence[dict[str, float]] = ()) -> Score:
    values, theirs = (
        np.array([f[metric] for f in each if not np.isnan(f[metric])]) for each in (folds, rival or folds)
    )
    # Folds differ far more than recipes do, so the verdict goes by the differences within each fold.
    gains = (theirs - values) if metric in LOWER_IS_BETTER else (values - theirs)
    is_clear = len(gains) > 1 and abs(gains.mean()) > gains.std(ddof=1) + 1e-9 * abs(values.mean())
    verdict = ("better" if gains.mean() > 0 else "worse") if is_clear else None
    return Score(
        float(values.mean()), float(values.std(ddof=min(len(values) - 1, 1))), values.tolist(), verdict
    )
