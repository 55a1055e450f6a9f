"""Evenly spread samples of train, for the summary in its state and for its report."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from prepcli.data.arrays import Floats, Integers, Mask, all_missing, floats
from prepcli.data.column_data import (
    ColumnData,
)
from prepcli.data.errors import DataError
from prepcli.data.random import uniform
from prepcli.data.schema import Column, Slot
from prepcli.data.values.numbers import Mark
from prepcli.data.values.read_as import READERS, ReadAs, are_numbers
from prepcli.engine.dataset import Dataset, FittedJob
from prepcli.engine.output import OutputSpec
from prepcli.engine.partitions import Partition, StoredBlock, cut
from prepcli.engine.plan import Plan
from prepcli.engine.workspace import Workspace

_SEED = 0x5A3B1E  # Not the recipe's: a sample must be unrelated to the split.
_CELLS, _FEWEST_ROWS, _MOST_ROWS = 2**19, 600, 10_000
_BLOCKS_AT_ONCE = 16
READ_AS: dict[str, ReadAs] = {"number": "number", "flag": "category", "text": "category"}


class SampleValues(NamedTuple):
    """Some rows of some columns. A bad value is missing here."""

    numbers: Floats  # One row for each number column, in their order.
    # The categories of text and boolean columns. Of other types, only which values are missing.
    others: dict[Slot, pl.Series]


def sample_size(columns: int) -> int:
    return min(max(_CELLS // max(columns, 1), _FEWEST_ROWS), _MOST_ROWS)


def spread_over(rows: int, most: int) -> Integers:
    """One place from each of `most` equal stretches of the rows, in order, or all if there are no more."""
    if rows <= most:
        return np.arange(rows)
    bounds = np.arange(most + 1) * rows // most
    return bounds[:-1] + (uniform(_SEED, np.arange(most)) * np.diff(bounds)).astype(np.int64)


def sample_of(
    blocks: Sequence[StoredBlock],
    chosen: Mask,
    columns: Sequence[Column],
    workspace: Workspace,
    read_by_type: Mapping[str, ReadAs] = READ_AS,
) -> tuple[int, SampleValues]:
    """A sample's size and values. Rows are picked by their place among the `chosen` ones alone."""
    places = spread_over(int(np.count_nonzero(chosen)), sample_size(len(columns)))
    if not columns:
        return len(places), SampleValues(np.empty((0, len(places))), {})
    wanted = np.zeros(len(chosen), bool)
    for block, positions in _picks(blocks, chosen, places):
        wanted[block.first + positions] = True
    # Reading has a cost per call, so the rows of like blocks are read together.
    size = max(len(places) * _BLOCKS_AT_ONCE // len(blocks), 1)
    parts = list(workspace.map(partial(_read, columns, read_by_type), cut(blocks, wanted, size)))
    return len(places), parts[0] if len(parts) == 1 else concat_values(parts)


def concat_values(parts: Sequence[SampleValues]) -> SampleValues:
    return SampleValues(
        np.concatenate([part.numbers for part in parts], axis=1),
        {s: pl.concat([part.others[s] for part in parts], how="vertical") for s in parts[0].others},
    )


def read_values(
    cells: Mapping[Slot, ColumnData],
    columns: Sequence[Column],
    marks: Mapping[Slot, Mark],
    read_by_type: Mapping[str, ReadAs] = READ_AS,
) -> SampleValues:
    """Columns that are read alike are put end to end, so that a wide table costs a few calls."""
    rows = len(next(iter(cells.values()), ()))
    places = {c.slot: place for place, c in enumerate(c for c in columns if c.kind == "number")}
    found = SampleValues(np.empty((len(places), rows)), {})
    alike, series = defaultdict(list), {}
    for column in columns:
        own, slot = cells[column.slot], column.slot
        if read_by_type.get(column.kind) == "number" and are_numbers(own, column.schema):
            found.numbers[places[slot]] = own.numbers()
        else:
            series[slot] = own.series()
            alike[column.schema, series[slot].dtype, marks.get(slot, "point")].append(slot)
    for (schema, _, mark), slots in alike.items():
        read_as = read_by_type.get(schema.type, "key")
        stacked = pl.concat([series[slot] for slot in slots]).alias("")
        try:
            values = READERS[read_as](stacked, schema, mark).values
        except DataError:  # Lists and the like, where train had plain values.
            values = all_missing(pl.String(), len(stacked))
        if read_as == "number":
            numbers = floats(values.cast(pl.Float64))
            found.numbers[[places[slot] for slot in slots]] = numbers.reshape(len(slots), rows)
        else:
            if read_as == "key":
                values = pl.Series(np.where(values.is_null().to_numpy(), np.nan, 0), nan_to_null=True)
            found.others.update({slot: values.slice(i * rows, rows) for i, slot in enumerate(slots)})
    return found


def _picks(
    blocks: Sequence[StoredBlock], chosen: Mask, places: Integers
) -> Iterator[tuple[StoredBlock, Integers]]:
    before = 0
    for block in blocks:
        positions = np.flatnonzero(chosen[block.first :][: block.size])
        start, stop = np.searchsorted(places, [before, before + len(positions)])
        if stop > start:
            yield block, positions[places[start:stop] - before]
        before += len(positions)


def _read(
    columns: Sequence[Column], read_by_type: Mapping[str, ReadAs], partition: Partition
) -> SampleValues:
    return read_values(
        partition.data(column.slot for column in columns), columns, partition.marks, read_by_type
    )


def sampled_partitions(partitions: Sequence[Partition], size: int) -> list[Partition]:
    """The rows of the partitions that a sample of this size has."""
    places, start, found = spread_over(sum(map(len, partitions)), size), 0, []
    for partition in partitions:
        keep = np.zeros(len(partition), bool)
        keep[places[(places >= start) & (places < start + len(keep))] - start] = True
        start += len(keep)
        found += [partition.narrowed(keep)] if keep.any() else []
    return found


class TrainSample(NamedTuple):
    """The same number of train rows before and after the steps."""

    plan: Plan
    rows: int
    before: dict[Slot, Floats | pl.Series]  # By the slots of the inputs.
    after: dict[Slot, Floats | pl.Series]  # By those of the outputs.


_WITH_DATES: dict[str, ReadAs] = {**READ_AS, "date": "date"}


def train_sample(data: Dataset, fitted: FittedJob) -> TrainSample:
    """The rows after are those that train's table gets: cross-fitted, filtered and balanced."""
    plan = fitted.plan
    size, before = sample_of(data.loaded.blocks, fitted.rows, plan.inputs, data.workspace, _WITH_DATES)
    read = partial(_read_outputs, fitted.spec("csv"), plan.outputs)
    after = concat_values(list(data.workspace.map(read, sampled_partitions(fitted.fitter.partitions, size))))
    return TrainSample(plan, size, _by_slot(before, plan.inputs), _by_slot(after, plan.outputs))


def _read_outputs(spec: OutputSpec, outputs: Sequence[Column], partition: Partition) -> SampleValues:
    values = spec.run(partition).values
    data = {column.slot: values[slot] for column, slot in zip(outputs, spec.slots, strict=True)}
    return read_values(data, outputs, {}, _WITH_DATES)


def _by_slot(values: SampleValues, columns: Sequence[Column]) -> dict[Slot, Floats | pl.Series]:
    numeric = [column.slot for column in columns if column.kind == "number"]
    return {**dict(zip(numeric, values.numbers, strict=True)), **values.others}
