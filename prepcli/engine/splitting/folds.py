"""Sharing rows out between folds."""

from functools import partial

import numpy as np

from prepcli.core.mixing import branch
from prepcli.core.settings import SplitMethod
from prepcli.engine.splitting.keys import Codes, Counts, Keys, Times
from prepcli.engine.splitting.sharing import Rows, share_out
from prepcli.engine.splitting.timeline import cut_evenly, labelled


def folds(method: SplitMethod, keys: Keys, count: int, seed: int) -> Codes:
    """A fold from 0 to `count - 1` for each row. With fewer units than folds, some folds are empty."""
    count = min(count, keys.rows)
    if count <= 1:
        return np.zeros(keys.rows, np.uint8)
    if method == "time":
        assert keys.times is not None
        ordered = np.sort(keys.times)
        starts = cut_evenly(ordered, count)
        return labelled(
            keys.times, ordered[starts[1:]], np.arange(count, dtype=np.min_scalar_type(count - 1))
        )
    rows = Rows.of(method, keys, keys.rows // count)
    count = min(count, rows.units.count)
    if count == 1:
        return np.zeros(keys.rows, np.uint8)
    return share_out(rows, partial(_quotas, count), None, branch(seed, 1))  # `split` takes branch 0.


def shuffled_time_folds(times: Times, count: int, seed: int) -> Codes:
    """Folds in no order of time, with equal times in one fold."""
    return folds("group", Keys(len(times), units=(times + 0).view(np.uint64)), count, seed)  # -0.0 + 0 is 0.0


def _quotas(count: int, sizes: Counts, _spare: Counts) -> Counts:
    """As if the rows were dealt round like cards, stratum after stratum, so that no fold is two ahead."""
    dealt = np.concatenate([[0], np.cumsum(sizes)])
    quotas: Counts = np.diff((dealt[:, None] + np.arange(count - 1, -1, -1)) // count, axis=0)
    return quotas
