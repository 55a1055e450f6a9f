"""Options that are paths. A recipe and a state hold them relative to their own folders.

In between, a step holds a path that this process can open, so it need not know where either of those lies.
"""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path, PurePath

from msgspec.structs import replace

from prepcli.data.errors import RecipeError
from prepcli.recipe.model import Recipe
from prepcli.steps.base import Step, is_explicit_path

_COMPRESSED = re.compile(r"(?<=.)\.(?:gz|zst|bz2|xz|zip)$")


def folder_of(file: str) -> str:
    """What the paths in a recipe or a state are relative to. A link stands for the file behind it."""
    return str((Path(file).resolve() if Path(file).is_symlink() else Path(file)).parent)


def locate_recipe(recipe: Recipe, folder: str) -> None:
    """Takes the paths in a recipe as relative to `folder`. Call it once."""
    for items in recipe.item_lists():
        items[:] = [item._replace(step=item.step and _located(item.step, folder)) for item in items]


def with_relative_paths(folder: str, step: Step) -> Step:
    """The step as a state in `folder` holds it."""
    return _moved(step, _path_options(step), lambda path: _relative(path, folder))


def with_resolved_paths(folder: str, step: Step) -> Step:
    """A step from a state in `folder`, ready to run."""
    return _moved(step, _path_options(step), lambda path: _joined(folder, path))


def paths_of(steps: Iterable[Step]) -> list[str]:
    """What these steps read, and so no output may replace."""
    return list(dict.fromkeys(getattr(step, option) for step in steps for option in _path_options(step)))


def stem_of(path: str) -> str:
    """A table's name, without its folder and endings."""
    return PurePath(_COMPRESSED.sub("", Path(path).absolute().name)).stem


def _located(step: Step, folder: str) -> Step:
    """Only here does it matter what is on disk: from now on, a path starts with `.` or `/`."""
    there = [name for name in step.traits.paths_or_names if os.path.exists(Path(folder, getattr(step, name)))]  # noqa: PTH110
    return _moved(step, [*_path_options(step), *there], lambda path: _joined(folder, path))


def _path_options(step: Step) -> list[str]:
    return [
        *step.traits.paths,
        *(name for name in step.traits.paths_or_names if is_explicit_path(getattr(step, name))),
    ]


def _moved(step: Step, options: list[str], move: Callable[[str], str]) -> Step:
    paths = {option: move(getattr(step, option)) for option in options}
    changes = {option: path if is_explicit_path(path) else f"./{path}" for option, path in paths.items()}
    return replace(step, **changes) if changes else step


def _joined(folder: str, path: str) -> str:
    """Without `..` after the folder, which may not have been made yet, or may be a link."""
    if "\0" in path:
        raise RecipeError("a path cannot hold a null character")
    whole = str(PurePath(folder, path))
    short = os.path.normpath(whole)
    return short if _same_place(short, whole) else os.path.realpath(whole)


def _relative(path: str, folder: str) -> str:
    """Through the same links as the user's own path, if that leads to the same place."""
    short = os.path.relpath(path, folder)
    if _same_place(str(PurePath(folder, short)), path):
        return short
    return os.path.relpath(os.path.realpath(path), os.path.realpath(folder))


def _same_place(path: str, other: str) -> bool:
    return os.path.realpath(path) == os.path.realpath(other)
