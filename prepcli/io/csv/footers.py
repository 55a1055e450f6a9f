"""Detects a footer: the notes and totals under the last row of a table."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import median_high
from typing import Literal, NamedTuple

from prepcli.io.csv import totals
from prepcli.io.csv.layout import CsvLayout, ambiguous_line, ambiguous_total, saved_option_drops_data
from prepcli.io.csv.rows import NUMBERS, CellProfile, Row, cell_type
from prepcli.io.csv.totals import RowNumbers, Sums, Verdict

FooterKind = Verdict | Literal["summary"]  # A "summary" is decided by the whole table's sums.

QUICK_ROWS = 10  # Enough for `may_have_footer`.
_FEW_ROWS = 5

NOTE_WORD = re.compile(
    r"(?:(?:data )?sources?|(?:foot)?notes?|n\.?b\.?|quellen?|hinweise?|anmerkung(?:en)?|fuentes?"
    r"|fontes?|notas?|bron|källa|kilde|lähde|źródło|zdroj|kaynak|источник|примечание"
    r"|(?:资料|数据)?来源|出典|資料|注|출처)\s?[:：]"
    r"|©|copyright (?:©|\(c\)|\d)",
    re.IGNORECASE,
)
NOTE_MARK = re.compile(r"[*†‡※¹²³]+ ?\w|#+ |// |-- |(?:\(\w\w?\)|\[\w\w?\]|\w\)) \w")
KEY = re.compile(r"[^\W\d][\w ()]{0,30}(?::(?: |$)|：)")
# As psql, sqlcmd, SQL*Plus and the MySQL client close a result.
ROW_COUNT = re.compile(
    r"\(\d+ (?:rows?|row\(s\)|zeilen?|lignes?|filas?|rig[ah]e?|linhas?|строк[аи]?|行)(?: \w+)?\)"
    r"|\d+ (?:rows?|row\(s\)|record\(s\)) (?:selected|affected|returned|in set).*",
    re.IGNORECASE,
)


def may_have_footer(rows: list[Row], layout: CsvLayout) -> bool:
    """A quick test of a table's last few rows. Most tables show in these that they end with data."""
    start = _first_candidate(rows, layout)
    profile = CellProfile(rows[:start])
    return not start or any(
        row.after_blank
        or _is_sparse(row, layout)
        or totals.label_of(row, profile) != "ordinary"
        or totals.may_be_large(row, profile)
        for row in rows[start:]
    )


class LastRows(NamedTuple):
    """The last rows of a table, among which a footer is looked for."""

    rows: list[Row]
    layout: CsvLayout
    is_whole: bool  # No rows come before them.
    earlier: Callable[[list[int]], Sums]  # Sums some columns over the rows that do.


def find_footer(last: LastRows, last_line: int) -> list[Row]:
    """The rows of the footer. Raises if one of them may be data, or if the table has subtotals."""
    layout, footer = last.layout, list[Row]()
    # Where `skip_footer` says that the last row is data, only the rows above it are checked.
    start = _first_candidate(last.rows, layout) if layout.options.skip_footer is None else len(last.rows)
    for row, kind, verdict in _findings(last, start):
        if verdict != "data" or footer:
            footer.append(row)
        if footer and verdict != "skip" and (kind, layout.options.totals) != ("summary", "skip"):
            hint = f"`skip_footer: {last_line - footer[0].line + 1}` drops the lines from {footer[0].line} on"
            hint += ", and `skip_footer: 0` reads them as data"
            if kind == "summary":
                hint += "; `totals: skip` also drops subtotals"
            what = "a summary of the rows above" if kind == "summary" else "a note"
            raise ambiguous_line(layout.name, row, f"data, or {what}", hint)
    return footer


def check_dropped(last: LastRows, dropped: Iterable[Row]) -> None:
    """Raises if a state's `skip_footer` drops a row that looks like data. `dropped` follow the last rows."""
    name, options = last.layout.name, last.layout.options
    widths = {last.layout.fields, *(row.fields for row in last.rows)}
    rows = [row for row in dropped if not (row.has_bad_quotes or row.is_dashed_line)]
    rows = last.rows + [row for row in rows if row.fields in widths or options.short_rows == "pad"]
    start = max(_first_candidate(rows, last.layout), len(last.rows))
    footer = [row for row, _, verdict in _findings(last._replace(rows=rows), start) if verdict != "data"]
    if data := [row for row in rows[len(last.rows) :] if row not in footer]:
        raise saved_option_drops_data(name, data[0], "skip_footer", options.skip_footer, 0)


def _findings(last: LastRows, start: int) -> Iterator[tuple[Row, FooterKind, Verdict]]:
    """Judges the rows after the last that is plainly data. Those before `start` are always data."""
    rows, layout, is_expected = last.rows, last.layout, bool(last.layout.options.skip_footer)
    profile, kinds = CellProfile(rows[:start]), list[FooterKind]()
    for at in range(start, len(rows)):
        kinds.append(_kind(rows[at], profile, last, kinds))
        if kinds[-1] == "data" and set(kinds) <= {"summary", "data"}:
            profile.rows, kinds = rows[: at + 1], []
    start = len(profile.rows)
    summaries = [row for row, kind in zip(rows[start:], kinds, strict=True) if kind == "summary"]
    if layout.options.totals is None and len(layout.columns) > 1:
        _check_subtotals(last, start, bool(summaries))
    if summaries:
        columns = totals.at_both_ends({at for row in summaries for at in totals.number_columns(row, profile)})
        numbers, sums = RowNumbers(rows, columns), last.earlier(columns)
    for at, kind in enumerate(kinds, start):
        verdict = totals.judge(at, profile, numbers, sums, is_expected) if kind == "summary" else kind
        if verdict == "data" and at == len(profile.rows):
            profile.rows.append(rows[at])
        yield rows[at], kind, "ambiguous" if kind == "data" else verdict


def _check_subtotals(last: LastRows, body: int, has_summary: bool) -> None:
    """Raises at a subtotal among the first `body` rows. If `skip_footer` is set, the last row is none."""
    if last.layout.options.skip_footer is not None:
        body, has_summary = min(body, len(last.rows) - 1), False
    is_likely = body > 2 and (has_summary or totals.mentions_total(" ".join(r.content for r in last.rows)))
    if is_likely and (row := totals.find_subtotal(last.rows, body, last.is_whole)):
        raise ambiguous_total(last.layout.name, row, "a total of the rows above")


def _first_candidate(rows: Sequence[Row], layout: CsvLayout) -> int:
    """The index of the first of the last rows that may belong to a footer."""
    start = len(rows)
    while start and (_is_sparse(rows[start - 1], layout) or _has_label(rows[start - 1])):
        start -= 1
    start = min(start, max(len(rows) - 1, 0))
    unlike = (
        at
        for at in range(max(start - _FEW_ROWS, 1), start)
        if rows[at].after_blank or cell_type(rows[at].cells[0]) != cell_type(rows[at - 1].cells[0])
    )
    # The row above a note may be a total that only its numbers show.
    return next(unlike, start - (start > 0 and _is_sparse(rows[start], layout)))


def _has_label(row: Row) -> bool:
    return any(map(totals.summary_kind, row.cells[row.start : row.start + 2]))


def _is_sparse(row: Row, layout: CsvLayout) -> bool:
    """Whether a row has few filled cells. A sentence counts as one cell, whatever commas it has."""
    if row.filled == 1 or 2 * row.filled < len(layout.columns) - len(layout.unnamed):
        return True
    if row.is_prose and not any(other.is_prose for other in layout.first_rows[:1]):
        return row.fields != layout.fields or bool(KEY.match(row.content) or NOTE_MARK.match(row.content))
    return bool(NOTE_WORD.match(row.content)) and not set(NUMBERS) & set(row.types)


def _kind(row: Row, profile: CellProfile, last: LastRows, above: Sequence[FooterKind]) -> FooterKind:
    """Classifies one row, given the kinds of the footer rows `above` it."""
    cell, layout, options = row.cells[row.start], last.layout, last.layout.options
    is_text, is_sparse = cell_type(cell) == "text", _is_sparse(row, layout)
    if row.filled == 1 and ROW_COUNT.fullmatch(cell):
        return "skip"
    if not profile.rows:
        return "skip" if row.fields == 1 < len(layout.columns) and row.after_blank else "data"
    if len(layout.columns) == 1:
        has_key = KEY.match(cell) and (above or totals.summary_kind(cell) or row.after_blank)
        return "skip" if (NOTE_WORD.match(cell) or has_key) and profile.column(0).is_typed else "data"
    if not (is_sparse and row.is_prose) and totals.number_columns(row, profile):
        if options.skip_footer or (options.totals != "keep" and _may_be_summary(row, profile, last.is_whole)):
            return "summary"
        if not (is_sparse and is_text):
            return "data"
    if is_sparse and "skip" in above and (is_text or row.fields != layout.fields):
        return "skip"
    if is_sparse and is_text:
        return _note_verdict(row, profile, layout, bool(above or options.skip_footer))
    if is_text:
        is_odd = (KEY.match(cell) or profile.column(row.start).is_typed) and _is_emptiest(row, profile)
    else:
        is_short = is_sparse and row.fields != profile.rows[-1].fields and options.short_rows != "pad"
        is_odd = is_short and row.after_empty_line
    return "ambiguous" if is_odd and profile.sets_off(row) else "data"


def _is_emptiest(row: Row, profile: CellProfile) -> bool:
    return all(other.filled > row.filled for other in profile.rows)


def _may_be_summary(row: Row, profile: CellProfile, is_whole: bool) -> bool:
    """Whether to compare a row with the table's sums. For a long file, those take a second read."""
    label, labels = totals.label_of(row, profile), profile.labels(row)
    is_set_off = profile.sets_off(row)
    if label in ("total", "statistic", "mistyped") or (is_set_off and not labels):
        return True
    if label != "ordinary" and (is_whole or is_set_off or all(profile.column(at).is_full for at in labels)):
        return True
    if len(profile.rows) < totals.MANY_ADDENDS or not totals.may_be_large(row, profile):
        return False
    return RowNumbers([*profile.rows, row], totals.number_columns(row, profile)).is_large(-1, slice(-1))


def _note_verdict(row: Row, profile: CellProfile, layout: CsvLayout, is_expected: bool) -> Verdict:
    """Judges a row of few filled cells that starts with words, by the signs in its wording and its place.

    Three signs make it a note, and two make it ambiguous. In a column of numbers or dates, one is enough.
    """
    text, is_typed = row.content if row.is_prose else row.cells[row.start], profile.column(row.start).is_typed
    others = [cell for other in profile.rows if (cell := other.cell(row.start))]
    is_wide = len(layout.columns) - len(layout.unnamed) > 2
    is_first = row.start <= min(other.start for other in profile.rows)
    is_ragged = row.fields not in {layout.fields, *(other.fields for other in profile.rows)}

    def is_new(pattern: re.Pattern[str]) -> bool:
        return bool(pattern.match(text)) and not any(map(pattern.match, others))

    lengths = [len(cell.split()) for cell in others] or [1]
    most_words = 2 * max(lengths) + 1 if len(others) > 1 else math.inf
    if is_wide and row.filled == 1:
        most_words = median_high(lengths) + 2
    if is_expected or row.after_blank or is_new(NOTE_MARK):
        most_words = 1 if is_ragged else min(most_words, max(lengths) + 1)
    words = max(len(text.split()), len(text) // 4 * (not text.isascii() and " " not in text))
    is_symbols = not any(map(str.isalnum, text)) and len(text) > 3 - is_ragged and text not in others
    is_note = (
        is_new(NOTE_WORD) or (is_ragged and is_new(NOTE_MARK)) or (is_symbols and (is_wide or is_ragged))
    )
    has_key = is_new(KEY) and (is_wide or is_typed or row.after_blank)
    wording = 2 if is_note else is_new(NOTE_MARK) + (has_key or words > (2 if is_typed else most_words))
    # In a table with missing values, a row of separators may be just another row.
    is_dense = len({other.filled for other in profile.rows}) == 1 and len(others) > (1 if is_typed else 2)
    stands_out = wording > 0 or is_ragged or (is_dense and (is_wide or is_typed))
    is_set_off = profile.sets_off(row) and (row.after_empty_line or stands_out)
    is_emptiest = _is_emptiest(row, profile)
    is_odd = is_ragged or (is_emptiest and (is_first or is_set_off)) or (is_note and is_first and is_wide)
    signs = wording + is_odd + is_set_off
    # In two columns, a row with one missing value is as empty as a note.
    may_skip = is_wide or is_ragged or (is_set_off and (is_note or is_new(NOTE_MARK)))
    if (signs > 2 and may_skip) or (is_typed and ((is_first and wording) or (is_set_off and signs > 1))):
        return "skip"
    signs += is_typed and is_wide and row.filled == 1
    is_unsure = signs > 1 and (is_odd or (is_note and (is_first or is_typed)))
    return "ambiguous" if is_unsure and (is_set_off or not is_ragged) else "data"
