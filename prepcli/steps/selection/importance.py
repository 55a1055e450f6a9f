"""What a model loses when it is fitted without each column."""

import numpy as np
import polars as pl

from prepcli.core.arrays import Floats, floats
from prepcli.core.asking import Learning
from prepcli.core.batch import Batch
from prepcli.core.context import Context
from prepcli.core.extras import needs_extra
from prepcli.core.levels import Levels
from prepcli.steps.selection.scores import with_target
from prepcli.steps.together import noted_sample

FOLDS, MOST_COLUMNS = 3, 200
_MOST_ROWS, _MOST_CLASSES = 10_000, 20


def importances(context: Context, classes: Levels | None) -> Learning[Floats]:
    """The loss in cross-validated R². Classes are columns of 0 and 1, which makes it Brier's skill score."""
    with needs_extra("sklearn", "select by importance"):
        import sklearn.ensemble  # noqa: F401  # Loaded now, so that the limit below reaches its threads.
    from threadpoolctl import threadpool_limits

    if classes is not None and len(classes) > _MOST_CLASSES:
        raise context.error(
            f"the target has {len(classes):,} classes, and `importance` takes {_MOST_CLASSES}",
            "choose another `method`",
        )

    def pick(batch: Batch) -> list[pl.Series]:
        *columns, target = with_target(batch)
        if classes is not None:
            target = pl.Series(classes.exact_codes(target)).cast(pl.UInt32, strict=False)
        return [*columns, target, pl.Series(batch.fold)]

    table = np.column_stack(
        [floats(column) for column in (yield from noted_sample(context, _MOST_ROWS, pick))]
    )
    table = table[~np.isnan(table[:, -2])]
    rows, target, fold = table[:, :-2], table[:, -2], table[:, -1].astype(np.int64)
    if classes is None:
        truth = target[:, None] / (np.abs(target).max(initial=0) or 1)
        truth = (truth - truth.mean()) / (truth.std() or 1)
    else:
        truth = np.eye(len(classes))[target.astype(np.int64)]
    assert context.folds is not None
    splits = [(sources[fold], fold == number) for number, sources in enumerate(context.folds.sources)]
    splits = [(known, held) for known, held in splits if known.any() and held.any()]
    if not splits:
        raise context.error("train has too few rows with a target, or too few groups or times, for two folds")

    def error(columns: Floats) -> float:
        return sum(
            np.square(truth[held] - _predictions(columns[known], truth[known], columns[held])).sum()
            for known, held in splits
        )

    with threadpool_limits(1):  # Sums must round alike on any number of cores.
        errors = np.array([error(np.delete(rows, index, axis=1)) for index in range(rows.shape[1])])
        losses: Floats = (errors - error(rows)) / (error(rows[:, :0]) or 1)
    return losses


def _predictions(rows: Floats, truth: Floats, new: Floats) -> Floats:
    from sklearn.ensemble import HistGradientBoostingRegressor

    varied = np.fmin.reduce(rows) < np.fmax.reduce(rows)
    varied |= np.isnan(rows).any(axis=0) & ~np.isnan(rows).all(axis=0)
    if not varied.any():
        return np.asarray(truth.mean(axis=0))
    model = HistGradientBoostingRegressor(
        learning_rate=0.25,
        max_iter=min(max(len(rows) // 10, 5), 30),
        max_leaf_nodes=12,
        max_bins=63,
        min_samples_leaf=min(max(len(rows) // 10, 1), 20),
        early_stopping=False,
        random_state=0,
    )
    rows, new = rows[:, varied], new[:, varied]
    if truth.shape[1] == 2:  # Each of two classes is what the other is not.
        second = model.fit(rows, truth[:, 1]).predict(new)
        return np.column_stack([1 - second, second])
    return np.column_stack([model.fit(rows, column).predict(new) for column in truth.T])
