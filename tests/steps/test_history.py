"""`lag`, `rolling` and `fill_forward`."""

import math
import statistics
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

import prepcli
from prepcli.stats.windows import DistinctCounts, Extremes, PrefixSums
from tests.steps.panels import STATISTICS, assert_column, earlier, panel, statistic, window

DAY = timedelta(days=1)
WINDOWS = {"3d": 3 * DAY, "36h": 1.5 * DAY, "50d": 50 * DAY, "2": 2, "all": None}


def features(table, *steps, **recipe):
    return prepcli.fit({"time": "t", "split": "none", "prepare": list(steps), **recipe}, table).train


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("horizon", [None, 2])
def test_windows_agree_with_a_loop(seed, horizon):
    table, keys = panel(seed, hours=[24, 7][seed % 2]), [["shop"], []][seed // 2]
    step = {"columns": ["x", "y"], "over": list(WINDOWS), "stats": list(STATISTICS)} | (
        {"by": keys} if keys else {}
    )
    found = features(table, {"rolling": step}, target="y", id="id", horizon=horizon and f"{horizon}d")
    rows = table.to_dicts()
    for column in "xy":
        inclusive = bool(horizon) and column == "y"
        ends = [row["t"] - DAY * (horizon if inclusive else 0) for row in rows]
        known = [earlier(rows, row, keys, end, inclusive) for row, end in zip(rows, ends, strict=True)]
        for label, over in WINDOWS.items():
            windows = [window(own, end, over, inclusive) for own, end in zip(known, ends, strict=True)]
            for name in STATISTICS:
                assert_column(
                    found, f"{column}_{name}_{label}", [statistic(name, own, column) for own in windows]
                )


@pytest.mark.parametrize("seed", range(3))
def test_lags_and_filling_agree_with_a_loop(seed):
    table = panel(seed, ties=False)
    found = features(
        table,
        {"lag": {"columns": "x", "periods": ["1d", "1w", 1, 3], "by": "shop"}},
        {"fill_forward": {"columns": "x", "by": "shop", "within": "2d", "as": "near"}},
        {"fill_forward": {"columns": "x", "by": "shop"}},
    )
    rows = table.to_dicts()
    known = [(row, earlier(rows, row, ["shop"], row["t"])) for row in rows]
    for label, days in ("1d", 1), ("1w", 7):
        then = [[other["x"] for other in own if other["t"] == row["t"] - days * DAY] for row, own in known]
        assert_column(found, f"x_lag_{label}", [own[0] if own else None for own in then])
    for count in 1, 3:
        assert_column(
            found, f"x_lag_{count}", [own[-count]["x"] if len(own) >= count else None for _, own in known]
        )
    for name, over in ("near", 2 * DAY), ("x", None):
        filled = [statistic("last", [*window(own, row["t"], over), row], "x") for row, own in known]
        assert_column(found, name, filled)


def test_a_panel_agrees_with_pandas():
    frame = panel(9, rows=300, ties=False).drop_nulls("shop").sort("shop", "t").to_pandas()
    step = {"columns": "y", "over": ["7d"], "stats": ["mean", "std", "max"], "by": "shop"}
    found = features(frame, {"rolling": step})
    rolled = frame.set_index("t").groupby("shop")["y"].rolling("7D", closed="left")
    for name in step["stats"]:
        np.testing.assert_allclose(found[f"y_{name}_7d"], getattr(rolled, name)(), rtol=1e-9)


@pytest.mark.parametrize("size", [0, 1, 33, 700])
def test_window_statistics_at_every_length(size):
    rng = np.random.default_rng(size)
    values = rng.normal(size=size) * 10.0 ** rng.integers(-300, 300, size)
    codes = rng.integers(0, 40, size)
    start, stop = np.sort(rng.integers(0, size + 1, (2, 400)), axis=0)
    spans = list(map(slice, start, stop))
    np.testing.assert_allclose(
        PrefixSums(values).sums(start, stop), [math.fsum(values[s]) for s in spans], 4e-16
    )
    assert DistinctCounts(codes).of(start, stop).tolist() == [len(set(codes[s])) for s in spans]
    highest = Extremes(values, np.maximum).of(start, stop)
    assert highest[start < stop].tolist() == [values[s].max() for s in spans if s.start < s.stop]


def test_a_huge_value_spoils_no_later_window():
    x = [1e100, 0.1, 0.2, 1e9 + 1, 1e9 + 2, 0.3, 0.3, 0.0]
    found = features(
        pl.DataFrame({"t": range(8), "x": x}),
        {"rolling": {"columns": "x", "over": 2, "stats": ["sum", "std"]}},
    )
    assert found["x_sum_2"][3] == 0.1 + 0.2
    assert found["x_std_2"].to_list()[3:] == pytest.approx(
        [statistics.stdev(x[n - 2 : n]) for n in range(3, 8)], 1e-14
    )
    assert found["x_std_2"][7] == 0


def test_a_lag_keeps_the_type_of_its_column():
    days, long = [date(2024, 1, n) for n in (1, 2)], 2**60 + 1
    table = pl.DataFrame(
        {"t": days, "word": ["a", "b"], "paid": [True, False], "due": days, "code": [long, 5]}
    )
    found = features(table, {"lag": {"columns": ["word", "paid", "due", "code"]}})
    assert found.select("^.*_lag_1$").rows() == [(None,) * 4, ("a", 1, datetime(2024, 1, 1), long)]


def test_several_keys_and_numeric_times():
    table = pl.DataFrame(
        {
            "t": [0.5, 0.5, -1.0, 2.0, 9.0],
            "a": [1, 1, 1, 1, 1],
            "b": list("uvuuv"),
            "x": [1, 2, 3, None, None],
        }
    )
    found = features(
        table,
        {"lag": {"columns": "x", "by": ["a", "b"]}},
        {"fill_forward": {"columns": "x", "by": ["a", "b"], "within": 1.5}},
    )
    assert found["x_lag_1"].to_list() == [3, None, None, 1, 2]
    assert found["x"].to_list() == [1, 2, 3, 1, None]


def test_one_step_may_take_the_result_of_another():
    table = pl.DataFrame({"t": [1, 2, 3, 4], "x": [5, None, 7, None]})
    found = features(
        table, {"fill_forward": {"columns": "x"}}, {"rolling": {"columns": "x", "over": 3, "stats": "sum"}}
    )
    assert found["x_sum_3"].to_list() == [0, 5, 10, 17]


def test_summer_time_keeps_days_whole_and_hours_in_order():
    zone = ZoneInfo("Europe/Paris")
    days = [datetime(2024, 10, day, tzinfo=zone) for day in (26, 27, 28)]
    found = features(
        pl.DataFrame({"t": days, "x": [1, 2, 3]}), {"lag": {"columns": "x", "periods": ["1d", "24h"]}}
    )
    assert (found["x_lag_1d"].to_list(), found["x_lag_24h"].to_list()) == ([None, 1, 2], [None, 1, None])
    hours = pd.date_range("2024-10-27 01:00", periods=4, freq="h", tz="Europe/Paris")  # 02:00 comes twice.
    found = features(
        pd.DataFrame({"t": hours, "x": [1, 2, 3, 4]}), {"lag": {"columns": "x", "periods": "1h"}}
    )
    assert found["x_lag_1h"].tolist()[1:] == [1, 2, 3]


def test_ties_are_ordered_by_the_id_or_else_by_value_with_a_warning():
    table = pl.DataFrame({"n": [1, 2, 3], "t": [1, 1, 2], "x": [9, 4, 0]})
    recipe = {"time": "t", "split": "none", "prepare": [{"lag": {"columns": "x"}}]}
    for rows in table, table.reverse():
        with_id, without = prepcli.fit(recipe | {"id": "n"}, rows), prepcli.fit(recipe, rows)
        assert (with_id.train["x_lag_1"].max(), without.train["x_lag_1"].max()) == (4, 9)
        assert not with_id.summary.warnings and "share a time" in without.summary.warnings[0]


def test_train_decides_what_is_a_category_for_the_history_too(project):
    rows = "t,k,x\n1,a,1\n2,a,2\n3,a,3\n4,NA,4\n5,NA,5\n"  # Train has no NA, so it is a missing key.
    fitted = project.fit("time: t\nsplit: {test: 0.4}\nprepare: [lag: {columns: x, by: k}]", rows)
    assert (
        fitted.test["x_lag_1"].to_list()
        == project.apply(rows, "--history", "none").table["x_lag_1"].to_list()[3:]
    )


DAYS = "day,k,y,x\n2024-01-01,a,1,1\n2024-01-02,a,2,2\n2024-01-03,a,4,3\n"
MADE = "time: day\ntarget: z\n"
TIMED = "time: day\ntarget: y\n"


@pytest.mark.parametrize(
    ("recipe", "words"),
    [
        ("prepare: [lag: {columns: x}]", "needs a `time`"),
        (TIMED + "columns: {x: [lag]}", "must run in `prepare`"),
        (TIMED + "finish: [rolling: {columns: x, over: 2}]", "must run in `prepare`"),
        (TIMED + "prepare: [lag: {columns: x, periods: 0d}]", "its own time"),
        (TIMED + "prepare: [lag: {columns: x, periods: -1}]", "such as 7d"),
        (TIMED + "prepare: [lag: {columns: x, periods: 1mo}]", "count rows"),
        (TIMED + "prepare: [lag: {columns: x, periods: [1d, 1d]}]", "twice"),
        (TIMED + "prepare: [lag: {columns: x, by: kk}]", '"kk" is not in'),
        (TIMED + "prepare: [lag: {columns: x, by: y}]", "cannot be mixed into a feature"),
        (TIMED + "prepare: [rolling: {columns: day, over: 2}]", "holds dates"),
        (TIMED + "prepare: [fill_forward: {columns: x, within: 3}]", "write 3d"),
        (TIMED + "prepare: [fill_forward: {columns: y}]", "make up values of the target"),
        (TIMED + "horizon: soon", "`horizon` must be a span"),
        ("horizon: 1d", "needs a `target` and a `time`"),
        ("time: x\nprepare: [lag: {columns: y, periods: 1d}]", "is a number"),
        ("columns: {x: [impute: ffill]}", "fill_forward"),
        ("columns: {x: [impute: {method: bfill}]}", "from the future"),
        # The column that the target is made from shows it too.
        (
            MADE + "horizon: 2d\nprepare: [derive: {z: ln(y)}, lag: {columns: y, periods: 1d}]",
            "`horizon`",
        ),
        (
            MADE + "horizon: 2d\nprepare: [rolling: {columns: y, over: 2}, derive: {z: ln(y)}]",
            "above this step",
        ),
        (
            "time: day\ntarget: z\nsplit: random\nprepare: [lag: {columns: y}, derive: {z: ln(y)}]",
            "method: time",
        ),
    ],
)
def test_mistakes(project, recipe, words):
    assert words in project.fit(recipe, DAYS, status=2).stderr


def test_the_target_may_be_a_difference_from_its_lag(project):
    recipe = (
        MADE + "horizon: 1d\nprepare: [lag: {columns: y, periods: 1d}, derive: {z: y - y_lag_1d}, drop: y]"
    )
    fitted = project.fit(recipe, DAYS)
    assert fitted.train.select("y_lag_1d", "z").rows() == [(1, 1), (2, 2)]
    assert "y_lag_1d" in fitted.summary["features"]
    new = project.apply("day,k,x\n2024-01-04,a,0\n", "--history", "data.csv")
    assert new.table["y_lag_1d"].to_list() == [4]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        (",a,1,1", "data.csv:5"),
        ("soon,a,1,1", '"soon" is not a date'),
        ("2024-01-02,a,3,3", "several rows are 1d before"),
    ],
)
def test_bad_rows(project, row, words):
    assert (
        words
        in project.fit(TIMED + "prepare: [lag: {columns: y, periods: 1d}]", f"{DAYS}{row}\n", status=1).stderr
    )


def test_a_row_with_no_time_can_be_rejected_or_left_empty(project):
    recipe, rows = TIMED + "prepare: [rolling: {columns: y, over: 9d, stats: sum}]", DAYS + ",a,9,9\n"
    fitted = project.fit(recipe, rows, "--on-bad-value", "missing", "--max-bad", 1)
    assert fitted.train["y_sum_9d"].to_list() == [0, 1, 3, None]
    fitted = project.fit(recipe, rows, "--rejects", "bad.csv", "--max-bad", 1)
    assert fitted.train["y_sum_9d"].to_list() == [0, 1, 3] and fitted.summary["left_out"] == {"rejected": 1}


def test_a_period_that_never_matches_is_a_warning(project):
    fitted = project.fit(TIMED + "prepare: [lag: {columns: y, periods: 1m}]", DAYS)
    assert "m is minutes" in fitted.summary["warnings"][0]


@pytest.mark.parametrize("unit", [1, 2**40])
def test_times_that_need_all_their_bits(unit):
    rng = np.random.default_rng(unit)
    micros = np.append(rng.choice(400, 300, replace=False) * unit + rng.integers(0, 2, 300), 2**55)
    table = pl.DataFrame(
        {"t": pl.Series(micros).cast(pl.Datetime), "k": np.arange(301) % (2 if unit > 1 else 150)}
    )
    found = features(
        table.with_columns(x=1), {"rolling": {"columns": "x", "over": "all", "stats": "sum", "by": "k"}}
    )
    assert found["x_sum_all"].to_list() == table.select(pl.col("t").rank("min").over("k") - 1)["t"].to_list()
