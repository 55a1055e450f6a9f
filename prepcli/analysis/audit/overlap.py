"""Finds groups that several splits share, and splits that overlap in time."""

import re
from collections.abc import Mapping

import numpy as np
import polars as pl

from prepcli.analysis.audit.splits import (
    Audit,
    AuditFinding,
    SharedKeys,
    SplitData,
    find_shared_keys,
    key_query,
)
from prepcli.analysis.audit.target_leakage import TargetScorer, rank_codes
from prepcli.analysis.lineage import name_words
from prepcli.data.arrays import Integers, floats, present
from prepcli.data.batch import Batch
from prepcli.data.messages import counted, listed, quoted
from prepcli.data.schema import Column
from prepcli.data.values.read_as import ReadAs
from prepcli.data.values.text import as_text
from prepcli.engine import SPLITS, Query
from prepcli.stats.aggregation import aggregate

_ENTITY = (
    "customer|cust|client|user|account|patient|subject|participant|person|member|household|student|employee|"
    "borrower|applicant|player|driver|author|speaker|device|session|visitor|email|group|entity"
)
_KEY_NAME = re.compile(
    rf"(^| )(id|uuid|guid|key|({_ENTITY}) ?(id|no|nr|num|number|code|name|ref))$|^({_ENTITY})$"
)
_FEWEST_KEYS = 20  # A column with fewer distinct values is categorical.
_MOST_ROWS_EACH = 50  # So is one with more rows for each value, unless it is named like a key.
_FEWEST_PAIRS = 20
_MOST_COLUMNS = 200


def check_groups(
    splits: SplitData, sample: Mapping[Column, pl.Series], target: TargetScorer | None, audit: Audit
) -> None:
    """Report the ids, groups and key-like columns whose values occur in several splits."""
    reasons = _key_candidates(sample, target)
    found = splits.ask({c: key_query([c], lambda _: find_shared_keys(splits.codes)) for c in reasons})
    audit.checks.append("shared-group")
    method, roles = splits.recipe.split and splits.recipe.split.method, splits.recipe.roles
    for column, reason in reasons.items():
        shared: SharedKeys = found[column]
        if not shared.example or not _is_significant(column, shared, splits):
            continue
        name, is_group = quoted(column.name), column.name == roles.group
        values = counted(shared.shared_keys, "value")
        message = f"{name} {reason}, and the splits share {values} of it: {shared.describe()}"
        # Forecasts are made for known groups, and no split can keep two kinds of group apart.
        if not (is_group and splits.supplied) and (method == "time" or (roles.group and not is_group)):
            audit.notices.append(f"{message}; scores will not generalize to new values")
            continue
        hint = "use `split: {method: group}`" if is_group else f"add `group: {name}` to the recipe"
        example = " and ".join(map(splits.location, shared.example))
        hint = splits.hint(hint, "those groups")
        finding = AuditFinding("shared-group", message, hint, [column.name], shared.total, example=example)
        audit.findings.append(finding)


def _is_significant(column: Column, shared: SharedKeys, splits: SplitData) -> bool:
    if column.role in ("id", "group"):
        return True
    least_share = 0.05 if _has_key_name(column) else 0.5
    if shared.keys < _FEWEST_KEYS or shared.total < splits.held_out * least_share:
        return False
    return _has_key_name(column) or sum(splits.sizes.values()) <= _MOST_ROWS_EACH * shared.keys


def _has_key_name(column: Column) -> bool:
    return bool(_KEY_NAME.search(name_words(column.name)))


def _key_candidates(sample: Mapping[Column, pl.Series], target: TargetScorer | None) -> dict[Column, str]:
    """The columns that may be keys, each with the reason to think so."""
    found = {}
    others = {column.name: rank_codes(values) for column, values in list(sample.items())[:_MOST_COLUMNS]}
    for column, values in sample.items():
        if column.role in ("id", "group"):
            found[column] = "is the recipe's group" if column.role == "group" else "is an id"
        elif column.role or not _is_code(column, values) or values.n_unique() < _FEWEST_KEYS:
            continue
        elif _has_key_name(column):
            found[column] = "is named like a key"
        elif reason := _acts_as_key(column, values, others, target):
            found[column] = f"acts like a key ({reason})"
    return found


def _is_code(column: Column, values: pl.Series) -> bool:
    """Whether a column has the type of a key: text, or whole numbers."""
    if column.kind != "number":
        return column.kind == "text"
    numbers = present(floats(values))
    return _has_key_name(column) or bool((numbers == np.floor(numbers)).all())


def _acts_as_key(
    column: Column, values: pl.Series, others: Mapping[str, Integers], target: TargetScorer | None
) -> str | None:
    """Why a column's values seem to identify groups of rows, or None if they do not."""
    codes = rank_codes(values)
    order = np.argsort(codes, kind="stable")
    repeats = (np.diff(codes[order]) == 0) & (codes[order][1:] > 0)
    ours, theirs = order[1:][repeats], order[:-1][repeats]  # Pairs of rows with the same value.
    if len(ours) < _FEWEST_PAIRS or len(codes) > _MOST_ROWS_EACH * codes.max():
        return None
    fixed = [
        name
        for name, other in others.items()
        if name != column.name
        and np.mean(other[ours] == other[theirs]) >= 0.98
        and np.mean(other[ours] == np.roll(other[theirs], len(ours) // 2)) <= 0.6
    ]
    if len(fixed) >= 2:
        return f"it determines {listed(map(quoted, fixed), 3)}"
    if target and target.has_enough_rows:
        explained = target.explained_by(values)
        if explained.by_category >= 0.5 and explained.by_category * len(ours) >= _FEWEST_PAIRS:
            smooth = target.explained_by(pl.Series(codes * 8 // (codes.max() + 1))).by_category
            return (
                "rows with the same value have similar targets"
                if explained.by_category - smooth >= 0.3
                else None
            )
    return None


def check_times(splits: SplitData, time: Column, audit: Audit) -> None:
    """Report each split that starts before an earlier split ends."""

    def measure(batch: Batch) -> pl.DataFrame:
        columns = {"split": splits.codes[batch.rows], "low": batch.column, "high": batch.column}
        return merge([pl.DataFrame(columns)])

    def merge(frames: list[pl.DataFrame]) -> pl.DataFrame:
        return pl.concat(frames).drop_nulls().group_by("split").agg(pl.min("low"), pl.max("high"))

    read_as: ReadAs = "number" if time.kind == "number" else "date"
    query = Query(lambda _: aggregate(measure, merge), [(time.name, read_as)])
    spans = splits.ask({"": query})[""].sort("split").rows()
    audit.checks.append("time-overlap")
    overlaps = []
    for index, (split, low, _) in enumerate(spans):
        if earlier := next((span for span in spans[:index] if span[2] >= low), None):
            start, end = as_text(pl.Series([low]))[0], as_text(pl.Series([earlier[2]]))[0]
            overlaps.append(f"{SPLITS[split]} starts at {start} and {SPLITS[earlier[0]]} ends at {end}")
    if not overlaps:
        return
    message = f"the splits overlap in {quoted(time.name)}: {'; '.join(overlaps)}"
    if splits.recipe.split and splits.recipe.split.method == "group" and not splits.supplied:
        audit.notices.append(
            f"{message}; a split by group cannot avoid that, so scores will not generalize to later data"
        )
    else:
        hint = splits.hint("use `split: {method: time}`", "the overlap")
        audit.findings.append(AuditFinding("time-overlap", message, hint, [time.name]))
