"""Orders text in an expression. Durations and most dates do not sort as their characters do."""

from collections.abc import Callable

import polars as pl

from prepcli.data.errors import DataError
from prepcli.data.messages import quoted
from prepcli.data.values.durations import parse_durations
from prepcli.data.values.month_names import are_named_dates

# 1.2.10 may be a version, and 12-10-20 a code.
_YEAR_LAST = r"^[0-9]{1,2}(?:[-/.][0-9]{1,2}[-/.][12][0-9]{3}|/[0-9]{1,2}/[0-9]{2})(?:$|\s)"


def compare_text(
    test: Callable[[pl.Series, pl.Series], pl.Series], left: pl.Series, right: pl.Series
) -> pl.Series:
    """Two durations are compared by length. Two dates raise, as only their type says how to read them."""
    result = test(left, right)
    rows = (left.str.contains("[0-9]") & right.str.contains("[0-9]")).arg_true()
    if not len(rows):
        return result
    left, right = left.gather(rows), right.gather(rows)
    dates = _are_dates(left)
    if dates.any() and len(both := (dates & _are_dates(right)).arg_true()):
        pair = " and ".join(quoted(side[both[0]]) for side in (left, right))
        raise DataError(
            f"an expression would order the dates {pair} as text",
            hint="give their columns the type date, with `read: {types: {COLUMN: date}}`",
        )
    by_length = test(parse_durations(left), parse_durations(right))
    return result.scatter(rows, by_length.fill_null(result.gather(rows)))


def _are_dates(text: pl.Series) -> pl.Series:
    return text.str.contains(_YEAR_LAST) | are_named_dates(text)
