"""The arguments and options that several commands share."""

import dataclasses
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial, wraps
from itertools import dropwhile
from typing import TYPE_CHECKING, Annotated, Any, Literal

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


def option(metavar: str | None, help: str, *names: str, panel: str | None = None, **more: Any) -> Any:
    """A Typer option, for `Annotated`. With no `metavar`, help shows the choices."""
    if "min" in more:
        more["parser"] = partial(_whole_number, more.pop("min"), more.pop("max", None))
    return Option(*names, metavar=metavar, help=help, rich_help_panel=panel, **more)


def _whole_number(low: int, high: int | None, text: str) -> int:
    """Typer's own message shows neither the range nor the value."""
    with suppress(ValueError):
        if low <= int(text) and (high is None or int(text) <= high):
            return int(text)
    allowed = f"of at least {low}" if high is None else f"from {low} to {high}"
    raise BadParameter(f"it must be a whole number {allowed}, not {quoted(text)}")


def _layout(metavar: str | None, help: str, **limits: Any) -> Any:
    return option(metavar, help, panel="Reading CSV files", **limits)


def _values(metavar: str | None, help: str, **limits: Any) -> Any:
    return option(metavar, help, panel="Parsing values", **limits)


_BAD, _RESOURCES = "Bad values", "Resources"

AsJson = Annotated[bool, option(None, "Print the result as one JSON object on stdout.", "--json")]
Report = Annotated[str | None, option("FILE.html", "Also write a report: one HTML file, with plots.")]
Validation = Annotated[str | None, option("FILE", "Use this file as the validation set.")]
Test = Annotated[str | None, option("FILE", "Use this file as the test set.")]
OutputFormat = Annotated[
    Literal["csv", "parquet"] | None, option(None, "The output format, if no file name gives it.")
]
SideTables = Annotated[Repeated, option("NAME=FILE", "Join FILE in place of the table NAME.csv. Repeatable.")]
Allow = Annotated[
    Repeated,
    option("WHAT,...", "Any of unmatched, unseen, filled, clipped: go on even if most rows are that."),
]


@dataclasses.dataclass
class SharedOptions:
    """The options of the commands that read a table. From `encoding` on, they override a recipe's `read:`."""

    as_json: AsJson = False
    quiet: Annotated[bool, option(None, "Print only errors and warnings.", "--quiet", "-q")] = False
    on_bad_value: Annotated[
        Literal["stop", "missing"],
        option(None, "Stop (the default), or set it to missing and count it.", panel=_BAD),
    ] = "stop"
    rejects: Annotated[
        str | None, option("FILE", "Move rows with a bad value here, with line and reason.", panel=_BAD)
    ] = None
    max_bad: Annotated[str, option("N|P%", "Stop if more rows are bad (default 5%).", panel=_BAD)] = "5%"
    memory: Annotated[
        str | None, option("SIZE", "A budget such as 2GB (default: half of the memory).", panel=_RESOURCES)
    ] = None
    cluster: Annotated[
        str | None, option("local|ADDRESS", "Run on Dask: on this machine, or a scheduler.", panel=_RESOURCES)
    ] = None
    encoding: Annotated[str | None, _layout("NAME", "Such as windows-1250. By default it is detected.")] = (
        None
    )
    separator: Annotated[
        Literal["comma", "semicolon", "tab", "bar"] | None, _layout(None, "The field separator.")
    ] = None
    quote: Annotated[Literal["double", "none"] | None, _layout(None, "Whether fields may be quoted.")] = None
    skip_rows: Annotated[int | None, _layout("N", "Lines to skip above the header.", min=0)] = None
    header_rows: Annotated[int | None, _layout("N", "How many rows the header has.", min=0, max=10)] = None
    skip_footer: Annotated[int | None, _layout("N", "Lines to skip at the end.", min=0)] = None
    names: Annotated[str | None, _layout("A,B,...", "Column names, for a file with no header.")] = None
    short_rows: Annotated[Literal["stop", "pad"] | None, _layout(None, "For rows of too few fields.")] = None
    blank_rows: Annotated[Literal["keep", "skip"] | None, _layout(None, "For rows of empty fields.")] = None
    totals: Annotated[Literal["keep", "skip"] | None, _layout(None, "For totals and subtotals.")] = None
    missing: Annotated[Repeated, _values("[COLUMNS=]A,B", "More missing-value markers. Repeatable.")] = ()
    types: Annotated[
        Repeated,
        _values("COLUMNS=TYPE", "number, text, date or flag (boolean). Repeatable. Not with a STATE."),
    ] = ()
    decimal: Annotated[Literal["point", "comma"] | None, _values(None, "The decimal mark.")] = None
    dates: Annotated[
        str | None, _values("ORDER", "day-first, month-first, year-first or a format like %d/%m/%Y.")
    ] = None
    years_from: Annotated[
        int | None, _values("YEAR", "The earliest year that a two-digit year can mean.", min=1000, max=9000)
    ] = None
    timezone: Annotated[str | None, _values("ZONE", "The zone to convert times with an offset to.")] = None
    naive_times: Annotated[
        Literal["utc", "local"] | None, _values(None, "How to read times with no offset in a zoned column.")
    ] = None

    @contextmanager
    def running(self, out: str | None = None) -> Iterator["Options"]:
        """Give the API's options, and show progress meanwhile. `out` is where the command writes a table."""
        from prepcli.api import Options
        from prepcli.io.streams import named_descriptor

        signals.reinstall()
        if out == "":
            raise UsageError("the name after -o is empty", hint="for the current folder, give `.`")
        to_stdout = any(named_descriptor(path) == 1 for path in (out, self.rejects) if path)
        if self.as_json and to_stdout:
            raise UsageError(
                "--json takes standard output, so the table needs a file", hint="give one with -o"
            )
        with progress_line(hidden=self.quiet or (to_stdout and is_terminal(sys.stdout))) as progress:
            yield Options(
                read=self._read(),
                on_bad_value=self.on_bad_value,
                rejects=self.rejects,
                max_bad=self.max_bad,
                progress=progress,
                memory=self.memory,
                cluster=self.cluster,
            )

    def print(self, result: Any, view: Iterable[Block], to_stderr: bool = False) -> None:
        """Print a result as JSON or as its view, and then its notices and warnings."""
        if self.as_json:
            print_json(result)
        else:
            (print_err if to_stderr else print_out)(view)
        print_err(notes([] if self.quiet or self.as_json else result.notices, result.warnings))

    def _read(self) -> dict[str, Any]:
        given = dropwhile(lambda pair: pair[0] != "encoding", vars(self).items())
        read = {name: value for name, value in given if value not in (None, ())}
        if self.names is not None:
            read["names"] = [name.strip() for name in self.names.split(",")]
        if self.types:
            read["types"] = assignments(self.types, "--types", "COLUMNS=TYPE")
            if wrong := set(read["types"].values()) - {"number", "text", "date", "flag"}:
                raise UsageError(f"--types: {quoted(min(wrong))} is not number, text, date or flag")
        if self.missing:
            read["missing"] = {}
            for columns, _, markers in (text.rpartition("=") for text in self.missing):
                read["missing"].setdefault(columns or "$all", []).extend(filter(None, markers.split(",")))
        return read


def with_shared_options(*excluded: str) -> Callable[[Command], Command]:
    """Add the fields of `SharedOptions` to the signature that Typer reads, and pass them as `shared`."""
    fields = inspect.signature(SharedOptions).parameters
    added = [parameter for name, parameter in fields.items() if name not in excluded]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**values: Any) -> None:
            shared = SharedOptions(**{each.name: values.pop(each.name) for each in added})
            command(shared, **values)

        _, *own = inspect.signature(command).parameters.values()
        run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        return run

    return decorate


def assignments(texts: Iterable[str], flag: str, usage: str, paths: bool = False) -> dict[str, str]:
    """Parse `NAME=VALUE` texts. An extra `=` belongs to the name, or to the value if those are `paths`."""
    found = {}
    for text in texts:
        name, equals, value = text.partition("=") if paths else text.rpartition("=")
        if not (equals and name):
            raise UsageError(f"{flag} takes {usage}, not {quoted(text)}")
        found[name] = value
    return found
