"""The commands. Each calls one function of `prepcli.api`, imported late so that help does not load Polars."""

from collections.abc import Callable
from inspect import Parameter, signature
from typing import Annotated, Literal

from typer import Argument, Exit, Typer

from prepcli.cli import options as flags
from prepcli.cli import results
from prepcli.cli.help import CommandWithHelp, GroupWithHelp, complete_columns, complete_inputs, complete_steps
from prepcli.cli.options import AsJson, Command, Repeated, SharedOptions, assignments, option
from prepcli.cli.profile_view import profile_view
from prepcli.cli.terminal import print_json, print_out
from prepcli.data.errors import DataError, RecipeError, RecipeErrors
from prepcli.version import __version__

app = Typer(
    cls=GroupWithHelp,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Completion, in ~/.bashrc (zsh_source in ~/.zshrc)\n"
    '  eval "$(_PREPCLI_COMPLETE=bash_source prepcli)"',
)

_START, _PREPARE, _REVIEW, _REFERENCE = "Get started", "Fit and apply", "Review", "Reference"

Paths = Annotated[list[str], Argument()]
OutFile = Annotated[str, option("FILE", "A file, or - for stdout (the default).", "--out", "-o")]


def _command(panel: str, example: str, *shared: Parameter) -> Callable[[Command], Command]:
    """A command that takes `SharedOptions` gets the flags for reading a table, and the `shared` ones."""
    add = app.command(cls=CommandWithHelp, rich_help_panel=panel, epilog=f"Example\n  prepcli {example}")
    return lambda command: add(
        flags.with_shared_options(command, shared) if "shared" in signature(command).parameters else command
    )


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
    shared: SharedOptions,
    data: Paths,
    target: Annotated[
        str | None, option("COLUMN", "Also show its balance, and its rate where other columns are missing.")
    ] = None,
) -> None:
    """Show each column's type, missing values and distribution.

    It also lists what looks wrong. Counts and quantiles are exact, and a bad value never stops it. --json
    gives more figures. - is stdin.
    """
    from prepcli.api.analysis import profile_files

    with shared.running() as options:
        found = profile_files(data, options, target)
    shared.print(found, profile_view(found))


@_command(_START, "init customers.csv --target churned -o recipe.yaml")
def init(
    shared: SharedOptions,
    data: Paths,
    out: OutFile = "-",
    target: Annotated[str | None, option("COLUMN", "The column to predict. It is never guessed.")] = None,
    model: Annotated[
        Literal["linear", "tree", "neighbors", "neural"],
        option(None, "The kind of model to prepare for (default linear)."),
    ] = "linear",
    force: Annotated[bool, option(None, "Replace FILE if it exists.", "--force")] = False,
) -> None:
    """Write a commented recipe for DATA, ready to fit.

    The steps are chosen from the train set alone. Guesses are marked CHECK. - is stdin.
    """
    from prepcli.api.analysis import suggest_recipe

    with shared.running() as options:
        file = None if out == "-" else out
        found = suggest_recipe(data, file, options, target, model, force)
    if file is None:
        text = [found.recipe.removesuffix("\n")]
        shared.print(found, text, if_quiet=text)
    else:
        shared.print(found, results.init_view(found), to_stderr=True)


@_command(
    _PREPARE,
    "fit recipe.yaml customers.csv -o prepared",
    *flags.SUPPLIED,
    flags.ALLOW,
    flags.REPORT,
    *flags.WRITING,
)
def fit(
    shared: SharedOptions,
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
) -> None:
    """Split DATA, fit RECIPE on train, and write each split.

    DIR gets state.json, train.csv, validation.csv and test.csv; the tables are Parquet if DATA is.
    """
    from prepcli.api import fit_files

    with shared.running(out) as options:
        summary = fit_files(recipe, data, out, options, folds or 0, state_only, force)
    shared.print(summary, results.summary_view(summary), to_stderr=True)


@_command(
    _PREPARE,
    "apply prepared/state.json new.csv -o features.parquet",
    flags.TABLE,
    flags.ALLOW,
    *flags.WRITING,
)
def apply(
    shared: SharedOptions,
    state: str,
    data: Paths,
    out: Annotated[
        str, option("OUT", "A file, a folder/, or - for stdout (the default).", "--out", "-o")
    ] = "-",
) -> None:
    """Apply a fitted STATE to new DATA, row for row.

    Several inputs make one table; with -o DIR/ each makes its own file. - is stdin. It stops if a step
    leaves most of a file's rows unmatched, unseen, filled or clipped, when few rows of train were.
    """
    from prepcli.api import apply_files

    with shared.running(out) as options:
        summary = apply_files(state, data, out, options)
    shared.print(summary, results.summary_view(summary), to_stderr=True)


@_command(_PREPARE, "invert prepared/state.json scores.csv --as prediction=price", *flags.WRITING)
def invert(
    shared: SharedOptions,
    state: str,
    data: str,
    out: OutFile = "-",
    aliases: Annotated[
        Repeated,
        option("COLUMN=OUTPUT", "Invert COLUMN as the state's OUTPUT, and give it that name.", "--as"),
    ] = (),
) -> None:
    """Undo the steps, as for predictions in log or scaled units.

    It inverts whichever outputs DATA has. Other columns pass through. Steps with no inverse are skipped and
    reported.
    """
    from prepcli.api import invert_file

    with shared.running(out) as options:
        summary = invert_file(state, data, out, options, assignments(aliases, "--as", "COLUMN=OUTPUT"))
    shared.print(summary, results.summary_view(summary), to_stderr=True)


@_command(_REVIEW, "explain prepared/state.json income")
def explain(
    state: str,
    column: Annotated[str | None, Argument(autocompletion=complete_columns)] = None,
    as_json: AsJson = False,
) -> None:
    """Show the fitted parameters, and where each output comes from.

    With COLUMN, show only what leads to it or from it, at greater length. --json leaves nothing out.
    """
    from prepcli.api import explain_state

    found = explain_state(state, column)
    if as_json:
        print_json(found)
    else:
        print_out(results.explain_view(found, most=8 if column is None else 200))


@_command(_REVIEW, "check prepared/state.json new.csv --fail-on drift", *flags.CHECKING)
def check(
    shared: SharedOptions,
    state: str,
    data: str,
    fail_on: Annotated[
        Literal["error", "drift"],
        option(None, "Fail on what would stop apply (the default), or on drift too."),
    ] = "error",
    ignore: Annotated[
        Repeated, option("COLUMN", "Do not test it for drift. Repeatable.", autocompletion=complete_inputs)
    ] = (),
) -> None:
    """Check new DATA against a fitted STATE, and write no table.

    It lists everything that would stop apply, and each column's new missing values, unseen categories, values
    out of range and drift. The status is 1 if it fails. - is stdin.
    """
    from prepcli.api.analysis import check_file

    with shared.running() as options:
        found = check_file(state, data, options, fail_on == "drift", ignore)
    shared.print(found, results.check_view(found, False), results.check_view(found, True))
    raise Exit(0 if found.passed else DataError.status)


@_command(_REVIEW, "lint recipe.yaml customers.csv")
def lint(shared: SharedOptions, recipe: str, data: Annotated[str | None, Argument()] = None) -> None:
    """List every mistake in RECIPE, and advise on unwise steps.

    With DATA, it also checks the columns, and names those that no step changes. The status is 2 for mistakes,
    and 0 for advice alone.
    """
    from prepcli.api.analysis import lint_recipe

    with shared.running() as options:
        found = lint_recipe(recipe, data, options)
    shared.print(found, results.lint_view(found))
    if found.mistakes:
        raise RecipeErrors([RecipeError(each.message, at=each.at, hint=each.hint) for each in found.mistakes])


@_command(_REVIEW, "audit recipe.yaml customers.csv", *flags.SUPPLIED, *flags.BAD_VALUES)
def audit(shared: SharedOptions, recipe: str, data: Paths) -> None:
    """Look for leakage in DATA, as RECIPE splits it.

    It finds rows, near-duplicates and groups that the splits share, overlap in time, and features or ids that
    leak the target. The status is 1 if it finds any.
    """
    from prepcli.api.analysis import audit_files

    with shared.running() as options:
        found = audit_files(recipe, data, options)
    shared.print(found, results.audit_view(found), results.audit_findings(found))
    raise Exit(0 if found.passed else DataError.status)


@_command(_REVIEW, "compare plain.yaml scaled.yaml --data customers.csv", *flags.BAD_VALUES)
def compare(
    shared: SharedOptions,
    recipe: Paths,
    data: Annotated[list[str], option("DATA", "The table. Repeat the flag for each further file.", "--data")],
    folds: Annotated[int, option("K", "How many folds (default 5).", min=2, max=100)] = 5,
    max_rows: Annotated[
        int, option("N", "Use a seeded sample of at most N rows (default 20000).", min=10)
    ] = 20_000,
) -> None:
    """Cross-validate baseline models under each RECIPE.

    The models are linear, nearest neighbors and boosted trees. All recipes get the first one's split and
    folds, are fitted again in each fold, and are scored on the original target. The test set is not used.
    It needs the extra `sklearn`.
    """
    from prepcli.api.analysis import compare_recipes

    with shared.running() as options:
        found = compare_recipes(recipe, data, options, folds, max_rows)
    shared.print(found, results.compare_view(found), if_quiet=results.compare_view(found))


@_command(_REFERENCE, "steps impute")
def steps(
    name: Annotated[str | None, Argument(autocompletion=complete_steps)] = None, as_json: AsJson = False
) -> None:
    """List the steps, or show one step's manual."""
    from prepcli.recipe.reference import entries, entry

    if as_json:
        print_json({"steps": entries()} if name is None else entry(name))
    else:
        print_out(results.steps_view(entries()) if name is None else results.step_view(entry(name)))


@_command(_REFERENCE, "schema > recipe.schema.json")
def schema(as_json: AsJson = False) -> None:
    """Print the recipe's JSON Schema, for editors.

    The output is JSON with or without --json.
    """
    from prepcli.recipe.reference import recipe_schema

    print_json(recipe_schema())
