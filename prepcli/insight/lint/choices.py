"""Advice on a step that does not suit its columns, the rows at that point, or the split."""

from collections.abc import Iterator

from prepcli.core.columns import Column
from prepcli.core.contract import RowMaker
from prepcli.core.recipe import Recipe
from prepcli.engine.planning.graph import Use
from prepcli.engine.planning.plan import Plan
from prepcli.insight.dated import shuffled_dates
from prepcli.insight.lineage import Lineage, can_be_undone, keeps_units
from prepcli.insight.lint.chains import option, shown
from prepcli.insight.lint.results import Advice

# What these make is on one scale, or near enough.
_EVEN = ("scale", "quantile", "scale_rows", "cyclical", "pca", "autoencode", "ngrams", "embed", "similarity")
_BY_LEVEL = ("one_hot", "label", "target_encode", "hash")


def choice_advice(recipe: Recipe, plan: Plan, lineage: Lineage) -> Iterator[Advice]:
    yield from _labels(plan, lineage)
    yield from _unscaled(plan, lineage)
    yield from _keys(recipe, plan)
    yield from _rows(plan)
    yield from _target(plan, lineage)
    if dates := shuffled_dates(recipe, plan):
        yield Advice(
            "random-split-of-dated-rows",
            recipe.at("split.method" if "split" in recipe.places else "target"),
            dates,
            f"the split shuffles rows that are dated by {shown(dates)}",
            "train then holds the future of the held-out rows, so scores flatter a model for later data",
            "use `split: {method: time}`"
            if recipe.roles.time
            else f"add `time: {dates[0]}`, with no other `method`",
        )


def _advice(rule: str, uses: list[Use], names: list[str], what: str, reason: str, hint: str) -> Advice:
    return Advice(rule, uses[0].lesson.at or "", names, what.format(shown(names)), reason, hint)


def _per_item(uses: list[Use]) -> Iterator[tuple[list[Use], list[str]]]:
    items: dict[tuple[str | None, str], list[Use]] = {}
    for use in uses:
        items.setdefault((use.lesson.at, use.step.name), []).append(use)
    return ((own, [column.name for use in own for column in use.context.columns]) for own in items.values())


def _labels(plan: Plan, lineage: Lineage) -> Iterator[Advice]:
    recoded = {c.slot for use in plan.uses if use.step.name in _BY_LEVEL for c in use.context.columns}

    def invents_order(use: Use) -> bool:
        column, levels = use.context.column, getattr(use.lesson.learned, "levels", None)
        has_order = column.kind != "text" or column.numeric or (levels is not None and len(levels) <= 2)
        return column.role is None and not has_order and recoded.isdisjoint(use.fills)

    for uses, names in _per_item([u for u in plan.uses if u.step.name == "label" and invents_order(u)]):
        yield _advice(
            "label-on-feature",
            uses,
            names,
            "label numbers the levels of {} in alphabetical order",
            "a model reads that order, and the distances in it, as meaning something",
            "use one_hot or target_encode, or ordinal if the levels have an order",
        )


def _unscaled(plan: Plan, lineage: Lineage) -> Iterator[Advice]:
    def is_even(column: Column) -> bool:
        changes = [use.step.name for use in lineage.history(column) if not keeps_units(use)]
        return column.kind == "flag" or (bool(changes) and changes[0] in _EVEN)

    for use in plan.uses:
        columns = use.context.columns
        several = len(columns) > 1 or any(set(column.name) & set("*$") for column in columns)
        if use.step.name == "pca" and several and (names := [c.name for c in columns if not is_even(c)]):
            yield _advice(
                "pca-on-unscaled",
                [use],
                names,
                "pca takes {} unscaled",
                "the components follow whichever column has the largest units",
                "put scale before it; for columns in one unit, `scale: {shared: true}`",
            )


def _keys(recipe: Recipe, plan: Plan) -> Iterator[Advice]:
    apart = ("id", "group") if recipe.split and recipe.split.method in ("group", "hash") else ("id",)
    # Of several ids, one alone may well come again, as a borrower does.
    roles = [role for role in apart if role != "id" or len(recipe.roles.id) == 1]
    found = [use for use in plan.uses if use.step.name in _BY_LEVEL and use.context.column.role in roles]
    for uses, names in _per_item(found):
        yield _advice(
            "encoded-key",
            uses,
            names,
            f"{uses[0].step.name} makes a feature of the key {{}}",
            "held-out and new rows have other keys, so a model can only learn train by heart",
            "take the step out; a column with a role needs no encoding",
        )


def _rows(plan: Plan) -> Iterator[Advice]:
    def after(earlier: list[Use], name: str) -> Iterator[tuple[list[Use], list[str]]]:
        later = plan.uses[earlier[0].number :] if earlier else []
        return _per_item([use for use in later if use.step.name == name])

    balanced = [use for use in plan.uses if use.step.name == "balance"]
    for uses, names in after(balanced, "target_encode"):
        yield _advice(
            "target-encode-after-balance",
            uses,
            names,
            "target_encode comes after balance on {}",
            "its means are then those of the balanced rows, and a copy counts as new evidence",
            "put balance last, in `finish`",
        )
    copied = [u for u in balanced if isinstance(u.step, RowMaker) and option(u, "method") == "oversample"]
    for uses, _ in after(copied, "dedupe"):
        reason = "it takes out the copies that balance has just made"
        yield _advice(
            "dedupe-after-balance", uses, [], "dedupe comes after balance", reason, "put it in `prepare`"
        )
    for use in plan.uses:
        names = [column.name for column in use.context.columns if column.role == "target"]
        if use.step.name == "filter" and use.lesson.section == "prepare" and names and not _only_gaps(use):
            yield _advice(
                "filter-on-target",
                [use],
                names,
                "filter chooses rows by the target {} before the split",
                "the held-out parts lose their hard cases, which new data will still have",
                "unless those rows are errors, put it in `finish`, where it acts on train alone",
            )


def _only_gaps(use: Use) -> bool:
    return "".join(str(option(use, "where")).upper().split()).endswith("ISNOTNULL")


def _target(plan: Plan, lineage: Lineage) -> Iterator[Advice]:
    outputs = plan.names.columns.values()
    ways = [lineage.history(column) for column in outputs if column.role == "target"]
    # What `prepare` does defines the target; only later steps stand between it and a prediction.
    blocks = [[u for u in way if not can_be_undone(u) and u.lesson.section != "prepare"] for way in ways]
    if blocks and all(blocks):
        use = blocks[0][0]
        yield _advice(
            "target-without-inverse",
            [use],
            [column.name for column in use.context.columns if column.role == "target"],
            f"{use.step.name} on the target {{}} has no inverse",
            "`invert` cannot turn predictions back, nor `compare` score them",
            "use a step that has one, such as log, power, quantile or linear",
        )
    for target in plan.role("target"):
        makers, starts = plan.graph.upstream([target.slot])
        sources = [column for column in plan.inputs if column.slot in starts and column.name != target.name]
        uses = [node for node in makers if isinstance(node, Use)]
        if uses and len(sources) == len(starts) and starts and starts <= lineage.feeding_features():
            yield _advice(
                "target-source-is-feature",
                uses,
                [column.name for column in sources],
                "the target is made from {}, which the features still hold",
                "a model can work the target out, and new data will not have it",
                "drop at least one of them once the target is made",
            )
