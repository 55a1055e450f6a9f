"""Assigns rows to train, validation and test sets, and to folds."""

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
from prepcli.split.allocate import Goal, apportion, balance, blends, deal, quantile_bins, tally
from prepcli.split.keys import Codes, Counts, Keys, Times, Units, duplicate_sets


class Rows(NamedTuple):
    """The rows as a method sees them."""

    units: Units
    strata: Codes
    by_class: bool
    grouped: bool
    mixed: bool  # A unit may hold rows of several strata.
    repeats: int  # Duplicate rows that are taken for natural repeats, and split freely.

    @classmethod
    def of(cls, method: str, keys: Keys, smallest_part: int) -> Self:
        grouped = method == "group"
        by_class = method != "random" and keys.classes is not None
        strata: Codes = np.zeros(keys.rows, np.uint8)
        if by_class and keys.classes is not None:
            strata = keys.classes
        elif method == "stratified" and keys.numbers is not None:
            strata = quantile_bins(keys.numbers, smallest_part)
        if grouped:
            units = Units(keys.rows) if keys.units is None else Units.of(keys.units)
            return cls(units, strata, by_class, grouped, by_class, 0)
        units, repeats = duplicate_sets(keys)
        return cls(units, strata, by_class, grouped, bool(units.mixed(strata).any()), repeats)


def share_out(
    rows: Rows, quotas_of: Callable[[Counts, Counts], Counts], kept: Counts | None, seed: int
) -> Codes:
    """A part for each row.

    `kept` is the rows of each stratum that must stay in part 0, if that is train. `quotas_of` gives the rows
    by stratum and part, from the size of each stratum and the rows that it can spare.
    """
    units, strata = rows.units, rows.strata
    sizes = tally(strata)[:, 0]
    spare = sizes if kept is None else sizes - kept
    quotas = quotas_of(sizes, spare)
    if rows.mixed:
        # If each part gets its share of each blend, the strata are near even.
        kinds = blends(strata, units, spare)
        free, bound = tally(kinds, (spare == 0).view(np.uint8)[strata], 2).T
        parts, movable = deal(units, kinds, quotas_of(free + bound, free * (bound == 0)), child_seed(seed, 0))
        del kinds
    else:
        parts, movable = deal(units, strata, quotas, child_seed(seed, 0))
    if units.count < units.rows or rows.mixed:
        if kept is not None and kept.any():
            _keep_in_train(rows, parts, kept, quotas.shape[1], child_seed(seed, 1))
        goal = Goal(quotas, kept, evenness=1 if rows.grouped else 0.004)
        balance(units, strata, parts, movable, goal, child_seed(seed, 2))
    return parts


def _keep_in_train(rows: Rows, parts: Codes, kept: Counts, width: int, seed: int) -> None:
    """Move to train a unit of each class that it lacks, or all of them if it must keep them all."""
    units, strata = rows.units, rows.strata
    lacking = tally(strata, parts, width)[:, 0] < kept
    if not lacking.any():
        return
    found = np.concatenate(
        [np.flatnonzero(lacking[strata[chunk]]) + chunk.start for chunk in chunks(units.rows)]
    )
    found = found[np.argsort(random_bits(seed, found))]
    moving = kept[strata[found]] > 1
    moving[np.unique(strata[found], return_index=True)[1]] = True
    parts[units.leaders_of(found[moving])] = 0
    units.spread(parts)


def cut_from_end(ordered: Times, sizes: Sequence[int], gap: float) -> list[tuple[int, int]]:
    """Where parts of these sizes start and stop in the sorted times, latest first; then the rest."""
    firsts = _first_starts(ordered, len(sizes))
    spans = []
    stop = len(ordered)
    for place, size in enumerate(sizes):
        # Each part that is still to come needs a time of its own.
        start = min(max(_nearest_cut(ordered, stop - size, stop), firsts[len(sizes) - place]), stop)
        spans.append((start, stop))
        stop = _before(ordered, start, gap) if start < stop else start
    return [*spans, (0, stop)]


def cut_evenly(ordered: Times, count: int) -> list[int]:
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


def labelled(times: Times, edges: Times, labels: Codes) -> Codes:
    """The label of each row's stretch of time. `edges` are where the second and later stretches start."""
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

Parts = NDArray[np.uint8]


def split(
    method: SplitMethod, keys: Keys, validation: float, test: float, seed: int, gap: int | float = 0
) -> tuple[Parts, list[Note]]:
    """The part of each row. A share of 0 makes no part; any other part that comes out empty is an error."""
    # Through text, so that 0.07 of 100 rows is 7 and not the 8 that binary floats would give.
    shares = {part: Fraction(str(share)) for part, share in ((VALIDATION, validation), (TEST, test)) if share}
    sizes = {part: math.ceil(share * keys.rows) for part, share in shares.items()}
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
    return _shuffled(Rows.of(method, keys, min(sizes.values())), sizes, child_seed(seed, 0))


def _by_hash(keys: Keys, shares: dict[int, Fraction], seed: int) -> Parts:
    assert keys.units is not None
    # Test comes first, so that it stays the same when only the share of validation changes.
    test_end = np.uint64(math.floor(shares.get(TEST, 0) * 2**64))
    held_end = np.uint64(min(math.floor(sum(shares.values()) * 2**64), 2**64 - 1))
    parts = np.empty(keys.rows, np.uint8)
    for chunk in chunks(keys.rows):
        points = mix(keys.units[chunk] ^ np.uint64(seed))
        parts[chunk] = (points < held_end).view(np.uint8) + (points < test_end).view(np.uint8)
    _refuse_empty(
        parts,
        list(shares),
        "no key happens to hash to it",
        "`hash` needs many different keys: choose another `method`, or another `seed`",
    )
    return parts


def _by_time(times: Times, sizes: dict[int, int], gap: float) -> Parts:
    ordered = np.sort(times)
    order = [*reversed(sizes), TRAIN]
    spans = cut_from_end(ordered, [sizes[part] for part in order[:-1]], gap)
    if all(start < stop for start, stop in spans):
        cuts = [cut for span in reversed(spans) for cut in span][1:-1]
        labels = [label for part in reversed(order) for label in (part, LEFT_OUT)][:-1]
        return labelled(times, ordered[cuts], np.array(labels, np.uint8)).astype(np.uint8, copy=False)
    empty = next(_NAMES[part] for part, (start, stop) in zip(order, spans, strict=True) if start == stop)
    distinct = 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))
    if distinct >= len(order):
        raise DataError(
            f"{empty} would be empty: the gap takes its rows", hint="shorten `gap`, or hold out less"
        )
    raise DataError(
        f"{empty} would be empty: equal times stay together, and the rows have {counted(distinct, 'time')}",
        hint=f"use a finer time or another `method`, {_NO_SPLIT}",
    )


def _shuffled(rows: Rows, sizes: dict[int, int], seed: int) -> tuple[Parts, list[Note]]:
    notes = []
    if rows.repeats:
        notes.append(
            Note(
                f"{rows.repeats:,} of {counted(rows.units.rows, 'row')} have the same features as another "
                "and look like natural repeats, so they are split like any other rows; "
                "`split: {duplicates: together}` keeps equal rows in one split"
            )
        )
    class_sizes = tally(rows.strata)[:, 0]
    small = _too_small(rows, class_sizes, 1 + len(sizes))
    kept = np.where(small, class_sizes, np.minimum(class_sizes, int(rows.by_class)))
    if small.any():
        count = int(small.sum())
        notes.append(
            Note(
                f"{counted(count, 'class', 'classes')} ({counted(int(kept[small].sum()), 'row')}) went to "
                f"train alone: {'found in one group only' if rows.grouped else 'too small to share out'}"
            )
        )

    quotas_of = partial(_quotas, list(sizes.values()), child_seed(seed, 0))
    parts = share_out(rows, quotas_of, kept, child_seed(seed, 1)).astype(np.uint8, copy=False)
    if VALIDATION not in sizes:
        parts *= TEST
    _refuse_empty(parts, list(sizes), *_why_empty(rows, 1 + len(sizes)))
    return parts, notes


def _too_small(rows: Rows, sizes: Counts, parts: int) -> NDArray[np.bool_]:
    """The classes with fewer units than there are parts or, if the units are groups, with only one."""
    units, classes = rows.units, rows.strata
    if not rows.by_class:
        return np.zeros(len(sizes), np.bool_)
    if rows.grouped:
        first, last = np.full(len(sizes), units.rows), np.full(len(sizes), -1)
        for chunk in chunks(units.rows):
            leaders = units.leaders_of(chunk)
            np.minimum.at(first, classes[chunk], leaders)
            np.maximum.at(last, classes[chunk], leaders)
        small: NDArray[np.bool_] = first == last
        return small
    counts = sizes.copy()
    for chunk in chunks(units.rows if units.count < units.rows else 0):
        followers, leaders = units.followers_in(chunk)
        np.subtract.at(counts, classes[followers[classes[followers] == classes[leaders]]], 1)
    return (sizes > 0) & (counts < parts)


def _quotas(wanted: list[int], seed: int, sizes: Counts, spare: Counts) -> Counts:
    """Rows by stratum for train and each held-out part."""
    held = apportion(sum(wanted), sizes, spare, child_seed(seed, 0))
    if len(wanted) == 1:
        return np.column_stack([sizes - held, held])
    total = int(held.sum())  # Less than was wanted, if the classes cannot spare enough.
    tested = min(max(total * wanted[1] // sum(wanted), 1), max(total - 1, 0))
    test = apportion(tested, held, held, child_seed(seed, 1))
    return np.column_stack([sizes - held, held - test, test])


def _why_empty(rows: Rows, parts: int) -> tuple[str, str]:
    count = rows.units.count
    if count < parts and rows.grouped:
        return (
            f"a group lies in one part, and the rows have {counted(count, 'group')}",
            f"name a finer `group` or hold out fewer parts, {_NO_SPLIT}",
        )
    if count < parts:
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
        "the classes are too small to share out",
        "use `method: random`; if the target is a quantity, say `task: number`",
    )


def _refuse_empty(parts: Parts, held_out: list[int], reason: str, hint: str) -> None:
    for part in (TRAIN, *held_out):
        if not (parts == part).any():
            raise DataError(f"{_NAMES[part]} would be empty: {reason}", hint=hint)


def folds(method: SplitMethod, keys: Keys, count: int, seed: int) -> Codes:
    """A fold from 0 to `count - 1` for each row. With fewer units than folds, some folds are empty."""
    count = min(count, keys.rows)
    if count <= 1:
        return np.zeros(keys.rows, np.uint8)
    if method == "time":
        assert keys.times is not None
        ordered = np.sort(keys.times)
        starts = cut_evenly(ordered, count)
        return labelled(
            keys.times, ordered[starts[1:]], np.arange(count, dtype=np.min_scalar_type(count - 1))
        )
    rows = Rows.of(method, keys, keys.rows // count)
    count = min(count, rows.units.count)
    if count == 1:
        return np.zeros(keys.rows, np.uint8)
    return share_out(rows, partial(_fold_quotas, count), None, child_seed(seed, 1))  # `split` takes branch 0.


def shuffled_time_folds(times: Times, count: int, seed: int) -> Codes:
    """Folds in no order of time, with equal times in one fold."""
    return folds("group", Keys(len(times), units=(times + 0).view(np.uint64)), count, seed)  # -0.0 + 0 is 0.0


def _fold_quotas(count: int, sizes: Counts, _spare: Counts) -> Counts:
    """As if the rows were dealt round like cards, stratum after stratum, so that no fold is two ahead."""
    dealt = np.concatenate([[0], np.cumsum(sizes)])
    quotas: Counts = np.diff((dealt[:, None] + np.arange(count - 1, -1, -1)) // count, axis=0)
    return quotas
