"""What a step is given: its context in the recipe, and batches of its columns."""

from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct, field
from numpy.typing import NDArray

from prepcli.data.arrays import Floats, Integers, Mask, count_true
from prepcli.data.column_data import ColumnData, float_block, stacked
from prepcli.data.errors import DataError
from prepcli.data.messages import Note, listed, quoted
from prepcli.data.random import child_seed
from prepcli.data.schema import Column, ColumnSchema, Cycle
from prepcli.data.settings import ColumnType, Task
from prepcli.data.values.parse import BadValue
from prepcli.data.values.read_as import ReadAs

_BLOCK_CELLS = 2**17  # A `ColumnBlock` of this size and its results stay in the processor's cache.


class Event(StrEnum):
    """What a step did to a value or a row. These values are `--json` keys."""

    FILLED = "filled"
    CLIPPED = "clipped"
    ROUNDED = "rounded"
    FLAGGED = "flagged"
    SET_MISSING = "blanked"
    REPLACED = "replaced"
    GROUPED_RARE = "pooled"
    UNSEEN = "unseen"
    RECASED = "matched by letter case"
    UNMATCHED = "not matched"
    TIED = "tied"
    MISSING_AS_ZEROS = "gaps as zeros"
    DROPPED = "dropped"
    UNKNOWN = "dropped as unknown"
    MADE = "made"


class SyntheticRows(NamedTuple):
    """New train rows, before a step adds noise to them."""

    sources: Integers  # For each new row, the position in the batch of the row that it was made from.
    rows: Integers  # Their own row numbers, which seed their random numbers.
    values: Floats  # One row for each of the step's columns.


class CrossFit(NamedTuple):
    """The folds that a step needs for cross-fitting."""

    folds: int
    forward: bool = False  # Under a split by time, each fold is fitted on earlier folds only.


class Folds(NamedTuple):
    """How train is cross-fitted."""

    sources: Mask  # For each fold, the folds that it may be fitted on.


class LazyRowNumbers:
    """Row numbers that are computed on first use, as few steps need them."""

    def __init__(self, size: int, compute: Callable[[], Integers]) -> None:
        self._size, self._compute = size, compute
        self._values: Integers | None = None

    def __len__(self) -> int:
        return self._size

    def to_numpy(self) -> Integers:
        if self._values is None:
            self._values = self._compute()
        return self._values


class Batch:
    """Some rows of a step's columns, and the events and bad values that the step reports for them."""

    def __init__(
        self,
        data: Sequence[ColumnData],
        rows: Integers | LazyRowNumbers,
        prepared: Any = None,
        by: ColumnData | None = None,
    ) -> None:
        self.data = data
        self._rows = rows
        self.prepared = prepared
        self.shared: dict[Any, Any] = {}  # What a step has computed for these rows, for others to reuse.
        self.index: Any = None  # See `TableStep` and `HistoryStep`.
        self.by = by
        self.target: ColumnData  # Set only while a step that uses the target is fitted.
        self.fold: NDArray[np.uint8] | None = None  # Only in train.
        self.on_target = False
        self.wants_matrix = False  # The step's outputs stay together, so a matrix need not be taken apart.
        self.counts: dict[Event, Any] = {}
        self.masks: list[tuple[Event, Mask]] = []  # The counts that were given as masks.
        self.unseen: Mask | None = None  # The rows that were counted as unseen, for examples in messages.
        self.bad_values: list[BadValue] = []
        self._columns: list[pl.Series] | None = None

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def rows(self) -> Integers:
        """Row numbers, in file order."""
        return self._rows.to_numpy() if isinstance(self._rows, LazyRowNumbers) else self._rows

    @property
    def columns(self) -> list[pl.Series]:
        """The columns as series. Conversion takes time, so it is done on first use."""
        if self._columns is None:
            self._columns = [column.series() for column in self.data]
        return self._columns

    @property
    def column(self) -> pl.Series:
        return self.columns[0]

    @property
    def column_data(self) -> ColumnData:
        """The first column as it is stored, which is the fastest way to count or look up its categories."""
        return self.data[0]

    def numbers(self) -> Floats:
        """The column as floats. Columns that share their parameters are concatenated."""
        return self.data[0].numbers() if len(self.data) == 1 else self.matrix().ravel()

    def matrix(self) -> Floats:
        """The columns as floats, with one row of the matrix for each column."""
        return stacked(self.data)

    def count(self, event: Event, rows: Mask | int) -> None:
        """Count an event, given as a mask of rows or as a number."""
        if number := rows if isinstance(rows, int) else int(np.count_nonzero(rows)):
            self.counts[event] = self.counts.get(event, 0) + number
            if not isinstance(rows, int):
                self.masks.append((event, rows))
                self.unseen = rows if event is Event.UNSEEN else self.unseen

    def report_bad_values(
        self,
        rows: Mask,
        reason: str,
        column: int | None = 0,
        hint: str | None = None,
        ambiguity: bool = False,
    ) -> None:
        """Report bad values. The step must set them to missing in its result."""
        if rows.any():
            self.bad_values.append(BadValue(rows, reason, hint, ambiguity, column))


class ColumnBlock(Batch):
    """Several columns that a vectorized step transforms separately but in one call, to save call overhead.

    `numbers` and the masks given to `count` have one row for each column.
    """

    def numbers(self) -> Floats:
        return float_block(self.data) if len(self.data) > 1 else self.data[0].numbers()[None]

    def count(self, event: Event, rows: Mask | int) -> None:
        assert not isinstance(rows, int)
        self.counts[event] = self.counts.get(event, 0) + count_true(rows)
        self.masks.append((event, rows))


def block_width(rows: int) -> int:
    """How many columns of this length go into one `ColumnBlock`."""
    return max(_BLOCK_CELLS // max(rows, 1), 1)


class OutputColumn(NamedTuple):
    """A column that a step makes."""

    name: str
    kind: ColumnType
    source: int | None = 0  # Which of the step's columns it replaces, or None if it comes from several.
    leaves_chain: bool = False  # Later steps of the column's chain skip it, as they skip an indicator.
    from_category: bool = False  # Its name comes from the data, so it is renamed if the name is taken.
    schema: ColumnSchema | None = None  # Given if its values still need parsing.
    numeric: bool = False  # It is text made from numbers, so its categories sort numerically.
    cycle: Cycle | None = None
    # Given if it stands for these many columns, and its values are a `MatrixData`. Its name is their prefix.
    members: Sequence[str] | None = None


class PendingOutputs(NamedTuple):
    """Output columns whose names are known only after fit. Each name is the prefix or starts with it."""

    prefix: str
    kind: ColumnType
    expected_count: int = 16  # How many to expect, so that partitions of wide results get fewer rows.


class SideColumn(NamedTuple):
    """A column that a step needs from a side table."""

    name: str
    read_as: ReadAs
    like: Column | None = None  # The data's column that it is compared with, and so is read like.


class SideTable(NamedTuple):
    """Rows of a side table, in no fixed order."""

    file: str
    columns: list[ColumnData]  # In the order of the step's `SideColumn` list.
    lines: pl.Series


class Context(Struct):
    """What a step knows of its place in a recipe: its columns, the target, the seed and the size of train."""

    step: str
    columns: Sequence[Column]
    names: Sequence[str]  # What to call the results: the columns' own names, unless the recipe has `as`.
    alias: str | None = None  # The recipe's `as`.
    using: Sequence[Column] = ()  # See `Traits.using`.
    prepared: Any = None  # See `Step.prepared`.
    target: Column | None = None
    time: Column | None = None  # See `Traits.uses_time`.
    has_time: bool = False  # The recipe has a `time`.
    keys: Sequence[Column] = ()  # See `Traits.keys`.
    ids: Sequence[Column] = ()
    horizon: str | None = None  # The recipe's, for a `HistoryStep` whose column shows the target.
    index: Any = None  # What the engine has built for a `TableStep` or a `HistoryStep`.
    table_name: str = ""
    table: Mapping[str, ColumnSchema] = field(default_factory=dict)  # See `TableStep`.
    columns_known: bool = True  # False in a draft that cannot yet know which columns a selector will match.
    task: Task | None = None
    binary: bool = False  # The target is known to have at most two classes.
    folds: Folds | None = None
    seed: int = 0
    number: int = 0  # The position of this use of a step in the plan.
    rows: int = 0  # The number of train rows.
    max_values: int = 0  # How many values an aggregation may keep in memory at once.
    notes: list[Note] = field(default_factory=list)
    category_rows: Integers | None = None  # From `fit`, if it knows how many train rows have each category.
    scratch: Any = None  # Passed from `fit` to `transform_train` or `keep`; never saved.

    @property
    def column(self) -> Column:
        return self.columns[0]

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def own_seed(self) -> int:
        """A seed that is independent of that of any other use of a step."""
        return child_seed(self.seed, 2**32 + self.number)

    def notice(self, text: str, warning: bool = False) -> None:
        """Tell the user something about this step and its columns."""
        self.notes.append(Note(f"{self._subject()}: {text}", warning))

    def error(self, text: str, hint: str | None = None) -> DataError:
        """An error that names this step and its columns."""
        return DataError(f"{self._subject()}: {text}", hint=hint)

    def empty(self) -> DataError:
        """The error for a column whose values in train are all missing."""
        return self.error(
            "there are no values in train to fit on", "drop the column, or fill it with a constant"
        )

    def _subject(self) -> str:
        names = listed((quoted(column.name) for column in self.columns), 3)
        return f"{self.step} on {names}" if names else self.step
