"""Gives a restored plan its earlier rows: those of the history files, and those of the new data itself."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, chain, compress, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prepcli.data.arrays import Integers, Mask
from prepcli.data.messages import Note
from prepcli.data.schema import Slot
from prepcli.engine.bad_values import BadValueLog, BadValuePolicy
from prepcli.engine.history_span import TimeSpan
from prepcli.engine.partitions import Partition, StoredBlock, cut
from prepcli.engine.passes import Passes
from prepcli.engine.plan import Plan
from prepcli.engine.subgraph import Subgraph
from prepcli.engine.workspace import Workspace
from prepcli.stats.duplicate_rows import row_hashes
from prepcli.stats.timeline import SortedIntegers
from prepcli.steps.base import HistoryStep, RowStep, task_rows

Hashes = NDArray[np.int64]


class Indexed(NamedTuple):
    notes: list[Note]
    history: TimeSpan
    new: TimeSpan


def index_history(
    plan: Plan, tables: Sequence[Sequence[StoredBlock]], workspace: Workspace, policy: BadValuePolicy
) -> Indexed:
    """Run the row steps and index the rows for the history steps, as `fit` did.

    The last of the `tables` is the new data. A row that several of them have counts once.
    """
    nodes, blocks, rows = plan.history_nodes, list[StoredBlock](), 0
    for block in chain.from_iterable(tables):
        # Naming their types keeps each file's blocks out of other files' partitions.
        blocks.append(block._replace(first=rows, types=(id(block.origin), block.types)))
        rows += block.size
    upstream = plan.graph.upstream(slot for node in nodes for slot in node.fit_task.needs)[0]
    plan.tables.load_all(each for each in upstream if each not in nodes)
    size = task_rows(
        [node.step for node in plan.step_nodes], workspace.partition_rows(len(plan.history_inputs))
    )
    first = next(node for node in nodes if isinstance(node.step, HistoryStep))
    measure = partial(_time_span, Subgraph(plan.graph, [first.inputs[len(first.context.keys)]]))
    kept, spans, start = np.ones(rows, bool), list[TimeSpan](), 0
    for begin, end in pairwise(accumulate(map(len, tables), initial=0)):
        span = TimeSpan.union(workspace.map(measure, cut(blocks[begin:end], None, size)))
        stop = start + span.rows
        if any(map(span.overlaps, spans)):
            positions = np.arange(rows)
            is_old, is_new = kept & (positions < start), (start <= positions) & (positions < stop)
            for repeated in _Overlap(plan, blocks[:end], workspace).repeated_rows(is_old, is_new):
                kept[repeated] = False
        spans, start = [*spans, span], stop
    # A bad value in a row that is only looked at rejects no row of the output.
    log = BadValueLog(policy._replace(action="stop" if policy.action == "stop" else "missing"))
    log.check_max_bad(rows)
    passes = Passes(plan.graph, cut(blocks, kept, size), workspace, log, "reading the history")
    for node in nodes:
        passes.start(node.fit_task)
        if isinstance(node.step, RowStep):
            passes.finish()
            passes.keep_rows(passes.rows_to_keep([node]))
    passes.finish()
    notes = [note._replace(text=f"in the earlier rows, {note.text}") for note in log.notes()]
    return Indexed(notes, TimeSpan.union(spans[:-1]), spans[-1])


def _time_span(subgraph: Subgraph, partition: Partition) -> TimeSpan:
    return TimeSpan.of(subgraph.run(partition, training=False).values[subgraph.wanted[0]])


class _Keys(NamedTuple):
    rows: Integers
    hashes: Hashes
    missing: Mask  # For each row, which of the values it lacks.


class _Overlap:
    """Finds the rows that both an old and a new table have.

    They are those with the same id, keys and time or, without an id, the same in all columns that both have.
    A new row that lacks some values that the history steps take, such as the target, is compared without.
    """

    def __init__(self, plan: Plan, blocks: Sequence[StoredBlock], workspace: Workspace) -> None:
        self._plan, self._blocks, self._workspace = plan, blocks, workspace
        shared = set.intersection(*({slot for slot in block.origin.columns if slot >= 0} for block in blocks))
        self._times, ids = (
            plan.graph.upstream(c.slot for c in plan.role(role))[1] for role in ("time", "id")
        )
        self._values = sorted((plan.history_values | plan.target_inputs) - self._times - plan.history_keys)
        self._compared = self._times | ids | plan.history_keys if ids and ids <= shared else shared

    def repeated_rows(self, is_old: Mask, is_new: Mask) -> Iterator[Integers]:
        """One row of each pair: the old one, unless the new one lacks a value."""
        old = self._keys(is_old, self._times, among=self._keys(is_new, self._times).hashes)
        if not len(old.rows):
            return
        new = self._keys(is_new, self._times, among=old.hashes, values=self._values)
        unpaired, positions = old.rows, np.arange(len(is_new))
        for lacks in sorted(np.unique(new.missing, axis=0), key=np.count_nonzero):
            compared = self._compared.difference(compress(self._values, lacks))
            rows = new.rows[(new.missing == lacks).all(axis=1)]
            ours, theirs = (
                self._keys(np.isin(positions, each), compared).hashes for each in (rows, unpaired)
            )
            paired = _paired(theirs, ours)
            is_older = not self._plan.history_values.isdisjoint(compress(self._values, lacks))
            yield rows[_paired(ours, theirs)] if is_older else unpaired[paired]
            unpaired = unpaired[~paired]

    def _keys(
        self, chosen: Mask, slots: set[Slot], among: Hashes | None = None, values: Sequence[Slot] = ()
    ) -> _Keys:
        """Of the chosen rows or, with `among`, of those that have one of these hashes."""
        graph, inputs = self._plan.graph, self._plan.inputs
        subgraph = Subgraph(
            graph, [graph.parsed_slot(inputs[slot], "key") for slot in (*sorted(slots), *values)]
        )
        work = partial(
            _hash_rows, subgraph, len(slots), None if among is None else SortedIntegers(np.unique(among))
        )
        partitions = cut(self._blocks, chosen, self._workspace.partition_rows(len(slots)))
        return _Keys(*map(np.concatenate, zip(*self._workspace.map(work, partitions), strict=True)))


def _hash_rows(
    subgraph: Subgraph, compared: int, among: SortedIntegers | None, partition: Partition
) -> _Keys:
    run = subgraph.run(partition, training=False)
    columns = [run.values[slot] for slot in subgraph.wanted]
    hashes = row_hashes(columns[:compared]).view(np.int64)
    missing = np.column_stack(
        [*(column.null_mask() for column in columns[compared:]), np.zeros(len(hashes), bool)]
    )
    kept = slice(None) if among is None else among.positions(hashes) >= 0
    return _Keys(run.rows.to_numpy()[kept], hashes[kept], missing[kept])


def _paired(own: Hashes, others: Hashes) -> Mask:
    """Marks as many of each value as `others` has, or all of them."""
    order, others = np.argsort(own, kind="stable"), np.sort(others)
    ordered, found = own[order], np.zeros(len(own), bool)
    ranks = np.arange(len(own)) - ordered.searchsorted(ordered)
    found[order] = ranks < others.searchsorted(ordered, "right") - others.searchsorted(ordered)
    return found
