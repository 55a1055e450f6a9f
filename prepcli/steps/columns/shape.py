"""Steps that drop and rename columns."""

from collections.abc import Sequence

from prepcli.core.columns import Column
from prepcli.core.context import Context
from prepcli.core.contract import ShapeStep
from prepcli.steps.options import require


class Drop(ShapeStep, frozen=True):
    """Drop columns. `apply` needs no input that reaches only dropped columns."""

    name = "drop"
    example = "finish: [drop: [last_ticket, city]]"
    needs_columns = True

    def reshape(self, context: Context, learned: None, every: Sequence[Column]) -> dict[str, str | None]:
        return dict.fromkeys(column.name for column in context.columns)


class Keep(ShapeStep, frozen=True):
    """Drop every feature but these. Columns with a role stay, and so does the order."""

    name = "keep"
    example = "target: churned\nfinish: [keep: [age, plan]]"
    needs_columns = sees_all = True

    def reshape(self, context: Context, learned: None, every: Sequence[Column]) -> dict[str, str | None]:
        kept = {column.name for column in context.columns}
        return dict.fromkeys(column.name for column in every if column.name not in kept and not column.role)


class Rename(ShapeStep, frozen=True):
    """Rename columns, by a mapping from old names to new. A role follows its column."""

    name = "rename"
    example = "prepare: [rename: {monthly_spend: spend}]"
    is_mapping = names_own_columns = True

    mapping: dict[str, str]

    def __post_init__(self) -> None:
        require(self.mapping, "give an old name and a new one")
        require(all(name.strip() for name in self.mapping.values()), "a new name is blank")

    def own_columns(self) -> list[str]:
        return list(self.mapping)

    def reshape(self, context: Context, learned: None, every: Sequence[Column]) -> dict[str, str | None]:
        return dict(self.mapping)
