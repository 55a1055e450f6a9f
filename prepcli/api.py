"""What the commands call. These functions return results and print nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from prepcli.core.errors import PrepcliError, UsageError
from prepcli.core.settings import Format, Layout, ReadOptions
from prepcli.core.state import State
from prepcli.core.words import quoted
from prepcli.engine.applying import Stream
from prepcli.engine.bad_values import Ledger, Policy
from prepcli.engine.delivery import Delivery
from prepcli.engine.paths import folder_of, locate_recipe, paths_of
from prepcli.engine.plan import Plan
from prepcli.engine.rendering import Written
from prepcli.engine.saving import restore
from prepcli.engine.summary import Summary
from prepcli.engine.workspace import Progress, Workspace
from prepcli.files.reading.tables import open_table
from prepcli.files.source import Source
from prepcli.files.states import read_state, state_path
from prepcli.files.writing.outputs import Outputs
from prepcli.files.writing.tables import format_of

if TYPE_CHECKING:
    from prepcli.engine.explaining import Explanation
    from prepcli.engine.fitting import FitSummary


@dataclass(frozen=True)
class Options:
    """What `fit`, `apply` and `invert` share."""

    read: Mapping[str, Any] = field(default_factory=dict)  # `read:` options, which win over the recipe's.
    on_bad_value: str = "stop"
    rejects: str | None = None
    max_bad: str = "5%"
    progress: Progress | None = None
    partition_rows: int | None = None
    memory: str | None = None
    cluster: str | None = None

    def ledger(self) -> Ledger:
        if self.rejects is not None and self.on_bad_value != "stop":
            raise UsageError("--on-bad-value and --rejects exclude each other")
        action = (
            "reject" if self.rejects is not None else "missing" if self.on_bad_value == "missing" else "stop"
        )
        return Ledger(Policy(action, self.max_bad))  # type: ignore[arg-type]

    def workspace(self, streaming: bool = True) -> Workspace:
        return Workspace(self.memory, self.cluster, self.progress, self.partition_rows, streaming)

    def outputs(self, inputs: Sequence[str]) -> Outputs:
        if list(inputs).count("-") > 1:
            raise UsageError("standard input can be read only once")
        return Outputs(inputs)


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
) -> "FitSummary":
    """`supplied` maps "validation" or "test" to the file that is that part."""
    from prepcli.engine.fitting import Fitting, Request
    from prepcli.engine.loading import refuse
    from prepcli.files.fit_folder import FitFolder
    from prepcli.files.recipes.loading import read_recipe

    options, supplied = options or Options(), supplied or {}
    recipe, ledger = read_recipe(recipe_path), options.ledger()
    recipe.read = _overridden(recipe.read, options.read)
    locate_recipe(recipe, folder_of(recipe_path))
    if folder == "-":
        raise UsageError("`fit` writes several files, so -o must be a folder")
    with (
        options.outputs([recipe_path, *data, *supplied.values(), *paths_of(recipe.steps())]) as outputs,
        options.workspace(streaming=False) as workspace,
    ):
        try:
            sources = [open_table(path, recipe.read) for path in data]
            held_out = {part: open_table(path, recipe.read) for part, path in supplied.items()}
        except PrepcliError:
            refuse(recipe.mistakes)
            raise
        request = Request(folder, format or sources[0].format, held_out, folds, state_only, options.rejects)
        place = FitFolder(folder, outputs, force)
        place.reserve([] if state_only else [f"train.{request.format}"])
        _reserve_rejects(options, outputs)
        summary = Fitting(
            recipe, request, workspace, ledger, Delivery(outputs, recipe.write, workspace.executor)
        ).run(sources, place.reserve)
        place.remove_stale()
    return summary


def apply_files(
    path: str,
    data: Sequence[str],
    out: str = "-",
    options: Options | None = None,
    format: Format | None = None,
) -> Summary:
    """Several inputs make one table, unless `out` is a folder."""
    options, path = options or Options(), state_path(path)
    state, plan = _load(path, options)
    ledger, written = options.ledger(), Written()
    named = paths_of(use.step for use in plan.uses)
    with options.outputs([path, *data, *named]) as outputs, options.workspace() as workspace:
        sources = [open_table(each, state.read) for each in data]
        stream, delivery = Stream(workspace, ledger), Delivery(outputs, state.write, workspace.executor)
        files = list(zip(sources, stream.origins(plan, sources), strict=True))
        if out.endswith("/") or (out != "-" and Path(out).is_dir()):
            tables = [
                (_own_file(out, each, file[0], format), [file])
                for each, file in zip(data, files, strict=True)
            ]
        else:
            tables = [(out, files)]
        formats = [_format(name, format) for name, _ in tables]
        for name, _ in tables:
            outputs.reserve(name)
        _reserve_rejects(options, outputs)
        names: dict[str, None] = {}
        for (name, group), own_format in zip(tables, formats, strict=True):
            columns, pieces = stream.applied(plan, group, own_format, written)
            delivery.table(name, own_format, columns, pieces)
            names |= dict.fromkeys(columns)
        summary = _finish(stream, ledger, delivery, sources, options, written)
    summary.describe_columns(plan, names, written.gaps)
    summary.describe_changes(plan, {"output": written.tally})
    summary.describe_new_gaps(plan, state, [written.tally])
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
    from prepcli.engine.inverting import Inversion

    options, path = options or Options(), state_path(path)
    state, plan = _load(path, options)
    ledger, written = options.ledger(), Written()
    named = paths_of(use.step for use in plan.uses)
    with options.outputs([path, data, *named]) as outputs, options.workspace() as workspace:
        # The table is one that a model wrote, so the layout of the inputs says nothing about it.
        source = open_table(data, _overridden(ReadOptions(), options.read))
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
    from prepcli.engine.explaining import explain

    return explain(*_load(state_path(path), Options()), column)


def _load(path: str, options: Options) -> tuple[State, Plan]:
    state = read_state(path)
    if options.read:
        from prepcli.engine.meanings import overridden_inputs

        flags = _overridden(ReadOptions(), options.read)
        layout = {name: value for name, value in options.read.items() if name in Layout.__struct_fields__}
        state = replace(
            state, read=replace(state.read, **layout), inputs=overridden_inputs(state.inputs, flags)
        )
    return state, restore(state, path, folder_of(path))


def _overridden(options: ReadOptions, flags: Mapping[str, Any]) -> ReadOptions:
    if not flags:
        return options
    from prepcli.files.recipes.loading import read_problems

    for option, problem in read_problems(ReadOptions(**flags)):
        raise UsageError(f"--{option} {problem}")
    return replace(options, **flags)


def _format(out: str, asked: Format | None) -> Format:
    if asked and not PurePath(out).suffix:
        return asked
    if asked and asked != format_of(out):
        raise UsageError(f"--format {asked} does not go with the name {quoted(out)}")
    return format_of(out)


def _own_file(folder: str, path: str, source: Source, format: Format | None) -> str:
    if path == "-":
        raise UsageError(
            "standard input has no name to give a file in a folder", hint="give -o a file's name"
        )
    stem = PurePath(Path(path).absolute().name.removesuffix(".gz").removesuffix(".zst")).stem
    return str(PurePath(folder, f"{stem}.{format or source.format}"))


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
    summary = Summary(rows_read=stream.rows, rows={"output": written.rows}, files=delivery.files)
    summary.note(stream.notes)
    summary.describe_bad_values(ledger, options.rejects)
    return summary
