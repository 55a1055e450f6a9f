"""What a state learned, and where each of its outputs comes from."""

from typing import Any

import msgspec
from msgspec import Struct

from prepcli.core.columns import Slot
from prepcli.core.errors import UsageError
from prepcli.core.recipe import Roles
from prepcli.core.state import State
from prepcli.core.values.meaning import Meaning
from prepcli.core.words import did_you_mean, quoted
from prepcli.engine.planning.graph import Use
from prepcli.engine.planning.plan import Plan


class StepStory(Struct):
    step: str
    section: str
    columns: list[str]
    options: dict[str, Any]  # Those that differ from their defaults.
    learned: Any
    makes: list[str]


class Lineage(Struct):
    name: str
    type: str
    role: str | None
    inputs: list[str]
    steps: list[str]


class Explanation(Struct):
    roles: Roles
    task: str | None
    train_rows: int
    inputs: dict[str, Meaning]
    steps: list[StepStory]
    outputs: list[Lineage]


def explain(state: State, plan: Plan, column: str | None) -> Explanation:
    """With a `column`, only what leads to it or from it. It may be an input, an output or one in between."""
    uses, outputs, inputs = plan.uses, plan.names.every(), state.inputs
    history = _histories(plan)
    if column is not None:
        every = [*plan.inputs, *outputs, *(c for use in uses for c in (*use.made, *use.context.columns))]
        slots = {each.slot for each in every if each.name == column}
        if not slots:
            hint = did_you_mean(column, [each.name for each in every])
            raise UsageError(f"the state has no column {quoted(column)}", hint=hint)
        after = plan.graph.downstream(slots)
        before = {number for slot in slots for number in history[slot][1]}
        uses = [
            use for use in uses if use.number in before or any(c.slot in after for c in use.context.columns)
        ]
        outputs = [each for each in outputs if each.slot in after]
        sources = {origin for slot in slots for origin in history[slot][0]}
        inputs = {each.name: each.meaning for each in plan.inputs if each.slot in sources}
    lineages = [
        Lineage(
            each.name,
            each.kind,
            each.role,
            [plan.inputs[slot].name for slot in sorted(history[each.slot][0])],
            list(dict.fromkeys(plan.uses[number].step.name for number in sorted(history[each.slot][1]))),
        )
        for each in outputs
    ]
    stories = [_story(use, state.steps[use.number].options) for use in uses]
    return Explanation(state.roles, state.task, state.train.rows, inputs, stories, lineages)


def _histories(plan: Plan) -> dict[Slot, tuple[set[Slot], set[int]]]:
    """For each slot, the inputs and the uses that it comes from."""
    history = {column.slot: ({column.slot}, set[int]()) for column in plan.inputs}
    for node in plan.graph.nodes:
        inputs = {slot for need in node.needs for slot in history[need][0]}
        numbers = {number for need in node.needs for number in history[need][1]}
        history |= dict.fromkeys(
            node.fills, (inputs, numbers | {node.number} if isinstance(node, Use) else numbers)
        )
    return history


def _story(use: Use, saved: dict[str, Any]) -> StepStory:
    fields = msgspec.structs.fields(use.step)
    chosen = {f.encode_name: value for f in fields if (value := getattr(use.step, f.name)) != f.default}
    chosen |= {name: saved[name] for name in (*use.step.paths, *use.step.paths_or_names) if name in chosen}
    learned = msgspec.to_builtins(use.lesson.learned)
    if table := use.context.table:
        learned = {"types": {name: meaning.type for name, meaning in table.items()}}
    if isinstance(learned, dict) and list(learned) == ["overall"]:
        learned = learned["overall"]
    columns, makes = [column.name for column in use.context.columns], [column.name for column in use.made]
    return StepStory(use.step.name, use.lesson.section, columns, msgspec.to_builtins(chosen), learned, makes)
