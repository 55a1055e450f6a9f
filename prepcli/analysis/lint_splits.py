"""The rules of `lint` on the split: dated rows that are shuffled, and categories that come only later."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np

from prepcli.analysis.lineage import name_words, shuffled_dates
from prepcli.analysis.lint_rules import LintAdvice
from prepcli.analysis.names import is_period
from prepcli.analysis.panels import find_series, sample_keys
from prepcli.data.messages import listed, quoted
from prepcli.data.schema import Column
from prepcli.engine import Dataset, Plan, Survey
from prepcli.recipe.model import Recipe, json_quoted
from prepcli.split.methods import LEFT_OUT, SPLITS, TRAIN
from prepcli.stats.aggregation import sampled
from prepcli.stats.duplicate_rows import row_hashes

_SAMPLE_ROWS, _MOST_KEYS = 20_000, 50
_PARTS_OF_YEAR = {"month": 12, "quarter": 4, "qtr": 4, "week": 53}
_FEWEST_PERIODS = 3
_TOO_OPTIMISTIC = (
    "train then has rows from after the held-out rows, so scores are too optimistic for future data"
)


def _is_scored(recipe: Recipe) -> bool:
    """A recipe with no target, `time` or `split` may be meant for `clean`, and has no score to inflate."""
    return bool(recipe.roles.target or recipe.roles.time or "split" in recipe.locations)


def _shuffle_advice(recipe: Recipe, columns: list[str], rows: str, hint: str) -> LintAdvice:
    at = recipe.at("split.method" if "split" in recipe.locations else "target")
    message = f"the split shuffles {rows}"
    return LintAdvice("random-split-of-dated-rows", at, columns, message, _TOO_OPTIMISTIC, hint)


def split_advice(recipe: Recipe, plan: Plan, data: Dataset | None = None) -> Iterator[LintAdvice]:
    """`data` is what the plan was fitted on, if it could be."""
    if not _is_scored(recipe):
        return
    method = recipe.split and recipe.split.method
    if dates := shuffled_dates(recipe, plan.inputs):
        add_time = f"add `time: {dates[0]}`, with no other `method`"
        hint = "use `split: {method: time}`" if recipe.roles.time else add_time
        yield _shuffle_advice(recipe, dates, f"rows that are dated by {listed(map(quoted, dates), 4)}", hint)
    elif data and method not in (None, "time", "group", "column") and not recipe.roles.group:
        yield from _shuffled_periods(recipe, plan, data)
    elif data and method == "time":
        yield from _categories_only_later(plan, data)


def _shuffled_periods(recipe: Recipe, plan: Plan, data: Dataset) -> Iterator[LintAdvice]:
    """A year alone may be an attribute, as a car's is. It dates the rows of a panel, or with a month."""
    inputs = [column for column in plan.inputs if column.role != "target" and column.kind != "other"]
    periods = [column for column in inputs if is_period(column.name) and column.kind == "number"]
    if not periods:
        return
    years = [column for column in periods if name_words(column.name).endswith(("year", "yr"))]
    parts = [column for column in inputs if name_words(column.name) in _PARTS_OF_YEAR]
    when = [years[0], parts[0]] if years and parts else periods[:1]
    keys = [c for c in inputs if c not in when and (c.kind == "text" or c.schema.is_integer)][:_MOST_KEYS]
    names = [column.name for column in when]
    survey = Survey(recipe, data.loaded, data.workspace, data.split.assignment != LEFT_OUT)
    with closing(survey):
        times = row_hashes(sample_keys(survey, names))
        if (distinct := len(np.unique(times))) < _FEWEST_PERIODS:
            return
        key = find_series(survey, [column.name for column in keys], names)
    if key or (years and distinct == len(times)) or len(when) > 1:
        dated = " and ".join(map(quoted, names))
        what = f"a panel, with a row for each {quoted(key)} and" if key else "rows that are dated by"
        what += f" each {dated}" if key else f" {dated}"
        yield _shuffle_advice(recipe, names, what, f"add {_time_lines(when)}, with no other `method`")


def _time_lines(when: list[Column]) -> str:
    if len(when) == 1 or when[1].kind != "number":
        return f"`time: {json_quoted(when[0].name)}`"
    year, part = (column.name if column.name.isidentifier() else f"`{column.name}`" for column in when)
    formula = f"{year} * {_PARTS_OF_YEAR[name_words(when[1].name)]} + {part}"
    return f"`derive: {{period: {json_quoted(formula)}}}` to `prepare`, and `time: period`"


def _categories_only_later(plan: Plan, data: Dataset) -> Iterator[LintAdvice]:
    nodes = [node for node in plan.step_nodes if node.step.traits.encodes_categories and node.step.needs_fit]
    codes = data.split.assignment
    last = int(codes[codes != LEFT_OUT].max())
    if not nodes or last == TRAIN:
        return
    # A sample of train would miss rare categories, so a column that has many is left to `fit`'s own counts.
    train, later = (
        data.values(plan, [(node.context.column, "category") for node in nodes], sampled(rows, _SAMPLE_ROWS))
        for rows in (codes == TRAIN, codes == last)
    )
    for node, seen, own in zip(nodes, train, later, strict=True):
        unseen = int((~own.is_in(seen.unique().implode())).sum())
        if 2 * unseen > len(own) and 10 * seen.n_unique() <= len(seen):
            name = node.context.column.name
            yield LintAdvice(
                "categories-only-later",
                node.fit_task.at or "",
                [name],
                f"{node.step.name} on {quoted(name)}: {unseen / len(own):.0%} of {SPLITS[last]} rows "
                "have a category that train lacks",
                "the split is by time, so what a model learns of train's categories is of no use later",
                "keep it as a number, or drop it; `cyclical` suits a month or a week",
            )
