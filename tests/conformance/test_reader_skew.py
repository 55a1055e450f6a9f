"""No skew, through the reader: however rows are saved and whatever stands beside them, they give the same
features or a stop. The expected features come from the rows' own values.
"""

import csv
import io
import random
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pytest

from tests.support import sampled

RECIPE = """
prepare:
  - derive: {same: ref = other, place: town || '-' || floor}
  - drop: [other, floor]
columns:
  size, price: [impute: {value: 0}]
  ref: [impute: {value: 0}]
  town: [ordinal: [Bern, New York, Zürich]]
  day: [date_parts: [year, month, day]]
  at: [date_parts: [hour]]
"""
TOWNS = ["Bern", "New York", "Zürich"]
PARIS = ZoneInfo("Europe/Paris")
# A cell for each column that is foreign to it, and whole columns that look like evidence.
FOREIGN_CELLS = {
    "size": ["2,5", "0.5", "1.234,5", "1,234.5", "1.000.000", "#REF!"],
    "price": ["¥100", "2,5", "0.5", "£1,234"],
    "day": ["12/31/2020", "31/12/2020", "20-12-31", "25/03/55"],
    "at": ["2024-07-01T10:00+05:30", "2024-07-01 10:00"],
    "town": ["NA", "1,5", "Łódź"],
}
FOREIGN_COLUMNS = [["2,5", "1,4"], ["0.5", "1.25"], ["1.234,05"], ["12/31/2020"], ["€5", "$5"], ["Total"]]


class FileLayout(NamedTuple):
    separator: str | None  # None is Parquet.
    marks: str  # For thousands, if any, and for decimals.
    money: str
    day: str
    encoding: str


def random_row(rng, summer):
    """Most sizes have three decimals or four whole digits, which can be read in two ways."""
    ref = 2**60 + rng.randrange(4)
    return {
        "size": Decimal(rng.randrange(1000, 9999)).scaleb(rng.choice([0, -3, -3, -2])),
        "price": Decimal(rng.randrange(1, 10**6)).scaleb(rng.choice([0, -2])),
        "ref": ref,
        "other": ref + rng.randrange(2),
        "town": rng.choice(TOWNS),
        "floor": Decimal(rng.choice(["1", "1.0", "2.5", "2.50"])),
        "day": datetime(2019, 1, 1) + timedelta(rng.randrange(2000)),
        "at": datetime(2024, 7 if summer else 1, 15, rng.randrange(24), tzinfo=PARIS),
    }


def features(row):
    day, floor = row["day"], f"{row['floor'].normalize():f}"
    return {
        **{name: float(row[name]) for name in ("size", "price")},
        "ref": row["ref"],
        "town": TOWNS.index(row["town"]),
        "at_hour": row["at"].hour,
        "day_year": day.year,
        "day_month": day.month,
        "day_day": day.day,
        "same": int(row["ref"] == row["other"]),
        "place": f"{row['town']}-{floor}",
    }


def random_layout(rng, order, like=None):
    """A program keeps its marks and its day order. Only under another separator may the marks differ."""
    separator = rng.choice([",", ",", ";", ";", "\t", "|", None])
    marks = rng.choice([".", ",.", ",", ".,", " ,"] if separator != "," else [".", ",."])
    if like and like.separator == separator:
        marks = like.marks
    day = rng.choice(["%Y-%m-%d", "%d %b %Y", f"{order}/%Y", f"{order}/%y"])
    return FileLayout(
        separator, marks, rng.choice(["{}", "{} €"]), day, rng.choice(["utf-8", "utf-8-sig", "utf-16"])
    )


def saved(rng, rows, layout, hostile):
    """The file's content, and the places of `rows` in it."""
    if layout.separator is None:
        typed = {name: [row[name] for row in rows] for name in rows[0]}
        return typed | {name: list(map(float, typed[name])) for name in ("size", "price", "floor")}, slice(
            None
        )

    def formatted(name, value):
        if isinstance(value, Decimal):
            text = f"{value:,f}".translate({ord(","): layout.marks[:-1], ord("."): layout.marks[-1]})
            return layout.money.format(text) if name == "price" else text
        if name == "town":
            return value.replace(" ", rng.choice(" \xa0")) + rng.choice(["", "\u200b"])
        return value.strftime(layout.day) if name == "day" else value.isoformat() if name == "at" else value

    lines = [{name: formatted(name, value) for name, value in row.items()} for row in rows]
    before = 0
    if hostile == "rows":
        name, before = rng.choice(list(FOREIGN_CELLS)), 1
        lines.insert(0, lines[0] | {name: rng.choice(FOREIGN_CELLS[name])})
    if hostile:
        cells = rng.choice(FOREIGN_COLUMNS)
        lines = [line | {"note": rng.choice(cells)} for line in lines]
    text, names = io.StringIO(), rng.sample(list(lines[0]), len(lines[0]))
    writer = csv.DictWriter(text, names, delimiter=layout.separator, quoting=rng.choice([0, csv.QUOTE_ALL]))
    writer.writeheader()
    writer.writerows(lines)
    return text.getvalue().encode(layout.encoding), slice(before, None)


def name_for(layout):
    return "table.csv" if layout.separator else "table.parquet"


@pytest.mark.parametrize("seed", sampled(range(5)))
def test_rows_give_the_same_features_or_a_stop(project, seed):
    rng, outcomes = random.Random(seed), []
    order = rng.choice(["%d/%m", "%m/%d"])
    train, layout = [random_row(rng, False) for _ in range(40)], random_layout(rng, order)
    fitted = project.fit(RECIPE, saved(rng, train, layout, None)[0], name=name_for(layout))
    assert fitted.train.to_dicts() == list(map(features, train))
    for _ in range(25):
        summer, other = rng.random() < 0.15, rng.choice([layout, random_layout(rng, order, layout)])
        rows = [random_row(rng, summer) for _ in range(rng.choice([1, 1, 2, 30]))]
        # In another layout, a foreign row and one ambiguous row may be just what an honest file holds.
        hostile = rng.choice([None, None, "columns", "rows" if other == layout else "columns"])
        content, own = saved(rng, rows, other, hostile)
        done = project.apply(content, name=name_for(other), status=None)
        outcomes.append(done.status)
        if done.status == 0:
            assert done.table[own].to_dicts() == list(map(features, rows)), content
        else:
            assert done.status == 1
            assert hostile or summer or other != layout, done.stderr
    assert outcomes.count(0) >= 8
