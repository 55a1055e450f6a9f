"""Steps that drop rows."""

import numpy as np
import polars as pl

from prepcli.data.arrays import Integers, Mask, mask
from prepcli.data.batch import Batch, Context, Event
from prepcli.stats.aggregation import Fitting
from prepcli.stats.counts import later_duplicates
from prepcli.steps.base import EVERY_TYPE, RowStep, Traits
from prepcli.steps.columns.derive import Evaluates


class _WholeRows(RowStep, frozen=True):
    reads = "key"
    takes = (*EVERY_TYPE, "other")
    traits = Traits(multivariate=True, takes_roles=True)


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

    def keep(self, params: None, batch: Batch, scratch: None) -> Mask:
        verdict = self.evaluate(batch)
        batch.count(Event.UNKNOWN, verdict.null_count())
        return mask(verdict == 1)


class Dedupe(_WholeRows, frozen=True):
    """Keep the first of the rows that are equal in the chosen columns: by default all, roles included."""

    name = "dedupe"
    example = "prepare: [dedupe]"

    def fit(self, context: Context) -> Fitting[None]:
        context.scratch = yield from later_duplicates()

    def keep(self, params: None, batch: Batch, scratch: Integers) -> Mask:
        nearby = np.searchsorted(scratch, [batch.rows.min(initial=2**62), batch.rows.max(initial=-1) + 1])
        return ~np.isin(batch.rows, scratch[nearby[0] : nearby[1]])


class DropMissing(_WholeRows, frozen=True):
    """Drop the rows with a gap in any of the chosen columns: by default all, roles included."""

    name = "drop_missing"
    example = "prepare: [drop_missing: [income, age]]"

    def keep(self, params: None, batch: Batch, scratch: None) -> Mask:
        whole = np.ones(len(batch), bool)
        for column in filter(pl.Series.has_nulls, batch.columns):
            whole &= mask(column.is_not_null())
        return whole
