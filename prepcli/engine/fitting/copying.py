"""Makes train rows. A partition can only point at each stored row once, so the rows are stored afresh.

Each copy follows its source. All are numbered anew, and remember the row that they were read as.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from prepcli.core.arrays import Floats, Integers, Mask
from prepcli.core.batch import Copies, Event
from prepcli.core.columns import Slot
from prepcli.core.contract import RowMaker
from prepcli.engine.planning.graph import Use
from prepcli.engine.resources.store import Store, Stored
from prepcli.engine.resources.workspace import Workspace
from prepcli.engine.running.partitions import LINE, SOURCE, Block, Partition, Slice
from prepcli.engine.running.run import Run


class Counted(NamedTuple):
    """The rows that a partition is to become."""

    size: int
    ends: Stored  # For each of its rows, where it and its copies end among those.


class _Piece(NamedTuple):
    source: Partition
    ends: Stored
    start: int
    stop: int
    first: int  # The number of the row at `start`.


def count_copies(use: Use, store: Store, run: Run) -> Counted:
    assert isinstance(use.step, RowMaker)
    lesson = use.lesson
    copies = use.step.copies_of(lesson.learned, run.batch(lesson.inputs, lesson), lesson.context.scratch)
    if made := int(copies.sum()):
        run.tally.counts[use.number, Event.MADE] += made
    return Counted(len(copies) + made, store.put({0: pl.Series(np.cumsum(copies + 1))}))


def with_copies(
    use: Use,
    partitions: Sequence[Partition],
    counts: Sequence[Counted],
    carried: Collection[Slot],
    workspace: Workspace,
) -> list[Partition]:
    """New partitions, with the cells as they were read and the `carried` slots."""
    most = workspace.partition_rows(len(carried) + len(partitions[0].pieces[0][0].origin.columns))
    work = partial(_store_piece, use, carried, workspace.store)
    made = list(workspace.map(work, _pieces(partitions, counts, most)))
    for counted in counts:
        workspace.store.forget(counted.ends)
    return made


def _pieces(partitions: Sequence[Partition], counts: Sequence[Counted], most: int) -> Iterator[_Piece]:
    """Cut by the new rows, as one row of a rare class may have more copies than fit in memory."""
    first = 0
    for partition, (size, ends) in zip(partitions, counts, strict=True):
        for start in range(0, size, most):
            yield _Piece(partition, ends, start, min(start + most, size), first + start)
        first += size


def _store_piece(use: Use, carried: Collection[Slot], store: Store, piece: _Piece) -> Partition:
    ends, places = piece.ends.load([0])[0].to_numpy(), np.arange(piece.start, piece.stop)
    sources = np.searchsorted(ends, places, side="right")
    is_copy = places > np.append(0, ends)[sources]
    involved = np.zeros(len(ends), bool)
    involved[sources[0] : sources[-1] + 1] = True
    old, sources = piece.source.narrowed(involved), sources - sources[0]

    raw = {LINE, *(slot for origin, _ in old.origins() for slot in origin.columns)}
    values = old.load({*raw, *carried, *use.lesson.needs})
    values[SOURCE] = pl.Series(old.source_rows())
    picks = pl.Series(sources).cast(pl.get_index_type())
    cells = store.put({slot: values[slot].gather(picks) for slot in (*raw, SOURCE)})
    layer = {slot: values[slot].gather(picks) for slot in carried if slot not in use.fills}
    if use.fills:
        varied = _varied(use, Run(old, {**values}, training=True), sources, is_copy, piece.first)
        layer |= {s: pl.Series(row, nan_to_null=True) for s, row in zip(use.fills, varied, strict=True)}

    # Rows from different files stay in blocks of their own, so that messages can name the file.
    stops = np.searchsorted(sources, np.cumsum([part.size for _, part in old.pieces])).tolist()
    pieces = [
        (
            Block(cells, block.origin, piece.first, len(sources), is_made=True),
            Slice(cells, start, stop, stop - start),
        )
        for (block, _), start, stop in zip(old.pieces, [0, *stops], stops, strict=False)
    ]
    folds = {count: codes[sources] for count, codes in old.folds.items()}
    return Partition(pieces, folds=folds).with_layer(store.put(layer) if layer else None)


def _varied(use: Use, run: Run, sources: Integers, is_copy: Mask, first: int) -> Floats:
    """The step's columns. A copy has a gap exactly where its source has one."""
    assert isinstance(use.step, RowMaker)
    lesson = use.lesson
    batch = run.batch(lesson.inputs, lesson)
    every, at = batch.matrix().take(sources, axis=1), np.flatnonzero(is_copy)
    if len(at):
        plain = every[:, at]
        with np.errstate(all="ignore"):
            new = use.step.vary(batch, Copies(sources[at], first + at, plain), lesson.context.scratch)
        every[:, at] = np.where(np.isfinite(new) & ~np.isnan(plain), new, plain)
    return every
