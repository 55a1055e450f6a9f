"""Features that give the target away, alone or in a formula."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from prepcli.analysis.audit.splits import Audit, AuditFinding
from prepcli.analysis.lineage import Lineage
from prepcli.data.arrays import Floats, Integers, floats
from prepcli.data.messages import quoted
from prepcli.data.schema import Column
from prepcli.data.values.read_as import ReadAs
from prepcli.engine.plan import Plan

EXACT = 0.999  # The share of the target's variance, in rows that the formula was not fitted on.
_MOST_TERMS, _MOST_COLUMNS, _MOST_ROWS, _FEWEST_FORMULA_ROWS = 12, 200, 5_000, 30


class TargetFormula(NamedTuple):
    columns: list[str]
    text: str
    score: float


def find_formula(columns: Mapping[str, Floats], target: Floats) -> TargetFormula | None:
    every = slice(None, None, -(-len(target) // _MOST_ROWS))
    columns, target = {name: values[every] for name, values in columns.items()}, target[every]
    with np.errstate(all="ignore"):
        if found := _weights(columns, target):
            return TargetFormula(list(found[0]), _sum(found[0]), found[1])
        # A product is a sum of logs.
        logs = {name: np.log(values) for name, values in columns.items() if not (values < 0).any()}
        if found := _weights(logs, np.log(target)):
            powers = (quoted(name) + ("" if _is_one(p) else f"^{p:.3g}") for name, p in found[0].items())
            return TargetFormula(list(found[0]), " * ".join(powers), found[1])
    return None


def _weights(columns: Mapping[str, Floats], target: Floats) -> tuple[dict[str, float], float] | None:
    """One fit on all columns ranks them; the fewest leaders that reproduce the target are the formula."""
    known = np.isfinite(target)
    if known.sum() < max(_FEWEST_FORMULA_ROWS, len(target) / 2):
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
    if complete.sum() < max(_FEWEST_FORMULA_ROWS, 6 * terms.shape[1]):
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


_BINS = (4, 16, 64, 256)
_MOST_CLASSES = 20  # The rest count as one.
_PRIOR = 0.1  # The weight of the overall mean in a level's, in rows.
_FEWEST_ROWS, _FEWEST_OTHERS = 20, 8


class Predicted(NamedTuple):
    """Shares of the target's variance, from 0 to 1."""

    by_level: float
    by_range: float  # Through bins of its sorted values, so along any curve.


class TargetValues:
    def __init__(self, values: pl.Series) -> None:
        """Text is classes, each of which is a 0/1 column, so that the score is Brier's skill."""
        codes = levels(values)
        sizes = np.bincount(codes)
        # With few rows, or few outside the commonest value, some column is bound to fit by luck.
        self.is_judgeable = len(values) >= _FEWEST_ROWS and len(values) - sizes.max() >= _FEWEST_OTHERS
        if values.dtype == pl.String:
            codes = np.argsort(np.argsort(-sizes, kind="stable"))[codes].clip(max=_MOST_CLASSES - 1)
            views = [np.eye(codes.max() + 1)[codes].T.copy()]
        else:  # Ranks see a copy through any skew; the values see one whose noise drowns the small ones.
            numbers = floats(values)
            views = [floats(values.rank())[None], numbers[None] / (np.abs(numbers).max() or 1)]
        self._views = [view - view.mean(axis=1, keepdims=True) for view in views]

    def explained_by(self, column: pl.Series) -> Predicted:
        """A gap is a level, and a bin, of its own."""
        codes = levels(column)
        sizes = np.bincount(codes)
        shares = ((np.cumsum(sizes) - sizes / 2) / len(codes))[codes]
        binnings = [(shares * count).astype(np.int64) for count in _BINS if count < len(sizes)]
        if column.dtype.is_numeric() and len(sizes) > _BINS[0]:
            values = np.nan_to_num(floats(column) / 2 - np.nanmin(floats(column)) / 2)
            binnings += [(values / values.max() * count).astype(np.int64) for count in _BINS[1:3]]
        ranges = (self._score(np.where(codes == 0, 0, bins + 1)) for bins in binnings)
        return Predicted(self._score(codes), max(ranges, default=0.0))

    def _score(self, codes: Integers) -> float:
        others = np.bincount(codes)[codes] - 1 + _PRIOR

        def error(values: Floats) -> float:
            return float(np.square(values - (np.bincount(codes, values)[codes] - values) / others).sum())

        return max(0.0, *(1 - sum(map(error, view)) / float(np.square(view).sum()) for view in self._views))


def levels(column: pl.Series) -> Integers:
    """In the order of the values, from 1; a gap is 0."""
    return column.rank("dense").fill_null(0).to_numpy().astype(np.int64)


_TOO_WELL = {"classes": 0.75, "number": 0.85}
_TOO_WELL_FOR_AN_ID = 0.25
_LUCK = 25  # Rows times score: below it, a weak relation may be chance.
_DAY = 86_400_000_000


def suspects(plan: Plan) -> list[tuple[Column, ReadAs]]:
    """The ids, and whatever informs a feature. A column that the recipe drops can do no harm."""
    feeding = Lineage(plan).feeding_features()
    # On train rows, the full mapping of `target_encode` would give the target away, but train never gets it.
    informed = plan.graph.downstream(
        slot for node in plan.step_nodes if node.step.traits.uses_target for slot in node.fills
    )
    later = [
        c
        for node in plan.step_nodes
        if node.step.traits.adds_information
        for c in node.made
        if c.slot not in informed
    ]
    columns = {
        column.name: column
        for column in (*later, *(plan.prepared or {}).values())
        if column.role == "id" or (column.role != "target" and column.slot in feeding)
    }
    return [(c, c.kind) for c in columns.values() if c.kind != "other"]


def check_giveaways(plan: Plan, sample: Mapping[Column, pl.Series], truth: pl.Series, audit: Audit) -> None:
    target, name = TargetValues(truth), quoted(plan.role("target")[0].name)
    if not target.is_judgeable:
        audit.notices.append("train has too few rows, or too few target values, to judge what predicts it")
        return
    assert plan.task is not None
    audit.checks.append("giveaway")
    sample = {c: v.to_physical() / _DAY if c.kind == "date" else v for c, v in sample.items()}
    scores, told = {}, set()
    for column, values in sample.items():
        explained = target.explained_by(values)
        score = scores[column.name] = round(max(explained), 4)
        says = f"{quoted(column.name)} alone explains {score:.0%} of the target {name}"
        # Where rows are numbered as they happen, an id tells of a trend as the time does.
        in_order = explained.by_range >= max(_TOO_WELL_FOR_AN_ID, _LUCK / len(truth)) and not plan.role(
            "time"
        )
        if column.role == "id" and (in_order or score >= _TOO_WELL[plan.task]):
            cure = (
                "number and order the rows anew, at random; if rows of one class came from another source, "
            )
            hint = cure + "look for other columns that tell the source"
            audit.findings.append(
                AuditFinding("giveaway", f"the id {says}", hint, [column.name], score=score)
            )
        elif score >= _TOO_WELL[plan.task]:
            hint = f"unless it is known before the target is, add `drop: {quoted(column.name)}` to `prepare`"
            audit.findings.append(AuditFinding("giveaway", says, hint, [column.name], score=score))
            told.add(column.name)
    audit.scores = dict(sorted(scores.items(), key=lambda pair: -pair[1]))
    if plan.task == "number":
        audit.checks.append("formula")
        numbers = {c.name: floats(v) for c, v in sample.items() if c.kind != "text" and c.role != "id"}
        formula = find_formula(numbers, floats(truth))
        if formula and not told.issuperset(formula.columns):
            message = f"the target {name} can be worked out from {formula.text}"
            hint = "unless they are all known before the target is, `drop` them in `prepare`"
            audit.findings.append(
                AuditFinding("formula", message, hint, formula.columns, score=round(formula.score, 4))
            )
