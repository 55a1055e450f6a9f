"""Which steps each feature gets, from train alone, with the columns that get the same ones together."""

import re
from collections.abc import Collection, Iterator, Mapping

from msgspec.structs import replace

from prepcli.analysis.profile.measure import DAY, Measured, twins
from prepcli.analysis.profile.result import NumberProfile, TextProfile
from prepcli.analysis.suggest.advice import Advice, Setting, Treatment
from prepcli.data.messages import quoted

_FEW_VALUES = 10  # So few have no shape to speak of.


def number_steps(each: Measured, setting: Setting) -> list[Advice]:
    numbers, distinct = each.profile.numbers, each.profile.distinct or 0
    if numbers is None or (distinct == 2 and (numbers.min, numbers.max) == (0, 1)):
        return [filling(each, setting, "mode")]
    shaping = _shaping(numbers, each.size) if setting.model != "tree" and distinct > _FEW_VALUES else []
    return [filling(each, setting, "median"), *shaping, *setting.scaling()]


def filling(each: Measured, setting: Setting, method: str) -> Advice:
    gaps = setting.rows - each.size
    if gaps >= max(0.01 * setting.rows, 2) and f"{each.profile.name}_missing" not in setting.names:
        return Advice("impute", {"method": method, "indicator": True}, "A gap may tell something.")
    return Advice("impute", method, "Gaps are rare or absent, but new rows may have some.")


def _shaping(numbers: NumberProfile, size: int) -> list[Advice]:
    spread = numbers.q3 - numbers.q1
    if not spread:  # Mostly one value: any curve or bound would flatten the few that differ.
        return []
    # A few wild values skew the moments, but not the quartiles.
    lean = abs(numbers.q3 + numbers.q1 - 2 * numbers.median) / spread
    is_skewed = abs(numbers.skew or 0) > 1 and (lean > 0.2 or numbers.outliers > 0.08 * size)
    if is_skewed:
        clip = {"method": "percentile", "percentiles": [0.5, 99.5]}
        return [
            *[Advice("outliers", clip, "Only the very ends: the long tail is real.")]
            * bool(numbers.far_outliers),
            Advice("power", "yeo-johnson", "Skewed, so a few rows would decide the fit."),
        ]
    why = "Some values lie over 3 IQR beyond a quartile; they are clipped."
    return [Advice("outliers", {"method": "iqr", "factor": 3}, why)] if numbers.far_outliers else []


def date_steps(each: Measured, setting: Setting) -> Iterator[tuple[str, list[Advice]]]:
    name = each.profile.name
    made = {part: f"{name}_{part}" for part in _parts(each, setting)}
    made = {
        part: new
        for part, new in made.items()
        if not any(new + ending in setting.names for ending in ("", "_sin", "_cos"))
    }
    if not made:
        yield name, [Advice("drop", None, "The table has this date's parts already.")]
        return
    parts = Advice("date_parts", list(made), "The parts that vary enough in train.")
    yield name, [filling(each, setting, "median"), parts]
    if setting.model == "tree":
        return
    circle = [Advice("cyclical", None, "The last value is next to the first.")]
    for part, new in made.items():
        if part == "year":
            yield new, setting.scaling()
        else:
            yield new, circle + (setting.scaling() if setting.model == "neural" else [])


def _parts(each: Measured, setting: Setting) -> list[str]:
    dates = each.profile.dates
    assert dates and each.spread
    days = (each.spread.numbers.max - each.spread.numbers.min) / DAY
    is_daily = (each.profile.distinct or 0) > days / 6 or len({one.value[8:10] for one in each.levels}) > 4
    varies = {
        "year": days >= 365,
        "month": days >= 59 and (is_daily or len({level.value[5:7] for level in each.levels}) > 1),
        "day": is_daily and days >= 28 and setting.model == "tree",
        "weekday": is_daily and days >= 1,
        "hour": dates.timed,
    }
    return [part for part, does in varies.items() if does] or ["day"]


_MOST_FLAGS = 40  # Levels that may each have a column.
_TOP = 30
_MOST_TERMS = 300
_CLOCK = re.compile(r"[0-2]?\d(?::[0-5]\d(?::[0-5]\d)?|\.[0-5]\d\.[0-5]\d)")
_ONE_HOT = Advice("one_hot", {"drop": "binary"}, "Few levels, in no known order.")


def text_steps(each: Measured, setting: Setting) -> list[Advice]:
    text, distinct = each.profile.text, each.profile.distinct or 0
    if text and text.separator and distinct > 4:
        least = max(each.size // 100, 1)  # So that there are at most 100 flags for each tag in a cell.
        options = {"separator": text.separator, "min_count": least}
        return [Advice("multi_hot", options, "Cells are lists of tags.")]
    if text and distinct > _MOST_FLAGS and all(_CLOCK.fullmatch(level.value) for level in each.levels):
        hour = Advice("extract", r"^0?(\d\d?)[:.]", "Times of day, of which the hour will do.")
        return [hour, _ONE_HOT]
    if text and _is_prose(text, distinct, each.size):
        return _prose_steps(text, setting)
    steps = _level_steps(each, setting)
    return [*_respelling(each), *steps] if text and steps[0].name != "drop" else steps


def _is_prose(text: TextProfile, distinct: int, size: int) -> bool:
    if distinct <= min(_MOST_FLAGS, 0.8 * size):
        return False
    length = text.characters / 3 if text.unspaced else text.words
    return length >= 6 or (length >= 2.5 and distinct >= size / 2)


def _prose_steps(text: TextProfile, setting: Setting) -> list[Advice]:
    options = {"max_features": min(max(setting.rows // 100 * 10, 10), _MOST_TERMS), "weight": "tfidf"}
    if text.unspaced:
        return [Advice("ngrams", {**options, "unit": "char", "range": [1, 2]}, "Free text without spaces.")]
    cleaning = [Advice("clean_text", ["links", "html"], "Links and HTML are no words.")] * text.markup
    return [*cleaning, Advice("ngrams", options, "Free text: its commonest words, one for ten rows at most.")]


def _level_steps(each: Measured, setting: Setting) -> list[Advice]:
    distinct, gaps = each.profile.distinct or 0, setting.rows - each.size
    least = 10 if setting.rows >= 500 else 5 if setting.rows >= 100 else 2
    common = [level.count for level in each.levels if level.count >= least]
    if distinct <= _MOST_FLAGS and (distinct - len(common) < 2 or distinct <= 5):
        return [_ONE_HOT]
    if distinct <= _MOST_FLAGS and common:
        return [Advice("rare", least, "Some levels have too few rows to learn from."), _ONE_HOT]
    recurs = distinct <= 0.9 * each.size
    if recurs and setting.can_encode:
        why = "Too many levels for a column each; train rows get out-of-fold means."
        level = Advice("impute", {"value": "(missing)"}, "A gap is a level of its own.")
        return [level, Advice("target_encode", None, why), *setting.scaling()]
    if sum(common[:_TOP]) + gaps >= 0.2 * setting.rows:
        why = "Too many levels for a column each, so only the commonest stay."
        return [Advice("rare", {"min_count": least, "top": _TOP}, why), _ONE_HOT]
    if recurs and each.levels[0].count > 1:
        return [
            Advice("frequency", None, "Many levels, none of them common: how often each stands."),
            Advice("impute", {"value": 0}, "A gap is like a level that train never had."),
            *setting.scaling(),
        ]
    return [Advice("drop", None, "Hardly any value recurs, so there is nothing to learn.")]


def _respelling(each: Measured) -> list[Advice]:
    """Likely typos are left alone, as they may be other words."""
    if not each.profile.suspect("spellings"):
        return []
    groups = twins(each.levels)
    mapping = {level.value: group[0].value for group in groups[:_MOST_FLAGS] for level in group[1:]}
    return [Advice("replace", mapping, "One level, spelt in several ways.")] if mapping else []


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
