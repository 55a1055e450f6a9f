"""How a step asks for a statistic of train. `statistics` has those that several steps share."""

from collections.abc import Callable, Generator, Hashable, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
import polars as pl
from msgspec import Struct

from prepcli.data.batch import Batch, Context
from prepcli.data.categories import Categories
from prepcli.data.random import random_bits

P = TypeVar("P")
R = TypeVar("R")


class Params(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, dict=True):
    """What a step learned, as the state holds it. `dict` lets it cache the arrays that `apply` needs."""

    listed_in_full: ClassVar[tuple[str, ...]] = ()  # The mappings that `explain` does not shorten.

    def categories(self) -> Categories | None:
        """The categories that the step looks its column up among, if it does."""
        return None


class Aggregation(NamedTuple):
    """A statistic. The engine measures each train partition, and merges the results in order.

    The first result in a merge may be an earlier merge's, and the outcome must not depend on that.
    """

    measure: Callable[[Batch], Any]
    merge: Callable[[list[Any]], Any]
    per_bucket: Callable[[pl.DataFrame], Any] | None = None  # See `bucketed`.
    rows: int = 0  # Likewise.
    alike: Hashable = None  # See `aggregate_each`.
    answers: Callable[[Any], Sequence[Any]] | None = None  # Likewise.


Fitting = Generator[Aggregation, Any, R]


def aggregate(measure: Callable[[Batch], P], merge: Callable[[list[P]], P]) -> Fitting[P]:
    found: P = yield Aggregation(measure, merge)
    return found


def aggregate_each(
    measure: Callable[[Batch], P],
    merge: Callable[[list[P]], P],
    answers: Callable[[P], Sequence[R]],
    alike: Hashable,
) -> Fitting[R]:
    """An aggregation of a `ColumnBlock`. From the last merge, `answers` gives one result for each column.

    Lessons that ask with equal `alike`, other than None, may be measured at once, by the functions of any one
    of them. A column's answer must not depend on the others.
    """
    found: R = yield Aggregation(measure, merge, alike=alike, answers=answers)
    return found


def joined(runs: list[list[P]]) -> list[P]:
    """A merge for lists."""
    return [part for run in runs for part in run]


def bucketed(
    measure: Callable[[Batch], pl.DataFrame], reduce: Callable[[pl.DataFrame], list[P]], rows: int = 0
) -> Fitting[list[P]]:
    """For what must see all rows with one key together, however many keys there are.

    `measure` gives rows with a hash of their key in `bucket`. The engine deals them, in order, into as many
    buckets as memory needs, so the caller must not depend on that number or on the buckets' order.
    If `measure` gives more rows than train has, `rows` says about how many in all.
    """
    found: list[P] = yield Aggregation(measure, joined, reduce, rows)
    return found


def total(count: Callable[[Batch], int]) -> Fitting[int]:
    found: int = yield Aggregation(count, sum)
    return found


def sample(
    context: Context, most: int, pick: Callable[[Batch], Sequence[pl.Series]] = lambda batch: batch.columns
) -> Fitting[list[pl.Series]]:
    """Some columns of at most so many rows, in file order.

    Which rows depends on the seed and their numbers alone.
    """
    seed = context.seed

    def least(rows: pl.DataFrame) -> pl.DataFrame:
        if rows.height <= most:
            return rows
        return rows[np.sort(np.argsort(rows["draw"].to_numpy(), kind="stable")[:most])]

    def measure(batch: Batch) -> pl.DataFrame:
        columns = {str(index): column for index, column in enumerate(pick(batch))}
        return least(pl.DataFrame({"draw": random_bits(seed, batch.rows), **columns}))

    found = yield from aggregate(measure, lambda parts: least(pl.concat(parts, rechunk=True)))
    return [column.alias("") for column in found.drop("draw")]
