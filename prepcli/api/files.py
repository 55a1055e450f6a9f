"""`fit`, `apply`, `clean`, `invert`, `explain`, `diff` and `pack`, from files to files."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from prepcli import engine
from prepcli.api.opening import (
    DEFAULTS,
    history_of,
    load_cleaning_recipe,
    load_recipe,
    load_state,
    open_any,
    open_files,
    open_for_recipe,
    supplied_sets,
)
from prepcli.data.errors import PrepcliError, UsageError
from prepcli.data.messages import Note, listed, quoted
from prepcli.data.settings import ReadOptions
from prepcli.engine import Options
from prepcli.io.formats import format_of
from prepcli.io.inputs import printable
from prepcli.io.source import Source
from prepcli.recipe.manifest import read_manifest
from prepcli.recipe.paths import folder_of, paths_of, stem_of
from prepcli.recipe.state_file import STATE_NAME, decode_state, state_bytes

if TYPE_CHECKING:
    from prepcli.analysis.diff import Diff
    from prepcli.api.packing import Packed


def fit_files(
    recipe_path: str,
    data: Sequence[str],
    folder: str,
    options: Options = DEFAULTS,
    folds: int = 0,
    state_only: bool = False,
    force: bool = False,
    keep_layout: str | None = None,
) -> engine.Summary:
    """Split the data, fit the recipe on train, and write the splits and the state to a folder."""
    from prepcli.api.provenance import Provenance

    recipe = load_recipe(recipe_path, options)
    if keep_layout is not None:
        recipe.kept_plan = load_state(keep_layout)[1]
    if folder == "-" or _names_a_table(folder):
        hint = "for one table of all rows, use `prepcli clean`; for a folder of that name, end it in /"
        raise UsageError(
            f"`fit` writes several files, so -o must be a folder, not {quoted(folder)}", hint=hint
        )
    with engine.run_to_files(options, recipe_path, *data, *paths_of(recipe.steps())) as run:
        with Provenance(recipe, recipe_path, [*data, *options.supplied().values()]) as provenance:
            sources, supplied, others = (
                open_for_recipe(recipe, data),
                supplied_sets(recipe, options),
                run.reserve(),
            )
            provenance.check_unchanged()
            fitting, state, summary = run.fit(recipe, sources, supplied, folds, folder, state_only, force)
            manifest = provenance.manifest(state, summary, options.rejects).encoded()
        summary.note(run.workspace.notes)  # Neither is about the fit, so the manifest does not have them.
        summary.note(_layout_warning(str(Path(folder, STATE_NAME)), state))
        if sample := fitting.train_sample:
            from prepcli.analysis.report.fit_page import fit_page

            run.write_report(fit_page(recipe_path, data, decode_state(state, STATE_NAME), summary, sample))
        assert fitting.folder is not None
        summary.files += [*others, *fitting.folder.finish(state, manifest)]
    return summary


def _layout_warning(path: str, content: bytes) -> list[Note]:
    """Says how the new state's layout differs from that of the one that it replaces, if that one opens."""
    try:
        if not Path(path).is_file() or state_bytes(path) == content:
            return []
        old = load_state(path)[:2]
    except (PrepcliError, OSError):
        return []
    from prepcli.analysis.diff import diff_states

    state = decode_state(content, path)
    changes = diff_states(old, (state, engine.restore(state, path)), values=False).layout_changes()
    text = (
        f"this fit changes the layout of {printable(path)}: {listed(changes, 4)}. Train the model again, "
        "or refit from a copy of the old state with --keep-layout"
    )
    return [Note(text, warning=True)] if changes else []


def _names_a_table(path: str) -> bool:
    with suppress(UsageError):
        return not _is_folder(path) and bool(format_of(path))
    return False


def _is_folder(path: str) -> bool:
    return path.endswith("/") or (path != "-" and Path(path).is_dir())


def _output_names(data: Sequence[str], sources: Sequence[Source], out: str, options: Options) -> list[str]:
    """`out`, or a file in it for each input if it is a folder."""
    if not _is_folder(out):
        return [out]
    if "-" in data:
        hint = "give -o a file's name"
        raise UsageError("standard input has no name to give a file in a folder", hint=hint)
    return [
        str(PurePath(out, f"{stem_of(file)}.{options.format or source.output_format}"))
        for file, source in zip(data, sources, strict=True)
    ]


def clean_files(
    recipe_path: str | None, data: Sequence[str], out: str, options: Options = DEFAULTS
) -> engine.Summary:
    """Run a recipe, or none, on all rows of files. They make one table, unless `out` is a folder."""
    recipe = load_cleaning_recipe(recipe_path, options)
    inputs = [*filter(None, [recipe_path]), *data, *paths_of(recipe.steps())]
    # With nothing to learn, few passes read the stored rows, so they wait on disk.
    streaming = options.memory is None and not recipe.learning_items()
    with engine.run_to_files(options, *inputs, streaming=streaming) as run:
        sources = open_for_recipe(recipe, data)
        names = _output_names(data, sources, out, options)
        files = run.reserve(*names)
        summary, _ = run.clean(recipe, sources, names)
    summary.files = files
    return summary


def apply_files(path: str, data: Sequence[str], out: str, options: Options = DEFAULTS) -> engine.Summary:
    """Transform files with the state at `path`. They make one table, unless `out` is a folder."""
    state, plan, inputs = load_state(path, options)
    with engine.run_to_files(options, *inputs, *data, streaming=True) as run:
        sources = open_files(data, state.read)
        names = _output_names(data, sources, out, options)
        files = run.reserve(*names)
        summary = run.apply(state, plan, sources, names, history_of(state, options))
    summary.files = files
    return summary


def invert_file(
    path: str, data: str, out: str, options: Options, aliases: Mapping[str, str]
) -> engine.Summary:
    """Undo a state's steps on a file. `aliases` maps a column of it to the output that it stands for."""
    state, plan, inputs = load_state(path, options)
    with engine.run_to_files(options, *inputs, data, streaming=True) as run:
        # The table is one that a model wrote, so the layout of the inputs says nothing about it.
        source, files = open_any(data, options.overriding(ReadOptions(blank_rows="keep"))), run.reserve(out)
        summary, _ = run.invert(state, plan, source, aliases, out)
    summary.files = files
    return summary


def explain_state(path: str, column: str | None = None) -> "engine.Explanation":
    state, plan, inputs = load_state(path)
    return engine.explain_plan(state, plan, column, read_manifest(folder_of(inputs[0]), plan.digest))


def diff_files(old: str, new: str) -> "Diff":
    from prepcli.analysis.diff import diff_states

    return diff_states(load_state(old)[:2], load_state(new)[:2])


def pack_state(path: str, folder: str, force: bool = False) -> "Packed":
    from prepcli.api.packing import pack

    state, plan, inputs = load_state(path)
    return pack(state, plan, read_manifest(folder_of(inputs[0]), plan.digest), inputs, folder, force)
