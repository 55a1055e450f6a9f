"""`cyclical` and `elapsed`."""

import math
from datetime import datetime, timedelta

import pytest

DAYS = [datetime(2020, 1, 1) + timedelta(days=n, minutes=67 * n) for n in range(400)]
PARTS = {
    "quarter": (4, lambda day: (day.month + 2) // 3),
    "month": (12, lambda day: day.month),
    "week": (53, lambda day: day.isocalendar().week),
    "day_of_year": (366, lambda day: day.timetuple().tm_yday),
    "day": (31, lambda day: day.day),
    "weekday": (7, datetime.weekday),
    "hour": (24, lambda day: day.hour),
    "minute": (60, lambda day: day.minute),
}


def test_date_parts_know_their_periods_and_come_back(project):
    fitted = project.fit(f"columns: {{t: [date_parts: [{', '.join(PARTS)}], cyclical]}}", {"t": DAYS})
    undone = project.invert(fitted.out / "train.csv").table
    for part, (period, of) in PARTS.items():
        for wave in (math.sin, math.cos):
            wanted = [wave(math.tau * of(day) / period) for day in DAYS]
            assert fitted.train[f"t_{part}_{wave.__name__}"].to_list() == pytest.approx(wanted, abs=1e-12)
        assert undone[f"t_{part}"].to_list() == list(map(of, DAYS))


def test_a_period_outlives_renaming_and_filling_but_not_scaling(project):
    recipe = "prepare: [date_parts: [hour], rename: {t_hour: h}]\ncolumns: {h: [%s, cyclical]}"
    table = "k,t\n1,2024-01-01 06:00\n2,\n"
    assert project.fit(recipe % "impute", table).train["h_sin"].to_list() == [1, 1]
    assert "no known period" in project.fit(recipe % "scale", table, status=2).stderr


def test_a_given_period_wraps_and_inverts_from_its_start(project):
    table = {"k": range(5), "x": [-90, 0, 450, 179.5, None]}
    fitted = project.fit("columns: {x: [cyclical: {period: 360, start: -180}]}", table)
    assert fitted.train["x_sin"].to_list()[:3] == [-1, 0, 1]
    assert project.invert(fitted.out / "train.csv").table["x"].to_list() == [-90, 0, 90, 179.5, None]
    assert project.invert({"x_sin": [0.3], "x_cos": [0.3]}).table["x"].to_list() == [45]
    assert "no angle" in project.invert({"x_sin": [0], "x_cos": [0]}, status=1).stderr


@pytest.mark.parametrize("unit", ["days", "weeks", "hours", "minutes", "seconds"])
def test_elapsed_since_a_date(project, unit):
    fitted = project.fit(f"columns: {{t: [elapsed: {{since: 3 Jan 2020, unit: {unit}}}]}}", {"t": DAYS[:5]})
    wanted = [(day - datetime(2020, 1, 3)) / timedelta(**{unit: 1}) for day in DAYS[:5]]
    assert fitted.train["t"].to_list() == wanted


def test_elapsed_since_a_column_which_stays(project):
    project.fit("columns: {end: [elapsed: start]}", "start,end\n2024-02-28,2024-03-01\n")
    applied = project.apply("start,end\n2023-02-28,2023-03-01 12:00\n,2024-01-01\n")
    assert applied.table.rows() == [("2023-02-28", 1.5), (None, None)]


def test_the_time_stays_beside_what_is_made_of_it(project):
    fitted = project.fit("time: t\ncolumns: {t: [elapsed: 2024-01-01]}", "t\n2024-01-03\n")
    assert fitted.train.to_dicts() == [{"t": "2024-01-03", "t_elapsed": 2}]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("a: [elapsed: 01/02/2024]", "day-first or month-first"),
        ("a: [elapsed: '2024-01-01 00:00+02:00']", "has an offset"),
        ("a: [elapsed: nothing]", '"nothing" is not in'),
        ("$date: [elapsed: a]", "`since` itself"),
        ("a: [elapsed: b]", "different offsets"),
    ],
)
def test_mistakes(project, entry, words):
    table = "a,b\n2024-01-01 00:00+01:00,2024-01-01 00:00Z\n"
    assert words in project.fit(f"columns: {{{entry}}}", table, status=2).stderr
