"""Finds target leakage: features that predict the target too well, alone or in a formula."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from prepcli.analysis.audit.splits import Audit, AuditFinding
from prepcli.analysis.lineage import feature_sources
from prepcli.analysis.names import is_period
from prepcli.data.arrays import Floats, Integers, floats
from prepcli.data.messages import quoted
from prepcli.data.schema import Column
from prepcli.data.values.read_as import ReadAs
from prepcli.engine import Plan

_EXACT = 0.999  # The share of the target's variance, in rows that the formula was not fitted on.
_MOST_TERMS, _MOST_COLUMNS, _MOST_ROWS, _FEWEST_FORMULA_ROWS = 12, 200, 5_000, 30


def find_formula(columns: Mapping[str, Floats], target: Floats) -> tuple[list[str], str, float] | None:
    """The columns, text and score of a weighted sum, or a product of powers, that reproduces the target."""
    every = slice(None, None, -(-len(target) // _MOST_ROWS))
    columns, target = {name: values[every] for name, values in columns.items()}, target[every]
    with np.errstate(all="ignore"):
        if found := _sparse_weights(columns, target):
            return list(found[0]), _format_sum(found[0]), found[1]
        # A product is a sum of logs.
        logs = {name: np.log(values) for name, values in columns.items() if not (values < 0).any()}
        if found := _sparse_weights(logs, np.log(target)):
            powers = (f"{quoted(name)}^{power:.3g}".removesuffix("^1") for name, power in found[0].items())
            return list(found[0]), " * ".join(powers), found[1]
    return None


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
    for count in range(1, len(strongest) + 1):
        terms = [name for name in own if name in strongest[:count]]
        if (found := _validated_fit(np.column_stack([own[name] for name in terms]), target)) is not None:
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
    return (weights, float(score)) if score >= _EXACT else None


def _format_sum(weights: Mapping[str, float]) -> str:
    terms = (
        ("- " if weight < 0 else "+ ") + f"{abs(weight):.3g} * {quoted(name)}".removeprefix("1 * ")
        for name, weight in sorted(weights.items(), key=lambda pair: pair[1] < 0)
    )
    return " ".join(terms).removeprefix("+ ")


_BINS = (4, 16, 64, 256)
_MOST_CLASSES = 20  # The rest count as one.
_PRIOR = 0.1  # The weight of the overall mean in a category's mean, in rows.
_FEWEST_ROWS, _FEWEST_OTHERS = 20, 8


class TargetScorer:
    """Scores how well one column predicts the target, by leave-one-out means."""

    def __init__(self, values: pl.Series) -> None:
        """Text values are classes. Each class becomes an indicator, which gives the Brier skill score."""
        self.values, codes = values, rank_codes(values)
        sizes = np.bincount(codes)
        # With few rows, or few outside the most frequent value, some column is bound to fit by chance.
        self.has_enough_rows = len(values) >= _FEWEST_ROWS and len(values) - sizes.max() >= _FEWEST_OTHERS
        if values.dtype == pl.String:
            codes = np.argsort(np.argsort(-sizes, kind="stable"))[codes].clip(max=_MOST_CLASSES - 1)
            views = [np.eye(codes.max() + 1)[codes].T.copy()]
        else:  # Ranks detect a leak despite skew; raw values detect one whose noise hides the small values.
            numbers = floats(values)
            views = [floats(values.rank())[None], numbers[None] / (np.abs(numbers).max() or 1)]
        self._views = [view - view.mean(axis=1, keepdims=True) for view in views]

    def has_order_of(self, column: pl.Series) -> bool:
        """Whether a number column sorts the rows as a number target does, or in reverse."""
        known = column.is_not_null()
        if self.values.dtype == pl.String or not column.dtype.is_numeric() or known.sum() < len(known) / 2:
            return False
        return _r_squared(*(floats(each.filter(known).rank()) for each in (column, self.values))) >= _EXACT

    def best_score(self, column: pl.Series) -> float:
        return max(self.score_bins(column), self.score(rank_codes(column)))

    def score_bins(self, column: pl.Series) -> float:
        """The best score of bins of the sorted values, which captures any smooth relation."""
        codes = rank_codes(column)
        sizes = np.bincount(codes)
        shares = ((np.cumsum(sizes) - sizes / 2) / len(codes))[codes]
        binnings = [(shares * count).astype(np.int64) for count in _BINS if count < len(sizes)]
        if column.dtype.is_numeric() and len(sizes) > _BINS[0]:
            values = np.nan_to_num(floats(column) / 2 - np.nanmin(floats(column)) / 2)
            binnings += [(values / values.max() * count).astype(np.int64) for count in _BINS[1:3]]
        return max((self.score(np.where(codes == 0, 0, bins + 1)) for bins in binnings), default=0.0)

    def score(self, codes: Integers) -> float:
        """The share of the target's variance, from 0 to 1, that these categories explain."""
        others = np.bincount(codes)[codes] - 1 + _PRIOR

        def error(values: Floats) -> float:
            return float(np.square(values - (np.bincount(codes, values)[codes] - values) / others).sum())

        return max(0.0, *(1 - sum(map(error, view)) / float(np.square(view).sum()) for view in self._views))


def rank_codes(column: pl.Series) -> Integers:
    """Each value's dense rank, from 1. A missing value is 0."""
    return column.rank("dense").fill_null(0).to_numpy().astype(np.int64)


_LEAK_SCORE = {"classes": 0.75, "number": 0.85}
_EXACT_FOR_CLASSES = 0.99
_FORMULA_GAIN = 100  # How many times less a formula leaves unexplained than its best column does.
_MISSING_SCORE = 0.9
_ID_LEAK_SCORE = 0.25
_LEAST_EVIDENCE = 25  # Rows times score: below it, a weak relation may be chance.
_ROWS_IN_BIN, _FEWEST_TO_RELATE, _FEWEST_TO_RELATE_TO = 10, 200, 3
_RELATED, _CORRELATED = 10, 15  # Rows times the score, and times the squared correlation.
_DAY = 86_400_000_000
_ID_HINT = (
    "shuffle and renumber the rows; if the rows of one class came from another source, "
    "look for other columns that reveal the source"
)


def leak_candidates(plan: Plan) -> dict[Column, ReadAs]:
    """The ids, and the columns that features are derived from. A dropped column cannot leak."""
    # On train rows, the full mapping of `target_encode` would leak the target, but train is cross-fitted.
    from_target = plan.graph.downstream(
        slot for node in plan.step_nodes if node.step.traits.uses_target for slot in node.fills
    )
    # Its earlier values are known beforehand, however well they predict it.
    earlier = plan.graph.downstream(
        slot
        for node in plan.history_nodes
        if plan.graph.own_row_sources(node.context.column.slot) & plan.target_inputs
        and not node.step.traits.imputes
        for slot in node.fills
    )
    sources = feature_sources(plan) - earlier
    informative = (node for node in plan.step_nodes if node.step.traits.adds_information)
    later = [column for node in informative for column in node.made if column.slot not in from_target]
    columns = {
        column.name: column
        for column in (*later, *plan.prepared.values())
        if column.role == "id" or (column.role != "target" and column.slot in sources)
    }
    return {c: c.kind for c in columns.values() if c.kind != "other"}


def check_target_leakage(
    plan: Plan,
    sample: Mapping[Column, pl.Series],
    others: Mapping[Column, pl.Series],
    target: TargetScorer,
    audit: Audit,
) -> None:
    """Score each sampled column against the target, and search for a formula of a number target.

    `others` has every column of the same rows, whether or not it is a feature.
    """
    name = quoted(plan.role("target")[0].name)
    if not target.has_enough_rows:
        audit.notices.append(
            "train has too few rows, or too little variation in the target, to test for target leakage"
        )
        return
    assert plan.task is not None
    audit.checks.append("giveaway")
    sample = {c: v.to_physical() / _DAY if c.kind == "date" else v for c, v in sample.items()}
    scores, reported, has_time = {}, set(), bool(plan.role("time"))
    for column, values in sample.items():
        by_bins = target.score_bins(values)
        score = scores[column.name] = round(max(by_bins, target.score(rank_codes(values))), 4)
        message = f"{quoted(column.name)} alone explains {score:.0%} of the target {name}"
        drop = f"add `drop: {quoted(column.name)}` to `prepare`"
        hint = f"unless it is known before the target is, {drop}"
        # If rows are numbered in time order, an id shows the same trend as the time, which is no leak.
        follows_order = by_bins >= max(_ID_LEAK_SCORE, _LEAST_EVIDENCE / len(values))
        if column.role == "id" and (score >= _LEAK_SCORE[plan.task] or (follows_order and not has_time)):
            finding = AuditFinding("giveaway", f"the id {message}", _ID_HINT, [column.name], score=score)
            audit.findings.append(finding)
        elif _is_missing_by_target(values, target, _LEAK_SCORE[plan.task]):
            reported.add(column.name)
            message = (
                f"whether {quoted(column.name)} is missing depends on the target {name}, and on little else"
            )
            audit.findings.append(AuditFinding("giveaway", message, hint, [column.name], score=score))
        elif score >= _LEAK_SCORE[plan.task]:
            rest = [own for other, own in others.items() if other.name != column.name]
            sign = _sign_of_leak(column, values, score, rest, target)
            if sign:
                reported.add(column.name)
                message += f", and {sign}"
            else:
                hint = f"is it known before the target is? If not, {drop}"
            audit.add(AuditFinding("giveaway", message, hint, [column.name], score=score), bool(sign))
    audit.scores = dict(sorted(scores.items(), key=lambda pair: -pair[1]))
    if plan.task == "number":
        _check_formula(name, sample, target, reported, audit)


def _check_formula(
    name: str, sample: Mapping[Column, pl.Series], target: TargetScorer, reported: set[str], audit: Audit
) -> None:
    """`reported` has the columns that are leaks by themselves."""
    audit.checks.append("formula")
    numbers = {c.name: floats(v) for c, v in sample.items() if c.kind != "text" and c.role != "id"}
    names, text, score = find_formula(numbers, floats(target.values)) or ([], "", 0)
    if reported.issuperset(names):
        return
    # A fit that only refines one strong feature is no sign that the target was computed.
    is_leak = len(names) == 1 or (1 - score) * _FORMULA_GAIN <= 1 - max(audit.scores[each] for each in names)
    if is_leak or reported.isdisjoint(names):
        message = f"the target {name} can be computed as {text}"
        hint = "unless they are all known before the target is, `drop` them in `prepare`"
        audit.questions = [q for q in audit.questions if q.check != "giveaway" or q.columns[0] not in names]
        audit.add(AuditFinding("formula", message, hint, names, score=round(score, 4)), is_leak)


def _is_missing_by_target(values: pl.Series, target: TargetScorer, least: float) -> bool:
    """Whether the missing values predict the target, or mark some of its classes or a range of its values."""
    if not values.has_nulls():
        return False
    missing = values.is_null().cast(pl.Float64)
    if target.score(missing.to_numpy().astype(np.int64)) >= least:
        return True
    reverse = TargetScorer(missing)
    return reverse.has_enough_rows and reverse.best_score(target.values) >= _MISSING_SCORE


def _sign_of_leak(
    column: Column,
    values: pl.Series,
    score: float,
    others: Sequence[pl.Series],
    target: TargetScorer,
) -> str | None:
    """What shows that a column with a high score was made from the target, and is not just a good feature."""
    if target.values.dtype != pl.String and (column.kind == "date" or is_period(column.name)):
        return None  # A trend.
    if score >= (_EXACT_FOR_CLASSES if target.values.dtype == pl.String else _EXACT) or target.has_order_of(
        values
    ):
        return "leaves almost nothing to predict"
    can_relate = len(values) >= _FEWEST_TO_RELATE and len(others) >= _FEWEST_TO_RELATE_TO
    if can_relate and not _is_related(values, others, target):
        return "looks like the target plus noise: given the target, no other column is related to it"
    return None


def _is_related(values: pl.Series, others: Sequence[pl.Series], target: TargetScorer) -> bool:
    """Whether any other column predicts this one, among rows with about the same target.

    Among diamonds of one price, the heavier ones are less clear. A column that was made from the target and
    noise has no such relation.
    """
    bins, codes = rank_codes(target.values), rank_codes(values)
    if not values.dtype.is_numeric():  # Put the categories in the order of their targets.
        codes = rank_codes(pl.Series(_means(codes, bins)))
    if target.values.dtype != pl.String:
        bins = floats(target.values.rank()).astype(np.int64) // _ROWS_IN_BIN

    def residuals(codes: Integers) -> Floats:
        ranks = floats(pl.Series(codes).rank())
        return ranks - _means(bins, ranks)

    own = residuals(codes)
    scorer = TargetScorer(pl.Series(own))
    return scorer.has_enough_rows and any(
        _r_squared(own, residuals(rank_codes(other))) * len(own) >= _CORRELATED
        or scorer.best_score(other) * len(own) >= _RELATED
        for other in others[:_MOST_COLUMNS]
    )


def _r_squared(first: Floats, second: Floats) -> float:
    return float(np.corrcoef(first, second)[0, 1] ** 2) if first.std() and second.std() else 0.0


def _means(codes: Integers, values: Floats | Integers) -> Floats:
    """For each row, the mean of the values that have its code."""
    means: Floats = np.bincount(codes, values)[codes] / np.bincount(codes)[codes]
    return means
