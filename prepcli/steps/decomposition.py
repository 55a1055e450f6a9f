"""Dimensionality reduction: PCA and an autoencoder."""

import warnings
from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from itertools import pairwise
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from prepcli.data.arrays import Floats
from prepcli.data.batch import Batch, Context, OutputColumn, PendingOutputs
from prepcli.data.errors import needs_extra
from prepcli.data.limits import MAX_PCA_COLUMNS
from prepcli.data.messages import counted
from prepcli.stats.aggregation import Fitting, Params, aggregate
from prepcli.steps.base import AtLeastOne, Invertible, Positive, Traits, Values, require
from prepcli.steps.multivariate import (
    MultiColumnStep,
    limit_columns,
    means_and_scales,
    sample_size,
    training_sample,
)

_IMPUTE_FIRST = "put `impute` before it"
_PANEL_CELLS = 2**15


class Component(Params, frozen=True):
    explained: float  # Its share of the training variance.
    deviation: Positive
    loadings: list[float]


class PcaParams(Params, frozen=True):
    is_layout = True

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
    """Reduce dimensions to the principal components `pc1`, `pc2` ..., as PCA does with the full solver.

    `components` is a count, or a share of the variance below 1; without it, all are kept. Each component's
    largest loading is positive. A missing value is a bad value. It does not standardize, so put `scale`
    first.
    """

    example = "columns:\n  income, monthly_spend, support_calls: [impute, scale, pca: 2]"

    components: AtLeastOne | Annotated[float, Meta(gt=0, lt=1)] | None = None
    whiten: bool = False
    prefix: str = "pc"

    @property
    def traits(self) -> Traits:
        return Traits(multivariate=True, prefix=self.prefix)

    def outputs(self, context: Context) -> list[OutputColumn] | PendingOutputs:
        limit_columns(context, MAX_PCA_COLUMNS)
        if not isinstance(self.components, int):
            return PendingOutputs(context.alias or self.prefix, "number")
        return _component_columns(context, self.prefix, self.components)

    def fitted_outputs(self, context: Context, params: PcaParams) -> list[OutputColumn]:
        return _component_columns(context, self.prefix, len(params.components))

    def fit(self, context: Context) -> Fitting[PcaParams]:
        size, means, factor = yield from aggregate(_factor, lambda parts: reduce(_merged, parts))
        if size < 2:
            raise context.error("fewer than two training rows have no missing value", _IMPUTE_FIRST)
        if not np.isfinite(factor).all():
            raise context.error("the values are too large", "put `scale` before it")
        # With the largest columns first, small components stay accurate beside a huge one.
        order = np.argsort(-np.abs(factor).max(axis=0), kind="stable")
        _, singular, vectors = np.linalg.svd(_triangle(factor[:, order]), full_matrices=False)
        singular, vectors = singular[:size], vectors[:size, np.argsort(order)]
        if not singular[0]:
            raise context.error("every column is constant in the training set")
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
            context.notice("a component has no spread in the training set, so its scale is 1")
        deviations = np.where(flat, 1.0, singular / np.sqrt(size - 1))
        found = zip(explained.tolist(), deviations.tolist(), vectors[:count].tolist(), strict=False)
        return PcaParams(means.tolist(), [Component(*fields) for fields in found])

    def check(self, context: Context, params: PcaParams) -> None:
        if len(params.means) != len(context.columns) or (
            isinstance(self.components, int) and self.components != len(params.components)
        ):
            raise ValueError("it has too few or too many means or components")

    def transform(self, params: PcaParams, batch: Batch) -> list[Values]:
        means, loadings, deviations = params.arrays
        scores, height = np.empty((len(loadings), len(batch))), _panel_height(len(means), len(batch))
        for rows, panel in _centered(_complete_columns(batch, self.name), means, height):
            np.matmul(loadings, panel, out=scores[:, rows])
        return list(scores / deviations if self.whiten else scores)

    def inverse_transform(self, params: PcaParams, batch: Batch) -> list[Values]:
        means, loadings, deviations = params.arrays
        return list(loadings.T @ (batch.matrix() * deviations if self.whiten else batch.matrix()) + means)


def _component_columns(context: Context, prefix: str, count: int) -> list[OutputColumn]:
    width = len(context.columns)
    require(count <= width, f"{counted(width, 'column')} cannot give {count:,} components")
    source = 0 if width == 1 else None
    return [OutputColumn(f"{context.alias or prefix}{i + 1}", "number", source) for i in range(count)]


def _complete_columns(batch: Batch, step: str) -> list[Floats]:
    """The batch's values. A row's first missing value is bad, as it makes all the outputs missing."""
    columns, seen = [column.numbers() for column in batch.data], np.zeros(len(batch), bool)
    for index, missing in enumerate(map(np.isnan, columns)):
        if np.count_nonzero(missing):
            reason = f"is a missing value, which {step} cannot take"
            batch.report_bad_values(missing & ~seen, reason, index, _IMPUTE_FIRST)
            seen |= missing
    return columns


def _panel_height(width: int, size: int) -> int:
    """How many rows to work on at a time. A narrow table's panels stay in the processor's cache."""
    height = _PANEL_CELLS // width
    return height if 4 * width < height <= size // 2 else max(size, 1)


def _centered(columns: Sequence[Floats], means: Floats, height: int) -> Iterator[tuple[slice, Floats]]:
    """Each panel's rows, and their values less the means, as a matrix with a row for each column."""
    for rows in (slice(start, start + height) for start in range(0, len(columns[0]), height)):
        panel = np.array([column[rows] for column in columns])
        panel -= means
        yield rows, panel


class _Factor(NamedTuple):
    """The R of the centered rows' QR. Unlike a covariance matrix, it loses nothing by squaring."""

    size: int
    means: Floats
    factor: Floats


def _triangle(rows: Floats) -> Floats:
    return np.asarray(np.linalg.qr(rows, mode="r"))


def _factor(batch: Batch) -> _Factor:
    columns = [column.numbers() for column in batch.data]
    if (missing := reduce(np.logical_or, map(np.isnan, columns))).any():
        columns = [column[~missing] for column in columns]
    if not (size := len(columns[0])):
        return _Factor(0, np.zeros(len(columns)), np.zeros((0, len(columns))))
    means, height = np.array([column.sum() for column in columns]) / size, _panel_height(len(columns), size)
    panels = (panel.T for _, panel in _centered(columns, means[:, None], height))
    parts = [_triangle(panel) if len(panel) == height else panel for panel in panels]
    return _Factor(size, means, _triangle(np.vstack(parts)) if parts[1:] else parts[0])


def _merged(a: _Factor, b: _Factor) -> _Factor:
    if not a.size or not b.size:
        return a if a.size else b
    size, shift = a.size + b.size, b.means - a.means
    stacked = np.vstack([a.factor, b.factor, np.sqrt(a.size * b.size / size) * shift])
    return _Factor(size, a.means + shift * (b.size / size), _triangle(stacked))


_MOST_ROWS, _ITERATIONS = 10_000, 200


class Layer(Params, frozen=True):
    weights: list[float]  # Those of the first input to each output, then those of the second ...
    biases: Annotated[list[float], Meta(min_length=1)]

    @cached_property
    def arrays(self) -> tuple[Floats, Floats]:
        return np.reshape(self.weights, (-1, len(self.biases))), np.array(self.biases)


class AutoencoderParams(Params, frozen=True):
    is_layout = True

    explained: float  # The share of the standardized training variance that `invert` restores.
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
    """Reduce dimensions to `ae1`, `ae2` ... with a small autoencoder, which unlike `pca` is nonlinear.

    It standardizes the columns, and has one hidden tanh layer on each side of the `components`, which lie
    between -1 and 1. `invert` returns the network's reconstruction. A missing value is a bad value.

    Fitting needs the extra `sklearn`; the state holds plain weights, so `apply` and `invert` do not. It takes
    at most 5,000 columns, and is fitted on a seeded sample of 10,000 rows, or as few as 2,000 of a wide
    table.
    """

    example = "columns:\n  income, monthly_spend, support_calls: [impute, log1p, autoencode: 2]"

    components: AtLeastOne
    prefix: str = "ae"

    @property
    def traits(self) -> Traits:
        return Traits(multivariate=True, prefix=self.prefix)

    def outputs(self, context: Context) -> list[OutputColumn]:
        limit_columns(context, MAX_PCA_COLUMNS)
        return _component_columns(context, self.prefix, self.components)

    def fit(self, context: Context) -> Fitting[AutoencoderParams]:
        with needs_extra("sklearn", "fitting autoencode"):
            from sklearn.exceptions import ConvergenceWarning
            from sklearn.neural_network import MLPRegressor
        from threadpoolctl import threadpool_limits

        rows = yield from training_sample(context, sample_size(context, _MOST_ROWS))
        if len(rows := rows[~np.isnan(rows).any(axis=1)]) < 2:
            raise context.error("fewer than two training rows have no missing value", _IMPUTE_FIRST)
        means, scales = means_and_scales(context, rows)
        rows = (rows - means) / scales
        hidden = max(min(2 * len(means), 64), 2 * self.components, 8)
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
        lost = np.square(_forward(layers, rows) - rows).sum() / max(np.square(rows).sum(), 1)
        return AutoencoderParams(float(1 - lost), means.tolist(), scales.tolist(), layers[:2], layers[2:])

    def check(self, context: Context, params: AutoencoderParams) -> None:
        if (len(params.means), len(params.encoder[-1].biases)) != (len(context.columns), self.components):
            raise ValueError("it has too few or too many columns or components")

    def transform(self, params: AutoencoderParams, batch: Batch) -> list[Values]:
        rows = (np.array(_complete_columns(batch, self.name)).T - params.means) / params.scales
        return list(np.tanh(_forward(params.encoder, rows).T, order="C"))

    def inverse_transform(self, params: AutoencoderParams, batch: Batch) -> list[Values]:
        codes = batch.matrix().T
        return list((_forward(params.decoder, codes) * params.scales + params.means).T.copy())


def _forward(layers: Sequence[Layer], rows: Floats) -> Floats:
    """Run the layers, with tanh between them and none after the last."""
    rows = rows.clip(-1e200, 1e200)  # Tanh is flat long before, and no sum is then infinity less infinity.
    for number, layer in enumerate(layers):
        weights, biases = layer.arrays
        rows = (np.tanh(rows, out=rows) if number else rows) @ weights
        rows += biases
    return rows
