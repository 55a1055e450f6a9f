"""Opens the recipes, states and tables that a caller names."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from msgspec.structs import replace

from prepcli import engine
from prepcli.data.errors import PrepcliError, UsageError, raise_mistakes
from prepcli.data.settings import Layout, ReadOptions
from prepcli.engine import Options
from prepcli.io.formats import open_table, open_tables
from prepcli.io.source import Source
from prepcli.recipe.model import Recipe
from prepcli.recipe.paths import folder_of, locate_recipe, paths_of
from prepcli.recipe.state import SavedState
from prepcli.recipe.state_file import read_state, state_path

PathLike: TypeAlias = str | os.PathLike[str]


DEFAULTS = Options()


def load_recipe(recipe: PathLike | Mapping[str, Any], options: Options = DEFAULTS) -> Recipe:
    """From a file, or from values. Its mistakes are raised later, with those that need the data."""
    from prepcli.recipe.loading import read_recipe, recipe_from_values

    if isinstance(recipe, Mapping):
        found, folder = recipe_from_values(recipe), "."
    elif isinstance(recipe, str | os.PathLike):
        found, folder = read_recipe(os.fspath(recipe)), folder_of(os.fspath(recipe))
    else:
        hint = "give a path or a dict, and then the data"
        raise UsageError(f"the recipe is a {type(recipe).__name__}", hint=hint)
    found.read = options.overriding(found.read)
    locate_recipe(found, folder)
    return found


def opened(recipe: Recipe, paths: Iterable[str]) -> list[Source]:
    try:
        return open_tables(paths, recipe.read)
    except PrepcliError:
        raise_mistakes(recipe.mistakes)
        raise


def supplied_sets(recipe: Recipe, options: Options) -> dict[str, Source]:
    given = options.supplied()
    return dict(zip(given, opened(recipe, given.values()), strict=True))


def history_of(state: SavedState, options: Options) -> list[Source] | None:
    """None if the caller has not said, and an empty list for "none"."""
    if options.history is None:
        return None
    return [open_any(table, state.read, "the history") for table in options.history_tables()]


def open_any(table: Any, layout: Layout, name: str = "the table") -> Source:
    """A path, or a table in memory that messages call `name`."""
    if isinstance(table, str | os.PathLike):
        return open_table(os.fspath(table), layout)
    from prepcli.io.frames import open_frame

    return open_frame(table, name)


def load_state(path: str, options: Options = DEFAULTS) -> tuple[SavedState, engine.Plan, list[str]]:
    """A state, its plan, and the paths that they read. The run's `read` does not apply to joined tables."""
    path = state_path(path)
    state = read_state(path)
    plan = engine.restore(state, path, folder_of(path), flags=options.overriding(ReadOptions()))
    plan.tables.redirect(plan.step_nodes, options.table)
    layout = {name: value for name, value in options.read.items() if name in Layout.__struct_fields__}
    state = replace(state, read=replace(state.read, **layout, overridden=list(layout)))
    return state, plan, [path, *paths_of(node.step for node in plan.step_nodes), *options.table.values()]
