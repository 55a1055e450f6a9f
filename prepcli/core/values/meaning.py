"""What a column's cells mean. This is settled at fit and saved, so that every later file is read alike."""

from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from prepcli.core.settings import Kind

# Gaps in number, date and flag columns, in any letter case. In text, only these very spellings can be gaps.
MARKERS = ("NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "None", "?", "-", "#N/A")


class Meaning(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    type: Kind
    stored: str | None = None  # The column's type in Parquet output; see `storage`.
    missing: tuple[str, ...] | None = None  # The recipe's markers, if it speaks of this column.
    levels: tuple[str, ...] = ()  # The default markers that train held as text, which makes them levels.
    dates: str | None = None
    timezone: str | None = None
    padded: bool = False  # It had leading zeros and was still asked for as numbers, so they mean nothing.


@cache
def made(kind: Kind, stored: str | None = None) -> Meaning:
    """The meaning of a column that a step made, whose gaps are plain already."""
    return Meaning(kind, stored, missing=(), levels=MARKERS)


def once_blanked(meaning: Meaning) -> Meaning:
    """For cells that were read as they go out, so that the recipe's markers are gaps by now."""
    return replace(meaning, missing=meaning.missing and ())
