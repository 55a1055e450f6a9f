"""A CSV file's layout, and the errors that the reader's modules share."""

import re
from typing import NamedTuple

from prepcli.data.errors import DataError
from prepcli.data.limits import MAX_ROW_BYTES
from prepcli.data.messages import quoted
from prepcli.data.settings import FileLayout
from prepcli.io.csv.rows import Row

SEPARATORS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ","}  # Least likely in a cell first.
NO_SEPARATOR = "\x1f"  # For one-column files, whose cells may hold any of the above.
NO_QUOTES = "`quote: none` reads every quote as a plain character"
ESCAPES = "`escape: backslash` reads a quote or a separator after a backslash as text"


class CsvLayout(NamedTuple):
    """All that is needed to parse any piece of one file: the user's options, and what `sniff` found."""

    name: str
    options: FileLayout
    separator: str
    columns: list[str]
    unnamed: set[str]
    fields: int  # In a whole row: more than the columns if rows close with a separator.
    first_line: int  # Where the data starts.
    row_bytes: int  # A typical row's length.
    may_be_unquoted: bool  # Files with this separator often have no quoting, and `quote` does not say.
    preamble: list[str]  # The filled cells of each row above the header.
    header: list[Row]  # Its rows, if the file has one.
    first_rows: list[Row]  # The first few rows of data.


def comment_mark(options: FileLayout) -> str:
    """What the options say that comments start with, or nothing."""
    return "" if options.comment in (None, "none") else str(options.comment)


def layout_error(name: str, line: int | None, message: str, hint: str) -> DataError:
    """An error whose hint names options, as `name` or `name: value`. Each is shown with its flag."""

    def with_flag(option: re.Match[str]) -> str:
        return f"{option[0]} under `read:` (--{option[1].replace('_', '-')}{option[2] or ''})"

    hint = re.sub(r"`(\w+)(?::( [^`]*))?`", with_flag, hint)
    return DataError(message, at=f"{name}:{line}" if line else name, hint=hint)


def ambiguous_line(name: str, row: Row, readings: str, hint: str) -> DataError:
    return layout_error(name, row.line, f"line {row.line} may be {readings}: {quoted(row.content)}", hint)


def ambiguous_total(name: str, row: Row, what: str) -> DataError:
    hint = "`totals: skip` drops each row that is labelled as a total or has no label"
    return ambiguous_line(name, row, f"data, or {what}", f"{hint}, and `totals: keep` reads them as data")


def saved_option_drops_data(name: str, row: Row, key: str, saved: int | None, keeping: int) -> DataError:
    """The state has the value `saved` for the option `key`. With the value `keeping`, the row is read."""
    flag = "--" + key.replace("_", "-")
    return DataError(
        f"the state's `{key}` would drop line {row.line}, which may be data: {quoted(row.content)}",
        at=f"{name}:{row.line}",
        hint=f"{flag} {keeping} keeps it, and {flag} {saved} drops it",
    )


def stray_quotes(name: str, first: int, last: int) -> DataError:
    message = f"lines {first} to {last} may be one row with a quoted cell, or separate rows with stray quotes"
    return layout_error(name, first, message, f"{NO_QUOTES}, and `quote: double` reads the lines as one row")


def long_row(name: str, line: int) -> DataError:
    message = f"a row is longer than the limit of {MAX_ROW_BYTES // 2**20} MiB"
    return layout_error(name, line, message, "check that this is a CSV file, with line endings")
