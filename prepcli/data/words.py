"""Text split into words. A column is split once, and train's words are then kept between passes."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from prepcli.data.arrays import Integers, Mask, mask
from prepcli.data.column_data import Buffer, Codes, ColumnData, RowSelection

Unit = Literal["word", "char"]

# Python's \w, and combining marks after it.
WORD_START, WORD_REST = r"[\p{L}\p{N}_]", r"[\p{L}\p{M}\p{N}_]"
# Long chunks share the work on distinct words. Characters are few, and gain more from fitting the cache.
_CHUNK_BYTES = {"word": 2**22, "char": 2**18}
_CHUNK_WORDS = 2**19


class Terms(NamedTuple):
    """One entry for each occurrence of a term in a row."""

    rows: Integers
    codes: Integers
    names: pl.Series  # By code, in no fixed order. Within a row, equal terms have one code.


class Words(ColumnData):
    """The words of each row, in lower case, as codes. A dictionary entry may be repeated or unused."""

    __slots__ = ("_dictionary", "_missing", "_sizes")

    def __init__(self, dictionary: pl.Series, codes: Codes, sizes: Integers, missing: Mask) -> None:
        self._dictionary, self._values, self._sizes, self._missing = dictionary, codes, sizes, missing

    @classmethod
    def of_text(cls, text: pl.Series) -> "Words":
        names, codes, sizes = list[pl.Series](), [], []
        for _, chunk in text_chunks(text, "word"):
            own, own_codes, own_sizes = _split(chunk.fill_null("") if chunk.has_nulls() else chunk)
            codes.append((own_codes + sum(map(len, names))).astype(np.uint32))
            names.append(own)
            sizes.append(own_sizes)
        dictionary = pl.concat(names, rechunk=True)
        return cls(dictionary, np.concatenate(codes), np.concatenate(sizes), mask(text.is_null()))

    def __len__(self) -> int:
        return len(self._sizes)

    @property
    def dtype(self) -> pl.DataType:
        return pl.UInt32()

    @property
    def nbytes(self) -> int:
        return ColumnData(self._dictionary).nbytes + 4 * self.count + 9 * len(self)

    @property
    def count(self) -> int:
        """How many words all the rows have."""
        return len(self._values)

    def buffers(self) -> list[Buffer]:
        return [self._dictionary, self._values, self._sizes, self._missing]

    def null_mask(self) -> Mask:
        return self._missing

    def null_count(self) -> int:
        return int(np.count_nonzero(self._missing))

    def take(self, rows: RowSelection) -> ColumnData:
        return self.gather(rows.of_array(np.arange(len(self))))

    def gather(self, rows: Integers) -> ColumnData:
        codes = self._values[_items_of(self._sizes, rows)]
        return Words(self._dictionary, codes, self._sizes[rows], self._missing[rows])

    def chunks(self) -> Iterator[tuple[int, Terms]]:
        """Some rows at a time: how many they are, and their words, with the rows counted from 0."""
        starts = np.append(0, np.cumsum(self._sizes))
        for first, stop in _spans(starts[1:], _CHUNK_WORDS):
            codes = self._values[starts[first] : starts[stop]]
            low, high = (int(codes.min()), int(codes.max()) + 1) if len(codes) else (0, 0)
            rows = np.repeat(np.arange(stop - first), self._sizes[first:stop])
            names = self._dictionary.slice(low, high - low)
            yield stop - first, Terms(rows, np.subtract(codes, low, dtype=np.int64), names)


def text_chunks(text: pl.Series, unit: Unit) -> Iterator[tuple[int, pl.Series]]:
    """Split the rows into chunks, each with its first row number. Tokens take far more memory than text."""
    ends = np.cumsum(text.str.len_bytes().fill_null(0).to_numpy(), dtype=np.int64)
    for start, end in _spans(ends, _CHUNK_BYTES[unit]):
        yield start, text.slice(start, end - start)


def item_rows(sizes: pl.Series) -> Integers:
    """The row of each item, given how many each row has."""
    return np.repeat(np.arange(len(sizes)), sizes.to_numpy())


def _spans(ends: Integers, size: int) -> Iterator[tuple[int, int]]:
    """Runs of rows of about this size, given the running total of the rows' sizes. There is at least one."""
    return pairwise([0, *(np.flatnonzero(np.diff(ends // size)) + 1).tolist(), len(ends)])


def _items_of(sizes: Integers, chosen: Integers) -> Integers:
    """The positions of some lists' items, among the items of all the lists."""
    own = sizes[chosen]
    return np.repeat(np.cumsum(sizes)[chosen] - np.cumsum(own), own) + np.arange(own.sum())


def _split(text: pl.Series) -> tuple[pl.Series, Integers, Integers]:
    """The distinct words, the code of each word in turn, and how many each row has.

    Splitting at spaces is far faster than a pattern, which then searches the distinct pieces.
    """
    split = text.str.split(" ")
    pieces, piece_codes = ColumnData(split.explode(empty_as_null=False)).codes()
    found = pieces.str.to_lowercase().str.extract_all(f"{WORD_START}{WORD_REST}+")
    names, codes = ColumnData(found.explode(empty_as_null=False)).codes()
    per_row, per_piece = (each.list.len().to_numpy().astype(np.int64) for each in (split, found))
    if (per_piece == 1).all():
        return names, codes[piece_codes], per_row
    sizes = np.add.reduceat(per_piece[piece_codes], np.cumsum(per_row) - per_row)  # Every row has a piece.
    return names, codes[_items_of(per_piece, piece_codes)], sizes
