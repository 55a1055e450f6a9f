"""A recipe, as checked values. Each part knows where it was typed."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from prepcli.core.choice import Choice
from prepcli.core.columns import Role
from prepcli.core.contract import Step
from prepcli.core.errors import RecipeError
from prepcli.core.settings import ReadOptions, Settings, SplitMethod, SplitOptions, Task, WriteOptions

Section = Literal["prepare", "columns", "finish"]


class Roles(Settings, frozen=True):
    target: str | None = None
    id: list[str] = []  # noqa: RUF012  # msgspec copies an empty default.
    group: str | None = None
    time: str | None = None

    def pairs(self) -> list[tuple[Role, str]]:
        pairs: list[tuple[Role, str | None]] = [
            ("target", self.target),
            ("time", self.time),
            ("group", self.group),
        ]
        return [(role, name) for role, name in pairs if name is not None] + [("id", name) for name in self.id]

    def default_method(self) -> SplitMethod:
        return "time" if self.time else "group" if self.group else "stratified" if self.target else "random"


class Item(NamedTuple):
    step: Step | None  # None if the item has a mistake.
    at: str
    columns: Choice | None = None
    alias: str | None = None
    might_make: tuple[str, ...] = ()  # With a mistake, names that later items should not be blamed for.


class Entry(NamedTuple):
    choice: Choice
    items: list[Item]


@dataclass
class Recipe:
    name: str
    roles: Roles = field(default_factory=Roles)
    task: Task | None = None
    split: SplitOptions | None = field(default_factory=SplitOptions)  # None fits on every row.
    read: ReadOptions = field(default_factory=ReadOptions)
    write: WriteOptions = field(default_factory=WriteOptions)
    prepare: list[Item] = field(default_factory=list)
    columns: list[Entry] = field(default_factory=list)
    finish: list[Item] = field(default_factory=list)
    places: dict[str, str] = field(default_factory=dict)  # Where keys such as "split.gap" stand.
    # Held back, to be told with those that need the data.
    mistakes: list[RecipeError] = field(default_factory=list)
    opened: dict[Any, Any] = field(default_factory=dict)  # Its side tables, which all of its plans share.

    def at(self, key: str) -> str:
        return self.places.get(key) or self.places.get(key.partition(".")[0]) or self.name

    def steps(self) -> list[Step]:
        items = [*self.prepare, *(item for entry in self.columns for item in entry.items), *self.finish]
        return [item.step for item in items if item.step is not None]
