"""Settles how to read a table, then which rows are train, and then the steps from those rows."""

from collections.abc import Mapping, Sequence
from typing import Any

from prepcli.core.errors import DataError
from prepcli.core.recipe import Recipe
from prepcli.core.words import counted, quoted
from prepcli.engine.planning.declared import Declared
from prepcli.engine.planning.meanings import settle
from prepcli.files.recipes.loading import recipe_from_values
from prepcli.insight.dated import shuffled_dates
from prepcli.insight.profile.doubts import settled
from prepcli.insight.profile.measuring import Measured
from prepcli.insight.profile.table import examine
from prepcli.insight.profile.target import check_target
from prepcli.insight.suggest.advice import Advice, Model, Setting, Suggestion
from prepcli.insight.suggest.layout import recipe_text
from prepcli.insight.suggest.reading import Reading
from prepcli.insight.suggest.roles import role_choices
from prepcli.insight.suggest.treatments import treatments
from prepcli.insight.survey import Survey

_MOST_CLASSES = 10  # `target_encode` makes a column for each.
_FEWEST_TO_ENCODE = 50


def suggest(survey: Survey, flags: Mapping[str, Any], target: str | None, model: Model) -> Suggestion:
    """`flags` are the `read` options that the table was opened with."""
    check_target(target, survey)
    kinds = {name: column.kind for name, column in survey.inputs.items()}
    reading = Reading(flags, Declared(survey.recipe, kinds, survey.loaded.table).kinds, target)
    # Each round declares more, so it ends; a clean file takes one.
    while True:
        survey, doubts = settled(survey.under(_recipe(reading)))
        if reading.learn_doubts(survey, doubts):
            continue
        whole, duplicates = examine(survey, target)
        survey.close()
        if reading.learn_cells(survey, whole):
            continue
        settings, prepare, part = _train_part(survey, reading, whole, duplicates, target)
        train, _ = examine(part, target)
        part.close()
        if not reading.learn_gaps(train):
            break

    roles = part.recipe.roles
    features = {name: each for name, each in train.items() if name not in (target, roles.group, *roles.id)}
    can_encode = target is not None and len(part) >= _FEWEST_TO_ENCODE and _suits(train[target], part.recipe)
    setting = Setting(model, len(part), whole.keys(), can_encode)
    chosen = treatments(features, setting, roles.time, reading.typed)
    notes = [*survey.loaded.notes, *survey.workspace.notes]
    warnings = [*(note.text for note in notes if note.warning), *reading.warnings()]
    if all(each.steps[0].name == "drop" for each in chosen):
        barren, hint = (
            f"no column of {survey.loaded.table} can be made a feature",
            "`prepcli profile` shows why",
        )
        if not roles.pairs():
            raise DataError(barren, hint=hint)
        warnings.append(f"{barren}; {hint}")  # The recipe fits, but writes its roles alone.
    found = Suggestion(
        "",
        model,
        len(survey),
        len(part),
        settings,
        chosen,
        notices=[note.text for note in notes if not note.warning],
        warnings=warnings,
    )
    found.recipe = recipe_text(found, reading, prepare, whole.keys())
    return found


def _train_part(
    survey: Survey, reading: Reading, whole: Mapping[str, Measured], duplicates: int, target: str | None
) -> tuple[list[Advice], list[Advice], Survey]:
    """The settings and `prepare` of the best split that can be made, and its train part."""
    if target is not None and whole[target].profile.suspect("empty"):
        raise DataError(f"no row has a value for the target {quoted(target)}")
    prepare = list(reading.checks.values())
    # Without an id, equal rows may well be separate events.
    if duplicates and any(each.profile.suspect("id") for each in whole.values()):
        why = f"{counted(duplicates, 'row repeats', 'rows repeat')} an earlier one, id and all."
        prepare.append(Advice("dedupe", None, why))
    dated = shuffled_dates(survey.recipe, settle(survey.recipe, survey.loaded.evidence, "").plan)
    *better, last = role_choices(whole, len(survey), target, dated)
    for settings in better:
        try:
            return settings, prepare, survey.under(_recipe(reading, settings, prepare)).train()
        except DataError:  # A part came out empty.
            continue
    return last, prepare, survey.under(_recipe(reading, last, prepare)).train()


def _recipe(reading: Reading, settings: Sequence[Advice] = (), prepare: Sequence[Advice] = ()) -> Recipe:
    """As much of the written recipe as its split depends on."""
    items = [step.name if step.value is None else {step.name: step.value} for step in prepare]
    values = {each.name: each.value for each in settings}
    return recipe_from_values({**values, "read": reading.values(), "prepare": items})


def _suits(target: Measured, recipe: Recipe) -> bool:
    distinct = target.profile.distinct or 0
    return distinct > 1 and (recipe.task == "number" or distinct <= _MOST_CLASSES)
