"""Statistics of several columns side by side."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from prepcli.core.arrays import Floats, floats
from prepcli.core.asking import Learning, ask
from prepcli.core.batch import Batch
from prepcli.core.context import Context
from prepcli.core.held import Held, as_floats
from prepcli.core.statistics.moments import Moments, is_flat, merge_moments, moments_of
from prepcli.core.words import quoted

PickColumns = Callable[[Batch], Sequence[pl.Series]]


def own_columns(batch: Batch) -> Sequence[pl.Series]:
    return batch.columns


def moments_of_each(columns: Sequence[Held]) -> Moments:
    each = [moments_of(as_floats(column)) for column in columns]
    return Moments(*map(np.concatenate, zip(*each, strict=True)))


def column_moments(pick: Callable[[Batch], Sequence[Held]] = lambda batch: batch.held) -> Learning[Moments]:
    """An entry for each column, which may have no values."""
    return (yield from ask(lambda batch: moments_of_each(pick(batch)), merge_moments))


def spreads(found: Moments) -> Floats:
    """Standard deviations, with zero for a column that has no values, or no spread beyond rounding."""
    return np.where((found.size == 0) | is_flat(found.deviation, found.mean), 0.0, found.deviation)


def deviations(context: Context, found: Moments, names: Sequence[str]) -> Floats:
    """`spreads`, for a step that cannot do with one that overflowed."""
    if (huge := np.flatnonzero(~np.isfinite(found.squares))).size:
        raise context.error(
            f"the values of {quoted(names[huge[0]])} are too large to square", "take their log first"
        )
    return spreads(found)


class Correlations(NamedTuple):
    """Tables of some columns by some others."""

    values: Floats  # Zero where either column of a pair has no spread.
    sizes: Floats  # The rows in which both have a value.


def correlations(
    left: Sequence[int], right: Sequence[int], found: Moments, pick: PickColumns = own_columns
) -> Learning[Correlations]:
    """Pearson's, each over the rows in which both columns have a value.

    Values are first centred on their columns' means, so that the sums of products lose nothing.
    """
    means, factors = found.mean, np.where(spreads(found) == 0, 0.0, 1 / found.deviation)

    def standard(columns: Sequence[pl.Series], chosen: Sequence[int]) -> Floats:
        values = np.stack([floats(columns[index]) for index in chosen])
        values -= means[chosen, None]
        values *= factors[chosen, None]
        return values

    def measure(batch: Batch) -> list[Floats]:
        columns = pick(batch)
        a, b = standard(columns, left), standard(columns, right)
        a_known, b_known = _zero_gaps(a), _zero_gaps(b)
        sizes = _sums(np.ones((1, len(batch))) if a_known is None else a_known, b_known)
        sums = [_sums(a, b_known), _sums(b, a_known).T, _sums(a * a, b_known), _sums(b * b, a_known).T]
        return [sizes, a @ b.T, *sums]

    def merge(parts: list[list[Floats]]) -> list[Floats]:
        return [sum(tables[1:], tables[0]) for tables in zip(*parts, strict=True)]

    sizes, products, a_sum, b_sum, a_squares, b_squares = yield from ask(measure, merge)
    a_spread, b_spread = a_squares - a_sum**2 / sizes, b_squares - b_sum**2 / sizes
    # A column may be constant in just the rows that it shares with another.
    spread = (a_spread > 1e-11 * a_squares) & (b_spread > 1e-11 * b_squares)
    values = np.where(spread, (products - a_sum * b_sum / sizes) / np.sqrt(a_spread * b_spread), 0.0)
    return Correlations(values.clip(-1, 1), np.broadcast_to(sizes, values.shape))


def _zero_gaps(values: Floats) -> Floats | None:
    """Gives 1 where there was a value, or None if there were no gaps."""
    gaps = np.isnan(values)
    if not gaps.any():
        return None
    np.copyto(values, 0.0, where=gaps)
    return (~gaps).astype(np.float64)


def _sums(values: Floats, known: Floats | None) -> Floats:
    """Of each row of `values`, over the places that each row of `known` marks."""
    return values.sum(axis=1, keepdims=True) if known is None else values @ known.T
