"""`fit`, `apply`, `invert` and `explain`, from files to files."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path, PurePath

from prepcli import engine
from prepcli.api.options import Options, load_recipe, load_state, opened, overridden
from prepcli.data.errors import UsageError
from prepcli.data.messages import quoted
from prepcli.data.settings import Format, ReadOptions, WriteOptions
from prepcli.io.formats import format_of, open_table, open_tables
from prepcli.io.outputs import Outputs
from prepcli.io.source import Source
from prepcli.recipe.paths import paths_of, stem_of
from prepcli.recipe.state_file import STATE_NAME, decode_state, state_path


def fit_files(
    recipe_path: str,
    data: Sequence[str],
    folder: str,
    options: Options | None = None,
    *,
    supplied: Mapping[str, str] | None = None,
    folds: int = 0,
    format: Format | None = None,
    state_only: bool = False,
    force: bool = False,
    report: str | None = None,
    allow: Sequence[str] = (),
) -> engine.FitSummary:
    """Split the data, fit the recipe on train, and write the splits and the state to a folder.

    `supplied` maps "validation" or "test" to the file that holds that set. `allow` is for those files.
    """
    options, supplied = options or Options(), supplied or {}
    recipe, log = load_recipe(recipe_path, options), options.bad_value_log()
    if folder == "-":
        raise UsageError("`fit` writes several files, so -o must be a folder")
    inputs = [recipe_path, *data, *supplied.values(), *paths_of(recipe.steps())]
    with options.outputs(inputs) as outputs, options.workspace(streaming=False) as workspace:
        sources, held_out = opened(recipe, data), opened(recipe, supplied.values())
        format = format or sources[0].output_format
        place = engine.FitFolder(folder, outputs, None if state_only else format, force)
        place.reserve(["train"])  # Before the long read, as far as the files are known.
        _reserve_rejects(options, outputs)
        reserve_report(report, outputs)
        sink = (
            engine.TableSink(format)
            if state_only
            else engine.FileSink(place.table_path("train"), format, recipe.write, outputs, workspace.executor)
        )
        given, allowed = dict(zip(supplied, held_out, strict=True)), engine.allowed(allow)
        dataset = engine.Dataset(recipe, sources, workspace, log)
        run = engine.FitRun(dataset, sink, place, given, allowed, sample_train=report is not None)
        state, summary = run.run(folds)
        summary.describe_bad_values(log, options.rejects)
        if options.rejects is not None:
            rejects = log.rejects([*sources, *held_out], in_order=False)
            engine.write_rejects(options.rejects, rejects, recipe.write, outputs)
        if report is not None and run.train_sample:
            from prepcli.analysis.report.fit_page import fit_page

            page = fit_page(recipe_path, data, decode_state(state, STATE_NAME), summary, run.train_sample)
            write_report(report, page, outputs)
        summary.files += filter(None, [options.rejects, report, place.write_state("", state)])
        place.remove_stale()
    return summary


def apply_files(
    path: str,
    data: Sequence[str],
    out: str = "-",
    options: Options | None = None,
    format: Format | None = None,
    side_tables: Mapping[str, str] | None = None,
    allow: Sequence[str] = (),
) -> engine.Summary:
    """Transform files with the state at `path`. They make one table, unless `out` is a folder.

    `side_tables` maps the stem of a joined table's file name to the file to read in its place. `allow` names
    the outcomes, such as "unseen", that do not stop the run however many rows have them.
    """
    options, path = options or Options(), state_path(path)
    state, plan = load_state(path, options)
    log, inputs = options.bad_value_log(), [path, *data, *redirect_tables(plan, side_tables or {})]
    with options.outputs(inputs) as outputs, options.workspace() as workspace:
        sources = open_tables(data, state.read)
        guard = engine.Guard(plan, state.train, engine.allowed(allow))
        apply_run = engine.ApplyRun(plan, workspace, log, guard)
        files = [apply_run.match_columns(source) for source in sources]
        to_folder = out.endswith("/") or (out != "-" and Path(out).is_dir())
        names = (
            [_name_in(out, *pair, format) for pair in zip(data, sources, strict=True)] if to_folder else [out]
        )
        formats = [_format(name, format) for name in names]
        for name in names:
            outputs.reserve(name)
        _reserve_rejects(options, outputs)
        for own_format, group in groupby(range(len(names)), formats.__getitem__):
            places = list(group)
            sink = engine.FileSink(names[places[0]], own_format, state.write, outputs, workspace.executor)
            if to_folder:
                apply_run.write_table_per_file([files[i] for i in places], sink, [names[i] for i in places])
            else:
                apply_run.write_one_table(files, sink, out)
        summary = _finish(apply_run, log, sources, names, options.rejects, state.write, outputs)
        summary.note(apply_run.check_guard())
    summary.describe_applied(plan, state, apply_run.written)
    return summary


def invert_file(
    path: str,
    data: str,
    out: str = "-",
    options: Options | None = None,
    aliases: Mapping[str, str] | None = None,
    format: Format | None = None,
) -> engine.Summary:
    """Undo a state's steps on a file. `aliases` maps a column of it to the output that it stands for."""
    options, path = options or Options(), state_path(path)
    state, plan = load_state(path, options)
    log, inputs = options.bad_value_log(), [path, data, *paths_of(node.step for node in plan.step_nodes)]
    with options.outputs(inputs) as outputs, options.workspace() as workspace:
        # The table is one that a model wrote, so the layout of the inputs says nothing about it.
        source = open_table(data, overridden(ReadOptions(blank_rows="keep"), options.read))
        inversion, format = engine.Inversion(plan, source, aliases or {}), _format(out, format)
        spec, apply_run = inversion.spec(format), engine.ApplyRun(plan, workspace, log)
        outputs.reserve(out)
        _reserve_rejects(options, outputs)
        sink = engine.FileSink(out, format, state.write, outputs, workspace.executor)
        apply_run.write(spec, [(source, inversion.origin)], sink, out)
        summary = _finish(apply_run, log, [source], [out], options.rejects, state.write, outputs)
    summary.describe_undone(inversion.undone, apply_run.written.rows)
    summary.note(inversion.notes)
    return summary


def explain_state(path: str, column: str | None = None) -> "engine.Explanation":
    return engine.explain_plan(*load_state(state_path(path), Options()), column)


def redirect_tables(plan: engine.Plan, side_tables: Mapping[str, str]) -> list[str]:
    """Have other files read in place of joined tables. Returns every path that no output may replace."""
    plan.tables.redirect(plan.step_nodes, side_tables)
    return [*paths_of(node.step for node in plan.step_nodes), *side_tables.values()]


def reserve_report(path: str | None, outputs: Outputs) -> None:
    if path is None:
        return
    # It also keeps `--report DATA`, with the name forgotten, from replacing a table.
    if not path.lower().endswith((".html", ".htm")):
        raise UsageError(f"--report needs a name that ends in .html, not {quoted(path)}")
    outputs.reserve(path)


def write_report(path: str, page: str, outputs: Outputs) -> None:
    with outputs.create(path, atomic=True) as file:
        file.write(page.encode(errors="replace"))  # A file's name may not be Unicode.


def _format(out: str, asked: Format | None) -> Format:
    if asked and not PurePath(out).suffix:
        return asked
    if asked and asked != format_of(out):
        raise UsageError(f"--format {asked} does not go with the name {quoted(out)}")
    return format_of(out)


def _name_in(folder: str, path: str, source: Source, format: Format | None) -> str:
    if path == "-":
        hint = "give -o a file's name"
        raise UsageError("standard input has no name to give a file in a folder", hint=hint)
    return str(PurePath(folder, f"{stem_of(path)}.{format or source.output_format}"))


def _reserve_rejects(options: Options, outputs: Outputs) -> None:
    if options.rejects is not None:
        format_of(options.rejects)
        outputs.reserve(options.rejects)


def _finish(
    apply_run: engine.ApplyRun,
    log: engine.BadValueLog,
    sources: Sequence[Source],
    files: list[str],
    rejects: str | None,
    write: WriteOptions,
    outputs: Outputs,
) -> engine.Summary:
    """Check the share of bad rows, write the rejected ones, and summarize the run."""
    log.check_max_bad(apply_run.rows)
    if rejects is not None:  # Even if there are none, so that those of an earlier run do not linger.
        engine.write_rejects(rejects, log.rejects(sources, in_order=True), write, outputs)
    summary = apply_run.summary(rejects)
    summary.files = files if rejects is None else [*files, rejects]
    return summary
