"""Finds columns that are named after years or months, and so may be the values of one variable."""

import re
from collections.abc import Collection
from typing import Any

from prepcli.data.schema import pattern_matcher

_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    "|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_YEAR = "(?:1[89]|20)[0-9]{2}"
# By the name to give their column.
_PERIODS = {
    "year": _YEAR,
    "month": f"(?:{_MONTH})(?:[-_ ]?(?:{_YEAR}|[0-9]{{2}}))?|{_YEAR}[-_/ m](?:0[1-9]|1[0-2]|{_MONTH})",
    "quarter": f"{_YEAR}[-_ ]?q[1-4]|q[1-4][-_ ]?{_YEAR}",
}
_FEWEST = 3


def unpivot_for(names: Collection[str]) -> dict[str, Any] | None:
    """The `unpivot` option that would give a row for each period, if the names suggest one."""
    for period, pattern in _PERIODS.items():
        found = [name for name in names if re.fullmatch(pattern, name, re.IGNORECASE)]
        if len(found) >= _FEWEST and period not in names:
            return {"columns": _terms(found, names), "names_to": period, "values_to": "value"}
    return None


def _terms(found: list[str], names: Collection[str]) -> list[str]:
    """Patterns, where they select the same columns, so that later files may have more years."""
    centuries = sorted({name[:2] for name in found})
    for rest in ("*", "?" * len(found[0][2:])) if all(map(str.isdigit, centuries)) else ():
        patterns = [century + rest for century in centuries]
        if {name for each in patterns for name in filter(pattern_matcher(each), names)} == set(found):
            return patterns
    return found
