"""The ways in which a recipe could carry the target into a feature."""

from collections.abc import Iterable, Sequence

from prepcli.core.columns import Column
from prepcli.core.contract import ColumnStep, Step
from prepcli.core.errors import RecipeError
from prepcli.core.words import Note, quoted
from prepcli.engine.planning.graph import Graph


def refuse_target(columns: Iterable[Column]) -> None:
    """For columns that a feature is about to be made from."""
    for column in columns:
        if column.role == "target":
            raise RecipeError(
                f"the target {quoted(column.name)} cannot be mixed into a feature",
                hint="that would leak it, and new data has none; `target_encode` uses it safely",
            )


def guard_target(step: Step, columns: Sequence[Column]) -> None:
    targets = [column for column in columns if column.role == "target"]
    if not targets or not isinstance(step, ColumnStep):
        return
    if step.uses_target:
        raise RecipeError(f"it cannot take the target {quoted(targets[0].name)} itself")
    if (step.joint or step.pooled) and step.own_columns() is None and len(targets) < len(columns):
        refuse_target(targets)


def sole_source(
    graph: Graph, inputs: Sequence[Column], target: Column, outputs: Sequence[Column]
) -> list[Note]:
    """A target that `prepare` made of one input alone is given away by what else is made of that."""
    sources = graph.upstream([target.slot])[1]
    if len(sources) != 1 or target.slot in sources:
        return []
    reached = graph.downstream(sources)
    if not any(column.role is None and column.slot in reached for column in outputs):
        return []
    name = quoted(inputs[min(sources)].name)
    return [Note(f"the target is made from {name} alone, which is also a feature; `drop` it", warning=True)]
