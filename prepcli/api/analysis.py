"""`profile`, `init`, `lint`, `audit`, `compare` and `check`, from files to results."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from prepcli import engine
from prepcli.analysis.drift import check_scan
from prepcli.analysis.drift.result import Check, FailOn
from prepcli.analysis.profile import profile_table
from prepcli.analysis.profile.result import Profile
from prepcli.analysis.suggest import suggest
from prepcli.analysis.suggest.advice import Model, Suggestion
from prepcli.api.opening import (
    DEFAULTS,
    history_of,
    load_recipe,
    load_state,
    open_any,
    open_files,
    open_for_recipe,
    supplied_sets,
)
from prepcli.data.errors import RecipeError, UsageError, raise_mistakes
from prepcli.data.messages import did_you_mean, quoted
from prepcli.data.settings import ReadOptions
from prepcli.engine import Options
from prepcli.io.source import Source
from prepcli.recipe.model import Recipe

if TYPE_CHECKING:
    from prepcli.analysis.audit.splits import Audit
    from prepcli.analysis.evaluate import Comparison
    from prepcli.analysis.lint_rules import Lint


def check_files(
    path: str,
    data: Sequence[str],
    options: Options = DEFAULTS,
    fail_on: FailOn = "error",
    ignore: Sequence[str] = (),
) -> Check:
    """A problem in the data is a result, not an error. The `format` is the one that `apply` would write."""
    state, plan, inputs = load_state(path, options)
    with engine.run_to_files(options, *inputs, *data, streaming=True) as run:
        run.reserve()
        found = check_tables(run, run.scan(state, plan, inputs[0]), data, fail_on, ignore)
        if options.report is not None:
            from prepcli.analysis.report.table_pages import check_page

            found.report = run.write_report(check_page(found))
    return found


def check_tables(
    run: engine.Run, scan: engine.FileScan, data: Sequence[Any], fail_on: FailOn, ignore: Sequence[str]
) -> Check:
    """Each of `data` is a path or a table in memory."""
    state, options = scan.state, run.options
    if fail_on not in get_args(FailOn):
        raise UsageError(f"fail_on must be error, drift or warning, not {quoted(fail_on)}")
    names = {*state.inputs, *scan.train}
    if unknown := next((name for name in ignore if name not in names), None):
        hint = did_you_mean(unknown, sorted(names))
        raise UsageError(f"--ignore: the state has no input or joined column {quoted(unknown)}", hint=hint)
    paths = [os.fspath(each) for each in data if isinstance(each, str | os.PathLike)]

    def sources() -> list[Source]:
        if len(paths) == len(data):
            return open_files(paths, state.read)
        labels = [f"table {number}" for number in range(1, len(data) + 1)] if data[1:] else ["the table"]
        return [open_any(each, state.read, label) for each, label in zip(data, labels, strict=True)]

    scan.run(paths or ["the table"], sources, options.format, run.workspace, history_of(state, options))
    return check_scan(scan, fail_on, set(ignore))


def profile_files(data: Sequence[str], options: Options, target: str | None) -> Profile:
    with engine.run_to_files(options, *data) as run:
        run.reserve()
        found = profile_table(_survey(data, run), data, target)
        if options.report is not None:
            from prepcli.analysis.report.table_pages import profile_page

            found.report = run.write_report(profile_page(found))
    return found


def suggest_recipe(
    data: Sequence[str],
    out: str | None = None,
    options: Options = DEFAULTS,
    target: str | None = None,
    model: Model = "linear",
    force: bool = False,
) -> Suggestion:
    """With `out`, the recipe is also written to that file."""
    with engine.run_to_files(options, *data) as run:
        if out is not None:
            run.reserve(out)
            _refuse_existing(out, force)
        found = suggest(_survey_guessing_header(data, run), options.read, target, model)
        if out is not None:
            _refuse_existing(out, force)  # Again, as the survey may have taken long.
            with run.outputs.create(out) as file:
                file.write(found.recipe.encode())
    found.file = out
    return found


def _refuse_existing(path: str, force: bool) -> None:
    if not force and Path(path).is_file() and not path.startswith("/dev/"):
        hint = "choose another name, or replace it with --force"
        raise UsageError(f"{quoted(path)} exists already", hint=hint)


def _survey_guessing_header(data: Sequence[str], run: engine.Run) -> engine.Survey:
    from prepcli.io.csv.ambiguity import SecondHeaderRowError

    try:
        return _survey(data, run)
    except SecondHeaderRowError:
        if not all(Path(path).is_file() for path in data):  # A pipe cannot be read again.
            raise
        return _survey(data, run, header_rows=2)


def _survey(data: Sequence[str], run: engine.Run, header_rows: int | None = None) -> engine.Survey:
    recipe = Recipe("the command line", read=run.options.overriding(ReadOptions(header_rows=header_rows)))
    return engine.Survey.open(open_for_recipe(recipe, data), run.workspace, recipe)


def lint_recipe(recipe_path: str, data: str | None, options: Options) -> "Lint":
    """The recipe's mistakes are in the result, and are not raised."""
    from prepcli.analysis.lint import lint_with_data, lint_without_data, mistakes_of
    from prepcli.analysis.lint_rules import Lint

    try:
        recipe = load_recipe(recipe_path, options)
        if data is None:
            return lint_without_data(recipe)
        with engine.run_to_files(options) as run:
            return lint_with_data(recipe, open_for_recipe(recipe, [data])[0], run)
    except RecipeError as error:
        return Lint(recipe=recipe_path, data=data, mistakes=mistakes_of([error]))


def audit_files(recipe_path: str, data: Sequence[str], options: Options) -> "Audit":
    from prepcli.analysis.audit import audit

    recipe = load_recipe(recipe_path, options)
    with engine.run_to_files(options, *data) as run:
        sources, supplied = open_for_recipe(recipe, data), supplied_sets(recipe, options)
        dataset = run.dataset(recipe, sources)
        found = audit(dataset, supplied)
    found.warnings += [note.text for note in dataset.bad_value_log.notes()]
    return found


def compare_recipes(
    recipe_paths: Sequence[str], data: Sequence[str], options: Options, folds: int, max_rows: int
) -> "Comparison":
    from prepcli.analysis.cross_validation import compare

    recipes = [load_recipe(path, options) for path in recipe_paths]
    if "-" in data and len(recipes) > 1:
        raise UsageError(
            "each recipe reads the data anew, so it cannot be standard input", hint="give a file"
        )
    for recipe in recipes:
        if recipe.roles.target is None:
            hint = "name one at the top of the recipe"
            raise_mistakes(
                [*recipe.mistakes, RecipeError("`compare` needs a `target`", at=recipe.name, hint=hint)]
            )
    with engine.run_to_files(options, *data) as run:
        datasets = [run.dataset(recipe, open_for_recipe(recipe, data)) for recipe in recipes]
        found = compare(datasets, folds, max_rows)
    found.warnings += [
        f"{each.recipe.name}: {n.text}" for each in datasets for n in each.bad_value_log.notes()
    ]
    return found
