"""Infer a column's type from all of its cells: count the types in each block, add the counts, then decide."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import compress

import numpy as np
import polars as pl
from msgspec import Struct, field
from msgspec.structs import astuple, replace

from prepcli.data.arrays import Floats, Integers, Mask, count_true, floats, mask
from prepcli.data.column_data import ColumnData, DictionaryEncoded, FloatData
from prepcli.data.schema import MARKERS, ColumnSchema
from prepcli.data.settings import ColumnType
from prepcli.data.values import dates, durations
from prepcli.data.values.month_names import NAMED_DATE, find_locale, words_in
from prepcli.data.values.numbers import (
    EXACT_INTEGERS,
    Mark,
    are_exact,
    fits_a_mark,
    long_digits,
    parse_amounts,
    parse_numbers,
    plain_numbers,
)
from prepcli.data.values.parse import TRAILING_MINUS, read_numbers
from prepcli.data.values.read_as import type_name
from prepcli.data.values.text import is_marker

_THRESHOLD_PERCENT = 95
_STACK_CELLS = 2**16
_MAX_MONTH_WORDS = 200  # For each block. A column with more has no dates.
_MAX_FRACTIONS = 10_000  # For each block. A column with more is no set of categories.
_NAMES_UTC = r"(?i)[0-9\s](?:z|utc|gmt)(?:$|[^-+a-z])"
_DAY = 86_400_000_000
_TYPED_WORDS = "|".join(
    [*(marker for marker in MARKERS if marker[0].isalpha()), "inf", "infinity", "true", "false"]
)
# A cell that does not match is no number, date, boolean or marker, so those checks can be skipped.
_MAY_BE_TYPED = rf"(?i)^(?:[^a-z]|[a-z]{{1,2}}\p{{Sc}}|(?:{_TYPED_WORDS})$|{dates.FIRST_WORD}[^0-9]*[0-9])"


class TypeCounts(Struct):
    """How many of a column's cells fit each type. Empty cells and missing-value markers are not counted."""

    cells: int = 0
    numbers: int = 0
    integers: int = 0
    codes: int = 0  # Numbers that look like identifiers: a leading zero, a phone's plus, or too many digits.
    inexact: int = 0  # Numbers with more digits than a float holds.
    booleans: int = 0
    dates: int = 0
    day_first: int = 0  # Dates that fit this order only.
    month_first: int = 0
    ambiguous: int = 0  # Dates that fit several orders.
    year_first: int = 0  # Dates such as 23-11-29 that fit this order.
    year_first_only: int = 0
    no_century: int = 0
    timed: int = 0
    zoned: int = 0
    finer: int = 0  # Blocks that have times with digits finer than a microsecond.
    # The next four are numbers or dates only in a column that is asked for as such.
    trailing_minus: int = 0  # Such as 12-.
    durations: int = 0
    month_words: set[str] = field(default_factory=set)  # The words of cells such as 3. Okt 2021 and Jan-87.
    month_years: set[str] = field(default_factory=set)  # The formats of cells such as Jan-87, but not Jan-05.
    markers: set[str] = field(default_factory=set)  # The default markers that occur in the column.
    offsets: set[str] = field(default_factory=set)
    year_first_days: set[tuple[int, int, int]] = field(default_factory=set)  # Their three numbers.
    currencies: Counter[str] | None = None
    fractions: set[str] | None = None  # The cells with a fraction, as text; see `fractions_in`.
    types: set[pl.DataType | None] = field(default_factory=set)  # None for a CSV file.

    def add(self, other: "TypeCounts") -> None:
        values = astuple(other)
        for name, theirs in compress(zip(_FIELDS, values, strict=True), values):
            mine = getattr(self, name)
            if mine is not None:
                theirs = mine | theirs if isinstance(mine, set) else mine + theirs
            setattr(self, name, theirs)


_FIELDS = TypeCounts.__struct_fields__
# A CSV column's counts and, if floats, times or codes lose nothing of its text, the column as those.
CountedTypes = tuple[TypeCounts, ColumnData | None]


def count_text_types(text: pl.Series, declared: ColumnSchema, mark: Mark) -> CountedTypes:
    return count_types([text], declared, mark)[0]


def count_types(columns: Sequence[pl.Series], declared: ColumnSchema, mark: Mark) -> list[CountedTypes]:
    """Count the types in CSV columns of one length. Short ones are concatenated to save call overhead."""
    counts = {
        at: own for at, text in enumerate(columns) if (own := _count_if_no_numbers(text, declared, mark))
    }
    rest = [at for at in range(len(columns)) if at not in counts]
    count = max(_STACK_CELLS // max(len(columns[0]), 1), 1)
    for start in range(0, len(rest), count):
        stack = rest[start : start + count]
        counts.update(zip(stack, _count_stacked([columns[at] for at in stack], declared, mark), strict=True))
    return [counts[at] for at in range(len(columns))]


def count_parsed_types(count: int, whole: bool) -> TypeCounts:
    """The counts of CSV cells that were parsed as plain numbers. `whole` says that none has a fraction."""
    return TypeCounts(count, count, count * whole, types={None})


def count_native_types(cells: ColumnData, declared: ColumnSchema, is_parsed: bool) -> TypeCounts:
    """Count the types in a Parquet column. Text is parsed only if a step reads it as dates or numbers."""
    values = cells.values_in_use()
    dtype, count = values.dtype, len(cells) - cells.null_count()
    counts = TypeCounts(cells=count, types=set() if dtype == pl.Null else {dtype})
    if dtype.is_numeric():
        counts.numbers, counts.integers = count, count * dtype.is_integer()
        counts.inexact = 0 if dtype.is_float() else _count_inexact(values, declared)
    elif dtype == pl.Boolean:
        counts.booleans = count
    elif dtype in (pl.Date, pl.Datetime):
        zone = getattr(dtype, "time_zone", None)
        counts.dates, counts.timed, counts.zoned = count, count * (dtype != pl.Date), count * bool(zone)
        counts.offsets = {zone} if zone else set()
    elif dtype == pl.String:
        text = values.str.strip_chars()
        counts.markers = markers_in(text)
        if is_parsed:
            _count_dates(counts, text.unique(), declared)
            counts.dates, counts.currencies = 0, _count_currencies(parse_amounts(text, "point")[1])
            _count_other_numbers(counts, text, np.ones(len(text), np.int64))
    return counts


def fractions_in(text: pl.Series) -> set[str]:
    """The distinct cells such as 3.1 and 3.10, for a number column whose values are used as categories."""
    distinct = text.unique()
    fractions = distinct.filter(distinct.str.contains(r"^[0-9]+[.,][0-9]*[1-9]0*$"))
    return set(fractions) if len(fractions) <= _MAX_FRACTIONS else set()


def equal_as_numbers(counts: TypeCounts) -> list[str]:
    """Two cells that differ only in trailing zeros, and so would be one category; or an empty list."""
    by_value: dict[str, list[str]] = {}
    for cell in sorted(counts.fractions or ()):
        by_value.setdefault(cell.rstrip("0"), []).append(cell)
    return next((cells[:2] for cells in by_value.values() if len(cells) > 1), [])


def infer_schema(counts: TypeCounts, declared: ColumnSchema, kind: ColumnType | None) -> ColumnSchema:
    """Infer a column's schema. `declared` has the recipe's options for it, and `kind` its declared type."""
    native = next(iter(counts.types)) if len(counts.types) == 1 else None
    own = _native_type(native) if native is not None else _text_type(counts)
    order, locale = declared.dates or _day_order(counts), declared.locale
    has_durations = native == pl.Duration or (kind == "number" and counts.durations > counts.numbers)
    if kind == "number":
        more = counts.trailing_minus + counts.durations * has_durations
        integers = counts.integers + counts.trailing_minus
        counts = replace(counts, numbers=counts.numbers + more, integers=0 if has_durations else integers)
    elif kind == "date":
        locale = locale or find_locale(counts.month_words)
        if len(counts.month_years) == 1 and "%" not in (order or "") and not counts.ambiguous:
            (order,) = counts.month_years
    kind = kind or own
    if native is not None and kind == own:
        stored = type_name(native)
    elif kind == "number":
        stored = "int64" if 0 < counts.integers == counts.numbers else "float64"
    elif kind == "date" and _are_storable_dates(counts, order):
        stored = "time(us, UTC)" if counts.zoned else "time(us)" if counts.timed else "date"
    else:
        stored = "boolean" if kind == "flag" else "text"
    categories = tuple(sorted(counts.markers)) if kind == "text" else ()
    if kind in ("number", "flag", "other") and not declared.dates:
        order = None
    signs: Mapping[str, int] = counts.currencies or {}
    return replace(
        declared,
        type=kind,
        stored=stored,
        levels=categories,
        dates=order,
        locale=locale if kind in ("date", "text") else None,
        durations=has_durations,
        naive_times=declared.naive_times or ("local" if declared.timezone and not counts.zoned else None),
        padded=kind == "number" and counts.codes > 0,
        currency=min(signs, key=lambda sign: (-signs[sign], sign)) if signs else None,
        exact=kind == "number" and counts.inexact > 0,
        words=kind in ("number", "flag")
        and counts.cells > (counts.booleans if kind == "flag" else counts.numbers),
    )


def with_offsets(schema: ColumnSchema, offsets: set[str]) -> ColumnSchema:
    """Add the time zone or offset that all the column's times share, unless the recipe names a zone."""
    offsets = offsets - {"+00:00"} if "UTC" in offsets else offsets
    if schema.timezone or len(offsets) != 1:
        return schema
    (zone,) = offsets
    return replace(schema, timezone=zone, same_offset=dates.is_fixed_offset(zone))


def markers_in(text: pl.Series) -> set[str]:
    return set(text.filter(text.is_in(MARKERS)).unique())


def _count_if_no_numbers(text: pl.Series, declared: ColumnSchema, mark: Mark) -> CountedTypes | None:
    """A faster `_count_stacked` for a column of fixed-width dates, or with no numbers. None for any other."""
    first = next(filter(None, text.head(8).to_list()), "0")
    if not (first[0].isalpha() or dates.is_fixed_width(first)):
        return None
    counts = TypeCounts(types={None})
    if not first[0].isalpha():
        read = _count_dates(counts, text, declared)
        counts.cells = counts.dates
        if counts.dates < text.count() or declared.missing:
            return None
        is_iso = read.day_first is read.month_first and not (declared.dates or counts.zoned or counts.finer)
        return counts, ColumnData.of(read.day_first) if is_iso else None
    compact = ColumnData.of(text).encoded()
    codes = compact if isinstance(compact, DictionaryEncoded) else None
    distinct = codes.dictionary if codes else text
    may_be_asked = _begins_with_some(text, f"{NAMED_DATE}|{durations.START}")
    if not (declared.missing or declared.dates or may_be_asked or distinct.str.contains(_MAY_BE_TYPED).any()):
        counts.cells = text.count()
        return counts, codes
    words = compact.value_counts().drop_nulls()
    word = words["value"]
    if (parse_numbers(word, mark) if _has_digits(word) else word.cast(pl.Float64, strict=False)).count():
        return None
    _count_words(counts, words, declared, mark)
    return counts, codes


def _has_digits(text: pl.Series) -> bool:
    """If no cell has a digit, the patterns for dates and numbers, which are slow to compile, are skipped."""
    return text.str.contains(r"\d").any()


def _count_words(counts: TypeCounts, words: pl.DataFrame, declared: ColumnSchema, mark: Mark) -> None:
    """Add the cells that are not numbers, given as their `value_counts`."""
    counts.markers = markers_in(words["value"]) - set(declared.missing or ())
    words = words.filter(~is_marker(words["value"], declared))
    if words.is_empty():
        return
    word, count = words["value"], words["count"].to_numpy()
    counts.cells += int(count.sum())
    counts.booleans = int(count[mask(word.str.contains("(?i)^(?:true|false)$"))].sum())
    if not _has_digits(word):
        return
    if mark in ("either", "undecided"):
        counts.numbers += int(count[mask(fits_a_mark(word))].sum())
    _count_other_numbers(counts, word, count)
    _count_dates(counts, word, declared, count)


def _begins_with_some(text: pl.Series, pattern: str) -> bool:
    """Whether one of the first few cells matches. It spares other columns a search of all their cells."""
    return any(cell and re.match(pattern, cell) for cell in text.head(16).to_list())


def _count_other_numbers(counts: TypeCounts, text: pl.Series, count: Integers) -> None:
    if text.str.ends_with("-").any():
        counts.trailing_minus = int(count[mask(text.str.contains(TRAILING_MINUS))].sum())
    if _begins_with_some(text.drop_nulls(), durations.START):
        counts.durations = int(count[mask(text.str.contains(durations.START))].sum())
    if text.str.starts_with('="').any():
        counts.codes += int(count[mask(text.str.contains('^="0[0-9]+"$'))].sum())


def _count_month_words(counts: TypeCounts, unread: pl.Series) -> None:
    if not _begins_with_some(unread, NAMED_DATE):
        return
    named = unread.filter(unread.str.contains(NAMED_DATE))
    if len(words := words_in(named)) > _MAX_MONTH_WORDS:
        return
    years = named.filter(named.str.contains("(?:00|3[2-9]|[4-9][0-9])$"))
    counts.month_words = set(words)
    counts.month_years = {
        f"%b{separator}%y" for separator in years.str.extract(dates.MONTH_AND_NUMBER).drop_nulls().unique()
    }
    counts.timed += int(named.str.contains(":", literal=True).sum())


def _count_stacked(
    columns: Sequence[pl.Series], declared: ColumnSchema, mark: Mark
) -> Iterator[CountedTypes]:
    text, rows = pl.concat(columns), len(columns[0])
    if declared.missing:
        text = text.set(text.is_in(declared.missing), None)
    numbers, signs = parse_amounts(text, mark)
    values = floats(numbers).reshape(len(columns), rows)
    largest = np.fmax.reduce(np.abs(values), axis=1, initial=0)
    totals = np.stack(_count_numbers(text, values, mark, largest), axis=1).tolist()
    # A float's shortest text has at most 17 digits, and few writers give it more than 18.
    longest = text.str.len_bytes().fill_null(0).to_numpy().reshape(values.shape).max(axis=1, initial=0)
    filled = count_true(mask(text.is_not_null()).reshape(values.shape)).tolist()
    for at, (count, integers, codes) in enumerate(totals):
        counts = TypeCounts(count, count, integers, codes, types={None})
        if count < filled[at]:
            own = text.slice(at * rows, rows)
            words = ColumnData.of(own.filter(np.isnan(values[at]))).value_counts().drop_nulls()
            _count_words(counts, words, declared, mark)
        if signs is not None:
            counts.currencies = _count_currencies(signs.slice(at * rows, rows))
        if largest[at] >= EXACT_INTEGERS or longest[at] > 19:
            counts.inexact = _count_inexact(text.slice(at * rows, rows), declared, mark)
        # If the decimal mark is not known, only whole numbers can be turned back into unambiguous text.
        is_reversible = mark in ("point", "comma") or integers == count
        is_exact = largest[at] < EXACT_INTEGERS and not codes and is_reversible and counts.cells == count
        yield counts, FloatData(values[at]) if is_exact else None


def _count_currencies(signs: pl.Series | None) -> Counter[str] | None:
    return None if signs is None else Counter(dict(signs.drop_nulls().alias("sign").value_counts().rows()))


def _count_inexact(cells: pl.Series, declared: ColumnSchema, mark: Mark = "point") -> int:
    if cells.dtype == pl.String:  # Whole numbers from 2^53 up, and fractions of 19 digits or more.
        cells = cells.filter(cells.str.contains(r"^[^.,]*$|^[-+]?[0.,]*[1-9](?:[.,]?[0-9]){18,}$"))
    elif cells.dtype.is_integer():
        ends = pl.Series([cells.min(), cells.max()], dtype=cells.dtype)
        if are_exact(floats(ends)):
            return 0
    elif getattr(cells.dtype, "precision", 38) <= 15:
        return 0
    numbers = read_numbers(cells, replace(declared, type="number"), mark).values
    long = mask(numbers.abs() >= EXACT_INTEGERS)
    if cells.dtype.is_integer():
        return int(np.count_nonzero(long))
    return long_digits(cells, numbers, mark, long, fractions=True).count()


def _count_numbers(text: pl.Series, values: Floats, mark: Mark, largest: Floats) -> list[Integers]:
    """How many numbers, integers and codes each column has. A column is a row of `values`."""

    def where(test: pl.Series) -> Mask:
        return mask(test).reshape(values.shape)

    def passing(cells: Mask, test: Callable[[pl.Series], pl.Series]) -> Integers:
        positions = np.flatnonzero(cells)
        if len(positions):
            positions = positions[mask(test(text.gather(positions)))]
        return np.bincount(positions // max(values.shape[1], 1), minlength=len(values))

    def matching(cells: Mask, pattern: str) -> Integers:
        return passing(cells, lambda chosen: chosen.str.contains(pattern))

    is_number = ~np.isnan(values)
    numbers = count_true(is_number)
    # Only a cell that starts with 0 and is no mere fraction can be a code, so few reach the pattern.
    codes = matching(where(text < "1") & (values >= 1), "^0[0-9]")
    whole = ((numbers > 0) & ~(values > np.floor(values)).any(axis=1))[:, None]
    if not whole.any():
        return [numbers, np.zeros_like(numbers), codes]
    if (zeros := whole & (values == 0)).any():
        codes += matching(zeros & where(text >= "00"), "^00")
    plain = whole & where(text.cast(pl.Int64, strict=False).is_not_null())
    rest = whole & is_number & ~plain
    integers = passing(rest, lambda odd: plain_numbers(odd, mark).cast(pl.Int64, strict=False).is_not_null())
    codes += matching(rest, "^[0-9]{19,}$")
    if (long := whole & (largest >= 1e8)[:, None]).any():
        codes += count_true(long & where(text.str.contains(r"^\+[0-9]{9}")))
    return [numbers, integers + count_true(plain), codes]


def _count_dates(
    counts: TypeCounts, text: pl.Series, declared: ColumnSchema, count: Integers | None = None
) -> dates.ParsedDates:
    """Count the dates, and return them parsed. `count` says how often each entry of `text` occurs."""
    read = dates.parse_dates(text, declared.dates, declared.years_from, declared.locale)
    counts.no_century = read.no_century.count()
    counts.finer = dates.nanoseconds(text) is not None
    count = np.ones(len(read.offset), np.int64) if count is None else count
    by_day, by_month, by_year = (mask(times.is_not_null()) for times in read[:3])
    counts.dates = int(count[is_date := by_day | by_month | by_year].sum())
    if not is_date.all():
        _count_month_words(counts, text.filter(~is_date).drop_nulls() if counts.dates else text)
    if not counts.dates:
        return read
    counts.day_first = int(count[by_day & ~by_month].sum())
    counts.month_first = int(count[by_month & ~by_day].sum())
    counts.ambiguous = int(count[mask(read.needs_order())].sum())
    if by_year.any():
        counts.year_first = int(count[by_year].sum())
        counts.year_first_only = int(count[by_year & ~by_day & ~by_month].sum())
        days = read.year_first.drop_nulls().dt.date().unique().dt
        counts.year_first_days = set(zip(days.year() % 100, days.month(), days.day(), strict=True))
    clock = read.day_first.fill_null(read.month_first).fill_null(read.year_first)
    counts.timed += int(count[mask(clock.to_physical() % _DAY != 0)].sum())
    counts.zoned = int(count[mask(read.offset.is_not_null())].sum())
    counts.offsets = {dates.offset_name(minutes) for minutes in read.offset.drop_nulls().unique()}
    if "+00:00" in counts.offsets and text.filter(read.offset == 0).str.contains(_NAMES_UTC).any():
        counts.offsets.add("UTC")
    return read


def _native_type(dtype: pl.DataType) -> ColumnType:
    if dtype.is_numeric():
        return "number"
    if dtype in (pl.Date, pl.Datetime):
        return "date"
    return "flag" if dtype == pl.Boolean else "text" if dtype == pl.String else "other"


def _text_type(counts: TypeCounts) -> ColumnType:
    if any(dtype is not None and _native_type(dtype) == "other" for dtype in counts.types):
        return "other"
    threshold = _THRESHOLD_PERCENT * counts.cells // 100
    if counts.numbers > threshold and not counts.codes:
        return "number"
    return "date" if counts.dates > threshold else "flag" if counts.booleans > threshold else "text"


def _are_storable_dates(counts: TypeCounts, order: str | None) -> bool:
    """Whether the dates can be written as a date type. If not they stay text, which loses nothing."""
    is_clear = bool(order or not counts.ambiguous) and order != dates.UNKNOWN_ORDER and not counts.no_century
    return is_clear and counts.zoned in (0, counts.dates) and not counts.finer


def _day_order(counts: TypeCounts) -> str | None:
    """Infer the day order. A few cells that contradict it are bad values; more leave it undecided."""
    if counts.year_first > _THRESHOLD_PERCENT * counts.dates // 100:
        if counts.year_first_only > max(1, (100 - _THRESHOLD_PERCENT) * counts.dates // 100):
            return "year-first"
        if _may_be_year_first(counts.year_first_days):
            return dates.UNKNOWN_ORDER
    threshold = _THRESHOLD_PERCENT * (counts.day_first + counts.month_first) // 100
    if counts.day_first > threshold:
        return "day-first"
    return "month-first" if counts.month_first > threshold else None


def _may_be_year_first(days: set[tuple[int, int, int]]) -> bool:
    """Whether days vary more than years if read year-first, which nearly every day-first date fits."""
    firsts, months, lasts = ({day[at] for day in days} for at in range(3))
    first_range, last_range = max(firsts) - min(firsts), max(lasts) - min(lasts)
    if min(firsts) >= 28 and last_range < 20:  # The ends of months.
        return False
    if (lasts == {1} and first_range < 10) or (min(lasts) >= 28 > max(firsts)):  # Its months start or end.
        return True
    # The same day of each month, for a few years, is an everyday column too.
    least = 2 * first_range + (7 if len(months) > 3 else 1)
    return last_range >= least or (last_range > first_range and max(lasts) >= 28 > max(firsts))
