"""What the head of a CSV file settles about the rest."""

from typing import Literal, NamedTuple

from prepcli.files.reading.rows import Row

SEPARATORS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ","}  # Least likely in a cell first.
NO_SEPARATOR = "\x1f"  # For one-column files, whose cells may hold any of the above.


class Plan(NamedTuple):
    name: str
    separator: str
    columns: list[str]
    unnamed: set[str]
    fields: int  # In a whole row: more than the columns if rows close with a separator.
    first_line: int  # Of the body.
    row_bytes: int  # A typical row's length.
    pad: bool
    blank_rows: Literal["keep", "skip"] | None
    skip_footer: int | None
    inherits_footer: bool  # `skip_footer` was given for another file.
    totals: Literal["keep", "skip"] | None
    may_be_unquoted: bool  # Files with this separator often have no quoting, and `quote` does not say.
    may_be_stacked: bool  # No option says where the table starts, so a second one is a question.
    titles: list[str]  # The filled cells of each row above the header.
    header: list[Row]  # Its rows, if the file has one.
    first_rows: list[Row]  # A few of the body.
