"""Steps that derive, drop and rename columns."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import polars as pl
from msgspec.structs import replace

from prepcli.data.batch import Batch, Context, OutputColumn
from prepcli.data.messages import quoted
from prepcli.data.schema import LONG_INTEGERS, Column
from prepcli.data.values.read_as import ReadAs
from prepcli.steps.base import ColumnStep, RowStep, ShapeStep, Step, Syntax, Traits, Values, require

if TYPE_CHECKING:
    from prepcli.expressions.formula import Formula


def _columns_in(expression: str) -> tuple[list[str], bool]:
    """The columns that an expression names, and whether it also has `$column`."""
    from prepcli.expressions.syntax import EACH_COLUMN, parse

    names = parse(expression).columns
    return [name for name in names if name != EACH_COLUMN], EACH_COLUMN in names


class ExpressionStep(Step, frozen=True):
    """A step that evaluates an expression. The parser is imported on first use, as few recipes need it."""

    syntax = Syntax.OWN_COLUMNS

    def __post_init__(self) -> None:
        _ = self.traits  # The expression must parse.

    @property
    def traits(self) -> Traits:
        columns, has_placeholder = _columns_in(self.expression)
        hint = "write `derive: {columns: [a, b], $column_squared: $column ^ 2}`"
        require(not has_placeholder, "`$column` is for a `derive` that has it in the name too", hint)
        return Traits(multivariate=True, own_columns=columns)

    @property
    def expression(self) -> str:
        raise NotImplementedError

    def prepared(self, context: Context) -> "Formula":
        from prepcli.expressions.formula import bind, parse

        return bind(
            parse(self.expression),
            {column.name: column.schema for column in (*context.columns, *context.using)},
            as_condition=isinstance(self, RowStep) or self.traits.validates,
            each=context.column.name if context.columns else "",
        )

    def inputs(self, context: Context) -> list[tuple[Column, ReadAs]]:
        columns = {column.name: column for column in (*context.columns, *context.using)}
        return [(columns[name], read_as) for name, read_as in context.prepared.reads]

    def evaluate(self, batch: Batch) -> pl.Series:
        formula: Formula = batch.prepared
        columns = batch.columns[: len(formula.reads)]
        values, bad = formula.evaluate(columns, len(batch))
        if bad is not None:
            hint = "guard it, as in `a / nullif(b, 0)` or `CASE WHEN x > 0 THEN ln(x) END`"
            if any(
                read_as == "remainder" and (column != 0).any()
                for (_, read_as), column in zip(formula.reads, columns, strict=True)
            ):
                hint += "; a whole number from 2^53 up stays exact only if the training set had one"
            batch.report_bad_values(bad, f"`{self.expression}` has no value", None, hint)
        return values


class Derive(ExpressionStep, ColumnStep, frozen=True):
    """Compute new columns, by a mapping from names to expressions; each may use those above it.

    A new column may take the name of a column that it reads, and then replaces it. Where an expression has no
    finite value, as in division by zero, the row has a bad value.

    With `columns`, or in a column's chain, `$column` repeats it over those columns. In a name it is the
    column's name, and in an expression its value:
    `derive: {columns: [a, b], $column_share: $column / total}`. The name `$column` alone replaces the column.
    """

    example = "prepare:\n  - derive:\n      spend_share: 12 * monthly_spend / income"
    syntax = Syntax.MAPPING | Syntax.OWN_COLUMNS | Syntax.STEP_PER_KEY

    mapping: dict[str, str]  # A recipe's mapping becomes one step for each name.

    @classmethod
    def appendix(cls) -> str:
        from prepcli.expressions.functions import manual

        return manual()

    def __post_init__(self) -> None:
        if self._repeats:
            require(
                all("$column" in name for name in self.mapping), "with `columns`, each name needs `$column`"
            )
            require("$column" not in list(self.mapping)[:-1], "only the last name may be `$column` alone")
        else:
            require(
                len(self.mapping) == 1 and next(iter(self.mapping)).strip(), "give a name and its expression"
            )
        _ = self.traits  # The expression must parse.

    @property
    def _repeats(self) -> bool:
        return any("$column" in name for name in self.mapping)

    @property
    def traits(self) -> Traits:
        if self._repeats:
            others = [name for expression in self.mapping.values() for name in _columns_in(expression)[0]]
            traits = Traits(needs_columns=True, using=list(dict.fromkeys(others)))
        else:
            traits = replace(super().traits, names=list(self.mapping))
        return replace(traits, keeps_sources=True, keeps_role=True, adds_information=True)

    def expanded(self) -> Sequence[Step]:
        return [Derive(mapping={name: expression}) for name, expression in self.mapping.items()]

    @property
    def expression(self) -> str:
        return next(iter(self.mapping.values()))

    def outputs(self, context: Context) -> list[OutputColumn]:
        name, sources = next(iter(self.mapping)), [column.name for column in context.columns]
        if self._repeats:
            name = name.replace("$column", context.column.name)
            require(
                name not in [column.name for column in context.using],
                f"it would replace {quoted(name)}, which it also reads for the other columns",
                "leave that out of `columns`, or make new columns, as with `$column_share`",
            )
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
