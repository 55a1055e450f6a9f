"""A weighted sum of a few terms that predicts the target, and its expression for `derive`."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from prepcli.analysis.suggest import train_sample as made
from prepcli.analysis.suggest.advice import in_backticks
from prepcli.analysis.suggest.trial import linearized
from prepcli.data.arrays import Floats, present

_MOST_TERMS = 24
_FEWEST_ROWS, _MOST_LEVELS = 10, 30  # For a category's term.
_KNOTS = 0.1, 0.3, 0.5, 0.7, 0.9, 0.98
_LEAST_GAIN = 4  # A term must remove so many times the error of an average row: an F statistic.
_PENALTY = 10


class Feature(NamedTuple):
    """A column as the recipe's `finish` will see it."""

    name: str
    values: Floats  # Of categories, their positions in `levels`.
    levels: Sequence[str] | None = None
    is_exact: bool = True  # If not, the values only resemble those that its steps will give.
    is_passing: bool = False  # Later rows will leave train's range.


class Term(NamedTuple):
    expression: str
    values: Floats


def terms_of(feature: Feature) -> Iterator[Term]:
    """Indicators of categories and of missing values, and a number as it is or capped, for a curve."""
    name, values = in_backticks(feature.name), feature.values
    if not feature.is_exact or not len(known := present(values)):
        return
    if len(values) - len(known) >= _FEWEST_ROWS:
        yield Term(f"({name} IS NULL)", np.isnan(values).astype(float))
    if feature.levels is not None:
        counts = np.bincount(known.astype(np.int64))
        for code in np.argsort(-counts, kind="stable")[:_MOST_LEVELS]:
            if counts[code] >= _FEWEST_ROWS and is_plain(level := feature.levels[code]):
                text = level.replace("'", "''")
                yield Term(f"if({name} = '{text}', 1, 0)", (values == code).astype(float))
        return
    if not 0 < (spread := known.std()) < np.inf:
        return
    found = np.quantile(known, [0, 0.5, *_KNOTS], method="lower")
    low, median, *knots = found.round(2 - int(np.floor(np.log10(spread))))
    name, values = f"coalesce({name}, {median:.12g})", np.where(np.isnan(values), median, values)
    if feature.is_passing:  # Otherwise the sum would leave its range too, and `apply` would stop.
        name, values = f"greatest({name}, {low:.12g})", values.clip(low)
    else:
        yield Term(name, values)
    for knot in sorted(set(knots)):
        if low < knot and (knot < known.max() or feature.is_passing):
            yield Term(f"least({name}, {knot:.12g})", values.clip(max=knot))


def is_plain(text: str) -> bool:
    """Whether a name or a category can stand on a line of the expression."""
    return text.isprintable() and "$column" not in text


def fit_weights(terms: Floats, target: Floats, is_binary: bool) -> Floats:
    """A weight for each column, by forward selection and then ridge or logistic regression. Most are 0."""
    spreads = np.where(np.ptp(terms, axis=0) > 0, terms.std(axis=0), np.inf)
    scaled = (terms - terms.mean(axis=0)) / spreads
    chosen = _forward_selection(scaled, made.scaled(target)[:, 0])
    features = np.column_stack([scaled[:, chosen], np.full(len(target), 30.0)])
    working, roots = linearized(features, target) if is_binary else (target - target.mean(), target * 0 + 1)
    weighted = features.T * roots**2
    penalty = np.eye(len(weighted)) * _PENALTY / (4 if is_binary else 1)
    weights = np.zeros(len(spreads))
    weights[chosen] = np.linalg.solve(weighted @ features + penalty, weighted @ working)[:-1]
    return np.asarray(weights / spreads)


def _forward_selection(terms: Floats, target: Floats) -> list[int]:
    """Add the term that most lowers the squared error, while one does so by more than chance would."""
    size, chosen = len(target), list[int]()
    products, squares, error = target @ terms, (terms**2).sum(axis=0), target @ target
    axes = np.empty((0, terms.shape[1]))  # Each term's coordinates in an orthonormal basis of the chosen.
    while len(chosen) < _MOST_TERMS:
        gains = products**2 / (squares + 0.02 * size)  # Nearly a copy of the chosen terms gains little.
        if not gains[best := int(gains.argmax())] > _LEAST_GAIN * (error / size + 1e-6):
            break
        length = squares[best] ** 0.5
        axis, step = (terms[:, best] @ terms - axes[:, best] @ axes) / length, products[best] / length
        products, squares, error = products - step * axis, squares - axis**2, error - step**2
        axes = np.vstack([axes, axis])
        chosen.append(best)
    return chosen


def expression_of(terms: Sequence[Term], weights: Floats) -> str:
    """The sum, with a term on each line."""
    lines = [
        f"{'-' if weight < 0 else '+'} {abs(weight):.3g} * {term.expression}\n"
        for term, weight in zip(terms, weights, strict=True)
        if weight
    ]
    return "".join(lines).removeprefix("+ ")
