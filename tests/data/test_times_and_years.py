"""Offsets, times without one, two-digit years and infinite times."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest

HOUR = "columns: {t: [date_parts: [hour]]}"
DAY = "columns: {t: [date_parts: [year, month, day]]}"
PARIS = ZoneInfo("Europe/Paris")


def lines(*cells):
    return "t\n" + "".join(f"{cell}\n" for cell in cells)


@pytest.mark.parametrize(
    ("winter", "summer", "zone"),
    [
        ("+01:00", "+02:00", "Europe/Paris"),
        ("-0500", "-0400", "America/New_York"),
        ("+00:00", "+01:00", "Europe/London"),
    ],
)
def test_another_offset_than_trains_is_ambiguous(project, winter, summer, zone):
    project.fit(HOUR, lines(f"2024-01-15T09:00{winter}"))
    assert project.apply(lines(f"2024-02-01T07:00{winter}")).table["t_hour"].to_list() == [7]
    july = lines(f"2024-07-15T00:30{summer}")
    error = project.apply(july, "--on-bad-value", "missing", status=1).stderr
    assert all(text in error for text in ("00:30 on its own", "23:30 on train's", "timezone"))
    assert project.apply(july, "--timezone", zone).table["t_hour"].to_list() == [0]


def test_another_offset_is_ambiguous_in_typed_times_and_held_out_rows_too(project):
    project.fit(HOUR, lines("2024-01-15T09:00+01:00"))
    january, july = ({"t": [datetime(2024, month, 15, 8, tzinfo=PARIS)]} for month in (1, 7))
    assert project.apply(january, name="new.parquet").table["t_hour"].to_list() == [8]
    assert "timezone" in project.apply(july, name="new.parquet", status=1).stderr
    table = lines(*(f"2024-01-1{day}T09:00+01:00" for day in range(8)), "2024-07-15T00:30+02:00")
    assert "timezone" in project.fit(f"time: t\nsplit: {{test: 0.1}}\n{HOUR}", table, status=1).stderr


@pytest.mark.parametrize(
    ("train", "read", "hour"),
    [("Z", "", 22), (" UTC", "", 22), ("+00:00", "", 22), ("+01:00", "read: {timezone: '+01:00'}", 23)],
)
def test_after_utc_or_a_named_zone_any_offset_is_converted(project, train, read, hour):
    project.fit(f"{HOUR}\n{read}", lines(f"2024-01-15T09:00{train}"))
    assert project.apply(lines("2024-07-15T00:30+02:00")).table["t_hour"].to_list() == [hour]


@pytest.mark.parametrize("name", ["new.csv", "new.parquet"])
def test_a_time_with_no_zone_is_ambiguous_after_times_with_one(project, name):
    project.fit(HOUR, {"t": [datetime(2024, 1, 15, 9, tzinfo=PARIS)]}, name="data.parquet")
    naive = {"t": [datetime(2024, 7, 15, 10)]}
    assert all(
        text in project.apply(naive, name=name, status=1).stderr for text in ("10:00", "12:00", "naive_times")
    )
    assert project.apply(naive, "--naive-times", "utc", name=name).table["t_hour"].to_list() == [12]
    assert project.apply(naive, "--naive-times", "local", name=name).table["t_hour"].to_list() == [10]
    assert project.apply({"t": [date(2024, 7, 15)]}, name=name).table["t_hour"].to_list() == [0]


def test_naive_times_is_saved_and_applies_to_parquet_output(project):
    zoned = {"t": [datetime(2024, 1, 15, 9, tzinfo=PARIS)]}
    project.fit("read: {naive_times: utc}", zoned, name="data.parquet")
    found = project.apply(lines("2024-07-15 10:00"), out="out.parquet").table["t"]
    assert found.to_list() == [datetime(2024, 7, 15, 10, tzinfo=UTC)]


def test_a_train_with_no_offsets_is_local(project):
    project.fit(f"read: {{timezone: Europe/Paris}}\n{HOUR}", lines("2024-01-15 09:00"))
    assert project.apply(lines("2024-07-15 10:00", "2024-07-15T10:00Z")).table["t_hour"].to_list() == [10, 12]
    assert "naive_times" in project.fit(HOUR, lines("2024-01-15 09:00", "2024-01-15T09:00Z"), status=1).stderr


def test_hours_that_passed_across_a_change_of_the_clocks(project):
    starts = [datetime(2024, 3, 30, 22, tzinfo=UTC), datetime(2024, 10, 27, 0, 30, tzinfo=UTC)]
    ends = [start + timedelta(hours=hours) for start, hours in zip(starts, (8, 1), strict=True)]
    table = {name: [each.astimezone(PARIS) for each in own] for name, own in {"a": starts, "t": ends}.items()}
    recipe = "columns: {t: [elapsed: {since: a, unit: hours}]}"
    assert project.fit(recipe, table, name="data.parquet").train["t"].to_list() == [8, 1]
    recipe = "columns: {t: [elapsed: {since: '2024-03-30 23:00', unit: hours}]}"
    assert project.fit(recipe, table, name="data.parquet").train["t"][0] == 8


def test_dedupe_keeps_the_two_times_of_a_repeated_hour(project):
    table = lines("2024-10-27T02:30+02:00", "2024-10-27T02:30+01:00", "2024-10-27T00:30Z")
    assert project.fit("read: {timezone: Europe/Paris}\nprepare: [dedupe]", table).train.height == 2


@pytest.mark.parametrize(
    ("cell", "read"), [("25/03/55", "{}"), ("25-Mar-55", "{}"), ("550325", "{dates: '%y%m%d'}")]
)
def test_a_year_that_fits_either_century_is_ambiguous(project, cell, read):
    recipe = f"read: {read}\n{DAY}"
    assert all(
        text in project.fit(recipe, lines(cell), status=1).stderr for text in ("1955 or 2055", "years_from")
    )
    assert project.fit(recipe, lines(cell), "--years-from", "1930").train.rows() == [(1955, 3, 25)]
    assert project.apply(lines(cell.replace("55", "29"))).table["t_year"].to_list() == [2029]


def test_an_untouched_column_of_such_years_stays_text(project):
    assert project.fit("", lines("25/03/55"), "--format", "parquet").train["t"].to_list() == ["25/03/55"]


def formatted(days, format):
    return lines(*(day.strftime(format) for day in days)), [day.timetuple()[:3] for day in days]


def every(step, count, start=date(2021, 3, 1)):
    return [start + timedelta(step * number) for number in range(count)]


@pytest.mark.parametrize("format", ["%y-%m-%d", "%y/%m/%d", "%y.%m.%d 10:00"])
@pytest.mark.parametrize(
    "days", [every(1, 3), every(1, 400), every(7, 150), every(41, 150, date(2005, 1, 1))]
)
def test_a_two_digit_year_first_is_ambiguous(project, days, format):
    table, expected = formatted(days, format)
    assert "year-first" in project.fit(DAY, table, status=1).stderr
    assert project.fit(DAY, table, "--dates", "year-first").train.rows() == expected


def test_years_past_31_prove_that_they_come_first(project):
    table, expected = formatted(every(400, 10, date(1995, 1, 1)), "%y-%m-%d")
    assert project.fit(DAY, table).train.rows() == expected


MONTH_ENDS = [date(year, month, 1) - timedelta(1) for year in range(2015, 2025) for month in range(1, 13)]


@pytest.mark.parametrize("format", ["%d/%m/%y", "%d-%m-%y", "%d.%m.%y", "%m/%d/%y"])
@pytest.mark.parametrize(
    "days",
    [
        *(every(1, 1, date(2024, 3, 25)), every(1, 20), every(7, 300), every(97, 90, date(2001, 1, 1))),
        *(
            MONTH_ENDS,
            MONTH_ENDS[::12],
            [date(2020 + month // 12, month % 12 + 1, 15) for month in range(48)],
        ),
    ],
)
def test_everyday_two_digit_years_are_not_ambiguous(project, days, format):
    table, expected = formatted(days, format)
    assert project.fit(DAY, table).train.rows() == expected


def test_after_iso_dates_the_order_of_short_ones_is_ambiguous(project):
    project.fit(DAY, lines("2023-11-01"))
    assert "29 November 2023" in project.apply(lines("23-11-29"), status=1).stderr


@pytest.mark.parametrize(
    "dtype", [pl.Datetime("us"), pl.Datetime("ns"), pl.Datetime("ms", "UTC"), pl.Date], ids=str
)
@pytest.mark.parametrize("sign", [1, -1])
def test_an_infinite_time_is_a_bad_value(project, dtype, sign):
    ticks, top = (pl.Int32, 2**31 - 1) if dtype == pl.Date else (pl.Int64, 2**63 - 1)
    table = pl.DataFrame({"t": pl.Series([0] * 30 + [sign * top], dtype=ticks).cast(dtype)})
    for recipe, format in [(DAY, "parquet"), ("", "csv"), ("columns: {t: [as_missing: 0, impute]}", "csv")]:
        error = project.fit(recipe, table, "--format", format, name="data.parquet", status=1).stderr
        assert all(text in error for text in ("infinity", "row 31"))
    recipe = "columns: {t: [as_missing: [infinity, -infinity], date_parts: [year]]}"
    assert project.fit(recipe, table, name="data.parquet").train["t_year"].to_list() == [1970] * 30 + [None]
    project.run("profile", "data.parquet")
    project.run("init", project.write("more.parquet", table.with_columns(x=pl.int_range(31) % 7)))
