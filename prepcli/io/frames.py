"""Sources for tables in memory, from Polars, PyArrow, pandas or NumPy. Their columns keep their types."""

import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache, partial
from threading import Lock
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.data.arrays import Integers
from prepcli.data.column_data import ColumnLike, DictionaryEncoded
from prepcli.data.errors import DataError, UsageError
from prepcli.data.messages import Note, quoted
from prepcli.io.categorical import to_arrow
from prepcli.io.source import Block, BlockReader, TypedSource, name_columns

_BLOCK_CELLS = 2**21
_SAMPLE_ROWS = 200
_IMPORT_LOCK = Lock()
_SURROGATE = re.compile("[\ud800-\udfff]")
_DECODE = "it has a lone surrogate; read the data again with its right encoding"

Item = tuple[Any, Any]  # A heading and its column, as the frame's library gives them.


class FrameSource(TypedSource):
    """A Polars frame as a source. Subclasses convert another library's columns, in and out."""

    library = "polars"

    def __init__(
        self, frame: Any, name: str, as_text: Collection[str] = (), items: Iterable[Item] | None = None
    ) -> None:
        """`as_text` names the columns that another source has converted to text. `items` are the columns of
        a frame that is not Polars'.
        """
        self.frame, self._as_text = frame, set(as_text)
        items = list(zip(frame.columns, frame, strict=True) if items is None else items)
        headings = [str(heading) for heading, _ in items]
        if broken := next(filter(_SURROGATE.search, headings), None):
            raise DataError(f"{name}: the column name {broken!a} is not valid Unicode", hint=_DECODE)
        notes: list[Note] = []
        super().__init__(name, *name_columns(headings, name, notes), notes, len(frame))
        self._originals = {name: column for name, (_, column) in zip(self.columns, items, strict=True)}
        self._converted: dict[str, Any] = {}

    def sample(self, columns: Collection[str] | None = None) -> Block:
        return self._piece(self.columns if columns is None else columns, 0, _SAMPLE_ROWS)()

    def block(self) -> Block:
        return self._piece(self.columns, 0, self.rows)()

    def converted_to_text(self) -> set[str]:
        """The columns of mixed types, which were converted to text. Their types are inferred, as in CSV."""
        for name in self.columns:
            self._column(name)
        return self._as_text

    def result(self, table: pl.DataFrame, rows: Integers | None, unchanged: Mapping[str, str]) -> Any:
        """`table` as a frame of this source's library.

        `rows` are the positions of its rows in this frame, or None for all. `unchanged` maps each column that
        no step touched to its name in this frame; those keep their original types.
        """
        kept = {
            ours: self._originals[theirs]
            for ours, theirs in unchanged.items()
            if (self._is_text(theirs) == (table[ours].dtype == pl.String) and table[ours].dtype != pl.Float32)
            or (theirs in self._as_text and table[ours].dtype.is_temporal())
        }
        return self._result(table, rows, kept)

    def _pieces(self, columns: Collection[str]) -> list[BlockReader]:
        size = min(max(_BLOCK_CELLS // max(len(columns), 1), 2**11), 2**17)
        return [self._piece(columns, start, size) for start in range(0, max(self.rows, 1), size)]

    def _piece(self, columns: Collection[str], start: int, size: int) -> BlockReader:
        sliced = {name: self._column(name).slice(start, size) for name in columns}
        return partial(_block, sliced, start, min(start + size, self.rows))

    def _column(self, name: str) -> Any:
        """A column as a Polars series or an Arrow chunked array. It is converted on its first use."""
        if name not in self._converted:
            column = self._originals[name]
            self._converted[name] = column if isinstance(column, pl.Series) else self._convert(name, column)
        return self._converted[name]

    def _convert(self, name: str, column: Any) -> Any:
        from prepcli.io import arrow

        with arrow.as_data_error(self.name, f"column {quoted(name)} cannot be read"):
            try:
                converted = arrow.from_any(column)
            except UnicodeEncodeError as error:
                text = f"column {quoted(name)}: {error.object[:80]!a} is not valid Unicode"
                raise DataError(text, at=self.name, hint=_DECODE) from None
        if isinstance(converted, arrow.AsText):
            self._as_text.add(name)
            return converted.text
        return converted

    def _is_text(self, name: str) -> bool:
        column = self._column(name)
        if isinstance(column, pl.Series):
            return column.dtype in (pl.String, pl.Categorical, pl.Enum)
        from prepcli.io.arrow import is_text

        return is_text(column.type)

    def _result(self, table: pl.DataFrame, rows: Integers | None, kept: Mapping[str, Any]) -> Any:
        def is_same(ours: pl.Series, theirs: pl.Series) -> bool:
            """Reading changes nothing in a typed column, except that NaN becomes null."""
            has_nan = theirs.dtype.is_float() and ours.has_nulls() and theirs.is_nan().any()
            return ours.dtype == theirs.dtype != pl.String and not has_nan

        own = {
            name: column if rows is None else column.alias("").gather(rows)
            for name, column in kept.items()
            if not is_same(table[name], column)
        }
        return pl.DataFrame({column.name: own.get(column.name, column) for column in table})


class ArrowSource(FrameSource):
    library = "arrow"

    def _result(self, table: pl.DataFrame, rows: Integers | None, kept: Mapping[str, Any]) -> Any:
        result = to_arrow(table)
        for name, column in kept.items():
            own = column if rows is None else _take_rows(column, rows)
            result = result.set_column(table.get_column_index(name), name, own)
        return result


class PandasSource(FrameSource):
    library = "pandas"

    def _result(self, table: pl.DataFrame, rows: Integers | None, kept: Mapping[str, Any]) -> Any:
        import pandas as pd
        import pyarrow as pa

        def values(column: pl.Series) -> Any:
            if column.name in kept:
                own = kept[column.name].array
                if rows is not None and isinstance(own.dtype, pd.ArrowDtype):
                    return pd.arrays.ArrowExtensionArray(_take_rows(pa.array(own), rows))
                return own.copy() if rows is None else own.take(rows)
            if column.dtype.is_float() or (column.dtype.is_integer() and not column.has_nulls()):
                return column.to_numpy(writable=True)
            array = column.to_pandas().array
            return array.as_unordered() if column.dtype == pl.Enum else array

        index = self.frame.index if rows is None else self.frame.index.take(rows)
        result = pd.DataFrame({column.name: values(column) for column in table}, index=index, copy=False)
        # pandas warns at each later insert into a frame of over 100 internal blocks.
        return result.copy() if table.width > 80 else result


class ArraySource(FrameSource):
    """A two-dimensional NumPy array. It is only an input: results are never converted to one."""

    def __init__(self, array: NDArray[Any], headings: Sequence[str], name: str) -> None:
        super().__init__(array, name, items=zip(headings, array.T, strict=True))


def open_frame(frame: Any, name: str) -> FrameSource:
    """The source for a frame of any library. One that is not yet imported cannot have made the frame."""
    pandas, arrow = sys.modules.get("pandas"), sys.modules.get("pyarrow")
    if isinstance(frame, FrameSource):
        return frame
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return FrameSource(frame.collect() if isinstance(frame, pl.LazyFrame) else frame, name)
    if pandas and isinstance(frame, pandas.DataFrame):
        _import_converters("pandas")
        return PandasSource(frame, name, items=frame.items())
    if arrow and isinstance(frame, arrow.Table | arrow.RecordBatch):
        _import_converters("pyarrow")
        table = frame if isinstance(frame, arrow.Table) else arrow.table(frame)
        return ArrowSource(table, name, items=zip(table.column_names, table.columns, strict=True))
    hint = "give a pandas, PyArrow or Polars table, or a file's path"
    raise UsageError(f"{name} is a {type(frame).__name__}, not a table", hint=hint)


@cache
def _import_converters(library: str) -> None:
    """Makes Polars import a library now. It does so lazily, which breaks if two threads race."""
    with _IMPORT_LOCK:
        pl.Series([""]).to_pandas() if library == "pandas" else pl.DataFrame({"": [0]}).to_arrow()


def _take_rows(column: Any, rows: Integers) -> Any:
    """Some rows of an Arrow column. Its own `take` has no kernel for views, or for runs of equal values."""
    import pyarrow as pa

    if pa.types.is_string_view(column.type):
        return column.cast(pa.large_string()).take(rows).cast(column.type)
    try:
        return column.take(rows)
    except pa.ArrowNotImplementedError:
        return pa.chunked_array([pa.array(np.array(column.to_pylist(), object)[rows], column.type)])


def _block(columns: Mapping[str, Any], start: int, end: int) -> Block:
    return Block.of({name: _cells(name, each) for name, each in columns.items()}, np.arange(start, end) + 1)


def _cells(name: str, column: Any) -> ColumnLike:
    if not isinstance(column, pl.Series):
        from prepcli.io.arrow import as_data_error, supported_type, to_column

        with as_data_error("the table", f"column {quoted(name)} cannot be read"):
            return to_column(column.chunks, supported_type(column.type))
    dtype = column.dtype
    if dtype == pl.Object:
        raise DataError(f"column {quoted(name)} holds Python objects", hint="cast it, or leave it out")
    if isinstance(dtype, pl.Enum) and len(dtype.categories) < len(column):
        return DictionaryEncoded.from_codes(dtype.categories, column.to_physical())
    return column.cast(pl.String) if isinstance(dtype, pl.Enum | pl.Categorical) else column
