"""How strongly each column is related to the target, on one scale for numbers and categories."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from prepcli.analysis.profile.result import RELATION_SAMPLE, ColumnProfile, Measure, Relation, Target
from prepcli.data.arrays import Floats, Integers, floats
from prepcli.data.batch import Batch, Context
from prepcli.data.values.read_as import ReadAs
from prepcli.engine import Query, Survey
from prepcli.stats.aggregation import Fitting, sample
from prepcli.stats.moments import moments_per_code

_COLUMNS_AT_ONCE = 32  # Each holds a sample until its pass ends.
_LEAST_COUNT, _MOST_CATEGORIES = 5, 1000
_ONE_PERCENT = 2.326  # The normal quantile.
_READ_AS: dict[str, ReadAs] = {"number": "number", "date": "date", "flag": "category", "text": "category"}


def set_relations(survey: Survey, target: Target, columns: Sequence[ColumnProfile]) -> None:
    """Set `relation` in each column's profile. `columns` does not include the target."""
    wanted = target.name, _READ_AS["number" if target.task == "number" else "text"]
    varied = [column for column in columns if column.distinct and column.distinct + bool(column.gaps) > 1]
    for start in range(0, len(varied), _COLUMNS_AT_ONCE):
        some = varied[start : start + _COLUMNS_AT_ONCE]
        found = survey.ask({c.name: Query(_relation, [(c.name, _READ_AS[c.type]), wanted]) for c in some})
        for column in some:
            column.relation = found[column.name]


def _relation(context: Context) -> Fitting[Relation | None]:
    """Rows with no target or no number are skipped. Among categories, missing is one more."""
    values, target = yield from sample(context, RELATION_SAMPLE, _known, skip_missing=True)
    if len(values) < 3:
        return None
    numbers = [_centered(each) for each in (values, target) if each.dtype != pl.String]
    codes = [_codes(each) for each in (values, target) if each.dtype == pl.String]
    if not all(each.any() for each in (*numbers, *codes)):
        return None
    if not codes:
        return _correlation(*numbers)
    return _correlation_ratio(numbers[0], codes[0]) if numbers else _cramers_v(*codes)


def _known(batch: Batch) -> list[pl.Series]:
    values, target = batch.columns
    return [values.fill_null("") if values.dtype == pl.String else values.to_physical(), target]


def _centered(column: pl.Series) -> Floats:
    """The deviations from the mean, in units that are too small to overflow. A constant gives zeros."""
    values = floats(column)
    values = values / (np.abs(values).max() or 1)
    centered: Floats = values - values.mean()
    return centered


def _codes(column: pl.Series) -> Integers:
    """Consecutive codes from 0. The rare categories share one."""
    codes = column.rank("dense").to_numpy()
    counts = np.bincount(codes)
    least = max(_LEAST_COUNT, len(codes) / _MOST_CATEGORIES)
    return np.unique(np.where(counts[codes] >= least, codes, 0), return_inverse=True)[1]


def _correlation(x: Floats, y: Floats) -> Relation:
    value = float(np.clip(x @ y / math.sqrt((x @ x) * (y @ y)), -1, 1))
    return _tested("correlation", value, len(x), len(x) * value**2, 1)


def _correlation_ratio(values: Floats, codes: Integers) -> Relation:
    """The root of the adjusted R² of predicting each value by its category's mean."""
    rows, groups = len(values), int(codes.max()) + 1
    left = moments_per_code(values, codes, groups, ranges=False).squares.sum() / (values @ values)
    adjusted = max(1 - left * (rows - 1) / (rows - groups), 0)
    return _tested("correlation_ratio", math.sqrt(adjusted), rows, rows * (1 - left), groups - 1)


def _cramers_v(x: Integers, y: Integers) -> Relation:
    """With Bergsma's correction for the size of the table."""
    rows, height, width = len(x), int(x.max()) + 1, int(y.max()) + 1
    counts = np.bincount(x * width + y, minlength=height * width).reshape(height, width)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / rows
    chi2, freedom = ((counts - expected) ** 2 / expected).sum(), (height - 1) * (width - 1)
    most = min(size - 1 - (size - 1) ** 2 / (rows - 1) for size in (height, width))
    value = math.sqrt(max(chi2 / rows - freedom / (rows - 1), 0) / most)
    return _tested("cramers_v", min(value, 1), rows, chi2, freedom)


def _tested(measure: Measure, value: float, rows: int, chi2: float, freedom: int) -> Relation:
    """The limit for chance is Wilson and Hilferty's approximation of a chi-squared quantile."""
    variance = 2 / (9 * freedom)
    limit = freedom * (1 - variance + _ONE_PERCENT * math.sqrt(variance)) ** 3
    return Relation(measure, round(value, 6), rows, significant=bool(chi2 > limit))
