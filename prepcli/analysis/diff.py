"""`diff`: what differs between two states, in their columns, codes, options and fitted values."""

import math
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from pathlib import PurePath
from typing import Any

import msgspec
from msgspec import Struct

from prepcli.data.messages import counted, listed, quoted
from prepcli.engine import Plan, StepNode
from prepcli.recipe.state import SavedState
from prepcli.stats.aggregation import Params
from prepcli.stats.groups import readable_params

_MOST_VALUES = 20  # For each step.
_MOST_ALIGNED = 2_000  # Among more columns, the fewest that moved are not searched for.
_NAMES = ("levels", "terms")  # A list of these names the values in the lists beside it.
_MAPPINGS = ("levels", "by", "kept")  # Their keys are the data's categories or columns.
_NOT_APPLIED = ("events", "non_events", "dropped")  # They record how a step decided, and change no feature.
_SAME_DIRECTION = 0.9  # The least cosine between two fits of one principal component.

Leaf = tuple[tuple[str, ...], Any, float | None]  # Its keys, its value, and the size to measure a move by.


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
    # The difference over the old `scale` beside it, or else over the largest value of its list in either fit.
    moved: float | None


class Diff(Struct):
    """The result of `diff`. A model that was trained on the old features needs `same_layout`."""

    same_layout: bool  # The columns, their order and types, and their codes are the same.
    added: list[str]
    dropped: list[str]
    moved: list[str]
    retyped: dict[str, tuple[str, str]]
    redefined: list[str]  # Components and embeddings that stand for something else, under the same names.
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
            ("redefined", self.redefined),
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
        redefined=[name for pair in pairs for name in _redefined(*pair)],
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
        found.options = [
            *_option_changes(_options(old_state, old_steps), _options(new_state, new_steps)),
            *_input_changes(old_state, new_state),
        ]
        comparable = (pair for pair in pairs if pair[0].step.name != "embed")
        changes = (change for pair in comparable for change in _value_changes(*pair)[:_MOST_VALUES])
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


def _redefined(old: StepNode, new: StepNode) -> list[str]:
    before, after = old.fit_task.params, new.fit_task.params
    names = [name for column in new.outputs for name in column.names]
    match new.step.name:
        case "pca":
            cosines = (
                _cosine(*(dict(zip(_inputs(n), c.loadings, strict=True)) for n, c in ((old, a), (new, b))))
                for a, b in zip(before.components, after.components, strict=False)
            )
            return [name for name, cosine in zip(names, cosines, strict=False) if cosine < _SAME_DIRECTION]
        case "autoencode" if before.encoder != after.encoder:
            return names
        case "embed":
            # `pack` turns a hub's commit into a digest, so between those two only the names can be compared.
            is_comparable = len(before.revision) == len(after.revision)
            models = (_file_names(node)["model"] for node in (old, new))
            if before.revision != after.revision if is_comparable else len(set(models)) > 1:
                return names
    return []


def _cosine(old: Mapping[str, float], new: Mapping[str, float]) -> float:
    """Of two unit vectors."""
    return math.fsum(value * new.get(name, 0) for name, value in old.items())


def _file_names(node: StepNode) -> dict[str, str]:
    """Without their folders, which depend on where the state lies."""
    options = (*node.step.traits.paths, *node.step.traits.paths_or_names)
    return {option: PurePath(getattr(node.step, option)).name for option in options}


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
    found = {
        name: own or {}
        for name, own in sections.items()
        if name in ("roles", "split", "read", "write", "expect")
    }
    own = {key: {**state.steps[node.number].options, **_file_names(node)} for key, node in steps.items()}
    return found | own


def _input_changes(old: SavedState, new: SavedState) -> Iterator[OptionChange]:
    """One for all the inputs that changed alike, as another file format changes every one."""
    alike: dict[bytes, list[OptionChange]] = {}
    for change in _option_changes(msgspec.to_builtins(old.inputs), msgspec.to_builtins(new.inputs)):
        alike.setdefault(msgspec.json.encode((change.option, change.old, change.new)), []).append(change)
    for changes in alike.values():
        names = listed((quoted(each.where) for each in changes), len(changes))
        yield msgspec.structs.replace(changes[0], where=f"the input{'s' * (len(changes) > 1)} {names}")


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
    before, after = (
        {leaf[0]: leaf[1:] for leaf in _leaves(readable_params(node.fit_task.params), _inputs(node))}
        for node in (old, new)
    )
    found = []
    for path, (value, size) in before.items():
        other, new_size = after.get(path, (value, size))
        if other == value:
            continue
        moved = None
        if _is_number(value) and _is_number(other):
            scale = before.get((*path[:-1], "scale"), (0,))[0] if size is None else 0
            moved = abs(other - value) / (scale or max(abs(value), abs(other), size or 0, new_size or 0))
        name = " ".join(path) or "value"
        found.append(ValueChange(new.step.name, _inputs(new), name, value, other, moved))
    return sorted(found, key=_distance)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _distance(change: ValueChange) -> float:
    """A value that is no number, such as a mode, counts as having moved as far as any can."""
    return -(1 if change.moved is None else change.moved)


def _leaves(value: Any, inputs: Sequence[str], path: tuple[str, ...] = ()) -> Iterator[Leaf]:
    """Each fitted value. Lists of names are no values: they show as columns or codes."""
    if not isinstance(value, dict):
        yield path, value, None
        return
    names = next((value[key] for key in _NAMES if isinstance(value.get(key), list)), inputs)
    for key, each in value.items():
        is_list = isinstance(each, list | tuple)
        if key in _NOT_APPLIED or (is_list and each and isinstance(each[0], str)):
            continue
        if is_list and len(each) == 1 and isinstance(each[0], dict):
            yield from _leaves(each[0], inputs, path)
        elif is_list:
            is_named = len(each) == len(names) > 1 and not isinstance(each[0], dict)
            labels = names if is_named else map(str, range(1, len(each) + 1))
            yield from _items(dict(zip(labels, each, strict=True)), inputs, (*path, key))
        elif isinstance(each, dict) and key in _MAPPINGS:
            yield from _items(each, inputs, (*path, "category" if key == "levels" else key))
        else:
            yield from _leaves(each, inputs, path if key == "overall" else (*path, key))


def _items(items: Mapping[str, Any], inputs: Sequence[str], path: tuple[str, ...]) -> Iterator[Leaf]:
    """Values of one kind, such as a mean for each category. One that is near zero is judged by the rest."""
    size = max((abs(each) for each in items.values() if _is_number(each)), default=0)
    for name, each in items.items():
        if isinstance(each, dict):
            yield from _leaves(each, inputs, (*path, name))
        elif isinstance(each, list | tuple):
            yield from _items({str(n): own for n, own in enumerate(each, 1)}, inputs, (*path, name))
        else:
            yield (*path, name), each, size
