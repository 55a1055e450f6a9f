"""Detects a footer: the notes and totals under the last row of a table."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from prepcli.data.arrays import Mask
from prepcli.data.messages import Note, counted, quoted
from prepcli.io.csv import records as cutter
from prepcli.io.csv import scan as bits
from prepcli.io.csv import totals
from prepcli.io.csv.header_detection import CellProfile, cell_type, is_number
from prepcli.io.csv.layout import CsvLayout, ambiguous_line, option, saved_option_drops_data
from prepcli.io.csv.records import Records
from prepcli.io.csv.rows import Row, split_rows
from prepcli.io.csv.scan import line_breaks
from prepcli.io.csv.totals import RowNumbers, Sums, Verdict, mentions_total, summary_kind

FooterKind = Verdict | Literal["summary"]  # A "summary" is decided by the whole table's sums.

_FEW_ROWS = 5
_QUICK_ROWS = totals.MANY_ADDENDS + 2
_MOST_CELLS = 200_000
_MOST_BYTES = 2**16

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


def split_lines(data: bytes, count: int) -> tuple[bytes, bytes]:
    """Cuts off `count` lines as an editor shows them, counted up to the last one that is not empty."""
    text = data.rstrip(b"\r\n\x1a")
    breaks = bits.positions(line_breaks(text))
    end = breaks[-count] + 1 if count <= len(breaks) else 0
    return text[:end], text[end:]


def count_lines(data: bytes) -> int:
    text = data.rstrip(b"\r\n\x1a")
    return bits.count(line_breaks(text)) + bool(text)


class Footer(NamedTuple):
    """The last rows of a file. Those from `start` on may not be data."""

    rows: list[Row]
    start: int
    kinds: list[FooterKind]  # One for each row from `start` on.
    columns: list[int]  # Those whose sums are needed.

    @property
    def line(self) -> int:
        return self.rows[self.start].line


def find_footer(rows: list[Row], layout: CsvLayout, is_whole: bool, earliest: int = 0) -> Footer | None:
    """The footer among the last rows of a file, if there may be one. It starts at `earliest` or later.

    `is_whole` says that the rows are the whole table.
    """
    start = max(_first_candidate(rows, layout), earliest)
    if start >= len(rows):
        return None
    profile, kinds = CellProfile(rows[:start]), list[FooterKind]()
    for at, row in enumerate(rows[start:], start):
        kind = _kind(row, profile, layout, kinds, is_whole)
        if kind == "data" and "skip" in kinds:
            kind = "ambiguous"
        if kind == "data" and "ambiguous" not in kinds:
            profile.rows += rows[start : at + 1]
            start, kinds = at + 1, []
        else:
            kinds.append("ambiguous" if kind == "data" else kind)
    summaries = [row for row, kind in zip(rows[start:], kinds, strict=True) if kind == "summary"]
    columns = totals.at_both_ends({at for row in summaries for at in totals.number_columns(row, profile)})
    return Footer(rows, start, kinds, columns) if kinds else None


def closing_footer(
    records: Records, kept: Mask, dropped: bytes, layout: CsvLayout, is_whole: bool
) -> Footer | None:
    """The footer of the last piece. `dropped` is the text that `skip_footer` took from it."""
    end = int(np.flatnonzero(kept & (records.filled_width > 0)).max(initial=-1)) + 1
    most = min(cutter.FOOTER_ROWS, max(_MOST_CELLS // layout.fields, 10))

    def closing(count: int) -> list[Row]:
        start = max(end - count, 0)
        rows = records.rows(start, end - 1) if end else []
        places = np.searchsorted(records.lines, [row.line for row in rows])
        for row, at in zip(rows, places, strict=True):
            row.after_blank &= not kept[at - 1]  # A blank row that is kept sets nothing off.
        return [row for row, at in zip(rows, places, strict=True) if kept[at]]

    is_whole &= end <= most
    footer = None
    if layout.skip_footer is None:
        # Most files show in a few rows that they have no footer.
        rows = closing(min(_QUICK_ROWS, most))
        footer = find_footer(rows, layout, is_whole)
        if end > _QUICK_ROWS and rows and (footer or _is_sparse(rows[-1], layout)):
            footer = find_footer(closing(most), layout, is_whole)
    elif layout.inherits_footer and dropped:
        rows = closing(most)
        line = int(records.lines[end]) if end < len(kept) else None
        rest = records.text(end, len(kept) - 1) if line else b""
        first = line or (rows[-1].next_line if rows else layout.first_line)
        footer = _inherited(rows, list(split_rows(rest + dropped, layout.separator, first)), layout, is_whole)
    if layout.totals is None and end and len(layout.columns) > 1:
        text = records.text(max(end - most, 0), end - 1)[-_MOST_BYTES:].decode(errors="ignore")
        if (footer and footer.columns and not layout.skip_footer) or mentions_total(text):
            _check_subtotals(closing(most), footer, layout, is_whole)
    return footer


def _inherited(rows: list[Row], dropped: list[Row], layout: CsvLayout, is_whole: bool) -> Footer | None:
    """The lines that a state's `skip_footer` drops, as a footer. Raises if the first looks like data."""
    widths = {layout.fields, *(row.fields for row in rows)}
    dropped = [row for row in dropped if not (row.has_bad_quotes or row.is_dashed_line)]
    dropped = [row for row in dropped if row.fields in widths or layout.pad]
    if not dropped:
        return None
    footer = find_footer(rows + dropped, layout, is_whole, earliest=len(rows))
    if not footer or footer.start > len(rows):
        raise saved_option_drops_data(layout.name, dropped[0], "skip_footer", layout.skip_footer, 0)
    return footer


def _check_subtotals(rows: list[Row], footer: Footer | None, layout: CsvLayout, is_whole: bool) -> None:
    body = [row for row in rows if not footer or row.line < footer.line]
    if layout.skip_footer is not None and not footer:
        body = body[:-1]  # The option has said that the last row is data.
    if len(body) > 2 and (row := totals.find_subtotal(rows, len(body), CellProfile(body), is_whole)):
        raise totals.ambiguous_total(layout.name, row, "a total of the rows above")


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
    return any(
        cell_type(cell) == "text" and summary_kind(cell) for cell in row.cells[row.start : row.start + 2]
    )


def _is_sparse(row: Row, layout: CsvLayout) -> bool:
    """Whether a row has few filled cells. A sentence counts as one cell, whatever commas it has."""
    if row.filled == 1 or 2 * row.filled < len(layout.columns) - len(layout.unnamed):
        return True
    if row.is_prose and not any(other.is_prose for other in layout.first_rows[:1]):
        return row.fields != layout.fields or bool(KEY.match(row.content) or NOTE_MARK.match(row.content))
    return bool(NOTE_WORD.match(row.content)) and not any(map(is_number, row.cells[:60]))


def _kind(
    row: Row, profile: CellProfile, layout: CsvLayout, above: Sequence[FooterKind], is_whole: bool
) -> FooterKind:
    """Classifies one row, given the kinds of the footer rows `above` it."""
    cell = row.cells[row.start]
    if row.filled == 1 and ROW_COUNT.fullmatch(cell):
        return "skip"
    if not profile.rows:
        return "skip" if row.fields == 1 < len(layout.columns) and row.after_blank else "data"
    if len(layout.columns) == 1:
        has_key = KEY.match(cell) and (above or summary_kind(cell) or row.after_blank)
        is_note = NOTE_WORD.match(cell) or has_key
        return "skip" if is_note and profile.column(0).is_typed else "data"
    is_sparse = _is_sparse(row, layout)
    is_sentence = is_sparse and row.is_prose
    if not is_sentence and totals.number_columns(row, profile):
        if layout.skip_footer or (layout.totals != "keep" and _may_be_summary(row, profile, is_whole)):
            return "summary"
        if not (is_sparse and cell_type(cell) == "text"):
            return "data"
    if is_sparse and "skip" in above and (cell_type(cell) == "text" or row.fields != layout.fields):
        return "skip"
    if cell_type(cell) != "text":
        is_apart = profile.sets_off(row) and is_sparse and row.fields != profile.rows[-1].fields
        return "ambiguous" if is_apart and not layout.pad else "data"
    if is_sparse:
        return _sparse_kind(row, profile, layout, bool(above or layout.skip_footer))
    is_key = KEY.match(cell) or profile.column(row.start).is_typed
    is_apart = row.after_blank and not profile.is_spaced and not _is_common(row, profile)
    return "ambiguous" if is_key and is_apart else "data"


def _is_common(row: Row, profile: CellProfile) -> bool:
    return any(other.filled <= row.filled for other in profile.rows)


def _may_be_summary(row: Row, profile: CellProfile, is_whole: bool) -> bool:
    """Whether to compare a row with the table's sums. For a long file, those take a second read."""
    label = totals.label_of(row, profile)
    labels = [at for at in profile.label_columns(row) if profile.is_label(at)]
    if label in ("total", "statistic", "mistyped") or (label != "ordinary" and is_whole):
        return True
    if label != "ordinary" and all(profile.column(at).is_full for at in labels):
        return True
    if row.after_blank and not profile.is_spaced and (label != "ordinary" or not labels):
        return True
    if len(profile.rows) < totals.MANY_ADDENDS or not totals.may_be_large(row, profile):
        return False
    numbers = RowNumbers([*profile.rows, row], totals.number_columns(row, profile))
    return numbers.is_large(-1, slice(-1))


def _sparse_kind(row: Row, profile: CellProfile, layout: CsvLayout, is_expected: bool) -> Verdict:
    """Classifies a row of few filled cells that starts with words."""
    text, column = row.content if row.is_prose else row.cells[row.start], profile.column(row.start)
    others = [cell for other in profile.rows if (cell := other.cell(row.start))]
    is_wide = len(layout.columns) - len(layout.unnamed) > 2
    is_first = row.start <= min(other.start for other in profile.rows)
    is_rare = not _is_common(row, profile)
    is_ragged = all(other.fields != row.fields for other in profile.rows) and row.fields != layout.fields
    is_dense = len(profile.rows) > 1 and len({other.filled for other in profile.rows}) == 1

    def is_new(pattern: re.Pattern[str]) -> bool:
        return bool(pattern.match(text)) and not any(map(pattern.match, others))

    has_word, has_mark, has_key = is_new(NOTE_WORD), is_new(NOTE_MARK), is_new(KEY)
    words = max(len(text.split()), len(text) // 4 * (not text.isascii() and " " not in text))
    # In a table with missing values, a row of separators may be just another row.
    is_marked = has_word or has_mark or has_key or words > 3 or is_ragged
    is_set_off = row.after_blank and not profile.is_spaced and (row.after_empty_line or is_dense or is_marked)
    if not any(map(str.isalnum, text)) and len(text) > 3 - is_ragged and text not in others and is_first:
        return "skip" if is_ragged or (is_rare and (is_wide or is_set_off)) else "data"
    if column.is_typed or (not others and is_set_off and is_rare and (is_marked or row.after_empty_line)):
        is_note = has_word or has_mark or has_key or words > 2
        if (is_first and is_note) or (is_set_off and (is_note or is_rare)):
            return "skip"
        return "ambiguous" if has_word or (is_first and is_wide and is_rare and row.filled == 1) else "data"
    is_long = words > max((len(cell.split()) for cell in others), default=0) + 1
    if has_word and (is_ragged or is_set_off or (is_wide and is_first)):
        return "skip"
    if has_mark and (is_ragged or is_set_off or (is_wide and is_first and is_rare and is_long)):
        return "skip"
    is_unusual = is_ragged or (is_rare and is_wide)
    if is_set_off and is_unusual and (has_key or is_long or (is_ragged and words > 1)):
        return "skip"
    if is_set_off and (is_ragged or (is_rare and is_first)):
        stands_out = is_ragged or is_long or (is_dense and is_wide and len(others) > 2)
        return "ambiguous" if row.after_empty_line or stands_out else "data"
    is_sentence = is_long and words > 3 and len(others) > 1 and len(text) > 2 * max(map(len, others))
    are_short = 2 * sum(len(cell.split()) > 4 for cell in others) < len(others)
    is_sentence |= is_wide and row.filled == 1 and words > 4 and are_short
    is_marked = has_word or has_mark or (has_key and is_wide) or is_sentence or (is_expected and is_long)
    return "ambiguous" if is_first and is_marked and (is_rare or has_word) and not is_ragged else "data"


def judge(footer: Footer, sums: Sums, layout: CsvLayout) -> list[Verdict]:
    """The verdict on each row of the footer, given the sums of all the rows above it."""
    rows, start = footer.rows, footer.start
    profile, verdicts = CellProfile(rows[:start]), list[Verdict]()
    numbers = RowNumbers(rows, footer.columns) if footer.columns else None
    for at, kind in enumerate(footer.kinds, start):
        if kind != "summary":
            verdicts.append(kind)
            continue
        assert numbers
        verdict = totals.judge(
            rows[at], at, profile, numbers, sums, slice(len(profile.rows)), bool(layout.skip_footer)
        )
        if verdict == "data" and set(verdicts) <= {"data"}:
            profile.rows.append(rows[at])
            sums = totals.add_sums(sums, numbers.sums(slice(at, at + 1)))
        elif verdict == "data":
            verdict = "ambiguous"
        verdicts.append("skip" if verdict == "ambiguous" and layout.totals == "skip" else verdict)
    return verdicts


def first_skipped(
    footer: Footer, sums: Sums, layout: CsvLayout, last_line: int, notes: list[Note]
) -> int | None:
    """The line from which the file is skipped, if any. Raises if a row is ambiguous."""
    judged = list(zip(footer.rows[footer.start :], judge(footer, sums, layout), strict=True))
    if layout.skip_footer:
        if data := [row for row, verdict in judged if verdict == "data"]:
            raise saved_option_drops_data(layout.name, data[0], "skip_footer", layout.skip_footer, 0)
        return footer.line
    skipped = [row for row, verdict in judged if verdict != "data"]
    if unsure := [row for row, verdict in judged if verdict == "ambiguous"]:
        row, first = unsure[0], skipped[0].line
        hint = (
            f"{option('skip_footer', last_line - first + 1)} drops the lines from {first} on, "
            f"and {option('skip_footer', 0)} reads them as data"
        )
        what = "a note"
        if footer.kinds[footer.rows.index(row) - footer.start] == "summary":
            what = "a summary of the rows above"
            hint += f"; {option('totals', 'skip')} also drops subtotals"
        raise ambiguous_line(layout.name, row, f"data, or {what}", hint)
    if not skipped:
        return None
    text = f"skipped a footer of {counted(len(skipped), 'row')} from line {skipped[0].line}"
    notes.append(Note(f"{layout.name}: {text}: {quoted(skipped[0].content)}"))
    return skipped[0].line
