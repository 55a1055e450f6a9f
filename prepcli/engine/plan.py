"""A finished plan: the steps of a recipe or a state, bound to columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf
from operator import add

from prepcli.data.messages import Note, counted, listed, quoted
from prepcli.data.schema import Column, Role, Slot
from prepcli.data.settings import Task
from prepcli.data.values.dates import span_text
from prepcli.engine.graph import Graph, MatrixNode, ParseNode, StepNode
from prepcli.engine.side_tables import SideTables
from prepcli.io.source import ParseAs
from prepcli.steps.base import HistoryStep, Reach, RowStep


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
    digest: str | None = None  # That of the state's file, if it was read from one.

    def role(self, role: Role) -> list[Column]:
        """The columns that have a role, after `prepare`."""
        return [column for (own, _), column in self.roles.items() if own == role]

    @cached_property
    def columns(self) -> dict[str, Column]:
        """The outputs, by name."""
        return {column.name: column for column in self.outputs}

    @cached_property
    def matrix_columns(self) -> int:
        """How many columns its steps make as matrices."""
        return sum(
            len(c.names)
            for node in self.step_nodes
            for c in node.outputs
            if c.members and not node.context.column.members
        )

    def as_made(self, column: Column) -> Column:
        """The column as a step made it: itself, or the matrix that it was taken from."""
        while column.slot in self._matrices:
            column = self._matrices[column.slot]
        return column

    @cached_property
    def _matrices(self) -> dict[Slot, Column]:
        return {
            slot: n.source for n in self.graph.nodes if isinstance(n, MatrixNode) for slot in n.output_slots
        }

    @cached_property
    def features(self) -> list[Column]:
        return [column for column in self.outputs if column.role is None]

    @cached_property
    def validator_outputs(self) -> list[Column]:
        """The results of validating steps that no output is made from. They must still be computed."""
        found = [column for node in self.step_nodes if node.step.traits.validates for column in node.outputs]
        nodes = self.graph.upstream(column.slot for column in self.outputs)[0] if found else []
        reached = {slot for node in nodes for slot in node.output_slots}
        return [column for column in found if column.slot not in reached]

    @cached_property
    def used_inputs(self) -> set[Slot]:
        """The inputs that `apply` reads, if a file has them."""
        used = self.graph.upstream(column.slot for column in (*self.outputs, *self.validator_outputs))[1]
        # With a history, any column may tell a new row from an old one.
        return {column.slot for column in self.inputs} if self.history_nodes else used

    @cached_property
    def target_inputs(self) -> set[Slot]:
        """The inputs whose values in a row make its target."""
        sources = (self.graph.own_row_sources(column.slot) for column in self.role("target"))
        return set(range(len(self.inputs))) & set().union(*sources)

    @cached_property
    def history_nodes(self) -> list[StepNode]:
        """The history steps that the outputs need, and the row steps above those."""
        wanted, found = [column.slot for column in (*self.outputs, *self.validator_outputs)], list[StepNode]()
        for node in reversed(self.step_nodes):
            is_needed = isinstance(node.step, HistoryStep) and node in self.graph.upstream(wanted)[0]
            if is_needed or (found and isinstance(node.step, RowStep)):
                found.append(node)
                wanted += node.fit_task.needs
        return found[::-1]

    @cached_property
    def history_inputs(self) -> set[Slot]:
        """The inputs that earlier rows must have."""
        return self.graph.upstream(slot for node in self.history_nodes for slot in node.fit_task.needs)[1]

    @cached_property
    def history_keys(self) -> set[Slot]:
        """The inputs behind the `by` columns of the history steps."""
        return self.graph.upstream(key.slot for node in self.history_nodes for key in node.context.keys)[1]

    @cached_property
    def history_values(self) -> set[Slot]:
        """The inputs whose earlier values are taken. A new row need not have them yet."""
        nodes = (node for node in self.history_nodes if isinstance(node.step, HistoryStep))
        sources = set().union(*(self.graph.own_row_sources(node.context.column.slot) for node in nodes))
        return sources & self.history_inputs

    @cached_property
    def history_reach(self) -> Reach:
        """How far back the history must go. Where one step takes another's result, their reaches add up."""
        nothing, by_slot = Reach(0, 0), dict[Slot, Reach]()
        for node in self.graph.nodes:
            reads = node.reads if isinstance(node, StepNode) else node.needs
            reach = Reach(
                *map(max, zip(nothing, *(by_slot.get(slot, nothing) for slot in reads), strict=True))
            )
            if (
                isinstance(node, StepNode)
                and isinstance(node.step, HistoryStep)
                and node in self.history_nodes
            ):
                reach = Reach(*map(add, reach, node.step.reach(node.context.horizon)))
            by_slot |= dict.fromkeys(node.output_slots, reach)
        return Reach(*map(max, zip(nothing, *by_slot.values(), strict=True)))

    def history_needed(self) -> str | None:
        """The earlier rows that `apply` needs, in words."""
        if not self.history_nodes:
            return None
        span, rows = self.history_reach
        keys = dict.fromkeys(quoted(key.name) for node in self.history_nodes for key in node.context.keys)
        wanted = []
        if span == inf:
            wanted.append("all earlier rows")
        elif span:
            length = f"{span:g} units of time" if self.role("time")[0].kind == "number" else span_text(span)
            wanted.append(f"the {length} before the first new row")
        if rows and span != inf:
            each = f" for each {listed(keys)}" if keys else ""
            wanted.append(f"{counted(rows, 'earlier row')}{each}")
        names = (quoted(column.name) for column in self.inputs if column.slot in self.history_inputs)
        return f"{', and '.join(wanted) or 'earlier rows'}, with the columns {listed(names)}"

    @cached_property
    def required_inputs(self) -> list[str]:
        """The inputs that a new file must have: all that are used, but for the target and the weight."""
        columns = (*self.outputs, *self.validator_outputs)
        needed = self.graph.upstream(c.slot for c in columns if c.role not in ("target", "weight"))[1]
        if self.history_nodes:
            needed = needed | (self.history_inputs - self.history_values - self.target_inputs)
        return [column.name for column in self.inputs if column.slot in needed]

    @cached_property
    def feature_nodes(self) -> dict[int, StepNode]:
        """The steps that `apply` runs on a file with no target, by number."""
        columns = (*self.outputs, *self.validator_outputs)
        return {
            node.number: node
            for node in self.graph.upstream(c.slot for c in columns if c.role != "target")[0]
            if isinstance(node, StepNode)
            if isinstance(node.step, HistoryStep) or all(c.role != "target" for c in node.context.columns)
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
