"""How much of the target one column explains, where each row is predicted from the other rows alone."""

from typing import NamedTuple

import numpy as np
import polars as pl

from prepcli.core.arrays import Floats, Integers, floats

_BINS = (4, 16, 64, 256)
_MOST_CLASSES = 20  # The rest count as one.
_PRIOR = 0.1  # The weight of the overall mean in a level's, in rows.
_FEWEST_ROWS, _FEWEST_OTHERS = 20, 8


class Explained(NamedTuple):
    """Shares of the target's variance, from 0 to 1."""

    by_level: float
    by_range: float  # Through bins of its sorted values, so along any curve.


class Target:
    def __init__(self, values: pl.Series) -> None:
        """Text is classes, each of which is a 0/1 column, so that the score is Brier's skill."""
        codes = levels(values)
        sizes = np.bincount(codes)
        # With few rows, or few outside the commonest value, some column is bound to fit by luck.
        self.is_judgeable = len(values) >= _FEWEST_ROWS and len(values) - sizes.max() >= _FEWEST_OTHERS
        if values.dtype == pl.String:
            codes = np.argsort(np.argsort(-sizes, kind="stable"))[codes].clip(max=_MOST_CLASSES - 1)
            views = [np.eye(codes.max() + 1)[codes].T.copy()]
        else:  # Ranks see a copy through any skew; the values see one whose noise drowns the small ones.
            numbers = floats(values)
            views = [floats(values.rank())[None], numbers[None] / (np.abs(numbers).max() or 1)]
        self._views = [view - view.mean(axis=1, keepdims=True) for view in views]

    def explained_by(self, column: pl.Series) -> Explained:
        """A gap is a level, and a bin, of its own."""
        codes = levels(column)
        sizes = np.bincount(codes)
        shares = ((np.cumsum(sizes) - sizes / 2) / len(codes))[codes]
        binnings = [(shares * count).astype(np.int64) for count in _BINS if count < len(sizes)]
        if column.dtype.is_numeric() and len(sizes) > _BINS[0]:
            values = np.nan_to_num(floats(column) / 2 - np.nanmin(floats(column)) / 2)
            binnings += [(values / values.max() * count).astype(np.int64) for count in _BINS[1:3]]
        ranges = (self._score(np.where(codes == 0, 0, bins + 1)) for bins in binnings)
        return Explained(self._score(codes), max(ranges, default=0.0))

    def _score(self, codes: Integers) -> float:
        others = np.bincount(codes)[codes] - 1 + _PRIOR

        def error(values: Floats) -> float:
            return float(np.square(values - (np.bincount(codes, values)[codes] - values) / others).sum())

        return max(0.0, *(1 - sum(map(error, view)) / float(np.square(view).sum()) for view in self._views))


def levels(column: pl.Series) -> Integers:
    """In the order of the values, from 1; a gap is 0."""
    return column.rank("dense").fill_null(0).to_numpy().astype(np.int64)
