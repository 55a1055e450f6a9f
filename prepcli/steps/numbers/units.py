"""Changes of unit and of precision."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from prepcli.core.batch import Batch, Event
from prepcli.core.contract import ColumnStep, Invertible, Values
from prepcli.steps.options import require


class Linear(Invertible, frozen=True):
    """Multiply, then add: a change of unit, such as `{multiply: 1.8, add: 32}` from Celsius to Fahrenheit."""

    name = "linear"
    example = "columns:\n  income: [linear: 0.001]"
    broadcasts = True

    multiply: float = 1.0
    add: float = 0.0

    def __post_init__(self) -> None:
        require(self.multiply != 0, "`multiply` cannot be 0")
        require((self.multiply, self.add) != (1, 0), "give `multiply`, `add` or both")

    def apply(self, learned: None, batch: Batch) -> list[Values]:
        return [batch.numbers() * self.multiply + self.add]

    def invert(self, learned: None, batch: Batch) -> list[Values]:
        return [(batch.numbers() - self.add) / self.multiply]


class Round(ColumnStep, frozen=True):
    """Round to `digits` decimal places; -3 rounds to thousands. Halves go to even digits, as in NumPy."""

    name = "round"
    example = "columns:\n  monthly_spend: [round: 1]"
    mends = broadcasts = True

    digits: Annotated[int, Meta(ge=-300, le=300)] = 0

    def apply(self, learned: None, batch: Batch) -> list[Values]:
        values = batch.numbers()
        # A larger value has no digit at that place, and shifting it there and back would only harm it.
        fine = np.abs(values) < 2.0**52 / 10.0**self.digits
        rounded = np.where(fine, values.round(self.digits) + 0.0, values)
        batch.count(Event.ROUNDED, fine & (rounded != values))
        return [rounded]
