"""`Source`, the interface that every reader offers to the engine, and the naming of its columns."""

import sys
import unicodedata
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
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


# How a reader may parse plain numbers: as floats, as floats if all are whole, or as integers if that keeps
# their text.
ParseAs = Literal["floats", "whole floats", "integers"]
Numbers = Mapping[str, ParseAs]
NO_NUMBERS: Numbers = {}


class OrderedMap(Protocol):
    """`map`, with the calls free to run on several cores."""

    def __call__(self, work: Callable[[A], T], items: Iterable[A], /) -> Iterator[T]: ...


class FileChunks(Generic[A]):
    """Items that are cut from files one after another. On a cluster, a worker does the cutting."""

    def __init__(self, cut: Callable[[], Iterator[A]], paths: Sequence[str]) -> None:
        self.paths = paths
        self._cut = cut

    def __iter__(self) -> Iterator[A]:
        return self._cut()


class Block(NamedTuple):
    """Consecutive rows. CSV values are trimmed text, and null if empty; other values keep their type.

    Text that a file stores with a dictionary may come as `DictionaryEncoded`.
    """

    cells: dict[str, ColumnData]
    lines: NDArray[np.int64]  # From 1: the line that each row starts on or, in Parquet, its row number.

    @classmethod
    def of(cls, cells: Mapping[str, ColumnLike], lines: NDArray[np.int64]) -> "Block":
        return cls({name: ColumnData.of(column) for name, column in cells.items()}, lines)

    def series(self) -> dict[str, pl.Series]:
        return {name: cells.series(name) for name, cells in self.cells.items()}


class BrokenLine(NamedTuple):
    """A line that is no row. A source that can go on without such lines has `take_broken_lines`."""

    line: int
    text: str
    reason: str  # Follows "line 3" in a message.


class Source(Protocol):
    """One open table: a file, a folder of Parquet files, or a frame in memory."""

    name: str  # As the user gave it, for messages.
    output_format: Format  # For outputs that are to be like their input.
    typed: bool  # False if every cell is text, whose type is yet to be inferred.
    columns: list[str]
    unnamed: set[str]  # The columns that had no heading, and were named by their position.
    progress: float | None  # The share that has been read, if the size is known.
    # These are complete once `read` has ended.
    notes: list[Note]
    blank_rows: int  # How many rows of empty cells were skipped with no `blank_rows` option to say so.

    @property
    def marks(self) -> FileMarks:
        """What the file shows of its decimal marks."""

    @property
    def code_page(self) -> str | None:
        """The encoding, if it was detected and is not Unicode. It is known once `read` has ended."""

    def limit_memory(self, max_bytes: int) -> None:
        """Says how many bytes `read` should hold beside its blocks. The blocks do not depend on it."""

    def sample(self, columns: Collection[str] | None = None) -> Block:
        """Enough of the first rows to infer the types of `columns`. `read` still gives those rows."""
        ...

    def read(
        self,
        work: Callable[[Block], T],
        run: OrderedMap,
        columns: Collection[str],
        numbers: Numbers = NO_NUMBERS,
    ) -> Iterator[T]:
        """Yields `work(block)` for every block, in order. A file with no rows has one empty block.

        A pipe can be read only once. If the columns in `numbers` have only plain numbers in a CSV block, with
        no leading zero or plus sign, they may come already parsed.
        """
        ...


BlockReader = Callable[[], Block]  # Decodes one block. It runs on any thread, or on a cluster's worker.


class TypedSource(Source):
    """The base of every source whose columns come with their types. A subclass cuts its rows into pieces."""

    output_format: Format = "parquet"
    typed = True
    marks = FileMarks()
    code_page: str | None = None
    blank_rows = 0
    progress: float | None = 0.0
    _max_bytes = sys.maxsize

    def __init__(
        self, name: str, columns: list[str], unnamed: set[str], notes: list[Note], rows: int
    ) -> None:
        if len(columns) > MAX_COLUMNS:
            raise too_many_columns(name)
        if not columns:
            raise DataError("the table has no columns", at=name)
        self.name, self.columns, self.unnamed, self.notes, self.rows = name, columns, unnamed, notes, rows

    def limit_memory(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes

    @abstractmethod
    def _pieces(self, columns: Collection[str]) -> Iterable[BlockReader]:
        """All the rows, in order."""

    def read(
        self,
        work: Callable[[Block], T],
        run: OrderedMap,
        columns: Collection[str],
        numbers: Numbers = NO_NUMBERS,
    ) -> Iterator[T]:
        done = 0
        for result, rows in run(partial(_decode_and_work, work), self._pieces(columns)):
            done += rows
            self.progress = done / self.rows if self.rows else 1.0
            yield result
        self._check_unchanged()

    def _check_unchanged(self) -> None:
        """Raises if the table changed while it was being read."""


def _decode_and_work(work: Callable[[Block], T], piece: BlockReader) -> tuple[T, int]:
    block = piece()
    return work(block), len(block.lines)


def too_many_columns(at: str) -> DataError:
    return DataError(f"the table has more than the limit of {MAX_COLUMNS:,} columns", at=at)


def normalize_name(heading: str) -> str:
    return unicodedata.normalize("NFC", heading.strip())


def name_columns(headings: Sequence[str], file: str, notes: list[Note]) -> tuple[list[str], set[str]]:
    """A distinct name for each heading, and the set of names that were made up for empty headings."""
    wanted = [normalize_name(heading) for heading in headings]
    counts = Counter(wanted)
    taken = {name for name, count in counts.items() if count == 1}
    numbers: Counter[str] = Counter()
    names, unnamed = [], set()
    for position, heading in enumerate(wanted, 1):
        name = heading or f"column_{position}"
        prefix = name
        if not heading or counts[heading] > 1:
            while name in taken or name == heading:
                numbers[prefix] += 1
                name = f"{prefix}_{numbers[prefix]}"
            taken.add(name)
        if not heading:
            unnamed.add(name)
        names.append(name)
    if repeated := [quoted(name) for name, count in counts.items() if name and count > 1]:
        notes.append(Note(f"{file}: numbered the columns that share a name: {listed(repeated)}"))
    return names, unnamed
