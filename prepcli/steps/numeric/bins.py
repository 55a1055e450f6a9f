"""Discretize numbers into bins."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
import polars as pl
from msgspec import Meta
from numpy.typing import NDArray

from prepcli.data.arrays import Floats, set_missing
from prepcli.data.batch import Batch, Context, Event, OutputColumn
from prepcli.data.messages import counted
from prepcli.stats.aggregation import Fitting, Params
from prepcli.stats.moments import Pick, moments, numbers_of
from prepcli.stats.quantiles import quantiles
from prepcli.steps.base import ColumnStep, Traits, Values, require
from prepcli.steps.numeric.tree import Trend, tree_edges

_KMEANS_POINTS, _KMEANS_ROUNDS = 10_000, 300
_MIN_SHARE = 0.05
_FEW_EDGES = 32  # Up to here, comparing with each is quicker than a search.


class BinEdges(Params, frozen=True):
    is_layout = True

    edges: list[float]
    minimum: float | None = None  # The training minimum, if it is the first edge.
    range: tuple[float, float] | None = None  # The training range, if the edges were fitted.

    def __post_init__(self) -> None:
        if not _is_increasing(self.edges) or self.minimum not in (None, *self.edges[:1]):
            raise ValueError("the edges are not in order")

    @classmethod
    def of(cls, minimum: float, maximum: float, edges: Floats) -> "BinEdges":
        distinct = np.unique(edges).tolist()
        return cls(
            distinct, distinct[0] if minimum in distinct[:1] else None, (float(minimum), float(maximum))
        )

    def integer_codes(self) -> dict[str, int]:
        """Edges move in any refit, as a mean does, so only a change in their number changes the codes."""
        return {f"bin {code}": code for code in range(len(self.edges) + 1)}

    def codes(self, values: Floats) -> NDArray[np.int32]:
        """The bin of each value. That of a missing value is arbitrary."""
        edges = np.array(self.edges)
        if self.minimum is not None:
            edges[0] = np.nextafter(edges[0], np.inf)
        return bin_codes(edges, values)


def bin_codes(edges: Floats, values: Floats) -> NDArray[np.int32]:
    """How many of the sorted edges are at most each value."""
    if len(edges) > _FEW_EDGES:
        return np.searchsorted(edges, values, side="right").astype(np.int32)
    codes = np.zeros(len(values), np.uint8)
    for edge in edges:
        codes += (values >= edge).view(np.uint8)
    return codes.astype(np.int32)


class Bin(ColumnStep, frozen=True):
    """Discretize numbers into bins, given as codes from 0 or as `labels`.

    Bins hold equal shares of the training set (`quantile`), are equally wide (`uniform`), or surround the
    centers of clusters (`kmeans`; past 10,000 values, it clusters that many quantiles). Or `edges` gives the
    inner cut points, and nothing is fitted. A value on an edge goes to the upper bin, unless the edge was
    fitted and is the training minimum. Equal edges merge, so there may be fewer bins than requested. Values
    outside the training range go to the end bins, and are counted as clipped.

    `tree` chooses the edges against the target, as a decision tree with at most `bins` leaves does: by
    entropy, or by squared error for a numeric target. It splits at or just above one of 256 quantiles. Each
    bin holds at least `min_share` of the training rows, 0.05 by default. With `monotonic`, the target's mean
    rises or falls from each bin to the next, and `auto` takes the direction that fits better.

    `special` values, such as codes for "no record", are left out of the fit. Each gets a bin of its own,
    after the others and in the order given. Its label is the value, unless `labels` has one for it.
    """

    example = "columns:\n  income: [bin: 4]\n  age: [bin: {edges: [30, 60], labels: [young, middle, old]}]"

    bins: Annotated[int, Meta(ge=2, le=10_000)] = 5
    method: Literal["quantile", "uniform", "kmeans", "tree"] = "quantile"
    edges: Annotated[list[float], Meta(min_length=1)] | None = None
    labels: list[str] | None = None
    special: Annotated[list[float], Meta(min_length=1, max_length=100)] | None = None
    monotonic: Trend | None = None
    min_share: Annotated[float, Meta(ge=0, le=0.5)] | None = None

    def __post_init__(self) -> None:
        count = self.bins if self.edges is None else len(self.edges) + 1
        if self.edges is not None:
            require(_is_increasing(self.edges), "`edges` must go from low to high")
            require(
                self.method == "quantile" and self.bins in (5, count),
                "`bins` and `method` have no use with `edges`",
            )
        require(
            self.method == "tree" or (self.monotonic is None and self.min_share is None),
            "`monotonic` and `min_share` need `method: tree`",
        )
        require(len(set(self._special)) == len(self._special), "a special value is listed twice")
        if self.labels is not None:
            require(
                len(self.labels) in (count, count + len(self._special)),
                f"{count:,} bins need {count:,} labels, not {len(self.labels):,}",
                "`edges` are the inner cut points, with a bin beyond each end" if self.edges else None,
            )
            require(all(label.strip() for label in self.labels), "a label is blank, which is a missing value")

    @property
    def traits(self) -> Traits:
        return Traits(fixed=self.edges is not None, uses_target=self.method == "tree")

    @property
    def _special(self) -> list[float]:
        return self.special or []

    def outputs(self, context: Context) -> list[OutputColumn]:
        return [OutputColumn(context.name, "text" if self.labels else "number")]

    def fit(self, context: Context) -> Fitting[BinEdges]:
        if self.edges is not None:
            return BinEdges(self.edges)
        fitted = BinEdges.of(*(yield from self._edges(context)))
        if (count := len(fitted.edges) + 1) < self.bins:
            text = f"the training values give {counted(count, 'bin')}, not {self.bins:,}"
            if self.labels:
                raise context.error(f"{text}, so the labels do not fit", "ask for fewer, or give `edges`")
            if self.method != "tree":
                context.notice(text)
            elif count == 1:
                context.notice("no split is large enough and tells the target apart, so there is one bin")
        return fitted

    def check(self, context: Context, params: BinEdges) -> None:
        if self.labels and len(params.edges) + 1 != (len(self.edges) + 1 if self.edges else self.bins):
            raise ValueError("its edges do not fit its labels")

    def transform(self, params: BinEdges, batch: Batch) -> list[Values]:
        values = batch.numbers()
        codes, ordinary = params.codes(values), self._ordinary(batch)
        for code, value in enumerate(self._special, len(params.edges) + 1):
            codes[values == value] = code
        if params.range:
            batch.count(Event.CLIPPED, (ordinary < params.range[0]) | (ordinary > params.range[1]))
        result = pl.Series(codes)
        if self.labels:
            result = pl.Series(self._labels(params)).gather(result)
        return [set_missing(result, np.isnan(values))]

    def value_labels(self, params: BinEdges) -> dict[str, str]:
        if self.labels:
            return {}
        ends = ["(-inf", *(f"[{_written(edge)}" for edge in params.edges)]
        names = [f"{low}, {_written(high)})" for low, high in zip(ends, [*params.edges, np.inf], strict=True)]
        if params.minimum is not None:
            names[:2] = f"{names[0][:-1]}]", f"({names[1][1:]}"
        return {str(code): name for code, name in enumerate([*names, *map(_written, self._special)])}

    def _labels(self, params: BinEdges) -> list[str]:
        labels = [label.strip() for label in self.labels or []]
        return [*labels, *map(_written, self._special[len(labels) - len(params.edges) - 1 :])]

    def _ordinary(self, batch: Batch) -> Floats:
        """The values, with the special ones as missing."""
        values = batch.numbers()
        return np.where(np.isin(values, self.special), np.nan, values) if self.special else values

    def _edges(self, context: Context) -> Fitting[tuple[float, float, Floats]]:
        """The training minimum and maximum, and the inner edges."""
        pick: Pick = self._ordinary if self.special else numbers_of
        if self.method == "tree":
            min_share = _MIN_SHARE if self.min_share is None else self.min_share
            return (yield from tree_edges(context, pick, self.bins, min_share, self.monotonic))
        if self.method == "quantile":
            shares = np.arange(self.bins + 1) / self.bins
            found = (yield from quantiles(context, shares, pick=pick))[:, 0]
            return found[0], found[-1], found[1:-1]
        overall = yield from moments(context, pick=pick)
        low, size = overall.low[0], int(overall.size[0])
        even = np.linspace(low, overall.high[0], self.bins + 1)
        if self.method == "uniform":
            return low, overall.high[0], even[1:-1]
        if size <= _KMEANS_POINTS:
            shares = np.linspace(0, 1, size)
        else:
            shares = (np.arange(_KMEANS_POINTS) + 0.5) / _KMEANS_POINTS
        points = np.sort((yield from quantiles(context, shares, pick=pick))[:, 0])
        means = _cluster_means(points - low, _midpoints(even) - low) + low
        return low, overall.high[0], _midpoints(means) if len(means) > 1 else even[:1]


def _written(number: float) -> str:
    return f"{number:.15g}"


def _is_increasing(values: Sequence[float]) -> bool:
    return all(low < high for low, high in pairwise(values))


def _midpoints(values: Floats) -> Floats:
    return (values[:-1] + values[1:]) / 2


def _cluster_means(points: Floats, means: Floats) -> Floats:
    """Lloyd's algorithm on sorted points, where each cluster is a run of them."""
    count, slack = len(means), 1e-9 * points[-1]
    for _ in range(_KMEANS_ROUNDS):
        starts = np.unique(np.append(0, np.searchsorted(points, _midpoints(means))))
        starts = starts[starts < len(points)]
        sizes = np.diff(starts, append=len(points))
        moved = np.add.reduceat(points, starts) / sizes
        if empty := count - len(moved):
            # Empty clusters start again at the points that lie farthest from their means, one to a cluster.
            misfit = np.abs(points - np.repeat(moved, sizes))
            ends = starts + sizes - 1
            worst = np.where(misfit[starts] >= misfit[ends], starts, ends)
            worst = worst[np.argsort(-misfit[worst], kind="stable")[:empty]]
            moved = np.sort(np.append(moved, points[worst[misfit[worst] > slack]]))
        if np.array_equal(moved, means):
            break
        means = moved
    return means
