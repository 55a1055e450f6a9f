"""Judges each column's decimal mark from the first rows of a file."""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.core.values.numbers import PATTERNS, Mark
from prepcli.files.reading.cutter import Piece
from prepcli.files.reading.plan import NO_SEPARATOR, Plan
from prepcli.files.source import Block, Marks

_STRAY = 20  # Evidence is a stray cell if ambiguous cells outnumber it by more than this.


def file_marks(
    plan: Plan, decimal: Mark | None, first_piece: Callable[[], Piece], parse: Callable[[Piece], Block]
) -> Marks:
    if decimal:
        return dict.fromkeys(plan.columns, "comma") if decimal == "comma" else {}
    piece, separator = first_piece(), plan.separator
    if separator == "," and b'"' not in piece.data:
        return {}
    if separator == NO_SEPARATOR and b'"' in piece.data:
        separator = ","  # A writer quotes a lone number only because its separator is the comma.
    return judge_marks(parse(piece).series(), separator, piece.last)


def judge_marks(cells: dict[str, pl.Series], separator: str, whole: bool) -> dict[str, Mark]:
    """The mark of each column whose mark is not the point. `whole` says that the file has no more rows."""
    stacked = pl.concat(cells.values(), rechunk=True)
    if separator != "," and not whole and not stacked.str.contains(r"[.,][0-9]").any():
        return dict.fromkeys(cells, "either")  # The first fractions are yet to come.
    if (
        separator != ";"
        and not stacked.str.contains(r"[0-9],[0-9]|^[-+]?,[0-9]|[0-9]\.[0-9]{3}\.[0-9]{3}").any()
    ):
        return {}

    def matching(pattern: str) -> NDArray[np.bool_]:
        return stacked.str.contains(pattern).fill_null(False).to_numpy().reshape(len(cells), -1)

    point, comma = matching(PATTERNS["point"]), matching(PATTERNS["comma"])
    # Short words are left out of the count, since they may be markers for gaps.
    numeric = 2 * (point | comma).sum(axis=1) > matching(r"[0-9]|.{5}").sum(axis=1)
    points, commas = (point & ~comma).sum(axis=1) * numeric, (comma & ~point).sum(axis=1) * numeric
    ambiguous = (point & comma & matching("[.,]")).sum(axis=1)
    settled = (points != commas) & (np.maximum(points, commas) * _STRAY >= ambiguous)

    lead = int((points - commas)[settled].sum())
    usual: Mark
    if lead:
        usual = "point" if lead > 0 else "comma"
    elif separator == "," or (separator != ";" and not ((point | comma) & matching(","))[numeric].any()):
        usual = "point"
    else:
        usual = "either"
    marks: dict[str, Mark] = {
        name: usual if not own else "point" if is_point else "comma"
        for name, own, is_point in zip(cells, settled, points > commas, strict=True)
    }
    if usual == "comma" and (doubtful := ~settled & (ambiguous > 0)).any():
        # Whatever the other columns say, $38,100 is hardly 38.1, nor 1,360 beside 983 1.36.
        dollars = matching(r"[$£][0-9]{1,3},[0-9]{3}\)?$").any(axis=1)
        counts = matching(",[0-9]{2}0$").any(axis=1) & matching("^[1-9][0-9]{2}$").any(axis=1)
        if (doubtful & (dollars | counts)).any():
            marks |= {name: "either" for name, unsure in zip(cells, doubtful, strict=True) if unsure}
    return {name: mark for name, mark in marks.items() if mark != "point"}
