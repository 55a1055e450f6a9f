"""The sample tables are what their script makes, and as messy as their README says."""

import csv
import runpy
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "sample_data"


def rows(name):
    with (FOLDER / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def levels(table, column):
    return {row[column] for row in table}


def churn(table):
    return sum(row["churned"] == "1" for row in table) / len(table)


def test_the_committed_tables_are_what_the_script_makes(tmp_path):
    runpy.run_path(str(FOLDER / "make.py"))["write_tables"](tmp_path)
    made = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert made.keys() == {path.name for path in FOLDER.glob("*.csv")}
    assert [name for name, content in made.items() if content != (FOLDER / name).read_bytes()] == []


def test_customers_have_the_stated_mess_and_signal():
    table = rows("customers.csv")
    assert len(table) - len({tuple(row.values()) for row in table}) == 12
    assert {"", "999"} <= levels(table, "age")
    assert "N/A" in levels(table, "income")
    assert levels(table, "country") & {"", "NA"} == {"NA"}
    assert 0.2 < churn(table) < 0.3
    assert churn([row for row in table if int(row["support_calls"]) > 2]) > 1.5 * churn(table)


def test_next_month_differs_as_stated():
    old, new = rows("customers.csv"), rows("customers_next_month.csv")
    features = [name for name in old[0] if name != "churned"]
    assert sorted(new[0]) == sorted(features)
    assert list(new[0]) != features
    assert levels(new, "customer_id").isdisjoint(levels(old, "customer_id"))
    assert levels(new, "channel") - levels(old, "channel") == {"podcast"}
    assert levels(new, "plan") - levels(old, "plan") == {"Premium"}
