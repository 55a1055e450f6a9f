"""The settings of one run, and the recipes and states that they bear on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

from msgspec.structs import replace

from prepcli.core.errors import PrepcliError, UsageError
from prepcli.core.recipe import Recipe
from prepcli.core.settings import Layout, ReadOptions
from prepcli.core.state import State
from prepcli.core.words import quoted
from prepcli.engine.planning.paths import folder_of, locate_recipe
from prepcli.engine.planning.plan import Plan
from prepcli.engine.planning.saving import restore
from prepcli.engine.resources.workspace import Progress, Workspace
from prepcli.engine.running.bad_values import Action, Ledger, Policy
from prepcli.files.reading.tables import open_tables
from prepcli.files.source import Source
from prepcli.files.states import read_state
from prepcli.files.writing.outputs import Outputs


@dataclass(frozen=True)
class Options:
    """What `fit`, `apply` and `invert` share."""

    read: Mapping[str, Any] = field(default_factory=dict)  # `read:` options, which win over the recipe's.
    on_bad_value: Action = "stop"
    rejects: str | None = None
    max_bad: str = "5%"
    progress: Progress | None = None
    partition_rows: int | None = None
    memory: str | None = None
    cluster: str | None = None

    def ledger(self) -> Ledger:
        if self.rejects is not None and self.on_bad_value != "stop":
            raise UsageError("--on-bad-value and --rejects exclude each other")
        if self.on_bad_value not in get_args(Action):
            raise UsageError(f"on_bad_value must be stop, missing or reject, not {quoted(self.on_bad_value)}")
        return Ledger(Policy("reject" if self.rejects is not None else self.on_bad_value, self.max_bad))

    def workspace(self, streaming: bool = True) -> Workspace:
        return Workspace(self.memory, self.cluster, self.progress, self.partition_rows, streaming)

    def outputs(self, inputs: Sequence[str]) -> Outputs:
        if list(inputs).count("-") > 1:
            raise UsageError("standard input can be read only once")
        return Outputs(inputs)


def load_recipe(recipe: str | Mapping[str, Any], options: Options) -> Recipe:
    """From a file, or from values. Its mistakes are held back, to be told with those that need the data."""
    from prepcli.files.recipes.loading import read_recipe, recipe_from_values

    found = read_recipe(recipe) if isinstance(recipe, str) else recipe_from_values(recipe)
    found.read = overridden(found.read, options.read)
    locate_recipe(found, folder_of(recipe) if isinstance(recipe, str) else ".")
    return found


def opened(recipe: Recipe, paths: Iterable[str]) -> list[Source]:
    from prepcli.engine.fitting.loading import refuse

    try:
        return open_tables(paths, recipe.read)
    except PrepcliError:
        refuse(recipe.mistakes)
        raise


def load_state(path: str, options: Options) -> tuple[State, Plan]:
    state = read_state(path)
    if options.read:
        from prepcli.engine.planning.meanings import overridden_inputs

        flags = overridden(ReadOptions(), options.read)
        layout = {name: value for name, value in options.read.items() if name in Layout.__struct_fields__}
        state = replace(
            state,
            read=replace(state.read, **layout, overridden=list(layout)),
            inputs=overridden_inputs(state.inputs, flags),
        )
    return state, restore(state, path, folder_of(path))


def overridden(options: ReadOptions, flags: Mapping[str, Any]) -> ReadOptions:
    if not flags:
        return options
    from prepcli.files.recipes.loading import read_problems

    for option, problem in read_problems(ReadOptions(**flags)):
        raise UsageError(f"--{option} {problem}")
    return replace(options, **flags)
