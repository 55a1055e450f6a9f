"""Feature selection by a score against the target."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from prepcli.data.arrays import Floats, Integers, floats, present
from prepcli.data.batch import Batch, Context, CrossFit
from prepcli.data.categories import Categories
from prepcli.data.errors import needs_extra
from prepcli.stats.aggregation import Fitting, Params, aggregate, sample
from prepcli.stats.counts import value_counts
from prepcli.stats.moments import (
    Moments,
    column_moments,
    correlations,
    deviations,
    merge_moments,
    moments_per_code,
)
from prepcli.steps.base import AtLeastOne, Traits, require
from prepcli.steps.multivariate import (
    MultiColumnStep,
    affordable_rows,
    input_names,
    limit_columns,
    noted_sample,
)
from prepcli.steps.numeric.bins import Cuts
from prepcli.steps.selection.pruning import Pruning

_MOST_CLASSES = 1000
_EDGE_ROWS, _MOST_BINS = 20_000, 32


class Explained(NamedTuple):
    """By a line through each column and a number target, or by the means of a column's classes."""

    share: Floats  # Of the variance.
    terms: Floats  # What was fitted, besides the overall mean.
    sizes: Floats

    @property
    def f_score(self) -> Floats:
        # A perfect fit gets a very large score, as the state cannot hold infinity.
        odds = self.share / np.maximum(1 - self.share, 1e-12)
        return odds * np.maximum(self.sizes - self.terms - 1, 0) / np.maximum(self.terms, 1)


def with_target(batch: Batch) -> list[pl.Series]:
    return [*batch.columns, batch.target.series()]


def target_classes(context: Context) -> Fitting[Categories | None]:
    """None for a number target."""
    if context.task == "number":
        return None
    found = yield from value_counts(lambda batch: with_target(batch)[-1], "text")
    if len(found.values) > _MOST_CLASSES:
        raise context.error(
            f"the target has {len(found.values):,} classes, and it takes {_MOST_CLASSES:,}",
            "for a number target, say `task: number`",
        )
    return Categories(found.values)


def explained(context: Context, classes: Categories | None) -> Fitting[Explained]:
    """Over the rows in which the column has a value."""
    names = input_names(context)
    if classes is None:
        assert context.target is not None
        found = yield from column_moments(with_target)
        deviations(context, found, [*names, context.target.name])
        values, sizes = yield from correlations(list(range(len(names))), [len(names)], found, with_target)
        share, terms, sizes = values[:, 0] ** 2, np.ones(len(names)), sizes[:, 0]
    else:
        each = yield from aggregate(lambda batch: _class_moments(batch, classes), merge_moments)
        found = merge_moments([Moments(*fields) for fields in zip(*each, strict=True)])
        between = (each.size * (each.mean - found.mean) ** 2).sum(axis=0)
        share = np.where(deviations(context, found, names) > 0, between / found.squares, 0.0)
        terms, sizes = (each.size > 0).sum(axis=0) - 1.0, found.size
    # With no more rows than things fitted, any column would fit perfectly.
    return Explained(np.where(sizes > terms + 1, np.minimum(share, 1), 0.0), terms, sizes)


def mutual_information(context: Context, classes: Categories | None) -> Fitting[Floats]:
    """In nats, between bins of equal shares. The edges come from a sample, the counts from all of train."""
    bins = min(max(round(context.rows ** (1 / 3)), 2), _MOST_BINS)
    some = yield from sample(context, affordable_rows(context, _EDGE_ROWS), with_target)
    cuts = [_cuts(column, bins) for column in (some if classes is None else some[:-1])]
    height = bins + 1 if classes is None else len(classes) + 1

    def codes(column: pl.Series, cut: Cuts) -> Integers:
        """Gaps have the last bin."""
        values = floats(column)
        return np.where(np.isnan(values), bins, cut.codes(values)).astype(np.int64)

    def measure(batch: Batch) -> Integers:
        target = with_target(batch)[-1]
        rows = codes(target, cuts[-1]) if classes is None else classes.exact_codes(target) % height
        rows = rows * (bins + 1)
        pairs = (rows + codes(column, cut) for column, cut in zip(batch.columns, cuts, strict=False))
        return np.array([np.bincount(pair, minlength=height * (bins + 1)) for pair in pairs])

    counts = yield from aggregate(measure, lambda parts: np.sum(parts, axis=0))
    return _information(counts.reshape(-1, height, bins + 1)[:, :-1].astype(np.float64))


def _class_moments(batch: Batch, classes: Categories) -> Moments:
    """Tables of classes by columns."""
    codes, count = classes.exact_codes(with_target(batch)[-1]), len(classes)

    def per_class(values: Floats) -> Sequence[Floats]:
        known = (codes >= 0) & ~np.isnan(values)
        return moments_per_code(values[known], codes[known], count, ranges=False)

    each = [per_class(floats(column)) for column in batch.columns]
    return Moments(*map(np.column_stack, zip(*each, strict=True)))


def _cuts(column: pl.Series, bins: int) -> Cuts:
    values = np.sort(present(floats(column)))
    if not len(values):
        return Cuts([0.0])
    distinct = np.unique(values)
    if 1 < len(distinct) <= bins:
        return Cuts(distinct[1:].tolist())
    return Cuts.of(values[0], values[-1], values[np.arange(1, bins) * len(values) // bins])


def _information(counts: Floats) -> Floats:
    """Of each table of counts, less what chance alone would give a table of its shape (Miller and Madow)."""
    size = np.maximum(counts.sum(axis=(1, 2)), 1)
    rows, columns = counts.sum(axis=2, keepdims=True), counts.sum(axis=1, keepdims=True)
    terms = np.where(counts > 0, counts * np.log(counts * size[:, None, None] / (rows * columns)), 0.0)
    freedom = ((rows > 0).sum(axis=(1, 2)) - 1) * ((columns > 0).sum(axis=(1, 2)) - 1)
    found: Floats = np.maximum(terms.sum(axis=(1, 2)) - freedom / 2, 0) / size
    return found


FOLDS, MOST_COLUMNS = 3, 200
_MOST_ROWS, _MOST_MODELLED_CLASSES = 10_000, 20


def importances(context: Context, classes: Categories | None) -> Fitting[Floats]:
    """The loss in cross-validated R². Classes are columns of 0 and 1, which makes it Brier's skill score."""
    with needs_extra("sklearn", "select by importance"):
        import sklearn.ensemble  # noqa: F401  # Loaded now, so that the limit below reaches its threads.
    from threadpoolctl import threadpool_limits

    if classes is not None and len(classes) > _MOST_MODELLED_CLASSES:
        raise context.error(
            f"the target has {len(classes):,} classes, and `importance` takes {_MOST_MODELLED_CLASSES}",
            "choose another `method`",
        )

    def pick(batch: Batch) -> list[pl.Series]:
        *columns, target = with_target(batch)
        if classes is not None:
            target = pl.Series(classes.exact_codes(target)).cast(pl.UInt32, strict=False)
        return [*columns, target, pl.Series(batch.fold)]

    table = np.column_stack(
        [floats(column) for column in (yield from noted_sample(context, _MOST_ROWS, pick))]
    )
    table = table[~np.isnan(table[:, -2])]
    rows, target, fold = table[:, :-2], table[:, -2], table[:, -1].astype(np.int64)
    if classes is None:
        truth = target[:, None] / (np.abs(target).max(initial=0) or 1)
        truth = (truth - truth.mean()) / (truth.std() or 1)
    else:
        truth = np.eye(len(classes))[target.astype(np.int64)]
    assert context.folds is not None
    splits = [(sources[fold], fold == number) for number, sources in enumerate(context.folds.sources)]
    splits = [(known, held) for known, held in splits if known.any() and held.any()]
    if not splits:
        raise context.error("train has too few rows with a target, or too few groups or times, for two folds")

    def error(columns: Floats) -> float:
        return sum(
            np.square(truth[held] - _predictions(columns[known], truth[known], columns[held])).sum()
            for known, held in splits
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


class Scores(Params, frozen=True):
    """Best first."""

    kept: dict[str, float]
    dropped: dict[str, float]


class Select(MultiColumnStep, Pruning, frozen=True):
    """Keep the `top` columns by a score against the target, or those that score `min`, or those that do both.

    `correlation` is the size of Pearson's; against three classes or more, the correlation ratio. `f_score` is
    as f_regression and f_classif. Both skip a column's gaps. Ties go to the earlier column.

    `mutual_info` also finds curves. It is in nats, between up to 32 bins of equal shares and one for gaps,
    less what chance would give.

    `importance` is the R² (for classes, the Brier skill score) that boosted trees lose without the column,
    over three folds that follow the split's method. Columns that stand in for each other all score low, so
    put `drop_correlated` first. It needs the extra `sklearn`, takes at most 200 columns and 20 classes, and
    learns from a seeded sample of 10,000 rows.
    """

    name = "select"
    example = (
        "target: churned\ncolumns:\n  plan, channel: [one_hot]\nfinish: [select: {method: f_score, top: 5}]"
    )
    params_type = Scores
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
            cross_fit=CrossFit(FOLDS, forward=True) if self.method == "importance" else None,
        )

    def prepared(self, context: Context) -> None:
        super().prepared(context)
        if self.method == "importance":
            limit_columns(context, MOST_COLUMNS)

    def fit(self, context: Context) -> Fitting[Scores]:
        # To 12 digits, so that rounding neither breaks a tie nor fails a score that equals `min`.
        found = [float(f"{score:.12g}") for score in (yield from self._scores(context))]
        ranked = sorted(zip(input_names(context), found, strict=True), key=lambda pair: -pair[1])
        count = sum(self.min is None or score >= self.min for _, score in ranked[: self.top])
        if not count:
            raise context.error(
                f"no column scores {self.min:g}; the best has {ranked[0][1]:.3g}", "lower `min`"
            )
        return Scores(dict(ranked[:count]), dict(ranked[count:]))

    def _scores(self, context: Context) -> Fitting[Floats]:
        classes = yield from target_classes(context)
        if self.method == "importance":
            return (yield from importances(context, classes))
        if self.method == "mutual_info":
            return (yield from mutual_information(context, classes))
        found = yield from explained(context, classes)
        return found.f_score if self.method == "f_score" else np.sqrt(found.share)
