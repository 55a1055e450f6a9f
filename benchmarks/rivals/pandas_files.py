"""Reading, splitting and writing with pandas."""

import numpy as np
import pandas as pd


def read(source, recipe):
    frame = pd.read_csv(source, engine="pyarrow") if source.suffix == ".csv" else pd.read_parquet(source)
    return with_date_parts(frame) if recipe == "orders" else frame


def with_date_parts(frame):
    ts = frame["ts"].dt
    return frame.drop(columns="ts").assign(month=ts.month, weekday=ts.weekday, hour=ts.hour)


def split(frame):
    lot = np.random.default_rng(0).random(len(frame))
    return {
        "train": frame[lot < 0.7],
        "validation": frame[(lot >= 0.7) & (lot < 0.85)],
        "test": frame[lot >= 0.85],
    }


def write(table, path):
    table = pd.DataFrame(table).rename(columns=str)
    table.to_csv(path, index=False) if path.suffix == ".csv" else table.to_parquet(path, index=False)
