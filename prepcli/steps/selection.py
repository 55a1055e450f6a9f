"""Feature selection: by variance, missing values, correlation, or a score against the target."""

from collections.abc import Collection, Sequence
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl
from msgspec import Meta

from prepcli.data.arrays import Floats, Integers, floats, mask, present, set_missing
from prepcli.data.batch import Batch, Context, CrossFit
from prepcli.data.categories import Categories
from prepcli.data.errors import needs_extra
from prepcli.data.limits import MAX_PCA_COLUMNS
from prepcli.data.messages import counted, listed, quoted
from prepcli.data.schema import Column
from prepcli.data.values.read_as import ReadAs
from prepcli.stats.aggregation import Fitting, Params, aggregate, sample
from prepcli.stats.counts import value_counts
from prepcli.stats.moments import class_moments, column_moments, correlations, deviations, spreads
from prepcli.steps.base import EVERY_TYPE, AtLeastOne, Fraction, ShapeStep, Traits, require
from prepcli.steps.multivariate import MultiColumnStep, limit_columns, sample_size, training_sample
from prepcli.steps.numeric.bins import BinEdges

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
        if not set(self.dropped(params)) <= set(context.names):
            raise ValueError("it drops a column that it was not given")

    def reshape(self, context: Context, params: Any, every: Sequence[Column]) -> dict[str, str | None]:
        if names := self.dropped(params):
            context.notice(
                f"dropped {counted(len(names), 'column')}: {listed(map(quoted, names))}",
                warning=len(names) == len(context.columns) > 1,
            )
        return dict.fromkeys(names)


class DroppedColumns(Params, frozen=True):
    dropped: dict[str, dict[Literal["variance", "missing"], float]]  # With the figure that decided it.


class DropConstant(FeatureSelector, frozen=True):
    """Feature selection: drop constant, empty and low-variance columns.

    A column is dropped if it has at most one distinct value in the training set. Numbers and booleans are
    also dropped if their variance is at most `variance`, as in VarianceThreshold. Missing values are ignored,
    so to keep the information in them, put `impute` with `indicator` first.
    """

    example = "columns:\n  country: [one_hot]\nfinish: [drop_constant: 0.01]"
    takes = EVERY_TYPE

    variance: Annotated[float, Meta(ge=0)] = 0.0

    def read_as(self, column: Column) -> ReadAs:
        return column.kind if column.kind in ("number", "flag") else "category"

    def fit(self, context: Context) -> Fitting[DroppedColumns]:
        def as_numbers(batch: Batch) -> list[pl.Series]:
            """Text varies if its hashes do."""
            return [
                set_missing(column.hash(), mask(column.is_null())) if column.dtype == pl.String else column
                for column in batch.columns
            ]

        names, found = context.names, (yield from column_moments(as_numbers))
        is_text = np.array([self.read_as(column) == "category" for column in context.columns])
        # Squares that overflow belong to a column that varies, and there is no more to know of it.
        varies = np.where(is_text, found.low < found.high, ~np.isfinite(found.squares))
        variances = np.where(varies, np.inf, spreads(found) ** 2)
        # To 12 digits, so that a variance that equals the limit does not pass it by rounding.
        low = np.flatnonzero(variances <= self.variance * (1 + 1e-12)).tolist()
        return DroppedColumns({names[index]: {"variance": float(variances[index])} for index in low})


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


_MOST_CLASSES = 1000
_EDGE_ROWS, _MOST_BINS = 20_000, 32


def _with_target(batch: Batch) -> list[pl.Series]:
    return [*batch.columns, batch.target.series()]


def _target_classes(context: Context, most: int) -> Fitting[Categories | None]:
    """The target's classes, or None for a numeric target."""
    if context.task == "number":
        return None
    found = yield from value_counts(lambda batch: batch.target, "text")
    if len(found.values) > most:
        raise context.error(
            f"the target has {len(found.values):,} classes, and this `method` takes {most:,}",
            f"for a number target, say `task: number`; only `importance` takes fewer than {_MOST_CLASSES:,}",
        )
    return Categories(found.values)


def _linear_scores(context: Context, classes: Categories | None) -> Fitting[tuple[Floats, Floats]]:
    """Each column's R² and F score, from a line or from class means, over the rows where it has a value."""
    names = context.names
    if classes is None:
        assert context.target is not None
        found = yield from column_moments(_with_target)
        deviations(context, found, [*names, context.target.name])
        values, sizes = yield from correlations(list(range(len(names))), [len(names)], found, _with_target)
        share, terms, sizes = values[:, 0] ** 2, np.ones(len(names)), sizes[:, 0]
    else:
        each, found = yield from class_moments(classes)
        between = (each.size * (each.mean - found.mean) ** 2).sum(axis=0)
        share = np.where(deviations(context, found, names) > 0, between / found.squares, 0.0)
        terms, sizes = (each.size > 0).sum(axis=0) - 1.0, found.size
    # With no more rows than fitted terms, any column would fit perfectly.
    share = np.where(sizes > terms + 1, np.minimum(share, 1), 0.0)
    odds = share / np.maximum(1 - share, 1e-12)  # The state cannot hold a perfect fit's infinity.
    return share, odds * np.maximum(sizes - terms - 1, 0) / np.maximum(terms, 1)


def _mutual_information(context: Context, classes: Categories | None) -> Fitting[Floats]:
    """In nats, between quantile bins. The edges come from a sample, the counts from all training rows."""
    bins = min(max(round(context.rows ** (1 / 3)), 2), _MOST_BINS)
    sampled = yield from sample(context, sample_size(context, _EDGE_ROWS), _with_target)
    edges = [_quantile_edges(column, bins) for column in (sampled if classes is None else sampled[:-1])]
    height = bins + 1 if classes is None else len(classes) + 1

    def codes(column: pl.Series, own: BinEdges) -> Integers:
        """Missing values have the last bin."""
        values = floats(column)
        return np.where(np.isnan(values), bins, own.codes(values)).astype(np.int64)

    def measure(batch: Batch) -> Integers:
        target = batch.target.series()
        rows = codes(target, edges[-1]) if classes is None else classes.exact_codes(target) % height
        rows = rows * (bins + 1)
        pairs = (rows + codes(column, own) for column, own in zip(batch.columns, edges, strict=False))
        return np.array([np.bincount(pair, minlength=height * (bins + 1)) for pair in pairs])

    counts = yield from aggregate(measure, lambda parts: np.sum(parts, axis=0))
    return _information(counts.reshape(-1, height, bins + 1)[:, :-1].astype(np.float64))


def _quantile_edges(column: pl.Series, bins: int) -> BinEdges:
    values = np.sort(present(floats(column)))
    if not len(values):
        return BinEdges([0.0])
    distinct = np.unique(values)
    if 1 < len(distinct) <= bins:
        return BinEdges(distinct[1:].tolist())
    return BinEdges.of(values[0], values[-1], values[np.arange(1, bins) * len(values) // bins])


def _information(counts: Floats) -> Floats:
    """The mutual information of each contingency table, with the Miller-Madow bias correction."""
    size = np.maximum(counts.sum(axis=(1, 2)), 1)
    rows, columns = counts.sum(axis=2, keepdims=True), counts.sum(axis=1, keepdims=True)
    terms = np.where(counts > 0, counts * np.log(counts * size[:, None, None] / (rows * columns)), 0.0)
    freedom = ((rows > 0).sum(axis=(1, 2)) - 1) * ((columns > 0).sum(axis=(1, 2)) - 1)
    found: Floats = np.maximum(terms.sum(axis=(1, 2)) - freedom / 2, 0) / size
    return found


_FOLDS, _MOST_MODELLED_COLUMNS = 3, 200
_MOST_ROWS, _MOST_MODELLED_CLASSES = 10_000, 20


def _importances(context: Context, classes: Categories | None) -> Fitting[Floats]:
    """The cross-validated R² lost without each column. For one-hot classes, it is the Brier skill score."""
    with needs_extra("sklearn", "select by importance"):
        import sklearn.ensemble  # noqa: F401  # Loaded now, so that the limit below reaches its threads.
    from threadpoolctl import threadpool_limits

    def pick(batch: Batch) -> list[pl.Series]:
        *columns, target = _with_target(batch)
        if classes is not None:
            target = pl.Series(classes.exact_codes(target)).cast(pl.UInt32, strict=False)
        return [*columns, target, pl.Series(batch.fold)]

    table = yield from training_sample(context, _MOST_ROWS, pick)
    table = table[~np.isnan(table[:, -2])]
    rows, target, fold = table[:, :-2], table[:, -2], table[:, -1].astype(np.int64)
    if classes is None:
        truth = target[:, None] / (np.abs(target).max(initial=0) or 1)
        truth = (truth - truth.mean()) / (truth.std() or 1)
    else:
        truth = np.eye(len(classes))[target.astype(np.int64)]
    assert context.folds is not None
    splits = [(sources[fold], fold == number) for number, sources in enumerate(context.folds.sources)]
    splits = [(train, test) for train, test in splits if train.any() and test.any()]
    if not splits:
        raise context.error("too few training rows with a target, or too few groups or times, for two folds")

    def error(columns: Floats) -> float:
        return sum(
            np.square(truth[test] - _predictions(columns[train], truth[train], columns[test])).sum()
            for train, test in splits
        )

    with threadpool_limits(1):  # Sums must round alike on any number of cores.
        errors = np.array([error(np.delete(rows, index, axis=1)) for index in range(rows.shape[1])])
        losses: Floats = (errors - error(rows)) / (error(rows[:, :0]) or 1)
    return losses


def _predictions(rows: Floats, truth: Floats, new: Floats) -> Floats:
    from sklearn.ensemble import HistGradientBoostingRegressor

    varied = np.fmin.reduce(rows) < np.fmax.reduce(rows)
    varied |= np.isnan(rows).any(axis=0) & ~np.isnan(rows).all(axis=0)
    if not varied.any():
        return np.asarray(truth.mean(axis=0))
    model = HistGradientBoostingRegressor(
        learning_rate=0.25,
        max_iter=min(max(len(rows) // 10, 5), 30),
        max_leaf_nodes=12,
        max_bins=63,
        min_samples_leaf=min(max(len(rows) // 10, 1), 20),
        early_stopping=False,
        random_state=0,
    )
    rows, new = rows[:, varied], new[:, varied]
    if truth.shape[1] == 2:  # Each of two classes is what the other is not.
        second = model.fit(rows, truth[:, 1]).predict(new)
        return np.column_stack([1 - second, second])
    return np.column_stack([model.fit(rows, column).predict(new) for column in truth.T])


class FeatureScores(Params, frozen=True):
    """Best first."""

    kept: dict[str, float]
    dropped: dict[str, float]


class Select(MultiColumnStep, FeatureSelector, frozen=True):
    """Feature selection: keep the columns that score best against the target.

    It keeps the `top` columns, or those that score at least `min`, or those that do both. Ties go to the
    earlier column.

    `correlation` is the absolute Pearson correlation; against three classes or more, the correlation ratio.
    `f_score` is as in f_regression and f_classif. Both skip a column's missing values.

    `mutual_info` also finds nonlinear relations. It is in nats, between up to 32 quantile bins and one for
    missing values, corrected for chance.

    `importance` is the R² (for classes, the Brier skill score) that boosted trees lose without the column,
    over three folds that follow the split's method. Columns that can replace each other all score low, so put
    `drop_correlated` first. It needs the extra `sklearn`, takes at most 200 columns and 20 classes, and is
    fitted on a seeded sample of 10,000 rows.
    """

    example = (
        "target: churned\ncolumns:\n  plan, channel: [one_hot]\nfinish: [select: {method: f_score, top: 5}]"
    )
    takes = ("number", "flag")

    method: Literal["correlation", "f_score", "mutual_info", "importance"] = "correlation"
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
            cross_fit=CrossFit(_FOLDS, forward=True) if self.method == "importance" else None,
        )

    def prepared(self, context: Context) -> None:
        super().prepared(context)
        if self.method == "importance":
            limit_columns(context, _MOST_MODELLED_COLUMNS)

    def fit(self, context: Context) -> Fitting[FeatureScores]:
        # To 12 digits, so that rounding neither breaks a tie nor fails a score that equals `min`.
        found = [float(f"{score:.12g}") for score in (yield from self._scores(context))]
        ranked = sorted(zip(context.names, found, strict=True), key=lambda pair: -pair[1])
        count = sum(self.min is None or score >= self.min for _, score in ranked[: self.top])
        if not count:
            raise context.error(
                f"no column scores {self.min:g}; the best has {ranked[0][1]:.3g}", "lower `min`"
            )
        return FeatureScores(dict(ranked[:count]), dict(ranked[count:]))

    def _scores(self, context: Context) -> Fitting[Floats]:
        most = _MOST_MODELLED_CLASSES if self.method == "importance" else _MOST_CLASSES
        classes = yield from _target_classes(context, most)
        if self.method == "importance":
            return (yield from _importances(context, classes))
        if self.method == "mutual_info":
            return (yield from _mutual_information(context, classes))
        share, f_score = yield from _linear_scores(context, classes)
        return f_score if self.method == "f_score" else np.sqrt(share)
