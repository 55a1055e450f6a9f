"""The last pass over some partitions: makes the output columns, and encodes them for a sink."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct, field

from prepcli.data.arrays import Mask
from prepcli.data.column_blocks import named_series, null_counts
from prepcli.data.column_data import FloatData, stacked
from prepcli.data.errors import DataError, RecipeError
from prepcli.data.limits import MAX_COLUMNS, MAX_DENSE_CELLS, WIDE_MATRICES
from prepcli.data.matrix import DenseData, MatrixData, SparseData
from prepcli.data.messages import counted, quoted
from prepcli.data.schema import MATRIX_SUFFIX, Column, Role, Slot, single_names
from prepcli.data.settings import Output
from prepcli.data.values.read_as import ReadAs
from prepcli.engine.bad_values import BadValueLog, BadValuePolicy, BadValueReport, bad_rows, bad_value_report
from prepcli.engine.graph import StepNode
from prepcli.engine.partitions import Partition
from prepcli.engine.plan import Plan
from prepcli.engine.sinks import ROW_NUMBER, Encode
from prepcli.engine.store import Store
from prepcli.engine.subgraph import PartitionColumns, Subgraph, TransformCounts
from prepcli.engine.workspace import Workspace
from prepcli.steps.base import Step, task_rows

_SPARSE_WIDTH = 512  # The most columns that a sparse matrix counts as, when batches are sized.
_MATRIX_ROWS = 2**13  # The rows of a batch whose matrix is written as single columns.


class OutputSpec(NamedTuple):
    """How a partition becomes the columns of a table."""

    columns: Sequence[Column]  # Each has the slot that it is written from.
    names: Sequence[str]  # The single columns or, if it is `sparse`, the features.
    run: Callable[[Partition], PartitionColumns]
    width: int  # The most columns that are in memory at once.
    format: Output
    steps: Sequence[Step] = ()
    per_block: bool = False  # Each block of a partition is encoded on its own, giving a list.
    from_matrices: int = 0  # How many of the single columns are made from a matrix that was taken apart.
    indicators: Mapping[Slot, str] = {}  # If it is `sparse`, as `_indicators` gives them.
    narrow_width: int = 0  # The `width` if matrices are not taken apart to be written.

    def batches(self, partition: Partition, workspace: Workspace) -> Iterator[Partition]:
        """The partition, cut into as many rows as are transformed at once."""
        rows = task_rows(self.steps, workspace.batch_rows(self.width))
        has_matrix = self.format != "sparse" and any(column.members for column in self.columns)
        return partition.in_batches(min(rows, _MATRIX_ROWS) if has_matrix else rows)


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
    written = [c._replace(slot=plan.graph.parsed_slot(c, _read_as(c, format))) for c in columns]
    subgraph = Subgraph(plan.graph, [*(column.slot for column in written), *validated], ready, kept)
    plan.tables.load_all(subgraph.nodes)
    names = single_names(column for column in columns if format != "sparse" or column.role is None)
    widest_step = max((len(node.output_slots) for node in subgraph.nodes), default=0)
    narrow_width = max(widest_step, sum(min(len(c.names), _SPARSE_WIDTH) for c in columns))
    matrices = [c.slot for node in plan.step_nodes for c in node.outputs if c.members]
    from_matrices = plan.graph.downstream(matrices) if matrices else set()
    return OutputSpec(
        columns=written,
        names=names,
        run=partial(subgraph.run, training=training),
        width=narrow_width if format == "sparse" else max(widest_step, len(names)),
        format=format,
        steps=[node.step for node in subgraph.nodes if isinstance(node, StepNode)],
        from_matrices=sum(c.slot in from_matrices and not c.members for c in columns),
        indicators=_indicators(plan) if format == "sparse" else {},
        narrow_width=narrow_width,
    )


def _indicators(plan: Plan) -> dict[Slot, str]:
    """The columns that would be a sparse matrix if there were more of them, with that matrix's name."""
    found: dict[Slot, str] = {}
    for node in plan.graph.nodes:
        if not isinstance(node, StepNode):
            found |= dict.fromkeys(node.output_slots, found[node.needs[0]]) if node.needs[0] in found else {}
        elif node.step.traits.encodes_categories:
            found |= {c.slot: node.context.name + MATRIX_SUFFIX for c in node.outputs if c.kind == "flag"}
        elif (own := {c.name: found[c.slot] for c in node.context.columns if c.slot in found}) and (
            node.step.for_matrix() or any(column.members for column in node.outputs)
        ):
            found |= {c.slot: own[c.name] for c in node.outputs if c.name in own}
    return found


def _read_as(column: Column, format: Output) -> ReadAs:
    if format != "sparse":
        return format
    if column.role is None and column.schema.categorical:
        raise RecipeError(
            f"a matrix holds only numbers, and the feature {quoted(column.name)} is a `category`",
            hint="write Parquet or Arrow, which keep categories; or use `one_hot` in its place",
        )
    if column.role is None and column.kind not in ("number", "flag"):
        raise RecipeError(
            f"a matrix holds only numbers, and the feature {quoted(column.name)} is not one",
            hint="encode it, as with `one_hot`, `ngrams` or `date_parts`; or `drop` it, or make it an `id`",
        )
    return "number" if column.role in (None, "weight") else "parquet"


def refuse_too_dense(columns: int, rows: int, format: Output) -> None:
    """A table would spell out every zero of these `columns`, which come from matrices."""
    if columns > WIDE_MATRICES and (columns > MAX_COLUMNS or columns * rows > MAX_DENSE_CELLS):
        other_way = (
            "in Python, say `sparse=True`; for `compare`, lower --max-rows"
            if format == "frame"
            else "write a sparse matrix with --format npz"
        )
        raise (RecipeError if columns > MAX_COLUMNS else DataError)(
            f"{counted(rows, 'row')} of {columns:,} columns are too many cells for a table; "
            f"the limit is {MAX_COLUMNS:,} columns, and {MAX_DENSE_CELLS:,} cells",
            hint=f"{other_way}; or make fewer, with `max_features` or `select`",
        )


class FrameAndMatrices(NamedTuple):
    """Some rows of a table, with its matrices whole."""

    frame: pl.DataFrame
    matrices: Mapping[str, MatrixData]


class WholeMatrices(Struct, frozen=True):
    """An `Encode` for the format "frame" that takes `FrameAndMatrices`."""

    encode: Callable[[FrameAndMatrices], Any]

    def __call__(self, rows: FrameAndMatrices) -> Any:
        return self.encode(rows)


class OutputCounts(Struct):
    """Counts of what went into a table."""

    rows: int = 0
    tally: TransformCounts = field(default_factory=TransformCounts)
    missing: Counter[str] = field(default_factory=Counter)  # Missing values, by output column.
    zeroed: Counter[str] = field(default_factory=Counter)  # Missing rows that were written as all zeros.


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
    tables: Iterable[OutputTable], encode: Encode | None, workspace: Workspace, bad_value_log: BadValueLog
) -> Iterator[EncodedBatch]:
    """Transform and encode the tables in order. Work on one starts while the last is still being written."""
    started: deque[tuple[OutputTable, Partition]] = deque()
    keeps_matrices = isinstance(encode, WholeMatrices)

    def batches(table: OutputTable) -> Iterator[Partition]:
        rows = sum(map(len, table.partitions)) if isinstance(table.partitions, Sequence) else None
        so_far, spec = 0, table.spec
        spec = spec._replace(width=spec.narrow_width) if keeps_matrices else spec
        row_bytes = 8 * spec.width - 7 * sum(column.kind == "flag" for column in spec.columns)
        for partition in table.partitions:
            so_far += len(partition)
            if encode and spec.format != "sparse":
                whole = 0 if keeps_matrices else sum(len(c.members) for c in spec.columns if c.members)
                refuse_too_dense(spec.from_matrices + whole, rows or so_far, spec.format)
                workspace.warn_if_over_budget(len(spec.names), rows or so_far)
            for batch in spec.batches(partition, workspace):
                workspace.limit_threads(len(batch) * row_bytes)
                started.append((table, batch))
                yield batch

    policy, store = bad_value_log.policy, workspace.store
    jobs = (
        (partial(_transform_partition, table.spec, encode, policy, store), batches(table)) for table in tables
    )
    for data, counts, bad_values, keep in workspace.executor.map_each(jobs):
        table, partition = started.popleft()
        bad_value_log.add(bad_values)
        table.written.rows += counts.rows
        table.written.tally.add(counts.tally)
        table.written.missing.update(counts.missing)
        table.written.zeroed.update(counts.zeroed)
        yield EncodedBatch(
            table, partition, data, counts.tally, partition if keep is None else partition.filter(keep)
        )


def _transform_partition(
    spec: OutputSpec, encode: Encode | None, policy: BadValuePolicy, store: Store, partition: Partition
) -> tuple[Any, OutputCounts, BadValueReport | None, Mask | None]:
    run, keep = spec.run(partition), None
    report = bad_value_report(run.bad_values, partition, policy, store)
    if report and report.stops:
        return None, OutputCounts(), report, None
    if report and policy.action == "reject":  # Once more without them, so that the counts leave them out too.
        keep = ~bad_rows(run.bad_values)
        run = spec.run(partition.filter(keep))
    counts = OutputCounts(len(run.rows), run.tally)
    made = [run.values[column.slot] for column in spec.columns]
    for column, values, missing in zip(spec.columns, made, null_counts(made), strict=True):
        if not missing:
            continue
        if spec.format == "sparse" and isinstance(values, SparseData):
            counts.zeroed[column.name] = missing
        elif column.role is None and column.slot in spec.indicators and not column.members:
            counts.zeroed[spec.indicators[column.slot]] = missing
            run.values[column.slot] = FloatData(np.nan_to_num(values.numbers()))
        else:
            counts.missing[column.name] = missing
    if encode is None:
        return None, counts, report, keep
    if isinstance(encode, WholeMatrices):
        return encode(_frame_and_matrices(spec, run)), counts, report, keep
    rows = _sparse_rows(spec.columns, run) if spec.format == "sparse" else _frame(spec, run)
    if not spec.per_block:
        return encode(rows), counts, report, keep
    stops = [block.first + block.size for block, _ in partition.slices]
    ends = run.rows.to_numpy().searchsorted(stops).tolist()
    return [encode(rows[start:end]) for start, end in pairwise([0, *ends])], counts, report, keep


def _frame(spec: OutputSpec, run: PartitionColumns) -> pl.DataFrame:
    values = (run.values[column.slot] for column in spec.columns)
    singles = chain.from_iterable(
        each.columns() if isinstance(each, MatrixData) else [each] for each in values
    )
    columns = named_series(singles, spec.names)
    return pl.DataFrame(
        [*columns, pl.Series(ROW_NUMBER, run.partition.source_rows())] if spec.format == "frame" else columns
    )


def _frame_and_matrices(spec: OutputSpec, run: PartitionColumns) -> FrameAndMatrices:
    singles = [column for column in spec.columns if not column.members]
    matrices = {c.name: each for c in spec.columns if isinstance(each := run.values[c.slot], MatrixData)}
    return FrameAndMatrices(
        _frame(spec._replace(columns=singles, names=single_names(singles)), run), matrices
    )


_ROLE_KEYS: dict[Role, str] = {
    "target": "y",
    "id": "ids",
    "weight": "weight",
    "group": "groups",
    "time": "times",
}


def _sparse_rows(columns: Sequence[Column], run: PartitionColumns) -> Any:
    from prepcli.io.npz import SparseRows

    parts: list[Any] = []
    features = (run.values[column.slot] for column in columns if column.role is None)
    for are_matrices, some in groupby(features, lambda values: isinstance(values, MatrixData)):
        own = list(some)
        parts += own if are_matrices else [DenseData(stacked(own))]
    if not parts:
        raise DataError("no feature is left to write", hint="drop fewer columns")
    others = {
        key: pl.DataFrame([run.values[column.slot].series(column.name) for column in named])
        for role, key in _ROLE_KEYS.items()
        if (named := [column for column in columns if column.role == role])
    }
    return SparseRows(SparseData.side_by_side([part.sparse() for part in parts]), others)
