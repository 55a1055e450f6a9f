"""Parses one piece of a CSV file. It needs nothing but its arguments, so it can run anywhere."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from prepcli.data.arrays import Floats, Mask, count_missing, floats
from prepcli.data.batch import block_width
from prepcli.data.messages import Note, counted
from prepcli.data.values.numbers import are_exact
from prepcli.io.csv.footers import (
    Footer,
    closing_footer,
    count_lines,
    first_skipped,
    split_lines,
)
from prepcli.io.csv.header_detection import CellProfile
from prepcli.io.csv.inner_rows import (
    check_inner_totals,
    check_second_table,
    dashed_lines,
    inner_preambles,
    repeated_headers,
)
from prepcli.io.csv.layout import (
    CsvLayout,
    stray_quotes,
    too_few_fields,
    too_many_fields,
)
from prepcli.io.csv.records import Piece, Records
from prepcli.io.csv.scan import QUOTE_STAND_IN, Positions
from prepcli.io.csv.totals import Sums, add_sums, column_sums, labelled_as_totals
from prepcli.io.source import Block, ParseAs

Typed = Mapping[int, ParseAs]  # By position; see `Source.read`.
_TYPES = {"floats": pl.Float64(), "whole floats": pl.Int64(), "integers": pl.Int64(), None: pl.String()}
_MANY_NUMBERS = 50_000  # Fewer are read as text, which takes fewer calls.
_LONG = 10_000  # A block of fewer rows is put in one chunk.


class PendingFooter(NamedTuple):
    """Last rows that were left out of their block, because deciding on them takes the sums of all pieces."""

    footer: Footer
    piece: Piece
    last_line: int


@dataclass
class ScanSummary:
    """What one piece, or all the pieces so far, show about the file."""

    skipped: Counter[str] = field(default_factory=Counter)  # By kind of row.
    separator_rows: int = 0  # The skipped blank rows that have separators.
    short_rows: int = 0
    first_short: dict[int, int] = field(default_factory=dict)  # The first line with each too small width.
    filled_width: int = 0  # The number of fields up to the last that any row fills.
    notes: list[Note] = field(default_factory=list)
    sums: Sums = field(default_factory=dict)
    pending: PendingFooter | None = None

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
    layout: CsvLayout,
    wanted: Sequence[int],
    piece: Piece,
    typed: Typed | None = None,
    summed: Sequence[int] = (),
) -> tuple[Block, ScanSummary]:
    """Parses the columns at the positions `wanted`, and checks every field of every row.

    `typed` are the columns that may be parsed as numbers, and `summed` those whose sums are needed.
    """
    data, dropped = piece.data, b""
    summary = ScanSummary()
    if piece.last:
        data = data.removesuffix(b"\x1a")
        if layout.skip_footer:
            data, dropped = split_lines(data, layout.skip_footer)
        if dropped:
            summary.notes.append(
                Note(f"{layout.name}: skipped {counted(count_lines(dropped), 'line')} at the end")
            )
        if data and not data.endswith((b"\n", b"\r")):
            data += b"\n"
    records = Records(data, layout.separator, layout.name, piece.line)
    if layout.may_be_unquoted and (joined := records.joined_by_quotes(layout.fields)):
        raise stray_quotes(layout.name, *joined)
    kept = _table_rows(records, layout, piece, summary.skipped)
    blank = ~kept & (records.filled_width == 0)
    end = piece.end
    is_whole = piece.last and piece.line == layout.first_line
    if piece.last and (footer := closing_footer(records, kept, dropped, layout, is_whole)):
        end, summary.pending = _footer_start(footer, records, layout, piece, summary.notes)
        if summary.pending:
            blank &= records.lines < footer.line
    if end is not None:
        kept &= records.lines < end
    summary.skipped["blank row"] = int(np.count_nonzero(blank))
    summary.separator_rows = int(np.count_nonzero(records.fields[blank] > 1))
    if is_whole:
        summed = ()
    # With no decimal comma possible, the sums can come from floats, which are quicker.
    if layout.separator == "," and not records.quoted:
        typed = {**{at: "floats" for at in summed if at not in wanted}, **(typed or {})}
    block = _parse(records, kept, layout, sorted({*wanted, *summed}) if summed else wanted, typed, summary)
    if summed:
        summary.sums.update({at: column_sums(block.cells[layout.columns[at]]) for at in summed})
        block = Block.of({layout.columns[at]: block.cells[layout.columns[at]] for at in wanted}, block.lines)
    return block, summary


def _footer_start(
    footer: Footer, records: Records, layout: CsvLayout, piece: Piece, notes: list[Note]
) -> tuple[int | None, PendingFooter | None]:
    """The line at which the piece's block ends, and the footer if this piece alone cannot decide on it."""
    last_line = piece.line + count_lines(records.data) - 1
    sums: Sums = {}
    if footer.columns:
        start = int(np.searchsorted(records.lines, footer.line))
        above = records.text(0, start - 1)
        if piece.line != layout.first_line:  # The table began in an earlier piece.
            return footer.line, PendingFooter(
                footer, Piece(records.data[len(above) :], footer.line, False), last_line
            )
        sums = parse_piece(layout, [], Piece(above, piece.line, False), summed=footer.columns)[1].sums
    return first_skipped(footer, sums, layout, last_line, notes), None


def _parse(
    records: Records,
    kept: Mask,
    layout: CsvLayout,
    wanted: Sequence[int],
    typed: Typed | None,
    summary: ScanSummary,
) -> Block:
    whole = kept.all()
    lines, fields, filled_width = (
        values if whole else values[kept] for values in (records.lines, records.fields, records.filled_width)
    )
    columns = len(layout.columns)
    regular = bool(len(fields)) and fields[0] == layout.fields
    if layout.blank_rows == "keep":
        fields = np.where(filled_width == 0, layout.fields, fields)
    summary.filled_width = int(filled_width.max(initial=0))
    if summary.filled_width > columns or (fields != layout.fields).any():
        short = fields < columns
        counts, firsts = np.unique(fields[short], return_index=True)
        first_short = dict(zip(counts.tolist(), lines[short][firsts].tolist(), strict=True))
        summary.short_rows, summary.first_short = int(short.sum()), first_short
        if (long := (fields > layout.fields) | (filled_width > columns)).any():
            at = long.argmax()
            _check_short_rows(
                layout, {n: line for n, line in first_short.items() if line < lines[at]}, summary.filled_width
            )
            raise too_many_fields(layout.name, lines[at], int(fields[at]), columns)
        _check_short_rows(layout, first_short, summary.filled_width)
    if not wanted or not len(lines):
        return Block.of(
            {layout.columns[at]: pl.Series(layout.columns[at], [], pl.String) for at in wanted}, lines
        )
    data = records.data if whole else records.bytes_of(kept)
    untrimmed = records.untrimmed(columns)
    read = partial(_read, data, layout, wanted, quoted=records.quoted, regular=regular)
    numbers: dict[int, Floats] = {}
    if typed and len(typed) * len(lines) >= _MANY_NUMBERS:
        as_text = untrimmed | records.with_leading_zeros(columns, signed="integers" in typed.values())
        frame, numbers = _with_numbers(read, {at: kind for at, kind in typed.items() if at not in as_text})
    else:
        frame = read({})
    assert len(next(iter(numbers.values()), frame)) == len(lines), "Polars and the scan disagree on the rows"
    frame = _trim(frame, [str(at) for at in wanted if at in untrimmed], QUOTE_STAND_IN.encode() in data)
    others = iter((frame if len(lines) >= _LONG else frame.rechunk()).get_columns())
    return Block.of(
        {layout.columns[at]: numbers[at] if at in numbers else next(others) for at in wanted}, lines
    )


def _check_short_rows(layout: CsvLayout, first_short: dict[int, int], filled_width: int) -> None:
    """Raises if a row lacks a field that another row fills, unless short rows are to be padded."""
    lacking = [
        (line, fields)
        for fields, line in first_short.items()
        if fields < min(filled_width, len(layout.columns))
    ]
    if lacking and not layout.pad:
        raise too_few_fields(layout.name, *min(lacking), len(layout.columns), layout.may_be_unquoted)


def _table_rows(records: Records, layout: CsvLayout, piece: Piece, skipped: Counter[str]) -> Mask:
    """Marks the records that are rows of the table or its footer, and counts the others unless blank."""
    kept = records.filled_width > 0
    if len(layout.columns) == 1 and layout.blank_rows != "skip":
        # An inner blank line is a missing value. So is a final "", which is how pandas writes one.
        end = len(kept)
        if piece.last:
            marked = kept | (np.frombuffer(records.data, np.uint8)[records.starts] == ord('"'))
            end = int(np.flatnonzero(marked).max(initial=-1)) + 1
        kept = np.arange(len(kept)) < end
    elif layout.blank_rows == "keep":
        kept |= records.fields > 1

    def skip(kind: str, places: Positions) -> None:
        skipped[kind] += int(np.count_nonzero(kept[places]))
        kept[places] = False

    headers = repeated_headers(records, layout)
    skip("repeated header row", headers)
    skip("dashed line", dashed_lines(records, layout, headers))
    skip("title or note line", inner_preambles(records, layout, piece, headers))
    check_second_table(records, layout, kept)
    if layout.totals is None and len(headers):
        check_inner_totals(records, layout, kept, headers)
    if layout.totals == "skip":
        skip("totals row", _totals(records, kept & (records.filled_width > 1), layout))
    return kept


def _totals(records: Records, among: Mask, layout: CsvLayout) -> Positions:
    """The records that are labelled as totals, or have no label."""
    places = np.flatnonzero(among)
    if not len(places) or not layout.first_rows:
        return places[:0]
    profile = CellProfile(layout.first_rows)
    first = [at for at in profile.label_columns(layout.first_rows[0]) if at < len(layout.columns)]
    wanted = [at for at in first if at == 0 or profile.is_label(at)]
    frame = _read(records.bytes_of(among), layout, wanted, {}, quoted=records.quoted, regular=False)
    cells = dict(zip(wanted, _trim(frame, frame.columns, True).get_columns(), strict=True))
    return places[
        labelled_as_totals(list(cells.values()), [cells[at] for at in wanted if profile.is_label(at)])
    ]


def _read(
    data: bytes, layout: CsvLayout, wanted: Sequence[int], typed: Typed, *, quoted: bool, regular: bool
) -> pl.DataFrame:
    # Polars takes its width from the first row, drops a leading byte-order mark and unzips what starts "x^".
    guarded = not regular or data.startswith((b"x", b"\xef"))
    if guarded:
        data = layout.separator.join("0" * layout.fields).encode() + b"\n" + data
    frame = pl.read_csv(
        data,
        has_header=False,
        schema={str(at): _TYPES[typed.get(at)] for at in range(layout.fields)},
        columns=None if len(wanted) == layout.fields else wanted,
        separator=layout.separator,
        quote_char='"' if quoted else None,
        null_values="" if quoted else None,
        truncate_ragged_lines=True,
    )
    return frame.slice(1) if guarded else frame


def _with_numbers(
    read: Callable[[Typed], pl.DataFrame], typed: Typed
) -> tuple[pl.DataFrame, dict[int, Floats]]:
    """Parses the `typed` columns as numbers. Returns the columns that are not floats, and the floats.

    If any value is not a number that a float represents exactly, all the columns are read as text.
    """
    if typed:
        with suppress(pl.exceptions.ComputeError):
            columns = {int(column.name): column for column in read(typed).get_columns()}
            places = [at for at, kind in typed.items() if kind != "integers"]
            if (values := _exact_floats([columns.pop(at) for at in places])) is not None:
                return pl.DataFrame(list(columns.values())), dict(zip(places, values, strict=True))
    return read({}), {}


def _exact_floats(columns: list[pl.Series]) -> list[Floats] | None:
    found: list[Floats] = []
    width = block_width(len(columns[0])) if columns else 1
    for block in (columns[start : start + width] for start in range(0, len(columns), width)):
        numbers = pl.concat([column.cast(pl.Float64) for column in block], rechunk=True)
        values = floats(numbers)
        if count_missing(values) > numbers.null_count() or not are_exact(values):
            return None
        found.extend(values.reshape(len(block), -1))
    return found


def _trim(frame: pl.DataFrame, untrimmed: list[str], has_stand_ins: bool) -> pl.DataFrame:
    if has_stand_ins:
        found = frame.select(pl.col(pl.String).str.contains(QUOTE_STAND_IN, literal=True).any())
        names = [column.name for column in found if column[0]]
        frame = frame.with_columns(pl.col(names).str.replace_all(QUOTE_STAND_IN, '"', literal=True))
    if untrimmed:
        frame = frame.with_columns(pl.col(untrimmed).str.strip_chars())
        frame = frame.with_columns(pl.when(pl.col(untrimmed) != "").then(pl.col(untrimmed)))
    return frame
