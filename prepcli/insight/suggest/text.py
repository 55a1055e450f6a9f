"""Steps for categories, tags and free text."""

import re

from prepcli.insight.profile.measuring import Measured
from prepcli.insight.profile.result import Text
from prepcli.insight.profile.words import twins
from prepcli.insight.suggest.advice import Advice, Setting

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


def _is_prose(text: Text, distinct: int, size: int) -> bool:
    if distinct <= min(_MOST_FLAGS, 0.8 * size):
        return False
    length = text.characters / 3 if text.unspaced else text.words
    return length >= 6 or (length >= 2.5 and distinct >= size / 2)


def _prose_steps(text: Text, setting: Setting) -> list[Advice]:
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
