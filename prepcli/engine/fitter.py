"""Fits a recipe's steps, in passes over train. It is given no other rows, so no step can leak."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from prepcli.data.batch import CrossFit, Event, Folds, block_width
from prepcli.data.errors import DataError, RecipeError
from prepcli.data.schema import ColumnSchema, Slot
from prepcli.data.settings import Task
from prepcli.engine.bad_values import BadValueLog, BadValuePolicy, BadValueReport, bad_value_report
from prepcli.engine.builder import ChangeRows, PlanBuilder, Planning, step_error
from prepcli.engine.graph import FitTask, ParseNode, StepNode
from prepcli.engine.oversampling import count_new_rows, oversampled
from prepcli.engine.partitions import Partition
from prepcli.engine.plan import Plan
from prepcli.engine.planner import Planner
from prepcli.engine.side_tables import SideTables
from prepcli.engine.store import Buckets, Store, Stored
from prepcli.engine.subgraph import PartitionColumns, Subgraph, TransformCounts
from prepcli.engine.workspace import Workspace
from prepcli.recipe.model import Recipe
from prepcli.stats.aggregation import Aggregation, Fitting
from prepcli.steps.base import Oversampler, RowStep, TableStep

T = TypeVar("T")

_MANY_AGGREGATIONS = 200


class _Shared(NamedTuple):
    """One aggregation, computed for the columns of several tasks at once."""

    tasks: list[FitTask]
    aggregation: Aggregation


class _PassResult(NamedTuple):
    result: Any
    stored: Stored | None
    tally: TransformCounts
    bad_values: BadValueReport | None


class Fitter:
    """Each pass computes the next aggregation of every step whose input columns can be made, so the number
    of passes grows with a recipe's depth and not with its length.
    """

    def __init__(
        self,
        recipe: Recipe,
        schemas: Mapping[str, ColumnSchema],
        partitions: list[Partition],
        workspace: Workspace,
        bad_value_log: BadValueLog,
        task: Task | None = None,
        binary: bool = False,
        folds: Mapping[CrossFit, Folds] | None = None,
        before_split: bool = False,
    ) -> None:
        """Only `before_split` do the row steps of `prepare` run: after it, their rows are already gone."""
        name, tables = partitions[0].origin.name, SideTables(recipe.read, recipe.opened)
        self._builder = PlanBuilder(schemas, recipe.roles, tables, name, task, binary)
        self.planner, self._graph = Planner(recipe, self._builder), self._builder.graph
        self.partitions = partitions
        self.tally = TransformCounts()
        self.stored: set[Slot] = set()  # The columns that earlier passes have kept.
        self._workspace, self._bad_value_log = workspace, bad_value_log
        self._seed, self._folds = recipe.seed, folds or {}
        self._before_split = before_split
        self._by_columns = {by for step in recipe.steps() if (by := step.traits.by)}
        self._fitting: dict[FitTask, Fitting[Any]] = {}
        self._waiting: dict[FitTask, Aggregation] = {}  # What each task needs next.
        self._size, self._passes = sum(map(len, partitions)), 0
        self._validated = 0  # How many of the plan's nodes `_validate` has seen.
        self._oversampled: list[Stored] = []  # Train's inputs, once rows have been added to it.

    def __len__(self) -> int:
        return self._size

    def fit(self) -> Plan:
        """Fit every step of the recipe."""
        return self._run(self.planner.every_step())

    def prepare(self) -> Plan:
        """The plan of the recipe's `prepare` section alone."""
        return self._run(self.planner.prepare())

    def fit_tasks(self, tasks: Iterable[FitTask]) -> None:
        """Fit tasks that are not steps of the recipe."""
        for task in tasks:
            self._start(task)
        self._finish()

    def drop_rejected(self) -> bool:
        """Take out the rows that have been rejected so far, and return whether there were any."""
        if self._bad_value_log.policy.action != "reject" or not len(bad := self._bad_value_log.rows()):
            return False
        before = len(self)
        self.keep_rows([np.packbits(~np.isin(partition.rows(), bad)) for partition in self.partitions])
        if not len(self):
            raise DataError("every row has a bad value")
        return len(self) < before

    def keep_rows(self, kept: Sequence[NDArray[np.uint8]]) -> None:
        """Keep the rows whose bits are set, partition by partition."""
        self.partitions = [
            partition.narrowed(np.unpackbits(bits, count=len(partition)).view(bool))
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
        store, keep = self._workspace.store, [slot for slot in subgraph.fills if slot in live]
        work = partial(_run_partition, subgraph, measure, keep, self._bad_value_log.policy, store)
        for index, done in enumerate(self._workspace.map(work, list(self.partitions))):
            for layer in [] if last else self.partitions[index].cached:
                store.forget(layer.stored, set(layer.stored.slots) - live)
            self.partitions[index] = self.partitions[index].with_cached_columns(done.stored)
            self.tally.add(done.tally)
            self._bad_value_log.add(done.bad_values)
            doing = "preparing" if self._before_split else f"fitting, pass {self._passes}"
            self._workspace.progress(doing, (index + 1) / len(self.partitions))
            yield done.result
        if not last:
            self.stored = (self.stored | set(keep)) & live

    def close(self) -> None:
        """Free the columns that were kept between passes."""
        for layer in (layer for partition in self.partitions for layer in partition.cached):
            self._workspace.store.forget(layer.stored)
        while self._oversampled:
            self._workspace.store.forget(self._oversampled.pop())

    def _run(self, planning: Planning[None]) -> Plan:
        for request in planning:
            if isinstance(request, FitTask):
                self._start(request)
            elif isinstance(request, ChangeRows):
                self._change_rows(request.nodes)
            else:
                self._finish()
        return self._builder.build()

    def _start(self, task: FitTask) -> None:
        """Run a step's `fit` up to its first aggregation."""
        if self._ran_before_split(task):
            task.done = True
            return
        context, builder = task.context, self._builder
        context.seed, context.rows, context.number = self._seed, len(self), len(builder.step_nodes)
        context.folds = self._folds.get(wanted) if (wanted := task.step.traits.cross_fit) else None
        context.max_values = (
            self._workspace.max_values * len(context.columns) // max(len(builder.names.columns), 1)
        )
        if isinstance(task.step, TableStep):
            builder.tables.load(task.step, context)
        self._fitting[task] = task.step.fit(context)
        with np.errstate(all="ignore"):
            self._advance(task, None)

    def _finish(self) -> None:
        """Make passes until every task that has been started is done."""
        while self._waiting:
            unfitted = (n for n in self._graph.nodes if isinstance(n, StepNode) and not n.fit_task.done)
            blocked = self._graph.downstream(slot for node in unfitted for slot in node.fills)
            ready = {task: each for task, each in self._waiting.items() if blocked.isdisjoint(task.needs)}
            self._aggregate(_shared(ready, len(self)))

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
                partials[:] = buckets.reduce(aggregation.per_bucket, partials, self._workspace.map)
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

    def _ran_before_split(self, task: FitTask) -> bool:
        return isinstance(task.step, RowStep) and task.section == "prepare" and not self._before_split

    def _change_rows(self, nodes: Sequence[StepNode]) -> None:
        if self._ran_before_split(nodes[0].fit_task):
            return
        self._validate()
        self._finish()
        if isinstance(nodes[0].step, Oversampler):
            self._oversample(nodes[0])
            return
        wanted, counts = [slot for node in nodes for slot in node.fit_task.needs], self.tally.counts.copy()
        kept = list(self.scan(wanted, partial(_rows_to_keep, nodes)))
        if self._before_split and self.drop_rejected():  # Once more, or they would count as dropped too.
            self.tally.counts = counts
            kept = list(self.scan(wanted, partial(_rows_to_keep, nodes)))
        self.keep_rows(kept)
        if not len(self):
            raise nodes[0].context.error("no rows are left")

    def _validate(self) -> None:
        """Run the validating steps above a row step, on all rows.

        They are meant for the rows that it drops too, and `dedupe` must not keep a rejected row in place of
        a good one.
        """
        nodes = self._builder.step_nodes
        new, self._validated = nodes[self._validated :], len(nodes)
        if wanted := [
            slot
            for node in new
            if node.step.traits.validates and self.stored.isdisjoint(self._graph.downstream(node.fills))
            for slot in node.fills
        ]:
            tally, self.tally = (
                self.tally,
                TransformCounts(),
            )  # Nothing is stored, so a later pass does the counting.
            deque(self.scan(wanted, lambda _: None, last=True), maxlen=0)
            self.tally = tally
        if self._before_split:
            self.drop_rejected()

    def _oversample(self, node: StepNode) -> None:
        """Every step above runs first, so that it counts each row once and new rows inherit its results."""
        named = self._builder.selectable_slots(self._by_columns)
        wanted = [*node.fit_task.needs, *sorted(named - set(node.fills))]
        counts = list(self.scan(wanted, partial(count_new_rows, node, self._workspace.store)))
        self.stored = self.stored - (set(node.inputs) - named) | set(node.fills)
        made = oversampled(node, self.partitions, counts, self.stored, self._workspace)
        self.close()
        self.partitions, self._size = made, sum(map(len, made))
        self._oversampled = [partition.pieces[0][0].stored for partition in made]

    def _live_slots(self, running: Sequence[ParseNode | StepNode]) -> set[Slot]:
        """The slots that something after this pass may read."""
        named = self._builder.selectable_slots(self._by_columns)
        wanted = named | self._builder.unplaced_inputs() | {s for task in self._waiting for s in task.needs}
        if not self._before_split:
            wanted |= {
                n.slot for n in self._graph.nodes if isinstance(n, ParseNode) and n.column.slot in named
            }
        made = self.stored | {slot for node in running for slot in node.fills}
        return self._graph.upstream(wanted, made)[1] & made


def _shared(wanted: Mapping[FitTask, Aggregation], rows: int) -> list[_Shared]:
    """Group the tasks that want the same aggregation of one column each, as many as fit in a block."""
    found: list[_Shared] = []
    open_groups: dict[Hashable, list[FitTask]] = {}
    width = block_width(rows)
    for task, aggregation in wanted.items():
        may_share = aggregation.share_key is not None and len(task.inputs) == 1
        if may_share and 0 < len(tasks := open_groups.get(aggregation.share_key, [])) < width:
            tasks.append(task)
            continue
        found.append(_Shared([task], aggregation))
        if may_share:
            open_groups[aggregation.share_key] = found[-1].tasks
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
        batch = run.block(task.inputs[0] for task in tasks) if tasks[1:] else run.batch(first.inputs, first)
        measured = aggregation.measure(batch)
        found.append(buckets.scatter(measured) if aggregation.per_bucket else measured)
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
