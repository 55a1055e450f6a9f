"""The steps on dates, and those that look at earlier rows.

`lag` and `fill_forward` take rows with one time in any order, where prepcli leaves them out.
"""

import math
from datetime import datetime

import polars as pl
from holidays import country_holidays

from benchmarks.rivals.polars_files import split

WHEN, N0 = pl.col("when"), pl.col("n0")


def date_parts(frame):
    at = WHEN.dt
    return split(frame.select(year=at.year(), month=at.month(), day=at.day(), weekday=at.weekday() - 1))


def cyclical(frame):
    angle = N0 * (2 * math.pi / 24)
    return split(frame.select(sin=angle.sin(), cos=angle.cos()))


def elapsed(frame):
    return split(frame.select((WHEN - datetime(2020, 1, 1)) / pl.duration(days=1)))


def holidays(frame):
    days = frame["when"].dt.date()
    known = pl.Series(sorted(country_holidays("US", years=range(days.min().year - 1, days.max().year + 2))))
    to = (known.gather(known.search_sorted(days, "left")) - days).dt.total_days()
    since = (days - known.gather(known.search_sorted(days, "right") - 1)).dt.total_days()
    return split(pl.DataFrame({"holiday": to == 0, "to": to, "since": since}))


def lag(frame, by="city", periods=(1, 7)):
    return split(frame.with_columns(N0.shift(n).over(by, order_by="when").alias(f"lag_{n}") for n in periods))


def lag_by(frame):
    return lag(frame, "customer", (1, 2))


def rolling(frame, by="city", over="7d"):
    windows = {"mean": N0.rolling_mean_by, "max": N0.rolling_max_by}
    return split(
        frame.with_columns(**{n: f("when", over, closed="left").over(by) for n, f in windows.items()})
    )


def rolling_by(frame):
    return rolling(frame, "customer", "365d")


def fill_forward(frame):
    return split(frame.with_columns(pl.col("x0", "x1").forward_fill().over("city", order_by="when")))
