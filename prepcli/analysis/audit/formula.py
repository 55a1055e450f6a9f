"""Searches for a weighted sum, or a product of powers, of columns that reproduces a number target."""

from collections.abc import Mapping

import numpy as np

from prepcli.data.arrays import Floats
from prepcli.data.messages import quoted

EXACT = 0.999  # The share of the target's variance, in rows that the formula was not fitted on.
_MOST_TERMS, _MOST_COLUMNS, _MOST_ROWS, _FEWEST_FORMULA_ROWS = 12, 200, 5_000, 30


def find_formula(columns: Mapping[str, Floats], target: Floats) -> tuple[list[str], str, float] | None:
    """The columns, text and score of a weighted sum, or a product of powers, that reproduces the target."""
    every = slice(None, None, -(-len(target) // _MOST_ROWS))
    columns, target = {name: values[every] for name, values in columns.items()}, target[every]
    with np.errstate(all="ignore"):
        total = _sparse_weights(columns, target)
        # A product is a sum of logs.
        logs = {name: np.log(values) for name, values in columns.items() if not (values < 0).any()}
        product = _sparse_weights(logs, np.log(target))
    # A sum comes close to a product whose factors vary little, and must not hide it.
    if product and (not total or product[1] > total[1] + 1e-9):
        powers = (f"{quoted(name)}^{power:.3g}".removesuffix("^1") for name, power in product[0].items())
        return list(product[0]), " * ".join(powers), product[1]
    return (list(total[0]), _format_sum(total[0]), total[1]) if total else None


def _sparse_weights(columns: Mapping[str, Floats], target: Floats) -> tuple[dict[str, float], float] | None:
    """The weights and score of the fewest columns that reproduce the target, ranked by one fit on all."""
    known = np.isfinite(target)
    if known.sum() < max(_FEWEST_FORMULA_ROWS, len(target) / 2):
        return None
    target, own = target[known], {name: values[known] for name, values in columns.items()}
    standard = {name: each for name, values in own.items() if (each := _standardized(values)) is not None}
    if (goal := _standardized(target)) is None or not standard:
        return None
    most = min(_MOST_COLUMNS, len(goal) // 3)
    names = sorted(standard, key=lambda name: -abs(standard[name] @ goal))[:most]
    weights = np.linalg.lstsq(np.column_stack([standard[name] for name in names]), goal, rcond=1e-9)[0]
    strongest = [names[index] for index in np.argsort(-np.abs(weights), kind="stable")[:_MOST_TERMS]]

    def fit(terms: list[str]) -> tuple[Floats, float] | None:
        return _validated_fit(np.column_stack([own[name] for name in terms]), target)

    for count in range(1, len(strongest) + 1):
        terms = [name for name in own if name in strongest[:count]]
        if (found := fit(terms)) is not None:
            for name in strongest[
                : count - 1
            ]:  # Columns that depend on each other bring needless ones along.
                if (fewer := fit(rest := [each for each in terms if each != name])) is not None:
                    terms, found = rest, fewer
            return dict(zip(terms, found[0].tolist(), strict=True)), found[1]
    return None


def _standardized(values: Floats) -> Floats | None:
    """Standardize, with 0 for a missing value. None for a column that is mostly missing, or constant."""
    known = np.isfinite(values)
    if known.mean() < 0.5 or not 0 < (spread := values[known].std()) < np.inf:
        return None
    return np.where(known, (values - values[known].mean()) / spread, 0.0)


def _validated_fit(terms: Floats, target: Floats) -> tuple[Floats, float] | None:
    """Fit weights on every other complete row, and return them if they predict the rest exactly."""
    complete = np.isfinite(terms).all(axis=1)
    if complete.sum() < max(_FEWEST_FORMULA_ROWS, 6 * terms.shape[1]):
        return None
    terms, target = terms[complete], target[complete]
    terms, target = terms - terms[::2].mean(axis=0), target - target[::2].mean()
    spreads = np.where(terms.std(axis=0) > 0, terms.std(axis=0), 1)
    weights = np.linalg.lstsq(terms[::2] / spreads, target[::2], rcond=1e-9)[0] / spreads
    score = 1 - np.square(target[1::2] - terms[1::2] @ weights).mean() / target[1::2].var()
    return (weights, float(score)) if score >= EXACT else None


def _format_sum(weights: Mapping[str, float]) -> str:
    terms = (
        ("- " if weight < 0 else "+ ") + f"{abs(weight):.3g} * {quoted(name)}".removeprefix("1 * ")
        for name, weight in sorted(weights.items(), key=lambda pair: pair[1] < 0)
    )
    return " ".join(terms).removeprefix("+ ")
