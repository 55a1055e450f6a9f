"""Steps that drop the columns that train shows to be of no use."""

from collections.abc import Collection, Sequence
from typing import Annotated, Any

import numpy as np
import polars as pl
from msgspec import Meta

from prepcli.data.arrays import Integers
from prepcli.data.batch import Batch, Context
from prepcli.data.limits import MAX_PCA_COLUMNS
from prepcli.data.messages import counted, listed, quoted
from prepcli.data.schema import Column
from prepcli.data.values.read_as import ReadAs
from prepcli.stats.aggregation import Fitting, Params, aggregate
from prepcli.stats.moments import column_moments, correlations, deviations, spreads
from prepcli.steps.base import EVERY_TYPE, Fraction, ShapeStep, require
from prepcli.steps.multivariate import MultiColumnStep, input_names, limit_columns

_PAIRS_AT_ONCE = 2**20


class Pruning(ShapeStep, frozen=True):
    """Drops the columns that it learned to."""

    def prepared(self, context: Context) -> None:
        for column in context.columns:
            require(column.role is None, f"it chooses among features, and {quoted(column.name)} has a role")

    def dropped(self, params: Any) -> Collection[str]:
        names: Collection[str] = params.dropped
        return names

    def check(self, context: Context, params: Any) -> None:
        if not set(self.dropped(params)) <= set(input_names(context)):
            raise ValueError("it drops a column that it was not given")

    def reshape(self, context: Context, params: Any, every: Sequence[Column]) -> dict[str, str | None]:
        if names := self.dropped(params):
            context.notice(
                f"dropped {counted(len(names), 'column')}: {listed(map(quoted, names))}",
                warning=len(names) == len(context.columns) > 1,
            )
        return dict.fromkeys(names)


class Variance(Params, frozen=True):
    variance: float


class Constants(Params, frozen=True):
    dropped: dict[str, Variance]


class DropConstant(Pruning, frozen=True):
    """Drop the columns that have one value in train, or none.

    Numbers and flags also go if their variance is at most `variance`, as in VarianceThreshold. Gaps are not
    values, so to keep what they tell, put `impute` with `indicator` first.
    """

    name = "drop_constant"
    example = "columns:\n  country: [one_hot]\nfinish: [drop_constant: 0.01]"
    params_type = Constants
    takes = EVERY_TYPE

    variance: Annotated[float, Meta(ge=0)] = 0.0

    def read_as(self, column: Column) -> ReadAs:
        return column.kind if column.kind in ("number", "flag") else "level"

    def fit(self, context: Context) -> Fitting[Constants]:
        names, variances = input_names(context), np.zeros(len(context.columns))
        is_text = np.array([self.read_as(column) == "level" for column in context.columns])
        texts, numbers = np.flatnonzero(is_text), np.flatnonzero(~is_text)
        if len(numbers):
            found = yield from column_moments(lambda batch: [batch.columns[index] for index in numbers])
            # Squares that overflow belong to a column that varies, and there is no more to know of it.
            variances[numbers] = np.where(np.isfinite(found.squares), spreads(found) ** 2, np.inf)
        if len(texts):
            variances[texts] = np.where((yield from _varies(texts)), np.inf, 0.0)
        # To 12 digits, so that a variance that equals the limit does not pass it by rounding.
        low = np.flatnonzero(variances <= self.variance * (1 + 1e-12))
        return Constants({names[index]: Variance(float(variances[index])) for index in low})


class GapShare(Params, frozen=True):
    missing: float


class Sparse(Params, frozen=True):
    dropped: dict[str, GapShare]


class DropSparse(Pruning, frozen=True):
    """Drop the columns in which more than the share `missing` of train's rows are gaps."""

    name = "drop_sparse"
    example = "finish: [drop_sparse: 0.5]"
    params_type = Sparse
    takes = EVERY_TYPE
    reads = "key"

    missing: Fraction = 0.5

    def fit(self, context: Context) -> Fitting[Sparse]:
        gaps = yield from aggregate(
            lambda batch: np.array([column.null_count() for column in batch.columns]),
            lambda parts: np.sum(parts, axis=0),
        )
        shares = zip(input_names(context), (gaps / context.rows).tolist(), strict=True)
        return Sparse({name: GapShare(share) for name, share in shares if share > self.missing})


class Twin(Params, frozen=True):
    name: str
    kept: str  # The column that stays, and stands in for it.
    correlation: float


class Correlated(Params, frozen=True):
    dropped: list[Twin]


class DropCorrelated(MultiColumnStep, Pruning, frozen=True):
    """Drop each column that is correlated with one that stays by more than `above`, in either direction.

    Columns are taken in the order of their names, so of a pair, the name that sorts first stays. The
    correlation is Pearson's, over the train rows in which both have a value; it needs three such rows. It
    takes at most 5,000 columns.
    """

    name = "drop_correlated"
    example = "columns:\n  plan, channel: [one_hot]\nfinish: [drop_correlated: 0.6]"
    params_type = Correlated
    takes = ("number", "flag")

    above: Fraction = 0.95

    def prepared(self, context: Context) -> None:
        super().prepared(context)
        limit_columns(context, MAX_PCA_COLUMNS)

    def dropped(self, params: Correlated) -> list[str]:
        return [twin.name for twin in params.dropped]

    def fit(self, context: Context) -> Fitting[Correlated]:
        names, found = input_names(context), (yield from column_moments())
        varied = np.flatnonzero(deviations(context, found, names)).tolist()
        varied.sort(key=names.__getitem__)
        kept: list[int] = []
        dropped = []
        # A pass for each stripe of the table of pairs, which for 5,000 columns is too large to hold whole.
        width = _PAIRS_AT_ONCE // len(names)
        for start in range(0, len(varied), width):
            stripe, before = varied[start : start + width], len(kept)
            others = kept + stripe
            values, sizes = yield from correlations(stripe, others, found)
            values = np.where(sizes > 2, values.round(12), 0.0)  # Any two points lie on a line.
            stays = np.arange(len(others)) < before
            for place, (index, row) in enumerate(zip(stripe, values, strict=True)):
                strengths = np.abs(row) * stays
                if strengths[nearest := strengths.argmax()] > self.above:
                    dropped.append(Twin(names[index], names[others[nearest]], float(row[nearest])))
                else:
                    kept.append(index)
                    stays[before + place] = True
        return Correlated(dropped)


def _varies(chosen: Integers) -> Fitting[list[bool]]:
    """Whether each of some text columns has two levels or more."""

    def ends(column: pl.Series) -> set[Any]:
        return {column.min(), column.max()} - {None}

    def measure(batch: Batch) -> list[set[Any]]:
        return [ends(batch.columns[index]) for index in chosen]

    def merge(parts: list[list[set[Any]]]) -> list[set[Any]]:
        return [set(sorted(set().union(*each))[:2]) for each in zip(*parts, strict=True)]

    return [len(levels) > 1 for levels in (yield from aggregate(measure, merge))]
