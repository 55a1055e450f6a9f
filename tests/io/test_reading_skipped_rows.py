"""Totals, footnotes, rules and repeated headers are skipped, and ordinary tables lose nothing."""

import csv
import io
import pickle
import random
import sys
from contextlib import nullcontext

import pytest

from prepcli.data.settings import FileLayout, SavedLayout
from prepcli.io.csv import pieces
from prepcli.io.formats import open_table
from tests.io.reading_helpers import line_of, read, read_path, read_source, refusal, tiny_pieces

SHOPS = "shop,n,sum\na,10,1.5\nb,20,2.25\nc,35,4\n"
YEARS = "year,n,x\n2020,10,1\n2021,20,2\n2022,35,4\n"

FOOTERS = {
    "a total": (SHOPS, "Total,65,7.75\n"),
    "a total of one column": (SHOPS, "TOTAL:,,7.75\n"),
    "a total beside a mean": (SHOPS, "Grand total,65,2.58\n"),
    "a rounded total": (SHOPS, "Total,65,7.8\n"),
    "a total of rounded shares": ("k,p\na,33.3%\nb,33.3%\nc,33.3%\n", "Total,100.0%\n"),
    "no label": (SHOPS, ",65,7.75\n"),
    "Finnish": (SHOPS, "Yhteensä,65,7.75\n"),
    "Russian": (SHOPS, "Итого по складу,65,7.75\n"),
    "Japanese": (SHOPS, "合計,65,7.75\n"),
    "Hindi": (SHOPS, "कुल योग,65,7.75\n"),
    "pandas' margins": (SHOPS, "All,65,7.75\n"),
    "any word among years": (YEARS, "Isamba,65,7\n"),
    "no year": (YEARS, ",65,7\n"),
    "a label in the second column": ("id,k,n\n1,a,10\n2,b,25\n", ",Total,35\n"),
    "euros": ("k;n\na;1.200,50 €\nb;(200,25 €)\nc;3,00 €\n", "Summe;1.003,25 €\n"),
    "thousands": ("k;n\na;1.200\nb;950\n", ";2.150\n"),
    "rupees": ('k,n\na,"₹1,20,000"\nb,₹500\n', 'Total,"₹1,20,500"\n'),
    "a total and a mean": (YEARS, "Total,65,7\nMean,21.67,2.33\n"),
    "a total between rules": (SHOPS, "-----,---,---\nTotal,65,7.75\n=====,===,===\n"),
    "a total above notes": (SHOPS, ",65,7.75\nSource: our books,,\nand the bank's,,\n"),
    "footnotes": (SHOPS, "1) Net of any tax,,\n* Provisional,,\n####,,\n"),
    "a sentence under years": (YEARS, "Figures are in thousands,,\n"),
    "a short note": (SHOPS, "Source: us, 2024\n"),
    "a code fence": (SHOPS, "```\n"),
    "a row count": (SHOPS, "(3 rows)\n"),
    "a row count in one column": ("n\n1\n2\n3\n", "(3 rows)\n"),
    "sqlcmd": (SHOPS, "\n(3 rows affected)\n\nCompletion time: 2024-01-01T10:00\n"),
}


@pytest.mark.parametrize(("table", "footer"), FOOTERS.values(), ids=FOOTERS)
def test_a_certain_footer_is_skipped(tmp_path, table, footer):
    found = read(tmp_path, table + footer)
    assert "skipped a footer" in found.notes
    assert (found.lines, found.warnings) == (list(range(2, table.count("\n") + 1)), "")
    assert len(found.source.sample().lines) == len(found.lines)


DATA = {
    "a firm": "firm,n\nShell,14\nEni,9\nRepsol,6\nTotal,11\n",
    "the largest firm": "firm,n,m\nShell,14,3\nEni,9,8\nTotal,40,9\n",
    "a sum by chance": "k,n\na,1\nb,2\nc,3\n",
    "a sum of numbers alone": "a,b\n1,10\n2,20\n3,30\n",
    "a missing number above a sum": "a,b\n1,1\n2,2\n,3\n",
    "a last class": "size,n\n1,4\n2,6\n3+,10\n",
    "a missing label": SHOPS + ",12,3\n",
    "a category": "grade,n\nPoor,1\nGood,8\nAverage,2\n",
    "a category that recurs": "k,n\nTotal,5\nHome,9\nTotal,4\nHome,3\nTotal,8\n",
    "missing values as dashes": SHOPS + "--,--,--\nd,1,2\n-,-,-\n",
    "a row like a header of numbers": "0,1,2\n5,7,9\n8,3,4\n" + "6,6,4\n" * 300 + "0,1,2\n",
    "a sparse row after a blank one": "a,b,c,d,e\n1,2,3,4,5\n6,7,8,9,1\n,,,,\n,,,,9\n",
}


@pytest.mark.parametrize("text", DATA.values(), ids=DATA)
def test_rows_that_only_resemble_a_footer_stay(tmp_path, text):
    table = read(tmp_path, text)
    assert (len(table.rows), table.warnings) == (len([row for row in text.split() if row.strip(",")]) - 1, "")


def ledger(label, separator=",", format=str, off=0):
    chance = random.Random(1)
    rows = [(f"shop {n}", chance.randrange(50), chance.randrange(-9000, 250_000)) for n in range(400)]
    rows.append((label, sum(row[1] for row in rows) + off, sum(row[2] for row in rows) + off))
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(
        [["shop", "n", "sum"], *((k, n, format(x)) for k, n, x in rows)]
    )
    return text.getvalue()


def in_euros(cents):
    return f"{cents / 100:,.2f} €".translate(str.maketrans(",.", ".,"))


def remote(work, items):
    return (pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(work))(item))) for item in items)


def lines_of(block):
    return block.lines.tolist()


@pytest.mark.parametrize("wanted", [["shop"], ["n", "sum"]])
@pytest.mark.parametrize("is_pipe", [False, True])
@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (ledger("Total"), 400),
        (ledger("", ";", in_euros) + "\nSource: us\n", 400),
        (ledger("shop 400").rpartition("shop")[0] + ",3,70\n", 401),
    ],
    ids=["a total", "no label, in euros", "a missing label"],
)
def test_totals_of_many_pieces(tmp_path, monkeypatch, text, rows, is_pipe, wanted):
    (tmp_path / "t.csv").write_text(text)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    monkeypatch.setattr(pieces, "_MANY_NUMBERS", 0)
    with tiny_pieces(1500, footer_rows=40):
        source = open_table("-" if is_pipe else str(tmp_path / "t.csv"), FileLayout())
        blocks = list(source.read(lines_of, remote, wanted, {"n": "integers", "sum": "floats"}))
    assert len(blocks) > 2
    assert [line for block in blocks for line in block] == list(range(2, rows + 2))


@pytest.mark.parametrize("text", [ledger("World"), ledger("Total", off=999), ledger("", off=999)])
def test_a_long_file_that_may_end_in_a_total_stops(tmp_path, text):
    with tiny_pieces(1500, footer_rows=40):
        error = refusal(tmp_path, text)
        assert (line_of(error), len(read(tmp_path, text, skip_footer=1).rows)) == (402, 400)


def test_an_ordinary_file_is_read_once(tmp_path):
    (tmp_path / "t.csv").write_text(ledger("x").rpartition("x,")[0])
    calls = []
    with tiny_pieces(1500, footer_rows=40):
        source = open_table(str(tmp_path / "t.csv"), FileLayout())
        list(source.read(len, lambda work, items: calls.append(work) or map(work, items), ["n"]))
    assert len(calls) == 1


@pytest.mark.parametrize("options", [FileLayout(), SavedLayout()])
def test_an_ordinary_ending_is_not_searched_for_a_footer(tmp_path, monkeypatch, options):
    (tmp_path / "t.csv").write_text("shop,n,sum\n" + "a,10,1.5\nb,20,\n" * 200)
    monkeypatch.delattr(pieces, "LastRows")
    assert len(read_source(open_table(str(tmp_path / "t.csv"), options)).rows) == 400


@pytest.mark.parametrize(("last", "rows"), [(None, 400), (",3,70\n", 401)], ids=["a total", "data"])
def test_a_last_piece_that_waits_for_sums_is_fitted_and_applied(project, last, rows):
    text = ledger("Total") if last is None else ledger("x").rpartition("x,")[0] + last
    with tiny_pieces(1500, footer_rows=40):
        train = project.fit("columns:\n  sum: [scale]\n", text, "--format", "parquet").train
        assert (len(train), project.apply(text, out="out.parquet").table.equals(train)) == (rows, True)


def test_totals_skip_drops_subtotals_everywhere(tmp_path):
    text = "area,n\n" + "East,12\nEast,30\nEast Total,42\n" * 100 + ",4200\n"
    with tiny_pieces(200):
        table = read(tmp_path, text, ["n"], totals="skip")
    assert (table.rows, "101 totals rows" in table.notes) == ([["12"], ["30"]] * 100, True)


JOINS = {
    "plain": ("a,b\n", "a,b\n"),
    "a byte-order mark": ("\ufeffa,b\n", "\ufeffa,b\n"),
    "quotes, spaces and capitals": ("a,b\n", '"A", b\r\n'),
    "years": ("2019,2020\n", "2019,2020\n"),
    "an index": (",b\n", ",b\n"),
    "a rule": ("a,b\n-,-\n", "a,b\n-,-\n"),
    "psql": ("a,b\n---+---\n", "(30 rows)\n\na,b\n---+---\n"),
    "titles": ("North,\na,b\n", ",\nSouth,\na,b\n"),
}


@pytest.mark.parametrize("size", [7, 50, 10_000])
@pytest.mark.parametrize(("first", "again"), JOINS.values(), ids=JOINS)
def test_a_header_that_comes_again_is_skipped(tmp_path, monkeypatch, first, again, size):
    monkeypatch.setattr(pieces, "_MANY_NUMBERS", 0)
    (tmp_path / "t.csv").write_text(first + again.join(["1,2.5\n" * 30] * 3), newline="")
    with tiny_pieces(size):
        source = open_table(str(tmp_path / "t.csv"), FileLayout())
        last = source.columns[1]
        blocks = list(source.read(lambda block: block.series()[last], map, [last], {last: "floats"}))
    assert [float(value) for block in blocks for value in block] == [2.5] * 90
    assert any("2 repeated header rows" in note.text for note in source.notes)


def test_a_kept_blank_row_may_stand_above_a_repeated_header(tmp_path):
    assert read(tmp_path, "k,n\nx,1\ny,3\n,\nk,n\nz,2\n", blank_rows="keep", skip_rows=0).lines == [
        2,
        3,
        4,
        6,
    ]
    assert read(tmp_path, "n\n1\n\nn\n2\n").lines == [2, 3, 5]


def test_repeated_headers_of_words_or_of_two_rows(tmp_path):
    assert read(tmp_path, "name,town\nAl,Oslo\nname,town\nBo,Rome\n").lines == [2, 4]
    assert read(tmp_path, "t,v\nC,m/s\n1,2\nt,v\nC,m/s\n3,4\n", header_rows=2).lines == [3, 6]
    assert read(tmp_path, "k,n\nx,1\ny,\nk,n\nz,2\n").lines == [2, 3, 5]
    assert "another order" in refusal(tmp_path, "a,b\n1,2\n3,4\nb,a\n5,6\n").message


@pytest.mark.parametrize(
    "text",
    [
        " id | n \n----+---\n  1 | 5\n  2 | 7\n(2 rows)\n\n",
        "id,n\n--,-\n1,5\n2,7\n\n(2 rows affected)\n",
        "+----+---+\n| id | n |\n+----+---+\n|  1 | 5 |\n|  2 | 7 |\n+----+---+\n2 rows in set (0.01 sec)\n",
        "| id | n |\n|:---|--:|\n| 1 | 5 |\n| 2 | 7 |\n",
    ],
)
def test_what_database_clients_print(tmp_path, text):
    table = read(tmp_path, text)
    assert (table.column("id"), table.column("n"), table.warnings) == (["1", "2"], ["5", "7"], "")


WORDS = ["red", "Oslo", "New York", "a, b", 'say "hi"', "two\nlines", "Köln", "north east", "yes", "no", "x7"]


def ordinary_table(chance):
    size = chance.choice([1, 2, 2, 3, 3, 4, 6, 12, 25, 60])
    makers = {
        "word": lambda n: chance.choice(WORDS),
        "name": lambda n: f"item {n}",
        "day": lambda n: f"2024-03-{n % 28 + 1:02}",
        "id": lambda n: n + 1,
        "year": lambda n: 1960 + n,
        "count": lambda n: chance.randrange(5),
        "amount": lambda n: chance.randrange(-500, 9000),
        "price": lambda n: chance.randrange(10_000) / 4,
    }
    kinds = chance.choice([list(makers), ["word", "name"], ["count", "amount", "price"]])
    kinds = chance.choices(kinds, k=chance.randint(1, 6))
    rows = [[makers[kind](n) for kind in kinds] for n in range(size)]
    style = chance.choice(["full", "sparse", "sum"])
    if style == "sum" and size < 30:
        for at, kind in enumerate(kinds):
            if kind in ("count", "amount", "price"):
                rows[-1][at] = sum(row[at] for row in rows[:-1])
    elif style == "sparse" and len(kinds) > 1:
        rows = [[cell if chance.random() < 0.5 else "" for cell in row] for row in rows]
    return [f"{kind}_{chr(97 + at)}" for at, kind in enumerate(kinds)], rows


def check_ordinary_table(folder, seed):
    chance = random.Random(seed)
    header, rows = ordinary_table(chance)
    separator = chance.choice(",,;\t") if len(header) > 1 else ","
    with (folder / "t.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([header, *rows])
    with tiny_pieces(64, footer_rows=40) if seed % 4 == 0 else nullcontext():
        table = read_path(folder / "t.csv")
    expected = [[str(cell) or None for cell in row] for row in rows if any(map(str, row))]
    assert (table.columns, table.rows, table.warnings) == (header, expected, ""), seed


def test_ordinary_tables_lose_no_row_and_are_not_ambiguous(tmp_path):
    for seed in range(500):
        check_ordinary_table(tmp_path, seed)
