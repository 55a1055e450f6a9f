"""Which steps a column has been through, and which columns reach the features."""

import re
from collections.abc import Iterator

from prepcli.data.schema import Column, Slot
from prepcli.engine.graph import StepNode
from prepcli.engine.plan import Plan
from prepcli.recipe.model import Recipe
from prepcli.steps.base import Invertible, Oversampler


class Lineage:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._makers = {column.slot: step_node for step_node in plan.step_nodes for column in step_node.made}

    def back(self, column: Column) -> Iterator[tuple[StepNode, Column | None]]:
        """The steps that led to a column, latest first, each with the one column that it carried on.

        That is None, and the way ends, at a step that mixed several or made a side column.
        """
        while step_node := self._makers.get(column.slot):
            source = _source(step_node, column)
            yield step_node, source
            if source is None:
                return
            column = source

    def history(self, column: Column) -> list[StepNode]:
        return [step_node for step_node, _ in self.back(column)]

    def feeding_features(self) -> set[Slot]:
        """The slots of the features, and of all that they are made from."""
        features = [column.slot for column in self._plan.names.columns.values() if column.role is None]
        nodes, starts = self._plan.graph.upstream(features)
        return {*starts, *features, *(slot for node in nodes for slot in node.needs)}


def keeps_units(step_node: StepNode) -> bool:
    """It changes some values or rows, and leaves the others as they were."""
    return isinstance(step_node.step, Oversampler) or (step_node.step.traits.preserves_units)


def can_be_undone(step_node: StepNode) -> bool:
    return isinstance(step_node.step, Invertible) or keeps_units(step_node)


def _source(step_node: StepNode, made: Column) -> Column | None:
    sources = step_node.context.columns
    if all(column.slot != made.slot for column in step_node.chain):
        return None
    if not step_node.step.traits.multivariate:
        return sources[0]
    return (
        next((column for column in sources if column.name == made.name), None)
        if keeps_units(step_node)
        else None
    )


# Such a date describes a row's subject, as an age does, and does not say when the row happened.
_ATTRIBUTE = re.compile(r"birth|born|\bdob\b|sign(ed)? ?up|join|regist|hire|founded|built|since|expir")


def name_words(name: str) -> str:
    """`customerID` and `customer_id` are both "customer id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def shuffled_dates(recipe: Recipe, plan: Plan) -> list[str]:
    method, roles = recipe.split and recipe.split.method, recipe.roles
    if method not in ("random", "stratified", "hash") or (method == "hash" and roles.group):
        return []
    if roles.time:
        return [roles.time]
    return [c.name for c in plan.inputs if c.kind == "date" and not _ATTRIBUTE.search(name_words(c.name))]
