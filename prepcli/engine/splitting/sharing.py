"""The shuffled methods (random, stratified and group), for parts and folds alike."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from prepcli.core.mixing import branch, chunks, draws
from prepcli.engine.splitting.balancing import Goal, balance
from prepcli.engine.splitting.dealing import deal
from prepcli.engine.splitting.duplicates import duplicate_sets
from prepcli.engine.splitting.keys import Codes, Counts, Keys
from prepcli.engine.splitting.strata import blends, quantile_bins, tally
from prepcli.engine.splitting.units import Units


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
        parts, movable = deal(units, kinds, quotas_of(free + bound, free * (bound == 0)), branch(seed, 0))
        del kinds
    else:
        parts, movable = deal(units, strata, quotas, branch(seed, 0))
    if units.count < units.rows or rows.mixed:
        if kept is not None and kept.any():
            _keep_in_train(rows, parts, kept, quotas.shape[1], branch(seed, 1))
        goal = Goal(quotas, kept, evenness=1 if rows.grouped else 0.004)
        balance(units, strata, parts, movable, goal, branch(seed, 2))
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
    found = found[np.argsort(draws(seed, found))]
    moving = kept[strata[found]] > 1
    moving[np.unique(strata[found], return_index=True)[1]] = True
    parts[units.leaders_of(found[moving])] = 0
    units.spread(parts)
