"""The result of `init`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from prepcli.analysis import AnalysisResult
from prepcli.analysis.profile.measure import ColumnStats
from prepcli.analysis.profile.suspects import Units

Model = Literal["linear", "tree", "neighbors", "neural"]


class Advice(Struct, frozen=True):
    """A suggested step or recipe key, and the reason for it."""

    name: str
    value: Any  # As YAML would give it; None for a step with no options.
    why: str


class Rank(IntEnum):
    """The order of the recipe's entries. Categories are last, as their columns are renamed on a clash."""

    DROPPED = 0
    COPIES = 1  # Steps with `as`, whose source a later entry replaces.
    NUMBERS = 2
    DATES = 3
    DATE_PARTS = 4
    CATEGORIES = 5


@dataclass(eq=False)
class Choice:
    """The steps for an input column, or for one that is made from it."""

    rank: Rank
    column: str
    steps: list[Advice]
    source: ColumnStats
    part: str | None = None  # Of a date.


def is_listable(name: str) -> bool:
    """Whether a selector can name the column among others. Only then can it have several entries."""
    return "," not in name and name == name.strip() and name.isprintable()


def in_backticks(name: str) -> str:
    """A column's name as an expression takes it, whatever it contains."""
    return "`" + name.replace("`", "``") + "`"


class Treatment(Struct):
    """Columns that get the same steps."""

    columns: list[str]
    steps: list[Advice]


class Suggestion(AnalysisResult):
    recipe: str  # The YAML text.
    model: Model
    rows: int
    train_rows: int
    settings: list[Advice]  # The roles, the task and the split.
    treatments: list[Treatment]
    expect: list[Advice] = []  # noqa: RUF012  # msgspec copies an empty default.
    finish: list[Advice] = []  # noqa: RUF012
    offers: list[Advice] = []  # noqa: RUF012  # Steps for `prepare`, written as a comment.
    file: str | None = None


class SuggestionContext(NamedTuple):
    """What the choice of steps depends on, besides the column itself."""

    model: Model
    rows: int  # In train.
    names: Collection[str]  # Those of the inputs, which no new column may have.
    can_encode: bool  # The target suits `target_encode`.
    units: Mapping[str, Units]  # Of the text columns that hold amounts.
    time: str | None
    time_dependent: Collection[str]  # Columns whose later rows will have values that train lacks.

    def scaling(self) -> list[Advice]:
        method, why = {
            "linear": ("standard", "So that regularization treats all features alike."),
            "neighbors": ("standard", "So that all features count alike in a distance."),
            "neural": ("minmax", "Neural networks train best on values from 0 to 1."),
        }.get(self.model, (None, ""))
        return [Advice("scale", method, why)] if method else []
