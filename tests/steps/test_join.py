"""`join`, and the paths that recipes and states hold."""

import json
import shutil
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest

import prepcli
from prepcli.api import Options
from tests.support import Project

RECIPE = "prepare: [join: {file: towns.csv, key: town}]"
TOWNS = "town,size\nOslo,7\nBergen,3\n"
DATA = "town,x\nOslo,1\nRome,2\nBergen,3\n"


@pytest.fixture
def fitted(project):
    project.write("towns.csv", TOWNS)
    return project.fit(RECIPE, DATA)


def test_a_left_join_counts_what_it_does_not_match(fitted):
    assert fitted.train.rows() == [("Oslo", 1, 7), ("Rome", 2, None), ("Bergen", 3, 3)]
    assert fitted.count("not matched") == 1


def test_keys_are_categories_and_values_stay_as_they_came(project):
    project.write("t.csv", "n;zip;price;day\n1,0;00501;1,10;25 Sep 2014\n2,5;10001;NA;\n;1;1;\n;2;2;\n")
    fitted = project.fit("prepare: [join: {file: t.csv, key: n, as: t}]", "k,n\na,1\nb,2.50\nc,\n")
    assert (fitted.out / "train.csv").read_text() == (
        "k,n,t_zip,t_price,t_day\na,1,00501,1.10,25 Sep 2014\nb,2.50,10001,,\nc,,,,\n"
    )


def test_several_keys_do_not_run_together(project):
    project.write("t.csv", "a,b,v\nx,yz,1\nxy,z,2\n")
    fitted = project.fit("prepare: [join: {file: t.csv, key: [a, b]}]", "a,b\nxy,z\nx,yz\nxyz,\n")
    assert fitted.train["v"].to_list() == [2, 1, None]


def test_types_are_those_of_the_fit_in_any_later_table(project, fitted):
    project.write("later.parquet", {"SIZE": [8.0], "town": ["Rome"], "more": [0]})
    applied = project.apply(DATA, "--table", "towns=later.parquet", out="out.parquet")
    assert (applied.table["size"].to_list(), applied.table["size"].dtype) == ([None, 8, None], pl.Int64)


@pytest.mark.parametrize("as_of", [False, True])
def test_several_keys_against_a_plain_search(project, as_of):
    rng = np.random.default_rng(0)

    def rows(count):
        a, b, t = (rng.integers(0, limit, count).tolist() for limit in (6, 5, 9))
        return [(f"a{i}", j or None, k if as_of else 0) for i, j, k in zip(a, b, t, strict=True)]

    side = [(*row, value) for value, row in enumerate(dict.fromkeys(rows(90 if as_of else 20)))]
    data = rows(300)
    project.write("side.csv", pl.DataFrame(side, ["a", "b", "since", "v"], orient="row"))
    recipe = f"time: t\nprepare: [join: {{file: side.csv, key: [a, b], take: v{', as_of: since' * as_of}}}]"
    found = project.fit(recipe, pl.DataFrame(data, ["a", "b", "t"], orient="row")).train["v"].to_list()
    matches = [[s[2:] for s in side if b and s[:2] == (a, b) and (s[2] < t or not as_of)] for a, b, t in data]
    assert found == [max(each)[1] if each else None for each in matches]
    assert 50 < found.count(None) < 250


def test_as_of_compares_instants_and_a_missing_time_matches_nothing(project):
    project.write("s.csv", "u,since,v\na,2024-01-01 09:30Z,1\na,2024-01-01 10:00Z,2\n")
    recipe = "time: t\nprepare: [join: {file: s.csv, key: u, as_of: since}]"
    fitted = project.fit(recipe, "u,t\na,2024-01-01 11:00+02:00\na,2024-01-01 12:00+02:00\na,\n")
    assert fitted.train["v"].to_list() == [None, 1, None]


def test_a_time_that_is_also_taken_is_still_compared_on_the_datas_clock(project):
    project.write("s.csv", "u,since\na,2024-01-01 09:30Z\n")
    recipe = "time: t\nprepare: [join: {file: s.csv, key: u, as_of: since, take: since}]"
    fitted = project.fit(recipe, "u,t\na,2024-01-01 11:00+02:00\na,2024-01-01 12:00+02:00\n")
    assert fitted.train["since"].to_list() == [None, "2024-01-01 09:30Z"]


AS_OF = "time: t\nprepare: [join: {file: %s, key: u, as_of: day}]"
ORDERS = "u,t\na,2024-03-13 23:59\na,2024-03-14\na,2024-03-14 09:00\na,2024-03-15 00:00\n"
DAYS = pl.Series([date(2024, 3, 13), date(2024, 3, 14)])


def days(project, name, cells):
    return project.write(name, {"u": ["a"] * len(cells), "day": cells, "v": range(1, len(cells) + 1)})


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("s.csv", DAYS),
        ("s.csv", ["13/03/2024", "14 Mar 2024"]),
        ("s.csv", ["2024-03-13 00:00:00", "2024-03-14 00:00:00"]),
        ("s.csv", ["2024-03-13 00:00:00+00:00", "2024-03-14T00:00Z"]),
        ("s.parquet", DAYS),
        ("s.parquet", DAYS.cast(pl.Datetime("ns"))),
        ("s.parquet", DAYS.cast(pl.String)),
    ],
)
def test_a_date_is_known_once_its_day_is_over(project, name, cells):
    fitted = project.fit(AS_OF % days(project, name, cells), ORDERS)
    assert fitted.train["v"].to_list() == project.apply(ORDERS).table["v"].to_list() == [None, 1, 1, 2]
    assert fitted.count("not matched") == 1


def test_midnight_in_the_tables_own_zone_is_a_date(project):
    side = days(project, "s.parquet", DAYS.cast(pl.Datetime("us", "UTC")))
    fitted = project.fit(AS_OF % side, "u,t\na,2024-03-14 09:00+01:00\na,2024-03-15 09:00+01:00\n")
    assert fitted.train["v"].to_list() == [1, 2]


def test_a_month_is_known_once_it_is_over(project):
    recipe = AS_OF % days(project, "s.csv", ["2024-01", "2024-02", "2024-03"])
    fitted = project.fit(recipe, "u,t\na,2024-01-31\na,2024-02-29\na,2024-03-01\n")
    assert fitted.train["v"].to_list() == [None, 1, 2]


@pytest.mark.parametrize("name", ["s.csv", "s.parquet"])
def test_midnight_among_other_times_is_a_timestamp_but_a_later_date_is_a_date(project, name):
    hours = [datetime(2024, 3, 13, 23), datetime(2024, 3, 14), datetime(2024, 3, 14, 10)]
    assert project.fit(AS_OF % days(project, name, hours), ORDERS).train["v"].to_list() == [1, 1, 2, 3]
    days(project, name, hours[1:2])
    assert project.apply(ORDERS).table["v"].to_list() == [None, None, 1, 1]
    days(project, name, DAYS)
    assert project.apply(ORDERS).table["v"].to_list() == [None, 1, 1, 2]


def test_a_timestamp_in_a_table_of_dates_is_known_at_once(project):
    project.fit(AS_OF % days(project, "s.csv", DAYS), ORDERS)
    days(project, "s.csv", ["2024-03-13 00:00", "2024-03-14 08:00"])
    assert project.apply(ORDERS).table["v"].to_list() == [None, 1, 2, 2]


def test_read_speaks_of_the_tables_columns_too(project):
    project.write("towns.csv", "town,kind,size,code\nOslo,NA,-1,7\nBergen,port,3,8\n")
    read = "read: {missing: {kind: [NA], size: [-1]}, types: {code: text}}"
    fitted = project.fit(f"{read}\n{RECIPE}\ncolumns: {{kind: [impute]}}", DATA, "--format", "parquet")
    assert fitted.train.row(0) == ("Oslo", 1, "port", None, "7")


def test_a_missing_table_is_one_mistake_at_its_line(project):
    error = project.fit(f"{RECIPE}\ncolumns: {{size: [scale]}}", DATA, status=2).stderr
    assert error.count("error:") == 1
    assert "recipe.yaml:1" in error


def test_a_table_with_no_rows_matches_nothing(project, fitted):
    project.write("towns.csv", "town,size\n")
    assert project.apply(DATA).count("not matched") == 3


def test_a_joined_column_can_be_the_target_or_be_fitted_on(project):
    project.write("towns.csv", "town,size,big\nOslo,7,yes\nBergen,3,no\n")
    fitted = project.fit(f"target: big\n{RECIPE}\ncolumns: {{size: [scale]}}", DATA)
    assert fitted.train.rows() == [("Oslo", 1, 1, "yes"), ("Bergen", 3, -1, "no")]


@pytest.mark.parametrize(
    ("recipe", "towns", "status", "words"),
    [
        (RECIPE, TOWNS + "Oslo,8\n", 1, ['"Oslo" is repeated', "towns.csv:2", "towns.csv:4"]),
        (RECIPE, "town,x\nOslo,1\n", 2, ['already a column "x"']),
        (RECIPE, "towns,size\nOslo,1\n", 2, ['no column "town"', 'mean "towns"']),
        (RECIPE, "town\nOslo\n", 2, ["no column to take"]),
        (f"target: town\n{RECIPE}", TOWNS, 2, ["cannot be a key"]),
        ("prepare: [join: {file: absent.csv, key: town}]", TOWNS, 2, ["no file", "absent.csv"]),
        (
            "prepare: [join: {file: towns.csv, key: town, as_of: size}]",
            "town,size,v\n",
            2,
            ["needs a `time`"],
        ),
        (
            "time: x\nprepare: [join: {file: towns.csv, key: town, as_of: at}]",
            "town,at,v\nOslo,1,1\nOslo,soon,2\n",
            1,
            ['"soon"', "towns.csv:3"],
        ),
    ],
)
def test_errors(project, recipe, towns, status, words):
    project.write("towns.csv", towns)
    error = project.fit(recipe, DATA, status=status).stderr
    assert [word for word in words if word not in error] == []


def test_paths_follow_the_recipe_and_then_each_state(project, tmp_path_factory):
    project.write("tables/towns.csv", TOWNS)
    absolute = project.folder / "tables/towns.csv"
    for file in ("../tables/towns.csv", absolute):
        recipe = project.write(
            "recipes/r.yaml", f"split: none\nprepare: [join: {{file: '{file}', key: town}}]"
        )
        project.run("fit", recipe, project.write("data.csv", DATA), "-o", "out/a", "--folds", 2)
        states = [json.loads((project.folder / f"out/a/{n}state.json").read_text()) for n in ("", "fold-2/")]
        saved = [state["steps"][0]["options"]["file"] for state in states]
        assert saved == ["../../tables/towns.csv", "../../../tables/towns.csv"]
    moved = Project(shutil.copytree(project.folder, tmp_path_factory.mktemp("moved") / "here") / "recipes")
    absolute.unlink()
    assert moved.run("apply", "../out/a/fold-2", "../data.csv", "-o", "o.csv").table["size"][0] == 7


def test_a_state_behind_a_link_finds_its_table(project):
    (project.folder / "far/away").mkdir(parents=True)
    (project.folder / "fitted").symlink_to("far/away")
    project.write("towns.csv", TOWNS)
    project.fit(RECIPE, DATA)
    assert project.apply(DATA).table["size"][0] == 7


def test_no_output_replaces_a_table(project, fitted):
    project.write("other.csv", TOWNS)
    project.apply(DATA, out="towns.csv", status=2)
    project.apply(DATA, "--table", "towns=other.csv", out="other.csv", status=2)
    project.fit(RECIPE, DATA, "--rejects", "towns.csv", status=2)
    assert {(project.folder / name).read_text() for name in ("towns.csv", "other.csv")} == {TOWNS}


def test_only_apply_needs_the_file(project):
    project.write("towns.csv", TOWNS)
    project.fit(f"{RECIPE}\ncolumns: {{size: [scale]}}", DATA)
    (project.folder / "towns.csv").unlink()
    assert "size: number" in project.run("explain", "fitted").stdout
    assert project.invert({"size": [1]}).table["size"].to_list() == [7]
    assert "--table towns=FILE" in project.apply(DATA, status=2).stderr
    assert "its tables are towns" in project.apply(DATA, "--table", "town=new.csv", status=2).stderr


def test_a_loaded_state_reads_its_table_once(project, fitted):
    state, rows = prepcli.load(fitted.out), pl.DataFrame({"town": ["Bergen"], "x": [0]})
    assert state.apply(rows)["size"].to_list() == [3]
    (project.folder / "towns.csv").unlink()
    assert state.apply(rows)["size"].to_list() == [3]


@pytest.mark.parametrize("table", [{}, {"town": {"type": "text"}}, {"size": {"type": "number"}}])
def test_a_state_without_the_types_is_damaged(project, fitted, table):
    fitted.state["steps"][0]["table"] = table
    project.write("fitted/state.json", json.dumps(fitted.state))
    assert "damaged" in project.apply(DATA, status=2).stderr


def test_spilled_partitions_give_the_same(fitted, tmp_path):
    spilled = Project(fitted.out.parent, Options(partition_rows=1, memory="1MB")).fit(RECIPE, DATA, out="b")
    assert spilled.train.equals(fitted.train)


def test_a_question_about_the_tables_layout_is_answered_in_the_step(project):
    project.write("t.csv", "k,a,b\n,m,kg\nx,1,2\ny,3,4\nz,5,6\n")
    recipe = "prepare: [join: {{file: t.csv, key: k{}}}]".format
    assert "this step's `read`" in project.fit(recipe(""), "k\ny\n", status=1).stderr
    assert "header_rows" in project.fit(recipe(", read: {header_row: 2}"), "k\ny\n", status=2).stderr
    fitted = project.fit(recipe(", read: {header_rows: 2}"), "k\ny\n")
    assert fitted.train.to_dicts() == [{"k": "y", "a_m": 3, "b_kg": 4}]
    assert project.apply("k\nz\n").table.rows() == [("z", 5, 6)]


@pytest.mark.parametrize(("drop", "together"), [("", "key"), (", drop: key", "size")])
def test_joined_columns_tell_duplicates_apart_where_their_key_is_dropped(project, drop, together):
    project.write("t.csv", {"key": list(range(400)), "size": [key // 2 for key in range(400)]})
    recipe = f"split: {{test: 0.5, duplicates: together}}\nprepare: [join: {{file: t.csv, key: key}}{drop}]"
    fitted = project.fit(recipe, {"key": [*range(400), *range(100)]})
    assert len(fitted.test) > 200 and set(fitted.train[together]).isdisjoint(fitted.test[together])
    assert set(fitted.train["size"]).isdisjoint(fitted.test["size"]) == bool(drop)
