"""A finished plan: the steps of a recipe or a state, bound to columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from prepcli.data.messages import Note
from prepcli.data.schema import Column, Role, Slot
from prepcli.data.settings import Task
from prepcli.engine.graph import Graph, ParseNode, StepNode
from prepcli.engine.side_tables import SideTables
from prepcli.io.source import ParseAs


@dataclass(frozen=True, eq=False)
class Plan:
    """Its steps and columns never change. Its graph gains a `ParseNode` when a column is read a new way."""

    inputs: Sequence[Column]
    outputs: Sequence[Column]  # In the order that they are written.
    graph: Graph
    step_nodes: Sequence[StepNode]
    prepared: Mapping[str, Column]  # The columns after `prepare`.
    roles: Mapping[tuple[Role, str], Column]  # By the role and the recipe's name for it, after `prepare`.
    target: Column | None  # After all steps.
    task: Task | None
    tables: SideTables
    notes: Sequence[Note]

    def role(self, role: Role) -> list[Column]:
        """The columns that have a role, after `prepare`."""
        return [column for (own, _), column in self.roles.items() if own == role]

    @cached_property
    def columns(self) -> dict[str, Column]:
        """The outputs, by name."""
        return {column.name: column for column in self.outputs}

    @cached_property
    def features(self) -> list[Column]:
        return [column for column in self.outputs if column.role is None]

    @cached_property
    def validator_outputs(self) -> list[Column]:
        """The results of validating steps that no output is made from. They must still be computed."""
        found = [column for node in self.step_nodes if node.step.traits.validates for column in node.made]
        nodes = self.graph.upstream(column.slot for column in self.outputs)[0] if found else []
        reached = {slot for node in nodes for slot in node.fills}
        return [column for column in found if column.slot not in reached]

    @cached_property
    def used_inputs(self) -> set[Slot]:
        """The inputs that `apply` reads, if a file has them."""
        return self.graph.upstream(column.slot for column in (*self.outputs, *self.validator_outputs))[1]

    @cached_property
    def required_inputs(self) -> list[str]:
        """The inputs that a new file must have: all that are used, but for those of the target alone."""
        return [column.name for column in self.inputs if column.slot in self._without_target[1]]

    @cached_property
    def feature_nodes(self) -> dict[int, StepNode]:
        """The steps that `apply` runs on a file with no target, by number."""
        return {
            node.number: node
            for node in self._without_target[0]
            if isinstance(node, StepNode) and all(column.role != "target" for column in node.context.columns)
        }

    @cached_property
    def parse_as(self) -> dict[Slot, ParseAs]:
        """The inputs that the CSV parser may read as numbers, because nothing needs their original text."""
        as_text = {column.slot for column in (*self.outputs, *self.validator_outputs)}
        as_text |= {
            node.column.slot
            for node in self.graph.nodes
            if isinstance(node, ParseNode) and node.read_as != "number"
        }
        return {
            column.slot: "integers" if column.slot in as_text else "floats"
            for column in self.inputs
            if column.kind == "number" and not column.schema.missing
            if column.slot not in as_text or column.schema.stored == "int64"
        }

    @cached_property
    def _without_target(self) -> tuple[list[ParseNode | StepNode], set[Slot]]:
        columns = (*self.outputs, *self.validator_outputs)
        return self.graph.upstream(column.slot for column in columns if column.role != "target")
