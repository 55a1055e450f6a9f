"""Computes the statistics of each column."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import reduce
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from prepcli.analysis.profile.result import (
    CategoryCount,
    ColumnProfile,
    DateProfile,
    Histogram,
    NumberProfile,
    TextProfile,
)
from prepcli.data.arrays import Floats, Integers, floats, present
from prepcli.data.batch import Batch, Context
from prepcli.data.column_data import ColumnLike
from prepcli.data.schema import Column
from prepcli.data.values.dates import TIME
from prepcli.data.values.numbers import EXACT_INTEGERS
from prepcli.data.values.parse import declared_missing
from prepcli.data.values.read_as import ReadAs
from prepcli.data.values.text import iso_text
from prepcli.data.values.type_inference import TypeCounts
from prepcli.engine import Query, Survey
from prepcli.stats.aggregation import Fitting, aggregate, concat_lists, total
from prepcli.stats.counts import row_counts
from prepcli.stats.moments import Moments, is_rounding_error, moments_of
from prepcli.stats.quantiles import quantiles

ENDS = 4  # The lowest and highest values that are kept, since missing-value markers tend to be there.


class TopValues(NamedTuple):
    """The most frequent values, and the lowest and highest ones, sorted by value."""

    values: NDArray[Any]
    counts: Integers
    distinct: int
    size: int  # The number of non-missing values.

    def most_frequent(self, most: int) -> list[tuple[Any, int]]:
        places = np.argsort(-self.counts, kind="stable")[:most]
        return list(zip(self.values[places].tolist(), self.counts[places].tolist(), strict=True))


def _frequencies(pick: Callable[[Batch], ColumnLike], most: int) -> Fitting[TopValues]:
    """Count values in bounded memory, and keep the `most` most frequent and those at each end."""

    def prune(found: pl.DataFrame) -> pl.DataFrame:
        """Sum the discarded values up in one null row, whose `values` says how many were distinct."""
        found = found.drop_nulls().with_columns(values=pl.lit(1, pl.Int64))
        tops = found.top_k(most, by=["count", "value"], reverse=[False, True])
        kept = pl.concat([tops, found.top_k(ENDS, by="value"), found.bottom_k(ENDS, by="value")]).unique()
        rest = found.select("count", "values").sum() - kept.select("count", "values").sum()
        return pl.concat([kept, rest], how="diagonal")

    found = yield from row_counts(lambda batch: {"value": pick(batch)}, prune)
    if "values" not in found.columns:
        found = found.drop_nulls().with_columns(values=1)
    known = found.drop_nulls().sort("value")
    counts = known["count"].to_numpy()
    kept = _positions_to_keep(counts, most)
    distinct, size = int(found["values"].sum()), int(found["count"].sum())
    return TopValues(known["value"].gather(kept).to_numpy(), counts[kept], distinct, size)


def _frequencies_of_sorted(values: Floats, most: int) -> TopValues:
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    counts = np.diff(starts, append=len(values))
    kept = _positions_to_keep(counts, most)
    return TopValues(values[starts[kept]], counts[kept], len(starts), len(values))


def _positions_to_keep(counts: Integers, most: int) -> Integers:
    """The positions of the highest counts, and of the ends. Ties go to the smallest value."""
    if len(counts) <= most:
        return np.arange(len(counts))
    least = np.sort(counts)[-most]
    above = np.flatnonzero(counts > least)
    tied = np.flatnonzero(counts == least)[: most - len(above)]
    ends = np.arange(-ENDS, ENDS) % len(counts)
    return np.unique(np.concatenate([above, tied, ends]))


DAY = 86_400_000_000
_BINS = 20
_KEPT_NUMBERS = 50
_QUARTILES = [0.25, 0.5, 0.75]


class Distribution(NamedTuple):
    """The statistics of a number or date column. Dates are microseconds, and `whole` without a time."""

    numbers: NumberProfile
    frequencies: TopValues
    in_order: bool


class _Sums(NamedTuple):
    """The statistics that can be merged from one partition to the next."""

    moments: Moments
    cubes: float  # Of the deviations from the mean.
    whole: bool
    in_order: bool

    def merged(self, other: "_Sums") -> "_Sums":
        a, b = self.moments, other.moments
        size, delta = np.maximum(a.size + b.size, 1), b.mean - a.mean
        shift = delta**3 * a.size * b.size * (a.size - b.size) / size**2
        shift += 3 * delta * (a.size * b.squares - b.size * a.squares) / size
        in_order = self.in_order and other.in_order and bool(a.high[0] <= b.low[0])
        return _Sums(a.merged(b), self.cubes + other.cubes + shift[0], self.whole and other.whole, in_order)


def _distribution(context: Context) -> Fitting[Distribution | None]:
    """Measure a number or date column, or return None if it has no values.

    A column that fits in memory is sorted once. Otherwise more passes give the same result.
    """
    unit, fits = DAY if context.column.kind == "date" else 1, context.rows <= context.max_values

    def measure(batch: Batch) -> list[tuple[_Sums, Floats]]:
        values = present(_values(batch))
        return [(_sums(values, unit), values if fits else np.zeros(0))]

    results = yield from aggregate(measure, concat_lists)
    sums = reduce(_Sums.merged, (own for own, _ in results))
    every = np.concatenate([values for _, values in results])
    results.clear()
    size, mean, squares, low, high = (each[0] for each in sums.moments)
    if not size:
        return None
    if fits:
        every.sort()
        found, middle = _frequencies_of_sorted(every, _KEPT_NUMBERS), np.quantile(every, _QUARTILES)
    else:
        found = yield from _frequencies(lambda batch: pl.Series(present(_values(batch))), _KEPT_NUMBERS)
        middle = (yield from quantiles(context, _QUARTILES, pick=_values))[:, 0]
    q1, median, q3 = np.nan_to_num(middle).clip(low, high).tolist()
    edges = _edges(low, high, unit if sums.whole else None)
    # With no spread between the quartiles there are no outliers, as in the `outliers` step.
    reach = np.array([1.5, 3]) * (q3 - q1 or np.inf)
    above = np.nextafter(np.append(q3 + reach, 0), np.inf)
    pivots = np.concatenate([q1 - reach, [0], above, edges[1:-1]])
    below = np.searchsorted(every, pivots) if fits else (yield from _count_below(pivots))
    outliers, far_outliers = (below[:2] + int(size) - below[3:5]).tolist()
    deviation = np.sqrt(squares / size)
    skew = (
        0.0
        if is_rounding_error(deviation, mean) and np.isfinite(deviation)
        else sums.cubes / size / deviation**3
    )
    numbers = NumberProfile(
        min=float(low),
        q1=q1,
        median=median,
        q3=q3,
        max=float(high),
        mean=_finite(mean),
        deviation=_finite(deviation),
        skew=_finite(skew),
        zeros=int(below[5] - below[2]),
        whole=sums.whole,
        outliers=outliers,
        far_outliers=far_outliers,
        histogram=Histogram(edges.tolist(), np.diff(below[6:], prepend=0, append=int(size)).tolist()),
    )
    return Distribution(numbers, found, sums.in_order)


def _values(batch: Batch) -> Floats:
    column = batch.column
    return floats(column if column.dtype == pl.Float64 else column.to_physical()) + 0.0  # No -0.0.


def _sums(values: Floats, unit: int) -> _Sums:
    def is_whole(some: Floats) -> bool:
        return bool((np.floor(some / unit) * unit == some).all())

    moments = moments_of(values)
    centred = values - moments.mean[0]
    whole = is_whole(values[:32]) and is_whole(values)
    return _Sums(moments, float((centred * centred) @ centred), whole, not (values[1:] < values[:-1]).any())


def _edges(low: float, high: float, unit: int | None) -> Floats:
    """Histogram edges. Integers get bins of an integer width, so that each bin covers as many values."""
    if unit and max(-low, high) < 2**53:
        width = math.ceil(((high - low) / unit + 1) / _BINS) * unit
        return low + width * np.arange((high - low) // width + 2)
    shares = np.linspace(0, 1, _BINS + 1 if low < high else 2)
    return np.maximum.accumulate((low * (1 - shares) + high * shares).clip(low, high))


def _count_below(pivots: Floats) -> Fitting[Integers]:
    def measure(batch: Batch) -> Integers:
        return np.searchsorted(np.sort(present(_values(batch))), pivots)

    return aggregate(measure, lambda results: np.sum(results, axis=0))


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


_SEPARATORS = "|;,"
_SAMPLE = 1000
_LONGEST = 5000  # The characters of a value that are examined.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_SERIES = re.compile(r"(?<=[a-z])[A-Z]$|(?<=[ _-])\w$")  # FuseA and FuseP, or "group a" and "group b".
_TYPO_LENGTH, _TYPO_RATIO, _TYPO_CANDIDATES = 5, 10, 50


def _text_profile(context: Context) -> Fitting[TextProfile | None]:
    """Describe evenly spaced non-missing values. A sample of rows could have none of a sparse column's."""
    share = _SAMPLE / context.rows

    def measure(batch: Batch) -> list[pl.Series]:
        text = batch.column.drop_nulls()
        return [text.gather_every(max(int(len(text) / max(share * len(batch), 1)), 1))]

    text = pl.concat((yield from aggregate(measure, concat_lists))).str.head(_LONGEST)
    if text.is_empty():
        return None
    return TextProfile(
        characters=_mean(text.str.len_chars()),
        words=_mean(text.str.count_matches(r"\S*\p{L}\w\S*")),
        separator=next((each for each in _SEPARATORS if _are_tags(text, each)), None),
        markup=_mean(text.str.contains(r"https?://|</?[a-z][^<>]*>")) >= 0.02,
        unspaced=_mean(text.str.contains(_UNSPACED)) > 0.5,
    )


def spelling_variants(categories: Sequence[CategoryCount]) -> list[list[CategoryCount]]:
    """Groups of categories that differ only in letter case, accents, or the separators between words."""
    text = pl.Series([category.value for category in categories], dtype=pl.String).str.to_lowercase()
    folded = text.str.normalize("NFD").str.replace_all(r"(\p{Latin})\p{Mn}+", "$1")
    # Punctuation beside digits or at the end is significant, as in 1.5 and 15, or A and A-.
    folded = folded.str.replace_all(r"(\p{L})(?:[\s._-]+(\p{L})|\.$)", "$1$2").str.replace_all(r"\s+", " ")
    groups = defaultdict(list)
    for key, category in zip(folded, categories, strict=True):
        groups[key].append(category)
    return [group for group in groups.values() if len(group) > 1]


def likely_typos(categories: Sequence[CategoryCount]) -> list[list[CategoryCount]]:
    """Pairs of a common category and a much rarer one that differs from it by about one letter."""
    words = [category for category in categories if _TYPO_LENGTH <= len(category.value) <= 60]
    words = [category for category in words if not any(map(str.isdigit, category.value))]
    pairs: dict[str, list[CategoryCount]] = {}
    for common in words[:_TYPO_CANDIDATES]:
        matcher = SequenceMatcher(b=common.value.lower())
        for rare in words:
            if rare.count * _TYPO_RATIO > common.count or abs(len(rare.value) - len(common.value)) > 1:
                continue
            if _SERIES.sub("", rare.value) == _SERIES.sub("", common.value):
                continue
            matcher.set_seq1(rare.value.lower())
            least = 1 - 2.01 / (len(rare.value) + len(common.value))
            if matcher.quick_ratio() >= least and matcher.ratio() >= least:
                pairs.setdefault(rare.value, [common, rare])
    return list(pairs.values())


def _are_tags(text: pl.Series, separator: str) -> bool:
    """Whether the values are lists of short items that recur in many combinations."""
    if _mean(text.str.contains(separator, literal=True)) < 0.25:
        return False
    pieces = text.str.split(separator).explode().str.strip_chars()
    return pieces.n_unique() < 0.75 * text.n_unique() and _mean(pieces.str.count_matches(r"\S+")) <= 3


def _mean(values: pl.Series) -> float:
    return cast(float, values.mean())


_TOP = 10
_FEW_COLUMNS = 8
_KEPT_CATEGORIES, _KEPT_UNPARSED = 1000, 50
READ_AS: dict[str, ReadAs] = {
    "number": "number",
    "date": "date",
    "flag": "flag",
    "text": "code",
    "other": "key",
}


@dataclass
class ColumnStats:
    """A column's profile, with the further statistics that suspects and suggestions are based on."""

    profile: ColumnProfile
    column: Column
    size: int = 0  # The number of non-missing values.
    categories: list[CategoryCount] = field(default_factory=list)  # More of them than `profile.top` has.
    distribution: Distribution | None = None
    unparsed: TopValues | None = None  # The values that are not of its type, or of its `partial_type`.


def measure_columns(survey: Survey) -> dict[str, ColumnStats]:
    """Compute the statistics of every input column."""
    columns, every = list(survey.inputs.values()), dict[str, ColumnStats]()
    # Take as many columns at a time as can be sorted in memory. If none can, a few share their passes.
    step = survey.workspace.max_values // len(survey) or _FEW_COLUMNS
    for some in (columns[start : start + step] for start in range(0, len(columns), step)):
        queries = {(c.name, "stats"): Query(_column_stats, [(c.name, READ_AS[c.kind])]) for c in some}
        queries |= {
            (c.name, "text"): Query(_text_profile, [(c.name, "code")]) for c in some if c.kind == "text"
        }
        found = survey.ask(queries)
        for name in (column.name for column in some):
            every[name] = found[name, "stats"]
            every[name].profile.text = found.get((name, "text"))

    # Few columns have values that cannot be parsed, so only those are read as text too.
    with_bad_values, queries = {name for name, _ in survey.bad_value_log.counts()}, {}
    for name, each in every.items():
        kind = each.column.kind
        read_as = partial_type(survey.loaded.type_counts[name]) if kind == "text" else None
        if read_as or name in with_bad_values:
            queries[name, "unparsed"] = Query(
                _count_unparsed, [(name, "text"), (name, read_as or READ_AS[kind])]
            )
        if _has_long_integers(each):  # Floats merge long codes that differ in their last digits.
            queries[name, "exact"] = Query(_count_categories, [(name, "category")])
    found = survey.ask(queries)
    for name, each in every.items():
        each.unparsed, profile = found.get((name, "unparsed")), each.profile
        if exact := found.get((name, "exact")):
            profile.distinct, each.categories = exact.distinct, _category_counts(exact)
        profile.bad = each.unparsed.size if each.unparsed and profile.type != "text" else 0
        profile.gaps, profile.top = len(survey) - each.size - profile.bad, each.categories[:_TOP]
    return every


def partial_type(type_counts: TypeCounts) -> ReadAs | None:
    """The type that over a fifth of a text column's values can be parsed as, if any."""
    if type_counts.numbers > 0.2 * type_counts.cells and not type_counts.codes:
        return "number"
    return "date" if type_counts.dates > 0.2 * type_counts.cells else None


def number_text(value: float) -> str:
    return repr(value).removesuffix(".0")


def _column_stats(context: Context) -> Fitting[ColumnStats]:
    column = context.column
    profile = ColumnProfile(column.name, column.kind, gaps=0, bad=0, distinct=0)
    if column.kind == "other":
        profile.distinct = None
        return ColumnStats(profile, column, (yield from total(lambda batch: batch.column.count())))
    if column.kind in ("text", "flag"):
        counted = yield from _count_categories(context)
        profile.distinct = counted.distinct
        return ColumnStats(profile, column, counted.size, _category_counts(counted))
    if (found := (yield from _distribution(context))) is None:
        return ColumnStats(profile, column)
    numbers, profile.distinct = found.numbers, found.frequencies.distinct
    values, counts = zip(*found.frequencies.most_frequent(_KEPT_CATEGORIES), strict=True)
    if column.kind == "date":
        times = pl.Series(np.array([numbers.min, numbers.max, *values], int)).cast(TIME)
        first, last, *names = iso_text(times)
        histogram = Histogram([edge / 1e6 for edge in numbers.histogram.edges], numbers.histogram.counts)
        profile.dates = DateProfile(first, last, not numbers.whole, found.in_order, histogram)
    else:
        profile.numbers, names = numbers, list(map(number_text, values))
    categories = list(map(CategoryCount, names, counts))
    return ColumnStats(profile, column, found.frequencies.size, categories, found)


def _has_long_integers(each: ColumnStats) -> bool:
    numbers = each.profile.numbers
    is_float = (each.column.schema.stored or "").startswith("float")
    return numbers is not None and not is_float and max(-numbers.min, numbers.max) >= EXACT_INTEGERS


def _category_counts(found: TopValues) -> list[CategoryCount]:
    return [CategoryCount(value, count) for value, count in found.most_frequent(_KEPT_CATEGORIES)]


def _count_categories(context: Context) -> Fitting[TopValues]:
    def pick(batch: Batch) -> ColumnLike:
        is_boolean = context.column.kind == "flag"
        return batch.column.cast(pl.Boolean).cast(pl.String) if is_boolean else batch.column_data

    return _frequencies(pick, _KEPT_CATEGORIES)


def _count_unparsed(context: Context) -> Fitting[TopValues]:
    schema = context.column.schema

    def pick(batch: Batch) -> pl.Series:
        text, values = batch.columns
        unparsed = text.filter(values.is_null()).drop_nulls()
        if not schema.missing:
            return unparsed
        # A number that is a declared marker is missing, however it is formatted.
        declared = declared_missing(unparsed, schema, "point") | declared_missing(unparsed, schema, "comma")
        return unparsed.filter(~declared)

    return _frequencies(pick, _KEPT_UNPARSED)
