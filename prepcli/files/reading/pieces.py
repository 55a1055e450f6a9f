"""Parses one piece of a CSV file. It needs nothing but its arguments, so it can run anywhere."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from prepcli.core.arrays import Floats, Mask, count_gaps, floats
from prepcli.core.batch import band_width
from prepcli.core.values.reading import are_exact
from prepcli.core.words import Note, counted
from prepcli.files.reading import faults, repeats
from prepcli.files.reading.bits import Positions
from prepcli.files.reading.cutter import Piece
from prepcli.files.reading.footers import Footer, closing_footer, count_lines, first_skipped, split_lines
from prepcli.files.reading.looks import Profile
from prepcli.files.reading.plan import Plan
from prepcli.files.reading.records import Records
from prepcli.files.reading.scan import QUOTE_STAND_IN
from prepcli.files.reading.totals import Sums, column_sums, labelled_as_totals
from prepcli.files.source import Block, Parsed

Typed = Mapping[int, Parsed]  # By position; see `Source.read`.
_TYPES = {"floats": pl.Float64(), "whole floats": pl.Int64(), "integers": pl.Int64(), None: pl.String()}
_MANY_NUMBERS = 50_000  # Fewer are read as text, which takes fewer calls.
_LONG = 10_000  # A block of fewer rows is put in one chunk.


class Undecided(NamedTuple):
    """Closing rows that were left out of their block, as it takes the sums of all pieces to judge them."""

    footer: Footer
    piece: Piece
    last_line: int


class Facts(NamedTuple):
    """What a piece tells about the whole file."""

    skipped: Counter[str]  # By kind of row.
    separator_rows: int  # The skipped blank rows that have separators.
    short_rows: int
    first_short: dict[int, int]  # For each number of fields that is too few, the first line that has it.
    reach: int  # The number of fields up to the last that any row fills.
    notes: list[Note]
    sums: Sums
    undecided: Undecided | None = None


def parse_piece(
    plan: Plan, wanted: Sequence[int], piece: Piece, typed: Typed | None = None, summed: Sequence[int] = ()
) -> tuple[Block, Facts]:
    """The cells of the columns at the positions `wanted`, having checked every field of every row."""
    data, dropped = piece.data, b""
    facts = Facts(Counter(), 0, 0, {}, 0, [], {})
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
        end, undecided = _footer_start(footer, records, plan, piece, facts.notes)
        if undecided:
            facts = facts._replace(undecided=undecided)
            blank &= records.lines < footer.line
    if end is not None:
        kept &= records.lines < end
    facts.skipped["blank row"] = int(np.count_nonzero(blank))
    facts = facts._replace(separator_rows=int(np.count_nonzero(records.fields[blank] > 1)))
    if _is_whole(piece, plan):
        summed = ()
    if plan.separator == "," and not records.quoted:  # No decimal comma is possible, and floats are quicker.
        typed = {**{at: "floats" for at in summed if at not in wanted}, **(typed or {})}
    block, facts = _parse(records, kept, plan, sorted({*wanted, *summed}) if summed else wanted, typed, facts)
    if summed:
        facts.sums.update({at: column_sums(block.cells[plan.columns[at]]) for at in summed})
        block = Block({plan.columns[at]: block.cells[plan.columns[at]] for at in wanted}, block.lines)
    return block, facts


def _is_whole(piece: Piece, plan: Plan) -> bool:
    return piece.last and piece.line == plan.first_line


def _footer_start(
    footer: Footer, records: Records, plan: Plan, piece: Piece, notes: list[Note]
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
    records: Records, kept: Mask, plan: Plan, wanted: Sequence[int], typed: Typed | None, facts: Facts
) -> tuple[Block, Facts]:
    whole = kept.all()
    lines, fields, reach = (
        values if whole else values[kept] for values in (records.lines, records.fields, records.reach)
    )
    columns = len(plan.columns)
    regular = bool(len(fields)) and fields[0] == plan.fields
    if plan.blank_rows == "keep":
        fields = np.where(reach == 0, plan.fields, fields)
    facts = facts._replace(reach=int(reach.max(initial=0)))
    if facts.reach > columns or (fields != plan.fields).any():
        short = fields < columns
        counts, firsts = np.unique(fields[short], return_index=True)
        first_short = dict(zip(counts.tolist(), lines[short][firsts].tolist(), strict=True))
        facts = facts._replace(short_rows=int(short.sum()), first_short=first_short)
        if (long := (fields > plan.fields) | (reach > columns)).any():
            at = long.argmax()
            check_short_rows(
                plan, {n: line for n, line in first_short.items() if line < lines[at]}, facts.reach
            )
            raise faults.long_fields(plan.name, lines[at], int(fields[at]), columns)
        check_short_rows(plan, first_short, facts.reach)
    if not wanted or not len(lines):
        return Block(
            {plan.columns[at]: pl.Series(plan.columns[at], [], pl.String) for at in wanted}, lines
        ), facts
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
    return Block(
        {plan.columns[at]: numbers[at] if at in numbers else next(others) for at in wanted}, lines
    ), facts


def check_short_rows(plan: Plan, first_short: dict[int, int], reach: int) -> None:
    """A row may lack only fields that no row fills."""
    lacking = [
        (line, fields) for fields, line in first_short.items() if fields < min(reach, len(plan.columns))
    ]
    if lacking and not plan.pad:
        raise faults.short_fields(plan.name, *min(lacking), len(plan.columns), plan.may_be_unquoted)


def _table_rows(records: Records, plan: Plan, piece: Piece, skipped: Counter[str]) -> Mask:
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

    headers = repeats.repeated_headers(records, plan)
    skip("repeated header row", headers)
    skip("dashed line", repeats.rules(records, plan, headers))
    skip("title or note line", repeats.titles(records, plan, piece, headers))
    repeats.refuse_second_table(records, plan, kept)
    if plan.totals is None and len(headers):
        repeats.refuse_inner_totals(records, plan, kept, headers)
    if plan.totals == "skip":
        skip("totals row", _totals(records, kept & (records.reach > 1), plan))
    return kept


def _totals(records: Records, among: Mask, plan: Plan) -> Positions:
    """The records that are labelled as totals, or have no label."""
    places = np.flatnonzero(among)
    if not len(places) or not plan.first_rows:
        return places[:0]
    profile = Profile(plan.first_rows)
    first = [at for at in profile.label_columns(plan.first_rows[0]) if at < len(plan.columns)]
    wanted = [at for at in first if at == 0 or profile.is_label(at)]
    frame = _read(records.bytes_of(among), plan, wanted, {}, quoted=records.quoted, regular=False)
    cells = dict(zip(wanted, _trim(frame, frame.columns, True).get_columns(), strict=True))
    return places[
        labelled_as_totals(list(cells.values()), [cells[at] for at in wanted if profile.is_label(at)])
    ]


def _read(
    data: bytes, plan: Plan, wanted: Sequence[int], typed: Typed, *, quoted: bool, regular: bool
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
    width = band_width(len(columns[0])) if columns else 1
    for band in (columns[start : start + width] for start in range(0, len(columns), width)):
        numbers = pl.concat([column.cast(pl.Float64) for column in band], rechunk=True)
        values = floats(numbers)
        if count_gaps(values) > numbers.null_count() or not are_exact(values):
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
