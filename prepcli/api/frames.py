"""`State` and `load`, and the results of the Python API."""

import dataclasses
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

from msgspec.structs import replace

from prepcli import engine
from prepcli.api.conversion import Library, check_library, converted, take_table, untouched_columns
from prepcli.api.opening import DEFAULTS, PathLike, history_of, open_any
from prepcli.api.provenance import path_digest
from prepcli.api.records import as_records, like, record_options
from prepcli.api.wording import index_hints, python_errors, python_summary, reworded
from prepcli.data.errors import UsageError
from prepcli.data.messages import listed, quoted
from prepcli.data.schema import single_names
from prepcli.data.settings import Action, FileLayout
from prepcli.engine import Options
from prepcli.io.outputs import Outputs
from prepcli.recipe.manifest import Manifest, read_manifest
from prepcli.recipe.paths import folder_of, paths_of
from prepcli.recipe.state_file import decode_state, digest_of, encode_state, state_bytes, state_path
from prepcli.steps.base import TableStep

if TYPE_CHECKING:
    from prepcli.analysis.drift.result import Check, FailOn

Allow: TypeAlias = (
    str | Sequence[str]
)  # Some of "unmatched", "unseen", "filled", "clipped" and `expect`'s keys.
_NO_SUMMARY = engine.Summary()
Table = TypeVar("Table")  # A pandas, PyArrow or Polars table.


@dataclass(frozen=True)
class Applied(Generic[Table]):
    """The result of `State.run`: the transformed `table`, a `summary` of the run, and any rejected rows."""

    table: Table
    summary: engine.Summary
    rejects: Any  # With `on_bad_value="reject"`: the rows as they came, with line and reason. Else None.


class State:
    """A fitted recipe, from `fit` or `load`. It never changes, so several threads can use one."""

    def __init__(
        self, content: bytes, name: str = "state", folder: str = ".", manifest: Manifest | None = None
    ) -> None:
        self._record, self._manifest = decode_state(content, name), manifest
        self._restore = partial(engine.restore, self._record, name, str(Path(folder).absolute()), {})
        self._plan = dataclasses.replace(self._restore(), digest=digest_of(content))
        self._tables: dict[str, str] = {}  # The files to read in place of joined tables, by stem.

    def __repr__(self) -> str:
        return f"<prepcli.State: {len(self._record.inputs)} inputs, {len(self.columns)} outputs>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the JSON and where its files are, so it opens in every later release."""
        digests = {os.path.relpath(file): _digest(file) for file in self._joined_files()}
        paths = [os.path.relpath(path) for path in paths_of(node.step for node in self._plan.step_nodes)]
        return _restored, (self._json("."), str(Path.cwd()) if paths else ".", paths, digests, self._tables)

    @property
    def columns(self) -> list[str]:
        """The names of all output columns, in order."""
        return single_names(self._plan.outputs)

    @property
    def features(self) -> list[str]:
        """The output columns that are not a target, id, group, time or weight."""
        return single_names(self._plan.features)

    @property
    def targets(self) -> list[str]:
        """The target, and any output columns that are made from it."""
        return [column.name for column in self._plan.outputs if column.role == "target"]

    @property
    def digest(self) -> str:
        """The SHA-256 of the file that it was loaded from, or of the JSON that `fit` made."""
        return str(self._plan.digest)

    @property
    def manifest(self) -> Manifest | None:
        """What made it. None if it was loaded from a folder that has no manifest of this state."""
        return self._manifest

    @python_errors()
    def pack(self, folder: PathLike, *, force: bool = False) -> None:
        """Write the state, its manifest, side tables and models to a folder that can be copied anywhere.

        Args:
            folder: Where to write them. `load` and the commands can open it.
            force: Replace files there that no earlier pack wrote.

        Example:
            >>> state = fit({"split": "none", "columns": {"x": ["scale"]}}, pl.DataFrame({"x": [1, 3]})).state
            >>> state.pack("release")
            >>> load("release").manifest.packed_from == state.digest
            True
        """
        from prepcli.api.packing import pack

        named = [*paths_of(node.step for node in self._plan.step_nodes), *self._tables.values()]
        packed = pack(self._record, self._plan, self._manifest, named, os.fspath(folder), force, self._tables)
        for text in packed.warnings:
            warnings.warn(text, stacklevel=3)

    @python_errors()
    def save(self, path: PathLike) -> None:
        """Write the state to a JSON file, atomically. `load` and the commands can open it."""
        path, named = os.fspath(path), paths_of(node.step for node in self._plan.step_nodes)
        with Outputs(named) as outputs, outputs.create(path) as file:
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
        return engine.explain_plan(self._record, self._plan, column, self._manifest)

    @python_errors("rejects")
    def apply(
        self,
        data: Any,
        *,
        history: Any = None,
        on_bad_value: Action = "stop",
        max_bad: int | str = "5%",
        allow: Allow = (),
        now: str | date | None = None,
        to: Library | None = None,
        sparse: bool = False,
        features_only: bool = False,
    ) -> Any:
        """Transform new data, giving one row for each row.

        Args:
            data: A pandas, Polars or PyArrow table, or the path of a table file. Or records: a dict
                gives a dict, and a list of dicts a list.
            history: The earlier rows, if the recipe has `lag`, `rolling` or `fill_forward`: records, a table,
                a path, a list of those, or "none" if `data` has all there are. They are not in the result.
            on_bad_value: "stop" raises for a value that a step cannot take; "missing" sets it to missing.
            max_bad: The most rows that may have bad values: a number, or a share such as "5%".
            allow: The outcomes ("unmatched", "unseen", "filled", "clipped") that only warn, however many
                rows have them. Any other raises `DataError` if most rows have it and train's did not.
                It also takes the other keys of the recipe's `expect`.
            now: The time that `expect: newest` counts from, in place of the clock: a datetime or ISO text.
            to: The library of the result. By default it is that of `data`, and Polars for a path.
            sparse: Return the features as a SciPy CSR matrix, which has the attributes `feature_names` and,
                for the roles that the result has, `y`, `ids`, `weight`, `groups` and `times`.
            features_only: Leave out every column that has a role.

        Example:
            >>> state = fit({"split": "none", "columns": {"x": ["scale"]}}, pl.DataFrame({"x": [1, 3]})).state
            >>> state.apply(pl.DataFrame({"x": [4]}), to="pandas")
                 x
            0  2.0
        """
        if on_bad_value == "reject":
            raise UsageError("`apply` could not give the rejected rows back", hint="use `run`, which does")
        return self._apply(
            data,
            Options(
                history=history,
                on_bad_value=on_bad_value,
                max_bad=max_bad,
                allow=allow,
                now=now,
                format="npz" if sparse else None,
                features_only=features_only,
            ),
            to,
        ).table

    @python_errors()
    def run(
        self,
        data: Any,
        *,
        history: Any = None,
        on_bad_value: Action = "stop",
        max_bad: int | str = "5%",
        allow: Allow = (),
        now: str | date | None = None,
        to: Library | None = None,
        sparse: bool = False,
        features_only: bool = False,
    ) -> Applied[Any]:
        """`apply`, with a summary of what was filled, clipped or unseen, and the warnings.

        It takes the arguments of `apply`, and also `on_bad_value="reject"`, which moves rows to `rejects`.

        Example:
            >>> state = fit({"split": "none", "columns": {"x": ["log"]}}, pl.DataFrame({"x": [1, 3]})).state
            >>> applied = state.run(pl.DataFrame({"x": [1, -1]}), on_bad_value="reject", max_bad=1)
            >>> applied.table["x"].to_list(), applied.rejects["x"].to_list()
            ([0.0], [-1])
        """
        return self._apply(
            data,
            Options(
                history=history,
                on_bad_value=on_bad_value,
                max_bad=max_bad,
                allow=allow,
                now=now,
                format="npz" if sparse else None,
                features_only=features_only,
            ),
            to,
            True,
        )

    @python_errors("rejects")
    def check(
        self,
        data: Any,
        *,
        fail_on: "FailOn" = "error",
        ignore: str | Sequence[str] = (),
        history: Any = None,
        on_bad_value: Action = "stop",
        max_bad: int | str = "5%",
        allow: Allow = (),
        now: str | date | None = None,
    ) -> "Check":
        """Find what would stop `apply`, and drift. The result has the fields of `prepcli check --json`.

        Args:
            data: A table or a path, or a list of those. The arguments not listed here are as in `apply`.
            fail_on: The least severity that makes `passed` false: "error", "drift" or "warning".
            ignore: The columns not to test for drift.

        Example:
            >>> state = fit({"split": "none", "expect": {"unique": "x"}}, pl.DataFrame({"x": [1, 3]})).state
            >>> found = state.check(pl.DataFrame({"x": [2, 2]}))
            >>> found.passed, found.problems[0].column
            (False, 'x')
        """
        from prepcli.api.analysis import check_tables

        options = Options(history=history, on_bad_value=on_bad_value, max_bad=max_bad, allow=allow, now=now)
        tables = data if isinstance(data, list | tuple) and data else [data]
        with engine.run_in_memory(options) as run:
            # A check reads the columns in more ways, which would add to the plan that `apply` shares.
            scan = run.scan(self._record, self._own_plan(), "state")
            found = check_tables(run, scan, tables, fail_on, [ignore] if isinstance(ignore, str) else ignore)
        for each in found.problems:
            each.message, each.hint = reworded(each.message), each.hint and reworded(each.hint, ["rejects"])
        for texts in found.notices, found.warnings:
            texts[:] = map(reworded, texts)
        return found

    @python_errors("on_bad_value", "rejects")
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
        with engine.run_in_memory(DEFAULTS) as run:
            source = open_any(data, FileLayout(blank_rows="keep"))
            _, untouched = run.invert(self._record, self._plan, source, aliases or {}, "")
            return take_table(run, "", source, untouched, None, to)

    def _apply(
        self, data: Any, options: Options, to: Library | None, summarize: bool = False
    ) -> Applied[Any]:
        """Unless it is to `summarize`, its warnings are issued, as from the caller of a public method."""
        check_library(to)
        records, given = as_records(data), data
        # `expect` describes a table, so a record on its own is exempt.
        saved = replace(self._record, expect=None) if isinstance(data, Mapping) else self._record
        if records is not None or options.history is not None:
            options = record_options(options, data, self._records)
        gives_records = records is not None and to is None and options.format is None
        if records is not None:
            columns = self._records.columns(records, "the record" if records is not data else "the records")
            is_plain = gives_records and not summarize
            if is_plain and (done := self._records.transform(columns, options, saved.expect)):
                for note in done.warnings:
                    warnings.warn(reworded(note.text), stacklevel=4)
                return Applied(like(data, done.records), _NO_SUMMARY, None)
            data = columns.source()
        with engine.run_in_memory(options) as run, index_hints(data):
            source = open_any(data, self._record.read)
            plan, history = self._plan, history_of(self._record, options)
            if plan.history_nodes:  # It will hold this call's earlier rows, so it is not shared.
                plan = self._own_plan()
            summary = python_summary(run.apply(saved, plan, [source], [""], history, summarize))
            table = take_table(
                run, "", source, untouched_columns(self._plan, source), 0 if summary.left_out else None, to
            )
        for text in () if summarize else summary.warnings:
            warnings.warn(text, stacklevel=4)
        if gives_records:
            return Applied(
                like(given, table), summary, None if run.rejects is None else run.rejects.to_dicts()
            )
        return Applied(table, summary, converted(run.rejects, to))

    @cached_property
    def _records(self) -> "engine.RecordTransformer":
        return engine.RecordTransformer(self._record, self._plan)

    def _own_plan(self) -> engine.Plan:
        plan = self._restore()
        plan.tables.redirect(plan.step_nodes, self._tables)
        return plan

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
    content, folder = state_bytes(path), folder_of(path)
    return State(content, path, folder, read_manifest(folder, digest_of(content)))._redirect(tables or {})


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
    return State(content, folder="." if has_moved else folder)._redirect(tables)


def _unpickled(content: bytes) -> State:
    """Opens a pickle of state format 1, which does not say what its paths are relative to."""
    state = State(content)
    if files := listed(map(quoted, state._joined_files())):
        text = (
            f"this pickle does not say where its joined tables are, so it will read {files}; if that is "
            "the right data, pickle it again, and if not, open it from the folder that it was made in"
        )
        warnings.warn(text, stacklevel=2)
    return state


def _digest(path: str) -> str | None:
    """None unless it is a file."""
    with python_errors():
        return path_digest(path) if Path(path).is_file() else None
