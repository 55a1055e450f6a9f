"""Applies a state to tables, block by block, in flat memory."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

from prepcli.core.columns import Slot
from prepcli.core.settings import Output
from prepcli.core.state import TrainSummary
from prepcli.core.words import Note, counted
from prepcli.engine.planning.graph import Read, Use
from prepcli.engine.planning.plan import Plan
from prepcli.engine.resources.workspace import Workspace
from prepcli.engine.running.bad_values import Ledger, Policy
from prepcli.engine.running.delivery import Pieces
from prepcli.engine.running.guard import Guard, Outcome, count_outcomes
from prepcli.engine.running.intake import locate, read_blocks
from prepcli.engine.running.partitions import Block, Origin, Partition, gathered, whole
from prepcli.engine.running.program import Program
from prepcli.engine.running.rendering import Encode, Order, Recipient, Written, outputs_of, render
from prepcli.engine.running.run import Tally
from prepcli.engine.running.summary import Summary
from prepcli.files.source import Parsed, Source


class Stream:
    """Files on their way through, with their rows numbered in one count."""

    def __init__(self, workspace: Workspace, ledger: Ledger, first_row: int = 0) -> None:
        self.rows = first_row
        self.notes: list[Note] = []
        self.guard: Guard | None = None  # If it is set, call `warnings` before the output is kept.
        self.is_piped = False  # The output cannot be taken back, as standard output cannot.
        self._blank_rows: list[Note] = []
        self._workspace, self._ledger = workspace, ledger

    def origins(self, plan: Plan, sources: Sequence[Source]) -> list[Origin]:
        """Refuses a file that lacks an input of some column other than a target."""
        routes = routes_of(plan)
        names, used = routes.needed, routes.used
        keeps_all = self._ledger.policy.action == "reject"
        origins = [locate(source, plan.inputs, names, self.notes, keeps_all) for source in sources]
        if keeps_all:
            return origins
        return [
            o._replace(
                columns={slot: name for slot, name in o.columns.items() if slot in used},
                numbers=routes.numbers,
            )
            for o in origins
        ]

    def applied(
        self, plan: Plan, files: Sequence[tuple[Source, Origin]], format: Output, written: Written
    ) -> tuple[Sequence[str], Pieces]:
        """The names and the pieces of the table that some files make together."""
        recipient = self._recipient(plan, files, format)
        return recipient.names, lambda encode: self.pieces(recipient, files, encode, written)

    def applied_apart(
        self, plan: Plan, files: Sequence[tuple[Source, Origin]], format: Output, written: Written
    ) -> Iterator[tuple[Sequence[str], Pieces]]:
        """A table for each file. They are made in one stream, so they must be encoded alike, and in turn."""
        for _, group in groupby(files, lambda file: file[1].columns.keys()):
            like = list(group)
            recipient = self._recipient(plan, like, format)._replace(apart=True)
            tables = _InTurn(partial(self._runs, recipient, like, written=written))
            yield from [(recipient.names, tables.next)] * len(like)

    def pieces(
        self, recipient: Recipient, files: Sequence[tuple[Source, Origin]], encode: Encode, written: Written
    ) -> Iterator[Any]:
        return (piece for _, piece in self._runs(recipient, files, encode, written))

    def warnings(self, plan: Plan) -> list[Note]:
        """Once every row has been read. Raises `DataError` if the guard stops the run."""
        return [*(self.guard.finish() if self.guard else []), *([] if plan.role("id") else self._blank_rows)]

    def summary(self, written: Written, rejects: str | None) -> Summary:
        summary = Summary(rows_read=self.rows, rows={"output": written.rows})
        summary.note([*self.notes, *self._workspace.notes])
        summary.describe_bad_values(self._ledger, rejects)
        if rejects is not None and summary.bad_values:
            summary.left_out["rejected"] = len(self._ledger.rows())
        return summary

    def _recipient(self, plan: Plan, files: Sequence[tuple[Source, Origin]], format: Output) -> Recipient:
        present = frozenset(slot for _, origin in files for slot in origin.columns)
        recipient = routes_of(plan).recipient(plan, present, format)
        self.notes += plan.tables.notes
        return recipient

    def _runs(
        self, recipient: Recipient, files: Sequence[tuple[Source, Origin]], encode: Encode, written: Written
    ) -> Iterator[tuple[Partition, Any]]:
        blocks = self._blocks(files)
        partitions = gathered(blocks) if len(files) > 1 else map(whole, blocks)  # A pipe must not wait.
        order = Order.of(recipient, partitions, self._workspace, written)
        runs = render([order], encode, self._workspace, self._ledger)
        for run, piece in self._guarded(self.guard, order, encode, runs) if self.guard else runs:
            for block, rows in run.pieces:
                if rows.stop == block.size:
                    self._workspace.store.forget(block.stored)
            yield run, piece

    def _guarded(
        self, guard: Guard, order: Order, encode: Encode, runs: Iterable[tuple[Partition, Any]]
    ) -> Iterator[tuple[Partition, Any]]:
        """Counts the outcomes of each file, and stops at the end of one that is over the limits.

        A pipe gets no rows while those so far are over the limits. Their input waits in the store, which
        spills to disk, and is transformed again if the rest of the file brings the share back down.
        """
        waiting: list[Partition] = []
        file = None
        for run, piece in runs:
            for origin, rows, outcomes in _outcomes_by_file(guard, run, order.written.latest):
                if file not in (None, id(origin)):
                    guard.end_file(file)
                file = id(origin)
                guard.add(file, origin.name, rows, outcomes)
            if self.is_piped and guard.would_stop(file):
                waiting.append(run)
                continue
            if waiting:
                again = Order(order.recipient, waiting, Written())  # They have been counted.
                ledger, waiting = Ledger(Policy(self._ledger.policy.action, "100%")), []
                yield from render([again], encode, self._workspace, ledger)
            yield run, piece
        if waiting:
            guard.finish()

    def _blocks(self, files: Iterable[tuple[Source, Origin]]) -> Iterator[Block]:
        for source, origin in files:
            for block in read_blocks(source, origin, self._workspace, self.rows):
                self.rows += block.size
                yield block
            self.notes += source.notes
            if source.blank_rows:
                text = (
                    f"{source.name}: skipped {counted(source.blank_rows, 'row')} in which every cell is "
                    "empty, so the output's rows do not line up with the file's; set `blank_rows` to keep or "
                    "skip in the recipe's `read`, or give --blank-rows"
                )
                self._blank_rows.append(Note(text, warning=True))


def guard_for(plan: Plan, train: TrainSummary, allow: Collection[str] = ()) -> Guard:
    return Guard(plan.graph, routes_of(plan).feature_uses, train, allow)


def _outcomes_by_file(
    guard: Guard, run: Partition, tally: Tally
) -> Iterator[tuple[Origin, int, Counter[tuple[int, Outcome]]]]:
    """Small files share a partition and its tally, so the steps that had any outcome run again on each."""
    outcomes = count_outcomes(guard.uses, tally)
    files = [Partition(list(pieces)) for _, pieces in groupby(run.pieces, lambda each: id(each[0].origin))]
    program = None
    if outcomes and len(files) > 1:
        program = Program(guard.graph, [slot for number, _ in outcomes for slot in guard.uses[number].fills])
    for file in files:
        if program:
            outcomes = count_outcomes(guard.uses, program.run(file, training=False).tally)
        yield file.pieces[0][0].origin, len(file), outcomes


class _InTurn:
    """Gives the pieces of one file after another, from a stream that starts when the first are asked for."""

    def __init__(self, runs: Callable[[Encode], Iterator[tuple[Partition, Any]]]) -> None:
        self._runs = runs
        self._files: Iterator[tuple[int, Iterator[tuple[Origin, Any]]]] | None = None

    def next(self, encode: Encode) -> Iterator[Any]:
        if self._files is None:
            pieces = (
                (block.origin, piece)
                for run, each in self._runs(encode)
                for (block, _), piece in zip(run.pieces, each, strict=True)
            )
            self._files = groupby(pieces, lambda pair: id(pair[0]))
        return (piece for _, piece in next(self._files)[1])


class _Routes:
    """What a finished plan needs of a file, and its programs.

    They are worked out once, for any number of files.
    """

    def __init__(self, plan: Plan) -> None:
        columns = [*plan.names.every(), *plan.checked()]
        nodes, needed = plan.graph.upstream(column.slot for column in columns if column.role != "target")
        # Not the steps that only lead to a target, which new data need not have.
        self.feature_uses = {
            node.number: node
            for node in nodes
            if isinstance(node, Use) and all(column.role != "target" for column in node.context.columns)
        }
        self.used = plan.graph.upstream(column.slot for column in columns)[1]
        self.slots = {column.name: column.slot for column in plan.inputs}
        self.needed = [column.name for column in plan.inputs if column.slot in needed]
        spelt = {column.slot for column in columns}
        spelt |= {
            node.column.slot for node in plan.graph.nodes if isinstance(node, Read) and node.form != "number"
        }
        self.numbers: dict[Slot, Parsed] = {
            c.slot: "integers" if c.slot in spelt else "floats"
            for c in plan.inputs
            if c.kind == "number" and not c.meaning.missing
            if c.slot not in spelt or c.meaning.stored == "int64"
        }
        self._recipients: dict[tuple[frozenset[Slot], Output], Recipient] = {}

    def recipient(self, plan: Plan, present: frozenset[Slot], format: Output) -> Recipient:
        """For the output columns, less the targets whose inputs are absent."""
        key = present & self.used, format
        with _LOCK:
            if key not in self._recipients:
                lost = plan.graph.downstream(self.used - present)
                self._recipients[key] = outputs_of(
                    plan, [c for c in plan.names.every() if c.slot not in lost], format
                )
            return self._recipients[key]


_LOCK = Lock()
_ROUTES: WeakKeyDictionary[Plan, _Routes] = WeakKeyDictionary()


def routes_of(plan: Plan) -> _Routes:
    with _LOCK:
        if plan not in _ROUTES:
            _ROUTES[plan] = _Routes(plan)
        return _ROUTES[plan]
