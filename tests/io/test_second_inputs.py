"""Files that look like others which are read rightly, but for one detail."""

from datetime import date, timedelta

import pandas as pd
import polars as pl
import pytest

DAY = "columns: {d: [date_parts: [year, month, day]]}"
ROWS = "".join(f"n{at},{at * 7 % 11},{at * at}\n" for at in range(300))


@pytest.mark.parametrize(
    ("table", "option"),
    [
        ("Alice,NA,Paris\nBob,0,Rome\nEve,7,Oslo\nJoe,3,Bern\n", "header_rows"),
        (",,Before,\nk,g,q,p\na,x,1,2\nb,y,5,6\n", "header_rows"),
        ('id;t\n1;"Wait\n2;plain\n3;24"\n4;last\n', "quote"),
        ("name age\nAl 30\nBo 41\nCy 22\nDi 9\nEd 3\n", "separator: space"),
        (f"k,x,y\n{ROWS}Total,1497,8955050\nk,x,y\n{ROWS}", "totals"),
    ],
    ids=range(5),
)
def test_an_ambiguous_file_is_an_error(project, table, option):
    assert option in project.fit("", table, status=1).stderr


@pytest.mark.parametrize(
    ("table", "flags", "shape"),
    [
        ("k;x;y\na;10,5;1\nb;20,25;2\nc;35;4\nd;5;8\nAll regions;70,75;15\n", [], (4, 3)),
        ("k,x,y\na,10,1\nb,20,2\nc,35,4\nAll Saints,7,3\n", [], (4, 3)),
        ("sample,400.5,401.0,401.5\na,0.1,0.4,0.3\nb,0.2,0.1,0.5\n", [], (2, 4)),
        (f"k,x,y\n{ROWS}Total,1497,8955050\nk,x,y\n{ROWS}", ["--totals", "skip"], (600, 3)),
    ],
    ids=range(4),
)
def test_an_unambiguous_file_is_read(project, table, flags, shape):
    assert project.fit("", table, *flags).train.shape == shape


@pytest.mark.parametrize(
    ("days", "spelling"),
    [
        ([date(2024, 3, 1) + timedelta(at) for at in range(40)], "%y-%b-%d"),
        ([date(year, 12, 31) for year in (2022, 2023, 2024)], "%y-%m-%d"),
    ],
)
def test_more_dates_whose_year_comes_first(project, days, spelling):
    table, wanted = {"d": [day.strftime(spelling) for day in days]}, [day.timetuple()[:3] for day in days]
    assert "year-first" in project.fit(DAY, table, status=1).stderr
    assert project.fit(DAY, table, "--dates", "year-first").train.rows() == wanted
    assert project.fit(DAY, {"d": [day.strftime("%d-%b-%y") for day in days]}).train.rows() == wanted


def test_init_follows_the_files_own_decimal_commas(project):
    project.write(
        "t.csv", "a,b\n" + "".join(f'"1{at:02}.2{at:02}","{at % 7},0{at % 9}"\n' for at in range(30))
    )
    assert "decimal: comma" in project.run("init", "t.csv", "-o", "r.yaml").out.read_text()
    assert project.run("fit", "r.yaml", "t.csv", "-o", "out", "--json").summary["features"]


@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
def test_nanoseconds_are_compared(project, name):
    table = pl.DataFrame({"x": [10**18 + 1] * 2, "y": [10**18 + 2, 10**18 + 1]}).cast(pl.Datetime("ns"))
    found = project.fit("prepare: [derive: {a: x = y, b: x < y}]", table, name=name).train
    assert found.select("a", "b").rows() == [(0, 1), (1, 0)]


@pytest.mark.parametrize("value", [date(2024, 1, 1), True])
def test_a_typed_value_that_is_no_number_does_not_pass_as_one(project, value):
    project.fit("", "n\n1\n")
    assert "not a number" in project.apply({"n": [value]}, name="new.parquet", status=1).stderr


def test_a_folder_of_short_and_long_floats_has_one_value_for_each_number(project):
    for name, dtype in (("a", pl.Float32), ("b", pl.Float64)):
        project.write(f"parts/{name}.parquet", {"x": pl.Series([-99.9, 1.1], dtype=dtype)})
    assert (
        project.fit("read: {missing: [-99.9]}", project.folder / "parts").train["x"].to_list()
        == [None, 1.1] * 2
    )


def test_a_month_in_parquet_is_known_once_it_is_over(project):
    months = pd.period_range("2024-01", periods=3, freq="M")
    pd.DataFrame({"k": "a", "d": months, "v": [1, 2, 3]}).to_parquet(project.folder / "side.parquet")
    recipe = "time: t\nprepare: [join: {file: side.parquet, key: k, as_of: d}]"
    assert project.fit(recipe, "k,t\na,2024-03-14 09:00\n").train["v"].to_list() == [2]


def test_grams_for_kilograms_do_not_all_fall_in_the_last_bin(project):
    project.fit("columns: {w: [bin: 5]}", {"w": [1 + at * 37 % 101 for at in range(200)]})
    assert "--allow clipped" in project.apply({"w": [1000 + at for at in range(200)]}, status=1).stderr


def test_one_format_for_zero_and_for_a_styled_letter(project):
    table = {"x": pl.Series([-0.0, 0.0], dtype=pl.Float32), "c": ["red\ufe0f", "red"]}
    found = project.fit("prepare: [derive: {z: c || x}]", table, name="data.parquet").train
    assert found["z"].to_list() == ["red0", "red0"]
