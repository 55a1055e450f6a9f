"""Target encoding, cross-fitted so that no training row is encoded with its own target."""

from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from prepcli.data.arrays import Floats, Integers, factorize_integers
from prepcli.data.batch import Batch, Context, CrossFit, Event, OutputColumn, PendingOutputs
from prepcli.data.categories import UNSEEN, Categories
from prepcli.data.column_data import MISSING
from prepcli.data.messages import counted
from prepcli.stats.aggregation import Fitting, Params, aggregate
from prepcli.stats.counts import category_counts, value_counts
from prepcli.stats.moments import Moments, merge_moments, moments_per_code
from prepcli.steps.base import Traits, Values
from prepcli.steps.categorical.encoding import CategoryStep, category_column, safe_name

_MOST_MEANS = 20_000_000


class TargetMeans(Params, frozen=True):
    overall: float
    levels: dict[str, float]
    of_class: str | None = None


class TargetEncodings(Params, frozen=True):
    means: Annotated[list[TargetMeans], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if any(list(other.levels) != list(self.means[0].levels) for other in self.means[1:]):
            raise ValueError("the classes have different categories")

    def categories(self) -> Categories:
        return self.known

    @cached_property
    def known(self) -> Categories:
        return Categories(self.means[0].levels)

    @cached_property
    def tables(self) -> list[Floats]:
        """One lookup table per class, indexed by code. The last two entries are for unseen and missing."""
        return [np.array([*means.levels.values(), means.overall, np.nan]) for means in self.means]


class TargetEncoder(CategoryStep, frozen=True):
    """Looks categories up in tables that are made from the target. Its scratch has one for each fold."""

    def transform_train(self, params: Any, batch: Batch, scratch: list[Floats]) -> list[Values]:
        indexes = _table_indexes(params.known.exact_codes(batch.column_data), scratch[0].shape[1], batch)
        return [table.take(indexes) for table in scratch]

    def _out_of_fold(self, context: Context, per_fold: list[Moments]) -> Floats:
        """For each fold, the table that the other folds give."""
        filled = [(fold, moments) for fold, moments in enumerate(per_fold) if moments.size.any()]
        if len(filled) < 2:
            raise context.error(
                "too few training rows with a target, or too few groups or times, for two folds"
            )
        others = ([moments for other, moments in filled if other != fold] for fold in range(len(per_fold)))
        return np.array([self._table(merge_moments(known)) for known in others])

    def _table(self, found: Moments) -> Floats:
        """Compute a lookup table from the moments per category, of which the last is for missing values."""
        raise NotImplementedError


class TargetEncode(TargetEncoder, frozen=True):
    """Target-encode each category as the target's mean, shrunk to the overall mean, as TargetEncoder does.

    Training rows get out-of-fold values, and later steps are fitted on those. All other rows get the mapping
    from the whole training set, and unseen categories get the overall mean. The folds are shuffled, and keep
    together the rows that the split does: a group, duplicates, or equal times. A binary target gives the
    share of the class that sorts last; three or more classes give a column `c_class` each.
    """

    example = "target: churned\ncolumns:\n  city: [target_encode]"

    smoothing: Literal["auto"] | Annotated[float, Meta(ge=0)] = "auto"
    folds: Annotated[int, Meta(ge=2, le=100)] = 5

    @property
    def traits(self) -> Traits:
        return Traits(
            uses_target=True,
            cross_fit=CrossFit(self.folds),
            encodes_categories=True,
            unseen_result="encoded as the overall mean",
        )

    def outputs(self, context: Context) -> list[OutputColumn] | PendingOutputs:
        if context.task == "number" or context.binary:
            return [OutputColumn(context.name, "number")]
        return PendingOutputs(safe_name(context.name), "number")

    def fitted_outputs(self, context: Context, params: TargetEncodings) -> list[OutputColumn]:
        if len(params.means) == 1:
            return [OutputColumn(context.name, "number")]
        return [category_column(context.name, means.of_class or "", "number") for means in params.means]

    def fit(self, context: Context) -> Fitting[TargetEncodings]:
        assert context.target is not None
        categories = Categories((yield from category_counts(context)).values)
        classes: list[str | None] = [None]
        if context.task == "classes":
            classes = (
                yield from value_counts(lambda batch: batch.target, context.target.kind)
            ).values.to_list()
            classes = classes if len(classes) > 2 else classes[-1:]
        if len(classes) * len(categories) > _MOST_MEANS or len(classes) > 1000:
            what = f"{len(categories):,} categories by {counted(len(classes), 'class', 'classes')}"
            raise context.error(
                f"{what} are too many", "put `rare` first; for a number target, say `task: number`"
            )
        means, context.scratch = [], []
        for label, per_fold in zip(
            classes, (yield from target_moments(categories, classes, self.folds)), strict=True
        ):
            context.scratch.append(self._out_of_fold(context, per_fold))
            *each, overall, _ = self._table(merge_moments(per_fold)).tolist()
            means.append(
                TargetMeans(overall, dict(zip(categories.names.to_list(), each, strict=True)), label)
            )
        return TargetEncodings(means)

    def transform(self, params: TargetEncodings, batch: Batch) -> list[Values]:
        codes = params.known.codes(batch.column_data, batch)
        batch.count(Event.UNSEEN, codes == UNSEEN)
        return [table[codes] for table in params.tables]

    def _table(self, found: Moments) -> Floats:
        size, mean = found.size, found.mean
        overall = (size * mean).sum() / size.sum()
        if self.smoothing == "auto":
            variance = (found.squares + size * (mean - overall) ** 2).sum() / size.sum()
            weight = variance * size / (variance * size + found.variance)
        else:
            weight = size / (size + self.smoothing)
        values = np.where(np.isnan(weight), overall, weight * mean + (1 - weight) * overall)
        return np.append(values[:-1], [overall, np.nan])


# Some indexes into the table of folds by categories, or None for all, and there each class's size, mean and
# squares.
_Cells = tuple[Integers | None, Floats]


def _table_indexes(codes: Integers, width: int, batch: Batch) -> Integers:
    """Indexes into a table of folds by categories. Negative codes count from the end of a fold's row."""
    fold = 0 if batch.fold is None else batch.fold.astype(np.int64)
    return codes + width * (fold + (codes < 0))


def target_moments(
    categories: Categories, classes: list[str | None], count: int
) -> Fitting[list[list[Moments]]]:
    """For each class and fold, the target's moments per category."""
    width = len(categories) + 1
    labels = None if classes == [None] else Categories(map(str, classes))

    def measure(batch: Batch) -> _Cells:
        keys = _table_indexes(categories.exact_codes(batch.column_data), width, batch)
        target: Any = batch.target.numbers() if labels is None else labels.exact_codes(batch.target)
        if (missing := np.isnan(target) if labels is None else target == MISSING).any():
            keys, target = keys[~missing], target[~missing]
        indexes, codes = factorize_integers(keys)
        values = [target] if labels is None else ((target == code) * 1.0 for code in range(len(labels)))
        each = [moments_per_code(own, codes, len(indexes), ranges=False)[:3] for own in values]
        return indexes, np.stack(each, axis=1)

    def merge(parts: list[_Cells]) -> _Cells:
        is_begun = parts[0][0] is None
        total = parts[0][1] if is_begun else np.zeros((3, len(classes), width * count))
        for indexes, part in parts[is_begun:]:
            total[..., indexes] = _without_range(total[..., indexes]).merged(_without_range(part))[:3]
        return None, total

    _, total = yield from aggregate(measure, merge)
    return [list(map(_without_range, np.hsplit(each, count))) for each in total.swapaxes(0, 1)]


def _without_range(table: Floats) -> Moments:
    return Moments._make([*table, np.zeros(1), np.zeros(1)])
