"""A linear model of a few terms, chosen by forward selection and weighted by ridge or logistic regression."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
import polars as pl
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from prepcli.data.arrays import Floats, Integers, floats, present
from prepcli.data.batch import Batch, Event
from prepcli.data.categories import UNSEEN, Categories, check_distinct
from prepcli.data.column_data import MISSING, ColumnData
from prepcli.stats.aggregation import Params

MOST_TERMS = 24
INTERCEPT = 30.0  # The value of the constant feature. It is large, so that the penalty hardly shrinks it.
_FEWEST_ROWS, _MOST_LEVELS = 10, 30  # For an indicator.
_CAPS = 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 1
_LEAST_GAIN = 4  # A term must remove so many times the error of an average row: an F statistic.
_PENALTY = 10
_NEWTON_STEPS = 6


class Term(Params, frozen=True):
    """A clipped number, the indicator of a category, or with neither the indicator of a missing value."""

    column: str
    weight: float
    category: str | None = None
    clip: tuple[float, float] | None = None
    fill: float = 0.0  # For a missing number.

    def __post_init__(self) -> None:
        if self.clip and (self.category is not None or self.clip[0] > self.clip[1]):
            raise ValueError("a term's `clip` must be a range, of a number")

    def values(self, column: Floats, levels: Mapping[str, list[str]]) -> Floats:
        """Categories are given as their positions in `levels`."""
        if self.clip:
            return np.where(np.isnan(column), self.fill, column).clip(*self.clip)
        if self.category is None:
            return np.isnan(column).astype(float)
        return np.asarray(column == levels[self.column].index(self.category), float)


class LinearModel(Params, frozen=True):
    intercept: float
    terms: dict[str, Term]  # By names that hold no fitted number, so that `diff` can pair them.
    levels: dict[str, list[str]]  # The frequent categories of each categorical column that has a term.

    def __post_init__(self) -> None:
        for levels in self.levels.values():
            check_distinct(levels)
        for term in self.terms.values():
            if term.category is not None and term.category not in self.levels.get(term.column, ()):
                raise ValueError("a term's category is not among its column's categories")

    @cached_property
    def _tables(self) -> dict[str, Categories]:
        return {name: Categories(levels) for name, levels in self.levels.items()}

    def predict(self, columns: Mapping[str, ColumnData], batch: Batch) -> Floats:
        """The target, or its log odds. The batch counts the rows that are filled or pooled."""
        used = {name: columns[name] for name in dict.fromkeys(term.column for term in self.terms.values())}
        values, total = dict[str, Floats](), np.full(len(batch), self.intercept)
        filled, pooled = np.zeros(len(batch), bool), np.zeros(len(batch), bool)
        for name, column in used.items():
            if name in self.levels:
                values[name] = _positions(self._tables[name].codes(column, batch))
                pooled |= values[name] == UNSEEN
            else:
                values[name] = column.numbers()
        for term in self.terms.values():  # A matrix product would round differently for one row.
            total += term.weight * term.values(values[term.column], self.levels)
            if term.clip:
                filled |= np.isnan(values[term.column])
        batch.count(Event.FILLED, filled)
        batch.count(Event.GROUPED_RARE, pooled)
        return total


def _positions(codes: Integers) -> Floats:
    return np.where(codes == MISSING, np.nan, codes)


def fit_linear_model(
    columns: Mapping[str, pl.Series], target: Floats, is_binary: bool, most_terms: int = MOST_TERMS
) -> LinearModel:
    """Columns have text, numbers or booleans. A binary target has zeros and ones."""
    levels = {name: _frequent(column) for name, column in columns.items() if column.dtype == pl.String}
    numbers = {
        name: _positions(Categories(levels[name]).exact_codes(column))
        if name in levels
        else floats(column.cast(pl.Float64))
        for name, column in columns.items()
    }
    with threadpool_limits(1), np.errstate(all="ignore"):  # Sums must round alike on any machine.
        named = [each for name in columns for each in _candidates(name, numbers[name], levels.get(name))]
        terms = [term for _, term in named]
        values = np.empty((len(target), len(terms)), order="F")
        for index, term in enumerate(terms):
            values[:, index] = term.values(numbers[term.column], levels)
        means, spreads = values.mean(axis=0), values.std(axis=0)
        spreads[(np.ptp(values, axis=0) == 0) | (spreads == 0)] = np.inf
        values -= means
        values /= spreads
        standardized = (target - target.mean()) / (target.std() or 1)
        chosen = sorted(_forward_selection(values, standardized, most_terms))
        weights, intercept = _regression(values[:, chosen], target, is_binary)
        weights /= spreads[chosen]
        intercept -= float(weights @ means[chosen])
    kept = {named[at][0]: replace(terms[at], weight=float(weights[n])) for n, at in enumerate(chosen)}
    used = {term.column for term in kept.values()}
    return LinearModel(intercept, kept, {name: own for name, own in levels.items() if name in used})


def _frequent(column: pl.Series) -> list[str]:
    counts = column.alias("value").drop_nulls().value_counts().filter(pl.col("count") >= _FEWEST_ROWS)
    return sorted(counts.sort("count", "value", descending=[True, False])["value"].head(_MOST_LEVELS))


def _candidates(name: str, values: Floats, levels: list[str] | None) -> Iterator[tuple[str, Term]]:
    """Indicators of categories and of missing values, and a number clipped at several quantiles."""
    known = present(values)
    if len(values) - len(known) >= _FEWEST_ROWS:
        yield f"{name} is missing", Term(name, 0)
    if levels is not None:
        yield from ((f"{name} = {level!r}", Term(name, 0, level)) for level in levels)
    elif len(known) and known.std() < np.inf:
        low, median, *caps = np.quantile(known, [0, 0.5, *_CAPS], method="lower").tolist()
        shares = dict(zip(caps, _CAPS, strict=True))
        for cap in sorted(shares, reverse=True):  # The highest comes first, so that it wins a tie.
            if low < cap:
                yield f"{name} up to quantile {shares[cap]}", Term(name, 0, None, (low, cap), median)


def _forward_selection(terms: Floats, target: Floats, most: int) -> list[int]:
    """Add the term that most lowers the squared error, while one does so by more than chance would."""
    size, chosen = len(target), list[int]()
    products, squares, error = target @ terms, np.einsum("ij,ij->j", terms, terms), target @ target
    axes = np.empty((0, terms.shape[1]))  # Each term's coordinates in an orthonormal basis of the chosen.
    while len(chosen) < min(most, terms.shape[1]):
        gains = products**2 / (squares + 0.02 * size)  # Nearly a copy of the chosen terms gains little.
        if not gains[best := int(gains.argmax())] > _LEAST_GAIN * (error / size + 1e-6):
            break
        length = squares[best] ** 0.5
        axis, step = (terms[:, best] @ terms - axes[:, best] @ axes) / length, products[best] / length
        products, squares, error = products - step * axis, squares - axis**2, error - step**2
        axes = np.vstack([axes, axis])
        chosen.append(best)
    return chosen


def _regression(scaled: Floats, target: Floats, is_binary: bool) -> tuple[Floats, float]:
    """The weights of standardized features, and the intercept."""
    features, offset = np.column_stack([scaled, np.full(len(target), INTERCEPT)]), target.mean()
    working, roots = linearized(features, target) if is_binary else (target - offset, np.ones(len(target)))
    weighted = features.T * roots**2
    penalty = np.eye(len(weighted)) * _PENALTY / (4 if is_binary else 1)
    weights = np.linalg.solve(weighted @ features + penalty, weighted @ working)
    return weights[:-1], float(weights[-1] * INTERCEPT + (0 if is_binary else offset))


def linearized(features: Floats, target: Floats) -> tuple[Floats, Floats]:
    """The working target of a logistic regression, and the square roots of its weights."""
    logits = np.zeros(len(target))
    for step in range(_NEWTON_STEPS + 1):
        chances = 1 / (1 + np.exp(-logits.clip(-5, 5)))
        weights = chances * (1 - chances)
        working = logits + (target - chances) / weights
        if step < _NEWTON_STEPS:
            weighted = features.T * weights
            logits = features @ np.linalg.solve(
                weighted @ features + np.eye(len(weighted)), weighted @ working
            )
    return working, np.sqrt(weights)
