"""Assigns rows to train, validation and test sets, or to folds. A "subset" is any one of those."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial

import numpy as np
from numpy.typing import NDArray

from prepcli.data.arrays import Mask
from prepcli.data.errors import DataError
from prepcli.data.messages import Note, counted
from prepcli.data.random import child_seed, chunks, mix, random_bits
from prepcli.data.settings import SplitMethod
from prepcli.split.allocate import (
    Rebalancer,
    allocate,
    apportion,
    bin_codes,
    class_mixes,
    count_rows,
    quantile_bins,
)
from prepcli.split.keys import Codes, Counts, Keys, Times, duplicate_sets

TRAIN, VALIDATION, TEST, LEFT_OUT = 0, 1, 2, 3
SPLITS = ("train", "validation", "test")

_NO_SPLIT = "or fit on every row with `split: none`"

Splits = NDArray[np.uint8]


def split(
    method: SplitMethod, keys: Keys, validation: float, test: float, seed: int, gap: int | float = 0
) -> tuple[Splits, list[Note]]:
    """The split of each row, and any notes. A share of 0 makes no split; any other empty one is an error."""
    # Through text, so that 0.07 of 100 rows is 7 and not the 8 that binary floats would give.
    shares = {
        subset: Fraction(str(share)) for subset, share in ((VALIDATION, validation), (TEST, test)) if share
    }
    sizes = {subset: math.ceil(share * keys.rows) for subset, share in shares.items()}
    if not keys.rows:
        raise DataError("there are no rows to fit on", hint="check the file, and any step that drops rows")
    if not shares:
        return np.full(keys.rows, TRAIN, np.uint8), []
    if method == "hash":
        return _by_hash(keys, shares, child_seed(seed, 0)), []
    if sum(sizes.values()) >= keys.rows:
        raise DataError(
            f"train would be empty: these shares take all of the {counted(keys.rows, 'row')}",
            hint=f"hold out less, {_NO_SPLIT}",
        )
    if method == "time":
        assert keys.times is not None
        return _by_time(keys.times, sizes, gap), []
    return _Shuffler(method, keys, min(sizes.values())).split(sizes, child_seed(seed, 0))


def folds(method: SplitMethod, keys: Keys, count: int, seed: int) -> Codes:
    """A fold from 0 to `count - 1` for each row. With fewer groups than folds, some folds are empty."""
    count = min(count, keys.rows)
    if count <= 1:
        return np.zeros(keys.rows, np.uint8)
    if method == "time":
        assert keys.times is not None
        return _time_folds(keys.times, count)
    shuffler = _Shuffler(method, keys, keys.rows // count)
    quotas_of = partial(_fold_quotas, min(count, shuffler.groups.count))
    return shuffler.assign(quotas_of, None, child_seed(seed, 1))  # `split` takes branch 0.


def _by_hash(keys: Keys, shares: dict[int, Fraction], seed: int) -> Splits:
    assert keys.group_ids is not None
    # Test comes first, so that it stays the same when only the share of validation changes.
    test_end = np.uint64(math.floor(shares.get(TEST, 0) * 2**64))
    held_out_end = np.uint64(min(math.floor(sum(shares.values()) * 2**64), 2**64 - 1))
    subsets = np.empty(keys.rows, np.uint8)
    for chunk in chunks(keys.rows):
        points = mix(keys.group_ids[chunk] ^ np.uint64(seed))
        subsets[chunk] = (points < held_out_end).view(np.uint8) + (points < test_end).view(np.uint8)
    hint = "`hash` needs many different keys: choose another `method`, or another `seed`"
    return _check_not_empty(subsets, list(shares), "no key happens to hash to it", hint)


def _check_not_empty(subsets: Splits, held_out: list[int], reason: str, hint: str) -> Splits:
    for subset in (TRAIN, *held_out):
        if not (subsets == subset).any():
            raise DataError(f"{SPLITS[subset]} would be empty: {reason}", hint=hint)
    return subsets


def _by_time(times: Times, sizes: dict[int, int], gap: float) -> Splits:
    """Cuts the held-out splits from the end of the sorted times, with a gap before each."""
    ordered = np.sort(times)
    firsts = [0]  # Where the first times start. Each split that is still to come needs a time of its own.
    for _ in sizes:
        firsts.append(int(ordered.searchsorted(ordered[min(firsts[-1], len(times) - 1)], "right")))
    cuts, stop = [], len(times)
    for subset in (*reversed(sizes), TRAIN):
        start = max(_nearest_cut(ordered, stop - sizes.get(subset, stop), stop), firsts.pop())
        if start >= stop:
            raise _too_few_times(SPLITS[subset], len(np.unique(ordered)), 1 + len(sizes))
        stop = _before(ordered, start, gap)
        cuts += [start, stop]
    labels = np.array([label for subset in (TRAIN, *sizes) for label in (subset, LEFT_OUT)], np.uint8)
    return labels[bin_codes(times, ordered[cuts[:-2]])]


def _too_few_times(empty: str, distinct: int, subsets: int) -> DataError:
    if distinct >= subsets:
        return DataError(
            f"{empty} would be empty: the gap takes its rows", hint="shorten `gap`, or hold out less"
        )
    return DataError(
        f"{empty} would be empty: equal times stay together, and the rows have {counted(distinct, 'time')}",
        hint=f"use a finer time or another `method`, {_NO_SPLIT}",
    )


def _time_folds(times: Times, count: int) -> Codes:
    """Cuts the sorted times evenly into up to `count` blocks."""
    ordered = np.sort(times)
    lasts = [len(ordered)]  # Where the last time starts, the last but one ...
    while len(lasts) <= count and lasts[-1]:
        lasts.append(int(np.searchsorted(ordered, ordered[lasts[-1] - 1])))
    starts = [0]
    for left in range(len(lasts) - 1, 1, -1):
        start = starts[-1]
        earliest = int(np.searchsorted(ordered, ordered[start], side="right"))
        nearest = _nearest_cut(ordered, start - (start - len(ordered)) // left, len(ordered))
        starts.append(min(max(nearest, earliest), lasts[left - 1]))
    return bin_codes(times, ordered[starts[1:]])


def _nearest_cut(ordered: Times, place: int, stop: int) -> int:
    if place <= 0:
        return 0
    before = int(np.searchsorted(ordered, ordered[place]))
    after = int(np.searchsorted(ordered, ordered[place], side="right"))
    return after if after < stop and after - place < place - before else before


def _before(ordered: Times, start: int, gap: float) -> int:
    """How many times lie more than `gap` before the one at `start`."""
    # Python's integers neither overflow nor round nanoseconds away.
    whole = ordered.dtype.kind == "i" and math.isfinite(gap)
    limit = ordered[start].item() - (math.floor(gap) if whole else gap)
    return 0 if limit <= ordered[0].item() else int(np.searchsorted(ordered, limit))


class _Shuffler:
    """Assigns rows to subsets at random, keeping groups together and strata even."""

    def __init__(self, method: str, keys: Keys, smallest_subset: int) -> None:
        self.grouped = method == "group"
        self.by_class = method != "random" and keys.classes is not None
        self.strata: Codes = np.zeros(keys.rows, np.uint8)
        if self.by_class and keys.classes is not None:
            self.strata = keys.classes
        elif method == "stratified" and keys.numbers is not None:
            self.strata = quantile_bins(keys.numbers, smallest_subset)
        self.sizes = count_rows(self.strata)[:, 0]
        # The repeats are duplicate rows that seem equal by chance, and are split freely.
        self.groups, self.repeats = duplicate_sets(
            keys._replace(keep_duplicates=True) if self.grouped else keys
        )

    def split(self, wanted: dict[int, int], seed: int) -> tuple[Splits, list[Note]]:
        small, notes = self._too_small(1 + len(wanted)), []
        kept = np.where(small, self.sizes, np.minimum(self.sizes, int(self.by_class)))
        if self.repeats:
            notes.append(
                f"{self.repeats:,} of {counted(self.groups.rows, 'row')} have the same features as another "
                "and look like natural repeats, so they are split like any other rows; "
                "`split: {duplicates: together}` keeps equal rows in one split"
            )
        if small.any():
            notes.append(
                f"{counted(int(small.sum()), 'class', 'classes')} ({counted(int(kept[small].sum()), 'row')}) "
                f"went to train alone: {'found in one group only' if self.grouped else 'too small to split'}"
            )
        quotas_of = partial(_quotas, list(wanted.values()), child_seed(seed, 0))
        subsets = self.assign(quotas_of, kept, child_seed(seed, 1)).astype(np.uint8, copy=False)
        if VALIDATION not in wanted:
            subsets *= TEST
        reason, hint = self._why_empty(1 + len(wanted))
        return _check_not_empty(subsets, list(wanted), reason, hint), list(map(Note, notes))

    def assign(self, quotas_of: Callable[[Counts, Counts], Counts], kept: Counts | None, seed: int) -> Codes:
        """`kept` is the number of rows of each stratum that must stay in subset 0, if that is train.

        `quotas_of` gives the rows by stratum and subset, from the size of each stratum and what it can spare.
        """
        groups, strata = self.groups, self.strata
        spare = self.sizes if kept is None else self.sizes - kept
        quotas = quotas_of(self.sizes, spare)
        if mixed := self.by_class if self.grouped else groups.mixed(strata).any():
            # Groups mix strata. If each subset gets its share of each mix, the strata are near even.
            kinds = class_mixes(strata, groups, spare)
            free, bound = count_rows(kinds, (spare == 0).view(np.uint8)[strata], 2).T
            shares = quotas_of(free + bound, free * (bound == 0))
        else:
            kinds, shares = strata, quotas
        subsets, movable = allocate(groups, kinds, shares, child_seed(seed, 0))
        if groups.count < groups.rows or mixed:
            if kept is not None:
                self._keep_in_train(subsets, kept, quotas.shape[1], child_seed(seed, 1))
            rebalancer = Rebalancer(quotas, kept, evenness=1 if self.grouped else 0.004)
            rebalancer.run(groups, strata, subsets, movable, child_seed(seed, 2))
        return subsets

    def _keep_in_train(self, subsets: Codes, kept: Counts, width: int, seed: int) -> None:
        """Moves to train one group of each class that it lacks, or every group if it must keep them all."""
        strata = self.strata
        if (lacking := count_rows(strata, subsets, width)[:, 0] < kept).any():
            found = np.flatnonzero(lacking[strata])
            found = found[np.argsort(random_bits(seed, found))]
            moving = kept[strata[found]] > 1
            moving[np.unique(strata[found], return_index=True)[1]] = True
            subsets[self.groups.leaders_of(found[moving])] = 0
            self.groups.spread(subsets)

    def _too_small(self, subsets: int) -> Mask:
        """Marks the classes with fewer distinct rows than splits or, with `group`, only one group."""
        groups, classes, counts = self.groups, self.strata, self.sizes.copy()
        if not self.by_class:
            return np.zeros(len(counts), np.bool_)
        if self.grouped:
            first, last = np.full(len(counts), groups.rows), np.full(len(counts), -1)
            for chunk in chunks(groups.rows):
                leaders = groups.leaders_of(chunk)
                np.minimum.at(first, classes[chunk], leaders)
                np.maximum.at(last, classes[chunk], leaders)
            small: Mask = first == last
            return small
        for rows, leaders in groups.followers():
            np.subtract.at(counts, classes[rows[classes[rows] == classes[leaders]]], 1)
        return (self.sizes > 0) & (counts < subsets)

    def _why_empty(self, subsets: int) -> tuple[str, str]:
        """The likely reason for an empty split, and a hint."""
        count, if_quantity = self.groups.count, "if the target is a quantity, say `task: number`"
        if count < subsets and self.grouped:
            hint = f"name a finer `group` or hold out fewer splits, {_NO_SPLIT}"
            return f"a group stays in one split, and the rows have {counted(count, 'group')}", hint
        if count < subsets:
            hint = f"set `split: {{duplicates: free}}`, hold out less, {_NO_SPLIT}"
            return f"duplicates stay together, and that leaves {counted(count, 'distinct row')}", hint
        if self.grouped:
            hint = f"name a finer `group`; {if_quantity}"
            return "every class must keep a group in train, which leaves too few groups", hint
        return "the classes are too small to split", f"use `method: random`; {if_quantity}"


def _quotas(wanted: list[int], seed: int, sizes: Counts, spare: Counts) -> Counts:
    """Rows by stratum for train and each held-out split."""
    held_out = apportion(sum(wanted), sizes, spare, child_seed(seed, 0))
    if len(wanted) == 1:
        return np.column_stack([sizes - held_out, held_out])
    total = int(held_out.sum())  # Less than was wanted, if the classes cannot spare enough.
    tested = min(max(total * wanted[1] // sum(wanted), 1), max(total - 1, 0))
    test = apportion(tested, held_out, held_out, child_seed(seed, 1))
    return np.column_stack([sizes - held_out, held_out - test, test])


def _fold_quotas(count: int, sizes: Counts, _spare: Counts) -> Counts:
    """Rows by stratum and fold, assigned round-robin so that fold sizes differ by at most one."""
    ends = np.concatenate([[0], np.cumsum(sizes)])
    quotas: Counts = np.diff((ends[:, None] + np.arange(count - 1, -1, -1)) // count, axis=0)
    return quotas
