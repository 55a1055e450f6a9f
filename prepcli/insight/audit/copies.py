"""Held-out rows that are copies, or near-copies, of rows in another part."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from scipy.spatial import KDTree

from prepcli.core.arrays import Floats, Integers, Mask
from prepcli.core.asking import Learning, ask
from prepcli.core.batch import Batch
from prepcli.core.columns import Column
from prepcli.core.mixing import chunks
from prepcli.core.statistics.copies import row_hashes
from prepcli.core.words import counted
from prepcli.engine.splitting.duplicates import SMALL_SET, large_set_limit
from prepcli.engine.splitting.parts import LEFT_OUT, TRAIN
from prepcli.insight.audit.parts import Parts, on_keys
from prepcli.insight.audit.rarity import Rarity
from prepcli.insight.audit.results import Audit, Finding
from prepcli.insight.audit.sharing import Sharing, sharing
from prepcli.insight.values import sampled

_FEWEST_PROBES, _MOST_PROBES = 1_000, 5_000
_FEWEST_NEAR, _LEAST_NEAR_SHARE = 3, 0.02
_BLOCKS = 4


def check_copies(parts: Parts, sample: Mapping[Column, pl.Series], rarity: Rarity, audit: Audit) -> None:
    """Rows are compared in every column but the ids and the target. `sample` has those, of train."""
    columns, most = list(sample), max(audit.sampled_rows, _FEWEST_PROBES)
    probes = sampled((parts.codes != TRAIN) & (parts.codes != LEFT_OUT), min(most, _MOST_PROBES), 0)
    search = _Search(parts.keys(columns, probes), rarity)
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
        audit.findings.append(Finding("shared-rows", message, cure, rows=same.total, example=example))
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
        Finding("near-copies", message, parts.cure(cure, "the copies"), rows=len(near), example=example)
    )


class _Search:
    """Looks through all of train for rows that are nearly some held-out ones, the probes."""

    def __init__(self, probes: Sequence[pl.Series], rarity: Rarity) -> None:
        self._rarity, self._hashes, self._points = rarity, row_hashes(probes), rarity.points(probes)
        axes = np.arange(self._points.shape[1])
        # A row whose copy would be no surprise has no near-copy that is one.
        self._rare = np.flatnonzero(rarity.is_rare(probes))
        # A cell that differs lies in one block, so the tree that leaves that block out finds the pair.
        kept = [axes[axes % _BLOCKS != block] for block in axes[:_BLOCKS]] if len(axes) > 1 else [axes]
        self._trees = [(own, KDTree(self._points[self._rare][:, own])) for own in kept if len(self._rare)]

    def twins(self, parts: Parts) -> Learning[Integers]:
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

        return (yield from ask(measure, lambda each: np.min(each, axis=0)))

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
