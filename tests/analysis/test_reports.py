import html
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest

from prepcli.analysis.report import bars, histogram
from prepcli.api import Options
from tests.support import ROOT, SAMPLES, Project

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
NAMES = ["<script>document.title='ran'</script>", '"><img src=x onerror=alert(1)>', "{{ 7 * 7 }} &amp;"]
CATEGORIES = ["<b>bold</b>", "</svg><i>x"]
TAGS = """html head meta title style body header main section nav footer script div span p a b h1 h2 h3
h4 ol li dl dt dd table thead tbody tr th td small code input button output article
figure figcaption svg path rect text"""


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.append(data.strip())


def words(path):
    text = re.sub(r"<(style|script)>.*?</\1>", "", path.read_text(), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", text)).split())


def every_report(project, recipe, table, new=None, target=()):
    project.fit(recipe, table, "--report", "fit.html")
    data = project.write("data.csv", table)
    project.run("profile", data, *target, "--report", "profile.html")
    project.run(
        "check",
        "fitted",
        project.write("new.csv", table if new is None else new),
        "--report",
        "check.html",
        status=None,
    )
    return {name: project.folder / f"{name}.html" for name in ("fit", "profile", "check")}


def of_customers(project):
    recipe = (ROOT / "recipes/customers.yaml").read_text() + "split: {validation: 0.15, test: 0.15}"
    tables = SAMPLES / "customers.csv", SAMPLES / "customers_next_month.csv"
    return every_report(project, recipe, *tables, ["--target", "churned"])


@pytest.fixture(scope="module")
def customers(tmp_path_factory):
    return of_customers(Project(tmp_path_factory.mktemp("customers")))


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    table = pl.DataFrame(dict.fromkeys(NAMES, CATEGORIES * 20))
    new = table.with_columns(pl.lit("<u>new</u>").alias(NAMES[0]))
    project = Project(tmp_path_factory.mktemp("hostile"))
    return every_report(project, "columns: {$text: [one_hot]}", table, new, ["--target", NAMES[1]])


def test_the_fit_report_shows_rows_steps_columns_and_lineage(customers):
    text = words(customers["fit"])
    for expected in (
        "train 1,400 70% validation 300 15% test 300 15% left out: dedupe 12",
        "dropped 12 before the split",
        "20 510 999 mean",  # The axis of `age` before its marker is set to missing.
        "mean 0 · sd 1 · none missing",
        "income number income, plan impute → log → scale",
        "one_hot 5 categories, missing: true",
        "channel_email boolean channel one_hot",
    ):
        assert expected in text
    assert re.search(r"Warnings .{0,200}city.{0,80}not seen", text)
    assert "000002" not in text
    assert str(SAMPLES) not in text


def test_the_profile_and_check_reports(customers):
    assert all(
        expected in words(customers["profile"])
        for expected in ("2,012 rows", "12 duplicate rows", "Target: churned", "999")
    )
    assert all(
        expected in words(customers["check"]) for expected in ("Passed", "300 rows checked", '"podcast"')
    )


def test_after_is_what_train_was_given(project):
    recipe = "columns: {x: [outliers: {method: iqr, action: drop}]}"
    project.fit(recipe, {"x": [1, 2] * 20 + [1000]}, "--report", "r.html")
    assert "before 1 2 1,000 49% 49% 2.4% " in words(project.folder / "r.html")
    assert "after 1 2 50% 50% " in words(project.folder / "r.html")


def test_the_same_input_gives_the_same_bytes(customers, tmp_path):
    again = of_customers(Project(tmp_path, Options(memory="1GB")))
    assert [path.read_bytes() for path in again.values()] == [
        path.read_bytes() for path in customers.values()
    ]


@pytest.mark.parametrize("name", ["fit", "profile", "check"])
def test_a_report_can_fetch_nothing(hostile, name):
    page = Page(hostile[name].read_text())
    assert set(page.tags) <= set(TAGS.split())
    assert all(value.startswith("#") for key, value in page.attributes if key in ("href", "src"))
    assert any(key == "content" and value.startswith("default-src 'none';") for key, value in page.attributes)
    assert not re.search(r"https?:|url\(|@import|unsafe-inline", hostile[name].read_text())


@pytest.mark.skipif(not CHROMIUM, reason="no Chromium is on PATH")
@pytest.mark.parametrize("name", ["fit", "profile", "check"])
def test_a_browser_shows_html_in_names_and_categories_as_text(hostile, name, tmp_path):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom" + " --no-sandbox" * (os.geteuid() == 0)
    command = [CHROMIUM, *flags.split(), f"--user-data-dir={tmp_path}", hostile[name].as_uri()]
    page = Page(subprocess.run(command, capture_output=True, check=True, text=True, timeout=120).stdout)
    assert {*NAMES, *CATEGORIES} <= set(page.texts)
    assert set(page.tags) <= set(TAGS.split())
    assert page.tags.count("script") == 1
    assert "ran" not in page.texts
    assert "3 of 3 shown" in page.texts  # The page's own script is allowed to run.


def test_a_failed_check_writes_its_report_and_a_failed_fit_does_not(project):
    project.fit("columns: {x: [log]}", "x\n1\n2\n", "--report", "r.html")
    before = (project.folder / "r.html").read_bytes()
    project.fit("columns: {x: [log]}", "x\n1\n-2\n", "--report", "r.html", status=1)
    assert (project.folder / "r.html").read_bytes() == before
    project.run("check", "fitted", "data.csv", "--report", "r.html", status=1)
    assert "Failed 1 problem would stop apply" in words(project.folder / "r.html")
    assert "data.csv:3" in words(project.folder / "r.html")


def test_a_name_that_is_not_html_is_refused(project):
    assert "ends in .html" in project.fit("", "x\n1\n", "--report", "other.csv", status=2).stderr
    assert not (project.folder / "fitted/state.json").exists()


def test_odd_columns_are_drawn(project):
    table = pl.DataFrame(
        {
            "empty": [None] * 30,
            "same": [1.5] * 30,
            "huge": np.linspace(-1, 1, 30) * 1.7e308,
            "day": ["2024-01-01"] * 30,
            "on": [True, None, False] * 10,
        }
    )
    for path in every_report(project, "", table).values():
        assert Page(path.read_text()).tags.count("article") == 5
        assert not re.search(r"\b(nan|inf)\b", words(path))


def test_500_columns_stay_small_and_can_be_searched(project):
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(60, 500)).round(2))
    for path in every_report(project, "columns: {$number: [scale]}", table).values():
        page = Page(path.read_text())
        assert page.tags.count("article") == 500
        assert {("type", "search"), ("href", "#c499")} <= set(page.attributes)
        assert path.stat().st_size < 1_500_000


def test_bars_are_to_scale_and_one_value_among_thousands_shows():
    assert re.findall(r"v-(\d+)", histogram([4000, 2000, 0, 1], 0, 4).paths[0][1]) == [
        "72",
        "36",
        "2",
    ]
    long, short = map(int, re.findall(r"h(\d+)", bars([("a", 0.6), ("b", 0.2)]).paths[0][1]))
    assert long == pytest.approx(3 * short, abs=2)


def test_profile_names_its_report(project):
    command = "profile", project.write("data.csv", "x\n1\n2\n"), "--report", "page.html"
    assert project.run(*command).stdout.endswith("\nWrote page.html\n")
    assert project.run(*command, "--json").summary["report"] == "page.html"
    assert project.run(*command, "--quiet").stdout == ""


def test_a_step_that_a_card_has_twice_names_its_columns(project):
    recipe = "columns: {d: [date_parts: [year, month], scale]}"
    project.fit(recipe, "d\n2001-01-01\n2003-05-01\n", "--report", "fit.html")
    assert "scale d_month center: 3, scale: 2" in words(project.folder / "fit.html")


def test_the_report_and_the_text_give_outliers_as_a_share_of_the_values(project):
    data = project.write("data.csv", {"x": [*range(9), 1000, *[None] * 10], "y": range(20)})
    assert " 10% " in project.run("profile", data, "--report", "r.html").stdout
    assert "outliers 1 (10%)" in words(project.folder / "r.html")


def test_a_date_axis_has_the_time_of_day_only_if_it_is_short():
    def labels(low, high):
        return [each.text for each in histogram([1, 1], low, high, dates=True).texts]

    assert labels(-2 * 86_400, 2 * 86_400) == ["1969-12-30", "1970-01-01", "1970-01-03"]
    assert labels(0, 5400) == ["1970-01-01 00:00", "1970-01-01 01:30"]
