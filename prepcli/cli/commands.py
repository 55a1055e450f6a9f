"""The commands. Each calls one function of `prepcli.api`, imported late so that help does not load Polars."""

from collections.abc import Callable
from typing import Annotated, Literal

from typer import Argument, Exit, Typer

from prepcli.cli import results
from prepcli.cli.help import CommandWithHelp, GroupWithHelp, complete_columns, complete_inputs, complete_steps
from prepcli.cli.options import (
    Allow,
    AsJson,
    Command,
    OutputFormat,
    Repeated,
    Report,
    SharedOptions,
    SideTables,
    Test,
    Validation,
    assignments,
    option,
    with_shared_options,
)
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
_NO_OUTPUT = "rejects", "cluster"
_NO_BAD_VALUES = "on_bad_value", "max_bad"

Paths = Annotated[list[str], Argument()]
OutFile = Annotated[str, option("FILE", "A file, or - for stdout (the default).", "--out", "-o")]


def _command(panel: str, example: str) -> Callable[[Command], Command]:
    return app.command(cls=CommandWithHelp, rich_help_panel=panel, epilog=f"Example\n  prepcli {example}")


def _print_version(wanted: bool) -> None:
    if wanted:
        print_out([f"prepcli {__version__}"])
        raise Exit


def _supplied(validation: str | None, test: str | None) -> dict[str, str]:
    return {split: path for split, path in (("validation", validation), ("test", test)) if path is not None}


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


@_command(_START, "profile customers.csv --target churned")
@with_shared_options(*_NO_OUTPUT, *_NO_BAD_VALUES)
def profile(
    shared: SharedOptions,
    data: Paths,
    target: Annotated[
        str | None, option("COLUMN", "Also show its balance, and its rate where other columns are missing.")
    ] = None,
    report: Report = None,
) -> None:
    """Show each column's type, missing values and distribution.

    It also lists what looks wrong. Counts and quantiles are exact, and a bad value never stops it. --json
    gives more figures. - is stdin.
    """
    from prepcli.api.analysis import profile_files

    with shared.running() as options:
        found = profile_files(data, options, target=target, report=report)
    shared.print(found, [] if shared.quiet else profile_view(found))


@_command(_START, "init customers.csv --target churned -o recipe.yaml")
@with_shared_options(*_NO_OUTPUT, *_NO_BAD_VALUES)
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
        found = suggest_recipe(data, file, options, target=target, model=model, force=force)
    if file is None:
        shared.print(found, [found.recipe.removesuffix("\n")])
    else:
        shared.print(found, [] if shared.quiet else results.init_view(found), to_stderr=True)


@_command(_PREPARE, "fit recipe.yaml customers.csv -o prepared")
@with_shared_options()
def fit(
    shared: SharedOptions,
    recipe: str,
    data: Paths,
    out: Annotated[str, option("DIR", "The folder for the state and the tables.", "--out", "-o")],
    validation: Validation = None,
    test: Test = None,
    folds: Annotated[
        int | None, option("K", "Also write K folds of the rows outside the test set.", min=2, max=1000)
    ] = None,
    state_only: Annotated[bool, option(None, "Write no tables.", "--state-only")] = False,
    force: Annotated[
        bool, option(None, "Replace files in DIR that no earlier fit wrote.", "--force")
    ] = False,
    allow: Allow = (),
    report: Report = None,
    format: OutputFormat = None,
) -> None:
    """Split DATA, fit RECIPE on train, and write each split.

    DIR gets state.json, train.csv, validation.csv and test.csv; the tables are Parquet if DATA is.
    """
    from prepcli.api import fit_files

    with shared.running(out) as options:
        summary = fit_files(
            recipe,
            data,
            out,
            options,
            supplied=_supplied(validation, test),
            folds=folds or 0,
            format=format,
            state_only=state_only,
            force=force,
            report=report,
            allow=allow,
        )
    shared.print(summary, [] if shared.quiet else results.summary_view(summary), to_stderr=True)


@_command(_PREPARE, "apply prepared/state.json new.csv -o features.parquet")
@with_shared_options()
def apply(
    shared: SharedOptions,
    state: str,
    data: Paths,
    out: Annotated[
        str, option("OUT", "A file, a folder/, or - for stdout (the default).", "--out", "-o")
    ] = "-",
    table: SideTables = (),
    allow: Allow = (),
    format: OutputFormat = None,
) -> None:
    """Apply a fitted STATE to new DATA, row for row.

    Several inputs make one table; with -o DIR/ each makes its own file. - is stdin. It stops if a step
    leaves most of a file's rows unmatched, unseen, filled or clipped, when few rows of train were.
    """
    from prepcli.api import apply_files

    with shared.running(out) as options:
        tables = assignments(table, "--table", "NAME=FILE", paths=True)
        summary = apply_files(state, data, out, options, format=format, side_tables=tables, allow=allow)
    shared.print(summary, [] if shared.quiet else results.summary_view(summary), to_stderr=True)


@_command(_PREPARE, "invert prepared/state.json scores.csv --as prediction=price")
@with_shared_options()
def invert(
    shared: SharedOptions,
    state: str,
    data: str,
    out: OutFile = "-",
    aliases: Annotated[
        Repeated,
        option("COLUMN=OUTPUT", "Invert COLUMN as the state's OUTPUT, and give it that name.", "--as"),
    ] = (),
    format: OutputFormat = None,
) -> None:
    """Undo the steps, as for predictions in log or scaled units.

    It inverts whichever outputs DATA has. Other columns pass through. Steps with no inverse are skipped and
    reported.
    """
    from prepcli.api import invert_file

    with shared.running(out) as options:
        pairs = assignments(aliases, "--as", "COLUMN=OUTPUT")
        summary = invert_file(state, data, out, options, aliases=pairs, format=format)
    shared.print(summary, [] if shared.quiet else results.summary_view(summary), to_stderr=True)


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


@_command(_REVIEW, "check prepared/state.json new.csv --fail-on drift")
@with_shared_options(*_NO_OUTPUT)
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
    format: Annotated[
        Literal["csv", "parquet"] | None, option(None, "What apply will write (default: the format of DATA).")
    ] = None,
    table: SideTables = (),
    allow: Allow = (),
    report: Report = None,
) -> None:
    """Check new DATA against a fitted STATE, and write no table.

    It lists everything that would stop apply, and each column's new missing values, unseen categories, values
    out of range and drift. The status is 1 if it fails. - is stdin.
    """
    from prepcli.api.analysis import check_file

    with shared.running() as options:
        found = check_file(
            state,
            data,
            options,
            fail_on_drift=fail_on == "drift",
            ignore=ignore,
            format=format,
            side_tables=assignments(table, "--table", "NAME=FILE", paths=True),
            report=report,
            allow=allow,
        )
    shared.print(found, results.check_view(found, shared.quiet))
    raise Exit(0 if found.passed else DataError.status)


@_command(_REVIEW, "lint recipe.yaml customers.csv")
@with_shared_options(*_NO_OUTPUT, *_NO_BAD_VALUES)
def lint(shared: SharedOptions, recipe: str, data: Annotated[str | None, Argument()] = None) -> None:
    """List every mistake in RECIPE, and advise on unwise steps.

    With DATA, it also checks the columns, and names those that no step changes. The status is 2 for mistakes,
    and 0 for advice alone.
    """
    from prepcli.api.analysis import lint_recipe

    with shared.running() as options:
        found = lint_recipe(recipe, data, options)
    shared.print(found, [] if shared.quiet else results.lint_view(found))
    if found.mistakes:
        raise RecipeErrors([RecipeError(each.message, at=each.at, hint=each.hint) for each in found.mistakes])


@_command(_REVIEW, "audit recipe.yaml customers.csv")
@with_shared_options(*_NO_OUTPUT)
def audit(
    shared: SharedOptions, recipe: str, data: Paths, validation: Validation = None, test: Test = None
) -> None:
    """Look for leakage in DATA, as RECIPE splits it.

    It finds rows, near-duplicates and groups that the splits share, overlap in time, and features or ids that
    leak the target. The status is 1 if it finds any.
    """
    from prepcli.api.analysis import audit_files

    with shared.running() as options:
        found = audit_files(recipe, data, options, _supplied(validation, test))
    shared.print(found, results.audit_view(found, shared.quiet))
    raise Exit(0 if found.passed else DataError.status)


@_command(_REVIEW, "compare plain.yaml scaled.yaml --data customers.csv")
@with_shared_options(*_NO_OUTPUT)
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
        found = compare_recipes(recipe, data, options, folds=folds, max_rows=max_rows)
    shared.print(found, results.compare_view(found))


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
