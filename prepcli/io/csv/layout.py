"""A CSV file's layout, and the errors that the reader's modules share."""

from typing import Literal, NamedTuple

from prepcli.data.errors import DataError
from prepcli.data.limits import MAX_ROW_BYTES
from prepcli.data.messages import counted, quoted
from prepcli.io.csv.rows import Row

SEPARATORS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ","}  # Least likely in a cell first.
NO_SEPARATOR = "\x1f"  # For one-column files, whose cells may hold any of the above.


class CsvLayout(NamedTuple):
    """All that is needed to parse any piece of one file: what `sniff` found, and the user's options."""

    name: str
    separator: str
    columns: list[str]
    unnamed: set[str]
    fields: int  # In a whole row: more than the columns if rows close with a separator.
    first_line: int  # Where the data starts.
    row_bytes: int  # A typical row's length.
    pad: bool
    blank_rows: Literal["keep", "skip"] | None
    skip_footer: int | None
    inherits_footer: bool  # `skip_footer` was given for another file.
    totals: Literal["keep", "skip"] | None
    may_be_unquoted: bool  # Files with this separator often have no quoting, and `quote` does not say.
    may_be_stacked: bool  # No option says where the table starts, so a second table is an ambiguity.
    preamble: list[str]  # The filled cells of each row above the header.
    header: list[Row]  # Its rows, if the file has one.
    first_rows: list[Row]  # The first few rows of data.


def option(name: str, value: object = None) -> str:
    """A `read:` option and its flag, as hints show them."""
    flag = "--" + name.replace("_", "-")
    if value is None:
        return f"`{name}` under `read:` ({flag})"
    return f"`{name}: {value}` under `read:` ({flag} {value})"


_NO_QUOTES = f"{option('quote', 'none')} reads every quote as a plain character"
_QUOTE_HINT = f'a quote inside a quoted cell is written twice (""); {_NO_QUOTES}'


def ambiguous_line(name: str, row: Row, readings: str, hint: str) -> DataError:
    message = f"line {row.line} may be {readings}: {quoted(row.content)}"
    return DataError(message, at=f"{name}:{row.line}", hint=hint)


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
    hint = f"{_NO_QUOTES}, and {option('quote', 'double')} reads the lines as one row"
    return DataError(message, at=f"{name}:{first}", hint=hint)


def long_row(name: str, line: int) -> DataError:
    message = f"a row is longer than the limit of {MAX_ROW_BYTES // 2**20} MiB"
    return DataError(message, at=f"{name}:{line}", hint="check that this is a CSV file, with line endings")


def unclosed_quote(name: str, line: int) -> DataError:
    return DataError(
        "a quote is opened and never closed", at=f"{name}:{line}", hint=f"close it; {_QUOTE_HINT}"
    )


def text_after_quote(name: str, line: int, opened: int) -> DataError:
    if opened == line:
        return DataError("text follows a closing quote", at=f"{name}:{line}", hint=_QUOTE_HINT)
    message = f"a quote is opened here, and text follows the quote that closes it on line {line}"
    return DataError(message, at=f"{name}:{opened}", hint=f"close the first quote; {_QUOTE_HINT}")


def too_many_fields(name: str, line: int, fields: int, columns: int) -> DataError:
    hint = (
        f"quote any cell that holds the separator; if the header was misjudged, set {option('skip_rows')}, "
        f"{option('separator')} or {option('names')}"
    )
    return DataError(_mismatch(fields, columns), at=f"{name}:{line}", hint=hint)


def too_few_fields(name: str, line: int, fields: int, columns: int, may_be_unquoted: bool) -> DataError:
    hint = (
        f"the file may be cut short; {option('short_rows', 'pad')} fills such rows with missing values, "
        f"and {option('skip_footer')} drops closing lines"
    )
    hint += f"; {_NO_QUOTES}" if may_be_unquoted else ""
    return DataError(_mismatch(fields, columns), at=f"{name}:{line}", hint=hint)


def _mismatch(fields: int, columns: int) -> str:
    return f"the row has {counted(fields, 'field')}, but the table has {counted(columns, 'column')}"
