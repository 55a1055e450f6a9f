"""`date_parts` against Python's calendar."""

from datetime import datetime, timedelta

import polars as pl
import pytest

import prepcli

PARTS = {
    "year": lambda t: t.year,
    "month": lambda t: t.month,
    "day": lambda t: t.day,
    "weekday": datetime.weekday,
    "quarter": lambda t: (t.month + 2) // 3,
    "week": lambda t: t.isocalendar().week,
    "day_of_year": lambda t: t.timetuple().tm_yday,
    "hour": lambda t: t.hour,
    "minute": lambda t: t.minute,
    "weekend": lambda t: int(t.isoweekday() > 5),
}


@pytest.mark.parametrize(("start", "minutes", "gaps"), [(1965, 1301, 0), (1599, 100_003, 0), (1965, 1301, 1)])
def test_every_part(start, minutes, gaps):
    times = [datetime(start, 1, 1) + timedelta(minutes=minutes * n) for n in range(4000)] + [None] * gaps
    recipe = {"split": "none", "columns": {"t": [{"date_parts": list(PARTS)}]}}
    found = prepcli.fit(recipe, pl.DataFrame({"t": times})).train
    assert found.dtypes == [pl.Int32] * 9 + [pl.Int8]
    assert found.rows() == [tuple(time and part(time) for part in PARTS.values()) for time in times]
