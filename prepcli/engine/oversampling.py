"""Adds the rows that `balance` and `augment` make to train's partitions."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from prepcli.data.arrays import Floats, Integers, Mask
from prepcli.data.batch import Event, SyntheticRows
from prepcli.data.column_data import ColumnData
from prepcli.data.schema import Slot
from prepcli.engine.graph import StepNode
from prepcli.engine.partitions import LINE, SOURCE_ROW, Partition, Slice, StoredBlock
from prepcli.engine.store import Store, Stored
from prepcli.engine.subgraph import PartitionColumns
from prepcli.engine.workspace import Workspace
from prepcli.steps.base import Oversampler


class RowsToAdd(NamedTuple):
    """How many rows a partition will have once it is oversampled."""

    size: int
    ends: Stored  # For each of its rows, where it and the new rows made from it end.


class _Piece(NamedTuple):
    source: Partition
    ends: Stored
    start: int
    stop: int
    first: int  # The number of the row at `start`.


def count_new_rows(node: StepNode, store: Store, run: PartitionColumns) -> RowsToAdd:
    assert isinstance(node.step, Oversampler)
    fit_task = node.fit_task
    copies = node.step.copies_of(
        fit_task.params, run.batch(fit_task.inputs, fit_task), fit_task.context.scratch
    )
    if made := int(copies.sum()):
        run.tally.counts[node.number, Event.MADE] += made
    return RowsToAdd(len(copies) + made, store.put({0: pl.Series(np.cumsum(copies + 1))}))


def oversampled(
    node: StepNode,
    partitions: Sequence[Partition],
    counts: Sequence[RowsToAdd],
    carried: Collection[Slot],
    workspace: Workspace,
) -> list[Partition]:
    """Partitions with the new rows added. They hold the inputs as they were read, and the `carried` slots."""
    most = workspace.partition_rows(len(carried) + len(partitions[0].origin.columns))
    work = partial(_store_piece, node, carried, workspace.store)
    made = list(workspace.map(work, _pieces(partitions, counts, most)))
    for counted in counts:
        workspace.store.free(counted.ends)
    return made


def _pieces(partitions: Sequence[Partition], counts: Sequence[RowsToAdd], most: int) -> Iterator[_Piece]:
    """Cut by the new rows, as one row of a rare class may give more new rows than fit in memory."""
    first = 0
    for partition, (size, ends) in zip(partitions, counts, strict=True):
        for start in range(0, size, most):
            yield _Piece(partition, ends, start, min(start + most, size), first + start)
        first += size


def _store_piece(node: StepNode, carried: Collection[Slot], store: Store, piece: _Piece) -> Partition:
    ends, places = piece.ends.load([0])[0].to_numpy(), np.arange(piece.start, piece.stop)
    sources = np.searchsorted(ends, places, side="right")
    is_new = places > np.append(0, ends)[sources]
    involved = np.zeros(len(ends), bool)
    involved[sources[0] : sources[-1] + 1] = True
    old, sources = piece.source.filter(involved), sources - sources[0]

    raw = {LINE, *(slot for block, _ in old.slices for slot in block.origin.columns)}
    values = old.data({*raw, *carried, *node.fit_task.needs})
    values[SOURCE_ROW] = ColumnData(pl.Series(old.source_rows()))
    cells = store.put({slot: values[slot].gather(sources) for slot in (*raw, SOURCE_ROW)})
    layer = {slot: values[slot].gather(sources) for slot in carried if slot not in node.output_slots}
    if node.output_slots:
        varied = _varied(
            node,
            PartitionColumns(old, values, training=True),
            sources,
            is_new,
            piece.first,
        )
        layer |= {
            s: ColumnData(pl.Series(row, nan_to_null=True))
            for s, row in zip(node.output_slots, varied, strict=True)
        }

    # Rows from different files stay in blocks of their own, so that messages can name the file.
    stops = np.searchsorted(sources, np.cumsum([rows.size for _, rows in old.slices])).tolist()
    pieces = [
        (
            StoredBlock(cells, block.origin, piece.first, len(sources), is_oversampled=True),
            Slice(cells, start, stop, stop - start),
        )
        for (block, _), start, stop in zip(old.slices, [0, *stops], stops, strict=False)
    ]
    folds = {count: codes[sources] for count, codes in old.folds.items()}
    return Partition(pieces, folds=folds).with_cached_columns(store.put(layer) if layer else None)


def _varied(node: StepNode, run: PartitionColumns, sources: Integers, is_new: Mask, first: int) -> Floats:
    """The step's columns. A new row has a missing value exactly where its source row has one."""
    assert isinstance(node.step, Oversampler)
    fit_task = node.fit_task
    batch = run.batch(fit_task.inputs, fit_task)
    every, at = batch.matrix().take(sources, axis=1), np.flatnonzero(is_new)
    if len(at):
        plain = every[:, at]
        with np.errstate(all="ignore"):
            new = node.step.vary(
                batch, SyntheticRows(sources[at], first + at, plain), fit_task.context.scratch
            )
        every[:, at] = np.where(np.isfinite(new) & ~np.isnan(plain), new, plain)
    return every
