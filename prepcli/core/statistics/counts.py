"""How often each value stands in train."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from prepcli.core.arrays import Integers
from prepcli.core.asking import Learning, ask, bucketed
from prepcli.core.batch import Batch
from prepcli.core.columns import Column
from prepcli.core.context import Context
from prepcli.core.held import Coded, Held, as_series
from prepcli.core.settings import Kind
from prepcli.core.words import listed, quoted

Prune = Callable[[pl.DataFrame], pl.DataFrame]
MOST_AT_ONCE = 100_000


class Counts(NamedTuple):
    values: pl.Series  # Sorted by value, without the gap.
    counts: Integers
    gaps: int


def row_counts(
    pick: Callable[[Batch], dict[str, Held]], prune: Prune | None = None
) -> Learning[pl.DataFrame]:
    """The distinct rows of some columns, one of them `value`, in no order and with their `count`.

    A step that needs only the commonest gives `prune`, and memory is then bounded however many there are.
    It may be called on a share of the rows: all of those for some values, in whatever letter case.
    """

    def measure(batch: Batch) -> pl.DataFrame:
        columns = pick(batch)
        if len(columns) > 1:
            frame = pl.DataFrame({name: as_series(column) for name, column in columns.items()})
            found = frame.group_by(list(columns)).len("count")
        elif isinstance(value := columns["value"], Coded):
            counts = value.counts()
            return pl.DataFrame({"value": value.levels, "count": counts})[np.flatnonzero(counts)]
        else:
            found = as_series(value).alias("value").value_counts()
        return pl.DataFrame([*found[:, :-1], found["count"].cast(pl.Int64)])

    def merge(parts: list[pl.DataFrame]) -> pl.DataFrame:
        return pl.concat(parts).group_by(parts[0].columns[:-1]).agg(pl.col("count").sum())

    if prune is None:
        return (yield from ask(measure, merge))

    def measure_few(batch: Batch) -> pl.DataFrame | None:
        found = measure(batch)
        return found if found.height <= MOST_AT_ONCE else merge_few([found])

    def merge_few(parts: list[pl.DataFrame | None]) -> pl.DataFrame | None:
        few = [part for part in parts if part is not None]
        found = None if len(few) < len(parts) else merge(few)
        return found if found is not None and found.height <= MOST_AT_ONCE else None

    def measure_many(batch: Batch) -> pl.DataFrame:
        found = measure(batch)
        value = pl.col("value").str.to_lowercase() if found["value"].dtype == pl.String else pl.col("value")
        return found.with_columns(bucket=value.hash())

    if (found := (yield from ask(measure_few, merge_few))) is not None:
        return found
    return pl.concat((yield from bucketed(measure_many, lambda rows: [prune(merge([rows.drop("bucket")]))])))


def value_counts(pick: Callable[[Batch], Held], kind: Kind, prune: Prune | None = None) -> Learning[Counts]:
    def keep_gaps(found: pl.DataFrame) -> pl.DataFrame:
        assert prune is not None
        return pl.concat([prune(found.drop_nulls()), found.filter(pl.col("value").is_null())])

    found = yield from row_counts(lambda batch: {"value": pick(batch)}, prune and keep_gaps)
    gaps = int(found.filter(pl.col("value").is_null())["count"].sum())
    found = found.drop_nulls().sort(value_order(kind), nulls_last=True)
    return Counts(found["value"], found["count"].to_numpy(), gaps)


def commonest(kind: Kind, top: int | None, min_count: float = 0) -> Prune:
    """Keeps the `top` values that stand `min_count` times, their twins by letter case, and one value at
    least.
    """

    def prune(found: pl.DataFrame) -> pl.DataFrame:
        found = found.sort(-pl.col("count"), *value_order(kind), nulls_last=True)
        common = (pl.col("count") >= min_count) & (pl.row_index() < (top or found.height)) | (
            pl.row_index() == 0
        )
        return found.filter(common.any().over(pl.col("value").str.to_lowercase()))

    return prune


def value_order(kind: Kind) -> list[pl.Expr]:
    """Levels are text, but those of a number column sort as numbers, with any words last."""
    value = pl.col("value")
    return [value.cast(pl.Float64, strict=False).alias("number"), value] if kind == "number" else [value]


def sorts_as(column: Column) -> Kind:
    return "number" if column.numeric else column.kind


def top_levels(context: Context, most: int) -> Learning[Counts]:
    """The commonest levels of the step's column, which must have some. Ties go to the smallest."""
    kind = sorts_as(context.column)
    levels, counts, gaps = yield from value_counts(lambda batch: batch.cells, kind, commonest(kind, most))
    if levels.is_empty():
        raise context.empty()
    top = np.sort(np.argsort(-counts, kind="stable")[:most])
    return Counts(levels.gather(top), counts[top], gaps)


def level_counts(
    context: Context,
    prune: Prune | None = None,
    pick: Callable[[Batch], Held] = lambda batch: batch.cells,
) -> Learning[Counts]:
    """The levels of the step's column, which must have some."""
    found = yield from value_counts(pick, sorts_as(context.column), prune)
    if found.values.is_empty():
        raise context.empty()
    twins = found.values.filter(found.values.str.to_lowercase().is_duplicated())
    if len(twins):
        names = listed((quoted(level) for level in sorted(twins, key=str.lower)), 6)
        context.notice(f"levels that differ by letter case alone stay apart: {names}", warning=True)
    return found
