"""The result of `init`."""

from collections.abc import Collection
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from prepcli.analysis import AnalysisResult

Model = Literal["linear", "tree", "neighbors", "neural"]


class Advice(Struct, frozen=True):
    """A suggested step or recipe key, and the reason for it."""

    name: str
    value: Any  # As YAML would give it; None for a step with no options.
    why: str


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
    file: str | None = None


class SuggestionContext(NamedTuple):
    """What the choice of steps depends on, besides the column itself."""

    model: Model
    rows: int  # In train.
    names: Collection[str]  # Those of the inputs, which no new column may have.
    can_encode: bool  # The target suits `target_encode`.

    def scaling(self) -> list[Advice]:
        method, why = {
            "linear": ("standard", "So that regularization treats all features alike."),
            "neighbors": ("standard", "So that all features count alike in a distance."),
            "neural": ("minmax", "Neural networks train best on values from 0 to 1."),
        }.get(self.model, (None, ""))
        return [Advice("scale", method, why)] if method else []
