"""A seeded sample of rows, and many columns read at once in the form that says how they are spread."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from prepcli.core.arrays import Floats, Integers, Mask, floats, only_gaps
from prepcli.core.columns import Column, Slot
from prepcli.core.errors import DataError
from prepcli.core.held import Held, as_series
from prepcli.core.mixing import fractions
from prepcli.core.values.forms import READERS, Form, are_numbers
from prepcli.core.values.numbers import Mark
from prepcli.engine.resources.workspace import Workspace
from prepcli.engine.running.partitions import Block, Partition, cut

_SEED = 0x5A3B1E  # Not the recipe's: a sample must be unrelated to the split.
_CELLS, _FEWEST_ROWS, _MOST_ROWS = 2**19, 600, 10_000
_BLOCKS_AT_ONCE = 16
FORMS: dict[str, Form] = {"number": "number", "flag": "level", "text": "level"}


class Cells(NamedTuple):
    """Some rows of some columns. A cell that cannot be read is a gap here."""

    numbers: Floats  # One row for each number column, in their order.
    # The levels of text and flags. Where there is no form, only the gaps count.
    others: dict[Slot, pl.Series]


def sample_size(columns: int) -> int:
    return min(max(_CELLS // max(columns, 1), _FEWEST_ROWS), _MOST_ROWS)


def spread_over(rows: int, most: int) -> Integers:
    """One place from each of `most` equal stretches of the rows, in order, or all if there are no more."""
    if rows <= most:
        return np.arange(rows)
    bounds = np.arange(most + 1) * rows // most
    return bounds[:-1] + (fractions(_SEED, np.arange(most)) * np.diff(bounds)).astype(np.int64)


def sample_of(
    blocks: Sequence[Block],
    chosen: Mask,
    columns: Sequence[Column],
    workspace: Workspace,
    forms: Mapping[str, Form] = FORMS,
) -> tuple[int, Cells]:
    """Its size and its cells. A row is taken for its place among the chosen ones, so no other has a say."""
    places = spread_over(int(np.count_nonzero(chosen)), sample_size(len(columns)))
    if not columns:
        return len(places), Cells(np.empty((0, len(places))), {})
    wanted = np.zeros(len(chosen), bool)
    for block, positions in _picks(blocks, chosen, places):
        wanted[block.first + positions] = True
    # Reading has a cost per call, so the rows of like blocks are read together.
    size = max(len(places) * _BLOCKS_AT_ONCE // len(blocks), 1)
    parts = list(workspace.map(partial(_read, columns, forms), cut(blocks, wanted, size)))
    return len(places), parts[0] if len(parts) == 1 else joined_cells(parts)


def joined_cells(parts: Sequence[Cells]) -> Cells:
    return Cells(
        np.concatenate([part.numbers for part in parts], axis=1),
        {s: pl.concat([part.others[s] for part in parts], how="vertical") for s in parts[0].others},
    )


def read_cells(
    cells: Mapping[Slot, Held],
    columns: Sequence[Column],
    marks: Mapping[Slot, Mark],
    forms: Mapping[str, Form] = FORMS,
) -> Cells:
    """Columns that are read alike are put end to end, so that a wide table costs a few calls."""
    rows = len(next(iter(cells.values()), ()))
    places = {c.slot: place for place, c in enumerate(c for c in columns if c.kind == "number")}
    found = Cells(np.empty((len(places), rows)), {})
    alike, series = defaultdict(list), {}
    for column in columns:
        own, slot = cells[column.slot], column.slot
        if forms.get(column.kind) == "number" and are_numbers(own, column.meaning):
            found.numbers[places[slot]] = own
        else:
            series[slot] = as_series(own)
            alike[column.meaning, series[slot].dtype, marks.get(slot, "point")].append(slot)
    for (meaning, _, mark), slots in alike.items():
        form = forms.get(meaning.type, "key")
        stacked = pl.concat([series[slot] for slot in slots]).alias("")
        try:
            values = READERS[form](stacked, meaning, mark).values
        except DataError:  # Lists and the like, where train had plain values.
            values = only_gaps(pl.String(), len(stacked))
        if form == "number":
            numbers = floats(values.cast(pl.Float64))
            found.numbers[[places[slot] for slot in slots]] = numbers.reshape(len(slots), rows)
        else:
            if form == "key":
                values = pl.Series(np.where(values.is_null().to_numpy(), np.nan, 0), nan_to_null=True)
            found.others.update({slot: values.slice(i * rows, rows) for i, slot in enumerate(slots)})
    return found


def _picks(blocks: Sequence[Block], chosen: Mask, places: Integers) -> Iterator[tuple[Block, Integers]]:
    before = 0
    for block in blocks:
        positions = np.flatnonzero(chosen[block.first :][: block.size])
        start, stop = np.searchsorted(places, [before, before + len(positions)])
        if stop > start:
            yield block, positions[places[start:stop] - before]
        before += len(positions)


def _read(columns: Sequence[Column], forms: Mapping[str, Form], partition: Partition) -> Cells:
    return read_cells(partition.held(column.slot for column in columns), columns, partition.marks, forms)
