"""The report of `fit`: the parts, the steps, each column before and after, and the lineage."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from prepcli.analysis.report.page import MOST_BARS, Card, Panel, bars, file_names, page, panel
from prepcli.data.arrays import Floats
from prepcli.data.messages import counted, figure, listed
from prepcli.data.schema import Column, Slot
from prepcli.data.values.read_as import ReadAs
from prepcli.engine.dataset import Dataset, FittedJob
from prepcli.engine.explain import StepDetails, explain
from prepcli.engine.fit import FitSummary
from prepcli.engine.graph import StepNode
from prepcli.engine.output import OutputSpec
from prepcli.engine.partitions import Partition
from prepcli.engine.plan import Plan
from prepcli.engine.summary import Change
from prepcli.engine.train_summary import FORMS, Cells, joined_cells, read_cells, sample_of, spread_over
from prepcli.recipe.state import SavedState
from prepcli.steps.base import RowStep
from prepcli.steps.registry import step_type

Values = dict[Slot, Floats | pl.Series]
_FORMS: dict[str, ReadAs] = {**FORMS, "date": "date"}


class Snapshot(NamedTuple):
    plan: Plan
    rows: int
    before: Values  # By the slots of the inputs.
    after: Values  # By those of the outputs.


def snapshot(data: Dataset, trained: FittedJob) -> Snapshot:
    """The rows after are those that train's table gets: cross-fitted, filtered and balanced."""
    plan, partitions = trained.planner.plan, trained.fitter.partitions
    size, before = sample_of(data.loaded.blocks, trained.rows, plan.inputs, data.workspace, _FORMS)
    chosen = np.zeros(sum(map(len, partitions)), bool)
    chosen[spread_over(len(chosen), size)] = True
    masks = np.split(chosen, np.cumsum([len(partition) for partition in partitions])[:-1])
    picked = [
        partition.narrowed(keep) for partition, keep in zip(partitions, masks, strict=True) if keep.any()
    ]
    outputs = plan.names.every()
    after = joined_cells(list(data.workspace.map(partial(_made, trained.spec("csv"), outputs), picked)))
    return Snapshot(plan, size, _by_slot(before, plan.inputs), _by_slot(after, outputs))


def _made(spec: OutputSpec, outputs: Sequence[Column], partition: Partition) -> Cells:
    values = spec.run(partition).values
    cells = {column.slot: values[slot] for column, slot in zip(outputs, spec.slots, strict=True)}
    return read_cells(cells, outputs, {}, _FORMS)


def _by_slot(cells: Cells, columns: Sequence[Column]) -> Values:
    numeric = [column.slot for column in columns if column.kind == "number"]
    return {**dict(zip(numeric, cells.numbers, strict=True)), **cells.others}


Sources = frozenset[Slot]
_MOST_PANELS, _MOST_FACTS, _SHORT_LIST, _SHORT_NAME = 3, 8, 6, 14


def fit_cards(taken: Snapshot, stories: Sequence[StepDetails]) -> list[Card]:
    plan = taken.plan
    sources, step_nodes = _trace(plan)
    outputs: dict[Sources, list[Column]] = defaultdict(list)
    for column in plan.names.every():
        outputs[sources[column.slot]].append(column)
    read = plan.graph.upstream(column.slot for column in plan.names.every())[1]
    cards = []
    for key in [*(frozenset([c.slot]) for c in plan.inputs), *(key for key in outputs if len(key) != 1)]:
        made = outputs.get(key, [])
        card = (
            _of_input(plan.inputs[min(key)], made, taken, read, bool(step_nodes[key]))
            if len(key) == 1
            else _of_several(key, made, taken)
        )
        card.steps = list(dict.fromkeys(node.step.name for node in step_nodes[key]))
        params = [
            (_step_label(node, step_nodes[key]), described(stories[node.number].learned))
            for node in step_nodes[key]
        ]
        card.facts = [fact for fact in params if fact[1]][:_MOST_FACTS]
        cards.append(card)
    return cards


def _step_label(node: StepNode, others: Sequence[StepNode]) -> str:
    """A step that stands on a card more than once is told apart by its column."""
    if sum(other.step.name == node.step.name for other in others) == 1:
        return node.step.name
    return f"{node.step.name} {listed((column.name for column in node.context.columns), 2)}"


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


def _trace(plan: Plan) -> tuple[dict[Slot, Sources], dict[Sources, list[StepNode]]]:
    """The inputs that each column is made from, `by` and `using` aside, and the steps on each such set."""
    sources = {column.slot: frozenset([column.slot]) for column in plan.inputs}
    step_nodes: dict[Sources, list[StepNode]] = defaultdict(list)
    for node in plan.step_nodes:
        own = {column.name: sources[column.slot] for column in node.context.columns}
        every = frozenset().union(*own.values())
        # A step that fills or varies several columns together leaves each of them what it was.
        in_place = {column.name for column in node.made} >= own.keys()
        keys = [own.get(column.name, every) if in_place else every for column in node.made]
        sources |= dict(zip(node.fills, keys, strict=True))
        if isinstance(node.step, RowStep) and len(own) == 1 and node.fit_task.section != "prepare":
            keys = [every]
        for key in dict.fromkeys(keys):
            step_nodes[key].append(node)
    return sources, step_nodes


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


@dataclass
class StepRow:
    """A step with one set of options, on all the columns that it takes in a row."""

    step: str
    section: str
    options: str
    purpose: str  # The first line of its manual.
    columns: list[str] = field(default_factory=list)
    makes: list[str] = field(default_factory=list)  # The new names alone.
    events: dict[str, Counter[str]] = field(default_factory=dict)  # Per part.
    params: list[str] = field(default_factory=list)


def fit_page(
    recipe: str, data: Sequence[str], state: SavedState, summary: FitSummary, taken: Snapshot
) -> str:
    explanation = explain(state, taken.plan, None)
    rows = summary.rows | {f"left out: {cause}": count for cause, count in summary.left_out.items()}
    return page(
        "fit.html",
        fit_cards(taken, explanation.steps),
        data,
        recipe=file_names([recipe]),
        summary=summary,
        explanation=explanation,
        parts=_stretches(rows),
        steps=_step_rows(explanation.steps, summary.changes),
        sample=taken.rows,
    )


def _stretches(rows: dict[str, int]) -> list[tuple[str, int, float, float]]:
    """Each part with its rows, and where it starts and how much it takes of a bar of length 1."""
    found, start, total = [], 0, max(sum(rows.values()), 1)
    for part, count in rows.items():
        found.append((part, count, start / total, count / total))
        start += count
    return found


def _step_rows(stories: Sequence[StepDetails], changes: Sequence[Change]) -> list[StepRow]:
    rows: list[StepRow] = []
    row_of: list[StepRow] = []  # By the number of a use.
    for story in stories:
        heading = story.step, story.section, described(story.options.get("mapping", story.options))
        if not rows or heading != (rows[-1].step, rows[-1].section, rows[-1].options):
            rows.append(StepRow(*heading, (step_type(story.step).__doc__ or "").partition("\n")[0]))
        rows[-1].columns += story.columns
        rows[-1].makes += [name for name in story.makes if name not in story.columns]
        rows[-1].params += filter(None, [described(story.learned)])
        row_of.append(rows[-1])
    for change in changes:
        row_of[change.number].events.setdefault(change.event, Counter()).update(change.rows)
    return rows
