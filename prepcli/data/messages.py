"""Helpers that format names, counts and numbers in messages."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

_LONGEST_QUOTE = 80
EXAMPLES = 4  # Three are shown, and a fourth says that there are more.


class Note(NamedTuple):
    """A notice or a warning about a run. `--quiet` shows only the warnings."""

    text: str
    warning: bool = False


def quoted(text: object) -> str:
    """A user's name or value in double quotes. A long one is cut in the middle, so a path keeps its end."""
    shown, half = str(text), _LONGEST_QUOTE // 2
    return f'"{shown}"' if len(shown) <= _LONGEST_QUOTE else f'"{shown[:half]}...{shown[-half:]}"'


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(items: Iterable[str], limit: int = 8) -> str:
    every = list(items)
    shown = ", ".join(every[:limit])
    return shown if len(every) <= limit else f"{shown} and {len(every) - limit:,} more"


def first_examples(*lists: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(each for some in lists for each in some))[:EXAMPLES]


def unseen_text(rows: int, where: str, examples: list[str]) -> str:
    """Such as: 11 values are categories not seen in training ("Oslo", "Bern", "Riga", ...)."""
    text = f"{counted(rows, 'value is a category', 'values are categories')} not seen in {where}"
    return text + examples_text(examples)


def examples_text(examples: Sequence[str]) -> str:
    """Some values in parentheses, after a space, or nothing if there are none."""
    shown = ", ".join([*map(quoted, examples[: EXAMPLES - 1]), *["..."] * (len(examples) == EXAMPLES)])
    return f" ({shown})" if shown else ""


def term(name: str) -> str:
    """The word to show for a type, or for a key of the state."""
    return {"flag": "boolean", "levels": "categories", "gaps": "missing"}.get(name, name)


def event_text(event: str) -> str:
    """How a summary or a report words an event. `--json` has the event's own name."""
    words = {"blanked": "set to missing", "pooled": "grouped as rare", "gaps as zeros": "missing, as zeros"}
    return words.get(event, event)


def did_you_mean(word: str, choices: Iterable[str]) -> str | None:
    from difflib import get_close_matches

    by_lowercase = {choice.casefold(): choice for choice in choices}
    close = get_close_matches(word.casefold()[:_LONGEST_QUOTE], by_lowercase, n=1, cutoff=0.7)
    return f"did you mean {quoted(by_lowercase[close[0]])}?" if close else None


def figure(value: float, digits: int = 6) -> str:
    """A number with `digits` significant digits, or more if its whole part has more.

    One of four digits has no thousands separator, as it may be a year.
    """
    comma = "," if abs(value) >= 9999.5 else ""
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:{comma}.0f}"
    return f"{value + 0.0:{comma}.{digits}g}"


def percent(share: float) -> str:
    """A fraction as a percentage. Only exactly none and all are shown as 0% and 100%."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.99 < share < 1 else f"{share:.0%}"
