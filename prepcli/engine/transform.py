"""Applies a state to tables, block by block, in flat memory."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

import polars as pl

from prepcli.data.column_data import (
    ColumnData,
)
from prepcli.data.errors import DataError
from prepcli.data.messages import Note, counted, did_you_mean, listed, quoted
from prepcli.data.schema import Column, Slot, match_names
from prepcli.data.settings import Output
from prepcli.data.values.decimal_mark import marks_after_fit
from prepcli.engine.bad_values import BadValueLog, Policy
from prepcli.engine.graph import ParseNode, StepNode
from prepcli.engine.guard import Guard, Outcome, count_outcomes
from prepcli.engine.output import Encode, Order, OutputSpec, Pieces, Written, outputs_of, render
from prepcli.engine.partitions import LINE, Origin, Partition, StoredBlock, gathered, whole
from prepcli.engine.plan import Plan
from prepcli.engine.run import Program, Tally
from prepcli.engine.store import Store, Stored
from prepcli.engine.summary import Summary
from prepcli.engine.workspace import Workspace
from prepcli.io import source as files
from prepcli.io.source import ParseAs, Source
from prepcli.recipe.state import TrainSummary


def locate(
    source: files.Source, inputs: Sequence[Column], needed: Collection[str], notes: list[Note], whole: bool
) -> Origin:
    """Where a file's columns go. With `whole`, those that have no slot are kept too, for rejected rows."""
    slots = {column.name: column.slot for column in inputs}
    matches = match_names(slots, source.columns)
    taken = set(matches.values())
    extra = [name for name in source.columns if name not in taken]
    if absent := [name for name in needed if name not in matches]:
        raise DataError(
            f"{source.name} has no column {listed(map(quoted, absent))}",
            hint=did_you_mean(absent[0], extra) or f"its columns are {listed(map(quoted, source.columns))}",
        )
    if named := [name for name in extra if name not in source.unnamed]:
        notes.append(
            Note(f"{source.name}: ignored {listed(map(quoted, named))}, which the recipe was not fitted on")
        )
    slot_of = {theirs: slots[ours] for ours, theirs in matches.items()}
    if whole:
        slot_of |= {name: LINE - 1 - index for index, name in enumerate(extra)}
    columns = {slot_of[name]: name for name in source.columns if name in slot_of}
    schemas = {matches[column.name]: column.schema for column in inputs if column.name in matches}
    marks = {slot_of[name]: mark for name, mark in marks_after_fit(source.marks, schemas).items()}
    return Origin(source.name, source.typed, columns, marks)


def read_blocks(
    source: files.Source, origin: Origin, workspace: Workspace, first: int
) -> Iterator[StoredBlock]:
    for stored, size in source.read(
        partial(_store, origin, workspace.store), workspace.map, origin.columns.values(), origin.parsed()
    ):
        workspace.progress(f"reading {source.name}", source.progress)
        yield StoredBlock(stored, origin, first, size)
        first += size


def slotted(origin: Origin, block: files.Block) -> dict[Slot, ColumnData]:
    return {LINE: ColumnData(pl.Series(block.lines))} | {
        slot: block.cells[name] for slot, name in origin.columns.items()
    }


def _store(origin: Origin, store: Store, block: files.Block) -> tuple[Stored, int]:
    return store.put(slotted(origin, block)), len(block.lines)


class Stream:
    """Files on their way through, with their rows numbered in one count."""

    def __init__(self, workspace: Workspace, bad_value_log: BadValueLog, first_row: int = 0) -> None:
        self.rows = first_row
        self.notes: list[Note] = []
        self.guard: Guard | None = None  # If it is set, call `warnings` before the output is kept.
        self.is_piped = False  # The output cannot be taken back, as standard output cannot.
        self._blank_rows: list[Note] = []
        self._workspace, self._bad_value_log = workspace, bad_value_log

    def origins(self, plan: Plan, sources: Sequence[Source]) -> list[Origin]:
        """Refuses a file that lacks an input of some column other than a target."""
        routes = routes_of(plan)
        names, used = routes.needed, routes.used
        keeps_all = self._bad_value_log.policy.action == "reject"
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
        spec = self._spec(plan, files, format)
        return spec.names, lambda encode: self.pieces(spec, files, encode, written)

    def applied_apart(
        self, plan: Plan, files: Sequence[tuple[Source, Origin]], format: Output, written: Written
    ) -> Iterator[tuple[Sequence[str], Pieces]]:
        """A table for each file. They are made in one stream, so they must be encoded alike, and in turn."""
        for _, group in groupby(files, lambda file: file[1].columns.keys()):
            like = list(group)
            spec = self._spec(plan, like, format)._replace(apart=True)
            tables = _InTurn(partial(self._runs, spec, like, written=written))
            yield from [(spec.names, tables.next)] * len(like)

    def pieces(
        self, spec: OutputSpec, files: Sequence[tuple[Source, Origin]], encode: Encode, written: Written
    ) -> Iterator[Any]:
        return (piece for _, piece in self._runs(spec, files, encode, written))

    def warnings(self, plan: Plan) -> list[Note]:
        """Once every row has been read. Raises `DataError` if the guard stops the run."""
        return [*(self.guard.finish() if self.guard else []), *([] if plan.role("id") else self._blank_rows)]

    def summary(self, written: Written, rejects: str | None) -> Summary:
        summary = Summary(rows_read=self.rows, rows={"output": written.rows})
        summary.note([*self.notes, *self._workspace.notes])
        summary.describe_bad_values(self._bad_value_log, rejects)
        if rejects is not None and summary.bad_values:
            summary.left_out["rejected"] = len(self._bad_value_log.rows())
        return summary

    def _spec(self, plan: Plan, files: Sequence[tuple[Source, Origin]], format: Output) -> OutputSpec:
        present = frozenset(slot for _, origin in files for slot in origin.columns)
        spec = routes_of(plan).spec(plan, present, format)
        self.notes += plan.tables.notes
        return spec

    def _runs(
        self, spec: OutputSpec, files: Sequence[tuple[Source, Origin]], encode: Encode, written: Written
    ) -> Iterator[tuple[Partition, Any]]:
        blocks = self._blocks(files)
        partitions = gathered(blocks) if len(files) > 1 else map(whole, blocks)  # A pipe must not wait.
        order = Order.of(spec, partitions, self._workspace, written)
        runs = render([order], encode, self._workspace, self._bad_value_log)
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
                again = Order(order.spec, waiting, Written())  # They have been counted.
                bad_value_log, waiting = BadValueLog(Policy(self._bad_value_log.policy.action, "100%")), []
                yield from render([again], encode, self._workspace, bad_value_log)
            yield run, piece
        if waiting:
            guard.finish()

    def _blocks(self, files: Iterable[tuple[Source, Origin]]) -> Iterator[StoredBlock]:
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
    outcomes = count_outcomes(guard.step_nodes, tally)
    files = [Partition(list(pieces)) for _, pieces in groupby(run.pieces, lambda each: id(each[0].origin))]
    program = None
    if outcomes and len(files) > 1:
        program = Program(
            guard.graph, [slot for number, _ in outcomes for slot in guard.step_nodes[number].fills]
        )
    for file in files:
        if program:
            outcomes = count_outcomes(guard.step_nodes, program.run(file, training=False).tally)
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
            if isinstance(node, StepNode) and all(column.role != "target" for column in node.context.columns)
        }
        self.used = plan.graph.upstream(column.slot for column in columns)[1]
        self.slots = {column.name: column.slot for column in plan.inputs}
        self.needed = [column.name for column in plan.inputs if column.slot in needed]
        spelt = {column.slot for column in columns}
        spelt |= {
            node.column.slot
            for node in plan.graph.nodes
            if isinstance(node, ParseNode) and node.read_as != "number"
        }
        self.numbers: dict[Slot, ParseAs] = {
            c.slot: "integers" if c.slot in spelt else "floats"
            for c in plan.inputs
            if c.kind == "number" and not c.schema.missing
            if c.slot not in spelt or c.schema.stored == "int64"
        }
        self._recipients: dict[tuple[frozenset[Slot], Output], OutputSpec] = {}

    def spec(self, plan: Plan, present: frozenset[Slot], format: Output) -> OutputSpec:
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
