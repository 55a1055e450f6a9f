"""Applies a state to tables, block by block, in flat memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

from prepcli.core.columns import Slot
from prepcli.core.settings import Output
from prepcli.core.words import Note
from prepcli.engine.planning.graph import Read
from prepcli.engine.planning.plan import Plan
from prepcli.engine.resources.workspace import Workspace
from prepcli.engine.running.bad_values import Ledger
from prepcli.engine.running.delivery import Pieces
from prepcli.engine.running.intake import locate, read_blocks
from prepcli.engine.running.partitions import Block, Origin, Partition, gathered, whole
from prepcli.engine.running.rendering import Encode, Order, Recipient, Written, outputs_of, render
from prepcli.engine.running.summary import Summary
from prepcli.files.source import Parsed, Source


class Stream:
    """Files on their way through, with their rows numbered in one count."""

    def __init__(self, workspace: Workspace, ledger: Ledger, first_row: int = 0) -> None:
        self.rows = first_row
        self.notes: list[Note] = []
        self._workspace, self._ledger = workspace, ledger

    def origins(self, plan: Plan, sources: Sequence[Source]) -> list[Origin]:
        """Refuses a file that lacks an input of some column other than a target."""
        routes = routes_of(plan)
        slots, names, used = routes.slots, routes.needed, routes.used
        keeps_all = self._ledger.policy.action == "reject"
        origins = [locate(source, slots, names, self.notes, keeps_all) for source in sources]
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
        for run, piece in render([order], encode, self._workspace, self._ledger):
            for block, rows in run.pieces:
                if rows.stop == block.size:
                    self._workspace.store.forget(block.stored)
            yield run, piece

    def _blocks(self, files: Iterable[tuple[Source, Origin]]) -> Iterator[Block]:
        for source, origin in files:
            for block in read_blocks(source, origin, self._workspace, self.rows):
                self.rows += block.size
                yield block
            self.notes += source.notes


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
        needed = plan.graph.upstream(column.slot for column in columns if column.role != "target")[1]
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
