"""Files with two readings stop the run, and each option that the hint names gives one of them."""

import re

import pytest

from prepcli.data.errors import DataError
from prepcli.data.settings import SavedLayout
from prepcli.io.formats import open_table
from tests.io.reading_helpers import line_of, read, read_source, refusal, tiny_pieces

TABLE = "vendor,town,amount\nA,x,10\nB,y,20\nC,z,40\n"
BANK = (
    "Description,,Summary\nOpening,,5.00\nCredits,,7.00\nClosing,,12.00\n\nDay,Text,Amount\n1.2.2024,Pay,7\n"
)
GROUPS = "area,shop,n\nEast,a,12\nEast,b,30\n{},42\nWest,c,55\nWest,d,16\n{},71\n"

# The file, the line that is named, and the number of rows that each option in the hint gives.
AMBIGUOUS = {
    "no header": ("25,Private,1.5\n38,State,2.5\n", 1, {"header_rows: 0": 2, "header_rows: 1": 1}),
    "no header, counting": ("1,2,3\n4,5,6\n7,8,9\n", 1, {"header_rows: 0": 3, "header_rows: 1": 2}),
    "no header, from zero": ("0,1,2\n3,4,5\n6,7,8\n", 1, {"header_rows: 0": 3, "header_rows: 1": 2}),
    "no header, under a title": ("Census\n25,a\n38,b\n", 2, {"header_rows: 0": 2, "header_rows: 1": 1}),
    "no header, dates": ("2024-01-01,a\n2024-01-02,b\n", 1, {"header_rows: 0": 2, "header_rows: 1": 1}),
    "no header, years": ("2019,5\n2020,7\n2021,6\n", 1, {"header_rows: 0": 3, "header_rows: 1": 2}),
    "no header, words": ("x,s,n\nx,s,y\nb,s,n\n", 1, {"header_rows: 0": 3, "header_rows: 1": 2}),
    "no header, codes": ("P01,Al\nP02,Bo\nP07,Cy\nP11,Di\n", 1, {"header_rows: 0": 4, "header_rows: 1": 3}),
    "no header, one column": ("1\n2\n3\n", 1, {"header_rows: 0": 3, "header_rows: 1": 2}),
    "units": ("t,v\nC,km/h\n1.5,2\n3.5,4\n", 2, {"header_rows: 2": 2, "header_rows: 1": 3}),
    "one unit": ("town,t\n,°C\nOslo,2\nRome,14\n", 2, {"header_rows: 2": 2, "header_rows: 1": 3}),
    "units over words": ("a,b\n(name),(town)\nAl,Oslo\nBo,Rome\nCy,Bern\n", 2, {"header_rows: 2": 3}),
    "dashes for units": (TABLE.replace("A", ",,-\nA"), 2, {"header_rows: 2": 3, "header_rows: 1": 4}),
    "units in one column": ("mass\n(kg)\n2\n14\n", 2, {"header_rows: 2": 2, "header_rows: 1": 3}),
    "names and units": ("a,b\nmass,len\nkg,m\n1,2\n3,4\n", 2, {"header_rows: 3": 2, "header_rows: 1": 4}),
    "groups": ("Who,,How much\n" + TABLE, 1, {"header_rows: 2": 3, "header_rows: 1": 3}),
    "groups of pairs": ("T\n\nA,,B,\nx,y,x,y\n1,2,3,4\n", 4, {"header_rows: 2": 1, "header_rows: 1": 2}),
    "groups of years": ("k,n,n\n,2019,2020\na,1,2\nb,3,5\n", 2, {"header_rows: 2": 2, "header_rows: 1": 3}),
    "groups of words": (
        "who,Likes,,Town\n,tea,rum,now\nAl,yes,no,Oslo\nBo,no,no,Rome\n",
        2,
        {"header_rows: 2": 2, "header_rows: 1": 3},
    ),
    "a table above": (BANK, 1, {"skip_rows: 5": 1, "skip_rows: 0": 5}),
    "a table below": ("a,b\n1,2\n3,4\n\nc,d\n5,6\n", 5, {"skip_rows: 4": 1, "skip_rows: 0": 4}),
    "a sentence": ("Staff, March 2024\nname,town\nAl,Oslo\n", 1, {"skip_rows: 1": 1, "skip_rows: 0": 2}),
    "thin rows first": ("a,\n" + "x,\n" * 20 + "y,z\nw,\n", 1, {"skip_rows: 21": 1}),
    "a title over lists": ("tags\na;b\nb;a\nb;c\n", 1, {"names: tags": 3}),
    "two separators": ("a,b|c\n1,2|3\n", 1, {"separator: bar": 1, "separator: comma": 1}),
    "whole lines in quotes": ('"a,b"\n"1,x"\n"2,y"\n', 1, {"separator: tab": 2}),
    "spaces": ("a b\n1 25\n3 45\n", 1, {"separator: tab": 2, "separator: space": 2}),
    "stray quotes": ('n\tt\n1\t"Wait\n2\tx\n\n3\t24"\n4\ty\n', 2, {"quote: none": 4, "quote: double": 2}),
    "stray quotes, bars": ('t|n\r\n"a|1\r\nb"|2\r\nc|3\r\n', 2, {"quote: none": 3, "quote: double": 2}),
    "a stray quote in the header": ('n\t"t\n1\t2"\n3\tx\n', 1, {"quote: none": 2, "quote: double": 1}),
    "one stray quote": ('n\tt\n1\t"Wait\n2\tx\n', 2, {"quote: none": 2}),
    "a quoted word": ('n\tt\n1\t"Wait" for me\n2\t"x"\n', 2, {"quote: none": 2}),
    "stray quotes in one row": ('n\ts\tt\n1\t"a\t2"\n2\tx\ty\n', 2, {"quote: none": 2}),
    "a total that is off": (TABLE + "Total,,95\n", 5, {"skip_footer: 1": 3, "skip_footer: 0": 4}),
    "a total of other rows": ("day,n\n2024-01-01,1\n2024-01-02,2\nTotal,9\n", 4, {"skip_footer: 1": 2}),
    "a small sum with no label": ("k,n\na,1\nb,2\n,3\n", 4, {"skip_footer: 1": 2, "skip_footer: 0": 3}),
    "a number that is set off": (TABLE + "\n,,75\n\nSource: us\n,,\n", 6, {"skip_footer: 4": 3}),
    "an unknown script": (TABLE + "ᏂᎦᏛ,w,70\n", 5, {"skip_footer: 1": 3, "skip_footer: 0": 4}),
    "a category or a mean": (
        "k,n\nPoor,1\nGood,3\nAverage,2\n",
        4,
        {"skip_footer: 1": 2, "skip_footer: 0": 3},
    ),
    "statistics": ("n,x\n1,4\n2,8\n3,9\nMean,7\nSD,2.6\n", 6, {"skip_footer: 2": 3, "skip_footer: 0": 5}),
    "a word that is set off": (TABLE + "\nD,,\n", 6, {"skip_footer: 1": 3, "skip_footer: 0": 4}),
    "a sentence below": (
        TABLE + "All figures are net of tax,,\n",
        5,
        {"skip_footer: 1": 3, "skip_footer: 0": 4},
    ),
    "a note or a comment": ("text,n\nfine,1\nbad,2\nNote: call me,\n", 4, {"skip_footer: 0": 3}),
    "a key below": ("k,n\na,1\nb,2\nSource:,our books\n", 4, {"skip_footer: 1": 2, "skip_footer: 0": 3}),
    "subtotals": (
        GROUPS.format("East Total,", "West Total,") + "Grand Total,,113\n",
        4,
        {"totals: skip": 4, "totals: keep": 7},
    ),
    "subtotals with no label": (GROUPS.format(",", ","), 4, {"totals: skip": 4, "totals: keep": 6}),
    "a total, then tax": ("k,n\na,25\nb,50\nTotal,75\nVAT,15\n", 4, {"totals: skip": 3, "totals: keep": 4}),
    "a total on top": ("k,n\nTotal,75\na,25\nb,50\n", 2, {"totals: skip": 2, "totals: keep": 3}),
}


@pytest.mark.parametrize(("text", "line", "answers"), AMBIGUOUS.values(), ids=AMBIGUOUS)
def test_the_options_in_the_hint_resolve_the_ambiguity(tmp_path, text, line, answers):
    error = refusal(tmp_path, text)
    assert line_of(error) == line
    for answer, rows in answers.items():
        assert answer in re.findall("`(.*?)`", error.hint)
        name, value = answer.split(": ")
        value = int(value) if value.isdigit() else [value] if name == "names" else value
        table = read(tmp_path, text, **{name: value})
        assert (len(table.rows), table.warnings) == (rows, "")


def test_names_that_may_not_suit_the_file(tmp_path):
    names = ["a", "b", "c"]
    assert "header_rows: 1" in refusal(tmp_path, TABLE, names=names).hint
    assert len(read(tmp_path, TABLE, names=names, header_rows=1).rows) == 3
    assert len(read(tmp_path, TABLE, names=names, header_rows=0).rows) == 4
    assert "skip_rows: 1" in refusal(tmp_path, "1,2\n3,4,5\n6,7,8\n", names=names).hint
    assert len(read(tmp_path, "1,2\n3,4,5\n6,7,8\n", names=names, skip_rows=1).rows) == 2
    assert "short_rows: pad" in refusal(tmp_path, "1,2\n3,4\n", names=names).hint
    assert read(tmp_path, "1,2\n", names=names, short_rows="pad").rows == [["1", "2", None]]


HEADERS = {
    "a survey": (
        "id,Seen it,,Age\n,first,second,years\n1,y,n,30\n",
        2,
        "id|Seen it_first|Seen it_second|Age_years",
    ),
    "under a title": ("Title,,,\nA,,B,\nx,y,x,y\n1,2,3,4\n5,6,7,8\n", 2, "A_x|A_y|B_x|B_y"),
    "one group": (",Sales,\nid,q1,q2\n1,2,3\n4,5,6\n", 2, "id|Sales_q1|Sales_q2"),
    "units": ("Title\nk,t,v\n,C,m/s\na,1,2\nb,3,4\n", 2, "k|t_C|v_m/s"),
    "three rows": ("A,,,B\nx,,y,\np,q,p,q\n1,2,3,4\n5,6,7,8\n", 3, "A_x_p|A_x_q|A_y_p|B_q"),
    "pandas": (",a,a\n,x,y\nkey,,\nr,1,2\ns,3,4\n", 3, "key|a_x|a_y"),
    "none": ("Title\n1,a\n2,b\n", 0, "column_1|column_2"),
}


@pytest.mark.parametrize(("text", "height", "names"), HEADERS.values(), ids=HEADERS)
def test_header_rows_gives_the_names(tmp_path, text, height, names):
    table = read(tmp_path, text, header_rows=height)
    assert (table.columns, table.source.unnamed) == (names.split("|"), set())
    assert table.lines[-1] == text.count("\n")


def test_a_file_shorter_than_its_header(tmp_path):
    assert "header_rows" in refusal(tmp_path, "a,b\n", header_rows=2).hint


def test_quotes_are_characters_with_quote_none(tmp_path):
    with tiny_pieces():
        table = read(tmp_path, '"a\tb"\n' + '"x"\t"y\n""\t z" \n' * 20, quote="none")
    assert (table.columns, table.rows) == (['"a', 'b"'], [['"x"', '"y'], ['""', 'z"']] * 20)


def test_stray_quotes_are_found_far_down_but_real_line_breaks_are_not(tmp_path):
    start = "n\tt\tu\n" + '1\t"two\nlines"\t"and\n\ta tab"\n' * 300
    with tiny_pieces(500):
        assert len(read(tmp_path, start).rows) == 300
        assert (
            line_of(refusal(tmp_path, start + '2\t"a\tb\n' + "3\tc\td\n" * 200 + '4\te"\tf\n', ["n"])) == 902
        )


def applied(folder, text, **saved):
    (folder / "new.csv").write_text(text)
    return read_source(open_table(str(folder / "new.csv"), SavedLayout(**saved))).rows


FOOTERS = ["Total,,70\n", "World,all,70\n", "The end\n", "End of the report,,\n", '"The" end\n', "\n,,9\n"]


@pytest.mark.parametrize("footer", FOOTERS)
def test_a_saved_skip_footer_drops_a_footer(tmp_path, footer):
    assert len(applied(tmp_path, TABLE + footer, skip_footer=1)) == 3


SAVED = {
    "skip_footer": (TABLE, {"skip_footer": 1}, 4, 2),
    "skip_footer, a sparse row": (TABLE + ",w,5\n", {"skip_footer": 1}, 5, 3),
    "skip_footer, a shorter footer": (TABLE + "Source: us\n", {"skip_footer": 2}, 4, 2),
    "skip_footer, one row": ("a,b\n1,2\n", {"skip_footer": 1}, 2, 0),
    "skip_rows": ("1,2\n3,4\n5,6\n", {"skip_rows": 2, "names": ["a", "b"]}, 1, 1),
    "skip_rows, all rows": ("1,2\n", {"skip_rows": 1, "names": ["a", "b"]}, 1, 0),
    "header_rows": ("x,y\n3,4\n5,6\n", {"header_rows": 2, "names": ["a", "b"]}, 2, 1),
}


@pytest.mark.parametrize(("text", "saved", "line", "rows"), SAVED.values(), ids=SAVED)
def test_a_saved_option_drops_no_data_unless_it_is_given_again(tmp_path, text, saved, line, rows):
    with pytest.raises(DataError, match="the state's") as caught:
        applied(tmp_path, text, **saved)
    assert line_of(caught.value) == line
    assert len(applied(tmp_path, text, **saved, overridden=list(saved))) == rows


def test_saved_options_suit_a_file_like_the_first(tmp_path):
    assert applied(tmp_path, "t,v\nC,m/s\n1,2\n", skip_rows=2, names=["t", "v"]) == [["1", "2"]]
    assert applied(tmp_path, "1,2\n", header_rows=0) == [["1", "2"]]
    with pytest.raises(DataError, match="may be a header"):
        applied(tmp_path, "a,b\n1,2\n", header_rows=0)


@pytest.mark.parametrize("rows", ["a,b\n", "1,2\n", "kg,m\n1,2\n", "a,x\n1,b\n", "Total,5\n", "x,1\n,1\n"])
def test_apply_takes_the_smallest_files(tmp_path, rows):
    expected = [[cell or None for cell in row.split(",")] for row in rows.split()]
    assert applied(tmp_path, "a,c\n" + rows) == expected
