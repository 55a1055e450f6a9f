"""Decides which duplicate rows stay in one split, and which are natural repeats that are split freely.

Duplicates are rows with equal features. Their targets only help to set one size limit for the whole table.
If each set were kept or divided by its own targets, a test row would find its features in train only where
the targets there differ from its own, and scores would be biased downwards.
"""

import math

import numpy as np
from numpy.typing import NDArray

from prepcli.core.arrays import Mask
from prepcli.core.mixing import chunks
from prepcli.engine.splitting.keys import Keys
from prepcli.engine.splitting.units import Units

SMALL_SET = 10  # Rows. No set of this size is large, however small the table.
_FEWEST_DISTINCT = 20  # Fewer distinct rows are too few to split whole.
_SPARSE = 100  # With this many possible rows for each distinct one, chance repeats few of them.


def large_set_limit(rows: int) -> int:
    """One larger set, taken whole, would move a score more than the chance in all other rows does."""
    return max(math.isqrt(rows), SMALL_SET)


def duplicate_sets(keys: Keys) -> tuple[Units, int]:
    """The sets of duplicates that stay together, and the number of duplicate rows that are split freely."""
    if keys.units is None:
        return Units(keys.rows), 0
    units = Units.of(keys.units)
    if keys.keep_duplicates or not (duplicated := units.rows_with_company()):
        return units, 0
    mixed = units.mixed(keys.classes if keys.numbers is None else keys.numbers)
    limit, natural = _measure_sets(units, mixed, large_set_limit(keys.rows))
    few_values = units.count < _FEWEST_DISTINCT or keys.possible_rows < _SPARSE * units.count
    if 2 * duplicated > keys.rows and (few_values or 2 * natural > duplicated):
        limit = 1
    if limit == 1:
        return Units(keys.rows), duplicated
    units.divide_above(limit)
    return units, duplicated - units.rows_with_company()


def _measure_sets(units: Units, mixed: Mask, large: int) -> tuple[int, int]:
    """The size of the largest set that has one target and is not large, and the rows in the other sets."""
    limit, natural = 1, 0
    for chunk in chunks(units.rows):
        leaders: NDArray[np.intp] = np.flatnonzero(units.links[chunk] < 0) + chunk.start
        sizes = units.sizes(leaders)
        is_natural = mixed[leaders] | (sizes > large)
        limit = int(sizes[~is_natural].max(initial=limit))
        natural += int(sizes[is_natural].sum())
    return limit, natural
