"""Choosing columns by name, pattern or type."""

import re
from collections.abc import Iterable
from typing import NamedTuple, Protocol

from prepcli.core.columns import Column
from prepcli.core.errors import RecipeError
from prepcli.core.words import Note, did_you_mean, quoted

TYPES = ("$number", "$text", "$date", "$flag", "$all", "$rest")


class Choice(NamedTuple):
    parts: tuple[str, ...]  # Each is tried as an exact name, and then as a comma-separated list.
    at: str


class Scope(Protocol):
    """The columns as they stand at one point of a recipe."""

    def find(self, name: str) -> Column | None: ...

    def features(self, kind: str | None = None, prefix: str = "") -> list[Column]:
        """In order. It may give others too, but gives all that are of this kind and start so."""
        ...

    def unclaimed(self) -> list[Column]: ...

    def unknown(self, name: str, at: str) -> RecipeError: ...


class Chosen(NamedTuple):
    columns: list[Column]
    notes: list[Note]
    mistakes: list[RecipeError]


def choose(choice: Choice, scope: Scope) -> Chosen:
    """Columns in the order of their terms. A choice of negations alone starts from every feature."""
    chosen = Chosen([], [], [])
    wanted: dict[str, Column] | None = None
    unwanted: set[str] = set()
    for term in _terms(choice, scope):
        negated = term.startswith("-") and scope.find(term) is None
        found = _match(term[1:].strip() if negated else term, scope, choice.at, chosen)
        if negated:
            unwanted.update(column.name for column in found)
        else:
            wanted = wanted or {}
            wanted.update((column.name, column) for column in found)
    columns = scope.features() if wanted is None else wanted.values()
    chosen.columns.extend(column for column in columns if column.name not in unwanted)
    return chosen


def _terms(choice: Choice, scope: Scope) -> Iterable[str]:
    for part in choice.parts:
        if "," not in part or scope.find(part) or (part.startswith("-") and scope.find(part[1:])):
            yield part
        else:
            yield from filter(None, (term.strip() for term in part.split(",")))


def _match(term: str, scope: Scope, at: str, chosen: Chosen) -> list[Column]:
    if column := scope.find(term):
        return [column]
    if term in TYPES:
        found = scope.unclaimed() if term == "$rest" else scope.features(None if term == "$all" else term[1:])
        found = [column for column in found if term in ("$all", "$rest") or column.kind == term[1:]]
    elif "*" in term or "?" in term:
        from fnmatch import translate

        # Brackets are common in names: "kg [net]".
        fits = re.compile(translate(term.replace("[", "[[]"))).match
        found = [column for column in scope.features(prefix=re.split(r"[*?]", term)[0]) if fits(column.name)]
    else:
        found = []
    if found:
        return found
    if term in TYPES or "*" in term:
        chosen.notes.append(Note(f"{quoted(term)} matches no feature, at {at}"))
    elif term.startswith("$"):
        hint = did_you_mean(term, TYPES) or f"the types are {', '.join(TYPES)}"
        chosen.mistakes.append(RecipeError(f"{quoted(term)} is not a column or a type", at=at, hint=hint))
    else:
        chosen.mistakes.append(scope.unknown(term, at))
    return []
