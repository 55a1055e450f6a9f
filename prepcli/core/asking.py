"""How a step asks for a statistic of train. `statistics` has those that several steps share."""

from collections.abc import Callable, Generator, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import polars as pl

from prepcli.core.batch import Batch

P = TypeVar("P")
R = TypeVar("R")


class Ask(NamedTuple):
    """A statistic. The engine measures each train partition, and merges the results in order.

    The first result in a merge may be an earlier merge's, and the outcome must not depend on that.
    """

    measure: Callable[[Batch], Any]
    merge: Callable[[list[Any]], Any]
    per_bucket: Callable[[pl.DataFrame], Any] | None = None  # See `bucketed`.
    rows: int = 0  # Likewise.
    alike: Hashable = None  # See `for_each`.
    answers: Callable[[Any], Sequence[Any]] | None = None  # Likewise.


Learning = Generator[Ask, Any, R]


def ask(measure: Callable[[Batch], P], merge: Callable[[list[P]], P]) -> Learning[P]:
    found: P = yield Ask(measure, merge)
    return found


def for_each(
    measure: Callable[[Batch], P],
    merge: Callable[[list[P]], P],
    answers: Callable[[P], Sequence[R]],
    alike: Hashable,
) -> Learning[R]:
    """For a statistic that can be taken of a `Band`. From the last merge, `answers` gives one a column.

    Lessons that ask with equal `alike`, other than None, may be measured at once, by the functions of any one
    of them. A column's answer must not depend on the others.
    """
    found: R = yield Ask(measure, merge, alike=alike, answers=answers)
    return found


def joined(runs: list[list[P]]) -> list[P]:
    """A merge for lists."""
    return [part for run in runs for part in run]


def bucketed(
    measure: Callable[[Batch], pl.DataFrame], reduce: Callable[[pl.DataFrame], list[P]], rows: int = 0
) -> Learning[list[P]]:
    """For what must see all rows with one key together, however many keys there are.

    `measure` gives rows with a hash of their key in `bucket`. The engine deals them, in order, into as many
    buckets as memory needs, so the caller must not depend on that number or on the buckets' order.
    If `measure` gives more rows than train has, `rows` says about how many in all.
    """
    found: list[P] = yield Ask(measure, joined, reduce, rows)
    return found


def total(count: Callable[[Batch], int]) -> Learning[int]:
    found: int = yield Ask(count, sum)
    return found
