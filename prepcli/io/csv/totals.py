"""Detects rows that are the total or mean of other rows, by their labels and by arithmetic."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from statistics import median_high
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from prepcli.data.arrays import Floats, Mask, floats
from prepcli.data.column_data import ColumnData
from prepcli.data.values.numbers import parse_numbers
from prepcli.io.csv.rows import NUMBERS, CellProfile, Row, cell_type, is_number

# By column. Rows are the decimal marks, point and comma. Columns are the sum, the number of values, and the
# number of those that are not zero.
Sums = dict[int, Floats]
Verdict = Literal["skip", "ambiguous", "data"]

# By kind of label, the `Match.digits` that make a row ambiguous, and those that make it a certain total.
_DIGITS = {
    "total": (0, 0),
    "statistic": (0, 2),
    "mistyped": (0, 1),  # A word in a column of numbers or dates.
    "empty": (0, 1.3),  # Where every other row has a label.
    "unnumbered": (1.5, 1.5),  # Where every other row has a row number.
    "missing": (2, 3),  # Where other rows lack one too, or start with a number that is no label.
    "unusual": (1.5, math.inf),  # In another script than its column, or the only label of several.
    "ordinary": (math.inf, math.inf),
}
MANY_ADDENDS = 30  # No row is the sum of this many by chance, whatever its label.

_TOTALS = """
total totals totale totales totali totais totaux totaal totalt totalen totalsumme totalsum subtotal subtotals
subtotale subtotaal grandtotal sum sums suma summa summe somme somma soma gesamt gesamtsumme gesamtergebnis
insgesamt zusammen zwischensumme ergebnis eindtotaal ialt samtals yhteensä kokku kopā viso razem ogółem
łącznie celkem celkom spolu součet összesen összeg ukupno skupaj gjithsej toplam cəmi jami jumlah jumla
kabuuan tổng σύνολο σ итого итог всего сумма разом всього усього общо укупно вкупно барлығы нийт სულ
ընդամենը סה״כ סך المجموع مجموع الإجمالي إجمالي الاجمالي اجمالي جمع کل कुल योग মোট மொத்தம் మొత్తం ድምር 計 计 계
"""
TOTAL_WORDS = frozenset(_TOTALS.split())
# Scripts that put no space between words, and a word with a quote in it.
_UNSPACED_TOTALS = '合計 合计 総計 总计 總計 小計 小计 共计 汇总 集計 합계 총계 소계 รวม סה"כ'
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

_BETWEEN_WORDS = b"\0_.,;:|()[]*=/\"'-0123456789"
_TO_SPACES = bytes.maketrans(_BETWEEN_WORDS, b" " * len(_BETWEEN_WORDS))
_MOST_WORDS = 6
_ALL_BUT_WHOLE_DIGITS = re.compile(r"[.,](?:\d{1,2}|\d{4,})\D*$|\D")


def _words(text: str) -> list[str]:
    text = unicodedata.normalize("NFC", text).lower().replace("–", " ")
    return text.encode().translate(_TO_SPACES).decode().split()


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
    return [at for at in numbers if profile.column(at).cell_type in NUMBERS]


def label_of(row: Row, profile: CellProfile) -> str:
    """The kind of a row's label, as a key of `_DIGITS`."""
    types = [cell_type(row.cell(at)) for at in profile.label_range(row)]
    words = {at: row.cells[at] for at, own in enumerate(types) if own == "text"}
    if kinds := set(filter(None, map(summary_kind, words.values()))):
        return "total" if "total" in kinds else "statistic"
    if is_mistyped(row, profile):
        return "mistyped"
    if empty := [at for at, own in enumerate(types) if own == "missing" and profile.is_label(at)]:
        rest = [profile.column(at).cell_type for at in profile.labels(row) if at not in empty]
        if not rest and empty == [0] and profile.column(0).cell_type == "number":
            return "unnumbered"
        if not rest:
            return "empty" if _lacks_label(row, profile) else "missing"
        if "text" not in rest or (len(rest) == 1 and all(profile.column(at).is_full for at in empty)):
            return "unusual"
    elif not row.cells[0] and profile.column(0).is_full and not profile.labels(row):
        return "missing"
    for at, cell in words.items():
        if (script := _script(cell)) and all(_script(other.cell(at)) != script for other in profile.rows):
            return "unusual" if any(_script(other.cell(at)) for other in profile.rows) else "ordinary"
    return "ordinary"


def _lacks_label(row: Row, profile: CellProfile) -> bool:
    return any(not row.cell(at) and profile.column(at).is_full for at in profile.labels(row))


def is_mistyped(row: Row, profile: CellProfile) -> bool:
    """Whether the row's first cell is a word among numbers or dates. "65+" and "5 or more" are not words."""
    cell = row.cells[row.start]
    return cell_type(cell) == "text" and not re.search(r"\d", cell) and profile.column(row.start).is_typed


def _script(cell: str) -> str | None:
    letter = next(filter(str.isalpha, cell), None)
    return unicodedata.name(letter, "?").split()[0] if letter else None


def may_be_large(row: Row, profile: CellProfile) -> bool:
    """A quick test for `RowNumbers.is_large`: half of the numbers have more digits than most above them."""
    columns = at_both_ends(at for at, cell in enumerate(row.cells) if is_number(cell))
    rows = [row, *profile.rows[-5:]]
    digits = [[len(_ALL_BUT_WHOLE_DIGITS.sub("", each.cell(at))) for each in rows] for at in columns]
    return 2 * sum(own > median_high(above) for own, *above in digits) >= len(columns) > 0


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
        self.rows, self._columns = rows, columns
        cells = [cell if is_number(cell := row.cell(at)) else None for at in columns for row in rows]
        self._values = _values(pl.Series(cells, dtype=pl.String)).reshape(2, len(columns), len(rows))
        digits = [float(re.sub(r"[eE].*|\D", "", cell or "") or 0) or math.nan for cell in cells]
        with np.errstate(all="ignore"):  # The worth of each number's last digit.
            self._units = np.abs(self._values) / np.reshape(digits, self._values.shape[1:])

    def is_large(self, row: int, others: slice, fewest: int = 10) -> bool:
        """Whether a number of the row is at least the sum of many others, and far beyond each."""
        own, rest = np.abs(self._values[:, :, row]), np.nan_to_num(self._values[:, :, others])
        largest = np.abs(rest).max(axis=2, initial=0)
        with np.errstate(all="ignore"):
            large = (own >= 0.9 * np.abs(rest.sum(axis=2))) & (own > 1.5 * largest)
        counts = np.count_nonzero(rest, axis=2)
        # The mark that reads more of a column's cells is its mark.
        return bool((large & (counts >= fewest) & (counts == counts.max(axis=0))).any())

    def is_largest(self, row: int, others: slice) -> bool:
        rest = np.nan_to_num(self._values[:, :, others])
        return bool((self._values[:, :, row] > rest.max(axis=2, initial=0))[rest.any(axis=2)].any())

    def match(self, row: int, others: slice, earlier: Sums | None = None, fewest: int = 2) -> Match:
        """Compares a row with `others`, and with any rows before them, whose sums are `earlier`."""
        found = [Match()]
        for place, at in enumerate(self._columns):
            if (earlier is None or at in earlier) and np.nan_to_num(self._values[:, place, row]).any():
                sums = _summed(self._values[:, place, others]) + (earlier[at] if earlier else 0)
                marks = [self._compare(mark, place, row, sums[mark], others, fewest) for mark in (0, 1)]
                found.append(max(marks))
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


def judge(at: int, profile: CellProfile, numbers: RowNumbers, earlier: Sums, is_expected: bool) -> Verdict:
    """Decides whether the row at `at` is a total or a mean of the rows of `profile` and `earlier` ones.

    The weaker its label, the better its numbers must match. `is_expected` says that the fitted file had a
    footer in this place.
    """
    row = numbers.rows[at]
    label, above = label_of(row, profile), slice(len(profile.rows))
    match = numbers.match(at, above, earlier, fewest=1 if label == "total" else 2)
    is_named, mistyped = label in ("total", "statistic"), is_mistyped(row, profile)
    is_set_off = profile.sets_off(row) and row.after_empty_line
    stop, skip = _DIGITS["total" if is_named and mistyped else label]
    if match.addends >= MANY_ADDENDS:
        stop, skip = min(stop, 2), 0 if skip < math.inf else 2 if is_set_off else skip
    elif match.addends > 2 and row.after_blank and not profile.labels(row):
        stop = 0 if is_set_off else min(stop, 2)
    is_sum = match.sums and (mistyped or match.addends > (2 if label == "unnumbered" else 1))
    is_mean = match.is_complete and label == "statistic"
    if (is_expected and match.sums and match.digits >= 1.5) or (is_sum and is_named and mistyped):
        return "skip"
    # Some numbers may differ, or be rounded, if the rest can hardly match by chance.
    is_close = match.is_complete and (match.digits >= 1.3 or not match.is_rounded)
    is_close |= match.digits >= (2 if is_named or mistyped or match.addends >= MANY_ADDENDS else 3)
    if is_close and (is_sum or is_mean or (mistyped and match.digits >= 2)) and match.digits >= stop:
        return "skip" if match.digits >= skip else "ambiguous"
    # These numbers are not the sums, but the row may be the total of other rows or an outdated one.
    is_odd = skip < math.inf and label != "unnumbered" and numbers.is_large(at, above)
    if is_named:
        is_odd |= mistyped or is_set_off or _lacks_label(row, profile) or is_mean
    if label == "total":
        is_odd |= bool(is_sum or match.is_near or (match.sums and match.is_complete) or match.digits >= 2)
    if label == "empty":
        is_apart = row.after_blank and len(profile.rows) > 2 and numbers.is_largest(at, above)
        is_odd |= is_set_off or is_apart or (match.is_complete and match.digits >= 3)
    return "ambiguous" if is_odd else "data"


def find_subtotal(rows: Sequence[Row], body: int, is_whole: bool) -> Row | None:
    """The first row that totals the group of rows above it. The rows from `body` on are the footer.

    `is_whole` says that the rows are the whole table.
    """
    profile, absent = CellProfile(rows[:body]), {"empty", "unnumbered", "missing"}
    labels = [label_of(row, profile) for row in rows]
    kinds = {"total", *absent} if absent & set(labels[min(body, len(rows) - 1) :]) else {"total"}
    places = [at for at, row in enumerate(rows) if labels[at] in kinds and number_columns(row, profile)]
    if not places or places[0] >= body:
        return None
    numbers = RowNumbers(rows, at_both_ends({n for at in places for n in number_columns(rows[at], profile)}))
    found: list[tuple[Row, Match]] = []
    for previous, at in zip([-1, *places], places, strict=False):
        group = slice(previous + 1, at)
        match = numbers.match(at, group)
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
    match = numbers.match(0, rest)
    return bool(match.sums and match.digits >= 1.3) or (not is_whole and numbers.is_large(0, rest))


def labelled_as_totals(words: Sequence[pl.Series], labels: Sequence[pl.Series]) -> Mask:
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
