"""What a reader of any format offers to the engine."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Generic, Literal, NamedTuple, Protocol, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.data.column_data import ColumnData, ColumnLike
from prepcli.data.errors import DataError
from prepcli.data.limits import MAX_COLUMNS
from prepcli.data.messages import Note, listed, quoted
from prepcli.data.settings import Format
from prepcli.data.values.decimal_mark import FileMarks

A = TypeVar("A")
T = TypeVar("T")


# What a parser may make of plain numbers: floats, floats if all are whole, or integers that spell the same.
ParseAs = Literal["floats", "whole floats", "integers"]
Numbers = Mapping[str, ParseAs]
NO_NUMBERS: Numbers = {}
NO_MARKS = FileMarks()


class OrderedMap(Protocol):
    """`map`, with the calls free to run on several cores."""

    def __call__(self, work: Callable[[A], T], items: Iterable[A], /) -> Iterator[T]: ...


class Feed(Generic[A]):
    """Items that are cut from files one after another. A cluster has a worker do the cutting."""

    def __init__(self, cut: Callable[[], Iterator[A]], paths: Sequence[str]) -> None:
        self.paths = paths
        self._cut = cut

    def __iter__(self) -> Iterator[A]:
        return self._cut()


class Block(NamedTuple):
    """Consecutive rows. CSV cells are trimmed text, null if blank; Parquet cells keep their type.

    Text that a file holds as a dictionary may come as codes; see `core/held.py`.
    """

    cells: dict[str, ColumnData]
    lines: NDArray[np.int64]  # From 1: the line that each row starts on or, in Parquet, its row number.

    @classmethod
    def of(cls, cells: Mapping[str, ColumnLike], lines: NDArray[np.int64]) -> "Block":
        return cls({name: ColumnData.of(column) for name, column in cells.items()}, lines)

    def series(self) -> dict[str, pl.Series]:
        return {name: cells.series(name) for name, cells in self.cells.items()}


class Source(Protocol):
    """One open table file."""

    name: str  # As the user gave it, for messages.
    format: Format
    typed: bool  # False if every cell is text, whose type is yet to be inferred.
    columns: list[str]
    unnamed: set[str]  # The columns that had no heading, and were named by their position.
    progress: float | None  # The share that has been read, if the size is known.
    # These are complete once `read` has ended.
    notes: list[Note]
    blank_rows: int  # How many rows of empty cells were skipped with no `blank_rows` option to say so.

    @property
    def marks(self) -> FileMarks: ...

    @property
    def code_page(self) -> str | None:
        """The encoding, if it was detected and is not Unicode. It is known once `read` has ended."""

    def sample(self, columns: Collection[str] | None = None) -> Block:
        """Enough of the first rows to guess the types of `columns` by, without using them up."""
        ...

    def read(
        self,
        work: Callable[[Block], T],
        run: OrderedMap,
        columns: Collection[str],
        numbers: Numbers = NO_NUMBERS,
    ) -> Iterator[T]:
        """`work` of every block in order, once. A file with no rows has one empty block.

        A CSV block in which the columns of `numbers` hold nothing but plain numbers, with no leading zero or
        plus, may give them parsed.
        """
        ...


def many_columns(at: str) -> DataError:
    return DataError(f"the table has more than the limit of {MAX_COLUMNS:,} columns", at=at)


def tidy(heading: str) -> str:
    return unicodedata.normalize("NFC", heading.strip())


def name_columns(headings: Sequence[str], file: str, notes: list[Note]) -> tuple[list[str], set[str]]:
    """A distinct name for each heading, and which of those stand for a blank one."""
    wanted = [tidy(heading) for heading in headings]
    counts = Counter(wanted)
    taken = {name for name, count in counts.items() if count == 1}
    numbers: Counter[str] = Counter()
    names, unnamed = [], set()
    for position, heading in enumerate(wanted, 1):
        name = heading or f"column_{position}"
        stem = name
        if not heading or counts[heading] > 1:
            while name in taken or name == heading:
                numbers[stem] += 1
                name = f"{stem}_{numbers[stem]}"
            taken.add(name)
        if not heading:
            unnamed.add(name)
        names.append(name)
    if repeated := [quoted(name) for name, count in counts.items() if name and count > 1]:
        notes.append(Note(f"{file}: numbered the columns that share a name: {listed(repeated)}"))
    return names, unnamed
