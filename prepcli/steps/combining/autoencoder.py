"""A small network that squeezes columns into a few, and back."""

import warnings
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Annotated

import numpy as np
from msgspec import Meta

from prepcli.core.arrays import Floats, floats
from prepcli.core.asking import Learning
from prepcli.core.batch import Batch
from prepcli.core.context import Context, Made
from prepcli.core.contract import Invertible, Learned, Values
from prepcli.core.extras import needs_extra
from prepcli.core.limits import MAX_PCA_COLUMNS
from prepcli.core.words import counted
from prepcli.steps.combining.pca import refuse_gaps
from prepcli.steps.options import AtLeastOne, Positive, require
from prepcli.steps.together import (
    Together,
    affordable_rows,
    limit_columns,
    noted_sample,
    standards,
)

_MOST_ROWS, _ITERATIONS = 10_000, 200


class Layer(Learned, frozen=True):
    weights: list[float]  # Those of the first input to each output, then those of the second ...
    biases: Annotated[list[float], Meta(min_length=1)]

    @cached_property
    def arrays(self) -> tuple[Floats, Floats]:
        return np.reshape(self.weights, (-1, len(self.biases))), np.array(self.biases)


class Network(Learned, frozen=True):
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


class Autoencode(Together, Invertible, frozen=True):
    """Squeeze columns into `ae1`, `ae2` ... with a small network, which can follow curves that `pca` cannot.

    It standardises the columns, and has one hidden tanh layer on each side of the `components`, which lie
    between -1 and 1. `invert` gives the network's reconstruction. A gap is a bad value.

    Fitting needs the extra `sklearn`; the state holds plain weights, so `apply` and `invert` do not. It takes
    at most 5,000 columns, and learns from a seeded sample of 10,000 rows, or as few as 2,000 of a wide table.
    """

    name = "autoencode"
    example = "columns:\n  income, monthly_spend, support_calls: [impute, log1p, autoencode: 2]"
    learned_type = Network

    components: AtLeastOne
    prefix: str = "ae"

    def outputs(self, context: Context) -> list[Made]:
        width = len(context.columns)
        limit_columns(context, MAX_PCA_COLUMNS)
        require(
            self.components <= width, f"{counted(width, 'column')} cannot give {self.components:,} components"
        )
        stem = context.alias or self.prefix
        return [Made(f"{stem}{i + 1}", "number", 0 if width == 1 else None) for i in range(self.components)]

    def learn(self, context: Context) -> Learning[Network]:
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

    def check(self, context: Context, learned: Network) -> None:
        if (len(learned.means), len(learned.encoder[-1].biases)) != (len(context.columns), self.components):
            raise ValueError("it has too few or too many columns or components")

    def apply(self, learned: Network, batch: Batch) -> list[Values]:
        values = batch.matrix()
        refuse_gaps(batch, values)
        rows = (values.T - learned.means) / learned.scales
        return list(np.tanh(_through(learned.encoder, rows).T, order="C"))

    def invert(self, learned: Network, batch: Batch) -> list[Values]:
        codes = batch.matrix().T
        return list((_through(learned.decoder, codes) * learned.scales + learned.means).T.copy())


def _through(layers: Sequence[Layer], rows: Floats) -> Floats:
    """With tanh between the layers, and none after the last."""
    rows = rows.clip(-1e200, 1e200)  # Tanh is flat long before, and no sum is then infinity less infinity.
    for number, layer in enumerate(layers):
        weights, biases = layer.arrays
        rows = (np.tanh(rows, out=rows) if number else rows) @ weights
        rows += biases
    return rows
