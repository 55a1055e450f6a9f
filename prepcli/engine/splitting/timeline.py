"""Cutting rows in time order, never between equal times."""

import math
from collections.abc import Sequence

import numpy as np

from prepcli.core.mixing import chunks
from prepcli.engine.splitting.keys import Codes, Times


def cut_from_end(ordered: Times, sizes: Sequence[int], gap: float) -> list[tuple[int, int]]:
    """Where parts of these sizes start and stop in the sorted times, latest first; then the rest."""
    firsts = _first_starts(ordered, len(sizes))
    spans = []
    stop = len(ordered)
    for place, size in enumerate(sizes):
        # Each part that is still to come needs a time of its own.
        start = min(max(_nearest_cut(ordered, stop - size, stop), firsts[len(sizes) - place]), stop)
        spans.append((start, stop))
        stop = _before(ordered, start, gap) if start < stop else start
    return [*spans, (0, stop)]


def cut_evenly(ordered: Times, count: int) -> list[int]:
    """Where each of up to `count` blocks starts in the sorted times."""
    lasts = [len(ordered)]  # Where the last time starts, the last but one ...
    while len(lasts) <= count and lasts[-1]:
        lasts.append(int(np.searchsorted(ordered, ordered[lasts[-1] - 1])))
    starts = [0]
    for left in range(len(lasts) - 1, 1, -1):
        start = starts[-1]
        earliest = int(np.searchsorted(ordered, ordered[start], side="right"))
        nearest = _nearest_cut(ordered, start - (start - len(ordered)) // left, len(ordered))
        starts.append(min(max(nearest, earliest), lasts[left - 1]))
    return starts


def labelled(times: Times, edges: Times, labels: Codes) -> Codes:
    """The label of each row's stretch of time. `edges` are where the second and later stretches start."""
    result = np.empty(len(times), labels.dtype)
    for chunk in chunks(len(times)):
        result[chunk] = labels[np.searchsorted(edges, times[chunk], side="right")]
    return result


def _first_starts(ordered: Times, count: int) -> list[int]:
    starts = [0]
    for _ in range(count):
        starts.append(int(np.searchsorted(ordered, ordered[min(starts[-1], len(ordered) - 1)], side="right")))
    return starts


def _nearest_cut(ordered: Times, place: int, stop: int) -> int:
    if place <= 0:
        return 0
    before = int(np.searchsorted(ordered, ordered[place]))
    after = int(np.searchsorted(ordered, ordered[place], side="right"))
    return after if after < stop and after - place < place - before else before


def _before(ordered: Times, start: int, gap: float) -> int:
    """How many times lie more than `gap` before the one at `start`."""
    # Python's integers neither overflow nor round nanoseconds away.
    whole = ordered.dtype.kind == "i" and math.isfinite(gap)
    limit = ordered[start].item() - (math.floor(gap) if whole else gap)
    return 0 if limit <= ordered[0].item() else int(np.searchsorted(ordered, limit))
