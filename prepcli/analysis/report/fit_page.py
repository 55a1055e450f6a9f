"""The report of `fit`: the splits, the steps, each column before and after, and the lineage."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import numpy as np

from prepcli.analysis.report import MOST_BARS, Card, Panel, bars, file_names, page, sample_panel, term
from prepcli.data.messages import counted, event_text, figure, listed
from prepcli.data.schema import Column, Slot
from prepcli.engine import Change, FitSummary, Plan, StepDetails, StepNode, TrainSample, explain_plan
from prepcli.recipe.state import SavedState
from prepcli.steps.base import RowStep
from prepcli.steps.registry import step_type

Sources = frozenset[Slot]
_MOST_PANELS, _MOST_FACTS, _SHORT_LIST, _SHORT_NAME = 3, 8, 6, 14


def _cards(sample: TrainSample, details: Sequence[StepDetails]) -> list[Card]:
    plan = sample.plan
    sources, step_nodes = _trace(plan)
    outputs: dict[Sources, list[Column]] = defaultdict(list)
    for column in plan.outputs:
        outputs[sources[column.slot]].append(column)
    read = plan.graph.upstream(column.slot for column in plan.outputs)[1]
    cards = []
    for key in [*(frozenset([c.slot]) for c in plan.inputs), *(key for key in outputs if len(key) != 1)]:
        made = outputs.get(key, [])
        if len(key) == 1:
            card = _input_card(plan.inputs[min(key)], made, sample, read, bool(step_nodes[key]))
        else:
            inputs = listed((plan.inputs[slot].name for slot in sorted(key)), 4) or "no input"
            card = Card(listed((each.name for each in made), 2), f"from {inputs}", "changed", "changed")
            card.panels = list(_output_panels(made, sample, ""))
        card.steps = list(dict.fromkeys(node.step.name for node in step_nodes[key]))
        params = [
            (_step_label(node, step_nodes[key]), _describe(details[node.number].learned))
            for node in step_nodes[key]
        ]
        card.facts = [fact for fact in params if fact[1]][:_MOST_FACTS]
        cards.append(card)
    return cards


def _step_label(node: StepNode, others: Sequence[StepNode]) -> str:
    """A step's name, with its columns if the step appears on the card more than once."""
    if sum(other.step.name == node.step.name for other in others) == 1:
        return node.step.name
    return f"{node.step.name} {listed((column.name for column in node.context.columns), 2)}"


def _describe(value: Any, key: str = "") -> str:
    """Options or parameters as short text. Long lists are only counted, as they may hold private values."""
    if isinstance(value, dict) and not _is_counted(value, key):
        texts = {name: text for name, each in value.items() if (text := _describe(each, name))}
        return ", ".join(t if _is_counted(value[n], n) else f"{term(n)}: {t}" for n, t in texts.items())
    if _is_counted(value, key):
        noun = "groups" if key == "by" else term(key) or "values"
        return f"{len(value):,} {noun}" if len(value) > 1 else ""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_describe, value))}]" if value else ""
    if isinstance(value, bool):
        return str(value).lower()
    return figure(value, 4) if isinstance(value, float) else "" if value is None else str(value)


def _is_counted(value: Any, key: str) -> bool:
    if isinstance(value, dict):
        return key in ("levels", "by") or len(value) > _SHORT_LIST
    return isinstance(value, list | tuple) and (
        key == "levels" or len(value) > _SHORT_LIST or any(isinstance(each, dict | list) for each in value)
    )


def _trace(plan: Plan) -> tuple[dict[Slot, Sources], dict[Sources, list[StepNode]]]:
    """The inputs that each column is made from, `by` and `using` aside, and the steps on each such set."""
    sources = {column.slot: frozenset([column.slot]) for column in plan.inputs}
    step_nodes: dict[Sources, list[StepNode]] = defaultdict(list)
    for node in plan.step_nodes:
        own = {column.name: sources[column.slot] for column in node.context.columns}
        every = frozenset().union(*own.values())
        # A step that fills or varies several columns together leaves each derived from itself alone.
        in_place = {column.name for column in node.made} >= own.keys()
        keys = [own.get(column.name, every) if in_place else every for column in node.made]
        sources |= dict(zip(node.fills, keys, strict=True))
        if isinstance(node.step, RowStep) and len(own) == 1 and node.fit_task.section != "prepare":
            keys = [every]
        for key in dict.fromkeys(keys):
            step_nodes[key].append(node)
    return sources, step_nodes


def _input_card(
    column: Column, made: list[Column], sample: TrainSample, read: set[Slot], has_steps: bool
) -> Card:
    role = next((each.role for each in made if each.role), None)
    card = Card(column.name, ", ".join(filter(None, [term(column.kind), role])), "changed", "changed")
    is_unchanged = not has_steps and [each.slot for each in made] == [column.slot]
    card.panels = [sample_panel("unchanged" if is_unchanged else "before", sample.before[column.slot], "old")]
    if is_unchanged:
        card.status, card.label = "ok", "unchanged"
    elif made:
        changed = [each for each in made if each.slot != column.slot]
        card.panels += _output_panels(changed or made, sample, column.name)
    else:
        card.status, card.label = ("changed", "mixed") if column.slot in read else ("dropped", "dropped")
    return card


def _output_panels(made: list[Column], sample: TrainSample, source: str) -> Iterator[Panel]:
    indicators = [column for column in made if column.kind == "flag"] if len(made) > 1 else []
    others = [column for column in made if column.kind != "flag"] if indicators else made
    for column in others[:_MOST_PANELS]:
        title = "after" if column.name == source else f"after: {column.name}"
        yield sample_panel(title, sample.after[column.slot], "new")
    if rest := others[_MOST_PANELS:]:
        yield Panel(f"and {len(rest):,} more", None, listed(column.name for column in rest))
    if indicators:
        shares = [(c.name, float(np.mean(np.asarray(sample.after[c.slot]) == "true"))) for c in indicators]
        top = sorted(shares, key=lambda pair: -pair[1])[:MOST_BARS]
        prefix = f"{source}_" if any(len(name) > _SHORT_NAME for name, _ in top) else ""
        rows = [(name.removeprefix(prefix), share) for name, share in top]
        caption = "share of ones"
        caption += f", in the {len(top)} most frequent" if len(top) < len(indicators) else ""
        yield Panel(f"after: {counted(len(indicators), 'indicator')}", bars(rows), caption)


@dataclass
class StepRow:
    """A row of the table of steps: consecutive uses of one step with the same options."""

    step: str
    section: str
    options: str
    purpose: str  # The first line of its manual.
    columns: list[str] = field(default_factory=list)
    makes: list[str] = field(default_factory=list)  # The new names alone.
    events: dict[str, Counter[str]] = field(default_factory=dict)  # By event, then by split.
    params: list[str] = field(default_factory=list)


def fit_page(
    recipe: str, data: Sequence[str], state: SavedState, summary: FitSummary, sample: TrainSample
) -> str:
    explanation = explain_plan(state, sample.plan, None)
    rows = summary.rows | {f"left out: {cause}": count for cause, count in summary.left_out.items()}
    return page(
        "fit.html",
        _cards(sample, explanation.steps),
        data,
        recipe=file_names([recipe]),
        summary=summary,
        explanation=explanation,
        splits=_split_bar(rows),
        steps=_step_rows(explanation.steps, summary.changes),
        sample=sample.rows,
    )


def _split_bar(rows: dict[str, int]) -> list[tuple[str, int, float, float]]:
    """Each split with its rows, and its start and width in a bar of length 1."""
    starts, total = accumulate(rows.values(), initial=0), max(sum(rows.values()), 1)
    return [(split, count, next(starts) / total, count / total) for split, count in rows.items()]


def _step_rows(details: Sequence[StepDetails], changes: Sequence[Change]) -> list[StepRow]:
    rows: list[StepRow] = []
    row_of: list[StepRow] = []  # By the number of the step.
    for step in details:
        heading = step.step, step.section, _describe(step.options.get("mapping", step.options))
        if not rows or heading != (rows[-1].step, rows[-1].section, rows[-1].options):
            rows.append(StepRow(*heading, (step_type(step.step).__doc__ or "").partition("\n")[0]))
        rows[-1].columns += step.columns
        rows[-1].makes += [name for name in step.makes if name not in step.columns]
        rows[-1].params += filter(None, [_describe(step.learned)])
        row_of.append(rows[-1])
    for change in changes:
        row_of[change.number].events.setdefault(event_text(change.event), Counter()).update(change.rows)
    return rows
