"""Choices and their reasons."""

from collections.abc import Collection
from typing import Any, Literal, NamedTuple

from msgspec import Struct

Model = Literal["linear", "tree", "neighbors", "neural"]


class Advice(Struct, frozen=True):
    """A step, or a key of the recipe."""

    name: str
    value: Any  # As YAML would give it; None for a step with no options.
    why: str


class Treatment(Struct):
    columns: list[str]
    steps: list[Advice]


class Suggestion(Struct):
    recipe: str  # The YAML text.
    model: Model
    rows: int
    train_rows: int
    settings: list[Advice]  # The roles, the task and the split.
    treatments: list[Treatment]
    file: str | None = None
    notices: list[str] = []
    warnings: list[str] = []


class Setting(NamedTuple):
    """What the steps of every column depend on."""

    model: Model
    rows: int  # In train.
    names: Collection[str]  # Those of the inputs, which no made column may have.
    can_encode: bool  # The target suits `target_encode`.

    def scaling(self) -> list[Advice]:
        method, why = {
            "linear": ("standard", "One penalty should weigh all alike."),
            "neighbors": ("standard", "Each should count alike in a distance."),
            "neural": ("minmax", "Networks train best on 0 to 1."),
        }.get(self.model, (None, ""))
        return [Advice("scale", method, why)] if method else []
