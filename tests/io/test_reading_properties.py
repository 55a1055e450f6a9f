"""Random tables in random layouts, and random damage."""

import gzip
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prepcli.data.errors import DataError
from tests.io.reading_helpers import line_of, read, tiny_pieces

BREAK = r"\r?\r?\n|\r"
seeded = settings(max_examples=80, derandomize=True, deadline=None, database=None)
texts = st.text("ab é£,;|\t\"\n'#1.", max_size=6).map(str.strip)


@st.composite
def saved_tables(draw):
    """The bytes of a file, its header, its rows and their lines."""
    separator = draw(st.sampled_from(",;\t|"))
    endings = draw(st.sampled_from([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n"], ["\r\r\n"]]))
    quote_all, pad, closing = draw(st.booleans()), draw(st.sampled_from(["", "", " "])), draw(st.booleans())
    width = draw(st.integers(3, 6))
    header = [f"name{at}" for at in range(width)]
    cells = st.lists(texts, min_size=width - 2, max_size=width - 2)
    rows = [[str(at), "full", *row] for at, row in enumerate(draw(st.lists(cells, max_size=25)))]
    pad = pad if rows else ""  # A padded header alone reads as a sentence.

    def written(cell):
        if quote_all or cell.startswith('"') or separator in cell or "\n" in cell:
            cell = '"' + cell.replace('"', '""') + '"'
        return pad + cell + pad

    blanks = st.sampled_from(["", separator * (width - 1)])
    titles = st.sampled_from(["Report", "Sales, by month", '"A, B"' + separator * (width - 1), "# note"])
    # Above a short table, a title with a comma that comes twice would itself look like the table.
    preamble = draw(st.lists(titles | blanks, max_size=3).filter(lambda p: p.count("Sales, by month") < 2))
    records = [*preamble, separator.join(map(written, header))]
    lines = []
    for at, row in enumerate(rows):
        if at + 1 < len(rows) and draw(st.integers(0, 9)) == 9:
            records.append(draw(blanks))
        lines.append(sum(record.count("\n") + 1 for record in records) + 1)
        records.append(separator.join(map(written, row)) + separator * closing)
    if rows and draw(st.booleans()):
        records += [draw(blanks), "Source: the office"]
    text = "".join(record + draw(st.sampled_from(endings)) for record in records)
    text = text.rstrip("\r\n") if draw(st.booleans()) else text
    data = text.encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])))
    return draw(st.sampled_from([data, gzip.compress(data, mtime=0)])), header, rows, lines


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@seeded
@given(saved_tables(), st.integers(1, 80))
def test_a_table_reads_back_however_it_was_saved(folder, saved, size):
    data, header, rows, lines = saved
    with tiny_pieces(size, footer_rows=4):
        table = read(folder, data)
    assert (table.columns, table.lines) == (header, lines)
    assert table.rows == [[cell or None for cell in row] for row in rows]


def slowly(body):
    """The rows and lines of a body of up to three fields, or None if its quotes or fields are invalid."""
    field = re.compile(rf'(?: *+"((?:[^"]|"")*+)" *|(?! *")([^,\r\n]*))(,|{BREAK}|\Z)')
    rows, lines, cells, start, position = [], [], [], 0, 0
    while position < len(body) or cells:
        if not (found := field.match(body, position)):
            return None
        cells.append((found[2] if found[1] is None else found[1].replace('""', '"')).strip() or None)
        position = found.end()
        if found[3] != ",":
            if any(cells):
                rows.append(cells + [None] * (3 - len(cells)))
                lines.append(2 + len(re.findall(BREAK, body[:start])))
            cells, start = [], position
    return None if any(len(row) > 3 for row in rows) else (rows, lines)


PARTS = ["x", "é", "word" * 9, ",", ",", "\n", "\n", "\r\n", "\r", " ", "\xa0", '"', '""', '"a,\n"', ',"b",']


@pytest.mark.parametrize("seed", range(3))
def test_the_vectorised_scan_agrees_with_a_slow_parser(folder, seed):
    chance = random.Random(seed)
    for _ in range(150):
        body = "".join(chance.choices(PARTS, k=chance.randrange(20)))
        options = {"separator": "comma", "skip_rows": 0, "skip_footer": 0, "short_rows": "pad"}
        options["header_rows"] = 1
        try:
            with tiny_pieces(chance.randint(1, 40), footer_rows=1):
                table = read(folder, "a,b,c\n" + body, **options)
        except DataError as error:
            assert slowly(body) is None, body
            assert line_of(error) > 1
        else:
            # Spare separators on every row are allowed, which the slow parser does not know.
            assert slowly(body) == (table.rows, table.lines) or table.source._layout.fields > 3, body


@seeded
@given(saved_tables(), st.randoms(use_true_random=False))
def test_damage_gives_a_table_or_an_error_with_a_place(folder, saved, chance):
    data = bytearray(saved[0])
    for _ in range(chance.randint(1, 4)):
        at = chance.randrange(len(data) + 1)
        data[at : at + chance.randrange(8)] = chance.choice([b"", b'"', b"\n", b",", b"\r", b"\xff", b"\0"])
    try:
        table = read(folder, bytes(data))
    except DataError as error:
        assert error.at
    else:
        assert table.lines == sorted(set(table.lines))
