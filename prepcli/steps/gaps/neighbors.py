"""Filling gaps from the nearest train rows."""

from functools import cached_property
from typing import Annotated

import numpy as np
from msgspec import Meta

from prepcli.core.arrays import Floats, Mask
from prepcli.core.asking import Learning
from prepcli.core.context import Context
from prepcli.core.contract import Learned
from prepcli.core.nearest import Donors
from prepcli.core.words import counted
from prepcli.steps.options import AtLeastOne, Positive, Values
from prepcli.steps.together import Filling, check_names, input_names, noted_sample, standards


class Held(Learned, frozen=True):
    name: str
    mean: float
    scale: Positive
    values: list[float | None]


class Rows(Learned, frozen=True):
    rows: AtLeastOne
    columns: list[Held]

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
    learned_type = Rows
    task_rows = 4096

    neighbors: Annotated[int, Meta(ge=1, le=10_000)] = 5
    max_rows: AtLeastOne = 50_000
    using: Values | None = None

    def learn(self, context: Context) -> Learning[Rows]:
        columns = yield from noted_sample(context, self.max_rows)
        means, scales = standards(context, columns)
        context.notice(f"the state holds these values of {counted(len(columns[0]), 'train row')}")
        values = (column.cast(float).to_list() for column in columns)
        held = map(Held, input_names(context), means.tolist(), scales.tolist(), values)
        return Rows(len(columns[0]), list(held))

    def check(self, context: Context, learned: Rows) -> None:
        check_names(context, (column.name for column in learned.columns))

    def fills(self, learned: Rows, rows: Floats, wanted: Mask) -> Floats:
        # Equal rows are searched once: with few distinct values, each ties with many donors and costs more.
        keys = rows.view(f"V{rows.itemsize * rows.shape[1]}")[:, 0]
        _, first, back = np.unique(keys, return_index=True, return_inverse=True)
        distinct = rows[first]
        owners, columns = np.nonzero(wanted[first])
        found = learned.donors(self.neighbors).means(distinct, owners, columns)
        distinct[owners, columns] = np.where(np.isnan(found), learned.means[columns], found)
        return distinct[back]
