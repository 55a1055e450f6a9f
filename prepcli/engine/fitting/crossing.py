"""Which rows each fit learns from, and their folds for the steps that cross-fit."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prepcli.core.arrays import Mask
from prepcli.core.batch import CrossFit, Folds
from prepcli.core.errors import DataError
from prepcli.engine.fitting.dividing import Division
from prepcli.engine.splitting.folds import folds, shuffled_time_folds
from prepcli.engine.splitting.keys import picked, placed
from prepcli.engine.splitting.parts import LEFT_OUT, TRAIN, VALIDATION


class Crossing(NamedTuple):
    codes: NDArray[np.uint8]  # For every row that was read; only train's have a meaning.
    folds: Folds


def outer_folds(division: Division, count: int, seed: int) -> list[NDArray[np.uint8]]:
    """For `--folds`: the part of every row in each fold.

    Folds in time roll forward, and so need one block more.
    """
    pool = (division.parts == TRAIN) | (division.parts == VALIDATION)
    rolling = division.fold_method == "time"
    codes = _codes(division, pool, count + rolling, seed)
    every = []
    for fold in range(rolling, count + rolling):
        parts = np.full(len(pool), LEFT_OUT, np.uint8)
        parts[pool & ((codes < fold) if rolling else (codes != fold))] = TRAIN
        parts[pool & (codes == fold)] = VALIDATION
        if division.gap and (parts == VALIDATION).any():
            _leave_gap(parts, division)
        if not ((parts == TRAIN).any() and (parts == VALIDATION).any()):
            raise DataError(
                f"there are too few rows, groups or times for {count} folds", hint="ask for fewer"
            )
        every.append(parts)
    return every


def inner_folds(
    division: Division, train: Mask, wanted: Collection[CrossFit], seed: int
) -> dict[CrossFit, Crossing]:
    """For each of the steps' `cross_folds`."""
    crossings = {}
    for asked in wanted:
        count, times = asked.folds, division.keys.times
        if division.fold_method == "time" and asked.forward:
            crossings[asked] = _rolling(division, train, count, seed)
            continue
        if division.fold_method == "time":
            assert times is not None
            codes = placed(shuffled_time_folds(picked(times, train[division.splittable]), count, seed), train)
        else:
            codes = _codes(division, train, count, seed)
        crossings[asked] = Crossing(codes.astype(np.uint8), Folds(~np.eye(count, dtype=bool)))
    return crossings


def _rolling(division: Division, train: Mask, count: int, seed: int) -> Crossing:
    codes = _codes(division, train, count, seed).astype(np.uint8)
    # The first fold has no past. Its later half becomes one more fold, and each learns from the other.
    first = np.flatnonzero(train & (codes == 0))
    codes[first[len(first) // 2 :]] = count
    sources = np.tri(count + 1, k=-1, dtype=bool)
    sources[:count, count], sources[count, 1:] = True, False
    return Crossing(codes, Folds(sources))


def _leave_gap(parts: NDArray[np.uint8], division: Division) -> None:
    times, own = division.keys.times, parts[division.splittable]
    assert times is not None
    own[(own == TRAIN) & (times[own == VALIDATION].min() - times <= division.gap)] = LEFT_OUT
    parts[division.splittable] = own


def _codes(division: Division, rows: Mask, count: int, seed: int) -> NDArray[np.unsignedinteger]:
    found = folds(division.fold_method, division.keys.take(rows[division.splittable]), count, seed)
    return placed(found, rows)
