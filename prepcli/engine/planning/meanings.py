"""Settles what each input column means, from the recipe's `read` section and the evidence in the data."""

from collections.abc import Mapping

from msgspec.structs import replace

from prepcli.core.errors import UsageError
from prepcli.core.recipe import Recipe
from prepcli.core.settings import Kind, ReadOptions
from prepcli.core.values.judging import Evidence, judge
from prepcli.core.values.meaning import Meaning
from prepcli.engine.planning.declared import Declared
from prepcli.engine.planning.draft import Draft


def settle(
    recipe: Recipe,
    evidence: Mapping[str, Evidence],
    table: str,
    guessed: bool = False,
    earlier: Draft | None = None,
) -> Draft:
    """A draft of the recipe, whose inputs have their meanings and whose mistakes are all there are.

    An `earlier` draft of it, with no mistakes, is used again if the evidence has changed nothing.
    """
    kinds = {name: judge(found, Meaning("text"), None).type for name, found in evidence.items()}
    declared = Declared(recipe, kinds, table)
    meanings = {
        name: _judged(found, declared, name, declared.kinds.get(name)) for name, found in evidence.items()
    }
    draft = earlier if earlier and earlier.holds_for(meanings) else Draft(recipe, meanings, table, guessed)
    # Text that steps need as numbers or dates, and as nothing else, is that for every step.
    retyped = {
        name: _judged(evidence[name], declared, name, kind)
        for name, forms in draft.needs().items()
        for kind in ("number", "date")
        if forms - {"key", "remainder", "nanoseconds"} == {kind}
        and meanings[name].type == "text"
        and name not in declared.kinds
    }
    if retyped:
        draft = Draft(
            recipe,
            meanings | {name: _as_it_came(meaning) for name, meaning in retyped.items()},
            table,
            guessed,
        )
    if joined := {name: each.type for use in draft.plan.uses for name, each in use.context.table.items()}:
        declared = Declared(recipe, joined | kinds, table)  # `read` may name a side table's columns too.
    draft.mistakes[:0] = [*recipe.mistakes, *declared.mistakes]
    return draft


def _judged(found: Evidence, declared: Declared, name: str, kind: Kind | None) -> Meaning:
    meaning = judge(found, declared.meanings[name], kind)
    # The recipe's day order and zone are saved only where they can matter.
    if meaning.type in ("flag", "other"):
        return replace(meaning, dates=None, years_from=None, timezone=None, naive_times=None)
    return meaning


def _as_it_came(meaning: Meaning) -> Meaning:
    """If such a column also goes out untouched, its codes keep their zeros."""
    return replace(meaning, stored="text")


def overridden_inputs(inputs: Mapping[str, Meaning], flags: ReadOptions) -> dict[str, Meaning]:
    """Saved meanings, for a file that the command line says is spelt otherwise.

    Markers add to the saved ones.
    """
    if flags.types:
        raise UsageError("--types cannot change a state: types are settled at fit")
    kinds = {name: meaning.type for name, meaning in inputs.items()}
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
        for (name, saved), new in zip(inputs.items(), declared.meanings.values(), strict=True)
    }
