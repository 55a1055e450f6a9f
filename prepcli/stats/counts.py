"""Count values, classes and duplicate rows, and test whether two counts differ."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import NDArray

from prepcli.data.arrays import Floats, Integers, Mask, factorize, present, repeated
from prepcli.data.batch import Batch, Context
from prepcli.data.categories import Categories
from prepcli.data.column_data import ColumnData, ColumnLike, DictionaryEncoded, RowSelection
from prepcli.data.messages import quoted
from prepcli.data.random import child_seed, random_bits
from prepcli.data.schema import Column
from prepcli.data.settings import ColumnType
from prepcli.stats.aggregation import Fitting, aggregate, bucketed, concat_lists

_Columns = Callable[[Batch], dict[str, ColumnData]]
Prune = Callable[[pl.DataFrame], pl.DataFrame]

MOST_AT_ONCE = 100_000  # Distinct rows.
_MOST_BYTES = 2**24
_BYTES_PER_ROW = 32  # When buckets are sized, so many bytes of a value count as one more row.
_SAMPLE_ROWS = 2048
_FEWEST_SLOTS, _MOST_SLOTS = 2**16, 2**21
_FEWEST_AMOUNTS, _MOST_PARSED = 50, 10_000


class ValueCounts(NamedTuple):
    values: pl.Series  # Sorted, and without null.
    counts: Integers
    missing: int


class MostFrequent(Struct, frozen=True):
    """A `Prune` that keeps the `top` most frequent values that occur at least `min_count` times.

    It also keeps their variants by letter case, the missing value, and always at least one value. `refuses`
    says that the step fails if it gets `top` values, so that any such values will do.
    """

    kind: ColumnType
    top: int | None
    min_count: float = 0
    refuses: bool = False

    def __call__(self, found: pl.DataFrame) -> pl.DataFrame:
        known = found.drop_nulls()
        common = known.filter(known["count"] >= self.min_count)
        if common.is_empty():
            kept = known.head(1)
        else:
            if self.top and common.height > self.top:
                common = common.bottom_k(self.top, by=[-pl.col("count"), *value_order(self.kind)])
            kept = known.filter(_folded(known["value"]).is_in(_folded(common["value"]).implode()))
        return pl.concat([kept, found.filter(found["value"].is_null())])

    def least_count(self, counts: Integers) -> int:
        """A count that every wanted value reaches, given lower bounds on the counts of some values."""
        reached = np.sort(counts)[-self.top] if self.top and len(counts) >= self.top else 0
        return int(max(reached, self.min_count))


class _Seen(NamedTuple):
    counts: pl.DataFrame
    is_whole: bool  # Otherwise it has some frequent values, most frequent first, whose counts may be too low.
    rows: int
    size: int  # The bytes of those rows.


def row_counts(
    pick: Callable[[Batch], dict[str, ColumnLike]], prune: Prune | None = None
) -> Fitting[pl.DataFrame]:
    """Count the distinct rows of some columns, one of which is `value`. Returns them unordered, with `count`.

    A step that needs only some gives `prune`, which bounds memory however many there are. It may be called on
    a subset of the rows, which has all the rows of its values in any letter case.

    One pass is enough for few rows. Otherwise it gives lower bounds on some counts, and the rows are counted
    again in buckets. For `MostFrequent`, a table of counts by hash first rules out most of the others.
    """

    def columns(batch: Batch) -> dict[str, ColumnData]:
        return {name: ColumnData.of(column) for name, column in pick(batch).items()}

    if prune is None:
        return (yield from aggregate(lambda batch: _partly_counted(columns(batch)), _merged))
    seen = yield from aggregate(lambda batch: _look(columns(batch)), _merge_seen)
    if seen.is_whole:
        return seen.counts
    rows = seen.rows + seen.size // _BYTES_PER_ROW
    if not isinstance(prune, MostFrequent):
        return (yield from _in_buckets(columns, prune, rows))
    if prune.refuses and (seen.counts["count"] >= prune.min_count).sum() >= (prune.top or np.inf):
        return prune(seen.counts)
    return prune((yield from _count_frequent(lambda batch: columns(batch)["value"], prune, seen, rows)))


def _counted(columns: dict[str, ColumnData]) -> pl.DataFrame:
    if len(columns) == 1:
        return columns["value"].value_counts()
    frame = pl.DataFrame([column.series(name) for name, column in columns.items()])
    return frame.group_by(list(columns)).len("count").cast({"count": pl.Int64})


def _partly_counted(columns: dict[str, ColumnData]) -> pl.DataFrame:
    """As `_counted`, but rows that seldom repeat are left as they are, to be counted once when merged."""
    if _sample_if_many(columns, len(columns["value"]) // 3) is None:
        return _counted(columns)
    frame = pl.DataFrame([column.series(name) for name, column in columns.items()])
    return frame.with_columns(count=np.ones(frame.height, np.int64))


def _merged(parts: list[pl.DataFrame]) -> pl.DataFrame:
    return _copied(_summed(pl.concat(parts)))


def _summed(rows: pl.DataFrame) -> pl.DataFrame:
    if rows.width > 2:
        return rows.group_by(rows.columns[:-1]).agg(pl.col("count").sum())
    values, codes = factorize(rows["value"])  # For many values, it takes under half the time of `group_by`.
    counts = np.bincount(codes, rows["count"].to_numpy(), len(values))
    return pl.DataFrame({"value": values, "count": counts.astype(np.int64)})


def _copied(found: pl.DataFrame) -> pl.DataFrame:
    """Text that was taken from a series keeps all of that series' text in memory, until it is copied."""
    value = found["value"]
    return found.with_columns(value + "") if value.dtype == pl.String else found


def _folded(values: pl.Series) -> pl.Series:
    return values.str.to_lowercase() if values.dtype == pl.String else values


def _hashes(values: pl.Series) -> NDArray[np.uint64]:
    return _folded(values).hash().to_numpy()


def _sample_if_many(columns: dict[str, ColumnData], most: int) -> pl.DataFrame | None:
    """The counts of some rows, if they suggest over `most` distinct ones. It affects speed alone.

    The estimate is Chao's, from the numbers of rows that occur once and twice.
    """
    value = columns["value"]
    if isinstance(value, DictionaryEncoded) or len(value) < 16 * _SAMPLE_ROWS:
        return None
    rows = np.arange(_SAMPLE_ROWS) * (len(value) // _SAMPLE_ROWS)
    found = _counted({name: column.gather(rows) for name, column in columns.items()})
    counts = found["count"].to_numpy()
    once, twice = np.count_nonzero(counts == 1), np.count_nonzero(counts == 2)
    return found if once**2 > 2 * (twice + 1) * most else None


def _look(columns: dict[str, ColumnData]) -> _Seen:
    sample, value = _sample_if_many(columns, MOST_AT_ONCE), columns["value"]
    counts = _counted(columns) if sample is None else sample
    return _bounded(_Seen(counts, sample is None, len(value), value.nbytes))


def _merge_seen(parts: list[_Seen]) -> _Seen:
    counts, is_whole, rows, sizes = zip(*parts, strict=True)
    return _bounded(_Seen(_merged(list(counts)), all(is_whole), sum(rows), sum(sizes)))


def _bounded(seen: _Seen) -> _Seen:
    """Keep only the most frequent rows if there are too many, or if others have been left out already."""
    counts = seen.counts
    if seen.is_whole and counts.height <= MOST_AT_ONCE and counts.estimated_size() <= _MOST_BYTES:
        return seen
    counts = counts.drop_nulls()
    counts = counts[np.argsort(-counts["count"].to_numpy())[: MOST_AT_ONCE // 16 + 1]]
    if counts["value"].dtype == pl.String:
        sizes = counts["value"].str.len_bytes().to_numpy().cumsum()
        counts = counts.head(int(sizes.searchsorted(_MOST_BYTES // 8)) + 1)
    return seen._replace(counts=_copied(counts), is_whole=False)


def _count_frequent(
    pick: Callable[[Batch], ColumnData], prune: MostFrequent, seen: _Seen, rows: int
) -> Fitting[pl.DataFrame]:
    """Count the values that `prune` may keep, and few others.

    Values are summed in a table, in which variants by letter case share a slot. None can be frequent unless
    its slot is full. The same pass counts the values of the slots that are likely to be, which often is all.
    """
    counts = seen.counts["count"].to_numpy()
    least = min(prune.least_count(counts), seen.rows)
    size = min(max(1 << (16 * seen.rows // max(least, 1)).bit_length(), _FEWEST_SLOTS), _MOST_SLOTS)
    if least < 2 or seen.rows > size * least:  # Most slots would be full.
        return (yield from _in_buckets(lambda batch: {"value": pick(batch)}, prune, rows))

    def slots(values: pl.Series) -> Integers:
        return _hashes(values).view(np.int64) & (size - 1)

    def only(value: ColumnData, chosen: Mask) -> dict[str, ColumnData]:
        return {"value": value.take(RowSelection(0, len(value), chosen))}

    guessed = seen.counts["value"].head(max(int(np.count_nonzero(counts > max(least // 64, 1))), 1))
    likely = np.zeros(size, bool)
    likely[slots(guessed.extend_constant(None, 1))] = True

    def measure(batch: Batch) -> tuple[NDArray[Any], _Seen]:
        value, table = pick(batch), np.zeros(size, np.uint32)
        np.add.at(table, own := value.map(slots), np.uint32(1))
        table = table.clip(max=least, out=table).astype(np.min_scalar_type(2 * least))
        return table, _look(only(value, likely[own]))

    def merge(parts: list[tuple[NDArray[Any], _Seen]]) -> tuple[NDArray[Any], _Seen]:
        tables, each = zip(*parts, strict=True)
        return reduce(lambda one, two: np.minimum(one + two, least), tables), _merge_seen(list(each))

    table, found = yield from aggregate(measure, merge)
    is_full = table == least
    if found.is_whole and likely[is_full].all():
        return found.counts
    is_full |= likely

    def candidates(batch: Batch) -> dict[str, ColumnData]:
        value = pick(batch)
        return only(value, is_full[value.map(slots)])

    return (yield from _in_buckets(candidates, prune, rows))


def _in_buckets(columns: _Columns, prune: Prune, rows: int) -> Fitting[pl.DataFrame]:
    def measure(batch: Batch) -> pl.DataFrame:
        found = _copied(_partly_counted(columns(batch)))
        return found.with_columns(bucket=_hashes(found["value"]))

    def count(bucket: pl.DataFrame) -> list[pl.DataFrame]:
        # Grouping is slow, and a row whose hash no other has needs none.
        repeats = bucket["bucket"].is_in(pl.Series(repeated(bucket["bucket"].to_numpy())).implode())
        bucket = bucket.drop("bucket")
        return [_copied(prune(pl.concat([bucket.filter(~repeats), _summed(bucket.filter(repeats))])))]

    return pl.concat((yield from bucketed(measure, count, rows)))


def value_counts(
    pick: Callable[[Batch], ColumnLike], kind: ColumnType, prune: Prune | None = None
) -> Fitting[ValueCounts]:
    """Count the values of one column, and its missing values unless `prune` leaves those out."""
    found = yield from row_counts(lambda batch: {"value": pick(batch)}, prune)
    missing = int(found.filter(pl.col("value").is_null())["count"].sum())
    found = found.drop_nulls().sort(value_order(kind), nulls_last=True, multithreaded=False)
    return ValueCounts(found["value"], found["count"].to_numpy(), missing)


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
        lambda batch: batch.column_data, kind, MostFrequent(kind, limit)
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
    if names := Categories(found.values).case_variants:
        context.notice(f"categories that differ only in letter case are kept apart: {names}", warning=True)
    if hint := amounts_as_text(context.column, found.values):
        context.notice(f"it is used as categories, but {hint}")
    return found


def amounts_as_text(column: Column, categories: pl.Series) -> str | None:
    """A hint, if a column that came as text holds only numbers, of which most have decimals."""
    some = categories.head(_MOST_PARSED)
    if column.kind != "text" or column.typed or len(some) < _FEWEST_AMOUNTS:
        return None
    numbers = some.cast(pl.Float64, strict=False)
    if numbers.has_nulls() or (numbers != numbers.round()).sum() < len(some) / 2:
        return None
    return (
        f"its text is numbers; if they are amounts, add `read: {{types: {{{quoted(column.name)}: number}}}}`"
    )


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
    # With NaN for null, floats need no copy. Polars gives every NaN the same hash.
    each = (
        pl.Series(c.numbers()) if c.dtype == pl.Float64 else c.series() for c in map(ColumnData.of, columns)
    )
    return pl.DataFrame({str(index): column for index, column in enumerate(each)}).hash_rows(seed).to_numpy()


def find_duplicate_rows() -> Fitting[Integers]:
    """The sorted numbers of the rows that equal an earlier row. Two hashes make collisions negligible."""

    def measure(batch: Batch) -> pl.DataFrame:
        hashes = {"bucket": row_hashes(batch.columns), "check": row_hashes(batch.columns, seed=1)}
        return pl.DataFrame({**hashes, "row": batch.rows})

    def duplicates(rows: pl.DataFrame) -> list[Integers]:
        shared = pl.Series(np.unique(repeated(rows["bucket"].to_numpy())))
        candidates = rows.filter(pl.col("bucket").is_in(shared.implode()))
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
