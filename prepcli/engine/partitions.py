"""A partition is the rows of one task. It only points at stored columns, so selecting rows is free."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct, field
from msgspec.structs import replace
from numpy.typing import NDArray

from prepcli.data.arrays import Integers, Mask, all_missing
from prepcli.data.batch import CrossFit, block_width
from prepcli.data.column_blocks import FEWEST_IN_BLOCK
from prepcli.data.column_data import (
    ColumnData,
    DictionaryEncoded,
    FloatData,
    RowSelection,
    gathered_block,
)
from prepcli.data.row_sizes import copied, may_be_long
from prepcli.data.schema import Slot
from prepcli.data.values.numbers import Mark
from prepcli.data.values.text import as_text
from prepcli.engine.store import ROW_SIZE_UNIT, Stored
from prepcli.io.source import ParseAs

LINE: Slot = -1  # Each row's line in its file. The slots below it are for columns that no step uses.
# In oversampled blocks: the number of the input row that each row is, or was made from.
SOURCE_ROW: Slot = -(2**31)
_GATHERED_BYTES = 2**24
_SMALL_DICTIONARY_BYTES, _SHORT_ROW_BYTES = 2**20, 64  # These are not worth a copy.
_MAX_SIZE = 2**23 // ROW_SIZE_UNIT  # Of the long values in a partition, unless it is a single row.


class FileColumns(NamedTuple):
    """A file, and how its columns are stored."""

    name: str
    typed: bool  # See `Source.typed`. Typed files have rows, and the others lines.
    columns: dict[Slot, str]
    marks: dict[Slot, Mark]  # The decimal mark of each column, where it is not a point.
    numbers: Mapping[Slot, ParseAs] = {}  # Columns that the parser may read as numbers.

    def parsed(self) -> dict[str, ParseAs]:
        """The columns that the CSV parser may read as numbers: those with a decimal point."""
        plain = self.numbers.keys() & self.columns.keys() - self.marks.keys()
        return {self.columns[slot]: self.numbers[slot] for slot in plain}


class StoredBlock(NamedTuple):
    """Rows as they were read."""

    stored: Stored
    origin: FileColumns
    first: int  # The number of its first row, counting through all the files.
    size: int
    types: object = None  # Those of a Parquet file's columns.
    is_oversampled: bool = False  # Its rows come from oversampling.

    def is_like(self, other: "StoredBlock") -> bool:
        """Whether their cells are read alike, so that they can share a partition."""
        return self.origin.marks == other.origin.marks and self.types == other.types


class Slice(NamedTuple):
    """Some rows of stored columns: those from `start` to `stop` that `bits` marks, or all of them."""

    stored: Stored
    start: int
    stop: int
    size: int
    bits: NDArray[np.uint8] | None = None

    def positions(self) -> Integers:
        if self.bits is None:
            return np.arange(self.start, self.stop)
        return self.start + np.flatnonzero(np.unpackbits(self.bits, count=self.stop - self.start).view(bool))

    def row_sizes(self) -> NDArray[np.uint16]:
        every = self.stored.row_sizes
        return np.zeros(self.size, np.uint16) if every is None else every[self.positions()]

    def filter(self, keep: Mask) -> "Slice":
        return self if keep.all() else _slice_at(self.stored, self.positions()[keep])

    def selection(self) -> RowSelection:
        chosen = None if self.bits is None else np.unpackbits(self.bits, count=self.stop - self.start)
        return RowSelection(self.start, self.stop, None if chosen is None else chosen.view(bool))

    def data(self, slots: set[Slot]) -> dict[Slot, ColumnData]:
        found = self.stored.data(slots & self.stored.slots)
        if found and len(next(iter(found.values()))) != self.size:
            rows = self.selection()
            found = {slot: column.take(rows) for slot, column in found.items()}
            if self.stored.path:
                found = {slot: _compacted(column) for slot, column in found.items()}
        # A file may lack a column that its rows can do without, such as the target.
        if len(found) < len(slots):
            found = dict.fromkeys(slots, ColumnData(all_missing(pl.String(), self.size))) | found
        return found


def _floats_in_blocks(slices: Sequence[Slice], slots: set[Slot]) -> dict[Slot, ColumnData]:
    """The rows of some slices, for those of the columns that are floats in memory, taken in column blocks."""
    found: dict[Slot, ColumnData] = {}
    width = block_width(sum(each.size for each in slices))
    if len(slices) == 1 and min(width, len(slots)) < FEWEST_IN_BLOCK:
        return found
    floats = sorted(slots.intersection(*(each.stored.float_slots() for each in slices)))
    columns = [list(each.stored.data(floats).values()) for each in slices]
    if not floats or len(columns[0][0]) == slices[0].size == sum(each.size for each in slices):
        return found  # They are whole, and need no copy.
    parts = [(own, each.selection(), each.size) for own, each in zip(columns, slices, strict=True)]
    for start in range(0, len(floats), width):
        block = gathered_block([(own[start : start + width], rows, size) for own, rows, size in parts])
        found.update(zip(floats[start : start + width], FloatData.rows_of(block), strict=True))
    return found


def _compacted(column: ColumnData) -> ColumnData:
    """The column without the long values of the other rows of its block."""
    if isinstance(column, DictionaryEncoded):
        if ColumnData(column.dictionary).nbytes <= _SMALL_DICTIONARY_BYTES:
            return column
        used = column.in_use()
        return used.with_dictionary(copied(used.dictionary))
    if not may_be_long(column.dtype) or column.nbytes <= _SHORT_ROW_BYTES * len(column):
        return column
    return ColumnData(copied(column.series()))


def _slice_at(stored: Stored, positions: Integers) -> Slice:
    start, stop = (int(positions[0]), int(positions[-1]) + 1) if len(positions) else (0, 0)
    if stop - start == len(positions):
        return Slice(stored, start, stop, len(positions))
    chosen = np.zeros(stop - start, bool)
    chosen[positions - start] = True
    return Slice(stored, start, stop, len(positions), np.packbits(chosen))


class Partition(Struct, frozen=True):
    slices: Sequence[tuple[StoredBlock, Slice]]
    cached: Sequence[Slice] = ()  # What earlier passes made of these rows.
    folds: Mapping[CrossFit, NDArray[np.uint8]] = field(default_factory=dict)  # Each row's fold.

    def __len__(self) -> int:
        return sum(own.size for _, own in self.slices)

    @property
    def origin(self) -> FileColumns:
        """The file of its first row. Those of the others are read alike."""
        return self.slices[0][0].origin

    def rows(self) -> Integers:
        return np.concatenate([block.first + own.positions() for block, own in self.slices])

    def source_rows(self) -> Integers:
        """As `rows`, but counting the rows that were read. An oversampled row has its source's number."""
        return (
            self.load([SOURCE_ROW])[SOURCE_ROW].to_numpy()
            if self.slices[0][0].is_oversampled
            else self.rows()
        )

    def data(self, slots: Iterable[Slot]) -> dict[Slot, ColumnData]:
        raw, found = set(slots), dict[Slot, ColumnData]()
        for each in self.cached:
            if here := raw.intersection(each.stored.slots):
                found |= _floats_in_blocks([each], here)
                found |= each.data(here - found.keys())
                raw -= here
        found |= _floats_in_blocks([own for _, own in self.slices], raw)
        if not (raw := raw - found.keys()):
            return found
        parts, marks = [own.data(raw) for _, own in self.slices], self.origin.marks
        if len(parts) == 1:
            return found | parts[0]
        return found | {slot: joined([part[slot] for part in parts], marks.get(slot)) for slot in raw}

    def load(self, slots: Iterable[Slot]) -> dict[Slot, pl.Series]:
        return {slot: column.series() for slot, column in self.data(slots).items()}

    def with_cached_columns(self, stored: Stored | None) -> "Partition":
        cached = [each for each in self.cached if each.stored.slots]
        return replace(self, cached=[*cached, Slice(stored, 0, len(self), len(self))] if stored else cached)

    def filter(self, keep: Mask) -> "Partition":
        ends = np.cumsum([own.size for _, own in self.slices])
        slices = [
            (block, own.filter(part))
            for (block, own), part in zip(self.slices, np.split(keep, ends[:-1]), strict=True)
        ]
        return Partition(
            [pair for pair in slices if pair[1].size] or slices[:1],
            [each.filter(keep) for each in self.cached],
            {count: codes[keep] for count, codes in self.folds.items()},
        )

    def in_batches(self, most: int) -> Iterator["Partition"]:
        """Split into nearly equal batches of at most `most` rows, and those again if their rows are long."""
        if (size := len(self)) <= most:
            yield from self._split_by_size()
            return
        runs = np.arange(size) // -(-size // -(-size // most))
        for run in range(runs[-1] + 1):
            yield from self.filter(runs == run)._split_by_size()

    def _split_by_size(self) -> Iterator["Partition"]:
        # No row is larger than its block, so a few rows need not be measured.
        is_small = sum(rows.size * rows.stored.size for _, rows in self.slices) <= _MAX_SIZE * ROW_SIZE_UNIT
        if is_small or all(rows.stored.row_sizes is None for _, rows in self.slices):
            yield self
            return
        ends = np.concatenate([rows.row_sizes() for _, rows in self.slices]).cumsum(dtype=np.int64)
        start = 0
        while start < len(ends):
            before = ends[start - 1] if start else 0
            stop = max(int(ends.searchsorted(before + _MAX_SIZE, "right")), start + 1)
            keep = np.zeros(len(ends), bool)
            keep[start:stop], start = True, stop
            yield self.filter(keep)


def partition_of(block: StoredBlock) -> Partition:
    return Partition([(block, Slice(block.stored, 0, block.size, block.size))])


def merge_small_blocks(blocks: Iterable[StoredBlock]) -> Iterator[Partition]:
    """Whole blocks. The small ones of like CSV files share a partition, since each call has a cost."""
    slices: list[tuple[StoredBlock, Slice]] = []
    size = 0
    for block in blocks:
        size += block.stored.size
        if slices and not (size <= _GATHERED_BYTES and _go_together(slices[-1][0], block)):
            yield Partition(slices)
            slices, size = [], block.stored.size
        slices += partition_of(block).slices
    if slices:
        yield Partition(slices)


def _go_together(one: StoredBlock, other: StoredBlock) -> bool:
    return (
        not (one.origin.typed or other.origin.typed)
        and one.origin.columns.keys() == other.origin.columns.keys()
        and one.is_like(other)
        and min(one.size, other.size) > 0
    )


def cut(blocks: Sequence[StoredBlock], chosen: Mask | None, size: int) -> list[Partition]:
    """Partitions of `size` chosen rows each, which are split further if their rows are long.

    Their bounds depend on the chosen rows alone. There is at least one.
    """
    partitions: list[list[tuple[StoredBlock, Slice]]] = []
    free = 0
    for block in blocks:
        positions = (
            np.arange(block.size) if chosen is None else np.flatnonzero(chosen[block.first :][: block.size])
        )
        while len(positions):
            if not free or not block.is_like(partitions[-1][0][0]):
                partitions.append([])
                free = size
            taken, positions = positions[:free], positions[free:]
            partitions[-1].append((block, _slice_at(block.stored, taken)))
            free -= len(taken)
    whole = map(Partition, partitions or [[(blocks[0], Slice(blocks[0].stored, 0, 0, 0))]])
    return [part for partition in whole for part in partition.in_batches(size)]


def joined(parts: list[ColumnData], mark: Mark | None = None) -> ColumnData:
    """The parts of a column as one, however each is stored."""
    if len({type(part) for part in parts}) == 1 and type(parts[0]) is not ColumnData:
        return parts[0].concat(parts)
    if any(part.dtype != parts[0].dtype for part in parts):
        # Some blocks were clean enough to be kept as values. As text again, those read as the same values.
        point = "," if mark == "comma" else "."
        parts = [
            p
            if p.dtype == pl.String
            else ColumnData(as_text(p.series()).str.replace(".", point, literal=True))
            for p in parts
        ]
    return ColumnData.concat(parts)
