"""Steps that derive, drop and rename columns."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import polars as pl
from msgspec.structs import replace

from prepcli.data.batch import Batch, Context, OutputColumn
from prepcli.data.schema import LONG_INTEGERS, Column
from prepcli.data.values.read_as import ReadAs
from prepcli.steps.base import ColumnStep, RowStep, ShapeStep, Step, Syntax, Traits, Values, require

if TYPE_CHECKING:
    from prepcli.expressions.formula import Formula


class ExpressionStep(Step, frozen=True):
    """A step that evaluates an expression. The parser is imported on first use, as few recipes need it."""

    syntax = Syntax.OWN_COLUMNS

    def __post_init__(self) -> None:
        _ = self.traits  # The expression must parse.

    @property
    def traits(self) -> Traits:
        from prepcli.expressions.formula import parse

        return Traits(multivariate=True, own_columns=parse(self.expression).columns)

    @property
    def expression(self) -> str:
        raise NotImplementedError

    def prepared(self, context: Context) -> "Formula":
        from prepcli.expressions.formula import bind, parse

        return bind(
            parse(self.expression),
            {column.name: column.schema for column in context.columns},
            as_condition=isinstance(self, RowStep),
        )

    def inputs(self, context: Context) -> list[tuple[Column, ReadAs]]:
        columns = {column.name: column for column in context.columns}
        return [(columns[name], read_as) for name, read_as in context.prepared.reads]

    def evaluate(self, batch: Batch) -> pl.Series:
        formula: Formula = batch.prepared
        values, bad = formula.evaluate(batch.columns, len(batch))
        if bad is not None:
            hint = "guard it, as in `a / nullif(b, 0)` or `CASE WHEN x > 0 THEN ln(x) END`"
            if any(
                read_as == "remainder" and (column != 0).any()
                for (_, read_as), column in zip(formula.reads, batch.columns, strict=True)
            ):
                hint += "; a whole number from 2^53 up stays exact only if the training set had one"
            batch.report_bad_values(bad, f"`{self.expression}` has no value", None, hint)
        return values


class Derive(ExpressionStep, ColumnStep, frozen=True):
    """Compute new columns, by a mapping from names to expressions; each may use those above it.

    A new column may take the name of a column that it reads, and then replaces it. Where an expression has no
    finite value, as in division by zero, the row has a bad value.
    """

    example = "prepare:\n  - derive:\n      spend_share: 12 * monthly_spend / income"
    syntax = Syntax.MAPPING | Syntax.OWN_COLUMNS | Syntax.STEP_PER_KEY

    mapping: dict[str, str]  # A recipe's mapping becomes one step for each name.

    @classmethod
    def appendix(cls) -> str:
        from prepcli.expressions.functions import manual

        return manual()

    def __post_init__(self) -> None:
        require(len(self.mapping) == 1 and next(iter(self.mapping)).strip(), "give a name and its expression")
        _ = self.traits  # The expression must parse.

    @property
    def traits(self) -> Traits:
        return replace(
            super().traits,
            keeps_sources=True,
            keeps_role=True,
            names=list(self.mapping),
            adds_information=True,
        )

    @property
    def expression(self) -> str:
        return next(iter(self.mapping.values()))

    def outputs(self, context: Context) -> list[OutputColumn]:
        name, sources = next(iter(self.mapping)), [column.name for column in context.columns]
        source = sources.index(name) if name in sources else 0 if len(sources) == 1 else None
        schema = LONG_INTEGERS if context.prepared.is_integer else None
        return [OutputColumn(name, context.prepared.kind, source, schema=schema)]

    def transform(self, params: None, batch: Batch) -> list[Values]:
        values = self.evaluate(batch)
        # In CSV, an empty string is a missing value.
        return [values.replace("", None) if values.dtype == pl.String else values]


class Drop(ShapeStep, frozen=True):
    """Drop columns. `apply` does not need an input that only dropped columns depend on."""

    example = "finish: [drop: [last_ticket, city]]"
    traits = Traits(multivariate=True, needs_columns=True)

    def for_matrix(self) -> Step:
        return self

    def reshape(self, context: Context, params: None, every: Sequence[Column]) -> dict[str, str | None]:
        return dict.fromkeys(column.name for column in context.columns)


class Keep(ShapeStep, frozen=True):
    """Drop every feature except these. Columns with a role stay, and the order is unchanged."""

    example = "target: churned\nfinish: [keep: [age, plan]]"
    traits = Traits(multivariate=True, needs_columns=True, changes_other_columns=True)

    def for_matrix(self) -> Step:
        return self

    def reshape(self, context: Context, params: None, every: Sequence[Column]) -> dict[str, str | None]:
        kept = {column.name for column in context.columns}
        return dict.fromkeys(column.name for column in every if column.name not in kept and not column.role)


class Rename(ShapeStep, frozen=True):
    """Rename columns, by a mapping from old names to new. A role follows its column."""

    example = "prepare: [rename: {monthly_spend: spend}]"
    syntax = Syntax.MAPPING | Syntax.OWN_COLUMNS

    mapping: dict[str, str]

    def __post_init__(self) -> None:
        require(self.mapping, "give an old name and a new one")
        require(all(name.strip() for name in self.mapping.values()), "a new name is blank")

    @property
    def traits(self) -> Traits:
        return Traits(
            multivariate=True, own_columns=list(self.mapping), names=[*self.mapping, *self.mapping.values()]
        )

    def reshape(self, context: Context, params: None, every: Sequence[Column]) -> dict[str, str | None]:
        return dict(self.mapping)
