"""The result of `lint`, and its rules: on the order of steps, and on steps that do not suit their columns."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, takewhile
from typing import Any, NamedTuple

from msgspec import Struct, field

from prepcli.analysis import AnalysisResult
from prepcli.analysis.lineage import Lineage, feature_sources, is_invertible, preserves_units
from prepcli.data.messages import listed, quoted
from prepcli.data.schema import Column
from prepcli.data.settings import ColumnType
from prepcli.engine import Plan, StepNode
from prepcli.recipe.model import Recipe
from prepcli.steps.base import HistoryStep


class Mistake(Struct):
    """An error in a recipe."""

    message: str
    at: str | None
    hint: str | None


class LintAdvice(Struct):
    """A step that is valid but probably unwise."""

    rule: str
    at: str
    columns: list[str]
    message: str
    reason: str
    hint: str


class Lint(AnalysisResult, kw_only=True):
    recipe: str
    data: str | None = None
    mistakes: list[Mistake] = field(default_factory=list)
    advice: list[LintAdvice] = field(default_factory=list)
    fit_error: Mistake | None = None  # The problem in the data that would stop `fit`.
    untouched: dict[str, ColumnType] | None = None  # None without data, or with mistakes.


def step_advice(recipe: Recipe, plan: Plan) -> list[LintAdvice]:
    """Run every rule on the steps."""
    lineage = Lineage(plan)
    return [
        *_step_order(plan, lineage),
        *_label_on_feature(plan),
        *_pca_on_unscaled(plan, lineage),
        *_encoded_key(recipe, plan),
        *_history_across_groups(plan),
        *_after_balance(plan),
        *_filter_on_target(plan),
        *_target_without_inverse(plan, lineage),
        *_target_source_is_feature(plan),
    ]


_StepTest = Callable[[StepNode], object]
_HistorySearch = Callable[[list[StepNode]], StepNode | None]  # It gets a column's steps, latest first.


class _OrderRule(NamedTuple):
    """A step should not come after another step on the same column."""

    name: str
    step: _StepTest
    after: _HistorySearch
    reason: str  # Here and in `hint`, {step} and {earlier} stand for the names of the two steps.
    hint: str = "put {step} before {earlier}"
    every_column: bool = False  # The rule applies only if it holds for all of the step's columns.


def _option(node: StepNode, name: str) -> Any:
    return getattr(node.step, name, None)


def _named(*names: str) -> _StepTest:
    return lambda node: node.step.name in names


def _any(test: _StepTest) -> _HistorySearch:
    """Find the latest step that passes the test."""
    return lambda history: next(filter(test, history), None)


def _last(test: _StepTest) -> _HistorySearch:
    """Find the last step that changed the column's units, if it passes the test."""
    return lambda history: _any(test)([node for node in history if not preserves_units(node)][:1])


def _imputer(history: list[StepNode]) -> StepNode | None:
    """Find an imputer, unless a step after it can make missing values again."""

    def adds_no_missing(node: StepNode) -> bool:
        actions = [_option(node, name) for name in ("action", "otherwise", "unseen")]
        return "missing" not in actions and node.step.name not in ("as_missing", "replace", "extract")

    return next((n for n in takewhile(adds_no_missing, history) if n.step.traits.imputes and n.chain), None)


def _needs_positive(node: StepNode) -> bool:
    is_plain = node.step.name in ("log", "log1p", "sqrt") and not _option(node, "offset")
    return is_plain or _option(node, "method") == "box-cox"


def _centers(node: StepNode) -> bool:
    is_centering_scale = node.step.name == "scale" and _option(node, "method") in ("standard", "robust")
    return is_centering_scale or _option(node, "to") == "normal"


def _is_ungrouped_scale(node: StepNode) -> bool:
    return node.step.name == "scale" and not node.step.traits.by


def _stretches_column(node: StepNode) -> bool:
    is_column_scaler = node.step.traits.scales and not node.step.traits.multivariate
    return is_column_scaler or node.step.name in ("outliers", "log", "log1p", "sqrt", "power")


def _is_encoder(node: StepNode) -> bool:
    """Whether the step looks text up: as categories, or in a vocabulary."""
    return node.step.takes == ("text",) and (node.step.reads != "text" or node.step.needs_fit)


def _is_arithmetic(node: StepNode) -> bool:
    """Whether the step computes with the numbers in a column. What a formula does is not known."""
    is_numeric = node.step.takes == ("number",) and node.step.reads == "number"
    return is_numeric and node.step.traits.own_columns is None


_ORDER_RULES = [
    _OrderRule(
        "indicator-after-impute",
        lambda node: _option(node, "indicator"),
        _imputer,
        "the missing values are already filled, so the indicator is always 0",
        "put `indicator: true` on the first impute",
    ),
    _OrderRule(
        "gaps-already-filled",
        _named("drop_sparse"),
        _imputer,
        "the missing values are already filled, so even a nearly empty column is kept",
    ),
    _OrderRule(
        "gaps-already-filled",
        lambda node: (
            node.step.name == "drop_missing" or (node.step.traits.imputes and not _option(node, "indicator"))
        ),
        _imputer,
        "the missing values are already filled, so {step} does nothing",
        "keep one of the two",
        every_column=True,
    ),
    _OrderRule(
        "late-as-missing",
        _named("as_missing"),
        _any(lambda node: node.step.traits.imputes or _is_arithmetic(node)),
        "{earlier} has treated the missing-value markers as real values",
    ),
    _OrderRule(
        "impute-after-encoding",
        lambda node: node.step.traits.imputes,
        _last(_named("one_hot", "multi_hot", "woe", "ngrams", "tokenize")),
        "{earlier} has encoded the missing values as numbers, so none is left to fill",
        every_column=True,
    ),
    _OrderRule(
        "impute-after-encoding",
        lambda node: node.step.name == "impute" and _option(node, "method") != "mode" and node.step.needs_fit,
        _last(_named("label")),
        "the mean or median of arbitrary codes is an arbitrary category",
    ),
    _OrderRule(
        "pooling-after-encoding",
        _named("rare", "fix_typos"),
        _last(_is_encoder),
        "the categories are already encoded as numbers, the rare ones included",
    ),
    _OrderRule(
        "scaled-flags",
        _stretches_column,
        _last(_named("one_hot", "multi_hot")),
        "indicators already share one scale, and scaling makes a rare category look extreme",
        "leave the indicators out: `$number` does not select them",
    ),
    _OrderRule(
        "outliers-after-scale",
        lambda node: node.step.name == "outliers" and _option(node, "action") != "flag",
        _last(lambda node: node.step.name == "scale" and _option(node, "method") != "robust"),
        "the outliers have already set the scale, and squeezed the other values together",
    ),
    _OrderRule(
        "curve-after-centring",
        _needs_positive,
        _last(_centers),
        "{earlier} makes about half of the values negative, which {step} cannot take",
    ),
    _OrderRule(
        "edges-after-scale",
        lambda node: node.step.name == "bin" and _option(node, "edges"),
        _last(lambda node: node.step.traits.scales),
        "the edges are read in scaled units, which change with every fit",
    ),
    _OrderRule(
        "scaled-twice",
        lambda node: _is_ungrouped_scale(node) and not node.step.traits.shared_params,
        lambda history: _any(_is_ungrouped_scale)(history[:1]),
        "the second undoes the first",
        "keep one of the two",
        every_column=True,
    ),
    _OrderRule(
        "variance-after-scale",
        lambda node: node.step.name == "drop_constant" and _option(node, "variance"),
        _last(lambda node: _option(node, "method") == "standard" and not node.step.traits.shared_params),
        "every variance is 1 after standardizing",
    ),
    _OrderRule(
        "stop-words-after-stem",
        _named("stop_words"),
        _any(_named("stem")),
        'stems such as "becaus" are not on the list of stop words',
    ),
]


def _step_order(plan: Plan, lineage: Lineage) -> Iterator[LintAdvice]:
    for node, columns in _recipe_items(plan.step_nodes):
        # In `finish`, a step may be there for any column that still needs it.
        is_catch_all = node.fit_task.section == "finish" and node.step.name != "drop_missing"
        for rule in _ORDER_RULES:
            if rule.step(node) and not (rule.every_column and is_catch_all):
                yield from _violations(rule, node, columns, lineage)


def _violations(
    rule: _OrderRule, node: StepNode, columns: list[Column], lineage: Lineage
) -> Iterator[LintAdvice]:
    by_earlier_step: dict[str, list[Column]] = {}
    for column in columns:
        if earlier := rule.after(lineage.history(column)):
            by_earlier_step.setdefault(earlier.step.name, []).append(column)
        elif rule.every_column:
            return
    for name, own in by_earlier_step.items():
        reason, hint = (text.format(step=node.step.name, earlier=name) for text in (rule.reason, rule.hint))
        yield _advice(rule.name, node, own, f"{{step}} comes after {name} on {{columns}}", reason, hint)


def _recipe_items(nodes: Iterable[StepNode]) -> Iterator[tuple[StepNode, list[Column]]]:
    """Group the nodes that one recipe item made, and yield the first of each with the columns of all."""
    for _, (first, *rest) in groupby(nodes, key=lambda node: (node.fit_task.at, node.step.name)):
        yield first, [column for node in (first, *rest) for column in node.context.columns]


def _advice(
    rule: str, node: StepNode, columns: list[Column], message: str, reason: str, hint: str
) -> LintAdvice:
    """Advice on a step's line. `message` may refer to {step} and {columns}."""
    names = [column.name for column in columns]
    message = message.format(step=node.step.name, columns=listed(map(quoted, names), 4))
    return LintAdvice(rule, node.fit_task.at or "", names, message, reason, hint)


def _label_on_feature(plan: Plan) -> Iterator[LintAdvice]:
    encoded = {c.slot for n in plan.step_nodes if n.step.traits.encodes_categories for c in n.context.columns}

    def invents_order(node: StepNode) -> bool:
        column, categories = node.context.column, getattr(node.fit_task.params, "levels", None)
        is_binary = categories is not None and len(categories) <= 2
        has_order = column.kind != "text" or column.numeric or is_binary
        return column.role is None and not has_order and encoded.isdisjoint(node.output_slots)

    labels = filter(_named("label"), plan.step_nodes)
    for node, columns in _recipe_items(filter(invents_order, labels)):
        yield _advice(
            "label-on-feature",
            node,
            columns,
            "label numbers the categories of {columns} in alphabetical order",
            "a model treats that order, and the distances in it, as meaningful",
            "use one_hot or target_encode, or ordinal if the categories have an order",
        )


# Like a scaler's, the outputs of these steps are on one scale, or near enough.
_SAME_SCALE = ("cyclical", "pca", "autoencode", "ngrams", "embed", "image", "similarity")


def _pca_on_unscaled(plan: Plan, lineage: Lineage) -> Iterator[LintAdvice]:
    def is_scaled(column: Column) -> bool:
        scaler = _last(lambda node: node.step.traits.scales or node.step.name in _SAME_SCALE)
        return column.kind == "flag" or scaler(lineage.history(column)) is not None

    for node in filter(_named("pca"), plan.step_nodes):
        columns = node.context.columns
        has_several = len(columns) > 1 or any(set(column.name) & set("*$") for column in columns)
        if has_several and (unscaled := [column for column in columns if not is_scaled(column)]):
            yield _advice(
                "pca-on-unscaled",
                node,
                unscaled,
                "pca takes {columns} unscaled",
                "the components follow whichever column has the largest units",
                "put scale before it; for columns in one unit, `scale: {shared: true}`",
            )


def _encoded_key(recipe: Recipe, plan: Plan) -> Iterator[LintAdvice]:
    # Where there are several ids, each alone may recur, as a borrower does in a table of loans.
    roles = ["id"] if len(recipe.roles.id) == 1 else []
    roles += ["group"] if recipe.split and recipe.split.method in ("group", "hash") else []
    nodes = (
        n for n in plan.step_nodes if n.step.traits.encodes_categories and n.context.column.role in roles
    )
    for node, columns in _recipe_items(nodes):
        yield _advice(
            "encoded-key",
            node,
            columns,
            "{step} makes a feature of the key {columns}",
            "held-out and new rows have other keys, so a model can only memorize train",
            "remove the step; a column with a role needs no encoding",
        )


def _history_across_groups(plan: Plan) -> Iterator[LintAdvice]:
    nodes = (node for node in plan.step_nodes if isinstance(node.step, HistoryStep) and not node.context.keys)
    for node, columns in _recipe_items(nodes if plan.role("group") else ()):
        yield _advice(
            "history-across-groups",
            node,
            list(dict.fromkeys(columns)),
            "{step} on {columns} has no `by`, though the recipe has a `group`",
            "each row takes earlier values from the rows of every group",
            "name the group's column with `by`",
        )


def _after_balance(plan: Plan) -> Iterator[LintAdvice]:
    def after(earlier: list[StepNode], name: str) -> Iterator[tuple[StepNode, list[Column]]]:
        return _recipe_items(filter(_named(name), plan.step_nodes[earlier[0].number :] if earlier else []))

    balances = list(filter(_named("balance"), plan.step_nodes))
    for node, columns in after(balances, "target_encode"):
        yield _advice(
            "target-encode-after-balance",
            node,
            columns,
            "target_encode comes after balance on {columns}",
            "its means are then those of the balanced rows, and each duplicate counts as new evidence",
            "put balance last, in `finish`",
        )
    for node, _ in after([n for n in balances if _option(n, "method") == "oversample"], "dedupe"):
        reason = "it removes the duplicates that balance has just added"
        yield _advice(
            "dedupe-after-balance", node, [], "dedupe comes after balance", reason, "put it in `prepare`"
        )


def _filter_on_target(plan: Plan) -> Iterator[LintAdvice]:
    for node in filter(_named("filter"), plan.step_nodes):
        where = _option(node, "where")
        targets = [c for c in node.context.columns if c.role == "target" and _uses_value(where, c.name)]
        if targets and node.fit_task.section == "prepare":
            yield _advice(
                "filter-on-target",
                node,
                targets,
                "filter selects rows by the target {columns} before the split",
                "the validation and test sets lose their hard cases, which new data will still have",
                "unless those rows are errors, put it in `finish`, where it acts on train alone",
            )


def _uses_value(condition: str, name: str) -> bool:
    """Whether a condition that reads a column does more with it than test `IS NOT NULL`."""
    pattern = rf"(?<!\w){re.escape(name.replace('`', '``'))}(?!\w|`?\s*IS\s+NOT\s+NULL)"
    return bool(re.search(pattern, condition, re.IGNORECASE))


def _target_without_inverse(plan: Plan, lineage: Lineage) -> Iterator[LintAdvice]:
    histories = [lineage.history(column) for column in plan.outputs if column.role == "target"]
    # `prepare` defines the target, so only later steps must be undone to get a prediction.
    blockers = [[n for n in h if not is_invertible(n) and n.fit_task.section != "prepare"] for h in histories]
    if blockers and all(blockers):
        node = blockers[0][0]
        yield _advice(
            "target-without-inverse",
            node,
            [column for column in node.context.columns if column.role == "target"],
            "{step} on the target {columns} has no inverse",
            "`invert` cannot convert predictions back, and `compare` cannot score them",
            "use a step that has one, such as log, power, quantile or linear",
        )


def _target_source_is_feature(plan: Plan) -> Iterator[LintAdvice]:
    for target in plan.role("target"):
        upstream, starts = plan.graph.upstream([target.slot])
        sources = [column for column in plan.inputs if column.slot in starts and column.name != target.name]
        nodes = [node for node in upstream if isinstance(node, StepNode)]
        if nodes and len(sources) == len(starts) and starts and starts <= feature_sources(plan):
            yield _advice(
                "target-source-is-feature",
                nodes[0],
                sources,
                "the target is derived from {columns}, which the features still include",
                "a model can compute the target from them, and new data will not have them",
                "drop at least one of them once the target is derived",
            )
