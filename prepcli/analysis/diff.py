"""`diff`: what differs between two states, in their columns, codes, options and fitted values."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

import msgspec
from msgspec import Struct

from prepcli.data.messages import counted, listed, quoted
from prepcli.engine import Plan, StepNode
from prepcli.recipe.state import SavedState
from prepcli.stats.aggregation import Params

_MOST_VALUES = 20  # For each step.
_MOST_ALIGNED = 2_000  # Among more columns, the fewest that moved are not searched for.
_NAMES = ("levels", "terms")  # A list of these names the values in the lists beside it.


class CodeChange(Struct):
    """The categories of one step's column whose codes differ."""

    step: str
    columns: list[str]
    renumbered: dict[str, tuple[int, int]]  # The old code and the new.
    added: list[str]
    dropped: list[str]


class OptionChange(Struct):
    where: str  # A section of the recipe, an input or a step.
    option: str | None  # None if a whole step or input is in only one state.
    old: Any
    new: Any


class ValueChange(Struct):
    step: str
    columns: list[str]
    name: str
    old: Any
    new: Any
    # The difference over the old `scale` beside it, if there is one, or else over the larger value.
    moved: float | None


class Diff(Struct):
    """The result of `diff`. A model that was trained on the old features needs `same_layout`."""

    same_layout: bool  # The columns, their order and types, and their codes are the same.
    added: list[str]
    dropped: list[str]
    moved: list[str]
    retyped: dict[str, tuple[str, str]]
    codes: list[CodeChange]
    options: list[OptionChange]
    values: list[ValueChange]  # Furthest first.
    train_rows: tuple[int, int]

    def layout_changes(self) -> list[str]:
        """A phrase for each kind of change that a model would notice."""
        kinds = (
            ("added", self.added),
            ("dropped", self.dropped),
            ("moved", self.moved),
            ("retyped", self.retyped),
        )
        found = [f"{counted(len(names), 'column')} {how} ({_some(names)})" for how, names in kinds if names]
        for each in self.codes:
            parts = ("renumbered", each.renumbered), ("added", each.added), ("dropped", each.dropped)
            changes = (f"{counted(len(own), 'code')} {how} ({_some(own)})" for how, own in parts if own)
            found.append(f"{each.step} on {_some(each.columns)}: {', '.join(changes)}")
        return found


def _some(names: Any) -> str:
    return listed(map(quoted, names), 3)


def diff_states(old: tuple[SavedState, Plan], new: tuple[SavedState, Plan], values: bool = True) -> Diff:
    """Without `values`, only the layout is compared."""
    (old_state, old_plan), (new_state, new_plan) = old, new
    before, after = ({n: c.kind for c in plan.outputs for n in c.names} for plan in (old_plan, new_plan))
    old_steps, new_steps = _by_use(old_plan), _by_use(new_plan)
    pairs = [(node, new_steps[key]) for key, node in old_steps.items() if key in new_steps]
    found = Diff(
        same_layout=False,
        added=[name for name in after if name not in before],
        dropped=[name for name in before if name not in after],
        moved=_moved([name for name in before if name in after], [name for name in after if name in before]),
        retyped={name: (kind, after[name]) for name, kind in before.items() if after.get(name, kind) != kind},
        codes=[
            change
            for key in old_steps | new_steps
            if (change := _code_change(old_steps.get(key), new_steps.get(key)))
        ],
        options=[],
        values=[],
        train_rows=(old_state.train.rows, new_state.train.rows),
    )
    found.same_layout = not found.layout_changes()
    if values:
        found.options = list(_option_changes(_options(old_state, old_steps), _options(new_state, new_steps)))
        changes = (change for pair in pairs for change in _value_changes(*pair)[:_MOST_VALUES])
        found.values = sorted(changes, key=_distance)
    return found


def _by_use(plan: Plan) -> dict[str, StepNode]:
    """The steps, under names that are the same in another fit of the recipe."""
    found: dict[str, StepNode] = {}
    for node in plan.step_nodes:
        columns = (
            ""
            if node.step.traits.multivariate and node.step.traits.own_columns is None
            else _some(_inputs(node))
        )
        name = key = f"{node.step.name} on {columns}" if columns else node.step.name
        number = 1
        while key in found:
            key = f"{name} ({(number := number + 1)})"
        found[key] = node
    return found


def _inputs(node: StepNode) -> list[str]:
    return [column.name for column in node.context.columns]


def _moved(before: Sequence[str], after: Sequence[str]) -> list[str]:
    """The columns that are out of order among those that both have."""
    if before == after or len(before) > _MOST_ALIGNED:
        return [new for old, new in zip(before, after, strict=True) if old != new]
    blocks = SequenceMatcher(None, before, after, autojunk=False).get_matching_blocks()
    stayed = {name for start, _, size in blocks for name in before[start : start + size]}
    return [name for name in after if name not in stayed]


def _code_change(old: StepNode | None, new: StepNode | None) -> CodeChange | None:
    fitted = (node and node.fit_task.params for node in (old, new))
    before, after = (own.integer_codes() if isinstance(own, Params) else {} for own in fitted)
    if before == after or not (node := new or old):
        return None
    return CodeChange(
        node.step.name,
        _inputs(node),
        {name: (code, after[name]) for name, code in before.items() if after.get(name, code) != code},
        [name for name in after if name not in before],
        [name for name in before if name not in after],
    )


def _options(state: SavedState, steps: Mapping[str, StepNode]) -> dict[str, Mapping[str, Any]]:
    sections = msgspec.to_builtins(msgspec.structs.replace(state, steps=[], train=None, outputs={}))
    inputs = {f"the input {quoted(name)}": schema for name, schema in sections["inputs"].items()}
    found = {
        name: own or {}
        for name, own in sections.items()
        if name in ("roles", "split", "read", "write", "expect")
    }
    return found | inputs | {key: state.steps[node.number].options for key, node in steps.items()}


def _option_changes(
    old: Mapping[str, Mapping[str, Any]], new: Mapping[str, Mapping[str, Any]]
) -> Iterator[OptionChange]:
    for where in {**old, **new}:
        if where not in old or where not in new:
            yield OptionChange(where, None, old.get(where), new.get(where))
            continue
        for option in {**old[where], **new[where]}:
            before, after = (
                msgspec.json.decode(msgspec.json.encode(each[where].get(option))) for each in (old, new)
            )
            if before != after:
                yield OptionChange(where, option, before, after)


def _value_changes(old: StepNode, new: StepNode) -> list[ValueChange]:
    before, after = (dict(_leaves(msgspec.to_builtins(node.fit_task.params), ())) for node in (old, new))
    found = []
    for path, value in before.items():
        if (other := after.get(path, value)) == value:
            continue
        moved = None
        if all(type(each) in (int, float) for each in (value, other)):
            moved = abs(other - value) / (before.get((*path[:-1], "scale")) or max(abs(value), abs(other)))
        name = " ".join(part for part in path if part != "overall") or "value"
        found.append(ValueChange(new.step.name, _inputs(new), name, value, other, moved))
    return sorted(found, key=_distance)


def _distance(change: ValueChange) -> float:
    """A value that is no number, such as a mode, counts as having moved as far as any can."""
    return -(1 if change.moved is None else change.moved)


def _leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each fitted value, by its keys. Lists of names are no values: they show as columns or codes."""
    if isinstance(value, dict):
        names = next((value[key] for key in _NAMES if isinstance(value.get(key), list)), ())
        for key, each in value.items():
            if isinstance(each, list) and each and isinstance(each[0], str):
                continue
            is_named = isinstance(each, list) and len(each) == len(names)
            yield from _leaves(dict(zip(names, each, strict=True)) if is_named else each, (*path, str(key)))
    elif isinstance(value, list | tuple):
        for number, each in enumerate(value, 1):
            yield from _leaves(each, (*path, str(number)))
    else:
        yield path, value
