"""The recipe's `read`, `split` and `write` sections."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

# "flag" is a boolean, and "other" is Parquet's binary and nested types.
ColumnType = Literal["number", "text", "date", "flag", "other"]
DeclaredType = Literal["number", "text", "date", "flag"]
Task = Literal["classes", "number"]
Action = Literal["stop", "missing", "reject"]  # What happens at a bad value.
Format = Literal["csv", "parquet", "jsonl", "arrow", "npz"]
# A frame is typed as Parquet is, but keeps any type that it came in. "sparse" is a matrix of the features.
Output = Literal["csv", "parquet", "frame", "sparse"]
SplitMethod = Literal["time", "group", "stratified", "random", "hash", "column"]
# What a run puts in place of the recipe's split. "ignore" is "none", but keeps the column of a split by one.
SplitOverride = SplitMethod | Literal["none", "ignore"]

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Marker = Annotated[
    str, Meta(title="marker", extra={"as_typed": True})
]  # In a list of markers, null is the word.
Share = Annotated[float, Meta(ge=0, lt=1)]


def output_of(format: Format) -> Output:
    """How columns are converted for a format. All but CSV have types, and get those of Parquet."""
    return "csv" if format == "csv" else "sparse" if format == "npz" else "parquet"


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Options that come from YAML and go to JSON."""


class Unpivot(Settings, frozen=True):
    """Each row becomes one row for each of some columns."""

    columns: list[str] = []
    names_to: str = "variable"
    values_to: str = "value"


class FileLayout(Settings, frozen=True):
    """How a file is laid out, and how its table is reshaped. What is not given is detected for each file."""

    encoding: str | None = None
    separator: Literal["comma", "semicolon", "tab", "bar", "space"] | None = None
    quote: Literal["double", "single", "none"] | None = None
    escape: Literal["backslash", "none"] | None = None
    comment: str | None = None
    sheet: str | None = None  # A name, or a number from 1.
    skip_rows: Count | None = None
    header_rows: Annotated[int, Meta(ge=0, le=10)] | None = None
    skip_footer: Count | None = None
    names: list[str] | None = None
    short_rows: Literal["stop", "pad"] | None = None
    blank_rows: Literal["keep", "skip"] | None = None
    totals: Literal["keep", "skip"] | None = None
    decimal: Literal["point", "comma"] | None = None
    rename: dict[str, str] | None = None
    clean_names: bool | None = None
    fill_down: list[str] | None = None
    unpivot: Unpivot | None = None


class SavedLayout(FileLayout, frozen=True):
    """The layout options that `fit` was given, and what it detected in its file."""

    fit_code_page: str | None = None  # The encoding, if it was not Unicode.
    overridden: list[str] = []  # The options that this run overrides. They are never saved.


def is_inherited(layout: FileLayout, option: str) -> bool:
    """Whether an option comes from the state, and so may not suit the file being read."""
    return isinstance(layout, SavedLayout) and option not in layout.overridden


class ReadOptions(FileLayout, frozen=True):
    """The layout, and how values are parsed. The latter is decided at fit and saved for each column."""

    missing: list[Marker] | dict[str, list[Marker]] | None = None
    types: dict[str, DeclaredType] | None = None
    dates: str | None = None
    locale: str | None = None
    years_from: Annotated[int, Meta(ge=1000, le=9000)] | None = None
    timezone: str | None = None
    naive_times: Literal["utc", "local"] | None = None


class SplitOptions(Settings, frozen=True):
    """How rows are split into train, validation and test sets."""

    method: SplitMethod | None = None
    train: Annotated[float, Meta(gt=0, le=1)] | None = None
    validation: Share | None = None
    test: Share | None = None
    seed: Count = 0
    gap: str | None = None
    column: str | None = None
    duplicates: Literal["together", "free"] | None = None


class WriteOptions(Settings, frozen=True):
    """How tables are written."""

    float: Literal[64, 32] = 64
    compression: Literal["snappy", "zstd", "gzip", "none"] = "snappy"
