"""What the cells of a text column look like, and which of its levels are one level spelt in several ways."""

import re
from collections import defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import cast

import polars as pl

from prepcli.insight.profile.result import Level, Text

_SEPARATORS = "|;,"
_LONGEST = 5000  # Characters of a cell that are looked at.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_SERIES = re.compile(r"(?<=[a-z])[A-Z]$|(?<=[ _-])\w$")  # FuseA and FuseP, or "group a" and "group b".
_TYPO_LENGTH, _TYPO_RATIO, _TYPO_MODELS = 5, 10, 50


def look_of(sample: pl.Series) -> Text | None:
    cells = sample.drop_nulls().str.head(_LONGEST)
    if cells.is_empty():
        return None
    return Text(
        characters=_mean(cells.str.len_chars()),
        words=_mean(cells.str.count_matches(r"\S*\p{L}\w\S*")),
        separator=next((each for each in _SEPARATORS if _are_tags(cells, each)), None),
        markup=_mean(cells.str.contains(r"https?://|</?[a-z][^<>]*>")) >= 0.02,
        unspaced=_mean(cells.str.contains(_UNSPACED)) > 0.5,
    )


def twins(levels: Sequence[Level]) -> list[list[Level]]:
    """Levels that differ only in letter case, accents, or what stands between their words."""
    text = pl.Series([level.value for level in levels], dtype=pl.String).str.to_lowercase()
    folded = text.str.normalize("NFD").str.replace_all(r"(\p{Latin})\p{Mn}+", "$1")
    # Signs beside digits or at the end mean something, as in 1.5 and 15, or A and A-.
    folded = folded.str.replace_all(r"(\p{L})(?:[\s._-]+(\p{L})|\.$)", "$1$2").str.replace_all(r"\s+", " ")
    groups = defaultdict(list)
    for key, level in zip(folded, levels, strict=True):
        groups[key].append(level)
    return [group for group in groups.values() if len(group) > 1]


def typos(levels: Sequence[Level]) -> list[list[Level]]:
    """Pairs of a common level and a far rarer one that is about one letter from it."""
    words = [level for level in levels if _TYPO_LENGTH <= len(level.value) <= 60]
    words = [level for level in words if not any(map(str.isdigit, level.value))]
    pairs: dict[str, list[Level]] = {}
    for common in words[:_TYPO_MODELS]:
        matcher = SequenceMatcher(b=common.value.lower())
        for rare in words:
            if rare.count * _TYPO_RATIO > common.count or abs(len(rare.value) - len(common.value)) > 1:
                continue
            if _SERIES.sub("", rare.value) == _SERIES.sub("", common.value):
                continue
            matcher.set_seq1(rare.value.lower())
            least = 1 - 2.01 / (len(rare.value) + len(common.value))
            if matcher.quick_ratio() >= least and matcher.ratio() >= least:
                pairs.setdefault(rare.value, [common, rare])
    return list(pairs.values())


def _are_tags(cells: pl.Series, separator: str) -> bool:
    """Short pieces that recur in many combinations."""
    if _mean(cells.str.contains(separator, literal=True)) < 0.25:
        return False
    pieces = cells.str.split(separator).explode().str.strip_chars()
    return pieces.n_unique() < 0.75 * cells.n_unique() and _mean(pieces.str.count_matches(r"\S+")) <= 3


def _mean(values: pl.Series) -> float:
    return cast(float, values.mean())
