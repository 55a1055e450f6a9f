"""A column's name, type, role and saved reading options."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from prepcli.data.settings import ColumnType

# Gaps in number, date and flag columns, in any letter case. In text, only these very spellings can be gaps.
MARKERS = ("NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "None", "?", "-", "#N/A", "\\N")


class ColumnSchema(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    type: ColumnType
    stored: str | None = None  # The column's type in Parquet output; see `storage`.
    missing: tuple[str, ...] | None = None  # The recipe's markers, if it speaks of this column.
    levels: tuple[str, ...] = ()  # The default markers that train held as text, which makes them levels.
    dates: str | None = None
    years_from: int | None = None  # The earliest year that a two-digit year can mean.
    timezone: str | None = None
    same_offset: bool = False  # `timezone` is only the offset that train had, so another one is ambiguous.
    naive_times: Literal["utc", "local"] | None = None  # What times with no offset are.
    decimal: Literal["point", "comma"] | None = None
    separator: str | None = None  # That of the file which showed `decimal`.
    currency: str | None = None
    exact: bool = False  # It had numbers with more digits than a float holds.
    words: bool = False  # It is a number or boolean column, and had cells that are neither.

    @property
    def is_integer(self) -> bool:
        return self.type == "number" and re.match(r"u?int|decimal.*, 0\)", self.stored or "") is not None

    padded: bool = False  # It had leading zeros and was still asked for as numbers, so they mean nothing.


@cache
def output_schema(kind: ColumnType, stored: str | None = None) -> ColumnSchema:
    """The meaning of a column that a step made, whose gaps are plain already."""
    return ColumnSchema(kind, stored, missing=(), levels=MARKERS)


LONG_INTEGERS = replace(output_schema("number", "int64"), exact=True)


def without_markers(schema: ColumnSchema) -> ColumnSchema:
    """For cells that were read as they go out, so that the recipe's markers are gaps by now."""
    return replace(schema, missing=schema.missing and ())


Role = Literal["target", "id", "group", "time"]

# Values are kept under slots, not names. A step fills new slots and changes none, so steps can run in any
# order that their inputs allow, and an earlier version of a column stays within reach.
Slot = int


class Cycle(NamedTuple):
    """Values that come round again, as months do."""

    period: float
    start: float = 0


class Column(NamedTuple):
    name: str
    schema: ColumnSchema
    slot: Slot
    position: tuple[int, ...]  # Columns are written in the order of these.
    role: Role | None = None
    typed: bool = False  # A step made its values, so they need no reading to be of its type.
    numeric: bool = False  # It is text made from numbers, so its levels sort as those.
    cycle: Cycle | None = None

    @property
    def kind(self) -> ColumnType:
        return self.schema.type


def match_names(wanted: Collection[str], found: Collection[str]) -> dict[str, str]:
    """The file's name for each wanted one that it has: letter case and outer spaces aside, if that leaves
    one.
    """
    present = set(found)
    matches = {name: name for name in wanted if name in present}
    if len(matches) < len(wanted):
        theirs, ours = (
            _by_spelling(n for n in found if n not in matches),
            _by_spelling(n for n in wanted if n not in matches),
        )
        matches |= {
            mine[0]: theirs[key][0]
            for key, mine in ours.items()
            if len(mine) == len(theirs.get(key, ())) == 1
        }
    return matches


def _by_spelling(names: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[name.strip().casefold()].append(name)
    return groups
