"""`init`: suggests a recipe. It decides how to read the table, then the split, then the steps from train."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from prepcli.analysis.profile import check_target, profile_columns, resolve_ambiguities
from prepcli.analysis.profile.measure import ColumnStats
from prepcli.analysis.profile.suspects import units_of
from prepcli.analysis.suggest import linear_score
from prepcli.analysis.suggest.advice import Advice, Model, Rank, Suggestion, SuggestionContext, Treatment
from prepcli.analysis.suggest.measured import FEWEST_ROWS, Measurer
from prepcli.analysis.suggest.reading import ReadSection
from prepcli.analysis.suggest.recipe_text import recipe_text
from prepcli.analysis.suggest.roles import choose_split, lags_for, mark_series_as_code, split_recipe
from prepcli.analysis.suggest.steps import choose, treatments
from prepcli.analysis.suggest.train_sample import ROWS, sample_as, sample_of, time_dependent_columns
from prepcli.data.errors import DataError
from prepcli.engine import Query, Survey
from prepcli.steps.numeric.functions import Power

_MOST_CLASSES = 10  # `target_encode` makes a column for each.
_FEWEST_TO_ENCODE = 50


def suggest(survey: Survey, read_options: Mapping[str, Any], target: str | None, model: Model) -> Suggestion:
    """Suggest a recipe for a table that was opened with `read_options`."""
    check_target(target, survey)
    reading = ReadSection(survey, read_options, target)
    # Each round adds read options, so the loop ends. A clean file takes one round.
    while True:
        before = reading.values()
        survey, ambiguities = resolve_ambiguities(survey.under(split_recipe(reading)))
        reading.resolve_ambiguous(survey, ambiguities)
        if reading.values() != before:
            continue
        whole, duplicates = profile_columns(survey, target)
        reading.resolve_unparsed(survey, whole)
        survey.close()
        if reading.values() != before:
            continue
        settings, prepare, train_rows, time = choose_split(survey, reading, whole, duplicates)
        train, _ = profile_columns(train_rows, target)
        reading.resolve_markers(train)
        if reading.values() == before:
            break
        train_rows.close()

    roles = train_rows.recipe.roles

    def steps_for(rows: Survey, stats: Mapping[str, ColumnStats]) -> tuple[list[Treatment], list[Advice]]:
        features = {name: own for name, own in stats.items() if name not in (target, roles.group, *roles.id)}
        mark_series_as_code(rows, features, time)
        own_target = None if target is None else stats[target]
        return _choose_steps(rows, features, own_target, whole, model, reading.typed)

    chosen, finish = steps_for(train_rows, train)
    # Without the dropped columns, rows may be duplicates, and `fit` would then have other train rows.
    if (dropped := _only_dropped(chosen)) and (other_rows := train_rows.train_without(dropped)):
        train_rows.close()
        train_rows, (train, _) = other_rows, profile_columns(other_rows, target)
        chosen, finish = steps_for(train_rows, train)
    found = Suggestion("", model, len(survey), len(train_rows), settings, chosen, finish=finish)
    found.expect = list(_expectations(roles.id, train, whole))
    found.add_notes([*survey.loaded.notes, *survey.workspace.notes])
    found.warnings += reading.warnings()
    if any(step.name == linear_score.NAME for step in finish):
        found.warnings.append(
            f"trees overfit this table, so the recipe's only feature is `{linear_score.NAME}`, a weighted "
            "sum of the columns; its CHECK comment says how to keep them"
        )
    if all(each.steps[0].name == "drop" for each in chosen):
        problem = f"no column of {survey.loaded.table} can be made a feature"
        hint = "`prepcli profile` shows why"
        if not roles.pairs():
            raise DataError(problem, hint=hint)
        found.warnings.append(f"{problem}; {hint}")  # The recipe can be fitted, but writes only its roles.
    has_dates = roles.time in train and train[roles.time].profile.type == "date"
    found.offers = lags_for(train_rows, {n: c for n, c in train.items() if n != target}, time, target)
    found.recipe = recipe_text(found, reading, prepare, whole.keys(), has_dates)
    return found


def _only_dropped(chosen: Sequence[Treatment]) -> set[str]:
    read = {name for each in chosen if each.steps[0].name != "drop" for name in each.columns}
    return {name for each in chosen for name in each.columns} - read


def _choose_steps(
    survey: Survey,
    features: Mapping[str, ColumnStats],
    target: ColumnStats | None,
    whole: Mapping[str, ColumnStats],
    model: Model,
    typed: Collection[str],
) -> tuple[list[Treatment], list[Advice]]:
    """The entries of `columns` and the steps of `finish`. `survey` has the train rows."""
    time, task = survey.recipe.roles.time, survey.recipe.task
    classes = target.distinct if target else 0
    can_encode = classes > 1 and (task == "number" or classes <= _MOST_CLASSES)
    can_encode = can_encode and len(survey) >= _FEWEST_TO_ENCODE
    is_too_large = target and target.numbers and target.numbers.deviation is None
    measured = {target.name: target} if target and classes > 1 and not is_too_large else {}
    measured = measured if len(survey) >= FEWEST_ROWS else {}
    readable = {name: each for name, each in features.items() if each.size and each.profile.type != "other"}
    may_score = model == "tree" and (task == "number" or classes == 2)
    may_score = may_score and linear_score.FEWEST_ROWS <= len(survey) <= linear_score.MOST_ROWS
    limit = len(survey) if may_score else ROWS
    rows = sample_of(survey, readable | measured, time, limit) if time or measured else {}
    time_dependent = time_dependent_columns(
        rows, time, [n for n, c in features.items() if c.profile.suspect("code")]
    )
    # Units come from all rows, as types do, since another one would stop the fit.
    units = {name: found for name in features if (found := units_of(whole[name]))}
    context = SuggestionContext(model, len(survey), whole.keys(), can_encode, units, time, time_dependent)
    choices = choose(features, context, typed)
    if not (target and target.name in rows):
        return treatments(choices), []
    skews = {name: each.profile.numbers.skew or 0 for name, each in features.items() if each.profile.numbers}
    skewed = [name for name, skew in skews.items() if abs(skew) > 1 and model != "tree"]
    powers = survey.ask({name: Query(Power().fit, [(name, "number")]) for name in skewed})
    values = rows[target.name]
    if task != "number":  # Of several classes, the most frequent is told from the others.
        values = values == (values.max() if may_score else values.mode().min())
    measurer = Measurer(choices, rows, values, powers, context)
    measurer.run()
    if may_score:
        categories = [each.column for each in choices if each.rank == Rank.CATEGORIES and each.column in rows]
        rows |= sample_as(survey, dict.fromkeys(categories, "text"), limit)
        measurer.finish += linear_score.linear_score_steps(choices, rows, measurer.formulas, values, context)
    return treatments(measurer.choices), measurer.finish


def _expectations(
    ids: Sequence[str], train: Mapping[str, ColumnStats], whole: Mapping[str, ColumnStats]
) -> Iterator[Advice]:
    """Only what holds for a batch of any size. A share that suits train could fail on a few rows."""
    yield Advice("rows", {"min": 1}, "An empty file stops the run. Raise it to suit your batches.")
    # The other rows suggest nothing, but `fit` would stop if an id repeated among them.
    if keys := [name for name in ids if all(c[name].distinct == c[name].size for c in (train, whole))]:
        yield Advice("unique", keys[:1], "No value repeats in train, so a doubled file stops the run.")
