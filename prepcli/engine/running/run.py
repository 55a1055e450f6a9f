"""One partition's columns as nodes work on them, with the account of what was counted or found bad."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct, field

from prepcli.core.arrays import Integers, Mask, blanked, count_gaps, floats, surely_finite
from prepcli.core.batch import Band, Batch, Event
from prepcli.core.columns import Slot
from prepcli.core.contract import ColumnStep, Values
from prepcli.core.errors import DataError
from prepcli.core.held import Held, are_integers, as_series, gap_count
from prepcli.core.settings import Kind
from prepcli.core.spread import extremes
from prepcli.core.statistics.groups import SideBySide
from prepcli.core.values.forms import Form, read_held
from prepcli.core.values.meaning import Meaning
from prepcli.core.words import listed, quoted
from prepcli.engine.planning.graph import Lesson, Read, Use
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


class Tally(Struct):
    counts: Counter[tuple[int, Event]] = field(default_factory=Counter)  # By the number of a use.
    gaps: Counter[tuple[Slot, Slot]] = field(default_factory=Counter)  # By an input and one reading of it.
    ranges: dict[Slot, tuple[float, float]] = field(default_factory=dict)  # Of train's inputs, as numbers.
    currencies: dict[str, frozenset[str]] = field(default_factory=dict)  # Of columns that have none saved.

    def add(self, other: "Tally") -> None:
        for name, signs in other.currencies.items():
            self.add_currencies(name, signs)
        self.counts.update(other.counts)
        self.gaps.update(other.gaps)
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

    def input_gaps(self) -> dict[Slot, int]:
        most: dict[Slot, int] = {}
        for (slot, _), count in self.gaps.items():
            most[slot] = max(count, most.get(slot, 0))
        return most


class Run:
    """The columns of one partition, as nodes work on them."""

    def __init__(self, partition: Partition, values: dict[Slot, Held], training: bool) -> None:
        self.partition = partition
        self.rows: Integers = partition.rows()
        self.values = values
        self.training = training
        self.tally = Tally()
        self.faults: list[Fault] = []
        self._marks, self._is_csv = partition.marks, partition.is_csv

    def column(self, slot: Slot) -> pl.Series:
        return as_series(self.values[slot])

    def batch(self, inputs: Sequence[Slot], lesson: Lesson, use: Use | None = None) -> Batch:
        """For a use of a lesson or, without one, for the lesson's statistics."""
        context, values = (use or lesson).context, self.values
        batch = Batch([values[slot] for slot in inputs], self.rows, context.prepared)
        batch.by = None if lesson.by is None else values[lesson.by]
        batch.held_target = None if use or lesson.target is None else values[lesson.target]
        batch.on_target = bool(context.columns) and context.column.role == "target"
        if self.training and (count := lesson.step.cross_folds):
            batch.fold = self.partition.folds[count]
        return batch

    def band(self, slots: Iterable[Slot]) -> Band:
        return Band([self.values[slot] for slot in slots], self.rows)

    def account(self, use: Use, batch: Batch, names: Sequence[str]) -> None:
        for event, count in batch.counts.items():
            self.tally.counts[use.number, event] += count
        for rows, reason, index, hint, doubt in batch.refusals:
            cells = None if index is None else batch.columns[index]
            name = names[index] if index is not None else use.made[0].name if use.made else ", ".join(names)
            self.faults.append(Fault(rows, cells, name, use.step.name, reason, hint, doubt))

    def read(self, slot: Slot, name: str, meaning: Meaning, form: Form, step: str | None) -> tuple[Held, int]:
        """A column in a form, and how many of its cells are bad."""
        cells = self.values[slot]
        if form == "frame" and self._is_csv and meaning.stored != "int64" and are_integers(cells):
            cells = as_series(cells).cast(pl.String)  # The parser's type is this block's, not the column's.
        try:
            values, reading = read_held(cells, form, meaning, self._marks.get(slot, "point"))
        except DataError as error:
            raise DataError(f"column {quoted(name)} {error.message}") from None
        if reading is None:
            return values, 0
        if reading.currencies:
            self.tally.add_currencies(name, reading.currencies)
        if doubt := reading.doubt:
            self.faults.append(
                Fault(doubt.rows, as_series(cells), name, step, doubt.reason, doubt.hint, doubt=True)
            )
        if reading.bad is None or not (bad := int(np.count_nonzero(reading.bad))):
            return values, 0
        self.faults.append(Fault(reading.bad, as_series(cells), name, step, reading.reason, reading.hint))
        return values, bad

    def finite(self, values: Values, kind: Kind, batch: Batch) -> Held:
        """A step's result as a column. Whatever has overflowed is a bad value, whichever step it was."""
        if not isinstance(values, pl.Series):
            if kind == "number" and values.dtype == np.float64 and not np.isinf(values).any():
                return values
            if values.dtype == bool:
                return pl.Series(values.view(np.int8))
            values = pl.Series(values, nan_to_null=True)
        if values.dtype == pl.Float64:
            if kind == "flag":
                return values.cast(pl.Int8)
            if not surely_finite(values):
                lost = np.isinf(floats(values))
                batch.refuse(
                    lost, "gives a result too large for a float", 0 if len(batch.held) == 1 else None
                )
                return blanked(values, lost)
        return values

    def read_all(self, nodes: Sequence[Read], inputs: int) -> None:
        """Several are all of numbers. The first so many slots are `inputs`, whose gaps are counted."""
        bad: dict[Read, int] = {}  # The number of bad cells of each input.
        for node in nodes:
            column = node.column
            self.values[node.slot], count = self.read(
                column.slot, column.name, column.meaning, node.form, node.step
            )
            if column.slot < inputs:
                bad[node] = count
        if not bad:
            return
        gaps = (
            self._measure(list(bad)) if nodes[0].form == "number" else [gap_count(self.values[nodes[0].slot])]
        )
        for (node, count), empty in zip(bad.items(), gaps, strict=True):
            if empty > count:
                self.tally.gaps[node.column.slot, node.slot] = empty - count

    def _measure(self, nodes: Sequence[Read]) -> list[int]:
        """Notes the ranges of train's number inputs, and gives how many gaps each has."""
        numbers = self.band(node.slot for node in nodes).numbers()
        if self.training:
            for node, (low, high) in zip(nodes, extremes(numbers).tolist(), strict=True):
                if low <= high:
                    self.tally.ranges[node.column.slot] = low, high
        return list(count_gaps(numbers).tolist())

    def apply_all(self, uses: Sequence[Use]) -> None:
        """Several are of one step that broadcasts."""
        if len(uses) == 1 or not self._apply_side_by_side(uses):
            for use in uses:
                self._apply(use)

    def _apply_side_by_side(self, uses: Sequence[Use]) -> bool:
        """False, with nothing done, if there is a bad value: that is told of column by column."""
        step, band = uses[0].step, self.band(use.inputs[0] for use in uses)
        assert isinstance(step, ColumnStep)
        learned = SideBySide([use.lesson.learned for use in uses]) if step.learned_type else None
        results = [np.asarray(each) for each in step.apply(learned, band)]
        if band.refusals or any(np.isinf(each).any() for each in results):
            return False
        for place, (first, matrix) in enumerate(zip(uses[0].made, results, strict=True)):
            rows = (
                matrix if first.kind == "number" else (self.finite(row, first.kind, band) for row in matrix)
            )
            self.values.update(zip([use.made[place].slot for use in uses], rows, strict=True))
        for event, counts in band.counts.items():
            for use, count in zip(uses, counts.tolist(), strict=True):
                if count:
                    self.tally.counts[use.number, event] = count
        return True

    def _apply(self, use: Use) -> None:
        step, lesson, batch = use.step, use.lesson, self.batch(use.inputs, use.lesson, use)
        assert isinstance(step, ColumnStep)
        if self.training:
            results = step.apply_train(lesson.learned, batch, lesson.context.scratch)
        else:
            results = step.apply(lesson.learned, batch)
            if batch.on_target and step.spares_target and use.chain:
                results = [batch.numbers() if use.chain[0].kind == "number" else batch.column, *results[1:]]
                batch.counts.clear()
        for column, values in zip(use.made, results, strict=True):
            self.values[column.slot] = self.finite(values, column.kind, batch)
        self.account(use, batch, use.sources)
