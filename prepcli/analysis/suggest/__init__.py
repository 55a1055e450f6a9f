"""`init`: suggests a recipe. It decides how to read the table, then the split, then the steps from train."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from prepcli.analysis.lineage import name_words, shuffled_dates
from prepcli.analysis.profile import check_target, profile_columns, resolve_ambiguities, task_of
from prepcli.analysis.profile.measure import ColumnStats
from prepcli.analysis.profile.suspects import is_year
from prepcli.analysis.suggest.advice import Advice, Model, Suggestion, SuggestionContext
from prepcli.analysis.suggest.reading import ReadSection
from prepcli.analysis.suggest.recipe_text import recipe_text
from prepcli.analysis.suggest.steps import treatments
from prepcli.data.errors import DataError
from prepcli.data.messages import counted, quoted
from prepcli.engine import Survey
from prepcli.recipe.loading import recipe_from_values
from prepcli.recipe.model import Recipe

_SUBJECT = re.compile(
    r"\b(?:account|client|customer|device|employee|household|individual|member|participant|patient|person"
    r"|player|session|student|subject|user) ?(?:id|key|no|number)$"
)
_FEWEST_ROWS, _FEWEST_TIMES, _FEWEST_GROUPS = 20, 10, 20
_SHARES = {"validation": 0.15, "test": 0.15}
_MOST_CLASSES = 10  # `target_encode` makes a column for each.
_FEWEST_TO_ENCODE = 50


def suggest(survey: Survey, read_options: Mapping[str, Any], target: str | None, model: Model) -> Suggestion:
    """Suggest a recipe for a table that was opened with `read_options`."""
    check_target(target, survey)
    reading = ReadSection(survey, read_options, target)
    # Each round adds read options, so the loop ends. A clean file takes one round.
    while True:
        before = reading.values()
        survey, ambiguities = resolve_ambiguities(survey.under(_recipe(reading)))
        reading.resolve_ambiguous(survey, ambiguities)
        if reading.values() != before:
            continue
        whole, duplicates = profile_columns(survey, target)
        survey.close()
        reading.resolve_unparsed(survey, whole)
        if reading.values() != before:
            continue
        settings, prepare, train_rows = _choose_split(survey, reading, whole, duplicates)
        train, _ = profile_columns(train_rows, target)
        train_rows.close()
        reading.resolve_markers(train)
        if reading.values() == before:
            break

    roles = train_rows.recipe.roles
    features = {name: each for name, each in train.items() if name not in (target, roles.group, *roles.id)}
    classes = 0 if target is None else train[target].distinct
    suits_encoding = classes > 1 and (train_rows.recipe.task == "number" or classes <= _MOST_CLASSES)
    can_encode = suits_encoding and len(train_rows) >= _FEWEST_TO_ENCODE
    context = SuggestionContext(model, len(train_rows), whole.keys(), can_encode)
    chosen = treatments(features, context, roles.time, reading.typed)
    found = Suggestion("", model, len(survey), len(train_rows), settings, chosen)
    found.expect = list(_expectations(roles.id, train, whole))
    found.add_notes([*survey.loaded.notes, *survey.workspace.notes])
    found.warnings += reading.warnings()
    if all(each.steps[0].name == "drop" for each in chosen):
        problem = f"no column of {survey.loaded.table} can be made a feature"
        hint = "`prepcli profile` shows why"
        if not roles.pairs():
            raise DataError(problem, hint=hint)
        found.warnings.append(f"{problem}; {hint}")  # The recipe can be fitted, but writes only its roles.
    has_dates = roles.time is not None and train[roles.time].profile.type == "date"
    found.recipe = recipe_text(found, reading, prepare, whole.keys(), has_dates)
    return found


def _expectations(
    ids: Sequence[str], train: Mapping[str, ColumnStats], whole: Mapping[str, ColumnStats]
) -> Iterator[Advice]:
    """Only what holds for a batch of any size. A share that suits train could fail on a few rows."""
    yield Advice("rows", {"min": 1}, "An empty file stops the run. Raise it to suit your batches.")
    # The other rows suggest nothing, but `fit` would stop if an id repeated among them.
    if keys := [name for name in ids if all(c[name].distinct == c[name].size for c in (train, whole))]:
        yield Advice("unique", keys[:1], "No value repeats in train, so a doubled file stops the run.")


def _choose_split(
    survey: Survey, reading: ReadSection, whole: Mapping[str, ColumnStats], duplicates: int
) -> tuple[list[Advice], list[Advice], Survey]:
    """The settings and `prepare` steps of the best split that can be made, and its train rows."""
    prepare = list(reading.checks.values())
    # Without an id, equal rows may well be separate events.
    if duplicates and any(each.profile.suspect("id") for each in whole.values()):
        why = f"{counted(duplicates, 'row repeats', 'rows repeat')} an earlier one, including its id."
        prepare.append(Advice("dedupe", None, why))
    *better, last = _split_candidates(survey, whole, reading.target)
    for settings in better:
        with suppress(DataError):  # A split came out empty.
            return settings, prepare, survey.under(_recipe(reading, settings, prepare)).train()
    return last, prepare, survey.under(_recipe(reading, last, prepare)).train()


def _recipe(reading: ReadSection, settings: Sequence[Advice] = (), prepare: Sequence[Advice] = ()) -> Recipe:
    """The sections of the suggested recipe that its split depends on."""
    items = [step.name if step.value is None else {step.name: step.value} for step in prepare]
    values = {each.name: each.value for each in settings}
    return recipe_from_values({**values, "read": reading.values(), "prepare": items})


def _split_candidates(
    survey: Survey, columns: Mapping[str, ColumnStats], target: str | None
) -> Iterator[list[Advice]]:
    """Yield sets of roles and a split, from the best to one that cannot fail."""
    fixed = list(_target(columns[target])) if target is not None else []
    features = {name: each for name, each in columns.items() if name != target}
    if ids := [name for name, each in features.items() if each.profile.suspect("id")]:
        why = "Identifies a row, so a model could only memorize it."
        fixed.append(Advice("id", ids[0] if len(ids) == 1 else ids, why))
    features = {name: each for name, each in features.items() if name not in ids}
    if len(survey) - (columns[target].profile.gaps if target is not None else 0) >= _FEWEST_ROWS:
        group = _group(features)
        if time := _time(features, shuffled_dates(survey.recipe, survey.inputs.values())):
            why = "Train has the earliest rows. If the order does not matter, remove this and `time`."
            yield [*fixed, *time, *group, _split("time", why)]
        if group:
            yield [*fixed, *group, _split("group", "All the rows of a group stay in one split.")]
        if target is not None:
            yield [*fixed, _split("stratified", "Each split gets the same distribution of the target.")]
        yield [*fixed, _split("random", "Duplicate rows stay in one split.")]
    yield [*fixed, Advice("split", "none", "There are too few distinct rows to hold any out.")]


def _split(method: str, why: str) -> Advice:
    return Advice("split", {"method": method, **_SHARES, "seed": 0}, why)


def _target(each: ColumnStats) -> Iterator[Advice]:
    profile, task = each.profile, task_of(each)
    if profile.suspect("empty"):
        raise DataError(f"no row has a value for the target {quoted(each.name)}")
    why = "From --target. It is written unchanged."
    if profile.gaps:
        why += f" `fit` drops the {counted(profile.gaps, 'row')} without it."
    yield Advice("target", profile.name, why)
    if task == "number":
        yield Advice("task", task, "Its values are amounts. If they are codes, write `classes`.")
    elif profile.numbers and profile.distinct != 2:
        yield Advice("task", task, "Its values are a few codes. If they are amounts, write `number`.")
    else:
        yield Advice("task", task, f"It has {counted(each.distinct, 'distinct value')}.")


def _time(columns: Mapping[str, ColumnStats], dated: Sequence[str]) -> list[Advice]:
    """`dated` has the columns that may say when a row happened."""
    usable = [
        each
        for name, each in columns.items()
        if each.numbers
        and (name in dated or (is_year(each) and each.in_order))
        and not each.profile.gaps
        and each.distinct >= _FEWEST_TIMES
    ]
    if not usable:
        return []
    best = max(usable, key=lambda each: (each.name in dated, each.in_order))
    why = "The rows are in this order." if best.in_order else "Every row has this date."
    return [Advice("time", best.name, why)]


def _group(columns: Mapping[str, ColumnStats]) -> list[Advice]:
    for name, each in columns.items():
        are_small = each.distinct >= _FEWEST_GROUPS and each.categories[0].count <= each.size / 10
        if are_small and not each.profile.gaps and _SUBJECT.search(name_words(name)):
            return [Advice("group", name, "Several rows share each value, and such rows tend to be similar.")]
    return []
