"""Columns whose values name things and measure nothing: ids, codes, and dates written as numbers."""

import re

import polars as pl

from prepcli.core.values.dates import parse_dates
from prepcli.insight.dated import name_words
from prepcli.insight.profile.measuring import Measured

_ID = re.compile(
    r"\b(?:id|uuid|guid|key)$|^id\b|^(?:index|idx|row|row ?id|unnamed \d+)$|(?:user|item|order)id$"
)
_NUMBERED = re.compile(r"\b(?:no|nr|num|number|ref|code)$")
_CODE = re.compile(r"\b(?:code|zip|zipcode|postcode|type|category|kind|region|status|season)$|class$")
_CALENDAR = {
    re.compile(r"\b(?:month|mnth|mo)\b"): (1, 12),
    re.compile(r"\b(?:hour|hr)\b"): (0, 24),
    re.compile(r"\b(?:weekday|dow|day of week)\b"): (0, 7),
}
_ENOUGH = 20  # Fewer values may all differ by chance.


def is_year(each: Measured) -> bool:
    numbers = each.profile.numbers
    return bool(numbers and numbers.whole and numbers.min >= 1700 and numbers.max <= 2200) and bool(
        re.search(r"\b(?:year|yr)\b", name_words(each.profile.name))
    )


def is_id(each: Measured, rows: int) -> bool:
    """`rows` leaves out those that are copies of others."""
    profile, words = each.profile, name_words(each.profile.name)
    numbers, text, distinct = profile.numbers, profile.text, profile.distinct or 0
    if distinct < 2 or not (text or (numbers and numbers.whole)) or is_year(each):
        return False
    if _ID.search(words):
        return distinct >= 0.95 * rows
    if distinct < max(rows, _ENOUGH):
        return False
    if numbers:
        return bool(_NUMBERED.search(words)) or numbers.max - numbers.min + 1 == distinct
    return text is not None and text.words <= 1 and not (text.unspaced or text.separator or each.words)


def why_codes(each: Measured) -> str | None:
    """Why a column of numbers seems to hold categories."""
    numbers, distinct, words = each.profile.numbers, each.profile.distinct or 0, name_words(each.profile.name)
    if not (numbers and numbers.whole and numbers.min >= 0 and distinct > 2):
        return None
    if _ID.search(words) or _CODE.search(words) or (_NUMBERED.search(words) and numbers.min >= 1000):
        return "its name says so"
    for pattern, (low, high) in _CALENDAR.items():
        if pattern.search(words) and low <= numbers.min and numbers.max <= high:
            return "its values come round again"
    if each.size < 50:
        return None
    if numbers.min == 1 and numbers.max == distinct <= 7:  # Counts mostly start at 0.
        return f"it holds just 1 to {distinct}"
    digits = {len(str(int(numbers.min))), len(str(int(numbers.max)))}
    are_round = sum(level.value.endswith(("0", "99")) for level in each.levels) > len(each.levels) / 2
    is_sparse = distinct <= min(each.size / 4, (numbers.max - numbers.min) / 10)
    if len(digits) == 1 and 5 <= min(digits) <= 9 and is_sparse and not are_round:
        return f"a few {min(digits)}-digit values recur"
    return None


def is_date_number(each: Measured) -> bool:
    numbers = each.profile.numbers
    if not (numbers and numbers.whole and numbers.min >= 1900_01_01 and numbers.max <= 2100_12_31):
        return False
    if len(each.levels) < 10 and not re.search(r"date|\b(?:day|dt)\b", name_words(each.profile.name)):
        return False
    cells = [str(int(numbers.min)), str(int(numbers.max)), *(level.value for level in each.levels)]
    return not parse_dates(pl.Series(cells)).day_first.has_nulls()
