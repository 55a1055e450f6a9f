"""Date formats such as '%d/%m/%Y', with the meaning that Python's `strptime` gives them.

Polars' own formats differ: they read `.250` as 250 nanoseconds, and skip a zone's name. So a format becomes a
pattern with the same groups as the spellings in `dates`.
"""

import re
from functools import lru_cache

_DAY = "3[01]|[12][0-9]|0[1-9]|[1-9]| [1-9]"
_HOUR = "2[0-3]|[01][0-9]|[0-9]| [0-9]"
_TO_TWELVE = "1[0-2]|0[1-9]|[1-9]| [1-9]"
_TO_SIXTY = "[0-5][0-9]|[0-9]"
_WEEK = "5[0-3]|[0-4][0-9]|[0-9]"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WEEKDAY = "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_OFFSET = "z|[-+][01][0-9](?::?[0-5][0-9])?"

# The group and the pattern of each directive.
_DIRECTIVES = {
    "Y": ("y", "[0-9]{4}"),
    "y": ("y", "[0-9]{2}"),
    "m": ("m", _TO_TWELVE),
    **dict.fromkeys("bBh", ("m", _MONTH)),
    **dict.fromkeys("de", ("d", _DAY)),
    "j": ("j", "36[0-6]|3[0-5][0-9]|[12][0-9]{2}|0[0-9]{2}|[0-9]{1,2}"),
    "G": ("G", "[0-9]{4}"),
    **{week: (week, _WEEK) for week in "UVW"},
    **dict.fromkeys("aA", ("A", _WEEKDAY)),
    "u": ("u", "[1-7]"),
    "w": ("w", "[0-6]"),
    **dict.fromkeys("Hk", ("hour", _HOUR)),
    **dict.fromkeys("Il", ("hour", _TO_TWELVE)),
    **dict.fromkeys("pP", ("half", "[ap]")),
    "M": ("minute", _TO_SIXTY),
    "S": ("second", _TO_SIXTY),
    "f": ("fraction", "[0-9]{1,9}"),
    "s": ("epoch", "-?[0-9]{1,11}"),
    "z": ("offset", _OFFSET),
    "Z": ("offset", "utc|gmt|z"),
}
_SHORTHANDS = {
    "F": "%Y-%m-%d",
    **dict.fromkeys("Dx", "%m/%d/%y"),
    **dict.fromkeys("TX", "%H:%M:%S"),
    "R": "%H:%M",
    "r": "%I:%M:%S %p",
    "v": "%d-%b-%Y",
    "c": "%a %b %d %H:%M:%S %Y",
    "+": "%Y-%m-%dT%H:%M:%S%.f%z",
}
# A directive may have a flag for padding or a number of digits, which reading does not need.
_TOKEN = re.compile(r"%(?P<flags>[-_0:#.369]{0,3})(?P<letter>.?)|(?P<space>\s+)|.", re.DOTALL)


@lru_cache(maxsize=64)
def format_pattern(spelling: str) -> str:
    """Raises ValueError if the format cannot be read."""
    spelling = _TOKEN.sub(lambda token: _SHORTHANDS.get(token["letter"], token[0]), spelling)
    tokens = list(_TOKEN.finditer(spelling))
    letters = {token["letter"] for token in tokens} - {None, "%"}
    if not letters:
        raise ValueError("must be day-first, month-first, year-first or a format such as '%d/%m/%Y'")
    if unknown := letters - _DIRECTIVES.keys() - set("nt"):
        raise ValueError(f"must be a format without %{min(unknown)}, such as '%d/%m/%Y'")
    if letters.isdisjoint("YyGs"):
        raise ValueError("must be a format with a year, such as '%d/%m/%Y'")
    if letters & set("GUVW") and not (letters & set("aAuw") and ("G" in letters) == ("V" in letters)):
        raise ValueError("must give a week with its weekday and year, as '%G-W%V-%u' does")
    groups: set[str] = set()
    return "(?i)^" + "".join(_pattern(token, letters, groups) for token in tokens) + "$"


def _pattern(token: re.Match[str], letters: set[str], groups: set[str]) -> str:
    letter = token["letter"]
    if token["space"] or letter in ("n", "t"):
        return r"\s+"
    if letter in (None, "%"):
        return token[0] if token[0].isalnum() else rf"\x{{{ord(token[0][0]):x}}}"
    group, pattern = _DIRECTIVES[letter]
    if letter == "Z" and "z" in letters:
        return "[a-z]+"  # The offset says it all.
    # AM and PM count only beside %I, which alone is in the morning.
    is_used = group not in groups and (group != "half" or not letters.isdisjoint("Il"))
    groups.add(group)
    pattern = f"(?<{group}>{pattern})" if is_used else f"(?:{pattern})"
    if letter in "Il" and letters.isdisjoint("pP") and is_used:
        return pattern + "(?<half>)"
    if group == "fraction" and "." in token["flags"]:
        return rf"(?:\.{pattern})?"
    return pattern + "m" * (group == "half")
