from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from prepcli.cli.apply import allow_option
from prepcli.cli.options import PATH, assignment, report_option, review_command
from prepcli.cli.summaries import print_notes
from prepcli.cli.terminal import show, show_json, wrapped
from prepcli.data.messages import counted

if TYPE_CHECKING:
    from prepcli.analysis.drift.result import Check, Problem

_MOST = {"drift": 30, "warning": 30, "notice": 8}
_HEADINGS = {"drift": "Drift", "warning": "Warnings", "notice": "Notices"}


def _print(found: "Check", as_json: bool, quiet: bool) -> int:
    if as_json:
        show_json(found)
    else:
        levels = [level for level in _HEADINGS if not (quiet and level == "notice")]
        lines = [*_problems(found), *(line for level in levels for line in _section(found, level))]
        if lines or not quiet:
            show("\n".join([*lines, _verdict(found)]))
    print_notes([] if quiet or as_json else found.notices, found.warnings)
    return 0 if found.passed else 1


@click.command(epilog="\b\nExample:\n  prepcli check prepared/state.json tonight.csv --fail-on drift --quiet")
@click.argument("state", type=PATH)
@click.argument("data", type=PATH)
@click.option(
    "--fail-on",
    type=click.Choice(["error", "drift"]),
    default="error",
    help="Fail on what would stop apply (the default), or on drift too.",
)
@click.option("--ignore", multiple=True, metavar="COLUMN", help="Do not test it for drift. Repeatable.")
@click.option(
    "--format", type=click.Choice(["csv", "parquet"]), help="What apply will write (default: as DATA is)."
)
@click.option("--table", multiple=True, metavar="STEM=FILE", help="Join FILE in place of the table STEM.csv.")
@allow_option
@report_option
@review_command(_print)
def check(state: str, data: str, fail_on: str, table: tuple[str, ...], **rest: Any) -> "Check":
    """Check new DATA against a fitted STATE, and write no table.

    Lists all that would stop apply, and each column's new gaps, unseen levels, values out of range and drift.
    The status is 1 if it fails. - is stdin.
    """
    from prepcli.api.analysis import check_file

    side_tables = dict(assignment(text, "--table", "STEM=FILE", first=True) for text in table)
    return check_file(state, data, fail_on_drift=fail_on == "drift", side_tables=side_tables, **rest)


def _problems(found: "Check") -> Iterator[str]:
    """Never cut short, so that one edit can mend them all."""
    if found.problems:
        yield "Would stop apply"
        yield from (line for problem in found.problems for line in _problem(problem))
        yield ""


def _problem(problem: "Problem") -> Iterator[str]:
    yield wrapped(problem.message, "  ")
    if problem.at:
        more = f", and {counted(problem.rows - 1, 'more row')}" if problem.rows > 1 else ""
        yield wrapped(f"at {problem.at}{more}", "    ")
    if problem.hint:
        yield wrapped(f"hint: {problem.hint}", "    ")


def _section(found: "Check", level: str) -> Iterator[str]:
    lines = [f"{c.name}: {f.message}" for c in found.columns for f in c.findings if f.level == level]
    if lines:
        yield _HEADINGS[level]
        yield from (wrapped(line, "  ") for line in lines[: _MOST[level]])
        if len(lines) > _MOST[level]:
            yield f"  and {len(lines) - _MOST[level]:,} more, which --json lists"
        yield ""


def _verdict(found: "Check") -> str:
    from prepcli.analysis.drift.result import outcome

    size = f"{counted(found.rows, 'row')} of {found.file} against {found.train_rows:,} of train"
    lines = [f"Checked {size}", f"{'Passed' if found.passed else 'Failed'}: {outcome(found)}"]
    return "\n".join(map(wrapped, lines + ([f"Wrote {found.report}"] if found.report else [])))
