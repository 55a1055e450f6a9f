"""The history jobs written by hand, with prepcli's column names: polars|duckdb JOB DATA FOLDER."""

import sys
from pathlib import Path

LAGS, WINDOWS = (1, 7, 28), (7, 28)


def polars_panel(data, out):
    import polars as pl

    source, sales = pl.scan_parquet(data), pl.col("sales")
    table = source.with_columns(
        rolling("day", f"{days}d", closed="left").over("shop").alias(f"sales_{name}_{days}d")
        for days in WINDOWS
        for name, rolling in (("mean", sales.rolling_mean_by), ("max", sales.rolling_max_by))
    )
    for days in LAGS:
        moved = source.select(
            "shop", pl.col("day") + pl.duration(days=days), sales.alias(f"sales_lag_{days}d")
        )
        table = table.join(moved, ["shop", "day"], "left", maintain_order="left")
    table.sink_parquet(out, compression="snappy")


def polars_aggregate(data, out):
    """Running totals, looked up at both ends of the window."""
    import polars as pl

    at, amount = pl.col("at"), pl.col("amount")
    purchases = pl.scan_parquet(data.with_name("purchases.parquet")).sort("at")
    totals = purchases.select(
        "customer", last=at, count=amount.cum_count().over("customer"), sum=amount.cum_sum().over("customer")
    )
    table = pl.scan_parquet(data).with_row_index().sort("at").with_columns(start=at - pl.duration(days=30))
    options = {"by": "customer", "allow_exact_matches": False, "check_sortedness": False, "coalesce": False}
    for end in ("at", "start"):
        table = table.join_asof(totals, left_on=end, right_on="last", suffix="_before", **options)
    count, total, old_count, old_total = (
        pl.col(name).fill_null(0) for name in ("count", "sum", "count_before", "sum_before")
    )
    features = {"purchases_days_since_last": (at - pl.col("last")).dt.total_seconds() / 86_400}
    for end, rows, value in (("", count, total), ("_30d", count - old_count, total - old_total)):
        features[f"purchases_count{end}"], features[f"purchases_amount_sum{end}"] = rows, value
        features[f"purchases_amount_mean{end}"] = pl.when(rows > 0).then(value / rows)
    table.sort("index").select("customer", "at", "y", **features).sink_parquet(out, compression="snappy")


def duckdb_panel(data, out):
    def over(first, last):
        days = f"INTERVAL {first} DAYS PRECEDING AND INTERVAL {last} DAYS PRECEDING"
        return f"OVER (PARTITION BY shop ORDER BY day RANGE BETWEEN {days})"

    features = [f"first(sales) {over(days, days)} AS sales_lag_{days}d" for days in LAGS]
    features += [
        f"{name}(sales) {over(n, 1)} AS sales_{name}_{n}d" for n in WINDOWS for name in ("mean", "max")
    ]
    _write_query(f"SELECT *, {', '.join(features)} FROM '{data}'", out)


def duckdb_aggregate(data, out):
    features = ['epoch(v."at" - max(p."at")) / 86400 AS purchases_days_since_last']
    for end, only in (("", ""), ("_30d", 'FILTER (p."at" >= v."at" - INTERVAL 30 DAYS)')):
        features += [
            f"count(amount) {only} AS purchases_count{end}",
            f"coalesce(sum(amount) {only}, 0) AS purchases_amount_sum{end}",
            f"mean(amount) {only} AS purchases_amount_mean{end}",
        ]
    query = f"""
        SELECT v.customer, v."at", v.y, {", ".join(features)}
        FROM read_parquet('{data}', file_row_number = true) v
        LEFT JOIN '{data.with_name("purchases.parquet")}' p ON p.customer = v.customer AND p."at" < v."at"
        GROUP BY v.file_row_number, v.customer, v."at", v.y ORDER BY v.file_row_number
    """
    _write_query(query, out)


def _write_query(query, out):
    import duckdb

    duckdb.sql(f"COPY ({query}) TO '{out}'")


if __name__ == "__main__":
    tool, job, data, folder = sys.argv[1:]
    globals()[f"{tool}_{job}"](Path(data), Path(folder, "train.parquet"))
