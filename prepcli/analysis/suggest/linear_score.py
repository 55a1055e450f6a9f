"""Measures whether boosted trees do better with the `linear_score` of the columns than with the columns.

On a small table with a noisy target, trees with default settings fit the noise in every column.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from prepcli.analysis.suggest import train_sample as made
from prepcli.analysis.suggest.advice import Advice, Choice, Rank, SuggestionContext
from prepcli.analysis.suggest.boosting import boosted_predictions
from prepcli.data.arrays import Floats, Integers
from prepcli.data.batch import Batch
from prepcli.data.column_data import ColumnData
from prepcli.data.limits import MAX_SCORE_COLUMNS
from prepcli.data.random import random_bits
from prepcli.stats.linear_model import LinearModel, fit_linear_model

FEWEST_ROWS, MOST_ROWS = 200, 10_000  # With more, scikit-learn's trees stop early, and overfit little.
NAME = "linear_score"
_MOST_CELLS = 400_000
_FEWEST_OF_A_CLASS = 25
_FOLDS, _ENOUGH_ROWS = 5, 2500  # Further folds are skipped once so many rows are predicted.
_LEAST_GAIN = 0.01  # In AUC or R2. Less is not worth the loss of the columns.
_MOST_R2 = 0.6  # Above it, bins lose more of the signal than they keep out of the noise.
_BIN = {"method": "tree", "bins": 64, "min_share": 0.005, "monotonic": "auto"}


def linear_score_steps(
    choices: Sequence[Choice],
    rows: Mapping[str, pl.Series],
    formulas: Mapping[str, Floats],
    target: pl.Series,
    context: SuggestionContext,
) -> list[Advice]:
    """Steps for `finish`, if the score is clearly better than the columns.

    `rows` has all of train, with categories as text. `target` has numbers, or booleans for two classes.
    """
    is_binary, y = target.dtype == pl.Boolean, made.numbers_of(target)
    if NAME in context.names or (is_binary and min(y.sum(), len(y) - y.sum()) < _FEWEST_OF_A_CLASS):
        return []
    kept = [each for each in choices if each.steps[0].name != "drop"]
    if not all(map(_is_measurable, kept)):
        return []
    with threadpool_limits(1), np.errstate(all="ignore"):  # Sums must round alike on any machine.
        found = dict(each for choice in kept for each in _features(choice, rows, y, context)) | dict(formulas)
        features = pl.DataFrame(found, nan_to_null=True)
        # A one-hot encoded feature becomes several columns.
        if not 2 <= features.width <= min(MAX_SCORE_COLUMNS // 6, _MOST_CELLS // len(y)):
            return []
        model = fit_linear_model(features.to_dict(), y, is_binary)
        if not model.terms or (not is_binary and score_of(_predicted(model, features), y, False) > _MOST_R2):
            return []
        before, after = _cross_validate(features, y, is_binary)
    if not after > max(before, 0.5 if is_binary else 0) + _LEAST_GAIN:
        return []
    measured = (
        "Measured: the target is noisy, and boosted trees with default settings overfit. In cross-validation "
        f"on train, their {'AUC' if is_binary else 'R2'} is {before:.3f}, and this weighted sum's is "
        f"{after:.3f}. It replaces every feature. "
        "CHECK: to tune the trees, or to see which columns matter, remove this step and the next."
    )
    bins = "Bins in which the target moves one way, so that trees cannot fit the noise along the sum."
    return [Advice(NAME, None, measured), Advice("bin", {"columns": [NAME]} | _BIN, bins)]


def _is_measurable(choice: Choice) -> bool:
    """Whether `_features` gives all that the steps make. It leaves out free text, tags and units."""
    if choice.rank == Rank.CATEGORIES:
        names = {step.name for step in choice.steps}
        return bool(names & {"category", "one_hot"}) and "extract" not in names
    return choice.rank != Rank.NUMBERS or choice.source.profile.type != "text"


def _features(
    choice: Choice, rows: Mapping[str, pl.Series], target: Floats, context: SuggestionContext
) -> Iterator[tuple[str, Floats | pl.Series]]:
    """What a choice's steps make: numbers, or categories as text. Parts of text are among the formulas."""
    name, column, steps = choice.column, rows[choice.source.name], {s.name: s.value for s in choice.steps}
    if choice.rank == Rank.NUMBERS and name != context.time:
        values = made.days_of(column) if choice.part else made.numbers_of(column)
        yield name, made.filled(values) if "impute" in steps else values
    elif choice.rank == Rank.DATES:
        for part in steps.get("date_parts", ()):
            yield f"{name}_{part}", made.date_part(column, part)
    elif choice.rank == Rank.COPIES and "target_encode" in steps and "extract" not in steps:
        yield f"{name}_mean", made.target_means(made.codes_of(column), target - target.mean())
    elif choice.rank == Rank.COPIES and "frequency" in steps:
        codes = made.codes_of(column)
        yield f"{name}_share", np.bincount(codes)[codes] / len(codes)
    elif choice.rank == Rank.CATEGORIES:
        yield name, column.replace(steps["replace"]) if "replace" in steps else column


def _predicted(model: LinearModel, features: pl.DataFrame) -> Floats:
    columns = {column.name: ColumnData.of(column) for column in features}
    return model.predict(columns, Batch([], np.arange(features.height)))


def _cross_validate(features: pl.DataFrame, target: Floats, is_binary: bool) -> tuple[float, float]:
    """The AUC or R2 of boosted trees on the features, and that of the linear score."""
    rows = np.arange(len(target))
    order = np.lexsort([random_bits(0, rows), target * is_binary])  # Folds are stratified by class.
    predicted, tested = [], []
    for fold in range(min(_FOLDS, -(-_ENOUGH_ROWS * _FOLDS // len(rows)))):
        test, train = order[fold::_FOLDS], np.delete(order, np.s_[fold::_FOLDS])
        both, size, y = np.concatenate([train, test]), len(train), target[train]
        columns = np.column_stack([_ordered(each, train, y)[both] for each in features])
        sums = _predicted(fit_linear_model(features[train].to_dict(), y, is_binary), features)[both]
        ends = np.percentile(sums[:size], [0.5, 99.5])  # The end bins do not tell the extremes apart.
        predicted.append([boosted_predictions(columns, y, is_binary), sums[size:].clip(*ends)])
        tested.append(target[test])
    trees, alone = (score_of(each, np.concatenate(tested), is_binary) for each in np.hstack(predicted))
    return trees, alone


def _ordered(feature: pl.Series, train: Integers, target: Floats) -> Floats:
    """Categories become the target's means, which is the order that trees split them in."""
    if feature.dtype != pl.String:
        return made.numbers_of(feature)
    codes = made.codes_of(feature)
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
