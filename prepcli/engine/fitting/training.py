"""Learning from train, pass by pass. Only train's partitions are given to it, so no step can leak."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from prepcli.core.asking import Ask, Learning
from prepcli.core.batch import CrossFit, Event, Folds
from prepcli.core.columns import Slot
from prepcli.core.contract import RowMaker, RowStep, TableStep
from prepcli.core.errors import DataError
from prepcli.engine.fitting.copying import count_copies, with_copies
from prepcli.engine.fitting.questions import Question, measure, questions
from prepcli.engine.planning.graph import Lesson, Read, Use
from prepcli.engine.planning.plan import Plan
from prepcli.engine.resources.buckets import Buckets
from prepcli.engine.resources.store import Store, Stored
from prepcli.engine.resources.workspace import Workspace
from prepcli.engine.running.bad_values import Ledger, Policy, Trouble, trouble
from prepcli.engine.running.partitions import Partition
from prepcli.engine.running.program import Program
from prepcli.engine.running.run import Run, Tally

T = TypeVar("T")

_MANY_QUESTIONS = 200


class Trainer:
    """A plan's teacher. Each pass answers every lesson whose columns can be made, so the number of passes
    grows with a recipe's depth and not with its length.
    """

    def __init__(
        self,
        partitions: list[Partition],
        workspace: Workspace,
        ledger: Ledger,
        seed: int = 0,
        folds: Mapping[CrossFit, Folds] | None = None,
        before_split: bool = False,
        by_columns: Collection[str] = (),
    ) -> None:
        self.partitions = partitions
        self.tally = Tally()
        self.stored: set[Slot] = set()
        self.passes = 0
        self._workspace, self._ledger = workspace, ledger
        self._seed, self._folds = seed, folds or {}
        self._before_split = before_split
        self._by_columns = by_columns
        self._learning: dict[Lesson, Learning[Any]] = {}
        self._asks: dict[Lesson, Ask] = {}
        self._size = sum(map(len, partitions))
        self._checked = 0  # How many of the plan's uses `_run_checks` has seen.
        self._made: list[Stored] = []  # The cells of train, once rows have been added to it.

    def __len__(self) -> int:
        return self._size

    def start(self, plan: Plan, lesson: Lesson) -> None:
        if self._skips(lesson):
            return
        context = lesson.context
        context.seed, context.rows, context.folds = (
            self._seed,
            len(self),
            self._folds.get(asked) if (asked := lesson.step.cross_folds) else None,
        )
        context.room = self._workspace.room * len(context.columns) // max(len(plan.names.columns), 1)
        context.number = len(plan.uses)
        if isinstance(lesson.step, TableStep):
            plan.tables.hand_over(lesson.step, context)
        self._learning[lesson] = lesson.step.learn(context)
        with np.errstate(all="ignore"):
            self._advance(lesson, None)

    def finish(self, plan: Plan) -> None:
        while self._asks:
            waiting = plan.graph.downstream(
                slot
                for node in plan.graph.nodes
                if isinstance(node, Use) and not node.lesson.done
                for slot in node.fills
            )
            ready = [(lesson, ask) for lesson, ask in self._asks.items() if waiting.isdisjoint(lesson.needs)]
            self._answer(plan, questions(ready, len(self)))

    def change_rows(self, plan: Plan, uses: Sequence[Use]) -> None:
        if self._skips(uses[0].lesson):
            return
        if not self._before_split:
            plan.settle()
        self._run_checks(plan)
        plan.settle()
        if isinstance(uses[0].step, RowMaker):
            self._make_rows(plan, uses[0])
            return
        wanted, before = [slot for use in uses for slot in use.lesson.needs], self.tally.counts.copy()
        kept = list(self.scan(plan, wanted, partial(_keep, uses)))
        if self._before_split and self.drop_rejected():  # Once more, or they would count as dropped too.
            self.tally.counts = before
            kept = list(self.scan(plan, wanted, partial(_keep, uses)))
        self.narrow(kept)
        if not len(self):
            raise uses[0].context.error("no rows are left")

    def drop_rejected(self) -> bool:
        """Take out the rows that have been rejected so far, and tell whether there were any."""
        if self._ledger.policy.action != "reject" or not len(bad := self._ledger.rows()):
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
        task = partial(_pass, program, look, keep, self._ledger.policy, store)
        for index, done in enumerate(self._workspace.map(task, list(self.partitions))):
            for layer in [] if last else self.partitions[index].layers:
                store.forget(layer.stored, set(layer.stored.slots) - live)
            self.partitions[index] = self.partitions[index].with_layer(done.stored)
            self.tally.add(done.tally)
            self._ledger.add(done.trouble)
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

    def _answer(self, plan: Plan, asked: Sequence[Question]) -> None:
        """In one pass."""
        found: list[list[Any]] = [[] for _ in asked]
        backlog = min(max(512 // len(asked), 2), 8)
        wanted = [slot for lessons, _ in asked for lesson in lessons for slot in lesson.needs]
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
        checks = [use for use in plan.uses[self._checked :] if getattr(use.step, "checks", False)]
        self._checked = len(plan.uses)
        unchecked = [use for use in checks if self.stored.isdisjoint(plan.graph.downstream(use.fills))]
        if wanted := [slot for use in unchecked for slot in use.fills]:
            tally, self.tally = self.tally, Tally()  # Nothing is stored, so a later pass does the counting.
            deque(self.scan(plan, wanted, _nothing, last=True), maxlen=0)
            self.tally = tally
        if self._before_split:
            self.drop_rejected()

    def _make_rows(self, plan: Plan, use: Use) -> None:
        """Every step above runs first, so that it counts each row once and a copy has its source's values."""
        named = self._named(plan)
        wanted = [*use.lesson.needs, *sorted(named - set(use.fills))]
        counts = list(self.scan(plan, wanted, partial(count_copies, use, self._workspace.store)))
        self.stored = self.stored - (set(use.inputs) - named) | set(use.fills)
        made = with_copies(use, self.partitions, counts, self.stored, self._workspace)
        self.close()
        self.partitions, self._size = made, sum(map(len, made))
        self._made = [partition.pieces[0][0].stored for partition in made]

    def _skips(self, lesson: Lesson) -> bool:
        """The row steps of `prepare` have done their work before the split."""
        skips = isinstance(lesson.step, RowStep) and lesson.section == "prepare" and not self._before_split
        lesson.done = lesson.done or skips
        return skips

    def _tell(self, measured: tuple[Question, list[Any]]) -> None:
        (lessons, ask), parts = measured
        with np.errstate(all="ignore"):
            answers = [ask.merge(parts)]
            parts.clear()
            if ask.answers:
                answers = list(ask.answers(answers.pop()))
            for lesson in lessons:
                self._advance(lesson, answers.pop(0))

    def _advance(self, lesson: Lesson, answer: Any) -> None:
        try:
            self._asks[lesson] = self._learning[lesson].send(answer)
        except StopIteration as end:
            lesson.learned, lesson.done = end.value, True
            self._asks.pop(lesson, None)
            del self._learning[lesson]
        except DataError as error:
            error.at = error.at or lesson.at
            raise

    def _named(self, plan: Plan) -> set[Slot]:
        """The slots of the columns that a later step can ask for."""
        columns = [*plan.names.columns.values(), *plan.roles.values(), *filter(None, [plan.target])]
        columns += [column for name in self._by_columns if (column := (plan.prepared or {}).get(name))]
        return {column.slot for column in columns}

    def _live(self, plan: Plan, running: Sequence[Read | Use]) -> set[Slot]:
        """The slots that something after this pass may read."""
        named = self._named(plan)
        wanted = named | {slot for lesson in self._asks for slot in lesson.needs}
        # Steps whose outputs have no names yet, and row steps, have no slots to be traced back from.
        wanted.update(slot for use in (*plan.unnamed, *plan.adding) for slot in use.needs)
        if not self._before_split:
            wanted.update(n.slot for n in plan.graph.nodes if isinstance(n, Read) and n.column.slot in named)
        made = self.stored | {slot for node in running for slot in node.fills}
        return plan.graph.upstream(wanted, made)[1] & made


class _Done(NamedTuple):
    result: Any
    stored: Stored | None
    tally: Tally
    trouble: Trouble | None


def _pass(
    program: Program,
    look: Callable[[Run], Any],
    keep: list[Slot],
    policy: Policy,
    store: Store,
    partition: Partition,
) -> _Done:
    run = program.run(partition, training=True)
    with np.errstate(all="ignore"):
        result = look(run)
    stored = store.put({slot: run.values[slot] for slot in keep}) if keep else None
    return _Done(result, stored, run.tally, trouble(run.faults, partition, policy, store))


def _nothing(run: Run) -> None:
    pass


def _merge(ask: Ask, parts: list[Any]) -> Any:
    with np.errstate(all="ignore"):
        return ask.merge(parts)


def _keep(uses: Sequence[Use], run: Run) -> NDArray[np.uint8]:
    kept = np.ones(len(run.rows), bool)
    for use in uses:
        assert isinstance(use.step, RowStep)
        batch = run.batch(use.inputs, use.lesson, use)
        batch.held_target = None if use.lesson.target is None else run.values[use.lesson.target]
        dropped = kept & ~use.step.keep(use.lesson.learned, batch, use.lesson.context.scratch)
        batch.count(Event.DROPPED, int(dropped.sum()) - batch.counts.get(Event.UNKNOWN, 0))
        run.account(use, batch, use.sources)
        kept &= ~dropped
    return np.packbits(kept)
