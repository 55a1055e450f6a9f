"""Principal components."""

from functools import cached_property, reduce
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from prepcli.core.arrays import Floats, Mask
from prepcli.core.asking import Learning, ask
from prepcli.core.batch import Batch
from prepcli.core.context import Context, Made, Unknown
from prepcli.core.contract import Invertible, Learned, Values
from prepcli.core.limits import MAX_PCA_COLUMNS
from prepcli.core.words import counted
from prepcli.steps.options import AtLeastOne, Positive, require

_CURE = "put `impute` before it"
_PANEL_CELLS = 2**15


class Component(Learned, frozen=True):
    explained: float  # Its share of train's variance.
    deviation: Positive
    loadings: list[float]


class Basis(Learned, frozen=True):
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
    learned_type = Basis

    components: AtLeastOne | Annotated[float, Meta(gt=0, lt=1)] | None = None
    whiten: bool = False
    prefix: str = "pc"

    @property
    def joint(self) -> bool:
        return True

    def outputs(self, context: Context) -> list[Made] | Unknown:
        width = len(context.columns)
        require(width <= MAX_PCA_COLUMNS, f"it takes at most {MAX_PCA_COLUMNS:,} columns, not {width:,}")
        if not isinstance(self.components, int):
            return Unknown(context.alias or self.prefix, "number")
        require(
            self.components <= width, f"{counted(width, 'column')} cannot give {self.components:,} components"
        )
        return self._made(context, self.components)

    def learned_outputs(self, context: Context, learned: Basis) -> list[Made]:
        return self._made(context, len(learned.components))

    def learn(self, context: Context) -> Learning[Basis]:
        size, means, factor = yield from ask(_factor, lambda parts: reduce(_merged, parts))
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

    def check(self, context: Context, learned: Basis) -> None:
        if len(learned.means) != len(context.columns) or (
            isinstance(self.components, int) and self.components != len(learned.components)
        ):
            raise ValueError("it has too few or too many means or components")

    def apply(self, learned: Basis, batch: Batch) -> list[Values]:
        means, loadings, deviations = learned.arrays
        values = batch.matrix()
        refuse_gaps(batch, values)
        values -= means
        scores = loadings @ values
        return list(scores / deviations if self.whiten else scores)

    def invert(self, learned: Basis, batch: Batch) -> list[Values]:
        means, loadings, deviations = learned.arrays
        return list(loadings.T @ (batch.matrix() * deviations if self.whiten else batch.matrix()) + means)

    def _made(self, context: Context, count: int) -> list[Made]:
        source = 0 if len(context.columns) == 1 else None
        return [Made(f"{context.alias or self.prefix}{i + 1}", "number", source) for i in range(count)]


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
