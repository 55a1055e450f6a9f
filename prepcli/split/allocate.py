"""Allocates groups of rows to subsets (splits or folds), with a quota for each stratum and subset.

`allocate` makes one pass. It takes the groups in layers of similar size, largest first, and divides each
layer in proportion to the capacity that is left. So each layer corrects the rounding of those before it, and
single rows, which come last, fill the capacity exactly. `rebalance` then corrects what error remains.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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


def quantile_bins(numbers: NDArray[np.float64], smallest_subset: int) -> Codes:
    """Each number's quantile bin. There are up to 20, but few enough that every subset gets a row of each."""
    count = next(count for count in (20, 10, 5, 4, 2, 1) if count <= max(smallest_subset, 1))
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


def class_mixes(classes: Codes, groups: RowGroups, counts: Counts) -> Codes:
    """For each row, a code for its group's mix of classes: the rarest by `counts`, and its share."""
    by_rarity = np.argsort(counts, kind="stable")
    places = np.argsort(by_rarity).astype(np.min_scalar_type(9 * len(by_rarity)))
    codes: Codes = np.empty(groups.rows, places.dtype)
    for chunk in chunks(groups.rows):
        codes[chunk] = places[classes[chunk]]
        rows, leaders = groups.followers_in(chunk)
        np.minimum.at(codes, leaders, codes[rows])
    rare_rows = np.zeros_like(groups.links)
    for chunk in chunks(groups.rows):
        leaders = groups.leaders_of(chunk)
        np.add.at(rare_rows, leaders, (places[classes[chunk]] == codes[leaders]).astype(rare_rows.dtype))
    for chunk in chunks(groups.rows):
        leaders = groups.leaders_in(chunk)
        eighths = 8 * rare_rows[leaders].astype(np.int64) // groups.sizes(leaders)
        codes[leaders] = 9 * codes[leaders] + eighths
    groups.spread(codes)
    renumbered = np.cumsum(count_rows(codes)[:, 0] > 0) - 1
    for chunk in chunks(groups.rows):
        codes[chunk] = renumbered[codes[chunk]]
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
_FEW_GROUPS = 256
_SAMPLE = 2**13


class _Layer(NamedTuple):
    leaders: NDArray[np.intp]  # By stratum, and shuffled within each.
    counts: Counts  # Groups in each stratum.
    single: bool


def allocate(groups: RowGroups, strata: Codes, quotas: Counts, seed: int) -> tuple[Codes, NDArray[np.intp]]:
    """Assigns each row a subset, so that the counts are near `quotas[stratum, subset]`.

    Also returns the leaders of a sample of groups, of every size and stratum, for `rebalance` to move.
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
    groups.spread(subsets)
    return subsets, _sample(layers)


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


class Targets(NamedTuple):
    """What `rebalance` aims for."""

    quotas: Counts  # Rows by stratum and subset.
    # The rows of each stratum that train (subset 0) must keep. Its size is then free. None for folds.
    kept: Counts | None
    evenness: float  # How much uneven strata weigh against wrong sizes.


def rebalance(
    groups: RowGroups, strata: Codes, subsets: Codes, movable: NDArray[np.intp], targets: Targets, seed: int
) -> None:
    """Moves groups between subsets, in place, to correct their sizes and class balance.

    `movable` has the sorted leaders of the groups that may move.
    """
    counts = count_rows(strata, subsets, targets.quotas.shape[1])
    if np.array_equal(counts, targets.quotas):
        return
    search = _Search(
        _MovableGroups.of(groups, strata, movable), subsets[movable].astype(np.intp), counts, targets
    )
    idle = 0
    for number in range(_MOST_ROUNDS + 4 * counts.shape[1]):
        idle = 0 if search.improve(number, child_seed(seed, number)) else idle + 1
        patience = _PATIENCE * (5 if search.size_errors().any() else 1)
        if idle >= patience or search.is_done():
            break
    subsets[movable] = search.subsets
    groups.spread(subsets)


class _MovableGroups(NamedTuple):
    """The movable groups' row counts by stratum, as a sparse table in order of group."""

    sizes: Counts
    starts: NDArray[np.intp]
    owners: Counts
    strata: Counts
    rows: Counts

    @staticmethod
    def of(groups: RowGroups, strata: Codes, leaders: NDArray[np.intp]) -> "_MovableGroups":
        width = int(strata.max()) + 1
        chosen = np.zeros(groups.rows, np.bool_)
        chosen[leaders] = True
        cells, rows = [leaders * width + strata[leaders]], [np.ones(len(leaders), np.int64)]
        for chunk in chunks(groups.rows):
            followers, owners = groups.followers_in(chunk)
            found = np.unique((owners * width + strata[followers])[chosen[owners]], return_counts=True)
            cells.append(found[0])
            rows.append(found[1])
            if sum(map(len, cells)) > 2 * len(cells[0]) + 2**16 or chunk.stop == groups.rows:
                distinct, which = np.unique(np.concatenate(cells), return_inverse=True)
                cells, rows = [distinct], [np.bincount(which, np.concatenate(rows)).astype(np.int64)]
        owners = np.searchsorted(leaders, cells[0] // width)
        starts = np.searchsorted(owners, np.arange(len(leaders) + 1))
        return _MovableGroups(groups.sizes(leaders), starts, owners, cells[0] % width, rows[0])

    def table(self, selected: NDArray[np.intp]) -> tuple[Counts, NDArray[np.float64]]:
        """The strata that occur in these groups, and the row counts by stratum and group."""
        entries = [slice(self.starts[group], self.starts[group + 1]) for group in selected]
        strata = np.unique(np.concatenate([self.strata[entry] for entry in entries]))
        table = np.zeros((len(strata), len(selected)))
        for place, entry in enumerate(entries):
            table[np.searchsorted(strata, self.strata[entry]), place] = self.rows[entry]
        return strata, table


class _Search:
    """A local search. Each round tries every assignment of a few groups to two or three subsets."""

    def __init__(
        self, movable_groups: _MovableGroups, subsets: NDArray[np.intp], counts: Counts, targets: Targets
    ) -> None:
        self.movable_groups = movable_groups
        self.subsets = subsets
        self.counts = counts
        self.targets = targets
        self.sizes = counts.sum(axis=0)
        self.wanted = targets.quotas.sum(axis=0)
        self.rarity = self.sizes.sum() / np.maximum(counts.sum(axis=1), 1)
        self.size_codes = np.unique(movable_groups.sizes, return_inverse=True)[1]
        self.exhausted = False

    def size_errors(self) -> Counts:
        errors: Counts = self.sizes - self.wanted
        return errors

    def is_done(self) -> bool:
        return self.exhausted or np.array_equal(self.counts, self.targets.quotas)

    def improve(self, number: int, seed: int) -> bool:
        """Runs one round, and returns whether it improved the assignment."""
        among = self._choose_subsets(number, child_seed(seed, 0))
        selected = self._choose_groups(among, number, child_seed(seed, 1))
        if not len(selected):
            return False
        strata, table = self.movable_groups.table(selected)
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

    def _score(
        self,
        subset: int,
        strata: Counts,
        change: NDArray[np.float64],
        violations: NDArray[np.float64],
        costs: NDArray[np.float64],
    ) -> None:
        """Adds, for each assignment, the constraints that it violates in one subset and its cost in rows."""
        sizes = self.sizes[subset] + change.sum(axis=0)
        counts = self.counts[strata, subset, None] + change
        if self.wanted[subset]:
            violations += sizes == 0
        if subset == 0 and self.targets.kept is not None:
            violations += len(self.sizes) * (counts < self.targets.kept[strata, None]).sum(axis=0)
        else:
            costs += np.abs(sizes - self.wanted[subset])
        # Chi-squared, scaled so that a size gives way only to a stratum that is off by its whole quota.
        weights = self.rarity[strata] * (self.targets.evenness / (2 * self.wanted[subset] + 32))
        counts -= self.targets.quotas[strata, subset, None]
        counts *= counts
        counts *= weights[:, None]
        for stratum in counts:
            costs += stratum

    def _choose_subsets(self, number: int, seed: int) -> NDArray[np.intp]:
        """Two or three random subsets. Most rounds include the most underfull or most overfull one."""
        keys = uniform(seed, np.arange(len(self.sizes)))
        errors = np.where(self.sizes == 0, -self.sizes.sum() * np.sign(self.wanted), self.size_errors())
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
            off = np.flatnonzero((self.counts[:, among] != self.targets.quotas[:, among]).any(axis=1))
            holds = np.zeros(len(self.subsets), np.bool_)
            if len(off):
                holds[self.movable_groups.owners[self.movable_groups.strata == off[seed % len(off)]]] = True
            kinds += len(among) * holds[candidates]
        # The group's number in the low bits leaves no ties, which each machine's sort breaks its own way.
        keys = (random_bits(seed, candidates) >> np.uint64(44)).astype(np.int64) * np.bincount(kinds)[kinds]
        selected: NDArray[np.intp] = np.sort(keys << 22 | candidates)[: _GROUPS_PER_ROUND[len(among)]] % 2**22
        return selected


@cache
def _assignments(subsets: int, groups: int) -> NDArray[np.float64]:
    """An array with 1 at [subset, group, assignment] where that assignment puts the group in the subset."""
    digits = np.arange(subsets**groups) // subsets ** np.arange(groups)[:, None] % subsets
    assignments: NDArray[np.float64] = (digits == np.arange(subsets)[:, None, None]).astype(np.float64)
    return assignments
