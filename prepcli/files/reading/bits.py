"""Sets of byte positions, 64 to a word, so that a question about megabytes costs microseconds."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Bits = NDArray[np.uint64]
Bytes = NDArray[np.uint8]
Positions = NDArray[np.int64]

_SLICE = 2**18  # Small enough that a test's result stays in the cache until it is packed.
_ONE = np.uint64(1)


def empty(size: int) -> Bits:
    """No positions, with room for one past the end."""
    return np.zeros(size // 64 + 1, "<u8")


def where(codes: Bytes, test: Callable[[Bytes], NDArray[np.bool_]]) -> Bits:
    bits = empty(len(codes))
    for start in range(0, len(codes), _SLICE):
        packed = np.packbits(test(codes[start : start + _SLICE]), bitorder="little")
        bits.view(np.uint8)[start // 8 : start // 8 + len(packed)] = packed
    return bits


def of(places: Positions, size: int) -> Bits:
    bits = empty(size)
    np.bitwise_or.at(bits, places >> 6, _ONE << (places & 63).astype(np.uint64))
    return bits


def after(bits: Bits) -> Bits:
    """The positions that follow one of `bits`."""
    moved = bits << _ONE
    moved[1:] |= bits[:-1] >> np.uint64(63)
    return moved


def before(bits: Bits) -> Bits:
    """The positions that precede one of `bits`."""
    moved = bits >> _ONE
    moved[:-1] |= bits[1:] << np.uint64(63)
    return moved


def between(bits: Bits) -> Bits:
    """From the first position up to the second, from the third up to the fourth, and so on."""
    spans = bits.copy()
    for step in (1, 2, 4, 8, 16, 32):
        spans ^= spans << np.uint64(step)
    spans[1:] ^= -np.bitwise_xor.accumulate(spans[:-1] >> np.uint64(63))
    return spans


def runs_from(starts: Bits, runs: Bits) -> Bits:
    """Those of the `runs` that begin at one of `starts`. Adding one to a run carries through all of it."""
    seeds = starts & runs & ~after(runs)
    if not seeds.any():
        return seeds
    total = int.from_bytes(runs.tobytes(), "little") + int.from_bytes(seeds.tobytes(), "little")
    carried: Bits = np.frombuffer(total.to_bytes(runs.nbytes, "little"), "<u8")
    return runs & ~carried


def count(bits: Bits) -> int:
    return int(np.bitwise_count(bits).sum(dtype=np.int64))


def _counts(words: Bits) -> NDArray[np.int8]:
    return np.asarray(np.bitwise_count(words)).view(np.int8)


def has(bits: Bits, places: Positions) -> NDArray[np.bool_]:
    return np.asarray(bits.view(np.uint8)[places >> 3] >> (places & 7).astype(np.uint8) & 1, np.bool_)


def flags(bits: Bits, size: int) -> NDArray[np.bool_]:
    return np.unpackbits(bits.view(np.uint8), count=size, bitorder="little").view(np.bool_)


def positions(bits: Bits) -> Positions:
    words = np.flatnonzero(bits != 0)
    held = bits[words]
    rest = held - _ONE
    if not (held & rest).any():  # One to a word, as with the ends of all but short lines.
        return words * 64 + _counts(rest)
    if 2 * len(words) > len(bits):
        return np.flatnonzero(flags(bits, len(bits) * 64))
    places = np.flatnonzero(flags(held, len(held) * 64))
    return np.asarray(words[places >> 6] * 64 + (places & 63))


def rank(bits: Bits, places: Positions) -> Positions:
    """How many positions lie before each place."""
    words = places >> 6
    onward = bits[words] >> (places & 63).astype(np.uint64)
    totals = np.cumsum(_counts(bits), dtype=np.int64)
    return np.asarray(totals[words] - _counts(onward))


def last_before(bits: Bits, places: Positions) -> Positions:
    """The last position before each place, or -1."""
    words: Positions = places >> 6
    held = bits[words] & ((_ONE << (places & 63).astype(np.uint64)) - _ONE)
    earlier = np.flatnonzero((held == 0) & (words > 0))
    if len(earlier):
        latest = np.maximum.accumulate(np.arange(len(bits)) * (bits != 0))
        words[earlier] = latest[words[earlier] - 1]
        held[earlier] = bits[words[earlier]]
    for step in (1, 2, 4, 8, 16, 32):
        held |= held >> np.uint64(step)
    return words * 64 + _counts(held) - 1
