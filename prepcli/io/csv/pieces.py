"""Parses one piece of a CSV file. It needs nothing but its arguments, so it can run anywhere."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress

import numpy as np
import polars as pl

from prepcli.data.arrays import Mask
from prepcli.data.errors import DataError
from prepcli.data.messages import Note, counted, quoted
from prepcli.data.settings import is_inherited
from prepcli.io.csv import inner_rows
from prepcli.io.csv import scan as bits
from prepcli.io.csv.footers import QUICK_ROWS, LastRows, check_dropped, find_footer, may_have_footer
from prepcli.io.csv.layout import ESCAPES, NO_QUOTES, CsvLayout, layout_error, stray_quotes
from prepcli.io.csv.parser import Typed, read_columns, wide_numbers, with_numbers
from prepcli.io.csv.records import Piece, Records, footer_rows, split_rows
from prepcli.io.csv.rows import CellProfile, Row
from prepcli.io.csv.scan import QUOTE_STAND_IN, Positions
from prepcli.io.csv.totals import Sums, add_sums, column_sums, labelled_as_totals, mentions_total
from prepcli.io.source import Block

_MANY_NUMBERS = 50_000  # Fewer are read as text, which takes fewer calls.
_LONG = 10_000  # A block of fewer rows is put in one chunk.
_FOOTER_BYTES = 2**16


class _SumsNeeded(Exception):
    """The last piece may end in a total, which takes the earlier pieces' sums of the columns in `args`."""


@dataclass
class ScanSummary:
    """What one piece, or all the pieces so far, show about the file."""

    progress: float | None = None
    pending: tuple[Piece, Sequence[int]] | None = None  # A piece that waits for the sums of some columns.
    skipped: Counter[str] = field(default_factory=Counter)  # By kind of row.
    separator_rows: int = 0  # The skipped blank rows that have separators.
    short_rows: int = 0
    first_short: dict[int, int] = field(default_factory=dict)  # The first line with each too small width.
    filled_width: int = 0  # The number of fields up to the last that any row fills.
    notes: list[Note] = field(default_factory=list)
    sums: Sums = field(default_factory=dict)

    def add(self, later: "ScanSummary", layout: CsvLayout) -> None:
        """Adds the next piece. It may fill a field that an earlier row lacks, which is an error."""
        self.skipped += later.skipped
        self.separator_rows += later.separator_rows
        self.short_rows += later.short_rows
        self.first_short = later.first_short | self.first_short
        self.filled_width = max(self.filled_width, later.filled_width)
        self.notes += later.notes
        self.sums = add_sums(self.sums, later.sums)
        self.pending = later.pending
        _check_short_rows(layout, self.first_short, self.filled_width)

    def all_notes(self, name: str) -> Iterator[Note]:
        for kind, count in sorted(self.skipped.items()):
            yield Note(f"{name}: skipped {counted(count, kind)}")
        if self.short_rows:
            rows, first = counted(self.short_rows, "short row"), min(self.first_short.values())
            yield Note(f"{name}: filled {rows} with missing values, from line {first}")
        yield from self.notes


def parse_piece(
    layout: CsvLayout, wanted: Sequence[int], piece: Piece, typed: Typed, summed: Sequence[int] = ()
) -> tuple[Block, ScanSummary]:
    """Parses the columns at the positions `wanted`, and checks every field of every row.

    `typed` are the columns that may be parsed as numbers, and `summed` those whose sums the last piece may
    need. If that one needs sums that it was not given, its block is empty and its summary asks for them.
    """
    data, dropped = piece.data, b""
    summary = ScanSummary(progress=piece.progress, notes=list(piece.notes))
    if piece.last:
        data, summed = data.removesuffix(b"\x1a"), ()
        if count := layout.options.skip_footer:
            starts = _line_starts(data)[-count:]
            data, dropped = data[: starts[0]], data[starts[0] :].rstrip(b"\r\n\x1a")
        if dropped:
            summary.notes.append(Note(f"{layout.name}: skipped {counted(len(starts), 'line')} at the end"))
        if data and not data.endswith((b"\n", b"\r")):
            data += b"\n"
    records = Records(data, layout.separator, layout.name, piece.line)
    if layout.may_be_unquoted and (joined := records.joined_by_quotes(layout.fields)):
        raise stray_quotes(layout.name, *joined)
    kept = _table_rows(records, layout, piece, summary.skipped)
    blank = ~kept & (records.filled_width == 0)
    summary.skipped["blank row"] = int(np.count_nonzero(blank))
    summary.separator_rows = int(np.count_nonzero(records.fields[blank] > 1))
    try:
        footer = _footer(records, kept, dropped, layout, piece) if piece.last else []
    except _SumsNeeded as needed:
        kept[:], footer, summary = False, [], ScanSummary(piece.progress, (piece, needed.args))
    if footer:
        kept &= records.lines < footer[0].line
        text = f"skipped a footer of {counted(len(footer), 'row')} from line {footer[0].line}"
        summary.notes.append(Note(f"{layout.name}: {text}: {quoted(footer[0].content)}"))
    # With no decimal comma possible, the sums can come from floats, which are quicker.
    if layout.separator == "," and not records.quoted:
        typed = {**{at: "floats" for at in summed if at not in wanted}, **typed}
    block = _parse(records, kept, layout, sorted({*wanted, *summed}) if summed else wanted, typed, summary)
    if summed:
        summary.sums.update({at: column_sums(block.cells[layout.columns[at]]) for at in summed})
        block = Block.of({layout.columns[at]: block.cells[layout.columns[at]] for at in wanted}, block.lines)
    return block, summary


def _line_starts(data: bytes) -> Positions:
    """Where each line starts as an editor shows them, up to the last one that is not empty."""
    return np.append(0, bits.positions(bits.line_breaks(data.rstrip(b"\r\n\x1a"))) + 1)


def _footer(records: Records, kept: Mask, dropped: bytes, layout: CsvLayout, piece: Piece) -> list[Row]:
    """The footer of the last piece. `dropped` is the text that `skip_footer` took from it."""
    end = int(np.flatnonzero(kept & (records.filled_width > 0)).max(initial=-1)) + 1
    start = max(end - footer_rows(layout), 0)
    is_first = piece.line == layout.first_line

    def rows_from(first: int) -> list[Row]:
        rows = records.rows(first, end)
        places = np.searchsorted(records.lines, [row.line for row in rows])
        for row, at in zip(rows, places, strict=True):
            row.after_blank &= not kept[at - 1]  # A blank row that is kept sets nothing off.
        return list(compress(rows, map(kept.item, places)))

    def sums_above(columns: list[int]) -> Sums:
        if piece.earlier is None and not is_first:
            raise _SumsNeeded(*columns)
        known = [
            at for at in columns if at < len(layout.columns) and (is_first or at in (piece.earlier or ()))
        ]
        cells = _parse(records, kept & (np.arange(len(kept)) < start), layout, known, {}, ScanSummary()).cells
        return add_sums(piece.earlier or {}, {at: column_sums(cells[layout.columns[at]]) for at in known})

    # Most files show in a few rows that they have no footer.
    is_open = layout.options.skip_footer is None
    is_likely = is_open and may_have_footer(rows_from(max(end - QUICK_ROWS, 0)), layout)
    is_likely = is_likely or mentions_total(records.text(start, end)[-_FOOTER_BYTES:].decode(errors="ignore"))
    is_saved = dropped and is_inherited(layout.options, "skip_footer")
    if not is_likely and not is_saved:
        return []
    last = LastRows(rows_from(start), layout, is_first and not start, sums_above)
    if is_saved:
        line = last.rows[-1].next_line if last.rows else piece.line
        check_dropped(last, split_rows(records.text(end, len(kept)) + dropped, layout.separator, line))
        return []
    return find_footer(last, piece.line + len(_line_starts(records.data)) - 1)


def _parse(
    records: Records, kept: Mask, layout: CsvLayout, wanted: Sequence[int], typed: Typed, summary: ScanSummary
) -> Block:
    lines, fields, filled_width = records.lines[kept], records.fields[kept], records.filled_width[kept]
    columns = len(layout.columns)
    regular = bool(len(fields)) and fields[0] == layout.fields
    if layout.options.blank_rows == "keep":
        fields = np.where(filled_width == 0, layout.fields, fields)
    summary.filled_width = int(filled_width.max(initial=0))
    if summary.filled_width > columns or (fields != layout.fields).any():
        short = fields < columns
        counts, firsts = np.unique(fields[short], return_index=True)
        first_short = dict(zip(counts.tolist(), lines[short][firsts].tolist(), strict=True))
        summary.short_rows, summary.first_short = int(short.sum()), first_short
        long = np.flatnonzero((fields > layout.fields) | (filled_width > columns))[:1]
        above = {count: line for count, line in first_short.items() if (line < lines[long]).all()}
        _check_short_rows(layout, above, summary.filled_width)
        for at in long:
            text = records.text(place := int(np.flatnonzero(kept)[at]), place + 1)
            hint = "quote any cell that holds the separator; " + f"{ESCAPES}; " * (b"\\" in text)
            hint += "`quote: single` reads cells in single quotes; " * (text.count(b"'") > 1)
            hint += "`comment: '#'` skips such lines; " * text.startswith(b"#")
            hint += "`skip_footer` drops closing lines; "
            hint += "if the header was misjudged, set `skip_rows`, `separator` or `names`"
            raise _wrong_width(layout, lines[at], int(fields[at]), hint)
    if not wanted:
        return Block({}, lines)
    data, untrimmed = records.bytes_of(kept), records.untrimmed(columns)
    read = partial(read_columns, data, layout, quoted=records.quoted, regular=regular)
    if len(typed) * len(lines) > _MANY_NUMBERS:
        as_text = untrimmed | records.with_leading_zeros(columns, signed="integers" in typed.values())
    else:
        as_text = set(typed)
    typed = {at: kind for at, kind in typed.items() if at not in as_text}
    is_plain = not records.quoted and (records.fields[kept] == layout.fields).all()
    parsed = wide_numbers(data, layout, len(lines), read, wanted, typed) if is_plain else None
    frame, numbers = parsed or with_numbers(read, wanted, typed)
    assert len(next(iter(numbers.values()), frame)) == len(lines), "Polars and the scan disagree on the rows"
    frame = _trim(frame, [str(at) for at in wanted if at in untrimmed], records.has_stand_ins)
    others = iter((frame if len(lines) >= _LONG else frame.rechunk()).get_columns())
    return Block.of(
        {layout.columns[at]: numbers[at] if at in numbers else next(others) for at in wanted}, lines
    )


def _check_short_rows(layout: CsvLayout, first_short: dict[int, int], filled_width: int) -> None:
    """Raises if a row lacks a field that another row fills, unless short rows are to be padded."""
    needed = min(filled_width, len(layout.columns))
    lacking = [(line, fields) for fields, line in first_short.items() if fields < needed]
    if lacking and layout.options.short_rows != "pad":
        hint = "the file may be cut short; `short_rows: pad` fills such rows with missing values, "
        hint += "`comment` skips lines by how they start, "
        hint += "and `skip_footer` drops closing lines" + f"; {NO_QUOTES}" * layout.may_be_unquoted
        raise _wrong_width(layout, *min(lacking), hint)


def _wrong_width(layout: CsvLayout, line: int, fields: int, hint: str) -> DataError:
    message = (
        f"the row has {counted(fields, 'field')}, but the table has {counted(len(layout.columns), 'column')}"
    )
    return layout_error(layout.name, line, message, hint)


def _table_rows(records: Records, layout: CsvLayout, piece: Piece, skipped: Counter[str]) -> Mask:
    """Marks the records that are rows of the table or its footer, and counts the others unless blank."""
    kept = records.filled_width > 0
    if len(layout.columns) == 1 and layout.options.blank_rows != "skip":
        # An inner blank line is a missing value. So is a final "", which is how pandas writes one.
        end = len(kept)
        if piece.last:
            marked = kept | (records.codes[records.starts] == ord('"'))
            end = int(np.flatnonzero(marked).max(initial=-1)) + 1
        kept = np.arange(len(kept)) < end
    elif layout.options.blank_rows == "keep":
        kept |= records.fields > 1

    def skip(kind: str, places: Positions) -> None:
        skipped[kind] += int(np.count_nonzero(kept[places]))
        kept[places] = False

    headers = np.concatenate([np.arange(0), *(inner_rows.repeats(records, layout, h) for h in layout.header)])
    skip("repeated header row", headers)
    skip("comment line", inner_rows.comments(records, layout))
    skip("dashed line", inner_rows.dashed_lines(records, layout, headers))
    skip("title or note line", inner_rows.inner_preambles(records, layout, piece, headers))
    inner_rows.check_second_table(records, layout, kept)
    if layout.options.totals is None and len(headers):
        inner_rows.check_inner_totals(records, layout, kept, headers)
    if layout.options.totals == "skip":
        skip("totals row", _totals(records, kept & (records.filled_width > 1), layout))
    return kept


def _totals(records: Records, among: Mask, layout: CsvLayout) -> Positions:
    """The records that are labelled as totals, or have no label."""
    places = np.flatnonzero(among)
    if not len(places) or not layout.first_rows:
        return places[:0]
    labels = [
        at for at in CellProfile(layout.first_rows).labels(layout.first_rows[0]) if at < len(layout.columns)
    ]
    frame = read_columns(
        records.bytes_of(among), layout, sorted({0, *labels}), {}, quoted=records.quoted, regular=False
    )
    frame = _trim(frame, frame.columns, True)
    return places[labelled_as_totals(frame.get_columns(), [frame[str(at)] for at in labels])]


def _trim(frame: pl.DataFrame, untrimmed: list[str], has_stand_ins: bool) -> pl.DataFrame:
    if has_stand_ins:
        frame = frame.with_columns(pl.col(pl.String).str.replace_all(QUOTE_STAND_IN, '"', literal=True))
    if untrimmed:
        frame = frame.with_columns(pl.col(untrimmed).str.strip_chars())
        frame = frame.with_columns(pl.when(pl.col(untrimmed) != "").then(pl.col(untrimmed)))
    return frame
