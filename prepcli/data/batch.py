"""What a step is given: its context in the recipe, and batches of its columns."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct, field
from numpy.typing import NDArray

from prepcli.data.arrays import Floats, Integers, Mask, count_each
from prepcli.data.column_data import (
    ColumnData,
    stacked,
)
from prepcli.data.errors import DataError
from prepcli.data.messages import Note, listed, quoted
from prepcli.data.random import child_seed
from prepcli.data.schema import Column, ColumnSchema, Cycle
from prepcli.data.settings import ColumnType, Task
from prepcli.data.values.read_as import ReadAs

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


class Invalid(NamedTuple):
    rows: Mask
    reason: str  # Follows the value in a message: "is not positive".
    column: int | None  # Which of the batch's columns is at fault, if it is one.
    hint: str | None = None
    ambiguity: bool = False  # Only the user can settle it, so it always stops the run.


class SyntheticRows(NamedTuple):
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
    """Some rows of a step's columns. Making series of them takes time, so `columns` does that on demand."""

    __slots__ = (
        "_columns",
        "by",
        "counts",
        "data",
        "fold",
        "invalid",
        "on_target",
        "prepared",
        "rows",
        "target",
    )

    def __init__(
        self, data: Sequence[ColumnData], rows: Integers, prepared: Any = None, by: ColumnData | None = None
    ) -> None:
        self.data = data
        self.rows = rows  # Row numbers, in file order.
        self.prepared = prepared
        self.by = by
        self.target: ColumnData  # Set only while a step that uses the target is fitted.
        self.fold: NDArray[np.uint8] | None = None  # Only in train.
        self.on_target = False
        self.counts: dict[Event, Any] = {}
        self.invalid: list[Invalid] = []
        self._columns: list[pl.Series] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def columns(self) -> list[pl.Series]:
        if self._columns is None:
            self._columns = [column.series() for column in self.data]
        return self._columns

    @property
    def column(self) -> pl.Series:
        return self.columns[0]

    @property
    def cells(self) -> ColumnData:
        """The one column, for what counts its levels or looks them up."""
        return self.data[0]

    def numbers(self) -> Floats:
        """The values of the one column or, when a step learns from several as one, of all in a row."""
        return self.data[0].numbers() if len(self.data) == 1 else self.matrix().ravel()

    def matrix(self) -> Floats:
        """One row of the result for each column."""
        return stacked(self.data)

    def count(self, event: Event, rows: Mask | int) -> None:
        if number := rows if isinstance(rows, int) else int(np.count_nonzero(rows)):
            self.counts[event] = self.counts.get(event, 0) + number

    def refuse(
        self,
        rows: Mask,
        reason: str,
        column: int | None = 0,
        hint: str | None = None,
        ambiguity: bool = False,
    ) -> None:
        """Report bad values. The step must leave them as gaps."""
        if rows.any():
            self.invalid.append(Invalid(rows, reason, column, hint, ambiguity))


class ColumnBlock(Batch):
    """Columns that a step takes one by one, side by side: a call costs more than a short column's work.

    `numbers` has a row for each, and so has whatever is counted.
    """

    __slots__ = ()

    def numbers(self) -> Floats:
        return self.matrix() if len(self.data) > 1 else self.data[0].numbers()[None]

    def count(self, event: Event, rows: Mask | int) -> None:
        assert not isinstance(rows, int)
        self.counts[event] = self.counts.get(event, 0) + count_each(rows)


def block_width(rows: int) -> int:
    """How many columns of this length to take at once."""
    return max(_BAND_CELLS // max(rows, 1), 1)


class OutputColumn(NamedTuple):
    """A column that a step makes."""

    name: str
    kind: ColumnType
    source: int | None = 0  # Which of the step's columns it stands in for, or None if it has several.
    side: bool = False  # It leaves the chain, as an indicator does.
    from_category: bool = False  # Its name comes from the data, so it gives way to a name that is taken.
    schema: ColumnSchema | None = None  # Given if its values are cells, still to be read as their kind.
    numeric: bool = False  # It is text made from numbers, so its levels sort as those.
    cycle: Cycle | None = None


class PendingOutputs(NamedTuple):
    """Columns that cannot be named before the step has learned. Each name is `stem` or starts with it."""

    stem: str
    kind: ColumnType
    about: int = 16  # How many to expect, so that partitions of wide results get fewer rows.


class SideColumn(NamedTuple):
    """A column that a step wants of another table."""

    name: str
    read_as: ReadAs
    like: Column | None = None  # The data's column that it is compared with, and so is read like.


class SideTable(NamedTuple):
    file: str
    columns: list[pl.Series]  # As the step asked for them.
    lines: pl.Series


class Context(Struct):
    """Where a step stands in a recipe."""

    step: str
    columns: Sequence[Column]
    names: Sequence[str]  # What to call the results: the columns' own names, unless the recipe has `as`.
    alias: str | None = None  # The recipe's `as`.
    using: Sequence[Column] = ()  # See `Step.also_reads`.
    prepared: Any = None  # See `Step.prepared`.
    target: Column | None = None
    time: Column | None = None  # See `Step.uses_time`.
    table: Mapping[str, ColumnSchema] = field(default_factory=dict)  # See `TableStep`.
    is_sure: bool = True  # False in a draft that cannot yet know which columns a choice will take.
    task: Task | None = None
    binary: bool = False  # The target is known to have at most two classes.
    folds: Folds | None = None
    seed: int = 0
    number: int = 0  # Of this use of a step.
    rows: int = 0  # The number of train rows.
    room: int = 0  # How many values a statistic may gather in one place.
    notes: list[Note] = field(default_factory=list)
    scratch: Any = None  # From `learn` to `transform_train` or `keep`; never saved.

    @property
    def column(self) -> Column:
        return self.columns[0]

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def own_seed(self) -> int:
        """Unrelated to that of any other use of a step."""
        return child_seed(self.seed, 2**32 + self.number)

    def notice(self, text: str, warning: bool = False) -> None:
        self.notes.append(Note(f"{self._subject()}: {text}", warning))

    def error(self, text: str, hint: str | None = None) -> DataError:
        return DataError(f"{self._subject()}: {text}", hint=hint)

    def empty(self) -> DataError:
        return self.error(
            "there are no values in train to learn from", "drop the column, or fill it with a constant"
        )

    def _subject(self) -> str:
        names = listed((quoted(column.name) for column in self.columns), 3)
        return f"{self.step} on {names}" if names else self.step
