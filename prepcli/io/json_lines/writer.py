"""Writes frames as JSON Lines."""

import json
from collections.abc import Iterable, Sequence
from io import BytesIO
from typing import BinaryIO

import polars as pl

from prepcli.data.errors import DataError
from prepcli.data.messages import quoted
from prepcli.data.settings import WriteOptions
from prepcli.io.csv.writer import OutputDialect, printable_column


def write(
    file: BinaryIO, name: str, options: WriteOptions, columns: Sequence[str], pieces: Iterable[bytes]
) -> None:
    for piece in pieces:
        file.write(piece)
        file.flush()  # The next program in a pipe need not wait for the next piece.


def encode(frame: pl.DataFrame, name: str) -> bytes:
    """The rows as bytes. Compressed pieces can be concatenated."""
    # Many Series methods read the name as a pattern, so the cells go without one.
    columns = {column.name: _as_json(column.alias(""), column.name) for column in frame}
    compression, out = OutputDialect.of(name).compression, BytesIO()
    if any(column.dtype.is_decimal() for column in columns.values()):
        _lines(columns).write_csv(
            out, include_header=False, quote_style="never", compression=compression, check_extension=False
        )
    else:
        pl.DataFrame(columns).write_ndjson(out, compression=compression, check_extension=False)
    return out.getvalue()


def _lines(columns: dict[str, pl.Series]) -> pl.DataFrame:
    """Each row's JSON. Polars' own writer would put decimals in quotes."""
    members = [
        pl.lit(json.dumps(name, ensure_ascii=False) + ":")
        + pl.lit(
            cells.cast(pl.String).fill_null("null")
            if cells.dtype.is_decimal()
            else cells.to_frame("v").to_struct().struct.json_encode().str.slice(len('{"v":')).str.head(-1)
        )
        for name, cells in columns.items()
    ]
    return pl.select(pl.lit("{") + pl.concat_str(members, separator=",") + pl.lit("}"))


def _as_json(cells: pl.Series, name: str) -> pl.Series:
    """Times as ISO text. Raises for values that JSON lacks, which Polars would write as null."""
    _check(cells, name)
    if cells.dtype.is_nested():
        return cells
    cells = printable_column(cells, name)
    return cells.dt.to_string("%Y-%m-%dT%H:%M:%S%.f") if cells.dtype == pl.Datetime else cells


def _check(cells: pl.Series, name: str) -> None:
    dtype = cells.dtype
    if isinstance(dtype, pl.BaseExtension):
        _check(cells.ext.storage(), name)
    elif dtype == pl.Struct:
        for field in cells.struct.unnest():
            _check(field.alias(""), name)
    elif dtype.is_nested():
        _check(
            cells.explode(empty_as_null=False) if dtype in (pl.List, pl.Array) else cells.to_physical(), name
        )
    elif dtype in (pl.Binary, pl.Object) or (dtype.is_float() and cells.is_infinite().any()):
        content = "an infinity" if dtype.is_float() else "binary data" if dtype == pl.Binary else "objects"
        hint = "write Parquet instead, or `drop` the column"
        raise DataError(f"column {quoted(name)} holds {content}, which JSON cannot hold", hint=hint)
