"""Some rows of a step's columns, and the account that the step gives of what it did to them."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.core.arrays import Floats, Integers, Mask, floats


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


class Folds(NamedTuple):
    """How train is cross-fitted."""

    sources: Mask  # For each fold, the folds that it may learn from.
    blind: Mask  # The folds that come first in time. They have no past, so they may not learn per level.


@dataclass(slots=True)
class Batch:
    columns: list[pl.Series]
    rows: Integers  # Row numbers, in file order.
    prepared: Any = None
    by: pl.Series | None = None
    target: pl.Series | None = None  # Only when learning.
    fold: NDArray[np.uint8] | None = None  # Only in train.
    on_target: bool = False
    counts: dict[Event, int] = field(default_factory=dict)
    refusals: list[Refusal] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def column(self) -> pl.Series:
        return self.columns[0]

    def numbers(self) -> Floats:
        """The values of the one column or, when a step learns from several as one, of all in a row."""
        return floats(self.column) if len(self.columns) == 1 else self.matrix().ravel()

    def matrix(self) -> Floats:
        """One row of the result for each column."""
        return np.stack([floats(column) for column in self.columns])

    def count(self, event: Event, rows: Mask | int) -> None:
        if number := rows if isinstance(rows, int) else int(np.count_nonzero(rows)):
            self.counts[event] = self.counts.get(event, 0) + number

    def refuse(
        self, rows: Mask, reason: str, column: int | None = 0, hint: str | None = None, doubt: bool = False
    ) -> None:
        """Report bad values. The step must leave them as gaps."""
        if rows.any():
            self.refusals.append(Refusal(rows, reason, column, hint, doubt))
