"""Quotes, field counts, line numbers and limits."""

import pickle
from contextlib import nullcontext
from copy import copy

import pytest

from prepcli.data.errors import DataError
from prepcli.data.limits import MAX_COLUMNS, MAX_ROW_BYTES
from prepcli.data.settings import FileLayout
from prepcli.io.csv import records as cutter
from prepcli.io.formats import open_table
from tests.io.reading_helpers import line_of, read, read_source, refusal, tiny_pieces

CELLS = {
    'pipe 3"': 'pipe 3"',
    'a ""b"" c': 'a ""b"" c',
    '"say ""hi"""': 'say "hi"',
    '""""': '"',
    '""': None,
    '" "': None,
    '  "a, b"\t': "a, b",
    '"a\r\nb\rc"': "a\r\nb\rc",
    '"ends with a comma, "': "ends with a comma,",
    "\xa0a\u3000": "a",
    "\u2003\u202f": None,
    "x^2": "x^2",
    '="00501"': '="00501"',
}


@pytest.mark.parametrize(("written", "cell"), CELLS.items())
def test_cells(tmp_path, written, cell):
    table = read(tmp_path, f'a,b,c\n{written},1,{written}\n"x",2,3"\n')
    assert table.rows == [[cell, "1", cell], ["x", "2", '3"']]


ERRORS = {
    "too many fields": ("3,1,250,c\n4,5,6\n", "4 fields"),
    "one separator too many": ("3,1,250,\n4,5,6\n", "4 fields"),
    "too few fields": ("3,4\n4,5,6\n", "2 fields"),
    "too few, then too many": ("3,4\n4,5,6,7\n", "2 fields"),
    "cut short": ("3,4", "2 fields"),
    "an unclosed quote": ('3,"pipe,5\n4,5,6\n', "never closed"),
    "a quote that a later one closes": ('3,"pipe,5\n4,"tap",6\n', "closes it on line"),
    "text after a quote": ('3,"a"b,5\n', "follows a closing quote"),
    "two quoted parts": ('3,"a" "b",5\n', "follows a closing quote"),
}


@pytest.mark.parametrize("pieces", [nullcontext, tiny_pieces])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("rows", "message"), ERRORS.values(), ids=ERRORS)
def test_errors_give_their_true_line_even_in_unread_columns(tmp_path, rows, message, ending, pieces):
    text = 'Title\n\na,b,c\n1,"two\nlines",3\n\n' + "1,2,3\n" * 20 + rows
    with pieces():
        error = refusal(tmp_path, text.replace("\n", ending), columns=["a"])
    assert message in error.message
    assert line_of(error) == 27
    assert error.hint


@pytest.mark.parametrize(
    "text", ["a,b\n1,2,3\n4,5,6\n", "a,b\nx,y,z\nu,v,w\n", "a,b\n1,2,3,4,5\n6,7,8,9,0\n", "a,b\nx,y,z,w,v\n"]
)
def test_a_header_narrower_than_every_row_is_no_title(tmp_path, text):
    assert line_of(refusal(tmp_path, text)) == 2


def test_a_broken_header_is_refused(tmp_path):
    assert line_of(refusal(tmp_path, 'a,"b\n1,2\n')) == 1


def test_rows_may_lack_fields_that_no_row_fills(tmp_path):
    text = "a,b,c\n" + "1,2\n" * 30 + "3,4,\n" * 30
    with tiny_pieces():
        table = read(tmp_path, text)
        assert table.column("c") == [None] * 60
        assert "30 short rows" in table.notes
        assert line_of(refusal(tmp_path, text + "5,6,7\n")) == 2
        assert read(tmp_path, text + "5,6,7\n8\n", short_rows="pad").rows[-1] == ["8", None, None]


def test_a_closing_separator_hides_no_cell(tmp_path):
    assert line_of(refusal(tmp_path, "a,b\n" + "1,2,\n" * 300 + "1,2,3\n")) == 302


def test_only_the_columns_asked_for_are_given(tmp_path):
    assert read(tmp_path, "a,b,c\n1,2, 3\n", columns={"c", "a"}).rows == [["1", "3"]]
    table = read(tmp_path, "a,b\n1,2\n3,4\n", columns=[])
    assert (table.columns, table.lines) == ([], [2, 3])


def test_pieces_can_be_sent_to_another_process(tmp_path):
    def remote(work, pieces):
        return (pickle.loads(pickle.dumps(work))(pickle.loads(pickle.dumps(piece))) for piece in pieces)

    source = read(tmp_path, "a,b\n1,2\n").source
    assert [block.series()["a"].to_list() for block in source.read(copy, remote, ["a"])] == [["1"]]


def test_the_first_error_wins_however_far_the_cutter_runs_ahead(tmp_path):
    (tmp_path / "t.csv").write_bytes(b"a,b\n1,2,3\n" + b"1,2\n" * 40_000 + b"\0")
    with tiny_pieces(10_000):
        source = open_table(str(tmp_path / "t.csv"), FileLayout())
        with pytest.raises(DataError, match="3 fields"):
            list(source.read(len, lambda work, pieces: map(work, list(pieces)), ["a"]))


def test_padded_rows_do_not_swell_a_block(tmp_path, monkeypatch):
    monkeypatch.setattr(cutter, "MOST_CELLS", 300)
    table = read(tmp_path, "a,b,c\n1,2,3\n" + '"4\n"\n' * 1000, short_rows="pad")
    assert table.lines == [2, *range(3, 2003, 2)]
    assert max(len(block.lines) for block in table.blocks) <= 100 + cutter.FOOTER_ROWS + 1


def test_the_search_for_a_header_ends(tmp_path):
    assert "skip_rows" in refusal(tmp_path, "\n" * 100_000 + "a\n1\n").hint


def test_a_sample_uses_nothing_up(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n" + "1,abcdefghijklmnopqrstuvwxyz\n" * 100_000)
    source = open_table(str(tmp_path / "t.csv"), FileLayout())
    assert 1000 < len(source.sample().lines) < 50_000
    assert len(read_source(source, []).lines) == 100_000
    assert source.progress == 1


@pytest.mark.parametrize("cell", ["a", '"a"'])
def test_the_column_limit(tmp_path, cell):
    assert "50,000 columns" in refusal(tmp_path, ",".join([cell] * (MAX_COLUMNS + 1)) + "\n").message


@pytest.mark.parametrize(
    ("start", "line"), [("", 1), ("a,b\n" + "1,2\n" * 20_000, 20_002)], ids=["head", "body"]
)
def test_the_row_limit(tmp_path, start, line):
    error = refusal(tmp_path, start + "1," + "x" * MAX_ROW_BYTES + "\n1,2\n")
    assert ("16 MiB" in error.message, line_of(error)) == (True, line)


def test_an_unclosed_quote_does_not_swallow_a_large_file(tmp_path):
    error = refusal(tmp_path, 'a,b\n1,2\n3,"x\n' + ("4," + "y" * 97 + "\n") * 400_000)
    assert ("never closed" in error.message, line_of(error)) == (True, 3)


@pytest.mark.parametrize("cell", ['say "hi" now', ' "a"', '"a" ', '" "', ' " ', '""\u00a0', '\u00a0""', " "])
def test_spaces_beside_escaped_quotes_are_trimmed_at_the_ends_alone(tmp_path, cell):
    escaped = cell.replace('"', '""')
    table = read(tmp_path, f'a,b\n1,"{escaped}"\n')
    assert table.rows == [["1", cell.strip() or None]]
