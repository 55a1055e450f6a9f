"""`init`: suggests a recipe. It decides how to read the table, then the split, then the steps from train."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from prepcli.analysis.lineage import name_words, shuffled_dates
from prepcli.analysis.profile import check_target, profile_columns, resolve_ambiguities, task_of
from prepcli.analysis.profile.measure import ColumnStats
from prepcli.analysis.profile.suspects import is_year
from prepcli.analysis.suggest.advice import (
    Advice,
    Model,
    Suggestion,
    SuggestionContext,
    Treatment,
    comment,
    flow,
    line,
    pair,
    scalar,
    selectors,
)
from prepcli.analysis.suggest.reading import ReadSection
from prepcli.analysis.suggest.steps import treatments
from prepcli.data.errors import DataError
from prepcli.data.messages import counted, quoted
from prepcli.engine import DeclaredTypes, Survey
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
    kinds = {name: column.kind for name, column in survey.inputs.items()}
    reading = ReadSection(
        read_options, DeclaredTypes(survey.recipe, kinds, survey.loaded.table).kinds, target
    )
    # Each round adds read options, so the loop ends. A clean file takes one round.
    while True:
        survey, ambiguities = resolve_ambiguities(survey.under(_recipe(reading)))
        if reading.resolve_ambiguous(survey, ambiguities):
            continue
        whole, duplicates = profile_columns(survey, target)
        survey.close()
        if reading.resolve_unparsed(survey, whole):
            continue
        settings, prepare, train_rows = _choose_split(survey, reading, whole, duplicates, target)
        train, _ = profile_columns(train_rows, target)
        train_rows.close()
        if not reading.resolve_markers(train):
            break

    roles = train_rows.recipe.roles
    features = {name: each for name, each in train.items() if name not in (target, roles.group, *roles.id)}
    can_encode = (
        target is not None
        and len(train_rows) >= _FEWEST_TO_ENCODE
        and _suits_target_encoding(train[target], train_rows.recipe)
    )
    context = SuggestionContext(model, len(train_rows), whole.keys(), can_encode)
    chosen = treatments(features, context, roles.time, reading.typed)
    found = Suggestion("", model, len(survey), len(train_rows), settings, chosen)
    found.add_notes([*survey.loaded.notes, *survey.workspace.notes])
    found.warnings += reading.warnings()
    if all(each.steps[0].name == "drop" for each in chosen):
        problem = f"no column of {survey.loaded.table} can be made a feature"
        hint = "`prepcli profile` shows why"
        if not roles.pairs():
            raise DataError(problem, hint=hint)
        found.warnings.append(f"{problem}; {hint}")  # The recipe can be fitted, but writes only its roles.
    found.recipe = _recipe_text(found, reading, prepare, whole.keys())
    return found


def _choose_split(
    survey: Survey,
    reading: ReadSection,
    whole: Mapping[str, ColumnStats],
    duplicates: int,
    target: str | None,
) -> tuple[list[Advice], list[Advice], Survey]:
    """The settings and `prepare` steps of the best split that can be made, and its train rows."""
    if target is not None and whole[target].profile.suspect("empty"):
        raise DataError(f"no row has a value for the target {quoted(target)}")
    prepare = list(reading.checks.values())
    # Without an id, equal rows may well be separate events.
    if duplicates and any(each.profile.suspect("id") for each in whole.values()):
        why = f"{counted(duplicates, 'row repeats', 'rows repeat')} an earlier one, including its id."
        prepare.append(Advice("dedupe", None, why))
    dated = shuffled_dates(survey.recipe, survey.inputs.values())
    *better, last = _split_candidates(whole, len(survey), target, dated)
    for settings in better:
        try:
            return settings, prepare, survey.under(_recipe(reading, settings, prepare)).train()
        except DataError:  # A split came out empty.
            continue
    return last, prepare, survey.under(_recipe(reading, last, prepare)).train()


def _recipe(reading: ReadSection, settings: Sequence[Advice] = (), prepare: Sequence[Advice] = ()) -> Recipe:
    """The sections of the suggested recipe that its split depends on."""
    items = [step.name if step.value is None else {step.name: step.value} for step in prepare]
    values = {each.name: each.value for each in settings}
    return recipe_from_values({**values, "read": reading.values(), "prepare": items})


def _suits_target_encoding(target: ColumnStats, recipe: Recipe) -> bool:
    distinct = target.profile.distinct or 0
    return distinct > 1 and (recipe.task == "number" or distinct <= _MOST_CLASSES)


def _split_candidates(
    columns: Mapping[str, ColumnStats], rows: int, target: str | None, dated: Sequence[str]
) -> Iterator[list[Advice]]:
    """Yield sets of roles and a split, from the best to one that cannot fail.

    `dated` has the columns that may say when a row happened.
    """
    fixed = list(_target(columns[target])) if target is not None else []
    features = {name: each for name, each in columns.items() if name != target}
    if ids := [name for name, each in features.items() if each.profile.suspect("id")]:
        why = "Identifies a row, so a model could only memorize it."
        fixed.append(Advice("id", ids[0] if len(ids) == 1 else ids, why))
    features = {name: each for name, each in features.items() if name not in ids}
    if rows - (columns[target].profile.gaps if target is not None else 0) >= _FEWEST_ROWS:
        time, group = _time(features, dated), _group(features)
        if time:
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
    why = "From --target. It is written unchanged."
    if profile.gaps:
        why += f" `fit` drops the {counted(profile.gaps, 'row')} without it."
    yield Advice("target", profile.name, why)
    if task == "number":
        yield Advice("task", task, "Its values are amounts. If they are codes, write `classes`.")
    elif profile.numbers and profile.distinct != 2:
        yield Advice("task", task, "Its values are a few codes. If they are amounts, write `number`.")
    else:
        yield Advice("task", task, f"It has {counted(profile.distinct or 0, 'distinct value')}.")


def _time(columns: Mapping[str, ColumnStats], dated: Sequence[str]) -> list[Advice]:
    usable = [
        (not each.distribution.in_order, name)
        for name, each in columns.items()
        if each.distribution
        and (name in dated or (is_year(each) and each.distribution.in_order))
        and not each.profile.gaps
        and (each.profile.distinct or 0) >= _FEWEST_TIMES
    ]
    if not usable:
        return []
    shuffled, name = min(usable, key=lambda pair: (pair[1] not in dated, pair[0]))
    return [Advice("time", name, "Every row has this date." if shuffled else "The rows are in this order.")]


def _group(columns: Mapping[str, ColumnStats]) -> list[Advice]:
    for name, each in columns.items():
        has_many = (each.profile.distinct or 0) >= _FEWEST_GROUPS
        are_small = has_many and each.categories[0].count <= each.size / 10
        if are_small and not each.profile.gaps and _SUBJECT.search(name_words(name)):
            return [Advice("group", name, "Several rows share each value, and such rows tend to be similar.")]
    return []


_MOST_NAMED = 100  # The largest group is `$rest` if it has more columns.
_MODELS = {
    "linear": "a linear model",
    "tree": "trees, which need no scaling and are robust to skew and outliers",
    "neighbors": "nearest neighbours",
    "neural": "a neural network",
}


def _recipe_text(
    found: Suggestion, reading: ReadSection, prepare: Sequence[Advice], names: Collection[str]
) -> str:
    sections = [
        _heading(found),
        (text for each in found.settings for text in pair(each.name, flow(each.value), each.why, "")),
        _section("read", _read(reading, names)),
        _section("prepare", _items(prepare, "  ")),
        _section("columns", _columns(found.treatments, names)),
    ]
    return "\n\n".join(filter(None, map("\n".join, sections))) + "\n"


def _heading(found: Suggestion) -> Iterator[str]:
    yield "# yaml-language-server: $schema=recipe.schema.json"
    yield "# For an editor's help, run: prepcli schema > recipe.schema.json"
    yield "#"
    yield from comment(
        f"Written by `prepcli init` for {_MODELS[found.model]}. The steps were chosen from train alone: "
        f"{found.train_rows:,} of {counted(found.rows, 'row')}."
    )
    if any(each.name == "target" for each in found.settings):
        yield from comment("`prepcli audit` looks for target leakage.")
    else:
        yield from comment("There is no target. If a column is one, run again with --target.")


def _section(name: str, lines: Iterator[str]) -> list[str]:
    every = list(lines)
    return [f"{name}:", *every] if every else []


def _read(reading: ReadSection, names: Collection[str]) -> Iterator[str]:
    by_column = {"types": reading.types, "missing": reading.markers}
    for name, each in reading.options.items():
        if name not in by_column:
            yield from pair(name, flow(each.value), each.why, "  ")
    for name, own in by_column.items():
        if values := reading.values().get(name):
            yield f"  {name}:"
            yield from _by_column(values, own, reading.options.get(name), names)


def _by_column(
    values: Mapping[str, Any], own: Mapping[str, Advice], given: Advice | None, names: Collection[str]
) -> Iterator[str]:
    groups: dict[tuple[str, str], list[str]] = {}
    for key, value in values.items():
        if given and key in given.value:
            yield from pair(scalar(key, commas=True), flow(value), own.get(key, given).why, "    ")
        else:
            groups.setdefault((flow(value), own[key].why), []).append(key)
    taken = {*names, *values}
    for (value, why), columns in groups.items():
        for key in selectors(columns, taken):
            yield from pair(key, value, why, "    ")


def _columns(treatments: Sequence[Treatment], names: Collection[str]) -> Iterator[str]:
    largest = max(treatments, key=lambda each: len(each.columns), default=None)
    rest = largest if largest and _can_be_rest(largest, names) else None
    entries = [(key, "", t) for t in treatments if t is not rest for key in selectors(t.columns, names)]
    entries += [("$rest", f"The other {len(rest.columns):,} columns.", rest)] if rest else []
    for number, (key, why, treatment) in enumerate(entries):
        yield from [""] * bool(number)
        yield from pair(key, None, why, "  ")
        yield from _items(treatment.steps, "    ")


def _can_be_rest(treatment: Treatment, names: Collection[str]) -> bool:
    """Whether `$rest` can select these columns. It comes last and selects only inputs, so not dates."""
    return (
        len(treatment.columns) > _MOST_NAMED
        and "$rest" not in names
        and all(name in names for name in treatment.columns)
        and all(step.name != "date_parts" for step in treatment.steps)
    )


def _items(steps: Sequence[Advice], indent: str) -> Iterator[str]:
    for step in steps:
        yield from line(
            f"- {step.name}" + ("" if step.value is None else f": {flow(step.value)}"), step.why, indent
        )
