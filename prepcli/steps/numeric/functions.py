"""Fixed functions of numbers: logarithms, roots, units, rounding and polynomial features."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, combinations_with_replacement
from math import comb
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta

from prepcli.data.arrays import Floats, floats
from prepcli.data.batch import Batch, Context, Event, OutputColumn
from prepcli.data.limits import MAX_COLUMNS
from prepcli.steps.base import ColumnStep, Invertible, Positive, Traits, Values, require
from prepcli.steps.multivariate import MultiColumnStep


class Curve(Invertible, frozen=True):
    """A function of one number. Where it has no finite value, the cell is a bad value."""

    cure: ClassVar[str | None] = None

    def forward(self, params: Any, values: Floats) -> Floats:
        raise NotImplementedError

    def backward(self, params: Any, values: Floats) -> Floats:
        raise NotImplementedError

    def transform(self, params: Any, batch: Batch) -> list[Values]:
        values = batch.numbers()
        return [_finite(values, self.forward(params, values), batch, f"has no {self.name}", self.cure)]

    def inverse_transform(self, params: Any, batch: Batch) -> list[Values]:
        values = batch.numbers()
        return [
            _finite(values, self.backward(params, values), batch, f"is the {self.name} of no number", None)
        ]


class Log(Curve, frozen=True):
    """The logarithm of each value plus `offset`; natural, unless there is a `base`."""

    name = "log"
    example = "columns:\n  income: [log: 10]"
    cure = "log needs values above 0; log1p takes zeros, and power takes any number"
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


class Log1p(Curve, frozen=True):
    """The natural logarithm of 1 plus each value, for counts and amounts that may be 0."""

    name = "log1p"
    example = "columns:\n  support_calls: [log1p]"
    cure = "log1p needs values above -1; power takes any number"
    traits = Traits(vectorized=True)

    def forward(self, params: None, values: Floats) -> Floats:
        return np.log1p(values)

    def backward(self, params: None, values: Floats) -> Floats:
        return np.expm1(values)


class Sqrt(Curve, frozen=True):
    """The square root. Inverting a negative value is a bad value."""

    name = "sqrt"
    example = "columns:\n  support_calls: [sqrt]"
    cure = "sqrt needs values of 0 or more; power takes any number"
    traits = Traits(vectorized=True)

    def forward(self, params: None, values: Floats) -> Floats:
        return np.sqrt(values)

    def backward(self, params: None, values: Floats) -> Floats:
        # Undoing a later scale can leave a zero just below itself.
        return np.where(values < -1e-9, np.nan, np.square(values))


def _finite(before: Floats, after: Floats, batch: Batch, reason: str, hint: str | None) -> Floats:
    lost = ~np.isfinite(after)
    if lost.any():
        batch.refuse(lost & ~np.isnan(before), reason, hint=hint)
        after[lost] = np.nan
    return after


class Linear(Invertible, frozen=True):
    """Multiply, then add: a change of unit, such as `{multiply: 1.8, add: 32}` from Celsius to Fahrenheit."""

    name = "linear"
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

    name = "round"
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
    """Products of up to `degree` columns, as PolynomialFeatures makes them without the bias.

    The columns stay, and `a_x_a`, `a_x_b` ... follow at the end; a chain goes on with those alone.
    `interactions_only` leaves out the products that take a column twice. A product with a gap is a gap.
    """

    name = "polynomial"
    example = "columns:\n  monthly_spend, support_calls: [scale, polynomial: 2]"
    traits = Traits(multivariate=True, keeps_sources=True)

    degree: Annotated[int, Meta(ge=2, le=20)] = 2
    interactions_only: bool = False

    def outputs(self, context: Context) -> list[OutputColumn]:
        width = len(context.columns)
        count = sum(
            comb(width if self.interactions_only else width + size - 1, size)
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
        width = len(batch.columns)
        made: dict[tuple[int, ...], Floats] = {
            (index,): floats(column) for index, column in enumerate(batch.columns)
        }
        for term in self._terms(width):
            made[term] = made[term[:1]] * made[term[1:]]
        return [*made.values()][width:]

    def _terms(self, width: int) -> Iterator[tuple[int, ...]]:
        choose = combinations if self.interactions_only else combinations_with_replacement
        for size in range(2, self.degree + 1):
            yield from choose(range(width), size)
