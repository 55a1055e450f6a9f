"""Tables in memory, from pandas, PyArrow or Polars, as a source. They are read as Parquet files are."""

import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache, partial
from operator import attrgetter
from threading import Lock
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from prepcli.data.arrays import Integers
from prepcli.data.column_data import (
    ColumnData,
    ColumnLike,
    DictionaryEncoded,
)
from prepcli.data.errors import DataError, UsageError
from prepcli.data.limits import MAX_COLUMNS
from prepcli.data.messages import Note, quoted
from prepcli.data.settings import Format
from prepcli.io.csv import layout as faults
from prepcli.io.csv.layout import name_columns
from prepcli.io.parquet.pieces import held_type, to_cells
from prepcli.io.source import NO_MARKS, NO_NUMBERS, Block, Numbers, OrderedMap, T

_BLOCK_CELLS = 2**21
_SAMPLE_ROWS = 200
_HEAD_ROWS = 1024
_INTRODUCING = Lock()
_SURROGATE = re.compile("[\ud800-\udfff]")
_DECODE = "it has a lone surrogate; read the data again with its right encoding"


class FrameSource:
    """A Polars frame. The subclasses say how their library's columns come in and go out."""

    format: Format = "parquet"
    typed = True
    marks = NO_MARKS
    code_page: str | None = None
    blank_rows = 0
    progress: float | None = 0.0

    def __init__(self, frame: Any, name: str, as_text: Collection[str] = ()) -> None:
        """`as_text` names the columns that another source has converted to text."""
        self.frame, self.name = frame, name
        self.notes: list[Note] = []
        headings = self._headings()
        if len(headings) > MAX_COLUMNS:
            raise faults.many_columns(name)
        if not headings:
            raise DataError(f"{name} has no columns")
        if broken := next((heading for heading in headings if _SURROGATE.search(heading)), None):
            raise DataError(f"{name}: the column name {broken!a} is not valid Unicode", hint=_DECODE)
        self.columns, self.unnamed = name_columns(headings, name, self.notes)
        self._places = {column: place for place, column in enumerate(self.columns)}
        self._held: dict[str, Any] = {}
        self._as_text = set(as_text)

    def sample(self, columns: Collection[str] | None = None) -> Block:
        return self.block(columns, _SAMPLE_ROWS)

    def block(self, columns: Collection[str] | None = None, most_rows: int | None = None) -> Block:
        size = min(len(self.frame), most_rows or len(self.frame))
        return _block(_sliced(self._hold(self.columns if columns is None else columns), 0, size), 0, size)

    def read(
        self,
        work: Callable[[Block], T],
        run: OrderedMap,
        columns: Collection[str],
        numbers: Numbers = NO_NUMBERS,
    ) -> Iterator[T]:
        held, rows = self._hold(columns), len(self.frame)
        size = min(max(_BLOCK_CELLS // max(len(held), 1), 2**11), 2**17)
        runs = ((start, min(size, rows - start)) for start in range(0, max(rows, 1), size))
        return run(partial(_work_on, work), ((_sliced(held, *run), *run) for run in runs))

    def converted_to_text(self) -> set[str]:
        """The columns whose values no one type holds. Their types are to be inferred, as in a CSV file."""
        self._hold(self.columns)
        return self._as_text

    def result(self, table: pl.DataFrame, rows: Integers | None, as_came: Mapping[str, str]) -> Any:
        """A table of this kind. `rows` are this frame's that it holds, or None for all.

        `as_came` gives this frame's name for each column that no step touched, and those keep their own
        types.
        """
        kept = {
            ours: self._places[theirs]
            for ours, theirs in as_came.items()
            if (self._is_text(theirs) == (table[ours].dtype == pl.String) and table[ours].dtype != pl.Float32)
            or (theirs in self._as_text and table[ours].dtype.is_temporal())
        }
        return self._result(table, rows, kept)

    def _hold(self, columns: Collection[str]) -> dict[str, Any]:
        self._held.update(
            (name, self._column(self._places[name])) for name in columns if name not in self._held
        )
        return {name: self._held[name] for name in columns}

    def _converted(self, place: int, convert: Callable[[Any], Any], column: Any) -> Any:
        from prepcli.io.parquet.file import guarded

        name = self.columns[place]
        with guarded(self.name, f"column {quoted(name)} cannot be read"):
            try:
                converted = convert(column)
            except UnicodeEncodeError as error:
                text = f"column {quoted(name)}: {error.object[:80]!a} is not valid Unicode"
                raise DataError(text, at=self.name, hint=_DECODE) from None
        if isinstance(converted, AsText):
            self._as_text.add(name)
            return converted.text
        return converted

    def _is_text(self, name: str) -> bool:
        column = self._hold([name])[name]
        if isinstance(column, pl.Series):
            return column.dtype in (pl.String, pl.Categorical, pl.Enum)
        from prepcli.io.parquet.pieces import is_text

        return is_text(column.type)

    def _headings(self) -> Sequence[str]:
        return list(map(str, self.frame.columns))

    def _column(self, place: int) -> Any:
        """A Polars series, or else an Arrow chunked array."""
        return self.frame.to_series(place)

    def _result(self, table: pl.DataFrame, rows: Integers | None, kept: Mapping[str, int]) -> Any:
        own = {name: self.frame.to_series(place).alias("") for name, place in kept.items()}
        own = {name: column if rows is None else column.gather(rows) for name, column in own.items()}
        return pl.DataFrame({column.name: own.get(column.name, column) for column in table})


class ArrowSource(FrameSource):
    def _headings(self) -> Sequence[str]:
        return list(self.frame.column_names)

    def _column(self, place: int) -> Any:

        return self._converted(place, from_arrow, self.frame.column(place))

    def _result(self, table: pl.DataFrame, rows: Integers | None, kept: Mapping[str, int]) -> Any:

        result = table.to_arrow(compat_level=pl.CompatLevel.oldest())
        for name, place in kept.items():
            column = self.frame.column(place)
            result = result.set_column(
                table.get_column_index(name), name, column if rows is None else taken(column, rows)
            )
        return result


class PandasSource(FrameSource):
    def _column(self, place: int) -> Any:

        return self._converted(place, from_pandas, self.frame.iloc[:, place])

    def _result(self, table: pl.DataFrame, rows: Integers | None, kept: Mapping[str, int]) -> Any:
        import pandas as pd
        import pyarrow as pa

        def values(column: pl.Series) -> Any:
            if column.name in kept:
                own = self.frame.iloc[:, kept[column.name]].array
                if rows is not None and isinstance(own.dtype, pd.ArrowDtype):
                    return pd.arrays.ArrowExtensionArray(taken(pa.array(own), rows))
                return own.copy() if rows is None else own.take(rows)
            if column.dtype.is_float() or (column.dtype.is_integer() and not column.has_nulls()):
                return column.to_numpy(writable=True)
            return column.to_pandas().array

        index = self.frame.index if rows is None else self.frame.index.take(rows)
        result = pd.DataFrame({column.name: values(column) for column in table}, index=index, copy=False)
        # pandas warns at each later insert into a frame that is held in over 100 pieces.
        return result.copy() if table.width > 80 else result


class ArraySource(FrameSource):
    """A two-dimensional NumPy array. It is only read: no result takes its form."""

    def __init__(self, array: NDArray[Any], headings: Sequence[str], name: str) -> None:
        self._names = headings
        super().__init__(array, name)

    def _headings(self) -> Sequence[str]:
        return self._names

    def _column(self, place: int) -> Any:

        return self._converted(place, from_numpy, self.frame[:, place])


def open_frame(frame: Any, name: str) -> FrameSource:
    """A library that has not been imported cannot have made it, so none is imported here."""
    pandas, arrow = sys.modules.get("pandas"), sys.modules.get("pyarrow")
    if isinstance(frame, FrameSource):
        return frame
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return FrameSource(frame.collect() if isinstance(frame, pl.LazyFrame) else frame, name)
    if pandas and isinstance(frame, pandas.DataFrame):
        _introduce("pandas")
        return PandasSource(frame, name)
    if arrow and isinstance(frame, arrow.Table | arrow.RecordBatch):
        _introduce("pyarrow")
        return ArrowSource(
            frame if isinstance(frame, arrow.Table) else arrow.Table.from_batches([frame]), name
        )
    hint = "give a pandas, PyArrow or Polars table, or a file's path"
    raise UsageError(f"{name} is a {type(frame).__name__}, not a table", hint=hint)


@cache
def _introduce(library: str) -> None:
    """Polars imports these lazily, and that breaks if two threads race for it."""
    with _INTRODUCING:
        pl.Series([""]).to_pandas() if library == "pandas" else pl.DataFrame({"": [0]}).to_arrow()


def _sliced(held: Mapping[str, Any], start: int, size: int) -> dict[str, Any]:
    return {name: column.slice(start, size) for name, column in held.items()}


def _work_on(work: Callable[[Block], T], run: tuple[dict[str, Any], int, int]) -> T:
    return work(_block(*run))


def _block(held: Mapping[str, Any], start: int, size: int) -> Block:
    cells = {
        name: _from_polars(name, column) if isinstance(column, pl.Series) else _from_arrow(name, column)
        for name, column in held.items()
    }
    return Block.of(cells, np.arange(start + 1, start + size + 1))


def _from_polars(name: str, column: pl.Series) -> ColumnLike:
    dtype = column.dtype
    if dtype == pl.Object:
        raise DataError(f"column {quoted(name)} holds Python objects", hint="cast it, or leave it out")
    if not isinstance(dtype, pl.Enum | pl.Categorical):
        return column
    if isinstance(dtype, pl.Enum) and len(dtype.categories) < len(column):
        return DictionaryEncoded.from_codes(dtype.categories, column.to_physical())
    return column.cast(pl.String)


def _from_arrow(name: str, column: Any) -> ColumnData:
    from prepcli.io.parquet.file import guarded
    from prepcli.io.parquet.pieces import held_type, to_cells

    with guarded("the table", f"column {quoted(name)} cannot be read"):
        kind = held_type(column.type)
        if column.type in ("string", "large_string") and len(column) > 2 * _HEAD_ROWS:
            head = to_cells(column[:_HEAD_ROWS].chunks, kind).series()
            column = column.dictionary_encode() if head.n_unique() < _HEAD_ROWS // 2 else column
        return to_cells(column.chunks, kind)


_MISSING = {"None", "nan", "NaN", "NaT", "<NA>"}  # How Python, NumPy and pandas print a missing value.


class AsText(NamedTuple):
    """A column that was converted to text. Its type is inferred, as that of a CSV column is."""

    text: pl.Series


Converted: TypeAlias = "pl.Series | pa.ChunkedArray | AsText"


def from_pandas(column: Any) -> Converted:
    import pandas as pd

    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype):
        return from_arrow(pa.array(column.array))
    if isinstance(dtype, pd.SparseDtype):
        return from_pandas(column.sparse.to_dense())
    if pd.api.types.is_object_dtype(dtype) and pd.api.types.infer_dtype(column) == "datetime":
        column = column.infer_objects()  # It stays as it is unless all have one zone.
        dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return from_numpy(column.to_numpy())
    if isinstance(dtype, pd.PeriodDtype | pd.IntervalDtype) or (
        isinstance(dtype, pd.CategoricalDtype) and dtype.categories.inferred_type != "string"
    ):
        codes, distinct = pd.factorize(column)
        if isinstance(dtype, pd.CategoricalDtype):
            return _taken(from_pandas(pd.Series(dtype.categories.take(distinct.codes))), codes)
        return _taken(_as_text(distinct.to_numpy(object)), codes)
    try:
        return from_arrow(pa.array(column, from_pandas=True))
    except (pa.ArrowException, TypeError):  # An extension type of another library, or an offset with seconds.
        return _as_text(column.to_numpy(object))


def from_numpy(values: NDArray[Any]) -> Converted:
    if values.dtype.kind in "biuf" and values.itemsize <= 8:
        return pl.Series(values.astype(values.dtype.newbyteorder("="), copy=False), nan_to_null=True)
    try:
        array = pa.array(values, from_pandas=True)
        if values.dtype != object or _keeps_objects(array, values):
            return from_arrow(array)
    except (pa.ArrowException, OverflowError, TypeError):
        pass
    return _as_text(values)


def from_arrow(column: Any) -> Converted:
    column = column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])
    kind = column.type
    values = kind.value_type if pa.types.is_dictionary(kind) else kind
    if getattr(values, "extension_name", None) in ("pandas.period", "pandas.interval"):
        if values == kind:
            return from_pandas(column.to_pandas())
        whole = column.combine_chunks()
        return _taken(from_arrow(whole.dictionary), whole.indices.cast(pa.int64()).fill_null(-1).to_numpy())
    if isinstance(kind, pa.UuidType):
        return _as_text(np.array(column.to_pylist(), object))
    if pa.types.is_run_end_encoded(kind):
        import pyarrow.compute as pc

        return from_arrow(pc.run_end_decode(column))
    if not pa.types.is_timestamp(values):
        return column
    # Polars has no unit of seconds, and its own conversion does not check for overflow.
    column = column.cast(pa.timestamp("ms", values.tz) if values.unit == "s" else values)
    return column if held_type(values).tz == values.tz else _with_offset(column)


def taken(column: Any, rows: Any) -> Any:
    """Some rows of an Arrow column. Its own `take` has no kernel for views, or for runs of equal values."""
    if pa.types.is_string_view(column.type):
        return column.cast(pa.large_string()).take(rows).cast(column.type)
    try:
        return column.take(rows)
    except pa.ArrowNotImplementedError:
        return pa.chunked_array([pa.array(np.array(column.to_pylist(), object)[rows], column.type)])


def _keeps_objects(array: Any, values: NDArray[Any]) -> bool:
    """Arrow converts all the objects to the type of the first: a time to a date, an integer to a time."""
    if pa.types.is_string(array.type) or array.type.num_fields or array.null_count == len(array):
        return True
    present = values[np.asarray(array.is_valid())] if array.null_count else values
    types = set(map(type, present))
    if pa.types.is_timestamp(array.type):  # Not pandas' subclass, whose nanoseconds would be lost.
        return types == {datetime} and len(set(map(str, map(attrgetter("tzinfo"), present)))) == 1
    are_numbers = pa.types.is_integer(array.type) or pa.types.is_floating(array.type)
    return len(types) == 1 or (are_numbers and types.isdisjoint({bool, np.bool_}))


def _with_offset(column: Any) -> AsText:
    """Polars has no zone for an offset such as +05:30."""
    zone, naive = column.type.tz, pa.timestamp(column.type.unit)
    if not (offset := re.fullmatch(r"([-+])(\d\d):?(\d\d)", zone)):
        raise ValueError(f"its time zone, {zone}, is not known")
    sign, hours, minutes = offset.groups()
    utc = to_cells(column.cast(naive).chunks, naive).series()
    local = utc.dt.offset_by(f"{sign.strip('+')}{hours}h{minutes}m")
    return AsText(local.dt.to_string(f"%Y-%m-%dT%H:%M:%S%.f{sign}{hours}:{minutes}"))


def _as_text(values: NDArray[Any]) -> AsText:
    cells = [
        None if text in _MISSING and not isinstance(value, str) else text.strip().encode()
        for value, text in zip(values, map(str, values), strict=True)
    ]
    return AsText(pl.Series(cells, dtype=pl.Binary).cast(pl.String))


def _taken(distinct: Converted, codes: NDArray[Any]) -> Converted:
    """A negative code is a missing value."""
    places = pa.array(codes, mask=codes < 0)
    if isinstance(distinct, AsText):
        return AsText(distinct.text.gather(pl.Series(places)))
    return distinct.gather(pl.Series(places)) if isinstance(distinct, pl.Series) else distinct.take(places)
