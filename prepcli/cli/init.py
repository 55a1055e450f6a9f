from typing import TYPE_CHECKING, Any

import click

from prepcli.cli.options import PATH, review_command
from prepcli.cli.summaries import print_notes
from prepcli.cli.terminal import show, show_json, tell, wrapped
from prepcli.data.messages import counted

if TYPE_CHECKING:
    from prepcli.analysis.suggest.advice import Suggestion


def _report(found: "Suggestion", as_json: bool, quiet: bool) -> int:
    if as_json:
        show_json(found)
    elif found.file is None:
        show(found.recipe.removesuffix("\n"))
    elif not quiet:
        rows = f"{counted(found.train_rows, 'train row')} of {found.rows:,}"
        tell(wrapped(f"Wrote {found.file}, from {rows}."))
        tell("Read it, then run `prepcli fit` with it.")
    print_notes([] if quiet or as_json else found.notices, found.warnings)
    return 0


@click.command(epilog="\b\nExample:\n  prepcli init customers.csv --target churned -o recipe.yaml")
@click.argument("data", nargs=-1, required=True, type=PATH)
@click.option(
    "--out", "-o", default="-", type=PATH, metavar="FILE", help="A file, or - for stdout (the default)."
)
@click.option("--target", metavar="COLUMN", help="The column to predict. None is guessed.")
@click.option(
    "--model",
    type=click.Choice(["linear", "tree", "neighbors", "neural"]),
    default="linear",
    help="The kind of model to prepare for (default linear).",
)
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@review_command(_report, bad_values=False)
def init(data: tuple[str, ...], out: str, **rest: Any) -> "Suggestion":
    """Write a commented recipe for DATA that fits as it stands.

    The steps follow from the train part alone. Guesses are marked CHECK. - is stdin.
    """
    from prepcli.api.analysis import suggest_recipe

    return suggest_recipe(data, None if out == "-" else out, **rest)
