"""One card for each input, with what became of it, and one for each set of inputs that a step mixed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from prepcli.core.columns import Column, Slot
from prepcli.core.contract import RowStep
from prepcli.core.words import counted, listed
from prepcli.engine.planning.explaining import StepStory
from prepcli.engine.planning.graph import Use
from prepcli.engine.planning.plan import Plan
from prepcli.insight.figures import figure
from prepcli.insight.report.page import Card, Panel
from prepcli.insight.report.plots import bars
from prepcli.insight.report.shapes import MOST_BARS, panel
from prepcli.insight.report.snapshot import Snapshot

Sources = frozenset[Slot]
_MOST_PANELS, _MOST_FACTS, _SHORT_LIST, _SHORT_NAME = 3, 8, 6, 14


def fit_cards(taken: Snapshot, stories: Sequence[StepStory]) -> list[Card]:
    plan = taken.plan
    sources, uses = _trace(plan)
    outputs: dict[Sources, list[Column]] = defaultdict(list)
    for column in plan.names.every():
        outputs[sources[column.slot]].append(column)
    read = plan.graph.upstream(column.slot for column in plan.names.every())[1]
    cards = []
    for key in [*(frozenset([c.slot]) for c in plan.inputs), *(key for key in outputs if len(key) != 1)]:
        made = outputs.get(key, [])
        card = (
            _of_input(plan.inputs[min(key)], made, taken, read, bool(uses[key]))
            if len(key) == 1
            else _of_several(key, made, taken)
        )
        card.steps = list(dict.fromkeys(use.step.name for use in uses[key]))
        learned = [(_step_label(use, uses[key]), described(stories[use.number].learned)) for use in uses[key]]
        card.facts = [fact for fact in learned if fact[1]][:_MOST_FACTS]
        cards.append(card)
    return cards


def _step_label(use: Use, others: Sequence[Use]) -> str:
    """A step that stands on a card more than once is told apart by its column."""
    if sum(other.step.name == use.step.name for other in others) == 1:
        return use.step.name
    return f"{use.step.name} {listed((column.name for column in use.context.columns), 2)}"


def described(value: Any, key: str = "") -> str:
    """Long lists are only counted: they can hold rare levels, or train's rows."""
    if isinstance(value, dict) and not _is_counted(value, key):
        parts = ((name, described(each, name)) for name, each in value.items())
        return ", ".join(
            text if _is_counted(value[name], name) else f"{name}: {text}" for name, text in parts if text
        )
    if _is_counted(value, key):
        return f"{len(value):,} {'groups' if key == 'by' else key or 'values'}" if len(value) > 1 else ""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(described, value))}]" if value else ""
    if isinstance(value, bool):
        return str(value).lower()
    return figure(value, 4) if isinstance(value, float) else "" if value is None else str(value)


def _is_counted(value: Any, key: str) -> bool:
    if isinstance(value, dict):
        return key in ("levels", "by") or len(value) > _SHORT_LIST
    return isinstance(value, list | tuple) and (
        key == "levels" or len(value) > _SHORT_LIST or any(isinstance(each, dict | list) for each in value)
    )


def _trace(plan: Plan) -> tuple[dict[Slot, Sources], dict[Sources, list[Use]]]:
    """The inputs that each column is made from, `by` and `using` aside, and the steps on each such set."""
    sources = {column.slot: frozenset([column.slot]) for column in plan.inputs}
    uses: dict[Sources, list[Use]] = defaultdict(list)
    for use in plan.uses:
        own = {column.name: sources[column.slot] for column in use.context.columns}
        every = frozenset().union(*own.values())
        # A step that fills or varies several columns together leaves each of them what it was.
        in_place = {column.name for column in use.made} >= own.keys()
        keys = [own.get(column.name, every) if in_place else every for column in use.made]
        sources |= dict(zip(use.fills, keys, strict=True))
        if isinstance(use.step, RowStep) and len(own) == 1 and use.lesson.section != "prepare":
            keys = [every]
        for key in dict.fromkeys(keys):
            uses[key].append(use)
    return sources, uses


def _of_input(column: Column, made: list[Column], taken: Snapshot, read: set[Slot], has_steps: bool) -> Card:
    role = next((each.role for each in made if each.role), None)
    card = Card(column.name, ", ".join(filter(None, [column.kind, role])), "changed", "changed")
    is_untouched = not has_steps and [each.slot for each in made] == [column.slot]
    card.panels = [panel("as it came" if is_untouched else "before", taken.before[column.slot], "old")]
    if is_untouched:
        card.status, card.label = "ok", "untouched"
    elif made:
        card.panels += _after([each for each in made if each.slot != column.slot] or made, taken, column.name)
    else:
        card.status, card.label = ("changed", "mixed") if column.slot in read else ("dropped", "dropped")
    return card


def _of_several(key: Sources, made: list[Column], taken: Snapshot) -> Card:
    inputs = listed((taken.plan.inputs[slot].name for slot in sorted(key)), 4)
    card = Card(listed((each.name for each in made), 2), f"from {inputs or 'no input'}", "changed", "changed")
    card.panels = list(_after(made, taken, ""))
    return card


def _after(made: list[Column], taken: Snapshot, source: str) -> Iterator[Panel]:
    flags = [column for column in made if column.kind == "flag"] if len(made) > 1 else []
    others = [column for column in made if column.kind != "flag"] if flags else made
    for column in others[:_MOST_PANELS]:
        yield panel(
            "after" if column.name == source else f"after: {column.name}", taken.after[column.slot], "new"
        )
    if rest := others[_MOST_PANELS:]:
        yield Panel(f"and {len(rest):,} more", None, listed(column.name for column in rest))
    if flags:
        shares = [(c.name, _share_of_ones(taken.after[c.slot])) for c in flags]
        top = sorted(shares, key=lambda pair: -pair[1])[:MOST_BARS]
        stem = f"{source}_" if any(len(name) > _SHORT_NAME for name, _ in top) else ""
        rows = [(name.removeprefix(stem), share) for name, share in top]
        caption = "share of ones" + (f", in the {len(top)} commonest" if len(top) < len(flags) else "")
        yield Panel(f"after: {counted(len(flags), 'flag')}", bars(rows), caption)


def _share_of_ones(levels: Any) -> float:
    assert isinstance(levels, pl.Series)
    return int((levels == "true").sum()) / len(levels)
