"""Undoes steps, from whichever of their outputs a table has back towards the inputs."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from prepcli.data.batch import Batch
from prepcli.data.column_data import (
    ColumnData,
)
from prepcli.data.errors import DataError, UsageError
from prepcli.data.messages import Note, did_you_mean, listed, quoted
from prepcli.data.schema import Column, ColumnSchema, Slot, match_names, output_schema
from prepcli.data.settings import Output
from prepcli.data.values.decimal_mark import infer_marks
from prepcli.data.values.numbers import Mark
from prepcli.data.values.read_as import ReadAs
from prepcli.engine.graph import StepNode
from prepcli.engine.output import OutputSpec
from prepcli.engine.partitions import LINE, FileColumns, Partition
from prepcli.engine.plan import Plan
from prepcli.engine.subgraph import PartitionColumns
from prepcli.io.source import Source
from prepcli.steps.base import Invertible, Oversampler


class _TableColumn(NamedTuple):
    """A column of the table, as far as its steps have been undone."""

    name: str
    position: tuple[int, ...]
    values: Slot  # Where its values are. A step with no inverse leaves them where they were.
    schema: ColumnSchema


class Inversion:
    """Which steps can be undone on a table, given the columns that it has."""

    def __init__(self, plan: Plan, source: Source, aliases: Mapping[str, str]) -> None:
        self.notes: list[Note] = []
        self.undone: list[StepNode] = []
        self._plan = plan
        self._steps: list[tuple[StepNode, list[_TableColumn], _TableColumn | None, list[_TableColumn]]] = []
        slots = {name: LINE - 1 - index for index, name in enumerate(source.columns)}
        outputs = _outputs_in(plan, source, aliases)
        others = {
            name for name in slots if name not in outputs or outputs[name].kind not in ("number", "flag")
        }
        inferred = infer_marks(source.marks, slots, slots.keys() - others, others)
        marks: dict[Slot, Mark] = {
            slots[name]: each.mark for name, each in inferred.items() if each.mark != "point"
        }
        self.origin = FileColumns(
            source.name, source.typed, {slot: name for name, slot in slots.items()}, marks
        )
        # Each column stands for a slot of the plan, or else for its own.
        self._columns = {
            slot: _TableColumn(name, (index,), slot, output_schema("text"))
            for index, (name, slot) in enumerate(slots.items())
        }
        for theirs, column in outputs.items():
            schema = (
                output_schema(column.kind)
                if column.typed
                else replace(column.schema, missing=None, levels=())
            )
            name = aliases.get(theirs, column.name)
            self._columns[column.slot] = self._columns.pop(slots[theirs])._replace(name=name, schema=schema)
        self._given = set(self._columns)
        self._walk_back()
        if not self.undone:
            hint = "if a column holds predictions of the target, say so: --as prediction=" + (
                plan.target.name if plan.target else "NAME"
            )
            why = f": {self.notes[0].text}" if self.notes else ""
            raise DataError(f"{source.name} has no column that a step can undo{why}", hint=hint)

    def spec(self, format: Output) -> OutputSpec:
        columns = sorted(self._columns.values(), key=lambda column: column.position)
        names = [column.name for column in columns]
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise DataError(
                f"the result would have two columns {quoted(twice)}", hint="take one out of the table"
            )
        assert format != "sparse"
        run = partial(_undo, self._steps, list(self.origin.columns), columns, format)
        written = [Column(each.name, each.schema, each.values, each.position) for each in columns]
        return OutputSpec(written, names, run, len(self._plan.inputs) + len(columns), format)

    def untouched(self) -> dict[str, str]:
        """The table's own name for each column that passes through."""
        theirs = self.origin.columns
        return {each.name: theirs[each.values] for each in self._columns.values() if each.values in theirs}

    def _walk_back(self) -> None:
        """From the last step to the first. A step with `by` may have to wait until that column is undone."""
        skipped: list[StepNode] = []
        waiting = [node for node in reversed(self._plan.step_nodes) if node.chain and node.outputs]
        tried = None
        while waiting != tried:
            tried, waiting = waiting, [node for node in waiting if not self._step_back(node, skipped)]
        for node in waiting:
            found = [column for column in node.chain if column.slot in self._columns]
            if isinstance(node.step, Invertible) and found and not self._has_sources(node):
                if why := self._obstacle(node):
                    self.notes.append(Note(f"skipped {node.step.name} on {quoted(found[0].name)}, as {why}"))
                    continue
                lacking = [column.name for column in node.chain if column not in found] or [
                    node.by.name if node.by else ""
                ]
                raise DataError(
                    f"to undo {node.step.name} on {quoted(found[0].name)}, "
                    f"the table needs {listed(map(quoted, lacking))}"
                )
            if found and not isinstance(node.step, Invertible):
                skipped.append(node)
        for step in dict.fromkeys(node.step.name for node in reversed(skipped)):
            names = listed(quoted(node.chain[0].name) for node in reversed(skipped) if node.step.name == step)
            self.notes.append(Note(f"skipped {step} on {names}, as it has no inverse"))

    def _obstacle(self, node: StepNode) -> str | None:
        """Why a step cannot be undone, if no column that the table could add would help."""
        absent = {c.slot for c in self._plan.outputs} - self._given
        for column in node.chain:
            if column.slot not in self._columns and absent.isdisjoint(
                self._plan.graph.downstream([column.slot])
            ):
                return f"later steps left no way back to {quoted(column.name)}"
        name = self._taken_name(node)
        return name and f"another output has the name {quoted(name)}"

    def _taken_name(self, node: StepNode) -> str | None:
        """A source may have left its name to a column that cannot be undone."""
        sources = {column.name for column in node.context.columns} - {column.name for column in node.chain}
        others = (each.name for slot, each in self._columns.items() if slot >= 0 and each.name in sources)
        return next(others, None) if sources else None

    def _step_back(self, node: StepNode, skipped: list[StepNode]) -> bool:
        table, sources = self._columns, node.context.columns
        if isinstance(node.step, Oversampler):  # It changed no value, so each column goes back on its own.
            pairs = zip(sources, node.outputs, strict=True)
            table |= {old.slot: table.pop(new.slot) for old, new in pairs if new.slot in table}
            return all(column.slot in table for column in sources)
        if not isinstance(node.step, Invertible):
            return self._step_past(node, skipped)
        if not all(column.slot in table for column in node.chain) or self._has_sources(node):
            return False
        if self._taken_name(node):
            return False
        in_place = len(sources) == len(node.chain) == 1 and sources[0].name == node.chain[0].name
        by = self._by(node)
        if node.by and by is None:
            return False
        inputs = [table.pop(column.slot) for column in node.chain]
        first, results = min(column.position for column in inputs), []
        for index, column in enumerate(sources):
            schema = (
                output_schema(column.kind, column.schema.stored)
                if node.step.read_as(column) in ("category", "code")
                else output_schema("number")
            )
            name = inputs[0].name if in_place else column.name
            results.append(_TableColumn(name, (*first, index), self._plan.graph.new_slot(), schema))
            table[column.slot] = results[-1]
        self._steps.append((node, inputs, by, results))
        self.undone.append(node)
        return True

    def _step_past(self, node: StepNode, skipped: list[StepNode]) -> bool:
        """Earlier steps can be undone through one that keeps the units, not one that makes others of them."""
        sources = node.context.columns
        in_place = [column.name for column in sources] == [column.name for column in node.chain]
        if not (in_place and node.step.traits.preserves_units):
            return False
        found = [pair for pair in zip(sources, node.chain, strict=True) if pair[1].slot in self._columns]
        for source, result in found:
            self._columns[source.slot] = self._columns.pop(result.slot)
        skipped += [node] if found else []
        return bool(found)

    def _by(self, node: StepNode) -> _TableColumn | None:
        if node.by is None:
            return None
        own = (each for slot, each in self._columns.items() if slot < 0 and each.name == node.by.name)
        found = self._columns.get(node.by.slot) or next(own, None)
        return found and found._replace(schema=node.by.schema)

    def _has_sources(self, node: StepNode) -> bool:
        """A step with `as` left its source in the table, so there is nothing to bring back."""
        return any(column.slot in self._columns for column in node.context.columns)


def _outputs_in(plan: Plan, source: Source, aliases: Mapping[str, str]) -> dict[str, Column]:
    outputs = plan.columns
    found: dict[str, Column] = {}
    for theirs, ours in aliases.items():
        if theirs not in source.columns:
            raise UsageError(
                f"--as: {source.name} has no column {quoted(theirs)}",
                hint=did_you_mean(theirs, source.columns),
            )
        if ours not in outputs:
            raise UsageError(
                f"--as: the state makes no column {quoted(ours)}", hint=did_you_mean(ours, outputs)
            )
        if (ours in source.columns and ours not in aliases) or outputs[ours] in found.values():
            raise DataError(
                f"--as: {source.name} has a column {quoted(ours)} already", hint="take it out of the table"
            )
        found[theirs] = outputs[ours]
    rest = match_names(
        [name for name in outputs if name not in aliases.values()],
        [n for n in source.columns if n not in aliases],
    )
    return found | {theirs: outputs[ours] for ours, theirs in rest.items()}


def _undo(
    steps: list[tuple[StepNode, list[_TableColumn], _TableColumn | None, list[_TableColumn]]],
    starts: list[Slot],
    outputs: list[_TableColumn],
    format: ReadAs,
    partition: Partition,
) -> PartitionColumns:
    run = PartitionColumns(partition, partition.data(starts), training=False)

    def read(column: _TableColumn, read_as: ReadAs, step: str | None) -> ColumnData:
        return run.parse(column.values, column.name, column.schema, read_as, step)[0]

    with np.errstate(all="ignore"):
        for node, inputs, by, results in steps:
            step = node.step
            assert isinstance(step, Invertible)
            columns = [
                read(each._replace(schema=output_schema("number")), "number", step.name) for each in inputs
            ]
            batch = Batch(columns, run.rows, node.context.prepared, by and read(by, "category", step.name))
            for each, values in zip(
                results, step.inverse_transform(node.fit_task.params, batch), strict=True
            ):
                run.values[each.values] = run.checked_output(values, each.schema.type, batch)
            run.record(node, batch, [each.name for each in inputs])
    run.values = {each.values: read(each, format, None) for each in outputs}
    return run
