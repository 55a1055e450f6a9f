"""Where columns wait between passes."""

from collections.abc import Collection, Iterable, Mapping

import polars as pl

from prepcli.core.columns import Slot


class Stored:
    """Columns of one length."""

    def __init__(self, columns: Mapping[Slot, pl.Series]) -> None:
        self._columns = dict(columns)

    @property
    def slots(self) -> Collection[Slot]:
        return self._columns.keys()

    def load(self, slots: Iterable[Slot]) -> dict[Slot, pl.Series]:
        return {slot: self._columns[slot] for slot in slots}


class Store:
    def put(self, columns: Mapping[Slot, pl.Series]) -> Stored:
        return Stored(columns)

    def forget(self, stored: Stored, slots: Iterable[Slot] | None = None) -> None:
        """Free some of the columns, or all."""
        for slot in list(stored.slots if slots is None else slots):
            del stored._columns[slot]
