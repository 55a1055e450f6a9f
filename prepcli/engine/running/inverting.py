"""Undoes steps, from whichever of their outputs a table has back towards the inputs."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from prepcli.core.batch import Batch
from prepcli.core.columns import Column, Slot
from prepcli.core.contract import ColumnStep, Invertible, RowMaker
from prepcli.core.errors import DataError, UsageError
from prepcli.core.held import Held
from prepcli.core.matching import match_names
from prepcli.core.settings import Output
from prepcli.core.values.decimal_marks import infer_marks
from prepcli.core.values.forms import Form
from prepcli.core.values.meaning import Meaning, made
from prepcli.core.values.numbers import Mark
from prepcli.core.words import Note, did_you_mean, listed, quoted
from prepcli.engine.planning.graph import Use
from prepcli.engine.planning.plan import Plan
from prepcli.engine.running.partitions import LINE, Origin, Partition
from prepcli.engine.running.rendering import Recipient
from prepcli.engine.running.run import Run
from prepcli.files.source import Source


class _Held(NamedTuple):
    """A column of the table, on its way back."""

    name: str
    position: tuple[int, ...]
    values: Slot  # Where its values are. A step with no inverse leaves them where they were.
    meaning: Meaning


class Inversion:
    def __init__(self, plan: Plan, source: Source, aliases: Mapping[str, str]) -> None:
        self.notes: list[Note] = []
        self.undone: list[Use] = []
        self._plan = plan
        self._moves: list[tuple[Use, list[_Held], _Held | None, list[_Held]]] = []
        slots = {name: LINE - 1 - index for index, name in enumerate(source.columns)}
        outputs = _outputs_in(plan, source, aliases)
        others = {
            name for name in slots if name not in outputs or outputs[name].kind not in ("number", "flag")
        }
        inferred = infer_marks(source.marks, slots, slots.keys() - others, others)
        marks: dict[Slot, Mark] = {
            slots[name]: each.mark for name, each in inferred.items() if each.mark != "point"
        }
        unit = "line" if source.format == "csv" else "row"
        self.origin = Origin(source.name, unit, {slot: name for name, slot in slots.items()}, marks)
        # Each column stands for a slot of the plan, or else for its own.
        self._held = {
            slot: _Held(name, (index,), slot, made("text"))
            for index, (name, slot) in enumerate(slots.items())
        }
        for theirs, column in outputs.items():
            meaning = made(column.kind) if column.typed else replace(column.meaning, missing=None, levels=())
            name = aliases.get(theirs, column.name)
            self._held[column.slot] = self._held.pop(slots[theirs])._replace(name=name, meaning=meaning)
        self._given = set(self._held)
        self._walk_back()
        if not self.undone:
            hint = "if a column holds predictions of the target, say so: --as prediction=" + (
                plan.target.name if plan.target else "NAME"
            )
            why = f": {self.notes[0].text}" if self.notes else ""
            raise DataError(f"{source.name} has no column that a step can undo{why}", hint=hint)

    def recipient(self, format: Output) -> Recipient:
        held = sorted(self._held.values(), key=lambda column: column.position)
        names = [column.name for column in held]
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise DataError(
                f"the result would have two columns {quoted(twice)}", hint="take one out of the table"
            )
        run = partial(_undo, self._moves, list(self.origin.columns), held, format)
        return Recipient(
            names,
            [column.values for column in held],
            run,
            len(self._plan.inputs) + len(held),
            format == "frame",
        )

    def untouched(self) -> dict[str, str]:
        """The table's own name for each column that passes through."""
        theirs = self.origin.columns
        return {held.name: theirs[held.values] for held in self._held.values() if held.values in theirs}

    def _walk_back(self) -> None:
        """From the last step to the first. A step with `by` may have to wait until that column is undone."""
        skipped: list[Use] = []
        waiting: list[Use] = []
        uses, tried = [use for use in reversed(self._plan.uses) if use.chain and use.made], None
        while uses != tried:
            tried, waiting = uses, [use for use in uses if not self._step_back(use, skipped)]
            uses = waiting
        for use in waiting:
            found = [column for column in use.chain if column.slot in self._held]
            if isinstance(use.step, Invertible) and found and not self._has_sources(use):
                if why := self._obstacle(use):
                    self.notes.append(Note(f"skipped {use.step.name} on {quoted(found[0].name)}, as {why}"))
                    continue
                lacking = [column.name for column in use.chain if column not in found] or [
                    use.by.name if use.by else ""
                ]
                raise DataError(
                    f"to undo {use.step.name} on {quoted(found[0].name)}, "
                    f"the table needs {listed(map(quoted, lacking))}"
                )
            if found and not isinstance(use.step, Invertible):
                skipped.append(use)
        for step in dict.fromkeys(use.step.name for use in reversed(skipped)):
            names = listed(quoted(use.chain[0].name) for use in reversed(skipped) if use.step.name == step)
            self.notes.append(Note(f"skipped {step} on {names}, as it has no inverse"))

    def _obstacle(self, use: Use) -> str | None:
        """Why a step cannot be undone, if no column that the table could add would help."""
        absent = {c.slot for c in self._plan.names.columns.values()} - self._given
        for column in use.chain:
            if column.slot not in self._held and absent.isdisjoint(
                self._plan.graph.downstream([column.slot])
            ):
                return f"later steps left no way back to {quoted(column.name)}"
        name = self._taken_name(use)
        return name and f"another output has the name {quoted(name)}"

    def _taken_name(self, use: Use) -> str | None:
        """A source may have left its name to a column that cannot be undone."""
        sources = {column.name for column in use.context.columns} - {column.name for column in use.chain}
        others = (held.name for slot, held in self._held.items() if slot >= 0 and held.name in sources)
        return next(others, None) if sources else None

    def _step_back(self, use: Use, skipped: list[Use]) -> bool:
        held, sources = self._held, use.context.columns
        if isinstance(use.step, RowMaker):  # It changed no value, so each column goes back on its own.
            pairs = zip(sources, use.made, strict=True)
            held |= {old.slot: held.pop(new.slot) for old, new in pairs if new.slot in held}
            return all(column.slot in held for column in sources)
        if not isinstance(use.step, Invertible):
            return self._step_past(use, skipped)
        if not all(column.slot in held for column in use.chain) or self._has_sources(use):
            return False
        if self._taken_name(use):
            return False
        in_place = len(sources) == len(use.chain) == 1 and sources[0].name == use.chain[0].name
        by = self._by(use)
        if use.by and by is None:
            return False
        inputs = [held.pop(column.slot) for column in use.chain]
        first, results = min(column.position for column in inputs), []
        for index, column in enumerate(sources):
            meaning = (
                made(column.kind, column.meaning.stored)
                if use.step.form(column) in ("level", "code")
                else made("number")
            )
            name = inputs[0].name if in_place else column.name
            results.append(_Held(name, (*first, index), self._plan.graph.new_slot(), meaning))
            held[column.slot] = results[-1]
        self._moves.append((use, inputs, by, results))
        self.undone.append(use)
        return True

    def _step_past(self, use: Use, skipped: list[Use]) -> bool:
        """Earlier steps can be undone through one that mends values, not one that makes others of them."""
        sources = use.context.columns
        in_place = [column.name for column in sources] == [column.name for column in use.chain]
        if not (in_place and isinstance(use.step, ColumnStep) and use.step.mends):
            return False
        found = [pair for pair in zip(sources, use.chain, strict=True) if pair[1].slot in self._held]
        for source, mended in found:
            self._held[source.slot] = self._held.pop(mended.slot)
        skipped += [use] if found else []
        return bool(found)

    def _by(self, use: Use) -> _Held | None:
        if use.by is None:
            return None
        own = (held for slot, held in self._held.items() if slot < 0 and held.name == use.by.name)
        found = self._held.get(use.by.slot) or next(own, None)
        return found and found._replace(meaning=use.by.meaning)

    def _has_sources(self, use: Use) -> bool:
        """A step with `as` left its source in the table, so there is nothing to bring back."""
        return any(column.slot in self._held for column in use.context.columns)


def _outputs_in(plan: Plan, source: Source, aliases: Mapping[str, str]) -> dict[str, Column]:
    outputs = plan.names.columns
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
    moves: list[tuple[Use, list[_Held], _Held | None, list[_Held]]],
    starts: list[Slot],
    outputs: list[_Held],
    format: Output,
    partition: Partition,
) -> Run:
    run = Run(partition, partition.held(starts), training=False)

    def read(held: _Held, form: Form, step: str | None) -> Held:
        return run.read(held.values, held.name, held.meaning, form, step)[0]

    with np.errstate(all="ignore"):
        for use, inputs, by, results in moves:
            step = use.step
            assert isinstance(step, Invertible)
            columns = [read(held._replace(meaning=made("number")), "number", step.name) for held in inputs]
            batch = Batch(columns, run.rows, use.context.prepared, by and read(by, "level", step.name))
            for held, values in zip(results, step.invert(use.lesson.learned, batch), strict=True):
                run.values[held.values] = run.finite(values, held.meaning.type, batch)
            run.account(use, batch, [held.name for held in inputs])
    run.values = {held.values: read(held, format, None) for held in outputs}
    return run
