"""Infer each CSV column's decimal mark from the first rows of its file.

`1.125` and `1,125` are ambiguous: the mark may be a decimal or a thousands mark. At fit, other number columns
and the separator can decide that. Afterwards only the column's own cells and the saved mark do.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.data.schema import ColumnSchema
from prepcli.data.values.numbers import PATTERNS, Mark

DecimalMark = Literal["point", "comma"]

_OUTNUMBERED = 20  # Cells decide nothing if others outnumber them by more than this factor.
_LIST_OF_CODES = r"^[0-9]+,(?:0|[1-9][0-9]*)$"  # Such as "1,4". "1,05" and "1,4%" are numbers.


class MarkCounts(NamedTuple):
    """How many of one column's cells suggest each decimal mark."""

    numbers: int = 0
    points: int = 0  # Numbers only if the decimal mark is the point.
    commas: int = 0
    sure_commas: int = 0  # Those of `commas` that cannot be lists of codes.
    ambiguous_points: int = 0
    ambiguous_commas: int = 0
    # Ambiguous commas that are hardly decimal marks: $38,100, or 1,360 beside 983.
    likely_thousands: int = 0

    @property
    def ambiguous(self) -> int:
        return self.ambiguous_points + self.ambiguous_commas

    @property
    def proven(self) -> DecimalMark | None:
        """The mark that the column's own cells show, if they show one."""
        if self.points == self.commas or max(self.points, self.commas) * _OUTNUMBERED < self.ambiguous:
            return None
        return "point" if self.points > self.commas else "comma"


class FileMarks(NamedTuple):
    """What a file's first rows and options say about its decimal marks."""

    separator: str | None = None  # None unless it is CSV.
    declared: DecimalMark | None = None  # By the `decimal` option.
    has_commas: bool = False  # False if no cell in the first rows can hold a comma.
    is_whole: bool = True  # The first rows are all the rows.
    counts: Callable[[], Mapping[str, MarkCounts]] = dict  # Of the columns that have a mark in some number.


class Inferred(NamedTuple):
    """A column's inferred decimal mark."""

    mark: Mark  # To read this file with.
    saved: DecimalMark | None  # For later files.


_NO_MARKS = MarkCounts()


def count_marks(cells: Mapping[str, pl.Series]) -> dict[str, MarkCounts]:
    """Count the marks in each column that is mostly numbers and has some."""
    stacked = pl.concat(cells.values(), rechunk=True).alias("")

    def matching(pattern: str) -> NDArray[np.bool_]:
        return stacked.str.contains(pattern).fill_null(False).to_numpy().reshape(len(cells), -1)

    if not matching(r"[.,][0-9]").any():
        return {}
    point, comma, has_comma = matching(PATTERNS["point"]), matching(PATTERNS["comma"]), matching(",")
    both, only_comma = point & comma, comma & ~point
    kinds = [point | comma, point & ~comma, only_comma, only_comma, both & matching(r"\."), both & has_comma]
    thousands = np.zeros_like(both)
    if has_comma.any():
        kinds[3] = only_comma & ~matching(_LIST_OF_CODES)
        has_hundreds = matching("^[1-9][0-9]{2}$").any(axis=1, keepdims=True)
        thousands = matching(r"[$£][0-9]{1,3},[0-9]{3}\)?$") | (matching(",[0-9]{2}0$") & has_hundreds)
    counts = np.stack([kind.sum(axis=1) for kind in (*kinds, thousands & both)], axis=1)
    # Short words are left out of the count, since they may be missing-value markers.
    numeric = 2 * counts[:, 0] > matching(r"[0-9]|.{5}").sum(axis=1)
    return {
        name: MarkCounts(*own)
        for name, own, is_numeric in zip(cells, counts.tolist(), numeric, strict=True)
        if is_numeric and any(own[1:])
    }


def count_point_thousands(text: pl.Series) -> NDArray[np.int64]:
    """How many cells are like 1.613, like 983, and other numbers. The first two alone suggest thousands."""
    patterns = r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$", "^-?[1-9][0-9]{2}$", r"[0-9][.,][0-9]"
    grouped, hundreds, marked = (int(text.str.contains(pattern).sum()) for pattern in patterns)
    return np.array([grouped, hundreds, marked - grouped])


def infer_marks(
    file: FileMarks, names: Collection[str], numbers: Collection[str] = (), ignored: Collection[str] = ()
) -> dict[str, Inferred]:
    """Infer the marks at fit. The recipe reads `numbers` as numbers, and never reads `ignored` as such."""
    if file.separator is None:
        return dict.fromkeys(names, Inferred(file.declared or "point", file.declared))
    if file.declared or (file.separator == "," and not file.has_commas):
        return dict.fromkeys(names, Inferred(file.declared or "point", file.declared or "point"))
    counts = file.counts()
    used = [counts[name] for name in names if name in counts and name not in ignored]
    has_points = any(own.proven == "point" for own in used)
    commas = [own for own in used if own.proven == "comma" and not _has_few_commas(own)]
    has_sure_commas = any(own.sure_commas for own in commas)
    has_thousands = any(own.likely_thousands for own in used if not own.proven)
    has_ambiguous_commas = any(own.commas or own.ambiguous_commas for own in used)

    def with_commas(name: str, own: MarkCounts) -> Mark:
        """Cells such as "1,4" may be lists of codes, if the rest of the file has decimal points."""
        if own.sure_commas or not (has_points or (file.separator == "," and not has_sure_commas)):
            return "comma"
        if name in numbers:
            return "either" if own.ambiguous else "comma"
        return "point" if name in ignored else "undecided"

    def from_others(own: MarkCounts) -> Mark:
        if commas:
            fits = file.separator == ";" or has_sure_commas or not own.ambiguous_points
            is_ambiguous = has_points or file.separator == "," or (has_thousands and own.ambiguous)
            return "comma" if fits and not is_ambiguous else "either"
        if has_points or file.separator == ",":
            return "point"
        is_plain = file.separator != ";" and not has_ambiguous_commas and (file.is_whole or counts)
        return "point" if is_plain else "either"

    found = {}
    for name in names:
        own = counts.get(name, _NO_MARKS)
        mark = with_commas(name, own) if own.proven == "comma" else own.proven or from_others(own)
        # Between tabs or bars, the point is only a default for whole numbers, and is not saved.
        has_evidence = own is not _NO_MARKS or commas or has_points or file.separator == ","
        found[name] = Inferred(mark, mark if mark in ("point", "comma") and has_evidence else None)
    return found


def marks_after_fit(file: FileMarks, schemas: Mapping[str, ColumnSchema]) -> dict[str, Mark]:
    """The mark of each column whose mark is not the point, in a file that a state is applied to."""
    if file.declared:
        return dict.fromkeys(schemas, "comma") if file.declared == "comma" else {}
    with_commas = [name for name, schema in schemas.items() if schema.decimal == "comma"]
    if file.separator is None:
        return dict.fromkeys(with_commas, "either")
    if file.separator == "," and not file.has_commas and not with_commas:
        return {}
    counts = file.counts()
    others = {counts[n].proven for n, schema in schemas.items() if schema.type == "number" and n in counts}
    # If one column has changed its mark, lists of codes aside, the other saved marks are unreliable.
    has_changed = any(
        schema.decimal and own.proven not in (None, schema.decimal) and file.separator != ","
        for name, schema in schemas.items()
        if (own := counts.get(name)) and (own.points or own.sure_commas or file.separator == ";")
    )
    marks = {
        name: _mark_after_fit(counts.get(name, _NO_MARKS), schema, file, others - {None}, has_changed)
        for name, schema in schemas.items()
    }
    return {name: mark for name, mark in marks.items() if mark != "point"}


def _mark_after_fit(
    own: MarkCounts, schema: ColumnSchema, file: FileMarks, others: set[DecimalMark | None], has_changed: bool
) -> Mark:
    saved, separator = schema.decimal, file.separator
    saved_applies = saved is not None and schema.separator in (None, separator)
    if proven := own.proven:
        if not saved_applies and len(others) > 1 and max(own.points, own.commas) <= own.ambiguous:
            return "either"  # Other columns contradict its few cells.
        if proven == (saved or "point"):
            return proven
        # Its ambiguous cells would be read otherwise without these neighbours, so the proof must be strong.
        if proven == "point":
            is_strong = own.points >= own.ambiguous_commas
        else:
            is_strong = bool(own.sure_commas) or (separator != "," and own.commas >= own.ambiguous_points)
        return proven if is_strong and not saved_applies else "either"
    if saved and saved_applies:
        return "either" if has_changed and own.ambiguous else saved
    if saved == "comma":
        return "comma" if separator == ";" and not own.ambiguous_points else "either"
    # Other columns may confirm a mark or make it ambiguous. They never make a point a thousands mark.
    if "comma" in others and own.ambiguous:
        is_confirmed = saved is None and separator != "," and others == {"comma"}
        return "comma" if is_confirmed and not (own.ambiguous_points or own.likely_thousands) else "either"
    if separator == ",":
        return "point" if saved is None or others or not own.ambiguous_commas else "either"
    is_usual = saved is None and separator != ";" and own.ambiguous_points
    return "point" if others == {"point"} or (is_usual and not own.ambiguous_commas) else "either"


def _has_few_commas(own: MarkCounts) -> bool:
    return not own.sure_commas and own.commas < 3 and own.commas * _OUTNUMBERED < own.numbers
