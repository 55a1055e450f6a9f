"""The errors that more than one part of the reader can meet."""

from prepcli.core.errors import DataError
from prepcli.core.limits import MAX_COLUMNS, MAX_ROW_BYTES
from prepcli.core.words import counted


def option(name: str, value: object = None) -> str:
    """A `read:` option and its flag, as hints show them."""
    flag = "--" + name.replace("_", "-")
    if value is None:
        return f"`{name}` under `read:` ({flag})"
    return f"`{name}: {value}` under `read:` ({flag} {value})"


_NO_QUOTES = f"{option('quote', 'none')} reads every quote as a plain character"
_QUOTE_HINT = f'a quote inside a quoted cell is written twice (""); {_NO_QUOTES}'


def stray_quotes(name: str, first: int, last: int) -> DataError:
    message = f"lines {first} to {last} may be one row with a quoted cell, or separate rows with stray quotes"
    hint = f"{_NO_QUOTES}, and {option('quote', 'double')} reads the lines as one row"
    return DataError(message, at=f"{name}:{first}", hint=hint)


def long_row(name: str, line: int) -> DataError:
    message = f"a row is longer than the limit of {MAX_ROW_BYTES // 2**20} MiB"
    return DataError(message, at=f"{name}:{line}", hint="check that this is a CSV file, with line endings")


def many_columns(at: str) -> DataError:
    return DataError(f"the table has more than the limit of {MAX_COLUMNS:,} columns", at=at)


def unclosed_quote(name: str, line: int) -> DataError:
    return DataError(
        "a quote is opened and never closed", at=f"{name}:{line}", hint=f"close it; {_QUOTE_HINT}"
    )


def text_after_quote(name: str, line: int, opened: int) -> DataError:
    if opened == line:
        return DataError("text follows a closing quote", at=f"{name}:{line}", hint=_QUOTE_HINT)
    message = f"a quote is opened here, and text follows the quote that closes it on line {line}"
    return DataError(message, at=f"{name}:{opened}", hint=f"close the first quote; {_QUOTE_HINT}")


def long_fields(name: str, line: int, fields: int, columns: int) -> DataError:
    hint = (
        f"quote any cell that holds the separator; if the header was misjudged, set {option('skip_rows')}, "
        f"{option('separator')} or {option('names')}"
    )
    return DataError(_mismatch(fields, columns), at=f"{name}:{line}", hint=hint)


def short_fields(name: str, line: int, fields: int, columns: int, may_be_unquoted: bool) -> DataError:
    hint = (
        f"the file may be cut short; {option('short_rows', 'pad')} fills such rows with gaps, "
        f"and {option('skip_footer')} drops closing lines"
    )
    hint += f"; {_NO_QUOTES}" if may_be_unquoted else ""
    return DataError(_mismatch(fields, columns), at=f"{name}:{line}", hint=hint)


def _mismatch(fields: int, columns: int) -> str:
    return f"the row has {counted(fields, 'field')}, but the table has {counted(columns, 'column')}"
