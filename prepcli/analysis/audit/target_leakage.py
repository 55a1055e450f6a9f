"""Finds target leakage: features that predict the target too well, alone or in a formula."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from prepcli.analysis.audit.formula import EXACT, find_formula
from prepcli.analysis.audit.scoring import TargetScorer, rank_codes
from prepcli.analysis.audit.splits import Audit, AuditFinding
from prepcli.analysis.lineage import feature_sources
from prepcli.analysis.names import is_period
from prepcli.data.arrays import Floats, Integers, Mask, floats, mask
from prepcli.data.messages import quoted
from prepcli.data.schema import Column
from prepcli.data.values.read_as import ReadAs
from prepcli.engine import Plan

_MOST_COLUMNS = 200
_LEAK_SCORE = {"classes": 0.75, "number": 0.85}
_EXACT_FOR_CLASSES = 0.99
_FORMULA_GAIN = 100  # How many times less a formula leaves unexplained than its best column does.
_MISSING_SCORE, _ZERO_SCORE = 0.9, 0.95
_FEWEST_AMOUNTS = 10  # With fewer distinct values, 0 is a category like any other.
_ID_SCORE = 0.25
_LEAST_EVIDENCE = 25  # Rows times score: below it, a weak relation may be chance.
_ROWS_IN_BIN, _FEWEST_TO_RELATE, _FEWEST_TO_RELATE_TO = 10, 200, 3
_RELATED, _CORRELATED = 10, 15  # Rows times the score, and a correlation's squared z-score.
_MOST_KURTOSIS = 8
_DAY = 86_400_000_000
_ID_HINT = (
    "shuffle and renumber the rows; if the rows of one class came from another source, "
    "look for other columns that reveal the source"
)


def leak_candidates(plan: Plan) -> dict[Column, ReadAs]:
    """The ids, and the columns that features are derived from. A dropped column cannot leak."""
    # On train rows, the full mapping of `target_encode` would leak the target, but train is cross-fitted.
    from_target = plan.graph.downstream(
        slot for node in plan.step_nodes if node.step.traits.uses_target for slot in node.output_slots
    )
    # Its earlier values are known beforehand, however well they predict it.
    earlier = plan.graph.downstream(
        slot
        for node in plan.history_nodes
        if plan.graph.own_row_sources(node.context.column.slot) & plan.target_inputs
        and not node.step.traits.imputes
        for slot in node.output_slots
    )
    sources = feature_sources(plan) - earlier
    informative = (node for node in plan.step_nodes if node.step.traits.adds_information)
    later = [column for node in informative for column in node.outputs if column.slot not in from_target]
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
    least, scores, reported = _LEAK_SCORE[plan.task], {}, set()
    times = [TargetScorer(v.to_physical()) for c, v in others.items() if _is_complete_time(c, v)]
    for column, values in sample.items():
        by_bins = target.score_bins(values)
        score = round(max(by_bins, target.score(rank_codes(values)), target.score_line(values)), 4)
        scores[column.name] = score
        message = f"{quoted(column.name)} alone explains {score:.0%} of the target {name}"
        drop = f"add `drop: {quoted(column.name)}` to `prepare`"
        if column.role == "id":
            # If rows are numbered in time order, an id shows the same trend as the time, which is no leak.
            follows_order = by_bins >= max(_ID_SCORE, _LEAST_EVIDENCE / len(values))
            if score >= least or (follows_order and not plan.role("time")):
                finding = AuditFinding("giveaway", f"the id {message}", _ID_HINT, [column.name], score=score)
                audit.add(finding, score >= least)
            continue
        if source := _made_from_target(column, values, target, times, least):
            message, is_leak = f"{source} the target {name}", True
        elif score >= least:
            rest = [own for other, own in others.items() if other.name != column.name]
            if is_leak := bool(sign := _sign_of_leak(column, values, score, rest, target)):
                message += f", and {sign}"
        else:
            continue
        hint = (
            "unless it is known before the target is,"
            if is_leak
            else "is it known before the target is? If not,"
        )
        audit.add(AuditFinding("giveaway", message, f"{hint} {drop}", [column.name], score=score), is_leak)
        if is_leak:
            reported.add(column.name)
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


def _is_time(column: Column) -> bool:
    return column.role == "time" or column.kind == "date" or is_period(column.name)


def _is_complete_time(column: Column, values: pl.Series) -> bool:
    return _is_time(column) and values.to_physical().dtype.is_numeric() and not values.has_nulls()


def _made_from_target(
    column: Column, values: pl.Series, target: TargetScorer, times: Sequence[TargetScorer], least: float
) -> str | None:
    """How the target decides a column's values, if it does. The column need not explain much of it.

    What began at some time also divides a target that has a trend. So the time must not do as well.
    """

    def separation(marked: Mask) -> float:
        found = target.separation(marked)
        return found if found < least or all(time.separation(marked) < found - 1e-9 for time in times) else 0

    name = quoted(column.name)
    if values.has_nulls():
        missing = mask(values.is_null())
        if separation(missing) >= (
            least if target.score(missing.astype(np.int64)) >= least else _MISSING_SCORE
        ):
            return f"whether {name} is missing depends on little but"
    if column.kind == "number" and values.n_unique() >= _FEWEST_AMOUNTS:
        zero = mask(values.eq_missing(0))
        # An amount that only some classes can have, though it may be 0 for those too.
        if separation(zero) >= (least if target.has_class_within(zero) else _ZERO_SCORE):
            return f"whether {name} is 0 depends on little but"
    if not _is_time(column) and target.is_binned_as(codes := rank_codes(values)):
        return (
            None
            if any(time.is_binned_as(codes) for time in times)
            else f"each value of {name} stands for a range of"
        )
    return None


def _sign_of_leak(
    column: Column,
    values: pl.Series,
    score: float,
    others: Sequence[pl.Series],
    target: TargetScorer,
) -> str | None:
    """What shows that a column with a high score was made from the target, and is not just a good feature."""
    if target.values.dtype != pl.String and _is_time(column):
        return None  # A trend.
    exact = _EXACT_FOR_CLASSES if target.values.dtype == pl.String else EXACT
    if score >= exact or target.has_order_of(values):
        return "leaves almost nothing to predict"
    can_relate = len(values) >= _FEWEST_TO_RELATE and len(others) >= _FEWEST_TO_RELATE_TO
    if (
        target.values.dtype != pl.String
    ):  # Noise adds distinct values. A time zone has fewer than a longitude.
        can_relate &= values.n_unique() >= min(target.values.n_unique(), len(values) / 10)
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
        codes = rank_codes(pl.Series(_means(codes, bins) + codes * 1e-9))
    if target.values.dtype != pl.String:
        bins = floats(target.values.rank()).astype(np.int64) // _ROWS_IN_BIN

    def residuals(codes: Integers) -> Floats:
        """Ranks within each bin, so that neither a few far values nor a bin's size has any weight."""
        share = (pl.col("code").rank() - 0.5) / pl.len() - 0.5
        return floats(pl.DataFrame({"code": codes, "bin": bins}).select(share.over("bin")).to_series())

    def is_correlated(other: pl.Series) -> bool:
        products = own * residuals(rank_codes(other))
        return bool(products.sum() ** 2 > _CORRELATED * np.square(products).sum())

    own = residuals(codes)
    # Ranked across the bins, their slightly different residuals would reveal the target again.
    scorer = TargetScorer(pl.Series(own), with_ranks=False)
    # If only a few rows differ from the rest of their bin, some category is bound to hold two of them.
    can_score = scorer.has_enough_rows and np.mean(own**4) <= _MOST_KURTOSIS * np.mean(own**2) ** 2
    return any(
        is_correlated(other) or (can_score and scorer.best_score(other) * len(own) >= _RELATED)
        for other in others[:_MOST_COLUMNS]
    )


def _means(codes: Integers, values: Floats | Integers) -> Floats:
    """For each row, the mean of the values that have its code."""
    means: Floats = np.bincount(codes, values)[codes] / np.bincount(codes)[codes]
    return means
