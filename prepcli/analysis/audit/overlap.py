"""Finds groups that several splits share, and splits that overlap in time."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from prepcli.analysis.audit.scoring import TargetScorer, rank_codes
from prepcli.analysis.audit.splits import Audit, AuditFinding, SplitData
from prepcli.analysis.lineage import name_words
from prepcli.data.arrays import Integers, floats, present
from prepcli.data.messages import counted, listed, quoted
from prepcli.data.schema import Column
from prepcli.data.values.read_as import ReadAs
from prepcli.data.values.text import as_text
from prepcli.split.methods import SPLITS

_ENTITY = (
    "customer|cust|client|user|account|patient|subject|participant|person|member|household|student|employee|"
    "borrower|applicant|player|driver|author|speaker|device|session|visitor|email|group|entity"
)
_KEY_NAME = re.compile(
    rf"(^| )(id|uuid|guid|key|({_ENTITY}) ?(id|no|nr|num|number|code|name|ref))$|^({_ENTITY})$"
)
# New data has the same places and periods, so what a model learns of them is no leak.
_CATEGORY_NAME = re.compile(
    r"\b(zip|zipcode|postcode|postal|city|town|county|state|country|region|district|neighbou?rhood|year|date)$"
)
_FEWEST_KEYS = 20  # A column with fewer distinct values is categorical.
_MOST_ROWS_EACH = 50  # So is one with more rows for each value, unless it is named like a key.
_FEW_ROWS_EACH = 10
_FEWEST_PAIRS = 20
_BINS = 16
_KEY_GAIN = 0.5  # The most that a key leaves unexplained, of what the best other column leaves.
_MOST_COLUMNS = 200


def check_groups(
    splits: SplitData, sample: Mapping[Column, pl.Series], target: TargetScorer | None, audit: Audit
) -> None:
    """Report the ids, groups and key-like columns whose values occur in several splits."""
    audit.checks.append("shared-group")
    others = {column.name: rank_codes(values) for column, values in list(sample.items())[:_MOST_COLUMNS]}
    group = splits.recipe.roles.group
    for column, values in sample.items():
        if not (key := _as_key(column, values, others, target)):
            continue
        matches = splits.matches([column], skip_missing=True)
        count = int(matches.shared.sum())
        if not count or not _is_significant(column, matches.groups.count, count, splits):
            continue
        name, is_group = quoted(column.name), column.name == group
        shared = counted(int(matches.groups.mixed(matches.shared).sum()), "value")
        pairs, example = splits.describe(matches, matches.shared)
        message = f"{name} {key.reason}, and the splits share {shared} of it: {pairs}"
        # Forecasts are made for known groups, and no split can keep two kinds of group apart.
        is_inevitable = splits.method == "time" or (group and not is_group)
        is_category = sum(splits.sizes.values()) > key.most_rows_each * matches.groups.count
        if is_category or (is_inevitable and not (is_group and splits.supplied)):
            audit.notices.append(f"{message}; scores will not generalize to new values")
            continue
        hint = "use `split: {method: group}`" if is_group else f"add `group: {name}` to the recipe"
        hint = splits.hint(hint, "those groups")
        if not column.role:
            hint = f"if new data will have other values of it: {hint}"
        audit.add(
            AuditFinding("shared-group", message, hint, [column.name], count, example=example), key.is_leak
        )


def _is_significant(column: Column, keys: int, shared_rows: int, splits: SplitData) -> bool:
    if column.role in ("id", "group"):
        return True
    if _has_key_name(column):
        return shared_rows >= 0.05 * splits.held_out
    return shared_rows >= 0.5 * splits.held_out and sum(splits.sizes.values()) <= _MOST_ROWS_EACH * keys


def _has_key_name(column: Column) -> bool:
    return bool(_KEY_NAME.search(name_words(column.name)))


class _Key(NamedTuple):
    reason: str
    is_leak: bool = True  # If the splits share its values.
    most_rows_each: float = np.inf  # With more, it is a category that a model is meant to learn.


def _numbered_within(codes: Integers, others: Mapping[str, Integers]) -> str | None:
    """The column, if any, in whose many groups these numbers start again, as pupils' do in each school.

    Low numbers are then far more frequent than high ones.
    """
    counts = np.bincount(codes)[1:]
    if counts[: len(counts) // 4].sum() < 4 * counts[-(len(counts) // 4) :].sum():
        return None
    for name, other in others.items():
        is_group = _FEWEST_KEYS <= other.max() <= 4 * counts.max()
        if is_group and len(np.unique(other * (codes.max() + 1) + codes)) >= 0.98 * len(codes):
            return name
    return None


def _as_key(
    column: Column, values: pl.Series, others: Mapping[str, Integers], target: TargetScorer | None
) -> _Key | None:
    """The reason to think that a column is a key, if there is any."""
    if column.role:
        return {"id": _Key("is an id"), "group": _Key("is the recipe's group")}.get(column.role)
    if column.kind not in ("text", "number") or values.drop_nulls().n_unique() < _FEWEST_KEYS:
        return None
    words, codes = name_words(column.name), rank_codes(values)
    if _has_key_name(column):
        matters = target is None or (target.has_enough_rows and target.score(codes) >= 0.1)
        if not re.search(rf"\b({_ENTITY})", words):
            return _Key("is named like a key", matters, _MOST_ROWS_EACH)
        if not matters and column.kind == "number" and (within := _numbered_within(codes, others)):
            return _Key(f"is named like a key, but may only number the rows of each {quoted(within)}", False)
        return _Key("is named like a key")
    if _CATEGORY_NAME.search(words):
        return None
    if column.kind == "number" and (present(floats(values)) % 1).any():
        return None
    order = np.argsort(codes, kind="stable")
    repeats = (np.diff(codes[order]) == 0) & (codes[order][1:] > 0)
    ours, theirs = order[1:][repeats], order[:-1][repeats]  # Pairs of rows with the same value.
    if len(ours) < _FEWEST_PAIRS or len(codes) > _MOST_ROWS_EACH * codes.max():
        return None
    if target and target.has_enough_rows:
        explained, smooth = target.score(codes), target.score(codes * 8 // (codes.max() + 1))
        if explained >= max(0.5, _FEWEST_PAIRS / len(ours), smooth + 0.3):
            # A model gains little from knowing the key if a trend in another column tells nearly as much.
            rest = (own for name, own in others.items() if name != column.name)
            best = max((target.score(own * _BINS // (own.max() + 1)) for own in rest), default=0)
            reason = "acts like a key (rows with the same value have similar targets)"
            return _Key(reason, 1 - explained <= _KEY_GAIN * (1 - best), _FEW_ROWS_EACH)
    # A quantity determines what is computed from it, and then its neighboring values nearly do.
    steps = np.flatnonzero(np.diff(codes[order]))
    fixed = [
        name
        for name, other in others.items()
        if name != column.name
        and np.mean(other[ours] == other[theirs]) >= 0.98
        and np.mean(other[ours] == np.roll(other[theirs], len(ours) // 2)) <= 0.6
        and (column.kind == "text" or np.median(np.abs(np.diff(other[order])[steps])) > 0.1 * other.max())
    ]
    if len(fixed) >= 2:
        return _Key(f"acts like a key (it determines {listed(map(quoted, fixed), 3)})", False, _FEW_ROWS_EACH)
    return None


def check_times(splits: SplitData, time: Column, audit: Audit) -> None:
    """Report each split that starts before an earlier split ends."""
    read_as: ReadAs = "number" if time.kind == "number" else "date"
    rows = pl.DataFrame(
        {"split": splits.codes[splits.used], "time": splits.values([time], splits.used, read_as)[0]}
    )
    spans = (
        rows.drop_nulls().group_by("split").agg(low=pl.min("time"), high=pl.max("time")).sort("split").rows()
    )
    audit.checks.append("time-overlap")
    overlaps = []
    for index, (split, low, _) in enumerate(spans):
        if earlier := next((span for span in spans[:index] if span[2] >= low), None):
            start, end = as_text(pl.Series([low]))[0], as_text(pl.Series([earlier[2]]))[0]
            overlaps.append(f"{SPLITS[split]} starts at {start} and {SPLITS[earlier[0]]} ends at {end}")
    if not overlaps:
        return
    message = f"the splits overlap in {quoted(time.name)}: {'; '.join(overlaps)}"
    if splits.method == "group" and not splits.supplied:
        audit.notices.append(
            f"{message}; a split by group cannot avoid that, so scores will not generalize to later data"
        )
    else:
        hint = splits.hint("use `split: {method: time}`", "the overlap")
        audit.findings.append(AuditFinding("time-overlap", message, hint, [time.name]))
