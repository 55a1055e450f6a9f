"""A linear model on a sample of train, to measure whether some features predict the target better."""

from typing import NamedTuple

import numpy as np

from prepcli.data.arrays import Floats
from prepcli.stats.linear_model import INTERCEPT, linearized

_PENALTIES = 1.0, 10.0, 100.0


class TrialFit(NamedTuple):
    """The model after a block of features is added or removed."""

    factor: Floats  # The hat matrix gains or loses `factor @ factor.T`.
    sign: float
    residuals: Floats
    leverages: Floats
    losses: Floats  # Of each row, when the model is fitted without it.


class Trial:
    """Ridge regression, scored by its leave-one-out error. A change takes an update, and no new fit.

    For a target of zeros and ones, it is the last weighted step of a logistic regression.
    """

    def __init__(self, blocks: list[Floats], target: Floats, is_binary: bool) -> None:
        """A block has a row for each of the target's, and a column for each feature."""
        features = np.column_stack([np.full(len(target), INTERCEPT), *blocks])
        self._target, self._is_binary = target, is_binary
        self._working, self._roots = linearized(features, target) if is_binary else (target, target * 0 + 1)
        self._factors: list[tuple[Floats, float]] = []
        self.now = TrialFit(features, 1, self._working * self._roots, target * 0, target * 0)
        fits = {}
        for self._penalty in _PENALTIES[: 1 if is_binary else None]:
            fits[self._penalty] = self.with_block(features)
        self._penalty = min(fits, key=lambda penalty: fits[penalty].losses.mean())
        self.accept(fits[self._penalty])

    def with_block(self, block: Floats, sign: float = 1) -> TrialFit:
        """The model with a further block. With a `sign` of -1, the model without a block that it has."""
        weighted = block * self._roots[:, None]
        rest = weighted.copy()
        for factor, own_sign in self._factors:
            rest -= factor @ (own_sign * (factor.T @ weighted))
        sizes, axes = np.linalg.eigh(self._penalty * np.eye(block.shape[1]) + sign * weighted.T @ rest)
        factor = rest @ (axes / np.sqrt(sizes.clip(1e-12)))
        residuals = self.now.residuals - sign * factor @ (factor.T @ (self._working * self._roots))
        leverages = self.now.leverages + sign * np.einsum("ij,ij->i", factor, factor)
        predicted = self._working - residuals / self._roots / (1 - leverages).clip(1e-6)
        if self._is_binary:
            losses = np.logaddexp(0, predicted * (1 - 2 * self._target))
        else:
            losses = (predicted - self._target) ** 2
        return TrialFit(factor, sign, residuals, leverages, losses)

    def accept(self, change: TrialFit) -> None:
        self.now, factor = change, change.factor
        if self._factors and self._factors[-1][1] == change.sign and self._factors[-1][0].shape[1] < 32:
            factor = np.column_stack([self._factors.pop()[0], factor])
        self._factors.append((factor, change.sign))

    def replace(self, block: Floats, others: list[Floats]) -> int | None:
        """Swap a block for the best of the others, and return its position, if it lowers the error."""
        before, factors = self.now, list(self._factors)
        self.accept(self.with_block(block, -1))
        if (best := self.add(others, 0.5, before)) is None:
            self.now, self._factors = before, factors
        return best

    def add(self, blocks: list[Floats], errors: float, before: TrialFit | None = None) -> int | None:
        """Add the best block and return its position, if it gains over so many standard errors."""
        changes = [self.with_block(block) for block in blocks]
        gains = [self.gain(change, errors, before) for change in changes]
        if not max(gains, default=0) > 0:
            return None
        self.accept(changes[best := gains.index(max(gains))])
        return best

    def gain(self, change: TrialFit, errors: float, before: TrialFit | None = None) -> float:
        """The share of the error that a change removes, less so many standard errors and a small margin."""
        losses = (before or self.now).losses
        gains = (losses - change.losses) / (losses.mean() + 1e-6)
        return float(gains.mean() - errors * gains.std() / len(gains) ** 0.5) - max(0.001, 3 / len(gains))
