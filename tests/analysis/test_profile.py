import csv
import datetime
import io
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

from prepcli import api
from prepcli.stats import counts
from tests.support import SHARED, Project, needs_shared


def profile(project, table, *arguments, name="data.csv"):
    found = project.run("profile", project.write(name, table), "--json", *arguments).summary
    return found | {"columns": {column["name"]: column for column in found["columns"]}}


def suspects(found):
    return {
        name: {each["kind"]: each["values"] for each in column["suspects"]}
        for name, column in found["columns"].items()
        if column["suspects"]
    }


@pytest.fixture(scope="module")
def orders():
    random, rows = np.random.default_rng(0), 1500
    return {
        "amount": np.where(random.random(rows) < 0.1, np.nan, random.lognormal(3, 1, rows).round(2)),
        "items": random.poisson(2, rows),
        "shop": [f"shop {number}" for number in random.zipf(1.1, rows)],
        "day": (np.datetime64("2020-01-01") + random.integers(0, 700, rows).astype("m8[D]")).astype(str),
        "paid": random.choice(["yes", "no"], rows, p=[0.8, 0.2]),
    }


def test_statistics_are_those_of_numpy(project, orders):
    columns = profile(project, orders)["columns"]
    values = orders["amount"][~np.isnan(orders["amount"])]
    q1, median, q3 = np.percentile(values, [25, 50, 75])
    numbers = columns["amount"]["numbers"]
    histogram = numbers.pop("histogram")
    assert numbers == pytest.approx(
        {
            "min": values.min(),
            "q1": q1,
            "median": median,
            "q3": q3,
            "max": values.max(),
            "mean": values.mean(),
            "deviation": values.std(),
            "skew": stats.skew(values),
            "zeros": 0,
            "whole": False,
            "outliers": (values > q3 + 1.5 * (q3 - q1)).sum(),
            "far_outliers": (values > q3 + 3 * (q3 - q1)).sum(),
            "variance_share": values.var() / (values.var() + orders["items"].var()),
        }
    )
    assert histogram["counts"] == np.histogram(values, 20)[0].tolist()
    assert (columns["amount"]["gaps"], columns["amount"]["distinct"]) == (
        1500 - len(values),
        len(set(values)),
    )
    assert columns["items"]["numbers"]["histogram"]["counts"] == np.bincount(orders["items"]).tolist()
    assert columns["items"]["numbers"]["zeros"] == (orders["items"] == 0).sum()
    assert columns["shop"]["distinct"] == len(set(orders["shop"]))
    most_frequent = sorted(Counter(orders["shop"]).items(), key=lambda pair: (-pair[1], pair[0]))[:10]
    assert [(category["value"], category["count"]) for category in columns["shop"]["top"]] == most_frequent
    dates = columns["day"]["dates"]
    assert (dates["min"], dates["max"], dates["timed"]) == (min(orders["day"]), max(orders["day"]), False)


def test_a_table_that_does_not_fit_in_memory_has_the_same_profile(tmp_path, orders, monkeypatch):
    project = Project(tmp_path, api.Options(partition_rows=400))
    in_memory = profile(project, orders, "--target", "paid")
    monkeypatch.setattr(counts, "MOST_AT_ONCE", 100)
    spilled = profile(project, orders, "--target", "paid", "--memory", "100MB")
    assert spilled["columns"] == in_memory["columns"]
    values = orders["amount"][~np.isnan(orders["amount"])]
    assert spilled["columns"]["amount"]["numbers"]["skew"] == pytest.approx(stats.skew(values))


def test_class_balance_and_the_rate_where_a_column_is_missing(project):
    table = "x,y,price\n,b,10\n,b,20\n,a,\n1,a,1\n2,a,2\n3,a,3\n4,b,6\n5,,\n"
    found = profile(project, table, "--target", "y")
    classes = [{"value": "a", "count": 4}, {"value": "b", "count": 3}]
    assert found["target"] == {"name": "y", "task": "classes", "gaps": 1, "classes": classes, "rate_of": "b"}
    assert found["columns"]["x"]["target"] == pytest.approx({"missing": 2 / 3, "present": 1 / 4, "rows": 3})
    by_price = profile(project, table, "--target", "price")["columns"]["x"]["target"]
    assert by_price == {"missing": 15, "present": 3, "rows": 2}


def test_duplicates_with_and_without_the_id(project):
    rows = [f"{number},{number % 30}.0,a" for number in range(40)] + ["7,7,a"]
    found = profile(project, "\n".join(["id,x,kind", *rows]))
    assert (found["duplicates"], found["duplicates_but_for_ids"]) == (1, 11)


def test_suspects_are_found_and_ordinary_columns_have_none(project):
    random, rows = np.random.default_rng(1), 200

    def planted(values, *others):
        return [*others, *map(str, values[len(others) :])]

    height = random.normal(170, 9, rows).round(1)
    table = {
        "height": height,
        "children": random.poisson(1, rows),
        "mood": random.integers(-1, 2, rows),
        "price": random.choice([9, 19, 29, 49, 99], rows),
        "grade": random.choice(["A", "A-", "A+", "B"], rows),
        "fuse": planted(["FuseA", "group a"] * 100, "FuseP", "group b"),
        "age": planted(random.integers(18, 80, rows), "999", "999", "998"),
        "ozone": planted(random.normal(5, 9, rows).round(1), "-200", "-200.0"),
        "rain": planted(random.random(rows).round(2), *["****"] * 40),
        "weight": planted(random.normal(70, 9, rows).round(1), "ask", "inf"),
        "city": planted(["New York", "Chicago"] * 100, "new york", "New-York", "Chicaco"),
        "pool": planted(["Gd", "Ex"] * 100, "NA"),
        "country": ["fr"] * rows,
        "nothing": [None] * rows,
        "token": [f"k{number:x}" for number in random.permutation(rows)],
        "zip_code": random.choice([10115, 20095, 80331], rows),
        "sold_date": random.choice([20240131, 20240201], rows),
        "stature": height,
    }
    found = profile(project, table)
    assert suspects(found) == {
        "age": {"sentinel": ["998", "999"]},
        "ozone": {"sentinel": ["-200"]},
        "rain": {"marker": ["****"]},
        "weight": {"bad_values": ["ask", "inf"]},
        "city": {"spellings": ["New York", "New-York", "new york", "Chicago", "Chicaco"]},
        "pool": {"marker_level": ["NA"]},
        "country": {"constant": ["fr"]},
        "nothing": {"empty": []},
        "token": {"id": []},
        "zip_code": {"code": []},
        "sold_date": {"date_number": []},
        "stature": {"copy": ["height"]},
    }
    assert (found["columns"]["weight"]["bad"], found["columns"]["weight"]["gaps"]) == (2, 0)


def test_numbers_with_a_unit_or_multiples_are_suspects(project):
    table = {
        "weight": [f"{60 + row},5 kg" for row in range(30)],
        "value": [f"{row},31{'MB'[row % 2]}" for row in range(30)],
        "seat": [f"{row // 2 + 1}{'AB'[row % 2]}" for row in [*range(15)] * 2],
    }
    assert suspects(profile(project, table)) == {"weight": {"units": ["kg"]}, "value": {"units": ["B", "M"]}}


def test_ambiguities_are_findings(project):
    table = (
        "monthly;moment;amount\n"
        "01/02/2020;2020-01-01T01:00+01:00;1,200\n"
        "01/03/2020;2020-07-01T02:00+02:00;3,400\n"
    )
    found = profile(project, table)
    assert suspects(found) == {
        "monthly": {"day_order": ["day-first"]},
        "moment": {"offsets": ["+01:00", "+02:00"]},
        "amount": {"decimal_mark": ["point"]},
    }
    assert found["columns"]["monthly"]["dates"]["max"] == "2020-03-01"
    assert found["columns"]["moment"]["dates"]["max"] == "2020-07-01"
    assert found["columns"]["amount"]["numbers"]["max"] == 3400
    declared = profile(project, table, "--dates", "month-first", "--decimal", "comma", "--timezone", "UTC")
    assert suspects(declared) == {}
    assert declared["columns"]["amount"]["numbers"]["max"] == 3.4


def test_awkward_parquet_columns(project):
    table = pl.DataFrame(
        {
            "lists": [[1], [1], None],
            "long": [2**62, 2**62 + 1, 2**62 + 2],
            "huge": [-1e308, 1e308, float("inf")],
            "flag": [True, None, True],
            "day": [datetime.date(2020, 1, day) for day in (1, 2, 3)],
        }
    )
    columns = profile(project, table, name="data.parquet")["columns"]
    assert [(each["gaps"], each["bad"], each["distinct"]) for each in columns.values()] == [
        (1, 0, None),
        (0, 0, 3),
        (0, 1, 2),
        (1, 0, 1),
        (0, 0, 3),
    ]
    assert columns["huge"]["numbers"]["deviation"] is None
    assert columns["flag"]["top"] == [{"value": "true", "count": 2}]
    assert "1e+308" in project.run("profile", "data.parquet").stdout


def test_the_text_fits_80_columns_and_stays_text(project, orders, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    table = {**orders, "a long name " * 9: -1e6 * orders["amount"], "x\x1b[2J": ["\x1b]0;" + "y" * 99] * 1500}
    lines = project.run("profile", project.write("data.csv", table), "--target", "paid").stdout.splitlines()
    assert lines[0] == "data.csv: 1,500 rows, 7 columns, no duplicate rows"
    tables = lines[: lines.index("Suspects")]
    assert max(map(len, tables)) <= 80
    assert not any("\x1b" in line for line in lines)


def test_stdin_quiet_and_mistakes(project):
    assert project.run("profile", "-", stdin="x\n1\n2\n").stdout.startswith("stdin: 2 rows, 1 column")
    assert project.run("profile", "-", "--quiet", stdin="x\n1\n2\n").stdout == ""
    wrong = project.run("profile", "-", "--target", "incme", stdin="income\n1\n", status=2)
    assert 'did you mean "income"?' in wrong.stderr
    assert "no rows" in project.run("profile", "-", stdin="x,y\n", status=1).stderr


@needs_shared
def test_real_files(project):
    path = SHARED / "data/real/titanic_train.csv"
    rows = list(csv.DictReader(io.StringIO(path.read_text())))
    for name, column in profile(project, path)["columns"].items():
        cells = [row[name].strip() for row in rows]
        assert (column["gaps"], column["distinct"]) == (cells.count(""), len(set(cells) - {""}))
    air = profile(project, SHARED / "data/real/air_quality_uci.csv")["columns"].values()
    assert sum(each["rows"] for column in air for each in column["suspects"]) == 16_244 + 457


def test_classes_that_are_not_listed_are_counted(project):
    table = "y\n" + "".join(f"k{number}\n" for number in range(26)) * 2
    assert "(2) and 6 more" in " ".join(
        project.run("profile", "-", "--target", "y", stdin=table).stdout.split()
    )


def test_the_text_of_a_sparse_column_is_described(project):
    table = pl.DataFrame({"x": range(30_000), "remark": [None] * 29_998 + ["one two three", "and one more"]})
    text = profile(project, table, name="data.parquet")["columns"]["remark"]["text"]
    assert (text["characters"], text["words"]) == (12.5, 3)


@pytest.fixture(scope="module")
def related():
    random, rows = np.random.default_rng(2), 600
    cause = random.normal(size=rows)
    return pd.DataFrame(
        {
            "price": (cause + random.normal(size=rows)).round(3),
            "grade": pd.cut(cause + random.normal(size=rows), [-9, -1, 1, 9], labels=list("abc")).astype(str),
            "age": np.where(random.random(rows) < 0.2, np.nan, -cause.round(3)),
            "size": pd.qcut(cause, 4, labels=list("pqrs")).astype(str),
            "many": [f"k{number}" for number in random.permutation(rows) % 100],
            "names": [f"k{number}" for number in random.permutation(rows) % 550],
        }
    )


def relations(project, table, target):
    columns = profile(project, table.to_csv(index=False), "--target", target)["columns"]
    return {name: column["relation"] for name, column in columns.items()}


def adjusted_ratio(numbers, categories):
    """Epsilon, from the F statistic of a one-way analysis of variance."""
    groups = [group for _, group in numbers.dropna().groupby(categories)]
    f, between, within = stats.f_oneway(*groups).statistic, len(groups) - 1, numbers.count() - len(groups)
    return np.sqrt(max((f - 1) / (f + within / between), 0))


def test_relations_to_a_number_are_those_of_pandas_and_scipy(project, related):
    found, price = relations(project, related, "price"), related["price"]
    assert found["age"]["value"] == pytest.approx(related["age"].corr(price), abs=1e-6)
    assert found["age"]["rows"] == related["age"].count()
    for name in ("grade", "size", "many"):
        assert found[name]["value"] == pytest.approx(adjusted_ratio(price, related[name]), abs=1e-6)
    assert [name for name, each in found.items() if each and each["significant"]] == ["grade", "age", "size"]
    assert found["names"] is found["price"] is None


def test_relations_to_classes_are_those_of_scipy(project, related):
    found, grade = relations(project, related, "grade"), related["grade"]
    assert found["age"]["value"] == pytest.approx(adjusted_ratio(related["age"], grade), abs=1e-6)
    chi2 = stats.chi2_contingency(pd.crosstab(related["size"], grade)).statistic
    assert found["size"]["value"] == pytest.approx(np.sqrt((chi2 / 600 - 6 / 599) / (2 - 4 / 599)), abs=1e-6)
    assert stats.contingency.association(pd.crosstab(related["many"], grade)) > 0.35  # Uncorrected.
    assert (found["many"]["value"] < 0.15, found["many"]["significant"]) == (True, False)


def test_odd_columns_have_a_relation_or_none(project):
    table = pl.DataFrame(
        {
            "y": [*np.arange(19.0) / 2, None],
            "huge": np.linspace(-1, 1, 20) * 1.7e308,
            "day": [datetime.date(2020, 1, day) for day in range(1, 21)],
            "late": [None] * 10 + [True] * 10,
            "same": [0.1] * 19 + [5],
            "lists": [[1]] * 20,
        }
    )
    columns = profile(project, table, "--target", "y", name="data.parquet")["columns"]
    found = {name: each["relation"]["value"] for name, each in columns.items() if each["relation"]}
    late = adjusted_ratio(pd.Series(range(19)), np.arange(19) < 10)
    assert found == pytest.approx({"huge": 1, "day": 1, "late": late}, abs=1e-6)
