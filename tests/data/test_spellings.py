"""Trailing minus signs, text formulas, 24:00, Jan-87, boolean words, durations and other languages."""

import json
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from babel.dates import format_date

import prepcli
from prepcli.data.errors import DataError
from prepcli.data.values.dates import parse_dates
from prepcli.data.values.durations import in_seconds, parse_durations
from prepcli.data.values.month_names import find_locale, words_in
from prepcli.data.values.numbers import parse_numbers

NUMBER = "columns: {x: [cast: number]}"
MONTH = "columns: {x: [date_parts: [year, month]]}"


def table(*cells):
    return {"k": list(range(len(cells))), "x": list(cells)}


def saved(project):
    return json.loads((project.folder / "fitted/state.json").read_text())["inputs"]["x"]


def months(frame):
    return frame.select("x_year", "x_month").rows()


def test_negative_amounts_equal_their_plain_numbers():
    amounts = np.random.default_rng(0).integers(1, 10**9, 200) / 100
    for form in ("{:.2f}-", "{:,.2f}-", "${:,.2f}-", "{:.2f}- €", "'-{:.2f}"):
        text = pl.Series([form.format(amount) for amount in amounts])
        assert parse_numbers(text, "point").to_list() == list(-amounts)
        swapped = text.str.replace_many([",", "."], [".", ","])
        assert parse_numbers(swapped, "comma").to_list() == list(-amounts)


@pytest.mark.parametrize("cell", ["12.-", "12,-", "-7.25-", "(7.25-)", "1e5-", "'+4712345678", "1:30", "P"])
def test_lookalikes_are_no_numbers(project, cell):
    assert "is not a finite number" in project.fit(NUMBER, table("0:30:00", cell), status=1).stderr


@pytest.mark.parametrize(
    "cells",
    [
        ("12-", "13-"),
        ("14:30:00", "09:00:00"),
        ("PT30M", "P1D"),
        ("yes", "no"),
        ("t", "f"),
        ("Jan-87", "Feb-05"),
        ("3. Okt 2021", "4. Dez 2021"),
    ],
)
def test_columns_that_nobody_asks_for_stay_text(project, cells):
    assert project.fit("columns: {}", table(*cells), "--format", "parquet").train["x"].to_list() == list(
        cells
    )
    assert saved(project) == {"type": "text", "stored": "text"}


def test_a_whole_number_with_a_trailing_minus_is_read_only_where_asked(project):
    cells = table(*["5"] * 30, "12-")
    assert project.fit(NUMBER, cells).train["x"][-1] == -12
    assert project.fit("read: {types: {x: number}}", cells).train["x"][-1] == -12
    assert project.fit("columns: {}", cells).train["x"][-1] == "12-"


def test_a_text_formula_is_its_text(project):
    data = 'k,x\n1,="00501"\n2,"=""10001"""\n3,=""\n4,"=""=1+1"""\n'
    wanted = ["00501", "10001", None, '="=1+1"']
    assert project.fit("columns: {}", data, "--format", "parquet").train["x"].to_list() == wanted
    project.fit("columns: {x: [one_hot]}", "k,x\n1,00501\n2,10001\n")
    assert project.apply('k,x\n1,="00501"\n').table["x_00501"].to_list() == [1]
    project.fit(NUMBER, table(1, 2))
    assert project.apply('k,x\n1,="007"\n').table["x"].to_list() == [7]


@pytest.mark.parametrize(
    ("form", "format"),
    [("%Y-%m-%dT24:00:00", None), ("%d %b %Y 24:00", None), ("%Y%m%d 2400", "%Y%m%d %H%M")],
)
def test_24_00_is_the_start_of_the_next_day(form, format):
    days = [datetime(2023, 12, 1) + timedelta(n) for n in range(100)]
    found = parse_dates(pl.Series([day.strftime(form) for day in days]), format)
    assert found.day_first.to_list() == [day + timedelta(1) for day in days]


def test_no_time_is_later_than_24_00():
    cells = [f"2023-05-01 {clock}" for clock in ("24:01", "24:00:01", "24:00:00.5", "24:00 PM")]
    assert parse_dates(pl.Series(cells)).day_first.count() == 0


@pytest.mark.parametrize("gap", ["-", " ", " '"])
def test_one_sure_year_decides_a_column_of_months(project, gap):
    fitted = project.fit(MONTH, table(f"Dec{gap}99", f"Jan{gap}05"))
    assert months(fitted.train) == [(1999, 12), (2005, 1)]
    assert months(project.apply(table(f"Mar{gap}07")).table) == [(2007, 3)]


def test_a_month_with_a_day_or_a_year_is_a_question(project):
    cells = table("Jan-05", "Feb-06")
    assert '--dates "%b-%y"' in project.fit(MONTH, cells, status=1).stderr
    assert months(project.fit(MONTH, cells, "--dates", "%b-%y").train) == [(2005, 1), (2006, 2)]
    assert "years_from" in project.fit(MONTH, table("Jan-55"), status=1).stderr


def test_boolean_words_are_read_where_asked(project):
    cells = table("t", "F", "Yes", "no", "NA")
    assert project.fit("columns: {x: [cast: flag]}", cells).train["x"].to_list() == [1, 0, 1, 0, None]
    declared = project.fit("read: {types: {x: flag}}", cells, "--format", "parquet")
    assert declared.train["x"].to_list() == [True, False, True, False, None]


def test_durations_equal_pythons_in_every_spelling():
    rng = np.random.default_rng(1)
    micros = rng.integers(-(10**6), 10**6, 300) * 10 ** rng.integers(0, 9, 300)
    spans = [timedelta(0), *(timedelta(microseconds=int(each)) for each in micros)]
    wanted, typed = [span.total_seconds() for span in spans], pl.Series(spans)
    assert in_seconds(typed).to_list() == wanted
    for text in (
        list(map(str, spans)),
        [str(pd.Timedelta(span)) for span in spans],
        typed.dt.to_string("iso"),
    ):
        assert parse_durations(pl.Series(text)).to_list() == wanted
    others = ["-0:30:00", "100:00:00", "2 days", "P1W", "P1M", "0:61:00", "-P", "PT"]
    assert parse_durations(pl.Series(others)).to_list() == [-1800, 360_000, 172_800, 604_800, *[None] * 4]


@pytest.mark.parametrize("recipe", [NUMBER, "columns: {x: [impute: mean]}", "prepare: [derive: {x: x + 0}]"])
@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
def test_durations_are_seconds_in_any_format(project, recipe, name):
    text, typed = table("0:30:00", "2 days 00:00:00"), table(timedelta(minutes=30), timedelta(2))
    fitted = project.fit(recipe, text if name == "data.csv" else typed, name=name)
    assert fitted.train["x"].to_list() == [1800, 172_800]
    assert project.apply(text).table["x"].to_list() == [1800, 172_800]
    assert project.apply(typed, name="new.parquet").table["x"].to_list() == [1800, 172_800]


def test_cast_in_an_expression_reads_them_too(project):
    fitted = project.fit("prepare: [derive: {x: CAST(x AS NUMBER)}]", table("0:30:00", "12-", "7.25-"))
    assert fitted.train["x"].to_list() == [1800, -12, -7.25]


def test_a_duration_among_plain_numbers_is_a_bad_value(project):
    project.fit(NUMBER, table(30, 45))
    assert "0:30:00" in project.apply(table("0:30:00"), status=1).stderr
    assert "PT30M" in project.apply(table(timedelta(minutes=30)), name="new.parquet", status=1).stderr


@pytest.mark.parametrize("locale", ["de", "fr", "es", "pt", "it", "nl", "pl", "cs", "hr", "tr", "ru", "el"])
@pytest.mark.parametrize("form", ["long", "d MMM y", "EEE, d MMM y", "LLLL y"])
def test_month_names_are_found_and_read(locale, form):
    days = [date(2021, 1, 1) + timedelta(17 * n) for n in range(22)]
    days = [day.replace(day=1) for day in days] if form == "LLLL y" else days
    text = pl.Series([format_date(day, form, locale) for day in days])
    found = parse_dates(text, locale=find_locale(words_in(text).to_list()))
    assert found.day_first.dt.date().to_list() == days


def test_the_language_is_saved_and_can_be_overridden(project):
    assert months(project.fit(MONTH, table("3. März 2021", "1. Dez 2020")).train) == [(2021, 3), (2020, 12)]
    assert months(project.apply(table("9. Mai 2022")).table) == [(2022, 5)]
    assert "--locale" in project.apply(table("9 août 2022"), status=1).stderr
    assert months(project.apply(table("9 aout 2022"), "--locale", "fr").table) == [(2022, 8)]


def test_languages_that_disagree_are_a_question(project):
    cells = table("listopad 2021")
    assert "--locale" in project.fit(MONTH, cells, status=1).stderr
    assert months(project.fit(MONTH, cells, "--locale", "hr").train) == [(2021, 10)]
    assert months(project.fit(MONTH, cells, "--locale", "pl").train) == [(2021, 11)]
    assert "such as de" in project.fit(f"read: {{locale: german}}\n{MONTH}", cells, status=2).stderr


def test_a_declared_language_makes_a_date_column(project):
    fitted = project.fit(
        "read: {locale: fr}", table("1er févr. 2021", "14 juillet 2021"), "--format", "parquet"
    )
    assert fitted.train["x"].to_list() == [date(2021, 2, 1), date(2021, 7, 14)]


def derived(expression, a, b):
    recipe = {"prepare": [{"derive": {"c": expression}}]}
    return prepcli.clean(recipe, pl.DataFrame({"a": a, "b": b}))["c"].to_list()


def test_durations_in_text_are_ordered_by_length():
    a, b = ["9:00:00", "2 days", "PT5M", "B9", None], ["10:00:00", "30:00:00", "PT10M", "B10", "1:00:00"]
    assert derived("a < b", a, b) == [True, False, True, False, None]
    assert derived("a > '10:00:00'", a[:3], b[:3]) == [False, True, False]
    assert derived("greatest(a, b)", a, b) == ["10:00:00", "2 days", "PT10M", "B9", "1:00:00"]


@pytest.mark.parametrize(
    "pair", [("3. Okt 2021", "1. Dez 2021"), ("Jan-87", "Feb-88"), ("25/03/2024", "1/4/2024")]
)
def test_dates_in_text_are_not_ordered_as_text(pair):
    a, b = [pair[0]], [pair[1]]
    with pytest.raises(DataError, match="as text"):
        derived("a < b", a, b)
    assert derived("a = b", a, b) == [False]


def test_text_that_is_no_date_is_ordered():
    assert derived("a < b", ["Room 12", "1.2.10", "2024-03-25"], ["Room 13", "1.2.11", "2024-04-01"]) == [
        1,
        1,
        1,
    ]
