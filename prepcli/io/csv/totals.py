"""Detects rows that are the total or mean of other rows, by their labels and by arithmetic."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.data.arrays import Floats, floats
from prepcli.data.column_data import ColumnData
from prepcli.data.errors import DataError
from prepcli.data.values.numbers import parse_numbers
from prepcli.io.csv.header_detection import CellProfile, cell_type, is_number
from prepcli.io.csv.layout import ambiguous_line, option
from prepcli.io.csv.rows import Row

# By column. Rows are the decimal marks, point and comma. Columns are the sum, the number of values, and the
# number of those that are not zero.
Sums = dict[int, Floats]
Verdict = Literal["skip", "ambiguous", "data"]
# "mistyped" is a word in a column of numbers or dates. "unusual" is in another script than the rest of its
# column, or the only label of a row that should have several.
LabelKind = Literal["total", "statistic", "mistyped", "empty", "unusual", "ordinary"]

MANY_ADDENDS = 30  # No row is the sum of this many by chance, whatever its label.

_TOTALS = """
total totals totale totales totali totais totaux totaal totalt totalen totalsumme totalsum subtotal subtotals
subtotale subtotaal grandtotal sum sums suma summa summe somme somma soma gesamt gesamtsumme gesamtergebnis
insgesamt zusammen zwischensumme ergebnis eindtotaal ialt samtals yhteensä kokku kopā viso razem ogółem
łącznie celkem celkom spolu součet összesen összeg ukupno skupaj gjithsej toplam cəmi jami jumlah jumla
kabuuan tổng σύνολο σ итого итог всего сумма разом всього усього общо укупно вкупно барлығы нийт სულ
ընդամենը סה״כ סה"כ סך المجموع مجموع الإجمالي إجمالي الاجمالي اجمالي جمع کل कुल योग মোট மொத்தம் మొత్తం ድምር 計 计 계
"""
TOTAL_WORDS = frozenset(_TOTALS.split())
# Scripts that put no space between words.
_UNSPACED_TOTALS = "合計 合计 総計 总计 總計 小計 小计 共计 汇总 集計 합계 총계 소계 รวม"
TOTAL_PARTS = tuple(_UNSPACED_TOTALS.split())
# These mean a total only as the whole label.
TOTAL_LABELS = frozenset(
    ["all", "overall", "alle", "ensemble", "tous", "todos", "i alt", "全体", "전체", "∑"]
)
_STATISTICS = """
mean means average averages avg median min max minimum maximum count sd std stdev variance mittelwert
durchschnitt moyenne media média promedio gemiddelde gemiddeld medelvärde gennemsnit keskiarvo średnia průměr
átlag ortalama среднее середнє المتوسط औसत 平均 平均值 평균
"""
STATISTIC_WORDS = frozenset(_STATISTICS.split())

_WORD = re.compile(r"[^\s\d_.,;:|()\[\]*=/\"'\-–]+(?:\"[^\W\da-z])?")
_ASCII_PREFIXES = {word[:4] for word in TOTAL_WORDS if word.isascii()}
_MOST_WORDS = 6


def _words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFC", text).lower())


def summary_kind(cell: str) -> Literal["total", "statistic"] | None:
    """What a label says of its row: "Total", "East total" and "Sum of sales" all mean a total."""
    words = _words(cell[:100])
    if not 0 < len(words) <= _MOST_WORDS:
        return None
    ends = {words[0], words[-1]}
    if (
        ends & TOTAL_WORDS
        or " ".join(words) in TOTAL_LABELS
        or (len(words) == 2 and words[0] in ("all", "alle"))
        or any(part in cell for part in TOTAL_PARTS)
    ):
        return "total"
    return "statistic" if ends & STATISTIC_WORDS else None


def mentions_total(text: str) -> bool:
    """A quick test of whether any cell of some lines may mean a total."""
    if text.isascii() and not any(map(text.lower().__contains__, _ASCII_PREFIXES)):
        return False
    return not TOTAL_WORDS.isdisjoint(_words(text)) or any(part in text for part in TOTAL_PARTS)


def add_sums(sums: Sums, more: Sums) -> Sums:
    return sums | more | {at: sums[at] + more[at] for at in sums.keys() & more.keys()}


def column_sums(data: ColumnData) -> Floats:
    """A column's entry in `Sums`."""
    if data.dtype == pl.String:
        cells = data.series()
        data = ColumnData(cells.cast(pl.Float64, strict=False))
        if data.null_count() > cells.null_count() or _may_be_grouped(cells):
            return _summed(_values(cells))
    return _summed(data.numbers()[None]).repeat(2, axis=0)


def _may_be_grouped(text: pl.Series) -> bool:
    """Whether the points in some plain numbers may mark thousands, as in 1.250."""
    if text.head(100).str.contains(r"\.(?:\d{1,2}|\d{4,})$").any():
        return False
    return text.str.contains(".", literal=True).any()


def _values(text: pl.Series) -> Floats:
    """The cells as numbers with a decimal point, and with a decimal comma."""
    return np.stack([floats(parse_numbers(text, mark)) for mark in ("point", "comma")])


def _summed(values: Floats) -> Floats:
    known = np.isfinite(values)
    values = np.where(known, values, 0)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.stack([values.sum(axis=1), known.sum(axis=1), np.count_nonzero(values, axis=1)], axis=1)


def at_both_ends(columns: Iterable[int], most: int = 20) -> list[int]:
    """At most `most` of the columns: the first and the last. They are enough to recognize a total."""
    every, half = sorted(columns), most // 2
    return every if len(every) <= most else every[:half] + every[-half:]


def number_columns(row: Row, profile: CellProfile) -> list[int]:
    """The columns in which a row has a number that may be a total."""
    numbers = at_both_ends(at for at, cell in enumerate(row.cells) if is_number(cell))
    return [at for at in numbers if profile.column(at).cell_type in ("number", "year")]


def label_of(row: Row, profile: CellProfile) -> LabelKind:
    cells = {at: row.cell(at) for at in profile.label_columns(row)}
    words = {at: cell for at, cell in cells.items() if cell_type(cell) == "text"}
    for kind in ("total", "statistic"):
        if any(summary_kind(cell) == kind for cell in words.values()):
            return kind
    if is_mistyped(row, profile):
        return "mistyped"
    labels = [at for at in cells if profile.is_label(at)]
    empty = [at for at in labels if cell_type(cells[at]) == "missing"]
    if not labels and not row.cells[0] and profile.column(0).is_full:
        return "empty"
    if empty and all(at in empty or profile.column(at).cell_type != "text" for at in labels):
        # A date beside a missing name is still a label.
        return "empty" if len(empty) == len(labels) else "unusual"
    if len(empty) == len(labels) - 1 > 0 and all(profile.column(at).is_full for at in empty):
        return "unusual"
    for at, cell in words.items():
        if (script := _script(cell)) and all(_script(other.cell(at)) != script for other in profile.rows):
            return "unusual" if any(_script(other.cell(at)) for other in profile.rows) else "ordinary"
    return "ordinary"


def is_mistyped(row: Row, profile: CellProfile) -> bool:
    """Whether the row's first cell is a word among numbers or dates. "65+" and "5 or more" are not words."""
    at = row.start
    cell = row.cells[at]
    return cell_type(cell) == "text" and not re.search(r"\d", cell) and profile.column(at).is_typed


def _script(cell: str) -> str | None:
    letter = next(filter(str.isalpha, cell), None)
    return unicodedata.name(letter, "?").split()[0] if letter else None


def may_be_large(row: Row, profile: CellProfile) -> bool:
    """A quick test for `RowNumbers.is_large`: half of the numbers have more digits than most above them."""

    def digits(cell: str) -> int:
        return sum(map(str.isdigit, re.sub(r"[.,](?:\d{1,2}|\d{4,})\D*$", "", cell)))

    above = profile.rows[-9:]
    columns = at_both_ends(at for at, cell in enumerate(row.cells) if is_number(cell))
    longer = sum(
        2 * sum(digits(row.cells[at]) > digits(other.cell(at)) for other in above) > len(above)
        for at in columns
    )
    return 2 * longer >= len(columns) > 0


class Match(NamedTuple):
    """How the numbers of a row compare with the sums and means of other rows."""

    sums: int = 0
    means: int = 0
    others: int = 0
    digits: float = 0  # Such a match comes by chance about once in 10 ** digits.
    is_rounded: bool = False
    is_near: bool = False  # A number is within 5% of the sum.
    addends: int = 0

    @property
    def is_complete(self) -> bool:
        return bool(self.sums or self.means) and not self.others


class RowNumbers:
    """Some columns of some consecutive rows, as numbers under either decimal mark."""

    def __init__(self, rows: Sequence[Row], columns: Sequence[int]) -> None:
        self._columns = columns
        cells = [cell if is_number(cell := row.cell(at)) else None for at in columns for row in rows]
        self._values = _values(pl.Series(cells, dtype=pl.String)).reshape(2, len(columns), len(rows))
        digits = [float(re.sub(r"[eE].*|\D", "", cell or "") or 0) or math.nan for cell in cells]
        with np.errstate(all="ignore"):  # The worth of each number's last digit.
            self._units = np.abs(self._values) / np.reshape(digits, self._values.shape[1:])

    def sums(self, rows: slice) -> Sums:
        return {at: _summed(self._values[:, place, rows]) for place, at in enumerate(self._columns)}

    def is_large(self, row: int, others: slice, fewest: int = 10) -> bool:
        """Whether a number of the row is at least the sum of many others, and far beyond each."""
        own, rest = np.abs(self._values[:, :, row]), np.nan_to_num(self._values[:, :, others])
        with np.errstate(all="ignore"):
            large = (own >= 0.9 * np.abs(rest.sum(axis=2))) & (
                own > 1.5 * np.abs(rest).max(axis=2, initial=0)
            )
        counts = np.count_nonzero(rest, axis=2)
        # The mark that reads more of a column's cells is its mark.
        return bool((large & (counts >= fewest) & (counts == counts.max(axis=0))).any())

    def is_largest(self, row: int, others: slice) -> bool:
        rest = np.nan_to_num(self._values[:, :, others])
        return bool((self._values[:, :, row] > rest.max(axis=2, initial=0))[rest.any(axis=2)].any())

    def match(self, row: int, sums: Mapping[int, Floats], others: slice, fewest: int = 2) -> Match:
        """`others` are some of the rows that were summed, which show how the column is rounded."""
        found = []
        for place, at in enumerate(self._columns):
            if at in sums and np.nan_to_num(self._values[:, place, row]).any():
                marks = [self._compare(mark, place, row, sums[at][mark], others, fewest) for mark in (0, 1)]
                found.append(max(marks))
        if not found:
            return Match()
        totals, means, rest, digits, rounded, near, addends = zip(*found, strict=True)
        return Match(sum(totals), sum(means), sum(rest), sum(digits), any(rounded), any(near), max(addends))

    def _compare(self, mark: int, place: int, row: int, sums: Floats, others: slice, fewest: int) -> Match:
        value, unit = float(self._values[mark, place, row]), float(self._units[mark, place, row])
        total, count, addends = sums.tolist()
        column, units = self._values[mark, place, others], self._units[mark, place, others]
        column, units = column[np.isfinite(column)], units[np.isfinite(units)]
        if not (0 < unit < math.inf and math.isfinite(total) and len(units) and addends >= fewest):
            return Match(others=1)
        exact = unit / 2 + abs(value) * 1e-9
        # The errors of rounded addends mostly cancel, so they grow as the root of their number.
        rounded = exact + float(units.min()) * min(count / 2, math.sqrt(count))
        for margin in (exact, rounded) if addends > 1 else (exact,):
            if abs(value - total) <= margin and (margin == exact or abs(value) > 10 * margin):
                digits = math.log10(max(abs(value) / margin / 2, 1))
                return Match(sums=1, digits=digits, is_rounded=margin > exact, addends=int(addends))
        if abs(value - total / count) <= exact:
            return Match(means=1, digits=math.log10(max(float(np.ptp(column)) / unit, 1)))
        return Match(others=1, is_near=addends > 2 and abs(value - total) <= abs(total) / 20)


def judge(
    row: Row, at: int, profile: CellProfile, numbers: RowNumbers, sums: Sums, above: slice, is_expected: bool
) -> Verdict:
    """Decides whether the row at `at` is a total or a mean of the rows that have these `sums`.

    `is_expected` says that the fitted file had a footer in this place.
    """
    label, mistyped = label_of(row, profile), is_mistyped(row, profile)
    match = numbers.match(at, sums, above, fewest=1 if label == "total" else 2)
    if is_expected and match.sums and match.digits >= 1.5:
        return "skip"
    is_large, is_set_off = numbers.is_large(at, above), profile.sets_off(row)
    labels = [place for place in profile.label_columns(row) if profile.is_label(place)]
    lacks_label = any(not row.cell(place) and profile.column(place).is_full for place in labels)
    if label in ("total", "statistic"):
        if label == "total":
            is_plain = match.is_complete and (match.digits >= 1.3 or not match.is_rounded)
            is_sure = match.sums and (mistyped or (match.addends > 1 and (is_plain or match.digits >= 2)))
        else:
            is_sure = match.is_complete and (mistyped or match.digits >= 2)
        if is_sure:
            return "skip"
        fits = (match.sums and (match.addends > 1 or match.is_complete)) or match.is_near or match.digits >= 2
        fits = fits if label == "total" else match.is_complete
        return "ambiguous" if fits or mistyped or is_large or is_set_off or lacks_label else "data"
    if match.sums and match.addends >= MANY_ADDENDS and (label in ("mistyped", "empty") or match.digits >= 2):
        return "skip" if label in ("mistyped", "empty") or is_set_off else "ambiguous"
    if label == "mistyped":
        if match.digits >= 2 or (match.sums and match.is_complete and match.digits >= 1):
            return "skip"
        return "ambiguous" if (match.sums and match.is_complete) or is_large else "data"
    is_sum = bool(match.sums) and (match.is_complete or match.digits >= 3)
    if label == "unusual":
        return "ambiguous" if is_sum and match.digits >= 1.5 else "data"
    if not labels:  # Among numbers alone, only a blank row or an empty first cell can mark a total.
        is_apart = row.after_blank and match.addends > 2 and (is_set_off or match.digits >= 2)
        return "ambiguous" if is_sum and (is_apart or (label == "empty" and match.addends >= 10)) else "data"
    if label == "ordinary":
        return "data"
    if all(profile.column(place).cell_type == "number" for place in labels):  # Row numbers are a weak label.
        return "skip" if is_sum and match.addends > 2 and match.digits >= 1.5 else "data"
    if is_sum and match.digits >= (1.3 if lacks_label else 3):
        return "skip"
    if is_large or (is_sum and (match.digits >= 2 or (lacks_label and not match.is_rounded))):
        return "ambiguous"
    is_apart = is_set_off or (row.after_blank and len(profile.rows) > 2 and numbers.is_largest(at, above))
    return "ambiguous" if lacks_label and (is_apart or (match.is_complete and match.digits >= 3)) else "data"


def find_subtotal(rows: Sequence[Row], body: int, profile: CellProfile, is_whole: bool) -> Row | None:
    """The first row that totals the group of rows above it. The rows from `body` on are the footer.

    `is_whole` says that the rows are the whole table.
    """
    labels = [label_of(row, profile) for row in rows]
    kinds = ("total", "empty") if "empty" in labels[min(body, len(rows) - 1) :] else ("total",)
    places = [at for at, row in enumerate(rows) if labels[at] in kinds and number_columns(row, profile)]
    if not places or places[0] >= body:
        return None
    numbers = RowNumbers(rows, at_both_ends({n for at in places for n in number_columns(rows[at], profile)}))
    found: list[tuple[Row, Match]] = []
    for previous, at in zip([-1, *places], places, strict=False):
        group = slice(previous + 1, at)
        match = numbers.match(at, numbers.sums(group), group)
        if match.sums and (match.is_complete or match.digits >= 3):
            found.append((rows[at], match))
        elif previous < 0 and not is_whole and labels[at] == "total" and numbers.is_large(at, group, 30):
            return rows[at]
    if not found or 2 * len(found) < len(places) - 2:
        return None
    is_named = labels[rows.index(found[0][0])] == "total"
    digits = sum(match.digits for _, match in found)
    return found[0][0] if digits >= (1.3 if is_named else 3) and (is_named or len(found) > 1) else None


def is_leading_total(rows: Sequence[Row], is_whole: bool) -> bool:
    """Whether the first row totals those under it."""
    if len(rows) < 3 or not any(summary_kind(cell) == "total" for cell in rows[0].cells[:5]):
        return False
    if not (columns := number_columns(rows[0], CellProfile(rows[1:]))):
        return False
    numbers, rest = RowNumbers(rows, columns), slice(1, None)
    match = numbers.match(0, numbers.sums(rest), rest)
    return bool(match.sums and match.digits >= 1.3) or (not is_whole and numbers.is_large(0, rest))


def ambiguous_total(name: str, row: Row, what: str) -> DataError:
    hint = (
        f"{option('totals', 'skip')} drops each row that is labelled as a total or has no label, "
        f"and {option('totals', 'keep')} reads them as data"
    )
    return ambiguous_line(name, row, f"data, or {what}", hint)


def labelled_as_totals(words: Sequence[pl.Series], labels: Sequence[pl.Series]) -> NDArray[np.bool_]:
    """The rows in which one of `words` means a total, or all of `labels` are empty."""
    found = np.full(len(words[0]), bool(labels))
    for cells in labels:
        found &= cells.is_null().to_numpy()
    parts = [*TOTAL_WORDS, *TOTAL_LABELS, *TOTAL_PARTS]
    for cells in words:
        likely = cells.filter(cells.str.to_lowercase().str.contains_any(parts))
        totals = [cell for cell in likely.unique() if summary_kind(cell) == "total"]
        found |= cells.is_in(totals).fill_null(False).to_numpy()
    return found
