"""Handle values outside fitted or fixed bounds."""

from functools import cached_property
from statistics import NormalDist
from typing import Literal

import numpy as np
from msgspec.structs import asdict

from prepcli.data.arrays import Floats, Mask
from prepcli.data.batch import Batch, Context, Event, OutputColumn
from prepcli.data.messages import counted
from prepcli.stats.aggregation import Fitting, Params
from prepcli.stats.groups import Groups, PerGroup, groups
from prepcli.stats.moments import is_rounding_error, moments
from prepcli.stats.quantiles import quantiles
from prepcli.steps.base import ColumnStep, Percent, Positive, RowStep, Step, Traits, Values, require

_FACTORS = {"iqr": 1.5, "zscore": 3.0, "mad": 3.5}


class Bounds(Params, frozen=True):
    low: float | None = None  # None where the values have no spread, and so no outliers.
    high: float | None = None


class GroupBounds(Params, frozen=True):
    low: list[float | None]
    high: list[float | None]


FittedBounds = PerGroup[Bounds, GroupBounds]


class _OutlierRule(Step, frozen=True):
    name = "outliers"

    method: Literal["iqr", "zscore", "mad", "percentile"] = "iqr"
    factor: Positive | None = None
    percentiles: tuple[Percent, Percent] = (1.0, 99.0)
    action: Literal["clip", "drop", "flag", "missing"] = "clip"
    by: str | None = None

    def __post_init__(self) -> None:
        require(self.percentiles[0] < self.percentiles[1], "`percentiles` must go from low to high")
        if self.method == "percentile":
            require(self.factor is None, "`factor` has no use with method percentile")
            # Shares in their place would make outliers of nearly all values.
            require(
                self.percentiles[1] > 1, "`percentiles` go from 0 to 100", "for 1% at each end, write [1, 99]"
            )
        else:
            require(self.percentiles == (1, 99), "`percentiles` needs `method: percentile`")

    def fit(self, context: Context) -> Fitting[FittedBounds]:
        grouping = yield from groups(context, self.by)
        low, high, spread = yield from self._central_range(context, grouping)
        reach = (self.factor or _FACTORS.get(self.method, 0)) * spread
        constant = is_rounding_error(spread, np.maximum(np.abs(low), np.abs(high)))
        if np.count_nonzero(constant):
            where = "" if constant[-1] else f" for {counted(int(constant.sum()), 'group')} of `by`"
            context.notice(f"the training spread is zero{where}, so nothing there is an outlier")
        ends = np.array([low - reach, high + reach], object)
        ends[:, constant] = None
        lows, highs = ends.tolist()
        return grouping.params(Bounds(lows.pop(), highs.pop()), GroupBounds(lows, highs))

    def check(self, context: Context, params: FittedBounds) -> None:
        params.check()

    def _central_range(self, context: Context, grouping: Groups) -> Fitting[tuple[Floats, Floats, Floats]]:
        """The low and high ends of the central values, and their spread."""
        if self.method == "zscore":
            found = yield from moments(context, grouping)
            return found.mean, found.mean, found.deviation
        if self.method == "mad":
            (median,) = yield from quantiles(context, [0.5], grouping)
            (own,) = yield from quantiles(
                context, [0.5], grouping, lambda b: np.abs(b.numbers() - grouping.spread(median, b))
            )
            if grouping:
                own[-1:] = (
                    yield from quantiles(context, [0.5], pick=lambda b: np.abs(b.numbers() - median[-1]))
                )[0]
            return median, median, own / NormalDist().inv_cdf(0.75)
        shares = [0.25, 0.75] if self.method == "iqr" else [each / 100 for each in self.percentiles]
        low, high = yield from quantiles(context, shares, grouping)
        return low, high, high - low


class Outliers(_OutlierRule, ColumnStep, frozen=True, dict=True):
    """Detect outliers, and clip them, drop their rows, mark them or set them to missing.

    The bounds are fitted on the training set, `factor` spreads out: 1.5 interquartile ranges beyond the
    quartiles (`iqr`), 3 standard deviations from the mean (`zscore`), or 3.5 median absolute deviations,
    scaled by 1.4826, from the median (`mad`). Or they are the `percentiles`, which with `clip` is
    winsorizing. `flag` adds the indicator `c_outlier`. `drop` is a row step, and fits every column's bounds
    before it drops any row. On the target, it changes the training set only.
    """

    example = "columns:\n  monthly_spend: [outliers: {method: iqr, factor: 3, action: clip}]"

    @cached_property
    def traits(self) -> Traits:
        return Traits(
            by=self.by, vectorized=True, target_train_only=True, preserves_units=True, clips_to_missing=True
        )

    def variant(self) -> Step:
        return DropOutliers(**asdict(self)) if self.action == "drop" else self

    def outputs(self, context: Context) -> list[OutputColumn]:
        if self.action == "flag":
            return [OutputColumn(f"{context.name}_outlier", "flag", leaves_chain=True)]
        return [OutputColumn(context.name, "number")]

    def transform(self, params: FittedBounds, batch: Batch) -> list[Values]:
        values, (low, high) = batch.numbers(), params.numbers(batch)
        outside = (values < low) | (values > high)
        if self.action == "flag":
            batch.count(Event.FLAGGED, outside)
            return [np.where(np.isnan(values), np.nan, outside)]
        if self.action == "missing":
            batch.count(Event.SET_MISSING, outside)
            return [np.where(outside, np.nan, values)]
        batch.count(Event.CLIPPED, outside)
        return [values.clip(np.fmax(low, -np.inf), np.fmin(high, np.inf))]


class DropOutliers(_OutlierRule, RowStep, frozen=True):
    @property
    def traits(self) -> Traits:
        return Traits(by=self.by)

    def keep(self, params: FittedBounds, batch: Batch, scratch: None) -> Mask:
        values, (low, high) = batch.numbers(), params.numbers(batch)
        outside: Mask = (values < low) | (values > high)
        return ~outside


class Clip(ColumnStep, frozen=True):
    """Clip values to fixed bounds. On the target, it changes the training set only."""

    example = "columns:\n  support_calls: [clip: {min: 0, max: 5}]"
    traits = Traits(vectorized=True, target_train_only=True, preserves_units=True)

    min: float | None = None
    max: float | None = None

    def __post_init__(self) -> None:
        require(self.min is not None or self.max is not None, "give `min`, `max` or both")
        require(self.min is None or self.max is None or self.min <= self.max, "`min` is above `max`")

    def transform(self, params: None, batch: Batch) -> list[Values]:
        values = batch.numbers()
        low, high = -np.inf if self.min is None else self.min, np.inf if self.max is None else self.max
        batch.count(Event.CLIPPED, (values < low) | (values > high))
        return [np.clip(values, low, high)]
