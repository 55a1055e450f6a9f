"""Columns that add up, or multiply, to a number target, though none gives it away alone."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from prepcli.core.arrays import Floats
from prepcli.core.words import quoted

EXACT = 0.999  # The share of the target's variance, in rows that the formula was not fitted on.
_MOST_TERMS, _MOST_COLUMNS, _MOST_ROWS, _FEWEST_ROWS = 12, 200, 5_000, 30


class Formula(NamedTuple):
    columns: list[str]
    text: str
    score: float


def find_formula(columns: Mapping[str, Floats], target: Floats) -> Formula | None:
    every = slice(None, None, -(-len(target) // _MOST_ROWS))
    columns, target = {name: values[every] for name, values in columns.items()}, target[every]
    with np.errstate(all="ignore"):
        if found := _weights(columns, target):
            return Formula(list(found[0]), _sum(found[0]), found[1])
        # A product is a sum of logs.
        logs = {name: np.log(values) for name, values in columns.items() if not (values < 0).any()}
        if found := _weights(logs, np.log(target)):
            powers = (quoted(name) + ("" if _is_one(p) else f"^{p:.3g}") for name, p in found[0].items())
            return Formula(list(found[0]), " * ".join(powers), found[1])
    return None


def _weights(columns: Mapping[str, Floats], target: Floats) -> tuple[dict[str, float], float] | None:
    """One fit on all columns ranks them; the fewest leaders that reproduce the target are the formula."""
    known = np.isfinite(target)
    if known.sum() < max(_FEWEST_ROWS, len(target) / 2):
        return None
    target, own = target[known], {name: values[known] for name, values in columns.items()}
    standard = {name: each for name, values in own.items() if (each := _standard(values)) is not None}
    if (goal := _standard(target)) is None or not standard:
        return None
    names = sorted(standard, key=lambda name: -abs(standard[name] @ goal))[
        : min(_MOST_COLUMNS, len(goal) // 3)
    ]
    weights = np.linalg.lstsq(np.column_stack([standard[name] for name in names]), goal, rcond=1e-9)[0]
    leaders = [names[index] for index in np.argsort(-np.abs(weights), kind="stable")[:_MOST_TERMS]]
    for count in range(1, len(leaders) + 1):
        terms = [name for name in own if name in leaders[:count]]
        if (found := _verified(np.column_stack([own[name] for name in terms]), target)) is not None:
            return dict(zip(terms, found[0].tolist(), strict=True)), found[1]
    return None


def _standard(values: Floats) -> Floats | None:
    """A gap is the mean. None for a column that is mostly gaps, or has no spread."""
    known = np.isfinite(values)
    if known.mean() < 0.5 or not 0 < (spread := values[known].std()) < np.inf:
        return None
    return np.where(known, (values - values[known].mean()) / spread, 0.0)


def _verified(terms: Floats, target: Floats) -> tuple[Floats, float] | None:
    """Fitted on every other complete row, and scored on the rest."""
    complete = np.isfinite(terms).all(axis=1)
    if complete.sum() < max(_FEWEST_ROWS, 6 * terms.shape[1]):
        return None
    terms, target = terms[complete], target[complete]
    terms, target = terms - terms[::2].mean(axis=0), target - target[::2].mean()
    spreads = np.where(terms.std(axis=0) > 0, terms.std(axis=0), 1)
    weights = np.linalg.lstsq(terms[::2] / spreads, target[::2], rcond=1e-9)[0] / spreads
    score = 1 - np.square(target[1::2] - terms[1::2] @ weights).mean() / target[1::2].var()
    return (weights, float(score)) if score >= EXACT else None


def _sum(weights: Mapping[str, float]) -> str:
    terms = (
        ("- " if weight < 0 else "+ ")
        + ("" if _is_one(abs(weight)) else f"{abs(weight):.3g} * ")
        + quoted(name)
        for name, weight in sorted(weights.items(), key=lambda pair: pair[1] < 0)
    )
    return " ".join(terms).removeprefix("+ ")


def _is_one(number: float) -> bool:
    return f"{number:.3g}" == "1"
