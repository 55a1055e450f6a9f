"""The `prepcli` command, and the one place where errors become messages and exit statuses."""

import os
import signal
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import NoReturn

import click

from prepcli.cli import process, signals
from prepcli.cli.terminal import tell
from prepcli.data.errors import MachineError, PrepcliError, RecipeErrors, UsageError
from prepcli.data.messages import quoted
from prepcli.version import __version__

COMMANDS = (
    "profile",
    "init",
    "fit",
    "apply",
    "invert",
    "explain",
    "check",
    "lint",
    "audit",
    "compare",
    "steps",
    "schema",
)
_BUG = 70
_COMPLETE = "_PREPCLI_COMPLETE"


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"prepcli.cli.{cmd_name}"), cmd_name) if cmd_name in COMMANDS else None


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, message="prepcli %(version)s")
def prepcli() -> None:
    """Prepare tables for machine learning: split, fit on train alone, apply anywhere.

    \b
    Exit status: 0 done; 1 the data is at fault; 2 the command line, recipe or
    state is; 3 the machine failed; 70 a bug (--debug shows the traceback).

    \b
    Completion, in ~/.bashrc (or with zsh_source, in ~/.zshrc):
      eval "$(_PREPCLI_COMPLETE=bash_source prepcli)"
    """


def main() -> NoReturn:
    process.tune()
    signals.listen()
    try:
        status = process.with_roomy_stack(lambda: run(sys.argv[1:], after_imports=signals.listen))
    except signals.Stopped as stop:
        tell(f"error: stopped by {stop.signal.name}")
        status = -stop.signal
    if status < 0:
        signals.end_by(-status)
    process.end(status)


def run(arguments: Sequence[str], after_imports: Callable[[], None] = lambda: None) -> int:
    """The exit status, or minus the number of the signal to end by."""
    debug = "--debug" in arguments
    try:
        return _invoke([argument for argument in arguments if argument != "--debug"], after_imports)
    except BrokenPipeError:
        return -signal.SIGPIPE
    except click.exceptions.NoArgsIsHelpError as error:
        tell(error.format_message())
        return UsageError.status
    except click.UsageError as error:
        message, path = error.format_message(), error.ctx.command_path if error.ctx else "prepcli"
        return _report(UsageError(message[:1].lower() + message[1:].rstrip("."), hint=f"see `{path} --help`"))
    except PrepcliError as error:
        return _report(error)
    except MemoryError:
        return _report(MachineError("out of memory"))
    except OSError as error:
        return _report(MachineError.of(error))
    except (signals.Stopped, SystemExit):
        raise
    except BaseException as error:  # A panic in Polars is no Exception.
        if isinstance(error, UnicodeEncodeError) and error.reason == "surrogates not allowed":
            message = f"{quoted(error.object)} is not UTF-8, so it cannot go into a state or a table"
            return _report(UsageError(message, hint="rename the file or folder, or type the option in UTF-8"))
        if debug:
            import traceback

            traceback.print_exc()
        tell(f"error: this is a bug in prepcli: {type(error).__name__}: {str(error).partition(chr(10))[0]}")
        tell("  hint: run again with --debug, and report the traceback")
        return _BUG


def _invoke(arguments: list[str], after_imports: Callable[[], None]) -> int:
    # Click's own `main` would turn a closed pipe into status 1, which here means bad data.
    if request := os.environ.get(_COMPLETE):
        from click.shell_completion import shell_complete

        return shell_complete(prepcli, {}, "prepcli", _COMPLETE, request)
    try:
        with prepcli.make_context("prepcli", arguments, obj=after_imports) as context:
            prepcli.invoke(context)
    except click.exceptions.Exit as end:
        return end.exit_code
    finally:
        signals.obey()
    return 0


def _report(error: PrepcliError) -> int:
    for each in error.errors if isinstance(error, RecipeErrors) else [error]:
        for label, text in (("error: ", each.message), ("  at ", each.at), ("  hint: ", each.hint)):
            if text:
                tell(label + text.replace("\n", "\\n"))
    return error.status
