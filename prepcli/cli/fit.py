from typing import TYPE_CHECKING, Any

import click

from prepcli.cli.apply import allow_option
from prepcli.cli.options import PATH, report_option, table_command

if TYPE_CHECKING:
    from prepcli.engine.summary import Summary


@click.command(epilog="\b\nExample:\n  prepcli fit recipe.yaml customers.csv -o prepared")
@click.argument("recipe", type=PATH)
@click.argument("data", nargs=-1, required=True, type=PATH)
@click.option(
    "--out", "-o", required=True, type=PATH, metavar="DIR", help="The folder for the state and the tables."
)
@click.option("--validation", type=PATH, metavar="FILE", help="Take this file as the validation part.")
@click.option("--test", type=PATH, metavar="FILE", help="Take this file as the test part.")
@click.option(
    "--folds",
    type=click.IntRange(2, 1000),
    metavar="K",
    help="Also write K folds of the rows that are not test.",
)
@click.option("--state-only", is_flag=True, help="Write no tables.")
@click.option("--force", is_flag=True, help="Replace files in DIR that no earlier fit wrote.")
@allow_option
@report_option
@table_command
def fit(
    recipe: str,
    data: tuple[str, ...],
    out: str,
    validation: str | None,
    test: str | None,
    folds: int | None,
    **rest: Any,
) -> "Summary":
    """Split DATA, fit RECIPE on train, and write each part.

    DIR gets state.json, train.csv, validation.csv and test.csv; the tables are Parquet if DATA is.
    """
    from prepcli.api import fit_files

    supplied = {part: path for part, path in (("validation", validation), ("test", test)) if path is not None}
    return fit_files(recipe, data, out, supplied=supplied, folds=folds or 0, **rest)
