"""Centring and scaling."""

from typing import Literal

import numpy as np

from prepcli.core.arrays import Floats
from prepcli.core.asking import Learning
from prepcli.core.batch import Batch
from prepcli.core.context import Context
from prepcli.core.contract import Invertible, Learned, Values
from prepcli.core.statistics.groups import Groups, PerGroup, groups
from prepcli.core.statistics.moments import is_flat, moments
from prepcli.core.statistics.quantiles import quantiles
from prepcli.core.words import counted
from prepcli.steps.options import Positive, require


class Spread(Learned, frozen=True):
    center: float
    scale: Positive


class Scale(Invertible, frozen=True):
    """Centre and scale, as StandardScaler, MinMaxScaler, RobustScaler and MaxAbsScaler do.

    `range` is for `minmax`; new values may leave it. `shared` learns one centre and spread for all the chosen
    columns, as pixels need. A level of `by` whose values have no spread takes the overall scale.
    """

    name = "scale"
    example = "columns:\n  monthly_spend: [scale: robust]"
    learned_type = PerGroup[Spread]
    broadcasts = True

    method: Literal["standard", "minmax", "robust", "maxabs"] = "standard"
    range: tuple[float, float] = (0.0, 1.0)
    shared: bool = False
    by: str | None = None

    def __post_init__(self) -> None:
        require(self.range[0] < self.range[1], "`range` must go from low to high")
        require(self.range == (0, 1) or self.method == "minmax", "`range` needs `method: minmax`")

    @property
    def pooled(self) -> bool:
        return self.shared

    def learn(self, context: Context) -> Learning[PerGroup[Spread]]:
        levels = yield from groups(self.by)
        center, scale, size = yield from self._measure(context, levels)
        flat = is_flat(scale, size)
        if flat[-1]:
            context.notice("the spread in train is zero, so the scale is 1")
        elif flat.any():
            context.notice(
                f"{counted(int(flat.sum()), 'level')} of `by` with no spread take the overall scale"
            )
        return levels.learned(Spread, center, np.where(flat, 1.0 if flat[-1] else scale[-1], scale))

    def apply(self, learned: PerGroup[Spread], batch: Batch) -> list[Values]:
        (center, scale), (low, high) = learned.numbers(batch), self.range
        values = batch.numbers() - center
        values /= scale
        return [values if self.range == (0, 1) else values * (high - low) + low]

    def invert(self, learned: PerGroup[Spread], batch: Batch) -> list[Values]:
        (center, scale), (low, high) = learned.numbers(batch), self.range
        return [(batch.numbers() - low) / (high - low) * scale + center]

    def _measure(self, context: Context, levels: Groups) -> Learning[tuple[Floats, Floats, Floats]]:
        """The centre, the spread, and the size of the values that the spread was taken from."""
        if self.method == "robust":
            low, median, high = yield from quantiles(context, [0.25, 0.5, 0.75], levels)
            return median, high - low, median
        found = yield from moments(context, levels)
        if self.method == "standard":
            return found.mean, found.deviation, found.mean
        if self.method == "minmax":
            return found.low, found.high - found.low, found.mean
        zeros = np.zeros_like(found.mean)
        return zeros, np.maximum(-found.low, found.high), zeros
