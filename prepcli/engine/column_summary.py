"""The summary of one column: `summarize` chooses bins in train, and `summarize_like` counts in those."""

import math
import re
from collections.abc import Iterator
from operator import add

import numpy as np
import polars as pl
from msgspec import field
from msgspec.structs import replace

from prepcli.data.arrays import Floats, count_missing, count_true, floats, present
from prepcli.data.batch import Batch
from prepcli.data.categories import Categories
from prepcli.data.messages import EXAMPLES, first_examples
from prepcli.engine.train_sample import PlainValues
from prepcli.recipe.state import ColumnSummary

_FEWEST_VALUES = 20  # With fewer, the cuts would be the rows themselves.
_DECILES_AND_TAILS = np.array([0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99])
_DIGITS = 4
_POWERS_OF_TEN = np.array([10.0**power for power in range(309)])
_MANY_ZEROS = 0.2
_CLOSE = 0.1
_MOST_CATEGORIES, _LEAST_COUNT, _LEAST_SHARE = 24, 10, 0.005
_MOST_WORDS, _MOST_CHARACTERS = 4, 60  # What has more is free text.
_DATE = re.compile(r"\d{4}-\d\d\b|\d\d?[/.-]\d\d?[/.-]\d\d")


def summarize(
    values: PlainValues, rows: int, always_changes: bool, lengths: PlainValues | None = None
) -> ColumnSummary:
    """Summarize a sample of train's `rows`. A column that `always_changes`, such as an ID, gets no bins.

    `lengths` are those of text that has been cut short.
    """
    size = values.count() if isinstance(values, pl.Series) else len(present(values))
    if always_changes or size < _FEWEST_VALUES:
        return ColumnSummary(values=size)
    if not isinstance(values, pl.Series):
        return summarize_numbers(values[None], rows)[0]
    counts = values.drop_nulls().alias("category").value_counts()
    category, count = counts["category"], counts["count"].to_numpy()
    words = category.str.count_matches(" ", literal=True).to_numpy() + 1
    is_long = (words > _MOST_WORDS) | (category.str.len_chars().to_numpy() > _MOST_CHARACTERS)
    if 2 * count[is_long].sum() > size:
        own = _lengths(values) if lengths is None else floats(pl.Series(lengths))
        return replace(next(_binned(own[None])), free_text=True, range=None)
    common = counts.filter((count >= max(_LEAST_COUNT, _LEAST_SHARE * size)) & ~is_long).rows()
    kept = dict(sorted(sorted(common, key=lambda pair: (-pair[1], pair[0]))[:_MOST_CATEGORIES]))
    # Dates in a text column differ from file to file, like any others.
    return ColumnSummary(values=size, levels={} if all(map(_DATE.match, kept)) else kept)


def summarize_numbers(matrix: Floats, rows: int) -> list[ColumnSummary]:
    """As `summarize`, for number columns that are the rows of a matrix."""
    sizes, first = matrix.shape[1] - count_missing(matrix), matrix[:, :_FEWEST_VALUES]
    has_bins = sizes >= _FEWEST_VALUES
    for at in np.flatnonzero(has_bins & ((first == np.floor(first)) & (np.abs(first) < 2**63)).all(axis=1)):
        has_bins[at] = not _is_counter(matrix[at], rows)
    binned = _binned(matrix[has_bins])
    return [
        next(binned) if has else ColumnSummary(size)
        for has, size in zip(has_bins, sizes.tolist(), strict=True)
    ]


def _is_counter(numbers: Floats, rows: int) -> bool:
    """Whether whole numbers are serial numbers or clocks: all different, and in order or dense."""
    in_order = (numbers[1:] > numbers[:-1]).all() or (numbers[1:] < numbers[:-1]).all()
    is_dense = numbers.max() < numbers.min() + 3 * rows
    return bool(in_order or (is_dense and (np.diff(np.sort(numbers)) >= 1).all()))


def _binned(matrix: Floats) -> Iterator[ColumnSummary]:
    """The summary of each row, which must have values."""
    ordered, sizes = np.sort(matrix), (matrix.shape[1] - count_missing(matrix))[:, None]
    # Many zeros would take up most of the cuts and hide the other values, so they get just one.
    zeros = count_true(ordered == 0)[:, None]
    zeros *= (_MANY_ZEROS * sizes < zeros) & (zeros < sizes)
    ranks = (_DECILES_AND_TAILS * (sizes - zeros)).astype(np.int64)
    cuts = _rounded(
        np.take_along_axis(ordered, ranks + zeros * (ranks >= count_true(ordered < 0)[:, None]), 1)
    )
    cuts = np.sort(np.hstack([cuts, np.where(zeros, 0.0, cuts[:, :1])]))
    for values, size, own, edges in zip(
        ordered, sizes.ravel().tolist(), cuts.tolist(), _edges(cuts), strict=True
    ):
        up_to = dict(zip(own, values.searchsorted(edges, "right").tolist(), strict=True))
        yield ColumnSummary(size, _range(values[:size]), cuts=list(up_to), up_to=list(up_to.values()))


def _span(cuts: Floats) -> Floats:
    """From the first cut of each row to its last, or infinity if they are equal."""
    with np.errstate(over="ignore"):
        return np.where(cuts[..., -1:] > cuts[..., :1], cuts[..., -1:] - cuts[..., :1], np.inf)


def _rounded(cuts: Floats) -> Floats:
    """Round to a few digits, and to more where the values of a row lie close together far from zero."""
    sizes = np.minimum(np.abs(cuts), _span(cuts))
    is_rounded = (sizes > 1e-300) & (sizes < 1e300)
    # NumPy's own logarithm and power depend on the processor in their last bit.
    logs = np.reshape(list(map(math.log10, np.where(is_rounded, sizes, 1).ravel().tolist())), cuts.shape)
    places = _DIGITS - 1 - np.floor(logs).astype(np.int64)
    power = _POWERS_OF_TEN[np.abs(places)]
    with np.errstate(over="ignore"):
        rounded = np.where(places >= 0, np.rint(cuts * power) / power, np.rint(cuts / power) * power)
    return np.where(is_rounded, rounded, cuts) + 0.0


def _edges(cuts: Floats) -> Floats:
    """The largest value that counts as at most each cut. In float32, 0.1 is a little more than 0.1."""
    with np.errstate(over="ignore"):
        edges: Floats = cuts + np.minimum(np.abs(cuts) * 2**-23, 1e-4 * _span(cuts))
    return edges


def _up_to(ordered: Floats, cuts: list[float]) -> list[int]:
    """How many values are at most each cut."""
    return list(ordered.searchsorted(_edges(np.array(cuts, np.float64)), "right").tolist())


def _range(ordered: Floats) -> tuple[float, float] | None:
    return (float(ordered[0]) + 0.0, float(ordered[-1]) + 0.0) if len(ordered) else None


def _lengths(text: pl.Series) -> Floats:
    return floats(text.str.len_chars())


class NewSummary(ColumnSummary, frozen=True):
    """The summary of a new file's column in train's bins, with what falls in none of them."""

    outside: int = 0  # The values outside train's range.
    # The values that a small change may have moved over each cut, or out of the range.
    just_above: list[int] = field(default_factory=list)
    just_below: list[int] = field(default_factory=list)
    just_outside: int = 0
    examples: list[str] = field(default_factory=list)  # The first of the other categories.

    def merged(self, later: "NewSummary") -> "NewSummary":
        ends = [*(self.range or ()), *(later.range or ())]
        return replace(
            self,
            values=self.values + later.values,
            range=(min(ends), max(ends)) if ends else None,
            up_to=list(map(add, self.up_to, later.up_to)),
            just_above=list(map(add, self.just_above, later.just_above)),
            just_below=list(map(add, self.just_below, later.just_below)),
            just_outside=self.just_outside + later.just_outside,
            levels={name: count + later.levels[name] for name, count in self.levels.items()},
            outside=self.outside + later.outside,
            examples=first_examples(self.examples, later.examples),
        )


def summarize_like(train: ColumnSummary, values: PlainValues, known: Categories | None) -> NewSummary:
    """Count values in train's bins. `known` has the categories of a step that ignores their letter case."""
    if isinstance(values, pl.Series):
        if values.dtype != pl.String or not (train.levels or train.cuts):
            return NewSummary(values=values.count())
        if train.levels:
            return _count_categories(train, values, known)
        values = _lengths(values)
    ordered = np.sort(present(values))
    found = NewSummary(values=len(ordered), up_to=_up_to(ordered, train.cuts) if train.cuts else [])
    if not train.range:
        return found
    low, high = train.range
    inside = _up_to(ordered, [low, high])[1] + _up_to(-ordered[::-1], [-high, -low])[1] - len(ordered)
    margins = _margins([low, *train.cuts, high])
    cuts, rank = np.array(train.cuts), ordered.searchsorted
    with np.errstate(over="ignore"):
        above = rank(cuts + margins[1:-1], "right") - found.up_to
        below = rank(cuts) - rank(cuts - margins[1:-1])
        close = rank(high + margins[-1], "right") - rank(low - margins[0])
    return replace(
        found,
        range=_range(ordered),
        outside=len(ordered) - inside,
        just_above=above.clip(0).tolist(),
        just_below=below.tolist(),
        just_outside=max(int(close) - inside, 0),
    )


def _margins(points: list[float]) -> Floats:
    """What is a small change to each point: small beside the way to the nearest other, and beside itself."""
    with np.errstate(all="ignore"):
        distances = np.abs(np.subtract.outer(points, points))
        # A cut is rounded, so it may differ a little from the end of the range that it stands for.
        nearest = np.where(distances > 10.0**-_DIGITS * 5 * np.ptp(points), distances, np.inf).min(axis=1)
        margins = _CLOSE * np.minimum(nearest, np.maximum(np.abs(points), 0.01 * nearest))
    return np.where(np.isfinite(margins), margins, 0)


def _count_categories(train: ColumnSummary, text: pl.Series, known: Categories | None) -> NewSummary:
    distinct = text.drop_nulls().to_frame("category").group_by("category", maintain_order=True).len()
    categories = distinct["category"].alias("")
    if known is not None:  # Train's own spelling comes first, since a step may hold its terms in lower case.
        matched = known.decode(known.codes(categories, Batch([], np.arange(0)))).fill_null(categories)
        categories = categories.zip_with(categories.is_in(list(train.levels)), matched)
    codes = Categories(train.levels).exact_codes(categories)
    counts = np.bincount(codes[codes >= 0], distinct["len"].to_numpy()[codes >= 0], len(train.levels))
    levels = dict(zip(train.levels, map(int, counts), strict=True))
    return NewSummary(
        values=text.count(), levels=levels, examples=list(categories.filter(codes < 0)[:EXAMPLES])
    )
