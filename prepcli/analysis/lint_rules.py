"""The lint rules: on the order of a column's steps, and on steps that do not suit their columns."""

from collections.abc import Callable, Iterator
from itertools import groupby, takewhile
from typing import Any, NamedTuple

from msgspec import Struct, field

from prepcli.analysis.lineage import Lineage, can_be_undone, keeps_units, shuffled_dates
from prepcli.data.messages import listed, quoted
from prepcli.data.schema import Column
from prepcli.data.settings import ColumnType
from prepcli.engine.graph import StepNode
from prepcli.engine.plan import Plan
from prepcli.recipe.model import Recipe
from prepcli.steps.base import Oversampler


class Mistake(Struct):
    message: str
    at: str | None
    hint: str | None


class LintAdvice(Struct):
    rule: str
    at: str
    columns: list[str]
    message: str
    reason: str
    hint: str


class Lint(Struct, kw_only=True):
    recipe: str
    data: str | None = None
    mistakes: list[Mistake] = field(default_factory=list)
    advice: list[LintAdvice] = field(default_factory=list)
    untouched: dict[str, ColumnType] | None = None  # None without data, or with mistakes.
    notices: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


Test = Callable[[StepNode], object]
Search = Callable[
    [list[StepNode]], StepNode | None
]  # Finds the step at fault in a column's history, latest first.

_FILLERS = ("impute", "impute_knn", "impute_iterative")
_CURVES = ("log", "log1p", "sqrt", "power")
_SCALERS = ("scale", "quantile", "scale_rows")
_SPREADERS = ("one_hot", "multi_hot", "hash")
_ENCODERS = (*_SPREADERS, "label", "ordinal", "target_encode", "frequency", "ngrams", "similarity")


class Rule(NamedTuple):
    name: str
    step: Test
    after: Search
    reason: str  # In both, {step} and {earlier} stand for the steps' names.
    hint: str = "put {step} before {earlier}"
    wholly: bool = False  # A step that sweeps up other columns too has its use.


def option(step_node: StepNode, name: str) -> Any:
    return getattr(step_node.step, name, None)


def named(*names: str) -> Test:
    return lambda step_node: step_node.step.name in names


def _ever(test: Test) -> Search:
    return lambda history: next(filter(test, history), None)


def _last(test: Test) -> Search:
    """The last step that changed the units, if it passes."""
    return lambda history: next(
        filter(test, [step_node for step_node in history if not keeps_units(step_node)][:1]), None
    )


def _filled(history: list[StepNode]) -> StepNode | None:
    def makes_no_gaps(step_node: StepNode) -> bool:
        blanks = "missing" in (
            option(step_node, "action"),
            option(step_node, "otherwise"),
            option(step_node, "unseen"),
        )
        return not blanks and step_node.step.name not in ("as_missing", "replace", "extract")

    return next((u for u in takewhile(makes_no_gaps, history) if u.step.traits.imputes and u.chain), None)


def _needs_positive(step_node: StepNode) -> bool:
    is_plain = step_node.step.name in ("log", "log1p", "sqrt") and not option(step_node, "offset")
    return is_plain or option(step_node, "method") == "box-cox"


def _centres(step_node: StepNode) -> bool:
    return option(step_node, "to") == "normal" or (
        step_node.step.name == "scale" and option(step_node, "method") in ("standard", "robust")
    )


RULES = [
    Rule(
        "indicator-after-impute",
        lambda step_node: option(step_node, "indicator"),
        _filled,
        "the gaps are filled by then, so the indicator is always 0",
        "put `indicator: true` on the first impute",
    ),
    Rule(
        "gaps-already-filled",
        named("drop_sparse"),
        _filled,
        "the gaps are filled by then, so even a nearly empty column stays",
    ),
    Rule(
        "gaps-already-filled",
        lambda step_node: (
            step_node.step.name == "drop_missing"
            or (step_node.step.traits.imputes and not option(step_node, "indicator"))
        ),
        _filled,
        "the gaps are filled by then, so it does nothing",
        "keep one of the two",
        wholly=True,
    ),
    Rule(
        "late-as-missing",
        named("as_missing"),
        _ever(named(*_FILLERS, *_CURVES, *_SCALERS, "outliers", "clip", "bin")),
        "{earlier} has taken the markers for real values",
    ),
    Rule(
        "impute-after-encoding",
        named(*_FILLERS),
        _last(named(*_SPREADERS, "target_encode", "ngrams")),
        "{earlier} has turned the gaps into numbers, so none is left to fill",
        wholly=True,
    ),
    Rule(
        "impute-after-encoding",
        lambda step_node: (
            step_node.step.name == "impute"
            and option(step_node, "method") != "mode"
            and step_node.step.needs_fit
        ),
        _last(named("label")),
        "the middle of arbitrary codes is an arbitrary level",
    ),
    Rule(
        "pooling-after-encoding",
        named("rare", "fix_typos"),
        _last(named(*_ENCODERS)),
        "the levels are numbers by then, and the rare ones have had their effect",
    ),
    Rule(
        "scaled-flags",
        named("scale", "quantile", "outliers", *_CURVES),
        _last(named("one_hot", "multi_hot")),
        "flags are on one scale already; by their spread, a rare level looks extreme",
        "leave the flags out: `$number` does not choose them",
    ),
    Rule(
        "outliers-after-scale",
        lambda step_node: step_node.step.name == "outliers" and option(step_node, "action") != "flag",
        _last(lambda step_node: step_node.step.name == "scale" and option(step_node, "method") != "robust"),
        "the outliers have set the scale by then, and squeezed the other values together",
    ),
    Rule(
        "curve-after-centring",
        _needs_positive,
        _last(_centres),
        "{earlier} makes about half of the values negative, which {step} cannot take",
    ),
    Rule(
        "edges-after-scale",
        lambda step_node: step_node.step.name == "bin" and option(step_node, "edges"),
        _last(named(*_SCALERS)),
        "the edges are read in scaled units, which change with every fit",
    ),
    Rule(
        "scaled-twice",
        lambda step_node: (
            step_node.step.name == "scale" and not (option(step_node, "by") or option(step_node, "shared"))
        ),
        lambda history: next(
            (u for u in history[:1] if u.step.name == "scale" and not option(u, "by")), None
        ),
        "the second undoes the first",
        "keep one of the two",
        wholly=True,
    ),
    Rule(
        "variance-after-scale",
        lambda step_node: step_node.step.name == "drop_constant" and option(step_node, "variance"),
        _last(
            lambda step_node: option(step_node, "method") == "standard" and not option(step_node, "shared")
        ),
        "every variance is 1 by then",
    ),
    Rule(
        "stop-words-after-stem",
        named("stop_words"),
        _ever(named("stem")),
        'stems such as "becaus" are not on the list of stop words',
    ),
]


def chain_advice(plan: Plan, lineage: Lineage) -> Iterator[LintAdvice]:
    for (at, step), step_nodes in groupby(
        plan.step_nodes, key=lambda step_node: (step_node.fit_task.at, step_node.step.name)
    ):
        first, *rest = step_nodes
        columns = [column for step_node in (first, *rest) for column in step_node.context.columns]
        for rule in RULES:
            if rule.step(first) and not (
                rule.wholly and first.fit_task.section == "finish" and step != "drop_missing"
            ):
                yield from _breaches(rule, step, at or "", columns, lineage)


def _breaches(
    rule: Rule, step: str, at: str, columns: list[Column], lineage: Lineage
) -> Iterator[LintAdvice]:
    found: dict[str, list[str]] = {}
    for column in columns:
        if earlier := rule.after(lineage.history(column)):
            found.setdefault(earlier.step.name, []).append(column.name)
        elif rule.wholly:
            return
    for name, names in found.items():
        reason, hint = (text.format(step=step, earlier=name) for text in (rule.reason, rule.hint))
        yield LintAdvice(rule.name, at, names, f"{step} comes after {name} on {shown(names)}", reason, hint)


def shown(names: list[str]) -> str:
    return listed(map(quoted, names), 4)


# What these make is on one scale, or near enough.
_EVEN = ("scale", "quantile", "scale_rows", "cyclical", "pca", "autoencode", "ngrams", "embed", "similarity")


def choice_advice(recipe: Recipe, plan: Plan, lineage: Lineage) -> Iterator[LintAdvice]:
    yield from _labels(plan, lineage)
    yield from _unscaled(plan, lineage)
    yield from _keys(recipe, plan)
    yield from _rows(plan)
    yield from _target(plan, lineage)
    if dates := shuffled_dates(recipe, plan):
        yield LintAdvice(
            "random-split-of-dated-rows",
            recipe.at("split.method" if "split" in recipe.places else "target"),
            dates,
            f"the split shuffles rows that are dated by {shown(dates)}",
            "train then holds the future of the held-out rows, so scores flatter a model for later data",
            "use `split: {method: time}`"
            if recipe.roles.time
            else f"add `time: {dates[0]}`, with no other `method`",
        )


def _advice(
    rule: str, step_nodes: list[StepNode], names: list[str], what: str, reason: str, hint: str
) -> LintAdvice:
    return LintAdvice(rule, step_nodes[0].fit_task.at or "", names, what.format(shown(names)), reason, hint)


def _per_item(step_nodes: list[StepNode]) -> Iterator[tuple[list[StepNode], list[str]]]:
    items: dict[tuple[str | None, str], list[StepNode]] = {}
    for step_node in step_nodes:
        items.setdefault((step_node.fit_task.at, step_node.step.name), []).append(step_node)
    return (
        (own, [column.name for step_node in own for column in step_node.context.columns])
        for own in items.values()
    )


def _labels(plan: Plan, lineage: Lineage) -> Iterator[LintAdvice]:
    recoded = {
        c.slot
        for step_node in plan.step_nodes
        if step_node.step.traits.encodes_categories
        for c in step_node.context.columns
    }

    def invents_order(step_node: StepNode) -> bool:
        column, levels = step_node.context.column, getattr(step_node.fit_task.params, "levels", None)
        has_order = column.kind != "text" or column.numeric or (levels is not None and len(levels) <= 2)
        return column.role is None and not has_order and recoded.isdisjoint(step_node.fills)

    for step_nodes, names in _per_item(
        [u for u in plan.step_nodes if u.step.name == "label" and invents_order(u)]
    ):
        yield _advice(
            "label-on-feature",
            step_nodes,
            names,
            "label numbers the levels of {} in alphabetical order",
            "a model reads that order, and the distances in it, as meaning something",
            "use one_hot or target_encode, or ordinal if the levels have an order",
        )


def _unscaled(plan: Plan, lineage: Lineage) -> Iterator[LintAdvice]:
    def is_even(column: Column) -> bool:
        changes = [step_node.step.name for step_node in lineage.history(column) if not keeps_units(step_node)]
        return column.kind == "flag" or (bool(changes) and changes[0] in _EVEN)

    for step_node in plan.step_nodes:
        columns = step_node.context.columns
        several = len(columns) > 1 or any(set(column.name) & set("*$") for column in columns)
        if (
            step_node.step.name == "pca"
            and several
            and (names := [c.name for c in columns if not is_even(c)])
        ):
            yield _advice(
                "pca-on-unscaled",
                [step_node],
                names,
                "pca takes {} unscaled",
                "the components follow whichever column has the largest units",
                "put scale before it; for columns in one unit, `scale: {shared: true}`",
            )


def _keys(recipe: Recipe, plan: Plan) -> Iterator[LintAdvice]:
    apart = ("id", "group") if recipe.split and recipe.split.method in ("group", "hash") else ("id",)
    # Of several ids, one alone may well come again, as a borrower does.
    roles = [role for role in apart if role != "id" or len(recipe.roles.id) == 1]
    found = [
        step_node
        for step_node in plan.step_nodes
        if step_node.step.traits.encodes_categories and step_node.context.column.role in roles
    ]
    for step_nodes, names in _per_item(found):
        yield _advice(
            "encoded-key",
            step_nodes,
            names,
            f"{step_nodes[0].step.name} makes a feature of the key {{}}",
            "held-out and new rows have other keys, so a model can only learn train by heart",
            "take the step out; a column with a role needs no encoding",
        )


def _rows(plan: Plan) -> Iterator[LintAdvice]:
    def after(earlier: list[StepNode], name: str) -> Iterator[tuple[list[StepNode], list[str]]]:
        later = plan.step_nodes[earlier[0].number :] if earlier else []
        return _per_item([step_node for step_node in later if step_node.step.name == name])

    balanced = [step_node for step_node in plan.step_nodes if step_node.step.name == "balance"]
    for step_nodes, names in after(balanced, "target_encode"):
        yield _advice(
            "target-encode-after-balance",
            step_nodes,
            names,
            "target_encode comes after balance on {}",
            "its means are then those of the balanced rows, and a copy counts as new evidence",
            "put balance last, in `finish`",
        )
    copied = [u for u in balanced if isinstance(u.step, Oversampler) and option(u, "method") == "oversample"]
    for step_nodes, _ in after(copied, "dedupe"):
        reason = "it takes out the copies that balance has just made"
        yield _advice(
            "dedupe-after-balance",
            step_nodes,
            [],
            "dedupe comes after balance",
            reason,
            "put it in `prepare`",
        )
    for step_node in plan.step_nodes:
        names = [column.name for column in step_node.context.columns if column.role == "target"]
        if (
            step_node.step.name == "filter"
            and step_node.fit_task.section == "prepare"
            and names
            and not _only_gaps(step_node)
        ):
            yield _advice(
                "filter-on-target",
                [step_node],
                names,
                "filter chooses rows by the target {} before the split",
                "the held-out parts lose their hard cases, which new data will still have",
                "unless those rows are errors, put it in `finish`, where it acts on train alone",
            )


def _only_gaps(step_node: StepNode) -> bool:
    return "".join(str(option(step_node, "where")).upper().split()).endswith("ISNOTNULL")


def _target(plan: Plan, lineage: Lineage) -> Iterator[LintAdvice]:
    outputs = plan.names.columns.values()
    ways = [lineage.history(column) for column in outputs if column.role == "target"]
    # What `prepare` does defines the target; only later steps stand between it and a prediction.
    blocks = [[u for u in way if not can_be_undone(u) and u.fit_task.section != "prepare"] for way in ways]
    if blocks and all(blocks):
        step_node = blocks[0][0]
        yield _advice(
            "target-without-inverse",
            [step_node],
            [column.name for column in step_node.context.columns if column.role == "target"],
            f"{step_node.step.name} on the target {{}} has no inverse",
            "`invert` cannot turn predictions back, nor `compare` score them",
            "use a step that has one, such as log, power, quantile or linear",
        )
    for target in plan.role("target"):
        makers, starts = plan.graph.upstream([target.slot])
        sources = [column for column in plan.inputs if column.slot in starts and column.name != target.name]
        step_nodes = [node for node in makers if isinstance(node, StepNode)]
        if step_nodes and len(sources) == len(starts) and starts and starts <= lineage.feeding_features():
            yield _advice(
                "target-source-is-feature",
                step_nodes,
                [column.name for column in sources],
                "the target is made from {}, which the features still hold",
                "a model can work the target out, and new data will not have it",
                "drop at least one of them once the target is made",
            )
