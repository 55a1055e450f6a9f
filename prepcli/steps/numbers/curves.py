"""Fixed curves that tame skew: logarithms and the square root."""

import math
from typing import Any, ClassVar

import numpy as np

from prepcli.core.arrays import Floats
from prepcli.core.batch import Batch
from prepcli.core.contract import Invertible, Values
from prepcli.steps.options import Positive, require


class Curve(Invertible, frozen=True):
    """A function of one number. Where it has no finite value, the cell is a bad value."""

    cure: ClassVar[str | None] = None

    def forward(self, learned: Any, values: Floats) -> Floats:
        raise NotImplementedError

    def backward(self, learned: Any, values: Floats) -> Floats:
        raise NotImplementedError

    def apply(self, learned: Any, batch: Batch) -> list[Values]:
        values = batch.numbers()
        return [_finite(values, self.forward(learned, values), batch, f"has no {self.name}", self.cure)]

    def invert(self, learned: Any, batch: Batch) -> list[Values]:
        values = batch.numbers()
        return [
            _finite(values, self.backward(learned, values), batch, f"is the {self.name} of no number", None)
        ]


class Log(Curve, frozen=True):
    """The logarithm of each value plus `offset`; natural, unless there is a `base`."""

    name = "log"
    example = "columns:\n  income: [log: 10]"
    cure = "log needs values above 0; log1p takes zeros, and power takes any number"
    broadcasts = True

    base: Positive | None = None
    offset: float = 0.0

    def __post_init__(self) -> None:
        require(self.base != 1, "`base` cannot be 1")

    def forward(self, learned: None, values: Floats) -> Floats:
        values = values + self.offset
        # These three are exact at the powers of their bases.
        if exact := {None: np.log, 2.0: np.log2, 10.0: np.log10}.get(self.base):
            return exact(values)
        return np.log(values) / math.log(self.base or math.e)

    def backward(self, learned: None, values: Floats) -> Floats:
        return (np.exp(values) if self.base is None else np.power(self.base, values)) - self.offset


class Log1p(Curve, frozen=True):
    """The natural logarithm of 1 plus each value, for counts and amounts that may be 0."""

    name = "log1p"
    example = "columns:\n  support_calls: [log1p]"
    cure = "log1p needs values above -1; power takes any number"
    broadcasts = True

    def forward(self, learned: None, values: Floats) -> Floats:
        return np.log1p(values)

    def backward(self, learned: None, values: Floats) -> Floats:
        return np.expm1(values)


class Sqrt(Curve, frozen=True):
    """The square root. Inverting a negative value is a bad value."""

    name = "sqrt"
    example = "columns:\n  support_calls: [sqrt]"
    cure = "sqrt needs values of 0 or more; power takes any number"
    broadcasts = True

    def forward(self, learned: None, values: Floats) -> Floats:
        return np.sqrt(values)

    def backward(self, learned: None, values: Floats) -> Floats:
        # Undoing a later scale can leave a zero just below itself.
        return np.where(values < -1e-9, np.nan, np.square(values))


def _finite(before: Floats, after: Floats, batch: Batch, reason: str, hint: str | None) -> Floats:
    lost = ~np.isfinite(after)
    if lost.any():
        batch.refuse(lost & ~np.isnan(before), reason, hint=hint)
        after[lost] = np.nan
    return after
