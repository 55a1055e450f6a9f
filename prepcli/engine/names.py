"""The columns as they stand, by name, while a recipe is planned."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter

from prepcli.data.batch import OutputColumn, PendingOutputs
from prepcli.data.errors import RecipeError
from prepcli.data.limits import MAX_COLUMNS
from prepcli.data.messages import did_you_mean, quoted
from prepcli.data.schema import Column, Slot


class Names:
    """Some columns cannot be named until their step has learned, so a stem stands in for them.

    Only what touches a name under such a stem has to wait for the learning. That lets steps far apart in a
    recipe learn in the same pass.
    """

    def __init__(self, columns: Iterable[Column], table: str, settle: Callable[[], None]) -> None:
        self.columns = {column.name: column for column in columns}
        self.stems: dict[str, PendingOutputs] = {}
        self.claimed: set[Slot] = set()  # What `$rest` leaves out.
        self.gone: dict[str, str] = {}  # What became of a name, for messages.
        self._table = table
        self._settle = settle
        self._loose_stems: set[str] = set()

    def find(self, name: str) -> Column | None:
        self.touch(name)
        return self.columns.get(name)

    def features(self, kind: str | None = None, prefix: str = "") -> list[Column]:
        for unknown in self.stems.values():
            if kind in (None, unknown.kind) and (
                unknown.stem.startswith(prefix) or prefix.startswith(unknown.stem)
            ):
                self._settle()
                break
        return _in_order(c for c in self.columns.values() if c.role is None and c.name.startswith(prefix))

    def unclaimed(self) -> list[Column]:
        return _in_order(c for c in self.columns.values() if c.role is None and c.slot not in self.claimed)

    def every(self) -> list[Column]:
        if self.stems:
            self._settle()
        return _in_order(self.columns.values())

    def unknown(self, name: str, at: str | None) -> RecipeError:
        if name in self.gone:
            return RecipeError(f"column {quoted(name)} is no longer there", at=at, hint=self.gone[name])
        return RecipeError(
            f"column {quoted(name)} is not in {self._table}", at=at, hint=did_you_mean(name, self.columns)
        )

    def expect(self, unknown: PendingOutputs, loose: bool = False) -> None:
        """The names will be the stem, or it and `_` and more; if `loose`, it and anything."""
        self.stems[unknown.stem] = unknown
        if loose:
            self._loose_stems.add(unknown.stem)

    def stem_of(self, name: str) -> PendingOutputs | None:
        return next((self.stems[stem] for stem in self._stems_of(name) if stem in self.stems), None)

    def touch(self, name: str) -> None:
        if self.stems and self.stem_of(name):
            self._settle()

    def remove(self, name: str, why: str) -> None:
        self.touch(name)
        del self.columns[name]
        self.gone[name] = why

    def add(self, column: Column) -> None:
        if self.find(column.name):
            hint = "drop or rename it first, or choose another name with `as` ($column is the source's name)"
            raise RecipeError(f"there is already a column {quoted(column.name)}", hint=hint)
        if len(self.columns) >= MAX_COLUMNS:
            raise RecipeError(f"this makes more than the limit of {MAX_COLUMNS:,} columns")
        self.columns[column.name] = column

    def free_names(self, made: Sequence[OutputColumn]) -> list[str]:
        """A name from the data gets _2, _3 ... if it is taken, and never takes the own name of another."""
        own, given = {each.name for each in made}, {}
        for each in made:
            name, number = each.name, 1
            while each.from_category and (
                name in self.columns or name in given or (number > 1 and name in own)
            ):
                number += 1
                name = f"{each.name}_{number}"
            if name in given:
                raise RecipeError(f"this makes two columns {quoted(name)}")
            given[name] = each
        return list(given)

    def _stems_of(self, name: str) -> Iterator[str]:
        while name:
            yield name
            yield from (stem for stem in self._loose_stems if name.startswith(stem))
            name = name.rpartition("_")[0]


def _in_order(columns: Iterable[Column]) -> list[Column]:
    return sorted(columns, key=attrgetter("position"))
