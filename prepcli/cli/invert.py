from typing import TYPE_CHECKING, Any

import click

from prepcli.cli.options import PATH, assignment, table_command

if TYPE_CHECKING:
    from prepcli.engine.summary import Summary


@click.command(epilog="\b\nExample:\n  prepcli invert prepared/state.json scores.csv --as prediction=price")
@click.argument("state", type=PATH)
@click.argument("data", type=PATH)
@click.option(
    "--out", "-o", default="-", type=PATH, metavar="OUT", help="A file, or - for stdout (the default)."
)
@click.option(
    "--as",
    "aliases",
    multiple=True,
    metavar="COLUMN=OUTPUT",
    help="Undo COLUMN as the state's OUTPUT, and name it so.",
)
@table_command
def invert(state: str, data: str, out: str, aliases: tuple[str, ...], **rest: Any) -> "Summary":
    """Undo the steps, as for predictions in log or scaled units.

    It undoes whichever outputs DATA has. Other columns pass through. Steps with no inverse are skipped and
    named.
    """
    from prepcli.api import invert_file

    pairs = dict(assignment(alias, "--as", "COLUMN=OUTPUT") for alias in aliases)
    return invert_file(state, data, out, aliases=pairs, **rest)
