"""A suggestion as the text of a recipe."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from prepcli.core.words import counted
from prepcli.insight.suggest.advice import Advice, Suggestion, Treatment
from prepcli.insight.suggest.reading import Reading
from prepcli.insight.suggest.spelling import choices, comment, flow, line, pair, scalar

_MOST_NAMED = 100  # The largest group is `$rest` if it has more columns.
_MODELS = {
    "linear": "a linear model",
    "tree": "trees, which need no scaling and mind neither skew nor outliers",
    "neighbors": "nearest neighbours",
    "neural": "a neural network",
}


def recipe_text(
    found: Suggestion, reading: Reading, prepare: Sequence[Advice], names: Collection[str]
) -> str:
    sections = [
        _heading(found),
        (text for each in found.settings for text in pair(each.name, flow(each.value), each.why, "")),
        _section("read", _read(reading, names)),
        _section("prepare", _items(prepare, "  ")),
        _section("columns", _columns(found.treatments, names)),
    ]
    return "\n\n".join(filter(None, map("\n".join, sections))) + "\n"


def _heading(found: Suggestion) -> Iterator[str]:
    yield "# yaml-language-server: $schema=recipe.schema.json"
    yield "# For an editor's help, run: prepcli schema > recipe.schema.json"
    yield "#"
    yield from comment(
        f"Written by `prepcli init` for {_MODELS[found.model]}. The steps follow from train alone: "
        f"{found.train_rows:,} of {counted(found.rows, 'row')}."
    )
    if any(each.name == "target" for each in found.settings):
        yield from comment("`prepcli audit` looks for features that give the target away.")
    else:
        yield from comment("There is no target. If a column is one, run again with --target.")


def _section(name: str, lines: Iterator[str]) -> list[str]:
    every = list(lines)
    return [f"{name}:", *every] if every else []


def _read(reading: Reading, names: Collection[str]) -> Iterator[str]:
    by_column = {"types": reading.types, "missing": reading.markers}
    for name, each in reading.options.items():
        if name not in by_column:
            yield from pair(name, flow(each.value), each.why, "  ")
    for name, own in by_column.items():
        if values := reading.values().get(name):
            yield f"  {name}:"
            yield from _by_column(values, own, reading.options.get(name), names)


def _by_column(
    values: Mapping[str, Any], own: Mapping[str, Advice], given: Advice | None, names: Collection[str]
) -> Iterator[str]:
    groups: dict[tuple[str, str], list[str]] = {}
    for key, value in values.items():
        if given and key in given.value:
            yield from pair(scalar(key, commas=True), flow(value), own.get(key, given).why, "    ")
        else:
            groups.setdefault((flow(value), own[key].why), []).append(key)
    taken = {*names, *values}
    for (value, why), columns in groups.items():
        for key in choices(columns, taken):
            yield from pair(key, value, why, "    ")


def _columns(treatments: Sequence[Treatment], names: Collection[str]) -> Iterator[str]:
    largest = max(treatments, key=lambda each: len(each.columns), default=None)
    rest = largest if largest and _can_be_rest(largest, names) else None
    entries = [(key, "", t) for t in treatments if t is not rest for key in choices(t.columns, names)]
    entries += [("$rest", f"The other {len(rest.columns):,} columns.", rest)] if rest else []
    for number, (key, why, treatment) in enumerate(entries):
        yield from [""] * bool(number)
        yield from pair(key, None, why, "  ")
        yield from _items(treatment.steps, "    ")


def _can_be_rest(treatment: Treatment, names: Collection[str]) -> bool:
    """`$rest` stands last and takes inputs alone, so it will do neither for dates nor for their parts."""
    return (
        len(treatment.columns) > _MOST_NAMED
        and "$rest" not in names
        and all(name in names for name in treatment.columns)
        and all(step.name != "date_parts" for step in treatment.steps)
    )


def _items(steps: Sequence[Advice], indent: str) -> Iterator[str]:
    for step in steps:
        yield from line(
            f"- {step.name}" + ("" if step.value is None else f": {flow(step.value)}"), step.why, indent
        )
