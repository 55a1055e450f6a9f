"""Judge a column's type from the whole of it: weigh each block, add up the evidence, then decide."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import compress

import numpy as np
import polars as pl
from msgspec import Struct, field
from msgspec.structs import astuple, replace

from prepcli.data.arrays import Floats, Integers, Mask, floats, mask
from prepcli.data.column_data import (
    ColumnData,
    DictionaryEncoded,
    FloatData,
)
from prepcli.data.schema import MARKERS, ColumnSchema
from prepcli.data.settings import ColumnType
from prepcli.data.values import dates
from prepcli.data.values.numbers import (
    EXACT_INTEGERS,
    Mark,
    fits_a_mark,
    parse_amounts,
    parse_numbers,
    plain_numbers,
)
from prepcli.data.values.parse import all_digits, are_exact, has_long_fraction, is_marker, read_numbers
from prepcli.data.values.read_as import type_name

_MOST_PERCENT = 95
_STACK_CELLS = 2**16
_MOST_FRACTIONS = 10_000  # For each block. A column with more is no set of categories.
_NAMES_UTC = r"(?i)[0-9\s](?:z|utc|gmt)(?:$|[^-+a-z])"
_DAY = 86_400_000_000
_TELLING_WORDS = "|".join(
    [*(marker for marker in MARKERS if marker[0].isalpha()), "inf", "infinity", "true", "false"]
)
# What starts otherwise is no number, date, flag or marker, and is spared the many calls that look for those.
_MAY_BE_MORE = rf"(?i)^(?:[^a-z]|[a-z]{{1,2}}\p{{Sc}}|(?:{_TELLING_WORDS})$|{dates.FIRST_WORD}[^0-9]*[0-9])"


class TypeCounts(Struct):
    """Counts of cells. Blanks and gap markers are in none of them."""

    cells: int = 0
    numbers: int = 0
    integers: int = 0
    codes: int = 0  # No amounts: they have a leading zero, a phone's plus, or too many digits.
    inexact: int = 0  # Numbers with more digits than a float holds.
    flags: int = 0
    dates: int = 0
    day_first: int = 0  # Dates that fit this order only.
    month_first: int = 0
    ambiguous: int = 0  # Dates that fit several orders.
    year_first: int = 0  # Dates such as 23-11-29 that fit this order.
    year_first_only: int = 0
    no_century: int = 0
    timed: int = 0
    zoned: int = 0
    finer: int = 0  # Spellings of times finer than a microsecond.
    markers: set[str] = field(default_factory=set)  # The default markers that stand in the column.
    offsets: set[str] = field(default_factory=set)
    year_first_days: set[tuple[int, int, int]] = field(default_factory=set)  # Their three numbers.
    currencies: Counter[str] | None = None
    fractions: set[str] | None = None  # The numbers that have one, as they were typed; see `fractions_in`.
    types: set[pl.DataType | None] = field(default_factory=set)  # None for a CSV file.

    def add(self, other: "TypeCounts") -> None:
        values = astuple(other)
        for name, theirs in compress(zip(_FIELDS, values, strict=True), values):
            mine = getattr(self, name)
            if mine is not None:
                theirs = mine | theirs if isinstance(mine, set) else mine + theirs
            setattr(self, name, theirs)


_FIELDS = TypeCounts.__struct_fields__
# The evidence in CSV cells and, if floats, times or codes hold all that they say, those.
CountedTypes = tuple[TypeCounts, ColumnData | None]


def count_text_types(text: pl.Series, declared: ColumnSchema, mark: Mark) -> CountedTypes:
    return count_types([text], declared, mark)[0]


def count_types(columns: Sequence[pl.Series], declared: ColumnSchema, mark: Mark) -> list[CountedTypes]:
    """For CSV columns of one length. Short ones are put end to end, because each call has a cost."""
    found = {at: own for at, text in enumerate(columns) if (own := _weigh_wordy(text, declared, mark))}
    rest = [at for at in range(len(columns)) if at not in found]
    count = max(_STACK_CELLS // max(len(columns[0]), 1), 1)
    for start in range(0, len(rest), count):
        stack = rest[start : start + count]
        found.update(zip(stack, _weigh_stack([columns[at] for at in stack], declared, mark), strict=True))
    return [found[at] for at in range(len(columns))]


def count_parsed_types(numbers: ColumnData, whole: bool) -> TypeCounts:
    """For CSV cells that were all plain numbers. They are all `whole`, or the column has shown a fraction."""
    count = len(numbers) - numbers.null_count()
    return TypeCounts(count, count, count * whole, types={None})


def count_native_types(cells: ColumnData, declared: ColumnSchema, is_parsed: bool) -> TypeCounts:
    """The evidence in a Parquet column. Its text is text, unless a step reads it as dates or numbers."""
    values = cells.values_in_use()
    dtype, count = values.dtype, len(cells) - cells.null_count()
    found = TypeCounts(cells=count, types=set() if dtype == pl.Null else {dtype})
    if dtype.is_numeric():
        found.numbers, found.integers = count, count * dtype.is_integer()
        found.inexact = 0 if dtype.is_float() else _count_inexact(values, declared)
    elif dtype == pl.Boolean:
        found.flags = count
    elif dtype == pl.Date or isinstance(dtype, pl.Datetime):
        zone = getattr(dtype, "time_zone", None)
        found.dates, found.timed, found.zoned = count, count * (dtype != pl.Date), count * bool(zone)
        found.offsets = {zone} if zone else set()
    elif dtype == pl.String:
        text = values.str.strip_chars()
        found.markers = markers_in(text)
        if is_parsed:
            distinct = text.unique()
            _weigh_dates(found, distinct, declared)
            found.dates, found.currencies = 0, _count_currencies(parse_amounts(text, "point")[1])
    return found


def fractions_in(text: pl.Series) -> set[str]:
    """The distinct cells such as 3.1 and 3.10, for a number column whose values are used as categories."""
    distinct = text.unique()
    found = distinct.filter(distinct.str.contains(r"^[0-9]+[.,][0-9]*[1-9]0*$"))
    return set(found) if len(found) <= _MOST_FRACTIONS else set()


def equal_as_numbers(found: TypeCounts) -> list[str]:
    """Two cells that differ only in closing zeros, which would be one category; or none."""
    spellings: dict[str, list[str]] = {}
    for cell in sorted(found.fractions or ()):
        spellings.setdefault(cell.rstrip("0"), []).append(cell)
    return next((cells[:2] for cells in spellings.values() if len(cells) > 1), [])


def infer_schema(found: TypeCounts, declared: ColumnSchema, kind: ColumnType | None) -> ColumnSchema:
    """The meaning of a column, given what the recipe declares of it: `kind` if it says the type."""
    native = next(iter(found.types)) if len(found.types) == 1 else None
    own = _native_kind(native) if native is not None else _spelt_kind(found)
    kind = kind or own
    order = declared.dates or _day_order(found)
    if native is not None and kind == own:
        stored = type_name(native)
    elif kind == "number":
        stored = "int64" if 0 < found.integers == found.numbers else "float64"
    elif kind == "date" and _are_storable_dates(found, order):
        stored = "time(us, UTC)" if found.zoned else "time(us)" if found.timed else "date"
    else:
        stored = "boolean" if kind == "flag" else "text"
    levels = tuple(sorted(found.markers)) if kind == "text" else ()
    if kind in ("number", "flag", "other") and not declared.dates:
        order = None
    signs = found.currencies or Counter()
    return replace(
        declared,
        type=kind,
        stored=stored,
        levels=levels,
        dates=order,
        naive_times=declared.naive_times or ("local" if declared.timezone and not found.zoned else None),
        padded=kind == "number" and found.codes > 0,
        currency=min(signs, key=lambda sign: (-signs[sign], sign), default=None),
        exact=kind == "number" and found.inexact > 0,
        words=kind in ("number", "flag") and found.cells > (found.flags if kind == "flag" else found.numbers),
    )


def with_offsets(schema: ColumnSchema, offsets: set[str]) -> ColumnSchema:
    """With the time zone or the offset that all the column's times have, unless the recipe names a zone."""
    offsets = offsets - {"+00:00"} if "UTC" in offsets else offsets
    if schema.timezone or len(offsets) != 1:
        return schema
    (zone,) = offsets
    return replace(schema, timezone=zone, same_offset=dates.is_fixed_offset(zone))


def markers_in(text: pl.Series) -> set[str]:
    return set(text.filter(text.is_in(MARKERS)).unique())


def _weigh_wordy(text: pl.Series, declared: ColumnSchema, mark: Mark) -> CountedTypes | None:
    """A shorter way to the same evidence, for cells that are all dates of one spelling, or hold no number."""
    first = next((cell for cell in text.head(8).to_list() if cell), "0")
    if not (first[0].isalpha() or dates.is_fixed_width(first)):
        return None
    found = TypeCounts(types={None})
    if not first[0].isalpha():
        read = _weigh_dates(found, text, declared)
        found.cells = found.dates
        if mask(text.str.len_bytes() > 26).any():
            found.finer = int(text.str.contains(dates.FINER).sum())
        if found.dates < text.count() or declared.missing:
            return None
        is_iso = read.day_first is read.month_first and not (declared.dates or found.zoned or found.finer)
        return found, ColumnData.of(read.day_first) if is_iso else None
    compact = ColumnData.of(text).encoded()
    codes = compact if isinstance(compact, DictionaryEncoded) else None
    if not (
        declared.missing
        or declared.dates
        or (codes.dictionary if codes else text).str.contains(_MAY_BE_MORE).any()
    ):
        found.cells = text.count()
        return found, codes
    words = _distinct(compact)
    word = words["word"]
    if (parse_numbers(word, mark) if _has_digits(word) else word.cast(pl.Float64, strict=False)).count():
        return None
    _weigh_words(
        found, words.filter(~word.is_in(declared.missing)) if declared.missing else words, declared, mark
    )
    return found, codes


def _has_digits(text: pl.Series) -> bool:
    """Words without any are spared the many calls that look for dates and for numbers with trimmings."""
    return text.str.contains(r"\d").any()


def _distinct(text: ColumnData) -> pl.DataFrame:
    return text.value_counts().rename({"value": "word"}).drop_nulls()


def _weigh_words(found: TypeCounts, words: pl.DataFrame, declared: ColumnSchema, mark: Mark) -> None:
    found.markers = markers_in(words["word"])
    words = words.filter(~is_marker(words["word"], declared))
    if not words.height:
        return
    word, count = words["word"], words["count"].to_numpy()
    found.cells += int(count.sum())
    found.flags = int(count[mask(word.str.contains("(?i)^(?:true|false)$"))].sum())
    if not _has_digits(word):
        return
    if mark in ("either", "undecided"):
        found.numbers += int(count[mask(fits_a_mark(word))].sum())
    _weigh_dates(found, word, declared, count)
    if found.dates:
        found.finer = int(word.str.contains(dates.FINER).sum())


def _weigh_stack(columns: Sequence[pl.Series], declared: ColumnSchema, mark: Mark) -> Iterator[CountedTypes]:
    text, rows = pl.concat(columns), len(columns[0])
    if declared.missing:
        text = text.set(text.is_in(declared.missing), None)
    numbers, signs = parse_amounts(text, mark)
    values = floats(numbers).reshape(len(columns), rows)
    largest = np.fmax.reduce(np.abs(values), axis=1, initial=0)
    counts = np.stack(_count_numbers(text, values, mark, largest), axis=1).tolist()
    # A float's shortest spelling has at most 17 digits, and few writers give it more than 18.
    longest = text.str.len_bytes().fill_null(0).to_numpy().reshape(values.shape).max(axis=1, initial=0)
    for at, (count, integers, codes) in enumerate(counts):
        found, own = TypeCounts(count, count, integers, codes, types={None}), text.slice(at * rows, rows)
        if count + own.null_count() < rows:
            _weigh_words(found, _distinct(ColumnData.of(own.filter(np.isnan(values[at])))), declared, mark)
        if signs is not None:
            found.currencies = _count_currencies(signs.slice(at * rows, rows))
        if largest[at] >= EXACT_INTEGERS or longest[at] > 19:
            found.inexact = _count_inexact(own, declared, mark)
        # With no decimal mark to go by, only whole numbers can be spelt again without raising a doubt.
        spellable = mark in ("point", "comma") or integers == count
        is_exact = largest[at] < EXACT_INTEGERS and not codes and spellable and found.cells == count
        yield found, FloatData(values[at]) if is_exact else None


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
    long = np.abs(floats(numbers)) >= EXACT_INTEGERS
    if not cells.dtype.is_integer():
        digits = all_digits(cells, mark)
        long = (long & mask(digits.str.contains("^[-+]?[0-9]+$"))) | mask(has_long_fraction(digits, numbers))
    return int(np.count_nonzero(long))


def _count_numbers(text: pl.Series, values: Floats, mark: Mark, largest: Floats) -> list[Integers]:
    """How many numbers, integers and codes each column has. A column is a row of `values`."""

    def per_column(cells: Mask) -> Integers:
        return np.array([np.count_nonzero(own) for own in cells])

    def where(test: pl.Series) -> Mask:
        return mask(test).reshape(values.shape)

    def passing(cells: Mask, test: Callable[[pl.Series], pl.Series]) -> Integers:
        places = np.flatnonzero(cells)
        if len(places):
            places = places[mask(test(text.gather(places)))]
        return np.bincount(places // max(values.shape[1], 1), minlength=len(values))

    def matching(cells: Mask, pattern: str) -> Integers:
        return passing(cells, lambda chosen: chosen.str.contains(pattern))

    is_number = ~np.isnan(values)
    numbers = per_column(is_number)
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
        codes += per_column(long & where(text.str.contains(r"^\+[0-9]{9}")))
    return [numbers, integers + per_column(plain), codes]


def _weigh_dates(
    found: TypeCounts, text: pl.Series, declared: ColumnSchema, count: Integers | None = None
) -> dates.ParsedDates:
    """Gives the readings too. `count` has the number of cells that each of `text` stands for."""
    read = dates.parse_dates(text, declared.dates, declared.years_from)
    found.no_century = read.no_century.count()
    if count is None and read.day_first is read.month_first and not read.offset.count():  # Plain ISO.
        found.dates = read.day_first.count()
        found.timed = int((read.day_first.to_physical() % _DAY != 0).sum())
        return read
    count = np.ones(len(read.offset), np.int64) if count is None else count
    by_day, by_month, by_year = (mask(times.is_not_null()) for times in read[:3])
    found.dates = int(count[by_day | by_month | by_year].sum())
    if not found.dates:
        return read
    found.day_first = int(count[by_day & ~by_month].sum())
    found.month_first = int(count[by_month & ~by_day].sum())
    found.ambiguous = int(count[mask(read.needs_order())].sum())
    if by_year.any():
        found.year_first = int(count[by_year].sum())
        found.year_first_only = int(count[by_year & ~by_day & ~by_month].sum())
        days = read.year_first.drop_nulls().dt.date().unique().dt
        found.year_first_days = set(zip(days.year() % 100, days.month(), days.day(), strict=True))
    clock = read.day_first.fill_null(read.month_first).fill_null(read.year_first)
    found.timed = int(count[mask(clock.to_physical() % _DAY != 0)].sum())
    found.zoned = int(count[mask(read.offset.is_not_null())].sum())
    found.offsets = {dates.offset_name(minutes) for minutes in read.offset.drop_nulls().unique()}
    if "+00:00" in found.offsets and text.filter(read.offset == 0).str.contains(_NAMES_UTC).any():
        found.offsets.add("UTC")
    return read


def _native_kind(dtype: pl.DataType) -> ColumnType:
    if dtype.is_numeric():
        return "number"
    if dtype == pl.Date or isinstance(dtype, pl.Datetime):
        return "date"
    return "flag" if dtype == pl.Boolean else "text" if dtype == pl.String else "other"


def _spelt_kind(found: TypeCounts) -> ColumnType:
    if any(dtype is not None and _native_kind(dtype) == "other" for dtype in found.types):
        return "other"
    most = _MOST_PERCENT * found.cells // 100
    if found.numbers > most and not found.codes:
        return "number"
    return "date" if found.dates > most else "flag" if found.flags > most else "text"


def _are_storable_dates(found: TypeCounts, order: str | None) -> bool:
    """Others go out as text, which guesses nothing and loses nothing."""
    is_clear = bool(order or not found.ambiguous) and order != dates.UNKNOWN_ORDER and not found.no_century
    return is_clear and found.zoned in (0, found.dates) and not found.finer


def _day_order(found: TypeCounts) -> str | None:
    """The order that the column shows. A few strays against it are bad values; more leave it open."""
    if found.year_first > _MOST_PERCENT * found.dates // 100:
        if found.year_first_only > max(1, (100 - _MOST_PERCENT) * found.dates // 100):
            return "year-first"
        if _may_be_year_first(found.year_first_days):
            return dates.UNKNOWN_ORDER
    most = _MOST_PERCENT * (found.day_first + found.month_first) // 100
    return "day-first" if found.day_first > most else "month-first" if found.month_first > most else None


def _may_be_year_first(days: set[tuple[int, int, int]]) -> bool:
    """Nearly every day-first date fits year-first too. But in a table, days vary more than years."""
    firsts, months, lasts = ({day[at] for day in days} for at in range(3))
    first_range, last_range = max(firsts) - min(firsts), max(lasts) - min(lasts)
    if min(firsts) >= 28 and last_range < 20:  # The ends of months.
        return False
    if (lasts == {1} and first_range < 10) or (min(lasts) >= 28 > max(firsts)):  # Its months start or end.
        return True
    # The same day of each month, for a few years, is an everyday column too.
    least = 2 * first_range + (7 if len(months) > 3 else 1)
    return last_range >= least or (last_range > first_range and max(lasts) >= 28 > max(firsts))
