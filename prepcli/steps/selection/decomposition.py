"""Dimensionality reduction: PCA and an autoencoder."""

import warnings
from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import pairwise
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from prepcli.data.arrays import Floats, Mask, floats
from prepcli.data.batch import Batch, Context, OutputColumn, PendingOutputs
from prepcli.data.errors import needs_extra
from prepcli.data.limits import MAX_PCA_COLUMNS
from prepcli.data.messages import counted
from prepcli.stats.aggregation import Fitting, Params, aggregate
from prepcli.steps.base import AtLeastOne, Invertible, Positive, Traits, Values, require
from prepcli.steps.multivariate import (
    MultiColumnStep,
    affordable_rows,
    limit_columns,
    noted_sample,
    standards,
)

_CURE = "put `impute` before it"
_PANEL_CELLS = 2**15


class Component(Params, frozen=True):
    explained: float  # Its share of train's variance.
    deviation: Positive
    loadings: list[float]


class Basis(Params, frozen=True):
    means: list[float]
    components: Annotated[list[Component], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if any(len(component.loadings) != len(self.means) for component in self.components):
            raise ValueError("a component has too few or too many loadings")

    @cached_property
    def arrays(self) -> tuple[Floats, Floats, Floats]:
        loadings = np.array([component.loadings for component in self.components])
        deviations = np.array([[component.deviation] for component in self.components])
        return np.array(self.means)[:, None], loadings, deviations


class Pca(Invertible, frozen=True):
    """Principal components `pc1`, `pc2` ..., as PCA with the full solver.

    `components` is a count, or a share of the variance below 1; without it, all are kept. Each component's
    largest loading is positive. A gap is a bad value. It does not scale, so put `scale` first.
    """

    name = "pca"
    example = "columns:\n  income, monthly_spend, support_calls: [impute, scale, pca: 2]"
    params_type = Basis

    components: AtLeastOne | Annotated[float, Meta(gt=0, lt=1)] | None = None
    whiten: bool = False
    prefix: str = "pc"

    @property
    def traits(self) -> Traits:
        return Traits(multivariate=True, prefix=self.prefix)

    def outputs(self, context: Context) -> list[OutputColumn] | PendingOutputs:
        width = len(context.columns)
        require(width <= MAX_PCA_COLUMNS, f"it takes at most {MAX_PCA_COLUMNS:,} columns, not {width:,}")
        if not isinstance(self.components, int):
            return PendingOutputs(context.alias or self.prefix, "number")
        require(
            self.components <= width, f"{counted(width, 'column')} cannot give {self.components:,} components"
        )
        return self._made(context, self.components)

    def fitted_outputs(self, context: Context, params: Basis) -> list[OutputColumn]:
        return self._made(context, len(params.components))

    def fit(self, context: Context) -> Fitting[Basis]:
        size, means, factor = yield from aggregate(_factor, lambda parts: reduce(_merged, parts))
        if size < 2:
            raise context.error("train has fewer than two rows without a gap", _CURE)
        if not np.isfinite(factor).all():
            raise context.error("the values are too large", "put `scale` before it")
        # With the largest columns first, small components stay accurate beside a huge one.
        order = np.argsort(-np.abs(factor).max(axis=0), kind="stable")
        _, singular, vectors = np.linalg.svd(_triangle(factor[:, order]), full_matrices=False)
        singular, vectors = singular[:size], vectors[:size, np.argsort(order)]
        if not singular[0]:
            raise context.error("every column is constant in train")
        explained = np.square(singular / singular[0])
        explained /= explained.sum()
        count = self.components or len(singular)
        if isinstance(count, float):
            count = min(int(np.searchsorted(np.cumsum(explained), count, side="right")) + 1, len(singular))
        if count > len(singular):
            raise context.error(f"{counted(size, 'row')} cannot give {count:,} components")
        largest = vectors[np.arange(len(vectors)), np.abs(vectors).round(12).argmax(axis=1)]
        vectors = vectors * np.sign(largest)[:, None] + 0.0
        # The rounding in a component comes from the columns that it is made of.
        noise = 1e-13 * np.abs(vectors) @ (np.abs(factor).max(axis=0) + np.abs(means))
        flat = singular <= noise
        if self.whiten and flat[:count].any():
            context.notice("a component has no spread in train, so its scale is 1")
        deviations = np.where(flat, 1.0, singular / np.sqrt(size - 1))
        found = zip(explained.tolist(), deviations.tolist(), vectors[:count].tolist(), strict=False)
        return Basis(means.tolist(), [Component(*fields) for fields in found])

    def check(self, context: Context, params: Basis) -> None:
        if len(params.means) != len(context.columns) or (
            isinstance(self.components, int) and self.components != len(params.components)
        ):
            raise ValueError("it has too few or too many means or components")

    def transform(self, params: Basis, batch: Batch) -> list[Values]:
        means, loadings, deviations = params.arrays
        values = batch.matrix()
        refuse_gaps(batch, values)
        values -= means
        scores = loadings @ values
        return list(scores / deviations if self.whiten else scores)

    def inverse_transform(self, params: Basis, batch: Batch) -> list[Values]:
        means, loadings, deviations = params.arrays
        return list(loadings.T @ (batch.matrix() * deviations if self.whiten else batch.matrix()) + means)

    def _made(self, context: Context, count: int) -> list[OutputColumn]:
        source = 0 if len(context.columns) == 1 else None
        return [
            OutputColumn(f"{context.alias or self.prefix}{i + 1}", "number", source) for i in range(count)
        ]


def refuse_gaps(batch: Batch, values: Floats) -> None:
    """For steps in which one gap would blank a whole row. Each row is refused for its first."""
    seen: Mask = np.zeros(len(batch), bool)
    gaps = np.isnan(values)
    for index in np.flatnonzero(gaps.any(axis=1)).tolist():
        batch.refuse(gaps[index] & ~seen, "is a gap, which this step cannot take", index, _CURE)
        seen |= gaps[index]


class _Factor(NamedTuple):
    """The R of the centred rows' QR. Unlike a covariance matrix, it loses nothing by squaring."""

    size: int
    means: Floats
    factor: Floats


def _triangle(rows: Floats) -> Floats:
    """Tall rows are first reduced a panel at a time, which stays in the processor's cache."""
    width = rows.shape[1]
    if (height := _PANEL_CELLS // width) > 4 * width and (tall := len(rows) // height * height) > height:
        panels = np.linalg.qr(rows[:tall].reshape(-1, height, width), mode="r")
        rows = np.vstack([*panels, rows[tall:]])
    return np.asarray(np.linalg.qr(rows, mode="r"))


def _factor(batch: Batch) -> _Factor:
    values = batch.matrix()
    if (gaps := np.isnan(values)).any():
        values = values[:, ~gaps.any(axis=0)]
    if not (size := values.shape[1]):
        return _Factor(0, np.zeros(len(values)), values.T)
    means = values.mean(axis=1)
    values -= means[:, None]
    return _Factor(size, means, _triangle(values.T))


def _merged(a: _Factor, b: _Factor) -> _Factor:
    if not a.size or not b.size:
        return a if a.size else b
    size, gap = a.size + b.size, b.means - a.means
    stacked = np.vstack([a.factor, b.factor, np.sqrt(a.size * b.size / size) * gap])
    return _Factor(size, a.means + gap * (b.size / size), _triangle(stacked))


_MOST_ROWS, _ITERATIONS = 10_000, 200


class Layer(Params, frozen=True):
    weights: list[float]  # Those of the first input to each output, then those of the second ...
    biases: Annotated[list[float], Meta(min_length=1)]

    @cached_property
    def arrays(self) -> tuple[Floats, Floats]:
        return np.reshape(self.weights, (-1, len(self.biases))), np.array(self.biases)


class Network(Params, frozen=True):
    explained: float  # The share of the standardised variance that `invert` brings back, in train.
    means: list[float]
    scales: list[Positive]
    encoder: Annotated[list[Layer], Meta(min_length=1)]
    decoder: Annotated[list[Layer], Meta(min_length=1)]

    def __post_init__(self) -> None:
        layers = [*self.encoder, *self.decoder]
        sizes = [len(self.means), *(len(layer.biases) for layer in layers)]
        if not len(self.scales) == sizes[0] == sizes[-1] or any(
            len(layer.weights) != inputs * outputs
            for layer, (inputs, outputs) in zip(layers, pairwise(sizes), strict=True)
        ):
            raise ValueError("its layers do not fit together")


class Autoencode(MultiColumnStep, Invertible, frozen=True):
    """Squeeze columns into `ae1`, `ae2` ... with a small network, which can follow curves that `pca` cannot.

    It standardises the columns, and has one hidden tanh layer on each side of the `components`, which lie
    between -1 and 1. `invert` gives the network's reconstruction. A gap is a bad value.

    Fitting needs the extra `sklearn`; the state holds plain weights, so `apply` and `invert` do not. It takes
    at most 5,000 columns, and learns from a seeded sample of 10,000 rows, or as few as 2,000 of a wide table.
    """

    name = "autoencode"
    example = "columns:\n  income, monthly_spend, support_calls: [impute, log1p, autoencode: 2]"
    params_type = Network

    components: AtLeastOne
    prefix: str = "ae"

    @property
    def traits(self) -> Traits:
        return Traits(multivariate=True, prefix=self.prefix)

    def outputs(self, context: Context) -> list[OutputColumn]:
        width = len(context.columns)
        limit_columns(context, MAX_PCA_COLUMNS)
        require(
            self.components <= width, f"{counted(width, 'column')} cannot give {self.components:,} components"
        )
        stem = context.alias or self.prefix
        return [
            OutputColumn(f"{stem}{i + 1}", "number", 0 if width == 1 else None)
            for i in range(self.components)
        ]

    def fit(self, context: Context) -> Fitting[Network]:
        with needs_extra("sklearn", "fitting autoencode"):
            from sklearn.exceptions import ConvergenceWarning
            from sklearn.neural_network import MLPRegressor
        from threadpoolctl import threadpool_limits

        columns = yield from noted_sample(context, affordable_rows(context, _MOST_ROWS))
        rows = np.column_stack([floats(column) for column in columns])
        whole = ~np.isnan(rows).any(axis=1)
        if whole.sum() < 2:
            raise context.error("train has fewer than two rows without a gap", "put `impute` before it")
        means, scales = standards(context, [column.filter(np.asarray(whole)) for column in columns])
        rows = (rows[whole] - means) / scales
        hidden = max(min(2 * len(columns), 64), 2 * self.components, 8)
        model = MLPRegressor(
            hidden_layer_sizes=(hidden, self.components, hidden),
            activation="tanh",
            solver="lbfgs",
            max_iter=_ITERATIONS,
            random_state=context.seed % 2**32,
        )
        # SciPy brings a BLAS of its own, which the engine's limit came too early for.
        with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(rows, rows.squeeze())
        layers = [
            Layer(weights.ravel().tolist(), biases.tolist())
            for weights, biases in zip(model.coefs_, model.intercepts_, strict=True)
        ]
        lost = np.square(_through(layers, rows) - rows).sum() / max(np.square(rows).sum(), 1)
        return Network(float(1 - lost), means.tolist(), scales.tolist(), layers[:2], layers[2:])

    def check(self, context: Context, params: Network) -> None:
        if (len(params.means), len(params.encoder[-1].biases)) != (len(context.columns), self.components):
            raise ValueError("it has too few or too many columns or components")

    def transform(self, params: Network, batch: Batch) -> list[Values]:
        values = batch.matrix()
        refuse_gaps(batch, values)
        rows = (values.T - params.means) / params.scales
        return list(np.tanh(_through(params.encoder, rows).T, order="C"))

    def inverse_transform(self, params: Network, batch: Batch) -> list[Values]:
        codes = batch.matrix().T
        return list((_through(params.decoder, codes) * params.scales + params.means).T.copy())


def _through(layers: Sequence[Layer], rows: Floats) -> Floats:
    """With tanh between the layers, and none after the last."""
    rows = rows.clip(-1e200, 1e200)  # Tanh is flat long before, and no sum is then infinity less infinity.
    for number, layer in enumerate(layers):
        weights, biases = layer.arrays
        rows = (np.tanh(rows, out=rows) if number else rows) @ weights
        rows += biases
    return rows
