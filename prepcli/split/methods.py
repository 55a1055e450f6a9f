"""Assigns rows to train, validation and test sets, or to folds. A "subset" is any one of those."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from prepcli.data.errors import DataError
from prepcli.data.messages import Note, counted
from prepcli.data.random import child_seed, chunks, mix, random_bits
from prepcli.data.settings import SplitMethod
from prepcli.split.allocate import (
    Targets,
    allocate,
    apportion,
    class_mixes,
    count_rows,
    quantile_bins,
    rebalance,
)
from prepcli.split.keys import Codes, Counts, Keys, RowGroups, Times, duplicate_sets


class _Stratification(NamedTuple):
    """The groups and strata of the rows, for a method that shuffles."""

    groups: RowGroups
    strata: Codes
    by_class: bool
    grouped: bool
    mixed: bool  # A group may have rows of several strata.
    repeats: int  # Duplicate rows that seem equal by chance, and are split freely.

    @classmethod
    def of(cls, method: str, keys: Keys, smallest_subset: int) -> Self:
        grouped = method == "group"
        by_class = method != "random" and keys.classes is not None
        strata: Codes = np.zeros(keys.rows, np.uint8)
        if by_class and keys.classes is not None:
            strata = keys.classes
        elif method == "stratified" and keys.numbers is not None:
            strata = quantile_bins(keys.numbers, smallest_subset)
        if grouped:
            groups = RowGroups(keys.rows) if keys.group_ids is None else RowGroups.of(keys.group_ids)
            return cls(groups, strata, by_class, grouped, by_class, 0)
        groups, repeats = duplicate_sets(keys)
        return cls(groups, strata, by_class, grouped, bool(groups.mixed(strata).any()), repeats)


def _assign(
    rows: _Stratification, quotas_of: Callable[[Counts, Counts], Counts], kept: Counts | None, seed: int
) -> Codes:
    """Assigns each row a subset, keeping groups together and strata even.

    `kept` is the number of rows of each stratum that must stay in subset 0, if that is train. `quotas_of`
    gives the rows by stratum and subset, from the size of each stratum and the rows that it can spare.
    """
    groups, strata = rows.groups, rows.strata
    sizes = count_rows(strata)[:, 0]
    spare = sizes if kept is None else sizes - kept
    quotas = quotas_of(sizes, spare)
    if rows.mixed:
        # If each subset gets its share of each mix, the strata are near even.
        kinds = class_mixes(strata, groups, spare)
        free, bound = count_rows(kinds, (spare == 0).view(np.uint8)[strata], 2).T
        subsets, movable = allocate(
            groups, kinds, quotas_of(free + bound, free * (bound == 0)), child_seed(seed, 0)
        )
        del kinds
    else:
        subsets, movable = allocate(groups, strata, quotas, child_seed(seed, 0))
    if groups.count < groups.rows or rows.mixed:
        if kept is not None and kept.any():
            _keep_in_train(rows, subsets, kept, quotas.shape[1], child_seed(seed, 1))
        targets = Targets(quotas, kept, evenness=1 if rows.grouped else 0.004)
        rebalance(groups, strata, subsets, movable, targets, child_seed(seed, 2))
    return subsets


def _keep_in_train(rows: _Stratification, subsets: Codes, kept: Counts, width: int, seed: int) -> None:
    """Moves to train one group of each class that it lacks, or every group if it must keep them all."""
    groups, strata = rows.groups, rows.strata
    lacking = count_rows(strata, subsets, width)[:, 0] < kept
    if not lacking.any():
        return
    found = np.concatenate(
        [np.flatnonzero(lacking[strata[chunk]]) + chunk.start for chunk in chunks(groups.rows)]
    )
    found = found[np.argsort(random_bits(seed, found))]
    moving = kept[strata[found]] > 1
    moving[np.unique(strata[found], return_index=True)[1]] = True
    subsets[groups.leaders_of(found[moving])] = 0
    groups.spread(subsets)


def _cut_from_end(ordered: Times, sizes: Sequence[int], gap: float) -> list[tuple[int, int]]:
    """Where splits of these sizes start and stop in the sorted times, latest first; then the remainder."""
    firsts = _first_starts(ordered, len(sizes))
    spans = []
    stop = len(ordered)
    for place, size in enumerate(sizes):
        # Each split that is still to come needs a time of its own.
        start = min(max(_nearest_cut(ordered, stop - size, stop), firsts[len(sizes) - place]), stop)
        spans.append((start, stop))
        stop = _before(ordered, start, gap) if start < stop else start
    return [*spans, (0, stop)]


def _cut_evenly(ordered: Times, count: int) -> list[int]:
    """Where each of up to `count` blocks starts in the sorted times."""
    lasts = [len(ordered)]  # Where the last time starts, the last but one ...
    while len(lasts) <= count and lasts[-1]:
        lasts.append(int(np.searchsorted(ordered, ordered[lasts[-1] - 1])))
    starts = [0]
    for left in range(len(lasts) - 1, 1, -1):
        start = starts[-1]
        earliest = int(np.searchsorted(ordered, ordered[start], side="right"))
        nearest = _nearest_cut(ordered, start - (start - len(ordered)) // left, len(ordered))
        starts.append(min(max(nearest, earliest), lasts[left - 1]))
    return starts


def _label_by_time(times: Times, edges: Times, labels: Codes) -> Codes:
    """The label of each row's interval of time. `edges` are where the second and later intervals start."""
    result = np.empty(len(times), labels.dtype)
    for chunk in chunks(len(times)):
        result[chunk] = labels[np.searchsorted(edges, times[chunk], side="right")]
    return result


def _first_starts(ordered: Times, count: int) -> list[int]:
    starts = [0]
    for _ in range(count):
        starts.append(int(np.searchsorted(ordered, ordered[min(starts[-1], len(ordered) - 1)], side="right")))
    return starts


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


TRAIN, VALIDATION, TEST, LEFT_OUT = 0, 1, 2, 3

_NAMES = ("train", "validation", "test")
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
    return _shuffled(_Stratification.of(method, keys, min(sizes.values())), sizes, child_seed(seed, 0))


def _by_hash(keys: Keys, shares: dict[int, Fraction], seed: int) -> Splits:
    assert keys.group_ids is not None
    # Test comes first, so that it stays the same when only the share of validation changes.
    test_end = np.uint64(math.floor(shares.get(TEST, 0) * 2**64))
    held_out_end = np.uint64(min(math.floor(sum(shares.values()) * 2**64), 2**64 - 1))
    subsets = np.empty(keys.rows, np.uint8)
    for chunk in chunks(keys.rows):
        points = mix(keys.group_ids[chunk] ^ np.uint64(seed))
        subsets[chunk] = (points < held_out_end).view(np.uint8) + (points < test_end).view(np.uint8)
    _check_not_empty(
        subsets,
        list(shares),
        "no key happens to hash to it",
        "`hash` needs many different keys: choose another `method`, or another `seed`",
    )
    return subsets


def _by_time(times: Times, sizes: dict[int, int], gap: float) -> Splits:
    ordered = np.sort(times)
    order = [*reversed(sizes), TRAIN]
    spans = _cut_from_end(ordered, [sizes[subset] for subset in order[:-1]], gap)
    if all(start < stop for start, stop in spans):
        cuts = [cut for span in reversed(spans) for cut in span][1:-1]
        labels = [label for subset in reversed(order) for label in (subset, LEFT_OUT)][:-1]
        return _label_by_time(times, ordered[cuts], np.array(labels, np.uint8)).astype(np.uint8, copy=False)
    empty = next(_NAMES[subset] for subset, (start, stop) in zip(order, spans, strict=True) if start == stop)
    distinct = 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))
    if distinct >= len(order):
        raise DataError(
            f"{empty} would be empty: the gap takes its rows", hint="shorten `gap`, or hold out less"
        )
    raise DataError(
        f"{empty} would be empty: equal times stay together, and the rows have {counted(distinct, 'time')}",
        hint=f"use a finer time or another `method`, {_NO_SPLIT}",
    )


def _shuffled(rows: _Stratification, sizes: dict[int, int], seed: int) -> tuple[Splits, list[Note]]:
    notes = []
    if rows.repeats:
        notes.append(
            Note(
                f"{rows.repeats:,} of {counted(rows.groups.rows, 'row')} have the same features as another "
                "and look like natural repeats, so they are split like any other rows; "
                "`split: {duplicates: together}` keeps equal rows in one split"
            )
        )
    class_sizes = count_rows(rows.strata)[:, 0]
    small = _too_small(rows, class_sizes, 1 + len(sizes))
    kept = np.where(small, class_sizes, np.minimum(class_sizes, int(rows.by_class)))
    if small.any():
        count = int(small.sum())
        notes.append(
            Note(
                f"{counted(count, 'class', 'classes')} ({counted(int(kept[small].sum()), 'row')}) went to "
                f"train alone: {'found in one group only' if rows.grouped else 'too small to split'}"
            )
        )

    quotas_of = partial(_quotas, list(sizes.values()), child_seed(seed, 0))
    subsets = _assign(rows, quotas_of, kept, child_seed(seed, 1)).astype(np.uint8, copy=False)
    if VALIDATION not in sizes:
        subsets *= TEST
    _check_not_empty(subsets, list(sizes), *_why_empty(rows, 1 + len(sizes)))
    return subsets, notes


def _too_small(rows: _Stratification, sizes: Counts, subsets: int) -> NDArray[np.bool_]:
    """Marks the classes with fewer distinct rows than there are splits or, with `group`, only one group."""
    groups, classes = rows.groups, rows.strata
    if not rows.by_class:
        return np.zeros(len(sizes), np.bool_)
    if rows.grouped:
        first, last = np.full(len(sizes), groups.rows), np.full(len(sizes), -1)
        for chunk in chunks(groups.rows):
            leaders = groups.leaders_of(chunk)
            np.minimum.at(first, classes[chunk], leaders)
            np.maximum.at(last, classes[chunk], leaders)
        small: NDArray[np.bool_] = first == last
        return small
    counts = sizes.copy()
    for chunk in chunks(groups.rows if groups.count < groups.rows else 0):
        followers, leaders = groups.followers_in(chunk)
        np.subtract.at(counts, classes[followers[classes[followers] == classes[leaders]]], 1)
    return (sizes > 0) & (counts < subsets)


def _quotas(wanted: list[int], seed: int, sizes: Counts, spare: Counts) -> Counts:
    """Rows by stratum for train and each held-out split."""
    held_out = apportion(sum(wanted), sizes, spare, child_seed(seed, 0))
    if len(wanted) == 1:
        return np.column_stack([sizes - held_out, held_out])
    total = int(held_out.sum())  # Less than was wanted, if the classes cannot spare enough.
    tested = min(max(total * wanted[1] // sum(wanted), 1), max(total - 1, 0))
    test = apportion(tested, held_out, held_out, child_seed(seed, 1))
    return np.column_stack([sizes - held_out, held_out - test, test])


def _why_empty(rows: _Stratification, subsets: int) -> tuple[str, str]:
    """The likely reason for an empty split, and a hint."""
    count = rows.groups.count
    if count < subsets and rows.grouped:
        return (
            f"a group stays in one split, and the rows have {counted(count, 'group')}",
            f"name a finer `group` or hold out fewer splits, {_NO_SPLIT}",
        )
    if count < subsets:
        return (
            f"duplicates stay together, and that leaves {counted(count, 'distinct row')}",
            f"set `split: {{duplicates: free}}`, hold out less, {_NO_SPLIT}",
        )
    if rows.grouped:
        return (
            "every class must keep a group in train, which leaves too few groups",
            "name a finer `group`; if the target is a quantity, say `task: number`",
        )
    return (
        "the classes are too small to split",
        "use `method: random`; if the target is a quantity, say `task: number`",
    )


def _check_not_empty(subsets: Splits, held_out: list[int], reason: str, hint: str) -> None:
    for subset in (TRAIN, *held_out):
        if not (subsets == subset).any():
            raise DataError(f"{_NAMES[subset]} would be empty: {reason}", hint=hint)


def folds(method: SplitMethod, keys: Keys, count: int, seed: int) -> Codes:
    """A fold from 0 to `count - 1` for each row. With fewer groups than folds, some folds are empty."""
    count = min(count, keys.rows)
    if count <= 1:
        return np.zeros(keys.rows, np.uint8)
    if method == "time":
        assert keys.times is not None
        ordered = np.sort(keys.times)
        starts = _cut_evenly(ordered, count)
        return _label_by_time(
            keys.times, ordered[starts[1:]], np.arange(count, dtype=np.min_scalar_type(count - 1))
        )
    rows = _Stratification.of(method, keys, keys.rows // count)
    count = min(count, rows.groups.count)
    if count == 1:
        return np.zeros(keys.rows, np.uint8)
    return _assign(rows, partial(_fold_quotas, count), None, child_seed(seed, 1))  # `split` takes branch 0.


def shuffled_time_folds(times: Times, count: int, seed: int) -> Codes:
    """Folds in no order of time, with equal times in one fold."""
    return folds(
        "group", Keys(len(times), group_ids=(times + 0).view(np.uint64)), count, seed
    )  # -0.0 + 0 is 0.0


def _fold_quotas(count: int, sizes: Counts, _spare: Counts) -> Counts:
    """Rows by stratum and fold, assigned round-robin so that fold sizes differ by at most one."""
    ends = np.concatenate([[0], np.cumsum(sizes)])
    quotas: Counts = np.diff((ends[:, None] + np.arange(count - 1, -1, -1)) // count, axis=0)
    return quotas
