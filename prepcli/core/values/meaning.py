"""What a column's cells mean. This is settled at fit and saved, so that every later file is read alike."""

import re
from functools import cache
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from prepcli.core.settings import Kind

# Gaps in number, date and flag columns, in any letter case. In text, only these very spellings can be gaps.
MARKERS = ("NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "None", "?", "-", "#N/A", "\\N")


class Meaning(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    type: Kind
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
def made(kind: Kind, stored: str | None = None) -> Meaning:
    """The meaning of a column that a step made, whose gaps are plain already."""
    return Meaning(kind, stored, missing=(), levels=MARKERS)


LONG_INTEGERS = replace(made("number", "int64"), exact=True)


def once_blanked(meaning: Meaning) -> Meaning:
    """For cells that were read as they go out, so that the recipe's markers are gaps by now."""
    return replace(meaning, missing=meaning.missing and ())
