"""What a recipe's `read` section says of a table's columns."""

from collections.abc import Mapping

from msgspec.structs import replace

from prepcli.core.choice import Choice, choose
from prepcli.core.columns import Column
from prepcli.core.errors import RecipeError
from prepcli.core.recipe import Recipe
from prepcli.core.settings import Kind
from prepcli.core.values.meaning import Meaning
from prepcli.engine.planning.names import Names


class Declared:
    """What `read` says of each column. Choices by type match nothing until there are types."""

    def __init__(self, recipe: Recipe, kinds: Mapping[str, Kind], table: str) -> None:
        options = recipe.read
        columns = [
            Column(name, Meaning(kind), slot, (slot,)) for slot, (name, kind) in enumerate(kinds.items())
        ]
        self._scope = Names(columns, table, lambda: None)
        self.mistakes: list[RecipeError] = []
        self.kinds: dict[str, Kind] = {}
        for choice, kind in (options.types or {}).items():
            self.kinds |= dict.fromkeys(self._chosen(choice, recipe.at("read.types")), kind)
        missing: dict[str, tuple[str, ...]] = {}
        lists = {"$all": options.missing} if isinstance(options.missing, list) else options.missing or {}
        for choice, markers in lists.items():
            for name in self._chosen(choice, recipe.at("read.missing")):
                missing[name] = (*missing.get(name, ()), *(marker.strip() for marker in markers))
        shared = Meaning(
            "text",
            dates=options.dates,
            years_from=options.years_from,
            timezone=options.timezone,
            naive_times=options.naive_times,
        )
        self.meanings = {
            name: replace(shared, missing=missing[name]) if name in missing else shared for name in kinds
        }

    def _chosen(self, choice: str, at: str) -> list[str]:
        columns, _, mistakes = choose(Choice((choice,), at), self._scope)
        self.mistakes += mistakes
        return [column.name for column in columns]
