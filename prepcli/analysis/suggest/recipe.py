"""Settles how to read a table, then which rows are train, and then the steps from those rows."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from prepcli.analysis.lineage import name_words, shuffled_dates
from prepcli.analysis.profile.measure import Measured
from prepcli.analysis.profile.suspects import is_year
from prepcli.analysis.profile.table import check_target, examine, settled, task_of
from prepcli.analysis.suggest.advice import (
    Advice,
    Model,
    Setting,
    Suggestion,
    Treatment,
    choices,
    comment,
    flow,
    line,
    pair,
    scalar,
)
from prepcli.analysis.suggest.reading import ReadSection
from prepcli.analysis.suggest.steps import treatments
from prepcli.data.errors import DataError
from prepcli.data.messages import counted, quoted
from prepcli.engine.planner import infer_schemas
from prepcli.engine.side_tables import Declared
from prepcli.engine.survey import Survey
from prepcli.recipe.loading import recipe_from_values
from prepcli.recipe.model import Recipe

_SUBJECT = re.compile(
    r"\b(?:account|client|customer|device|employee|household|individual|member|participant|patient|person"
    r"|player|session|student|subject|user) ?(?:id|key|no|number)$"
)
_FEWEST_ROWS, _FEWEST_TIMES, _FEWEST_GROUPS = 20, 10, 20
_SHARES = {"validation": 0.15, "test": 0.15}


def role_choices(
    columns: Mapping[str, Measured], rows: int, target: str | None, dated: Sequence[str]
) -> Iterator[list[Advice]]:
    """From the best to the one that cannot fail. `dated` are the columns that may say when a row happened."""
    fixed = list(_target(columns[target])) if target is not None else []
    features = {name: each for name, each in columns.items() if name != target}
    if ids := [name for name, each in features.items() if each.profile.suspect("id")]:
        why = "Names a row, so a model could only learn it by heart."
        fixed.append(Advice("id", ids[0] if len(ids) == 1 else ids, why))
    features = {name: each for name, each in features.items() if name not in ids}
    if rows - (columns[target].profile.gaps if target is not None else 0) >= _FEWEST_ROWS:
        time, group = _time(features, dated), _group(features)
        if time:
            why = "Train is the past, as in use. If the order does not matter, take out this and `time`."
            yield [*fixed, *time, *group, _split("time", why)]
        if group:
            yield [*fixed, *group, _split("group", "All the rows of a group lie in one part.")]
        if target is not None:
            yield [*fixed, _split("stratified", "Each part gets the same mix of target values.")]
        yield [*fixed, _split("random", "Rows that are copies of each other stay together.")]
    yield [*fixed, Advice("split", "none", "There are too few different rows to hold any out.")]


def _split(method: str, why: str) -> Advice:
    return Advice("split", {"method": method, **_SHARES, "seed": 0}, why)


def _target(each: Measured) -> Iterator[Advice]:
    profile, task = each.profile, task_of(each)
    why = "As asked. It is written as it came."
    if profile.gaps:
        why += f" `fit` drops the {counted(profile.gaps, 'row')} without it."
    yield Advice("target", profile.name, why)
    if task == "number":
        yield Advice("task", task, "It holds amounts. If they are codes, write `classes`.")
    elif profile.numbers and profile.distinct != 2:
        yield Advice("task", task, "It holds a few codes. If they are amounts, write `number`.")
    else:
        yield Advice("task", task, f"It has {counted(profile.distinct or 0, 'value')}.")


def _time(columns: Mapping[str, Measured], dated: Sequence[str]) -> list[Advice]:
    usable = [
        (not each.spread.in_order, name)
        for name, each in columns.items()
        if each.spread
        and (name in dated or (is_year(each) and each.spread.in_order))
        and not each.profile.gaps
        and (each.profile.distinct or 0) >= _FEWEST_TIMES
    ]
    if not usable:
        return []
    shuffled, name = min(usable, key=lambda pair: (pair[1] not in dated, pair[0]))
    return [Advice("time", name, "Every row has this date." if shuffled else "The rows are in this order.")]


def _group(columns: Mapping[str, Measured]) -> list[Advice]:
    for name, each in columns.items():
        is_many = (each.profile.distinct or 0) >= _FEWEST_GROUPS and each.levels[0].count <= each.size / 10
        if is_many and not each.profile.gaps and _SUBJECT.search(name_words(name)):
            return [Advice("group", name, "Several rows share each, and those rows will be alike.")]
    return []


_MOST_NAMED = 100  # The largest group is `$rest` if it has more columns.
_MODELS = {
    "linear": "a linear model",
    "tree": "trees, which need no scaling and mind neither skew nor outliers",
    "neighbors": "nearest neighbours",
    "neural": "a neural network",
}


def recipe_text(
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
        f"Written by `prepcli init` for {_MODELS[found.model]}. The steps follow from train alone: "
        f"{found.train_rows:,} of {counted(found.rows, 'row')}."
    )
    if any(each.name == "target" for each in found.settings):
        yield from comment("`prepcli audit` looks for features that give the target away.")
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
        for key in choices(columns, taken):
            yield from pair(key, value, why, "    ")


def _columns(treatments: Sequence[Treatment], names: Collection[str]) -> Iterator[str]:
    largest = max(treatments, key=lambda each: len(each.columns), default=None)
    rest = largest if largest and _can_be_rest(largest, names) else None
    entries = [(key, "", t) for t in treatments if t is not rest for key in choices(t.columns, names)]
    entries += [("$rest", f"The other {len(rest.columns):,} columns.", rest)] if rest else []
    for number, (key, why, treatment) in enumerate(entries):
        yield from [""] * bool(number)
        yield from pair(key, None, why, "  ")
        yield from _items(treatment.steps, "    ")


def _can_be_rest(treatment: Treatment, names: Collection[str]) -> bool:
    """`$rest` stands last and takes inputs alone, so it will do neither for dates nor for their parts."""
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


_MOST_CLASSES = 10  # `target_encode` makes a column for each.
_FEWEST_TO_ENCODE = 50


def suggest(survey: Survey, flags: Mapping[str, Any], target: str | None, model: Model) -> Suggestion:
    """`flags` are the `read` options that the table was opened with."""
    check_target(target, survey)
    kinds = {name: column.kind for name, column in survey.inputs.items()}
    reading = ReadSection(flags, Declared(survey.recipe, kinds, survey.loaded.table).kinds, target)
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
    survey: Survey, reading: ReadSection, whole: Mapping[str, Measured], duplicates: int, target: str | None
) -> tuple[list[Advice], list[Advice], Survey]:
    """The settings and `prepare` of the best split that can be made, and its train part."""
    if target is not None and whole[target].profile.suspect("empty"):
        raise DataError(f"no row has a value for the target {quoted(target)}")
    prepare = list(reading.checks.values())
    # Without an id, equal rows may well be separate events.
    if duplicates and any(each.profile.suspect("id") for each in whole.values()):
        why = f"{counted(duplicates, 'row repeats', 'rows repeat')} an earlier one, id and all."
        prepare.append(Advice("dedupe", None, why))
    dated = shuffled_dates(survey.recipe, infer_schemas(survey.recipe, survey.loaded.evidence, "").plan)
    *better, last = role_choices(whole, len(survey), target, dated)
    for settings in better:
        try:
            return settings, prepare, survey.under(_recipe(reading, settings, prepare)).train()
        except DataError:  # A part came out empty.
            continue
    return last, prepare, survey.under(_recipe(reading, last, prepare)).train()


def _recipe(reading: ReadSection, settings: Sequence[Advice] = (), prepare: Sequence[Advice] = ()) -> Recipe:
    """As much of the written recipe as its split depends on."""
    items = [step.name if step.value is None else {step.name: step.value} for step in prepare]
    values = {each.name: each.value for each in settings}
    return recipe_from_values({**values, "read": reading.values(), "prepare": items})


def _suits(target: Measured, recipe: Recipe) -> bool:
    distinct = target.profile.distinct or 0
    return distinct > 1 and (recipe.task == "number" or distinct <= _MOST_CLASSES)
