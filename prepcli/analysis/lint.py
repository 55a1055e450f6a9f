"""`lint`: plans a recipe, with or without data, and reports its mistakes and advice."""

from collections.abc import Mapping, Sequence

from prepcli.analysis.lint_rules import Lint, LintAdvice, Mistake, step_advice
from prepcli.analysis.lint_splits import split_advice
from prepcli.analysis.names import column_names
from prepcli.data.errors import DataError, RecipeError, RecipeErrors, in_line_order, line_of
from prepcli.data.messages import Note
from prepcli.data.schema import ColumnSchema
from prepcli.data.settings import ColumnType
from prepcli.data.values.type_inference import TypeCounts
from prepcli.engine import Dataset, Draft, Plan, Run, infer_schemas
from prepcli.io.source import Source
from prepcli.recipe.model import TYPES, Recipe
from prepcli.steps.base import EVERY_TYPE

_TABLE = "the data"


def _assumed_inputs(recipe: Recipe) -> dict[str, ColumnSchema]:
    """The input columns that the recipe assumes, each with the type that its steps need."""
    keys = (part for entry in recipe.columns for part in entry.selector.terms)
    terms = [term.strip() for key in keys for term in key.split(",")]
    by = [name for step in recipe.steps() if (name := step.traits.by)]
    collector = Draft(recipe, None, _TABLE, placeholders=True)
    made = {column.name for node in collector.plan.step_nodes for column in (*node.outputs, *node.chain)}
    named = [*(name for _, name in recipe.roles.pairs()), *by]
    # A step that failed for want of the right type has still reserved the prefix of its outputs.
    not_made = [name for name in named if name not in made and name not in collector.names.pending]
    names = dict.fromkeys([*(collector.assumed_inputs or ()), *not_made])
    # A pattern or type selector gets one input, named after it, unless it selects a step's outputs.
    prefixes = tuple(name.rstrip("*") for name in made if name.endswith("*"))
    patterns = [t for t in terms if t in TYPES or ("*" in t and not t.startswith(("-", *prefixes)))]
    names |= dict.fromkeys(patterns)
    inputs = infer_schemas(recipe, {name: TypeCounts() for name in names}, _TABLE).plan.inputs
    return {column.name: column.schema for column in inputs}


def _certain_mistakes(recipe: Recipe, inputs: Mapping[str, ColumnSchema]) -> list[RecipeError]:
    """The mistakes that remain whatever types the inputs have, and whatever other inputs there are."""
    found = Draft(recipe, inputs, _TABLE, sampled=True).mistakes
    for kind in EVERY_TYPE:
        draft = Draft(recipe, dict.fromkeys(inputs, ColumnSchema(kind)), _TABLE, sampled=True)
        also = set(map(str, draft.mistakes))
        found = [mistake for mistake in found if str(mistake) in also]
    return [*recipe.mistakes, *(mistake for mistake in found if _TABLE not in mistake.message)]


def _advice(recipe: Recipe, plan: Plan, data: Dataset | None = None) -> list[LintAdvice]:
    found = [*step_advice(recipe, plan), *split_advice(recipe, plan, data)]
    return sorted(found, key=lambda advice: line_of(advice.at))


def lint_without_data(recipe: Recipe) -> Lint:
    """Lint a recipe without data."""
    inputs = _assumed_inputs(recipe)
    return Lint(
        recipe=recipe.name,
        mistakes=mistakes_of(_certain_mistakes(recipe, inputs)),
        advice=_advice(recipe, Draft(recipe, inputs, _TABLE, placeholders=True).plan),
    )


def lint_with_data(recipe: Recipe, source: Source, run: Run) -> Lint:
    """Lint a recipe by fitting it, since some column names, such as those of `one_hot`, depend on train."""
    found = Lint(recipe=recipe.name, data=source.name)
    try:
        data = run.dataset(recipe, [source])
    except RecipeError as error:
        found.mistakes, found.advice = mistakes_of([error]), lint_without_data(recipe).advice
        return found
    notes, fitting = list(data.loaded.notes), run.dry_fit(data)
    try:
        fitting.run()
    except RecipeError as error:
        found.mistakes = mistakes_of([error])
    except DataError as error:  # The advice may explain the error, so it is still given.
        found.fit_error = Mistake(error.message, error.at, error.hint)
        place = f", at {error.at}" if error.at else ""
        notes.append(Note(f"`fit` would stop on this data: {error.message}{place}", warning=True))
    if fitting.plan:
        found.mistakes += mistakes_of(recipe.audit_mistakes(column_names(fitting.plan)))
    fitted_on = data if fitting.plan else None
    plan = fitting.plan or Draft(recipe, data.loaded.schemas, source.name, placeholders=True).plan
    found.advice = _advice(recipe, plan, fitted_on)
    found.untouched = None if found.mistakes else _untouched(plan)
    found.add_notes(dict.fromkeys([*notes, *plan.notes]))
    return found


def mistakes_of(errors: Sequence[RecipeError]) -> list[Mistake]:
    every = [each for e in errors for each in (e.errors if isinstance(e, RecipeErrors) else [e])]
    return [Mistake(error.message, error.at, error.hint) for error in in_line_order(every)]


def _untouched(plan: Plan) -> dict[str, ColumnType]:
    """The features that no step changes, with their types."""
    return {column.name: column.kind for column in plan.features if 0 <= column.slot < len(plan.inputs)}
