"""The options that `fit`, `apply` and `invert` share."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, Literal

import click

from prepcli.cli.summaries import print_summary
from prepcli.cli.terminal import progress_bar
from prepcli.data.errors import UsageError
from prepcli.data.messages import quoted

if TYPE_CHECKING:
    from prepcli.engine.summary import Summary

Command = Callable[..., Any]

PATH = click.Path(readable=False, allow_dash=True)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print the result as one JSON object on stdout."
)
report_option = click.option(
    "--report", type=PATH, metavar="FILE.html", help="Also write a report: one HTML file, with plots."
)
_COUNT = click.IntRange(min=0)
_READ: dict[str, dict[str, Any]] = {
    "encoding": {"metavar": "NAME", "help": "The encoding, such as windows-1250. By default it is detected."},
    "separator": {
        "type": click.Choice(["comma", "semicolon", "tab", "bar"]),
        "help": "What stands between fields.",
    },
    "quote": {"type": click.Choice(["double", "none"]), "help": "Whether cells may be in quotes."},
    "skip_rows": {"type": _COUNT, "metavar": "N", "help": "Lines to skip above the header."},
    "header_rows": {"type": click.IntRange(0, 10), "metavar": "N", "help": "How many rows the header has."},
    "skip_footer": {"type": _COUNT, "metavar": "N", "help": "Lines to skip at the end."},
    "names": {"metavar": "A,B,...", "help": "Column names, for a file with no header."},
    "short_rows": {"type": click.Choice(["stop", "pad"]), "help": "What to do with a row of too few fields."},
    "blank_rows": {"type": click.Choice(["keep", "skip"]), "help": "What to do with a row of empty cells."},
    "totals": {"type": click.Choice(["keep", "skip"]), "help": "What to do with totals and subtotals."},
    "missing": {"multiple": True, "metavar": "[COLUMNS=]A,B", "help": "More gap markers. Repeatable."},
    "types": {
        "multiple": True,
        "metavar": "COLUMNS=TYPE",
        "help": "number, text, date or flag. Repeatable. Not with a STATE, whose types are settled.",
    },
    "decimal": {"type": click.Choice(["point", "comma"]), "help": "The decimal mark."},
    "dates": {"metavar": "ORDER", "help": "day-first, month-first, year-first or a format like %d/%m/%Y."},
    "years_from": {
        "type": click.IntRange(1000, 9000),
        "metavar": "YEAR",
        "help": "The earliest year that a two-digit year can mean.",
    },
    "timezone": {"metavar": "ZONE", "help": "The time zone to convert times with an offset to."},
    "naive_times": {
        "type": click.Choice(["utc", "local"]),
        "help": "What times with no offset are, in a column that has a time zone.",
    },
}
_SHARED = [
    click.option(
        "--format", type=click.Choice(["csv", "parquet"]), help="The output's format, where no name tells it."
    ),
    click.option(
        "--on-bad-value",
        type=click.Choice(["stop", "missing"]),
        default="stop",
        help="Stop (the default), or blank and count it.",
    ),
    click.option(
        "--rejects", type=PATH, metavar="FILE", help="Move rows with a bad value here, with line and reason."
    ),
    click.option(
        "--max-bad", default="5%", metavar="N|P%", help="Stop if more rows than this are bad (default 5%)."
    ),
    click.option("--memory", metavar="SIZE", help="A budget such as 2GB (default: half of what there is)."),
    click.option(
        "--cluster", metavar="local|ADDRESS", help="Run on Dask: a cluster on this machine, or a scheduler."
    ),
    json_option,
    click.option("--quiet", "-q", is_flag=True, help="Print only errors and warnings."),
    *(click.option(f"--{name.replace('_', '-')}", **settings) for name, settings in _READ.items()),
]


def table_command(command: Callable[..., "Summary"]) -> Command:
    """Adds the shared options, hands them to the command as `options`, and prints the summary that it
    returns.
    """

    @wraps(command)
    def run(
        on_bad_value: Literal["stop", "missing"],
        rejects: str | None,
        max_bad: str,
        as_json: bool,
        quiet: bool,
        **own: Any,
    ) -> None:
        from prepcli.api import Options

        click.get_current_context().obj()  # The heavy imports are done; see `signals.listen`.
        if as_json and "-" in (own["out"], rejects):
            raise UsageError(
                "--json takes standard output, so the table needs a file", hint="give one with -o"
            )
        read = _read_options({name: own.pop(name) for name in _READ})
        with progress_bar(quiet) as progress:
            means = {name: own.pop(name) for name in ("memory", "cluster")}
            summary = command(options=Options(read, on_bad_value, rejects, max_bad, progress, **means), **own)
        print_summary(summary, as_json, quiet)

    for option in reversed(_SHARED):
        run = option(run)
    return run


def review_command(
    report: Callable[[Any, bool, bool], int], bad_values: bool = True
) -> Callable[[Command], Command]:
    """For a command that writes no table. `report(result, as_json, quiet)` prints, and gives the status."""
    unwanted = {"format", "rejects", "cluster"} | (set() if bad_values else {"on_bad_value", "max_bad"})

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(as_json: bool, quiet: bool, **own: Any) -> None:
            from prepcli.api import Options

            context = click.get_current_context()
            context.obj()
            read = _read_options({name: own.pop(name) for name in _READ})
            means = {name: own.pop(name) for name in ("memory", "on_bad_value", "max_bad") if name in own}
            with progress_bar(quiet) as progress:
                result = command(options=Options(read, progress=progress, **means), **own)
            context.exit(report(result, as_json, quiet))

        for option in reversed(_SHARED):
            run = option(run)
        run.__click_params__ = [p for p in run.__click_params__ if p.name not in unwanted]  # type: ignore[attr-defined]
        return run

    return decorate


def assignment(text: str, flag: str, read_as: str, first: bool = False) -> tuple[str, str]:
    """Cut at the last `=`, which a column's name may hold, or at the `first`, for a path."""
    left, equals, right = text.partition("=") if first else text.rpartition("=")
    if not (equals and left):
        raise UsageError(f"{flag} takes {read_as}, not {quoted(text)}")
    return left, right


def _read_options(flags: dict[str, Any]) -> dict[str, Any]:
    read = {name: value for name, value in flags.items() if value is not None and value != ()}
    if "names" in read:
        read["names"] = [name.strip() for name in read["names"].split(",")]
    if "types" in read:
        read["types"] = dict(assignment(text, "--types", "COLUMNS=TYPE") for text in read["types"])
        if wrong := set(read["types"].values()) - {"number", "text", "date", "flag"}:
            raise UsageError(f"--types: {quoted(min(wrong))} is not number, text, date or flag")
    if "missing" in read:
        markers: dict[str, list[str]] = {}
        for columns, _, listed in (text.rpartition("=") for text in read["missing"]):
            markers.setdefault(columns or "$all", []).extend(filter(None, listed.split(",")))
        read["missing"] = markers
    return read
