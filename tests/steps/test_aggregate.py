"""`aggregate`, and the key forms, `delay` and `within` that `join` shares with it."""

from datetime import timedelta

import polars as pl
import pytest

from tests.steps.panels import STATISTICS, assert_column, earlier, panel, statistic, window

DAY = timedelta(days=1)


@pytest.mark.parametrize(("seed", "delay", "ending"), [(0, 0, "csv"), (1, 2, "parquet"), (2, 0, "parquet")])
def test_it_agrees_with_a_loop(project, seed, delay, ending):
    children, parents = panel(seed, ties=False, hours=7), panel(seed + 10, rows=60, hours=21)
    project.write(f"orders.{ending}", children.rename({"shop": "shop_id", "t": "at"}))
    step = (
        f"file: orders.{ending}, key: {{shop: shop_id}}, as_of: at, over: [3d, 2, all], where: y > 90, "
        f"delay: {delay}d, take: {{x: {list(STATISTICS)}}}"
    )
    found = project.fit(f"time: t\nprepare: [aggregate: {{{step}}}]", parents, name="data.parquet").train
    rows, chosen = parents.to_dicts(), children.filter(pl.col("y") > 90).to_dicts()
    known = [(row["t"] - delay * DAY, earlier(chosen, row, ["shop"], row["t"] - delay * DAY)) for row in rows]
    for label, over in ("_3d", 3 * DAY), ("_2", 2), ("", None):
        windows = [window(own, end, over) for end, own in known]
        assert_column(found, f"orders_count{label}", map(len, windows))
        for name in STATISTICS:
            assert_column(found, f"orders_x_{name}{label}", [statistic(name, own, "x") for own in windows])
    since = [
        (row["t"] - own[-1]["t"]) / DAY if own else None for row, (_, own) in zip(rows, known, strict=True)
    ]
    assert_column(found, "orders_days_since_last", since)


@pytest.mark.parametrize("midnight", ["", " 00:00:00"])
def test_a_date_is_known_only_once_its_day_is_over(project, midnight):
    project.write("tx.csv", "k,at\n" + "".join(f"1,2024-01-0{day}{midnight}\n" for day in (1, 2, 3)))
    recipe = "time: t\nprepare: [aggregate: {file: tx.csv, key: k, as_of: at, over: [1d, all], as: n}]"
    found = project.fit(recipe, "k,t\n1,2024-01-03 09:00\n1,2024-01-03 00:00\n").train
    assert found.drop("k", "t").rows() == [(1, 2, 1.375), (1, 2, 1)]
    assert found.columns[2:] == ["n_count_1d", "n_count", "n_days_since_last"]


def test_text_and_dates_are_summarized_in_their_own_type(project):
    project.write("tx.csv", "k,at,item\n1,2024-01-02,b\n1,2024-01-01,a\n1,2024-01-03,a\n2,2024-01-01,\n")
    take = "take: {item: [distinct, last, count], at: min}"
    recipe = f"time: t\nprepare: [aggregate: {{file: tx.csv, key: k, as_of: at, recency: false, {take}}}]"
    found = project.fit(recipe, "k,t\n1,2024-02-01\n2,2024-02-01\n3,2024-02-01\n").train
    assert found.drop("k", "t", "tx_at_min").rows() == [(3, 2, "a", 3), (1, 0, None, 0), (0, 0, None, 0)]
    assert [at and at[:10] for at in found["tx_at_min"]] == ["2024-01-01", "2024-01-01", None]


def test_a_table_that_is_known_in_advance_and_one_that_is_empty(project):
    recipe = "time: t\nprepare: [aggregate: {file: tx.csv, key: k, as_of: none, take: {n: sum}}]"
    project.write("tx.csv", "k,n\n1,2\n1.0,3\n,4\n")
    assert project.fit(recipe, "k,t\n1,1\n,2\n").train["tx_n_sum"].to_list() == [5, 0]
    project.write("tx.csv", "k,n\n")
    assert project.apply("k,t\n1,1\n").table["tx_n_sum"].to_list() == [0]


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("as_of: at", 1, 'the time "at" is missing\n  at ./tx.csv:3'),
        ("as_of: none, take: {note: sum}", 1, '"call" is not a finite number'),
        ("as_of: none, take: {nn: sum}", 2, 'no column "nn"'),
        ("as_of: none, take: {at: mean}", 2, "holds dates"),
        ("as_of: none, over: 3d", 2, "need `as_of`"),
        ("as_of: none, delay: 3d", 2, "needs `as_of`"),
        ("as_of: none, where: nn > 0", 2, 'no column "nn"'),
        ("as_of: none, where: 1 / (n - 2) > 0", 1, "has no value"),
    ],
)
def test_mistakes(project, options, status, words):
    project.write("tx.csv", "k,at,n,note\n1,2024-01-01,2,call\n1,,3,x\n")
    recipe = f"time: t\nprepare:\n  - aggregate: {{file: tx.csv, key: k, {options}}}"
    assert words in project.fit(recipe, "k,t\n1,2024-02-01\n", status=status).stderr


def test_rows_with_no_time_can_be_left_out(project):
    project.write("tx.csv", "k,at\n1,2024-01-01\n1,\n")
    recipe = "time: t\nprepare: [aggregate: {file: tx.csv, key: k, as_of: at, where: at IS NOT NULL}]"
    assert project.fit(recipe, "k,t\n1,2024-02-01\n").train["tx_count"].to_list() == [1]


def test_join_with_other_key_names_a_delay_and_an_age_limit(project):
    children, parents = panel(3, ties=False, hours=7), panel(4, rows=60, hours=21)
    project.write("scores.csv", children.select(shop_id="shop", at="t", score="y"))
    step = "file: scores.csv, key: {shop: shop_id}, as_of: at, delay: 7h, within: 21h"
    found = project.fit(f"time: t\nprepare: [join: {{{step}}}]", parents).train
    hour, rows = timedelta(hours=1), children.to_dicts()
    known = [
        window(earlier(rows, row, ["shop"], row["t"] - 7 * hour), row["t"], 21 * hour)
        for row in parents.to_dicts()
    ]
    assert_column(found, "score", [statistic("last", own, "y") for own in known])
    assert 0 < found["score"].null_count() < len(found)


def test_the_hour_that_comes_twice_leaks_nothing(project):
    project.write("tx.csv", "k,at,n\n1,2024-10-27T02:15+02:00,1\n1,2024-10-27T02:15+01:00,2\n")
    steps = "[join: {file: tx.csv, key: k, as_of: at}, aggregate: {file: tx.csv, key: k, as_of: at}]"
    rows = "k,t\n1,2024-10-27T02:45+02:00\n1,2024-10-27T02:45+01:00\n"
    found = project.fit(f"time: t\nread: {{timezone: Europe/Paris}}\nprepare: {steps}", rows).train
    assert found.select("n", "tx_count").rows() == [(1, 1), (2, 2)]
