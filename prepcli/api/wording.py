"""Rewords errors and summaries for Python callers, so that they name arguments and not flags."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from prepcli import engine
from prepcli.api.opening import DEFAULTS
from prepcli.data.errors import MachineError, PrepcliError, RecipeErrors
from prepcli.data.messages import quoted
from prepcli.data.settings import ReadOptions

Summary = TypeVar("Summary", bound=engine.Summary)

_FLAG = re.compile(
    r""" "[^"]*"                                             # A user's name or value.
    | (?P<aside> \ \( | ,?\ or\ (?:[a-z]+\ ){0,3} )?         # The words that offer the flag as another way.
      (?<![\w-]) --(?P<flag> [a-z-]+ )
      (?: \ (?P<key> [^=,;]+ )=(?P<item> .* ) | \ (?P<value> [\w/,-]*\w ) (?= $ | [;,)] | \ or\  ) )?
      (?P<end> \)? )""",
    re.VERBOSE,
)
_ARGUMENTS = {name: name for name in vars(DEFAULTS)} | {
    "as": "aliases",
    "keep_layout": "keep_layout",
    "force": "force=True",
    "table": "`load`'s tables",
}


def reworded(text: str, without: Collection[str] = ()) -> str:
    """With each flag as a Python argument or a `read:` option.

    An aside goes if the caller is `without` its flag, or if the text has named the same `read:` option.
    """

    def python(found: re.Match[str]) -> str:
        name, value = (found["flag"] or "").replace("-", "_"), found["value"]
        if found["aside"] and (name in without or re.search(rf"`(read: \{{?)?{name}\b", text)):
            return ""
        if name in ReadOptions.__struct_fields__:
            words = f"`read: {{{name}: {value}}}`" if value else f"`read: {name}`"
        elif (name, value) == ("format", "npz"):
            words = "sparse=True"
        elif name == "rejects":
            words = 'on_bad_value="reject"'
        elif name in _ARGUMENTS:
            given = f'={{"{found["key"]}": "{found["item"]}"}}' if found["key"] else value and f'="{value}"'
            words = _ARGUMENTS[name] + (given or "")
        else:
            return found[0]
        return f"{found['aside'] or ''}{words}{found['end']}"

    return _FLAG.sub(python, text)


@contextmanager
def python_errors(*without: str) -> Iterator[None]:
    """Make every error a `PrepcliError` that names Python arguments, and offers none of `without`."""
    try:
        yield
    except OSError as error:
        raise MachineError.of(error) from error
    except PrepcliError as error:
        for each in [error, *(error.errors if isinstance(error, RecipeErrors) else [])]:
            each.message = reworded(each.message, without)
            each.hint = each.hint and reworded(each.hint, without)
            each.args = (each.message,)
        raise


@contextmanager
def index_hints(data: Any) -> Iterator[None]:
    """Where an error names a level of a pandas frame's index, say that only columns are read."""
    try:
        yield
    except PrepcliError as error:
        levels = getattr(getattr(data, "index", None), "names", ()) if hasattr(data, "columns") else ()
        names = [quoted(str(name)) for name in levels if name is not None and name not in data.columns]
        for each in [error, *(error.errors if isinstance(error, RecipeErrors) else [])]:
            if name := next((name for name in names if name in each.message), None):
                each.hint = f"{name} is in the frame's index; `reset_index()` makes it a column"
        raise


def python_summary(summary: Summary) -> Summary:
    """The summary, with notices and warnings that name Python arguments."""
    for texts in summary.notices, summary.warnings:
        texts[:] = map(reworded, texts)
    return summary
