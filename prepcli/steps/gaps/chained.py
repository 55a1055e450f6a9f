"""Filling gaps by regressions on the other columns."""

from functools import cached_property
from typing import Annotated

import numpy as np
from msgspec import Meta

from prepcli.core.arrays import Floats, Integers, Mask, floats
from prepcli.core.asking import Learning
from prepcli.core.context import Context
from prepcli.core.contract import Learned
from prepcli.steps.options import Positive, Values
from prepcli.steps.together import (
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


class Regression(Learned, frozen=True):
    """Of one standardised column on the others."""

    name: str
    mean: float
    scale: Positive
    gaps: int  # In the rows that it learned from. Columns with fewer are filled first.
    intercept: float
    weights: dict[str, float]


class Chain(Learned, frozen=True):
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
    learned_type = Chain

    rounds: Annotated[int, Meta(ge=1, le=1000)] = 10
    using: Values | None = None

    def prepared(self, context: Context) -> int:
        limit_columns(context, _MOST_COLUMNS)
        return super().prepared(context)

    def learn(self, context: Context) -> Learning[Chain]:
        columns = yield from noted_sample(context, affordable_rows(context, _MOST_ROWS))
        names, (means, scales) = input_names(context), standards(context, columns)
        table, holes = _start(np.column_stack([floats(column) for column in columns]), means, scales)
        weights, found = self._fit(table, holes), []
        for index, (name, (*slopes, intercept)) in enumerate(zip(names, weights.tolist(), strict=True)):
            others = {other: slope for other, slope in zip(names, slopes, strict=True) if other != name}
            center, scale = float(means[index]), float(scales[index])
            found.append(Regression(name, center, scale, len(holes[index]), intercept, others))
        return Chain(found)

    def check(self, context: Context, learned: Chain) -> None:
        check_names(context, (column.name for column in learned.columns))

    def fills(self, learned: Chain, rows: Floats, wanted: Mask) -> Floats:
        means, scales, gaps, weights = learned.arrays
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
