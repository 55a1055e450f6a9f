"""The state's summary of train's input and joined columns, which `check` holds new files against."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl

from prepcli.core.arrays import Floats, count_each, floats
from prepcli.core.columns import Column, Slot
from prepcli.core.contract import TableStep
from prepcli.core.spread import cuts_of, extremes, up_to
from prepcli.core.state import ColumnSummary
from prepcli.engine.fitting.jobs import Dataset, Trained
from prepcli.engine.fitting.sampling import Cells, joined_cells, read_cells, sample_of, spread_over
from prepcli.engine.planning.plan import Plan
from prepcli.engine.running.applying import routes_of
from prepcli.engine.running.partitions import Partition
from prepcli.engine.running.program import Program

Ranges = Mapping[Slot, tuple[float, float]]

_FEWEST_VALUES = 20  # With fewer, the cuts would be the rows themselves.
_MOST_LEVELS, _LEAST_COUNT, _LEAST_SHARE = 24, 10, 0.005
_MOST_WORDS, _MOST_CHARACTERS = 4, 60  # What has more is free text.
_ID_NAME = re.compile(r"(?:^|[\W_])(?i:id|uuid|guid)$|[a-z](?:Id|ID)$")
_DATE = re.compile(r"\d{4}-\d\d\b|\d\d?[/.-]\d\d?[/.-]\d\d")


def watched(plan: Plan) -> list[Column]:
    """The inputs that `apply` reads. Of the others the state keeps nothing."""
    used = routes_of(plan).used
    return [column for column in plan.inputs if column.slot in used]


def joined_columns(plan: Plan) -> list[Column]:
    """The columns that `apply` takes from side tables. The summary is by name, so each has its own."""
    uses = routes_of(plan).feature_uses.values()
    made = {column.name: column for use in uses if isinstance(use.step, TableStep) for column in use.made}
    inputs = {column.name for column in plan.inputs}
    return [column for column in made.values() if column.name not in inputs]


def sampled_partitions(data: Dataset, trained: Trained, size: int) -> list[Partition]:
    """The rows of train that a sample of this size has, as they were read."""
    places, start, found = spread_over(int(np.count_nonzero(trained.rows)), size), 0, []
    for partition in data.cut(trained.rows):
        keep = np.zeros(len(partition), bool)
        keep[places[(places >= start) & (places < start + len(keep))] - start] = True
        start += len(keep)
        found += [partition.narrowed(keep)] if keep.any() else []
    return found


def column_summaries(data: Dataset, trained: Trained, ranges: Ranges) -> tuple[int, dict[str, ColumnSummary]]:
    """The size of the sample, and the summary of each column. `ranges` were measured on all of train."""
    plan, rows = trained.planner.plan, int(np.count_nonzero(trained.rows))
    inputs = watched(plan)
    size, sample = sample_of(data.loaded.blocks, trained.rows, inputs, data.workspace)
    found = _summarise(plan, inputs, sample, rows, ranges)
    if joined := joined_columns(plan):
        read = partial(_read_joined, Program(plan.graph, [column.slot for column in joined]), joined)
        sample = joined_cells(list(data.workspace.map(read, sampled_partitions(data, trained, size))))
        found |= _summarise(plan, joined, sample, rows, ranges)
    return size, found


def _read_joined(program: Program, columns: Sequence[Column], partition: Partition) -> Cells:
    return read_cells(program.run(partition, training=False).values, columns, {})


def _summarise(
    plan: Plan, columns: Sequence[Column], sample: Cells, rows: int, ranges: Ranges
) -> dict[str, ColumnSummary]:
    roles = (column.slot for (role, _), column in plan.roles.items() if role != "target")
    moving = plan.graph.upstream(roles)[1] | {c.slot for c in columns if _ID_NAME.search(c.name)}
    moving -= plan.graph.upstream(column.slot for column in plan.role("target"))[1]
    numeric = [column.slot for column in columns if column.kind == "number"]
    found = dict(zip(numeric, _numbers(numeric, sample.numbers, rows, ranges), strict=True))
    for column in columns:
        if column.kind in ("text", "flag") and column.slot not in moving:
            found[column.slot] = _levels(sample.others[column.slot])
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
    cuts = cuts_of(numbers)
    values = count_each(~np.isnan(numbers))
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


def _levels(text: pl.Series) -> ColumnSummary:
    values = text.count()
    if values < _FEWEST_VALUES:
        return ColumnSummary(values=values)
    counts = text.drop_nulls().alias("level").value_counts()
    level, count = counts["level"], counts["count"].to_numpy()
    words = level.str.count_matches(" ", literal=True).to_numpy() + 1
    is_long = (words > _MOST_WORDS) | (level.str.len_chars().to_numpy() > _MOST_CHARACTERS)
    if 2 * count[is_long].sum() > values:
        ((_, cuts, below),) = _spreads(lengths(text))
        return ColumnSummary(values=values, free_text=True, cuts=cuts, up_to=below)
    common = counts.filter((count >= max(_LEAST_COUNT, _LEAST_SHARE * values)) & ~is_long).rows()
    kept = dict(sorted(sorted(common, key=lambda pair: (-pair[1], pair[0]))[:_MOST_LEVELS]))
    # Dates that are held as text move on like any others.
    return ColumnSummary(values=values, levels={} if all(map(_DATE.match, kept)) else kept)
