"""Walks a recipe from top to bottom, choosing each step's columns and adding it to a plan."""

from collections.abc import Sequence

from prepcli.core.choice import Choice, Scope, choose
from prepcli.core.columns import Column
from prepcli.core.contract import ColumnStep, RowMaker, RowStep, Step
from prepcli.core.errors import RecipeError
from prepcli.core.recipe import Item, Recipe, Section
from prepcli.core.words import Note
from prepcli.engine.planning.plan import Plan
from prepcli.engine.planning.side_tables import SideTables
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
            own = step.own_columns()
            taken = columns if own is None else self._named(own, item.at)
            if (
                not taken
                and own is None
                and not (getattr(step, "sees_all", False) or isinstance(step, RowMaker))
            ):
                return []
        if step is None or taken is None:
            self.broken(item, columns)
            return []
        also, own_slots = step.also_reads(), {column.slot for column in taken}
        using = self._choose(Choice(tuple(also), item.at)) if also else []
        try:
            using = [column for column in using if not (step.joint and column.slot in own_slots)]
            uses = self.plan.add(step, taken, section, item.alias, item.at, using)
        except RecipeError as error:
            if error.at:  # It comes from an earlier step, which had to learn first.
                raise
            self.mistake(RecipeError(f"{step.name}: {error.message}", at=item.at, hint=error.hint))
            self.broken(item, taken)
            return []
        if not goes_on or isinstance(step, RowStep):
            return (goes_on and uses[0].chain) or columns
        if isinstance(step, ColumnStep):
            if not all(use.made for use in uses):
                self.plan.settle()
            return [
                column for use in uses for column in use.chain or (use.context.columns if use.made else [])
            ]
        if step.own_columns() is None:
            return uses[0].chain
        renamed = {column.slot: column for column in uses[0].chain}
        return [renamed.get(column.slot, column) for column in columns]

    def _chosen(self, item: Item) -> list[Column]:
        if item.columns:
            return self._choose(item.columns)
        if item.step is None or item.step.own_columns() is not None:
            return []
        columns = self._default(item.step)
        if not columns:
            self.notes.append(
                Note(f"{item.step.name} finds no feature of a type that it takes, at {item.at}")
            )
        return columns

    def _default(self, step: Step) -> list[Column]:
        if isinstance(step, RowStep) and step.takes_roles:
            return self.plan.names.every()
        kinds = step.default_kinds()
        features = self.scope.features(kinds[0] if len(kinds) == 1 else None)
        return [column for column in features if column.kind in kinds]

    def _choose(self, choice: Choice) -> list[Column]:
        columns, notes, mistakes = choose(choice, self.scope)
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
