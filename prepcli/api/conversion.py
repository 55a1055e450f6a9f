"""Converts an output table to the library that the caller wants."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias, get_args

import polars as pl

from prepcli import engine
from prepcli.data.errors import UsageError
from prepcli.data.messages import quoted
from prepcli.io.frames import FrameSource
from prepcli.io.source import Source

Library: TypeAlias = Literal["pandas", "polars", "arrow"]


def check_library(to: Library | None) -> None:
    if to not in (None, *get_args(Library)):
        raise UsageError(f"`to` must be pandas, polars or arrow, not {quoted(to)}")


def like_input(
    source: Source,
    table: pl.DataFrame,
    untouched: Mapping[str, str],
    to: Library | None,
    every_row: bool = False,
) -> Any:
    """An output table in the wanted library. In the input's own, it keeps the index and untouched types."""
    rows = table.drop_in_place(engine.ROW_NUMBER)
    if isinstance(source, FrameSource) and to in (None, source.library):
        present = set(table.columns)
        untouched = {ours: theirs for ours, theirs in untouched.items() if ours in present}
        return source.result(table, None if every_row else rows.to_numpy(), untouched)
    result = to_library(table, to)
    if to == "pandas" and not every_row:
        result.index = rows.to_numpy()  # The rows' numbers, as `pandas.read_csv` would have given them.
    return result


def to_library(table: pl.DataFrame, to: Library | None) -> Any:
    if to in (None, "polars"):
        return table
    arrow = table.to_arrow(compat_level=pl.CompatLevel.oldest())
    if to == "arrow":
        return arrow
    frame = arrow.to_pandas()
    for column in table:
        # As floats, long ids would be rounded.
        if column.dtype in (pl.Int64, pl.UInt64) and column.has_nulls():
            import pandas as pd

            nullable = pd.api.types.pandas_dtype(str(column.dtype))
            frame[column.name] = arrow[column.name].to_pandas(types_mapper=lambda _, to=nullable: to)
    return frame
