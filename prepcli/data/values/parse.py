"""Read a column, as text from CSV or typed from Parquet, in the form that a step needs.

Every function here works row by row, from the cell, the column's meaning and its file's decimal mark alone.
"""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from prepcli.data.arrays import Floats, Mask, floats, mask, per_distinct, set_missing, surely_finite
from prepcli.data.errors import DataError
from prepcli.data.schema import MARKERS, ColumnSchema
from prepcli.data.values import dates
from prepcli.data.values.numbers import (
    EXACT_INTEGERS,
    Mark,
    fits_a_mark,
    parse_amounts,
    parse_numbers,
    plain_numbers,
    rounding_errors,
)
from prepcli.data.values.text import normalized

_ANY_CASE_MARKERS = sorted({marker.lower() for marker in MARKERS})
_FLAGS = {"true": 1, "false": 0, "1": 1, "0": 0, "1.0": 1, "0.0": 0}


class Ambiguity(NamedTuple):
    """Cells that can be read in two ways. Only the user can settle them, so they are never blanked."""

    rows: Mask
    reason: str
    hint: str


class ParsedColumn(NamedTuple):
    values: pl.Series  # Null for gaps, and for bad and doubtful cells.
    bad: Mask | None = None
    reason: str = ""
    ambiguity: Ambiguity | None = None
    hint: str | None = None  # For the bad cells.
    currencies: frozenset[str] = frozenset()  # Those of the cells, if the column has none saved.


def read_numbers(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    """Float64."""
    if schema.type == "flag":
        flags = read_booleans(cells, schema, mark)
        return flags._replace(values=flags.values.cast(pl.Float64))
    native = cells.dtype.is_float() or cells.dtype.is_integer() or cells.dtype == pl.Boolean
    text = None if native else as_text(cells)
    values, signs = (cells.cast(pl.Float64), None) if text is None else parse_amounts(text, mark)
    bad, ambiguity, hint = None, None, None
    if text is not None and values.null_count() > text.null_count():
        trimmed = text.str.strip_chars()  # Only Parquet text can need this, so the clean path is spared.
        if not trimmed.equals(text):
            return read_numbers(trimmed, schema, mark)
        bad, ambiguity = _unread(text, values, schema), mark_ambiguity(text, values, mark)
        if fits_a_mark(text.filter(bad)).any():
            hint = f"the column's decimal mark is the {mark}; `read: decimal` or --decimal can change that"
    declared = _declared(cells, values, schema.missing, mark) if schema.missing else None  # Even infinity.
    if not surely_finite(values):
        numbers = floats(values)
        infinite = np.isinf(numbers)
        values = pl.Series(np.where(infinite, np.nan, numbers), nan_to_null=True)
        bad = infinite if bad is None else bad | infinite
    if declared is not None:
        values, bad = set_missing(values, declared), None if bad is None else bad & ~declared
        ambiguity = ambiguity and _doubt(ambiguity.rows & ~declared, ambiguity.reason, ambiguity.hint)
    return in_one_currency(
        ParsedColumn(values, bad, "is not a finite number", ambiguity, hint), signs, schema
    )


def in_one_currency(reading: ParsedColumn, signs: pl.Series | None, schema: ColumnSchema) -> ParsedColumn:
    """Makes bad values of the cells whose currency, in `signs`, is not the column's."""
    if signs is None:
        return reading
    if schema.currency is None:
        return reading._replace(currencies=frozenset(signs.drop_nulls().unique()))
    other = mask((signs != schema.currency) & reading.values.is_not_null())
    if not other.any():
        return reading
    return with_bad(
        reading,
        other,
        f"is not an amount in {schema.currency}, the column's currency",
        "convert the amounts to one currency, or keep the column as text with `read: types`",
    )


def with_bad(reading: ParsedColumn, rows: Mask, reason: str, hint: str | None) -> ParsedColumn:
    """With more bad cells. The reason is that of the first bad cell."""
    if not rows.any():
        return reading
    bad = rows if reading.bad is None else rows | reading.bad
    reading = reading._replace(values=set_missing(reading.values, rows), bad=bad)
    return reading._replace(reason=reason, hint=hint) if rows[bad.argmax()] else reading


def read_remainders(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    """What `read_numbers` rounds off whole numbers from 2^53 up, and 0 elsewhere. No cell is bad."""
    if cells.dtype == pl.String:
        may_round = (cells.str.len_bytes() >= 16).any()
    else:
        may_round = cells.dtype.is_decimal() or cells.dtype.is_integer()
    if may_round:
        numbers = floats(read_numbers(cells, schema, mark).values)
        if not are_exact(numbers):
            return ParsedColumn(pl.Series(_rounding_errors(cells, numbers, mark)))
    return ParsedColumn(pl.Series(np.zeros(len(cells))))


def are_exact(values: Floats) -> bool:
    """Whether all are finite, and so small that no whole number was rounded to give one."""
    ends = np.fmax.reduce(values, None, initial=0), -np.fmin.reduce(values, None, initial=0)
    return bool(max(ends) < EXACT_INTEGERS)


def read_nanoseconds(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    """What `read_dates` cuts off times that are finer than a microsecond, as floats. No cell is bad."""
    nanos = _nanoseconds(cells)
    if nanos is None:
        return ParsedColumn(pl.Series(np.zeros(len(cells))))
    return ParsedColumn(("0." + nanos).cast(pl.Float64).fill_null(0))


def _nanoseconds(cells: pl.Series) -> pl.Series | None:
    """The digits after the microsecond, with no closing zeros."""
    if cells.dtype == pl.String and (cells.str.len_bytes() > 22).any():
        nanos = cells.str.extract(r":[0-9]{2}[.,][0-9]{6}([0-9]*[1-9])")
    elif getattr(cells.dtype, "time_unit", None) == "ns":
        nanos = (cells.to_physical() % 1000).cast(pl.String).str.zfill(3).str.extract("([0-9]*[1-9])")
    else:
        return None
    return nanos if nanos.count() else None


def read_dates(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    """Clock times without a zone, to the microsecond."""
    return _read_times(cells, schema, in_utc=False)


def read_instants(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    """As `read_dates`, but in UTC, where no hour is skipped or repeated."""
    return _read_times(cells, schema, in_utc=True)


def _read_times(cells: pl.Series, schema: ColumnSchema, in_utc: bool) -> ParsedColumn:
    is_typed = cells.dtype == pl.Date or isinstance(cells.dtype, pl.Datetime)
    text = None if is_typed else as_text(cells)
    clock, utc = _typed_times(cells) if text is None else _parsed_times(text, schema)
    if text is not None and clock.values.null_count() > text.null_count():
        trimmed = text.str.strip_chars()
        if not trimmed.equals(text):
            return _read_times(trimmed, schema, in_utc)
    if schema.missing:
        declared = mask((as_text(cells) if text is None else text).is_in(schema.missing))
        ambiguity = clock.ambiguity and _doubt(
            clock.ambiguity.rows & ~declared, clock.ambiguity.reason, clock.ambiguity.hint
        )
        bad = None if clock.bad is None else clock.bad & ~declared
        clock = clock._replace(values=set_missing(clock.values, declared), bad=bad, ambiguity=ambiguity)
        utc = None if utc is None else set_missing(utc, declared)
    if utc is None and schema.timezone is None:
        return clock
    zone, values, ambiguity = schema.timezone or "UTC", clock.values, clock.ambiguity
    naive = mask(values.is_not_null() if utc is None else values.is_not_null() & utc.is_null())
    if utc is not None:
        local = dates.in_zone(utc, zone)
        ambiguity = ambiguity or _offset_doubt(values, local, schema)
        values = values.zip_with(pl.Series(naive), utc if in_utc else local)
    if naive.any() and schema.timezone:
        # A date with no time of day is a day of the local calendar.
        timed = naive & (cells.dtype != pl.Date if text is None else _has_time(text, clock.values))
        if schema.naive_times is None:
            ambiguity = ambiguity or _naive_doubt(timed, clock.values, zone)
        are_utc = timed & (schema.naive_times == "utc")
        if in_utc:
            values = dates.in_utc(values, zone).zip_with(pl.Series(naive & ~are_utc), values)
        elif are_utc.any():
            values = dates.in_zone(values, zone).zip_with(pl.Series(are_utc), values)
    return clock._replace(values=values, ambiguity=ambiguity)


def _typed_times(cells: pl.Series) -> tuple[ParsedColumn, pl.Series | None]:
    """The times on their own clock and, if they have a zone, in UTC."""
    bad = dates.out_of_range(cells)
    cells, utc = set_missing(cells, bad), None
    if getattr(cells.dtype, "time_zone", None):
        utc = cells.dt.convert_time_zone("UTC").dt.replace_time_zone(None).cast(dates.TIME)
        cells = cells.dt.replace_time_zone(None)
    return ParsedColumn(cells.cast(dates.TIME), bad if bad.any() else None, "is not a finite date"), utc


def _parsed_times(text: pl.Series, schema: ColumnSchema) -> tuple[ParsedColumn, pl.Series | None]:
    """As `_typed_times`. The time in UTC is null for a cell with no offset."""
    found = dates.parse_dates(text, schema.dates, schema.years_from)
    values, ambiguity = found.month_first if schema.dates == "month-first" else found.day_first, None
    if schema.dates in (None, dates.UNKNOWN_ORDER) and found.month_first is not found.day_first:
        unclear = found.needs_order() | (found.year_first.is_not_null() & (schema.dates is not None))
        ambiguity, values = (
            _order_doubt(found, mask(unclear)),
            values.fill_null(found.month_first).set(unclear, None),
        )
    if found.no_century.null_count() < len(text):
        rows = mask(found.no_century & values.is_not_null())
        ambiguity, values = ambiguity or _century_doubt(rows, values), set_missing(values, rows)
    bad = _unread(text, values, schema) if values.null_count() > text.null_count() else None
    utc = dates.shifted(values, -found.offset) if found.offset.null_count() < len(text) else None
    return ParsedColumn(
        values, bad, f"is not a {schema.dates} date" if schema.dates else "is not a date", ambiguity
    ), utc


def _has_time(text: pl.Series, clock: pl.Series) -> Mask:
    return mask(text.str.contains(":", literal=True) | (clock.dt.truncate("1d") != clock))


def _first(times: pl.Series, rows: Mask, spelling: str) -> str | None:
    shown: str | None = times.slice(int(rows.argmax()), 1).dt.to_string(spelling)[0]
    return shown


def _order_doubt(found: dates.ParsedDates, rows: Mask) -> Ambiguity | None:
    if not rows.any():
        return None
    each = zip(dates.ORDERS, (found.day_first, found.month_first, found.year_first), strict=True)
    shown = {order: day for order, times in each if (day := _first(times, rows, "%-d %B %Y"))}
    if shown.get("month-first") == shown.get("day-first"):
        shown.pop("month-first", None)
    order = next(iter(shown))
    hint = (
        f"it is {' or '.join(f'{day} ({order})' for order, day in shown.items())}; "
        f"say which, with `read: {{dates: {order}}}` or --dates {order}"
    )
    others = " or ".join(shown) if len(shown) > 1 else "year-first, or no date"
    return Ambiguity(rows, f"may be {others}", hint)


def _century_doubt(rows: Mask, times: pl.Series) -> Ambiguity | None:
    if not rows.any():
        return None
    year = _first(times, rows, "%y")
    hint = (
        f"it is in 19{year} or 20{year}; give the earliest year that two digits can mean, "
        "as in `read: {years_from: 1930}` or --years-from 1930"
    )
    return Ambiguity(rows, "has a two-digit year that fits either century", hint)


def _offset_doubt(clock: pl.Series, local: pl.Series, schema: ColumnSchema) -> Ambiguity | None:
    """`local` has the times that came with an offset, on the column's clock."""
    hint = "name the time zone, with `read: {timezone: Europe/Paris}` or --timezone UTC"
    if schema.timezone is None:
        return _doubt(mask(local.is_not_null()), "has an offset, and train has none or several", hint)
    if not schema.same_offset:
        return None
    # +00:00 is nearly always UTC, but it is also winter in London, whose summer is one hour ahead.
    is_utc = schema.timezone in dates.UTC_ZONES
    rows = mask(clock == dates.shifted(local, pl.Series([60])) if is_utc else clock != local)
    if not rows.any():
        return None
    own, theirs = (_first(times, rows, "%H:%M") for times in (clock, local))
    reason = f"has another offset than train's {schema.timezone}"
    return Ambiguity(rows, reason, f"it is {own} on its own clock, or {theirs} on train's; {hint}")


def _naive_doubt(rows: Mask, clock: pl.Series, zone: str) -> Ambiguity | None:
    if not rows.any():
        return None
    own, converted = (_first(times, rows, "%H:%M") for times in (clock, dates.in_zone(clock, zone)))
    hint = f"it is {own} there if it is local time, or {converted} if it is UTC; say which"
    hint = "if such times are in UTC, say so" if zone in dates.UTC_ZONES else hint
    hint += ", with `read: {naive_times: utc}` or --naive-times local"
    return Ambiguity(rows, f"has no offset, and the column's time zone is {zone}", hint)


def read_booleans(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    """Int8, 0 or 1."""
    if cells.dtype == pl.Boolean:
        return ParsedColumn(cells.cast(pl.Int8))
    text = per_distinct(as_text(cells), lambda text: text.str.strip_chars())
    values = per_distinct(
        text, lambda text: text.str.to_lowercase().replace_strict(_FLAGS, default=None, return_dtype=pl.Int8)
    )
    if schema.missing:
        values = set_missing(values, mask(text.is_in(schema.missing)))
    return ParsedColumn(values, _unread(text, values, schema), "is not true or false")


def read_text(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    """Text as it was typed, but normalized. A plain number loses its closing zeros, as it does in Parquet."""
    if cells.dtype != pl.String and schema.type != "text":
        return read_categories(cells, schema, mark)
    text = _tidy_text(as_text(cells), schema)
    if schema.type == "number" and mark == "point":
        text = text.str.replace(r"^(-?[0-9]+)(?:\.0+|(\.[0-9]*[1-9])0+)$", "${1}${2}")
    return ParsedColumn(text)


def read_categories(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    """Text that is the same for the same value: 1 and 1.0 are "1". A word in a typed column stays a word."""
    if schema.type == "text":
        return read_text(cells, schema, mark)
    reader, readings = _TYPED_READERS.get(schema.type, read_numbers), []

    def spell(distinct: pl.Series) -> pl.Series:
        typed = reader(distinct, schema, mark)
        readings.append(typed)
        if schema.type == "date":
            levels = dates.iso_text(typed.values)
        elif schema.type == "flag":
            levels = typed.values.cast(pl.Boolean).cast(pl.String)
        else:
            levels = _number_levels(distinct, typed.values, schema, mark)
        if typed.bad is None:
            return levels
        return _tidy_text(as_text(distinct), schema).zip_with(pl.Series(typed.bad), levels)

    levels = per_distinct(cells, spell)
    ambiguity = reader(cells, schema, mark).ambiguity if readings[0].ambiguity else None
    return ParsedColumn(levels, ambiguity=ambiguity, currencies=readings[0].currencies)


def read_keys(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    """Values that are equal for equal cells and null for gaps, to compare rows by. No cell is bad."""
    if schema.type == "other":
        return ParsedColumn(cells)
    if schema.type == "text":
        return read_text(cells, schema, mark)
    typed = (read_instants if schema.type == "date" else _TYPED_READERS[schema.type])(cells, schema, mark)
    keys = typed.values if schema.type == "number" else typed.values.to_physical().cast(pl.Int64)
    # Where the value does not tell cells apart, a hash of the text does.
    odd = [
        rows
        for rows in (typed.bad, typed.ambiguity and typed.ambiguity.rows)
        if rows is not None and rows.any()
    ]
    text = as_text(cells) if odd else None
    if (digits := _finer_digits(cells, typed.values, schema, mark)) is not None:
        odd.append(mask(digits.is_not_null() & keys.is_not_null()))
        text = digits if text is None else digits.fill_null(text)
    if text is not None:  # Less two bits, a hash is also the bits of some finite float.
        hashes = (text.hash().to_numpy() >> np.uint64(2)).view("f8" if schema.type == "number" else "i8")
        keys = pl.Series(hashes).zip_with(pl.Series(np.logical_or.reduce(odd)), keys)
    return ParsedColumn(keys)


def _finer_digits(cells: pl.Series, values: pl.Series, schema: ColumnSchema, mark: Mark) -> pl.Series | None:
    """All the digits of the cells that have more than their value holds; null for the others."""
    if schema.type == "date":
        nanos = _nanoseconds(cells)
        return None if nanos is None else values.to_physical().cast(pl.String) + "." + nanos
    if schema.type != "number" or cells.dtype.is_float():
        return None
    if (
        not schema.exact
        and max(cast(float, values.max() or 0), -cast(float, values.min() or 0)) < EXACT_INTEGERS
    ):
        return None
    digits = all_digits(cells, mark)
    rounded = pl.Series(_rounding_errors(cells, floats(values), mark) != 0)
    if schema.exact:
        rounded |= has_long_fraction(digits, values)
    return digits.set(~rounded, None)


def has_long_fraction(digits: pl.Series, values: pl.Series) -> pl.Series:
    """Which plain numbers, with no closing zeros, have a fraction that their float does not spell."""
    significant = digits.str.replace(".", "", literal=True).str.strip_chars_start("-+0").str.len_bytes()
    is_long = (significant > 15) & digits.str.contains(r"\.[0-9]+$")
    return (is_long & (digits != values.cast(pl.String))).fill_null(False)


def all_digits(cells: pl.Series, mark: Mark) -> pl.Series:
    """Plain numbers with all their digits, but for closing zeros."""
    digits = plain_numbers(as_text(cells).str.strip_chars(), mark if cells.dtype == pl.String else "point")
    return digits.str.replace(r"\.0*$|(\.[0-9]*[1-9])0+$", "${1}")


def _rounding_errors(cells: pl.Series, numbers: Floats, mark: Mark) -> Floats:
    if cells.dtype.is_float() or are_exact(numbers):
        return np.zeros(len(cells))
    return rounding_errors(as_text(cells), numbers, mark if cells.dtype == pl.String else "point")


def mark_ambiguity(text: pl.Series, numbers: pl.Series, mark: Mark) -> Ambiguity | None:
    if mark in ("point", "comma") or numbers.null_count() == text.null_count():
        return None
    rows = mask(numbers.is_null() & fits_a_mark(text))
    if not rows.any():
        return None
    cell = text.slice(int(rows.argmax()), 1)
    point, comma = plain_numbers(cell, "point")[0], plain_numbers(cell, "comma")[0]
    if point is None:
        hint = (
            f"for the number {comma}, give the column the type number with `read: types` or --types, or "
            "set --decimal comma; for a list, give it the type text"
        )
        return Ambiguity(rows, "may have a decimal comma, or be a list of codes", hint)
    hint = (
        f"it is {point} with a decimal point, or {comma} with a decimal comma; "
        "say which, with `read: {decimal: comma}` or --decimal point"
    )
    return Ambiguity(rows, "may have a decimal or a thousands mark", hint)


def is_marker(text: pl.Series, schema: ColumnSchema) -> pl.Series:
    """The cells that are gaps in a number, date or flag column."""
    return text.str.to_lowercase().is_in(["", *_ANY_CASE_MARKERS]) | text.is_in(schema.missing or ())


def declared_missing(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> Mask:
    """The cells that `read: missing` names."""
    text = as_text(cells).str.strip_chars()
    if schema.type != "number":  # The code 000 is not the marker 0.
        return mask(text.is_in(schema.missing or ()))
    mark = mark if cells.dtype == pl.String else "point"
    return _declared(text, parse_numbers(text, mark), schema.missing or (), mark)


def _declared(cells: pl.Series, numbers: pl.Series, markers: tuple[str, ...], mark: Mark) -> Mask:
    spelt = pl.Series(markers, dtype=pl.String)
    digits = plain_numbers(spelt, "point").fill_null(plain_numbers(spelt, "comma")).fill_null(spelt)
    # A short float holds only its nearest value to a marker.
    wanted = floats(
        digits.cast(pl.Float64, strict=False).cast(cells.dtype if cells.dtype.is_float() else pl.Float64)
    )
    values = floats(numbers)
    found = np.isin(values, wanted)
    if not cells.dtype.is_float() and found.any() and not are_exact(wanted):
        errors = _rounding_errors(cells, values, mark)
        found &= np.isin(values + 1j * errors, wanted + 1j * rounding_errors(digits, wanted, "point"))
    return found | mask(cells.is_in(markers)) if cells.dtype == pl.String else found


def _unread(text: pl.Series, values: pl.Series, schema: ColumnSchema) -> Mask:
    """The cells that gave no value and are no gap either."""
    unread = mask(values.is_null() & text.is_not_null()).copy()
    unread[unread] = ~mask(is_marker(text.filter(unread), schema))
    return unread


def _doubt(rows: Mask, reason: str, hint: str) -> Ambiguity | None:
    return Ambiguity(rows, reason, hint) if rows.any() else None


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        return cells
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if (cells.dtype == pl.Date or isinstance(cells.dtype, pl.Datetime)) and (
        infinite := dates.out_of_range(cells)
    ).any():
        words = pl.Series(np.where(mask(cells.to_physical() < 0), "-infinity", "infinity"))
        return words.zip_with(pl.Series(infinite), as_text(set_missing(cells, infinite)))
    if isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone is None:
        return dates.iso_text(cells)
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration):
        raise DataError(f"holds {cells.dtype} values, which no step can read")
    return cells.cast(pl.String)


def _tidy_text(text: pl.Series, schema: ColumnSchema) -> pl.Series:
    # Only trimmed ASCII has as many characters as it came with bytes, and a pattern is far slower on prose.
    if (text.str.strip_chars().str.len_chars() != text.str.len_bytes()).any():
        text = per_distinct(text, normalized)
    if schema.type != "text":
        return per_distinct(text, lambda text: text.set(is_marker(text, schema), None))
    gaps = ["", *(marker for marker in MARKERS if marker not in schema.levels), *(schema.missing or ())]
    return set_missing(text, mask(text.is_in(gaps)))


def _number_levels(cells: pl.Series, numbers: pl.Series, schema: ColumnSchema, mark: Mark) -> pl.Series:
    if cells.dtype == pl.Float32:  # Its own shortest spelling is what a CSV file of it would hold.
        return as_text(pl.Series(cells.to_numpy() + np.float32(0))).set(numbers.is_null(), None)
    levels = as_text(pl.Series(floats(numbers) + 0.0))
    long = numbers.abs() >= 1e15
    # Floats would merge long codes that differ in the last digit.
    if (long.any() or schema.exact) and not cells.dtype.is_float():
        digits = all_digits(cells, mark)
        long = (long & digits.str.contains("^-?[0-9]+$")).fill_null(False)
        levels = digits.zip_with(long | has_long_fraction(digits, numbers) if schema.exact else long, levels)
    return levels


Reader = Callable[[pl.Series, ColumnSchema, Mark], ParsedColumn]
_TYPED_READERS: dict[str, Reader] = {"number": read_numbers, "date": read_dates, "flag": read_booleans}
