"""The entry point, and the one place where errors become messages and exit statuses."""

import os
import signal
import sys
from collections.abc import Sequence
from copy import copy
from functools import cache
from typing import NoReturn

import typer
from typer.core import TyperGroup

from prepcli.cli import process, signals, terminal
from prepcli.cli.commands import app
from prepcli.cli.help import help_page
from prepcli.cli.results import error_view
from prepcli.data.errors import MachineError, PrepcliError, UsageError
from prepcli.data.messages import quoted

_COMPLETE = "_PREPCLI_COMPLETE"


class _BugError(PrepcliError):
    status = 70


@cache
def command_group(only: str | None = None) -> TyperGroup:
    """If `only` names a command, the others are left out, which saves building their options."""
    own, every = copy(app), app.registered_commands
    own.registered_commands = [c for c in every if c.callback and c.callback.__name__ == only] or every
    group = typer.main.get_command(own)
    assert isinstance(group, TyperGroup)
    return group


def main() -> NoReturn:
    process.tune()
    signals.install()
    try:
        status = run(sys.argv[1:])
    except signals.Stopped as stop:
        terminal.print_err(error_view(PrepcliError(f"stopped by {stop.signal.name}")))
        status = -stop.signal
    if status < 0:
        signals.exit_by(-status)
    process.exit_now(status)


def run(arguments: Sequence[str]) -> int:
    """Run a command line. Return its exit status, or minus the number of the signal to exit by."""
    # Known before parsing, so that it holds for help and usage errors too.
    terminal.force_plain = any(each in ("--json", "--quiet") or each.startswith("-q") for each in arguments)
    try:
        return _invoke([argument for argument in arguments if argument != "--debug"])
    except BrokenPipeError:
        return -signal.SIGPIPE
    except (signals.Stopped, SystemExit):
        raise
    except BaseException as raised:  # A panic in Polars is not an Exception.
        error = _translated(raised)
        if isinstance(error, _BugError) and "--debug" in arguments:
            import traceback

            traceback.print_exc()
        terminal.print_err(error_view(error))
        return error.status


def _invoke(arguments: list[str]) -> int:
    """Typer's own `main` is not used: it exits with status 1 on a closed pipe, which here means bad data."""
    group = command_group(*arguments[:1])
    if request := os.environ.get(_COMPLETE):
        from typer.completion import shell_complete

        if request.endswith("_source"):  # Typer puts the shell last.
            request = f"source_{request.removesuffix('_source')}"
        return shell_complete(group, {}, "prepcli", _COMPLETE, request)
    try:
        with group.make_context("prepcli", arguments.copy()) as context:
            if not arguments:
                terminal.print_err(help_page(context))
                return UsageError.status
            group.invoke(context)
    except typer.Exit as end:
        return end.exit_code
    finally:
        signals.raise_if_stopped()
    return 0


def _translated(error: BaseException) -> PrepcliError:
    match error:
        case PrepcliError():
            return error
        case typer.TyperException():
            message = (
                error.format_message().replace(": Value error, ", ": ").rstrip(".")
            )  # Pydantic's prefix.
            context = getattr(error, "ctx", None)
            hint = f"see `{context.command_path if context else 'prepcli'} --help`"
            return UsageError(message[:1].lower() + message[1:], hint=hint)
        case MemoryError():
            return MachineError("out of memory")
        case OSError():
            return MachineError.of(error)
        case UnicodeEncodeError(reason="surrogates not allowed"):
            message = f"{quoted(error.object)} is not UTF-8, so it cannot go into a state or a table"
            return UsageError(message, hint="rename the file or folder, or type the option in UTF-8")
    cause = f"{type(error).__name__}: {error}".partition("\n")[0]
    hint = "run again with --debug, and report the traceback"
    return _BugError(f"this is a bug in prepcli: {cause}", hint=hint)
