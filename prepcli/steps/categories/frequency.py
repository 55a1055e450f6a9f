"""Levels to how common they are."""

from functools import cached_property
from typing import Annotated

import numpy as np
from msgspec import Meta

from prepcli.core.arrays import Floats
from prepcli.core.asking import Learning
from prepcli.core.batch import Batch
from prepcli.core.context import Context
from prepcli.core.contract import ColumnStep, Values
from prepcli.core.statistics.counts import level_counts
from prepcli.steps.categories.encoding import Known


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
    learned_type = Shares
    reads = "code"
    takes = ("text",)

    def learn(self, context: Context) -> Learning[Shares]:
        levels, counts, _ = yield from level_counts(context)
        return Shares(levels.to_list(), (counts / context.rows).tolist())

    def apply(self, learned: Shares, batch: Batch) -> list[Values]:
        return [learned.by_code[learned.codes(batch)]]
