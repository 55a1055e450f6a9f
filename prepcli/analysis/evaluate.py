"""One recipe, fitted fold by fold, with every model scored on each."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import NDArray

from prepcli.analysis.lineage import Lineage, is_invertible
from prepcli.data.arrays import Floats, Integers, floats
from prepcli.data.batch import Batch
from prepcli.data.column_data import ColumnData, FloatData
from prepcli.data.errors import DataError, RecipeError, needs_extra
from prepcli.data.messages import Note, listed, quoted
from prepcli.data.schema import Column
from prepcli.data.settings import SplitMethod, Task
from prepcli.engine import ROW_NUMBER, Dataset, Partition, Plan, StepNode, fit_fold, values_of
from prepcli.split.methods import VALIDATION
from prepcli.stats.counts import row_hashes
from prepcli.steps.base import Invertible

LARGEST = 1e100  # Sums of squares stay finite.


def original_target(plan: Plan) -> Column:
    """As `prepare` left it, but for steps there that can be undone, such as `log`."""
    found = plan.role("target")[0]
    for node, source in Lineage(plan).back(found) if plan.task == "number" else ():
        if source is None or not is_invertible(node):
            break
        found = source if isinstance(node.step, Invertible) else found
    return found


def target_outputs(plan: Plan, recipe: str) -> list[Column]:
    """The target's outputs, less indicators. If `as` made a second target, the first is used."""
    sides = {column.slot for node in plan.step_nodes for column in node.made if column not in node.chain}
    found = [c for c in plan.outputs if c.role == "target" and c.slot not in sides]
    if not found:
        raise RecipeError("the recipe drops its target, so there is nothing to predict", at=recipe)
    return [column for column in found if plan.target and column.slot == plan.target.slot] or found


class TargetInverter:
    """Undoes a number target's steps on predictions for some rows."""

    def __init__(self, plan: Plan, output: Column, rows: Sequence[Partition], recipe: str) -> None:
        self._rows = np.concatenate([partition.rows() for partition in rows])
        self._steps: list[tuple[StepNode, pl.Series | None]] = []
        original, column = original_target(plan), output
        for node, source in Lineage(plan).back(output):
            if column.slot == original.slot:
                break
            if source is None or not is_invertible(node) or len(node.chain) > 1 or column.kind != "number":
                raise RecipeError(
                    f"{node.step.name} on the target {quoted(original.name)} cannot be undone, "
                    "so predictions cannot be scored on the original target",
                    at=node.fit_task.at or recipe,
                    hint="use a step with an inverse, such as log or power; or make the target in `prepare`",
                )
            if isinstance(node.step, Invertible):
                self._steps.append(
                    (node, values_of(plan, [(node.by, "category")], rows)[0] if node.by else None)
                )
            column = source

    def inverse_transform(self, predicted: Floats, train_target: Floats) -> Floats:
        """A prediction that has no inverse, or overflows, becomes the nearest target that train had."""
        found = self._invert(predicted)
        bounded = self._invert(predicted.clip(train_target.min(), train_target.max()))
        return np.where(np.abs(found) < LARGEST, found, bounded)

    def _invert(self, values: Floats) -> Floats:
        for node, by in self._steps:
            assert isinstance(node.step, Invertible)
            batch = Batch(
                [FloatData(values)], self._rows, node.context.prepared, None if by is None else ColumnData(by)
            )
            with np.errstate(all="ignore"):
                values = floats(pl.Series(node.step.inverse_transform(node.fit_task.params, batch)[0]))
        return values


def original_classes(outputs: Sequence[pl.Series], truth: Integers) -> Integers:
    """For each train row, the original class that its prepared one stands for.

    That is its own, unless a step such as `rare` merged several: then the commonest of them.
    """
    rows = pl.DataFrame({"made": row_hashes(outputs), "truth": truth})
    return rows.select(pl.col("truth").mode().min().over("made")).to_series().to_numpy()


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
    values: Floats  # Numbers or, for classes, a column of probabilities for each class.
    converged: bool = True


def predict(
    model: str, train: Floats, target: NDArray[Any], held_out: Floats, classes: int, seed: int
) -> Prediction:
    """No model scales the features: that is the recipe's work, and is what is compared."""
    if model != "trees":
        medians = np.nanmedian(train, axis=0)
        train, held_out = (np.where(np.isnan(rows), medians, rows) for rows in (train, held_out))
    estimator = _estimator(model, classes, len(train), seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        estimator.fit(train, target)
        found = estimator.predict_proba(held_out) if classes else estimator.predict(held_out)
    converged = not any(issubclass(each.category, ConvergenceWarning) for each in caught)
    if not classes:
        return Prediction(found, converged)
    probabilities = np.zeros((len(held_out), classes))  # A fold's train may lack a class.
    probabilities[:, estimator.classes_] = found
    return Prediction(probabilities, converged)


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
    """The leading metric comes first. One that is undefined on these rows is NaN."""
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


class TrueTarget(NamedTuple):
    """The original target of the rows in use."""

    rows: Integers  # Their numbers, in order.
    values: NDArray[Any]  # Numbers, or the codes of classes.
    classes: int  # 0 for a number.

    def at(self, rows: Integers) -> NDArray[Any]:
        return self.values[np.searchsorted(self.rows, rows)]


class Evaluation:
    def __init__(self, data: Dataset, truth: TrueTarget, seed: int) -> None:
        self.name = data.recipe.name
        self.scores: dict[str, list[dict[str, float]]] = defaultdict(list)  # By model, then fold.
        self.features = 0
        self.left_out: dict[str, None] = {}
        self.with_missing: dict[str, None] = {}
        self._data, self._true_target, self._seed = data, truth, seed
        self._unconverged = False

    def run(self, number: int, assignment: NDArray[np.uint8]) -> None:
        plan, train, held_out = fit_fold(self._data, f"fold-{number}/", assignment)
        outputs, classes = target_outputs(plan, self.name), self._true_target.classes
        train = train.filter(train[outputs[0].name].is_not_null())
        inverter = None
        if classes:
            truth = self._true_target.at(train[ROW_NUMBER].to_numpy())
            target: NDArray[Any] = original_classes([train[column.name] for column in outputs], truth)
            if len(np.unique(target)) < 2:
                hint = "use fewer folds or more rows, so that every fold has two classes"
                raise DataError(f"{self.name}: the train rows of fold {number} hold one class", hint=hint)
        else:
            inverter = TargetInverter(plan, outputs[0], self._data.cut(assignment == VALIDATION), self.name)
            target = floats(train[outputs[0].name])
            self._check_size(outputs[0].name, np.concatenate([target, self._true_target.values]))
        known, unknown = self._matrices(plan, train, held_out)
        for model in MODELS:
            self._data.workspace.progress(f"{self.name}, fold {number}: {model}", None)
            predicted, converged = predict(model, known, target, unknown, classes, self._seed)
            self._unconverged |= not converged
            predicted = inverter.inverse_transform(predicted, target) if inverter else predicted
            self.scores[model].append(
                scores(self._true_target.at(held_out[ROW_NUMBER].to_numpy()), predicted, classes)
            )

    def notes(self) -> list[Note]:
        found = []
        if self.left_out:
            names = listed(map(quoted, self.left_out))
            found.append(
                f"the models did not get {names}: still text or dates, or empty; encode or drop them"
            )
        if self.with_missing:
            names = listed(map(quoted, self.with_missing))
            found.append(
                f"there are still missing values in {names}; all models but trees got train's median"
            )
        if self._unconverged:
            found.append("the linear model did not converge, which scaling the features usually fixes")
        return [Note(f"{self.name}: {text}", warning=True) for text in found]

    def _check_size(self, name: str, values: Floats) -> None:
        if (np.abs(values) > LARGEST).any():
            message = f"{self.name}: the values of {quoted(name)} are too large for the models to square"
            raise DataError(message, hint="give them in a larger unit, or take their log")

    def _matrices(self, plan: Plan, train: pl.DataFrame, held_out: pl.DataFrame) -> tuple[Floats, Floats]:
        usable = []
        for column in plan.features:
            known, unknown = train[column.name], held_out[column.name]
            if not (known.dtype.is_numeric() or known.dtype == pl.Boolean) or known.null_count() == len(
                known
            ):
                self.left_out[column.name] = None
                continue
            usable.append([floats(values.cast(pl.Float64)) for values in (known, unknown)])
            self._check_size(column.name, np.concatenate(usable[-1]))
            if known.has_nulls() or unknown.has_nulls():
                self.with_missing[column.name] = None
        if not usable:
            hint = "encode some, with a step such as one_hot"
            raise RecipeError("no feature is a number, so no model can be fitted", at=self.name, hint=hint)
        self.features = max(self.features, len(usable))
        return np.column_stack([pair[0] for pair in usable]), np.column_stack([pair[1] for pair in usable])


class Score(Struct):
    mean: float
    spread: float  # The standard deviation over the folds.
    folds: list[float]
    # "better" or "worse" if it differs from the first recipe's by more than that difference's own spread.
    verdict: str | None = None


class RecipeScores(Struct):
    recipe: str
    features: int  # The most that the models had in any fold.
    scores: dict[str, dict[str, Score]]  # By model, then by metric.
    left_out_features: list[str]
    gap_features: list[str]


class Comparison(Struct, kw_only=True):
    target: str
    task: Task
    split: SplitMethod
    folds: int
    seed: int
    rows_available: int  # The rows that are not test.
    rows_used: int
    rows_scored: int
    test_rows: int
    metrics: list[str]
    guess: dict[str, Score]  # Of a model that sees no feature.
    recipes: list[RecipeScores]
    notices: list[str]
    warnings: list[str]
