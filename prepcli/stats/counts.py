"""Count the distinct values of columns, in bounded memory."""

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
from prepcli.data.schema import Column
from prepcli.data.settings import ColumnType
from prepcli.stats.aggregation import Fitting, aggregate, bucketed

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
