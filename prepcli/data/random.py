"""Reproducible random numbers. NumPy's generators may change between releases, and a split must not."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
CHUNK = 2**15  # Scratch arrays of this many rows stay in the processor's cache.


def chunks(stop: int, start: int = 0) -> Iterator[slice]:
    return (slice(first, min(first + CHUNK, stop)) for first in range(start, stop, CHUNK))


def mix(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The output function of splitmix64: one to one, and each input bit flips half the output bits."""
    mixed = values ^ (values >> np.uint64(30))
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    mixed ^= mixed >> np.uint64(27)
    mixed *= np.uint64(0x94D049BB133111EB)
    mixed ^= mixed >> np.uint64(31)
    return mixed


def random_bits(seed: int, positions: NDArray[np.integer[Any]]) -> NDArray[np.uint64]:
    """The 64-bit numbers at these positions, counted from 0, in the splitmix64 sequence of a seed."""
    states = positions.astype(np.uint64)
    states *= GOLDEN
    states += np.uint64((seed + int(GOLDEN)) % 2**64)
    return mix(states)


def uniform(seed: int, positions: NDArray[np.integer[Any]]) -> NDArray[np.float64]:
    """`random_bits`, scaled to lie strictly between 0 and 1."""
    return ((random_bits(seed, positions) >> np.uint64(24)).astype(np.float64) + 0.5) / 2**40


def child_seed(seed: int, number: int) -> int:
    """A seed for one purpose, unrelated to those for other purposes."""
    return int(random_bits(seed, np.array([number]))[0])


def normals(seed: int, positions: NDArray[np.integer[Any]]) -> NDArray[np.float64]:
    """Standard normal random numbers, by the Box-Muller method."""
    radius = np.sqrt(-2 * np.log(uniform(seed, 2 * positions)))
    # The cosine is many times faster in float32, and no less random.
    return radius * np.cos((2 * np.pi * uniform(seed, 2 * positions + 1)).astype(np.float32))  # type: ignore[no-any-return]
