"""Scores how well one column predicts another."""

from functools import cached_property

import numpy as np
import polars as pl

from prepcli.analysis.audit.formula import EXACT
from prepcli.data.arrays import Floats, Integers, Mask, floats
from prepcli.data.random import random_bits

_BINS = (4, 16, 64, 256)
_MOST_CLASSES = 20  # The rest count as one.
_PRIOR = 0.1  # The weight of the overall mean in a category's mean, in rows.
_FEWEST_ROWS, _FEWEST_OTHERS, _FEWEST_REPEATS = 20, 8, 50


class TargetScorer:
    """Scores how well one column predicts the target, by leave-one-out means."""

    def __init__(self, values: pl.Series, with_ranks: bool = True) -> None:
        """Text values are classes. Each class becomes an indicator, which gives the Brier skill score."""
        self.values, codes = values, rank_codes(values)
        self._codes, sizes = codes, np.bincount(codes)
        # With few rows, or few outside the most frequent value, some column is bound to fit by chance.
        self.has_enough_rows = len(values) >= _FEWEST_ROWS and len(values) - sizes.max() >= _FEWEST_OTHERS
        if values.dtype == pl.String:
            codes = np.argsort(np.argsort(-sizes, kind="stable"))[codes].clip(max=_MOST_CLASSES - 1)
            views = [np.eye(codes.max() + 1)[codes].T.copy()]
        else:  # Ranks detect a leak despite skew; raw values detect one whose noise hides the small values.
            numbers = floats(values)
            views = [numbers[None] / (np.abs(numbers).max() or 1)]
            views += [floats(values.rank())[None]] if with_ranks else []
        self._views = [view - view.mean(axis=1, keepdims=True) for view in views]

    def has_order_of(self, column: pl.Series) -> bool:
        """Whether a number column sorts the rows as a number target does, or in reverse."""
        known = column.is_not_null()
        if self.values.dtype == pl.String or not column.dtype.is_numeric() or known.sum() < len(known) / 2:
            return False
        return r_squared(*(floats(each.filter(known).rank()) for each in (column, self.values))) >= EXACT

    def has_class_within(self, marked: Mask) -> bool:
        """Whether a class of many rows has only marked rows, or almost."""
        sizes, own = np.bincount(self._codes), np.bincount(self._codes, marked)
        return self.values.dtype == pl.String and bool((own >= 0.99 * sizes.clip(_FEWEST_ROWS)).any())

    def separation(self, marked: Mask) -> float:
        """The share of a mask's variance that the classes explain, or the best threshold on the numbers."""
        count, rows = int(marked.sum()), len(marked)
        if min(count, rows - count) < _FEWEST_OTHERS:
            return 0.0
        if self.values.dtype == pl.String:
            return TargetScorer(pl.Series(marked.astype(float))).score(self._codes)
        sizes, own = (np.bincount(self._codes, each).cumsum()[1:-1] for each in (None, marked))
        gains = np.square(own - sizes * count / rows) * rows / (sizes * (rows - sizes))
        return float(gains.max(initial=0)) / (count * (1 - count / rows))

    def is_binned_as(self, codes: Integers) -> bool:
        """Whether each of a few categories has one range of a number target, but for a few rows."""
        sizes = np.bincount(codes)
        count, others = np.count_nonzero(sizes), len(codes) - sizes.max()
        if self.values.dtype == pl.String or others < _FEWEST_ROWS or 10 * count > len(codes):
            return False
        return bool(np.count_nonzero(np.diff(codes[self._order])) < count + 0.02 * others)

    @cached_property
    def _order(self) -> Integers:
        """The rows by their target. Ties are shuffled, since the file may be sorted by another column."""
        return np.lexsort((random_bits(0, np.arange(len(self._codes))), self._codes))

    def score_line(self, column: pl.Series) -> float:
        """The score of a straight line, which follows a long tail that has too few rows for bins."""
        if self.values.dtype == pl.String or not column.dtype.is_numeric() or column.has_nulls():
            return 0.0
        x, y = floats(column), self._views[0][0]
        with np.errstate(all="ignore"):
            x = (x - x.mean()) / x.std()
            errors = (y - x * (x @ y) / len(x)) / (1 - (1 + np.square(x)) / len(x))
            return float(np.nan_to_num(1 - np.square(errors).sum() / np.square(y).sum()).clip(0))

    def best_score(self, column: pl.Series) -> float:
        """The score of bins, or of each value if many repeat: a few pairs of rows often agree by chance."""
        has_repeats = len(column) - column.n_unique() >= _FEWEST_REPEATS
        return max(self.score_bins(column), self.score(rank_codes(column)) if has_repeats else 0)

    def score_bins(self, column: pl.Series) -> float:
        """The best score of bins of the sorted values, which captures any smooth relation."""
        codes = rank_codes(column)
        sizes = np.bincount(codes)
        shares = ((np.cumsum(sizes) - sizes / 2) / len(codes))[codes]
        binnings = [(shares * count).astype(np.int64) for count in _BINS if count < len(sizes)]
        if column.dtype.is_numeric() and len(sizes) > _BINS[0]:
            values = np.nan_to_num(floats(column) / 2 - np.nanmin(floats(column)) / 2)
            binnings += [(values / values.max() * count).astype(np.int64) for count in _BINS[1:3]]
        return max((self.score(np.where(codes == 0, 0, bins + 1)) for bins in binnings), default=0.0)

    def score(self, codes: Integers) -> float:
        """The share of the target's variance, from 0 to 1, that these categories explain."""
        others = np.bincount(codes)[codes] - 1 + _PRIOR

        def error(values: Floats) -> float:
            return float(np.square(values - (np.bincount(codes, values)[codes] - values) / others).sum())

        return max(0.0, *(1 - sum(map(error, view)) / float(np.square(view).sum()) for view in self._views))


def rank_codes(column: pl.Series) -> Integers:
    """Each value's dense rank, from 1. A missing value is 0."""
    return column.rank("dense").fill_null(0).to_numpy().astype(np.int64)


def r_squared(first: Floats, second: Floats) -> float:
    return float(np.corrcoef(first, second)[0, 1] ** 2) if first.std() and second.std() else 0.0
