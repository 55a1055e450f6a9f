"""Mending what dealing leaves: a part of the wrong size, or with uneven classes.

The best answer is a subset-sum problem, so this is a bounded search. Each round takes a handful of units
from two or three parts, tries every way to share them out, and keeps the best. Floats are only ever whole
numbers in a matrix product, or are summed in a fixed order, so that every machine makes the same choices.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prepcli.core.mixing import branch, chunks, draws, fractions
from prepcli.engine.splitting.keys import Codes, Counts
from prepcli.engine.splitting.strata import tally
from prepcli.engine.splitting.units import Units

_MOST_ROUNDS = 600
_PATIENCE = 40  # Rounds without gain before giving up; five times as many while a size is wrong.
_MOST_CELLS = 2**16  # Ways times strata in one round.
_HANDFUL = {2: 12, 3: 8}


class Goal(NamedTuple):
    quotas: Counts  # Rows by stratum and part.
    # The rows of each stratum that part 0, train, must keep. Train's size is then free. Folds have no train.
    kept: Counts | None
    evenness: float  # How much uneven strata weigh against wrong sizes.


def balance(
    units: Units, strata: Codes, parts: Codes, movable: NDArray[np.intp], goal: Goal, seed: int
) -> None:
    """Move some of the `movable` units, given by their sorted leaders, to other parts."""
    counts = tally(strata, parts, goal.quotas.shape[1])
    if np.array_equal(counts, goal.quotas):
        return
    search = _Search(_Pool.of(units, strata, movable), parts[movable].astype(np.intp), counts, goal)
    idle = 0
    for number in range(_MOST_ROUNDS + 4 * counts.shape[1]):
        idle = 0 if search.improve(number, branch(seed, number)) else idle + 1
        patience = _PATIENCE * (5 if search.size_errors().any() else 1)
        if idle >= patience or search.is_done():
            break
    parts[movable] = search.parts
    units.spread(parts)


class _Pool(NamedTuple):
    """The movable units' rows by stratum, as a sparse table in order of unit."""

    sizes: Counts
    starts: NDArray[np.intp]
    owners: Counts
    strata: Counts
    rows: Counts

    @staticmethod
    def of(units: Units, strata: Codes, leaders: NDArray[np.intp]) -> "_Pool":
        width = int(strata.max()) + 1
        chosen = np.zeros(units.rows, np.bool_)
        chosen[leaders] = True
        cells, rows = [leaders * width + strata[leaders]], [np.ones(len(leaders), np.int64)]
        for chunk in chunks(units.rows):
            followers, owners = units.followers_in(chunk)
            found = np.unique((owners * width + strata[followers])[chosen[owners]], return_counts=True)
            cells.append(found[0])
            rows.append(found[1])
            if sum(map(len, cells)) > 2 * len(cells[0]) + 2**16 or chunk.stop == units.rows:
                distinct, which = np.unique(np.concatenate(cells), return_inverse=True)
                cells, rows = [distinct], [np.bincount(which, np.concatenate(rows)).astype(np.int64)]
        owners = np.searchsorted(leaders, cells[0] // width)
        starts = np.searchsorted(owners, np.arange(len(leaders) + 1))
        return _Pool(units.sizes(leaders), starts, owners, cells[0] % width, rows[0])

    def table(self, handful: NDArray[np.intp]) -> tuple[Counts, NDArray[np.float64]]:
        """The strata that these units hold, and the rows by stratum and unit."""
        entries = [slice(self.starts[unit], self.starts[unit + 1]) for unit in handful]
        strata = np.unique(np.concatenate([self.strata[entry] for entry in entries]))
        table = np.zeros((len(strata), len(handful)))
        for place, entry in enumerate(entries):
            table[np.searchsorted(strata, self.strata[entry]), place] = self.rows[entry]
        return strata, table


class _Search:
    def __init__(self, pool: _Pool, parts: NDArray[np.intp], counts: Counts, goal: Goal) -> None:
        self.pool = pool
        self.parts = parts
        self.counts = counts
        self.goal = goal
        self.sizes = counts.sum(axis=0)
        self.wanted = goal.quotas.sum(axis=0)
        self.rarity = self.sizes.sum() / np.maximum(counts.sum(axis=1), 1)
        self.size_codes = np.unique(pool.sizes, return_inverse=True)[1]
        self.exhausted = False

    def size_errors(self) -> Counts:
        errors: Counts = self.sizes - self.wanted
        return errors

    def is_done(self) -> bool:
        return self.exhausted or np.array_equal(self.counts, self.goal.quotas)

    def improve(self, number: int, seed: int) -> bool:
        """One round. Says whether it gained anything."""
        among = self._choose_parts(number, branch(seed, 0))
        handful = self._choose_units(among, number, branch(seed, 1))
        if not len(handful):
            return False
        strata, table = self.pool.table(handful)
        while len(handful) > 2 and len(among) ** len(handful) * len(strata) > _MOST_CELLS:
            handful, table = handful[:-1], table[:, :-1]
        self.exhausted = len(among) == len(self.sizes) and len(handful) == len(self.parts)

        ways = _ways(len(among), len(handful))
        places = np.argmax(self.parts[handful] == among[:, None], axis=0)
        now = int(places @ len(among) ** np.arange(len(handful)))
        faults, costs, changes = np.zeros(ways.shape[2]), np.zeros(ways.shape[2]), []
        for part, chosen in zip(among, ways, strict=True):
            change = table @ chosen
            change -= change[:, now, None].copy()
            self._judge(part, strata, change, faults, costs)
            changes.append(change)
        best = int(np.argmin(np.where(faults == faults.min(), costs, np.inf)))
        if faults[best] == faults[now] and costs[best] >= costs[now] * (1 - 1e-12):
            return False
        self.parts[handful] = among[ways[:, :, best].argmax(axis=0)]
        for part, change in zip(among, changes, strict=True):
            self.counts[strata, part] += change[:, best].astype(np.int64)
            self.sizes[part] += int(change[:, best].sum())
        return True

    def _judge(
        self,
        part: int,
        strata: Counts,
        change: NDArray[np.float64],
        faults: NDArray[np.float64],
        costs: NDArray[np.float64],
    ) -> None:
        """Add what each way does to one part: broken rules, which come first, and a cost in rows."""
        sizes = self.sizes[part] + change.sum(axis=0)
        counts = self.counts[strata, part, None] + change
        if self.wanted[part]:
            faults += sizes == 0
        if part == 0 and self.goal.kept is not None:
            faults += len(self.sizes) * (counts < self.goal.kept[strata, None]).sum(axis=0)
        else:
            costs += np.abs(sizes - self.wanted[part])
        # Chi-squared, scaled so that a size gives way only to a stratum that is off by its whole quota.
        weights = self.rarity[strata] * (self.goal.evenness / (2 * self.wanted[part] + 32))
        counts -= self.goal.quotas[strata, part, None]
        counts *= counts
        counts *= weights[:, None]
        for stratum in counts:
            costs += stratum

    def _choose_parts(self, number: int, seed: int) -> NDArray[np.intp]:
        """Parts at random; but in turn the one that is most short, most over, or both."""
        keys = fractions(seed, np.arange(len(self.sizes)))
        errors = np.where(self.sizes == 0, -self.sizes.sum() * np.sign(self.wanted), self.size_errors())
        if errors.any():
            short, over = np.argmin(errors + keys / 2), np.argmax(errors + keys / 2)
            keys[[[short, over], [short], [over], [short, over], []][number % 5]] = 0
        return np.argsort(keys, kind="stable")[: 3 if number % 4 == 0 else 2]

    def _choose_units(self, among: NDArray[np.intp], number: int, seed: int) -> NDArray[np.intp]:
        """Units from each part alike; in turn with rare sizes first, or from a stratum that is off."""
        places = np.full(len(self.sizes), -1)
        places[among] = np.arange(len(among))
        candidates = np.flatnonzero(places[self.parts] >= 0)
        kinds = places[self.parts[candidates]]
        if number % 3 == 1:
            kinds += len(among) * self.size_codes[candidates]
        elif number % 3 == 2:
            off = np.flatnonzero((self.counts[:, among] != self.goal.quotas[:, among]).any(axis=1))
            holds = np.zeros(len(self.parts), np.bool_)
            if len(off):
                holds[self.pool.owners[self.pool.strata == off[seed % len(off)]]] = True
            kinds += len(among) * holds[candidates]
        # The unit's number in the low bits leaves no ties, which each machine's sort breaks its own way.
        keys = (draws(seed, candidates) >> np.uint64(44)).astype(np.int64) * np.bincount(kinds)[kinds]
        handful: NDArray[np.intp] = np.sort(keys << 22 | candidates)[: _HANDFUL[len(among)]] % 2**22
        return handful


@cache
def _ways(parts: int, units: int) -> NDArray[np.float64]:
    """1 at [part, unit, way] where that way puts the unit in the part."""
    digits = np.arange(parts**units) // parts ** np.arange(units)[:, None] % parts
    ways: NDArray[np.float64] = (digits == np.arange(parts)[:, None, None]).astype(np.float64)
    return ways
