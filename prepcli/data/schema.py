"""A column's name, type, role and saved reading options."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache, cached_property
from itertools import chain, pairwise
from typing import Literal, NamedTuple
from unicodedata import category

from msgspec import Struct
from msgspec.structs import replace

from prepcli.data.settings import ColumnType

# The default missing-value markers. They match in any letter case, except in a text column.
MARKERS = ("NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "None", "?", "-", "#N/A", "\\N")


class ColumnSchema(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """How a column is parsed and written, as inferred at fit. Its fields are keys of the state file."""

    type: ColumnType
    stored: str | None = None  # The column's type in Parquet output; see `read_as.type_name`.
    missing: tuple[str, ...] | None = None  # The recipe's missing-value markers for this column, if any.
    levels: tuple[str, ...] = ()  # The default markers that are categories in this text column.
    dates: str | None = None
    locale: str | None = None  # The language of month names; or all that fit train's, with commas between.
    years_from: int | None = None  # The earliest year that a two-digit year can mean.
    timezone: str | None = None
    same_offset: bool = False  # `timezone` is only the offset that train had, so another one is ambiguous.
    naive_times: Literal["utc", "local"] | None = None  # What times with no offset are.
    decimal: Literal["point", "comma"] | None = None
    separator: str | None = None  # The separator of the file from which `decimal` was inferred.
    currency: str | None = None
    durations: bool = False  # It has durations, whose numbers are seconds.
    exact: bool = False  # It had numbers with more digits than a float holds.
    words: bool = False  # It is a number or boolean column, and had cells that are neither.
    padded: bool = False  # It had leading zeros but was read as numbers, so the zeros can be dropped.
    categorical: bool = False  # A step made it an Enum, which a model takes as it is.

    @property
    def ambiguous_markers(self) -> tuple[str, ...]:
        """The markers in a text column that the recipe has declared neither missing nor categories."""
        return self.levels if self.type == "text" and self.missing is None else ()

    @property
    def is_integer(self) -> bool:
        return self.type == "number" and re.match(r"u?int|decimal.*, 0\)", self.stored or "") is not None


@cache
def output_schema(kind: ColumnType, stored: str | None = None) -> ColumnSchema:
    """The schema of a column that a step made. Its missing values are null, so no marker applies."""
    return ColumnSchema(kind, stored, missing=(), levels=MARKERS)


CATEGORICAL = replace(output_schema("text"), categorical=True)
LONG_INTEGERS = replace(output_schema("number", "int64"), exact=True)


def without_markers(schema: ColumnSchema) -> ColumnSchema:
    """The schema for values in which the recipe's markers have already been set to missing."""
    return replace(schema, missing=schema.missing and ())


Role = Literal["target", "id", "group", "time", "weight"]

# Values are kept under slots, not names. A step fills new slots and changes none, so steps can run in any
# order that their inputs allow, and an earlier version of a column stays within reach.
Slot = int


class Cycle(NamedTuple):
    """The period and the first value of a cyclic column, such as the month."""

    period: float
    start: float = 0


class Members:
    """The names of the columns that a matrix holds."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names

    def __reduce__(self) -> tuple[type["Members"], tuple[Sequence[str]]]:
        return Members, (self.names,)

    def __len__(self) -> int:
        return len(self.names)

    def __contains__(self, name: str) -> bool:
        return name in self.unique

    @cached_property
    def unique(self) -> frozenset[str]:
        return frozenset(self.names)


MATRIX_SUFFIX = "_…"  # It follows the prefix of its columns in the name of a matrix.


class Column(NamedTuple):
    """One version of a column: as it was read, or as a step left it."""

    name: str
    schema: ColumnSchema
    slot: Slot
    position: tuple[int, ...]  # Columns are written in the order of these.
    role: Role | None = None
    typed: bool = False  # A step made its values, so they need no parsing.
    numeric: bool = False  # It is text made from numbers, so its categories sort numerically.
    cycle: Cycle | None = None
    members: Members | None = None  # Given if it is a matrix, which stands for many columns of its type.

    @property
    def names(self) -> Sequence[str]:
        """Its name or, for a matrix, those of its columns."""
        return (self.name,) if self.members is None else self.members.names

    @property
    def kind(self) -> ColumnType:
        return self.schema.type


def single_names(columns: Iterable[Column]) -> list[str]:
    """The names of some columns, with those that each matrix holds in its place."""
    return list(chain.from_iterable(column.names for column in columns))


def match_names(wanted: Collection[str], found: Collection[str]) -> dict[str, str]:
    """Map each wanted name to the file's name for it.

    Letter case and outer spaces are ignored where that gives exactly one match, and then so is the way in
    which words are joined. Signs always count: `Cost ($)` is not `Cost (£)`.
    """
    present = set(found)
    matches = {name: name for name in wanted if name in present}
    for fold in (str.strip, _joined_words):
        if len(matches) == len(wanted):
            break
        taken = set(matches.values())
        theirs = _by_folded_name((name for name in found if name not in taken), fold)
        ours = _by_folded_name((name for name in wanted if name not in matches), fold)
        matches |= {
            mine[0]: theirs[key][0]
            for key, mine in ours.items()
            if len(mine) == len(theirs.get(key, ())) == 1
        }
    return matches


def _by_folded_name(names: Iterable[str], fold: Callable[[str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[fold(name).casefold()].append(name)
    return groups


def _joined_words(name: str) -> str:
    return re.sub(r"[\s_]+|(?<=[^\W\d])[-.](?=[^\W\d])", "_", _camel_case_split(name.strip()))


def _camel_case_split(name: str) -> str:
    """With a space before each word that starts with a capital: `order ID`, `HTTP Server`, but `URLs`."""
    shape = "".join(
        c if c == "s" else "A" if c.isupper() else "a" if c.islower() else "0" if c.isdigit() else " "
        for c in name
    )
    starts = [found.start() for found in re.finditer(r"(?<=[as])A|(?<=[A0])A(?=a|s[as])", shape)]
    return " ".join(name[start:end] for start, end in pairwise([0, *starts, len(name)]))


def snake_case(name: str) -> str:
    """A name's letters and digits, of any script, as lower-case words joined by `_`."""
    words = _camel_case_split(re.sub("['\u2019]", "", name))
    return "_".join("".join(c if category(c)[0] in "LMN" else " " for c in words).lower().split())


def pattern_matcher(pattern: str) -> Callable[[str], object]:
    """A test for names, in which `*` is any text and `?` one character."""
    from fnmatch import translate

    return re.compile(translate(pattern.replace("[", "[[]"))).match  # Brackets are common: "kg [net]".
