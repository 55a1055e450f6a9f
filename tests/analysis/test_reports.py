import html
import re
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest

from prepcli.analysis.report import bars, histogram
from prepcli.api import Options
from tests.analysis.browser import CHROMIUM, Browser
from tests.support import ROOT, SAMPLES, Project

NAMES = ["<script>document.title='ran'</script>", '"><img src=x onerror=alert(1)>', "{{ 7 * 7 }} &amp;"]
CATEGORIES = ["<b>bold</b>", "</svg><i>x"]
TAGS = """html head meta title style body header main section nav footer script div span p a b h1 h2 h3
h4 ol li dl dt dd table thead tbody tr th td small code input button output article
figure figcaption details summary bdi svg path rect text"""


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
        "one_hot 5 categories (",
        "channel_missing boolean channel one_hot",
    ):
        assert expected in text
    assert re.search(r"Notices .{0,200}city.{0,80}not seen", text)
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
    project.fit(recipe, {"x": [1, 2] * 20 + [100]}, "--report", "r.html")
    assert "before 1 49% 2 49% 100 2.4% " in words(project.folder / "r.html")
    assert "after 1 50% 2 50% " in words(project.folder / "r.html")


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
    assert [row.lengths for row in bars([("a", 0.6), ("b", -0.3), ("c", 1e-5)])] == [[100], [50], [2]]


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


def card(path, name):
    """The words of a column's card, and its tags."""
    cards = re.findall(r'<article [^>]*data-tags="([^"]*)"[^>]*>(.*?)</article>', path.read_text(), re.DOTALL)
    ((tags, text),) = [pair for pair in cards if f"<h3>{name}</h3>" in pair[1]]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", text)).split()), tags.split("|")


def test_fit_shows_what_was_learned_but_names_no_rare_category(project):
    table = {
        "g": ["a"] * 5 + ["b"] * 5 + ["Ada King"],
        "x": [1] * 5 + [7] * 5 + [3],
        "y": [0.5, 2.5] * 5 + [1.5],
    }
    table |= {"h": table["g"], "k": table["g"], "zip": [10115] * 5 + [20095] * 5 + [80331]}
    steps = "x: [impute: {method: median, by: g}], h: [label], k: [target_encode], zip: [frequency]"
    project.fit(f"target: y\ncolumns: {{{steps}}}", table, "--report", "r.html")
    page = project.folder / "r.html"
    assert "impute overall: 3, 3 groups (a → 1, b → 7 and 1 more)" in card(page, "x")[0]
    assert "label 3 categories (a, b and 1 more)" in card(page, "h")[0]
    assert "overall: 1.5, 3 categories (a → 1." in card(page, "k")[0]
    assert "10115 → 0.4545" in card(page, "zip")[0]
    assert "Ada" not in page.read_text()


def test_fit_shows_what_each_selector_dropped_and_every_input_of_an_output(project):
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(40, 6)), list("abcdef"))
    table = table.with_columns(twin=-2 * pl.col("a"), kind=pl.Series(["x", "y"] * 20), same=pl.lit(1))
    recipe = "prepare: [derive: {total: a + b + c + d + e + f, unused: b + c}]"
    recipe += (
        "\ncolumns: {twin: [scale], kind: [one_hot]}\nfinish: [drop: unused, drop_constant, drop_correlated]"
    )
    project.fit(recipe, table, "--report", "r.html")
    page = project.folder / "r.html"
    text, tags = card(page, "twin")
    assert ("Removed by drop_correlated: twin (correlation -1 with a)" in text, tags) == (True, ["dropped"])
    text, tags = card(page, "kind")
    assert ("drop_correlated: kind_y (correlation -1 with kind_x)" in text, tags) == (
        True,
        ["changed", "dropped"],
    )
    assert "drop_constant: same (variance: 0)" in card(page, "same")[0]
    assert card(page, "unused")[1] == ["dropped"]
    assert "dropped 2 columns: twin, kind_y" in words(page)
    assert "total number a, b, c, d, e, f derive" in words(page)


def test_fit_shows_earlier_rows_other_tables_and_matrices(project):
    project.write("orders.csv", "shop,amount\na,1\na,2\nb,5\n")
    table = {
        "day": np.arange("2020-01-01", "2020-02-10", dtype="M8[D]").astype(str),
        "shop": ["a", "b"] * 20,
        "kind": ["u"] * 10 + ["v"] * 30,
        "sales": range(40),
        "text": [" ".join(["all", *(f"w{row}x{word}" for word in range(500))]) for row in range(40)],
        "y": [0, 1, 1, 1, 1] * 2 + [0, 0, 1] * 10,
    }
    recipe = """target: y
time: day
prepare:
  - lag: {columns: sales, by: shop}
  - rolling: {columns: sales, over: [3], stats: [max]}
  - aggregate: {file: orders.csv, key: shop, as_of: none}
columns: {kind: [woe: {cross_fit: false}], shop: [category], text: [ngrams: 20000]}
finish: [drop_constant]"""
    project.fit(recipe, table, "--format", "parquet", "--report", "r.html")
    page = project.folder / "r.html"
    assert re.search("before, and kept .* after: sales_lag_1 .* after: sales_max_3", card(page, "sales")[0])
    assert re.search(
        r"after: orders_count 1 50% 2 50% .* category 2 categories \(a, b\)", card(page, "shop")[0]
    )
    assert re.search(r"2 categories \(u → -?1\.\d+, v → -?0\.\d+\)", card(page, "kind")[0])
    assert re.search("drop_constant: 1 column of text_… .* 19,999 columns", card(page, "text")[0])
    assert "aggregate file: orders.csv," in words(page)
    assert "text_… number × 19,999 text ngrams" in words(page)
    assert page.stat().st_size < 50_000


def test_profile_ranks_by_the_target_and_counts_markers_as_possibly_missing(project):
    table = {"big": [0, 1e6, 1e6, 0] * 10, "near": np.arange(40) / 2, "y": np.arange(40) * -1.5}
    table |= {
        "pool": ["NA"] * 36 + ["Gd", "Ex"] * 2,
        "lot": [None, 1.5] * 20,
        "zip_code": np.arange(40) % 20 + 10115,
    }
    data = project.write("data.csv", table)
    shown = " ".join(project.run("profile", data, "--target", "y", "--report", "r.html").stdout.split())
    page = project.folder / "r.html"
    assert "Most related to y near -1.00 " in words(page)
    assert "Related to it strength measure near -1.00 correlation " in shown
    assert "variance" not in words(page) + shown
    assert "Most missing values pool 0% 90% lot 50% 50% " in words(page)
    assert "pool ~90% " in shown
    assert card(page, "pool")[1] == ["suspect", "has missing values"]
    assert "range 10115 to 10134" in card(page, "zip_code")[0]
    assert " 10115 10134 " in shown


def test_check_says_what_drifted_and_what_was_not_tested(project):
    project.fit("", {"x": np.arange(200) / 2, "z": np.arange(200) % 7}, "--report", "r.html")
    new = project.write("new.csv", {"x": np.arange(200) + 5000, "z": np.arange(200) % 7})
    page = project.folder / "r.html"
    project.run("check", "fitted", new, "--report", "r.html", status=None)
    assert "drift in 1 of 2 columns: x " in words(page)
    assert card(page, "x")[1] == ["drift", "warning"]
    project.run("check", "fitted", "data.csv", "--ignore", "x", "--ignore", "z", "--report", "r.html")
    assert "Not tested for drift" in words(page)
    assert "Passed" not in words(page)
    assert card(page, "x")[1] == ["not tested"]


def test_a_year_has_no_thousands_separator(project):
    table = {"built": np.arange(1200) % 30 + 1990}
    pages = every_report(project, "columns: {built: [scale]}", table, {"built": table["built"] + 20})
    for text in (*map(words, pages.values()), project.run("profile", "data.csv").stdout):
        assert all(expected in text for expected in ("1990", "2019", "1,200"))
        assert not re.search(r"1,99\d|2,0\d\d", text)


def test_check_shows_failed_expectations(project):
    project.fit("expect: {rows: {min: 4}, unique: [k], missing: {x: 30%}}", "k,x\n1,1\n2,\n3,2\n4,3\n")
    new = project.write("new.csv", "k,x\n1,\n1,\n3,2\n")
    found = project.run("check", "fitted", new, "--report", "r.html", "--json", status=1).summary
    page = project.folder / "r.html"
    assert "Failed 3 problems would stop apply" in words(page)
    assert all(problem["message"] in words(page) for problem in found["problems"])
    text, tags = card(page, "x")
    assert ("the limit is 30%" in text, tags[0]) == (True, "stops apply")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("no Chromium is on PATH")
    opened = Browser(tmp_path_factory.mktemp("browser"))
    yield opened
    opened.close()


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """Japanese labels, long names, and enough columns for a map."""
    random, labels = np.random.default_rng(0), ["東京都千代田区丸の内一丁目九番一号", "W" * 50, "NA"]
    table = pl.DataFrame(random.normal(size=(90, 26)).round(2)).with_columns(
        pl.Series("都道府県と市区町村の名前" * 3, labels * 30),
        pl.Series("a_long_name_" * 12, [None, 1.5, 2.5] * 30),
        pl.Series("plan", ["basic", "gold"] * 45),
        pl.Series("text", [" ".join(f"w{row}x{word}" for word in range(30)) for row in range(90)]),
    )
    new = table.with_columns(pl.col("^a_long.*$") + 100, column_3=pl.lit("W" * 70))
    recipe = "columns: {plan: [one_hot], text: [ngrams: 2000], 都*: [one_hot], a_*: [impute, scale]}"
    project = Project(tmp_path_factory.mktemp("awkward"))
    return every_report(project, recipe, table, new, ["--target", "column_0"])


@pytest.mark.parametrize("name", ["fit", "profile", "check"])
def test_a_browser_shows_html_in_names_and_categories_as_text(browser, hostile, name):
    browser.open(hostile[name])
    page = Page(browser.value("document.documentElement.outerHTML"))
    assert {*NAMES, *CATEGORIES} <= set(page.texts)
    assert set(page.tags) <= set(TAGS.split())
    assert page.tags.count("script") == 1
    assert "ran" not in page.texts
    assert "3 of 3 shown" in page.texts  # The page's own script is allowed to run.


@pytest.mark.parametrize("width", [390, 1280])
@pytest.mark.parametrize("name", ["fit", "profile", "check"])
def test_labels_stay_in_their_boxes_and_a_link_leaves_its_card_in_view(browser, awkward, name, width):
    browser.open(awkward[name], width)
    assert "東京都千代田区丸の内一丁目九番一号" in browser.each(".bars bdi", "e.textContent")
    boxes = "html, article, figure, .box, .scroll, .bars bdi, td"
    assert not any(browser.each(boxes, "e.scrollWidth > e.clientWidth + 1 && e.textContent.slice(0, 60)"))
    assert min(browser.each(".bars svg", "e.clientWidth")) >= 40
    browser.value("document.querySelector('.map a:nth-child(9)').click()")
    (top,) = browser.each(":target", "e.getBoundingClientRect().top")
    assert max(browser.each(".tools", "e.getBoundingClientRect().bottom")[0], 0) <= top < 400


def test_the_keyboard_reaches_the_search_and_the_filters(browser, awkward):
    browser.open(awkward["fit"], 390)
    browser.press("Tab", "Enter", *"plan_gold")
    assert browser.each("article h3", "e.textContent") == ["plan"]
    browser.open(awkward["fit"])
    browser.press("/", *"text_w7x1")
    assert browser.each("article h3", "e.textContent") == ["text"]
    assert browser.each(".lineage td:first-child", "e.textContent") == ["text_…"]
    browser.open(awkward["check"])
    browser.press("/", "Tab", "Tab", "Tab", "Enter")
    assert browser.each("[aria-pressed=true]", "e.value") == ["warning"]
    assert "drift|warning" in browser.each("article", "e.dataset.tags")


def test_a_histogram_ends_at_the_largest_value(project):
    rows = "".join(f"{1990 + at},2020-01-{at + 1:02}\n" for at in range(31))
    project.run("profile", project.write("data.csv", "year,day\n" + rows), "--report", "profile.html")
    text = (project.folder / "profile.html").read_text()
    assert "Histogram from 1990 to 2020" in text and "Histogram from 2020-01-01 to 2020-01-31" in text
