"""`lint`: plans a recipe, with or without data, and reports its mistakes and advice."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from prepcli.analysis.lint_rules import Lint, Mistake, advice_for
from prepcli.data.batch import OutputColumn, PendingOutputs
from prepcli.data.errors import DataError, RecipeError, RecipeErrors
from prepcli.data.messages import Note
from prepcli.data.schema import Column, ColumnSchema
from prepcli.data.settings import ColumnType
from prepcli.data.values.type_inference import TypeCounts
from prepcli.engine.bad_values import BadValueLog
from prepcli.engine.dataset import Dataset
from prepcli.engine.loading import in_line_order
from prepcli.engine.plan import Plan
from prepcli.engine.planner import Draft, infer_schemas
from prepcli.engine.workspace import Workspace
from prepcli.io.source import Source
from prepcli.recipe.model import TYPES, Item, Recipe, Roles, Section
from prepcli.steps.base import EVERY_TYPE, ColumnStep

_TABLE = "the data"


class _PlaceholderDraft(Draft):
    """A draft plan that continues past steps whose output names depend on the data.

    One placeholder column, such as `city_*`, stands for all the outputs of such a step.
    """

    def _run(
        self, item: Item, columns: list[Column], section: Section, goes_on: bool = False
    ) -> list[Column]:
        start = len(self.plan.step_nodes)
        chain = super()._run(item, columns, section, goes_on)
        for node in self.plan.step_nodes[start:]:
            step = node.step
            pending = step.outputs(node.context) if isinstance(step, ColumnStep) and not node.made else None
            if isinstance(pending, PendingOutputs):
                suffix, source = ("*", None) if step.traits.multivariate else ("_*", 0)
                output = OutputColumn(pending.stem + suffix, pending.kind, source, from_category=True)
                self.plan.place(node, [output])
                chain = [*chain, *node.chain]
        return chain


class _InputCollector(_PlaceholderDraft):
    """A draft plan that collects, as inputs, the names that the recipe uses and no step makes."""

    def __init__(self, recipe: Recipe) -> None:
        self.input_names: list[str] = []
        roles = Roles(target="\0target", time="\0time")  # The real ones may be made in `prepare`.
        inputs = dict.fromkeys(["\0", "\0target", "\0time"], ColumnSchema("number"))
        super().__init__(replace(recipe, roles=roles), inputs, _TABLE)

    def find(self, name: str) -> Column | None:
        found, names = super().find(name), self.plan.names
        if found or name in names.gone or name.startswith(("-", "$")) or set(name) & set(",*?"):
            return found
        self.input_names.append(name)
        names.columns[name] = self.plan.inputs[0]._replace(name=name)
        return names.columns[name]


def _assumed_inputs(recipe: Recipe) -> dict[str, ColumnSchema]:
    """The input columns that the recipe assumes, each with the type that its steps need."""
    keys = (part for entry in recipe.columns for part in entry.choice.parts)
    terms = [term.strip() for key in keys for term in key.split(",")]
    by = [name for step in recipe.steps() if (name := step.traits.by)]
    collector = _InputCollector(recipe)
    made = {column.name for node in collector.plan.step_nodes for column in (*node.made, *node.chain)}
    named = [*(name for _, name in recipe.roles.pairs()), *by]
    # A step that failed for want of the right type has still reserved the prefix of its outputs.
    not_made = [name for name in named if name not in made and name not in collector.plan.names.stems]
    names = dict.fromkeys([*collector.input_names, *not_made])
    # A pattern or type selector gets one input, named after it, unless it selects a step's outputs.
    prefixes = tuple(name.rstrip("*") for name in made if name.endswith("*"))
    patterns = [t for t in terms if t in TYPES or ("*" in t and not t.startswith(("-", *prefixes)))]
    names |= dict.fromkeys(patterns)
    inputs = infer_schemas(recipe, {name: TypeCounts() for name in names}, _TABLE).plan.inputs
    return {column.name: column.schema for column in inputs}


def _certain_mistakes(recipe: Recipe, inputs: Mapping[str, ColumnSchema]) -> list[RecipeError]:
    """The mistakes that remain whatever types the inputs have, and whatever other inputs there are."""
    found = Draft(recipe, inputs, _TABLE, guessed=True).mistakes
    for kind in EVERY_TYPE:
        draft = Draft(recipe, dict.fromkeys(inputs, ColumnSchema(kind)), _TABLE, guessed=True)
        also = set(map(str, draft.mistakes))
        found = [mistake for mistake in found if str(mistake) in also]
    return [*recipe.mistakes, *(mistake for mistake in found if _TABLE not in mistake.message)]


def lint_alone(recipe: Recipe) -> Lint:
    """Lint a recipe without data."""
    inputs = _assumed_inputs(recipe)
    return Lint(
        recipe=recipe.name,
        mistakes=mistakes_of(_certain_mistakes(recipe, inputs)),
        advice=advice_for(recipe, _PlaceholderDraft(recipe, inputs, _TABLE).plan),
    )


def lint_with_data(recipe: Recipe, source: Source, workspace: Workspace, bad_value_log: BadValueLog) -> Lint:
    """Lint a recipe by fitting it, since some column names, such as those of `one_hot`, depend on train."""
    found = Lint(recipe=recipe.name, data=source.name)
    try:
        data = Dataset(recipe, [source], workspace, bad_value_log)
    except RecipeError as error:
        found.mistakes, found.advice = mistakes_of([error]), lint_alone(recipe).advice
        return found
    notes, planner = list(data.loaded.notes), None
    try:
        planner = data.fit(data.divide()[0], "frame").planner
    except RecipeError as error:
        found.mistakes = mistakes_of([error])
    except DataError as error:  # The advice may explain the error, so it is still given.
        place = f", at {error.at}" if error.at else ""
        notes.append(Note(f"`fit` would stop on this data: {error.message}{place}", warning=True))
    planner = planner or _PlaceholderDraft(recipe, data.loaded.schemas, source.name)
    found.advice = advice_for(recipe, planner.plan)
    found.untouched = None if found.mistakes else _untouched(planner.plan)
    found.add_notes(dict.fromkeys([*notes, *planner.notes]))
    return found


def mistakes_of(errors: Sequence[RecipeError]) -> list[Mistake]:
    every = [each for e in errors for each in (e.errors if isinstance(e, RecipeErrors) else [e])]
    return [Mistake(error.message, error.at, error.hint) for error in in_line_order(every)]


def _untouched(plan: Plan) -> dict[str, ColumnType]:
    """The features that no step changes, with their types."""
    return {
        column.name: column.kind for column in plan.names.features() if 0 <= column.slot < len(plan.inputs)
    }
