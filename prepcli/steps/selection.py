"""Feature selection: by variance, missing values, correlation, or a score against the target."""

from collections.abc import Collection, Sequence
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl
from msgspec import Meta

from prepcli.data.arrays import Floats, Integers, set_missing
from prepcli.data.batch import Batch, Context, CrossFit
from prepcli.data.column_data import ColumnData
from prepcli.data.limits import MAX_PCA_COLUMNS
from prepcli.data.matrix import MatrixData
from prepcli.data.messages import counted, listed, quoted
from prepcli.data.schema import Column
from prepcli.data.values.read_as import ReadAs
from prepcli.stats.aggregation import Fitting, Params, aggregate
from prepcli.stats.counts import top_shares
from prepcli.stats.moments import column_moments, correlations, deviations, spreads
from prepcli.steps.base import EVERY_TYPE, AtLeastOne, Fraction, ShapeStep, Step, Traits, require
from prepcli.steps.feature_scores import (
    FOLDS,
    MOST_CLASSES,
    MOST_MODELLED_CLASSES,
    MOST_MODELLED_COLUMNS,
    importances,
    information_value,
    linear_scores,
    mutual_information,
    target_classes,
)
from prepcli.steps.multivariate import MultiColumnStep, input_names, limit_columns, per_feature, sparse_of

_PAIRS_AT_ONCE = 2**20


class FeatureSelector(ShapeStep, frozen=True):
    """Drops the columns that its fitted parameters list."""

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
                warning=len(names) == len(input_names(context)) > 1,
            )
        return dict.fromkeys(names)


_Reason = dict[Literal["variance", "share", "missing"], float]  # The figure that decided it.


class DroppedColumns(Params, frozen=True):
    is_layout = True

    dropped: dict[str, _Reason]


class DropConstant(FeatureSelector, frozen=True):
    """Feature selection: drop constant, empty and low-variance columns.

    A column is dropped if it has at most one distinct value in the training set. Numbers and booleans are
    also dropped if their variance is at most `variance`, as in VarianceThreshold. With `share`, a column of
    any type is also dropped if one value makes up at least that share of its values. Missing values are
    ignored, so to keep the information in them, put `impute` with `indicator` first. A sparse matrix stays
    sparse.
    """

    example = "columns:\n  country: [one_hot]\nfinish: [drop_constant: 0.01]"
    takes = EVERY_TYPE

    variance: Annotated[float, Meta(ge=0)] = 0.0
    share: Annotated[float, Meta(ge=0.01, le=1)] | None = None

    def for_matrix(self) -> Step:
        return self

    def read_as(self, column: Column) -> ReadAs:
        return column.kind if column.kind in ("number", "flag") else "category"

    def fit(self, context: Context) -> Fitting[DroppedColumns]:
        def as_numbers(batch: Batch) -> list[ColumnData]:
            """Text varies if its hashes do."""
            return [
                ColumnData(set_missing(column.series().hash(), column.null_mask()))
                if not isinstance(column, MatrixData) and column.dtype == pl.String
                else column
                for column in batch.data
            ]

        names, found = input_names(context), (yield from column_moments(as_numbers))
        is_text = np.repeat(
            [self.read_as(column) == "category" for column in context.columns],
            [len(column.names) for column in context.columns],
        )
        # Squares that overflow belong to a column that varies, and there is no more to know of it.
        varies = np.where(is_text, found.low < found.high, ~np.isfinite(found.squares))
        variances = np.where(varies, np.inf, spreads(found) ** 2)
        # To 12 digits, so that a variance that equals the limit does not pass it by rounding.
        low = variances <= self.variance * (1 + 1e-12)
        dropped: dict[int, _Reason] = {
            n: {"variance": float(variances[n])} for n in np.flatnonzero(low).tolist()
        }
        if (least := self.share) is not None:
            shares = yield from per_feature(
                context, lambda _: top_shares(as_numbers, least), lambda _: _sparse_top_shares(least)
            )
            dropped |= {
                n: {"share": float(shares[n])} for n in np.flatnonzero(~low & (shares >= least)).tolist()
            }
        return DroppedColumns({names[index]: dropped[index] for index in sorted(dropped)})


def _sparse_top_shares(least: float) -> Fitting[Floats]:
    """As `top_shares`. A value other than zero can have that share in only a few columns."""

    def measure(batch: Batch) -> Integers:
        matrix = sparse_of(batch)
        filled = np.bincount(matrix.indices[matrix.values != 0], minlength=matrix.width)
        return np.append(filled, np.count_nonzero(~matrix.missing))

    counts = yield from aggregate(measure, lambda parts: np.sum(parts, axis=0))
    filled, size = counts[:-1], counts[-1]
    shares: Floats = (size - filled) / size
    if len(full := np.flatnonzero(filled / size >= least)):
        shares[full] = yield from top_shares(lambda batch: sparse_of(batch).select(full).columns(), least)
    return shares


class DropSparse(FeatureSelector, frozen=True):
    """Feature selection: drop the columns whose share of missing values in training is above `missing`."""

    example = "finish: [drop_sparse: 0.5]"
    takes = EVERY_TYPE
    reads = "key"

    missing: Fraction = 0.5

    def fit(self, context: Context) -> Fitting[DroppedColumns]:
        missing = yield from aggregate(
            lambda batch: np.array([column.null_count() for column in batch.columns]),
            lambda parts: np.sum(parts, axis=0),
        )
        shares = zip(context.names, (missing / context.rows).tolist(), strict=True)
        return DroppedColumns({name: {"missing": share} for name, share in shares if share > self.missing})


class CorrelatedColumn(Params, frozen=True):
    name: str
    kept: str  # The column that stays, and is most correlated with it.
    correlation: float


class CorrelatedColumns(Params, frozen=True):
    is_layout = True

    dropped: list[CorrelatedColumn]


class DropCorrelated(MultiColumnStep, FeatureSelector, frozen=True):
    """Feature selection: drop each column whose absolute correlation with a kept one exceeds `above`.

    Columns are taken in the order of their names, so of a pair, the name that sorts first stays. The
    correlation is Pearson's, over the training rows in which both have a value; it needs three such rows. It
    takes at most 5,000 columns.
    """

    example = "columns:\n  plan, channel: [one_hot]\nfinish: [drop_correlated: 0.6]"
    takes = ("number", "flag")

    above: Fraction = 0.95

    def prepared(self, context: Context) -> None:
        super().prepared(context)
        limit_columns(context, MAX_PCA_COLUMNS)

    def dropped(self, params: CorrelatedColumns) -> list[str]:
        return [column.name for column in params.dropped]

    def fit(self, context: Context) -> Fitting[CorrelatedColumns]:
        names, found = context.names, (yield from column_moments())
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
            for position, (index, row) in enumerate(zip(stripe, values, strict=True)):
                strengths = np.abs(row) * stays
                if strengths[nearest := strengths.argmax()] > self.above:
                    dropped.append(
                        CorrelatedColumn(names[index], names[others[nearest]], float(row[nearest]))
                    )
                else:
                    kept.append(index)
                    stays[before + position] = True
        return CorrelatedColumns(dropped)


class FeatureScores(Params, frozen=True):
    """Best first."""

    is_layout = True

    kept: dict[str, float]
    dropped: dict[str, float]


class Select(MultiColumnStep, FeatureSelector, frozen=True):
    """Feature selection: keep the columns that score best against the target.

    It keeps the `top` columns, or those that score at least `min`, or those that do both. Ties go to the
    earlier column. Every method but `importance` keeps a sparse matrix sparse.

    `correlation` is the absolute Pearson correlation; against three classes or more, the correlation ratio.
    `f_score` is as in f_regression and f_classif. Both skip a column's missing values.

    `mutual_info` also finds nonlinear relations. It is in nats, between up to 32 quantile bins and one for
    missing values, corrected for chance.

    `iv` is the information value against two classes, as `woe` defines it. A column with up to 32 distinct
    values has a bin for each, any other has deciles, and missing values have one more.

    `importance` is the R² (for classes, the Brier skill score) that boosted trees lose without the column,
    over three folds that follow the split's method. Columns that can replace each other all score low, so put
    `drop_correlated` first. It needs the extra `sklearn`, takes at most 200 columns and 20 classes, and is
    fitted on a seeded sample of 10,000 rows.
    """

    example = (
        "target: churned\ncolumns:\n  plan, channel: [one_hot]\nfinish: [select: {method: f_score, top: 5}]"
    )
    takes = ("number", "flag")

    method: Literal["correlation", "f_score", "mutual_info", "iv", "importance"] = "correlation"
    top: AtLeastOne | None = None
    min: float | None = None

    def __post_init__(self) -> None:
        require(
            self.top is not None or self.min is not None,
            "give `top`, `min` or both",
            f"for example, `select: {{method: {self.method}, top: 10}}`",
        )

    @property
    def traits(self) -> Traits:
        # Shuffled folds would reward a column that dates a row.
        return Traits(
            multivariate=True,
            uses_target=True,
            cross_fit=CrossFit(FOLDS, forward=True) if self.method == "importance" else None,
        )

    def for_matrix(self) -> Step | None:
        return None if self.method == "importance" else self

    def prepared(self, context: Context) -> None:
        super().prepared(context)
        if self.method == "importance":
            limit_columns(context, MOST_MODELLED_COLUMNS)

    def fit(self, context: Context) -> Fitting[FeatureScores]:
        # To 12 digits, so that rounding neither breaks a tie nor fails a score that equals `min`.
        found = [float(f"{score:.12g}") for score in (yield from self._scores(context)).tolist()]
        ranked = sorted(zip(input_names(context), found, strict=True), key=lambda pair: -pair[1])
        count = sum(self.min is None or score >= self.min for _, score in ranked[: self.top])
        if not count:
            raise context.error(
                f"no column scores {self.min:g}; the best has {ranked[0][1]:.3g}", "lower `min`"
            )
        return FeatureScores(dict(ranked[:count]), dict(ranked[count:]))

    def _scores(self, context: Context) -> Fitting[Floats]:
        if self.method == "iv":
            return (yield from information_value(context))
        most = MOST_MODELLED_CLASSES if self.method == "importance" else MOST_CLASSES
        classes = yield from target_classes(context, most)
        if self.method == "importance":
            return (yield from importances(context, classes))
        if self.method == "mutual_info":
            return (yield from mutual_information(context, classes))
        return (yield from linear_scores(context, classes, f_score=self.method == "f_score"))
