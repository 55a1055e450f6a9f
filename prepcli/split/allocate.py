"""Allocates groups of rows to subsets (splits or folds), with a quota for each stratum and subset.

`allocate` makes one pass. It takes the groups in layers of similar size, largest first, and divides each
layer in proportion to the capacity that is left. So each layer corrects the rounding of those before it, and
single rows, which come last, fill the capacity exactly. `Rebalancer` then corrects what error remains.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prepcli.data.arrays import Floats
from prepcli.data.random import child_seed, chunks, random_bits, uniform
from prepcli.split.keys import Codes, Counts, RowGroups


def count_rows(strata: Codes, subsets: Codes | None = None, width: int = 1) -> Counts:
    """Counts the rows by stratum and subset. It works in chunks, because the indices take 8 bytes a row."""
    counts = np.zeros((int(strata.max()) + 1) * width, np.int64)
    for chunk in chunks(len(strata)):
        cells = strata[chunk].astype(np.intp)
        if subsets is not None:
            cells = cells * width + subsets[chunk]
        np.add.at(counts, cells, 1)
    return counts.reshape(-1, width)


def quantile_bins(numbers: Floats, smallest_subset: int) -> Codes:
    """Each number's quantile bin. There are up to 20, but few enough that every subset gets a row of each."""
    count = next(count for count in (20, 10, 5, 4, 2, 1) if count <= max(smallest_subset, 1))
    edges, repeats = np.unique(
        np.sort(numbers)[np.arange(1, count) * len(numbers) // count], return_counts=True
    )
    # A value common enough to be several edges, such as 0, gets a bin to itself.
    return bin_codes(numbers, np.concatenate([edges, np.nextafter(edges[repeats > 1], np.inf)]))


def bin_codes(values: NDArray[Any], edges: NDArray[Any]) -> Codes:
    """How many of the edges each value reaches. With few edges, this is faster than `digitize`."""
    bins: Codes = np.zeros(len(values), np.min_scalar_type(len(edges)))
    for chunk in chunks(len(values)):
        for edge in edges:
            bins[chunk] += (values[chunk] >= edge).view(np.uint8)
    return bins


def class_mixes(classes: Codes, groups: RowGroups, counts: Counts) -> Codes:
    """For each row, a code for its group's mix of classes: the rarest by `counts`, and its share."""
    ranks = np.argsort(np.argsort(counts, kind="stable"))
    places = ranks.astype(np.min_scalar_type(9 * len(counts)))[classes]
    codes = groups.spread(groups.reduce(np.minimum, places.copy()))
    rare_rows = groups.reduce(np.add, (places == codes).astype(groups.links.dtype))
    for chunk in chunks(groups.rows):
        leaders = groups.leaders_in(chunk)
        codes[leaders] = 9 * codes[leaders] + 8 * rare_rows[leaders].astype(np.int64) // groups.sizes(leaders)
    is_used = count_rows(groups.spread(codes))[:, 0] > 0
    renumbered: Codes = (np.cumsum(is_used) - 1).astype(codes.dtype)[codes]
    return renumbered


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
_FEW_GROUPS = 256
_SAMPLE = 2**13


class _Layer(NamedTuple):
    leaders: NDArray[np.intp]  # By stratum, and shuffled within each.
    counts: Counts  # Groups in each stratum.
    single: bool


def allocate(groups: RowGroups, strata: Codes, quotas: Counts, seed: int) -> tuple[Codes, NDArray[np.intp]]:
    """Assigns each row a subset, so that the counts are near `quotas[stratum, subset]`.

    Also returns the leaders of a sample of groups, of every size and stratum, for a `Rebalancer` to move.
    """
    subsets: Codes = np.zeros(groups.rows, np.min_scalar_type(quotas.shape[1] - 1))
    layers = _layers(groups, strata, len(quotas), child_seed(seed, 0))
    capacity = quotas.copy()
    for layer in layers:
        if (capacity < 0).any():
            capacity = _without_overflow(capacity, child_seed(seed, 1))
        if layer.single:
            labels = np.tile(np.arange(capacity.shape[1], dtype=subsets.dtype), len(capacity))
            subsets[layer.leaders] = np.repeat(labels, capacity.ravel())
        else:
            capacity -= _allocate_layer(groups, strata, layer, capacity, subsets, child_seed(seed, 2))
    return groups.spread(subsets), _sample(layers)


def _layers(groups: RowGroups, strata: Codes, count: int, seed: int) -> list[_Layer]:
    """Sorts the groups into layers of similar size, and each layer by stratum and then at random.

    It is one sort, of keys that hold, from the top bit down: layer, stratum, a random number, and the row.
    """
    row_bits, cell_bits = groups.rows.bit_length(), _LAYER_BITS + count.bit_length()
    cell_shift, layer_shift = np.uint64(64 - cell_bits), np.uint64(64 - _LAYER_BITS)
    row_mask = np.uint64(2**row_bits - 1)
    packed = np.empty(groups.count, np.uint64)
    filled = 0
    for chunk in chunks(groups.rows):
        leaders = groups.leaders_in(chunk)
        keys = random_bits(seed, leaders) >> np.uint64(cell_bits)
        keys &= ~row_mask
        keys |= leaders.astype(np.uint64)
        keys |= strata[leaders].astype(np.uint64) << cell_shift
        keys |= np.uint64(_SINGLES) << layer_shift
        if groups.count < groups.rows:
            large = np.flatnonzero(groups.links[leaders])
            keys[large] -= np.frexp(groups.sizes(leaders[large]) - 1)[1].astype(np.uint64) << layer_shift
        packed[filled : filled + len(keys)] = keys
        filled += len(keys)
    packed.sort()

    layers = []
    starts = packed.searchsorted(np.arange(1, _SINGLES + 1, dtype=np.uint64) << layer_shift)
    for number, keys in enumerate(np.split(packed, starts)):
        if len(keys):
            ends = np.uint64(number) << layer_shift | np.arange(1, count + 1, dtype=np.uint64) << cell_shift
            counts = np.diff(keys.searchsorted(ends), prepend=0)
            keys &= row_mask
            layers.append(_Layer(keys.view(np.int64), counts, number == _SINGLES))
    return layers


def _allocate_layer(
    groups: RowGroups, strata: Codes, layer: _Layer, capacity: Counts, subsets: Codes, seed: int
) -> Counts:
    """Assigns one layer's groups to subsets, and returns the capacity that they took.

    The groups are put in a line, which is cut in proportion to the capacity of each subset.
    """
    rows, largest = np.zeros((2, len(capacity)), np.int64)
    for chunk in chunks(len(layer.leaders)):
        leaders = layer.leaders[chunk]
        sizes, own = groups.sizes(leaders), strata[leaders].astype(np.intp)
        np.add.at(rows, own, sizes)
        np.maximum.at(largest, own, sizes)

    weights = capacity
    if len(layer.leaders) <= _FEW_GROUPS or 2 * rows.sum() <= capacity.sum():
        # Keep groups out of capacity too small for them, as long as something else can fill it later.
        weights = np.where(capacity >= np.minimum(largest, capacity.max(axis=1))[:, None], capacity, 0)
    reach = np.cumsum(weights, axis=1)
    edges = (np.cumsum(rows) - rows)[:, None] + rows[:, None] * (reach / np.maximum(reach[:, -1:], 1))

    taken = np.zeros(capacity.size, np.int64)
    offset = 0
    for chunk in chunks(len(layer.leaders)):
        leaders = layer.leaders[chunk]
        sizes = groups.sizes(leaders)
        ends = offset + np.cumsum(sizes)
        # A group that spans a cut goes to either side at random, so that no subset gains on average.
        inside = np.clip(sizes * uniform(seed, leaders), 0.001, sizes - 0.001)
        cells = np.searchsorted(edges.ravel(), ends - inside)
        subsets[leaders] = cells % capacity.shape[1]
        np.add.at(taken, cells, sizes)
        offset = int(ends[-1])
    return taken.reshape(capacity.shape)


def _without_overflow(capacity: Counts, seed: int) -> Counts:
    """The nearest capacities with none negative. Other strata compensate, so subsets keep their sizes."""
    left, wanted = capacity.sum(axis=1), np.maximum(capacity.sum(axis=0), 0)
    wanted = apportion(int(left.sum()), wanted, wanted, seed)
    fitted = np.zeros_like(capacity)
    for subset in reversed(range(capacity.shape[1])):  # Train is subset 0, and gets what is left.
        fitted[:, subset] = apportion(int(wanted[subset]), capacity[:, subset], left, seed)
        spare = left - fitted[:, subset]
        fitted[:, subset] += apportion(int(wanted[subset] - fitted[:, subset].sum()), spare, spare, seed)
        left -= fitted[:, subset]
    return fitted


def _sample(layers: list[_Layer]) -> NDArray[np.intp]:
    """Evenly spaced groups from each stratum of each layer: all of them, if they are few."""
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
_MOST_CELLS = 2**16  # Assignments times strata in one round.
_GROUPS_PER_ROUND = {2: 12, 3: 8}


class Rebalancer:
    """Moves groups between subsets to correct their sizes and class balance.

    It is a local search. Each round tries every assignment of a few groups to two or three subsets.
    """

    def __init__(self, quotas: Counts, kept: Counts | None, evenness: float) -> None:
        self.quotas, self.wanted = quotas, quotas.sum(axis=0)  # Rows by stratum and subset, and by subset.
        # The rows of each stratum that train (subset 0) must keep. Its size is then free. None for folds.
        self.kept = kept
        self.evenness = evenness  # How much uneven strata weigh against wrong sizes.

    def run(
        self, groups: RowGroups, strata: Codes, subsets: Codes, movable: NDArray[np.intp], seed: int
    ) -> None:
        """Changes `subsets` in place. `movable` has the sorted leaders of the groups that may move."""
        self.counts = count_rows(strata, subsets, len(self.wanted))
        if np.array_equal(self.counts, self.quotas):
            return
        self.sizes, self.subsets = self.counts.sum(axis=0), subsets[movable].astype(np.intp)
        self.rarity = groups.rows / np.maximum(self.counts.sum(axis=1), 1)
        self.size_codes = np.unique(groups.sizes(movable), return_inverse=True)[1]
        self.owners, self.strata, self.rows = _count_by_group(groups, strata, movable)
        self.exhausted, idle = False, 0
        for number in range(_MOST_ROUNDS + 4 * len(self.wanted)):
            idle = 0 if self._improve(number, child_seed(seed, number)) else idle + 1
            patience = _PATIENCE * (1 if np.array_equal(self.sizes, self.wanted) else 5)
            if idle >= patience or self.exhausted or np.array_equal(self.counts, self.quotas):
                break
        subsets[movable] = self.subsets
        groups.spread(subsets)

    def _table(self, selected: NDArray[np.intp]) -> tuple[Counts, Floats]:
        """The strata that occur in these groups, and the row counts by stratum and group."""
        entries = [slice(*self.owners.searchsorted([group, group + 1])) for group in selected]
        strata = np.unique(np.concatenate([self.strata[entry] for entry in entries]))
        table = np.zeros((len(strata), len(selected)))
        for place, entry in enumerate(entries):
            table[np.searchsorted(strata, self.strata[entry]), place] = self.rows[entry]
        return strata, table

    def _improve(self, number: int, seed: int) -> bool:
        """Runs one round, and returns whether it improved the assignment."""
        among = self._choose_subsets(number, child_seed(seed, 0))
        selected = self._choose_groups(among, number, child_seed(seed, 1))
        if not len(selected):
            return False
        strata, table = self._table(selected)
        while len(selected) > 2 and len(among) ** len(selected) * len(strata) > _MOST_CELLS:
            selected, table = selected[:-1], table[:, :-1]
        self.exhausted = len(among) == len(self.sizes) and len(selected) == len(self.subsets)

        assignments = _assignments(len(among), len(selected))
        places = np.argmax(self.subsets[selected] == among[:, None], axis=0)
        now = int(places @ len(among) ** np.arange(len(selected)))
        violations, costs, changes = np.zeros(assignments.shape[2]), np.zeros(assignments.shape[2]), []
        for subset, chosen in zip(among, assignments, strict=True):
            change = table @ chosen
            change -= change[:, now, None].copy()
            self._score(subset, strata, change, violations, costs)
            changes.append(change)
        best = int(np.argmin(np.where(violations == violations.min(), costs, np.inf)))
        if violations[best] == violations[now] and costs[best] >= costs[now] * (1 - 1e-12):
            return False
        self.subsets[selected] = among[assignments[:, :, best].argmax(axis=0)]
        for subset, change in zip(among, changes, strict=True):
            self.counts[strata, subset] += change[:, best].astype(np.int64)
            self.sizes[subset] += int(change[:, best].sum())
        return True

    def _score(self, subset: int, strata: Counts, change: Floats, violations: Floats, costs: Floats) -> None:
        """Adds, for each assignment, the constraints that it violates in one subset and its cost in rows."""
        sizes = self.sizes[subset] + change.sum(axis=0)
        counts = self.counts[strata, subset, None] + change
        if self.wanted[subset]:
            violations += sizes == 0
        if subset == 0 and self.kept is not None:
            violations += len(self.sizes) * (counts < self.kept[strata, None]).sum(axis=0)
        else:
            costs += np.abs(sizes - self.wanted[subset])
        # Chi-squared, scaled so that a size gives way only to a stratum that is off by its whole quota.
        weights = self.rarity[strata] * (self.evenness / (2 * self.wanted[subset] + 32))
        counts -= self.quotas[strata, subset, None]
        counts *= counts
        counts *= weights[:, None]
        for stratum in counts:
            costs += stratum

    def _choose_subsets(self, number: int, seed: int) -> NDArray[np.intp]:
        """Two or three random subsets. Most rounds include the most underfull or most overfull one."""
        keys = uniform(seed, np.arange(len(self.sizes)))
        errors = np.where(self.sizes == 0, -self.sizes.sum() * np.sign(self.wanted), self.sizes - self.wanted)
        if errors.any():
            short, over = np.argmin(errors + keys / 2), np.argmax(errors + keys / 2)
            keys[[[short, over], [short], [over], [short, over], []][number % 5]] = 0
        return np.argsort(keys, kind="stable")[: 3 if number % 4 == 0 else 2]

    def _choose_groups(self, among: NDArray[np.intp], number: int, seed: int) -> NDArray[np.intp]:
        """A few groups, evenly from the subsets. Some rounds favour rare sizes or an uneven stratum."""
        places = np.full(len(self.sizes), -1)
        places[among] = np.arange(len(among))
        candidates = np.flatnonzero(places[self.subsets] >= 0)
        kinds = places[self.subsets[candidates]]
        if number % 3 == 1:
            kinds += len(among) * self.size_codes[candidates]
        elif number % 3 == 2:
            off = np.flatnonzero((self.counts[:, among] != self.quotas[:, among]).any(axis=1))
            holds = np.zeros(len(self.subsets), np.bool_)
            if len(off):
                holds[self.owners[self.strata == off[seed % len(off)]]] = True
            kinds += len(among) * holds[candidates]
        # The group's number in the low bits leaves no ties, which each machine's sort breaks its own way.
        keys = (random_bits(seed, candidates) >> np.uint64(44)).astype(np.int64) * np.bincount(kinds)[kinds]
        selected: NDArray[np.intp] = np.sort(keys << 22 | candidates)[: _GROUPS_PER_ROUND[len(among)]] % 2**22
        return selected


def _count_by_group(groups: RowGroups, strata: Codes, leaders: Counts) -> tuple[Counts, Counts, Counts]:
    """The row counts of some groups by stratum, as a sparse table: sorted groups, strata and counts."""
    width = int(strata.max()) + 1
    cells = np.zeros(groups.rows, np.min_scalar_type((len(leaders) + 1) * width))
    cells[leaders] = np.arange(1, len(leaders) + 1) * width
    chosen = groups.spread(cells) > 0
    cells = cells[chosen] + strata[chosen]
    cells, rows = np.unique(cells, return_counts=True)
    owners, own_strata = np.divmod(cells.astype(np.int64), width)
    return owners - 1, own_strata, rows


@cache
def _assignments(subsets: int, groups: int) -> Floats:
    """An array with 1 at [subset, group, assignment] where that assignment puts the group in the subset."""
    digits = np.arange(subsets**groups) // subsets ** np.arange(groups)[:, None] % subsets
    assignments: Floats = (digits == np.arange(subsets)[:, None, None]).astype(np.float64)
    return assignments
