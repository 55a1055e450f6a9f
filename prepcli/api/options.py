"""The settings of one run, and the recipes and states that they bear on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

from msgspec.structs import replace

from prepcli import engine
from prepcli.data.errors import PrepcliError, UsageError, raise_mistakes
from prepcli.data.messages import quoted
from prepcli.data.settings import Layout, ReadOptions
from prepcli.io.formats import open_tables
from prepcli.io.outputs import Outputs
from prepcli.io.source import Source
from prepcli.recipe.model import Recipe
from prepcli.recipe.paths import folder_of, locate_recipe
from prepcli.recipe.state import SavedState
from prepcli.recipe.state_file import read_state


@dataclass(frozen=True)
class Options:
    """What `fit`, `apply` and `invert` share."""

    read: Mapping[str, Any] = field(default_factory=dict)  # `read:` options, which win over the recipe's.
    on_bad_value: engine.Action = "stop"
    rejects: str | None = None
    max_bad: str = "5%"
    progress: engine.Progress | None = None
    partition_rows: int | None = None
    memory: str | None = None
    cluster: str | None = None

    def bad_value_log(self) -> engine.BadValueLog:
        if self.rejects is not None and self.on_bad_value != "stop":
            raise UsageError("--on-bad-value and --rejects exclude each other")
        if self.on_bad_value not in get_args(engine.Action):
            raise UsageError(f"on_bad_value must be stop, missing or reject, not {quoted(self.on_bad_value)}")
        return engine.BadValueLog(
            engine.BadValuePolicy("reject" if self.rejects is not None else self.on_bad_value, self.max_bad)
        )

    def workspace(self, streaming: bool = True) -> engine.Workspace:
        return engine.Workspace(self.memory, self.cluster, self.progress, self.partition_rows, streaming)

    def outputs(self, inputs: Sequence[str]) -> Outputs:
        if list(inputs).count("-") > 1:
            raise UsageError("standard input can be read only once")
        return Outputs(inputs)


def load_recipe(recipe: str | Mapping[str, Any], options: Options) -> Recipe:
    """From a file, or from values. Its mistakes are raised later, with those that need the data."""
    from prepcli.recipe.loading import read_recipe, recipe_from_values

    found = read_recipe(recipe) if isinstance(recipe, str) else recipe_from_values(recipe)
    found.read = overridden(found.read, options.read)
    locate_recipe(found, folder_of(recipe) if isinstance(recipe, str) else ".")
    return found


def opened(recipe: Recipe, paths: Iterable[str]) -> list[Source]:
    try:
        return open_tables(paths, recipe.read)
    except PrepcliError:
        raise_mistakes(recipe.mistakes)
        raise


def load_state(path: str, options: Options) -> tuple[SavedState, engine.Plan]:
    """A state and its plan, with the run's `read` options. Those do not apply to joined tables."""
    state = read_state(path)
    if not options.read:
        return state, engine.restore(state, path, folder_of(path))
    inputs = engine.overridden_inputs(state.inputs, overridden(ReadOptions(), options.read))
    plan = engine.restore(replace(state, inputs=inputs), path, folder_of(path))
    layout = {name: value for name, value in options.read.items() if name in Layout.__struct_fields__}
    return replace(state, inputs=inputs, read=replace(state.read, **layout, overridden=list(layout))), plan


def overridden(options: ReadOptions, flags: Mapping[str, Any]) -> ReadOptions:
    if not flags:
        return options
    from prepcli.recipe.loading import read_problems

    for option, problem in read_problems(ReadOptions(**flags)):
        raise UsageError(f"--{option} {problem}")
    return replace(options, **flags)
