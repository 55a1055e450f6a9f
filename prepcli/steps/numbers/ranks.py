"""Values to their places in train's distribution."""

from functools import cached_property
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from prepcli.core.arrays import Floats
from prepcli.core.asking import Learning
from prepcli.core.batch import Batch, Event
from prepcli.core.context import Context
from prepcli.core.contract import Invertible, Learned, Values
from prepcli.core.statistics.quantiles import quantiles

_TAIL = 1e-7  # The normal curve is cut off here, so that train's extremes stay finite.
_EPSILON = float(np.finfo(np.float64).eps)


class _Curve(NamedTuple):
    """An entry for each distinct knot."""

    values: Floats
    at: Floats  # The share of the value itself: the middle of those of its copies.
    after: Floats  # The share just above it.
    widths: Floats  # How far it is to the next.


class Knots(Learned, frozen=True):
    quantiles: Annotated[list[float], Meta(min_length=2)]  # At evenly spaced shares, from 0 to 1.

    def __post_init__(self) -> None:
        if self.quantiles != sorted(self.quantiles):
            raise ValueError("the quantiles are not in order")

    @cached_property
    def shares(self) -> Floats:
        return np.linspace(0, 1, len(self.quantiles))

    @cached_property
    def curve(self) -> _Curve:
        values, first, copies = np.unique(self.quantiles, return_index=True, return_counts=True)
        after = self.shares[first + copies - 1]
        at = (self.shares[first] + after) / 2
        at[-1], at[0] = 1.0, 0.0
        return _Curve(values, at, after, np.diff(values, append=np.inf))


class Quantile(Invertible, frozen=True):
    """Each value's place in train, from 0 to 1 or on the normal curve, as QuantileTransformer gives it.

    It saves `knots` exact quantiles of all of train (no more than train has rows), and interpolates between
    them. Tied values get the middle of their places. Values beyond train's range are clipped to its ends,
    which on the normal curve lie at 5.2 either way.
    """

    name = "quantile"
    example = "columns:\n  income: [quantile: {to: normal, knots: 100}]"
    learned_type = Knots

    to: Literal["uniform", "normal"] = "uniform"
    knots: Annotated[int, Meta(ge=2, le=100_000)] = 1000

    def learn(self, context: Context) -> Learning[Knots]:
        # By way of percentages, as in scikit-learn: the last bit can decide whether a knot is one of a tie.
        shares = np.linspace(0, 1, max(min(self.knots, context.rows), 2)) * 100 / 100
        found = np.maximum.accumulate((yield from quantiles(context, shares))[:, 0])
        if not np.isfinite(found[-1] - found[0]):
            raise context.error("the values are too far apart", "put `linear` or `clip` before it")
        if found[0] == found[-1]:
            context.notice("the spread in train is zero, so every value goes to an end")
        return Knots(found.tolist())

    def apply(self, learned: Knots, batch: Batch) -> list[Values]:
        values, curve = batch.numbers(), learned.curve
        above = values > curve.values[-1]
        batch.count(Event.CLIPPED, above | (values < curve.values[0]))
        values = np.clip(values, curve.values[0], curve.values[-1])
        knot = np.searchsorted(curve.values, values, side="right") - 1
        past = values - curve.values[knot]
        shares = curve.after[knot] + past / curve.widths[knot] * learned.shares[1]
        shares = np.where(past == 0, curve.at[knot], shares)
        shares[above] = 1.0
        if self.to == "uniform":
            return [shares]
        from scipy.special import ndtri

        return [ndtri(np.clip(shares, _TAIL - _EPSILON, 1 - (_TAIL - _EPSILON)))]

    def invert(self, learned: Knots, batch: Batch) -> list[Values]:
        shares = batch.numbers()
        if self.to == "normal":
            from scipy.special import ndtr

            shares = ndtr(shares)
            batch.count(Event.CLIPPED, np.minimum(shares, 1 - shares) < 0.999 * _TAIL)
            shares = np.where(shares < _TAIL, 0.0, np.where(shares > 1 - _TAIL, 1.0, shares))
        batch.count(Event.CLIPPED, (shares < 0) | (shares > 1))
        return [np.interp(shares, learned.shares, learned.quantiles)]
