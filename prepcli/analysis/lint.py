"""Plans a recipe as exactly as what is at hand allows, and reviews that plan."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from prepcli.analysis.lineage import Lineage
from prepcli.analysis.lint_rules import Lint, LintAdvice, Mistake, chain_advice, choice_advice
from prepcli.data.batch import OutputColumn, PendingOutputs
from prepcli.data.errors import DataError, RecipeError, RecipeErrors
from prepcli.data.messages import Note
from prepcli.data.schema import Column, ColumnSchema
from prepcli.data.settings import ColumnType
from prepcli.data.values.type_inference import TypeCounts
from prepcli.engine.bad_values import BadValueLog
from prepcli.engine.dataset import Dataset
from prepcli.engine.loading import in_line_order, line_of
from prepcli.engine.plan import Plan
from prepcli.engine.planner import Draft, infer_schemas
from prepcli.engine.workspace import Workspace
from prepcli.io.source import Source
from prepcli.recipe.model import TYPES, Item, Recipe, Roles, Section
from prepcli.steps.base import ColumnStep

TABLE = "the data"
_KINDS: tuple[ColumnType, ...] = ("number", "text", "date", "flag")


class Sketch(Draft):
    """A draft whose chains go on past steps that name their outputs from the data.

    One column, such as `city_*`, stands in for all of those.
    """

    def _run(
        self, item: Item, columns: list[Column], section: Section, goes_on: bool = False
    ) -> list[Column]:
        start = len(self.plan.step_nodes)
        chain = super()._run(item, columns, section, goes_on)
        for node in self.plan.step_nodes[start:]:
            step = node.step
            unknown = step.outputs(node.context) if isinstance(step, ColumnStep) and not node.made else None
            if isinstance(unknown, PendingOutputs):
                name, source = (
                    (f"{unknown.stem}*", None) if step.traits.multivariate else (f"{unknown.stem}_*", 0)
                )
                self.plan.place(node, [OutputColumn(name, unknown.kind, source, from_category=True)])
                chain = [*chain, *node.chain]
        return chain


class _Trusting(Sketch):
    """Takes every name that no step has made for an input. It serves only to list those."""

    def __init__(self, recipe: Recipe) -> None:
        self.taken: list[str] = []
        roles = Roles(target="\0target", time="\0time")  # The real ones may be made in `prepare`.
        inputs = dict.fromkeys(["\0", "\0target", "\0time"], ColumnSchema("number"))
        super().__init__(replace(recipe, roles=roles), inputs, TABLE)

    def find(self, name: str) -> Column | None:
        found, names = super().find(name), self.plan.names
        if found or name in names.gone or name.startswith(("-", "$")) or set(name) & set(",*?"):
            return found
        self.taken.append(name)
        names.columns[name] = self.plan.inputs[0]._replace(name=name)
        return names.columns[name]


def imagined_inputs(recipe: Recipe) -> dict[str, ColumnSchema]:
    """The columns that the recipe takes for granted, each of the type that its steps need."""
    keys = (part for entry in recipe.columns for part in entry.choice.parts)
    terms = [term.strip() for key in keys for term in key.split(",")]
    by = [name for step in recipe.steps() if (name := step.traits.by)]
    trusting = _Trusting(recipe)
    made = {column.name for node in trusting.plan.step_nodes for column in (*node.made, *node.chain)}
    named = [*(name for _, name in recipe.roles.pairs()), *by]
    # A step that failed for want of the right type would have made the names that it left a stem for.
    unmade = [name for name in named if name not in made and name not in trusting.plan.names.stems]
    names = dict.fromkeys([*trusting.taken, *unmade])
    # A pattern or a type is given one column, named as it is, unless it is for what a step makes.
    stems = tuple(name.rstrip("*") for name in made if name.endswith("*"))
    wild = [t for t in terms if t in TYPES or ("*" in t and not t.startswith(("-", *stems)))]
    names |= dict.fromkeys(wild)
    inputs = infer_schemas(recipe, {name: TypeCounts() for name in names}, TABLE).plan.inputs
    return {column.name: column.schema for column in inputs}


def certain_mistakes(recipe: Recipe, inputs: Mapping[str, ColumnSchema]) -> list[RecipeError]:
    """Those that stand whatever types the inputs turn out to have, and whatever other inputs there are."""
    found = Draft(recipe, inputs, TABLE, guessed=True).mistakes
    for kind in _KINDS:
        draft = Draft(recipe, dict.fromkeys(inputs, ColumnSchema(kind)), TABLE, guessed=True)
        also = set(map(str, draft.mistakes))
        found = [mistake for mistake in found if str(mistake) in also]
    return [*recipe.mistakes, *(mistake for mistake in found if TABLE not in mistake.message)]


def lint_alone(recipe: Recipe) -> Lint:
    inputs = imagined_inputs(recipe)
    return Lint(
        recipe=recipe.name,
        mistakes=mistakes_of(certain_mistakes(recipe, inputs)),
        advice=_advice(recipe, Sketch(recipe, inputs, TABLE).plan),
    )


def lint_with_data(recipe: Recipe, source: Source, workspace: Workspace, bad_value_log: BadValueLog) -> Lint:
    """It learns from train as `fit` would, since some names, such as those of one_hot, depend on that."""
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
    except DataError as error:  # The advice may well be its explanation, so that is still given.
        place = f", at {error.at}" if error.at else ""
        notes.append(Note(f"`fit` would stop on this data: {error.message}{place}", warning=True))
    planner = planner or Sketch(recipe, data.loaded.schemas, source.name)
    found.advice = _advice(recipe, planner.plan)
    found.untouched = None if found.mistakes else _untouched(planner.plan)
    for note in dict.fromkeys([*notes, *planner.notes]):
        (found.warnings if note.warning else found.notices).append(note.text)
    return found


def mistakes_of(errors: Sequence[RecipeError]) -> list[Mistake]:
    every = [each for e in errors for each in (e.errors if isinstance(e, RecipeErrors) else [e])]
    return [Mistake(error.message, error.at, error.hint) for error in in_line_order(every)]


def _advice(recipe: Recipe, plan: Plan) -> list[LintAdvice]:
    lineage = Lineage(plan)
    found = [*chain_advice(plan, lineage), *choice_advice(recipe, plan, lineage)]
    return sorted(found, key=lambda advice: line_of(advice.at))


def _untouched(plan: Plan) -> dict[str, ColumnType]:
    """The features that go out as they came in."""
    return {
        column.name: column.kind for column in plan.names.features() if 0 <= column.slot < len(plan.inputs)
    }
