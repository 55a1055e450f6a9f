"""The summary of train that a state holds, which `apply` and `check` compare new files with."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from prepcli.data.arrays import Integers
from prepcli.data.batch import Event, block_width
from prepcli.data.categories import UNSEEN, Categories
from prepcli.data.column_data import ColumnData
from prepcli.data.matrix import SparseData
from prepcli.data.schema import Column, Slot
from prepcli.engine.column_summary import summarize, summarize_numbers
from prepcli.engine.dataset import Dataset, FittedJob
from prepcli.engine.graph import StepNode
from prepcli.engine.guard import TRAIN_SAMPLE, count_outcomes
from prepcli.engine.partitions import Partition
from prepcli.engine.plan import Plan
from prepcli.engine.repeats import has_repeats
from prepcli.engine.subgraph import Subgraph, TransformCounts
from prepcli.engine.train_sample import sample_lengths, sample_size, sample_values
from prepcli.recipe.state import ColumnSummary, StepShares, TrainSummary
from prepcli.stats.aggregation import sampled
from prepcli.stats.groups import Groups, PerGroup
from prepcli.steps.base import RowStep, TableStep

_ID_NAME = re.compile(r"(?:^|[\W_])(?i:id|uuid|guid)$|[a-z](?:Id|ID)$")


def train_summary(data: Dataset, fitted: FittedJob, tally: TransformCounts) -> TrainSummary:
    """Of the inputs that `apply` reads, and the joined columns. `tally` is that of writing train."""
    plan, rows, missing = fitted.plan, int(np.count_nonzero(fitted.rows)), tally.missing_inputs()
    inputs = [column for column in plan.inputs if column.slot in plan.used_inputs]
    columns, size = [*inputs, *joined_columns(plan)], min(sample_size(len(inputs)), rows)
    values, changing = sample_values(data, fitted, columns, size), _always_changing(plan, columns)
    summaries, lengths = {}, sample_lengths(data, fitted, columns, size, values)
    numbers = [slot for slot, own in values.items() if isinstance(own, np.ndarray) and slot not in changing]
    of_numbers, width = dict[Slot, ColumnSummary](), block_width(size)
    for block in (numbers[start : start + width] for start in range(0, len(numbers), width)):
        of_numbers |= zip(
            block, summarize_numbers(np.array([values[slot] for slot in block]), rows), strict=True
        )
    for column in columns:
        found = of_numbers.get(column.slot) or summarize(
            values[column.slot], rows, column.slot in changing, lengths.get(column.slot)
        )
        if found.range and (ends := tally.ranges.get(column.slot)):
            found = replace(found, range=(min(found.range[0], ends[0]), max(found.range[1], ends[1])))
        elif found.range and size < rows:
            found = replace(found, range_of_sample=True)
        summaries[column.name] = found
    return TrainSummary(
        rows=rows,
        gaps={column.name: missing[column.slot] for column in plan.inputs if missing.get(column.slot)},
        shares=_step_shares(data, fitted, tally, rows),
        unique_id=_unique_id(data, fitted),
        sample=size,
        columns=msgspec.Raw(msgspec.json.encode(summaries)),
    )


def _unique_id(data: Dataset, fitted: FittedJob) -> list[str]:
    plan = fitted.plan
    slots = plan.graph.upstream(column.slot for column in plan.role("id"))[1]
    columns = [column for column in plan.inputs if column.slot in slots]
    is_unique = columns and not has_repeats(data.workspace, data.cut(fitted.rows), columns)
    return [column.name for column in columns] if is_unique else []


def joined_columns(plan: Plan) -> list[Column]:
    """The columns that `apply` takes from side tables. The summary is by name, so each has its own."""
    step_nodes = plan.feature_nodes.values()
    made = {
        column.name: column
        for node in step_nodes
        if isinstance(node.step, TableStep)
        for column in node.outputs
    }
    inputs = {column.name for column in plan.inputs}
    return [column for column in made.values() if column.name not in inputs]


def _always_changing(plan: Plan, columns: Sequence[Column]) -> set[Slot]:
    """The columns whose values differ from file to file: IDs, groups, times, dates and nested values."""
    roles = (column.slot for (role, _), column in plan.roles.items() if role != "target")
    found = plan.graph.upstream(roles)[1] | {c.slot for c in columns if _ID_NAME.search(c.name)}
    found -= plan.graph.upstream(column.slot for column in plan.role("target"))[1]
    return found | {column.slot for column in columns if column.kind in ("date", "other")}


# With fewer categories a row than this, too few rows can have a category of their own to matter.
_FEW_CATEGORIES = 0.03
# A category whose rows lie within this share of train, as one order's do, is not expected to come back.
_SHORT_STRETCH = 0.02


def _step_shares(
    data: Dataset, fitted: FittedJob, tally: TransformCounts, rows: int
) -> dict[int, StepShares]:
    """The share of train rows that each step left unmatched, unseen, filled or clipped, by its number."""
    plan, step_nodes, size = fitted.plan, fitted.plan.feature_nodes, rows
    if any(isinstance(node.step, RowStep) and node.fit_task.section != "prepare" for node in plan.step_nodes):
        # Row steps changed what the others counted, and `apply` runs none. So a sample is counted afresh.
        size, tally = min(rows, TRAIN_SAMPLE), TransformCounts()
        subgraph = Subgraph(
            plan.graph, [slot for node in step_nodes.values() for slot in node.output_slots[:1]]
        )
        for partition in data.cut(sampled(fitted.rows, size)):
            tally.add(subgraph.run(partition, training=False).tally)
    found: dict[int, dict[str, float]] = defaultdict(dict)
    for (number, outcome), count in count_outcomes(step_nodes, tally).items():
        found[number][outcome] = count / size
    for number, count in _new_categories(data, fitted, step_nodes, rows, tally):
        found[number]["new_categories"] = count / rows
    return {
        number: StepShares(**{name: float(f"{min(share, 1):.3g}") for name, share in shares.items()})
        for number, shares in sorted(found.items())
        if any(shares.values())
    }


class _Lookup(NamedTuple):
    """The categories that a step was fitted on, and where the rows that have each can be found."""

    number: int
    categories: Categories | Groups
    slot: Slot | None  # The column that is looked up, unless a cell holds several tags or terms.
    outputs: Sequence[Slot] = ()  # In that case, the step's column for each.

    def find(
        self, values: Mapping[Slot, ColumnData], shared: dict[Any, Any]
    ) -> tuple[Integers, Integers, int]:
        """The code and the row of each known category in a partition, and how many rows have only others."""
        if self.slot is None:
            if isinstance(matrix := values[self.outputs[0]], SparseData):
                return (
                    matrix.indices.astype(np.int64),
                    matrix.rows(),
                    int(np.count_nonzero(matrix.sizes() == 0)),
                )
            present = np.array([values[slot].numbers() != 0 for slot in self.outputs])
            codes, rows = np.nonzero(present)
            return codes, rows, int(np.count_nonzero(~present.any(axis=0)))
        if isinstance(self.categories, Groups):
            codes = self.categories.exact_codes(values[self.slot], shared)
        else:
            codes = self.categories.exact_codes(values[self.slot])
        rows = np.flatnonzero(codes >= 0)
        return codes[rows], rows, int(np.count_nonzero(codes == UNSEEN))


def _new_categories(
    data: Dataset, fitted: FittedJob, step_nodes: Mapping[int, StepNode], rows: int, tally: TransformCounts
) -> Iterator[tuple[int, int]]:
    """For each step with fitted categories, the rows whose category it would not know without them.

    No train row is unseen, though new rows often are. This leave-one-out count estimates how often: it is
    Good and Turing's share of singletons. A row is left out with its `group`, or else with its neighbours.
    """
    plan = fitted.plan
    groups = plan.role("group")
    lookups = [
        lookup
        for node in step_nodes.values()
        if (lookup := _lookup(node))
        and ((groups and lookup.slot is not None) or len(lookup.categories) > _FEW_CATEGORIES * rows)
    ]
    for lookup in [each for each in lookups if step_nodes[each.number].context.category_rows is not None]:
        lookups.remove(lookup)  # Its fit has counted them, so no pass is needed.
        counted = step_nodes[lookup.number].context.category_rows
        unmatched = sum(
            tally.counts[lookup.number, event] for event in (Event.UNMATCHED, Event.MISSING_AS_ZEROS)
        )
        if counted is not None and counted.min() <= unmatched + 1:
            yield lookup.number, int(counted[counted == counted.min()].sum())
    if not lookups:
        return
    group = plan.graph.parsed_slot(groups[0], "key") if groups else None
    wanted = [slot for each in lookups for slot in (each.slot, *each.outputs, group) if slot is not None]
    subgraph = Subgraph(plan.graph, wanted)

    def find(task: tuple[int, Partition]) -> tuple[Integers, list[tuple[Integers, Integers, int]]]:
        start, partition = task
        values = subgraph.run(partition, training=False).values
        hashes = None if group is None else values[group].series().hash().to_numpy().view(np.int64)
        places = start + np.arange(len(partition)) if hashes is None else hashes
        shared: dict[Any, Any] = {}
        return places, [lookup.find(values, shared) for lookup in lookups]

    # For each category: its rows, and its lowest and highest place in train or, under a `group`, group hash.
    empty = np.array([[0], [2**63 - 1], [-(2**63)]])
    totals = [empty.repeat(max(len(each.outputs), len(each.categories)), axis=1) for each in lookups]
    others, partitions = np.zeros(len(lookups)), data.cut(fitted.rows)
    for places, found in data.workspace.map(
        find, zip(accumulate(map(len, partitions), initial=0), partitions, strict=False)
    ):
        others += [count for _, _, count in found]
        for (sizes, first, last), (codes, at, _) in zip(totals, found, strict=True):
            np.add.at(sizes, codes, 1)
            np.minimum.at(first, codes, places[at])
            np.maximum.at(last, codes, places[at])
    for lookup, (sizes, first, last), unknown in zip(lookups, totals, others, strict=True):
        # The rarest categories that were kept are lost with one row, if that ties them with one that was not.
        rarest = sizes[sizes > 0].min(initial=rows)
        lost = (sizes == rarest) & (rarest <= unknown + 1)
        if lookup.slot is not None:
            lost |= last <= first + (0 if groups else int(_SHORT_STRETCH * rows))
        yield lookup.number, int(sizes[lost].sum())


def _lookup(node: StepNode) -> _Lookup | None:
    params = node.fit_task.params
    if isinstance(params, PerGroup) and params.groups:
        return _Lookup(node.number, params.grouping, node.fit_task.by)
    if (categories := node.known_categories()) is None or node.step.traits.categories:
        return None
    if node.step.reads == "code":
        return _Lookup(node.number, categories, node.inputs[0])
    return _Lookup(node.number, categories, None, node.output_slots)
