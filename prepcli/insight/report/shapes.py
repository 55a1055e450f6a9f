"""From a sample of one column to its plot."""

import math

import numpy as np
import polars as pl

from prepcli.core.arrays import Floats, floats, present
from prepcli.core.words import counted
from prepcli.insight.figures import figure, percent
from prepcli.insight.report.page import Panel
from prepcli.insight.report.plots import Plot, bars, date_ticks, histogram, number_ticks

MOST_BARS = 8
_BINS, _FEW_VALUES, _FINEST_GRID = 32, 6, 2000
_LEAST_COUNT, _LONGEST_LEVEL = 5, 60  # A rarer or longer level may tell of one person.


def panel(title: str, values: Floats | pl.Series, tone: str) -> Panel:
    if isinstance(values, np.ndarray):
        found = present(values)
        (plot, words), size = _numbers(found), len(found)
    else:
        (plot, words), size = _others(values.drop_nulls()), values.count()
    gaps = f"{percent(1 - size / len(values))} gaps" if size < len(values) else "no gaps"
    return Panel(title, plot, " · ".join([*words, gaps]), tone)


def _numbers(values: Floats) -> tuple[Plot | None, list[str]]:
    if not len(values):
        return None, []
    with np.errstate(all="ignore"):
        mean, deviation = float(values.mean()), float(values.std())
    mean = 0.0 if abs(mean) < 1e-9 * deviation else mean
    words = [f"mean {figure(mean, 3)}", f"sd {figure(deviation, 3)}"] if math.isfinite(deviation) else []
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= _FEW_VALUES:
        shares = zip(distinct.tolist(), (counts / len(values)).tolist(), strict=True)
        return bars([(figure(value, 4), share) for value, share in shares]), words
    return histogram(_counts(values), number_ticks(distinct[0], distinct[-1])), words


def _others(values: pl.Series) -> tuple[Plot | None, list[str]]:
    if values.dtype.is_temporal() and len(values):
        seconds = floats(values.to_physical()) / 1e6
        return histogram(_counts(seconds), date_ticks(seconds.min(), seconds.max())), []
    if values.dtype != pl.String or not len(values):
        return None, []
    counts = values.alias("level").value_counts().sort(["count", "level"], descending=[True, False])
    top = counts.filter(pl.col("count") >= _LEAST_COUNT, pl.col("level").str.len_chars() <= _LONGEST_LEVEL)
    rows = [(level, count / len(values)) for level, count in top.head(MOST_BARS).rows()]
    if rows and counts.height > len(rows):
        rows.append(("(others)", 1 - sum(share for _, share in rows)))
    return bars(rows) if rows else None, [counted(counts.height, "level") + ("" if rows else ", none common")]


def _counts(values: Floats) -> list[int]:
    offsets = values / 2 - values.min() / 2  # Halved, so that they cannot overflow.
    span = float(offsets.max())
    step = float(np.diff(np.unique(offsets)).min(initial=span))
    if span / _FINEST_GRID < step and np.allclose(grid := offsets / step, grid.round(), rtol=0, atol=1e-6):
        # Counts, scaled or not. Bins that held unequal numbers of them would draw a comb.
        places = grid.round().astype(np.int64) // math.ceil((round(span / step) + 1) / _BINS)
    else:
        places = np.minimum((offsets / (span or 1) * _BINS).astype(np.int64), _BINS - 1)
    counts: list[int] = np.bincount(places).tolist()
    return counts
