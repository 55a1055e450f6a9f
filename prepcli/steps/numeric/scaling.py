"""Scaling of columns and of rows, and quantile transforms."""

from functools import cached_property, reduce
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from prepcli.data.arrays import Floats
from prepcli.data.batch import Batch, Context, Event
from prepcli.data.messages import counted
from prepcli.stats.aggregation import Fitting, Params
from prepcli.stats.groups import Groups, PerGroup, groups
from prepcli.stats.moments import is_rounding_error, moments
from prepcli.stats.quantiles import quantiles
from prepcli.steps.base import ColumnStep, Invertible, Positive, Traits, Values, require
from prepcli.steps.multivariate import MultiColumnStep


class ScaleParams(Params, frozen=True):
    center: float
    scale: Positive


class Scale(Invertible, frozen=True):
    """Standardize or normalize each column: standard, min-max, robust or max-abs scaling.

    The methods match StandardScaler, MinMaxScaler, RobustScaler and MaxAbsScaler. `range` is for `minmax`;
    new values may fall outside it. `shared` fits one center and scale for all the chosen columns, as pixels
    need. `by` fits them for each category of another column; a category whose values are constant gets the
    overall scale.
    """

    example = "columns:\n  monthly_spend: [scale: robust]"

    method: Literal["standard", "minmax", "robust", "maxabs"] = "standard"
    range: tuple[float, float] = (0.0, 1.0)
    shared: bool = False
    by: str | None = None

    def __post_init__(self) -> None:
        require(self.range[0] < self.range[1], "`range` must go from low to high")
        require(self.range == (0, 1) or self.method == "minmax", "`range` needs `method: minmax`")

    @property
    def traits(self) -> Traits:
        return Traits(by=self.by, shared_params=self.shared, vectorized=True, scales=True)

    def fit(self, context: Context) -> Fitting[PerGroup[ScaleParams]]:
        grouping = yield from groups(self.by)
        center, scale, size = yield from self._measure(context, grouping)
        constant = is_rounding_error(scale, size)
        if constant[-1]:
            context.notice("the training spread is zero, so the scale is 1")
        elif constant.any():
            count = counted(int(constant.sum()), "group")
            context.notice(f"the overall scale is used for {count} of `by` with no spread")
        return grouping.params(
            ScaleParams, center, np.where(constant, 1.0 if constant[-1] else scale[-1], scale)
        )

    def transform(self, params: PerGroup[ScaleParams], batch: Batch) -> list[Values]:
        (center, scale), (low, high) = params.numbers(batch), self.range
        values = batch.numbers() - center
        values /= scale
        return [values if self.range == (0, 1) else values * (high - low) + low]

    def inverse_transform(self, params: PerGroup[ScaleParams], batch: Batch) -> list[Values]:
        (center, scale), (low, high) = params.numbers(batch), self.range
        return [(batch.numbers() - low) / (high - low) * scale + center]

    def _measure(self, context: Context, grouping: Groups) -> Fitting[tuple[Floats, Floats, Floats]]:
        """The center, the spread, and the magnitude that rounding errors in the spread are relative to."""
        if self.method == "robust":
            low, median, high = yield from quantiles(context, [0.25, 0.5, 0.75], grouping)
            return median, high - low, median
        found = yield from moments(context, grouping)
        if self.method == "standard":
            return found.mean, found.deviation, found.mean
        if self.method == "minmax":
            return found.low, found.high - found.low, found.mean
        zeros = np.zeros_like(found.mean)
        return zeros, np.maximum(-found.low, found.high), zeros


_TAIL = 1e-7  # The normal distribution is cut off here, so that the training extremes stay finite.
_EPSILON = float(np.finfo(np.float64).eps)


class QuantileParams(Params, frozen=True):
    quantiles: Annotated[list[float], Meta(min_length=2)]  # At evenly spaced shares, from 0 to 1.

    def __post_init__(self) -> None:
        if self.quantiles != sorted(self.quantiles):
            raise ValueError("the quantiles are not in order")

    @cached_property
    def table(self) -> tuple[Floats, Floats, Floats]:
        """The knots, their shares, and the share of a value on each: the middle of those of its ties."""
        knots, shares = np.array(self.quantiles), np.linspace(0, 1, len(self.quantiles))
        middles = (shares[np.searchsorted(knots, knots)] + shares) / 2
        return knots, shares, np.select([knots == knots[0], knots == knots[-1]], [0.0, 1.0], middles)


class Quantile(Invertible, frozen=True):
    """Map values to a uniform or normal distribution by their quantiles, as QuantileTransformer does.

    It saves `knots` exact quantiles of the whole training set (at most one per row), and interpolates between
    them. Tied values get the middle of their ranks. Values outside the training range are clipped to its
    ends, which are 0 and 1 for `uniform`, and -5.2 and 5.2 for `normal`.
    """

    example = "columns:\n  income: [quantile: {to: normal, knots: 100}]"
    traits = Traits(scales=True)

    to: Literal["uniform", "normal"] = "uniform"
    knots: Annotated[int, Meta(ge=2, le=100_000)] = 1000

    def fit(self, context: Context) -> Fitting[QuantileParams]:
        # By way of percentages, as in scikit-learn: the last bit can decide whether a knot is one of a tie.
        shares = np.linspace(0, 1, max(min(self.knots, context.rows), 2)) * 100 / 100
        found = np.maximum.accumulate((yield from quantiles(context, shares))[:, 0])
        if not np.isfinite(found[-1] - found[0]):
            raise context.error("the values are too far apart", "put `linear` or `clip` before it")
        if found[0] == found[-1]:
            context.notice("the training spread is zero, so every value goes to an end")
        return QuantileParams(found.tolist())

    def transform(self, params: QuantileParams, batch: Batch) -> list[Values]:
        values, (knots, steps, middles) = batch.numbers(), params.table
        above = values > knots[-1]
        batch.count(Event.CLIPPED, above | (values < knots[0]))
        values = np.clip(values, knots[0], knots[-1])
        knot = np.searchsorted(knots, values, side="right") - 1
        past, widths = values - knots[knot], np.diff(knots, append=np.inf)
        shares = np.where(past == 0, middles[knot], steps[knot] + past / widths[knot] * steps[1])
        shares[above] = 1.0
        if self.to == "uniform":
            return [shares]
        from scipy.special import ndtri

        return [ndtri(np.clip(shares, _TAIL - _EPSILON, 1 - (_TAIL - _EPSILON)))]

    def inverse_transform(self, params: QuantileParams, batch: Batch) -> list[Values]:
        shares, (knots, steps, _) = batch.numbers(), params.table
        if self.to == "normal":
            from scipy.special import ndtr

            shares = ndtr(shares)
            batch.count(Event.CLIPPED, np.minimum(shares, 1 - shares) < 0.999 * _TAIL)
            shares = np.where(shares < _TAIL, 0.0, np.where(shares > 1 - _TAIL, 1.0, shares))
        batch.count(Event.CLIPPED, (shares < 0) | (shares > 1))
        return [np.interp(shares, steps, knots)]


class ScaleRows(MultiColumnStep, ColumnStep, frozen=True):
    """Normalize each row on its own, across the chosen columns. Nothing is fitted.

    `l2`, `l1` and `max` divide by that norm, as Normalizer does; `minmax` and `standard` also center the row.
    Missing values stay missing, and the rest of the row is scaled without them. A row with no spread becomes
    zeros.
    """

    example = "columns:\n  monthly_spend, support_calls: [scale_rows: l1]"
    traits = Traits(multivariate=True, scales=True)

    method: Literal["l2", "l1", "max", "minmax", "standard"] = "l2"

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
            values -= _row_sums(values) / count
            spread = np.sqrt(_row_sums(np.square(values)) / count)
        elif self.method == "l2":
            spread = np.sqrt(_row_sums(np.square(values)))
        else:
            spread = _row_sums(np.abs(values)) if self.method == "l1" else largest
        values /= np.where(is_rounding_error(spread, largest), np.inf, spread)
        values += 0.0  # No negative zeros.
        return list(values)


def _row_sums(values: Floats) -> Floats:
    """Sum column by column, skipping NaN. NumPy's own sum uses another order when a batch has one row."""
    missing = np.isnan(values)
    return np.asarray(reduce(np.add, np.where(missing, 0.0, values) if missing.any() else values))
