"""Some rows of a step's columns, and the account that the step gives of what it did to them."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.core.arrays import Floats, Integers, Mask, count_each
from prepcli.core.held import Held, as_floats, as_series, stacked

_BAND_CELLS = 2**17  # A band and its results stay in the processor's cache.


class Event(StrEnum):
    FILLED = "filled"
    CLIPPED = "clipped"
    ROUNDED = "rounded"
    FLAGGED = "flagged"
    BLANKED = "blanked"
    REPLACED = "replaced"
    POOLED = "pooled"
    UNSEEN = "unseen"
    RECASED = "matched by letter case"
    UNMATCHED = "not matched"
    ZEROED = "gaps as zeros"
    DROPPED = "dropped"
    UNKNOWN = "dropped as unknown"
    MADE = "made"


class Refusal(NamedTuple):
    rows: Mask
    reason: str  # Follows the value in a message: "is not positive".
    column: int | None  # Which of the batch's columns is at fault, if it is one.
    hint: str | None = None
    doubt: bool = False  # Only the user can settle it, so it always stops the run.


class Copies(NamedTuple):
    """New train rows, before a step varies them."""

    sources: Integers  # The place of each one's source in the batch.
    rows: Integers  # Their own numbers, to draw chances by.
    values: Floats  # One row for each of the step's columns.


class CrossFit(NamedTuple):
    """The folds that a step asks for."""

    folds: int
    forward: bool = False  # Under a split by time, each fold learns from earlier ones alone.


class Folds(NamedTuple):
    """How train is cross-fitted."""

    sources: Mask  # For each fold, the folds that it may learn from.


class Batch:
    """`held` has the columns as the engine holds them. Making series of them takes time, so it waits."""

    __slots__ = (
        "_columns",
        "by",
        "counts",
        "fold",
        "held",
        "held_target",
        "on_target",
        "prepared",
        "refusals",
        "rows",
    )

    def __init__(
        self, held: Sequence[Held], rows: Integers, prepared: Any = None, by: Held | None = None
    ) -> None:
        self.held = held
        self.rows = rows  # Row numbers, in file order.
        self.prepared = prepared
        self.by = by
        self.held_target: Held | None = None  # Only when learning.
        self.fold: NDArray[np.uint8] | None = None  # Only in train.
        self.on_target = False
        self.counts: dict[Event, Any] = {}
        self.refusals: list[Refusal] = []
        self._columns: list[pl.Series] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def columns(self) -> list[pl.Series]:
        if self._columns is None:
            self._columns = list(map(as_series, self.held))
        return self._columns

    @property
    def column(self) -> pl.Series:
        return self.columns[0]

    @property
    def cells(self) -> Held:
        """The one column, for what counts its levels or looks them up."""
        return self.held[0]

    @property
    def target(self) -> Held:
        assert self.held_target is not None
        return self.held_target

    def numbers(self) -> Floats:
        """The values of the one column or, when a step learns from several as one, of all in a row."""
        return as_floats(self.held[0]) if len(self.held) == 1 else self.matrix().ravel()

    def matrix(self) -> Floats:
        """One row of the result for each column."""
        return stacked(self.held)

    def count(self, event: Event, rows: Mask | int) -> None:
        if number := rows if isinstance(rows, int) else int(np.count_nonzero(rows)):
            self.counts[event] = self.counts.get(event, 0) + number

    def refuse(
        self, rows: Mask, reason: str, column: int | None = 0, hint: str | None = None, doubt: bool = False
    ) -> None:
        """Report bad values. The step must leave them as gaps."""
        if rows.any():
            self.refusals.append(Refusal(rows, reason, column, hint, doubt))


class Band(Batch):
    """Columns that a step takes one by one, side by side: a call costs more than a short column's work.

    `numbers` has a row for each, and so has whatever is counted.
    """

    __slots__ = ()

    def numbers(self) -> Floats:
        return self.matrix() if len(self.held) > 1 else as_floats(self.held[0])[None]

    def count(self, event: Event, rows: Mask | int) -> None:
        assert not isinstance(rows, int)
        self.counts[event] = self.counts.get(event, 0) + count_each(rows)


def band_width(rows: int) -> int:
    """How many columns of this length to take at once."""
    return max(_BAND_CELLS // max(rows, 1), 1)
