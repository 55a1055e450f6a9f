"""Runs a plan's nodes on one partition, and collects counts and bad values."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct, field

from prepcli.data.arrays import FEW_ROWS, Integers, Mask, count_missing, floats, set_missing, sum_is_finite
from prepcli.data.batch import Batch, ColumnBlock, Event, LazyRowNumbers, block_width
from prepcli.data.column_data import (
    ColumnData,
    FloatData,
    IntegerData,
    RowSelection,
)
from prepcli.data.errors import DataError
from prepcli.data.matrix import MatrixData
from prepcli.data.messages import EXAMPLES, first_examples, listed, quoted
from prepcli.data.schema import ColumnSchema, Slot
from prepcli.data.settings import ColumnType
from prepcli.data.values.parse import BadValue
from prepcli.data.values.read_as import ReadAs, read_column
from prepcli.data.values.text import as_text
from prepcli.engine.graph import FitTask, Graph, MatrixNode, Node, ParseNode, StepNode
from prepcli.engine.partitions import Partition
from prepcli.stats.groups import StackedParams
from prepcli.stats.quantiles import extremes
from prepcli.steps.base import ColumnStep, RowStep, Values


class TransformCounts(Struct):
    """What was counted while some rows were transformed."""

    counts: Counter[tuple[int, Event]] = field(default_factory=Counter)  # By the number of a step node.
    # The missing values of each input, by its slot and the slot that it was parsed into.
    missing: Counter[tuple[Slot, Slot]] = field(default_factory=Counter)
    ranges: dict[Slot, tuple[float, float]] = field(default_factory=dict)  # Of train's inputs, as numbers.
    currencies: dict[str, frozenset[str]] = field(default_factory=dict)  # Of columns that have none saved.
    unseen: dict[int, list[str]] = field(default_factory=dict)  # The first unseen categories, by step node.
    # For a partition of several files: those of the `counts` that are known for each of its pieces.
    by_slice: dict[tuple[int, Event], Integers] = field(default_factory=dict)

    def add(self, other: "TransformCounts") -> None:
        for number, examples in other.unseen.items():
            self.unseen[number] = first_examples(self.unseen.get(number, []), examples)
        for name, signs in other.currencies.items():
            self.add_currencies(name, signs)
        self.counts.update(other.counts)
        self.missing.update(other.missing)
        for slot, (low, high) in other.ranges.items():
            least, most = self.ranges.get(slot, (low, high))
            self.ranges[slot] = min(low, least), max(high, most)

    def add_currencies(self, name: str, signs: frozenset[str]) -> None:
        """Stops at a second currency. Train had none, so no cell is more at fault than another."""
        self.currencies[name] = signs = signs | self.currencies.get(name, signs)
        if len(signs) > 1:
            raise DataError(
                f"column {quoted(name)} has amounts in several currencies: {listed(sorted(signs))}",
                hint="convert them to the one that train's numbers were in",
            )

    def missing_inputs(self) -> dict[Slot, int]:
        most: dict[Slot, int] = {}
        for (slot, _), count in self.missing.items():
            most[slot] = max(count, most.get(slot, 0))
        return most


class PartitionColumns:
    """The columns of one partition, as nodes work on them."""

    def __init__(self, partition: Partition, values: dict[Slot, ColumnData], training: bool) -> None:
        self.partition = partition
        self.rows = LazyRowNumbers(len(partition), partition.rows)
        self.values = values
        self.training = training
        self.tally = TransformCounts()
        self.bad_values: list[BadValue] = []
        self._shared: dict[Any, Any] = {}
        self._slice_of_row: Integers | None = None
        if not training and (pieces := partition.slices) and pieces[0][0].origin is not pieces[-1][0].origin:
            self._slice_of_row = np.repeat(np.arange(len(pieces)), [rows.size for _, rows in pieces])

    def column(self, slot: Slot) -> pl.Series:
        return self.values[slot].series()

    def batch(self, inputs: Sequence[Slot], fit_task: FitTask, node: StepNode | None = None) -> Batch:
        """The batch that a node transforms or, without a node, that the task's aggregations measure."""
        context, values = (node or fit_task).context, self.values
        batch = Batch([values[slot] for slot in inputs], self.rows, context.prepared)
        batch.by = None if fit_task.by is None else values[fit_task.by]
        batch.shared = self._shared
        if fit_task.target is not None and (node is None or isinstance(fit_task.step, RowStep)):
            batch.target = values[fit_task.target]
        batch.on_target = bool(context.columns) and context.column.role == "target"
        if self.training and (count := fit_task.step.traits.cross_fit):
            batch.fold = self.partition.folds[count]
        return batch

    def block(self, slots: Iterable[Slot]) -> ColumnBlock:
        return ColumnBlock([self.values[slot] for slot in slots], self.rows)

    def record(self, node: StepNode, batch: Batch, names: Sequence[str]) -> None:
        for event, count in batch.counts.items():
            self.tally.counts[node.number, event] += count
            if self._slice_of_row is not None and node.context.index is None:  # A search reorders the rows.
                self._count_by_slice(node, event, [mask for own, mask in batch.masks if own == event])
        if batch.unseen is not None:
            column = batch.data[0] if batch.by is None else batch.by
            values = column.take(RowSelection(0, len(batch), batch.unseen)).series().drop_nulls()
            self.tally.unseen[node.number] = as_text(
                values.unique(maintain_order=True).head(EXAMPLES)
            ).to_list()
        for bad in batch.bad_values:
            cells = None if (index := bad.position) is None else batch.columns[index]
            name = (
                names[index]
                if index is not None
                else node.outputs[0].name
                if node.outputs
                else ", ".join(names)
            )
            self.bad_values.append(bad._replace(cells=cells, column=name, step=node.step.name))

    def _count_by_slice(self, node: StepNode, event: Event, masks: Sequence[Mask]) -> None:
        """Count an event for each slice, if the masks are of the partition's rows and cover its count."""
        assert self._slice_of_row is not None
        if masks and all(np.shape(mask) == (len(self.rows),) for mask in masks):
            pieces = np.concatenate([self._slice_of_row.compress(mask) for mask in masks])
            if len(pieces) == self.tally.counts[key := (node.number, event)]:
                self.tally.by_slice[key] = np.bincount(pieces, minlength=len(self.partition.slices))

    def parse(
        self, slot: Slot, name: str, schema: ColumnSchema, read_as: ReadAs, step: str | None
    ) -> tuple[ColumnData, int]:
        """A column parsed as `read_as`, and how many of its values are bad."""
        cells, origin = self.values[slot], self.partition.origin
        if read_as == "frame" and not origin.typed and schema.stored != "int64" and cells.dtype == pl.Int64:
            cells = ColumnData(cells.series().cast(pl.String))  # The parser's type is not the column's.
        try:
            values, bad_values, currencies = read_column(
                cells, read_as, schema, origin.marks.get(slot, "point")
            )
        except DataError as error:
            raise DataError(f"column {quoted(name)} {error.message}") from None
        if currencies:
            self.tally.add_currencies(name, currencies)
        if not bad_values:
            return values, 0
        self.bad_values += [bad._replace(cells=cells.series(), column=name, step=step) for bad in bad_values]
        return values, sum(int(np.count_nonzero(bad.rows)) for bad in bad_values)

    def require_times(self, slot: Slot, name: str, step: str) -> None:
        """Report the rows that have no time, unless they have been reported as unreadable."""
        if (times := self.values[slot]).null_count():
            rows = times.null_mask()
            for bad in self.bad_values:
                rows = rows & ~bad.rows if bad.column == name else rows
            if rows.any():
                hint = "fill it in; `drop_missing` above the step drops such rows, but not in `apply`"
                reason = "is empty, so the row has no earlier rows"
                self.bad_values.append(
                    BadValue(
                        rows=rows, cells=times.series(), column=name, step=step, reason=reason, hint=hint
                    )
                )

    def checked_output(self, values: Values | ColumnData, kind: ColumnType, batch: Batch) -> ColumnData:
        """A step's result as a column. Whatever has overflowed is a bad value, whichever step it was."""
        if type(values) is np.ndarray and values.dtype.kind in "bi":
            return IntegerData(values.view(np.int8) if values.dtype.kind == "b" else values)
        if isinstance(values, ColumnData):
            if isinstance(values, MatrixData):
                batch.report_bad_values(
                    lost := values.infinite_rows(), "gives a result too large for a float", None
                )
                values = values.without(lost) if lost.any() else values
            return values
        if not isinstance(values, pl.Series):
            if kind == "number" and values.dtype == np.float64 and not np.count_nonzero(np.isinf(values)):
                return FloatData(values)
            values = pl.Series(values, nan_to_null=True)
        if values.dtype == pl.Float64:
            if kind == "flag":
                values = values.cast(pl.Int8)
            elif not sum_is_finite(values):
                lost = np.isinf(floats(values))
                batch.report_bad_values(
                    lost, "gives a result too large for a float", 0 if len(batch.data) == 1 else None
                )
                values = set_missing(values, lost)
        return ColumnData.of(values)

    def parse_stage(self, nodes: Sequence[ParseNode], inputs: int) -> None:
        """Parse one column, or several as numbers. Missing values are counted in the first `inputs` slots."""
        bad: dict[ParseNode, int] = {}  # The number of bad cells of each input.
        for node in nodes:
            column = node.column
            self.values[node.slot], count = self.parse(
                column.slot, column.name, column.schema, node.read_as, node.step
            )
            if column.slot < inputs:
                bad[node] = count
        if not bad:
            return
        missing = (
            self._measure(list(bad))
            if nodes[0].read_as == "number"
            else [self.values[nodes[0].slot].null_count()]
        )
        for (node, count), empty in zip(bad.items(), missing, strict=True):
            if empty > count:
                self.tally.missing[node.column.slot, node.slot] = empty - count

    def _measure(self, nodes: Sequence[ParseNode]) -> list[int]:
        """Notes the ranges of train's number inputs, and returns how many missing values each has."""
        numbers = self.block(node.slot for node in nodes).numbers()
        if self.training:
            for node, (low, high) in zip(nodes, extremes(numbers).tolist(), strict=True):
                if low <= high:
                    self.tally.ranges[node.column.slot] = low, high
        return list(count_missing(numbers).tolist())

    def transform_stage(self, step_nodes: Sequence[StepNode]) -> None:
        """Run one node, or several nodes of one vectorized step."""
        if len(step_nodes) == 1 or not self._transform_block(step_nodes):
            for node in step_nodes:
                self._apply(node)

    def _transform_block(self, step_nodes: Sequence[StepNode]) -> bool:
        """Run the nodes in one call. With a bad value it returns False, for them to be run one by one."""
        step, block = step_nodes[0].step, self.block(node.inputs[0] for node in step_nodes)
        assert isinstance(step, ColumnStep)
        params = StackedParams([node.fit_task.params for node in step_nodes]) if step.params_type else None
        results = [np.asarray(each) for each in step.transform(params, block)]
        if block.bad_values or any(
            np.count_nonzero(np.isinf(each)) for each in results if each.dtype != bool
        ):
            return False
        for place, (first, matrix) in enumerate(zip(step_nodes[0].outputs, results, strict=True)):
            rows = (
                FloatData.rows_of(matrix)
                if first.kind == "number"
                else map(IntegerData, matrix.view(np.int8))
                if matrix.dtype == bool
                else (self.checked_output(row, first.kind, block) for row in matrix)
            )
            self.values.update(zip([node.outputs[place].slot for node in step_nodes], rows, strict=True))
        for event, counts in block.counts.items():
            for at, (node, count) in enumerate(zip(step_nodes, counts.tolist(), strict=True)):
                if count:
                    self.tally.counts[node.number, event] = count
                    if self._slice_of_row is not None:
                        self._count_by_slice(node, event, [m[at] for own, m in block.masks if own == event])
        return True

    def take_from_matrix(self, node: MatrixNode) -> None:
        matrix = self.values[node.source.slot]
        assert isinstance(matrix, MatrixData)
        made = matrix.columns() if node.chosen is None else [matrix.select(node.chosen)]
        self.values.update(zip(node.output_slots, made, strict=True))

    def _apply(self, node: StepNode) -> None:
        step, fit_task, batch = (
            node.step,
            node.fit_task,
            self.batch(node.inputs, node.fit_task, node),
        )
        assert isinstance(step, ColumnStep)
        batch.wants_matrix = bool(node.outputs and node.outputs[0].members)
        if (index := node.context.index) is not None:
            if step.traits.needs_times:
                self.require_times(node.inputs[index.keys], node.sources[index.keys], step.name)
            results = index.search(batch, partial(step.transform, fit_task.params))
        elif self.training:
            results = step.transform_train(fit_task.params, batch, fit_task.context.scratch)
        else:
            results = step.transform(fit_task.params, batch)
            if batch.on_target and step.traits.target_train_only and node.chain:
                results = [
                    batch.numbers() if node.chain[0].kind == "number" else batch.column,
                    *results[1:],
                ]
                batch.counts.clear()
        if len(results) == 1 and isinstance(results[0], MatrixData) and not batch.wants_matrix:
            matrix = self.checked_output(results[0], "number", batch)
            assert isinstance(matrix, MatrixData)
            self.values.update(zip(node.output_slots, matrix.columns(), strict=True))
        else:
            for column, values in zip(node.outputs, results, strict=True):
                self.values[column.slot] = self.checked_output(values, column.kind, batch)
        self.record(node, batch, node.sources)


Stage = list[ParseNode] | list[StepNode] | list[MatrixNode]


def stages(nodes: Sequence[Node]) -> Iterator[Stage]:
    """Group nodes into stages that can run as one block. No step node needs another node of its stage."""
    reads: list[ParseNode] = []  # Of numbers. They go before the step nodes that they stood among.
    step_nodes: list[StepNode] = []
    filled: set[int] = set()
    for node in nodes:
        may_share = node.vectorized
        if not may_share or (
            step_nodes and not (_goes_with(node, step_nodes[0]) and filled.isdisjoint(node.needs))
        ):
            yield from filter(None, [reads, step_nodes])
            reads, step_nodes, filled = [], [], set()
        if not may_share:
            yield [node]  # type: ignore[misc]
        elif isinstance(node, ParseNode):
            reads.append(node)
        elif isinstance(node, StepNode):
            step_nodes.append(node)
            filled.update(node.output_slots)
    yield from filter(None, [reads, step_nodes])


def _goes_with(node: Node, first: StepNode) -> bool:
    """Whether it is a node of the same step, or reads a column for one."""
    if isinstance(node, ParseNode):
        return node.step == first.step.name
    return isinstance(node, StepNode) and (node.step is first.step or node.step == first.step)


class Subgraph:
    """The nodes that lead to some slots. Each column is freed after its last use."""

    def __init__(
        self, graph: Graph, wanted: Iterable[Slot], ready: Collection[Slot] = (), kept: Collection[Slot] = ()
    ) -> None:
        """`ready` slots are stored already. `kept` ones are not freed, if they happen to be made."""
        self.wanted = list(wanted)
        self.nodes, self.starts = graph.upstream(self.wanted, ready)
        self.output_slots = [slot for node in self.nodes for slot in node.output_slots]
        self._inputs = graph.inputs
        self._stages = list(stages(self.nodes))
        last = {
            slot: node
            for stage in self._stages
            for node in stage
            for slot in (*node.needs, *node.output_slots)
        }
        self._free_after: dict[Node, list[Slot]] = {}
        for slot in last.keys() - self.wanted - set(kept):
            self._free_after.setdefault(last[slot], []).append(slot)

    def run(self, partition: Partition, training: bool) -> PartitionColumns:
        run = PartitionColumns(partition, partition.data(self.starts), training)
        width = block_width(len(run.rows))
        with np.errstate(all="ignore"):  # Steps find what is not finite in their results.
            for stage in self._stages:
                for start in range(0, len(stage), width):
                    nodes: Any = stage[start : start + width]
                    if isinstance(nodes[0], ParseNode):
                        run.parse_stage(nodes, self._inputs)
                    elif isinstance(nodes[0], MatrixNode):
                        run.take_from_matrix(nodes[0])
                    else:
                        run.transform_stage(nodes)
                    for node in nodes if len(run.rows) > FEW_ROWS else ():
                        for slot in self._free_after.get(node, ()):
                            del run.values[slot]
        return run
