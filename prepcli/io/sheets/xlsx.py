"""What an .xlsx sheet's XML shows before fastexcel parses it: its extent, and formulas with no value."""

import re
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

_UNCALCULATED = re.compile(rb"</(?:\w+:)?f>\s*(?:<(?:\w+:)?v\s*(?:/>|></(?:\w+:)?v>)\s*)?</(?:\w+:)?c>")
_ADDRESS = re.compile(rb' r="([A-Z]+)(\d+)"')
_DIMENSION = re.compile(rb'dimension ref="\w+:([A-Z]+)(\d+)"')
_PAST_COLUMN_Z = re.compile(rb' r="[A-Z]{2}')
_FILLED_CELL = re.compile(rb'c r="([A-Z]+)(\d+)"[^>]*(?<!/)><(?!/)')
_NUMBER_CELL = re.compile(rb'c r="([A-Z]+)\d+"(?: s="\d+"| t="n")*><(?:\w+:)?[fv]')


class Cell(NamedTuple):
    column: str
    row: int  # From 1.

    def __str__(self) -> str:
        return f"{self.column}{self.row}"


def sheet_xml(archive: ZipFile, sheet: str) -> bytes:
    """A sheet's part of the workbook. It is empty if the workbook is of another format."""
    if "xl/_rels/workbook.xml.rels" not in archive.namelist():
        return b""

    def elements(part: str) -> Iterator[ElementTree.Element]:
        return ElementTree.fromstring(archive.read(part)).iter()

    entry = next(e for e in elements("xl/workbook.xml") if e.tag.endswith("sheet") and e.get("name") == sheet)
    key = next(value for name, value in entry.items() if name.endswith("}id"))
    target = next(e.attrib["Target"] for e in elements("xl/_rels/workbook.xml.rels") if e.get("Id") == key)
    part = "xl/" + target.removeprefix("/").removeprefix("xl/")
    return archive.read({name.lower(): name for name in archive.namelist()}[part.lower()])


def uncalculated(xml: bytes) -> list[Cell]:
    """The cells that have a formula and no value. fastexcel reads them as empty."""
    found = []
    for end in _UNCALCULATED.finditer(xml) if b"f>" in xml else ():
        tag = xml[xml.rfind(b"<", 0, xml.rfind(b"<", 0, end.start())) : end.start()].partition(b">")[0]
        if b't="str"' not in tag and (address := _ADDRESS.search(tag)):  # A result may be empty text.
            found.append(Cell(address[1].decode(), int(address[2])))
    return found


def starts_with_title(xml: bytes) -> bool:
    """Whether the first row has a single filled cell."""
    return len(_FILLED_CELL.findall(xml[: 2**16].partition(b"</row>")[0])) == 1


def early_number_columns(xml: bytes) -> set[int]:
    """The columns that have a number or a date near the top. They count from 0, at the first filled one."""
    filled, numbers = (
        {_number(letters) for letters in {cell[1] for cell in pattern.finditer(xml, 0, 2**18)}}
        for pattern in (_FILLED_CELL, _NUMBER_CELL)
    )
    return {column - min(filled, default=1) for column in numbers}


def spans_more_than(xml: bytes, cells: int) -> bool:
    """Whether the rectangle from A1 to the last filled row and column has more cells.

    The stated dimension also counts cells that are only formatted, so a large one is checked.
    """
    stated = _DIMENSION.search(xml, 0, 4096)
    if stated and _number(stated[1]) * int(stated[2]) <= cells:
        return False
    if not stated and not _PAST_COLUMN_Z.search(xml):  # A sheet has about a million rows at most.
        return False
    columns, row = set[bytes](), 0
    for cell in _FILLED_CELL.finditer(xml):
        columns.add(cell[1])
        row = int(cell[2])
    return max(map(_number, columns), default=0) * row > cells


def _number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("@"), letters, 0)
