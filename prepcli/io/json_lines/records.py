"""Parses lines of JSON objects as a flat Arrow table. Nested objects become columns such as `a.b`.

Arrow parses the lines. Those that it refuses or would change go to Python's parser, one at a time.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.json
from numpy.typing import NDArray

from prepcli.data.limits import MAX_NESTING
from prepcli.data.messages import quoted
from prepcli.data.values.numbers import EXACT_INTEGERS
from prepcli.data.values.text import as_text
from prepcli.io.arrow import common_type, to_series
from prepcli.io.source import BrokenLine

_DECIMAL = pa.decimal128(38, 0)
_TOO_DEEP = f"is nested more than {MAX_NESTING} levels deep"


class ParsedObjects(NamedTuple):
    """Consecutive objects."""

    table: Any  # Arrow's.
    lines: NDArray[np.int64]
    mixed: set[str]  # The columns that had values of several types, and are now text.
    broken: list[BrokenLine]


class RecordParser:
    """Parses one file, piece by piece."""

    def __init__(self) -> None:
        self.line = 1  # The number of the next one.
        self._schema = None  # The last piece's, if Arrow would take some of its strings for times.

    def parse(self, data: bytes) -> ParsedObjects:
        """`data` is whole lines."""
        sizes = np.diff(np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")), prepend=-1)
        first = self.line
        self.line += len(sizes)
        with suppress(pa.ArrowException, ValueError):
            table = self._read(data)
            lines = np.flatnonzero(sizes > len(b"\r\n"))
            if len(table) != len(lines):
                lines = np.flatnonzero(list(map(len, map(bytes.strip, data.split(b"\n")))))
            if len(table) == len(lines):
                return ParsedObjects(_flattened(table), lines + first, set(), [])
        return _parse_each_line(data, first)

    def _read(self, data: bytes) -> Any:
        schema, self._schema = self._schema, None
        if schema is not None:
            with suppress(pa.ArrowInvalid):
                table, self._schema = _read_json(data, schema, "error"), schema
                return table
        table = _read_json(data, None, "infer")
        if (schema := pa.schema(_without_times(pa.struct(table.schema)))) != table.schema:
            table, self._schema = _read_json(data, schema, "error"), schema
        return table


def _read_json(data: bytes, schema: Any, other_keys: str) -> Any:
    table = pyarrow.json.read_json(
        pa.BufferReader(data),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
        pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior=other_keys),
    )
    table.validate(full=True)
    return table


def _without_times(kind: Any, depth: int = 0) -> Any:
    if depth > MAX_NESTING:
        raise ValueError(_TOO_DEEP)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_times(field.type, depth + 1)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(_without_times(kind.value_type, depth + 1))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _flattened(table: Any) -> Any:
    """Raises `ValueError` if the lines need a closer look."""
    columns = [pair for name in table.column_names for pair in _leaves(name, table[name].chunk(0))]
    if len(dict(columns)) < len(columns) or not all(_is_faithful(array) for _, array in columns):
        raise ValueError
    return pa.table(dict(columns))


def _leaves(name: str, array: Any) -> Iterator[tuple[str, Any]]:
    if not pa.types.is_struct(array.type):
        yield name, array
    elif not array.type.num_fields:
        yield name, pa.nulls(len(array))
    else:
        for field, values in zip(array.type, array.flatten(), strict=True):
            yield from _leaves(f"{name}.{field.name}", values)


def _is_faithful(array: Any) -> bool:
    """False if a float may be a rounded integer, or for an empty object, which Parquet cannot store."""
    if pa.types.is_struct(array.type):
        return bool(array.type.num_fields) and all(map(_is_faithful, array.flatten()))
    if pa.types.is_list(array.type):
        return _is_faithful(array.values)
    return not (pa.types.is_floating(array.type) and (to_series(array).abs() >= EXACT_INTEGERS).any())


def _parse_each_line(data: bytes, first: int) -> ParsedObjects:
    rows, lines, broken = [], [], []
    for number, line in enumerate(data.split(b"\n"), first):
        if not (line := line.strip().removeprefix(b"\xef\xbb\xbf")):  # Files may have been concatenated.
            continue
        try:
            rows.append(_row(line))
            lines.append(number)
        except ValueError as error:
            broken.append(BrokenLine(number, line.decode(errors="backslashreplace"), str(error)))
    cells: dict[str, list[Any]] = defaultdict(lambda: [None] * len(rows))
    for at, row in enumerate(rows):
        for name, value in row.items():
            cells[name][at] = value
    typed = {name: _typed(values) for name, values in cells.items()}
    mixed = {name for name, array in typed.items() if array is None}
    table = pa.table({name: _texts(cells[name]) if name in mixed else typed[name] for name in cells})
    return ParsedObjects(table, np.array(lines, np.int64), mixed, broken)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        for key, value in pairs:
            if found[key] != value:
                raise ValueError(f"has two values for the key {quoted(key)}")
    return found


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_constant=lambda word: None if word == "NaN" else float(word)
)


def _row(line: bytes) -> dict[str, Any]:
    """Raises `ValueError` with the reason that the line is no row."""
    try:
        record = _DECODER.decode(line.decode())
        if b"\\ud" in line or b"\\uD" in line:
            json.dumps(record, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise ValueError(f"is not valid JSON ({syntax_problem(error)})") from None
    except UnicodeError:
        raise ValueError("is not valid UTF-8") from None
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if not isinstance(record, dict):
        raise ValueError("is not a JSON object")
    if line.count(b"{") + line.count(b"[") > MAX_NESTING and _is_too_deep(record):
        raise ValueError(_TOO_DEEP)
    return _object(list(_cells(record, ""))) if line.count(b"{") > 1 else record


def syntax_problem(error: json.JSONDecodeError) -> str:
    return f"{error.msg[0].lower()}{error.msg[1:].removesuffix(' at')} at character {error.colno}"


def _is_too_deep(value: Any, depth: int = 0) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth > MAX_NESTING or any(_is_too_deep(each, depth + 1) for each in inner)


def _cells(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict) and value:
            yield from _cells(value, f"{prefix}{key}.")
        else:
            yield prefix + key, None if isinstance(value, dict) else value


def _typed(values: list[Any]) -> Any:
    """The values as an Arrow array, or None if no type holds them all."""
    types = set(map(type, values)) - {type(None)}
    if len(types) > 1 and types != {int, float}:
        return None
    with suppress(pa.ArrowException, OverflowError, TypeError):
        if types == {list}:  # Arrow's conversion of Python objects would turn true into 1.0.
            lines = "".join(json.dumps({"": value}) + "\n" for value in values)
            array = RecordParser()._read(lines.encode())[""].chunk(0)
            return array if _is_faithful(array) else None
        with suppress(OverflowError):
            return pa.array(values)
        return pa.array(values, _DECIMAL) if types == {int} else None
    return None


def _texts(values: Sequence[Any]) -> Any:
    """Strings as they are, and other values as JSON."""
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
    return pa.array([v if v is None or isinstance(v, str) else encode(v) for v in values], pa.string())


def shared_type(kind: Any, other: Any) -> Any:
    """The type for the values of two pieces, or None if only text holds both."""
    if kind == other:
        return kind
    return None if {kind, other} == {_DECIMAL, pa.float64()} else common_type(kind, other)


def has_long_integers(array: Any) -> bool:
    """Whether it has integers that a float would round."""
    if pa.types.is_struct(array.type):
        return any(map(has_long_integers, array.flatten()))
    if pa.types.is_list(array.type):
        return has_long_integers(array.values)
    if not pa.types.is_integer(array.type):
        return False
    return not to_series(array).is_between(-int(EXACT_INTEGERS), int(EXACT_INTEGERS)).all()


def to_text(array: Any) -> pl.Series:
    return to_series(_texts(array.to_pylist())) if array.type.num_fields else as_text(to_series(array))
