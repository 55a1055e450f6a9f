"""The Python API: `fit` and `load`, on tables in memory or in files."""

import hashlib
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar, overload

import polars as pl
from msgspec.structs import replace

from prepcli.api.options import Options, load_recipe, opened
from prepcli.data.errors import MachineError, UsageError
from prepcli.data.messages import Note, listed, quoted
from prepcli.data.settings import Layout
from prepcli.engine.bad_values import Action, BadValueLog
from prepcli.engine.guard import allowed
from prepcli.engine.output import ROW_NUMBER, Written, collected
from prepcli.engine.paths import folder_of, paths_of
from prepcli.engine.plan import Plan
from prepcli.engine.saving import restore, saved_steps
from prepcli.engine.summary import Summary
from prepcli.engine.transform import Stream, guard_for
from prepcli.engine.workspace import Workspace
from prepcli.io.formats import open_table
from prepcli.io.frames import FrameSource, open_frame
from prepcli.io.source import Source
from prepcli.recipe import state as records
from prepcli.recipe.model import Recipe
from prepcli.recipe.state_file import decode_state, encode_state, read_state, state_path
from prepcli.steps.base import TableStep

if TYPE_CHECKING:
    from prepcli.engine.explain import Explanation
    from prepcli.engine.fit import FitSummary

PathLike: TypeAlias = str | os.PathLike[str]
Allow: TypeAlias = str | Sequence[str]  # Some of "unmatched", "unseen", "filled" and "clipped".
Table = TypeVar("Table")  # A pandas, PyArrow or Polars table.


@dataclass(frozen=True)
class Applied(Generic[Table]):
    table: Table
    summary: Summary
    rejects: pl.DataFrame | None  # With `on_bad_value="reject"`: the rows as they came, with line and reason.


class State:
    """What a fit learned. It never changes, so several threads can use one."""

    def __init__(self, record: records.SavedState, name: str = "state", folder: str = ".") -> None:
        self._record = record
        self._plan = restore(record, name, str(Path(folder).absolute()))
        self._tables: dict[str, str] = {}  # The files to read in place of joined tables, by stem.

    def __repr__(self) -> str:
        return f"<prepcli.State: {len(self._record.inputs)} inputs, {len(self._record.outputs)} outputs>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the JSON and where its files are, so it opens in every later release."""
        digests = {os.path.relpath(file): _digest(file) for file in self._joined_files()}
        paths = [os.path.relpath(path) for path in paths_of(node.step for node in self._plan.step_nodes)]
        return _restored, (self._json("."), str(Path.cwd()) if paths else ".", paths, digests, self._tables)

    @property
    def columns(self) -> list[str]:
        return list(self._record.outputs)

    @property
    def features(self) -> list[str]:
        return [column.name for column in self._plan.names.every() if column.role is None]

    @property
    def targets(self) -> list[str]:
        return [column.name for column in self._plan.names.every() if column.role == "target"]

    def save(self, path: PathLike) -> None:
        path, named = os.fspath(path), paths_of(node.step for node in self._plan.step_nodes)
        with _machine_errors(), Options().outputs(named) as outputs, outputs.create(path) as file:
            file.write(self._json(folder_of(path)))

    def explain(self, column: str | None = None) -> "Explanation":
        from prepcli.engine.explain import explain

        return explain(self._record, self._plan, column)

    @overload
    def apply(
        self, data: PathLike, *, on_bad_value: Action = ..., max_bad: int | str = ..., allow: Allow = ...
    ) -> pl.DataFrame: ...
    @overload
    def apply(
        self, data: Table, *, on_bad_value: Action = ..., max_bad: int | str = ..., allow: Allow = ...
    ) -> Table: ...
    def apply(
        self, data: Any, *, on_bad_value: Action = "stop", max_bad: int | str = "5%", allow: Allow = ()
    ) -> Any:
        """One output row for each input row. A path gives a Polars frame.

        If a step leaves far more rows unmatched, unseen, filled or clipped than it did in train, that is a
        `UserWarning`, or a `DataError` if they are most of the rows and `allow` does not name the outcome.
        """
        if on_bad_value == "reject":
            raise UsageError("`apply` could not give the rejected rows back", hint="use `run`, which does")
        return self._apply(
            data, Options(on_bad_value=on_bad_value, max_bad=str(max_bad)), allow, told=False
        ).table

    def run(
        self, data: Any, *, on_bad_value: Action = "stop", max_bad: int | str = "5%", allow: Allow = ()
    ) -> Applied[Any]:
        """`apply`, with its summary: what was filled, clipped or unseen, and the warnings."""
        return self._apply(data, Options(on_bad_value=on_bad_value, max_bad=str(max_bad)), allow, told=True)

    @overload
    def invert(self, data: PathLike, aliases: Mapping[str, str] | None = ...) -> pl.DataFrame: ...
    @overload
    def invert(self, data: Table, aliases: Mapping[str, str] | None = ...) -> Table: ...
    def invert(self, data: Any, aliases: Mapping[str, str] | None = None) -> Any:
        """Undo the steps for whichever outputs `data` has.

        `{"prediction": "price"}` undoes one as another.
        """
        from prepcli.engine.invert import Inversion

        with _machine_errors(), Workspace(in_memory=True) as workspace:
            source = _source(data, Layout(blank_rows="keep"), "the table")
            inversion, stream = (
                Inversion(self._plan, source, aliases or {}),
                Stream(workspace, Options().bad_value_log()),
            )
            spec, files = inversion.spec("frame"), [(source, inversion.origin)]
            table = collected(
                lambda encode: stream.pieces(spec, files, encode, Written()), self._record.write
            )
            return _like(source, table, inversion.untouched(), every_row=True)

    def _apply(self, data: Any, options: Options, allow: Allow, told: bool) -> Applied[Any]:
        plan, bad_value_log, written, summary = self._plan, options.bad_value_log(), Written(), Summary()
        with _machine_errors(), Workspace(in_memory=True) as workspace:
            source, stream = _source(data, self._record.read, "the table"), Stream(workspace, bad_value_log)
            stream.guard = guard_for(plan, self._record.train, allowed(allow))
            (origin,) = stream.origins(plan, [source])
            names, pieces = stream.applied(plan, [(source, origin)], "frame", written)
            table = collected(pieces, self._record.write)
            bad_value_log.limit(stream.rows)
            notes = stream.warnings(plan)
            if told:
                summary = stream.summary(written, _rejects_name(bad_value_log))
                summary.describe_applied(plan, self._record, names, written)
                summary.note(notes)
            else:
                _warn(notes)
            result = _like(
                source, table, _untouched(plan, origin.columns), every_row=written.rows == stream.rows
            )
            return Applied(result, summary, _rejects(bad_value_log, [source]))

    def _joined_files(self) -> list[str]:
        return [node.step.file for node in self._plan.step_nodes if isinstance(node.step, TableStep)]

    def _redirect(self, tables: Mapping[str, PathLike]) -> "State":
        self._tables = {stem: str(Path(file).absolute()) for stem, file in tables.items()}
        self._plan.tables.redirect(self._plan.step_nodes, self._tables)
        return self

    def _json(self, folder: str) -> bytes:
        """With no tables listed, or a later `fit` in that folder would take others' files for its own."""
        return encode_state(replace(self._record, steps=saved_steps(self._plan, folder), tables=[]))


@dataclass(frozen=True)
class Fold(Generic[Table]):
    train: Table
    validation: Table
    state: State


@dataclass(frozen=True)
class Fitted(Generic[Table]):
    train: Table
    validation: Table | None  # None if the recipe makes no such part.
    test: Table | None
    state: State
    folds: list[Fold[Table]]
    summary: "FitSummary"
    rejects: pl.DataFrame | None


def load(path: PathLike, tables: Mapping[str, PathLike] | None = None) -> State:
    """From a state file, or from the folder that `prepcli fit` wrote.

    `tables` maps the stem of a joined table's name to the file to read in its place.
    """
    with _machine_errors():
        path = state_path(os.fspath(path))
        return State(read_state(path), path, folder_of(path))._redirect(tables or {})


def fit(
    recipe: PathLike | Mapping[str, Any],
    data: Any,
    *,
    validation: Any = None,
    test: Any = None,
    folds: int = 0,
    on_bad_value: Action = "stop",
    max_bad: int | str = "5%",
    allow: Allow = (),
) -> Fitted[Any]:
    """Split `data`, fit the recipe on train, and prepare each part.

    The parts are tables of the kind that `data` is; for a path, or a list of paths, they are Polars frames.
    `allow` is as in `State.apply`, for the tables given as `validation` and `test`.
    """
    options = Options(on_bad_value=on_bad_value, max_bad=str(max_bad))
    if folds and not 2 <= folds <= 1000:
        raise UsageError(f"folds must be from 2 to 1,000, not {folds}")
    return fit_recipe(
        checked_recipe(recipe), data, {"validation": validation, "test": test}, folds, options, allow
    )


def checked_recipe(recipe: PathLike | Mapping[str, Any]) -> Recipe:
    if not isinstance(recipe, str | os.PathLike | Mapping):
        raise UsageError(
            f"the recipe is a {type(recipe).__name__}", hint="give a path or a dict, and then the data"
        )
    with _machine_errors():
        return load_recipe(recipe if isinstance(recipe, Mapping) else os.fspath(recipe), Options())


def fit_recipe(
    recipe: Recipe, data: Any, held_out: Mapping[str, Any], folds: int, options: Options, allow: Allow = ()
) -> Fitted[Any]:
    from prepcli.engine.dataset import Dataset
    from prepcli.engine.destinations import ToFrames
    from prepcli.engine.fit import FitRun
    from prepcli.engine.transform import locate

    bad_value_log, frames = options.bad_value_log(), ToFrames(recipe.write)
    with _machine_errors(), Workspace(in_memory=True) as workspace:
        paths = data if isinstance(data, list | tuple) else [data]
        is_paths = paths and all(isinstance(path, str | os.PathLike) for path in paths)
        sources = opened(recipe, map(os.fspath, paths)) if is_paths else [open_frame(data, "the table")]
        supplied = {
            part: _source(each, recipe.read, part) for part, each in held_out.items() if each is not None
        }
        fitting = FitRun(Dataset(recipe, sources, workspace, bad_value_log), frames, supplied, allowed(allow))
        content, summary = fitting.run(folds)
        summary.describe_bad_values(bad_value_log, _rejects_name(bad_value_log))
        states = {
            prefix: State(decode_state(each, "state"))
            for prefix, each in {"": content, **frames.states}.items()
        }
        parts = {}
        for part in list(frames.frames):
            table, source = frames.frames.pop(part), supplied.get(part, sources[0])
            table = table.with_columns(pl.last() - fitting.first_rows.get(part, 0))
            plan = states["".join(part.rpartition("/")[:2])]._plan
            parts[part] = _like(
                source, table, _untouched(plan, locate(source, plan.inputs, [], [], False).columns)
            )
        each = [
            Fold(parts[f"{prefix}train"], parts[f"{prefix}validation"], states[prefix])
            for prefix in frames.states
        ]
        rejects = _rejects(bad_value_log, [*sources, *supplied.values()])
    return Fitted(
        parts["train"], parts.get("validation"), parts.get("test"), states[""], each, summary, rejects
    )


def _restored(
    content: bytes,
    folder: str,
    paths: Sequence[str],
    digests: Mapping[str, str | None],
    tables: Mapping[str, str],
) -> State:
    """Opens a pickle, whose `paths` are relative to `folder`. Its name and arguments must stay as they are.

    If those files are gone, the working folder stands in, if its joined tables have the same bytes.
    """
    is_gone = not all(os.path.lexists(os.path.normpath(Path(folder, path))) for path in paths)
    has_moved = is_gone and all(digest and digest == _digest(path) for path, digest in digests.items())
    return State(decode_state(content, "state"), folder="." if has_moved else folder)._redirect(tables)


def _unpickled(content: bytes) -> State:
    """Opens a pickle of state format 1, which does not say what its paths are relative to."""
    state = State(decode_state(content, "state"))
    if files := listed(map(quoted, state._joined_files())):
        text = (
            f"this pickle does not say where its joined tables are, so it will read {files}; if that is "
            "the right data, pickle it again, and if not, open it from the folder that it was made in"
        )
        _warn([Note(text)])
    return state


def _digest(path: str) -> str | None:
    """None unless it is a file."""
    if not Path(path).is_file():
        return None
    with _machine_errors(), Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _warn(notes: Sequence[Note]) -> None:
    for note in notes:
        warnings.warn(note.text, stacklevel=4)


def _source(data: Any, layout: Layout, name: str) -> Source:
    return (
        open_table(os.fspath(data), layout) if isinstance(data, str | os.PathLike) else open_frame(data, name)
    )


def _untouched(plan: Plan, theirs: Mapping[int, str]) -> dict[str, str]:
    columns = plan.names.columns.values()
    return {c.name: theirs[c.slot] for c in columns if c.slot in theirs and not c.schema.missing}


def _like(source: Source, table: pl.DataFrame, untouched: Mapping[str, str], every_row: bool = False) -> Any:
    rows = table.drop_in_place(ROW_NUMBER)
    if not isinstance(source, FrameSource):
        return table
    present = set(table.columns)
    untouched = {ours: theirs for ours, theirs in untouched.items() if ours in present}
    return source.result(table, None if every_row else rows.to_numpy(), untouched)


def _rejects_name(bad_value_log: BadValueLog) -> str | None:
    return "the rejects" if bad_value_log.policy.action == "reject" else None


def _rejects(bad_value_log: BadValueLog, sources: Sequence[Source]) -> pl.DataFrame | None:
    if bad_value_log.policy.action != "reject":
        return None
    names = list(dict.fromkeys(name for source in sources for name in source.columns))
    return pl.concat(bad_value_log.rejects(names, len(sources) > 1, in_order=False))


@contextmanager
def _machine_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MachineError.of(error) from error
