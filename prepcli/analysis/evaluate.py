"""One recipe, fitted fold by fold, with every model scored on each."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import NDArray

from prepcli.analysis import AnalysisResult
from prepcli.analysis.lineage import Lineage, is_invertible
from prepcli.analysis.reference_models import SPARSE_FOR_TREES, Models, category_codes
from prepcli.data.arrays import Floats, Integers, Mask, floats, mask
from prepcli.data.batch import Batch
from prepcli.data.column_data import ColumnData, FloatData
from prepcli.data.errors import DataError, RecipeError, needs_extra
from prepcli.data.limits import WIDE_MATRICES
from prepcli.data.matrix import SparseData
from prepcli.data.messages import counted, listed, quoted
from prepcli.data.schema import Column
from prepcli.data.settings import SplitMethod, Task
from prepcli.engine import Dataset, FoldTable, Plan, fit_fold
from prepcli.split.methods import VALIDATION
from prepcli.stats.duplicate_rows import row_hashes
from prepcli.steps.base import Invertible

with needs_extra("sklearn", "`compare`"):
    from scipy.sparse import csr_matrix
    from sklearn import metrics
    from sklearn.exceptions import ConvergenceWarning

_LARGEST = 1e100  # Sums of squares stay finite.


def original_target(plan: Plan, task: Task | None) -> Column:
    """As `prepare` left it, but for steps there that can be undone, such as `log`."""
    found = plan.role("target")[0]
    for node, source in Lineage(plan).back(found) if task == "number" else ():
        if source is None or not is_invertible(node):
            break
        found = source if isinstance(node.step, Invertible) else found
    return found


def target_outputs(plan: Plan, recipe: str) -> list[Column]:
    """The target's outputs, less indicators. If `as` made a second target, the first is used."""
    sides = {column.slot for node in plan.step_nodes for column in node.outputs if column not in node.chain}
    found = [c for c in plan.outputs if c.role == "target" and c.slot not in sides]
    if not found:
        raise RecipeError("the recipe drops its target, so there is nothing to predict", at=recipe)
    return [column for column in found if plan.target and column.slot == plan.target.slot] or found


def _target_inverse(plan: Plan, output: Column, data: Dataset, rows: Mask) -> Callable[[Floats], Floats]:
    """A function that undoes a number target's steps on predictions for these rows."""
    original, column, steps = original_target(plan, plan.task), output, []
    for node, source in Lineage(plan).back(output):
        if column.slot == original.slot:
            break
        if source is None or not is_invertible(node) or len(node.chain) > 1 or column.kind != "number":
            raise RecipeError(
                f"{node.step.name} on the target {quoted(original.name)} cannot be undone, "
                "so predictions cannot be scored on the original target",
                at=node.fit_task.at or data.recipe.name,
                hint="use a step with an inverse, such as log or power; or make the target in `prepare`",
            )
        if isinstance(node.step, Invertible):
            by = node.by and ColumnData(data.values(plan, [(node.by, "category")], rows)[0])
            steps.append((node.step, node, by))
        column = source

    def invert(values: Floats) -> Floats:
        for step, node, by in steps:
            batch = Batch([FloatData(values)], np.flatnonzero(rows), node.context.prepared, by)
            with np.errstate(all="ignore"):
                values = floats(pl.Series(step.inverse_transform(node.fit_task.params, batch)[0]))
        return values

    return invert


def original_classes(outputs: Sequence[pl.Series], truth: Integers) -> Integers:
    """For each train row, the original class that its prepared one stands for.

    That is its own, unless a step such as `rare` merged several: then the commonest of them.
    """
    rows = pl.DataFrame({"made": row_hashes(outputs), "truth": truth})
    return rows.select(pl.col("truth").mode().min().over("made")).to_series().to_numpy()


def scores(
    truth: NDArray[Any], predicted: Floats, classes: int, weights: Floats | None = None
) -> dict[str, float]:
    """The leading metric comes first. One that is undefined on these rows is NaN."""
    varies = truth.min() < truth.max()
    if not classes:
        return {
            "rmse": metrics.root_mean_squared_error(truth, predicted, sample_weight=weights),
            "mae": metrics.mean_absolute_error(truth, predicted, sample_weight=weights),
            "r2": metrics.r2_score(truth, predicted, sample_weight=weights) if varies else np.nan,
        }
    chosen = predicted.argmax(axis=1)
    with warnings.catch_warnings(action="ignore"):  # It warns of many classes, and of a fold with one.
        _, recall, f1, _ = metrics.precision_recall_fscore_support(
            truth, chosen, labels=np.unique(truth), average="macro", sample_weight=weights
        )
    found = {"balanced_accuracy": recall, "accuracy": float(np.average(truth == chosen, weights=weights))}
    if classes > 2:
        return {"macro_f1": f1, **found}
    area = metrics.roc_auc_score(truth, predicted[:, 1], sample_weight=weights) if varies else np.nan
    return {"roc_auc": area, **found}


def row_weights(data: Dataset, rows: Mask) -> Floats | None:
    """The recipe's `weight` by row number, scaled to a mean of 1 in `rows`. Other rows get 0."""
    plan = data.split.plan
    if not (columns := plan.role("weight")):
        return None
    rows, subject = rows & data.split.splittable, f"{data.recipe.name}: the weight {quoted(columns[0].name)}"
    numbers, cells = data.values(plan, [(columns[0], "number"), (columns[0], "text")], rows)
    values, missing = floats(numbers), mask(cells.is_null())
    faults = {"is missing": missing, "is not a number": np.isnan(values), "is negative": values < 0}
    for fault, bad in faults.items():
        if bad.any():
            example = "" if bad is missing else f", such as {quoted(cells[int(bad.argmax())])}"
            raise DataError(
                f"{subject} {fault} in {counted(int(bad.sum()), 'row')}{example}",
                hint="a weight is a number of 0 or more; fill it or filter the rows in `prepare`",
            )
    if not values.any():
        raise DataError(f"{subject} is 0 in every row")
    weights, values = np.zeros(len(rows)), values / values.max()
    weights[rows] = values / values.mean()
    return weights


class TrueTarget(NamedTuple):
    """The original target of the rows in use."""

    rows: Integers  # Their numbers, in order.
    values: NDArray[Any]  # Numbers, or the codes of classes.
    classes: int  # 0 for a number.
    weights: Floats | None = None  # By row number.

    def at(self, rows: Integers) -> NDArray[Any]:
        return self.values[np.searchsorted(self.rows, rows)]

    def scores(self, rows: Integers, predicted: Floats) -> dict[str, float]:
        """Of the predictions for some rows. A row of weight 0 does not count."""
        if self.weights is None:
            return scores(self.at(rows), predicted, self.classes)
        counts = self.weights[rows] > 0
        return scores(self.at(rows[counts]), predicted[counts], self.classes, self.weights[rows[counts]])


class Evaluation:
    def __init__(self, data: Dataset, truth: TrueTarget, weights: Floats | None, seed: int) -> None:
        """`weights` are those that its models are fitted with."""
        self.name = data.recipe.name
        self.scores: dict[str, list[dict[str, float]]] = {}  # By model, then fold.
        self.features = 0
        self.left_out: dict[str, None] = {}
        self.with_missing: dict[str, None] = {}
        self._data, self._truth, self._weights, self._seed = data, truth, weights, seed
        self._unconverged = self._is_sparse = False

    def run(self, number: int, assignment: NDArray[np.uint8]) -> None:
        plan, train, held_out = fit_fold(self._data, f"fold-{number}/", assignment)
        outputs, classes = target_outputs(plan, self.name), self._truth.classes
        counts = mask(train.frame[outputs[0].name].is_not_null())
        if self._weights is not None:
            counts = counts & (self._weights[train.rows] > 0)
        train = train if counts.all() else train.gather(np.flatnonzero(counts))
        weights = None if self._weights is None else self._weights[train.rows]
        if classes:
            target: NDArray[Any] = original_classes(
                [train.frame[c.name] for c in outputs], self._truth.at(train.rows)
            )
            if len(np.unique(target)) < 2:
                hint = "use fewer folds or more rows, so that every fold has two classes"
                raise DataError(f"{self.name}: the train rows of fold {number} hold one class", hint=hint)
        else:
            invert = _target_inverse(plan, outputs[0], self._data, assignment == VALIDATION)
            target = floats(train.frame[outputs[0].name])
            self._check_size(outputs[0].name, np.concatenate([target, self._truth.values]))
        models = Models(*self._features(plan, train, held_out), target, weights, classes, self._seed)
        for name, predict in models.by_name().items():
            self._data.workspace.progress(f"{self.name}, fold {number}: {name}", None)
            with warnings.catch_warnings(record=True, action="always") as caught:
                found = predict()
            self._unconverged |= any(issubclass(each.category, ConvergenceWarning) for each in caught or ())
            if classes:
                predicted = found
            else:  # A prediction that has no inverse, or overflows, becomes train's nearest target.
                predicted, bounded = invert(found), invert(found.clip(target.min(), target.max()))
                predicted = np.where(np.abs(predicted) < _LARGEST, predicted, bounded)
            self.scores.setdefault(name, []).append(self._truth.scores(held_out.rows, predicted))

    def warnings(self) -> Iterator[str]:
        if names := listed(map(quoted, self.left_out)):
            yield f"the models did not get {names}: still text or dates, or empty; encode or drop them"
        if names := listed(map(quoted, self.with_missing)):
            yield f"there are still missing values in {names}; all models but trees got train's median"
        if self._is_sparse:
            yield f"of the sparse features, the trees got at most the best {SPARSE_FOR_TREES:,} by F score"
        if self._unconverged:
            yield "the linear model did not converge, which scaling the features usually fixes"

    def _check_size(self, name: str, values: Floats) -> None:
        if (np.abs(values) > _LARGEST).any():
            message = f"{self.name}: the values of {quoted(name)} are too large for the models to square"
            raise DataError(message, hint="give them in a larger unit, or take their log")

    def _features(self, plan: Plan, train: FoldTable, held_out: FoldTable) -> tuple[Floats, Mask, Any]:
        """Of both tables: the dense features, which of them are category codes, and any sparse ones."""
        whole = {name: each.concat([each, held_out.matrices[name]]) for name, each in train.matrices.items()}
        sparse = {name: each for name, each in whole.items() if isinstance(each, SparseData)}
        if sum(each.width for each in sparse.values()) <= WIDE_MATRICES:
            sparse = {}
        usable, categorical, rows = list[Floats](), list[int](), len(train.rows)

        def add(name: str, values: Floats) -> None:
            if np.isnan(values[:rows]).all():
                self.left_out[name] = None
                return
            usable.append(values)
            self._check_size(name, values)
            if np.isnan(values).any():
                self.with_missing[name] = None

        for column in plan.features:
            if column.name in sparse:
                self._check_size(column.name, sparse[column.name].values.astype(np.float64, copy=False))
            elif column.members:
                for name, single in zip(column.names, whole.pop(column.name).columns(), strict=True):
                    add(name, single.numbers())
            elif (known := train.frame[column.name]).dtype == pl.Enum and known.count():
                categorical.append(len(usable))
                usable.append(category_codes(known, held_out.frame[column.name]))
            elif known.dtype.is_numeric() or known.dtype == pl.Boolean:
                both = known, held_out.frame[column.name]
                add(column.name, np.concatenate([floats(each.cast(pl.Float64)) for each in both]))
            else:
                self.left_out[column.name] = None
        if not (usable or sparse):
            hint = "encode some, with a step such as one_hot"
            raise RecipeError("no feature is a number, so no model can be fitted", at=self.name, hint=hint)
        self.features = max(self.features, len(usable) + sum(each.width for each in sparse.values()))
        self._is_sparse |= bool(sparse)
        dense = np.column_stack(usable or [np.empty((rows + len(held_out.rows), 0))])
        return dense, np.isin(np.arange(len(usable)), categorical), _joined(list(sparse.values()))


def _joined(matrices: Sequence[SparseData]) -> Any:
    """As one CSR matrix, with zeros for missing values; or None."""
    if not matrices:
        return None
    every = SparseData.side_by_side(matrices)
    return csr_matrix((np.nan_to_num(every.values), every.indices, every.indptr), (len(every), every.width))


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


class Comparison(AnalysisResult, kw_only=True):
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
