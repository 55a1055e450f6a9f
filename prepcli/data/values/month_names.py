"""Month names in other languages, from Babel's CLDR data: find a column's language, and translate it."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection
from functools import cache

import polars as pl

from prepcli.data.arrays import map_unique, mask, set_missing

_ENGLISH = "january february march april may june july august september october november december".split()  # noqa: SIM905
MONTH_NUMBERS = {name[:n]: f"{i:02}" for i, name in enumerate(_ENGLISH, 1) for n in (3, len(name))}
MONTH_NUMBERS["sept"] = "09"
_MONTHS = [name[:3] for name in _ENGLISH]
_WEEKDAYS = "mon tue wed thu fri sat sun".split()  # noqa: SIM905
# Tried when no locale is given. Loading all of CLDR's languages would take a second.
_COMMON = "bg ca cs da de de_AT el es et fi fr hr hu id it lt lv nb nl pl pt ro ru sk sl sv tr uk"
_NOT_IN_CLDR = {"de": {"mrz": "mar"}}  # As Windows writes it.

_NO_LETTERS = r"\x00-\x40\x5b-\x60\x7b-\xbf\u2000-\u206f"
_WORD = f"[^{_NO_LETTERS}]{{3,}}"
_GAP = r"[-\s./,']"
# A date with a word for its month, in any language. Python's `re` reads this pattern too.
NAMED_DATE = (
    rf"^(?:(?:[^{_NO_LETTERS}]+[-.,\s]+){{0,2}}[0-9]{{1,4}}(?:er|º)?{_GAP}*(?:de\s)?{_WORD}{_GAP}*|{_WORD}{_GAP}+)"
    r"(?:del?\s|[0-9]{1,2},?\s)?(?:[12][0-9]{3}|[0-9]{2})\.?(?:$|[\s,])"
)


def check_locale(locale: str) -> None:
    """Raise ValueError unless month names are known for a locale, or for several with commas between."""
    for code in locale.split(","):
        _names(code)


def words_in(text: pl.Series) -> pl.Series:
    """The distinct words that may be names of months."""
    return text.str.extract_all(_WORD).explode().drop_nulls().unique()


def find_locale(words: Collection[str]) -> str | None:
    """The languages in which the most words are months, with commas between; None if English will do."""
    unknown = {word for word in map(_folded, words) if not _is_english(word)}
    if not unknown:
        return None
    known = {code: sum(_names(code).get(word) in _MONTHS for word in unknown) for code in _COMMON.split()}
    most = max(known.values())
    return ",".join(code for code, count in known.items() if count == most) if most else None


def are_named_dates(text: pl.Series) -> pl.Series:
    """Which cells look like dates with the name of a month, in English or a language that can be found."""
    fits = text.str.contains(NAMED_DATE)
    if not fits.any():
        return fits
    words = words_in(text.filter(fits))
    months = [word for word in words if _is_english(_folded(word)) or find_locale([word])]
    return fits & text.str.extract_all(f"[^{_NO_LETTERS}]+").list.eval(pl.element().is_in(months)).list.any()


def in_english(text: pl.Series, locale: str, has_format: bool) -> pl.Series:
    """Translate months and weekdays. A name that the languages of `locale` disagree on stays as it is.

    Unless the dates have a format, which would spell them out, words such as "de" are removed.
    """
    named = set_missing(text, ~mask(text.str.contains(_WORD if has_format else NAMED_DATE)))
    if not named.count():
        return text

    def translated(cells: pl.Series) -> pl.Series:
        parts = cells.str.extract_all(f"[^{_NO_LETTERS}]+|[{_NO_LETTERS}]+")
        names = _agreed_names(locale)
        english = {word: names[_folded(word)] for word in words_in(cells) if _folded(word) in names}
        cells = parts.list.eval(pl.element().replace(english)).list.join("")
        # In French, Italian and Spanish, "mar" is also Tuesday.
        cells = cells.str.replace(r"(?i)^mar([.,]*\s[0-9]+\W+[a-z]{2})", "tue${1}")
        if has_format:
            return cells
        cells = cells.str.replace(r"^[^0-9]+\s([0-9]{1,2}[^0-9a-z]*(?:er|de)?\s*[a-z]{3})", "${1}")
        return cells.str.replace_all(r"([0-9])(?:er|º|\.$)|\sdel?(\s)|\s[гр]\.?$", "${1}${2}")

    return map_unique(named, translated).fill_null(text)


def _folded(word: str) -> str:
    """In lower case and without accents, which exports often lose."""
    letters = unicodedata.normalize("NFD", word.casefold().replace("ı", "i"))
    return "".join(letter for letter in letters if not "\u0300" <= letter <= "\u036f")


def _is_english(word: str) -> bool:
    return word in MONTH_NUMBERS or word in _WEEKDAYS or word.endswith("day") or word in ("utc", "gmt")


@cache
def _agreed_names(locale: str) -> dict[str, str]:
    meanings = defaultdict(set)
    for code in locale.split(","):
        for name, english in _names(code).items():
            meanings[name].add(english)
    agreed = {name: found.intersection(_MONTHS) or found for name, found in meanings.items()}
    return {name: min(found) for name, found in agreed.items() if len(found) == 1}


@cache
def _names(code: str) -> dict[str, str]:
    """The English for each folded name of a weekday or a month in one language."""
    from babel import Locale, UnknownLocaleError

    try:
        locale = Locale.parse(code.replace("-", "_"))
    except (ValueError, UnknownLocaleError):
        raise ValueError("must be a language such as de or pt_BR") from None
    names = {
        _folded(name).rstrip(".").removeprefix("de ").removeprefix("d’"): english[number - first]
        for table, english, first in ((locale.days, _WEEKDAYS, 0), (locale.months, _MONTHS, 1))
        for context in ("format", "stand-alone")
        for width in ("wide", "abbreviated")
        for number, name in table[context][width].items()
    }
    return names | _NOT_IN_CLDR.get(locale.language, {})
