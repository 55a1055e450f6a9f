"""Text with few levels is held as an Enum: a byte a cell, and no hashing each time that it is read."""

import polars as pl

FEW_LEVELS = 255


def coded(distinct: pl.Series) -> pl.Enum:
    """With its levels sorted, so that blocks which hold the same ones can be joined as they are."""
    return pl.Enum(distinct.drop_nulls().unique().sort())


def is_coded(cells: pl.Series) -> bool:
    return isinstance(cells.dtype, pl.Enum)


def decoded(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String) if is_coded(cells) else cells


def levels_of(cells: pl.Series) -> pl.Series:
    assert isinstance(cells.dtype, pl.Enum)
    return cells.dtype.categories.alias("")
