"""What happens around every command: its shared flags, its progress line, and the printing of its result."""

import sys
from collections.abc import Callable, Iterable, Sequence
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, NamedTuple

from prepcli.cli import options, process, signals
from prepcli.cli.results import notes
from prepcli.cli.terminal import Block, is_terminal, print_err, print_json, print_out, progress_line
from prepcli.data.errors import UsageError

View = Callable[[Any], Iterable[Block]]
AsJson = Annotated[bool, options.option(None, "Print the result as one JSON object on stdout.", "--json")]
Quiet = Annotated[
    bool, options.option(None, "Print only errors, warnings, and any findings or scores.", "--quiet", "-q")
]


class Shown(NamedTuple):
    """What a command returns: its result, which `--json` prints, and how it is shown to a person."""

    result: Any
    view: View | None  # None is JSON for a person too.
    if_quiet: View = lambda result: ()
    to_stderr: bool = False
    failure: Exception | None = None  # Raised after the printing.
    in_view: Sequence[str] = ()  # The warnings that `view` shows in its own way.


Command = Callable[..., Shown]


def for_typer(command: Command, shared: Sequence[Parameter]) -> Callable[..., None]:
    """If the command takes `options`, they are made from the `shared` flags and those for reading a table."""
    own = dict(signature(command).parameters)
    flags = [*shared, options.MEMORY, *options.READ] if own.pop("options", None) else []

    def run(as_json: AsJson = False, quiet: Quiet = False, **values: Any) -> None:
        given = {name: values.pop(name) for name in list(values) if name not in own}
        shown = _call(command, values, given, as_json, quiet) if flags else command(**values)
        if as_json or shown.view is None:
            print_json(shown.result)
        else:
            blocks = (shown.if_quiet if quiet else shown.view)(shown.result)
            (print_err if shown.to_stderr else print_out)(blocks)
        if flags and (quiet or as_json):
            print_err(notes([], shown.result.warnings))
        elif flags:
            warnings = [each for each in shown.result.warnings if each not in shown.in_view]
            print_err(notes(shown.result.notices, warnings))
        if shown.failure:
            raise shown.failure

    run.__name__, run.__doc__ = command.__name__, command.__doc__
    printing = list(signature(run).parameters.values())[: 2 if flags else 1]
    run.__signature__ = Signature([*own.values(), *printing, *flags])  # type: ignore[attr-defined]
    return run


def _call(command: Command, own: dict[str, Any], given: dict[str, Any], as_json: bool, quiet: bool) -> Shown:
    """Call a command that reads a table, and show its progress meanwhile."""
    process.import_libraries()
    from prepcli.api import Options
    from prepcli.io.streams import named_descriptor

    signals.reinstall()
    out = own["out"] if "rejects" in given else None  # Only a command that writes tables has --rejects.
    if out == "":
        raise UsageError("the name after -o is empty", hint="for the current folder, give `.`")
    descriptors = {named_descriptor(path) for path in (out, given.get("rejects")) if path}
    if as_json and 1 in descriptors:
        raise UsageError("--json takes standard output, so the table needs a file", hint="give one with -o")
    # The reader of a pipe, such as `head`, may print the table on the terminal.
    is_watched = 1 in descriptors and sys.stdout and (is_terminal(sys.stdout) or not sys.stdout.seekable())
    with progress_line(hidden=quiet or bool(is_watched) or 2 in descriptors) as progress:
        return command(Options(progress=progress, **options.settings(given)), **own)
