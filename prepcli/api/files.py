"""`fit`, `apply`, `invert` and `explain`, from files to files."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from prepcli.api.options import Options, load_recipe, load_state, opened, overridden
from prepcli.data.errors import UsageError
from prepcli.data.messages import quoted
from prepcli.data.settings import Format, ReadOptions
from prepcli.engine.bad_values import BadValueLog
from prepcli.engine.guard import allowed
from prepcli.engine.output import Delivery, Pieces, Written
from prepcli.engine.paths import paths_of, stem_of
from prepcli.engine.summary import Summary
from prepcli.engine.transform import Stream, guard_for
from prepcli.io.formats import format_of, open_table, open_tables
from prepcli.io.outputs import Outputs
from prepcli.io.source import Source
from prepcli.recipe.state_file import STATE_NAME, decode_state, state_path

if TYPE_CHECKING:
    from prepcli.engine.dataset import Dataset, FittedJob
    from prepcli.engine.explain import Explanation
    from prepcli.engine.fit import FitSummary


def reserve_report(path: str | None, outputs: Outputs) -> None:
    if path is None:
        return
    # It also keeps `--report DATA`, with the name forgotten, from replacing a table.
    if not path.lower().endswith((".html", ".htm")):
        raise UsageError(f"--report needs a name that ends in .html, not {quoted(path)}")
    outputs.reserve(path)


def write_report(path: str, page: str, outputs: Outputs) -> None:
    with outputs.create(path) as file:
        file.write(_encoded(page))


class FitReport:
    def __init__(self, path: str, outputs: Outputs) -> None:
        reserve_report(path, outputs)
        self.path = path

    def look(self, data: "Dataset", trained: "FittedJob") -> None:
        from prepcli.analysis.report.fit_page import snapshot

        self._taken = snapshot(data, trained)

    def content(self, recipe: str, data: Sequence[str], state: bytes, summary: "FitSummary") -> bytes:
        from prepcli.analysis.report.fit_page import fit_page

        return _encoded(fit_page(recipe, data, decode_state(state, STATE_NAME), summary, self._taken))


def _encoded(page: str) -> bytes:
    return page.encode(errors="replace")  # A file's name may not be Unicode.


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
) -> "FitSummary":
    """`supplied` maps "validation" or "test" to the file that is that part. `allow` is for those files."""
    from prepcli.engine.dataset import Dataset
    from prepcli.engine.destinations import FitFolder, ToFolder
    from prepcli.engine.fit import FitRun

    options, supplied = options or Options(), supplied or {}
    recipe, bad_value_log = load_recipe(recipe_path, options), options.bad_value_log()
    if folder == "-":
        raise UsageError("`fit` writes several files, so -o must be a folder")
    with (
        options.outputs([recipe_path, *data, *supplied.values(), *paths_of(recipe.steps())]) as outputs,
        options.workspace(streaming=False) as workspace,
    ):
        sources, held_out = (
            opened(recipe, data),
            dict(zip(supplied, opened(recipe, supplied.values()), strict=True)),
        )
        place, delivery = (
            FitFolder(folder, outputs, force),
            Delivery(outputs, recipe.write, workspace.executor),
        )
        destination = ToFolder(place, delivery, format or sources[0].format, state_only)
        destination.expect(["train"], [])  # Before the long read, as far as the files are known.
        _reserve_rejects(options, outputs)
        page = None if report is None else FitReport(report, outputs)
        fitting = FitRun(
            Dataset(recipe, sources, workspace, bad_value_log), destination, held_out, allowed(allow)
        )
        fitting.on_trained = page.look if page else None
        state, summary = fitting.run(folds)
        summary.describe_bad_values(bad_value_log, options.rejects)
        delivery.rejects(options.rejects, bad_value_log, [*sources, *held_out.values()], in_order=False)
        if page:
            delivery.content(page.path, page.content(recipe_path, data, state, summary))
        destination.state("", state)
        place.remove_stale()
    summary.files = delivery.files
    return summary


def apply_files(
    path: str,
    data: Sequence[str],
    out: str = "-",
    options: Options | None = None,
    format: Format | None = None,
    side_tables: Mapping[str, str] | None = None,
    allow: Sequence[str] = (),
) -> Summary:
    """Several inputs make one table, unless `out` is a folder.

    `side_tables` maps the stem of a side table's name to the file to read in its place. `allow` names
    the outcomes, such as "unseen", that do not stop the run however many rows have them.
    """
    options, path = options or Options(), state_path(path)
    state, plan = load_state(path, options)
    bad_value_log, written = options.bad_value_log(), Written()
    plan.tables.redirect(plan.step_nodes, side_tables or {})
    named = [*paths_of(node.step for node in plan.step_nodes), *(side_tables or {}).values()]
    with options.outputs([path, *data, *named]) as outputs, options.workspace() as workspace:
        sources = open_tables(data, state.read)
        stream, delivery = (
            Stream(workspace, bad_value_log),
            Delivery(outputs, state.write, workspace.executor),
        )
        stream.guard, stream.is_piped = guard_for(plan, state.train, allowed(allow)), _is_pipe(out)
        files = list(zip(sources, stream.origins(plan, sources), strict=True))
        if out.endswith("/") or (out != "-" and Path(out).is_dir()):
            paths = [_own_file(out, *pair, format) for pair in zip(data, sources, strict=True)]
            tables: Iterable[tuple[Sequence[str], Pieces]] = (
                table
                for own_format, like in groupby(files, lambda file: format or file[0].format)
                for table in stream.applied_apart(plan, list(like), own_format, written)
            )
        else:
            paths = [out]
            tables = (stream.applied(plan, files, _format(name, format), written) for name in paths)
        formats = [_format(name, format) for name in paths]
        for name in paths:
            outputs.reserve(name)
        _reserve_rejects(options, outputs)
        names: dict[str, None] = {}
        for name, own_format, (columns, pieces) in zip(paths, formats, tables, strict=True):
            delivery.table(name, own_format, columns, pieces)
            names |= dict.fromkeys(columns)
        summary = _finish(stream, bad_value_log, delivery, sources, options, written)
        summary.note(stream.warnings(plan))
    summary.describe_applied(plan, state, names, written)
    return summary


def invert_file(
    path: str,
    data: str,
    out: str = "-",
    options: Options | None = None,
    aliases: Mapping[str, str] | None = None,
    format: Format | None = None,
) -> Summary:
    """`aliases` maps a column of the table to the output that it is to be undone as."""
    from prepcli.engine.invert import Inversion

    options, path = options or Options(), state_path(path)
    state, plan = load_state(path, options)
    bad_value_log, written = options.bad_value_log(), Written()
    named = paths_of(node.step for node in plan.step_nodes)
    with options.outputs([path, data, *named]) as outputs, options.workspace() as workspace:
        # The table is one that a model wrote, so the layout of the inputs says nothing about it.
        source = open_table(data, overridden(ReadOptions(blank_rows="keep"), options.read))
        inversion = Inversion(plan, source, aliases or {})
        format = _format(out, format)
        spec = inversion.spec(format)
        outputs.reserve(out)
        _reserve_rejects(options, outputs)
        stream, delivery = (
            Stream(workspace, bad_value_log),
            Delivery(outputs, state.write, workspace.executor),
        )
        files = [(source, inversion.origin)]
        delivery.table(out, format, spec.names, lambda encode: stream.pieces(spec, files, encode, written))
        summary = _finish(stream, bad_value_log, delivery, [source], options, written)
    summary.columns = list(spec.names)
    summary.describe_changes(plan, {"output": written.tally})
    summary.describe_undone(inversion.undone, written.rows)
    summary.note(inversion.notes)
    return summary


def explain_state(path: str, column: str | None = None) -> "Explanation":
    from prepcli.engine.explain import explain

    return explain(*load_state(state_path(path), Options()), column)


def _format(out: str, asked: Format | None) -> Format:
    if asked and not PurePath(out).suffix:
        return asked
    if asked and asked != format_of(out):
        raise UsageError(f"--format {asked} does not go with the name {quoted(out)}")
    return format_of(out)


def _is_pipe(out: str) -> bool:
    return out == "-" or out.startswith(("/dev/stdout", "/dev/fd/")) or Path(out).is_fifo()


def _own_file(folder: str, path: str, source: Source, format: Format | None) -> str:
    if path == "-":
        raise UsageError(
            "standard input has no name to give a file in a folder", hint="give -o a file's name"
        )
    return str(PurePath(folder, f"{stem_of(path)}.{format or source.format}"))


def _reserve_rejects(options: Options, outputs: Outputs) -> None:
    if options.rejects is not None:
        format_of(options.rejects)
        outputs.reserve(options.rejects)


def _finish(
    stream: Stream,
    bad_value_log: BadValueLog,
    delivery: Delivery,
    sources: Sequence[Source],
    options: Options,
    written: Written,
) -> Summary:
    bad_value_log.limit(stream.rows)
    delivery.rejects(options.rejects, bad_value_log, sources, in_order=True)
    summary = stream.summary(written, options.rejects)
    summary.files = delivery.files
    return summary
