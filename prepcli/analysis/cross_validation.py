"""`compare`: cross-validates several recipes on the same rows, folds and target."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from prepcli.analysis.evaluate import (
    Comparison,
    Evaluation,
    RecipeScores,
    Score,
    TrueTarget,
    original_target,
    row_weights,
)
from prepcli.data.arrays import Floats, Mask, floats
from prepcli.data.errors import DataError, RecipeError
from prepcli.data.messages import counted, quoted
from prepcli.data.random import child_seed
from prepcli.data.values.read_as import ReadAs
from prepcli.engine import Dataset
from prepcli.split.methods import LEFT_OUT, TEST, TRAIN, VALIDATION
from prepcli.stats.aggregation import sampled

_LOWER_IS_BETTER = ("rmse", "mae")
_MOST_CLASSES = 100  # Boosting grows a set of trees for each.


def compare(datasets: Sequence[Dataset], folds: int, max_rows: int) -> Comparison:
    first = datasets[0]
    for data in datasets:
        data.bad_value_log.check_max_bad(data.loaded.rows)
        data.make_jobs(folds=folds if data is first else 0, keep_keys=True)
        _check_alike(first, data)
    split, seed = first.split, first.recipe.seed
    available = (split.assignment == TRAIN) | (split.assignment == VALIDATION)
    used = sampled(available, max_rows, child_seed(seed, 2))
    # A recipe is fitted on the rows that its `prepare` keeps, but all are scored on those that all keep.
    shared = np.logical_and.reduce([data.split.splittable for data in datasets])
    assignments = first.folds(folds, used)
    for assignment in assignments:
        assignment[(assignment == VALIDATION) & ~shared] = LEFT_OUT
    weights = [row_weights(data, used) for data in datasets]
    for data, own in zip(datasets, weights, strict=True):
        _check_folds_weigh(data, own, assignments)
    truth = _true_target(datasets, used, used & shared)._replace(weights=weights[0])
    evaluations = [Evaluation(data, truth, own, seed) for data, own in zip(datasets, weights, strict=True)]
    with threadpool_limits(1):  # Sums in one order give the same scores on any number of cores.
        for data, evaluation in zip(datasets, evaluations, strict=True):
            for number, assignment in enumerate(assignments, 1):
                evaluation.run(number, _kept_by(data, assignment, number))
    baselines = [_baseline(truth, assignment) for assignment in assignments]
    undefined = {name: sum(bool(np.isnan(fold[name])) for fold in baselines) for name in baselines[0]}
    metrics = [name for name, count in undefined.items() if count < folds]
    assert first.recipe.roles.target and split.task
    found = Comparison(
        target=first.recipe.roles.target,
        task=split.task,
        split=split.fold_method,
        folds=folds,
        seed=seed,
        rows_available=int(available.sum()),
        rows_used=int(used.sum()),
        rows_scored=sum(int((assignment == VALIDATION).sum()) for assignment in assignments),
        test_rows=int((split.assignment == TEST).sum()),
        metrics=metrics,
        guess={name: _score(name, baselines) for name in metrics},
        recipes=[_recipe_scores(evaluation, evaluations[0], metrics) for evaluation in evaluations],
    )
    found.add_notes([*first.loaded.notes, *split.notes])
    found.warnings += [f"{each.name}: {text}" for each in evaluations for text in each.warnings()]
    if any(own is not None for own in weights):
        scoring = f"by that of {first.recipe.name}" if weights[0] is not None else "with equal weights"
        found.notices.append(f"each recipe's models are fitted with its own `weight`, and scored {scoring}")
    if found.rows_used < found.rows_available:
        text = f"used a seeded sample of {found.rows_used:,} of the {found.rows_available:,} rows"
        found.notices.append(f"{text} that are not test; --max-rows sets how many")
    if dropped := int((used & ~shared).sum()):
        found.notices.append(
            f"no recipe is scored on {counted(dropped, 'row')} that some recipe's `prepare` drops"
        )
    found.notices += [
        f"{name} is left out for {counted(count, 'fold')} whose held-out rows all have one target value"
        for name, count in undefined.items()
        if count
    ]
    return found


def _check_alike(first: Dataset, data: Dataset) -> None:
    ours, theirs = first.recipe, data.recipe
    if data.loaded.rows != first.loaded.rows:
        raise RecipeError(
            f"it reads {counted(data.loaded.rows, 'row')}, and {ours.name} reads {first.loaded.rows:,}",
            at=theirs.at("read"),
            hint="give both the same `read` section",
        )
    if data.split.task != first.split.task:
        raise RecipeError(
            f"its task is {data.split.task}, and that of {ours.name} is {first.split.task}",
            at=theirs.at("target"),
            hint="give both the same `target` and `task`",
        )


def _check_folds_weigh(data: Dataset, weights: Floats | None, folds: Sequence[NDArray[np.uint8]]) -> None:
    for number, assignment in enumerate(folds, 1):
        if weights is not None and not all(weights[assignment == code].any() for code in (TRAIN, VALIDATION)):
            message = (
                f"{data.recipe.name}: the train or held-out rows of fold {number} all have a weight of 0"
            )
            raise DataError(message, hint="filter those rows out in `prepare`, or ask for fewer folds")


def _true_target(datasets: Sequence[Dataset], used: Mask, scored: Mask) -> TrueTarget:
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
    if first.split.task == "number":
        return TrueTarget(np.flatnonzero(used), floats(values), 0)
    if (classes := values.n_unique()) > _MOST_CLASSES:
        raise DataError(
            f"the target {quoted(first.recipe.roles.target)} has {classes:,} classes, "
            f"and `compare` takes at most {_MOST_CLASSES}",
            hint="if it is a number, say `task: number`; or merge classes in `prepare`",
        )
    return TrueTarget(np.flatnonzero(used), values.rank("dense").to_numpy().astype(np.int64) - 1, classes)


def _target_of(data: Dataset, rows: Mask) -> pl.Series:
    plan = data.split.plan
    read_as: ReadAs = "number" if data.split.task == "number" else "category"
    return data.values(plan, [(original_target(plan, data.split.task), read_as)], rows)[0]


def _agree(ours: pl.Series, theirs: pl.Series) -> bool:
    """Classes may have other names."""
    if ours.dtype != pl.String:
        return bool(np.allclose(floats(ours), floats(theirs), rtol=1e-9, atol=0))
    return ours.n_unique() == theirs.n_unique() == pl.DataFrame({"a": ours, "b": theirs}).n_unique()


def _kept_by(data: Dataset, assignment: NDArray[np.uint8], number: int) -> NDArray[np.uint8]:
    own = np.where(data.split.splittable, assignment, LEFT_OUT).astype(np.uint8)
    if not ((own == TRAIN).any() and (own == VALIDATION).any()):
        raise DataError(
            f"the recipes' `prepare` steps leave too few rows for fold {number}", hint="ask for fewer"
        )
    return own


def _baseline(truth: TrueTarget, assignment: NDArray[np.uint8]) -> dict[str, float]:
    train, held_out = (truth.rows[assignment[truth.rows] == code] for code in (TRAIN, VALIDATION))
    values, weights = truth.at(train), None if truth.weights is None else truth.weights[train]
    usual: Any = np.average(values, weights=weights)
    if truth.classes:
        sizes = np.bincount(values, weights, minlength=truth.classes)
        usual = sizes / sizes.sum()
    return truth.scores(held_out, np.repeat([usual], len(held_out), axis=0))


def _recipe_scores(evaluation: Evaluation, first: Evaluation, metrics: Sequence[str]) -> RecipeScores:
    found = {
        model: {name: _score(name, folds, first.scores[model]) for name in metrics}
        for model, folds in evaluation.scores.items()
    }
    return RecipeScores(
        evaluation.name, evaluation.features, found, list(evaluation.left_out), list(evaluation.with_missing)
    )


def _score(
    metric: str, folds: Sequence[dict[str, float]], reference: Sequence[dict[str, float]] = ()
) -> Score:
    values, theirs = (
        np.array([f[metric] for f in each if not np.isnan(f[metric])]) for each in (folds, reference or folds)
    )
    # Folds differ far more than recipes do, so the verdict goes by the differences within each fold.
    gains = (theirs - values) if metric in _LOWER_IS_BETTER else (values - theirs)
    is_clear = len(gains) > 1 and abs(gains.mean()) > gains.std(ddof=1) + 1e-9 * abs(values.mean())
    verdict = ("better" if gains.mean() > 0 else "worse") if is_clear else None
    return Score(
        float(values.mean()), float(values.std(ddof=min(len(values) - 1, 1))), values.tolist(), verdict
    )
