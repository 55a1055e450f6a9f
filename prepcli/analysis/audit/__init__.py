"""`audit`: looks for leakage between a recipe's splits, and from its target into its features."""

from collections.abc import Mapping

import polars as pl

from prepcli.analysis.audit.duplicates import Rarity, check_duplicates
from prepcli.analysis.audit.overlap import check_groups, check_times
from prepcli.analysis.audit.scoring import TargetScorer
from prepcli.analysis.audit.splits import Audit, SplitData
from prepcli.analysis.audit.target_leakage import check_target_leakage, leak_candidates
from prepcli.analysis.lineage import shuffled_dates
from prepcli.analysis.names import column_names
from prepcli.data.errors import raise_mistakes
from prepcli.data.messages import listed, quoted
from prepcli.data.values.read_as import ReadAs
from prepcli.engine import Dataset
from prepcli.io.source import Source
from prepcli.split.methods import TRAIN
from prepcli.stats.aggregation import sampled
from prepcli.stats.duplicate_rows import row_hashes

_SAMPLE_ROWS, _SAMPLE_CELLS, _FEWEST_SAMPLED = 50_000, 2_000_000, 200


def audit(data: Dataset, supplied: Mapping[str, Source]) -> Audit:
    """Split and fit as `fit` would, and run every check that the splits and roles allow.

    `supplied` has the validation and test sets that were given as separate files.
    """
    recipe = data.recipe
    data.bad_value_log.check_max_bad(data.loaded.rows)
    trained = data.fit(data.make_jobs(list(supplied))[0], "frame")
    trained.fitter.close()
    plan = trained.plan
    raise_mistakes(recipe.audit_mistakes(column_names(plan)))
    splits = SplitData(data, plan, supplied)
    most = min(max(_SAMPLE_CELLS // max(len(plan.prepared), 1), _FEWEST_SAMPLED), _SAMPLE_ROWS)
    rows = sampled(splits.codes == TRAIN, most, recipe.seed)
    found = Audit(split=splits.method or "none", rows=splits.sizes, sampled_rows=int(rows.sum()))
    keys = dict(zip(splits.columns, splits.values(splits.columns, rows), strict=True))
    if compared := {column: values for column, values in keys.items() if column.role != "id"}:
        columns, train_rows = list(compared.values()), splits.sizes["train"]
        rarity = Rarity(columns, train_rows * (splits.held_out or train_rows))
        if splits.held_out:
            check_duplicates(splits, compared, rarity, plan.task, found)
        # Duplicates within train predict each other, which would make every column look like a key or a leak.
        first = pl.Series(row_hashes(columns)).is_first_distinct().to_numpy()
        kept = first | ~rarity.is_rare(rarity.points(columns))
        rows[rows] = kept
        keys = {column: values.filter(pl.Series(kept)) for column, values in keys.items()}
    scorer, sample = None, {}
    if targets := plan.role("target"):
        read_as: ReadAs = "number" if plan.task == "number" else "category"
        wanted = leak_candidates(plan)
        target, *columns = data.values(
            plan, [(targets[0], read_as), *wanted.items()], rows[: data.loaded.rows]
        )
        scorer, sample = TargetScorer(target), dict(zip(wanted, columns, strict=True))
    if splits.held_out:
        check_groups(splits, keys, scorer, found)
        times = {column.name for column in plan.role("time")}
        for column in splits.columns:
            if column.name in times:
                check_times(splits, column, found)
    else:
        found.notices.append("there is no validation or test set, so overlap with train was not checked")
    if scorer is None:
        found.notices.append("the recipe has no `target`, so target leakage was not checked")
    else:
        check_target_leakage(plan, sample, keys, scorer, found)
    if scorer and not recipe.roles.time and (dates := shuffled_dates(recipe, plan.inputs)):
        found.notices.append(
            f"the split shuffles rows that are dated by {listed(map(quoted, dates))}; "
            "for a forecast, name the `time`"
        )
    found.accept(recipe.audit.known)
    found.add_notes([*splits.notes, *data.split.notes, *data.workspace.notes])
    found.passed = not found.findings
    return found
