"""Steps that drop rows."""

import numpy as np
import polars as pl

from prepcli.core.arrays import Integers, Mask, mask
from prepcli.core.asking import Learning
from prepcli.core.batch import Batch, Event
from prepcli.core.context import Context
from prepcli.core.contract import RowStep
from prepcli.core.statistics.copies import later_copies
from prepcli.steps.columns.formulas import Evaluates
from prepcli.steps.options import EVERY_KIND


class _WholeRows(RowStep, frozen=True):
    reads = "key"
    takes = (*EVERY_KIND, "other")
    takes_roles = True

    @property
    def joint(self) -> bool:
        return True


class Filter(Evaluates, RowStep, frozen=True):
    """Keep the rows where an expression is true.

    Those where a gap leaves it unknown go too, counted apart.
    """

    name = "filter"
    example = "prepare:\n  - filter: monthly_spend > 0 AND plan <> 'basic'"

    where: str

    @property
    def expression(self) -> str:
        return self.where

    def keep(self, learned: None, batch: Batch, scratch: None) -> Mask:
        verdict = self.evaluate(batch)
        batch.count(Event.UNKNOWN, verdict.null_count())
        return mask(verdict == 1)


class Dedupe(_WholeRows, frozen=True):
    """Keep the first of the rows that are equal in the chosen columns: by default all, roles included."""

    name = "dedupe"
    example = "prepare: [dedupe]"

    def learn(self, context: Context) -> Learning[None]:
        context.scratch = yield from later_copies()

    def keep(self, learned: None, batch: Batch, scratch: Integers) -> Mask:
        nearby = np.searchsorted(scratch, [batch.rows.min(initial=2**62), batch.rows.max(initial=-1) + 1])
        return ~np.isin(batch.rows, scratch[nearby[0] : nearby[1]])


class DropMissing(_WholeRows, frozen=True):
    """Drop the rows with a gap in any of the chosen columns: by default all, roles included."""

    name = "drop_missing"
    example = "prepare: [drop_missing: [income, age]]"

    def keep(self, learned: None, batch: Batch, scratch: None) -> Mask:
        whole = np.ones(len(batch), bool)
        for column in filter(pl.Series.has_nulls, batch.columns):
            whole &= mask(column.is_not_null())
        return whole
