"""Refuses a step that would make a feature from the target."""

from collections.abc import Iterable, Sequence

from prepcli.data.errors import RecipeError
from prepcli.data.messages import quoted
from prepcli.data.schema import Column
from prepcli.steps.base import ColumnStep, Step


def refuse_target(columns: Iterable[Column]) -> None:
    """Raise if the target is among columns that a feature is about to be made from."""
    for column in columns:
        if column.role == "target":
            raise RecipeError(
                f"the target {quoted(column.name)} cannot be mixed into a feature",
                hint="that would leak it, and new data has none; `target_encode` uses it safely",
            )


def check_use_of_target(step: Step, columns: Sequence[Column]) -> None:
    targets, traits = [column for column in columns if column.role == "target"], step.traits
    if not targets or not isinstance(step, ColumnStep):
        return
    if traits.uses_target:
        raise RecipeError(f"it cannot take the target {quoted(targets[0].name)} itself")
    mixes_columns = (traits.multivariate or traits.shared_params) and traits.own_columns is None
    if mixes_columns and len(targets) < len(columns):
        refuse_target(targets)
