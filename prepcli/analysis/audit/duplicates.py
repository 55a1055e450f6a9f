"""Finds held-out rows that are duplicates, or near-duplicates, of rows in another split."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from scipy.spatial import KDTree

from prepcli.analysis.audit.splits import Audit, AuditFinding, Matches, SplitData
from prepcli.data.arrays import Floats, Integers, Mask, floats, present
from prepcli.data.messages import counted, percent
from prepcli.data.random import chunks
from prepcli.data.schema import Column
from prepcli.data.settings import Task
from prepcli.split.keys import SMALL_SET, large_set_limit, stable_hash
from prepcli.split.methods import SPLITS, TRAIN
from prepcli.stats.aggregation import sampled
from prepcli.stats.duplicate_rows import row_hashes

_MOST_COLUMNS = 48
_FEW_VALUES = 50  # A number column with no more distinct values is treated as categorical.
_TOLERANCE = 0.05  # In standard deviations, or interquartile ranges where those are smaller.
_RADII = np.array([0, 0.02, 0.1, 0.3, 1])  # In tolerances.
_ODDS = 1000  # Against one chance match among all pairs of rows.
_EXTRA_ODDS = 200
_CODES = 32  # The bins or categories of a column, when columns are compared with each other.
_MISSING = 1e15  # The coordinate of a missing number.


class Rarity:
    """Estimates how unlikely it is that two rows match by chance.

    Each row becomes a point with one axis for each column, on which similar values are at most 1 apart.
    """

    def __init__(self, sample: Sequence[pl.Series], pairs: int) -> None:
        """`sample` has the keys of train rows; `pairs` is how many pairs of rows could match."""
        distinct = [column.n_unique() for column in sample]
        self._chosen = sorted(range(len(sample)), key=lambda index: -distinct[index])[:_MOST_COLUMNS]
        self._axes = [_Axis(sample[i], distinct[i]) for i in self._chosen]
        self.is_name = np.array([axis.is_name for axis in self._axes])
        self.threshold = float(np.log(max(pairs, 1) * _ODDS))
        points = self.points(sample)
        codes = list(map(_Axis.codes, self._axes, points.T))
        self._predictors = [_best_predictor(codes[:index], own) for index, own in enumerate(codes)]
        self._redundancy = self._rank_redundancy(points)
        # If common rows repeat within train, the columns depend on each other more than pairs of them show.
        if not self.is_rare(points[pl.Series(row_hashes(sample)).is_duplicated().to_numpy()]).all():
            self.threshold += float(np.log(_EXTRA_ODDS))

    def points(self, columns: Sequence[pl.Series]) -> Floats:
        return np.stack(
            [axis.coordinates(columns[i]) for i, axis in zip(self._chosen, self._axes, strict=True)], axis=1
        )

    def is_rare(self, points: Floats) -> Mask:
        """Whether each row is too rare to be duplicated by chance."""
        return self.information(points, np.zeros(points.shape)) >= self.threshold

    def information(self, points: Floats, distances: Floats) -> Floats:
        """Minus the log probability that another row is within these distances of each point.

        Information that columns share is counted once, and values that differ add nothing.
        """
        codes = list(map(_Axis.codes, self._axes, points.T))
        radii = _RADII[np.searchsorted(_RADII, distances.clip(max=1))]
        total = np.zeros(len(points))
        for index, (axis, predictor) in enumerate(zip(self._axes, self._predictors, strict=True)):
            known = predictor[1][codes[predictor[0]], codes[index]] if predictor else 0
            own = -np.log(axis.probability(points[:, index], radii[:, index]))
            total += (own - np.maximum(known, self._redundancy[index])).clip(0) * (distances[:, index] <= 1)
        return total

    def _rank_redundancy(self, points: Floats) -> Floats:
        """The information that each number column shares with earlier ones, from their rank correlations."""
        found, numbers = np.zeros(points.shape[1]), [i for i, axis in enumerate(self._axes) if axis.scale]
        if len(numbers) > 1:
            ranks = [np.searchsorted(self._axes[i].ordered, points[:, i]) for i in numbers]
            factor = np.linalg.cholesky(np.corrcoef(ranks) + 1e-9 * np.eye(len(numbers)))
            found[numbers] = -np.log(np.diag(factor)).clip(max=0)
        return found


class _Axis:
    """One column's coordinates, and their distribution in the train sample."""

    def __init__(self, column: pl.Series, unique: int) -> None:
        self.scale = _scale(column) if unique > _FEW_VALUES else None
        # Siblings may differ in nothing but their full names, and are not duplicates.
        is_unique_text = column.dtype == pl.String and 2 * unique >= len(column)
        self.is_name = is_unique_text and 2 * int(column.str.contains(" ", literal=True).sum()) > len(column)
        values = self.coordinates(column)
        self.ordered = np.sort(values)
        distinct, counts = np.unique(values, return_counts=True)
        # Good and Turing's estimate of how often a value that was seen once comes again.
        self._repeat_rate = min((2 * np.sum(counts == 2) + 1) / max(np.sum(counts == 1), 1), 1)
        step = -(-len(values) // 16)
        common = np.sort(distinct[np.argsort(-counts, kind="stable")[: _CODES - 1]])
        self._edges = np.unique(self.ordered[step::step]) if self.scale else common

    def coordinates(self, column: pl.Series) -> Floats:
        """Numbers in units of the tolerance, and other values as hashes that are far apart."""
        if self.scale:
            with np.errstate(all="ignore"):
                values = ((floats(column) - self.scale[0]) / self.scale[1]).clip(-_MISSING / 2, _MISSING / 2)
            return np.where(np.isnan(values), _MISSING, values)
        if column.dtype == pl.String:
            column = column.str.to_lowercase().str.replace_all(r"[\s.,;:!?'\"]+", "")
        return (stable_hash(column) >> np.uint64(20)).astype(np.float64) * 4

    def probability(self, values: Floats, radius: Floats) -> Floats:
        """The probability that a train row is within `radius` of each value."""
        rank = self.ordered.searchsorted
        near = rank(values + radius, "right") - rank(values - radius)
        return np.where(radius > 0, near + 1, np.where(near > 1, near, self._repeat_rate)) / len(self.ordered)

    def codes(self, values: Floats) -> Integers:
        """Each value's bin, or its place among the most frequent categories."""
        codes = np.searchsorted(self._edges, values)
        if self.scale:
            return codes
        return np.where(self._edges[codes.clip(max=len(self._edges) - 1)] == values, codes, _CODES - 1)


def _best_predictor(earlier: Sequence[Integers], codes: Integers) -> tuple[int, Floats] | None:
    """The earlier column that best predicts this one, and their pointwise mutual information."""
    best, most = None, 0.0
    for index, other in enumerate(earlier):
        both = np.bincount(other * _CODES + codes, minlength=_CODES**2).reshape(_CODES, _CODES)
        expected = np.outer(both.sum(axis=1), both.sum(axis=0)) / len(codes)
        pointwise = np.log(np.divide(both, expected, out=np.ones(both.shape), where=both > 0))
        # With many categories, some mutual information arises by chance alone.
        if (gain := (both * pointwise).sum() - np.count_nonzero(both) / 2) > most:
            best, most = (index, pointwise), gain
    return best


def _scale(column: pl.Series) -> tuple[float, float] | None:
    """The median and the tolerance of a number column. Read as keys, only numbers are floats."""
    if not column.dtype.is_float():
        return None
    values = present(floats(column))
    low, lower, middle, upper, high = np.quantile(values, [0.01, 0.25, 0.5, 0.75, 0.99])
    with np.errstate(all="ignore"):
        # A long tail inflates the deviation until most ordinary values would count as alike.
        spread = min(float(values.clip(low, high).std()), float(upper - lower) or np.inf)
    return (float(middle), _TOLERANCE * spread) if 0 < spread < np.inf else None


_FEWEST_QUERIES, _MOST_QUERIES = 1_000, 5_000
_FEWEST_NEAR, _LEAST_NEAR_SHARE = 3, 0.02
_BLOCKS = 4
_LEAST_SHARED = 0.002  # Of held-out rows. Where rows repeat naturally, fewer rare ones may be natural too.
_MOST_DEDUPED = 5  # For each shared row. Where `dedupe` would remove more, most of them are real rows.
_SAME_TARGET = 0.75
_COMMON_SHARES = [0, 0.25, 0.5, 0.75]  # Of the commonest rows, which one test each leaves out.
_EXCESS_ODDS, _LEAST_EXCESS = 200, 1.5


def check_duplicates(
    splits: SplitData, sample: Mapping[Column, pl.Series], rarity: Rarity, task: Task | None, audit: Audit
) -> None:
    """Compare rows in every column but the ids and the target. `sample` has those columns of train."""
    matches = splits.matches(list(sample))
    audit.checks += ["shared-rows", "near-copies"]
    if matches.shared.any():
        _check_exact(splits, list(sample), matches, rarity, audit)
    _check_near(splits, sample, matches.earliest == TRAIN, rarity, task, audit)


def _check_exact(
    splits: SplitData, columns: list[Column], matches: Matches, rarity: Rarity, audit: Audit
) -> None:
    """A shared row is a leak if it is rare, and its set is not so large as to be a natural repeat."""
    rows = sum(splits.sizes.values())
    largest, repeats = large_set_limit(rows), rows - matches.groups.count
    split = splits.recipe.split
    is_shuffled = split is not None and split.method in ("random", "stratified")
    if split and is_shuffled and not (split.duplicates or splits.supplied):
        largest = SMALL_SET  # This split separates duplicates only where it found them to be natural repeats.
    matches.groups.divide_above(largest)
    leaks = matches.shared & (matches.groups.links != 0)
    if leaks.any():
        leaks[leaks] = np.concatenate(
            splits.scan(columns, leaks, lambda _, values: rarity.is_rare(rarity.points(values)))
        )
    count = int(leaks.sum())
    by_chance = int(matches.shared.sum()) - count
    is_leak = count and (not by_chance or count >= max(_FEWEST_NEAR, _LEAST_SHARED * splits.held_out))
    if not is_leak and (finding := _excess_of_shared(splits, columns, audit.sampled_rows)):
        audit.findings.append(finding)
        return
    if count:
        pairs, example = splits.describe(matches, leaks)
        message = f"the splits share rows that are equal apart from id and target: {pairs}"
        if is_shuffled or splits.supplied:
            hint = splits.hint("set `split: {duplicates: together}`", "the shared rows")
        elif by_chance or repeats > _MOST_DEDUPED * count:
            hint = f"if they are copies, remove them from the data; {repeats:,} rows repeat another in all"
        else:
            hint = "put `dedupe` in `prepare`, with `columns: $all` if ids or targets differ"
        audit.add(AuditFinding("shared-rows", message, hint, rows=count, example=example), bool(is_leak))
    if by_chance:
        audit.notices.append(
            f"{counted(by_chance, 'held-out row')} with common values also "
            "occurred in another split, which is to be expected by chance"
        )


def _excess_of_shared(splits: SplitData, features: list[Column], most: int) -> AuditFinding | None:
    """Report given sets whose rows are in train far more often than train rows are in the rest of train.

    That shows copies even where no one row is too rare to repeat by chance. The target is compared too.
    """
    given = [SPLITS.index(name) for name in splits.supplied]
    if not given and splits.method != "column":
        return None  # A shuffled split puts copies within train as often as across it.
    in_train = splits.codes == TRAIN
    held_out = np.isin(splits.codes, given) if given else splits.used & ~in_train
    columns = [*features, splits.target] if splits.target else features
    matches = splits.matches(columns)
    if not (shared := held_out & (matches.earliest == TRAIN)).any():
        return None
    rows = sampled(in_train, most) | sampled(held_out, most)
    train_rows = matches.groups.spread(matches.groups.reduce(np.add, in_train.astype(np.int32)))[rows]
    is_train, values = in_train[rows], splits.values(columns, rows)
    is_matched = train_rows > is_train
    rarity = Rarity(values, 1)  # Of both sides, so that a row is as rare on one as on the other.
    points = rarity.points(values)
    information = rarity.information(points, np.zeros(points.shape))
    least_rate = 0.0
    if not is_matched[is_train].any():  # If train was deduplicated, the other rows show the natural rate.
        repeats = pl.Series(row_hashes(values)[~is_train]).is_duplicated().to_numpy()
        least_rate = min(repeats.mean() * splits.sizes["train"] / len(repeats), 1)
    for left_out in _COMMON_SHARES:
        is_rare = information >= np.quantile(information, left_out)
        train, others = is_matched[is_rare & is_train], is_matched[is_rare & ~is_train]
        if _is_excess(others, train, least_rate):
            pairs, _ = splits.describe(matches, shared)
            rarest = np.flatnonzero(rows)[np.where(is_matched & ~is_train, information, -1).argmax()]
            _, example = splits.describe(matches, np.arange(len(rows)) == rarest)
            message = (
                f"the splits share more equal rows than chance explains: {pairs}; "
                f"{percent(others.mean())} of {'rare ' * bool(left_out)}held-out rows are in train, "
                f"and {percent(train.mean())} of such train rows repeat there"
            )
            hint = "if they are copies, remove them from train"
            return AuditFinding("shared-rows", message, hint, rows=int(shared.sum()), example=example)
    return None


def _is_excess(held_out: Mask, train: Mask, least_rate: float) -> bool:
    """Fisher's test of whether held-out rows have a match in train more often than train rows do."""
    from scipy.stats import hypergeom  # Slow to import, and seldom needed.

    trials, found = len(train) // 2, int(held_out.sum())  # Train rows match each other in pairs.
    if not (trials and found):
        return False
    hits = math.ceil(max(train.mean(), least_rate) * trials)
    chance = hypergeom.sf(found - 1, trials + len(held_out), hits + found, len(held_out))
    is_large = held_out.mean() >= _LEAST_EXCESS * hits / trials
    return bool(is_large and chance * len(_COMMON_SHARES) * _EXCESS_ODDS <= 1)


def _check_near(
    splits: SplitData,
    sample: Mapping[Column, pl.Series],
    in_train: Mask,
    rarity: Rarity,
    task: Task | None,
    audit: Audit,
) -> None:
    """Search train for near-duplicates of some held-out rows. `in_train` marks those with exact ones."""
    most = min(max(audit.sampled_rows, _FEWEST_QUERIES), _MOST_QUERIES)
    queries = sampled(splits.used & (splits.codes != TRAIN), most, 0)
    points = rarity.points(splits.values(list(sample), queries))
    # If a row is common enough to be duplicated by chance, so are its near-duplicates.
    if not (rare := rarity.is_rare(points)).any():
        return
    search, rows = _NearSearch(points[rare], rarity), np.flatnonzero(queries)[rare]
    found = np.min(splits.scan(list(sample), splits.codes == TRAIN, search.first_matches), axis=0)
    near = np.flatnonzero((found < len(splits.codes)) & ~in_train[rows])
    if (
        len(near)
        <= 2 * search.near_misses(list(sample.values())) * splits.sizes["train"] / audit.sampled_rows
    ):
        return
    among = "" if len(points) == splits.held_out else " sampled"
    message = f"{len(near):,} of {len(points):,}{among} held-out rows are near-duplicates of train rows"
    example = f"{splits.location(rows[near[0]])} and {splits.location(found[near[0]])}"
    if len(near) < max(_FEWEST_NEAR, _LEAST_NEAR_SHARE * len(points)):
        audit.notices.append(f"{message}, too few to affect a score: see {example}")
        return
    is_leak = _have_same_targets(splits, rows[near], found[near], task)
    hint = splits.hint("name a column that such rows share as `group`", "the near-duplicates")
    if not is_leak:
        message += ", though their targets differ"
        hint = f"if they are records of one thing, and new data will be about other things: {hint}"
    audit.add(AuditFinding("near-copies", message, hint, rows=len(near), example=example), is_leak)


def _have_same_targets(splits: SplitData, ours: Integers, theirs: Integers, task: Task | None) -> bool:
    """Whether these pairs of rows agree on the target, as copies do. Without a target, they are taken to."""
    if splits.target is None:
        return True
    rows = sampled(splits.codes == TRAIN, _FEWEST_QUERIES, 0).copy()
    rows[ours] = rows[theirs] = True
    (values,) = splits.values([splits.target], rows, "number" if task == "number" else "category")
    first, second = (values.gather(np.flatnonzero(rows).searchsorted(each)) for each in (ours, theirs))
    scale = _scale(values.cast(pl.Float64)) if task == "number" else None
    same = (first - second).abs() <= 2 * scale[1] if scale else first == second
    return bool(same.fill_null(True).to_numpy().mean() >= _SAME_TARGET)


class _NearSearch:
    """Finds the near-duplicates of some points, the queries."""

    def __init__(self, queries: Floats, rarity: Rarity) -> None:
        self._queries, self._rarity, axes = queries, rarity, np.arange(queries.shape[1])
        # A value that differs is in one block of columns, so the tree without that block finds the pair.
        kept = [axes[axes % _BLOCKS != block] for block in axes[:_BLOCKS]] if len(axes) > 1 else [axes]
        self._trees = [(own, KDTree(queries[:, own])) for own in kept]

    def first_matches(self, rows: Integers, columns: Sequence[pl.Series]) -> Integers:
        """The first of these rows that is near each query, or else the largest integer."""
        found = np.full(len(self._queries), np.iinfo(np.int64).max)
        for chunk in chunks(len(rows)):
            points = self._rarity.points([column[chunk] for column in columns])
            for axes, tree in self._trees:
                nearest = tree.query(points[:, axes], k=2, p=np.inf, distance_upper_bound=1)[1]
                own, rank = np.nonzero(nearest < len(found))
                queries = nearest[own, rank]
                near = self._are_near(points[own], self._queries[queries])
                np.minimum.at(found, queries[near], rows[chunk][own[near]])
        return found

    def near_misses(self, train: Sequence[pl.Series]) -> int:
        """Count the pairs of a query and one of these rows that are just too far apart to match.

        Rows that are naturally close, as along a curve, make at least as many such pairs as matches.
        """
        ours, theirs = KDTree(self._queries), KDTree(self._rarity.points(train))
        near, twice_as_far = ours.count_neighbors(theirs, [1, 2], p=np.inf)
        return int(twice_as_far - near)

    def _are_near(self, ours: Floats, theirs: Floats) -> Mask:
        distances = np.abs(ours - theirs)
        differs, rarity, width = distances > 1, self._rarity, distances.shape[1]
        near: Mask = (differs.sum(axis=1) <= max(width // 20, 1)) & ~differs[:, rarity.is_name].any(axis=1)
        # Any of the values might have been the one to differ, so a chance match is `width` times likelier.
        near[near] = rarity.information(theirs[near], distances[near]) >= rarity.threshold + np.log(width)
        return near
