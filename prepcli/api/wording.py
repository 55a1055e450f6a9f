"""Rewords errors and summaries for Python callers, so that they name arguments and not flags."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from prepcli import engine
from prepcli.data.errors import MachineError, reworded, rewording_errors

Summary = TypeVar("Summary", bound=engine.Summary)

# Messages name the command line's flags. These are the same things in Python.
_ARGUMENTS = {
    r" \(--[^)]*\)": "",
    r"(`[^`]*`) or --[a-z-]+(?: (?!can\b)[\w-]+)?": r"\1",
    r", or give --blank-rows": "",
    r"--on-bad-value missing": "on_bad_value='missing'",
    r"--rejects FILE": "on_bad_value='reject'",
    r"--allow (\S+)": r'allow="\1"',
    r"--max-bad": "max_bad",
    r"--as prediction=(.*)": r'aliases={"prediction": "\1"}',
    r"--as\b": "aliases",
    r"--table (.*)=FILE": r'prepcli.load(..., tables={"\1": FILE})',
    r"--table\b": "tables",
    r"--(validation|test)\b": r"`\1`",
    r"--skip-footer (\d+)": r"`read: {skip_footer: \1}`",
    r"--decimal comma": "`read: {decimal: comma}`",
}


@contextmanager
def python_errors() -> Iterator[None]:
    """Make every error a `PrepcliError` that names Python arguments."""
    with rewording_errors(_ARGUMENTS):
        try:
            yield
        except OSError as error:
            raise MachineError.of(error) from error


def python_summary(summary: Summary) -> Summary:
    """The summary, with notices and warnings that name Python arguments."""
    for texts in summary.notices, summary.warnings:
        texts[:] = [reworded(text, _ARGUMENTS) for text in texts]
    return summary
