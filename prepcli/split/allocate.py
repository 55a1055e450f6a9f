"""Sharing out any number of units in one pass.

Units are dealt in layers of like size, largest first, each in proportion to the room that is left. So each
layer makes up for the rounding of those before it, and single rows, which come last, fill the room exactly.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prepcli.data.random import child_seed, chunks, random_bits, uniform
from prepcli.split.keys import Codes, Counts, Units


def tally(strata: Codes, parts: Codes | None = None, width: int = 1) -> Counts:
    """Rows by stratum and part. In chunks, because the cells take 8 bytes a row."""
    counts = np.zeros((int(strata.max()) + 1) * width, np.int64)
    for chunk in chunks(len(strata)):
        cells = strata[chunk].astype(np.intp)
        if parts is not None:
            cells = cells * width + parts[chunk]
        np.add.at(counts, cells, 1)
    return counts.reshape(-1, width)


def quantile_bins(numbers: NDArray[np.float64], smallest_part: int) -> Codes:
    """Up to 20 bins, but few enough that the smallest part gets a row of each."""
    count = next(count for count in (20, 10, 5, 4, 2, 1) if count <= max(smallest_part, 1))
    edges, repeats = np.unique(
        np.sort(numbers)[np.arange(1, count) * len(numbers) // count], return_counts=True
    )
    # A value common enough to be several edges, such as 0, gets a bin to itself.
    edges = np.concatenate([edges, np.nextafter(edges[repeats > 1], np.inf)])
    bins = np.zeros(len(numbers), np.uint8)
    for chunk in chunks(len(numbers)):
        for edge in edges:
            bins[chunk] += (numbers[chunk] >= edge).view(np.uint8)
    return bins


def blends(classes: Codes, units: Units, counts: Counts) -> Codes:
    """For each row, a code for its unit's blend of classes: the one lowest in `counts`, and its share."""
    by_rarity = np.argsort(counts, kind="stable")
    places = np.argsort(by_rarity).astype(np.min_scalar_type(9 * len(by_rarity)))
    codes: Codes = np.empty(units.rows, places.dtype)
    for chunk in chunks(units.rows):
        codes[chunk] = places[classes[chunk]]
        rows, leaders = units.followers_in(chunk)
        np.minimum.at(codes, leaders, codes[rows])
    rare_rows = np.zeros_like(units.links)
    for chunk in chunks(units.rows):
        leaders = units.leaders_of(chunk)
        np.add.at(rare_rows, leaders, (places[classes[chunk]] == codes[leaders]).astype(rare_rows.dtype))
    for chunk in chunks(units.rows):
        leaders = units.leaders_in(chunk)
        eighths = 8 * rare_rows[leaders].astype(np.int64) // units.sizes(leaders)
        codes[leaders] = 9 * codes[leaders] + eighths
    units.spread(codes)
    without_gaps = np.cumsum(tally(codes)[:, 0] > 0) - 1
    for chunk in chunks(units.rows):
        codes[chunk] = without_gaps[codes[chunk]]
    return codes


def apportion(total: int, weights: Counts, caps: Counts, seed: int) -> Counts:
    """Whole numbers in proportion to `weights` and within `caps`, which sum to `total` if the caps allow."""
    shares = np.zeros(len(weights), np.int64)
    free = np.flatnonzero((weights > 0) & (caps > 0))
    while len(free):
        whole, remainders = np.divmod(total * weights[free], weights[free].sum())
        full = whole >= caps[free]
        if not full.any():
            largest = np.lexsort((random_bits(seed, free), -remainders))[: total - whole.sum()]
            whole[largest] += 1
            shares[free] = whole
            break
        shares[free[full]] = caps[free[full]]
        total -= int(caps[free[full]].sum())
        free = free[~full]
    return shares


_LAYER_BITS = 6
_SINGLES = 2**_LAYER_BITS - 1
_FEW_UNITS = 256
_SAMPLE = 2**13


class _Layer(NamedTuple):
    leaders: NDArray[np.intp]  # By stratum, and shuffled within each.
    counts: Counts  # Units in each stratum.
    single: bool


def deal(units: Units, strata: Codes, quotas: Counts, seed: int) -> tuple[Codes, NDArray[np.intp]]:
    """A part for each row, near `quotas[stratum, part]`; and the leaders of a sample of all kinds of unit."""
    parts: Codes = np.zeros(units.rows, np.min_scalar_type(quotas.shape[1] - 1))
    layers = _layers(units, strata, len(quotas), child_seed(seed, 0))
    room = quotas.copy()
    for layer in layers:
        if (room < 0).any():
            room = _refitted(room, child_seed(seed, 1))
        if layer.single:
            labels = np.tile(np.arange(room.shape[1], dtype=parts.dtype), len(room))
            parts[layer.leaders] = np.repeat(labels, room.ravel())
        else:
            room -= _deal_layer(units, strata, layer, room, parts, child_seed(seed, 2))
    units.spread(parts)
    return parts, _sample(layers)


def _layers(units: Units, strata: Codes, count: int, seed: int) -> list[_Layer]:
    """One sort of keys that hold, from the top bit down: layer, stratum, a random number, and the row."""
    row_bits, cell_bits = units.rows.bit_length(), _LAYER_BITS + count.bit_length()
    cell_shift, layer_shift = np.uint64(64 - cell_bits), np.uint64(64 - _LAYER_BITS)
    row_mask = np.uint64(2**row_bits - 1)
    packed = np.empty(units.count, np.uint64)
    filled = 0
    for chunk in chunks(units.rows):
        leaders = units.leaders_in(chunk)
        keys = random_bits(seed, leaders) >> np.uint64(cell_bits)
        keys &= ~row_mask
        keys |= leaders.astype(np.uint64)
        keys |= strata[leaders].astype(np.uint64) << cell_shift
        keys |= np.uint64(_SINGLES) << layer_shift
        if units.count < units.rows:
            large = np.flatnonzero(units.links[leaders])
            keys[large] -= np.frexp(units.sizes(leaders[large]) - 1)[1].astype(np.uint64) << layer_shift
        packed[filled : filled + len(keys)] = keys
        filled += len(keys)
    packed.sort()

    layers = []
    start = 0
    while start < len(packed):
        number = packed[start] >> layer_shift
        ends = number << layer_shift | np.arange(1, count + 1, dtype=np.uint64) << cell_shift
        counts = np.diff(np.searchsorted(packed[start:], ends), prepend=0)
        keys = packed[start : start + counts.sum()]
        keys &= row_mask
        layers.append(_Layer(keys.view(np.int64), counts, bool(number == _SINGLES)))
        start += len(keys)
    return layers


def _deal_layer(units: Units, strata: Codes, layer: _Layer, room: Counts, parts: Codes, seed: int) -> Counts:
    """Lay the units end to end, cut the line in proportion to the room, and say how much room that took."""
    rows, largest = np.zeros((2, len(room)), np.int64)
    for chunk in chunks(len(layer.leaders)):
        leaders = layer.leaders[chunk]
        sizes, own = units.sizes(leaders), strata[leaders].astype(np.intp)
        np.add.at(rows, own, sizes)
        np.maximum.at(largest, own, sizes)

    weights = room
    if len(layer.leaders) <= _FEW_UNITS or 2 * rows.sum() <= room.sum():
        # Keep units out of room too small for them, as long as something else can fill it later.
        weights = np.where(room >= np.minimum(largest, room.max(axis=1))[:, None], room, 0)
    reach = np.cumsum(weights, axis=1)
    edges = (np.cumsum(rows) - rows)[:, None] + rows[:, None] * (reach / np.maximum(reach[:, -1:], 1))

    taken = np.zeros(room.size, np.int64)
    laid = 0
    for chunk in chunks(len(layer.leaders)):
        leaders = layer.leaders[chunk]
        sizes = units.sizes(leaders)
        ends = laid + np.cumsum(sizes)
        # A unit that lies across a cut falls to either side by chance, so that no part gains on average.
        inside = np.clip(sizes * uniform(seed, leaders), 0.001, sizes - 0.001)
        cells = np.searchsorted(edges.ravel(), ends - inside)
        parts[leaders] = cells % room.shape[1]
        np.add.at(taken, cells, sizes)
        laid = int(ends[-1])
    return taken.reshape(room.shape)


def _refitted(room: Counts, seed: int) -> Counts:
    """The nearest room with no overdraft. Other strata make up for it, so that parts keep their sizes."""
    left, wanted = room.sum(axis=1), np.maximum(room.sum(axis=0), 0)
    wanted = apportion(int(left.sum()), wanted, wanted, seed)
    fitted = np.zeros_like(room)
    for part in reversed(range(room.shape[1])):  # Train is part 0, and gets what is left.
        fitted[:, part] = apportion(int(wanted[part]), room[:, part], left, seed)
        spare = left - fitted[:, part]
        fitted[:, part] += apportion(int(wanted[part] - fitted[:, part].sum()), spare, spare, seed)
        left -= fitted[:, part]
    return fitted


def _sample(layers: list[_Layer]) -> NDArray[np.intp]:
    """Evenly spaced units from each stratum of each layer: all of them, if they are few."""
    if sum(len(layer.leaders) for layer in layers) <= _SAMPLE:
        return np.sort(np.concatenate([layer.leaders for layer in layers]))
    each = max(8, _SAMPLE // sum(np.count_nonzero(layer.counts) for layer in layers))
    samples = []
    for layer in layers:
        taken = np.minimum(layer.counts, each)
        ends = np.cumsum(taken)
        numbers = np.arange(0, ends[-1], max(1, ends[-1] // _SAMPLE))
        own = np.searchsorted(ends, numbers, side="right")
        within = (numbers - (ends - taken)[own]) * layer.counts[own] // taken[own]
        samples.append(layer.leaders[(np.cumsum(layer.counts) - layer.counts)[own] + within])
    return np.sort(np.concatenate(samples))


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
        idle = 0 if search.improve(number, child_seed(seed, number)) else idle + 1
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
        among = self._choose_parts(number, child_seed(seed, 0))
        handful = self._choose_units(among, number, child_seed(seed, 1))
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
        keys = uniform(seed, np.arange(len(self.sizes)))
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
        keys = (random_bits(seed, candidates) >> np.uint64(44)).astype(np.int64) * np.bincount(kinds)[kinds]
        handful: NDArray[np.intp] = np.sort(keys << 22 | candidates)[: _HANDFUL[len(among)]] % 2**22
        return handful


@cache
def _ways(parts: int, units: int) -> NDArray[np.float64]:
    """1 at [part, unit, way] where that way puts the unit in the part."""
    digits = np.arange(parts**units) // parts ** np.arange(units)[:, None] % parts
    ways: NDArray[np.float64] = (digits == np.arange(parts)[:, None, None]).astype(np.float64)
    return ways
