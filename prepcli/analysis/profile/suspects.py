"""Finds possible problems in one column, such as missing-value markers, ids and misspelled categories."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import polars as pl

from prepcli.analysis.lineage import name_words
from prepcli.analysis.profile.measure import DAY, ENDS, ColumnStats, number_text, partial_type
from prepcli.analysis.profile.result import CategoryCount, Suspect
from prepcli.data.messages import counted, listed, quoted
from prepcli.data.values.dates import TIME, parse_dates
from prepcli.data.values.numbers import parse_numbers
from prepcli.data.values.text import iso_text
from prepcli.data.values.type_inference import TypeCounts

_ID = re.compile(
    r"\b(?:id|uuid|guid|key)$|^id\b|^(?:index|idx|row|row ?id|unnamed \d+)$|(?:user|item|order)id$"
)
_NUMBERED = re.compile(r"\b(?:no|nr|num|number|ref|code)$")
# As pandas, R and prepcli name a column that has no name.
_UNNAMED = re.compile(r"(?:column|unnamed|level|index level|[xv])? ?[01]?|row ?(?:names?|num|number|no|nr)")
_CODE = re.compile(
    r"\b(?:code|type|category|kind|region|status|season)$|class$"
    r"|^(?:subject|patient|participant|respondent|firm|store|shop|site|station)$"
    r"|\b(?:zip|post ?code|postal|pin ?code|plz|postleitzahl|postnummer|cep|fips)(?:code)?(?:\b|\d)"
)
_CALENDAR = {
    re.compile(r"\b(?:month|mnth|mo)\b"): (1, 12),
    re.compile(r"\b(?:hour|hr)\b"): (0, 24),
    re.compile(r"\b(?:weekday|dow|day of week)\b"): (0, 7),
}
_ENOUGH = 20  # Fewer values may all differ by chance.


def is_year(each: ColumnStats) -> bool:
    numbers = each.profile.numbers
    in_range = numbers and numbers.whole and numbers.min >= 1700 and numbers.max <= 2200
    return bool(in_range and re.search(r"\b(?:year|yr)\b", name_words(each.name)))


def _is_id(each: ColumnStats, rows: int) -> bool:
    """Whether a column identifies rows. `rows` does not count duplicate rows."""
    profile, words = each.profile, name_words(each.name)
    numbers, text, distinct = profile.numbers, profile.text, each.distinct
    if distinct < 2 or not (text or (numbers and numbers.whole)) or is_year(each):
        return False
    if _ID.search(words):
        return distinct >= 0.95 * rows
    if distinct < max(rows, _ENOUGH):
        return False
    if numbers:
        span = numbers.max - numbers.min + 1
        # An index keeps its order when rows are filtered, and stays dense when they are shuffled.
        is_index = _UNNAMED.fullmatch(words) and numbers.min >= 0 and (each.in_order or span <= 2 * distinct)
        return bool(is_index or _NUMBERED.search(words)) or span == distinct
    is_word = text is not None and text.words <= 1 and not (text.unspaced or text.separator)
    return is_word and not (each.unparsed or units_of(each))


def _why_categorical(each: ColumnStats) -> str | None:
    """Why a column of numbers seems to contain categories."""
    numbers, distinct, words = each.profile.numbers, each.distinct, name_words(each.name)
    if not (numbers and numbers.whole and numbers.min >= 0 and distinct > 2):
        return None
    if _ID.search(words) or _CODE.search(words) or (_NUMBERED.search(words) and numbers.min >= 1000):
        return "its name suggests so"
    for pattern, (low, high) in _CALENDAR.items():
        if pattern.search(words) and low <= numbers.min and numbers.max <= high:
            return "its values are cyclical"
    if each.size < 50:
        return None
    if numbers.min == 1 and numbers.max == distinct <= 7:  # Counts mostly start at 0.
        return f"its only values are 1 to {distinct}"
    digits = {len(str(int(numbers.min))), len(str(int(numbers.max)))}
    are_round = sum(c.value.endswith(("0", "99")) for c in each.categories) > len(each.categories) / 2
    is_sparse = distinct <= min(each.size / 4, (numbers.max - numbers.min) / 10)
    if len(digits) == 1 and 5 <= min(digits) <= 9 and is_sparse and not are_round:
        return f"a few {min(digits)}-digit values recur"
    return None


def is_ordinal(each: ColumnStats) -> bool:
    """Whether a column of codes is in order, as months and ratings are."""
    words, numbers = name_words(each.name), each.profile.numbers
    return bool(numbers and numbers.max <= 24 and not (_ID.search(words) or _CODE.search(words)))


MULTIPLES = {"k": 3, "K": 3, "M": 6, "mn": 6, "B": 9, "bn": 9, "T": 12}  # As powers of ten.
_AMOUNT = re.compile(r"([-+]?[$€£¥]?\d(?:[\d.,\s]*\d)?)\s?((?:[^\W\d_]|°)[\w/°.]{0,11})?")


class Units(NamedTuple):
    """What follows the numbers in a text column."""

    names: list[str]  # One unit, or several multiples.
    are_multiples: bool
    has_decimal_commas: bool


def amounts_in(each: ColumnStats) -> list[tuple[str, str]]:
    """The numbers and their units, if all of a text column's frequent values are such as 72,5 kg or 3.31B."""
    if each.profile.type != "text":
        return []
    amounts = []
    for one in each.categories:
        if found := _AMOUNT.fullmatch(one.value):
            amounts.append((found[1], found[2] or ""))
        elif not MARKER_WORD.fullmatch(one.value):
            return []
    return amounts


def units_of(each: ColumnStats) -> Units | None:
    """The units of a column of amounts, if they can be made numbers. A few values are only labels."""
    if len(amounts := amounts_in(each)) <= 10:
        return None
    names, numbers = (
        sorted({unit for _, unit in amounts} - {""}),
        pl.Series([n for n, _ in amounts], dtype=pl.String),
    )
    if not names or numbers.str.contains(r"^0\d").any():
        return None
    # Without a fraction, 12B may be a seat or a flat.
    are_multiples = set(names) <= MULTIPLES.keys() and (
        numbers.str.contains("[.,]").any() or "B" not in names
    )
    if not are_multiples and (len(names) > 1 or not all(unit for _, unit in amounts)):
        return None
    for mark in ("point", "comma"):
        if not parse_numbers(numbers, mark).has_nulls():
            return Units(names, are_multiples, mark == "comma")
    return None


def _is_date_number(each: ColumnStats) -> bool:
    numbers = each.profile.numbers
    if not (numbers and numbers.whole and numbers.min >= 1900_01_01 and numbers.max <= 2100_12_31):
        return False
    if len(each.categories) < 10 and not re.search(r"date|\b(?:day|dt)\b", name_words(each.name)):
        return False
    values = [str(int(numbers.min)), str(int(numbers.max)), *(category.value for category in each.categories)]
    return not parse_dates(pl.Series(values)).day_first.has_nulls()


# 99, 998, 999.9, 888 and the like; below zero also -1, -7 and -9.
_MARKER = re.compile(r"-?(?:9+[6-9](?:\.9+)?|888+|777+)|-(?:[1789]|88|77|32768)|65535")
_MARKER_OR_AMOUNT = re.compile(r"-(?:[1-9]00+|[09]\.9+)")  # -200 and -9.99 may be debits too.
_MONEY = re.compile(r"\b(?:amount|amt|balance|debit|credit|profit|payment|price|refund|transaction|cash)s?\b")
# What databases and spreadsheets write for "no date" or "no end".
_MARKER_DAY = re.compile(
    r"(?:0001|1753|1800|1900|1970)-01-01|1899-12-3[01]|[2-9](?:099|999)-(?:12-31|01-01|09-09)"
)


def _sentinels(each: ColumnStats) -> list[tuple[float, int]]:
    """The numbers that look like missing-value markers, with their counts.

    They are the largest set of lowest and highest values that all lie far from the remaining ones.
    """
    found, pairs = each.top, list(each.top.counts)
    most = [_run_of_markers(pairs, each), _run_of_markers(pairs[::-1], each)]
    for low, high in sorted(product(range(most[0] + 1), range(most[1] + 1)), key=sum, reverse=True):
        if found.distinct - low - high < 2:
            continue
        rest, ends = pairs[low : len(pairs) - high], pairs[:low] + pairs[len(pairs) - high :]
        if all(_stands_apart(*pair, rest[0], rest[-1][0], each) for pair in ends):
            return ends
    return []


def _run_of_markers(pairs: list[tuple[float, int]], each: ColumnStats) -> int:
    """How many of the first values have the usual digits of a marker."""
    return [*(_looks_like_marker(value, each) for value, _ in pairs[: ENDS - 1]), False].index(False)


def _looks_like_marker(value: float, each: ColumnStats) -> bool:
    if not _MARKER_OR_AMOUNT.fullmatch(number_text(value)):
        return bool(_MARKER.fullmatch(number_text(value)))
    others = [other for other, _ in each.top.counts if other not in (value, 0)]
    alike = [other for other in others if other % 50 == 0 or number_text(other).endswith(".99")]
    has_company = any(other < 0 for other in alike) or len(alike) > len(others) / 5
    return not (has_company or _MONEY.search(name_words(each.name)))


def _stands_apart(
    value: float, count: int, lowest: tuple[float, int], high: float, each: ColumnStats
) -> bool:
    assert each.numbers
    low, neighbours = lowest
    distance, span = max(low - value, value - high), high - low
    # In a scale such as -1, 0, 1, or a tail that just reaches -1, it is a value like any other.
    is_off_scale = distance > 1 or value % 1 or (each.distinct > 10 and count > neighbours)
    if value < 0 <= low and count > 1 and is_off_scale:
        return True
    # A short number, a lone one, or the cap on a long tail may well be real, so must lie much further out.
    ends_tail = value > high and each.distinct > 20 and span > 5 * (each.numbers.median - low)
    return distance > span * (4 if abs(value) < 100 or count == 1 or ends_tail else 1)


def marker_dates(each: ColumnStats) -> dict[int, tuple[str, int]]:
    """Dates such as 9999-12-31 that lie far from the others: their text and rows, by their microseconds."""
    times = [int(time) for time, _ in each.top.counts]
    texts = iso_text(pl.Series(times, dtype=pl.Int64).cast(TIME))
    found = {
        time: (text, count)
        for time, text, (_, count) in zip(times, texts, each.top.counts, strict=True)
        if _MARKER_DAY.match(text)
    }
    if not (rest := [time for time in times if time not in found]):
        return {}
    return {time: found[time] for time in found if max(rest[0] - time, time - rest[-1]) > 3650 * DAY}


MARKER_WORD = re.compile(
    r"[\W_]+|#.+[!?]|x+|n[./ ]?[ad]\.?|nan|null|none|nil|tb[acd]|unk|unknown|missing|undefined|blank|error"
    r"|refused|no data|not (?:available|applicable|known|recorded|reported|stated)|\\n",
    re.IGNORECASE,
)
_MOST_WORDS = 50
_NOUNS = {"number": "numbers", "date": "dates", "flag": "true or false"}


def suspects_of(each: ColumnStats, type_counts: TypeCounts, rows: int) -> Iterator[Suspect]:
    """The possible problems in a column. `rows` does not count duplicate rows."""
    profile = each.profile
    yield from _unparsed_suspects(each, type_counts)
    if not each.size or (profile.type == "text" and not type_counts.cells):
        yield Suspect("empty", "has no values")
        return
    if profile.distinct == 1:
        value, rest = each.categories[0].value, " or missing" if profile.gaps else ""
        yield Suspect("constant", f"is always {quoted(value)}{rest}", [value], each.size)
    if profile.numbers and (found := _sentinels(each)):
        values, count = [number_text(value) for value, _ in found], sum(count for _, count in found)
        yield Suspect("sentinel", f"{listed(values)} may be a missing-value marker", values, count)
    if profile.dates and (days := marker_dates(each)):
        values, count = [iso for iso, _ in days.values()], sum(count for _, count in days.values())
        yield Suspect("sentinel", f"{listed(values)} may be a missing-value marker", values, count)
    if _is_date_number(each):
        example = each.categories[0].value
        yield Suspect("date_number", f"looks like dates stored as numbers, such as {example}")
    elif _is_id(each, rows):
        yield Suspect("id", "looks like an id")
    elif why := _why_categorical(each):
        yield Suspect("code", f"may be categories stored as numbers: {why}")
    if units := units_of(each):
        example = next(one.value for one in each.categories if one.value.endswith(tuple(units.names)))
        what = "multiples" if units.are_multiples else "a unit"
        yield Suspect("units", f"looks like numbers with {what}, such as {quoted(example)}", units.names)
    if profile.type == "text":
        yield from _category_suspects(each)


def _unparsed_suspects(each: ColumnStats, type_counts: TypeCounts) -> Iterator[Suspect]:
    """Report the values that are not numbers or dates, in a column where many are."""
    if not (each.unparsed and each.unparsed.size):
        return
    words, profile = [word for word, _ in each.unparsed.most_frequent(_MOST_WORDS)], each.profile
    rows, more = each.unparsed.size, each.unparsed.distinct - len(words)
    noun = _NOUNS[(profile.type == "text" and partial_type(type_counts)) or profile.type]
    others = each.unparsed.distinct - 3
    shown = ", ".join(map(quoted, words[:3])) + (f" and {others:,} more" if others > 0 else "")
    if not more and all(MARKER_WORD.fullmatch(word) for word in words):
        yield Suspect("marker", f"{shown} among {noun} may be a missing-value marker", words, rows)
    elif profile.type != "text":
        yield Suspect("bad_values", f"has values that are not {noun}: {shown}", words, rows, more)
    elif rows < each.size / 2:
        yield Suspect("mixed", f"is mostly {noun}, but also has {shown}", words, rows, more)


def _category_suspects(each: ColumnStats) -> Iterator[Suspect]:
    schema = each.column.schema
    if schema.missing is None and schema.levels:
        rows = sum(category.count for category in each.categories if category.value in schema.levels)
        message = f"has categories that may be missing values: {listed(map(quoted, schema.levels), 3)}"
        yield Suspect("marker_level", message, list(schema.levels), rows)
    is_categorical = each.distinct <= max(each.size / 2, 20)
    if is_categorical and (groups := _similar_spellings(each.categories)):
        message = "has categories with similar spellings: " + "; ".join(
            " / ".join(quoted(category.value) for category in group[:4]) for group in groups[:3]
        )
        message += f"; and {counted(len(groups) - 3, 'more group')}" if len(groups) > 3 else ""
        values = list(dict.fromkeys(category.value for group in groups for category in group))
        yield Suspect("spellings", message, values, sum(one.count for group in groups for one in group[1:]))


def spelling_variants(categories: Sequence[CategoryCount]) -> list[list[CategoryCount]]:
    """Groups of categories that differ only in letter case, accents, or the separators between words."""
    text = pl.Series([category.value for category in categories], dtype=pl.String).str.to_lowercase()
    folded = text.str.normalize("NFD").str.replace_all(r"(\p{Latin})\p{Mn}+", "$1")
    # Punctuation beside digits or at the end is significant, as in 1.5 and 15, or A and A-.
    folded = folded.str.replace_all(r"(\p{L})(?:[\s._-]+(\p{L})|\.$)", "$1$2").str.replace_all(r"\s+", " ")
    groups = defaultdict(list)
    for key, category in zip(folded, categories, strict=True):
        groups[key].append(category)
    return [group for group in groups.values() if len(group) > 1]


_SERIES = re.compile(r"(?<=[a-z])[A-Z]$|(?<=[ _-])\w$")  # FuseA and FuseP, or "group a" and "group b".
_TYPO_LENGTH, _TYPO_RATIO, _TYPO_CANDIDATES = 5, 10, 50


def _similar_spellings(categories: Sequence[CategoryCount]) -> list[list[CategoryCount]]:
    """The spelling variants, and pairs of a common category and a much rarer one that is one typo away."""
    from rapidfuzz.distance import OSA

    groups = spelling_variants(categories)
    taken = {category.value for group in groups for category in group[1:]}
    words = [each for each in categories if _TYPO_LENGTH <= len(each.value) <= 60 and each.value not in taken]
    words = [each for each in words if not any(map(str.isdigit, each.value))]
    typos: dict[str, list[CategoryCount]] = {}
    for common, rare in product(words[:_TYPO_CANDIDATES], words):
        if (
            rare.count * _TYPO_RATIO <= common.count
            and OSA.distance(rare.value.lower(), common.value.lower()) <= 1
            and _SERIES.sub("", rare.value) != _SERIES.sub("", common.value)
        ):
            typos.setdefault(rare.value, [common, rare])
    return [*groups, *typos.values()]
