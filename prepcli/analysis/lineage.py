"""Which steps a column has been through, and which columns reach the features."""

import re
from collections.abc import Iterable, Iterator

from prepcli.data.schema import Column, Slot
from prepcli.engine import Plan, StepNode
from prepcli.recipe.model import Recipe
from prepcli.steps.base import Invertible, Oversampler


class Lineage:
    """Traces columns back through the steps of a plan."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._producers = {column.slot: node for node in plan.step_nodes for column in node.outputs}

    def back(self, column: Column) -> Iterator[tuple[StepNode, Column | None]]:
        """Yield the steps that produced a column, latest first, each with its input column.

        The input is None, and the trace ends, at a step that combined several columns or added this one
        beside its main output.
        """
        while node := self._producers.get((column := self._plan.as_made(column)).slot):
            source = _source(node, column)
            yield node, source
            if source is None:
                return
            column = source

    def history(self, column: Column) -> list[StepNode]:
        """The steps that produced a column, latest first."""
        return [node for node, _ in self.back(column)]


def feature_sources(plan: Plan) -> set[Slot]:
    """The slots of the features, and of every column that they are derived from."""
    features = [column.slot for column in plan.features]
    nodes, starts = plan.graph.upstream(features)
    return {*starts, *features, *(slot for node in nodes for slot in node.needs)}


def preserves_units(node: StepNode) -> bool:
    """Whether the step changes only some values or rows, and leaves the others as they were."""
    return isinstance(node.step, Oversampler) or node.step.traits.preserves_units


def is_invertible(node: StepNode) -> bool:
    """Whether `invert` can get from the step's output back to the units of its input."""
    return isinstance(node.step, Invertible) or preserves_units(node)


def _source(node: StepNode, output: Column) -> Column | None:
    sources = node.context.columns
    if all(column.slot != output.slot for column in node.chain):
        return None
    if not node.step.traits.multivariate:
        return sources[0]
    return next((c for c in sources if c.name == output.name), None) if preserves_units(node) else None


# Such a date describes a row's subject, as an age does, and does not say when the row happened.
_ATTRIBUTE_DATE = re.compile(r"birth|born|\bdob\b|sign(ed)? ?up|join|regist|hire|founded|built|since|expir")


def name_words(name: str) -> str:
    """A column name as lower-case words: `customerID` and `customer_id` are both "customer id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def shuffled_dates(recipe: Recipe, inputs: Iterable[Column]) -> list[str]:
    """The columns that say when a row happened, if the recipe's split ignores that order."""
    method, roles = recipe.split and recipe.split.method, recipe.roles
    if method not in ("random", "stratified", "hash") or (method == "hash" and roles.group):
        return []
    if roles.time:
        return [roles.time]
    return [c.name for c in inputs if c.kind == "date" and not _ATTRIBUTE_DATE.search(name_words(c.name))]
