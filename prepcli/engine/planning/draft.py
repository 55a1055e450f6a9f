"""Plans a recipe without learning anything, to find all its mistakes and how it reads each input."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

from prepcli.core.columns import Column, Slot
from prepcli.core.context import Unknown
from prepcli.core.contract import ColumnStep, RowStep, TableStep
from prepcli.core.errors import DataError, RecipeError
from prepcli.core.recipe import Item, Recipe, Section
from prepcli.core.values.forms import Form
from prepcli.core.values.meaning import MARKERS, Meaning, made
from prepcli.engine.planning.graph import Lesson, Read, Use
from prepcli.engine.planning.plan import Plan
from prepcli.engine.planning.planner import Planner


class NoData:
    """A teacher for the steps that need no data, such as `ordinal`."""

    def start(self, plan: Plan, lesson: Lesson) -> None:
        if not lesson.step.learns and not isinstance(lesson.step, RowStep):
            with suppress(DataError, StopIteration):  # What is wrong with the data is told once it is read.
                next(lesson.step.learn(lesson.context))

    def finish(self, plan: Plan) -> None:
        pass

    def change_rows(self, plan: Plan, uses: Sequence[Use]) -> None:
        pass


class Draft(Planner):
    """A name that some step may yet make is given the benefit of the doubt.

    With `guessed`, the types come from a sample, so a choice by type may yet take or leave any input.
    """

    def __init__(
        self, recipe: Recipe, inputs: Mapping[str, Meaning], table: str, guessed: bool = False
    ) -> None:
        super().__init__(recipe, Plan(inputs, recipe.roles, NoData(), table))
        self.scope, self.plan.is_draft = self, True
        self.mistakes: list[RecipeError] = []
        self._guessed, self._doubted = guessed, False
        self.prepare()
        self.rest()

    def holds_for(self, inputs: Mapping[str, Meaning]) -> bool:
        """Whether a draft that is sure of these inputs would be the same."""
        return not self._doubted and [(c.name, c.meaning) for c in self.plan.inputs] == list(inputs.items())

    def mistake(self, error: RecipeError) -> None:
        self.mistakes.append(error)

    def broken(self, item: Item, columns: Sequence[Column]) -> None:
        if isinstance(item.step, TableStep):  # Its table might have had any column.
            self.plan.names.expect(Unknown("", "number"), loose=True)
        own = getattr(item.step, "mapping", {})
        aliases = [(item.alias or "$column").replace("$column", column.name) for column in columns]
        for stem in [*aliases, *item.might_make, *own, *own.values()]:
            if stem:
                self.plan.names.expect(Unknown(stem, "number"))
        self._expect_more(item, columns)

    def _run(
        self, item: Item, columns: list[Column], section: Section, goes_on: bool = False
    ) -> list[Column]:
        unsure = bool(self.plan.names.stems)
        chain = super()._run(item, columns, section, goes_on)
        if unsure and item.step and item.step.own_columns() is None:
            self._expect_more(item, columns)
        return chain

    def _expect_more(self, item: Item, columns: Sequence[Column]) -> None:
        """The step may take columns that have no names yet, and make others that lie under no stem."""
        names, alias = self.plan.names, item.alias or ""
        if start := alias.partition("$column")[0] or getattr(item.step, "prefix", None):
            names.expect(Unknown(start, "number"), loose=True)
        elif alias and not alias.startswith("$column_"):
            for stem in list(names.stems):
                names.expect(Unknown(alias.replace("$column", stem), "number"))
        if isinstance(item.step, ColumnStep) and item.step.joint and item.step.keeps_sources:
            for column in columns:  # A product's name starts with that of any factor.
                names.expect(Unknown(column.name, "number"))

    def find(self, name: str) -> Column | None:
        names = self.plan.names
        if name not in names.columns and not set(name) & set(",*") and (unknown := names.stem_of(name)):
            if unknown.kind == "flag" and name == unknown.stem:  # Flags are named after a level too.
                return None
            names.columns[name] = Column(
                name, made(unknown.kind), self.plan.graph.new_slot(), (-1,), typed=True
            )
        return names.columns.get(name)

    def features(self, kind: str | None = None, prefix: str = "") -> list[Column]:
        if kind and self._guessed and not self._doubted:
            self._doubted = True
            for column in self.plan.inputs:
                self.plan.names.expect(Unknown(column.name, "number"))
        return self.plan.names.features(kind, prefix)

    def unclaimed(self) -> list[Column]:
        return self.plan.names.unclaimed()

    def unknown(self, name: str, at: str) -> RecipeError:
        return self.plan.names.unknown(name, at)

    def width(self) -> int:
        """About how many columns are held at once."""
        expected = sum(unknown.about for unknown in self.plan.names.stems.values() if unknown.about > 16)
        made = max((len(use.made) for use in self.plan.uses), default=0)
        return max(len(self.plan.inputs), expected, made)

    def forms(self) -> dict[str, set[Form]]:
        """How each input's own cells are read. "csv" stands for going out as they came."""
        forms: dict[Slot, set[Form]] = defaultdict(set)
        for node in self.plan.graph.nodes:
            if isinstance(node, Read):
                forms[node.column.slot].add(node.form)
        for column in self.plan.names.columns.values():
            forms[column.slot].add("csv")
        return {column.name: forms[column.slot] for column in self.plan.inputs}

    def needs(self) -> dict[str, set[Form]]:
        """What steps need each input as, looking through those that only fill or blank it."""
        origin = self._origins()
        needs: dict[str, set[Form]] = {column.name: set() for column in self.plan.inputs}
        either: dict[str, set[Form]] = defaultdict(set)  # The median, say, takes numbers or dates.
        for use in self.plan.uses:
            passes = isinstance(use.step, ColumnStep) and use.step.keeps_values
            for column, form in use.step.inputs(use.context) if use.inputs else []:
                form = "date" if form == "instant" else form
                if column.slot in origin and (not passes or form in ("number", "date")):
                    (either if passes and form == "number" else needs)[origin[column.slot]].add(form)
        for column in self.plan.role("time"):
            if column.slot in origin and column.kind == "text":
                needs[origin[column.slot]].add("date")
        return {name: own if "date" in own else own | either[name] for name, own in needs.items()}

    def named_markers(self) -> dict[str, set[str]]:
        """For each input, the gap markers that steps name as its levels, as in `ordinal: [None, Low]`."""
        origin = self._origins()
        found: dict[str, set[str]] = defaultdict(set)
        for use in self.plan.uses:
            if named := set(MARKERS).intersection(use.step.named_levels()):
                for column in use.context.columns:
                    if column.slot in origin:
                        found[origin[column.slot]] |= named
        return found

    def _origins(self) -> dict[Slot, str]:
        """The input behind each column that is one, or one that was only filled or blanked."""
        origin = {column.slot: column.name for column in self.plan.inputs}
        for use in self.plan.uses:
            if (
                isinstance(use.step, ColumnStep)
                and use.step.keeps_values
                and use.context.column.slot in origin
            ):
                origin.update({column.slot: origin[use.context.column.slot] for column in use.chain})
        return origin
