"""A recipe file to a `Recipe`, with all of its mistakes gathered."""

import codecs
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any

from msgspec import inspect as types
from msgspec.structs import replace

from prepcli.core.errors import DataError, RecipeError, UsageError
from prepcli.core.limits import MAX_RECIPE_BYTES
from prepcli.core.recipe import Entry, Recipe, Roles
from prepcli.core.settings import Layout, ReadOptions, SplitOptions, Task, WriteOptions
from prepcli.core.values.dates import check_spelling, check_zone
from prepcli.core.values.durations import microseconds
from prepcli.core.words import did_you_mean, quoted
from prepcli.files.reading.decoding import Decoder
from prepcli.files.recipes.items import read_choice, read_items
from prepcli.files.recipes.nodes import Node, node_of, parse_yaml
from prepcli.files.recipes.values import Misfit, build, convert, fields_of
from prepcli.steps.registry import MODULES

SECTIONS = ("task", "split", "read", "write", "prepare", "columns", "finish")
_READ_CHECKS: dict[str, Callable[[str], Any]] = {
    "dates": check_spelling,
    "timezone": check_zone,
    "encoding": codecs.lookup,
}


def read_recipe(path: str) -> Recipe:
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_RECIPE_BYTES + 1)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        raise UsageError(f"there is no recipe file {quoted(path)}") from None
    if len(content) > MAX_RECIPE_BYTES:
        raise RecipeError(
            "the recipe is over the limit of 1 MiB", at=path, hint="the recipe comes first, then the data"
        )
    try:
        text = b"".join(Decoder(path, Layout(), []).to_utf8(iter([content] if content else []))).decode()
    except DataError as error:
        message = f"the recipe is not text that can be read: {error.message}"
        raise RecipeError(message, at=path, hint="save it as UTF-8") from None
    return parse_recipe(text, path)


def parse_recipe(text: str, name: str) -> Recipe:
    recipe = Recipe(name)
    return _filled(recipe, parse_yaml(text, name, recipe.mistakes))


def recipe_from_values(values: object) -> Recipe:
    """From the dicts and lists that YAML would give."""
    return _filled(Recipe("recipe"), node_of(values, "recipe"))


def _filled(recipe: Recipe, root: Node) -> Recipe:
    if root.pairs is None:
        hint = "it starts with keys such as `target:` and `columns:`; the recipe comes first, then the data"
        raise RecipeError("this is not a recipe", at=root.at, hint=hint)
    roles = {}
    for key, node in root.pairs:
        recipe.places[key.text or ""] = key.at
        recipe.places.update((f"{key.text}.{inner.text}", inner.at) for inner, _ in node.pairs or [])
        try:
            if field := fields_of(Roles).get(key.text or ""):
                roles[field.name] = convert(node, field.type)
            elif key.text not in SECTIONS:
                recipe.mistakes.append(_unknown_key(key))
            elif not node.is_null:
                _read_section(recipe, key.text, node)
        except Misfit as misfit:
            recipe.mistakes.append(misfit.error(f"`{key.text}`"))
    recipe.roles = Roles(**roles)
    for option, problem in read_problems(recipe.read):
        recipe.mistakes.append(RecipeError(f"read: `{option}` {problem}", at=recipe.at(f"read.{option}")))
        if option == "dates":  # The data is still sampled, to find the recipe's other mistakes.
            recipe.read = replace(recipe.read, dates=None)
    _check_roles(recipe)
    if recipe.split:
        recipe.split = _settled_split(recipe, recipe.split)
    return recipe


def read_problems(options: ReadOptions) -> list[tuple[str, str]]:
    problems = []
    for option, check in _READ_CHECKS.items():
        try:
            if (value := getattr(options, option)) is not None:
                check(value)
        except (ValueError, LookupError) as error:
            problems.append(
                (option, f"{error}, not {quoted(value)}" if option != "encoding" else f"names an {error}")
            )
    return problems


def _read_section(recipe: Recipe, key: str, node: Node) -> None:
    mistakes = recipe.mistakes
    if key == "task":
        recipe.task = convert(node, types.type_info(Task))
    elif key == "prepare" or key == "finish":
        setattr(recipe, key, read_items(node, key, mistakes))  # type: ignore[arg-type]
    elif key == "columns":
        # A list of entries means the same as a mapping of them.
        entries = [node] if node.items is None else node.items
        if any(entry.pairs is None for entry in entries):
            hint = "write `age: [impute, scale]`; steps with no column of their own go in `finish`"
            mistakes.append(RecipeError("`columns` must map columns to their steps", at=node.at, hint=hint))
        for columns, steps in (pair for entry in entries for pair in entry.pairs or []):
            if steps.is_null:
                hint = "for no steps, write `[]`; between { and }, put a key that has commas in quotes"
                mistakes.append(RecipeError(f"{quoted(columns.text)} has no steps", at=columns.at, hint=hint))
            if choice := read_choice(columns, mistakes):
                recipe.columns.append(Entry(choice, read_items(steps, "columns", mistakes)))
    elif key == "split" and node.text == "none":
        recipe.split = None
    elif key == "split" and node.text:
        recipe.split = (
            build(SplitOptions, [(Node(node.at, "method"), node)], key, node.at, mistakes) or SplitOptions()
        )
    elif node.pairs is None:
        mistakes.append(RecipeError(f"`{key}` must be a mapping of options", at=node.at))
    else:
        struct = {"split": SplitOptions, "read": ReadOptions, "write": WriteOptions}[key]
        setattr(recipe, key, build(struct, node.pairs, key, node.at, mistakes) or struct())


def _unknown_key(key: Node) -> RecipeError:
    name, known = key.text or "", [*fields_of(Roles), *SECTIONS]
    hint = did_you_mean(name, known) or f"the keys are {', '.join(known)}"
    for section, struct in (("split", SplitOptions), ("read", ReadOptions), ("write", WriteOptions)):
        if name in fields_of(struct):
            hint = f"it belongs under `{section}:`"
    if name in MODULES:
        hint = "a step goes under `prepare:`, `columns:` or `finish:`"
    return RecipeError(f"a recipe has no key {quoted(name)}", at=key.at, hint=hint)


def _check_roles(recipe: Recipe) -> None:
    roles = recipe.roles
    if recipe.task and roles.target is None:
        recipe.mistakes.append(RecipeError("`task` needs a `target`", at=recipe.at("task")))
    for role, name in roles.pairs():
        if role != "target" and name == roles.target:
            recipe.mistakes.append(
                RecipeError(f"{quoted(name)} is both the target and the {role}", at=recipe.at(role))
            )


def _settled_split(recipe: Recipe, split: SplitOptions) -> SplitOptions:
    """With its method and both shares filled in."""
    roles = recipe.roles

    def check(condition: object, key: str, message: str, hint: str | None = None) -> None:
        if not condition:
            recipe.mistakes.append(RecipeError(f"split: {message}", at=recipe.at(f"split.{key}"), hint=hint))

    method = split.method or ("column" if split.column else roles.default_method())
    both = roles.time and roles.group and not split.method and not split.column
    check(
        not both,
        "method",
        "with both `time` and `group`, give a `method`",
        "write `split: {method: time}` or group",
    )
    needs = {
        "time": roles.time,
        "group": roles.group,
        "stratified": roles.target,
        "hash": roles.group or roles.id,
    }
    what = {"stratified": "`target`", "hash": "`group` or an `id`"}.get(method, f"`{method}`")
    check({**needs, "column": split.column}.get(method, True), "method", f"method {method} needs a {what}")
    check(method == "column" or not split.column, "column", "`column` needs `method: column`")
    check(
        not split.duplicates or method not in ("time", "group"),
        "duplicates",
        f"`duplicates` has no use in a split by {method}",
    )
    if split.gap is not None:
        check(method == "time", "gap", "`gap` needs a split by time")
        check(
            microseconds(split.gap, bare=1) is not None,
            "gap",
            "`gap` must be a span such as 7d or 12h, or a number",
        )
    if method == "column":
        check(
            (split.train, split.validation, split.test) == (None,) * 3,
            "method",
            "method column takes no shares",
        )
        return replace(split, method=method)
    validation, test = split.validation or 0.0, split.test or 0.0
    if split.validation is None and split.test is None:
        validation = test = 0.15
    rest = 1 - Decimal(repr(validation)) - Decimal(repr(test))
    check(rest > 0, "test", "`validation` and `test` leave no rows for train")
    agrees = split.train is None or rest <= 0 or abs(Decimal(repr(split.train)) - rest) < Decimal("1e-9")
    check(
        agrees,
        "train",
        f"`train` is {split.train}, but validation ({validation}) and test ({test}) leave {rest}",
    )
    return replace(split, method=method, validation=validation, test=test, train=None)
