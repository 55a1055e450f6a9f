"""Scaling each row by its own values."""

from functools import reduce
from typing import Literal

import numpy as np

from prepcli.core.arrays import Floats
from prepcli.core.batch import Batch
from prepcli.core.context import Context, Made
from prepcli.core.contract import ColumnStep, Values
from prepcli.core.statistics.moments import is_flat
from prepcli.steps.together import Together, one_for_each


class ScaleRows(Together, ColumnStep, frozen=True):
    """Scale each row on its own, across the chosen columns. It learns nothing.

    `l2`, `l1` and `max` divide by that norm, as Normalizer does; `minmax` and `standard` centre the row too.
    Gaps stay gaps, and the rest of the row is scaled without them. A row with no spread becomes zeros.
    """

    name = "scale_rows"
    example = "columns:\n  monthly_spend, support_calls: [scale_rows: l1]"

    method: Literal["l2", "l1", "max", "minmax", "standard"] = "l2"

    def outputs(self, context: Context) -> list[Made]:
        return one_for_each(context)

    def apply(self, learned: None, batch: Batch) -> list[Values]:
        values = batch.matrix()
        largest = np.fmax(np.fmax.reduce(values), -np.fmin.reduce(values))
        # Dividing by a power of two changes no digit, and keeps squares from overflowing or vanishing.
        unit = np.ldexp(1.0, np.frexp(largest)[1] - 1)
        values /= unit
        largest /= unit
        if self.method == "minmax":
            values -= np.fmin.reduce(values)
            spread = np.fmax.reduce(values)
        elif self.method == "standard":
            count = np.count_nonzero(~np.isnan(values), axis=0)
            values -= _total(values) / count
            spread = np.sqrt(_total(np.square(values)) / count)
        elif self.method == "l2":
            spread = np.sqrt(_total(np.square(values)))
        else:
            spread = _total(np.abs(values)) if self.method == "l1" else largest
        values /= np.where(is_flat(spread, largest), np.inf, spread)
        values += 0.0  # No negative zeros.
        return list(values)


def _total(values: Floats) -> Floats:
    """Column after column: NumPy's own sum takes another order when a batch has one row."""
    gaps = np.isnan(values)
    return np.asarray(reduce(np.add, np.where(gaps, 0.0, values) if gaps.any() else values))
