"""Parse a column's cells as numbers, dates, booleans, text, categories or keys.

A cell is a value as it came from the file: text from CSV, or typed from Parquet. Each result depends only on
its cell, the column's schema and the file's decimal mark, and never on other rows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from prepcli.data.arrays import (
    Mask,
    floats,
    map_unique,
    mask,
    out_of_calendar,
    set_missing,
    sum_is_finite,
)
from prepcli.data.schema import ColumnSchema
from prepcli.data.values import dates
from prepcli.data.values.numbers import (
    Mark,
    all_digits,
    are_exact,
    fits_a_mark,
    has_long_fraction,
    parse_amounts,
    parse_numbers,
    plain_numbers,
    rounding_errors,
)
from prepcli.data.values.text import as_text, clean_text, is_marker, iso_text

_BOOLEANS = {"true": 1, "false": 0, "1": 1, "0": 0, "1.0": 1, "0.0": 0}


class BadRows(NamedTuple):
    """Rows whose values a parser or a step cannot take, all for one reason."""

    rows: Mask
    reason: str  # Follows the value in a message: "is not positive".
    column: int | None = 0  # Which of the batch's columns is at fault, if it is one.
    hint: str | None = None
    ambiguity: bool = False  # They can be read in two ways. Only the user can decide, so the run stops.


class ParsedColumn(NamedTuple):
    """A reader's values, and the cells that it could not parse."""

    values: pl.Series  # Null for missing, bad and ambiguous cells.
    bad: Mask | None = None
    reason: str = ""  # Why the first bad cell is bad. It follows the cell in a message.
    ambiguity: BadRows | None = None
    hint: str | None = None  # For the bad cells.
    currencies: frozenset[str] = frozenset()  # Those of the cells, if the column has none saved.


def read_numbers(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    """Parse as Float64. An infinity is a bad value."""
    if schema.type == "flag":
        booleans = read_booleans(cells, schema, mark)
        return booleans._replace(values=booleans.values.cast(pl.Float64))
    native = cells.dtype.is_float() or cells.dtype.is_integer() or cells.dtype == pl.Boolean
    text = None if native else as_text(cells)
    values, signs = (cells.cast(pl.Float64), None) if text is None else parse_amounts(text, mark)
    bad, ambiguity, hint = None, None, None
    if text is not None and values.null_count() > text.null_count():
        trimmed = text.str.strip_chars()  # Only Parquet text can need this, so it is not done first.
        if not trimmed.equals(text):
            return read_numbers(trimmed, schema, mark)
        bad, ambiguity = _unparsed(text, values, schema), mark_ambiguity(text, values, mark)
        if fits_a_mark(text.filter(bad)).any():
            hint = f"the column's decimal mark is the {mark}; `read: decimal` or --decimal can change that"
    # Before infinities are removed, as one may be a marker.
    declared = _match_markers(cells, values, schema.missing, mark) if schema.missing else None
    if not sum_is_finite(values):
        numbers = floats(values)
        infinite = np.isinf(numbers)
        values = pl.Series(np.where(infinite, np.nan, numbers), nan_to_null=True)
        bad = infinite if bad is None else bad | infinite
    parsed = ParsedColumn(values, bad, "is not a finite number", ambiguity, hint)
    return in_one_currency(parsed if declared is None else _with_missing(parsed, declared), signs, schema)


def _with_missing(parsed: ParsedColumn, rows: Mask) -> ParsedColumn:
    """Set rows to missing, so that they are no longer bad or ambiguous."""
    old = parsed.ambiguity
    return parsed._replace(
        values=set_missing(parsed.values, rows),
        bad=None if parsed.bad is None else parsed.bad & ~rows,
        ambiguity=old and _ambiguity(old.rows & ~rows, old.reason, old.hint),
    )


def in_one_currency(parsed: ParsedColumn, signs: pl.Series | None, schema: ColumnSchema) -> ParsedColumn:
    """Mark the cells as bad whose currency, given in `signs`, is not the column's."""
    if signs is None:
        return parsed
    if schema.currency is None:
        return parsed._replace(currencies=frozenset(signs.drop_nulls().unique()))
    other = mask((signs != schema.currency) & parsed.values.is_not_null())
    if not other.any():
        return parsed
    return with_bad(
        parsed,
        other,
        f"is not an amount in {schema.currency}, the column's currency",
        "convert the amounts to one currency, or keep the column as text with `read: types`",
    )


def with_bad(parsed: ParsedColumn, rows: Mask, reason: str = "", hint: str | None = None) -> ParsedColumn:
    """Mark more cells as bad. `reason` and `hint` are used if the first bad cell is one of them."""
    if not rows.any():
        return parsed
    bad = rows if parsed.bad is None else rows | parsed.bad
    parsed = parsed._replace(values=set_missing(parsed.values, rows), bad=bad)
    return parsed._replace(reason=reason, hint=hint) if reason and rows[bad.argmax()] else parsed


def read_remainders(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    """What `read_numbers` rounds off whole numbers from 2^53 up, and 0 elsewhere. No cell is bad."""
    if cells.dtype == pl.String:
        may_round = (cells.str.len_bytes() >= 16).any()
    else:
        may_round = cells.dtype.is_decimal() or cells.dtype.is_integer()
    if may_round:
        numbers = floats(read_numbers(cells, schema, mark).values)
        if not are_exact(numbers):
            return ParsedColumn(pl.Series(rounding_errors(cells, numbers, mark)))
    return ParsedColumn(pl.Series(np.zeros(len(cells))))


def read_nanoseconds(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    """What `read_dates` cuts off times that are finer than a microsecond, as floats. No cell is bad."""
    nanos = _nanoseconds(cells)
    if nanos is None:
        return ParsedColumn(pl.Series(np.zeros(len(cells))))
    return ParsedColumn(("0." + nanos).cast(pl.Float64).fill_null(0))


def _nanoseconds(cells: pl.Series) -> pl.Series | None:
    """The digits after the microsecond, without trailing zeros; or None if no cell has any."""
    if cells.dtype == pl.String and (cells.str.len_bytes() > 22).any():
        nanos = cells.str.extract(r":[0-9]{2}[.,][0-9]{6}([0-9]*[1-9])")
    elif getattr(cells.dtype, "time_unit", None) == "ns":
        nanos = (cells.to_physical() % 1000).cast(pl.String).str.zfill(3).str.extract("([0-9]*[1-9])")
    else:
        return None
    return nanos if nanos.count() else None


def read_dates(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    """Parse as local clock times without a zone, to the microsecond."""
    return _read_times(cells, schema, in_utc=False)


def read_instants(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    """As `read_dates`, but in UTC, where no hour is skipped or repeated."""
    return _read_times(cells, schema, in_utc=True)


def _read_times(cells: pl.Series, schema: ColumnSchema, in_utc: bool) -> ParsedColumn:
    is_typed = cells.dtype in (pl.Date, pl.Datetime)
    text = None if is_typed else as_text(cells)
    clock, utc = _typed_times(cells) if text is None else _parsed_times(text, schema)
    if text is not None and clock.values.null_count() > text.null_count():
        trimmed = text.str.strip_chars()
        if not trimmed.equals(text):
            return _read_times(trimmed, schema, in_utc)
    if schema.missing:
        declared = mask((as_text(cells) if text is None else text).is_in(schema.missing))
        clock = _with_missing(clock, declared)
        utc = None if utc is None else set_missing(utc, declared)
    if utc is None and schema.timezone is None:
        return clock
    zone, values, ambiguity = schema.timezone or "UTC", clock.values, clock.ambiguity
    naive = mask(values.is_not_null() if utc is None else values.is_not_null() & utc.is_null())
    if utc is not None:
        local = dates.in_zone(utc, zone)
        ambiguity = ambiguity or _offset_ambiguity(values, local, schema)
        values = values.zip_with(pl.Series(naive), utc if in_utc else local)
    if naive.any() and schema.timezone:
        # A date with no time of day is a day of the local calendar.
        timed = naive & (cells.dtype != pl.Date if text is None else _has_time(text, clock.values))
        if schema.naive_times is None:
            ambiguity = ambiguity or _naive_ambiguity(timed, clock.values, zone)
        are_utc = timed & (schema.naive_times == "utc")
        if in_utc:
            values = dates.in_utc(values, zone).zip_with(pl.Series(naive & ~are_utc), values)
        elif are_utc.any():
            values = dates.in_zone(values, zone).zip_with(pl.Series(are_utc), values)
    return clock._replace(values=values, ambiguity=ambiguity)


def _typed_times(cells: pl.Series) -> tuple[ParsedColumn, pl.Series | None]:
    """The times on their own clock and, if they have a zone, in UTC."""
    bad = out_of_calendar(cells)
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
        ambiguity = _order_ambiguity(found, mask(unclear))
        values = values.fill_null(found.month_first).set(unclear, None)
    if found.no_century.null_count() < len(text):
        rows = mask(found.no_century & values.is_not_null())
        ambiguity, values = ambiguity or _century_ambiguity(rows, values), set_missing(values, rows)
    bad = _unparsed(text, values, schema) if values.null_count() > text.null_count() else None
    utc = dates.shifted(values, -found.offset) if found.offset.null_count() < len(text) else None
    reason = f"is not a {schema.dates} date" if schema.dates else "is not a date"
    return ParsedColumn(values, bad, reason, ambiguity), utc


def _has_time(text: pl.Series, clock: pl.Series) -> Mask:
    return mask(text.str.contains(":", literal=True) | (clock.dt.truncate("1d") != clock))


def _format_first(times: pl.Series, rows: Mask, format: str) -> str | None:
    shown: str | None = times.slice(int(rows.argmax()), 1).dt.to_string(format)[0]
    return shown


def _order_ambiguity(found: dates.ParsedDates, rows: Mask) -> BadRows | None:
    if not rows.any():
        return None
    each = zip(dates.ORDERS, (found.day_first, found.month_first, found.year_first), strict=True)
    shown = {order: day for order, times in each if (day := _format_first(times, rows, "%-d %B %Y"))}
    if shown.get("month-first") == shown.get("day-first"):
        shown.pop("month-first", None)
    order = next(iter(shown))
    hint = (
        f"it is {' or '.join(f'{day} ({order})' for order, day in shown.items())}; "
        f"say which, with `read: {{dates: {order}}}` or --dates {order}"
    )
    others = " or ".join(shown) if len(shown) > 1 else "year-first, or no date"
    return _ambiguity(rows, f"may be {others}", hint)


def _century_ambiguity(rows: Mask, times: pl.Series) -> BadRows | None:
    if not rows.any():
        return None
    year = _format_first(times, rows, "%y")
    hint = (
        f"it is in 19{year} or 20{year}; give the earliest year that two digits can mean, "
        "as in `read: {years_from: 1930}` or --years-from 1930"
    )
    return _ambiguity(rows, "has a two-digit year that fits either century", hint)


def _offset_ambiguity(clock: pl.Series, local: pl.Series, schema: ColumnSchema) -> BadRows | None:
    """`local` has the times that came with an offset, on the column's clock."""
    hint = "name the time zone, with `read: {timezone: Europe/Paris}` or --timezone UTC"
    if schema.timezone is None:
        return _ambiguity(mask(local.is_not_null()), "has an offset, and train has none or several", hint)
    if not schema.same_offset:
        return None
    # +00:00 is nearly always UTC, but it is also winter in London, whose summer is one hour ahead.
    is_utc = schema.timezone in dates.UTC_ZONES
    rows = mask(clock == dates.shifted(local, pl.Series([60])) if is_utc else clock != local)
    if not rows.any():
        return None
    own, theirs = (_format_first(times, rows, "%H:%M") for times in (clock, local))
    reason = f"has another offset than train's {schema.timezone}"
    return _ambiguity(rows, reason, f"it is {own} on its own clock, or {theirs} on train's; {hint}")


def _naive_ambiguity(rows: Mask, clock: pl.Series, zone: str) -> BadRows | None:
    if not rows.any():
        return None
    own, converted = (_format_first(times, rows, "%H:%M") for times in (clock, dates.in_zone(clock, zone)))
    hint = f"it is {own} there if it is local time, or {converted} if it is UTC; say which"
    hint = "if such times are in UTC, say so" if zone in dates.UTC_ZONES else hint
    hint += ", with `read: {naive_times: utc}` or --naive-times local"
    return _ambiguity(rows, f"has no offset, and the column's time zone is {zone}", hint)


def read_booleans(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    """Parse as Int8, 0 or 1."""
    if cells.dtype == pl.Boolean:
        return ParsedColumn(cells.cast(pl.Int8))
    text = map_unique(as_text(cells), lambda text: text.str.strip_chars())
    values = map_unique(
        text,
        lambda text: text.str.to_lowercase().replace_strict(_BOOLEANS, default=None, return_dtype=pl.Int8),
    )
    if schema.missing:
        values = set_missing(values, mask(text.is_in(schema.missing)))
    return ParsedColumn(values, _unparsed(text, values, schema), "is not true or false")


def read_text(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    """Read as normalized text. A plain number loses its trailing zeros, as it does in Parquet."""
    if cells.dtype != pl.String and schema.type != "text":
        return read_categories(cells, schema, mark)
    text = clean_text(as_text(cells), schema)
    if schema.type == "number" and mark == "point":
        text = text.str.replace(r"^(-?[0-9]+)(?:\.0+|(\.[0-9]*[1-9])0+)$", "${1}${2}")
    return ParsedColumn(text)


def read_categories(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    """Read as text that is equal for equal values: 1 and 1.0 are "1". Text in a typed column is kept."""
    if schema.type == "text":
        return read_text(cells, schema, mark)
    reader, results = _TYPED_READERS.get(schema.type, read_numbers), []

    def to_categories(distinct: pl.Series) -> pl.Series:
        typed = reader(distinct, schema, mark)
        results.append(typed)
        if schema.type == "date":
            categories = iso_text(typed.values)
        elif schema.type == "flag":
            categories = typed.values.cast(pl.Boolean).cast(pl.String)
        else:
            categories = _number_categories(distinct, typed.values, schema, mark)
        if typed.bad is None:
            return categories
        return clean_text(as_text(distinct), schema).zip_with(pl.Series(typed.bad), categories)

    categories = map_unique(cells, to_categories)
    ambiguity = reader(cells, schema, mark).ambiguity if results[0].ambiguity else None
    return ParsedColumn(categories, ambiguity=ambiguity, currencies=results[0].currencies)


def read_keys(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    """Read as keys to compare rows by: equal for equal cells, and null if missing. No cell is bad."""
    if schema.type == "other":
        return ParsedColumn(cells)
    if schema.type == "text":
        return read_text(cells, schema, mark)
    typed = (read_instants if schema.type == "date" else _TYPED_READERS[schema.type])(cells, schema, mark)
    keys = typed.values if schema.type == "number" else typed.values.to_physical().cast(pl.Int64)
    # Where the value does not tell cells apart, a hash of the text does.
    unparsed = typed.bad, typed.ambiguity and typed.ambiguity.rows
    by_text = [rows for rows in unparsed if rows is not None and rows.any()]
    text = as_text(cells) if by_text else None
    if (digits := _extra_digits(cells, typed.values, schema, mark)) is not None:
        by_text.append(mask(digits.is_not_null() & keys.is_not_null()))
        text = digits if text is None else digits.fill_null(text)
    if text is not None:  # Less two bits, a hash is also the bits of some finite float.
        hashes = (text.hash().to_numpy() >> np.uint64(2)).view("f8" if schema.type == "number" else "i8")
        keys = pl.Series(hashes).zip_with(pl.Series(np.logical_or.reduce(by_text)), keys)
    return ParsedColumn(keys)


def _extra_digits(cells: pl.Series, values: pl.Series, schema: ColumnSchema, mark: Mark) -> pl.Series | None:
    """All the digits of the cells that have more than their parsed value keeps; null for the others."""
    if schema.type == "date":
        nanos = _nanoseconds(cells)
        return None if nanos is None else values.to_physical().cast(pl.String) + "." + nanos
    if schema.type != "number" or cells.dtype.is_float():
        return None
    if not schema.exact and are_exact(floats(values)):
        return None
    digits = all_digits(cells, mark)
    rounded = pl.Series(rounding_errors(cells, floats(values), mark) != 0)
    if schema.exact:
        rounded |= has_long_fraction(digits, values)
    return digits.set(~rounded, None)


def mark_ambiguity(text: pl.Series, numbers: pl.Series, mark: Mark) -> BadRows | None:
    """The cells that were left unparsed because the decimal mark is not known."""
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
        return _ambiguity(rows, "may have a decimal comma, or be a list of codes", hint)
    hint = (
        f"it is {point} with a decimal point, or {comma} with a decimal comma; "
        "say which, with `read: {decimal: comma}` or --decimal point"
    )
    return _ambiguity(rows, "may have a decimal or a thousands mark", hint)


def declared_missing(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> Mask:
    """The cells that `read: missing` names."""
    text = as_text(cells).str.strip_chars()
    if schema.type != "number":  # The code 000 is not the marker 0.
        return mask(text.is_in(schema.missing or ()))
    mark = mark if cells.dtype == pl.String else "point"
    return _match_markers(text, parse_numbers(text, mark), schema.missing or (), mark)


def _match_markers(cells: pl.Series, numbers: pl.Series, markers: tuple[str, ...], mark: Mark) -> Mask:
    """The cells that equal a marker, as text or as a number."""
    text = pl.Series(markers, dtype=pl.String)
    digits = plain_numbers(text, "point").fill_null(plain_numbers(text, "comma")).fill_null(text)
    # In a float32 column, a marker matches its nearest float32.
    wanted = floats(
        digits.cast(pl.Float64, strict=False).cast(cells.dtype if cells.dtype.is_float() else pl.Float64)
    )
    values = floats(numbers)
    found = np.isin(values, wanted)
    if not cells.dtype.is_float() and found.any() and not are_exact(wanted):
        errors = rounding_errors(cells, values, mark)
        found &= np.isin(values + 1j * errors, wanted + 1j * rounding_errors(digits, wanted, "point"))
    return found | mask(cells.is_in(markers)) if cells.dtype == pl.String else found


def _unparsed(text: pl.Series, values: pl.Series, schema: ColumnSchema) -> Mask:
    """The cells that gave no value and are not missing-value markers."""
    unread = mask(values.is_null() & text.is_not_null()).copy()
    unread[unread] = ~mask(is_marker(text.filter(unread), schema))
    return unread


def _ambiguity(rows: Mask, reason: str, hint: str | None) -> BadRows | None:
    return BadRows(rows, reason, hint=hint, ambiguity=True) if rows.any() else None


def _number_categories(cells: pl.Series, numbers: pl.Series, schema: ColumnSchema, mark: Mark) -> pl.Series:
    if cells.dtype == pl.Float32:  # Its own shortest text is what a CSV file of it would have.
        return as_text(pl.Series(cells.to_numpy() + np.float32(0))).set(numbers.is_null(), None)
    categories = as_text(pl.Series(floats(numbers) + 0.0))
    long = numbers.abs() >= 1e15
    # Floats would merge long codes that differ in the last digit.
    if (long.any() or schema.exact) and not cells.dtype.is_float():
        digits = all_digits(cells, mark)
        long = (long & digits.str.contains("^-?[0-9]+$")).fill_null(False)
        long = long | has_long_fraction(digits, numbers) if schema.exact else long
        categories = digits.zip_with(long, categories)
    return categories


Reader = Callable[[pl.Series, ColumnSchema, Mark], ParsedColumn]
_TYPED_READERS: dict[str, Reader] = {"number": read_numbers, "date": read_dates, "flag": read_booleans}
