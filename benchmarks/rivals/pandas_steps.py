"""One step in pandas, from Parquet to three Parquet splits: FUNCTION DATA FOLDER.

`lag` and `fill_forward` take rows with one time in any order, where prepcli leaves them out.
"""

import sys
from pathlib import Path

import pandas as pd

from benchmarks.rivals.pandas_files import split, write


def holidays(frame, folder):
    from holidays import country_holidays

    days = frame.pop("when").dt.normalize()
    known = country_holidays("US", years=range(days.min().year - 1, days.max().year + 2))
    known = pd.DatetimeIndex(sorted(known)).as_unit(days.dt.unit)
    to = (known[known.searchsorted(days)] - days).dt.days
    since = (days - known[known.searchsorted(days, "right") - 1]).dt.days
    return frame.assign(holiday=to == 0, to=to, since=since)


def lag(frame, folder):
    values = frame.sort_values("when").groupby("city")["n0"]
    return frame.assign(lag_1=values.shift(1), lag_7=values.shift(7))


def rolling(frame, folder):
    ordered = frame.sort_values(["city", "when"])
    windows = ordered.groupby("city").rolling("7D", on="when", closed="left")["n0"]
    return ordered.assign(mean=windows.mean().to_numpy(), max=windows.max().to_numpy()).sort_index()


def fill_forward(frame, folder):
    return frame.assign(**frame.sort_values("when").groupby("city")[["x0", "x1"]].ffill())


def aggregate(frame, folder):
    amounts = pd.read_parquet(folder / "orders.parquet").groupby("city")["amount"]
    return frame.join(amounts.agg(["size", "sum", "max"]), on="city")


if __name__ == "__main__":
    function, data, out = sys.argv[1:]
    for name, part in split(globals()[function](pd.read_parquet(data), Path(data).parent)).items():
        write(part, Path(out, f"{name}.parquet"))
