"""The recipes of docs/history.md, against the same features made in pandas."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import prepcli
from tests.support import ROOT, SAMPLES, SHARED, needs_shared

RECIPES = ROOT / "recipes"
FORECAST = RECIPES / "bike_forecast/recipe.yaml"


def all_splits(fitted):
    return pd.concat([fitted.train, fitted.validation, fitted.test]).sort_index()


def assert_same(found, wanted):
    pd.testing.assert_frame_equal(found[wanted.columns], wanted, check_dtype=False)


def rental_features(hours):
    at = pd.to_datetime(hours["dteday"]) + pd.to_timedelta(hours["hr"], unit="h")
    counts = hours["cnt"].set_axis(at).asfreq("h")
    made = {
        f"cnt_lag_{name}": counts.shift(n) for name, n in {"1d": 24, "25h": 25, "2d": 48, "7d": 168}.items()
    }
    for days in (1, 7):
        window = counts.shift(24).rolling(24 * days, min_periods=1)
        made |= {f"cnt_mean_{days}d": window.mean(), f"cnt_max_{days}d": window.max()}
    # Rows of one hour are whole days apart, so this window keeps to the horizon.
    alike = hours.set_index(at).groupby(["hr", "workingday"])["cnt"]
    made["usual_mean_28d"] = alike.transform(lambda each: each.rolling("28D", closed="left").mean())
    return pd.DataFrame(made).loc[at].set_axis(hours.index)


def test_the_nightly_forecast(tmp_path):
    past, tomorrow = (pd.read_csv(SAMPLES / name) for name in ("rentals.csv", "rentals_tomorrow.csv"))
    history, state = tmp_path / "history.csv", tmp_path / "fitted/state.json"
    settings = [
        f"PREPCLI={Path(sys.executable).with_name('prepcli')}",
        f"OUT={tmp_path}",
        f"HISTORY={history}",
    ]

    def night(rows):
        rows.to_csv(history, index=False)
        done = subprocess.run(["make", "-s", *settings], cwd=FORECAST.parent, capture_output=True, text=True)
        return done, state.stat().st_mtime_ns

    done, fitted = night(past)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    wanted = rental_features(pd.concat([past, tomorrow], ignore_index=True))[len(past) :].reset_index(
        drop=True
    )
    assert_same(pd.read_parquet(tmp_path / "features.parquet"), wanted)

    done, still_fitted = night(past[past["dteday"] < "2024-06-01"])
    assert done.returncode != 0
    assert "the history ends at 2024-05-31" in done.stderr
    assert_same(pd.read_parquet(tmp_path / "features.parquet"), wanted)
    assert still_fitted == fitted


@needs_shared
def test_trees_score_on_real_bike_demand_as_with_pandas():
    from sklearn.ensemble import HistGradientBoostingRegressor
    from threadpoolctl import threadpool_limits

    hours = pd.read_csv(SHARED / "data/real/bike_hour.csv")
    fitted = prepcli.fit(FORECAST, hours)
    plain = hours[
        ["hr", "holiday", "weekday", "workingday", "weathersit", "temp", "atemp", "hum", "windspeed"]
    ]
    ours, theirs = all_splits(fitted)[fitted.state.features], plain.join(rental_features(hours))
    assert_same(ours, theirs)

    def error(features):
        train, test = fitted.train.index, fitted.test.index
        with threadpool_limits(1):
            model = HistGradientBoostingRegressor(max_iter=50, early_stopping=False)
            model.fit(features.loc[train], hours["cnt"][train])
            return np.abs(model.predict(features.loc[test]) - hours["cnt"][test]).mean()

    found = error(ours)
    assert found == pytest.approx(error(theirs), rel=0.02)
    assert found < 0.8 * error(plain)


def orders_before(rows, days=10_000, delay=0):
    """Each row's earlier orders, under that row's index."""
    orders = pd.read_csv(SAMPLES / "orders.csv", parse_dates=["ordered_at"])
    pairs = rows[["shopper", "day"]].reset_index().merge(orders).set_index("index")
    pairs["age"] = (pd.to_datetime(pairs["day"]) - pairs["ordered_at"]) / pd.Timedelta(days=1)
    return pairs[pairs["age"].between(delay, delay + days, inclusive="right")].groupby(level=0)


def spending(rows, end="", **window):
    amounts = orders_before(rows, **window)["amount"]
    totals = pd.DataFrame({"count": amounts.count(), "amount_sum": amounts.sum()}).reindex(
        rows.index, fill_value=0
    )
    return totals.assign(amount_mean=amounts.mean()).add_prefix("orders_").add_suffix(end)


def test_repeat_orders():
    months = pd.read_csv(SAMPLES / "shopper_months.csv")
    fitted = prepcli.fit(RECIPES / "repeat_orders.yaml", months)
    raw = spending(months, "_90d", days=90).join(spending(months))
    raw["orders_days_since_last"] = orders_before(months)["age"].min()
    raw["returns_count"] = (
        orders_before(months, delay=14)["returned"].sum().reindex(months.index, fill_value=0)
    )
    logs = np.log1p(raw.fillna(raw.loc[fitted.train.index].median()))
    train = logs.loc[fitted.train.index]
    assert fitted.state.features == list(raw)
    assert_same(all_splits(fitted), (logs - train.mean()) / train.std(ddof=0))


def test_the_feature_store(project):
    shutil.copytree(SAMPLES, project.folder / "sample_data")
    folder = shutil.copytree(RECIPES / "feature_store", project.folder / "recipes/feature_store")
    months = pd.read_csv(SAMPLES / "shopper_months.csv")
    out = folder / "out/shopper_features.parquet"
    project.run("clean", folder / "store.yaml", SAMPLES / "shopper_months.csv", "-o", out)
    store = spending(months, "_90d", days=90)
    assert_same(pd.read_parquet(out), store)
    assert "ordered" not in pd.read_parquet(out)

    store = store.assign(
        shopper=months["shopper"], known=pd.to_datetime(months["day"]) + pd.Timedelta(days=1)
    )
    for recipe, data, time in (("returns", "orders", "ordered_at"), ("coupons", "coupons", "sent_on")):
        rows = pd.read_csv(SAMPLES / f"{data}.csv", parse_dates=[time])
        fitted = prepcli.fit(folder / f"{recipe}.yaml", rows)
        wanted = pd.merge_asof(rows, store, left_on=time, right_on="known", by="shopper")[
            "orders_amount_mean_90d"
        ]
        found = fitted.state.invert(all_splits(fitted))["orders_amount_mean_90d"]
        assert found.to_list() == pytest.approx(wanted.fillna(wanted[fitted.train.index].median()).to_list())


def test_collective_anomalies():
    readings = pd.read_csv(SAMPLES / "freezers.csv")
    found = all_splits(prepcli.fit(RECIPES / "collective_anomalies.yaml", readings))
    assert not found["celsius_outlier"].any()
    flagged = found[found["level_outlier"] == 1]
    assert set(flagged["freezer"]) == {"B"}
    # The door is ajar from 06:00 to 18:00, and a window is 12 hours long.
    assert "2024-07-20 06" < flagged["read_at"].min() < "2024-07-20 18"
    assert flagged["read_at"].max() < "2024-07-21 06"
