"""The summary of train that a state holds, which `apply` and `check` compare new files with."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from prepcli.data.arrays import Floats, Integers, count_true, floats
from prepcli.data.categories import UNSEEN, Categories
from prepcli.data.column_data import (
    ColumnData,
)
from prepcli.data.schema import Column, Slot
from prepcli.engine.dataset import Dataset, FittedJob
from prepcli.engine.graph import StepNode
from prepcli.engine.guard import TRAIN_SAMPLE, count_outcomes
from prepcli.engine.partitions import Partition
from prepcli.engine.plan import Plan
from prepcli.engine.run import Subgraph, TransformCounts
from prepcli.engine.train_sample import (
    SampleValues,
    concat_values,
    read_values,
    sample_of,
    sampled_partitions,
)
from prepcli.recipe.state import ColumnSummary, StepShares, TrainSummary
from prepcli.stats.groups import PerGroup
from prepcli.stats.quantiles import extremes, histogram_cuts, up_to
from prepcli.steps.base import RowStep, TableStep

Ranges = Mapping[Slot, tuple[float, float]]

_FEWEST_VALUES = 20  # With fewer, the cuts would be the rows themselves.
_MOST_CATEGORIES, _LEAST_COUNT, _LEAST_SHARE = 24, 10, 0.005
_MOST_WORDS, _MOST_CHARACTERS = 4, 60  # What has more is free text.
_ID_NAME = re.compile(r"(?:^|[\W_])(?i:id|uuid|guid)$|[a-z](?:Id|ID)$")
_DATE = re.compile(r"\d{4}-\d\d\b|\d\d?[/.-]\d\d?[/.-]\d\d")


def train_summary(data: Dataset, fitted: FittedJob, tally: TransformCounts) -> TrainSummary:
    """Of the inputs that `apply` reads, and the joined columns. `tally` is that of writing train."""
    plan, rows, missing = fitted.plan, int(np.count_nonzero(fitted.rows)), tally.missing_inputs()
    inputs = [column for column in plan.inputs if column.slot in plan.used_inputs]
    size, sample = sample_of(data.loaded.blocks, fitted.rows, inputs, data.workspace)
    columns = _summarise(plan, inputs, sample, rows, tally.ranges)
    if joined := joined_columns(plan):
        read = partial(_read_joined, Subgraph(plan.graph, [column.slot for column in joined]), joined)
        sample = concat_values(
            list(data.workspace.map(read, sampled_partitions(data.cut(fitted.rows), size)))
        )
        columns |= _summarise(plan, joined, sample, rows, tally.ranges)
    return TrainSummary(
        rows=rows,
        gaps={column.name: missing[column.slot] for column in plan.inputs if missing.get(column.slot)},
        shares=_step_shares(data, fitted, tally),
        sample=size,
        columns=msgspec.Raw(msgspec.json.encode(columns)),
    )


def joined_columns(plan: Plan) -> list[Column]:
    """The columns that `apply` takes from side tables. The summary is by name, so each has its own."""
    step_nodes = plan.feature_nodes.values()
    made = {
        column.name: column for node in step_nodes if isinstance(node.step, TableStep) for column in node.made
    }
    inputs = {column.name for column in plan.inputs}
    return [column for column in made.values() if column.name not in inputs]


def _read_joined(subgraph: Subgraph, columns: Sequence[Column], partition: Partition) -> SampleValues:
    return read_values(subgraph.run(partition, training=False).values, columns, {})


def _summarise(
    plan: Plan, columns: Sequence[Column], sample: SampleValues, rows: int, ranges: Ranges
) -> dict[str, ColumnSummary]:
    roles = (column.slot for (role, _), column in plan.roles.items() if role != "target")
    moving = plan.graph.upstream(roles)[1] | {c.slot for c in columns if _ID_NAME.search(c.name)}
    moving -= plan.graph.upstream(column.slot for column in plan.role("target"))[1]
    numeric = [column.slot for column in columns if column.kind == "number"]
    found = dict(zip(numeric, _numbers(numeric, sample.numbers, rows, ranges), strict=True))
    for column in columns:
        if column.kind in ("text", "flag") and column.slot not in moving:
            found[column.slot] = _categories(sample.others[column.slot])
        elif column.kind != "number":
            found[column.slot] = ColumnSummary(values=sample.others[column.slot].count())
        elif column.slot in moving:
            found[column.slot] = ColumnSummary(values=found[column.slot].values)
    return {column.name: found[column.slot] for column in columns}


def lengths(text: pl.Series) -> Floats:
    return floats(text.str.len_chars().cast(pl.Float64))[None]


def _numbers(slots: Sequence[Slot], numbers: Floats, rows: int, ranges: Ranges) -> Iterator[ColumnSummary]:
    ends, is_whole = extremes(numbers).tolist(), numbers.shape[1] == rows
    spreads = zip(slots, ends, _spreads(numbers), _are_counters(numbers, rows), strict=True)
    for slot, (low, high), (values, cuts, counts), is_counter in spreads:
        if values < _FEWEST_VALUES or is_counter:
            yield ColumnSummary(values=values)
            continue
        least, most = ranges.get(slot, (low, high))
        ends = min(low, least + 0.0), max(high, most + 0.0)
        exact = is_whole or slot in ranges
        yield ColumnSummary(values=values, range=ends, range_of_sample=not exact, cuts=cuts, up_to=counts)


def _spreads(numbers: Floats) -> Iterator[tuple[int, list[float], list[int]]]:
    cuts = histogram_cuts(numbers)
    values = count_true(~np.isnan(numbers))
    for size, own, counts in zip(values.tolist(), cuts.tolist(), up_to(numbers, cuts).tolist(), strict=True):
        distinct = dict(zip(own, counts, strict=True))
        yield size, list(distinct), list(distinct.values())


def _are_counters(numbers: Floats, rows: int) -> list[bool]:
    """Serial numbers and clocks that have no role: whole, all different, and in order or dense."""
    found = np.zeros(len(numbers), bool)
    start = numbers[:, :_FEWEST_VALUES]
    if numbers.shape[1] >= _FEWEST_VALUES:
        suspects = np.flatnonzero(((start == np.floor(start)) & (np.abs(start) < 2**63)).all(axis=1))
        own = numbers[suspects]
        with np.errstate(all="ignore"):
            steps, ordered = np.diff(own, axis=1), np.sort(own, axis=1)
            in_order = (steps > 0).all(axis=1) | (steps < 0).all(axis=1)
            dense = (np.diff(ordered, axis=1) >= 1).all(axis=1) & (ordered[:, -1] - ordered[:, 0] < 3 * rows)
        found[suspects] = in_order | dense
    return found.tolist()


def _categories(text: pl.Series) -> ColumnSummary:
    values = text.count()
    if values < _FEWEST_VALUES:
        return ColumnSummary(values=values)
    counts = text.drop_nulls().alias("category").value_counts()
    category, count = counts["category"], counts["count"].to_numpy()
    words = category.str.count_matches(" ", literal=True).to_numpy() + 1
    is_long = (words > _MOST_WORDS) | (category.str.len_chars().to_numpy() > _MOST_CHARACTERS)
    if 2 * count[is_long].sum() > values:
        ((_, cuts, below),) = _spreads(lengths(text))
        return ColumnSummary(values=values, free_text=True, cuts=cuts, up_to=below)
    common = counts.filter((count >= max(_LEAST_COUNT, _LEAST_SHARE * values)) & ~is_long).rows()
    kept = dict(sorted(sorted(common, key=lambda pair: (-pair[1], pair[0]))[:_MOST_CATEGORIES]))
    # Dates in a text column differ from file to file, like any others.
    return ColumnSummary(values=values, levels={} if all(map(_DATE.match, kept)) else kept)


# With fewer categories a row than this, too few rows can have a category of their own to matter.
_FEW_CATEGORIES = 0.03
# A category whose rows lie within this share of train, as one order's do, is not expected to come back.
_SHORT_STRETCH = 0.02


def _step_shares(data: Dataset, fitted: FittedJob, tally: TransformCounts) -> dict[int, StepShares]:
    """The share of train rows that each step left unmatched, unseen, filled or clipped, by its number."""
    plan, rows = fitted.plan, int(np.count_nonzero(fitted.rows))
    step_nodes = plan.feature_nodes
    size = rows
    if any(isinstance(node.step, RowStep) and node.fit_task.section != "prepare" for node in plan.step_nodes):
        # Row steps changed what the others counted, and `apply` runs none. So a sample is counted afresh.
        size, tally = min(rows, TRAIN_SAMPLE), TransformCounts()
        subgraph = Subgraph(plan.graph, [slot for node in step_nodes.values() for slot in node.fills[:1]])
        for each in data.workspace.map(
            partial(_tally, subgraph), sampled_partitions(data.cut(fitted.rows), size)
        ):
            tally.add(each)
    found: dict[int, dict[str, float]] = defaultdict(dict)
    for (number, outcome), count in count_outcomes(step_nodes, tally).items():
        found[number][outcome] = count / size
    for number, count in _new_categories(data, fitted, step_nodes, rows):
        found[number]["new_categories"] = count / rows
    return {
        number: StepShares(**{name: float(f"{min(share, 1):.3g}") for name, share in shares.items()})
        for number, shares in sorted(found.items())
        if any(shares.values())
    }


class _Lookup(NamedTuple):
    """The categories that a step was fitted on, and where the rows that have each can be counted."""

    number: int
    categories: Categories
    slot: Slot | None  # The column that is looked up, unless a cell holds several tags or terms.
    outputs: Sequence[Slot] = ()  # In that case, the step's column for each.


class _ShareCounts(NamedTuple):
    rows: Integers  # With each category.
    others: int  # The rows with none of them.
    first: Integers  # The lowest and highest place in train of each category or, under a `group`, group hash.
    last: Integers

    def merged(self, other: "_ShareCounts") -> "_ShareCounts":
        first, last = np.minimum(self.first, other.first), np.maximum(self.last, other.last)
        return _ShareCounts(self.rows + other.rows, self.others + other.others, first, last)


def _new_categories(
    data: Dataset, fitted: FittedJob, step_nodes: Mapping[int, StepNode], rows: int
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
    if not lookups:
        return
    group = plan.graph.parsed_slot(groups[0], "key") if groups else None
    wanted = [slot for each in lookups for slot in (each.slot, *each.outputs, group) if slot is not None]
    count = partial(_count, Subgraph(plan.graph, wanted), lookups, group)
    partitions = data.cut(fitted.rows)
    parts = data.workspace.map(
        count, zip(accumulate(map(len, partitions), initial=0), partitions, strict=False)
    )
    totals = next(parts)
    for part in parts:
        totals = list(map(_ShareCounts.merged, totals, part))
    for lookup, total in zip(lookups, totals, strict=True):
        # The rarest categories that were kept are lost with one row, if that ties them with one that was not.
        rarest = total.rows[total.rows > 0].min(initial=rows)
        lost = (total.rows == rarest) & (rarest <= total.others + 1)
        if lookup.slot is not None:
            lost |= total.last <= total.first + (0 if groups else int(_SHORT_STRETCH * rows))
        yield lookup.number, int(total.rows[lost].sum())


def _lookup(node: StepNode) -> _Lookup | None:
    params = node.fit_task.params
    if isinstance(params, PerGroup) and params.by:
        return _Lookup(node.number, Categories(params.by), node.fit_task.by)
    if (categories := node.known_categories()) is None or node.step.traits.categories:
        return None
    if node.step.reads == "code":
        return _Lookup(node.number, categories, node.inputs[0])
    return _Lookup(node.number, categories, None, node.fills)


def _count(
    subgraph: Subgraph, lookups: Sequence[_Lookup], group: Slot | None, task: tuple[int, Partition]
) -> list[_ShareCounts]:
    start, partition = task
    values = subgraph.run(partition, training=False).values
    places = (
        start + np.arange(len(partition))
        if group is None
        else values[group].series().hash().to_numpy().view(np.int64)
    )
    return [_counted(lookup, values, places) for lookup in lookups]


def _counted(lookup: _Lookup, values: Mapping[Slot, ColumnData], places: Integers) -> _ShareCounts:
    size, limits = len(lookup.outputs or lookup.categories), np.iinfo(np.int64)
    first, last = np.full(size, limits.max), np.full(size, limits.min)
    if lookup.slot is None:
        present = np.array([values[slot].numbers() != 0 for slot in lookup.outputs])
        return _ShareCounts(present.sum(axis=1), int(np.count_nonzero(~present.any(axis=0))), first, last)
    codes = lookup.categories.exact_codes(values[lookup.slot])
    known = codes >= 0
    np.minimum.at(first, codes[known], places[known])
    np.maximum.at(last, codes[known], places[known])
    rows = np.bincount(codes[known], minlength=size)
    return _ShareCounts(rows, int(np.count_nonzero(codes == UNSEEN)), first, last)


def _tally(subgraph: Subgraph, partition: Partition) -> TransformCounts:
    return subgraph.run(partition, training=False).tally
