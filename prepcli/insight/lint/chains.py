"""Advice on the order of the steps that one column goes through."""

from collections.abc import Callable, Iterator
from itertools import groupby, takewhile
from typing import Any, NamedTuple

from prepcli.core.columns import Column
from prepcli.core.words import listed, quoted
from prepcli.engine.planning.graph import Use
from prepcli.engine.planning.plan import Plan
from prepcli.insight.lineage import Lineage, keeps_units
from prepcli.insight.lint.results import Advice

Test = Callable[[Use], object]
Search = Callable[[list[Use]], Use | None]  # Finds the step at fault in a column's history, latest first.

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


def option(use: Use, name: str) -> Any:
    return getattr(use.step, name, None)


def named(*names: str) -> Test:
    return lambda use: use.step.name in names


def _ever(test: Test) -> Search:
    return lambda history: next(filter(test, history), None)


def _last(test: Test) -> Search:
    """The last step that changed the units, if it passes."""
    return lambda history: next(filter(test, [use for use in history if not keeps_units(use)][:1]), None)


def _filled(history: list[Use]) -> Use | None:
    def makes_no_gaps(use: Use) -> bool:
        blanks = "missing" in (option(use, "action"), option(use, "otherwise"), option(use, "unseen"))
        return not blanks and use.step.name not in ("as_missing", "replace", "extract")

    return next((u for u in takewhile(makes_no_gaps, history) if u.step.name in _FILLERS and u.chain), None)


def _needs_positive(use: Use) -> bool:
    is_plain = use.step.name in ("log", "log1p", "sqrt") and not option(use, "offset")
    return is_plain or option(use, "method") == "box-cox"


def _centres(use: Use) -> bool:
    return option(use, "to") == "normal" or (
        use.step.name == "scale" and option(use, "method") in ("standard", "robust")
    )


RULES = [
    Rule(
        "indicator-after-impute",
        lambda use: option(use, "indicator"),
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
        lambda use: (
            use.step.name == "drop_missing" or (use.step.name in _FILLERS and not option(use, "indicator"))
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
        lambda use: use.step.name == "impute" and option(use, "method") != "mode" and use.step.learns,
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
        lambda use: use.step.name == "outliers" and option(use, "action") != "flag",
        _last(lambda use: use.step.name == "scale" and option(use, "method") != "robust"),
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
        lambda use: use.step.name == "bin" and option(use, "edges"),
        _last(named(*_SCALERS)),
        "the edges are read in scaled units, which change with every fit",
    ),
    Rule(
        "scaled-twice",
        lambda use: use.step.name == "scale" and not (option(use, "by") or option(use, "shared")),
        lambda history: next(
            (u for u in history[:1] if u.step.name == "scale" and not option(u, "by")), None
        ),
        "the second undoes the first",
        "keep one of the two",
        wholly=True,
    ),
    Rule(
        "variance-after-scale",
        lambda use: use.step.name == "drop_constant" and option(use, "variance"),
        _last(lambda use: option(use, "method") == "standard" and not option(use, "shared")),
        "every variance is 1 by then",
    ),
    Rule(
        "stop-words-after-stem",
        named("stop_words"),
        _ever(named("stem")),
        'stems such as "becaus" are not on the list of stop words',
    ),
]


def chain_advice(plan: Plan, lineage: Lineage) -> Iterator[Advice]:
    for (at, step), uses in groupby(plan.uses, key=lambda use: (use.lesson.at, use.step.name)):
        first, *rest = uses
        columns = [column for use in (first, *rest) for column in use.context.columns]
        for rule in RULES:
            if rule.step(first) and not (
                rule.wholly and first.lesson.section == "finish" and step != "drop_missing"
            ):
                yield from _breaches(rule, step, at or "", columns, lineage)


def _breaches(rule: Rule, step: str, at: str, columns: list[Column], lineage: Lineage) -> Iterator[Advice]:
    found: dict[str, list[str]] = {}
    for column in columns:
        if earlier := rule.after(lineage.history(column)):
            found.setdefault(earlier.step.name, []).append(column.name)
        elif rule.wholly:
            return
    for name, names in found.items():
        reason, hint = (text.format(step=step, earlier=name) for text in (rule.reason, rule.hint))
        yield Advice(rule.name, at, names, f"{step} comes after {name} on {shown(names)}", reason, hint)


def shown(names: list[str]) -> str:
    return listed(map(quoted, names), 4)
