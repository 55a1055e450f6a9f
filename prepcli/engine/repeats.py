"""Finds rows that repeat the key of an earlier row, among any number of rows, in bounded memory."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.data.arrays import Integers, Mask, repeated
from prepcli.data.column_data import ColumnData
from prepcli.data.schema import Column
from prepcli.data.values.numbers import EXACT_INTEGERS
from prepcli.data.values.read_as import ReadAs, read_column
from prepcli.engine.partitions import LINE, FileColumns, Partition
from prepcli.engine.store import Buckets, Store, Stored
from prepcli.engine.workspace import Workspace
from prepcli.stats.duplicate_rows import row_hashes

_IN_MEMORY = 2**25  # Bytes of keys. More wait on disk.
_Kept = range | Stored  # Consecutive whole numbers take no memory.


class Repeats(NamedTuple):
    rows: int  # Those whose key an earlier row has.
    first: str  # The file and line of the first of them,
    original: str  # and of the row that it repeats.


class _KeyedRows(NamedTuple):
    origin: FileColumns
    size: int
    keys: _Kept
    lines: _Kept


def parsed(rows: Partition, column: Column, read_as: ReadAs, cells: ColumnData | None = None) -> ColumnData:
    """An input column of some rows. Bad values are left for the steps to report."""
    cells = rows.data([column.slot])[column.slot] if cells is None else cells
    return read_column(cells, read_as, column.schema, rows.origin.marks.get(column.slot, "point"))[0]


class RepeatFinder:
    """A key is a number, or two 64-bit hashes. While the numbers rise, there is nothing to search."""

    def __init__(self, workspace: Workspace) -> None:
        self._max_values = workspace.max_values
        self._store = workspace.store if workspace.in_memory else Store(workspace.store.folder, _IN_MEMORY)
        self._parts: list[_KeyedRows] = []
        self._highest: float | None = -np.inf  # None once a key has failed to rise.

    def add(self, partition: Partition, columns: Sequence[Column]) -> None:
        """Rows whose key is missing altogether repeat nothing."""
        for piece in (piece for piece in partition.slices if piece[1].size):
            rows = Partition([piece])
            cells = rows.data([LINE, *(column.slot for column in columns)])
            keys, absent = _keys(rows, columns, [cells[column.slot] for column in columns])
            lines = cells[LINE].series().to_numpy()
            if absent is not None:
                keys, lines = [each[~absent] for each in keys], lines[~absent]
            if not len(lines):
                continue
            values = keys[0]
            rises = len(keys) == 1 and _rises(values)
            goes_on = rises and self._highest is not None and values[0] > self._highest
            self._highest = values[-1] if goes_on else None
            kept = _as_range(values) if rises else None
            self._parts.append(
                _KeyedRows(
                    rows.origin,
                    len(lines),
                    kept or self._put(*map(_bits, keys)),
                    (_rises(lines) and _as_range(lines)) or self._put(lines),
                )
            )

    def finish(self) -> Repeats | None:
        """Call it once, after the last rows."""
        found = self._search() if self._highest is None else None
        for kept in (each for part in self._parts for each in (part.keys, part.lines)):
            if isinstance(kept, Stored):
                self._store.free(kept)
        return found

    def _put(self, *arrays: NDArray[Any]) -> Stored:
        return self._store.put(dict(enumerate(map(pl.Series, arrays))))

    def _search(self) -> Repeats | None:
        *starts, rows = accumulate((part.size for part in self._parts), initial=0)
        frames, buckets = map(_frame, self._parts, starts), Buckets(self._store, rows, self._max_values)
        if buckets.count == 1:
            found = _repeats(pl.concat(frames))
        else:
            scattered = [buckets.scatter(each.with_columns(bucket=each["key"].hash())) for each in frames]
            found = [each for own in buckets.reduce(_repeats, scattered, map) for each in own]
        if not found:
            return None

        def place(row: int) -> str:
            index = bisect_right(starts, row) - 1
            origin, _, _, lines = self._parts[index]
            line = (lines if isinstance(lines, range) else lines.load([0])[0])[row - starts[index]]
            return f"{origin.name}:{line}"

        first, original, _ = min(found)
        return Repeats(sum(count for _, _, count in found), place(first), place(original))


def has_repeats(workspace: Workspace, partitions: Sequence[Partition], columns: Sequence[Column]) -> bool:
    """The same question for stored rows, which threads or workers answer."""
    if len(columns) == 1 and columns[0].kind == "number":
        ends = list(workspace.map(partial(_rising_ends, columns), partitions))
        if None not in ends and all(a[1] < b[0] for a, b in pairwise(filter(None, ends))):
            return False
    buckets = Buckets(workspace.store, sum(map(len, partitions)), workspace.max_values)
    scattered = list(workspace.map(partial(_scattered, columns, buckets), partitions))
    return any(buckets.reduce(_any_repeat, scattered, workspace.map))


def _present_keys(columns: Sequence[Column], rows: Partition) -> list[NDArray[Any]]:
    cells = rows.data(column.slot for column in columns)
    keys, absent = _keys(rows, columns, [cells[column.slot] for column in columns])
    return keys if absent is None else [each[~absent] for each in keys]


def _rising_ends(columns: Sequence[Column], rows: Partition) -> list[float] | None:
    """The first and last key, if there are any. None unless the keys rise."""
    (keys,) = _present_keys(columns, rows)
    return [*keys[:1], *keys[-1:]] if _rises(keys) else None


def _scattered(columns: Sequence[Column], buckets: Buckets, rows: Partition) -> Stored:
    keys = list(map(_bits, _present_keys(columns, rows)))
    frame = pl.DataFrame({"key": keys[0], "check": keys[-1]})
    return buckets.scatter(frame if buckets.count == 1 else frame.with_columns(bucket=frame["key"].hash()))


def _any_repeat(rows: pl.DataFrame) -> bool:
    return bool(_repeats(rows.with_row_index("row")))


def _keys(
    rows: Partition, columns: Sequence[Column], cells: Sequence[ColumnData]
) -> tuple[list[NDArray[Any]], Mask | None]:
    """The numbers or the two hashes, and the rows that have no key if there are any."""
    is_number = len(columns) == 1 and columns[0].kind == "number"
    schema = columns[0].schema
    if is_number and cells[0].dtype == pl.Int64 and not (schema.missing or schema.exact):
        whole = cells[0].series().to_numpy()  # Floats, if any is missing.
        if whole.dtype == np.int64 and -EXACT_INTEGERS < whole.min() <= whole.max() < EXACT_INTEGERS:
            return [whole], None
    keys = [parsed(rows, column, "key", own) for column, own in zip(columns, cells, strict=True)]
    has_absent = all(key.null_count() for key in keys)
    absent = np.logical_and.reduce([key.null_mask() for key in keys]) if has_absent else None
    if is_number:
        return [keys[0].numbers()], absent
    # Adding 0 makes one number of 0 and -0.
    values = [key.series() + 0.0 if key.dtype.is_float() else key for key in keys]
    return [row_hashes(values, seed) for seed in (0, 1)], absent


def _rises(values: NDArray[Any]) -> bool:
    return bool((values[1:] > values[:-1]).all())


def _as_range(rising: NDArray[Any]) -> range | None:
    is_consecutive = rising.dtype.kind in "iu" and int(rising[-1]) - int(rising[0]) == len(rising) - 1
    return range(int(rising[0]), int(rising[-1]) + 1) if is_consecutive else None


def _bits(keys: NDArray[Any]) -> Integers:
    """A number has the bits of its float, however it was stored."""
    return (keys if keys.dtype == np.uint64 else keys + 0.0).view(np.int64)


def _frame(part: _KeyedRows, start: int) -> pl.DataFrame:
    if isinstance(part.keys, range):
        keys = [pl.Series(_bits(np.arange(part.keys.start, part.keys.stop)))]
    else:
        keys = list(part.keys.load(part.keys.slots).values())
    return pl.DataFrame({"key": keys[0], "check": keys[-1], "row": np.arange(start, start + part.size)})


def _repeats(rows: pl.DataFrame) -> list[tuple[int, int, int]]:
    """If any of these rows repeat a key: the first that does, the row that it repeats, and how many do."""
    if not len(shared := repeated(rows["key"].to_numpy())):
        return []
    repeats = (
        rows.filter(pl.col("key").is_in(pl.Series(shared).implode()))
        .select("row", original=pl.col("row").min().over("key", "check"))
        .filter(pl.col("row") > pl.col("original"))
    )
    return [(row, original, len(repeats)) for row, original in repeats.bottom_k(1, by="row").rows()]
