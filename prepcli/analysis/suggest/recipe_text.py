"""Writes the suggested recipe as YAML, with the reason for each choice in a comment."""

import textwrap
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

import yaml
from yaml.representer import SafeRepresenter

from prepcli.analysis.suggest.advice import Advice, Suggestion, Treatment, is_listable
from prepcli.analysis.suggest.reading import ReadSection
from prepcli.analysis.suggest.wide_columns import unpivot_for
from prepcli.data.messages import counted

_WIDTH = 80
_LAST_BREAK = 60  # PyYAML breaks a line only once it is past its width.
_MOST_NAMED = 100  # The largest group is `$rest` if it has more columns.
_MODELS = {
    "linear": "a linear model",
    "tree": "trees, which need no scaling and are robust to skew and outliers",
    "neighbors": "nearest neighbours",
    "neural": "a neural network",
}


def recipe_text(
    found: Suggestion, read: ReadSection, prepare: Sequence[Advice], names: Collection[str], has_dates: bool
) -> str:
    """`names` are those of the table's columns. `has_dates` says that its `time` is a date."""
    sections = {
        "read": list(_read(read, names)),
        "expect": list(_expect(found, has_dates)),
        "prepare": [line for step in prepare for line in _item(step, "  ")],
        "columns": list(_columns(found.treatments, names)),
        "finish": [line for step in found.finish for line in _item(step, "  ")],
    }
    settings = [line for each in found.settings for line in _entry(each.name, each.value, each.why)]
    blocks = [_heading(found), settings, *([f"{name}:", *lines] for name, lines in sections.items() if lines)]
    if "unpivot" not in read.options and (unpivot := unpivot_for(names)):
        blocks.insert(2, _unpivot_offer(unpivot))
    if found.offers:
        blocks.insert(2, _history_offer(found.offers))
    return "\n\n".join(map("\n".join, blocks)) + "\n"


def _heading(found: Suggestion) -> Iterator[str]:
    yield "# yaml-language-server: $schema=recipe.schema.json"
    yield "# For an editor's help, run: prepcli schema > recipe.schema.json"
    yield "#"
    yield from _comment(
        f"Written by `prepcli init` for {_MODELS[found.model]}. The steps were chosen from train alone: "
        f"{found.train_rows:,} of {counted(found.rows, 'row')}."
    )
    if any(each.name == "target" for each in found.settings):
        yield from _comment("`prepcli audit` looks for target leakage.")
    else:
        yield from _comment("There is no target. If a column is one, run again with --target.")


def _unpivot_offer(unpivot: dict[str, Any]) -> Iterator[str]:
    yield from _comment(
        f"CHECK: there is a column for each {unpivot['names_to']}. For a row for each, `read` takes the "
        "option below. The steps then differ, so run `init` again with --unpivot and --names-to."
    )
    yield from (f"#   {line}" for line in _dumped({"unpivot": unpivot}, "    ").splitlines())


def _history_offer(steps: Sequence[Advice]) -> Iterator[str]:
    yield from _comment(
        "The rows follow one another in time, so the target's past may be its best predictor. If each "
        "value is known before the next is predicted, add these to `prepare`. `apply` then needs --history, "
        "and the first rows have missing values."
    )
    for step in steps:
        yield from (f"#   {line}" for line in "\n".join(_item(step, "")).splitlines())


def _expect(found: Suggestion, has_dates: bool) -> Iterator[str]:
    for each in found.expect:
        yield from _entry(each.name, each.value, each.why, "  ")
    for time in (each.value for each in found.settings if each.name == "time" and has_dates):
        yield from _comment("To stop a stale file, say how old its newest row may be:", "  ")
        yield from (f"  # {line}" for line in _dumped({"newest": {time: "2d"}}, "    ").splitlines())


def _read(read: ReadSection, names: Collection[str]) -> Iterator[str]:
    for each in read.options.values():
        yield from _entry(each.name, each.value, each.why, "  ")
    for option, by_column in read.by_column.items():
        yield from [f"  {option}:"] * bool(by_column)
        groups = defaultdict(list)
        for key, each in by_column.items():
            if key in read.given.get(option, ()):  # It may be a selector already.
                yield from _entry(key, each.value, each.why, "    ")
            else:
                groups[repr(each.value), each.why].append(key)
        for columns in groups.values():
            first = by_column[columns[0]]
            for key in _selectors(columns, {*names, *by_column}):
                yield from _entry(key, first.value, first.why, "    ")


def _columns(treatments: Sequence[Treatment], names: Collection[str]) -> Iterator[str]:
    largest = max(treatments, key=lambda each: len(each.columns), default=None)
    rest = largest if largest and _can_be_rest(largest, names) else None
    entries = [(key, "", t) for t in treatments if t is not rest for key in _selectors(t.columns, names)]
    entries += [("$rest", f"The other {len(rest.columns):,} columns.", rest)] if rest else []
    used: set[str] = set()
    for number, (key, why, treatment) in enumerate(entries):
        if key in used:  # YAML takes a key only once.
            why = "The comma lets a second entry name the same column."
            while key in used or key in names:
                key += ","
        used.add(key)
        yield from [""] * bool(number)
        yield from _entry(key, None, why, "  ")
        yield from (line for step in treatment.steps for line in _item(step, "    "))


def _can_be_rest(treatment: Treatment, names: Collection[str]) -> bool:
    """Whether `$rest` can select these columns. It comes last and selects only inputs, so not dates."""
    return (
        len(treatment.columns) > _MOST_NAMED
        and "$rest" not in names
        and all(name in names for name in treatment.columns)
        and all(
            step.name not in ("date_parts", "elapsed", "extract", "target_encode") for step in treatment.steps
        )
    )


def _entry(key: str, value: Any, why: str, indent: str = "") -> list[str]:
    """The lines of a key and its value, with a comment. If the value is None, a block must follow."""
    if len(indent + key) < _WIDTH:
        text = _dumped({key: value}, indent)
    else:  # Only a key that follows a question mark may take several lines.
        text = f"?{_dumped([key], indent)[1:]}\n:{_dumped([value], indent)[1:]}"
    return _commented(text.removesuffix(" null") if value is None else text, why, indent)


def _item(step: Advice, indent: str) -> list[str]:
    """The lines of a step in a list, with a comment."""
    text = step.name if step.value is None else _dumped({step.name: step.value}, indent)
    return _commented("- " + text.replace("\n", "\n  "), step.why, indent)


def _dumped(collection: object, indent: str) -> str:
    """YAML in block style, with its contents in flow style."""
    node: Any = SafeRepresenter(default_flow_style=True, sort_keys=False).represent_data(collection)
    node.flow_style = False
    dump: Any = partial(yaml.serialize, node, width=_LAST_BREAK - len(indent))
    text: str = dump(allow_unicode=True)
    if not text.replace("\n", "").isprintable():
        text = dump(allow_unicode=False)
    return text.removesuffix("\n")


def _commented(text: str, why: str, indent: str) -> list[str]:
    """The comment goes beside the text if it fits, and otherwise above it."""
    whole = f"{indent}{text}  # {why}"
    if why and len(whole) <= _WIDTH and whole.isprintable():
        return [whole]
    return [*_comment(why, indent), textwrap.indent(text, indent)]


def _comment(text: str, indent: str = "") -> list[str]:
    safe = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    return textwrap.wrap(
        safe, _WIDTH, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ", break_on_hyphens=False
    )


def _selectors(names: Sequence[str], taken: Collection[str]) -> Iterator[str]:
    """Keys that select just these columns. `taken` has all names, since a key is first tried as a name."""
    apart = [name for name in names if not is_listable(name)]
    if together := [name for name in names if name not in apart]:
        key = ", ".join(together)
        while len(together) > 1 and key in taken:
            key += ","
        yield key
    yield from apart
