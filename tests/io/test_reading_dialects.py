"""Spaces between columns, other quotes, escapes, comments, R's row names and ARFF."""

import csv
import io
import random
from unittest.mock import patch

import pytest

from prepcli.data.errors import DataError, UsageError
from prepcli.io.csv import rewrite
from tests.io.reading_helpers import SHARED, line_of, needs_shared, read, read_path, refusal, tiny_pieces

ARFF = "% Al's data\n@RELATION t\n\n@attribute 'the name' string\n@attribute n\treal\n\n@data\n"

# The file, and its header and rows with bars between cells.
FOUND = {
    "aligned": ("x   y    z\n1   2.5  7\n 10  3.5  8 \n", "x|y|z", "1|2.5|7", "10|3.5|8"),
    "single spaces": ("a b\r\n1 2.5\r\n3 4.5\r\n", "a|b", "1|2.5", "3|4.5"),
    "aligned words": ("name  town\nAl    Oslo\nBo    Rome\n", "name|town", "Al|Oslo", "Bo|Rome"),
    "spaces and a tab": ('a  b  c\n1  2\t"x, y"\n3  4\t"z  w"\n', "a|b|c", "1|2|x, y", "3|4|z  w"),
    "runs of tabs": ("a\tb\n1\t2\n3\t\t4\n5\t6\n", "a|b", "1|2", "3|4", "5|6"),
    "aligned names with spaces": ("day  top speed\n1    2.5\n2    3.5\n", "day|top speed", "1|2.5", "2|3.5"),
    "titles": ("Wind at noon\nBy Al and Bo\n---\nx  y  z\n1  2  3\n4  5  6\n", "x|y|z", "1|2|3", "4|5|6"),
    "dates and numbers": ("d t\n2020-01-01 3.5\n2020-01-02 4\n", "d|t", "2020-01-01|3.5", "2020-01-02|4"),
    "decimal commas": ("a  b\n1,5  2,5\n2,5  3\n", "a|b", "1,5|2,5", "2,5|3"),
    "R": ('"h" "w"\n"1" 5 "a b"\n"2" 7 "c"\n', "column_1|h|w", "1|5|a b", "2|7|c"),
    "R with no quotes": ("h\tw\nr1\t1.5\t60\nr2\t1.7\t72\n", "column_1|h|w", "r1|1.5|60", "r2|1.7|72"),
    "R with row numbers": ("h\tw\n1\tx\t60\n2\ty\t72\n", "column_1|h|w", "1|x|60", "2|y|72"),
    "single quotes": ("'id','town'\n'1','Rome'\n'2','L''Aquila'\n", "id|town", "1|Rome", "2|L'Aquila"),
    "single quotes where needed": ("n,t\n1,'a, \"b\"'\n2,c\n3,d\n", "n|t", '1|a, "b"', "2|c", "3|d"),
    "no quotes": ('n\tt\n1\t"Wait" for me\n2\tx\n', "n|t", '1|"Wait" for me', "2|x"),
    "an escaped quote": ('n,t\n1,"a \\"b\\""\n2,"c\\\\"\n', "n|t", '1|a "b"', "2|c\\"),
    "an escaped comma": ('n,t\n1,a\\, 5"\n2,\\N\n', "n|t", '1|a, 5"', "2|\\N"),
    "an escape in every row": ("n,t\n" + "1,a\\,b\n" * 6, "n|t", *["1|a,b"] * 6),
    "comments": ("t,v\n1,2\n# restarted\n2,3\n# at noon, again\n3,4\n", "t|v", "1|2", "2|3", "3|4"),
    "a comment among words": ("k,v\na,2\n# restarted\nb,3\n", "k|v", "a|2", "b|3"),
    "a header behind #": ("# Probe 4\n# d (m), t (C)\n0.5, 11\n1.5, 10\n", "d (m)|t (C)", "0.5|11", "1.5|10"),
    "a header behind %": ('% A "log\n% x  y\n1  2.5\n% end\n3  4.5\n', "x|y", "1|2.5", "3|4.5"),
    "ARFF": (ARFF + "'O\\'Hara, A',1\n% it's odd\n?, 2\n%\n", "the name|n", "O'Hara, A|1", "?|2"),
    "ARFF with spaces": (ARFF + '"a b" 1\nTotal 1\n', "the name|n", "a b|1", "Total|1"),
}
UNCHANGED = {
    "names": ("full name\nAl Smith\nBo Jones\n", "full name", "Al Smith", "Bo Jones"),
    "addresses": ("address\n12 High St\n7 Low Rd\n", "address", "12 High St", "7 Low Rd"),
    "points": ("point\n1.5 2.5\n3.5 4.5\n", "point", "1.5 2.5", "3.5 4.5"),
    "vectors": ("id\tv\na\t1.5  2.5\nb\t3.5  4.5\n", "id|v", "a|1.5  2.5", "b|3.5  4.5"),
    "empty cells": ("a\tb\tc\n1\t\t2\n\t3\t4\n", "a|b|c", "1||2", "|3|4"),
    "folders": ('p,n\nC:\\a\\,1\n"D:\\",2\n', "p|n", "C:\\a\\|1", "D:\\|2"),
    "apostrophes": ("t,n\n'Tis,1\n'Heroes',2\nAl's,3\n", "t|n", "'Tis|1", "'Heroes'|2", "Al's|3"),
    "a count": ("# of rooms,price\n1,2\n3,4\n", "# of rooms|price", "1|2", "3|4"),
    "a hash in a cell": ("k,n\na,1\n# of b,2\n#c,3\n", "k|n", "a|1", "# of b|2", "#c|3"),
    "a spreadsheet's error": ("a,b\n1,2\n#N/A,3\n4,5\n", "a|b", "1|2", "#N/A|3", "4|5"),
}


def shown(table):
    return ["|".join(cell or "" for cell in row) for row in [table.columns, *table.rows]]


@pytest.mark.parametrize("case", (FOUND | UNCHANGED).values(), ids=FOUND | UNCHANGED)
def test_a_dialect_is_found_where_there_is_no_doubt(tmp_path, case):
    assert shown(read(tmp_path, case[0])) == list(case[1:])


LATE = "n,t\n" + f"1,{'a' * 1000}\n" * 80
QUESTIONS = {
    "spaces": ("id n\n1 25\n3 45\n", 1, "separator: space", {"separator": "space"}, ["3", "45"]),
    "apostrophes": ("n,t\n1,'a'\n2,'O'Hara'\n", 2, "quote: double", {"quote": "double"}, ["2", "'O'Hara'"]),
    "a late escape": (LATE + "2,a\\,b\n", 82, "escape: backslash", {"escape": "backslash"}, ["2", "a,b"]),
    "a late quote": (LATE + "2,'a,b'\n", 82, "quote: single", {"quote": "single"}, ["2", "a,b"]),
    "a row behind #": ("a,b\n1,2\n3,4\n#5,6\n", 4, "comment: '#'", {"comment": "#"}, ["3", "4"]),
    "a row with #": ("a,b\n1,2\n3,4\n#5,6\n", 4, "comment: none", {"comment": "none"}, ["#5", "6"]),
    "units": (
        "#h v w\n#hr m/s m\n1 2.5 3\n2 3.5 4\n",
        2,
        "header_rows: 2",
        {"header_rows": 2},
        ["2", "3.5", "4"],
    ),
    "another mark": ("a,b\n1,2\n// x\n" + "3,4\n" * 20, 3, "`comment`", {"comment": "//"}, ["3", "4"]),
}


@pytest.mark.parametrize(("text", "line", "hint", "options", "last"), QUESTIONS.values(), ids=QUESTIONS)
def test_doubt_is_an_error_that_names_the_option(tmp_path, text, line, hint, options, last):
    error = refusal(tmp_path, text)
    assert line_of(error) == line
    assert hint in error.hint
    assert read(tmp_path, text, **options).rows[-1] == last


@pytest.mark.parametrize("separator", ["comma", "space"])
@pytest.mark.parametrize("quote", ["double", "single", "none"])
@pytest.mark.parametrize("escape", ["backslash", "none"])
def test_what_the_csv_module_writes_reads_back_on_its_lines(tmp_path, separator, quote, escape):
    rng, out, lines = random.Random(1), io.StringIO(), []
    alphabet = "ab#é" if (quote, escape) == ("none", "none") else "ab#é,'\" \\\n"
    rows = [[f"x{''.join(rng.choices(alphabet, k=5))}y" for _ in range(3)] for _ in range(40)]
    writer = csv.writer(
        out,
        delimiter={"comma": ",", "space": " "}[separator],
        quotechar="'" if quote == "single" else '"',
        quoting=csv.QUOTE_NONE if quote == "none" else csv.QUOTE_ALL,
        escapechar="\\" if escape == "backslash" else None,
        doublequote=escape == "none",
    )
    for row in rows:
        out.write("# Al's, \"odd 'note\\\n" * (rng.random() < 0.2))
        lines.append(out.getvalue().count("\n") + 1)
        writer.writerow(row)
    options = {"separator": separator, "quote": quote, "escape": escape, "comment": "#", "header_rows": 0}
    with tiny_pieces(), patch.object(rewrite, "_PIECE_BYTES", 16):
        table = read(tmp_path, out.getvalue(), **options)
    assert (table.rows, table.lines) == (rows, lines)


def test_errors_have_the_line_of_the_file(tmp_path):
    assert line_of(refusal(tmp_path, ARFF + "a,1\n% note\nb,2,3\n")) == 10
    late = b"x  y\n" + b"1  2.5\n" * 60_000 + b"\xff  3\n"
    assert line_of(refusal(tmp_path, late, encoding="utf-8")) == 60_002


def test_the_option_takes_the_mark_off_a_short_header(tmp_path):
    assert read(tmp_path, "# x,y\n1,2\n3,4\n", comment="#").columns == ["x", "y"]


def test_a_skipped_line_may_have_a_stray_quote(tmp_path):
    table = read(tmp_path, '"Log of 4\nx  y\n1  2\n3  4\n', skip_rows=1)
    assert (shown(table), table.lines) == (["x|y", "1|2", "3|4"], [3, 4])


def test_a_header_that_lacks_its_last_name_is_not_r(tmp_path):
    assert line_of(refusal(tmp_path, "id\tname\n1\tAl\tx\n2\tBo\ty\n")) == 2
    assert line_of(refusal(tmp_path, "at  v  w\n2020-01-01 9:00  1  2\n2020-01-02 9:30  3  4\n")) == 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (ARFF + "{1 5}\n", "sparse ARFF"),
        (ARFF.removesuffix("@data\n"), "no @data"),
        (ARFF.replace("real", "relational"), "relational"),
    ],
)
def test_arff_that_is_refused(tmp_path, text, words):
    assert words in refusal(tmp_path, text).message


def test_a_bad_comment_mark(tmp_path):
    with pytest.raises(UsageError, match="comment mark"):
        read(tmp_path, "a,b\n1,2\n", comment=",")


def hard_files():
    path = SHARED / "hard" / "SOURCES.tsv"
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t")) if path.exists() else []


@needs_shared
@pytest.mark.parametrize("file", hard_files(), ids=lambda file: file["path"])
def test_hard_public_files(file):
    path = SHARED / "hard" / file["path"]
    try:
        table = read_path(path)
    except DataError as error:
        if "header_rows: 2" not in error.hint:
            raise
        table = read_path(path, header_rows=2)
    columns = [name for name in table.columns if name not in table.source.unnamed or any(table.column(name))]
    assert (len(table.rows), len(columns)) == (int(file["true_rows"]), int(file["true_columns"]))
    if file["true_value"].startswith("row 1: "):
        assert ", ".join(table.rows[0]) == file["true_value"].removeprefix("row 1: ")
        return
    _, number, _, _, total = file["true_value"].split()
    cells = [cell for cell in table.column(columns[int(number) - 1]) if cell not in (None, ".", "-")]
    has_thousands = file["path"] in ("padding.csv", "ibov.csv")
    assert sum(float(c.replace(".", "") if has_thousands else c) for c in cells) == pytest.approx(
        float(total)
    )
