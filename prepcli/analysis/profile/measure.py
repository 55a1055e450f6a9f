"""Computes the statistics of each column."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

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
from prepcli.data.column_data import ColumnData, ColumnLike, DictionaryEncoded
from prepcli.data.row_sizes import copied
from prepcli.data.schema import Column
from prepcli.data.values.dates import TIME
from prepcli.data.values.numbers import EXACT_INTEGERS
from prepcli.data.values.parse import declared_missing
from prepcli.data.values.read_as import ReadAs
from prepcli.data.values.text import iso_text
from prepcli.data.values.type_inference import TypeCounts
from prepcli.engine import Query, Survey
from prepcli.stats.aggregation import Fitting, aggregate, concat_lists, sample, total
from prepcli.stats.counts import row_counts
from prepcli.stats.moments import Moments, is_rounding_error, merge_moments, moments_of
from prepcli.stats.quantiles import count_below, count_sorted, quantiles

ENDS = 4  # The lowest and highest values that are kept, since missing-value markers tend to be there.


class TopValues(NamedTuple):
    """The most frequent values, and the lowest and highest ones, sorted by value."""

    counts: Sequence[tuple[Any, int]] = ()
    distinct: int = 0
    size: int = 0  # The number of non-missing values.

    def most_frequent(self, most: int) -> list[tuple[Any, int]]:
        return sorted(self.counts, key=lambda pair: -pair[1])[:most]


class ColumnStats:
    """A column's profile, with the further statistics that suspects and suggestions are based on."""

    def __init__(
        self, column: Column, top: TopValues, numbers: NumberProfile | None = None, in_order: bool = False
    ) -> None:
        """A date column has `numbers` too. They are microseconds, and `whole` if there is no time of day."""
        self.column, self.name, self.top = column, column.name, top
        self.numbers, self.in_order = numbers, in_order
        self.size, self.distinct = top.size, top.distinct  # Of the non-missing values.
        self.unparsed: TopValues | None = None  # The values that are not of its type or `partial_type`.
        self.profile = ColumnProfile(column.name, column.kind, gaps=0, bad=0, distinct=None)
        common = top.most_frequent(_KEPT_CATEGORIES)
        names = [str(bool(value)).lower() if column.kind == "flag" else value for value, _ in common]
        if numbers and column.kind == "date":
            times = pl.Series(np.array([numbers.min, numbers.max, *names], int)).cast(TIME)
            first, last, *names = iso_text(times)
            histogram = Histogram([edge / 1e6 for edge in numbers.histogram.edges], numbers.histogram.counts)
            self.profile.dates = DateProfile(first, last, not numbers.whole, in_order, histogram)
        elif numbers:
            self.profile.numbers, names = numbers, [number_text(value) for value, _ in common]
        self.categories = list(map(CategoryCount, names, (count for _, count in common)))


_KEPT_CHARACTERS = 500


def _shortened(column: ColumnLike) -> ColumnData:
    """The column with the end of each long text replaced by a hash, which keeps the values distinct."""
    column = ColumnData.of(column)
    if isinstance(column, DictionaryEncoded):
        return column.with_dictionary(_shortened(column.dictionary).series())
    if column.dtype != pl.String or not ((text := column.series()).str.len_bytes() > _KEPT_CHARACTERS).any():
        return column
    short = text.str.head(_KEPT_CHARACTERS) + text.hash().cast(pl.String)
    return ColumnData(copied(short.zip_with(text.str.len_chars() > _KEPT_CHARACTERS, text)))


def _without_hash(value: Any) -> Any:
    is_long = isinstance(value, str) and len(value) > _KEPT_CHARACTERS
    return value[:_KEPT_CHARACTERS] + "..." if is_long else value


def _frequencies(pick: Callable[[Batch], ColumnLike], most: int) -> Fitting[TopValues]:
    """Count values in bounded memory, and keep the `most` most frequent and those at each end."""

    def prune(found: pl.DataFrame) -> pl.DataFrame:
        """Sum the discarded values up in one null row, whose `values` says how many were distinct."""
        found = found.drop_nulls().with_columns(values=pl.lit(1, pl.Int64))
        tops = found.top_k(most, by=["count", "value"], reverse=[False, True])
        kept = pl.concat([tops, found.top_k(ENDS, by="value"), found.bottom_k(ENDS, by="value")]).unique()
        rest = found.select("count", "values").sum() - kept.select("count", "values").sum()
        return pl.concat([kept, rest], how="diagonal")

    found = yield from row_counts(lambda batch: {"value": _shortened(pick(batch))}, prune)
    if "values" not in found.columns:
        found = found.drop_nulls().with_columns(values=1)
    known = found.drop_nulls().sort("value")
    top = _top(known["value"], known["count"].to_numpy(), most)
    return top._replace(distinct=int(found["values"].sum()), size=int(found["count"].sum()))


def _top(values: pl.Series, counts: Integers, most: int) -> TopValues:
    """Of sorted distinct values, keep the most frequent and the ends. Ties go to the smallest value."""
    kept = np.ones(len(counts), bool)
    if len(counts) > most:
        least = np.sort(counts)[-most]
        kept = counts > least
        kept[np.flatnonzero(counts == least)[: most - np.count_nonzero(kept)]] = True
        kept[:ENDS] = kept[-ENDS:] = True
    pairs = zip(map(_without_hash, values.filter(kept)), counts[kept].tolist(), strict=True)
    return TopValues(list(pairs), len(counts), int(counts.sum()))


DAY = 86_400_000_000
_BINS = 20
_KEPT_NUMBERS = 50
_QUARTILES = [0.25, 0.5, 0.75]


class _Part(NamedTuple):
    """What one partition adds to the statistics of a number or date column."""

    moments: Moments
    cubes: float  # The sum of cubed deviations from its own mean.
    whole: bool
    in_order: bool
    values: Floats  # Only if the whole column fits in memory.


def _measure_part(unit: int, keep: bool, batch: Batch) -> list[_Part]:
    if not len(values := _values(batch)):
        return []
    moments = moments_of(values)
    centred = values - moments.mean[0]
    whole = all((np.floor(some / unit) * unit == some).all() for some in (values[:32], values))
    in_order = not (values[1:] < values[:-1]).any()
    return [_Part(moments, (centred * centred) @ centred, whole, in_order, values if keep else np.zeros(0))]


def _number_stats(context: Context) -> Fitting[ColumnStats]:
    """Measure a number or date column. It is sorted once if it fits in memory, or else takes more passes."""
    column = context.column
    unit, fits = DAY if column.kind == "date" else 1, context.rows <= context.max_values
    if not (parts := (yield from aggregate(partial(_measure_part, unit, fits), concat_lists))):
        return ColumnStats(column, TopValues())
    size, mean, squares, low, high = (each[0] for each in merge_moments([part.moments for part in parts]))
    own = Moments(*map(np.concatenate, zip(*(part.moments for part in parts), strict=True)))
    shifts = own.mean - mean
    cubes = sum(part.cubes for part in parts) + (3 * shifts * own.squares + shifts**3 * own.size).sum()
    whole = all(part.whole for part in parts)
    in_order = all(part.in_order for part in parts) and bool((own.high[:-1] <= own.low[1:]).all())
    every = np.concatenate([part.values for part in parts])
    parts.clear()
    if fits:
        every.sort()
        starts = np.flatnonzero(np.append(True, every[1:] != every[:-1]))
        top = _top(pl.Series(every[starts]), np.diff(starts, append=len(every)), _KEPT_NUMBERS)
        middle = np.quantile(every, _QUARTILES)
    else:
        top = yield from _frequencies(lambda batch: pl.Series(_values(batch)), _KEPT_NUMBERS)
        middle = (yield from quantiles(context, _QUARTILES, pick=_values))[:, 0]
    q1, median, q3 = np.nan_to_num(middle).clip(low, high).tolist()
    edges = _edges(low, high, unit if whole else None)
    # With no spread between the quartiles there are no outliers, as in the `outliers` step.
    reach = np.array([1.5, 3]) * (q3 - q1 or np.inf)
    pivots = np.concatenate([q1 - reach, q3 + reach, [0], edges[1:-1]])
    below, up_to = count_sorted(every, pivots) if fits else (yield from count_below(_values, pivots))
    outliers, far_outliers = (below[:2] + int(size) - up_to[2:4]).tolist()
    deviation = np.sqrt(squares / size)
    is_constant = is_rounding_error(deviation, mean) and np.isfinite(deviation)
    numbers = NumberProfile(
        min=float(low),
        q1=q1,
        median=median,
        q3=q3,
        max=float(high),
        mean=_finite(mean),
        deviation=_finite(deviation),
        skew=0.0 if is_constant else _finite(cubes / size / deviation**3),
        zeros=int(up_to[4] - below[4]),
        whole=whole,
        outliers=outliers,
        far_outliers=far_outliers,
        histogram=Histogram(edges.tolist(), np.diff(below[5:], prepend=0, append=int(size)).tolist()),
    )
    return ColumnStats(column, top, numbers, in_order)


def _values(batch: Batch) -> Floats:
    return present(floats(batch.column.to_physical())) + 0.0  # No -0.0.


def _edges(low: float, high: float, unit: int | None) -> Floats:
    """Histogram edges. Integers get bins of an integer width, so that each bin covers as many values."""
    if unit and max(-low, high) < 2**53:
        width = math.ceil(((high - low) / unit + 1) / _BINS) * unit
        return low + width * np.arange((high - low) // width + 2)
    shares = np.linspace(0, 1, _BINS + 1 if low < high else 2)
    return np.maximum.accumulate((low * (1 - shares) + high * shares).clip(low, high))


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


_SEPARATORS = "|;,"
_SAMPLE = 1000
_LONGEST = 5000  # The characters of a value that are examined.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"


def _text_profile(context: Context) -> Fitting[TextProfile]:
    """Describe a sample of the non-missing values."""

    def start(batch: Batch) -> list[pl.Series]:
        text = batch.column
        return [copied(text.str.head(_LONGEST)) if (text.str.len_bytes() > _LONGEST).any() else text]

    (text,) = yield from sample(context, _SAMPLE, start, skip_missing=True)
    return TextProfile(
        characters=_mean(text.str.len_chars()),
        words=_mean(text.str.count_matches(r"\S*\p{L}\w\S*")),
        separator=next((each for each in _SEPARATORS if _are_tags(text, each)), None),
        markup=_mean(text.str.contains(r"https?://|</?[a-z][^<>]*>")) >= 0.02,
        unspaced=_mean(text.str.contains(_UNSPACED)) > 0.5,
    )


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


def measure_columns(survey: Survey) -> dict[str, ColumnStats]:
    """Compute the statistics of every input column."""
    columns, every = list(survey.inputs.values()), dict[str, ColumnStats]()
    # Take as many columns at a time as can be sorted in memory. If none can, a few share their passes.
    step = survey.workspace.max_values // len(survey) or _FEW_COLUMNS
    for some in (columns[start : start + step] for start in range(0, len(columns), step)):
        every |= survey.ask({c.name: Query(_column_stats, [(c.name, READ_AS[c.kind])]) for c in some})

    # Few columns have values that cannot be parsed, so only those are read as text too.
    with_bad_values, queries = {name for name, _ in survey.bad_value_log.counts()}, {}
    for name, kind in ((column.name, column.kind) for column in columns):
        read_as = partial_type(survey.loaded.type_counts[name]) if kind == "text" else None
        if read_as or name in with_bad_values:
            queries[name] = Query(_count_unparsed, [(name, "text"), (name, read_as or READ_AS[kind])])
    unparsed = survey.ask(queries)
    # Floats merge long codes that differ in their last digits.
    long = [name for name, each in every.items() if _has_long_integers(each)]
    for name, exact in survey.ask({n: Query(_category_stats, [(n, "category")]) for n in long}).items():
        every[name].distinct, every[name].categories = exact.distinct, exact.categories
    for name, each in every.items():
        each.unparsed, profile = unparsed.get(name), each.profile
        profile.distinct = None if profile.type == "other" else each.distinct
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
    if column.kind == "other":
        return ColumnStats(column, TopValues(size=(yield from total(lambda batch: batch.column.count()))))
    found = yield from (_category_stats if column.kind in ("text", "flag") else _number_stats)(context)
    if column.kind == "text" and found.size:
        found.profile.text = yield from _text_profile(context)
    return found


def _has_long_integers(each: ColumnStats) -> bool:
    numbers = each.profile.numbers
    is_float = (each.column.schema.stored or "").startswith("float")
    return numbers is not None and not is_float and max(-numbers.min, numbers.max) >= EXACT_INTEGERS


def _category_stats(context: Context) -> Fitting[ColumnStats]:
    top = yield from _frequencies(lambda batch: batch.column_data, _KEPT_CATEGORIES)
    return ColumnStats(context.column, top)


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
