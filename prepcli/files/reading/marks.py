"""Gathers the evidence of a CSV file's decimal marks from its first rows."""

from collections.abc import Callable
from dataclasses import dataclass

from prepcli.core.values.decimal_marks import DecimalMark, FileMarks, MarkCounts, count_marks
from prepcli.files.reading.cutter import Piece
from prepcli.files.reading.plan import NO_SEPARATOR, Plan
from prepcli.files.source import Block


def file_marks(
    plan: Plan,
    declared: DecimalMark | None,
    first_piece: Callable[[], Piece],
    parse: Callable[[Piece], Block],
) -> FileMarks:
    if declared:
        return FileMarks(plan.separator, declared)
    piece, separator = first_piece(), plan.separator
    if separator == NO_SEPARATOR and b'"' in piece.data:
        separator = ","  # A writer quotes a lone number only because its separator is the comma.
    has_commas = (b'"' if separator == "," else b",") in piece.data
    return FileMarks(separator, None, has_commas, piece.last, _Counts(first_piece, parse))


@dataclass
class _Counts:
    """Parses the first rows when first called. Most files never need that."""

    first_piece: Callable[[], Piece]
    parse: Callable[[Piece], Block]
    found: dict[str, MarkCounts] | None = None

    def __call__(self) -> dict[str, MarkCounts]:
        if self.found is None:
            self.found = count_marks(self.parse(self.first_piece()).series())
        return self.found
