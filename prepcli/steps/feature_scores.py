"""Scores of each feature against the target, for `select`."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np
import polars as pl

from prepcli.data.arrays import Floats, Integers, factorize_integers, floats, present
from prepcli.data.batch import Batch, Context
from prepcli.data.categories import Categories
from prepcli.data.column_data import ColumnData
from prepcli.data.errors import needs_extra
from prepcli.data.matrix import SparseData
from prepcli.stats.aggregation import Fitting, aggregate, concat_lists, sample
from prepcli.stats.counts import value_counts
from prepcli.stats.moments import class_moments, column_moments, correlations, deviations
from prepcli.steps.categorical.woe import information_values, two_classes
from prepcli.steps.multivariate import input_names, per_feature, sample_size, sparse_of, training_sample
from prepcli.steps.numeric.bins import BinEdges

MOST_CLASSES = 1000
_EDGE_ROWS, _MOST_BINS, _IV_BINS = 20_000, 32, 10
_CELLS_AT_ONCE = 2**19


def _with_target(batch: Batch) -> list[pl.Series]:
    return [*batch.columns, batch.target.series()]


def target_classes(context: Context, most: int) -> Fitting[Categories | None]:
    """The target's classes, or None for a numeric target."""
    if context.task == "number":
        return None
    found = yield from value_counts(lambda batch: batch.target, "text")
    if len(found.values) > most:
        raise context.error(
            f"the target has {len(found.values):,} classes, and this `method` takes {most:,}",
            f"for a number target, say `task: number`; only `importance` takes fewer than {MOST_CLASSES:,}",
        )
    return Categories(found.values)


def linear_scores(context: Context, classes: Categories | None, f_score: bool) -> Fitting[Floats]:
    """Each column's correlation or F score, from a line or class means, over its rows with a value."""
    share, terms, sizes = yield from per_feature(
        context, lambda own: _explained(own, classes), lambda own: _sparse_explained(own, classes)
    )
    # With no more rows than fitted terms, any column would fit perfectly.
    share = np.where(sizes > terms + 1, np.minimum(share, 1), 0.0)
    odds = share / np.maximum(1 - share, 1e-12)  # The state cannot hold a perfect fit's infinity.
    return odds * np.maximum(sizes - terms - 1, 0) / np.maximum(terms, 1) if f_score else np.sqrt(share)


def _explained(context: Context, classes: Categories | None) -> Fitting[Floats]:
    """Three rows: each column's R², the number of fitted terms, and the number of its values."""
    names = context.names
    if classes is None:
        assert context.target is not None
        found = yield from column_moments(_with_target)
        deviations(context, found, [*names, context.target.name])
        values, sizes = yield from correlations(list(range(len(names))), [len(names)], found, _with_target)
        return np.array([values[:, 0] ** 2, np.ones(len(names)), sizes[:, 0]])
    each, found = yield from class_moments(classes)
    between = (each.size * (each.mean - found.mean) ** 2).sum(axis=0)
    share = np.where(deviations(context, found, names) > 0, between / found.squares, 0.0)
    return np.array([share, (each.size > 0).sum(axis=0) - 1.0, found.size])


def _sparse_explained(context: Context, classes: Categories | None) -> Fitting[Floats]:
    """As `_explained`, for a sparse matrix."""
    assert context.target is not None
    names, width = input_names(context), len(context.column.names)

    def known(batch: Batch) -> tuple[SparseData, Floats]:
        """The matrix and the target or its class, in the rows that have both."""
        matrix = sparse_of(batch)
        target = batch.target.numbers() if classes is None else classes.exact_codes(batch.target)
        missing = matrix.missing | (np.isnan(target) if classes is None else target < 0)
        return matrix.without(missing).sparse() if missing.any() else matrix, np.where(
            missing, np.nan, target
        )

    found = yield from column_moments(known)
    varies = deviations(context, found, [*names, context.target.name]) > 0
    means, squares = found.mean[:-1], found.squares[:-1]
    if classes is None:

        def products(batch: Batch) -> Floats:
            matrix, target = known(batch)
            standardized = (target - found.mean[-1]) / np.sqrt(found.squares[-1])
            return np.bincount(matrix.indices, matrix.values * matrix.by_row(standardized), width).astype(
                float
            )

        between = (yield from aggregate(products, lambda parts: sum(parts[1:], parts[0]))) ** 2
        between, terms = between if varies[-1] else np.zeros(width), 1
    else:
        height = len(classes)

        def sums(batch: Batch) -> tuple[Integers, Floats]:
            """By column and class. A last column of ones gives the sizes of the classes."""
            matrix, target = known(batch)
            keys = [matrix.indices * float(height) + matrix.by_row(target), width * height + present(target)]
            return np.concatenate(keys).astype(np.int64), np.append(matrix.values, np.ones(len(keys[1])))

        keys, totals = yield from _sums_by_key(sums)
        (columns, codes), end = np.divmod(keys, height), keys.searchsorted(width * height)
        sizes = np.bincount(codes[end:], totals[end:], height)[codes[:end]]
        columns, terms = columns[:end], len(keys) - int(end) - 1
        between = np.bincount(columns, sizes * (totals[:end] / sizes - means[columns]) ** 2, width).astype(
            float
        )
        between += (found.size[:-1] - np.bincount(columns, sizes, width)) * means**2  # Classes of all zeros.
    return np.array([np.where(varies[:-1], between / squares, 0.0), np.full(width, terms), found.size[:-1]])


def _sums_by_key(pick: Callable[[Batch], tuple[Integers, Floats]]) -> Fitting[tuple[Integers, Floats]]:
    """The sorted keys that occur, and the sum of the values of each."""

    def merge(parts: list[tuple[Integers, Floats]]) -> tuple[Integers, Floats]:
        keys, values = map(np.concatenate, zip(*parts, strict=True))
        distinct, codes = factorize_integers(keys)
        return distinct, np.bincount(codes, values, len(distinct)).astype(float)

    return aggregate(lambda batch: merge([pick(batch)]), merge)


def mutual_information(context: Context, classes: Categories | None) -> Fitting[Floats]:
    """In nats, between quantile bins."""
    bins = min(max(round(context.rows ** (1 / 3)), 2), _MOST_BINS)
    return _binned_scores(context, classes, _information, bins, bins)


def information_value(context: Context) -> Fitting[Floats]:
    classes = yield from two_classes(context)
    return (yield from _binned_scores(context, classes, information_values, _IV_BINS, _MOST_BINS))


def _binned_scores(
    context: Context, classes: Categories | None, score: Callable[[Floats], Floats], cuts: int, bins: int
) -> Fitting[Floats]:
    """Score tables that count, for each column, the rows of each class in each bin. Some bins may be empty.

    A column has a bin for each of up to `bins` values, or else `cuts` quantile bins, and one for missing
    values. The edges come from a sample, the counts from all training rows.
    """
    size, height = sample_size(context, _EDGE_ROWS), bins if classes is None else len(classes)
    sampled_rows, *target = yield from sample(
        context, size, lambda batch: [pl.Series(batch.rows), *[batch.target.series()] * (classes is None)]
    )
    target_edges = [_quantile_edges(floats(column), cuts, bins) for column in target]
    chosen = sampled_rows.to_numpy()

    def sampled() -> Fitting[list[ColumnData]]:
        def measure(batch: Batch) -> list[list[ColumnData]]:
            rows = np.flatnonzero(np.isin(batch.rows, chosen))
            return [[column.gather(rows) for column in batch.data]]

        parts = yield from aggregate(measure, concat_lists)
        return [own[0].concat(own) for own in zip(*parts, strict=True)]

    def codes(values: Floats, edges: Floats) -> Integers:
        """Missing values have the last bin."""
        return np.where(np.isnan(values), bins, BinEdges(edges.tolist()).codes(values)).astype(np.int64)

    def class_codes(batch: Batch) -> Integers:
        """A row with no target has the code `height`."""
        if classes is None:
            return codes(batch.target.numbers(), target_edges[0])
        return classes.exact_codes(batch.target) % (height + 1)

    def of_dense(own: Context) -> Fitting[Floats]:
        edges = [_quantile_edges(column.numbers(), cuts, bins) for column in (yield from sampled())]

        def measure(batch: Batch) -> Integers:
            rows = class_codes(batch) * (bins + 1)
            pairs = (rows + codes(c.numbers(), own) for c, own in zip(batch.data, edges, strict=True))
            return np.array([np.bincount(pair, minlength=(height + 1) * (bins + 1)) for pair in pairs])

        counts = yield from aggregate(measure, lambda parts: np.sum(parts, axis=0))
        return score(counts.reshape(-1, height + 1, bins + 1)[:, :-1].astype(np.float64))

    def of_sparse(own: Context) -> Fitting[Floats]:
        (some,) = yield from sampled()
        assert isinstance(some, SparseData)
        return (yield from _sparse_scores(_SparseBins(some, cuts, bins), class_codes, height, score))

    return (yield from per_feature(context, of_dense, of_sparse))


def _quantile_edges(values: Floats, cuts: int, most_distinct: int) -> Floats:
    """The least value of each bin but the first."""
    values = np.sort(present(values))
    if not len(values):
        return np.zeros(1)
    distinct = values[np.append(True, values[1:] != values[:-1])]
    if 1 < len(distinct) <= most_distinct:
        return np.asarray(distinct[1:])
    edges = np.unique(values[np.arange(1, cuts) * len(values) // cuts])
    edges[0] = np.nextafter(edges[0], np.inf) if edges[0] == values[0] else edges[0]
    return np.unique(edges)


class _SparseBins:
    """The bins of all the columns of a matrix, numbered in one sequence."""

    def __init__(self, some: SparseData, cuts: int, most_distinct: int) -> None:
        """The edges come from `some` of its rows."""
        order, size = np.argsort(some.indices), int(np.count_nonzero(~some.missing))
        values, bounds = some.values[order], some.indices[order].searchsorted(np.arange(some.width + 1))

        @cache
        def ends(stored: tuple[float, ...]) -> Floats:
            column = np.zeros(size)
            column[: len(stored)] = stored
            return np.append(_quantile_edges(column, cuts, most_distinct), np.inf)

        listed = values.tolist()
        each = [ends(tuple(listed[start:stop])) for start, stop in pairwise(bounds.tolist())]
        self.counts = np.array(list(map(len, each)))  # Of each column's bins.
        self.ends, self.firsts = np.concatenate(each), np.cumsum(self.counts) - self.counts

    def of(self, columns: Integers, values: Floats) -> Integers:
        """The bin of each value."""
        found: Integers = self.firsts[columns]
        higher = np.flatnonzero(values >= self.ends[found])
        while len(higher):
            found[higher] += 1
            higher = higher[values[higher] >= self.ends[found[higher]]]
        return found


def _sparse_scores(
    bins: _SparseBins,
    class_codes: Callable[[Batch], Integers],
    height: int,
    score: Callable[[Floats], Floats],
) -> Fitting[Floats]:
    """Only the stored values are counted. What is left of each class is its zeros."""
    width, end = len(bins.counts), len(bins.ends)

    def cells(batch: Batch) -> tuple[Integers, Floats]:
        """Two last bins count the rows that have values, and those that are missing."""
        matrix, codes = sparse_of(batch), class_codes(batch)
        own = np.append(bins.of(matrix.indices.astype(np.int64), matrix.values), end + matrix.missing)
        codes = np.append(codes[matrix.rows()], codes)
        keys = (own * height + codes)[codes < height]
        return keys, np.ones(len(keys))

    keys, counts = yield from _sums_by_key(cells)
    own, codes = np.divmod(keys, height)
    filled, missing = (np.bincount(codes[own == n], counts[own == n], height) for n in (end, end + 1))
    zero_bins, scores = bins.of(np.arange(width), np.zeros(width)) - bins.firsts, np.empty(width)
    columns = np.repeat(np.arange(width), bins.counts)[own[own < end]]
    for count in np.unique(bins.counts).tolist():  # Columns with as many bins share an array of tables.
        alike, entries = np.flatnonzero(bins.counts == count), np.flatnonzero(bins.counts[columns] == count)
        places, step = alike.searchsorted(columns[entries]), max(_CELLS_AT_ONCE // (height * count), 1)
        for start in range(0, len(alike), step):
            stripe, span = alike[start : start + step], slice(*places.searchsorted([start, start + step]))
            at, tables = entries[span], np.zeros((len(stripe), height, count + 1))
            tables[places[span] - start, codes[at], own[at] - bins.firsts[columns[at]]] = counts[at]
            tables[np.arange(len(stripe)), :, zero_bins[stripe]] += filled - tables.sum(axis=2)
            tables[:, :, -1] = missing
            scores[stripe] = score(tables)
    return scores


def _information(counts: Floats) -> Floats:
    """The mutual information of each contingency table, with the Miller-Madow bias correction."""
    size = np.maximum(counts.sum(axis=(1, 2)), 1)
    rows, columns = counts.sum(axis=2, keepdims=True), counts.sum(axis=1, keepdims=True)
    terms = np.where(counts > 0, counts * np.log(counts * size[:, None, None] / (rows * columns)), 0.0)
    freedom = ((rows > 0).sum(axis=(1, 2)) - 1) * ((columns > 0).sum(axis=(1, 2)) - 1)
    found: Floats = np.maximum(terms.sum(axis=(1, 2)) - freedom / 2, 0) / size
    return found


FOLDS, MOST_MODELLED_COLUMNS = 3, 200
_MOST_ROWS, MOST_MODELLED_CLASSES = 10_000, 20


def importances(context: Context, classes: Categories | None) -> Fitting[Floats]:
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
