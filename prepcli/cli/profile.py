from typing import TYPE_CHECKING, Any

import click

from prepcli.cli.options import PATH, report_option, review_command
from prepcli.cli.profile_text import profile_lines
from prepcli.cli.summaries import print_notes
from prepcli.cli.terminal import show, show_json, wrapped

if TYPE_CHECKING:
    from prepcli.analysis.profile.result import Profile


def _report(found: "Profile", as_json: bool, quiet: bool) -> int:
    if as_json:
        show_json(found)
    elif not quiet:
        show("\n".join(profile_lines(found)))
        if found.report:
            show("\n" + wrapped(f"Wrote {found.report}"))
    print_notes([] if quiet or as_json else found.notices, found.warnings)
    return 0


@click.command(epilog="\b\nExample:\n  prepcli profile customers.csv --target churned")
@click.argument("data", nargs=-1, required=True, type=PATH)
@click.option(
    "--target", metavar="COLUMN", help="Also show its balance, and its rate where others have gaps."
)
@report_option
@review_command(_report, bad_values=False)
def profile(data: tuple[str, ...], **rest: Any) -> "Profile":
    """Show each column's type, gaps and spread, and what looks wrong.

    Counts and quantiles are exact, and a messy cell never stops it. --json gives more figures. - is stdin.
    """
    from prepcli.api.analysis import profile_files

    return profile_files(data, **rest)
