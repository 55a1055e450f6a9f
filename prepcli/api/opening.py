"""Opens the recipes, states and tables that a caller names."""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from msgspec.structs import replace

from prepcli import engine
from prepcli.data.errors import PrepcliError, RecipeError, UsageError, raise_mistakes
from prepcli.data.messages import listed, quoted
from prepcli.data.settings import FileLayout, ReadOptions
from prepcli.engine import Options
from prepcli.io.formats import open_tables
from prepcli.io.reshape import reshaped
from prepcli.io.source import Source
from prepcli.recipe.model import Recipe
from prepcli.recipe.paths import folder_of, locate_recipe, paths_of, stem_of
from prepcli.recipe.state import SavedState
from prepcli.recipe.state_file import decode_state, digest_of, state_bytes, state_path
from prepcli.steps.base import TableStep

PathLike: TypeAlias = str | os.PathLike[str]


DEFAULTS = Options()


def load_recipe(recipe: PathLike | Mapping[str, Any], options: Options = DEFAULTS) -> Recipe:
    """From a file, or from values. Its mistakes are raised later, with those that need the data."""
    from prepcli.recipe.loading import read_recipe, recipe_from_values

    if isinstance(recipe, Mapping):
        found, folder = recipe_from_values(recipe, options.split), "."
    elif isinstance(recipe, str | os.PathLike):
        found, folder = read_recipe(os.fspath(recipe), options.split), folder_of(os.fspath(recipe))
    else:
        hint = "give a path or a dict, and then the data"
        raise UsageError(f"the recipe is a {type(recipe).__name__}", hint=hint)
    found.read = options.overriding(found.read)
    locate_recipe(found, folder)
    return found


def load_cleaning_recipe(recipe: PathLike | Mapping[str, Any] | None, options: Options) -> Recipe:
    """A recipe with no split, or an empty one. Raises if what it learns from all rows would leak."""
    if recipe is None:
        found = Recipe("the command line", split=None, read=options.overriding(ReadOptions()))
    else:
        found = load_recipe(recipe, dataclasses.replace(options, split="ignore"))
    for stem, file in options.table.items():
        _replace_table(found, stem, file)
    for item in found.learning_items() if found.roles.target is not None else ():
        assert item.step is not None
        message = f"{item.step.name} would learn from all rows, test rows too, as `clean` makes no split"
        hint = "that would leak, so use `fit`; if the table is not for a model, take out `target`"
        raise_mistakes([*found.mistakes, RecipeError(message, at=item.at, hint=hint)])
    return found


def _replace_table(recipe: Recipe, stem: str, file: str) -> None:
    """Have the steps that read the table `stem` read another file. Their outputs keep their names."""
    from prepcli.steps.history.aggregate import Aggregate

    files = {step.file for step in recipe.steps() if isinstance(step, TableStep)}
    if len(named := [each for each in files if stem_of(each) == stem]) != 1:
        hint = f"its tables are {listed(sorted(map(stem_of, files)))}" if files else "no step reads one"
        problem = "several tables called" if named else "no table"
        raise UsageError(f"--table: the recipe has {problem} {quoted(stem)}", hint=hint)
    for items in recipe.item_lists():
        for at, item in enumerate(items):
            if isinstance(item.step, TableStep) and item.step.file in named:
                alias = item.alias or (stem if isinstance(item.step, Aggregate) else None)
                items[at] = item._replace(step=replace(item.step, file=file), alias=alias)


def open_files(paths: Iterable[str], layout: FileLayout) -> list[Source]:
    """The files of one table, reshaped as the layout says."""
    return [reshaped(source, layout) for source in open_tables(paths, layout)]


def open_for_recipe(recipe: Recipe, paths: Iterable[str]) -> list[Source]:
    try:
        return open_files(paths, recipe.read)
    except PrepcliError:
        raise_mistakes(recipe.mistakes)
        raise


def open_data(recipe: Recipe, data: Any) -> list[Source]:
    """A table in memory, a path or a list of paths."""
    paths = data if isinstance(data, list | tuple) else [data]
    if paths and all(isinstance(path, str | os.PathLike) for path in paths):
        return open_for_recipe(recipe, map(os.fspath, paths))
    return [open_any(data, recipe.read)]


def supplied_sets(recipe: Recipe, options: Options) -> dict[str, Source]:
    given = options.supplied()
    return dict(zip(given, open_for_recipe(recipe, given.values()), strict=True))


def history_of(state: SavedState, options: Options) -> list[Source] | None:
    """None if the caller has not said, and an empty list for "none"."""
    if options.history is None:
        return None
    return [open_any(table, state.read, "the history") for table in options.history_tables()]


def open_any(table: Any, layout: FileLayout, name: str = "the table") -> Source:
    """A path, or a table in memory that messages call `name`."""
    if isinstance(table, str | os.PathLike):
        return open_files([os.fspath(table)], layout)[0]
    from prepcli.io.frames import open_frame

    return reshaped(open_frame(table, name), layout)


def load_state(path: str, options: Options = DEFAULTS) -> tuple[SavedState, engine.Plan, list[str]]:
    """A state, its plan, and the paths that they read. The run's `read` does not apply to joined tables."""
    path = state_path(path)
    state = decode_state(content := state_bytes(path), path)
    saved = state.read.rename or {}
    # A new name may be the one that train's file had, which the saved `rename` then changes.
    rename = {
        old: new if new in state.inputs else saved.get(new, new)
        for old, new in options.read.get("rename", {}).items()
    }
    read = dataclasses.replace(
        options, read={**options.read, "rename": rename} if rename else options.read
    ).overriding(state.read)
    flags = options.overriding(ReadOptions(unpivot=read.unpivot))
    plan = dataclasses.replace(
        engine.restore(state, path, folder_of(path), overrides=flags), digest=digest_of(content)
    )
    plan.tables.redirect(plan.step_nodes, options.table)
    # The saved renames stay inherited, as a file need not have their old names.
    overridden = [name for name in options.read if name != "rename" or not saved]
    state = replace(state, read=replace(read, overridden=overridden))
    return state, plan, [path, *paths_of(node.step for node in plan.step_nodes), *options.table.values()]
