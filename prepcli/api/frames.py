"""The Python API: `fit` and `load`, on tables in memory or in files."""

import hashlib
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeAlias, TypeVar

import polars as pl
from msgspec.structs import replace

from prepcli import engine
from prepcli.api.conversion import Library, check_library, like_input, to_library
from prepcli.api.options import Options, load_recipe, opened
from prepcli.api.wording import python_errors, python_summary
from prepcli.data.errors import UsageError, rewording_errors
from prepcli.data.messages import listed, quoted
from prepcli.data.settings import Layout
from prepcli.io.formats import open_table
from prepcli.io.frames import open_frame
from prepcli.io.source import Source
from prepcli.recipe import state as records
from prepcli.recipe.model import Recipe
from prepcli.recipe.paths import folder_of, paths_of
from prepcli.recipe.state_file import decode_state, encode_state, read_state, state_path
from prepcli.steps.base import TableStep

PathLike: TypeAlias = str | os.PathLike[str]
Allow: TypeAlias = str | Sequence[str]  # Some of "unmatched", "unseen", "filled" and "clipped".
Table = TypeVar("Table")  # A pandas, PyArrow or Polars table.


@dataclass(frozen=True)
class Applied(Generic[Table]):
    """The result of `State.run`: the transformed `table`, a `summary` of the run, and any rejected rows."""

    table: Table
    summary: engine.Summary
    rejects: Any  # With `on_bad_value="reject"`: the rows as they came, with line and reason. Else None.


class State:
    """A fitted recipe, from `fit` or `load`. It never changes, so several threads can use one."""

    def __init__(self, record: records.SavedState, name: str = "state", folder: str = ".") -> None:
        self._record = record
        self._plan = engine.restore(record, name, str(Path(folder).absolute()))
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
        """The names of all output columns, in order."""
        return list(self._record.outputs)

    @property
    def features(self) -> list[str]:
        """The output columns that are not a target, id, group or time."""
        return [column.name for column in self._plan.features]

    @property
    def targets(self) -> list[str]:
        """The target, and any output columns that are made from it."""
        return [column.name for column in self._plan.outputs if column.role == "target"]

    @python_errors()
    def save(self, path: PathLike) -> None:
        """Write the state to a JSON file, atomically. `load` and the commands can open it."""
        path, named = os.fspath(path), paths_of(node.step for node in self._plan.step_nodes)
        with Options().outputs(named) as outputs, outputs.create(path) as file:
            file.write(self._json(folder_of(path)))

    def explain(self, column: str | None = None) -> "engine.Explanation":
        """The fitted parameters of each step, and the inputs and steps behind each output.

        Args:
            column: Keep only what leads to this column, or from it.

        Example:
            >>> state = fit({"split": "none", "columns": {"x": ["scale"]}}, pl.DataFrame({"x": [1, 3]})).state
            >>> state.explain("x").outputs[0].steps
            ['scale']
        """
        return engine.explain_plan(self._record, self._plan, column)

    def apply(
        self,
        data: Any,
        *,
        on_bad_value: engine.Action = "stop",
        max_bad: int | str = "5%",
        allow: Allow = (),
        to: Library | None = None,
    ) -> Any:
        """Transform new data, giving one row for each row.

        Args:
            data: A pandas, Polars or PyArrow table, or the path of a CSV or Parquet file.
            on_bad_value: "stop" raises for a value that a step cannot take; "missing" sets it to missing.
            max_bad: The most rows that may have bad values: a number, or a share such as "5%".
            allow: The outcomes ("unmatched", "unseen", "filled", "clipped") that only warn, however many
                rows have them. Any other raises `DataError` if most rows have it and train's did not.
            to: The library of the result. By default it is that of `data`, and Polars for a path.

        Example:
            >>> state = fit({"split": "none", "columns": {"x": ["scale"]}}, pl.DataFrame({"x": [1, 3]})).state
            >>> state.apply(pl.DataFrame({"x": [4]}), to="pandas")
                 x
            0  2.0
        """
        if on_bad_value == "reject":
            raise UsageError("`apply` could not give the rejected rows back", hint="use `run`, which does")
        options = Options(on_bad_value=on_bad_value, max_bad=str(max_bad))
        with rewording_errors({" or on_bad_value='reject'": ""}):
            applied = self._apply(data, options, allow, to, summarize=False)
        _warn(applied.summary.warnings)
        return applied.table

    def run(
        self,
        data: Any,
        *,
        on_bad_value: engine.Action = "stop",
        max_bad: int | str = "5%",
        allow: Allow = (),
        to: Library | None = None,
    ) -> Applied[Any]:
        """`apply`, with a summary of what was filled, clipped or unseen, and the warnings.

        It takes the arguments of `apply`, and also `on_bad_value="reject"`, which moves rows to `rejects`.

        Example:
            >>> state = fit({"split": "none", "columns": {"x": ["log"]}}, pl.DataFrame({"x": [1, 3]})).state
            >>> applied = state.run(pl.DataFrame({"x": [1, -1]}), on_bad_value="reject", max_bad=1)
            >>> applied.table["x"].to_list(), applied.rejects["x"].to_list()
            ([0.0], [-1])
        """
        return self._apply(data, Options(on_bad_value=on_bad_value, max_bad=str(max_bad)), allow, to, True)

    @python_errors()
    def invert(
        self, data: Any, aliases: Mapping[str, str] | None = None, *, to: Library | None = None
    ) -> Any:
        """Undo the steps for whichever output columns `data` has.

        Args:
            data: A table or a path, as in `apply`.
            aliases: Maps a column of `data`, such as a model's predictions, to the output that it stands for.
            to: The library of the result, as in `apply`.

        Example:
            >>> state = fit({"split": "none", "columns": {"x": ["scale"]}}, pl.DataFrame({"x": [1, 3]})).state
            >>> state.invert(pl.DataFrame({"guess": [2.0]}), {"guess": "x"})["x"].to_list()
            [4.0]
        """
        check_library(to)
        with engine.Workspace(in_memory=True) as workspace:
            source, sink = _source(data, Layout(blank_rows="keep")), engine.FrameSink(self._record.write)
            inversion = engine.Inversion(self._plan, source, aliases or {})
            apply_run = engine.ApplyRun(self._plan, workspace, Options().bad_value_log())
            apply_run.write(inversion.spec("frame"), [(source, inversion.origin)], sink, "")
            return like_input(source, sink.frames[""], inversion.untouched(), to, every_row=True)

    @python_errors()
    def _apply(
        self, data: Any, options: Options, allow: Allow, to: Library | None, summarize: bool
    ) -> Applied[Any]:
        """Unless it is to `summarize`, which takes time, the summary has only the guard's warnings."""
        check_library(to)
        plan, log, sink = self._plan, options.bad_value_log(), engine.FrameSink(self._record.write)
        with engine.Workspace(in_memory=True) as workspace:
            guard = engine.Guard(plan, self._record.train, engine.allowed(allow))
            apply_run = engine.ApplyRun(plan, workspace, log, guard)
            source, origin = file = apply_run.match_columns(_source(data, self._record.read))
            apply_run.write_one_table([file], sink, "")
            log.check_max_bad(apply_run.rows)
            notes, summary = apply_run.check_guard(), engine.Summary()
            if summarize:
                summary = apply_run.summary(_rejects_name(log))
                summary.describe_applied(plan, self._record, apply_run.written)
            summary.note(notes)
            every_row = apply_run.written.rows == apply_run.rows
            table = like_input(source, sink.frames[""], _untouched(plan, origin.columns), to, every_row)
            return Applied(table, python_summary(summary), _rejects(log, [source], to))

    def _joined_files(self) -> list[str]:
        return [node.step.file for node in self._plan.step_nodes if isinstance(node.step, TableStep)]

    def _redirect(self, tables: Mapping[str, PathLike]) -> "State":
        self._tables = {stem: str(Path(file).absolute()) for stem, file in tables.items()}
        self._plan.tables.redirect(self._plan.step_nodes, self._tables)
        return self

    def _json(self, folder: str) -> bytes:
        """With no tables listed, or a later `fit` in that folder would take others' files for its own."""
        return encode_state(replace(self._record, steps=engine.saved_steps(self._plan, folder), tables=[]))


@dataclass(frozen=True)
class Fold(Generic[Table]):
    """One cross-validation fold, with a state that was fitted on its own train rows."""

    train: Table
    validation: Table
    state: State


@dataclass(frozen=True)
class Fitted(Generic[Table]):
    """The result of `fit`: the transformed splits, the state, and a summary of the run."""

    train: Table
    validation: Table | None  # None if the recipe makes no such split.
    test: Table | None
    state: State
    folds: list[Fold[Table]]
    summary: engine.FitSummary
    rejects: Any  # As in `Applied`.


@python_errors()
def load(path: PathLike, tables: Mapping[str, PathLike] | None = None) -> State:
    """Open a saved state.

    Args:
        path: A state file, or the folder that `prepcli fit` wrote.
        tables: Maps the stem of a joined table's file name to the file to read in its place.

    Example:
        >>> state = fit({"split": "none", "columns": {"x": ["scale"]}}, pl.DataFrame({"x": [1, 3]})).state
        >>> state.save("state.json")
        >>> load("state.json").features
        ['x']
    """
    path = state_path(os.fspath(path))
    return State(read_state(path), path, folder_of(path))._redirect(tables or {})


def fit(
    recipe: PathLike | Mapping[str, Any],
    data: Any,
    *,
    validation: Any = None,
    test: Any = None,
    folds: int = 0,
    on_bad_value: engine.Action = "stop",
    max_bad: int | str = "5%",
    allow: Allow = (),
    to: Library | None = None,
) -> Fitted[Any]:
    """Split the data, fit the recipe on train alone, and transform each split.

    Args:
        recipe: The path of a YAML recipe, or the same as a dict.
        data: A pandas, Polars or PyArrow table, or the path of a CSV or Parquet file, or a list of paths.
        validation: A table or path to use as the validation set, which is then not split from `data`.
        test: The same for the test set.
        folds: Also fit this many cross-validation folds of train and validation, from 2 to 1,000.
        on_bad_value: "stop", "missing" or "reject", as in `State.run`.
        max_bad: The most rows that may have bad values: a number, or a share such as "5%".
        allow: As in `State.apply`, for the tables given as `validation` and `test`.
        to: "pandas", "polars" or "arrow". By default it is the library of `data`, and Polars for a path.

    Example:
        >>> recipe = {"split": {"test": 0.25, "validation": 0}, "columns": {"age": ["impute", "scale"]}}
        >>> fitted = fit(recipe, pl.DataFrame({"age": [23, 35, None, 41, 52, 29, 60, 47]}), to="pandas")
        >>> fitted.train.shape, fitted.test.shape
        ((6, 1), (2, 1))
    """
    options = Options(on_bad_value=on_bad_value, max_bad=str(max_bad))
    if folds and not 2 <= folds <= 1000:
        raise UsageError(f"folds must be from 2 to 1,000, not {folds}")
    check_library(to)
    held_out = {name: each for name, each in [("validation", validation), ("test", test)] if each is not None}
    return fit_recipe(checked_recipe(recipe), data, held_out, folds, options, allow, to)


@python_errors()
def checked_recipe(recipe: PathLike | Mapping[str, Any]) -> Recipe:
    if not isinstance(recipe, str | os.PathLike | Mapping):
        hint = "give a path or a dict, and then the data"
        raise UsageError(f"the recipe is a {type(recipe).__name__}", hint=hint)
    return load_recipe(recipe if isinstance(recipe, Mapping) else os.fspath(recipe), Options())


@python_errors()
def fit_recipe(
    recipe: Recipe,
    data: Any,
    held_out: Mapping[str, Any],
    folds: int,
    options: Options,
    allow: Allow = (),
    to: Library | None = None,
) -> Fitted[Any]:
    log, sink = options.bad_value_log(), engine.FrameSink(recipe.write)
    with engine.Workspace(in_memory=True) as workspace:
        paths = data if isinstance(data, list | tuple) else [data]
        is_paths = paths and all(isinstance(path, str | os.PathLike) for path in paths)
        sources = opened(recipe, map(os.fspath, paths)) if is_paths else [open_frame(data, "the table")]
        supplied = {name: _source(each, recipe.read, name) for name, each in held_out.items()}
        dataset = engine.Dataset(recipe, sources, workspace, log)
        run = engine.FitRun(dataset, sink, None, supplied, engine.allowed(allow))
        content, summary = run.run(folds)
        summary.describe_bad_values(log, _rejects_name(log))
        contents = {"": content, **run.fold_states}
        states = {prefix: State(decode_state(each, "state")) for prefix, each in contents.items()}
        tables = {}
        for name in list(sink.frames):  # Such as "test" or "fold-1/train".
            source, plan = supplied.get(name, sources[0]), states["".join(name.rpartition("/")[:2])]._plan
            table = sink.frames.pop(name).with_columns(pl.last() - run.first_rows.get(name, 0))
            theirs = engine.match_input_columns(source, plan.inputs, [], [], keep_extra=False).columns
            tables[name] = like_input(source, table, _untouched(plan, theirs), to)
        each = [Fold(tables[f"{p}train"], tables[f"{p}validation"], states[p]) for p in run.fold_states]
        rejects = _rejects(log, [*sources, *supplied.values()], to)
    return Fitted(
        tables["train"],
        tables.get("validation"),
        tables.get("test"),
        states[""],
        each,
        python_summary(summary),
        rejects,
    )


def _restored(
    content: bytes,
    folder: str,
    paths: Sequence[str],
    digests: Mapping[str, str | None],
    tables: Mapping[str, str],
) -> State:
    """Opens a pickle, whose `paths` are relative to `folder`. Its name and arguments must stay as they are.

    If those files are gone, the working folder is used, if its joined tables have the same bytes.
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
        _warn([text])
    return state


def _digest(path: str) -> str | None:
    """None unless it is a file."""
    if not Path(path).is_file():
        return None
    with python_errors(), Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _warn(texts: Sequence[str]) -> None:
    for text in texts:
        warnings.warn(text, stacklevel=3)


def _source(data: Any, layout: Layout, name: str = "the table") -> Source:
    return (
        open_table(os.fspath(data), layout) if isinstance(data, str | os.PathLike) else open_frame(data, name)
    )


def _untouched(plan: engine.Plan, theirs: Mapping[int, str]) -> dict[str, str]:
    """The input's own name for each output column that no step has changed."""
    return {c.name: theirs[c.slot] for c in plan.outputs if c.slot in theirs and not c.schema.missing}


def _rejects_name(log: engine.BadValueLog) -> str | None:
    return "the rejects" if log.policy.action == "reject" else None


def _rejects(log: engine.BadValueLog, sources: Sequence[Source], to: Library | None) -> Any:
    if log.policy.action != "reject":
        return None
    return to_library(pl.concat(log.rejects(sources, in_order=False)), to)
