"""The settings of one run, and the recipes and states that they bear on."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, get_args

from msgspec.structs import replace

from prepcli import engine
from prepcli.data.errors import PrepcliError, UsageError, raise_mistakes
from prepcli.data.messages import quoted
from prepcli.data.settings import Format, Layout, ReadOptions
from prepcli.io.formats import open_tables
from prepcli.io.source import Source
from prepcli.recipe.model import Recipe
from prepcli.recipe.paths import folder_of, locate_recipe, paths_of
from prepcli.recipe.state import SavedState
from prepcli.recipe.state_file import read_state, state_path

PathLike: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class Options:
    """The settings that several commands share, each under the name of its flag."""

    read: Mapping[str, Any] = field(default_factory=dict)  # `read:` options, which win over the recipe's.
    validation: Any = None  # A set that is given as a file or a table, and so not split from the data.
    test: Any = None
    table: Mapping[str, str] = field(default_factory=dict)  # Files to read in place of joined ones, by stem.
    allow: str | Sequence[str] = ()  # The outcomes, such as "unseen", that never stop the run.
    on_bad_value: engine.Action = "stop"
    rejects: str | None = None
    max_bad: int | str = "5%"
    format: Format | None = None
    report: str | None = None
    progress: engine.Progress | None = None
    partition_rows: int | None = None
    memory: str | None = None
    cluster: str | None = None

    def supplied(self) -> dict[str, Any]:
        return {name: each for name in ("validation", "test") if (each := getattr(self, name)) is not None}

    def bad_value_log(self) -> engine.BadValueLog:
        if self.rejects is not None and self.on_bad_value != "stop":
            raise UsageError("--on-bad-value and --rejects exclude each other")
        if self.on_bad_value not in get_args(engine.Action):
            raise UsageError(f"on_bad_value must be stop, missing or reject, not {quoted(self.on_bad_value)}")
        action = self.on_bad_value if self.rejects is None else "reject"
        return engine.BadValueLog(engine.BadValuePolicy(action, str(self.max_bad)))

    def workspace(self, streaming: bool = True) -> engine.Workspace:
        return engine.Workspace(self.memory, self.cluster, self.progress, self.partition_rows, streaming)

    def overriding(self, read: ReadOptions) -> ReadOptions:
        if not self.read:
            return read
        from prepcli.recipe.loading import read_problems

        for option, problem in read_problems(ReadOptions(**self.read)):
            raise UsageError(f"--{option} {problem}")
        return replace(read, **self.read)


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


def load_state(path: str, options: Options = DEFAULTS) -> tuple[SavedState, engine.Plan, list[str]]:
    """A state, its plan, and the paths that they read. The run's `read` does not apply to joined tables."""
    path = state_path(path)
    state = read_state(path)
    if options.read:
        state = replace(
            state, inputs=engine.overridden_inputs(state.inputs, options.overriding(ReadOptions()))
        )
    plan = engine.restore(state, path, folder_of(path))
    plan.tables.redirect(plan.step_nodes, options.table)
    layout = {name: value for name, value in options.read.items() if name in Layout.__struct_fields__}
    state = replace(state, read=replace(state.read, **layout, overridden=list(layout)))
    return state, plan, [path, *paths_of(node.step for node in plan.step_nodes), *options.table.values()]
