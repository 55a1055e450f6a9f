"""Exact quantiles in bounded memory.

A column that fits in memory is gathered and sorted. Otherwise each round samples the intervals that still
contain a wanted rank, and counts the values below each sampled one, until the intervals are small enough to
fetch.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prepcli.data.arrays import Floats, Integers, count_missing, present
from prepcli.data.batch import Batch, Context
from prepcli.stats.aggregation import Aggregation, Fitting, aggregate, concat_lists, total
from prepcli.stats.groups import Groups
from prepcli.stats.moments import Pick, numbers_of

# Floats or, with groups, complex numbers: NumPy orders those by the real part (the group), then the value.
Keys = NDArray[Any]
_MIN_IN_MEMORY, _MAX_PIVOTS = 256, 4096
_FEW_PROBABILITIES = 3  # For more, a sort is as quick.


def quantiles(
    context: Context,
    probabilities: Sequence[float] | Floats,
    groups: Groups | None = None,
    pick: Pick = numbers_of,
) -> Fitting[Floats]:
    """A matrix with a row for each probability. It has a column for each group, and a last for all values."""
    wanted = np.asarray(probabilities, dtype=np.float64)[:, None]
    overall = yield from _overall_quantiles(context, wanted, pick)
    if not groups:
        return overall

    def keys(batch: Batch) -> Keys:
        values, codes = pick(batch), groups.codes(batch)
        counted = (codes >= 0) & ~np.isnan(values)
        both = np.empty(np.count_nonzero(counted), np.complex128)
        both.real, both.imag = codes[counted], values[counted]
        return both

    ranks, weight = _ranks(wanted, groups.sizes)
    ranks += np.cumsum(groups.sizes) - groups.sizes
    found = yield from _select(keys, ranks, int(groups.sizes.sum()), context.max_values // 2)
    return np.hstack([_interpolate(found.imag, weight), overall])


def _overall_quantiles(context: Context, wanted: Floats, pick: Pick) -> Fitting[Floats]:
    def keys(batch: Batch) -> Keys:
        return present(pick(batch))

    found: Floats | None = None
    if context.rows * len(context.columns) <= context.max_values:
        found = yield Aggregation(
            lambda batch: [np.atleast_2d(pick(batch))],
            concat_lists,
            per_column=partial(_of_whole_columns, wanted),
            share_key=wanted.tobytes() if pick is numbers_of else None,
        )
    elif size := (yield from total(lambda batch: len(keys(batch)))):
        ranks, weight = _ranks(wanted, np.array([size]))
        found = _interpolate((yield from _select(keys, ranks, size, context.max_values)), weight)
    if found is None:
        raise context.empty()
    return found


def _of_whole_columns(wanted: Floats, parts: list[Floats]) -> list[Floats | None]:
    """Each part has a row for each column. A column with no values gives None."""
    every = np.concatenate(parts, axis=1)
    parts.clear()
    sizes = every.shape[1] - count_missing(every)
    if not sizes.any():
        return [None] * len(every)
    ranks, weight = _ranks(wanted, sizes)
    if len(every) == 1 and len(wanted) <= _FEW_PROBABILITIES:
        _partition(every[0], np.unique(ranks))
    else:
        every.sort()
    found = _interpolate(every[np.arange(len(every)), ranks], weight).T[:, :, None]
    return [own if size else None for own, size in zip(found, sizes.tolist(), strict=True)]


def _partition(values: Floats, ranks: Integers) -> None:
    """Put at these ranks what a sort would, with NaN last. NumPy is only quick for one rank at a time."""
    if len(ranks):
        middle = int(np.abs(ranks - len(values) // 2).argmin())
        rank = int(ranks[middle])
        values.partition(rank)
        _partition(values[:rank], ranks[:middle])
        _partition(values[rank + 1 :], ranks[middle + 1 :] - rank - 1)


def _ranks(probabilities: Floats, sizes: Integers) -> tuple[Integers, Floats]:
    place = probabilities * (sizes - 1)
    below = np.floor(place)
    return np.stack([below, np.ceil(place)]).astype(np.int64), place - below


def _interpolate(pairs: Floats, weight: Floats) -> Floats:
    # From the nearer end, as NumPy does; adding zero makes the result the same for -0.0 and 0.0.
    low, high = pairs
    step = high - low
    found: Floats = np.where(weight < 0.5, low + step * weight, high - step * (1 - weight))
    return found + 0.0


def _sorted(keys: Callable[[Batch], Keys], stride: int) -> Fitting[Keys]:
    """One in every `stride` keys, sorted."""

    def measure(batch: Batch) -> list[Keys]:
        values = keys(batch)
        # Starting in the middle keeps sorted input from giving each partition's smallest value alone.
        return [values[min(stride, len(values)) // 2 :: stride].copy()]

    parts = yield from aggregate(measure, concat_lists)
    every = np.concatenate(parts)
    parts.clear()
    if np.iscomplexobj(every):
        every = every.take(_rough_order(every))
        every.sort(kind="stable")  # It takes linear time on keys that are nearly in order.
    else:
        every.sort()
    return every


def _rough_order(keys: Keys) -> Integers:
    """The order by group and by the first bits of the value. Integers sort faster than complex numbers."""
    group_bits, position_bits = int(keys.real.max(initial=1)).bit_length(), len(keys).bit_length()
    signed = keys.imag.copy().view(np.int64)
    signed ^= signed >> 63 | -(2**63)  # As unsigned integers, these are in the order of the floats.
    packed = signed.view(np.uint64)
    packed >>= group_bits + position_bits
    packed <<= position_bits
    packed |= keys.real.astype(np.uint64) << 64 - group_bits
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    signed &= 2**position_bits - 1
    return signed


def _select(keys: Callable[[Batch], Keys], ranks: Integers, size: int, max_values: int) -> Fitting[Keys]:
    """The keys that would stand at these ranks if all were sorted."""
    if size <= max_values:
        return (yield from _sorted(keys, 1))[ranks]
    wanted = int(np.count_nonzero(np.diff(np.sort(ranks, axis=None)))) + 1
    max_values = max(max_values, 8 * wanted, _MIN_IN_MEMORY)
    pivots, (below, up_to) = np.zeros(0), np.zeros((2, 0), np.int64)  # With the keys below and up to each.
    while True:
        # The pivots cut the keys into open intervals. A rank is in one, or is at the pivot that ends it.
        bounds = np.concatenate([[-np.inf], pivots, [np.inf]])
        starts, stops = np.append(0, up_to), np.append(below, size)
        interval = np.searchsorted(up_to, ranks, side="right")
        found, is_open = bounds[interval + 1], ranks < stops[interval]
        if not is_open.any():
            return found
        needed, place = np.unique(interval[is_open], return_inverse=True)
        lengths = stops[needed] - starts[needed]
        inner = int(lengths.sum())
        stride = 1 if inner <= max_values else -(-inner // min(max_values, max(_MAX_PIVOTS, 8 * wanted)))
        inside = partial(_between, keys, bounds[needed], bounds[needed + 1]) if len(pivots) else keys
        sample = yield from _sorted(inside, stride)
        if stride == 1:
            found, skipped = found.astype(sample.dtype), starts[needed] - (np.cumsum(lengths) - lengths)
            found[is_open] = sample[ranks[is_open] - skipped[place]]
            return found
        pivots = np.union1d(pivots, sample)
        below, up_to = yield from count_below(keys, pivots)


def _between(keys: Callable[[Batch], Keys], low: Keys, high: Keys, batch: Batch) -> Keys:
    values = keys(batch)
    interval = np.searchsorted(low, values, side="left") - 1
    return values[(interval >= 0) & (values < high[interval])]


def count_below(keys: Callable[[Batch], Keys], pivots: Keys) -> Fitting[Integers]:
    """`count_sorted` of all of train's keys."""
    return aggregate(lambda batch: count_sorted(np.sort(keys(batch)), pivots), partial(np.sum, axis=0))


def count_sorted(ordered: Keys, pivots: Keys) -> Integers:
    """Two rows: how many keys are below each pivot, and how many are at most it."""
    return np.stack([ordered.searchsorted(pivots, "left"), ordered.searchsorted(pivots, "right")])


def extremes(numbers: Floats) -> Floats:
    """The minimum and the maximum of each row, or NaN."""
    ends = [end.reduce(numbers, axis=1, initial=np.nan) for end in (np.fmin, np.fmax)]
    return np.stack([end + 0.0 for end in ends], axis=1)
