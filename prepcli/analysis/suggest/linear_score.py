"""Measures whether boosted trees do better with a weighted sum of the columns than with the columns.

On a small table with a noisy target, trees with default settings fit the noise in every column.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from prepcli.analysis.suggest import train_sample as made
from prepcli.analysis.suggest.advice import Advice, Choice, Rank, SuggestionContext
from prepcli.analysis.suggest.boosting import boosted_predictions
from prepcli.analysis.suggest.steps import CATEGORY
from prepcli.analysis.suggest.weighted_sum import Feature, expression_of, fit_weights, is_plain, terms_of
from prepcli.data.arrays import Floats, Integers
from prepcli.data.random import random_bits

FEWEST_ROWS, MOST_ROWS = 200, 10_000  # With more, scikit-learn's trees stop early, and overfit little.
NAME = "linear_score"
_MOST_CELLS = 400_000
_FEWEST_OF_A_CLASS = 25
_FOLDS, _ENOUGH_ROWS = 5, 2500  # Further folds are skipped once so many rows are predicted.
_LEAST_AUC_GAIN = 0.005
_MOST_R2 = 0.6  # Above it, bins lose more of the signal than they keep out of the noise.
_BIN = {"method": "tree", "bins": 64, "min_share": 0.005, "monotonic": "auto"}


def linear_score_steps(
    choices: Sequence[Choice],
    rows: Mapping[str, pl.Series],
    formulas: Mapping[str, Floats],
    target: pl.Series,
    context: SuggestionContext,
) -> list[Advice]:
    """Steps for `finish`, if the sum helps. Choices are changed so that it can read their categories.

    `rows` has all of train, with categories as text. `target` has numbers, or booleans for two classes.
    """
    is_binary, y = target.dtype == pl.Boolean, made.numbers_of(target)
    if NAME in context.names or (is_binary and min(y.sum(), len(y) - y.sum()) < _FEWEST_OF_A_CLASS):
        return []
    with threadpool_limits(1), np.errstate(all="ignore"):  # Sums must round alike on any machine.
        kept = [each for each in choices if each.steps[0].name != "drop"]
        if not all(_is_measurable(each) and is_plain(each.column) for each in kept):
            return []
        features = [each for choice in kept for each in _features(choice, rows, y, context)]
        features += [Feature(*each, is_passing=bool(context.time)) for each in formulas.items()]
        if len(features) < 2 or len(features) * len(y) > _MOST_CELLS:
            return []
        if not (terms := [(each.name, term) for each in features for term in terms_of(each)]):
            return []
        values = np.column_stack([term.values for _, term in terms])
        weights = fit_weights(values, y, is_binary)
        used = {name for (name, _), weight in zip(terms, weights, strict=True) if weight}
        if not used or not np.isfinite(weights).all():
            return []
        if not is_binary and 1 - np.var(y - values @ weights) / y.var() > _MOST_R2:
            return []
        before, after = _cross_validate(features, values, y, is_binary)
    if not (after > max(before + _LEAST_AUC_GAIN, 0.5) if is_binary else after > max(before, 0)):
        return []
    for choice in choices:  # The names that `one_hot` gives depend on the rows.
        if choice.steps[-1].name == "one_hot" and choice.column in used:
            choice.steps = [*choice.steps[:-1], CATEGORY]
    measured = (
        "Measured: the target is noisy, and boosted trees with default settings overfit. In cross-validation "
        f"on train, their {'AUC' if is_binary else 'R2'} is {before:.3f}, and this weighted sum's is "
        f"{after:.3f}. `fit` does not change its weights, so run `init` again if you change the split."
    )
    bins = "Bins in which the target moves one way, so that trees cannot fit the noise along the sum."
    alone = "CHECK: to tune the trees, or to see which columns matter, remove these three steps."
    return [
        Advice("derive", {NAME: expression_of([term for _, term in terms], weights)}, measured),
        Advice("bin", {"columns": [NAME]} | _BIN, bins),
        Advice("keep", [NAME], alone),
    ]


def _is_measurable(choice: Choice) -> bool:
    """Whether `_features` gives all that the steps make. It leaves out free text, tags and units."""
    if choice.rank == Rank.CATEGORIES:
        names = {step.name for step in choice.steps}
        return bool(names & {"category", "one_hot"}) and "extract" not in names
    return choice.rank != Rank.NUMBERS or choice.source.profile.type != "text"


def _features(
    choice: Choice, rows: Mapping[str, pl.Series], target: Floats, context: SuggestionContext
) -> Iterator[Feature]:
    """What a choice's steps make."""
    name, column, steps = choice.column, rows[choice.source.name], {s.name: s.value for s in choice.steps}
    is_passing = choice.source.name in context.passing
    if choice.rank == Rank.NUMBERS and name != context.time:
        values = made.days_of(column) if choice.part else made.numbers_of(column)
        yield Feature(name, made.filled(values) if "impute" in steps else values, is_passing=is_passing)
    elif choice.rank == Rank.DATES:
        for part in steps.get("date_parts", ()):
            yield Feature(f"{name}_{part}", made.date_part(column, part), is_passing=is_passing)
    elif choice.rank == Rank.COPIES and "target_encode" in steps:
        means = made.target_means(made.codes_of(column), target - target.mean())
        yield Feature(f"{name}_mean", means, is_exact=False)
    elif choice.rank == Rank.COPIES and "frequency" in steps:
        codes = made.codes_of(column)
        yield Feature(f"{name}_share", np.bincount(codes)[codes] / len(codes), is_exact=False)
    elif choice.rank == Rank.CATEGORIES:
        column = column.replace(steps["replace"]) if "replace" in steps else column
        levels = column.drop_nulls().unique().sort().to_list()
        yield Feature(name, made.numbers_of(column.rank("dense")) - 1, levels)


def _cross_validate(
    features: Sequence[Feature], terms: Floats, target: Floats, is_binary: bool
) -> tuple[float, float]:
    """The AUC or R2 of boosted trees on the features, and that of the weighted sum."""
    rows = np.arange(len(target))
    order = np.lexsort([random_bits(0, rows), target * is_binary])  # Folds are stratified by class.
    predicted, tested = [], []
    for fold in range(min(_FOLDS, -(-_ENOUGH_ROWS * _FOLDS // len(rows)))):
        test, train = order[fold::_FOLDS], np.delete(order, np.s_[fold::_FOLDS])
        both, size, y = np.concatenate([train, test]), len(train), target[train]
        columns = np.column_stack([_ordered(each, train, y)[both] for each in features])
        sums = terms[both] @ fit_weights(terms[train], y, is_binary)
        sums += y.mean() - sums[:size].mean()
        ends = np.percentile(sums[:size], [0.5, 99.5])  # The end bins do not tell the extremes apart.
        predicted.append([boosted_predictions(columns, y, is_binary), sums[size:].clip(*ends)])
        tested.append(target[test])
    trees, alone = (score_of(each, np.concatenate(tested), is_binary) for each in np.hstack(predicted))
    return trees, alone


def _ordered(feature: Feature, train: Integers, target: Floats) -> Floats:
    """Categories become the target's means, which is the order that trees split them in."""
    if feature.levels is None:
        return feature.values
    codes = np.nan_to_num(feature.values + 1).astype(np.int64)
    sizes, sums = (np.bincount(codes[train], x, codes.max() + 1) for x in (None, target - target.mean()))
    return np.where(sizes >= 10, sums / (sizes + 10), 0)[codes]


def score_of(predicted: Floats, target: Floats, is_binary: bool) -> float:
    """The AUC for zeros and ones, and otherwise R2."""
    if not is_binary:
        return float(1 - np.mean((predicted - target) ** 2) / target.var())
    ones = target.sum()
    return float(
        (len(target) * made.ranks(predicted) @ target / ones - (ones + 1) / 2) / (len(target) - ones)
    )
