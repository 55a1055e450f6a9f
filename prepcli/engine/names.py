"""The table's columns by name, at one point of a recipe."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from operator import attrgetter

from msgspec.structs import replace

from prepcli.data.batch import OutputColumn, PendingOutputs
from prepcli.data.errors import RecipeError
from prepcli.data.limits import MAX_COLUMNS
from prepcli.data.messages import did_you_mean, quoted
from prepcli.data.schema import Column, ColumnSchema, Members, Slot
from prepcli.data.settings import ColumnType
from prepcli.recipe.model import Recipe, Selector, select_columns


class ColumnsByName:
    """Some outputs, such as those of `one_hot`, are pending: only their prefix is known before the fit.

    Only a lookup that could match one of them has to wait for it, so steps far apart in a recipe can be
    fitted in the same pass. Such a lookup sets `missed_pending`, and is to be repeated after the fit.
    """

    def __init__(self, columns: Iterable[Column], table: str) -> None:
        self.columns = {column.name: column for column in columns}
        self.pending: dict[str, PendingOutputs] = {}  # By prefix.
        self.missed_pending = False
        self.matrices: dict[str, Column] = {}  # Those of the columns that are.
        self.to_unpack: list[Column] = []  # The matrices of which a lookup wanted only some columns.
        self.selected: set[Slot] = set()  # What `$rest` leaves out.
        self.removed: dict[str, str] = {}  # What became of a name, for messages.
        self._table = table
        self._open_prefixes: set[str] = set()

    def find(self, name: str) -> Column | None:
        self.missed_pending |= self.pending_for(name) is not None
        if name not in self.columns and (matrix := self.matrix_of(name)):
            self.to_unpack.append(matrix)
        return self.columns.get(name)

    def matrix_of(self, name: str) -> Column | None:
        return next((each for each in self.matrices.values() if name in (each.members or ())), None)

    def matching(self, fits: Callable[[str], object], prefix: str) -> list[Column]:
        found = []
        for column in self.features(prefix=prefix):
            if all(map(fits, column.names)):
                found.append(column)
            elif column.members and any(map(fits, column.names)):
                self.to_unpack.append(column)
        return found

    def features(self, kind: str | None = None, prefix: str = "") -> list[Column]:
        self.missed_pending |= any(
            kind in (None, outputs.kind) and (start.startswith(prefix) or prefix.startswith(start))
            for start, outputs in self.pending.items()
        )
        return _in_order(
            c for c in self.columns.values() if c.role is None and (c.members or c.name.startswith(prefix))
        )

    def remainder(self) -> list[Column]:
        return _in_order(c for c in self.columns.values() if c.role is None and c.slot not in self.selected)

    def every(self) -> list[Column]:
        self.missed_pending |= bool(self.pending)
        return _in_order(self.columns.values())

    def unknown(self, name: str, at: str | None) -> RecipeError:
        """The error for a name that is not there."""
        if name in self.removed:
            return RecipeError(f"column {quoted(name)} is no longer there", at=at, hint=self.removed[name])
        return RecipeError(
            f"column {quoted(name)} is not in {self._table}", at=at, hint=did_you_mean(name, self.columns)
        )

    def expect(self, outputs: PendingOutputs, any_suffix: bool = False) -> None:
        """Their names will be the prefix, alone or with a suffix that starts with `_` unless `any_suffix`."""
        self.pending[outputs.prefix] = outputs
        if any_suffix:
            self._open_prefixes.add(outputs.prefix)

    def pending_for(self, name: str) -> PendingOutputs | None:
        """The pending outputs that this name may be one of."""
        prefixes = self._prefixes_of(name) if self.pending else ()
        return next((self.pending[prefix] for prefix in prefixes if prefix in self.pending), None)

    def remove(self, name: str, why: str) -> None:
        del self.columns[name]
        self.matrices.pop(name, None)
        self.removed[name] = why

    def add(self, column: Column) -> None:
        if taken := self._first_taken(
            column.members.unique | {column.name} if column.members else {column.name}
        ):
            hint = "drop or rename it first, or choose another name with `as` ($column is the source's name)"
            raise RecipeError(f"there is already a column {quoted(taken)}", hint=hint)
        if len(self.columns) >= MAX_COLUMNS:
            raise RecipeError(f"this makes more than the limit of {MAX_COLUMNS:,} columns")
        self.columns[column.name] = column
        if column.members:
            self.matrices[column.name] = column

    def unique_names(self, outputs: Sequence[OutputColumn]) -> list[str]:
        """A name from the data gets _2, _3 ... if it is taken, and never takes the own name of another."""
        own, given = {each.name for each in outputs}, {}
        for each in outputs:
            name, number = each.name, 1
            while each.from_category and (
                name in self.columns or self.matrix_of(name) or name in given or (number > 1 and name in own)
            ):
                number += 1
                name = f"{each.name}_{number}"
            if name in given:
                raise RecipeError(f"this makes two columns {quoted(name)}")
            given[name] = each
        return list(given)

    def unique_members(self, output: OutputColumn) -> Members:
        """As `unique_names`, for the columns of a matrix."""
        members = Members(output.members or ())
        if output.from_category and (len(members.unique) < len(members) or self._first_taken(members.unique)):
            return Members(self.unique_names([output._replace(name=name) for name in members.names]))
        return members

    def _first_taken(self, names: Set[str]) -> str | None:
        held = (each.members.unique for each in self.matrices.values() if each.members)
        return min((name for taken in (self.columns.keys(), *held) for name in taken & names), default=None)

    def _prefixes_of(self, name: str) -> Iterator[str]:
        while name:
            yield name
            yield from (prefix for prefix in self._open_prefixes if name.startswith(prefix))
            name = name.rpartition("_")[0]


class DeclaredTypes:
    """What the recipe's `read` section says of each column, with its selectors resolved."""

    def __init__(self, recipe: Recipe, kinds: Mapping[str, ColumnType], table: str) -> None:
        options = recipe.read
        columns = [
            Column(name, ColumnSchema(kind), slot, (slot,)) for slot, (name, kind) in enumerate(kinds.items())
        ]
        self._scope = ColumnsByName(columns, table)
        self.mistakes: list[RecipeError] = []
        self.kinds: dict[str, ColumnType] = {  # With a layout to keep, a column keeps its type too.
            column.name: column.kind
            for column in (recipe.kept_plan.inputs if recipe.kept_plan else ())
            if "other" not in (column.kind, own := kinds.get(column.name, "other")) and own != column.kind
        }
        for selector, kind in (options.types or {}).items():
            self.kinds |= dict.fromkeys(self._select(selector, recipe.at("read.types")), kind)
        missing: dict[str, tuple[str, ...]] = {}
        lists = {"$all": options.missing} if isinstance(options.missing, list) else options.missing or {}
        for selector, markers in lists.items():
            for name in self._select(selector, recipe.at("read.missing")):
                missing[name] = (*missing.get(name, ()), *(marker.strip() for marker in markers))
        shared = ColumnSchema(
            "text",
            dates=options.dates,
            locale=options.locale,
            years_from=options.years_from,
            timezone=options.timezone,
            naive_times=options.naive_times,
        )
        self.schemas = {
            name: replace(shared, missing=missing[name]) if name in missing else shared for name in kinds
        }

    def _select(self, selector: str, at: str) -> list[str]:
        columns, _, mistakes = select_columns(Selector((selector,), at), self._scope)
        self.mistakes += mistakes
        return [column.name for column in columns]


def _in_order(columns: Iterable[Column]) -> list[Column]:
    return sorted(columns, key=attrgetter("position"))
