"""Recognizes a panel: a table with one row for each series, such as a city, and each period."""

from collections.abc import Sequence
from functools import partial
from math import isqrt

import polars as pl

from prepcli.engine import Query, Survey
from prepcli.stats.aggregation import sample

_FEWEST_SAMPLED = 20_000
_FEWEST_CHANCE_REPEATS = 20
_FULL = 0.8  # The share of all pairs of a series and a period that have a row.


def sample_keys(survey: Survey, names: Sequence[str]) -> list[pl.Series]:
    """Some columns of a random sample, so large that two of its rows would often be equal by chance."""
    limit = max(_FEWEST_SAMPLED, 10 * isqrt(len(survey)))
    query = Query(partial(sample, limit=limit), [(name, "key") for name in names])
    return list(survey.ask({0: query})[0])


def find_series(survey: Survey, candidates: Sequence[str], times: Sequence[str]) -> str | None:
    """The first candidate column that names the series of a panel. Together, `times` name the period."""
    if not candidates:
        return None
    columns = sample_keys(survey, [*times, *candidates])
    periods = pl.DataFrame({str(at): own for at, own in enumerate(columns[: len(times)])}).hash_rows()
    keys = zip(candidates, columns[len(times) :], strict=True)
    return next((name for name, key in keys if _is_panel(key, periods)), None)


def _is_panel(key: pl.Series, periods: pl.Series) -> bool:
    """Whether each value of the key recurs, and almost never in one period, though by chance it would."""
    known = pl.DataFrame({"key": key, "period": periods}).drop_nulls()

    def pairs(*names: str) -> float:
        sizes = known.group_by(names).len()["len"].cast(pl.Float64)
        return float((sizes * (sizes - 1)).sum()) / 2

    by_chance = pairs("key") * pairs("period") / max(len(known) * (len(known) - 1) / 2, 1)
    series, length = known["key"].n_unique(), known["period"].n_unique()
    is_full = series > 1 and length > 2 and len(known) >= _FULL * series * length
    return (is_full or by_chance >= _FEWEST_CHANCE_REPEATS) and pairs("key", "period") <= 0.05 * by_chance
