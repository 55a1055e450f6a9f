"""Spans of time, as recipes spell them."""

import re

_SECOND = 1_000_000
UNITS = {
    "weeks": 604_800 * _SECOND,
    "days": 86_400 * _SECOND,
    "hours": 3_600 * _SECOND,
    "minutes": 60 * _SECOND,
    "seconds": _SECOND,
}


def microseconds(span: str, bare: int | None = None) -> float | None:
    """The length of "7d" or "90 min", or None. A number alone counts in units of `bare`, if that is given."""
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) *([a-z]*)", span.strip().lower())
    if not found:
        return None
    unit = (
        next((size for name, size in UNITS.items() if name.startswith(found[2])), None) if found[2] else bare
    )
    return None if unit is None else float(found[1]) * unit
