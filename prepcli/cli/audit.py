from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from prepcli.cli.options import PATH, review_command
from prepcli.cli.remarks import remark
from prepcli.cli.summaries import print_notes
from prepcli.cli.terminal import show, show_json, table, wrapped
from prepcli.data.errors import DataError
from prepcli.data.messages import counted

if TYPE_CHECKING:
    from prepcli.analysis.audit.splits import Audit
    from prepcli.api import Options

_MOST_FINDINGS, _MOST_SCORES = 20, 5


def _report(found: "Audit", as_json: bool, quiet: bool) -> int:
    if as_json:
        show_json(found)
    elif lines := list(_findings(found) if quiet else _lines(found)):
        show("\n".join(lines).rstrip())
    print_notes([] if quiet or as_json else found.notices, found.warnings)
    return 0 if found.passed else DataError.status


def _lines(found: "Audit") -> Iterator[str]:
    rows = ", ".join(f"{part} {count:,}" for part, count in found.rows.items())
    yield wrapped(f"Rows: {rows}; split: {found.split}")
    yield wrapped(f"Checked: {', '.join(found.checks) or 'nothing'}")
    if found.scores:
        sample = (
            "" if found.sampled_rows == found.rows["train"] else f", in {found.sampled_rows:,} train rows"
        )
        yield f"\nShare of the target that one column explains{sample}"
        yield from table([(n, f"{s:.0%}") for n, s in list(found.scores.items())[:_MOST_SCORES]], right=[1])
    yield ""
    yield from _findings(found)
    if found.passed:
        yield "Passed: found no leak" if found.checks else "Passed, but nothing could be checked"
    else:
        yield f"Failed: {counted(len(found.findings), 'finding')}"


def _findings(found: "Audit") -> Iterator[str]:
    for each in found.findings[:_MOST_FINDINGS]:
        yield remark(f"{each.check}: {each.message}", {"see": each.example, "hint:": each.hint}) + "\n"
    if len(found.findings) > _MOST_FINDINGS:
        yield f"and {len(found.findings) - _MOST_FINDINGS:,} more, which --json lists\n"


@click.command(epilog="\b\nExample:\n  prepcli audit recipe.yaml customers.csv")
@click.argument("recipe", type=PATH)
@click.argument("data", nargs=-1, required=True, type=PATH)
@click.option("--validation", type=PATH, metavar="FILE", help="Take this file as the validation part.")
@click.option("--test", type=PATH, metavar="FILE", help="Take this file as the test part.")
@review_command(_report)
def audit(
    recipe: str, data: tuple[str, ...], validation: str | None, test: str | None, options: "Options"
) -> "Audit":
    """Look for leakage in DATA, as RECIPE splits it.

    It finds rows, near-copies and groups that parts share, overlap in time, and features or ids that give the
    target away. A finding ends with status 1.
    """
    from prepcli.api.analysis import audit_files

    supplied = {part: path for part, path in (("validation", validation), ("test", test)) if path is not None}
    return audit_files(recipe, data, options, supplied)
