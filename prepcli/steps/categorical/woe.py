"""Weight of evidence and information value, for a target with two classes."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from prepcli.data.arrays import Floats
from prepcli.data.batch import Batch, Context, CrossFit, Event, OutputColumn
from prepcli.data.categories import UNSEEN, Categories
from prepcli.data.column_data import MISSING
from prepcli.data.messages import counted
from prepcli.stats.aggregation import Fitting, Params
from prepcli.stats.counts import category_counts, value_counts
from prepcli.stats.moments import Moments, merge_moments
from prepcli.steps.base import Traits, Values, require
from prepcli.steps.categorical.target_encoding import TargetEncoder, target_moments
from prepcli.steps.numeric.tree import PRIOR_COUNT

_MOST_NUMBERS = 100  # A numeric column with more distinct values has hardly been binned.

Counts = list[Annotated[int, Meta(ge=0)]]


class Evidence(Params, frozen=True):
    event: str
    iv: float
    levels: dict[str, float]
    missing: float
    events: Counts  # For each category, and last for missing values.
    non_events: Counts

    def __post_init__(self) -> None:
        if not len(self.events) == len(self.non_events) == len(self.levels) + 1:
            raise ValueError("the counts do not fit the categories")

    def categories(self) -> Categories:
        return self.known

    @cached_property
    def known(self) -> Categories:
        return Categories(self.levels)

    @cached_property
    def table(self) -> Floats:
        """Indexed by code. The last two entries are for unseen and missing."""
        return np.array([*self.levels.values(), 0.0, self.missing])


class Woe(TargetEncoder, frozen=True):
    """Encode each category as its weight of evidence: ln(share of events / share of non-events).

    The target must have two classes, and the event is the one that sorts last. A share is the category's
    count plus 0.5, over the size of the class. Missing values are a category, and a category that train lacks
    gives 0. For numbers, put `bin` first.

    Training rows get out-of-fold values, as in `target_encode`. With `cross_fit: false` they get the saved
    weights, as a scorecard needs; each row's own target then has a part in its value, so use that only on a
    few large categories. `explain` prints the counts, weights and information values.
    """

    example = "target: churned\ncolumns:\n  channel: [woe]\n  income: [bin: {method: tree}, woe]"

    cross_fit: bool = True
    folds: Annotated[int, Meta(ge=2, le=100)] = 5

    def __post_init__(self) -> None:
        require(self.cross_fit or self.folds == 5, "`folds` has no use with `cross_fit: false`")

    @property
    def traits(self) -> Traits:
        return Traits(
            uses_target=True,
            cross_fit=CrossFit(self.folds) if self.cross_fit else None,
            encodes_categories=True,
            unseen_result="encoded as 0",
        )

    def outputs(self, context: Context) -> list[OutputColumn]:
        return [OutputColumn(context.name, "number")]

    def fit(self, context: Context) -> Fitting[Evidence]:
        classes = yield from two_classes(context)
        categories = Categories((yield from category_counts(context)).values)
        if context.column.kind == "number" and len(categories) > _MOST_NUMBERS:
            context.notice(
                f"each of {len(categories):,} numbers is a category; put `bin` first", warning=True
            )
        event = classes.names[-1]
        (per_fold,) = yield from target_moments(categories, [event], self.folds if self.cross_fit else 1)
        if self.cross_fit:
            context.scratch = [self._out_of_fold(context, per_fold)]
        counts = _counts(merge_moments(per_fold))
        weights, parts = evidence(counts)
        *each, missing = weights.tolist()
        non_events, events = counts.astype(np.int64).tolist()
        levels = dict(zip(categories.names.to_list(), each, strict=True))
        return Evidence(event, float(parts.sum()), levels, missing, events, non_events)

    def transform(self, params: Evidence, batch: Batch) -> list[Values]:
        codes = params.known.codes(batch.column_data, batch)
        batch.count(Event.UNSEEN, codes == UNSEEN)
        batch.count(Event.FILLED, codes == MISSING)
        return [params.table[codes]]

    def transform_train(self, params: Evidence, batch: Batch, scratch: list[Floats]) -> list[Values]:
        if not self.cross_fit:
            return self.transform(params, batch)
        batch.count(Event.FILLED, batch.column_data.null_mask())
        return super().transform_train(params, batch, scratch)

    def params_table(self, params: Evidence, labels: Mapping[str, str]) -> list[dict[str, Any]]:
        counts = np.array([params.non_events, params.events], np.float64)
        names = [*(labels.get(name, name) for name in params.levels), "(missing)"]
        weights, parts = [*params.levels.values(), params.missing], evidence(counts)[1].tolist()
        rows = zip(names, params.events, params.non_events, weights, parts, strict=True)
        return [
            {"category": name, "rows": size, "events": events, "rate": events / size, "woe": woe, "iv": iv}
            for name, events, others, woe, iv in rows
            if (size := events + others)
        ]

    def _table(self, found: Moments) -> Floats:
        return np.insert(evidence(_counts(found))[0], -1, 0.0)


def two_classes(context: Context) -> Fitting[Categories]:
    """The target's classes, of which the second is the event."""
    assert context.target is not None
    problem = "it is a number"
    if context.task == "classes":
        found = (yield from value_counts(lambda batch: batch.target, context.target.kind)).values
        if len(found) == 2:
            return Categories(found)
        problem = f"train has {counted(len(found), 'class', 'classes')}"
    raise context.error(
        f"the target must have two classes, but {problem}",
        "`derive` a target that has two; `target_encode` and `mutual_info` take any target",
    )


def evidence(counts: Floats) -> tuple[Floats, Floats]:
    """Each category's weight of evidence, and its part of the information value.

    `counts` has a row of non-events and a row of events, or is a stack of such tables. Both results are 0 for
    a category with no rows, and for all categories if a class has none.
    """
    totals = counts.sum(axis=-1, keepdims=True)
    others, events = np.moveaxis((counts + PRIOR_COUNT) / np.maximum(totals, 1), -2, 0)
    weights = np.where(counts.any(axis=-2) & totals.all(axis=-2), np.log(events / others), 0.0)
    return weights, (events - others) * weights + 0.0


def information_values(counts: Floats) -> Floats:
    """The information value of each of several tables of counts."""
    return np.asarray(evidence(counts)[1].sum(axis=1))


def _counts(found: Moments) -> Floats:
    events = np.rint(found.size * found.mean)
    return np.array([found.size - events, events])
