"""Plans a recipe as exactly as what is at hand allows, and reviews that plan."""

from collections.abc import Sequence

from prepcli.core.errors import DataError, RecipeError, RecipeErrors
from prepcli.core.recipe import Recipe
from prepcli.core.settings import Kind
from prepcli.core.words import Note
from prepcli.engine.fitting.jobs import Dataset
from prepcli.engine.fitting.loading import in_line_order, line_of
from prepcli.engine.planning.plan import Plan
from prepcli.engine.resources.workspace import Workspace
from prepcli.engine.running.bad_values import Ledger
from prepcli.files.source import Source
from prepcli.insight.lineage import Lineage
from prepcli.insight.lint.chains import chain_advice
from prepcli.insight.lint.choices import choice_advice
from prepcli.insight.lint.results import Advice, Lint, Mistake
from prepcli.insight.lint.sketch import TABLE, Sketch, certain_mistakes, imagined_inputs


def lint_alone(recipe: Recipe) -> Lint:
    inputs = imagined_inputs(recipe)
    return Lint(
        recipe=recipe.name,
        mistakes=mistakes_of(certain_mistakes(recipe, inputs)),
        advice=_advice(recipe, Sketch(recipe, inputs, TABLE).plan),
    )


def lint_with_data(recipe: Recipe, source: Source, workspace: Workspace, ledger: Ledger) -> Lint:
    """It learns from train as `fit` would, since some names, such as those of one_hot, depend on that."""
    found = Lint(recipe=recipe.name, data=source.name)
    try:
        data = Dataset(recipe, [source], workspace, ledger)
    except RecipeError as error:
        found.mistakes, found.advice = mistakes_of([error]), lint_alone(recipe).advice
        return found
    notes, planner = list(data.loaded.notes), None
    try:
        planner = data.learn(data.divide()[0], "frame").planner
    except RecipeError as error:
        found.mistakes = mistakes_of([error])
    except DataError as error:  # The advice may well be its explanation, so that is still given.
        place = f", at {error.at}" if error.at else ""
        notes.append(Note(f"`fit` would stop on this data: {error.message}{place}", warning=True))
    planner = planner or Sketch(recipe, data.loaded.meanings, source.name)
    found.advice = _advice(recipe, planner.plan)
    found.untouched = None if found.mistakes else _untouched(planner.plan)
    for note in dict.fromkeys([*notes, *planner.notes]):
        (found.warnings if note.warning else found.notices).append(note.text)
    return found


def mistakes_of(errors: Sequence[RecipeError]) -> list[Mistake]:
    every = [each for e in errors for each in (e.errors if isinstance(e, RecipeErrors) else [e])]
    return [Mistake(error.message, error.at, error.hint) for error in in_line_order(every)]


def _advice(recipe: Recipe, plan: Plan) -> list[Advice]:
    lineage = Lineage(plan)
    found = [*chain_advice(plan, lineage), *choice_advice(recipe, plan, lineage)]
    return sorted(found, key=lambda advice: line_of(advice.at))


def _untouched(plan: Plan) -> dict[str, Kind]:
    """The features that go out as they came in."""
    return {
        column.name: column.kind for column in plan.names.features() if 0 <= column.slot < len(plan.inputs)
    }
