"""Levels to numbers, without the target."""

import re
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from prepcli.core.arrays import Floats, Integers, blanked
from prepcli.core.asking import Learning, total
from prepcli.core.batch import Batch, Event
from prepcli.core.context import Context, Made, Unknown
from prepcli.core.contract import Invertible, Learned, Values
from prepcli.core.held import GAP, gap_count
from prepcli.core.levels import UNSEEN, Levels, check_distinct, distinct_levels
from prepcli.core.statistics.counts import commonest, level_counts
from prepcli.core.words import counted, listed, quoted
from prepcli.steps import options
from prepcli.steps.options import AtLeastOne

_REFUSED_IN_NAMES = re.compile(r'[\[\]<>{}",:\x00-\x1f\x7f]')  # By XGBoost or LightGBM.


class Known(Learned, frozen=True):
    levels: list[str]

    def __post_init__(self) -> None:
        check_distinct(self.levels)

    @cached_property
    def table(self) -> Levels:
        return Levels(self.levels)

    def codes(self, batch: Batch, stop: bool = False) -> Integers:
        """Unseen levels are counted, or are bad values if `stop` or on the target."""
        codes = self.table.codes(batch.cells, batch)
        unseen = codes == UNSEEN
        if not (stop or batch.on_target):
            batch.count(Event.UNSEEN, unseen)
        elif unseen.any():
            batch.refuse(
                unseen, "is not a known level", hint=f"the levels are {listed(map(quoted, self.levels))}"
            )
            codes[unseen] = GAP
        return codes


class KnownWithGaps(Known, frozen=True):
    gaps: bool = False


def level_column(stem: str, level: str, kind: Literal["flag", "number"]) -> Made:
    return Made(safe_name(f"{stem}_{level}"), kind, from_level=True)


def safe_name(name: str) -> str:
    return _REFUSED_IN_NAMES.sub("_", name)


class OneHot(Invertible, frozen=True):
    """A flag `c_level` for each level, and `c_missing` if train had gaps.

    Characters that XGBoost or LightGBM refuse become `_`. `drop: first` leaves the first level out, and
    `drop: binary` does so where there are two. An unseen level gives zeros. It inverts to the largest flag.
    """

    name = "one_hot"
    example = "columns:\n  channel: [one_hot]"
    learned_type = KnownWithGaps
    reads = "code"
    takes = ("text",)

    drop: Literal["none", "first", "binary"] = "none"
    levels: options.Values | None = None
    unseen: Literal["zeros", "stop"] = "zeros"
    max_levels: AtLeastOne = 1000

    def outputs(self, context: Context) -> Unknown:
        return Unknown(safe_name(context.name), "flag")

    def learned_outputs(self, context: Context, learned: KnownWithGaps) -> list[Made]:
        levels = learned.levels[self._dropped(learned) :] + ["missing"] * learned.gaps
        return [level_column(context.name, level, "flag") for level in levels]

    def learn(self, context: Context) -> Learning[KnownWithGaps]:
        if self.levels:
            gaps = yield from total(lambda batch: gap_count(batch.cells))
            return KnownWithGaps(distinct_levels(self.levels, context.column), gaps > 0)
        found = yield from level_counts(context, commonest("text", self.max_levels + 1))
        if len(found.values) > self.max_levels:
            raise context.error(
                f"train has more than the {counted(self.max_levels, 'level')} that `max_levels` allows",
                "put `rare` first, use `target_encode`, or raise `max_levels`",
            )
        if self.drop == "first" and len(found.values) == 1 and not found.gaps:
            context.notice("train has one level, so `drop: first` leaves no column")
        return KnownWithGaps(found.values.to_list(), found.gaps > 0)

    def apply(self, learned: KnownWithGaps, batch: Batch) -> list[Values]:
        codes = learned.codes(batch, self.unseen == "stop").astype(
            np.min_scalar_type(-len(learned.levels) - 2)
        )
        wanted = [*range(self._dropped(learned), len(learned.levels)), *[GAP] * learned.gaps]
        flags = [codes == code for code in wanted]
        if learned.gaps:
            return list(flags)
        if batch.on_target and (codes == GAP).any():  # A row with no label must not look like a class.
            return [np.where(codes == GAP, np.nan, flag) for flag in flags]
        batch.count(Event.ZEROED, gap_count(batch.cells))
        return list(flags)

    def invert(self, learned: KnownWithGaps, batch: Batch) -> list[Values]:
        scores = batch.matrix()
        if self._dropped(learned):
            scores = np.vstack([1 - scores.sum(axis=0), scores])
        unknown = np.isnan(scores).any(axis=0) | ~scores.any(axis=0)
        return [learned.table.spelt(np.where(unknown, GAP, scores.argmax(axis=0)))]

    def _dropped(self, learned: Known) -> bool:
        return self.drop == "first" or (self.drop == "binary" and len(learned.levels) == 2)


class _Codes(Invertible, frozen=True):
    learned_type = Known
    reads = "code"
    takes = ("text",)

    def _coded(self, learned: Known, batch: Batch, unseen: str) -> list[Values]:
        codes = learned.codes(batch, unseen == "stop")
        gaps = codes == GAP if unseen == "code" else codes < 0
        return [blanked(pl.Series(np.maximum(codes, -1).astype(np.int32)), gaps)]

    def _spelt(self, learned: Known, batch: Batch, codes: Floats) -> list[Values]:
        valid = (codes >= -1) & (codes < len(learned.levels))
        batch.refuse(~valid & ~np.isnan(batch.numbers()), "is the code of no level")
        return [learned.table.spelt(np.where(valid, codes, GAP).astype(np.int64))]


class Ordinal(_Codes, frozen=True):
    """Codes from 0, in the order that you declare.

    `unseen: code` gives -1. It inverts to the nearest code.
    """

    name = "ordinal"
    example = "columns:\n  plan: [ordinal: [basic, standard, premium]]"

    levels: options.Values
    unseen: Literal["stop", "missing", "code"] = "stop"

    @property
    def learns(self) -> bool:
        return False

    def learn(self, context: Context) -> Learning[Known]:
        yield from ()
        return Known(distinct_levels(self.levels, context.column))

    def apply(self, learned: Known, batch: Batch) -> list[Values]:
        return self._coded(learned, batch, self.unseen)

    def invert(self, learned: Known, batch: Batch) -> list[Values]:
        return self._spelt(learned, batch, np.rint(batch.numbers()))


class Label(_Codes, frozen=True):
    """Codes from 0 for train's levels, in sorted order. `unseen: code` gives -1."""

    name = "label"
    example = "columns:\n  country: [label]"

    unseen: Literal["code", "missing", "stop"] = "code"

    def learn(self, context: Context) -> Learning[Known]:
        return Known((yield from level_counts(context)).values.to_list())

    def apply(self, learned: Known, batch: Batch) -> list[Values]:
        return self._coded(learned, batch, self.unseen)

    def invert(self, learned: Known, batch: Batch) -> list[Values]:
        values = batch.numbers()
        codes = np.rint(values)
        return self._spelt(learned, batch, np.where(np.abs(values - codes) < 1e-6, codes, np.nan))
