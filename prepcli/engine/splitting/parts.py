"""Splitting rows into train, validation and test."""

import math
from fractions import Fraction
from functools import partial

import numpy as np
from numpy.typing import NDArray

from prepcli.core.errors import DataError
from prepcli.core.mixing import branch, chunks, mix
from prepcli.core.settings import SplitMethod
from prepcli.core.words import Note, counted
from prepcli.engine.splitting.keys import Counts, Keys, Times
from prepcli.engine.splitting.sharing import Rows, share_out
from prepcli.engine.splitting.strata import apportion, tally
from prepcli.engine.splitting.timeline import cut_from_end, labelled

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
        return _by_hash(keys, shares, branch(seed, 0)), []
    if sum(sizes.values()) >= keys.rows:
        raise DataError(
            f"train would be empty: these shares take all of the {counted(keys.rows, 'row')}",
            hint=f"hold out less, {_NO_SPLIT}",
        )
    if method == "time":
        assert keys.times is not None
        return _by_time(keys.times, sizes, gap), []
    return _shuffled(Rows.of(method, keys, min(sizes.values())), sizes, branch(seed, 0))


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

    quotas_of = partial(_quotas, list(sizes.values()), branch(seed, 0))
    parts = share_out(rows, quotas_of, kept, branch(seed, 1)).astype(np.uint8, copy=False)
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
    held = apportion(sum(wanted), sizes, spare, branch(seed, 0))
    if len(wanted) == 1:
        return np.column_stack([sizes - held, held])
    total = int(held.sum())  # Less than was wanted, if the classes cannot spare enough.
    tested = min(max(total * wanted[1] // sum(wanted), 1), max(total - 1, 0))
    test = apportion(tested, held, held, branch(seed, 1))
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
