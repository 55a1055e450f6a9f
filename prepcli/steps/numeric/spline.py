"""B-spline features on evenly spaced knots."""

import math
from typing import Annotated

import numpy as np
from msgspec import Meta

from prepcli.data.arrays import Floats
from prepcli.data.batch import Batch, Context, Event, OutputColumn
from prepcli.data.schema import Cycle
from prepcli.stats.aggregation import Fitting, Params
from prepcli.stats.moments import moments
from prepcli.steps.base import ColumnStep, Positive, Traits, Values, require
from prepcli.steps.numeric.bins import bin_codes


class KnotRange(Params, frozen=True):
    low: float
    high: float

    def __post_init__(self) -> None:
        if not 0 <= self.high - self.low < math.inf:
            raise ValueError("the knots are not in order")


class Spline(ColumnStep, frozen=True):
    """Expand a number into B-splines `c_spline_0` ..., as SplineTransformer does, for a linear model.

    The `knots` are evenly spaced over the training range, and give `knots + degree - 1` columns. A value
    outside that range is treated as the nearest end, and counted as clipped. A missing value is missing in
    every column.

    A `periodic` spline joins its ends, and gives `knots - 1` columns. Its knots span one `period`, which is
    known for the outputs of `date_parts`, as in `cyclical`. With no period, they span the training range.
    """

    example = "columns:\n  income: [spline: 4]\n  signed_up: [date_parts: month, spline: {periodic: true}]"

    knots: Annotated[int, Meta(ge=2, le=1000)] = 5
    degree: Annotated[int, Meta(ge=0, le=10)] = 3
    periodic: bool = False
    period: Positive | None = None

    def __post_init__(self) -> None:
        require(self.periodic or self.period is None, "`period` needs `periodic: true`")
        require(
            not self.periodic or self.knots > self.degree,
            f"a periodic spline of degree {self.degree} needs at least {self.degree + 1} knots",
        )

    @property
    def traits(self) -> Traits:
        return Traits(fixed=self.period is not None)

    @property
    def _width(self) -> int:
        return self.knots - 1 + (0 if self.periodic else self.degree)

    def outputs(self, context: Context) -> list[OutputColumn]:
        return [OutputColumn(f"{context.name}_spline_{index}", "number") for index in range(self._width)]

    def fit(self, context: Context) -> Fitting[KnotRange]:
        cycle = context.column.cycle
        if self.period:
            cycle = Cycle(self.period, cycle.start if cycle else 0)
        if self.periodic and cycle:
            return KnotRange(float(cycle.start), float(cycle.start + cycle.period))
        found = yield from moments(context)
        low, high = float(found.low[0]) + 0.0, float(found.high[0]) + 0.0
        if low == high:
            context.notice("the training spread is zero, so every spline is 0")
        elif self.periodic:
            context.notice(f"with no `period`, {low:g} and {high:g} are the same point of the cycle")
        return KnotRange(low, high)

    def transform(self, params: KnotRange, batch: Batch) -> list[Values]:
        values, low, high = batch.numbers(), params.low, params.high
        if not self.periodic or low == high:
            batch.count(Event.CLIPPED, (values < low) | (values > high))
        splines = np.zeros((self._width, len(values)))
        if low < high:
            inside = low + (values - low) % (high - low) if self.periodic else values.clip(low, high)
            knots = np.linspace(low, high, self.knots)
            first = bin_codes(knots[1:-1], inside).astype(np.int64)
            places = first * len(values) + np.arange(len(values))
            for piece in _pieces((inside - knots.take(first)) / (high - low) * (self.knots - 1), self.degree):
                if self.periodic:  # The last pieces wrap around, and may meet the first.
                    splines.ravel()[places % splines.size] += piece
                else:
                    splines.ravel()[places] = piece
                places += len(values)
        splines[:, np.flatnonzero(np.isnan(values))] = np.nan
        return list(splines)


def _pieces(offsets: Floats, degree: int) -> list[Floats]:
    """The splines that are not 0 between two knots, at offsets from 0 to 1, by de Boor's recurrence."""
    offsets, pieces = offsets.clip(0, 1), [np.ones(len(offsets))]
    for order in range(1, degree + 1):
        raised = [np.zeros(len(offsets))]
        for index, piece in enumerate(pieces):
            rising = piece * ((offsets + (order - 1 - index)) / order)
            raised[-1] += piece - rising
            raised.append(rising)
        pieces = raised
    return pieces
