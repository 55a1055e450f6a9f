"""A supervised reduction of many columns to one: the prediction of a small linear model."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
import polars as pl
from msgspec import Meta

from prepcli.data.arrays import Mask, floats, mask
from prepcli.data.batch import Batch, Context, CrossFit, OutputColumn
from prepcli.data.categories import Categories
from prepcli.data.limits import MAX_SCORE_COLUMNS
from prepcli.data.messages import counted
from prepcli.data.schema import Column
from prepcli.data.values.read_as import ReadAs
from prepcli.stats.aggregation import Fitting, sample
from prepcli.stats.counts import value_counts
from prepcli.stats.linear_model import MOST_TERMS, LinearModel, Term, fit_linear_model
from prepcli.steps.base import ColumnStep, Traits, Values
from prepcli.steps.multivariate import limit_columns

_MOST_ROWS, _FEWEST_ROWS, _SAMPLE_CELLS = 10_000, 2_000, 500_000


class LinearScore(ColumnStep, frozen=True):
    """Replace numbers, booleans and categories with one column, `linear_score`: a linear model's prediction.

    It predicts a number target, or the log odds of the second of two classes. Forward selection chooses up to
    `terms` terms, and ridge or logistic regression weights them, on a seeded sample of up to 10,000 training
    rows. A term is a number clipped at a quantile or at its training range, or the indicator of a category or
    of a missing value. `explain` lists them. A missing number is filled with the median. Categories that are
    unseen, have under 10 rows or are not among the 30 most frequent are pooled, and add nothing.

    Training rows get out-of-fold scores, as in `target_encode`. All other rows get the saved model's.
    """

    example = "target: churned\ncolumns:\n  income, support_calls, city: [linear_score]"
    takes = ("number", "flag", "text")

    terms: Annotated[int, Meta(ge=1, le=200)] = MOST_TERMS
    folds: Annotated[int, Meta(ge=2, le=100)] = 5

    @property
    def traits(self) -> Traits:
        return Traits(multivariate=True, uses_target=True, cross_fit=CrossFit(self.folds), prefix=self.name)

    def read_as(self, column: Column) -> ReadAs:
        return "category" if column.kind == "text" else "flag" if column.kind == "flag" else "number"

    def prepared(self, context: Context) -> list[str]:
        limit_columns(context, MAX_SCORE_COLUMNS)
        return [column.name for column in context.columns]

    def outputs(self, context: Context) -> list[OutputColumn]:
        return [OutputColumn(context.alias or self.name, "number", None)]

    def fit(self, context: Context) -> Fitting[LinearModel]:
        classes = yield from _classes(context)

        def pick(batch: Batch) -> list[pl.Series]:
            target = batch.target.numbers() if classes is None else classes.exact_codes(batch.target)
            target = target if classes is None else np.where(target < 0, np.nan, target)
            assert batch.fold is not None
            return [*batch.columns, pl.Series(batch.fold), pl.Series(target)]

        most = min(_MOST_ROWS, max(_SAMPLE_CELLS // len(context.columns), _FEWEST_ROWS))
        if context.rows > most:
            context.notice(f"fitted on a seeded sample of {most:,} of the {context.rows:,} training rows")
        drawn = yield from sample(context, most, pick)
        *columns, folds, labels = (each.filter(drawn[-1].is_not_nan()) for each in drawn)
        target = floats(labels)
        if not len(target) or target.min() == target.max():
            where = "the training set" if context.rows <= most else "the training sample"
            raise context.error(f"the target does not vary in {where}")
        with np.errstate(all="ignore"):
            if not np.isfinite(target.std()):
                raise context.error("the target's values are too large", "`scale` the target first")
        if folds.n_unique() < 2:
            raise context.error(
                "too few training rows with a target, or too few groups or times, for two folds"
            )

        def fit_on(rows: Mask) -> LinearModel:
            own = {name: each.filter(rows) for name, each in zip(context.prepared, columns, strict=True)}
            return fit_linear_model(own, target[rows], classes is not None, self.terms)

        context.scratch = [fit_on(mask(folds != fold)) for fold in range(self.folds)]
        model = fit_on(np.ones(len(target), bool))
        if not model.terms:
            context.notice("no column predicts the target, so the score is constant", warning=True)
        return model

    def check(self, context: Context, params: LinearModel) -> None:
        is_text = {column.name: column.kind == "text" for column in context.columns}
        if any(is_text.get(term.column) != (term.column in params.levels) for term in params.terms.values()):
            raise ValueError("its terms do not fit its columns")

    def transform(self, params: LinearModel, batch: Batch) -> list[Values]:
        return [params.predict(dict(zip(batch.prepared, batch.data, strict=True)), batch)]

    def transform_train(self, params: LinearModel, batch: Batch, scratch: list[LinearModel]) -> list[Values]:
        columns = dict(zip(batch.prepared, batch.data, strict=True))
        scores = params.predict(columns, batch)  # Its counts are those that new rows are compared with.
        for fold, model in enumerate(scratch):
            scores = np.where(batch.fold == fold, model.predict(columns, Batch([], batch.rows)), scores)
        return [scores]

    def params_table(self, params: LinearModel, labels: Mapping[str, str]) -> list[dict[str, Any]]:
        return [{"term": _label(term), "weight": term.weight} for term in params.terms.values()]


def _classes(context: Context) -> Fitting[Categories | None]:
    """The target's two classes, or None if it is a number."""
    assert context.target is not None
    if context.task != "classes":
        return None
    found = (yield from value_counts(lambda batch: batch.target, context.target.kind)).values
    if len(found) != 2:
        raise context.error(
            f"the target must be a number or have two classes, but train has "
            f"{counted(len(found), 'class', 'classes')}",
            "`derive` a target that has two; for a number target, say `task: number`",
        )
    return Categories(found)


def _label(term: Term) -> str:
    if term.clip:
        return f"{term.column} from {term.clip[0]:.6g} to {term.clip[1]:.6g}"
    return f"{term.column} is missing" if term.category is None else f"{term.column} = {term.category}"
