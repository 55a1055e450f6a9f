"""Mathematical transforms: logarithms, roots, units, rounding, polynomial features and power transforms."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, reduce
from itertools import combinations, combinations_with_replacement
from threading import Lock
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from msgspec import Meta, field

from prepcli.data.arrays import Floats, present
from prepcli.data.batch import Batch, Context, Event, OutputColumn
from prepcli.data.limits import MAX_COLUMNS
from prepcli.stats.aggregation import Fitting, Params, aggregate
from prepcli.stats.moments import is_rounding_error
from prepcli.stats.quantiles import extremes
from prepcli.steps.base import ColumnStep, Invertible, Positive, Traits, Values, require
from prepcli.steps.multivariate import MultiColumnStep


class Elementwise(Invertible, frozen=True):
    """An invertible function of one number. An input with no finite result is a bad value."""

    domain_hint: ClassVar[str | None] = None

    def forward(self, params: Any, values: Floats) -> Floats:
        raise NotImplementedError

    def backward(self, params: Any, values: Floats) -> Floats:
        raise NotImplementedError

    def transform(self, params: Any, batch: Batch) -> list[Values]:
        values = batch.numbers()
        return [_finite(values, self.forward(params, values), batch, f"has no {self.name}", self.domain_hint)]

    def inverse_transform(self, params: Any, batch: Batch) -> list[Values]:
        values = batch.numbers()
        return [
            _finite(
                values, self.backward(params, values), batch, f"is outside the range of {self.name}", None
            )
        ]


class Log(Elementwise, frozen=True):
    """Take the logarithm of each value plus `offset`: the natural one, unless there is a `base`."""

    example = "columns:\n  income: [log: 10]"
    domain_hint = "log needs values above 0; log1p takes zeros, and power takes any number"
    traits = Traits(vectorized=True)

    base: Positive | None = None
    offset: float = 0.0

    def __post_init__(self) -> None:
        require(self.base != 1, "`base` cannot be 1")

    def forward(self, params: None, values: Floats) -> Floats:
        values = values + self.offset
        # These three are exact at the powers of their bases.
        if exact := {None: np.log, 2.0: np.log2, 10.0: np.log10}.get(self.base):
            return exact(values)
        return np.log(values) / math.log(self.base or math.e)

    def backward(self, params: None, values: Floats) -> Floats:
        return (np.exp(values) if self.base is None else np.power(self.base, values)) - self.offset


class Log1p(Elementwise, frozen=True):
    """Take the natural logarithm of 1 plus each value, for counts and amounts that may be 0."""

    example = "columns:\n  support_calls: [log1p]"
    domain_hint = "log1p needs values above -1; power takes any number"
    traits = Traits(vectorized=True)

    def forward(self, params: None, values: Floats) -> Floats:
        return np.log1p(values)

    def backward(self, params: None, values: Floats) -> Floats:
        return np.expm1(values)


class Sqrt(Elementwise, frozen=True):
    """Take the square root. In `invert`, a negative value is a bad value."""

    example = "columns:\n  support_calls: [sqrt]"
    domain_hint = "sqrt needs values of 0 or more; power takes any number"
    traits = Traits(vectorized=True)

    def forward(self, params: None, values: Floats) -> Floats:
        return np.sqrt(values)

    def backward(self, params: None, values: Floats) -> Floats:
        # Undoing a later scale can leave a zero just below itself.
        return np.where(values < -1e-9, np.nan, np.square(values))


def _finite(before: Floats, after: Floats, batch: Batch, reason: str, hint: str | None) -> Floats:
    lost = ~np.isfinite(after)
    if lost.any():
        batch.report_bad_values(lost & ~np.isnan(before), reason, hint=hint)
        after[lost] = np.nan
    return after


class Linear(Invertible, frozen=True):
    """Multiply, then add: a change of unit, such as `{multiply: 1.8, add: 32}` from Celsius to Fahrenheit."""

    example = "columns:\n  income: [linear: 0.001]"
    traits = Traits(vectorized=True)

    multiply: float = 1.0
    add: float = 0.0

    def __post_init__(self) -> None:
        require(self.multiply != 0, "`multiply` cannot be 0")
        require((self.multiply, self.add) != (1, 0), "give `multiply`, `add` or both")

    def transform(self, params: None, batch: Batch) -> list[Values]:
        return [batch.numbers() * self.multiply + self.add]

    def inverse_transform(self, params: None, batch: Batch) -> list[Values]:
        return [(batch.numbers() - self.add) / self.multiply]


class Round(ColumnStep, frozen=True):
    """Round to `digits` decimal places; -3 rounds to thousands. Halves go to even digits, as in NumPy."""

    example = "columns:\n  monthly_spend: [round: 1]"
    traits = Traits(vectorized=True, preserves_units=True)

    digits: Annotated[int, Meta(ge=-300, le=300)] = 0

    def transform(self, params: None, batch: Batch) -> list[Values]:
        values = batch.numbers()
        # A larger value has no digit at that place, and shifting it there and back would only harm it.
        fine = np.abs(values) < 2.0**52 / 10.0**self.digits
        rounded = np.where(fine, values.round(self.digits) + 0.0, values)
        batch.count(Event.ROUNDED, fine & (rounded != values))
        return [rounded]


class Polynomial(MultiColumnStep, ColumnStep, frozen=True):
    """Add polynomial and interaction features up to `degree`, as PolynomialFeatures does without the bias.

    The input columns stay, and `a_x_a`, `a_x_b` ... are added at the end; the rest of a chain applies to the
    new columns only. `interactions_only` leaves out the products that use a column twice. A product with a
    missing value is missing.
    """

    example = "columns:\n  monthly_spend, support_calls: [scale, polynomial: 2]"
    traits = Traits(multivariate=True, keeps_sources=True)

    degree: Annotated[int, Meta(ge=2, le=20)] = 2
    interactions_only: bool = False

    def outputs(self, context: Context) -> list[OutputColumn]:
        width = len(context.columns)
        count = sum(
            math.comb(width if self.interactions_only else width + size - 1, size)
            for size in range(2, self.degree + 1)
        )
        require(count, "`interactions_only` needs two columns or more")
        require(
            width + count <= MAX_COLUMNS,
            f"it would make {count:,} columns, and a table may have {MAX_COLUMNS:,}",
            "choose fewer columns, or a lower `degree`",
        )
        names = context.names
        return [
            OutputColumn("_x_".join(names[i] for i in term), "number", None) for term in self._terms(width)
        ]

    def transform(self, params: None, batch: Batch) -> Sequence[Values]:
        width = len(batch.data)
        products: dict[tuple[int, ...], Floats] = {(i,): each.numbers() for i, each in enumerate(batch.data)}
        for term in self._terms(width):
            products[term] = products[term[:1]] * products[term[1:]]
        return [*products.values()][width:]

    def _terms(self, width: int) -> Iterator[tuple[int, ...]]:
        choose = combinations if self.interactions_only else combinations_with_replacement
        for size in range(2, self.degree + 1):
            yield from choose(range(width), size)


_BINS = 2048
# Bounds on the exponent of e: below the first, distinct values merge; above the second, they are unwieldy.
_SAFE = (-22.0, 40.0)
_FINITE = (-300.0, 300.0)
# A search for lambda makes many short NumPy calls. Two at once spend most of their time waiting for the GIL.
_SEARCHING = Lock()


class PowerParams(Params, frozen=True, rename={"power": "lambda"}):
    power: float
    reference: float | None = None


class Power(Elementwise, frozen=True):
    """Reduce skew with a Yeo-Johnson or Box-Cox transform, as PowerTransformer does without standardizing.

    `lambda` is fitted by maximum likelihood, unless it is given. `box-cox` needs values above 0. Where a
    fitted lambda would make the usual formula overflow or merge distinct values, as it does for years, the
    step uses a saved reference value and a bounded lambda, with a notice.
    """

    example = "columns:\n  income: [power: yeo-johnson, scale]"
    domain_hint = "box-cox needs values above 0; yeo-johnson takes any number"

    method: Literal["yeo-johnson", "box-cox"] = "yeo-johnson"
    power: Annotated[float, Meta(ge=-100, le=100)] | None = field(default=None, name="lambda")

    @property
    def traits(self) -> Traits:
        return Traits(fixed=self.power is not None)

    def fit(self, context: Context) -> Fitting[PowerParams]:
        """Make one pass for the range of the signed logarithms, and one for a fine histogram of them.

        Both transforms are functions of that logarithm, so the search for lambda needs only the histogram.
        """
        if self.power is not None:
            return PowerParams(self.power)
        ends = self._logs((yield from aggregate(self._extremes, lambda parts: extremes(np.hstack(parts))))[0])
        low, high = ends.tolist()
        if not low <= high:
            raise context.empty()
        if is_rounding_error(np.diff(ends), np.maximum(np.abs(ends).max(), 1e-300))[0]:
            context.notice("the training spread is zero, so lambda is 1")
            return PowerParams(1.0)
        points, weights = yield from self._histogram(low, high)
        mean = float((weights * points).sum())
        deviation = np.sqrt((weights * (points - mean) ** 2).sum())
        center = 0.0 if self.method == "yeo-johnson" and low < 0 < high else mean
        bounds = self._lambda_bounds(low, high, center, _FINITE)
        with _SEARCHING:
            power = self._max_likelihood(points, weights, center, bounds)
        floor = _SAFE[0] - min(0.0, float(np.log(deviation)))  # Close values merge sooner.
        least, most = self._lambda_bounds(low, high, 0.0, (min(floor, -1.0), _SAFE[1]))
        if least <= power <= most:
            return PowerParams(power)
        power = float(np.clip(power, *self._lambda_bounds(low, high, center, _SAFE)))
        reference = float(self._from_logs(np.array(center))) if center else None
        context.notice(
            "the usual formula would overflow or merge values, so lambda is bounded"
            + (f" and values are taken relative to {reference:.6g}" if reference else "")
        )
        return PowerParams(power, reference)

    def forward(self, params: PowerParams, values: Floats) -> Floats:
        return self._transform_logs(self._logs(values), params.power, self._center(params))

    def backward(self, params: PowerParams, values: Floats) -> Floats:
        power, center = params.power, self._center(params)
        if self.method == "box-cox":
            return np.exp(_inverse_box_cox(values, power) + center)
        sign, power = (-1, 2 - power) if center < 0 else (1, power)
        values, center = values * sign, abs(center)
        zero = _box_cox(np.array(-center), power)
        below = -_inverse_box_cox((zero - values) * np.exp(power * center), 2 - power)
        return self._from_logs(
            sign * np.where(values >= zero, _inverse_box_cox(values, power) + center, below)
        )

    def _transform_logs(self, logs: Floats, power: float, center: float) -> Floats:
        """The transform, shifted and scaled to be 0 with slope 1 where the logarithm is `center`."""
        if center < 0 and self.method == "yeo-johnson":
            return -self._transform_logs(-logs, 2 - power, -center)
        result = _box_cox(logs - center if center else logs, power)
        if self.method == "yeo-johnson" and (negative := logs < 0).any():
            stretched = _box_cox(-logs[negative], 2 - power) * np.exp(-power * center)
            result[negative] = _box_cox(np.array(-center), power) - stretched
        return result

    def _max_likelihood(
        self, points: Floats, weights: Floats, center: float, bounds: tuple[float, float]
    ) -> float:
        drift = float((weights * points).sum()) - center

        @cache
        def loss(power: float) -> float:
            values = self._transform_logs(points, power, center)
            values -= (weights * values).sum()
            return float(np.log((weights * values * values).sum()) / 2 - power * drift)

        # The loss is convex, so a golden-section search finds its least value.
        (low, high), cut = bounds, (5**0.5 - 1) / 2
        left, right = high - cut * (high - low), low + cut * (high - low)
        while high - low > 1e-8 * max(1.0, abs(left)):
            if loss(left) < loss(right):
                high, right = right, left
                left = high - cut * (high - low)
            else:
                low, left = left, right
                right = low + cut * (high - low)
        return (low + high) / 2

    def _lambda_bounds(
        self, low: float, high: float, center: float, exponents: tuple[float, float]
    ) -> tuple[float, float]:
        """The lambdas for which the exponent stays within bounds over the training range."""
        least, most = -1e12, 1e12
        for end in (low, high):
            if end != center:
                # On the negative side the exponent is (2 - lambda) times the distance from zero.
                origin = 2 if self.method == "yeo-johnson" and min(end, center) < 0 else 0
                ends = sorted(origin + exponent / (end - center) for exponent in exponents)
                least, most = max(least, ends[0]), min(most, ends[1])
        return (least, most) if least <= most else (1.0, 1.0)

    def _histogram(self, low: float, high: float) -> Fitting[tuple[Floats, Floats]]:
        """Two weighted points for each bin, with the mean and variance of the logarithms in it."""
        width = (high - low) / _BINS

        def measure(batch: Batch) -> Floats:
            positions = present(self._logs(batch.numbers()))
            positions -= low
            positions /= width
            bins = positions.astype(np.int64)
            positions -= bins
            sums = np.zeros((3, _BINS + 1))
            np.add.at(sums[0], bins, 1.0)  # A third quicker than `bincount`.
            np.add.at(sums[1], bins, positions)
            np.add.at(sums[2], bins, np.square(positions, out=positions))
            return sums

        sums = yield from aggregate(measure, lambda parts: reduce(np.add, parts))
        bins = np.flatnonzero(sums[0])
        size, first, second = sums[:, bins]
        mean = first / size
        deviation = np.sqrt(np.maximum(second / size - mean**2, 0))
        points = low + width * np.concatenate([bins + mean - deviation, bins + mean + deviation])
        return points, np.tile(size, 2) / (2 * size.sum())

    def _extremes(self, batch: Batch) -> Floats:
        """The minimum and maximum of the values that have a logarithm."""
        values = batch.numbers()[None]
        return extremes(np.where(values > 0, values, np.nan) if self.method == "box-cox" else values)

    def _logs(self, values: Floats) -> Floats:
        if self.method == "box-cox":
            return np.log(np.where(values > 0, values, np.nan))
        return np.copysign(np.log1p(np.abs(values)), values) if (values < 0).any() else np.log1p(values)

    def _from_logs(self, logs: Floats) -> Floats:
        return np.exp(logs) if self.method == "box-cox" else np.copysign(np.expm1(np.abs(logs)), logs)

    def _center(self, params: PowerParams) -> float:
        return 0.0 if params.reference is None else float(self._logs(np.array([params.reference]))[0])


def _box_cox(logs: Floats, power: float) -> Floats:
    if not power:
        return logs.copy()
    result = np.asarray(power * logs)
    return np.divide(np.expm1(result, out=result), power, out=result)


def _inverse_box_cox(values: Floats, power: float) -> Floats:
    return np.log1p(np.where(power * values > -1, power * values, np.nan)) / power if power else values
