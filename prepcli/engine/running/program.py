"""Runs nodes on one partition. Train, validation, test and new files all pass through here."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from prepcli.core.arrays import Integers, Mask, blanked, floats, surely_finite
from prepcli.core.batch import Batch, Event
from prepcli.core.columns import Slot
from prepcli.core.contract import ColumnStep, Values
from prepcli.core.errors import DataError
from prepcli.core.settings import Kind
from prepcli.core.values.coding import decoded
from prepcli.core.values.forms import READERS, Form
from prepcli.core.values.meaning import Meaning
from prepcli.core.values.reading import Reading
from prepcli.core.words import quoted
from prepcli.engine.planning.graph import Graph, Lesson, Node, Read, Use
from prepcli.engine.running.partitions import Partition


class Fault(NamedTuple):
    """Bad values in one column of a partition."""

    rows: Mask
    cells: pl.Series | None  # None if no one cell is at fault.
    column: str
    step: str | None
    reason: str
    hint: str | None = None
    doubt: bool = False  # Only the user can settle it, so it always stops the run.


@dataclass(slots=True)
class Tally:
    counts: Counter[tuple[int, Event]] = field(default_factory=Counter)  # By the number of a use.
    gaps: Counter[tuple[Slot, Slot]] = field(default_factory=Counter)  # By an input and one reading of it.
    ranges: dict[Slot, tuple[float, float]] = field(default_factory=dict)  # Of train's inputs, as numbers.

    def add(self, other: "Tally") -> None:
        self.counts.update(other.counts)
        self.gaps.update(other.gaps)
        for slot, (low, high) in other.ranges.items():
            least, most = self.ranges.get(slot, (low, high))
            self.ranges[slot] = min(low, least), max(high, most)

    def input_gaps(self) -> dict[Slot, int]:
        most: dict[Slot, int] = {}
        for (slot, _), count in self.gaps.items():
            most[slot] = max(count, most.get(slot, 0))
        return most


class Run:
    """The columns of one partition, as nodes work on them."""

    def __init__(self, partition: Partition, values: dict[Slot, pl.Series], training: bool) -> None:
        self.partition = partition
        self.rows: Integers = partition.rows()
        self.values = values
        self.training = training
        self.tally = Tally()
        self.faults: list[Fault] = []

    def batch(self, inputs: Sequence[Slot], lesson: Lesson, use: Use | None = None) -> Batch:
        """For a use of a lesson or, without one, for the lesson's statistics."""
        context, values = (use or lesson).context, self.values
        batch = Batch([values[slot] for slot in inputs], self.rows, context.prepared)
        batch.by = None if lesson.by is None else values[lesson.by]
        batch.target = None if use or lesson.target is None else values[lesson.target]
        batch.on_target = bool(context.columns) and context.column.role == "target"
        if self.training and (count := lesson.step.cross_folds):
            batch.fold = self.partition.folds[count]
        return batch

    def account(self, use: Use, batch: Batch, names: Sequence[str]) -> None:
        for event, count in batch.counts.items():
            self.tally.counts[use.number, event] += count
        for rows, reason, index, hint, doubt in batch.refusals:
            cells = None if index is None else batch.columns[index]
            name = names[index] if index is not None else use.made[0].name if use.made else ", ".join(names)
            self.faults.append(Fault(rows, cells, name, use.step.name, reason, hint, doubt))

    def read(self, slot: Slot, name: str, meaning: Meaning, form: Form, step: str | None) -> Reading:
        cells = self.values[slot] if form == "code" else decoded(self.values[slot])
        try:
            reading = READERS[form](cells, meaning, self.partition.marks.get(slot, "point"))
        except DataError as error:
            raise DataError(f"column {quoted(name)} {error.message}") from None
        if doubt := reading.doubt:
            self.faults.append(Fault(doubt.rows, cells, name, step, doubt.reason, doubt.hint, doubt=True))
        if reading.bad is not None and reading.bad.any():
            self.faults.append(Fault(reading.bad, cells, name, step, reading.reason, reading.hint))
        return reading

    def finite(self, values: Values, kind: Kind, batch: Batch) -> pl.Series:
        """A step's result as a column. Whatever has overflowed is a bad value, whichever step it was."""
        if not isinstance(values, pl.Series):
            if kind == "number" and values.dtype == np.float64 and math.isfinite(values.sum()):
                return pl.Series(values)
            values = pl.Series(values.view(np.int8) if values.dtype == bool else values, nan_to_null=True)
        if values.dtype == pl.Float64:
            if kind == "flag":
                return values.cast(pl.Int8)
            if not surely_finite(values):
                lost = np.isinf(floats(values))
                batch.refuse(
                    lost, "gives a result too large for a float", 0 if len(batch.columns) == 1 else None
                )
                return blanked(values, lost)
        return values

    def do(self, node: Node, inputs: int) -> None:
        if isinstance(node, Read):
            self._read(node, node.column.slot < inputs)
        else:
            self._apply(node)

    def _read(self, node: Read, is_input: bool) -> None:
        column = node.column
        reading = self.read(column.slot, column.name, column.meaning, node.form, node.step)
        self.values[node.slot] = reading.values
        if is_input and (
            gaps := reading.values.null_count() - (0 if reading.bad is None else int(reading.bad.sum()))
        ):
            self.tally.gaps[column.slot, node.slot] += gaps
        if is_input and self.training and node.form == "number" and (low := reading.values.min()) is not None:
            self.tally.ranges[column.slot] = cast(tuple[float, float], (low, reading.values.max()))

    def _apply(self, use: Use) -> None:
        step, lesson, batch = use.step, use.lesson, self.batch(use.inputs, use.lesson, use)
        assert isinstance(step, ColumnStep)
        if self.training:
            results = step.apply_train(lesson.learned, batch, lesson.context.scratch)
        else:
            results = step.apply(lesson.learned, batch)
            if batch.on_target and step.spares_target and use.chain:
                results = [
                    batch.column.cast(pl.Float64) if use.chain[0].kind == "number" else batch.column,
                    *results[1:],
                ]
                batch.counts.clear()
        for column, values in zip(use.made, results, strict=True):
            self.values[column.slot] = self.finite(values, column.kind, batch)
        self.account(use, batch, use.sources)


class Program:
    """The nodes that lead to some slots. Each column is let go after its last use."""

    def __init__(
        self, graph: Graph, wanted: Iterable[Slot], ready: Collection[Slot] = (), kept: Collection[Slot] = ()
    ) -> None:
        """`ready` slots are stored already. `kept` ones are held on to if they are made, but not sought."""
        self.wanted = list(wanted)
        self.nodes, self.starts = graph.upstream(self.wanted, ready)
        self.fills = [slot for node in self.nodes for slot in node.fills]
        self._inputs = graph.inputs
        last = {slot: index for index, node in enumerate(self.nodes) for slot in (*node.needs, *node.fills)}
        self._done_with: list[list[Slot]] = [[] for _ in self.nodes]
        for slot in last.keys() - self.wanted - set(kept):
            self._done_with[last[slot]].append(slot)

    def run(self, partition: Partition, training: bool) -> Run:
        run = Run(partition, partition.load(self.starts), training)
        with np.errstate(all="ignore"):  # Steps find what is not finite in their results.
            for node, done_with in zip(self.nodes, self._done_with, strict=True):
                run.do(node, self._inputs)
                for slot in done_with:
                    del run.values[slot]
        return run
