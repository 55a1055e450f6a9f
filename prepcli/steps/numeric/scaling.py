"""Scaling of columns and of rows, and quantile transforms."""

from functools import cached_property, reduce
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from prepcli.data.arrays import Floats
from prepcli.data.batch import Batch, Context, Event, OutputColumn
from prepcli.data.messages import counted
from prepcli.stats.aggregation import Fitting, Params
from prepcli.stats.groups import Groups, PerGroup, groups
from prepcli.stats.moments import is_flat, moments
from prepcli.stats.quantiles import quantiles
from prepcli.steps.base import ColumnStep, Invertible, Positive, Traits, Values, require
from prepcli.steps.multivariate import MultiColumnStep, one_for_each


class Spread(Params, frozen=True):
    center: float
    scale: Positive


class Scale(Invertible, frozen=True):
    """Centre and scale, as StandardScaler, MinMaxScaler, RobustScaler and MaxAbsScaler do.

    `range` is for `minmax`; new values may leave it. `shared` learns one centre and spread for all the chosen
    columns, as pixels need. A level of `by` whose values have no spread takes the overall scale.
    """

    name = "scale"
    example = "columns:\n  monthly_spend: [scale: robust]"
    params_type = PerGroup[Spread]

    method: Literal["standard", "minmax", "robust", "maxabs"] = "standard"
    range: tuple[float, float] = (0.0, 1.0)
    shared: bool = False
    by: str | None = None

    def __post_init__(self) -> None:
        require(self.range[0] < self.range[1], "`range` must go from low to high")
        require(self.range == (0, 1) or self.method == "minmax", "`range` needs `method: minmax`")

    @property
    def traits(self) -> Traits:
        return Traits(by=self.by, shared_params=self.shared, vectorized=True)

    def fit(self, context: Context) -> Fitting[PerGroup[Spread]]:
        levels = yield from groups(self.by)
        center, scale, size = yield from self._measure(context, levels)
        flat = is_flat(scale, size)
        if flat[-1]:
            context.notice("the spread in train is zero, so the scale is 1")
        elif flat.any():
            context.notice(
                f"{counted(int(flat.sum()), 'level')} of `by` with no spread take the overall scale"
            )
        return levels.params(Spread, center, np.where(flat, 1.0 if flat[-1] else scale[-1], scale))

    def transform(self, params: PerGroup[Spread], batch: Batch) -> list[Values]:
        (center, scale), (low, high) = params.numbers(batch), self.range
        values = batch.numbers() - center
        values /= scale
        return [values if self.range == (0, 1) else values * (high - low) + low]

    def inverse_transform(self, params: PerGroup[Spread], batch: Batch) -> list[Values]:
        (center, scale), (low, high) = params.numbers(batch), self.range
        return [(batch.numbers() - low) / (high - low) * scale + center]

    def _measure(self, context: Context, levels: Groups) -> Fitting[tuple[Floats, Floats, Floats]]:
        """The centre, the spread, and the size of the values that the spread was taken from."""
        if self.method == "robust":
            low, median, high = yield from quantiles(context, [0.25, 0.5, 0.75], levels)
            return median, high - low, median
        found = yield from moments(context, levels)
        if self.method == "standard":
            return found.mean, found.deviation, found.mean
        if self.method == "minmax":
            return found.low, found.high - found.low, found.mean
        zeros = np.zeros_like(found.mean)
        return zeros, np.maximum(-found.low, found.high), zeros


_TAIL = 1e-7  # The normal curve is cut off here, so that train's extremes stay finite.
_EPSILON = float(np.finfo(np.float64).eps)


class _Curve(NamedTuple):
    """An entry for each distinct knot."""

    values: Floats
    at: Floats  # The share of the value itself: the middle of those of its copies.
    after: Floats  # The share just above it.
    widths: Floats  # How far it is to the next.


class Knots(Params, frozen=True):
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
    params_type = Knots

    to: Literal["uniform", "normal"] = "uniform"
    knots: Annotated[int, Meta(ge=2, le=100_000)] = 1000

    def fit(self, context: Context) -> Fitting[Knots]:
        # By way of percentages, as in scikit-learn: the last bit can decide whether a knot is one of a tie.
        shares = np.linspace(0, 1, max(min(self.knots, context.rows), 2)) * 100 / 100
        found = np.maximum.accumulate((yield from quantiles(context, shares))[:, 0])
        if not np.isfinite(found[-1] - found[0]):
            raise context.error("the values are too far apart", "put `linear` or `clip` before it")
        if found[0] == found[-1]:
            context.notice("the spread in train is zero, so every value goes to an end")
        return Knots(found.tolist())

    def transform(self, params: Knots, batch: Batch) -> list[Values]:
        values, curve = batch.numbers(), params.curve
        above = values > curve.values[-1]
        batch.count(Event.CLIPPED, above | (values < curve.values[0]))
        values = np.clip(values, curve.values[0], curve.values[-1])
        knot = np.searchsorted(curve.values, values, side="right") - 1
        past = values - curve.values[knot]
        shares = curve.after[knot] + past / curve.widths[knot] * params.shares[1]
        shares = np.where(past == 0, curve.at[knot], shares)
        shares[above] = 1.0
        if self.to == "uniform":
            return [shares]
        from scipy.special import ndtri

        return [ndtri(np.clip(shares, _TAIL - _EPSILON, 1 - (_TAIL - _EPSILON)))]

    def inverse_transform(self, params: Knots, batch: Batch) -> list[Values]:
        shares = batch.numbers()
        if self.to == "normal":
            from scipy.special import ndtr

            shares = ndtr(shares)
            batch.count(Event.CLIPPED, np.minimum(shares, 1 - shares) < 0.999 * _TAIL)
            shares = np.where(shares < _TAIL, 0.0, np.where(shares > 1 - _TAIL, 1.0, shares))
        batch.count(Event.CLIPPED, (shares < 0) | (shares > 1))
        return [np.interp(shares, params.shares, params.quantiles)]


class ScaleRows(MultiColumnStep, ColumnStep, frozen=True):
    """Scale each row on its own, across the chosen columns. It learns nothing.

    `l2`, `l1` and `max` divide by that norm, as Normalizer does; `minmax` and `standard` centre the row too.
    Gaps stay gaps, and the rest of the row is scaled without them. A row with no spread becomes zeros.
    """

    name = "scale_rows"
    example = "columns:\n  monthly_spend, support_calls: [scale_rows: l1]"

    method: Literal["l2", "l1", "max", "minmax", "standard"] = "l2"

    def outputs(self, context: Context) -> list[OutputColumn]:
        return one_for_each(context)

    def transform(self, params: None, batch: Batch) -> list[Values]:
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
