"""The last pass over some partitions: makes the output columns, and encodes them for a file."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import Any, BinaryIO, NamedTuple

import polars as pl
from msgspec import Struct, field

from prepcli.data.schema import Column, Slot
from prepcli.data.settings import Format, Output, WriteOptions
from prepcli.engine.bad_values import BadValueLog, BadValueReport, Policy, bad_rows, bad_value_report
from prepcli.engine.executor import Executor, Threads
from prepcli.engine.graph import StepNode
from prepcli.engine.partitions import Partition
from prepcli.engine.plan import Plan
from prepcli.engine.run import Program, Run, Tally
from prepcli.engine.store import Store
from prepcli.engine.workspace import Workspace
from prepcli.io.formats import encoder, format_of, narrowed, write_table
from prepcli.io.outputs import Outputs
from prepcli.io.source import Source
from prepcli.steps.base import Step, task_rows

ROW_NUMBER = "\0row"  # No file can have this name.
Encode = Callable[[pl.DataFrame], Any]


class Written(Struct):
    """What went into one table."""

    rows: int = 0
    tally: Tally = field(default_factory=Tally)
    gaps: Counter[str] = field(default_factory=Counter)
    latest: Tally = field(default_factory=Tally)  # Of the run of rows that `render` gave last.


class OutputSpec(NamedTuple):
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
) -> OutputSpec:
    # A check on a column that is dropped runs too, unless it is of a target that is absent.
    has_target = any(column.role == "target" for column in columns)
    checked = [c for c in plan.checked() if (training or has_target or c.role != "target")]
    slots = [plan.graph.view(column, format) for column in columns]
    program = Program(plan.graph, [*slots, *(column.slot for column in checked)], ready, kept)
    plan.tables.hand_over_all(program.nodes)
    width = max([len(slots), *(len(node.fills) for node in program.nodes)])
    return OutputSpec(
        [column.name for column in columns],
        slots,
        partial(program.run, training=training),
        width,
        format == "frame",
        [node.step for node in program.nodes if isinstance(node, StepNode)],
    )


class Order(NamedTuple):
    """The rows of one table."""

    spec: OutputSpec
    runs: Iterable[Partition]
    written: Written

    @classmethod
    def of(
        cls, spec: OutputSpec, partitions: Iterable[Partition], workspace: Workspace, written: Written
    ) -> "Order":
        most = task_rows(spec.steps, workspace.run_rows(spec.width))
        return cls(spec, (run for partition in partitions for run in partition.in_runs(most)), written)


def render(
    orders: Iterable[Order], encode: Encode, workspace: Workspace, bad_value_log: BadValueLog
) -> Iterator[tuple[Partition, Any]]:
    """Each run of rows, in order, with its encoded piece."""
    waiting: deque[tuple[Partition, Written]] = deque()

    def noted(order: Order) -> Iterator[Partition]:
        for run in order.runs:
            waiting.append((run, order.written))
            yield run

    jobs = (
        (partial(_render, order.spec, encode, bad_value_log.policy, workspace.store), noted(order))
        for order in orders
    )
    for done in workspace.executor.map_each(jobs):
        run, written = waiting.popleft()
        bad_value_log.add(done.trouble)
        written.rows += done.rows
        written.tally.add(done.tally)
        written.latest = done.tally
        written.gaps.update(done.gaps)
        yield run, done.piece


def discard(frame: pl.DataFrame) -> None:
    """The way to encode rows that are made only to be checked and counted."""


class _Rendered(NamedTuple):
    piece: Any
    rows: int
    tally: Tally
    gaps: dict[str, int]
    trouble: BadValueReport | None


def _render(
    spec: OutputSpec, encode: Encode, policy: Policy, store: Store, partition: Partition
) -> _Rendered:
    run = spec.run(partition)
    found = bad_value_report(run.faults, partition, policy, store)
    if found and found.stops:
        return _Rendered(None, 0, Tally(), {}, found)
    if found and policy.action == "reject":  # Once more without them, so that the counts leave them out too.
        run = spec.run(partition.narrowed(~bad_rows(run.faults)))
    columns = [run.values[slot].series(name) for name, slot in zip(spec.names, spec.slots, strict=True)]
    gaps = {column.name: count for column in columns if (count := column.null_count())}
    columns += [pl.Series(ROW_NUMBER, run.partition.source_rows())] if spec.numbered else []
    frame = pl.DataFrame(columns)
    if not spec.apart:
        return _Rendered(encode(frame), len(run.rows), run.tally, gaps, found)
    ends = run.rows.searchsorted([block.first + block.size for block, _ in partition.pieces]).tolist()
    pieces = [encode(frame.slice(start, end - start)) for start, end in pairwise([0, *ends])]
    return _Rendered(pieces, len(run.rows), run.tally, gaps, found)


# Given the way to encode a frame, gives the encoded pieces of a table.
Pieces = Callable[[Encode], Iterator[Any]]


class Delivery:
    def __init__(self, outputs: Outputs, options: WriteOptions, executor: Executor) -> None:
        self._outputs, self._executor = outputs, executor
        self._options = options
        self.files: list[str] = []

    def table(self, path: str | None, format: Format, columns: Sequence[str], pieces: Pieces) -> None:
        """With no path, the rows are still made, so that bad values are found and changes counted."""
        if path is None:
            deque(pieces(discard), maxlen=0)
            return
        encode = self._executor.parked(encoder(path, format, self._options))
        with self._outputs.create(path) as file:
            self._executor.write(file, partial(_write, path, format, self._options, columns), pieces(encode))
        self.files.append(path)

    def rejects(
        self, path: str | None, bad_value_log: BadValueLog, sources: Iterable[Source], in_order: bool
    ) -> None:
        """Written even if there are none, so that those of an earlier run do not linger."""
        if path is None:
            return
        every = list(sources)
        names = list(dict.fromkeys(name for source in every for name in source.columns))
        frames = bad_value_log.rejects(names, len(every) > 1, in_order)
        first = next(frames)
        exact = Delivery(self._outputs, WriteOptions(compression=self._options.compression), Threads(1))
        exact.table(path, format_of(path), first.columns, lambda encode: map(encode, chain([first], frames)))
        self.files.append(path)

    def content(self, path: str, content: bytes) -> None:
        """A state or a report. Another run may open it at any moment, so it is never absent."""
        with self._outputs.create(path, atomic=True) as file:
            file.write(content)
        self.files.append(path)


def _write(
    path: str,
    format: Format,
    options: WriteOptions,
    columns: Sequence[str],
    file: BinaryIO,
    pieces: Iterable[Any],
) -> None:
    write_table(file, path, format, options, columns, pieces)


def collected(pieces: Pieces, options: WriteOptions) -> pl.DataFrame:
    """A table as one frame, in the chunks that it was made in."""
    frames: list[pl.DataFrame] = list(pieces(partial(narrowed, options)))
    return pl.concat(frames, how="vertical_relaxed")
