"""Features and ids that predict the target suspiciously well."""

from collections.abc import Mapping

import polars as pl

from prepcli.core.arrays import floats
from prepcli.core.columns import Column
from prepcli.core.values.forms import Form
from prepcli.core.words import quoted
from prepcli.engine.planning.plan import Plan
from prepcli.insight.audit.formulas import find_formula
from prepcli.insight.audit.predicting import Target
from prepcli.insight.audit.results import Audit, Finding
from prepcli.insight.lineage import Lineage

_TOO_WELL = {"classes": 0.75, "number": 0.85}
_TOO_WELL_FOR_AN_ID = 0.25
_LUCK = 25  # Rows times score: below it, a weak relation may be chance.
_BRING_NEWS = ("join", "derive", "extract")
_DAY = 86_400_000_000


def suspects(plan: Plan) -> list[tuple[Column, Form]]:
    """The ids, and whatever informs a feature. A column that the recipe drops can do no harm."""
    feeding = Lineage(plan).feeding_features()
    # On train rows, the full mapping of `target_encode` would give the target away, but train never gets it.
    informed = plan.graph.downstream(slot for use in plan.uses if use.step.uses_target for slot in use.fills)
    later = [
        c for use in plan.uses if use.step.name in _BRING_NEWS for c in use.made if c.slot not in informed
    ]
    columns = {
        column.name: column
        for column in (*later, *(plan.prepared or {}).values())
        if column.role == "id" or (column.role != "target" and column.slot in feeding)
    }
    return [(c, c.kind) for c in columns.values() if c.kind != "other"]


def check_giveaways(plan: Plan, sample: Mapping[Column, pl.Series], truth: pl.Series, audit: Audit) -> None:
    target, name = Target(truth), quoted(plan.role("target")[0].name)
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
            audit.findings.append(Finding("giveaway", f"the id {says}", hint, [column.name], score=score))
        elif score >= _TOO_WELL[plan.task]:
            hint = f"unless it is known before the target is, add `drop: {quoted(column.name)}` to `prepare`"
            audit.findings.append(Finding("giveaway", says, hint, [column.name], score=score))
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
                Finding("formula", message, hint, formula.columns, score=round(formula.score, 4))
            )
