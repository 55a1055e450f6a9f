"""Columns from expressions."""

from typing import TYPE_CHECKING

import polars as pl

from prepcli.core.batch import Batch
from prepcli.core.columns import Column
from prepcli.core.context import Context, Made
from prepcli.core.contract import ColumnStep, RowStep, Step, Values
from prepcli.core.values.forms import Form
from prepcli.core.values.meaning import LONG_INTEGERS
from prepcli.steps.options import require

if TYPE_CHECKING:
    from prepcli.core.expressions.bind import Formula


class Evaluates(Step, frozen=True):
    """The parser is imported on first use, as most recipes have no expression."""

    names_own_columns = True

    def __post_init__(self) -> None:
        self.own_columns()

    @property
    def expression(self) -> str:
        raise NotImplementedError

    @property
    def joint(self) -> bool:
        return True

    def own_columns(self) -> list[str]:
        from prepcli.core.expressions.parse import parse

        return parse(self.expression).columns

    def prepared(self, context: Context) -> "Formula":
        from prepcli.core.expressions.bind import bind
        from prepcli.core.expressions.parse import parse

        return bind(
            parse(self.expression),
            {column.name: column.meaning for column in context.columns},
            as_condition=isinstance(self, RowStep),
        )

    def inputs(self, context: Context) -> list[tuple[Column, Form]]:
        columns = {column.name: column for column in context.columns}
        return [(columns[name], form) for name, form in context.prepared.reads]

    def evaluate(self, batch: Batch) -> pl.Series:
        formula: Formula = batch.prepared
        values, bad = formula.evaluate(batch.columns, len(batch))
        if bad is not None:
            hint = "guard it, as in `a / nullif(b, 0)` or `CASE WHEN x > 0 THEN ln(x) END`"
            if any(
                form == "remainder" and (column != 0).any()
                for (_, form), column in zip(formula.reads, batch.columns, strict=True)
            ):
                hint += "; a whole number from 2^53 up stays exact only if train had such numbers"
            batch.refuse(bad, f"`{self.expression}` has no value", None, hint)
        return values


class Derive(Evaluates, ColumnStep, frozen=True):
    """Make columns, by a mapping from new names to expressions; each may use those above it.

    An expression may take the name of a column that it reads, and then replaces it. Where it has no finite
    value, as in division by zero, the row has a bad value.
    """

    name = "derive"
    example = "prepare:\n  - derive:\n      spend_share: 12 * monthly_spend / income"
    is_mapping = keeps_sources = keeps_role = True

    mapping: dict[str, str]  # A recipe's mapping becomes one step for each name.

    def __post_init__(self) -> None:
        require(len(self.mapping) == 1 and next(iter(self.mapping)).strip(), "give a name and its expression")
        self.own_columns()

    @property
    def expression(self) -> str:
        return next(iter(self.mapping.values()))

    def outputs(self, context: Context) -> list[Made]:
        name, sources = next(iter(self.mapping)), [column.name for column in context.columns]
        source = sources.index(name) if name in sources else 0 if len(sources) == 1 else None
        meaning = LONG_INTEGERS if context.prepared.is_integer else None
        return [Made(name, context.prepared.kind, source, meaning=meaning)]

    def apply(self, learned: None, batch: Batch) -> list[Values]:
        values = self.evaluate(batch)
        # CSV could not tell the two apart.
        return [values.replace("", None) if values.dtype == pl.String else values]
