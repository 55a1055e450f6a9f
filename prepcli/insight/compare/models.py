"""The baseline models and the metrics. This is the one module of `compare` that needs scikit-learn."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prepcli.core.arrays import Floats, Integers
from prepcli.core.extras import needs_extra

with needs_extra("sklearn", "`compare`"):
    from sklearn import metrics
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

MODELS = ("linear", "neighbors", "trees")
LOWER_IS_BETTER = ("rmse", "mae")
_NEIGHBORS = 15


class Prediction(NamedTuple):
    values: Floats  # Numbers or, for classes, a column of chances for each class.
    converged: bool = True


def predict(
    model: str, train: Floats, target: NDArray[Any], held: Floats, classes: int, seed: int
) -> Prediction:
    """No model scales the features: that is the recipe's work, and is being judged."""
    if model != "trees":
        medians = np.nanmedian(train, axis=0)
        train, held = (np.where(np.isnan(rows), medians, rows) for rows in (train, held))
    estimator = _estimator(model, classes, len(train), seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        estimator.fit(train, target)
        found = estimator.predict_proba(held) if classes else estimator.predict(held)
    converged = not any(issubclass(each.category, ConvergenceWarning) for each in caught)
    if not classes:
        return Prediction(found, converged)
    chances = np.zeros((len(held), classes))  # A fold's train may lack a class.
    chances[:, estimator.classes_] = found
    return Prediction(chances, converged)


def _estimator(model: str, classes: int, rows: int, seed: int) -> Any:
    if model == "linear":
        return LogisticRegression(max_iter=500) if classes else Ridge()
    if model == "neighbors":
        return (KNeighborsClassifier if classes else KNeighborsRegressor)(min(_NEIGHBORS, -(-rows // 4)))
    return (HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor)(
        max_iter=50,
        learning_rate=0.15,
        max_leaf_nodes=15,
        min_samples_leaf=min(20, -(-rows // 10)),
        early_stopping=False,
        random_state=seed % 2**32,
    )


def scores(truth: NDArray[Any], predicted: Floats, classes: int) -> dict[str, float]:
    """The leading metric comes first. One that has no meaning on these rows is NaN."""
    varies = truth.min() < truth.max()
    if not classes:
        return {
            "rmse": metrics.root_mean_squared_error(truth, predicted),
            "mae": metrics.mean_absolute_error(truth, predicted),
            "r2": metrics.r2_score(truth, predicted) if varies else np.nan,
        }
    chosen = predicted.argmax(axis=1)
    found = {"balanced_accuracy": _per_class(metrics.recall_score, truth, chosen)}
    found["accuracy"] = float(np.mean(truth == chosen))
    if classes > 2:
        return {"macro_f1": _per_class(metrics.f1_score, truth, chosen), **found}
    return {"roc_auc": metrics.roc_auc_score(truth, predicted[:, 1]) if varies else np.nan, **found}


def _per_class(metric: Callable[..., float], truth: Integers, chosen: Integers) -> float:
    with warnings.catch_warnings(action="ignore"):  # It warns of many classes, and of a fold with one.
        return metric(truth, chosen, labels=np.unique(truth), average="macro", zero_division=0)
