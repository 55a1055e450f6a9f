"""Parses one piece of a CSV file. It needs nothing but its arguments, so it can run anywhere."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.core.arrays import Floats, count_gaps, floats
from prepcli.core.batch import band_width
from prepcli.core.values.reading import are_exact
from prepcli.core.words import Note
from prepcli.files.reading import cutter, faults
from prepcli.files.reading.cutter import Piece
from prepcli.files.reading.footers import drop_lines, find_footer
from prepcli.files.reading.plan import Plan
from prepcli.files.reading.records import Records
from prepcli.files.reading.rows import split_rows
from prepcli.files.reading.scan import QUOTE_STAND_IN
from prepcli.files.source import Block, Parsed

Typed = Mapping[int, Parsed]  # By position; see `Source.read`.
_TYPES = {"floats": pl.Float64(), "whole floats": pl.Int64(), "integers": pl.Int64(), None: pl.String()}
_MANY_NUMBERS = 50_000  # Fewer are read as text, which takes fewer calls.
_LONG = 10_000  # A block of fewer rows is put in one chunk.


class Facts(NamedTuple):
    """What a piece tells about the whole file."""

    blank_rows: int  # Skipped, whether they are empty lines or have separators.
    separator_rows: int  # Those of them that have separators.
    short_rows: int
    first_short: dict[int, int]  # For each number of fields that is too few, the first line that has it.
    reach: int  # The number of fields up to the last that any row fills.
    notes: list[Note]


def parse_piece(
    plan: Plan, wanted: Sequence[int], piece: Piece, typed: Typed | None = None
) -> tuple[Block, Facts]:
    """The cells of the columns at the positions `wanted`, having checked every field of every row."""
    data = piece.data
    notes: list[Note] = []
    if piece.last:
        data = drop_lines(data, plan, notes) if plan.skip_footer else data.removesuffix(b"\x1a")
        if data and not data.endswith((b"\n", b"\r")):
            data += b"\n"
    records = Records(data, plan.separator, plan.name, piece.line)
    kept = _table_rows(records, plan, piece.last, notes)
    blank = ~kept & (records.reach == 0)
    whole = kept.all()
    lines, fields, reach = (
        values if whole else values[kept] for values in (records.lines, records.fields, records.reach)
    )
    columns = len(plan.columns)
    regular = bool(len(fields)) and fields[0] == plan.fields
    if plan.blank_rows == "keep":
        fields = np.where(reach == 0, plan.fields, fields)
    separator_rows = int(np.count_nonzero(records.fields[blank] > 1))
    facts = Facts(int(np.count_nonzero(blank)), separator_rows, 0, {}, int(reach.max(initial=0)), notes)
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
        # A header that comes again would be parsed as numbers if it is made of years, and so go unnoticed.
        spelt |= {at for at in _telling(plan, wanted) if plan.header[at][0] in "-.0123456789"}
        frame, numbers = _with_numbers(read, {at: kind for at, kind in typed.items() if at not in spelt})
    else:
        frame = read({})
    assert len(next(iter(numbers.values()), frame)) == len(lines), "Polars and the scan disagree on the rows"
    frame = _trim(frame, [str(at) for at in wanted if at in untrimmed], QUOTE_STAND_IN.encode() in data)
    if (again := _header_again(frame, plan, wanted)) is not None:
        text = f"{plan.name}: line {lines[again]} repeats the header, and is read as data"
        notes.append(Note(f"{text}; if files were joined, give them one by one instead", warning=True))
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
        raise faults.short_fields(plan.name, *min(lacking), len(plan.columns))


def _table_rows(records: Records, plan: Plan, last: bool, notes: list[Note]) -> NDArray[np.bool_]:
    """Which records are rows of the table."""
    kept = records.reach > 0
    if len(plan.columns) == 1:
        if plan.blank_rows == "skip":
            return kept
        # An inner blank line is a gap. So is a closing "", which is how pandas writes one.
        end = len(kept)
        if last:
            marked = kept | (np.frombuffer(records.data, np.uint8)[records.starts] == ord('"'))
            end = int(np.flatnonzero(marked).max(initial=-1)) + 1
        return np.arange(len(kept)) < end
    if plan.blank_rows == "keep":
        kept |= records.fields > 1
    if last and plan.skip_footer is None and kept.any():
        end = int(np.flatnonzero(kept)[-1]) + 1
        start = max(0, end - cutter.FOOTER_ROWS)
        if kept[start:end].all():
            start = max(start, end - 20)  # With no blank row there is no footer, only a total to warn of.
        tail = records.data[records.starts[start] : records.ends[end - 1] + 1]
        tail = tail.replace(QUOTE_STAND_IN.encode(), b'"')
        rows = list(split_rows(tail, plan.separator, int(records.lines[start])))
        if plan.blank_rows == "keep":  # Only an empty line sets a footer off.
            above = np.searchsorted(records.lines, [row.line for row in rows]) - 1
            for row, at in zip(rows, above, strict=True):
                row.after_blank &= not kept[at]
        if footer := find_footer(rows, plan, notes):
            kept &= records.lines < footer[0].line
    return kept


def _telling(plan: Plan, wanted: Sequence[int]) -> list[int]:
    """The columns to know a header by. The first is left out if it can be, for a byte-order mark."""
    named = [at for at in wanted[:8] if at < len(plan.header) and plan.header[at]]
    return named[1:] if len(named) > 2 else named


def _header_again(frame: pl.DataFrame, plan: Plan, wanted: Sequence[int]) -> int | None:
    """The first row that equals the header."""
    same = None
    for at in _telling(plan, wanted):
        if str(at) not in frame or frame[str(at)].dtype != pl.String:
            return None
        equal = frame[str(at)] == plan.header[at]
        same = equal if same is None else same & equal
        if not same.any():
            return None
    return None if same is None else same.arg_max()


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
