"""Judge a column's type from the whole of it: weigh each block, add up the evidence, then decide."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress

import numpy as np
import polars as pl
from msgspec import Struct, field
from msgspec.structs import astuple, replace

from prepcli.core.arrays import Floats, Integers, Mask, floats, mask
from prepcli.core.held import Coded, Held, as_series, coded_text, gap_count
from prepcli.core.settings import Kind
from prepcli.core.values import dates
from prepcli.core.values.meaning import MARKERS, Meaning
from prepcli.core.values.numbers import Mark, fits_both_marks, parse_numbers, plain_numbers
from prepcli.core.values.reading import EXACT_INTEGERS, is_marker
from prepcli.core.values.storage import type_name

_MOST_PERCENT = 95
_STACK_CELLS = 2**16
_DAY = 86_400_000_000
_TELLING_WORDS = "|".join(
    [*(marker for marker in MARKERS if marker[0].isalpha()), "inf", "infinity", "true", "false"]
)
# What starts otherwise is no number, date, flag or marker, and is spared the many calls that look for those.
_MAY_BE_MORE = rf"(?i)^(?:[^a-z]|[a-z]{{1,2}}\p{{Sc}}|(?:{_TELLING_WORDS})$|{dates.FIRST_WORD}[^0-9]*[0-9])"


class Evidence(Struct):
    """Counts of cells. Blanks and gap markers are in none of them."""

    cells: int = 0
    numbers: int = 0
    integers: int = 0
    codes: int = 0  # No amounts: they have a leading zero, a phone's plus, or too many digits.
    flags: int = 0
    dates: int = 0
    day_first: int = 0  # Dates that fit this order only.
    month_first: int = 0
    ambiguous: int = 0
    timed: int = 0
    zoned: int = 0
    finer: int = 0  # Spellings of times finer than a microsecond.
    markers: set[str] = field(default_factory=set)  # The default markers that stand in the column.
    offsets: set[str] = field(default_factory=set)
    types: set[pl.DataType | None] = field(default_factory=set)  # None for a CSV file.

    def add(self, other: "Evidence") -> None:
        values = astuple(other)
        for name, theirs in compress(zip(_FIELDS, values, strict=True), values):
            mine = getattr(self, name)
            setattr(self, name, mine | theirs if isinstance(mine, set) else mine + theirs)


_FIELDS = Evidence.__struct_fields__
# The evidence in CSV cells and, if floats, times or codes hold all that they say, those.
Weighed = tuple[Evidence, Held | None]


def weigh_text(text: pl.Series, declared: Meaning, mark: Mark) -> Weighed:
    return weigh_texts([text], declared, mark)[0]


def weigh_texts(columns: Sequence[pl.Series], declared: Meaning, mark: Mark) -> list[Weighed]:
    """For CSV columns of one length. Short ones are put end to end, because each call has a cost."""
    found = {at: own for at, text in enumerate(columns) if (own := _weigh_wordy(text, declared, mark))}
    rest = [at for at in range(len(columns)) if at not in found]
    count = max(_STACK_CELLS // max(len(columns[0]), 1), 1)
    for start in range(0, len(rest), count):
        stack = rest[start : start + count]
        found.update(zip(stack, _weigh_stack([columns[at] for at in stack], declared, mark), strict=True))
    return [found[at] for at in range(len(columns))]


def weigh_parsed(numbers: Held, whole: bool) -> Evidence:
    """For CSV cells that were all plain numbers. They are all `whole`, or the column has shown a fraction."""
    count = len(numbers) - gap_count(numbers)
    return Evidence(count, count, count * whole, types={None})


def weigh_typed(cells: Held, declared: Meaning, as_dates: bool) -> Evidence:
    """The evidence in a Parquet column. Its text is text, unless a step reads it as dates."""
    values = cells.in_use().levels if isinstance(cells, Coded) else as_series(cells)
    dtype, count = values.dtype, len(cells) - gap_count(cells)
    found = Evidence(cells=count, types=set() if dtype == pl.Null else {dtype})
    if dtype.is_numeric():
        found.numbers, found.integers = count, count * dtype.is_integer()
    elif dtype == pl.Boolean:
        found.flags = count
    elif dtype == pl.Date or isinstance(dtype, pl.Datetime):
        zone = getattr(dtype, "time_zone", None)
        found.dates, found.timed, found.zoned = count, count * (dtype != pl.Date), count * bool(zone)
        found.offsets = {zone} if zone else set()
    elif dtype == pl.String:
        text = values.str.strip_chars()
        found.markers = held_markers(text)
        if as_dates:
            _weigh_dates(found, dates.parse_dates(text.unique(), declared.dates))
            found.dates = 0
    return found


def judge(found: Evidence, declared: Meaning, kind: Kind | None) -> Meaning:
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
    padded = kind == "number" and found.codes > 0
    return replace(declared, type=kind, stored=stored, levels=levels, dates=order, padded=padded)


def held_markers(text: pl.Series) -> set[str]:
    return set(text.filter(text.is_in(MARKERS)).unique())


def _weigh_wordy(text: pl.Series, declared: Meaning, mark: Mark) -> Weighed | None:
    """A shorter way to the same evidence, for cells that are all dates of one spelling, or hold no number."""
    first = next((cell for cell in text.head(8).to_list() if cell), "0")
    if not (first[0].isalpha() or dates.is_fixed_width(first)):
        return None
    found = Evidence(types={None})
    if not first[0].isalpha():
        read = dates.parse_dates(text, declared.dates)
        _weigh_dates(found, read)
        found.cells = found.dates
        if mask(text.str.len_bytes() > 26).any():
            found.finer = int(text.str.contains(dates.FINER).sum())
        if found.dates < text.count() or declared.missing:
            return None
        is_iso = read.day_first is read.month_first and not (declared.dates or found.zoned or found.finer)
        return found, read.day_first if is_iso else None
    compact = coded_text(text)
    codes = compact if isinstance(compact, Coded) else None
    if not (
        declared.missing
        or declared.dates
        or (codes.levels if codes else text).str.contains(_MAY_BE_MORE).any()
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


def _distinct(text: pl.Series | Coded) -> pl.DataFrame:
    if isinstance(text, Coded):
        return pl.DataFrame({"word": text.levels, "count": text.counts()}).drop_nulls()
    return text.drop_nulls().rename("word").value_counts()


def _weigh_words(found: Evidence, words: pl.DataFrame, declared: Meaning, mark: Mark) -> None:
    found.markers = held_markers(words["word"])
    words = words.filter(~is_marker(words["word"], declared))
    if not words.height:
        return
    word, count = words["word"], words["count"].to_numpy()
    found.cells += int(count.sum())
    found.flags = int(count[mask(word.str.contains("(?i)^(?:true|false)$"))].sum())
    if not _has_digits(word):
        return
    if mark == "either":
        found.numbers += int(count[mask(fits_both_marks(word))].sum())
    _weigh_dates(found, dates.parse_dates(word, declared.dates), count)
    if found.dates:
        found.finer = int(word.str.contains(dates.FINER).sum())


def _weigh_stack(columns: Sequence[pl.Series], declared: Meaning, mark: Mark) -> Iterator[Weighed]:
    text, rows = pl.concat(columns), len(columns[0])
    if declared.missing:
        text = text.set(text.is_in(declared.missing), None)
    numbers = parse_numbers(text, mark)
    values = floats(numbers).reshape(len(columns), rows)
    largest = np.fmax.reduce(np.abs(values), axis=1, initial=0)
    counts = np.stack(_count_numbers(text, values, mark, largest), axis=1).tolist()
    for at, (count, integers, codes) in enumerate(counts):
        found, own = Evidence(count, count, integers, codes, types={None}), text.slice(at * rows, rows)
        if count + own.null_count() < rows:
            _weigh_words(found, _distinct(own.filter(np.isnan(values[at]))), declared, mark)
        # With no decimal mark to go by, only whole numbers can be spelt again without raising a doubt.
        spellable = mark != "either" or integers == count
        is_exact = largest[at] < EXACT_INTEGERS and not codes and spellable and found.cells == count
        yield found, values[at] if is_exact else None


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


def _weigh_dates(found: Evidence, read: dates.Dates, count: Integers | None = None) -> None:
    if count is None and read.day_first is read.month_first and not read.offset.count():  # Plain ISO.
        found.dates = read.day_first.count()
        found.timed = int((read.day_first.to_physical() % _DAY != 0).sum())
        return
    count = np.ones(len(read.offset), np.int64) if count is None else count
    by_day, by_month = mask(read.day_first.is_not_null()), mask(read.month_first.is_not_null())
    found.dates = int(count[by_day | by_month].sum())
    if not found.dates:
        return
    found.day_first = int(count[by_day & ~by_month].sum())
    found.month_first = int(count[by_month & ~by_day].sum())
    found.ambiguous = int(count[mask(read.ambiguous())].sum())
    found.timed = int(count[mask(read.day_first.fill_null(read.month_first).to_physical() % _DAY != 0)].sum())
    found.zoned = int(count[mask(read.offset.is_not_null())].sum())
    found.offsets = {dates.offset_name(minutes) for minutes in read.offset.drop_nulls().unique()}


def _native_kind(dtype: pl.DataType) -> Kind:
    if dtype.is_numeric():
        return "number"
    if dtype == pl.Date or isinstance(dtype, pl.Datetime):
        return "date"
    return "flag" if dtype == pl.Boolean else "text" if dtype == pl.String else "other"


def _spelt_kind(found: Evidence) -> Kind:
    if any(dtype is not None and _native_kind(dtype) == "other" for dtype in found.types):
        return "other"
    most = _MOST_PERCENT * found.cells // 100
    if found.numbers > most and not found.codes:
        return "number"
    return "date" if found.dates > most else "flag" if found.flags > most else "text"


def _are_storable_dates(found: Evidence, order: str | None) -> bool:
    """Others go out as text, which guesses nothing and loses nothing."""
    return bool(order or not found.ambiguous) and found.zoned in (0, found.dates) and not found.finer


def _day_order(found: Evidence) -> str | None:
    """The order that the column shows. A few strays against it are bad values; more leave it open."""
    most = _MOST_PERCENT * (found.day_first + found.month_first) // 100
    return "day-first" if found.day_first > most else "month-first" if found.month_first > most else None
