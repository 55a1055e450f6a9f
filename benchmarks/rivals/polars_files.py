"""Reading, splitting and writing with Polars."""

import polars as pl

from benchmarks.rivals import CATEGORIES, numbers


def scan(source, recipe=None):
    """For `orders`, with the columns that the peers have no step for."""
    frame = pl.scan_csv(source) if source.suffix == ".csv" else pl.scan_parquet(source)
    if recipe != "orders":
        return frame
    ts = pl.col("ts")
    parsed = ts.str.to_datetime("%Y-%m-%d %H:%M:%S", cache=False) if source.suffix == ".csv" else ts
    added = frame.with_columns(parsed).with_columns(
        pl.col(numbers(frame.collect_schema())).is_null().cast(pl.UInt8).name.prefix("missing_"),
        pl.col(CATEGORIES).fill_null("missing"),
        month=ts.dt.month(),
        weekday=ts.dt.weekday(),
        hour=ts.dt.hour(),
    )
    return added.drop("ts")


def split(frame):
    lot = pl.row_index().hash(0) % 100
    return {
        "train": frame.filter(lot < 70),
        "validation": frame.filter(lot.is_between(70, 84)),
        "test": frame.filter(lot >= 85),
    }


def write(table, path):
    frame = (table if isinstance(table, pl.LazyFrame) else pl.DataFrame(table)).lazy()
    frame.sink_csv(path) if path.suffix == ".csv" else frame.sink_parquet(path, compression="snappy")
