"""What `fit` learned, as `state.json` holds it. docs/state.md describes the format."""

from typing import Any

from msgspec import Raw, Struct

from prepcli.core.recipe import Roles, Section
from prepcli.core.settings import Count, Kind, Layout, SplitOptions, Task, WriteOptions
from prepcli.core.values.meaning import Meaning

FORMAT = 1
NOTHING = Raw()


class Record(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class SavedStep(Record, frozen=True, rename={"alias": "as"}):
    """One step on one column or, if it takes several together, on those."""

    step: str
    section: Section
    columns: list[str]
    using: list[str] = []
    alias: str | None = None
    options: dict[str, Any] = {}  # With the defaults, so that a new default alters no old state.
    table: dict[str, Meaning] = {}  # How the columns of its side table are read.
    learned: Raw = NOTHING
    makes: list[str] = []


class TrainSummary(Record, frozen=True):
    rows: Count
    gaps: dict[str, Count]  # Per input that has any.


class State(Record, frozen=True):
    format: int
    roles: Roles
    task: Task | None
    split: SplitOptions | None
    read: Layout
    write: WriteOptions
    inputs: dict[str, Meaning]
    steps: list[SavedStep]
    outputs: dict[str, Kind]
    train: TrainSummary
    tables: list[str]  # What `fit` wrote beside the state, and so may replace.
