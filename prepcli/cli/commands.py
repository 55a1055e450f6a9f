"""The commands. Each calls one function of `prepcli.api`, imported late so that help does not load Polars."""

from collections.abc import Callable
from functools import partial
from inspect import Parameter
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Typer

from prepcli.cli import options as flags
from prepcli.cli import results, state_views
from prepcli.cli.help import CommandWithHelp, GroupWithHelp, complete_columns, complete_steps
from prepcli.cli.options import assignments, option
from prepcli.cli.profile_view import profile_view
from prepcli.cli.running import Command, Shown, for_typer
from prepcli.cli.terminal import print_out
from prepcli.data.errors import DataError, RecipeError, RecipeErrors, UsageError
from prepcli.version import __version__

if TYPE_CHECKING:
    from prepcli.api import Options

app = Typer(
    cls=GroupWithHelp,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Completion, in ~/.bashrc (zsh_source in ~/.zshrc)\n"
    '  eval "$(_PREPCLI_COMPLETE=bash_source prepcli)"',
)

_START, _PREPARE, _REVIEW, _REFERENCE = "Get started", "Fit and apply", "Review", "Reference"

Repeated = tuple[str, ...]
Paths = Annotated[list[str], Argument()]
OutFile = Annotated[str, option("FILE", "A file, or - for stdout (the default).", "--out", "-o")]
OutTables = Annotated[str, option("OUT", "A file, a folder/, or - for stdout (the default).", "--out", "-o")]


def _command(panel: str, example: str, *shared: Parameter) -> Callable[[Command], object]:
    add = app.command(cls=CommandWithHelp, rich_help_panel=panel, epilog=f"Example\n  prepcli {example}")
    return lambda command: add(for_typer(command, shared))


def _print_version(wanted: bool) -> None:
    if wanted:
        print_out([f"prepcli {__version__}"])
        raise Exit


@app.callback()
def prepcli(
    version: Annotated[
        bool, option(None, "Show the version and exit.", "--version", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Prepare tables for machine learning: split, fit on train alone, apply anywhere.

    Exit status: 0 success; 1 bad data; 2 a wrong command line, recipe or state; 3 the machine failed; 70 a
    bug (--debug shows the traceback).
    """


@_command(_START, "profile customers.csv --target churned", flags.REPORT)
def profile(
    options: "Options",
    data: Paths,
    target: Annotated[
        str | None, option("COLUMN", "Also show its balance, and its rate where other columns are missing.")
    ] = None,
) -> Shown:
    """Show each column's type, missing values and distribution.

    It also lists what looks wrong. Counts and quantiles are exact, and a bad value never stops it. --json
    gives more figures. - is stdin.
    """
    from prepcli.api.analysis import profile_files

    return Shown(profile_files(data, options, target), profile_view)


@_command(_START, "init customers.csv --target churned -o recipe.yaml")
def init(
    options: "Options",
    data: Paths,
    out: OutFile = "-",
    target: Annotated[str | None, option("COLUMN", "The column to predict. It is never guessed.")] = None,
    model: Annotated[
        Literal["linear", "tree", "neighbors", "neural"],
        option(None, "The kind of model to prepare for (default linear)."),
    ] = "linear",
    force: Annotated[bool, option(None, "Replace FILE if it exists.", "--force")] = False,
) -> Shown:
    """Write a commented recipe for DATA, ready to fit.

    The steps are chosen from the train set alone. Guesses are marked CHECK. - is stdin.
    """
    from prepcli.api.analysis import suggest_recipe

    found = suggest_recipe(data, None if out == "-" else out, options, target, model, force)
    if found.file is None:
        return Shown(found, results.recipe_view, if_quiet=results.recipe_view)
    return Shown(found, results.init_view, to_stderr=True)


@_command(_START, "clean recipe.yaml orders.xlsx -o orders.parquet", *flags.CLEANING)
def clean(
    options: "Options",
    recipe: Annotated[str | None, Argument()] = None,
    data: Annotated[list[str] | None, Argument()] = None,
    out: OutTables = "-",
    recipe_file: Annotated[
        str | None, option("FILE", "The recipe, if its name does not end in .yaml or .yml.", "--recipe")
    ] = None,
) -> Shown:
    """Run RECIPE on all rows of DATA, and write one table.

    Every step runs, those that drop rows too. Nothing is split, and no state is written. With no RECIPE, it
    only reads DATA and writes it out. Several inputs make one table; with -o DIR/ each makes its own file.
    - is stdin.
    """
    from prepcli.api import clean_files

    paths = [] if recipe is None else [recipe, *(data or [])]
    if recipe_file is None and paths and paths[0].lower().endswith((".yaml", ".yml")):
        recipe_file = paths.pop(0)
    if not paths or any(path.lower().endswith((".yaml", ".yml")) for path in paths):
        raise UsageError("`clean` takes at most one recipe, and then the data", hint="for stdin, give -")
    return Shown(clean_files(recipe_file, paths, out, options), results.summary_view, to_stderr=True)


@_command(_PREPARE, "fit recipe.yaml customers.csv -o prepared", *flags.FITTING)
def fit(
    options: "Options",
    recipe: str,
    data: Paths,
    out: Annotated[str, option("DIR", "The folder for the state and the tables.", "--out", "-o")],
    folds: Annotated[
        int | None, option("K", "Also write K folds of the rows outside the test set.", min=2, max=1000)
    ] = None,
    state_only: Annotated[bool, option(None, "Write no tables.", "--state-only")] = False,
    force: Annotated[
        bool, option(None, "Replace files in DIR that no earlier fit wrote.", "--force")
    ] = False,
    keep_layout: Annotated[
        str | None, option("STATE", "Refit the numbers, and keep this state's columns and codes.")
    ] = None,
) -> Shown:
    """Split DATA, fit RECIPE on train, and write each split.

    DIR gets state.json, manifest.json, train.csv, validation.csv and test.csv; the tables are Parquet if
    DATA is.
    """
    from prepcli.api import fit_files

    summary = fit_files(recipe, data, out, options, folds or 0, state_only, force, keep_layout)
    return Shown(summary, results.summary_view, to_stderr=True)


@_command(_PREPARE, "apply prepared/state.json new.csv -o features.parquet", *flags.APPLYING)
def apply(
    options: "Options",
    state: str,
    data: Paths,
    out: OutTables = "-",
) -> Shown:
    """Apply a fitted STATE to new DATA, row for row.

    Several inputs make one table; with -o DIR/ each makes its own file. - is stdin. It stops if a step
    leaves most of a file's rows unmatched, unseen, filled or clipped, when few rows of train were, or if
    the data fails the recipe's `expect`.
    """
    from prepcli.api import apply_files

    return Shown(apply_files(state, data, out, options), results.summary_view, to_stderr=True)


@_command(_PREPARE, "invert prepared/state.json scores.csv --as prediction=price", *flags.WRITING)
def invert(
    options: "Options",
    state: str,
    data: str,
    out: OutFile = "-",
    aliases: Annotated[
        Repeated,
        option("COLUMN=OUTPUT", "Invert COLUMN as the state's OUTPUT, and give it that name.", "--as"),
    ] = (),
) -> Shown:
    """Undo the steps, as for predictions in log or scaled units.

    It inverts whichever outputs DATA has. Other columns pass through. Steps with no inverse are skipped and
    reported.
    """
    from prepcli.api import invert_file

    summary = invert_file(state, data, out, options, assignments(aliases, "--as", "COLUMN=OUTPUT"))
    return Shown(summary, results.summary_view, to_stderr=True)


@_command(_PREPARE, "pack prepared/state.json -o release")
def pack(
    state: str,
    out: Annotated[str, option("DIR", "The folder to write.", "--out", "-o")],
    force: Annotated[
        bool, option(None, "Replace files in DIR that no earlier pack wrote.", "--force")
    ] = False,
) -> Shown:
    """Copy STATE with its side tables and models into one folder.

    The folder works wherever it is copied, with no network.
    """
    from prepcli.api.files import pack_state

    return Shown(pack_state(state, out, force), state_views.pack_view, to_stderr=True)


@_command(_REVIEW, "explain prepared/state.json income")
def explain(
    state: str, column: Annotated[str | None, Argument(autocompletion=complete_columns)] = None
) -> Shown:
    """Show the fitted parameters, and where each output comes from.

    It ends with the manifest. With COLUMN, show only what leads to it or from it, at greater length.
    --json leaves nothing out.
    """
    from prepcli.api import explain_state

    return Shown(explain_state(state, column), partial(state_views.explain_view, most=200 if column else 8))


@_command(_REVIEW, "diff prepared/state.json refitted/state.json")
def diff(old: str, new: str) -> Shown:
    """Show what differs between the states OLD and NEW.

    It lists the columns that were added, dropped, moved or retyped, the codes that changed, the options, and
    the fitted values that moved furthest. The status is 1 if the columns or codes differ, as a model that was
    trained with OLD must then be trained again.
    """
    from prepcli.api.files import diff_files

    found = diff_files(old, new)
    return Shown(found, state_views.diff_view, failure=None if found.same_layout else Exit(DataError.status))


@_command(_REVIEW, "check prepared/state.json new.csv --fail-on drift", *flags.CHECKING)
def check(
    options: "Options",
    state: str,
    data: Paths,
    fail_on: Annotated[
        Literal["error", "drift", "warning"],
        option(None, "Fail on what would stop apply (the default), on drift too, or on warnings as well."),
    ] = "error",
    ignore: Annotated[
        Repeated, option("COLUMN", "Do not test it for drift. Repeatable.", autocompletion=complete_columns)
    ] = (),
) -> Shown:
    """Check new DATA against a fitted STATE, and write no table.

    It lists everything that would stop apply, and each column's new missing values, unseen categories, values
    out of range and drift. Several inputs are checked together. The status is 1 if it fails. - is stdin.
    """
    from prepcli.api.analysis import check_files

    found = check_files(state, data, options, fail_on, ignore)
    failure = None if found.passed else Exit(DataError.status)
    return Shown(found, results.check_view, partial(results.check_view, quiet=True), failure=failure)


@_command(_REVIEW, "lint recipe.yaml customers.csv")
def lint(options: "Options", recipe: str, data: Annotated[str | None, Argument()] = None) -> Shown:
    """List every mistake in RECIPE, and advise on unwise steps.

    With DATA, it also checks the columns, and names those that no step changes. The status is 2 for mistakes,
    and 0 for advice alone.
    """
    from prepcli.api.analysis import lint_recipe

    found = lint_recipe(recipe, data, options)
    mistakes = [RecipeError(each.message, at=each.at, hint=each.hint) for each in found.mistakes]
    stops = [each for each in found.warnings if found.fit_error and found.fit_error.message in each]
    return Shown(
        found, results.lint_view, failure=RecipeErrors(mistakes) if mistakes else None, in_view=stops
    )


@_command(_REVIEW, "audit recipe.yaml customers.csv", *flags.SUPPLIED, *flags.BAD_VALUES)
def audit(options: "Options", recipe: str, data: Paths) -> Shown:
    """Look for leakage in DATA, as RECIPE splits it.

    It finds rows, near-duplicates and groups that the splits share, overlap in time, and features or ids that
    leak the target. The status is 1 for a leak, and 0 for questions alone, such as a strong feature.
    """
    from prepcli.api.analysis import audit_files

    found = audit_files(recipe, data, options)
    failure = None if found.passed else Exit(DataError.status)
    return Shown(found, results.audit_view, results.leaks_view, failure=failure)


@_command(_REVIEW, "compare plain.yaml scaled.yaml --data customers.csv", *flags.BAD_VALUES)
def compare(
    options: "Options",
    recipe: Paths,
    data: Annotated[list[str], option("DATA", "The table. Repeat the flag for each further file.", "--data")],
    folds: Annotated[int, option("K", "How many folds (default 5).", min=2, max=100)] = 5,
    max_rows: Annotated[
        int, option("N", "Use a seeded sample of at most N rows (default 20000).", min=10)
    ] = 20_000,
) -> Shown:
    """Cross-validate baseline models under each RECIPE.

    The models are linear, nearest neighbors and boosted trees. All recipes get the first one's split and
    folds, are fitted again in each fold, and are scored on the original target. The test set is not used.
    It needs the extra `sklearn`.
    """
    from prepcli.api.analysis import compare_recipes

    found = compare_recipes(recipe, data, options, folds, max_rows)
    return Shown(found, results.compare_view, if_quiet=results.compare_view)


@_command(_REFERENCE, "steps impute")
def steps(name: Annotated[str | None, Argument(autocompletion=complete_steps)] = None) -> Shown:
    """List the steps, or show one step's manual."""
    from prepcli.recipe.reference import entries, entry

    if name is None:
        return Shown({"steps": entries()}, results.steps_view)
    return Shown(entry(name), results.step_view)


@_command(_REFERENCE, "schema > recipe.schema.json")
def schema() -> Shown:
    """Print the recipe's JSON Schema, for editors.

    The output is JSON with or without --json.
    """
    from prepcli.recipe.reference import recipe_schema

    return Shown(recipe_schema(), None)
