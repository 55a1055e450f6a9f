"""`fit`, `apply`, `clean`, `invert` and `explain`, from files to files."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePath

from prepcli import engine
from prepcli.api.opening import (
    DEFAULTS,
    history_of,
    load_cleaning_recipe,
    load_recipe,
    load_state,
    open_any,
    open_files,
    opened,
    supplied_sets,
)
from prepcli.data.errors import UsageError
from prepcli.data.messages import quoted
from prepcli.data.settings import ReadOptions
from prepcli.engine import Options
from prepcli.io.formats import format_of
from prepcli.io.source import Source
from prepcli.recipe.paths import paths_of, stem_of
from prepcli.recipe.state_file import STATE_NAME, decode_state


def fit_files(
    recipe_path: str,
    data: Sequence[str],
    folder: str,
    options: Options = DEFAULTS,
    folds: int = 0,
    state_only: bool = False,
    force: bool = False,
) -> engine.Summary:
    """Split the data, fit the recipe on train, and write the splits and the state to a folder."""
    recipe = load_recipe(recipe_path, options)
    if folder == "-" or _names_a_table(folder):
        hint = "for one table of all rows, use `prepcli clean`; for a folder of that name, end it in /"
        raise UsageError(
            f"`fit` writes several files, so -o must be a folder, not {quoted(folder)}", hint=hint
        )
    with engine.run_to_files(options, recipe_path, *data, *paths_of(recipe.steps())) as run:
        sources, supplied, others = opened(recipe, data), supplied_sets(recipe, options), run.reserve()
        fitting, state, summary = run.fit(recipe, sources, supplied, folds, folder, state_only, force)
        if sample := fitting.train_sample:
            from prepcli.analysis.report.fit_page import fit_page

            run.write_report(fit_page(recipe_path, data, decode_state(state, STATE_NAME), summary, sample))
        assert fitting.folder is not None
        summary.files += [*others, fitting.folder.finish(state)]
    return summary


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
        sources = opened(recipe, data)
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
    state, plan, _ = load_state(path)
    return engine.explain_plan(state, plan, column)
