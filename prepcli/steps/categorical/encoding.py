"""Encoders of categories that do not use the target."""

import re
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
import polars as pl
from msgspec import Meta

from prepcli.data.arrays import Floats, Integers, set_missing
from prepcli.data.batch import Batch, Context, Event, OutputColumn, PendingOutputs
from prepcli.data.categories import UNSEEN, Categories, check_distinct, distinct_categories
from prepcli.data.column_data import (
    MISSING,
)
from prepcli.data.limits import MAX_COLUMNS
from prepcli.data.messages import counted, listed, quoted
from prepcli.stats.aggregation import Fitting, Params, total
from prepcli.stats.counts import category_counts, commonest
from prepcli.steps import base as options
from prepcli.steps.base import AtLeastOne, ColumnStep, Invertible, Traits, Values

_REFUSED_IN_NAMES = re.compile(r'[\[\]<>{}",:\x00-\x1f\x7f]')  # By XGBoost or LightGBM.


class Known(Params, frozen=True):
    levels: list[str]

    def __post_init__(self) -> None:
        check_distinct(self.levels)

    def categories(self) -> Categories:
        return self.table

    @cached_property
    def table(self) -> Categories:
        return Categories(self.levels)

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
            codes[unseen] = MISSING
        return codes


class KnownWithGaps(Known, frozen=True):
    gaps: bool = False


def level_column(stem: str, level: str, kind: Literal["flag", "number"]) -> OutputColumn:
    return OutputColumn(safe_name(f"{stem}_{level}"), kind, from_category=True)


def safe_name(name: str) -> str:
    return _REFUSED_IN_NAMES.sub("_", name)


class OneHot(Invertible, frozen=True):
    """A flag `c_level` for each level, and `c_missing` if train had gaps.

    Characters that XGBoost or LightGBM refuse become `_`. `drop: first` leaves the first level out, and
    `drop: binary` does so where there are two. An unseen level gives zeros. It inverts to the largest flag.
    """

    name = "one_hot"
    example = "columns:\n  channel: [one_hot]"
    params_type = KnownWithGaps
    reads = "code"
    takes = ("text",)

    drop: Literal["none", "first", "binary"] = "none"
    levels: options.TextList | None = None
    unseen: Literal["zeros", "stop"] = "zeros"
    max_levels: AtLeastOne = 1000

    @property
    def traits(self) -> Traits:
        return Traits(categories=self.levels or (), encodes_categories=True)

    def outputs(self, context: Context) -> PendingOutputs:
        return PendingOutputs(safe_name(context.name), "flag")

    def fitted_outputs(self, context: Context, params: KnownWithGaps) -> list[OutputColumn]:
        levels = params.levels[self._dropped(params) :] + ["missing"] * params.gaps
        return [level_column(context.name, level, "flag") for level in levels]

    def fit(self, context: Context) -> Fitting[KnownWithGaps]:
        if self.levels:
            gaps = yield from total(lambda batch: batch.cells.null_count())
            return KnownWithGaps(distinct_categories(self.levels, context.column), gaps > 0)
        found = yield from category_counts(context, commonest("text", self.max_levels + 1))
        if len(found.values) > self.max_levels:
            raise context.error(
                f"train has more than the {counted(self.max_levels, 'level')} that `max_levels` allows",
                "put `rare` first, use `target_encode`, or raise `max_levels`",
            )
        if self.drop == "first" and len(found.values) == 1 and not found.gaps:
            context.notice("train has one level, so `drop: first` leaves no column")
        return KnownWithGaps(found.values.to_list(), found.gaps > 0)

    def transform(self, params: KnownWithGaps, batch: Batch) -> list[Values]:
        codes = params.codes(batch, self.unseen == "stop").astype(np.min_scalar_type(-len(params.levels) - 2))
        wanted = [*range(self._dropped(params), len(params.levels)), *[MISSING] * params.gaps]
        flags = [codes == code for code in wanted]
        if params.gaps:
            return list(flags)
        if batch.on_target and (codes == MISSING).any():  # A row with no label must not look like a class.
            return [np.where(codes == MISSING, np.nan, flag) for flag in flags]
        batch.count(Event.ZEROED, batch.cells.null_count())
        return list(flags)

    def inverse_transform(self, params: KnownWithGaps, batch: Batch) -> list[Values]:
        scores = batch.matrix()
        if self._dropped(params):
            scores = np.vstack([1 - scores.sum(axis=0), scores])
        unknown = np.isnan(scores).any(axis=0) | ~scores.any(axis=0)
        return [params.table.spelt(np.where(unknown, MISSING, scores.argmax(axis=0)))]

    def _dropped(self, params: Known) -> bool:
        return self.drop == "first" or (self.drop == "binary" and len(params.levels) == 2)


class _Codes(Invertible, frozen=True):
    params_type = Known
    reads = "code"
    takes = ("text",)

    def _coded(self, params: Known, batch: Batch, unseen: str) -> list[Values]:
        codes = params.codes(batch, unseen == "stop")
        gaps = codes == MISSING if unseen == "code" else codes < 0
        return [set_missing(pl.Series(np.maximum(codes, -1).astype(np.int32)), gaps)]

    def _spelt(self, params: Known, batch: Batch, codes: Floats) -> list[Values]:
        valid = (codes >= -1) & (codes < len(params.levels))
        batch.refuse(~valid & ~np.isnan(batch.numbers()), "is the code of no level")
        return [params.table.spelt(np.where(valid, codes, MISSING).astype(np.int64))]


class Ordinal(_Codes, frozen=True):
    """Codes from 0, in the order that you declare.

    `unseen: code` gives -1. It inverts to the nearest code.
    """

    name = "ordinal"
    example = "columns:\n  plan: [ordinal: [basic, standard, premium]]"

    levels: options.TextList
    unseen: Literal["stop", "missing", "code"] = "stop"

    @property
    def traits(self) -> Traits:
        return Traits(categories=self.levels, fixed=True)

    def fit(self, context: Context) -> Fitting[Known]:
        yield from ()
        return Known(distinct_categories(self.levels, context.column))

    def transform(self, params: Known, batch: Batch) -> list[Values]:
        return self._coded(params, batch, self.unseen)

    def inverse_transform(self, params: Known, batch: Batch) -> list[Values]:
        return self._spelt(params, batch, np.rint(batch.numbers()))


class Label(_Codes, frozen=True):
    """Codes from 0 for train's levels, in sorted order. `unseen: code` gives -1."""

    name = "label"
    example = "columns:\n  country: [label]"
    traits = Traits(encodes_categories=True)

    unseen: Literal["code", "missing", "stop"] = "code"

    def fit(self, context: Context) -> Fitting[Known]:
        return Known((yield from category_counts(context)).values.to_list())

    def transform(self, params: Known, batch: Batch) -> list[Values]:
        return self._coded(params, batch, self.unseen)

    def inverse_transform(self, params: Known, batch: Batch) -> list[Values]:
        values = batch.numbers()
        codes = np.rint(values)
        return self._spelt(params, batch, np.where(np.abs(values - codes) < 1e-6, codes, np.nan))


class Shares(Known, frozen=True):
    shares: list[Annotated[float, Meta(gt=0, le=1)]]

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.shares) != len(self.levels):
            raise ValueError("`levels` and `shares` differ in length")

    @cached_property
    def by_code(self) -> Floats:
        return np.array([*self.shares, 0, np.nan])


class Frequency(ColumnStep, frozen=True):
    """The level's share of train rows. An unseen level gives 0, and a gap stays a gap."""

    name = "frequency"
    example = "columns:\n  city: [frequency]"
    params_type = Shares
    reads = "code"
    takes = ("text",)

    def fit(self, context: Context) -> Fitting[Shares]:
        levels, counts, _ = yield from category_counts(context)
        return Shares(levels.to_list(), (counts / context.rows).tolist())

    def transform(self, params: Shares, batch: Batch) -> list[Values]:
        return [params.by_code[params.codes(batch)]]


class Hash(ColumnStep, frozen=True):
    """Flags `c_0`, `c_1` ..., of which a hash of the level sets one. None is unseen, but some share a flag.

    The flag is the size of the signed 32-bit MurmurHash3 of the level's UTF-8 text, with seed 0, modulo
    `buckets`, as in scikit-learn's FeatureHasher without alternating signs. A gap stays a gap, so put
    `impute` first if there may be any.
    """

    name = "hash"
    example = "columns:\n  city: [hash: 8]"
    reads = "code"
    takes = ("text",)
    traits = Traits(encodes_categories=True)

    buckets: Annotated[int, Meta(ge=1, le=MAX_COLUMNS)] = 32

    def outputs(self, context: Context) -> list[OutputColumn]:
        return [OutputColumn(f"{context.name}_{bucket}", "flag") for bucket in range(self.buckets)]

    def transform(self, params: None, batch: Batch) -> list[Values]:
        import mmh3

        levels, codes = batch.cells.codes()
        hashes = np.array([*map(mmh3.hash, levels.to_list()), 0], np.int64)
        buckets = (np.abs(hashes) % self.buckets).astype(np.uint16)[codes]
        if codes.min(initial=0) != MISSING:
            return [buckets == bucket for bucket in range(self.buckets)]
        with_gaps = set_missing(pl.Series(buckets), codes == MISSING)
        return [(with_gaps == bucket).cast(pl.Int8) for bucket in range(self.buckets)]
