"""Powers and products of columns."""

from collections.abc import Iterator, Sequence
from itertools import combinations, combinations_with_replacement
from math import comb
from typing import Annotated

from msgspec import Meta

from prepcli.core.arrays import Floats, floats
from prepcli.core.batch import Batch
from prepcli.core.context import Context, Made
from prepcli.core.contract import ColumnStep, Values
from prepcli.core.limits import MAX_COLUMNS
from prepcli.steps.options import require
from prepcli.steps.together import Together


class Polynomial(Together, ColumnStep, frozen=True):
    """Products of up to `degree` columns, as PolynomialFeatures makes them without the bias.

    The columns stay, and `a_x_a`, `a_x_b` ... follow at the end; a chain goes on with those alone.
    `interactions_only` leaves out the products that take a column twice. A product with a gap is a gap.
    """

    name = "polynomial"
    example = "columns:\n  monthly_spend, support_calls: [scale, polynomial: 2]"
    keeps_sources = True

    degree: Annotated[int, Meta(ge=2, le=20)] = 2
    interactions_only: bool = False

    def outputs(self, context: Context) -> list[Made]:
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
        return [Made("_x_".join(names[i] for i in term), "number", None) for term in self._terms(width)]

    def apply(self, learned: None, batch: Batch) -> Sequence[Values]:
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
