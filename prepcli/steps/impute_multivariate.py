"""Imputation from the other columns: by regression, or from the nearest neighbors."""

from functools import cached_property
from typing import Annotated

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from prepcli.data.arrays import Floats, Integers, Mask, floats
from prepcli.data.batch import Context
from prepcli.data.messages import counted
from prepcli.stats.aggregation import Fitting, Params
from prepcli.stats.nearest import Donors
from prepcli.steps.base import AtLeastOne, Positive, TextList, Traits
from prepcli.steps.multivariate import (
    Filling,
    affordable_rows,
    check_names,
    input_names,
    limit_columns,
    noted_sample,
    standards,
)

_MOST_ROWS, _MOST_COLUMNS = 100_000, 500
_PENALTY = 1.0


class Regression(Params, frozen=True):
    """Of one standardised column on the others."""

    name: str
    mean: float
    scale: Positive
    gaps: int  # In the rows that it learned from. Columns with fewer are filled first.
    intercept: float
    weights: dict[str, float]


class Chain(Params, frozen=True):
    columns: list[Regression]

    def __post_init__(self) -> None:
        for each in self.columns:
            if list(each.weights) != [other.name for other in self.columns if other is not each]:
                raise ValueError("a column has the wrong weights")

    @cached_property
    def arrays(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Means, scales, gaps, and each column's weights, its intercept last."""
        every = self.columns
        means, scales, gaps = np.array([(each.mean, each.scale, each.gaps) for each in every]).T
        weights = [
            [*(each.weights.get(other.name, 0.0) for other in every), each.intercept] for each in every
        ]
        return means, scales, gaps, np.array(weights)


class ImputeIterative(Filling, frozen=True):
    """Fill gaps by chained ridge regressions of each column on the others, and on those of `using`.

    Gaps start at the mean. In each of the `rounds`, every column in turn, from the fewest gaps to the most,
    is fitted where it has values and filled where it has none, as IterativeImputer does with Ridge on
    standardised columns. The state holds the last round's coefficients, and a row is filled by as many rounds
    of those.

    It takes at most 500 columns, and learns from a seeded sample of at most 100,000 rows or 4 million cells.
    """

    name = "impute_iterative"
    example = "columns:\n  age, income: [impute_iterative: {using: [monthly_spend, autopay]}]"
    params_type = Chain

    rounds: Annotated[int, Meta(ge=1, le=1000)] = 10
    using: TextList | None = None

    @property
    def traits(self) -> Traits:
        return replace(super().traits, using=self.using)

    def prepared(self, context: Context) -> int:
        limit_columns(context, _MOST_COLUMNS)
        return super().prepared(context)

    def fit(self, context: Context) -> Fitting[Chain]:
        columns = yield from noted_sample(context, affordable_rows(context, _MOST_ROWS))
        names, (means, scales) = input_names(context), standards(context, columns)
        table, holes = _start(np.column_stack([floats(column) for column in columns]), means, scales)
        weights, found = self._fit(table, holes), []
        for index, (name, (*slopes, intercept)) in enumerate(zip(names, weights.tolist(), strict=True)):
            others = {other: slope for other, slope in zip(names, slopes, strict=True) if other != name}
            center, scale = float(means[index]), float(scales[index])
            found.append(Regression(name, center, scale, len(holes[index]), intercept, others))
        return Chain(found)

    def check(self, context: Context, params: Chain) -> None:
        check_names(context, (column.name for column in params.columns))

    def fills(self, params: Chain, rows: Floats, wanted: Mask) -> Floats:
        means, scales, gaps, weights = params.arrays
        table, holes = _start(rows, means, scales)
        order = [index for index in np.argsort(gaps, kind="stable") if len(holes[index])]
        # A row with one gap is done after one round.
        several = np.isnan(rows).sum(axis=1) > 1
        again = [each[several[each]] for each in holes]
        for places in [holes, *[again] * (self.rounds - 1)]:
            for index in order:
                table[places[index], index] = table.take(places[index], axis=0) @ weights[index]
        return table[:, :-1] * scales + means

    def _fit(self, table: Floats, holes: list[Integers]) -> Floats:
        width = len(holes)
        weights, penalties = np.zeros((width, width + 1)), np.diag([_PENALTY] * width + [0.0])
        products = table.T @ table
        for rounds_left in reversed(range(self.rounds)):
            for index in sorted(range(width), key=lambda index: len(holes[index])):
                if rounds_left and not len(holes[index]):
                    continue
                # The sums over the rows that have the value are those over all, less those over the gaps.
                lacking, others = table.take(holes[index], axis=0), np.arange(width + 1) != index
                known = products - lacking.T @ lacking
                system = (known + penalties)[others][:, others]
                weights[index, others] = np.linalg.solve(system, known[others, index])
                lacking[:, index] = table[holes[index], index] = lacking @ weights[index]
                products[index] = products[:, index] = known[index] + lacking[:, index] @ lacking
        return weights


def _start(rows: Floats, means: Floats, scales: Floats) -> tuple[Floats, list[Integers]]:
    """Standardised rows with gaps at the mean and a last column of ones, and where each column's gaps are."""
    gaps, table = np.isnan(rows), np.ones((len(rows), len(means) + 1))
    table[:, :-1] = np.where(gaps, 0.0, (rows - means) / scales)
    return table, [np.flatnonzero(column) for column in gaps.T]


class DonorColumn(Params, frozen=True):
    name: str
    mean: float
    scale: Positive
    values: list[float | None]


class Rows(Params, frozen=True):
    rows: AtLeastOne
    columns: list[DonorColumn]

    def __post_init__(self) -> None:
        if any(len(column.values) != self.rows for column in self.columns):
            raise ValueError("a column has too few or too many values")

    @cached_property
    def means(self) -> Floats:
        return np.array([column.mean for column in self.columns])

    def donors(self, neighbors: int) -> Donors:
        if neighbors not in self._donors:
            values = np.array([column.values for column in self.columns], np.float64)
            scales = np.array([column.scale for column in self.columns])
            self._donors[neighbors] = Donors(values, self.means, scales, neighbors)
        return self._donors[neighbors]

    @cached_property
    def _donors(self) -> dict[int, Donors]:
        return {}


class ImputeKnn(Filling, frozen=True):
    """Fill each gap with the mean of the nearest train rows that have the value, as KNNImputer does.

    Distances are over the chosen columns and those of `using`, standardised, and skip what either row lacks.
    Neighbours are exact, and ties go to the earliest row. A row with nothing to compare gets the mean.

    The state holds these columns of train's rows, so guard it as you would the data. Past `max_rows`, it
    holds a seeded sample. Time grows with the rows that have gaps times the rows held.
    """

    name = "impute_knn"
    example = "columns:\n  income: [impute_knn: {neighbors: 10, using: [monthly_spend, support_calls]}]"
    params_type = Rows

    neighbors: Annotated[int, Meta(ge=1, le=10_000)] = 5
    max_rows: AtLeastOne = 50_000
    using: TextList | None = None

    @property
    def traits(self) -> Traits:
        return replace(super().traits, using=self.using, task_rows=4096)

    def fit(self, context: Context) -> Fitting[Rows]:
        columns = yield from noted_sample(context, self.max_rows)
        means, scales = standards(context, columns)
        context.notice(f"the state holds these values of {counted(len(columns[0]), 'train row')}")
        values = (column.cast(float).to_list() for column in columns)
        held = map(DonorColumn, input_names(context), means.tolist(), scales.tolist(), values)
        return Rows(len(columns[0]), list(held))

    def check(self, context: Context, params: Rows) -> None:
        check_names(context, (column.name for column in params.columns))

    def fills(self, params: Rows, rows: Floats, wanted: Mask) -> Floats:
        # Equal rows are searched once: with few distinct values, each ties with many donors and costs more.
        keys = rows.view(f"V{rows.itemsize * rows.shape[1]}")[:, 0]
        _, first, back = np.unique(keys, return_index=True, return_inverse=True)
        distinct = rows[first]
        owners, columns = np.nonzero(wanted[first])
        found = params.donors(self.neighbors).means(distinct, owners, columns)
        distinct[owners, columns] = np.where(np.isnan(found), params.means[columns], found)
        return distinct[back]
