"""The wording that messages share."""

from collections.abc import Iterable
from typing import NamedTuple

_LONGEST_QUOTE = 80


class Note(NamedTuple):
    """A remark on a run. `--quiet` keeps the warnings alone."""

    text: str
    warning: bool = False


def quoted(text: object) -> str:
    """A user's name or value, as a message shows it. A long one keeps its end, as a path must."""
    shown, half = str(text), _LONGEST_QUOTE // 2
    return f'"{shown}"' if len(shown) <= _LONGEST_QUOTE else f'"{shown[:half]}...{shown[-half:]}"'


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(items: Iterable[str], most: int = 8) -> str:
    every = list(items)
    shown = ", ".join(every[:most])
    return shown if len(every) <= most else f"{shown} and {len(every) - most:,} more"


def did_you_mean(word: str, choices: Iterable[str]) -> str | None:
    from difflib import get_close_matches

    spellings = {choice.casefold(): choice for choice in choices}
    close = get_close_matches(word.casefold()[:_LONGEST_QUOTE], spellings, n=1, cutoff=0.7)
    return f"did you mean {quoted(spellings[close[0]])}?" if close else None


def figure(value: float, digits: int = 6) -> str:
    """Every whole digit, and fractions up to `digits` in all."""
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value + 0.0:,.{digits}g}"


def percent(share: float) -> str:
    """0% and 100% are kept for none and all."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.99 < share < 1 else f"{share:.0%}"
