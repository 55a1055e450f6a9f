"""Sharing out any number of units in one pass.

Units are dealt in layers of like size, largest first, each in proportion to the room that is left. So each
layer makes up for the rounding of those before it, and single rows, which come last, fill the room exactly.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prepcli.core.mixing import branch, chunks, draws, fractions
from prepcli.engine.splitting.keys import Codes, Counts
from prepcli.engine.splitting.strata import apportion
from prepcli.engine.splitting.units import Units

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
    layers = _layers(units, strata, len(quotas), branch(seed, 0))
    room = quotas.copy()
    for layer in layers:
        if (room < 0).any():
            room = _refitted(room, branch(seed, 1))
        if layer.single:
            labels = np.tile(np.arange(room.shape[1], dtype=parts.dtype), len(room))
            parts[layer.leaders] = np.repeat(labels, room.ravel())
        else:
            room -= _deal_layer(units, strata, layer, room, parts, branch(seed, 2))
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
        keys = draws(seed, leaders) >> np.uint64(cell_bits)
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
        inside = np.clip(sizes * fractions(seed, leaders), 0.001, sizes - 0.001)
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
