"""How often each value stands in train."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from prepcli.core.arrays import Integers
from prepcli.core.batch import Batch
from prepcli.core.columns import Column
from prepcli.core.contract import Context, Learning, ask
from prepcli.core.settings import Kind
from prepcli.core.words import listed, quoted


class Counts(NamedTuple):
    values: pl.Series  # Sorted by value, without the gap.
    counts: Integers
    gaps: int


def row_counts(pick: Callable[[Batch], dict[str, pl.Series]]) -> Learning[pl.DataFrame]:
    """The distinct rows of some columns, in no order, with their `count`."""

    def measure(batch: Batch) -> pl.DataFrame:
        columns = pick(batch)
        return pl.DataFrame(columns).group_by(list(columns)).agg(pl.len().cast(pl.Int64).alias("count"))

    def merge(parts: list[pl.DataFrame]) -> pl.DataFrame:
        return pl.concat(parts).group_by(parts[0].columns[:-1]).agg(pl.col("count").sum())

    return (yield from ask(measure, merge))


def value_counts(pick: Callable[[Batch], pl.Series], kind: Kind) -> Learning[Counts]:
    found = yield from row_counts(lambda batch: {"value": pick(batch)})
    gaps = int(found.filter(pl.col("value").is_null())["count"].sum())
    found = found.drop_nulls().sort(value_order(kind), nulls_last=True)
    return Counts(found["value"], found["count"].to_numpy(), gaps)


def value_order(kind: Kind) -> list[pl.Expr]:
    """Levels are text, but those of a number column sort as numbers, with any words last."""
    value = pl.col("value")
    return [value.cast(pl.Float64, strict=False).alias("number"), value] if kind == "number" else [value]


def sorts_as(column: Column) -> Kind:
    return "number" if column.numeric else column.kind


def level_counts(context: Context) -> Learning[Counts]:
    """The levels of the step's column, which must have some."""
    found = yield from value_counts(lambda batch: batch.column, sorts_as(context.column))
    if found.values.is_empty():
        raise context.empty()
    twins = found.values.filter(found.values.str.to_lowercase().is_duplicated())
    if len(twins):
        names = listed((quoted(level) for level in sorted(twins, key=str.lower)), 6)
        context.notice(f"levels that differ by letter case alone stay apart: {names}", warning=True)
    return found
