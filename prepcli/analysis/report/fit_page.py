"""The report of `fit`: the splits, the steps, each column before and after, and the lineage."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from prepcli.analysis.report import (
    MOST_BARS,
    Card,
    Panel,
    Tag,
    bars,
    common_categories,
    file_names,
    page,
    sample_panel,
    term,
)
from prepcli.analysis.report.parameters import describe
from prepcli.data.messages import counted, event_text, figure, listed
from prepcli.data.schema import Column, Slot
from prepcli.engine import Explanation, FitSummary, Plan, StepNode, TrainSample, explain_plan
from prepcli.recipe.state import SavedState
from prepcli.steps.base import RowStep, ShapeStep, TableStep
from prepcli.steps.registry import step_type
from prepcli.steps.selection import CorrelatedColumns, FeatureSelector

Sources = frozenset[Slot]
_MOST_PANELS, _MOST_FACTS, _SHORT_NAME = 3, 8, 14
_CHANGED, _UNCHANGED = Tag("changed", "changed", is_badge=False), Tag("unchanged", "ok", is_badge=False)
_PARTLY_DROPPED = Tag("dropped", "dropped", is_badge=False)
_DROPPED, _COMBINED = Tag("dropped", "dropped"), Tag("combined", "changed")


def _cards(sample: TrainSample, fitted: Sequence[str]) -> Iterator[Card]:
    """A card for each input, and for each set of inputs that columns are made from together."""
    plan = sample.plan
    sources, step_numbers = _trace(plan)
    outputs: dict[Sources, list[Column]] = {frozenset([column.slot]): [] for column in plan.inputs}
    for column in plan.outputs:
        outputs.setdefault(sources[plan.as_made(column).slot], []).append(column)
    drops = defaultdict[Sources, list[DroppedColumn]](list)
    for drop in (drop for node in plan.step_nodes for drop in _drops(node)):
        outputs.setdefault(key := sources[plan.as_made(drop.column).slot], [])
        drops[key].append(drop)
    read = plan.graph.upstream(column.slot for column in plan.outputs)[1]
    for key, made in outputs.items():
        nodes = [plan.step_nodes[number] for number in step_numbers[key]]
        inputs = [plan.inputs[slot].name for slot in sorted(key)]
        names = [column.name for column in (*made, *(drop.column for drop in drops[key]))]
        if len(key) == 1:
            card = _input_card(plan.inputs[min(key)], made, sample, read, bool(nodes))
        else:
            card = Card(listed(names, 2), f"from {listed(inputs, 12) or 'no input'}", [_CHANGED] * bool(made))
            card.panels = list(_output_panels(made, sample, ""))
        if drops[key] and _DROPPED not in card.tags:
            card.tags.append(_PARTLY_DROPPED if made else _DROPPED)
        card.notes = [("dropped", drop.text()) for drop in drops[key][:_MOST_FACTS]]
        if len(drops[key]) > _MOST_FACTS:
            card.notes.append(("dropped", f"and {len(drops[key]) - _MOST_FACTS:,} more, listed under Steps"))
        uses = Counter(node.step.name for node in nodes)
        for node in [node for node in nodes if fitted[node.number]][:_MOST_FACTS]:
            # A step that is on the card more than once is told apart by its columns.
            columns = f" {listed((c.name for c in node.context.columns), 2)}" * (uses[node.step.name] > 1)
            card.facts.append((node.step.name + columns, fitted[node.number]))
        card.steps = list(dict.fromkeys([*uses, *(drop.step for drop in drops[key])]))
        card.related = [name for name in dict.fromkeys([*inputs, *names]) if name != card.name]
        yield card


class DroppedColumn(NamedTuple):
    """A column that a step removed, whole or from a matrix."""

    step: str
    column: Column
    size: int  # More than 1 only for a matrix.
    reason: str = ""

    def text(self) -> str:
        part = f"{counted(self.size, 'column')} of " if self.column.members else ""
        return f"Removed by {self.step}: {part}{self.column.name}" + (
            f" ({self.reason})" if self.reason else ""
        )


def _drops(node: StepNode) -> Iterator[DroppedColumn]:
    step, columns = node.step, node.context.columns
    if isinstance(step, FeatureSelector):
        reasons = _reasons(node.fit_task.params)
        for column in columns:
            if count := len(reasons.keys() & column.names):
                yield DroppedColumn(step.name, column, count, reasons.get(column.name, ""))
    elif isinstance(step, ShapeStep):
        kept = {column.slot for column in node.chain}
        yield from (
            DroppedColumn(step.name, each, len(each.names)) for each in columns if each.slot not in kept
        )


def _reasons(params: Any) -> dict[str, str]:
    """Why a feature selector dropped each column that it did."""
    if isinstance(params, CorrelatedColumns):
        return {
            each.name: f"correlation {figure(each.correlation, 3)} with {each.kept}"
            for each in params.dropped
        }
    return {
        name: describe(why, key="" if isinstance(why, dict) else "score")
        for name, why in params.dropped.items()
    }


def _fitted_texts(sample: TrainSample, explanation: Explanation) -> list[str]:
    """By the number of a step, its parameters. Those of selectors are shown as what they dropped."""
    common: dict[str, int] = {}
    for values in (*sample.before.values(), *sample.after.values()):
        if isinstance(values, pl.Series) and values.dtype == pl.String:
            common |= {name.lower(): count for name, count in common_categories(values)}
    for node in sample.plan.step_nodes:  # Numbers that are taken as categories.
        for column in (node.by, *node.context.columns[: node.known_categories() is not None]):
            if column and isinstance(numbers := sample.before.get(column.slot), np.ndarray):
                common |= dict(common_categories(pl.Series(numbers).cast(pl.String).str.strip_suffix(".0")))
    return [
        "" if isinstance(node.step, FeatureSelector | TableStep) else describe(details.learned, common)
        for node, details in zip(sample.plan.step_nodes, explanation.steps, strict=True)
    ]


def _trace(plan: Plan) -> tuple[dict[Slot, Sources], dict[Sources, list[int]]]:
    """The inputs that each column is made from, `by` and `using` aside, and the steps on each such set."""
    sources = {column.slot: frozenset([column.slot]) for column in plan.inputs}
    step_numbers = defaultdict(list)
    for node in plan.step_nodes:
        own = {column.name: sources[plan.as_made(column).slot] for column in node.context.columns}
        every = frozenset().union(*own.values())
        # A step that fills or varies several columns together leaves each derived from itself alone.
        in_place = {column.name for column in node.outputs} >= own.keys()
        keys = [own.get(column.name, every) if in_place else every for column in node.outputs]
        sources |= dict(zip(node.output_slots, keys, strict=True))
        if isinstance(node.step, RowStep) and len(own) == 1 and node.fit_task.section != "prepare":
            keys = [every]
        for key in dict.fromkeys(keys):
            step_numbers[key].append(node.number)
    return sources, step_numbers


def _input_card(
    column: Column, made: list[Column], sample: TrainSample, read: set[Slot], has_steps: bool
) -> Card:
    role = next((each.role for each in made if each.role), None)
    card = Card(column.name, ", ".join(filter(None, [term(column.kind), role])), [_CHANGED])
    is_unchanged = not has_steps and [each.slot for each in made] == [column.slot]
    changed = [each for each in made if each.slot != column.slot]
    title = "unchanged" if is_unchanged else "before, and kept" if 0 < len(changed) < len(made) else "before"
    card.panels = [sample_panel(title, sample.before[column.slot], "old")]
    if is_unchanged:
        card.tags = [_UNCHANGED]
    elif made:
        card.panels += _output_panels(changed or made, sample, column.name)
    else:
        card.tags = [_COMBINED if column.slot in read else _DROPPED]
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
    fitted = _fitted_texts(sample, explanation)
    rows = summary.rows | {f"left out: {cause}": count for cause, count in summary.left_out.items()}
    shares = np.array(list(rows.values())) / max(sum(rows.values()), 1)
    return page(
        "fit.html",
        list(_cards(sample, fitted)),
        data,
        recipe=file_names([recipe]),
        summary=summary,
        explanation=explanation,
        splits=list(zip(rows, rows.values(), shares.cumsum() - shares, shares, strict=True)),
        steps=_step_rows(sample.plan, explanation, summary, fitted),
        lineage=_lineage_rows(explanation),
        sample=sample.rows,
    )


def _step_rows(
    plan: Plan, explanation: Explanation, summary: FitSummary, fitted: Sequence[str]
) -> list[dict[str, Any]]:
    """The table of steps. A row is for consecutive uses of one step with the same options."""

    def key(node: StepNode) -> tuple[str, str, str]:
        options, traits = explanation.steps[node.number].options, node.step.traits
        paths = options.keys() & {*traits.paths, *traits.paths_or_names}
        options = options | {name: file_names([options[name]]) for name in paths}
        return node.step.name, node.fit_task.section, describe(options.get("mapping", options))

    rows, events_of = [], []  # By the number of a step, its row's counts for each event and split.
    for (step, _, options), group in groupby(plan.step_nodes, key):
        nodes, events = list(group), defaultdict[str, Counter[str]](Counter)
        uses = [explanation.steps[node.number] for node in nodes]
        drops = [drop for node in nodes for drop in _drops(node)]
        events_of += [events] * len(uses)
        row = {
            "step": step,
            "options": options,
            "purpose": (step_type(step).__doc__ or "").partition("\n")[0],
            "columns": [name for use in uses for name in use.columns],
            "makes": [name for use in uses for name in use.makes if name not in use.columns],
            "params": [fitted[node.number] for node in nodes if fitted[node.number]],
            "selects": bool(drops) or isinstance(nodes[0].step, FeatureSelector),
            "dropped": [drop.column.name for drop in drops],
            "dropped_count": sum(drop.size for drop in drops),
            "events": events,
        }
        rows.append(row)
    for change in summary.changes:
        events_of[change.number][event_text(change.event)].update(change.rows)
    return rows


def _lineage_rows(explanation: Explanation) -> list[tuple[Any, ...]]:
    """The outputs' names, type, inputs and steps. Neighbors that differ only in name share a row."""
    groups = groupby(
        explanation.outputs,
        lambda each: (each.role or term(each.type), each.columns, each.inputs, each.steps),
    )
    return [([each.name for each in group], *shared) for shared, group in groups]
