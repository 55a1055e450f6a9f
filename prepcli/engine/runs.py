"""`Run`, through which other packages fit, apply, clean, invert, check and read tables.

Its methods import what only they need, so that `apply` does not load the code of `fit`.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import polars as pl

from prepcli.data.errors import UsageError
from prepcli.data.limits import MAX_COLUMNS
from prepcli.data.messages import quoted
from prepcli.data.settings import WriteOptions, output_of
from prepcli.engine.expectations import InputChecks, time_of
from prepcli.engine.guard import Guard, allowed
from prepcli.engine.options import Options
from prepcli.engine.plan import Plan
from prepcli.engine.saving import restore
from prepcli.engine.sinks import (
    FileSink,
    FitFolder,
    FrameSink,
    MatrixSink,
    NumberedFrame,
    TableSink,
    write_rejects,
)
from prepcli.engine.summary import Change, FitSummary, Summary
from prepcli.engine.transform import ApplyRun
from prepcli.engine.workspace import Workspace
from prepcli.io.formats import format_of
from prepcli.io.outputs import Outputs
from prepcli.io.source import Source
from prepcli.recipe.expect import Expect
from prepcli.recipe.model import Recipe
from prepcli.recipe.state import SavedState

if TYPE_CHECKING:
    from prepcli.engine.check import FileScan
    from prepcli.engine.dataset import Dataset
    from prepcli.engine.fit import FitRun


@contextmanager
def run_to_files(options: Options, *inputs: str, streaming: bool = False) -> Iterator["Run"]:
    """Open a run that writes files. They are put in place together at the end, and never over `inputs`."""
    inputs = (*inputs, *options.supplied().values(), *options.history_tables())
    if inputs.count("-") > 1:
        raise UsageError("standard input can be read only once")
    workspace = Workspace(
        options.memory, options.cluster, options.progress, options.partition_rows, streaming
    )
    run = Run(options, workspace, Outputs(inputs))
    with run.outputs, workspace:
        yield run


@contextmanager
def run_in_memory(options: Options) -> Iterator["Run"]:
    """Open a run whose tables go to `frames`, and whose rejected rows go to `rejects`."""
    with Workspace(in_memory=True) as workspace:
        yield Run(options, workspace)


class Run:
    """The threads, memory, bad values and outputs of one command or call."""

    outputs: Outputs  # Unless it is in memory.

    def __init__(self, options: Options, workspace: Workspace, outputs: Outputs | None = None) -> None:
        self.options, self.workspace, self.log = options, workspace, options.bad_value_log()
        self.frames: dict[str, NumberedFrame] = {}  # Such as "test" or "fold-1/train".
        self.matrices: dict[str, tuple[Sequence[str], list[Any]]] = {}  # Instead of `frames`, for npz.
        self.rejects: pl.DataFrame | None = None
        self._allowed, self._now = allowed(options.allow), time_of(options.now)
        if outputs:
            self.outputs = outputs

    def reserve(self, *names: str) -> list[str]:
        """Refuse now any of these files, the rejects or the report that could not be written. Returns all."""
        rejects, report = self.options.rejects, self.options.report
        if rejects is not None and format_of(rejects) == "npz":
            raise UsageError("--rejects gets rows as they came, which npz cannot hold", hint="end it in .csv")
        # It also keeps `--report DATA`, with the name forgotten, from replacing a table.
        if report is not None and not report.lower().endswith((".html", ".htm")):
            raise UsageError(f"--report needs a name that ends in .html, not {quoted(report)}")
        files = [name for name in (*names, rejects, report) if name is not None]
        for name in files:
            self.outputs.reserve(name)
        return files

    def write_report(self, page: str) -> str | None:
        with self.outputs.create(str(self.options.report), atomic=True) as file:
            file.write(page.encode(errors="replace"))  # A file's name may not be Unicode.
        return self.options.report

    def dataset(self, recipe: Recipe, sources: Sequence[Source]) -> "Dataset":
        """Read the data of a recipe, with a log of bad values of its own."""
        from prepcli.engine.dataset import Dataset

        return Dataset(recipe, sources, self.workspace, self.options.bad_value_log())

    def dry_fit(self, data: "Dataset") -> "FitRun":
        """A fit, ready to `run`, that checks every split and writes nothing."""
        from prepcli.engine.fit import FitRun

        return FitRun(data, TableSink("frame"))

    def fit(
        self,
        recipe: Recipe,
        sources: Sequence[Source],
        supplied: Mapping[str, Source],
        folds: int = 0,
        folder: str | None = None,
        state_only: bool = False,
        force: bool = False,
    ) -> tuple["FitRun", bytes, FitSummary]:
        """Split, fit and write the splits. Returns the fit, its state (not yet written) and its summary."""
        from prepcli.engine.fit import FitRun

        place, format = None, self.options.format or sources[0].output_format
        if folder is not None:
            place = FitFolder(folder, self.outputs, None if state_only else format, force)
            place.reserve(["train"])  # Before the long read, as far as the files are known.
        sink = (
            TableSink(output_of(format))
            if state_only
            else self._sink(place.table_path("train") if place else "", recipe.write)
        )
        dataset = self.dataset(recipe, sources)
        self.log = dataset.bad_value_log
        fitting = FitRun(dataset, sink, place, supplied, self._allowed, self.options.report is not None)
        state, summary = fitting.run(folds)
        rejects = self._keep_rejects([*sources, *supplied.values()], recipe.write, in_order=False)
        summary.describe_bad_values(self.log, rejects)
        return fitting, state, summary

    def apply(
        self,
        state: SavedState,
        plan: Plan,
        sources: Sequence[Source],
        names: Sequence[str],
        history: Sequence[Source] | None = None,
        summarize: bool = True,
    ) -> Summary:
        """Transform the sources into one table, or into one each if `names` has a name for each.

        Without `summarize`, which takes time, the summary has only the guard's warnings.
        """
        applying = ApplyRun(plan, self.workspace, self.log, self._guard(state, plan))
        files = [applying.match_columns(source) for source in sources]
        applying.read_history(files, history)
        if len(names) == 1:
            applying.write_one_table(files, self._sink(names[0], state.write, plan), names[0])
        else:
            for _, alike in groupby(zip(files, names, strict=True), lambda pair: PurePath(pair[1]).suffix):
                own_files, own_names = zip(*alike, strict=True)
                applying.write_table_per_file(
                    own_files, self._sink(own_names[0], state.write, plan), own_names
                )
        self.log.check_max_bad(applying.rows)
        rejects = self._keep_rejects(sources, state.write)
        summary = applying.summary(rejects) if summarize else Summary()
        summary.note(applying.check_guard())
        summary.describe_zeroed(applying.written.zeroed)
        if summarize:
            summary.describe_columns(applying.columns.values(), applying.written.missing)
            summary.describe_new_missing(plan, state, [applying.written.tally])
        return summary

    def clean(self, recipe: Recipe, sources: Sequence[Source], names: Sequence[str]) -> tuple[Summary, Plan]:
        """Clean the sources into one table, or one each as in `apply`. Also returns the last one's plan."""
        from prepcli.engine.clean import CleanRun

        cleaning = CleanRun(recipe, self.workspace, self.log, self._allowed, self._now)
        sinks = [self._sink(name, recipe.write) for name in names]
        tables = [sources] if len(names) == 1 else [[source] for source in sources]
        plans = [cleaning.write(*each) for each in zip(tables, sinks, names, strict=True)]
        summary = cleaning.summary
        self.log.check_max_bad(summary.rows_read)
        cleaning.check_expectations()
        rejects = self._keep_rejects(sources, recipe.write, cleaning.rejects_in_order)
        summary.describe_bad_values(self.log, rejects)
        if rejects is not None and summary.bad_values:
            summary.left_out["rejected"] = len(self.log.rows())
        summary.note(self.workspace.notes)
        return summary, plans[-1]

    def invert(
        self, state: SavedState, plan: Plan, source: Source, aliases: Mapping[str, str], name: str
    ) -> tuple[Summary, dict[str, str]]:
        """Undo the steps. Returns the summary, and the source's name for each column that is unchanged."""
        from prepcli.engine.invert import Inversion

        wanted = {*source.columns, *aliases.values()}
        if any(column.members and column.members.unique & wanted for column in plan.outputs):
            plan = restore(state, "the state", unpack=True) if plan.matrix_columns <= MAX_COLUMNS else plan
        inversion, sink = Inversion(plan, source, aliases), self._sink(name, state.write)
        if sink.format == "sparse":
            raise UsageError("`invert` gives a table, which npz cannot hold", hint="write CSV or Parquet")
        applying = ApplyRun(plan, self.workspace, self.log)
        applying.write(inversion.spec(sink.format), [(source, inversion.origin)], sink, name)
        self.log.check_max_bad(applying.rows)
        summary = applying.summary(self._keep_rejects([source], state.write))
        for node in inversion.undone:
            names = [column.name for column in node.context.columns]
            summary.changes.append(Change(node.step.name, names, "undone", summary.rows, node.number))
        summary.note(inversion.notes)
        return summary, inversion.untouched()

    def scan(self, state: SavedState, plan: Plan, state_name: str) -> "FileScan":
        """The pass of `check`, ready to `run` on files."""
        from prepcli.engine.check import FileScan

        return FileScan(state, self._guard(state, plan), state_name, self.log.policy)

    def _guard(self, state: SavedState, plan: Plan) -> Guard:
        ids, checks = state.train.unique_id, None
        if ids or state.expect:
            checks = InputChecks(state.expect or Expect(), self.workspace, self._now, ids).use(plan)
        return Guard(plan, state.train, self._allowed, state.expect, checks)

    def _sink(self, name: str, write: WriteOptions, plan: Plan | None = None) -> TableSink:
        """Create the sink for `name` and other tables of its format. It records any `plan`'s digest."""
        asked = self.options.format
        sink: TableSink
        if self.workspace.in_memory:
            sink = MatrixSink(write, self.matrices) if asked == "npz" else FrameSink(write, self.frames)
        else:
            format = asked if asked and not PurePath(name).suffix else format_of(name)
            if asked not in (None, format):
                raise UsageError(f"--format {asked} does not go with the name {quoted(name)}")
            sink = FileSink(name, format, write, self.outputs, self.workspace.executor)
        sink.features_only = self.options.features_only
        if plan and plan.digest:
            sink.set_state_digest(plan.digest)
        return sink

    def _keep_rejects(
        self, sources: Sequence[Source], write: WriteOptions, in_order: bool = True
    ) -> str | None:
        """Write the rejected rows, and return where. With none, an empty file replaces an earlier run's."""
        if self.log.policy.action != "reject":
            return None
        frames = self.log.rejects(sources, in_order)
        if self.options.rejects is None:
            self.rejects = pl.concat(frames, how="vertical_relaxed")
            return "the rejects"
        write_rejects(self.options.rejects, frames, write, self.outputs)
        return self.options.rejects
