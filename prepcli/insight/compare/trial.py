"""One recipe, fitted fold by fold, with every model scored on each."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.core.arrays import Floats, Integers, floats
from prepcli.core.errors import DataError, RecipeError
from prepcli.core.words import Note, listed, quoted
from prepcli.engine.fitting.destinations import ToFrames
from prepcli.engine.fitting.fit import Fitting
from prepcli.engine.fitting.jobs import Dataset
from prepcli.engine.fitting.split_keys import PARTS
from prepcli.engine.planning.plan import Plan
from prepcli.engine.planning.saving import restore
from prepcli.engine.running.rendering import ROW_NUMBER
from prepcli.engine.splitting.parts import VALIDATION
from prepcli.files.states import STATE_NAME, decode_state
from prepcli.insight.compare.models import MODELS, predict, scores
from prepcli.insight.compare.targets import LARGEST, WayBack, original_classes, target_outputs


class Truth(NamedTuple):
    """The original target of the rows in use."""

    rows: Integers  # Their numbers, in order.
    values: NDArray[Any]  # Numbers, or the codes of classes.
    classes: int  # 0 for a number.

    def at(self, rows: Integers) -> NDArray[Any]:
        return self.values[np.searchsorted(self.rows, rows)]


class Trial:
    def __init__(self, data: Dataset, truth: Truth, seed: int) -> None:
        self.name = data.recipe.name
        self.scores: dict[str, list[dict[str, float]]] = defaultdict(list)  # By model, then fold.
        self.features = 0
        self.left_out: dict[str, None] = {}
        self.with_gaps: dict[str, None] = {}
        self._data, self._truth, self._seed = data, truth, seed
        self._unconverged = False

    def run(self, number: int, parts: NDArray[np.uint8]) -> None:
        plan, train, held = self._fit(f"fold-{number}/", parts)
        outputs, classes = target_outputs(plan, self.name), self._truth.classes
        train = train.filter(train[outputs[0].name].is_not_null())
        way_back = None
        if classes:
            truth = self._truth.at(train[ROW_NUMBER].to_numpy())
            target: NDArray[Any] = original_classes([train[column.name] for column in outputs], truth)
            if len(np.unique(target)) < 2:
                hint = "use fewer folds or more rows, so that every fold has two classes"
                raise DataError(f"{self.name}: the train rows of fold {number} hold one class", hint=hint)
        else:
            way_back = WayBack(plan, outputs[0], self._data.cut(parts == VALIDATION), self.name)
            target = floats(train[outputs[0].name])
            self._check_size(outputs[0].name, np.concatenate([target, self._truth.values]))
        known, unknown = self._matrices(plan, train, held)
        for model in MODELS:
            self._data.workspace.progress(f"{self.name}, fold {number}: {model}", None)
            predicted, converged = predict(model, known, target, unknown, classes, self._seed)
            self._unconverged |= not converged
            predicted = way_back.undone(predicted, target) if way_back else predicted
            self.scores[model].append(scores(self._truth.at(held[ROW_NUMBER].to_numpy()), predicted, classes))

    def notes(self) -> list[Note]:
        found = []
        if self.left_out:
            names = listed(map(quoted, self.left_out))
            found.append(
                f"the models did not get {names}: still text or dates, or empty; encode or drop them"
            )
        if self.with_gaps:
            names = listed(map(quoted, self.with_gaps))
            found.append(
                f"there are still gaps in {names}: trees took them as such, the others as train's median"
            )
        if self._unconverged:
            found.append("the linear model did not converge, which scaling the features usually cures")
        return [Note(f"{self.name}: {text}", warning=True) for text in found]

    def _fit(self, prefix: str, parts: NDArray[np.uint8]) -> tuple[Plan, pl.DataFrame, pl.DataFrame]:
        data = self._data
        frames = ToFrames(data.recipe.write)
        state = decode_state(Fitting(data, frames).fit(data.job(prefix, parts), PARTS[:2]), STATE_NAME)
        plan = restore(state, STATE_NAME, frames.folder(prefix), data.recipe.opened)
        return plan, frames.frames[f"{prefix}train"], frames.frames[f"{prefix}validation"]

    def _check_size(self, name: str, values: Floats) -> None:
        if (np.abs(values) > LARGEST).any():
            message = f"{self.name}: the values of {quoted(name)} are too large for the models to square"
            raise DataError(message, hint="give them in a larger unit, or take their log")

    def _matrices(self, plan: Plan, train: pl.DataFrame, held: pl.DataFrame) -> tuple[Floats, Floats]:
        usable = []
        for column in plan.names.features():
            known, unknown = train[column.name], held[column.name]
            if not (known.dtype.is_numeric() or known.dtype == pl.Boolean) or known.null_count() == len(
                known
            ):
                self.left_out[column.name] = None
                continue
            usable.append([floats(values.cast(pl.Float64)) for values in (known, unknown)])
            self._check_size(column.name, np.concatenate(usable[-1]))
            if known.has_nulls() or unknown.has_nulls():
                self.with_gaps[column.name] = None
        if not usable:
            hint = "encode some, with a step such as one_hot"
            raise RecipeError("no feature is a number, so no model can be fitted", at=self.name, hint=hint)
        self.features = max(self.features, len(usable))
        return np.column_stack([pair[0] for pair in usable]), np.column_stack([pair[1] for pair in usable])
