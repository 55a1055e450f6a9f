"""Counts of values, of classes and of duplicate rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.data.arrays import Integers, Mask
from prepcli.data.batch import Batch, Context
from prepcli.data.categories import Categories
from prepcli.data.column_data import (
    ColumnData,
    ColumnLike,
)
from prepcli.data.messages import listed, quoted
from prepcli.data.random import child_seed, random_bits
from prepcli.data.schema import Column
from prepcli.data.settings import ColumnType
from prepcli.stats.aggregation import Fitting, aggregate, bucketed, joined

Prune = Callable[[pl.DataFrame], pl.DataFrame]
MOST_AT_ONCE = 100_000


class ValueCounts(NamedTuple):
    values: pl.Series  # Sorted by value, without the gap.
    counts: Integers
    gaps: int


def row_counts(
    pick: Callable[[Batch], dict[str, ColumnLike]], prune: Prune | None = None
) -> Fitting[pl.DataFrame]:
    """The distinct rows of some columns, one of them `value`, in no order and with their `count`.

    A step that needs only the commonest gives `prune`, and memory is then bounded however many there are.
    It may be called on a share of the rows: all of those for some values, in whatever letter case.
    """

    def measure(batch: Batch) -> pl.DataFrame:
        columns = {name: ColumnData.of(column) for name, column in pick(batch).items()}
        if len(columns) == 1:
            return columns["value"].value_counts()
        frame = pl.DataFrame([column.series(name) for name, column in columns.items()])
        return frame.group_by(list(columns)).len("count").cast({"count": pl.Int64})

    def merge(parts: list[pl.DataFrame]) -> pl.DataFrame:
        return pl.concat(parts).group_by(parts[0].columns[:-1]).agg(pl.col("count").sum())

    if prune is None:
        return (yield from aggregate(measure, merge))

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

    if (found := (yield from aggregate(measure_few, merge_few))) is not None:
        return found
    return pl.concat((yield from bucketed(measure_many, lambda rows: [prune(merge([rows.drop("bucket")]))])))


def value_counts(
    pick: Callable[[Batch], ColumnLike], kind: ColumnType, prune: Prune | None = None
) -> Fitting[ValueCounts]:
    def keep_gaps(found: pl.DataFrame) -> pl.DataFrame:
        assert prune is not None
        return pl.concat([prune(found.drop_nulls()), found.filter(pl.col("value").is_null())])

    found = yield from row_counts(lambda batch: {"value": pick(batch)}, prune and keep_gaps)
    gaps = int(found.filter(pl.col("value").is_null())["count"].sum())
    found = found.drop_nulls().sort(value_order(kind), nulls_last=True)
    return ValueCounts(found["value"], found["count"].to_numpy(), gaps)


def commonest(kind: ColumnType, top: int | None, min_count: float = 0) -> Prune:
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


def value_order(kind: ColumnType) -> list[pl.Expr]:
    """Levels are text, but those of a number column sort as numbers, with any words last."""
    value = pl.col("value")
    return [value.cast(pl.Float64, strict=False).alias("number"), value] if kind == "number" else [value]


def sorts_as(column: Column) -> ColumnType:
    return "number" if column.numeric else column.kind


def top_categories(context: Context, most: int) -> Fitting[ValueCounts]:
    """The commonest levels of the step's column, which must have some. Ties go to the smallest."""
    kind = sorts_as(context.column)
    levels, counts, gaps = yield from value_counts(lambda batch: batch.cells, kind, commonest(kind, most))
    if levels.is_empty():
        raise context.empty()
    top = np.sort(np.argsort(-counts, kind="stable")[:most])
    return ValueCounts(levels.gather(top), counts[top], gaps)


def category_counts(
    context: Context,
    prune: Prune | None = None,
    pick: Callable[[Batch], ColumnLike] = lambda batch: batch.cells,
) -> Fitting[ValueCounts]:
    """The levels of the step's column, which must have some."""
    found = yield from value_counts(pick, sorts_as(context.column), prune)
    if found.values.is_empty():
        raise context.empty()
    twins = found.values.filter(found.values.str.to_lowercase().is_duplicated())
    if len(twins):
        names = listed((quoted(level) for level in sorted(twins, key=str.lower)), 6)
        context.notice(f"levels that differ by letter case alone stay apart: {names}", warning=True)
    return found


_MOST_CLASSES = 10_000


class Classes(NamedTuple):
    """Good for the partitions that it was measured on, so until rows are dropped or made."""

    levels: Categories
    sizes: Integers
    before: dict[int, Integers]  # By a partition's first row: how many rows of each class precede it.

    def codes(self, batch: Batch) -> Integers:
        """Negative for a row with no class."""
        return self.levels.exact_codes(batch.target)

    def chosen(self, batch: Batch, codes: Integers, wanted: Integers, seed: int) -> Mask:
        """Whether each row is among so many of its class, all rows of which have the same chance.

        The class is cut into that many runs from a random start, and one row is drawn from each. Unlike a
        shuffle, that needs nothing of the other rows.
        """
        found = np.zeros(len(codes), bool)
        rows = np.flatnonzero((codes >= 0) & (wanted[codes.clip(0)] > 0))
        if not len(rows):
            return found
        own = codes[rows]
        size, runs = self.sizes[own], wanted[own]
        starts = self.before[int(batch.rows[0])] + _below(seed, np.arange(len(self.sizes)), self.sizes)
        place = (starts[own] + _ranks(own, len(self.sizes))) % size
        run = place * runs // size
        low, high = -(-run * size // runs), -(-(run + 1) * size // runs)
        found[rows] = place == low + _below(child_seed(seed, 1), run * len(self.sizes) + own, high - low)
        return found


def classes(context: Context) -> Fitting[Classes]:
    assert context.target is not None
    counts = yield from value_counts(lambda batch: batch.target, sorts_as(context.target))
    levels = Categories(counts.values)
    if not len(levels):
        raise context.empty()
    if len(levels) > _MOST_CLASSES:
        raise context.error(f"the target has more than {_MOST_CLASSES:,} classes", "put `rare` on it first")

    def measure(batch: Batch) -> list[tuple[int, Integers]]:
        codes = levels.exact_codes(batch.target)
        return (
            [(int(batch.rows[0]), np.bincount(codes[codes >= 0], minlength=len(levels)))]
            if len(batch)
            else []
        )

    firsts, each = zip(*(yield from aggregate(measure, joined)), strict=True)
    return Classes(levels, counts.counts, dict(zip(firsts, np.cumsum(each, axis=0) - each, strict=True)))


def _ranks(codes: Integers, count: int) -> Integers:
    """How many equal codes precede each."""
    order, sizes = np.argsort(codes.astype(np.uint16), kind="stable"), np.bincount(codes, minlength=count)
    ranks = np.empty(len(codes), np.int64)
    ranks[order] = np.arange(len(codes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return ranks


def _below(seed: int, places: Integers, limits: Integers) -> Integers:
    return (random_bits(seed, places) % limits.astype(np.uint64)).astype(np.int64)


def row_hashes(columns: Sequence[ColumnLike], seed: int = 0) -> NDArray[np.uint64]:
    """Equal for equal rows. The values change with the Polars version, so nothing may hang on their order."""
    frame = pl.DataFrame({str(index): ColumnData.of(column).series() for index, column in enumerate(columns)})
    return frame.hash_rows(seed).to_numpy()


def later_duplicates() -> Fitting[Integers]:
    """Their row numbers, sorted. Two hashes make 128 bits, so that no row is taken for a copy by chance."""

    def measure(batch: Batch) -> pl.DataFrame:
        hashes = {"bucket": row_hashes(batch.columns), "check": row_hashes(batch.columns, seed=1)}
        return pl.DataFrame({**hashes, "row": batch.rows})

    def copies(rows: pl.DataFrame) -> list[Integers]:
        ordered = np.sort(rows["bucket"].to_numpy())
        repeated = pl.Series(np.unique(ordered[1:][ordered[1:] == ordered[:-1]]))
        suspects = rows.filter(pl.col("bucket").is_in(repeated.implode()))
        return [suspects.filter(~pl.struct("bucket", "check").is_first_distinct())["row"].to_numpy()]

    found = yield from bucketed(measure, copies)
    return np.sort(np.concatenate(found))
