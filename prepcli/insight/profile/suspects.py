"""What looks wrong in one column."""

import re
from collections.abc import Iterator, Sequence

from prepcli.core.values.judging import Evidence
from prepcli.core.words import counted, listed, quoted
from prepcli.insight.profile.identifiers import is_date_number, is_id, why_codes
from prepcli.insight.profile.measuring import Measured, hidden_type, spelt
from prepcli.insight.profile.result import Level, Suspect
from prepcli.insight.profile.sentinels import sentinels
from prepcli.insight.profile.words import twins, typos

_MARKER_WORD = re.compile(
    r"[\W_]+|#.+[!?]|x+|n[./ ]?[ad]\.?|nan|null|none|nil|tb[acd]|unk|unknown|missing|undefined|blank|error"
    r"|refused|no data|not (?:available|applicable|known|recorded|reported|stated)|\\n",
    re.IGNORECASE,
)
_MOST_WORDS = 50
_NOUNS = {"number": "numbers", "date": "dates", "flag": "true or false"}


def suspects_of(each: Measured, evidence: Evidence, rows: int) -> Iterator[Suspect]:
    """`rows` leaves out those that are copies of others."""
    profile = each.profile
    yield from _words(each, evidence)
    if not each.size or (profile.type == "text" and not evidence.cells):
        yield Suspect("empty", "has no values")
        return
    if profile.distinct == 1:
        value, rest = each.levels[0].value, " or a gap" if profile.gaps else ""
        yield Suspect("constant", f"is always {quoted(value)}{rest}", [value], each.size)
    if profile.numbers and each.spread and (found := sentinels(each.spread.frequencies)):
        values, count = [spelt(value) for value, _ in found], sum(count for _, count in found)
        yield Suspect("sentinel", f"{listed(values)} may stand for a gap", values, count)
    if is_date_number(each):
        yield Suspect("date_number", f"looks like dates stored as numbers, such as {each.levels[0].value}")
    elif is_id(each, rows):
        yield Suspect("id", "looks like an id")
    elif why := why_codes(each):
        yield Suspect("code", f"may be categories stored as numbers: {why}")
    if profile.type == "text":
        yield from _levels(each)


def _words(each: Measured, evidence: Evidence) -> Iterator[Suspect]:
    """The cells that are no numbers or dates, in a column where many are."""
    if not each.words or not each.words.size:
        return
    words, profile = [word for word, _ in each.words.commonest(_MOST_WORDS)], each.profile
    rows, more = each.words.size, each.words.distinct - len(words)
    noun, shown = (
        _NOUNS[(profile.type == "text" and hidden_type(evidence)) or profile.type],
        _shown(words, more),
    )
    if not more and all(_MARKER_WORD.fullmatch(word) for word in words):
        yield Suspect("marker", f"{shown} among {noun} may stand for a gap", words, rows)
    elif profile.type != "text":
        yield Suspect("bad_values", f"has cells that are not {noun}: {shown}", words, rows, more)
    elif rows < each.size / 2:
        yield Suspect("mixed", f"is mostly {noun}, but holds {shown}", words, rows, more)


def _levels(each: Measured) -> Iterator[Suspect]:
    meaning = each.column.meaning
    if meaning.missing is None and meaning.levels:
        rows = sum(level.count for level in each.levels if level.value in meaning.levels)
        message = f"has levels that may be gaps: {_shown(meaning.levels)}"
        yield Suspect("marker_level", message, list(meaning.levels), rows)
    if is_categorical(each) and (groups := _alike(each.levels)):
        message = "has spellings that look alike: " + "; ".join(
            " / ".join(quoted(level.value) for level in group[:4]) for group in groups[:3]
        )
        message += f"; and {counted(len(groups) - 3, 'more set')}" if len(groups) > 3 else ""
        values = list(dict.fromkeys(level.value for group in groups for level in group))
        yield Suspect("spellings", message, values, sum(one.count for group in groups for one in group[1:]))


def is_categorical(each: Measured) -> bool:
    return (each.profile.distinct or 0) <= max(each.size / 2, 20)


def _alike(levels: Sequence[Level]) -> list[list[Level]]:
    groups = twins(levels)
    taken = {level.value for group in groups for level in group[1:]}
    return groups + typos([level for level in levels if level.value not in taken])


def _shown(words: Sequence[str], more: int = 0) -> str:
    rest = max(len(words) - 3, 0) + more
    return ", ".join(map(quoted, words[:3])) + (f" and {rest:,} more" if rest else "")
