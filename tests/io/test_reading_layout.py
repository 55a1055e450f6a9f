"""Separators, titles, headers and footers, as people's programs write them."""

import pytest

from tests.io.reading_helpers import line_of, read, refusal, tiny_pieces

SALES = [["A", "x", "10"], ["B", "y", "20"], ["C", "z", "40"]]
TABLE = "vendor,town,amount\nA,x,10\nB,y,20\nC,z,40\n"

TITLES = {
    "plain": "Payments\n",
    "set off": "Payments\n\n",
    "padded": "Payments,,\n,,\n",
    "padded, in the middle": ",Payments,\n",
    "padded, at the right": ",,Page 1\n",
    "padded too far": "Payments,,,,,,\n",
    "several": "Acme Ltd\nPayments\nMarch\nUnaudited\nPage 1\nDraft\n",
    "with a comma": "Payments, March 2024\n",
    "with as many commas as the table": "Payments, March 2024, final\n",
    "with more commas than the table": "Payments, by vendor, town, month, year\n",
    "with other separators": "Payments; March | final\n",
    "quoted": '"Payments, March",,\n',
    "quoted over two lines": '"Payments\nin March",,\n',
    "with a stray quote": '"Best" payments\n',
    "with an unclosed quote": '"Payments\n',
    "keys and values": "Account:,Main\nFrom:,01/02/2024\nTo:,01/03/2024\nCurrency:,EUR\nOwner:,Bo\n\n",
    "keys and values, padded": "Account:,Main,\nFrom:,01/02/2024,\n,,\n",
    "keys and values, not set off": "Account,Main\nOwner,Bo\n",
    "comments": "# made by x, y, z\n# on Monday\n" * 300,
    "comments without spaces": "#version,2\n#fields,3,of,4\n",
    "blank lines": "\n\n,,\n",
    "a number": "2024\n",
}


@pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
@pytest.mark.parametrize("title", TITLES.values(), ids=TITLES)
def test_a_preamble_is_skipped_and_counted(tmp_path, title, separator):
    title = title.replace(", ", "\0").replace(",", separator).replace("\0", ", ")
    table = read(tmp_path, title + TABLE.replace(",", separator))
    assert (table.columns, table.rows) == (["vendor", "town", "amount"], SALES)
    assert table.lines[0] == title.count("\n") + 2
    assert f"skipped {title.count(chr(10))} line" in table.notes
    assert not table.warnings


@pytest.mark.parametrize("separator", ["; ", " \t ", " | "])
def test_a_padded_table_is_not_the_footer_of_titles_with_commas(tmp_path, separator):
    table = read(tmp_path, "Sales, by month\nNorth, all shops\n\n" + TABLE.replace(",", separator))
    assert (table.columns, table.rows) == (["vendor", "town", "amount"], SALES)


FILES = {
    "years as names": (
        '"Data Source","WDI",\n\n"Last Updated Date","2024-01-01",\n\n"Country","Code","1960","1961",\n'
        '"Aruba","ABW","1.5","",\n"Chad","TCD","","2.5",\n',
        ["Country", "Code", "1960", "1961", "column_5"],
        2,
    ),
    "years under a padded title": (
        "GDP,,\nLand,2019,2020\nA,1500,1600\nB,1700,1750\n",
        ["Land", "2019", "2020"],
        2,
    ),
    "months as names": ("Sales,,\nLand,2020-01,2020-02\nA,1,2\n", ["Land", "2020-01", "2020-02"], 1),
    "a search trend": ("Category: All\n\nWeek,tea: (World)\n2020-01-05,50\n", ["Week", "tea: (World)"], 1),
    "a title as wide as the table": ("Sales, March\nname,n\nA,1\nB,2\n", ["name", "n"], 2),
    "a title over words alone": ("Staff, March\n\nname,town\nAl,Oslo\nBo,Rome\n", ["name", "town"], 2),
    "a bare title over words": ("Staff\nname,town\nAl,Oslo\nBo,Rome\n", ["name", "town"], 2),
    "a title over spaced cells": ("Census\nage, job\n25, Private\n38, State\n", ["age", "job"], 2),
    "a title over no rows": ("Staff\n\nname,town\n", ["name", "town"], 0),
    "a pandas series": (",a\n0,1.5\n1,2.5\n", ["column_1", "a"], 2),
    "a pandas series of words": (",town\nAl,Oslo\nBo,Rome\n", ["column_1", "town"], 2),
    "a pandas frame with no names": (",0,1\n0,1.5,2\n1,2.5,3\n", ["column_1", "0", "1"], 2),
    "an index over a word among numbers": (",a\nx,unknown\ny,1\nz,2\n", ["column_1", "a"], 3),
    "R's write.csv": ('"","a","b"\n"1",NA,"x"\n"2",2,"y"\n', ["column_1", "a", "b"], 2),
    "a header that starts with a hash": ("#,name\n1,Al\n2,Bo\n", ["#", "name"], 2),
    "NumPy's header": ("# a,b\n1,2\n3,4\n", ["# a", "b"], 2),
    "NumPy's spaced header": ("# a, b\n1,2\n3,4\n", ["# a", "b"], 2),
    "colours first": ("colour,n\n#fff,1\n#000,2\n", ["colour", "n"], 2),
    "a spaced header": ("name, town\nAl,Oslo\nBo,Rome\n", ["name", "town"], 2),
    "a row that spills past the names": (
        "v1,v2,,,\nham,hi,,,\nspam,x,y,z,w\nham,yo,,,\n",
        ["v1", "v2", "column_3", "column_4", "column_5"],
        3,
    ),
    "sparse rows": ("a,b,c,d,e\n1,,,,\n,2,,,\n,,3,,\n", list("abcde"), 3),
    "a blank line under the header": ("a,b,c,d,e\n\n1,,,,\n2,,,,\n", list("abcde"), 2),
    "double spacing": ("a,b,c\n\n1,2,3\n\n4,5,6\n\n7,8,9\n\n1,,\n", list("abc"), 4),
    "lists in a cell": ("id,tags\n1,a;b\n2,c;d\n3,e;f\n", ["id", "tags"], 3),
    "genres in a cell": ("id,genres\n1,a|b|c\n2,d|e|f\n", ["id", "genres"], 2),
    "decimal commas": ("a;b\n1,5;2,5\n3,5;4,5\n", ["a", "b"], 2),
    "commas in names too": ("Name, first;Sum, EUR\nA, b;1,5\nC, d;2,5\n", ["Name, first", "Sum, EUR"], 2),
    "quoted semicolons": ('"a,b";"c"\n"1,5";"x"\n', ["a,b", "c"], 1),
    "a separator line": ("\ufeffsep=;\r\na;b,c\r\n1;x,y\r\n", ["a", "b,c"], 1),
    "a separator line of another kind": ('"sep=^"\na^b\n1^2\n', ["a", "b"], 1),
    "a closing separator on rows alone": ("a,b\n1,2,\n3,4,\n", ["a", "b"], 2),
    "a closing separator on words alone": ("a,b\nx,y,\nz,w,\n", ["a", "b"], 2),
    "a closing separator on the header alone": ("a,b,\n1,2\n3,4\n", ["a", "b", "column_3"], 2),
    "a header over two lines": ('"net\nsum",b\n1,2\n', ["net\nsum", "b"], 1),
    "a gene": ("PAR1,PAR2\n1,2\n", ["PAR1", "PAR2"], 1),
    "a header alone": ("a;b", ["a", "b"], 0),
    "one column of decimal commas": ("price\n1,5\n2,25\n3\n", ["price"], 3),
    "one column of euros": ("price\n1,50 €\n2,25 €\n", ["price"], 2),
    "one column of thousands": ("n\n1,234,567\n2,345,678.5\n", ["n"], 2),
    "one column, some with commas": ("name\nAl\nSmith, Bo\nCy\nDi\n", ["name"], 4),
    "one column, the last with a comma": ("name\nAl\nBo\nx,y\n", ["name"], 3),
    "one column, quoted": ('name\n"Smith, Al"\n"Doe, Bo"\n', ["name"], 2),
    "one column with a comma in its name": ("Price, EUR\n1\n2,5\n", ["Price, EUR"], 2),
    "a key and value over words": ("Date:,2024-03-01\n\nname,town\nAl,Oslo\n", ["name", "town"], 1),
    "titles with another separator": ("From,May\nTo,June\n\na;b\n1;2\n3;4\n", ["a", "b"], 2),
    "notes under two columns": ("a,b\n1,2\n,\nSource: us,\n(c) 2024,\n", ["a", "b"], 1),
    "one column under a title": ("Daily sales\n\nn\n1\n2\n", ["n"], 2),
    "a header with one name": ("a,,\n1,2,3\n4,5,6\n", ["a", "column_2", "column_3"], 2),
    "surnames first": ("name\nSmith, Al\nDoe, Bo\n", ["name"], 2),
    "one column of spaced thousands": ("net sum\n1 200\n3 400\n", ["net sum"], 2),
    "a title as full as the header": ("Report,March\n\nname,n\nA,1\nB,2\n", ["name", "n"], 2),
    "R's write.table": ('"a"\t"b"\n"1"\t5\t6\n"2"\t7\t8\n', ["column_1", "a", "b"], 2),
    "years alone": ("2019,2020,2021\n1500,7,3000\n6500,2,9\n", ["2019", "2020", "2021"], 2),
    "hours as names": ("shop,8,9,10\nA,5,3,9\nB,7,1,2\n", ["shop", "8", "9", "10"], 2),
    "wavelengths as names": ("400,450,520\n0.1,0.5,0.3\n0.2,0.4,0.6\n", ["400", "450", "520"], 2),
    "pandas' default names": ("0,1\n0.5,1.5\n2.5,1.0\n", ["0", "1"], 2),
    "a bad value in the first row": ("k,x,y\na,oops,1\nb,2,3\nc,4,5\n", ["k", "x", "y"], 3),
    "missing values in the first row": ("in,out\n-,-\nNA,NA\n2,-\n4,5\n", ["in", "out"], 4),
    "a word that is its own heading": ("word\nthe\nword\nof\n" + "\n".join("abcdefgh"), ["word"], 11),
    "a class that is its own heading": ("shop,y\n" + "a,y\nb,n\n" * 4, ["shop", "y"], 8),
    "a film with a colon": ("title,score\nAlien,5\nHeat,4\nMission: Impossible,\n", ["title", "score"], 3),
    "a sentence under two columns": ("a,b\n1,2\n\nNote: rough, may change\n", ["a", "b"], 1),
}


@pytest.mark.parametrize(("text", "columns", "rows"), FILES.values(), ids=FILES)
def test_ordinary_files(tmp_path, text, columns, rows):
    table = read(tmp_path, text)
    assert (table.columns, len(table.rows)) == (columns, rows)
    assert not table.warnings


FOOTERS = {
    "a total": ",,\n,,220\n",
    "a note": "\nSource: our books\n",
    "a note with commas": "\nSource: our books, page 3, line 4, and so on\n",
    "a row count": "\n(3 rows affected)\n",
    "several": '\n,,220\n\nNotes:,,\n"Sums are net,\nof tax",,\n,,\n\n',
    "above many empty rows": ",,\n,,220\n" + ",,\n" * 3000,
}


@pytest.mark.parametrize("footer", FOOTERS.values(), ids=FOOTERS)
def test_footers_are_skipped_and_counted_wherever_the_file_is_cut(tmp_path, footer):
    with tiny_pieces():
        table = read(tmp_path, TABLE + "D,w,5\n" * 30 + footer)
    assert table.rows == SALES + [["D", "w", "5"]] * 30
    assert len(table.blocks) > 1
    assert "skipped a footer" in table.notes
    assert not table.warnings


def test_blank_rows_are_counted_and_lines_stay_true(tmp_path):
    table = read(tmp_path, 'a,b\n1,2\n\n,\n"",""\n \xa0, ,,,\n3,4\n\n\x1a')
    assert (table.rows, table.lines) == ([["1", "2"], ["3", "4"]], [2, 7])
    assert "5 blank rows" in table.notes


@pytest.mark.parametrize("size", [1, 1000])
def test_blank_rows_keeps_or_skips_rows_of_separators(tmp_path, size):
    text, none = 'a,b,c\n,,\n1,2,3\n\n,\n"", ,,,\n4,5,6\n,,\n7,,\n,,\n\n', [None] * 3
    with tiny_pieces(size, footer_rows=1):
        kept = read(tmp_path, text, blank_rows="keep")
    assert kept.rows == [none, list("123"), none, none, list("456"), none, ["7", None, None], none]
    assert (kept.lines, kept.source.blank_rows) == ([2, 3, 5, 6, 7, 8, 9, 10], 0)
    assert read(tmp_path, text).source.blank_rows == 5
    assert read(tmp_path, text, blank_rows="skip").source.blank_rows == 0
    assert read(tmp_path, ",\n1,2\n", names=["a", "b"], blank_rows="keep").rows == [[None, None], ["1", "2"]]
    assert read(tmp_path, "a,b\n,\n", blank_rows="keep").rows == [[None, None]]
    assert read(tmp_path, "x\n1\n\n2\n", blank_rows="skip").column("x") == ["1", "2"]


def test_one_column_keeps_inner_missing_values(tmp_path):
    assert read(tmp_path, 'x\n\n1\n\n2\n""\n\n\n').column("x") == [None, "1", None, "2", None]
    assert read(tmp_path, "x\r\r\n1\r\r\n2\r\r\n").column("x") == ["1", "2"]


def test_skip_rows_counts_lines_and_ends_the_guessing(tmp_path):
    assert read(tmp_path, 'a,b,c\n"open\n' + TABLE, skip_rows=2).lines == [4, 5, 6]
    assert read(tmp_path, "Title,,\n" + TABLE, skip_rows=0, header_rows=1).columns[0] == "Title"
    with tiny_pieces(1000):
        assert read(tmp_path, "junk\r\n" * 20_000 + TABLE, skip_rows=20_000).rows == SALES
    assert "skip_rows" in refusal(tmp_path, TABLE, skip_rows=2**62).hint


def test_skip_footer_counts_lines_and_ends_the_guessing(tmp_path):
    assert read(tmp_path, TABLE + 'Total,,70\n"The" end\n\n', skip_footer=2).rows == SALES
    assert read(tmp_path, TABLE + "\n,,70\n", skip_footer=0).rows == [*SALES, [None, None, "70"]]
    assert read(tmp_path, TABLE, skip_footer=2**62).rows == []
    with tiny_pieces():
        assert read(tmp_path, TABLE + "x,y,z\n" * 50, skip_footer=50).rows == SALES


@pytest.mark.parametrize("start", ["", "|1x3 export\n", "Age, Job\n", "Title,\nage,job\n", "\n\n"])
def test_names_replace_the_header(tmp_path, start):
    table = read(tmp_path, start + "25, Private\n38, State\n", names=["age", "job"])
    assert (table.columns, table.rows) == (["age", "job"], [["25", "Private"], ["38", "State"]])
    assert not table.warnings


def test_names_that_do_not_suit_the_file(tmp_path):
    assert line_of(refusal(tmp_path, TABLE, names=["a", "b"])) == 1
    assert read(tmp_path, "", names=["a", "b"]).rows == []


def test_names_are_trimmed_composed_and_made_distinct(tmp_path):
    table = read(tmp_path, " cafe\u0301 ,x,x,x_1,,column_5,*,^a$\n1,2,3,4,5,6,7, 8\n")
    assert table.columns == ["café", "x_2", "x_3", "x_1", "column_5_1", "column_5", "*", "^a$"]
    assert table.source.unnamed == {"column_5_1"}
    assert table.rows == [list("12345678")]


@pytest.mark.parametrize("text", ["", "\n\n", "\ufeff", " \r\n", ",,\n,,\n", "sep=;\n"])
def test_an_empty_file_is_refused(tmp_path, text):
    assert "empty" in refusal(tmp_path, text).message
