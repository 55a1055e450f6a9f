import subprocess
import sys
from datetime import date, timedelta

import holidays
import pytest

RECIPE = "columns: {d: [holidays: %s]}"


def test_a_known_calendar(project):
    """4 July 2021 was a Sunday, so the Monday was off too. Labor Day was 6 September."""
    train = project.fit(RECIPE % "US", "d,n\n2021-07-01,1\n2021-07-05,2\n2021-07-06,3\n,4\n").train
    assert train.columns == ["d_holiday", "d_days_to_holiday", "d_days_since_holiday", "n"]
    assert train.drop("n").rows() == [(0, 3, 12), (1, 0, 0), (0, 62, 1), (None, None, None)]


@pytest.mark.parametrize(
    ("code", "country", "part"), [("de-by", "DE", "BY"), ("NO", "NO", None), ("IL", "IL", None)]
)
def test_every_saved_day_is_as_in_the_library(project, code, country, part):
    known = holidays.country_holidays(country, subdiv=part, years=range(2017, 2033))
    days = [date(2019, 1, 1) + timedelta(n) for n in range((date(2031, 1, 1) - date(2019, 1, 1)).days)]

    def distance(day, step):
        return next(n for n in range(366) if day + timedelta(n * step) in known)

    project.fit(RECIPE % code, "d\n2020-06-01\n")
    days = days[:370] + days[370:-370:17] + days[-370:]
    wanted = [(int(day in known), distance(day, 1), distance(day, -1)) for day in days]
    assert project.apply({"d": days}).table.rows() == wanted


@pytest.mark.parametrize("day", ["2018-12-31", "2031-01-01"])
def test_a_date_beyond_is_a_bad_value(project, day):
    project.fit(RECIPE % "US", "d\n2020-06-01\n")
    new = f"d\n2020-12-25\n{day}\n"
    assert "2019 to 2030" in project.apply(new, status=1).stderr
    applied = project.apply(new, "--on-bad-value", "missing", "--max-bad", "1")
    assert applied.table.rows() == [(1, 0, 0), (None, None, None)]


def test_years_that_the_library_lacks_are_not_taken_for_working_days(project):
    first = holidays.country_holidays("DE").start_year
    assert (
        f"of {first} to" in project.fit(RECIPE % "DE", f"d\n{first - 1}-12-25\n2020-01-01\n", status=1).stderr
    )
    assert "are known" in project.fit(RECIPE % "DE", "d\n1900-12-25\n", status=1).stderr
    # The library has India's fixed holidays for these years, but not those of the Hindu calendar.
    assert "outside" in project.fit(RECIPE % "IN", "d\n1960-01-26\n2020-01-26\n", status=1).stderr


def test_a_distance_to_no_known_holiday_is_missing_and_counted(project):
    fitted = project.fit(RECIPE % "IL", f"d\n{holidays.country_holidays('IL').start_year}-01-01\n")
    assert fitted.train["d_days_since_holiday"].to_list() == [None]
    assert fitted.count("not matched") == 1


def test_a_timestamp_counts_as_its_local_day(project):
    times = "d\n2024-07-05T02:00:00Z\n2024-07-04T02:00:00Z\n"
    train = project.fit("read: {timezone: America/New_York}\n" + RECIPE % "US", times).train
    assert train["d_days_to_holiday"].to_list() == [0, 1]
    train = project.fit(RECIPE % "US", "d\n1969-12-25 23:59\n1969-12-24 23:59\n", "--force").train
    assert train["d_days_to_holiday"].to_list() == [0, 1]


@pytest.mark.parametrize(
    ("code", "words"),
    [("Germny", '"DE"'), ("DE-Bayern", '"DE-BY"'), ("DE-XX", "BB, BE"), ("ZZ", "ISO 3166")],
)
def test_a_wrong_code_gets_a_suggestion(project, code, words):
    assert words in project.fit(RECIPE % code, "d\n2024-07-04\n", status=2).stderr


def test_prepare_needs_the_years(project):
    table = "d,n\n2024-07-04,1\n2024-07-05,2\n"
    assert "`years`" in project.fit("prepare: [holidays: {country: US, columns: d}]", table, status=2).stderr
    recipe = "prepare: [holidays: {country: US, years: [2024, 2025], columns: d}, filter: NOT d_holiday]"
    assert project.fit(recipe, table).train["n"].to_list() == [2]


def test_apply_does_not_import_the_library(project):
    recipe = "prepare: [holidays: {country: US, years: [2024, 2025], columns: e}]\n" + RECIPE % "US"
    project.fit(recipe, "d,e\n2024-07-04,2024-07-05\n")
    code = (
        "import sys; sys.modules['holidays'] = None; from prepcli.cli.main import run;"
        "sys.exit(run(['apply', 'fitted/state.json', 'data.csv', '-o', 'out.csv']))"
    )
    subprocess.run([sys.executable, "-c", code], cwd=project.folder, check=True)
    assert (project.folder / "out.csv").read_bytes() == (project.folder / "fitted/train.csv").read_bytes()
