"""Impute missing values from the other columns: by regression, or from the nearest neighbors."""

from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Annotated, Any

import numpy as np
import polars as pl
from msgspec import Meta
from msgspec.structs import replace

from prepcli.data.arrays import Floats, Integers, Mask
from prepcli.data.batch import Batch, Context, Event
from prepcli.data.messages import counted
from prepcli.stats.aggregation import Fitting, Params
from prepcli.stats.nearest import Donors
from prepcli.steps.base import AtLeastOne, ColumnStep, Positive, TextList, Traits, Values
from prepcli.steps.multivariate import (
    MultiColumnStep,
    input_names,
    limit_columns,
    means_and_scales,
    sample_size,
    training_sample,
)

_MOST_ROWS, _MOST_COLUMNS = 100_000, 500
_PENALTY = 1.0


class _Imputer(MultiColumnStep, ColumnStep, frozen=True, kw_only=True):
    """Fills each missing value from the rest of its row."""

    using: TextList | None = None  # Keyword-only, so it is each step's last option.

    @property
    def traits(self) -> Traits:
        return Traits(
            multivariate=True,
            using=self.using,
            target_train_only=True,
            keeps_role=True,
            preserves_units=True,
            imputes=True,
        )

    def prepared(self, context: Context) -> int:
        """The number of columns to fill. Those of `using` follow them in a batch."""
        return len(context.columns)

    def check(self, context: Context, params: Any) -> None:
        if [column.name for column in params.columns] != input_names(context):
            raise ValueError("it was fitted on other columns")

    def impute(self, params: Any, rows: Floats, wanted: Mask) -> Floats:
        """Return the rows with at least the `wanted` values filled. Every row has some."""
        raise NotImplementedError

    def transform(self, params: Any, batch: Batch) -> list[Values]:
        values, own = batch.matrix(), batch.prepared
        missing = np.isnan(values)
        missing[own:] = False
        batch.count(Event.FILLED, missing)
        if len(incomplete := np.flatnonzero(missing.any(axis=0))):
            wanted = missing.T[incomplete]
            filled = self.impute(params, np.ascontiguousarray(values.T[incomplete]), wanted)
            rows, columns = np.nonzero(wanted)
            # NaN here is an overflow. The engine would take it for a missing value, but reports infinity.
            found = filled[rows, columns]
            values[columns, incomplete[rows]] = np.where(np.isnan(found), np.inf, found)
        return list(values[:own])


class Regression(Params, frozen=True):
    """A ridge regression of one standardized column on the others."""

    name: str
    mean: float
    scale: Positive
    gaps: int  # The number of missing values at fit. Columns with fewer are filled first.
    intercept: float
    weights: dict[str, float]


class RegressionChain(Params, frozen=True):
    columns: list[Regression]

    def __post_init__(self) -> None:
        for each in self.columns:
            if list(each.weights) != [other.name for other in self.columns if other is not each]:
                raise ValueError("a column has the wrong weights")

    @cached_property
    def arrays(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Means, scales, missing-value counts, and each column's weights with its intercept last."""
        every = self.columns
        means, scales, counts = np.array([(each.mean, each.scale, each.gaps) for each in every]).T
        weights = [
            [*(each.weights.get(other.name, 0.0) for other in every), each.intercept] for each in every
        ]
        return means, scales, counts, np.array(weights)


class ImputeIterative(_Imputer, frozen=True):
    """Fill missing values by chained ridge regressions of each column on the others.

    The columns of `using` are extra predictors, and are not filled. Missing values start at the mean. In each
    of the `rounds`, every column in turn, from the fewest missing values to the most, is fitted where it has
    values and filled where it has none, as IterativeImputer does with Ridge on standardized columns. The
    state holds the last round's coefficients, and a row is filled by as many rounds of those.

    It takes at most 500 columns, and is fitted on a seeded sample of at most 100,000 rows or 4 million
    values.
    """

    example = "columns:\n  age, income: [impute_iterative: {using: [monthly_spend, autopay]}]"

    rounds: Annotated[int, Meta(ge=1, le=1000)] = 10

    def prepared(self, context: Context) -> int:
        limit_columns(context, _MOST_COLUMNS)
        return super().prepared(context)

    def fit(self, context: Context) -> Fitting[RegressionChain]:
        rows = yield from training_sample(context, sample_size(context, _MOST_ROWS))
        names, (means, scales) = input_names(context), means_and_scales(context, rows)
        table, missing_rows = _initial_table(rows, means, scales)
        weights, found = self._fit(table, missing_rows), []
        for index, (name, (*slopes, intercept)) in enumerate(zip(names, weights.tolist(), strict=True)):
            others = {other: slope for other, slope in zip(names, slopes, strict=True) if other != name}
            center, scale = float(means[index]), float(scales[index])
            found.append(Regression(name, center, scale, len(missing_rows[index]), intercept, others))
        return RegressionChain(found)

    def impute(self, params: RegressionChain, rows: Floats, wanted: Mask) -> Floats:
        means, scales, counts, weights = params.arrays
        table, missing_rows = _initial_table(rows, means, scales)
        order = [index for index in np.argsort(counts, kind="stable") if len(missing_rows[index])]
        # A row with one missing value is done after one round.
        several = np.isnan(rows).sum(axis=1) > 1
        again = [each[several[each]] for each in missing_rows]
        for pending in [missing_rows, *[again] * (self.rounds - 1)]:
            for index in order:
                table[pending[index], index] = table.take(pending[index], axis=0) @ weights[index]
        return table[:, :-1] * scales + means

    def _fit(self, table: Floats, missing_rows: list[Integers]) -> Floats:
        width = len(missing_rows)
        weights, penalties = np.zeros((width, width + 1)), np.diag([_PENALTY] * width + [0.0])
        products = table.T @ table
        for rounds_left in reversed(range(self.rounds)):
            for index in sorted(range(width), key=lambda index: len(missing_rows[index])):
                if rounds_left and not len(missing_rows[index]):
                    continue
                # Sums over the rows that have the value: those over all rows, less those over the rest.
                incomplete, others = table.take(missing_rows[index], axis=0), np.arange(width + 1) != index
                known = products - incomplete.T @ incomplete
                system = (known + penalties)[others][:, others]
                weights[index, others] = np.linalg.solve(system, known[others, index])
                incomplete[:, index] = table[missing_rows[index], index] = incomplete @ weights[index]
                products[index] = products[:, index] = known[index] + incomplete[:, index] @ incomplete
        return weights


def _initial_table(rows: Floats, means: Floats, scales: Floats) -> tuple[Floats, list[Integers]]:
    """Standardize and mean-fill the rows, and add a column of ones. Also list each column's missing rows."""
    missing, table = np.isnan(rows), np.ones((len(rows), len(means) + 1))
    table[:, :-1] = np.where(missing, 0.0, (rows - means) / scales)
    return table, [np.flatnonzero(column) for column in missing.T]


class DonorColumn(Params, frozen=True):
    name: str
    mean: float
    scale: Positive
    values: list[float | None]


class DonorRows(Params, frozen=True):
    rows: AtLeastOne
    columns: list[DonorColumn]

    def __post_init__(self) -> None:
        if any(len(column.values) != self.rows for column in self.columns):
            raise ValueError("a column has too few or too many values")

    @cached_property
    def donors(self) -> Callable[[int], Donors]:
        """The search structure for a number of neighbors."""
        values = np.array([column.values for column in self.columns], np.float64)
        means, scales = np.array([(column.mean, column.scale) for column in self.columns]).T
        return cache(partial(Donors, values, means, scales))


class ImputeKnn(_Imputer, frozen=True):
    """Fill each missing value with the mean of the k nearest training rows, as KNNImputer does.

    Only rows that have the value are neighbors. Distances are over the chosen columns and those of `using`,
    standardized, and skip what either row lacks. The search is exact, and ties go to the earliest row. A row
    with nothing to compare gets the mean.

    The state holds these columns of the training rows, so protect it as you would the data. Past `max_rows`,
    it holds a seeded sample. Time grows with the rows that have missing values times the rows saved.
    """

    example = "columns:\n  income: [impute_knn: {neighbors: 10, using: [monthly_spend, support_calls]}]"

    neighbors: Annotated[int, Meta(ge=1, le=10_000)] = 5
    max_rows: AtLeastOne = 50_000

    @property
    def traits(self) -> Traits:
        return replace(super().traits, task_rows=4096)

    def fit(self, context: Context) -> Fitting[DonorRows]:
        rows = yield from training_sample(context, self.max_rows)
        means, scales = means_and_scales(context, rows)
        context.notice(f"the state holds these values of {counted(len(rows), 'training row')}")
        values = (pl.Series(column, nan_to_null=True).to_list() for column in rows.T)
        donors = map(DonorColumn, input_names(context), means.tolist(), scales.tolist(), values)
        return DonorRows(len(rows), list(donors))

    def impute(self, params: DonorRows, rows: Floats, wanted: Mask) -> Floats:
        # Equal rows are searched once: with few distinct values, each ties with many donors and costs more.
        keys = rows.view(f"V{rows.itemsize * rows.shape[1]}")[:, 0]
        _, first, back = np.unique(keys, return_index=True, return_inverse=True)
        distinct = rows[first]
        item_rows, columns = np.nonzero(wanted[first])
        distinct[item_rows, columns] = params.donors(self.neighbors).means(distinct, item_rows, columns)
        return distinct[back]
