"""The last pass over some partitions: makes the output columns, and encodes them for a file."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import polars as pl

from prepcli.core.columns import Column, Slot
from prepcli.core.contract import Step, task_rows
from prepcli.core.settings import Output
from prepcli.engine.planning.graph import Use
from prepcli.engine.planning.plan import Plan
from prepcli.engine.resources.store import Store
from prepcli.engine.resources.workspace import Workspace
from prepcli.engine.running.bad_values import Ledger, Policy, Trouble, bad_rows, trouble
from prepcli.engine.running.partitions import Partition
from prepcli.engine.running.program import Program, Run, Tally

ROW_NUMBER = "\0row"  # No file can have this name.
Encode = Callable[[pl.DataFrame], Any]


@dataclass
class Written:
    """What went into one table."""

    rows: int = 0
    tally: Tally = field(default_factory=Tally)
    gaps: Counter[str] = field(default_factory=Counter)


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


def render(
    recipient: Recipient,
    partitions: Iterable[Partition],
    encode: Encode,
    workspace: Workspace,
    ledger: Ledger,
    written: Written,
) -> Iterator[tuple[Partition, Any]]:
    """Each run of rows, in order, with its encoded piece."""
    most = task_rows(recipient.steps, workspace.run_rows(recipient.width))
    runs = (run for partition in partitions for run in partition.in_runs(most))
    waiting: list[Partition] = []

    def noted(runs: Iterable[Partition]) -> Iterator[Partition]:
        for run in runs:
            waiting.append(run)
            yield run

    for done in workspace.map(
        partial(_render, recipient, encode, ledger.policy, workspace.store), noted(runs)
    ):
        ledger.add(done.trouble)
        written.rows += done.rows
        written.tally.add(done.tally)
        written.gaps.update(done.gaps)
        yield waiting.pop(0), done.piece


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
    columns = {name: run.values[slot] for name, slot in zip(recipient.names, recipient.slots, strict=True)}
    gaps = {name: count for name, column in columns.items() if (count := column.null_count())}
    columns |= {ROW_NUMBER: pl.Series(run.partition.source_rows())} if recipient.numbered else {}
    frame = pl.DataFrame(columns)
    if not recipient.apart:
        return _Done(encode(frame), len(run.rows), run.tally, gaps, found)
    ends = run.rows.searchsorted([block.first + block.size for block, _ in partition.pieces]).tolist()
    pieces = [encode(frame.slice(start, end - start)) for start, end in pairwise([0, *ends])]
    return _Done(pieces, len(run.rows), run.tally, gaps, found)
