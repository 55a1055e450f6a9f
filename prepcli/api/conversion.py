"""Gives the tables of a run in the library that the caller wants."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, get_args

import polars as pl

from prepcli import engine
from prepcli.data.errors import UsageError
from prepcli.data.matrix import SparseData
from prepcli.data.messages import quoted
from prepcli.data.schema import match_names
from prepcli.io.categorical import to_arrow
from prepcli.io.frames import FrameSource
from prepcli.io.reshape import ReshapedSource
from prepcli.io.source import Source

Library: TypeAlias = Literal["pandas", "polars", "arrow"]


def check_library(to: Library | None) -> None:
    if to not in (None, *get_args(Library)):
        raise UsageError(f"`to` must be pandas, polars or arrow, not {quoted(to)}")


def untouched_columns(plan: engine.Plan, source: Source) -> dict[str, str]:
    """The source's own name for each output column that no step has changed."""
    names = match_names([column.name for column in plan.inputs], source.columns)
    theirs = {column.slot: names[column.name] for column in plan.inputs if column.name in names}
    return {c.name: theirs[c.slot] for c in plan.outputs if c.slot in theirs and not c.schema.missing}


def take_table(
    run: engine.Run,
    name: str,
    source: Source,
    untouched: Mapping[str, str],
    first_row: int | None,
    to: Library | None,
) -> Any:
    """A table in the wanted library. In the source's own, it keeps the index and `untouched` types.

    `first_row` is the number that the run gave the source's first row, or None if the table has them all.
    """
    if name in run.matrices:
        return _csr_matrix(*run.matrices.pop(name))
    table, numbers = run.frames.pop(name)
    rows = None if first_row is None else numbers - first_row
    if isinstance(source, ReshapedSource):
        unchanged, source = source.unchanged, source.original
        if unchanged is None:
            return converted(table, to or (source.library if isinstance(source, FrameSource) else None))
        untouched = {ours: unchanged[own] for ours, own in untouched.items() if own in unchanged}
    if isinstance(source, FrameSource) and to in (None, source.library):
        present = set(table.columns)
        return source.result(table, rows, {ours: own for ours, own in untouched.items() if ours in present})
    result = converted(table, to)
    if to == "pandas" and rows is not None:
        result.index = rows  # As `pandas.read_csv` would have numbered them.
    return result


def _csr_matrix(names: Sequence[str], pieces: Sequence[Any]) -> Any:
    from scipy.sparse import csr_matrix

    from prepcli.io.npz import role_arrays

    rows = SparseData.concat([piece.features for piece in pieces])
    matrix = csr_matrix((rows.values, rows.indices, rows.indptr), shape=(len(rows), rows.width))
    vars(matrix).update(role_arrays([piece.others for piece in pieces]), feature_names=list(names))
    return matrix


def converted(table: pl.DataFrame | None, to: str | None) -> Any:
    if table is None or to in (None, "polars"):
        return table
    arrow = to_arrow(table)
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
