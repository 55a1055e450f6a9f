"""Walks a recipe from top to bottom, choosing each step's columns and adding it to a plan."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from prepcli.data.batch import PendingOutputs
from prepcli.data.errors import DataError, RecipeError, UsageError
from prepcli.data.messages import Note
from prepcli.data.schema import MARKERS, Column, ColumnSchema, Slot, output_schema
from prepcli.data.settings import ColumnType, ReadOptions
from prepcli.data.values.read_as import ReadAs
from prepcli.data.values.type_inference import TypeCounts, infer_schema
from prepcli.engine.graph import FitTask, ParseNode, StepNode
from prepcli.engine.plan import Plan
from prepcli.engine.side_tables import Declared, SideTables
from prepcli.recipe.model import Item, Recipe, Scope, Section, Selector, select_columns
from prepcli.steps.base import ColumnStep, Oversampler, RowStep, Step, TableStep
from prepcli.steps.registry import step_type


class Planner:
    def __init__(self, recipe: Recipe, plan: Plan) -> None:
        self.recipe = recipe
        self.plan = plan
        plan.tables = SideTables(recipe.read, recipe.opened)
        self.scope: Scope = plan.names
        self.notes: list[Note] = []
        self.part_column: Column | None = None  # For a split by column.

    def prepare(self) -> None:
        for item in self.recipe.prepare:
            self._run(item, self._chosen(item), "prepare")
        for role, name in self.plan.absent_roles:
            if self.scope.find(name) is None:
                error = self.plan.names.unknown(name, self.recipe.at(role))
                self.mistake(RecipeError(f"{role}: {error.message}", at=error.at, hint=error.hint))
        if self.recipe.split and (part := self.recipe.split.column):
            at = self.recipe.at("split.column")
            for column in self._named([part], at) or []:
                self.part_column = column
                self._run(Item(step_type("drop")(), at), [column], "prepare")
        self.plan.end_prepare()

    def rest(self) -> None:
        """`columns` and `finish`."""
        for entry in self.recipe.columns:
            chain = self._claimed(self._choose(entry.choice))
            for number, item in enumerate(entry.items, 1):
                chain = self._run(item, chain, "columns", goes_on=number < len(entry.items))
        for item in self.recipe.finish:
            chosen = self._chosen(item)
            self._run(item, self._claimed(chosen) if item.columns else chosen, "finish")
        self.plan.settle()

    def mistake(self, error: RecipeError) -> None:
        raise error

    def broken(self, item: Item, columns: Sequence[Column]) -> None:
        """An item could not be added. Only a draft goes on after that."""

    def _run(
        self, item: Item, columns: list[Column], section: Section, goes_on: bool = False
    ) -> list[Column]:
        """Add an item, and give the columns that its chain goes on with."""
        step, taken = item.step, None
        if step is not None:
            own = step.traits.own_columns
            taken = columns if own is None else self._named(own, item.at)
            if not taken and own is None and not (step.traits.sees_all or isinstance(step, Oversampler)):
                return []
        if step is None or taken is None:
            self.broken(item, columns)
            return []
        also, own_slots = step.traits.using, {column.slot for column in taken}
        using = self._choose(Selector(tuple(also), item.at)) if also else []
        try:
            using = [
                column for column in using if not (step.traits.multivariate and column.slot in own_slots)
            ]
            step_nodes = self.plan.add(step, taken, section, item.alias, item.at, using)
        except RecipeError as error:
            if error.at:  # It comes from an earlier step, which had to learn first.
                raise
            self.mistake(RecipeError(f"{step.name}: {error.message}", at=item.at, hint=error.hint))
            self.broken(item, taken)
            return []
        if not goes_on or isinstance(step, RowStep):
            return (goes_on and step_nodes[0].chain) or columns
        if isinstance(step, ColumnStep):
            if not all(step_node.made for step_node in step_nodes):
                self.plan.settle()
            return [
                column
                for step_node in step_nodes
                for column in step_node.chain or (step_node.context.columns if step_node.made else [])
            ]
        if step.traits.own_columns is None:
            return step_nodes[0].chain
        renamed = {column.slot: column for column in step_nodes[0].chain}
        return [renamed.get(column.slot, column) for column in columns]

    def _chosen(self, item: Item) -> list[Column]:
        if item.columns:
            return self._choose(item.columns)
        if item.step is None or item.step.traits.own_columns is not None:
            return []
        columns = self._default(item.step)
        if not columns:
            self.notes.append(
                Note(f"{item.step.name} finds no feature of a type that it takes, at {item.at}")
            )
        return columns

    def _default(self, step: Step) -> list[Column]:
        if step.traits.takes_roles:
            return self.plan.names.every()
        kinds = step.traits.default_types or step.takes
        features = self.scope.features(kinds[0] if len(kinds) == 1 else None)
        return [column for column in features if column.kind in kinds]

    def _choose(self, choice: Selector) -> list[Column]:
        columns, notes, mistakes = select_columns(choice, self.scope)
        self.notes += notes
        for error in mistakes:
            self.mistake(error)
        return columns

    def _claimed(self, columns: list[Column]) -> list[Column]:
        self.plan.names.claimed.update(column.slot for column in columns)
        return columns

    def _named(self, names: Sequence[str], at: str) -> list[Column] | None:
        found = [self.scope.find(name) for name in names]
        for name, column in zip(names, found, strict=True):
            if column is None:
                self.mistake(self.plan.names.unknown(name, at))
        return None if None in found else [column for column in found if column]


class NoData:
    """A teacher for the steps that need no data, such as `ordinal`."""

    def start(self, plan: Plan, fit_task: FitTask) -> None:
        if not fit_task.step.needs_fit and not isinstance(fit_task.step, RowStep):
            with suppress(DataError, StopIteration):  # What is wrong with the data is told once it is read.
                next(fit_task.step.fit(fit_task.context))

    def finish(self, plan: Plan) -> None:
        pass

    def change_rows(self, plan: Plan, step_nodes: Sequence[StepNode]) -> None:
        pass


class Draft(Planner):
    """A name that some step may yet make is given the benefit of the doubt.

    With `guessed`, the types come from a sample, so a choice by type may yet take or leave any input.
    """

    def __init__(
        self, recipe: Recipe, inputs: Mapping[str, ColumnSchema], table: str, guessed: bool = False
    ) -> None:
        super().__init__(recipe, Plan(inputs, recipe.roles, NoData(), table))
        self.scope, self.plan.is_draft = self, True
        self.mistakes: list[RecipeError] = []
        self._guessed, self._doubted = guessed, False
        self.prepare()
        self.rest()

    def holds_for(self, inputs: Mapping[str, ColumnSchema]) -> bool:
        """Whether a draft that is sure of these inputs would be the same."""
        return not self._doubted and [(c.name, c.schema) for c in self.plan.inputs] == list(inputs.items())

    def mistake(self, error: RecipeError) -> None:
        self.mistakes.append(error)

    def broken(self, item: Item, columns: Sequence[Column]) -> None:
        if isinstance(item.step, TableStep):  # Its table might have had any column.
            self.plan.names.expect(PendingOutputs("", "number"), loose=True)
        own = item.step.traits.names if item.step else ()
        aliases = [(item.alias or "$column").replace("$column", column.name) for column in columns]
        for stem in [*aliases, *item.might_make, *own]:
            if stem:
                self.plan.names.expect(PendingOutputs(stem, "number"))
        self._expect_more(item, columns)

    def _run(
        self, item: Item, columns: list[Column], section: Section, goes_on: bool = False
    ) -> list[Column]:
        unsure = bool(self.plan.names.stems)
        chain = super()._run(item, columns, section, goes_on)
        if unsure and item.step and item.step.traits.own_columns is None:
            self._expect_more(item, columns)
        return chain

    def _expect_more(self, item: Item, columns: Sequence[Column]) -> None:
        """The step may take columns that have no names yet, and make others that lie under no stem."""
        names, alias = self.plan.names, item.alias or ""
        if start := alias.partition("$column")[0] or (item.step and item.step.traits.prefix):
            names.expect(PendingOutputs(start, "number"), loose=True)
        elif alias and not alias.startswith("$column_"):
            for stem in list(names.stems):
                names.expect(PendingOutputs(alias.replace("$column", stem), "number"))
        if item.step and item.step.traits.multivariate and item.step.traits.keeps_sources:
            for column in columns:  # A product's name starts with that of any factor.
                names.expect(PendingOutputs(column.name, "number"))

    def find(self, name: str) -> Column | None:
        names = self.plan.names
        if name not in names.columns and not set(name) & set(",*") and (unknown := names.stem_of(name)):
            if unknown.kind == "flag" and name == unknown.stem:  # Flags are named after a level too.
                return None
            names.columns[name] = Column(
                name, output_schema(unknown.kind), self.plan.graph.new_slot(), (-1,), typed=True
            )
        return names.columns.get(name)

    def features(self, kind: str | None = None, prefix: str = "") -> list[Column]:
        if kind and self._guessed and not self._doubted:
            self._doubted = True
            for column in self.plan.inputs:
                self.plan.names.expect(PendingOutputs(column.name, "number"))
        return self.plan.names.features(kind, prefix)

    def unclaimed(self) -> list[Column]:
        return self.plan.names.unclaimed()

    def unknown(self, name: str, at: str) -> RecipeError:
        return self.plan.names.unknown(name, at)

    def width(self) -> int:
        """About how many columns are held at once."""
        expected = sum(unknown.about for unknown in self.plan.names.stems.values() if unknown.about > 16)
        made = max((len(step_node.made) for step_node in self.plan.step_nodes), default=0)
        return max(len(self.plan.inputs), expected, made)

    def forms(self) -> dict[str, set[ReadAs]]:
        """How each input's own cells are read. "csv" stands for going out as they came."""
        forms: dict[Slot, set[ReadAs]] = defaultdict(set)
        for node in self.plan.graph.nodes:
            if isinstance(node, ParseNode):
                forms[node.column.slot].add(node.read_as)
        for column in self.plan.names.columns.values():
            forms[column.slot].add("csv")
        return {column.name: forms[column.slot] for column in self.plan.inputs}

    def needs(self) -> dict[str, set[ReadAs]]:
        """What steps need each input as, looking through those that only fill or blank it."""
        origin = self._origins()
        needs: dict[str, set[ReadAs]] = {column.name: set() for column in self.plan.inputs}
        either: dict[str, set[ReadAs]] = defaultdict(set)  # The median, say, takes numbers or dates.
        for step_node in self.plan.step_nodes:
            passes = step_node.step.traits.keeps_values
            for column, read_as in step_node.step.inputs(step_node.context) if step_node.inputs else []:
                read_as = "date" if read_as == "instant" else read_as
                if column.slot in origin and (not passes or read_as in ("number", "date")):
                    (either if passes and read_as == "number" else needs)[origin[column.slot]].add(read_as)
        for column in self.plan.role("time"):
            if column.slot in origin and column.kind == "text":
                needs[origin[column.slot]].add("date")
        return {name: own if "date" in own else own | either[name] for name, own in needs.items()}

    def named_markers(self) -> dict[str, set[str]]:
        """For each input, the gap markers that steps name as its levels, as in `ordinal: [None, Low]`."""
        origin = self._origins()
        found: dict[str, set[str]] = defaultdict(set)
        for step_node in self.plan.step_nodes:
            if named := set(MARKERS).intersection(step_node.step.traits.categories):
                for column in step_node.context.columns:
                    if column.slot in origin:
                        found[origin[column.slot]] |= named
        return found

    def _origins(self) -> dict[Slot, str]:
        """The input behind each column that is one, or one that was only filled or blanked."""
        origin = {column.slot: column.name for column in self.plan.inputs}
        for step_node in self.plan.step_nodes:
            if step_node.step.traits.keeps_values and step_node.context.column.slot in origin:
                origin.update(
                    {column.slot: origin[step_node.context.column.slot] for column in step_node.chain}
                )
        return origin


def infer_schemas(
    recipe: Recipe,
    evidence: Mapping[str, TypeCounts],
    table: str,
    guessed: bool = False,
    earlier: Draft | None = None,
) -> Draft:
    """A draft of the recipe, whose inputs have their meanings and whose mistakes are all there are.

    An `earlier` draft of it, with no mistakes, is used again if the evidence has changed nothing.
    """
    kinds = {name: infer_schema(found, ColumnSchema("text"), None).type for name, found in evidence.items()}
    declared = Declared(recipe, kinds, table)
    schemas = {
        name: _judged(found, declared, name, declared.kinds.get(name)) for name, found in evidence.items()
    }
    draft = earlier if earlier and earlier.holds_for(schemas) else Draft(recipe, schemas, table, guessed)
    # Text that steps need as numbers or dates, and as nothing else, is that for every step.
    retyped = {
        name: _judged(evidence[name], declared, name, kind)
        for name, forms in draft.needs().items()
        for kind in ("number", "date")
        if forms - {"key", "remainder", "nanoseconds"} == {kind}
        and schemas[name].type == "text"
        and name not in declared.kinds
    }
    if retyped:
        draft = Draft(
            recipe,
            schemas | {name: _as_it_came(schema) for name, schema in retyped.items()},
            table,
            guessed,
        )
    if joined := {
        name: each.type
        for step_node in draft.plan.step_nodes
        for name, each in step_node.context.table.items()
    }:
        declared = Declared(recipe, joined | kinds, table)  # `read` may name a side table's columns too.
    draft.mistakes[:0] = [*recipe.mistakes, *declared.mistakes]
    return draft


def _judged(found: TypeCounts, declared: Declared, name: str, kind: ColumnType | None) -> ColumnSchema:
    schema = infer_schema(found, declared.schemas[name], kind)
    # The recipe's day order and zone are saved only where they can matter.
    if schema.type in ("flag", "other"):
        return replace(schema, dates=None, years_from=None, timezone=None, naive_times=None)
    return schema


def _as_it_came(schema: ColumnSchema) -> ColumnSchema:
    """If such a column also goes out untouched, its codes keep their zeros."""
    return replace(schema, stored="text")


def overridden_inputs(inputs: Mapping[str, ColumnSchema], flags: ReadOptions) -> dict[str, ColumnSchema]:
    """Saved meanings, for a file that the command line says is spelt otherwise.

    Markers add to the saved ones.
    """
    if flags.types:
        raise UsageError("--types cannot change a state: types are settled at fit")
    kinds = {name: schema.type for name, schema in inputs.items()}
    declared = Declared(Recipe("the command line", read=flags), kinds, "the state's inputs")
    if declared.mistakes:
        raise declared.mistakes[0]
    return {
        name: replace(
            saved,
            missing=(*(saved.missing or ()), *new.missing) if new.missing else saved.missing,
            dates=new.dates or saved.dates,
            years_from=new.years_from or saved.years_from,
            timezone=new.timezone or saved.timezone,
            same_offset=saved.same_offset and not new.timezone,
            # Train's own times had no offset, and were not converted.
            naive_times=new.naive_times
            or ("local" if new.timezone and not saved.timezone else saved.naive_times),
        )
        for (name, saved), new in zip(inputs.items(), declared.schemas.values(), strict=True)
    }
