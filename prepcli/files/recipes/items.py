"""One item of a recipe: a step's name, `name: value` or `name: {options}`."""

from msgspec import inspect as types

from prepcli.core.choice import Choice
from prepcli.core.contract import ColumnStep, RowMaker, ShapeStep, Step
from prepcli.core.errors import RecipeError
from prepcli.core.recipe import Item, Section
from prepcli.core.words import did_you_mean, quoted
from prepcli.files.recipes.nodes import Node
from prepcli.files.recipes.values import Misfit, build, convert, fields_of, words_of
from prepcli.steps.registry import MODULES, step_type

_SHARED = ("columns", "as")


def read_items(node: Node, section: Section, mistakes: list[RecipeError]) -> list[Item]:
    items: list[Item] = []
    previous = None
    for each in [] if node.is_null else node.items if node.items is not None else [node]:
        if each.items is not None or each.pairs == [] or each.is_null:
            mistakes.append(
                RecipeError("this item is not a step", at=each.at, hint="write `name` or `name: value`")
            )
        for key, value in [(each, None)] if each.text and not each.is_null else each.pairs or []:
            if key.text in MODULES:
                previous = key.text
                items += _read_step(step_type(previous), key, value, section, mistakes)
            else:
                mistakes.append(_unknown_step(key, value, previous))
                items.append(_broken(key, value))
    return items


def read_choice(node: Node, mistakes: list[RecipeError]) -> Choice | None:
    parts = [node] if node.items is None else node.items
    if parts and all(part.text for part in parts):
        return Choice(tuple(part.text or "" for part in parts), node.at)
    mistakes.append(RecipeError("columns are chosen by names, patterns or types", at=node.at))
    return None


def _read_step(
    kind: type[Step], key: Node, value: Node | None, section: Section, mistakes: list[RecipeError]
) -> list[Item]:
    nested = value and value.pairs and all(inner.pairs for _, inner in value.pairs)
    if kind.name == "replace" and section != "columns" and value and value.pairs and nested:
        return [
            item._replace(columns=read_choice(columns, mistakes))
            for columns, mapping in value.pairs
            for item in _read_step(kind, columns, mapping, "columns", mistakes)
        ]
    if kind.name == "derive" and value and value.pairs and len(value.pairs) > 1:
        singles = (Node(pair[0].at, pairs=[pair]) for pair in value.pairs)
        return [item for one in singles for item in _read_step(kind, one, one, section, mistakes)]

    before = len(mistakes)
    pairs = _options(kind, key, value, mistakes)
    shared = {name.text: node for name, node in pairs if name.text in _SHARED}
    own = [pair for pair in pairs if pair[0].text not in _SHARED]
    at = value.at if kind.name == "derive" and value else key.at
    step = build(kind, own, kind.name, at, mistakes) if len(mistakes) == before else None
    columns = read_choice(shared["columns"], mistakes) if "columns" in shared else None
    alias = shared["as"].text if "as" in shared else None
    if step is not None:
        step = step.variant()
        if problem := _misplaced(step, section, shared):
            mistakes.append(RecipeError(f"{kind.name} {problem[0]}", at=key.at, hint=problem[1]))
    if len(mistakes) > before:
        return [_broken(key, value)._replace(columns=columns)]
    return [Item(step, at, columns, alias)]


def _options(
    kind: type[Step], key: Node, value: Node | None, mistakes: list[RecipeError]
) -> list[tuple[Node, Node]]:
    if value is None or value.is_null:
        return []
    if value.pairs is not None and not kind.is_mapping:
        return value.pairs
    fields = fields_of(kind)
    first = next(iter(fields), "columns")
    if fields:
        try:
            convert(value, fields[first].type)
        except Misfit as misfit:
            error = misfit.error(kind.name if kind.is_mapping else f"{kind.name}: `{first}`")
            error.hint = _other_option(kind, value, exact=error.hint is not None) or error.hint
            mistakes.append(error)
    return [(Node(key.at, first), value)]


def _other_option(kind: type[Step], value: Node, exact: bool) -> str | None:
    """For `impute: 0` or `outliers: drop`: the option that the value was probably meant for."""
    fields = list(fields_of(kind).items())[1:]
    named = [(name, field) for name, field in fields if value.text in words_of(field.type)]
    for name, field in named if named or exact else fields:
        try:
            convert(value, field.type)
        except Misfit:
            continue
        if name != "by" and not isinstance(field.type, types.BoolType):
            return f"did you mean `{kind.name}: {{{name}: {_spelt(value)}}}`?"
    return None


def _misplaced(step: Step, section: Section, shared: dict[str, Node]) -> tuple[str, str | None] | None:
    if section == "prepare" and isinstance(step, RowMaker):
        return (
            "makes rows, so it cannot run in `prepare`: copies would cross the split",
            "move it to `finish`",
        )
    if section == "prepare" and step.learns:
        return (
            "learns from the data, so it cannot run in `prepare`, before the split",
            "move it to `columns` or `finish`",
        )
    if "columns" in shared and step.own_columns() is not None:
        return "takes no `columns`", None
    if "columns" in shared and section == "columns":
        return "takes no `columns` here: the entry's key chooses them", "or move it to `finish`"
    if (
        isinstance(step, ShapeStep)
        and step.needs_columns
        and section != "columns"
        and "columns" not in shared
    ):
        return "needs `columns`", f"write `{step.name}: [a, b]`"
    if "as" in shared and not isinstance(step, ColumnStep):
        return "makes no column, so it takes no `as`", None
    if "as" in shared and (shared["as"].is_null or not (shared["as"].text or "").strip()):
        return "needs a name after `as`", None
    return None


def _unknown_step(key: Node, value: Node | None, previous: str | None) -> RecipeError:
    name = key.text or ""
    hint = did_you_mean(name.replace("-", "_"), MODULES) or "`prepcli steps` lists them"
    if previous and (name in fields_of(step_type(previous)) or name in _SHARED):
        option = f"{name}: {_spelt(value) if value else 'true'}"
        hint = f"it is an option of {previous}: write `{previous}: {{..., {option}}}`"
    elif owner := next((step for step in MODULES if name in _first_words(step)), None):
        hint = f"did you mean `{owner}: {name}`?"
    elif ":" in name:
        hint = "put a space after the colon"
    elif "," in name:
        hint = f"put a list of steps in brackets: [{name}]"
    return RecipeError(f"there is no step {quoted(name)}", at=key.at, hint=hint)


def _first_words(step: str) -> list[str]:
    return next((words_of(field.type) for field in fields_of(step_type(step)).values()), [])


def _broken(key: Node, value: Node | None) -> Item:
    """Whatever the item mentions may be the name of a column that it would have made."""
    mentioned = [node.text for pair in (value and value.pairs) or [] for node in pair if node.text]
    return Item(None, key.at, might_make=tuple(mentioned))


def _spelt(node: Node) -> str:
    return (
        node.text
        if node.text is not None
        else f"[{', '.join(map(_spelt, node.items))}]"
        if node.items
        else "..."
    )
