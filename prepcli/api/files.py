"""`fit`, `apply`, `invert` and `explain`, from files to files."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from prepcli.api.options import Options, load_recipe, load_state, opened, overridden
from prepcli.api.reporting import FitReport
from prepcli.core.errors import UsageError
from prepcli.core.settings import Format, ReadOptions
from prepcli.core.words import quoted
from prepcli.engine.planning.paths import paths_of, stem_of
from prepcli.engine.running.applying import Stream, guard_for
from prepcli.engine.running.bad_values import Ledger
from prepcli.engine.running.delivery import Delivery, Pieces
from prepcli.engine.running.guard import allowed
from prepcli.engine.running.rendering import Written
from prepcli.engine.running.summary import Summary
from prepcli.files.reading.tables import open_table, open_tables
from prepcli.files.source import Source
from prepcli.files.states import state_path
from prepcli.files.writing.outputs import Outputs
from prepcli.files.writing.tables import format_of

if TYPE_CHECKING:
    from prepcli.engine.fitting.fit import FitSummary
    from prepcli.engine.planning.explaining import Explanation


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
    from prepcli.engine.fitting.destinations import ToFolder
    from prepcli.engine.fitting.fit import Fitting
    from prepcli.engine.fitting.jobs import Dataset
    from prepcli.files.fit_folder import FitFolder

    options, supplied = options or Options(), supplied or {}
    recipe, ledger = load_recipe(recipe_path, options), options.ledger()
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
        fitting = Fitting(Dataset(recipe, sources, workspace, ledger), destination, held_out, allowed(allow))
        fitting.on_trained = page.look if page else None
        state, summary = fitting.run(folds)
        summary.describe_bad_values(ledger, options.rejects)
        delivery.rejects(options.rejects, ledger, [*sources, *held_out.values()], in_order=False)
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
    ledger, written = options.ledger(), Written()
    plan.tables.redirect(plan.uses, side_tables or {})
    named = [*paths_of(use.step for use in plan.uses), *(side_tables or {}).values()]
    with options.outputs([path, *data, *named]) as outputs, options.workspace() as workspace:
        sources = open_tables(data, state.read)
        stream, delivery = Stream(workspace, ledger), Delivery(outputs, state.write, workspace.executor)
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
        summary = _finish(stream, ledger, delivery, sources, options, written)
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
    from prepcli.engine.running.inverting import Inversion

    options, path = options or Options(), state_path(path)
    state, plan = load_state(path, options)
    ledger, written = options.ledger(), Written()
    named = paths_of(use.step for use in plan.uses)
    with options.outputs([path, data, *named]) as outputs, options.workspace() as workspace:
        # The table is one that a model wrote, so the layout of the inputs says nothing about it.
        source = open_table(data, overridden(ReadOptions(blank_rows="keep"), options.read))
        inversion = Inversion(plan, source, aliases or {})
        format = _format(out, format)
        recipient = inversion.recipient(format)
        outputs.reserve(out)
        _reserve_rejects(options, outputs)
        stream, delivery = Stream(workspace, ledger), Delivery(outputs, state.write, workspace.executor)
        files = [(source, inversion.origin)]
        delivery.table(
            out, format, recipient.names, lambda encode: stream.pieces(recipient, files, encode, written)
        )
        summary = _finish(stream, ledger, delivery, [source], options, written)
    summary.columns = list(recipient.names)
    summary.describe_changes(plan, {"output": written.tally})
    summary.describe_undone(inversion.undone, written.rows)
    summary.note(inversion.notes)
    return summary


def explain_state(path: str, column: str | None = None) -> "Explanation":
    from prepcli.engine.planning.explaining import explain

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
    ledger: Ledger,
    delivery: Delivery,
    sources: Sequence[Source],
    options: Options,
    written: Written,
) -> Summary:
    ledger.limit(stream.rows)
    delivery.rejects(options.rejects, ledger, sources, in_order=True)
    summary = stream.summary(written, options.rejects)
    summary.files = delivery.files
    return summary
