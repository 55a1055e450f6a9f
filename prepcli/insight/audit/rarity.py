"""How unlikely it is that two rows agree by chance.

In a table of a few columns with a few levels each, equal rows are natural. Agreement is evidence of copying
only where the values are rare, so each cell is weighed by its surprise: minus the log of its chance.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from prepcli.core.arrays import Floats, Integers, Mask, floats, present
from prepcli.core.statistics.copies import row_hashes
from prepcli.engine.splitting.keys import stable_hash

_MOST_COLUMNS = 48
_FEW_VALUES = 50  # A number column with no more is taken for levels.
_TOLERANCE = 0.05  # In standard deviations, or interquartile ranges where those are smaller.
_REACHES = np.array([0, 0.02, 0.1, 0.3, 1])  # In tolerances.
_ODDS = 1000  # Against one chance match among all pairs of rows.
_MORE_ODDS = 200
_COARSE = 32
_GAP = 1e15


class Rarity:
    """Rows become points, on whose axes cells that are alike lie within 1 of each other."""

    def __init__(self, sample: Sequence[pl.Series], pairs: int) -> None:
        """`sample` holds keys of train rows; `pairs` is how many pairs of rows could match."""
        distinct = [column.n_unique() for column in sample]
        self._chosen = sorted(range(len(sample)), key=lambda index: -distinct[index])[:_MOST_COLUMNS]
        self._scales = [_scale(sample[i]) if distinct[i] > _FEW_VALUES else None for i in self._chosen]
        self.names = np.array([_is_name(sample[i], distinct[i]) for i in self._chosen])
        self.enough = float(np.log(max(pairs, 1) * _ODDS))
        points = self.points(sample)
        self._size = len(points)
        self._axes = [
            _Axis(axis, scale is not None) for axis, scale in zip(points.T, self._scales, strict=True)
        ]
        codes = [axis.coarse(values) for axis, values in zip(self._axes, points.T, strict=True)]
        self._links = [_strongest_link(codes[:index], own) for index, own in enumerate(codes)]
        self._overlaps = self._overlaps_of(points)
        # Where common rows do repeat, columns hang together in more ways than pairs of them show.
        if not self._is_rare_at(points[pl.Series(row_hashes(sample)).is_duplicated().to_numpy()]).all():
            self.enough += float(np.log(_MORE_ODDS))

    def points(self, columns: Sequence[pl.Series]) -> Floats:
        axes = [_placed(columns[i], scale) for i, scale in zip(self._chosen, self._scales, strict=True)]
        return np.stack(axes, axis=1)

    def is_rare(self, columns: Sequence[pl.Series]) -> Mask:
        """Whether an exact copy of each row would be no accident."""
        return self._is_rare_at(self.points(columns))

    def _is_rare_at(self, points: Floats) -> Mask:
        return self.surprise(points, np.zeros(points.shape)) >= self.enough

    def surprise(self, points: Floats, distances: Floats) -> Floats:
        """Of another row lying this near, less what columns say twice. Cells that differ add nothing."""
        codes = [axis.coarse(values) for axis, values in zip(self._axes, points.T, strict=True)]
        reaches = _REACHES[np.searchsorted(_REACHES, distances.clip(max=1))]
        total = np.zeros(len(points))
        for index, (axis, link) in enumerate(zip(self._axes, self._links, strict=True)):
            known = link[1][codes[link[0]], codes[index]] if link else 0
            own = -np.log(axis.chance(points[:, index], reaches[:, index]))
            total += (own - np.maximum(known, self._overlaps[index])).clip(0) * (distances[:, index] <= 1)
        return total

    def _overlaps_of(self, points: Floats) -> Floats:
        """What earlier number columns tell of each later one, going by the correlations of their ranks."""
        found, numbers = np.zeros(points.shape[1]), [i for i, scale in enumerate(self._scales) if scale]
        if len(numbers) > 1:
            ranks = [np.searchsorted(self._axes[i].ordered, points[:, i]) for i in numbers]
            factor = np.linalg.cholesky(np.corrcoef(ranks) + 1e-9 * np.eye(len(numbers)))
            found[numbers] = -np.log(np.diag(factor)).clip(max=0)
        return found


class _Axis:
    def __init__(self, values: Floats, is_number: bool) -> None:
        self.ordered = np.sort(values)
        levels, counts = np.unique(values, return_counts=True)
        # Good and Turing's estimate of how often a value that was seen once comes again.
        self._again = min((2 * np.sum(counts == 2) + 1) / max(np.sum(counts == 1), 1), 1)
        self._is_number = is_number
        step = -(-len(values) // 16)
        common = np.sort(levels[np.argsort(-counts, kind="stable")[: _COARSE - 1]])
        self._marks = np.unique(self.ordered[step::step]) if is_number else common

    def chance(self, values: Floats, reach: Floats) -> Floats:
        near = np.searchsorted(self.ordered, values + reach, "right") - np.searchsorted(
            self.ordered, values - reach
        )
        return np.where(reach > 0, near + 1, np.where(near > 1, near, self._again)) / len(self.ordered)

    def coarse(self, values: Floats) -> Integers:
        """A bin, or one of the commonest levels."""
        codes = np.searchsorted(self._marks, values)
        if self._is_number:
            return codes
        return np.where(self._marks[codes.clip(max=len(self._marks) - 1)] == values, codes, _COARSE - 1)


def _strongest_link(earlier: Sequence[Integers], codes: Integers) -> tuple[int, Floats] | None:
    """The earlier column that tells most of this one, and how much it tells for each pair of codes."""
    best, most = None, 0.0
    for index, other in enumerate(earlier):
        both = np.bincount(other * _COARSE + codes, minlength=_COARSE**2).reshape(_COARSE, _COARSE)
        expected = np.outer(both.sum(axis=1), both.sum(axis=0)) / len(codes)
        told = np.log(np.divide(both, expected, out=np.ones(both.shape), where=both > 0))
        # Many levels tell something by chance alone.
        if (gain := (both * told).sum() - np.count_nonzero(both) / 2) > most:
            best, most = (index, told), gain
    return best


def _scale(column: pl.Series) -> tuple[float, float] | None:
    """The centre and the tolerance. Of keys, only numbers are floats."""
    if not column.dtype.is_float():
        return None
    values = present(floats(column))
    low, lower, middle, upper, high = np.quantile(values, [0.01, 0.25, 0.5, 0.75, 0.99])
    with np.errstate(all="ignore"):
        # A long tail swells the deviation until most ordinary values would count as alike.
        spread = min(float(values.clip(low, high).std()), float(upper - lower) or np.inf)
    return (float(middle), _TOLERANCE * spread) if 0 < spread < np.inf else None


def _placed(column: pl.Series, scale: tuple[float, float] | None) -> Floats:
    if scale:
        with np.errstate(all="ignore"):
            values = ((floats(column) - scale[0]) / scale[1]).clip(-_GAP / 2, _GAP / 2)
        return np.where(np.isnan(values), _GAP, values)
    if column.dtype == pl.String:
        column = column.str.to_lowercase().str.replace_all(r"[\s.,;:!?'\"]+", "")
    return (stable_hash(column) >> np.uint64(20)).astype(np.float64) * 4


def _is_name(column: pl.Series, distinct: int) -> bool:
    """Words that tell rows apart. Siblings differ in nothing else, and are no copies."""
    if column.dtype != pl.String or 2 * distinct < len(column):
        return False
    return 2 * int(column.str.contains(" ", literal=True).sum()) > len(column)
