"""The last pass over some partitions: makes the output columns, and encodes them for a sink."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import polars as pl
from msgspec import Struct, field

from prepcli.data.arrays import Mask
from prepcli.data.schema import Column, Slot
from prepcli.data.settings import Output
from prepcli.engine.bad_values import BadValueLog, BadValuePolicy, BadValueReport, bad_rows, bad_value_report
from prepcli.engine.graph import StepNode
from prepcli.engine.partitions import Partition
from prepcli.engine.plan import Plan
from prepcli.engine.sinks import ROW_NUMBER, Encode
from prepcli.engine.store import Store
from prepcli.engine.subgraph import PartitionColumns, Subgraph, TransformCounts
from prepcli.engine.workspace import Workspace
from prepcli.steps.base import Step, task_rows


class OutputSpec(NamedTuple):
    """How a partition becomes the columns of a table."""

    names: Sequence[str]
    slots: Sequence[Slot]
    run: Callable[[Partition], PartitionColumns]
    width: int  # The most columns that are in memory at once.
    numbered: bool = False  # The rows' numbers follow, as one more column.
    steps: Sequence[Step] = ()
    per_block: bool = False  # Each block of a partition is encoded on its own, giving a list.

    def batches(self, partition: Partition, workspace: Workspace) -> Iterator[Partition]:
        """The partition, cut into as many rows as are transformed at once."""
        return partition.in_batches(task_rows(self.steps, workspace.batch_rows(self.width)))


def output_spec(
    plan: Plan,
    columns: Sequence[Column],
    format: Output,
    training: bool = False,
    ready: Collection[Slot] = (),
    kept: Collection[Slot] = (),
) -> OutputSpec:
    """For some of a plan's outputs. `ready` and `kept` are those of `Subgraph`."""
    # A validating step runs even if its column is dropped, unless that is a target that is absent.
    has_target = training or any(column.role == "target" for column in columns)
    validated = [column.slot for column in plan.validator_outputs if has_target or column.role != "target"]
    slots = [plan.graph.parsed_slot(column, format) for column in columns]
    subgraph = Subgraph(plan.graph, [*slots, *validated], ready, kept)
    plan.tables.load_all(subgraph.nodes)
    return OutputSpec(
        names=[column.name for column in columns],
        slots=slots,
        run=partial(subgraph.run, training=training),
        width=max([len(slots), *(len(node.fills) for node in subgraph.nodes)]),
        numbered=format == "frame",
        steps=[node.step for node in subgraph.nodes if isinstance(node, StepNode)],
    )


class OutputCounts(Struct):
    """Counts of what went into a table."""

    rows: int = 0
    tally: TransformCounts = field(default_factory=TransformCounts)
    missing: Counter[str] = field(default_factory=Counter)  # Missing values, by output column.


class OutputTable(NamedTuple):
    """The rows of one table, and where they are counted."""

    name: str
    spec: OutputSpec
    partitions: Iterable[Partition]
    written: OutputCounts


class EncodedBatch(NamedTuple):
    """Some rows of a table, encoded."""

    table: OutputTable
    partition: Partition
    data: Any
    tally: TransformCounts
    kept: Partition  # Its rows that were not rejected.


def transform_and_encode(
    tables: Iterable[OutputTable], encode: Encode, workspace: Workspace, bad_value_log: BadValueLog
) -> Iterator[EncodedBatch]:
    """Transform and encode the tables in order. Work on one starts while the last is still being written."""
    started: deque[tuple[OutputTable, Partition]] = deque()

    def batches(table: OutputTable) -> Iterator[Partition]:
        for partition in table.partitions:
            for batch in table.spec.batches(partition, workspace):
                started.append((table, batch))
                yield batch

    policy, store = bad_value_log.policy, workspace.store
    jobs = ((partial(_render, table.spec, encode, policy, store), batches(table)) for table in tables)
    for data, counts, bad_values, keep in workspace.executor.map_each(jobs):
        table, partition = started.popleft()
        bad_value_log.add(bad_values)
        table.written.rows += counts.rows
        table.written.tally.add(counts.tally)
        table.written.missing.update(counts.missing)
        yield EncodedBatch(
            table, partition, data, counts.tally, partition if keep is None else partition.narrowed(keep)
        )


def _render(
    spec: OutputSpec, encode: Encode, policy: BadValuePolicy, store: Store, partition: Partition
) -> tuple[Any, OutputCounts, BadValueReport | None, Mask | None]:
    run, keep = spec.run(partition), None
    report = bad_value_report(run.bad_values, partition, policy, store)
    if report and report.stops:
        return None, OutputCounts(), report, None
    if report and policy.action == "reject":  # Once more without them, so that the counts leave them out too.
        keep = ~bad_rows(run.bad_values)
        run = spec.run(partition.narrowed(keep))
    columns = [run.values[slot].series(name) for name, slot in zip(spec.names, spec.slots, strict=True)]
    missing = Counter({column.name: count for column in columns if (count := column.null_count())})
    columns += [pl.Series(ROW_NUMBER, run.partition.source_rows())] if spec.numbered else []
    frame, counts = pl.DataFrame(columns), OutputCounts(len(run.rows), run.tally, missing)
    if not spec.per_block:
        return encode(frame), counts, report, keep
    ends = run.rows.searchsorted([block.first + block.size for block, _ in partition.pieces]).tolist()
    return [encode(frame[start:end]) for start, end in pairwise([0, *ends])], counts, report, keep
