"""Plans for a recipe that has learned nothing, and may have no data either."""

from collections.abc import Mapping
from dataclasses import replace

from prepcli.core.choice import TYPES
from prepcli.core.columns import Column
from prepcli.core.context import Made, Unknown
from prepcli.core.contract import ColumnStep
from prepcli.core.errors import RecipeError
from prepcli.core.recipe import Item, Recipe, Roles, Section
from prepcli.core.settings import Kind
from prepcli.core.values.judging import Evidence
from prepcli.core.values.meaning import Meaning
from prepcli.engine.planning.draft import Draft
from prepcli.engine.planning.meanings import settle

TABLE = "the data"
_KINDS: tuple[Kind, ...] = ("number", "text", "date", "flag")


class Sketch(Draft):
    """A draft whose chains go on past steps that name their outputs from the data.

    One column, such as `city_*`, stands in for all of those.
    """

    def _run(
        self, item: Item, columns: list[Column], section: Section, goes_on: bool = False
    ) -> list[Column]:
        start = len(self.plan.uses)
        chain = super()._run(item, columns, section, goes_on)
        for use in self.plan.uses[start:]:
            step = use.step
            unknown = step.outputs(use.context) if isinstance(step, ColumnStep) and not use.made else None
            if isinstance(unknown, Unknown):
                name, source = (f"{unknown.stem}*", None) if step.joint else (f"{unknown.stem}_*", 0)
                self.plan.place(use, [Made(name, unknown.kind, source, from_level=True)])
                chain = [*chain, *use.chain]
        return chain


class _Trusting(Sketch):
    """Takes every name that no step has made for an input. It serves only to list those."""

    def __init__(self, recipe: Recipe) -> None:
        self.taken: list[str] = []
        roles = Roles(target="\0target", time="\0time")  # The real ones may be made in `prepare`.
        inputs = dict.fromkeys(["\0", "\0target", "\0time"], Meaning("number"))
        super().__init__(replace(recipe, roles=roles), inputs, TABLE)

    def find(self, name: str) -> Column | None:
        found, names = super().find(name), self.plan.names
        if found or name in names.gone or name.startswith(("-", "$")) or set(name) & set(",*?"):
            return found
        self.taken.append(name)
        names.columns[name] = self.plan.inputs[0]._replace(name=name)
        return names.columns[name]


def imagined_inputs(recipe: Recipe) -> dict[str, Meaning]:
    """The columns that the recipe takes for granted, each of the type that its steps need."""
    keys = (part for entry in recipe.columns for part in entry.choice.parts)
    terms = [term.strip() for key in keys for term in key.split(",")]
    by = [name for step in recipe.steps() if (name := step.grouped_by)]
    trusting = _Trusting(recipe)
    made = {column.name for use in trusting.plan.uses for column in (*use.made, *use.chain)}
    named = [*(name for _, name in recipe.roles.pairs()), *by]
    # A step that failed for want of the right type would have made the names that it left a stem for.
    unmade = [name for name in named if name not in made and name not in trusting.plan.names.stems]
    names = dict.fromkeys([*trusting.taken, *unmade])
    # A pattern or a type is given one column, named as it is, unless it is for what a step makes.
    stems = tuple(name.rstrip("*") for name in made if name.endswith("*"))
    wild = [t for t in terms if t in TYPES or ("*" in t and not t.startswith(("-", *stems)))]
    names |= dict.fromkeys(wild)
    inputs = settle(recipe, {name: Evidence() for name in names}, TABLE).plan.inputs
    return {column.name: column.meaning for column in inputs}


def certain_mistakes(recipe: Recipe, inputs: Mapping[str, Meaning]) -> list[RecipeError]:
    """Those that stand whatever types the inputs turn out to have, and whatever other inputs there are."""
    found = Draft(recipe, inputs, TABLE, guessed=True).mistakes
    for kind in _KINDS:
        draft = Draft(recipe, dict.fromkeys(inputs, Meaning(kind)), TABLE, guessed=True)
        also = set(map(str, draft.mistakes))
        found = [mistake for mistake in found if str(mistake) in also]
    return [*recipe.mistakes, *(mistake for mistake in found if TABLE not in mistake.message)]
