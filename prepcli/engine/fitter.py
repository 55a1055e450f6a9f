"""Learning from train, pass by pass. Only train's partitions are given to it, so no step can leak."""

from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.data.arrays import Floats, Integers, Mask
from prepcli.data.batch import CrossFit, Event, Folds, SyntheticRows, block_width
from prepcli.data.column_data import ColumnData
from prepcli.data.errors import DataError
from prepcli.data.schema import Slot
from prepcli.engine.bad_values import BadValueLog, BadValueReport, Policy, bad_value_report
from prepcli.engine.graph import FitTask, ParseNode, StepNode
from prepcli.engine.partitions import LINE, SOURCE, Partition, Slice, StoredBlock
from prepcli.engine.plan import Plan
from prepcli.engine.run import Program, Run, Tally
from prepcli.engine.store import Buckets, Store, Stored
from prepcli.engine.workspace import Workspace
from prepcli.stats.aggregation import Aggregation, Fitting
from prepcli.steps.base import Oversampler, RowStep, TableStep


class SharedAggregation(NamedTuple):
    fit_tasks: list[FitTask]
    ask: Aggregation


def shared_aggregations(asks: Sequence[tuple[FitTask, Aggregation]], rows: int) -> list[SharedAggregation]:
    found: list[SharedAggregation] = []
    filling: dict[Hashable, list[FitTask]] = {}
    width = block_width(rows)
    for fit_task, ask in asks:
        may_share = ask.alike is not None and len(fit_task.inputs) == 1
        if may_share and 0 < len(fit_tasks := filling.get(ask.alike, [])) < width:
            fit_tasks.append(fit_task)
            continue
        found.append(SharedAggregation([fit_task], ask))
        if may_share:
            filling[ask.alike] = found[-1].fit_tasks
    return found


def measure(asked: Sequence[SharedAggregation], buckets: Buckets, run: Run) -> list[Any]:
    found = []
    for (first, *others), ask in asked:
        if others:
            part = ask.measure(run.band(fit_task.inputs[0] for fit_task in (first, *others)))
        else:
            part = ask.measure(run.batch(first.inputs, first))
        found.append(buckets.deal(part) if ask.per_bucket else part)
    return found


class RowsToAdd(NamedTuple):
    """The rows that a partition is to become."""

    size: int
    ends: Stored  # For each of its rows, where it and its copies end among those.


class _Piece(NamedTuple):
    source: Partition
    ends: Stored
    start: int
    stop: int
    first: int  # The number of the row at `start`.


def count_copies(step_node: StepNode, store: Store, run: Run) -> RowsToAdd:
    assert isinstance(step_node.step, Oversampler)
    fit_task = step_node.fit_task
    copies = step_node.step.copies_of(
        fit_task.params, run.batch(fit_task.inputs, fit_task), fit_task.context.scratch
    )
    if made := int(copies.sum()):
        run.tally.counts[step_node.number, Event.MADE] += made
    return RowsToAdd(len(copies) + made, store.put({0: pl.Series(np.cumsum(copies + 1))}))


def with_copies(
    step_node: StepNode,
    partitions: Sequence[Partition],
    counts: Sequence[RowsToAdd],
    carried: Collection[Slot],
    workspace: Workspace,
) -> list[Partition]:
    """New partitions, with the cells as they were read and the `carried` slots."""
    most = workspace.partition_rows(len(carried) + len(partitions[0].pieces[0][0].origin.columns))
    work = partial(_store_piece, step_node, carried, workspace.store)
    made = list(workspace.map(work, _pieces(partitions, counts, most)))
    for counted in counts:
        workspace.store.forget(counted.ends)
    return made


def _pieces(partitions: Sequence[Partition], counts: Sequence[RowsToAdd], most: int) -> Iterator[_Piece]:
    """Cut by the new rows, as one row of a rare class may have more copies than fit in memory."""
    first = 0
    for partition, (size, ends) in zip(partitions, counts, strict=True):
        for start in range(0, size, most):
            yield _Piece(partition, ends, start, min(start + most, size), first + start)
        first += size


def _store_piece(step_node: StepNode, carried: Collection[Slot], store: Store, piece: _Piece) -> Partition:
    ends, places = piece.ends.load([0])[0].to_numpy(), np.arange(piece.start, piece.stop)
    sources = np.searchsorted(ends, places, side="right")
    is_copy = places > np.append(0, ends)[sources]
    involved = np.zeros(len(ends), bool)
    involved[sources[0] : sources[-1] + 1] = True
    old, sources = piece.source.narrowed(involved), sources - sources[0]

    raw = {LINE, *(slot for origin, _ in old.origins() for slot in origin.columns)}
    values = old.load({*raw, *carried, *step_node.fit_task.needs})
    values[SOURCE] = pl.Series(old.source_rows())
    picks = pl.Series(sources).cast(pl.get_index_type())
    cells = store.put({slot: values[slot].gather(picks) for slot in (*raw, SOURCE)})
    layer = {slot: values[slot].gather(picks) for slot in carried if slot not in step_node.fills}
    if step_node.fills:
        varied = _varied(
            step_node,
            Run(old, {slot: ColumnData(each) for slot, each in values.items()}, training=True),
            sources,
            is_copy,
            piece.first,
        )
        layer |= {s: pl.Series(row, nan_to_null=True) for s, row in zip(step_node.fills, varied, strict=True)}

    # Rows from different files stay in blocks of their own, so that messages can name the file.
    stops = np.searchsorted(sources, np.cumsum([part.size for _, part in old.pieces])).tolist()
    pieces = [
        (
            StoredBlock(cells, block.origin, piece.first, len(sources), is_made=True),
            Slice(cells, start, stop, stop - start),
        )
        for (block, _), start, stop in zip(old.pieces, [0, *stops], stops, strict=False)
    ]
    folds = {count: codes[sources] for count, codes in old.folds.items()}
    return Partition(pieces, folds=folds).with_layer(store.put(layer) if layer else None)


def _varied(step_node: StepNode, run: Run, sources: Integers, is_copy: Mask, first: int) -> Floats:
    """The step's columns. A copy has a gap exactly where its source has one."""
    assert isinstance(step_node.step, Oversampler)
    fit_task = step_node.fit_task
    batch = run.batch(fit_task.inputs, fit_task)
    every, at = batch.matrix().take(sources, axis=1), np.flatnonzero(is_copy)
    if len(at):
        plain = every[:, at]
        with np.errstate(all="ignore"):
            new = step_node.step.vary(
                batch, SyntheticRows(sources[at], first + at, plain), fit_task.context.scratch
            )
        every[:, at] = np.where(np.isfinite(new) & ~np.isnan(plain), new, plain)
    return every


T = TypeVar("T")

_MANY_QUESTIONS = 200


class Fitter:
    """A plan's teacher. Each pass answers every lesson whose columns can be made, so the number of passes
    grows with a recipe's depth and not with its length.
    """

    def __init__(
        self,
        partitions: list[Partition],
        workspace: Workspace,
        bad_value_log: BadValueLog,
        seed: int = 0,
        folds: Mapping[CrossFit, Folds] | None = None,
        before_split: bool = False,
        by_columns: Collection[str] = (),
    ) -> None:
        self.partitions = partitions
        self.tally = Tally()
        self.stored: set[Slot] = set()
        self.passes = 0
        self._workspace, self._bad_value_log = workspace, bad_value_log
        self._seed, self._folds = seed, folds or {}
        self._before_split = before_split
        self._by_columns = by_columns
        self._learning: dict[FitTask, Fitting[Any]] = {}
        self._asks: dict[FitTask, Aggregation] = {}
        self._size = sum(map(len, partitions))
        self._checked = 0  # How many of the plan's uses `_run_checks` has seen.
        self._made: list[Stored] = []  # The cells of train, once rows have been added to it.

    def __len__(self) -> int:
        return self._size

    def start(self, plan: Plan, fit_task: FitTask) -> None:
        if self._skips(fit_task):
            return
        context = fit_task.context
        context.seed, context.rows, context.folds = (
            self._seed,
            len(self),
            self._folds.get(asked) if (asked := fit_task.step.traits.cross_fit) else None,
        )
        context.room = self._workspace.room * len(context.columns) // max(len(plan.names.columns), 1)
        context.number = len(plan.step_nodes)
        if isinstance(fit_task.step, TableStep):
            plan.tables.hand_over(fit_task.step, context)
        self._learning[fit_task] = fit_task.step.fit(context)
        with np.errstate(all="ignore"):
            self._advance(fit_task, None)

    def finish(self, plan: Plan) -> None:
        while self._asks:
            waiting = plan.graph.downstream(
                slot
                for node in plan.graph.nodes
                if isinstance(node, StepNode) and not node.fit_task.done
                for slot in node.fills
            )
            ready = [
                (fit_task, ask) for fit_task, ask in self._asks.items() if waiting.isdisjoint(fit_task.needs)
            ]
            self._answer(plan, shared_aggregations(ready, len(self)))

    def change_rows(self, plan: Plan, step_nodes: Sequence[StepNode]) -> None:
        if self._skips(step_nodes[0].fit_task):
            return
        if not self._before_split:
            plan.settle()
        self._run_checks(plan)
        plan.settle()
        if isinstance(step_nodes[0].step, Oversampler):
            self._make_rows(plan, step_nodes[0])
            return
        wanted, before = (
            [slot for step_node in step_nodes for slot in step_node.fit_task.needs],
            self.tally.counts.copy(),
        )
        kept = list(self.scan(plan, wanted, partial(_keep, step_nodes)))
        if self._before_split and self.drop_rejected():  # Once more, or they would count as dropped too.
            self.tally.counts = before
            kept = list(self.scan(plan, wanted, partial(_keep, step_nodes)))
        self.narrow(kept)
        if not len(self):
            raise step_nodes[0].context.error("no rows are left")

    def drop_rejected(self) -> bool:
        """Take out the rows that have been rejected so far, and tell whether there were any."""
        if self._bad_value_log.policy.action != "reject" or not len(bad := self._bad_value_log.rows()):
            return False
        before = len(self)
        self.narrow([np.packbits(~np.isin(partition.rows(), bad)) for partition in self.partitions])
        if not len(self):
            raise DataError("every row has a bad value")
        return len(self) < before

    def narrow(self, kept: Sequence[NDArray[np.uint8]]) -> None:
        """Keep the rows whose bits are set, partition by partition."""
        masks = (
            np.unpackbits(bits, count=len(p)).view(bool)
            for bits, p in zip(kept, self.partitions, strict=True)
        )
        self.partitions = [p.narrowed(keep) for p, keep in zip(self.partitions, masks, strict=True)]
        self._size = sum(map(len, self.partitions))

    def scan(
        self, plan: Plan, wanted: Sequence[Slot], look: Callable[[Run], T], last: bool = False
    ) -> Iterator[T]:
        """One pass: make the wanted columns, look at them, and store what later passes may need."""
        self.passes += 1
        live = set() if last else self._live(plan, Program(plan.graph, wanted, self.stored).nodes)
        program = Program(plan.graph, wanted, self.stored, kept=live)
        store, keep = self._workspace.store, [slot for slot in program.fills if slot in live]
        task = partial(_pass, program, look, keep, self._bad_value_log.policy, store)
        for index, done in enumerate(self._workspace.map(task, list(self.partitions))):
            for layer in [] if last else self.partitions[index].layers:
                store.forget(layer.stored, set(layer.stored.slots) - live)
            self.partitions[index] = self.partitions[index].with_layer(done.stored)
            self.tally.add(done.tally)
            self._bad_value_log.add(done.trouble)
            doing = "preparing" if self._before_split else f"learning, pass {self.passes}"
            self._workspace.progress(doing, (index + 1) / len(self.partitions))
            yield done.result
        if not last:
            self.stored = (self.stored | set(keep)) & live

    def close(self) -> None:
        for layer in (layer for partition in self.partitions for layer in partition.layers):
            self._workspace.store.forget(layer.stored)
        while self._made:
            self._workspace.store.forget(self._made.pop())

    def _answer(self, plan: Plan, asked: Sequence[SharedAggregation]) -> None:
        """In one pass."""
        found: list[list[Any]] = [[] for _ in asked]
        backlog = min(max(512 // len(asked), 2), 8)
        wanted = [slot for fit_tasks, _ in asked for fit_task in fit_tasks for slot in fit_task.needs]
        rows = max(len(self), *(ask.rows for _, ask in asked))
        buckets = Buckets(self._workspace.store, rows, self._workspace.room)
        for parts in self.scan(plan, wanted, partial(measure, asked, buckets)):
            for (_, ask), so_far, part in zip(asked, found, parts, strict=True):
                so_far.append(part)
                if len(so_far) > backlog and not ask.per_bucket:
                    so_far[:] = [_merge(ask, so_far)]
        for (_, ask), so_far in zip(asked, found, strict=True):
            if ask.per_bucket:
                so_far[:] = buckets.reduce(ask.per_bucket, so_far, self._workspace.map)
        # A thread pays only where a question has much to merge.
        heavy = len(self.partitions) > 1 and len(asked) < _MANY_QUESTIONS
        deque(
            (self._workspace.threads.map if heavy else map)(self._tell, zip(asked, found, strict=True)),
            maxlen=0,
        )

    def _run_checks(self, plan: Plan) -> None:
        """A check above a row step is meant for the rows that go too, and a reject must not oust its copy."""
        checks = [
            step_node for step_node in plan.step_nodes[self._checked :] if step_node.step.traits.validates
        ]
        self._checked = len(plan.step_nodes)
        unchecked = [
            step_node
            for step_node in checks
            if self.stored.isdisjoint(plan.graph.downstream(step_node.fills))
        ]
        if wanted := [slot for step_node in unchecked for slot in step_node.fills]:
            tally, self.tally = self.tally, Tally()  # Nothing is stored, so a later pass does the counting.
            deque(self.scan(plan, wanted, _nothing, last=True), maxlen=0)
            self.tally = tally
        if self._before_split:
            self.drop_rejected()

    def _make_rows(self, plan: Plan, step_node: StepNode) -> None:
        """Every step above runs first, so that it counts each row once and a copy has its source's values."""
        named = self._named(plan)
        wanted = [*step_node.fit_task.needs, *sorted(named - set(step_node.fills))]
        counts = list(self.scan(plan, wanted, partial(count_copies, step_node, self._workspace.store)))
        self.stored = self.stored - (set(step_node.inputs) - named) | set(step_node.fills)
        made = with_copies(step_node, self.partitions, counts, self.stored, self._workspace)
        self.close()
        self.partitions, self._size = made, sum(map(len, made))
        self._made = [partition.pieces[0][0].stored for partition in made]

    def _skips(self, fit_task: FitTask) -> bool:
        """The row steps of `prepare` have done their work before the split."""
        skips = (
            isinstance(fit_task.step, RowStep) and fit_task.section == "prepare" and not self._before_split
        )
        fit_task.done = fit_task.done or skips
        return skips

    def _tell(self, measured: tuple[SharedAggregation, list[Any]]) -> None:
        (fit_tasks, ask), parts = measured
        with np.errstate(all="ignore"):
            answers = [ask.merge(parts)]
            parts.clear()
            if ask.answers:
                answers = list(ask.answers(answers.pop()))
            for fit_task in fit_tasks:
                self._advance(fit_task, answers.pop(0))

    def _advance(self, fit_task: FitTask, answer: Any) -> None:
        try:
            self._asks[fit_task] = self._learning[fit_task].send(answer)
        except StopIteration as end:
            fit_task.params, fit_task.done = end.value, True
            self._asks.pop(fit_task, None)
            del self._learning[fit_task]
        except DataError as error:
            error.at = error.at or fit_task.at
            raise

    def _named(self, plan: Plan) -> set[Slot]:
        """The slots of the columns that a later step can ask for."""
        columns = [*plan.names.columns.values(), *plan.roles.values(), *filter(None, [plan.target])]
        columns += [column for name in self._by_columns if (column := (plan.prepared or {}).get(name))]
        return {column.slot for column in columns}

    def _live(self, plan: Plan, running: Sequence[ParseNode | StepNode]) -> set[Slot]:
        """The slots that something after this pass may read."""
        named = self._named(plan)
        wanted = named | {slot for fit_task in self._asks for slot in fit_task.needs}
        # Steps whose outputs have no names yet, and row steps, have no slots to be traced back from.
        wanted.update(slot for step_node in (*plan.unnamed, *plan.adding) for slot in step_node.needs)
        if not self._before_split:
            wanted.update(
                n.slot for n in plan.graph.nodes if isinstance(n, ParseNode) and n.column.slot in named
            )
        made = self.stored | {slot for node in running for slot in node.fills}
        return plan.graph.upstream(wanted, made)[1] & made


class _PassResult(NamedTuple):
    result: Any
    stored: Stored | None
    tally: Tally
    trouble: BadValueReport | None


def _pass(
    program: Program,
    look: Callable[[Run], Any],
    keep: list[Slot],
    policy: Policy,
    store: Store,
    partition: Partition,
) -> _PassResult:
    run = program.run(partition, training=True)
    with np.errstate(all="ignore"):
        result = look(run)
    stored = store.put({slot: run.values[slot] for slot in keep}) if keep else None
    return _PassResult(result, stored, run.tally, bad_value_report(run.faults, partition, policy, store))


def _nothing(run: Run) -> None:
    pass


def _merge(ask: Aggregation, parts: list[Any]) -> Any:
    with np.errstate(all="ignore"):
        return ask.merge(parts)


def _keep(step_nodes: Sequence[StepNode], run: Run) -> NDArray[np.uint8]:
    kept = np.ones(len(run.rows), bool)
    for step_node in step_nodes:
        assert isinstance(step_node.step, RowStep)
        batch = run.batch(step_node.inputs, step_node.fit_task, step_node)
        dropped = kept & ~step_node.step.keep(
            step_node.fit_task.params, batch, step_node.fit_task.context.scratch
        )
        batch.count(Event.DROPPED, int(dropped.sum()) - batch.counts.get(Event.UNKNOWN, 0))
        run.account(step_node, batch, step_node.sources)
        kept &= ~dropped
    return np.packbits(kept)
