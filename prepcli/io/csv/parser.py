"""Calls Polars' CSV parser on records whose quotes and widths have been checked."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np
import polars as pl

from prepcli.data.arrays import Floats, count_missing, floats
from prepcli.data.batch import block_width
from prepcli.data.column_data import FloatData
from prepcli.data.values.numbers import are_exact
from prepcli.io.csv import scan as bits
from prepcli.io.csv.layout import CsvLayout
from prepcli.io.source import ParseAs

Typed = Mapping[int, ParseAs]  # By position; see `Source.read`.
Read = Callable[[Sequence[int], Typed], pl.DataFrame]  # `read_columns` of some records.
Parsed = tuple[pl.DataFrame, dict[int, FloatData]]  # The columns that are not floats, and the floats.

_TYPES = {"floats": pl.Float64(), "whole floats": pl.Int64(), "integers": pl.Int64(), None: pl.String()}
_WIDE = 1500  # From this many columns of numbers, Polars parses them faster as one long column.
_LONG_COLUMN_BYTES = 2**22


def read_columns(
    data: bytes, layout: CsvLayout, wanted: Sequence[int], typed: Typed, *, quoted: bool, regular: bool
) -> pl.DataFrame:
    """The columns at some positions, named by those. `regular` says that the first row has every field."""
    # Polars takes its width from the first row, drops a leading byte-order mark and unzips what starts "x^".
    guarded = not regular or data.startswith((b"x", b"\xef"))
    if guarded:
        data = layout.separator.join("0" * layout.fields).encode() + b"\n" + data
    frame = pl.read_csv(
        data,
        has_header=False,
        schema={str(at): _TYPES[typed.get(at)] for at in range(layout.fields)},
        columns=None if len(wanted) == layout.fields else wanted,
        separator=layout.separator,
        quote_char='"' if quoted else None,
        null_values="" if quoted else None,
        truncate_ragged_lines=True,
    )
    return frame.slice(1) if guarded else frame


def with_numbers(read: Read, wanted: Sequence[int], typed: Typed) -> Parsed:
    """Parses the `typed` columns as numbers.

    If any value is not a number that a float represents exactly, all the columns are read as text.
    """
    if typed:
        with suppress(pl.exceptions.ComputeError):
            columns = {int(column.name): column for column in read(wanted, typed).get_columns()}
            places = [at for at, kind in typed.items() if kind != "integers"]
            if (values := _exact_floats([columns.pop(at) for at in places])) is not None:
                return pl.DataFrame(list(columns.values())), dict(zip(places, values, strict=True))
    return read(wanted, {}), {}


def _exact_floats(columns: list[pl.Series]) -> list[FloatData] | None:
    found: list[FloatData] = []
    width = block_width(len(columns[0])) if columns else 1
    for block in (columns[start : start + width] for start in range(0, len(columns), width)):
        numbers = pl.concat([column.cast(pl.Float64) for column in block], rechunk=True)
        values = floats(numbers)
        if count_missing(values) > numbers.null_count() or not are_exact(values):
            return None
        found += FloatData.rows_of(values.reshape(len(block), -1))
    return found


def wide_numbers(
    data: bytes, layout: CsvLayout, rows: int, read: Read, wanted: Sequence[int], typed: Typed
) -> Parsed | None:
    """As `with_numbers`, for rows that have every field and no quotes, and consist mostly of numbers.

    Those are parsed as one long column, into one matrix. Returns None if they are too few, or if one of them
    is not a number that a float represents exactly.
    """
    kinds: tuple[ParseAs, ...] = ("floats", "whole floats")
    places = max(([at for at, own in typed.items() if own == kind] for kind in kinds), key=len)
    if len(places) < max(_WIDE, 0.9 * layout.fields):
        return None
    matrix, empty = _as_matrix(data, layout, rows, places, _TYPES[typed[places[0]]])
    frame, numbers = pl.DataFrame(), dict[int, FloatData]()
    if others := sorted(set(range(layout.fields)).difference(places)):
        frame, numbers = with_numbers(read, others, {at: typed[at] for at in others if at in typed})
    # A cell that is no number has become NaN, so there are then more of those than empty cells.
    empty -= sum(column.null_count() for column in (*frame, *numbers.values()))
    if count_missing(matrix).sum() != empty or not are_exact(matrix):
        return None
    frame = frame.drop(map(str, set(others).difference(wanted)))
    return frame, numbers | dict(zip(places, FloatData.rows_of(matrix), strict=True))


def _as_matrix(
    data: bytes, layout: CsvLayout, rows: int, places: Sequence[int], dtype: pl.DataType
) -> tuple[Floats, int]:
    """The numbers at some positions, with a row for each, and the number of empty cells in all columns."""
    matrix, chosen, mark = np.empty((len(places), rows)), np.array(places), layout.separator.encode()
    starts = {data.rfind(b"\n", 0, stop) + 1 for stop in range(0, len(data), _LONG_COLUMN_BYTES)}
    done = empty = 0
    for start, stop in pairwise([*sorted(starts), len(data)]):
        # The zero keeps Polars from skipping empty cells at the start, or from taking them for a signature.
        cells = (b"0" + mark + memoryview(data)[start:stop]).replace(b"\r", b"").replace(b"\n", mark)
        ends = bits.find(cells, layout.separator)
        empty += bits.count(ends & bits.after(ends))
        column = pl.read_csv(
            cells,
            has_header=False,
            schema={"cells": dtype},
            eol_char=layout.separator,
            separator="\n",
            quote_char=None,
            ignore_errors=True,
        ).to_series()
        some = floats(column)[1:].reshape(-1, layout.fields)
        matrix[:, done : done + len(some)] = some.T[chosen]
        done += len(some)
    assert done == rows, "Polars and the scan disagree on the rows"
    return matrix, empty
