"""Parses a recipe. Mistakes are collected in `Recipe.mistakes`, so that all are reported at once."""

import codecs
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from msgspec import inspect as types
from msgspec.structs import replace

from prepcli.data.errors import DataError, RecipeError, UsageError
from prepcli.data.limits import MAX_RECIPE_BYTES
from prepcli.data.messages import did_you_mean, quoted
from prepcli.data.settings import FileLayout, ReadOptions, SplitOptions, SplitOverride, Task, WriteOptions
from prepcli.data.values.dates import check_format, check_zone, microseconds
from prepcli.data.values.month_names import check_locale
from prepcli.io.decoding import Decoder
from prepcli.recipe.expect import Expect
from prepcli.recipe.model import AuditOptions, Entry, Item, Recipe, Roles, Section, Selector
from prepcli.recipe.yaml_nodes import (
    TypeMismatch,
    YamlNode,
    build_struct,
    convert,
    fields_of,
    literal_values,
    node_of,
    parse_yaml,
)
from prepcli.steps.base import ColumnStep, HistoryStep, Oversampler, Step, Syntax
from prepcli.steps.registry import MODULES, is_step, step_names, step_type

_ORDER = "the recipe comes first, then the data"
_SHARED_OPTIONS = ("columns", "as")
_OPTION_SECTIONS = {
    "split": SplitOptions,
    "read": ReadOptions,
    "write": WriteOptions,
    "expect": Expect,
    "audit": AuditOptions,
}
_SECTIONS = ("task", *_OPTION_SECTIONS, "prepare", "columns", "finish")
_READ_CHECKS: dict[str, Callable[[str], Any]] = {
    "dates": check_format,
    "locale": check_locale,
    "timezone": check_zone,
    "encoding": codecs.lookup,
}


def read_recipe(path: str, split: SplitOverride | None = None) -> Recipe:
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_RECIPE_BYTES + 1)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        raise UsageError(f"there is no recipe file {quoted(path)}") from None
    if len(content) > MAX_RECIPE_BYTES:
        raise RecipeError("the recipe is over the limit of 1 MiB", at=path, hint=_ORDER)
    try:
        text = b"".join(Decoder(path, FileLayout(), []).to_utf8(iter([content]))).decode()
    except DataError as error:
        message = f"the recipe is not text that can be read: {error.message}"
        raise RecipeError(message, at=path, hint="save it as UTF-8") from None
    return parse_recipe(text, path, split)


def parse_recipe(text: str, name: str, split: SplitOverride | None = None) -> Recipe:
    recipe = Recipe(name)
    return _read_root(recipe, parse_yaml(text, name, recipe.mistakes), split)


def recipe_from_values(values: object, split: SplitOverride | None = None) -> Recipe:
    """Parse a recipe that is given as Python dicts and lists."""
    return _read_root(Recipe("recipe"), node_of(values, "recipe"), split)


def _read_root(recipe: Recipe, root: YamlNode, split: SplitOverride | None) -> Recipe:
    if root.pairs is None:
        hint = f"it starts with keys such as `target:` and `columns:`; {_ORDER}"
        raise RecipeError("this is not a recipe", at=root.at, hint=hint)
    roles = {}
    for key, node in root.pairs:
        recipe.locations[key.text or ""] = key.at
        recipe.locations.update((f"{key.text}.{inner.text}", inner.at) for inner, _ in node.pairs or [])
        try:
            if field := fields_of(Roles).get(key.text or ""):
                roles[field.name] = convert(node, field.type)
            elif key.text not in _SECTIONS:
                recipe.mistakes.append(_unknown_key(key))
            elif not node.is_null:
                _read_section(recipe, key.text, node)
        except TypeMismatch as mismatch:
            recipe.mistakes.append(mismatch.error(f"`{key.text}`"))
    recipe.roles = Roles(**roles)
    for option, problem in read_problems(recipe.read):
        recipe.add_mistake(f"read.{option}", f"read: `{option}` {problem}")
        if option in ("dates", "locale"):  # The data is still sampled, to find the recipe's other mistakes.
            recipe.read = replace(recipe.read, **{option: None})
    for option, problem in recipe.expect.problems():
        recipe.add_mistake(f"expect.{option}", f"expect: `{option}` {problem}")
    if recipe.task and recipe.roles.target is None:
        recipe.add_mistake("task", "`task` needs a `target`")
    if (horizon := recipe.roles.horizon) is not None:
        if microseconds(horizon, bare=1) is None:
            recipe.add_mistake("horizon", "`horizon` must be a span such as 7d or 12h, or a number")
        if recipe.roles.target is None or recipe.roles.time is None:
            recipe.add_mistake("horizon", "`horizon` needs a `target` and a `time`")
    for role, name in recipe.roles.pairs():
        if role != "target" and name == recipe.roles.target:
            recipe.add_mistake(role, f"{quoted(name)} is both the target and the {role}")
    if split:
        _override_split(recipe, split)
    if recipe.split:
        recipe.split = _resolve_split(recipe, recipe.split)
    return recipe


def read_problems(options: ReadOptions) -> list[tuple[str, str]]:
    """Each `read` option whose value is invalid, and what is wrong with it."""
    problems = []
    for option, check in _READ_CHECKS.items():
        try:
            if (value := getattr(options, option)) is not None:
                check(value)
        except (ValueError, LookupError) as error:
            problem = f"names an {error}" if option == "encoding" else f"{error}, not {quoted(value)}"
            problems.append((option, problem))
    if not all(name.strip() for name in (options.rename or {}).values()):
        problems.append(("rename", "needs a new name for each column"))
    if options.unpivot and not options.unpivot.columns:
        problems.append(("unpivot", "needs `columns`"))
    if options.unpivot and not (options.unpivot.names_to.strip() and options.unpivot.values_to.strip()):
        problems.append(("unpivot", "needs a name for each of its two columns"))
    return problems


def _read_section(recipe: Recipe, key: str, node: YamlNode) -> None:
    mistakes = recipe.mistakes
    if key == "task":
        recipe.task = convert(node, types.type_info(Task))
    elif key == "prepare" or key == "finish":
        setattr(recipe, key, _read_items(node, key, mistakes))  # type: ignore[arg-type]
    elif key == "columns":
        # A list of entries means the same as a mapping of them.
        if any(entry.pairs is None for entry in node.listed):
            hint = "write `age: [impute, scale]`; steps with no column of their own go in `finish`"
            mistakes.append(RecipeError("`columns` must map columns to their steps", at=node.at, hint=hint))
        for columns, steps in (pair for entry in node.listed for pair in entry.pairs or []):
            if steps.is_null:
                hint = "for no steps, write `[]`; between { and }, put a key that has commas in quotes"
                mistakes.append(RecipeError(f"{quoted(columns.text)} has no steps", at=columns.at, hint=hint))
            if selector := _read_selector(columns, mistakes):
                recipe.columns.append(Entry(selector, _read_items(steps, "columns", mistakes)))
    elif key == "split" and node.text == "none":
        recipe.split = None
    elif key == "split" and node.text:
        _read_section(recipe, key, YamlNode(node.at, pairs=[(YamlNode(node.at, "method"), node)]))
    elif node.pairs is None:
        mistakes.append(RecipeError(f"`{key}` must be a mapping of options", at=node.at))
    else:
        struct = _OPTION_SECTIONS[key]
        setattr(recipe, key, build_struct(struct, node.pairs, key, node.at, mistakes) or struct())


def _unknown_key(key: YamlNode) -> RecipeError:
    name, known = key.text or "", [*fields_of(Roles), *_SECTIONS]
    hint = did_you_mean(name, known) or f"the keys are {', '.join(known)}"
    if sections := [f"`{key}:`" for key, struct in _OPTION_SECTIONS.items() if name in fields_of(struct)]:
        hint = f"it belongs under {' or '.join(sections)}"
    if is_step(name):
        hint = "a step goes under `prepare:`, `columns:` or `finish:`"
    return RecipeError(f"a recipe has no key {quoted(name)}", at=key.at, hint=hint)


def _override_split(recipe: Recipe, method: SplitOverride) -> None:
    """The sizes and the seed stay. Options that only the recipe's own method takes do not."""
    own, at = recipe.split or SplitOptions(), recipe.at("split.column")
    if own.column and method not in ("column", "ignore"):  # It must not become a feature.
        recipe.prepare.append(Item(step_type("drop")(), at, Selector((own.column,), at)))
    recipe.locations["split.method"] = "--split"
    if method == "none" or method == "ignore":
        recipe.split = None
        return
    recipe.split = replace(
        own,
        method=method,
        column=own.column if method == "column" else None,
        gap=own.gap if method == "time" else None,
        duplicates=None if method in ("time", "group") else own.duplicates,
    )


def _resolve_split(recipe: Recipe, split: SplitOptions) -> SplitOptions:
    """Check the split, and fill in its method and both shares."""
    method = split.method or ("column" if split.column else recipe.roles.default_method())
    resolved = replace(split, method=method, train=None)
    if method != "column":
        default = 0.15 if split.validation is None and split.test is None else 0.0
        resolved = replace(resolved, validation=split.validation or default, test=split.test or default)
    for key, problem in _split_problems(split, resolved, recipe.roles):
        recipe.add_mistake(f"split.{key}", f"split: {problem}")
    return resolved


def _split_problems(given: SplitOptions, split: SplitOptions, roles: Roles) -> Iterator[tuple[str, str]]:
    """Each option that is wrong, and why. `split` is `given` with its defaults."""
    method = str(split.method)
    if roles.time and roles.group and not given.method and not given.column:
        yield "method", "with both `time` and `group`, give a `method`: `split: {method: time}` or group"
    needs = {
        "time": ("a `time`", roles.time),
        "group": ("a `group`", roles.group),
        "stratified": ("a `target`", roles.target),
        "hash": ("a `group` or an `id`", roles.group or roles.id),
        "column": ("a `column`", split.column),
    }
    if method in needs and not needs[method][1]:
        yield "method", f"method {method} needs {needs[method][0]}"
    if split.column and method != "column":
        yield "column", "`column` needs `method: column`"
    if split.duplicates and method in ("time", "group"):
        yield "duplicates", f"`duplicates` has no use in a split by {method}"
    if split.gap is not None and method != "time":
        yield "gap", "`gap` needs a split by time"
    if split.gap is not None and microseconds(split.gap, bare=1) is None:
        yield "gap", "`gap` must be a span such as 7d or 12h, or a number"
    if method == "column":
        if (given.train, given.validation, given.test) != (None,) * 3:
            yield "method", "method column takes no shares"
    elif (rest := 1 - Decimal(repr(split.validation)) - Decimal(repr(split.test))) <= 0:
        yield "test", "`validation` and `test` leave no rows for train"
    elif given.train is not None and abs(Decimal(repr(given.train)) - rest) >= Decimal("1e-9"):
        others = f"validation ({split.validation}) and test ({split.test})"
        yield "train", f"`train` is {given.train}, but {others} leave {rest}"


def _read_items(node: YamlNode, section: Section, mistakes: list[RecipeError]) -> list[Item]:
    items: list[Item] = []
    previous = None
    for each in [] if node.is_null else node.listed:
        if each.items is not None or each.pairs == [] or each.is_null:
            hint = "write `name` or `name: value`"
            mistakes.append(RecipeError("this item is not a step", at=each.at, hint=hint))
        for key, value in [(each, None)] if each.text and not each.is_null else each.pairs or []:
            if key.text and is_step(key.text):
                previous = key.text
                items += _read_step(step_type(previous), key, value, section, mistakes)
            else:
                mistakes.append(_unknown_step(key, value, previous))
                items.append(_invalid_item(key, value))
    return items


def _read_selector(node: YamlNode, mistakes: list[RecipeError]) -> Selector | None:
    terms = tuple(term.text or "" for term in node.listed)
    if terms and all(terms):
        return Selector(terms, node.at)
    mistakes.append(RecipeError("columns are selected by names, patterns or types", at=node.at))
    return None


def _read_step(
    step_class: type[Step],
    key: YamlNode,
    value: YamlNode | None,
    section: Section,
    mistakes: list[RecipeError],
) -> list[Item]:
    mapping = (value and value.pairs) or []
    is_nested = mapping and all(inner.pairs for _, inner in mapping)
    if Syntax.BY_COLUMN in step_class.syntax and section != "columns" and is_nested:
        return [
            item._replace(columns=_read_selector(columns, mistakes))
            for columns, inner in mapping
            for item in _read_step(step_class, columns, inner, "columns", mistakes)
        ]
    selection = []
    if Syntax.STEP_PER_KEY in step_class.syntax and any(
        "$column" in (name.text or "") for name, _ in mapping
    ):
        selection = [pair for pair in mapping if pair[0].text == "columns"]
        value = YamlNode(key.at, pairs=[pair for pair in mapping if pair[0].text != "columns"])
    elif Syntax.STEP_PER_KEY in step_class.syntax and len(mapping) > 1:
        if any(name.text == "columns" and inner.items for name, inner in mapping):
            mistakes.append(
                RecipeError(f"{step_class.name}: with `columns`, each name needs `$column`", at=key.at)
            )
            return [_invalid_item(key, value)]
        singles = (YamlNode(pair[0].at, pairs=[pair]) for pair in mapping)
        return [item for one in singles for item in _read_step(step_class, one, one, section, mistakes)]

    before = len(mistakes)
    pairs = [*_options(step_class, key, value, mistakes), *selection]
    shared = {name.text: node for name, node in pairs if name.text in _SHARED_OPTIONS}
    own = [pair for pair in pairs if pair[0].text not in _SHARED_OPTIONS]
    at = value.at if Syntax.STEP_PER_KEY in step_class.syntax and value else key.at
    step = build_struct(step_class, own, step_class.name, at, mistakes) if len(mistakes) == before else None
    columns = _read_selector(shared["columns"], mistakes) if "columns" in shared else None
    alias = shared["as"].text if "as" in shared else None
    if step is not None:
        step = step.variant()
        if problem := _placement_problem(step, section, shared):
            mistakes.append(RecipeError(f"{step_class.name} {problem[0]}", at=key.at, hint=problem[1]))
    if len(mistakes) > before:
        for node in [value, *(inner for _, inner in mapping)] if value else []:
            mistakes[before].hint = step_class.hints.get((node.text or "").lower(), mistakes[before].hint)
        return [_invalid_item(key, value)._replace(columns=columns)]
    return [Item(step, at, columns, alias)]


def _options(
    step_class: type[Step], key: YamlNode, value: YamlNode | None, mistakes: list[RecipeError]
) -> list[tuple[YamlNode, YamlNode]]:
    if value is None or value.is_null:
        return []
    if value.pairs is not None and Syntax.MAPPING not in step_class.syntax:
        return value.pairs
    fields = fields_of(step_class)
    first = next(iter(fields), "columns")
    if fields:
        try:
            convert(value, fields[first].type)
        except TypeMismatch as mismatch:
            option = "" if Syntax.MAPPING in step_class.syntax else f": `{first}`"
            error = mismatch.error(step_class.name + option)
            error.hint = _option_hint(step_class, value, exact=error.hint is not None) or error.hint
            mistakes.append(error)
    return [(YamlNode(key.at, first), value)]


def _option_hint(step_class: type[Step], value: YamlNode, exact: bool) -> str | None:
    """For `impute: 0` or `outliers: drop`: name the option that the value was probably meant for."""
    fields = list(fields_of(step_class).items())[1:]
    named = [(name, field) for name, field in fields if value.text in literal_values(field.type)]
    for name, field in named if named or exact else fields:
        try:
            convert(value, field.type)
        except TypeMismatch:
            continue
        if name != "by" and not isinstance(field.type, types.BoolType):
            return f"did you mean `{step_class.name}: {{{name}: {_formatted(value)}}}`?"
    return None


def _placement_problem(step: Step, section: Section, shared: dict[str, YamlNode]) -> tuple[str, str] | None:
    """What is wrong with where a step stands, or with its `columns` or `as`, and a hint."""
    if section == "prepare" and isinstance(step, Oversampler):
        return "makes rows, so in `prepare` its duplicates would cross the split", "move it to `finish`"
    if section != "prepare" and isinstance(step, HistoryStep):
        return (
            "looks at earlier rows of every split, so it must run in `prepare`",
            f"move it there: `prepare: [{step.name}: {{columns: ...}}]`",
        )
    if section == "prepare" and step.needs_fit:
        return (
            "is fitted, so it cannot run in `prepare`, before the split",
            "move it to `columns` or `finish`"
            + (f", or give `{step.traits.fixed_by}`" if step.traits.fixed_by else ""),
        )
    if "columns" in shared and step.traits.own_columns is not None:
        return "takes no `columns`", "its other options name them"
    if "columns" in shared and section == "columns":
        return "takes no `columns` here: the entry's key selects them", "or move it to `finish`"
    if step.traits.needs_columns and section != "columns" and "columns" not in shared:
        return "needs `columns`", f"write `{step.name}: [a, b]`"
    if "as" in shared and not isinstance(step, ColumnStep):
        return "makes no column, so it takes no `as`", "take that out"
    if "as" in shared and (shared["as"].is_null or not (shared["as"].text or "").strip()):
        return "needs a name after `as`", "write `as: new_name`"
    return None


def _unknown_step(key: YamlNode, value: YamlNode | None, previous: str | None) -> RecipeError:
    name = key.text or ""
    hint = nearest_step(name)
    if previous and (name in fields_of(step_type(previous)) or name in _SHARED_OPTIONS):
        option = f"{name}: {_formatted(value) if value else 'true'}"
        hint = f"it is an option of {previous}: write `{previous}: {{..., {option}}}`"
    elif owner := next((step for step in MODULES if name in _first_option_values(step)), None):
        hint = f"did you mean `{owner}: {name}`?"
    elif ":" in name:
        hint = "put a space after the colon"
    elif "," in name:
        hint = f"put a list of steps in brackets: [{name}]"
    return RecipeError(f"there is no step {quoted(name)}", at=key.at, hint=hint)


def nearest_step(name: str) -> str:
    """A hint for a name that is no step's."""
    return did_you_mean(name.replace("-", "_"), step_names()) or "`prepcli steps` lists them"


def _first_option_values(step: str) -> list[str]:
    return next((literal_values(field.type) for field in fields_of(step_type(step)).values()), [])


def _invalid_item(key: YamlNode, value: YamlNode | None) -> Item:
    """Stand in for an item with a mistake. Any text in it may name a column that it would have made."""
    mentioned = [node.text for pair in (value and value.pairs) or [] for node in pair if node.text]
    return Item(None, key.at, might_make=tuple(mentioned))


def _formatted(node: YamlNode) -> str:
    if node.text is not None:
        return node.text
    return f"[{', '.join(map(_formatted, node.items))}]" if node.items else "..."
