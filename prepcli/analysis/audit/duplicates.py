"""Held-out rows that are copies, or near-copies, of rows in another part."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from scipy.spatial import KDTree

from prepcli.analysis.audit.splits import Audit, AuditFinding, Parts, Sharing, on_keys, sharing
from prepcli.data.arrays import Floats, Integers, Mask, floats, present
from prepcli.data.batch import Batch
from prepcli.data.messages import counted
from prepcli.data.random import chunks
from prepcli.data.schema import Column
from prepcli.engine.survey import sampled
from prepcli.split.keys import SMALL_SET, large_set_limit, stable_hash
from prepcli.split.methods import LEFT_OUT, TRAIN
from prepcli.stats.aggregation import Fitting, aggregate
from prepcli.stats.counts import row_hashes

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


_FEWEST_PROBES, _MOST_PROBES = 1_000, 5_000
_FEWEST_NEAR, _LEAST_NEAR_SHARE = 3, 0.02
_BLOCKS = 4


def check_copies(parts: Parts, sample: Mapping[Column, pl.Series], rarity: Rarity, audit: Audit) -> None:
    """Rows are compared in every column but the ids and the target. `sample` has those, of train."""
    columns, most = list(sample), max(audit.sampled_rows, _FEWEST_PROBES)
    probes = sampled((parts.codes != TRAIN) & (parts.codes != LEFT_OUT), min(most, _MOST_PROBES), 0)
    search = _NearSearch(parts.keys(columns, probes), rarity)
    found = parts.ask(
        {
            "same": on_keys(columns, lambda _: sharing(parts.codes, rarity.is_rare, _largest_leak(parts))),
            "near": on_keys(columns, lambda _: search.twins(parts)),
        }
    )
    audit.checks += ["shared-rows", "near-copies"]
    _tell_same(parts, found["same"], audit)
    crowd = search.crowd(list(sample.values())) * parts.sizes["train"] / audit.sampled_rows
    _tell_near(parts, np.flatnonzero(probes), found["near"], crowd, audit)


def _is_shuffled(parts: Parts) -> bool:
    return parts.recipe.split is not None and parts.recipe.split.method in ("random", "stratified")


def _largest_leak(parts: Parts) -> int:
    """The size above which a set of equal rows is a natural repeat, as it is for the split."""
    split = parts.recipe.split
    if split and _is_shuffled(parts) and not (split.duplicates or parts.supplied):
        return SMALL_SET  # This split divides a set only if it has found it natural.
    return large_set_limit(int(np.count_nonzero(parts.codes != LEFT_OUT)))


def _tell_same(parts: Parts, same: Sharing, audit: Audit) -> None:
    if same.example:
        cure = "put `dedupe` in `prepare`, with `columns: $all` if ids or targets differ"
        if _is_shuffled(parts):
            cure = f"set `split: {{duplicates: together}}`, or {cure}"
        cure = parts.cure(cure, "the copies")
        message = f"parts share rows that are equal but for id and target: {same.spelt()}"
        example = " and ".join(map(parts.place, same.example))
        audit.findings.append(AuditFinding("shared-rows", message, cure, rows=same.total, example=example))
    if same.excused:
        audit.notices.append(
            f"{counted(same.excused, 'held-out row')} with common values also "
            "stood in another part, as chance would have it"
        )


def _tell_near(parts: Parts, probes: Integers, twins: Integers, crowd: float, audit: Audit) -> None:
    near = np.flatnonzero((twins >= 0) & (twins < len(parts.codes)))
    if len(near) <= 2 * crowd:
        return
    among = "" if len(probes) == parts.held_out else " sampled"
    message = f"{len(near):,} of {len(probes):,}{among} held-out rows are near-copies of train rows"
    example = f"{parts.place(probes[near[0]])} and {parts.place(twins[near[0]])}"
    if len(near) < max(_FEWEST_NEAR, _LEAST_NEAR_SHARE * len(probes)):
        audit.notices.append(f"{message}, too few to move a score: see {example}")
        return
    cure = "`dedupe` on the columns that agree, in `prepare`; or name what the copies share as `group`"
    audit.findings.append(
        AuditFinding("near-copies", message, parts.cure(cure, "the copies"), rows=len(near), example=example)
    )


class _NearSearch:
    """Looks through all of train for rows that are nearly some held-out ones, the probes."""

    def __init__(self, probes: Sequence[pl.Series], rarity: Rarity) -> None:
        self._rarity, self._hashes, self._points = rarity, row_hashes(probes), rarity.points(probes)
        axes = np.arange(self._points.shape[1])
        # A row whose copy would be no surprise has no near-copy that is one.
        self._rare = np.flatnonzero(rarity.is_rare(probes))
        # A cell that differs lies in one block, so the tree that leaves that block out finds the pair.
        kept = [axes[axes % _BLOCKS != block] for block in axes[:_BLOCKS]] if len(axes) > 1 else [axes]
        self._trees = [(own, KDTree(self._points[self._rare][:, own])) for own in kept if len(self._rare)]

    def twins(self, parts: Parts) -> Fitting[Integers]:
        """Each probe's first near-copy; -1 if it has an exact one, and past the last row if neither."""

        def measure(batch: Batch) -> Integers:
            found = np.full(len(self._points), len(parts.codes))
            train = parts.codes[batch.rows] == TRAIN
            if not (self._trees and train.any()):
                return found
            rows, columns = batch.rows[train], [column.filter(pl.Series(train)) for column in batch.columns]
            for chunk in chunks(len(rows)):
                own, probes = self._pairs([column[chunk] for column in columns])
                np.minimum.at(found, probes, rows[chunk][own])
            found[np.isin(self._hashes, row_hashes(columns))] = -1
            return found

        return (yield from aggregate(measure, lambda each: np.min(each, axis=0)))

    def crowd(self, train: Sequence[pl.Series]) -> int:
        """The pairs of a probe and one of these rows that just miss being near.

        Rows that lie close by nature, as along a curve, make at least as many such pairs as near ones.
        """
        if not len(self._rare):
            return 0
        ours, theirs = KDTree(self._points[self._rare]), KDTree(self._rarity.points(train))
        near, twice_as_far = ours.count_neighbors(theirs, [1, 2], p=np.inf)
        return int(twice_as_far - near)

    def _pairs(self, columns: Sequence[pl.Series]) -> tuple[Integers, Integers]:
        points, pairs = self._rarity.points(columns), []
        for axes, tree in self._trees:
            nearest = tree.query(points[:, axes], k=2, p=np.inf, distance_upper_bound=1)[1]
            own, rank = np.nonzero(nearest < len(self._rare))
            probes = self._rare[nearest[own, rank]]
            pairs.append(np.stack([own, probes])[:, self._are_near(points[own], self._points[probes])])
        own, probes = np.hstack(pairs)
        return own, probes

    def _are_near(self, ours: Floats, theirs: Floats) -> Mask:
        distances = np.abs(ours - theirs)
        differs, rarity = distances > 1, self._rarity
        alike = (differs.sum(axis=1) <= max(differs.shape[1] // 20, 1)) & ~differs[:, rarity.names].any(
            axis=1
        )
        # Any one of the cells might have been the one to differ, which gives chance that many more tries.
        alike[alike] = rarity.surprise(theirs[alike], distances[alike]) >= rarity.enough + np.log(
            differs.shape[1]
        )
        return alike  # type: ignore[no-any-return]
