"""Finding the rows that must stay together. Such a unit is known by its first row, its leader."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from prepcli.core.mixing import GOLDEN, chunks


class Units:
    """One number a row: for a leader, minus the count of its followers; for a follower, its leader plus 1."""

    def __init__(self, rows: int) -> None:
        """Every row on its own."""
        self.rows = rows
        self.count = rows
        self.links: NDArray[np.signedinteger[Any]] = np.zeros(rows, np.int32 if rows < 2**31 else np.int64)

    @classmethod
    def of(cls, values: NDArray[np.uint64]) -> Self:
        """Rows with equal values together.

        A plain sort is several times faster than `argsort`, so the row number replaces each value's low bits.
        """
        units = cls(len(values))
        low = np.uint64(2 ** units.rows.bit_length() - 1)
        packed = values * GOLDEN  # The high bits now depend on all the others.
        for chunk in chunks(units.rows):
            packed[chunk] &= ~low
            packed[chunk] |= np.arange(chunk.start, chunk.stop, dtype=np.uint64)
        packed.sort()

        strays = []
        for chunk in chunks(units.rows, start=1):
            here = packed[chunk]
            repeats = here[(here ^ packed[chunk.start - 1 : chunk.stop - 1]) <= low]
            if len(repeats):
                # Only the first run can have begun before this chunk.
                starts = (
                    np.searchsorted(packed[chunk.start - 1 : chunk.stop], repeats & ~low) + chunk.start - 1
                )
                starts[starts == chunk.start - 1] = np.searchsorted(packed, packed[chunk.start - 1] & ~low)
                rows, leaders = (repeats & low).astype(np.intp), (packed[starts] & low).astype(np.intp)
                equal = values[rows] == values[leaders]
                units._join(rows[equal], leaders[equal])
                strays.append(rows[~equal])
        del packed

        if strays:  # The few rows that matched a leader in the high bits alone.
            rows = np.sort(np.concatenate(strays))
            _, firsts, which = np.unique(values[rows], return_index=True, return_inverse=True)
            leaders = rows[firsts][which]
            units._join(rows[rows != leaders], leaders[rows != leaders])
        return units

    def _join(self, rows: NDArray[np.intp], leaders: NDArray[np.intp]) -> None:
        self.links[rows] = leaders + 1
        np.subtract.at(self.links, leaders, self.links.dtype.type(1))
        self.count -= len(rows)

    def mixed(self, values: NDArray[Any] | None) -> NDArray[np.bool_]:
        """True for the leader of each unit whose rows differ in these values."""
        found = np.zeros(self.rows, np.bool_)
        if values is not None and self.count < self.rows:
            for chunk in chunks(self.rows):
                rows, leaders = self.followers_in(chunk)
                found[leaders[values[rows] != values[leaders]]] = True
        return found

    def divide_above(self, size: int) -> None:
        """Turn each unit of more rows than this into single rows."""
        for chunk in reversed(list(chunks(self.rows))):  # A leader holds the size, and so is reset last.
            rows, leaders = self.followers_in(chunk)
            rows = rows[self.sizes(leaders) > size]
            self.links[rows] = 0
            self.count += len(rows)
            self.links[chunk][self.links[chunk] <= -size] = 0

    def rows_with_company(self) -> int:
        return int(np.count_nonzero(self.links))

    def sizes(self, leaders: NDArray[np.intp]) -> NDArray[np.int64]:
        return 1 - self.links[leaders].astype(np.int64)

    def leaders_in(self, chunk: slice) -> NDArray[np.intp]:
        return np.flatnonzero(self.links[chunk] <= 0) + int(chunk.start)

    def leaders_of(self, rows: slice | NDArray[np.intp]) -> NDArray[np.intp]:
        links = self.links[rows]
        return np.where(links > 0, links - 1, np.r_[rows])

    def followers_in(self, chunk: slice) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The followers among these rows, and the leader of each."""
        rows = np.flatnonzero(self.links[chunk] > 0) + chunk.start
        return rows, self.links[rows].astype(np.intp) - 1

    def spread(self, values: NDArray[Any]) -> None:
        """Give each follower its leader's value."""
        for chunk in chunks(self.rows if self.count < self.rows else 0):
            rows, leaders = self.followers_in(chunk)
            values[rows] = values[leaders]
