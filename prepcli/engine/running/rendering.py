"""The last pass over some partitions: makes the output columns, and encodes them for a file."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import polars as pl
from msgspec import Struct, field

from prepcli.core.columns import Column, Slot
from prepcli.core.contract import Step, task_rows
from prepcli.core.held import named
from prepcli.core.settings import Output
from prepcli.engine.planning.graph import Use
from prepcli.engine.planning.plan import Plan
from prepcli.engine.resources.store import Store
from prepcli.engine.resources.workspace import Workspace
from prepcli.engine.running.bad_values import Ledger, Policy, Trouble, bad_rows, trouble
from prepcli.engine.running.partitions import Partition
from prepcli.engine.running.program import Program
from prepcli.engine.running.run import Run, Tally

ROW_NUMBER = "\0row"  # No file can have this name.
Encode = Callable[[pl.DataFrame], Any]


class Written(Struct):
    """What went into one table."""

    rows: int = 0
    tally: Tally = field(default_factory=Tally)
    gaps: Counter[str] = field(default_factory=Counter)
    latest: Tally = field(default_factory=Tally)  # Of the run of rows that `render` gave last.


class Recipient(NamedTuple):
    """How a partition becomes the columns of a table."""

    names: Sequence[str]
    slots: Sequence[Slot]
    run: Callable[[Partition], Run]
    width: int  # The most columns that are held at once.
    numbered: bool = False  # The rows' numbers follow, as one more column.
    steps: Sequence[Step] = ()
    apart: bool = False  # A piece is then a list, with the rows of each block encoded on their own.


def outputs_of(
    plan: Plan,
    columns: Sequence[Column],
    format: Output,
    training: bool = False,
    ready: Collection[Slot] = (),
    kept: Collection[Slot] = (),
) -> Recipient:
    # A check on a column that is dropped runs too, unless it is of a target that is absent.
    has_target = any(column.role == "target" for column in columns)
    checked = [c for c in plan.checked() if (training or has_target or c.role != "target")]
    slots = [plan.graph.view(column, format) for column in columns]
    program = Program(plan.graph, [*slots, *(column.slot for column in checked)], ready, kept)
    plan.tables.hand_over_all(program.nodes)
    width = max([len(slots), *(len(node.fills) for node in program.nodes)])
    return Recipient(
        [column.name for column in columns],
        slots,
        partial(program.run, training=training),
        width,
        format == "frame",
        [node.step for node in program.nodes if isinstance(node, Use)],
    )


class Order(NamedTuple):
    """The rows of one table."""

    recipient: Recipient
    runs: Iterable[Partition]
    written: Written

    @classmethod
    def of(
        cls, recipient: Recipient, partitions: Iterable[Partition], workspace: Workspace, written: Written
    ) -> "Order":
        most = task_rows(recipient.steps, workspace.run_rows(recipient.width))
        return cls(recipient, (run for partition in partitions for run in partition.in_runs(most)), written)


def render(
    orders: Iterable[Order], encode: Encode, workspace: Workspace, ledger: Ledger
) -> Iterator[tuple[Partition, Any]]:
    """Each run of rows, in order, with its encoded piece."""
    waiting: deque[tuple[Partition, Written]] = deque()

    def noted(order: Order) -> Iterator[Partition]:
        for run in order.runs:
            waiting.append((run, order.written))
            yield run

    jobs = (
        (partial(_render, order.recipient, encode, ledger.policy, workspace.store), noted(order))
        for order in orders
    )
    for done in workspace.executor.map_each(jobs):
        run, written = waiting.popleft()
        ledger.add(done.trouble)
        written.rows += done.rows
        written.tally.add(done.tally)
        written.latest = done.tally
        written.gaps.update(done.gaps)
        yield run, done.piece


def discard(frame: pl.DataFrame) -> None:
    """The way to encode rows that are made only to be checked and counted."""


class _Done(NamedTuple):
    piece: Any
    rows: int
    tally: Tally
    gaps: dict[str, int]
    trouble: Trouble | None


def _render(
    recipient: Recipient, encode: Encode, policy: Policy, store: Store, partition: Partition
) -> _Done:
    run = recipient.run(partition)
    found = trouble(run.faults, partition, policy, store)
    if found and found.stops:
        return _Done(None, 0, Tally(), {}, found)
    if found and policy.action == "reject":  # Once more without them, so that the counts leave them out too.
        run = recipient.run(partition.narrowed(~bad_rows(run.faults)))
    columns = list(map(named, recipient.names, map(run.values.__getitem__, recipient.slots)))
    gaps = {column.name: count for column in columns if (count := column.null_count())}
    columns += [pl.Series(ROW_NUMBER, run.partition.source_rows())] if recipient.numbered else []
    frame = pl.DataFrame(columns)
    if not recipient.apart:
        return _Done(encode(frame), len(run.rows), run.tally, gaps, found)
    ends = run.rows.searchsorted([block.first + block.size for block, _ in partition.pieces]).tolist()
    pieces = [encode(frame.slice(start, end - start)) for start, end in pairwise([0, *ends])]
    return _Done(pieces, len(run.rows), run.tally, gaps, found)
