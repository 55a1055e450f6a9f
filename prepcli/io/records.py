"""Records, which are dicts of Python values, as columns and as a source."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date, datetime
from types import NoneType
from typing import Any

import numpy as np
import polars as pl

from prepcli.data.arrays import Integers
from prepcli.data.errors import DataError
from prepcli.data.messages import quoted
from prepcli.data.values.numbers import EXACT_INTEGERS
from prepcli.data.values.text import as_text
from prepcli.io.frames import FrameSource

Record = Mapping[Any, Any]

_MAX_DEPTH = 16
_NUMBERS = {float, int, NoneType}
_DTYPES = {str: pl.String, int: pl.Int64, bool: pl.Boolean, NoneType: pl.String, date: pl.Date}
_PLAIN = {*_DTYPES, float, datetime}
_AS_PYTHON = np.integer, np.float64, np.bool_, np.str_  # `item` keeps all that these say.
_LISTS = list, tuple, set, frozenset, np.ndarray


class RecordSource(FrameSource):
    """The values of some records, by key."""

    def __init__(self, columns: Mapping[Any, Sequence[Any]], rows: int, name: str) -> None:
        super().__init__(range(rows), name, items=columns.items())

    def result(self, table: pl.DataFrame, rows: Integers | None, unchanged: Mapping[str, str]) -> Any:
        return table  # Python values have no column types to keep.

    def _convert(self, name: str, column: Any) -> Any:
        if (series := plain_series(column)) is not None:
            return series
        values = list(map(_python_value, column))
        if (series := plain_series(values)) is not None:
            return series
        if len(types := set(map(type, values)) - {NoneType}) < 2 or all(issubclass(t, _LISTS) for t in types):
            return super()._convert(name, np.fromiter(values, object, len(values)))
        # Each type becomes text in its own way, so that a value does not depend on the other records.
        text = pl.Series([None] * len(values), dtype=pl.String)
        for kind in types:
            own = RecordSource(
                {name: [v if type(v) is kind else None for v in values]}, len(values), self.name
            )
            try:
                text = text.fill_null(as_text(own.block().cells[name].series()))
            except DataError as error:
                is_named = quoted(name) in error.message
                raise error if is_named else DataError(f"column {quoted(name)} {error.message}") from None
        return text


def are_floats(values: Sequence[Any]) -> bool:
    """Whether all are missing, or finite numbers that a float holds exactly."""
    return _NUMBERS.issuperset(map(type, values)) and not any(map(_is_long, filter(None, values)))


def _is_long(number: float) -> bool:
    return abs(number) >= EXACT_INTEGERS


def plain_series(values: Sequence[Any]) -> pl.Series | None:
    """Values of one built-in type as a series. None for others, which `RecordSource` converts."""
    types = set(map(type, values)) - {NoneType} or {NoneType}
    if float in types and (len(types) == 1 or are_floats(values)):
        return pl.Series(np.array(values, np.float64), nan_to_null=True)
    kind = types.pop()
    if types or kind not in _PLAIN or (kind is datetime and any(each and each.tzinfo for each in values)):
        return None
    try:
        series = pl.Series("", values, _DTYPES.get(kind, pl.Datetime))
    except (OverflowError, TypeError, ValueError):  # A long integer, or a lone surrogate.
        return None
    return series


def _python_value(value: Any) -> Any:
    value = value.item() if isinstance(value, _AS_PYTHON) else value
    is_nan = isinstance(value, float | np.floating | np.datetime64) and value != value
    return None if is_nan else value


def flattened(record: Record, whole: Collection[str], children: Mapping[str, Sequence[str]]) -> Record:
    """With the values of nested dicts under keys such as `a.b`, unless their key is a `whole` column.

    `children` has the columns inside each known dict. They are missing values where that dict is None.
    """
    if not children and _PLAIN.issuperset(map(type, record.values())):
        return record
    found: dict[Any, Any] = {}
    for key, value in _leaves(record, "", whole, _MAX_DEPTH):
        if key in found:
            raise DataError(f"a record has two values for {quoted(key)}")
        found[key] = value
    for key in [key for key in children if key in found and found[key] is None and key not in whole]:
        del found[key]
        found = dict.fromkeys(children[key]) | found
    return found


def _leaves(record: Record, prefix: str, whole: Collection[str], depth: int) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        name = f"{prefix}{key}"
        if not (depth and isinstance(value, Mapping)) or name in whole:
            yield name, value
        elif value:
            yield from _leaves(value, f"{name}.", whole, depth - 1)
        else:
            yield name, None
