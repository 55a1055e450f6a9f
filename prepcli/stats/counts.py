"""Count values, classes and duplicate rows, and test whether two counts differ."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.data.arrays import Floats, Integers, Mask, present
from prepcli.data.batch import Batch, Context
from prepcli.data.categories import Categories
from prepcli.data.column_data import ColumnData, ColumnLike
from prepcli.data.messages import listed, quoted
from prepcli.data.random import child_seed, random_bits
from prepcli.data.schema import Column
from prepcli.data.settings import ColumnType
from prepcli.stats.aggregation import Fitting, aggregate, bucketed, concat_lists

Prune = Callable[[pl.DataFrame], pl.DataFrame]
MOST_AT_ONCE = 100_000


class ValueCounts(NamedTuple):
    values: pl.Series  # Sorted, and without null.
    counts: Integers
    missing: int


def row_counts(
    pick: Callable[[Batch], dict[str, ColumnLike]], prune: Prune | None = None
) -> Fitting[pl.DataFrame]:
    """Count the distinct rows of some columns, one of which is `value`. Returns them unordered, with `count`.

    A step that needs only the most frequent gives `prune`, which bounds memory however many there are. It may
    be called on a subset of the rows, which has all the rows of its values in any letter case.
    """

    def measure(batch: Batch) -> pl.DataFrame:
        columns = {name: ColumnData.of(column) for name, column in pick(batch).items()}
        if len(columns) == 1:
            return columns["value"].value_counts()
        frame = pl.DataFrame([column.series(name) for name, column in columns.items()])
        return frame.group_by(list(columns)).len("count").cast({"count": pl.Int64})

    def merge(parts: list[pl.DataFrame]) -> pl.DataFrame:
        return pl.concat(parts).group_by(parts[0].columns[:-1]).agg(pl.col("count").sum())

    def merge_few(parts: list[pl.DataFrame]) -> pl.DataFrame:
        """Stop merging once there are too many rows, as they are then counted again in buckets."""
        largest = max(parts, key=len)
        return largest if prune and largest.height > MOST_AT_ONCE else merge(parts)

    def measure_many(batch: Batch) -> pl.DataFrame:
        found = measure(batch)
        value = pl.col("value").str.to_lowercase() if found["value"].dtype == pl.String else pl.col("value")
        return found.with_columns(bucket=value.hash())

    found = yield from aggregate(measure, merge_few)
    if prune is None or found.height <= MOST_AT_ONCE:
        return found
    return pl.concat((yield from bucketed(measure_many, lambda rows: [prune(merge([rows.drop("bucket")]))])))


def value_counts(
    pick: Callable[[Batch], ColumnLike], kind: ColumnType, prune: Prune | None = None
) -> Fitting[ValueCounts]:
    """Count the values of one column, and its missing values."""

    def keep_missing(found: pl.DataFrame) -> pl.DataFrame:
        assert prune is not None
        return pl.concat([prune(found.drop_nulls()), found.filter(pl.col("value").is_null())])

    found = yield from row_counts(lambda batch: {"value": pick(batch)}, prune and keep_missing)
    missing = int(found.filter(pl.col("value").is_null())["count"].sum())
    found = found.drop_nulls().sort(value_order(kind), nulls_last=True)
    return ValueCounts(found["value"], found["count"].to_numpy(), missing)


def most_frequent(kind: ColumnType, top: int | None, min_count: float = 0) -> Prune:
    """A `Prune` that keeps the `top` most frequent values that occur at least `min_count` times.

    It also keeps their variants by letter case, and always at least one value.
    """

    def prune(found: pl.DataFrame) -> pl.DataFrame:
        found = found.sort(-pl.col("count"), *value_order(kind), nulls_last=True)
        rank = pl.row_index()
        common = (pl.col("count") >= min_count) & (rank < (top or found.height)) | (rank == 0)
        return found.filter(common.any().over(pl.col("value").str.to_lowercase()))

    return prune


def value_order(kind: ColumnType) -> list[pl.Expr]:
    """The sort keys of categories. Those of a number column sort numerically, with any words last."""
    value = pl.col("value")
    return [value.cast(pl.Float64, strict=False).alias("number"), value] if kind == "number" else [value]


def sort_type(column: Column) -> ColumnType:
    return "number" if column.numeric else column.kind


def top_categories(context: Context, limit: int) -> Fitting[ValueCounts]:
    """The most frequent categories of the step's column, which must have some. Ties go to the smallest."""
    kind = sort_type(context.column)
    categories, counts, missing = yield from value_counts(
        lambda batch: batch.column_data, kind, most_frequent(kind, limit)
    )
    if categories.is_empty():
        raise context.empty()
    top = np.sort(np.argsort(-counts, kind="stable")[:limit])
    return ValueCounts(categories.gather(top), counts[top], missing)


def category_counts(
    context: Context,
    prune: Prune | None = None,
    pick: Callable[[Batch], ColumnLike] = lambda batch: batch.column_data,
) -> Fitting[ValueCounts]:
    """Count the categories of the step's column, which must have some."""
    found = yield from value_counts(pick, sort_type(context.column), prune)
    if found.values.is_empty():
        raise context.empty()
    variants = found.values.filter(found.values.str.to_lowercase().is_duplicated())
    if len(variants):
        names = listed((quoted(category) for category in sorted(variants, key=str.lower)), 6)
        context.notice(f"categories that differ only in letter case are kept apart: {names}", warning=True)
    return found


def top_shares(pick: Callable[[Batch], Sequence[ColumnData]], least: float) -> Fitting[Floats]:
    """The share of the most frequent value among each number column's values. It is exact from `least` up.

    Such a value has that share in some partition too, so only those that do are counted.
    """

    def frequent(column: ColumnData) -> Floats:
        values, counts = np.unique(present(column.numbers()), return_counts=True)
        return np.compress(counts / counts.sum() >= least, values)

    candidates = yield from aggregate(
        lambda batch: list(map(frequent, pick(batch))),
        lambda parts: [np.unique(np.concatenate(own)) for own in zip(*parts, strict=True)],
    )

    def count(column: ColumnData, wanted: Floats) -> Integers:
        """The rows that have each value, and last those that have any."""
        values = np.sort(present(column.numbers())) if len(wanted) else wanted
        return np.append(values.searchsorted(wanted, "right") - values.searchsorted(wanted), len(values))

    counts = yield from aggregate(
        lambda batch: list(map(count, pick(batch), candidates)),
        lambda parts: [np.sum(own, axis=0) for own in zip(*parts, strict=True)],
    )
    return np.array([own[:-1].max(initial=0) / max(own[-1], 1) for own in counts])


_MAX_CLASSES = 10_000


class Classes(NamedTuple):
    """The target's classes and their sizes. Valid until rows are dropped or added."""

    labels: Categories
    sizes: Integers
    before: dict[int, Integers]  # By a partition's first row: how many rows of each class precede it.

    def codes(self, batch: Batch) -> Integers:
        """Negative for a row with no class."""
        return self.labels.exact_codes(batch.target)

    def chosen(self, batch: Batch, codes: Integers, wanted: Integers, seed: int) -> Mask:
        """Choose `wanted` rows of each class at random, every row of a class being equally likely.

        The class is cut into that many runs from a random start, and one row is drawn from each. Unlike a
        shuffle, that does not need the other partitions.
        """
        found = np.zeros(len(codes), bool)
        rows = np.flatnonzero((codes >= 0) & (wanted[codes.clip(0)] > 0))
        if not len(rows):
            return found
        own = codes[rows]
        size, runs = self.sizes[own], wanted[own]
        starts = self.before[int(batch.rows[0])] + _random_below(seed, np.arange(len(self.sizes)), self.sizes)
        ranks = pl.DataFrame({"class": own}).select(pl.int_range(pl.len()).over("class")).to_series()
        place = (starts[own] + ranks.to_numpy()) % size
        run = place * runs // size
        low, high = -(-run * size // runs), -(-(run + 1) * size // runs)
        found[rows] = place == low + _random_below(
            child_seed(seed, 1), run * len(self.sizes) + own, high - low
        )
        return found


def classes(context: Context) -> Fitting[Classes]:
    assert context.target is not None
    counts = yield from value_counts(lambda batch: batch.target, sort_type(context.target))
    labels = Categories(counts.values)
    if not len(labels):
        raise context.empty()
    if len(labels) > _MAX_CLASSES:
        raise context.error(f"the target has more than {_MAX_CLASSES:,} classes", "put `rare` on it first")

    def measure(batch: Batch) -> list[tuple[int, Integers]]:
        codes = labels.exact_codes(batch.target)
        sizes = np.bincount(codes[codes >= 0], minlength=len(labels))
        return [(int(batch.rows[0]), sizes)] if len(batch) else []

    firsts, each = zip(*(yield from aggregate(measure, concat_lists)), strict=True)
    return Classes(labels, counts.counts, dict(zip(firsts, np.cumsum(each, axis=0) - each, strict=True)))


def _random_below(seed: int, places: Integers, limits: Integers) -> Integers:
    return (random_bits(seed, places) % limits.astype(np.uint64)).astype(np.int64)


def row_hashes(columns: Sequence[ColumnLike], seed: int = 0) -> NDArray[np.uint64]:
    """A hash of each row. Hashes change with the Polars version, so nothing may depend on their order."""
    frame = pl.DataFrame({str(index): ColumnData.of(column).series() for index, column in enumerate(columns)})
    return frame.hash_rows(seed).to_numpy()


def find_duplicate_rows() -> Fitting[Integers]:
    """The sorted numbers of the rows that equal an earlier row. Two hashes make collisions negligible."""

    def measure(batch: Batch) -> pl.DataFrame:
        hashes = {"bucket": row_hashes(batch.columns), "check": row_hashes(batch.columns, seed=1)}
        return pl.DataFrame({**hashes, "row": batch.rows})

    def duplicates(rows: pl.DataFrame) -> list[Integers]:
        ordered = np.sort(rows["bucket"].to_numpy())
        repeated = pl.Series(np.unique(ordered[1:][ordered[1:] == ordered[:-1]]))
        candidates = rows.filter(pl.col("bucket").is_in(repeated.implode()))
        return [candidates.filter(~pl.struct("bucket", "check").is_first_distinct())["row"].to_numpy()]

    found = yield from bucketed(measure, duplicates)
    return np.sort(np.concatenate(found))


FALSE_ALARM_RATE = 0.01  # At most, for a whole file that is drawn like train.
MIN_EFFECT = 0.2  # Cohen's h: 50% against 60%, or 5% against 10%.
MIN_DIFFERENCE = 0.03


class Proportion(NamedTuple):
    """A count out of a total."""

    part: float
    whole: int

    @property
    def value(self) -> float:
        return self.part / self.whole if self.whole else 0.0

    @property
    def rest(self) -> "Proportion":
        return Proportion(self.whole - self.part, self.whole)


def shift_score(train: Proportion, new: Proportion) -> float:
    """How much two proportions differ: half the G statistic, or 0 if the difference is too small to matter.

    By Chernoff's bound, chance gives this much with a probability of about 2 * exp(-score) at most.
    Unlike the normal approximation, that stays safe for small counts.
    """
    if not (train.whole and new.whole):
        return 0.0
    effect = 2 * abs(math.asin(math.sqrt(train.value)) - math.asin(math.sqrt(new.value)))
    if effect < MIN_EFFECT or abs(train.value - new.value) < MIN_DIFFERENCE:
        return 0.0
    both = Proportion(train.part + new.part, train.whole + new.whole)
    cells = (train, both), (new, both), (train.rest, both.rest), (new.rest, both.rest)
    return sum(own.part * math.log(own.value / pooled.value) for own, pooled in cells if own.part)


def score_threshold(comparisons: int) -> float:
    """Bonferroni's correction, which holds however the columns depend on each other."""
    return math.log(2 * max(comparisons, 1) / FALSE_ALARM_RATE)
