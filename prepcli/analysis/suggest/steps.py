"""Chooses each feature's steps from its statistics in train."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from msgspec.structs import replace

from prepcli.analysis.profile.measure import DAY, ColumnStats
from prepcli.analysis.profile.result import NumberProfile, TextProfile
from prepcli.analysis.profile.suspects import (
    MULTIPLES,
    Units,
    amounts_in,
    is_ordinal,
    spelling_variants,
)
from prepcli.analysis.suggest.advice import Advice, Choice, Rank, SuggestionContext, Treatment, is_listable
from prepcli.data.messages import quoted

_FEW_VALUES = 10  # With so few distinct values, skew and outliers mean little.


_AS_IT_IS = Advice("cast", "number", "Boosted trees take numbers as they are, and missing values too.")


def _number_steps(each: ColumnStats, context: SuggestionContext) -> list[Advice]:
    if context.model == "tree" and each.numbers and each.name != context.time:
        return [_AS_IT_IS]
    if each.numbers is None or (each.distinct, each.numbers.min, each.numbers.max) == (2, 0, 1):
        return [_imputation(each, context, "mode")]
    is_shaped = context.model != "tree" and each.distinct > _FEW_VALUES and each.name != context.time
    shaping = _outlier_and_skew_steps(each.numbers, each.size) if is_shaped else []
    shaping = [step for step in shaping if step.name != "outliers" or each.name not in context.time_dependent]
    return [_imputation(each, context, "median"), *shaping, *context.scaling()]


def _unit_steps(each: ColumnStats, units: Units, context: SuggestionContext) -> list[Advice]:
    """Make numbers of text such as 72,5 kg or 3.31B. A later value in another unit is a bad value."""

    def replacing(pattern: str, new: str, why: str) -> Advice:
        return Advice("regex_replace", {"pattern": pattern, "with": new}, why)

    steps = []
    for unit in sorted({*units.names, *"KMB" * units.are_multiples}):  # Later rows may have other multiples.
        power = MULTIPLES.get(unit) if units.are_multiples else None
        why = f"CHECK: {unit} is taken as {10**power:,}." if power else f"Numbers in {quoted(unit)}."
        steps.append(replacing(rf"\s*{re.escape(unit)}$", f"e{power}" if power else "", why))
    if units.has_decimal_commas:
        steps.append(replacing(r"[.\s]", "", "Thousands marks."))
        steps.append(replacing(",", ".", "The comma is the decimal mark."))
    steps.append(Advice("cast", "number", "Anything else is a bad value."))
    return steps + (
        [] if context.model == "tree" else [_imputation(each, context, "median"), *context.scaling()]
    )


def _imputation(each: ColumnStats, context: SuggestionContext, method: str) -> Advice:
    missing = context.rows - each.size
    # A number that was taken for a marker may be real, so its rows must stay distinct.
    has_marker = each.numbers and each.column.schema.missing and missing
    if (has_marker or missing >= max(0.01 * context.rows, 2)) and f"{each.name}_missing" not in context.names:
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


def _date_choices(each: ColumnStats, context: SuggestionContext) -> Iterator[Choice]:
    """The steps for a date column, and then for each column that they make."""
    name, is_tree = each.name, context.model == "tree"
    parts = [
        part
        for part in _parts(each, context)
        if not any(f"{name}_{part}{end}" in context.names for end in ("", "_sin", "_cos", "_spline_0"))
    ]
    if is_listable(name) and f"{name}_days" not in context.names:
        parts = [part for part in parts if part != "year"]
        days = Advice("elapsed", {"since": "1970-01-01", "as": "$column_days"}, "For a trend over time.")
        yield Choice(Rank.COPIES, name, [days], each)
        filling = [Advice("impute", "median", "New rows may have missing values."), *context.scaling()]
        yield Choice(Rank.NUMBERS, f"{name}_days", [_AS_IT_IS] if is_tree else filling, each, "days")
    if not parts:
        yield Choice(Rank.DATES, name, [Advice("drop", None, "It has no other part to add.")], each)
        return
    split = Advice("date_parts", parts, "The date parts that vary enough in train.")
    yield Choice(
        Rank.DATES, name, [split] if is_tree else [_imputation(each, context, "median"), split], each
    )
    cyclical = [Advice("cyclical", None, "Cyclical: the last value is next to the first.")]
    cyclical += context.scaling() if context.model == "neural" else []
    for part in () if is_tree else parts:
        steps = cyclical if part not in ("year", "day") else context.scaling()
        yield Choice(Rank.DATE_PARTS, f"{name}_{part}", steps, each, part)


def _parts(each: ColumnStats, context: SuggestionContext) -> list[str]:
    """The date parts that vary enough to be features."""
    assert each.numbers
    days = (each.numbers.max - each.numbers.min) / DAY
    months, days_of_month = ({one.value[at : at + 2] for one in each.categories} for at in (5, 8))
    is_daily = each.distinct > days / 6 or len(days_of_month) > 4
    varies = {
        "year": days >= 365,
        "month": days >= 59 and not is_daily and len(months) > 1,
        "day_of_year": days >= 59 and is_daily,
        "day": is_daily and days >= 28 and context.model == "tree",
        "weekday": is_daily and days >= 1,
        "hour": not each.numbers.whole,
    }
    return [part for part, does in varies.items() if does]


_MOST_ONE_HOT = 40  # The most categories that each get a column.
_TOP = 30
_FEWEST_FOR_TREES = 10  # Rows of a category.
CATEGORY = Advice("category", None, "Boosted trees take categories. Fit with --format parquet.")
_MOST_TERMS = 2000
_CLOCK = re.compile(r"[0-2]?\d(?::[0-5]\d(?::[0-5]\d)?|\.[0-5]\d\.[0-5]\d)")
ONE_HOT = Advice("one_hot", {"drop": "binary"}, "Few categories, in no known order.")


def _text_steps(each: ColumnStats, context: SuggestionContext) -> list[Advice]:
    text, distinct = each.profile.text, each.distinct
    if text and text.separator and distinct > 4 and not amounts_in(each):
        least = max(each.size // 100, 1)  # So that there are at most 100 indicators for each tag in a value.
        options = {"separator": text.separator, "min_count": least}
        return [Advice("multi_hot", options, "The values are lists of tags.")]
    if text and distinct > _MOST_ONE_HOT and all(_CLOCK.fullmatch(one.value) for one in each.categories):
        hour = Advice("extract", r"^0?(\d\d?)[:.]", "Times of day, of which the hour is kept.")
        return [hour, ONE_HOT]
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
    terms = min(max(context.rows // 100 * 10, 10), 300)
    why = "Free text: its most frequent words, at most one per ten rows."
    # The rare words of a name or a title only identify its rows.
    if context.model == "linear" and context.rows >= 500 and text.words >= 6:
        terms = min(context.rows // 100 * 50, _MOST_TERMS)
        why = "Free text. A linear model gains from many words; --format npz keeps them sparse."
    options = {"max_features": terms, "weight": "tfidf"}
    if text.unspaced:
        return [Advice("ngrams", {**options, "unit": "char", "range": [1, 2]}, "Free text without spaces.")]
    cleaning = [Advice("clean_text", ["links", "html"], "Links and HTML are not words.")] * text.markup
    return [*cleaning, Advice("ngrams", options, why)]


def _category_steps(each: ColumnStats, context: SuggestionContext) -> list[Advice]:
    distinct, missing = each.distinct, context.rows - each.size
    least = 10 if context.rows >= 500 else 5 if context.rows >= 100 else 2
    common = [category.count for category in each.categories if category.count >= least]
    if context.model == "tree" and 2 < distinct <= _MOST_ONE_HOT and common:
        return [CATEGORY]
    if distinct <= _MOST_ONE_HOT and (distinct - len(common) < 2 or distinct <= 5):
        return [ONE_HOT]
    if distinct <= _MOST_ONE_HOT and common:
        return [Advice("rare", least, "Some categories have too few rows to be useful."), ONE_HOT]
    recurs = distinct <= 0.9 * each.size
    if recurs and context.can_encode:
        why = "Too many categories to one-hot encode; train rows get out-of-fold means."
        category = Advice("impute", {"value": "(missing)"}, "Missing values form their own category.")
        return [category, Advice("target_encode", None, why), *context.scaling()]
    if sum(common[:_TOP]) + missing >= 0.2 * context.rows:
        why = "Too many categories to one-hot encode, so only the most frequent are kept."
        return [Advice("rare", {"min_count": least, "top": _TOP}, why), ONE_HOT]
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


def choose(
    train: Mapping[str, ColumnStats], context: SuggestionContext, typed: Collection[str]
) -> list[Choice]:
    """`typed` has the columns whose type was declared, so their numbers are never taken for codes."""
    found = [one for name, each in train.items() for one in _choices(each, context, name in typed)]
    return [one for one in found if one.column != context.time or one.steps[0].name != "drop"]


def treatments(choices: Iterable[Choice]) -> list[Treatment]:
    """Group the columns that get the same steps."""
    groups: dict[tuple[int, str], Treatment] = {}
    for each in choices:
        groups.setdefault((each.rank, repr(each.steps)), Treatment([], each.steps)).columns.append(
            each.column
        )
    return [groups[key] for key in sorted(groups, key=lambda key: key[0])]


def _choices(each: ColumnStats, context: SuggestionContext, is_typed: bool) -> Iterator[Choice]:
    profile, name = each.profile, each.name
    is_code = profile.suspect("code") and not is_typed and name != context.time
    # A month or a rating is still a number where one-hot encoding does not suit it.
    is_code = is_code and not (
        is_ordinal(each) and (context.model == "tree" or name in context.time_dependent)
    )
    rank = Rank.CATEGORIES
    if why := _why_useless(each, context):
        steps = [Advice("drop", None, why)]
    elif profile.distinct == 1:
        steps = [Advice("one_hot", None, "One value, so only its presence is informative.")]
    elif profile.type == "date":
        yield from _date_choices(each, context)
        return
    elif units := context.units.get(name):
        rank, steps = Rank.NUMBERS, _unit_steps(each, units, context)
    elif profile.type != "text" and not is_code:
        rank, steps = Rank.NUMBERS, _number_steps(each, context)
        if name == context.time and is_listable(name) and f"{name}_trend" not in context.names:
            why = "`time` is no feature, so this copy carries a trend over time."
            copy = Advice("impute", {"method": "median", "as": "$column_trend"}, why)
            yield Choice(Rank.COPIES, name, [copy], each)
            yield Choice(Rank.NUMBERS, f"{name}_trend", context.scaling() or [_AS_IT_IS], each)
            return
    elif name in context.time_dependent:
        steps = [Advice("drop", None, "Each value has its own period, so later rows will have new ones.")]
    else:
        first, *rest = _text_steps(each, context)
        if context.model == "tree" and any(step.name == "target_encode" for step in rest):
            free = all(f"{name}_{ending}" not in context.names for ending in ("mean", "share"))
            if free and is_listable(name):
                yield from _many_categories_for_trees(each)
                return
        steps = [replace(first, why="These numbers look like codes. " * bool(is_code) + first.why), *rest]
    yield Choice(Rank.DROPPED if steps[0].name == "drop" else rank, name, steps, each)


def _many_categories_for_trees(each: ColumnStats) -> Iterator[Choice]:
    """Trees can use the frequent categories themselves, and two numbers for the rare ones."""
    means = Advice(
        "target_encode", {"as": "$column_mean"}, "Many categories; train rows get out-of-fold means."
    )
    shares = Advice("frequency", {"as": "$column_share"}, "How common a category is may be informative.")
    yield from (Choice(Rank.COPIES, each.name, [step], each) for step in (means, shares))
    if each.categories[0].count < _FEWEST_FOR_TREES:
        yield Choice(Rank.CATEGORIES, each.name, [Advice("drop", None, "No category is frequent.")], each)
        return
    rare = Advice("rare", {"min_count": _FEWEST_FOR_TREES, "top": 250}, "Some boosted trees take only 255.")
    yield Choice(Rank.CATEGORIES, each.name, [rare, CATEGORY], each)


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
