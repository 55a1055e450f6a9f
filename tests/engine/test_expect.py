"""`expect`, repeated ids, and what an ordinary run prints."""

import json
from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import prepcli
from prepcli.engine import repeats, store

TRAIN = "k,d,n,c\n1,2024-01-01,5,a\n2,2024-01-02,6,b\n3,2024-01-03,7,a\n"
STEPS = "columns: {n: [impute], c: [one_hot], d: [drop]}\n"
ALL = "expect: {rows: {max: 3}, unique: k, newest: {d: 2d}, missing: {n: 25%}, unseen: 10%}\n"
WRONG = "k,d,n,c\n4,2024-03-01,,a\n5,2024-02-01,,z\n6,2024-02-01,1,a\n5.0,2024-02-01,1,a\n"
FAILURES = [
    "new.csv has 4 rows, and the maximum is 3",
    'the newest "d" in new.csv is 2024-03-01, more than 2 days before 2024-03-09',
    '"n" is missing in 2 of 4 rows of new.csv (50%), and the limit is 25%',
    '1 row repeats the "k" of an earlier row; it is new.csv:5, which repeats new.csv:3',
    "1 of 4 rows of new.csv (25%) had a category",
]


def fitted(expect, table, **recipe):
    return prepcli.fit({"split": "none", "expect": expect, **recipe}, pl.DataFrame(table)).state


def test_apply_and_check_name_every_failure(project):
    project.fit(STEPS + ALL, TRAIN)
    project.write("out.csv", "last night")
    stopped = project.apply(WRONG, "--now", "2024-03-09", status=1)
    assert stopped.out.read_text() == "last night"
    checked = project.run("check", "fitted", "new.csv", "--now", "2024-03-09", "--json", status=1).summary
    for failure, problem in zip([FAILURES[-1], *FAILURES[:-1]], checked["problems"], strict=True):
        assert failure in stopped.stderr
        assert failure in problem["message"]
    allowed = project.apply(WRONG, "--allow", "rows,newest,missing,unique,unseen")
    assert len(allowed.table) == 4
    assert sum(text.startswith("expect") for text in allowed.summary["warnings"]) == 5


def test_fit_tests_all_but_newest_and_writes_nothing(project):
    stopped = project.fit(STEPS + ALL.replace("unseen", "filled"), WRONG, name="new.csv", status=1)
    assert [failure in stopped.stderr for failure in FAILURES[:4]] == [True, False, True, True]
    assert "expect `filled`" in stopped.stderr
    assert not list(project.folder.glob("fitted/*"))


def test_a_supplied_set_is_tested_without_rows(project):
    recipe = "expect: {rows: {min: 3}, unique: k}"
    project.fit(recipe, TRAIN, "--test", project.write("one.csv", "k,d,n,c\n9,2024-01-01,5,a\n"))
    assert (
        "bad.csv:5" in project.fit(recipe, TRAIN, "--test", project.write("bad.csv", WRONG), status=1).stderr
    )


@pytest.mark.parametrize("expect", ["unique: k", "filled: 1"])
@pytest.mark.parametrize("command", [("apply", "fitted"), ("clean", "recipe.yaml")])
def test_a_pipe_gets_all_rows_or_none(project, command, expect):
    project.fit(f"{STEPS}expect: {{{expect}}}", TRAIN)
    files = project.write("a.parquet", pl.read_csv(TRAIN.encode())), project.write("new.csv", WRONG)
    assert project.run(*command, *files, status=1).stdout == ""
    assert pl.read_csv(project.run(*command, "data.csv").stdout.encode())["k"].to_list() == [1, 2, 3]


def test_clean_counts_all_files_and_what_dedupe_leaves(project):
    files = project.write("a.csv", "k\n1\n2\n2\n"), project.write("b.csv", "k\n3\n1\n")
    project.write("r.yaml", "prepare: [dedupe]\nexpect: {unique: k, rows: {min: 5}}")
    assert project.run("clean", "r.yaml", *files, "-o", "out.csv").table["k"].to_list() == [1, 2, 3]
    assert (
        "b.csv:3, which repeats a.csv:2"
        in project.run("clean", "r.yaml", *files, "-o", "each/", status=1).stderr
    )
    assert not list(project.folder.glob("each/*"))
    with pytest.raises(prepcli.DataError, match="newest"):
        prepcli.clean({"expect": {"newest": {"d": "1d"}}}, pl.DataFrame({"d": [date(2020, 1, 1)]}))


@pytest.mark.parametrize("kind", ["integers", "long", "text", "pair"])
def test_unique_agrees_with_pandas_on_disk_and_in_buckets(project, monkeypatch, kind):
    monkeypatch.setattr(repeats, "_IN_MEMORY", 0)
    monkeypatch.setattr(store, "_FEWEST_ROWS", 100)
    monkeypatch.setattr(store, "_VALUES_PER_ROW", 2**60)
    keys = pl.Series([*range(300), *np.random.default_rng(0).integers(250, 2000, 300).tolist(), None, None])
    table = pl.DataFrame(
        {
            "integers": {"k": keys},
            "long": {"k": keys + 2**60},
            "text": {"k": "x" + keys.cast(pl.String)},
            "pair": {"k": keys // 7, "j": keys % 7},
        }[kind]
    ).with_columns(n=1)
    project.fit(f"expect: {{unique: {table.columns[:-1]}}}\ncolumns: {{k: [drop]}}", table[:300])
    files = project.write("a.csv", table[:300]), project.write("b.csv", table[300:])
    known = keys.drop_nulls().to_pandas()
    first = int(known.duplicated().idxmax())
    original = int((known == known[first]).idxmax())
    place = f"a.csv:{original + 2}" if original < 300 else f"b.csv:{original - 298}"
    error = project.run("apply", "fitted", *files, "-o", "out.csv", status=1).stderr
    assert f"{known.duplicated().sum()} rows repeat" in error
    assert f"b.csv:{first - 298}, which repeats {place}\n" in error


@pytest.mark.parametrize(
    ("value", "span", "last_passing", "first_failing"),
    [
        ("2024-03-08", "1d", "2024-03-09T23:59", "2024-03-10"),
        ("2024-03-08 10:00", "2h", "2024-03-08T12:00-08:00", "2024-03-08T12:01+09:00"),
        ("2024-03-08T10:00+02:00", "2h", "2024-03-08T10:00Z", "2024-03-08T10:01Z"),
        ("2024-03-08T10:00+02:00", "2h", "2024-03-08T12:00", "2024-03-08T12:01"),
    ],
)
def test_newest_with_zones_and_dates(project, value, span, last_passing, first_failing):
    project.fit(f"expect: {{newest: {{d: {span}}}}}", f"d\n{value}\n")
    state, new = prepcli.load(project.folder / "fitted"), project.folder / "data.csv"
    assert len(state.apply(new, now=datetime.fromisoformat(last_passing))) == 1
    with pytest.raises(prepcli.DataError, match="newest"):
        state.apply(new, now=first_failing)


def test_newest_reads_the_clock():
    now = datetime.now(UTC)
    state = fitted({"newest": {"d": "1h"}}, {"d": [now - timedelta(days=9)]})
    found = [state.check(pl.DataFrame({"d": [now - timedelta(minutes=age)]})).passed for age in (50, 70)]
    assert found == [True, False]


def test_a_named_column_is_needed_unless_it_is_the_target():
    table = {"x": [1, 2], "z": [1, 2], "y": [0, 1]}
    state = fitted({"missing": {"y": 0, "z": 0}}, table, target="y", finish=[{"drop": "z"}])
    assert state.apply(pl.DataFrame(table).drop("y")).columns == ["x"]
    with pytest.raises(prepcli.DataError, match='no column "z"'):
        state.apply(pl.DataFrame(table).drop("z"))


def test_any_lifts_the_guard():
    table, new = {"c": ["a", "b"] * 100}, pl.DataFrame({"c": ["z"] * 100})
    assert not fitted({}, table, columns={"c": "one_hot"}).check(new).passed
    assert fitted({"unseen": "any"}, table, columns={"c": "one_hot"}).run(new).summary.warnings == []


@pytest.mark.parametrize(
    ("expect", "words"),
    [
        ("rows: {min: 5, max: 2}", "above its `max`"),
        ("unseen: 0.05", "a share such as 5%"),
        ("newest: {d: soon}", "a span"),
        ("newest: {n: 2d}", "needs dates"),
        ("unique: K", 'did you mean "k"'),
    ],
)
def test_mistakes(project, expect, words):
    assert words in project.fit(f"expect: {{{expect}}}", TRAIN, status=2).stderr


def test_a_wrong_time_or_saved_limit(project):
    state = project.fit(STEPS + ALL, TRAIN).state
    assert "--now needs" in project.apply(TRAIN, "--now", "today", status=2).stderr
    project.write("fitted/state.json", json.dumps(state | {"expect": {"unseen": "most"}}))
    assert "damaged" in project.apply(TRAIN, status=2).stderr


def test_an_id_that_was_unique_warns_across_files(project):
    project.fit("id: k", "k,n\n1,5\n2,6\n")
    files = project.write("a.csv", "k,n\n7,5\n8,6\n"), project.write("b.csv", "n,k\n5,8\n")
    assert "b.csv:2, which repeats a.csv:3" in project.run("apply", "fitted", *files, "-q").stderr
    found = project.run("check", "fitted", *files, "--json", "--fail-on", "drift").summary
    assert (found["rows"], found["files"], len(found["warnings"])) == (3, list(files), 1)
    assert "Failed" in project.run("check", "fitted", *files, "-q", "--fail-on", "warning", status=1).stdout
    project.fit("id: k", "k,n\n1,5\n1,6\n")
    assert project.run("apply", "fitted", *files, "-q").stderr == ""


def test_check_goes_on_to_the_next_file(project):
    project.fit("columns: {n: [scale]}", "k,n\n1,5\n2,6\n")
    files = project.write("a.csv", "k,m\n1,5\n"), project.write("b.csv", "k,n\n1,x\n")
    problems = project.run("check", "fitted", *files, "--json", status=1).summary["problems"]
    assert [problems[0]["message"], problems[1]["at"]] == ['a.csv has no column "n"', "b.csv:2"]


@pytest.mark.parametrize(
    ("singles", "unseen", "warns"), [(0, 4, False), (0, 5, True), (60, 22, False), (60, 80, True)]
)
def test_unseen_categories_warn_only_above_the_usual_rate(singles, unseen, warns):
    train = [*(f"s{n}" for n in range(singles)), *["a", "b"] * (150 - singles // 2)]
    state = fitted({}, {"c": train}, columns={"c": "one_hot"})
    new = pl.DataFrame({"c": ["z"] * unseen + ["a"] * (100 - unseen)})
    summary = state.run(new).summary
    assert (bool(summary.warnings), summary.changes[0].rows) == (warns, {"output": unseen})
    assert state.check(new, fail_on="warning", ignore="c").passed != warns


def test_the_hint_for_a_decimal_among_integers_works(project):
    project.fit("", "n\n1\n2\n")
    assert "`cast: number`" in project.apply("n\n1.5\n", out="out.parquet", status=1).stderr
    project.fit("columns: {n: [cast: number]}", "n\n1\n2\n")
    assert project.apply("n\n1.5\n", out="out.parquet").table["n"].to_list() == [1.5]


def test_what_init_expects_passes_one_row_and_stops_a_doubled_file(project):
    table = pl.DataFrame({"order_id": range(1000, 1100), "x": np.random.default_rng(0).normal(size=100)})
    project.run("init", project.write("data.csv", table), "-o", "recipe.yaml")
    project.run("fit", "recipe.yaml", "data.csv", "-o", "fitted")
    assert len(project.apply("order_id,x\n7,\n").table) == 1
    assert "`unique`" in project.apply(pl.concat([table, table]), status=1).stderr
    assert "`rows`" in project.apply(table[:0], status=1).stderr


def test_a_history_that_is_one_night_short_stops_despite_an_old_outage(project):
    days = [date(2024, 1, 1) + timedelta(days) for days in range(100) if not 40 < days < 45]
    table = pl.DataFrame({"d": days, "x": range(len(days))})
    project.fit("time: d\nprepare: [lag: {columns: x, periods: 1d}]", table[:-1])
    assert project.apply(table[-1:], "--history", "data.csv").summary["warnings"] == []
    stale = project.apply(table[-1:], "--history", project.write("stale.csv", table[:-2]), status=1)
    assert "the history ends at 2024-04-07" in stale.stderr
