"""The arguments and options that several commands share."""

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial, wraps
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from typer import BadParameter, Option

from prepcli.cli import signals
from prepcli.cli.results import notes
from prepcli.cli.terminal import Block, is_terminal, print_err, print_json, print_out, progress_line
from prepcli.data.errors import UsageError
from prepcli.data.messages import quoted

if TYPE_CHECKING:
    from prepcli.api import Options

Command = Callable[..., None]
Repeated = tuple[str, ...]


def option(metavar: str | None, help: str, *names: str, **more: Any) -> Any:
    """A Typer option, for `Annotated`. With no `metavar`, help shows the choices."""
    if "min" in more:
        more["parser"] = partial(_whole_number, more.pop("min"), more.pop("max", None))
    return Option(*names, metavar=metavar, help=help, **more)


def _whole_number(low: int, high: int | None, text: str) -> int:
    """Typer's own message shows neither the range nor the value."""
    with suppress(ValueError):
        if low <= int(text) and (high is None or int(text) <= high):
            return int(text)
    allowed = f"of at least {low}" if high is None else f"from {low} to {high}"
    raise BadParameter(f"it must be a whole number {allowed}, not {quoted(text)}")


def flag(
    panel: str, name: str, kind: Any, metavar: str | None, help: str, **limits: int
) -> inspect.Parameter:
    """A flag that sets the field of this name, in the API's `Options` or else in a recipe's `read:`."""
    annotation = Annotated[kind | None, option(metavar, help, rich_help_panel=panel, **limits)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


_general, _bad, _resource = partial(flag, ""), partial(flag, "Bad values"), partial(flag, "Resources")
_layout, _values = partial(flag, "Reading CSV files"), partial(flag, "Parsing values")

AsJson = Annotated[bool, option(None, "Print the result as one JSON object on stdout.", "--json")]
Format = Literal["csv", "parquet"]

REPORT = _general("report", str, "FILE.html", "Also write a report: one HTML file, with plots.")
TABLE = _general("table", list[str], "NAME=FILE", "Join FILE in place of the table NAME.csv. Repeatable.")
ALLOW = _general(
    "allow",
    list[str],
    "WHAT,...",
    "Any of unmatched, unseen, filled, clipped: go on even if most rows are that.",
)
SUPPLIED = [
    _general(name, str, "FILE", f"Use this file as the {name} set.") for name in ("validation", "test")
]
BAD_VALUES = [
    _bad(
        "on_bad_value",
        Literal["stop", "missing"],
        None,
        "Stop (the default), or set it to missing and count it.",
    ),
    _bad("max_bad", str, "N|P%", "Stop if more rows are bad (default 5%)."),
]
WRITING = [
    _general("format", Format, None, "The output format, if no file name gives it."),
    *BAD_VALUES,
    _bad("rejects", str, "FILE", "Move rows with a bad value here, with line and reason."),
    _resource("cluster", str, "local|ADDRESS", "Run on Dask: on this machine, or a scheduler."),
]
_APPLY_FORMAT = _general("format", Format, None, "What apply will write (default: the format of DATA).")
CHECKING = [_APPLY_FORMAT, TABLE, ALLOW, REPORT, *BAD_VALUES]
_MEMORY = _resource("memory", str, "SIZE", "A budget such as 2GB (default: half of the memory).")
_READ = [
    _layout("encoding", str, "NAME", "Such as windows-1250. By default it is detected."),
    _layout("separator", Literal["comma", "semicolon", "tab", "bar"], None, "The field separator."),
    _layout("quote", Literal["double", "none"], None, "Whether fields may be quoted."),
    _layout("skip_rows", int, "N", "Lines to skip above the header.", min=0),
    _layout("header_rows", int, "N", "How many rows the header has.", min=0, max=10),
    _layout("skip_footer", int, "N", "Lines to skip at the end.", min=0),
    _layout("names", str, "A,B,...", "Column names, for a file with no header."),
    _layout("short_rows", Literal["stop", "pad"], None, "For rows of too few fields."),
    _layout("blank_rows", Literal["keep", "skip"], None, "For rows of empty fields."),
    _layout("totals", Literal["keep", "skip"], None, "For totals and subtotals."),
    _values("missing", list[str], "[COLUMNS=]A,B", "More missing-value markers. Repeatable."),
    _values(
        "types",
        list[str],
        "COLUMNS=TYPE",
        "number, text, date or flag (boolean). Repeatable. Not with a STATE.",
    ),
    _values("decimal", Literal["point", "comma"], None, "The decimal mark."),
    _values("dates", str, "ORDER", "day-first, month-first, year-first or a format like %d/%m/%Y."),
    _values(
        "years_from", int, "YEAR", "The earliest year that a two-digit year can mean.", min=1000, max=9000
    ),
    _values("timezone", str, "ZONE", "The zone to convert times with an offset to."),
    _values(
        "naive_times", Literal["utc", "local"], None, "How to read times with no offset in a zoned column."
    ),
]


class SharedOptions(NamedTuple):
    """The first argument of a command that reads a table."""

    given: dict[str, Any]  # The value of each `flag` that the command line has.
    as_json: AsJson = False
    quiet: Annotated[bool, option(None, "Print only errors and warnings.", "--quiet", "-q")] = False

    @contextmanager
    def running(self, out: str | None = None) -> Iterator["Options"]:
        """Give the API's options, and show progress meanwhile. `out` is where the command writes a table."""
        from prepcli.api import Options
        from prepcli.io.streams import named_descriptor

        signals.reinstall()
        if out == "":
            raise UsageError("the name after -o is empty", hint="for the current folder, give `.`")
        to_stdout = any(named_descriptor(path) == 1 for path in (out, self.given.get("rejects")) if path)
        if self.as_json and to_stdout:
            raise UsageError(
                "--json takes standard output, so the table needs a file", hint="give one with -o"
            )
        values = {name: _parsed(name, value) for name, value in self.given.items()}
        read = {each.name: values.pop(each.name) for each in _READ if each.name in values}
        with progress_line(hidden=self.quiet or (to_stdout and is_terminal(sys.stdout))) as progress:
            yield Options(read=read, progress=progress, **values)

    def print(
        self, result: Any, view: Iterable[Block], if_quiet: Iterable[Block] = (), to_stderr: bool = False
    ) -> None:
        """Print a result as JSON or as its view, and then its notices and warnings."""
        if self.as_json:
            print_json(result)
        else:
            (print_err if to_stderr else print_out)(if_quiet if self.quiet else view)
        print_err(notes([] if self.quiet or self.as_json else result.notices, result.warnings))


def with_shared_options(command: Command, flags: Sequence[inspect.Parameter]) -> Command:
    """Give Typer `flags` and those of every reading command, in place of the first parameter."""
    flags = [*flags, _MEMORY, *_READ]

    @wraps(command)
    def run(as_json: bool, quiet: bool, **values: Any) -> None:
        given = {each.name: value for each in flags if (value := values.pop(each.name)) is not None}
        command(SharedOptions(given, as_json, quiet), **values)

    _, *own = inspect.signature(command).parameters.values()
    _, *printing = inspect.signature(SharedOptions).parameters.values()
    run.__signature__ = inspect.Signature([*own, *printing, *flags])  # type: ignore[attr-defined]
    return run


def _parsed(name: str, value: Any) -> Any:
    """The value of a flag that stands for a list or a mapping."""
    match name:
        case "names":
            return [each.strip() for each in value.split(",")]
        case "table":
            return assignments(value, "--table", "NAME=FILE", paths=True)
        case "types":
            value = assignments(value, "--types", "COLUMNS=TYPE")
            if wrong := set(value.values()) - {"number", "text", "date", "flag"}:
                raise UsageError(f"--types: {quoted(min(wrong))} is not number, text, date or flag")
        case "missing":
            texts, value = value, {}
            for columns, _, markers in (text.rpartition("=") for text in texts):
                value.setdefault(columns or "$all", []).extend(filter(None, markers.split(",")))
    return value


def assignments(texts: Iterable[str], flag: str, usage: str, paths: bool = False) -> dict[str, str]:
    """Parse `NAME=VALUE` texts. An extra `=` belongs to the name, or to the value if those are `paths`."""
    found = {}
    for text in texts:
        name, equals, value = text.partition("=") if paths else text.rpartition("=")
        if not (equals and name):
            raise UsageError(f"{flag} takes {usage}, not {quoted(text)}")
        found[name] = value
    return found
