"""The numbers of a wide CSV file are parsed as one long column. They must be what their text says."""

import numpy as np
import pytest

from prepcli.data.column_data import FloatData
from prepcli.data.settings import FileLayout
from prepcli.io.csv import parser, pieces
from prepcli.io.csv import records as cutter
from prepcli.io.formats import open_table
from tests.io.reading_helpers import read as read_table
from tests.io.reading_helpers import tiny_pieces

ROWS, WIDTH = 9, 30


@pytest.fixture(autouse=True)
def few_are_many(monkeypatch):
    monkeypatch.setattr(pieces, "_MANY_NUMBERS", 0)
    monkeypatch.setattr(parser, "_WIDE", 20)
    monkeypatch.setattr(parser, "_LONG_COLUMN_BYTES", 250)


def cells_of(kind):
    rng = np.random.default_rng(3)
    numbers = rng.normal(0, 50, (ROWS, WIDTH))
    cells = (numbers.round(2) if kind == "floats" else numbers.astype(int)).astype(str).astype(object)
    cells[:, 10], cells[:, 20] = ["word", "5", "nan"] * 3, "7"
    cells[rng.random(cells.shape) < 0.2] = ""
    cells[::2, :2] = cells[1::2, -2:] = ""
    return cells


def read(folder, cells, kind, separator=",", ending="\n", skipped=None):
    names = [f"x{at}" for at in range(WIDTH)]
    (folder / "t.csv").write_bytes("".join(separator.join(row) + ending for row in (names, *cells)).encode())
    wanted = [name for name in names if name != skipped]
    numbers = {name: kind for name in wanted if name != "x10"} | {"x20": "integers"}
    source = open_table(str(folder / "t.csv"), FileLayout(header_rows=1, skip_rows=0, skip_footer=0))
    (block,) = source.read(lambda block: block, map, wanted, numbers)
    assert list(block.cells) == wanted
    return block.cells


@pytest.mark.parametrize("kind", ["floats", "whole floats"])
@pytest.mark.parametrize(
    ("separator", "ending", "skipped"),
    [(",", "\n", None), ("\t", "\r\n", "x10"), (";", "\r", "x3"), ("|", "\n\n", None)],
)
def test_numbers_among_text_and_empty_cells(tmp_path, monkeypatch, kind, separator, ending, skipped):
    monkeypatch.setattr(pieces, "with_numbers", None)  # That would parse them column by column.
    cells = cells_of(kind)
    for name, column in read(tmp_path, cells, kind, separator, ending, skipped).items():
        parse = {"x10": str, "x20": int}.get(name, float)
        assert column.to_list() == [parse(cell) if cell else None for cell in cells[:, int(name[1:])]]
        assert isinstance(column, FloatData) == (parse is float)


@pytest.mark.parametrize(
    ("kind", "cell"),
    [
        *(("floats", cell) for cell in ["NA", "nan", "inf", "1e400", "9007199254740993", "-", "1 2", "007"]),
        *(("whole floats", cell) for cell in ["1.0", "1e3", "12345678901234567890", "+1", "12%"]),
    ],
)
@pytest.mark.parametrize("at", [0, 20, WIDTH - 1])
def test_a_cell_that_is_no_plain_number_keeps_its_text(tmp_path, kind, cell, at):
    cells = cells_of(kind)
    cells[4, at] = cell
    found = read(tmp_path, cells, kind)[f"x{at}"].to_list()[4]
    assert found == cell or (at == 20 and str(found) == cell)


def test_fewer_wide_rows_wait_for_a_footer_and_it_is_still_found(tmp_path, monkeypatch):
    monkeypatch.setattr(cutter, "_FOOTER_CELLS", 12 * WIDTH)
    rows = [[f"x{at}" for at in range(WIDTH)], *([f"r{n}", *["1.5"] * (WIDTH - 1)] for n in range(100))]
    text = "".join(",".join(row) + "\n" for row in rows) + "\nSource: a survey\n"
    with tiny_pieces(500, footer_rows=200):
        table = read_table(tmp_path, text)
    assert table.column("x0") == [f"r{n}" for n in range(100)]
    assert "skipped a footer of 1 row" in table.notes
    assert len(table.blocks) > 1
