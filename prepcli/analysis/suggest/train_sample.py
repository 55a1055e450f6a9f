"""A sample of the train rows, and what the steps that `init` weighs would make of its columns."""

from collections.abc import Collection, Mapping
from functools import partial

import numpy as np
import polars as pl

from prepcli.analysis.profile.measure import DAY, READ_AS, ColumnStats
from prepcli.data.arrays import Floats, Integers, floats, present
from prepcli.data.batch import Batch
from prepcli.data.column_data import FloatData
from prepcli.data.values.read_as import ReadAs
from prepcli.engine import Query, Survey
from prepcli.stats.aggregation import sample
from prepcli.steps.numeric.spline import KnotRange, Spline

ROWS = 4000
_MOST_COLUMNS = 250
_FOLDS = 5


def sample_of(
    train: Survey, columns: Mapping[str, ColumnStats], time: str | None, limit: int
) -> dict[str, pl.Series]:
    """The same rows of each column, or nothing if the table has too many columns to measure quickly."""
    wanted = {name: READ_AS[each.profile.type] for name, each in columns.items()}
    if time is not None:  # `prepare` may have made it.
        wanted.setdefault(time, "date")
    if not 0 < len(wanted) <= _MOST_COLUMNS:
        return {}
    return sample_as(train, wanted, limit)


def sample_as(train: Survey, kinds: Mapping[str, ReadAs], limit: int) -> dict[str, pl.Series]:
    query = Query(partial(sample, limit=limit), list(kinds.items()))
    return dict(zip(kinds, train.ask({0: query})[0], strict=True)) if kinds else {}


def time_dependent_columns(
    rows: Mapping[str, pl.Series], time: str | None, codes: Collection[str]
) -> set[str]:
    """The columns whose later rows will have values that train lacks.

    Those are numbers and dates whose range moves with time, and categories that each have one period.
    """
    if time is None or time not in rows:
        return set()
    found, order = {time}, rows[time].arg_sort()
    for name, column in rows.items():
        values = column.gather(order).drop_nulls()
        if len(values) < 20:
            continue
        if name in codes or values.dtype == pl.String:
            passes = 2 < len(values.rle()) == values.n_unique() <= len(values) / 5
        else:
            # A series that has left its first range may leave its last one too, though it has not yet.
            passes = _leaves_range(numbers_of(values)) or _leaves_range(numbers_of(values)[::-1])
        found |= {name} if passes else set()
    return found


def _leaves_range(values: Floats) -> bool:
    early, late = np.split(values, [len(values) * 7 // 10])
    return bool(np.mean((late < early.min()) | (late > early.max())) > 0.2)


def numbers_of(column: pl.Series) -> Floats:
    return floats(column.to_physical().cast(pl.Float64))


def days_of(dates: pl.Series) -> Floats:
    """As `elapsed` counts them since 1970."""
    return numbers_of(dates.dt.epoch("us")) / DAY


def date_part(dates: pl.Series, part: str) -> Floats:
    """As `date_parts` gives it."""
    values = numbers_of(getattr(dates.dt, "ordinal_day" if part == "day_of_year" else part)())
    return values - 1 if part == "weekday" else values


def filled(values: Floats) -> Floats:
    known = present(values)
    return np.where(np.isnan(values), np.median(known) if len(known) else 0, values)


def scaled(values: Floats) -> Floats:
    """A block of one standardized column."""
    return np.asarray((values - values.mean()) / (values.std() or 1))[:, None]


def clipped(values: Floats, percentiles: list[float]) -> Floats:
    return values.clip(*np.percentile(values, percentiles))


def ranks(values: Floats) -> Floats:
    return floats(pl.Series(values).rank() / len(values))


def splines(values: Floats, knots: int, period: float | None = None) -> Floats:
    ends = KnotRange(0, period) if period else KnotRange(values.min(), values.max())
    batch = Batch([FloatData(values.ravel())], np.arange(len(values)))
    return np.column_stack(Spline(knots, periodic=bool(period)).transform(ends, batch))


def codes_of(column: pl.Series) -> Integers:
    """0 for a missing value, and from 1 for the others in sorted order."""
    return column.rank("dense").fill_null(0).to_numpy().astype(np.int64)


def indicators(codes: Integers, most: int, least: int = 1) -> Floats:
    """A column for each of the `most` frequent codes that have `least` rows."""
    counts = np.bincount(codes)
    kept = np.argsort(-counts, kind="stable")[:most]
    return np.equal.outer(codes, kept[counts[kept] >= least]).astype(float)


def target_means(codes: Integers, target: Floats) -> Floats:
    """Each code's mean in the other folds, shrunk to 0. The target's own mean must be 0."""
    folds, width = np.arange(len(codes)) % _FOLDS, codes.max() + 1
    cells = folds * width + codes
    sums, sizes = (np.bincount(cells, each, _FOLDS * width).reshape(_FOLDS, -1) for each in (target, None))
    return np.asarray(((sums.sum(0) - sums) / (sizes.sum(0) - sizes + 2))[folds, codes])
