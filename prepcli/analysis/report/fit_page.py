"""The report of `fit`: the splits, the steps, each column before and after, and the lineage."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from prepcli.analysis.report import MOST_BARS, Card, Panel, bars, file_names, page, sample_panel, term
from prepcli.data.messages import counted, event_text, figure, listed
from prepcli.data.schema import Column, Slot
from prepcli.engine import Explanation, FitSummary, Plan, TrainSample, explain_plan
from prepcli.recipe.state import SavedState
from prepcli.steps.base import RowStep
from prepcli.steps.registry import step_type

Sources = frozenset[Slot]
_MOST_PANELS, _MOST_FACTS, _SHORT_LIST, _SHORT_NAME = 3, 8, 6, 14


def _cards(sample: TrainSample, explanation: Explanation) -> Iterator[Card]:
    plan = sample.plan
    sources, step_numbers = _trace(plan)
    outputs: dict[Sources, list[Column]] = {frozenset([column.slot]): [] for column in plan.inputs}
    for column in plan.outputs:
        outputs.setdefault(sources[plan.as_made(column).slot], []).append(column)
    read = plan.graph.upstream(column.slot for column in plan.outputs)[1]
    for key, made in outputs.items():
        steps = [explanation.steps[number] for number in step_numbers[key]]
        if len(key) == 1:
            card = _input_card(plan.inputs[min(key)], made, sample, read, bool(steps))
        else:
            inputs = listed((plan.inputs[slot].name for slot in sorted(key)), 4) or "no input"
            card = Card(listed((each.name for each in made), 2), f"from {inputs}", "changed", "changed")
            card.panels = list(_output_panels(made, sample, ""))
        uses = Counter(each.step for each in steps)
        # A step that is on the card more than once is told apart by its columns.
        labels = (each.step + f" {listed(each.columns, 2)}" * (uses[each.step] > 1) for each in steps)
        facts = zip(labels, (_describe(each.learned) for each in steps), strict=True)
        card.steps, card.facts = list(uses), [fact for fact in facts if fact[1]][:_MOST_FACTS]
        yield card


def _describe(value: Any, key: str = "") -> str:
    """Options or parameters as short text. Long lists are only counted, as they may hold private values."""
    is_list = isinstance(value, list | tuple)
    is_nested = is_list and any(isinstance(each, dict | list) for each in value)
    is_private = key == "levels" or (key == "by" and not is_list)
    if isinstance(value, dict | list | tuple) and (is_private or is_nested or len(value) > _SHORT_LIST):
        noun = "groups" if key == "by" else term(key) or "values"
        return f"{len(value):,} {noun}" if len(value) > 1 else ""
    if isinstance(value, dict):
        text = ", ".join(filter(None, (_describe(each, name) for name, each in value.items())))
    elif is_list:
        text = f"[{', '.join(map(_describe, value))}]" if value else ""
    elif isinstance(value, bool):
        text = str(value).lower()
    else:
        text = figure(value, 4) if isinstance(value, float) else "" if value is None else str(value)
    return f"{term(key)}: {text}" if key and text else text


def _trace(plan: Plan) -> tuple[dict[Slot, Sources], dict[Sources, list[int]]]:
    """The inputs that each column is made from, `by` and `using` aside, and the steps on each such set."""
    sources = {column.slot: frozenset([column.slot]) for column in plan.inputs}
    step_numbers = defaultdict(list)
    for node in plan.step_nodes:
        own = {column.name: sources[plan.as_made(column).slot] for column in node.context.columns}
        every = frozenset().union(*own.values())
        # A step that fills or varies several columns together leaves each derived from itself alone.
        in_place = {column.name for column in node.made} >= own.keys()
        keys = [own.get(column.name, every) if in_place else every for column in node.made]
        sources |= dict(zip(node.fills, keys, strict=True))
        if isinstance(node.step, RowStep) and len(own) == 1 and node.fit_task.section != "prepare":
            keys = [every]
        for key in dict.fromkeys(keys):
            step_numbers[key].append(node.number)
    return sources, step_numbers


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
    yield from (
        Panel(f"after: {c.name}", None, f"{len(c.names):,} columns: {listed(c.names)}")
        for c in made
        if c.members
    )
    made = [column for column in made if not column.members]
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


def fit_page(
    recipe: str, data: Sequence[str], state: SavedState, summary: FitSummary, sample: TrainSample
) -> str:
    explanation = explain_plan(state, sample.plan, None)
    rows = summary.rows | {f"left out: {cause}": count for cause, count in summary.left_out.items()}
    shares = np.array(list(rows.values())) / max(sum(rows.values()), 1)
    return page(
        "fit.html",
        list(_cards(sample, explanation)),
        data,
        recipe=file_names([recipe]),
        summary=summary,
        explanation=explanation,
        splits=list(zip(rows, rows.values(), shares.cumsum() - shares, shares, strict=True)),
        steps=_step_rows(explanation, summary),
        sample=sample.rows,
    )


def _step_rows(explanation: Explanation, summary: FitSummary) -> list[dict[str, Any]]:
    """The table of steps. A row is for consecutive uses of one step with the same options."""
    rows, events_of = [], []  # By the number of a step, its row's counts for each event and split.
    for (step, _, options), group in groupby(
        explanation.steps, lambda s: (s.step, s.section, _describe(s.options.get("mapping", s.options)))
    ):
        uses, events = list(group), defaultdict[str, Counter[str]](Counter)
        events_of += [events] * len(uses)
        row = {
            "step": step,
            "options": options,
            "purpose": (step_type(step).__doc__ or "").partition("\n")[0],
            "columns": [name for use in uses for name in use.columns],
            "makes": [name for use in uses for name in use.makes if name not in use.columns],
            "params": [text for use in uses if (text := _describe(use.learned))],
            "events": events,
        }
        rows.append(row)
    for change in summary.changes:
        events_of[change.number][event_text(change.event)].update(change.rows)
    return rows
