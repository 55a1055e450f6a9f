"""Parse a column's cells as numbers, dates, booleans, text, categories or keys.

A cell is a value as it came from the file: text from CSV, or typed from Parquet. Each result depends only on
its cell, the column's schema and the file's decimal mark, and never on other rows.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from prepcli.data.arrays import (
    Mask,
    factorize,
    floats,
    map_unique,
    mask,
    out_of_calendar,
    set_missing,
    sum_is_finite,
)
from prepcli.data.schema import ColumnSchema
from prepcli.data.values import dates, durations
from prepcli.data.values.month_names import NAMED_DATE
from prepcli.data.values.numbers import (
    Mark,
    are_exact,
    fits_a_mark,
    long_digits,
    parse_amounts,
    parse_numbers,
    plain_numbers,
    rounding_errors,
)
from prepcli.data.values.text import as_text, clean_text, is_marker, iso_text

BOOLEAN_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], False),
}
TRAILING_MINUS = "^([0-9]+)-$"  # A number only where one is asked for, since it may be a code.


class BadValue(NamedTuple):
    """Rows whose values a parser or a step cannot take, all for one reason."""

    rows: Mask
    reason: str  # Follows the value in a message: "is not positive".
    hint: str | None = None
    ambiguity: bool = False  # They can be read in two ways. Only the user can decide, so the run stops.
    position: int | None = 0  # Which of a batch's columns is at fault, if it is one.
    # The engine adds where they were found.
    cells: pl.Series | None = None
    column: str = ""
    step: str | None = None


class ParsedColumn(NamedTuple):
    """A reader's values, and the cells that it could not parse."""

    values: pl.Series  # Null for missing and bad cells.
    bad_values: Sequence[BadValue] = ()
    currencies: frozenset[str] = frozenset()  # Those of the cells, if the column has none saved.

    def bad_rows(self) -> Mask:
        return reduce(np.logical_or, (bad.rows for bad in self.bad_values), np.zeros(len(self.values), bool))

    def ambiguities(self) -> list[BadValue]:
        return [bad for bad in self.bad_values if bad.ambiguity]

    def with_bad(
        self, rows: Mask, reason: str, hint: str | None = None, ambiguity: bool = False
    ) -> "ParsedColumn":
        """Report cells that are not yet reported. Unless they are ambiguous, they are set to missing."""
        if not (rows := rows & ~self.bad_rows()).any():
            return self
        values = self.values if ambiguity else set_missing(self.values, rows)
        return ParsedColumn(
            values, [*self.bad_values, BadValue(rows, reason, hint, ambiguity)], self.currencies
        )

    def with_unparsed(self, text: pl.Series, schema: ColumnSchema, reason: str) -> "ParsedColumn":
        """Report the cells that gave no value and are not missing-value markers."""
        if self.values.null_count() == text.null_count():
            return self
        rows = mask(self.values.is_null() & text.is_not_null()).copy()
        rows[rows] = ~mask(is_marker(text.filter(rows), schema))
        return self.with_bad(rows, reason)

    def with_currencies(self, signs: pl.Series | None, schema: ColumnSchema) -> "ParsedColumn":
        """Report the cells whose currency, given in `signs`, is not the column's."""
        if signs is None:
            return self
        if schema.currency is None:
            return self._replace(currencies=frozenset(signs.drop_nulls().unique()))
        return self.with_bad(
            mask((signs != schema.currency) & self.values.is_not_null()),
            f"is not an amount in {schema.currency}, the column's currency",
            "convert the amounts to one currency, or keep the column as text with `read: types`",
        )


def read_numbers(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    """Parse as Float64. An infinity is a bad value."""
    if schema.type == "flag":
        booleans = read_booleans(cells, schema, mark)
        return booleans._replace(values=booleans.values.cast(pl.Float64))
    if cells.dtype == pl.Duration and _takes_durations(schema):
        cells = durations.in_seconds(cells)
    is_native = cells.dtype.is_float() or cells.dtype.is_integer() or cells.dtype == pl.Boolean
    text = None if is_native else as_text(cells)
    values, signs = (cells.cast(pl.Float64), None) if text is None else parse_amounts(text, mark)
    if text is not None and values.null_count() > text.null_count():
        trimmed = text.str.strip_chars()  # Only Parquet text can need this, so it is not done first.
        if not trimmed.equals(text):
            return read_numbers(trimmed, schema, mark)
        values = with_other_numbers(values, text, schema)
    if schema.missing:
        declared = _match_markers(cells, values, schema.missing, mark)
        values, text = set_missing(values, declared), None if text is None else set_missing(text, declared)
    parsed, reason = ParsedColumn(values), "is not a finite number"
    if text is not None and values.null_count() > text.null_count():
        parsed = with_other_marks(parsed, text, values, mark).with_unparsed(text, schema, reason)
    if not sum_is_finite(values):
        parsed = parsed.with_bad(np.isinf(floats(values)), reason)
        parsed = parsed._replace(values=parsed.values.fill_nan(None))
    return parsed.with_currencies(signs, schema)


def with_other_numbers(numbers: pl.Series, text: pl.Series, schema: ColumnSchema) -> pl.Series:
    """Fill in the numbers that do not make a column a number column: 12-, and durations as seconds."""
    rest = (numbers.is_null() & (text >= "+") & (text < "Q")).arg_true()
    cells = text.gather(rest)
    if _takes_durations(schema) and cells.str.contains(durations.START).any():
        numbers = numbers.scatter(rest, durations.parse_durations(cells))
    if (signed := cells.str.ends_with("-")).any():
        amounts = cells.filter(signed).str.extract(TRAILING_MINUS).cast(pl.Float64)
        numbers = numbers.scatter(rest.filter(signed), -amounts)
    return numbers


def _takes_durations(schema: ColumnSchema) -> bool:
    """Among plain numbers, whose unit is not known, a duration is a bad value."""
    return schema.durations or schema.type != "number"


def with_other_marks(parsed: ParsedColumn, text: pl.Series, numbers: pl.Series, mark: Mark) -> ParsedColumn:
    """Report the cells that gave no number because the decimal mark is another one, or is not known."""
    rows = mask(numbers.is_null()).copy()
    rows[rows] = mask(fits_a_mark(text.filter(rows)))
    if mark in ("point", "comma") or not rows.any():
        hint = f"the column's decimal mark is the {mark}; `read: decimal` or --decimal can change that"
        return parsed.with_bad(rows, f"has a decimal {'point' if mark == 'comma' else 'comma'}", hint)
    cell = text.slice(int(rows.argmax()), 1)
    point, comma = plain_numbers(cell, "point")[0], plain_numbers(cell, "comma")[0]
    if point is None:
        hint = (
            f"for the number {comma}, give the column the type number with `read: types` or --types, or "
            "set --decimal comma; for a list, give it the type text"
        )
        return parsed.with_bad(rows, "may have a decimal comma, or be a list of codes", hint, ambiguity=True)
    hint = (
        f"it is {point} with a decimal point, or {comma} with a decimal comma; "
        "say which, with `read: {decimal: comma}` or --decimal point"
    )
    return parsed.with_bad(rows, "may have a decimal or a thousands mark", hint, ambiguity=True)


def read_remainders(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    """What `read_numbers` rounds off whole numbers from 2^53 up, and 0 elsewhere. No cell is bad."""
    has_all_digits = cells.dtype.is_decimal() or cells.dtype.is_integer()
    if not (has_all_digits or (cells.dtype == pl.String and (cells.str.len_bytes() >= 16).any())):
        return ParsedColumn(pl.Series(np.zeros(len(cells))))
    numbers = floats(read_numbers(cells, schema, mark).values)
    return ParsedColumn(pl.Series(rounding_errors(cells, numbers, mark)))


def read_nanoseconds(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    """What `read_dates` cuts off times that are finer than a microsecond, as floats. No cell is bad."""
    nanos = dates.nanoseconds(cells)
    if nanos is None:
        return ParsedColumn(pl.Series(np.zeros(len(cells))))
    return ParsedColumn(("0." + nanos).cast(pl.Float64).fill_null(0))


def read_dates(cells: pl.Series, schema: ColumnSchema, mark: Mark, in_utc: bool = False) -> ParsedColumn:
    """Parse to the microsecond, as local clock times or in UTC, where no hour is skipped or repeated."""
    is_typed = cells.dtype in (pl.Date, pl.Datetime)
    if schema.missing:
        cells = set_missing(cells, declared_missing(cells, schema, mark))
    cells = cells if is_typed else as_text(cells)
    parsed, utc = _typed_times(cells) if is_typed else _parsed_times(cells, schema)
    clock = values = parsed.values
    if not is_typed and clock.null_count() > cells.null_count():
        trimmed = cells.str.strip_chars()
        if not trimmed.equals(cells):
            return read_dates(trimmed, schema, mark, in_utc)
    if utc is None and schema.timezone is None:
        return parsed
    zone, naive = schema.timezone or "UTC", mask(clock.is_not_null())
    if utc is not None:
        local, naive = dates.in_zone(utc, zone), naive & mask(utc.is_null())
        parsed = _with_other_offsets(parsed, local, schema)
        values = clock.zip_with(pl.Series(naive), utc if in_utc else local)
    if naive.any() and schema.timezone:
        # A date with no time of day is a day of the local calendar.
        timed = naive & (cells.dtype != pl.Date if is_typed else _has_time(cells, clock))
        if schema.naive_times is None and timed.any():
            parsed = _with_naive_times(parsed, timed, zone)
        are_utc = timed & (schema.naive_times == "utc")
        if in_utc:
            values = dates.in_utc(values, zone).zip_with(pl.Series(naive & ~are_utc), values)
        elif are_utc.any():
            values = dates.in_zone(values, zone).zip_with(pl.Series(are_utc), values)
    return parsed._replace(values=values)


def _typed_times(cells: pl.Series) -> tuple[ParsedColumn, pl.Series | None]:
    """The times on their own clock and, if they have a zone, in UTC."""
    parsed = ParsedColumn(cells).with_bad(out_of_calendar(cells), "is not a finite date")
    clock, utc = parsed.values, None
    if getattr(clock.dtype, "time_zone", None):
        utc = clock.dt.convert_time_zone("UTC").dt.replace_time_zone(None).cast(dates.TIME)
        clock = clock.dt.replace_time_zone(None)
    return parsed._replace(values=clock.cast(dates.TIME)), utc


def _parsed_times(text: pl.Series, schema: ColumnSchema) -> tuple[ParsedColumn, pl.Series | None]:
    """As `_typed_times`. The time in UTC is null for a cell with no offset."""
    found = dates.parse_dates(text, schema.dates, schema.years_from, schema.locale)
    values, ambiguities = found.month_first if schema.dates == "month-first" else found.day_first, []
    if schema.dates in (None, dates.UNKNOWN_ORDER) and found.month_first is not found.day_first:
        rows = mask(found.needs_order() | (found.year_first.is_not_null() & (schema.dates is not None)))
        values = set_missing(values.fill_null(found.month_first), rows)
        if rows.any():
            ambiguities.append(_order_ambiguity(rows, found))
    if found.no_century.count() and (rows := mask(found.no_century & values.is_not_null())).any():
        ambiguities.append(_century_ambiguity(rows, values))
        values = set_missing(values, rows)
    utc = dates.shifted(values, -found.offset) if found.offset.count() else None
    reason = f"is not a {schema.dates} date" if schema.dates else "is not a date"
    parsed = ParsedColumn(values, ambiguities)
    if values.null_count() > text.null_count():
        parsed = _with_month_words(parsed, text, schema, reason)
    return parsed.with_unparsed(text, schema, reason), utc


def _with_month_words(
    parsed: ParsedColumn, text: pl.Series, schema: ColumnSchema, reason: str
) -> ParsedColumn:
    """Report the cells that an option would make dates: Jan-05, and months in another language."""
    rest = text.set(parsed.values.is_not_null(), None)
    if not (named := mask(rest.str.contains(NAMED_DATE))).any():
        return parsed
    separators = rest.str.extract(dates.MONTH_AND_NUMBER)
    if separators.count() and "%" not in (schema.dates or ""):
        format = f"%b{separators.drop_nulls()[0]}%y"
        hint = f'if the number is a year, say so with `read: {{dates: "{format}"}}` or --dates "{format}"'
        parsed = parsed.with_bad(
            mask(separators.is_not_null()), "may be a month with a day or with a year", hint
        )
    hint = "name the language of its month, with `read: {locale: de}` or --locale de"
    return parsed.with_bad(named & ~mask(rest.str.contains(dates.ENGLISH_MONTH)), reason, hint)


def _has_time(text: pl.Series, clock: pl.Series) -> Mask:
    return mask(text.str.contains(":", literal=True) | (clock.dt.truncate("1d") != clock))


def _format_first(times: pl.Series, rows: Mask, format: str) -> str | None:
    shown: str | None = times.slice(int(rows.argmax()), 1).dt.to_string(format)[0]
    return shown


def _order_ambiguity(rows: Mask, found: dates.ParsedDates) -> BadValue:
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
    return BadValue(rows, f"may be {others}", hint=hint, ambiguity=True)


def _century_ambiguity(rows: Mask, times: pl.Series) -> BadValue:
    year = _format_first(times, rows, "%y")
    hint = (
        f"it is in 19{year} or 20{year}; give the earliest year that two digits can mean, "
        "as in `read: {years_from: 1930}` or --years-from 1930"
    )
    return BadValue(rows, "has a two-digit year that fits either century", hint=hint, ambiguity=True)


def _with_other_offsets(parsed: ParsedColumn, local: pl.Series, schema: ColumnSchema) -> ParsedColumn:
    """`local` has the times that came with an offset, on the column's clock."""
    clock, hint = parsed.values, "name the time zone, with `read: {timezone: Europe/Paris}` or --timezone UTC"
    if schema.timezone is None:
        reason = "has an offset, and train has none or several"
        return parsed.with_bad(mask(local.is_not_null()), reason, hint, ambiguity=True)
    # +00:00 is nearly always UTC, but it is also winter in London, whose summer is one hour ahead.
    is_utc = schema.timezone in dates.UTC_ZONES
    rows = mask(clock == dates.shifted(local, pl.Series([60])) if is_utc else clock != local)
    if not (schema.same_offset and rows.any()):
        return parsed
    own, theirs = (_format_first(times, rows, "%H:%M") for times in (clock, local))
    hint = f"it is {own} on its own clock, or {theirs} on train's; {hint}"
    return parsed.with_bad(rows, f"has another offset than train's {schema.timezone}", hint, ambiguity=True)


def _with_naive_times(parsed: ParsedColumn, rows: Mask, zone: str) -> ParsedColumn:
    clock = parsed.values
    own, converted = (_format_first(times, rows, "%H:%M") for times in (clock, dates.in_zone(clock, zone)))
    hint = f"it is {own} there if it is local time, or {converted} if it is UTC; say which"
    hint = "if such times are in UTC, say so" if zone in dates.UTC_ZONES else hint
    hint += ", with `read: {naive_times: utc}` or --naive-times local"
    return parsed.with_bad(rows, f"has no offset, and the column's time zone is {zone}", hint, ambiguity=True)


def read_booleans(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    """Parse as Int8, 0 or 1."""
    if cells.dtype == pl.Boolean:
        return ParsedColumn(cells.cast(pl.Int8))
    text = map_unique(as_text(cells), lambda text: text.str.strip_chars())
    if schema.missing:
        text = set_missing(text, mask(text.is_in(schema.missing)))
    values = map_unique(
        text, lambda text: text.str.to_lowercase().replace_strict(BOOLEAN_WORDS, default=None)
    )
    return ParsedColumn(values.cast(pl.Int8)).with_unparsed(text, schema, "is not true or false")


def read_text(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    """Read as normalized text. A plain number loses its trailing zeros, as it does in Parquet."""
    if schema.type != "text" and cells.dtype != pl.String:
        return read_categories(cells, schema, mark)
    text = clean_text(as_text(cells), schema)
    if schema.type == "number" and mark == "point":
        text = text.str.replace(r"^(-?[0-9]+)(?:\.0+|(\.[0-9]*[1-9])0+)$", "${1}${2}")
    return ParsedColumn(text)


def read_categories(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    """Read as text that is equal for equal values: 1 and 1.0 are "1". Text in a typed column is kept."""
    if schema.type == "text":
        return read_text(cells, schema, mark)
    reader, (distinct, codes) = _TYPED_READERS.get(schema.type, read_numbers), factorize(cells)
    typed = reader(distinct, schema, mark)
    if schema.type == "date":
        categories = iso_text(typed.values)
    elif schema.type == "flag":
        categories = typed.values.cast(pl.Boolean).cast(pl.String)
    else:
        categories = _number_categories(distinct, typed.values, schema, mark)
    if typed.bad_values:
        categories = categories.fill_null(
            set_missing(clean_text(as_text(distinct), schema), ~typed.bad_rows())
        )
    # A message describes the first ambiguous row, which need not have the first ambiguous value.
    ambiguities = typed.ambiguities() and reader(cells, schema, mark).ambiguities()
    return ParsedColumn(categories[codes], ambiguities, typed.currencies)


def read_keys(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> ParsedColumn:
    """Read as keys to compare rows by: equal for equal cells, and null if missing. No cell is bad."""
    if schema.type == "other":
        return ParsedColumn(cells)
    if schema.type == "text":
        return read_text(cells, schema, mark)
    typed = (read_instants if schema.type == "date" else _TYPED_READERS[schema.type])(cells, schema, mark)
    keys = typed.values if schema.type == "number" else typed.values.to_physical().cast(pl.Int64)
    # Where the value does not tell cells apart, a hash of the text does.
    text = set_missing(as_text(cells), ~typed.bad_rows()) if typed.bad_values else None
    if (digits := _extra_digits(cells, typed.values, schema, mark)) is not None:
        text = digits if text is None else digits.fill_null(text)
    if text is not None:  # Less two bits, a hash is also the bits of some finite float.
        hashes = (text.hash().to_numpy() >> np.uint64(2)).view("f8" if schema.type == "number" else "i8")
        keys = pl.Series(hashes).zip_with(text.is_not_null(), keys)
    return ParsedColumn(keys)


def _extra_digits(cells: pl.Series, values: pl.Series, schema: ColumnSchema, mark: Mark) -> pl.Series | None:
    """All the digits of the cells that have more than their parsed value keeps; null for the others."""
    if schema.type == "date":
        nanos = dates.nanoseconds(cells)
        return None if nanos is None else values.to_physical().cast(pl.String) + "." + nanos
    if schema.type != "number" or cells.dtype.is_float() or (not schema.exact and are_exact(floats(values))):
        return None
    return long_digits(cells, values, mark, rounding_errors(cells, floats(values), mark) != 0, schema.exact)


def declared_missing(cells: pl.Series, schema: ColumnSchema, mark: Mark) -> Mask:
    """The cells that `read: missing` names."""
    markers, is_native = schema.missing or (), cells.dtype == pl.Float64 or cells.dtype.is_integer()
    if schema.type == "number" and is_native and not _has_long_number(markers):  # Only those need the text.
        return _match_markers(cells, cells.cast(pl.Float64), markers, "point")
    text = as_text(cells).str.strip_chars()
    if schema.type != "number":  # The code 000 is not the marker 0.
        return mask(text.is_in(markers))
    mark = mark if cells.dtype == pl.String else "point"
    return _match_markers(text, parse_numbers(text, mark), markers, mark)


def _match_markers(cells: pl.Series, numbers: pl.Series, markers: tuple[str, ...], mark: Mark) -> Mask:
    """The cells that equal a marker, as text or as a number."""
    digits = _marker_digits(markers)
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


@lru_cache(maxsize=256)
def _marker_digits(markers: tuple[str, ...]) -> pl.Series:
    text = pl.Series(markers, dtype=pl.String)
    return plain_numbers(text, "point").fill_null(plain_numbers(text, "comma")).fill_null(text)


def _has_long_number(markers: tuple[str, ...]) -> bool:
    return not are_exact(floats(_marker_digits(markers).cast(pl.Float64, strict=False)))


def _number_categories(cells: pl.Series, numbers: pl.Series, schema: ColumnSchema, mark: Mark) -> pl.Series:
    if cells.dtype == pl.Float32:  # Its own shortest text is what a CSV file of it would have.
        return as_text(pl.Series(cells.to_numpy() + np.float32(0))).set(numbers.is_null(), None)
    categories = as_text(pl.Series(floats(numbers) + 0.0))
    long = mask(numbers.abs() >= 1e15)
    # Floats would merge long codes that differ in the last digit.
    if (long.any() or schema.exact) and not cells.dtype.is_float():
        return long_digits(cells, numbers, mark, long, schema.exact).fill_null(categories)
    return categories


Reader = Callable[[pl.Series, ColumnSchema, Mark], ParsedColumn]
read_instants: Reader = partial(read_dates, in_utc=True)
_TYPED_READERS: dict[str, Reader] = {"number": read_numbers, "date": read_dates, "flag": read_booleans}
