"""The recipe's `read`, `split` and `write` sections."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

ColumnType = Literal[
    "number", "text", "date", "flag", "other"
]  # "other" is Parquet's binary and nested types.
DeclaredType = Literal["number", "text", "date", "flag"]
Task = Literal["classes", "number"]
Format = Literal["csv", "parquet"]
# A frame is typed as Parquet is, but keeps any type that it came in.
Output = Literal["csv", "parquet", "frame"]
SplitMethod = Literal["time", "group", "stratified", "random", "hash", "column"]

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Marker = Annotated[str, Meta(extra={"as_typed": True})]  # Among gap markers, a bare null is the word.
Share = Annotated[float, Meta(ge=0, lt=1)]


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Options that come from YAML and go to JSON."""


class Layout(Settings, frozen=True):
    """How a CSV file is laid out. Whatever is not given is found per file."""

    encoding: str | None = None
    separator: Literal["comma", "semicolon", "tab", "bar"] | None = None
    quote: Literal["double", "none"] | None = None
    skip_rows: Count | None = None
    header_rows: Annotated[int, Meta(ge=0, le=10)] | None = None
    skip_footer: Count | None = None
    names: list[str] | None = None
    short_rows: Literal["stop", "pad"] | None = None
    blank_rows: Literal["keep", "skip"] | None = None
    totals: Literal["keep", "skip"] | None = None
    decimal: Literal["point", "comma"] | None = None


class SavedLayout(Layout, frozen=True):
    """The layout options that `fit` was given, and what it detected in its file."""

    fit_code_page: str | None = None  # The encoding, if it was not Unicode.
    overridden: list[str] = []  # The options that this run gave anew. They are never saved.


def is_inherited(layout: Layout, option: str) -> bool:
    """Whether an option was given for the file of `fit`, and so may not suit the file at hand."""
    return isinstance(layout, SavedLayout) and option not in layout.overridden


class ReadOptions(Layout, frozen=True):
    """The layout, and what cells mean. Meaning is settled at fit and saved per column."""

    missing: list[Marker] | dict[str, list[Marker]] | None = None
    types: dict[str, DeclaredType] | None = None
    dates: str | None = None
    years_from: Annotated[int, Meta(ge=1000, le=9000)] | None = None
    timezone: str | None = None
    naive_times: Literal["utc", "local"] | None = None


class SplitOptions(Settings, frozen=True):
    """How rows are shared out between train, validation and test."""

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
