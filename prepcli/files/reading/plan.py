"""What the head of a CSV file settles about the rest."""

from typing import Literal, NamedTuple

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
    header: list[str]  # Its cells as they were typed, if the file has one.
