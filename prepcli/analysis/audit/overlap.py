"""Groups and times that lie in several splits."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from prepcli.analysis.audit.splits import Audit, AuditFinding, Parts, Sharing, on_keys, sharing
from prepcli.analysis.audit.target_leakage import TargetValues, levels
from prepcli.analysis.lineage import name_words
from prepcli.data.arrays import Integers, floats, present
from prepcli.data.batch import Batch
from prepcli.data.messages import counted, listed, quoted
from prepcli.data.schema import Column
from prepcli.data.values.parse import as_text
from prepcli.engine.split_keys import SPLITS
from prepcli.engine.survey import Query
from prepcli.stats.aggregation import aggregate

_ENTITY = (
    "customer|cust|client|user|account|patient|subject|participant|person|member|household|student|employee|"
    "borrower|applicant|player|driver|author|speaker|device|session|visitor|email|group|entity"
)
_KEY_NAME = re.compile(
    rf"(^| )(id|uuid|guid|key|({_ENTITY}) ?(id|no|nr|num|number|code|name|ref))$|^({_ENTITY})$"
)
_FEWEST_KEYS = 20  # Fewer are categories.
_MOST_ROWS_EACH = 50  # Likewise, unless the name says otherwise.
_FEWEST_PAIRS = 20
_MOST_COLUMNS = 200


def check_entities(
    parts: Parts, sample: Mapping[Column, pl.Series], target: TargetValues | None, audit: Audit
) -> None:
    reasons = _keys(sample, target)
    found = parts.ask({column: on_keys([column], lambda _: sharing(parts.codes)) for column in reasons})
    audit.checks.append("shared-group")
    method, roles = parts.recipe.split and parts.recipe.split.method, parts.recipe.roles
    for column, reason in reasons.items():
        shared: Sharing = found[column]
        if not shared.example or not _is_material(column, shared, parts):
            continue
        name, is_group = quoted(column.name), column.name == roles.group
        message = (
            f"{name} {reason}, and parts share {counted(shared.shared_keys, 'value')} of it: {shared.spelt()}"
        )
        # A forecast is for those who are known already, and no split keeps two kinds of group apart.
        if not (is_group and parts.supplied) and (method == "time" or (roles.group and not is_group)):
            audit.notices.append(f"{message}; scores will not hold for new ones")
            continue
        cure = "use `split: {method: group}`" if is_group else f"add `group: {name}` to the recipe"
        example = " and ".join(map(parts.place, shared.example))
        audit.findings.append(
            AuditFinding(
                "shared-group",
                message,
                parts.cure(cure, "those groups"),
                [column.name],
                shared.total,
                None,
                example,
            )
        )


def _is_material(column: Column, shared: Sharing, parts: Parts) -> bool:
    if column.role in ("id", "group"):
        return True
    if shared.keys < _FEWEST_KEYS or shared.total < parts.held_out * (0.05 if _is_named(column) else 0.5):
        return False
    return _is_named(column) or sum(parts.sizes.values()) <= _MOST_ROWS_EACH * shared.keys


def _is_named(column: Column) -> bool:
    return bool(_KEY_NAME.search(name_words(column.name)))


def _keys(sample: Mapping[Column, pl.Series], target: TargetValues | None) -> dict[Column, str]:
    """The columns that may be keys, each with the reason to think so."""
    found = {}
    others = {column.name: levels(values) for column, values in list(sample.items())[:_MOST_COLUMNS]}
    for column, values in sample.items():
        if column.role in ("id", "group"):
            found[column] = "is the recipe's group" if column.role == "group" else "is an id"
        elif column.role or not _is_code(column, values) or values.n_unique() < _FEWEST_KEYS:
            continue
        elif _is_named(column):
            found[column] = "is named like a key"
        elif reason := _acts_as_key(column, values, others, target):
            found[column] = f"acts like a key ({reason})"
    return found


def _is_code(column: Column, values: pl.Series) -> bool:
    if column.kind != "number":
        return column.kind == "text"
    numbers = present(floats(values))
    return _is_named(column) or bool((numbers == np.floor(numbers)).all())


def _acts_as_key(
    column: Column, values: pl.Series, others: Mapping[str, Integers], target: TargetValues | None
) -> str | None:
    codes = levels(values)
    order = np.argsort(codes, kind="stable")
    repeats = (np.diff(codes[order]) == 0) & (codes[order][1:] > 0)
    ours, theirs = order[1:][repeats], order[:-1][repeats]  # Pairs of rows with one value.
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
        return f"it fixes {listed(map(quoted, fixed), 3)}"
    if target and target.is_judgeable:
        explained = target.explained_by(values)
        if explained.by_level >= 0.5 and explained.by_level * len(ours) >= _FEWEST_PAIRS:
            smooth = target.explained_by(pl.Series(codes * 8 // (codes.max() + 1))).by_level
            return "its rows have like targets" if explained.by_level - smooth >= 0.3 else None
    return None


def check_times(parts: Parts, time: Column, audit: Audit) -> None:
    def measure(batch: Batch) -> pl.DataFrame:
        return merge(
            [pl.DataFrame({"part": parts.codes[batch.rows], "low": batch.column, "high": batch.column})]
        )

    def merge(frames: list[pl.DataFrame]) -> pl.DataFrame:
        return pl.concat(frames).drop_nulls().group_by("part").agg(pl.min("low"), pl.max("high")).sort("part")

    question = Query(
        lambda _: aggregate(measure, merge), [(time.name, "number" if time.kind == "number" else "date")]
    )
    spans = parts.ask({"": question})[""].rows()
    audit.checks.append("time-overlap")
    overlaps = []
    for index, (part, low, _) in enumerate(spans):
        if earlier := next((span for span in spans[:index] if span[2] >= low), None):
            overlaps.append(
                f"{SPLITS[part]} starts at {_spelt(low)} and "
                f"{SPLITS[earlier[0]]} ends at {_spelt(earlier[2])}"
            )
    if not overlaps:
        return
    message = f"the parts overlap in {quoted(time.name)}: {'; '.join(overlaps)}"
    if parts.recipe.split and parts.recipe.split.method == "group" and not parts.supplied:
        audit.notices.append(
            f"{message}; a split by group cannot help that, so scores will not hold for later data"
        )
    else:
        cure = parts.cure("use `split: {method: time}`", "the overlap")
        audit.findings.append(AuditFinding("time-overlap", message, cure, [time.name]))


def _spelt(time: Any) -> str:
    return str(as_text(pl.Series([time]))[0])
