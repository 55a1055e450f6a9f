"""The fitted state, as `state.json` stores it. docs/state.md describes the format."""

from typing import Any

from msgspec import Raw, Struct

from prepcli.data.schema import ColumnSchema
from prepcli.data.settings import ColumnType, Count, SavedLayout, SplitOptions, Task, WriteOptions
from prepcli.recipe.expect import Expect
from prepcli.recipe.model import Roles, Section
from prepcli.steps.base import Fraction

FORMAT = 2
NOTHING = Raw()


class Record(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """The base of every object in a state."""


class SavedStep(Record, frozen=True, kw_only=True, rename={"alias": "as", "params": "learned"}):
    """One step on one column or, if it takes several together, on those."""

    step: str
    package: str | None = None  # The one that provides the step, unless it is built in.
    section: Section
    columns: list[str]
    using: list[str] = []
    alias: str | None = None
    options: dict[str, Any] = {}  # With the defaults, so that a new default alters no old state.
    table: dict[str, ColumnSchema] = {}  # How the columns of its side table are read.
    params: Raw = NOTHING
    makes: list[str] = []
    members: list[str] = []  # If it makes a matrix whose columns are named after the data: those names.


class ColumnSummary(Record, frozen=True):
    """An input or joined column in the sample of train. Of dates and IDs there is only `values`."""

    values: Count  # The other rows of the sample are missing.
    range: tuple[float, float] | None = None
    range_of_sample: bool = False  # No step read all of train as numbers, so that may reach further.
    free_text: bool = False  # The cuts are of its length.
    cuts: list[float] = []
    up_to: list[Count] = []  # How many values are at most each cut.
    levels: dict[str, Count] = {}  # Only the frequent categories.


class StepShares(Record, frozen=True):
    """The shares of train's rows that one step left unmatched, unseen, filled or clipped."""

    unmatched: Fraction = 0.0
    unseen: Fraction = 0.0
    filled: Fraction = 0.0
    clipped: Fraction = 0.0
    new_categories: Fraction = 0.0  # The share of new rows that is expected to have one, estimated in train.


class TrainSummary(Record, frozen=True):
    rows: Count
    gaps: dict[str, Count]  # Per input that has any.
    # By a step's index in `steps`; one that is not listed has zeros. None means that they are unknown.
    shares: dict[int, StepShares] | None = None
    unique_id: list[str] = []  # The inputs behind `id`, if no two rows had the same.
    sample: Count = 0  # The number of rows that `columns` describes.
    columns: Raw = NOTHING  # A `ColumnSummary` by name. Only `check` takes the time to decode them.


class SavedState(Record, frozen=True, kw_only=True):
    format: int
    roles: Roles
    task: Task | None
    split: SplitOptions | None
    read: SavedLayout
    write: WriteOptions
    expect: Expect | None = None
    inputs: dict[str, ColumnSchema]
    steps: list[SavedStep]
    outputs: dict[str, ColumnType]
    train: TrainSummary
    tables: list[str]  # What `fit` wrote beside the state, and so may replace.
