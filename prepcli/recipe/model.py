"""A parsed recipe, and the selectors that choose its columns. Each `at` is a location for messages."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct, field

from prepcli.data.errors import RecipeError
from prepcli.data.messages import Note, did_you_mean, quoted
from prepcli.data.schema import Column, ColumnSchema, Role, pattern_matcher
from prepcli.data.settings import ReadOptions, Settings, SplitMethod, SplitOptions, Task, WriteOptions
from prepcli.recipe.expect import Expect
from prepcli.steps.base import Oversampler, Step

TYPES = ("$number", "$text", "$date", "$flag", "$all", "$rest")


def json_quoted(text: str) -> str:
    """A name or value in full, in a form that can be pasted into a recipe."""
    return json.dumps(text, ensure_ascii=False)


class Selector(NamedTuple):
    """Names, patterns and types that select columns."""

    terms: tuple[str, ...]  # Each is tried as an exact name, and then as a comma-separated list.
    at: str


class Scope(Protocol):
    """The columns as they stand at one point of a recipe."""

    def find(self, name: str) -> Column | None: ...

    def features(self, kind: str | None = None, prefix: str = "") -> list[Column]:
        """The features, in order: at least all that have this type and prefix."""
        ...

    def matching(self, fits: Callable[[str], object], prefix: str) -> list[Column]:
        """The features whose names fit a pattern that has this prefix."""
        ...

    def remainder(self) -> list[Column]: ...

    def unknown(self, name: str, at: str) -> RecipeError: ...


class Selection(NamedTuple):
    columns: list[Column]
    notes: list[Note]
    mistakes: list[RecipeError]


def select_columns(selector: Selector, scope: Scope) -> Selection:
    """Select columns in the order of the terms. Negations alone start from every feature."""
    selection = Selection([], [], [])
    wanted: dict[str, Column] | None = None
    unwanted: set[str] = set()
    for term in _terms(selector, scope):
        negated = term.startswith("-") and scope.find(term) is None
        found = _match(term[1:].strip() if negated else term, scope, selector.at, selection)
        if negated:
            unwanted.update(column.name for column in found)
        else:
            wanted = wanted or {}
            wanted.update((column.name, column) for column in found)
    columns = scope.features() if wanted is None else wanted.values()
    selection.columns.extend(column for column in columns if column.name not in unwanted)
    return selection


def _terms(selector: Selector, scope: Scope) -> Iterable[str]:
    for part in selector.terms:
        if "," not in part or scope.find(part) or (part.startswith("-") and scope.find(part[1:])):
            yield part
        else:
            yield from filter(None, (term.strip() for term in part.split(",")))


def _match(term: str, scope: Scope, at: str, selection: Selection) -> list[Column]:
    if column := scope.find(term):
        return [column]
    if term in TYPES:
        found = scope.remainder() if term == "$rest" else scope.features(None if term == "$all" else term[1:])
        found = [column for column in found if term in ("$all", "$rest") or column.kind == term[1:]]
    elif "*" in term or "?" in term:
        found = scope.matching(pattern_matcher(term), re.split(r"[*?]", term)[0])
    else:
        found = []
    if found:
        return found
    if term in TYPES or "*" in term:
        selection.notes.append(Note(f"{quoted(term)} matches no feature, at {at}"))
    elif term.startswith("$"):
        hint = did_you_mean(term, TYPES) or f"the types are {', '.join(TYPES)}"
        selection.mistakes.append(RecipeError(f"{quoted(term)} is not a column or a type", at=at, hint=hint))
    else:
        selection.mistakes.append(scope.unknown(term, at))
    return []


Section = Literal["prepare", "columns", "finish"]


class Roles(Settings, frozen=True):
    target: str | None = None
    id: list[str] = []  # noqa: RUF012  # msgspec copies an empty default.
    group: str | None = None
    time: str | None = None
    weight: str | None = None
    horizon: str | None = None  # A row may know the target up to this long before its own time.

    def pairs(self) -> list[tuple[Role, str]]:
        named: dict[Role, str | None] = {
            "target": self.target,
            "time": self.time,
            "group": self.group,
            "weight": self.weight,
        }
        pairs = [(role, name) for role, name in named.items() if name is not None]
        return pairs + [("id", name) for name in self.id]

    def default_method(self) -> SplitMethod:
        return "time" if self.time else "group" if self.group else "stratified" if self.target else "random"


class AuditOptions(Settings, frozen=True):
    """`known` has the columns, or the checks of whole rows, whose findings `audit` accepts."""

    known: list[str] = []  # noqa: RUF012


ROW_CHECKS = ("shared-rows", "near-copies")


class Item(NamedTuple):
    """One step, as a recipe lists it."""

    step: Step | None  # None if the item has a mistake.
    at: str
    columns: Selector | None = None
    alias: str | None = None
    might_make: tuple[str, ...] = ()  # If it has a mistake: columns that later items may refer to.


class Entry(NamedTuple):
    """One key under `columns`, and its steps."""

    selector: Selector
    items: list[Item]


class Recipe(Struct):
    name: str
    roles: Roles = field(default_factory=Roles)
    task: Task | None = None
    split: SplitOptions | None = field(default_factory=SplitOptions)  # None fits on every row.
    read: ReadOptions = field(default_factory=ReadOptions)
    write: WriteOptions = field(default_factory=WriteOptions)
    expect: Expect = field(default_factory=Expect)
    audit: AuditOptions = field(default_factory=AuditOptions)
    prepare: list[Item] = field(default_factory=list)
    columns: list[Entry] = field(default_factory=list)
    finish: list[Item] = field(default_factory=list)
    locations: dict[str, str] = field(default_factory=dict)  # The locations of keys such as "split.gap".
    # Not raised yet, so that they are reported together with those that only the data shows.
    mistakes: list[RecipeError] = field(default_factory=list)
    opened: dict[Any, Any] = field(default_factory=dict)  # Its side tables, which all of its plans share.
    kept_plan: Any = None  # The plan of the state whose layout a fit is to keep.

    @property
    def seed(self) -> int:
        return self.split.seed if self.split else 0

    def at(self, key: str) -> str:
        return self.locations.get(key) or self.locations.get(key.partition(".")[0]) or self.name

    def add_mistake(self, key: str, message: str) -> None:
        self.mistakes.append(RecipeError(message, at=self.at(key)))

    def expect_mistakes(self, inputs: Mapping[str, ColumnSchema], typed: bool = True) -> list[RecipeError]:
        """The mistakes in the columns that `expect` names."""
        return [
            RecipeError(f"expect: `{option}` {problem}", at=self.at(f"expect.{option}"))
            for option, problem in self.expect.column_problems(inputs, typed)
        ]

    def audit_mistakes(self, columns: Iterable[str]) -> list[RecipeError]:
        """The names under `audit` that are neither checks of whole rows nor among these columns."""
        names = [*columns, *ROW_CHECKS]
        return [
            RecipeError(
                f"audit: `known` names {quoted(name)}, which is not a column",
                at=self.at("audit.known"),
                hint=did_you_mean(name, names) or f"it takes column names, {' and '.join(ROW_CHECKS)}",
            )
            for name in self.audit.known
            if name not in names
        ]

    def item_lists(self) -> list[list[Item]]:
        return [self.prepare, *(entry.items for entry in self.columns), self.finish]

    def items(self) -> list[Item]:
        return [item for items in self.item_lists() for item in items]

    def steps(self) -> list[Step]:
        return [item.step for item in self.items() if item.step is not None]

    def learning_items(self) -> list[Item]:
        """Those whose result depends on the rows that they are fitted on."""
        return [
            item
            for item in self.items()
            if (step := item.step) is not None
            if step.needs_fit or step.traits.uses_target or isinstance(step, Oversampler)
        ]
