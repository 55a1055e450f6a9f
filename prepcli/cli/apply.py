from typing import TYPE_CHECKING, Any

import click

from prepcli.cli.options import PATH, assignment, table_command

if TYPE_CHECKING:
    from prepcli.engine.summary import Summary

allow_option = click.option(
    "--allow",
    multiple=True,
    metavar="WHAT,...",
    help="Go on even if most rows are unmatched, unseen, filled or clipped, unlike train's.",
)


@click.command(epilog="\b\nExample:\n  prepcli apply prepared/state.json new.csv -o features.parquet")
@click.argument("state", type=PATH)
@click.argument("data", nargs=-1, required=True, type=PATH)
@click.option(
    "--out",
    "-o",
    default="-",
    type=PATH,
    metavar="OUT",
    help="A file, a folder/, or - for stdout (the default).",
)
@click.option(
    "--table",
    multiple=True,
    metavar="STEM=FILE",
    help="Join FILE in place of the table STEM.csv. Repeatable.",
)
@allow_option
@table_command
def apply(state: str, data: tuple[str, ...], out: str, table: tuple[str, ...], **rest: Any) -> "Summary":
    """Apply a fitted STATE to new DATA, row for row.

    Several inputs make one table; with -o DIR/ each makes its own file. - is stdin. It stops if a step
    leaves most of a file's rows unmatched, unseen, filled or clipped, where it left few of train's so.
    """
    from prepcli.api import apply_files

    side_tables = dict(assignment(text, "--table", "STEM=FILE", first=True) for text in table)
    return apply_files(state, data, out, side_tables=side_tables, **rest)
