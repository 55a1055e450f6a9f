"""Splits and fits as `fit` would, and runs every check that the parts and roles allow."""

from collections.abc import Mapping

import polars as pl

from prepcli.analysis.audit.duplicates import Rarity, check_copies
from prepcli.analysis.audit.overlap import check_entities, check_times
from prepcli.analysis.audit.splits import Audit, Parts
from prepcli.analysis.audit.target_leakage import TargetValues, check_giveaways, suspects
from prepcli.analysis.lineage import shuffled_dates
from prepcli.data.arrays import Mask
from prepcli.data.messages import listed, quoted
from prepcli.data.schema import Column
from prepcli.data.values.read_as import ReadAs
from prepcli.engine.dataset import Dataset
from prepcli.engine.plan import Plan
from prepcli.engine.survey import sampled, values_of
from prepcli.io.source import Source
from prepcli.split.methods import TRAIN
from prepcli.stats.counts import row_hashes

_SAMPLE_ROWS, _SAMPLE_CELLS, _FEWEST_SAMPLED = 50_000, 2_000_000, 200


def audit(data: Dataset, supplied: Mapping[str, Source]) -> Audit:
    recipe = data.recipe
    data.bad_value_log.limit(data.loaded.rows)
    trained = data.fit(data.divide(list(supplied))[0], "frame")
    trained.fitter.close()
    plan = trained.planner.plan
    parts = Parts(data, plan, supplied)
    most = min(max(_SAMPLE_CELLS // max(len(plan.prepared or ()), 1), _FEWEST_SAMPLED), _SAMPLE_ROWS)
    rows = sampled(parts.codes == TRAIN, most, recipe.split.seed if recipe.split else 0)
    found = Audit(
        split=(recipe.split and recipe.split.method) or "none", rows=parts.sizes, sampled_rows=int(rows.sum())
    )
    keys = dict(zip(parts.columns, parts.keys(parts.columns, rows), strict=True))
    if compared := {column: values for column, values in keys.items() if column.role != "id"}:
        rarity = Rarity(
            list(compared.values()), parts.sizes["train"] * (parts.held_out or parts.sizes["train"])
        )
        if parts.held_out:
            check_copies(parts, compared, rarity, found)
        # A copy within train would vouch for its twin, and make every column look like a key or a giveaway.
        first = pl.Series(row_hashes(list(compared.values()))).is_first_distinct().to_numpy()
        kept = first | ~rarity.is_rare(list(compared.values()))
        rows[rows] = kept
        keys = {column: values.filter(pl.Series(kept)) for column, values in keys.items()}
    truth, sample = _target_and_suspects(data, plan, rows)
    if parts.held_out:
        check_entities(parts, keys, None if truth is None else TargetValues(truth), found)
        for time in [
            column for column in parts.columns if column.name in {c.name for c in plan.role("time")}
        ]:
            check_times(parts, time, found)
    else:
        found.notices.append("there is no held-out part, so nothing can be shared with one")
    if truth is None:
        found.notices.append("the recipe has no `target`, so nothing can give it away")
    else:
        check_giveaways(plan, sample, truth, found)
    if not recipe.roles.time and (dates := shuffled_dates(recipe, plan)):
        found.notices.append(
            f"the split shuffles rows that are dated by {listed(map(quoted, dates))}; "
            "for a forecast, name the `time`"
        )
    for note in [*parts.notes, *data.division.notes, *data.workspace.notes]:
        (found.warnings if note.warning else found.notices).append(note.text)
    found.passed = not found.findings
    return found


def _target_and_suspects(
    data: Dataset, plan: Plan, rows: Mask
) -> tuple[pl.Series | None, dict[Column, pl.Series]]:
    if not (targets := plan.role("target")):
        return None, {}
    wanted = suspects(plan)
    read_as: ReadAs = "number" if plan.task == "number" else "level"
    truth, *columns = values_of(plan, [(targets[0], read_as), *wanted], data.cut(rows[: data.loaded.rows]))
    return truth, {column: values for (column, _), values in zip(wanted, columns, strict=True)}
