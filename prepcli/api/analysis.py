"""`profile`, `init`, `lint`, `audit`, `compare` and `check`, from files to results."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from prepcli import engine
from prepcli.analysis.drift import CheckBuilder
from prepcli.analysis.drift.result import Check
from prepcli.analysis.profile import profile_table
from prepcli.analysis.profile.result import Profile
from prepcli.analysis.suggest import suggest
from prepcli.analysis.suggest.advice import Model, Suggestion
from prepcli.api.files import redirect_tables, reserve_report, write_report
from prepcli.api.options import Options, load_recipe, load_state, opened, overridden
from prepcli.data.errors import DataError, RecipeError, UsageError, raise_mistakes
from prepcli.data.messages import did_you_mean, quoted
from prepcli.data.settings import Format, ReadOptions
from prepcli.io.formats import open_table
from prepcli.recipe.model import Recipe
from prepcli.recipe.state_file import state_path

if TYPE_CHECKING:
    from prepcli.analysis.audit.splits import Audit
    from prepcli.analysis.evaluate import Comparison
    from prepcli.analysis.lint_rules import Lint


def check_file(
    path: str,
    data: str,
    options: Options | None = None,
    *,
    fail_on_drift: bool = False,
    ignore: Sequence[str] = (),
    format: Format | None = None,
    side_tables: Mapping[str, str] | None = None,
    report: str | None = None,
    allow: Sequence[str] = (),
) -> Check:
    """A problem in the data is a result, not an error. `format` is the one that `apply` would write."""
    options, path = options or Options(), state_path(path)
    state, plan = load_state(path, options)
    baseline, policy = engine.Baseline(state, plan, path), options.bad_value_log().policy
    guard, names = (
        engine.Guard(plan, state.train, engine.allowed(allow)),
        {*state.inputs, *baseline.summaries},
    )
    for name in ignore:
        if name not in names:
            hint = did_you_mean(name, sorted(names))
            raise UsageError(f"--ignore: the state has no input or joined column {quoted(name)}", hint=hint)
    named = redirect_tables(plan, side_tables or {})
    with options.outputs([path, data, *named]) as outputs, options.workspace() as workspace:
        reserve_report(report, outputs)
        try:
            source = open_table(data, state.read)
        except DataError as error:
            file, scanned = data, engine.ScanResult()
            scanned.errors.stop(error)
        else:
            scan = engine.Scan(plan, baseline, format or source.output_format, state.write, workspace)
            file, scanned = source.name, scan.run(source)
        scanned.notes += workspace.notes
        found = CheckBuilder(state, plan, baseline, scanned).check(
            file, policy, guard, fail_on_drift, set(ignore)
        )
        if report is not None:
            from prepcli.analysis.report.table_pages import check_page

            write_report(report, check_page(found), outputs)
            found.report = report
    return found


def profile_files(
    data: Sequence[str], options: Options | None = None, target: str | None = None, report: str | None = None
) -> Profile:
    options = options or Options()
    with options.outputs(data) as outputs:
        reserve_report(report, outputs)
        with _surveyed(data, options) as survey:
            found = profile_table(survey, data, target)
        if report is not None:
            from prepcli.analysis.report.table_pages import profile_page

            write_report(report, profile_page(found), outputs)
            found.report = report
    return found


def suggest_recipe(
    data: Sequence[str],
    out: str | None = None,
    options: Options | None = None,
    *,
    target: str | None = None,
    model: Model = "linear",
    force: bool = False,
) -> Suggestion:
    """With `out`, the recipe is also written to that file."""
    options = options or Options()
    with options.outputs(data) as outputs:
        if out is not None:
            outputs.reserve(out)
            _refuse_existing(out, force)
        with _surveyed(data, options) as survey:
            found = suggest(survey, options.read, target, model)
        if out is not None:
            _refuse_existing(out, force)  # Again, as the survey may have taken long.
            with outputs.create(out) as file:
                file.write(found.recipe.encode())
    found.file = out
    return found


def _refuse_existing(path: str, force: bool) -> None:
    if not force and Path(path).is_file() and not path.startswith("/dev/"):
        raise UsageError(
            f"{quoted(path)} exists already", hint="choose another name, or replace it with --force"
        )


@contextmanager
def _surveyed(data: Sequence[str], options: Options) -> Iterator[engine.Survey]:
    recipe = Recipe("the command line", read=overridden(ReadOptions(), options.read))
    with options.workspace(streaming=False) as workspace:
        yield engine.Survey.open(opened(recipe, data), workspace, recipe)


def lint_recipe(recipe_path: str, data: str | None = None, options: Options | None = None) -> "Lint":
    """The recipe's mistakes are in the result, and are not raised."""
    from prepcli.analysis.lint import lint_with_data, lint_without_data, mistakes_of
    from prepcli.analysis.lint_rules import Lint

    options = options or Options()
    try:
        recipe = load_recipe(recipe_path, options)
        if data is None:
            return lint_without_data(recipe)
        with options.workspace(streaming=False) as workspace:
            return lint_with_data(recipe, opened(recipe, [data])[0], workspace, options.bad_value_log())
    except RecipeError as error:
        return Lint(recipe=recipe_path, data=data, mistakes=mistakes_of([error]))


def audit_files(
    recipe_path: str,
    data: Sequence[str],
    options: Options | None = None,
    supplied: Mapping[str, str] | None = None,
) -> "Audit":
    """`supplied` maps "validation" or "test" to the file that holds that set."""
    from prepcli.analysis.audit import audit

    options, supplied = options or Options(), supplied or {}
    recipe, bad_value_log = load_recipe(recipe_path, options), options.bad_value_log()
    _read_once([*data, *supplied.values()])
    with options.workspace(streaming=False) as workspace:
        sources, held_out = opened(recipe, data), opened(recipe, supplied.values())
        found = audit(
            engine.Dataset(recipe, sources, workspace, bad_value_log),
            dict(zip(supplied, held_out, strict=True)),
        )
    found.warnings += _bad_values(bad_value_log)
    return found


def compare_recipes(
    recipe_paths: Sequence[str],
    data: Sequence[str],
    options: Options | None = None,
    folds: int = 5,
    max_rows: int = 20_000,
) -> "Comparison":
    from prepcli.analysis.cross_validation import compare

    options = options or Options()
    recipes = [load_recipe(path, options) for path in recipe_paths]
    if "-" in data and len(recipes) > 1:
        raise UsageError(
            "each recipe reads the data anew, so it cannot be standard input", hint="give a file"
        )
    _read_once(data)
    for recipe in recipes:
        if recipe.roles.target is None:
            hint = "name one at the top of the recipe"
            raise_mistakes(
                [*recipe.mistakes, RecipeError("`compare` needs a `target`", at=recipe.name, hint=hint)]
            )
    with options.workspace(streaming=False) as workspace:
        datasets = [
            engine.Dataset(recipe, opened(recipe, data), workspace, options.bad_value_log())
            for recipe in recipes
        ]
        found = compare(datasets, folds, max_rows)
    found.warnings += [
        f"{each.recipe.name}: {text}" for each in datasets for text in _bad_values(each.bad_value_log)
    ]
    return found


def _read_once(paths: Sequence[str]) -> None:
    Options().outputs(paths)


def _bad_values(bad_value_log: engine.BadValueLog) -> list[str]:
    summary = engine.Summary()
    summary.describe_bad_values(bad_value_log, None)
    return summary.warnings
