"""Numbers that stand for gaps: they look like markers, and lie apart at an end of a column's values."""

import re
from itertools import product

from prepcli.insight.profile.frequencies import ENDS, Frequencies
from prepcli.insight.profile.measuring import spelt

# 99, 998, 999.9, 888 and the like; below zero also -1, -7, -9 and hundreds.
_MARKER = re.compile(r"-?(?:9+[6-9](?:\.9+)?|888+|777+)|-(?:[1789]|88|77|[1-9]00+|32768)|65535")


def sentinels(found: Frequencies) -> list[tuple[float, int]]:
    """With their counts. The most that can be taken off both ends at once are."""
    pairs: list[tuple[float, int]] = list(zip(found.values.tolist(), found.counts.tolist(), strict=True))
    most = [_run_of_markers(pairs), _run_of_markers(pairs[::-1])]
    for low, high in sorted(product(range(most[0] + 1), range(most[1] + 1)), key=sum, reverse=True):
        if found.distinct - low - high < 2:
            continue
        rest, ends = pairs[low : len(pairs) - high], pairs[:low] + pairs[len(pairs) - high :]
        if all(_stands_apart(*pair, rest[0], rest[-1][0], found) for pair in ends):
            return ends
    return []


def _run_of_markers(pairs: list[tuple[float, int]]) -> int:
    looks = [bool(_MARKER.fullmatch(spelt(value))) for value, _ in pairs[: ENDS - 1]]
    return [*looks, False].index(False)


def _stands_apart(
    value: float, count: int, lowest: tuple[float, int], high: float, found: Frequencies
) -> bool:
    low, neighbours = lowest
    gap, span = max(low - value, value - high), high - low
    # In a scale such as -1, 0, 1, or a tail that just reaches -1, it is a value like any other.
    if value < 0 <= low and count > 1 and (gap > 1 or (found.distinct > 10 and count > neighbours)):
        return True
    # A short number, or a lone one, may well be real, so it must lie much further out.
    return gap > span * (4 if abs(value) < 100 or count == 1 else 1)
