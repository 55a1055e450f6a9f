"""Power transforms, fitted by maximum likelihood.

Both are a function of one signed logarithm, so two passes are enough: one for the range of those logarithms,
one for a fine histogram of them. The search for lambda then runs on the histogram alone.
"""

from functools import reduce
from typing import Literal

import numpy as np

from prepcli.data.arrays import Floats, present
from prepcli.data.batch import Batch, Context
from prepcli.stats.aggregation import Fitting, Params, aggregate
from prepcli.stats.moments import is_flat
from prepcli.stats.quantiles import extremes
from prepcli.steps.numeric.functions import Curve

_BINS = 2048
# Bounds on the exponent of e: below the first, distinct values merge; above the second, they are unwieldy.
_SAFE = (-22.0, 40.0)
_FINITE = (-300.0, 300.0)


class Exponent(Params, frozen=True, rename={"power": "lambda"}):
    power: float
    reference: float | None = None


class Power(Curve, frozen=True):
    """Make values more nearly normal, as PowerTransformer does without standardising.

    `box-cox` needs values above 0. Where the usual formula would overflow or merge distinct values, as it
    does for years, the step works from a saved reference value and a bounded lambda, with a notice.
    """

    name = "power"
    example = "columns:\n  income: [power: yeo-johnson, scale]"
    params_type = Exponent
    cure = "box-cox needs values above 0; yeo-johnson takes any number"

    method: Literal["yeo-johnson", "box-cox"] = "yeo-johnson"

    def fit(self, context: Context) -> Fitting[Exponent]:
        ends = self._logs((yield from aggregate(self._extremes, lambda parts: extremes(np.hstack(parts))))[0])
        low, high = ends.tolist()
        if not low <= high:
            raise context.empty()
        if is_flat(np.diff(ends), np.maximum(np.abs(ends).max(), 1e-300))[0]:
            context.notice("the spread in train is zero, so lambda is 1")
            return Exponent(1.0)
        points, weights = yield from self._histogram(low, high)
        mean = float((weights * points).sum())
        deviation = np.sqrt((weights * (points - mean) ** 2).sum())
        centre = 0.0 if self.method == "yeo-johnson" and low < 0 < high else mean
        power = self._likeliest(points, weights, centre, self._powers(low, high, centre, _FINITE))
        floor = _SAFE[0] - min(0.0, float(np.log(deviation)))  # Close values merge sooner.
        least, most = self._powers(low, high, 0.0, (min(floor, -1.0), _SAFE[1]))
        if least <= power <= most:
            return Exponent(power)
        power = float(np.clip(power, *self._powers(low, high, centre, _SAFE)))
        reference = float(self._from_logs(np.array(centre))) if centre else None
        context.notice(
            "the usual formula would overflow or merge values, so lambda is bounded"
            + (f" and values are taken relative to {reference:.6g}" if reference else "")
        )
        return Exponent(power, reference)

    def forward(self, params: Exponent, values: Floats) -> Floats:
        return self._curve(self._logs(values), params.power, self._centre(params))

    def backward(self, params: Exponent, values: Floats) -> Floats:
        power, centre = params.power, self._centre(params)
        if self.method == "box-cox":
            return np.exp(_unbend(values, power) + centre)
        sign, power = (-1, 2 - power) if centre < 0 else (1, power)
        values, centre = values * sign, abs(centre)
        zero = _bend(np.array(-centre), power)
        below = -_unbend((zero - values) * np.exp(power * centre), 2 - power)
        return self._from_logs(sign * np.where(values >= zero, _unbend(values, power) + centre, below))

    def _curve(self, logs: Floats, power: float, centre: float) -> Floats:
        """The transform, moved and stretched so that it is 0 with slope 1 where the logarithm is `centre`."""
        if centre < 0 and self.method == "yeo-johnson":
            return -self._curve(-logs, 2 - power, -centre)
        result = _bend(logs - centre if centre else logs, power)
        if self.method == "yeo-johnson" and (negative := logs < 0).any():
            stretched = _bend(-logs[negative], 2 - power) * np.exp(-power * centre)
            result[negative] = _bend(np.array(-centre), power) - stretched
        return result

    def _likeliest(
        self, points: Floats, weights: Floats, centre: float, bounds: tuple[float, float]
    ) -> float:
        drift = float((weights * points).sum()) - centre

        def loss(power: float) -> float:
            values = self._curve(points, power, centre)
            values -= (weights * values).sum()
            return float(np.log((weights * values * values).sum()) / 2 - power * drift)

        # The loss is convex, so a golden-section search finds its least value.
        (low, high), cut = bounds, (5**0.5 - 1) / 2
        left, right = high - cut * (high - low), low + cut * (high - low)
        at_left, at_right = loss(left), loss(right)
        while high - low > 1e-8 * max(1.0, abs(left)):
            if at_left < at_right:
                high, right, at_right = right, left, at_left
                left = high - cut * (high - low)
                at_left = loss(left)
            else:
                low, left, at_left = left, right, at_right
                right = low + cut * (high - low)
                at_right = loss(right)
        return (low + high) / 2

    def _powers(
        self, low: float, high: float, centre: float, exponents: tuple[float, float]
    ) -> tuple[float, float]:
        """The lambdas for which the exponent stays within bounds over all of train."""
        least, most = -1e12, 1e12
        for end in (low, high):
            if end != centre:
                # On the negative side the exponent is (2 - lambda) times the distance from zero.
                origin = 2 if self.method == "yeo-johnson" and min(end, centre) < 0 else 0
                ends = sorted(origin + exponent / (end - centre) for exponent in exponents)
                least, most = max(least, ends[0]), min(most, ends[1])
        return (least, most) if least <= most else (1.0, 1.0)

    def _histogram(self, low: float, high: float) -> Fitting[tuple[Floats, Floats]]:
        """Two weighted points for each bin, with the mean and variance of the logarithms in it."""
        width = (high - low) / _BINS

        def measure(batch: Batch) -> Floats:
            places = present(self._logs(batch.numbers()))
            places -= low
            places /= width
            bins = places.astype(np.int64)
            places -= bins
            return np.array([np.bincount(bins, w, _BINS + 1) for w in (None, places, places**2)], np.float64)

        sums = yield from aggregate(measure, lambda parts: reduce(np.add, parts))
        bins = np.flatnonzero(sums[0])
        size, first, second = sums[:, bins]
        mean = first / size
        deviation = np.sqrt(np.maximum(second / size - mean**2, 0))
        points = low + width * np.concatenate([bins + mean - deviation, bins + mean + deviation])
        return points, np.tile(size, 2) / (2 * size.sum())

    def _extremes(self, batch: Batch) -> Floats:
        """Of the values that have a logarithm, which keeps their order."""
        values = batch.numbers()[None]
        return extremes(np.where(values > 0, values, np.nan) if self.method == "box-cox" else values)

    def _logs(self, values: Floats) -> Floats:
        if self.method == "box-cox":
            return np.log(np.where(values > 0, values, np.nan))
        return np.copysign(np.log1p(np.abs(values)), values) if (values < 0).any() else np.log1p(values)

    def _from_logs(self, logs: Floats) -> Floats:
        return np.exp(logs) if self.method == "box-cox" else np.copysign(np.expm1(np.abs(logs)), logs)

    def _centre(self, params: Exponent) -> float:
        return 0.0 if params.reference is None else float(self._logs(np.array([params.reference]))[0])


def _bend(logs: Floats, power: float) -> Floats:
    if not power:
        return logs.copy()
    bent = np.asarray(power * logs)
    return np.divide(np.expm1(bent, out=bent), power, out=bent)


def _unbend(values: Floats, power: float) -> Floats:
    return np.log1p(np.where(power * values > -1, power * values, np.nan)) / power if power else values
