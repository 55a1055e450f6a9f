"""`fit`, `apply`, `invert` and `explain`, from files to files."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath

import polars as pl

from prepcli import engine
from prepcli.api.options import DEFAULTS, Options, load_recipe, load_state, opened
from prepcli.api.run import Run
from prepcli.data.errors import UsageError
from prepcli.data.messages import quoted
from prepcli.data.settings import ReadOptions, WriteOptions
from prepcli.io.formats import format_of, open_table, open_tables
from prepcli.io.outputs import Outputs
from prepcli.recipe.paths import paths_of, stem_of
from prepcli.recipe.state_file import STATE_NAME, decode_state


@dataclass
class FileRun(Run):
    outputs: Outputs

    def reserve(self, *names: str) -> list[str]:
        """Refuse now any of these files, the rejects or the report that could not be written. Returns all."""
        rejects, report = self.options.rejects, self.options.report
        if rejects is not None:
            format_of(rejects)
        # It also keeps `--report DATA`, with the name forgotten, from replacing a table.
        if report is not None and not report.lower().endswith((".html", ".htm")):
            raise UsageError(f"--report needs a name that ends in .html, not {quoted(report)}")
        files = [name for name in (*names, rejects, report) if name is not None]
        for name in files:
            self.outputs.reserve(name)
        return files

    def sink(self, name: str, write: WriteOptions) -> engine.TableSink:
        asked = self.options.format
        format = asked if asked and not PurePath(name).suffix else format_of(name)
        if asked not in (None, format):
            raise UsageError(f"--format {asked} does not go with the name {quoted(name)}")
        return engine.FileSink(name, format, write, self.outputs, self.workspace.executor)

    def keep_rejects(self, frames: Iterable[pl.DataFrame], write: WriteOptions) -> str:
        path = str(self.options.rejects)
        engine.write_rejects(path, frames, write, self.outputs)
        return path

    def write_report(self, page: str) -> str | None:
        with self.outputs.create(str(self.options.report), atomic=True) as file:
            file.write(page.encode(errors="replace"))  # A file's name may not be Unicode.
        return self.options.report


@contextmanager
def file_run(options: Options, *inputs: str, streaming: bool = False) -> Iterator[FileRun]:
    """Its files are put in place together at the end, and none may replace one of the `inputs`."""
    log, inputs = options.bad_value_log(), (*inputs, *options.supplied().values())
    if inputs.count("-") > 1:
        raise UsageError("standard input can be read only once")
    with Outputs(inputs) as outputs, options.workspace(streaming) as workspace:
        yield FileRun(options, log, workspace, outputs)


def fit_files(
    recipe_path: str,
    data: Sequence[str],
    folder: str,
    options: Options = DEFAULTS,
    folds: int = 0,
    state_only: bool = False,
    force: bool = False,
) -> engine.FitSummary:
    """Split the data, fit the recipe on train, and write the splits and the state to a folder."""
    recipe, given = load_recipe(recipe_path, options), options.supplied()
    if folder == "-":
        raise UsageError("`fit` writes several files, so -o must be a folder")
    with file_run(options, recipe_path, *data, *paths_of(recipe.steps())) as run:
        sources, supplied = (
            opened(recipe, data),
            dict(zip(given, opened(recipe, given.values()), strict=True)),
        )
        format = options.format or sources[0].output_format
        place = engine.FitFolder(folder, run.outputs, None if state_only else format, force)
        place.reserve(["train"])  # Before the long read, as far as the files are known.
        others = run.reserve()
        sink = engine.TableSink(format) if state_only else run.sink(place.table_path("train"), recipe.write)
        fitting, state, summary = run.fit(recipe, sources, supplied, sink, folds, place)
        if sample := fitting.train_sample:
            from prepcli.analysis.report.fit_page import fit_page

            run.write_report(fit_page(recipe_path, data, decode_state(state, STATE_NAME), summary, sample))
        summary.files += [*others, place.write_state("", state)]
        place.remove_stale()
    return summary


def apply_files(path: str, data: Sequence[str], out: str, options: Options = DEFAULTS) -> engine.Summary:
    """Transform files with the state at `path`. They make one table, unless `out` is a folder."""
    state, plan, inputs = load_state(path, options)
    with file_run(options, *inputs, *data, streaming=True) as run:
        sources, names = open_tables(data, state.read), [out]
        if out.endswith("/") or (out != "-" and Path(out).is_dir()):
            if "-" in data:
                hint = "give -o a file's name"
                raise UsageError("standard input has no name to give a file in a folder", hint=hint)
            names = [
                str(PurePath(out, f"{stem_of(file)}.{options.format or source.output_format}"))
                for file, source in zip(data, sources, strict=True)
            ]
        files = run.reserve(*names)
        summary = run.apply(state, plan, sources, names)
    summary.files = files
    return summary


def invert_file(
    path: str, data: str, out: str, options: Options, aliases: Mapping[str, str]
) -> engine.Summary:
    """Undo a state's steps on a file. `aliases` maps a column of it to the output that it stands for."""
    state, plan, inputs = load_state(path, options)
    with file_run(options, *inputs, data, streaming=True) as run:
        # The table is one that a model wrote, so the layout of the inputs says nothing about it.
        source, files = open_table(data, options.overriding(ReadOptions(blank_rows="keep"))), run.reserve(out)
        summary, _ = run.invert(state, plan, source, aliases, out)
    summary.files = files
    return summary


def explain_state(path: str, column: str | None = None) -> "engine.Explanation":
    state, plan, _ = load_state(path)
    return engine.explain_plan(state, plan, column)
