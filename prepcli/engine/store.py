"""Where columns wait between passes: in memory while the budget lasts, and then on disk."""

import fcntl
import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from threading import Lock
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.data.column_data import Buffer, ColumnData, ColumnLike, FloatData
from prepcli.data.row_sizes import long_bytes, may_be_long
from prepcli.data.schema import Slot
from prepcli.engine.budget import release_memory
from prepcli.io.source import OrderedMap
from prepcli.io.staging import signals_delayed
from prepcli.io.streams import opened

ROW_SIZE_UNIT = 256  # The unit of `Stored.row_sizes`.
_MEASURED_BYTES = 2**20


class Span(NamedTuple):
    offset: int
    length: int
    dtype: str | None = None  # Given if the bytes are an array's, and not a series.


def new_file(folder: Path) -> Path:
    return folder / os.urandom(12).hex()


def _write(file: BinaryIO, buffer: Buffer) -> Span:
    if isinstance(buffer, np.ndarray):
        return Span(
            file.tell(), file.write(np.ascontiguousarray(buffer).view(np.uint8).data), buffer.dtype.str
        )
    if isinstance(buffer.dtype, pl.Struct) and any(each.dtype == pl.String for each in buffer.dtype.fields):
        # Unless it is copied, the text of a slice is written with all the text that it was sliced from.
        fields = (each + "" if each.dtype == pl.String else each for each in buffer.struct.unnest())
        buffer = pl.DataFrame(list(fields)).to_struct()
    # Polars does not get the file itself, as it would hide what went wrong, such as a full disk.
    return Span(file.tell(), file.write(buffer.to_frame("").write_ipc_stream(None).getbuffer()))


def _read(file: BinaryIO, span: Span) -> Any:
    file.seek(span.offset)
    data = file.read(span.length)
    if span.dtype is None:
        return pl.read_ipc_stream(data).to_series().alias("")
    return np.frombuffer(data, span.dtype)


class Stored:
    """Some columns. Once they are in a file this is a small handle, which can go to another machine."""

    def __init__(self, columns: Mapping[Slot, ColumnData]) -> None:
        self.path: Path | None = None
        self.size = _bytes(columns.values())  # In memory, at first.
        self._columns: dict[Slot, Any] = dict(columns)  # Columns, or their classes and spans in the file.

    @property
    def slots(self) -> Set[Slot]:
        return self._columns.keys()

    @property
    def is_block(self) -> bool:
        """Whether it has rows as they were read. Only those have a negative slot, for their lines."""
        return min(self.slots, default=0) < 0

    @cached_property
    def row_sizes(self) -> NDArray[np.uint16] | None:
        """The long values of each row of a block, in whole `ROW_SIZE_UNIT`, or None if no row has as much."""
        columns = self.data(self.slots).values()
        if len(lengths := set(map(len, columns))) != 1 or not any(may_be_long(c.dtype) for c in columns):
            return None
        found = long_bytes(columns, lengths.pop()) // ROW_SIZE_UNIT
        return found.clip(max=2**16 - 1).astype(np.uint16) if found.any() else None

    def float_slots(self) -> list[Slot]:
        """Those of the float arrays that are in memory."""
        return [slot for slot, column in self._columns.items() if type(column) is FloatData]

    def load(self, slots: Iterable[Slot]) -> dict[Slot, pl.Series]:
        return {slot: column.series() for slot, column in self.data(slots).items()}

    def data(self, slots: Iterable[Slot]) -> dict[Slot, ColumnData]:
        if self.path is None:
            return {slot: self._columns[slot] for slot in slots}
        if not (spans := {slot: self._columns[slot] for slot in slots}):
            return {}
        with self.path.open("rb") as file:
            return {
                slot: kind.from_buffers([_read(file, s) for s in own]) for slot, (kind, own) in spans.items()
            }

    def renumber(self, moves: Mapping[Slot, Slot]) -> None:
        self._columns = {moves.get(slot, slot): column for slot, column in self._columns.items()}

    def spill(self, folder: Path) -> None:
        if self.is_block:
            _ = self.row_sizes  # Now, so that cutting partitions reads no file.
        path = new_file(folder)
        with opened(path, "x", str(folder.parent)) as file:
            spans = {
                slot: (type(each), [_write(file, b) for b in each.buffers()])
                for slot, each in self._columns.items()
            }
        self._columns, self.path = spans, path

    def drop(self, slots: Iterable[Slot]) -> list[Any]:
        dropped = [self._columns.pop(slot) for slot in slots]
        if self.path and not self._columns:
            self.path.unlink(missing_ok=True)
        return dropped


class Store:
    """Holds columns in memory up to `cache_bytes`, and on disk beyond it.

    Any thread may `put`; only the main one may change them.
    """

    def __init__(self, folder: Callable[[], Path], cache_bytes: int) -> None:
        self.folder, self._cache_bytes = folder, cache_bytes
        self._sizes: dict[Stored, int] = {}
        self._size = 0
        self._overflowed = False
        self._lock = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """On another machine, everything goes to the shared folder."""
        return Store, (self.folder().absolute, 0)

    def put(self, values: Mapping[Slot, ColumnLike]) -> Stored:
        columns = {slot: ColumnData.of(column) for slot, column in values.items()}
        stored = Stored(columns)
        if (size := stored.size) > _MEASURED_BYTES and stored.is_block:
            _ = stored.row_sizes  # On the thread that read it, so that the main one need not.
        with self._lock:
            if self._cache_bytes and self._size + size <= self._cache_bytes:
                self._sizes[stored], self._size = size, self._size + size
                return stored
            self._overflowed = True
        stored.spill(self.folder())
        return stored

    def free(self, stored: Stored, slots: Iterable[Slot] | None = None) -> None:
        """Free some of the columns, or all."""
        dropped = stored.drop(list(stored.slots if slots is None else slots))
        with self._lock:
            if stored in self._sizes:
                freed = _bytes(dropped) if stored.slots else self._sizes[stored]
                self._sizes[stored] -= freed
                self._size -= freed
                if not stored.slots:
                    del self._sizes[stored]

    def reserve(self, size: int) -> None:
        """Between passes, set so many of the `cache_bytes` aside.

        A table that does not fit then goes to disk whole. The system's own cache keeps that fast, and memory
        that is held in part, in many small pieces, is hard to give back.
        """
        if self._overflowed or self._size + size > self._cache_bytes:
            self._cache_bytes = self._size = 0
            while self._sizes:
                self._sizes.popitem()[0].spill(self.folder())
            release_memory()


def _bytes(columns: Iterable[ColumnData]) -> int:
    return sum(column.nbytes for column in columns)


_FEWEST_ROWS = 2**18
_VALUES_PER_ROW = 16  # What a row counts as against `max_values`, with the tables that reducing it needs.


class Buckets:
    """Groups rows by a hash, so that an aggregation over all of them needs only one bucket in memory."""

    def __init__(self, store: Store, rows: int, max_values: int) -> None:
        self._store = store
        self.count = max(-(-rows // max(max_values // _VALUES_PER_ROW, _FEWEST_ROWS)), 1)

    def scatter(self, rows: pl.DataFrame) -> Stored:
        """One partition's rows, with a slot for each bucket."""
        if self.count == 1:
            return self._store.put({0: rows.to_struct()})
        codes = (rows["bucket"].to_numpy() % np.uint64(self.count)).astype(np.min_scalar_type(self.count))
        order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes, minlength=self.count)
        packed, starts = rows.rechunk().to_struct().gather(order), np.cumsum(sizes) - sizes
        return self._store.put(dict(enumerate(map(packed.slice, starts.tolist(), sizes.tolist()))))

    def reduce(
        self, work: Callable[[pl.DataFrame], Any], buckets: Sequence[Stored], run: OrderedMap
    ) -> list[Any]:
        found = list(run(partial(_reduce, work, list(buckets)), range(self.count)))
        for stored in buckets:
            self._store.free(stored)
        return found


def _reduce(work: Callable[[pl.DataFrame], Any], buckets: Sequence[Stored], bucket: int) -> Any:
    return work(
        pl.concat([stored.load([bucket])[bucket] for stored in buckets], rechunk=True).struct.unnest()
    )


_PREFIX = "prepcli-spill-"


class SpillFolder:
    """A live run holds a lock on its folder. One that nobody holds was left by SIGKILL, and is cleared."""

    def __init__(self) -> None:
        self._parent = Path(os.environ.get("TMPDIR") or "/tmp").absolute()
        self._path: Path | None = None
        self._descriptor = -1
        self._making = Lock()

    def path(self) -> Path:
        with self._making:
            while self._path is None:
                self._make()
            return self._path

    def close(self) -> None:
        with signals_delayed():
            if self._path is not None:
                _remove(self._path)
                os.close(self._descriptor)
                self._path = None

    def sweep(self) -> None:
        with suppress(OSError):
            for folder in list(self._parent.glob(f"{_PREFIX}{_host()}-*")):
                with suppress(OSError):
                    descriptor = _locked(folder)
                    try:
                        if os.fstat(descriptor).st_uid == os.getuid():
                            _remove(folder)
                    finally:
                        os.close(descriptor)

    def _make(self) -> None:
        import tempfile

        # With the folder named, a TMPDIR that cannot be used is an error, not a reason to fill another disk.
        path = Path(tempfile.mkdtemp(prefix=f"{_PREFIX}{_host()}-", dir=self._parent))
        with suppress(BlockingIOError, FileNotFoundError):  # Another run's sweep came between the two steps.
            self._descriptor = _locked(path)
            if path.exists():
                self._path = path
            else:
                os.close(self._descriptor)


def _host() -> str:
    """On a shared folder, a lock may be seen on its own machine only."""
    return "".join(filter(str.isalnum, os.uname().nodename))


def _locked(folder: Path) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _remove(folder: Path) -> None:
    import shutil

    for _ in range(5):  # A worker that is still winding down may add a file meanwhile.
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            return
