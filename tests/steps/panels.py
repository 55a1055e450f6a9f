"""Seeded random panels, and the plain loops that the history steps must agree with."""

import math
import statistics
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

START = datetime(2024, 1, 1)
STATISTICS = {
    "count": len,
    "sum": math.fsum,
    "mean": lambda values: math.fsum(values) / len(values) if values else None,
    "min": lambda values: min(values, default=None),
    "max": lambda values: max(values, default=None),
    "std": lambda values: statistics.stdev(values) if len(values) > 1 else None,
    "first": lambda values: values[0] if values else None,
    "last": lambda values: values[-1] if values else None,
    "distinct": lambda values: len(set(values)),
}


def panel(seed, rows=120, ties=True, hours=24):
    """Shuffled rows with holes, missing values and missing keys. `id` rises with time."""
    rng = np.random.default_rng(seed)
    shops, steps = 3, rows // 2
    cells = np.sort(rng.choice(shops * steps, rows, replace=ties))
    table = pl.DataFrame(
        {
            "id": np.arange(rows),
            "shop": [None if rng.random() < 0.03 else f"s{cell % shops}" for cell in cells],
            "t": [START + timedelta(hours=hours * int(cell // shops)) for cell in cells],
            "x": [None if rng.random() < 0.2 else float(rng.integers(-9, 9)) * 0.1 for _ in cells],
            "y": rng.normal(100, 20, rows).round(2),
        }
    )
    return table.sample(fraction=1, shuffle=True, seed=seed)


def earlier(rows, row, keys, end, inclusive=False, time="t"):
    """The rows of the same keys up to `end`, oldest first."""
    found = [
        other
        for other in rows
        if all(row[key] is not None and other[key] == row[key] for key in keys)
        if (other[time] <= end if inclusive else other[time] < end)
    ]
    return sorted(found, key=lambda other: (other[time], other["id"]))


def window(rows, end, over, inclusive=False, time="t"):
    """Of rows that are all up to `end`. `over` is a `timedelta`, a number of rows or None."""
    if over is None:
        return rows
    if isinstance(over, int):
        return rows[-over:]
    return [row for row in rows if (row[time] > end - over if inclusive else row[time] >= end - over)]


def statistic(name, rows, column):
    return STATISTICS[name]([row[column] for row in rows if row[column] is not None])


def assert_column(table, name, expected):
    assert table[name].to_list() == [
        pytest.approx(value, rel=1e-13, abs=1e-15) if isinstance(value, float) else value
        for value in expected
    ], name
