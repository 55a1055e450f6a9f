"""Measures each step's share of unmatched, unseen, filled and clipped rows in train, for the state."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from prepcli.core.arrays import Integers
from prepcli.core.columns import Slot
from prepcli.core.contract import RowStep
from prepcli.core.held import Held, as_floats, as_series
from prepcli.core.levels import UNSEEN, Levels
from prepcli.core.state import StepShares
from prepcli.core.statistics.groups import PerGroup
from prepcli.engine.fitting.jobs import Dataset, Trained
from prepcli.engine.fitting.train_summary import sampled_partitions
from prepcli.engine.planning.graph import Use
from prepcli.engine.running.applying import routes_of
from prepcli.engine.running.guard import TRAIN_SAMPLE, count_outcomes
from prepcli.engine.running.partitions import Partition
from prepcli.engine.running.program import Program
from prepcli.engine.running.run import Tally

# With fewer categories a row than this, too few rows can have a category of their own to matter.
_FEW_CATEGORIES = 0.03
# A category whose rows lie within this share of train, as one order's do, is not expected to come back.
_SHORT_STRETCH = 0.02


def known_levels(use: Use) -> Levels | None:
    """The levels that a step learned, if it looks its column up among any."""
    found = (getattr(use.lesson.learned, name, None) for name in ("table", "known"))
    return next((each for each in found if isinstance(each, Levels)), None) if use.inputs else None


def train_shares(data: Dataset, trained: Trained, tally: Tally) -> dict[int, StepShares]:
    """By the number of the step. `tally` is that of writing train."""
    plan, rows = trained.planner.plan, int(np.count_nonzero(trained.rows))
    uses = routes_of(plan).feature_uses
    size = rows
    if any(isinstance(use.step, RowStep) and use.lesson.section != "prepare" for use in plan.uses):
        # Row steps changed what the others counted, and `apply` runs none. So a sample is counted afresh.
        size, tally = min(rows, TRAIN_SAMPLE), Tally()
        program = Program(plan.graph, [slot for use in uses.values() for slot in use.fills[:1]])
        for each in data.workspace.map(partial(_tally, program), sampled_partitions(data, trained, size)):
            tally.add(each)
    found: dict[int, dict[str, float]] = defaultdict(dict)
    for (number, outcome), count in count_outcomes(uses, tally).items():
        found[number][outcome] = count / size
    for number, count in _new_categories(data, trained, uses, rows):
        found[number]["new_categories"] = count / rows
    return {
        number: StepShares(**{name: float(f"{min(share, 1):.3g}") for name, share in shares.items()})
        for number, shares in sorted(found.items())
        if any(shares.values())
    }


class _Lookup(NamedTuple):
    """The categories that a step learned, and where the rows that have each can be counted."""

    number: int
    levels: Levels
    slot: Slot | None  # The column that is looked up, unless a cell holds several tags or terms.
    outputs: Sequence[Slot] = ()  # In that case, the step's column for each.


class _Counts(NamedTuple):
    rows: Integers  # With each category.
    others: int  # The rows with none of them.
    first: Integers  # The lowest and highest place in train of each category or, under a `group`, group hash.
    last: Integers

    def merged(self, other: "_Counts") -> "_Counts":
        first, last = np.minimum(self.first, other.first), np.maximum(self.last, other.last)
        return _Counts(self.rows + other.rows, self.others + other.others, first, last)


def _new_categories(
    data: Dataset, trained: Trained, uses: Mapping[int, Use], rows: int
) -> Iterator[tuple[int, int]]:
    """For each step that learns categories, the rows whose category it would not know without them.

    No train row is unseen, though new rows often are. This leave-one-out count estimates how often: it is
    Good and Turing's share of singletons. A row is left out with its `group`, or else with its neighbours.
    """
    plan = trained.planner.plan
    groups = plan.role("group")
    lookups = [
        lookup
        for use in uses.values()
        if (lookup := _lookup(use))
        and ((groups and lookup.slot is not None) or len(lookup.levels) > _FEW_CATEGORIES * rows)
    ]
    if not lookups:
        return
    group = plan.graph.view(groups[0], "key") if groups else None
    wanted = [slot for each in lookups for slot in (each.slot, *each.outputs, group) if slot is not None]
    count = partial(_count, Program(plan.graph, wanted), lookups, group)
    partitions = data.cut(trained.rows)
    parts = data.workspace.map(
        count, zip(accumulate(map(len, partitions), initial=0), partitions, strict=False)
    )
    totals = next(parts)
    for part in parts:
        totals = list(map(_Counts.merged, totals, part))
    for lookup, total in zip(lookups, totals, strict=True):
        # The rarest categories that were kept are lost with one row, if that ties them with one that was not.
        rarest = total.rows[total.rows > 0].min(initial=rows)
        lost = (total.rows == rarest) & (rarest <= total.others + 1)
        if lookup.slot is not None:
            lost |= total.last <= total.first + (0 if groups else int(_SHORT_STRETCH * rows))
        yield lookup.number, int(total.rows[lost].sum())


def _lookup(use: Use) -> _Lookup | None:
    learned = use.lesson.learned
    if isinstance(learned, PerGroup) and learned.by:
        return _Lookup(use.number, Levels(learned.by), use.lesson.by)
    if (levels := known_levels(use)) is None or getattr(use.step, "levels", None):
        return None
    if use.step.reads == "code":
        return _Lookup(use.number, levels, use.inputs[0])
    return _Lookup(use.number, levels, None, use.fills)


def _count(
    program: Program, lookups: Sequence[_Lookup], group: Slot | None, task: tuple[int, Partition]
) -> list[_Counts]:
    start, partition = task
    values = program.run(partition, training=False).values
    places = (
        start + np.arange(len(partition))
        if group is None
        else as_series(values[group]).hash().to_numpy().view(np.int64)
    )
    return [_counted(lookup, values, places) for lookup in lookups]


def _counted(lookup: _Lookup, values: Mapping[Slot, Held], places: Integers) -> _Counts:
    size, limits = len(lookup.outputs or lookup.levels), np.iinfo(np.int64)
    first, last = np.full(size, limits.max), np.full(size, limits.min)
    if lookup.slot is None:
        present = np.array([as_floats(values[slot]) != 0 for slot in lookup.outputs])
        return _Counts(present.sum(axis=1), int(np.count_nonzero(~present.any(axis=0))), first, last)
    codes = lookup.levels.exact_codes(values[lookup.slot])
    known = codes >= 0
    np.minimum.at(first, codes[known], places[known])
    np.maximum.at(last, codes[known], places[known])
    rows = np.bincount(codes[known], minlength=size)
    return _Counts(rows, int(np.count_nonzero(codes == UNSEEN)), first, last)


def _tally(program: Program, partition: Partition) -> Tally:
    return program.run(partition, training=False).tally
