"""How much each of some columns tells of the target."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from prepcli.core.arrays import Floats, Integers, floats, present
from prepcli.core.asking import Learning, ask
from prepcli.core.batch import Batch
from prepcli.core.context import Context
from prepcli.core.held import as_series
from prepcli.core.levels import Levels
from prepcli.core.statistics.columns import column_moments, correlations, deviations
from prepcli.core.statistics.counts import value_counts
from prepcli.core.statistics.moments import Moments, merge_moments, moments_per_code
from prepcli.core.statistics.samples import sample
from prepcli.steps.numbers.bins import Cuts
from prepcli.steps.together import affordable_rows, input_names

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
    return [*batch.columns, as_series(batch.target)]


def target_classes(context: Context) -> Learning[Levels | None]:
    """None for a number target."""
    if context.task == "number":
        return None
    found = yield from value_counts(lambda batch: with_target(batch)[-1], "text")
    if len(found.values) > _MOST_CLASSES:
        raise context.error(
            f"the target has {len(found.values):,} classes, and it takes {_MOST_CLASSES:,}",
            "for a number target, say `task: number`",
        )
    return Levels(found.values)


def explained(context: Context, classes: Levels | None) -> Learning[Explained]:
    """Over the rows in which the column has a value."""
    names = input_names(context)
    if classes is None:
        assert context.target is not None
        found = yield from column_moments(with_target)
        deviations(context, found, [*names, context.target.name])
        values, sizes = yield from correlations(list(range(len(names))), [len(names)], found, with_target)
        share, terms, sizes = values[:, 0] ** 2, np.ones(len(names)), sizes[:, 0]
    else:
        each = yield from ask(lambda batch: _class_moments(batch, classes), merge_moments)
        found = merge_moments([Moments(*fields) for fields in zip(*each, strict=True)])
        between = (each.size * (each.mean - found.mean) ** 2).sum(axis=0)
        share = np.where(deviations(context, found, names) > 0, between / found.squares, 0.0)
        terms, sizes = (each.size > 0).sum(axis=0) - 1.0, found.size
    # With no more rows than things fitted, any column would fit perfectly.
    return Explained(np.where(sizes > terms + 1, np.minimum(share, 1), 0.0), terms, sizes)


def mutual_information(context: Context, classes: Levels | None) -> Learning[Floats]:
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

    counts = yield from ask(measure, lambda parts: np.sum(parts, axis=0))
    return _information(counts.reshape(-1, height, bins + 1)[:, :-1].astype(np.float64))


def _class_moments(batch: Batch, classes: Levels) -> Moments:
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
