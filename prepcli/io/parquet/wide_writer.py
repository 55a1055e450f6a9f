"""Parquet through PyArrow, for wide tables.

A writer keeps a record of every column of every row group until the end. Polars' record is 3.5 KB and
PyArrow's 1 KB, so with thousands of columns PyArrow needs much less memory, and is no slower.
"""

from collections.abc import Iterable, Iterator
from typing import BinaryIO

import polars as pl

from prepcli.data.settings import WriteOptions

_FEWEST_COLUMNS = 500
_MOST_GROUP_ROWS = 2**13  # Longer groups, as of one-hot columns, are few, and faster in Polars.
# The types that both libraries are known to store alike.
_PLAIN = {
    *(pl.Float32, pl.Float64, pl.Boolean, pl.String, pl.Date, pl.Datetime),
    *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
}


def suits(schema: pl.Schema, group_rows: int) -> bool:
    wide = len(schema) >= _FEWEST_COLUMNS and group_rows <= _MOST_GROUP_ROWS
    return wide and all(dtype.base_type() in _PLAIN for dtype in schema.values())


def write(
    file: BinaryIO, options: WriteOptions, schema: pl.Schema, frames: Iterable[pl.DataFrame], group_rows: int
) -> None:
    from pyarrow.parquet import ParquetWriter

    outlet = _Outlet(file)
    with ParquetWriter(
        outlet,
        schema.to_frame().to_arrow().schema,
        compression=options.compression,
        use_dictionary=[name for name, dtype in schema.items() if not dtype.is_float()],
    ) as writer:
        try:
            for group in _regrouped(frames, group_rows):
                writer.write_table(group.to_arrow(), row_group_size=group_rows)
        except BaseException:
            outlet.file = None  # Closing writes a footer, which would make part of a table look whole.
            raise


def _regrouped(frames: Iterable[pl.DataFrame], rows: int) -> Iterator[pl.DataFrame]:
    """Each group in one chunk, since PyArrow's pages follow the chunks."""
    waiting: list[pl.DataFrame] = []
    room = rows
    for frame in frames:
        while frame.height >= room:
            yield pl.concat([*waiting, frame.head(room)]).rechunk()
            waiting, frame, room = [], frame.slice(room), rows
        if frame.height:
            waiting.append(frame)
            room -= frame.height
    if waiting:
        yield pl.concat(waiting).rechunk()


class _Outlet:
    closed = False

    def __init__(self, file: BinaryIO) -> None:
        self.file: BinaryIO | None = file

    def write(self, data: bytes) -> None:
        if self.file is not None:
            self.file.write(data)
