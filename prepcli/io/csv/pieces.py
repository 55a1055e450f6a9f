"""Parses one piece of a CSV file. It needs nothing but its arguments, so it can run anywhere."""

import codecs
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import polars as pl

from prepcli.data.arrays import Floats, Mask, count_missing, floats
from prepcli.data.batch import block_width
from prepcli.data.errors import DataError
from prepcli.data.messages import Note, counted
from prepcli.data.values.parse import are_exact
from prepcli.io.csv import layout as faults
from prepcli.io.csv.footers import (
    NOTE_WORD,
    ROW_COUNT,
    Footer,
    closing_footer,
    count_lines,
    first_skipped,
    split_lines,
)
from prepcli.io.csv.header_detection import CellProfile, has_figures, shape
from prepcli.io.csv.layout import CsvLayout, ambiguous_line, option
from prepcli.io.csv.records import TITLE_ROWS, Piece, Records
from prepcli.io.csv.rows import Row, split_rows
from prepcli.io.csv.scan import QUOTE_STAND_IN, Positions
from prepcli.io.csv.totals import Sums, add_sums, column_sums, labelled_as_totals, schema
from prepcli.io.source import Block, ParseAs

_PADDING = b' \t"\0\r\n' + codecs.BOM_UTF8
_RULE_BYTES = b"-=_+|: "
_DASHES = np.isin(np.arange(256), list(b"-=_"))
_MOST_BREAKS = 20  # More blank rows than this in a piece do not stand between tables.


def repeated_headers(records: Records, plan: CsvLayout) -> Positions:
    """The records that are a row of the header again, whatever their quotes, padding or letter case."""
    found = [_copies(records, plan, header) for header in plan.header]
    return np.unique(np.concatenate(found)) if found else np.arange(0)


def _copies(records: Records, plan: CsvLayout, header: Row) -> Positions:
    names, separator = header.as_names, plan.separator.encode()
    text = "".join(header.cells).encode()
    starts = bytes(cell.encode()[0] for cell in set(header.cells) if cell) + separator * (not header.cells[0])
    allowed = text.lower() + text.upper() + separator + _PADDING
    found: Positions
    if all(shape(cell) in ("number", "gap") for cell in header.cells) and _may_be_data(header, plan):
        found = records.marked()  # Many rows may be alike, so they are not parsed.
    else:
        found = records.made_of(allowed, starts.lower() + starts.upper())
    sizes = records.ends[found] - records.starts[found]
    longest = len(header.text.encode()) + len(text) + 4 * header.fields + 4
    found = found.compress((sizes >= len(text)) & (sizes <= longest))
    if not len(found):
        return found
    # Equal weights mean the same bytes in some order, which leaves few records to be parsed.
    weights = np.frombuffer(bytes(range(256)).lower(), np.uint8).astype(np.int64) ** 4
    weights[list(_PADDING + separator)] = 0
    found = found.compress(records.weights(found, weights) == weights[list(text)].sum())
    if not len(found):
        return found
    may_be_data = _may_be_data(header, plan)
    is_copy: dict[bytes, bool] = {}
    for at in found.tolist():
        if (line := records.text(at, at)) in is_copy:
            continue
        is_marked = line.startswith(codecs.BOM_UTF8)
        row = next(split_rows(line.removeprefix(codecs.BOM_UTF8), plan.separator, 0), None)
        cells = row.as_names if row and (is_marked or not may_be_data) else []
        is_copy[line] = cells == names
        if cells != names and sorted(cells) == sorted(names) and _typed_columns(header, plan):
            raise DataError(
                f"line {records.lines[at]} repeats the header with its columns in another order",
                at=f"{plan.name}:{records.lines[at]}",
                hint="if files were joined, give them one by one, so that columns are matched by name",
            )
    return found.compress([is_copy[records.text(at, at)] for at in found.tolist()])


def _typed_columns(header: Row, plan: CsvLayout) -> list[int]:
    """The columns that have a word over numbers or dates."""
    profile = CellProfile([row for row in plan.first_rows if not row.repeats(header)])
    named = (at for at, cell in enumerate(header.cells[:60]) if shape(cell) == "text")
    return [at for at in named if profile.column(at).shape in ("number", "year", "date")]


def _may_be_data(header: Row, plan: CsvLayout) -> bool:
    """Whether a row of data can equal the header, as "0,1" can, or the word "word" in a list of words."""
    if _typed_columns(header, plan):
        return False
    rows = [row for row in plan.first_rows if not row.repeats(header)]
    if all(shape(cell) in ("number", "gap") for cell in header.cells):
        return not rows or any(row.cell(header.reach - 1).isdecimal() for row in rows)
    recurs = any(row.cell(at) == cell for row in rows for at, cell in enumerate(header.cells) if cell)
    return header.filled == 1 or recurs


def rules(records: Records, plan: CsvLayout, headers: Positions) -> Positions:
    """The records that are lines of dashes. Right under a header, short dashes can be one too."""
    found = records.made_of(_RULE_BYTES + b'"' + plan.separator.encode(), _RULE_BYTES)
    if not len(found):
        return found
    # If the first header is underlined, the piece before this one may have ended with another.
    is_underlined = any(row.line > plan.first_line and not row.after_blank for row in plan.first_rows[:1])
    is_under = np.isin(found - 1, headers) | (
        (found == 0) & (is_underlined or records.lines[0] == plan.first_line)
    )
    is_long = records.weights(found, _DASHES) >= 3
    if len(plan.columns) == 1:  # Dashes further down are a value.
        is_long[:] = False

    @cache
    def is_rule(text: bytes, is_under: bool) -> bool:
        row = next(split_rows(text, plan.separator, plan.first_line))
        return row.is_rule or (is_under and bool(plan.header) and row.underlines(plan.header[-1]))

    found, is_under = found.compress(is_long | is_under), is_under[is_long | is_under]
    return found.compress(
        [is_rule(records.text(n, n), under) for n, under in zip(found, is_under, strict=True)]
    )


def titles(records: Records, plan: CsvLayout, piece: Piece, headers: Positions) -> Positions:
    """The records between tables that were joined: the notes under one, and the titles above the next."""
    count = len(records.reach)
    if len(plan.columns) == 1 or not count:
        return headers[:0]
    is_slight = 2 * records.reach <= max(len(plan.columns), 2)
    ends = [(end, list[Row]()) for end in headers[(headers > 0) & is_slight[headers - 1]].tolist()]
    if is_slight[-1] and plan.header:
        ahead = list(split_rows(piece.following, plan.separator, int(records.lines[-1]) + 1))
        if (at := next((n for n, row in enumerate(ahead) if row.repeats(plan.header[0])), None)) is not None:
            ends.append((count, ahead[:at]))
    if not ends:
        return headers[:0]
    profile = CellProfile([row for row in plan.first_rows if row.filled > 1] or plan.first_rows)
    lines = [
        row.line
        for end, ahead in ends
        for row in _titles_among(records.rows(max(end - TITLE_ROWS - 1, 0), end - 1) + ahead, plan, profile)
        if row not in ahead
    ]
    return np.searchsorted(records.lines, lines)


def _titles_among(rows: list[Row], plan: CsvLayout, profile: CellProfile) -> Iterator[Row]:
    for row in reversed(rows):
        text, cell = row.gist.lstrip("\ufeff"), row.cells[row.start]
        is_phrase = (row.filled == 1 or row.is_prose) and shape(cell) == "text"
        is_known = text in plan.titles or NOTE_WORD.match(text) or ROW_COUNT.fullmatch(text)
        is_apart = row.fields == 1 and not plan.pad
        is_apart |= profile.column(row.start).is_typed or (row.after_blank and bool(plan.titles))
        if not (is_known or (is_phrase and is_apart)):
            return
        yield row


def refuse_inner_totals(records: Records, plan: CsvLayout, kept: Mask, headers: Positions) -> None:
    """Stops at a row that is labelled as a total, and closes one of several tables that were joined."""
    rows = np.flatnonzero(kept)
    for at in rows[np.unique(np.searchsorted(rows, headers[headers > rows[0]]) - 1)] if len(rows) else ():
        (row,) = records.rows(at, at)
        if has_figures(row) and schema(row.cells[row.start]) == "total":
            hint = f"{option('totals', 'skip')} drops totals, and {option('totals', 'keep')} keeps them"
            raise ambiguous_line(plan.name, row, "data, or the total of the table that it closes", hint)


def refuse_second_table(records: Records, plan: CsvLayout, kept: Mask) -> None:
    """Stops at a row of other names under a blank row."""
    is_blank = records.reach == 0
    if not (plan.may_be_stacked and plan.header and len(plan.columns) > 1 and is_blank.any()):
        return
    starts = np.flatnonzero(is_blank[:-1] & ~is_blank[1:]) + 1
    if len(starts) > _MOST_BREAKS or not (typed := _typed_columns(plan.header[-1], plan)):
        return
    for start in starts[kept[starts]].tolist():
        rows = records.rows(start, min(start + 2, len(is_blank) - 1))
        rows = rows[1:] if rows and rows[0].filled == 1 else rows  # A title.
        if len(rows) < 2 or has_figures(rows[0]) or not has_figures(rows[1]) or rows[0].is_prose:
            continue
        row = rows[0]
        is_names = row.filled == len(set(filter(None, row.cells))) == rows[1].filled > 1
        is_new = not row.repeats(plan.header[0])
        if is_names and is_new and all(shape(row.cell(at)) == "text" for at in typed):
            hint = (
                f"{option('skip_rows', row.line - 1)} reads the second table, "
                f"{option('skip_footer')} drops it, and {option('skip_rows', plan.header[0].line - 1)} "
                "reads all as one table"
            )
            raise ambiguous_line(plan.name, row, "data, or the header of a second table", hint)


Typed = Mapping[int, ParseAs]  # By position; see `Source.read`.
_TYPES = {"floats": pl.Float64(), "whole floats": pl.Int64(), "integers": pl.Int64(), None: pl.String()}
_MANY_NUMBERS = 50_000  # Fewer are read as text, which takes fewer calls.
_LONG = 10_000  # A block of fewer rows is put in one chunk.


class Undecided(NamedTuple):
    """Closing rows that were left out of their block, as it takes the sums of all pieces to judge them."""

    footer: Footer
    piece: Piece
    last_line: int


@dataclass
class Facts:
    """What one piece, or all the pieces so far, show about the file."""

    skipped: Counter[str] = field(default_factory=Counter)  # By kind of row.
    separator_rows: int = 0  # The skipped blank rows that have separators.
    short_rows: int = 0
    first_short: dict[int, int] = field(default_factory=dict)  # The first line with each too small width.
    reach: int = 0  # The number of fields up to the last that any row fills.
    notes: list[Note] = field(default_factory=list)
    sums: Sums = field(default_factory=dict)
    undecided: Undecided | None = None

    def add(self, later: "Facts", plan: CsvLayout) -> None:
        """Adds the next piece. It may fill a field that an earlier row lacks, which is an error."""
        self.skipped += later.skipped
        self.separator_rows += later.separator_rows
        self.short_rows += later.short_rows
        self.first_short = later.first_short | self.first_short
        self.reach = max(self.reach, later.reach)
        self.notes += later.notes
        self.sums = add_sums(self.sums, later.sums)
        self.undecided = later.undecided
        _check_short_rows(plan, self.first_short, self.reach)

    def all_notes(self, name: str) -> Iterator[Note]:
        for kind, count in sorted(self.skipped.items()):
            yield Note(f"{name}: skipped {counted(count, kind)}")
        if self.short_rows:
            rows, first = counted(self.short_rows, "short row"), min(self.first_short.values())
            yield Note(f"{name}: filled {rows} with missing values, from line {first}")
        yield from self.notes


def parse_piece(
    plan: CsvLayout,
    wanted: Sequence[int],
    piece: Piece,
    typed: Typed | None = None,
    summed: Sequence[int] = (),
) -> tuple[Block, Facts]:
    """The cells of the columns at the positions `wanted`, having checked every field of every row."""
    data, dropped = piece.data, b""
    facts = Facts()
    if piece.last:
        data = data.removesuffix(b"\x1a")
        if plan.skip_footer:
            data, dropped = split_lines(data, plan.skip_footer)
        if dropped:
            facts.notes.append(
                Note(f"{plan.name}: skipped {counted(count_lines(dropped), 'line')} at the end")
            )
        if data and not data.endswith((b"\n", b"\r")):
            data += b"\n"
    records = Records(data, plan.separator, plan.name, piece.line)
    if plan.may_be_unquoted and (joined := records.joined_by_quotes(plan.fields)):
        raise faults.stray_quotes(plan.name, *joined)
    kept = _table_rows(records, plan, piece, facts.skipped)
    blank = ~kept & (records.reach == 0)
    end = piece.end
    if piece.last and (footer := closing_footer(records, kept, dropped, plan, _is_whole(piece, plan))):
        end, facts.undecided = _footer_start(footer, records, plan, piece, facts.notes)
        if facts.undecided:
            blank &= records.lines < footer.line
    if end is not None:
        kept &= records.lines < end
    facts.skipped["blank row"] = int(np.count_nonzero(blank))
    facts.separator_rows = int(np.count_nonzero(records.fields[blank] > 1))
    if _is_whole(piece, plan):
        summed = ()
    if plan.separator == "," and not records.quoted:  # No decimal comma is possible, and floats are quicker.
        typed = {**{at: "floats" for at in summed if at not in wanted}, **(typed or {})}
    block = _parse(records, kept, plan, sorted({*wanted, *summed}) if summed else wanted, typed, facts)
    if summed:
        facts.sums.update({at: column_sums(block.cells[plan.columns[at]]) for at in summed})
        block = Block.of({plan.columns[at]: block.cells[plan.columns[at]] for at in wanted}, block.lines)
    return block, facts


def _is_whole(piece: Piece, plan: CsvLayout) -> bool:
    return piece.last and piece.line == plan.first_line


def _footer_start(
    footer: Footer, records: Records, plan: CsvLayout, piece: Piece, notes: list[Note]
) -> tuple[int | None, Undecided | None]:
    """The line at which the piece's block ends, and the rest if this piece alone cannot judge it."""
    last_line = piece.line + count_lines(records.data) - 1
    sums: Sums = {}
    if footer.columns:
        start = int(np.searchsorted(records.lines, footer.line))
        above = records.text(0, start - 1)
        if not _is_whole(piece, plan):
            return footer.line, Undecided(
                footer, Piece(records.data[len(above) :], footer.line, False), last_line
            )
        sums = parse_piece(plan, [], Piece(above, piece.line, False), summed=footer.columns)[1].sums
    return first_skipped(footer, sums, plan, last_line, notes), None


def _parse(
    records: Records, kept: Mask, plan: CsvLayout, wanted: Sequence[int], typed: Typed | None, facts: Facts
) -> Block:
    whole = kept.all()
    lines, fields, reach = (
        values if whole else values[kept] for values in (records.lines, records.fields, records.reach)
    )
    columns = len(plan.columns)
    regular = bool(len(fields)) and fields[0] == plan.fields
    if plan.blank_rows == "keep":
        fields = np.where(reach == 0, plan.fields, fields)
    facts.reach = int(reach.max(initial=0))
    if facts.reach > columns or (fields != plan.fields).any():
        short = fields < columns
        counts, firsts = np.unique(fields[short], return_index=True)
        first_short = dict(zip(counts.tolist(), lines[short][firsts].tolist(), strict=True))
        facts.short_rows, facts.first_short = int(short.sum()), first_short
        if (long := (fields > plan.fields) | (reach > columns)).any():
            at = long.argmax()
            _check_short_rows(
                plan, {n: line for n, line in first_short.items() if line < lines[at]}, facts.reach
            )
            raise faults.long_fields(plan.name, lines[at], int(fields[at]), columns)
        _check_short_rows(plan, first_short, facts.reach)
    if not wanted or not len(lines):
        return Block.of(
            {plan.columns[at]: pl.Series(plan.columns[at], [], pl.String) for at in wanted}, lines
        )
    data = records.data if whole else records.bytes_of(kept)
    untrimmed = records.untrimmed(columns)
    read = partial(_read, data, plan, wanted, quoted=records.quoted, regular=regular)
    numbers: dict[int, Floats] = {}
    if typed and len(typed) * len(lines) >= _MANY_NUMBERS:
        spelt = untrimmed | records.with_codes(columns, signed="integers" in typed.values())
        frame, numbers = _with_numbers(read, {at: kind for at, kind in typed.items() if at not in spelt})
    else:
        frame = read({})
    assert len(next(iter(numbers.values()), frame)) == len(lines), "Polars and the scan disagree on the rows"
    frame = _trim(frame, [str(at) for at in wanted if at in untrimmed], QUOTE_STAND_IN.encode() in data)
    others = iter((frame if len(lines) >= _LONG else frame.rechunk()).get_columns())
    return Block.of(
        {plan.columns[at]: numbers[at] if at in numbers else next(others) for at in wanted}, lines
    )


def _check_short_rows(plan: CsvLayout, first_short: dict[int, int], reach: int) -> None:
    """A row may lack only fields that no row fills."""
    lacking = [
        (line, fields) for fields, line in first_short.items() if fields < min(reach, len(plan.columns))
    ]
    if lacking and not plan.pad:
        raise faults.short_fields(plan.name, *min(lacking), len(plan.columns), plan.may_be_unquoted)


def _table_rows(records: Records, plan: CsvLayout, piece: Piece, skipped: Counter[str]) -> Mask:
    """Which records are rows of the table, or of its footer. Those that are not blank are counted."""
    kept = records.reach > 0
    if len(plan.columns) == 1 and plan.blank_rows != "skip":
        # An inner blank line is a gap. So is a closing "", which is how pandas writes one.
        end = len(kept)
        if piece.last:
            marked = kept | (np.frombuffer(records.data, np.uint8)[records.starts] == ord('"'))
            end = int(np.flatnonzero(marked).max(initial=-1)) + 1
        kept = np.arange(len(kept)) < end
    elif plan.blank_rows == "keep":
        kept |= records.fields > 1

    def skip(kind: str, places: Positions) -> None:
        skipped[kind] += int(np.count_nonzero(kept[places]))
        kept[places] = False

    headers = repeated_headers(records, plan)
    skip("repeated header row", headers)
    skip("dashed line", rules(records, plan, headers))
    skip("title or note line", titles(records, plan, piece, headers))
    refuse_second_table(records, plan, kept)
    if plan.totals is None and len(headers):
        refuse_inner_totals(records, plan, kept, headers)
    if plan.totals == "skip":
        skip("totals row", _totals(records, kept & (records.reach > 1), plan))
    return kept


def _totals(records: Records, among: Mask, plan: CsvLayout) -> Positions:
    """The records that are labelled as totals, or have no label."""
    places = np.flatnonzero(among)
    if not len(places) or not plan.first_rows:
        return places[:0]
    profile = CellProfile(plan.first_rows)
    first = [at for at in profile.label_columns(plan.first_rows[0]) if at < len(plan.columns)]
    wanted = [at for at in first if at == 0 or profile.is_label(at)]
    frame = _read(records.bytes_of(among), plan, wanted, {}, quoted=records.quoted, regular=False)
    cells = dict(zip(wanted, _trim(frame, frame.columns, True).get_columns(), strict=True))
    return places[
        labelled_as_totals(list(cells.values()), [cells[at] for at in wanted if profile.is_label(at)])
    ]


def _read(
    data: bytes, plan: CsvLayout, wanted: Sequence[int], typed: Typed, *, quoted: bool, regular: bool
) -> pl.DataFrame:
    # Polars takes its width from the first row, drops a leading byte-order mark and unzips what starts "x^".
    guarded = not regular or data.startswith((b"x", b"\xef"))
    if guarded:
        data = plan.separator.join("0" * plan.fields).encode() + b"\n" + data
    frame = pl.read_csv(
        data,
        has_header=False,
        schema={str(at): _TYPES[typed.get(at)] for at in range(plan.fields)},
        columns=None if len(wanted) == plan.fields else wanted,
        separator=plan.separator,
        quote_char='"' if quoted else None,
        null_values="" if quoted else None,
        truncate_ragged_lines=True,
    )
    return frame.slice(1) if guarded else frame


def _with_numbers(
    read: Callable[[Typed], pl.DataFrame], typed: Typed
) -> tuple[pl.DataFrame, dict[int, Floats]]:
    """The other columns, and the floats. If a cell is no number that a float holds, all are read as text."""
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
    for band in (columns[start : start + width] for start in range(0, len(columns), width)):
        numbers = pl.concat([column.cast(pl.Float64) for column in band], rechunk=True)
        values = floats(numbers)
        if count_missing(values) > numbers.null_count() or not are_exact(values):
            return None
        found.extend(values.reshape(len(band), -1))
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
