"""Reads a whole table into plain values."""

from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import pytest

from prepcli.data.errors import DataError
from prepcli.data.settings import FileLayout
from prepcli.io import inputs
from prepcli.io.csv import records as cutter
from prepcli.io.formats import open_table

SHARED = Path(__file__).parents[3] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="the public sample files are not here")


class Table(NamedTuple):
    columns: list
    rows: list
    lines: list
    source: object
    blocks: list

    @property
    def notes(self):
        return "\n".join(note.text for note in self.source.notes)

    @property
    def warnings(self):
        return "\n".join(note.text for note in self.source.notes if note.warning)

    def column(self, name):
        return [row[self.columns.index(name)] for row in self.rows]


def read_source(source, columns=None):
    blocks = list(source.read(lambda block: block, map, source.columns if columns is None else columns))
    rows, lines = [], []
    for block in blocks:
        assert all(len(cells) == len(block.lines) for cells in block.cells.values())
        rows += map(list, zip(*(cells.to_list() for cells in block.series().values()), strict=True))
        lines += block.lines.tolist()
    return Table(list(blocks[0].cells), rows, lines, source, blocks)


def read_path(path, columns=None, **layout):
    return read_source(open_table(str(path), FileLayout(**layout)), columns)


def read(folder, content, columns=None, **layout):
    path = folder / "t.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_path(path, columns, **layout)


def refusal(folder, content, columns=None, **layout):
    with pytest.raises(DataError) as caught:
        read(folder, content, columns, **layout)
    return caught.value


def line_of(error):
    return int(error.at.rpartition(":")[2])


@contextmanager
def tiny_pieces(size=16, footer_rows=8):
    """Cuts files every few bytes, so that small ones meet every kind of boundary."""
    with (
        patch.multiple(cutter, BLOCK_BYTES=size, FEWEST_ROWS=-footer_rows, FOOTER_ROWS=footer_rows),
        patch.multiple(inputs, CHUNK_BYTES=size, FIRST_CHUNK_BYTES=size),
    ):
        yield
