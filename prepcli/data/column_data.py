"""A column's values, behind one interface for the four ways in which they are stored.

Numbers stay a float array from one step to the next, and repeated text is dictionary-encoded, so that it is
parsed once for each distinct value. `matrix` has two more subclasses, for many columns as one.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate, repeat
from math import isnan
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.data.arrays import Floats, Integers, Mask, all_missing, factorize, floats, mask

Codes = NDArray[np.unsignedinteger[Any]]
Buffer: TypeAlias = pl.Series | NDArray[Any]

MISSING = -1  # The code of a missing value.

_MIN_ROWS_TO_ENCODE = 256
_SAMPLE_ROWS = 2048
_MAX_INTEGER_SPAN = 255


class RowSelection:
    """The rows from `start` to `stop` that `chosen` marks, or all of them, to be taken from many columns."""

    def __init__(self, start: int, stop: int, chosen: Mask | None = None) -> None:
        self._span, self._chosen = slice(start, stop), chosen

    def of_array(self, values: NDArray[Any]) -> NDArray[Any]:
        """Along the last axis, so that it takes a matrix with a row for each column too."""
        return values[..., self._span] if self._chosen is None else values.take(self._positions, axis=-1)

    def copy_to(self, target: NDArray[Any], values: NDArray[Any]) -> None:
        """As `target[...] = of_array(values)`, with no array in between."""
        if self._chosen is None:
            target[...] = values[..., self._span]
        else:  # In its default mode, `take` writes to a buffer first.
            values.take(self._positions, axis=-1, out=target, mode="clip")

    def of_series(self, values: pl.Series) -> pl.Series:
        part = values.slice(self._span.start, self._span.stop - self._span.start)
        return part if self._chosen is None else part.filter(self._filter)

    @cached_property
    def _filter(self) -> pl.Series:
        return pl.Series(self._chosen)

    @cached_property
    def _positions(self) -> Integers:
        return np.flatnonzero(self._chosen) + self._span.start  # type: ignore[arg-type]


class ColumnData:
    """The values of one column. This class stores a Polars series; its subclasses store them otherwise."""

    __slots__ = ("_values",)
    _values: Any

    def __init__(self, values: Buffer) -> None:
        self._values = values

    @staticmethod
    def of(values: "ColumnLike") -> "ColumnData":
        """Wrap a series or a float array. A series loses its name, which Polars could take for a pattern."""
        if isinstance(values, np.ndarray):
            return FloatData(values)
        if isinstance(values, pl.Series):
            return ColumnData(values.alias("") if values.name else values)
        return values

    @classmethod
    def from_buffers(cls, buffers: Sequence[Any]) -> "ColumnData":
        """The inverse of `buffers`."""
        return cls(*buffers)

    @classmethod
    def concat(cls, parts: Sequence["ColumnData"]) -> "ColumnData":
        """Concatenate columns of one type. Series are not copied, as the first step does that anyway."""
        joined = parts[0].series().clone()
        for part in parts[1:]:
            joined.append(part.series())
        return ColumnData(joined)

    def __len__(self) -> int:
        return len(self._values)

    @property
    def dtype(self) -> pl.DataType:
        dtype: pl.DataType = self._values.dtype
        return dtype

    @property
    def nbytes(self) -> int:
        # Polars' estimate leaves out the 16-byte view that each text cell has.
        types = (
            [field.dtype for field in self.dtype.fields]
            if isinstance(self.dtype, pl.Struct)
            else [self.dtype]
        )
        return int(self._values.estimated_size()) + 16 * len(self) * types.count(pl.String())

    def buffers(self) -> list[Buffer]:
        return [self._values]

    def series(self, name: str = "") -> pl.Series:
        values: pl.Series = self._values
        return values.alias(name) if name else values

    def numbers(self) -> Floats:
        """The values as floats, NaN if missing. The array is read-only, as other steps may share it."""
        return _read_only(floats(self.series()))

    def to_list(self) -> list[Any]:
        """The values as Python objects, None if missing."""
        return self.series().to_list()

    def codes(self) -> tuple[pl.Series, Integers]:
        """The distinct values, in no fixed order, and each row's code among them, or `MISSING`."""
        values, codes = factorize(self.series())
        if not values.has_nulls():
            return values, codes
        filled = mask(values.is_not_null())
        return values.drop_nulls(), np.where(filled, np.cumsum(filled) - 1, MISSING).take(codes)

    def null_mask(self) -> Mask:
        return mask(self.series().is_null())

    def null_count(self) -> int:
        return self.series().null_count()

    def values_in_use(self) -> pl.Series:
        """Every value that some row has, at least once."""
        return self.series()

    def value_counts(self) -> pl.DataFrame:
        """The columns `value` and `count`. A value may have several rows, whose counts add up."""
        values, counts = self.series("value").value_counts()
        return pl.DataFrame([values, counts.cast(pl.Int64)])

    def map(self, function: Callable[[pl.Series], NDArray[Any]]) -> NDArray[Any]:
        """A function of each value, as an array with an entry for each row."""
        return function(self.series())

    def take(self, rows: RowSelection) -> "ColumnData":
        return ColumnData(rows.of_series(self._values))

    def gather(self, rows: Integers) -> "ColumnData":
        """The rows at some positions, which may repeat."""
        return ColumnData(self.series().gather(rows))

    def encoded(self) -> "ColumnData":
        """Dictionary-encode the column if that pays: for repeated text, or a small range of integers."""
        if len(self) < _MIN_ROWS_TO_ENCODE:
            return self
        if self.dtype == pl.String:
            some = self.series().slice(max(len(self) - _SAMPLE_ROWS, 0) // 2, _SAMPLE_ROWS)
            if 3 * some.n_unique() > 2 * len(some):
                return self
            values, codes = factorize(self.series())
            return DictionaryEncoded(values, codes.astype(np.min_scalar_type(len(values))))
        if not (self.dtype.is_integer() or self.dtype == pl.Float64):
            return self
        numbers = self.numbers()
        low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
        is_small_range = -(2**31) < low <= high < min(low + _MAX_INTEGER_SPAN, 2**31)
        if not is_small_range or (numbers > np.floor(numbers)).any():
            return self
        span = int(high - low) + 1
        values = pl.Series([*range(int(low), int(low) + span), None], dtype=pl.Int64)
        return DictionaryEncoded(values, np.fmin(numbers - low, span).astype(np.uint8))  # NaN gets the last.


ColumnLike: TypeAlias = ColumnData | pl.Series | Floats


class FloatData(ColumnData):
    """Finite numbers, with NaN for a missing value.

    It may be a row of a matrix. It then knows which, so that it and its neighbours are used without a copy.
    """

    __slots__ = ("_matrix", "_row")

    def __init__(self, values: Floats, matrix: Floats | None = None, row: int = 0) -> None:
        self._values, self._matrix, self._row = values, matrix, row

    def __reduce__(self) -> tuple[type["FloatData"], tuple[Floats]]:
        return FloatData, (self._values,)

    @classmethod
    def rows_of(cls, matrix: Floats) -> list["FloatData"]:
        """A column for each row of a matrix."""
        matrix = np.ascontiguousarray(matrix)  # A sum's last bits depend on the order in memory.
        return list(map(cls, matrix, repeat(matrix), range(len(matrix))))

    @classmethod
    def concat(cls, parts: Sequence[ColumnData]) -> ColumnData:
        return FloatData(np.concatenate([part._values for part in parts]))

    @property
    def dtype(self) -> pl.DataType:
        return _FLOAT

    @property
    def nbytes(self) -> int:
        return 8 * len(self._values)

    def series(self, name: str = "") -> pl.Series:
        return pl.Series(name, self._values, nan_to_null=True)

    def numbers(self) -> Floats:
        return _read_only(self._values.view())

    def to_list(self) -> list[Any]:
        return [None if isnan(value) else value for value in self._values.tolist()]

    def null_mask(self) -> Mask:
        missing: Mask = np.isnan(self._values)
        return missing

    def null_count(self) -> int:
        return int(np.count_nonzero(self.null_mask()))

    def take(self, rows: RowSelection) -> ColumnData:
        return FloatData(rows.of_array(self._values))


class IntegerData(ColumnData):
    """Signed integers with no missing value, such as indicators, as an array."""

    __slots__ = ()

    @property
    def dtype(self) -> pl.DataType:
        return _INTEGERS[self._values.itemsize]

    @property
    def nbytes(self) -> int:
        return int(self._values.nbytes)

    def series(self, name: str = "") -> pl.Series:
        return pl.Series(name, self._values)

    def numbers(self) -> Floats:
        return _read_only(self._values.astype(np.float64))

    def to_list(self) -> list[Any]:
        found: list[int] = self._values.tolist()
        return found

    def null_count(self) -> int:
        return 0

    def take(self, rows: RowSelection) -> ColumnData:
        return IntegerData(rows.of_array(self._values))


class DictionaryEncoded(ColumnData):
    """A column stored as a `dictionary` of values and a code for each row.

    An entry may be null, repeated or unused, so counts must be taken from the codes.
    """

    __slots__ = ("dictionary",)

    def __init__(self, dictionary: pl.Series, codes: Codes) -> None:
        self.dictionary, self._values = dictionary, codes

    @classmethod
    def from_codes(cls, dictionary: pl.Series, codes: pl.Series) -> "DictionaryEncoded":
        """A null code is a missing value."""
        if codes.has_nulls():
            codes = codes.cast(pl.Int32)
            codes = codes.zip_with(codes == codes, pl.Series([len(dictionary)], dtype=pl.Int32))
            dictionary = pl.concat([dictionary, all_missing(dictionary.dtype, 1)])
        return cls(dictionary.alias(""), codes.to_numpy().astype(np.min_scalar_type(len(dictionary))))

    @classmethod
    def concat(cls, parts: Sequence[Any]) -> ColumnData:
        if len(parts) == 1:
            return cls(*parts[0].buffers())
        *starts, size = accumulate((len(part.dictionary) for part in parts), initial=0)
        code = np.min_scalar_type(size).type
        codes = np.concatenate(
            [part._values + code(start) for part, start in zip(parts, starts, strict=True)]
        )
        return cls(pl.concat([part.dictionary for part in parts], rechunk=True), codes)

    @property
    def dtype(self) -> pl.DataType:
        return self.dictionary.dtype

    @property
    def nbytes(self) -> int:
        return int(self._values.nbytes) + ColumnData(self.dictionary).nbytes

    def buffers(self) -> list[Buffer]:
        return [self.dictionary, self._values]

    def series(self, name: str = "") -> pl.Series:
        values: pl.Series = self.dictionary[self._values]
        return values.alias(name)

    def codes(self) -> tuple[pl.Series, Integers]:
        used = self.in_use()
        values, codes = ColumnData(used.dictionary).codes()
        return values, used.per_row(codes)

    def null_mask(self) -> Mask:
        missing = ~mask(self.dictionary == self.dictionary)  # `is_null` would wait for a thread of Polars.
        return self._values == int(missing.argmax()) if missing.sum() == 1 else self.per_row(missing)

    def null_count(self) -> int:
        return int(np.count_nonzero(self.null_mask())) if self.dictionary.has_nulls() else 0

    def values_in_use(self) -> pl.Series:
        return self.in_use().dictionary

    def value_counts(self) -> pl.DataFrame:
        counts = self._counts()
        return pl.DataFrame({"value": self.dictionary, "count": counts})[np.flatnonzero(counts)]

    def map(self, function: Callable[[pl.Series], NDArray[Any]]) -> NDArray[Any]:
        return self.per_row(function(self.dictionary))

    def take(self, rows: RowSelection) -> ColumnData:
        some = DictionaryEncoded(self.dictionary, rows.of_array(self._values))
        return some.in_use() if 2 * len(some.dictionary) > len(some) else some

    def encoded(self) -> ColumnData:
        return self

    def per_row(self, per_entry: NDArray[Any]) -> NDArray[Any]:
        found: NDArray[Any] = per_entry.take(self._values)
        return found

    def with_dictionary(self, dictionary: pl.Series) -> "DictionaryEncoded":
        return DictionaryEncoded(dictionary, self._values)

    def _counts(self) -> Integers:
        return np.bincount(self._values, minlength=len(self.dictionary))

    def in_use(self) -> "DictionaryEncoded":
        """The column without the entries that no row has."""
        used = self._counts() > 0
        if used.all():
            return self
        moved: Codes = (np.cumsum(used) - used).astype(self._values.dtype)
        return DictionaryEncoded(self.dictionary[np.flatnonzero(used)], self.per_row(moved))


_FLOAT = pl.Float64()
_INTEGERS = {1: pl.Int8(), 2: pl.Int16(), 4: pl.Int32(), 8: pl.Int64()}


def stacked(columns: Sequence[ColumnData]) -> Floats:
    """A new array, with a row for each column."""
    return np.array([each._values if type(each) is FloatData else each.numbers() for each in columns])


def float_block(columns: Sequence[ColumnData]) -> Floats:
    """As `stacked`, but read-only. It is a view if the columns lie side by side."""
    block = _view(columns)
    return _read_only(stacked(columns) if block is None else block)


def gathered_block(parts: Sequence[tuple[Sequence[ColumnData], RowSelection, int]]) -> Floats:
    """Some rows of each part of some float columns, as one block. Each part says how many it selects."""
    views = [_view(columns) for columns, _, _ in parts]
    if len(parts) == 1 and views[0] is not None:
        return _read_only(parts[0][1].of_array(views[0]))
    block, start = np.empty((len(parts[0][0]), sum(size for _, _, size in parts))), 0
    for (columns, rows, size), view in zip(parts, views, strict=True):
        target, start = block[:, start : start + size], start + size
        if view is None:
            for row, column in zip(target, columns, strict=True):
                rows.copy_to(row, column._values)
        else:
            rows.copy_to(target, view)
    return _read_only(block)


def _view(columns: Sequence[ColumnData]) -> Floats | None:
    """The columns as a part of their matrix, if they are neighbouring rows of one."""
    first = columns[0]
    if type(first) is FloatData and (matrix := first._matrix) is not None:
        places = [each._row for each in columns if type(each) is FloatData and each._matrix is matrix]
        if places == list(range(first._row, first._row + len(columns))):
            return matrix[first._row : first._row + len(columns)]
    return None


def _read_only(values: Floats) -> Floats:
    values.flags.writeable = False
    return values
