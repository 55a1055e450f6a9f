"""The rows of every part as one table, whether they were cut from the data or came as files of their own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from prepcli.core.arrays import Mask
from prepcli.core.asking import Learning, ask, joined
from prepcli.core.batch import Batch
from prepcli.core.columns import Column, Slot
from prepcli.core.context import Context
from prepcli.engine.fitting.jobs import Dataset
from prepcli.engine.fitting.split_keys import PARTS
from prepcli.engine.planning.plan import Plan
from prepcli.engine.running.bad_values import place_of
from prepcli.engine.running.intake import locate, read_blocks
from prepcli.engine.running.partitions import cut
from prepcli.engine.splitting.parts import LEFT_OUT
from prepcli.files.source import Source
from prepcli.insight.survey import Question, Survey


class Parts:
    def __init__(self, data: Dataset, plan: Plan, supplied: Mapping[str, Source]) -> None:
        self.recipe, self.supplied = data.recipe, list(supplied)
        loaded = replace(data.loaded, blocks=list(data.loaded.blocks))
        slots = {column.name: column.slot for column in plan.inputs}
        used = plan.graph.upstream(c.slot for c in plan.names.every() if c.role != "target")[1]
        codes, absent = [data.division.parts], set[Slot]()
        for name, source in supplied.items():
            origin = locate(
                source, plan.inputs, [n for n, slot in slots.items() if slot in used], loaded.notes, False
            )
            blocks = list(read_blocks(source, origin, data.workspace, loaded.rows))
            # With types of their own, they share no partition with another file's.
            loaded.blocks += [block._replace(types=name) for block in blocks]
            loaded.notes += source.notes
            codes.append(np.full(sum(block.size for block in blocks), PARTS.index(name), np.uint8))
            absent |= set(slots.values()) - set(origin.columns)
        self.codes = np.concatenate(codes)  # The part of every row that was read.
        self.notes = loaded.notes
        counts = {name: int(np.count_nonzero(self.codes == code)) for code, name in enumerate(PARTS)}
        self.sizes = {name: count for name, count in counts.items() if count}
        self.held_out = sum(self.sizes.values()) - self.sizes["train"]
        lost = plan.graph.downstream(absent)
        # As `prepare` left them: those that every file has, and that can be compared.
        self.columns = [
            column
            for column in (plan.prepared or {}).values()
            if column.role != "target" and column.kind != "other" and column.slot not in lost
        ]
        self._survey = Survey(data.recipe, loaded, data.workspace, self.codes != LEFT_OUT)
        self._blocks = loaded.blocks
        self.ask = self._survey.ask

    def keys(self, columns: Sequence[Column], rows: Mask) -> list[pl.Series]:
        """Of rows that are few enough to hold."""

        def measure(batch: Batch) -> list[list[pl.Series]]:
            chosen = pl.Series(rows[batch.rows])
            return [[column.filter(chosen) for column in batch.columns]]

        found = self.ask({"": on_keys(columns, lambda _: ask(measure, joined))})[""]
        return [pl.concat(pieces, rechunk=True) for pieces in zip(*found, strict=True)]

    def place(self, row: int) -> str:
        """Its file, line and part."""
        rows = np.zeros(len(self.codes), bool)
        rows[row] = True
        return f"{place_of(cut(self._blocks, rows, 1)[0], 0)} ({PARTS[self.codes[row]]})"

    def cure(self, in_recipe: str, what: str) -> str:
        """No recipe can mend a part that came as a file."""
        flags = " and ".join(f"--{name}" for name in self.supplied)
        return (
            f"take {what} out of the data or of {flags}; or give one file, and {in_recipe}"
            if flags
            else in_recipe
        )


def on_keys(columns: Sequence[Column], learn: Callable[[Context], Learning[Any]]) -> Question:
    return Question(learn, [(column.name, "key") for column in columns])
