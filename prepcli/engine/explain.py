"""The fitted parameters of a state, and where each of its outputs comes from."""

from typing import Any

import msgspec
from msgspec import Struct

from prepcli.data.errors import UsageError
from prepcli.data.messages import did_you_mean, quoted
from prepcli.data.schema import ColumnSchema, Slot
from prepcli.engine.graph import StepNode
from prepcli.engine.plan import Plan
from prepcli.recipe.manifest import Manifest
from prepcli.recipe.model import Roles
from prepcli.recipe.state import SavedState
from prepcli.stats.groups import readable_params


class StepDetails(Struct):
    step: str
    section: str
    columns: list[str]
    options: dict[str, Any]  # Those that differ from their defaults.
    learned: Any
    makes: list[str]
    table: list[dict[str, Any]]  # See `Step.params_table`.


class OutputLineage(Struct):
    name: str
    type: str
    role: str | None
    inputs: list[str]
    steps: list[str]
    columns: int = 1  # More for a matrix.


class Explanation(Struct):
    roles: Roles
    task: str | None
    train_rows: int
    inputs: dict[str, ColumnSchema]
    steps: list[StepDetails]
    outputs: list[OutputLineage]
    history: str | None  # The earlier rows that `apply` needs, if it needs any.
    manifest: Manifest | None


def explain_plan(
    state: SavedState, plan: Plan, column: str | None, manifest: Manifest | None = None
) -> Explanation:
    """With a `column`, only what leads to it or from it. It may be an input, an output or one in between."""
    step_nodes, outputs, inputs = plan.step_nodes, plan.outputs, state.inputs
    history = _histories(plan)
    if column is not None:
        manifest = None  # It is about the whole state.
        every = [
            *plan.inputs,
            *outputs,
            *(c for node in step_nodes for c in (*node.outputs, *node.context.columns)),
        ]
        slots = {each.slot for each in every if each.name == column or column in (each.members or ())}
        if not slots:
            hint = did_you_mean(column, [each.name for each in every])
            raise UsageError(f"the state has no column {quoted(column)}", hint=hint)
        after = plan.graph.downstream(slots)
        before = {number for slot in slots for number in history[slot][1]}
        step_nodes = [
            node
            for node in step_nodes
            if node.number in before or any(c.slot in after for c in node.context.columns)
        ]
        outputs = [each for each in outputs if each.slot in after]
        sources = {origin for slot in slots for origin in history[slot][0]}
        inputs = {each.name: each.schema for each in plan.inputs if each.slot in sources}
    lineages = [
        OutputLineage(
            each.name,
            each.kind,
            each.role,
            [plan.inputs[slot].name for slot in sorted(history[each.slot][0])],
            list(
                dict.fromkeys(plan.step_nodes[number].step.name for number in sorted(history[each.slot][1]))
            ),
            len(each.names),
        )
        for each in outputs
    ]
    makers = {each.slot: node for node in plan.step_nodes for each in node.outputs}
    details = [_details(node, state.steps[node.number].options, makers) for node in step_nodes]
    return Explanation(
        state.roles, state.task, state.train.rows, inputs, details, lineages, plan.history_needed(), manifest
    )


def _histories(plan: Plan) -> dict[Slot, tuple[set[Slot], set[int]]]:
    """For each slot, the inputs and the step nodes that it comes from."""
    history = {column.slot: ({column.slot}, set[int]()) for column in plan.inputs}
    for node in plan.graph.nodes:
        reads = node.reads if isinstance(node, StepNode) else node.needs
        inputs = {slot for need in reads for slot in history[need][0]}
        numbers = {number for need in reads for number in history[need][1]}
        history |= dict.fromkeys(
            node.output_slots, (inputs, numbers | {node.number} if isinstance(node, StepNode) else numbers)
        )
    return history


def _details(node: StepNode, saved: dict[str, Any], makers: dict[Slot, StepNode]) -> StepDetails:
    fields = msgspec.structs.fields(node.step)
    chosen = {f.encode_name: value for f in fields if (value := getattr(node.step, f.name)) != f.default}
    chosen |= {
        name: saved[name]
        for name in (*node.step.traits.paths, *node.step.traits.paths_or_names)
        if name in chosen
    }
    params = readable_params(node.fit_task.params)
    if table := node.context.table:
        params = {"types": {name: schema.type for name, schema in table.items()}}
    if isinstance(params, dict) and list(params) == ["overall"]:
        params = params["overall"]
    columns, makes = (
        [column.name for column in node.context.columns],
        [column.name for column in node.outputs],
    )
    maker = makers.get(node.context.column.slot) if columns else None
    labels = maker.step.value_labels(maker.fit_task.params) if maker else {}
    rows = node.step.params_table(node.fit_task.params, labels)
    return StepDetails(
        node.step.name, node.fit_task.section, columns, msgspec.to_builtins(chosen), params, makes, rows
    )
