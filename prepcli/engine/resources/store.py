"""Where columns wait between passes: in memory while the budget lasts, and then on disk."""

from collections.abc import Callable, Iterable, Mapping, Set
from pathlib import Path
from threading import Lock
from typing import Any

import polars as pl

from prepcli.core.columns import Slot
from prepcli.core.held import Held, as_series, size_in_bytes
from prepcli.engine.resources.budget import give_back
from prepcli.files.spills import Span, new_file, read_columns, write_columns


class Stored:
    """Some columns. Once they are in a file this is a small handle, which can go to another machine."""

    def __init__(self, columns: Mapping[Slot, Held]) -> None:
        self.path: Path | None = None
        self.size = _bytes(columns.values())  # In memory, at first.
        self._columns: dict[Slot, Any] = dict(columns)  # Columns, or their spans in the file.

    @property
    def slots(self) -> Set[Slot]:
        return self._columns.keys()

    def load(self, slots: Iterable[Slot]) -> dict[Slot, pl.Series]:
        return {slot: as_series(column) for slot, column in self.held(slots).items()}

    def held(self, slots: Iterable[Slot]) -> dict[Slot, Held]:
        if self.path is None:
            return {slot: self._columns[slot] for slot in slots}
        spans: list[tuple[Slot, Span]] = [(slot, self._columns[slot]) for slot in slots]
        return read_columns(self.path, spans) if spans else {}

    def renumber(self, moves: Mapping[Slot, Slot]) -> None:
        self._columns = {moves.get(slot, slot): column for slot, column in self._columns.items()}

    def spill(self, folder: Path) -> None:
        path = new_file(folder)
        self._columns, self.path = write_columns(path, self._columns), path

    def drop(self, slots: Iterable[Slot]) -> list[Any]:
        dropped = [self._columns.pop(slot) for slot in slots]
        if self.path and not self._columns:
            self.path.unlink(missing_ok=True)
        return dropped


class Store:
    """Any thread may `put`. Only the one that runs the passes may change what is stored."""

    def __init__(self, folder: Callable[[], Path], allowance: int) -> None:
        self._folder, self._allowance = folder, allowance
        self._held: dict[Stored, int] = {}
        self._size = 0
        self._overflowed = False
        self._lock = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """On another machine, everything goes to the shared folder."""
        return Store, (self._folder().absolute, 0)

    def put(self, columns: Mapping[Slot, Held]) -> Stored:
        stored = Stored(columns)
        size = stored.size
        with self._lock:
            if self._allowance and self._size + size <= self._allowance:
                self._held[stored], self._size = size, self._size + size
                return stored
            self._overflowed = True
        stored.spill(self._folder())
        return stored

    def forget(self, stored: Stored, slots: Iterable[Slot] | None = None) -> None:
        """Free some of the columns, or all."""
        dropped = stored.drop(list(stored.slots if slots is None else slots))
        with self._lock:
            if stored in self._held:
                freed = _bytes(dropped) if stored.slots else self._held[stored]
                self._held[stored] -= freed
                self._size -= freed
                if not stored.slots:
                    del self._held[stored]

    def make_room(self, size: int) -> None:
        """Between passes, set so many bytes of the allowance aside.

        A table that does not fit then goes to disk whole. The system's own cache keeps that fast, and memory
        that is held in part, in many small pieces, is hard to give back.
        """
        if self._overflowed or self._size + size > self._allowance:
            self._allowance = self._size = 0
            while self._held:
                self._held.popitem()[0].spill(self._folder())
            give_back()


def _bytes(columns: Iterable[Held]) -> int:
    return sum(map(size_in_bytes, columns))
