"""The three ways in which the engine holds a column. Each reads as the same series.

Numbers stay a float array from one step to the next, with NaN for a gap, and are never infinite. Cells that
repeat are held as codes, so that they are hashed once and read once for each level.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import NDArray

from prepcli.data.arrays import Floats, Integers, Mask, all_missing, distinct_cells, floats, mask

Codes = NDArray[np.unsignedinteger[Any]]

MISSING = -1

_FEWEST_CELLS = 256
_LOOK_AT = 2048
_MOST_SPAN = 255


class DictionaryEncoded(Struct, frozen=True):
    """Each cell is the level that its code points at.

    A level may be null, stand twice, or be that of no cell, so a count must go by the codes.
    """

    levels: pl.Series
    codes: Codes

    @classmethod
    def of(cls, levels: pl.Series, codes: pl.Series) -> "DictionaryEncoded":
        """A null code is a gap."""
        if codes.has_nulls():
            codes = codes.cast(pl.Int32)
            codes = codes.zip_with(codes == codes, pl.Series([len(levels)], dtype=pl.Int32))
            levels = pl.concat([levels, all_missing(levels.dtype, 1)])
        return cls(levels.alias(""), codes.to_numpy().astype(np.min_scalar_type(len(levels))))

    def __len__(self) -> int:
        return len(self.codes)

    def counts(self) -> Integers:
        return np.bincount(self.codes, minlength=len(self.levels))

    def spread(self, per_level: NDArray[Any]) -> NDArray[Any]:
        return per_level.take(self.codes)

    def gaps(self) -> Mask:
        gaps = mask(self.levels.is_null())
        return self.codes == int(gaps.argmax()) if self.levels.null_count() == 1 else self.spread(gaps)

    def in_use(self) -> "DictionaryEncoded":
        """Without the levels that no cell has."""
        used = self.counts() > 0
        if used.all():
            return self
        moved: Codes = (np.cumsum(used) - used).astype(self.codes.dtype)
        return DictionaryEncoded(self.levels[np.flatnonzero(used)], self.spread(moved))


Held: TypeAlias = pl.Series | Floats | DictionaryEncoded


class RowSelection:
    """The rows from `start` to `stop` that `chosen` marks, or all of them, to be taken from many columns."""

    def __init__(self, start: int, stop: int, chosen: Mask | None = None) -> None:
        self._span, self._chosen = slice(start, stop), chosen

    def of(self, held: Held) -> Held:
        if isinstance(held, np.ndarray):
            return self._of_array(held)
        if isinstance(held, DictionaryEncoded):
            some = DictionaryEncoded(held.levels, self._of_array(held.codes))
            return some.in_use() if 2 * len(some.levels) > len(some) else some
        part = held.slice(self._span.start, self._span.stop - self._span.start)
        return part if self._chosen is None else part.filter(self._filter)

    def _of_array(self, values: NDArray[Any]) -> NDArray[Any]:
        return values[self._span] if self._chosen is None else values.take(self._places)

    @cached_property
    def _filter(self) -> pl.Series:
        return pl.Series(self._chosen)

    @cached_property
    def _places(self) -> Integers:
        return np.flatnonzero(self._chosen) + self._span.start  # type: ignore[arg-type]


def as_series(held: Held) -> pl.Series:
    if isinstance(held, np.ndarray):
        return named("", held)
    return held.levels[held.codes] if isinstance(held, DictionaryEncoded) else held


def named(name: str, held: Held) -> pl.Series:
    return (
        pl.Series(name, held, nan_to_null=True)
        if isinstance(held, np.ndarray)
        else as_series(held).alias(name)
    )


def as_floats(held: Held) -> Floats:
    """Not to be written to: other steps may read the same memory."""
    values = held.view() if isinstance(held, np.ndarray) else floats(as_series(held))
    values.flags.writeable = False
    return values


def stacked(columns: Sequence[Held]) -> Floats:
    """A new array, with a row for each column."""
    return np.array([each if isinstance(each, np.ndarray) else as_floats(each) for each in columns])


def are_integers(held: Held) -> bool:
    return isinstance(held, pl.Series) and held.dtype == pl.Int64


def gap_count(held: Held) -> int:
    if isinstance(held, np.ndarray):
        return int(np.count_nonzero(np.isnan(held)))
    return int(np.count_nonzero(held.gaps())) if isinstance(held, DictionaryEncoded) else held.null_count()


def size_in_bytes(held: Held) -> int:
    if isinstance(held, np.ndarray):
        return held.nbytes
    if isinstance(held, DictionaryEncoded):
        return held.codes.nbytes + size_in_bytes(held.levels)
    # Polars' estimate leaves out the 16-byte view that each text cell has.
    return int(held.estimated_size()) + 16 * len(held) * (held.dtype == pl.String)


def distinct_codes(text: Held) -> tuple[pl.Series, Integers]:
    """The levels of some text, in no fixed order, and each cell's code among them, or `MISSING`."""
    if isinstance(text, DictionaryEncoded):
        used = text.in_use()
        levels, codes = distinct_codes(used.levels)
        return levels, used.spread(codes)
    levels, codes = distinct_cells(as_series(text))
    if not levels.has_nulls():
        return levels, codes
    filled = mask(levels.is_not_null())
    return levels.drop_nulls(), np.where(filled, np.cumsum(filled) - 1, MISSING).take(codes)


def encode_text(text: pl.Series) -> pl.Series | DictionaryEncoded:
    """As it is, if it is short or mostly distinct: making codes would then cost more than they save."""
    if len(text) < _FEWEST_CELLS:
        return text
    some = text.slice(max(len(text) - _LOOK_AT, 0) // 2, _LOOK_AT)
    if 3 * some.n_unique() > 2 * len(some):
        return text
    levels, codes = distinct_cells(text)
    return DictionaryEncoded(levels, codes.astype(np.min_scalar_type(len(levels))))


def encode_numbers(numbers: Held) -> Held:
    """Whole numbers that lie close together, as classes do, are their own codes. Others stay as they are."""
    if len(numbers) < _FEWEST_CELLS or isinstance(numbers, DictionaryEncoded):
        return numbers
    if isinstance(numbers, pl.Series) and not (numbers.dtype.is_integer() or numbers.dtype == pl.Float64):
        return numbers
    values = as_floats(numbers)
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if not (-(2**31) < low <= high < min(low + _MOST_SPAN, 2**31)):
        return numbers
    if (values > np.floor(values)).any():
        return numbers
    span = int(high - low) + 1
    codes = np.fmin(values - low, span).astype(np.uint8)  # A gap gets the last.
    return DictionaryEncoded(pl.Series([*range(int(low), int(low) + span), None], dtype=pl.Int64), codes)


def concat_encoded(parts: Sequence[DictionaryEncoded]) -> DictionaryEncoded:
    if len(parts) == 1:
        return parts[0]
    sizes = [len(part.levels) for part in parts]
    codes = np.concatenate([part.codes for part in parts], dtype=np.min_scalar_type(sum(sizes)))
    start = before = 0
    for part, size in zip(parts, sizes, strict=True):
        codes[start : start + len(part)] += before
        start, before = start + len(part), before + size
    return DictionaryEncoded(pl.concat([part.levels for part in parts], rechunk=True), codes)
