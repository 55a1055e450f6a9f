"""What a step is told of its place in a recipe, and what it tells of the columns that it makes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl
from msgspec import Struct, field

from prepcli.core.batch import Folds
from prepcli.core.columns import Column, Cycle
from prepcli.core.errors import DataError
from prepcli.core.mixing import branch
from prepcli.core.settings import Kind, Task
from prepcli.core.values.forms import Form
from prepcli.core.values.meaning import Meaning
from prepcli.core.words import Note, listed, quoted


class Made(NamedTuple):
    """A column that a step makes."""

    name: str
    kind: Kind
    source: int | None = 0  # Which of the step's columns it stands in for, or None if it has several.
    side: bool = False  # It leaves the chain, as an indicator does.
    from_level: bool = False  # Its name comes from the data, so it gives way to a name that is taken.
    meaning: Meaning | None = None  # Given if its values are cells, still to be read as their kind.
    numeric: bool = False  # It is text made from numbers, so its levels sort as those.
    cycle: Cycle | None = None


class Unknown(NamedTuple):
    """Columns that cannot be named before the step has learned. Each name is `stem` or starts with it."""

    stem: str
    kind: Kind
    about: int = 16  # How many to expect, so that partitions of wide results get fewer rows.


class SideColumn(NamedTuple):
    """A column that a step wants of another table."""

    name: str
    form: Form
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
    table: Mapping[str, Meaning] = field(default_factory=dict)  # See `TableStep`.
    is_sure: bool = True  # False in a draft that cannot yet know which columns a choice will take.
    task: Task | None = None
    binary: bool = False  # The target is known to have at most two classes.
    folds: Folds | None = None
    seed: int = 0
    number: int = 0  # Of this use of a step.
    rows: int = 0  # The number of train rows.
    room: int = 0  # How many values a statistic may gather in one place.
    notes: list[Note] = field(default_factory=list)
    scratch: Any = None  # From `learn` to `apply_train` or `keep`; never saved.

    @property
    def column(self) -> Column:
        return self.columns[0]

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def own_seed(self) -> int:
        """Unrelated to that of any other use of a step."""
        return branch(self.seed, 2**32 + self.number)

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
