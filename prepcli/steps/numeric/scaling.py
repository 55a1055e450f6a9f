"""Scaling of columns and of rows, and quantile transforms."""

from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from prepcli.data.arrays import Floats
from prepcli.data.batch import Batch, Context, Event, OutputColumn
from prepcli.data.matrix import MatrixData, as_matrices
from prepcli.data.messages import counted
from prepcli.stats.aggregation import Fitting, Params
from prepcli.stats.groups import Groups, PerGroup, groups
from prepcli.stats.moments import column_moments, is_rounding_error, moments
from prepcli.stats.quantiles import quantiles
from prepcli.steps.base import ColumnStep, Invertible, Positive, Results, Step, Traits, Values, require
from prepcli.steps.multivariate import MultiColumnStep


class ScaleParams(Params, frozen=True):
    center: float
    scale: Positive


class GroupScales(Params, frozen=True):
    center: list[float]
    scale: list[Positive]


Scales = PerGroup[ScaleParams, GroupScales]


class Scale(Invertible, frozen=True, dict=True):
    """Standardize or normalize each column: standard, min-max, robust or max-abs scaling.

    The methods match StandardScaler, MinMaxScaler, RobustScaler and MaxAbsScaler. `range` is for `minmax`;
    new values may fall outside it. `shared` fits one center and scale for all the chosen columns, as pixels
    need. `by` fits them for each category of another column; a category whose values are constant gets the
    overall scale. `maxabs` without `shared` or `by` keeps a sparse matrix sparse.
    """

    example = "columns:\n  monthly_spend: [scale: robust]"

    method: Literal["standard", "minmax", "robust", "maxabs"] = "standard"
    range: tuple[float, float] = (0.0, 1.0)
    shared: bool = False
    by: str | None = None

    def __post_init__(self) -> None:
        require(self.range[0] < self.range[1], "`range` must go from low to high")
        require(self.range == (0, 1) or self.method == "minmax", "`range` needs `method: minmax`")

    @cached_property
    def traits(self) -> Traits:
        return Traits(by=self.by, shared_params=self.shared, vectorized=True, scales=True)

    def for_matrix(self) -> Step | None:
        return ScaleMatrix() if self == Scale("maxabs") else None

    def fit(self, context: Context) -> Fitting[Scales]:
        grouping = yield from groups(context, self.by)
        center, scale, size = yield from self._measure(context, grouping)
        constant = is_rounding_error(scale, size)
        if constant[-1]:
            context.notice("the training spread is zero, so the scale is 1")
        elif grouping and constant.any():
            count = counted(int(constant.sum()), "group")
            context.notice(f"the overall scale is used for {count} of `by` with no spread")
        if np.count_nonzero(constant):
            scale = np.where(constant, 1.0 if constant[-1] else scale[-1], scale)
        centers, scales = center.tolist(), scale.tolist()
        return grouping.params(ScaleParams(centers.pop(), scales.pop()), GroupScales(centers, scales))

    def check(self, context: Context, params: Scales) -> None:
        params.check()

    def transform(self, params: Scales, batch: Batch) -> list[Values]:
        (center, scale), (low, high) = params.numbers(batch), self.range
        values = batch.numbers() - center
        values /= scale
        return [values if self.range == (0, 1) else values * (high - low) + low]

    def inverse_transform(self, params: Scales, batch: Batch) -> list[Values]:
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


class MatrixScales(Params, frozen=True):
    scales: list[Positive]

    @cached_property
    def array(self) -> Floats:
        return np.array(self.scales)


class ScaleMatrix(ColumnStep, frozen=True):
    """`scale: maxabs` on all the columns of a matrix."""

    name = "scale"
    traits = Traits(scales=True)

    method: Literal["maxabs"] = "maxabs"

    def for_matrix(self) -> Step:
        return self

    def member_params(self, params: MatrixScales, index: int) -> Scales:
        return PerGroup(ScaleParams(0.0, params.scales[index]))

    def outputs(self, context: Context) -> list[OutputColumn]:
        return _in_place(context)

    def check(self, context: Context, params: MatrixScales) -> None:
        if len(params.scales) != len(context.column.names):
            raise ValueError(f"there are {len(params.scales):,} scales, not {len(context.column.names):,}")

    def fit(self, context: Context) -> Fitting[MatrixScales]:
        found = yield from column_moments()
        if not found.size.all():
            raise context.empty()
        scales = np.maximum(-found.low, found.high)
        if zeros := np.count_nonzero(scales == 0):
            context.notice(
                f"the training spread of {counted(int(zeros), 'column')} is zero, so the scale is 1"
            )
        return MatrixScales(np.where(scales == 0, 1.0, scales).tolist())

    def transform(self, params: MatrixScales, batch: Batch) -> Results:
        (matrix,) = as_matrices(batch.data)
        return [matrix.with_values(matrix.values / matrix.by_column(params.array))]


def _in_place(context: Context) -> list[OutputColumn]:
    """Numbers in place of each column, and a matrix in place of each matrix."""
    return [
        OutputColumn(name, "number", index, members=column.names if column.members else None)
        for index, (name, column) in enumerate(zip(context.names, context.columns, strict=True))
    ]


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
    zeros. `l2`, `l1` and `max` keep a sparse matrix sparse.
    """

    example = "columns:\n  monthly_spend, support_calls: [scale_rows: l1]"
    traits = Traits(multivariate=True, scales=True)

    method: Literal["l2", "l1", "max", "minmax", "standard"] = "l2"

    def for_matrix(self) -> Step | None:
        return None if self.method in ("minmax", "standard") else self

    def outputs(self, context: Context) -> list[OutputColumn]:
        return _in_place(context)

    def transform(self, params: None, batch: Batch) -> Results:
        parts = as_matrices(batch.data)
        largest = _per_row(np.maximum, np.abs, parts)
        # Dividing by a power of two changes no digit, and keeps squares from overflowing or vanishing.
        unit = np.ldexp(1.0, np.frexp(largest)[1] - 1)
        parts = [part.with_values(part.values / part.by_row(unit)) for part in parts]
        largest /= unit
        values = parts[0].values  # All of them, for the methods that take no matrix.
        if self.method == "minmax":
            values -= np.fmin.reduce(values)
            spread = np.fmax.reduce(values)
        elif self.method == "standard":
            count = np.count_nonzero(~np.isnan(values), axis=0)
            values -= _per_row(np.add, np.positive, parts) / count
            spread = np.sqrt(_per_row(np.add, np.square, parts) / count)
        elif self.method == "l2":
            spread = np.sqrt(_per_row(np.add, np.square, parts))
        else:
            spread = _per_row(np.add, np.abs, parts) if self.method == "l1" else largest
        spread = np.where(is_rounding_error(spread, largest), np.inf, spread)
        results: list[Values | MatrixData] = []
        for part in parts:
            values = part.values
            values /= part.by_row(spread)
            values += 0.0  # No negative zeros.
            results += [part] if isinstance(batch.data[len(results)], MatrixData) else list(values)
        return results


def _per_row(combine: np.ufunc, change: np.ufunc, parts: list[MatrixData]) -> Floats:
    """Change every value, and combine those of each row in the order of the columns. NaN is skipped."""
    totals = np.zeros(len(parts[0]))
    for part in parts:
        values = change(part.values)
        np.putmask(values, np.isnan(values), 0.0)
        part.accumulate(combine, totals, values)
    return totals
