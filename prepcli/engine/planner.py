"""Walks a recipe from top to bottom, selects each step's columns, and adds the step to a plan."""

from collections.abc import Sequence

from prepcli.data.errors import RecipeError
from prepcli.data.messages import Note, quoted
from prepcli.data.schema import Column
from prepcli.engine.builder import Placement, PlanBuilder, Planning, step_error
from prepcli.recipe.model import Item, Recipe, Scope, Section, Selector, select_columns
from prepcli.steps.base import ColumnStep, HistoryStep, Oversampler, RowStep, Step
from prepcli.steps.registry import step_type


class Planner:
    """Its methods yield the builder's requests to fit steps. The first mistake in the recipe is raised."""

    def __init__(self, recipe: Recipe, builder: PlanBuilder) -> None:
        self.recipe, self.builder = recipe, builder
        self.scope: Scope = builder.names
        self.split_column: Column | None = None  # For a split by column.

    def prepare(self) -> Planning[None]:
        """Add the steps of `prepare`."""
        for item in self.recipe.prepare:
            yield from self._add(item, (yield from self._columns_of(item)), "prepare")
        for role, name in self.builder.absent_roles:
            if self.scope.find(name) is None:
                error = self.scope.unknown(name, self.recipe.at(role))
                self._mistake(RecipeError(f"{role}: {error.message}", at=error.at, hint=error.hint))
        if self.recipe.split and (split_by := self.recipe.split.column):
            at = self.recipe.at("split.column")
            for column in (yield from self._named([split_by], at)) or []:
                self.split_column = column
                yield from self._add(Item(step_type("drop")(), at), [column], "prepare")
        self._check_history_of_target()
        self.builder.end_prepare()

    def every_step(self) -> Planning[None]:
        """Add the steps of `prepare`, `columns` and `finish`."""
        yield from self.prepare()
        selected = self.builder.names.selected
        for entry in self.recipe.columns:
            chain = yield from self._select(entry.selector)
            selected.update(column.slot for column in chain)
            for number, item in enumerate(entry.items, 1):
                chain = yield from self._add(item, chain, "columns", has_next=number < len(entry.items))
        for item in self.recipe.finish:
            columns = yield from self._columns_of(item)
            selected.update(column.slot for column in columns if item.columns)
            yield from self._add(item, columns, "finish")
        yield from self.builder.finish_fitting()

    def _check_history_of_target(self) -> None:
        """It waits for the end of `prepare`, since a step there may make the target."""
        split, horizon = self.recipe.split, self.builder.horizon
        for node in self.builder.step_nodes:
            if not (isinstance(node.step, HistoryStep) and self.builder.shows_target(node.context.column)):
                continue
            subject = f"{node.step.name}: earlier values of {quoted(node.context.column.name)}"
            if split and split.method != "time":
                message = f"{subject} would show held-out targets to train, under a {split.method} split"
                hint = "write `split: {method: time}`, or `split: none`"
                self._mistake(RecipeError(message, at=node.fit_task.at, hint=hint))
            if horizon and not node.context.horizon and not node.step.respects_horizon(horizon):
                message = (
                    f"{subject} would not keep to the `horizon`, as the target is made from it further down"
                )
                self._mistake(
                    RecipeError(message, at=node.fit_task.at, hint="make the target above this step")
                )

    def _mistake(self, error: RecipeError) -> None:
        raise error

    def _skipped(self, item: Item, columns: Sequence[Column]) -> None:
        """Called for an item that has a mistake. Only a draft gets this far."""

    def _add(
        self, item: Item, columns: list[Column], section: Section, has_next: bool = False
    ) -> Planning[list[Column]]:
        """Add an item, and return the columns that the next item of its chain takes."""
        step, taken = item.step, None
        if step is not None:
            own = step.traits.own_columns
            taken = columns if own is None else (yield from self._named(own, item.at))
            if (
                not taken
                and own is None
                and not (step.traits.changes_other_columns or isinstance(step, Oversampler))
            ):
                return []
        if step is None or taken is None:
            self._skipped(item, columns)
            return []
        using: list[Column] = []
        if step.traits.using:
            own_slots = {column.slot for column in taken if step.traits.multivariate}
            using = yield from self._select(Selector(tuple(step.traits.using), item.at))
            using = [column for column in using if column.slot not in own_slots]
        try:
            nodes = yield from self.builder.add(step, taken, Placement(section, item.alias, item.at, using))
        except RecipeError as error:
            if error.at:  # It comes from an earlier step, which had to be fitted first.
                raise
            self._mistake(step_error(step, error, item.at))
            self._skipped(item, taken)
            return []
        if not has_next or isinstance(step, RowStep):
            return (has_next and nodes[0].chain) or columns
        if isinstance(step, ColumnStep):
            if not all(node.outputs for node in nodes):
                yield from self.builder.finish_fitting()
            return [c for node in nodes for c in node.chain or (node.context.columns if node.outputs else [])]
        if step.traits.own_columns is None:
            return nodes[0].chain
        renamed = {column.slot: column for column in nodes[0].chain}
        return [renamed.get(column.slot, column) for column in columns]

    def _columns_of(self, item: Item) -> Planning[list[Column]]:
        """The columns that an item of `prepare` or `finish` selects, or else its step's default ones."""
        if item.columns:
            return (yield from self._select(item.columns))
        if (step := item.step) is None or step.traits.own_columns is not None:
            return []
        columns = yield from self.builder.look_up(lambda: self._default_columns(step))
        if not columns:
            text = f"{step.name} finds no feature of a type that it takes, at {item.at}"
            self.builder.notes.append(Note(text))
        return columns

    def _default_columns(self, step: Step) -> list[Column]:
        if step.traits.takes_roles:
            return self.builder.names.every()
        types = step.traits.default_types or step.takes
        features = self.scope.features(types[0] if len(types) == 1 else None)
        return [column for column in features if column.kind in types]

    def _select(self, selector: Selector) -> Planning[list[Column]]:
        found = yield from self.builder.look_up(lambda: select_columns(selector, self.scope))
        self.builder.notes += found.notes
        for error in found.mistakes:
            self._mistake(error)
        return found.columns

    def _named(self, names: Sequence[str], at: str) -> Planning[list[Column] | None]:
        """The columns of these names, or None if one is not there."""
        found = yield from self.builder.look_up(lambda: [self.scope.find(name) for name in names])
        for name, column in zip(names, found, strict=True):
            if column is None:
                self._mistake(self.scope.unknown(name, at))
        return None if None in found else [column for column in found if column]
