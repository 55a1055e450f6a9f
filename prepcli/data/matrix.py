"""Many number columns as one: a matrix, sparse or dense, with a row for each row of the table."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.data.arrays import Floats, Integers, Mask, set_missing
from prepcli.data.column_data import Buffer, ColumnData, FloatData, RowSelection, stacked


class MatrixData(ColumnData):
    """What both kinds have in common. It has no `series` or `numbers`, as it is not one column."""

    __slots__ = ()

    @property
    def width(self) -> int:
        raise NotImplementedError

    @property
    def nbytes(self) -> int:
        return sum(np.asarray(buffer).nbytes for buffer in self.buffers())

    @property
    def values(self) -> NDArray[Any]:
        """The values that it stores."""
        found: NDArray[Any] = self._values
        return found

    def with_values(self, values: Floats) -> "MatrixData":
        raise NotImplementedError

    def by_row(self, numbers: Floats) -> Floats:
        """A number for each row, arranged to go with `values`."""
        raise NotImplementedError

    def by_column(self, numbers: Floats) -> Floats:
        """A number for each column, arranged to go with `values`."""
        raise NotImplementedError

    def accumulate(self, combine: np.ufunc, totals: Floats, values: Floats) -> None:
        """Combine numbers that go with `values` into their rows' totals, column by column."""
        raise NotImplementedError

    def columns(self) -> list[ColumnData]:
        """Its single columns."""
        raise NotImplementedError

    def select(self, columns: Integers) -> "MatrixData":
        """The columns at some positions, which rise."""
        raise NotImplementedError

    def sparse(self) -> "SparseData":
        raise NotImplementedError

    def null_counts(self) -> Integers:
        """The number of missing values in each column."""
        raise NotImplementedError

    def infinite_rows(self) -> Mask:
        raise NotImplementedError

    def without(self, rows: Mask) -> "MatrixData":
        """With some rows set to missing. It must hold floats."""
        raise NotImplementedError

    def take(self, rows: RowSelection) -> ColumnData:
        return self.gather(rows.of_array(np.arange(len(self))))


class DenseData(MatrixData):
    """An array with a row for each column, as `Batch.matrix` has. In floats, NaN is a missing value."""

    __slots__ = ()

    @classmethod
    def from_buffers(cls, buffers: Sequence[Any]) -> ColumnData:
        return cls(buffers[0].reshape(buffers[1]))

    @classmethod
    def concat(cls, parts: Sequence[ColumnData]) -> ColumnData:
        return cls(np.concatenate([part._values for part in parts], axis=1))

    def __len__(self) -> int:
        return int(self._values.shape[1])

    @property
    def width(self) -> int:
        return len(self._values)

    @property
    def array(self) -> NDArray[Any]:
        found: NDArray[Any] = self._values
        return found

    def with_values(self, values: Floats) -> MatrixData:
        return DenseData(values)

    def by_row(self, numbers: Floats) -> Floats:
        return numbers

    def by_column(self, numbers: Floats) -> Floats:
        return numbers[:, None]

    def accumulate(self, combine: np.ufunc, totals: Floats, values: Floats) -> None:
        for column in values:  # NumPy's own sum uses another order when there is one row.
            combine(totals, column, out=totals)

    def buffers(self) -> list[Buffer]:
        return [self._values.ravel(), np.array(self._values.shape)]

    def columns(self) -> list[ColumnData]:
        if self._values.dtype == np.float64:
            return [*FloatData.rows_of(self._values)]
        return [ColumnData(pl.Series(row)) for row in np.ascontiguousarray(self._values)]

    def gather(self, rows: Integers) -> ColumnData:
        return DenseData(self._values.take(rows, axis=1))

    def select(self, columns: Integers) -> MatrixData:
        return DenseData(self._values[columns])

    def sparse(self) -> "SparseData":
        by_row = np.ascontiguousarray(self._values.T)
        rows, columns = np.nonzero(by_row)
        return SparseData.of_entries(rows, columns, by_row[rows, columns], len(self), self.width)

    def null_counts(self) -> Integers:
        return np.count_nonzero(np.isnan(self._values), axis=1)  # type: ignore[no-any-return]

    def infinite_rows(self) -> Mask:
        return np.asarray(np.isinf(self._values).any(axis=0))

    def without(self, rows: Mask) -> MatrixData:
        return DenseData(np.where(rows, np.nan, self._values))


class SparseData(MatrixData):
    """Compressed sparse rows, as in SciPy, with each row's columns in order.

    A row that is `missing` has no entries, and stands for a missing value in every column.
    """

    __slots__ = ("_width", "indices", "indptr", "missing")

    def __init__(
        self,
        indptr: Integers,
        indices: NDArray[Any],
        values: NDArray[Any],
        width: int,
        missing: Mask | None = None,
    ) -> None:
        self.indptr, self.indices, self._values = indptr, indices.astype(np.int32, copy=False), values
        self._width, self.missing = width, np.zeros(len(indptr) - 1, bool) if missing is None else missing

    @classmethod
    def of_entries(
        cls,
        rows: Integers,
        columns: NDArray[Any],
        values: NDArray[Any],
        size: int,
        width: int,
        missing: Mask | None = None,
    ) -> "SparseData":
        """From entries that are sorted by row and then by column. Those of `missing` rows are left out."""
        if missing is not None and missing.any():
            rows, columns, values = (each[~missing[rows]] for each in (rows, columns, values))
        return cls(_starts(np.bincount(rows, minlength=size)), columns, values, width, missing)

    @classmethod
    def from_buffers(cls, buffers: Sequence[Any]) -> ColumnData:
        indptr, indices, values, (width,), missing = buffers
        return cls(indptr, indices, values, int(width), missing)

    @classmethod
    def concat(cls, parts: Sequence[Any]) -> "SparseData":
        sizes, indices, values, missing = (
            np.concatenate(each)
            for each in zip(*((p.sizes(), p.indices, p.values, p.missing) for p in parts), strict=True)
        )
        return cls(_starts(sizes), indices, values, parts[0].width, missing)

    @classmethod
    def side_by_side(cls, parts: Sequence["SparseData"]) -> "SparseData":
        """The columns of several, as floats. A `missing` row of one has zeros there."""
        if len(parts) == 1:
            return cls(
                parts[0].indptr,
                parts[0].indices,
                parts[0].values.astype(np.float64, copy=False),
                parts[0].width,
            )
        indptr = np.sum([part.indptr for part in parts], axis=0)
        indices, values = np.empty(indptr[-1], np.int32), np.empty(indptr[-1])
        free, width = indptr[:-1].copy(), 0
        for part in parts:
            places = np.repeat(free - part.indptr[:-1], part.sizes()) + np.arange(len(part.indices))
            indices[places], values[places] = part.indices + width, part.values
            free, width = free + part.sizes(), width + part.width
        return cls(indptr, indices, values, width)

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @property
    def width(self) -> int:
        return self._width

    def buffers(self) -> list[Buffer]:
        return [self.indptr, self.indices, self._values, np.array([self._width]), self.missing]

    def sizes(self) -> Integers:
        """The number of entries in each row."""
        return np.diff(self.indptr)

    def rows(self) -> Integers:
        """The row of each entry."""
        return np.repeat(np.arange(len(self)), self.sizes())

    def with_values(self, values: Floats) -> "SparseData":
        return SparseData(self.indptr, self.indices, values, self._width, self.missing)

    def by_row(self, numbers: Floats) -> Floats:
        return np.repeat(numbers, self.sizes())

    def by_column(self, numbers: Floats) -> Floats:
        return numbers.take(self.indices)

    def accumulate(self, combine: np.ufunc, totals: Floats, values: Floats) -> None:
        combine.at(totals, self.rows(), values)

    def columns(self) -> list[ColumnData]:
        array = np.zeros((self._width, len(self)), self._values.dtype)
        array.ravel()[self.indices * np.int64(len(self)) + self.rows()] = self._values
        if array.dtype == np.float64:
            array[:, self.missing] = np.nan
        elif self.missing.any():
            return [ColumnData(set_missing(pl.Series(row), self.missing)) for row in array]
        return DenseData(array).columns()

    def gather(self, rows: Integers) -> ColumnData:
        indptr = _starts(sizes := self.sizes()[rows])
        places = np.repeat(self.indptr[rows] - indptr[:-1], sizes) + np.arange(indptr[-1])
        return SparseData(indptr, self.indices[places], self._values[places], self._width, self.missing[rows])

    def select(self, columns: Integers) -> MatrixData:
        moved = np.full(self._width, -1, np.int32)
        moved[columns] = np.arange(len(columns))
        kept = (indices := moved[self.indices]) >= 0
        return SparseData(
            _starts(kept)[self.indptr], indices[kept], self._values[kept], len(columns), self.missing
        )

    def sparse(self) -> "SparseData":
        return self

    def null_counts(self) -> Integers:
        counts = np.bincount(self.indices[np.isnan(self._values)], minlength=self._width)
        return counts + int(np.count_nonzero(self.missing))

    def infinite_rows(self) -> Mask:
        if not (infinite := np.isinf(self._values)).any():
            return np.zeros(len(self), bool)
        return np.diff(_starts(infinite)[self.indptr]) > 0

    def without(self, rows: Mask) -> MatrixData:
        return self.of_entries(
            self.rows(), self.indices, self._values, len(self), self._width, self.missing | rows
        )


def as_matrices(columns: Sequence[ColumnData]) -> list[MatrixData]:
    """With each run of plain number columns as one dense matrix."""
    found: list[Any] = []
    for are_matrices, run in groupby(columns, lambda column: isinstance(column, MatrixData)):
        own = list(run)
        found += own if are_matrices else [DenseData(stacked(own))]
    return found


def _starts(sizes: NDArray[Any]) -> Integers:
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts
