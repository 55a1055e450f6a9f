"""How a step requests a statistic of train while it is fitted.

A step's `fit` is a generator. It yields an `Aggregation`, and the engine sends back the result after a pass
over the data. So a step never has the whole table, and many steps share one pass.
"""

from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
import polars as pl
from msgspec import Struct

from prepcli.data.arrays import Integers, Mask, placed
from prepcli.data.batch import Batch, Context
from prepcli.data.categories import Categories
from prepcli.data.random import random_bits, uniform
from prepcli.data.row_sizes import copied

P = TypeVar("P")
R = TypeVar("R")
Count = TypeVar("Count", int, Integers)


class Params(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, dict=True):
    """A step's fitted parameters, as the state saves them. `dict` lets it cache arrays for `transform`."""

    listed_in_full: ClassVar[tuple[str, ...]] = ()  # The mappings that `explain` does not shorten.
    # They decide which columns there are, or what a column or a code stands for,
    # so `fit --keep-layout` keeps them as they are.
    is_layout: ClassVar[bool] = False

    def integer_codes(self) -> dict[str, int]:
        """The code of each category or word, if codes are what its step gives."""
        return {}

    def categories(self) -> Categories | None:
        """The categories that the step looks its column up among, if it does."""
        return None


class Aggregation(NamedTuple):
    """A statistic. The engine measures each train partition, and merges the results in order.

    The first result in a merge may be an earlier merge's, and the outcome must not depend on that.

    Requests with an equal `share_key`, other than None, may be measured together as a `ColumnBlock`, by the
    functions of any one of them. So a column's result must not depend on the other columns.
    """

    measure: Callable[[Batch], Any]
    merge: Callable[[list[Any]], Any]
    per_bucket: Callable[[pl.DataFrame], Any] | None = None  # See `bucketed`.
    rows: int = 0  # Likewise.
    share_key: Hashable = None
    per_column: Callable[[Any], Sequence[Any]] | None = None  # Splits the merged result by column.
    per_group: bool = False  # It reads `by`, so requests are shared only by steps with the same one.


Fitting = Generator[Aggregation, Any, R]


def aggregate(measure: Callable[[Batch], P], merge: Callable[[list[P]], P]) -> Fitting[P]:
    """Compute `measure` on each train partition, and return the merged result."""
    found: P = yield Aggregation(measure, merge)
    return found


def concat_lists(runs: list[list[P]]) -> list[P]:
    """A `merge` that concatenates lists."""
    return [part for run in runs for part in run]


def bucketed(
    measure: Callable[[Batch], pl.DataFrame | Iterator[pl.DataFrame]],
    reduce: Callable[[pl.DataFrame], list[P]],
    rows: int = 0,
) -> Fitting[list[P]]:
    """An aggregation that sees all rows with one key together, however many keys there are.

    `measure` gives rows with a hash of their key in `bucket`. The engine distributes them, in order, over as
    many buckets as memory requires, and calls `reduce` on each. The caller must not depend on the number or
    the order of buckets. If `measure` gives more rows than train has, `rows` says about how many in all,
    and it may yield them in pieces, which need not be in memory together.
    """
    found: list[P] = yield Aggregation(measure, concat_lists, reduce, rows)
    return found


def total(count: Callable[[Batch], Count]) -> Fitting[Count]:
    """The sum of a count, or of an array of counts, over all train partitions."""
    found: Count = yield Aggregation(count, sum)
    return found


def sample(
    context: Context,
    limit: int,
    pick: Callable[[Batch], Sequence[pl.Series]] = lambda batch: batch.columns,
    skip_missing: bool = False,
) -> Fitting[list[pl.Series]]:
    """A random sample of at most `limit` train rows, in file order.

    It depends only on the seed and the row numbers, and not on how the rows are partitioned.
    With `skip_missing`, it is drawn from the rows that have no missing value.
    """
    seed = context.seed

    def smallest_keys(rows: pl.DataFrame) -> pl.DataFrame:
        if rows.height <= limit:
            return rows
        kept = rows[np.sort(np.argpartition(rows["key"].to_numpy(), limit)[:limit])]
        return kept.with_columns(copied(column) for column in kept if column.dtype == pl.String)

    def measure(batch: Batch) -> pl.DataFrame:
        columns = {str(index): column for index, column in enumerate(pick(batch))}
        rows = pl.DataFrame({"key": random_bits(seed, batch.rows), **columns})
        return smallest_keys(rows.drop_nulls() if skip_missing else rows)

    found = yield from aggregate(measure, lambda parts: smallest_keys(pl.concat(parts, rechunk=True)))
    return [column.alias("") for column in found.drop("key")]


def sampled(rows: Mask, most: int, seed: int = 0x5A3B1E) -> Mask:
    """At most so many of the marked rows: one at random from each of `most` equal stretches of them.

    The other rows have no effect on the choice. The default seed is unrelated to any split's.
    """
    if (count := int(np.count_nonzero(rows))) <= most:
        return rows
    bounds = np.arange(most + 1) * count // max(most, 1)
    picked = np.zeros(count, bool)
    picked[bounds[:-1] + (uniform(seed, np.arange(most)) * np.diff(bounds)).astype(np.int64)] = True
    return placed(picked, rows)
