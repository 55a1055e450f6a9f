"""Makes passes over some partitions, for the aggregations of steps and the indexes of earlier rows."""

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from prepcli.data.batch import Event, block_width
from prepcli.data.errors import DataError, RecipeError
from prepcli.data.schema import Slot
from prepcli.engine.bad_values import BadValueLog, BadValuePolicy, BadValueReport, bad_value_report
from prepcli.engine.builder import step_error
from prepcli.engine.graph import FitTask, Graph, Node, StepNode
from prepcli.engine.partitions import Partition
from prepcli.engine.store import Buckets, Store, Stored
from prepcli.engine.subgraph import PartitionColumns, Subgraph, TransformCounts
from prepcli.engine.workspace import Workspace
from prepcli.stats.aggregation import Aggregation, Fitting, concat_lists
from prepcli.steps.base import HistoryStep, RowStep

T = TypeVar("T")

_MANY_AGGREGATIONS = 200
_PARTITIONS_IN_BLOCK = 4


class _Shared(NamedTuple):
    """One aggregation, computed for the columns of several tasks at once."""

    tasks: list[FitTask]
    aggregation: Aggregation


class _PassResult(NamedTuple):
    result: Any
    stored: Stored | None
    tally: TransformCounts
    bad_values: BadValueReport | None


class Passes:
    """Each pass computes the next aggregation of every task whose input columns can be made, so the number
    of passes grows with a recipe's depth and not with its length.
    """

    def __init__(
        self,
        graph: Graph,
        partitions: list[Partition],
        workspace: Workspace,
        bad_value_log: BadValueLog,
        doing: str,
    ) -> None:
        """`doing` is for the progress, with the number of the pass in place of any `{}`."""
        self.partitions = partitions
        self.tally = TransformCounts()
        self.stored: set[Slot] = set()  # The columns that earlier passes have kept.
        self._graph, self._workspace, self._bad_value_log = graph, workspace, bad_value_log
        self._fitting: dict[FitTask, Fitting[Any]] = {}
        self._waiting: dict[FitTask, Aggregation] = {}  # What each task needs next.
        self._unindexed: list[FitTask] = []
        self._size, self._passes, self._doing = sum(map(len, partitions)), 0, doing

    def __len__(self) -> int:
        return self._size

    def keep_rows(self, kept: Sequence[NDArray[np.uint8]]) -> None:
        """Keep the rows whose bits are set, partition by partition."""
        self.partitions = [
            partition.filter(np.unpackbits(bits, count=len(partition)).view(bool))
            for partition, bits in zip(self.partitions, kept, strict=True)
        ]
        self._size = sum(map(len, self.partitions))

    def scan(
        self, wanted: Sequence[Slot], measure: Callable[[PartitionColumns], T], last: bool = False
    ) -> Iterator[T]:
        """One pass: make the wanted columns, measure each partition, and store what later passes may need."""
        self._passes += 1
        live = set() if last else self._live_slots(self._graph.upstream(wanted, self.stored)[0])
        subgraph = Subgraph(self._graph, wanted, self.stored, kept=live)
        store, keep = self._workspace.store, [slot for slot in subgraph.output_slots if slot in live]
        work = partial(_run_partition, subgraph, measure, keep, self._bad_value_log.policy, store)
        for index, done in enumerate(self._workspace.map(work, list(self.partitions))):
            for layer in [] if last else self.partitions[index].cached:
                store.free(layer.stored, set(layer.stored.slots) - live)
            self.partitions[index] = self.partitions[index].with_cached_columns(done.stored)
            self.tally.add(done.tally)
            self._bad_value_log.add(done.bad_values)
            self._workspace.progress(self._doing.format(self._passes), (index + 1) / len(self.partitions))
            yield done.result
        if not last:
            self.stored = (self.stored | set(keep)) & live

    def rows_to_keep(self, nodes: Sequence[StepNode]) -> list[NDArray[np.uint8]]:
        """What some fitted row steps leave, for `keep_rows`."""
        wanted = [slot for node in nodes for slot in node.fit_task.needs]
        return list(self.scan(wanted, partial(_rows_to_keep, nodes)))

    def start(self, task: FitTask) -> None:
        """Run a step's `fit` up to its first aggregation."""
        task.context.rows, task.done = len(self), False
        if isinstance(task.step, HistoryStep):
            self._unindexed.append(task)
            return
        step, context = task.step, task.context
        self._fitting[task] = step.fit(context) if task.earlier is None else step.refit(context, task.earlier)
        with np.errstate(all="ignore"):
            self._advance(task, None)

    def finish(self) -> None:
        """Make passes until every task that has been started is done."""
        while self._waiting or self._unindexed:
            unfitted = (n for n in self._graph.nodes if isinstance(n, StepNode) and not n.fit_task.done)
            blocked = self._graph.downstream(slot for node in unfitted for slot in node.output_slots)
            if history := [task for task in self._unindexed if blocked.isdisjoint(task.needs)]:
                self._index(history)
                continue
            ready = {task: each for task, each in self._waiting.items() if blocked.isdisjoint(task.needs)}
            self._aggregate(_shared(ready, self._block_width()))

    def _block_width(self) -> int:
        """That of a partition's blocks, which then need no copy, unless whole columns would be too long."""
        return block_width(max(*map(len, self.partitions), len(self) // _PARTITIONS_IN_BLOCK))

    def _live_slots(self, running: Sequence[Node]) -> set[Slot]:
        """The slots that something after this pass may read, and that are therefore stored."""
        return set()

    def _index(self, ready: Sequence[FitTask]) -> None:
        """Index the earlier rows for the first task, and for those with the same keys and time."""
        from prepcli.engine.history import HistoryIndexer, keys_and_time

        tasks = [task for task in ready if keys_and_time(task) == keys_and_time(ready[0])]
        indexer = HistoryIndexer(tasks, len(self), self._workspace)
        self._unindexed = [task for task in self._unindexed if task not in tasks]
        indexer.finish(tasks, list(self.scan(indexer.slots, indexer.gather)), self._workspace)

    def _aggregate(self, shared: Sequence[_Shared]) -> None:
        """Compute some aggregations in one pass, and send each to its step."""
        found: list[list[Any]] = [[] for _ in shared]
        backlog = min(max(512 // len(shared), 2), 8)
        wanted = [slot for tasks, _ in shared for task in tasks for slot in task.needs]
        rows = max(len(self), *(aggregation.rows for _, aggregation in shared))
        buckets = Buckets(self._workspace.store, rows, self._workspace.max_values)
        for measured in self.scan(wanted, partial(_measure, shared, buckets)):
            for (_, aggregation), partials, new in zip(shared, found, measured, strict=True):
                partials.append(new)
                if len(partials) > backlog and not aggregation.per_bucket:
                    with np.errstate(all="ignore"):
                        partials[:] = [aggregation.merge(partials)]
        for (_, aggregation), partials in zip(shared, found, strict=True):
            if aggregation.per_bucket:
                partials[:] = buckets.reduce(
                    aggregation.per_bucket, concat_lists(partials), self._workspace.map
                )
        # A thread pays only where an aggregation has much to merge.
        is_heavy = len(self.partitions) > 1 and len(shared) < _MANY_AGGREGATIONS
        each = self._workspace.threads.map if is_heavy else map
        deque(each(self._merge_and_send, zip(shared, found, strict=True)), maxlen=0)

    def _merge_and_send(self, measured: tuple[_Shared, list[Any]]) -> None:
        (tasks, aggregation), partials = measured
        with np.errstate(all="ignore"):
            results = [aggregation.merge(partials)]
            partials.clear()
            if aggregation.per_column:
                results = list(aggregation.per_column(results.pop()))
            for task in tasks:
                self._advance(task, results.pop(0))

    def _advance(self, task: FitTask, result: Any) -> None:
        try:
            self._waiting[task] = self._fitting[task].send(result)
        except StopIteration as end:
            task.params, task.done = end.value, True
            self._waiting.pop(task, None)
            del self._fitting[task]
        except RecipeError as error:
            raise step_error(task.step, error, task.at) from None
        except DataError as error:
            error.at = error.at or task.at
            raise


def _shared(wanted: Mapping[FitTask, Aggregation], width: int) -> list[_Shared]:
    """Group the tasks that want the same aggregation of one column each, at most `width` together.

    Those that are `per_group` must have the same `by`. They form no matrix, so they have no limit.
    """
    found: list[_Shared] = []
    open_groups: dict[Hashable, list[FitTask]] = {}
    for task, aggregation in wanted.items():
        may_share = aggregation.share_key is not None and len(task.inputs) == 1
        key = aggregation.share_key, task.by if aggregation.per_group else None
        if may_share and (tasks := open_groups.get(key)) and (aggregation.per_group or len(tasks) < width):
            tasks.append(task)
            continue
        found.append(_Shared([task], aggregation))
        if may_share:
            open_groups[key] = found[-1].tasks
    return found


def _run_partition(
    subgraph: Subgraph,
    measure: Callable[[PartitionColumns], Any],
    keep: list[Slot],
    policy: BadValuePolicy,
    store: Store,
    partition: Partition,
) -> _PassResult:
    run = subgraph.run(partition, training=True)
    with np.errstate(all="ignore"):
        result = measure(run)
    stored = store.put({slot: run.values[slot] for slot in keep}) if keep else None
    return _PassResult(result, stored, run.tally, bad_value_report(run.bad_values, partition, policy, store))


def _measure(shared: Sequence[_Shared], buckets: Buckets, run: PartitionColumns) -> list[Any]:
    found = []
    for tasks, aggregation in shared:
        first = tasks[0]
        inputs = [task.inputs[0] for task in tasks] if tasks[1:] else first.inputs
        batch = run.block(inputs) if tasks[1:] and not aggregation.per_group else run.batch(inputs, first)
        measured = aggregation.measure(batch)
        if aggregation.per_bucket:
            measured = list(map(buckets.scatter, measured if isinstance(measured, Iterator) else [measured]))
        found.append(measured)
    return found


def _rows_to_keep(nodes: Sequence[StepNode], run: PartitionColumns) -> NDArray[np.uint8]:
    kept = np.ones(len(run.rows), bool)
    for node in nodes:
        assert isinstance(node.step, RowStep)
        task = node.fit_task
        batch = run.batch(node.inputs, task, node)
        dropped = kept & ~node.step.keep(task.params, batch, task.context.scratch)
        batch.count(Event.DROPPED, int(dropped.sum()) - batch.counts.get(Event.UNKNOWN, 0))
        run.record(node, batch, node.sources)
        kept &= ~dropped
    return np.packbits(kept)
