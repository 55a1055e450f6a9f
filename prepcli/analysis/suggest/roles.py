"""Chooses the suggested recipe's roles and split, from the whole table."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from prepcli.analysis.lineage import name_words, shuffled_dates
from prepcli.analysis.names import is_period
from prepcli.analysis.panels import find_series
from prepcli.analysis.profile import task_of
from prepcli.analysis.profile.measure import ColumnStats
from prepcli.analysis.profile.result import Suspect
from prepcli.analysis.profile.suspects import is_year
from prepcli.analysis.suggest.advice import Advice, in_backticks
from prepcli.analysis.suggest.reading import ReadSection
from prepcli.data.errors import DataError
from prepcli.data.messages import counted, quoted
from prepcli.engine import Query, Survey
from prepcli.recipe.loading import recipe_from_values
from prepcli.recipe.model import Recipe
from prepcli.stats.duplicate_rows import find_duplicate_rows

_SUBJECT = re.compile(
    r"\b(?:account|client|customer|device|employee|household|individual|member|participant|patient|person"
    r"|player|session|student|subject|user) ?(?:id|key|no|number)$"
)
_FEWEST_ROWS, _FEWEST_TIMES, _FEWEST_GROUPS = 20, 10, 20
_SHARES = {"validation": 0.15, "test": 0.15}
_MONTH = re.compile("month|mnth|mo")
_YEAR = re.compile("year|yr")
_MOST_SERIES_TRIED, _MOST_NUMBERS_TRIED = 5, 20
_FEWEST_PERIODS = 5  # Of a panel: three for train, and one each for validation and test.
# These have a row in each period too, but their order matters.
_COUNT_OF_TIME = re.compile(r"\b(?:age|time|year|quarter|month|week|day|hour|minute|horizon|step)s?\b")


class Time(NamedTuple):
    """What says when a row happened."""

    role: Advice
    keys: list[ColumnStats]  # The columns that it comes from: itself, or a year and a month.
    prepare: list[Advice]  # The step that makes it.


class RoleAdvice(NamedTuple):
    settings: list[Advice]  # The roles, the task and the split.
    prepare: list[Advice]
    train: Survey
    time: Time | None


def choose_split(
    survey: Survey, reading: ReadSection, whole: Mapping[str, ColumnStats], duplicates: int
) -> RoleAdvice:
    """The settings and `prepare` steps of the best split that can be made, and its train rows."""
    prepare = list(reading.checks.values())
    # Without an id, equal rows may well be separate events.
    if duplicates and any(each.profile.suspect("id") for each in whole.values()):
        why = f"{counted(duplicates, 'row repeats', 'rows repeat')} an earlier one, including its id."
        prepare.append(Advice("dedupe", None, why))
    *better, last = _split_candidates(survey, whole, reading.target)

    def split(settings: list[Advice], time: Time | None) -> RoleAdvice:
        steps = prepare + (time.prepare if time else [])
        return RoleAdvice(settings, steps, survey.under(split_recipe(reading, settings, steps)).train(), time)

    for candidate in better:
        with suppress(DataError):  # A split came out empty.
            return split(*candidate)
    return split(*last)


def split_recipe(
    reading: ReadSection, settings: Sequence[Advice] = (), prepare: Sequence[Advice] = ()
) -> Recipe:
    """The sections of the suggested recipe that its split depends on."""
    items = [step.name if step.value is None else {step.name: step.value} for step in prepare]
    values = {each.name: each.value for each in settings}
    return recipe_from_values({**values, "read": reading.values(), "prepare": items})


def _split_candidates(
    survey: Survey, columns: Mapping[str, ColumnStats], target: str | None
) -> Iterator[tuple[list[Advice], Time | None]]:
    """Yield sets of roles and a split, from the best to one that cannot fail."""
    fixed = list(_target(columns[target])) if target is not None else []
    features = {name: each for name, each in columns.items() if name != target}
    if ids := [name for name, each in features.items() if each.profile.suspect("id")]:
        why = "Identifies a row, so a model could only memorize it."
        fixed.append(Advice("id", ids[0] if len(ids) == 1 else ids, why))
    features = {name: each for name, each in features.items() if name not in ids}
    if len(survey) - (columns[target].profile.gaps if target is not None else 0) >= _FEWEST_ROWS:
        group = _group(features)
        if time := _time(survey.under(survey.recipe), features):
            why = "Train has the earliest rows. If the order does not matter, remove this and `time`."
            yield [*fixed, time.role, *group, _split("time", why)], time
        if group:
            yield [*fixed, *group, _split("group", "All the rows of a group stay in one split.")], None
        if target is not None:
            yield [*fixed, _split("stratified", "Each split gets the same distribution of the target.")], None
        yield [*fixed, _split("random", "Duplicate rows stay in one split.")], None
    yield [*fixed, Advice("split", "none", "There are too few distinct rows to hold any out.")], None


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


def _time(survey: Survey, columns: Mapping[str, ColumnStats]) -> Time | None:
    """A date, or else a year with its month, or else sorted years, or else the periods of a panel."""
    dated = shuffled_dates(survey.recipe, survey.inputs.values())
    complete = {name: each for name, each in columns.items() if each.numbers and not each.profile.gaps}
    if dates := [each for name, each in complete.items() if name in dated and each.distinct >= _FEWEST_TIMES]:
        best = max(dates, key=lambda each: each.in_order)
        why = "The rows are in this order." if best.in_order else "Every row has this date."
        return Time(Advice("time", best.name, why), [best], [])
    years = [each for each in complete.values() if is_year(each)]
    months = [
        each for each in complete.values() if _MONTH.fullmatch(name_words(each.name)) and _is_month(each)
    ]
    for year in (each for each in years if _YEAR.fullmatch(name_words(each.name))):
        if months and year.distinct * months[0].distinct >= _FEWEST_TIMES and "period" not in survey.inputs:
            made = {"period": f"make_date({in_backticks(year.name)}, {in_backticks(months[0].name)}, 1)"}
            derive = Advice("derive", made, "The first day of each row's month, to split by.")
            return Time(
                Advice("time", "period", "Made in `prepare`; remove both or neither."),
                [year, months[0]],
                [derive],
            )
    others = [each for each in complete.values() if is_period(each.name) and each.profile.type == "number"]
    for each in years or others:
        if years and each.in_order and each.distinct >= _FEWEST_TIMES:
            return Time(Advice("time", each.name, "The rows are in this order."), [each], [])
        if each.distinct >= _FEWEST_PERIODS and (series := _series(survey, columns, [each])):
            why = f"Each {quoted(series)} has a row {'a year' if years else 'for each of its values'}."
            return Time(Advice("time", each.name, why), [each], [])
    return None


def _is_month(each: ColumnStats) -> bool:
    numbers = each.profile.numbers
    return bool(numbers and numbers.whole and numbers.min >= 1 and numbers.max <= 12)


def _series(survey: Survey, columns: Mapping[str, ColumnStats], keys: list[ColumnStats]) -> str | None:
    """The column that makes the table a panel: each of its values has one row at each of many times."""
    times = [key.name for key in keys]
    others = [each for name, each in columns.items() if name not in times and not each.profile.gaps]
    recurring = [each for each in others if 2 <= each.distinct <= len(survey) / 3]
    recurring.sort(key=lambda each: -each.distinct)
    labels = [each.name for each in recurring if each.profile.type == "text" or each.profile.suspect("code")]
    numbers = [each.name for each in recurring if _may_number_series(each)]
    return find_series(survey, [*labels[:_MOST_SERIES_TRIED], *numbers[:_MOST_NUMBERS_TRIED]], times)


def _may_number_series(each: ColumnStats) -> bool:
    """Whether a column that seems to hold amounts could hold the numbers of firms, shops or people."""
    numbers, is_code = each.profile.numbers, each.profile.suspect("code")
    return bool(numbers and numbers.whole and not (is_code or _COUNT_OF_TIME.search(name_words(each.name))))


def mark_series_as_code(train: Survey, columns: Mapping[str, ColumnStats], time: Time | None) -> None:
    """The numbers that tell the series of a panel apart are categories, whatever their column is called."""
    if time and any(map(_may_number_series, columns.values())):
        series = _series(train, columns, time.keys)
        if series and _may_number_series(columns[series]):
            columns[series].profile.suspects.append(Suspect("code", "numbers the series of a panel"))


def _is_key(survey: Survey, names: list[str]) -> bool:
    query = Query(lambda context: find_duplicate_rows(), [(name, "key") for name in names])
    return not len(survey.ask({0: query})[0])


def lags_for(
    train: Survey, columns: Mapping[str, ColumnStats], time: Time | None, target: str | None
) -> list[Advice]:
    """Steps to offer for a panel or a single series. Only the user knows how soon the target is known."""
    if time is None or target is None or train.inputs[target].kind == "text":
        return []
    options: dict[str, object] = {"columns": [target]}
    if not _is_key(train, [key.name for key in time.keys]):
        if (series := _series(train, columns, [columns[key.name] for key in time.keys])) is None:
            return []
        options["by"] = [series]
    periods = [1, 12] if time.prepare else [1]
    return [
        Advice("lag", options | {"periods": periods}, "Earlier values of the target."),
        Advice("rolling", options | {"over": [3]}, "The mean of the last three."),
    ]


def _group(columns: Mapping[str, ColumnStats]) -> list[Advice]:
    for name, each in columns.items():
        are_small = each.distinct >= _FEWEST_GROUPS and each.categories[0].count <= each.size / 10
        if are_small and not each.profile.gaps and _SUBJECT.search(name_words(name)):
            return [Advice("group", name, "Several rows share each value, and such rows tend to be similar.")]
    return []
