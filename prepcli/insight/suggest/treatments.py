"""Which steps each feature gets, from train alone, with the columns that get the same ones together."""

from collections.abc import Collection, Iterator, Mapping

from msgspec.structs import replace

from prepcli.core.words import quoted
from prepcli.insight.profile.measuring import Measured
from prepcli.insight.suggest.advice import Advice, Setting, Treatment
from prepcli.insight.suggest.dates import date_steps
from prepcli.insight.suggest.numbers import number_steps
from prepcli.insight.suggest.text import text_steps

# Names made from levels give way to others, so they must come last. Date parts must follow their dates.
_DROPPED, _NUMBERS, _DATES, _PARTS, _LEVELS = range(5)


def treatments(
    train: Mapping[str, Measured], setting: Setting, time: str | None, typed: Collection[str]
) -> list[Treatment]:
    """`typed` are the columns whose type was declared, and so is not to be doubted."""
    groups: dict[tuple[int, str], Treatment] = {}
    for name, each in train.items():
        for rank, column, steps in _steps(each, setting, name == time, name in typed):
            if name == time and steps[0].name == "drop":
                continue
            rank = _DROPPED if steps[0].name == "drop" else rank
            groups.setdefault((rank, repr(steps)), Treatment([], steps)).columns.append(column)
    return [groups[key] for key in sorted(groups, key=lambda key: key[0])]


def _steps(
    each: Measured, setting: Setting, is_time: bool, is_typed: bool
) -> Iterator[tuple[int, str, list[Advice]]]:
    profile, name = each.profile, each.profile.name
    if why := _why_useless(each, setting):
        yield _DROPPED, name, [Advice("drop", None, why)]
    elif profile.distinct == 1:
        yield _LEVELS, name, [Advice("one_hot", None, "One value, so only its presence tells anything.")]
    elif profile.type == "date":
        yield from (
            (_DATES if new == name else _PARTS, new, steps) for new, steps in date_steps(each, setting)
        )
    elif is_time:
        if scaling := setting.scaling():  # Trees cannot carry a trend on into the future.
            yield _NUMBERS, name, [Advice("impute", "median", "New rows may have gaps."), *scaling]
    elif profile.type == "text":
        yield _LEVELS, name, text_steps(each, setting)
    elif profile.suspect("code") and not is_typed:
        first, *rest = text_steps(each, setting)
        yield _LEVELS, name, [replace(first, why=f"These numbers look like codes. {first.why}"), *rest]
    else:
        yield _NUMBERS, name, number_steps(each, setting)


def _why_useless(each: Measured, setting: Setting) -> str | None:
    profile = each.profile
    if profile.type == "other":
        return "No step reads lists, structs or bytes."
    if profile.suspect("empty"):
        return "No values in train."
    if profile.distinct == 1 and setting.rows - each.size < max(0.01 * setting.rows, 2):
        return "One value in train."
    if copy := profile.suspect("copy"):
        return f"In train, a copy of {quoted(copy.values[0])}."
    if profile.numbers and profile.numbers.deviation is None:
        return "CHECK: the values are too large to work with."
    return None
