"""Roles and the split. They say which rows are train, so they follow from the whole table."""

import re
from collections.abc import Iterator, Mapping, Sequence

from prepcli.core.words import counted
from prepcli.insight.dated import name_words
from prepcli.insight.profile.identifiers import is_year
from prepcli.insight.profile.measuring import Measured
from prepcli.insight.profile.target import task_of
from prepcli.insight.suggest.advice import Advice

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
