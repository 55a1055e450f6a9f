"""Chooses each feature's steps from its statistics in train."""

import re
from collections.abc import Collection, Iterator, Mapping

from msgspec.structs import replace

from prepcli.analysis.profile.measure import DAY, ColumnStats
from prepcli.analysis.profile.result import NumberProfile, TextProfile
from prepcli.analysis.profile.suspects import spelling_variants
from prepcli.analysis.suggest.advice import Advice, SuggestionContext, Treatment
from prepcli.data.messages import quoted

_FEW_VALUES = 10  # With so few distinct values, skew and outliers mean little.


def _number_steps(each: ColumnStats, context: SuggestionContext) -> list[Advice]:
    if each.numbers is None or (each.distinct, each.numbers.min, each.numbers.max) == (2, 0, 1):
        return [_imputation(each, context, "mode")]
    is_shaped = context.model != "tree" and each.distinct > _FEW_VALUES
    shaping = _outlier_and_skew_steps(each.numbers, each.size) if is_shaped else []
    return [_imputation(each, context, "median"), *shaping, *context.scaling()]


def _imputation(each: ColumnStats, context: SuggestionContext, method: str) -> Advice:
    missing = context.rows - each.size
    if missing >= max(0.01 * context.rows, 2) and f"{each.name}_missing" not in context.names:
        return Advice("impute", {"method": method, "indicator": True}, "Missingness may be informative.")
    return Advice("impute", method, "Few or no missing values, but new rows may have some.")


def _outlier_and_skew_steps(numbers: NumberProfile, size: int) -> list[Advice]:
    iqr = numbers.q3 - numbers.q1
    if not iqr:  # Mostly one value: a transform or clipping would flatten the few that differ.
        return []
    # A few extreme values skew the moments, but not the quartiles.
    quartile_skew = abs(numbers.q3 + numbers.q1 - 2 * numbers.median) / iqr
    is_skewed = abs(numbers.skew or 0) > 1 and (quartile_skew > 0.2 or numbers.outliers > 0.08 * size)
    if is_skewed:
        clip = {"method": "percentile", "percentiles": [0.5, 99.5]}
        outliers = Advice("outliers", clip, "Clips only the extremes: the long tail is real.")
        power = Advice("power", "yeo-johnson", "Skewed, so a few rows would dominate the fit.")
        return [outliers, power] if numbers.far_outliers else [power]
    why = "Some values lie over 3 IQR beyond a quartile; they are clipped."
    return [Advice("outliers", {"method": "iqr", "factor": 3}, why)] if numbers.far_outliers else []


def _date_steps(each: ColumnStats, context: SuggestionContext) -> Iterator[tuple[int, str, list[Advice]]]:
    """The steps for a date column, and then for each date part that it produces."""
    parts = [
        part
        for part in _parts(each, context)
        if not any(f"{each.name}_{part}{ending}" in context.names for ending in ("", "_sin", "_cos"))
    ]
    if not parts:
        yield _DROPPED, each.name, [Advice("drop", None, "The table has this date's parts already.")]
        return
    split = Advice("date_parts", parts, "The date parts that vary enough in train.")
    yield _DATES, each.name, [_imputation(each, context, "median"), split]
    cyclical = [Advice("cyclical", None, "Cyclical: the last value is next to the first.")]
    cyclical += context.scaling() if context.model == "neural" else []
    for part in parts if context.model != "tree" else ():
        yield _DATE_PARTS, f"{each.name}_{part}", context.scaling() if part == "year" else cyclical


def _parts(each: ColumnStats, context: SuggestionContext) -> list[str]:
    """The date parts that vary enough to be features."""
    assert each.numbers
    days = (each.numbers.max - each.numbers.min) / DAY
    months, days_of_month = ({one.value[at : at + 2] for one in each.categories} for at in (5, 8))
    is_daily = each.distinct > days / 6 or len(days_of_month) > 4
    varies = {
        "year": days >= 365,
        "month": days >= 59 and (is_daily or len(months) > 1),
        "day": is_daily and days >= 28 and context.model == "tree",
        "weekday": is_daily and days >= 1,
        "hour": not each.numbers.whole,
    }
    return [part for part, does in varies.items() if does] or ["day"]


_MOST_ONE_HOT = 40  # The most categories that each get a column.
_TOP = 30
_MOST_TERMS = 300
_CLOCK = re.compile(r"[0-2]?\d(?::[0-5]\d(?::[0-5]\d)?|\.[0-5]\d\.[0-5]\d)")
_ONE_HOT = Advice("one_hot", {"drop": "binary"}, "Few categories, in no known order.")


def _text_steps(each: ColumnStats, context: SuggestionContext) -> list[Advice]:
    text, distinct = each.profile.text, each.distinct
    if text and text.separator and distinct > 4:
        least = max(each.size // 100, 1)  # So that there are at most 100 indicators for each tag in a value.
        options = {"separator": text.separator, "min_count": least}
        return [Advice("multi_hot", options, "The values are lists of tags.")]
    if text and distinct > _MOST_ONE_HOT and all(_CLOCK.fullmatch(one.value) for one in each.categories):
        hour = Advice("extract", r"^0?(\d\d?)[:.]", "Times of day, of which the hour is kept.")
        return [hour, _ONE_HOT]
    if text and _is_free_text(text, distinct, each.size):
        return _free_text_steps(text, context)
    steps = _category_steps(each, context)
    return [*_spelling_steps(each), *steps] if text and steps[0].name != "drop" else steps


def _is_free_text(text: TextProfile, distinct: int, size: int) -> bool:
    if distinct <= min(_MOST_ONE_HOT, 0.8 * size):
        return False
    length = text.characters / 3 if text.unspaced else text.words
    return length >= 6 or (length >= 2.5 and distinct >= size / 2)


def _free_text_steps(text: TextProfile, context: SuggestionContext) -> list[Advice]:
    options = {"max_features": min(max(context.rows // 100 * 10, 10), _MOST_TERMS), "weight": "tfidf"}
    if text.unspaced:
        return [Advice("ngrams", {**options, "unit": "char", "range": [1, 2]}, "Free text without spaces.")]
    cleaning = [Advice("clean_text", ["links", "html"], "Links and HTML are not words.")] * text.markup
    return [
        *cleaning,
        Advice("ngrams", options, "Free text: its most frequent words, at most one per ten rows."),
    ]


def _category_steps(each: ColumnStats, context: SuggestionContext) -> list[Advice]:
    distinct, missing = each.distinct, context.rows - each.size
    least = 10 if context.rows >= 500 else 5 if context.rows >= 100 else 2
    common = [category.count for category in each.categories if category.count >= least]
    if distinct <= _MOST_ONE_HOT and (distinct - len(common) < 2 or distinct <= 5):
        return [_ONE_HOT]
    if distinct <= _MOST_ONE_HOT and common:
        return [Advice("rare", least, "Some categories have too few rows to be useful."), _ONE_HOT]
    recurs = distinct <= 0.9 * each.size
    if recurs and context.can_encode:
        why = "Too many categories to one-hot encode; train rows get out-of-fold means."
        category = Advice("impute", {"value": "(missing)"}, "Missing values form their own category.")
        return [category, Advice("target_encode", None, why), *context.scaling()]
    if sum(common[:_TOP]) + missing >= 0.2 * context.rows:
        why = "Too many categories to one-hot encode, so only the most frequent are kept."
        return [Advice("rare", {"min_count": least, "top": _TOP}, why), _ONE_HOT]
    if recurs and each.categories[0].count > 1:
        return [
            Advice("frequency", None, "Many categories, none common: each becomes its frequency."),
            Advice("impute", {"value": 0}, "A missing value is treated like an unseen category."),
            *context.scaling(),
        ]
    return [Advice("drop", None, "Hardly any value recurs, so a model cannot use it.")]


def _spelling_steps(each: ColumnStats) -> list[Advice]:
    """Merge spelling variants. Likely typos are left alone, since they may be other words."""
    groups = spelling_variants(each.categories) if each.profile.suspect("spellings") else []
    mapping = {category.value: group[0].value for group in groups[:_MOST_ONE_HOT] for category in group[1:]}
    return [Advice("replace", mapping, "Spelling variants of one category.")] if mapping else []


# Columns named after categories are renamed on a clash, so they come last. Date parts follow their dates.
_DROPPED, _NUMBERS, _DATES, _DATE_PARTS, _CATEGORIES = range(5)


def treatments(
    train: Mapping[str, ColumnStats], context: SuggestionContext, time: str | None, typed: Collection[str]
) -> list[Treatment]:
    """Choose each column's steps, and group the columns that get the same ones.

    `typed` has the columns whose type was declared, so their numbers are never taken for codes.
    """
    groups: dict[tuple[int, str], Treatment] = {}
    for name, each in train.items():
        for rank, column, steps in _steps(each, context, name == time, name in typed):
            if name == time and steps[0].name == "drop":
                continue
            rank = _DROPPED if steps[0].name == "drop" else rank
            groups.setdefault((rank, repr(steps)), Treatment([], steps)).columns.append(column)
    return [groups[key] for key in sorted(groups, key=lambda key: key[0])]


def _steps(
    each: ColumnStats, context: SuggestionContext, is_time: bool, is_typed: bool
) -> Iterator[tuple[int, str, list[Advice]]]:
    """The steps for a column and for those derived from it, each with its rank in the recipe."""
    profile, name = each.profile, each.name
    if why := _why_useless(each, context):
        yield _DROPPED, name, [Advice("drop", None, why)]
    elif profile.distinct == 1:
        yield _CATEGORIES, name, [Advice("one_hot", None, "One value, so only its presence is informative.")]
    elif profile.type == "date":
        yield from _date_steps(each, context)
    elif is_time:
        if scaling := context.scaling():  # Trees cannot extrapolate a trend.
            yield _NUMBERS, name, [Advice("impute", "median", "New rows may have missing values."), *scaling]
    elif profile.type == "text":
        yield _CATEGORIES, name, _text_steps(each, context)
    elif profile.suspect("code") and not is_typed:
        first, *rest = _text_steps(each, context)
        yield _CATEGORIES, name, [replace(first, why=f"These numbers look like codes. {first.why}"), *rest]
    else:
        yield _NUMBERS, name, _number_steps(each, context)


def _why_useless(each: ColumnStats, context: SuggestionContext) -> str | None:
    profile = each.profile
    if profile.type == "other":
        return "No step reads lists, structs or bytes."
    if profile.suspect("empty"):
        return "No values in train."
    if profile.distinct == 1 and context.rows - each.size < max(0.01 * context.rows, 2):
        return "Constant in train."
    if duplicate := profile.suspect("copy"):
        return f"In train, a duplicate of {quoted(duplicate.values[0])}."
    if profile.numbers and profile.numbers.deviation is None:
        return "CHECK: the values are too large to work with."
    return None
