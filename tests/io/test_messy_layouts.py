"""Random tables in random layouts, and real files, through `fit` and `apply`."""

import csv
import gzip
import io
import json
import random
from datetime import date, timedelta
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from tests.support import SHARED, needs_shared, sampled

DATA = SHARED / "data"
WORDS = ["Köln", "café au lait", 'a 3" pipe', "yes, please", "a;b", "two\nlines", "x|y", "Oslo", "£ sign"]
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%m/%d/%y"]


def sources(folder):
    if not DATA.is_dir():
        return []
    rows = csv.DictReader(io.StringIO((DATA / "SOURCES.tsv").read_text()), delimiter="\t")
    return [pytest.param(row, id=row["path"]) for row in rows if row["path"].startswith(folder)]


def random_table(rng):
    makers = {
        "amount": lambda: rng.randrange(-(10**7), 10**7) / 100,
        "count": lambda: rng.randrange(1000),
        "day": lambda: date(2001, 1, 1) + timedelta(rng.randrange(9000)),
        "Straße": lambda: rng.choice(WORDS),
        "code": lambda: f"0{rng.randrange(10**4):04}",
    }
    names = rng.sample(list(makers), rng.randint(2, 5))
    rows = [{name: makers[name]() for name in names} for _ in range(rng.randint(3, 40))]
    for row in rng.sample(rows[1:], len(rows) // 5):
        row[rng.choice(names)] = None
    if "day" in names:
        rows[0]["day"] = date(2020, 3, 25)  # This decides the order.
    return rows


def saved(rng, rows, dates, currency):
    separator, ending = rng.choice(",;\t|"), rng.choice(["\n", "\r\n", "\r"])
    marks = dict(zip(map(ord, ",."), rng.choice([",.", ".,", " ,", ("", "."), ("", ",")]), strict=True))
    money, marker = (
        rng.choice(["{}", "{} " + currency, currency + "{}"]),
        rng.choice(["", "NA", "N/A", "-", "null"]),
    )
    negative = rng.choice(["-{}", "({})"])

    def formatted(name, value):
        if value is None:
            return "" if name in ("Straße", "code") else marker
        if name == "amount":
            return (negative if value < 0 else "{}").format(
                money.format(f"{abs(value):,.2f}".translate(marks))
            )
        return value.strftime(dates) if name == "day" else str(value)

    lines = [list(rows[0]), *([formatted(*cell) for cell in row.items()] for row in rows)]
    if rng.random() < 0.3:
        lines = [[*line, ""] for line in lines]
    above = rng.choice([[], [], [["Sales by region"], []], [["Export"], ["Printed on 2 May"], []]])
    below = rng.choice([[], [[]], [[], ["Source: the sales office"]]])
    text, quoting = io.StringIO(newline=""), rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(above + lines + below)
    data = (
        text.getvalue().replace("\r\n", ending).encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    )
    return gzip.compress(data) if rng.random() < 0.2 else data


@pytest.mark.parametrize("seed", sampled(range(80)))
def test_a_table_reads_alike_in_any_layout(project, seed):
    rng = random.Random(seed)
    rows, dates, currency = random_table(rng), rng.choice(DATES), rng.choice("€£")
    assert project.fit("", saved(rng, rows, dates, currency), "--format", "parquet").train.to_dicts() == rows
    again = saved(rng, rows, rng.choice([dates, "%Y-%m-%d", "%d %b %Y"]), currency)
    assert project.apply(again, out="out.parquet").table.to_dicts() == rows


@needs_shared
@pytest.mark.parametrize("format", ["csv", "parquet"])
@pytest.mark.parametrize("source", sources("real/"))
def test_real_files_have_their_true_shape(project, source, format):
    path = DATA / source["path"]
    # Stars in a number column are no marker, and Parquet has no place for them.
    flags = ["--missing", "****,*****"] if "****" in source["awkward"] and format == "parquet" else []
    fitted = project.fit("", path, "--format", format, *flags)
    assert fitted.train.shape == (int(source["true_rows"]), int(source["true_columns"]))
    assert project.apply(path, out=f"out.{format}").table.equals(fitted.train)


@needs_shared
def test_the_london_payments_add_up_to_their_total(project):
    fitted = project.fit("", DATA / "real/london_gla_payments.csv")
    assert sum(map(Decimal, fitted.part("train", infer_schema=False)["Amount"])) == Decimal("31620696.57")


@needs_shared
@pytest.mark.parametrize("source", sources("formats/csv-spectrum/csvs/"))
def test_csv_spectrum(project, source):
    path = DATA / source["path"]
    written = (project.fit("", path).out / "train.csv").read_bytes().decode()
    expected = json.loads((path.parent.parent / "json" / f"{path.stem}.json").read_bytes())
    assert list(csv.DictReader(io.StringIO(written, newline=""))) == expected


@needs_shared
@pytest.mark.parametrize("source", sources("formats/parquet/"))
def test_parquet_files_pass_through(project, source):
    path = DATA / source["path"]
    if path.stem == "int96_from_spark":
        assert "is not supported" in project.fit("", path, status=1).stderr
        return
    rows = pq.read_table(path).to_pylist()
    expected = [{name: value if value == value else None for name, value in row.items()} for row in rows]
    assert pq.read_table(project.fit("", path).out / "train.parquet").to_pylist() == expected
    assert pq.read_table(project.apply(path, out="out.parquet").out).to_pylist() == expected
    if any(word in str(pq.read_schema(path).types) for word in ("binary", "map")):
        assert "CSV cannot hold" in project.apply(path, status=1).stderr
    else:
        assert project.apply(path).summary["rows"] == {"output": len(rows)}


@pytest.mark.parametrize(
    ("head", "cells", "option"),
    [
        ("id;weight\n;kg\n", ["4", "7", "9"], "header_rows: 2"),
        ("id;doctors\n", ["983", "1.613", "12"], "decimal: comma"),
        ("id;length\n", ["2.125", "1.613", "3"], "decimal: point"),
    ],
)
def test_init_guesses_what_would_stop_the_run(project, head, cells, option):
    project.write("d.csv", head + "".join(f"{n + 1};{cell}\n" for n, cell in enumerate(cells * 10)))
    project.run("init", "d.csv", "-o", "made.yaml")
    recipe = (project.folder / "made.yaml").read_text()
    assert option in recipe
    assert "CHECK: a guess" in recipe
    project.run("fit", "made.yaml", "d.csv", "-o", "fitted")
